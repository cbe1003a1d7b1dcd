"""The classic models in the set-ups of their papers. Prints the table of docs/known-results.md.

    python benchmarks/known_results.py

tests/envs/test_known_results.py runs the same set-ups with fewer seeds.
"""

from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx
import numba
import numpy as np

import pomg
from pomg import Array, Sim


def given(**columns: Any) -> Callable[..., Any]:
    """A population with these columns."""
    return lambda ids, rng: columns


def until(sim: Sim, over: Callable[[Sim], Any], step: int = 1) -> Sim:
    while not sim.done and not over(sim):
        sim.play(step)
    return sim


def clusters(opinions: Array, gap: float = 0.01) -> list[Array]:
    ordered = np.sort(opinions)
    return np.split(ordered, np.flatnonzero(np.diff(ordered) > gap) + 1)


def nowak_may(seed: int) -> float:
    """The share of cooperators, averaged over rounds 101 to 200."""
    sim = pomg.run("spatial-dilemma", n=200**2, cooperators=0.6, rounds=200, seed=seed)
    return float(np.mean([row["cooperation"] for row in sim.history[101:]]))


def one_defector(seed: int = 0, **settings: Any) -> Sim:
    start = given(cooperates=np.arange(99**2) != 99**2 // 2)
    return Sim(pomg.make("spatial-dilemma", n=99**2, population=start, **settings), seed)


def kaleidoscope() -> list[int]:
    history = one_defector(rounds=30).play().history
    return [round(history[at]["cooperation"] * 99**2) for at in (1, 2, 3, 10, 30)]


def huberman_glance(seed: int, temptation: float = 1.9, rounds: int = 400) -> Sim:
    sim = one_defector(seed, scheduler="random", temptation=temptation, rounds=rounds)
    return until(sim, lambda sim: sim.outcomes["cooperation"] == 0)


def voter(scheduler: str, clubs: int) -> float:
    """How often member 33 wins, in copies of the karate club that have no ties to each other."""
    ties = np.array(nx.karate_club_graph().edges) + 34 * np.arange(clubs)[:, None, None]
    network = pomg.Network.numbered(pomg.Graph.of(34 * clubs, *ties.reshape(-1, 2).T))
    start = given(opinion=np.arange(34 * clubs) % 34 == 33)
    env = pomg.make("opinion", policy="voter", scheduler=scheduler, rounds=10_000)
    sim = Sim(env.replace(network=network, population=start))
    by_club = sim.state["opinion"].reshape(clubs, 34)
    until(sim, lambda sim: not np.ptp(by_club, axis=1).any(), 10)
    return sim.outcomes["mean"]


def _karate(policy: str) -> tuple[Array, Array, Array]:
    """Ties with loops, from NetworkX, and the first and last opinions."""
    sim = Sim(pomg.make("opinion", network="karate", policy=policy, rounds=400))
    ties = nx.to_numpy_array(nx.karate_club_graph(), weight=None) + np.eye(34)
    return ties, sim.state["opinion"].copy(), sim.play().state["opinion"]


def degroot_error() -> float:
    ties, first, last = _karate("degroot")
    return float(np.abs(last - np.average(first, weights=ties.sum(axis=1))).max())


def friedkin_johnsen_error() -> float:
    ties, first, last = _karate("friedkin-johnsen:susceptibility=0.8")
    limit = np.linalg.solve(np.eye(34) - 0.8 * ties / ties.sum(axis=1)[:, None], 0.2 * first)
    return float(np.abs(last - limit).max())


def hegselmann_krause(n: int, epsilon: float) -> list[float]:
    """Where the camps end."""
    policy, start = f"bounded-confidence:epsilon={epsilon}", given(opinion=np.arange(n) / (n - 1))
    sim = pomg.run("opinion", policy, network="complete", n=n, population=start, rounds=200)
    return [float(camp.mean()) for camp in clusters(sim.state["opinion"])]


def _meetings(n: int, among: str, epsilon: float, seed: int, rounds: int = 5000) -> Sim:
    env = pomg.make("opinion", network="empty", n=n, exposure="partner", rounds=rounds)
    policy = f"deffuant:epsilon={epsilon}"
    return Sim(env.replace(scheduler=f"pairs:among={among}", policy=policy), seed)


def deffuant(epsilon: float, seed: int) -> int:
    """The clusters that hold 1% or more, once all of those have closed up."""

    def settled(sim: Sim) -> bool:
        camps = clusters(sim.state["opinion"], epsilon)
        return all(np.ptp(camp) < 0.01 for camp in camps if len(camp) >= 10)

    sim = until(_meetings(1000, "everyone", epsilon, seed), settled, 5)
    return sum(len(camp) >= 10 for camp in clusters(sim.state["opinion"], epsilon))


@numba.njit
def _deffuant_loop(epsilon: float, chance: np.random.Generator) -> Array:
    x = chance.random(1000)
    for _ in range(600_000):
        i, j = int(1000 * chance.random()), int(1000 * chance.random())
        if abs(x[i] - x[j]) <= epsilon:
            x[i] = x[j] = (x[i] + x[j]) / 2
    return x


def deffuant_without_pomg(epsilon: float, seed: int) -> int:
    """A second opinion, since our counts at small epsilon are above the published ones."""
    opinions = _deffuant_loop(epsilon, np.random.default_rng(seed))
    return sum(len(camp) >= 10 for camp in clusters(opinions))


def sirbu(gamma: float, seed: int, rounds: int = 5000) -> tuple[float, int]:
    """The effective number of clusters, and the round when under 1% of pairs can still move."""
    epsilon = 0.3

    def settled(sim: Sim) -> bool:
        apart = np.abs(np.subtract.outer(sim.state["opinion"], sim.state["opinion"]))
        return bool(((apart > 0.01) & (apart <= epsilon)).mean() < 0.01)

    among = f"(biased:gamma={gamma},among=everyone)"
    sim = until(_meetings(100, among, epsilon, seed, rounds), settled)
    sizes = np.array([len(camp) for camp in clusters(sim.state["opinion"])])
    return 100**2 / (sizes**2).sum(), sim.completed


def granovetter(second: int) -> int:
    """How many join, if the second lowest threshold is this many people."""
    start = given(threshold=np.array([0, second, *range(2, 100)]) / 99)  # each sees 99 others
    sim = pomg.run("cascade", network="complete", n=100, population=start, prior=None, rounds=110)
    return int(sim.state["joined"].sum())


def watts(degree: float, seeds: int) -> Array:
    """The reach of each seed's cascade."""
    env = pomg.make("cascade", network=f"erdos-renyi:degree={degree}", n=10_000, rounds=1000)

    def stopped(sim: Sim) -> bool:
        return sim.completed > 0 and sim.history[-1] == sim.history[-2]

    sims = (Sim(env.replace(prior="random:k=1"), seed) for seed in range(seeds))
    return np.array([until(sim, stopped).outcomes["reach"] for sim in sims])


def sir(r0: float, n: int, seeds: int) -> Array:
    """The final sizes of the outbreaks that took off, from three cases on a complete graph."""
    everyone = pomg.Network.numbered(pomg.Graph.of(n, *np.triu_indices(n, 1)))
    env = pomg.make("epidemic", network=everyone, prior="random:k=3", rounds=1000)
    env = env.replace(recovery=0.5, transmission=0.5 * r0 / (n - 1))
    sims = (until(Sim(env, seed), lambda s: s.outcomes["infected"] == 0) for seed in range(seeds))
    sizes = np.array([sim.outcomes["attack_rate"] for sim in sims])
    return sizes[sizes > 0.2]


def xie(committed: float, seed: int = 0, **settings: Any) -> float:
    """The share that holds only A. By default, disjoint pairs of 10,000 people talk at once."""
    mixing = {"n": 10_000, "scheduler": "synchronous", "rounds": 400}
    env = pomg.make("naming-game", network="empty", exposure="everyone")
    sim = Sim(env.replace(prior=f"random:share={committed}", **{**mixing, **settings}), seed)
    return until(sim, lambda sim: sim.outcomes["a"] == 1).outcomes["a"]


def _mean(values: Any, digits: int = 3) -> str:
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):.{digits}f} ± {error:.{digits}f}"


