"""Columns that only some roles have, on arrays."""

import numpy as np
import pandas as pd
import pytest

import pomg
from pomg import Agent, Choice, Number, PomgError, Text, each, own, shown, stage


class Town(pomg.Env):
    """Rows 0 to 2 are workers, and rows 3 and 4 are firms."""

    roles, rounds, network = {"worker": 3, "firm": 2}, 1, "complete"
    columns = {
        "cash": shown(Number()),
        "stock": shown(Number(0, integer=True), roles=["firm"]),
        "wage": shown(Number(0, 9), roles=["firm"]),
        "size": shown(Choice("small", "medium", "big"), roles=["firm"]),
        "motto": shown(Text(), roles=["firm"]),
        "prices": shown(Number(shape=(2,)), roles=["firm"]),
        "boss": shown(Agent(), roles=["worker"]),
        "seen": own(Number()),
    }

    def initial(self, ids, rng):
        return {
            "cash": 1.0 * ids,
            "stock": 10 * ids,
            "wage": 2,
            "size": np.where(ids == 3, "small", "big"),
            "motto": "Buy!",
            "prices": np.stack([ids, 2 * ids], axis=1),
            "boss": np.where(ids == 0, -1, 3),
        }


class Looking(Town):
    @stage(roles=["worker"], actions={"value": Number()})
    def look(self, world, me, action, rng):
        me.seen = action.value


def played(code):
    """The run of one stage for the whole world, and what `code(state)` returned in it."""
    found = []

    class Once(Town):
        @stage
        def go(self, state, rng):
            found.append(code(state))

    return pomg.run(Once), found[0]


@pytest.mark.parametrize(
    ("mask", "rows"),
    [
        (lambda s: s["stock"] - 1 < 0, []),
        (lambda s: s["stock"] != 30, [4]),
        (lambda s: ~(s["wage"] > 5), [3, 4]),
        (lambda s: abs(s["stock"][s.everyone] * 2) // 7 <= 8, [3]),
        (lambda s: s["cash"] < s["stock"].astype(float) + 5, [3, 4]),
        (lambda s: s["stock"].clip(0, 35) < 33, [3]),
        (lambda s: s["size"] != "big", [3]),
        (lambda s: np.isnan(s["stock"]), [0, 1, 2]),
        (lambda s: np.isin(s["size"], ["small"]), [3]),
        (lambda s: s["motto"] != "Sell!", [3, 4]),
        (lambda s: s["boss"] == None, [0]),  # noqa: E711
        (lambda s: s["prices"].sum(axis=1) < 10, [3]),
        (lambda s: s["prices"][:, 1] < 7, [3]),
        (lambda s: (s["role"] == "worker") | (s["stock"] > 35), [0, 1, 2, 4]),
        (lambda s: ~((s["role"] == "firm") & (s["stock"] > 35)), [0, 1, 2, 3]),
        (lambda s: np.where(s["role"] == "firm", s["stock"], 99) > 35, [0, 1, 2, 4]),
    ],
)
def test_a_mask_selects_nobody_for_a_value_that_they_lack(mask, rows):
    sim, found = played(lambda state: state.everyone[mask(state)])
    assert found.tolist() == np.flatnonzero(mask(sim.state)).tolist() == rows


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [
        (lambda s: (s["stock"] + 1).mean(), 36),
        (lambda s: np.min(s["stock"][s.everyone]), 30),
        (lambda s: (s["wage"] > 1).mean(), 1),
        (lambda s: np.quantile(s["stock"], np.linspace(0, 1, 5))[1], 32.5),
        (lambda s: (s["stock"] * s["wage"]).sum(), 140),
        (lambda s: (s["size"] == "small").mean(), 0.5),
        (lambda s: (s.present("boss") < 0).sum(), 1),
        (lambda s: s["prices"].mean(axis=0)[1], 7),
        (lambda s: np.average(s["cash"], weights=s["stock"]), 250 / 70),
        (lambda s: (s["stock"] > s["cash"]).all(), True),
        (lambda s: np.nanstd(s["stock"]) + np.nanmedian(s["stock"]), 5 + 35),
        (lambda s: np.nanquantile(s["stock"], np.linspace(0, 1, 5))[1], 32.5),
        (lambda s: pd.Series(s["stock"]).mean(), 35),
        (lambda s: np.isnan(s["stock"].tolist()).sum(), 3),
    ],
)
def test_a_statistic_skips_those_who_lack_the_column(statistic, expected):
    sim, found = played(statistic)
    assert found == statistic(sim.state) == pytest.approx(expected)


@pytest.mark.parametrize(
    "code",
    [
        "(state['cash'] + state['stock']).sum()",
        "((state['cash'] > 1) & (state['stock'] > 35)).mean()",
        "state['stock'].argmin()",
        "np.cumsum(state['stock'])",
        "state['stock'] @ state['cash']",
        "np.concatenate([state['cash'], state['wage']])",
        "min(state['stock'])",
        "set(state['size'])",
        "state['stock'][0] < 1",
        "state['cash'] += state['stock']",
        "state['cash'] = np.where(state['stock'] > 0, 1, 2)",
        "state['cash'][:] = state['wage']",
        "state['stock'][0] = 7",
        "state['stock'][state.everyone] += 1",
        "state.add('stock', [3, 0], 1)",
        "state.pay(state.everyone, state['wage'])",
        "state.spawn([-1], role='worker', stock=7)",
    ],
)
def test_every_other_use_of_a_value_that_an_agent_lacks_is_an_error(code):
    with pytest.raises(PomgError, match="whose role lacks the column"):
        played(lambda state: exec(code, {"state": state, "np": np}))


