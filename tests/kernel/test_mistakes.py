"""Slips in a scenario's code that once gave a wrong result in silence."""

import pickle

import numpy as np
import pytest

import pomg
from pomg import Choice, Number, PomgError, PomgWarning
from pomg.kernel.loop.start import read_only_at_start


def scenario(transition=lambda *_: None, **members):
    columns = {
        "real": pomg.shown(Number(0)),
        "whole": pomg.own(Number(integer=True)),
        "side": pomg.shown(Choice("off", "on")),
        "gappy": pomg.own(Number(gaps=True)),
    }
    usual = {
        "n": 30,
        "rounds": 3,
        "columns": columns,
        "actions": {"to": pomg.Target()},
        "initial": lambda self, ids, rng: {"whole": 1, "side": ids % 3 == 0},
        "transition": lambda self, state, ids, actions, rng: transition(
            state, ids, actions["to"], rng
        ),
    }
    return type("Slip", (pomg.Env,), usual | members)()


def setting(name, value):
    def transition(state, ids, to, rng):
        state[name][ids] = value(state, ids) if state.round > 1 else state[name][ids]

    return transition


def plus_equals(state, ids, to, rng):
    state["real"][to] += state.round > 1


def spelled_out(state, ids, to, rng):
    state["whole"][to] = state["whole"][to] + (state.round > 1)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (scenario(setting("real", lambda *_: np.nan)), "'real' is declared .* holds nan"),
        (scenario(setting("real", lambda *_: -1)), "'real' is declared .* holds -1"),
        (scenario(setting("side", lambda *_: 2)), "'side' is declared .* holds 2"),
        (scenario(setting("whole", lambda *_: 0.5)), "'whole' holds whole numbers, .* 0.5"),
        (scenario(setting("whole", lambda s, ids: s["whole"][ids] << 63)), "'whole' is declared"),
        (scenario(plus_equals), "'real' lost writes"),
        (scenario(spelled_out), "'whole' lost writes"),
        (scenario(setting("real", lambda *_: 1), conserved=("real",)), "'real' is not conserved"),
        (scenario(invariants=lambda self, state: {"early": state.round < 2}), "'early' does not"),
    ],
)
def test_a_run_stops_and_one_that_is_not_strict_warns_once(env, cause):
    with pytest.warns(PomgWarning, match=f"{cause}.* in round 2") as told:
        pomg.Sim(env, strict=False).play()
    assert len(told) == 1
    with pytest.raises(PomgError, match=f"{cause}.* in round 2"):
        pomg.run(env)


def harmless(state, ids, to, rng):
    state["side"][to] |= 1
    state["real"][to] = np.maximum(state["real"][to], 2)
    state["whole"][ids] += 1
    state["gappy"][ids] = np.nan
    state.add("real", to, 1)


def test_writes_that_lose_nothing_pass():
    assert pomg.Sim(scenario(harmless), strict=True).play().state["whole"].tolist() == [4] * 30


@pytest.mark.parametrize(
    "choose",
    [
        lambda feed, rng: feed.where(feed["side"] == 1).pick(rng),
        lambda feed, rng: (right := feed.where(feed["side"] == 1)).top(2, -right.slot).best("real"),
        lambda feed, rng: np.where(feed.count > 1, feed.where(feed["side"] == 1).pick(rng), -1),
    ],
)
def test_a_pick_from_a_narrowed_feed_names_the_agent_picked(choose):
    env = scenario(lambda state, ids, to, rng: state.add("real", to, 1))
    state = pomg.run(env, lambda obs, rng: {"to": choose(obs.feed, rng)}).state
    assert state["real"][state["side"] == 1].sum() == state["real"].sum() > 0


def test_a_narrowed_feed_still_reads_its_own_picks_and_positions():
    sim = pomg.Sim(scenario())
    feed, rng = sim.look(range(30)).feed, pomg.Rng(sim.state, np.arange(30), "policy")
    right = feed.where(feed["side"] == 1)
    picks, some = right.pick(rng), (right.count > 0).tolist()
    assert right.at("side", picks).tolist() == feed.at("side", picks).tolist() == some
    assert right.at("side", 0).tolist() == some


def test_a_generator_gives_new_numbers_in_each_turn_batched_or_not():
    def transition(self, state, ids, actions, rng):
        state["real"][ids] = rng.generator("lot").random(len(ids))

    env = type("Lots", (type(scenario()),), {"transition": transition, "reads": 0, "writes": 0})
    runs = [pomg.run(env, scheduler="shuffled", batch=batch) for batch in (True, False)]
    assert runs[0].digest == runs[1].digest and len(set(runs[0].state["real"])) == 30


@pytest.mark.parametrize("grow", [lambda s: s.spawn([0]), lambda s: s.spawn(s.everyone)])
def test_a_column_held_across_a_birth_cannot_lose_a_write(grow):
    def settle(self, state, rng):
        held = state["real"]
        grow(state)
        held[0] = 5

    with pytest.raises(PomgError, match=r"after its table had grown.*line \d+"):
        pomg.run(scenario(settle=settle))


