"""Studies that leave the seeds, the margin and the last round as they come."""

import re
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pomg
from pomg.audit import Study, analyze
from pomg.audit.design.outcomes import Outcome
from pomg.audit.design.plan import Plan
from pomg.audit.running.cost import Cost
from pomg.cli import analyze as terminal
from tests.audit.growth import Growth
from tests.audit.tables import audited, bell, one_design, planted

TREATED = {"treatment": {"treated": True}}


def audit(model, out=None, replay=False, **keys):
    study = Study(model, **{"factors": {}, "controls": False} | keys)
    return study.run(out, workers=0, progress=False, report=False, replay=replay)


def codes(found):
    return {finding.code: finding.severity for finding in found.findings}


def harm(seed, treated=False):
    """A gain of 1, and a loss of 66 in every 33rd seed: the effect is -1."""
    luck = np.random.default_rng(seed).normal(size=2)
    return luck[0] + treated * (1 + 0.1 * luck[1] - 66 * (seed % 33 == 32))


def test_the_first_look_meets_a_rare_harm_that_20_seeds_miss():
    few, default = (
        audit(harm, margin=0.1, **TREATED, **k) for k in ({"seeds": 20}, {"max_seeds": 160})
    )
    assert (few.verdict, "up to 14% of runs could have gone unseen" in str(few)) == ("holds", True)
    assert (default.verdict, default.effects[0].seeds) == ("inconclusive", 160)
    assert "up to 1.9% of runs" in str(default)


def busy(seed, calls=0):
    return sum(abs(seed) for _ in range(calls))


def outside(seed):
    return subprocess.run([sys.executable, "-c", ""], check=True).returncode


@pytest.mark.parametrize(
    ("model", "keys", "seeds"),
    [
        (busy, {"calls": 1000}, 160),
        (busy, {"factors": {"calls": [10, 10**9]}}, 60),
        (outside, {}, 60),
        (Growth, {}, 160),
        (Growth, {"n": 2000, "rounds": 10**5}, 60),
        ("opinion", {"n": 300, "rounds": 2, "exposure": "everyone"}, 60),
        ("opinion", {"n": 5, "network": "complete", "policy": "llm"}, 20),
    ],
)
def test_the_first_look_follows_the_counted_work(model, keys, seeds):
    assert Cost.here(Plan(Study(model, **{"factors": {}} | keys))).first_look == seeds


def test_an_earlier_folder_without_named_seeds_replays_its_20(tmp_path):
    first = audit(harm, tmp_path, seeds=20, margin=0.1, **TREATED)
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as database:
        assert not database.execute("SELECT * FROM notes WHERE name = 'first look'").fetchall()
    again = audit(harm, tmp_path, replay=True, margin=0.1, **TREATED)
    assert (again.digest, again.verdict, again.differing) == (first.digest, "holds", [])


@pytest.mark.parametrize("shape", ["smooth", "two values"])
@pytest.mark.parametrize("effects", [[1] * 6, [0] * 6, [1, 0, 1] * 2, [0.3] * 6, [1, -1, 1] * 2])
def test_without_a_margin_the_unit_of_the_outcome_does_not_matter(effects, shape):
    table = planted(effects)
    if shape == "two values":
        table["y"] = 1.0 * (table.y > table.y.median())
    own = audited(table, margin="auto")
    for times, plus in (-1, 1), (37, 0), (1e-3, -500):
        other = audited(table.assign(y=times * table.y + plus), margin="auto")
        assert (other.verdict, other.sensitivity) == (own.verdict, own.sensitivity)
        assert other.margin == pytest.approx(abs(times) * own.margin)


@pytest.mark.parametrize(
    ("effects", "verdict"),
    [([1] * 6, "holds"), ([0.05] * 6, "inconclusive"), ([1, 1, 0] * 2, "vanishes")],
)
def test_without_a_margin_only_an_absent_effect_vanishes(effects, verdict):
    table = planted(effects, noise=0.001)
    table["y"] += np.sin(table.seed)  # luck that the arms share
    table.loc[table.scheduler == "shuffled", "y"] *= 50
    assert audited(table, margin="auto").verdict == verdict


def adoption(rng, treated=False, pace=1.0, steps=15, ceiling=0.6):
    rate, top = (0.06, ceiling) if treated else (0.025, 0.8)
    return top * (1 - np.exp(-rate * pace * rng.uniform(0.95, 1.05) * np.arange(steps + 1)))


