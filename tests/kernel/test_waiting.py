"""Compiled turns while an event waits: it fires before the very turn that single turns give."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pomg
from pomg.kernel.loop.each.bounds import Bounds
from pomg.kernel.loop.each.stage import Stage
from tests.kernel.test_each import turn_by_turn


class Moment(pomg.Watcher):
    def after_event(self, sim, event, planned):
        self.fired = sim.state.round, sim.state.turn


def voters(when, **settings):
    event = pomg.Event(when=when, set={"policy": "degroot"})
    usual = {"n": 400, "rounds": 12, "policy": "voter", "scheduler": "random", "events": event}
    return pomg.make("opinion", **usual | settings)


@pytest.fixture
def skipped(monkeypatch):
    """The stretches of turns that were played without a test before each."""
    monkeypatch.setenv("POMG_COMPILE", "1")
    found, real = [], Stage.try_turns

    def counted(self, plan, minds, first, last, test):
        found.append((last - first) * real(self, plan, minds, first, last, test))
        return found[-1] > 0

    monkeypatch.setattr(Stage, "try_turns", counted)
    return found


def test_a_condition_that_holds_only_within_a_round_is_met(skipped):
    means = {}

    def noting(state):
        means[state.round, state.turn] = state["opinion"].mean()
        return False

    ends = [row["mean"] for row in turn_by_turn(voters(noting)).history]
    assert max(means.values()) > max(ends)  # so no test between rounds would see it
    env, moment = voters(f"mean >= {float(max(means.values()))!r}"), Moment()
    sim = pomg.run(env, watchers=[moment])
    assert moment.fired == max(means, key=means.get)
    assert sim.digest == turn_by_turn(env).digest
    assert sum(skipped) > 0


@pytest.mark.parametrize("when", ["mean > 0.9", "variance < 0.001"])
def test_rounds_in_which_it_only_waits_are_compiled(skipped, when):
    sim = pomg.run(voters(when))
    assert sum(skipped) > 0.9 * 400 * 12 and not sim.sweeps.reasons
    assert sim.digest == pomg.run(voters(when, events=())).digest


def test_a_condition_without_bounds_is_tested_each_turn_and_named(skipped):
    env = voters(lambda state: np.median(state["opinion"]) > 0.9, rounds=3)
    sim = pomg.run(env)
    assert not sum(skipped) and "an event is waiting" in sim.sweeps.reasons["act"]
    assert sim.digest == turn_by_turn(env).digest


MEASURES = [
    lambda x: x.mean(),
    lambda x: np.var(x),
    lambda x: ((x > 0.2) & ~(x >= 0.7)).sum(),
    lambda x: abs(x - x.mean()).max() / (2 + (x * x).sum()),
    lambda x: (x[::2] * -x[1::2]).min() + (np.floor(x * 3) == 1).mean(),
    lambda x: np.sqrt((x**2).sum()) - np.any(x != 0.5),
]


@given(st.sampled_from(MEASURES), st.integers(0, 1000))
def test_bounds_hold_for_every_mixture_of_old_and_new_values(measure, seed):
    chance = np.random.default_rng(seed)
    old, new = chance.integers(-4, 5, (2, 6)) / 4
    bounds = measure(Bounds(np.minimum(old, new), np.maximum(old, new)))
    for which in range(64):
        assert bounds.low <= measure(np.where(which >> np.arange(6) & 1, old, new)) <= bounds.high
