"""The roles of agents, and the columns that only some roles have."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.errors import PomgError
from pomg.kernel.fast import Array
from pomg.kernel.rules.kinds import Choice, Kind
from pomg.kernel.rules.roles import apportion
from pomg.kernel.world.labelled import Labelled, positions
from pomg.kernel.world.watched import check_whole

if TYPE_CHECKING:
    from pomg.kernel.world.store import Store


def role_position(state: "Store", role: str) -> int:
    """The position of a label of the column `role`."""
    kind = state.columns["role"].kind if "role" in state else None
    if not isinstance(kind, Choice):
        raise PomgError(
            f"The role {role!r} was asked for, and {type(state.env).__name__} has no roles.",
            'Declare them, as in roles = {"worker": 500, "firm": 50}.',
        )
    return kind.index(role)


def role_mask(state: "Store", roles: Any) -> Array:
    """For each label of the column `role`, whether it is one of `roles`."""
    chosen = [role_position(state, role) for role in roles]
    mask = np.zeros(len(state.env.all_labels["role"].texts), bool)
    mask[chosen] = True
    return mask


def has_role(state: "Store", rows: Array, roles: Any) -> Array:
    """For each of these agents, whether it has one of `roles`."""
    if not roles:
        return np.zeros(len(rows), bool)
    stored = state.arrays.get("role")
    role = np.asarray(state.read("role", rows)) if stored is None else stored.take(rows)
    return role_mask(state, roles).take(role)


def deal_roles(state: "Store") -> None:
    """Give the agents of a new run their roles: the first rows get the first role, and so on."""
    counts = apportion(state.env.roles, state.size())
    dealt = [role_position(state, role) for role in counts]
    state.arrays["role"][:] = np.repeat(dealt, list(counts.values()))


def clear_unheld(state: "Store", ids: Array) -> None:
    """Blank the columns that the roles of these agents lack, so that a new role starts afresh."""
    for name in state.masking:
        if name in state.arrays:
            state.arrays[name][ids[~state.holders(name, ids)]] = state.columns[name].kind.blank(1)


class Roles(Labelled):
    """The column `role`. It can only be assigned to, which also changes an agent's columns."""

    state: "Store | None" = None

    @classmethod
    def of(cls, state: "Store") -> Array:
        roles = state.arrays["role"].view(cls)
        roles.state, roles.labels, roles.flags.writeable = state, state.labels("role"), False
        return roles

    def __setitem__(self, index: Any, values: Any) -> None:
        if self.state is None:  # an array that NumPy has made from the column
            return super().__setitem__(index, values)
        check_whole("role", self.dtype, values, self.state.complain)
        self.state.arrays["role"][: len(self)][index] = positions(self.labels, values)
        return clear_unheld(self.state, np.arange(len(self))[index].ravel())


def absent(kind: Kind) -> Any:
    """What a table holds for an agent whose role lacks the column: NaN, or else a blank."""
    return np.nan if np.dtype(kind.dtype).kind == "f" else kind.blank(1)[0]
