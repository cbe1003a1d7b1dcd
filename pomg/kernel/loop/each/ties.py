"""Ties, as rules for one agent read and change them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.loop.each.access import reshaping
from pomg.kernel.loop.each.feeds import Feed
from pomg.kernel.loop.each.marks import COMPILED, pure, python_only
from pomg.kernel.loop.each.tables import Row, Stored
from pomg.kernel.loop.each.tie_rows import TieRows, check_visible
from pomg.kernel.world import tie_table, ties
from pomg.kernel.world.tie_index import ANY

if TYPE_CHECKING:
    from pomg.kernel.loop.each.run import Run

_NO_LISTS, _NO_WEIGHTS, _NO_FACTS = np.zeros((0, 3), np.int64), np.zeros(0), np.zeros(3, np.int64)


class Ties:
    """Adjacency lists: the graph's own arrays, or a mutable copy once a rule changes a tie.

    Agent i's neighbors are `pool[bounds[i * stride]:bounds[i * stride + 1]]`.
    """

    def __init__(self, run: "Run") -> None:
        self.run, self.changeable = run, 0
        self.table: TieRows | None = None
        self.bounds, self.pool = Stored("tie bounds", _NO_FACTS), Stored("tie pool", _NO_FACTS)
        self.changed = Stored("ties changed", np.zeros(1, np.int64))
        self.refresh()

    def refresh(self) -> None:
        state = self.run.state
        self.feeds: dict[int, Any] = {}  # a cache for plain Python, by `id(agent)`
        self.changeable = int(self.changeable or state.retied)
        if self.changeable:
            held = state.ties()
            self.lists, pool, self.weights, self.facts = held.arrays
            bounds, self.stride = self.lists.reshape(-1), 6
        else:
            graph = state.pairs
            self.lists, self.facts = _NO_LISTS, _NO_FACTS
            bounds, pool, self.stride, self.weights = graph.offsets, graph.sources, 1, _NO_WEIGHTS
            if graph.weights is not None:
                self.weights = graph.weights
        if self.bounds.array is not bounds or self.pool.array is not pool:
            self.bounds.point(np.ascontiguousarray(bounds, np.int64))
            self.pool.point(np.ascontiguousarray(pool, np.int64))
        self.weighted = int(state.weighted)
        if self.table is not None:
            self.table.refresh()
        elif state.has_tie_table:
            self.table = TieRows(self.run)
            self.run.invalidations += 1  # a compiled loop may assume that there is no table

    @pure
    def rows(self) -> TieRows:
        """The table of ties, which is made now if the run has none yet."""
        if self.table is None:
            self.run.synced().tie_index()
            self.refresh()
        assert self.table is not None
        return self.table

    def weight(self, a: int, b: int, stage: str | None = None) -> float:
        """The weight from `a` to `b`, in all layers or those that a `stage` shows; else 1."""
        if not self.weighted:
            return 1.0
        if self.table is not None:
            return self.table.weight(a, b, stage)
        start, stop = self.bounds.values[a * self.stride], self.bounds.values[a * self.stride + 1]
        at = ties.search(self.pool.array, start, stop, b)
        return float(self.weights[at]) if at >= 0 else 1.0

    def weight_seen(self, other: int) -> float:
        """The weight of the deciding agent's tie to `other`, if policies may see weights."""
        check_visible(self.run, "ties.weight")
        return self.weight(self.run.actor, other, self.run.stage)

    def change(self, a: int, old: int, new: int, layer: Any) -> int:
        """Drop the tie from `a` to `old`, and form one to `new`. Either may be -1.

        Return -1 if that cannot be done, and else the tie's row if there is a table.
        """
        position = ANY if layer is None else self.rows().layer_of(layer)
        present = self.run.present.values
        if not present[a] or (old >= 0 and not present[old]) or (new >= 0 and not present[new]):
            return -1
        self.open()
        if self.table is None:
            return self._change_pair(a, old, new) - 1
        row = self.table.change(a, old, new, position)
        if row >= 0:
            self.changed.values[0] = 1
            if new >= 0:
                self._change_pair(a, -1, new)
            if old >= 0 and not self.table.count(a, old):
                self._change_pair(a, old, -1)
        return row

    def _change_pair(self, a: int, old: int, new: int) -> bool:
        if new >= 0:
            room = ties.room_for(self.lists, self.facts, a, new)
            if self.facts[ties.TOP] + room > len(self.pool.array):
                self._enlarge(room)
        done = ties.change(self.lists, self.pool.array, self.weights, self.facts, a, old, new)
        self.changed.values[0] |= done
        return done

    def isolate(self, row: int) -> None:
        self.open()
        ties.isolate(self.lists, self.pool.array, self.weights, self.facts, row)
        self.changed.values[0] = 1
        if self.table is not None:
            self.table.isolate(row)

    def open(self) -> None:
        """Switch to mutable adjacency lists, if that has not happened yet."""
        if not self.changeable:
            self._enlarge(0)

    @python_only
    def _enlarge(self, room: int) -> None:
        self.changeable = 1
        self.run.state.ties().make_room(0, room)
        self.refresh()


