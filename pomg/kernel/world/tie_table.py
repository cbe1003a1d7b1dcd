"""The table of ties: a row for each tie, whose columns are the state's arrays `ties.NAME`.

A run has the table once a scenario declares such a column, its network has layers, or a rule asks
for a tie. A broken tie keeps its row until `compact` is called, so that a rule for one agent can
go on holding ties while it breaks some. Compaction keeps the order of the rows, so no result
depends on when it happens.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.component import parts
from pomg.kernel.config.errors import PomgError
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import KEY, hidden
from pomg.kernel.rules.families import AsExposure
from pomg.kernel.rules.kinds import Choice
from pomg.kernel.world import tie_index
from pomg.kernel.world.network import Graph
from pomg.kernel.world.ties import BROKEN, Lists

if TYPE_CHECKING:
    from pomg.kernel.world.tied import TiedState

SOURCE, TARGET, WEIGHT, LAYER = "ties.source", "ties.target", "ties.weight", "ties.layer"
KEYS, KEPT = "ties.key", "ties._kept"
NETWORK_LAYERS = "_ties.layers"  # the labels of layers that the scenario has not declared


def names(state: "TiedState") -> list[str]:
    """The arrays that have a row for each tie."""
    return [name for name in state.arrays if name.startswith("ties.")]


def default(state: "TiedState", name: str) -> Array:
    """What a new tie holds in a column, as one row."""
    if name in state.tie_defaults:
        return state.tie_defaults[name]
    column, one = state.env.all_columns.get(name), np.ones(1)
    if column is None:
        dtypes = {WEIGHT: np.float64, KEYS: np.uint64, KEPT: bool}
        return np.full(1, name in (WEIGHT, KEPT), dtypes.get(name, np.int64))
    if name == WEIGHT and column.kind.invalid(one) is None:
        return one.astype(column.kind.dtype)
    return column.kind.blank(1)


def create(state: "TiedState", sources: Array, targets: Array) -> None:
    """Replace the table by these ties, with the default in every column."""
    for name in dict.fromkeys([KEYS, SOURCE, TARGET, WEIGHT, LAYER, KEPT, *names(state)]):
        state.arrays[name] = np.repeat(default(state, name), len(sources), axis=0)
    state.arrays[SOURCE][:], state.arrays[TARGET][:] = sources, targets
    state.revision += 1


def declare_layers(state: "TiedState") -> None:
    """Give the layers that came with the network a hidden column."""
    if NETWORK_LAYERS in state.arrays:
        state.columns[KEYS] = KEY
        state.columns[LAYER] = hidden(Choice(*state.arrays[NETWORK_LAYERS]))


def set_keys(state: "TiedState") -> None:
    """Compute each tie's key from its ends and its layer."""
    arrays, agents = state.arrays, state.arrays["key"].view(np.int64)
    ends = agents[arrays[SOURCE]], agents[arrays[TARGET]]
    arrays[KEYS].view(np.int64)[:] = tie_index.key_all(*ends, arrays[LAYER], int(state.directed))


def reserve(state: "TiedState", size: int) -> None:
    """Make room for `size` ties. The spare rows hold the defaults, ready to be taken."""
    for name in names(state):
        before, used = state.memory(name), len(state.arrays[name])
        room = state.reserve(name, size)
        if room is not before:
            room[used:] = default(state, name)


def select(state: "TiedState", rows: Array) -> None:
    """Keep only these rows."""
    for name in names(state):
        state._repoint(name, state.arrays[name][rows])
    reserve(state, len(rows))  # so that a compiled loop need not stop for its first new tie


def compact(state: "TiedState", index: Lists) -> None:
    """Drop the rows of broken ties."""
    kept = state.arrays[KEPT]
    tie_index.renumber(index.lists, index.pool, np.cumsum(kept) - 1)
    index.facts[BROKEN] = 0
    select(state, np.flatnonzero(kept))


