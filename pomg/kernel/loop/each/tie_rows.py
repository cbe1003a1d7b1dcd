"""The table of ties, as rules for one agent read and change it.

A rule holds a tie as seen from one of its ends. The number of such a row is an entry of
`world/tie_index.py`, so it gives both `tie.other` and the row of the table.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.errors import PomgError
from pomg.kernel.fast import Array
from pomg.kernel.loop.each import fields
from pomg.kernel.loop.each.feeds import Feed
from pomg.kernel.loop.each.fields import POLICY, READ, WRITE, Field
from pomg.kernel.loop.each.marks import COMPILED, pure, python_only
from pomg.kernel.loop.each.tables import Growing, Row, Stored, Table
from pomg.kernel.world import tie_index, tie_table
from pomg.kernel.world.tie_index import ANY, ROW
from pomg.kernel.world.tie_table import KEPT, LAYER, SOURCE, TARGET, WEIGHT
from pomg.kernel.world.ties import DIRECTED, START, STOP, TOP

if TYPE_CHECKING:
    from pomg.kernel.loop.each.run import Run


class TieRows:
    """The arrays of the table of ties and of its index."""

    def __init__(self, run: "Run") -> None:
        self.run = run
        self.table = run.tables.setdefault("ties", Growing(run, "ties", dict))
        self.table.size.values[0] = len(run.state.arrays[KEPT])
        self.sources, self.targets = run.stored(SOURCE), run.stored(TARGET)
        self.weights, self.layers, self.kept = map(run.stored, (WEIGHT, LAYER, KEPT))
        self.pool = Stored("tie entries", np.zeros(0, np.int64))
        self.layer_field: Any = run.field(LAYER) if LAYER in run.columns else None
        self.ends = _Ends(self)
        self._shown: dict[str | None, Array] = {}
        self.refresh()

    def refresh(self) -> None:
        index = self.run.state.tie_index()
        self.lists, self.facts = index.lists, index.facts
        self.pool.point(index.pool)
        self.feeds: dict[int, Feed] = {}  # cached while no tie changes
        self.ends.row.__self__.clear()  # type: ignore[attr-defined]  # the rows may be renumbered

    # Reading

    def layer_of(self, layer: Any) -> int:
        """The position of a layer that is given by its label."""
        if self.layer_field is None:
            self._refuse_layer()
        return self.layer_field.converted(layer)

    @python_only
    def _refuse_layer(self) -> None:
        self.run.state.layer_labels()

    def tie(self, other: int, row: int) -> Any:
        return self.ends.row(other << 32 | row)

    def of(self, agent: int, layer: Any) -> Feed:
        """An agent's ties."""
        if layer is not None:
            return self._in_layer(self.ends, agent, layer, 0)
        if not COMPILED and agent in self.feeds:
            return self.feeds[agent]
        start, stop = self.lists[2 * agent, START], self.lists[2 * agent, STOP]
        feed = self.ends.span(self.pool.values, start, stop)
        if not COMPILED and not self.run.ties.changeable:
            self.feeds[agent] = feed
        return feed

    def neighbors(self, agent: int, layer: Any) -> Feed:
        return self._in_layer(self.run.agents, agent, layer, 32)

    def _in_layer(self, table: Table, agent: int, layer: Any, shift: int) -> Feed:
        position, lists = self.layer_of(layer), self.lists
        found = self.run.found(lists[2 * agent, STOP] - lists[2 * agent, START])
        pool, layers = self.pool.array, self.layers.array
        count = tie_index.select(lists, pool, layers, agent, position, shift, found)
        return table.span(found, 0, count)

    def between(self, a: int, b: int) -> Feed:
        start, stop = tie_index.between(self.lists, self.pool.array, a, b)
        return self.ends.span(self.pool.values, start, stop)

    def count(self, a: int, b: int) -> int:
        start, stop = tie_index.between(self.lists, self.pool.array, a, b)
        return stop - start

    def find(self, a: int, b: int, layer: int) -> int:
        return tie_index.find(self.lists, self.pool.array, self.layers.array, a, b, layer)

    def one(self, a: int, b: int, layer: Any) -> Any:
        """The one tie from `a` to `b`, or None."""
        if layer is None and self.count(a, b) > 1:
            raise PomgError(
                "Asked for the tie of a pair that has ties in several layers.",
                'Go through world.ties(me), or name one, as in world.tie(me, other, "home"). '
                "A policy goes through other.shared_ties.",
            )
        row = self.find(a, b, ANY if layer is None else self.layer_of(layer))
        return self.tie(b, row) if row >= 0 else None

    def weight(self, a: int, b: int, stage: str | None) -> float:
        columns = self.weights.array, self.layers.array, self._counted(stage)
        return tie_index.weight(self.lists, self.pool.array, *columns, a, b)

    @pure
    def _counted(self, stage: str | None) -> Array:
        """The layers that the feeds of a stage go along. Without a stage, they are all."""
        if stage not in self._shown:
            state, env = self.run.state, self.run.env
            names = env.stages[stage].feeds if stage and stage in env.stages else ()
            rules = [env.feeds[name] for name in (env.feeds if names is None else names)]
            first, *others = (tie_table.layers_shown(state, rule) for rule in rules or [None])
            if any((first != other).any() for other in others):
                raise PomgError(
                    "A policy for one agent read the weights of a feed, in a stage whose feeds "
                    "show different layers.",
                    "Take the weight of the layer that you mean from other.shared_ties.",
                )
            self._shown[stage] = first
        return self._shown[stage]

    # Changing

    def change(self, a: int, old: int, new: int, layer: int) -> int:
        """Drop the tie from `a` to `old` and form one to `new`, by `tie_index.change`."""
        spare = self.table.size.values[0]
        if new >= 0:
            room = tie_index.room_for(self.lists, self.facts, a, new)
            full = old < 0 and spare >= self.table.room
            if full or self.facts[TOP] + room > len(self.pool.array):
                self._enlarge(spare + 1, room)
        index = self.lists, self.pool.array, self.facts
        columns = self.sources.array, self.targets.array, self.layers.array, self.kept.array
        keys = self.table.keys.array, self.run.agents.keys.array
        row = tie_index.change(*index, *columns, *keys, a, old, new, layer, spare)
        self.table.size.values[0] = spare + (row == spare)
        return row

    @python_only
    def _enlarge(self, size: int, room: int) -> None:
        state = self.run.synced()
        state.tie_index().make_room(0, room)
        tie_table.reserve(state, size)
        self.table.enlarge(size)
        self.refresh()

    def isolate(self, agent: int) -> None:
        tie_index.isolate(self.lists, self.pool.array, self.facts, self.kept.array, agent)
        # This write lets a waiting event see that the rows of ties have changed.
        self.table.size.values[0] += 0

    def move_to_layer(self, row: int, layer: Any) -> None:
        a, b, position = self.sources.values[row], self.targets.values[row], self.layer_of(layer)
        rival = self.find(a, b, position)
        if rival >= 0 and rival != row and self.kept.values[row]:
            self._refuse_double(row, position)
        self.layers.values[row] = position
        keys = self.run.agents.keys.values
        key = tie_index.key_of(keys[a], keys[b], position, self.facts[DIRECTED])
        self.table.keys.values[row] = key

    @python_only
    def _refuse_double(self, row: int, layer: int) -> None:
        raise tie_table.one_in_each_layer(self.run.synced(), row, layer)


