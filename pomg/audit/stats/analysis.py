"""The statistics of an audit, from a table with one row for each run."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pomg.audit.stats import diagnostics, failures
from pomg.audit.stats.cells import (
    Cell,
    Cells,
    Design,
    check_columns,
    find_level,
    label,
    levels_in,
    numbers_in,
    plain,
)
from pomg.audit.stats.evidence import Evidence
from pomg.audit.stats.exports import by_run
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.intervals import Comparison, Family
from pomg.audit.stats.margins import default_margin
from pomg.audit.stats.notes import gaps
from pomg.audit.stats.result import Analysis
from pomg.audit.stats.typical import typical_of, typical_sentence
from pomg.audit.stats.variance import variance_shares
from pomg.audit.stats.verdict import Effect, seeds_to_decide, sensitivity_of, status_of, verdict_of
from pomg.kernel.config.errors import PomgError, unknown

Margin = float | Literal["auto"] | None
SCALES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": np.asarray,
    "log": np.log,
    "log1p": np.log1p,
}


def analyze(
    table: pd.DataFrame,
    *,
    outcome: str,
    factors: Sequence[str] = (),
    seed: str = "seed",
    treatment: str | None = None,
    control: Any = None,
    treated: Any = None,
    margin: Margin = None,
    level: float = 0.95,
    looks: int = 1,
    designs: Sequence[Mapping[str, Any]] | None = None,
    reference: Mapping[str, Any] | None = None,
    exact: bool = False,
    scale: str = "linear",
    censored: str | None = None,
) -> Analysis:
    """Estimate an outcome in every design, with intervals that hold for all designs at once.

    `outcome`, `factors`, `seed` and `treatment` name columns; a failed run has NaN as its outcome.
    `control` and `treated` are values of the treatment column; `treated` can be left out where
    there are two. `margin` is the smallest effect that matters, or "auto" to take it from the
    spread of the runs. The error rate 1 - `level` is divided among `looks` planned looks at the
    data. `designs` lists the planned designs, by default the full cross of the levels found.
    `reference` gives the levels of the design that others are compared with, by default the first.
    `exact` declares that no run drew anything. `scale` is "linear", "log" or "log1p", and the
    margin is on that scale. Where the outcome is a time, `censored` names a column that is true
    for the runs that ended first.

    A table from NetLogo's BehaviorSpace or Mesa's `batch_run` counts each run at its last step.
    """
    factors = (factors,) if isinstance(factors, str) else tuple(factors)
    _check_settings(treatment, control, margin, level, looks)
    keys = [*factors, *([treatment] if treatment else []), seed]
    runs = by_run(table, [outcome], keys)
    check_columns(runs.table, [outcome, *keys])
    table = _rescaled(runs.table, outcome, scale)
    cells = Cells.read(table, outcome, factors, seed, treatment)
    arms = _arms(cells.arms(), treatment, control, treated) if treatment else [None]
    planned = [{f: plain(d[f]) for f in factors} for d in designs] if designs else cells.designs()
    ended = Cells.read(table, censored, factors, seed, treatment) if censored else None
    grid = [[_cell(cells, ended, design, arm) for arm in arms] for design in planned]
    stated = margin != "auto"
    threshold = default_margin(grid) if margin == "auto" else margin

    # Without a stated margin, any two values are treated as 0 and 1 are: the unit must not matter.
    found = np.unique(np.concatenate([cell.values for row in grid for cell in row])).tolist()
    binary = not exact and (found == [0, 1] or (len(found) == 2 and not stated))
    alpha, two_values = (1 - level) / looks, (found[0], found[1]) if binary else None
    comparisons = [Comparison(list(zip((1, -1), row[::-1], strict=False))) for row in grid]
    base = _reference(planned, reference or {})
    others = [index for index in range(len(planned)) if index != base]
    family = Family(comparisons, alpha, two_values)
    against = Family([comparisons[at] - comparisons[base] for at in others], alpha, two_values)
    effects = _effects(family, planned, threshold if treatment else None, exact)
    contrasts = _effects(against, [planned[index] for index in others], threshold, exact)

    verdict = verdict_of([effect.status for effect in effects]) if treatment else None
    sensitivity = sensitivity_of([c.status for c in contrasts]) if threshold and contrasts else None
    judged, judge = (family, verdict_of) if treatment else (against, sensitivity_of)
    is_inconclusive = (verdict or sensitivity) == "inconclusive"
    analysis = Analysis(
        outcome=outcome,
        factors=factors,
        treatment=treatment,
        control=arms[0],
        treated=arms[-1],
        margin=threshold and float(threshold),
        level=round(1 - alpha, 12),
        method="exact" if exact else family.method,
        contrast_method="exact" if exact else against.method,
        effects=effects,
        verdict=verdict,
        reference=planned[base],
        contrasts=contrasts,
        sensitivity=sensitivity,
        variance=variance_shares(planned, comparisons),
        seeds=cells.seeds,
        seeds_needed=seeds_to_decide(judged, threshold, judge)
        if threshold and is_inconclusive
        else None,
        pairing_gain=_pairing_gain(comparisons) if treatment else None,
        complete=True,
        values=[{arm: cell.values for arm, cell in zip(arms, row, strict=True)} for row in grid],
        typical=typical_of(family, planned, threshold if treatment else None, exact),
        scale=scale,
    )
    if treatment and table[treatment].nunique() > len(arms):
        table = table[[arm in arms for arm in levels_in(table, treatment)]]
    evidence = Evidence(analysis, table, seed, cells, family, judged, looks, exact, stated)
    return _with_diagnostics(evidence, [Finding("source", "note", text) for text in runs.notes])


def _rescaled(table: pd.DataFrame, outcome: str, scale: str) -> pd.DataFrame:
    """The table with its outcome as numbers on this scale."""
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    values = numbers_in(table, outcome)
    least = np.min(values, where=np.isfinite(values), initial=np.inf)
    if (scale == "log" and least <= 0) or (scale == "log1p" and least <= -1):
        remedy = 'For counts that can be 0, give the scale "log1p": the logarithm of 1 + the count.'
        raise PomgError(
            f"The outcome {outcome!r} is {least:g} in some run, which has no logarithm.",
            remedy if least == 0 else "Measure it as a size above 0, or leave out the scale.",
        )
    values = SCALES[scale](np.where(np.isfinite(values), values, np.nan))
    if (np.abs(values) > 1e150).any():
        raise PomgError(
            f"The outcome {outcome!r} exceeds 1e150, too large to square.",
            'Check whether the model diverged, or give it the scale "log".',
        )
    return table.loc[:, ~table.columns.duplicated()].assign(**{outcome: values})


def _cell(cells: Cells, ended: Cells | None, design: Design, arm: Any) -> Cell:
    """One design's outcomes in one arm, marked as censored if most of them are."""
    cell = cells.cell(design, arm)
    if ended is None or not len(cell.seeds):
        return cell
    flags = ended.runs(design, arm)
    return replace(cell, censored=bool(np.mean([flags[seed] for seed in cell.seeds]) > 0.5))


