"""Calls: of functions, which are inlined, and of what the compiler answers itself."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from pomg.kernel.loop.each import feeds, fields, marks, tables, views
from pomg.kernel.loop.each.compiler import bindings as at
from pomg.kernel.loop.each.compiler import library
from pomg.kernel.loop.each.compiler.flow import PAUSED, real
from pomg.kernel.loop.each.compiler.operators import AT_HAND, Operators
from pomg.kernel.loop.each.compiler.sequences import Indexed
from pomg.kernel.loop.each.compiler.values import (
    FLOAT,
    INT,
    NONE,
    UNSIGNED,
    Const,
    Feed,
    Label,
    List,
    Memory,
    Passing,
    Record,
    Refusal,
    Row,
    Scalar,
    Tuple,
    Value,
    Vector,
    family,
    literal,
    parts,
    tuple_of,
    widened,
)
from pomg.kernel.loop.each.run import Run
from pomg.kernel.rules.labels import Option

_LIBM = "sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh"
_IN_LIBRARY: dict[Any, str] = {
    sum: "total", any: "some", all: "every", list: "listed", sorted: "in_order", divmod: "both",
    math.hypot: "hypot",
}  # fmt: skip
_OF_LISTS = {"extend", "insert", "reverse", "sort"}
_OF_SEQUENCES = {"index": "index_of", "count": "count_of"}
_OF_TEXT = ("startswith", "endswith", "lower", "upper", "format", "removeprefix", "removesuffix")
_CLASSES: dict[Any, type] = {
    Label: Option, Feed: feeds.Feed, Tuple: tuple, Record: dict, Vector: np.ndarray,
    Memory: np.ndarray,
}  # fmt: skip


@dataclass(eq=False)
class Closure(Passing):
    """A lambda or a nested function, with the scope that it was written in."""

    node: Any
    scope: Any
    defaults: dict[str, Value]


class Calls(Operators):
    traced = False  # whether the journal is kept from step to step

    def inline(
        self, function: Const | Closure, given: Any, named: Any, numba: bool = False
    ) -> Value:
        raise NotImplementedError

    def library(self, name: str, *given: Value, **named: Value) -> Value:
        with self.at(name):
            return self.inline(literal(getattr(library, name)).type, given, named)

    def call(self, callee: Value, /, *given: Value, **named: Value) -> Value:  # type: ignore[override]
        return self.cases(lambda one: self._call(one, given, named), callee)

    def _call(self, callee: Value, given: tuple[Value, ...], named: dict[str, Value]) -> Value:
        const = callee.type
        if isinstance(const, Closure):
            return self.inline(const, given, named)
        if not isinstance(const, Const) or not callable(const.value):
            return self.cannot(callee, "is called")
        function, kind = const.value, self.fixed(type, const)
        if kind is MethodType:
            owner = self.lift(self.member(const, "__self__"))
            return self._call(Value(self.member(const, "__func__")), (owner, *given), named)
        if kind is partial:
            first = self.one_by_one(Value(self.member(const, "args"))) or []
            more = self.as_record(Value(self.member(const, "keywords")))
            named = dict(zip(more.type.keys, parts(more), strict=True)) | named
            return self._call(Value(self.member(const, "func")), (*first, *given), named)
        if hasattr(function, "py_func") and const.path is None:
            return self.inline(literal(function.py_func).type, given, named, numba=True)
        if kind is FunctionType and function not in _ANSWERED:
            return self._function(const, given, named)
        if kind not in (FunctionType, BuiltinFunctionType, type, np.ufunc) and not _in_numpy(
            function
        ):
            return self._call(Value(self.find(_how_called, const)), (callee, *given), named)
        return self._built_in(self.known(const), given, named)

    def _function(self, const: Const, given: tuple[Value, ...], named: dict[str, Value]) -> Value:
        function, noted = const.value, vars(const.value)
        if "each" in noted and function.__wrapped__ is noted["each"].function:
            return self._function(self.member(const, "__wrapped__"), given, named)
        if "python_only" in noted:
            self.leave()
        if "uncompiled" in noted:
            raise Refusal(noted["uncompiled"])
        if "pure" in noted:
            return self.cases(partial(self.by_option, partial(self._pure, function)), *given)
        undoing = self.undoing
        self.undoing = undoing and ("final" not in noted or self.traced)
        try:
            return self.inline(const, given, named)
        finally:
            self.undoing = undoing

    def _pure(self, function: Any, *given: Value) -> Value:
        consts = []
        for value in given:
            const = value.parameter or value.type
            if not isinstance(const, Const):
                raise Refusal("a name, a reason or a shape is worked out while the rule runs")
            simple = isinstance(const.value, str | bool | tuple | None)
            consts.append(literal(self.known(const)).type if simple else const)
        return self.fold(function, *consts)

    def method(self, owner: Value, name: str, /, *given: Value, **named: Value) -> Value:
        return self.cases(lambda one: self._method(one, name, given, named), owner)

    def _method(self, owner: Value, name: str, given: Any, named: dict[str, Value]) -> Value:
        type_ = owner.type
        held = type_.value if isinstance(type_, Const) else None
        if isinstance(type_, Record) or isinstance(held, Mapping):
            return self._of_dict(owner, name, given)
        if isinstance(held, str) and name in _OF_TEXT and not named:
            return self.cases(partial(self._pure, getattr(str, name)), owner, *given)
        if name in _OF_SEQUENCES and (
            isinstance(type_, Feed | List | Tuple) or type(held) in (tuple, list)
        ):
            return self.library(_OF_SEQUENCES[name], owner, *given, **named)
        if isinstance(type_, List) and not type_.frozen:
            return self._of_list(owner, name, given, named)
        if name == "is_integer" and family(widened(type_)) == "float":
            owner = self.number(owner)
            fraction = self.op(
                f"fsub double {owner.register}, {self.llvm('floor', owner.register)}"
            )
            return self.flag(f"fcmp oeq double {fraction}, {real(0.0)}")
        if isinstance(type_, Row | Feed):
            member = getattr(self.class_of(type_), name, None)
            hidden = isinstance(type_, Row) and self.field(type_, name)
            if isinstance(member, FunctionType) and not hidden:
                return self._function(literal(member).type, (owner, *given), named)
        elif type(held).__module__.startswith(at.ENGINE):
            for class_ in self.fixed(type, type_).__mro__:
                if (class_, name) in _OF_ENGINE:
                    return self.cases(partial(_OF_ENGINE[class_, name], self, owner), *given)
            if name not in getattr(held, "__dict__", ()):
                member = getattr(type(held), name, None)
                if isinstance(member, FunctionType):
                    return self._function(literal(member).type, (owner, *given), named)
        elif not isinstance(type_, Const):
            return self.cannot(owner, f"is asked to {name}()")
        return self.call(self.attribute(owner, name), *given, **named)

    def _of_dict(self, owner: Value, name: str, given: Any) -> Value:
        if name == "get":
            return self.library("get", owner, *given)
        if name not in ("keys", "values", "items") or given:
            raise Refusal(f"it asks a dict to {name}()")
        record = self.as_record(owner)
        keys, values = [*map(literal, record.type.keys)], parts(record)
        each = {"keys": keys, "values": values, "items": [*map(tuple_of, keys, values)]}[name]
        return self._indexed(tuple_of(*each), lambda position, item: item)

    def _of_list(self, owner: Value, name: str, given: Any, named: dict[str, Value]) -> Value:
        if name in _OF_LISTS:
            return self.library(name, owner, *given, **named)
        if name == "copy" and not given:
            return self.library("listed", owner)
        if name == "append" and len(given) == 1:
            self.append(owner, given[0])
            return NONE
        if name != "pop":
            raise Refusal(f"it asks a list to {name}()")
        found = self.library("take_out", owner, *given)
        self.write(owner.register, 1, self.op(f"sub i64 {self.count_of(owner)}, 1"))
        return found

    # Python's own functions

    def _built_in(self, function: Any, given: tuple[Value, ...], named: dict[str, Value]) -> Value:
        if function in _IN_LIBRARY:
            return self.library(_IN_LIBRARY[function], *given, **named)
        if function in (min, max):
            return self._extreme(function is max, given, named)
        if function is setattr and len(given) == 3 and isinstance(given[1].type, Const):
            self.set_attribute(given[0], self.known(given[1].type), given[2])
            return NONE
        name = getattr(function, "__name__", function)
        if function not in _ANSWERED or (named and function not in (enumerate, zip)):
            raise Refusal(f"it calls {name}()" + (f" with {min(named)}=" if named else ""))
        try:
            return self.cases(partial(_ANSWERED[function], self, **named), *given)
        except TypeError:
            raise Refusal(f"it calls {name}() with {len(given)} arguments") from None

    def _extreme(self, highest: bool, given: Any, named: dict[str, Value]) -> Value:
        if len(given) == 1 or named:
            if len(given) != 1 and "default" in named:
                self.leave()
            items = given[0] if len(given) == 1 else tuple_of(*given)
            return self.library("extreme", items, literal(highest), **named)
        if not given:
            self.leave()
        best = given[0]
        for other in given[1:]:
            beats = self.truth(self.compare(">" if highest else "<", other, best))
            if isinstance(best.type, Scalar) and best.type == other.type:
                bit, word = self.op(f"icmp ne i64 {beats.register}, 0"), best.type.words[0]
                chosen = f"select i1 {bit}, {word} {other.register}, {word} {best.register}"
                best = Value(best.type, self.op(chosen))
                continue
            best = self.choose(beats, lambda other=other: other, lambda best=best: best)  # type: ignore[misc]
        return best

    def _range(self, *given: Value) -> Value:
        ends = [self.whole(end) for end in given]
        if not 0 < len(ends) < 4:
            self.leave()
        return self.range_of(*(["0", *ends, "1"] if len(ends) == 1 else [*ends, "1"][:3]))

    def _indexed(self, items: Value, pair: Callable[[Value, Value], Value]) -> Value:
        each = self.one_by_one(items)
        if each is not None:
            each = [pair(literal(position), item) for position, item in enumerate(each)]
        elif not isinstance(items.type, Indexed):
            self.length(items)

        def item(position: str) -> Value:
            return pair(Value(INT, position), self.item_at(items, position))

        return Value(Indexed(partial(self.count_of, items), item, each))

    def _enumerate(self, items: Value, start: Value | None = None) -> Value:
        def pair(position: Value, item: Value) -> Value:
            return tuple_of(self.binary("+", position, start) if start else position, item)

        if start is not None:
            start = Value(INT, self.whole(start))
        return self._indexed(items, pair)

    def _zip(self, *sequences: Value, strict: Value | None = None) -> Value:
        def length() -> str:
            first, *others = (Value(INT, self.count_of(items)) for items in sequences)
            for other in others if strict and self.known(self.truth(strict).type) else ():
                self.require(f"icmp eq i64 {first.register}, {other.register}")
            return self.whole(self._extreme(False, [first, first, *others], {}))

        def item(position: str) -> Value:
            return tuple_of(*(self.item_at(items, position) for items in sequences))

        if not sequences or any(isinstance(items.type, Record) for items in sequences):
            raise Refusal("it zips nothing, or a dict")
        known = [self.one_by_one(items) for items in sequences]
        alike = None not in known and len({len(items or ()) for items in known}) == 1
        each = list(map(tuple_of, *known)) if alike else None  # type: ignore[arg-type]
        return Value(Indexed(length, item, each))

    def _reversed(self, items: Value) -> Value:
        if isinstance(items.type, List) and not items.type.frozen:
            raise Refusal("it goes through a list backward")  # which may shrink meanwhile
        count = self.whole(self.length(items))
        last = self.op(f"sub i64 {count}, 1")
        item = lambda position: self.item_at(items, self.op(f"sub i64 {last}, {position}"))  # noqa: E731
        return Value(Indexed(lambda: count, item, None))

    def _tuple(self, items: Value) -> Value:
        if (each := self.one_by_one(items)) is not None:
            return tuple_of(*each)
        found = self.library("listed", items)
        return self.cases(lambda one: Value(replace(one.type, frozen=True), one.register), found)

    def _is_instance(self, value: Value, classes: Value) -> Value:
        type_, wanted = value.type, self._classes(classes)
        if isinstance(type_, Const):
            class_ = self.fixed(type, type_)
        elif isinstance(type_, Scalar):
            if type_.numpy and not self.in_engine:
                raise Refusal("it asks for the type of one of NumPy's numbers")
            class_ = {"bool": bool, "float": float}.get(type_.name, int)
        elif isinstance(type_, Row):
            class_ = self.class_of(type_)
        elif isinstance(type_, List):
            class_ = tuple if type_.frozen else list
        else:
            class_ = _CLASSES.get(type(type_)) or self.cannot(value, "is asked for its type")
        return literal(issubclass(class_, wanted))

    def _classes(self, classes: Value) -> Any:
        if isinstance(classes.type, Tuple):
            return tuple(map(self._classes, parts(classes)))
        return self.known(classes.type) if isinstance(classes.type, Const) else self.leave()

    def _exact_real(self, value: Value) -> Value:
        number = self.number(value)
        if number.type.numpy:
            raise Refusal("it adds up NumPy's numbers")
        return literal(number.type.name == "float")

    def _get_attribute(self, owner: Value, name: Value, default: Value | None = None) -> Value:
        if default is not None and not self._has_attribute(owner, name).type.value:
            return default
        return self.attribute(owner, self._name(name))

    def _has_attribute(self, owner: Value, name: Value) -> Value:
        type_, text = owner.type, literal(self._name(name)).type
        if isinstance(type_, Const):
            return literal(self.fixed(hasattr, type_, text))
        if not isinstance(type_, Row) or text.value[0] == "_":
            self.cannot(owner, "is asked what it has")
        return literal(
            bool(self.field(type_, text.value)) or hasattr(self.class_of(type_), text.value)
        )

    def _name(self, name: Value) -> str:
        if not isinstance(name.type, Const) or not isinstance(name.type.value, str):
            raise Refusal("it works out the name of an attribute")
        return self.known(name.type)

    def _rounded(self, how: str, value: Value) -> Value:
        number = self.number(value)
        if number.type == Scalar("bool", True):
            self.leave()
        if number.type.name == "float":
            number = Value(FLOAT, self.llvm(how, number.register))
        elif number.type.numpy and how != "rint":
            number = Value(FLOAT, self.as_real(number, exactly=True))
        return self.truncated(number)

    def _classified(self, test: str, value: Value) -> Value:
        size = self.llvm("fabs", self.as_real(self.number(value)))
        return self.flag(f"fcmp {test} double {size}, {real(math.inf)}")

    def _of_reals(self, name: str, *given: Value) -> Value:
        return Value(FLOAT, self.llvm(name, *(self.as_real(self.number(x)) for x in given)))

    def _array(self, items: Value, dtype: Value | None = None) -> Value:
        if dtype is not None and not self.in_engine:
            raise Refusal("it gives np.array() a dtype")
        return self.cases(self.array_of, items if self.in_engine else self.library("listed", items))

    def _filled(self, value: float, size: Value) -> Value:
        return self.array_of(self.library("filled", Value(INT, self.whole(size)), literal(value)))

    def _place_of(self, highest: bool, items: Value) -> Value:
        if isinstance(items.type, Passing):
            self.cannot(items, "is used as an array")
        found = self.library("place_of_extreme", items, literal(highest))
        return Value(Scalar("int", True), self.whole(found))

    def _prefetch(self, values: Value, position: Value) -> None:
        offset = self.op(f"mul i64 {position.register}, {values.type.dtype[1]}")
        flags = (("i32", flag) for flag in "031")
        address = self.pointer(values.register, "i8", offset)
        self.external("llvm.prefetch.p0i8", "void", ("i8*", address), *flags)

    # The engine's own

    def _row(self, table: Value, row: Value) -> Value:
        return Value(Row(table.type.value.name, table.type), self.whole(row))

    def _span(self, table: Value, rows: Value, start: Value, stop: Value) -> Value:
        first = self.whole(start)
        count = self.op(f"sub i64 {self.whole(stop)}, {first}")
        address = self.op(f"add i64 {rows.register}, {self.op(f'shl i64 {first}, 3')}")
        if rows.type.owner == "rule":  # from `found`, whose unused room is given back
            self.put("top", self.op(f"add i64 {address}, {self.op(f'shl i64 {count}, 3')}"))
        elif rows.type.name in self.hints.written:  # a feed stays as it was
            original, address = address, self.allocate(count)
            self.copy(address, original, self.op(f"shl i64 {count}, 3"))
        return Value(Feed(Row(table.type.value.name, table.type)), address, count)

    def _found(self, run: Value, count: Value) -> Value:
        room = self.op(f"add i64 {self.whole(count)}, 1")
        return Value(Memory("i8", (), "rule"), self.allocate(room), room)

    def _feed(self, table: Value, rows: Value) -> Value:
        own = Row(table.type.value.name, table.type)
        item = self.item_type(rows.type) if isinstance(rows.type, List) else None
        if not (isinstance(item, Row) and item.name == own.name):
            rows = self.library("rows_of", table, rows)
            item = own
        return Value(Feed(item), self.read(rows.register, 0), self.read(rows.register, 1))

    def _checkpoint(self, run: Value, *cursor: Value) -> None:
        for name, value in zip(("turn", "phase", "step"), cursor, strict=True):
            self.put(name, self.whole(value))
        self.put("top", self.arena)
        if not self.traced:
            self.put("journal", self.journal)
        left = self.op(f"sub i64 {self.get('steps')}, 1")
        self.put("steps", left)
        self.require(f"icmp sge i64 {left}, 0", PAUSED)
        if self.whole(cursor[1]) != "0":
            self.require(f"icmp slt i64 {self.whole(cursor[1])}, {self.word(at.UNTIL)}", PAUSED)
        for name in AT_HAND:
            self.variables.pop(name, None)

    def _count_draw(self, run: Value, stream: Value) -> Value:
        if (key := self.known(stream.type) % 2**64) not in self.hints.streams:
            self.hints.streams.add(key)
            self.hints.changed = True
        count = self.get(f"drawn{key}")
        self.put(f"drawn{key}", self.op(f"add i64 {count}, 1"))
        return Value(INT, count)

    def _forget_draws(self, run: Value) -> None:
        for key in sorted(self.hints.streams):
            self.put(f"drawn{key}", "0")

    def _showing(self, source: Value, feed: Value) -> Value:
        return self.with_origin(feed, self.known(self.member(source.type, "name")))

    def _has_shown(self, source: Value, row: Value) -> Value:
        name = self.known(self.member(source.type, "name"))
        return literal(isinstance(row.type, Row) and row.type.origin == name)


def _in_numpy(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("numpy")


def _how_called(instance: Any) -> Any:
    return type(instance).__call__


def _libm(name: str, count: int) -> Callable[..., Value]:
    def call(calls: Calls, *given: Value) -> Value:
        if len(given) != count:
            raise TypeError
        return calls.libm(name, *map(calls.number, given))

    return call


def _first(function: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    return lambda calls, *given: function(calls, *fixed, *given)


def _numba_only(work: Callable[..., Value]) -> Callable[..., Value]:
    def call(calls: Calls, value: Value) -> Value:
        if not calls.for_numba:
            raise Refusal("it uses one of NumPy's functions on a number")
        return work(calls, calls.number(value))

    return call


_ANSWERED: dict[Any, Callable[..., Any]] = {
    len: Calls.length,
    range: Calls._range,
    enumerate: Calls._enumerate,
    zip: Calls._zip,
    reversed: Calls._reversed,
    tuple: Calls._tuple,
    isinstance: Calls._is_instance,
    getattr: Calls._get_attribute,
    hasattr: Calls._has_attribute,
    bool: Calls.truth,
    abs: _first(Calls.unary, "abs"),
    int: lambda calls, value: calls.truncated(calls.number(value)),
    float: lambda calls, value: Value(FLOAT, calls.as_real(calls.number(value))),
    round: _first(Calls._rounded, "rint"),
    **{getattr(math, how): _first(Calls._rounded, how) for how in ("floor", "ceil", "trunc")},
    **{getattr(math, name): _libm(name, 1) for name in _LIBM.split()},
    **{getattr(math, name): _libm(name, 2) for name in ("pow", "atan2", "fmod")},
    math.fabs: lambda calls, value: calls._of_reals("fabs", value),
    math.copysign: lambda calls, a, b: calls._of_reals("copysign", a, b),
    math.isnan: _first(Calls._classified, "uno"),
    math.isinf: _first(Calls._classified, "oeq"),
    math.isfinite: _first(Calls._classified, "olt"),
    np.array: Calls._array,
    np.zeros: _first(Calls._filled, 0.0),
    np.ones: _first(Calls._filled, 1.0),
    np.argmax: _first(Calls._place_of, True),
    np.argmin: _first(Calls._place_of, False),
    np.floor: _numba_only(_first(Calls._of_reals, "floor")),
    np.int64: _numba_only(Calls.truncated),
    np.uint64: _numba_only(lambda calls, x: Value(UNSIGNED, calls.truncated(x).register)),
    library.exact_real: Calls._exact_real,
    library.fused: _first(Calls._of_reals, "fma"),
    marks.prefetch: Calls._prefetch,
}
_OF_ENGINE: dict[tuple[type, str], Callable[..., Any]] = {
    (tables.Table, "row"): Calls._row,
    (tables.Table, "span"): Calls._span,
    (tables.Table, "feed"): Calls._feed,
    (fields.Vectors, "vector"): Calls.vector,
    (Run, "found"): Calls._found,
    (Run, "checkpoint"): Calls._checkpoint,
    (Run, "count_draw"): Calls._count_draw,
    (Run, "forget_draws"): Calls._forget_draws,
    (views.Source, "showing"): Calls._showing,
    (views.Source, "has_shown"): Calls._has_shown,
}
