"""Create the columns that a scenario and its rules declare, and fill them from `initial`."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.config.limits import check_limit
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import BUILT_IN, KEY, PRESENT, Column, is_own_table, table_of
from pomg.kernel.rules.families import AsRule
from pomg.kernel.rules.kinds import Agent, shaped
from pomg.kernel.world import moving
from pomg.kernel.world.labelled import check_mask, positions
from pomg.kernel.world.references import clear_references
from pomg.kernel.world.rng import Rng
from pomg.kernel.world.roles import clear_unheld, deal_roles, has_role

if TYPE_CHECKING:
    from pomg.kernel.world.state import State


def declarations(state: "State") -> Iterator[tuple[str, Column]]:
    """The columns of the scenario, and then of its rules, which may depend on those before."""
    yield from state.env.all_columns.items()
    for rule in state.env.all_rules:
        columns = AsRule(rule).columns
        yield from (columns(state) if callable(columns) else columns).items()


def declare(state: "State") -> None:
    """Add the columns that the scenario and its rules declare and the state still lacks."""
    before = set(state.columns)
    new_space = state.env.space_in_use is not None and not state.fixed
    if new_space:
        moving.lay_out(state)
    for name, column in declarations(state):
        _add(state, name, column)
    new = state.columns.keys() - before
    if state.env.roles and "role" in new:
        deal_roles(state)
    initialize(state, np.arange(state.size()), new)
    if new_space:
        moving.fill_layers(state)


def _add(state: "State", name: str, column: Column) -> None:
    table = table_of(name)
    if table not in ("agents", "world") and f"{table}.key" not in state:
        state.columns[f"{table}.key"] = KEY
        state.arrays.setdefault(f"{table}.key", np.zeros(0, np.uint64))
    if is_own_table(table, state.fixed):
        state.columns[f"{table}.present"] = PRESENT
        state.arrays.setdefault(f"{table}.present", np.ones(state.size(table), np.int64))
    state.columns[name] = column
    if isinstance(column.kind, Agent) and column.derive is None and name not in state.references:
        state.references += (name,)
    if column.roles is not None:
        state.masking |= {name}
    if name not in state.arrays and column.derive is None:
        rows = 1 if table == "world" else max(state.size(table), 1)
        check_limit("cells", rows * math.prod(column.kind.shape), f"The column {name!r}")
        blank = column.kind.blank(1 if table == "world" else state.size(table))
        state.arrays[name] = blank.reshape(column.kind.shape) if table == "world" else blank


def initialize(state: "State", ids: Array, names: Collection[str]) -> None:
    """Set the columns `names` of `ids` as their owners' `initial` says."""
    for owner in [state.env, *state.env.all_rules] if names else []:
        initial = AsRule(owner).initial
        if not initial:
            continue
        drew, state.drew = state.drew, False
        values, used = initial(ids, Rng(state, ids, "initial")), False
        if not isinstance(values, Mapping):
            raise PomgError(f"initial() returned {values!r:.80}.", "Return a dict of columns.")
        for name in sorted(values, key=lambda name: name != "role"):  # others may go by the role
            given = values[name]
            if name not in state.arrays or name in BUILT_IN:
                raise unknown("column in initial()", name, state.columns.keys() - BUILT_IN.keys())
            if name in names and table_of(name) == "agents":
                _set_by_role(state, name, ids, given)
            elif name in names:
                _set_all(state, name, given)
            used |= name in names
        state.drew = drew or (state.drew and used)


def _set_by_role(state: "State", name: str, ids: Array, given: Any) -> None:
    """Set a column as `initial` gives it: the same for all roles, or in a dict by role."""
    if not isinstance(given, Mapping):
        set_rows(state, name, ids, given, "initial()")
        return
    for role, values in given.items():
        own = has_role(state, ids, [role])
        has_rows = np.ndim(values) > len(state.columns[name].kind.shape)
        if has_rows and np.shape(values)[0] == len(ids):
            values = np.asarray(values)[own]
        set_rows(state, name, ids[own], values, "initial()")


def follow_given_roles(state: "State", given: Iterable[tuple[str, Array, Array]]) -> None:
    """Finish a start in which the population supplied columns, as (name, rows, values).

    If it supplied the roles, `initial` saw the wrong ones, and so is applied again.
    """
    given = list(given)
    names = [n for n in state.env.all_columns if n in state.arrays and table_of(n) == "agents"]
    if any(name == "role" for name, _, _ in given):
        again = [name for name in names if name != "role" and name not in state.fixed]
        for name in again:
            state.arrays[name][...] = state.columns[name].kind.blank(state.size())
        initialize(state, state.everyone, again)
        for name, rows, values in given:
            state.arrays[name][rows] = values
    clear_unheld(state, state.everyone)


def tidy(state: "State") -> None:
    """After code on arrays: clear references to the departed, and columns that roles lack."""
    clear_references(state)
    if state.masking and "role" not in state.arrays:  # a derived role changes unseen
        clear_unheld(state, state.everyone)


def _set_all(state: "State", name: str, given: Any) -> None:
    """Set a `world.` value, or a whole column of a table other than the agents'."""
    kind, table = state.columns[name].kind, table_of(name)
    if table != "world" and np.shape(given) not in ((), kind.shape, state.arrays[name].shape):
        raise PomgError(
            f"initial() gives {name!r} the shape {np.shape(given)}, but there are "
            f"{state.size(table)} {table}.",
            "`ids` are agents. Draw for other rows with rng.generator(name).",
        )
    if table == "world":
        state[name] = given
        return
    state[name] = kind.convert(np.asarray(positions(state.labels(name), given)))
    if table == "ties" and np.shape(given) in ((), kind.shape):  # it holds for later ties too
        state.tie_defaults[name] = state.tie_values(name, given, 1)


def set_rows(state: "State", name: str, rows: Array, given: Any, source: str) -> None:
    """Validate and store values for some agents. `source` names their origin in errors."""
    kind = state.columns[name].kind
    check_mask(state.labels(name), given)
    values = shaped(kind, given, len(rows), f"The column {name!r} of {source}")
    bad = kind.invalid(values)
    if bad is not None:
        written = np.asarray(given)[bad][0] if np.ndim(given) > len(kind.shape) else given
        raise PomgError(
            f"In {source}, agent {state['id'][rows[bad][0]]!r} has {name} = {written}.",
            f"It must be {kind}.",
        )
    state.arrays[name][rows] = values
