"""How often `calibrate` is right, on data whose parameters are known.

    python benchmarks/planted_fits.py [CASE ...] [--data-sets 100] [--points 1000] [--first 7000]
    python benchmarks/planted_fits.py --influenza

Each data set is one run, at values drawn from the ranges. The checks of a fit were developed on
seeds below 2,000, so the default seeds are new to them. `--influenza` fits real counts, and
compares the intervals with those of plain rejection.
"""

import argparse
from collections.abc import Callable
from itertools import repeat
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pomg.audit import Calibration, Study, calibrate
from pomg.audit.calibration.estimates import Estimates
from pomg.audit.calibration.fitting import Fitter, ranges_of
from pomg.audit.calibration.reading import read_observed
from pomg.audit.design.plan import Plan

# Boys in bed at an English boarding school, of 763 (British Medical Journal, 4 March 1978).
IN_BED = [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]
SIR = {"beta": (1.0, 3.0), "gamma": (0.2, 0.8)}


def _sir(beta, gamma, draw, first=3, steps=8):
    healthy, sick, ill = 763 - first, first, [first]
    for step in range(1, 14 * steps + 1):
        caught = draw(healthy, 1 - np.exp(-beta * sick / 763 / steps))
        healthy, sick = healthy - caught, sick + caught - draw(sick, gamma / steps)
        if step % steps == 0:
            ill.append(sick)
    return {"ill": ill}


def school(rng, beta, gamma):
    """A random outbreak among 763, for 14 days."""
    return _sir(beta, gamma, rng.binomial)


def mean_field(rng, beta, gamma):
    """The same outbreak without chance."""
    return _sir(beta, gamma, lambda n, p: n * p)


def outbreak(rng, contacts, recovery, inert):
    """SIR among 1,000 who all mix, for 15 rounds."""
    healthy, ill = 980, [20]
    for _ in range(15):
        caught = rng.binomial(healthy, -np.expm1(-contacts * ill[-1] / 1000))
        healthy -= caught
        ill.append(ill[-1] + caught - rng.binomial(ill[-1], recovery))
    return {"ill": ill}


def normal(rng, sigma, mean=0.0):
    return {"y": rng.normal(mean, sigma, (30, *np.shape(sigma)))}


def squared(rng, slant):
    return {"y": rng.normal(slant**2, 1, (24, *np.shape(slant)))}


class Case(NamedTuple):
    """The model that is fitted, and how the data come about if not by that model."""

    model: Callable
    ranges: dict
    error: Callable = lambda rng, values: values
    world: Callable | None = None
    observed: dict = {}


def thinned(rng, counts):
    return rng.binomial(counts, 0.7)


def overdispersed(rng, counts):
    return rng.negative_binomial(10, 10 / (10 + 0.7 * np.maximum(counts, 1e-9)))


THREE = {"contacts": (0.1, 1.0), "recovery": (0.05, 0.5), "inert": (0.0, 6.0)}
CASES = {
    "a variance": Case(normal, {"sigma": (0.1, 3.0)}),
    "a mean and a variance": Case(normal, {"mean": (-3.0, 3.0), "sigma": (0.1, 3.0)}),
    "two modes": Case(squared, {"slant": (-2.0, 2.0)}),
    "unreported cases": Case(school, SIR, thinned),
    "no chance in the model": Case(mean_field, SIR, world=school),
    "three parameters": Case(outbreak, THREE),
    "unnamed Poisson errors": Case(outbreak, THREE, lambda rng, counts: rng.poisson(counts)),
    "unnamed normal errors": Case(mean_field, SIR, lambda rng, values: rng.normal(values, 10)),
    "named errors": Case(
        school, SIR, overdispersed, observed={"errors": "negative-binomial", "reported": [0.3, 1]}
    ),
}


