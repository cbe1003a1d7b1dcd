import pickle

import numpy as np
import pytest

import pomg
from tests.adapters.worlds import Forum, Village, by_policy, earned
from tests.kernel.scenarios import Market, Rumor, follow_the_crowd


def market(**settings):
    return Market(n=12, network="barabasi-albert:m=3", **settings)


@pytest.mark.parametrize("scheduler", ["synchronous", "shuffled", "random"])
def test_the_market_played_by_hand_gives_the_digest_of_run(scheduler):
    env = market(scheduler=scheduler)
    observations, _ = env.reset(seed=5)
    asked = dict.fromkeys(env.agents, 3)
    stages, roles, statuses, letters, totals = set(), set(), set(), set(), dict.fromkeys(asked, 0)
    while env.agents:
        actions = {}
        for agent, seen in observations.items():
            assert seen in env.observation_space(agent)
            if not seen["active"]:
                continue
            numbers = seen["observation"]
            stages.add(numbers["stage"])
            roles.add(numbers["own.role"])
            statuses.add(seen["text"]["status"])
            letters.update(seen["text"]["inbox.text"])
            if numbers["stage"] == 0:
                asked[agent] = min(max(asked[agent] + (1 if numbers["reward"] > 0 else -1), 1), 9)
                actions[agent] = {"price": asked[agent], "pitch": f"Only {asked[agent]} coins!"}
            else:
                cost = np.where(numbers["feed.role"] == 0, numbers["feed.price"], 100)
                actions[agent] = {"seller": cost[numbers["mask.feed"] == 1].argmin()}
        observations, rewards, terminated, truncated, _ = env.step(actions)
        totals = {agent: total + rewards[agent] for agent, total in totals.items()}

    expected = pomg.run(env, seed=5)
    assert env.sim.digest == expected.digest
    assert totals == earned(expected) and max(totals.values()) > 0
    assert list(asked.values()) == expected.minds["asked"].tolist()
    assert stages == roles == {0, 1}
    assert "sold out" in statuses and letters == {"Thank you."}
    assert "Only 3 coins!" in set(expected.posts["text"])  # without a mind, only 2 or 4
    assert expected.agents["stock"].sum() < pomg.run(env, seed=5, rounds=0).agents["stock"].sum()
    assert expected.completed < env.rounds
    assert all(terminated.values()) and not any(truncated.values())


def tongue_tied(obs, rng):
    return {"share": 1, "failure": np.where(rng.uniform("tied") < 0.3, "refused", "")}


@pytest.mark.parametrize("scheduler", ["synchronous", "random"])
@pytest.mark.parametrize(
    "env",
    [
        market(),
        Village(),
        Rumor(n=9, rounds=3, policy=follow_the_crowd),
        Rumor(n=9, rounds=3, policy=tongue_tied),
        Rumor(n=9, rounds=3, policy=lambda obs, rng: {"share": rng.integers("wild", 3)}),
        Rumor(n=9, rounds=3, policy=lambda obs, rng: {"share": "pass it on"}),
        Rumor(n=9, rounds=3, policy=lambda obs, rng: {"failure": "no budget"}),
        Rumor(n=9, rounds=4, events={"round": 2, "set": {"fine": 9, "exposure": "sample:k=1"}}),
    ],
)
def test_a_policy_through_step_gives_the_digest_of_run(env, scheduler):
    env = env.replace(scheduler=scheduler)
    by_policy(env, 2)
    expected = pomg.run(env, seed=2)
    assert env.sim.digest == expected.digest
    assert env.sim.failures == expected.failures
    np.testing.assert_equal(env.sim.minds, expected.minds)


def test_the_born_join_and_the_departed_never_return():
    env = Village()
    env.reset(seed=1)
    listed, gone = env.possible_agents, set()
    while env.agents:
        observations, _, terminated, _, _ = env.step(env.decide())
        assert all(seen in env.observation_space(agent) for agent, seen in observations.items())
        assert not gone & observations.keys() and env.state() in env.state_space
        gone |= {agent for agent, ended in terminated.items() if ended}
    assert listed is env.possible_agents and len(listed) == 8 + 2 * 5
    assert gone == set(env.sim.agents.query("~present")["id"]) != set()
    env.reset(seed=1)
    assert listed == [str(number) for number in range(8)]


def test_only_the_active_see_anything_and_only_their_actions_count():
    env = Rumor(n=9, scheduler="shuffled", prior=None)
    observations, _ = env.reset(seed=0)
    (actor,) = (agent for agent, seen in observations.items() if seen["active"])
    assert [a for a, seen in observations.items() if seen["observation"]["mask.feed"].any()] == [
        actor
    ]
    expected = env.sim.state["sharing"].copy()
    expected[int(actor)] = 1
    env.step(dict.fromkeys(env.agents, 1))
    assert env.sim.state["sharing"].tolist() == expected.tolist() and not expected.all()


