"""Fits each design to the data in waves of runs, each wave where the last left the posterior."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import qmc

from pomg.audit.calibration.agreement import Agreement, of_data_sets
from pomg.audit.calibration.observed import Observed
from pomg.audit.calibration.posterior import FEWEST_KEPT, posterior
from pomg.audit.design.plan import Plan
from pomg.audit.design.ranges import Range, named_ranges, read_ranges
from pomg.audit.design.spec import CONTROL
from pomg.audit.design.variant import Variant
from pomg.audit.running.doubts import MOST_INVALID
from pomg.audit.running.play import Run
from pomg.audit.running.runner import Runner
from pomg.kernel.config import names
from pomg.kernel.config.component import changed, code_of
from pomg.kernel.config.errors import PomgError
from pomg.kernel.config.limits import check_limit
from pomg.kernel.fast import Array

POINTS, FEWEST_POINTS = 1000, 200
WAVES = (0.3, 0.3, 0.4)
MOST_REPEATS = 4  # of a point, for data in groups; fewer than the groups only widen the posterior
PREDICTIONS = 100
_FIRST_SEED = 10**9  # clear of the seeds of an audit, and of any run that made the data


@dataclass(eq=False)
class Fitted:
    """One design's simulations so far, and then its posterior as `shares` of the ranges."""

    cell: Mapping[str, Variant]
    box: Array
    points: list[Array] = field(default_factory=list)
    runs: list[Array] = field(default_factory=list)  # for each point, a row for each repeat
    errors: list[str] = field(default_factory=list)
    shares: Array = field(default_factory=lambda: np.zeros(0))
    nearest: bool = False
    checks: list[Agreement] = field(default_factory=list)  # on the fitted and the held-out data


def ranges_of(plan: Plan) -> tuple[list[Range], int]:
    """The ranges under `[fit]`, and the number of points to try."""
    study, given = plan.study, dict(named_ranges(plan.study.fit))
    points = (
        POINTS
        if isinstance(given.get("points"), Mapping | list | tuple)
        else given.pop("points", POINTS)
    )
    with study.at("fit", "points"):
        if type(points) is not int or points < FEWEST_POINTS:
            raise PomgError(
                f"Cannot fit with points = {points!r}.", f"Give {FEWEST_POINTS} or more."
            )
        check_limit("runs", points * len(plan.cells), "The calibration")
    if not given:
        with study.at("fit"):
            raise PomgError(
                "The study has nothing to fit.",
                "Add [fit], with lines like NAME = { low = 0.01, high = 0.3 }.",
            )
    ranges = []
    for name, ends in given.items():
        with study.at("fit", name):
            ranges += read_ranges({name: ends}, plan.cells[0][CONTROL].player)
            if name in plan.names or any(
                name in f.settings(v) for f in plan.factors for v in f.levels
            ):
                raise PomgError(f"{name} is both fitted and a factor.", "Leave out one of the two.")
    for cell, (at, each) in product(plan.cells, enumerate(ranges)):
        with study.at("fit", each.name), names.reading(study.folder):
            _check_ends(cell[CONTROL], ranges, at)
    return ranges, points


def _check_ends(variant: Variant, ranges: Sequence[Range], at: int) -> None:
    """Each end must be a value that the model takes, if only with some values of the others."""
    for end in (1e-3, 1 - 1e-3):
        own = {ranges[at].name: ranges[at].at(end)}
        tries = [own, *(values_at(ranges, [u] * len(ranges)) | own for u in (1e-6, 0.5, 1 - 1e-6))]
        if all(errors := [_refusal(variant, values) for values in tries]):
            assert errors[0] is not None
            raise errors[0]


def _refusal(variant: Variant, values: Mapping[str, Any]) -> PomgError | None:
    try:
        variant.player.changed(values)
    except PomgError as error:
        return error
    return None


def values_at(ranges: Sequence[Range], shares: Any) -> dict[str, Any]:
    return {each.name: each.at(float(share)) for each, share in zip(ranges, shares, strict=True)}


