"""`Results`: a run's outcomes, tables, pictures and digest."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.config.names import provided
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import BUILT_IN, full_name, table_of
from pomg.kernel.rules.kinds import Agent
from pomg.kernel.rules.masked import unmasked
from pomg.kernel.world.keys import texts
from pomg.kernel.world.references import as_ids
from pomg.kernel.world.state import State

if TYPE_CHECKING:
    import pandas as pd

_ALWAYS = ("id", "present", "_earned", "posts.round", "posts.author", "posts.to", "posts.text")


class Results:
    """The part of a `Sim` that only reads it: its outcomes, tables and pictures."""

    state: State
    history: list[dict[str, float]]
    ended: bool

    @property
    def env(self) -> Any:
        """The scenario now in force, with its own parameters, which events may have changed."""
        return self.state.env

    @property
    def completed(self) -> int:
        """How many rounds have been played in full."""
        return len(self.history) - 1

    @property
    def done(self) -> bool:
        """Whether the last round has been played, or the scenario has ended the run early."""
        over = self.ended or self.completed >= self.state.env.rounds
        return over and self.state.round == self.completed

    @property
    def outcomes(self) -> dict[str, float]:
        """The outcomes after the last full round."""
        return dict(self.history[-1])

    @property
    def failures(self) -> dict[str, int]:
        """How many actions failed, by reason."""
        return dict(sorted(self.state.failures.items()))

    @property
    def digest(self) -> str:
        """A hash of the results, the same on every rerun."""
        return digest(self.state, self.history)

    @property
    def measures(self) -> "pd.DataFrame":
        """The outcomes after each round, from round 0."""
        return measures(self.history)

    @property
    def agents(self) -> "pd.DataFrame":
        """Each agent's id and columns, by row number, and `present` once someone has left."""
        return as_frame(self.state, "agents", table_columns(self.state, "agents"))

    @property
    def posts(self) -> "pd.DataFrame":
        """Each post and message."""
        return self.table("posts")

    @property
    def ties(self) -> "pd.DataFrame":
        """Each tie's `source` and `target` as ids, and its columns."""
        return as_frame(self.state, "ties", self.state.listed_ties())

    def table(self, name: str) -> "pd.DataFrame":
        """The remaining rows of "agents", "cells" or a table of the scenario's own.

        Agents are indexed by their ids, so that a reference can look them up.
        """
        state = self.state
        tables = {"ties", *map(table_of, state.columns)} - {"world"}
        if name not in tables:
            raise unknown("table", name, tables)
        if name == "ties":
            return self.ties
        frame = as_frame(state, name, table_columns(state, name)).iloc[state.rows(name)]
        added = ["present"] if name == "posts" else ["key", "present"]  # replies name a post's key
        internal = [c for c in added if full_name(name, c) not in state.env.all_columns]
        frame = frame.drop(columns=internal, errors="ignore")
        return frame.set_index("id") if name == "agents" else frame.reset_index(drop=True)

    def draw(
        self,
        ax: Any = None,
        column: str | None = None,
        *,
        key: bool = True,
        layer: str | None = None,
    ) -> Any:
        """A picture of the world now, colored by `column`. Returns the Matplotlib axes.

        On a grid, the column of cells `layer` lies under the agents: by default the first.
        """
        return provided("draw")(self.state, ax, column, key=key, layer=layer)

    def text(self, column: str | None = None) -> str:
        """The world now, as text."""
        return provided("text")(self.state, column)

    def plot(self, *outcomes: str, ax: Any = None, label: str | None = None) -> Any:
        """Outcomes over the rounds. Returns the Matplotlib axes."""
        return provided("plot")(self.history, outcomes, ax, label)


def as_outcomes(measured: Mapping[str, Any]) -> dict[str, float]:
    try:
        return {str(name): float(value) for name, value in measured.items()}
    except (AttributeError, TypeError, ValueError):
        raise PomgError(
            f"measure() returned {measured!r:.200}.",
            'Return one number for each name, as in {"reach": state["sharing"].mean()}.',
        ) from None


def digest(state: State, history: Sequence[Mapping[str, float]]) -> str:
    """A hash of results: the measures, the scenario's columns, ties, posts, rewards and failures.

    Minds and the columns of rules are how a result came about, so they are left out.
    """
    hashed = hashlib.sha256(json.dumps([history, state.failures], sort_keys=True).encode())
    names = [*_ALWAYS, *sorted(state.env.all_columns.keys() & state.arrays.keys())]
    removed = (name for name in state.columns if name.endswith(".present"))
    names += [name for name in removed if name not in names and not state.arrays[name].all()]
    for values in (state.graph.offsets, state.graph.sources, *map(state.arrays.__getitem__, names)):
        hashed.update(repr(values.shape).encode())
        if values.dtype == object:
            hashed.update(json.dumps(values.tolist()).encode())
        else:
            hashed.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return hashed.hexdigest()[:32]


def as_frame(state: State, table: str, columns: Mapping[str, Array]) -> "pd.DataFrame":
    """A table's columns as a DataFrame, in which a `Choice` is categorical and a vector a list."""
    import pandas as pd

    from pomg.kernel.loop.label_column import LabelColumn

    converted: dict[str, Any] = {}
    for name, values in columns.items():
        labels = state.labels(full_name(table, name))
        if labels is not None:
            converted[name] = LabelColumn.of(values, labels)
        else:
            converted[name] = values.tolist() if values.ndim > 1 else values
    return pd.DataFrame(converted)


def table_columns(state: State, name: str, labels: bool = True) -> dict[str, Array]:
    """The columns of one table that users see, each as `for_table` gives it."""
    names = [column for column in state.columns if table_of(column) == name and column[0] != "_"]
    if name == "agents":
        built_in = ("id", "present") if state.departed else ("id",)
        names = [n for n in names if n not in BUILT_IN or n in built_in]
    rows = np.arange(state.size(name))
    return {c.removeprefix(f"{name}."): for_table(state, c, rows, labels=labels) for c in names}


def for_table(
    state: State, name: str, rows: Array, values: Array | None = None, labels: bool = True
) -> Array:
    """Some rows of a column as tables hold them: labels, ids, and gaps where a role lacks it.

    `values` replace the stored ones, as where an exposure rule has altered what was seen. Without
    `labels` a `Choice` stays a position, as in the records of earlier releases.
    """
    column, options = state.columns[name], state.labels(name)
    values = np.array(unmasked(state.read(name, rows) if values is None else values))
    if isinstance(column.kind, Agent):
        return as_ids(state, values)
    if name.endswith(".present") and name not in state.env.all_columns:
        return values.astype(bool)
    if labels and options is not None:
        known = (values >= 0) & (values < len(options.texts))  # a lax run may hold other numbers
        values = texts(options.texts)[np.where(known, values, 0).astype(np.int64)]
        values[~known] = None
    if column.roles is not None:
        values = values if values.dtype == object else values.astype(float)
        values[~state.holders(name, rows)] = None if values.dtype == object else np.nan
    return values


def measures(history: Sequence[Mapping[str, float]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame([{"round": at, **row} for at, row in enumerate(history)])