def rows() -> Iterator[tuple[str, Any]]:
    yield "Nowak and May", _mean([nowak_may(seed) for seed in range(10)], 4)
    yield "one defector", kaleidoscope()
    ends = [huberman_glance(seed).completed for seed in range(20)]
    yield "Huberman and Glance", f"median {np.median(ends):g}, {min(ends)} to {max(ends)}"
    yield "  at b = 1.7", huberman_glance(0, 1.7).outcomes
    for scheduler in ("random", "degree-weighted"):
        wins = voter(scheduler, 10_000)
        yield f"voter, {scheduler}", f"{wins:.4f} ± {np.sqrt(wins * (1 - wins) / 10_000):.4f}"
    yield "DeGroot, largest error", degroot_error()
    yield "Friedkin and Johnsen, largest error", friedkin_johnsen_error()
    for n, epsilon in [(50, 0.2), (100, 0.05), (100, 0.25)]:
        yield f"Hegselmann and Krause {n} {epsilon}", np.round(hegselmann_krause(n, epsilon), 4)
    for epsilon in (0.2, 0.15, 0.1, 0.05):
        yield f"Deffuant {epsilon}", _mean([deffuant(epsilon, seed) for seed in range(30)], 2)
        yield "  without pomg", _mean([deffuant_without_pomg(epsilon, s) for s in range(200)], 2)
    for gamma in (0, 0.5, 1):
        camps, rounds = zip(*(sirbu(gamma, seed) for seed in range(30)), strict=True)
        yield f"Sirbu {gamma}", f"{_mean(camps, 2)} clusters, {_mean(rounds, 0)} rounds"
    yield "Granovetter", (granovetter(1), granovetter(2))
    for degree in (0.8, 1.2, 3, 5.5, 6, 6.5, 7):
        reach = watts(degree, 200)
        size = _mean(reach[reach > 0.1]) if (reach > 0.1).sum() > 1 else "none"
        yield f"Watts {degree}", f"{_mean(reach > 0.1)} of seeds, size {size}"
    for r0 in (1.5, 2, 3):
        yield f"SIR {r0}", _mean(sir(r0, 1000, 60))
    for committed in (0.09, 0.095, 0.1, 0.11):
        yield f"Xie {committed}", f"{sum(xie(committed, seed) == 1 for seed in range(5))} of 5 tip"
    types = np.concatenate([Sim(pomg.make("public-goods"), s).minds["type"] for s in range(100)])
    yield "Fischbacher's types", np.bincount(types) / len(types)
    for punishment in (False, True):
        runs = [pomg.run("public-goods", punishment=punishment, seed=seed) for seed in range(100)]
        ours = [_mean([sim.history[at]["contribution"] for sim in runs], 2) for at in (1, 10)]
        yield f"Herrmann, punishment={punishment}", " to ".join(ours)


if __name__ == "__main__":
    for name, value in rows():
        print(f"{name:36} {value}", flush=True)
