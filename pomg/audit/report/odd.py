"""A model description in the ODD outline (Grimm and others, 2020), from the declarations."""

import inspect
from typing import Any

import pandas as pd

from pomg.audit.context import Section
from pomg.audit.design.plan import Plan
from pomg.audit.design.scenario import Scenario
from pomg.audit.design.spec import CONTROL
from pomg.audit.running.tables import Table
from pomg.kernel.adapters.env import Env
from pomg.kernel.config.component import REQUIRED, code_of, parameters, settings
from pomg.kernel.config.spec import label
from pomg.kernel.loop.start import network_in_use
from pomg.kernel.rules.columns import table_of
from pomg.kernel.rules.families import AsPolicy
from pomg.kernel.world.network import Network

_SEEN_BY = {"shown": "its owner, and others if exposed", "own": "its owner", "hidden": "no agent"}
_RULES = ("initial", "inform", "setup", "legal", "transition", "reward", "settle", "done")


def odd(plan: Plan, table: Table) -> Section:
    player = plan.cells[plan.reference][CONTROL].player
    if not isinstance(player, Scenario):
        rows = [(name, label(value)[:300]) for name, value in player.settings.items()]
        frame = pd.DataFrame(rows, columns=["setting", "value"])
        calls = (tuple(call) for facts in table.facts for call in facts.get("calls", ()))
        listed = pd.DataFrame(list(dict.fromkeys(calls)), columns=["place", "call", "order"])
        inner = [Section("Calls that reach the agents", table=listed)] if len(listed) else []
        return Section("Model description", player.describe(), _shortened(plan, frame), parts=inner)
    env = player.env
    sizes = sorted({facts["agents"] for facts in table.facts if facts})
    agents = " to ".join(dict.fromkeys(f"{n:,}" for n in sizes[:1] + sizes[-1:])) or "The"
    inputs = ", ".join(sorted({path.name for path in plan.files}))
    events = [_about("Event", event) for event in env.events]
    parts = [
        (
            "Purpose and patterns",
            [env.about, f"It is judged by: {', '.join(table.outcomes)}."],
            None,
        ),
        (
            "Entities, state variables and scales",
            [
                f"{agents} agents play up to {env.rounds:,} rounds.",
                _about("Space", env.space_in_use),
            ],
            _columns(env),
        ),
        ("Process overview and scheduling", _process(env), _actions(env)),
        ("Design concepts", _concepts(env, table), None),
        ("Initialization", _start(env), None),
        ("Input data", [f"Files: {inputs}." if inputs else "No file is read.", *events], None),
        ("Submodels", _submodels(env), _parameters(env)),
    ]
    return Section(
        "Model description",
        "The reference design's control arm in the ODD outline, generated from the scenario's "
        "declarations. The reasons for its assumptions are for its author to add.",
        parts=[
            Section(
                title, plan.shortened("\n\n".join(filter(None, texts))), _shortened(plan, frame)
            )
            for title, texts, frame in parts
        ],
    )


def _shortened(plan: Plan, frame: pd.DataFrame | None) -> pd.DataFrame | None:
    return None if frame is None or frame.empty else frame.map(plan.shortened)


def _summary(code: Any) -> str:
    return " ".join(inspect.cleandoc(code.__doc__ or "").split("\n\n")[0].replace("`", "").split())


def _about(role: str, component: Any) -> str:
    if component is None:
        return ""
    if isinstance(component, Network):
        return f"{role}: given as an object."
    return f"{role}: {label(component)[:300]}. {_summary(code_of(component))}".strip()


def _columns(env: Env) -> pd.DataFrame:
    rows = [
        (table_of(name), name.rpartition(".")[2], str(c.kind), _SEEN_BY[c.visibility], c.about)
        for name, c in env.all_columns.items()
    ]
    return pd.DataFrame(rows, columns=["entity", "variable", "values", "seen by", "meaning"])


def _process(env: Env) -> list[str]:
    stages = f"the stages {', '.join(env.stages)}" if len(env.stages) > 1 else "one stage"
    fixed = [
        f"In the stage {name}, the rules fix the scheduler: {label(stage.scheduler)}."
        for name, stage in env.stages.items()
        if stage.scheduler
    ]
    return [
        f"A round has {stages}. The scheduler cuts a stage into turns. The agents of a turn see "
        "their feeds and decide on the same state; then their actions take effect.",
        _about("Scheduler", env.scheduler),
        *fixed,
    ]


def _actions(env: Env) -> pd.DataFrame:
    rows = [
        (name, ", ".join(stage.roles or ["everyone"]), action, str(kind))
        for name, stage in env.stages.items()
        for action, kind in env.all_actions.items()
        if stage.actions is None or action in stage.actions
    ]
    return pd.DataFrame(rows, columns=["stage", "who", "action", "values"])


def _concepts(env: Env, table: Table) -> list[str]:
    remembers = AsPolicy(env.policy).initial is not None
    told = f"Agents are told the parameters {', '.join(env.announced)}." if env.announced else ""
    return [
        _about("Adaptation and objectives", env.policy),
        f"Learning: the policy keeps {'a private' if remembers else 'no'} state between turns.",
        *(_about(f"Sensing and interaction ({name})", rule) for name, rule in env.feeds.items()),
        told,
        "Stochasticity: none; no run drew a number."
        if table.exact
        else "Stochasticity: each draw is a hash of the seed, its purpose, the time and the agent, "
        "so designs and arms on one seed share their luck.",
        "Observation: the outcomes are measured at the start and after every round.",
    ]


def _start(env: Env) -> list[str]:
    parts = {"Network": network_in_use(env), "Population": env.population, "Prior": env.prior}
    return [_about(*part) for part in parts.items()]


def _submodels(env: Env) -> list[str]:
    own = [name for name in _RULES if getattr(type(env), name) is not getattr(Env, name)]
    notes = {name: _summary(getattr(type(env), name)) for name in own}
    return [
        f"The rules are the methods {', '.join(own)} of {type(env).__name__}.",
        *(f"{name}: {note}" for name, note in notes.items() if note),
    ]


def _parameters(env: Env) -> pd.DataFrame:
    names = [name for name in parameters(type(env)) if name not in parameters(Env)]
    rows = [(name, label(getattr(env, name))[:300]) for name in names]
    for role in ("space_in_use", "scheduler", "exposure", "policy"):
        if (part := getattr(env, role)) is not None:
            defaults = {
                k: d for k, (_, d) in parameters(code_of(part)).items() if d is not REQUIRED
            }
            values, owner = defaults | settings(part), role.removesuffix("_in_use")
            rows += [(f"{owner}.{name}", label(value)[:300]) for name, value in values.items()]
    return pd.DataFrame(rows, columns=["parameter", "value"])
