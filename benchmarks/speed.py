"""The speed table: pomg beside Mesa, Starsim, plain NumPy and a fused loop, on the same work.

    python benchmarks/speed.py [PART ...] [--write docs/speed.md]

Needs the extra `bench`, and an otherwise idle machine. All parts take about five minutes.
"""

import argparse
import gc
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import gifts
import in_mesa
import networkx as nx
import numpy as np
import rivals

import pomg

ROOT = Path(__file__).parents[1]
POLICIES = {"voter": "voter", "bounded-confidence": f"bounded-confidence:epsilon={rivals.EPSILON}"}


def opinion(n, policy, scheduler, network="barabasi-albert:m=5,seed=1", **settings):
    settings = {"policy": POLICIES[policy], "scheduler": scheduler, "rounds": 10**7, **settings}
    return pomg.make("opinion", network=network, n=n, **settings)


def contestants(env, others, rounds=1):
    """pomg and its rivals, from the same network and the same opinions."""
    sim, voter = pomg.Sim(env), isinstance(env.policy, pomg.policies.Voter)
    case = sim.state.graph, sim.state["opinion"].copy(), voter, env.scheduler != SYNCHRONOUS
    ours = lambda: sim.play(rounds), lambda: sim.state["opinion"]
    return {"pomg": ours, **{name: RIVALS[name](*case) for name in others}}


SYNCHRONOUS = pomg.schedulers.Synchronous()
RIVALS = {
    "Mesa": rivals.in_mesa,
    "Starsim": rivals.in_starsim,
    "NumPy": rivals.in_numpy,
    "fused": rivals.fused,
}


def able(scheduler):
    return list(RIVALS) if scheduler == "synchronous" else ["Mesa", "fused"]


def check_that_all_compute_the_same():
    """Exactly where the rule draws nothing; elsewhere, by how far neighbors have come to agree."""
    for policy in POLICIES:
        for scheduler in ("synchronous", "shuffled"):
            env, found = opinion(20_000, policy, scheduler), {}
            a, b, _ = pomg.Sim(env).state.graph.ties()
            for name, (play, read) in contestants(env, able(scheduler)).items():
                for _ in range(3):
                    play()
                found[name] = np.array(read())
            ours = found["pomg"]
            for name, theirs in found.items():
                if (policy, scheduler) == ("bounded-confidence", "synchronous"):
                    assert np.abs(theirs - ours).max() < 1e-12, name
                gaps = [np.abs(x[a] - x[b]).mean() for x in (ours, theirs)]
                assert abs(gaps[1] / gaps[0] - 1) < 0.05, (name, policy, scheduler, gaps)


def rates(env, others):
    """Updates per CPU second, each the median of seven turns taken in rotation."""
    rounds = 20 if env.n <= 10_000 else 1  # for each call of play(), as in a short run
    players, measure = contestants(env, others, rounds), rivals.PEERS["updates_per_second"]
    gc.collect()
    gc.freeze()  # or Mesa's collections would pay for every library that is loaded here
    turns = [{k: measure(play, env.n, 0.06) for k, (play, _) in players.items()} for _ in range(7)]
    gc.unfreeze()
    found = {name: median(turn[name] for turn in turns) for name in players}
    return found | {"pomg": found["pomg"] * rounds}


def row(work, *cells):
    line = "| " + " | ".join([work, *cells]) + " |"
    print(line, flush=True)
    return line


def against_mesa(work, found):
    cells = [f"{found[k] / 1e6:.3g}" if k in found else "" for k in ("pomg", *RIVALS)]
    return row(work, *cells, f"{found['pomg'] / found['Mesa']:.3g}" if "Mesa" in found else "")


def cpu_seconds(work, *arguments):
    begun = time.process_time()
    work(*arguments)
    return time.process_time() - begun


def ten_thousand():
    for scheduler in "synchronous", "shuffled":
        for policy in POLICIES:
            found = rates(opinion(10_000, policy, scheduler), able(scheduler))
            found["Mesa"] = max(found["Mesa"], rivals.mesa_alone(policy, scheduler))
            yield against_mesa(f"10,000 agents, `{scheduler}`, `{policy}`", found)


def small():
    for policy in POLICIES:
        env = opinion(100, policy, "shuffled", "barabasi-albert:m=5")
        yield against_mesa(f"one run of 100, `shuffled`, `{policy}`", rates(env, able("shuffled")))
    for policy in POLICIES:
        found = rates(opinion(300, policy, "shuffled", "complete"), able("shuffled"))
        yield against_mesa(f"complete graph of 300, `shuffled`, `{policy}`", found)


@pomg.each
def majority(me, feed, rng):
    counts = {}
    for other in feed:
        side = other.opinion > 0.5
        counts[side] = counts.get(side, 0) + 1
    return {"opinion": float(max(counts, key=counts.get))}


