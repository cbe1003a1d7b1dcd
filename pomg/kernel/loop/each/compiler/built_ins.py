"""Python's built-in functions, and those of `math` and NumPy that are compiled."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pomg.kernel.loop.each import feeds
from pomg.kernel.loop.each.compiler import library
from pomg.kernel.loop.each.compiler.calls import Calls
from pomg.kernel.loop.each.compiler.flow import real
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
    Record,
    Refusal,
    Row,
    Scalar,
    Transient,
    Tuple,
    Value,
    Vector,
    literal,
    parts,
    tuple_of,
)
from pomg.kernel.rules.labels import options

_LIBM = "sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh"
_IN_LIBRARY: dict[Any, str] = {
    sum: "sum_", any: "any_", all: "all_", list: "list_", sorted: "sorted_", divmod: "divmod_",
    math.hypot: "hypot",
}  # fmt: skip
_CLASSES: dict[Any, type] = {
    Feed: feeds.Feed, Tuple: tuple, Record: dict, Vector: np.ndarray,
    Memory: np.ndarray,
}  # fmt: skip


class BuiltIns(Calls):
    def built_in(self, function: Any, given: tuple[Value, ...], named: dict[str, Value]) -> Value:
        if function in _IN_LIBRARY:
            return self.library(_IN_LIBRARY[function], *given, **named)
        if function in (min, max):
            return self._extreme(function is max, given, named)
        if function is setattr and len(given) == 3 and isinstance(given[1].type, Const):
            self.set_attribute(given[0], self.guarded(given[1].type), given[2])
            return NONE
        name = getattr(function, "__name__", function)
        if function not in self.handlers or (named and function not in (enumerate, zip)):
            raise Refusal(f"it calls {name}()" + (f" with {min(named)}=" if named else ""))
        try:
            return self.cases(partial(self.handlers[function], self, **named), *given)
        except TypeError:
            raise Refusal(f"it calls {name}() with {len(given)} arguments") from None

    def _extreme(self, highest: bool, given: Sequence[Value], named: dict[str, Value]) -> Value:
        if len(given) == 1 or named:
            if len(given) != 1 and "default" in named:
                self.bail_out()
            items = given[0] if len(given) == 1 else tuple_of(*given)
            return self.library("extreme", items, literal(highest), **named)
        if not given:
            self.bail_out()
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
        ends = [self.as_index(end) for end in given]
        if not 0 < len(ends) < 4:
            self.bail_out()
        return self.range_of(*(["0", *ends, "1"] if len(ends) == 1 else [*ends, "1"][:3]))

    def _enumerate(self, items: Value, start: Value | None = None) -> Value:
        def pair(position: Value, item: Value) -> Value:
            return tuple_of(self.binary("+", position, start) if start else position, item)

        if start is not None:
            start = Value(INT, self.as_index(start))
        return self.paired(items, pair)

    def _zip(self, *sequences: Value, strict: Value | None = None) -> Value:
        def length() -> str:
            first, *others = (Value(INT, self.count_of(items)) for items in sequences)
            for other in others if strict and self.guarded(self.truth(strict).type) else ():
                self.require(f"icmp eq i64 {first.register}, {other.register}")
            return self.as_index(self._extreme(False, [first, first, *others], {}))

        def item(position: str) -> Value:
            return tuple_of(*(self.item_at(items, position) for items in sequences))

        if not sequences or any(isinstance(items.type, Record) for items in sequences):
            raise Refusal("it zips nothing, or a dict")
        known = [self.unrolled(items) for items in sequences]
        alike = None not in known and len({len(items or ()) for items in known}) == 1
        each = list(map(tuple_of, *known)) if alike else None  # type: ignore[arg-type]
        return Value(Indexed(length, item, each))

    def _reversed(self, items: Value) -> Value:
        if isinstance(items.type, List) and not items.type.frozen:
            raise Refusal("it goes through a list backward")  # which may shrink meanwhile
        count = self.as_index(self.length(items))
        last = self.op(f"sub i64 {count}, 1")
        item = lambda position: self.item_at(items, self.op(f"sub i64 {last}, {position}"))  # noqa: E731
        return Value(Indexed(lambda: count, item, None))

    def _tuple(self, items: Value) -> Value:
        each = self.unrolled(items)
        if each is not None:
            return tuple_of(*each)
        found = self.library("list_", items)
        return self.cases(lambda one: Value(replace(one.type, frozen=True), one.register), found)

    def _is_instance(self, value: Value, classes: Value) -> Value:
        type_, wanted = value.type, self._classes(classes)
        if isinstance(type_, Const):
            class_ = self.fold_guarded(type, type_)
        elif isinstance(type_, Scalar):
            if type_.numpy and not self.in_engine:
                raise Refusal("it asks for the type of one of NumPy's numbers")
            class_ = {"bool": bool, "float": float}.get(type_.name, int)
        elif isinstance(type_, Label):
            class_ = type(options(type_.labels)[0])
        elif isinstance(type_, Row):
            class_ = self.class_of(type_)
        elif isinstance(type_, List):
            class_ = tuple if type_.frozen else list
        else:
            class_ = _CLASSES.get(type(type_)) or self.unsupported(value, "is asked for its type")
        return literal(issubclass(class_, wanted))

    def _classes(self, classes: Value) -> Any:
        if isinstance(classes.type, Tuple):
            return tuple(map(self._classes, parts(classes)))
        return self.guarded(classes.type) if isinstance(classes.type, Const) else self.bail_out()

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
            return literal(self.fold_guarded(hasattr, type_, text))
        if not isinstance(type_, Row) or text.value[0] == "_":
            self.unsupported(owner, "is asked what it has")
        return literal(
            bool(self.field(type_, text.value)) or hasattr(self.class_of(type_), text.value)
        )

    def _name(self, name: Value) -> str:
        if not isinstance(name.type, Const) or not isinstance(name.type.value, str):
            raise Refusal("it works out the name of an attribute")
        return self.guarded(name.type)

    def _rounded(self, how: str, value: Value) -> Value:
        number = self.number(value)
        if number.type == Scalar("bool", True):
            self.bail_out()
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
        return self.cases(self.array_of, items if self.in_engine else self.library("list_", items))

    def _filled(self, value: float, size: Value) -> Value:
        return self.array_of(
            self.library("filled", Value(INT, self.as_index(size)), literal(value))
        )

    def _arg_extreme(self, highest: bool, items: Value) -> Value:
        if isinstance(items.type, Transient):
            self.unsupported(items, "is used as an array")
        found = self.library("place_of_extreme", items, literal(highest))
        return Value(Scalar("int", True), self.as_index(found))


def _libm(name: str, count: int) -> Callable[..., Value]:
    def call(calls: BuiltIns, *given: Value) -> Value:
        if len(given) != count:
            raise TypeError
        return calls.libm(name, *map(calls.number, given))

    return call


def _partial(function: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    """Like `functools.partial`, but `fixed` goes after the translator, which comes first."""
    return lambda calls, *given: function(calls, *fixed, *given)


def _numba_only(work: Callable[..., Value]) -> Callable[..., Value]:
    def call(calls: BuiltIns, value: Value) -> Value:
        if not calls.for_numba:
            raise Refusal("it uses one of NumPy's functions on a number")
        return work(calls, calls.number(value))

    return call


HANDLERS: dict[Any, Callable[..., Any]] = {
    len: BuiltIns.length,
    range: BuiltIns._range,
    enumerate: BuiltIns._enumerate,
    zip: BuiltIns._zip,
    reversed: BuiltIns._reversed,
    tuple: BuiltIns._tuple,
    isinstance: BuiltIns._is_instance,
    getattr: BuiltIns._get_attribute,
    hasattr: BuiltIns._has_attribute,
    bool: BuiltIns.truth,
    abs: _partial(BuiltIns.unary, "abs"),
    int: lambda calls, value: calls.truncated(calls.ordinal(value)),
    float: lambda calls, value: Value(FLOAT, calls.as_real(calls.number(value))),
    round: _partial(BuiltIns._rounded, "rint"),
    **{getattr(math, how): _partial(BuiltIns._rounded, how) for how in ("floor", "ceil", "trunc")},
    **{getattr(math, name): _libm(name, 1) for name in _LIBM.split()},
    **{getattr(math, name): _libm(name, 2) for name in ("pow", "atan2", "fmod")},
    math.fabs: lambda calls, value: calls._of_reals("fabs", value),
    math.copysign: lambda calls, a, b: calls._of_reals("copysign", a, b),
    math.isnan: _partial(BuiltIns._classified, "uno"),
    math.isinf: _partial(BuiltIns._classified, "oeq"),
    math.isfinite: _partial(BuiltIns._classified, "olt"),
    np.array: BuiltIns._array,
    np.zeros: _partial(BuiltIns._filled, 0.0),
    np.ones: _partial(BuiltIns._filled, 1.0),
    np.argmax: _partial(BuiltIns._arg_extreme, True),
    np.argmin: _partial(BuiltIns._arg_extreme, False),
    np.floor: _numba_only(_partial(BuiltIns._of_reals, "floor")),
    np.int64: _numba_only(BuiltIns.truncated),
    np.uint64: _numba_only(lambda calls, x: Value(UNSIGNED, calls.truncated(x).register)),
    library.exact_real: BuiltIns._exact_real,
    library.fused: _partial(BuiltIns._of_reals, "fma"),
}
