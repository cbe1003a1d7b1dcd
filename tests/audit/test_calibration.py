"""Observed data in an audit, and `calibrate`, on models whose truth is known."""

import html
import json
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pomg
from benchmarks import planted_fits
from pomg import PomgError
from pomg.audit import Study, calibrate
from pomg.audit.calibration import goodness_of_fit
from pomg.audit.calibration.forest import Forest
from pomg.audit.calibration.observed import Observed
from pomg.audit.calibration.posterior import Posterior
from pomg.cli import main
from tests.audit.tables import bell

HERE = {"workers": 0, "progress": False}
MODEL = '''
import pomg


class Stock(pomg.Env):
    """A stock grows by `rate` times `gain` in each round, and by chance."""

    rate: pomg.NonNegative = 1.0
    gain: float = 1.0
    boost: float = 0.0
    inert: float = 0.0
    chance: float = 0.1

    n, rounds, network = 1, 5, "empty"
    columns = {"stock": pomg.shown(pomg.Number())}
    actions = {"wait": pomg.Choice("wait")}

    def transition(self, state, ids, actions, rng):
        growth = self.rate * self.gain + self.boost * self.inert
        state["stock"][ids] += growth + self.chance * rng.normal("chance", ids)

    def measure(self, state):
        return {"stock": state["stock"].mean()}
'''
STOCKS = "round,stock\n1,2.05\n2,3.95\n3,6.1\n4,8.0\n5,10.0\n"
STUDY = """\
scenario = "model.py:Stock"

[observed]
file = "stocks.csv"

[fit]
points = 200
rate = { low = 0.5, high = 4 }
inert = { low = 0, high = 1 }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    for name, text in {"model.py": MODEL, "stocks.csv": STOCKS, "study.toml": STUDY}.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def study(folder):
    return Study.load(folder / "study.toml")


def stock(rng, rate=1.0, gain=1.0, boost=0.0, inert=0.0):
    """`Stock` as a function, which plays several times as fast."""
    return {"stock": np.append(0, rng.normal(rate * gain + boost * inert, 0.1, 5).cumsum())}


@pytest.fixture
def quick(study):
    return study.replace(scenario=stock)


def observed(values):
    cells = [("control", "y", at) for at in range(np.shape(values)[-1])]
    columns = pd.MultiIndex.from_tuples(cells, names=["arm", "measure", "round"])
    return Observed("data", pd.DataFrame(np.atleast_2d(values), columns=columns), {})


@pytest.mark.parametrize("groups", [1, 6])
def test_a_true_design_is_seldom_ruled_out_and_a_false_one_mostly(groups):
    rng = np.random.default_rng(0)

    def courses(n, drift=0.0):
        return (rng.exponential(size=(n, 8)) + drift).cumsum(axis=1)

    true, false = (
        [goodness_of_fit.of_runs(observed(courses(groups)), courses(20, drift)) for _ in range(n)]
        for drift, n in [(0, 60), (2, 10)]
    )
    assert np.mean([each.ruled_out for each in true]) <= 0.085
    assert np.mean([each.ruled_out for each in false]) >= 0.9
    distance = np.sqrt(np.mean((2 * np.arange(1, 9)) ** 2))
    assert sum(d["low"] < distance < d["high"] for each in false for d in each.distances) >= 9


@pytest.mark.parametrize(("rate", "ruled_out"), [(0.98, True), (0.75, False), (0.2, True)])
def test_a_smooth_misfit_in_few_rounds_does_not_pass_for_jitter(rate, ruled_out):
    rates = np.random.default_rng(0).normal(rate, 0.01, (20, 1))
    found = goodness_of_fit.of_runs(observed(0.75 ** np.arange(6)), rates ** np.arange(6))
    assert found.ruled_out == ruled_out


def test_an_audit_says_which_designs_the_data_rule_out(study):
    audit = study.replace(factors={"rate": [1, 2, 3]}, seeds=20, controls=False).run(**HERE)
    table = audit.tables["Observed data"]
    assert table["ruled out"].tolist() == [True, False, True]
    assert table["distance"][0] == pytest.approx(np.sqrt(11), abs=0.1)
    said = " ".join(audit.notes)
    assert "The data rule out 2 of 3 designs" in said
    assert "did not use the ranges under [fit]" in said

    few = study.replace(factors={"rate": [1, 2]}, seeds=5, controls=False).run(**HERE)
    assert "cannot rule out both designs" in " ".join(few.notes)


def test_the_command_fits_resumes_and_reports(folder, tmp_path, capsys):
    def run(workers):
        options = ["--out", str(tmp_path / "out"), "--workers", workers, "--json"]
        with pytest.raises(SystemExit) as stop:
            main(["calibrate", str(folder / "study.toml"), *options])
        out, err = capsys.readouterr()
        assert stop.value.code == 0, err
        return json.loads(out)

    first = run("1")
    [design] = first["designs"]
    rate, inert = design["parameters"].values()
    # The last stock tells all: 10 / 5, with a standard error of 0.1 / sqrt(5).
    assert rate["estimate"] == pytest.approx(2, abs=0.03)
    assert 0.1 < rate["high"] - rate["low"] < 0.25
    assert (rate["identified"], inert["identified"], design["design"]) == (True, False, {})
    assert "leave inert unidentified" in first["sentence"]
    assert not design["check"]["ruled_out"] and not first["warnings"]
    page = html.unescape(re.sub("</?code>", "`", Path(first["report"]).read_text(encoding="utf-8")))
    assert "Posterior" in page and "Predictive check" in page and first["sentence"] in page
    assert list(pd.read_csv(tmp_path / "out" / "posterior.csv")) == ["rate", "inert"]

    again = run("0")
    assert again["designs"] == first["designs"]
    assert again["played"] < 10 < again["reused"]


def test_each_design_is_audited_at_its_own_values_with_their_uncertainty(quick):
    arms = {"half": {"gain": 0.5}, "boosted": {"boost": 1.0}, "halted": {"rate": 0}}
    keys = {"treatments": arms, "factors": {"gain": [1, 2]}, "outcome": "stock", "margin": 1}
    found = quick.replace(**keys, seeds=3).calibrate(**HERE)
    rates = [design["parameters"]["rate"]["estimate"] for design in found.designs]
    assert rates == pytest.approx([2, 1], abs=0.05)
    assert "The estimate of rate hangs on the design" in found.sentence
    half, boosted, halted = found.analyses
    assert [effect.estimate for effect in half.effects] == pytest.approx([-5, -7.5], abs=0.2)
    assert (half.verdict, half.sensitivity) == ("holds", "sensitive")
    # This effect is 5 times a parameter from 0 to 1 of which the data say nothing.
    assert boosted.verdict == "inconclusive"
    assert all(effect.low < 0.5 and effect.high > 4.5 for effect in boosted.effects)
    for effect, (_, draws) in zip(boosted.effects, found.draws.groupby("gain"), strict=True):
        assert effect.estimate == pytest.approx(5 * draws.inert.mean(), abs=0.25)
    # A treatment that sets a fitted parameter keeps its own value.
    assert [effect.estimate for effect in halted.effects] == pytest.approx([-10, -10], abs=0.3)


def work(obs, rng, effort: float = 1, bonus: float = 0.0):
    return {"work": np.full(len(obs), effort + bonus)}


class Works(pomg.Env):
    shake: float = 0.0
    n, rounds, network, policy = 1, 2, "empty", work
    columns = {"stock": pomg.shown(pomg.Number())}
    actions = {"work": pomg.Number()}

    def transition(self, state, ids, actions, rng):
        state["stock"][ids] += actions["work"] + 0.05 * rng.normal("chance", ids)
        if self.shake:
            state["stock"][ids] += self.shake * random.random()

    def measure(self, state):
        return {"stock": state["stock"].mean()}


WORKED = {"file": pd.DataFrame({"round": [1, 2], "stock": [2.5, 5]})}


def test_a_treatment_that_names_the_policy_anew_keeps_its_fitted_value():
    keys = {"treatment": {"policy": {"use": work, "bonus": 0.5}}, "margin": 0.1, "seeds": 2}
    fit = {"policy.effort": (0, 4), "points": 200}
    found = Study(Works, observed=WORKED, fit=fit, outcome="stock", **keys).calibrate(**HERE)
    assert found.estimates["estimate"][0] == pytest.approx(2.5, abs=0.1)
    assert found.analyses[0].effects[0].estimate == pytest.approx(1)
    assert not found.analyses[0].warnings


def test_a_fault_that_the_default_hides_withholds_the_estimates():
    fit = {"shake": (0, 4), "points": 200}
    assert "global generator" in Study(Works, observed=WORKED, fit=fit).calibrate(**HERE).withheld


def test_a_straight_line_at_uneven_rounds_has_no_jitter():
    rounds = np.array([0, 1, 7, 30])
    data = observed(5.0 * rounds)
    data.values.columns = data.values.columns.set_levels(rounds, level="round")
    runs = np.random.default_rng(0).normal(0.5, 0.01, (20, 1)) * rounds
    assert goodness_of_fit.of_runs(data, runs).ruled_out


def test_a_model_that_cannot_reach_the_data_says_so(quick):
    falling = pd.DataFrame({"round": range(1, 6), "stock": [9, 8, 7, 6, 5]})
    found = calibrate(quick, observed={"file": falling}, treatment={"gain": 2}, seeds=2, **HERE)
    assert found.analyses[0].next_step.startswith("Change the model")
    assert found.sentence.startswith("The model cannot reach the data")
    assert "in round 1, stock is 9 in the data" in found.sentence


def test_held_out_groups_are_not_fitted(quick):
    rows = [
        (town, t, (rate + 0.02 * (t % 2)) * t)
        for town, rate in zip("abcd", [2, 2.04, 3, 3.04], strict=True)
        for t in (1, 3, 4)
    ]
    table = pd.DataFrame(rows, columns=["Town", "week", "Stock"]).assign(remark="fine")
    reading = {"columns": {"town": "group", "week": "round"}}
    given = {"file": table, "held_out": ["c", "d"], **reading}
    found = calibrate(quick, observed=given, fit={"rate": (0.5, 4), "points": 200}, **HERE)
    [design] = found.designs
    assert found.warnings == ["Passed over in the observed table, as no numbers: 'remark'."]
    assert design["parameters"]["rate"]["estimate"] == pytest.approx(2.03, abs=0.1)
    assert (design["check"]["ruled_out"], design["held_out"]["ruled_out"]) == (False, True)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("stocks.csv", "stock", "stok", "'stok' of stocks.csv matches no measure.*'stock'"),
        ("stocks.csv", "5,10.0", "6,10.0", "has round 6, but a run ends in round 5"),
        ("stocks.csv", "5,10.0", "4,10.0", "round 4 twice"),
        ("stocks.csv", "5,10.0", "4.5,10.0", "round 4.5"),
        ("stocks.csv", "6.1", "six", "stock = six in data row 3"),
        ("stocks.csv", "round", "day", "no column 'round'"),
        ("study.toml", "stocks.csv", "other.csv", "line 4: There is no file"),
        ("study.toml", "file =", "fiel =", "Did you mean 'file'"),
        ("study.toml", "low = 0.5", "low = 4", "line 8: The range of rate is empty"),
        ("study.toml", "low = 0.5", "low = -1", "line 8: .*rate"),
        ("study.toml", "low = 0.5, ", "", "Cannot read the range"),
        ("study.toml", "rate =", "rait =", "line 8: .*Did you mean 'rate'"),
        ("study.toml", "rate =", "network =", "network is no number"),
        ("study.toml", "points = 200", "points = 5", "200 or more"),
        ("study.toml", "[fit]", "[factors]\nrate = [1, 2]\n[fit]", "both fitted and a factor"),
        ("study.toml", "\n[fit]", 'held_out = ["a"]\n[fit]', "no groups to hold out"),
    ],
)
def test_bad_input_names_its_cause(folder, tmp_path, name, old, new, words):
    texts = {
        "stocks.csv": STOCKS,
        "study.toml": STUDY.replace("model.py", f"{folder.as_posix()}/model.py"),
    }
    texts[name] = texts[name].replace(old, new)
    for file, text in texts.items():
        (tmp_path / file).write_text(text)
    with pytest.raises(PomgError, match=f"(?s){words}"):
        calibrate(tmp_path / "study.toml", **HERE)


def test_the_crowds_study_measures_what_people_did(data):
    from examples import crowds

    path = data / "crowds" / "becker2017.csv"
    answers = pomg.io.read_table(path, text=["task"]).query("network == 'Decentralized'")
    tasks = answers.dropna(subset=["response_1", "response_3"]).groupby(["group_number", "task"])
    found = pd.DataFrame(
        {key: crowds.outcome(people, people.response_3) for key, people in tasks}
    ).T
    groups = found.groupby(level=0).mean()
    assert groups.nearer.mean() == pytest.approx(0.760 - 0.666, abs=0.001)
    assert groups.spread.mean() == pytest.approx(0.58, abs=0.005)
    assert (groups.nearer > 0).all()


@pytest.mark.parametrize("case", ["three parameters", "unnamed Poisson errors"])
def test_the_benchmark_fits_planted_truth(case):
    found = planted_fits.trial(case, 0, 200)
    assert found["inert unidentified"] and found["recovery width"] < 0.6
    assert not found["objects"]


def waves(rng, height=1, first=3):
    return {"y": [height * (t >= first) + rng.normal(0, 0.03) for t in range(8)]}


def test_a_whole_default_is_fitted_in_fractions_where_these_matter():
    data = pd.DataFrame({"round": range(8), **waves(np.random.default_rng(0), 0.4, 4)})
    fit = {"height": (0, 2), "first": (1, 6), "points": 300}
    [design] = calibrate(waves, observed={"file": data}, fit=fit, **HERE).designs
    height, first = (each["estimate"] for each in design["parameters"].values())
    assert height == pytest.approx(0.4, abs=0.07)
    assert first == 4 and isinstance(first, int)


def test_an_audit_refuses_a_fit_that_names_no_parameter(study):
    with pytest.raises(PomgError, match="nonsense"):
        study.replace(fit={"nonsense": (0, 1)}, factors={}).run(**HERE)
    with pytest.raises(PomgError, match="Did you mean 'file'"):
        study.replace(observed={"fiel": "stocks.csv"})


def daily(rng, rate=1.0):
    return {"cases": rng.poisson(rate * np.arange(36))}


@pytest.mark.parametrize("times", [1, 100])
def test_weekly_sums_of_a_daily_model_are_out_of_reach_until_declared(times):
    sums = daily(np.random.default_rng(0), 1.5)["cases"][1:].reshape(5, 7).sum(axis=1)
    data = pd.DataFrame({"round": [7, 14, 21, 28, 35], "cases": sums * times})
    study = Study(daily, observed={"file": data}, fit={"rate": (0.5, 3.0), "points": 200})
    assert study.calibrate(**HERE).sentence.startswith("The model cannot reach the data")
    if times == 1:
        declared = {"file": data, "sum_over": 7, "errors": "none"}
        found = study.replace(observed=declared).calibrate(**HERE)
        assert "could have given" in found.sentence
        # A Poisson rate is the count over the exposure, with a standard error of 0.05 here.
        low, high = found.estimates.loc[0, ["low", "high"]]
        assert low < sums.sum() / 630 < high < low + 0.3


def planted(model, data, ranges, **observed):
    observed["file"] = data
    return planted_fits.fitted(model, observed, ranges, 1000, np.random.default_rng(2))


def test_two_modes_are_kept_and_named():
    data = pd.DataFrame({"round": range(24), **planted_fits.squared(np.random.default_rng(1), 1.5)})
    found = planted(planted_fits.squared, data, {"slant": (-2.0, 2.0)})
    assert "two modes" in found.sentence and "unidentified" not in found.sentence
    assert (found.draws.slant > 0).mean() == pytest.approx(0.5, abs=0.15)
    assert ((found.draws.slant.abs() - data.y.mean() ** 0.5).abs() < 0.3).mean() > 0.97


@pytest.mark.parametrize("sd", [0.08, 0.8])
@pytest.mark.parametrize(
    ("errors", "said"), [(4, ""), (0, "stops"), (-4, "gather"), (-25, "gather")]
)
def test_only_a_value_beyond_its_range_draws_a_warning(sd, errors, said):
    def model(rng, mean):
        return {"y": rng.normal(mean, sd, (16, *np.shape(mean)))}

    # The data's mean lies that many standard errors inside the range.
    y = sd * (errors / 4 + np.random.default_rng(0).permutation(bell(16)))
    found = planted(model, pd.DataFrame({"round": range(16), "y": y}), {"mean": (0.0, 2.0)})
    assert ("stops at the low end" in found.sentence) == (said == "stops")
    assert any("gather at the low end" in each for each in found.warnings) == (said == "gather")


def adoption(rng, speed, cap):
    rounds = np.arange(13).reshape(-1, *[1] * np.ndim(speed))
    return {"share": cap / (1 + (cap / 0.02 - 1) * np.exp(-speed * rounds))}


ADOPTION = {"speed": (0.3, 1.2), "cap": (0.3, 0.9)}


def test_the_first_wave_does_not_take_a_short_noisy_series_for_exact():
    rng, rounds, widths = np.random.default_rng(0), [2, 4, 6, 9, 12], []
    for _ in range(16):
        share = adoption(rng, 0.7, 0.6)["share"][rounds] + 0.02 * rng.choice([-1, 1], 5)
        found = planted(adoption, pd.DataFrame({"round": rounds, "share": share}), ADOPTION)
        widths.append(np.ptp(found.estimates.loc[1, ["low", "high"]].to_numpy()))
    # Two values lie near the cap, so with errors of 0.02 its interval is at least 0.046 wide.
    assert np.median(widths) > 0.046 and min(widths) > 0.023


@pytest.mark.parametrize("times", [0.01, 100])
def test_data_in_another_unit_are_out_of_reach(times):
    rng = np.random.default_rng(1)
    share = times * rng.normal(adoption(rng, 0.7, 0.6)["share"], 0.02)
    found = planted(adoption, pd.DataFrame({"round": range(13), "share": share}), ADOPTION)
    assert found.sentence.startswith("The model cannot reach the data")
    nearest = ADOPTION["cap"][times > 1]
    assert found.estimates.loc[1, ["low", "high"]].tolist() == pytest.approx([nearest] * 2, abs=0.3)


def test_the_influenza_is_fitted_about_as_sharply_as_by_rejection_on_many_more_runs():
    def school(rng, beta, gamma):
        return planted_fits._sir(beta, gamma, rng.binomial, first=1, steps=10)

    rng, ranges = np.random.default_rng(0), {"beta": (0.5, 4.0), "gamma": (0.1, 1.0)}
    values = np.array([rng.uniform(*ends, 60_000) for ends in ranges.values()])
    gaps = np.transpose(school(rng, *values)["ill"][1:]) - planted_fits.IN_BED
    nearest = values[:, np.linalg.norm(gaps, axis=1).argsort()[:200]]
    low, high = np.quantile(nearest, [0.05, 0.95], axis=1)
    data = pd.DataFrame({"round": range(1, 15), "ill": planted_fits.IN_BED})
    found = planted(school, data, ranges).estimates
    assert (found.high - found.low < 1.5 * (high - low)).all()
    assert ((low < found.estimate) & (found.estimate < high)).all()


def test_a_parameter_that_the_data_leave_open_does_not_withhold_the_others(monkeypatch):
    def model(rng, mean, idle):
        return {"y": rng.normal(mean, 0.1, (16, *np.shape(mean)))}

    def unlucky(forest, rng):
        return np.array([0.9, 0.83]), np.ones(2)

    monkeypatch.setattr("pomg.audit.calibration.posterior._test_coverage", unlucky)
    data = pd.DataFrame({"round": range(16), "y": 1 + 0.1 * bell(16)})
    found = planted(model, data, {"mean": (0.0, 2.0), "idle": (0.0, 1.0)}, errors="none")
    assert (found.withheld, "leave idle unidentified" in found.sentence) == ("", True)


def test_a_variance_beyond_its_range_is_not_put_down_to_an_error():
    y = 1.4 * np.random.default_rng(0).permutation(bell(30))
    data = pd.DataFrame({"round": range(30), "y": y})
    found = planted(planted_fits.normal, data, {"sigma": (0.1, 1.0)})
    assert found.errors.empty and "gather at the high end" in found.warnings[0]


def test_a_true_value_near_the_end_of_two_modes_draws_no_warning():
    y = 1.93**2 + np.random.default_rng(0).permutation(bell(24))
    data = pd.DataFrame({"round": range(24), "y": y})
    assert not planted(planted_fits.squared, data, {"slant": (-2.0, 2.0)}).warnings


def test_a_misfit_in_a_pattern_is_named_and_a_named_share_mends_one():
    ranges = planted_fits.SIR
    ill = planted_fits.school(np.random.default_rng(0), 1.7, 0.45)["ill"]
    data = pd.DataFrame({"round": range(15), "ill": ill})
    smooth = planted(planted_fits.mean_field, data, ranges)
    assert "could have given" not in smooth.sentence
    assert any("residuals of ill are correlated" in each for each in smooth.warnings)

    data["ill"] = np.random.default_rng(0).binomial(ill, 0.6)
    partial = planted(planted_fits.school, data, ranges)
    assert any("only a part were reported" in each for each in partial.warnings)
    mended = planted(planted_fits.school, data, ranges, reported=[0.2, 1])
    share = mended.designs[0]["errors"]["reported.ill"]
    assert share["low"] < 0.6 < share["high"] < 0.95 and not mended.warnings


def test_intervals_that_never_cover_are_withheld(quick, monkeypatch):
    monkeypatch.setattr(Forest, "_moved", lambda self, picks, row: self.shares[picks] * 0 + 0.43)
    monkeypatch.setattr(
        Posterior, "region", property(lambda self: np.outer([0, 1], self.draws[0] * 0 + 1))
    )
    assert "held-out simulations" in quick.calibrate(**HERE).withheld
