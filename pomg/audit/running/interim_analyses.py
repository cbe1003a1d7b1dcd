"""Plays a study in stages, with an interim analysis (a look) after each, until it is decided."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pomg.audit.design.variant import Variant
from pomg.audit.running.checks import Checked
from pomg.audit.running.cost import Cost
from pomg.audit.running.diagnostics import diagnosed
from pomg.audit.running.runner import Runner
from pomg.audit.running.tables import Table, judge, tabulate
from pomg.audit.stats.result import Analysis
from pomg.audit.stats.sequential import MODEL_LOOK, looks_up_to, next_seeds
from pomg.llm import BudgetSpent

Cells = Sequence[Mapping[str, Variant]]


@dataclass
class Look:
    """One interim analysis. Design i has played `counts[i]` seeds. `cut` names any cap it hit."""

    table: Table
    analyses: list[Analysis]
    counts: list[int]
    cut: str = ""


class InterimAnalyses:
    """Plays and analyzes a study's looks. `planned` has the number of seeds at each look."""

    def __init__(self, runner: Runner, checked: Checked, cost: Cost) -> None:
        self.runner, self.checked, self.study = runner, checked, runner.plan.study
        self.cost, self.planned = cost, self._plan(cost)

    def _plan(self, cost: Cost) -> tuple[int, ...]:
        most, folder = len(self.runner.plan.seeds), self.runner.folder
        if not self.study.auto:
            return self.study.looks or (most,)
        if not self.runner.replay:
            folder.remember("first look", [cost.first_look])
        first = folder.recall("first look")
        if first:
            return looks_up_to(most, first[0])
        # The folders of earlier releases began with 20 seeds, and went on only if told to.
        return looks_up_to(most, MODEL_LOOK) if self.study.seeds else (MODEL_LOOK,)

    def take(self, cells: Cells, counts: Sequence[int], what: str = "Runs") -> Look:
        """Play design i on its first `counts[i]` seeds, and analyze the runs."""
        plan = self.runner.plan
        table = tabulate(self.runner, plan.designs, cells, plan.seeds, what, counts, judged=True)
        analyses = judge(plan, table, len(self.planned))
        return Look(table, diagnosed(plan, table, self.checked, analyses), list(counts))

    def first(self, cells: Cells, what: str = "Runs") -> Look:
        """Play and analyze the first planned look."""
        return self.take(cells, [self.planned[0]] * len(cells), what)

    def last(self, cells: Cells, look: Look, what: str = "Runs") -> Look:
        """Continue from a look until no analysis is inconclusive, or a cap is reached."""
        while True:
            counts = self._next(look)
            if counts == look.counts:
                break
            if self._too_long(look, counts):
                look.cut = "the next look would have passed max_seconds"
                break
            try:
                look = self.take(cells, counts, f"{what}, up to {max(counts):,} seeds")
            except BudgetSpent:
                if not self.study.auto or self.runner.spending.free_only:  # it has no budget
                    raise
                look.cut = "the budget is spent"
                break
        return look

    def _next(self, look: Look) -> list[int]:
        if self.study.auto:
            return next_seeds(look.analyses, look.counts, self.planned)
        later = [seeds for seeds in self.planned if seeds > look.counts[0]]
        undecided = any(analysis.headline == "inconclusive" for analysis in look.analyses)
        return [later[0]] * len(look.counts) if later and undecided else look.counts

    def _too_long(self, look: Look, counts: Sequence[int]) -> bool:
        if not (self.study.auto and self.study.max_seconds):
            return False
        runner, more = self.runner, sum(counts) - sum(look.counts)
        spent = time.monotonic() - runner.began
        each = spent / runner.played if runner.played else 0
        return spent + each * more * len(runner.plan.arms) > self.study.max_seconds
