"""The typical effect, playing on, padding by scale, and doubts about a verdict."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import planted_truth
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.sequential import looks_up_to, next_seeds
from tests.audit.tables import ablated, audited, bell, one_design, planted


def test_the_typical_limits_of_nine_designs_are_the_4th_and_17th_of_20():
    control, treated, _ = planted_truth.lognormal(np.random.default_rng(0), 20)
    typical = planted_truth.audit(control, treated).typical
    for effect, d in zip(typical.effects, np.sort(treated - control), strict=True):
        assert (effect.estimate, effect.low, effect.high) == (np.median(d), d[3], d[16])
    assert typical.verdict == "holds"
    assert "y is higher in 20 of 20 seeds in each design" in typical.sentence


@pytest.mark.parametrize("seeds", [6, 11, 37, 200])
def test_typical_limits_are_those_of_scipys_quantile_test(seeds):
    d = np.random.default_rng(seeds).standard_cauchy(seeds)
    effect = one_design(np.zeros(seeds), d).typical.effects[0]
    assert (effect.low, effect.high) == tuple(stats.quantile_test(d).confidence_interval())
    assert (effect.higher, effect.lower) == ((d > 0).sum(), (d < 0).sum())


@pytest.mark.parametrize(("seeds", "verdict"), [(8, "inconclusive"), (9, "holds")])
def test_nine_designs_need_nine_seeds_for_typical_limits(seeds, verdict):
    control = np.zeros((9, seeds))
    typical = planted_truth.audit(control, control + 5 + bell(seeds)).typical
    assert typical.verdict == verdict
    assert ("no limits below 9 seeds" in typical.sentence) == (seeds == 8)
    assert (typical.effects[0].low is None) == (seeds == 8)


def test_the_typical_verdict_stands_beside_the_mean_and_may_differ():
    d = np.r_[np.full(85, -1.0), np.full(15, 40.0)] + 0.01 * bell(100)
    analysis = one_design(np.zeros(1000), np.tile(d, 10))
    assert (analysis.effects[0].status, analysis.verdict) == ("positive", "holds")
    assert analysis.typical.effects[0].status == "negative"
    assert "higher in 150 of 1000 and lower in 850 of 1000 seeds" in analysis.typical.sentence
    assert json.loads(json.dumps(analysis.to_json()))["typical"]["effects"][0]["lower"] == 850


def test_unpaired_arms_are_compared_by_their_medians():
    typical = one_design(bell(21), 5 + bell(31), paired=False).typical
    assert typical.effects[0].estimate == pytest.approx(5)
    assert typical.effects[0].higher is None
    assert typical.sentence.startswith("Between the arms' medians")


@pytest.mark.parametrize("name", list(planted_truth.PLAIN)[1:])
def test_plain_effects_get_the_right_typical_verdict(name):
    assert planted_truth.power(name, 10, np.random.default_rng(0))["typical"] >= 0.9


@pytest.mark.parametrize("name", planted_truth.PLAIN)
def test_playing_on_finds_plain_effects(name):
    assert planted_truth.power_of_auto(name, 3, np.random.default_rng(0))["right"] == 1


def test_a_small_design_does_not_pay_for_a_large_one():
    d = 2 + 0.5 * planted_truth.skewed(np.random.default_rng(0), 20)
    control = np.zeros_like(d)
    alike, mixed = (planted_truth.audit(control, d * by) for by in (1, planted_truth.TENFOLD))
    for small, beside_large in zip(alike.effects[:-1], mixed.effects[:-1], strict=True):
        assert beside_large.high - beside_large.low < 1.5 * (small.high - small.low)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_quiet_design_still_borrows_the_jumps_of_another(noise):
    control = np.tile(0.05 + 0.01 * bell(20), (9, 1))
    treated = control + noise * bell(20)
    treated[0, ::2] += 0.8
    quiet = planted_truth.audit(control, treated).effects[1]
    assert quiet.high > 0.07  # one seed in 21 at 0.4 from the mean


def test_the_looks_double_up_to_the_cap():
    assert looks_up_to(640) == (20, 40, 80, 160, 320, 640)
    assert looks_up_to(100) == (20, 40, 80, 100)
    assert (looks_up_to(20), looks_up_to(7)) == ((20,), (7,))


def test_only_undecided_designs_and_the_reference_play_on():
    rng = np.random.default_rng(0)
    effects = np.array([3, 3, 3, 3, 0.3, 3, 3, 3, 3])[:, None]
    control = rng.normal(size=(9, 640))
    analysis, seeds = planted_truth.play_on(
        control, control + rng.normal(effects, 0.5, (9, 640)), first=20
    )
    assert seeds[0] == seeds[4] > 20
    assert set(seeds[1:4] + seeds[5:]) == {20}
    assert (analysis.verdict, analysis.complete) == ("holds", True)
    assert analysis.level == pytest.approx(1 - 0.05 / 6)
    assert [contrast.seeds for contrast in analysis.contrasts] == seeds[1:]


def test_an_ablation_plays_on_where_a_contrast_is_undecided():
    analysis = ablated(planted((0, 0, 0.3, 0, 0, 0)), reference={"feed": "sample"})
    assert next_seeds([analysis], [20] * 6, (20, 40)) == [20, 40, 40, 20, 20, 20]
    assert next_seeds([analysis], [40] * 6, (20, 40)) == [40] * 6
    assert (
        next_seeds([analysis.with_findings([Finding("no", "withheld", "No.")])], [20] * 6, (20, 40))
        == [20] * 6
    )


def test_effects_at_the_margin_stay_undecided_through_every_look():
    rng = np.random.default_rng(0)
    for outcome in list(planted_truth.OUTCOMES.values())[:3]:
        assert planted_truth.false_with_auto(outcome, 4, rng, cap=80)["false"] == 0


@pytest.mark.parametrize(("seeds", "jumps"), [(40, 0), (160, 2), (640, 20)])
def test_an_interval_allows_for_as_many_rare_jumps_as_the_exact_one(seeds, jumps):
    control = np.tile(0.8 * (np.arange(seeds) % 2) + np.linspace(0, 0.05, seeds), (9, 1))
    treated = control + 0.8 * (np.arange(seeds) < 2 * jumps) * (control < 0.5)
    exact = stats.binomtest(jumps, seeds).proportion_ci(1 - 0.05 / 9).high
    assert planted_truth.audit(control, treated).effects[0].high > 0.8 * 0.93 * exact


def with_digests(table):
    return table.assign(digest=[f"{value:.12f}" for value in table.y])


def test_equal_digests_are_the_headline():
    inert = with_digests(planted([0] * 6, noise=0))
    analysis = audited(inert)
    assert analysis.sentence.startswith("The treatment changed nothing")
    assert "120 of 120 pairs" in analysis.warnings[0]

    inert.loc[1, "digest"] = "another"  # the treatment did something, though not to the outcome
    assert audited(inert).sentence.startswith("The effect is negligible")
    assert audited(with_digests(planted())).warnings == []


def test_a_withheld_verdict_leaves_no_verdict_anywhere():
    odd = Finding("odd", "warning", "Odd.")
    failed = Finding("failed", "withheld", "Most runs failed. Mend them.")
    analysis = audited(planted()).with_findings([odd, odd, failed])
    data = analysis.to_json()
    assert data["sentence"] == "The verdict is withheld. Most runs failed. Mend them."
    assert data["verdict"] == data["sensitivity"] == data["typical"]["verdict"] == "withheld"
    assert data["warnings"] == ["Odd."]
    assert not {"holds", "robust", "positive"} & set(json.dumps(data).replace('"', " ").split())
    assert data["effects"][0]["estimate"] == audited(planted()).effects[0].estimate


@pytest.mark.parametrize(("lost", "withheld"), [(1, False), (15, True), (120, True)])
def test_missing_outcomes_that_differ_by_arm_withhold_the_verdict(lost, withheld):
    table = with_digests(planted())
    table.loc[table.index[table.arm == "treated"][:lost], ["y", "digest"]] = [np.nan, ""]
    assert (f"{lost} of 120 runs with arm = treated" in audited(table).withheld) == withheld


def test_categorical_columns_are_like_any_other():
    table = planted()
    kinds = dict.fromkeys(["scheduler", "feed", "arm"], pd.CategoricalDtype())
    assert audited(with_digests(table).astype(kinds)).to_json() == audited(table).to_json()
