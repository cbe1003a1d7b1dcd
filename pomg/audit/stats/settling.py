"""Findings on an outcome that is still changing in the last round. `running.horizon` asks here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from pomg.audit.stats.findings import Finding
from pomg.audit.stats.result import Analysis
from pomg.audit.stats.verdict import Effect, named, number, status_of

CODES = {"still-moving", "speed", "flips-later", "appears-later", "unclear-later", "same-later"}
_SIDES = {"positive", "negative"}


@dataclass(frozen=True)
class LongerRuns:
    """A sample of the study's seeds, played for `stretch` times as long.

    Attributes:
        study: The analysis of the study's own runs.
        first: That of the sample's seeds at the study's last round. So few seeds can lack a rare
            event that decides the study's effect, so changes are measured from here.
        end: That of the longer runs, which have `rounds` rounds and this `setting`.
        settled: Whether no arm's outcome changes any more.
        settling: Whether an arm has stopped changing, so that the outcome is no running total.
    """

    study: Analysis
    first: Analysis
    end: Analysis
    stretch: int
    rounds: int
    setting: tuple[str, int]
    settled: bool
    settling: bool

    def changes(self, contrasts: bool = False) -> list[tuple[str, str]]:
        """The status of each effect or contrast in the study, and in the longer runs."""
        each = (a.contrasts if contrasts else a.judged for a in (self.study, self.first, self.end))
        return [(e[0].status or "", self._status(*e)) for e in zip(*each, strict=True)]

    @property
    def has_changed(self) -> bool:
        """Whether some design has one decided status in the study, and another in longer runs."""
        return any(a != b and "undecided" not in (a, b) for a, b in self.changes())

    @property
    def has_moved(self) -> bool:
        """Whether any estimate is another in the longer runs."""
        pairs = zip(self.first.judged, self.end.judged, strict=True)
        return any(abs((a.estimate or 0) - (b.estimate or 0)) > self._slack for a, b in pairs)

    @property
    def growths(self) -> list[float]:
        """For each design, how the estimate has grown, where 1 is in proportion to the rounds."""
        pairs = zip(self.first.judged, self.end.judged, strict=True)
        return [(b.estimate or 0) / (a.estimate or 1e-300) / self.stretch for a, b in pairs]

    @property
    def accumulates(self) -> bool:
        """Whether every effect has a side, and grows as fast as a running total does."""
        return all(e.status in _SIDES for e in self.study.judged) and min(self.growths) > 0.75

    @property
    def _slack(self) -> float:
        return (self.study.margin or 0) / 10

    def _status(self, study: Effect, first: Effect, end: Effect) -> str:
        """A status in the longer runs, judged leniently because their seeds are few."""
        if first.estimate is None or end.estimate is None or end.low is None or end.high is None:
            return "undecided"
        before, after = (
            status_of((at, at), self.study.margin or 0) for at in (first.estimate, end.estimate)
        )
        if before == after and study.status != "undecided":
            return study.status or "undecided"
        is_clear = end.status != "undecided" or (after in _SIDES and not end.low <= 0 <= end.high)
        return after if is_clear or not end.low <= first.estimate <= end.high else "undecided"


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
    code, overturns, said = _compared(later)
    text = f"{opening}. In a sample played on to round {later.rounds:,}, {said}"
    if not later.settled:
        text += " It has not settled there either."
    yield Finding(code, "inconclusive" if overturns else "caveat", text)
    if code != "same-later":
        name, value = later.setting
        length = f"{value:,} rounds" if name == "rounds" else f"{name} = {value}"
        yield _advice(now, f"Run the study with {length}.", window)


def _advice(now: Analysis, step: str, window: tuple[int, int] | None) -> Finding:
    if window:
        step += (
            f" If round {window[1]:,} is the one that matters, say so: give the outcome "
            f"{now.outcome} the setting window = {list(window)}."
        )
    return Finding("last-round", "advice", step)


def _compared(later: LongerRuns) -> tuple[str, bool, str]:
    """A finding's code, whether the longer runs overturn the verdict, and a clause on them."""
    now, changes = later.study, later.changes()
    judged, ends = now.judged, {end for _, end in changes}
    what = "the effect" if now.treatment else "the difference"

    flipped = [{start, end} == _SIDES for start, end in changes]
    grown = [start == "negligible" and end in _SIDES for start, end in changes]
    faded = [start in _SIDES and end == "negligible" for start, end in changes]
    size = _sizes(later.end.judged)
    agree = len(ends) == 1 and ends <= _SIDES
    if now.verdict in ("vanishes", "reverses") and agree and later.settling:
        return "speed", True, f"every design has an effect of {size}: they differ in speed only."
    if any(flipped):
        said = f"{what} changes its sign{_where(now, judged, flipped)}, and is {size}."
        return "flips-later", True, said
    if any(grown):
        stands = now.verdict == "vanishes" and ("negligible", "negligible") in changes
        # A running total passes any margin in the end.
        growths = compress(later.growths, grown)
        is_total = not later.settling and all(0 < growth < 1.5 for growth in growths)
        overturns = not (is_total or stands or now.headline == "sensitive")
        size = _sizes([*compress(later.end.judged, grown)])
        said = f"{what} passes the margin{_where(now, judged, grown)}, and is {size}."
        return "appears-later", overturns, said
    if any(faded):
        who = "arms" if now.treatment else "designs"
        said = f"{what} is gone{_where(now, judged, faded)}, so the {who} differ in speed only."
        return "speed", False, said
    if not later.has_moved:
        return "same-later", False, f"{what} stays as it was."
    if any(end == "undecided" and e.seeds for (_, end), e in zip(changes, judged, strict=True)):
        return "unclear-later", False, f"{what} is {size}, which so few seeds leave open."
    contrasts = {end for _, end in later.changes(contrasts=True)}
    if now.sensitivity == "sensitive" and contrasts == {"negligible"}:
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
    estimates = [effect.estimate for effect in effects if effect.estimate is not None] or [0]
    return " to ".join(dict.fromkeys([number(min(estimates)), number(max(estimates))]))