def late(rng, treated=False, pace=1.0, steps=15):
    return treated * np.minimum(1, pace * rng.uniform(0.95, 1.05) * np.arange(steps + 1) / 10)


def short(rng, treated=False, pace=1.0):
    return late(rng, treated, pace)


@pytest.mark.parametrize(
    ("model", "keys", "verdict", "code", "words"),
    [
        (adoption, {}, "inconclusive", "flips-later", "is -0.198"),
        (adoption, {"ceiling": 0.8, "seeds": 40}, "holds", "speed", "differ in speed only"),
        (adoption, {"ceiling": 1.0, "seeds": 40}, "holds", "same-later", "of destination"),
        (adoption, {"ceiling": 1.0}, "holds", "same-later", "round 60, the effect is 0.35"),
        (late, {"pace": 0.1, "margin": 0.5}, "inconclusive", "appears-later", "passes the margin"),
        (late, {"factors": {"pace": [1, 0.2]}, "margin": 0.5}, "inconclusive", "speed", "speed"),
        (
            short,
            {"factors": {"pace": [1, 0.2]}, "margin": 0.5},
            "inconclusive",
            "still-moving",
            "slower",
        ),
        (short, {"pace": 0.2}, "holds", "still-moving", "longer runs may"),
    ],
)
def test_an_outcome_that_still_moves_is_played_on(model, keys, verdict, code, words):
    found = audit(model, **{"seeds": 8, "margin": 0.02} | TREATED | keys)
    assert (found.verdict, code in codes(found), found.warnings) == (verdict, True, [])
    assert "At round 15, value is still moving" in found.sentence
    assert words in found.sentence


@pytest.mark.parametrize(
    "keys",
    [{"steps": 300}, {"outcomes": {"value": {"window": [15, 15]}}}],
    ids=["settled", "named"],
)
def test_a_settled_outcome_or_a_named_round_is_left_alone(keys):
    found = audit(adoption, seeds=8, margin=0.02, **TREATED, **keys)
    assert (found.verdict, "moving" in found.sentence) == ("holds", False)


def in_a_shared_market(rng, treated=False, steps=15):
    return adoption(rng, treated, steps=steps) + np.cumsum(rng.normal(0, 0.3, steps + 1))


def only_at_the_end(rng, treated=False, steps=15):
    course = adoption(rng, treated, steps=steps)
    return {"course": course, "value": course[-1]}


def after_a_jump(rng, treated=False, steps=15):
    return adoption(rng, treated, steps=steps) + 20 * (np.arange(steps + 1) > 0)


@pytest.mark.parametrize(
    ("model", "outcome"),
    [
        (adoption, {"statistic": "max"}),
        (adoption, {"window": [12, None]}),
        (adoption, {"function": lambda run: run.measures["value"].iloc[-1]}),
        (in_a_shared_market, {}),
        (after_a_jump, {}),
        (only_at_the_end, {}),
    ],
)
def test_a_sign_that_changes_later_is_found_however_the_outcome_is_read(model, outcome):
    # The treated arm rises faster, but to 0.6 where the control rises to 0.8.
    found = audit(model, seeds=40, margin=0.02, outcomes={"value": outcome}, **TREATED)
    assert (found.effects[0].status, found.verdict) == ("positive", "inconclusive")
    assert codes(found)["flips-later"] == "inconclusive"
    assert found.sentence.startswith("The result is inconclusive. In the study's own runs, the")
    assert found.analyses[0].next_step.startswith("Run the study with steps = ")
    assert found.typical.verdict == "inconclusive"


def test_a_flip_is_judged_by_the_longer_runs_too():
    found = audit(adoption, seeds=8, margin=0.02, flip={"pace": [0.9, 1.1]}, **TREATED)
    assert "“inconclusive” at every value of pace" in found.study_findings[0].text


def test_a_total_over_the_rounds_that_is_only_slower_does_not_vanish():
    def new_cases(rng, treated=False, pace=1.0, steps=15):
        return np.diff(late(rng, treated, pace, steps), prepend=0)

    outcomes = {"value": {"statistic": "sum", "margin": 0.5}}
    found = audit(new_cases, factors={"pace": [1, 0.2]}, outcomes=outcomes, seeds=8, **TREATED)
    assert (found.verdict, codes(found)["speed"]) == ("inconclusive", "inconclusive")