class TieMethods(Row):
    """The methods of `world` that are about ties."""

    __slots__ = ()

    def neighbors(self, agent: Row, layer: Any = None) -> Feed:
        """Those to whom `agent` has a tie, once each: in one `layer`, or in any."""
        run = self._table.run
        ties = run.ties
        if layer is not None:
            return ties.rows().neighbors(run.agents.number(agent), layer)
        if not COMPILED and id(agent) in ties.feeds:
            return ties.feeds[id(agent)]
        at = run.agents.number(agent) * ties.stride
        feed = run.agents.span(ties.pool.values, ties.bounds.values[at], ties.bounds.values[at + 1])
        if not COMPILED and not ties.changeable and agent._table is run.agents:
            ties.feeds[id(agent)] = feed
        return feed

    def ties(self, agent: Row, layer: Any = None) -> Feed:
        """The ties of `agent`, in one `layer` or in all. Each has its columns, and `other`."""
        run = self._table.run
        return run.ties.rows().of(run.agents.number(agent), layer)

    def tie(self, a: Row, b: Row, layer: Any = None) -> Row | None:
        """The tie from `a` to `b`, or None. Name the `layer` if they may have several."""
        run = self._table.run
        return run.ties.rows().one(run.agents.number(a), run.agents.number(b), layer)

    def weight(self, a: Row, b: Row) -> float:
        """The weight of the tie from `a` to `b`, added over layers; 1 where there is none."""
        run = self._table.run
        return run.ties.weight(run.agents.number(a), run.agents.number(b))

    def followers(self, agent: Row) -> int:
        """How many others have a tie to `agent`."""
        run = self._table.run
        row = run.agents.number(agent)
        if not run.directed:
            return len(self.neighbors(agent))
        run.ties.open()
        return int(run.ties.lists[2 * row + 1, 1] - run.ties.lists[2 * row + 1, 0])

    def link(self, a: Row, b: Row, layer: Any = None, **columns: Any) -> None:
        """Form a tie, unless there is one in that `layer`. Either way, set its `columns`."""
        run = reshaping(self, "link")
        for name in columns:
            _check_declared(run, name)
        other = run.agents.number(b)
        if (
            len(columns)
            and layer is None
            and run.ties.rows().count(run.agents.number(a), other) > 1
        ):
            _refuse_unnamed_layer()
        row = run.ties.change(run.agents.number(a), -1, other, layer)
        for name, value in columns.items():
            if row >= 0:
                setattr(run.ties.rows().tie(other, row), name, value)

    def unlink(self, a: Row, b: Row, layer: Any = None) -> None:
        """Break the tie from `a` to `b` in one `layer`, or in all."""
        run = reshaping(self, "unlink")
        run.ties.change(run.agents.number(a), run.agents.number(b), -1, layer)

    def rewire(self, a: Row, old: Row, new: Row, layer: Any = None) -> bool:
        """Move the tie from `a` to `old` over to `new`, if that is new; say whether it moved."""
        run = reshaping(self, "rewire")
        agents = run.agents
        return run.ties.change(agents.number(a), agents.number(old), agents.number(new), layer) >= 0


@python_only
def _refuse_unnamed_layer() -> None:
    tie_table.refuse_unnamed_layer()


@pure
def _check_declared(run: "Run", name: str) -> None:
    run.state.check_declared(f"ties.{name}")
