"""Each agent's rows in the table of ties, as sorted lists in the form of `ties.py`.

An entry holds the agent at the other end in its upper 32 bits, and the tie's row in the lower 32.
So a list is in the order of the other ends, and the ties of one pair stand together.
"""

import numpy as np

from pomg.kernel.fast import Array, compiled
from pomg.kernel.world import ties
from pomg.kernel.world.hashing import keyed
from pomg.kernel.world.ties import BROKEN, DIRECTED, START, STOP, TOP, Lists

ROW = 2**32 - 1  # the mask for the row in an entry
ANY = -1  # in place of a layer


def build(agents: int, sources: Array, targets: Array, directed: bool) -> Lists:
    """The index of a table in which no tie is broken."""

    def side(owners: Array, others: Array) -> tuple[Array, Array]:
        entries = others << 32 | np.resize(np.arange(len(sources)), len(others))
        order = np.argsort(entries)
        order = order[np.argsort(owners[order], kind="stable")]
        return np.searchsorted(owners[order], np.arange(agents + 1)), entries[order]

    index = Lists()
    if directed:
        index.lay_out([side(sources, targets), side(targets, sources)])
    else:
        index.lay_out([side(np.append(sources, targets), np.append(targets, sources))])
    return index


@compiled
def renumber(lists: Array, pool: Array, rows: Array) -> None:
    """Follow a compaction of the table, which has moved each row i to `rows[i]`."""
    for which in range(len(lists)):
        for at in range(lists[which, START], lists[which, STOP]):
            pool[at] += rows[pool[at] & ROW] - (pool[at] & ROW)


@compiled
def between(lists: Array, pool: Array, a: int, b: int) -> tuple[int, int]:
    """Where in the pool the ties from `a` to `b` start and stop."""
    end = lists[2 * a, STOP]
    start = stop = ties.bisect(pool, lists[2 * a, START], end, b << 32)
    while stop < end and pool[stop] >> 32 == b:
        stop += 1
    return start, stop


@compiled
def find(lists: Array, pool: Array, layers: Array, a: int, b: int, layer: int) -> int:
    """The row of the tie from `a` to `b` in a layer, or in the first that has one; else -1."""
    start, stop = between(lists, pool, a, b)
    found = -1
    for at in range(start, stop):
        row = pool[at] & ROW
        if layers[row] == layer or (layer == ANY and (found < 0 or layers[row] < layers[found])):
            found = row
    return found


@compiled
def select(
    lists: Array, pool: Array, layers: Array, agent: int, layer: int, shift: int, out: Array
) -> int:
    """Write an agent's entries in a layer into `out`, shifted to the right, and count them."""
    count = 0
    for at in range(lists[2 * agent, START], lists[2 * agent, STOP]):
        out[count] = pool[at] >> shift
        count += layers[pool[at] & ROW] == layer
    return count


@compiled
def weight(
    lists: Array, pool: Array, weights: Array, layers: Array, counted: Array, a: int, b: int
) -> float:
    """The weights of the ties from `a` to `b` in the `counted` layers, added up; else 1."""
    start, stop = between(lists, pool, a, b)
    total, tied = 0.0, False
    for at in range(start, stop):
        if counted[layers[pool[at] & ROW]]:
            total, tied = total + weights[pool[at] & ROW], True
    return total if tied else 1.0


@compiled
def key_of(a: int, b: int, layer: int, directed: int) -> int:
    """A tie's key, from its agents' keys. Draws about a tie then agree between designs."""
    if not directed and a > b:
        a, b = b, a
    return keyed(keyed(a, b), layer)


@compiled
def room_for(lists: Array, facts: Array, a: int, b: int) -> int:
    """The most pool entries that one change can use, even if it moves a tie in every layer."""
    return 3 * ties.room_for(lists, facts, a, b)


@compiled
def _detach(lists: Array, pool: Array, facts: Array, a: int, b: int, row: int) -> None:
    # These lists have no weights, so the pool stands in for that argument.
    ties.delete(lists, pool, pool, 2 * a, b << 32 | row)
    ties.delete(lists, pool, pool, 2 * b + facts[DIRECTED], a << 32 | row)


