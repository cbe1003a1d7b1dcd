"""The part of a judged outcome that runs with the scenario: which texts are scored, and by whom."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from pomg.kernel.config.component import Component
from pomg.kernel.config.errors import PomgError
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import table_of
from pomg.kernel.rules.kinds import Choice, Text
from pomg.kernel.rules.masked import unmasked
from pomg.kernel.world.state import State
from pomg.policies.llm.judge import Judge

MOST_GROUPS = 24

# A distinct text, how often it occurs in the run, and its score: None if the judge gave none.
Scored = tuple[str, int, float | None]


class JudgedTexts(Component):
    """The texts of one column at the end of a run, and the judge who scores them.

    Attributes:
        series: The name under which a run keeps the mean score.
        by: A column whose values divide the texts into groups. For posts, it may be the authors'.
        window: The first and last round whose posts count.
    """

    series: str
    column: str
    judge: Judge
    by: str | None = None
    window: tuple[int, int | None] | None = None

    def check(self, state: State) -> None:
        """Refuse columns that do not fit, before the run has cost anything."""
        texts = [name for name, c in state.columns.items() if isinstance(c.kind, Text)]
        texts = [name for name in texts if name not in ("id", "posts.author_id")]
        if self.column not in texts or table_of(self.column) == "world":
            raise PomgError(
                f"A judge scores texts, and {self.column!r} is no column of texts.",
                f"Choose one of: {', '.join(name for name in texts if table_of(name) != 'world')}.",
            )
        table = table_of(self.column)
        allowed = {table, "agents"} if table == "posts" else {table}
        if self.by and (self.by not in state or table_of(self.by) not in allowed):
            raise PomgError(
                f"The texts of {self.column!r} cannot be grouped by {self.by!r}.",
                "Name a column of the same table or, for posts, a column of their authors.",
            )

    def score(self, state: State) -> dict[str, list[Scored]]:
        """The scored texts of a finished run, by series: one series, or one for each group."""
        rows = self._rows(state)
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        if not self.by:
            counts[self.series] = Counter()
        for series, text in zip(self._series(state, rows), state[self.column][rows], strict=True):
            if series and text.strip():
                counts[series][text] += 1
        distinct = sorted({text for group in counts.values() for text in group})
        rated = zip(distinct, self.judge.rate(distinct), strict=True)
        scores = {text: None if math.isnan(score) else score for text, score in rated}
        return {
            series: [(text, times, scores[text]) for text, times in group.items()]
            for series, group in counts.items()
        }

    def _rows(self, state: State) -> Array:
        table = table_of(self.column)
        if table == "agents":
            return state.everyone
        if table != "posts":
            return np.arange(state.size(table))
        first, last = self.window or (0, None)
        rounds = state["posts.round"]
        in_window = (rounds >= first) & (rounds <= (math.inf if last is None else last))
        # News from outside is left out, or a treatment that sends some would score itself.
        return np.flatnonzero(in_window & (state["posts.author"] >= 0))

    def _series(self, state: State, rows: Array) -> list[str]:
        """The series that each row counts in; empty for a row whose group is missing."""
        if not self.by:
            return [self.series] * len(rows)
        if table_of(self.by) != table_of(self.column):
            rows = state["posts.author"][rows]
        groups, kind = np.asarray(unmasked(state[self.by]))[rows], state.columns[self.by].kind
        if groups.ndim != 1 or len(set(groups[groups == groups].tolist())) > MOST_GROUPS:
            raise PomgError(
                f"The column {self.by!r} has too many values for subgroups.",
                f"Group by a column with at most {MOST_GROUPS}.",
            )
        labels = [kind.labels[g] if type(kind) is Choice else g for g in groups.tolist()]
        return [
            f"{self.series} ({self.by} = {label})" if held and label == label != "" else ""
            for label, held in zip(labels, state.holders(self.by, rows), strict=True)
        ]


def mean_score(scored: list[Scored]) -> float:
    """The mean over the texts that have a score; NaN if there is none."""
    known = [(score, times) for _, times, score in scored if score is not None]
    if not known:
        return math.nan
    return math.fsum(score * times for score, times in known) / sum(times for _, times in known)


def judge_setting(key: str, judged: Mapping[str, JudgedTexts]) -> tuple[list[str], str]:
    """The outcomes whose judges a key sets, and the setting. Other keys give no outcomes.

    `judge.model` sets every judge's model, and `outcomes.NAME.judge.model` that of one.
    """
    prefixes = {"judge": list(judged)}
    prefixes |= {f"outcomes.{name}.judge": [name] for name in judged}
    for prefix, outcomes in prefixes.items():
        if key == prefix or key.startswith(f"{prefix}."):
            return outcomes, key[len(prefix) + 1 :]
    return [], ""


def with_judge_setting(texts: JudgedTexts, setting: str, value: Any) -> JudgedTexts:
    """A copy with one setting of the judge changed. Without a setting, `value` has several."""
    if setting:
        changes = {setting: value}
    elif isinstance(value, Mapping):
        changes = dict(value)
    else:
        changes = {"model": value}
    judge = texts.judge.replace(**changes)
    if (judge.low, judge.high) != (texts.judge.low, texts.judge.high):
        raise PomgError(
            "The judge's scale cannot differ between designs, since they share one margin.",
            "Define one outcome for each scale.",
        )
    return texts.replace(judge=judge)
