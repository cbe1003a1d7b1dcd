"""Posteriors and errors of observation on simulated tables, against textbook results."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pomg.audit.calibration import goodness_of_fit
from pomg.audit.calibration.errors import ErrorModel, choose, with_fitted_noise
from pomg.audit.calibration.forest import Forest
from pomg.audit.calibration.observed import Error, Observed
from pomg.audit.calibration.posterior import TREES, own_variance, posterior


@pytest.fixture(autouse=True)
def whole_forests(monkeypatch):
    """The last wave's forest, without the cost of its test of coverage."""
    monkeypatch.setattr("pomg.audit.calibration.posterior.ROUGH_TREES", TREES)


def observed(values, error=None):
    cells = [("control", "y", at) for at in range(np.shape(values)[-1])]
    columns = pd.MultiIndex.from_tuples(cells, names=["arm", "measure", "round"])
    table = pd.DataFrame(np.atleast_2d(values), columns=columns)
    return Observed("data", table, {"y": error} if error else {})


def fit(data, shares, runs, chance=True, test=False):
    runs = runs[:, None] if runs.ndim == 2 else runs
    own = with_fitted_noise(data, runs[:, 0], shares) if chance else []
    errors = choose(data, runs, runs[:, 0], shares if chance else None, own)
    return posterior(data, shares, runs, errors, test)


def interval(draws):
    return np.quantile(draws, [0.05, 0.95])


def test_the_posterior_of_a_normal_mean_is_the_textbook_one():
    rng = np.random.default_rng(0)
    shares, data = rng.random((2000, 2)), 0.4 + 0.1 * stats.zscore(rng.normal(size=16))
    runs = shares[:, :1] + rng.normal(0, 0.1, (2000, 16))
    drawn = fit(observed(data, Error("none")), shares, runs).draws
    assert drawn[:, 0].mean() == pytest.approx(0.4, abs=0.01)
    assert drawn[:, 0].std() == pytest.approx(0.1 / 4, rel=0.2)
    assert interval(drawn[:, 1]) == pytest.approx([0.05, 0.95], abs=0.06)
    # With an unknown error beside the model's own, the exact posterior is about a sixth wider.
    assert fit(observed(data), shares, runs).draws[:, 0].std() == pytest.approx(0.029, rel=0.2)


@pytest.mark.parametrize(("groups", "rounds"), [(1, 30), (4, 8), (4, 1)])
def test_a_variance_has_its_textbook_posterior(groups, rounds):
    rng, n = np.random.default_rng(0), groups * rounds
    intervals = []
    for _ in range(8):
        shares, data = rng.random((1000, 1)), rng.normal(size=(groups, rounds))
        data *= 0.4 / np.sqrt(np.mean(data**2))
        runs = shares[:, :, None] * rng.normal(size=(1000, groups, rounds))
        found = fit(observed(data), shares, runs)
        intervals.append(interval(found.draws[:, 0]))
        assert not found.errors.ranges
    sigma = np.linspace(0.01, 1, 1000)
    exact = np.cumsum(sigma**-n * np.exp(-n * 0.4**2 / (2 * sigma**2)))
    ends = sigma[np.searchsorted(exact / exact[-1], [0.05, 0.95])]
    assert np.mean(intervals, axis=0) == pytest.approx(ends, rel=0.12)


def test_no_error_takes_the_place_of_a_variance_beyond_its_range():
    rng = np.random.default_rng(0)
    shares, data = rng.random((400, 1)), observed(1.5 * rng.normal(size=40))
    found = fit(data, shares, shares * rng.normal(size=(400, 40)))
    assert not found.errors.unnamed and np.median(found.draws) > 0.85
    runs = found.draws[:100, None] * rng.normal(size=(100, 1, 40))
    assert goodness_of_fit.of_posterior(data, runs, found.errors, np.zeros((100, 0))).ruled_out


@pytest.mark.parametrize("bend", [0.3, -0.3, 0.08])
def test_data_of_a_shape_that_no_run_has_get_the_nearest_values(bend):
    rng, rounds = np.random.default_rng(0), np.linspace(-1, 1, 10)
    shares = rng.random((400, 2))
    # The second parameter bends the course a little, and the data are bent much more.
    sets = shares[:, :1] + 0.02 * shares[:, 1:] * rounds**2 + rng.normal(0, 0.003, (400, 10))
    drawn = fit(observed(0.5 + bend * (rounds**2 - (rounds**2).mean())), shares, sets).draws
    assert np.median(drawn[:, 0]) == pytest.approx(0.5, abs=0.05)
    assert np.ptp(drawn[:, 1]) > 0.3


@pytest.mark.parametrize("own_chance", [0.05, 0])
def test_intervals_cover_with_an_error_that_the_model_lacks(own_chance):
    rng, rounds, covered = np.random.default_rng(0), np.linspace(0, 1, 12), []
    for truth in rng.random(48):
        shares = rng.random((200, 1))
        sets = np.sin(shares + rounds) + own_chance * rng.normal(size=(200, 1))
        data = np.sin(truth + rounds) + own_chance * rng.normal() + rng.normal(0, 0.03, 12)
        low, high = interval(fit(observed(data), shares, sets, chance=False).draws[:, 0])
        covered.append(low <= truth <= high and high - low < 0.5)
    assert np.mean(covered) >= 0.83