@compiled
def change(
    lists: Array,
    pool: Array,
    facts: Array,
    sources: Array,
    targets: Array,
    layers: Array,
    kept: Array,
    keys: Array,
    agent_keys: Array,
    a: int,
    old: int,
    new: int,
    layer: int,
    spare: int,
) -> int:
    """Link (`old` is -1), unlink (`new` is -1) or rewire. Return the row of a tie, or else -1.

    A new tie takes the row `spare`. A link that exists already gives its own row.
    """
    existing = find(lists, pool, layers, a, new, layer) if new >= 0 else -1
    if new == a or existing >= 0:
        return existing if old < 0 else -1
    if old < 0:
        row = spare
        layers[row] = layers[row] if layer == ANY else layer
    else:
        row = find(lists, pool, layers, a, old, layer)
    changed = row
    while row >= 0:
        if old >= 0:
            _detach(lists, pool, facts, a, old, row)
        if new >= 0:
            there, back = new << 32 | row, a << 32 | row
            ties.insert(lists, pool, pool, facts, 2 * a, there, there)
            ties.insert(lists, pool, pool, facts, 2 * new + facts[DIRECTED], back, back)
            sources[row], targets[row] = a, new
            keys[row] = key_of(agent_keys[a], agent_keys[new], layers[row], facts[DIRECTED])
        else:
            kept[row] = False
            facts[BROKEN] += 1
        row = find(lists, pool, layers, a, old, layer) if old >= 0 else -1
    return changed


@compiled
def isolate(lists: Array, pool: Array, facts: Array, kept: Array, agent: int) -> None:
    """Break all of an agent's ties, in both directions."""
    for side in range(2):
        own = 2 * agent + side
        for at in range(lists[own, START], lists[own, STOP]):
            other, row = pool[at] >> 32, pool[at] & ROW
            ties.delete(lists, pool, pool, 2 * other + facts[DIRECTED] - side, agent << 32 | row)
            kept[row] = False
            facts[BROKEN] += 1
        lists[own, STOP] = lists[own, START]


# The same for many ties at once


@compiled
def change_all(
    lists: Array,
    pool: Array,
    facts: Array,
    table: tuple[Array, ...],
    changes: Array,
    rows: Array,
    first: int,
    spare: int,
) -> tuple[int, int]:
    """Make `changes`, until one needs a larger pool. Return its position and the next spare row."""
    sources, targets, layers, kept, keys, agent_keys = table
    for at in range(first, len(rows)):
        a, old, new, layer = changes[at]
        if new >= 0 and facts[TOP] + room_for(lists, facts, a, new) > len(pool):
            return at, spare
        rows[at] = change(
            lists, pool, facts, sources, targets, layers, kept, keys, agent_keys,
            a, old, new, layer, spare,
        )  # fmt: skip
        spare += rows[at] == spare
    return len(rows), spare


@compiled
def between_all(lists: Array, pool: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """For each pair, where in the pool its ties start and stop."""
    starts, stops = np.empty(len(a), np.int64), np.empty(len(a), np.int64)
    for at in range(len(a)):
        starts[at], stops[at] = between(lists, pool, a[at], b[at])
    return starts, stops


@compiled
def weight_all(
    lists: Array, pool: Array, weights: Array, layers: Array, counted: Array, a: Array, b: Array
) -> Array:
    out = np.empty(len(a))
    for at in range(len(a)):
        out[at] = weight(lists, pool, weights, layers, counted, a[at], b[at])
    return out


@compiled
def key_all(a: Array, b: Array, layers: Array, directed: int) -> Array:
    out = np.empty(len(a), np.int64)
    for at in range(len(a)):
        out[at] = key_of(a[at], b[at], layers[at], directed)
    return out


@compiled
def in_layer(
    lists: Array, pool: Array, layers: Array, ids: Array, layer: int
) -> tuple[Array, Array]:
    """How many neighbors each of `ids` has in a layer, and who they are."""
    counts, size, most = np.zeros(len(ids), np.int64), 0, 1
    for row in ids:
        most += lists[2 * row, STOP] - lists[2 * row, START]
    others = np.empty(most, np.int64)
    for at in range(len(ids)):
        counts[at] = select(lists, pool, layers, ids[at], layer, 32, others[size:])
        size += counts[at]
    return counts, others[:size]


@compiled
def doubled(lists: Array, pool: Array, layers: Array) -> int:
    """The row of a tie whose pair has another in the same layer; -1 if there is none."""
    for own in range(0, len(lists), 2):
        for at in range(lists[own, START], lists[own, STOP]):
            later = at + 1
            while later < lists[own, STOP] and pool[later] >> 32 == pool[at] >> 32:
                if layers[pool[later] & ROW] == layers[pool[at] & ROW]:
                    return pool[at] & ROW
                later += 1
    return -1
