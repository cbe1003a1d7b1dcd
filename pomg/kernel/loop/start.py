"""The start of a run: who exists, their ties and attributes, and who knows what.

- A network is `(n, rng) -> Network`. It declares `open_size` if it makes as many as it is asked.
- A population is `(ids, rng) -> {column: values}`. One with a row for each of some named people
  declares their `ids` and returns its columns in that order.
- A prior is `(state, ids, rng) -> the rows of those who know`.
"""

import inspect
import warnings
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from pomg.kernel.config.component import Component, checked, parts, settings
from pomg.kernel.config.errors import PomgError, PomgWarning, unknown
from pomg.kernel.config.nested import split
from pomg.kernel.config.spec import build, label
from pomg.kernel.fast import Array
from pomg.kernel.loop.each.rule import per_agent
from pomg.kernel.loop.tie_start import TieStart
from pomg.kernel.rules.columns import BUILT_IN, hidden, own, table_of
from pomg.kernel.rules.families import (
    AsExposure,
    AsNetwork,
    AsPart,
    AsPolicy,
    AsPopulation,
    AsScenario,
    AsScheduler,
    facts_of,
    policy_in,
    refuse_misspelled,
)
from pomg.kernel.rules.kinds import Number, Text
from pomg.kernel.rules.roles import apportion
from pomg.kernel.rules.scenario import Rules
from pomg.kernel.rules.start_only import read_only_at_start
from pomg.kernel.world import moving
from pomg.kernel.world.initial import declare, follow_given_roles, initialize, set_rows
from pomg.kernel.world.keys import id_order, texts
from pomg.kernel.world.network import Graph, Network, is_missing, plain_name
from pomg.kernel.world.rng import Rng, as_rows
from pomg.kernel.world.roles import clear_unheld, has_role
from pomg.kernel.world.state import State

if TYPE_CHECKING:
    from pomg.kernel.rules.events import Event

ONLY_AT_THE_START = {"n", "population", "prior", "persona", "relabeled", "roles", "space"}
_DECLARATIONS = frozenset({*vars(Rules), *facts_of(AsScenario), "caps"})
_signature = cache(inspect.signature)
_NOBODY = Network.numbered(Graph.of(0))


def start(env: Rules, seed: int, strict: bool = True) -> State:
    """Build the state at round 0, and check that the scenario's components fit it."""
    empty = State(env, seed, _NOBODY)
    blank = Rng(empty, empty.everyone, "network")
    network = _network(env, blank)
    roster = AsPopulation(env.population).ids
    if env.relabeled:
        dealt = _dealt_ids(env, network.ids, blank)
        new_id = dict(zip(network.ids, dealt, strict=True))
        network = network.renamed(dealt)
        roster = None if roster is None else [new_id[name] for name in roster]
    state = State(env, seed, network)
    state.strict, state.drew, ids = strict, empty.drew, state.everyone
    ties = TieStart(state, network, ids)
    declare(state)
    ties.fill()

    tables = [(ids, network.attributes)]
    if env.population is not None:
        rows = ids if roster is None else state.rows_of(roster)
        tables.append((rows, env.population(rows, Rng(state, rows, "population"))))
    given = [column for rows, table in tables for column in _populate(state, rows, table)]
    follow_given_roles(state, given)
    if env.roles and any(name == "role" for name, _, _ in given):
        _refuse_overruled_roles(state)
    for name in env.persona:
        if name not in state or name in env.all_columns or name in BUILT_IN:
            extra = state.columns.keys() - env.all_columns.keys() - BUILT_IN.keys()
            raise unknown("attribute in `persona`", name, extra)
    if state.fixed:
        moving.place(state, ids)
    if env.prior is not None:
        check_needs(state, env.prior)
        informed = np.unique(as_rows(env.prior(state, ids, Rng(state, ids, "prior"))))
        with state.watching():
            env.inform(state, informed)
        for name, rows, values in given:  # given values override the prior's
            state.arrays[name][rows] = state[name][rows] if name in state.fixed else values
        clear_unheld(state, ids)
    with state.watching():
        env.setup(state, Rng(state, ids, "setup"))
    check_rules(state)
    for event in env.events:
        check_event(state, event)
    return state