def test_intervals_that_fall_short_on_held_out_simulations_are_widened(monkeypatch):
    rng, moved = np.random.default_rng(0), Forest._moved

    def too_sure(*arguments):
        draws = moved(*arguments)
        return (draws + draws.mean(axis=0)) / 2

    monkeypatch.setattr(Forest, "_moved", too_sure)
    shares = rng.random((1000, 1))
    found = fit(observed([0.5]), shares, shares + rng.normal(0, 0.05, (1000, 1)), test=True)
    assert found.widened[0] >= 1.5 and found.coverage[0] >= 0.9
    assert found.draws.std() == pytest.approx(0.05, rel=0.3)


@pytest.mark.parametrize("groups", [1, 4])
@pytest.mark.parametrize(
    ("error", "law"),
    [
        (Error("normal", (3, 3), (0.5, 0.5)), stats.norm(20, 3)),
        (Error("poisson", None, (0.5, 0.5)), stats.poisson(20)),
        (Error("negative-binomial", (0.5, 0.5)), stats.nbinom(4, 4 / 44)),
        (Error("", None, (0.7, 0.7)), stats.binom(40, 0.7)),
    ],
)
def test_each_error_has_its_law(error, law, groups):
    runs, rng = np.full((20_000, 1), 40.0), np.random.default_rng(0)
    seen = ErrorModel({"y": error}).apply(observed([1]), runs, runs[:, :0], rng, np.array([groups]))
    assert (seen.mean(), seen.var()) == pytest.approx((law.mean(), law.var() / groups), rel=0.04)


@pytest.mark.parametrize("power", [0, 1, 2])
def test_a_default_error_grows_as_that_of_the_data_does(power):
    rng, course = np.random.default_rng(0), np.geomspace(10, 300, 120)
    sd = 3 * (course / 100) ** (power / 2)
    runs, added = course * rng.uniform(0.99, 1.01, (400, 1)), []
    for data in map(observed, rng.normal(course, sd, (8, 120))):
        errors = choose(data, runs[:, None], runs)
        added.append(errors.apply(data, runs, np.ones((400, 1)), rng) - runs)
    spread = np.std(added, axis=1)
    assert np.median(spread[:, -1] / spread[:, 60]) == pytest.approx(sd[-1] / sd[60], rel=0.25)


def test_small_counts_do_not_rule_out_their_own_mean():
    rng, course = np.random.default_rng(0), 2 * 0.85 ** np.arange(20)
    found = [
        goodness_of_fit.of_runs(observed(rng.poisson(course)), course[None], True)
        for _ in range(20)
    ]
    assert sum(each.ruled_out for each in found) <= 2


def test_an_audit_allows_for_a_named_error_and_a_share_to_be_found():
    rng = np.random.default_rng(0)
    course = 100 + 80 * np.sin(np.arange(20) / 3)
    runs, counts = course + rng.normal(size=(20, 20)), rng.poisson(0.5 * course)
    assert goodness_of_fit.of_runs(observed(counts), runs).ruled_out
    assert not goodness_of_fit.of_runs(
        observed(counts, Error("poisson", None, (0.1, 1))), runs
    ).ruled_out
    assert goodness_of_fit.of_runs(
        observed(counts, Error("poisson", None, (0.8, 1))), runs
    ).ruled_out


def test_errors_in_groups_do_not_rule_out_a_smooth_model():
    rng = np.random.default_rng(0)

    def courses(n):
        return rng.normal(1, 0.3, (n, 1)) * np.arange(12)

    tables = (rng.normal(courses(6), 0.7) for _ in range(20))
    found = [goodness_of_fit.of_runs(observed(table), courses(40)) for table in tables]
    assert sum(each.ruled_out for each in found) <= 2


def test_errors_in_groups_do_not_stand_in_for_their_lasting_differences():
    rng = np.random.default_rng(0)
    shares, levels = rng.random((1000, 1)), 0.5 + 0.1 * stats.zscore(rng.normal(size=8), ddof=1)
    data = observed(rng.normal(levels[:, None], 0.1, (8, 30)), Error("normal", (0.1, 0.1)))
    drawn = fit(data, shares, np.tile(shares[:, None], (1, 4, 30)), chance=False).draws
    means = data.table.mean(axis=1)
    student = stats.t.interval(0.9, 7, means.mean(), stats.sem(means))
    assert np.ptp(interval(drawn[:, 0])) == pytest.approx(np.ptp(student), rel=0.2)


def test_a_value_that_one_group_has_is_set_against_one_run():
    data = observed([[0, 0], [0, np.nan], [0, np.nan], [0, np.nan]])
    runs = np.random.default_rng(0).normal(size=(4000, 4, 2))
    assert data.averaged(runs).var(axis=0) == pytest.approx([0.25, 1], rel=0.1)
    assert own_variance(data, runs) == pytest.approx([0.25, 1], rel=0.1)
