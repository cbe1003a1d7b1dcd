"""Checks whether a verdict depends on the round at which the runs were stopped.

An outcome that still moves in the last round can differ between arms or designs only because one
is faster. Where runs are cheap, a sample is played for longer to see where each arm ends up.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from pomg.audit.design.player import Ask
from pomg.audit.design.spec import CONTROL
from pomg.audit.design.variant import Variant
from pomg.audit.running.cost import Cost
from pomg.audit.running.interim_analyses import Cells, Look
from pomg.audit.running.movement import Movement, Sample
from pomg.audit.running.play import Job, Run
from pomg.audit.running.runner import Runner
from pomg.audit.running.work import CHEAP
from pomg.audit.running.workers import Lost
from pomg.audit.stats import settling
from pomg.audit.stats.analysis import analyze
from pomg.audit.stats.diagnostics import uneven_lengths
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.result import Analysis
from pomg.kernel.config.errors import PomgError

WATCHED_SEEDS, LATER_SEEDS, UNSTOPPED_SEEDS = 160, 20, 3
STRETCHES = (4, 16)  # times the rounds
MOST_WORK = 5 * CHEAP  # of a longer run
# The rounds of a longer sample, as a multiple of those of the study's own runs. It is exceeded
# where the verdict is in doubt.
MOST_EFFORT = 8


class Horizon:
    """Checks outcomes that still move at the end. Its longer runs are not saved or counted."""

    def __init__(self, runner: Runner, cost: Cost, cells: Cells, look: Look) -> None:
        self.runner, self.plan, self.cost = runner, runner.plan, cost
        self.cells, self.table, seeds = cells, look.table, min(look.counts)
        self.seeds = self.plan.seeds[: min(seeds, WATCHED_SEEDS)]
        self._stretches = STRETCHES if self.plan.study.checks else ()
        self._affordable = MOST_EFFORT * seeds / min(seeds, LATER_SEEDS)
        self._runs = {
            variant.key: [run for run in runner.runs(variant, self.seeds) if not run.error]
            for cell in cells
            for variant in cell.values()
        }
        self._sample = Sample.of(cells, self._runs, 1)
        self._longer: dict[tuple[str, int], list[Run]] = {}
        self._length = ""  # the setting that has been seen to lengthen the runs

    def assessed(self, analysis: Analysis) -> Analysis:
        """The analysis, with the findings on outcomes that still move and runs that stop early."""
        if analysis.withheld or analysis.unchanged or not analysis.headline:
            return analysis
        outcome, series = self.table.outcomes[analysis.outcome]
        arms = [CONTROL, *([analysis.treated] if analysis.treatment else [])]
        designs = [{arm: cell[arm] for arm in arms} for cell in self.cells]
        read = Movement(analysis, outcome, series, designs, self.table.exact)
        is_censored = any(effect.censored for effect in analysis.judged)  # which is said already
        found = [*self._still_moving(read)] if outcome.is_open_ended and not is_censored else []
        found += [] if outcome.timed else self._stopped_early(read)
        return analysis.with_findings(found)

    def _still_moving(self, read: Movement) -> Iterator[Finding]:
        suspected = read.moving(self._sample)
        # A design that disagrees with the others may not have begun to move yet.
        if not suspected and read.analysis.verdict not in ("vanishes", "reverses"):
            return
        moving, later = suspected if read.changing(self._sample) else set(), None
        for stretch in self._stretches:
            is_confirmed = later and not later.has_changed
            if is_confirmed and stretch > self._affordable:
                break
            longer = self._longer_runs(read, stretch)
            if longer is None:
                break
            still, elsewhere = read.moving(longer), read.elsewhere(self._sample, longer)
            if not (elsewhere or moving):
                return
            if not (elsewhere or still) and read.has_rested(self._sample, longer):
                return  # it came to rest within the last quarter
            try:
                first, end = self._analyzed(read, longer)
            except PomgError:  # the outcome has no value there
                break
            moving = moving | elsewhere
            later = settling.LongerRuns(
                read.analysis,
                first,
                end,
                stretch=stretch,
                rounds=max(longer.rounds[key] for key in moving),
                setting=self._setting([v for v in read.variants if v.key in moving], stretch),
                settled=not still,
                settling=bool((moving | read.changing(longer)) - still),
            )
            if not still or later.accumulates:
                break
        if moving:
            designs = [any(v.key in moving for v in design.values()) for design in read.designs]
            rounds = sorted({self._sample.rounds[key] for key in moving})
            window = read.outcome.window_to(rounds[0]) if len(rounds) == 1 else None
            yield from settling.findings(read.analysis, designs, rounds, window, later)

    def _rounds(self, variant: Variant) -> int:
        """The last round that its runs can reach."""
        return self._sample.rounds[variant.key]

    def _setting(self, variants: Sequence[Variant], stretch: int) -> tuple[str, int]:
        """The setting that gave the longer runs, and its highest value for these variants."""
        return self._length, stretch * max(v.player.setting(self._length) for v in variants)

    def _lengths(self, variant: Variant) -> list[str]:
        """The names of the settings that may give the variant its number of rounds."""
        if variant.player.keyed:
            return ["rounds"]
        rounds = self._rounds(variant)
        settings = variant.player.settings.items() if rounds else ()
        return [name for name, v in settings if type(v) is int and v in (rounds, rounds + 1)]

    def _longer_runs(self, read: Movement, stretch: int) -> Sample | None:
        """A sample of each variant's runs with `stretch` times the rounds, or None if one fails."""
        variants = read.variants
        new = [variant for variant in variants if (variant.key, stretch) not in self._longer]
        # Designs whose runs all end early do not show the setting, but they have it too.
        names = list(dict.fromkeys(name for v in variants for name in self._lengths(v)))
        names = [n for n in names if all(type(v.player.setting(n)) is int for v in variants)]
        if not names or stretch * self.cost.work > MOST_WORK:
            return None
        # A function's length is some setting of its own. Only a longer run shows which.
        for name in [self._length] if self._length in names else names:
            jobs = {variant.key: self._job(variant, name, stretch) for variant in new}
            results = self.runner.try_out(list(jobs.values()), "Playing on")
            played = {key: _whole(results[job.key]) for key, job in jobs.items()}
            grew = (r.facts["rounds"] > self._rounds(v) for v in new for r in played[v.key])
            if name == self._length or self.plan.base.keyed or any(grew):
                self._length = name
                self._longer |= {(key, stretch): runs for key, runs in played.items()}
                break
        longer = {v.key: self._longer.setdefault((v.key, stretch), []) for v in variants}
        return Sample.of(read.designs, longer, stretch) if all(longer.values()) else None

    def _job(self, variant: Variant, length: str, stretch: int) -> Job:
        longer = variant.at({length: stretch * variant.player.setting(length)})
        seeds = [run.seed for run in self._runs[variant.key][:LATER_SEEDS]] or self.seeds[:1]
        ask = Ask(batch=self.runner.batch, most_work=MOST_WORK)
        no_replies: dict[int, dict[str, str]] = {seed: {} for seed in seeds}
        return Job(longer.key, seeds, (), no_replies, longer.origin, longer.values, ask)

    def _analyzed(self, read: Movement, longer: Sample) -> tuple[Analysis, Analysis]:
        """The analysis of the longer runs' seeds at the study's last round, and at their own."""
        now, rows = read.analysis, []
        for at, design in enumerate(read.designs):
            for arm, variant in design.items():
                first = read.values(self._sample, variant)
                rows += [
                    {"design": at, "arm": arm, "seed": seed, "first": first.get(seed), "end": end}
                    for seed, end in read.values(longer, variant).items()
                ]
        analyzed = partial(
            analyze,
            pd.DataFrame(rows),
            factors=["design"],
            designs=[{"design": at} for at in range(len(read.designs))],
            treatment=now.treatment,
            control=now.control,
            margin=now.margin,
            level=self.plan.study.level,
            reference={"design": self.plan.reference},
            exact=self.table.exact,
            scale=now.scale,
        )
        return analyzed(outcome="first"), analyzed(outcome="end")

    def _stopped_early(self, read: Movement) -> Iterator[Finding]:
        """Report arms whose runs stop at different rounds, unless the outcome had settled."""
        if not read.analysis.treatment:
            return
        runs, names = self.table.runs, self.plan.names
        ends = [facts.get("rounds", math.nan) for facts in self.table.facts]
        frame = runs[[*names, "arm"]].assign(round=ends)[runs["arm"].isin([*read.designs[0]])]
        text = uneven_lengths(frame, "round", names, "arm", "round")
        if not text:
            return
        outcome = read.outcome
        is_unplanned = any(variant.player.rounds is None for variant in read.variants)
        if is_unplanned and outcome.is_open_ended and not (outcome.is_final or outcome.is_record):
            text = (
                f"Runs last longer in one arm, so {read.analysis.outcome} covers more rounds "
                "there. To cover the same rounds, give the outcome a `window` with an end."
            )
            yield Finding("uneven-lengths", "caveat", text)
            return
        moves = self._moves_past_done(read)
        if moves:
            text += (
                " It goes on changing if the runs do. Check that done() ends only finished runs."
            )
            yield Finding("uneven-lengths", "warning", text)
        elif moves is None:
            yield Finding("uneven-lengths", "note", text)

    def _moves_past_done(self, read: Movement) -> bool | None:
        """Whether the outcome changes if runs that stopped early go on; None if none can."""
        if not (self.plan.base.keyed and self.plan.study.checks) or self.cost.work > CHEAP:
            return None
        ask, jobs = Ask(batch=self.runner.batch, most_work=MOST_WORK, past_done=True), []
        for variant in read.variants:
            early = [
                r for r in self._runs[variant.key] if r.facts["rounds"] < self._rounds(variant)
            ]
            seeds = [run.seed for run in early[:UNSTOPPED_SEEDS]]
            if seeds:
                jobs.append(Job(variant.key, seeds, (), {seed: {} for seed in seeds}, ask=ask))
        moves = []
        for key, runs in self.runner.try_out(jobs, "Playing on").items():
            rounds = self._rounds(self.plan.variants[key])
            stopped = {run.seed: run for run in self._runs[key]}
            for run in [] if isinstance(runs, Lost) else runs:
                if read.series in run.courses and read.series in stopped[run.seed].courses:
                    courses = run.courses[read.series], stopped[run.seed].courses[read.series]
                    moves.append(np.ptp([read.outcome.value(each, rounds) for each in courses]))
        return bool(np.mean(moves) > (read.analysis.margin or 0)) if moves else None


def _whole(result: list[Run] | Lost) -> list[Run]:
    """A job's runs, or none if any of them failed."""
    return [] if isinstance(result, Lost) or any(run.error for run in result) else result
