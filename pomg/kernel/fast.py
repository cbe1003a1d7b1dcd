"""The few hot loops, compiled by Numba and cached. Everything else in pomg is NumPy.

A *span* is `(starts, stops, index, items)`: reader i has the slots
`items[starts[index[i]]:stops[index[i]]]`, so a feed of neighbors points into the network's own
arrays and copies nothing. Every reduction runs over one reader's slots in order, which keeps a
result the same to the last bit whoever else is in the batch.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
U = np.uint64  # an unsigned index also spares the test for negative ones
compiled = njit(cache=True, error_model="numpy")
checked = njit(cache=True, error_model="numpy", boundscheck=True)

# Fields of the ledger, which holds one row per agent.
NTH, LAST_ROUND, STATUS, ACTIVATIONS = range(4)


@njit(inline="always")
def _mix(z: Any) -> Any:
    """The finalizer of SplitMix64."""
    z = (z ^ (z >> U(30))) * U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U(27))) * U(0x94D049BB133111EB)
    return z ^ (z >> U(31))


@njit(inline="always")
def _base(luck: Any, nth: Any, salt: Any) -> Any:
    return (luck ^ salt) + U(nth) * U(0x9E3779B97F4A7C15)


@njit(inline="always")
def _unit(base: Any, other: Any) -> float:
    return np.int64(_mix(base + U(other) * U(0xD1342543DE82EF95)) >> U(11)) * 2.0**-53


@compiled
def combine(keys: Array, others: Array) -> Array:
    out = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        out[i] = _mix(_mix(keys[i]) + others[i])
    return out


@compiled
def hash_texts(letters: Array, lengths: Array) -> Array:
    out, at = np.empty(len(lengths), np.uint64), 0
    for i in range(len(lengths)):
        z = U(lengths[i])
        for j in range(at, at + lengths[i]):
            z = _mix(z + U(letters[j]) + U(0x9E3779B97F4A7C15))
        out[i], at = z, at + lengths[i]
    return out


@checked
def draw(luck: Array, ledger: Array, ids: Array, stream: int, moment: int, other: Any) -> Array:
    """A uniform number for each of `ids`; `other` is None or a further key for each."""
    out, salt = np.empty(len(ids)), _mix(_mix(U(stream)) + U(moment))
    for i in range(len(ids)):
        base = _base(luck[ids[i]], ledger[ids[i], NTH], salt)
        out[i] = _unit(base, 0) if other is None else _unit(base, other[i])
    return out


@compiled
def offsets_of(starts: Array, stops: Array, index: Array) -> Array:
    out = np.zeros(len(index) + 1, np.int64)
    for i in range(len(index)):
        out[i + 1] = out[i] + stops[U(index[i])] - starts[U(index[i])]
    return out


@compiled
def flatten(starts: Array, stops: Array, index: Array, items: Array, total: int) -> Array:
    out, at = np.empty(total, items.dtype), U(0)
    for row in index:
        for slot in range(U(starts[row]), U(stops[row])):
            out[at] = items[slot]
            at += U(1)
    return out


@compiled
def draw_slots(
    luck: Array, ledger: Array, ids: Array, stream: int, moment: int, offsets: Array, keys: Array
) -> Array:
    out, salt = np.empty(len(keys)), _mix(_mix(U(stream)) + U(moment))
    for i in range(len(ids)):
        base = _base(luck[ids[i]], ledger[ids[i], NTH], salt)
        for slot in range(U(offsets[i]), U(offsets[i + 1])):
            out[slot] = _unit(base, keys[slot])
    return out


@compiled
def total(starts: Array, stops: Array, index: Array, items: Any, values: Array) -> Array:
    """Row-wise sums of a column, or of one value per slot where `items` is None."""
    out = np.empty(len(index))
    for i in range(len(index)):
        running = 0.0
        for slot in range(U(starts[U(index[i])]), U(stops[U(index[i])])):
            running += values[slot] if items is None else values[U(items[slot])]
        out[i] = running
    return out


@compiled
def total_within(
    starts: Array, stops: Array, index: Array, items: Any, values: Array, of: Array, radius: float
) -> tuple[Array, Array]:
    sums, counts = np.empty(len(index)), np.empty(len(index), np.int64)
    for i in range(len(index)):
        running, count, center = 0.0, 0, of[i]
        for slot in range(U(starts[U(index[i])]), U(stops[U(index[i])])):
            value = values[slot] if items is None else values[U(items[slot])]
            close = abs(value - center) <= radius
            running += value * close
            count += close
        sums[i], counts[i] = running, count
    return sums, counts


@compiled
def pick(starts: Array, stops: Array, index: Array, draws: Array) -> Array:
    out = np.empty(len(index), np.int64)
    for i in range(len(index)):
        count = stops[U(index[i])] - starts[U(index[i])]
        out[i] = min(np.int64(draws[i] * count), count - 1)
    return out


@compiled
def locate(
    starts: Array, stops: Array, index: Array, items: Any, slots: Array
) -> tuple[Array, int]:
    """What one slot of each reader points to (-1 if it has no such slot), and how many miss."""
    out, missing = np.empty(len(index), np.int64), 0
    for i in range(len(index)):
        at = starts[U(index[i])] + slots[i]
        if slots[i] >= 0 and at < stops[U(index[i])]:
            out[i] = at if items is None else items[U(at)]
        else:
            out[i] = -1
            missing += 1
    return out, missing


@compiled
def best(offsets: Array, scores: Array) -> Array:
    out = np.full(len(offsets) - 1, -1, np.int64)
    for i in range(len(out)):
        first = offsets[i]
        for slot in range(first, offsets[i + 1]):
            if out[i] < 0 or scores[slot] > scores[first + out[i]]:
                out[i] = slot - first
    return out


@compiled
def top(offsets: Array, scores: Array, ties: Array, k: int, ranked: bool) -> tuple[Array, Array]:
    """The offsets and flat positions of each reader's k best slots."""
    kept = np.zeros(len(offsets), np.int64)
    for i in range(len(offsets) - 1):
        kept[i + 1] = kept[i] + min(k, offsets[i + 1] - offsets[i])
    out = np.empty(kept[-1], np.int64)
    for i in range(len(offsets) - 1):
        first, end, filled = kept[i], kept[i + 1], kept[i]
        if first == end:
            continue
        bar = -np.inf
        for slot in range(offsets[i], offsets[i + 1]):
            score = scores[U(slot)]
            if score < bar:
                continue
            at = filled
            while at > first:
                rival = U(out[at - 1])
                if score < scores[rival] or (score == scores[rival] and ties[slot] <= ties[rival]):
                    break
                if at < end:
                    out[at] = out[at - 1]
                at -= 1
            if at < end:
                out[at] = slot
                filled = min(filled + 1, end)
            if filled == end:
                bar = scores[out[end - 1]]
        if not ranked:
            for j in range(first + 1, end):
                slot, at = out[j], j
                while at > first and out[at - 1] > slot:
                    out[at] = out[at - 1]
                    at -= 1
                out[at] = slot
    return kept, out


