"""Indexes behind the methods of `world`, kept up to date while rules change the state."""

from typing import TYPE_CHECKING

import numpy as np

from pomg.kernel.fast import Array, compiled
from pomg.kernel.loop.each.marks import python_only
from pomg.kernel.loop.each.tables import Stored
from pomg.kernel.world import ties
from pomg.kernel.world.keys import group_numbers
from pomg.kernel.world.state import State

if TYPE_CHECKING:
    from pomg.kernel.loop.each.fields import Numbers
    from pomg.kernel.loop.each.run import Run


class Living:
    """The rows of the present agents, listed twice so that "everyone after me" is one slice."""

    def __init__(self, run: "Run") -> None:
        self.run = run
        self.rows = Stored("living", np.zeros(0, np.int64))
        self.census = Stored("census", np.full(2, -1))  # rows and departures when last listed

    def listed(self) -> int:
        """Bring the list up to date, and return the number of present agents."""
        run, census = self.run, self.census.values
        size, departed = run.agents.size.values[0], run.departed.values[0]
        count = size - departed
        if census[0] != size or census[1] != departed:
            if census[0] < 0 or 2 * count > len(self.rows.values):
                self._list_anew()
            else:
                _relist(self.rows.array, run.present.array, census[0], census[1], size)
            census[0], census[1] = size, departed
        return count

    def place(self, row: int, count: int) -> int:
        """The number of present agents whose row is lower than `row`."""
        if not self.run.departed.values[0]:
            return row
        return ties.bisect(self.rows.array, 0, count, row)

    def includes(self, row: int) -> bool:
        """Whether the agent in `row` is present."""
        return self.run.present.values[row]

    @python_only
    def _list_anew(self) -> None:
        everyone = self.run.synced().everyone
        self.rows.point(np.concatenate([everyone, everyone, everyone[: len(everyone) // 2]]))


@compiled
def _relist(rows: Array, present: Array, listed: int, departed: int, size: int) -> None:
    count = 0
    for at in range(listed - departed):
        if present[rows[at]]:
            rows[count] = rows[at]
            count += 1
    for row in range(listed, size):
        if present[row]:
            rows[count] = row
            count += 1
    for at in range(count):
        rows[count + at] = rows[at]


class Groups:
    """The agents grouped by one column's value, in the sorted lists of `world/ties.py`."""

    def __init__(self, run: "Run", name: str, field: "Numbers | None") -> None:
        self.run, self.name, self.field = run, name, field
        self.number = Stored(f"groups/{name}", np.zeros(0, np.int64))  # -1 for a missing value
        self.pool = Stored(f"members/{name}", np.zeros(0, np.int64))
        self._values: Array | None = None
        self.rebuild()

    def rebuild(self) -> None:
        """Group the agents anew if their values have changed."""
        values = self._read(self.run.state)
        if self._values is None or not np.array_equal(values, self._values):
            self._list(values)
        if self.run.writing:
            self._values = None

    def members(self, row: int) -> tuple[int, int]:
        """The start and stop, in `pool`, of the agents who share this agent's value."""
        if self.field is None or self.listed != self.run.agents.size.values[0]:
            self._list_anew()
        group = self.number.values[row]
        if group < 0:
            return 0, 0
        return self.lists[2 * group, ties.START], self.lists[2 * group, ties.STOP]

    def moved(self, row: int) -> None:
        """Update the groups after a write to one agent's value."""
        if not self.whole or row >= self.listed:
            self._list_anew()
            return
        assert self.field is not None
        old, new = self.number.values[row], self.field.stored.values[row] - self.low
        full = self.facts[ties.TOP] + 2 * self.listed + 2 > len(self.pool.values)
        if full or not 0 <= 2 * new < len(self.lists):
            self._list_anew()
        elif old != new:
            ties.delete(self.lists, self.pool.array, self.weights, 2 * old, row)
            ties.insert(self.lists, self.pool.array, self.weights, self.facts, 2 * new, row, 0.0)
            self.number.values[row] = new

    @python_only
    def _list_anew(self) -> None:
        self._list(self._read(self.run.synced()))

    def _read(self, state: State) -> Array:
        if self.name not in state.masking:
            return np.asarray(state[self.name])
        groups = group_numbers(state[self.name])
        return np.where(groups < 0, np.nan, groups)

    def _list(self, values: Array) -> None:
        # Integers serve as their own group numbers, so that a write needs no regrouping.
        whole = values.dtype == np.int64 and values.ndim == 1
        self.whole = int(whole and float(values.max()) - float(values.min()) < 4 * len(values))
        self.low = int(values.min()) if self.whole else 0
        self.number.point(values - self.low if self.whole else group_numbers(values))
        count, self.listed = int(self.number.array.max()) + 1, len(values)
        self.pool.point(np.empty(8 * len(values) + 2 * count, np.int64))
        self.weights = np.zeros(len(self.pool.array))
        self.lists, self.facts = ties.grouped(self.number.array, count, self.pool.array)
        self._values = None if self.run.writing else values.copy()
