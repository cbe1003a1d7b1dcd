"""A rule means what Python means, compiled or not. Each expected value is worked out by hand."""

import functools
import math

import numpy as np
import pytest

import pomg
from pomg import Choice, Number, PomgError, each, shown
from tests.kernel.test_each import agree, compiled, plain

both_ways = pytest.mark.parametrize("play", [compiled, plain])
LOW, HIGH, FEATURES = (1.0, 1.0), (5.0, 5.0), set()


@each
def votes_right(me, feed, rng):
    return {"focus": "right"}


def game(act, **members):
    """Six agents on a complete network. `act` returns each one's `out`."""

    @each
    def transition(self, world, me, action, rng):
        me.out = act(world, me, action, rng)

    usual = {
        "n": 6,
        "rounds": 1,
        "scheduler": "shuffled",
        "network": "complete",
        "policy": votes_right,
        "columns": {
            "out": shown(Number()),
            "party": shown(Choice("none", "left", "right")),
            "v": shown(Number(integer=True, shape=(3,))),
            "u": shown(Number(integer=True, shape=(3,))),
        },
        "actions": {"focus": Choice("left", "right")},
        "initial": lambda self, ids, rng: {"v": 1, "u": 2, "party": "left"},
        "transition": transition,
    }
    return type("Game", (pomg.Env,), usual | members)()


def score(weights=None):
    if weights is None:
        weights = LOW
    return weights[0]


def shadowed_default(world, me, action, rng):
    other = me
    nobody = world.others(me).where(lambda other: other.out > 9)
    return max(nobody, key=lambda other: other.out, default=other).u[0]


def factorial(world, me, action, rng):
    world.pay(me, 1.0)  # it must count once, although Python plays the step again
    ways = 1
    for k in range(1, 26):
        ways *= k
    return ways / 1e25


def by_label(world, me, action, rng):
    me.party = action.focus
    pay = {"none": 0, "left": 1, "right": 7}
    return pay[me.party] + (me.party in {"right", "up"}) + (me.party == action.focus)


def regrouped(world, me, action, rng):
    me.party = "right"
    by_hand = sum(other.party == me.party for other in world.others(me))
    return len(world.alike(me, "party")) - by_hand


def swapped(world, me, action, rng):
    me.v, me.u = me.u, me.v
    return 10 * me.v[0] + me.u[0]


def kept_across_births(world, me, action, rng):
    genes, seen = me.v, world.others(me)
    before = len(seen)
    for _ in range(8):
        world.hatch(me)
    genes[0] = 99
    return me.v[0] + len(seen) - before


@both_ways
@pytest.mark.parametrize(
    ("act", "expected"),
    [
        (shadowed_default, 2),
        (by_label, 9),
        (regrouped, 0),
        (swapped, 21),
        (kept_across_births, 99),
        (factorial, math.factorial(25) / 1e25),
    ],
)
def test_it_gives_what_python_gives(play, act, expected):
    state = play(game(act)).state
    assert state["out"][:6].tolist() == [expected] * 6
    assert state.earned[:6].tolist() == [act is factorial] * 6


def several(world, me, action, rng):
    truths = (me.v[0] > 0) + (me.v[1] > 0) + (me.v[2] > 0)
    return score(HIGH) + 2 ** (world.round - 3) + 10 * truths + 100 * ("bonus" in FEATURES)


def test_names_powers_truths_and_a_set_that_is_edited_between_runs():
    assert set(agree(env := game(several)).state["out"]) == {35.25}
    FEATURES.add("bonus")
    try:
        assert set(agree(env).state["out"]) == {135.25}
    finally:
        FEATURES.clear()


def never_set(world, me, action, rng):
    if me.out > 2:
        rates = HIGH
    return rates[0]


def stale_copy(world, me, action, rng):
    old = me.v
    me.v = (4, 5, 6)
    old[0] = 7


def cut_entry(world, me, action, rng):
    me.v[0] += 0.5


def die(world, me, action, rng):
    return rng.integers("die", 1, 7)


@both_ways
@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (never_set, "UnboundLocalError"),
        (stale_copy, "older than the column"),
        (cut_entry, "'v' holds whole numbers, and was given 1.5"),
        (die, r"no lower bound.*1 \+ rng.integers\('die', 6\)"),
    ],
)
def test_what_has_no_plain_meaning_is_an_error(play, act, cause):
    with pytest.raises(PomgError, match=cause):
        play(game(act))


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda world, me, action, rng: (me.v // 0)[0], "divide by zero"),
        (lambda world, me, action, rng: me.v.sort(), "read-only"),
        (lambda world, me, action, rng: np.add.at(me.v, [0], 0.5), "holds whole numbers"),
        (lambda world, me, action, rng: world.neighbors(me).weights, r"world.weight\(me, other\)"),
        (lambda world, me, action, rng: me.part, "Unknown column of agents 'part'.*'party'"),
    ],
)
def test_a_message_names_the_real_cause(act, cause):
    with pytest.raises(PomgError, match=cause):
        pomg.run(game(act))


def twice(world, me, action, rng):
    first, second = rng.uniform("mutate"), rng.uniform("mutate")
    again = rng.uniform("mutate", me) == rng.uniform("mutate", me)
    if not again or first != rng.uniform("mutate", 0) or second == rng.uniform("mutate", 1):
        raise AssertionError
    return first < 0.3 and second < 0.3


