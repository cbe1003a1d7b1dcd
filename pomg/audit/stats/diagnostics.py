"""Checks on a table of runs. Each function in `CHECKS` yields its findings on one analysis."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd
from scipy import stats

from pomg.audit.stats import failures, notes, tails
from pomg.audit.stats.cells import label, plain, spoken
from pomg.audit.stats.evidence import Evidence, groups
from pomg.audit.stats.exports import TOOLS, tool_of
from pomg.audit.stats.findings import Finding

FALSE_ALARMS = 0.01  # the chance of each alarm where the arms are alike
_SEED = re.compile(r"((random|rng)[-_ .]?)?seed|rng", re.IGNORECASE)


def _digests(evidence: Evidence) -> pd.DataFrame | None:
    """The rows that have a digest, if the table has a column of them. A failed run has none."""
    if "digest" not in evidence.table or "digest" in [*evidence.cell_columns, evidence.seed]:
        return None
    return evidence.table[evidence.table["digest"].notna() & (evidence.table["digest"] != "")]


def unchanged_pairs(evidence: Evidence) -> int:
    """The number of control and treated pairs, if the runs of each are identical. Otherwise 0."""
    rows = _digests(evidence)
    if rows is None or not evidence.analysis.treatment:
        return 0
    if not all(c.paired and not c.samples[0].values.any() for c in evidence.effects.comparisons):
        return 0
    keys = [*evidence.analysis.factors, evidence.seed]
    digests = groups(rows, keys)["digest"].agg(["size", "nunique"])
    pairs = digests[digests["size"] > 1]
    return 0 if pairs.empty or pairs["nunique"].max() > 1 else len(pairs)


def duplicate_designs(evidence: Evidence) -> dict[int, int]:
    """Map the position of each design whose runs repeat an earlier design's to that design's."""
    factors = list(evidence.analysis.factors)
    if _digests(evidence) is None or not factors:
        return {}
    # Designs that fail on different seeds differ, so the failed runs count too.
    rows = evidence.table.assign(digest=evidence.table["digest"].fillna(""))
    runs: dict[tuple, dict[tuple, tuple]] = {}
    columns = [*evidence.cell_columns, evidence.seed, "digest", evidence.outcome]
    for *keys, digest, value in rows[columns].to_numpy(object).tolist():
        design = tuple(map(plain, keys[: len(factors)]))
        runs.setdefault(design, {})[tuple(keys[len(factors) :])] = digest, repr(value)
    firsts: dict[tuple, list[tuple[int, dict[tuple, tuple]]]] = {}
    repeated = {}
    for at, effect in enumerate(evidence.analysis.effects):
        own = runs.get(tuple(effect.design.values()))
        if not own or not any(digest for digest, _ in own.values()):
            continue
        # Designs that got more seeds are compared on those that they share.
        candidates = firsts.setdefault((effect.status, next(iter(own.items()))), [])
        for first, theirs in candidates:
            if own.items() <= theirs.items() or theirs.items() <= own.items():
                repeated[at] = first
                break
        else:
            candidates.append((at, own))
    return repeated


def repeated_seeds(evidence: Evidence) -> Iterator[Finding]:
    """Find a second seed column whose values repeat, which makes replicates copies of one run."""
    table, taken = evidence.table, [evidence.outcome, evidence.seed, *evidence.cell_columns]
    if _SEED.fullmatch(evidence.seed):
        return
    for name in (name for name in table if name not in taken and _SEED.fullmatch(str(name))):
        keys, seeded = [*evidence.cell_columns, name], table[table[name].notna()]
        repeated = seeded.duplicated(keys, keep=False)
        if not repeated.any():
            continue
        values = seeded[name].unique()
        how = f"{name!r} repeats within a design's runs, with {len(values):,} values in all"
        if len(values) == 1:
            how = f"{name!r} is {spoken(plain(values[0]))} in every row"
        if (groups(seeded[repeated], keys)[evidence.outcome].nunique(dropna=False) == 1).all():
            yield Finding(
                "copied-runs",
                "withheld",
                f"{how}, and runs that share it have the same outcome. They are copies, and not "
                f"the independent runs that {evidence.seed!r} makes them seem. Give each replicate "
                f"its own seed, and name {name!r} as the seed column.",
            )
        else:
            yield Finding(
                "repeated-seed",
                "warning",
                f"{how}, yet runs that share it differ. Some chance in the model does not follow "
                "it, and what does follow it is the same in those runs.",
            )


def no_change(evidence: Evidence) -> Iterator[Finding]:
    """Warn if every treated run is identical to its control."""
    pairs = unchanged_pairs(evidence)
    if pairs:
        yield Finding(
            "unchanged",
            "warning",
            f"The treatment changed no run: {pairs:,} of {pairs:,} pairs have the same digest. It "
            "may not be wired up, or may never have applied.",
        )
        yield Finding(
            "wire-up", "advice", "Find the line that should read what the treatment sets."
        )


def identical_designs(evidence: Evidence) -> Iterator[Finding]:
    """Say in the headline that designs with identical runs count as one."""
    designs, repeated = (
        evidence.designs,
        duplicate_designs(evidence) if evidence.analysis.twins else {},
    )
    distinct = len(designs) - len(repeated)
    if repeated and distinct == 1:
        text = f"The study's {len(designs):,} designs gave identical runs, and count as one."
        yield Finding("identical-designs", "caveat", text)
        if evidence.analysis.headline != "inconclusive":
            text = "Vary a factor that reaches the model: these designs put nothing to the test."
            yield Finding("idle-factors", "advice", text)
    elif repeated:
        duplicate, first = next(iter(repeated.items()))
        yield Finding(
            "identical-designs",
            "caveat",
            f"Designs with identical runs count as one, which leaves {distinct:,} of "
            f"{len(designs):,}: {label(designs[duplicate])} repeats {label(designs[first])}"
            f"{', for example' if len(repeated) > 1 else ''}.",
        )


def margin_in_percent(evidence: Evidence) -> Iterator[Finding]:
    """Warn of a margin above 1 for an outcome between 0 and 1: it was likely meant in percent."""
    values, margin = evidence.values, evidence.analysis.margin or 0
    if margin > 1 and values.any() and values.min() >= 0 and values.max() <= 1:
        yield Finding(
            "margin-out-of-reach",
            "warning",
            f"{evidence.outcome} is between 0 and 1 in every run, so no effect could exceed the "
            f"margin of {margin:g}. A margin has the outcome's unit: for {margin:g}%, give "
            f"{margin / 100:g}.",
        )


def aborted_runs(evidence: Evidence) -> Iterator[Finding]:
    """Warn if the runs in a NetLogo or Mesa table end earlier in one arm than in the other."""
    tool, treatment = tool_of(evidence.table), evidence.analysis.treatment
    if not tool or not treatment or TOOLS[tool][1] in [evidence.outcome, *evidence.cell_columns]:
        return
    factors = evidence.analysis.factors
    text = uneven_lengths(evidence.table, TOOLS[tool][1], factors, treatment, "step")
    if text:
        yield Finding("uneven-lengths", "warning", f"{text} Check that no run was aborted.")


def uneven_lengths(
    table: pd.DataFrame, length: str, factors: Sequence[str], treatment: str, unit: str
) -> str:
    """Describe how the arms' run lengths differ, or return empty text if they do not."""
    table = table[table[length].notna()]
    if table[length].nunique() < 2:
        return ""
    parts = [table, *(part for _, part in groups(table, factors) if factors)]
    for part in parts:
        arms: dict[Any, pd.Series] = dict(
            iter(part.groupby(treatment, sort=False, observed=True)[length])
        )
        if _uneven(list(arms.values()), len(parts)):
            each = (
                f"{_format_lengths(ends)} with {treatment} = {spoken(arm)}"
                for arm, ends in arms.items()
            )
            opening = "Run lengths" if part is table else "In some designs, run lengths"
            return (
                f"{opening} differ by arm: runs end at {unit} {', and at '.join(each)}. An outcome "
                "at the end is then taken at different times."
            )
    return ""


def _uneven(arms: list[pd.Series], tests: int) -> bool:
    last = max(ends.max() for ends in arms)
    whole = [bool((ends == last).all()) for ends in arms]
    if len(arms) < 2 or all(whole):
        return False
    # Where one arm always runs to the end, even one short run in another is worth a look.
    return any(whole) or bool(stats.kruskal(*arms).pvalue < FALSE_ALARMS / tests)


def _format_lengths(ends: pd.Series) -> str:
    first, last = ends.min(), ends.max()
    return f"{last:g}" if first == last else f"{first:g} to {last:g} (mean {ends.mean():.3g})"


# The first cause to withhold is the one that the headline gives; the first advice is the next step.
CHECKS: tuple[Callable[[Evidence], Iterable[Finding]], ...] = (
    failures.all_failed,
    repeated_seeds,
    failures.uneven_failures,
    no_change,
    identical_designs,
    margin_in_percent,
    aborted_runs,
    notes.missing_runs,
    notes.few_seeds,
    notes.censoring,
    notes.default_margin,
    tails.log_scale,
    tails.heavy_tail,
    tails.long_tail,
    notes.more_seeds,
    notes.method,
)