@pytest.mark.parametrize(("power", "verdict"), [(1, "negligible"), (3, "inconclusive")])
def test_an_effect_that_outgrows_a_running_total_is_not_negligible(power, verdict):
    def growth(rng, treated=False, steps=10):
        return (1 + treated) * rng.uniform(0.9, 1.1) * (np.arange(steps + 1) / 10) ** power

    found = audit(growth, seeds=8, margin=2, **TREATED)
    assert (found.verdict, "appears-later" in codes(found)) == (verdict, True)


def test_an_effect_that_fades_where_it_is_found_still_vanishes_elsewhere():
    def head_start(rng, treated=False, helped=True, steps=10):
        rate = (0.1 + 0.2 * treated * helped) * rng.uniform(0.9, 1.1)
        return 1 - np.exp(-rate * np.arange(steps + 1))

    found = audit(head_start, factors={"helped": [True, False]}, seeds=40, margin=0.05, **TREATED)
    assert (found.verdict, "the effect is gone" in found.sentence) == ("vanishes", True)


def test_longer_runs_that_lack_a_rare_harm_show_no_change():
    def drifting(seed, treated=False, steps=10):
        harm = 30 * (seed >= 20 and seed % 5 == 0)
        return np.arange(steps + 1) + treated * (1 + seed / 1000 - harm)

    found = audit(drifting, seeds=160, margin=0.1, **TREATED)
    assert (found.verdict, found.effects[0].status) == ("holds", "negative")
    assert "the effect stays as it was" in found.sentence


def test_a_design_without_the_outcome_is_undecided_while_another_is_played_on():
    def market(rng, treated=False, open=True, steps=15):
        course = adoption(rng, treated, steps=steps, ceiling=1)
        return {"days": np.arange(steps + 1)} | ({"price": course} if open else {})

    found = audit(market, factors={"open": [True, False]}, seeds=8, **TREATED)["price"]
    assert [effect.status for effect in found.effects] == ["positive", "undecided"]


@pytest.mark.parametrize("statistic", ["max", "min", "peak_round"])
def test_the_records_of_mere_noise_are_not_still_moving(statistic):
    def noise(rng, treated=False, steps=8):
        return treated + rng.normal(size=steps + 1)

    outcomes = {"value": {"statistic": statistic, "margin": 0.5}}
    assert "moving" not in audit(noise, outcomes=outcomes, seeds=160, **TREATED).sentence


def until_all_adopt(seed, treated=False):
    """Gains 0.2 a round if treated, and otherwise 0.05. It stops at 1."""
    return np.linspace(0, 1, 6 if treated else 21)


@pytest.mark.parametrize(
    ("window", "effect"),
    [([0, 20], (18 - 10.5) / 21), ([0, 40], (38 - 30.5) / 41), ([10, 12], 0.45), ([30, 40], 0)],
)
def test_a_function_that_stops_early_keeps_its_last_value_to_the_end_of_a_window(window, effect):
    found = audit(until_all_adopt, outcomes={"value": {"window": window}}, seeds=2, **TREATED)
    assert found.effects[0].estimate == pytest.approx(effect)


def test_a_total_over_runs_of_uneven_length_says_so_in_the_headline():
    found = audit(until_all_adopt, outcomes={"value": {"statistic": "sum"}}, seeds=2, **TREATED)
    assert found.effects[0].estimate == pytest.approx(3 - 10.5)
    assert "Runs last longer in one arm" in found.sentence


def weekly(seed, years=1):
    return np.ones(52 * years)


def test_a_shorter_design_of_a_function_is_not_padded():
    outcomes = {"value": {"statistic": "sum"}}
    found = audit(weekly, factors={"years": [1, 2]}, outcomes=outcomes, seeds=2)
    assert [effect.estimate for effect in found.effects] == [52, 104]


def test_a_window_past_the_end_of_all_of_a_functions_runs_is_refused():
    with pytest.raises(pomg.PomgError, match="ends in round 60, but a run has 51"):
        audit(weekly, outcomes={"value": {"window": [10, 60]}}, seeds=2)


