"""Verdicts, sentences, and tables that are incomplete or wrong."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pomg.audit.stats.analysis import analyze, analyze_all
from pomg.kernel.config.errors import PomgError
from tests.audit.tables import ablated, audited, bell, one_design, planted


@pytest.mark.parametrize(
    ("effects", "verdict", "words"),
    [
        ([1] * 6, "holds", "raises y by more than 0.3 in all 6 designs"),
        ([-1] * 6, "holds", "lowers y by more than 0.3 in all 6 designs"),
        (
            [1, 0, -1] * 2,
            "reverses",
            "lowers y by more than 0.3 in 2 of 6 designs (where feed is s",
        ),
        ([1] * 5 + [0], "vanishes", "at most 0.3 in 1 of 6 designs (shuffled · similar)"),
        ([0] * 6, "negligible", "changes y by at most 0.3 in all 6 designs"),
        ([1] * 3 + [0.3] * 3, "inconclusive", "raises y by more than 0.3 in 3 of 6 designs (where"),
    ],
)
def test_verdicts_name_the_designs_responsible(effects, verdict, words):
    analysis = audited(planted(effects))
    assert analysis.verdict == verdict
    assert words in analysis.sentence


def test_no_significant_difference_is_not_no_effect():
    analysis = audited(planted([0] * 6, noise=3))
    assert analysis.verdict == "inconclusive"
    assert "cannot tell" in analysis.sentence


def test_effects_that_differ_tenfold_hold_but_are_sensitive():
    analysis = audited(planted([1, 1, 10] * 2))
    assert (analysis.verdict, analysis.sensitivity) == ("holds", "sensitive")
    assert audited(planted()).sensitivity == "robust"


def test_an_ablation_has_means_and_contrasts_but_no_verdict():
    table = planted([0, 0, 2] * 2)
    analysis = ablated(table, reference={"feed": "similar"})
    means = table[table.arm == "treated"].groupby(["scheduler", "feed"], sort=False).y.mean()
    assert [effect.estimate for effect in analysis.effects] == pytest.approx(means.tolist())
    assert (analysis.verdict, analysis.sensitivity) == (None, "sensitive")
    assert "Against synchronous · similar, y is more than 0.3 lower in 4 of 6" in analysis.sentence
    assert ablated(table, margin=None).sensitivity is None


def test_the_seeds_needed_decide_a_table_with_the_same_mean_and_spread():
    def with_seeds(n):
        d = 0.5 + bell(n)
        return one_design(-d / 2, d / 2)

    needed = with_seeds(20).seeds_needed
    assert with_seeds(needed).verdict == "holds"
    assert with_seeds(needed - 1).verdict == "inconclusive"
    assert f"About {needed - 20} more seeds" in with_seeds(20).notes[-1]


def test_pairing_gain_is_the_ratio_of_variances():
    # Each arm has a variance near 1, and a difference 0.01.
    assert audited(planted(seeds=400)).pairing_gain == pytest.approx(200, rel=0.15)
    rng = np.random.default_rng(0)
    assert one_design(*rng.normal(size=(2, 2000))).pairing_gain == pytest.approx(1, abs=0.1)


def test_several_outcomes_and_treatments():
    table = planted()
    other = table[table.arm == "treated"].assign(arm="opposite", y=lambda t: t.y - 2)
    table = pd.concat([table, other]).assign(z=lambda t: t.y / 100)
    settings = {"factors": ["scheduler", "feed"], "treatment": "arm", "control": "control"}
    found = analyze_all(table, outcomes={"y": 0.3, "z": 0.1}, joint=True, **settings)
    assert [(a.outcome, a.treated, a.effects[0].status, a.level) for a in found] == [
        ("y", "treated", "positive", 0.9875),
        ("y", "opposite", "negative", 0.9875),
        ("z", "treated", "negligible", 0.9875),
        ("z", "opposite", "negligible", 0.9875),
    ]


def test_an_absent_design_is_undecided_and_still_counts():
    table = planted()
    analysis = audited(table.iloc[:-40])
    assert analysis.verdict == "inconclusive"
    assert analysis.to_json()["effects"][-1] == {
        "design": {"scheduler": "shuffled", "feed": "similar"},
        **dict.fromkeys(["estimate", "low", "high"]),
        **{"seeds": 0, "status": "undecided"},
    }
    assert analysis.effects[0] == audited(table).effects[0]
    assert "no usable runs for 1 of 6 designs (shuffled · similar)" in analysis.notes[0]


def test_a_mistyped_level_is_pointed_out():
    table = planted()
    table.loc[0, "feed"] = "Neighbors"
    assert "'Neighbors' and 'neighbors' count as different" in " ".join(audited(table).notes)


@pytest.mark.parametrize("lost", [np.nan, np.inf])
def test_a_failed_run_takes_its_partner_out_and_makes_the_verdict_conditional(lost):
    table = planted()
    table.loc[1, "y"] = lost
    analysis = audited(table)
    assert analysis.effects == audited(table.iloc[2:]).effects
    assert analysis.effects[0].seeds == 19
    assert "conditional on the runs that succeeded" in analysis.sentence


def test_one_seed_gives_estimates_and_says_why_nothing_more():
    analysis = audited(planted(seeds=1, noise=0))
    assert [(e.estimate, e.low) for e in analysis.effects] == [(pytest.approx(1), None)] * 6
    assert (analysis.verdict, analysis.variance) == ("inconclusive", {})
    assert "only one seed" in analysis.notes[0]
    assert audited(planted(seeds=1, noise=0), exact=True).verdict == "holds"


@pytest.mark.parametrize("seeds", [4, 20])
def test_identical_differences_are_a_point_with_a_caveat(seeds):
    analysis = audited(planted([0] * 6, seeds, noise=0))
    assert {(e.estimate, e.low, e.high) for e in analysis.effects} == {(0, 0, 0)}
    assert analysis.verdict == "negligible"
    assert f"up to {53 if seeds == 4 else 14}% of runs" in analysis.notes[-2]
    assert "does not prove determinism" in analysis.notes[-1]


@pytest.mark.parametrize("value", [0, 1, 0.1])
def test_a_constant_outcome_has_no_variance_to_share(value):
    analysis = ablated(planted().assign(y=value))
    assert set(analysis.variance.values()) == {0}
    assert analysis.sensitivity == "robust"


def test_a_factor_with_one_level_has_no_share():
    analysis = audited(planted().assign(prior="flat"), factors=["prior", "scheduler", "feed"])
    assert analysis.variance == {"prior": 0} | audited(planted()).variance


def test_sampled_designs_are_not_crossed():
    points = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["a", "b", "c"])
    table = points.merge(pd.DataFrame({"seed": range(3)}), how="cross")
    analysis = analyze(table.assign(y=table.a), outcome="y", factors=["a", "b", "c"])
    assert len(analysis.effects) == 30
    assert analysis.variance == {"inseparable": 1, "seed": 0}


@pytest.mark.parametrize(
    ("arms", "typed"), [((0.0, 0.5), "0"), ((False, True), "false"), (("1.0", "x"), 1)]
)
def test_the_control_is_found_as_typed(arms, typed):
    table = planted()
    table["arm"] = list(arms) * (len(table) // 2)
    assert audited(table, control=typed).effects == audited(planted()).effects


@pytest.mark.parametrize(
    ("spoil", "changes", "words"),
    [
        (lambda t: pd.concat([t, t.head(1)]), {}, "duplicate rows .* seed = 0"),
        (lambda t: t.assign(y=["oops", *t.y[1:]]), {}, "'oops' in data row 1"),
        (lambda t: t.assign(y=np.nan), {}, "No run has a value for 'y'"),
        (lambda t: t.assign(y=t.y * 1e200), {}, "too large"),
        (lambda t: t.assign(feed=t.feed.mask(t.index == 4)), {}, "'feed' is blank in data row 5"),
        (lambda t: t[t.arm == "control"], {}, "Every run is a control"),
        (lambda t: t.head(0), {}, "no runs"),
        (None, {"factors": ["schedular"]}, "Did you mean 'scheduler'"),
        (None, {"factors": ["arm"]}, "'arm' is used twice"),
        (None, {"control": "contrl"}, "Did you mean 'control'"),
        (None, {"control": None}, "needs a control"),
        (None, {"margin": None}, "needs a margin"),
        (None, {"margin": 0}, "above 0"),
        (None, {"margin": np.nan}, "above 0"),
        (None, {"level": 95}, "between 0 and 1"),
        (None, {"reference": {"feed": "simlar"}}, "Did you mean 'similar'"),
    ],
)
def test_bad_input_names_its_cause(spoil, changes, words):
    with pytest.raises(PomgError, match=words):
        audited(spoil(planted()) if spoil else planted(), **changes)


@given(st.integers(0, 2**32), st.floats(0.05, 1), st.sampled_from(["real", "0/1", "unpaired"]))
def test_any_part_of_a_table_gives_strict_json_whatever_the_order_of_rows(seed, kept, kind):
    table = planted([0, 0.3, 1] * 2, seeds=6)
    if kind == "0/1":
        table["y"] = table.y > 0.5
    if kind == "unpaired":
        table["seed"] = table.index
    designs = [effect.design for effect in audited(table).effects]
    part = pd.concat([table.head(2), table.iloc[2:].sample(frac=kept, random_state=seed % 2**32)])
    result = audited(part, designs=designs).to_json()
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert audited(part.sort_index(), designs=designs).to_json() == result
    assert all(0 <= share <= 1 for share in result["variance"].values())
    for effect in result["effects"] + result["contrasts"]:
        assert effect["low"] is None or effect["low"] <= effect["estimate"] <= effect["high"]
