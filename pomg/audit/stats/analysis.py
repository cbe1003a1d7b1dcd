"""The statistics of an audit, from a table with one row for each run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pomg.audit.stats import doubts
from pomg.audit.stats.cells import (
    Cells,
    Design,
    check_columns,
    find_level,
    label,
    levels_in,
    plain,
    spoken,
)
from pomg.audit.stats.exports import by_run
from pomg.audit.stats.intervals import Comparison, Family
from pomg.audit.stats.notes import advice, cautions, gaps, is_advice
from pomg.audit.stats.sequential import grew_by_looks
from pomg.audit.stats.typical import Typical, typical_of, typical_sentence
from pomg.audit.stats.variance import INSEPARABLE, variance_shares
from pomg.audit.stats.verdict import (
    Effect,
    contrast_sentence,
    effect_sentence,
    seeds_to_decide,
    sensitivity_of,
    status_of,
    verdict_of,
    written,
)
from pomg.kernel.config.errors import PomgError, unknown

WITHHELD = "withheld"


@dataclass(frozen=True, repr=False)
class Analysis:
    """One finding: an outcome, and at most one treatment, across the designs of a study.

    `effects` are treated minus control or, without a treatment, each design's mean. `contrasts`
    compare those with the `reference` design's. `seeds_needed` is the total per design that would
    decide an inconclusive headline. `pairing_gain` is how many times the runs independent seeds
    would need for the same standard error. `values[i][arm]` are the outcomes of design i.

    `typical` answers the same question for the median seed. `unchanged` says that the treatment
    changed no run at all. `withheld` is why there is no verdict, and `warnings` are lesser doubts.
    """

    outcome: str
    factors: tuple[str, ...]
    treatment: str | None
    control: Any
    treated: Any
    margin: float | None
    level: float
    method: str
    contrast_method: str
    effects: list[Effect]
    verdict: str | None
    reference: Design
    contrasts: list[Effect]
    sensitivity: str | None
    variance: dict[str, float]
    seeds: list[Any]
    seeds_needed: int | None
    pairing_gain: float | None
    complete: bool
    notes: list[str]
    values: list[dict[Any, np.ndarray]] = field(compare=False)
    typical: Typical = field(default_factory=Typical)
    unchanged: bool = False
    withheld: str = ""
    warnings: list[str] = field(default_factory=list)

    def doubted(self, warnings: Iterable[str] = (), withheld: str = "") -> Self:
        """A copy with further warnings and, given a cause and its remedy, without a verdict."""
        found = replace(self, warnings=list(dict.fromkeys([*self.warnings, *warnings])))
        if not withheld or withheld in self.withheld:
            return found
        return replace(
            found,
            withheld=f"{self.withheld} {withheld}".strip(),
            verdict=WITHHELD,
            sensitivity=self.sensitivity and WITHHELD,
            effects=[replace(effect, status=None) for effect in self.effects],
            contrasts=[replace(contrast, status=None) for contrast in self.contrasts],
            typical=Typical(WITHHELD, [replace(e, status=None) for e in self.typical.effects]),
            seeds_needed=None,
            notes=[note for note in self.notes if not is_advice(note)],
        )

    @property
    def treatment_name(self) -> str:
        if self.treated == "treated":
            return "the treatment"
        return self.arm_name(self.treated)

    def arm_name(self, arm: Any) -> str:
        named_arm = self.treatment == "arm" and isinstance(arm, str)
        return arm if named_arm else f"{self.treatment} = {spoken(arm)}"

    @property
    def title(self) -> str:
        if self.treatment is None:
            return f"{self.outcome} across designs"
        return f"Effect of {self.treatment_name} on {self.outcome}"

    @property
    def sentence(self) -> str:
        """The headline: the verdict or, without a treatment, the sensitivity, in plain words."""
        if self.withheld:
            return f"The verdict is withheld. {self.withheld}"
        if self.treatment is None or self.margin is None:
            text = self.contrast_sentence
        elif self.unchanged:
            text = (
                f"{self.treatment_name[0].upper()}{self.treatment_name[1:]} changed nothing: on "
                "every seed, the treated run is identical to its control. Check that the scenario "
                "reads what it sets, before you report that it has no effect."
            )
        else:
            text = effect_sentence(self.effects, self.outcome, self.treatment_name, self.margin)
        return text if self.complete else f"{text} This is conditional on the runs that succeeded."

    @property
    def contrast_sentence(self) -> str:
        if self.withheld:
            return "No comparison of the designs is given, since the verdict is withheld."
        what = self.outcome if self.treatment is None else f"the effect on {self.outcome}"
        return contrast_sentence(self.contrasts, self.reference, what, self.margin)

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`. What cannot be estimated is None, never NaN."""
        keys = (
            *("outcome", "treatment", "control", "treated", "margin", "level", "method"),
            *("verdict", "sentence", "variance", "reference", "sensitivity"),
            *("seeds_needed", "pairing_gain", "complete", "notes", "warnings"),
        )
        return {key: getattr(self, key) for key in keys} | {
            "effects": [asdict(effect) for effect in self.effects],
            "contrasts": [asdict(contrast) for contrast in self.contrasts],
            "typical": asdict(self.typical),
        }

    def __repr__(self) -> str:
        texts = zip(self.effects, written(self.effects), strict=True)
        rows = (f"  {effect.label}: {' '.join(text)}" for effect, text in texts)
        warned = (f"Warning: {warning}" for warning in self.warnings)
        lines = [self.sentence, *warned, *rows, self.typical.sentence, *self.notes]
        return "\n".join(filter(None, lines))


