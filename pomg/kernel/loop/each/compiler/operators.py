"""Truth, comparisons, attributes and items, for values of any type."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pomg.kernel.loop.each import feeds, tables
from pomg.kernel.loop.each.compiler.bindings import ENGINE
from pomg.kernel.loop.each.compiler.sequences import Sequences
from pomg.kernel.loop.each.compiler.values import (
    BOOL,
    FALSE,
    INT,
    TRUE,
    WORD,
    Const,
    Feed,
    Label,
    List,
    Memory,
    Range,
    Record,
    Refusal,
    Row,
    Scalar,
    Tuple,
    Type,
    Value,
    Vector,
    literal,
    parts,
    tuple_of,
)
from pomg.kernel.loop.each.run import Run
from pomg.kernel.rules.labels import Option, options

SIGNS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "**": operator.pow, "@": operator.matmul,
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "<<": operator.lshift,
    ">>": operator.rshift, "==": operator.eq, "!=": operator.ne, "<": operator.lt,
    "<=": operator.le, ">": operator.gt, ">=": operator.ge, "is": operator.is_,
    "in": lambda item, whole: item in whole,
}  # fmt: skip
RUN_LOCALS = (
    "actor",
    "mode",
    "stage",
)  # attributes of a `Run` that compiled code keeps in registers


class Operators(Sequences):
    borrowing = False  # whether a vector being read is used at once, and so needs no copy

    def call(self, callee: Value, *given: Value, **named: Value) -> Value:
        raise NotImplementedError

    def method(self, owner: Value, name: str, /, *given: Value, **named: Value) -> Value:
        raise NotImplementedError

    def by_option(self, work: Callable[..., Value], *values: Value) -> Value:
        """Call `work` once for each option that a `Label` may hold, passing it as a constant."""
        for at, value in enumerate(values):
            if isinstance(value.type, Label):
                each = [
                    (*values[:at], literal(option), *values[at + 1 :])
                    for option in options(value.type.labels)
                ]
                works = [lambda given=given: self.by_option(work, *given) for given in each]
                return self.switch(value.register, works)  # type: ignore[arg-type]
        return work(*values)

    def _folded(self, sign: str, left: Value, right: Value) -> Value:
        def fold(a: Value, b: Value) -> Value:
            return self.fold(SIGNS[sign], a.type, b.type, code=f"({{}} {sign} {{}})")

        return self.by_option(fold, left, right)

    def truth(self, value: Value) -> Value:
        return self.cases(self._truth, value)

    def _truth(self, value: Value) -> Value:
        type_ = value.type
        if isinstance(type_, Const):
            return literal(self.fold_guarded(bool, type_))
        self.check_truth(value)
        if isinstance(type_, Scalar | Label):
            return Value(BOOL, self.compared("!=", value, literal(0)).register)
        if isinstance(type_, Row):
            return TRUE
        if isinstance(type_, Feed | List | Range | Tuple | Record):
            return self._truth(self.length(value))
        return self.unsupported(value, "is used as a truth value")

    def negation(self, truth: Value) -> Value:
        if isinstance(truth.type, Const):
            return literal(not self.guarded(truth.type))
        return Value(truth.type, self.op(f"xor i64 {truth.register}, 1"))

    def binary(self, sign: str, left: Value, right: Value) -> Value:
        return self.cases(lambda a, b: self._binary(sign, a, b), left, right)

    def _binary(self, sign: str, left: Value, right: Value) -> Value:
        a, b = left.type, right.type
        if isinstance(a, Const) and isinstance(b, Const):
            grows = sign in ("**", "<<", "*") and not (type(b.value) is int and abs(b.value) < 100)
            if not grows and not isinstance(a.value, list):
                return self._folded(sign, left, right)
        if isinstance(a, List) and sign == "*":
            return (
                self.library("repeated", left, right)
                if not a.frozen
                else self.unsupported(left, "*")
            )
        if (
            isinstance(a, List)
            and isinstance(b, List)
            and sign == "+"
            and not (a.frozen or b.frozen)
        ):
            return self.library("joined", left, right)
        if isinstance(a, Tuple) and isinstance(b, Tuple) and sign == "+":
            return tuple_of(*parts(left), *parts(right))
        return self.arithmetic(sign, left, right)

    def compare(self, sign: str, left: Value, right: Value) -> Value:
        work = {"is": self._identical, "in": self._contained}.get(sign)
        return self.cases(work or (lambda a, b: self._compare(sign, a, b)), left, right)

    def _identical(self, left: Value, right: Value) -> Value:
        a, b = left.type, right.type
        if isinstance(a, Row) and isinstance(b, Row):
            same = a.name == b.name
            return self.flag(f"icmp eq i64 {left.register}, {right.register}") if same else FALSE
        if isinstance(a, Const) and isinstance(b, Const):
            if (
                isinstance(a.value, int | float | str)
                and type(a.value) is type(b.value) is not bool
            ):
                raise Refusal("it compares numbers or text with `is`")
            return self._folded("is", left, right)
        if isinstance(a, Const):
            return self._identical(right, left)
        if isinstance(b, Const) and (type(b.value) in (type(None), object) or isinstance(a, Row)):
            self.fold_guarded(type, b)
            return FALSE
        if isinstance(b, Const) and type(b.value) is bool and a == BOOL:
            return self.compared("==", left, right)
        raise Refusal("it uses `is` on other things than agents and None")

    def _compare(self, sign: str, left: Value, right: Value) -> Value:
        a, b = left.type, right.type
        equality = sign in ("==", "!=")
        if isinstance(a, Const | Label) and isinstance(b, Const | Label):
            alike = isinstance(a, Label) and a == b
            whole = [isinstance(t, Const) and type(t.value) is int for t in (a, b)]
            if not alike and (all(whole) or not any(whole) or a.__class__ is b.__class__):
                return self._folded(sign, left, right)
        if self._is_number(a) and self._is_number(b):
            return self.compared(sign, left, right)
        if self._is_tuple(a) and self._is_tuple(b):
            return self._compare_tuples(sign, self.unrolled(left), self.unrolled(right))
        if equality and isinstance(a, Row) and isinstance(b, Row):
            for one, other in (left, right), (right, left):
                if one.type.table.value.base.__eq__ is not object.__eq__:
                    found = self.method(one, "__eq__", other)
                    break
            else:
                found = self._identical(left, right)
            return found if sign == "==" else self.negation(self.truth(found))
        for one, other in (a, b), (b, a):  # None and text equal no other type
            unlike = self._is_number(other) or isinstance(other, Row | Tuple | Feed | List)
            if (self._is_atom(one) and unlike) or (isinstance(one, Row) and self._is_number(other)):
                return literal(sign == "!=") if equality else self.bail_out()
        return self.unsupported(right if self._is_number(a) else left, f"is compared with {sign}")

    def _is_number(self, type_: Type) -> bool:
        if isinstance(type_, Const):
            numbers = (int, float, np.bool_, np.int64, Option)
            return issubclass(self.fold_guarded(type, type_), numbers)
        return isinstance(type_, Scalar | Label)

    def _is_atom(self, type_: Type) -> bool:
        return isinstance(type_, Const) and self.fold_guarded(type, type_) in (str, type(None))

    def _is_tuple(self, type_: Type) -> bool:
        known = isinstance(type_, Const) and type(type_.value) is tuple and len(type_.value) < 20
        return known or isinstance(type_, Tuple)

    def _compare_tuples(self, sign: str, ones: Any, others: Any) -> Value:
        """Compare two tuples lexicographically."""
        if not ones or not others:
            return literal(SIGNS[sign](len(ones), len(others)))
        same = self.truth(self.library("same", ones[0], others[0]))
        return self.choose(
            same,
            lambda: self._compare_tuples(sign, ones[1:], others[1:]),
            lambda: (
                literal(sign == "!=")
                if sign in ("==", "!=")
                else self.compare(sign, ones[0], others[0])
            ),
        )

    def _contained(self, item: Value, whole: Value) -> Value:
        type_ = whole.type
        if isinstance(type_, Record):
            whole = literal(dict.fromkeys(type_.keys))
            type_ = whole.type
        if isinstance(type_, Const) and isinstance(item.type, Const | Label):
            return self._folded("in", item, whole)
        if isinstance(type_, Const) and isinstance(type_.value, Mapping | set | frozenset):
            keys = self.fold_guarded(tuple, type_)
            if not isinstance(item.type, Scalar) or {*map(type, keys)} - {int, float, bool, str}:
                raise Refusal("it looks for something in a set or a dict")
            whole = tuple_of(*map(literal, keys))
        if isinstance(type_, Memory | Vector):
            raise Refusal("it looks for something in an array")
        return self.library("contains", whole, item)

    # Attributes

    def attribute(self, owner: Value, name: str) -> Value:
        return self.cases(lambda one: self._attribute(one, name), owner)

    def _attribute(self, owner: Value, name: str) -> Value:
        type_ = owner.type
        if isinstance(type_, Const):
            return self._of_object(type_, name)
        if name[0] == "_" and not self.in_engine:
            raise Refusal(f"it reads the attribute {name}")
        if isinstance(type_, Label) and name == "labels":
            return literal(type_.labels)
        if not isinstance(type_, Row | Feed):
            return self.unsupported(owner, f"is asked for its {name}")
        if name == "_row":
            return Value(INT, owner.register)
        if name == "_table":
            return Value(type_.table if isinstance(type_, Row) else type_.item.table)
        field = self.field(type_, name) if isinstance(type_, Row) else None
        if field:
            return self.method(field, "get", owner)
        member = getattr(self.class_of(type_), name, None)
        if isinstance(member, property):
            return self.call(literal(member.fget), owner)
        if member is None:
            self.bail_out()
        raise Refusal(f"it keeps the method {name}")

    def class_of(self, type_: Row | Feed) -> type:
        return (
            self.guarded(self.member(type_.table, "base")) if isinstance(type_, Row) else feeds.Feed
        )

    def field(self, row: Row, name: str) -> Value | None:
        """The `Field` behind an attribute of a row, or None if the table has no such column."""
        fields, key = self.member(row.table, "fields"), literal(name).type
        if not self.fold_guarded(SIGNS["in"], key, fields, code="({} in {})"):
            return None
        return Value(self.entry_of(fields, key))

    def _of_object(self, owner: Const, name: str) -> Value:
        held = owner.value
        if isinstance(held, Run) and name in RUN_LOCALS and name in self.variables:
            return self.variables[name]
        if isinstance(held, tables.Stored) and name in ("array", "values"):
            kind = "scratch" if held.name.startswith("scratch/") else "engine"
            if held.form != "O":
                return self.array(self.member(owner, "array"), kind, held.name, name == "values")
        found = self.member(owner, name)
        if not type(held).__module__.startswith(ENGINE + "loop."):
            return self.lift(found)
        if name in getattr(held, "CONSTANT", ()):
            return literal(self.guarded(found))
        return (
            self.array(found, "engine") if isinstance(found.value, np.ndarray) else self.lift(found)
        )

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        def set_(one: Value) -> None:
            type_ = one.type
            if isinstance(type_, Const) and isinstance(type_.value, Run) and name in RUN_LOCALS:
                self.variables[name] = value
                return
            if not isinstance(type_, Row) or name[0] == "_":
                self.unsupported(one, f"is given a new {name}, and is no part of the world")
            field = self.field(type_, name)
            if field is None:
                self.bail_out()
            self.method(field, "set", one, value)

        self.cases(set_, owner)

    # Items

    def item(self, whole: Value, index: Value) -> Value:
        return self.cases(self._item, whole, index)

    def _item(self, whole: Value, index: Value) -> Value:
        type_ = whole.type
        if isinstance(type_, Memory | Vector) and isinstance(index.type, Tuple):
            for part in parts(index):
                whole = self.item(whole, part)
            return whole
        if isinstance(type_, Feed) and type_.by_row and not self.in_engine:
            return self.method(Value(type_.item.table), "at_row", Value(INT, self.as_index(index)))
        if isinstance(type_, Record) or isinstance(getattr(type_, "value", None), Mapping):
            return self.by_option(self._by_key, whole, index)
        if isinstance(index.type, Const) and isinstance(type_, Const):
            return self.lift(self.entry_of(type_, index.type))
        if isinstance(index.type, Const) and isinstance(type_, Tuple):
            places = literal(range(len(type_.items))).type
            return parts(whole)[self.guarded(self.entry_of(places, index.type))]
        if not isinstance(type_, Const | Tuple | Feed | List | Range | Memory | Vector):
            self.unsupported(whole, "is indexed")
        if isinstance(type_, Const) and not isinstance(type_.value, tuple | list | range):
            self.unsupported(whole, "is indexed")
        return self.item_at(whole, self.position_in(whole, index))

    def _by_key(self, whole: Value, key: Value) -> Value:
        type_ = whole.type
        if isinstance(type_, Const):
            if self.fold_guarded(type, type_) is not dict and not self.in_engine:
                raise Refusal(f"it uses a {type(type_.value).__name__}")
            if isinstance(key.type, Const):
                return self.lift(self.entry_of(type_, key.type))
        if isinstance(key.type, Tuple):
            return self.by_option(lambda *each: self._by_tuple(whole, each), *parts(key))
        record = self.as_record(whole)
        if isinstance(key.type, Const):
            places = literal({name: at for at, name in enumerate(record.type.keys)}).type
            return parts(record)[self.guarded(self.entry_of(places, key.type))]
        if not isinstance(key.type, Scalar) or {*map(type, record.type.keys)} - {int, bool, str}:
            raise Refusal("it looks something up in a dict")
        position = self.library("index_of", tuple_of(*map(literal, record.type.keys)), key)
        return self.item(tuple_of(*parts(record)), position)

    def _by_tuple(self, whole: Value, key: tuple[Value, ...]) -> Value:
        if not all(isinstance(part.type, Const) for part in key):
            raise Refusal("it looks something up in a dict")
        return self._by_key(whole, literal(tuple(self.guarded(part.type) for part in key)))

    def set_item(self, whole: Value, index: Value, value: Value) -> None:
        self.cases(lambda one, place: self._set_item(one, place, value), whole, index)

    def _set_item(self, whole: Value, index: Value, value: Value) -> None:
        type_ = whole.type
        if isinstance(type_, Memory | Vector) and isinstance(index.type, Tuple):
            *leading, last = parts(index)
            return self.set_item(self.item(whole, tuple_of(*leading)), last, value)
        if isinstance(type_, List) and not type_.frozen:
            position = self.position_in(whole, index)
            return self.put_item(type_, self.read(whole.register, 0), position, value)
        if isinstance(type_, Memory) and not type_.tail:
            position = self.position_in(whole, index)
            self.cases(lambda one: self.store(type_, whole.register, position, one), value)
        elif isinstance(type_, Vector) and len(type_.shape) == 1:
            self._set_entry(whole, self.position_in(whole, index), value)
        elif isinstance(type_, Record):
            raise Refusal("it builds a dict step by step")
        else:
            self.unsupported(whole, "is changed")
        return None

    # Vectors

    def vector(self, field: Value, row: Value) -> Value:
        """Read one row's vector, for `Vectors.vector`. Copy it only if a step may write to it."""
        const = field.type
        shape, size = self.guarded(self.member(const, "shape")), const.value.size
        values = self.attribute(self.attribute(field, "stored"), "values")
        memory, position = values.type, self.as_index(row)
        width = size * int(memory.dtype[1])
        address = self.op(f"add i64 {values.register}, {self.op(f'mul i64 {position}, {width}')}")
        copied = memory.name in self.hints.written and not self.borrowing
        if copied:
            original, address = address, self.allocate(-(-width // 8))
            self.copy(address, original, width)
        return Value(Vector(const, shape, memory, copied), address, "0", position)

    def _set_entry(self, vector: Value, position: str, value: Value) -> None:
        type_, (address, first, row) = vector.type, vector.registers
        field, entry = Value(type_.field), self.op(f"add i64 {first}, {position}")
        width, size = int(type_.memory.dtype[1]), type_.field.value.size
        borrowing, self.borrowing = self.borrowing, True
        now, self.borrowing = self.vector(field, Value(INT, row)).register, borrowing
        if type_.copied:  # Python refuses writes through a stale copy
            ends = (("i8*", self.op(f"inttoptr i64 {end} to i8*")) for end in (address, now))
            differ = self.external("memcmp", "i32", *ends, (WORD, str(size * width)))
            self.require(f"icmp eq i32 {differ}, 0")
        self.method(field, "set_entry", Value(INT, row), Value(INT, entry), value)
        if type_.copied:
            self.copy(address, now, size * width)

    def with_origin(self, feed: Value, origin: str) -> Value:
        """The same feed, with its rows marked as coming from the feed named `origin`."""
        return Value(Feed(replace(feed.type.item, origin=origin)), *feed.registers)
