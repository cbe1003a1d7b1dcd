"""Several policies in one population."""

import warnings
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from pomg.agents.priors import as_text, equal
from pomg.kernel.api import (
    Array,
    Choice,
    Component,
    Mind,
    NonNegative,
    Observation,
    PomgError,
    PomgWarning,
    Rng,
    State,
    Text,
    build,
)
from pomg.kernel.config.component import parts
from pomg.kernel.config.errors import unknown
from pomg.kernel.config.spec import label
from pomg.kernel.loop.actions import merge
from pomg.kernel.loop.each.marks import pure, python_only
from pomg.kernel.loop.minds import as_mind, check, write
from pomg.kernel.rules.families import AsPolicy
from pomg.kernel.rules.kinds import Kind
from pomg.kernel.rules.labels import Option, as_real


def _build_policies(policies: Any) -> Any:
    if isinstance(policies, Mapping) and policies and "use" not in policies:
        return {str(name): build("policy", policy) for name, policy in policies.items()}
    if isinstance(policies, list | tuple) and policies:
        return [build("policy", policy) for policy in policies]
    raise PomgError(
        f"mixed cannot take policies={policies!r}.",
        "Give a list, as in [voter,degroot], or names, as in {seller=voter,buyer=random}.",
    )


class Mixed(Component):
    """Several `policies`, dealt by `shares` (equal by default) or `by` a column such as `role`.

    With `by`, each policy is named for a value of the column, and one named `default` takes the
    rest. Shares are exact at the start; each newborn draws its own lot.
    """

    policies: Annotated[Any, PlainValidator(_build_policies)]
    shares: list[NonNegative] | None = None
    by: str | None = None

    def validate(self) -> None:
        if self.by and (self.shares or not isinstance(self.policies, dict)):
            raise PomgError(
                f"mixed goes by the column {self.by!r}, so it takes no shares and no plain list.",
                "Name each policy for a value, as in policies={seller=voter,default=random}.",
            )
        shares = self.shares
        if shares is not None and (
            len(shares) != len(self.policies) or not 0 < sum(shares) < np.inf
        ):
            raise PomgError(
                f"mixed has {len(self.policies)} policies and the shares {shares}.",
                "Give each policy one share, and at least one of them more than 0.",
            )

    @cached_property
    def named(self) -> dict[str, Any]:
        """The policies by name. Those in a list are named as written, and numbered if repeated."""
        if isinstance(self.policies, dict):
            return self.policies
        names = [label(policy).partition(":")[0] for policy in self.policies]
        names = [f"{n}-{at + 1}" if names.count(n) > 1 else n for at, n in enumerate(names)]
        return dict(zip(names, self.policies, strict=True))

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.by,) if self.by else ()

    def check(self, state: State) -> None:
        if not self.by:
            return
        values, kind = state.read(self.by, state.everyone), state.columns[self.by].kind
        for name in sorted(self.named.keys() - {"default"}):
            if isinstance(kind, Choice) and name not in kind.labels:
                raise unknown(f"value of {self.by!r}", name, kind.labels)
            if isinstance(kind, Text) and name not in values:  # a typo, or just a rare value
                problem = unknown(f"value of {self.by!r}", name, set(values))
                warnings.warn(str(problem), PomgWarning, stacklevel=2)
        self._by_value(values, kind)

    def assigned(self, mind: Mind) -> Array:
        """The name of each agent's policy, as in `policy.assigned(sim.minds)`."""
        if self.by:
            return mind["policy"]
        at = np.searchsorted(self._cumulative_shares, mind["lot"], side="right")
        return np.array(list(self.named), object)[at]

    def members(self, entries: Collection[str]) -> dict[str, Any]:
        """The policies, by the prefix of their mind entries, for the loop over single agents.

        Empty if `entries`, the names in the mind, lack the one that the method `member` reads.
        """
        known = "member" in entries or not self.by
        return {f"{name}/": policy for name, policy in self.named.items()} if known else {}

    def member(self, me: Any, mind: Any) -> int:
        """The index of the policy that one agent follows."""
        if not self.by:
            return sum(mind.lot >= step for step in self._cumulative_shares)
        value, found = getattr(me, self.by), self._default
        for position, name in enumerate(self._names):
            if _is_named(value, name):
                found = position
        if found != mind.member:
            self._reassign(mind, found, value)
        return found

    @python_only
    def _reassign(self, mind: Any, member: int, value: Any) -> None:
        if member < 0:
            raise self._no_policy(str(value))
        mind.member, mind.policy = member, self._names[member]

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(self.named)

    @cached_property
    def _default(self) -> int:
        return self._names.index("default") if "default" in self.named else -1

    @cached_property
    def _cumulative_shares(self) -> tuple[float, ...]:
        totals = np.cumsum(self.shares or [1.0] * len(self.named))
        return tuple((totals / totals[-1]).tolist())

    def initial(self, obs: Observation, rng: Rng) -> Mind:
        # Store the random draw and not the policy, so that an event can change the shares.
        within = sum(isinstance(part, Mixed) for part in parts(self.policies))
        lot = rng.uniform("mixed/lot", index=within)
        if obs.round == 0:
            lot = (lot.argsort().argsort() + 0.5) / len(lot)
        mind = self._reassigned(obs) or {"lot": lot}
        for name, policy in self.named.items():  # for every agent, since any may be reassigned
            initial = AsPolicy(policy).initial
            if initial:
                mind.update(_prefixed(name, as_mind(initial(obs, rng), len(obs))))
        return mind

    def __call__(self, obs: Observation, mind: Mind, rng: Rng) -> tuple[dict[str, Any], Mind]:
        changed = {name: values for name, values in self._reassigned(obs).items() if name in mind}
        assigned = self.assigned({**mind, **changed})
        actions: dict[str, Any] = {"notes": {"policy": assigned}}
        for name, policy in self.named.items():
            own = assigned == name
            if not own.any():
                continue
            if AsPolicy(policy).initial is None:
                given = policy(obs.take(own), rng.take(own))
            else:
                before = part_of(name, mind, own)
                given, after = policy(obs.take(own), before, rng.take(own))
                check(before, int(own.sum()), after or {})
                changed |= {key: mind[key].copy() for key in _prefixed(name, after or {})}
                write(changed, own, _prefixed(name, after or {}))
            merge(actions, given, obs, own, name)
        return actions, changed

    def measure(self, mind: Mind) -> dict[str, Any]:
        """Each policy's outcomes on its own agents, prefixed by its name if several have any."""
        measures = {n: m for n, p in self.named.items() if (m := AsPolicy(p).measure)}
        outcomes: dict[str, Any] = {}
        for name, measure in measures.items():
            own = self.assigned(mind) == name
            if own.any():
                found = measure(part_of(name, mind, own))
                outcomes.update(_prefixed(name, found) if len(measures) > 1 else found)
        return outcomes

    def _reassigned(self, obs: Observation) -> Mind:
        if not self.by:
            return {}
        column = obs.brief.columns.get(self.by)
        names = self._by_value(obs[self.by], column.kind if column else Text())
        positions = np.zeros(len(names), np.int64)
        for position, name in enumerate(self._names):
            positions[names == name] = position
        return {"policy": names, "member": positions}

    def _by_value(self, values: Array, kind: Kind) -> Array:
        names = np.full(len(values), "default" if "default" in self.named else None, object)
        for name in self.named:
            names[equal(values, kind, name)] = name
        known = names.astype(bool)
        if not known.all():
            raise self._no_policy(as_text(values[~known][:1], kind)[0])
        return names

    def _no_policy(self, value: str) -> PomgError:
        return PomgError(
            f"mixed has no policy for {self.by} = {value!r}.",
            "Add one under that name, or under the name default.",
        )


def _is_named(value: Any, name: str) -> bool:
    """Whether one agent's value equals a policy's name, read as text, an option or a number."""
    if isinstance(value, str) or (isinstance(value, Option) and name in value.labels.texts):
        return bool(value == name)
    return bool(as_real(value) == _as_number(name))


@pure
def _as_number(name: str) -> float:
    try:
        return float({"true": 1, "false": 0}.get(name.lower(), name))
    except ValueError:
        return np.nan


def _prefixed(name: str, entries: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{name}/{key}": values for key, values in entries.items()}


def part_of(name: str, mind: Mind, own: Array) -> Mind:
    """The mind that the policy `name` keeps, for the agents that the mask `own` selects."""
    prefix = f"{name}/"
    return {k.removeprefix(prefix): v[own] for k, v in mind.items() if k.startswith(prefix)}
