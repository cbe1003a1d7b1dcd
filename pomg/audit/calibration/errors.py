"""The error in observed data that a model's own chance does not account for.

It is added to simulated data before the two are compared (Wilkinson 2013), so that a model is not
ruled out, nor a fit made too sure, by jitter in the measurements or by groups that differ.
"""

import numpy as np
from scipy import ndimage

from pomg.audit.calibration.observed import Observed
from pomg.kernel.fast import Array

ROUNDING = 1e-3  # of a series' largest value: published numbers are seldom more exact


def errors(
    observed: Observed, similar: Array, own_variance: Array, n: int, rng: np.random.Generator
) -> Array:
    """`n` draws of the error in the observed mean.

    `similar` are simulated data sets, and `own_variance` is what chance in the runs gives them.
    """
    drawn = np.zeros((n, len(observed.mean)))
    counts = observed.values.count().to_numpy()
    between = _between_groups(observed, n, rng)
    for series in observed.series:
        at, groups = series.at, counts[series.at]
        sd = np.full(len(at), ROUNDING * np.abs(observed.mean[at]).max())
        if (stated := observed.noise.get(series.measure)) is not None:
            sd = stated / np.sqrt(groups)
        elif groups.max() == 1:
            jitter = _jitter(series.rounds, observed.mean[at], similar[:, at])
            sd = np.hypot(sd, jitter * _doubt(max(2, (len(at) - 2) / 2), n, rng))
        drawn[:, at] = sd * rng.standard_normal((n, len(at)))
        if groups.max() > 1 and (seen := (observed.values.iloc[:, at].var() / groups).mean()):
            unexplained = max(0, 1 - (own_variance[at].mean() + np.mean(sd**2)) / seen)
            drawn[:, at] += np.sqrt(unexplained) * between[:, at]
    return drawn


def _doubt(freedom: float, n: int, rng: np.random.Generator) -> Array:
    """Factors for a standard deviation that is itself estimated, as in Student's t."""
    return np.sqrt(freedom / rng.chisquare(freedom, (n, 1)))


def _between_groups(observed: Observed, n: int, rng: np.random.Generator) -> Array:
    """A wild bootstrap of the mean, which keeps each group's course over rounds and arms whole."""
    counts = observed.values.count().to_numpy()
    apart = np.nan_to_num(observed.values.to_numpy() - observed.mean)
    apart /= np.sqrt(np.maximum(counts * (counts - 1), 1))
    weights = rng.standard_normal((n, len(apart)))
    return weights @ apart * _doubt(max(observed.groups - 1, 1), n, rng)


def _jitter(rounds: Array, values: Array, similar: Array) -> Array:
    """By round, how much more the data jump about than simulated data do.

    Bends pass over a smooth misfit, which must not be excused as noise.
    """
    if len(values) < 3:
        return np.zeros(len(values))
    centre = similar.mean(axis=0)
    ours, theirs = (_bends(rounds, each - centre) for each in (values, similar))
    # A kink in the model's own course is no jitter in the data.
    ours = min(ours, _bends(rounds, values), key=np.mean)
    if ours.mean() <= np.quantile(theirs.mean(axis=1), 0.9):
        return np.zeros(len(values))
    excess = np.pad(ours - theirs.mean(axis=0), 1, mode="edge")
    # Counts are noisiest where they are highest, so nearby rounds can raise the estimate.
    return np.sqrt(np.maximum(ndimage.uniform_filter1d(excess, 7), max(excess.mean(), 0)))


def _bends(rounds: Array, values: Array) -> Array:
    """Each value's squared gap from the line between its neighbors, as an estimate of noise."""
    steps = np.diff(rounds)
    late = steps[:-1] / (steps[:-1] + steps[1:])
    line = (1 - late) * values[..., :-2] + late * values[..., 2:]
    return (values[..., 1:-1] - line) ** 2 / (1 + late**2 + (1 - late) ** 2)
