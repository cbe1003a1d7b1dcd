"""Translate expressions. `Translator` is the last layer, and so the complete translator."""

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pomg.kernel.loop.each.compiler import flow
from pomg.kernel.loop.each.compiler.flow import Unreachable
from pomg.kernel.loop.each.compiler.sequences import Generator
from pomg.kernel.loop.each.compiler.statements import SIGNS, Statements, can_borrow
from pomg.kernel.loop.each.compiler.values import (
    INT,
    NONE,
    TRUE,
    Const,
    Feed,
    List,
    Memory,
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
from pomg.kernel.rules.labels import Option

_UNARY: dict[str, Callable[[Any], Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}


class Translator(Statements):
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
                found = self.item(self.indexed(whole, index), self.expression(index))
                if not self.borrowing and _has_bare_vector(found) and can_borrow(whole, index):
                    found = self.item(self.expression(whole), self.expression(index))
                return found
            case ast.BinOp(left, sign, right):
                return self.binary(SIGNS[type(sign)], self.expression(left), self.expression(right))
            case ast.UnaryOp(ast.Not(), operand):
                return self.negation(self.truth(self.expression(operand)))
            case ast.UnaryOp(sign, operand):
                return self.cases(partial(self._unary, SIGNS[type(sign)]), self.expression(operand))
            case ast.BoolOp(kind, operands):
                steps = [partial(self.expression, operand) for operand in operands]
                return self._short_circuit(isinstance(kind, ast.Or), steps)
            case ast.Compare(left, tests, rights):
                return self._comparison(left, tests, rights)
            case ast.IfExp(test, then, otherwise):
                arms = (partial(self.expression, arm) for arm in (then, otherwise))
                return self.either(test, *arms)
            case ast.Call():
                return self._call_of(node)
            case ast.Lambda():
                return self.closure(node)
            case ast.Tuple(items):
                return tuple_of(*self._expand_starred(items))
            case ast.List(items):
                return self.list_of(self._expand_starred(items))
            case ast.Set(items):
                return literal(frozenset(map(self._key, self._expand_starred(items))))
            case ast.Dict(keys, values):
                return record_of(dict(self._entries(keys, values)))
            case ast.JoinedStr(pieces):
                return self.cases(self._text, *map(self._piece, pieces))
            case ast.GeneratorExp() | ast.ListComp() | ast.DictComp():
                return self._comprehension(node)
        raise Refusal(f"it uses {ast.unparse(node):.40}")

    def _unary(self, sign: str, value: Value) -> Value:
        if isinstance(value.type, Const) and type(value.type.value) in (int, float):
            return self.fold(_UNARY[sign], value.type)
        return self.unary(sign, value)

    def _short_circuit(self, truth: bool, steps: Sequence[Callable[[], Value]]) -> Value:
        """Short-circuit `and` or `or`: the first value whose truth is `truth`, or else the last."""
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
            found = self.compare(SIGNS[type(test)], *values[-2:])
            negated = isinstance(test, ast.IsNot | ast.NotIn)
            return self.negation(self.truth(found)) if negated else found

        return self._short_circuit(
            False, [partial(step, *pair) for pair in zip(tests, rights, strict=True)]
        )

    def _slice(self, whole: Value, start: Value, stop: Value) -> Value:
        type_ = whole.type
        if isinstance(start.type, Const) and isinstance(stop.type, Const):
            cut = literal(slice(self.guarded(start.type), self.guarded(stop.type))).type
            if isinstance(type_, Tuple):
                places = self.entry_of(literal(range(len(type_.items))).type, cut).value
                return tuple_of(*(parts(whole)[place] for place in places))
            if isinstance(type_, Const) and isinstance(type_.value, tuple | str):
                return self.lift(self.entry_of(type_, cut))
        if not isinstance(type_, Feed | List | Tuple):
            self.unsupported(whole, "is sliced")
        ends = (
            NONE if end.type == NONE.type else Value(INT, self.as_index(end))
            for end in (start, stop)
        )
        found = self.library("sliced", whole, *ends)
        frozen = not isinstance(type_, List) or type_.frozen
        return Value(List(found.type.site, frozen), found.register)

    def _expand_starred(self, items: Sequence[ast.expr]) -> list[Value]:
        found = []
        for item in items:
            if not isinstance(item, ast.Starred):
                found.append(self.expression(item))
                continue
            each = self.unrolled(self.expression(item.value))
            if each is None:
                raise Refusal("it spreads a sequence whose length is not known, with *")
            found += each
        return found

    def _key(self, key: Value) -> Any:
        if isinstance(key.type, Tuple):
            return tuple(map(self._key, parts(key)))
        const = key.parameter or key.type
        if not isinstance(const, Const) or not isinstance(const.value, str | int | tuple | Option):
            raise Refusal("it builds a set or a dict while the rule runs")
        return self.guarded(const)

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
            printable = str | int | float | Option
            if not all(isinstance(c, Const) and isinstance(c.value, printable) for c in consts):
                raise Refusal("it builds text")
            return literal("".join(format(self.guarded(const)) for const in consts))

        return self.by_option(joined, *pieces)

    def _call_of(self, node: ast.Call) -> Value:
        function = node.func
        is_method = isinstance(function, ast.Attribute)
        callee = self.expression(
            function.value if isinstance(function, ast.Attribute) else function
        )
        if isinstance(callee.type, Const) and callee.type.value is super and not node.args:
            return self._super(callee.type)
        given = self._expand_starred(node.args)
        pairs = list(
            self._entries([k.arg for k in node.keywords], [k.value for k in node.keywords])
        )
        named = dict(pairs)
        if len(named) < len(pairs):
            self.bail_out()
        if is_method:
            return self.method(callee, function.attr, *given, **named)  # type: ignore[attr-defined]
        return self.call(callee, *given, **named)

    def _super(self, function: Const) -> Value:
        first = self.scope.first
        if first is None or not isinstance(first.type, Const):
            raise Refusal("it calls super() outside a method")
        return self.fold(self.guarded(function), self.lookup("__class__").type, first.type)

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
                        self.either(ast.BoolOp(ast.And(), clauses[depth].ifs), rest, lambda: None)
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
            if len(clauses) > 1 or clauses[0].ifs or self.unrolled(first) is None:
                raise Refusal("it builds a dict while the rule runs")
            entries: list[tuple[Any, Value]] = []
            through(0, lambda: entries.extend(self._entries([node.key], [node.value])))
            return record_of(dict(entries))
        if len(clauses) == 1 and isinstance(first.type, Feed | Range | Memory | Vector):
            return self._preallocated_list(node, first, through)
        found = self.new_list(4)
        through(0, lambda: self.append(found, self.expression(node.elt)))
        return found

    def _preallocated_list(
        self, node: ast.ListComp, first: Value, through: Callable[..., None]
    ) -> Value:
        """Build a list of known maximum length, with no growth checks and a branchless filter."""
        found, key = self.new_list(self.count_of(first)), self.variable("#count")
        items, [clause] = self.read(found.register, 0), node.generators
        tests = clause.ifs
        filters = len(tests) == 1 and ast.unparse(node.elt) == ast.unparse(clause.target)
        self.variables[key] = Value(INT, "0")

        def take() -> None:
            kept = self.truth(self.expression(tests[0])) if filters else TRUE
            item, count = self.expression(node.elt), self.variables[key].register
            self.put_item(found.type, items, count, item)
            self.variables[key] = Value(INT, self.op(f"add i64 {count}, {self.as_index(kept)}"))

        through(0, take, not filters)
        self.write(found.register, 1, self.variables.pop(key).register)
        return found


def _has_bare_vector(value: Value) -> bool:
    options = value.type.items if isinstance(value.type, Union) else (value.type,)
    return any(isinstance(option, Vector) and not option.copied for option in options)
