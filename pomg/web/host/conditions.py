"""The versions of a game that groups can be dealt into."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pomg.agents.cliques import Cliques
from pomg.audit.design.plan import Plan
from pomg.audit.design.scenario import Scenario
from pomg.audit.design.spec import CONTROL, Spec
from pomg.kernel.api import Env, PomgError

MOST_CONDITIONS = 50


@dataclass(frozen=True)
class Condition:
    """One arm of a study in one of its designs, or a scenario by itself.

    Attributes:
        title: Its name on the host's page.
        env: The scenario with this condition's settings.
        arm: The study's arm.
        design: The level of each of the study's factors.
    """

    title: str
    env: Env
    arm: str = CONTROL
    design: dict[str, Any] = field(default_factory=dict)

    @property
    def design_title(self) -> str:
        """The level of each factor, in words."""
        return _in_words(self.design)

    def sized(self, seats: int | None) -> "Condition":
        """This condition with `seats` agents in a run; None keeps the scenario's number."""
        if seats is None:
            return self
        env = self.env.replace(n=seats)
        if _is_separate_groups(self.env):
            env = env.replace(network=env.network.replace(members=seats))
        return replace(self, env=env)


def conditions_of(spec: Spec) -> list[Condition]:
    """Each arm of a study in each design that it lists."""
    # A study without factors gets the audit's default ones, which no class was meant to play.
    plan = Plan(spec.replace(factors=spec.factors or {}, seeds=1, looks=()))
    if not isinstance(plan.base, Scenario):
        raise PomgError(
            "People cannot play this study's model, since pomg's kernel does not run it.",
            "Host a study of a pomg.Env.",
        )
    conditions = []
    for design, arms in zip(plan.designs, plan.cells, strict=True):
        for arm, variant in arms.items():
            words = [_in_words(design), arm if len(arms) > 1 else ""]
            title = ", ".join(filter(None, words))
            conditions.append(Condition(title, variant.env, arm, dict(design)))
    if len(conditions) > MOST_CONDITIONS:
        raise PomgError(
            f"The study has {len(conditions)} arms and designs; at most {MOST_CONDITIONS} can be "
            "hosted.",
            "List fewer factors or levels.",
        )
    return conditions


def _in_words(design: Mapping[str, Any]) -> str:
    return ", ".join(f"{factor} = {level}" for factor, level in design.items())


def natural_seats(conditions: list[Condition]) -> int | None:
    """The size of a group, for scenarios that are many separate groups; otherwise None."""
    sizes = {c.env.network.members if _is_separate_groups(c.env) else None for c in conditions}
    return sizes.pop() if len(sizes) == 1 else None


def _is_separate_groups(env: Env) -> bool:
    """Whether a scenario's default size is just many cliques that never affect each other."""
    local = env.reads is not None and env.writes is not None
    return isinstance(env.network, Cliques) and local and env.n == type(env).n
