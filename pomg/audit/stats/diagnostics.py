"""The checks of a table of runs. `CHECKS` lists them; each gives its findings on the evidence."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pomg.audit.stats import notes
from pomg.audit.stats.cells import label, plain, spoken
from pomg.audit.stats.evidence import Evidence, groups
from pomg.audit.stats.exports import TOOLS, tool_of
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.verdict import count

FALSE_ALARMS = 0.01  # the chance of each alarm where the arms are alike
ONE_SIDED_FAILURES = 5  # so many seeds that fail in one arm, and none in the other, are no chance
_SEED = re.compile(r"((random|rng)[-_ .]?)?seed|rng", re.IGNORECASE)


def _digests(found: Evidence) -> pd.DataFrame | None:
    """The rows that have a digest, if the table has a column of them."""
    if "digest" not in found.table or "digest" in [*found.cell_columns, found.seed]:
        return None
    return found.table[found.table["digest"].notna() & (found.table["digest"] != "")]


def unchanged_pairs(found: Evidence) -> int:
    """How many pairs of runs there are, if each has the same digest twice. Otherwise 0."""
    ended = _digests(found)
    if ended is None or not found.analysis.treatment:
        return 0
    if not all(c.paired and not c.samples[0].values.any() for c in found.effects.comparisons):
        return 0
    keys = [*found.analysis.factors, found.seed]
    digests = groups(ended, keys)["digest"].agg(["size", "nunique"])
    pairs = digests[digests["size"] > 1]
    return 0 if pairs.empty or pairs["nunique"].max() > 1 else len(pairs)


def twins(found: Evidence) -> dict[int, int]:
    """For each design whose runs all equal an earlier design's, the position of that one."""
    ended, factors = _digests(found), list(found.analysis.factors)
    if ended is None or not factors:
        return {}
    runs: dict[tuple, dict[tuple, tuple]] = {}
    columns = [*found.cell_columns, found.seed, "digest", found.outcome]
    for *keys, digest, value in ended[columns].to_numpy(object).tolist():
        design = tuple(map(plain, keys[: len(factors)]))
        runs.setdefault(design, {})[tuple(keys[len(factors) :])] = digest, repr(value)
    firsts: dict[tuple, list[tuple[int, dict[tuple, tuple]]]] = {}
    repeated = {}
    for at, effect in enumerate(found.analysis.effects):
        if not (own := runs.get(tuple(effect.design.values()))):
            continue
        # Designs that got more seeds are compared on those that they share.
        rivals = firsts.setdefault((effect.status, next(iter(own.items()))), [])
        for first, theirs in rivals:
            if own.items() <= theirs.items() or theirs.items() <= own.items():
                repeated[at] = first
                break
        else:
            rivals.append((at, own))
    return repeated


def failure_of_all(errors: pd.Series) -> Finding:
    return Finding(
        "all-failed",
        "withheld",
        f"All {len(errors):,} runs failed. The first: {str(errors.iloc[0]).rstrip('.')}. Mend "
        "that, and run it again. With 0 workers, a debugger sees the runs.",
    )


def all_failed(found: Evidence) -> Iterator[Finding]:
    errors = found.errors
    if errors is not None and errors.all():
        yield failure_of_all(errors)


def repeated_seeds(found: Evidence) -> Iterator[Finding]:
    """Another column holds a seed that repeats, so runs that count as replicates may be copies."""
    table, taken = found.table, [found.outcome, found.seed, *found.cell_columns]
    if _SEED.fullmatch(found.seed):
        return
    for name in (name for name in table if name not in taken and _SEED.fullmatch(str(name))):
        keys, seeded = [*found.cell_columns, name], table[table[name].notna()]
        repeated = seeded.duplicated(keys, keep=False)
        if not repeated.any():
            continue
        values = seeded[name].unique()
        how = f"{name!r} repeats within a design's runs, with {len(values):,} values in all"
        if len(values) == 1:
            how = f"{name!r} is {spoken(plain(values[0]))} in every row"
        if (groups(seeded[repeated], keys)[found.outcome].nunique(dropna=False) == 1).all():
            yield Finding(
                "copied-runs",
                "withheld",
                f"{how}, and runs that share it have the same outcome. They are copies, and not "
                f"the independent runs that {found.seed!r} makes them seem. Give each replicate "
                f"its own seed, and name {name!r} as the seed column.",
            )
        else:
            yield Finding(
                "repeated-seed",
                "warning",
                f"{how}, yet runs that share it differ. Some chance in the model does not follow "
                "it, and what does follow it is the same in those runs.",
            )


def uneven_failures(found: Evidence) -> Iterator[Finding]:
    """Runs that are lost in one arm more than in the other leave arms that cannot be compared."""
    treatment, errors = found.analysis.treatment, found.errors
    missing = ~np.isfinite(found.table[found.outcome])
    if treatment is None or not missing.any():
        return
    # In an audit, a run without an error lacks its outcome by the scenario's own declaration.
    failed = missing if errors is None else errors != ""
    if tally := _uneven_loss(found, failed):
        first = "" if errors is None else f" The first: {errors[failed].iloc[0].rstrip('.')}."
        yield Finding(
            "uneven-failures",
            "withheld",
            f"Failed runs differ by arm: {tally}.{first} Those that are left may differ for that "
            "reason alone. Give such runs an outcome, such as 0 for a collapse, or mend them.",
        )
    elif tally := _uneven_loss(found, missing):
        yield Finding(
            "uneven-gaps",
            "warning",
            f"Runs without a value of {found.outcome} differ by arm: {tally}. Those that are left "
            "may differ for that reason alone.",
        )


