"""The speed table: pomg beside Mesa, Starsim, plain NumPy and a fused loop, on the same work.

    python benchmarks/speed.py [PART ...] [--write docs/speed.md]

Needs the extra `bench`, and an otherwise idle machine. All parts take about five minutes.
"""

import argparse
import gc
import re
import resource
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
import rivals

import pomg

ROOT = Path(__file__).parents[1]
POLICIES = {"voter": "voter", "bounded-confidence": f"bounded-confidence:epsilon={rivals.EPSILON}"}


def opinion(n, policy, scheduler, network="barabasi-albert:m=5,seed=1", **settings):
    settings = {"policy": POLICIES[policy], "scheduler": scheduler, "rounds": 10**9, **settings}
    return pomg.make("opinion", network=network, n=n, **settings)


def contestants(env, others):
    """pomg and its rivals, from the same network and the same opinions."""
    sim, voter = pomg.Sim(env), isinstance(env.policy, pomg.policies.Voter)
    case = sim.state.graph, sim.state["opinion"].copy(), voter, env.scheduler != SYNCHRONOUS
    ours = lambda: sim.play(1), lambda: sim.state["opinion"]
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
    players, measure = contestants(env, others), rivals.PEERS["updates_per_second"]
    gc.collect()
    gc.freeze()  # or Mesa's collections would pay for every library that is loaded here
    turns = [{k: measure(play, env.n, 0.06) for k, (play, _) in players.items()} for _ in range(7)]
    gc.unfreeze()
    return {name: median(turn[name] for turn in turns) for name in players}


def row(work, found, result, target="", met=None):
    cells = [f"{found[k] / 1e6:.3g}" if k in found else "" for k in ("pomg", *RIVALS)]
    verdict = "" if met is None else "met" if met else "**missed**"
    line = "| " + " | ".join([work, *cells, result, target, verdict]) + " |"
    print(line, flush=True)
    return line


def against_mesa(work, found, target=None):
    ratio = found["pomg"] / found["Mesa"]
    wanted = (f"{target} × Mesa", ratio >= target) if target else ()
    return row(work, found, f"{ratio:.3g} × Mesa", *wanted)


def cpu_seconds(work, *arguments):
    begun = time.process_time()
    work(*arguments)
    return time.process_time() - begun


def ten_thousand():
    for scheduler, target in ("synchronous", 50), ("shuffled", 20):
        for policy in POLICIES:
            found = rates(opinion(10_000, policy, scheduler), able(scheduler))
            found["Mesa"] = max(found["Mesa"], rivals.mesa_alone(policy, scheduler))
            yield against_mesa(f"10,000 agents, `{scheduler}`, `{policy}`", found, target)


def replicates(env):
    return [sim.outcomes for sim in pomg.run_many(env, range(1000))]


def small():
    for scheduler in "synchronous", "shuffled":
        for policy in POLICIES:
            env = opinion(100, policy, scheduler, "barabasi-albert:m=5")
            found = rates(env, able(scheduler))
            if scheduler == "shuffled":
                yield against_mesa(f"one run of 100, `shuffled`, `{policy}`", found, 1)
            spans = [
                cpu_seconds(replicates, env.replace(rounds=100))
                - cpu_seconds(replicates, env.replace(rounds=0))
                for _ in range(3)
            ]
            found["pomg"] = 1000 * 100 * 100 / median(spans)
            yield against_mesa(f"1,000 replicates of 100, `{scheduler}`, `{policy}`", found, 10)


def peak_gigabytes(n, policy):
    pomg.run(opinion(n, policy, "synchronous"), rounds=3)
    status = Path("/proc/self/status")  # getrusage would include the parent's peak on Linux
    if status.exists():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def large():
    for policy in POLICIES:
        tenth, full = (
            rates(opinion(n, policy, "synchronous"), ["NumPy", "fused"]) for n in (10**5, 10**6)
        )
        with get_context("spawn").Pool(1) as alone:
            memory = alone.apply(peak_gigabytes, (10**6, policy))
        slower = full["fused"] / full["pomg"]
        result = f"{slower:.2g} × the fused loop's time, {memory:.2f} GB"
        work = f"1,000,000 agents, `synchronous`, `{policy}`"
        yield row(work, full, result, "8 ×, 2 GB", slower <= 8 and memory < 2)
        ours, theirs = (tenth[name] / full[name] for name in ("pomg", "fused"))
        result = f"an update takes {ours:.2g} × as long at 1,000,000 (fused: {theirs:.2g} ×)"
        work = f"100,000 agents, `synchronous`, `{policy}`"
        yield row(work, tenth, result, "2 ×, or as fused", ours <= max(2, theirs))


def unbatched():
    for work, network, n in (
        ("complete graph of 300", "complete", 300),
        (
            "1,000 agents, hubs with most ties",
            "barabasi-albert:m=50,seed=1",
            1000,
        ),
    ):
        for policy in POLICIES:
            found = rates(opinion(n, policy, "shuffled", network), ["Mesa", "fused"])
            yield against_mesa(f"{work}, `shuffled`, `{policy}`", found)


def schelling():
    env = pomg.make("segregation", n=8000, radius=2, min_alike=8, wanted=0, rounds=20)
    pomg.run(env, rounds=1)
    content = []
    mesa = median(
        cpu_seconds(lambda s=seed: content.append(rivals.schelling_in_mesa(s, 20)))
        for seed in range(3)
    )
    for scheduler, seeds in ("synchronous", 3), ("shuffled", 1):
        runs = []
        ours = median(
            cpu_seconds(
                lambda s=seed, r=runs, k=scheduler: r.append(pomg.run(env, scheduler=k, seed=s))
            )
            for seed in range(seeds)
        )
        assert abs(runs[0].outcomes["content"] - np.mean(content)) < 0.02
        found = {"pomg": 160_000 / ours, "Mesa": 160_000 / mesa}
        yield against_mesa(f"Schelling, 8,000 on 100 × 100, pomg `{scheduler}`", found, 10)


def wall_seconds(*arguments):
    begun = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pomg", *arguments], check=True, capture_output=True)
    return time.perf_counter() - begun


def latency():
    env = pomg.make("opinion", rounds=10**6)
    env.reset(seed=0)
    actions = dict.fromkeys(env.agents, 0.5)
    step = (
        median(cpu_seconds(lambda: [env.step(actions) for _ in range(200)]) for _ in range(5)) * 5
    )
    yield row("a PettingZoo step, 100 agents", {}, f"{step:.2f} ms", "1 ms", step < 1)
    for command, target in ("--help", 0.3), ("run opinion", 2):
        taken = median(wall_seconds(*command.split()) for _ in range(5))
        yield row(f"`pomg {command}`", {}, f"{taken:.2f} s", f"{target} s", taken < target)


def study():
    network = ROOT.parent / "shared" / "data" / "facebook" / "facebook_combined.txt"
    with tempfile.TemporaryDirectory() as out:
        file = Path(out) / "facebook.toml"
        text = (ROOT / "examples" / "facebook.toml").read_text()
        file.write_text(text.replace('"facebook_combined.txt"', repr(str(network))))
        taken = wall_seconds("audit", str(file), "--workers", "2", "--out", f"{out}/audit")
    work = "the Facebook study: 360 runs, controls and report, two cores"
    yield row(work, {}, f"{taken:.0f} s", "90 s", taken < 90)


PARTS = {f.__name__: f for f in (ten_thousand, small, large, unbatched, schelling, latency, study)}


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
