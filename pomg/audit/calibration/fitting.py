"""Fits each design to the data in waves of runs, each within the last wave's posterior."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import qmc

from pomg.audit.calibration import diagnostics
from pomg.audit.calibration.errors import ErrorModel, choose, with_fitted_noise
from pomg.audit.calibration.goodness_of_fit import Agreement, of_posterior
from pomg.audit.calibration.observed import Observed, Series
from pomg.audit.calibration.posterior import Posterior, posterior
from pomg.audit.design.plan import Plan
from pomg.audit.design.ranges import Range, Trial, named_ranges, read_ranges
from pomg.audit.design.spec import CONTROL
from pomg.audit.design.variant import Variant
from pomg.audit.running.diagnostics import MOST_INVALID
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
PREDICTIONS, FEWEST_USABLE = 100, 40
FIRST_SEEDS = (0, 1, 2)
_FIRST_SEED = 10**9  # clear of the seeds of an audit, and of any run that made the data


@dataclass(eq=False)
class Fitted:
    """The state of one design's fit: its simulations, its posterior and its checks.

    Attributes:
        observed: The data, with any range of a reported share narrowed as the `box` is.
        box: The corners of the region that the next wave covers, as shares of the ranges.
        runs: For each of the `points`, a row of values for each repeat.
        failures: Why other points have none.
        waves: The posterior after each wave.
        checks: The predictive checks, on the fitted and on the held-out data.
        correlated: The series whose residuals are autocorrelated.
        partial: The measures that look under-reported.
    """

    cell: Mapping[str, Variant]
    observed: Observed
    box: Array
    has_chance: bool
    points: list[Array] = field(default_factory=list)
    runs: list[Array] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    waves: list[Posterior] = field(default_factory=list)
    checks: list[Agreement] = field(default_factory=list)
    correlated: list[Series] = field(default_factory=list)
    partial: list[str] = field(default_factory=list)

    @property
    def posterior(self) -> Posterior:
        """The posterior after the latest wave."""
        return self.waves[-1]

    @property
    def shares(self) -> Array:
        """The posterior draws of the parameters, each rescaled so that its range is 0 to 1."""
        return self.posterior.draws[:, : self.box.shape[1]]


def asked_for(plan: Plan) -> tuple[dict[str, Any], int]:
    """The ranges under `[fit]` as they are written, and the number of points to try."""
    study, given = plan.study, dict(named_ranges(plan.study.fit))
    points = POINTS
    if not isinstance(given.get("points"), Mapping | list | tuple):  # or it is a parameter
        points = given.pop("points", POINTS)
    with study.at("fit", "points"):
        if type(points) is not int or points < FEWEST_POINTS:
            raise PomgError(
                f"Cannot fit with points = {points!r}.", f"Give {FEWEST_POINTS} or more."
            )
    if not given:
        with study.at("fit"):
            raise PomgError(
                "The study has nothing to fit.",
                "Add [fit], with lines like NAME = { low = 0.01, high = 0.3 }.",
            )
    return given, points


def ranges_of(plan: Plan, trial: Trial | None = None) -> list[Range]:
    """Parse the ranges under `[fit]`, and check each against every design."""
    ranges = []
    for name, ends in asked_for(plan)[0].items():
        with plan.study.at("fit", name):
            ranges += read_ranges({name: ends}, plan.cells[0][CONTROL].player, trial)
    for cell, (at, each) in product(plan.cells, enumerate(ranges)):
        with plan.study.at("fit", each.name), names.reading(plan.study.folder):
            _check_ends(cell[CONTROL], ranges, at)
    return ranges


def check_fit(plan: Plan) -> None:
    """Refuse a calibration that cannot be done, before any run."""
    given, points = asked_for(plan)
    with plan.study.at("fit", "points"):
        check_limit("runs", points * len(plan.cells), "The calibration")
    varied = {key for f in plan.factors for level in f.levels for key in f.settings(level)}
    for name in given.keys() & {*plan.names, *varied}:
        with plan.study.at("fit", name):
            raise PomgError(f"{name} is both fitted and a factor.", "Leave out one of the two.")
    ranges_of(plan)


def try_value(runner: Runner, name: str, value: float) -> str | None:
    """The first design's measures with one parameter changed, or None if that run fails."""
    control = runner.plan.cells[0][CONTROL]
    with names.reading(runner.plan.study.folder):
        if _refusal(control, {name: value}):
            return None
    variant = control.at({name: value})
    runner.play([(variant, [_FIRST_SEED])], "First runs")
    if runner.errors.pop((variant.key, _FIRST_SEED), None):
        return None
    return repr([run.courses for run in runner.runs(variant, [_FIRST_SEED])])


