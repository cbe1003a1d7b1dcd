"""Comparisons whose answer is known beforehand, run to test the study itself."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from pomg.audit.context import Section
from pomg.audit.design.plan import Plan
from pomg.audit.design.spec import CONTROL
from pomg.audit.design.variant import Variant
from pomg.audit.running.runner import Runner, Work
from pomg.audit.running.tables import Table, tabulate
from pomg.audit.stats.analysis import analyze
from pomg.audit.stats.cells import label
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.verdict import count, number
from pomg.kernel.config.errors import PomgError

PLACEBO_DESIGNS, PLACEBO_SEEDS = 12, 2
MOST_SEEDS = 40
FALSE_ALARMS = 0.01  # of each control that compares distributions, over all designs and outcomes
EQUAL_ACTIVITY = 1.1  # the largest ratio between designs that counts as equal

_TEXT = f"""\
A placebo is an event that changes nothing, so on shared seeds its runs must equal the control's \
bit for bit. The control on independent seeds, and with the agents' ids dealt anew, should differ \
from itself by chance alone; each of these two raises a false alarm in {FALSE_ALARMS:.0%} of \
studies. Designs count as equally active if their activations for each agent and round are within \
{EQUAL_ACTIVITY - 1:.0%}."""
_MEANING = {
    "placebo": "Runs are not reproducible: some code draws from another generator than `rng`, or "
    "keeps state between runs. Draw from `rng`, and keep what evolves in columns.",
    "independent seeds": "Unless that is chance, the intervals are too narrow: add seeds.",
    "relabeled agents": "The result depends on the agents' ids, or on their order.",
    "equal activity": "A difference between designs or arms may be one of speed only.",
}
Row = tuple[str, str, bool | None]  # the control, what it found, and whether it passed


class Controls:
    """A study's controls: a placebo, independent seeds, relabeled agents and equal activity."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.failure: Finding | None = None  # why there is no verdict, once `section` has run
        every = range(len(plan.designs))
        thorough = plan.study.controls == "all"
        step = 1 if thorough else math.ceil(len(every) / PLACEBO_DESIGNS)
        tested = every if thorough else [plan.reference]
        self.tested = {design: plan.cells[design][CONTROL] for design in tested}
        self.placebos = self._altered_controls(every[::step], "placebo")
        self.relabeled = self._altered_controls(tested, "relabeled")

    def _altered_controls(self, designs: Sequence[int], kind: str) -> dict[int, Variant]:
        """Each design's control arm with a placebo event or with new ids, if the model allows."""
        variants = {}
        for design in designs:
            control = self.plan.cells[design][CONTROL]
            player = control.player.twin(kind)
            if player:
                variants[design] = self.plan.variant(player, f"{control.title}, {kind}")
        return variants

    def work(self, seeds: Sequence[int]) -> Work:
        """The runs that the controls add to a study of these seeds."""
        yield from ((placebo, seeds[:PLACEBO_SEEDS]) for placebo in self.placebos.values())
        yield from ((relabeled, seeds[:MOST_SEEDS]) for relabeled in self.relabeled.values())
        yield from ((control, _independent(seeds[:MOST_SEEDS])) for control in self.tested.values())

    def section(self, runner: Runner, table: Table, seeds: Sequence[int]) -> Section:
        """Play the controls, and return the report's section on them."""
        runner.play(self.work(seeds), "Controls")
        few = seeds[:MOST_SEEDS]
        # Without a network or a population, new ids give the very same run, which shows nothing.
        relabeled = {
            design: variant
            for design, variant in self.relabeled.items()
            if set(self._repeats_control(runner, design, variant, few)) != {True}
        }
        rows = [
            *([self._placebo(runner, seeds[:PLACEBO_SEEDS])] if self.placebos else []),
            *self._against(runner, table, "independent seeds", self.tested, few, _independent(few)),
            *self._against(runner, table, "relabeled agents", relabeled, few, few),
            *_activity(table, self.plan.names),
        ]
        for name, found, passed in rows:
            if name == "placebo" and passed is False:
                cause = f"An event that changes nothing changed the results: {found}."
                self.failure = Finding("placebo", "withheld", f"{cause} {_MEANING[name]}")
        alerts = {
            name: f"The control “{name}” failed: {found}. {_MEANING[name]}"
            for name, found, passed in rows
            if passed is False
        }
        words = {True: "passed", False: "failed", None: "no answer"}
        shown = [(name, words[passed], found) for name, found, passed in rows]
        frame = pd.DataFrame(shown, columns=["control", "result", "found"])
        return Section("Controls", _TEXT, frame, alert=" ".join(alerts.values()))

    def _repeats_control(
        self, runner: Runner, design: int, variant: Variant, seeds: Sequence[int]
    ) -> list[bool]:
        """For each seed on which neither run failed, whether the variant equals the control."""
        control = self.plan.cells[design][CONTROL]
        pairs = zip(runner.runs(control, seeds), runner.runs(variant, seeds), strict=True)
        return [a.digest == b.digest for a, b in pairs if not (a.error or b.error)]

    def _placebo(self, runner: Runner, seeds: Sequence[int]) -> Row:
        same = []
        for design, placebo in self.placebos.items():
            same += self._repeats_control(runner, design, placebo, seeds)
        if not same:
            return "placebo", "its runs failed", None
        return "placebo", f"{sum(same)} of {count(len(same), 'run')} equal the control's", all(same)

    def _against(
        self,
        runner: Runner,
        table: Table,
        name: str,
        variants: Mapping[int, Variant],
        seeds: Sequence[int],
        other_seeds: Sequence[int],
    ) -> Iterator[Row]:
        """For each outcome, these variants against the control arms of their designs."""
        if not variants:
            return
        plan, runs = self.plan, table.runs
        designs = [plan.designs[design] for design in variants]
        try:
            cells = [{name: variant} for variant in variants.values()]
            altered = tabulate(runner, designs, cells, other_seeds, like=table)
        except PomgError as error:
            yield name, error.cause, None
            return
        both = pd.concat([runs[(runs["arm"] == CONTROL) & runs["seed"].isin(seeds)], altered.runs])
        settings: dict[str, Any] = {"factors": plan.names, "designs": designs, "margin": 1}
        settings |= {"treatment": "arm", "control": CONTROL}
        level = 1 - FALSE_ALARMS / len(table.outcomes)
        for outcome, (definition, _) in table.outcomes.items():
            settings["scale"] = definition.scale
            try:
                effects = analyze(both, outcome=outcome, level=level, **settings).effects
            except PomgError:  # the outcome has no value in these designs
                effects = []
            limits = [
                (e, e.low, e.high) for e in effects if e.low is not None and e.high is not None
            ]
            if not limits:
                yield name, f"too few runs have a value of {outcome}", None
                continue
            worst, low, high = max(limits, key=lambda each: max(each[1], -each[2]))
            where = f" in {label(worst.design)}" if worst.design else ""
            shift = f"{number(worst.estimate or 0)} [{number(low)}, {number(high)}]"
            yield name, f"{outcome} differs by {shift}{where}", low <= 1e-12 and high >= -1e-12


def _independent(seeds: Sequence[int]) -> list[int]:
    """As many other seeds. No study has them, since a study's seeds are below 2 ** 62."""
    return [seed + 2**62 for seed in seeds]


def _activity(table: Table, factors: Sequence[str]) -> Iterator[Row]:
    rates = table.means(factors, activations=activity)["activations"].dropna()
    if len(rates):
        low, high = rates.min(), rates.max()
        span = f"{low:.3g}" if f"{low:.3g}" == f"{high:.3g}" else f"from {low:.3g} to {high:.3g}"
        found = f"activations for each agent and round: {span}"
        yield "equal activity", found, bool(high <= EQUAL_ACTIVITY * low)


def activity(facts: Mapping[str, Any]) -> float:
    """How often an agent of a run acted in a round, on average."""
    chances = facts.get("chances", facts.get("agents", 0) * facts["rounds"])
    return facts["decisions"] / chances if chances and "decisions" in facts else math.nan
