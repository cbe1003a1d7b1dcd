"""The typical effect: the median of a design's differences, with limits that assume nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from pomg.audit.stats.cells import Design
from pomg.audit.stats.intervals import Comparison, Family, Limits
from pomg.audit.stats.verdict import Effect, findings, named, status_of, verdict_of


@dataclass(frozen=True)
class TypicalEffect(Effect):
    """`higher` and `lower` count the seeds whose treated run was so. Unpaired, they are None."""

    higher: int | None = None
    lower: int | None = None


@dataclass(frozen=True)
class Typical:
    """The verdict on the median seed. Without a treatment, only each design's median."""

    verdict: str | None = None
    effects: list[TypicalEffect] = field(default_factory=list)
    sentence: str = ""


def typical_of(
    family: Family, designs: Sequence[Design], margin: float | None, exact: bool
) -> Typical:
    effects = []
    for design, c in zip(designs, family.comparisons, strict=True):
        median = float(sum(np.median(s.values) for s in c.samples)) if c.seeds else None
        limits = _limits(c, family.tail)
        if exact and median is not None and (c.seeds == 1 or c.constant):
            limits = (median, median)
        low, high = limits or (None, None)
        status = status_of(limits, margin) if margin else None
        effects.append(TypicalEffect(design, median, low, high, c.seeds, status, *_signs(c)))
    return Typical(verdict_of([e.status for e in effects]) if margin else None, effects)


def _limits(comparison: Comparison, tail: float) -> Limits:
    """Each value falls below the median as a fair coin falls, so ranks give exact limits."""
    low = high = 0.0
    for sample in comparison.samples:
        n = len(sample.values)
        rank = int((special.bdtr(np.arange(n), n, 0.5) <= tail / len(comparison.samples)).sum())
        if not rank:
            return None
        ordered = np.sort(sample.values)
        low, high = low + ordered[rank - 1], high + ordered[-rank]
    return float(low), float(high)


def _signs(comparison: Comparison) -> tuple[int, ...]:
    if len(comparison.terms) < 2 or not comparison.paired:
        return ()
    differences = comparison.samples[0].values
    return tuple(int((side * differences > comparison.rounding).sum()) for side in (1, -1))


def typical_sentence(
    typical: Typical, family: Family, outcome: str, who: str, margin: float
) -> str:
    effects = typical.effects
    paired = all(c.paired for c in family.comparisons)
    opening = "In a typical seed (the median)" if paired else "Between the arms' medians"
    fewest = math.ceil(-math.log2(family.tail if paired else family.tail / 2))
    short = [effect.design for effect in effects if effect.low is None]
    if len(short) == len(effects):
        text = f"The typical effect (the median) has no limits below {fewest} seeds."
    else:
        text = f"{opening}, {findings(effects, outcome, who, margin)}"
        if short:
            where = named(short, [effect.design for effect in effects])
            text += f" It has no limits in {where}, with fewer than {fewest} seeds."
    return f"{text} {_tally(effects, outcome)}".strip()


def _tally(effects: Sequence[TypicalEffect], outcome: str) -> str:
    """Such as "lower in 20 of 20 seeds". Designs that differ are given by their extremes."""
    counted = [(e.higher or 0, e.lower or 0, e.seeds) for e in effects if e.higher is not None]
    if not (counted := [row for row in counted if row[2]]):
        return ""
    parts = []
    for word, shares in {
        "higher": [(higher, n) for higher, _, n in counted],
        "lower": [(lower, n) for _, lower, n in counted],
        "the same": [(n - higher - lower, n) for higher, lower, n in counted],
    }.items():
        (few, m), *_, (many, n) = sorted(shares * 2, key=lambda s: (s[0] / s[1], s[1]))
        if many:
            start = "" if (few, m) == (many, n) else f"{few} to " if m == n else f"{few} of {m} to "
            parts.append(f"{word} in {start}{many} of {n}")
    ending = " in each design" if len(set(counted)) == 1 else ", depending on the design"
    ending = ending if len(effects) > 1 else ""
    return f"Against the control, {outcome} is {' and '.join(parts)} seeds{ending}."
