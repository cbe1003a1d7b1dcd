"""A rule's source, rewritten as a function that Numba compiles to the same results.

Only what is known to behave as in Python is let through. For all else there is a `Refusal`, and
the rule runs as plain Python. Each function gets the frame, `_w`, as its first argument.
"""

import ast
import inspect
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

from pomg.kernel.loop.each import source
from pomg.kernel.loop.each.compiler import calls, methods, unset
from pomg.kernel.loop.each.compiler.bindings import Known, Refusal, form
from pomg.kernel.loop.each.compiler.module import Module
from pomg.kernel.loop.each.compiler.statics import Statics
from pomg.kernel.rules.kinds import Choice

# Turns what a function returns into an expression: a dict of actions, say, into a tuple.
Returns = Callable[["Function", ast.expr | None], str]

_SIGNS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.And: "and", ast.Or: "or", ast.Not: "not ",
    ast.USub: "-", ast.UAdd: "+", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=",
    ast.Gt: ">", ast.GtE: ">=", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip
_SAFE_CALLS = ("abs", "len", "min", "max", "float", "range", "uniform")


def translate(
    module: Module,
    code: Known,
    arguments: Mapping[str, Known | None],
    returns: Returns | None = None,
) -> str:
    """Add a function to the module, and name it. Arguments that are None come when it runs."""
    function = module.bindings.fix(code)
    function = inspect.unwrap(function) if hasattr(function, "each") else function
    if module.translated.get(function, "") is None:
        raise Refusal(f"{function.__name__} calls itself")
    if (tree := source.definition(function)) is None:
        raise Refusal(
            (
                f"the source of {function.__name__} cannot be found, "
                "or has been edited since it was loaded"
            ),
            (function.__code__.co_filename, function.__code__.co_firstlineno),
        )
    module.translated[function] = None
    name = Function(module, function, tree, arguments, returns).write()
    del module.translated[function]
    return name


