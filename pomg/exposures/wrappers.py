"""Rules that change the feed of another, given as `among`. They nest to any depth."""

from functools import reduce
from typing import Any

import numpy as np

from pomg.exposures.basic import Among, AtMost
from pomg.exposures.posts import posts_if_shown, shows
from pomg.kernel.api import (
    Array,
    Choice,
    Component,
    Count,
    Exposure,
    Feed,
    NonNegative,
    Number,
    PomgError,
    Rng,
    Share,
    State,
    each,
    hidden,
)
from pomg.kernel.rules.columns import Column, table_of
from pomg.kernel.rules.families import AsExposure
from pomg.kernel.rules.masked import unmasked


class Wrapper(Among):
    """A rule that filters or alters the feed of `among`, and adds no entry to it."""

    @property
    def most(self) -> int | None:
        return AsExposure(self.among).most


class Mix(Component):
    """The feeds of several `rules`, joined; with `shares`, one of them at each activation."""

    rules: list[Exposure] = ["similar:k=3", "sample:k=2"]
    shares: list[NonNegative] | None = None

    @property
    def hops(self) -> int | None:
        return _farthest(self.rules)

    @property
    def most(self) -> int | None:
        sizes: list[Any] = [AsExposure(rule).most for rule in self.rules]
        if None in sizes:
            return None
        return max(sizes) if self.shares else sum(sizes)

    def validate(self) -> None:
        shares = [1.0] * len(self.rules) if self.shares is None else self.shares
        if len(shares) != len(self.rules) or not 0 < sum(shares) < np.inf:
            raise PomgError(
                f"mix has {len(self.rules)} rules and the shares {shares}.",
                "Give at least one rule, and each rule one share, not all of them 0.",
            )

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        feeds = [rule(state, ids, rng.branch(str(at))) for at, rule in enumerate(self.rules)]
        feeds = [posts_if_shown(self, state, ids, feed) for feed in feeds]
        if self.shares:
            drawn = rng.choice("rule", self.shares, ids)
            feeds = [feed.where(feed.spread(drawn == at)) for at, feed in enumerate(feeds)]
        return reduce(Feed.then, feeds)


class Cap(AtMost, Among):
    """The first `k` slots of a feed. One that is not ranked is in the order of ids: see sample."""

    @each
    def __call__(self, world: Any, me: Any, feed: Any, rng: Any) -> Any:
        return feed[: self.k]


class Dropout(Wrapper):
    """A feed that loses each slot with a `chance`."""

    chance: Share = 0.2

    @each
    def __call__(self, world: Any, me: Any, feed: Any, rng: Any) -> Any:
        return feed.where(lambda other: rng.uniform("drop", other) >= self.chance)


class Reserve(Among):
    """A feed in which `k` slots, at random, give way to the first new ones of the rule `other`."""

    other: Exposure = "strangers"
    k: Count = 1

    @property
    def hops(self) -> int | None:
        return _farthest([self.among, self.other])

    @property
    def most(self) -> int | None:
        most = AsExposure(self.among).most
        return None if most is None else max(most, self.k)

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        feed = self.reach(state, ids, rng)
        other = self.other(state, ids, rng.branch("other"))
        both = feed.then(posts_if_shown(self, state, ids, other))
        both = both.where(both.slot < both.spread(feed.count + self.k))
        reserved = both.slot >= both.spread(feed.count)
        place = np.lexsort((both.draw(rng, "stay") - reserved, both.spread(np.arange(len(ids)))))
        return both.where(reserved | (both.slot[place.argsort()] < both.spread(feed.count)))


