"""The probe's checks: each is two situations that differ in one thing that a policy sees."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pomg.audit.probe.shifts import ends
from pomg.kernel.adapters.env import Env
from pomg.kernel.config.component import Component, settings
from pomg.kernel.config.errors import PomgError
from pomg.kernel.config.spec import label
from pomg.kernel.fast import Array
from pomg.kernel.loop.sim import Sim
from pomg.kernel.rules.columns import full_name, own, table_of
from pomg.kernel.rules.kinds import Choice, Number, Text
from pomg.kernel.world.feed import Feed
from pomg.kernel.world.keys import texts
from pomg.kernel.world.rng import Rng
from pomg.kernel.world.state import State
from pomg.llm.model import models_in
from pomg.policies.llm import LLM
from pomg.policies.llm.disguise import labels_of
from pomg.policies.llm.wording import PARAPHRASES

RESPONDS, STEADY = "responds", "steady"
DISGUISE = "disguise"
CHARACTERS = ("cautious, private and distrustful", "bold, outgoing and trusting")

Edit = Callable[[Sim], object]


@dataclass(frozen=True, eq=False)
class Check:
    """`edits` make the two situations, and are empty if the check does not apply.

    The checks in `otherwise` are tried in turn while the policy shows no response.
    """

    name: str
    change: str
    expected: str
    edits: Sequence[Edit] = ()
    otherwise: Sequence["Check"] = ()

    @property
    def title(self) -> str:
        """A name that no other check has."""
        return f"{self.name}: {self.change}"


def language_models(policy: Any) -> list[LLM]:
    """The policy itself, or those of its parts, that are the policy `llm`."""
    return [model for model in models_in(policy) if isinstance(model, LLM)]


def with_models(policy: Any, **changes: Any) -> Any:
    """The policy with these settings in each of its `language_models`."""
    if isinstance(policy, LLM):
        return policy.replace(**changes)
    if not language_models(policy):
        return policy
    if isinstance(policy, Component):
        holders = {name: v for name, v in settings(policy).items() if language_models(v)}
        return policy.replace(**with_models(holders, **changes))
    if isinstance(policy, Mapping):
        return {name: with_models(part, **changes) for name, part in policy.items()}
    return type(policy)(with_models(part, **changes) for part in policy)


def checks_of(sim: Sim, paraphrases: Sequence[Any]) -> Iterator[Check]:
    """The checks of the policy that plays `sim`, in the order of the report."""
    env, policy = sim.env, sim.env.policy

    incentives = [name for name in env.announced if len(_range(env, name, 5)) == 2]
    for name in incentives:
        yield replace(_incentive(env, name, 5), otherwise=[_incentive(env, name, 50)])
    edits: list[Edit]
    if not incentives:
        edits = [partial(_reward, amount=amount) for amount in (-10, 10)]
        yield Check("incentives", "the last payoff from -10 to 10", RESPONDS, edits)

    # Some rules ignore what is far from their own view, and some only compare their sources.
    near = [partial(_feeds, change=partial(_shifted, by=by)) for by in (-0.125, 0.125)]
    otherwise = [
        Check("feed", "all a little below, or above, the agent's own", RESPONDS, near),
        Check("feed", "as it is, or empty", RESPONDS, (_same, partial(_feeds, change=_emptied))),
    ]
    far = [partial(_feeds, change=partial(_shifted, by=by)) for by in (-1, 1)]
    yield Check("feed", "all at the lowest value, or at the highest", RESPONDS, far, otherwise)

    if env.persona or (sim.minds and (type(policy) is not LLM or policy.faculties)):
        yield Check("persona", "another agent's attributes and mind", RESPONDS, (_same, _swap))
    else:
        edits = [partial(_tell, name="character", text=text) for text in CHARACTERS]
        yield Check("persona", "told that it is cautious, or bold", RESPONDS, edits)

    yield from _wordings(policy, paraphrases)

    models = language_models(policy)
    if models:
        edits = [_with_models(policy, order=order) for order in ("listed", "reversed")]
        averaged = " (the policy averages both)" if models[0].order == "balanced" else ""
        yield Check("option order", f"listed or reversed{averaged}", STEADY, edits)
    else:
        yield Check("option order", "the policy lists no options", STEADY)

    edits = [partial(_rename, name=name) for name in ("Anna", "Omar")]
    yield Check("renaming", "another name for it, and other ids for all", STEADY, edits)
    aside = partial(_tell, name="shoe_size", text="medium")
    yield Check("irrelevant", "told its shoe size", STEADY, (_same, aside))

    if models and labels_of(env):
        own_labels = _same if models[0].labels == "own" else _with_models(policy, labels="own")
        for style in "neutral", "nonsense":
            sides = own_labels, _with_models(policy, labels=style)
            yield Check(DISGUISE, f"{style} words for its labels", STEADY, sides)
    elif models:
        yield Check(DISGUISE, "the scenario has no labels", STEADY)


def _wordings(policy: Any, paraphrases: Sequence[Any]) -> Iterator[Check]:
    variants = {label(variant): variant for variant in paraphrases}
    models = language_models(policy)
    if models and not paraphrases:
        others = (wording for wording in PARAPHRASES if wording != models[0].wording)
        variants = {f"the {name} wording": with_models(policy, wording=name) for name in others}
    for name, variant in variants.items():
        yield Check("paraphrase", name, STEADY, (_same, partial(_set, policy=variant)))
    if not variants:
        yield Check("paraphrase", "the policy has no wording", STEADY)


def _with_models(policy: Any, **changes: Any) -> Edit:
    return partial(_set, policy=with_models(policy, **changes))


def _incentive(env: Env, name: str, times: int) -> Check:
    low, high = _range(env, name, times)
    edits = [partial(_set, **{name: end}) for end in (low, high)]
    return Check("incentives", f"{name} from {low:g} to {high:g}", RESPONDS, edits)


def _range(env: Env, name: str, times: int) -> list[float]:
    """A low and a high value of a numeric parameter, as far out as the scenario allows."""
    now, found = getattr(env, name), []
    if name not in settings(env) or isinstance(now, bool) or not isinstance(now, int | float):
        return []
    size = abs(now) or 1
    for tries in ((0, now / 4, 1, now), (times * size, 5 * size, 2 * size, 1, now)):
        for value in tries:
            with suppress(PomgError):
                found.append(getattr(env.replace(**{name: value}), name))
                break
    return sorted(set(found))


def _same(sim: Sim) -> None:
    pass


def _set(sim: Sim, /, **changes: Any) -> None:
    sim.state.env = sim.env.replace(**changes)


def _reward(sim: Sim, amount: float) -> None:
    sim.state["_reward"] = amount


def _tell(sim: Sim, name: str, text: str) -> None:
    """Give everyone an attribute that only they know."""
    sim.state.columns[name] = own(Text())
    sim.state.arrays[name] = np.full(sim.state.size(), text, object)
    _set(sim, persona=(*sim.env.persona, name))


def _rename(sim: Sim, name: str) -> None:
    _tell(sim, "name", name)
    # Keys stay as they were, and with them everyone's random draws.
    sim.state["id"] = texts(f"{name[0]}{number}" for number in range(sim.state.size()))


def _swap(sim: Sim) -> None:
    for values in (*(sim.state[name] for name in sim.env.persona), *sim.minds.values()):
        values[...] = np.roll(values, len(values) // 2, axis=0)


def _feeds(sim: Sim, change: Callable[[State, Feed], Feed]) -> None:
    """Change what every feed shows, and leave the agents' own columns as they are."""

    def changed(rule: Any, state: State, ids: Array, rng: Rng) -> Feed:
        return change(state, rule(state, ids, rng))

    env = sim.env
    feeds = {name: partial(changed, rule) for name, rule in env.feeds.items()}
    sim.state.env = type(type(env).__name__, (type(env),), {"feeds": feeds})(**settings(env))


def _shifted(state: State, feed: Feed, by: float) -> Feed:
    """Move what each slot shows by a share of its range: from the reader's value, if an agent."""
    values = {}
    for name, column in state.env.all_columns.items():
        kind = column.kind
        ordered = isinstance(kind, Choice | Number) and not kind.shape
        if ordered and column.visibility == "shown" and table_of(name) == feed.table:
            low, high = ends(kind, state[name])
            start = state[name][feed.readers if feed.table == "agents" else feed.rows]
            start = start.astype(int) if isinstance(kind, Choice) else start
            moved = np.clip(start + by * (high - low), low, high)
            moved = moved if np.issubdtype(kind.dtype, np.floating) else moved.round()
            values[name.removeprefix(full_name(feed.table, ""))] = moved.astype(kind.dtype)
    return feed.showing(**values)


def _emptied(state: State, feed: Feed) -> Feed:
    return feed.where(np.zeros(len(feed.rows), bool))
