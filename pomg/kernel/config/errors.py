"""Errors that a user can act on: each gives its cause and a remedy."""

import sysconfig
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class PomgError(ValueError):
    """Bad input. The command line prints it without a traceback and exits 2."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class Unsound(PomgError):
    """A run that could go on, but whose results mean nothing, as after a NaN."""


class PomgWarning(UserWarning):
    """Input that was accepted, but perhaps not as the user meant it."""


class SlowRun(PomgWarning):
    """A run that is slower than it need be. Its results are right."""


def unknown(what: str, name: object, known: Iterable[str]) -> PomgError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    names = sorted(known)
    close = get_close_matches(str(name), names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return PomgError(
        f"Unknown {what} {name!r}.", f"{guess}Choose from: {listed}." if names else "There is none."
    )


def explained(error: BaseException) -> str:
    """Describe an error in one line, with the last line of the user's code in its traceback."""
    if isinstance(error, PomgError):
        return str(error)[:1000]
    frames, paths = traceback.extract_tb(error.__traceback__), sysconfig.get_paths()
    ours = str(Path(__file__).parents[2]), paths["purelib"], paths["platlib"], paths["stdlib"], "<"
    last = ([frame for frame in frames if not frame.filename.startswith(ours)] or frames)[-1]
    where = f"{Path(last.filename).name}, line {last.lineno}"
    return f"{type(error).__name__}: {str(error)[:1000]} ({where})"