@pytest.mark.parametrize("salt", range(5))
def test_an_outcome_of_0_or_1_is_seen_to_move(salt):
    # Treated runs reach consensus sooner, but only 60% of them ever do.
    def consensus(seed, treated=False, steps=15):
        wait, luck = np.random.default_rng([seed, salt]).random(2)
        when = -np.log(wait) * (8 if treated else 30) if luck < 0.6 or not treated else np.inf
        return np.arange(steps + 1) > when

    assert "still moving" in audit(consensus, margin=0.05, max_seeds=160, **TREATED).sentence


def test_a_slow_steady_rise_is_no_running_total_if_another_design_has_levelled_off():
    found = audit(late, factors={"pace": [2, 0.01]}, seeds=40, margin=0.1, **TREATED)
    assert [effect.status for effect in found.effects] == ["positive", "negligible"]
    assert found.verdict == "inconclusive"


def test_longer_runs_without_a_value_do_not_show_rest():
    def stock(rng, treated=False, steps=15):
        left = 100 - (2 + treated) * rng.uniform(0.9, 1.1) * np.arange(steps + 1)
        return np.where(left > 0, left, np.nan)

    assert (
        "still moving" in audit(stock, seeds=8, margin=1, undefined=["value"], **TREATED).sentence
    )


class Counted(Growth):
    @pomg.final
    def richest(self, state):
        return state["wealth"].max()


@pytest.mark.parametrize(
    ("outcome", "words"),
    [({"window": [9, None]}, "starts in round 9"), ({"statistic": "max"}, "only at the end")],
)
def test_an_outcome_over_rounds_that_it_lacks_is_refused_before_any_run(outcome, words):
    with pytest.raises(pomg.PomgError, match=words):
        Plan(Study(Counted, factors={}, outcomes={"richest": outcome}))


def wave(rng, treated=False, steps=20):
    peak = (50 if treated else 30) + rng.normal()
    return np.exp(-(((np.arange(steps + 1) - peak) / 10) ** 2))


@pytest.mark.parametrize(("steps", "verdict"), [(20, "inconclusive"), (80, "holds")])
def test_a_peak_that_is_still_to_come_is_not_negligible(steps, verdict):
    outcomes = {"value": {"statistic": "peak_round", "margin": 3}}
    found = audit(wave, steps=steps, seeds=20, outcomes=outcomes, **TREATED)
    assert (found.verdict, "moving" in found.sentence) == (verdict, steps == 20)


def test_a_design_that_has_not_begun_to_move_does_not_make_an_effect_vanish():
    def takeoff(rng, treated=False, start=3, steps=20):
        return treated * (np.arange(steps + 1) > start) + 0.001 * rng.normal()

    keys = {"seeds": 8, "margin": 0.1} | TREATED
    slow, never = (audit(takeoff, factors={"start": [3, at]}, **keys) for at in (45, 10**6))
    assert (slow.verdict, codes(slow)["speed"]) == ("inconclusive", "inconclusive")
    assert (never.verdict, "moving" in never.sentence) == ("vanishes", False)


def test_a_cycle_that_fits_the_last_quarter_is_still_moving():
    def cycle(rng, treated=False, steps=40):
        return np.sin(np.pi * np.arange(steps + 1) / 5 + treated) * rng.uniform(0.9, 1.1)

    assert "has not settled" in audit(cycle, seeds=8, margin=0.1, **TREATED).sentence


@pytest.mark.parametrize(
    "keys",
    [{}, {"above": 0.9}, {"below": 0.05}, {"window": [4, None]}]
    + [
        {"statistic": name}
        for name in ("mean", "variance", "median", "sum", "max", "min", "peak_round")
    ],
)
def test_an_outcome_by_round_is_that_of_the_runs_cut_there(keys):
    outcome, courses = Outcome(measure="y", **keys), np.random.default_rng(0).random((12, 5))
    courses[0, 0] = np.nan
    cut = [[outcome.value(run[: at + 1], at) for run in courses.T] for at in range(4, 12)]
    np.testing.assert_allclose(outcome.by_round(pd.DataFrame(courses))[4:], cut)


def test_a_run_that_dies_out_has_not_reached_a_threshold_early():
    def takeoff(seed, treated=False):
        return [0, 0] if treated and seed % 3 == 0 else np.arange(41) >= 20

    outcomes = {"value": {"above": 0.5, "margin": 1}}
    found = audit(takeoff, seeds=30, outcomes=outcomes, **TREATED)
    assert found.effects[0].estimate == pytest.approx((41 - 20) / 3)


