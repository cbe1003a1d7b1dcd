"""Scenarios as a user would write them, shared by many tests."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import pomg


class Rumor(pomg.Env):
    """People pass on a rumor, and the platform fines those it watches."""

    fine: float = 2.0

    columns = {
        "sharing": pomg.shown(Discrete(2)),
        "money": pomg.own(Box(-np.inf, np.inf, (), np.float64)),
        "watched": pomg.hidden(Discrete(2)),
    }
    actions = {"share": pomg.Choice("keep quiet", "pass it on")}

    def initial(self, ids, rng):
        return {
            "sharing": rng.uniform("seed", ids) < 0.2,
            "money": 0.0,
            "watched": rng.uniform("watch", ids) < 0.2,
        }

    def transition(self, state, ids, actions, rng):
        state["sharing"][ids] = actions["share"]
        state["money"][ids] -= self.fine * actions["share"] * state["watched"][ids]

    def measure(self, state):
        return {"reach": state["sharing"].mean()}


def follow_the_crowd(obs, rng):
    return {"share": obs.feed.mean("sharing") > 0.2}


class Haggler(pomg.Component):
    """A seller raises its price after earning and lowers it otherwise; a buyer takes the cheapest.

    It draws nothing, so that a test can play the same rule by hand.
    """

    def initial(self, obs, rng):
        return {"asked": 3}

    def __call__(self, obs, mind, rng):
        if obs.stage == "offer":
            asked = np.clip(mind["asked"] + np.where(obs.reward > 0, 1, -1), 1, 9)
            return {"price": asked, "pitch": [f"Only {a} coins!" for a in asked]}, {"asked": asked}
        sellers = obs.feed["role"] == 0
        cheapest = obs.feed.best(np.where(sellers, -obs.feed["price"], -100))
        return {"seller": cheapest}, {}


class Market(pomg.Env):
    """Sellers name a price and make a pitch; then each buyer may buy from one seller in sight."""

    n = 12
    rounds = 30
    policy = Haggler()
    reads, writes = 0, 1

    columns = {
        "role": pomg.shown(pomg.Choice("seller", "buyer")),
        "price": pomg.shown(pomg.Number(0, 9, integer=True)),
        "money": pomg.own(pomg.Number()),
        "stock": pomg.hidden(pomg.Number(0, integer=True)),
    }
    actions = {
        "price": pomg.Number(1, 9, integer=True),
        "pitch": pomg.Text(words=5),
        "seller": pomg.Target(),
    }
    stages = {
        "offer": pomg.Stage(["price", "pitch"], roles=["seller"]),
        "buy": pomg.Stage(["seller"], roles=["buyer"]),
    }

    def initial(self, ids, rng):
        buyer = rng.uniform("role", ids) < 0.6
        return {"role": buyer, "money": 20.0 * buyer, "stock": 3 * ~buyer}

    def transition(self, state, ids, actions, rng):
        if state.stage == "offer":
            state["price"][ids] = actions["price"]
            state.post(ids, actions["pitch"])
            return
        sellers = actions["seller"]
        empty = (sellers >= 0) & (state["stock"][sellers] == 0)
        state.fail(ids[empty], "sold out")
        won = state.claim(ids, np.where(empty, -1, sellers), rng)
        buyers, sellers = ids[won], sellers[won]
        price = state["price"][sellers]
        state["money"][buyers] -= price
        state.add("money", sellers, price)
        state.add("stock", sellers, -1)
        state.pay(sellers, price)
        state.post(buyers, "Thank you.", to=sellers)

    def reward(self, state, ids, actions):
        return -0.125

    def measure(self, state):
        return {"stock": state["stock"].sum(), "money": state["money"].sum()}

    def done(self, state):
        return state["stock"].sum() <= 3
