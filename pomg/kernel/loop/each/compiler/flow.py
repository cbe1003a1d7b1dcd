"""LLVM's blocks, branches and loops, and the variables that flow through them."""

import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from pomg.kernel.loop.each.compiler.values import (
    BOOL,
    LOST,
    NONE,
    REAL,
    UNBOUND,
    WORD,
    Compound,
    Const,
    Type,
    Union,
    Value,
    family,
    join,
    parts,
    widened,
)

# Why the machine code has returned.
DONE, PAUSED, GAVE_UP, NO_MEMORY, NO_FUEL = range(5)
STATUSES = 8
_RESULT = "result"


class Unreachable(Exception):
    """The code that was being written cannot be reached, so what would follow it is skipped."""


class Hints:
    """What earlier passes have learnt. A pass that adds to it is thrown away."""

    def __init__(self) -> None:
        self.loops: dict[Any, dict[Any, Type]] = {}  # the variables that each loop changes
        self.items: dict[Any, Type] = {}  # of each list
        self.written: set[str] = set()  # arrays
        self.streams: set[int] = set()  # of draws that are counted
        self.trails: dict[tuple[int, Any], int] = {}  # a number for each place that is reached
        self.changed = False


class Block:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: list[str] = []


class Label:
    """A place that jumps lead to, each with its variables."""

    def __init__(self) -> None:
        self.jumps: list[tuple[Block, dict[Any, Value]]] = []


def real(number: float) -> str:
    return f"0x{struct.unpack('<Q', struct.pack('<d', number))[0]:016X}"


def zero(word: str) -> str:
    return real(0.0) if word == REAL else "0"


class _Trail:
    __slots__ = ("before", "flow")

    def __init__(self, flow: "Flow") -> None:
        self.flow, self.before = flow, flow.trail

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.flow.trail = self.before