def test_a_minority_of_censored_times_that_turns_the_sign_is_played_on():
    def takeoff(seed, treated=False, steps=20):
        quick, slow = (3, 60) if treated else (8, 22)
        return np.arange(steps + 1) >= (slow if seed % 5 < 2 else quick)

    found = audit(takeoff, seeds=60, outcomes={"value": {"above": 0.5, "margin": 1}}, **TREATED)
    assert (found.effects[0].status, found.verdict) == ("negative", "inconclusive")
    assert "is 12.2" in found.sentence  # 0.4 * (60 - 22) + 0.6 * (3 - 8)


def test_a_design_too_small_to_show_an_effect_does_not_make_it_vanish():
    def cases(rng, risk=0.1, n=20):
        return stats.binom.ppf(rng.random(), n, risk)

    found = audit(cases, treatment={"risk": 0.099}, factors={"n": [20, 10**6]}, seeds=160)
    assert [effect.status for effect in found.effects] == ["negligible", "negative"]
    assert (found.verdict, codes(found)["scale"]) == ("inconclusive", "inconclusive")


def test_a_cascade_that_is_only_slower_does_not_vanish():
    keys = {"n": 40, "network": "watts-strogatz:k=4,p=0", "prior": "random:k=1", "threshold": 0.6}
    keys |= {"factors": {"scheduler": ["synchronous", "shuffled"]}, "treatment": {"threshold": 0.2}}
    found = audit("cascade", rounds=4, outcome="reach", margin=0.5, seeds=10, **keys)
    assert [effect.status for effect in found.effects] == ["negligible", "positive"]
    assert (found.verdict, codes(found)["speed"]) == ("inconclusive", "inconclusive")
    assert "0.975: they differ in speed only" in found.sentence  # all but the first of 40
    assert found.analyses[0].next_step.startswith("Run the study with 16 rounds")


def test_a_change_after_the_last_round_is_refused_before_any_run():
    with pytest.raises(pomg.PomgError, match="round 9, but a run has 3 rounds"):
        Plan(Study("cascade", rounds=3, factors={}, treatment={"events": "news:round=9"}))


def test_a_population_that_explodes_is_not_played_on_without_limit():
    def rabbits(seed, treated=False, steps=8):
        herd, sizes = [0] * (1 + treated), []
        for _ in range(steps):
            herd = [abs(each) for each in herd * 3]
            sizes.append(len(herd) + seed)
        return sizes

    assert codes(audit(rabbits, seeds=3, margin=1, **TREATED))["still-moving"] == "caveat"


@pytest.mark.parametrize(
    ("rates", "verdict"), [((0.1, 0.2), "inconclusive"), ((0.1, 4), "holds"), ((2, 4), "holds")]
)
def test_censored_times_decide_only_what_they_bound(rates, verdict):
    outcomes = {"takeoff": {"measure": "wealth", "above": 6, "margin": 0.5}}
    found = audit(Growth, rate=rates[0], treatment={"rate": rates[1]}, outcomes=outcomes, seeds=2)
    assert (found.verdict, found.warnings) == (verdict, [])
    assert ("Raise `rounds`" in found.analyses[0].next_step) == (verdict == "inconclusive")


def collapse(seed, treated=False, every=3, always=False):
    return (10 + treated + seed / 100) / bool(seed % every or not (treated or always))


@pytest.mark.parametrize(
    ("keys", "verdict"), [({}, "withheld"), ({"always": True}, "holds"), ({"every": 19}, "holds")]
)
def test_failures_that_differ_by_arm_withhold_the_verdict(keys, verdict):
    found = audit(collapse, seeds=20, margin=0.5, **TREATED, **keys)
    assert (found.verdict, "ZeroDivisionError" in str(found)) == (verdict, True)


def test_a_few_failures_in_one_arm_are_followed_up_until_they_are_no_chance():
    # Four of the first 160 seeds fail, and eight of 320.
    named, default = (
        audit(collapse, every=40, margin=0.5, **TREATED, **keys) for keys in ({"seeds": 160}, {})
    )
    assert (named.verdict, codes(named)["suspect-failures"]) == ("holds", "note")
    assert (default.verdict, "8 of 320 runs" in default.sentence) == ("withheld", True)


