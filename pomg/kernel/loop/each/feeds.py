"""The `feed` and `rng` arguments of a rule for one agent."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.errors import PomgError
from pomg.kernel.loop.each.marks import pure
from pomg.kernel.rules.labels import Option, as_real
from pomg.kernel.world import spans
from pomg.kernel.world.keys import name_key

if TYPE_CHECKING:
    from pomg.kernel.loop.each.run import Run
    from pomg.kernel.loop.each.tables import Row, Table


class Draws:
    """The keyed draws of the agent whose turn it is.

    Each call gives a new number. With a `key`, which is an agent, a cell or a whole number, the
    same name and key give the same number.
    """

    def __init__(self, run: "Run", scope: str) -> None:
        self._run, self._scope = run, scope

    def uniform(self, name: str, key: Any = None) -> float:
        """A number in [0, 1)."""
        run, stream = self._run, _stream(self._scope, name)
        if key is None:
            return run.draw(stream, 0, run.count_draw(stream))
        if isinstance(key, int | np.integer | Option):
            return run.draw(stream, int(key), 0)
        if isinstance(key, float | str):
            raise PomgError(
                f"The draw {name!r} got {key!r} as its key.",
                "A key is an agent or a whole number. To scale a draw, multiply it.",
            )
        table = key._table.source
        return run.draw(stream, table.keys.values[table.number(key)], 0)

    def exponential(self, name: str, key: Any = None) -> float:
        """A waiting time with mean 1."""
        return -math.log1p(-self.uniform(name, key))

    def normal(self, name: str, key: Any = None) -> float:
        """A standard normal number."""
        angle = 2 * math.pi * self.uniform(f"{name}/angle", key)
        return math.sqrt(2 * self.exponential(name, key)) * math.cos(angle)

    def integers(self, name: str, high: int, other: Any = None, /, *, key: Any = None) -> int:
        """A whole number from 0 up to, but without, `high`."""
        if isinstance(other, int | float | np.integer):
            raise PomgError(
                f"rng.integers({name!r}, {high}, {other}) takes no lower bound.",
                f"For {high} up to {other}, write {high} + rng.integers({name!r}, {other - high}). "
                f"For a key, write key={other}.",
            )
        if high < 1 or high != int(high):
            raise PomgError(
                f"The draw {name!r} is among {high} whole numbers.", "Give a count of 1 or more."
            )
        return int(self.uniform(name, key if other is None else other) * high)

    def choice(self, name: str, weights: Sequence[float], key: Any = None) -> int:
        """A position in `weights`, in proportion to them."""
        total = 0.0
        for weight in weights:
            total += weight if weight >= 0 else math.nan
        if not 0 < total < math.inf:
            raise PomgError(
                f"The weights of the draw {name!r} are all zero, negative or not finite.",
                "Give at least one option a positive weight.",
            )
        point, passed = self.uniform(name, key) * total, 0.0
        for position, weight in enumerate(weights):
            passed += weight
            if passed > point:
                return position
        return len(weights) - 1


@pure
def _stream(scope: str, name: str) -> int:
    return name_key(scope, name)


class Feed(tuple["Row", ...]):
    """One agent's feed: `len(feed)`, `feed[0]`, `for other in feed`."""

    __slots__ = ()
    _table: "Table"

    @property
    def table(self) -> str:
        """What it holds: "agents", "cells", "posts", or the name of a table of your own."""
        return self._table.source.name

    @property
    def weights(self) -> list[float]:
        """For a policy, the weight of its agent's tie to each of them; 1 where there is none."""
        return self._table.run.weights_seen(self)

    def pick(self, rng: Draws, name: str = "pick") -> Any:
        """One of them at random; None if there is none."""
        at = self._table.run.picked.values[0] = int(rng.uniform(name) * len(self))
        return self[at] if len(self) else None

    def where(self, keep: Callable[[Any], Any]) -> "Feed":
        """Those for whom `keep` is true."""
        return self._table.feed([other for other in self if keep(other)])

    def top(
        self,
        k: int,
        score: Callable[[Any], float],
        ties: Callable[[Any], float] | None = None,
        ranked: bool = False,
    ) -> "Feed":
        """The `k` with the highest `score`; `ties` decides among equals. `ranked` sorts them."""
        scores = np.array([as_real(score(other)) for other in self])
        seconds = scores if ties is None else np.array([as_real(ties(other)) for other in self])
        best = np.array([0] * max(min(k, len(self)), 0), np.int64)
        spans.best_of(scores, seconds, 0, len(self), best, 0, len(best), bool(ranked))
        return self._table.feed([self[at] for at in best])


class WholeTable(Feed):
    """All rows that a table has left. An index is a row's number, which no removal shifts."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        return self._table.at_row(operator.index(index))  # type: ignore[attr-defined]

    def __reversed__(self) -> Any:
        return reversed(tuple(self))

    def pick(self, rng: Draws, name: str = "pick") -> Any:
        return self._table.feed(self).pick(rng, name)

    def top(self, *given: Any, **named: Any) -> Feed:
        return self._table.feed(self).top(*given, **named)
