"""The keys that a study's `[observed]` may have."""

import datetime
from collections.abc import Mapping
from numbers import Real
from os import PathLike
from typing import Any

from pomg.kernel.config.errors import PomgError, unknown

# These go to the table reader, which checks them.
READING = ("sheet", "table", "header", "separator", "decimal", "dayfirst", "encoding", "missing")

# Each key's types, and an example of its value.
_KEYS: dict[str, tuple[Any, str]] = {
    "file": (str | PathLike, '"cases.csv"'),
    "columns": (Mapping, '{ day = "round" }'),
    "arms": (Mapping, '{ before = "control", after = "treated" }'),
    "ignore": (list | tuple, '["NAME", "OTHER"]'),
    "held_out": (list | tuple, '["NAME", "OTHER"]'),
    "start": (datetime.date | str, "2020-03-01"),
    "round_length": (int | str, '"week", "month", "year" or a number of days'),
    "sum_over": (int | Mapping, "7, or { cases = 7 }"),
    "dated": (str, '"start" or "end"'),
    "cumulative": (bool | list | tuple, 'true, or ["cases"]'),
    "errors": (str | Mapping, '"normal", "poisson", "negative-binomial" or "none"'),
    "noise": (Real | list | tuple | Mapping, "0.01, a range [0, 0.05], or { infected = 0.01 }"),
    "reported": (Real | list | tuple | Mapping, "0.7, a range [0.3, 1], or { cases = 0.7 }"),
}


def check_key(key: str, value: Any) -> None:
    """Refuse an unknown key, or a value of the wrong type."""
    is_table = key == "file" and hasattr(value, "iloc")  # so that pandas need not be imported
    if key in READING or is_table:
        return
    if key not in _KEYS:
        raise unknown("key of [observed]", key, [*_KEYS, *READING])
    if not isinstance(value, _KEYS[key][0]):
        raise unreadable(key, value)


def unreadable(key: str, value: Any) -> PomgError:
    return PomgError(f"Cannot read {key} = {value!r:.80}.", example(key))


def example(key: str) -> str:
    """A remedy that shows how to write this key."""
    return f"Under [observed], write {key} = {_KEYS[key][1]}."
