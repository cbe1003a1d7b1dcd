"""Checks whether a verdict depends on the round at which the runs were stopped.

An outcome that still moves in the last round can differ between arms or designs only because one
is faster. Where runs are cheap, a sample is played for longer to see where each arm ends up.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pomg.audit.design.player import Ask
from pomg.audit.design.spec import CONTROL
from pomg.audit.design.variant import Variant
from pomg.audit.running.cost import Cost
from pomg.audit.running.movement import Movement, Sample
from pomg.audit.running.play import Job, Run
from pomg.audit.running.runner import Runner
from pomg.audit.running.tables import Table
from pomg.audit.running.work import CHEAP
from pomg.audit.running.workers import Lost
from pomg.audit.stats import settling
from pomg.audit.stats.analysis import analyze
from pomg.audit.stats.diagnostics import uneven_lengths
from pomg.audit.stats.findings import Finding
from pomg.audit.stats.result import Analysis
from pomg.kernel.config.errors import PomgError

WATCHED_SEEDS, LATER_SEEDS, UNSTOPPED_SEEDS = 60, 20, 3
STRETCHES = (4, 16)  # times the rounds
MOST_WORK = 5 * CHEAP  # of a longer run
# The rounds of a longer sample, as a multiple of those of the study's own runs. It is exceeded
# where the verdict is in doubt.
MOST_EFFORT = 8


class Horizon:
    """Checks outcomes that still move at the end. Its longer runs are not saved or counted."""

    def __init__(self, runner: Runner, cost: Cost, table: Table, seeds: int) -> None:
        self.runner, self.plan, self.cost, self.table = runner, runner.plan, cost, table
        self.seeds = self.plan.seeds[: min(seeds, WATCHED_SEEDS)]
        self._stretches = STRETCHES if self.plan.study.checks else ()
        self._affordable = MOST_EFFORT * seeds / min(seeds, LATER_SEEDS)
        self._runs = {
            variant.key: [run for run in runner.runs(variant, self.seeds) if not run.error]
            for variant in self.plan.played
        }
        self._sample = _sample(self.plan.played, self._runs, 1)
        self._longer: dict[tuple[str, int], list[Run]] = {}

    def assessed(self, analysis: Analysis) -> Analysis:
        """The analysis, with the findings on outcomes that still move and runs that stop early."""
        if analysis.withheld or analysis.unchanged or not analysis.headline:
            return analysis
        outcome, series = self.table.outcomes[analysis.outcome]
        arms = [CONTROL, *([analysis.treated] if analysis.treatment else [])]
        designs = [{arm: cell[arm] for arm in arms} for cell in self.plan.cells]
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
        moving, later = set() if read.outcome.function else suspected, None
        for stretch in self._stretches:
            is_confirmed = later and not settling.changes_later(read.analysis, later.analysis)
            if is_confirmed and stretch > self._affordable:
                break
            longer = self._longer_runs(read.variants, stretch)
            if longer is None:
                break
            still, elsewhere = read.moving(longer), read.elsewhere(self._sample, longer)
            if not elsewhere and not (moving and still):
                return  # it had come to rest by the last round
            try:
                analysis = self._analyzed(read, longer)
            except PomgError:  # the outcome has no value there
                break
            moving = moving | elsewhere
            last = max(longer.rounds[key] for key in moving)
            later = settling.LongerRuns(analysis, last, not still, bool(moving - still))
            if not still or settling.accumulates(read.analysis, analysis, stretch):
                break
        if moving:
            designs = [any(v.key in moving for v in design.values()) for design in read.designs]
            rounds = sorted({self._sample.rounds[key] for key in moving})
            window = read.outcome.window_to(rounds[0]) if len(rounds) == 1 else None
            yield from settling.findings(read.analysis, designs, rounds, window, later)

    def _rounds(self, variant: Variant) -> int:
        """The last round that its runs can reach."""
        return self._sample.rounds[variant.key]

    def _longer_runs(self, variants: Sequence[Variant], stretch: int) -> Sample | None:
        """A sample of each variant's runs with `stretch` times the rounds, or None if one fails."""
        new = [variant for variant in variants if (variant.key, stretch) not in self._longer]
        if not all(map(self._lengths, new)) or stretch * self.cost.work > MOST_WORK:
            return None
        # A function's length is some setting of its own. Only a longer run shows which.
        for name in dict.fromkeys(name for v in new for name in self._lengths(v)):
            jobs = {
                v.key: self._job(v, name, stretch)
                for v in new
                if name in self._lengths(v) and (v.key, stretch) not in self._longer
            }
            results = self.runner.try_out(list(jobs.values()), "Playing on")
            for variant in (v for v in new if v.key in jobs):
                runs = results[jobs[variant.key].key]
                if isinstance(runs, Lost) or any(run.error for run in runs):
                    continue
                grew = any(run.facts["rounds"] > self._rounds(variant) for run in runs)
                if grew or variant.player.rounds is not None:
                    self._longer[variant.key, stretch] = runs
        longer = {v.key: self._longer.setdefault((v.key, stretch), []) for v in variants}
        return _sample(variants, longer, stretch) if all(longer.values()) else None

    def _lengths(self, variant: Variant) -> list[str]:
        """The names of the settings that may set the variant's number of rounds."""
        if variant.player.rounds is not None and "rounds" in variant.player.settings:
            return ["rounds"]
        rounds = self._rounds(variant)
        settings = variant.player.settings.items() if rounds else ()
        return [name for name, v in settings if type(v) is int and v in (rounds, rounds + 1)]

    def _job(self, variant: Variant, length: str, stretch: int) -> Job:
        longer = variant.at({length: stretch * variant.player.setting(length)})
        seeds = [run.seed for run in self._runs[variant.key][:LATER_SEEDS]] or self.seeds[:1]
        ask = Ask(batch=self.runner.batch, most_work=MOST_WORK)
        no_replies: dict[int, dict[str, str]] = {seed: {} for seed in seeds}
        return Job(longer.key, seeds, (), no_replies, longer.origin, longer.values, ask)

    def _analyzed(self, read: Movement, sample: Sample) -> Analysis:
        now = read.analysis
        rows = [
            {"design": at, "arm": arm, "seed": seed, "end": value}
            for at, design in enumerate(read.designs)
            for arm, variant in design.items()
            for seed, value in read.values(sample, variant).items()
        ]
        return analyze(
            pd.DataFrame(rows),
            outcome="end",
            factors=["design"],
            treatment=now.treatment,
            control=now.control,
            margin=now.margin,
            level=self.plan.study.level,
            reference={"design": self.plan.reference},
            exact=self.table.exact,
            scale=now.scale,
        )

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


def _sample(variants: Sequence[Variant], runs: dict[str, list[Run]], stretch: int) -> Sample:
    """These runs, which were allowed `stretch` times their variants' rounds."""
    rounds = {}
    for variant in variants:
        reached = [run.facts["rounds"] for run in runs[variant.key]]
        rounds[variant.key] = max([stretch * (variant.player.rounds or 0), *reached])
    return Sample(runs, rounds)
