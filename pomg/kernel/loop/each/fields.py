"""Fields: how a rule reads and writes each kind of column as an attribute of a row."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.errors import PomgError
from pomg.kernel.fast import Array
from pomg.kernel.loop.each.marks import pure, python_only, uncompiled
from pomg.kernel.loop.each.tables import Row, Stored, Table
from pomg.kernel.loop.each.vectors import Vector
from pomg.kernel.rules.kinds import Agent, Choice, Kind
from pomg.kernel.rules.labels import Labels, Option, options
from pomg.kernel.world import places
from pomg.kernel.world.ledger import LAST_ROUND, STATUS

if TYPE_CHECKING:
    from pomg.kernel.loop.each.run import Run

# The modes of a running rule. A field's `writer` is the one mode in which it can be set.
POLICY, READ, WRITE, NOBODY = "policy", "read", "write", "nobody"


class Field:
    """One attribute of a table's rows. It is read-only unless a subclass defines `set`."""

    def __init__(self, run: "Run", name: str) -> None:
        self.run, self.name = run, name

    def get(self, row: Row) -> Any:
        raise NotImplementedError

    def set(self, row: Row, value: Any) -> None:
        self.refuse()

    @python_only
    def refuse(self) -> None:
        if self.run.mode == WRITE:
            remedy = "It is derived, or kept by the kernel: see world.move and world.remove."
            raise PomgError(f"{self.name!r} cannot be set.", remedy)
        raise PomgError(
            f"{self.name!r} cannot be set here.",
            "Only a transition changes the world. A policy returns actions, and keeps a mind.",
        )


class Numbers(Field):
    """A stored number. `writer` is the mode in which it can be set."""

    indexes: tuple[Any, ...] = ()  # the indexes to update after each write
    make_real: Callable[[], None] | None = None  # widens a mind's integers to floats

    def __init__(self, run: "Run", name: str, stored: Stored, writer: str) -> None:
        super().__init__(run, name)
        self.stored, self.writer = stored, writer

    def get(self, row: Row) -> Any:
        return self.stored.values[row._row]

    def set(self, row: Row, value: Any) -> None:
        if self.run.mode != self.writer:
            self.refuse()
        fits = isinstance(value, float) and self.stored.form == "f"
        self.stored.values[row._row] = value if fits else self.converted(value)
        if self.indexes:
            self.update_indexes(row._row)

    def update_indexes(self, row: int) -> None:
        for index in self.indexes:
            index.moved(row)

    def converted(self, value: Any) -> Any:
        """Convert a value for storage. Raise an error where it would be rounded or overflow."""
        if not isinstance(value, (float, int, Option)):
            if not isinstance(value, (np.number, np.bool_, np.ndarray)) or value.shape:
                cause = f"{self.name!r} holds numbers, and was given {value!r}."
                raise PomgError(cause, "Give it one number. A pomg.Agent() column holds an agent.")
            value = value.item()
        if self.stored.form == "f":
            return float(value)
        if isinstance(value, float) and not value.is_integer():
            return self._fraction(value)
        if not -(2**63) <= int(value) <= 2**63 - 1:
            raise PomgError(f"{self.name!r} cannot hold {value}.", "Declare it as a real number.")
        if self.stored.form == "b" and not 0 <= value <= 1:
            remedy = "Start it as 0 for a whole number."
            raise PomgError(f"{self.name!r} holds truth values, and was given {value}.", remedy)
        return int(value)

    @python_only
    def _fraction(self, value: float) -> float:
        if self.make_real is None or self.stored.array.dtype != np.int64:
            remedy = "Round it, or declare a real number: Number() for a column, 0.0 for a mind."
            raise PomgError(f"{self.name!r} holds whole numbers, and was given {value}.", remedy)
        self.make_real()
        return value


_NUMBERS = (float, int, np.integer, np.floating, np.bool_, Option)


class Labelled(Numbers):
    """A stored `Choice`."""

    def __init__(self, run: "Run", name: str, stored: Stored, writer: str, kind: Choice) -> None:
        super().__init__(run, name, stored, writer)
        self.options = options(Labels.of(kind.labels, name))
        self.labels, self.count = self.options[0].labels, len(kind.labels)

    def get(self, row: Row) -> Any:
        return self.options[self.stored.values[row._row]]

    def converted(self, value: Any) -> Any:
        position = Numbers.converted(self, position_of(self.labels, value))
        if not 0 <= position < self.count:
            remedy = f"Give one of {self.labels.texts}, or its position."
            raise PomgError(f"{self.name!r} has no option {position}.", remedy)
        return position


class Reference(Numbers):
    """A stored `Agent`. A departed agent reads as None at once; `Run.sync` clears it later."""

    def get(self, row: Row) -> Any:
        run, target = self.run, self.stored.values[row._row]
        if target >= run.agents.size.values[0]:
            raise PomgError(f"{self.name!r} holds {target}, which is no agent's row.", "Use -1.")
        if target < 0 or not run.present.values[target]:
            return None
        return run.agents.row(target)

    def converted(self, value: Any) -> Any:
        if value is None:
            return -1
        if not isinstance(value, Row):
            remedy = "Give it an agent, such as `me` or a member of a feed, or None."
            raise PomgError(f"{self.name!r} refers to an agent, and was given {value!r}.", remedy)
        row = self.run.agents.number(value)
        return row if self.run.present.values[row] else -1


