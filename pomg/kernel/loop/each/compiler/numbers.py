"""Python's arithmetic. The code bails out where Python would raise or the CPU would differ."""

import math
import sys
from typing import Any

from pomg.kernel.loop.each.compiler.bindings import Bindings
from pomg.kernel.loop.each.compiler.flow import real
from pomg.kernel.loop.each.compiler.values import (
    BOOL,
    FLOAT,
    INT,
    REAL,
    UNBOUND,
    UNSIGNED,
    WORD,
    Const,
    Label,
    Refusal,
    Scalar,
    Value,
)
from pomg.kernel.rules.labels import Labels, Option

TESTS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_WHOLE = {"+": "add", "-": "sub", "*": "mul"}
_BITS = {"&": "and", "|": "or", "^": "xor"}
_EXACT = 2**53  # up to here, every integer is exact as a float


class Numbers(Bindings):
    # Functions written for Numba follow its rules, so nothing is checked in them. In the engine's
    # own functions, integers are rows and counts, which cannot overflow.
    for_numba = False
    in_engine = False

    def library(self, name: str, *given: Value, **named: Value) -> Value:
        raise NotImplementedError

    def number(self, value: Value) -> Value:
        """Convert a value to a `Scalar`, as Python would. An option that is no number bails out."""
        labels = self.labels_of(value)
        if labels and not labels.countable:
            self.bail_out()
        return self.ordinal(value)

    def ordinal(self, value: Value, what: str = "a number") -> Value:
        """As `number`, but any option counts as its position."""
        type_ = value.type
        if isinstance(type_, Scalar):
            return value
        if isinstance(type_, Label):
            return Value(INT, value.register)
        found = self.scalar(type_) if isinstance(type_, Const) else None
        return found or self.unsupported(value, f"is used as {what}")

    def labels_of(self, value: Value) -> Labels | None:
        type_ = value.type
        if isinstance(type_, Const) and isinstance(type_.value, Option):
            return self.guarded(type_).labels
        return type_.labels if isinstance(type_, Label) else None

    def check_truth(self, *values: Value) -> None:
        """Bail out if one of these is an option that is no truth value."""
        for labels in map(self.labels_of, values):
            if labels and not labels.yes_or_no:
                self.bail_out()

    def unsupported(self, value: Value, how: str) -> Any:
        """Reject a use of `value` that is not compiled. `how` completes the message.

        For None or an unbound variable, bail out, so that Python raises its usual error. Otherwise
        raise `Refusal`.
        """
        type_ = value.type
        if type_ == UNBOUND.type or (isinstance(type_, Const) and type_.value is None):
            if isinstance(type_, Const):
                self.guarded(type_)
            self.bail_out()
        if isinstance(type_, Const):
            self.fold_guarded(type, type_)
            if type(type_.value) is int:
                self.guarded(type_)
                self.bail_out()  # too large for a word
            raise Refusal(f"{type_.value!r:.40} {how}")
        what = getattr(type_, "what", f"a {type(type_).__name__.lower()}")
        raise Refusal(f"{what} {how}")

    def as_index(self, value: Value) -> str:
        """The register of a value that is used as an index or a count. A float bails out."""
        if isinstance(value.type, Scalar | Const | Label) or not hasattr(value.type, "items"):
            number = self.ordinal(value, "a position")
            if number.type.name == "float" or number.type == Scalar("bool", True):
                self.bail_out()
            return number.register
        return self.cases(lambda option: Value(INT, self.as_index(option)), value).register

    def as_real(self, number: Value, exactly: bool = False) -> str:
        """The register of a number as a float. With `exactly`, bail out if that would round it."""
        if number.type.name == "float":
            return number.register
        if number.register.lstrip("-").isdigit() and abs(int(number.register)) <= _EXACT:
            return real(float(number.register))
        if exactly and number.type.name == "int" and not self.for_numba:
            shifted = self.op(f"add i64 {number.register}, {_EXACT}")
            self.require(f"icmp ule i64 {shifted}, {2 * _EXACT}")
        return self.op(f"sitofp i64 {number.register} to double")

    def truncated(self, number: Value) -> Value:
        """`int(number)`."""
        if number.type.name != "float":
            return Value(INT, number.register)
        if not self.for_numba:
            self.require(f"fcmp olt double {self.llvm('fabs', number.register)}, {real(2.0**63)}")
        return Value(INT, self.op(f"fptosi double {number.register} to i64"))

    def llvm(self, name: str, *registers: str) -> str:
        return self.external(f"llvm.{name}.f64", REAL, *((REAL, r) for r in registers))

    def libm(self, name: str, *numbers: Value) -> Value:
        """Call a function of the C math library, as CPython does. Bail out on inf or NaN."""
        reals = [self.as_real(number, exactly=name[:3] == "log") for number in numbers]
        if name == "sqrt":
            result = self.llvm("sqrt", *reals)
        else:  # nobuiltin, or LLVM would turn x ** 2 into x * x, which can round differently
            given = ((REAL, register) for register in reals)
            result = self.external(name, REAL, *given, tag="nobuiltin nounwind readnone")
        if not self.for_numba:
            self.require(f"fcmp olt double {self.llvm('fabs', result)}, {real(math.inf)}")
        return Value(FLOAT, result)

    def arithmetic(self, sign: str, left: Value, right: Value) -> Value:
        if sign in ("&", "|"):
            self.check_truth(left, right)
        a, b = self.number(left), self.number(right)
        names, numpy = {a.type.name, b.type.name}, a.type.numpy or b.type.numpy
        of_truths = names == {"bool"} and sign not in _BITS
        if numpy and "float" not in names and (of_truths or sign in ("**", "<<", ">>")):
            raise Refusal(f"NumPy's own numbers are combined with {sign}")
        if "float" in names or sign == "/":
            found = self._real(sign, a, b)
        elif "unsigned" in names:
            found = self._unsigned(sign, a.register, b.register)
        elif sign in _BITS:
            register = self.op(f"{_BITS[sign]} i64 {a.register}, {b.register}")
            found = Value(BOOL if names == {"bool"} else INT, register)
        else:
            found = self._whole(sign, a.register, b.register)
        return Value(Scalar(found.type.name, True), found.register) if numpy else found

    def _real(self, sign: str, a: Value, b: Value) -> Value:
        exactly = "float" not in (a.type.name, b.type.name)
        x, y = self.as_real(a, exactly), self.as_real(b, exactly)
        if sign in _WHOLE:
            return Value(FLOAT, self.op(f"f{_WHOLE[sign]} double {x}, {y}"))
        if sign == "**":
            return self.libm("pow", Value(FLOAT, x), Value(FLOAT, y))
        if sign not in ("/", "//", "%"):
            self.bail_out()
        if not self.for_numba:
            self.require(f"fcmp une double {y}, {real(0.0)}")
        if sign == "/":
            return Value(FLOAT, self.op(f"fdiv double {x}, {y}"))
        name = "real_remainder" if sign == "%" else "real_quotient"
        return self.library(name, Value(FLOAT, x), Value(FLOAT, y))

    def _unsigned(self, sign: str, a: str, b: str) -> Value:
        name = {**_WHOLE, **_BITS, ">>": "lshr", "<<": "shl", "//": "udiv", "%": "urem"}[sign]
        return Value(UNSIGNED, self.op(f"{name} i64 {a}, {b}"))

    def _whole(self, sign: str, a: str, b: str) -> Value:
        if sign in _WHOLE:
            if self.for_numba or self.in_engine:
                return Value(INT, self.op(f"{_WHOLE[sign]} i64 {a}, {b}"))
            name = f"llvm.s{_WHOLE[sign]}.with.overflow.i64"
            both = self.external(name, "{i64, i1}", (WORD, a), (WORD, b))
            self.require(f"xor i1 {self.op(f'extractvalue {{i64, i1}} {both}, 1')}, true")
            return Value(INT, self.op(f"extractvalue {{i64, i1}} {both}, 0"))
        if sign == "**":
            return self.library("whole_power", Value(INT, a), Value(INT, b))
        if sign in ("<<", ">>"):
            self.require(f"icmp ult i64 {b}, 63")
            if sign == ">>":
                return Value(INT, self.op(f"ashr i64 {a}, {b}"))
            shifted = self.op(f"shl i64 {a}, {b}")
            self.require(f"icmp eq i64 {self.op(f'ashr i64 {shifted}, {b}')}, {a}")
            return Value(INT, shifted)
        if sign not in ("//", "%"):
            self.bail_out()
        if not (b.isdigit() and int(b)):
            self.require(f"icmp ne i64 {b}, 0")
            self.require(f"icmp ne i64 {a}, {-(2**63)}")
        # The machine rounds toward zero, and Python toward minus infinity.
        rest = self.op(f"srem i64 {a}, {b}")
        unlike = self.op(f"icmp slt i64 {self.op(f'xor i64 {rest}, {b}')}, 0")
        short = self.op(f"and i1 {unlike}, {self.op(f'icmp ne i64 {rest}, 0')}")
        if sign == "%":
            return Value(
                INT, self.op(f"add i64 {rest}, {self.op(f'select i1 {short}, i64 {b}, i64 0')}")
            )
        quotient = self.op(f"sdiv i64 {a}, {b}")
        return Value(INT, self.op(f"add i64 {quotient}, {self.op(f'sext i1 {short} to i64')}"))

    def unary(self, sign: str, value: Value) -> Value:
        if sign == "~":
            self.check_truth(value)
        number = self.number(value)
        name, numpy = number.type.name, number.type.numpy
        if name == "bool" and numpy:
            raise Refusal(f"one of NumPy's truth values is used with {sign}")
        if name == "float":
            if sign == "~":
                self.bail_out()
            if sign == "abs":
                return Value(number.type, self.llvm("fabs", number.register))
            negated = self.op(f"fneg double {number.register}") if sign == "-" else number.register
            return Value(number.type, negated)
        if sign == "~" and name == "bool" and sys.version_info >= (3, 12):
            raise Refusal("a truth value is inverted with ~")
        register = number.register
        if sign == "~":
            register = self.op(f"xor i64 {register}, -1")
        elif sign != "+":
            self.require(f"icmp ne i64 {register}, {-(2**63)}")
            negated = self.op(f"sub i64 0, {register}")
            turns = self.op(f"icmp slt i64 {register}, 0") if sign == "abs" else "true"
            register = self.op(f"select i1 {turns}, i64 {negated}, i64 {register}")
        return Value(Scalar("int", numpy), register)

    def compared(self, sign: str, left: Value, right: Value) -> Value:
        a, b = self.ordinal(left), self.ordinal(right)
        if sign in ("==", "!=") and "bool" in (a.type.name, b.type.name):
            self.check_truth(left, right)
        if "float" in (a.type.name, b.type.name):
            test = "une" if sign == "!=" else f"o{TESTS[sign]}"
            found = self.flag(
                f"fcmp {test} double {self.as_real(a, True)}, {self.as_real(b, True)}"
            )
        else:
            test = TESTS[sign] if sign in ("==", "!=") else f"s{TESTS[sign]}"
            found = self.flag(f"icmp {test} i64 {a.register}, {b.register}")
        return Value(Scalar("bool", a.type.numpy or b.type.numpy), found.register)
