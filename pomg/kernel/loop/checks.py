"""What a run checks after each round: the kinds of its columns, and the scenario's claims."""

import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from pomg.kernel import fast
from pomg.kernel.config.errors import unknown
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import Column, is_own_table, table_of
from pomg.kernel.rules.kinds import Agent, Text
from pomg.kernel.rules.masked import unmasked
from pomg.kernel.world.state import State

_LARGEST = sys.float_info.max
_FEW_POSTS = 50_000  # with at most this many, all are checked after every round


class Checks:
    """The checks of one run. They are made anew after an event, which may change a total."""

    def __init__(self, state: State) -> None:
        env = state.env
        self.columns = [
            (name, table_of(name), column)
            for name, column in env.all_columns.items()
            if column.derive is None and not isinstance(column.kind, Text)
        ]
        conserved = [env.conserved] if isinstance(env.conserved, str) else env.conserved
        self.totals = {name: _Total.of(state, name) for name in conserved}

    def after_round(self, state: State) -> None:
        """Report any invalid column, non-finite reward or broken invariant."""
        first_post = _first_post_to_check(state)
        for name, table, column in self.columns:
            _check_column(state, name, table, column, first_post)
        if not fast.within(state.arrays["_earned"], -_LARGEST, _LARGEST):
            remedy = "Look for a division by zero in reward() or in what is paid."
            state.complain("reward", "is not a finite number", remedy, "An agent's")
        self.claims(state)

    def after_early_end(self, state: State) -> None:
        """Check the older posts too, since no later round will."""
        for name, table, column in self.columns:
            if table == "posts":
                _check_column(state, name, table, column, 0)

    def claims(self, state: State) -> None:
        """Report any invariant that does not hold, or total that is not conserved."""
        for name, holds in state.env.invariants(state).items():
            if holds is not True and holds is not np.True_ and not np.all(holds):
                remedy = "Play this run, and look at what that round writes."
                state.complain(name, "does not hold", remedy, "The invariant")
        for name, first in self.totals.items():
            _check_total(state, name, first, _Total.of(state, name))


class _Total(NamedTuple):
    """The total of a column, or the value of an outcome."""

    present: Array  # over the rows that have not left
    with_departed: Array
    size: float  # of its terms, which bounds the error of rounding

    @classmethod
    def of(cls, state: State, name: str) -> "_Total":
        if name not in state:
            outcomes = state.measure()
            if name not in outcomes:
                known = [*state.env.all_columns, *outcomes]
                raise unknown("column or outcome in `conserved`", name, known)
            return cls(np.array(outcomes[name]), np.array(outcomes[name]), abs(outcomes[name]))
        values = np.asarray(unmasked(state[name])).reshape(-1, *state.columns[name].kind.shape)
        rows = np.arange(len(values))
        if state.columns[name].roles is not None:
            values = values.copy()
            values[~state.holders(name, rows)] = 0
        present = rows if table_of(name) == "world" else state.rows(table_of(name))
        return cls(values[present].sum(axis=0), values.sum(axis=0), float(np.abs(values).sum()))


def _check_total(state: State, name: str, first: _Total, now: _Total) -> None:
    """Those who leave may hand their balance on or keep it, so either total may be conserved."""
    close = partial(np.allclose, rtol=1e-9, atol=1e-9 * max(now.size, 1))
    if close(now.present, first.present) or close(now.with_departed, first.with_departed):
        return
    cause = (
        f"is not conserved: it was {np.round(first.present, 9)} at the start, and is "
        f"{np.round(now.present, 9)}"
    )
    remedy = (
        "Give one agent what another loses, also where a target is missing. On arrays, use "
        "state.add: `state[name][targets] += x` counts a repeated target once."
    )
    if not close(now.present, now.with_departed):
        cause += f", besides {np.round(now.with_departed - now.present, 9)} of those who have left"
        remedy = f"Hand on the whole balance of an agent who leaves. {remedy}"
    state.complain(name, cause, remedy, "The total of")


def _first_post_to_check(state: State) -> int:
    """Of many posts, the earlier ones are checked only in rounds 1, 2, 4, 8... and in the last.

    To check all in every round would take time in the square of the run's length.
    """
    rounds = state.arrays["posts.round"]
    is_power_of_two = state.round.bit_count() == 1
    if len(rounds) <= _FEW_POSTS or is_power_of_two or state.round >= state.env.rounds:
        return 0
    return int(rounds.searchsorted(state.round))


def _check_column(state: State, name: str, table: str, column: Column, first_post: int) -> None:
    kind, values, rows = column.kind, state.arrays[name], None
    if table == "world":
        values = values[None]
    elif table == "posts":
        values = values[first_post:]
    elif column.roles is not None:
        rows = state.everyone[state.holders(name, state.everyone)]
    elif (table == "agents" and state.departed) or is_own_table(table, state.fixed):
        rows = state.rows(table)
    values = values if rows is None else values[rows]
    bad = None if kind.fits(values, len(values)) else kind.invalid(values)
    if isinstance(kind, Agent) and bad is None and (values >= state.size()).any():
        bad = values >= state.size()
    if bad is None:
        return
    at, whose = int(bad.argmax()), ""
    if table == "agents":
        whose = f" for agent {state['id'][at if rows is None else rows[at]]!r}"
    remedy = "Keep it in range, as with np.clip, or declare a wider kind."
    if np.isnan(values[at]).any():
        remedy = "Look for a division by zero. If gaps are meant, declare Number(gaps=True)."
    state.complain(name, f"is declared as {kind}, but holds {values[at]}{whose}", remedy)
