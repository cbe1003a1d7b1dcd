"""Rules for one agent: compiled, as plain Python and turn by turn, they give one run."""

import importlib
import linecache
import math
import os
import pickle
import re
import sys
import textwrap
import warnings
from unittest import mock

import cloudpickle
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pomg
from pomg import Number, each
from pomg.envs.opinion import Opinion
from pomg.kernel.loop.each import source
from pomg.kernel.loop.each.compiler import program
from tests.kernel.one_agent import Fair, Gifts, richer, to_the_poorest

SCHEDULERS = ["shuffled", "random", "fixed-order", "poisson", "bursty", "reactive", "daily"]
SCHEDULERS += ["degree-weighted", "fraction", "pairs", "matching", "synchronous"]


def compiled(env, seed=0):
    with warnings.catch_warnings(), mock.patch.dict(os.environ, POMG_COMPILE="1"):
        warnings.simplefilter("error", pomg.PomgWarning)
        sim = pomg.run(env, seed=seed)
    assert not sim.sweeps.reasons and not sim.sweeps.plain
    return sim


def plain(env, seed=0):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POMG_PLAIN", "1")
        return pomg.run(env, seed=seed)


def turn_by_turn(env, seed=0):
    """Each rule by itself, with the actions judged on arrays."""
    with mock.patch.dict(os.environ, POMG_PLAIN="1"):
        sim = pomg.Sim(env, seed)
    while (obs := sim.observe()) is not None:
        sim.advance(obs)
    return sim


def agree(env, seed=0):
    fast, slow = compiled(env, seed), plain(env, seed)
    assert fast.digest == slow.digest == turn_by_turn(env, seed).digest
    assert (fast.state.activations == slow.state.activations).all()
    assert (fast.state.status(fast.state.everyone) == slow.state.status(slow.state.everyone)).all()
    assert fast.state.invalid == slow.state.invalid
    assert all((fast.minds[name] == slow.minds[name]).all() for name in slow.minds)
    return fast


DESIGNS = [
    ("opinion", {"policy": "voter"}),
    ("opinion", {"policy": "friedkin-johnsen", "exposure": "similar:k=2,among=dropout"}),
    ("opinion", {"policy": "degroot", "exposure": "biased:k=2,among=everyone"}),
    ("opinion", {"policy": "deffuant", "exposure": "newest:k=3,among=(popular:k=4)"}),
    ("opinion", {"exposure": "sample:k=2,among=(counter-attitudinal:k=3)"}),
    ("opinion", {"policy": "mixed:policies=[voter,friedkin-johnsen,random]"}),
    ("opinion", {"policy": "degroot:weighted=true", "exposure": "cap:k=2,among=strangers"}),
    ("public-goods", {"punishment": True, "policy": "random"}),
    ("cascade", {"prior": "random:share=0.2"}),
    ("epidemic", {"policy": "wary:caution=0.5", "prior": "random:share=0.2"}),
    ("naming-game", {}),
    ("commons", {"fine": 1.1}),
    ("public-goods", {"punishment": True, "damage": 2.7}),
    ("spatial-dilemma", {}),
]


@pytest.mark.parametrize(("scenario", "design"), DESIGNS)
@settings(max_examples=6)
@given(data=st.data())
def test_compiled_plain_and_single_turns_give_one_digest(scenario, design, data):
    drawn = {
        "scheduler": data.draw(st.sampled_from(SCHEDULERS[:8])),
        "network": data.draw(st.sampled_from(["erdos-renyi:degree=3", "barabasi-albert:m=2"])),
        "events": data.draw(st.sampled_from([(), ["leave:round=2", "join:round=3,k=2"]])),
    }
    agree(pomg.make(scenario, n=20, rounds=3, **design, **drawn), data.draw(st.integers(0, 99)))


def test_partners_meet_in_the_compiled_loop():
    agree(Opinion(n=20, rounds=3, policy="deffuant", scheduler="pairs", exposure="partner"))


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_every_planning_scheduler_feeds_the_loop_and_no_gift_is_lost(scheduler):
    sim = agree(Gifts(n=30, rounds=4, tax=0, policy=to_the_poorest, scheduler=scheduler))
    assert sim.state["coins"].sum() == 30
    assert sim.state["coins"].max() > 1


