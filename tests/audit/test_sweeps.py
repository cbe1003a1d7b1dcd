"""Sweeps of functions whose boundaries are known, and of the cascade window."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pomg
from pomg.audit.sweeps.boundary import Surface, shift_rows
from pomg.audit.sweeps.ranges import values_of
from pomg.cli import main
from pomg.kernel.config.errors import PomgError, PomgWarning

HERE = {"workers": 0, "progress": False}


def tent(seed, x=0.0, y=0.0, peak=5.0, noise=0.0):
    """At least 0 from peak - y to peak + y."""
    return {"height": y - abs(x - peak) + random.Random(seed).gauss(0, noise)}


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("0:1:5", [0, 0.25, 0.5, 0.75, 1]),
        ("-0.3:0.3:3", [-0.3, 0, 0.3]),
        ("10:100:4", [10, 40, 70, 100]),
        ("1:100:5:log", [1, 3, 10, 32, 100]),
        ("1e-9:1e-7:3:log", [1e-9, 1e-8, 1e-7]),
        ({"low": 1.0, "high": 8, "steps": 3}, [1, 4.5, 8]),
        ("3, 1,2", [1, 2, 3]),
        (f"0:{2**70}:2", [0, 2**70]),
        (np.array([2, 1]), [1, 2]),
        (range(2), [0, 1]),
    ],
)
def test_ranges_and_lists(given, values):
    assert values_of("x", given) == values


def test_a_curve_has_the_means_and_their_t_intervals():
    found = pomg.sweep(tent, {"x": [0, 4, 5, 9]}, y=2, noise=0.1, seeds=6, boundary=0, **HERE)
    heights = [tent(seed, 4, 2, noise=0.1)["height"] for seed in range(6)]
    row = found.table.set_index("x").loc[4]
    assert (row["mean"], row["runs"]) == (pytest.approx(np.mean(heights)), 6)
    interval = stats.ttest_1samp(heights, 0).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(tuple(interval))
    edges = found.boundaries.set_index("edge")
    assert edges["x"].to_dict() == pytest.approx({"rises": 3, "falls": 7}, abs=0.15)
    (panel,) = found.plot().axes
    assert panel.lines[0].get_ydata().tolist() == found.table["mean"].tolist()


def test_a_heat_map_for_each_design_and_how_far_the_boundary_moves():
    over = {"x": "0:12:13", "y": [1.5, 2.5, 3.5]}
    keys = {"factors": {"peak": [4, 6, 11]}, "reference": {"peak": 6}, "seeds": 3, "boundary": 0}
    found = pomg.sweep(tent, over, **keys, **HERE)
    assert (len(found.runs), len(found.table)) == (351, 117)
    assert np.allclose(found.table.eval("y - abs(x - peak)"), found.table["mean"])
    shifts = found.shifts.query("along == 'x'").set_index(["peak", "edge"])
    assert shifts["shift"].dropna().to_dict() == {
        (4, "rises"): -2,
        (4, "falls"): -2,
        (11, "rises"): 5,
    }
    assert shifts.loc[(11, "falls"), "lost"] == 3
    assert "is gone, or out of range on 3 of 3 lines" in repr(found)
    *panels, _ = found.plot().axes
    assert [panel.get_title("left") for panel in panels] == ["peak: 6", "peak: 4", "peak: 11"]
    assert panels[1].collections[0].get_array()[2, 4] == 3.5


def test_the_interval_of_a_shift_covers_the_truth():
    rng, x, covered = np.random.default_rng(1), np.linspace(-3, 3, 13), 0
    for _ in range(300):
        a, b = (Surface({}, x - at + rng.normal(size=(10, 1)), {"x": x}, 0.95) for at in (0, 0.5))
        (row,) = shift_rows(b, b.edges(0), a.edges(0))
        covered += row["low"] <= 0.5 <= row["high"]
    assert 0.92 <= covered / 300 <= 0.995


def test_arms_get_panels_and_failed_runs_are_counted():
    def model(seed, mean=0, lift=0):
        return mean + lift + 0 / (mean - 2 or seed)

    with pytest.warns(PomgWarning, match="2 of 12 runs failed.*ZeroDivision"):
        found = pomg.sweep(model, {"mean": [1, 2, 3]}, treatment={"lift": 10}, seeds=2, **HERE)
    assert found.table["mean"].tolist() == [1, 2, 3, 11, 12, 13]
    assert found.table["mean_"].tolist() == [1, 2, 3] * 2
    assert found.table["runs"].tolist() == [2, 1, 2] * 2


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda seed, x=0: x + random.random(), "another result when it was played again"),
        (lambda seed, x=0: x / 0, "runs failed. The first: ZeroDivisionError"),
    ],
)
def test_a_sweep_whose_checks_fail_is_withheld(tmp_path, model, cause):
    found = pomg.sweep(model, {"x": [1, 2]}, seeds=5, out=tmp_path, **HERE)
    assert cause in found.withheld
    assert str(found).startswith("The sweep is withheld.")
    assert [path.name for path in tmp_path.glob("[!.]*.[cp]*")] == ["runs.csv"]
    for ask in (found.plot, lambda: found.table, lambda: found.boundaries):
        with pytest.raises(PomgError, match="withheld"):
            ask()


def test_the_legend_gives_the_place_of_the_boundary():
    def line(seed, x=0):
        return 10 * x + (-1) ** seed

    found = pomg.sweep(line, {"x": [1, 2]}, boundary=12.5, seeds=2, **HERE)
    texts = [text.get_text() for text in found.plot().legends[0].get_texts()]
    assert texts[1] == "x = 1.25, where mean value crosses 12.5"


def test_watts_window_from_one_command_which_resumes(tmp_path, capsys):
    def sweep(*more):
        command = "sweep cascade --over network.degree=0.5,3,14 --over threshold=0.18,0.4 --json"
        command += " --factor scheduler=synchronous,shuffled --set n=300 --set rounds=20 --seeds 2"
        with pytest.raises(SystemExit):
            main([*command.split(), "--workers=0", f"--out={tmp_path}", *more])
        return json.loads(capsys.readouterr().out)

    found = sweep("--boundary=0.5")
    inside = {(r["network.degree"], r["threshold"]) for r in found["table"] if r["mean"] > 0.5}
    assert inside == {(3, 0.18)}  # Watts (2002): degrees from 1.02 to 5.77, at a threshold of 0.18
    row = pd.read_csv(tmp_path / "runs.csv").iloc[4]
    settings = {"network": "erdos-renyi:degree=3", "threshold": 0.18, "n": 300, "rounds": 20}
    assert row["digest"] == pomg.run("cascade", seed=0, scheduler="synchronous", **settings).digest
    assert (tmp_path / "reach.png").read_bytes().startswith(b"\x89PNG")
    assert sweep("--boundary=0.2")["table"] == found["table"]


def test_a_study_file_can_hold_the_sweep(tmp_path):
    (tmp_path / "s.toml").write_text(
        'scenario = "cascade"\nrounds = 1\nseeds = 2\nboundary = 0.3\n'
        "[over]\nnetwork.degree = {low = 1, high = 3, steps = 3}"
    )
    found = pomg.sweep(tmp_path / "s.toml", **HERE)
    assert (found.table["network.degree"].tolist(), found.levels) == ([1, 2, 3], {"reach": 0.3})


@pytest.mark.parametrize(
    ("over", "keys", "message"),
    [
        (None, {}, "one or two parameters"),
        (dict.fromkeys(["x", "y", "peak"], "0:1:2"), {}, "this has 3"),
        ({"z": "0:1"}, {}, "Unknown setting of tent 'z'"),
        ({"x": "1:0"}, {}, "lower end first"),
        ({"x": "0:1:0.1"}, {}, "steps"),
        ({"x": "0:1:1000000000"}, {}, "limit"),
        ({"x": "0:1:5:log"}, {}, "cannot reach 0"),
        ({"x": ["a", "b"]}, {}, "not all numbers"),
        ({"x": 3}, {}, "fewer than two"),
        ({"x": [1, 2]}, {"boundary": "half"}, "a level"),
        ({"x": [1, 2]}, {"looks": [5, 10]}, "no verdict"),
    ],
)
def test_mistakes_are_named(over, keys, message):
    with pytest.raises(PomgError, match=message):
        pomg.sweep(tent, over, **keys, **HERE)
