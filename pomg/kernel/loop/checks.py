"""What a run checks after each round: the kinds of its columns, and the scenario's claims."""

import sys

import numpy as np

from pomg.kernel import fast
from pomg.kernel.config.errors import unknown
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import table_of
from pomg.kernel.rules.kinds import Text
from pomg.kernel.world.state import State

_LARGEST = sys.float_info.max


class Checks:
    """Made anew after each event, since one may add to what is conserved."""

    def __init__(self, state: State) -> None:
        env = state.env
        self.kinds = [
            (name, table_of(name), column.kind)
            for name, column in env.all_columns.items()
            if column.derive is None and not isinstance(column.kind, Text)
        ]
        conserved = [env.conserved] if isinstance(env.conserved, str) else env.conserved
        self.totals = {name: _total(state, name)[0] for name in conserved}

    def after_round(self, state: State) -> None:
        for name, table, kind in self.kinds:
            values = state.arrays[name]
            if state.departed and table == "agents":
                values = values[state.everyone]
            values = values[None] if table == "world" else values
            if not kind.fits(values, len(values)) and (bad := kind.invalid(values)) is not None:
                whose = f" for agent {state.present('id')[bad][0]!r}" if table == "agents" else ""
                gap = np.isnan(values[bad][0]).any()
                state.complain(
                    name,
                    f"is declared as {kind}, but holds {values[bad][0]}{whose}",
                    "Look for a division by zero. If gaps are meant, declare Number(gaps=True)."
                    if gap
                    else "Keep it in range, as with np.clip, or declare a wider kind.",
                )
        if not fast.within(state.arrays["_earned"], -_LARGEST, _LARGEST):
            remedy = "Look for a division by zero in reward() or in what is paid."
            state.complain("reward", "is not a finite number", remedy, "An agent's")
        self.claims(state)

    def claims(self, state: State) -> None:
        for name, holds in state.env.invariants(state).items():
            if holds is not True and holds is not np.True_ and not np.all(holds):
                remedy = "Play this run, and look at what that round writes."
                state.complain(name, "does not hold", remedy, "The invariant")
        for name, first in self.totals.items():
            total, size = _total(state, name)
            if not np.allclose(total, first, rtol=1e-9, atol=1e-9 * max(size, 1)):
                state.complain(
                    name,
                    f"is not conserved: it was {np.round(first, 9)} at the start, and is "
                    f"{np.round(total, 9)}",
                    "Give one agent what another loses, also where a target is missing. On arrays, "
                    "use state.add: `state[name][targets] += x` counts a repeated target once.",
                    "The total of",
                )


def _total(state: State, name: str) -> tuple[Array, float]:
    """The total of a column or the value of an outcome, and the size of its terms."""
    if name in state:
        values = state[name].reshape(-1, *state.columns[name].kind.shape)
        return values.sum(axis=0), float(np.abs(values).sum())
    if name not in (outcomes := state.env.measure(state)):
        raise unknown("column or outcome in `conserved`", name, [*state.env.all_columns, *outcomes])
    return np.array(outcomes[name]), abs(outcomes[name])
