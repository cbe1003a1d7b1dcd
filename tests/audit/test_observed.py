"""Observed files as people have them."""

import datetime

import numpy as np
import pandas as pd
import pytest

from pomg import PomgError
from pomg.audit import Study
from pomg.audit.calibration.reading import read_observed
from pomg.audit.design.plan import Plan
from pomg.audit.running.play import Run

DAYS = [datetime.date(2020, 3, 28) + datetime.timedelta(n) for n in (0, 1, 5)]
# A run in which the measure is the number of the round.
COUNTING = {"control": Run(0, courses={"cases": list(range(40))})}


def model(seed):
    return {"cases": range(40)}


@pytest.fixture
def read(tmp_path):
    def read(text, **keys):
        (tmp_path / "cases.csv").write_text(text)
        observed = {"file": tmp_path / "cases.csv", **keys}
        return read_observed(Plan(Study(model, observed=observed, factors={})))

    return read


def table(times, heading="date"):
    return f"{heading};cases\n" + "".join(f"{time};{n}\n" for n, time in enumerate(times, 1))


def rounds(observed):
    return observed.series[0].rounds.tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %dth %B %Y", "%Y-%m-%dT00:00:00+02:00"),
    ],
)
def test_dates_become_rounds(read, spelling):
    text = table(day.strftime(spelling) for day in DAYS)
    assert rounds(read(text)) == [0, 1, 5]
    assert rounds(read(text, start=datetime.date(2020, 3, 26))) == [2, 3, 7]
    assert rounds(read(text, start="2020-03-26", columns={"date": "round"})) == [2, 3, 7]


@pytest.mark.parametrize("days", [DAYS, pd.to_datetime(DAYS), list(map(str, DAYS))])
def test_a_data_frame_may_have_its_dates_under_any_name(days):
    observed = {"file": pd.DataFrame({"Meldedatum": days, "cases": 1})}
    assert rounds(read_observed(Plan(Study(model, observed=observed, factors={})))) == [0, 1, 5]


@pytest.mark.parametrize(
    ("times", "length"),
    [
        (["2020-W52", "2020-W53", "2021-W02"], "week"),
        (["2020-03-01", "2020-03-15", "2020-04-12"], 14),
        (["2020-11", "2020-12", "2021-02"], "month"),
        (["2020-01-31", "2020-02-29", "2020-04-30"], "month"),
        (["Jan 2020", "April 2020", "Oct 2020"], "quarter"),
    ],
)
def test_a_round_can_be_longer_than_a_day(read, times, length):
    assert rounds(read(table(times, "when"), round_length=length)) == [0, 1, 3]


@pytest.mark.filterwarnings("ignore::pomg.PomgWarning")
def test_dates_that_could_be_either_way_round_are_asked_about(read):
    text = table(["01/03/2020", "02/03/2020"])
    with pytest.raises(PomgError, match="dayfirst = true"):
        read(text)
    assert rounds(read(text, dayfirst=True)) == [0, 1]
    assert rounds(read(text, dayfirst=False)) == [0, 31]


def test_rows_before_the_start_are_left_out_and_counted(read):
    found = read(table(DAYS), start=DAYS[1])
    assert rounds(found) == [0, 4] and "before 2020-03-29: 1 row" in found.notes[0]


def test_a_running_total_keeps_what_was_counted_before_the_start_out_of_round_0(read):
    found = read(
        "date,cases\n2020-03-01,50\n2020-03-02,57\n2020-03-03,60",
        start="2020-03-02",
        cumulative=True,
    )
    assert found.mean.tolist() == [3] and found.simulated(COUNTING).tolist() == [1]


def test_weekly_sums_with_a_gap(read):
    expected = [sum(range(1, 8)), sum(range(15, 22))]
    assert read(table([7, 21], "round"), sum_over=7).simulated(COUNTING).tolist() == expected
    begun = read(table([1, 15], "round"), sum_over={"cases": 7}, dated="start")
    assert begun.simulated(COUNTING).tolist() == expected


def test_running_totals_with_a_gap(read):
    found = read("round,cases\n2,3\n3,6\n4,\n6,21", cumulative=["cases"])
    assert found.mean.tolist() == found.simulated(COUNTING).tolist() == [3, 3, 15]


def test_remarks_are_passed_over_and_named(read):
    found = read("round,cases,note\n1,5,holiday\n2,6,\n3,7,lab closed")
    assert list(found.measures) == ["cases"] and "'note'" in found.notes[0]
    with pytest.raises(PomgError, match="note = holiday in data row 1"):
        found.check(["cases", "note"])


@pytest.mark.filterwarnings("ignore::pomg.PomgWarning")
@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        ("round,group,cases\n1,Bonn,1\n2,bonn,2", {}, "'Bonn', and 'bonn' in data row 2"),
        (table(["2020-03-01", "2020-02-30", "2020-03-03"]), {}, "2020-02-30 in data row 2"),
        (table(["2020-03-01", "2020-03-01"]), {}, r"round 0 \(2020-03-01\) twice"),
        (table(DAYS), {"round_length": "week"}, "no whole number of rounds"),
        ("date,cases\n", {}, "no rows"),
        (table([43899, 43900]), {}, "spreadsheet"),
        (table(DAYS), {"round_length": 0}, "round_length"),
        (table(DAYS), {"start": "spring"}, "start = 2020-03-01"),
        (table(DAYS), {"sum_over": 7}, "before round 0"),
        (table([1], "round"), {"start": DAYS[0]}, "`start` is for dates"),
        (table([9], "round"), {"sum_over": 7, "cumulative": True}, "both cumulative"),
        ("onset,report,cases\n2020-03-01,2020-03-04,1", {}, "Both 'onset' and 'report'"),
        (table(DAYS), {"errors": "poison"}, "Did you mean 'poisson'"),
        (table(DAYS), {"errors": "poisson", "noise": 1}, "no noise to set"),
        ("round,cases\n1,0.5", {"errors": "poisson"}, "a fraction"),
        (table(DAYS), {"reported": 70}, "reported = 0.7"),
        (table(DAYS), {"noise": [2, 1]}, "Cannot read noise"),
    ],
)
def test_bad_input_names_its_cause(read, text, keys, words):
    with pytest.raises(PomgError, match=f"(?s){words}"):
        read(text, **keys)


def test_gaps_are_no_zeros(read):
    found = read("round,cases\n1,5\n2,NA\n3,-\n5,0")
    assert rounds(found) == [1, 5] and np.array_equal(found.mean, [5, 0])
