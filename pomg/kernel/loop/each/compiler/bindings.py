"""What compiled code takes from Python: parameters that may vary, and guarded constants.

Numbers and arrays are passed in the frame, so a new value needs no recompilation. Everything else
that the code depends on gets a guard, and a program is reused for a run only if its guards hold.
"""

import operator
from collections.abc import Callable
from functools import partial
from keyword import iskeyword
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from pomg.kernel.config.component import Component
from pomg.kernel.loop.each.compiler.flow import Flow, Hints, real
from pomg.kernel.loop.each.compiler.values import (
    FLOAT,
    INT,
    UNSIGNED,
    Const,
    Memory,
    Refusal,
    Row,
    Scalar,
    Value,
    literal,
)
from pomg.kernel.loop.each.run import Run
from pomg.kernel.loop.each.tables import Stored, Table
from pomg.kernel.loop.each.world import World
from pomg.kernel.rules.labels import Option

# The first words of the frame. The parameters follow them.
(TURN, PHASE, STEP, STEPS_LEFT, UNTIL, RESULT) = range(6)
(ARENA, ARENA_END, JOURNAL, JOURNAL_END, JOURNAL_TOP, PARAMETERS) = range(6, 12)

ENGINE = "pomg.kernel."
_SIMPLE = (bool, str, type(None))
_FROZEN = (Component, FunctionType, MethodType, partial)  # unchanging while a run plays
_NUMBERS = {
    int: INT,
    float: FLOAT,
    np.int64: Scalar("int", True),
    np.float64: Scalar("float", True),
}
_DTYPES = ("f8", "f4", "i8", "i4", "u8", "u1", "b1")


class Parameter(NamedTuple):
    slot: int
    form: Any  # what must be the same of each value: see `form_of`
    name: str  # of an array


class Guard(NamedTuple):
    expected: Any
    volatile: bool


def form_of(value: Any) -> Any:
    """What a parameter must keep for the code to stay valid: its type, or an array's layout."""
    if isinstance(value, memoryview):
        value = value.obj
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.shape[1:], value.flags.c_contiguous
    return None if type(value) is int and not -(2**63) <= value < 2**63 else type(value)


def guard_key(value: Any) -> Any:
    """The form in which a guard compares a value. It includes the type, since 1 == True."""
    if isinstance(value, Option):
        return value.labels, int(value)
    if isinstance(value, tuple):
        return type(value), *map(guard_key, value)
    return type(value), repr(value) if type(value) is float else value


def _raises(find: Callable[[], Any]) -> bool:
    try:
        find()
    except Exception:
        return True
    return False