@compiled
def within(values: Array, low: float, high: float) -> bool:
    """Whether all values lie in [low, high]. NaN does not."""
    inside = True
    for i in range(len(values)):
        inside &= (values[i] >= low) & (values[i] <= high)
    return inside


@compiled
def check_in(ledger: Array, unseen_reward: Array, ids: Array, round_: int) -> None:
    """Note that `ids` act now, and clear what they have just been told."""
    for i in range(len(ids)):
        row = U(ids[i])
        ledger[row, NTH] += 1
        ledger[row, LAST_ROUND] = round_
        ledger[row, STATUS] = 0
        ledger[row, ACTIVATIONS] += 1
        unseen_reward[row] = 0.0


@compiled
def lottery(order: Array, first: Array, second: Array, size: int) -> Array:
    """Serve claims in `order`: each needs both of its resources to be free."""
    taken, won = np.zeros(size, np.bool_), np.zeros(len(order), np.bool_)
    for i in order:
        if not (taken[first[i]] or taken[second[i]]):
            won[i] = taken[first[i]] = taken[second[i]] = True
    return won


@njit(inline="always")
def _highest(level: Any, marks: Array, row: Any, offsets: Array, near: Array) -> Any:
    level = max(level, marks[row])
    for slot in range(U(offsets[row]), U(offsets[row + U(1)])):
        level = max(level, marks[U(near[slot])])
    return level


@njit(inline="always")
def _mark(level: Any, marks: Array, row: Any, offsets: Array, near: Array) -> None:
    marks[row] = max(marks[row], level)
    for slot in range(U(offsets[row]), U(offsets[row + U(1)])):
        marks[U(near[slot])] = max(marks[U(near[slot])], level)


@compiled
def levels(
    agents: Array,
    cuts: Array,
    read_offsets: Array,
    reads: Array,
    write_offsets: Array,
    writes: Array,
) -> tuple[Array, Array]:
    """Regroup turns into batches: a turn's level is one above the earlier turns it conflicts with.

    `reads` and `writes` list whom each agent can reach besides itself, symmetrically. Returns the
    activations' new order, and the cuts between levels.
    """
    written = np.zeros(len(read_offsets) - 1, np.int32)
    read = np.zeros(len(written) if len(writes) else 0, np.int32)
    level_of, highest = np.empty(len(agents), np.int32), 0
    for turn in range(len(cuts) - 1):
        level = np.int32(0)
        for at in range(U(cuts[turn]), U(cuts[turn + 1])):
            level = _highest(level, written, U(agents[at]), read_offsets, reads)
            # Where agents write only to themselves, symmetry makes the test above enough.
            if len(writes):
                level = _highest(level, read, U(agents[at]), write_offsets, writes)
        level = np.int32(level + 1)
        highest = max(highest, int(level))
        for at in range(U(cuts[turn]), U(cuts[turn + 1])):
            level_of[at] = written[U(agents[at])] = level
            if len(writes):
                _mark(level, written, U(agents[at]), write_offsets, writes)
                _mark(level, read, U(agents[at]), read_offsets, reads)
    new_cuts = np.zeros(highest + 1, np.int64)
    for level in level_of:
        new_cuts[level] += 1
    new_cuts = np.cumsum(new_cuts)
    free, order = new_cuts.copy(), np.empty(len(agents), np.int64)
    for at in range(len(agents)):
        order[free[level_of[at] - 1]] = at
        free[level_of[at] - 1] += 1
    return order, new_cuts


@compiled
def attach(n: int, m: int, rng: np.random.Generator) -> Array:
    """Preferential attachment from a star of m + 1: the ends of all ties, two by two."""
    ends, filled = np.empty(2 * m * (n - m), np.int64), 0
    for leaf in range(1, m + 1):
        ends[filled], ends[filled + 1] = leaf, 0
        filled += 2
    for newcomer in range(m + 1, n):
        before = filled
        while filled < before + 2 * m:
            chosen = ends[int(rng.random() * before)]
            if chosen not in ends[before + 1 : filled : 2]:
                ends[filled], ends[filled + 1] = newcomer, chosen
                filled += 2
    return ends
