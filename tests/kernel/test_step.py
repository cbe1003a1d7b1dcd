"""What one step does, on cases small enough to work out by hand."""

import numpy as np
import pytest

import pomg
from tests.kernel.scenarios import Market

STAR = pomg.Network.numbered(pomg.Graph.of(4, [0, 0, 0], [1, 2, 3]))


class Game(pomg.Env):
    network = STAR
    columns = {"money": pomg.shown(pomg.Number())}
    actions = {"whom": pomg.Target()}


def first_slot(obs, rng):
    return {"whom": 0}


def test_three_punishers_remove_three_times_as_much():
    class Punish(Game):
        def transition(self, state, ids, actions, rng):
            state.add("money", actions["whom"], -3)

    assert pomg.run(Punish, first_slot, rounds=1).state["money"].tolist() == [-9, -3, 0, 0]


def test_a_slot_that_was_not_shown_cannot_be_aimed_at():
    class Punish(Game):
        def transition(self, state, ids, actions, rng):
            state.add("money", actions["whom"], -3)

    sim = pomg.run(Punish, lambda obs, rng: {"whom": 2}, rounds=1)
    assert sim.state["money"].tolist() == [0, 0, 0, -3]
    assert sim.failures == {"whom names an empty slot": 3}


def test_one_value_per_source_and_one_bad_value_fails_only_its_giver():
    class Gifts(Game):
        actions = {"gift": pomg.PerSource(pomg.Number(0, 5))}

        def transition(self, state, ids, actions, rng):
            state.add("money", actions["gift"].targets, actions["gift"].values)

    sim = pomg.run(Gifts, lambda obs, rng: {"gift": [1, 2, 3, 4, 9, 5]}, rounds=1)
    assert sim.state["money"].tolist() == [9, 1, 2, 3]
    assert sim.state.status(np.arange(4)).astype(bool).tolist() == [False, False, True, False]


def test_a_claim_is_a_fair_lottery_with_one_winner():
    class Grab(Game):
        def transition(self, state, ids, actions, rng):
            state["money"][ids] += state.claim(ids, np.where(ids > 0, 7, -1), rng)

    sim = pomg.run(Grab, first_slot, rounds=600)
    assert sim.state["money"].sum() == 600
    assert np.abs(sim.state["money"][1:] - 200).max() < 4 * (600 * 2 / 9) ** 0.5
    assert sim.failures == {"someone else was first": 1200}


def test_a_pair_claims_both_partners():
    class Dance(Game):
        network = "complete:n=9"

        def transition(self, state, ids, actions, rng):
            won = state.claim(ids, actions["whom"], rng, pair=True)
            dancers = np.concatenate([ids[won], actions["whom"][won]])
            assert len(set(dancers)) == len(dancers) > 0

    assert pomg.run(Dance, rounds=30).failures["someone else was first"] > 0


def test_a_masked_option_is_a_recorded_no_op():
    class Shop(Game):
        actions = {"buy": pomg.Choice("no", "yes")}

        def legal(self, state, ids):
            return {"buy": np.stack([ids >= 0, ids == 0], axis=1)}

        def transition(self, state, ids, actions, rng):
            state["money"][ids] -= actions["buy"]

    sim = pomg.run(Shop, lambda obs, rng: {"buy": "yes"}, rounds=1)
    assert (sim.state["money"].tolist(), sim.failures) == (
        [-1, 0, 0, 0],
        {"buy was not allowed": 3},
    )
    assert not pomg.run(Shop, "random").failures


def test_an_agent_hears_of_everything_since_it_last_acted():
    class Thanks(Game):
        def transition(self, state, ids, actions, rng):
            state.post(ids, f"round {state.round}", to=actions["whom"])
            state.pay(actions["whom"], 0.5)

    def hub_on_even_thirds(state, ids, rng):
        return pomg.Turns.together([1] if state.round % 3 else [0])

    sim = pomg.Sim(Thanks(scheduler=hub_on_even_thirds, policy=first_slot)).play(2)
    assert sim.state.waiting.tolist() == [2, 0, 0, 0]
    obs = sim.observe()
    assert obs.inbox["text"].tolist() == ["round 1", "round 2"]
    assert obs.inbox["author_id"].tolist() == ["1", "1"]
    assert (obs.reward.tolist(), obs.idle.tolist()) == ([1.0], [3])
    assert sim.play(3).observe().inbox["text"].tolist() == ["round 4", "round 5"]


