import numpy as np

import pomg


class Bazaar(pomg.Env):
    """Traders haggle."""

    tax: float = 0.25
    announced = ("tax",)

    columns = {
        "mood": pomg.shown(pomg.Choice("calm", "cross", "gone")),
        "motto": pomg.shown(pomg.Text()),
        "world.price": pomg.shown(pomg.Number(), "of a loaf"),
    }
    actions = {
        "mood": pomg.Choice("calm", "cross", "gone"),
        "vote": pomg.Shares("yes", "no"),
        "bid": pomg.Number(0, 1),
        "stall": pomg.Number(0, 2, integer=True, shape=(2,)),
        "loan": pomg.Number(0),
        "visit": pomg.Target(about="whom to visit"),
        "tip": pomg.PerSource(pomg.Number(0, 3, integer=True)),
        "say": pomg.Text(8),
    }

    def initial(self, ids, rng):
        return {"motto": "Buy low.", "world.price": 1.23456}

    def legal(self, state, ids):
        return {"mood": [True, True, False]}

    def transition(self, state, ids, actions, rng):
        state["mood"][ids] = actions["mood"]
        state.post(ids, actions.get("say", ""), to=np.maximum(actions["visit"], 0))