def test_missing_and_masked_actions_are_failures():
    env = Village()
    observations, infos = env.reset(seed=0)
    assert infos["0"]["action_mask"]["mood"].tolist() == [1, 1, 0]
    degree = env.sim.state.graph.degree[0]
    assert observations["0"]["observation"]["legal.to"].sum() == 1 + degree
    plain = {"gift": 0, "time": [3, 1], "mood": "calm"}
    observations, *_ = env.step({"0": {**plain, "mood": 2}, "1": plain})
    assert env.sim.failures == {"mood was not allowed": 1, "no action was given": 6}
    assert observations["0"]["text"]["status"] == "mood was not allowed"
    assert observations["1"]["observation"]["own.time"].tolist() == [0.75, 0.25]
    assert observations["1"]["text"]["feed.motto"][0] == "Grüß dich, 世界"


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([1], "dict from agent"),
        ({0: 1}, "ids are text"),
        ({"0": 1}, "dict by name"),
        ({"0": {"gifts": 1}}, "Did you mean 'gift'"),
        ({"0": {"gift": 0}}, "gave no 'time'"),
        ({"0": {"gift": 0, "time": [1, 0, 0], "mood": 0}}, "'time' of agent '0' has shape"),
    ],
)
def test_a_malformed_step_changes_nothing(actions, message):
    env = Village()
    env.reset(seed=0)
    before = env.sim.digest
    with pytest.raises(pomg.PomgError, match=message):
        env.step(actions)
    assert env.sim.digest == before


def test_a_feed_past_its_cap_raises():
    with pytest.raises(pomg.PomgError, match="'feed': 34"):
        Rumor(network="karate", caps={"feed": 16}).reset()
    seen = Rumor(network="karate", caps={"feed": 17}).reset()[0]["33"]
    assert seen["observation"]["mask.feed"].tolist() == [1] * 17
    with pytest.raises(pomg.PomgError, match="Did you mean 'feed'"):
        Rumor(caps={"fed": 3}).reset()


def test_max_cycles_truncates_and_the_end_is_final():
    env = Rumor(n=5, scheduler="shuffled")
    with pytest.raises(pomg.PomgError, match="reset"):
        env.step({})
    env.max_cycles = 2
    env.reset()
    assert not any(env.step({})[3].values())
    _, _, terminated, truncated, _ = env.step({})
    assert all(truncated.values()) and not any(terminated.values())
    with pytest.raises(pomg.PomgError, match="over"):
        env.step({})


def test_a_run_of_no_rounds_ends_at_the_first_step():
    env = Rumor(n=5, rounds=0)
    assert by_policy(env, 0) == dict.fromkeys("01234", 0)
    assert env.sim.digest == pomg.run(env).digest


def test_unseeded_resets_differ_and_follow_from_the_last_seed():
    def starts():
        env = pomg.make("opinion", n=5)
        return [(env.reset(seed), env.sim.digest)[1] for seed in (7, None, None)]

    assert starts() == starts() and len(set(starts())) == 3


def test_the_running_game_is_no_part_of_the_rules():
    env = Rumor(n=9, max_cycles=7)
    env.reset(seed=3)
    for twin in (pickle.loads(pickle.dumps(env)), env.replace()):
        assert twin == env == Rumor(n=9) and twin.agents == [] and twin.max_cycles == 7
    with pytest.raises(pomg.PomgError, match="frozen"):
        env.fine = 1


def test_the_state_holds_hidden_columns():
    env = Rumor(n=9)
    env.reset(seed=1)
    columns = env.sim.agents
    assert columns["watched"].any()
    assert env.state().tolist() == [
        *(1, 0), *[1] * 9, *columns["sharing"], *columns["money"], *columns["watched"]
    ]  # fmt: skip


def test_a_missing_attribute_is_flagged_and_never_nan():
    def people(ids, rng):
        return {"age": np.where(ids == 0, np.nan, 30.0)}

    seen, _ = Rumor(n=5, population=people, persona="age").reset()
    found = [(seen[a]["observation"]["own.age"], seen[a]["observation"]["known.age"]) for a in "01"]
    assert found == [(0, 0), (30, 1)]


def test_agents_are_told_the_announced_rules_as_they_change():
    env = pomg.make("commons", n=3, events={"round": 2, "set": {"fine": 8}})
    first, second = env.reset()[0], env.step(env.decide())[0]
    assert [seen["0"]["observation"]["rules.fine"] for seen in (first, second)] == [2, 8]


def test_a_feed_of_posts_has_numbers_and_text_slot_by_slot():
    env = Forum(network="complete:n=3", scheduler="fixed-order", caps={"feed": 2})
    env.reset()
    env.step({"0": {"say": "Hello, all", "like": -1}})
    env.step({"1": {"say": "¡Hola!", "like": 0}})
    seen = env.step({"2": {"say": "", "like": -1}})[0]["0"]
    assert seen["text"]["feed.text"] == ("¡Hola!",) and seen["text"]["feed.author_id"] == ("1",)
    assert seen["observation"]["mask.feed"].tolist() == [1, 0]
    assert env.sim.posts["likes"].tolist() == [1, 0]


def test_a_feed_into_a_table_of_the_scenario_stays_in_its_space():
    def shelf(state, ids, rng):
        return pomg.Feed.ranges(state, ids, 0, 8, np.arange(8), "items")

    class Shop(Rumor):
        columns = {**Rumor.columns, "items.price": pomg.shown(pomg.Number(0))}

        def setup(self, state, rng):
            state.create("items", 8, price=np.arange(8.0))

    env = Shop(n=3, exposure=shelf, caps={"feed": 8})
    seen = env.reset()[0]["0"]
    assert seen in env.observation_space("0")
    assert seen["observation"]["feed.price"].tolist() == env.state()[-8:].tolist() == [*range(8)]