def analyze(
    table: pd.DataFrame,
    *,
    outcome: str,
    factors: Sequence[str] = (),
    seed: str = "seed",
    treatment: str | None = None,
    control: Any = None,
    treated: Any = None,
    margin: float | None = None,
    level: float = 0.95,
    looks: int = 1,
    designs: Sequence[Mapping[str, Any]] | None = None,
    reference: Mapping[str, Any] | None = None,
    exact: bool = False,
) -> Analysis:
    """Estimate an outcome in every design, with intervals that hold for all designs at once.

    `outcome`, `factors`, `seed` and `treatment` name columns; a failed run has NaN as its outcome.
    `control` and `treated` are values of the treatment column; `treated` can be left out where
    there are two. `margin` is the smallest effect that matters. The error rate 1 - `level` is
    divided among `looks` planned looks at the data. `designs` lists the planned designs, by
    default the full cross of the levels found. `reference` gives the levels of the design that
    others are compared with, by default the first. `exact` declares that no run drew anything.

    A table from NetLogo's BehaviorSpace or Mesa's `batch_run` counts each run at its last step.
    """
    factors = (factors,) if isinstance(factors, str) else tuple(factors)
    _check_settings(treatment, control, margin, level, looks)
    runs = by_run(table, [outcome], [*factors, *([treatment] if treatment else []), seed])
    table = runs.table
    cells = Cells.read(table, outcome, factors, seed, treatment)
    arms = _arms(cells.arms(), treatment, control, treated) if treatment else [None]
    planned = [{f: plain(d[f]) for f in factors} for d in designs] if designs else cells.designs()
    grid = [[cells.cell(design, arm) for arm in arms] for design in planned]
    found = set(np.concatenate([cell.values for row in grid for cell in row]).tolist())
    failure = "" if found else doubts.failure_of_all(table)
    if not found and not failure:
        raise PomgError(f"No run has a value for {outcome!r}.", "Check why the runs failed.")
    if max(map(abs, found), default=0) > 1e150:
        raise PomgError(
            f"The outcome {outcome!r} exceeds 1e150, too large to square.",
            "Check whether the model diverged, or analyze the logarithm.",
        )

    alpha, binary = (1 - level) / looks, found == {0, 1} and not exact
    comparisons = [Comparison(list(zip((1, -1), row[::-1], strict=False))) for row in grid]
    base = _reference(planned, reference or {})
    others = [index for index in range(len(planned)) if index != base]
    family = Family(comparisons, alpha, binary)
    against = Family([comparisons[index] - comparisons[base] for index in others], alpha, binary)
    effects = _effects(family, planned, margin if treatment else None, exact)
    contrasts = _effects(against, [planned[index] for index in others], margin, exact)

    verdict = verdict_of([effect.status for effect in effects]) if treatment else None
    sensitivity = sensitivity_of([c.status for c in contrasts]) if margin and contrasts else None
    headline, judge = (family, verdict_of) if treatment else (against, sensitivity_of)
    unsure = (verdict or sensitivity) == "inconclusive"
    needed = seeds_to_decide(headline, margin, judge) if margin and unsure else None
    variance = variance_shares(planned, comparisons)

    sizes = [len(cells.runs(design, arm)) for design in planned for arm in arms]
    grown = looks > 1 and grew_by_looks(sizes)
    missing = list(gaps(cells, planned, arms, comparisons, grown))
    notes = [*runs.notes, *missing, *([] if exact else cautions(planned, family, headline))]
    for alike in cells.lookalikes() if missing else ():
        notes.append(f"{' and '.join(map(repr, alike))} count as different levels. Is one a typo?")
    if unsure and all(c.seeds > 1 for c in headline.comparisons):
        notes.append(advice(needed, max(c.seeds for c in headline.comparisons), looks))
    if INSEPARABLE in variance:
        notes.append(
            "The designs are not a full cross, so each variance share is what that term alone "
            f"explains; the rest of the spread between designs is listed as {INSEPARABLE}."
        )
    if looks > 1:
        notes.append(f"The error rate of {1 - level:.3g} is divided among {looks} planned looks.")
    if grown:
        notes.append(f"Undecided designs got more seeds: each has {min(sizes)} to {max(sizes):,}.")
    analysis = Analysis(
        outcome=outcome,
        factors=factors,
        treatment=treatment,
        control=arms[0],
        treated=arms[-1],
        margin=margin and float(margin),
        level=round(1 - alpha, 12),
        method="exact" if exact else family.method,
        contrast_method="exact" if exact else against.method,
        effects=effects,
        verdict=verdict,
        reference=planned[base],
        contrasts=contrasts,
        sensitivity=sensitivity,
        variance=variance,
        seeds=cells.seeds,
        seeds_needed=needed,
        pairing_gain=_pairing_gain(comparisons) if treatment else None,
        complete=not missing,
        notes=notes,
        values=[{arm: cell.values for arm, cell in zip(arms, row, strict=True)} for row in grid],
    )
    typical = typical_of(family, planned, margin if treatment else None, exact)
    if treatment and margin:
        said = typical_sentence(typical, family, outcome, analysis.treatment_name, margin)
        typical = replace(typical, sentence=said)
    compared = doubts.Compared.of(table, outcome, factors, seed, treatment, arms)
    same = doubts.unchanged(compared, comparisons)
    warned = [*same, *doubts.out_of_reach(found, outcome, margin), *doubts.warnings(compared)]
    return replace(analysis, typical=typical, unchanged=bool(same)).doubted(
        warned, failure or doubts.copies(compared)
    )