def _uneven_loss(found: Evidence, lost: pd.Series) -> str:
    """Each arm's count of lost runs, if they differ beyond chance over all designs or in one."""
    treatment, factors = found.cell_columns[-1], found.analysis.factors
    table = found.table[[*found.cell_columns, found.seed]].assign(**{found.outcome: lost})
    parts = [table, *(part for _, part in groups(table, factors) if factors)]
    for part in (part for part in parts if part[found.outcome].any()):
        # By seed, as a seed that fails in many designs is one piece of evidence.
        by_seed = groups(part, [found.seed, treatment])[found.outcome].mean().unstack()
        level = FALSE_ALARMS / 2 / (1 if part is table else len(parts) - 1)
        if by_seed.shape[1] < 2 or not _differ(by_seed, level, part is table):
            continue
        counts = groups(part, [treatment])[found.outcome].agg(["sum", "size"])
        each = (
            f"{none:,} of {count(n, 'run')} with {treatment} = {spoken(arm)}"
            for arm, none, n in counts.itertuples()
        )
        where = "" if part is table else f", in {label(part[list(factors)].iloc[0].to_dict())}"
        return " and ".join(each) + where
    return ""


def _differ(by_seed: pd.DataFrame, level: float, overall: bool) -> bool:
    """Whether two arms lose other shares of their runs: by a sign test or, unpaired, Fisher's."""
    failing = (by_seed > 0).sum()
    if overall and failing.min() == 0 and failing.max() >= ONE_SIDED_FAILURES:
        return True
    paired = by_seed.dropna().to_numpy()
    if not len(paired):
        split = np.column_stack([failing, by_seed.count() - failing])
        return bool(stats.fisher_exact(split).pvalue < level)
    sides = np.sign(paired[:, 1] - paired[:, 0])
    trials = int(np.abs(sides).sum())
    return trials > 0 and bool(stats.binomtest(int((sides > 0).sum()), trials).pvalue < level)


def no_change(found: Evidence) -> Iterator[Finding]:
    if pairs := unchanged_pairs(found):
        yield Finding(
            "unchanged",
            "warning",
            f"The treatment changed no run: {pairs:,} of {pairs:,} pairs have the same digest. It "
            "may not be wired up, or may never have applied.",
        )
        yield Finding(
            "wire-up", "advice", "Find the line that should read what the treatment sets."
        )


def identical_designs(found: Evidence) -> Iterator[Finding]:
    designs, repeated = found.designs, twins(found) if found.analysis.twins else {}
    distinct = len(designs) - len(repeated)
    if repeated and distinct == 1:
        text = f"The study's {len(designs):,} designs gave identical runs, and count as one."
        yield Finding("identical-designs", "caveat", text)
        if found.analysis.headline != "inconclusive":
            text = "Vary a factor that reaches the model: these designs put nothing to the test."
            yield Finding("idle-factors", "advice", text)
    elif repeated:
        twin, first = next(iter(repeated.items()))
        yield Finding(
            "identical-designs",
            "caveat",
            f"Designs with identical runs count as one, which leaves {distinct:,} of "
            f"{len(designs):,}: {label(designs[twin])} repeats {label(designs[first])}"
            f"{', for example' if len(repeated) > 1 else ''}.",
        )


def margin_in_percent(found: Evidence) -> Iterator[Finding]:
    """A margin that was meant in percent makes any effect on a share negligible."""
    values, margin = found.values, found.analysis.margin or 0
    if margin > 1 and values.any() and values.min() >= 0 and values.max() <= 1:
        yield Finding(
            "margin-out-of-reach",
            "warning",
            f"{found.outcome} is between 0 and 1 in every run, so no effect could exceed the "
            f"margin of {margin:g}. A margin has the outcome's unit: for {margin:g}%, give "
            f"{margin / 100:g}.",
        )


def aborted_runs(found: Evidence) -> Iterator[Finding]:
    tool, treatment = tool_of(found.table), found.analysis.treatment
    if not tool or not treatment or TOOLS[tool][1] in [found.outcome, *found.cell_columns]:
        return
    factors = found.analysis.factors
    if text := uneven_lengths(found.table, TOOLS[tool][1], factors, treatment, "step"):
        yield Finding("uneven-lengths", "warning", f"{text} Check that no run was aborted.")


def uneven_lengths(
    table: pd.DataFrame, length: str, factors: Sequence[str], treatment: str, unit: str
) -> str:
    """Sentences, if the runs of one arm end sooner than another's, in some design or over all."""
    table = table[table[length].notna()]
    if table[length].nunique() < 2:
        return ""
    parts = [table, *(part for _, part in groups(table, factors) if factors)]
    for part in parts:
        arms: dict[Any, pd.Series] = dict(
            iter(part.groupby(treatment, sort=False, observed=True)[length])
        )
        if _uneven(list(arms.values()), len(parts)):
            each = (f"{_span(ends)} with {treatment} = {spoken(arm)}" for arm, ends in arms.items())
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


def _span(ends: pd.Series) -> str:
    first, last = ends.min(), ends.max()
    return f"{last:g}" if first == last else f"{first:g} to {last:g} (mean {ends.mean():.3g})"


# The first cause to withhold is the one that the headline gives; the first advice is the next step.
CHECKS: tuple[Callable[[Evidence], Iterable[Finding]], ...] = (
    all_failed,
    repeated_seeds,
    uneven_failures,
    no_change,
    identical_designs,
    margin_in_percent,
    aborted_runs,
    notes.missing_runs,
    notes.few_seeds,
    notes.censoring,
    notes.default_margin,
    notes.log_scale,
    notes.heavy_tail,
    notes.more_seeds,
    notes.method,
)