class Function(Statics):
    """One function on its way into the module."""

    def __init__(
        self,
        module: Module,
        function: FunctionType,
        tree: ast.FunctionDef,
        arguments: Mapping[str, Known | None],
        returns: Returns | None,
    ) -> None:
        self.doubtful = unset.add_flags(tree)
        self.tree, self.returns = tree, returns
        self.passed = [name for name, known in arguments.items() if known is None]
        nodes = [node for statement in tree.body for node in ast.walk(statement)]
        self.stores = Counter(
            n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)
        )
        variables = {*arguments, *self.stores, *(n.arg for n in nodes if isinstance(n, ast.arg))}
        given = {name: known for name, known in arguments.items() if known is not None}
        super().__init__(module, function, given, variables)
        # The names that cannot be None: what the kernel passes, and the variables of loops.
        loops = Counter(
            n.target.id
            for n in nodes
            if isinstance(n, ast.For | ast.comprehension) and isinstance(n.target, ast.Name)
        )
        self.sure = {name for name in loops if loops[name] == self.stores[name]}
        self.sure |= {"me", "world", "action", "mind", "rng", "feed"} - self.stores.keys()
        self.site, self.exact = module.site(function.__code__.co_filename, tree.lineno), False

    def write(self) -> str:
        body = []
        for name in sorted(self.known.keys() & self.stores.keys()):
            body.append((f"{name} = {self.literal(self.known.pop(name))}", self.site))
        try:
            body += self.block(
                [*self.tree.body, ast.Return(None, lineno=self.tree.end_lineno or 0)]
            )
        except Refusal as refusal:
            raise Refusal(refusal.why, refusal.site or self.module.sites[self.site]) from None
        name = self.module.fresh(self.function.__name__)
        self.module.function(name, ["_w", *self.passed], body)
        return name

    # Statements

    def block(self, statements: Sequence[ast.stmt]) -> list[tuple[str, int]]:
        lines: list[tuple[str, int]] = []
        for statement in statements:
            self.site = site = self.module.site(
                self.function.__code__.co_filename, statement.lineno
            )
            if self._risky(statement):
                lines.append((f"_w[0] = {site}", site))
            lines += [
                (line, site) if isinstance(line, str) else line
                for line in self.statement(statement)
            ]
            if _ends(lines):
                break
        return lines

    def _indented(self, statements: Sequence[ast.stmt]) -> list[tuple[str, int]]:
        return [
            (f"    {line}", site) for line, site in self.block(statements) or [("pass", self.site)]
        ]

    def _risky(self, statement: ast.stmt) -> bool:
        """Whether it can fail. Noting the line of every statement would slow the inner loops."""
        head = getattr(statement, "test", None) or getattr(statement, "iter", None) or statement
        for node in ast.walk(head):
            match node:
                case ast.Name() if node in self.doubtful:
                    return True
                case (
                    ast.Subscript()
                    | ast.Div()
                    | ast.FloorDiv()
                    | ast.Mod()
                    | ast.Pow()
                    | ast.Mult()
                    | ast.Raise()
                    | ast.Return()
                ):
                    return True
                case ast.Call(function) if getattr(
                    function, "id", getattr(function, "attr", "")
                ) not in _SAFE_CALLS or (
                    len(node.args) == 1 and getattr(function, "id", "") in ("min", "max")
                ):
                    return True
                case ast.Attribute(ast.Name(name), _, ast.Load()) if (
                    name in self.sure or name not in self.locals or name in self.known
                ):
                    continue
                case ast.Attribute():
                    return True
        return isinstance(statement, ast.Assert)

    def statement(self, node: ast.stmt) -> Iterator[str | tuple[str, int]]:
        match node:
            case ast.Expr(ast.Constant()) | ast.Pass() | ast.AnnAssign(value=None):
                return
            case ast.Expr(value):
                yield self.code(value)
            case ast.Assign([ast.Name(name)], value) if (
                self.stores[name] == 1
                and name not in self.passed
                and (known := self.static(value))
                and not form(known.value)
                and known.value is not None
                and not isinstance(value, ast.List)
                and not (unset.flag(name) in self.stores and isinstance(known.value, int | float))
            ):
                self.known[name] = known
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                pairs = zip(values, targets, strict=True)
                each = "".join(f"{self._stored(v, self.options(t), t)}, " for v, t in pairs)
                yield from self._assign(node.targets[0], f"({each})")
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                yield from self._assign(target, self._stored(value, self.options(target), target))
            case ast.Assign(targets, value):
                yield f"{(held := self.module.fresh('held'))} = {self.code(value)}"
                for target in targets:
                    yield from self._assign(target, held)
            case ast.AugAssign(ast.Attribute(owner, name), sign, value):
                self.locals.add(held := self.module.fresh("owner"))
                yield f"{held} = {self.code(owner)}"
                target = ast.Attribute(ast.Name(held), name)
                yield from self._assign(
                    target, self._stored(ast.BinOp(target, sign, value), None, target)
                )
            case ast.AugAssign(ast.Subscript() as target, sign, value) if type(sign) in _SIGNS:
                yield from self._entry(target, self.code(value), _SIGNS[type(sign)])
            case ast.AugAssign(target, sign, value) if type(sign) in _SIGNS:
                if target in self.doubtful:
                    yield self.code(target)
                yield f"{(more := self.module.fresh('more'))} = {self.code(value)}"
                yield f"{self._place(target)} {_SIGNS[type(sign)]}= {more}"
                yield f"_a.stored({self._place(target)}, {more})"
            case ast.If(test, body, otherwise) if (truth := self.truth(test)) is not None:
                yield from self.block(body if truth else otherwise)
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                yield f"{type(node).__name__.lower()} {self.test(test)}:"
                yield from self._branches(body, otherwise)
            case ast.For(target, items, body, otherwise):
                yield f"for {self._place(target)} in {self.code(items)}:"
                yield from self._branches(body, otherwise)
            case ast.Break() | ast.Continue():
                yield ast.unparse(node)
            case ast.Return(value):
                yield (
                    self.returns(self, value)
                    if self.returns
                    else f"return {self.code(value) if value else None}"
                )
            case ast.Assert(test, message):
                yield (
                    f"if not ({self.test(test)}): raise "
                    f"AssertionError({ast.unparse(message or test)!r})"
                )
            case ast.Raise(ast.expr() as error):
                yield f"raise ValueError({ast.unparse(error)!r})"
            case _:
                raise Refusal(
                    f"compiled code has no {type(node).__name__.lower()} statement like this"
                )

    def _branches(
        self, body: Sequence[ast.stmt], otherwise: Sequence[ast.stmt]
    ) -> Iterator[tuple[str, int]]:
        yield from self._indented(body)
        if otherwise:
            yield "else:", self.site
            yield from self._indented(otherwise)

    def _stored(self, value: ast.expr, options: Choice | None, target: ast.expr) -> str:
        self.exact = isinstance(target, ast.Attribute)  # sums that go into a column must not wrap
        found = (
            methods.numbers(self, value)
            if self.is_vector(getattr(target, "attr", ""))
            else self.code(value, options)
        )
        self.exact = False
        return found

    def is_vector(self, name: str) -> bool:
        state = self.module.state
        shapes = [
            c.kind.shape for full, c in state.columns.items() if full.rpartition(".")[2] == name
        ]
        return any(shapes) or (name in self.module.minds and self.module.minds[name].ndim > 1)

    def _assign(self, target: ast.expr, value: str) -> Iterator[str]:
        if isinstance(target, ast.Attribute):
            if self.static(target.value):
                raise Refusal(f"it sets {ast.unparse(target)}, which is not part of the world")
            yield self.put(self.code(target.value), target.attr, value, self.is_vector(target.attr))
        elif isinstance(target, ast.Tuple | ast.List):
            held = [self.module.fresh("held") for _ in target.elts]
            yield f"{', '.join(held)}, = {value}"
            for each, name in zip(target.elts, held, strict=True):
                yield from self._assign(each, name)
        elif isinstance(target, ast.Subscript):
            yield from self._entry(target, value)
        else:
            yield f"{self._place(target)} = {value}"

    def _entry(self, target: ast.Subscript, value: str, sign: str = "") -> Iterator[str]:
        """`whole[index] = value`, or with a sign `+=` and the like, in Python's order."""
        whole, index, new = (self.module.fresh(stem) for stem in ("whole", "index", "new"))
        found = [f"{whole} = {self.code(target.value)}"]
        if any(isinstance(node, ast.Slice) for node in ast.walk(target.slice)):
            index = self.code(target.slice)
        else:
            found.append(f"{index} = {self.code(target.slice)}")
        if sign:
            yield from [*found, f"{new} = {whole}[{index}]", f"{new} {sign}= {value}"]
        else:
            yield from [f"{new} = {value}", *found]
        yield f"{whole}[{index}] = {new}"
        yield f"_a.stored({whole}, {new})"

    def _place(self, target: ast.expr) -> str:
        match target:
            case ast.Name(name):
                return name
            case ast.Tuple(items) | ast.List(items):
                return "(" + "".join(f"{self._place(item)}, " for item in items) + ")"
        raise Refusal(f"it assigns to {ast.unparse(target)}")

    def put(self, owner: str, name: str, value: str, vector: bool = False) -> str:
        module = self.module
        if vector:
            return f"_s.fill({self.get(owner, name)}, _a.unshared({value}))"
        setter = module.name(f"_l.setter({name!r}, {module.specs(name, writing=True)}, _STEADY)")
        if name not in module.state.columns or module.state.columns[name].kind.dtype != "int64":
            return f"{setter}({owner}, {value})"
        # If agents are grouped by this column, their lists must follow.
        grouped = module.name(
            f"_s.regrouping({setter}, _l.getter({module.specs(name)}, _STEADY), "
            f"_GROUPS.get({name!r}))"
        )
        return f"{grouped}({owner}, {value})"

    # Expressions

    def options(self, node: ast.expr) -> Choice | None:
        return self.module.options(node.attr) if isinstance(node, ast.Attribute) else None

    def test(self, node: ast.expr) -> str:
        """An expression of which only the truth matters."""
        if (truth := self.truth(node)) is not None:
            return repr(truth)
        match node:
            case ast.BoolOp(kind, values):
                pieces = []
                for value in values:
                    pieces.append(self.test(value))
                    if self.truth(value) == isinstance(kind, ast.Or):
                        break
                return "(" + f" {_SIGNS[type(kind)]} ".join(pieces) + ")"
            case ast.UnaryOp(ast.Not(), operand):
                return f"(not {self.test(operand)})"
        return (
            self.code(node) if isinstance(node, ast.Compare) else f"_l.is_true({self.code(node)})"
        )

    def code(self, node: ast.expr, options: Choice | None = None) -> str:
        """With `options`, a label stands for its position among them."""
        if known := self.static(node):
            labels = known.value if isinstance(known.value, tuple) else (known.value,)
            if options and labels and all(isinstance(label, str) for label in labels):
                self.fixed(known)
                if strange := set(labels) - set(options.labels):
                    raise Refusal(f"there is no option {min(strange)!r}")
                places = tuple(map(options.index, labels))
                return repr(places if isinstance(known.value, tuple) else places[0])
            return self.literal(known)
        match node:
            case ast.Name(name) if node in self.doubtful:
                return f"({name} if _a.is_set({unset.flag(name)}) else {name})"
            case ast.Name(name):
                return name
            case ast.Attribute(owner, name):
                return self.get(self.code(owner), name)
            case ast.BinOp(left, sign, right):
                return self._arithmetic(self.code(left), sign, self.code(right), right)
            case ast.UnaryOp(ast.Not()):
                return self.test(node)
            case ast.UnaryOp(sign, operand) if type(sign) in _SIGNS:
                return f"({_SIGNS[type(sign)]}{self.code(operand)})"
            case ast.BoolOp(kind, values):
                return (
                    "("
                    + f" {_SIGNS[type(kind)]} ".join(self.code(value, options) for value in values)
                    + ")"
                )
            case ast.IfExp(test, body, otherwise):
                if (truth := self.truth(test)) is not None:
                    return self.code(body if truth else otherwise, options)
                return (
                    f"({self.code(body, options)} if {self.test(test)} else "
                    f"{self.code(otherwise, options)})"
                )
            case ast.Compare(left, tests, rights):
                return self._comparison(left, tests, rights)
            case ast.Tuple(items):
                return "(" + "".join(f"{self.code(item, options)}, " for item in items) + ")"
            case ast.List(items):
                return "[" + ", ".join(self.code(item, options) for item in items) + "]"
            case ast.Subscript(whole, index):
                return f"{self.code(whole)}[{self.code(index)}]"
            case ast.Slice(lower, upper, step):
                return ":".join(self.code(bound) if bound else "" for bound in (lower, upper, step))
            case ast.ListComp(item, loops):
                return f"[{self.code(item, options)} {' '.join(self.loops(loops))}]"
            case ast.Call():
                return calls.call(self, node)
        raise Refusal(f"compiled code has no {ast.unparse(node)!r:.60}")

    def loops(self, loops: Sequence[ast.comprehension]) -> Iterator[str]:
        for loop in loops:
            yield f"for {self._place(loop.target)} in {self.code(loop.iter)}"
            yield from (f"if {self.test(test)}" for test in loop.ifs)

    def get(self, owner: str, name: str) -> str:
        module, column = self.module, self.module.state.columns.get(name)
        if column and column.derive and name not in module.state.fixed:
            subject = module.name(f"_l.subject({column.visibility!r})")
            return (
                f"_a.back_at(_w, {self.site}, {methods.derived(module, name, translate)}(_w, "
                f"{subject}({owner})))"
            )
        if (name == "agents" and "cells.agents" not in module.state.fixed) or (name, owner) == (
            "agents",
            "world",
        ):
            module.bindings.deeds.add("others")
            finder = module.name("_l.finder('agents')")
            return f"{finder}({owner}, _s.everyone(_l.looking({owner}), _CENSUS))"
        return f"{module.name(f'_l.getter({module.specs(name)}, _STEADY)')}({owner})"

    def _arithmetic(self, left: str, sign: ast.operator, right: str, node: ast.expr) -> str:
        if isinstance(sign, ast.Pow):
            return (
                f"_a.power({f'float({left})' if isinstance(node, ast.UnaryOp) else left}, {right})"
            )
        if isinstance(sign, ast.Mult) or (self.exact and isinstance(sign, ast.Add | ast.Sub)):
            name = type(sign).__name__.lower()[:3]
            return f"{self.module.name(f'_a.checked({name!r})')}({left}, {right})"
        if type(sign) not in _SIGNS:
            raise Refusal(f"compiled code has no {type(sign).__name__}")
        return f"({left} {_SIGNS[type(sign)]} {right})"

    def _comparison(
        self, left: ast.expr, tests: Sequence[ast.cmpop], rights: Sequence[ast.expr]
    ) -> str:
        test, right = tests[0], rights[0]
        if len(tests) == 1 and isinstance(test, ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
            negation, known = "not " * isinstance(test, ast.IsNot | ast.NotEq), self.static(right)
            if known and known.value is None:
                self.fixed(known)
                return f"({negation}_l.is_none({self.code(left)}))"
            if isinstance(test, ast.Is | ast.IsNot):
                return f"({negation}_l.same({self.code(left)}, {self.code(right)}))"
        if any(type(test) not in _SIGNS for test in tests):
            raise Refusal("it chains `is` with other comparisons")
        equality = len(tests) == 1 and isinstance(test, ast.Eq | ast.NotEq | ast.In | ast.NotIn)
        options = (self.options(left) or self.options(right)) if equality else None
        rest = (
            f" {_SIGNS[type(t)]} {self.code(r, options)}"
            for t, r in zip(tests, rights, strict=True)
        )
        return f"({self.code(left, options)}{''.join(rest)})"

    def lifted(
        self, stem: str, given: Mapping[str, str], lines: Sequence[str], bound: Sequence[str] = ()
    ) -> str:
        """A call of a new function with these lines, which gets the variables that they use."""
        tree = ast.parse("def _():\n" + "".join(f"    {line}\n" for line in lines))
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        own = {*bound, *(node.id for node in names if isinstance(node.ctx, ast.Store))}
        free = sorted({node.id for node in names} & self.locals - own)
        name = self.module.fresh(stem)
        self.module.function(name, ["_w", *given, *free], [(line, self.site) for line in lines])
        return f"{name}({', '.join(['_w', *given.values(), *free])})"

    def helper(self, code: Known, call: ast.Call, returns: Returns | None = None) -> str:
        """A call of another function, which is translated for the arguments that it gets here."""
        method = isinstance(code.value, MethodType)
        function = code.then(operator.attrgetter("__func__")) if method else code
        owner: list[Any] = [code.then(operator.attrgetter("__self__"))] if method else []
        try:
            bound = inspect.signature(function.value).bind(
                *owner, *call.args, **{k.arg or "": k.value for k in call.keywords}
            )
        except TypeError as error:
            raise Refusal(str(error)) from None
        arguments: dict[str, Known | None] = {}
        for name, parameter in bound.signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise Refusal(f"{function.value.__name__} takes *{name}")
            given = bound.arguments.get(name) or Known(parameter.default)
            arguments[name] = given if isinstance(given, Known) else self.static(given)
        passed = [
            self.code(bound.arguments[name]) for name, known in arguments.items() if known is None
        ]
        name = translate(self.module, function, arguments, returns)
        return f"_a.back_at(_w, {self.site}, {name}({', '.join(['_w', *passed])}))"


def _ends(lines: Sequence[tuple[str, int]]) -> bool:
    """Whether nothing after these lines can be reached."""
    if not lines or lines[-1][0].startswith(" "):
        return bool(lines) and _returns_always(lines)
    return lines[-1][0].startswith(("return", "raise", "break", "continue"))


def _returns_always(lines: Sequence[tuple[str, int]]) -> bool:
    def ends(block: Sequence[ast.stmt]) -> bool:
        last = block[-1] if block else None
        return isinstance(last, ast.Return | ast.Raise) or (
            isinstance(last, ast.If) and ends(last.body) and ends(last.orelse)
        )

    return ends(ast.parse("\n".join(line for line, _ in lines)).body)
