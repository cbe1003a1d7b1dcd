"""The turn-by-turn view, and the view of one learner."""

import numpy as np
import pytest
from gymnasium import spaces

import pomg
from pomg.kernel.adapters.aec import TurnByTurn
from pomg.kernel.adapters.gym import Learner
from tests.adapters.worlds import Village, by_policy, earned
from tests.kernel.scenarios import Market, Rumor, follow_the_crowd


@pytest.mark.parametrize("scheduler", ["synchronous", "random"])
@pytest.mark.parametrize("scenario", [Market, Village])
def test_turn_by_turn_gives_the_digest_and_rewards_of_run(scenario, scheduler):
    env = TurnByTurn(scenario, scheduler=scheduler, rounds=5)
    env.reset(seed=3)
    totals = {}
    for agent in env.agent_iter():
        seen, reward, terminated, truncated, _ = env.last()
        assert seen["active"] != (terminated or truncated)
        totals[agent] = totals.get(agent, 0) + reward
        env.step(env.decide())
    expected = pomg.run(scenario, scheduler=scheduler, rounds=5, seed=3)
    assert env.sim.digest == expected.digest
    assert totals == pytest.approx({agent: earned(expected)[agent] for agent in totals})
    assert totals.keys() == set(env.possible_agents)


@pytest.mark.parametrize(("scheduler", "sees"), [("fixed-order", 0.75), ("synchronous", 0.0)])
def test_an_agent_sees_the_last_move_only_if_turns_are_sequential(scheduler, sees):
    env = TurnByTurn(
        "opinion",
        network="complete:n=2",
        scheduler=scheduler,
        population=lambda ids, rng: {"opinion": 0.0 * ids},
    )
    env.reset()
    env.step(0.75)
    assert env.agent_selection == "1"
    assert env.last()[0]["observation"]["feed.opinion"][0] == sees


def test_a_turn_with_a_malformed_action_is_asked_again():
    env = TurnByTurn("opinion", n=2)
    env.reset()
    env.step([0.1, 0.2])
    with pytest.raises(pomg.PomgError, match="agent '0'"):
        env.step(0.5)
    env.step(0.25)
    env.step(0.5)
    assert env.sim.state["opinion"].tolist() == [0.25, 0.5]


@pytest.mark.parametrize("scheduler", ["synchronous", "random"])
def test_a_learner_who_follows_the_policy_gives_the_digest_of_run(scheduler):
    rules = Rumor(n=10, rounds=6, scheduler=scheduler, policy=follow_the_crowd)
    env = Learner(rules, agent="4", flat=False)
    seen, steps, truncated = env.reset(seed=1)[0], 0, False
    while not truncated:
        share = seen["feed.sharing"][seen["mask.feed"] == 1].mean() > 0.2
        seen, _, _, truncated, _ = env.step(int(share))
        steps += 1
    expected = pomg.run(rules, seed=1)
    assert env.sim.digest == expected.digest and steps == expected.state.activations[4]
    with pytest.raises(pomg.PomgError, match="reset"):
        env.step(0)


def test_a_learner_gets_every_reward_and_may_leave():
    env = Learner(Village, flat=False, scheduler="shuffled")
    env.reset(seed=0)
    moods = [0, 0, 2]
    steps = [env.step({"gift": 0, "time": [0.75, 0.25], "mood": mood})[1:4] for mood in moods]
    assert steps == [(0.25, False, False), (0.25, False, False), (0.25, True, False)]


def test_flat_actions_span_the_declared_ranges():
    market = Learner(Market)
    assert market.action_space == spaces.MultiDiscrete([9, 13])
    assert market._flat.named([0, 0]) == {"price": 1, "seller": -1, "pitch": ""}
    assert Learner(Rumor).action_space == spaces.Discrete(2)
    village = Learner(Village)
    for end, mood, gift in [(-1, 0, 0), (0, 1, 1), (1, 2, 2)]:
        named = village._flat.named(np.full(village.action_space.shape, end))
        assert named["mood"] == mood and set(named["gift"]) == {gift}
        assert named["time"].tolist() == [(end + 1) / 2] * 2


def test_render():
    env = pomg.make("spatial-dilemma", n=16, render_mode="rgb_array")
    env.reset()
    picture = env.render()
    assert picture.dtype == np.uint8 and picture.shape[2] == 3 and picture.std() > 0
    env.render_mode = "ansi"
    assert env.render() == env.sim.text()
    with pytest.raises(pomg.PomgError, match="rgb_array"):
        env.render_mode = "human"


def test_a_language_model_plays_through_step():
    env = Rumor(n=3, rounds=2, policy="llm:model=HuggingFaceTB/SmolLM2-135M-Instruct")
    by_policy(env, 0)
    expected = pomg.run(env, seed=0)
    assert env.sim.digest == expected.digest and not expected.failures
    np.testing.assert_equal(env.sim.minds, expected.minds)
