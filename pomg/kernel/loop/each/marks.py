"""How the engine's own Python tells the compiler what a function is to it.

The engine is written once. CPython runs it as it stands, and the compiler inlines the same source.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

COMPILED = False  # the compiler reads this name as True


def pure(function: F) -> F:
    """It is called before the loop runs, so its arguments must be known by then."""
    vars(function)["pure"] = True
    return function


def python_only(function: F) -> F:
    """It is seldom needed, as to enlarge an array. A compiled loop leaves that step to Python."""
    vars(function)["python_only"] = True
    return function


def uncompiled(why: str) -> Callable[[F], F]:
    """A rule that reaches it runs as plain Python."""

    def mark(function: F) -> F:
        vars(function)["uncompiled"] = why
        return function

    return mark


def final(function: F) -> F:
    """It cannot fail halfway, so its writes need not be kept for undoing."""
    vars(function)["final"] = True
    return function


def prefetch(values: Any, at: int) -> None:
    """Start to load a value that a later turn needs."""
