"""Play compiled turns while an event waits for its condition.

The condition must be tested before every turn. To avoid that, a stretch of turns is played with all
its writes journaled, which gives the least and greatest value that each entry of a column has had.
If the condition cannot hold within those bounds, it held before none of the turns. Otherwise the
stretch is undone, and a shorter one is tried, down to single turns.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pomg.kernel.fast import Array, compiled
from pomg.kernel.loop.each.bounds import Bounds, Unbounded, Undecided
from pomg.kernel.loop.each.stage import Stage
from pomg.kernel.loop.minds import Mind
from pomg.kernel.loop.turns import Turns
from pomg.kernel.rules.columns import table_of
from pomg.kernel.rules.events import Event
from pomg.kernel.world.labelled import with_labels
from pomg.kernel.world.roles import has_role
from pomg.kernel.world.state import State

_SHORTEST = 8  # turns; fewer are tested one by one
_LONGEST = 2**18  # so that the journal stays small
_UNCHANGING = ("env", "round", "seed", "stage_number", "columns", "labels", "fixed")


class Waiting:
    """Plays stretches of turns in which no event can fall due. `stage` journals all writes."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.stretch = stage, _LONGEST
        self.singles = 0  # turns to test one by one before the next try
        self.trouble = ""
        self._tested = self._skipped = 0  # turns

    def play(self, plan: Turns, minds: Mind, first: int, events: Sequence[Event]) -> int:
        """Play some turns from `first` on, and return the first turn not played."""
        self.singles -= 1
        while not self.trouble and self.singles < 0:
            last = min(first + self.stretch, len(plan))
            if last - first < _SHORTEST:
                self.stretch, self.singles = max(self.stretch, _SHORTEST), 4 * _SHORTEST
            elif self.stage.try_turns(plan, minds, first, last, self._none_due(events)):
                self.stretch = min(self.stretch + self.stretch // 4, _LONGEST)
                self._skipped += last - first
                return last
            elif self.stage.frame is None:  # it is not compiled, or not yet
                self.singles = 16 * _SHORTEST
            else:
                self.stretch = (last - first) // 2
        self._tested += self.stage.frame is not None
        return first

    @property
    def cause(self) -> str:
        """Why the condition is being tested turn by turn; empty if that is rare."""
        if self._tested > 1000 + self._skipped // 10:
            return self.trouble or "an event is waiting for a condition that stays close to holding"
        return self.trouble

    def _none_due(self, events: Sequence[Event]) -> Callable[[Array], bool]:
        def test(journal: Array) -> bool:
            state: Any = _BoundedState(self.stage, journal)
            try:
                with np.errstate(all="ignore"):
                    return not any(event.due(state) for event in events)
            except Undecided:
                return False
            except Exception:  # an error of the scenario's recurs in the next single turn
                self.trouble = "an event is waiting for a condition that has to be tested each turn"
                return False

        return test


class _BoundedState:
    """A stand-in for `State` whose columns bound every value since the journal began."""

    def __init__(self, stage: Stage, journal: Array) -> None:
        self._state: State = stage.run.state
        self._run, self._journal = stage.run, journal
        self._written = stage.frame.program.written if stage.frame else set()
        self._columns: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name in _UNCHANGING or (name == "stage" and len(self._run.env.stages) == 1):
            return getattr(self._state, name)
        if name == "graph" and self._unwritten("ties changed", "size of agents"):
            return getattr(self._state, name)
        if name in ("everyone", "departed") and self._unwritten("departed", "size of agents"):
            return getattr(self._state, name)
        raise Unbounded

    def _unwritten(self, *names: str) -> bool:
        return self._written.isdisjoint(names)

    def measure(self) -> Any:
        return self._state.env.measure(self)  # type: ignore[arg-type]

    def __contains__(self, name: str) -> bool:
        return name in self._state

    def size(self, table: str = "agents") -> int:
        if not self._unwritten(f"size of {table}"):
            raise Unbounded
        return self._state.size(table)

    @property
    def earned(self) -> Any:
        return self["_earned"]

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            self._columns[name] = self._column(name)
        return self._columns[name]

    def _column(self, name: str) -> Any:
        state = self._state
        self.size(name.partition(".")[0] if "." in name and name[:6] != "world." else "agents")
        if name not in state.arrays:
            raise Unbounded  # it is derived
        if name in state.references and not self._unwritten("departed"):
            raise Unbounded  # the loop does not write it when an agent leaves
        if name in state.masking and not self._unwritten(name, "role"):
            raise Unbounded
        if name not in self._written:
            return state[name]
        now = state.arrays[name]
        if now.itemsize != 8:
            raise Unbounded
        low, high = now.copy(), now.copy()
        olds = self._journal.view(now.dtype)[:, 1]
        changed = _widen(self._journal[:, 0], olds, now.ctypes.data, low.ravel(), high.ravel())
        if changed < 0:
            raise Unbounded  # a NaN
        labels = state.labels(name)
        return Bounds(low, high, labels) if changed else with_labels(now, labels)

    def read(self, name: str, rows: Array) -> Any:
        return self[name][rows]

    def present(self, name: str, role: str | None = None) -> Any:
        table = table_of(name)
        if table != "agents":
            if not self._unwritten(f"{table}.present"):
                raise Unbounded
            return self[name] if table == "world" else self[name][self._state.rows(table)]
        if role is None:
            return self[name][self.everyone] if self.departed else self[name]
        if not self._unwritten("role"):
            raise Unbounded
        return self[name][self.everyone[has_role(self._state, self.everyone, [role])]]


@compiled
def _widen(places: Array, olds: Array, start: int, low: Array, high: Array) -> int:
    """Widen `low` and `high` by the journal's old values of the array at address `start`.

    Return -1 if there is a NaN, 1 if any value has changed, and otherwise 0.
    """
    changed, gaps = False, False
    for at in range(len(places)):
        entry = ((places[at] >> 4) - start) >> 3
        if 0 <= entry < len(low):
            old = olds[at]
            changed |= old != low[entry]
            gaps |= (old != old) | (low[entry] != low[entry])
            low[entry], high[entry] = min(low[entry], old), max(high[entry], old)
    return -1 if gaps else int(changed)
