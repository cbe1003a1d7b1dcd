"""Roles, for rules for one agent: columns that only some have, and who is in which role."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.errors import PomgError
from pomg.kernel.fast import Array, compiled
from pomg.kernel.loop.each.fields import WRITE, Field, Labelled, Numbers
from pomg.kernel.loop.each.marks import python_only
from pomg.kernel.loop.each.tables import Row, Stored
from pomg.kernel.world import ties
from pomg.kernel.world.roles import role_mask, role_position

if TYPE_CHECKING:
    from pomg.kernel.loop.each.run import Run

_COUNT, _DEPARTED = range(2)


class ForRoles(Field):
    """A column that only some roles have. To read or set it for another agent is an error."""

    def __init__(self, field: Field) -> None:
        super().__init__(field.run, field.name)
        column = self.run.columns[self.name]
        self.field, self.role = field, self.run.stored("role")
        self.held = role_mask(self.run.state, column.roles).data  # by the position of a role
        self.blank = Stored("blank", column.kind.blank(1)).values

    def get(self, row: Row) -> Any:
        if not self.held[self.role.values[row._row]]:
            self._refuse(row)
        return self.field.get(row)

    def set(self, row: Row, value: Any) -> None:
        if not self.held[self.role.values[row._row]]:
            self._refuse(row)
        self.field.set(row, value)

    def change_role(self, row: int, old: int, new: int) -> None:
        """Blank the column for an agent who gains it with a new role, or loses it."""
        field = self.field
        if self.held[old] != self.held[new] and isinstance(field, Numbers):
            size = len(self.blank)
            for at in range(size):
                field.stored.values[row * size + at] = self.blank[at]
            field.update_indexes(row)

    @python_only
    def _refuse(self, row: Row) -> None:
        role = self.run.env.all_labels["role"].texts[self.role.values[row._row]]
        having = (self.run.columns[self.name].roles or ("NAME",))[0]
        raise PomgError(
            f"An agent in the role {role!r} has no column {self.name!r}.",
            f"Test `.role == {having!r}` first, or give the stage or the feed only that role, as "
            f'in exposure = "everyone:role={having}".',
        )


class Role(Labelled):
    """The column `role`. Setting it also changes which columns an agent has."""

    def __init__(self, run: "Run") -> None:
        super().__init__(run, "role", run.stored("role"), WRITE, run.columns["role"].kind)  # type: ignore[arg-type]
        names = [name for name, column in run.columns.items() if column.roles is not None]
        self.dependents = tuple(ForRoles(run.field(name)) for name in names)

    def set(self, row: Row, value: Any) -> None:
        old = self.stored.values[row._row]
        Labelled.set(self, row, value)
        for column in self.dependents:
            column.change_role(row._row, old, self.stored.values[row._row])


class RoleMembers:
    """The rows of the present agents of one role, listed twice as in `Living`."""

    def __init__(self, run: "Run", role: str) -> None:
        self.run, self.position = run, role_position(run.state, role)
        self.role = run.stored("role")
        self.rows = Stored(f"members/role/{role}", np.zeros(0, np.int64))
        self.counts = Stored(f"counts/role/{role}", np.zeros(2, np.int64))
        self.rebuild()

    def rebuild(self) -> None:
        """List the members anew, since code on arrays may have changed the roles."""
        state = self.run.state
        self.rows.reserve(2 * len(self.run.present.array))
        everyone = state.everyone
        count = _select(self.rows.array, everyone, len(everyone), self.role.array, self.position)
        self.counts.array[:] = count, state.departed

    def moved(self, row: int) -> None:
        """Note that an agent has arrived, or may have changed its role."""
        self.counts.values[_DEPARTED] = -1

    def listed(self) -> int:
        """Bring the list up to date, and return the number of members."""
        run, counts = self.run, self.counts.values
        if counts[_DEPARTED] != run.departed.values[0]:
            living = run.living.listed()
            counts[_COUNT] = _select(
                self.rows.array, run.living.rows.array, living, self.role.array, self.position
            )
            counts[_DEPARTED] = run.departed.values[0]
        return counts[_COUNT]

    def place(self, row: int, count: int) -> int:
        """The number of members whose row is lower than `row`."""
        rows = self.rows.values
        if not count or row <= rows[0]:
            return 0
        return count if row > rows[count - 1] else ties.bisect(self.rows.array, 0, count, row)

    def includes(self, row: int) -> bool:
        """Whether the agent in `row` is present and has the role."""
        return self.run.present.values[row] and self.role.values[row] == self.position


@compiled
def _select(members: Array, living: Array, size: int, role: Array, position: int) -> int:
    count = 0
    for at in range(size):
        if role[living[at]] == position:
            members[count] = living[at]
            count += 1
    for at in range(count):
        members[count + at] = members[at]
    return count
