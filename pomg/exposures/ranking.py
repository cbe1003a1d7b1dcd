"""Rules that rank what is within reach, as a platform does."""

import numpy as np

from pomg.exposures.basic import ByDistance
from pomg.kernel.api import Array, Count, Feed, NonNegative, Positive, Rng, State


class Biased(ByDistance):
    """`k` within reach, drawn in proportion to distance ** -`gamma` (Sirbu and others).

    At `gamma` 0 this is a random sample. Distances under `floor` count as `floor`.
    """

    gamma: NonNegative = 1.0
    k: Count = 1
    floor: Positive = 1e-4

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        feed = self.reach(state, ids, rng)
        distance = np.maximum(self.distance(state, ids, feed), self.floor)
        # The first k of racing exponential clocks are a weighted sample without replacement.
        waits = np.log(-np.log(feed.draw(rng, "choice"))) + self.gamma * np.log(distance)
        return feed.top(self.k, -waits)


class CounterAttitudinal(ByDistance):
    """The `k` within reach who are least like the reader."""

    k: Count = 5

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        feed = self.reach(state, ids, rng)
        return feed.top(self.k, self.distance(state, ids, feed), feed.draw(rng, "choice"))
