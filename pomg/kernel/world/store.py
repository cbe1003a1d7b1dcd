"""The columns of a run: storing, reading and growing them."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pomg.kernel.config.errors import PomgError, PomgWarning, Unsound, unknown
from pomg.kernel.fast import Array, with_capacity
from pomg.kernel.rules.columns import BUILT_IN, POSTS, Column, full_name, is_own_table, table_of
from pomg.kernel.rules.kinds import Agent, Choice, shaped
from pomg.kernel.rules.labels import Labels
from pomg.kernel.rules.masked import Masked, complete, unmasked
from pomg.kernel.rules.scenario import Rules
from pomg.kernel.world.keys import keyed, name_key
from pomg.kernel.world.labelled import positions, with_labels
from pomg.kernel.world.ledger import ACTIVATIONS, LAST_ROUND, NTH, STATUS
from pomg.kernel.world.network import Network
from pomg.kernel.world.references import References
from pomg.kernel.world.rng import as_rows
from pomg.kernel.world.roles import Roles, has_role
from pomg.kernel.world.watched import check_whole, watch


def asked_speed() -> str:
    """The mode that the environment variables set: "plain", "compiled" or "when it pays"."""
    for variable, speed in ("POMG_PLAIN", "plain"), ("POMG_COMPILE", "compiled"):
        if os.environ.get(variable, "") not in ("", "0"):
            return speed
    return "when it pays"


class Store:
    """The arrays of a run, its clock and its ledger. `State` adds ties, feeds and births."""

    def __init__(self, env: Rules, seed: int, network: Network) -> None:
        self.revision = 0  # rises whenever an array is replaced, or the ties change
        self.env = env
        self.fixed: frozenset[str] = frozenset()  # the space's columns, which only moves change
        self.seed = seed
        self.columns: dict[str, Column] = dict(BUILT_IN)
        self.arrays: dict[str, Array] = {
            **self._kernel_columns(network.ids.copy(), network.keys.copy(), 0),
            **{name: c.kind.blank(0) for name, c in POSTS.items() if not c.derive},
            "posts.key": np.zeros(0, np.uint64),
            "_unread": np.zeros(0, np.int64),
            "_sorted": np.zeros((), np.int64),
        }
        self.attributes: list[str] = []  # the columns that came with the population
        self.reasons = [""]  # why actions failed; the ledger holds positions in this list
        self.failures: dict[str, int] = {}
        self.invalid = 0  # how many of those were decisions that were invalid, or never came
        self.strict = True  # whether a fault in the scenario's code stops the run
        self.watched: dict[str, Array] | None = None  # the columns handed out while watching
        self.masking: frozenset[str] = frozenset()  # the columns that only some roles have
        self.references: tuple[str, ...] = ()  # the stored columns that refer to agents
        self._warned: frozenset[str] = frozenset()
        self.drew = False  # whether any random number has been drawn
        self.departed = 0
        self.aimed: dict[str, str] = {}  # the table that each action of the turn points into
        self.engine: Any = None  # these arrays as rules for one agent use them: see each/run.py
        self.speed = asked_speed()
        self.acting: Array | None = None  # the rows of the open turn, which need no checking
        self.batch: tuple[Array, Array] | None = None  # actors and turns, while batched turns run
        self._room: dict[str, Array] = {}
        self._rows: dict[str, int] = {}
        # a cache: the present among so many rows
        self._living, self._listed = np.zeros(0, np.int64), 0
        self._left: list[Array] = []  # dropped from that list in this stage
        self._remaining: dict[str, tuple[Array, int]] = {}  # the same for other tables
        self.set_clock(0, "", 0)

    def _kernel_columns(self, ids: Array, keys: Array, round_: int) -> dict[str, Array]:
        ledger = np.zeros((len(ids), 4), np.int32)
        ledger[:, LAST_ROUND] = round_
        return {
            "id": ids,
            "key": keys,
            "present": np.ones(len(ids), bool),
            "_luck": keyed(keys, self.seed),  # the RNG key; stored checkpoints use this name
            "_ledger": ledger,
            "_partner": np.full(len(ids), -1),
            "_reward": np.zeros(len(ids)),  # since the agent last acted
            "_earned": np.zeros(len(ids)),
        }

    def set_clock(self, round_: int, stage: str, stage_number: int) -> None:
        """Rounds count from 1, and round 0 is the start. Outside a stage, `stage` is empty."""
        self.round, self.stage, self.stage_number, self.turn = round_, stage, stage_number, 0
        self._moment: tuple[int, str] | int = round_, stage
        self.events_now: tuple[str, ...] = ()  # the `draw_group` of each event in this stage

    @property
    def moment(self) -> int:
        """The round and the stage, as draws are keyed by them."""
        if isinstance(self._moment, tuple):
            self._moment = name_key(*self._moment)
        return self._moment

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.arrays = {name: values.copy() for name, values in self.arrays.items()}
        twin.columns, twin.reasons = dict(self.columns), list(self.reasons)
        twin.aimed, twin.engine = dict(self.aimed), None
        twin.watched, twin._left, twin._remaining = None, [*self._left], {}
        twin.failures, twin._room, twin._rows = dict(self.failures), {}, {}
        return twin

    def forget(self) -> None:
        """Drop every cache that was derived from the arrays, after they have been replaced."""
        self._room, self._rows, self._living, self._listed = {}, {}, np.zeros(0, np.int64), 0
        self.engine, self._remaining = None, {}

    def complain(self, name: str, fault: str, remedy: str, what: str = "The column") -> None:
        """Report a fault in the scenario's code: raise in a strict run, or else warn once."""
        cause = (
            f"{what} {name!r} {fault} {f'in round {self.round}' if self.round else 'at the start'}."
        )
        if self.strict:
            raise Unsound(cause, remedy)
        kind = f"{name} {fault[:5]}"
        if kind not in self._warned:
            self._warned |= {kind}
            warnings.warn(f"{cause} {remedy}", PomgWarning, stacklevel=2)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Within this block, columns detect lost or truncated writes: see `watched.py`."""
        self.watched = {}
        try:
            yield
        finally:
            self.watched = None

    # Reading

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Array:
        stored = self.arrays.get(name)
        if stored is None:
            return self.read(name, np.arange(self.size(self._table_of(name))))
        if name in self.fixed:
            stored = stored.view()
            stored.flags.writeable = False
            return stored
        if name == "role" and self.masking:
            return Roles.of(self)
        if name in self.references:
            found: Array = stored.view(References)
        elif self.watched is None or name not in self.env.all_columns:
            found = with_labels(stored, self.labels(name))
        elif name in self.watched:
            found = self.watched[name]
        else:
            found = self.watched[name] = watch(name, stored, self.complain, self.labels(name))
        return self.masked(name, found, np.arange(len(found))) if name in self.masking else found

    def _table_of(self, name: str) -> str:
        if name not in self.columns:
            raise unknown("column", name, self.columns)
        return table_of(name)

    def read(self, name: str, rows: Array) -> Array:
        """A copy of some rows of a column. A derived column is computed for those rows only."""
        column = self.columns.get(name)
        if column is None or column.roles is None:
            found = self._values(name, rows)
        else:
            holders, found = self.holders(name, rows), column.kind.blank(len(rows))
            found[holders] = self._values(name, np.asarray(rows)[holders])
        if column is not None and isinstance(column.kind, Agent):
            found = np.asanyarray(found).view(References)
        return self.masked(name, with_labels(found, self.labels(name)), rows)

    def masked(self, name: str, values: Array, rows: Array) -> Array:
        """The `values` of some rows of a column, with gaps for the agents whose role lacks it."""
        if name not in self.masking:
            return values
        lacking = ~self.holders(name, rows).reshape(-1, *[1] * (values.ndim - 1))
        coded = isinstance(self.columns[name].kind, Agent | Choice)
        return Masked(values, lacking, name, coded).like(values, lacking)

    def _values(self, name: str, rows: Array) -> Array:
        stored = self.arrays.get(name)
        if stored is not None:
            return stored[rows]
        size, column = self.size(self._table_of(name)), self.columns[name]
        assert column.derive is not None
        if len(rows) > size:  # some are asked for several times
            asked = np.zeros(size, bool)
            asked[rows] = True
            return self._values(name, np.flatnonzero(asked))[asked.cumsum()[rows] - 1]
        found = positions(self.labels(name), column.derive(self.env, self, rows))
        found = shaped(column.kind, found, len(rows), f"Column {name!r}")
        return found.astype(np.int64) if isinstance(column.kind, Choice | Agent) else found.copy()

    def holders(self, name: str, rows: Array) -> Array:
        """For each of these rows, whether its role has the column."""
        roles = self.columns[name].roles
        return np.ones(len(rows), bool) if roles is None else has_role(self, rows, roles)

    def labels(self, name: str) -> Labels | None:
        """The labels of a column that is a `Choice`, or else None."""
        return self.env.all_labels.get(name)

    def size(self, table: str = "agents") -> int:
        """The number of rows. Agents who have left keep theirs."""
        return len(self[full_name(table, "key")])

    @property
    def everyone(self) -> Array:
        """The rows of all agents who are present."""
        size = len(self.arrays["key"])
        if not self.departed:
            return np.arange(size)
        if len(self._living) + self.departed != size or self._listed != size:
            rows = np.concatenate([self._living, np.arange(self._listed, size)])
            here = self.arrays["present"][rows]
            self._living, self._listed = rows[here], size
            self._left.append(rows[~here])
        return self._living.copy()

    def rows(self, table: str = "agents") -> Array:
        """The rows of a table, without those that have left or been removed."""
        if table == "agents":
            return self.everyone
        size = self.size(table)
        if not is_own_table(table, self.fixed):
            return np.arange(size)
        rows, listed = self._remaining.get(table, (np.zeros(0, np.int64), 0))
        rows = np.concatenate([rows, np.arange(listed, size)])
        rows = rows[self.arrays[f"{table}.present"][rows] > 0]
        self._remaining[table] = rows, size
        return rows.copy()

    def present(self, name: str, role: str | None = None) -> Array:
        """A column without those who have left, as a measure wants it; with `role`, only theirs."""
        table = self._table_of(name)
        if table == "world":
            return self[name]
        rows = self.rows(table)
        if role is not None:
            return self.read(name, self._in_role(name, rows, role))
        return self[name] if len(rows) == self.size(table) else self.read(name, rows)

    def _in_role(self, name: str, rows: Array, role: str) -> Array:
        roles = self.columns[name].roles
        chosen = has_role(self, rows if table_of(name) == "agents" else rows[:0], [role])
        if table_of(name) != "agents" or (roles is not None and role not in roles):
            raise PomgError(
                f"The role {role!r} does not have the column {name!r}.",
                "Ask for one of its own columns, or leave out the role.",
            )
        return rows[chosen]

    def end_stage(self) -> None:
        """Reset each agent's count of turns in the stage, by which its draws are keyed."""
        if self.departed:
            rows, self._left = np.concatenate([self.everyone, *self._left]), []
            self.arrays["_ledger"][rows, NTH] = 0
        else:
            self.arrays["_ledger"][:, NTH] = 0

    @property
    def waiting(self) -> Array:
        """How many unread messages each agent has."""
        return np.bincount(self["posts.to"][self["_unread"]], minlength=self.size())

    @property
    def activations(self) -> Array:
        """How often each agent has acted."""
        return self["_ledger"][:, ACTIVATIONS].astype(np.int64)

    @property
    def last_active(self) -> Array:
        """The round in which each agent last acted, or was created."""
        return self["_ledger"][:, LAST_ROUND].astype(np.int64)

    @property
    def earned(self) -> Array:
        """Each agent's rewards so far."""
        return self["_earned"].copy()

    def status(self, ids: Array) -> Array:
        """Why each agent's last action failed; empty where it did not."""
        return np.array(self.reasons, object)[self["_ledger"][ids, STATUS]]

    def rows_of(self, ids: Iterable[object]) -> Array:
        """The rows of agents named by their ids."""
        rows = self._by_id()
        try:
            return np.array([rows[str(name)] for name in ids], np.int64)
        except KeyError as error:
            raise unknown("agent", error.args[0], rows) from None

    def _by_id(self) -> dict[str, int]:
        known = len(self._rows)
        self._rows.update((name, row) for row, name in enumerate(self["id"][known:], known))
        return self._rows

    # Writing

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        if name in self.fixed:
            raise PomgError(f"The space keeps the column {name!r}.", "Use state.move(ids, x, y).")
        if name not in self.arrays:
            raise unknown("stored column", name, self.arrays.keys() & self.columns.keys())
        values = -1 if values is None and name in self.references else values
        if name in self.masking or (name == "role" and self.masking):  # for those who have it
            held = self.holders(name, np.arange(self.size()))
            given: Any = np.array(values) if isinstance(values, list | tuple) else values
            has_rows = np.ndim(given) > len(self.columns[name].kind.shape)
            self[name][held] = given[held] if has_rows else given
            return
        values = values if name in self.env.all_columns else unmasked(values)  # as a rule's copy
        check_whole(name, self.arrays[name].dtype, values, self.complain)
        self.arrays[name][...] = positions(self.labels(name), values)

    def add(self, name: str, targets: ArrayLike, amounts: ArrayLike) -> None:
        """Add to others' rows. Repeated targets all count, in order; -1 is nobody."""
        column, rows = np.asarray(unmasked(self[name])), as_rows(targets)
        if name in self.masking:
            complete(self[name][rows[rows >= 0]])
        for labels in filter(None, (self.labels(name), getattr(amounts, "labels", None))):
            labels.check_number()
        each = np.asarray(complete(amounts))
        if np.can_cast(each.dtype, column.dtype):  # np.add.at is ten times slower on mixed types
            each = each.astype(column.dtype, copy=False)
        elif (each != each.astype(column.dtype)).any():
            raise PomgError(
                f"The column {name!r} holds whole numbers, and the amounts are not.",
                "Declare it as pomg.Number(), or round the amounts.",
            )
        if (rows < 0).any():
            each = np.broadcast_to(each, (len(rows), *column.shape[1:]))[rows >= 0]
            rows = rows[rows >= 0]
        np.add.at(column, rows, each)

    def pay(self, ids: ArrayLike, amounts: ArrayLike) -> None:
        """Give a reward to anyone. They learn of it when they next act."""
        self.add("_reward", ids, amounts)
        self.add("_earned", ids, amounts)

    def fail(self, ids: ArrayLike, reason: str) -> None:
        """Record that these agents' actions failed. They learn why when they next act."""
        rows, reason = as_rows(ids), str(reason)
        if len(rows):
            self["_ledger"][rows, STATUS] = self.code_of(reason)
            self.failures[reason] = self.failures.get(reason, 0) + len(rows)

    def code_of(self, reason: str) -> int:
        """The integer code under which a failure's reason is stored."""
        if reason not in self.reasons:
            self.reasons.append(reason)
        return self.reasons.index(reason)

    def create(self, table: str, count: int, **columns: ArrayLike) -> Array:
        """Add rows to a table of the scenario's own, such as items, and return them."""
        self.refuse_in_batch("creates rows")
        if f"{table}.x" in self.fixed:
            raise PomgError("The grid makes the cells.", "Give your own table another name.")
        self._require_own(table)
        numbers = np.arange(self.size(table), self.size(table) + count, dtype=np.uint64)
        return self.append(table, keyed(numbers, table), {**columns, "present": 1})

    def remove(self, table: str, rows: ArrayLike) -> None:
        """Remove rows from a table of the scenario's own; -1 is skipped. The others keep theirs."""
        self.refuse_in_batch("removes rows")
        self._require_own(table)
        rows = as_rows(rows)
        self.arrays[f"{table}.present"][rows[rows >= 0]] = 0

    def _require_own(self, table: str) -> None:
        if not is_own_table(table, self.fixed):
            raise PomgError(
                f"The kernel makes the {table}.",
                "Name a table of your own. For agents, use state.spawn and state.leave.",
            )
        if f"{table}.present" not in self.columns:
            raise unknown("table", table, set(map(table_of, self.columns)))

    def append(self, table: str, keys: Array, columns: Mapping[str, ArrayLike]) -> Array:
        first, given = self.size(table), {full_name(table, k): v for k, v in columns.items()}
        names = [name for name in self.arrays if table_of(name) == table and name in self.columns]
        if strange := given.keys() - names:
            raise unknown("column", min(strange), names)
        new = {}
        for name in names:
            kind = self.columns[name].kind
            values = given[name] if name in given else kind.blank(len(keys))
            if name in given and name in self.env.all_columns:
                values = positions(self.labels(name), values)
                check_whole(name, self.arrays[name].dtype, values, self.complain)
            new[name] = shaped(kind, values, len(keys), f"Column {name!r}")
        self._extend({**new, full_name(table, "key"): keys})
        return np.arange(first, first + len(keys))

    def _extend(self, columns: Mapping[str, Array]) -> None:
        for name, values in columns.items():
            size = len(self.arrays[name])
            self.resize(name, size + len(values))[size:] = values

    def reserve(self, name: str, size: int) -> Array:
        """The memory behind a column, with room for `size` rows, so that growing seldom copies."""
        old = self.arrays[name]
        room = self._room[name] = with_capacity(old, self._room.get(name), size)
        if old.base is not room:
            self._repoint(name, room[: len(old)])
        return room

    def memory(self, name: str) -> Array:
        """An array with whatever spare room lies behind it."""
        values, room = self.arrays[name], self._room.get(name)
        return room if room is not None and values.base is room else values

    def resize(self, name: str, size: int) -> Array:
        return self._repoint(name, self.reserve(name, size)[:size])

    def _repoint(self, name: str, new: Array) -> Array:
        old, self.arrays[name] = self.arrays[name], new
        self.revision += 1
        # A stale reference to the column would write to rows that may have moved.
        old.flags.writeable = False
        if self.watched and name in self.watched:
            self.watched.pop(name).flags.writeable = False
        return new

    @property
    def per_agent(self) -> list[str]:
        """The arrays that have a row for each agent."""
        others = ("_unread", "_sorted", "_space", "_cells", "_crowd")
        return [name for name in self.arrays if "." not in name and name not in others]

    def refuse_in_batch(self, change: str) -> None:
        if self.batch is not None:
            raise PomgError(
                f"{type(self.env).__name__} {change} in transition(), but declares `reads` and "
                "`writes`, which let its turns run in batches.",
                "Do it in settle(), or remove the declaration.",
            )