def test_a_larger_arm_may_have_all_of_the_few_failures():
    treated = np.where(np.arange(200) % 33 == 0, np.nan, 2 + bell(200))
    assert one_design(bell(20), treated, paired=False).verdict == "holds"


def test_failures_that_differ_by_design_withhold_a_comparison_of_designs():
    def income(seed, harsh=False):
        return (10 + seed / 100) / bool(seed % 3 or not harsh)

    found = audit(income, factors={"harsh": [False, True]}, seeds=30, margin=0.5)
    assert found.sentence.startswith("The verdict is withheld. Failed runs differ by design")
    assert found.analyses[0].twins == ()


def test_an_outcome_that_one_arm_often_leaves_out_is_withheld():
    def market(seed, treated=False):
        return {"traders": 5} | ({} if treated and seed % 4 == 0 else {"price": seed + treated})

    found = audit(market, seeds=40, margin=0.5, outcome=["price", "traders"], **TREATED)
    assert (found["price"].verdict, found["traders"].verdict) == ("withheld", "negligible")


def test_a_function_without_a_seed_is_told_to_take_one():
    with pytest.raises(pomg.PomgError, match="argument `seed`"):
        audit(lambda treated=False: {"y": 1 + treated}, **TREATED)


@pytest.mark.parametrize(("side", "goes_on"), [(-1, True), (1, False)])
def test_auto_plays_on_if_a_long_tail_points_to_the_margin(side, goes_on):
    def gain(seed, treated=False):
        return treated * (1 + side * 0.4 * np.random.default_rng(seed).lognormal(-2, 2))

    found = audit(gain, margin=0.1, **TREATED)
    assert (found.effects[0].seeds > 160) == goes_on


@pytest.mark.parametrize(("times", "plus"), [(-1, 0), (1, 1000), (1, -3)])
def test_a_heavy_tail_is_named_though_it_is_negated_or_shifted(times, plus):
    sizes = 1 / np.linspace(0.002, 1, 60)
    found = one_design(times * sizes + plus, times * sizes / 2 + plus, margin=0.5)
    assert (found.verdict, "log scale" in found.next_step) == ("inconclusive", True)


def test_a_rare_collapse_is_no_heavy_tail():
    reach = np.where(np.arange(320) < 2, 0.01, 0.94 + 0.02 * bell(320))
    found = one_design(reach, np.ones(320), margin=0.06)
    assert (found.verdict, "heavy-tail" in codes(found)) == ("inconclusive", False)


def test_log1p_is_refused_for_small_shares_which_it_would_call_negligible():
    shares = np.linspace(0, 0.01, 40)
    assert one_design(shares, shares / 2, scale="log1p", margin=0.1).verdict == "withheld"


def test_the_terminal_shows_means_with_the_digits_that_tell_them_apart(capsys):
    terminal.show(one_design(0.9994 + 1e-5 * bell(20), 0.9996 + 2e-5 * bell(20), margin=1e-5))
    assert re.search(r"0\.99940 +0\.99960 ", capsys.readouterr().out)


def test_a_study_in_which_every_run_crashes_is_withheld_and_reported(tmp_path):
    found = Study(collapse, every=1, always=True, seeds=3, **TREATED).run(tmp_path, workers=0)
    assert found.sentence.startswith("The verdict is withheld. All 6 runs failed.")
    assert "ZeroDivisionError" in found.path.read_text("utf-8")


def cascade_size(rng, treated=False, least=1):
    return (least + int(rng.pareto(1))) * (0.5 if treated else 1)


def test_a_heavy_tail_is_advised_a_log_scale_which_decides():
    raw = audit(cascade_size, seeds=60, margin=0.5, **TREATED).analyses[0]
    assert (raw.verdict, 'scale = "log"' in raw.next_step) == ("inconclusive", True)
    outcomes = {"value": {"scale": "log", "margin": 0.1}}
    logged = audit(cascade_size, seeds=60, outcomes=outcomes, **TREATED)
    assert (logged.verdict, "lowers log value" in logged.sentence) == ("holds", True)
    assert logged.effects[0].estimate == pytest.approx(np.log(0.5))
    with pytest.raises(pomg.PomgError, match=r"is 0 in some run.*log1p"):
        audit(cascade_size, least=0, seeds=5, outcomes=outcomes, **TREATED)


