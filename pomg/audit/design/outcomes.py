"""Outcomes: one number from the course of a run."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from pomg.audit.design.judged import MOST_GROUPS, JudgedTexts
from pomg.kernel.config.component import Component, Count, Positive, PositiveCount
from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import table_of
from pomg.kernel.rules.kinds import Agent, Choice
from pomg.kernel.world.state import State
from pomg.policies.llm.judge import Judge

if TYPE_CHECKING:
    import pandas as pd

_STATISTICS: dict[str, Any] = {
    "mean": np.mean,
    "variance": np.var,
    "median": np.median,
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
}
_SPOKEN = {"max": "maximum", "min": "minimum", "peak_round": "round of the peak"}


class Summary(NamedTuple):
    """A statistic of one column, in each group of another."""

    statistic: str
    column: str
    by: str | None

    @property
    def name(self) -> str:
        return f"{self.statistic} of {self.column}"

    def __call__(self, state: State) -> dict[str, float]:
        """The statistic over the remaining rows of the column's table that have the column."""
        names = [name for name in (self.column, self.by) if name]
        table = table_of(self.column)
        for name in names:
            if table == "world" or table_of(name) != table:
                raise PomgError(
                    f"The column {name!r} does not have a value for each row to be summarized.",
                    'Name columns of one table. For a "world." value, return it from `measure`.',
                )
        ids = state.rows(table)
        for name in names:
            state.read(name, ids[:0])  # names the right spelling of an unknown column
            if isinstance(state.columns[name].kind, Agent):
                raise PomgError(
                    f"The column {name!r} refers to agents, so it is no number and no group.",
                    "Return what you want to know of it from `measure`.",
                )
            ids = ids[state.holders(name, ids)]
        return self.of_rows(state, ids)

    def of_rows(self, state: State, ids: Array) -> dict[str, float]:
        """The statistic over these rows."""
        values, summarize = state.read(self.column, ids), _STATISTICS[self.statistic]
        if values.ndim != 1 or values.dtype == object:
            raise PomgError(
                f"The column {self.column!r} is not one number for each agent.", "Choose another."
            )
        choice = getattr(values, "labels", None)
        if choice and not choice.countable and self.statistic not in ("max", "min"):
            raise PomgError(
                f"The column {self.column!r} holds the labels {choice.texts}, which have no "
                f"{self.statistic}.",
                f"Return the share of one label from `measure`, as in (state[{self.column!r}] == "
                f"{choice.texts[0]!r}).mean(), or group another column by = {self.column!r}.",
            )
        if self.by is None:
            return {self.name: float(summarize(values)) if len(ids) else math.nan}
        member, kind = state.read(self.by, ids), state.columns[self.by].kind
        groups = [group for group in np.unique(member).tolist() if group == group and group != ""]
        if len(groups) > MOST_GROUPS or member.ndim != 1:
            raise PomgError(
                f"The column {self.by!r} has {len(groups)} values, too many for subgroups.",
                f"Group by a column with at most {MOST_GROUPS}.",
            )
        labels = [kind.labels[int(g)] if type(kind) is Choice else g for g in groups]
        return {
            f"{self.name} ({self.by} = {label})": float(summarize(values[member == group]))
            for group, label in zip(groups, labels, strict=True)
        }


