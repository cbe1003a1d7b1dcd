"""Python's arithmetic in compiled code, where Numba's own would differ: in a last bit, or by
carrying on after an error. And raw memory as arrays."""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, njit, types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from pomg.kernel.loop.each.native.viewtypes import FRAME, REAL, WORD, Code, bare, is_number

inner = njit(
    cache=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    forceinline=True,
    error_model="numpy",
)


def of_libm(name: str) -> Any:
    """A function of `math`, from the C library as Python has it, and refused where Python does."""

    @intrinsic
    def call(typing: Any, given: Any) -> Any:
        if not all(map(is_number, given)):
            return None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            code = Code(context, builder)
            reals = [
                code.cast(v, kind, types.float64)
                for v, kind in zip(cgutils.unpack_tuple(builder, values[0]), given, strict=True)
            ]
            if name == "sqrt":
                result = builder.call(builder.module.declare_intrinsic("llvm.sqrt", [REAL]), reals)
            else:
                function = cgutils.get_or_insert_function(
                    builder.module, ir.FunctionType(REAL, [REAL] * len(reals)), name
                )
                function.attributes.add(
                    "nobuiltin"
                )  # or x ** 2 becomes x * x, which can round otherwise
                result = builder.call(function, reals)
            fault = builder.fcmp_unordered("uno", result, result)
            fault = builder.or_(fault, _is_infinite(builder, result))
            for value in reals:
                fault = builder.and_(
                    fault, builder.fcmp_ordered("==", builder.fsub(value, value), REAL(0))
                )
            code.refuse(fault, ValueError, "math domain error, or a result that is too large")
            return result

        return types.float64(given), lower

    return call


def _is_infinite(builder: Any, value: Any) -> Any:
    size = builder.call(builder.module.declare_intrinsic("llvm.fabs", [REAL]), [value])
    return builder.fcmp_ordered("==", size, REAL(math.inf))


_pow = of_libm("pow")


def power(base: Any, exponent: Any) -> Any:
    return base**exponent


@overload(power)
def _power(base: Any, exponent: Any) -> Any:
    def whole(base: Any, exponent: Any) -> Any:
        if exponent < 0:
            raise ValueError("a whole number to a negative power: write it with a point, as 2.0")
        if _pow((abs(base), exponent)) >= 2.0**63:
            raise OverflowError("the result is too large for a whole number")
        return base**exponent

    def fractional(base: Any, exponent: Any) -> Any:
        return _pow((base, exponent))

    return (
        whole
        if isinstance(base, types.Integer) and isinstance(exponent, types.Integer)
        else fractional
    )


def checked(name: str) -> Any:
    """`add`, `sub` or `mul`, which refuses to wrap whole numbers around."""

    @intrinsic
    def calculate(typing: Any, a: Any, b: Any) -> Any:
        function = typing.resolve_value_type(getattr(operator, name))
        whole = isinstance(a, types.Integer) and isinstance(b, types.Integer)
        found = (
            types.int64(types.int64, types.int64)
            if whole
            else typing.resolve_function_type(function, (a, b), {})
        )

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if not whole:
                return context.get_function(function, found)(builder, values)
            both = getattr(builder, f"s{name}_with_overflow")(*values)
            fault = builder.extract_value(both, 1)
            Code(context, builder).refuse(
                fault, OverflowError, "the result is too large for a whole number"
            )
            return builder.extract_value(both, 0)

        return found and (found, lower)

    return calculate


def extreme(test: str) -> Any:
    """`min` or `max` of two numbers: the first, unless the second beats it."""

    @intrinsic
    def choose(typing: Any, a: Any, b: Any) -> Any:
        if not (is_number(a) and is_number(b)):
            return None
        real = isinstance(a, types.Float) or isinstance(b, types.Float)
        kind = types.float64 if real else types.int64

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = builder.fcmp_ordered if real else builder.icmp_signed
            return builder.select(compare(test, values[1], values[0]), values[1], values[0])

        return kind(kind, kind), lower

    return choose


@intrinsic
def real(typing: Any, value: Any) -> Any:
    """`float(value)`, of which Numba's takes no truth value."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], value, types.float64)

    return (types.float64(value), lower) if is_number(bare(value)) else None


@intrinsic
def countable(typing: Any, value: Any) -> Any:
    """A number that is about to become a whole one."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(value, types.Float):
            size = builder.call(
                builder.module.declare_intrinsic("llvm.fabs", [values[0].type]), values
            )
            fault = builder.fcmp_unordered(">=", size, size.type(2.0**63))
            Code(context, builder).refuse(
                fault, ValueError, "a number is NaN, or too large to be made whole"
            )
        return values[0]

    return (value(value), lower) if is_number(value) else None


