"""A study's `[observed]`: measures by round, and perhaps by arm and by group."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pomg.audit.design.plan import Plan
from pomg.audit.design.spec import CONTROL
from pomg.audit.running.play import Run
from pomg.audit.stats.cells import find_level
from pomg.io import find_column, match_name
from pomg.io.table import use_table
from pomg.kernel.config import names
from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.fast import Array

_OURS = ("round", "arm", "group")
_READING = ("sheet", "table", "header", "separator", "decimal", "encoding", "missing")
_KEYS: dict[str, Any] = {
    "file": str | Path | pd.DataFrame,
    "columns": Mapping,
    "arms": Mapping,
    "ignore": list | tuple,
    "held_out": list | tuple,
    "noise": int | float | Mapping,
    **dict.fromkeys(_READING, object),
}


class Series(NamedTuple):
    """One measure in one arm: its rounds, and their places among all observed values."""

    arm: str
    measure: str
    rounds: Array
    at: Array

    @property
    def name(self) -> str:
        return self.measure if self.arm == CONTROL else f"{self.measure} ({self.arm})"


@dataclass(frozen=True, eq=False)
class Observed:
    """`values` has a row for each group, and a column for each arm, measure and round.

    A group is a replicate, such as one city or one session, and is set against one run.
    """

    name: str
    values: pd.DataFrame
    noise: Mapping[str, float]  # the stated error of each measure
    held_out: "Observed | None" = None

    @cached_property
    def series(self) -> list[Series]:
        cells = self.values.columns.to_frame(index=False)
        return [
            Series(str(arm), str(measure), part["round"].to_numpy(), part.index.to_numpy())
            for (arm, measure), part in cells.groupby(["arm", "measure"], sort=False)
        ]

    @cached_property
    def mean(self) -> Array:
        return self.values.mean().to_numpy()

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(series.arm for series in self.series))

    @property
    def groups(self) -> int:
        """The most groups behind any one value."""
        return int(self.values.count().max())

    def parts(self) -> Iterator["Observed"]:
        yield from filter(None, (self, self.held_out))

    def simulated(self, runs: Mapping[str, Run]) -> Array:
        """The same values from a run of each arm. One that ended early stays as it ended."""
        values = np.full(self.values.shape[1], np.nan)
        for series in self.series:
            courses = runs[series.arm].courses
            if name := match_name(courses, series.measure):
                course = np.asarray(courses[name], float)
                values[series.at] = course[np.minimum(series.rounds, len(course) - 1)]
        return values

    def check(self, measures: Collection[str], last: float = math.inf) -> None:
        """Refuse what the runs do not have."""
        for series in (series for part in self.parts() for series in part.series):
            if measures and match_name(measures, series.measure) is None:
                error = unknown("measure", series.measure, measures)
                raise PomgError(
                    f"The column {series.measure!r} of {self.name} matches no measure.",
                    f"{error.remedy} Under [observed], `columns` renames a column, and `ignore` "
                    "leaves it out.",
                )
            if series.rounds[-1] > last:
                raise PomgError(
                    f"{self.name} has round {series.rounds[-1]}, but a run ends in round {last:g}.",
                    "Raise `rounds`, or remove the later rows. Round 0 is the start.",
                )


def read_observed(plan: Plan) -> Observed:
    study, given = plan.study, plan.study.observed
    for key, value in given.items():
        with study.at("observed", key):
            if key not in _KEYS:
                raise unknown("key of [observed]", key, _KEYS)
            if not isinstance(value, _KEYS[key]):
                raise PomgError(f"Cannot read {key} = {value!r:.80}.", _example(key))
    with study.at("observed", "file"):
        if "file" not in given:
            raise PomgError("The study names no observed data.", _example("file"))
        source = given["file"]
        with names.reading(study.folder):
            source = source if isinstance(source, pd.DataFrame) else names.existing(source)
        name = "the observed table" if isinstance(source, pd.DataFrame) else source.name
        values = _by_group(_read(source, name, given), name, list(plan.arms), given.get("arms", {}))
    with study.at("observed", "noise"):
        observed = Observed(name, values, _noise(given.get("noise"), values))
    with study.at("observed", "held_out"):
        observed = _split(observed, given.get("held_out", ()))
    with study.at("observed", "file"):
        lengths = [cell[arm].player.rounds for cell in plan.cells for arm in _arms(observed)]
        observed.check((), min((n for n in lengths if n is not None), default=math.inf))
    return observed


def _arms(observed: Observed) -> set[str]:
    return {arm for part in observed.parts() for arm in part.arms}


def _example(key: str) -> str:
    value = {
        "file": '"cases.csv"',
        "columns": '{ day = "round" }',
        "arms": '{ before = "control", after = "treated" }',
        "noise": "0.01, or { infected = 0.01 }",
    }.get(key, '["NAME", "OTHER"]')
    return f"Under [observed], write {key} = {value}."


def _read(source: Any, name: str, given: Mapping[str, Any]) -> pd.DataFrame:
    renames = {str(old): str(new) for old, new in given.get("columns", {}).items()}
    labels = [old for old, new in renames.items() if new in ("arm", "group")]
    labels += [ours for ours in ("arm", "group") if ours not in renames.values()]
    table = use_table(source, ids=labels, **{k: v for k, v in given.items() if k in _READING})
    table = table.drop(columns=[find_column(table, str(old)) for old in given.get("ignore", ())])
    table = table.rename(columns={find_column(table, old): new for old, new in renames.items()})
    table = table.rename(columns={match_name(table, ours): ours for ours in _OURS})
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise PomgError(f"Two columns of {name} stand for {twice!r}.", "Ignore one of them.")
    if "round" not in table:
        raise PomgError(
            f"{name} has no column 'round'; it has {', '.join(map(str, table.columns[:12]))}.",
            _example("columns"),
        )
    return table


def _by_group(
    table: pd.DataFrame, name: str, arms: Sequence[str], renamed: Mapping[str, str]
) -> pd.DataFrame:
    measures = [column for column in table if column not in _OURS]
    for column in (ours for ours in _OURS if ours in table):
        if (blank := table[column].isna()).any():
            raise PomgError(
                f"{name} has no {column} in data row {blank.argmax() + 1}.", "Fill it in."
            )
    rounds = _numbers(table, "round", name)
    if (bad := (rounds < 0) | (rounds % 1 != 0) | (rounds > 2**53)).any():
        raise PomgError(
            f"{name} has round {rounds[bad][0]:g}.", "Rounds are whole numbers; 0 is the start."
        )
    found = table.get("arm", pd.Series(CONTROL, table.index))
    ours = {old: _arm(old, arms, renamed) for old in found.unique()}
    keys = {"group": table.get("group", ""), "arm": found.map(ours), "round": rounds.astype(int)}
    long = pd.DataFrame(keys | {column: _numbers(table, column, name) for column in measures})
    if (again := long.duplicated(list(keys))).any():
        raise PomgError(
            f"{name} has round {long['round'][again].iloc[0]} twice, again in data row "
            f"{again.argmax() + 1}.",
            "Tell such rows apart with a column `group` or `arm`.",
        )
    wide = long.set_index(list(keys)).rename_axis(columns="measure").stack().dropna()
    if wide.empty:
        raise PomgError(f"{name} has no observed value.", "Give a column for each measure.")
    return wide.unstack(["arm", "measure", "round"]).sort_index().sort_index(axis=1)


def _arm(written: str, arms: Sequence[str], renamed: Mapping[str, str]) -> str:
    arm = {str(old): new for old, new in renamed.items()}.get(written, written)
    if (found := match_name(arms, str(arm))) is None:
        raise PomgError(
            f"The observed arm {arm!r} is none of the study's: {', '.join(arms)}.",
            f"Give the study that treatment, or rename the arm. {_example('arms')}",
        )
    return found


def _numbers(table: pd.DataFrame, column: str, name: str) -> Array:
    cells = table[column]
    is_date = cells.dtype.kind in "mM"
    values = pd.to_numeric(cells.astype(str) if is_date else cells, errors="coerce")
    values = values.to_numpy(float, na_value=np.nan)
    if (bad := cells.notna().to_numpy() & ~(np.abs(values) < 1e150)).any():
        raise PomgError(
            f"{name} has {column} = {cells[bad].iloc[0]} in data row {bad.argmax() + 1}, which is "
            "not a usable number.",
            f"Correct it or, if the column is no measure, write ignore = [{column!r}].",
        )
    return values


def _noise(given: Any, values: pd.DataFrame) -> dict[str, float]:
    measures = list(values.columns.unique("measure"))
    if not isinstance(given, Mapping):
        given = {} if given is None else dict.fromkeys(measures, given)
    for size in given.values():
        if type(size) not in (int, float) or not 0 <= size < math.inf:
            raise PomgError(f"The noise is {size!r}.", "Give a standard deviation, 0 or more.")
    return {find_column(measures, measure): float(size) for measure, size in given.items()}


def _split(observed: Observed, held_out: Sequence[Any]) -> Observed:
    if not held_out:
        return observed
    values = observed.values
    if list(values.index) == [""]:
        raise PomgError(f"{observed.name} has no groups to hold out.", "Give it a column `group`.")
    held = values.index.isin([find_level("group", group, list(values.index)) for group in held_out])
    if held.all():
        raise PomgError("Every group is held out.", "Leave some to fit on.")
    kept, rest = (values[side].dropna(axis=1, how="all") for side in (~held, held))
    return replace(observed, values=kept, held_out=replace(observed, values=rest))
