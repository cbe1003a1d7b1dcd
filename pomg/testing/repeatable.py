"""Checks that a run depends on its seed and its `State`, and on nothing else."""

import inspect
import os
import pickle
import random
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from pomg.kernel.api import Component, Env, Sim
from pomg.kernel.config.component import code_of, parts
from pomg.testing.probes import Broken, differing
from pomg.testing.variants import Case


def runs(case: Case) -> None:
    """It plays to the end without an error."""
    case.start().play(batch=False)


def state(case: Case) -> None:
    """Nothing evolves outside the State."""
    runs(case)  # fills whatever is only a cache
    before, sim = _kept(case.env), case.start()
    while True:
        now = _kept(case.env)
        for name in now:
            if now[name] != before.get(name):
                raise Broken(
                    f"{name} changes during a run, outside the State. Forks, checkpoints and "
                    "replays would not carry it, and runs in one process would share it.",
                    'Keep it in a column, such as "world.count": pomg.hidden(pomg.Number()). '
                    "A policy keeps what it remembers in its mind.",
                )
        if sim.done:
            return
        sim.play(1, batch=False)


def _kept(env: Env) -> dict[str, bytes]:
    """The data on the scenario and its rules, and the variables that their code names."""
    kept = {}
    for rule in [env, *env.all_rules, *parts(env.policy)]:
        for name, value in _variables(rule):
            code = callable(value) or inspect.ismodule(value) or isinstance(value, Component)
            if code or name.endswith("__"):
                continue
            try:
                kept[name] = pickle.dumps(value)
            except Exception:  # a property, a lock or a generator
                continue
    return kept


def _variables(rule: Any) -> Iterator[tuple[str, Any]]:
    code = code_of(rule)
    owners = [c for c in getattr(code, "__mro__", [code]) if c not in Env.__mro__]
    members = {
        k: v for owner in reversed(owners) for k, v in getattr(owner, "__dict__", {}).items()
    }
    for name, value in {**members, **getattr(rule, "__dict__", {})}.items():
        yield f"{code.__name__}.{name}", value
    for function in filter(inspect.isfunction, [code, *members.values()]):
        for name in function.__code__.co_names:
            if name in function.__globals__:
                yield f"The global variable {name}", function.__globals__[name]
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            yield f"The enclosed variable {name}", cell.cell_contents
        for default in function.__defaults__ or ():
            yield f"A default argument of {function.__name__}()", default


def determinism(case: Case) -> None:
    """The same seed gives the same run, also from a fork."""
    remedy = (
        'Draw from the `rng` that is passed in, as in rng.uniform("name", ids), or from '
        'rng.generator("name") for chance that belongs to no agent.'
    )
    before = _shared_generators()
    first = case.start().play(batch=False)
    for name in differing(before, _shared_generators()):
        raise Broken(f"The run uses the global random state of `{name}`.", remedy)
    second = case.start().play(case.env.rounds // 2, batch=False)
    fork = second.fork()
    if second.play(batch=False).digest != first.digest:
        raise Broken(
            f"Two runs with one seed differ in {difference(first, second)}.",
            f"{remedy} Look for default_rng(), the clock, and values kept between runs.",
        )
    if fork.play(batch=False).digest != first.digest:
        raise Broken(
            f"A fork of the run differs from the run in {difference(first, fork)}.",
            "Keep all that evolves in columns, and never edit a value of a mind in place.",
        )


def compiled(case: Case) -> None:
    """Rules for one agent give the same run compiled as in plain Python."""
    if case.changes.keys() & {"exposure", "policy"}:  # each would be compiled anew
        return
    with mock.patch.dict(os.environ, POMG_COMPILE="1"):
        fast = case.start().play()
    plain = case.start().play(batch=False)
    if fast.digest != plain.digest:
        raise Broken(
            f"The compiled run and the plain one differ in {difference(fast, plain)}.",
            "Look for a rule that keeps something outside the world and the mind. Else the fault "
            "is in pomg's compiler: play with POMG_PLAIN=1, and report it.",
        )


def _shared_generators() -> dict[str, str]:
    numpy = pickle.dumps(np.random.get_state()).hex()  # noqa: NPY002
    return {"np.random": numpy, "random": str(hash(random.getstate()))}


def difference(a: Sim, b: Sim) -> str:
    """Where two runs differ, in words."""
    for name in differing(a.state.arrays, b.state.arrays):
        if name in a.state.columns:
            return f"the column {name!r}"
    return "their outcomes, rewards, ties or failures"