@pure
def check_visible(run: "Run", name: str | None) -> None:
    run.state.check_visible(name)


class _End(Row):
    """A tie as seen from one end. It equals the same tie as seen from the other end."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, Row) and other._table is self._table
        return same and (other._row & ROW) == (self._row & ROW)  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return self._row & ROW


class _Ends(Table):
    def __init__(self, rows: TieRows) -> None:
        super().__init__(rows.run, "a tie", self._own, _End, "column of ties")
        self.rows, self.source = rows, rows.table

    def source_row(self, row: int) -> int:
        return row & ROW

    def _own(self) -> dict[str, Field]:
        run, rows = self.run, self.rows
        found: dict[str, Field] = {
            "other": _Other(run, "other"),
            "source": _Agent(run, "source", rows.sources),
            "target": _Agent(run, "target", rows.targets),
            "weight": _Column(rows, fields.Numbers(run, WEIGHT, rows.weights, WRITE), WEIGHT),
        }
        for name in run.columns:
            if name.startswith("ties."):
                kind = _Layer if name == LAYER else _Column
                found[name.removeprefix("ties.")] = kind(rows, run.field(name), name)
        return found


def _refuse_policy(field: Field) -> None:
    """Keep policies from reaching agents through ties, which would bypass a feed's noise."""
    if field.run.mode == POLICY:
        raise PomgError(f"A policy read a tie's {field.name!r}.", "Take the agent from the feed.")


class _Other(Field):
    def get(self, row: Row) -> Any:
        _refuse_policy(self)
        return self.run.agents.row(row._row >> 32)


class _Agent(Field):
    def __init__(self, run: "Run", name: str, stored: Stored) -> None:
        super().__init__(run, name)
        self.stored = stored

    def get(self, row: Row) -> Any:
        _refuse_policy(self)
        return self.run.agents.row(self.stored.values[row._row & ROW])


class _Column(Field):
    """A column of the table. A policy reaches only its own agent's ties, and no hidden column."""

    def __init__(self, rows: TieRows, field: Field, name: str) -> None:
        super().__init__(rows.run, name)
        self.rows, self.table, self.field = rows, rows.table, field
        self.declared = name in self.run.env.all_columns

    def get(self, row: Row) -> Any:
        if self.run.mode == POLICY:
            check_visible(self.run, self.name)
        return self.field.get(self.table.row(row._row & ROW))

    def set(self, row: Row, value: Any) -> None:
        if not self.declared:
            self._refuse_undeclared()
        self.field.set(self.table.row(row._row & ROW), value)

    @python_only
    def _refuse_undeclared(self) -> None:
        self.run.state.check_declared(self.name)


class _Layer(_Column):
    def set(self, row: Row, value: Any) -> None:
        if not self.declared:
            self._refuse_undeclared()
        if self.run.mode != WRITE:
            self.refuse()
        self.rows.move_to_layer(row._row & ROW, value)


def _check_reader(field: Field, row: Row) -> None:
    """Refuse `other.tie` where it is unclear whose tie is meant, or where a policy may not know."""
    run = field.run
    if run.mode == POLICY:
        check_visible(run, None)
    if run.mode == READ or row._row == run.actor:
        raise PomgError(
            f"`other.{field.name}` is for a policy or a transition, and for another agent.",
            "Use world.ties(me) or world.tie(me, other).",
        )


class TieTo(Field):
    """`other.tie`: the tie from the acting agent to another, or None."""

    def get(self, row: Row) -> Any:
        _check_reader(self, row)
        return self.run.ties.rows().one(self.run.actor, row._row, None)


class TiesTo(Field):
    """`other.shared_ties`: the ties from the acting agent to another, one for each layer."""

    def get(self, row: Row) -> Any:
        _check_reader(self, row)
        return self.run.ties.rows().between(self.run.actor, row._row)