def _refuse_overruled_roles(state: State) -> None:
    """Refuse a changed setting `roles` if the agents' own column `role` contradicts it."""
    env, declared = state.env, type(state.env).roles
    if declared and env.roles == apportion(declared, env.n):
        return
    found = {role: int(has_role(state, state.everyone, [role]).sum()) for role in env.roles}
    if found != apportion(env.roles, state.size()):
        raise PomgError(
            f"The setting `roles` is {env.roles}, but the population or the network gives {found}.",
            "Leave out the setting, or their column `role`.",
        )


def _dealt_ids(env: Rules, ids: Array, rng: Rng) -> Array:
    """The ids in a random order. Roles go by the order of ids, so each role keeps its own."""
    counts = apportion(env.roles, len(ids)).values() if env.roles else ()
    generator, by_role = rng.generator("relabel"), np.split(ids, np.cumsum([*counts], dtype=int))
    return np.concatenate([generator.permutation(part) for part in by_role])


def headcount(env: Rules) -> int:
    """How many agents a run starts with."""
    if AsNetwork(env.network).open_size:
        roster = AsPopulation(env.population).ids
        return env.n if roster is None else len(roster)
    empty = State(env, 0, _NOBODY)
    return len(_network(env, Rng(empty, empty.everyone, "network")).ids)


def network_in_use(env: Rules) -> Any:
    """The network to build. In a space, the default network is replaced by an empty one."""
    usual = type(env).network is Rules.network and env.network == _usual_network()
    return build("network", "empty") if usual and env.space_in_use is not None else env.network


@cache
def _usual_network() -> Any:
    return build("network", Rules.network)


def _network(env: Rules, rng: Rng) -> Network:
    source = network_in_use(env)
    if source is not env.network:
        env = env.replace(network=source)
    roster, is_open = AsPopulation(env.population).ids, AsNetwork(env.network).open_size
    made = env.network(len(roster) if roster is not None and is_open else env.n, rng)
    network = made if isinstance(made, Network) else build("network", made)(env.n, rng)
    if roster is not None and is_open and len(roster) == len(network.ids):
        network = network.renamed(texts(roster)[id_order(list(roster))])
    elif roster is not None:
        network = _joined(network, roster)
    if not len(network.ids) and env.n:
        raise PomgError(
            f"The network {label(env.network)} has no agents.", "For an empty start, set n = 0."
        )
    if env.n not in (type(env).n, len(network.ids)) and not (is_open and roster is None):
        raise PomgError(
            f"n is {env.n}, but the network or population has {len(network.ids)} agents.",
            "Leave out n, or use a generator without a size of its own, such as barabasi-albert.",
        )
    return network


def _joined(network: Network, roster: Collection[str]) -> Network:
    tied, listed = set(network.ids), set(roster)
    if not tied & listed:
        raise PomgError(
            f"No id of the population ({_some(listed)}) is in the network ({_some(tied)}).",
            "Write the ids the same way in both.",
        )
    absent, extra = tied - listed, listed - tied
    if absent:
        _warn(f"The population omits {len(absent)} ids, which keep their defaults: {_some(absent)}")
    if not extra:
        return network
    _warn(f"{len(extra)} ids of the population are not in the network, and so have no ties: "
          f"{_some(extra)}")  # fmt: skip
    return network.renamed([*network.ids, *extra])


def changed(env: Rules, changes: Mapping[str, Any]) -> Rules:
    """The rules with other settings, for a run in progress. The space stays the same."""
    other = env.replace(**changes)
    other.__dict__.pop("all_columns", None)
    other.__dict__["space_in_use"] = env.space_in_use
    return other


