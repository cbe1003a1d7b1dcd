"""Approximate Bayesian computation with a random forest, for any row of a table of simulations.

The forest weighs the simulations by how much they resemble the row (after Raynal and others 2019).
Its inputs include a regression's predictions of the parameters (Fearnhead and Prangle 2012). Within
each mode, the draws then get a regression adjustment (Beaumont and others 2002).
"""

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import distance

from pomg.kernel.fast import Array

SMALLEST_LEAF, LEAVES = 5, 100  # larger leaves lend weight to runs that are far from the data
AT_END = 40  # the runs that stand for an end of a range
USUAL = 0.95
FOLDS, LANDMARKS = 5, 160
BANDWIDTH = 0.6  # of the bump around each landmark, over the runs' median squared distance
VALLEY = 0.1  # between two modes, the density falls to this share of the lower one's
SMALLEST_MODE = 0.08
SMOOTHING = 0.3  # of a mode's standard deviation


class Forest:
    """Learns parameters, as `shares` of their ranges, from the summaries of simulations.

    The summaries have one more row than `shares`, which is the data's. No row counts among its own
    neighbors, so any simulation can serve as held-out data. Without `regress`, nothing is
    extrapolated, which suits data that are unlike every run.
    """

    def __init__(
        self, shares: Array, courses: Array, spreads: Array, regress: bool, trees: int
    ) -> None:
        self.shares, self._courses = shares, courses
        standard = (shares - shares.mean(axis=0)) / (shares.std(axis=0) + 1e-300)
        # Squares tell of variances, and of modes on both sides of the mean.
        targets = np.hstack([standard, standard**2 - 1])
        inputs = [courses[:, : shares.shape[1] + 2], spreads]
        self._guesses = _guesses(targets, courses, spreads) if regress else None
        if self._guesses is not None:
            inputs.append(self._guesses)
        self._leaves = _leaves(np.hstack(inputs), targets, trees)
        sizes = np.maximum(self._leaves[:-1].sum(axis=0), 1)
        self._members = (self._leaves[:-1] / sizes).T.tocsr()

    def weights(self, row: int) -> Array:
        """How much each simulation resembles this row."""
        weights = (self._leaves[[row]] @ self._members).toarray()[0] + 1e-12
        if 0 <= row < len(weights):
            weights[row] = 0
        if self._guesses is None:
            # Beyond all runs, trees can send a row to the wrong extreme. The nearer half is kept.
            order = np.linalg.norm(self._courses[:-1] - self._courses[row], axis=1).argsort()
            before = weights[order].cumsum() - weights[order]
            weights[order[before > weights.sum() / 2]] *= 1e-6
        return weights / weights.sum()

    def draw(self, row: int, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """`n` draws from the row's posterior, which may lie outside the ranges, and their modes."""
        weights = self.weights(row)
        # Evenly spaced picks repeat each simulation in proportion to its weight.
        picks = rng.permutation(np.searchsorted(weights.cumsum(), (np.arange(n) + 0.5) / n))
        draws = self.shares[picks]
        modes = _modes(draws)
        for mode in np.unique(modes):
            inside = modes == mode
            moved = self._moved(picks[inside], row)
            apart = rng.permutation(moved - moved.mean(axis=0))
            draws[inside] = moved + SMOOTHING * rng.standard_normal((len(moved), 1)) * apart
        return draws, modes

    def beyond(self) -> Array:
        """For the low and the high end of each parameter, whether the data point past it.

        They do if their prediction lies farther out than is usual even for runs at that end.
        """
        count = self.shares.shape[1]
        if self._guesses is None:
            return np.ones((2, count), bool)
        values, squares = self._guesses[:, :count], self._guesses[:, count:]
        found = np.zeros((2, count), bool)
        for end, sign in enumerate((-1, 1)):
            outermost = np.argsort(sign * self.shares, axis=0)[-AT_END:]
            # With a mode at each end, only the square can be predicted.
            for guesses in sign * values, squares:
                usual = np.take_along_axis(guesses, outermost, axis=0)
                found[end] |= guesses[-1] > np.quantile(usual, USUAL, axis=0)
        return found

    def _moved(self, picks: Array, row: int) -> Array:
        """The picked simulations' parameters, adjusted by regression to the row's summaries."""
        shares = self.shares[picks]
        if self._guesses is None:
            return shares
        guesses, count = self._guesses[picks], shares.shape[1]
        gaps = guesses - np.clip(self._guesses[row], guesses.min(axis=0), guesses.max(axis=0))
        for at in range(count):
            own = gaps[:, [at, at + count]]
            centered = own - own.mean(axis=0)
            shares[:, at] -= own @ np.linalg.lstsq(centered, shares[:, at], rcond=1e-6)[0]
        return shares


def _guesses(targets: Array, courses: Array, spreads: Array) -> Array:
    """Predict the targets by ridge regression, each row from a fit that left that row out."""
    from sklearn.linear_model import RidgeCV  # an audit needs none of scikit-learn

    n = len(targets)
    landmarks = courses[np.random.default_rng(0).permutation(n)[:LANDMARKS]]
    apart = distance.cdist(courses, landmarks, "sqeuclidean")
    curves = np.exp(-apart / (BANDWIDTH * np.median(apart) + 1e-300))
    inputs = np.hstack([courses, curves, spreads / 2, spreads**2 / 8])
    guesses = np.zeros((n + 1, targets.shape[1]))
    folds = np.random.default_rng(0).permutation(n) % FOLDS
    for fold in range(FOLDS):
        taught, left_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        ridge = RidgeCV(n * np.logspace(-8, 1, 10), alpha_per_target=True)
        ridge.fit(inputs[taught], targets[taught])
        guessed = ridge.predict(inputs)
        guesses[left_out] = guessed[left_out]
        guesses[-1] += guessed[-1] / FOLDS
    return guesses


def _leaves(inputs: Array, targets: Array, trees: int) -> sparse.csr_array:
    """For each row, the leaves that it falls into, in the trees that were grown without it."""
    from sklearn.ensemble import ExtraTreesRegressor

    leaf = max(SMALLEST_LEAF, len(targets) // LEAVES)
    forest = ExtraTreesRegressor(
        trees, min_samples_leaf=leaf, bootstrap=True, max_samples=0.6, random_state=0
    )
    forest.fit(inputs[:-1], targets)
    leaves = forest.apply(inputs)
    leaves += np.arange(trees) * (leaves.max() + 1)
    unseen = np.ones(leaves.shape, bool)
    for tree, rows in enumerate(forest.estimators_samples_):
        unseen[rows, tree] = False
    places = np.nonzero(unseen)[0], leaves[unseen]
    return sparse.csr_array((np.ones(unseen.sum()), places), (len(inputs), leaves.max() + 1))


def _modes(draws: Array) -> Array:
    """Number the draws by mode, splitting wherever a parameter's density has a deep valley."""
    modes, waiting = np.zeros(len(draws), int), [0]
    while waiting:
        mode = waiting.pop()
        inside = modes == mode
        for values in draws.T:
            cut = _valley(values[inside], SMALLEST_MODE * len(draws))
            if cut is not None:
                waiting += [mode, modes.max() + 1]
                modes[inside & (values > cut)] = waiting[-1]
                break
    return modes


def _valley(values: Array, fewest: float) -> float | None:
    """The deepest valley with at least `fewest` values on each side, if it is deep enough."""
    if np.ptp(values) < 1e-9:
        return None
    counts, edges = np.histogram(values, 64)
    width = 0.25 * values.std() / (edges[1] - edges[0])
    density = ndimage.gaussian_filter1d(counts.astype(float), width)
    lower_peak = np.minimum(
        np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    )
    below = counts.cumsum()
    depth = np.where(np.minimum(below, len(values) - below) >= fewest, density / lower_peak, 1)
    return float(edges[depth.argmin() + 1]) if depth.min() < VALLEY else None
