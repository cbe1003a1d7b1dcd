"""Signs in a table of runs that its arms do not compare what they seem to."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pomg.audit.stats.cells import levels_in, numbers_in, plain, spoken
from pomg.audit.stats.exports import TOOLS, tool_of
from pomg.audit.stats.intervals import Comparison

FALSE_ALARMS = 0.01  # the chance of each warning where the arms are alike
_SEED = re.compile(r"((random|rng)[-_ .]?)?seed|rng", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Compared:
    """The rows of one finding, and the parts that their columns play."""

    table: pd.DataFrame
    outcome: str
    factors: list[str]
    seed: str
    treatment: str | None

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        outcome: str,
        factors: Sequence[str],
        seed: str,
        treatment: str | None,
        arms: Sequence[Any],
    ) -> "Compared":
        table = table.loc[:, ~table.columns.duplicated()]
        table = table.assign(**{outcome: numbers_in(table, outcome)})
        if treatment and table[treatment].nunique() > len(arms):
            table = table[[arm in arms for arm in levels_in(table, treatment)]]
        return cls(table, outcome, list(factors), seed, treatment)

    @property
    def cell(self) -> list[str]:
        return [*self.factors, *([self.treatment] if self.treatment else [])]


def unchanged(runs: Compared, comparisons: Sequence[Comparison]) -> list[str]:
    """A warning if the table has the runs' digests, and each pair has the same one twice."""
    if not runs.treatment or "digest" not in runs.table or "digest" in [*runs.cell, runs.seed]:
        return []
    if not all(c.paired and not c.samples[0].values.any() for c in comparisons):
        return []
    ended = runs.table[runs.table["digest"].notna() & (runs.table["digest"] != "")]
    digests = _groups(ended, [*runs.factors, runs.seed])["digest"].agg(["size", "nunique"])
    pairs = digests[digests["size"] > 1]
    if pairs.empty or pairs["nunique"].max() > 1:
        return []
    return [
        f"The treatment changed no run: {len(pairs):,} of {len(pairs):,} pairs have the same "
        "digest. It may not be wired up, or may never have applied."
    ]


def failure_of_all(table: pd.DataFrame) -> str:
    """Why there can be no verdict, if this is an audit's table and each run has an `error`."""
    if not {"digest", "error"} <= set(table) or not table["error"].fillna("").all():
        return ""
    first = str(table["error"].iloc[0]).rstrip(".")
    return f"All {len(table):,} runs failed. The first: {first}. Mend that, and run it again."


def copies(runs: Compared) -> str:
    """Why there can be no verdict, if runs that count as replicates are one run many times."""
    for name, repeats in _repeated_seeds(runs):
        if (repeats[runs.outcome].nunique(dropna=False) == 1).all():
            return (
                f"{_how_repeated(runs, name)}, and runs that share it have the same outcome. They "
                f"are copies, and not the independent runs that {runs.seed!r} makes them seem. "
                f"Give each replicate its own seed, and name {name!r} as the seed column."
            )
    return ""


def out_of_reach(values: Collection[float], outcome: str, margin: float | None) -> Iterator[str]:
    """A margin that was meant in percent makes any effect on a share negligible."""
    shares = min(values, default=-1) >= 0 and max(values) <= 1 and not set(values) <= {0}
    if shares and margin and margin > 1:
        yield (
            f"{outcome} is between 0 and 1 in every run, so no effect could exceed the margin of "
            f"{margin:g}. A margin has the outcome's unit: for {margin:g}%, give {margin / 100:g}."
        )


def warnings(runs: Compared) -> Iterator[str]:
    table, treatment = runs.table, runs.treatment
    for name, _ in _repeated_seeds(runs) if not copies(runs) else ():
        yield (
            f"{_how_repeated(runs, name)}, yet runs that share it differ. Some chance in the "
            "model does not follow it, and what does follow it is the same in those runs."
        )
    if treatment is None:
        return
    if (tool := tool_of(table)) and (step := TOOLS[tool][1]) not in [runs.outcome, *runs.cell]:
        yield from uneven_lengths(table, step, runs.factors, treatment, "step")
    lost = ~np.isfinite(table[runs.outcome])
    counts = lost.groupby(table[treatment], sort=False, observed=True).agg(["sum", "size"])
    if lost.any() and len(counts) == 2:
        split = np.column_stack([counts["sum"], counts["size"] - counts["sum"]])
        if stats.fisher_exact(split).pvalue < FALSE_ALARMS:
            each = (
                f"{none:,} of {n:,} runs with {treatment} = {spoken(arm)}"
                for arm, none, n in counts.itertuples()
            )
            yield (
                f"Runs without an outcome differ by arm: {runs.outcome} is missing in "
                f"{' and in '.join(each)}. Those that are left may differ for that reason alone."
            )


def uneven_lengths(
    table: pd.DataFrame, length: str, factors: Sequence[str], treatment: str, unit: str
) -> list[str]:
    """A warning if the runs of one arm end sooner than another's, in some design or over all."""
    table = table[table[length].notna()]
    if table[length].nunique() < 2:
        return []
    parts = [table, *(part for _, part in _groups(table, factors) if factors)]
    for part in parts:
        arms = dict(iter(part.groupby(treatment, sort=False, observed=True)[length]))
        if _uneven(list(arms.values()), len(parts)):
            each = (f"{_span(ends)} with {treatment} = {spoken(arm)}" for arm, ends in arms.items())
            where = "" if part is table else "In some designs, "
            return [
                f"{where}{'r' if where else 'R'}un lengths differ by arm: runs end at {unit} "
                f"{', and at '.join(each)}. An outcome at the end is then taken at different "
                "times. Check that no run was aborted."
            ]
    return []


def _uneven(arms: list[pd.Series], tests: int) -> bool:
    last = max(ends.max() for ends in arms)
    whole = [bool((ends == last).all()) for ends in arms]
    if len(arms) < 2 or all(whole):
        return False
    # Where one arm always runs to the end, even one short run in another is worth a look.
    return any(whole) or bool(stats.kruskal(*arms).pvalue < FALSE_ALARMS / tests)


def _span(ends: pd.Series) -> str:
    first, last = ends.min(), ends.max()
    return f"{last:g}" if first == last else f"{first:g} to {last:g} (mean {ends.mean():.3g})"


def _repeated_seeds(runs: Compared) -> Iterator[tuple[str, Any]]:
    """Other columns that hold a seed and repeat within a cell, with the runs that share one."""
    taken = [runs.outcome, runs.seed, *runs.cell]
    for name in runs.table.columns if not _SEED.fullmatch(runs.seed) else ():
        if name not in taken and _SEED.fullmatch(str(name)):
            keys, seeded = [*runs.cell, name], runs.table[runs.table[name].notna()]
            if (repeated := seeded.duplicated(keys, keep=False)).any():
                yield name, _groups(seeded[repeated], keys)


def _how_repeated(runs: Compared, name: str) -> str:
    values = runs.table[name].dropna().unique()
    if len(values) == 1:
        return f"{name!r} is {spoken(plain(values[0]))} in every row"
    return f"{name!r} repeats within a design's runs, with {len(values):,} values in all"


def _groups(table: pd.DataFrame, keys: Sequence[str]) -> Any:
    return table.groupby(list(keys) or np.zeros(len(table)), sort=False, observed=True)
