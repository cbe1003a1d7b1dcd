"""Neighbors, and rules that choose among those within reach."""

from typing import Any

import numpy as np

from pomg.kernel.api import Array, Component, Count, Exposure, Feed, PomgError, Rng, State, declared


class Neighbors(Component):
    """Everyone to whom the reader has a tie."""

    hops = 1

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        return state.neighbors(ids)


class Among(Component):
    """A rule that starts from another's feed, and so reaches as far as that one."""

    among: Exposure = "neighbors"

    @property
    def hops(self) -> Any:
        return declared(self.among, "hops")

    def reach(self, state: State, ids: Array, rng: Rng) -> Feed:
        return self.among(state, ids, rng.branch("among"))


class Sample(Among):
    """`k` of those within reach, at random."""

    k: Count = 5

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        feed = self.reach(state, ids, rng)
        return feed.top(self.k, feed.draw(rng, "choice"))


class ByDistance(Among):
    """A rule that compares reader and source on `column`: by default, the scenario's focus."""

    column: str | None = None

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,) if self.column else ()

    @property
    def ranks_by(self) -> tuple[str, ...]:
        return self.needs

    def check(self, state: State) -> None:
        if not (self.column or state.env.focus):
            raise PomgError(
                f"{type(self).__name__} compares agents, but the scenario shows no column.",
                "Name one to compare them on, with column=...",
            )

    def distance(self, state: State, ids: Array, feed: Feed) -> Array:
        """Euclidean for numbers; 0 or 1 for text."""
        name = self.column or state.env.focus or ""
        theirs, mine = feed[name], feed.spread(state.read(name, ids))
        if theirs.dtype == object:
            return (theirs != mine) * 1.0
        gap = np.abs(np.subtract(theirs, mine, dtype=np.float64))
        return gap if gap.ndim == 1 else np.sqrt((gap**2).sum(axis=tuple(range(1, gap.ndim))))


class Similar(ByDistance):
    """The `k` within reach who are most like the reader."""

    k: Count = 5

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        feed = self.reach(state, ids, rng)
        return feed.top(self.k, -self.distance(state, ids, feed), feed.draw(rng, "choice"))
