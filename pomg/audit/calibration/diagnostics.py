"""Detects two misfits that bias a fit although it comes near the data.

They are correlated residuals, and counts of which only a part is reported.
"""

import numpy as np
from scipy import linalg, special

from pomg.audit.calibration import summaries
from pomg.audit.calibration.errors import ErrorModel
from pomg.audit.calibration.observed import Error, Observed, Series
from pomg.kernel.fast import Array

FEWEST_VALUES, MOST_VALUES = 8, 300
CORRELATIONS = (0.6, 0.85)
ODDS = 4  # how much likelier correlated errors must be than independent ones
REPORTED = (0.5, 0.85)
COPIES, NEAREST = 3, 500
SUSPECT = 0.4  # the chance of being partial from which counts are called so
LEVEL = 0.2  # of whole counts may look as partial; more do if a parameter scales them


def correlated(observed: Observed, points: Array, runs: Array, errors: ErrorModel) -> list[Series]:
    """The series whose residuals are autocorrelated, though the fit assumed independent errors.

    `runs` have a row of expected values for each of the `points`, which are the posterior's.
    """
    found = []
    for series in observed.series if observed.groups == 1 else ():
        at = series.at[:: -(-len(series.at) // MOST_VALUES)]
        if len(at) < FEWEST_VALUES or errors.errors[series.measure].family in ("", "none"):
            continue
        centre, apart = runs[:, at].mean(axis=0), points - points.mean(axis=0)
        slopes = np.linalg.lstsq(apart, runs[:, at] - centre)[0]
        # Other values of the parameters could move the model along the slopes, and nowhere else.
        across = linalg.null_space(slopes, rcond=1e-6)
        residuals, own = (observed.mean[at] - centre) @ across, (runs[:, at] - centre) @ across
        # Where the model's own chance is what parts it from the data, that may well be correlated.
        if not across.size or np.mean(own**2) >= 0.1 * np.mean(residuals**2):
            continue
        is_fixed = np.ptp(runs[:, at], axis=0) == 0
        is_count = observed.is_count(series.measure)
        if _log_odds(residuals, across, centre, is_fixed, is_count) > np.log(ODDS):
            found.append(series)
    return found


def _log_odds(
    residuals: Array, across: Array, centre: Array, is_fixed: Array, is_count: bool
) -> float:
    """The log odds of correlated errors against independent ones, by restricted likelihood."""
    level = np.maximum(np.abs(centre), 0.003 * np.abs(centre).max() + 1e-150)
    level = level if is_count else level / level.max()
    lags = np.abs(np.subtract.outer(np.arange(len(level)), np.arange(len(level))))

    def likelihood(sd: Array, correlation: float, least: float = 0) -> float:
        covariance = across.T @ (np.outer(sd, sd) * correlation**lags) @ across
        square = residuals @ np.linalg.solve(covariance, residuals)
        scale = max(square / len(residuals), least)
        spread = np.linalg.slogdet(covariance)[1] + len(residuals) * np.log(scale)
        return -0.5 * (spread + square / scale)

    even = np.ones(len(level))
    # Counting errs at least as much as Poisson's law says.
    counting = likelihood(np.sqrt(level), 0, least=float(is_count))
    independent = [likelihood(even, 0), counting, likelihood(level, 0)]
    # Chance in the process itself grows with the level, and leaves a given start alone.
    process = np.sqrt(level) * np.where(is_fixed, 0.1, 1)
    following = [likelihood(sd, each) for sd in (even, process) for each in CORRELATIONS]
    return _log_mean(following) - _log_mean(independent)


def _log_mean(logs: list[float]) -> float:
    return float(special.logsumexp(logs) - np.log(len(logs)))


def under_reported(observed: Observed, runs: Array, errors: ErrorModel) -> list[str]:
    """The count measures that resemble a fraction of a run's counts more than the full counts.

    `runs` have a row for each point of every wave. Only measures with no named error are tested.
    Whole counts have the given `errors`, or Poisson's.
    """
    found = []
    for measure, at in observed.measures.items() if observed.groups == 1 else ():
        is_default = observed.errors.get(measure, Error()) == Error()
        can_count = ((runs[:, at] >= 0) & (runs[:, at] < 1e15)).all()
        testable = can_count and observed.is_count(measure) and len(at) >= FEWEST_VALUES
        if is_default and testable and _looks_partial(observed, at, runs, errors):
            found.append(measure)
    return found


def _looks_partial(observed: Observed, at: Array, runs: Array, errors: ErrorModel) -> bool:
    """Test for thinned counts, with a discriminant analysis of nearby runs as the statistic."""
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
    from sklearn.model_selection import GroupKFold, cross_val_predict

    rng = np.random.default_rng(0)
    origins = np.tile(np.arange(len(runs)), COPIES)
    counts, n = runs[origins][:, at].round().astype(np.int64), len(origins)
    part = rng.binomial(counts, rng.uniform(*REPORTED, (n, 1)))
    as_fitted = errors.apply(observed, runs[origins], rng.random((n, len(errors.ranges))), rng)
    data, each = np.sqrt(observed.mean[at]), min(NEAREST, n // 3)
    kept, groups = [], []
    for sets in part, as_fitted[:, at].round().clip(0), rng.poisson(counts):
        near = summaries.nearest(np.vstack([np.sqrt(sets), data]), each)
        kept.append(np.sqrt(sets[near]))
        groups.append(origins[near])
    rows = np.vstack([*kept, data]) - np.mean(kept, axis=(0, 1))
    rows = rows @ np.linalg.svd(rows, full_matrices=False)[2][: summaries.COMPONENTS].T
    classifier = QuadraticDiscriminantAnalysis(reg_param=0.01, tol=0)
    kinds = np.repeat([0, 1, 2], each)
    ours = classifier.fit(rows[:-1], kinds).predict_proba(rows[-1:])[0, 0]
    if ours < SUSPECT:
        return False
    folds = GroupKFold().split(kinds, groups=np.concatenate(groups))
    theirs = cross_val_predict(classifier, rows[:-1], kinds, cv=folds, method="predict_proba")
    # Whole counts of either kind must seldom look as partial.
    return all(np.mean(theirs[kinds == kind, 0] >= ours) <= LEVEL for kind in (1, 2))
