"""Storage for actions: a policy writes them, and a transition reads them as `action`.

Throughout, `at` is the index of an activation, which is one turn of one agent.
"""

import math
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.fast import Array
from pomg.kernel.loop.actions import Aimed
from pomg.kernel.loop.each.feeds import Feed
from pomg.kernel.loop.each.fields import WRITE, Field, Vectors, flattened, position_of
from pomg.kernel.loop.each.marks import python_only, uncompiled
from pomg.kernel.loop.each.run import Run
from pomg.kernel.loop.each.tables import Row, Stored, Table, scratch
from pomg.kernel.rules.kinds import Choice, Kind, Number, PerSource, Shares, Target, Text
from pomg.kernel.rules.labels import Labels, options

GONE = "someone else was first"
# The names of a policy's arguments, and their values.
Arguments = tuple[tuple[str, ...], tuple[Any, ...]]


class Action(Field):
    """One action's value in each activation. `write` stores it, and says whether it is valid."""

    def __init__(self, run: Run, name: str, kind: Kind, dtype: DTypeLike = np.float64) -> None:
        super().__init__(run, name)
        self.kind, self.optional = kind, kind.optional
        self.values = scratch(f"action {name}", dtype, kind.shape)

    @cached_property
    def fault(self) -> int:
        return self.run.reason(f"{self.name} must be {self.kind}")

    def write(self, at: int, me: Row, value: Any, seen: Arguments) -> bool:
        raise NotImplementedError

    def leave_out(self, at: int) -> None:
        self.values.values[at] = 0

    def choices(self, at: int, me: Row, masks: Mapping[str, Any]) -> Any:
        """The options of this action for one agent: a mask, a feed, or None for no restriction."""
        return None

    def reserve(self, size: int) -> None:
        self.values.reserve(size)

    def load(self, values: Any, ids: Array) -> None:
        """Store a turn's actions, given in the form that a transition on arrays gets."""
        self.values.array[: len(ids)] = values

    def given(self, places: Array) -> Array:
        """The actions of the activations `places`, in the form that a policy on arrays returns."""
        return self.values.array[places]

    def taken(self, places: Array, ids: Array) -> Any:
        """The actions of the activations `places`, in the form that a transition on arrays gets."""
        return self.values.array[places].astype(self.kind.dtype)


class Scale:
    """Validates one number of an action, and converts it for the transition."""

    def __init__(self, name: str, kind: Kind) -> None:
        self.name, self.kind, self.options = name, kind, None
        self.whole = np.dtype(kind.dtype).kind == "i"
        self.largest = 2.0**53 if self.whole else sys.float_info.max
        self.low, self.high = 0.0, self.largest
        if isinstance(kind, Choice):
            self.options = options(Labels.of(kind.labels, name))
            self.labels, self.high = self.options[0].labels, len(kind.labels) - 1.0
        elif isinstance(kind, Number):
            self.low = max(float(np.min(kind.low)), -self.largest)
            self.high = min(float(np.max(kind.high)), self.largest)

    def number(self, value: Any) -> float:
        if self.options is not None:
            value = position_of(self.labels, value)
        if value is None or isinstance(value, (str, Row, tuple, list)):
            raise PomgError(f"The action {self.name!r} is {value!r}.", f"Give {self.kind}.")
        if value != value:
            raise PomgError(f"The action {self.name!r} is NaN.", "Look at how it was computed.")
        return float(value)

    def holds(self, number: float) -> bool:
        return self.low <= number <= self.high and not (self.whole and number != int(number))

    def shown(self, number: float) -> Any:
        if self.options is not None:
            return self.options[int(number)]
        return int(number) if self.whole else number


class ScalarAction(Action):
    """A `Number` or a `Choice`."""

    def __init__(self, run: Run, name: str, kind: Kind) -> None:
        super().__init__(run, name, kind)
        self.scale = Scale(name, kind)

    def write(self, at: int, me: Row, value: Any, seen: Arguments) -> bool:
        scale = self.scale
        if isinstance(value, float) and not scale.whole and scale.low <= value <= scale.high:
            self.values.values[at] = value  # the usual case, without two further calls
            return True
        number = self.values.values[at] = scale.number(value)
        return scale.holds(number)

    def get(self, row: Row) -> Any:
        number = self.values.values[row._row]
        return self.scale.shown(number) if self.scale.whole else number

    def choices(self, at: int, me: Row, masks: Mapping[str, Any]) -> Any:
        return masks.get(self.name)