def test_all_kinds_of_action_with_tables_stages_roles_masks_and_minds():
    sim = agree(Fair(exposure=richer))
    assert {"sold out", "mood was not allowed"} < sim.failures.keys()
    assert sim.state.invalid == sum(sim.failures.values()) - sim.failures["sold out"]


class Draws(pomg.Env):
    columns = {"drawn": pomg.own(Number(shape=(4,)))}
    actions = {"to": pomg.Target()}

    @each
    def transition(self, world, me, action, rng):
        me.drawn = (
            rng.uniform("a"),
            rng.uniform("a", 3),
            rng.uniform("a", action.to),
            rng.normal("b"),
        )


class DrawsOnArrays(Draws):
    def transition(self, state, ids, actions, rng):
        drawn = [rng.uniform("a"), rng.uniform("a", index=3), rng.uniform("a", other=actions["to"])]
        state["drawn"][ids] = np.stack([*drawn, rng.normal("b")], axis=1)


@each
def anyone(me, feed, rng):
    return {"to": feed.pick(rng, "to")}


def test_a_draw_is_the_same_as_on_arrays():
    ours = agree(Draws(n=12, rounds=2, policy=anyone, scheduler="random")).state["drawn"]
    theirs = pomg.run(DrawsOnArrays(n=12, rounds=2, scheduler="random")).state["drawn"]
    assert (ours[:, :3] == theirs[:, :3]).all()
    assert ours == pytest.approx(theirs, rel=1e-12)


def test_a_rule_for_one_agent_works_beside_rules_on_arrays():
    def on_arrays(obs, rng):
        return {"to": obs.feed.pick(rng, "to")}

    env = Gifts(n=20, rounds=3, exposure="noise")
    mixed = {"use": "mixed", "policies": [anyone, on_arrays]}
    assert len({pomg.run(env, policy).digest for policy in (anyone, on_arrays, mixed)}) == 1


@pytest.mark.parametrize("detail", ["outcomes", "actions", "everything"])
def test_it_forks_pickles_resumes_and_replays(tmp_path, detail):
    env = Gifts(n=20, rounds=6, policy=to_the_poorest, scheduler="shuffled")
    half, whole = pomg.Sim(env).play(3), plain(env).digest
    assert half.fork().play().digest == pickle.loads(pickle.dumps(half)).play().digest == whole
    for rounds in 2, None:
        with pomg.io.recording(env, tmp_path, detail=detail, existing="resume") as recorder:
            recorder.sim.play(rounds)
    assert bool(recorder.sim.sweeps.reasons) == (detail != "outcomes")
    assert pomg.io.open_record(tmp_path).replay().digest == whole


@each
def past_the_end(me, feed, rng):
    return {"to": feed[len(feed)]}


@each
def of_nobody(me, feed, rng):
    rich = feed.where(lambda other: other.coins > 99).pick(rng)
    return {"to": rich if rich.coins > 1 else None}


def ratio(a, b):
    return a / b


@each
def by_zero(me, feed, rng):
    return {"to": feed[0] if ratio(1, me.coins - 1) > 1 else None}


@each
def off_a_list(me, feed, rng):
    weights = [1.0, 2.0]
    weights[len(feed) + 5] = math.sqrt(me.coins)
    return {"to": None}


@pytest.mark.parametrize("play", [compiled, plain])
@pytest.mark.parametrize(
    ("policy", "line"),
    [
        (past_the_end, r"feed\[len\(feed\)\]"),
        (of_nobody, "rich.coins"),
        (by_zero, "return a / b"),
        (off_a_list, r"weights\[len"),
    ],
)
def test_a_slip_names_its_line_its_agent_and_its_round(play, policy, line):
    expected = rf"agent '0' in round 1 \(test_each.py, line \d+: .*{line}"
    with pytest.raises(pomg.PomgError, match=expected):
        play(Gifts(n=8, policy=policy, scheduler="fixed-order"))


@pomg.each
def forgetful(me, feed, rng):
    if me.opinion > 0.1:
        view = 0.5
    return {"opinion": view}


@pomg.each
def after_no_loop(me, feed, rng):
    for other in feed:
        if other.opinion > 0.9:
            total = other.opinion
    total /= 2
    return {"opinion": total}


@pomg.each
def careful(me, feed, rng):
    found = False
    for other in feed:
        if other.opinion > 0.5:
            best, found = other, True
    seen = sum(best.opinion for best in feed)
    return {"opinion": best.opinion * seen / len(feed) if found else me.opinion}


