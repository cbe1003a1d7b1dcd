"""Expressions and statements, with names resolved as Python resolves them."""

import ast
import builtins
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from types import CodeType
from typing import Any

from pomg.kernel.loop.each import source
from pomg.kernel.loop.each.compiler import flow, library
from pomg.kernel.loop.each.compiler.bindings import ENGINE
from pomg.kernel.loop.each.compiler.calls import Calls, Closure
from pomg.kernel.loop.each.compiler.flow import Hints, Unreachable
from pomg.kernel.loop.each.compiler.sequences import Generator
from pomg.kernel.loop.each.compiler.values import (
    INT,
    LOST,
    NONE,
    TRUE,
    UNBOUND,
    Const,
    Feed,
    List,
    Memory,
    Passing,
    Range,
    Record,
    Refusal,
    Tuple,
    Union,
    Value,
    Vector,
    literal,
    parts,
    record_of,
    tuple_of,
)

_SIGNS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<",
    ast.RShift: ">>", ast.MatMult: "@", ast.USub: "-", ast.UAdd: "+", ast.Invert: "~",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.Is: "is", ast.IsNot: "is", ast.In: "in", ast.NotIn: "in",
}  # fmt: skip
_UNARY = {"-": operator.neg, "+": operator.pos, "~": operator.invert}
_SCOPES = (ast.Lambda, ast.FunctionDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These bind names in ways that `_bound` does not follow, or change what a call of a function is.
_UNFOLLOWED = (
    *(ast.Global, ast.Nonlocal, ast.NamedExpr, ast.Delete, ast.Import, ast.ImportFrom),
    *(ast.ClassDef, ast.Try, ast.Match, ast.Yield, ast.YieldFrom, ast.AsyncFunctionDef),
)
_DEEPEST = 30  # calls within each other


class Scope:
    """The variables of one call, lambda or comprehension. Others are its parent's, or global."""

    def __init__(
        self, key: int, names: frozenset[str], function: Const, parent: "Scope | None", numba: bool
    ) -> None:
        self.key, self.names, self.function, self.parent = key, names, function, parent
        module = function.value.__globals__.get("__name__", "")
        self.numba, self.ours = numba, module.startswith(ENGINE)
        self.engine = self.ours and module != library.__name__
        self.loops: list[tuple[flow.Label, flow.Label]] = []  # for `continue`, and for `break`
        self.end = flow.Label()
        self.first: Value | None = None  # its first argument, for super()


@cache
def _bound(node: ast.AST) -> frozenset[str]:
    """The names that a function binds. As in Python, each is local in all of it."""
    names = set()
    todo: list[ast.AST] = [*node.body] if isinstance(node, ast.FunctionDef) else [node.body]  # type: ignore[attr-defined]
    for inner in ast.walk(node):
        if isinstance(inner, _UNFOLLOWED):
            what = ":=" if isinstance(inner, ast.NamedExpr) else type(inner).__name__.lower()
            raise Refusal(f"it uses {what}", inner.lineno)
    for inner in todo:
        if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
            names.add(inner.id)
        elif isinstance(inner, ast.FunctionDef):
            names.add(inner.name)
        if not isinstance(inner, _SCOPES):
            todo += ast.iter_child_nodes(inner)
    arguments = node.args  # type: ignore[attr-defined]
    listed = *arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs
    return frozenset(names | {a.arg for a in (*listed, arguments.vararg, arguments.kwarg) if a})


class Translator(Calls):
    def __init__(self, hints: Hints, traced: bool) -> None:
        super().__init__(hints)
        self.traced = traced
        self.sites: list[tuple[str, int]] = [("", 0)]
        self.refusals: dict[tuple[str, int], None] = {}
        self.scope: Scope = None  # type: ignore[assignment]
        self._calling: list[CodeType] = []

    # Scopes

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        before = self.scope, self.for_numba, self.in_engine, self.site, self.brief
        self.scope, self.for_numba, self.in_engine = scope, scope.numba, scope.engine
        self.brief = self.brief and scope.ours
        try:
            yield
        finally:
            self.scope, self.for_numba, self.in_engine, self.site, self.brief = before

    def new_scope(
        self, names: frozenset[str], function: Const, parent: Scope | None, numba: bool
    ) -> Scope:
        return Scope(self.trail, names, function, parent, numba)

    def forget(self, scope: Scope) -> None:
        for name in scope.names:
            self.variables.pop((scope.key, name), None)

    def on_line(self, file: str, line: int) -> None:
        if (file, line) not in self.sites:
            self.sites.append((file, line))
        self.site = self.sites.index((file, line))

    def lookup(self, name: str) -> Value:
        if name.startswith("__") and not name.endswith("__"):
            raise Refusal(f"it uses the name {name}, which a class would change")
        scope: Scope | None = self.scope
        while scope is not None and name not in scope.names:
            scope = scope.parent
        if scope is None:
            return self._outside(self.scope.function, name)
        value = self.variables.get((scope.key, name), UNBOUND)
        if isinstance(value.type, Union) and UNBOUND.type in value.type.items:
            return self.cases(self._set, value)
        return self._set(value)

    def _set(self, value: Value) -> Value:
        if value.type in (UNBOUND.type, LOST):
            self.cannot(value, "is used")
        return value

    def _outside(self, function: Const, name: str) -> Value:
        """A variable of the enclosing function, a global or a built-in."""
        code, shared = function.value.__code__, function.value.__globals__
        if name in code.co_freevars:
            cells = self.member(function, "__closure__")
            cell = self.entry_of(cells, literal(code.co_freevars.index(name)).type)
            return self.lift(self.member(cell, "cell_contents"))
        if name == "COMPILED" and self.scope.ours:
            return TRUE
        if self.is_library(shared.get("__name__", "")):
            return self.fold(_global, literal(function.value).type, literal(name).type)
        found = self.find(_global, function, literal(name).type)
        return self.lift(Const(found.value, found.path, None, True))

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                if isinstance(value.type, Passing) and not isinstance(value.type, Closure):
                    raise Refusal("it keeps an iterator in a variable")
                self.variables[self.scope.key, name] = value
            case ast.Attribute(owner, name):
                self.set_attribute(self.expression(owner), name, value)
            case ast.Subscript(whole, index):
                self.set_item(self._indexed_value(whole, index), self.expression(index), value)
            case ast.Tuple(targets) | ast.List(targets):
                items = self.cases(partial(self._unpacked, len(targets)), value)
                for one, item in zip(targets, parts(items), strict=True):
                    self.assign(one, item)
            case _:
                raise Refusal(f"it assigns to {ast.unparse(target)}")

    def _unpacked(self, count: int, value: Value) -> Value:
        if isinstance(value.type, Generator):
            value = self.library("listed", value)
        each = self.one_by_one(value)
        if each is None:
            self.require(f"icmp eq i64 {self.count_of(value)}, {count}")
            each = [self.item_at(value, str(position)) for position in range(count)]
        return tuple_of(*each) if len(each) == count else self.leave()

    # Functions

    def inline(
        self, function: Const | Closure, given: Any, named: Any, numba: bool = False
    ) -> Value:
        if len(self._calling) > _DEEPEST:
            raise Refusal("its calls go too deep")
        if isinstance(function, Closure):
            node, outer = function.node, function.scope
            const, default = outer.function, function.defaults.get
            identity, numba = node, outer.numba
        else:
            const, outer, identity = function, None, self.known(self.member(function, "__code__"))
            self.fixed(_module_of, const)
            node, default = self._definition(const), partial(self._default, const)
        file = const.value.__code__.co_filename
        try:
            scope = self.new_scope(_bound(node), const, outer, numba)
        except Refusal as refusal:
            self.on_line(file, refusal.args[1])
            raise Refusal(refusal.args[0]) from None
        if not scope.ours:
            if identity in self._calling:
                raise Refusal(f"{getattr(node, 'name', 'a lambda')} calls itself")
            if any(isinstance(v.type, Passing) and not isinstance(v.type, Closure) for v in given):
                raise Refusal("it passes on an iterator")
        for name, value in self._arguments(node.args, given, dict(named), default).items():
            self.variables[scope.key, name] = value
        scope.first = given[0] if given and outer is None else None
        self._calling.append(identity)
        try:
            with self.inside(scope), self.at("call"), suppress(Unreachable):
                if isinstance(node, ast.Lambda):
                    self.jump(scope.end, self.expression(node.body))
                else:
                    self.statements(node.body)
                    self.jump(scope.end)
        finally:
            self._calling.pop()
        for _, variables in scope.end.jumps:
            for name in scope.names:
                variables.pop((scope.key, name), None)
        return self.place(scope.end)

    def _definition(self, function: Const) -> ast.FunctionDef:
        found, code = source.definition(function.value), function.value.__code__
        if found is None:
            self.on_line(code.co_filename, code.co_firstlineno)
            raise Refusal(
                f"the source of {code.co_name} cannot be found, or was edited since it was loaded"
            )
        return found

    def _default(self, function: Const, name: str) -> Value | None:
        code = function.value.__code__
        if name in code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]:
            if name not in (function.value.__kwdefaults__ or ()):
                return None
            defaults, key = self.member(function, "__kwdefaults__"), name
        else:
            key = code.co_varnames.index(name) - code.co_argcount  # type: ignore[assignment]
            if -key > len(function.value.__defaults__ or ()):  # type: ignore[operator]
                return None
            defaults = self.member(function, "__defaults__")
        return self.lift(self.entry_of(defaults, literal(key).type))

    def _arguments(
        self, wanted: ast.arguments, given: Any, named: dict[str, Value], default: Any
    ) -> dict[str, Value]:
        """If they do not fit, Python says how."""
        places = [argument.arg for argument in (*wanted.posonlyargs, *wanted.args)]
        found = dict(zip(places, given, strict=False))
        if wanted.vararg:
            found[wanted.vararg.arg] = tuple_of(*given[len(places) :])
        elif len(given) > len(places):
            self.leave()
        for argument in (*wanted.args, *wanted.kwonlyargs):
            if argument.arg in named and argument.arg not in found:
                found[argument.arg] = named.pop(argument.arg)
        if wanted.kwarg and not named.keys() & {a.arg for a in wanted.args}:
            found[wanted.kwarg.arg] = record_of(named)
        elif named:
            self.leave()
        for name in (*places, *(argument.arg for argument in wanted.kwonlyargs)):
            found[name] = found.get(name) or default(name) or self.leave()
        return found

    def _closure(self, node: ast.Lambda | ast.FunctionDef) -> Value:
        wanted = node.args
        places = [*wanted.posonlyargs, *wanted.args]
        pairs = [
            *zip(places[len(places) - len(wanted.defaults) :], wanted.defaults, strict=True),
            *zip(wanted.kwonlyargs, wanted.kw_defaults, strict=True),
        ]
        defaults = {name.arg: self.expression(value) for name, value in pairs if value}
        return Value(Closure(node, self.scope, defaults))

    # Statements

    def statements(self, block: Sequence[ast.stmt]) -> None:
        if block and _only_raises(tuple(block)):
            block = block[-1:]  # Python will put the message together
        for node in block:
            if not self.scope.ours:
                self.on_line(self.scope.function.value.__code__.co_filename, node.lineno)
            try:
                with self.at(node):
                    self.statement(node)
            except Refusal as refusal:  # go on with the other branches, to name every cause
                self.refusals[str(refusal), self.site] = None
                self.leave()

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value):
                self.expression(value)
            case ast.Assign(targets, value):
                found = self.expression(value)
                for target in targets:
                    self.assign(target, found)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.expression(value))
            case ast.AugAssign(target, sign, value):
                self._update(target, _SIGNS[type(sign)], value)
            case ast.FunctionDef(name, decorator_list=[]):
                self.variables[self.scope.key, name] = self._closure(node)
            case ast.If(test, body, otherwise):
                self._either(
                    test, partial(self.statements, body), partial(self.statements, otherwise)
                )
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Continue() | ast.Break():
                self.jump(self.scope.loops[-1][isinstance(node, ast.Break)])
                raise Unreachable
            case ast.Return(value):
                self.jump(self.scope.end, self.expression(value) if value else NONE)
                raise Unreachable
            case ast.Assert(test):
                self._either(test, lambda: None, self.leave)
            case ast.Raise():
                self.leave()
            case _:
                raise Refusal(f"it uses `{type(node).__name__.lower()}` like this")

    def _update(self, target: ast.expr, sign: str, value: ast.expr) -> None:
        def changed(old: Value) -> Value:
            return self.cases(partial(self._in_place, sign), old, self.expression(value))

        if isinstance(target, ast.Name):
            self.assign(target, changed(self.lookup(target.id)))
        elif isinstance(target, ast.Attribute):
            owner = self.expression(target.value)
            self.set_attribute(owner, target.attr, changed(self.attribute(owner, target.attr)))
        elif isinstance(target, ast.Subscript):
            whole = self._indexed_value(target.value, target.slice, value)
            index = self.expression(target.slice)
            self.set_item(whole, index, changed(self.item(whole, index)))

    def _in_place(self, sign: str, old: Value, more: Value) -> Value:
        type_ = old.type
        if isinstance(type_, List) and sign == "+" and not type_.frozen:
            self.library("extend", old, more)
            return old
        changes = isinstance(type_, Const) and isinstance(type_.value, list | set | dict)
        if changes or isinstance(type_, List):
            raise Refusal(f"it changes a list, a set or a dict with {sign}=")
        return self.binary(sign, old, more)

    def _loop(self, node: ast.For | ast.While) -> None:
        scope, end, ran_out = self.scope, flow.Label(), flow.Label()

        def body(item: Value | None = None) -> None:
            after = flow.Label()
            with self.inside(scope), suppress(Unreachable):
                scope.loops.append((after, end))
                try:
                    if isinstance(node, ast.For) and item is not None:
                        self.assign(node.target, item)
                    self.statements(node.body)
                finally:
                    scope.loops.pop()
                self.jump(after)
            self.place(after)

        def tested(test: ast.expr) -> None:
            more = flow.Label()
            self.branch(test, more, ran_out)
            self.place(more)
            if not scope.numba and not scope.engine:
                self.spend(1)
            body()

        with suppress(Unreachable):
            if isinstance(node, ast.While):
                self.repeat(partial(tested, node.test))
            else:
                self.iterate(self.expression(node.iter), body)
                self.jump(ran_out)
        self.arm(ran_out, end, partial(self.statements, node.orelse))
        self.place(end)

    def branch(self, test: ast.expr, yes: flow.Label, no: flow.Label) -> None:
        """Jump by the truth of an expression."""
        with suppress(Unreachable):
            match test:
                case ast.UnaryOp(ast.Not(), operand):
                    self.branch(operand, no, yes)
                case ast.BoolOp(kind, [*leading, last]):
                    for operand in leading:
                        more = flow.Label()
                        self.branch(
                            operand, *((more, no) if isinstance(kind, ast.And) else (yes, more))
                        )
                        self.place(more)
                    self.branch(last, yes, no)
                case (
                    ast.Name(name)
                    | ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot()])
                    | ast.Call(ast.Name("isinstance"), [ast.Name(name), _])
                ) if isinstance(self.variables.get((self.scope.key, name), NONE).type, Union):
                    key = self.scope.key, name
                    self.cases(partial(self._narrowed, key, test, yes, no), self.variables[key])
                case _:
                    self.fork(self.truth(self.expression(test)), yes, no)

    def _narrowed(
        self, key: Any, test: ast.expr, yes: flow.Label, no: flow.Label, option: Value
    ) -> None:
        """After a test of what a variable holds, each branch has only the types that lead there."""
        self.variables[key] = option
        self.branch(test, yes, no)
        raise Unreachable

    def _either(
        self, test: ast.expr, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Value:
        yes, no, end = flow.Label(), flow.Label(), flow.Label()
        self.branch(test, yes, no)
        self.arm(yes, end, then)
        self.arm(no, end, otherwise)
        return self.place(end)

    # Expressions

    def expression(self, node: ast.expr) -> Value:
        if isinstance(node, ast.Name):
            return self.lookup(node.id)
        if isinstance(node, ast.Constant):
            return literal(node.value)
        with self.at(node):
            return self._expression(node)

    def _expression(self, node: ast.expr) -> Value:
        match node:
            case ast.Attribute(owner, name):
                if name.startswith("__") and not self.scope.ours:
                    raise Refusal(f"it reads the attribute {name}")
                return self.attribute(self.expression(owner), name)
            case ast.Subscript(whole, ast.Slice(start, stop, None)):
                found = self.expression(whole)
                ends = (self.expression(end) if end else NONE for end in (start, stop))
                return self.cases(self._slice, found, *ends)
            case ast.Subscript(whole, index):
                found = self.item(self._indexed_value(whole, index), self.expression(index))
                if not self.brief and _has_bare_vector(found) and _is_brief(whole, index):
                    found = self.item(self.expression(whole), self.expression(index))
                return found
            case ast.BinOp(left, sign, right):
                return self.binary(
                    _SIGNS[type(sign)], self.expression(left), self.expression(right)
                )
            case ast.UnaryOp(ast.Not(), operand):
                return self.negation(self.truth(self.expression(operand)))
            case ast.UnaryOp(sign, operand):
                return self.cases(
                    partial(self._unary, _SIGNS[type(sign)]), self.expression(operand)
                )
            case ast.BoolOp(kind, operands):
                steps = [partial(self.expression, operand) for operand in operands]
                return self._until(isinstance(kind, ast.Or), steps)
            case ast.Compare(left, tests, rights):
                return self._comparison(left, tests, rights)
            case ast.IfExp(test, then, otherwise):
                arms = (partial(self.expression, arm) for arm in (then, otherwise))
                return self._either(test, *arms)
            case ast.Call():
                return self._call_of(node)
            case ast.Lambda():
                return self._closure(node)
            case ast.Tuple(items):
                return tuple_of(*self._spread(items))
            case ast.List(items):
                return self.list_of(self._spread(items))
            case ast.Set(items):
                return literal(frozenset(map(self._key, self._spread(items))))
            case ast.Dict(keys, values):
                return record_of(dict(self._entries(keys, values)))
            case ast.JoinedStr(pieces):
                return self.cases(self._text, *map(self._piece, pieces))
            case ast.GeneratorExp() | ast.ListComp() | ast.DictComp():
                return self._comprehension(node)
        raise Refusal(f"it uses {ast.unparse(node):.40}")

    def _indexed_value(self, whole: ast.expr, *rest: ast.expr) -> Value:
        """What is indexed. A column's vector needs no copy if nothing can write to it meanwhile."""
        brief, self.brief = self.brief, _is_brief(whole, *rest)
        try:
            return self.expression(whole)
        finally:
            self.brief = brief

    def _unary(self, sign: str, value: Value) -> Value:
        if isinstance(value.type, Const) and type(value.type.value) in (int, float):
            return self.fold(_UNARY[sign], value.type)
        return self.unary(sign, value)

    def _until(self, truth: bool, steps: list[Callable[[], Value]]) -> Value:
        """The first value that has this truth, or else the last."""
        end = flow.Label()
        with suppress(Unreachable):
            for step in steps[:-1]:
                value, more = step(), flow.Label()
                self.fork(self.truth(value), *((end, more) if truth else (more, end)), value)
                self.place(more)
            self.jump(end, steps[-1]())
        return self.place(end)

    def _comparison(self, left: ast.expr, tests: list[ast.cmpop], rights: list[ast.expr]) -> Value:
        values = [self.expression(left)]

        def step(test: ast.cmpop, right: ast.expr) -> Value:
            values.append(self.expression(right))
            found = self.compare(_SIGNS[type(test)], *values[-2:])
            negated = isinstance(test, ast.IsNot | ast.NotIn)
            return self.negation(self.truth(found)) if negated else found

        return self._until(
            False, [partial(step, *pair) for pair in zip(tests, rights, strict=True)]
        )

    def _slice(self, whole: Value, start: Value, stop: Value) -> Value:
        type_ = whole.type
        if isinstance(start.type, Const) and isinstance(stop.type, Const):
            cut = literal(slice(self.known(start.type), self.known(stop.type))).type
            if isinstance(type_, Tuple):
                places = self.entry_of(literal(range(len(type_.items))).type, cut).value
                return tuple_of(*(parts(whole)[place] for place in places))
            if isinstance(type_, Const) and isinstance(type_.value, tuple | str):
                return self.lift(self.entry_of(type_, cut))
        if not isinstance(type_, Feed | List | Tuple):
            self.cannot(whole, "is sliced")
        ends = (
            NONE if end.type == NONE.type else Value(INT, self.whole(end)) for end in (start, stop)
        )
        found = self.library("sliced", whole, *ends)
        frozen = not isinstance(type_, List) or type_.frozen
        return Value(List(found.type.site, frozen), found.register)

    def _spread(self, items: Sequence[ast.expr]) -> list[Value]:
        found = []
        for item in items:
            if not isinstance(item, ast.Starred):
                found.append(self.expression(item))
            elif (each := self.one_by_one(self.expression(item.value))) is not None:
                found += each
            else:
                raise Refusal("it spreads a sequence whose length is not known, with *")
        return found

    def _key(self, key: Value) -> Any:
        if isinstance(key.type, Tuple):
            return tuple(map(self._key, parts(key)))
        const = key.parameter or key.type
        if not isinstance(const, Const) or not isinstance(const.value, str | int | tuple):
            raise Refusal("it builds a set or a dict while the rule runs")
        return self.known(const)

    def _entries(
        self, keys: Sequence[Any], values: Sequence[ast.expr]
    ) -> Iterator[tuple[Any, Value]]:
        for key, value in zip(keys, values, strict=True):
            if key is not None:
                yield (
                    key if isinstance(key, str) else self._key(self.expression(key)),
                    self.expression(value),
                )
                continue
            more = self.as_record(self.expression(value))
            if not isinstance(more.type, Record):
                raise Refusal("it spreads a dict whose keys are not known, with **")
            yield from zip(more.type.keys, parts(more), strict=True)

    def _piece(self, piece: ast.expr) -> Value:
        if (
            isinstance(piece, ast.FormattedValue)
            and piece.conversion == -1
            and not piece.format_spec
        ):
            return self.expression(piece.value)
        return self.expression(piece)

    def _text(self, *pieces: Value) -> Value:
        def joined(*each: Value) -> Value:
            consts = [piece.parameter or piece.type for piece in each]
            if not all(
                isinstance(c, Const) and isinstance(c.value, str | int | float) for c in consts
            ):
                raise Refusal("it builds text")
            return literal("".join(format(self.known(const)) for const in consts))

        return self.by_option(joined, *pieces)

    def _call_of(self, node: ast.Call) -> Value:
        function = node.func
        is_method = isinstance(function, ast.Attribute)
        callee = self.expression(
            function.value if isinstance(function, ast.Attribute) else function
        )
        if isinstance(callee.type, Const) and callee.type.value is super and not node.args:
            return self._super(callee.type)
        given = self._spread(node.args)
        pairs = list(
            self._entries([k.arg for k in node.keywords], [k.value for k in node.keywords])
        )
        if len(named := dict(pairs)) < len(pairs):
            self.leave()
        if is_method:
            return self.method(callee, function.attr, *given, **named)  # type: ignore[attr-defined]
        return self.call(callee, *given, **named)

    def _super(self, function: Const) -> Value:
        first = self.scope.first
        if first is None or not isinstance(first.type, Const):
            raise Refusal("it calls super() outside a method")
        return self.fold(self.known(function), self.lookup("__class__").type, first.type)

    def _comprehension(self, node: ast.GeneratorExp | ast.ListComp | ast.DictComp) -> Value:
        clauses, outer = node.generators, self.scope
        first = self.expression(clauses[0].iter)  # Python evaluates it at once, and outside
        targets = (inner for clause in clauses for inner in ast.walk(clause.target))
        names = frozenset(
            n.id for n in targets if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        )
        scope = self.new_scope(names, outer.function, outer, outer.numba)

        def through(depth: int, take: Callable[[], None], tested: bool = True) -> None:
            def body(item: Value) -> None:
                with self.inside(scope), self.at(clauses[depth]):
                    self.assign(clauses[depth].target, item)
                    rest = take if depth + 1 == len(clauses) else partial(through, depth + 1, take)
                    if clauses[depth].ifs and tested:
                        self._either(ast.BoolOp(ast.And(), clauses[depth].ifs), rest, lambda: None)
                    else:
                        rest()

            with self.at(node):
                self.iterate(self.expression(clauses[depth].iter) if depth else first, body)
            if not depth:
                self.forget(scope)

        if isinstance(node, ast.GeneratorExp):
            return Value(
                Generator(lambda body: through(0, lambda: body(self.expression(node.elt))))
            )
        if isinstance(node, ast.DictComp):
            if len(clauses) > 1 or clauses[0].ifs or self.one_by_one(first) is None:
                raise Refusal("it builds a dict while the rule runs")
            entries: list[tuple[Any, Value]] = []
            through(0, lambda: entries.extend(self._entries([node.key], [node.value])))
            return record_of(dict(entries))
        if len(clauses) == 1 and isinstance(first.type, Feed | Range | Memory | Vector):
            return self._list_of_known_room(node, first, through)
        found = self.new_list(4)
        through(0, lambda: self.append(found, self.expression(node.elt)))
        return found

    def _list_of_known_room(self, node: ast.ListComp, first: Value, through: Any) -> Value:
        """The commonest list, without a test for room and, if it only filters, without a branch."""
        found, key, tests = (
            self.new_list(self.count_of(first)),
            self.variable("#count"),
            node.generators[0].ifs,
        )
        items, filters = self.read(found.register, 0), ast.dump(node.elt).replace("Load", "Store")
        filters = filters == ast.dump(node.generators[0].target) and len(tests) == 1
        self.variables[key] = Value(INT, "0")

        def take() -> None:
            kept = self.truth(self.expression(tests[0])) if filters else TRUE
            item, count = self.expression(node.elt), self.variables[key].register
            self.put_item(found.type, items, count, item)
            self.variables[key] = Value(INT, self.op(f"add i64 {count}, {self.whole(kept)}"))

        through(0, take, not filters)
        self.write(found.register, 1, self.variables.pop(key).register)
        return found


@cache
def _only_raises(block: tuple[ast.stmt, ...]) -> bool:
    leaves = ast.Return, ast.Break, ast.Continue
    early = any(isinstance(inner, leaves) for node in block for inner in ast.walk(node))
    return isinstance(block[-1], ast.Raise) and not early


@cache
def _is_brief(whole: ast.expr, *rest: ast.expr) -> bool:
    """Whether an expression is `something.name`, perhaps indexed, and nothing is called."""
    calls = any(isinstance(inner, ast.Call) for node in (whole, *rest) for inner in ast.walk(node))
    while isinstance(whole, ast.Subscript):
        whole = whole.value
    return isinstance(whole, ast.Attribute) and not calls


def _has_bare_vector(value: Value) -> bool:
    options = value.type.items if isinstance(value.type, Union) else (value.type,)
    return any(isinstance(option, Vector) and not option.copied for option in options)


def _global(function: Any, name: str) -> Any:
    shared = function.__globals__
    return shared[name] if name in shared else getattr(builtins, name)


def _module_of(function: Any) -> str:
    """Its package, which says whether its globals are taken never to change."""
    return function.__globals__.get("__name__", "").partition(".")[0]
