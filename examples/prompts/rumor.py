"""A rumor with an announced fine. It has 36 distinct situations, so a model is asked 36 times."""

import numpy as np

import pomg


def conformist(obs, rng, pull: float = 4.0, deterrence: float = 0.02):
    """The matched rule: it reads what the prompt says, and chooses by a logit."""
    crowd = obs.feed.mean("rumor") - 0.5
    odds = np.exp(pull * crowd - deterrence * obs.brief.announced["fine_in_dollars"])
    return {"share": rng.uniform("share") < odds / (1 + odds)}


class FinedRumor(pomg.Env):
    """A rumor is going around on a social platform. Whoever passes it on must pay the fine."""

    fine_in_dollars: pomg.Count = 0
    announced = ("fine_in_dollars",)

    network = "watts-strogatz:k=16"
    exposure = "sample:k=8"
    policy = conformist
    n = 50
    rounds = 5
    reads = writes = 0

    columns = {"rumor": pomg.shown(pomg.Choice("kept quiet", "passed it on"))}
    actions = {"share": pomg.Choice("keep quiet", "pass it on")}

    def initial(self, ids, rng):
        return {"rumor": rng.uniform("rumor", ids) < 0.3}

    def transition(self, state, ids, actions, rng):
        state["rumor"][ids] = actions["share"]

    def measure(self, state):
        return {"reach": state["rumor"].mean()}