def sparse(policy):
    return pomg.make("opinion", network="erdos-renyi:degree=2", n=40, rounds=2, policy=policy)


@pytest.mark.parametrize("play", [compiled, plain])
@pytest.mark.parametrize(("policy", "line"), [(forgetful, "view}"), (after_no_loop, "total /= 2")])
def test_a_variable_that_was_never_set_is_an_error_and_no_zero(play, policy, line):
    with pytest.raises(pomg.PomgError, match=f"UnboundLocalError.*{line}"):
        play(sparse(policy))


def test_a_variable_that_is_read_only_once_it_is_set_compiles():
    agree(sparse(careful))


class Secretive(Gifts):
    columns = {**Gifts.columns, "secret": pomg.hidden(Number()), "diary": pomg.own(Number())}


@each
def peeks(me, feed, rng):
    return {"to": feed[0] if me.secret else None}


@each
def pries(me, feed, rng):
    return {"to": feed[0] if feed[0].diary else None}


@each
def forges(me, feed, rng):
    me.coins = 5
    return {"to": None}


@each
def reaches(me, world, rng):
    return {"to": world.others(me)[0]}


@pytest.mark.parametrize("play", [compiled, plain])
@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (peeks, "'secret', but that column is hidden"),
        (pries, "'diary' from its feed, but that column is own"),
        (forges, "'coins' cannot be set"),
        (reaches, "Unknown part of the world that a policy knows 'others'"),
    ],
)
def test_a_policy_neither_sees_nor_changes_what_it_may_not(play, policy, cause):
    with pytest.raises(pomg.PomgError, match=cause):
        play(Secretive(n=8, policy=policy, scheduler="shuffled"))


@each
def with_a_dict(me, feed, rng):
    wealth = {other: other.coins for other in feed}
    return {"to": min(wealth, key=wealth.get)}


def test_what_cannot_be_compiled_runs_all_the_same_and_says_why():
    env = Gifts(n=12, rounds=3, scheduler="shuffled")
    sim = pomg.run(env, with_a_dict)
    assert sim.digest == compiled(env.replace(policy={"use": to_the_poorest, "whim": 0})).digest
    assert re.search("builds a dict.*line .*wealth = ", sim.sweeps.reasons["act"])
    assert "wealth = " in str(pomg.profile(pomg.Sim(env.replace(policy=with_a_dict))))


def test_a_run_that_has_lost_time_says_so_once(monkeypatch):
    monkeypatch.setenv("POMG_COMPILE", "1")
    env = Gifts(n=12, rounds=3, scheduler="shuffled", policy=with_a_dict)
    with warnings.catch_warnings():
        warnings.simplefilter("error", pomg.PomgWarning)
        pomg.run(env)
    monkeypatch.setattr("pomg.kernel.loop.each.executor._PATIENCE", 0)
    with pytest.warns(pomg.PomgWarning, match="has lost .* wealth = ") as told:
        pomg.run(env)
    assert len(told) == 1


def test_every_cause_is_named_and_outlives_an_event():
    class Chatty(Gifts):
        @each
        def transition(self, world, me, action, rng):
            if me.coins > 1:
                print(me.coins)
            else:
                world.post(me, "poor me")

    change = pomg.Event(round=2, set={"exposure": "hops", "policy": lambda obs, rng: {}})
    why = pomg.run(Chatty(n=8, rounds=2, policy=with_a_dict, events=change)).sweeps.reasons["act"]
    for cause in ("builds a dict", "calls print()", "it posts", "rule hops", "the policy"):
        assert cause in why


def loops():
    return set(program._MACHINES)


def test_other_values_and_seeds_need_no_other_code():
    env = Gifts(n=12, rounds=2, policy=to_the_poorest, scheduler="shuffled")
    compiled(env)
    before = loops()
    other = env.replace(tax=0.5, n=15, policy={"use": to_the_poorest, "whim": 0.7})
    assert compiled(other, 5).digest == plain(other, 5).digest
    assert loops() <= before


