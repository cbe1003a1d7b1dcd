"""Turns intervals and a margin into a verdict, and words it as a sentence."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from pomg.audit.stats.cells import Design, label, spoken
from pomg.audit.stats.intervals import Family, Limits

MOST_SEEDS = 100_000
MOST_NAMED = 5
OPENINGS = {
    "holds": "The effect holds",
    "reverses": "The effect reverses",
    "vanishes": "The effect vanishes in some designs",
    "negligible": "The effect is negligible",
    "inconclusive": "The result is inconclusive",
}


@dataclass(frozen=True)
class Effect:
    """One design's estimate and interval. `status` is positive, negative, negligible or undecided.

    `censored` says that the design is undecided because most runs ended before the event whose time
    is the outcome.
    """

    design: Design
    estimate: float | None
    low: float | None
    high: float | None
    seeds: int
    status: str | None
    censored: bool = field(default=False, kw_only=True)

    @property
    def label(self) -> str:
        """The design's levels as text."""
        return label(self.design)

    def to_json(self) -> dict[str, Any]:
        """The effect as plain data, without `censored`, which a finding reports."""
        return {key: value for key, value in asdict(self).items() if key != "censored"}


def status_of(limits: Limits, margin: float) -> str:
    """Whether an interval lies above the margin, below its negative, within it, or across it."""
    if limits is None:
        return "undecided"
    low, high = limits
    if low > margin:
        return "positive"
    if high < -margin:
        return "negative"
    return "negligible" if -margin <= low and high <= margin else "undecided"


def verdict_of(statuses: Sequence[str | None]) -> str:
    """The verdict on a treatment, from the status of its effect in each design."""
    found = set(statuses)
    if {"positive", "negative"} <= found:
        return "reverses"
    if found & {"positive", "negative"} and "negligible" in found:
        return "vanishes"
    if found in ({"positive"}, {"negative"}):
        return "holds"
    return "negligible" if found == {"negligible"} else "inconclusive"


def sensitivity_of(statuses: Sequence[str | None]) -> str:
    """Whether the design matters, from the status of each contrast with the reference design."""
    found = set(statuses)
    if found & {"positive", "negative"}:
        return "sensitive"
    return "robust" if found == {"negligible"} else "inconclusive"


def seeds_to_decide(family: Family, margin: float, judge: Callable[[list], str]) -> int | None:
    """The seeds per design that would decide, if means and spreads stayed as they are."""
    now = max(comparison.seeds for comparison in family.comparisons)

    def decides(seeds: int) -> bool:
        pairs = zip(family.comparisons, family.limits(seeds / now), strict=True)
        statuses = [status_of(c.uncensored(limits), margin) for c, limits in pairs]
        return judge(statuses) != "inconclusive"

    if not 1 < now < MOST_SEEDS or not decides(MOST_SEEDS):
        return None
    few, enough = now, MOST_SEEDS
    while enough - few > 1:
        middle = max(few + 1, int((few * enough) ** 0.5))
        few, enough = (few, middle) if decides(middle) else (middle, enough)
    return enough


