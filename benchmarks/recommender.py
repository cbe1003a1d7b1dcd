"""The recommender against the bare matrix product: 10,000 readers and 100,000 posts.

Both are timed in CPU seconds, in one process. The embeddings are random, in 50 clusters, with the
384 dimensions of MiniLM. The peak memory is that of the whole process.

OMP_NUM_THREADS=1 python benchmarks/recommender.py
"""

import argparse
import resource
import time

import numpy as np

import pomg
from pomg.exposures.recommender import Recommender

WIDTH, ROUNDS, BLOCK = 384, 5, 1000
CHANCE = np.random.default_rng(0)
CENTERS = CHANCE.standard_normal((50, WIDTH), np.float32)


def clustered(texts: list[str]) -> np.ndarray:
    noise = CHANCE.standard_normal((len(texts), WIDTH), np.float32)
    return CENTERS[CHANCE.integers(len(CENTERS), size=len(texts))] + noise


def filled(readers: int, posts: int) -> pomg.State:
    """A world of `media` in which the posts have been written, evenly over the rounds."""
    env = pomg.make("media", n=readers, network="empty", exposure=Recommender(embedder=clustered))
    state = pomg.Sim(env).state
    for round_, numbers in enumerate(np.array_split(np.arange(posts), ROUNDS), 1):
        state.set_clock(round_, "talk", 3)
        state.post(numbers % state.size(), numbers.astype(str))
        env.exposure.update(state, pomg.Rng(state, state.everyone, "update"))
    return state


def serve(state: pomg.State, ids: np.ndarray) -> None:
    feed = state.env.exposure(state, ids, pomg.Rng(state, ids, "feed"))
    assert (feed.count == 5).all()


def product(state: pomg.State, ids: np.ndarray) -> None:
    """In blocks of readers, into one buffer: the whole result would take 4 GB."""
    interests, vectors = (state[name] for name in state.env.exposure.ranks_by)
    room = np.empty((BLOCK, len(vectors)), np.float32)
    for block in np.array_split(ids, -(-len(ids) // BLOCK)):
        np.matmul(interests[block], vectors.T, out=room[: len(block)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readers", type=int, default=10_000)
    parser.add_argument("--posts", type=int, default=100_000)
    given = parser.parse_args()
    state, ids, seconds = filled(given.readers, given.posts), np.arange(given.readers), {}
    serve(state, ids[:2])  # loads the compiled code
    for job in (product, serve):
        start = time.process_time()
        job(state, ids)
        seconds[job] = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kilobytes, on Linux
    print(f"product {seconds[product]:.2f} s, recommender {seconds[serve]:.2f} s")
    print(f"ratio {seconds[serve] / seconds[product]:.2f}, peak memory {peak:.2f} GB")


if __name__ == "__main__":
    main()
