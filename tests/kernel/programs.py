"""Random rule programs: a policy and a transition in ordinary Python, with helpers and globals.

Most are sound, and some overflow, divide by zero or read what was never set. Names are drawn from a
few, so that they often shadow each other.
"""

import random

HEAD = """\
import functools
import math

LOW, HIGH, STEP, RATE = (1.0, 2.0), (5.0, 7.5), 3, 0.25
FLAGS, PAY, other, total = {"bonus"}, {"well": 1, "ill": -2.5, "gone": 0}, 11, 0.5


def halved(function):
    @functools.wraps(function)
    def wrapper(*given, **named):
        return function(*given, **named) / 2

    return wrapper


def score(weights=None, at=0):
    if weights is None:
        weights = LOW
    return weights[at]


def scaled(by):
    def scale(x, shift=STEP):
        return x * by + shift

    return scale


triple = scaled(3)
"""
WHOLES = ["0", "1", "2", "3", "-1", "-7", "10", "63", "2**31", "2**53", "2**53 + 1", "2**62"]
WHOLES += ["-(2**63)", "9223372036854775807", "STEP", "True"]
REALS = ["0.0", "-0.0", "0.5", "1.0", "-1.5", "0.1", "2.5", "1e16", "1e308", "5e-324", "RATE"]
LABELS = ['"well"', '"ill"', '"gone"']
NUMBERS, AGENTS = ["x", "y", "total", "_total", "focus"], ["other", "o", "best"]


