"""The summary statistics that compare runs with the data, which are each table's last row."""

import numpy as np
from scipy import stats

from pomg.audit.calibration.observed import Observed
from pomg.kernel.fast import Array

COMPONENTS = 20


def scaled(observed: Observed, sets: Array) -> Array:
    """Stack the simulated data sets and the data, centered and divided by their `scales`."""
    return (np.vstack([sets, observed.mean]) - sets.mean(axis=0)) / scales(observed, sets)


def scales(observed: Observed, sets: Array) -> Array:
    """For each value, how much its series varies between the simulated data sets.

    A scale for each round would exaggerate the rounds in which little varies.
    """
    found = np.ones(sets.shape[1])
    for series in observed.series:
        spread = np.subtract(*np.quantile(sets[:, series.at], [0.95, 0.05], axis=0))
        found[series.at] = np.linalg.norm(spread) or 1
    return found


def nearest(rows: Array, n: int) -> Array:
    """The `n` rows that lie nearest to the last."""
    return np.linalg.norm(rows[:-1] - rows[-1], axis=1).argsort(kind="stable")[:n]


def components(rows: Array) -> Array:
    """The first principal components, each scaled by the square root of its singular value.

    That is halfway to whitening, since a weak component can be informative or be only noise.
    """
    left, sizes, _ = np.linalg.svd(rows, full_matrices=False)
    weights = np.sqrt(len(rows) * sizes / (sizes[0] + 1e-300))
    return (left * weights)[:, :COMPONENTS]


def spreads(observed: Observed, runs: Array, between: bool) -> Array:
    """Log variances of each series and of its differences, which inform on noise parameters.

    The axes of `runs` are point, repeat and value. With `between`, the variance among the repeats
    is a summary too.
    """
    centre = np.median(observed.averaged(runs), axis=0)
    tables = []
    for values in runs, observed.table[None]:
        columns = list(spread_between(observed, values).T) if between else []
        for series in observed.series:
            gaps = values[..., series.at] - centre[series.at]
            level = _mean(gaps, axis=-1)[..., None]
            squares = [(gaps - level) ** 2, np.diff(gaps) ** 2, bends(series.rounds, gaps)]
            columns += [_mean(each, axis=(1, 2)) for each in squares]
        tables.append(np.column_stack(columns))
    table = np.vstack(tables)
    table = np.log(table + 1e-4 * table[:-1].mean(axis=0) + 1e-300)
    table = table[:, np.ptp(table[:-1], axis=0) > 1e-9]
    # Beyond all runs, a regression would only guess.
    table = np.clip(table, table[:-1].min(axis=0), table[:-1].max(axis=0))
    return stats.zscore(table) if table.size else table


def spread_between(observed: Observed, runs: Array) -> Array:
    """For each point and series, the variance among the repeats."""
    present = np.isfinite(runs).sum(axis=1)
    squares = np.nansum((runs - _mean(runs, axis=1)[:, None]) ** 2, axis=1)
    freedom = np.maximum(present - 1, 0)
    return np.column_stack(
        [
            squares[:, series.at].sum(axis=1) / np.maximum(freedom[:, series.at].sum(axis=1), 1)
            for series in observed.series
        ]
    )


def bends(rounds: Array, values: Array) -> Array:
    """Each value's squared gap from the line between its neighbors, as an estimate of noise."""
    steps = np.diff(rounds)
    late = steps[:-1] / (steps[:-1] + steps[1:])
    line = (1 - late) * values[..., :-2] + late * values[..., 2:]
    return (values[..., 1:-1] - line) ** 2 / (1 + late**2 + (1 - late) ** 2)


def outlier_rank(sets: Array, data: Array) -> float:
    """The share of the simulated data sets that are less of an outlier than the data.

    The measure is each row's Mahalanobis distance from the others. The data are treated as any
    other row, so their rank is uniform if the model is right.
    """
    rows = np.vstack([sets, data]) - sets.mean(axis=0)
    left, sizes, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    # With more values than rows, every row would be as odd as can be.
    floor = max([1e-7 * sizes[0], *sizes[len(rows) // 4 :][:1]]) + 1e-150
    leverage = left**2 @ (sizes**2 / (sizes**2 + floor**2))
    return float(np.mean(leverage[:-1] < leverage[-1]))


def _mean(values: Array, axis: int | tuple[int, ...]) -> Array:
    """The mean of those that are present, and 0 of none."""
    return np.nansum(values, axis=axis) / np.maximum(np.isfinite(values).sum(axis=axis), 1)
