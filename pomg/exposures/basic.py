"""The base classes of exposure rules, and the rules `neighbors`, `sample` and `similar`."""

import math
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from pomg.exposures.posts import posts_if_shown
from pomg.kernel.api import Array, Component, Count, Exposure, Feed, PomgError, Rng, State, each
from pomg.kernel.rules.families import AsExposure
from pomg.kernel.rules.labels import as_real


def _as_label(layer: object) -> str | None:
    return None if layer is None else str(layer)  # `layer=2` arrives as a number


class Tied(Component):
    """Everyone to whom the reader has a tie, also in a space; with `layer`, a tie in that layer."""

    layer: Annotated[str | None, BeforeValidator(_as_label)] = None

    hops, defines_reach, added = 1, True, ("layer",)

    @property
    def ranks_by(self) -> tuple[str, ...]:
        return () if self.layer is None else ("ties.layer",)

    def check(self, state: State) -> None:
        state.layer_numbers(self.layer, 1)

    @each(broadcasts=True)
    def __call__(self, world: Any, me: Any, rng: Any) -> Any:
        return world.neighbors(me, layer=self.layer)


class Neighbors(Tied):
    """All that is within reach: the reader's ties, or in a space what the scenario has it see.

    With `layer`, it is those to whom the reader has a tie in that layer.
    """

    defines_reach = False

    def stands_for(self, state: State) -> Any:
        """The rule that "neighbors" means in this scenario: its `reach_rule`, or else ties."""
        if self.layer is not None:
            return _tied_in(self.layer)
        return state.env.reach_rule or _tied_in(None)

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        return self.stands_for(state)(state, ids, rng)


@cache
def _tied_in(layer: str | None) -> Tied:
    return Tied(layer=layer)


class Among(Component):
    """A rule that starts from the feed of another rule, `among`, and has that rule's `hops`."""

    among: Exposure = "neighbors"

    @property
    def hops(self) -> Any:
        return AsExposure(self.among).hops

    def reach(self, state: State, ids: Array, rng: Rng) -> Feed:
        """The feed of `among`, turned into its agents' posts if the scenario shows posts."""
        return posts_if_shown(self, state, ids, self.among(state, ids, rng.branch("among")))


class AtMost(Component):
    """A rule whose feeds have at most `k` entries."""

    k: Count = 5

    @property
    def most(self) -> int:
        return self.k


class Choosing(AtMost, Among):
    """A rule that keeps at most `k` entries of each reader's `among` feed."""


class Sample(Choosing):
    """`k` of those within reach, at random."""

    @each
    def __call__(self, world: Any, me: Any, feed: Any, rng: Any) -> Any:
        return feed.top(self.k, lambda other: rng.uniform("choice", other))


class ByDistance(Among):
    """A rule that compares the reader with each entry on `column`, by default `env.focus`."""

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
                f"{type(self).__name__} needs a column to compare, and the scenario shows none.",
                "Name one to compare them on, with column=...",
            )

    def gap(self, world: Any, me: Any, table: str, other: Any) -> float:
        """The distance from `me` to `other`: Euclidean for numbers, 0 or 1 for text, inf for NaN.

        For a post, the value is the post's own column of that name, or else its author's.
        """
        name = self.column or world.focus
        if table == "posts" and not hasattr(other, name):
            other = world.author(other)
            if other is None:
                return math.inf
        elif table == "cells" and not hasattr(other, name):
            raise PomgError(
                f"{type(self).__name__} compares agents, and what is within reach here is cells.",
                "Choose another rule, such as sample or dropout.",
            )
        mine, theirs = getattr(me, name), getattr(other, name)
        if isinstance(mine, str):
            return float(mine != theirs)
        if isinstance(mine, np.ndarray):
            gap = math.sqrt(_squared_distance(mine, theirs))
        else:
            gap = abs(as_real(theirs) - as_real(mine))
        return gap if gap == gap else math.inf


def _squared_distance(mine: Any, theirs: Any) -> float:
    if isinstance(mine[0], np.ndarray):
        mine, theirs = mine.ravel().tolist(), theirs.ravel().tolist()
    total = 0.0
    for a, b in zip(mine, theirs, strict=True):
        total += (float(b) - a) * (float(b) - a)
    return total


class Similar(Choosing, ByDistance):
    """The `k` within reach who are most like the reader."""

    @each
    def __call__(self, world: Any, me: Any, feed: Any, rng: Any) -> Any:
        return feed.top(
            self.k,
            lambda other: -self.gap(world, me, feed.table, other),
            lambda other: rng.uniform("choice", other),
        )