class Program:
    """`text` defines policy(me, feed, far, mind, rng) and transition(world, me, action, rng)."""

    def __init__(self, seed):
        self.random = r = random.Random(seed)
        self.edgy = r.choice([0.0, 0.05, 0.3])  # how often it reaches for an extreme
        self.place = "helper"
        self.fresh(numbers=["x", "y"])
        helper = [
            *["@halved"] * (r.random() < 0.3),
            f"def helper(x, y={self.literal()}):",
            *self.block(1, r.randint(0, 1)),
            f"    return {self.number(2)}",
        ]
        self.place = "policy"
        self.fresh(agents=["me"], feeds=["feed", "far"])
        policy = [
            "def policy(me, feed, far, mind, rng):",
            *self.block(1, r.choice([0, 0, 0, 1])),
            f"    mind.m = {self.number(r.choice([0, 0, 1, 2]))}",
            f'    return {{"focus": {self.label()}, "to": {self.target()}}}',
        ]
        self.place = "transition"
        self.fresh(agents=["me"], feeds=["world.neighbors(me)", "world.others(me)"])
        transition = ["def transition(world, me, action, rng):", *self.block(1, r.randint(1, 3))]
        transition.append(f"    me.a = {self.number(r.choice([0, 1, 2]))}")
        self.text = "\n\n".join([HEAD, *map("\n".join, (helper, policy, transition))]) + "\n"

    def fresh(self, numbers=(), agents=(), feeds=()):
        self.numbers, self.agents, self.feeds = [*numbers], [*agents], [*feeds]
        self.lists, self.vectors, self.looping = [], [], False

    def pick(self, *options):
        """One of some texts, or of some functions that make one."""
        found = self.random.choice([option for option in options if option])
        return found() if callable(found) else found

    def within(self, agent, make):
        """Something that is made while a lambda's or a comprehension's variable is an agent."""
        before = self.agents, self.numbers
        self.agents = [*self.agents, agent, agent]
        self.numbers = [name for name in self.numbers if name != agent]
        found = make()
        self.agents, self.numbers = before
        return found

    # Expressions

    def literal(self):
        r = self.random
        if r.random() < self.edgy:
            return f"({r.choice(WHOLES + REALS)})"
        return r.choice(["1", "2", "3", "0.5", "(-1.5)", "0.1", "STEP", "RATE", "7"])

    def agent(self):
        return self.random.choice(self.agents)

    def feed(self, depth=1):
        r, name = self.random, self.random.choice([*AGENTS, "x"])
        found = r.choice(self.feeds)
        if depth and r.random() < 0.15:
            return f"{found}.where(lambda {name}: {self.within(name, lambda: self.test(1))})"
        if depth and r.random() < 0.07:
            score = self.within(name, lambda: self.number(1))
            return (
                f"{found}.top({r.randint(0, 3)}, lambda {name}: {score}, ranked={r.random() < 0.5})"
            )
        return found

    def target(self):
        key = self.within("o", lambda: self.number(1))
        return self.pick(
            "None", "None", "feed.pick(rng)", f"min(feed, key=lambda o: {key}, default=None)"
        )

    def label(self):
        return self.pick(
            self.random.choice(LABELS),
            lambda: f"{self.agent()}.health",
            lambda: f"({self.random.choice(LABELS)} if {self.test(1)} else {self.agent()}.health)",
            self.place == "transition" and "action.focus",
        )

    def vector(self):
        return self.pick(*self.vectors, lambda: f"{self.agent()}.{self.random.choice('vuw')}")

    def whole(self):
        r = self.random
        return self.pick(
            str(r.randint(0, 2)),
            str(r.randint(-3, 3)),
            self.agents and (lambda: f"{self.agent()}.k % 3"),
            self.feeds and (lambda: f"len({self.feed(0)}) - 2"),
        )

    def leaf(self):
        r, alive = self.random, bool(self.agents)
        return self.pick(
            self.literal,
            self.numbers and (lambda: r.choice(self.numbers)),
            self.numbers and (lambda: r.choice(self.numbers)),
            r.random() < 0.04 and r.choice(["total", "y", "score()", "score(HIGH, 1)"]),
            alive and (lambda: f"{self.agent()}.a"),
            alive and (lambda: f"{self.agent()}.k"),
            alive and (lambda: f"{self.vector()}[{r.choice([0, 1, 2, -1])}]"),
            self.lists and (lambda: f"{r.choice(self.lists)}[{r.choice([0, -1])}]"),
            self.place == "policy" and r.choice(["mind.m", "mind.q[1]"]),
            self.place == "transition" and r.choice(["world.round", "world.pot"]),
        )

    def number(self, depth):
        if depth <= 0:
            return self.leaf()
        r, alive = self.random, bool(self.agents)

        def n():
            return self.number(depth - 1 - (r.random() < 0.4))

        return self.pick(
            self.leaf,
            lambda: f"({n()} {r.choice('+-*')} {n()})",
            lambda: f"({n()} {r.choice('+-*')} {n()})",
            lambda: (
                f"({n()} {r.choice(['/', '//', '%'])} {self.pick(self.literal, self.literal, n)})"
            ),
            lambda: self.pick(
                f"abs({n()}) ** {r.choice(['2', '0.5', '3'])}", f"2 ** ({self.whole()})"
            ),
            lambda: f"{r.choice(['abs', 'int', 'float', 'round', 'math.floor', '-'])}({n()})",
            lambda: f"{r.choice(['min', 'max'])}({n()}, {n()})",
            lambda: f"({n()} if {self.test(depth - 1)} else {n()})",
            lambda: self.pick(f"({n()} or {n()})", f"(({self.test(0)}) + ({self.test(0)}))"),
            lambda: self.pick(
                f"math.{r.choice(['sqrt', 'log1p', 'tanh'])}(abs({n()}))",
                f"math.hypot({n()}, {n()})",
                f"divmod({n()}, {self.literal()})[{r.randint(0, 1)}]",
                f"(int({n()}) {r.choice(['&', '|', '^', '<<', '>>'])} {r.choice([1, 5, 62])})",
            ),
            lambda: self.called(n),
            alive and (lambda: self.reduced(depth)),
            alive and (lambda: self.reduced(depth)),
            alive and (lambda: self.pick(self.drawn, f"PAY[{self.label()}]")),
            alive and (lambda: f"{r.choice(['sum', 'max', 'len'])}({self.vector()})"),
        )

    def called(self, n):
        name = self.random.choice(NUMBERS)
        self.numbers.append(name)
        body = self.number(1)
        self.numbers.pop()
        return self.pick(
            self.place != "helper" and f"helper({n()})",
            self.place != "helper" and f"helper(y={n()}, x={n()})",
            self.pick(f"triple({n()})", f"score(HIGH, {self.whole()})", f"score(({n()}, {n()}))"),
            f"(lambda {name}={n()}: {body})()",
            f"(lambda {name}: {body})({n()})",
            f"sum([{body} for {name} in range({self.whole()}, 3)])",
            f"sorted([{n()}, {n()}, {n()}])[{self.whole()}]",
        )

    def drawn(self):
        return self.pick(
            'rng.uniform("a")',
            'rng.uniform("a")',
            f'rng.uniform("a", {self.agent()})',
            f'rng.uniform("b", {self.whole()})',
            'rng.integers("a", 6)',
        )

    def reduced(self, depth):
        r, name, feed = self.random, self.random.choice([*AGENTS, "x"]), self.feed()
        each = self.within(name, lambda: self.number(depth - 1))
        only = self.within(name, lambda: f" if {self.test(0)}") if r.random() < 0.3 else ""
        most = r.choice(["min", "max"])
        return self.pick(
            f"sum({each} for {name} in {feed}{only})",
            f"{most}([{each} for {name} in {feed}{only}], default={self.leaf()})",
            f"{most}({feed}, key=lambda {name}: {each}, default={self.agent()}).a",
            f"{most}({feed}, key=lambda {name}: ({name}.k, {each}), default={self.agent()}).k",
            f"sum(1 for o in {feed} for best in {self.feed(0)} if o {r.choice(['is', '=='])} best)",
            f"sum(i * {name}.k for i, {name} in enumerate({feed}, 1))",
        )

    def test(self, depth):
        r, alive = self.random, bool(self.agents)

        def sign():
            return r.choice(["<", "<=", ">", ">=", "==", "!="])

        def some():
            name = r.choice(AGENTS)
            each = self.within(name, lambda: self.test(depth - 1))
            return f"{r.choice(['any', 'all'])}({each} for {name} in {self.feed(0)})"

        def labelled():
            ends = r.choice(["{}", "()", "[]"])
            among = f"in {ends[0]}{', '.join(r.sample(LABELS, 2))}{ends[1]}"
            return f"{self.agent()}.health {self.pick(among, lambda: f'== {self.label()}')}"

        return self.pick(
            lambda: f"{self.number(depth)} {sign()} {self.leaf()}",
            lambda: f"{self.leaf()} {sign()} {self.leaf()} {sign()} {self.leaf()}",
            alive and labelled,
            r.random() < 0.2 and f'"{r.choice(["bonus", "fine"])}" in FLAGS',
            alive and r.random() < 0.3 and (lambda: f"{self.agent()} in {self.feed(0)}"),
            depth > 0
            and (lambda: f"({self.test(0)} {r.choice(['and', 'or'])} not {self.test(0)})"),
            depth > 0 and alive and some,
        )

    # Statements

    def block(self, indent, count):
        lines = [line for _ in range(count) for line in self.statement(indent)]
        return ["    " + line for line in lines]

    def nested(self, indent, *first):
        """What it names may be read later although it was never set, but only now and then."""
        before = [[*names] for names in (self.numbers, self.agents, self.feeds, self.lists)]
        vectors = [*self.vectors]
        self.agents += first
        lines = self.block(indent + 1, self.random.randint(1, 2))
        if self.random.random() > 0.1:
            self.numbers, self.agents, self.feeds, self.lists = before
            self.vectors = vectors
        return lines

    def statement(self, indent):
        r, alive, deep = self.random, bool(self.agents), indent < 3
        acting = self.place == "transition"
        return self.pick(
            self.assignment,
            self.assignment,
            self.numbers
            and (lambda: [f"{r.choice(self.numbers)} {r.choice('+-*')}= {self.number(1)}"]),
            deep and (lambda: self.branch(indent)),
            deep and (lambda: self.loop(indent)),
            self.listing,
            alive and self.naming,
            self.looping and (lambda: [f"if {self.test(0)}: {r.choice(['break', 'continue'])}"]),
            self.place == "policy" and (lambda: [f"mind.q[{self.whole()}] += {self.number(1)}"]),
            acting and self.write,
            acting and self.write,
            acting and self.vector_write,
            acting and self.change,
        )

    def assignment(self):
        name, value = self.random.choice(NUMBERS), self.number(self.random.randint(1, 2))
        self.numbers.append(name)
        return [self.pick(f"{name} = {value}", f"{name}, y = {value}, {self.literal()}")]

    def naming(self):
        r, name = self.random, self.random.choice(AGENTS)
        if r.random() < 0.4:
            line = f"kept = {self.feed()}"
            self.feeds.append("kept")
        else:
            line = f"{name} = " + self.pick(
                self.agent(),
                f"{self.feed()}.pick(rng) or me",
                f"{self.feed(0)}[{self.whole()}]",
                self.place == "transition" and r.choice(["action.to or me"] * 3 + ["action.to"]),
            )
            self.agents.append(name)
        return [line]

    def listing(self):
        r = self.random
        if not self.lists:
            first = self.pick(f"[{self.leaf()}, {self.leaf()}]", f"[{self.literal()}] * 3")
            self.lists += ["items", "alias"]
            return [f"items = alias = {first}"]
        name, value = r.choice(self.lists), self.number(1)
        changes = [f".append({value})", f"[{self.whole()}] += {value}", f" += [{value}]"]
        return [
            name + r.choice([*changes, ".sort()", ".pop()", f".insert({self.whole()}, {value})"])
        ]

    def branch(self, indent):
        lines = [f"if {self.test(1)}:", *self.nested(indent)]
        return lines + (["else:", *self.nested(indent)] if self.random.random() < 0.4 else [])

    def loop(self, indent):
        r, looping, name = self.random, self.looping, self.random.choice(AGENTS)
        self.looping = True
        if self.agents and r.random() < 0.5:
            lines = [f"for {name} in {self.feed()}:", *self.nested(indent, name)]
        elif r.random() < 0.7:
            head = f"for x in range({r.choice(['3', '1, 4', '5, 0, -2', '26'])}):"
            self.numbers.append("x")
            lines = [head, *self.nested(indent)]
        else:
            count = f"count{indent}"
            lines = [
                f"{count} = 0",
                f"while {count} < 3:",
                f"    {count} += 1",
                *self.nested(indent),
            ]
        self.looping = looping
        return lines + (["else:", *self.nested(indent)] if r.random() < 0.15 else [])

    def write(self):
        who, sign = self.agent(), self.random.choice(["=", "+=", "-=", "*="])
        return [
            self.pick(
                f"{who}.a {sign} {self.number(2)}",
                f"{who}.k {sign} "
                + self.pick(self.whole, self.whole, lambda: f"int({self.number(1)})", self.leaf),
                f"{who}.health = {self.label()}",
                f"world.pot {sign} {self.number(1)}",
                f"me.k = len(world.alike({who}, {self.random.choice(['health', 'k'])!r}))",
            )
        ]

    def vector_write(self):
        r, who = self.random, self.agent()
        if r.random() < 0.25:
            line = f"genes = {who}.{r.choice('vu')}"
            self.vectors.append("genes")
            return [line]
        return [
            self.pick(
                f"{who}.v[{self.whole()}] {r.choice(['=', '+='])} {self.number(1)}",
                f"{who}.w[{self.whole()}] += {self.pick(self.whole, self.whole, self.leaf)}",
                f"{who}.v, me.u = me.u, {who}.v",
                f"{who}.u = ({self.leaf()}, {self.leaf()}, {self.leaf()})",
                f"{who}.v = {self.vector()}",
                self.vectors and f"genes[{self.whole()}] = {self.number(1)}",
            )
        ]

    def change(self):
        who = self.agent()
        if self.looping:
            return [self.pick(f"world.link(me, {who})", f"world.unlink(me, {who})")]
        return self.pick(
            [f"world.link({who}, {self.feed(0)}[0])"],
            ["if action.to is not None:", "    world.unlink(me, action.to)"],
            [f"if {self.test(0)} and {who}.k % 2:", f"    world.remove({who})"],
            [f"if {self.test(0)}:", f"    world.hatch({who}, a={self.leaf()})"],
        )
