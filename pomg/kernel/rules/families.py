"""What a component of each family may declare.

A class declares a fact as an attribute or a property, and a function with `@pomg.declares`. Neither
needs a base class, so the kernel reads through these views: `AsExposure(rule).hops`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from pomg.kernel.config.component import code_of, parameters
from pomg.kernel.config.errors import PomgError
from pomg.kernel.rules.columns import Column
from pomg.kernel.rules.reading import names_in

T = TypeVar("T")
Hook = Callable[..., Any] | None


class Fact(Generic[T]):
    """A descriptor for one declaration, which gives `default` if the component makes none."""

    def __init__(self, default: T) -> None:
        self.default = default

    def __set_name__(self, family: type, name: str) -> None:
        self.name = name

    def __get__(self, view: "AsPart", family: type) -> T:
        return getattr(view.part, self.name, self.default)


class AsPart:
    """Any component."""

    version = Fact[int](0)  # raised when its results change
    needs = Fact[Sequence[str]](())  # the columns that it reads
    check = Fact[Hook](None)  # (state): refuses a scenario that it does not fit
    files = Fact[Sequence[Path]](())  # input files, besides those among its parameters
    costly = Fact[bool](False)  # it asks a model or a person, so it gets no trial runs

    def __init__(self, part: Any) -> None:
        self.part = part.func if isinstance(part, partial) else part


class AsRule(AsPart):
    """A scheduler or an exposure rule. One that must remember keeps columns."""

    columns = Fact[Mapping[str, Column] | Callable[..., Mapping[str, Column]]]({})
    initial = Fact[Hook](None)  # (ids, rng): the initial values of those columns
    update = Fact[Hook](None)  # (state, rng): called before each stage


class AsScheduler(AsRule):
    """`(state, ids, rng) -> Turns`."""

    adaptive = Fact[bool](False)  # it is asked again after its turns, until it gives none
    pairing = Fact[bool](False)  # it gives agents partners


class AsExposure(AsRule):
    """`(state, ids, rng) -> Feed`."""

    hops = Fact[int | None](None)  # how many ties away it reads, if that has a bound
    most = Fact[int | None](None)  # the most slots in one reader's feed
    ranks_by = Fact[Sequence[str]](())  # hidden columns that its order may give away
    defines_reach = Fact[bool](False)  # other rules choose within it, if it is the scenario's
    layer = Fact[str | None](None)  # the layer of ties along which it shows agents
    stands_for = Fact[Hook](None)  # (state): the rule that it delegates to in this run


class AsPolicy(AsPart):
    """`(obs, rng) -> actions`; with a mind, `(obs, mind, rng) -> (actions, mind)`."""

    acts = Fact[Sequence[str]](())  # the actions that it takes
    initial = Fact[Hook](None)  # (obs, rng): a new mind
    starts_alike = Fact[bool](False)  # every agent's first mind is the same
    # For a mixture. (names of the mind's entries): its policies, by the prefix of their entries.
    # Its method `member(me, mind)` gives the index of one agent's policy.
    members = Fact[Hook](None)
    for_stage = Fact[Hook](None)  # (a stage's name): the policy that it delegates that stage to
    measure = Fact[Hook](None)  # (mind): further outcomes
    respond = Fact[Hook](None)  # (obs, mind, rng): answers to an interview
    outside = Fact[bool](False)  # a person decides, so a record must keep the actions


def policy_in(policy: Any, stage: str) -> Any:
    """The policy that decides in a stage, after unwrapping any `by_stage`."""
    while for_stage := AsPolicy(policy).for_stage:
        policy = for_stage(stage)
    return policy


class AsNetwork(AsPart):
    """`(n, rng) -> Network`."""

    open_size = Fact[bool](False)  # it makes as many agents as it is asked for
    reading = Fact[Any](None)  # how its file was read


class AsPopulation(AsPart):
    """`(ids, rng) -> {column: values}`."""

    ids = Fact[Collection[str] | None](None)  # the people that it has a row for, in that order


class AsScenario(AsPart):
    """How a scenario looks. All else that it declares is an attribute of `Env`."""

    positions = Fact[Hook](None)  # (state): an x and a y for each agent
    text = Fact[Any](None)  # (state): the world as text
    draw = Fact[Any](None)  # (state, ax): the world as a picture


@cache
def facts_of(family: type) -> frozenset[str]:
    """The names of all declarations that a family, such as `AsExposure`, has."""
    members = (item for base in family.__mro__ for item in vars(base).items())
    return frozenset(name for name, member in members if isinstance(member, Fact))


_FAMILIES = (AsScheduler, AsExposure, AsPolicy, AsNetwork, AsPopulation)


def declares(**facts: Any) -> Callable[[T], T]:
    """Give a plain function what a class would have as attributes: `@declares(hops=1)`."""
    known = frozenset[str]().union(*map(facts_of, _FAMILIES))
    for name in facts:
        meant = _meant(name, known)
        if meant:
            raise PomgError(f"Nothing reads the declaration {name!r}.", f"Did you mean {meant!r}?")

    def decorate(function: T) -> T:
        vars(function).update(facts)
        return function

    return decorate


def declared(component: Any, fact: str, default: Any = None) -> Any:
    """What a component declares, such as its `hops` or `needs`."""
    return getattr(AsPart(component).part, fact, default)


def refuse_misspelled(component: Any, known: frozenset[str]) -> None:
    """Refuse an attribute that nothing reads, if its name is nearly that of a declaration."""
    for cause in _misspelled(code_of(component), known):
        raise PomgError(cause, "If it is meant, give it another name, or start it with _.")


@cache
def _misspelled(code: Any, known: frozenset[str]) -> list[str]:
    owners = getattr(code, "__mro__", (code,))
    theirs = [o for o in owners if not (o.__module__ or "").startswith(("pomg.", "pettingzoo."))]
    members = {name: member for o in theirs for name, member in getattr(o, "__dict__", {}).items()}
    used = {name for member in members.values() for name in names_in(member)}
    return [
        f"{code.__name__} has {name!r}, which nothing reads. Did you mean {meant!r}?"
        for name, member in members.items()
        if (meant := _meant(name, known)) and meant not in members and name not in used
        if not isinstance(member, Column) and name not in parameters(code)
        if not hasattr(member, "stage") and not hasattr(member, "is_final")
    ]


def _meant(name: str, known: Collection[str]) -> str | None:
    """The known name that is one typo away: a letter added, dropped, changed or swapped."""

    def shortened(word: str) -> set[str]:
        return {word, *(word[:at] + word[at + 1 :] for at in range(len(word)))}

    if name in known or name.startswith("_"):
        return None
    near = (k for k in sorted(known) if k[0] == name[0] and shortened(k) & shortened(name))
    return next(near, None)
