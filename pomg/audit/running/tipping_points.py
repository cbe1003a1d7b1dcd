"""Where the verdict changes along a numeric setting: a coarse scan, then bisection."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import pandas as pd

from pomg.audit.context import Section
from pomg.audit.design.factors import entries, spanning
from pomg.audit.design.plan import Plan
from pomg.audit.running.horizon import Horizon
from pomg.audit.running.interim_analyses import InterimAnalyses
from pomg.audit.running.runner import Work
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.result import Analysis
from pomg.kernel.config.errors import PomgError

STEPS, SCANNED = 32, 5  # the finest division of the range, and the values tried first


class Flip:
    """Searches a numeric setting for the values at which the study's verdict changes."""

    def __init__(self, plan: Plan, name: str, ends: object) -> None:
        self.plan, self.name = plan, name
        with plan.study.at("flip", name):
            if name in plan.names:
                raise PomgError(f"{name!r} is both a factor and in `flip`.", "Keep one of them.")
            if len(plan.arms) == len(plan.designs) == 1:
                raise PomgError(
                    "One design has no verdict to flip.", "Add a treatment or a factor."
                )
            ends = [ends.get("low"), ends.get("high")] if isinstance(ends, Mapping) else ends
            span = spanning(name, ends, plan.base)
        self.values = list(dict.fromkeys(span.at(step / STEPS) for step in range(STEPS + 1)))
        self.cells = [
            [plan.cell(design, [(("flip", name), name, value)]) for design in plan.designs]
            for value in self.values
        ]
        last = len(self.values) - 1
        self.scan = sorted({round(last * step / (SCANNED - 1)) for step in range(SCANNED)})

    @classmethod
    def all_of(cls, plan: Plan) -> list["Flip"]:
        """One search for each setting under the study's `flip`."""
        return [cls(plan, name, ends) for name, ends in entries(plan.study.flip)]

    def work(self, seeds: Sequence[int]) -> Work:
        """The runs of the scan. Each change of verdict adds up to three more values."""
        cells = (cell for at in self.scan for cell in self.cells[at])
        return ((variant, seeds) for cell in cells for variant in cell.values())

    def section(self, looks: InterimAnalyses, seeds: int) -> tuple[Section, Finding]:
        """The table of verdicts along the setting, and a note on where they change."""
        verdicts: dict[int, dict[str, str]] = {}
        wanted = self.scan
        while wanted:
            verdicts |= {at: self._verdicts(looks, at, seeds) for at in wanted}
            gaps = [(a, b) for a, b in pairwise(sorted(verdicts)) if verdicts[a] != verdicts[b]]
            wanted = [(a + b) // 2 for a, b in gaps if b - a > 1]
        rows = [verdicts[at] for at in sorted(verdicts)]
        frame = pd.DataFrame(rows).fillna("no answer")
        values = [self.values[at] for at in sorted(verdicts)]
        found = [
            f"{title}: {'; '.join(_stretches(self.name, values, list(frame[title])))}."
            for title in frame
        ]
        frame.insert(0, self.name, pd.Series(values, dtype=object))
        method = (
            "Each row is a whole audit on the same seeds, and holds at its level by itself. "
            "A verdict that changes and changes back between two rows goes unseen."
        )
        title, text = f"Where it flips along {self.name}", "\n\n".join([*found, method])
        return Section(title, text, frame), Finding("flip", "note", " ".join(found))

    def _verdicts(self, looks: InterimAnalyses, at: int, seeds: int) -> dict[str, str]:
        what, cells = f"{self.name} = {self.values[at]}", self.cells[at]
        seeds = looks.planned[0] if self.plan.study.auto else seeds
        work = ((variant, self.plan.seeds[:seeds]) for cell in cells for variant in cell.values())
        looks.runner.play(work, what)
        try:
            look = looks.take(cells, [seeds] * len(cells))
        except PomgError:  # no run gives the outcome at this value
            return {}
        look = looks.last(cells, look, what) if self.plan.study.auto else look
        horizon = Horizon(looks.runner, looks.cost, cells, look)
        return {analysis.title: _verdict(horizon.assessed(analysis)) for analysis in look.analyses}


def _verdict(analysis: Analysis) -> str:
    """The headline, with the effect's sign if it holds, so that a change of sign is a flip."""
    if analysis.verdict != "holds":
        return str(analysis.headline)
    return f"holds, {analysis.effects[0].status}"


def _stretches(name: str, values: Sequence[float], verdicts: Sequence[str]) -> Iterator[str]:
    if len(set(verdicts)) == 1:
        yield f"“{verdicts[0]}” at every value of {name} tried, from {values[0]} to {values[-1]}"
    for (a, before), (b, after) in pairwise(zip(values, verdicts, strict=True)):
        if before != after:
            yield f"from “{before}” to “{after}” between {name} = {a} and {b}"
