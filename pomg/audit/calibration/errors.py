"""Errors of observation, which are added to runs before these are compared with the data.

With that, approximate Bayesian computation fits a model that has those errors (Wilkinson 2013).
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from pomg.audit.calibration.observed import Error, Observed
from pomg.audit.calibration.summaries import bends, nearest, spread_between
from pomg.audit.design.ranges import Range
from pomg.kernel.fast import Array

NORMAL, POISSON, NEGATIVE_BINOMIAL, NONE = "normal", "poisson", "negative-binomial", "none"
FAMILIES = (NORMAL, POISSON, NEGATIVE_BINOMIAL, NONE)
ROUNDING = 1e-3  # of a series' largest value: published numbers are seldom more exact
SETS_SPREAD = 0.7  # the rank correlation at which a parameter counts as setting the runs' spread
LONG_SERIES = 10
COURSE_COMPONENTS = 2  # the principal components that describe a run's overall course
POWERS = np.array([0, 1, 2])  # of the level, in the variance of even, Poisson and relative errors
PLAUSIBLE = 0.99  # the chance that a default error is no larger than its range allows
MOST_WEIGHED = 40  # values of a measure: the runs must outnumber them to give their covariance
FLOOR = 0.05  # of the data's mean size: a value near 0 has an error too


class Growth(NamedTuple):
    """How an error grows with the value. `chances` has one for each of the `POWERS`."""

    level: Array
    floor: float
    chances: Array

    def variance(self, values: Array, powers: Array) -> Array:
        """The variance at these values, as a multiple of its mean at the usual `level`."""
        usual = np.abs(self.level) + self.floor
        own = ((np.abs(values) + self.floor) / usual.mean()) ** powers
        return own / ((usual / usual.mean()) ** powers).mean(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The error of each measure, with a range for every size that is fitted.

    Attributes:
        unnamed: The measures whose error the study does not name, each with how its error grows.
        between: Whether to add the differences between groups that the runs lack.
    """

    errors: Mapping[str, Error]
    unnamed: Mapping[str, Growth] = field(default_factory=dict)
    between: bool = False

    @cached_property
    def ranges(self) -> list[Range]:
        """The fitted sizes and shares, named like `noise.cases`."""
        return [
            Range(f"{key}.{measure}", *ends)
            for measure, error in self.errors.items()
            for key, ends in (("noise", error.noise), ("reported", error.reported))
            if ends and ends[0] < ends[1]
        ]

    def expected(self, observed: Observed, runs: Array, shares: Array) -> Array:
        """Scale the runs by their reported share. `shares` place each run within `ranges`."""
        values = runs.astype(float)
        for measure, at in observed.measures.items():
            values[..., at] *= self._value("reported", measure, shares, runs.ndim)
        return values

    def apply(
        self,
        observed: Observed,
        runs: Array,
        shares: Array,
        rng: np.random.Generator,
        groups: Array | None = None,
    ) -> Array:
        """Add errors of observation to runs. With `groups`, each value is a mean of that many."""
        values = self.expected(observed, runs, shares)
        for measure, at in observed.measures.items():
            error, n = self.errors.get(measure, Error()), 1 if groups is None else groups[at]
            mean, noise = values[..., at], self._value("noise", measure, shares, runs.ndim)
            # NumPy cannot draw larger counts.
            total = np.clip(mean * n, 0, 1e15)
            if growth := self.unnamed.get(measure):
                powers = rng.choice(POWERS, (*mean.shape[:-1], 1), p=growth.chances)
                noise = noise * np.sqrt(growth.variance(mean, powers))
            if error.family == NORMAL:
                drawn = mean + noise / np.sqrt(n) * rng.standard_normal(mean.shape)
            elif error.family == POISSON:
                drawn = rng.poisson(total) / n
            elif error.family == NEGATIVE_BINOMIAL:
                shape = n / np.maximum(noise, 1e-6) ** 2
                drawn = rng.poisson(rng.gamma(shape, total / shape)) / n
            elif error.reported[0] < 1 and observed.is_count(measure):
                share = self._value("reported", measure, shares, runs.ndim)
                cases = np.floor(total / np.maximum(share, 1e-12) + rng.random(mean.shape))
                drawn = rng.binomial(cases.astype(np.int64), share) / n
            else:
                sd = 0 if error.family == NONE else _rounding(observed, measure, mean * n)
                drawn = mean + sd * rng.standard_normal(mean.shape)
            values[..., at] = drawn
        return values

    def narrowed(self, observed: Observed, region: Array) -> Observed:
        """Return the data with their errors' ranges cut to `region`, in shares of `ranges`."""
        errors = dict(observed.errors)
        for span, (low, high) in zip(self.ranges, region.T, strict=True):
            key, _, measure = span.name.partition(".")
            if getattr(errors.get(measure), key, None):
                width = span.high - span.low
                ends: Any = {key: (span.low + low * width, span.low + high * width)}
                errors[measure] = replace(errors[measure], **ends)
        return replace(observed, errors=errors)

    def _value(self, key: str, measure: str, shares: Array, dimensions: int) -> Array:
        names = [span.name for span in self.ranges]
        low, high = getattr(self.errors.get(measure, Error()), key) or (0, 0)
        if low == high:
            return np.asarray(low)
        share = shares[:, names.index(f"{key}.{measure}")]
        return (low + share * (high - low)).reshape(-1, *[1] * (dimensions - 1))


