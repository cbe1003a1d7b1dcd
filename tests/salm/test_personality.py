import numpy as np
import pandas as pd
import pytest

import pomg
from pomg import PomgError
from pomg.policies.personality import Bearing, Personality

GOSSIP = {"share": {"pass it on": {"extraversion": 4}}}


class Gossip(pomg.Env):
    columns = {"sharing": pomg.shown(pomg.Choice("no", "yes"))}
    actions = {"share": pomg.Choice("keep quiet", "pass it on")}
    hints = {"personality": Bearing(GOSSIP)}
    payoff: float = 0.0

    def transition(self, state, ids, actions, rng):
        state["sharing"][ids] = actions["share"]
        state.pay(ids, self.payoff * actions["share"])

    def measure(self, state):
        return {"sharing": state["sharing"].mean()}


def everyone(n, **traits):
    table = pd.DataFrame({"id": range(n), **traits})
    return {"population": table, "persona": list(traits)}


def test_a_choice_follows_the_softmax_of_its_weights():
    sim = pomg.run(Gossip, "personality", rounds=5, **everyone(1000, extraversion=0.625))
    assert sim.measures["sharing"][1:].mean() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.02)
    assert sim.outcomes["drift"] == 0  # nothing came of any action


@pytest.mark.parametrize("payoff", [1, -1])
def test_what_pays_moves_the_trait_behind_it_and_so_behavior(payoff):
    sim = pomg.run(Gossip, "personality", payoff=payoff, **everyone(300, extraversion=0.5))
    moved = (sim.minds["traits"] - sim.minds["traits.first"]).mean(axis=0)
    assert payoff * moved[2] > 0.05 and not moved[[0, 1, 3, 4]].any()
    assert payoff * (sim.measures["sharing"][-10:].mean() - 0.5) > 0.1
    assert payoff * sim.minds["emotion"][:, 0].mean() > 0


@pytest.mark.parametrize(
    ("scenario", "trait", "outcome", "sign"),
    [
        ("opinion", "openness", "variance", -1),
        ("public-goods", "agreeableness", "contribution", 1),
        ("public-goods:punishment=true", "neuroticism", "punished", 1),
        ("commons", "conscientiousness", "stock", 1),
        ("social-network", "openness", "sharing", 1),
    ],
)
def test_traits_change_behavior_in_the_shipped_scenarios(scenario, trait, outcome, sign):
    low, high = (
        pomg.run(scenario, "personality", rounds=8, **everyone(60, **{trait: level}))
        for level in (0.1, 0.9)
    )
    assert sign * (high.measures[outcome].mean() - low.measures[outcome].mean()) > 0
    assert not low.failures and high.outcomes["drift"] > 0


@pytest.mark.parametrize("scenario", ["opinion", "public-goods:punishment=true"])
def test_batches_and_stacks_change_nothing(scenario):
    env = pomg.make(scenario, policy="personality", scheduler="shuffled", n=12, rounds=7)
    alone = pomg.run(env, seed=1, batch=False).digest
    assert pomg.run(env, seed=1).digest == list(pomg.run_many(env, range(4)))[1].digest == alone


def test_traits_come_from_a_questionnaire_with_gaps():
    people = everyone(3, Openness=[1, 4, np.nan]) | {"network": "complete"}
    sim = pomg.run("opinion", "personality:traits={scale=[1,5]}", rounds=0, **people)
    assert sim.minds["traits"][:2, 0].tolist() == [0, 0.75] and 0 < sim.minds["traits"][2, 0] < 1
    with pytest.raises(PomgError, match=r"'1' has Openness = 4.*\n?.*scale"):
        pomg.run("opinion", "personality", **people)
    with pytest.raises(PomgError, match=r"persona=\[Openness\]"):
        pomg.run("opinion", "personality", **people | {"persona": []})


@pytest.mark.parametrize("part", ["memory", "emotion", "plans"])
def test_each_part_can_be_turned_off_and_matters(part):
    whole, less = (pomg.run("commons", f"personality{s}", rounds=5) for s in ("", f":{part}=none"))
    assert whole.outcomes["harvest"] != less.outcomes["harvest"]
    assert len(less.minds) < len(whole.minds)


def test_coherence_is_the_chance_of_doing_as_one_lately_did():
    def coherence(weight):
        policy = Personality(bearing={"weights": {"share": {"pass it on": {"base": weight}}}})
        return pomg.run(Gossip, policy, rounds=100).outcomes["coherence"]

    assert coherence(50) == 1 and coherence(0) == pytest.approx(0.5, abs=0.02)


def test_the_default_cues_show_the_feed():
    weights = {"share": {"pass it on": {"others' sharing is yes": 50}}}
    start = pd.DataFrame({"id": range(10), "sharing": [0] + [1] * 9})
    policy = Personality(bearing=Bearing(weights))
    sim = pomg.run(Gossip, policy, network="complete", population=start, rounds=1)
    assert sim.outcomes["sharing"] == 1


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"shar": {}}, "share"),
        ({"share": {"extraversion": 1}}, "has options"),
        ({"share": {"pass on": {}}}, "pass it on"),
        ({"share": {"pass it on": {"extroversion": 1}}}, "extraversion"),
        ({"share": {"pass it on": {"base": np.inf}}}, "cannot take"),
    ],
)
def test_slips_in_the_weights_are_named(weights, message):
    with pytest.raises(PomgError, match=message):
        pomg.run(Gossip, Personality(bearing={"weights": weights}), rounds=1)


def test_a_scenario_without_a_bearing_is_refused_with_an_example():
    with pytest.raises(PomgError, match=r"how traits bear on the action(.|\n)*Bearing\("):
        pomg.run("spatial-dilemma", "personality", rounds=0)
