"""The calls that compiled rules can make: of helpers, and of Python's own functions."""

import ast
import inspect
import math
import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.errors import PomgError
from pomg.kernel.loop.each.compiler.bindings import Refusal
from pomg.kernel.loop.each.compiler.methods import Methods, applied

if TYPE_CHECKING:
    from pomg.kernel.loop.each.compiler.translate import Function

_LIBM = "sqrt exp expm1 log log1p log2 log10 pow sin cos tan asin acos atan atan2 sinh cosh tanh"
_AS_THEY_ARE: dict[Any, str] = {
    **{f: f.__name__ for f in (abs, len, float, enumerate, zip, divmod, list, sorted)},
    **{getattr(math, n): f"_math.{n}" for n in ("fabs", "isnan", "isinf", "isfinite", "copysign")},
    **{
        getattr(np, n): f"_np.{n}"
        for n in ("zeros", "ones", "full", "array", "argmax", "argmin", "abs", "minimum", "maximum")
    },
}
_MADE_WHOLE: dict[Any, str] = {
    int: "int",
    round: "round",
    **{getattr(math, n): f"_math.{n}" for n in ("floor", "ceil", "trunc")},
}
_OF_LISTS = ("append", "pop", "copy", "sort", "reverse", "index", "count")


def call(f: "Function", node: ast.Call) -> str:
    if any(isinstance(given, ast.Starred) for given in node.args) or not all(
        k.arg for k in node.keywords
    ):
        raise Refusal("it calls with * or **")
    if known := f.static(node.func):
        if isinstance(getattr(known.value, "__func__", known.value), FunctionType):
            return f.helper(known, node)
        return _builtin(f, f.fixed(known), node)
    if not isinstance(node.func, ast.Attribute):
        raise Refusal(f"it calls {ast.unparse(node.func)}, which is a variable")
    name, owner = node.func.attr, f.code(node.func.value)
    if name in _OF_LISTS and not node.keywords:
        return f"{owner}.{name}({', '.join(map(f.code, node.args))})"
    if name[0] == "_" or not hasattr(Methods, name):
        raise Refusal(f"compiled code has no method {name}()")
    method, named = getattr(Methods(f, owner), name), {k.arg or "": k.value for k in node.keywords}
    try:
        inspect.signature(method).bind(*node.args, **named)
        f.module.bindings.deeds.add(name)
        return str(method(*node.args, **named))
    except (TypeError, PomgError) as error:
        raise Refusal(str(error)) from None


def _builtin(f: "Function", function: Any, node: ast.Call) -> str:
    named, count = {k.arg or "": k.value for k in node.keywords}, len(node.args)
    if function in (sum, any, all, min, max) and count == 1:
        return _reduction(f, function.__name__, node.args[0], named)
    if function is getattr and count == 2:
        return f.get(f.code(node.args[0]), f.text(node.args[1], "the name"))
    if named:
        raise Refusal(f"compiled code has no {ast.unparse(node.func)}() with {min(named)}=")
    if function is bool and count == 1:
        return f.test(node.args[0])
    given = [f.code(argument) for argument in node.args]
    name = getattr(function, "__name__", "")
    if function in (min, max):
        choose, found = f.module.name(f"_a.extreme({'<' if function is min else '>'!r})"), given[0]
        for other in given[1:]:
            found = f"{choose}({found}, {other})"
        return found
    if function in _MADE_WHOLE and count == 1:
        return f"{_MADE_WHOLE[function]}(_a.countable({given[0]}))"
    if function is range:  # Numba would cut a fraction, and `|` takes none
        return f"range({', '.join(f'({end}) | 0' for end in given)})"
    if function in _AS_THEY_ARE:
        return f"{_AS_THEY_ARE[function]}({', '.join(given)})"
    if function is math.hypot and count == 2:
        return f"_a.hypot(float({given[0]}), float({given[1]}))"
    if (
        name in _LIBM.split()
        and function in (getattr(math, name), np.sqrt)
        and count == 1 + (name in ("pow", "atan2"))
    ):
        return f"{f.module.name(f'_a.of_libm({name!r})')}(({', '.join(given)},))"
    raise Refusal(f"compiled code has no {ast.unparse(node.func)}() like this")


def _reduction(f: "Function", name: str, items: ast.expr, named: dict[str, ast.expr]) -> str:
    """`sum`, `any`, `all`, `min` or `max`, as a loop that builds no list."""
    if named.keys() - ({"key", "default"} if name in ("min", "max") else set()):
        raise Refusal(f"compiled code has no {name}() with {min(named)}=")
    if isinstance(items, ast.GeneratorExp | ast.ListComp):
        heads, item = (
            list(f.loops(items.generators)),
            f.test(items.elt) if name in ("any", "all") else f.code(items.elt),
        )
    else:
        heads, item = [f"for _each in {f.code(items)}"], "_each"
    first, step, last = ["_total = 0"], ["_total += _item"], ["return _total"]
    if name == "sum" and sys.version_info >= (3, 12):
        first, last = [*first, "_lost = 0"], ["return _total + _lost"]
        step = ["_lost += _a.lost(_total, _item)", *step]
    elif name in ("any", "all"):
        first, last = [], [f"return {name == 'all'}"]
        step = [f"if {'not ' * (name == 'all')}_item: return {name == 'any'}"]
    elif name != "sum":
        none = (
            f"return {f.code(named['default'])}"
            if "default" in named
            else "raise ValueError('there is nothing to choose from')"
        )
        first, last = ["_found = False"], [f"if not _found: {none}", "return _best"]
        step = [
            *(applied(f, named["key"], "_item", "_key") if "key" in named else ["_key = _item"]),
            "if not _found:",
            "    _found, _best, _bar = True, _item, _key",
            f"elif _key {'<' if name == 'min' else '>'} _bar:",
            "    _best, _bar = _item, _key",
        ]
    loop = [f"{'    ' * depth}{head}:" for depth, head in enumerate(heads)]
    return f.lifted(
        name,
        {},
        [
            *first,
            *loop,
            *("    " * len(heads) + line for line in [f"_item = {item}", *step]),
            *last,
        ],
    )
