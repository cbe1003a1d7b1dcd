"""The six guarantees, as properties."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pomg
from tests.kernel import strategies as some
from tests.kernel.scenarios import Market, Rumor, follow_the_crowd


@settings(max_examples=3)
@given(some.schedulers, some.exposures, some.policies, some.seeds)
def test_a_new_process_gives_the_same_digest(scheduler, exposure, policy, seed):
    here = pomg.run("opinion", policy, scheduler=scheduler, exposure=exposure, seed=seed, rounds=5)
    options = f"--scheduler {scheduler} --exposure {exposure} --policy {policy} --seed {seed}"
    there = subprocess.run(
        [sys.executable, "-m", "pomg", *f"run opinion {options} --rounds 5 --json".split()],
        env={**os.environ, "PYTHONHASHSEED": "random"},
        capture_output=True,
        check=True,
    )
    assert json.loads(there.stdout)["digest"] == here.digest
    assert pomg.run(here.env, seed=seed + 1).digest != here.digest


@given(some.ties(), some.schedulers, some.exposures, st.randoms())
def test_the_order_of_rows_in_files_changes_nothing(
    tmp_path_factory, ties, scheduler, exposure, random
):
    edges = [[f"p{a}", f"p{b}"] for a, b in ties[1]]
    names = sorted({name for edge in edges for name in edge})
    people = [f"{name},{at / 100}" for at, name in enumerate(names)]
    digests = set()
    for _ in range(2):
        folder = tmp_path_factory.mktemp("files")
        rows = ["source,target", *(",".join(random.sample(edge, 2)) for edge in edges)]
        (folder / "ties.csv").write_text("\n".join(rows))
        (folder / "people.csv").write_text("\n".join(["id,opinion", *people]))
        files = {"network": folder / "ties.csv", "population": folder / "people.csv"}
        sim = pomg.run("opinion", scheduler=scheduler, exposure=exposure, rounds=3, **files)
        digests.add(sim.digest)
        random.shuffle(edges)
        random.shuffle(people)
    assert len(digests) == 1


@settings(max_examples=80)
@given(some.networks(), some.schedulers, some.exposures, some.policies, some.seeds)
def test_batched_equals_one_at_a_time(network, scheduler, exposure, policy, seed):
    design = {"network": network, "scheduler": scheduler, "exposure": exposure, "rounds": 3}
    for env in pomg.make("opinion", policy=policy, **design), Market(**design):
        assert pomg.run(env, seed=seed).digest == pomg.run(env, seed=seed, batch=False).digest


def test_sequential_rounds_really_run_in_batches():
    sizes = []

    def counting(obs, rng):
        sizes.append(len(obs))
        return {"opinion": obs["opinion"]}

    pomg.run("opinion", counting, n=2000, scheduler="shuffled", rounds=1)
    assert sum(sizes) == 2000
    assert len(sizes) < 60


@given(some.networks(), some.schedulers, st.integers(1, 6), some.seeds)
def test_batching_can_stop_anywhere_in_a_stage(network, scheduler, batches, seed):
    env = Market(network=network, scheduler=scheduler, rounds=4)
    sim = pomg.Sim(env, seed)
    for batch in [True] * batches + [False] * batches:
        if (obs := sim.observe(batch=batch)) is not None:
            sim.step(*sim.decide(obs))
    assert sim.fork().play().digest == sim.play().digest == pomg.run(env, seed=seed).digest


def everything_in(obs, row):
    one = obs.take([row])
    own = [one[name].tolist() for name in ("id", "key", "sharing", "money")]
    seen = [one.feed[name].tolist() for name in ("id", "key", *one.feed.columns)]
    return own, seen, one.status.tolist(), one.reward.tolist(), one.idle.tolist()


@given(some.networks(), st.sampled_from(["neighbors", "sample:k=1"]), some.seeds)
def test_what_is_hidden_or_unexposed_never_changes_an_observation(network, exposure, seed):
    sim = pomg.Sim(Rumor(network=network, exposure=exposure), seed)
    before = everything_in(sim.observe(), 0)
    other = sim.fork()
    state, exposed = other.state, other.state.rows_of(before[1][0])
    unexposed = np.setdiff1d(state.everyone, [0, *exposed])
    state["watched"] = 1 - state["watched"]
    state["money"][1:] = 99
    state["sharing"][unexposed] ^= 1
    assert everything_in(other.observe(), 0) == before

    seen = sim.fork()
    seen.state["sharing"][exposed] ^= 1
    assert (everything_in(seen.observe(), 0) != before) == bool(len(exposed))


@pytest.mark.parametrize(
    ("peek", "message"),
    [
        (lambda obs: obs["watched"], "hidden"),
        (lambda obs: obs.feed["watched"], "hidden"),
        (lambda obs: obs.feed.mean("money"), "own"),
        (lambda obs: obs.feed.where(obs.feed["sharing"] > 0).sum("money"), "own"),
        (lambda obs: obs.feed.at("watched", 0), "hidden"),
        (lambda obs: obs["_luck"], "Unknown"),
        (lambda obs: obs.feed["_luck"], "Unknown"),
    ],
)
def test_a_policy_cannot_read_what_it_may_not_see(peek, message):
    with pytest.raises(pomg.PomgError, match=message):
        peek(pomg.Sim(Rumor()).observe())


def test_an_observation_that_was_kept_shows_nothing_later():
    sim = pomg.Sim(Rumor())
    obs = sim.observe()
    feed, part = obs.feed, obs.take([0])
    sim.step({"share": 1})
    for read in (lambda: obs["sharing"], lambda: feed["sharing"], lambda: part["sharing"]):
        with pytest.raises(pomg.PomgError, match="turn that is over"):
            read()


@given(some.networks(), some.schedulers, some.exposures, some.seeds)
def test_scribbling_on_an_observation_changes_nothing(network, scheduler, exposure, seed):
    def scribbler(obs, rng):
        feed = obs.feed
        for name in ("sharing", "money", "key", "id"):
            obs[name][:] = 7
        for values in (feed["sharing"], feed.count, feed.offsets, feed.slot, obs.reward, obs.idle):
            values[:] = 7
        return follow_the_crowd(obs, rng)

    env = Rumor(network=network, scheduler=scheduler, exposure=exposure, rounds=3)
    scribbled, clean = (pomg.run(env, rule, seed=seed) for rule in (scribbler, follow_the_crowd))
    assert scribbled.digest == clean.digest


@given(some.networks(), some.schedulers, some.policies, some.seeds)
def test_an_inert_treatment_changes_nothing(network, scheduler, policy, seed):
    env = pomg.make("opinion", network=network, scheduler=scheduler, policy=policy, rounds=3)

    def draws_in_vain(obs, rng):
        rng.uniform("unused", size=3)
        return env.policy(obs, rng)

    treatments = [
        {},
        {"policy": draws_in_vain},
        {"exposure": "sample:k=100"},
        {"events": [{"round": 2, "set": {"exposure": "similar:k=100"}}, {"when": "mean > 2"}]},
    ]
    assert len({pomg.run(env, seed=seed, **changes).digest for changes in treatments}) == 1


@pytest.mark.parametrize("scheduler", some.SCHEDULERS)
def test_one_more_agent_leaves_the_others_schedule_as_it_was(scheduler):
    def activations(n):
        ring = pomg.Network.numbered(pomg.Graph.of(n, range(n), np.roll(range(n), 1)))
        return pomg.run("opinion", network=ring, scheduler=scheduler, rounds=1).state.activations

    assert (activations(1000) != activations(1001)[:1000]).mean() < 0.01


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ({"share": 2}, "share must be one of"),
        ({"share": 0.5}, "share must be one of"),
        ({"share": "shout"}, "share must be one of"),
        ({"share": 0, "failure": "time-out"}, "time-out"),
        ({"failure": "time-out"}, "time-out"),
    ],
)
def test_a_failure_is_recorded_and_is_not_the_first_option(action, reason):
    sim = pomg.Sim(Rumor(n=20))
    sim.state["sharing"] = 1
    sim.observe()
    sim.step(action)
    assert sim.outcomes == {"reach": 1.0}
    [(recorded, count)] = sim.failures.items()
    assert (recorded.startswith(reason), count) == (True, 20)
    assert set(sim.observe().status) == {recorded}
    sim.step({"share": "keep quiet"})
    assert (sim.outcomes, set(sim.observe().status)) == ({"reach": 0.0}, {""})


def test_rules_are_frozen():
    with pytest.raises(pomg.PomgError, match="frozen"):
        Rumor().fine = 3
