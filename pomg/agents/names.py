"""What agents are called in prompts and on pages."""

import numpy as np

from pomg.kernel.api import Array, State

# Short, unlike one another, and from many languages.
FIRST_NAMES = (
    *("Ana", "Ben", "Chen", "Dara", "Eli", "Femi", "Gita", "Hugo", "Ines", "Jon", "Kai", "Lena"),
    *("Mina", "Noor", "Omar", "Pia", "Quinn", "Ravi", "Sara", "Tom", "Uma", "Vera", "Wei", "Yuki"),
)
GIVEN = "name_given"  # what the kernel calls a population's `name`, beside a derived one


def names(state: State, ids: Array) -> Array:
    """The population's `name`; else the id, if it reads as a name; else a first name by row."""
    return np.array([_name(state, row) for row in ids.tolist()], object)


def _name(state: State, row: int) -> str:
    if GIVEN in state and isinstance(given := state[GIVEN][row], str) and given:
        return given
    if (written := state["id"][row])[:1].isupper():
        return str(written)
    return first_name(row)


def first_name(number: int) -> str:
    lap, at = divmod(number, len(FIRST_NAMES))
    return f"{FIRST_NAMES[at]} {lap + 1}" if lap else FIRST_NAMES[at]
