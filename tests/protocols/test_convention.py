import numpy as np
import pytest

import pomg


def by_row(*names):
    return lambda obs, rng: {"name": np.array(names)[obs["id"].astype(int)]}


@pytest.mark.parametrize(("names", "payoff"), [("QQ", 100), ("QM", -50)])
def test_both_get_the_payoff_and_remember_the_play(names, payoff):
    sim = pomg.run("convention", by_row(*names), n=2, rounds=7)
    assert sim.state.earned.tolist() == [7 * payoff] * 2
    feed = sim.look([0]).feed
    assert feed["round"].tolist() == [3, 4, 5, 6, 7]
    assert set(feed["picked"]) == {"Q"} and set(feed["met"]) == {names[1]}


def test_nobody_plays_against_a_partner_whose_pick_failed():
    sim = pomg.run("convention", by_row("Q", "X"), n=2, rounds=3)
    assert not sim.state.size("posts") and not sim.state.earned.any()


def test_memory_does_not_fade_while_one_is_idle():
    def rarely(state, ids, rng):
        return pomg.Turns.pairs([0], [1]) if state.round == 1 else pomg.Turns.of([])

    assert pomg.run("convention", n=2, scheduler=rarely).look([0]).feed.count == 1


@pytest.mark.parametrize("scheduler", ["matching", "synchronous"])
def test_a_convention_needs_memory_and_either_name_can_win(scheduler):
    env = pomg.make("convention", scheduler=scheduler, rounds=40)
    ends = [pomg.run(env, seed=seed).outcomes for seed in range(8)]
    assert np.mean([end["success"] for end in ends]) > 0.95
    assert {round(end["first_name"]) for end in ends} == {0, 1}
    forgetful = pomg.run(env, exposure="nobody", n=200, rounds=5).history[1:]
    assert np.mean([row["success"] for row in forgetful]) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(("committed", "overturned"), [(1, False), (13, True)])
def test_the_committed_hold_the_rarest_name(committed, overturned):
    sim = pomg.run("convention", scheduler="matching", rounds=40)
    settled = sim.outcomes["first_name"]
    assert settled in (0, 1)
    later = sim.fork(rounds=80)
    later.intervene(f"news:audience=(random:k={committed})")
    moved = abs(later.play().outcomes["first_name"] - settled)
    assert moved == pytest.approx(1 if overturned else 1 / 24)


def test_one_name_is_no_choice():
    with pytest.raises(pomg.PomgError, match="choice of names"):
        pomg.make("convention", names=["Q"])