def test_a_repeated_draw_is_a_new_number_and_a_keyed_one_is_not():
    both = agree(game(twice, n=1500, network="empty")).state["out"].mean()
    assert both == pytest.approx(0.09, abs=0.025)


@each(mind={"q": [[0, 0], [0, 0]], "mean": 0})
def learns(me, mind, rng):
    row = mind.q[1]
    row[0] += 0.1 * (1 - row[0])
    mind.mean = row[0] / 2
    return {"focus": "left"}


def nothing(world, me, action, rng):
    return 0


def test_a_mind_that_starts_whole_takes_fractions():
    minds = agree(game(nothing, policy=learns, rounds=5)).minds
    assert minds["q"][:, 1, 0] == pytest.approx([1 - 0.9**5] * 6)
    assert minds["mean"] == pytest.approx([(1 - 0.9**5) / 2] * 6)


@each
def in_both(me, feed, far, rng):
    return {"focus": sum(1 for a in feed for b in far if a is b) == 5}


def chosen(world, me, action, rng):
    return action.focus == "right"


def test_an_agent_is_one_object_in_all_feeds():
    feeds = {"feed": "neighbors", "far": "everyone"}
    assert agree(game(chosen, policy=in_both, feeds=feeds)).state["out"].all()


def contrary(rule):
    @functools.wraps(rule)
    def wrapper(*given):
        return {"focus": "left" if rule(*given)["focus"] == "right" else "right"}

    return wrapper


def test_a_decorator_counts_below_the_mark_and_is_refused_above_it():
    assert (
        not agree(game(chosen, policy=each(contrary(votes_right.each.function)))).state["out"].any()
    )
    with pytest.raises(PomgError, match=r"Put @pomg\.each above it"):
        pomg.run(game(chosen, policy=contrary(votes_right)))


def test_a_new_loop_that_differs_from_python_is_dropped(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("POMG_COMPILE", "1")
    monkeypatch.setitem(pomg.kernel.loop.each.compiler.numbers._WHOLE, "*", "add")

    def tripled(world, me, action, rng):
        return world.round * 3.0

    with pytest.warns(pomg.PomgWarning, match="differed from plain Python"):
        sim = pomg.run(game(tripled))
    assert set(sim.state["out"]) == {3.0} and "differed" in sim.sweeps.reasons["act"]
    assert not list(tmp_path.rglob("*.loop"))


def test_a_stage_without_actions_or_policy_is_compiled():
    assert set(agree(game(shadowed_default, actions={}, policy="random")).state["out"]) == {2}


def test_a_population_that_is_mixed_by_a_column_follows_it():
    policy = {"use": "mixed", "by": "party", "policies": {"left": votes_right, "default": "random"}}
    sim = agree(game(by_label, policy=policy, rounds=3))
    assert set(sim.env.policy.assigned(sim.minds)) <= {"left", "default"}
    assert (sim.minds["policy"] == "default").any()


# On arrays


def on_arrays(transition, **members):
    return game(nothing, scheduler="synchronous", transition=transition, **members)


def test_a_label_is_its_text_on_arrays():
    def transition(self, state, ids, actions, rng):
        assert (actions["focus"] == "right").all() and (state["party"][ids] != "right").all()
        state["party"][ids[:2]] = actions["focus"][:2]
        state["party"][2] = "none"
        state["party"][3:5] = np.where([True, False], "none", state["party"][3:5])
        state["out"] = np.isin(state["party"], ["none", "right"])
        assert state["party"][0] == "right" and "left" in state["party"]
        assert (state.neighbors(ids)["party"] == "none").sum() == 10

    state = pomg.run(on_arrays(transition)).state
    assert state["party"].tolist() == [2, 2, 0, 0, 1, 1]
    assert state["out"].tolist() == [1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda state: state["party"] == "lefft", "Did you mean 'left'"),
        (lambda state: np.add.at(state["v"], 0, 0.5), "holds whole numbers"),
        (lambda state: state["v"][:, 0].fill(0.5), "holds whole numbers"),
        (lambda state: state["v"][0].__setitem__(1, 0.5), "holds whole numbers"),
        (lambda state: np.put(state["v"], [0], 0.5), "holds whole numbers"),
    ],
)
def test_a_slip_on_arrays_stops_the_run(slip, cause):
    with pytest.raises(PomgError, match=cause):
        pomg.run(on_arrays(lambda self, state, ids, actions, rng: slip(state)))


def test_a_column_too_large_for_the_memory_is_refused_at_once():
    with pytest.raises(PomgError, match="POMG_MAX_CELLS"):
        pomg.Sim(game(nothing, columns={"out": shown(Number(shape=(10**9,)))}))


def test_a_target_beside_a_rule_on_arrays_is_compiled_and_is_the_one_that_was_named(monkeypatch):
    @each
    def policy(me, feed, rng):
        feed.pick(rng)  # its place is a guess at the target's, and is mostly wrong here
        return {"to": feed[-1]}

    class Named(pomg.Env):
        n, rounds, network, exposure = 5, 1, "empty", "everyone"
        columns, actions = {"named": shown(Number())}, {"to": pomg.Target()}

        def transition(self, state, ids, actions, rng):
            state["named"][ids] = actions["to"]

    monkeypatch.setenv("POMG_COMPILE", "1")
    sim = pomg.run(Named, policy, scheduler="synchronous")
    assert sim.state["named"].tolist() == [4, 0, 1, 2, 3]  # a feed starts at the next agent
    assert sim.sweeps.reasons == {"act": "transition() is not written for one agent"}
