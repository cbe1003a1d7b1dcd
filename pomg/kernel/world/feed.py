"""Feeds: for each reader, a list of rows of some table."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pomg.kernel import fast
from pomg.kernel.config.errors import PomgError
from pomg.kernel.config.limits import check_limit
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import full_name
from pomg.kernel.rules.labels import Labels
from pomg.kernel.rules.masked import Masked, complete, unmasked
from pomg.kernel.world import hashing, spans
from pomg.kernel.world.labelled import positions, with_labels
from pomg.kernel.world.rng import Rng, as_rows

if TYPE_CHECKING:
    from pomg.kernel.world.state import State

Span: TypeAlias = tuple[Array, Array, Array, Array]
S = TypeVar("S", bound="Slots")
_NOTHING: Mapping[str, Array] = MappingProxyType({})


class Slots:
    """What `Feed` and `Seen` share: ragged lists, one per reader, with row-wise reductions.

    `feed["opinion"]` is flat: the first reader's slots, then the second's. A reduction takes such
    an array or a column's name, and gives one value per reader. Only what is asked for is gathered.
    """

    __slots__ = ("_altered", "_flat", "_ids", "_offsets", "_span", "_state", "table")

    def __init__(
        self,
        state: "State",
        ids: Array,
        span: Span,
        table: str = "agents",
        altered: Mapping[str, Array] | None = None,
    ) -> None:
        self._state, self._ids, self._span, self.table = state, ids, span, table
        self._altered = altered or _NOTHING
        self._offsets: Array | None = None
        self._flat: Array | None = None

    def __len__(self) -> int:
        return len(self._ids)

    @property
    def count(self) -> Array:
        """How many slots each reader has."""
        starts, stops, index, _ = self._span
        return stops[index] - starts[index]

    @property
    def offsets(self) -> Array:
        """Reader i has the flat positions from `offsets[i]` up to `offsets[i + 1]`."""
        return self._cuts().copy()

    @property
    def slot(self) -> Array:
        """For each flat position, its place in its reader's list."""
        cuts = self._cuts()
        return np.arange(self._slots()) - self.spread(cuts[:-1])

    def __getitem__(self, name: str) -> Array:
        column = self._column(name)
        if name in self._altered:
            values = with_labels(self._altered[name].copy(), self._state.labels(column))
            return self._state.masked(column, values, self._rows())
        return self._state.read(column, self._rows())

    def spread(self, values: ArrayLike) -> Array:
        """One value per reader, repeated for each of its slots."""
        self._slots()
        if isinstance(values, Masked):
            return np.repeat(values, self.count, axis=0)
        found = np.repeat(np.asarray(values), self.count, axis=0)
        return with_labels(found, getattr(values, "labels", None))

    def split(self, values: str | ArrayLike) -> list[Array]:
        """One array per reader. It is slow, and meant for prompts and for inspection."""
        return np.split(self._values(values), self._cuts()[1:-1]) if len(self) else []

    def sum(self, values: str | ArrayLike) -> Array:
        if isinstance(values, Masked) and values.dtype == bool:  # a count, as of what it selects
            values = np.asarray(values)
        feed, values = self._holding(self._numbers(values))
        *span, data = feed._source(values)
        if data.ndim == 1:
            return spans.total(*span, data)
        parts = data.reshape(len(data), int(np.prod(data.shape[1:]))).T
        sums = [spans.total(*span, np.ascontiguousarray(part)) for part in parts]
        return np.stack(sums, axis=1).reshape(len(self), *data.shape[1:])

    def mean(self, values: str | ArrayLike, default: ArrayLike = 0.0) -> Array:
        """The mean of each reader's slots, and `default` for a reader who has none."""
        feed, values = self._holding(values)
        sums = feed.sum(values)
        count = feed.count.reshape(-1, *[1] * (sums.ndim - 1))
        return np.where(count > 0, sums / np.maximum(count, 1), default)

    def sum_within(
        self, values: str | ArrayLike, of: ArrayLike, radius: float
    ) -> tuple[Array, Array]:
        """The sum and the number of values at most `radius` from each reader's `of`."""
        feed, values = self._holding(self._numbers(values))
        return spans.total_within(*feed._source(values), self._each(of, np.float64), float(radius))

    def max(self, values: str | ArrayLike, default: ArrayLike = -np.inf) -> Array:
        feed, values = self._holding(values)
        flat = feed._values(values)
        return feed.at(flat, spans.best(feed._cuts(), feed._scores(flat)), default)

    def min(self, values: str | ArrayLike, default: ArrayLike = np.inf) -> Array:
        feed, values = self._holding(values)
        flat = feed._values(values)
        return feed.at(flat, spans.best(feed._cuts(), feed._scores(-feed._scores(flat))), default)

    def best(self, scores: str | ArrayLike) -> Array:
        """Each reader's first slot with the highest score; -1 if it has none."""
        return spans.best(self._cuts(), self._scores(scores))

    def pick(self, rng: Rng, name: str = "pick") -> Array:
        """A slot for each reader, at random; -1 if it has none."""
        starts, stops, index, _ = self._span
        return hashing.pick(*rng.stream(name, self._ids), starts, stops, index)

    def at(self, values: str | ArrayLike, slots: ArrayLike, default: ArrayLike = 0) -> Array:
        """The value in one slot of each reader, and `default` where there is no such slot."""
        if isinstance(flat := self._gathered(values), Masked):
            found = Slots.at(self, flat.stored, slots, default)
            return flat.like(found, self._at(flat.lacking, slots, False))
        labels = self._labels(values)
        found = self._at(values, slots, positions(labels, default))
        return with_labels(found, labels) if found.dtype.kind == "i" else found

    def _at(self, values: str | ArrayLike, slots: ArrayLike, default: ArrayLike) -> Array:
        starts, stops, index, items, data = self._source(values)
        slots, out = self._each(slots, np.int64), np.array(default)
        if data.ndim == 1 and out.shape == slots.shape and out.dtype == data.dtype != object:
            spans.value_at(starts, stops, index, items, data, slots, out)
            return out
        where = spans.locate(starts, stops, index, items, slots)
        found = data[where] if len(data) else np.zeros((len(self), *data.shape[1:]), data.dtype)
        return np.where((where >= 0).reshape(-1, *[1] * (data.ndim - 1)), found, default)

    def draw(self, rng: Rng, name: str) -> Array:
        """A uniform number for each slot, keyed by the reader and by what the slot points to."""
        keys = self._state.arrays[full_name(self.table, "key")][self._rows()]
        return hashing.draw_slots(*rng.stream(name, self._ids), self._cuts(), keys)

    def where(self, keep: ArrayLike) -> Self:
        """Only the slots where `keep` is true. Their slot numbers start again from 0."""
        if labels := self._labels(keep):
            labels.check_truth()
        flat = self._gathered(keep)
        kept = np.flatnonzero(self._values(np.asarray(flat != 0) if type(flat) is Masked else flat))
        return self._select(np.searchsorted(kept, self._cuts()), kept)

    def top(
        self, k: int, scores: str | ArrayLike, ties: ArrayLike | None = None, ranked: bool = False
    ) -> Self:
        """Each reader's `k` highest `scores`, then highest `ties`; best first if `ranked`."""
        first = self._scores(scores)
        second = first if ties is None else self._scores(ties)
        return self._select(
            *spans.top(self._cuts(), first, second, min(max(int(k), 0), 2**62), ranked)
        )

    def _ties_to_slots(self) -> "Feed":
        if self.table != "agents":
            raise PomgError(f"A feed of {self.table} has no ties.", "Use a feed of agents.")
        return self._state.ties_between(self.spread(self._ids), self._rows())

    def span(self, flat: bool = False) -> Span:
        """The feed's rows as a span (see `spans.py`). With `flat`, it indexes per-slot arrays."""
        if not flat:
            return self._span
        cuts = self._cuts()
        return cuts[:-1], cuts[1:], np.arange(len(self)), self._rows()

    def _column(self, name: str) -> str:
        return full_name(self.table, name)

    def _cuts(self) -> Array:
        if self._offsets is None:
            self._offsets = spans.offsets_of(*self._span[:3])
        return self._offsets

    def _slots(self) -> int:
        """The total number of slots, checked against the limit."""
        total = self._cuts().item(-1)
        if total > 2**20:
            check_limit("slots", total, "One turn's feed")
        return int(total)

    def _rows(self) -> Array:
        if self._flat is None:
            self._flat = spans.flatten(*self._span, self._slots())
        return self._flat

    def _values(self, values: str | ArrayLike) -> Array:
        flat = np.asarray(complete(self[values] if isinstance(values, str) else values))
        if flat.shape[:1] != (self._cuts()[-1],):
            raise PomgError(
                f"Expected a value for each of {self._cuts()[-1]} slots, found shape {flat.shape}.",
                "feed.spread(values) repeats one value per reader over its slots.",
            )
        return flat

    def _labels(self, values: str | ArrayLike) -> Labels | None:
        if isinstance(values, str):
            return self._state.labels(self._column(values))
        return getattr(unmasked(values), "labels", None)

    def _numbers(self, values: str | ArrayLike) -> str | ArrayLike:
        """The values, unless they are a `Choice` that is no number."""
        if labels := self._labels(values):
            labels.check_number()
        return values

    def _scores(self, values: str | ArrayLike) -> Array:
        """As float64, in which a missing value ranks last."""
        return np.fmax(self._values(values), -np.inf, dtype=np.float64)

    def _gathered(self, values: str | ArrayLike) -> Any:
        """A column's values in place of its name, if they may have gaps."""
        columns = self._state.masking
        named = columns and isinstance(values, str) and self._column(values) in columns
        return self[values] if named else values  # type: ignore[index]

    def _holding(self, values: str | ArrayLike) -> tuple[Self, str | ArrayLike]:
        """For a statistic: this feed and the values, without the slots whose role lacks them."""
        flat = self._gathered(values)
        return (self.where(flat.held), flat.known()) if isinstance(flat, Masked) else (self, values)

    def _each(self, values: ArrayLike, dtype: Any) -> Array:
        array = np.asarray(values, dtype)
        return array if array.shape == self._ids.shape else np.full(len(self), array, dtype)

    def _source(self, values: str | ArrayLike) -> tuple[Array, Array, Array, Array | None, Array]:
        """A span and the array that it indexes, which is the stored column if that is unaltered."""
        if isinstance(values, str) and values not in self._altered:
            stored = self._state.arrays.get(self._column(values))
            if stored is not None:
                return (*self._span, stored)
        cuts = self._cuts()
        return cuts[:-1], cuts[1:], np.arange(len(self)), None, self._values(values)

    def _select(self, cuts: Array, positions: Array) -> Self:
        altered = {name: values[positions] for name, values in self._altered.items()}
        return self._with(cuts, self._rows()[positions], altered)

    def _with(self, cuts: Array, rows: Array, altered: Mapping[str, Array]) -> Self:
        span = cuts[:-1], cuts[1:], np.arange(len(self)), rows
        feed = type(self)(self._state, self._ids, span, self.table, altered)
        feed._offsets, feed._flat = cuts, rows
        return feed


