"""What the colors of a picture stand for."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pomg.kernel.config.errors import unknown
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import Column, table_of
from pomg.kernel.rules.kinds import Choice, Number, Shares
from pomg.kernel.world.state import State

# Okabe and Ito's colors, which people with any common color blindness tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
MISSING = "#B0B0B0"
LAYER = ("#FDFEFB", "#DAE5D1", "#ABC29E")  # pale, since a layer lies under the agents
_STEPS = 10  # of a scale, in text


class Coloring(NamedTuple):
    """A value for each row: a position in `labels`, or without labels a number on a scale."""

    name: str
    values: Array  # NaN where it is missing
    labels: Sequence[str] = ()
    low: float = 0.0
    high: float = 1.0
    about: str = ""

    @property
    def levels(self) -> int:
        return len(self.labels) or _STEPS

    def binned(self) -> Array:
        """Each row's label, or its tenth of the scale; -1 where it is missing."""
        span = (self.high - self.low) / self.levels
        at = self.values if self.labels else (self.values - self.low) / span
        return np.nan_to_num(np.clip(at, 0, self.levels - 1), nan=-1).astype(np.int64)

    def names(self) -> Sequence[str]:
        edges = np.linspace(self.low, self.high, self.levels + 1)
        return self.labels or [f"{edges[i]:.4g} to {edges[i + 1]:.4g}" for i in range(self.levels)]


class Scale:
    """One column's colors. It grows to cover all values that it is given, and never shrinks.

    So pictures of several rounds or runs can share it. Shares go by the largest, and other vectors
    by their first entry.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._low, self._high = math.inf, -math.inf
        self._labels: dict[str, None] = {}

    def cover(self, column: Column, values: Array) -> "Scale":
        if isinstance(kind := column.kind, Number):
            known = (flat := _first(values))[np.isfinite(flat)]
            low, high = float(np.min(kind.low)), float(np.max(kind.high))
            self._low = min(self._low, known.min(initial=math.inf) if math.isinf(low) else low)
            self._high = max(self._high, known.max(initial=-math.inf) if math.isinf(high) else high)
            return self
        codes, labels = _coded(column, values)
        if len({*self._labels, *labels}) > len(PALETTE):  # the commonest keep a color of their own
            counts = Counter(codes.tolist())
            labels = [labels[at] for at in sorted(range(len(labels)), key=lambda at: -counts[at])]
        self._labels |= dict.fromkeys(labels)
        return self

    def __call__(self, column: Column, values: Array) -> Coloring:
        self.cover(column, values)
        about = column.about or column.kind.about
        if not isinstance(column.kind, Number):
            codes, labels = _coded(column, values)
            place = {label: min(at, len(PALETTE) - 1) for at, label in enumerate(self._labels)}
            shown = [" ".join(label.split())[:40] or "(none)" for label in self._labels]
            if len(shown) > len(PALETTE):
                shown = [*shown[: len(PALETTE) - 1], "(others)"]
            places = np.array([place[label] for label in labels], np.float64)
            return Coloring(self.name, places[codes], shown, about=about)
        name = f"{self.name}, first entry" if values.ndim > 1 else self.name
        low, high = self._low, self._high
        low = low if math.isfinite(low) else min(high, 0) if math.isfinite(high) else 0
        high = high if math.isfinite(high) else low
        if column.kind.integer and high - low < len(PALETTE):
            whole = [str(value) for value in range(int(low), int(high) + 1)]
            return Coloring(name, _first(values) - low, whole, about=about)
        return Coloring(name, _first(values), (), low, high if high > low else low + 1, about)


def _first(values: Array) -> Array:
    return values.reshape(len(values), math.prod(values.shape[1:]))[:, 0].astype(np.float64)


def _coded(column: Column, values: Array) -> tuple[Array, Sequence[str]]:
    if isinstance(column.kind, Choice | Shares):
        return values.argmax(axis=1) if values.ndim > 1 else values, column.kind.labels
    labels, codes = np.unique(values, return_inverse=True)
    return codes, labels.tolist()


def coloring(state: State, column: str | None = None, scale: Scale | None = None) -> Coloring:
    """How a column of agents is shown: by default, the scenario's focus."""
    name = column or state.env.focus
    if name is None:
        return Coloring("", np.zeros(state.size()), ["agents"])
    if name not in state or table_of(name) != "agents":
        raise unknown("column of agents", name, (c for c in state.columns if "." not in c))
    values = state[name]
    if state.departed and len(here := state.everyone):  # who has left must not widen the scale
        values = values[np.where(state["present"], np.arange(len(values)), here[0])]
    return (scale or Scale(name))(state.columns[name], values)
