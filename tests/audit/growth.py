"""A scenario whose results can be worked out by hand, and that misbehaves on request."""

from __future__ import annotations

import os
import random
import signal
import time
from typing import Literal

import pomg


class Growth(pomg.Env):
    """Everyone's wealth grows by the rate when they act, and twice as fast for the rich."""

    rate: float = 1.0
    bonus: float = 0.0  # added to the rate
    noise: float = 0.0
    pause: float = 0.0  # seconds at the start of a run
    fault: Literal["", "raise", "hang", "die", "unkeyed", "print"] = ""  # on seed 3, or on all

    network, n, rounds, policy = "empty", 4, 4, "random"
    columns = {
        "wealth": pomg.shown(pomg.Number()),
        "class": pomg.hidden(pomg.Choice("poor", "rich")),
    }
    actions = {"rest": pomg.Number(0, 0)}

    def initial(self, ids, rng):
        luck = self.noise * rng.normal("wealth", ids) if self.noise else 0.0
        return {
            "class": ids % 2,
            "wealth": luck + (random.random() if self.fault == "unkeyed" else 0),
        }

    def setup(self, state, rng):
        time.sleep(self.pause)
        if self.fault == "print":
            print("chatter")
        if state.seed == 3 and self.fault == "raise":
            raise RuntimeError("no luck")
        if state.seed == 3 and self.fault == "hang":
            time.sleep(600)
        if state.seed == 3 and self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)

    def transition(self, state, ids, actions, rng):
        state["wealth"][ids] += (self.rate + self.bonus) * (1 + state["class"][ids])

    def measure(self, state):
        return {"wealth": state["wealth"].mean(), "first": state["wealth"][0]}