def test_a_skewed_arm_that_hardly_varies_is_no_heavy_tail():
    found = one_design(5 + bell(40), 1e-6 * np.exp(3 * bell(40)), margin=5)
    assert (found.verdict, "heavy-tail" in codes(found)) == ("inconclusive", False)


def test_designs_with_identical_runs_count_as_one():
    factors = {"pace": [1, 2], "idle": [0, 1]}
    found = audit(
        lambda rng, treated=False, pace=1, idle=0: pace * (treated + rng.normal()),
        seeds=5, factors=factors, margin=0.1, **TREATED,
    )  # fmt: skip
    assert "in both designs. Designs with identical runs count as one" in found.sentence
    assert (found.analyses[0].twins, len(found.effects)) == ((1, 3), 4)


class Absorbed(Growth):
    def transition(self, state, ids, actions, rng):
        state["wealth"][ids] = np.minimum(state["wealth"][ids] + self.rate, 6)

    def done(self, state):
        return bool((state["wealth"] == 6).all())


def test_runs_that_end_by_themselves_may_be_allowed_any_number_of_rounds():
    found = audit(Absorbed, rounds=10**12, treatment={"rate": 3}, outcome="wealth", seeds=2)
    assert (found.verdict, "moving" in found.sentence) == ("negligible", False)


def asking(obs, rng):
    return {"buy": 1}


class Market(Growth):
    """Everyone always asks to buy, and can afford it in every second or third round."""

    every: int = 3
    policy, actions = asking, {"buy": pomg.Choice("no", "yes")}

    @pomg.each
    def legal(self, world, me):
        return {"buy": (True, world.round % self.every == 0)}


class Mortal(Growth):
    def settle(self, state, rng):
        state.leave(state.everyone[:1])

    def measure(self, state):
        return {"wealth": state["wealth"].sum()}


@pytest.mark.parametrize(
    ("model", "treatment"), [(Absorbed, {"rate": 3}), (Market, {"every": 2}), (Mortal, {"rate": 3})]
)
def test_sound_studies_get_no_alarm(model, treatment):
    found = audit(model, treatment=treatment, outcome="wealth", margin=0.5, seeds=3)
    assert (found.verdict, found.warnings) == ("holds", [])


def test_slow_rules_are_named_once_and_are_no_finding(monkeypatch):
    monkeypatch.setattr("pomg.kernel.loop.each.executor._PATIENCE", -1)
    keys = {"scheduler": "random", "seeds": 2, "factors": {"n": [20, 30]}, "rounds": 2}
    with pytest.warns(pomg.PomgWarning, match="not being compiled") as told:
        own = audit(Growth, **keys)
    assert (len(told), own.warnings) == (1, [])
    with warnings.catch_warnings(action="error", category=pomg.PomgWarning):
        assert audit("platform", outcome="gini_followers", **keys).warnings == []


def test_a_rule_that_is_always_refused_is_still_a_fault():
    found = audit(Market, treatment={"every": 99}, outcome="wealth", margin=0.5, seeds=2)
    assert "100% of decisions" in found.analyses[0].withheld


def test_the_terminal_gives_one_headline_the_means_and_a_next_step(capsys):
    # Effects of 0.35 and 0.25 part at the margin of 0.3, and differ from each other by less.
    table = planted([0.35, 0.25, 0.35] * 2, noise=0.001)
    analysis = audited(table)
    terminal.show(analysis, details=True)
    printed = capsys.readouterr().out
    assert (analysis.verdict, analysis.sensitivity) == ("vanishes", "robust")
    assert (printed.startswith("The effect vanishes"), "robust" in printed) == (True, False)
    means = table.groupby(["scheduler", "feed", "arm"], sort=False).y.mean()
    assert re.search(f"{means.iloc[0]:.3g} +{means.iloc[1]:.3g} ", printed)
    assert "Next: Report the effect only for the designs that have it" in printed


def test_a_table_can_be_analyzed_on_a_log_scale():
    table = planted([1] * 6)
    keys = {"outcome": "y", "factors": ["scheduler", "feed"], "treatment": "arm"}
    grown = analyze(
        table.assign(y=np.expm1(table.y)), **keys, control="control", margin=0.3, scale="log1p"
    )
    assert grown.effects[0].estimate == pytest.approx(audited(table).effects[0].estimate)