class Delay(Wrapper):
    """Agents as they were at the start of the round `rounds` ago, and posts that much later."""

    rounds: Count = 1

    def columns(self, state: State) -> dict[str, Column]:
        shown, rounds = _shown(state, "agents").items(), range(self.rounds + 1)
        copies = {self._copy(name, at): hidden(c.kind) for name, c in shown for at in rounds}
        return {**copies, self._stamp: hidden(Number(0, integer=True), "when it was last copied")}

    def update(self, state: State, rng: Rng) -> None:
        stamp = state[self._stamp]
        new = (stamp == 0) | (stamp < state.round - 1)  # a new agent's history is its present
        for name in _shown(state, "agents"):
            now = unmasked(state[name])
            for ago in range(self.rounds + 1):
                rows = new if ago else stamp < state.round
                state[self._copy(name, state.round - ago)][rows] = now[rows]
        stamp[:] = state.round

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        feed, then = self.reach(state, ids, rng), state.round - self.rounds
        if feed.table == "posts":
            return feed.where(feed["round"] < max(then, 1))
        late = {name: feed[self._copy(name, then)] for name in _shown(state, feed.table)}
        newborn = feed[self._stamp] == 0
        if newborn.any():
            for name, values in late.items():
                values[newborn] = unmasked(feed[name])[newborn]
        return feed.showing(**late)

    @property
    def _stamp(self) -> str:
        return f"_delay{self.rounds}"

    def _copy(self, name: str, round_: int) -> str:
        """The name of the hidden column that holds the values of `name` from that round."""
        return f"{self._stamp}_{round_ % (self.rounds + 1)}_{name}"


class Noise(Wrapper):
    """A feed whose values are misread: numbers by a normal error, and choices with a chance.

    The error has the deviation `sd` and stays within the column's range. A choice, or a whole
    number from 0 to 1, becomes another with the chance `flip`. Without `column`, all shown columns
    of these kinds are misread.
    """

    sd: NonNegative = 0.1
    flip: Share = 0.1
    column: str | None = None

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,) if self.column else ()

    def check(self, state: State) -> None:
        if not self._kinds(state, table_of(self.column) if self.column else shows(state)):
            raise PomgError(
                "noise needs a shown column of numbers or choices, and "
                f"{repr(self.column) + ' is' if self.column else 'the scenario has'} none.",
                "Name one with column=..., or choose another rule.",
            )

    def __call__(self, state: State, ids: Array, rng: Rng) -> Feed:
        feed = self.reach(state, ids, rng)
        kinds = self._kinds(state, feed.table).items()
        return feed.showing(**{n: self._misread(feed, n, k, rng.branch(n)) for n, k in kinds})

    def _kinds(self, state: State, table: str) -> dict[str, Number | Choice]:
        # Which columns an agent has follows from its role, so that is misread only if named.
        exact = "role" if state.env.roles and not self.column else None
        return {
            name.removeprefix(f"{table}."): column.kind
            for name, column in _shown(state, table).items()
            if isinstance(column.kind, Number | Choice)
            and self.column in (None, name)
            and name != exact
        }

    def _misread(self, feed: Feed, name: str, kind: Number | Choice, rng: Rng) -> Array:
        values = np.asarray(unmasked(feed[name]))
        draws = [feed.draw(rng, str(at)) for at in range(2 * int(np.prod(kind.shape)))]
        u, v = np.reshape(draws, (2, len(draws) // 2, len(values))).transpose(0, 2, 1)
        u, v = u.reshape(values.shape), v.reshape(values.shape)
        if isinstance(kind, Choice):
            step = (u < self.flip) * (1 + (v * (len(kind.labels) - 1)).astype(np.int64))
            return (values + step) % len(kind.labels)
        if kind.integer and np.all(kind.low == 0) and np.all(kind.high == 1):
            return np.where(u < self.flip, 1 - values, values)
        noisy = values + self.sd * np.sqrt(-2 * np.log1p(-u)) * np.cos(2 * np.pi * v)
        noisy = np.clip(noisy.round() if kind.integer else noisy, kind.low, kind.high)
        return noisy.astype(kind.dtype)


def _shown(state: State, table: str) -> dict[str, Column]:
    columns = state.env.all_columns.items()
    return {n: c for n, c in columns if c.visibility == "shown" and table_of(n) == table}


def _farthest(rules: list[Any]) -> int | None:
    hops: list[Any] = [AsExposure(rule).hops for rule in rules]
    return None if None in hops else max(hops)
