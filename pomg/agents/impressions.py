"""What an agent thinks of the others whom it has met, in a fixed number of slots."""

import numpy as np

from pomg.kernel.api import Array, Component, Mind, PositiveCount, Share


class Impressions(Component):
    """A liking from -1 to 1 for each of up to `size` others, whom their keys identify.

    A meeting moves it by the share `rate` toward how the meeting felt. When no slot is free, the
    faintest impression is forgotten.
    """

    size: PositiveCount = 12
    rate: Share = 0.3

    def initial(self, n: int) -> Mind:
        return {
            "impression.key": np.zeros((n, self.size), np.uint64),
            "impression.liking": np.zeros((n, self.size)),
        }

    def of(self, mind: Mind, agents: Array, keys: Array) -> Array:
        """How much each of `agents`, positions in the batch, likes the one with that key."""
        known = mind["impression.key"][agents] == keys[:, None]
        return (mind["impression.liking"][agents] * known).sum(axis=1)

    def overall(self, mind: Mind) -> Array:
        """Each agent's mean liking of those whom it knows; 0 if it knows no one."""
        return mind["impression.liking"].sum(axis=1) / np.maximum(self.known(mind), 1)

    def known(self, mind: Mind) -> Array:
        return (mind["impression.key"] > 0).sum(axis=1)

    def meet(self, mind: Mind, agents: Array, keys: Array, felt: Array) -> None:
        """Update `mind` with meetings, in their order."""
        for agent, key, feeling in zip(agents, keys, felt, strict=True):
            known, liking = mind["impression.key"][agent], mind["impression.liking"][agent]
            slot = np.where(known == key, -2, np.where(known == 0, -1, np.abs(liking))).argmin()
            before = liking[slot] if known[slot] == key else 0.0
            known[slot], liking[slot] = key, before + self.rate * (feeling - before)