def test_an_edit_to_a_helper_or_a_global_is_never_served_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (helper := tmp_path / "edited_helper.py").write_text("def pull(x):\n    return x / 2\n")
    rule = """
        import edited_helper, pomg
        FLOOR = 0.0
        @pomg.each
        def rule(me, rng):
            return {"opinion": max(edited_helper.pull(me.opinion), FLOOR)}
    """
    (tmp_path / "edited_rule.py").write_text(textwrap.dedent(rule))
    module = importlib.import_module("edited_rule")
    env = Opinion(n=8, rounds=1, policy=module.rule, scheduler="shuffled")
    start = pomg.Sim(env).state["opinion"]
    assert (compiled(env).state["opinion"] == start / 2).all()

    helper.write_text("def pull(x):\n    return x / 4\n")
    assert (pomg.run(env).state["opinion"] == start / 2).all()  # the code that is loaded
    importlib.reload(module.edited_helper)
    assert (compiled(env).state["opinion"] == start / 4).all()
    module.FLOOR = 0.125
    assert (compiled(env).state["opinion"] == np.maximum(start / 4, 0.125)).all()


class Sums(pomg.Env):
    n, rounds, scheduler, policy = 2000, 1, "shuffled", anyone
    columns = {"x": pomg.own(Number(shape=(5,))), "whole": pomg.own(Number(integer=True))}
    actions = Draws.actions
    factor: float = 1.0

    @each
    def transition(self, world, me, action, rng):
        a, b = rng.uniform("a") * 9, rng.normal("b")
        me.x = a**2, a**3, math.hypot(a, b), a % -0.7 + b // 0.3, sum(a / k for k in range(1, 9))
        me.whole = round(b * 2) * self.factor


def test_arithmetic_is_pythons_to_the_last_bit():
    assert compiled(Sums()).digest == plain(Sums()).digest


@pytest.mark.parametrize("play", [compiled, plain])
def test_a_fraction_is_never_cut_to_a_whole_number(play):
    with pytest.raises(pomg.PomgError, match="'whole' holds whole numbers"):
        play(Sums(factor=0.3))


def marked(values):
    values[0] = len([-place for place in range(2)])


class Vectors(pomg.Env):
    """Writes through other names, slices and helpers."""

    n, rounds, policy = 4, 1, anyone
    network, actions = "complete", {"to": pomg.Target()}
    columns = {
        name: pomg.shown(pomg.Number(shape=(3,))) for name in ("a", "b", "c", "d", "world.e")
    }

    def initial(self, ids, rng):
        return {"d": [[1.0, 2.0, 3.0]] * len(ids)}

    @each
    def transition(self, world, me, action, rng):
        places = [place for place in range(3) if place]
        me.a[places[0]] = 7
        me.a[2] += 0.5
        alias = me.b
        alias += 1
        marked(me.c)
        me.d = me.d[::-1]
        world.e[1:] += 1


def test_no_write_to_an_entry_is_lost():
    state = pomg.run(Vectors()).state
    found = [state[name][0].tolist() for name in "abcd"]
    assert found == [[0, 7, 0.5], [1, 1, 1], [2, 0, 0], [3, 2, 1]]
    assert state["world.e"].tolist() == [0, 4, 4]


@each
def into_a_list(me, feed, rng):
    totals = [0] * 2
    totals[1] += 0.5
    return {"opinion": totals[1]}


@each
def onto_a_list(me, feed, rng):
    totals = [0]
    totals += [0.5]
    return {"opinion": totals[1]}


@each
def up_to_a_fraction(me, feed, rng):
    return {"opinion": sum(0.1 for _ in range(me.opinion * 5))}


def test_no_fraction_is_cut_to_fit_a_list_or_a_range():
    for policy in into_a_list, onto_a_list:
        assert compiled(sparse(policy)).outcomes["mean"] == 0.5
    with pytest.raises(pomg.PomgError, match="'float' object cannot be interpreted as an integer"):
        compiled(sparse(up_to_a_fraction))


def test_a_rule_from_a_notebook_takes_its_source_along_to_a_worker(monkeypatch):
    cell = "import pomg\n@pomg.each\ndef anyone(me, feed, rng):\n    return {'to': feed[-1]}\n"
    notebook = {"__name__": "__main__"}
    with monkeypatch.context() as here:
        here.setitem(linecache.cache, "<cell>", (0, None, cell.splitlines(True), "<cell>"))
        exec(compile(cell, "<cell>", "exec"), notebook)
        sent = cloudpickle.dumps(notebook["anyone"])
    monkeypatch.setattr(source, "_TEXTS", {})
    assert source.definition(pickle.loads(sent).each.function).name == "anyone"
