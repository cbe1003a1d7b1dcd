"""The groups of a laboratory experiment, as a network."""

import numpy as np

from pomg.agents.networks import Generator
from pomg.kernel.api import Array, Graph, PositiveCount, Rng


class Cliques(Generator):
    """Closed groups of `members`, in the attribute `group`. The last may be smaller."""

    members: PositiveCount = 4

    def mean_degree(self, n: int) -> float:
        return self.members - 1

    def graph(self, n: int, rng: Rng) -> Graph:
        size = min(self.members, n)
        a, b = (np.add.outer(np.arange(0, n, size), end) for end in np.triu_indices(size, 1))
        return Graph.of(n, a[b < n], b[b < n])

    def attributes(self, n: int) -> dict[str, Array]:
        return {"group": np.arange(n) // self.members}