def analyze_all(
    table: pd.DataFrame,
    *,
    outcomes: Mapping[str, float | None],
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
    treatment: str | None, control: Any, margin: float | None, level: float, looks: int
) -> None:
    if treatment is not None and control is None:
        raise PomgError("A treatment needs a control.", f"Give the control value of {treatment!r}.")
    if treatment is None and control is not None:
        raise PomgError("A control needs a treatment.", "Name the column that holds the arms.")
    if treatment is not None and margin is None:
        raise PomgError(
            "A verdict needs a margin.", "Give the smallest effect that matters, as the margin."
        )
    if margin is not None and not 0 < margin < math.inf:
        raise PomgError(f"The margin is {margin}.", "Give a number above 0, in the outcome's unit.")
    if not 0 < level < 1:
        raise PomgError(f"The level is {level}.", "Give one between 0 and 1, such as 0.95.")
    if looks < 1:
        raise PomgError(f"The number of looks is {looks}.", "Give 1 or more.")


def _arms(found: list[Any], treatment: str, control: Any, treated: Any) -> list[Any]:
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
        status = status_of(limits, margin) if margin else None
        effects.append(Effect(design, c.estimate, low, high, c.seeds, status))
    return effects


def _pairing_gain(comparisons: list[Comparison]) -> float | None:
    pairs = [c for c in comparisons if c.paired and c.seeds > 1]
    together = sum(c.samples[0].values.var(ddof=1) for c in pairs if not c.constant)
    apart = sum(cell.on(c.samples[0].seeds).var(ddof=1) for c in pairs for _, cell in c.terms)
    return float(apart / together) if together else None