def test_a_run_that_was_stopped_inside_a_turn_refuses_to_go_on():
    def interrupted(*_):
        raise KeyboardInterrupt

    sim = pomg.Sim(scenario(interrupted))
    with pytest.raises(KeyboardInterrupt):
        sim.play()
    with pytest.raises(PomgError, match="halfway through a turn"):
        sim.fork().play()


@pytest.mark.parametrize("feeds", [{"feed": "everyone"}, property(lambda _: {"feed": "everyone"})])
def test_a_feed_can_be_named(feeds):
    assert pomg.Sim(scenario(feeds=feeds)).look([0]).feed.count == 29


@pytest.mark.parametrize("name", pomg.catalog.REGISTRY["scenario"])
def test_every_scenario_passes_a_strict_run_and_pickles(name):
    sim = pomg.Sim(pomg.make(name, rounds=2), strict=True).play(1, batch=False)
    sim.observe()
    assert pickle.loads(pickle.dumps(sim)).play(batch=False).digest == sim.play(batch=False).digest


@pytest.mark.parametrize(
    "settings",
    [
        {"events": "join:k=1000000000"},
        {"n": 200_000, "network": "empty", "exposure": "dropout:among=everyone"},
        {"n": 50_000, "exposure": "hops:k=5"},
        {"rounds": 10**12},
    ],
)
def test_what_is_past_a_limit_is_refused(settings):
    with pytest.raises(PomgError, match="POMG_MAX_"):
        pomg.run("opinion", **settings)


def test_the_kernel_knows_which_parameters_only_the_start_reads():
    assert read_only_at_start(pomg.make("cascade")) == {"threshold", "spread"}
    assert read_only_at_start(pomg.make("segregation")) == {"wanted", "minority", "density"}
    assert not read_only_at_start(pomg.make("cascade", events="join"))
    with pytest.warns(PomgWarning, match="Only the start reads 'threshold'"):
        pomg.Sim(pomg.make("cascade")).fork(threshold=0.9)


class Savers(pomg.Env):
    savings: float = 5
    wage: float = 1
    columns = {"savings": pomg.own(pomg.Number()), "wage": pomg.own(pomg.Number())}
    actions = {"work": pomg.Choice("no", "yes")}

    def initial(self, ids, rng):
        return {"savings": self.savings, "wage": self.wage}

    def transition(self, state, ids, actions, rng):
        state["savings"][ids] += self.wage * actions["work"]


def test_a_column_is_not_taken_for_the_parameter_of_the_same_name():
    assert read_only_at_start(Savers()) == {"savings"}


def test_a_misspelled_declaration_gets_a_suggestion():
    with pytest.raises(PomgError, match="Did you mean 'hops'"):
        pomg.declares(hop=1)
    with pytest.raises(
        PomgError, match=r"'conserves', which nothing reads\. Did you mean 'conserved'"
    ):
        pomg.Sim(scenario(conserves=("real",)))
    assert pomg.declared(pomg.declares(my_own_fact=3)(lambda: None), "my_own_fact") == 3


def test_a_version_is_named_by_its_number():
    assert type(pomg.make("opinion-v0")) is type(pomg.make("opinion"))
    assert (pomg.make("segregation-v0").version, pomg.make("segregation-v1").version) == (0, 1)
    with pytest.raises(PomgError, match="Choose from: segregation-v0, segregation-v1"):
        pomg.make("segregation-v7")


def test_degroot_can_weigh_by_ties():
    network = pomg.Network.numbered(pomg.Graph.of(3, [0, 0], [1, 2], [3.0, 0.5]))
    sim = pomg.Sim(pomg.make("opinion", network=network, policy="degroot:weighted=true"))
    a, b, c = sim.state["opinion"]
    assert sim.play(1).state["opinion"][0] == pytest.approx((a + 3 * b + 0.5 * c) / 4.5)


def test_a_parameter_of_a_plain_object_is_refused_with_the_remedy():
    class Plain:
        def __init__(self, pull=0.5):
            self.pull = pull

        def __call__(self, obs, rng):
            return {"opinion": obs["opinion"] * self.pull}

    with pytest.raises(pomg.PomgError, match=r"plain class.*pomg\.Component"):
        pomg.make("opinion", policy={"use": Plain(0.3), "pull": 0.9})


@pytest.mark.parametrize(("spoiled", "round_", "noticed"), [(-1, 5, 5), (0, 5, 8), (0, 9, 10)])
def test_among_many_posts_a_new_fault_is_noticed_at_once_and_an_old_one_later(
    spoiled, round_, noticed
):
    class Chatter(pomg.Env):
        n, rounds = 2, 20
        columns = {"posts.stance": pomg.shown(pomg.Number(0, 1))}

        @pomg.stage
        def chat(self, state, rng):
            state.post([-1] * (60_000 if state.round == 1 else 1))
            if state.round == round_:
                state["posts.stance"][spoiled] = 2

        def done(self, state):
            return state.round == 10

    with pytest.raises(PomgError, match=f"posts.stance.* in round {noticed}\\."):
        pomg.run(Chatter)