def _rounding(observed: Observed, measure: str, runs: Array) -> float:
    if observed.is_count(measure) and np.allclose(runs, runs.round(), rtol=0):
        return 0.0
    return ROUNDING * float(np.abs(observed.mean[observed.measures[measure]]).max())


def choose(
    observed: Observed,
    runs: Array,
    levels: Array,
    points: Array | None = None,
    own: Collection[str] = (),
) -> ErrorModel:
    """Choose each measure's error: the one that the study names, or else a default.

    The default is a normal error whose size is fitted, from 0 up to a bound. It does not wait for
    evidence: an error that is too small to be detected still moves the estimates. Measures with
    noise of their `own` get none, since it would take a fitted parameter's place. For the same
    reason, groups get none if `points` are given and a parameter explains how they differ.

    The axes of `runs` are point, repeat and value. `levels` are runs from all over the ranges.
    """
    errors = {}
    for measure, at in observed.measures.items():
        error = observed.errors.get(measure, Error())
        if error.noise is None and error.family == NORMAL:
            error = replace(error, noise=(0, _largest_noise(observed, runs, at, error)))
        errors[measure] = error
    between = observed.groups > 1
    if between and points is not None and _parameter_explains_groups(observed, runs, points):
        return ErrorModel(errors)

    named, rng = ErrorModel(dict(errors)), np.random.default_rng(0)
    seen = named.apply(observed, runs[:, 0], rng.random((len(runs), len(named.ranges))), rng)
    unnamed = {}
    for measure, at in observed.measures.items():
        error = errors[measure]
        if error.family or measure in own:
            continue
        bound = min(_bound(observed, measure, levels), _largest_noise(observed, runs, at, error))
        if bound > 0:
            unnamed[measure], largest = _weigh(observed, at, seen, bound)
            errors[measure] = replace(error, family=NORMAL, noise=(0, largest))
    return ErrorModel(errors, unnamed, between)