class Bindings(Flow):
    def __init__(self, hints: Hints) -> None:
        super().__init__(hints)
        self.parameters: dict[str, Parameter] = {}  # by their paths
        self.guards: dict[str, Guard] = {}
        self.names: dict[str, Any] = {
            "guard_key": guard_key,
            "raises": _raises,
        }  # the globals of paths
        self.slots = PARAMETERS
        self._loaded: dict[str, tuple[str, ...]] = {}
        self._members: dict[Any, tuple[Const, Const]] = {}
        self._fixed: dict[Any, tuple[Any, Any]] = {}
        self._paths: dict[int, Const] = {}  # the first path to each of the engine's shared objects

    def guarded(self, const: Const) -> Any:
        if const.path is not None:
            # A class, a piece of text or a function's code equals nothing of another type.
            if isinstance(const.value, type | str | CodeType):
                self.guards[const.path] = Guard(const.value, const.volatile)
            else:
                self.guards[f"guard_key({const.path})"] = Guard(
                    guard_key(const.value), const.volatile
                )
        return const.value

    def word(self, slot: int) -> str:
        """A word of the frame, as it was when the loop was entered."""
        address = self.op(f"getelementptr i64, i64* %frame, i64 {slot}", self.entry)
        return self.op(f"load i64, i64* {address}", self.entry)

    def code_of(self, const: Const) -> str:
        """A Python expression for a constant, for use in paths and guards."""
        if const.path is not None:
            return const.path
        if type(const.value) in (*_SIMPLE, int):
            return f"({const.value!r})" if type(const.value) is int else repr(const.value)
        for name, value in self.names.items():
            if value is const.value:
                return name
        name = f"k{len(self.names)}"
        self.names[name] = const.value
        return name

    def evaluate(self, function: Callable[..., Any], *given: Const, code: str = "") -> Const:
        """Call `function` on constants at compile time, and give the result a path.

        `code` is a format string for that path, if it is not written as a call. If `function`
        raises, the compiled code bails out here.
        """
        path, volatile = None, any(const.volatile for const in given)
        if any(const.path for const in given):
            codes = [self.code_of(const) for const in given]
            call = f"{self.code_of(literal(function).type)}({', '.join(codes)})" if not code else ""
            path = call or code.format(*codes)
        try:
            value = function(*(const.value for const in given))
        except Exception:
            if path:
                self.guards[f"raises(lambda: {path})"] = Guard(True, volatile)
            self.bail_out()
        return Const(value, path, None, volatile) if path else literal(value).type

    def fold(self, function: Callable[..., Any], *given: Const, code: str = "") -> Value:
        """Constant-fold a call. A number or an array that results becomes a parameter."""
        return self.lift(self.evaluate(function, *given, code=code))

    def fold_guarded(self, function: Callable[..., Any], *given: Const, code: str = "") -> Any:
        """Constant-fold a call, and return the result itself under a guard."""
        key = function, *[(const.path, const.identity) for const in given]
        if key not in self._fixed:
            self._fixed[key] = self.guarded(self.evaluate(function, *given, code=code)), given
        return self._fixed[key][0]

    def member(self, owner: Const, name: str) -> Const:
        """The attribute `name` of a constant, as a constant."""
        key = owner.path, owner.identity, owner.volatile, name
        if key not in self._members:
            self._members[key] = self._member(owner, name), owner  # so its `id` is not reused
        return self._members[key][0]

    def _member(self, owner: Const, name: str) -> Const:
        spelled = f"{{}}.{name}" if name.isidentifier() and not iskeyword(name) else ""
        if not spelled:
            return self.evaluate(getattr, owner, literal(name).type)
        found = self.evaluate(operator.attrgetter(name), owner, code=spelled)
        if isinstance(owner.value, ModuleType) and self.is_library(owner.value.__name__):
            self.guarded(owner)
            return literal(found.value).type
        frozen = isinstance(owner.value, _FROZEN) or type(owner.value).__module__[:5] == "pomg."
        if found.path is None and not frozen and not isinstance(owner.value, (type, tuple)):
            return Const(found.value, f"{self.code_of(owner)}.{name}", None, True)
        return found if frozen or not found.path else Const(found.value, found.path, None, True)

    def entry_of(self, owner: Const, key: Const) -> Const:
        """`owner[key]` for two constants, as a constant."""
        if key.path is not None and isinstance(key.value, (*_SIMPLE, Option)):
            key = literal(self.guarded(key)).type
        return self.evaluate(operator.getitem, owner, key, code="{}[{}]")

    @staticmethod
    def is_library(module: str) -> bool:
        """Whether a module's globals are taken never to change."""
        return module.partition(".")[0] in ("pomg", "math", "numpy", "builtins")

    def lift(self, const: Const) -> Value:
        """Turn a constant into a `Value`. A number or an array with a path becomes a parameter."""
        value = const.value
        if isinstance(value, np.uint64) and const.path is None:
            return Value(UNSIGNED, str(value.astype(np.int64)))
        if isinstance(value, np.ndarray | memoryview):
            owner = "engine" if isinstance(value, memoryview) else "user"
            return self.array(const, owner)
        if const.path is None:
            return Value(const)
        if type(value) in _NUMBERS and form_of(value):
            found = Value(_NUMBERS[type(value)], *self._parameter(const.path, value, ""))
            found.parameter = const
            return found
        if isinstance(value, World):
            table = self.lift(self.member(const, "_table")).type
            return Value(Row(table.value.name, table), "0")
        if isinstance(value, Run | Stored | Table):
            if not isinstance(value, Run):
                self.guarded(self.member(const, "name"))
            return Value(self._paths.setdefault(id(value), const))
        return Value(const)

    def array(self, const: Const, owner: str, name: str = "", flat: bool = False) -> Value:
        """Pass an array in as a parameter. With `flat`, it is seen as one-dimensional."""
        dtype, axes, tail, whole = form_of(const.value)
        numpy = owner == "user" and isinstance(const.value, np.ndarray)
        if dtype.str[1:] not in (("f8", "i8", "b1") if numpy else _DTYPES) or not (axes and whole):
            if owner != "user" and whole and dtype.str[1:] in _DTYPES:
                tail = ()  # a single value, such as a world column
            else:
                self.guards[f"{self.code_of(const)}.dtype"] = Guard(dtype, const.volatile)
                raise Refusal(f"it uses an array of {dtype}, or one that is not in one block")
        path = self.code_of(const)
        address, length = self._parameter(path, const.value, name or path)
        if flat and tail:
            length, tail = self.op(f"mul i64 {length}, {int(np.prod(tail))}"), ()
        return Value(Memory(dtype.str[1:], tail, owner, name or path, numpy), address, length)

    def _parameter(self, path: str, value: Any, name: str) -> tuple[str, ...]:
        if path not in self.parameters:
            self.parameters[path] = Parameter(self.slots, form_of(value), name)
            words = [self.word(self.slots + at) for at in range(2 if name else 1)]
            if isinstance(value, float):
                words = [self.op(f"bitcast i64 {words[0]} to double", self.entry)]
            self._loaded[path], self.slots = tuple(words), self.slots + len(words)
        return self._loaded[path]

    def scalar(self, const: Const) -> Value | None:
        """A constant as an immediate number, under a guard; None if 64 bits cannot hold it."""
        value = const.value
        if type(value) in (bool, np.bool_):
            return Value(Scalar("bool", type(value) is not bool), str(int(self.guarded(const))))
        if type(value) in (float, np.float64):
            return Value(_NUMBERS[type(value)], real(self.guarded(const)))
        if isinstance(value, int | np.int64 | Option) and -(2**63) <= int(value) < 2**63:
            return Value(_NUMBERS.get(type(value), INT), str(int(self.guarded(const))))
        return None