class Feed(Slots):
    """What an exposure rule returns. Rules may read every column through it, hidden ones too."""

    __slots__ = ()

    def __getitem__(self, name: str) -> Array:
        in_space = full_name(self.table, "x") in self._state.fixed
        if in_space and name in ("dx", "dy") and name not in self._altered:
            return self._state.offsets(name, self[name[1]], self.readers)
        return super().__getitem__(name)

    @classmethod
    def of(
        cls, state: "State", ids: Array, counts: ArrayLike, rows: ArrayLike, table: str = "agents"
    ) -> "Feed":
        """A feed from flat `rows`, of which the first reader has `counts[0]`, and so on."""
        each = np.broadcast_to(np.asarray(counts, np.int64), len(ids))
        stops = np.cumsum(each)
        if len(ids) and stops[-1] != np.size(rows):
            raise PomgError(
                f"A feed has {np.size(rows)} rows, but its counts add up to {stops[-1]}.",
                "Give one count per reader.",
            )
        return cls.ranges(state, ids, stops - each, stops, np.ravel(rows), table)

    @classmethod
    def ranges(
        cls,
        state: "State",
        ids: Array,
        starts: ArrayLike,
        stops: ArrayLike,
        rows: ArrayLike,
        table: str = "agents",
    ) -> "Feed":
        """A feed in which reader i has `rows[starts[i]:stops[i]]`. Readers may share rows."""
        items = as_rows(rows)
        first, last = np.full(len(ids), starts, np.int64), np.full(len(ids), stops, np.int64)
        inside = ((first >= 0) & (first <= last) & (last <= len(items))).all()
        if not (inside and fast.within(items, 0.0, state.size(table) - 1.0)):
            raise PomgError(
                f"A feed points outside the table {table!r}, which has {state.size(table)} rows.",
                "Leave out slots that point to nothing, such as -1.",
            )
        return cls(state, as_rows(ids), (first, last, np.arange(len(ids)), items), table)

    @property
    def rows(self) -> Array:
        """For each slot, the row of the table that it points to."""
        return self._rows().copy()

    @property
    def readers(self) -> Array:
        """For each slot, the row of the agent who reads it."""
        return self.spread(self._ids)

    @property
    def shared_ties(self) -> "Feed":
        """A feed with a row for each slot, which holds the reader's ties to that slot's agent.

        So `feed.shared_ties.sum("hours")` has one value for each slot.
        """
        return self._ties_to_slots()

    @property
    def altered(self) -> Mapping[str, Array]:
        """The values that this feed shows in place of, or besides, the table's."""
        return self._altered

    def row_at(self, slots: ArrayLike) -> Array:
        """The row that one slot of each reader points to; -1 where there is no such slot."""
        return spans.locate(*self._span, self._each(slots, np.int64))

    def recast(self, kind: type[S]) -> S:
        """The same slots as another kind of feed, which may show less."""
        other = kind(self._state, self._ids, self._span, self.table, self._altered)
        other._offsets, other._flat = self._offsets, self._flat
        return other

    def showing(self, **columns: ArrayLike) -> "Feed":
        """This feed with other values per slot: noisy, late or translated ones, or new ones."""
        by_roles = self._state.masking
        altered = {
            name: self._values(np.asarray(unmasked(values) if name in by_roles else values))
            for name, values in columns.items()
        }
        return Feed(self._state, self._ids, self._span, self.table, {**self._altered, **altered})

    def selected(self, cuts: Array, positions: Array) -> "Feed":
        """Only these flat positions, of which reader i has those from `cuts[i]` on."""
        return self._select(cuts, positions)

    def then(self, other: "Feed") -> "Feed":
        """For each reader, this feed's slots and then those of `other` that it lacks."""
        if other.table != self.table:
            raise PomgError(
                f"A feed of {self.table} cannot be joined with a feed of {other.table}.",
                "Combine exposure rules that show the same table.",
            )
        size = self._state.size(self.table)
        other = other.where(
            ~np.isin(other.readers * size + other._rows(), self.readers * size + self._rows())
        )
        places = np.arange(len(self))
        order = np.concatenate([self.spread(places), other.spread(places)]).argsort(kind="stable")
        names = {**self._altered, **other._altered}
        altered = {n: np.concatenate([unmasked(self[n]), unmasked(other[n])])[order] for n in names}
        rows = np.concatenate([self._rows(), other._rows()])[order]
        return self._with(self._cuts() + other._cuts(), rows, altered)
