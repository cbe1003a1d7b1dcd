"""Compiles a model's functions anew, so that the order of their loops can be chosen.

`for agent in X:` becomes `for agent in loop.over(X, ...):`, and nothing else changes.
"""

import __future__

import ast
import inspect
import linecache
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pomg.audit.design.foreign import versions
from pomg.audit.design.foreign.access import function_of, instructions
from pomg.audit.design.foreign.calls import Call
from pomg.audit.design.foreign.loops import Loop
from pomg.io.fingerprint import is_installed, is_users
from pomg.kernel.config.project import project_of

Texts = tuple[tuple[str, str], ...]  # the name and the text of source files
_COLLECTING = {"append", "add", "print"}  # to hand an agent to these does nothing to it


def texts_of(model_class: type) -> Texts:
    """The sources that a worker may not be able to read, such as a notebook's cells."""
    loose = [each for each in functions_of(model_class) if not project_of(each.__module__)]
    by_file = {function.__code__.co_filename: function for function in loose}
    return tuple((file, source_of(function)) for file, function in by_file.items())


def functions_of(model_class: type) -> dict[FunctionType, type | None]:
    """The model's methods, and the helpers and schedulers that they name, each with its class."""
    from mesa import Agent

    found: dict[FunctionType, type | None] = {}
    waiting: list[tuple[Any, type | None]] = [(base, None) for base in model_class.__mro__]
    classes = set()
    for thing, owner in waiting:
        if isinstance(thing, type) and thing not in classes and not issubclass(thing, Agent):
            classes.add(thing)
            is_model = thing in model_class.__mro__ and not versions.is_mesas(thing.__module__)
            if is_model or is_users(thing):
                waiting += [(base, None) for base in thing.__bases__]
                waiting += [(member, thing) for member in vars(thing).values()]
        function = function_of(thing)
        if function is None or function in found:
            continue
        if owner or not is_installed(function.__code__.co_filename):
            found[function] = owner
            waiting += [(value, None) for value in _named_by(function)]
    return found


def _named_by(function: FunctionType) -> list[Any]:
    names = [name for code in _nested(function.__code__) for name in code.co_names]
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if isinstance(value, ModuleType)]
    return [*values, *(vars(module).get(name) for module in modules for name in names)]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def source_of(function: FunctionType) -> str:
    file = function.__code__.co_filename
    if project := project_of(function.__module__):
        return decode_source(project.layout.source(Path(file)))
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


@lru_cache(maxsize=16)
def rewritten(model_class: type, texts: Texts | None) -> dict[FunctionType, CodeType]:
    """New code for each function that has a loop. `texts` come from `texts_of`."""
    scheduler = versions.scheduler_class()
    found = {}
    for function, owner in functions_of(model_class).items():
        has_loop = any(step.opname == "FOR_ITER" for step in instructions(function.__code__))
        if has_loop and not inspect.isgeneratorfunction(function):
            text = dict(texts or ()).get(function.__code__.co_filename) or source_of(function)
            schedules = bool(owner and scheduler and issubclass(owner, scheduler))
            if code := _rewrite(function, text, schedules):
                found[function] = code
    return found


def _rewrite(function: FunctionType, text: str, schedules: bool) -> CodeType | None:
    """None if the text is not the source of the function, as after an edit."""
    old = function.__code__
    try:
        whole = ast.parse(text)
    except SyntaxError:
        return None
    around = [node for node in whole.body if (node.end_lineno or 0) >= old.co_firstlineno][:1]
    # A notebook compiles each statement alone, which gives slightly other bytecode.
    for tree in (whole, ast.Module(around, [])):
        if _compiled(tree, old) == old:
            rewriter = _Rewriter(function, schedules)
            new = _compiled(ast.fix_missing_locations(rewriter.visit(tree)), old)
            assert new is not None
            return new.replace(co_consts=tuple(rewriter.loops.get(c, c) for c in new.co_consts))
    return None


def _compiled(tree: ast.Module, like: CodeType) -> CodeType | None:
    flags = like.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError):
        for code in _nested(compile(tree, like.co_filename, "exec", flags, dont_inherit=True)):
            if (code.co_qualname, code.co_firstlineno) == (like.co_qualname, like.co_firstlineno):
                return code
    return None


