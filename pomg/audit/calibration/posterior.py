"""The posterior of the parameters and of the errors' sizes, with a test of its own coverage.

Parameters are shares of their ranges here, so the prior is uniform on the unit cube.
"""

from dataclasses import dataclass

import numpy as np

from pomg.audit.calibration import summaries
from pomg.audit.calibration.errors import ErrorModel, between_groups
from pomg.audit.calibration.forest import Forest
from pomg.audit.calibration.observed import Observed
from pomg.kernel.fast import Array

LEVEL = 0.9
ENDS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
TREES, ROUGH_TREES = 50, 15
DRAWS, HELD_OUT = 1000, 100
LEAST_COVERAGE = 0.85
WIDENINGS = (1.0, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0, 2.25, 2.5, 3.0)
UNLIKE_ALL = 0.995


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws, with a column for each parameter and then one for each of the `errors`' ranges.

    Attributes:
        modes: For each draw, the number of its mode.
        coverage: For each column, how often the intervals of held-out simulations held their
            true values. It is None if that was not tested.
        widened: For each column, the factor by which the draws were spread to reach that coverage.
        beyond: For the low and the high end of each column, whether the data point past it.
    """

    draws: Array
    modes: Array
    errors: ErrorModel
    coverage: Array | None = None
    widened: Array | None = None
    beyond: Array | None = None

    @property
    def region(self) -> Array:
        """The lower and upper corner of a box that holds nearly all of the posterior."""
        low, high = np.quantile(self.draws, [0.002, 0.998], axis=0)
        margin = 0.2 * (high - low) + 1e-5
        return np.clip([low - margin, high + margin], 0, 1)


def posterior(
    observed: Observed, points: Array, runs: Array, errors: ErrorModel, last: bool = True
) -> Posterior:
    """Estimate the posterior from `points`, which are uniform in a box, and their `runs`.

    The axes of `runs` are point, repeat and value. Before the `last` wave only the posterior's
    region is needed, so a smaller forest is grown and coverage is not tested.
    """
    rng = np.random.default_rng(0)
    sizes = rng.random((len(points), len(errors.ranges)))
    courses, spreads, is_odd = _summaries(observed, points, runs, errors, sizes, rng)
    trees = TREES if last else ROUGH_TREES
    forest = Forest(np.hstack([points, sizes]), courses, spreads, not is_odd, trees)
    draws, modes = forest.draw(-1, DRAWS, rng)
    if not last:
        return Posterior(_within(draws), modes, errors)
    coverage, widened = _test_coverage(forest, rng)
    draws = _within(_spread(draws, modes, widened))
    return Posterior(draws, modes, errors, coverage, widened, forest.beyond())


def _summaries(
    observed: Observed,
    points: Array,
    runs: Array,
    errors: ErrorModel,
    sizes: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array, bool]:
    """The summaries of the runs and the data, and whether the data are outliers among the runs."""
    seen = errors.apply(observed, runs, sizes, rng)
    sets = observed.averaged(seen)
    spreads = summaries.spreads(observed, seen, between=observed.groups > 1 and not errors.between)
    if errors.between:
        near = summaries.nearest(summaries.scaled(observed, sets), max(20, len(sets) // 10))
        # Errors average out over rounds, so they cannot stand in for groups' lasting differences.
        own = own_variance(observed, errors.expected(observed, runs[near], sizes[near]))
        # A regression would know each of the few groups by its jitter, and undo its difference. So
        # the part that looks like other values of the parameters is drawn apart from the rest.
        one, other = (between_groups(observed, own, len(sets), rng) for _ in range(2))
        sets += other + _along_parameters(observed, points, sets, one - other)
        if not errors.ranges:  # groups that differ more than runs do say little by their jitter
            spreads = spreads[:, :0]
    rows = summaries.scaled(observed, sets)
    is_odd = summaries.outlier_rank(rows[:-1], rows[-1]) > UNLIKE_ALL
    return summaries.components(rows), spreads, is_odd


def _along_parameters(observed: Observed, points: Array, sets: Array, gaps: Array) -> Array:
    """Project `gaps` on the directions in which the parameters move the data sets."""
    scale = summaries.scales(observed, sets)
    slopes = np.linalg.lstsq(points - points.mean(axis=0), sets - sets.mean(axis=0))[0]
    return gaps / scale @ np.linalg.pinv(slopes / scale) @ slopes


def own_variance(observed: Observed, runs: Array) -> Array:
    """The variance that chance in the runs gives to a mean of their repeats."""
    repeats = runs.shape[1]
    variance = runs.var(axis=1, ddof=min(repeats - 1, 1)).mean(axis=0)
    return variance / np.minimum(observed.counts, repeats)


def _test_coverage(forest: Forest, rng: np.random.Generator) -> tuple[Array, Array]:
    """Fit the simulations that are most like the data, as if each were the data.

    It returns each parameter's coverage, and the least factor of widening that reaches it.
    """
    covered = []
    for row in np.argsort(-forest.weights(-1), kind="stable")[:HELD_OUT]:
        draws, modes = forest.draw(row, DRAWS // 4, rng)
        wider = _within(_spread(draws, modes, np.reshape(WIDENINGS, (-1, 1, 1))))
        low, high = np.quantile(wider, ENDS, axis=1)
        covered.append((low <= forest.shares[row]) & (forest.shares[row] <= high))
    coverage = np.mean(covered, axis=0)  # by widening and parameter
    enough = coverage >= LEVEL
    enough[-1] = True
    chosen = enough.argmax(axis=0)
    return coverage[chosen, np.arange(len(chosen))], np.array(WIDENINGS)[chosen]


def _spread(draws: Array, modes: Array, factors: Array) -> Array:
    """Stretch each mode about its own median by these factors."""
    centres = np.array([np.median(draws[modes == mode], axis=0) for mode in range(modes.max() + 1)])
    return centres[modes] + factors * (draws - centres[modes])


def _within(draws: Array) -> Array:
    """Reflect draws into the range from 0 to 1. Clipping would pile them up at the ends."""
    return np.clip(1 - np.abs(1 - np.abs(draws)), 0, 1)