class VectorAction(Action):
    """`Shares`, or a `Number` with a shape."""

    CONSTANT = ("size",)

    def __init__(self, run: Run, name: str, kind: Kind) -> None:
        super().__init__(run, name, kind)
        self.scale, self.shape, self.size = Scale(name, kind), kind.shape, math.prod(kind.shape)
        self.lows, self.highs = (
            np.broadcast_to(getattr(kind, side, usual), kind.shape).astype(float).ravel().data
            for side, usual in (("low", 0), ("high", np.inf))
        )
        self.shares, self.valid = isinstance(kind, Shares), scratch(name, kind.dtype, kind.shape)
        self.view = Vectors(run, name, self.valid, "nobody", kind.shape)

    def write(self, at: int, me: Row, value: Any, seen: Arguments) -> bool:
        good, total = True, 0.0
        for entry, given in enumerate(flattened(self.name, self.shape, value)):
            number = self.values.values[at * self.size + entry] = self.scale.number(given)
            total += number
            if self.scale.holds(number) and self.lows[entry] <= number <= self.highs[entry]:
                self.valid.values[at * self.size + entry] = self.scale.shown(number)
            else:
                good = False
        return good and (not self.shares or abs(total - 1) < 1e-6)

    def leave_out(self, at: int) -> None:
        for entry in range(self.size):
            self.values.values[at * self.size + entry] = 0

    def get(self, row: Row) -> Any:
        return self.view.vector(row._row)

    def reserve(self, size: int) -> None:
        self.values.reserve(size)
        self.valid.reserve(size)

    def load(self, values: Any, ids: Array) -> None:
        self.valid.array[: len(ids)] = values


class TextAction(Action):
    """A `Text`."""

    def __init__(self, run: Run, name: str, kind: Text) -> None:
        super().__init__(run, name, kind, object)

    @uncompiled("it returns text")
    def write(self, at: int, me: Row, value: Any, seen: Arguments) -> bool:
        value = self.values.values[at] = str(value) if hasattr(value, "labels") else value
        return isinstance(value, str) and self.kind.invalid([value]) is None  # type: ignore[arg-type]

    def leave_out(self, at: int) -> None:
        pass

    @uncompiled("it reads an action that is text")
    def get(self, row: Row) -> Any:
        return self.values.values[row._row]

    def reserve(self, size: int) -> None:
        self.values.reserve(size)
        self.values.array[:size] = ""


class FeedAction(Action):
    """An action that points into a feed. `source` builds that feed, and knows its table."""

    def __init__(self, run: Run, name: str, kind: Any, source: Any) -> None:
        super().__init__(run, name, kind, np.int64)
        self.feed, self.source = kind.feed, source

    def choices(self, at: int, me: Row, masks: Mapping[str, Any]) -> Any:
        return self.source.of(at, me)

    def _feed(self, at: int, me: Row, seen: Arguments) -> Any:
        for name, argument in zip(*seen, strict=True):
            if name == self.feed:
                return argument
        return self.source.of(at, me)


class TargetAction(FeedAction):
    """A `Target`, stored as a row. With `slots`, its position in the feed is stored too."""

    def __init__(self, run: Run, name: str, kind: Target, source: Any, slots: bool) -> None:
        super().__init__(run, name, kind, source)
        self.slots = scratch(f"slots {name}") if slots else None
        self.gone = scratch(f"gone {name}", bool)

    def write(self, at: int, me: Row, value: Any, seen: Arguments) -> bool:
        if value is None:
            self.leave_out(at)
            return self.optional
        if self.slots is not None or not self.source.has_shown(value):
            slot = self._slot(self._feed(at, me, seen), value)
            if self.slots is not None:
                self.slots.values[at] = slot
        self.values.values[at] = self.source.table.source.number(value)
        return True

    def _slot(self, feed: Feed, value: Any) -> int:
        picked = self.run.picked.values[0]  # try the last pick first, to spare a search
        if isinstance(value, Row) and picked < len(feed) and feed[picked] == value:
            return picked
        if not isinstance(value, Row) or value not in feed:
            remedy = f"Return one from the feed {self.feed!r}, or None."
            raise PomgError(f"{self.name!r} is {value!r}.", remedy)
        return feed.index(value)

    def leave_out(self, at: int) -> None:
        self.values.values[at] = -1
        if self.slots is not None:
            self.slots.values[at] = -1

    def lost(self, at: int) -> bool:
        """Record and return whether the target has left since the agent decided."""
        row = self.values.values[at]
        left = row >= 0 and not self.source.table.source.has(row)
        self.gone.values[at] = left
        return left

    def get(self, row: Row) -> Any:
        target = self.values.values[row._row]
        if target < 0 or (self.run.mode == WRITE and self.gone.values[row._row]):
            return None
        return self.source.table.source.row(target)

    def reserve(self, size: int) -> None:
        for stored in (self.values, self.gone, self.slots or self.gone):
            stored.reserve(size)

    def given(self, places: Array) -> Array:
        return (self.slots or self.values).array[places]