class _Rewriter(ast.NodeTransformer):
    """Rewrites the loops of one function. A text constant holds the place of each `Loop`."""

    def __init__(self, function: FunctionType, schedules: bool) -> None:
        self.function, self.schedules = function, schedules
        self.loops: dict[Any, Loop] = {}

    def visit_For(self, node: ast.For) -> ast.For:
        self.generic_visit(node)
        key = f"<loop at {node.lineno}:{node.col_offset}>"
        self.loops[key] = self._loop(node)
        target = ast.unparse(node.target)
        getters = [f"lambda _item: [{agent} for {target} in [_item]][0]" for agent in _agents(node)]
        text = f"{key!r}.over(None, [{', '.join(getters)}], lambda _: {_source(node.iter)})"
        call: Any = ast.parse(text, mode="eval").body
        for part in ast.walk(call):
            ast.copy_location(part, node.iter)
        call.args[0], node.iter = node.iter, call
        return node

    def _loop(self, node: ast.For) -> Loop:
        inside = [part for statement in node.body for part in ast.walk(statement)]
        agents = set(_agents(node))
        for part in inside:  # as in `agent = self.people[key]`
            if isinstance(part, ast.Assign) and ast.unparse(part.value) in agents:
                agents.add(ast.unparse(part.targets[0]))
        called = [name for part in inside if (name := _method_called(part, agents))]
        call = Call(
            self.function.__code__.co_filename,
            node.lineno,
            tuple(dict.fromkeys(called)),
            evident=self.schedules and "step" in called,
            commands=any(_commands(part, agents) for part in inside),
            stops=_stops(node.body),
            body=range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1),
            function=self.function,
        )
        plain = [statement.value for statement in node.body if isinstance(statement, ast.Expr)]
        return Loop(call, "step" in called or any(_method_called(part, agents) for part in plain))


def _agents(loop: ast.For) -> list[str]:
    """The expressions that may be the agent of a pass: the loop's variables, or `people[key]`."""
    parts = list(ast.walk(loop.target))
    if any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts):
        return []
    names = [part.id for part in parts if isinstance(part, ast.Name)]
    looked_up = [
        ast.unparse(part)
        for statement in loop.body
        for part in ast.walk(statement)
        if isinstance(part, ast.Subscript) and ast.unparse(part.slice) in names and _is_plain(part)
    ]
    return list(dict.fromkeys([*names, *looked_up]))


def _is_plain(node: ast.AST) -> bool:
    """Whether an expression only looks things up."""
    kinds = ast.Name | ast.Attribute | ast.Subscript | ast.Constant | ast.expr_context
    return all(isinstance(part, kinds) for part in ast.walk(node))


def _source(items: ast.expr) -> str:
    """The list that a loop goes over, or over a copy of."""
    match items:
        case (
            ast.Call(func=ast.Name("list" | "tuple" | "sorted" | "reversed"), args=[inner])
            | ast.Call(func=ast.Attribute(inner, "copy"))
            | ast.Subscript(inner, ast.Slice())
        ):
            return _source(inner)
    return ast.unparse(items) if _is_plain(items) else "None"


def _method_called(node: ast.AST, agents: set[str]) -> str | None:
    match node:
        case ast.Call(func=ast.Attribute(owner, name)) if ast.unparse(owner) in agents:
            return name
    return None


def _commands(node: ast.AST, agents: set[str]) -> bool:
    match node:
        case ast.Attribute(owner, ctx=ast.Store()):
            return ast.unparse(owner) in agents
        case ast.Expr(ast.Call(function, arguments) as call):
            collects = ast.unparse(function).rpartition(".")[2] in _COLLECTING
            hands_on = any(ast.unparse(argument) in agents for argument in arguments)
            return bool(_method_called(call, agents)) or (hands_on and not collects)
    return False


def _stops(body: list[Any], is_inner: bool = False) -> bool:
    """Whether these statements can end the loop that they are the body of."""
    for node in body:
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not is_inner):
            return True
        below = is_inner or isinstance(node, ast.For | ast.While)
        if not isinstance(node, ast.FunctionDef) and _stops([*ast.iter_child_nodes(node)], below):
            return True
    return False
