"""Findings on an outcome that is still changing in the last round. `running.horizon` asks here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pomg.audit.stats.findings import Finding
from pomg.audit.stats.result import Analysis
from pomg.audit.stats.verdict import Effect, named, number

CODES = {"still-moving", "speed", "flips-later", "appears-later", "unclear-later", "same-later"}
_SIDES = {"positive", "negative"}


@dataclass(frozen=True)
class LongerRuns:
    """The same analysis on a sample of runs that were played for `rounds` rounds.

    `settled` says that no arm's outcome changes any more. `settling` says that at least one arm has
    stopped changing, so the outcome tends to a limit and is no running total.
    """

    analysis: Analysis
    rounds: int
    settled: bool
    settling: bool


def _status(now: Effect, later: Effect, margin: float) -> str:
    """The status of an effect in the longer runs, judged leniently because their seeds are few."""
    if later.status != "undecided" or later.low is None or later.high is None:
        return later.status or "undecided"
    estimate = later.estimate or 0
    moved = not later.low <= (now.estimate or 0) <= later.high
    if abs(estimate) <= margin:
        return "negligible" if moved or now.status == "negligible" else "undecided"
    if moved or not later.low <= 0 <= later.high:
        return "positive" if estimate > 0 else "negative"
    return "undecided"


def _changes(
    now: Sequence[Effect], later: Sequence[Effect], margin: float
) -> list[tuple[str, str]]:
    """Each design's status at the last round, and in the longer runs."""
    return [(a.status or "", _status(a, b, margin)) for a, b in zip(now, later, strict=True)]


def changes_later(now: Analysis, later: Analysis) -> bool:
    """Whether some design has one decided status at the last round, and another in longer runs."""
    changes = _changes(now.judged, later.judged, now.margin or 0)
    return any(start != end and "undecided" not in (start, end) for start, end in changes)


def accumulates(now: Analysis, later: Analysis, stretch: int) -> bool:
    """Whether every effect grows about in proportion to the rounds, as a running total does."""
    return all(
        a.status in _SIDES and (b.estimate or 0) / (a.estimate or 1) > 0.75 * stretch
        for a, b in zip(now.judged, later.judged, strict=True)
    )


def findings(
    now: Analysis,
    moving: Sequence[bool],
    rounds: Sequence[int],
    window: tuple[int, int] | None,
    later: LongerRuns | None,
) -> Iterator[Finding]:
    """Say that the outcome is still changing, what longer runs show, and what to do.

    `moving` says for each design whether an arm's outcome changes at the end. `rounds` are the last
    rounds of those designs, and `window` would fix the outcome to them. `later` is None if no
    longer runs could be played.
    """
    opening = f"At round {rounds[0]:,}" if len(rounds) == 1 else "At the last round"
    opening += f", {now.outcome} is still moving"
    opening += _where(now, now.effects, moving)
    if later is None:
        flat = [m for e, m in zip(now.effects, moving, strict=True) if e.status == "negligible"]
        if now.verdict == "vanishes" and all(flat):
            text = f"{opening}, so the designs without an effect may only be slower."
            yield Finding("still-moving", "inconclusive", text)
        else:
            text = f"{opening}, so longer runs may give another result."
            yield Finding("still-moving", "caveat", text)
        yield _advice(now, "Play more rounds, until the outcome settles.", window)
        return
    code, overturns, said = _compared(now, later)
    text = f"{opening}. In a sample played on to round {later.rounds:,}, {said}"
    if not later.settled:
        text += " It has not settled there either."
    yield Finding(code, "inconclusive" if overturns else "caveat", text)
    if code != "same-later":
        yield _advice(now, f"Run the study with {later.rounds:,} rounds.", window)


def _advice(now: Analysis, step: str, window: tuple[int, int] | None) -> Finding:
    if window:
        step += (
            f" If round {window[1]:,} is the one that matters, say so: give {now.outcome} the "
            f"window {list(window)}."
        )
    return Finding("last-round", "advice", step)


def _compared(now: Analysis, later: LongerRuns) -> tuple[str, bool, str]:
    """A finding's code, whether the longer runs overturn the verdict, and a clause on them."""
    margin, judged = now.margin or 0, now.judged
    changes = _changes(judged, later.analysis.judged, margin)
    ends = {end for _, end in changes}
    what = "the effect" if now.treatment else "the difference"

    flipped = [{start, end} == _SIDES for start, end in changes]
    grown = [start == "negligible" and end in _SIDES for start, end in changes]
    faded = [start in _SIDES and end == "negligible" for start, end in changes]
    size = _sizes(later.analysis.judged)
    agree = len(ends) == 1 and "undecided" not in ends
    if now.verdict in ("vanishes", "reverses") and agree and later.settling:
        return "speed", True, f"every design has an effect of {size}: they differ in speed only."
    if any(flipped):
        return (
            "flips-later",
            True,
            f"{what} changes its sign{_where(now, judged, flipped)}, and is {size}.",
        )
    if any(grown):
        stands = now.verdict == "vanishes" and ("negligible", "negligible") in changes
        overturns = later.settling and not stands and now.headline != "sensitive"
        return "appears-later", overturns, f"{what} passes the margin{_where(now, judged, grown)}."
    if any(faded):
        who = "arms" if now.treatment else "designs"
        said = f"{what} is gone{_where(now, judged, faded)}, so the {who} differ in speed only."
        return "speed", False, said
    if "undecided" in ends:
        return "unclear-later", False, f"{what} is {size}, which so few seeds leave open."
    contrasts = _changes(now.contrasts, later.analysis.contrasts, margin)
    if now.sensitivity == "sensitive" and {end for _, end in contrasts} == {"negligible"}:
        return "speed", False, f"every design has an effect of {size}: they differ in speed only."
    lasting = later.settled and ends & _SIDES
    ending = ": a difference of destination, and not just of speed." if lasting else "."
    return "same-later", False, f"{what} is {size}{ending}"


def _where(now: Analysis, effects: Sequence[Effect], chosen: Sequence[bool]) -> str:
    """Such as " in 2 of 6 designs (...)", without duplicate designs. Empty for all."""
    designs = [effect.design for at, effect in enumerate(now.effects) if at not in now.twins]
    some = [e.design for e, yes in zip(effects, chosen, strict=True) if yes and e.design in designs]
    return "" if all(chosen) or not some else f" in {named(some, designs)}"


def _sizes(effects: Sequence[Effect]) -> str:
    estimates = [effect.estimate or 0 for effect in effects]
    return " to ".join(dict.fromkeys([number(min(estimates)), number(max(estimates))]))
