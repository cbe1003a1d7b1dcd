"""A random program's result on ordinary objects, as plain Python in pomg, and compiled.

    python -m tests.kernel.three_ways FIRST_SEED COUNT

prints each program whose results differ, and a tally.
"""

import collections
import linecache
import os
import re
import sys
import warnings
from unittest import mock

import pomg
from pomg import Choice, Number, shown
from tests.kernel import ordinary
from tests.kernel.programs import Program

PER_LOOP = 5
HEALTH = Choice("well", "ill", "gone")
REAL, REALS = shown(Number(gaps=True)), shown(Number(shape=(3,), gaps=True))


def loaded(text, seed):
    file, names = f"<program {seed}>", {"__name__": "program"}
    linecache.cache[file] = (0, None, text.splitlines(True), file)
    exec(compile(text, file, "exec"), names)
    return names["policy"], names["transition"]


def scenario(policies, transitions, together):
    """Several programs share a compiled loop, most of which is the same for all."""

    @pomg.each(mind={"m": 0.0, "q": [0.0] * 3})
    def rule(me, feed, far, mind, world, rng):
        return policies[world.which](me, feed, far, mind, rng)

    class Game(pomg.Env):
        which: int = 0

        policy, announced = rule, ("which",)
        rounds, scheduler = ordinary.ROUNDS, "synchronous" if together else "fixed-order"
        network = pomg.Network.numbered(
            pomg.Graph.of(ordinary.N, *zip(*ordinary.TIES, strict=True))
        )
        feeds = {"feed": "neighbors", "far": "everyone"}
        columns = {
            **{"a": REAL, "world.pot": REAL, "v": REALS, "u": REALS, "health": shown(HEALTH)},
            "k": shown(Number(integer=True)),
            "w": shown(Number(integer=True, shape=(3,))),
        }
        # Its labels stand in another order than the column's.
        actions = {"focus": Choice("ill", "gone", "well"), "to": pomg.Target()}

        def initial(self, ids, rng):
            return ordinary.START

        @pomg.each
        def transition(self, world, me, action, rng):
            transitions[self.which](world, me, action, rng)

    return Game()


def on_ordinary_objects(policy, transition, together):
    try:
        return repr(ordinary.play(policy, transition, together))
    except Exception as error:
        return type(error).__name__


def in_pomg(env, variable):
    """The result, the error's whole message, and why it was not compiled."""
    with mock.patch.dict(os.environ, {variable: "1"}), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sim = pomg.Sim(env, ordinary.SEED, strict=False)  # an infinite column is no fault here
        try:
            sim.play()
        except pomg.PomgError as error:
            named = re.match(r"(\w+Error): ", str(error))
            return named[1] if named else "Refused", str(error), sim
    state = sim.state
    found = {name: state.arrays[name].tolist() for name in (*ordinary.START, "present")}
    found["health"] = [HEALTH.labels[position] for position in found["health"]]
    found |= {name: sim.minds[name].tolist() for name in "mq"}
    ties = sorted(zip(*(ends.tolist() for ends in state.graph.ties()[:2]), strict=True))
    return repr(found | {"pot": state.arrays["world.pot"].item(), "ties": ties}), "", sim


def compare(first, count=PER_LOOP):
    """For each of some programs: whether the three agree, the kind of result, and all of them."""
    texts, together = [Program(seed).text for seed in range(first, first + count)], first % 3 == 0
    rules = [loaded(text, first + at) for at, text in enumerate(texts)]
    game = scenario(*zip(*rules, strict=True), together)
    for at, text in enumerate(texts):
        expected, env = on_ordinary_objects(*rules[at], together), game.replace(which=at)
        plain, compiled = (in_pomg(env, variable) for variable in ("POMG_PLAIN", "POMG_COMPILE"))
        why = "".join(compiled[2].sweeps.reasons.values())
        agree = expected == plain[0] and plain[:2] == compiled[:2] and "differed" not in why
        kind = ("refused, " if why else "compiled, ") + (
            "result" if expected[0] == "{" else "error"
        )
        shown = [f"=== {first + at}", text[text.index("triple =") :], expected, *plain[:2]]
        yield agree, kind, "\n".join([*shown, *compiled[:2], why])


if __name__ == "__main__":
    start, total = map(int, sys.argv[1:])
    tally = collections.Counter()
    for seed in range(start, start + total, PER_LOOP):
        for agree, kind, found in compare(seed):
            tally[kind if agree else "DIFFERENT"] += 1
            if not agree:
                print(found, flush=True)
        if not (seed + PER_LOOP) % 100:
            print(seed + PER_LOOP, dict(tally), flush=True)
    print(dict(tally))