class PerSourceAction(FeedAction):
    """A `PerSource`. Its rows and numbers are in a pool, from `values[at]` up to `stops[at]`."""

    def __init__(self, run: Run, name: str, kind: PerSource, source: Any) -> None:
        super().__init__(run, name, kind, source)
        self.scale, self.stops = Scale(name, kind.each), scratch(f"stops {name}")
        self.rows, self.numbers = scratch(f"rows {name}"), scratch(f"numbers {name}", np.float64)
        self.top = Stored(f"top {name}", np.zeros(1, np.int64))

    def write(self, at: int, me: Row, value: Any, seen: Arguments) -> bool:
        feed, start, good = self._feed(at, me, seen), self.top.values[0], True
        if value is None or len(value) != len(feed):
            remedy = f"Give {self.kind}."
            raise PomgError(f"The action {self.name!r} has the wrong length.", remedy)
        self._claim(at, len(feed))
        for slot, given in enumerate(value):
            number = self.numbers.values[start + slot] = self.scale.number(given)
            self.rows.values[start + slot] = self.source.table.source.number(feed[slot])
            good = self.scale.holds(number) and good
        return good

    def leave_out(self, at: int) -> None:
        count = len(self.source.of(at, self.run.agents.row(self.run.actor)))
        self._claim(at, count)
        for place in range(self.values.values[at], self.stops.values[at]):
            self.numbers.values[place] = 0.0

    def _claim(self, at: int, count: int) -> None:
        start = self.top.values[0]
        if start + count > len(self.rows.values):
            self._enlarge(start + count)
        self.values.values[at], self.stops.values[at] = start, start + count
        self.top.values[0] = start + count

    @python_only
    def _enlarge(self, size: int) -> None:
        for stored in (self.rows, self.numbers):
            stored.point(np.resize(stored.array, 2 * size))

    def get(self, row: Row) -> Any:
        table = self.source.table.source
        places = range(self.values.values[row._row], self.stops.values[row._row])
        rows, numbers = self.rows.values, self.numbers.values
        return [(table.row(rows[at]), self.scale.shown(numbers[at])) for at in places]

    def reserve(self, size: int) -> None:
        self.values.reserve(size)
        self.stops.reserve(size)
        self.top.values[0] = 0

    def load(self, values: Aimed, ids: Array) -> None:
        order = values.actors.argsort(kind="stable")
        for stored, side in (self.values, "left"), (self.stops, "right"):
            stored.array[: len(ids)] = values.actors[order].searchsorted(ids, side)  # type: ignore[call-overload]
        self.rows.point(np.asarray(values.targets, np.int64)[order])
        self.numbers.point(np.asarray(values.values, np.float64)[order])

    def _pooled(self, places: Array) -> tuple[Array, Array]:
        starts = self.values.array[places]
        counts = self.stops.array[places] - starts
        return np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts), counts

    def given(self, places: Array) -> Array:
        return self.numbers.array[self._pooled(places)[0]]

    def taken(self, places: Array, ids: Array) -> Aimed:
        pooled, counts = self._pooled(places)
        numbers = self.numbers.array[pooled].astype(self.kind.dtype)
        return Aimed(ids.repeat(counts), self.rows.array[pooled], numbers)


class Actions:
    """All actions of a stage. `sources` build the feeds that some of them are aimed at."""

    def __init__(
        self, run: Run, kinds: Mapping[str, Kind], sources: Mapping[str, Any], slots: bool = False
    ) -> None:
        self.run, self.known = run, frozenset([*run.env.all_actions, *kinds, "failure"])
        self.fields = {n: _action(run, n, kind, sources, slots) for n, kind in kinds.items()}
        self.all = tuple(self.fields.values())
        self.aims = tuple(field for field in self.all if isinstance(field, TargetAction))
        self.table = Table(run, "actions", self.fields.copy, what="action of this stage")

    def reserve(self, size: int) -> None:
        for field in self.all:
            field.reserve(size)

    def take(self, at: int, me: Row, given: Any, seen: Arguments, judged: bool) -> int:
        """Store a policy's answer. Return the code of its failure, or 0 if it is valid."""
        if not isinstance(given, dict) and not isinstance(given, Mapping):
            example = ", ".join(f'"{name}": ...' for name in self.fields)
            raise PomgError(f"The policy returned {given!r}.", f"Return {{{example}}}.")
        for name in given:
            if name not in self.known:
                raise unknown("action", name, self.fields)
        fault = self.run.reason(given["failure"]) if "failure" in given else 0
        for field in self.all:
            if field.name in given:
                if not field.write(at, me, given[field.name], seen) and judged and not fault:
                    fault = field.fault
            elif field.optional or fault:
                field.leave_out(at)
            else:
                remedy = f"Return {field.kind} under that name."
                raise PomgError(f"The policy gave no {field.name!r}.", remedy)
        return fault

    def drop_the_departed(self, at: int) -> None:
        """Fail the action if one of its targets has left since the agent decided."""
        lost = False
        for aim in self.aims:
            lost = aim.lost(at) or lost
        if lost:
            self.run.fail(self.run.actor, self.run.reason(GONE))


def _action(run: Run, name: str, kind: Kind, sources: Mapping[str, Any], slots: bool) -> Action:
    if isinstance(kind, Target):
        return TargetAction(run, name, kind, sources[kind.feed], slots)
    if isinstance(kind, PerSource):
        return PerSourceAction(run, name, kind, sources[kind.feed])
    if isinstance(kind, Text):
        return TextAction(run, name, kind)
    return VectorAction(run, name, kind) if kind.shape else ScalarAction(run, name, kind)
