"""Opinions and ties that change together (Holme and Newman 2006)."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph

from pomg.kernel.api import (
    Array,
    Choice,
    Env,
    Number,
    PositiveCount,
    Rng,
    Share,
    State,
    Target,
    each,
    shown,
)


class AdaptiveVoter(Env):
    """People hold one of many opinions. Each turns to a friend, and either adopts that friend's
    opinion, or drops the friend for someone who thinks as they do.
    """

    phi: Share = 0.46  # the chance with which the rule `rewirer` drops a friend
    per_opinion: PositiveCount = 10  # people, on average

    n, rounds, network = 400, 1000, "erdos-renyi:degree=4"
    scheduler, policy = "random", "rewirer"
    announced = ("phi",)
    hints = {
        "wording": "prose",
        "rules": {"phi": "how often people drop a friend who disagrees"},
        "ending": "All friends agree with each other, so nothing can change any more.",
        "outcomes": {
            "largest": "the share of people in the largest connected group of one opinion",
            "discord": "the share of ties between people who disagree",
        },
    }

    columns = {"opinion": shown(Number(0, integer=True, ordered=False))}
    actions = {
        "friend": Target(about="To whom do you turn?"),
        "drop": Choice("adopt their opinion", "drop them", about="What do you do?"),
    }

    def initial(self, ids: Array, rng: Rng) -> dict[str, Any]:
        opinions = max((ids.max(initial=0) + 1) // self.per_opinion, 1)
        return {"opinion": rng.integers("opinion", opinions, ids)}

    @each
    def transition(self, world: Any, me: Any, action: Any, rng: Any) -> None:
        if action.friend is None:
            return
        if action.drop == "drop them":
            new = world.alike(me, "opinion").pick(rng)
            if new is not None:
                world.rewire(me, action.friend, new)
        else:
            me.opinion = action.friend.opinion

    def measure(self, state: State) -> dict[str, Any]:
        a, b, _ = state.graph.ties()
        agree, n = state["opinion"][a] == state["opinion"][b], state.size()
        ties = coo_array((np.ones(agree.sum()), (a[agree], b[agree])), (n, n))
        community = csgraph.connected_components(ties, directed=False)[1]
        largest = np.bincount(community).max() / len(state.everyone)
        return {"largest": largest, "discord": (~agree).sum() / max(len(a), 1)}

    def done(self, state: State) -> bool:
        a, b, _ = state.graph.ties()
        return bool((state["opinion"][a] == state["opinion"][b]).all())