class Outcome(Component):
    """One number from a run: of a `measure`, of a `column` of the agents, or by a `function`.

    Attributes:
        measure: One of the scenario's. By default, its final value counts.
        column: A column, summarized in each round over the agents who have it, or over the rows
            of its table; overall or grouped `by` another.
        statistic: Of a column, over the agents. Of a measure, over the rounds of `window` or else
            of the whole run; `peak_round` is the first round in which it is highest.
        window: The first and last round. For a column, the mean over them counts.
        above: Count the first round in which the value is at or above this; `below` likewise.
        margin: The smallest effect that matters, on the outcome's scale.
        scale: With "log", effects are ratios. "log1p", of 1 + the value, allows for zeros.
        function: Takes the finished run, with its `measures` and its state, and gives a number.
        judge: A model that scores each text of `column` after the run: its `question`, the `low`
            and `high` ends of its scale, and its settings. The outcome is the mean score.
        coded: A table of your own scores for the sample of texts that the audit drew. The effect
            is then corrected for the judge's errors.
        sample: How many texts the audit draws for you to score.
    """

    measure: str | None = None
    column: str | None = None
    by: str | None = None
    statistic: Literal["mean", "variance", "median", "sum", "max", "min", "peak_round"] = "mean"
    window: tuple[Count, Count | None] | None = None
    above: float | None = None
    below: float | None = None
    margin: Positive | None = None
    function: Callable[[Any], Any] | None = None
    scale: Literal["linear", "log", "log1p"] = "linear"
    judge: Judge | None = None
    coded: Path | None = None
    sample: PositiveCount | None = None

    def __init__(self, *values: Any, **named: Any) -> None:
        # A mean that is asked for is taken, though the default stands for the final value.
        if "statistic" in named and named.keys() <= {"measure", "statistic", "margin", "scale"}:
            named["window"] = (0, None)
        super().__init__(*values, **named)

    @classmethod
    def of(cls, name: str, given: Any, margin: float | None) -> "Outcome":
        """An outcome as a study gives it, where a bare number is its margin."""
        if isinstance(given, Mapping):
            given = cls(**given)
        elif not isinstance(given, Outcome):
            given = cls(function=given) if callable(given) else cls(margin=given)
        measure = None if given.column or given.function else given.measure or name
        return given.replace(measure=measure, margin=given.margin or margin)

    def validate(self) -> None:
        if (self.measure and self.column) or (self.by and not self.column):
            raise PomgError(
                "A measure is taken on everyone, so it has no column and no subgroups.",
                'Give measure = "NAME", or column = "NAME" with or without by = "NAME".',
            )
        if sum(way is not None for way in (self.window, self.above, self.below)) > 1:
            raise PomgError(
                "An outcome has more than one of window, above and below.", "Make it several."
            )
        if self.window and self.window[1] is not None and self.window[0] > self.window[1]:
            raise PomgError("A window ends before it starts.", "Write it as [first, last] round.")
        if self.column and self.statistic == "peak_round":
            raise PomgError("A column has no round of the peak.", "Take that of a measure.")
        if self.timed and not self.column and self.statistic != "mean":
            raise PomgError(
                f"An outcome has both a threshold and the {self.statistic} over rounds.",
                "Make it two outcomes.",
            )
        if self.function and (self.measure or self.column or self.timed or self._span):
            raise PomgError(
                "A function is the whole outcome.", "Give only a margin and a scale beside it."
            )
        self._validate_judge()

    def _validate_judge(self) -> None:
        if self.judge is None:
            if self.coded or self.sample:
                raise PomgError(
                    "An outcome has `coded` or `sample`, but no judge.",
                    'Add judge = { question = "...", low = 0, high = 10, model = "..." }.',
                )
        elif not self.column:
            raise PomgError("A judge needs texts to score.", 'Add column = "posts.text".')
        elif self.timed or self.statistic != "mean" or self.scale != "linear":
            raise PomgError(
                "A judged outcome is the mean score of a run's texts, on the judge's scale.",
                "Leave out above, below, statistic and scale. For a share of texts, ask a question "
                "with low = 0 and high = 1.",
            )
        elif self.window and not self.column.startswith("posts."):
            raise PomgError(
                f"The judge reads {self.column!r} at the end of a run, so it has no window.",
                "Leave out the window, or judge a column of the posts.",
            )

    def judged_texts(self, name: str) -> JudgedTexts:
        """What a run has to score for the judged outcome of this name."""
        return JudgedTexts(self.source(name), self.column, self.judge, self.by, self.window)

    @property
    def summary(self) -> Summary | None:
        if self.judge or not self.column:
            return None
        return Summary(self.statistic, self.column, self.by)

    @property
    def timed(self) -> bool:
        return self.above is not None or self.below is not None

    @property
    def is_open_ended(self) -> bool:
        """Whether it is read up to the last round, whichever that is."""
        return not self.judge and (self.window is None or self.window[1] is None)

    @property
    def is_final(self) -> bool:
        """Whether it reads the last round alone."""
        return not (self.timed or self._span)

    @property
    def is_record(self) -> bool:
        """Whether it is set by the highest or lowest value so far."""
        return self._over_rounds in ("max", "min", "peak_round")

    @property
    def has_unit_of_series(self) -> bool:
        return not self.timed and self._over_rounds not in ("sum", "variance", "peak_round")

    def window_to(self, last: int) -> tuple[int, int] | None:
        """The window that gives the same outcome in runs of `last` rounds, if it can have one."""
        if self.function or self.timed:
            return None
        return (self._span[0] if self._span else last), last

    @property
    def _over_rounds(self) -> str:
        return "mean" if self.column else self.statistic

    @property
    def _span(self) -> tuple[int, int | None] | None:
        if self.judge:  # its window selects texts, and its series has one value, at the end
            return None
        return self.window or (None if self._over_rounds == "mean" else (0, None))

    def source(self, name: str) -> str:
        """The series that the outcome of this name is read from."""
        if self.function:
            return f"function of the outcome {name!r}"
        if self.judge:
            return f"judge of the outcome {name!r}"
        return self.summary.name if self.summary else str(self.measure)

    def series(self, name: str, measured: Collection[str]) -> dict[str, str]:
        """For this outcome, or for each of its subgroups, the series that it is read from."""
        source = self.source(name)
        if self.by:
            start = f"{source} ({self.by} = "
            return {name + s[len(source) :]: s for s in sorted(measured) if s.startswith(start)}
        if source not in measured:
            raise unknown("outcome", source, measured)
        return {name: source}

    def rounds_of(self, reached: int, longest: int) -> int:
        """The rounds over which to read a run that had no planned length, and `reached` so many.

        It keeps its last value to the end of a window, and a threshold that it missed counts as
        later than the `longest` run. Otherwise the run is all that there is.
        """
        if self.timed:
            return longest
        return (self.window and self.window[1]) or reached

    def read(self, course: Sequence[float], rounds: int) -> dict[int, float]:
        """The values that this outcome rests on, by round. A run that ended stays as it was."""
        end = len(course) - 1
        if self._span:
            first, last = self._span
            last = rounds if last is None else min(last, rounds)
            used = {at: course[min(at, end)] for at in range(first, last + 1)}
        elif self.timed:
            reached = next((at for at, value in enumerate(course) if self._reaches(value)), end)
            used = dict(enumerate(course[: reached + 1]))
        else:
            used = {end: course[end]}
        if len(used) > 1 and math.isnan(used.get(0, 0)):  # much has no value before anyone acts
            del used[0]
        return used

    def value(self, course: Sequence[float], rounds: int) -> float:
        """The outcome of a run of `rounds`. Rounds without a value are left out, never zero."""
        known = {at: value for at, value in self.read(course, rounds).items() if value == value}
        values, statistic = list(known.values()), self._over_rounds
        if not values:
            return math.nan
        if self.timed:
            return float(max(known) if self._reaches(values[-1]) else rounds + 1)
        if statistic == "peak_round":
            return float(max(known, key=known.__getitem__))
        if statistic == "mean":
            return sum(values[1:], values[0]) / len(values)
        return float(_STATISTICS[statistic](values))

    def by_round(self, courses: "pd.DataFrame") -> "pd.DataFrame":
        """The outcome had the runs ended in each round. Rows are rounds, and columns are runs."""
        if self.timed:
            return (~self._reaches(courses).cummax()).cumsum().astype(float)
        if not self._span:
            return courses
        used = courses.iloc[self._span[0] :]
        if self._over_rounds == "peak_round":
            is_record = used > used.cummax().ffill().shift().fillna(-math.inf)
            found = is_record.mul(used.index, axis=0).where(is_record).ffill()
        elif self._over_rounds == "variance":
            found = used.expanding().var(ddof=0)
        else:
            found = getattr(used.expanding(), self._over_rounds)()
        return found.reindex(courses.index)

    def _reaches(self, value: Any) -> Any:
        if self.below is not None:
            return value <= self.below
        return self.above is not None and value >= self.above

    def __str__(self) -> str:
        if self.function:
            about = inspect.getdoc(self.function) if inspect.isroutine(self.function) else ""
            return (about or "a function of the finished run").partition("\n")[0].rstrip(".")
        if self.judge:
            return self._judged_in_words(self.judge)
        what = f"the {self.summary.name}" if self.summary else str(self.measure)
        what += f" in each group of {self.by}" if self.by else ""
        if self._span:
            first, last = self._span
            span = "the whole run" if last is None and not first else f"rounds {first} to {last}"
            if (statistic := self._over_rounds) == "mean":
                return f"{what}, averaged over {span}"
            return f"the {_SPOKEN.get(statistic, statistic)} of {what} over {span}"
        if self.timed:
            side = f"least {self.above:g}" if self.below is None else f"most {self.below:g}"
            return f"the first round in which {what} is at {side}"
        return f"{what}, at the end"

    def _judged_in_words(self, judge: Judge) -> str:
        texts = str(self.column)
        if self.window:
            texts += f" in rounds {self.window[0]} to {self.window[1] or 'the last'}"
        if self.by:
            texts += f" in each group of {self.by}"
        return (
            f"the mean score of {texts} from {judge.low} to {judge.high}, model-labelled with the "
            f"question “{judge.question}”"
        )