class AtOnce(Fitter):
    """Plays a whole wave in one call, and saves no run. That is several times as fast."""

    def __init__(self, model, plan, rng):
        super().__init__(SimpleNamespace(plan=plan), read_observed(plan), ranges_of(plan))
        self.model, self.rng = model, rng

    def _has_chance(self, cell):
        return self.model is not mean_field

    def _simulate(self, fits, drawn, first, part, what):
        columns = zip(self.ranges, drawn[0].T, strict=False)
        values = {span.name: span.low + u * (span.high - span.low) for span, u in columns}
        [course] = self.model(self.rng, **values).values()
        runs = np.transpose(np.broadcast_arrays(*course)).astype(float)[:, part.series[0].rounds]
        return zip(repeat(fits[0]), drawn[0], runs[:, None], strict=False)


def fitted(model, observed, ranges, points, rng) -> Calibration:
    """What `calibrate` finds, for a model that takes arrays of values."""
    settings = {key: low for key, (low, _) in ranges.items()}
    plan = Plan(Study(model, observed=observed, fit=ranges, factors={}, **settings))
    fitter = AtOnce(model, plan, rng)
    estimates = Estimates(plan.designs, fitter.ranges, fitter.fit(points))
    return Calibration(model.__name__, estimates, withheld=estimates.uncovered)


def trial(name: str, seed: int, points: int) -> dict[str, float]:
    case, rng = CASES[name], np.random.default_rng([seed, 1])
    truth = {key: rng.uniform(*ends) for key, ends in case.ranges.items()}
    run = (case.world or case.model)(rng, **truth)
    data = pd.DataFrame({key: case.error(rng, np.array(values)) for key, values in run.items()})
    observed = {"file": data.rename_axis("round"), **case.observed}
    found = fitted(case.model, observed, case.ranges, points, rng)
    objects = "could have given the data" not in found.sentence
    row = {"objects": objects, "objects or warns": objects or bool(found.warnings)}
    row["says that a range cuts it off"] = "stops at the" in found.sentence
    row["wants points"] = "More `points`" in found.sentence
    covered = []
    for key, each in found.designs[0]["parameters"].items():
        covered.append(each["low"] <= truth[key] <= each["high"])
        row[f"{key} covered"] = covered[-1]
        row[f"{key} width"] = (each["high"] - each["low"]) / np.ptp(case.ranges[key])
        row[f"{key} unidentified"] = not each["identified"]
    return row | {"all covered, or objects": all(covered) or objects}


def influenza(points: int, runs: int = 60_000, kept: int = 200) -> None:
    def model(rng, beta, gamma):
        return _sir(beta, gamma, rng.binomial, first=1, steps=10)

    ranges, rng = {"beta": (0.5, 4.0), "gamma": (0.1, 1.0)}, np.random.default_rng(0)
    data = pd.DataFrame({"round": range(1, 15), "ill": IN_BED})
    fit = ranges | {"points": points}
    print(calibrate(model, observed={"file": data}, fit=fit, workers=0, progress=False))
    values = pd.DataFrame({key: rng.uniform(*ends, runs) for key, ends in ranges.items()})
    courses = np.array(model(rng, values.beta.to_numpy(), values.gamma.to_numpy())["ill"][1:]).T
    nearest = np.linalg.norm(courses - IN_BED, axis=1).argsort()[:kept]
    print(f"\nPlain rejection, the nearest {kept} of {runs:,} runs:")
    print(values.iloc[nearest].quantile([0.5, 0.05, 0.95]).T.round(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--data-sets", type=int, default=100)
    parser.add_argument("--points", type=int, default=1000)
    parser.add_argument("--first", type=int, default=7000, help="the first data set's seed")
    parser.add_argument("--influenza", action="store_true")
    given = parser.parse_args()
    if given.influenza:
        influenza(given.points)
        return
    for name in given.cases or CASES:
        seeds = range(given.first, given.first + given.data_sets)
        rows = pd.DataFrame(trial(name, seed, given.points) for seed in seeds)
        print(f"\n{name}\n{rows.mean().round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
