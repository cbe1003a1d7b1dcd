"""Remedies that name a reader's option the way its caller can pass it."""

import shlex
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pomg.kernel.errors import PomgWarning

Spelling = Callable[[str, object], str]


def keyword(name: str, value: object) -> str:
    """An option as Python code passes it."""
    return f"{name}={value!r}"


def flag(name: str, value: object) -> str:
    """An option as a command with one flag per option takes it."""
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {shlex.quote(str(value))}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=keyword)


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    """Within the block, messages write options with `spelling`."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


def option(name: str, *values: object) -> str:
    """The option with each of the values that the user may choose from."""
    return " or ".join(_spelling.get()(name, value) for value in values)


def warn(message: str) -> None:
    warnings.warn(message, PomgWarning, stacklevel=3)