def _with_diagnostics(evidence: Evidence, first: list[Finding]) -> Analysis:
    """Run every check in `diagnostics.CHECKS`, and return the analysis with their findings."""
    analysis = evidence.analysis
    if not len(evidence.values) and not list(failures.all_failed(evidence)):
        raise PomgError(
            f"No run has a value for {analysis.outcome!r}.", "Check why the runs failed."
        )
    typical, who = analysis.typical, analysis.treatment_name
    if analysis.treatment and analysis.margin:
        said = typical_sentence(typical, evidence.effects, analysis.quantity, who, analysis.margin)
        typical = replace(typical, sentence=said)
    analysis = replace(
        analysis,
        typical=typical,
        complete=not gaps(evidence),
        unchanged=diagnostics.unchanged_pairs(evidence) > 0,
        twins=tuple(diagnostics.duplicate_designs(evidence)),
    )
    evidence = replace(evidence, analysis=analysis)
    found = [finding for check in diagnostics.CHECKS for finding in check(evidence)]
    return analysis.with_findings([*first, *found])


def analyze_all(
    table: pd.DataFrame,
    *,
    outcomes: Mapping[str, Margin],
    treatment: str | None = None,
    control: Any = None,
    level: float = 0.95,
    joint: bool = False,
    **settings: Any,
) -> list[Analysis]:
    """One analysis for each outcome (a name with its margin) and each arm besides the control.

    Each holds at `level` by itself. With `joint`, they share the error rate and hold together.
    """
    arms: list[Any] = []
    if treatment is not None and control is not None:
        check_columns(table, [treatment])
        arms = list(dict.fromkeys(levels_in(table, treatment)))
        arms.remove(find_level("control value", control, arms))
    findings = [(outcome, arm) for outcome in outcomes for arm in arms or [None]]
    if joint and 0 < level < 1:
        level = 1 - (1 - level) / len(findings)
    settings |= {"treatment": treatment, "control": control, "level": level}
    return [
        analyze(table, outcome=outcome, margin=outcomes[outcome], treated=arm, **settings)
        for outcome, arm in findings
    ]