def adopt(state: State, env: Rules) -> None:
    """Switch a run in progress to other rules. If they do not fit, the state is unchanged."""
    trial = state.copy()
    trial.env = env
    declare(trial)
    if env.network != state.env.network:
        _rewire(trial)
    check_rules(trial)
    vars(state).update(vars(trial))


def _rewire(state: State) -> None:
    """Give the agents of a running game the ties of the scenario's network."""
    rng, ids = Rng(state, state.everyone, "network"), state.everyone
    network = state.env.network(len(ids), rng)
    is_open = AsNetwork(state.env.network).open_size and len(network.ids) == len(ids)
    rows = ids if is_open else state.rows_of(network.ids)
    a, b, weights = network.graph.ties()
    state.graph = Graph.of(state.size(), rows[a], rows[b], weights, network.graph.directed)
    ties = TieStart(state, network, rows)
    initialize(state, np.arange(state.size()), ties.declared.keys())
    ties.fill()
    state.cut_ties(np.flatnonzero(~state["present"]))


def _populate(
    state: State, rows: Array, table: Mapping[str, Any]
) -> Iterator[tuple[str, Array, Array]]:
    """Set and yield the declared columns that `table` names; keep its others as attributes."""
    stored = [n for n in state.columns if n in state.arrays and table_of(n) == "agents"]
    by_spelling = {plain_name(name): name for name in stored}
    for written, given in table.items():
        name, values = by_spelling.get(plain_name(written), written), np.asarray(given)
        if name == "id":
            continue
        missing = is_missing(values)
        if name in stored and name not in BUILT_IN and name not in state.attributes:
            if missing.any():
                _warn(f"{missing.sum()} agents have no {name!r}, and keep their defaults")
            set_rows(state, name, rows[~missing], values[~missing], "the population")
            yield name, rows[~missing], state.arrays[name][rows[~missing]]
        else:
            _add_attribute(state, name, rows[~missing], values[~missing])


def _add_attribute(state: State, name: str, rows: Array, values: Array) -> None:
    # A dot would name a table, and the kernel's and derived columns are not to be overwritten.
    name = name.replace(".", "_").lstrip("_")
    if name in state and name not in state.attributes:
        name = f"{name}_given"
    numeric = values.dtype.kind in "biuf"
    whole = numeric and values.dtype.kind != "f" and len(rows) == state.size()
    kind = Number(integer=whole, shape=values.shape[1:]) if numeric else Text()
    state.columns[name] = (own if name in state.env.persona else hidden)(kind)
    state.arrays[name] = kind.blank(state.size())
    if numeric and not whole:
        state[name] = np.nan
    state[name][rows] = values if numeric else texts(values)
    state.attributes.append(name)


def check_rules(state: State) -> None:
    """Refuse, before any turn, a rule or policy that does not fit the scenario."""
    env = state.env
    refuse_misspelled(env, _DECLARATIONS)
    for name in state.columns.keys() - env.all_columns.keys() - {"ties.key", "ties.layer"}:
        if table_of(name) == "ties":
            raise PomgError(f"A rule declares the column {name!r}.", "Declare it in the scenario.")
    for components, family in [
        (env.schedulers, AsScheduler),
        (env.feeds, AsExposure),
        (env.policy, AsPolicy),
        (env.network, AsNetwork),
        (env.population, AsPopulation),
    ]:
        for part in parts(components):
            refuse_misspelled(part, facts_of(family))
    for rule in [*env.schedulers.values(), *env.feeds.values()]:
        _check_arguments(rule, "state, ids, rng")
    check_needs(state, env.policy, visible=True)
    for policy in (policy_in(env.policy, stage) for stage in env.stages if env.actions_in(stage)):
        _check_arguments(policy, "obs, mind, rng" if AsPolicy(policy).initial else "obs, rng")
    for rule in env.all_rules:
        _check_part(state, rule, visible=False)
    if env.reach_rule is not None and not env.costly:
        _check_reach(state)
    for policy in parts(state.env.policy):
        for name in AsPolicy(policy).acts:
            if name not in state.env.all_actions:
                raise PomgError(
                    f"The policy {label(policy)} takes the action {name!r}, "
                    f"which {type(state.env).__name__} does not have.",
                    f"Choose a policy for the actions {', '.join(state.env.all_actions)}.",
                )


