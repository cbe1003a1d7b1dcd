"""Everything in the world that evolves, as arrays."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pomg.kernel import fast
from pomg.kernel.config.errors import PomgError, PomgWarning, Unsound, unknown
from pomg.kernel.config.limits import check_limit
from pomg.kernel.fast import Array, roomy
from pomg.kernel.rules.columns import BUILT_IN, POSTS, Column, full_name, table_of
from pomg.kernel.rules.kinds import shaped
from pomg.kernel.rules.labels import Labels
from pomg.kernel.world import moving, places, posts
from pomg.kernel.world.feed import Feed
from pomg.kernel.world.initial import declarations, initialize
from pomg.kernel.world.keys import group_numbers, keyed, keys_of, name_key, rank_among_equals, texts
from pomg.kernel.world.labelled import positions, with_labels
from pomg.kernel.world.moving import Radius
from pomg.kernel.world.network import Graph, Network
from pomg.kernel.world.rng import Rng, as_rows
from pomg.kernel.world.ties import DIRECTED, Ties, isolate
from pomg.kernel.world.watched import check_whole, watch

if TYPE_CHECKING:
    from pomg.kernel.adapters.env import Env


def asked_speed() -> str:
    """Whether rules for one agent are "plain" Python, "compiled" at once, or when that pays."""
    for variable, speed in ("POMG_PLAIN", "plain"), ("POMG_COMPILE", "compiled"):
        if os.environ.get(variable, "") not in ("", "0"):
            return speed
    return "when it pays"


class State:
    """The world, as scenarios, schedulers and exposure rules see it. Policies never do.

    `state["money"]` is a column with a row per agent, and `ids` are row numbers. Other tables have
    a prefix: `state["posts.text"]`, `state["items.x"]`, and the one value `state["world.stock"]`.
    """

    def __init__(self, env: "Env", seed: int, network: Network) -> None:
        self._graph: Graph | None
        self._ties: Ties | None
        self.revision = 0  # rises whenever an array is replaced, or the ties change
        self.env, self.graph = env, network.graph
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
        self.watched: dict[str, Array] | None = (
            None  # the columns handed out, while they are watched
        )
        self._warned: frozenset[str] = frozenset()
        self.drew = False  # whether chance has played any part
        self.departed = 0
        self.aimed: dict[str, str] = {}  # the table that each action of the turn points into
        self.engine: Any = None  # these arrays as rules for one agent use them: see each/run.py
        self.speed = asked_speed()
        self.acting: Array | None = None  # the rows of the open turn, which need no checking
        self.batch: tuple[Array, Array] | None = None  # actors and turns, while batched turns run
        self._room: dict[str, Array] = {}
        self._rows: dict[str, int] = {}
        self._living, self._listed = np.zeros(0, np.int64), 0  # among the first so many rows
        self._left: list[Array] = []  # dropped from that list in this stage
        self.set_clock(0, "", 0)

    def _kernel_columns(self, ids: Array, keys: Array, round_: int) -> dict[str, Array]:
        ledger = np.zeros((len(ids), 4), np.int32)
        ledger[:, fast.LAST_ROUND] = round_
        return {
            "id": ids,
            "key": keys,
            "present": np.ones(len(ids), bool),
            "_luck": keyed(keys, self.seed),
            "_ledger": ledger,
            "_partner": np.full(len(ids), -1),
            "_reward": np.zeros(len(ids)),  # since the agent last acted
            "_earned": np.zeros(len(ids)),
        }

    def set_clock(self, round_: int, stage: str, stage_number: int) -> None:
        """Rounds count from 1, and round 0 is the start. Outside a stage, `stage` is empty."""
        self.round, self.stage, self.stage_number, self.turn = round_, stage, stage_number, 0
        self._moment: tuple[int, str] | int = round_, stage

    @property
    def moment(self) -> int:
        """The round and the stage, as draws are keyed by them."""
        if isinstance(self._moment, tuple):
            self._moment = name_key(*self._moment)
        return self._moment

    def copy(self) -> "State":
        twin = object.__new__(State)
        vars(twin).update(vars(self))
        twin.arrays = {name: values.copy() for name, values in self.arrays.items()}
        twin.columns, twin.reasons = dict(self.columns), list(self.reasons)
        twin.aimed, twin.engine = dict(self.aimed), None
        twin.watched, twin._left = None, [*self._left]
        twin._ties = self._ties and self._ties.copy()
        twin.failures, twin._room, twin._rows = dict(self.failures), {}, {}
        return twin

    def forget(self) -> None:
        """Drop all that was worked out from the arrays, which have been replaced."""
        self._room, self._rows, self._living, self._listed = {}, {}, np.zeros(0, np.int64), 0
        self.engine = None

    def __getstate__(self) -> dict[str, Any]:
        # A derived column's function has no name to be found by, so it is declared anew.
        columns = {name: replace(c, derive=None) for name, c in self.columns.items()}
        return {**vars(self), "columns": columns, "_room": {}, "engine": None}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        self.columns |= {**BUILT_IN, **dict(declarations(self))}

    def complain(self, name: str, fault: str, remedy: str, what: str = "The column") -> None:
        """Of a fault in the scenario's code: an error in a strict run, and else one warning."""
        cause = (
            f"{what} {name!r} {fault} {f'in round {self.round}' if self.round else 'at the start'}."
        )
        if self.strict:
            raise Unsound(cause, remedy)
        if (kind := f"{name} {fault[:5]}") not in self._warned:
            self._warned |= {kind}
            warnings.warn(f"{cause} {remedy}", PomgWarning, stacklevel=2)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """While a scenario's code runs, the columns that it gets notice a lost or cut write."""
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
        if stored is not None:
            if name in self.fixed:
                stored = stored.view()
                stored.flags.writeable = False
                return stored
            if self.watched is None or name not in self.env.all_columns:
                labels = self.env.all_labels.get(name)
                return stored if labels is None else with_labels(stored, labels)
            if name not in self.watched:
                self.watched[name] = watch(name, stored, self.complain, self.labels(name))
            return self.watched[name]
        if name not in self.columns:
            raise unknown("column", name, self.columns)
        return self.read(name, np.arange(self.size(table_of(name))))

    def read(self, name: str, rows: Array) -> Array:
        """A copy of some rows of a column. A derived column is computed for those rows only."""
        stored = self.arrays.get(name)
        if stored is not None:
            return with_labels(stored[rows], self.labels(name))
        if name not in self.columns or (derive := self.columns[name].derive) is None:
            raise unknown("column", name, self.columns)
        if len(rows) > self.size(table_of(name)):
            return self[name][rows]
        kind = self.columns[name].kind
        found = shaped(kind, derive(self.env, self, rows), len(rows), f"Column {name!r}").copy()
        return with_labels(found, self.labels(name)) if found.dtype.kind == "i" else found

    def labels(self, name: str) -> Labels | None:
        """Those of a column that is a `Choice`."""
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

    def present(self, name: str) -> Array:
        """A column without those who have left, as a measure wants it."""
        return self.read(name, self.everyone) if self.departed else self[name]

    def end_stage(self) -> None:
        """Draws are keyed by how often an agent has acted in the stage, which starts anew."""
        if self.departed:
            rows, self._left = np.concatenate([self.everyone, *self._left]), []
            self.arrays["_ledger"][rows, fast.NTH] = 0
        else:
            self.arrays["_ledger"][:, fast.NTH] = 0

    @property
    def graph(self) -> Graph:
        """The ties as they are now. A graph never changes, so each change leads to a new one."""
        if self._graph is None:
            self._graph = self.ties().graph(self.size())
        return self._graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        self._graph, self._ties = graph, None
        self.revision += 1

    @property
    def directed(self) -> bool:
        return bool(self.ties().facts[DIRECTED]) if self._graph is None else self._graph.directed

    @property
    def retied(self) -> bool:
        """Whether the ties have changed since `graph` was last made."""
        return self._graph is None

    def ties(self, changing: bool = False) -> Ties:
        """The ties in the form that can change."""
        if self._ties is None:
            self._ties = Ties(self.graph)
        if changing:
            self._graph, self.revision = None, self.revision + 1
        return self._ties

    @property
    def waiting(self) -> Array:
        """How many unread messages each agent has."""
        return np.bincount(self["posts.to"][self["_unread"]], minlength=self.size())

    @property
    def activations(self) -> Array:
        """How often each agent has acted."""
        return self["_ledger"][:, fast.ACTIVATIONS].astype(np.int64)

    @property
    def last_active(self) -> Array:
        """The round in which each agent last acted, or came to be."""
        return self["_ledger"][:, fast.LAST_ROUND].astype(np.int64)

    @property
    def earned(self) -> Array:
        """Each agent's rewards so far."""
        return self["_earned"].copy()

    def status(self, ids: Array) -> Array:
        """Why each agent's last action failed; empty where it did not."""
        return np.array(self.reasons, object)[self["_ledger"][ids, fast.STATUS]]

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

    def neighbors(self, ids: Array, hops: int = 1) -> Feed:
        """For each of `ids`, those at most `hops` ties away."""
        if ids is not self.acting and not fast.within(ids := as_rows(ids), 0.0, self.size() - 1.0):
            raise PomgError("Asked for the neighbors of a row that no agent has.", "Leave out -1.")
        if self._graph is None and hops == 1:  # a copy, since the ties may change again
            starts, stops, pool = self.ties().around(ids)
            now = Feed(self, ids, (starts, stops, np.arange(len(ids)), pool))
            return Feed.of(self, ids, now.count, now.rows)
        graph = self.graph if hops == 1 else self.graph.within(hops)
        starts, stops = graph.bounds
        return Feed(self, ids, (starts, stops, ids, graph.sources))

    def nearby(
        self, ids: ArrayLike, radius: Radius | ArrayLike = None, shape: str | None = None
    ) -> Feed:
        """For each of `ids`, the other agents within `radius`: by default, the space's own.

        A radius is a number, one for each agent, or the name of a column or a parameter. A `shape`
        is "square", "diamond", "cross" or "circle".
        """
        return moving.nearby(self, ids, radius, shape)

    def around(
        self,
        ids: ArrayLike,
        radius: Radius | ArrayLike = None,
        shape: str | None = None,
        free: bool = False,
        own: bool = True,
    ) -> Feed:
        """For each of `ids`, the cells within `radius`; with `free`, only those that have room."""
        return moving.around(self, ids, radius, shape, free, own)

    def others(self, ids: Array) -> Feed:
        """For each of `ids`, all other agents, from the next one on and round again."""
        everyone = self.everyone  # twice over, so that all readers share one list
        here = np.searchsorted(everyone, ids)
        return Feed.ranges(self, ids, here + 1, here + len(everyone), np.tile(everyone, 2))

    def alike(self, ids: Array, column: str) -> Feed:
        """The same, for those with the reader's value of `column`. A missing one is like none."""
        everyone = self.everyone
        group, here = group_numbers(self.read(column, everyone)), np.searchsorted(everyone, ids)
        twice = np.tile(group, 2).argsort(kind="stable")
        first = twice.argsort()[here] + 1
        others = np.where(group[here] < 0, 0, np.bincount(group + 1)[group[here] + 1] - 1)
        return Feed.ranges(self, ids, first, first + others, np.tile(everyone, 2)[twice])

    def partners(self, ids: Array) -> Feed:
        """For each of `ids`, whom the scheduler has paired it with in this turn, if anyone."""
        partner = self["_partner"][ids]
        return Feed.of(self, ids, partner >= 0, partner[partner >= 0])

    def inbox(self, ids: Array) -> Feed:
        """For each of `ids`, the messages that came since it last acted, oldest first."""
        return posts.inbox(self, ids)

    # Writing

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        if name in self.fixed:
            raise PomgError(f"The space keeps the column {name!r}.", "Use state.move(ids, x, y).")
        if name not in self.arrays:
            raise unknown("stored column", name, self.arrays.keys() & self.columns.keys())
        check_whole(name, self.arrays[name].dtype, values, self.complain)
        self.arrays[name][...] = positions(self.labels(name), values)

    def add(self, name: str, targets: ArrayLike, amounts: ArrayLike) -> None:
        """Add to others' rows. Repeated targets all count, in order; -1 is nobody."""
        column, rows = np.asarray(self[name]), as_rows(targets)
        each = np.asarray(amounts)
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
        if len(rows := as_rows(ids)):
            self["_ledger"][rows, fast.STATUS] = self.code_of(reason)
            self.failures[reason] = self.failures.get(reason, 0) + len(rows)

    def code_of(self, reason: str) -> int:
        """The number by which the ledger holds a reason."""
        if reason not in self.reasons:
            self.reasons.append(reason)
        return self.reasons.index(reason)

    def claim(self, ids: ArrayLike, wanted: ArrayLike, rng: Rng, *, pair: bool = False) -> Array:
        """Settle rival claims by a keyed lottery; return who won, and record the others as failed.

        `wanted` numbers things of which there is one each, such as items or places; -1 claims
        nothing. With `pair` it holds agents, and a claim takes both partners.
        """
        rows, things = as_rows(ids), as_rows(wanted)
        asking = np.flatnonzero(things >= 0)
        rows, things, won = rows[asking], things[asking], np.zeros(len(things), bool)
        names, dense = np.unique([rows if pair else things, things], return_inverse=True)
        order = rng.uniform("claim", rows).argsort(kind="stable")
        won[asking] = fast.lottery(order, *dense.reshape(2, -1), len(names))
        lost = ~won[asking]
        if pair:  # two who asked for each other both have what they wanted
            made = set(zip(rows[~lost].tolist(), things[~lost].tolist(), strict=True))
            lost &= np.array([back not in made for back in zip(things, rows, strict=True)], bool)
        self.fail(rows[lost], "someone else was first")
        return won

    def post(
        self,
        authors: ArrayLike,
        text: ArrayLike = "",
        *,
        to: ArrayLike = -1,
        parent: ArrayLike = -1,
        **columns: ArrayLike,
    ) -> None:
        """Add a post by each of `authors` (-1: from outside); with `to`, it is a message.

        A post's row can still move until its stage ends. To remember a post, keep its `key`.
        """
        if len(rows := as_rows(authors)):
            posts.append(self, rows, {"text": text, "to": to, "parent": parent, **columns})

    def create(self, table: str, count: int, **columns: ArrayLike) -> Array:
        """Add rows to a table of the scenario's own, such as items, and return them."""
        self.refuse_in_batch("creates rows")
        if f"{table}.x" in self.fixed:
            raise PomgError("The grid makes the cells.", "Give your own table another name.")
        numbers = np.arange(self.size(table), self.size(table) + count, dtype=np.uint64)
        return self.append(table, keyed(numbers, table), columns)

    def append(self, table: str, keys: Array, columns: Mapping[str, ArrayLike]) -> Array:
        first, given = self.size(table), {full_name(table, k): v for k, v in columns.items()}
        names = [name for name in self.arrays if table_of(name) == table and name in self.columns]
        if strange := given.keys() - names:
            raise unknown("column", min(strange), names)
        new = {}
        for name in names:
            kind = self.columns[name].kind
            values = given[name] if name in given else kind.blank(len(keys))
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
        room = self._room[name] = roomy(old, self._room.get(name), size)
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
        # Whoever still holds the column would write to rows that may have moved.
        old.flags.writeable = False
        if self.watched and name in self.watched:
            self.watched.pop(name).flags.writeable = False
        return new

    # A changing world

    def move(self, ids: ArrayLike, to: ArrayLike, y: ArrayLike | None = None) -> Array:
        """Move agents to cells (-1: stay), or as `move(ids, x, y)` to points; return who moved.

        The last place in a cell goes by lottery. A move off the edge, or to a full cell, fails.
        """
        self.refuse_in_batch("moves agents")
        return moving.move(self, ids, to, y)

    def link(self, a: ArrayLike, b: ArrayLike) -> None:
        """Form ties from `a` to `b`. Existing ties, loops, -1 and the departed are passed over."""
        self._change_ties(a, None, b)

    def unlink(self, a: ArrayLike, b: ArrayLike) -> None:
        """Break the ties from `a` to `b`, where there are any."""
        self._change_ties(a, b, None)

    def rewire(self, a: ArrayLike, old: ArrayLike, new: ArrayLike) -> Array:
        """Move each tie from `a` to `old` over to `new`, if that one is new; return which moved.

        A tie moves whole, with its weight, or stays. So the number of ties never changes.
        """
        return self._change_ties(a, old, new)

    def _change_ties(self, a: ArrayLike, old: ArrayLike | None, new: ArrayLike | None) -> Array:
        self.refuse_in_batch("changes ties")
        ends = np.broadcast_arrays(*(as_rows([-1] if x is None else x) for x in (a, old, new)))
        done = np.ones(len(ends[0]), bool)
        for rows, given in zip(ends, (a, old, new), strict=True):
            done &= given is None or (rows >= 0) & self["present"][rows]
        if done.any():
            done[done] = self.ties().change(*(rows[done] for rows in ends))
            self.ties(changing=bool(done.any()))
        return done

    def spawn(self, parents: ArrayLike, **columns: ArrayLike) -> Array:
        """Add an agent for each of `parents` (-1: an arrival), without ties; return their rows.

        They start as `initial` says, except for `columns`, and act from the next stage on. In a
        space, they start where their parents are, or else at a random place with room.
        """
        self.refuse_in_batch("adds agents")
        rows = as_rows(parents)
        check_limit("agents", self.size() - self.departed + len(rows), "The run")
        names: dict[str, None] = {}
        taken = self._by_id()
        for row, number in zip(rows.tolist(), rank_among_equals(rows).tolist(), strict=True):
            parent = self["id"][row] if row >= 0 else ""
            while (
                name := f"{name_key(parent, self.round, number) % 2**64:016x}"
            ) in taken or name in names:
                number += 1
            names[name] = None
        self.ties(changing=True).make_room(self.size() + len(rows))
        ours = self._kernel_columns(texts(names), keys_of(list(names)), self.round)
        nowhere = {"x": -1, "y": -1} if self.fixed else {}
        born = self.append("agents", ours["key"], {"id": ours["id"], "present": 1, **nowhere})
        ours |= {"_place": np.full((len(rows), 3), -1)} if self.fixed else {}
        self._extend({name: values for name, values in ours.items() if name not in self.columns})
        initialize(self, born, self.columns.keys())
        for name, values in columns.items():
            (self.arrays[name] if name in nowhere else self[name])[born] = values
        if self.fixed:
            moving.place(self, born, rows)
        return born

    @property
    def per_agent(self) -> list[str]:
        """The arrays that have a row for each agent."""
        others = ("_unread", "_sorted", "_space", "_cells", "_crowd")
        return [name for name in self.arrays if "." not in name and name not in others]

    def leave(self, ids: ArrayLike) -> None:
        """Remove agents for good. They lose their ties and their places, and keep their rows."""
        self.refuse_in_batch("removes agents")
        rows, present = as_rows(ids), self.arrays["present"]
        for row in rows[rows >= 0].tolist():
            if present[row]:
                present[row], self.departed = False, self.departed + 1
                isolate(*self.ties(changing=True).arrays, row)
                if self.fixed:
                    places.lift(*moving.index(self)[:4], row)

    def refuse_in_batch(self, deed: str) -> None:
        if self.batch is not None:
            raise PomgError(
                f"{type(self.env).__name__} {deed} in transition(), but declares `reads` and "
                "`writes`, which let its turns run in batches.",
                "Do it in settle(), or remove the declaration.",
            )