class Growth(pomg.Env):
    """Nobody decides anything."""

    columns = {"size": pomg.own(pomg.Number())}

    @pomg.each
    def transition(self, world, me, action, rng):
        me.size += rng.uniform("growth")

    def measure(self, state):
        return {"mean": state["size"].mean()}


def swapped():
    """What it costs to swap one part, as an audit does: 3,000 agents under `shuffled`."""
    voter = opinion(3000, "voter", "shuffled")
    shared = {name: getattr(voter, name) for name in ("n", "network", "scheduler", "rounds")}
    designs = {
        "the compiled voter": voter,
        "`mixed`": voter.replace(policy="mixed:policies=[voter,deffuant]"),
        "`random`": voter.replace(policy="random"),
        "no policy and no action": Growth(**shared),
        "an event that waits": voter.replace(events=pomg.Event(when="mean > 0.99")),
        "`strangers:k=3`": voter.replace(exposure="strangers:k=3"),
    }
    sims = {name: pomg.Sim(env).play(1) for name, env in designs.items()}
    turns = [{name: cpu_seconds(sim.play, 20) for name, sim in sims.items()} for _ in range(15)]
    for name in sims:
        each = median(turn[name] for turn in turns) / 60_000
        times = median(turn[name] / turn["the compiled voter"] for turn in turns)
        yield row(name, f"{each * 1e9:.0f}", f"{times:.2g} times the voter's")

    sim = pomg.Sim(voter.replace(policy=majority))
    theirs, read = in_mesa.majority(rivals.as_networkx(sim.state.graph), sim.state["opinion"])
    with warnings.catch_warnings(action="ignore"):  # that it is not compiled
        turns = [(cpu_seconds(sim.play, 1), cpu_seconds(theirs)) for _ in range(31)]
    assert set(read()) | set(sim.state["opinion"]) <= {0.0, 1.0}
    each, times = median(ours for ours, _ in turns), median(ours / mesa for ours, mesa in turns)
    work = "a rule that counts its feed in a dict, as plain Python"
    yield row(work, f"{each / 3000 * 1e9:,.0f}", f"{times:.2g} times Mesa's")


def large():
    for policy in POLICIES:
        found = rates(opinion(10**6, policy, "synchronous"), ["NumPy", "fused"])
        yield against_mesa(f"1,000,000 agents, `synchronous`, `{policy}`", found)


def whole_runs(work, ours, theirs, measure, tolerance, seeds=3):
    """Seconds for a run with its set-up and measures. Both must come to the same, on average."""
    ours(0)  # compiling is timed apart
    spans, ends = [], []
    for seed in range(seeds):
        for play in ours, theirs:
            gc.collect()
            begun, history = time.process_time(), play(seed)
            spans.append(time.process_time() - begun)
            ends.append(history[-1][measure])
    assert abs(np.mean(ends[::2]) / np.mean(ends[1::2]) - 1) < tolerance, (work, ends)
    mine, mesa = median(spans[::2]), median(spans[1::2])
    return row(work, f"{mine:.3g}", f"{mesa:.3g}", f"{mesa / mine:.3g}")


def played(env):
    return lambda seed: pomg.run(env, seed=seed).history


def own():
    env = gifts.Gifts(policy=gifts.to_the_poorest, n=10_000, scheduler="shuffled", rounds=100)
    network = pomg.Network.numbered(pomg.Sim(env).state.graph)
    theirs = partial(in_mesa.gifts, graph=rivals.as_networkx(network.graph), rounds=100)
    work = "gifts to the poorest neighbor, 10,000 agents, 100 rounds"
    yield whole_runs(work, played(env.replace(network=network)), theirs, "mean", 0.05)


def replicates():
    env = opinion(100, "voter", "shuffled", "barabasi-albert:m=5", rounds=100)

    def in_pomg(batch):
        return [
            sim.outcomes for sim in pomg.run_many(env, range(1000 * batch, 1000 * batch + 1000))
        ]

    def theirs(batch):
        for seed in range(1000 * batch, 1000 * batch + 1000):
            graph, start = (
                nx.barabasi_albert_graph(100, 5, seed),
                np.random.default_rng(seed).random(100),
            )
            play = rivals.PEERS["mesa_round"](graph, start, True, True)
            for _ in range(100):
                play()
        return [{"mean": start.mean()}]

    yield whole_runs(
        "1,000 replicates of 100 voters, 100 rounds", in_pomg, theirs, "mean", np.inf, 1
    )


