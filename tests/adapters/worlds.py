"""Scenarios that stretch the adapters, and small versions of the catalog's."""

import numpy as np

import pomg


class Village(pomg.Env):
    """People give to those they see, split their time, and write; some leave and some are born."""

    n = 8
    rounds = 6
    caps = {"agents": 40}

    columns = {
        "food": pomg.shown(pomg.Number()),
        "time": pomg.own(pomg.Shares("work", "rest")),
        "motto": pomg.shown(pomg.Text()),
        "mood": pomg.own(pomg.Choice("calm", "cross", "gone")),
        "world.store": pomg.shown(pomg.Number(0)),
    }
    actions = {
        "gift": pomg.PerSource(pomg.Number(0, 2, integer=True)),
        "time": pomg.Shares("work", "rest"),
        "mood": pomg.Choice("calm", "cross", "gone"),
        "letter": pomg.Text(),
        "to": pomg.Target(),
    }

    def initial(self, ids, rng):
        return {"food": 5.0, "motto": "Grüß dich, 世界"}

    def legal(self, state, ids):
        return {"mood": [True, True, state.round > 2]}

    def transition(self, state, ids, actions, rng):
        gift = actions["gift"]
        state.add("food", gift.targets, gift.values)
        state.add("food", gift.actors, -gift.values)
        state["time"][ids], state["mood"][ids] = actions["time"], actions["mood"]
        state["world.store"] += actions["time"][:, 0].sum()
        writing = actions["to"] >= 0
        state.post(ids[writing], actions["letter"][writing], to=actions["to"][writing])

    def reward(self, state, ids, actions):
        return actions["time"][:, 1]

    def settle(self, state, rng):
        here = state.everyone
        state.link(here[:2], state.spawn(here[:2]))
        state.leave(here[state["mood"][here] == 2])

    def measure(self, state):
        return {"people": len(state.everyone)}


class Forum(pomg.Env):
    """People post, and like what they read."""

    exposure = "newest:k=2"
    shows = "posts"

    columns = {"posts.likes": pomg.shown(pomg.Number(0, integer=True))}
    actions = {"say": pomg.Text(), "like": pomg.Target()}

    @property
    def feeds(self):
        return {"feed": pomg.exposures.Posts(among=self.exposure)}

    def transition(self, state, ids, actions, rng):
        state.add("posts.likes", actions["like"], 1)
        speaking = actions["say"] != ""
        state.post(ids[speaking], actions["say"][speaking])


def by_policy(env, seed):
    """Play through `step()` with the scenario's own policy; return each agent's total reward."""
    env.reset(seed=seed)
    totals = {}
    while env.agents:
        for agent, reward in env.step(env.decide())[1].items():
            totals[agent] = totals.get(agent, 0) + reward
    return totals


def earned(sim):
    return dict(zip(sim.state["id"], np.asarray(sim.state.earned), strict=True))
