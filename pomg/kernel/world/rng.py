"""Keyed random draws, so that runs of different designs share their random numbers."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pomg.kernel.config.errors import PomgError
from pomg.kernel.fast import Array
from pomg.kernel.world import hashing
from pomg.kernel.world.keys import name_key
from pomg.kernel.world.labelled import Generator

if TYPE_CHECKING:
    from pomg.kernel.world.state import State


_WHOLE = np.dtype(np.int64)


class Rng:
    """One number per agent, hashed from what the draw is *for*.

    A draw depends on the seed, its `name`, the round, the stage, the agent, how often that agent
    has acted in the stage, and an `index` or an `other` agent; never on what was drawn before. So
    asking twice gives the same number: give each decision its own name. Without `ids`, the draw is
    for the agents that the call is about.
    """

    __slots__ = ("_ids", "_scope", "_state")

    def __init__(self, state: "State", ids: Array, scope: str) -> None:
        self._state, self._ids, self._scope = state, ids, scope

    @property
    def scope(self) -> str:
        """What these draws are for, such as "policy"."""
        return self._scope

    def uniform(
        self,
        name: str,
        ids: ArrayLike | None = None,
        *,
        index: ArrayLike | None = None,
        other: ArrayLike | None = None,
        size: int | None = None,
    ) -> Array:
        """Numbers in [0, 1): one for each agent, or a row of `size`."""
        state = self._state
        rows = self._ids if ids is None else as_rows(ids)
        if size is not None:
            each = np.tile(np.arange(size), len(rows))
            if index is not None and np.ndim(index):
                # One index for each agent. The shift keeps it apart from the positions in a row.
                each += np.repeat(np.asarray(index, np.int64) + 1, size) << 32
            elif index is not None:
                name = f"{name}/{index}"
            others = None if other is None else np.repeat(other, size)
            flat = self.uniform(name, np.repeat(rows, size), index=each, other=others)
            return flat.reshape(len(rows), size)
        extra = None
        if index is not None or other is not None:
            extra = np.zeros(len(rows), np.uint64)
            if index is not None:
                extra += np.asarray(index).astype(np.uint64)
            if other is not None:
                extra += state.arrays["key"][as_rows(other)]
        try:
            return hashing.draw(*self.stream(name, rows), extra)
        except IndexError:
            raise PomgError(
                f"The draw {name!r} is for a row that no agent has.",
                "These draws are keyed by agents. For cells or items, use rng.generator(name).",
            ) from None

    def normal(self, name: str, ids: ArrayLike | None = None, **keys: Any) -> Array:
        """Standard normal numbers, by Box and Muller."""
        radius = np.sqrt(2 * self.exponential(name, ids, **keys))
        return radius * np.cos(2 * np.pi * self.uniform(f"{name}/angle", ids, **keys))

    def exponential(self, name: str, ids: ArrayLike | None = None, **keys: Any) -> Array:
        """Waiting times with mean 1."""
        return -np.log1p(-self.uniform(name, ids, **keys))

    def integers(
        self, name: str, high: ArrayLike, ids: ArrayLike | None = None, **keys: Any
    ) -> Array:
        """Whole numbers from 0 up to, but without, `high`."""
        return (self.uniform(name, ids, **keys) * np.asarray(high)).astype(np.int64)

    def choice(
        self, name: str, weights: ArrayLike, ids: ArrayLike | None = None, **keys: Any
    ) -> Array:
        """An option for each agent, in proportion to `weights`: one row for all, or one each."""
        cumulative = np.cumsum(np.asarray(weights, np.float64), axis=-1)
        if not ((cumulative[..., -1] > 0) & (cumulative[..., -1] < np.inf)).all():
            raise PomgError(
                f"The weights of the draw {name!r} are all zero, or not finite.",
                "Give at least one option a positive weight.",
            )
        point = self.uniform(name, ids, **keys) * cumulative[..., -1]
        if cumulative.ndim == 1:
            return np.searchsorted(cumulative, point, side="right")
        return (cumulative <= point[:, None]).sum(axis=1)

    def shuffled(self, name: str, ids: ArrayLike | None = None) -> Array:
        """`ids` in a random order. Adding an agent leaves the others' order as it was."""
        rows = self._ids if ids is None else as_rows(ids)
        return hashing.shuffled(*self.stream(name, rows))

    def generator(self, name: str) -> np.random.Generator:
        """A NumPy generator for chance that belongs to no agent, such as the weather.

        In a transition, each turn has its own.
        """
        first_mind = self._scope.startswith("policy/initial")
        if self._scope.startswith(("policy", "feed")) and not first_mind:
            raise PomgError(
                "A policy or exposure rule asked for rng.generator(), whose numbers would depend "
                "on who else is in the batch.",
                "Use rng.uniform(name) or another draw per agent.",
            )
        state = self._state
        if state.batch is not None:
            raise PomgError(
                "A transition asked for rng.generator() while several turns ran in one batch.",
                "Use rng.uniform(name), or remove the scenario's `reads` and `writes`.",
            )
        state.drew = True
        turn = [state.turn] if state.turn and self._scope.startswith("transition") else []
        if first_mind:  # each group of newcomers has its own
            turn = state.arrays["key"][self._ids[:1]].tolist()
        key = name_key(state.seed, self._scope, name, state.moment, *turn)
        return Generator(np.random.PCG64(key % 2**64))

    def take(self, which: ArrayLike) -> "Rng":
        """The same draws, for a mask or for positions of this batch."""
        return Rng(self._state, self._ids[np.asarray(which)], self._scope)

    def branch(self, name: str) -> "Rng":
        """Independent draws under the same names, for a wrapper that calls a rule twice."""
        return Rng(self._state, self._ids, f"{self._scope}/{name}")

    def stream(self, name: str, ids: Array) -> tuple[Array, Array, Array, int, int]:
        """The first arguments of the compiled draws in `hashing.py`, for the draw `name`."""
        state = self._state
        state.drew, arrays = True, state.arrays
        return arrays["_luck"], arrays["_ledger"], ids, name_key(self._scope, name), state.moment


def as_rows(ids: ArrayLike) -> Array:
    """Row numbers as a flat, contiguous int64 array, which compiled code needs."""
    rows = np.asarray(ids)
    if rows.dtype is _WHOLE and rows.strides == (8,):
        return rows
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise PomgError(
            f"Expected a flat array of agents' rows, found {rows.dtype} of shape {rows.shape}.",
            "Select with ids[mask]; state.rows_of(names) turns ids written as text into rows.",
        )
    return np.ascontiguousarray(rows, np.int64)