def position_of(labels: Labels, value: Any) -> Any:
    """Convert a label or an option to its position among `labels`. A number is unchanged."""
    if isinstance(value, Option) and value.labels == labels:
        return int(value)
    if isinstance(value, Option | str):
        return _position(labels, value)
    if isinstance(value, bool | np.bool_) and not labels.countable:
        _refuse_truth(labels)
    return value


@pure
def _position(labels: Labels, value: Any) -> int:
    return labels.position(value)


@python_only
def _refuse_truth(labels: Labels) -> None:
    labels.check_truth()


class Vectors(Numbers):
    """Several stored numbers for each row."""

    CONSTANT = ("size",)

    def __init__(
        self, run: "Run", name: str, stored: Stored, writer: str, shape: tuple[int, ...]
    ) -> None:
        super().__init__(run, name, stored, writer)
        self.shape, self.size = shape, math.prod(shape)

    def get(self, row: Row) -> Any:
        return self.vector(row._row)

    def vector(self, row: int) -> Any:
        return Vector.of(self._held(row).copy(), partial(self._write_back, row))

    def set(self, row: Row, value: Any) -> None:
        if self.run.mode != self.writer:
            self.refuse()
        entries = [self.converted(entry) for entry in flattened(self.name, self.shape, value)]
        for at, entry in enumerate(entries):
            self.stored.values[row._row * self.size + at] = entry
        self.update_indexes(row._row)

    def set_entry(self, row: int, at: int, value: Any) -> None:
        if self.run.mode != self.writer:
            self.refuse()
        self.stored.values[row * self.size + at] = self.converted(value)
        self.update_indexes(row)

    def _held(self, row: int) -> Array:
        return self.stored.array.reshape(-1, *self.shape)[row]

    def _write_back(self, row: int, before: Array, after: Array) -> Array:
        if before.tobytes() != self._held(row).tobytes():
            raise PomgError(
                f"An entry was set in a copy of {self.name!r} that is older than the column.",
                "Read the column again, or change a list(...) of it and assign that.",
            )
        entries = [self.converted(entry) for entry in after.flat]
        for at, entry in enumerate(entries):
            self.set_entry(row, at, entry)
        return self._held(row)


def flattened(name: str, shape: tuple[int, ...], value: Any) -> Any:
    """The entries of a value of this shape, as a flat sequence. A single number is broadcast."""
    if len(shape) > 1 or isinstance(value, _NUMBERS):
        return _broadcast(name, shape, value)
    if value is None or len(value) != shape[0]:
        raise PomgError(f"{name!r} has the wrong length: {value!r}.", f"Give {shape[0]} numbers.")
    return value


@uncompiled("it sets a whole matrix, or all entries to one number")
def _broadcast(name: str, shape: tuple[int, ...], value: Any) -> Any:
    if np.shape(value) not in ((), shape, (math.prod(shape),)):
        raise PomgError(f"{name!r} has the wrong shape, {np.shape(value)}.", f"Give {shape}.")
    return np.resize(value, math.prod(shape)).tolist()


class Objects(Numbers):
    """Stored text, or any object in a mind."""

    @uncompiled("it reads a column of text")
    def get(self, row: Row) -> Any:
        self.run.name_newborn()
        return self.stored.array[row._row] if self.stored.array.ndim else self.stored.values[0]

    @python_only
    def set(self, row: Row, value: Any) -> None:
        if self.run.mode != self.writer:
            self.refuse()
        if self.writer == WRITE and not isinstance(value, str | Option):
            raise PomgError(f"{self.name!r} holds text, and was given {value!r}.", "Give it text.")
        self.run.name_newborn()
        held = self.stored.array if self.stored.array.ndim else self.stored.values
        held[row._row] = str(value) if isinstance(value, Option) else value
        self.update_indexes(row._row)


class AuthorId(Field):
    """`posts.author_id`, computed for one post at a time."""

    @uncompiled("it reads a column of text")
    def get(self, row: Row) -> Any:
        author = self.run.stored("posts.author").values[row._row]
        return self.run.agents.row(author).id if author >= 0 else ""


class Keys(Field):
    """The unsigned 64-bit key of a row. Compiled code, whose integers are signed, lacks it."""

    def __init__(self, run: "Run", table: Table) -> None:
        super().__init__(run, "key")
        self.table = table

    @uncompiled("it reads the column key")
    def get(self, row: Row) -> Any:
        return self.table.keys.values[row._row] % 2**64


