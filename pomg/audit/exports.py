"""Tables of runs made elsewhere, NetLogo's BehaviorSpace and Mesa's `batch_run` included."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pomg.audit.cells import check_columns, numbers_in
from pomg.io import find_column, read_table
from pomg.kernel.errors import PomgError

# The columns in which each tool numbers its runs and their steps.
TOOLS = {"NetLogo": ("[run number]", "[step]"), "Mesa": ("RunId", "Step")}


@dataclass(frozen=True, eq=False)
class Runs:
    """`table` has one row for each run. `rounds` has one for each run and `round`, if recorded."""

    table: pd.DataFrame
    rounds: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)


def read_runs(
    source: str | Path | pd.DataFrame, outcomes: Sequence[str], keys: Sequence[str], **options: Any
) -> Runs:
    """Read runs for `analyze`. `keys` are the factors, the seed and the treatment.

    Columns are found regardless of case. `options` are those of `pomg.io.read_table`.
    """
    table = _read(source, outcomes, keys, options)
    for tool, (run, step) in TOOLS.items():
        if run in table and step in table:
            return _final_steps(table, tool, outcomes, keys)
    return Runs(table)


def _read(
    source: str | Path | pd.DataFrame, outcomes: Sequence[str], keys: Sequence[str], options: dict
) -> pd.DataFrame:
    try:
        table = read_table(source, ids=(), **options)
        table = table.rename(columns={find_column(table, n): n for n in (*outcomes, *keys)})
    except PomgError:
        _refuse_other_layouts(source)
        raise
    check_columns(table, [*outcomes, *keys])
    # Levels such as "no" or "none" are names, not truth values or gaps.
    words = [key for key in keys if table[key].dtype.kind not in "iuf" or table[key].hasnans]
    if words:
        table[words] = read_table(source, ids=(), text=words, **options)[words]
    return table


def _refuse_other_layouts(source: str | Path | pd.DataFrame) -> None:
    if isinstance(source, pd.DataFrame) or not Path(source).is_file():
        return
    with Path(source).open("rb") as file:
        start = file.read(1 << 16)
    # Only the Table layout has runs as rows, and the steps in the same header as the runs.
    is_table = any(b"[run number]" in line and b"[step]" in line for line in start.splitlines())
    if b"BehaviorSpace results" in start[:100] and (
        not is_table or b"Lists version" in start[:100]
    ):
        raise PomgError(
            f"{Path(source).name} is BehaviorSpace's Spreadsheet, Stats or Lists output.",
            "Run the experiment with Table output, or headless with --table.",
        ) from None


def _final_steps(
    table: pd.DataFrame, tool: str, outcomes: Sequence[str], keys: Sequence[str]
) -> Runs:
    run, step = TOOLS[tool]
    notes = []
    # Parallel runs finish in any order, and the first level of a factor is its reference.
    table = table.assign(**{name: numbers_in(table, name) for name in outcomes if name != step})
    table = table.sort_values([run, step], kind="stable")
    if tool == "NetLogo":
        for key in keys:
            if pd.api.types.is_string_dtype(table[key]):
                table[key] = table[key].str.replace(r'^"(.*)"$', r"\1", regex=True)
    if "AgentID" in table:
        table, averaged = _over_agents(table, [run, step, *keys], outcomes)
        notes += [f"{name} differs between agents, so their mean is used." for name in averaged]
    if step in keys:
        return Runs(table, None, notes)

    # Rows that share a run's number but not its settings come from files that were joined.
    runs = list(dict.fromkeys([run, *keys]))
    final = table[table[step] == table.groupby(runs, dropna=False)[step].transform("max")]
    first, last = final[step].min(), final[step].max()
    when = f"step {last}" if first == last else f"steps {first} to {last}"
    notes.append(f"The table is from {tool}. Outcomes are those of each run's last row ({when}).")
    if tool == "Mesa" and "iteration" in keys:
        notes.append(
            "Runs are matched by iteration, which sets no seed. That is valid, but a shared seed, "
            "passed as a parameter, may give narrower intervals."
        )
    timed = len(table) > len(final) and "round" not in (*keys, *outcomes)
    return Runs(final, table.assign(round=table[step]) if timed else None, notes)


def _over_agents(
    table: pd.DataFrame, keys: Sequence[str], outcomes: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Mesa repeats a step's row for each agent. Keep one, with the mean of what differs."""
    keys = list(dict.fromkeys(keys))
    groups = table.groupby(keys, dropna=False, sort=False)
    averaged = [name for name in outcomes if groups[name].nunique().max() > 1]
    means = {name: groups[name].transform("mean") for name in averaged}
    return table.assign(**means).drop_duplicates(keys), averaged
