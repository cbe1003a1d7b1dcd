"""Chance that does not come from a run's seed: the global generators, and those seeded by hand."""

# ruff: noqa: NPY002 (the global generator is the subject)
import pickle
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from pomg.io.fingerprint import is_installed

Seeding = tuple[str, str, bool]  # what was called, with which seed, and whether by the user's code
_MAKERS = ("RandomState", "SeedSequence", "PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


@contextmanager
def drawn() -> Iterator[list[str]]:
    """Gives the global generators that were used or seeded inside, once the block has ended."""
    found = random.getstate(), np.random.get_state(legacy=False)
    random.random(), np.random.random()  # else seeding them could leave them just as they were
    before = _states()
    used: list[str] = []
    try:
        yield used
    finally:
        used += [name for name, state in _states().items() if state != before[name]]
        if not used:
            random.setstate(found[0])
            np.random.set_state(found[1])


def _states() -> dict[str, Any]:
    return {"random": random.getstate(), "numpy.random": pickle.dumps(np.random.get_state(False))}


@contextmanager
def seeded(namespaces: Iterable[dict[str, Any]]) -> Iterator[list[Seeding]]:
    """Gives each seed that a generator is given inside, except by pomg.

    `namespaces` are the globals of the user's code, which may have imported a maker by name.
    """
    calls: list[Seeding] = []

    def note(name: str, values: tuple[Any, ...], named: dict[str, Any]) -> None:
        frame = sys._getframe(2)
        while frame.f_globals.get("__name__") == "random" and frame.f_back:
            frame = frame.f_back
        given = next(iter([*values, *named.values()]), None)
        ours = frame.f_globals.get("__name__", "").startswith("pomg.")
        if isinstance(given, int | str | list | tuple | np.integer) and not ours:
            calls.append((name, repr(given), _is_users(given, frame)))

    def noting(name: str, call: Callable[..., Any], skipped: int = 0) -> Callable[..., Any]:
        def noted(*values: Any, **named: Any) -> Any:
            note(name, values[skipped:], named)
            return call(*values, **named)

        return noted

    def making(name: str) -> type:
        real = getattr(np.random, name)

        class Maker(type):
            def __call__(cls, *values: Any, **named: Any) -> Any:
                note(name, values, named)
                return real(*values, **named)

            def __instancecheck__(cls, value: Any) -> bool:
                return isinstance(value, real)

        return Maker(name, (real,), {})

    stand_ins: list[tuple[Any, str, Any]] = [
        (np.random, "default_rng", noting("default_rng", np.random.default_rng)),
        *((np.random, name, making(name)) for name in _MAKERS),
        (np.random, "seed", noting("numpy.random.seed", np.random.seed)),
        (random, "seed", noting("random.seed", random.seed)),
        (random.Random, "seed", noting("Random", random.Random.seed, 1)),
    ]
    by_original = {id(getattr(owner, name)): stand_in for owner, name, stand_in in stand_ins}
    with ExitStack() as stack:
        for owner, name, stand_in in stand_ins:
            stack.enter_context(patch.object(owner, name, stand_in))
        for namespace in namespaces:
            for name, value in list(namespace.items()):
                if id(value) in by_original:
                    stack.callback(namespace.__setitem__, name, value)
                    namespace[name] = by_original[id(value)]
        yield calls


def _is_users(seed: Any, frame: Any) -> bool:
    """Whether the user's code gave a seed, itself or through a library, as in `random_state=3`."""
    called = None  # the library's outermost frame
    # networkx generates its wrappers, which have no file.
    while frame and (is_installed(file := frame.f_code.co_filename) or "argmap" in file):
        called, frame = frame, frame.f_back
    if frame is None or frame.f_globals.get("__name__", "").startswith("pomg."):
        return False
    return called is None or any(
        type(v) is type(seed) and repr(v) == repr(seed) for v in called.f_locals.values()
    )