def number(value: float | None) -> str:
    """Format a value to three significant digits, and None as a dash."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def told_apart(values: Sequence[float | None]) -> list[str]:
    """Format means as `number` does, or with the digits that show two of their difference."""
    known = [value for value in values if value is not None]
    gap, size = max(known, default=0) - min(known, default=0), max(map(abs, known), default=0)
    if not 1e-9 * size < gap < size / 100:
        return [number(value) for value in values]
    decimals = max(0, 1 - math.floor(math.log10(gap)))
    return ["–" if value is None else f"{value:,.{decimals}f}" for value in values]


def amount(margin: float) -> str:
    """Format a margin as the user wrote it or, if it has many digits, to three."""
    return f"{margin:g}" if float(f"{margin:.4g}") == margin else number(margin)


def written(effects: Sequence[Effect]) -> list[tuple[str, str]]:
    """Format each estimate and its interval, with as many decimals as a typical interval needs."""
    half_widths = [
        (e.high - e.low) / 2 for e in effects if e.high is not None and e.low is not None
    ]
    half_width = statistics.median_low([r for r in half_widths if r > 0] or [0])

    def text(value: float) -> str:
        if not 1e-6 < half_width < 1e6:
            return f"{value + 0.0:.4g}"
        return f"{value + 0.0:.{max(0, 1 - math.floor(math.log10(half_width)))}f}"

    def interval(e: Effect) -> str:
        if e.low is None or e.high is None:
            return "(1 seed)" if e.seeds else "(no runs)"
        return f"[{text(e.low)}, {text(e.high)}]"

    return [("–" if e.estimate is None else text(e.estimate), interval(e)) for e in effects]


def count(n: int, noun: str) -> str:
    """A number followed by its noun, which is plural unless the number is 1."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def named(some: Sequence[Design], designs: Sequence[Design]) -> str:
    """The shortest phrase that identifies `some` among `designs`, for use in a sentence."""
    if len(designs) == 1:
        return "the only design"
    if len(some) == len(designs):
        return "both designs" if len(some) == 2 else f"all {len(some):,} designs"
    varied = [name for name in designs[0] if any(d[name] != designs[0][name] for d in designs)]
    chosen = {tuple(design.values()) for design in some}
    rest = [design for design in designs if tuple(design.values()) not in chosen]

    def listed(group: Sequence[Design]) -> str:
        return "; ".join(label({name: design[name] for name in varied}) for design in group)

    ways = [listed(some)] if len(some) <= MOST_NAMED else []
    if len(rest) < min(len(some), MOST_NAMED):
        ways.append(f"all but {listed(rest)}")
    for name in varied:
        levels = list(dict.fromkeys(design[name] for design in some))
        extra = [design for design in rest if design[name] in levels]
        if len(levels) <= MOST_NAMED and len(extra) < min(len(some), MOST_NAMED):
            where = f"where {name} is {' or '.join(map(spoken, levels))}"
            ways.append(f"{where}, except {listed(extra)}" if extra else where)
    partly = f"{listed(some[:3])}; and {len(some) - 3:,} more"
    return f"{len(some):,} of {len(designs):,} designs ({min(ways, key=len, default=partly)})"


def _clauses(
    effects: Sequence[Effect], phrases: dict[str, str], among: Sequence[Design]
) -> list[str]:
    groups = {status: [e.design for e in effects if e.status == status] for status in phrases}
    return [f"{phrases[status]} {named(some, among)}" for status, some in groups.items() if some]


def effects_in_words(effects: Sequence[Effect], outcome: str, who: str, margin: float) -> str:
    """The clause of a headline that says how the treatment changes the outcome in each design."""
    phrases = {
        "positive": f"raises {outcome} by more than {amount(margin)} in",
        "negative": f"lowers {outcome} by more than {amount(margin)} in",
        "negligible": f"changes {outcome} by at most {amount(margin)} in",
    }
    designs = [effect.design for effect in effects]
    decided = _clauses(effects, phrases, designs)
    unsure = (
        f"these runs cannot tell whether {who} changes {outcome} by more than {amount(margin)} in"
    )
    if not decided:
        return f"{unsure} {named(designs, designs).replace('all ', 'any of the ')}."
    rest = _clauses(effects, {"undecided": " It is undecided in"}, designs)
    return f"{who} {', and '.join(decided)}." + "".join(f"{part}." for part in rest)


def contrast_sentence(
    contrasts: Sequence[Effect], reference: Design, what: str, margin: float | None
) -> str:
    """How `what` compares, design by design, with the reference design."""
    if not contrasts:
        return "There is only one design, so there is nothing to compare it with."
    designs = [reference, *(contrast.design for contrast in contrasts)]
    against = f"Against {label(reference)}, {what}"
    if margin is None:
        clear = [c.design for c in contrasts if (c.low or 0) > 0 or (c.high or 0) < 0]
        found = f"differs in {named(clear, designs)}" if clear else "may or may not differ"
        return f"{against} {found}. Give a margin to learn whether differences are large or small."
    if all(contrast.status == "negligible" for contrast in contrasts):
        return f"{against} differs by at most {amount(margin)} in every design."
    phrases = {
        "positive": f"is more than {amount(margin)} higher in",
        "negative": f"is more than {amount(margin)} lower in",
        "negligible": f"differs by at most {amount(margin)} in",
        "undecided": f"may or may not differ by more than {amount(margin)} in",
    }
    return f"{against} {'. It '.join(_clauses(contrasts, phrases, designs))}."


def sensitivity_sentence(sensitivity: str | None, contrasts: str) -> str:
    """The headline of a study without a treatment, from the sentence on its contrasts."""
    opening = {
        "robust": "The result is robust. ",
        "sensitive": "The result is sensitive to the design. ",
        "inconclusive": "Whether the design matters is inconclusive. ",
        None: "",
    }[sensitivity]
    return opening + contrasts