class Flow:
    def __init__(self, hints: Hints) -> None:
        self.hints, self.count = hints, 0
        self.entry, self.block = Block("entry"), Block("start")
        self.blocks = [self.entry, self.block]
        self.exits: list[tuple[int, str]] = []  # each status, and the block that returns it
        self.declared: dict[str, str] = {}
        self.variables: dict[Any, Value] = {}
        self.trail = 0  # stands for the calls and loops that have led here
        self.site = 0  # the number of the user's line at hand

    def known(self, const: Const) -> Any:
        """A constant's value, which must from now on stay as it is."""
        raise NotImplementedError

    # Instructions

    def fresh(self) -> str:
        self.count += 1
        return f"%r{self.count}"

    def op(self, instruction: str, block: Block | None = None) -> str:
        register = self.fresh()
        (block or self.block).lines.append(f"{register} = {instruction}")
        return register

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def external(self, name: str, result: str, *given: tuple[str, str], tag: str = "") -> str:
        """Call a function of LLVM's or of the C library."""
        self.declared[name] = f"declare {result} @{name}({', '.join(t for t, _ in given)}) {tag}"
        call = f"call {result} @{name}({', '.join(map(' '.join, given))})"
        if result == "void":
            self.do(call)
            return ""
        return self.op(call)

    def local(self, name: str, first: str = "0") -> str:
        """A word on the stack, which LLVM keeps in a register."""
        if name not in self.declared:
            self.declared[name] = ""
            self.entry.lines += [f"%{name} = alloca i64", f"store i64 {first}, i64* %{name}"]
        return f"%{name}"

    def get(self, name: str) -> str:
        return self.op(f"load i64, i64* {self.local(name)}")

    def put(self, name: str, register: str) -> None:
        self.do(f"store i64 {register}, i64* {self.local(name)}")

    def flag(self, test: str) -> Value:
        """An instruction that gives one bit, as a truth value."""
        return Value(BOOL, self.op(f"zext i1 {self.op(test)} to i64"))

    # Branches

    def new_block(self) -> Block:
        self.blocks.append(Block(f"b{len(self.blocks)}"))
        return self.blocks[-1]

    def leave(self, status: int = GAVE_UP) -> NoReturn:
        self.exits.append((status + STATUSES * self.site, self.block.name))
        self.do("br label %exit")
        raise Unreachable

    def require(self, test: str, status: int = GAVE_UP) -> None:
        """Go on only if a test holds. Otherwise Python plays the step at hand."""
        bit, after = self.op(test), self.new_block()
        self.exits.append((status + STATUSES * self.site, self.block.name))
        self.do(f"br i1 {bit}, label %{after.name}, label %exit, !prof !0")
        self.block = after

    def jump(self, label: Label, result: Value = NONE) -> None:
        label.jumps.append((self.block, {**self.variables, _RESULT: result}))

    def fork(self, truth: Value, yes: Label, no: Label, result: Value = NONE) -> None:
        if isinstance(truth.type, Const):
            self.jump(yes if self.known(truth.type) else no, result)
            return
        bit, arms = (
            self.op(f"icmp ne i64 {truth.register}, 0"),
            (self.new_block(), self.new_block()),
        )
        self.do(f"br i1 {bit}, label %{arms[0].name}, label %{arms[1].name}")
        for self.block, label in zip(arms, (yes, no), strict=True):
            self.jump(label, result)

    def place(self, label: Label) -> Value:
        """Go on where these jumps meet, and give what they bring."""
        if not label.jumps:
            raise Unreachable
        self.block, self.variables = label.jumps[0][0], dict(label.jumps[0][1])
        if len(label.jumps) > 1:
            meeting, first = self.new_block(), label.jumps[0][1].items()
            differing = {key for _, other in label.jumps for key, _ in first ^ other.items()}
            for key in sorted(differing, key=self._order):
                arriving = [(block, held.get(key, UNBOUND)) for block, held in label.jumps]
                self.variables[key] = self._meet(meeting, arriving)
            for block, _ in label.jumps:
                block.lines.append(f"br label %{meeting.name}")
            self.block = meeting
        return self.variables.pop(_RESULT)

    @staticmethod
    def _order(key: Any) -> tuple[int, str]:
        """Variables come in one order, so that the same rules give the same text."""
        return (-1, key) if isinstance(key, str) else key

    def variable(self, name: str) -> tuple[int, str]:
        """The key of a variable that belongs to the place at hand."""
        return self.trail, name

    def _meet(self, meeting: Block, arriving: list[tuple[Block, Value]]) -> Value:
        type_ = arriving[0][1].type
        for _, value in arriving:
            type_ = join(type_, value.type)
        columns = []
        for self.block, value in arriving:
            columns.append([(r, self.block.name) for r in self.converted(value, type_)])
        registers = [
            self._phi(meeting, word, list(sources))
            for word, *sources in zip(type_.words, *columns, strict=True)
        ]
        return Value(type_, *registers)

    def _phi(self, block: Block, word: str, sources: list[tuple[str, str]]) -> str:
        if len({register for register, _ in sources}) == 1:
            return sources[0][0]
        return self.op(f"phi {word} {', '.join(f'[{r}, %{b}]' for r, b in sources)}", block)

    def arm(self, start: Label, end: Label, work: Callable[[], Value | None]) -> None:
        with suppress(Unreachable):
            self.place(start)
            self.jump(end, work() or NONE)

    def choose(
        self, truth: Value, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: NONE
    ) -> Value:
        yes, no, end = Label(), Label(), Label()
        self.fork(truth, yes, no)
        self.arm(yes, end, then)
        self.arm(no, end, otherwise)
        return self.place(end)

    def switch(self, register: str, works: list[Callable[[], Any]]) -> Value:
        """Do the work whose position a register holds. It must hold one of them."""
        if len(works) == 1:
            return works[0]() or NONE
        blocks, variables, end = [self.new_block() for _ in works], self.variables, Label()
        cases = " ".join(f"i64 {at}, label %{block.name}" for at, block in enumerate(blocks[:-1]))
        self.do(f"switch i64 {register}, label %{blocks[-1].name} [{cases}]")
        for self.block, work in zip(blocks, works, strict=True):
            self.variables = dict(variables)
            with suppress(Unreachable):
                self.jump(end, work() or NONE)
        return self.place(end)

    def cases(self, work: Callable[..., Any], *values: Value) -> Value:
        """Do some work for each type that the values may have."""
        for at, value in enumerate(values):
            if isinstance(value.type, Union):
                each = [(*values[:at], option, *values[at + 1 :]) for option in parts(value)]
                works = [lambda given=given: self.cases(work, *given) for given in each]
                return self.switch(value.register, works)  # type: ignore[arg-type]
        return work(*values) or NONE

    # Loops

    def at(self, step: Any) -> "_Trail":
        """One step further on the way through calls and loops, for the time of a `with`."""
        trails, left = self.hints.trails, _Trail(self)
        self.trail = trails.setdefault((self.trail, step), len(trails) + 1)
        return left

    def repeat(self, body: Callable[[], None]) -> NoReturn:
        """Repeat until the body jumps out. What it changes is learnt from earlier passes."""
        types, top = self.hints.loops.setdefault(self.trail, {}), self.new_block()
        phis: list[tuple[str, str, list[str]]] = []
        for key in types:
            value = self.variables.get(key, UNBOUND)
            types[key] = type_ = join(types[key], value.type)
            registers = [self.fresh() for _ in type_.words]
            for register, word, first in zip(
                registers, type_.words, self.converted(value, type_), strict=True
            ):
                phis.append((register, word, [f"[{first}, %{self.block.name}]"]))
            self.variables[key] = Value(type_, *registers)
        self.do(f"br label %{top.name}")
        self.block, before, kept = top, dict(self.variables), dict(types)
        with suppress(Unreachable):
            body()
            self._learn(types, before)
            if not self.hints.changed:
                again = [
                    register
                    for key, type_ in kept.items()
                    for register in self.converted(self.variables.get(key, UNBOUND), type_)
                ]
                for (_, _, sources), register in zip(phis, again, strict=True):
                    sources.append(f"[{register}, %{self.block.name}]")
            self.do(f"br label %{top.name}")
        top.lines[:0] = [f"{r} = phi {word} {', '.join(sources)}" for r, word, sources in phis]
        raise Unreachable

    def _learn(self, types: dict[Any, Type], before: dict[Any, Value]) -> None:
        for key in sorted(
            {key for key, _ in before.items() ^ self.variables.items()}, key=self._order
        ):
            old, new = before.get(key, UNBOUND), self.variables.get(key, UNBOUND)
            same = old.type == new.type and old.registers == new.registers
            if same or (key not in before and isinstance(key, str)):  # each step sets those anew
                continue
            both = join(types.get(key, widened(old.type)), new.type)
            if types.get(key) != both:
                types[key], self.hints.changed = both, True

    # One type as another

    def converted(self, value: Value, to: Any) -> tuple[str, ...]:
        """The registers of a value, as those of a type that it was joined into."""
        type_ = value.type
        if type_ == to or (not isinstance(to, Compound) and len(type_.words) == len(to.words) > 0):
            return value.registers
        if to == LOST:
            return ()
        if isinstance(to, Union):
            return self._as_union(value, to)
        if isinstance(to, Compound):
            each = map(self.converted, parts(value), to.items)
            return tuple(register for registers in each for register in registers)
        number = self.known(type_)
        return (real(number) if to.words == (REAL,) else str(int(number)),)

    def _as_union(self, value: Value, to: Union) -> tuple[str, ...]:
        families = [family(item) for item in to.items]
        held = [tuple(map(zero, item.words)) for item in to.items]
        tag = ""
        for at, option in enumerate(parts(value) if isinstance(value.type, Union) else [value]):
            place = families.index(family(widened(option.type)))
            held[place] = self.converted(option, to.items[place])
            if tag:
                this = self.op(f"icmp eq i64 {value.register}, {at}")
                tag = self.op(f"select i1 {this}, {WORD} {place}, {WORD} {tag}")
            else:
                tag = str(place)
        return (tag, *(register for registers in held for register in registers))
