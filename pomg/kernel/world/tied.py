"""The part of a `State` that is about ties."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from pomg.kernel import fast
from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.fast import Array
from pomg.kernel.rules.kinds import Choice, shaped
from pomg.kernel.rules.labels import Labels
from pomg.kernel.world import spans, tie_index, tie_table
from pomg.kernel.world.feed import Feed
from pomg.kernel.world.keys import texts
from pomg.kernel.world.labelled import with_labels
from pomg.kernel.world.network import Graph, Network
from pomg.kernel.world.placed import PlacedState
from pomg.kernel.world.rng import as_rows
from pomg.kernel.world.tie_index import ANY, ROW
from pomg.kernel.world.tie_table import KEPT, KEYS, LAYER, SOURCE, TARGET, WEIGHT
from pomg.kernel.world.ties import BROKEN, DIRECTED, Lists, Ties, isolate

if TYPE_CHECKING:
    from pomg.kernel.rules.scenario import Rules


class TiedState(PlacedState):
    """`graph` has an edge for each tied pair, and the table `ties` a row for each tie."""

    def __init__(self, env: "Rules", seed: int, network: Network) -> None:
        super().__init__(env, seed, network)
        self._graph: Graph | None
        self._ties: Ties | None
        self._weighed: Array | None = None  # the column of weights, as `_graph` has it
        self._layers_checked: Array | None = None
        self.tie_defaults: dict[str, Array] = {}  # the columns that `initial` gives one value
        self.graph = network.graph

    def copy(self) -> Self:
        twin = super().copy()
        twin._ties = self._ties and self._ties.copy()
        twin.tie_defaults = dict(self.tie_defaults)
        return twin

    # Who is tied to whom

    @property
    def pairs(self) -> Graph:
        """The ties as a `Graph` whose weights may be out of date, which is cheaper than `graph`."""
        if self._graph is None:
            self._graph, self._weighed = self.ties().graph(self.size()), None
        return self._graph

    @property
    def graph(self) -> Graph:
        """The ties as they are now. A graph never changes, so each change leads to a new one."""
        graph = self.pairs
        if not self.has_tie_table or not self.weighted:
            return graph
        if self._weighed is None or not np.array_equal(self._weighed, self.arrays[WEIGHT]):
            self._weighed = self.arrays[WEIGHT].copy()
            weights = self.weights(np.repeat(np.arange(graph.n), graph.degree), graph.sources)
            if graph.weights is None or not np.array_equal(weights, graph.weights):
                self._graph = graph = replace(graph, weights=weights)
        return graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        self._graph, self._ties, self._weighed = graph, None, None
        self.revision += 1
        if self.has_tie_table:
            tie_table.follow(self, graph)
            tie_table.declare_layers(self)
            tie_table.set_keys(self)

    @property
    def directed(self) -> bool:
        return bool(self.ties().facts[DIRECTED]) if self._graph is None else self._graph.directed

    @property
    def weighted(self) -> bool:
        """Whether the network came with weights, or the scenario declares them."""
        given = self.ties().weighted if self._graph is None else self._graph.weights is not None
        return given or WEIGHT in self.columns

    @property
    def retied(self) -> bool:
        """Whether the ties have changed since `graph` was last made."""
        return self._graph is None

    def ties(self, changing: bool = False) -> Ties:
        """The mutable adjacency lists. With `changing`, mark `graph` as out of date."""
        if self._ties is None:
            self._ties = Ties(self.pairs)
        if changing:
            self._graph, self.revision = None, self.revision + 1
        return self._ties

    def neighbors(self, ids: Array, hops: int = 1, layer: str | None = None) -> Feed:
        """For each of `ids`, those at most `hops` ties away, or else those tied in one `layer`."""
        if ids is not self.acting:
            ids = as_rows(ids)
            if not fast.within(ids, 0.0, self.size() - 1.0):
                cause = "Asked for the neighbors of a row that no agent has."
                raise PomgError(cause, "Leave out -1.")
        if layer is not None:
            return self._neighbors_in(ids, hops, int(self.layer_numbers(layer, 1)[0]))
        if self._graph is None and hops == 1:  # a copy, since the ties may change again
            starts, stops, pool = self.ties().around(ids)
            now = Feed(self._whole, ids, (starts, stops, np.arange(len(ids)), pool))
            return Feed.of(self._whole, ids, now.count, now.rows)
        graph = self.pairs if hops == 1 else self.pairs.within(hops)
        starts, stops = graph.bounds
        return Feed(self._whole, ids, (starts, stops, ids, graph.sources))

    def _neighbors_in(self, ids: Array, hops: int, layer: int) -> Feed:
        if hops != 1:
            raise PomgError("A layer gives the neighbors one tie away.", "Leave out hops.")
        index = self.tie_index()
        counts, rows = tie_index.in_layer(index.lists, index.pool, self.arrays[LAYER], ids, layer)
        return Feed.of(self._whole, ids, counts, rows)

    # The columns of ties

    @property
    def has_tie_table(self) -> bool:
        return KEPT in self.arrays

    def tie_index(self) -> Lists:
        """Each agent's rows in the table of ties, which is made now if the run has none yet."""
        held = self.ties()
        if not self.has_tie_table:
            a, b, weights = self.pairs.ties()
            tie_table.create(self, a, b)
            self.arrays[WEIGHT][:] = 1 if weights is None else weights
            tie_table.set_keys(self)
        if held.index is None:
            ends = self.arrays[SOURCE], self.arrays[TARGET]
            held.index = tie_index.build(len(held.lists) // 2, *ends, self.directed)
        return held.index

    @property
    def _has_broken_ties(self) -> bool:
        index = self._ties and self._ties.index
        return index is not None and bool(index.facts[BROKEN])

    def _drop_broken_ties(self) -> None:
        if self._has_broken_ties:
            tie_table.compact(self, self.tie_index())

    def __getitem__(self, name: str) -> Array:
        if name[:5] != "ties.":
            return super().__getitem__(name)
        if not self.has_tie_table and name in (SOURCE, TARGET, WEIGHT, KEYS):
            self.tie_index()
        if name == LAYER:
            self.layer_labels()
        if name not in self.arrays or (name in self.env.all_columns and not self._has_broken_ties):
            return super().__getitem__(name)
        # Between the turns of a stage, the rows of broken ties are still there, and are left out.
        values = self.arrays[name][self.arrays[KEPT] if self._has_broken_ties else ...]
        values.flags.writeable = False
        return with_labels(values, self.labels(name))

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        if name[:5] == "ties.":
            self.check_declared(name)
            self._drop_broken_ties()
        super().__setitem__(name, values)

    def read(self, name: str, rows: Array) -> Array:
        if name[:5] == "ties." and name in self.arrays:
            return self[name][rows]
        return super().read(name, rows)

    def labels(self, name: str) -> Labels | None:
        if name == LAYER and name in self.columns:
            return Labels.of(cast("Choice", self.columns[name].kind).labels, name)
        return super().labels(name)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._drop_broken_ties()
        with super().watching():
            yield
        self.check_layers()

    def end_stage(self) -> None:
        super().end_stage()
        self._drop_broken_ties()

    def check_declared(self, name: str) -> None:
        """Refuse a write to a column of ties that is not the scenario's own."""
        if name in (SOURCE, TARGET, KEYS):
            raise PomgError(f"The kernel keeps the column {name!r}.", "Use link, unlink or rewire.")
        if name not in self.env.all_columns or name not in self.arrays:
            kind = "Choice(...)" if name == LAYER else "Number()"
            raise PomgError(
                f"{type(self.env).__name__} writes {name!r}, which is none of its stored columns.",
                f'Add it to `columns`, as in "{name}": pomg.hidden(pomg.{kind}).',
            )

    @property
    def visible_tie_columns(self) -> list[str]:
        """The columns, without their prefix, that an agent knows of its own ties."""
        return [
            name[5:]
            for name, column in self.env.all_columns.items()
            if name.startswith("ties.") and column.visibility != "hidden"
        ]

    def check_visible(self, name: str | None = None) -> None:
        """Refuse a policy that reads a hidden column of ties, or any tie if all are hidden."""
        visible = self.visible_tie_columns
        if name is None and not visible:
            cause = "A policy asked for a tie, but all columns of ties are hidden."
        elif name is None or name[5:] in visible or (name == WEIGHT and name not in self.columns):
            return
        else:
            cause = f"A policy read {name!r}, but that column is hidden."
        remedy = "Declare a column with pomg.shown(...) if agents may know it of their own ties."
        raise PomgError(cause, remedy)

    def check_layers(self) -> None:
        """After writes to the column of layers: see that no pair has two ties in one of them."""
        self._drop_broken_ties()
        if LAYER not in self.env.all_columns:
            return
        layers = self.arrays[LAYER]
        if self._layers_checked is None or not np.array_equal(layers, self._layers_checked):
            index, self._layers_checked = self.tie_index(), layers.copy()
            row = tie_index.doubled(index.lists, index.pool, layers)
            if row >= 0:
                raise tie_table.one_in_each_layer(self, row, layers[row])
            tie_table.set_keys(self)

    def layer_labels(self) -> Labels:
        """The labels of the layers. It is an error to ask if there are none."""
        labels = self.labels(LAYER)
        if labels is None:
            raise PomgError(
                f"The ties of {type(self.env).__name__} have no layers.",
                'Give the edges the attribute `layer`, or declare the column "ties.layer".',
            )
        return labels

    def layer_numbers(self, layer: ArrayLike | None, count: int) -> Array:
        """Positions for `count` layers that are given by label or position; `ANY` for None."""
        if layer is None:
            return np.full(count, ANY)
        self.layer_labels()
        return self.tie_values(LAYER, layer, count)

    def tie_values(self, name: str, given: ArrayLike, count: int) -> Array:
        """`count` valid values for a column of ties, as it stores them."""
        kind = self.columns[name].kind
        values = shaped(kind, given, count, f"The column {name!r}")
        bad = kind.invalid(values)
        if bad is None:
            return values.astype(kind.dtype)
        written = np.broadcast_to(np.asarray(given, object), values.shape)[bad][0]
        if isinstance(kind, Choice) and isinstance(written, str):
            raise unknown(name[5:], written, kind.labels)
        raise PomgError(f"A tie was given {name[5:]} = {written}.", f"It must be {kind}.")

    def weights(self, a: Array, b: Array, exposure: object = None) -> Array:
        """The weight from each of `a` to `b`; 1 where there is no tie.

        It is added over the layers that an `exposure` rule shows, or else over all.
        """
        if not self.weighted:
            return np.ones(len(a))
        if self.has_tie_table:
            index, counted = self.tie_index(), tie_table.layers_shown(self, exposure)
            columns = self.arrays[WEIGHT], self.arrays[LAYER]
            return tie_index.weight_all(index.lists, index.pool, *columns, counted, a, b)
        assert self.pairs.weights is not None
        return np.append(self.pairs.weights, 1.0)[self.pairs.find(a, b)]

    def _between(self, a: Array, b: Array) -> tuple[Array, Array]:
        index = self.tie_index()
        return tie_index.between_all(index.lists, index.pool, a, b)

    def ties_between(self, a: Array, b: Array) -> Feed:
        """For each of `a`, a feed of its ties to the agent at the same position in `b`."""
        starts, stops = self._between(a, b)
        everyone = np.arange(len(a))
        pool = self.tie_index().pool
        rows = spans.flatten(starts, stops, everyone, pool, int((stops - starts).sum())) & ROW
        cuts = spans.offsets_of(starts, stops, everyone)
        # The feed carries its values, since rows are renumbered when broken ties are dropped.
        values = {name[5:]: self.arrays[name][rows] for name in tie_table.names(self)}
        del values["_kept"]
        if LAYER not in self.columns:
            del values["layer"]
        return Feed(self._whole, a, (cuts[:-1], cuts[1:], everyone, rows), "ties", values)

    def listed_ties(self) -> dict[str, Array]:
        """Each tie's source and target as ids, and its columns, with labels for positions."""
        if KEYS not in self.columns:
            a, b, weights = self.graph.ties()
            listed = {} if weights is None else {"weight": weights}
        else:
            a, b = self[SOURCE], self[TARGET]
            listed = {"weight": self[WEIGHT].copy()} if self.weighted else {}
        for name, column in self.columns.items():
            if name.startswith("ties.") and name != KEYS:
                values, kind = np.array(self[name]), column.kind
                listed[name[5:]] = (
                    texts(kind.labels)[values] if isinstance(kind, Choice) else values
                )
        return {"source": self["id"][a], "target": self["id"][b], **listed}

    # Changing ties

    def link(
        self, a: ArrayLike, b: ArrayLike, layer: ArrayLike | None = None, **columns: ArrayLike
    ) -> None:
        """Form ties from `a` to `b`, and set their `columns`, also where a tie exists already.

        Loops, -1 and those who have left are passed over.
        """
        self._change_ties(a, None, b, layer, {f"ties.{k}": v for k, v in columns.items()})

    def unlink(self, a: ArrayLike, b: ArrayLike, layer: ArrayLike | None = None) -> None:
        """Break the ties from `a` to `b`, where there are any: in one `layer`, or in all."""
        self._change_ties(a, b, None, layer, {})

    def rewire(
        self, a: ArrayLike, old: ArrayLike, new: ArrayLike, layer: ArrayLike | None = None
    ) -> Array:
        """Move each tie from `a` to `old` over to `new`, if that one is new; return which moved.

        A tie moves whole, with its columns, or stays. So the number of ties never changes.
        """
        return self._change_ties(a, old, new, layer, {})

    def _change_ties(
        self,
        a: ArrayLike,
        old: ArrayLike | None,
        new: ArrayLike | None,
        layer: ArrayLike | None,
        columns: Mapping[str, ArrayLike],
    ) -> Array:
        self.refuse_in_batch("changes ties")
        ends = np.broadcast_arrays(*(as_rows([-1] if x is None else x) for x in (a, old, new)))
        done = np.ones(len(ends[0]), bool)
        for rows, given in zip(ends, (a, old, new), strict=True):
            done &= given is None or (rows >= 0) & self["present"][rows]
        layers = self.layer_numbers(layer, len(done))[done]
        for name in columns:
            self.check_declared(name)
        values = {k: self.tie_values(k, v, len(done))[done] for k, v in columns.items()}
        if done.any():
            tails, olds, news = (rows[done] for rows in ends)
            if self.has_tie_table:
                done[done] = self._change_table(tails, olds, news, layers, values)
            else:
                done[done] = self.ties().change(tails, olds, news)
            self.ties(changing=bool(done.any()))
        return done

    def _change_table(
        self, a: Array, old: Array, new: Array, layers: Array, columns: Mapping[str, Array]
    ) -> Array:
        if columns and layers[0] == ANY and (np.subtract(*self._between(a, new)) < -1).any():
            tie_table.refuse_unnamed_layer()
        rows = tie_table.change(self, a, old, new, layers)
        for name, values in columns.items():
            self.arrays[name][rows[rows >= 0]] = values[rows >= 0]
        # A pair are neighbors for as long as they have a tie in any layer.
        a, b = np.append(a, a), np.append(old, new)
        a, b = a[b >= 0], b[b >= 0]
        starts, stops = self._between(a, b)
        tied = stops > starts
        self.ties().change(a, np.where(tied, -1, b), np.where(tied, b, -1))
        self._drop_broken_ties()
        return rows >= 0

    def cut_ties(self, rows: Array) -> None:
        """Break all ties of these agents."""
        for row in rows.tolist():
            if self.has_tie_table:
                index = self.tie_index()
                tie_index.isolate(index.lists, index.pool, index.facts, self.arrays[KEPT], row)
            isolate(*self.ties(changing=True).arrays, row)
        self._drop_broken_ties()
