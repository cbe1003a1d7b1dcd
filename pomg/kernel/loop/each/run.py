"""`Run`: the state of a run as per-agent rules use it, with its tables and the acting agent."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.config.limits import check_limit
from pomg.kernel.fast import Array
from pomg.kernel.loop.each import attributes
from pomg.kernel.loop.each.feeds import Feed
from pomg.kernel.loop.each.fields import POLICY, READ, Field
from pomg.kernel.loop.each.indexes import Living
from pomg.kernel.loop.each.lookups import Indexes
from pomg.kernel.loop.each.mail import Mail
from pomg.kernel.loop.each.marks import pure, python_only
from pomg.kernel.loop.each.tables import Growing, Stored, Table, scratch
from pomg.kernel.loop.each.ties import Ties
from pomg.kernel.loop.each.world import World
from pomg.kernel.rules.columns import full_name, is_own_table, table_of
from pomg.kernel.world import hashing
from pomg.kernel.world.keys import name_key
from pomg.kernel.world.ledger import LAST_ROUND, NTH, STATUS
from pomg.kernel.world.references import clear_references
from pomg.kernel.world.state import State

# The arrays that a newborn does not inherit from its parent.
_NOT_INHERITED = (
    "id",
    "key",
    "present",
    "_luck",
    "_ledger",
    "_partner",
    "_reward",
    "_earned",
    "_place",
)


class Paused(Exception):
    """Raised when the plain loop has used up `steps_left`. Its arguments are the cursor."""


class Run:
    """The arrays of one state under one set of rules.

    `refresh` reads them from the `State`, and `sync` writes back what has changed. In between,
    rules use only these arrays, so plain and compiled steps can alternate.
    """

    def __init__(self, state: State) -> None:
        self.state, self.env, self.columns = state, state.env, dict(state.columns)
        self.in_space, self.on_grid = bool(state.fixed), "cells.x" in state.fixed
        self.directed = state.directed
        self.walled = self.on_grid and bool(self.env.space_in_use.walls)
        self.tasks: dict[Any, Any] = {}  # cached loops and kernels
        self.actor, self.mode, self.stage = 0, READ, ""  # of the running rule
        self.plan: Any = None  # the `Turns` that a stage's loop is playing
        self.first = 0  # the current turn's first index in `plan.agents`
        self.invalidations = 0  # counts changes that may break a compiled loop's guards
        self.grown = False  # whether a table has been given room for new rows
        self.writing = False  # whether the running task has a transition
        self.lost = 0.0  # seconds spent in Python because a loop could not be compiled
        self.steps_left: int | None = None  # of the plain loop, if they are counted
        self._draws: dict[int, int] = {}
        self.forget_draws = self._draws.clear
        self._stored: dict[str, tuple[Stored, Any]] = {}
        self._sources: dict[str, Array] = {}
        self._fields: dict[str, Field] = {}
        self.indexes = Indexes(self)
        self._found, self._parents = scratch("found"), scratch("parents")
        self.picked = scratch("picked")  # the place of the latest pick from any feed
        self._failures = Stored("failures", np.zeros(8, np.int64))  # by the code of their reason
        self._notes, self._drew = Stored("notes", np.zeros(2, np.int64)), scratch("drew", bool)
        self.departed = Stored("departed", np.zeros(1, np.int64))

        names = {table_of(name) for name in state.columns} - {"world"}
        self.tables = _Tables(
            {n: Growing(self, n, partial(attributes.of_table, self, n)) for n in names}
        )
        self.agents, self.mail = self.tables["agents"], Mail(self)
        self.scene = Table(
            self, "world", partial(attributes.of_world, self), World, "part of the world"
        )
        self.known = Table(
            self,
            "known",
            partial(attributes.of_policy_world, self),
            what="part of the world that a policy knows",
        )
        self.ledger, self.rng_key = self.stored("_ledger"), self.stored("_luck", np.int64)
        self.present, self.partner = self.stored("present"), self.stored("_partner")
        self.reward, self.earned = self.stored("_reward"), self.stored("_earned")
        if self.in_space:
            self.x, self.y = self.stored("x"), self.stored("y")
        self._revision = -1
        self.refresh()
        self.in_sight: Any = self.indexes.in_sight()

    @staticmethod
    def of(state: State) -> "Run":
        run = state.engine
        if run is None or run.env is not state.env or len(run.columns) != len(state.columns):
            run = state.engine = Run(state)
        return run

    # Exchanging data with the State

    def stored(self, name: str, dtype: Any = None) -> Stored:
        """One of the state's arrays, with the rows that it has reserved for growth."""
        if name not in self._stored:
            self._stored[name] = Stored(name, self._memory(name, dtype)), dtype
        return self._stored[name][0]

    def _memory(self, name: str, dtype: Any) -> Array:
        self._sources[name] = self.state.arrays[name]
        memory = self.state.memory(name)
        return memory if dtype is None else memory.view(dtype)

    def refresh(self) -> None:
        state, arrays = self.state, self.state.arrays
        self.moment, self.round, self.batched = state.moment, state.round, int(bool(state.batch))
        self.departed.values[0], self._named = state.departed, len(arrays["key"])
        for name, source in self._sources.items():
            if arrays[name] is not source:
                stored, dtype = self._stored[name]
                stored.point(self._memory(name, dtype))
        if self._revision != state.revision:
            self._revision = state.revision
            for name, table in self.tables.items():
                table.size.values[0] = len(arrays[full_name(name, "key")])
                table.room = table.room and self._room_of(table)
            if "ties" in vars(self):
                self.ties.refresh()
        self.mail.refresh()
        self.indexes.rebuild()

    def _room_of(self, table: Growing) -> int:
        room = min(len(self.state.memory(name)) for name in table.names)
        if table is self.agents:
            return min(room, len(self.state.ties().lists) // 2)
        return room

    def sync(self) -> None:
        state, notes = self.state, self._notes.values
        some_left = state.departed != self.departed.values[0]
        state.departed = self.departed.values[0]
        if self._drew.values[0]:
            state.drew, self._drew.values[0] = True, False
        if notes[_FAILED]:
            for code in np.flatnonzero(self._failures.array).tolist():
                reason = state.reasons[code]
                state.failures[reason] = state.failures.get(reason, 0) + self._failures.values[code]
            state.invalid += notes[_INVALID]
            self._failures.array[:] = notes[_FAILED] = notes[_INVALID] = 0
        if self.writing and self._reshaped:
            self._sync_growth()
        if some_left:
            clear_references(state)
        if self.mail.changed:
            self.mail.sync()

    @property
    def _reshaped(self) -> bool:
        return self.grown or ("ties" in vars(self) and bool(self.ties.changeable))

    def _sync_growth(self) -> None:
        state = self.state
        in_step = self._revision == state.revision
        if "ties" in vars(self) and self.ties.changed.values[0]:
            self.ties.changed.values[0] = 0
            state.ties(changing=True)
        for table in self.tables.values():
            size = table.size.values[0]
            first = len(state.arrays[full_name(table.name, "key")])  # with any broken ties
            if table.room and size > first:
                for name in table.names:
                    state.resize(name, size)
                    if name in self._sources:  # the memory behind it is the same
                        self._sources[name] = state.arrays[name]
                if table is self.agents:
                    self._name_newborn(first, size)
        if in_step:
            self._revision = state.revision

    def name_newborn(self) -> None:
        """Give newborn agents their ids and inherited text now, without waiting for `sync`."""
        if self._named < self.agents.size.values[0]:
            self.sync()

    def _name_newborn(self, first: int, size: int) -> None:
        state = self.state
        self._named = size
        state.ties(changing=True)
        for name in self.agents.names:
            values = state.arrays[name]
            for child in range(first, size) if values.dtype == object and name != "id" else ():
                values[child] = values[self._parents.values[child - first]]
        digits = state.arrays["key"][first:].astype(">u8").tobytes().hex(" ", 8)
        state.arrays["id"][first:] = digits.split()
        check_limit("agents", size - state.departed, "The run")

    def synced(self) -> State:
        """Sync and return the `State`, for code on arrays that runs in the middle of a step."""
        self.sync()
        self.sync_clock()
        return self.state

    def sync_clock(self) -> None:
        """Set the state's turn and stage to those that the stage's loop has reached."""
        if self.plan is not None:
            self.state.turn, self.state.stage = self.plan.numbers.item(self.first), self.stage

    def checkpoint(self, turn: int, phase: int, done: int) -> None:
        """Mark the start of a step. Compiled code that bails out is rolled back to here."""
        if self.steps_left is not None:
            if not self.steps_left:
                raise Paused(turn, phase, done)
            self.steps_left -= 1

    def field(self, name: str) -> Any:
        """The field of a column, without access checks. It is made once."""
        if name not in self._fields:
            self._fields[name] = attributes.of_column(self, name)
        return self._fields[name]

    # Helpers for the methods of `world`

    @cached_property
    def world(self) -> Any:
        return self.scene.row(0)

    @cached_property
    def ties(self) -> Ties:
        return Ties(self)

    @cached_property
    def living(self) -> Living:
        return Living(self)

    @cached_property
    def _places(self) -> tuple[Stored, ...]:
        crowd = "cells.agents" if self.on_grid else "_crowd"
        return tuple(map(self.stored, ("_space", "_cells", crowd, "_place", "x", "y")))

    def places(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        """The arrays that the functions in `world/places.py` take as their first arguments."""
        space, cells, crowd, place, x, y = self._places
        return space.array, cells.array, crowd.array, place.array, x.array, y.array

    @cached_property
    def walls(self) -> Stored:
        """The grid's `wall_mask`."""
        return Stored("walls", self.env.space_in_use.wall_mask)

    def found(self, count: int) -> Array:
        """A scratch buffer for up to `count` rows, from which the caller makes a feed."""
        self._found.reserve(count + 1)
        return self._found.array

    def weights_seen(self, feed: Feed) -> list[float]:
        if self.mode != POLICY:
            raise PomgError(
                "Only a policy can read the weights of a feed.", "Use world.weight(me, other)."
            )
        if feed._table.source is not self.agents:
            return [1.0] * len(feed)
        return [self.ties.weight_seen(self.agents.number(other)) for other in feed]

    def count_draw(self, stream: int) -> int:
        """Count a draw from `stream`, and return how many the running rule made before it."""
        count = self._draws[stream] = self._draws.get(stream, -1) + 1
        return count

    def draw(self, stream: int, key: int, count: int) -> float:
        self._drew.values[0] = True
        rng_key = self.rng_key.values[self.actor]
        nth = self.ledger.values[4 * self.actor + NTH]
        return hashing.draw_one(rng_key, nth, stream, self.moment, key, count)

    def pay(self, row: int, amount: Any) -> None:
        self.reward.values[row] += 0.0 + amount
        self.earned.values[row] += 0.0 + amount

    @pure
    def reason(self, text: str) -> int:
        """The integer code under which a failure's reason is stored."""
        code = self.state.code_of(str(text))
        if code >= len(self._failures.array):
            self._failures.point(np.pad(self._failures.array, (0, code + 64)))
        return code

    def fail(self, row: int, reason: int, invalid: bool = False) -> None:
        self.ledger.values[4 * row + STATUS] = reason
        self._failures.values[reason] += 1
        self._notes.values[_FAILED] = 1
        self._notes.values[_INVALID] += invalid

    # New rows

    def add_row(self, table: str) -> int:
        """Append a blank row to a table other than the agents', and return its number."""
        row = self.tables[table].add_row()
        for stored, blank in self._blanks(table):
            for at in range(len(blank)):
                stored.values[row * len(blank) + at] = blank[at]
        self.tables[table].keys.values[row] = hashing.keyed(row, _key_of(table))
        present = self.tables[table].present
        if present is not None:
            present.values[row] = 1
        self.tables[table].added(row)
        return row

    @pure
    def _blanks(self, table: str) -> tuple[tuple[Stored, Any], ...]:
        if table != "posts" and not is_own_table(table, self.state.fixed):
            raise PomgError(f"The kernel makes the {table}.", "Name a table of your own.")
        if (table, "blanks") not in self.tasks:
            names = (name for name in self.tables[table].names if name != f"{table}.key")
            self.tasks[table, "blanks"] = tuple(
                (self.stored(name), Stored(name, self.columns[name].kind.blank(1)).values)
                for name in names
            )
        return self.tasks[table, "blanks"]

    @cached_property
    def _inherited(self) -> tuple[tuple[Stored, int], ...]:
        arrays = self.state.arrays
        names = [
            n for n in self.agents.names if n not in _NOT_INHERITED and arrays[n].dtype != object
        ]
        return tuple((self.stored(name), arrays[name][0].size) for name in names)

    def inherit(self, child: int, parent: int) -> None:
        for stored, size in self._inherited:
            for at in range(size):
                stored.values[child * size + at] = stored.values[parent * size + at]
        born = child - self._named  # `sync` copies text, by this list
        if born >= len(self._parents.values):
            _reserve(self._parents, born + 1)
        self._parents.values[born] = parent

    def init_newborn(self, child: int, key: int) -> None:
        """Set a newborn's key and random stream, and reset its rewards and activation counts."""
        self.agents.keys.values[child] = key
        self.rng_key.values[child] = hashing.keyed(key, _key_of(self.state.seed))
        self.present.values[child], self.partner.values[child] = True, -1
        self.reward.values[child] = self.earned.values[child] = 0.0
        for at in range(4):
            self.ledger.values[4 * child + at] = self.round if at == LAST_ROUND else 0
        self.agents.added(child)


_FAILED, _INVALID = range(2)
_key_of: Callable[[Any], int] = pure(lambda name: name_key(name))


@python_only
def _reserve(stored: Stored, size: int) -> None:
    stored.point(np.resize(stored.array, 2 * size))


class _Tables(dict[str, Growing]):
    def __missing__(self, name: str) -> Growing:
        raise unknown("table", name, self)