def _weigh(observed: Observed, at: Array, runs: Array, bound: float) -> tuple[Growth, float]:
    """How an error grows, and its largest plausible size, by a synthetic likelihood (Wood 2010).

    The runs nearest to the data are taken as normal. An error shows in the directions in which
    they hardly vary. The forest cannot learn that from few runs, and would blur every estimate.
    """
    near = runs[nearest(np.vstack([runs, observed.mean])[:, at], max(len(runs) // 4, 20))][:, at]
    floor = FLOOR * np.nanmean(np.abs(observed.table[:, at]))
    growth = Growth(near.mean(axis=0), floor, np.ones(len(POWERS)) / len(POWERS))
    some = slice(None, None, -(-len(at) // MOST_WEIGHED))
    shapes = (growth.variance(growth.level, POWERS[:, None]) / observed.counts[at])[:, some]
    sizes, logs = np.linspace(0, bound, 41)[1:], []
    for sd in np.sqrt(shapes):
        own, axes = np.linalg.eigh(np.atleast_2d(np.cov(near[:, some] / sd, rowvar=False)))
        gaps = ((observed.mean[at] - growth.level)[some] / sd) @ axes
        variances = own.clip(0) + sizes[:, None] ** 2
        logs.append(-(np.log(variances * sd**2) + gaps**2 / variances).sum(axis=1) / 2)
    chances = special.softmax(logs)
    largest = sizes[np.searchsorted(chances.sum(axis=0).cumsum(), PLAUSIBLE)]
    return growth._replace(chances=chances.sum(axis=1)), float(largest)


def _largest_noise(observed: Observed, runs: Array, at: Array, error: Error) -> float:
    """An upper limit for an error's size: twice the data's distance from the nearest runs."""
    courses = observed.averaged(runs)[:, at]
    best = courses @ observed.mean[at] / ((courses**2).sum(axis=1) + 1e-300)
    courses = courses * np.clip(best, *error.reported)[:, None]
    gaps = np.nanmean((observed.table[:, at] - courses[:, None]) ** 2, axis=(1, 2))
    return 2 * float(np.sqrt(np.quantile(gaps, 0.02)))


def _bound(observed: Observed, measure: str, levels: Array) -> float:
    """The largest size of a default error. A larger one could hide a misfit."""
    at = observed.measures[measure]
    # A smooth misfit is no error, and nor is anything that dwarfs the model.
    most = np.sqrt(np.mean(levels[:, at] ** 2)) / 2
    if len(at) < LONG_SERIES:  # in which a wrong shape looks like jitter
        most = min(most, observed.mean[at].std() / 2)
    if observed.is_count(measure):  # Poisson's error is as large as a small count
        most = max(most, 2 * np.sqrt(np.abs(levels[:, at]).mean()))
    if observed.groups == 1:
        return float(min(most, 2 * _jitter(observed, measure, observed.mean)))
    # Groups show the error itself. A larger one would pass for their lasting differences.
    apart = _jitter(observed, measure, np.nan_to_num(observed.table - observed.mean))
    return float(min(most, np.sqrt((apart**2).sum() / (observed.groups - 1))))


def _jitter(observed: Observed, measure: str, values: Array) -> Array:
    """For each row of values, how much the measure jumps about from round to round."""
    own = [series for series in observed.series if series.measure == measure]
    squares = np.concatenate([bends(s.rounds, values[..., s.at]) for s in own], axis=-1)
    return np.sqrt(squares.sum(axis=-1) / max(squares.shape[-1], 1))


def with_fitted_noise(observed: Observed, runs: Array, points: Array) -> list[str]:
    """The measures whose roughness a parameter sets, by runs from all over the ranges.

    Within a posterior's narrow region, chance would hide what the parameter does.
    """
    jitters = {name: _excess_jitter(observed, name, runs) for name in observed.measures}
    return [name for name, jitter in jitters.items() if _is_set_by_parameter(jitter, points)]


def _excess_jitter(observed: Observed, measure: str, runs: Array) -> Array:
    """The log jitter of each run, beyond what its overall course predicts.

    A parameter that makes an outbreak larger also makes it jump about more. It cannot stand in for
    an error, though, because the size of the outbreak already fixes it.
    """
    rows = runs - runs.mean(axis=0)
    jitter = _jitter(observed, measure, rows)
    logs = np.log(jitter + 1e-6 * jitter.mean() + 1e-300)
    courses = np.linalg.svd(rows[:, observed.measures[measure]], full_matrices=False)[0]
    predictors = np.column_stack([np.ones(len(rows)), courses[:, :COURSE_COMPONENTS]])
    return logs - predictors @ np.linalg.lstsq(predictors, logs)[0]


def _is_set_by_parameter(spreads: Array, points: Array) -> bool:
    if not np.ptp(spreads):
        return False
    return any(abs(stats.spearmanr(spreads, values)[0]) > SETS_SPREAD for values in points.T)


def _parameter_explains_groups(observed: Observed, runs: Array, points: Array) -> bool:
    """Whether a fitted parameter makes runs differ from one another as much as the groups do."""
    own, seen = spread_between(observed, runs), spread_between(observed, observed.table[None])
    reached = (seen <= own.max(axis=0)).all()
    return bool(reached) and any(_is_set_by_parameter(each, points) for each in own.T)


def between_groups(observed: Observed, own: Array, n: int, rng: np.random.Generator) -> Array:
    """Draw `n` errors of the groups' mean, for the variance that exceeds the runs' `own`.

    This is a wild bootstrap, which keeps each group's course over rounds and arms together.
    """
    counts, freedom = observed.counts, max(observed.groups - 1, 1)
    apart = np.nan_to_num(observed.table - observed.mean)
    apart /= np.sqrt(np.maximum(counts * (counts - 1), 1))
    for series in observed.series:
        seen = (apart[:, series.at] ** 2).sum(axis=0).mean()
        if seen:
            apart[:, series.at] *= np.sqrt(max(0, 1 - own[series.at].mean() / seen))
    # The variance is itself an estimate, as in Student's t.
    inflation = np.sqrt(freedom / rng.chisquare(freedom, (n, 1)))
    return rng.standard_normal((n, len(apart))) @ apart * inflation