def stored_field(run: "Run", name: str, stored: Stored, kind: Kind | None, writer: str) -> Numbers:
    """The field for an array. Without a `kind`, the array's own type and shape decide."""
    shape = stored.array.shape[1:] if kind is None else kind.shape
    if stored.array.dtype.kind == "O":
        return Objects(run, name, stored, writer)
    if shape:
        return Vectors(run, name, stored, writer, shape)
    if isinstance(kind, Choice):
        return Labelled(run, name, stored, writer, kind)
    if isinstance(kind, Agent):
        return Reference(run, name, stored, writer)
    return Numbers(run, name, stored, writer)


class Derived(Field):
    """A column that is computed when it is read. `rule` is None if it is written on arrays."""

    def __init__(self, run: "Run", name: str, kind: Kind, rule: Any) -> None:
        super().__init__(run, name)
        self.rule = rule
        result = Stored(f"scratch/{name}", kind.blank(1))
        self.result = stored_field(run, name, result, kind, READ)

    def get(self, row: Row) -> Any:
        run = self.run
        actor, mode = run.actor, run.mode
        first = run.world
        if self.rule is None:
            self._on_arrays(row._row)
        else:
            run.actor, run.mode = row._row, READ
            self.result.set(first, self.rule(first, row))
        run.actor, run.mode = actor, mode
        return self.result.get(first)

    @uncompiled("it reads a derived column that is written on arrays")
    def _on_arrays(self, row: int) -> None:
        self.result.stored.array[...] = self.run.synced().read(self.name, np.array([row]))


class Private(Field):
    """A field that a policy may read only of its own agent, or with `hidden` not at all."""

    def __init__(self, field: Field, visibility: str) -> None:
        super().__init__(field.run, field.name)
        self.field, self.visibility = field, visibility

    def get(self, row: Row) -> Any:
        run = self.run
        if run.mode == POLICY and (self.visibility == "hidden" or row._row != run.actor):
            self._hide(row)
        return self.field.get(row)

    def set(self, row: Row, value: Any) -> None:
        self.field.set(row, value)

    @python_only
    def _hide(self, row: Row) -> None:
        if row is self.run.agents.row(self.run.actor):
            raise PomgError(
                f"A policy read {self.name!r}, but that column is hidden.",
                "Declare it with pomg.own(...), or name an attribute in the setting `persona`.",
            )
        visibility = self.run.state.columns.get(self.name, self).visibility
        raise PomgError(
            f"A policy read {self.name!r} from its feed, but that column is {visibility}.",
            "Declare it with pomg.shown(...) if others may see it.",
        )


class LastTurn(Field):
    """The attributes `reward` and `failed`, which tell a policy about its agent's last turn."""

    def get(self, row: Row) -> Any:
        run = self.run
        if run.mode != POLICY:
            raise PomgError(f"Only a policy is told {self.name!r}.", "Keep it in a column.")
        if self.name == "reward":
            return run.reward.values[row._row]
        return run.ledger.values[4 * row._row + STATUS] != 0


class LastActive(Field):
    def get(self, row: Row) -> Any:
        return self.run.ledger.values[4 * row._row + LAST_ROUND]


class Cell(Field):
    """The cell that an agent is in."""

    def __init__(self, run: "Run") -> None:
        super().__init__(run, "cell")
        self.width = run.state.env.space_in_use.width

    def get(self, row: Row) -> Any:
        run = self.run
        return run.tables["cells"].row(run.y.values[row._row] * self.width + run.x.values[row._row])


class Offset(Field):
    """`dx` or `dy`: a row's offset from the acting agent, by the shorter way on a torus."""

    def __init__(self, run: "Run", name: str, theirs: Stored) -> None:
        super().__init__(run, name)
        self.ours, self.theirs = run.stored(name[1]), theirs
        space = run.state.env.space_in_use
        size = (space.width, space.height)[places.HEIGHT if name == "dy" else places.WIDTH]
        self.half, self.around = size / 2, size * space.torus

    def get(self, row: Row) -> Any:
        gap = self.theirs.values[row._row] - self.ours.values[self.run.actor]
        return gap + self.around * ((gap < -self.half) - (gap > self.half))


class Through(Field):
    """A field of a feed's slot, read from the row that the slot points to."""

    def __init__(self, field: Field, table: Table) -> None:
        super().__init__(field.run, field.name)
        self.field, self.table = field, table

    def get(self, row: Row) -> Any:
        table = self.table
        return self.field.get(table.source.row(table.source_row(row._row)))


class Setting(Field):
    """`world.NAME` for an attribute of the run, the state or the scenario."""

    def __init__(self, run: "Run", name: str, owner: Any) -> None:
        super().__init__(run, name)
        self.owner = owner

    def get(self, row: Row) -> Any:
        return getattr(self.owner, self.name)


class AllRows(Field):
    """`world.agents`, `world.cells`, or all rows of a table of the scenario's own."""

    def get(self, row: Row) -> Any:
        run = self.run
        table = run.tables[self.name]
        if table.present is None:
            return table.between(0, table.size.values[0])
        if self.name == "agents":
            living = run.living.listed()
            return table.by_row(table.span(run.living.rows.values, 0, living))
        return table.by_row(run.indexes.remaining(self.name).rows())