def _check_settings(
    treatment: str | None, control: Any, margin: Margin, level: float, looks: int
) -> None:
    if treatment is not None and control is None:
        raise PomgError("A treatment needs a control.", f"Give the control value of {treatment!r}.")
    if treatment is None and control is not None:
        raise PomgError("A control needs a treatment.", "Name the column that holds the arms.")
    if treatment is not None and margin is None:
        raise PomgError(
            "A verdict needs a margin.", "Give the smallest effect that matters, as the margin."
        )
    if margin is not None and margin != "auto" and not 0 < margin < math.inf:
        raise PomgError(f"The margin is {margin}.", "Give a number above 0, in the outcome's unit.")
    if not 0 < level < 1:
        raise PomgError(f"The level is {level}.", "Give one between 0 and 1, such as 0.95.")
    if looks < 1:
        raise PomgError(f"The number of looks is {looks}.", "Give 1 or more.")


def _arms(found: list[Any], treatment: str, control: Any, treated: Any) -> list[Any]:
    """The control and the treated value, as the table spells them."""
    control = find_level("control value", control, found)
    rest = [arm for arm in found if arm != control]
    if not rest:
        raise PomgError(
            f"Every run is a control: {treatment!r} is always {control!r}.",
            "Add the treated runs, or analyze the table without a treatment.",
        )
    if treated is None and len(rest) > 1:
        raise PomgError(
            f"{treatment!r} has {len(rest)} values besides the control.",
            "Choose one with treated=, or use analyze_all.",
        )
    return [control, rest[0] if treated is None else find_level("treated value", treated, rest)]


def _reference(designs: list[Design], wanted: Mapping[str, Any]) -> int:
    """The position of the first design that has the `wanted` levels."""
    levels = {}
    for name, value in wanted.items():
        if name not in designs[0]:
            raise unknown("factor", name, designs[0])
        known = list(dict.fromkeys(design[name] for design in designs))
        levels[name] = find_level(f"level of {name}", value, known)
    for index, design in enumerate(designs):
        if levels.items() <= design.items():
            return index
    raise PomgError(f"No design is {label(levels)}.", "Choose a reference design that was run.")


def _effects(
    family: Family, designs: list[Design], margin: float | None, exact: bool
) -> list[Effect]:
    effects = []
    for design, c, limits in zip(designs, family.comparisons, family.limits(), strict=True):
        if exact and c.estimate is not None and (c.seeds == 1 or c.constant):
            limits = (c.estimate, c.estimate)
        low, high = limits or (None, None)
        status = status_of(c.uncensored(limits), margin) if margin else None
        censored = c.censored and status == "undecided"
        effects.append(Effect(design, c.estimate, low, high, c.seeds, status, censored=censored))
    return effects


def _pairing_gain(comparisons: list[Comparison]) -> float | None:
    """The variance of the effect with independent seeds, over that with shared seeds."""
    pairs = [c for c in comparisons if c.paired and c.seeds > 1]
    together = sum(c.samples[0].values.var(ddof=1) for c in pairs if not c.constant)
    apart = sum(cell.on(c.samples[0].seeds).var(ddof=1) for c in pairs for _, cell in c.terms)
    return float(apart / together) if together else None
