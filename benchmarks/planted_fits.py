"""How often `calibrate` is right, on epidemics whose parameters are known.

    python benchmarks/planted_fits.py [--data-sets 100] [--points 200] [--speed]

Each data set is one run at values drawn from the ranges, and every other one is counted with
Poisson error, which the model lacks. `--speed` times a fit of two parameters of
`epidemic` with 1,000 agents.
"""

import argparse
import time

import numpy as np
import pandas as pd

import pomg
from pomg.audit import calibrate

RANGES = {"contacts": (0.1, 1.0), "recovery": (0.05, 0.5), "inert": (0.0, 6.0)}


def outbreak(contacts: float, recovery: float, inert: float, seed: int) -> dict[str, list[int]]:
    """SIR among 1,000 who all mix, for 15 rounds."""
    rng, healthy, sick = np.random.default_rng(seed), 980, [20]
    for _ in range(15):
        caught = rng.binomial(healthy, -np.expm1(-contacts * sick[-1] / 1000))
        healthy -= caught
        sick.append(sick[-1] + caught - rng.binomial(sick[-1], recovery))
    return {"sick": sick}


def trial(seed: int, points: int) -> dict[str, float]:
    rng = np.random.default_rng([seed, 1])
    truth = {name: rng.uniform(*ends) for name, ends in RANGES.items()}
    cases = pd.DataFrame(outbreak(**truth, seed=seed)).rename_axis("round")
    if seed % 2:
        cases["sick"] = rng.poisson(cases["sick"])
    fit = RANGES | {"points": points}
    found = calibrate(outbreak, observed={"file": cases}, fit=fit, workers=0, progress=False)
    [design] = found.designs
    row = {"ruled out": design["check"]["ruled_out"]}
    for name, each in design["parameters"].items():
        row[f"{name} covered"] = each["low"] <= truth[name] <= each["high"]
        row[f"{name} width, of its range"] = (each["high"] - each["low"]) / np.ptp(RANGES[name])
        row[f"{name} unidentified"] = not each["identified"]
    return row


def speed() -> None:
    run = pomg.run("epidemic", n=1000, transmission=0.08, recovery=0.25)
    observed = {"file": pd.DataFrame(run.history)[["infected"]].rename_axis("round")}
    fit = {"transmission": (0.01, 0.3), "recovery": (0.05, 0.5)}
    began = time.monotonic()
    found = calibrate("epidemic", n=1000, observed=observed, fit=fit, progress=False)
    print(found, f"\n{found.played:,} runs in {time.monotonic() - began:.0f} s, on all cores")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=100)
    parser.add_argument("--points", type=int, default=200)
    parser.add_argument("--speed", action="store_true")
    given = parser.parse_args()
    if given.speed:
        return speed()
    rows = [trial(seed, given.points) for seed in range(given.data_sets)]
    return print(pd.DataFrame(rows).mean().round(3).to_string())


if __name__ == "__main__":
    main()
