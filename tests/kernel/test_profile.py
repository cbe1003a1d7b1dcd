import pytest

import pomg
from tests.kernel.scenarios import Rumor, follow_the_crowd


def test_time_in_an_exposure_rule_is_not_charged_to_the_policy_that_asked_for_the_feed(monkeypatch):
    monkeypatch.setenv("POMG_PLAIN", "1")

    def laborious(state, ids, rng):
        sum(range(2_000_000))
        return state.neighbors(ids)

    env = pomg.make("opinion", exposure=laborious, rounds=3)
    sim = pomg.Sim(env)
    seconds = pomg.profile(sim).seconds
    assert next(iter(seconds)).endswith("laborious")
    assert {"policy bounded-confidence", "Opinion.transition", "the kernel"} <= seconds.keys()
    assert sim.digest == pomg.run(env).digest


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        (Rumor(policy=follow_the_crowd), "`reads` and `writes`"),
        (pomg.make("opinion", exposure=lambda state, ids, rng: state.neighbors(ids)), "`hops`"),
        (Rumor(policy=follow_the_crowd, events={"when": "reach > 2"}), "an event is waiting"),
    ],
)
def test_it_says_why_a_sequential_stage_is_slow(env, advice):
    found = pomg.profile(pomg.Sim(env.replace(scheduler="shuffled", rounds=1)))
    assert found.calls == found.activations == 100
    assert advice in str(found)


def test_a_batched_run_gets_no_advice():
    assert not pomg.profile(pomg.Sim(pomg.make("opinion", scheduler="shuffled"))).advice