@pytest.mark.parametrize("cash", [[0, 0, 0], [9, 9, 9], [0, 9, 0]])
def test_a_joint_condition_is_counted_and_has_no_share_whatever_the_other_role_holds(cash):
    state = pomg.Sim(Town()).state
    state["cash"][:3] = cash
    feed = state.neighbors(np.array([0]))
    both = (state["size"] == "big") & (state["cash"] < 5)
    assert both.sum() == np.count_nonzero(both) == 1
    assert both[state["role"] == "firm"].mean() == 0.5
    assert feed.sum((feed["size"] == "big") & (feed["cash"] < 5)).tolist() == [1]
    for share in (
        both.mean,
        lambda: np.mean(~both),
        lambda: (both & (state["cash"] >= 0))[1:].mean(),
        lambda: ((state["size"] == "big") | (state["cash"] < 5)).mean(),
        lambda: feed.mean((feed["size"] == "big") & (feed["cash"] < 5)),
    ):
        with pytest.raises(PomgError, match="unclear who counts"):
            share()


def test_a_condition_that_the_role_decides_works_as_any_mask():
    def write(state):
        large = (state["role"] == "firm") & (state["stock"] > 35)
        state["seen"] = large
        state["seen"] += 10 * large + np.select([large], [100], 0) + 1000 * large.cumsum()
        state["cash"][large] = -1
        large |= state["role"] == "worker"
        return state.everyone[large].tolist()

    sim, rows = played(write)
    assert sim.state["seen"].tolist() == [0, 0, 0, 0, 1111] and sim.state["cash"][4] == -1
    assert rows == [0, 1, 2, 4]


def test_a_choice_with_gaps_is_no_index():
    with pytest.raises(IndexError):
        played(lambda state: np.array([1, 2, 3])[state["size"]])


def test_a_write_to_a_whole_column_reaches_those_who_have_it():
    def write(state):
        state["stock"] += 1
        state["stock"][state["stock"] > 35] *= 2
        state.add("stock", [3, 3, -1], 1)
        state["wage"], state["size"], state["boss"] = state["cash"], "medium", None

    agents = played(write)[0].agents
    assert agents[["stock", "wage"]].dropna().to_numpy().tolist() == [[33, 3], [82, 4]]
    assert agents["size"].dropna().tolist() == ["medium"] * 2 and agents["boss"].isna().all()


@pytest.mark.parametrize("exposure", ["neighbors", "delay", "mix:rules=[delay,neighbors]"])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (lambda feed: feed.mean("stock"), 35),
        (lambda feed: feed.sum(feed["wage"] + 1), 6),
        (lambda feed: feed.min("stock"), 30),
        (lambda feed: feed.max(-feed["stock"]), -30),
        (lambda feed: feed.mean(feed["size"] == "small"), 0.5),
        (lambda feed: feed.sum_within("stock", 0, 35)[1], 1),
        (lambda feed: feed.where(feed["stock"] - 35 < 0).count, 1),
        (lambda feed: feed.where("wage").count, 2),
        (lambda feed: feed.at("stock", 2), 30),
        (lambda feed: feed.at("stock", 0), None),
        (lambda feed: feed.best("stock"), None),
        (lambda feed: feed.sum(feed["stock"] + feed["cash"]), None),
    ],
)
def test_a_feed_treats_the_gaps_in_the_same_way(exposure, value, expected):
    env = Looking(policy=lambda obs, rng: {"value": value(obs.feed)}, exposure=exposure)
    if expected is None:
        with pytest.raises(PomgError, match="whose role lacks the column"):
            pomg.run(env)
    else:
        assert pomg.run(env).state["seen"][:3].tolist() == [expected] * 3


def test_a_scheduler_refuses_a_column_that_some_agents_lack():
    with pytest.raises(PomgError, match="needs one number for every agent"):
        pomg.run(Looking, scheduler="poisson:column=stock")


def test_an_agent_who_lacks_a_column_does_not_count_as_changed():
    env = Looking(policy=each(lambda me, rng: {"value": 0}), scheduler="reactive:spontaneous=0")
    sim = pomg.Sim(env.replace(rounds=9)).play(3)
    acted = sim.state.activations.sum()
    assert acted and sim.play().state.activations.sum() == acted


@pytest.mark.parametrize("speed", ["POMG_PLAIN", "POMG_COMPILE"])
def test_a_change_of_role_is_the_same_on_arrays_and_for_one_agent(speed, monkeypatch):
    class ForOne(Town):
        @stage
        def go(self, world, me, rng):
            if world.position(me) == 3:
                me.stock = 77
                me.role = "worker"
            if world.position(me) in (1, 3):
                me.role = "firm"
                me.wage += 1
            if world.position(me) == 4:
                me.role = "worker"

    def on_arrays(state):
        role = state["role"]
        state["stock"][3] = 77
        role[3] = "worker"
        role[[1, 3]] = "firm"
        state["wage"][[1, 3]] += 1
        state["role"] = np.where(state.everyone == 4, "worker", role)

    monkeypatch.setenv(speed, "1")
    ours, theirs = played(on_arrays)[0], pomg.run(ForOne)
    firms = ours.agents.query("role == 'firm'")
    assert (
        firms[["stock", "wage", "size", "motto"]].to_numpy().tolist() == [[0, 1, "small", ""]] * 2
    )
    assert ours.digest == theirs.digest
