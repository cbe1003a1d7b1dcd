"""Columns that refer to agents, on arrays."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.rules.masked import complete

if TYPE_CHECKING:
    from pomg.kernel.world.store import Store


class References(np.ndarray):
    """Rows of agents, in which -1 can also be written as None."""

    def __eq__(self, other: Any) -> Any:
        return np.asarray(self) == (-1 if other is None else other)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __setitem__(self, index: Any, values: Any) -> None:
        np.asarray(self)[index] = -1 if values is None else complete(values)

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        return array[()] if scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def clear_references(state: "Store") -> None:
    """Set every reference to an agent who has left to -1."""
    present = state.arrays["present"]
    for name in state.references if state.departed else ():
        rows = state.arrays[name].reshape(-1)
        valid = (rows >= 0) & (rows < len(present))  # the checks report any others
        rows[valid & ~present.take(rows, mode="clip")] = -1


def as_ids(state: "Store", rows: np.ndarray) -> np.ndarray:
    """The ids of the agents in these rows, with None for -1."""
    ids = np.full(np.shape(rows), None, object)
    found = np.asarray(rows) >= 0
    ids[found] = state.arrays["id"][np.asarray(rows)[found]]
    return ids