@intrinsic
def _rest(typing: Any, a: Any) -> Any:
    """What `a * a` loses in rounding."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(values[0], values[0], builder.fneg(builder.fmul(values[0], values[0])))

    return types.float64(types.float64), lower


@inner
def hypot(x: float, y: float) -> float:
    """Correctly rounded, as Python's is and the C library's is not always."""
    large, small = max(abs(x), abs(y)), min(abs(x), abs(y))
    if not (small > 1e-140 and large < 1e140 and x == x and y == y):
        return math.hypot(x, y)
    root = math.sqrt(large * large + small * small)
    excess = (
        (large * large - root * root) + small * small + (_rest(large) + _rest(small) - _rest(root))
    )
    return root + excess / (2 * root)


@inner
def lost(total: float, term: float) -> float:
    """What `total + term` loses in rounding, which `sum` has made up for since Python 3.12."""
    both = total + term
    rest = (total - both) + term if abs(total) >= abs(term) else (term - both) + total
    return rest if math.isfinite(rest) else total * 0


def memory(dtype: str, width: int = 0) -> Any:
    """`(address, rows)` as an array."""
    kind = types.Array(from_dtype(np.dtype(dtype)), 2 if width else 1, "C")

    @intrinsic
    def view(typing: Any, address: Any, rows: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return Code(context, builder).array(
                kind, values[0], [values[1], *([WORD(width)] * bool(width))]
            )

        return kind(types.int64, types.int64), lower

    return view


def pointer(dtype: str) -> Any:
    """An address as a pointer, which is indexed without any check."""
    kind = types.CPointer(from_dtype(np.dtype(dtype)))

    @intrinsic
    def point(typing: Any, address: Any) -> Any:
        return kind(types.int64), lambda c, builder, s, v: builder.inttoptr(
            v[0], c.get_value_type(kind)
        )

    return point


def constant(slot: int, dtype: str, shape: tuple[int, ...] = ()) -> Any:
    """A parameter or a global: a number in the frame, or an array that the frame points to."""
    kind = from_dtype(np.dtype(dtype))
    result = types.Array(kind, len(shape), "C", readonly=True) if shape else kind

    @intrinsic
    def get(typing: Any, frame: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            code = Code(context, builder, steady=True)
            word = code.slot(values[0], slot)
            if shape:
                return code.array(result, word, [*map(WORD, shape)])
            return (
                builder.bitcast(word, REAL)
                if kind == types.float64
                else code.cast(word, types.int64, kind)
            )

        return result(FRAME), lower

    return get


@inner
def is_set(flag: bool) -> bool:
    if not flag:
        raise UnboundLocalError("a variable is read before it is given a value")
    return True


@intrinsic
def stored(typing: Any, whole: Any, value: Any) -> Any:
    """Follows a write into `whole`, which Numba could else drop as unused, or cut to fit a list."""
    entry = value.dtype if isinstance(value, types.List | types.Array) else types.unliteral(value)
    numbers = is_number(entry) or isinstance(entry, types.BaseTuple)
    flat = isinstance(whole, types.List) and not isinstance(whole.dtype, types.List | types.Array)
    if flat and numbers and typing.unify_pairs(whole.dtype, entry) != whole.dtype:
        return None
    return types.none(whole, value), lambda context, *_: context.get_dummy_value()


def unshared(values: Any) -> Any:
    """A copy of an array that may be a column's own entries in another order."""


@overload(unshared, jit_options={"forceinline": True})
def _unshared(values: Any) -> Any:
    def itself(values: Any) -> Any:
        return values

    def copied(values: Any) -> Any:
        return values.copy()

    return copied if isinstance(values, types.Array) and values.layout != "C" else itself


@intrinsic
def back_at(typing: Any, frame: Any, site: Any, value: Any) -> Any:
    """A helper's result, after noting that the line that called it goes on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[1], values[0])
        context.nrt.incref(builder, value, values[2])
        return values[2]

    return value(FRAME, types.int64, value), lower


@intrinsic
def ask_python(typing: Any, address: Any, what: Any, amount: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], ir.FunctionType(WORD, [WORD, WORD]).as_pointer())
        answer = builder.call(function, values[1:])
        Code(context, builder).refuse(
            builder.icmp_signed("<=", answer, WORD(0)), RuntimeError, "no more room"
        )
        return builder.sub(answer, WORD(1))

    return types.int64(types.int64, types.int64, types.int64), lower


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(values[0], byte), flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.none(types.int64), lower


def scratch(size: int) -> Any:
    """The address of some words on the stack, which LLVM can then keep in registers."""

    @intrinsic
    def allocate(typing: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.ptrtoint(cgutils.alloca_once(builder, WORD, size), WORD)

        return types.int64(), lower

    return allocate


@intrinsic
def lasting(typing: Any, frame: Any, slot: Any, steady: Any) -> Any:
    """A word of the frame. If it is `steady` while the loop runs, it is loaded only once."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        once, anew = (builder.load(builder.gep(values[0], [values[1]])) for _ in range(2))
        once.set_metadata("invariant.load", builder.module.add_metadata([]))
        return builder.select(values[2], once, anew)

    return types.int64(FRAME, types.int64, types.boolean), lower