def _check_reach(state: State) -> None:
    """In a space, a feed of agents cannot stand in for one of cells, nor the other way round."""
    env, drew, ids = state.env, state.drew, state.everyone[:1]
    who, rng = f"The exposure rule {label(env.exposure)}", Rng(state, ids, "feed/feed")
    ours = env.reach_rule(state, ids, rng).table
    try:
        shown = env.exposure(state, ids, rng).table
    except PomgError as error:
        if ours != "cells":
            raise
        raise PomgError(
            f"{who} needs other than {ours} within reach. {error.cause}", error.remedy
        ) from None
    state.drew = drew
    if {ours, shown} == {"agents", "cells"}:
        raise PomgError(
            (
                f"{who} needs a scenario whose feed holds {shown}, "
                f"and that of {type(env).__name__} holds {ours}."
            ),
            "Choose a rule that picks among what is within reach, such as sample or dropout.",
        )


def _check_arguments(component: Any, arguments: str) -> None:
    if per_agent(component):
        return  # it has arguments of its own
    try:
        if isinstance(component, Component) and callable(component):
            _signature(type(component).__call__).bind(component, *arguments.split())
        else:
            inspect.signature(component).bind(*arguments.split())
    except TypeError:
        raise PomgError(
            f"{label(component)} cannot be called as ({arguments}).",
            "A policy takes (obs, rng), or (obs, mind, rng) if it has an `initial`; a scheduler "
            "and an exposure rule take (state, ids, rng). Mark a rule for one agent, such as "
            "(me, feed, rng), with @pomg.each.",
        ) from None


def check_event(state: State, event: "Event") -> None:
    """Refuse now what would otherwise fail when the event falls due."""
    early = ONLY_AT_THE_START & {name.partition(".")[0] for name in event.set}
    if early:
        raise PomgError(
            f"{min(early)!r} decides how a run starts, and cannot change once it has.",
            "Start a new run with it.",
        )
    for whole in split(event.set)[1]:
        raise PomgError(
            f"A planned event sets a part of {whole!r}, and can only set all of it.",
            f"Give {whole} with all its parameters, as in set={{exposure=(sample:k=2)}}.",
        )
    checked(type(state.env), event.set, partly=True)
    for name in sorted(event.set.keys() & read_only_at_start(state.env)) if event.set else ():
        _warn(
            f"Only the start reads {name!r}, so this change does nothing: start a new run with it"
        )
    check_needs(state, {key: value for key, value in settings(event).items() if key != "set"})
    _check_part(state, event, visible=False)


def check_needs(state: State, components: Any, visible: bool = False) -> None:
    for part in parts(components):
        _check_part(state, part, visible)


def _check_part(state: State, part: Any, visible: bool) -> None:
    for name in AsPart(part).needs:
        column = state.columns.get(name)
        if column is None:
            have = [name for name in state.columns if name not in BUILT_IN and name[0] != "_"]
            raise PomgError(
                f"{label(part)} needs the column {name!r}, "
                f"which {type(state.env).__name__} does not have.",
                f"Add it to the population, or use one of: {', '.join(have)}.",
            )
        if visible and column.visibility == "hidden":
            raise PomgError(
                f"The policy {label(part)} needs the column {name!r}, which is hidden.",
                "Declare it with pomg.own(...), or name an attribute in the setting `persona`.",
            )
    check = AsPart(part).check
    if check:
        check(state)


def _some(ids: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(ids)[:3])) + (", ..." if len(ids) > 3 else "")


def _warn(message: str) -> None:
    warnings.warn(f"{message}.", PomgWarning, stacklevel=2)