class Fitter:
    def __init__(self, runner: Runner, observed: Observed, ranges: Sequence[Range]) -> None:
        self.runner, self.observed, self.ranges = runner, observed, ranges
        self._arms = list(runner.plan.arms)

    def fit(self, points: int) -> list[Fitted]:
        whole = np.array([[0.0], [1.0]]).repeat(len(self.ranges), axis=1)
        fits = [Fitted(cell, whole) for cell in self.runner.plan.cells]
        spread, done = qmc.Halton(len(self.ranges), seed=0), 0
        for number, share in enumerate(WAVES, 1):
            unit = spread.random(round(share * points))
            drawn = [fit.box[0] + unit * (fit.box[1] - fit.box[0]) for fit in fits]
            what = f"Wave {number} of {len(WAVES)}"
            for fit, shares, found in self._simulate(fits, drawn, done, self.observed, what):
                if isinstance(found, str):
                    fit.errors.append(found)
                else:
                    fit.points.append(shares)
                    fit.runs.append(found)
            done += len(unit)
            for fit in fits:
                self._update(fit)
        for part in self.observed.parts():
            self._predict(fits, part, done)
        return fits

    def cell_at(self, fit: Fitted, shares: Array) -> dict[str, Variant]:
        """A design's arms with these values, except where a treatment sets its own."""
        values, plan = values_at(self.ranges, shares), self.runner.plan
        return {
            arm: variant.at({k: v for k, v in values.items() if not _sets(plan, fit, arm, k)})
            for arm, variant in fit.cell.items()
        }

    def _update(self, fit: Fitted) -> None:
        # Each wave is uniform in its box, and the boxes are nested, so the points inside the last
        # are a uniform sample of it.
        points = np.reshape(fit.points, (-1, len(self.ranges)))
        inside = ((points >= fit.box[0]) & (points <= fit.box[1])).all(axis=1)
        self._require(fit, int(inside.sum()), FEWEST_KEPT)
        runs = np.array(fit.runs)[inside]
        found = posterior(self.observed, points[inside], *_averaged(self.observed, runs))
        with names.reading(self.runner.plan.study.folder):
            control = fit.cell[CONTROL]
            taken = [not _refusal(control, values_at(self.ranges, s)) for s in found.shares]
        self._require(fit, sum(taken), 10)
        order = np.random.default_rng(0).permutation(sum(taken))
        fit.shares, fit.nearest = found.shares[taken][order], found.nearest
        fit.box = np.clip(found.region, fit.box[0], fit.box[1])

    def _predict(self, fits: Sequence[Fitted], part: Observed, first: int) -> None:
        drawn = [np.resize(fit.shares, (PREDICTIONS, len(self.ranges))) for fit in fits]
        played = list(self._simulate(fits, drawn, first, part, "Predictive check"))
        for fit in fits:
            found = [runs for whose, _, runs in played if whose is fit]
            fit.errors += [error for error in found if isinstance(error, str)]
            runs = np.array([runs for runs in found if not isinstance(runs, str)])
            self._require(fit, len(runs), PREDICTIONS // 5)
            sets, variances = _averaged(part, runs)
            fit.checks.append(of_data_sets(part, sets, variances.mean(axis=0)))

    def _simulate(
        self, fits: Sequence[Fitted], drawn: Sequence[Array], first: int, part: Observed, what: str
    ) -> Iterator[tuple[Fitted, Array, Array | str]]:
        """For each point, the simulated values with a row for each repeat, or why there are none.

        Observed arms are separate samples, so here each arm has its own seeds.
        """
        repeats, work = min(part.groups, MOST_REPEATS), []
        for fit, points in zip(fits, drawn, strict=True):
            for number, shares in enumerate(points, first):
                cell, starts = self.cell_at(fit, shares), {}
                for arm in part.arms:
                    slot = number * len(self._arms) + self._arms.index(arm)
                    starts[arm] = _FIRST_SEED + slot * MOST_REPEATS
                arms = {arm: (cell[arm], range(s, s + repeats)) for arm, s in starts.items()}
                work.append((fit, shares, arms))
        self.runner.play((each for _, _, arms in work for each in arms.values()), what)
        for fit, shares, arms in work:
            played = zip(*(self.runner.runs(*each) for each in arms.values()), strict=True)
            sets = [dict(zip(arms, runs, strict=True)) for runs in played]
            fault = next(filter(None, (_fault(run) for runs in sets for run in runs.values())), "")
            values = np.array([part.simulated(runs) for runs in sets])
            if not fault and not (np.abs(values) < 1e150).all():
                fault = "An observed measure has no finite value in the run."
            yield fit, shares, fault or values

    def _require(self, fit: Fitted, usable: int, fewest: int) -> None:
        if usable < fewest:
            first = f" The first: {fit.errors[0]}" if fit.errors else ""
            raise PomgError(
                f"With {fit.cell[CONTROL].title}, {len(fit.errors):,} points failed, and too few "
                f"are left to fit.{first}",
                "Narrow the ranges under [fit] to values that the model takes.",
            )


def _sets(plan: Plan, fit: Fitted, arm: str, key: str) -> bool:
    """Whether a treatment sets this parameter, or puts another kind of component in its place."""
    doses = [
        name.removeprefix("treatment.") for name in plan.names if name.startswith("treatment.")
    ]
    treated = [*plan.arms[arm], *(doses if arm != CONTROL else ())]
    if key in treated:
        return True
    if not any(key.startswith(f"{name}.") for name in treated):
        return False
    owner, _, own = key.rpartition(".")
    old, new = (fit.cell[each].player.setting(owner) for each in (CONTROL, arm))
    written = re.findall(r"\w+", str([*plan.arms[arm].values()]))
    return code_of(old) is not code_of(new) or own in written or own in changed(new)


def _averaged(observed: Observed, runs: Array) -> tuple[Array, Array]:
    """For each point, the mean of its repeats and that mean's variance.

    A value that few groups have is the mean of as few repeats, or it would seem surer than it is.
    """
    repeats = runs.shape[1]
    used = np.minimum(observed.values.count().to_numpy(), repeats)
    mean = (runs * (np.arange(repeats)[:, None] < used)).sum(axis=1) / used
    return mean, runs.var(axis=1, ddof=min(repeats - 1, 1)) / used


def _fault(run: Run) -> str:
    if run.facts.get("invalid", 0) > MOST_INVALID * run.facts.get("decisions", np.inf):
        return "Over a fifth of its decisions were invalid or unanswered."
    return run.error