def test_a_derived_column_is_fresh_in_a_sequential_round():
    class Doubling(Game):
        scheduler = "fixed-order"
        actions = {"money": pomg.Number()}

        @pomg.shown(pomg.Number())
        def twice(self, state, ids):
            return 2 * state["money"][ids]

        def transition(self, state, ids, actions, rng):
            state["money"][ids] = actions["money"]

    sim = pomg.run(Doubling, lambda obs, rng: {"money": obs.feed.sum("twice") + 1}, rounds=1)
    assert sim.agents["twice"].tolist() == [2, 6, 6, 6]


def test_stages_roles_and_an_early_end():
    sim = pomg.run(Market(network="complete:n=4"), seed=1)
    sellers = sim.state["role"] == 0
    assert 0 < sellers.sum() < 4
    assert sim.done
    assert sim.completed < sim.env.rounds
    assert sim.measures["stock"].iloc[-1] <= 3 < sim.measures["stock"].iloc[-2]
    assert sim.measures["money"].nunique() == 1
    assert (sim.state.activations == sim.completed).all()
    pitches = sim.posts[sim.posts["to"] < 0]
    assert set(pitches["author"]) == set(np.flatnonzero(sellers))


def test_real_numbers_are_float64_whatever_the_space_says():
    from gymnasium.spaces import Box

    class Single(Game):
        columns = {"money": pomg.shown(Box(0, 0.1, ()))}

        def initial(self, ids, rng):
            return {"money": 0.1}

    assert pomg.Sim(Single()).state["money"].tolist() == [0.1] * 4


def test_a_change_that_does_not_fit_leaves_the_run_as_it_was():
    sim = pomg.Sim(pomg.make("opinion", rounds=5)).play(2)
    with pytest.raises(pomg.PomgError, match="age"):
        sim.intervene({"set": {"exposure": "similar:column=age"}})
    assert sim.play().digest == pomg.run("opinion", rounds=5).digest


def test_rewiring_in_a_batch_is_refused():
    class Rewire(Game):
        reads = writes = 1

        def transition(self, state, ids, actions, rng):
            state.unlink(ids, actions["whom"])

    with pytest.raises(pomg.PomgError, match="changes ties"):
        pomg.run(Rewire, first_slot, scheduler="shuffled")


def test_every_post_has_a_key_of_its_own():
    class Chatter(Game):
        def transition(self, state, ids, actions, rng):
            state.post(ids, "one")
            state.post(ids, "two")

        def settle(self, state, rng):
            state.post([*state.everyone, -1], "three")

    posts = pomg.run(Chatter, scheduler="random", rounds=5).posts
    assert posts["key"].nunique() == len(posts) == 5 * (8 + 5)


@pytest.mark.parametrize("slot", [2**63 - 1, 1e30])
def test_an_absurd_slot_is_a_failure(slot):
    assert sum(pomg.run(Game, lambda obs, rng: {"whom": slot}, rounds=1).failures.values()) == 4


def test_what_would_be_lost_in_silence_is_refused():
    state = pomg.Sim(Market()).state
    with pytest.raises(pomg.PomgError, match="whole numbers"):
        state.add("stock", [0], 0.5)
    with pytest.raises(pomg.PomgError, match="'failure' is not text"):
        pomg.run(Game, lambda obs, rng: {"failure": obs["money"] > 0})


def test_a_list_in_a_mind_is_shared_with_no_one():
    @pomg.declares(initial=lambda obs, rng: {"memo": {"rounds": []}})
    def hoarder(obs, mind, rng):
        for memo in mind["memo"]:
            memo["rounds"].append(obs.round)
        return {"opinion": 0.5}, mind

    sim = pomg.Sim(pomg.make("opinion", n=2, rounds=3, policy=hoarder)).play(1)
    fork = sim.fork()
    assert sim.play().minds["memo"].tolist() == [{"rounds": [1, 2, 3]}] * 2
    assert fork.minds["memo"].tolist() == [{"rounds": [1]}] * 2
