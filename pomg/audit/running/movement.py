"""Tests whether an outcome still changes at the end of its runs, or ends elsewhere in longer ones.

Each arm is tested, and so is each difference that the verdict rests on. Chance that two arms share
can hide the movement of both, and it cancels in their difference.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from pomg.audit.design.outcomes import Outcome
from pomg.audit.design.variant import Variant
from pomg.audit.running.play import Run
from pomg.audit.running.tables import rounds_read
from pomg.audit.stats.result import Analysis

LEAST_MOVE = 0.05  # of the whole range of a mean course, in the last quarter
FALSE_ALARMS = 0.01
# The least share of the margin that counts. An arm far below the margin may be about to take off.
_OF_AN_ARM, _OF_A_DIFFERENCE = 0.01, 0.1
# The end is compared with several earlier rounds, since a cycle can be back where it was in one.
_LAGS = (1 / 4, 1 / 8, 1 / 12, 0)


@dataclass(frozen=True, eq=False)
class Sample:
    """Runs that succeeded, and the last round of their design, both by variant.

    Their planned length was multiplied by `stretch`.
    """

    runs: Mapping[str, Sequence[Run]]
    rounds: Mapping[str, int]
    stretch: int

    @classmethod
    def of(
        cls, cells: Sequence[Mapping[str, Variant]], runs: Mapping[str, Sequence[Run]], stretch: int
    ) -> "Sample":
        """A model from outside pomg may set its own length, so its runs show the last round."""
        rounds: dict[str, int] = {}
        for cell in cells:
            reached = (run.facts["rounds"] for v in cell.values() for run in runs[v.key])
            longest = max(reached, default=0)
            for variant in cell.values():
                planned = stretch * variant.env.rounds if variant.player.keyed else longest
                rounds[variant.key] = max(planned, rounds.get(variant.key, 0))
        return cls(runs, rounds, stretch)

    def courses(self, key: str, series: str) -> pd.DataFrame:
        """A row for each round and a column for each seed. A run that ended stays as it was."""
        runs = [run for run in self.runs[key] if series in run.courses]
        # Runs that `done` ends may be allowed millions of rounds, in which nothing happens.
        longest = max((run.facts["rounds"] for run in runs), default=0)
        values = np.empty((min(self.rounds[key], 2 * longest + 2) + 1, len(runs)))
        for column, run in zip(values.T, runs, strict=True):
            course = run.courses[series]
            column[: len(course)], column[len(course) :] = course, course[-1]
        values[~np.isfinite(values)] = np.nan
        return pd.DataFrame(values, columns=[run.seed for run in runs])

    def ended(self, key: str) -> list[int]:
        """The seeds whose runs ended before the last round but one."""
        return [run.seed for run in self.runs[key] if run.facts["rounds"] < self.rounds[key] - 1]


@dataclass(frozen=True, eq=False)
class Movement:
    """One analysis, with its outcome's definition and series, and each design's arms."""

    analysis: Analysis
    outcome: Outcome
    series: str
    designs: list[dict[str, Variant]]
    exact: bool

    @cached_property
    def variants(self) -> list[Variant]:
        return list({v.key: v for design in self.designs for v in design.values()}.values())

    def values(self, sample: Sample, variant: Variant) -> pd.Series:
        """The outcome of a variant's runs, by seed."""
        found, longest = {}, sample.rounds[variant.key]
        for run in (run for run in sample.runs[variant.key] if self.series in run.courses):
            rounds = rounds_read(variant, run, self.outcome, longest)
            rounds *= 1 if variant.player.rounds is None else sample.stretch
            found[run.seed] = self.outcome.value(run.courses[self.series], rounds)
        return pd.Series(found, dtype=float)

    def changing(self, sample: Sample) -> set[str]:
        """The variants whose series changes within a run. One that is taken at the end does not."""
        courses = {v.key: sample.courses(v.key, self.series) for v in self.variants}
        return {key for key, each in courses.items() if (each.max() > each.min()).any()}

    def moving(self, sample: Sample) -> set[str]:
        """The variants whose outcome moves in the last quarter of their runs.

        If the outcome has no course, any measure that moves counts.
        """
        if not self.changing(sample):
            runs = (run for variant in self.variants for run in sample.runs[variant.key])
            measures = {name for run in runs for name in run.courses}
            return {key for name in measures for key in self._moving(sample, Outcome(), name, 0)}
        # Mere noise keeps setting records, so these count only if the series itself moves.
        if self.outcome.is_record and not self._moving(sample, Outcome(), self.series, 0):
            return set()
        return self._moving(sample, self.outcome, self.series, self._margin)

    def elsewhere(self, sample: Sample, longer: Sample) -> set[str]:
        """The variants whose outcome is another in the longer runs."""
        moves = self._moves(sample, longer)
        found = set()
        for key, base, share in self._tests(sample):
            own = moves[key] - moves[base] if base else moves[key]
            if self._is_significant(own, share * self._margin, lags=1):
                found.add(key)
        return found

    def has_rested(self, sample: Sample, longer: Sample) -> bool:
        """Whether the longer runs show every arm within the margin of where it was."""
        return all(
            abs(each.mean()) <= self._margin for each in self._moves(sample, longer).values()
        )

    def _moves(self, sample: Sample, longer: Sample) -> dict[str, pd.Series]:
        return {v.key: self.values(longer, v) - self.values(sample, v) for v in self.variants}

    @property
    def _margin(self) -> float:
        """The margin, if it has the unit of the runs' own values."""
        return (self.analysis.margin or 0) if self.analysis.scale == "linear" else 0

    def _tests(self, sample: Sample) -> Iterator[tuple[str, str, float]]:
        """Each variant, any that is subtracted from it, and the share of the margin that counts."""
        yield from ((variant.key, "", _OF_AN_ARM) for variant in self.variants)
        levels = [effect.design for effect in self.analysis.effects]
        reference = self.designs[levels.index(self.analysis.reference)]
        for design in self.designs:
            *_, variant = design.values()
            base, *_ = (design if self.analysis.treatment else reference).values()
            if variant is not base and sample.rounds[variant.key] == sample.rounds[base.key]:
                yield variant.key, base.key, _OF_A_DIFFERENCE

    def _moving(self, sample: Sample, outcome: Outcome, series: str, margin: float) -> set[str]:
        moves, sizes = {}, {}
        for key in (variant.key for variant in self.variants):
            courses = sample.courses(key, series)
            by_round, rounds = outcome.by_round(courses), len(courses) - 1
            lags = sorted({max(1, math.ceil(share * rounds)) for share in _LAGS if rounds > 1})
            moves[key] = by_round.iloc[-1] - by_round.iloc[[rounds - lag for lag in lags]]
            if not outcome.timed:  # a run that ended early has come to rest
                moves[key].loc[:, moves[key].columns.isin(sample.ended(key))] *= 0
            sizes[key] = courses if outcome.has_unit_of_series else by_round
        found = set()
        for key, base, share in self._tests(sample):
            own = moves[key] - moves[base] if base else moves[key]
            mean = (sizes[key] - sizes[base] if base else sizes[key]).mean(axis=1)
            least = max(LEAST_MOVE * (mean.max() - mean.min()), share * margin)
            if any(self._is_significant(row, least, len(own)) for row in own.to_numpy()):
                found.add(key)
        return found

    def _is_significant(self, moves: "pd.Series | np.ndarray", least: float, lags: int) -> bool:
        """Whether the mean of these changes exceeds `least`, and exceeds chance."""
        known = np.asarray(moves)[np.isfinite(moves)]
        if not len(known) or abs(known.mean()) <= least:
            return False
        if len(known) == 1:
            return self.exact
        tests = lags * (len(self.variants) + len(self.designs))
        quantile = -special.stdtrit(len(known) - 1, FALSE_ALARMS / (2 * tests))
        return bool(abs(known.mean()) > quantile * known.std(ddof=1) / len(known) ** 0.5)