def _check_ends(variant: Variant, ranges: Sequence[Range], at: int) -> None:
    """Refuse a range with an end that the model rejects whatever the other parameters are."""
    for end in (1e-3, 1 - 1e-3):
        own = {ranges[at].name: ranges[at].at(end)}
        tries = [own, *(values_at(ranges, [u] * len(ranges)) | own for u in (1e-6, 0.5, 1 - 1e-6))]
        errors = [_refusal(variant, values) for values in tries]
        if all(errors):
            assert errors[0] is not None
            raise errors[0]


def _refusal(variant: Variant, values: Mapping[str, Any]) -> PomgError | None:
    try:
        variant.player.changed(values)
    except PomgError as error:
        return error
    return None


def values_at(ranges: Sequence[Range], shares: Any) -> dict[str, Any]:
    """Convert positions from 0 to 1 within the ranges to the parameters' values, by name."""
    return {each.name: each.at(float(share)) for each, share in zip(ranges, shares, strict=True)}


class Fitter:
    """Plays the runs of a calibration, and computes each design's posterior from them."""

    def __init__(self, runner: Runner, observed: Observed, ranges: Sequence[Range]) -> None:
        self.runner, self.observed, self.ranges = runner, observed, ranges
        self._arms = list(runner.plan.arms)

    def fit(self, points: int) -> list[Fitted]:
        """Fit every design with this many parameter points, and check each fit against the data."""
        whole = np.array([[0.0], [1.0]]).repeat(len(self.ranges), axis=1)
        fits = [
            Fitted(cell, self.observed, whole, self._has_chance(cell))
            for cell in self.runner.plan.cells
        ]
        spread, done = qmc.Halton(len(self.ranges), seed=0), 0
        for number, share in enumerate(WAVES, 1):
            unit = spread.random(round(share * points))
            drawn = [fit.box[0] + unit * (fit.box[1] - fit.box[0]) for fit in fits]
            what = f"Wave {number} of {len(WAVES)}"
            for fit, shares, found in self._simulate(fits, drawn, done, self.observed, what):
                if isinstance(found, str):
                    fit.failures.append(found)
                else:
                    fit.points.append(shares)
                    fit.runs.append(found)
            done += len(unit)
            for fit in fits:
                self._update(fit, round(WAVES[0] * points), last=number == len(WAVES))
        for part in self.observed.parts():
            self._predict(fits, part, done)
        return fits

    def cell_at(self, fit: Fitted, shares: Array) -> dict[str, Variant]:
        """A design's arms at one parameter point. A treatment keeps the values that it sets."""
        values, plan = values_at(self.ranges, shares), self.runner.plan
        return {
            arm: variant.at(
                {k: v for k, v in values.items() if not _treatment_sets(plan, fit, arm, k)}
            )
            for arm, variant in fit.cell.items()
        }

    def _update(self, fit: Fitted, first_wave: int, last: bool) -> None:
        # Each wave is uniform in its box, and the boxes are nested, so the points inside the last
        # are a uniform sample of it.
        count = len(self.ranges)
        points, runs = np.reshape(fit.points, (-1, count)), np.array(fit.runs)
        inside = ((points >= fit.box[0]) & (points <= fit.box[1])).all(axis=1)
        self._require(fit, int(inside.sum()), FEWEST_USABLE)
        levels = runs[:first_wave, 0]
        own = with_fitted_noise(fit.observed, levels, points[:first_wave]) if fit.has_chance else []
        # In an earlier, wider box, a parameter can part the groups just by changing the level.
        rivals = points[inside] if last and fit.has_chance else None
        errors = choose(fit.observed, runs[inside], levels, rivals, own)
        found = posterior(fit.observed, points[inside], runs[inside], errors, last)
        fit.box = np.clip(found.region[:, :count], fit.box[0], fit.box[1])
        fit.observed = errors.narrowed(fit.observed, found.region[:, count:])
        fit.waves.append(self._playable(fit, found) if last else found)

    def _has_chance(self, cell: Mapping[str, Variant]) -> bool:
        """Whether runs of the design differ by their seeds."""
        self.runner.play([(cell[CONTROL], FIRST_SEEDS)], "First runs")
        runs = self.runner.runs(cell[CONTROL], FIRST_SEEDS)
        return len({repr(run.courses) for run in runs}) > 1

    def _playable(self, fit: Fitted, found: Posterior) -> Posterior:
        """The posterior without values that the model refuses, if it has refused any."""
        if not fit.failures:
            return found
        values = (values_at(self.ranges, draw[: len(self.ranges)]) for draw in found.draws)
        with names.reading(self.runner.plan.study.folder):
            taken = np.array([not _refusal(fit.cell[CONTROL], each) for each in values])
        self._require(fit, taken.sum(), PREDICTIONS)
        return replace(found, draws=found.draws[taken], modes=found.modes[taken])

    def _predict(self, fits: Sequence[Fitted], part: Observed, first: int) -> None:
        count = len(self.ranges)
        drawn = [fit.posterior.draws[:PREDICTIONS] for fit in fits]
        played = list(self._simulate(fits, drawn, first, part, "Predictive check"))
        for fit in fits:
            own = [(draw, runs) for whose, draw, runs in played if whose is fit]
            fit.failures += [runs for _, runs in own if isinstance(runs, str)]
            own = [(draw, runs) for draw, runs in own if not isinstance(runs, str)]
            self._require(fit, len(own), PREDICTIONS // 5)
            draws, runs = map(np.array, zip(*own, strict=True))
            errors, sizes = fit.posterior.errors, draws[:, count:]
            fit.checks.append(of_posterior(part, runs, errors, sizes))
            if part is self.observed and not fit.checks[0].ruled_out:
                expected = errors.expected(part, runs[:, 0], sizes)
                fit.correlated = diagnostics.correlated(part, draws, expected, errors)
                # Beside a model's own chance, an unnamed error could pass for missing cases.
                excused = ErrorModel({}) if fit.has_chance else errors
                fit.partial = diagnostics.under_reported(part, np.array(fit.runs)[:, 0], excused)

    def _simulate(
        self, fits: Sequence[Fitted], drawn: Sequence[Array], first: int, part: Observed, what: str
    ) -> Iterator[tuple[Fitted, Array, Array | str]]:
        """For each point, the simulated values with a row for each repeat, or why there are none.

        Observed arms are separate samples, so here each arm has its own seeds.
        """
        repeats, work = min(part.groups, MOST_REPEATS), []
        for fit, points in zip(fits, drawn, strict=True):
            for number, shares in enumerate(points, first):
                cell, starts = self.cell_at(fit, shares[: len(self.ranges)]), {}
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
            first = f" The first: {fit.failures[0]}" if fit.failures else ""
            raise PomgError(
                f"With {fit.cell[CONTROL].title}, {len(fit.failures):,} points failed, and too few "
                f"are left to fit.{first}",
                "Narrow the ranges under [fit] to values that the model takes.",
            )


def _treatment_sets(plan: Plan, fit: Fitted, arm: str, key: str) -> bool:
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


def _fault(run: Run) -> str:
    if run.facts.get("invalid", 0) > MOST_INVALID * run.facts.get("decisions", np.inf):
        return "Over a fifth of its decisions were invalid or unanswered."
    return run.error