def change(state: "TiedState", a: Array, old: Array, new: Array, layers: Array) -> Array:
    """Apply `tie_index.change` for each of `a` in order, and return each one's row, or -1."""
    index, arrays = state.tie_index(), state.arrays
    size, at, rows = len(arrays[KEYS]), 0, np.full(len(a), -1)
    reserve(state, size + int((old < 0).sum()))
    table = (
        *(state.memory(name) for name in (SOURCE, TARGET, LAYER, KEPT)),
        state.memory(KEYS).view(np.int64),
        arrays["key"].view(np.int64),
    )
    changes = np.stack([a, old, new, layers], axis=1)
    while True:
        lists = index.lists, index.pool, index.facts
        at, size = tie_index.change_all(*lists, table, changes, rows, at, size)
        if at == len(a):
            break
        index.make_room(0, tie_index.room_for(index.lists, index.facts, a[at], new[at]))
    for name in names(state):
        state.resize(name, size)
    return rows


def follow(state: "TiedState", graph: Graph) -> None:
    """Fit the table to another graph. A tie whose pair is still tied keeps its columns."""
    arrays = state.arrays
    a, b = arrays[SOURCE], arrays[TARGET]
    rows = np.flatnonzero(arrays[KEPT] & (graph.find(a, b) >= 0))
    if not graph.directed:  # of two opposite arcs in one layer, the first stays
        ends = np.stack([np.minimum(a, b), np.maximum(a, b), arrays[LAYER]], axis=1)
        rows = np.sort(rows[np.unique(ends[rows], axis=0, return_index=True)[1]])
    covered = Graph.of(graph.n, a[rows], b[rows], directed=graph.directed)
    # A tie that has become two arcs gives its columns to both.
    back = np.flatnonzero(arrays[KEPT] & (graph.find(b, a) >= 0) & (covered.find(b, a) < 0))
    sources, targets = np.append(a[rows], b[back]), np.append(b[rows], a[back])
    select(state, np.append(rows, back))

    a, b, _ = graph.ties()
    lacking = Graph.of(graph.n, sources, targets, directed=graph.directed).find(a, b) < 0
    size = len(sources) + int(lacking.sum())
    reserve(state, size)
    for name in names(state):
        state.resize(name, size)
    arrays[SOURCE][:], arrays[TARGET][:] = (
        np.append(sources, a[lacking]),
        np.append(targets, b[lacking]),
    )
    if graph.weights is not None:
        _take_weights(state, graph)


def _take_weights(state: "TiedState", graph: Graph) -> None:
    """Copy the graph's weights to the table, except for pairs with several ties."""
    assert graph.weights is not None
    a, b = state.arrays[SOURCE], state.arrays[TARGET]
    pairs = graph.find(a, b) if graph.directed else graph.find(np.minimum(a, b), np.maximum(a, b))
    single = np.bincount(pairs)[pairs] == 1
    state.arrays[WEIGHT][single] = graph.weights[pairs[single]]


def layers_shown(state: "TiedState", rule: Any) -> Array:
    """For each layer, whether the feed of an exposure rule goes along it. With None, all do."""
    labels = state.labels(LAYER)
    if labels is None or rule is None:
        return np.ones(len(labels.texts) if labels else 1, bool)
    shown = np.zeros(len(labels.texts), bool)
    for part in parts(rule):
        layer, stands_for = AsExposure(part).layer, AsExposure(part).stands_for
        if layer is not None:
            shown[labels.position(layer)] = True
        elif len([*parts(part)]) == 1:  # it wraps no other rule
            shown |= layers_shown(state, stands_for and stands_for(state))
    return shown


def refuse_unnamed_layer() -> None:
    raise PomgError(
        "link() was given columns for a pair that has ties in several layers.",
        'Name the one to set, as in link(a, b, "home", ...).',
    )


def one_in_each_layer(state: "TiedState", row: int, layer: int) -> PomgError:
    """The error for a pair that would have two ties in one layer."""
    a, b = (state.arrays["id"][state.arrays[end][row]] for end in (SOURCE, TARGET))
    labels = state.labels(LAYER)
    assert labels is not None
    return PomgError(
        f"The agents {a!r} and {b!r} would have two ties in the layer {labels.texts[layer]!r}.",
        "A pair can have one tie in each layer. Unlink one of the two first.",
    )