def spatial(times=1):
    """The large settings of the Agents.jl comparison, or `times` the agents at the same density."""

    def side(length):
        return round(length * times**0.5)

    schelling = {"radius": 2, "min_alike": 8, "wanted": 0, "scheduler": "shuffled"}
    plane = pomg.Plane(side(150), side(150), torus=True, radius=15)
    wolves, birds = (
        f"{ROOT}/examples/{name}" for name in ("wolf_sheep.py:WolfSheep", "flocking.py:Flocking")
    )
    return {
        "Schelling": pomg.make("segregation", n=8000 * times, **schelling),
        "wolves and sheep": pomg.make(
            wolves, n=1500 * times, space=pomg.Grid(side(100), side(100))
        ),
        "flocking": pomg.make(birds, n=400 * times, space=plane),
        "Holme and Newman": pomg.make(
            "adaptive-voter", n=3200 * times, phi=0.46, scheduler="shuffled", rounds=20
        ),
    }


def space():
    theirs = [
        (in_mesa.schelling, "content", 0.03),
        (in_mesa.wolves_and_sheep, "grass", 0.5),
        (in_mesa.flocking, "alignment", 0.5),
        (partial(in_mesa.adaptive_voter, rounds=20), "discord", 0.2),
    ]
    for (name, env), mesa in zip(spatial().items(), theirs, strict=True):
        yield whole_runs(f"{name}, {env.n:,} agents, {env.rounds} rounds", played(env), *mesa)


def alone(name, times):
    """Seconds and peak gigabytes of one run in this process."""
    env, os.environ["POMG_COMPILE"] = spatial(times)[name], "1"
    pomg.run(env, rounds=3)
    seconds, status = cpu_seconds(pomg.run, env), Path("/proc/self/status")
    if status.exists():  # getrusage would include the parent's peak on Linux
        return seconds, int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1e6
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def tenfold():
    for name in spatial():
        with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            (one, little), (ten, much) = (pool.apply(alone, (name, times)) for times in (1, 10))
        yield row(
            f"{name}, tenfold", f"{ten:.3g}", f"{ten / one:.3g}", f"{little:.2f}", f"{much:.2f}"
        )


def wall_seconds(*arguments, **variables):
    begun, command = time.perf_counter(), [sys.executable, "-m", "pomg", *arguments]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
    return time.perf_counter() - begun


def latency():
    env = pomg.make("opinion", rounds=10**6)
    env.reset(seed=0)
    actions = dict.fromkeys(env.agents, 0.5)
    spans = [cpu_seconds(lambda: [env.step(actions) for _ in range(200)]) for _ in range(5)]
    yield row("a PettingZoo step, 100 agents", f"{median(spans) / 200:.2g}")
    for command in "--help", "run opinion":
        yield row(
            f"`pomg {command}`", f"{median(wall_seconds(*command.split()) for _ in range(5)):.2g}"
        )
    file = Path(gifts.__file__)
    run = "run", f"{file}:Gifts", "--policy", f"{file}:to_the_poorest", "--scheduler", "shuffled"
    with tempfile.TemporaryDirectory() as cache:
        first, *again = (wall_seconds(*run, XDG_CACHE_HOME=cache) for _ in range(4))
    yield row("`pomg run` of a new scenario for one agent, with compiling", f"{first:.2g}")
    yield row("the same again, from the cache", f"{median(again):.2g}")


def study():
    network = Path(
        os.environ.get("POMG_DATA", ROOT.parent / "shared/data"), "facebook/facebook_combined.txt"
    )
    if not network.exists():
        print(f"The Facebook study is left out: there is no {network}.")
        return
    with tempfile.TemporaryDirectory() as out:
        file = Path(out) / "facebook.toml"
        text = (ROOT / "examples" / "facebook.toml").read_text()
        file.write_text(text.replace('"facebook_combined.txt"', repr(str(network.resolve()))))
        audit = "audit", str(file), "--workers", "2", "--out"
        first, again = (wall_seconds(*audit, f"{out}/{n}", XDG_CACHE_HOME=out) for n in "ab")
    yield row("the Facebook study on two cores, with compiling, checks and report", f"{first:.0f}")
    yield row("the same study anew, from the cache of loops", f"{again:.0f}")


PARTS = (ten_thousand, small, swapped, large, own, replicates, space, tenfold, latency, study)
PARTS = {part.__name__: part for part in PARTS}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--write", type=Path, help="the page whose rows to replace")
    args = parser.parse_args()
    if not args.parts:
        check_that_all_compute_the_same()
    lines = [line for name in args.parts or PARTS for line in PARTS[name]()]
    if args.write:
        new = {line.split(" | ")[0]: line for line in lines}
        page = args.write.read_text(encoding="utf-8").splitlines()
        rows = (new.get(line.split(" | ")[0], line) for line in page)
        args.write.write_text("\n".join(rows) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
