"""The rows that a record keeps of each turn and round. Agents appear by id, and posts by key."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pomg.kernel.fast import Array
from pomg.kernel.loop.observation import Turn
from pomg.kernel.loop.results import for_table, table_columns
from pomg.kernel.loop.sim import Sim
from pomg.kernel.loop.watchers import Step
from pomg.kernel.rules.columns import BUILT_IN, full_name, table_of
from pomg.kernel.rules.kinds import Choice, Kind, PerSource, Target
from pomg.kernel.world.feed import Feed
from pomg.kernel.world.keys import texts
from pomg.kernel.world.network import Graph
from pomg.kernel.world.state import State
from pomg.record.tables import OWN, column

# Each level keeps the tables of those before it, and these.
DETAIL = {
    "outcomes": ("events", "notes", "outside", "replies", "calls", "lines"),
    "actions": ("actions", "aimed", "rewards"),
    "feeds": ("seen",),
    "everything": ("observations", "states", "minds", "ties"),
}

Add = Callable[[str, int, Mapping[str, Any]], None]


def at_least(detail: str, level: str) -> bool:
    return list(DETAIL).index(detail) >= list(DETAIL).index(level)


def heading(name: str) -> str:
    """A scenario's column or action as a record's column."""
    name = name.replace(".", "_")
    return f"{name}_value" if name in OWN else name


def names_of(state: State, table: str, rows: Array) -> Array:
    """Agents' ids, or the keys of other rows as text, which R can read; None for -1."""
    found = np.full(len(rows), None, object)
    there = rows[rows >= 0]
    if table == "agents":
        found[rows >= 0] = state["id"][there]
    else:
        keys = state[f"{table}.key"][there].tolist()
        found[rows >= 0] = texts(f"{key:016x}" for key in keys)
    return found


class Rows:
    """Turns what a watcher is told into rows, at one level of detail."""

    def __init__(self, detail: str, add: Add) -> None:
        self.add = add
        self.actions, self.feeds, self.everything = (at_least(detail, x) for x in list(DETAIL)[1:])
        self.labels = True  # false for a record of an earlier release, which holds positions
        self.earned = np.zeros(0)  # at the end of the last round
        self.graph: Graph | None = None  # the last one that was written
        self._aims: dict[str, Callable[[Array], Array]] = {}

    def before_step(self, sim: Sim, turn: Turn) -> None:
        state, drew = sim.state, sim.state.drew
        for name, kind in turn.brief.actions.items():
            if isinstance(kind, Target | PerSource):
                self._aims[name] = _namer(state, turn.feed(kind.feed))
        for name in [*turn.brief.feeds, "inbox"] if self.feeds else ():
            if name != "inbox" or len(state["_unread"]):
                self._seen(state, turn, name)
        if self.everything:
            own = {
                heading(name): for_table(state, name, turn.ids, labels=self.labels)
                if table_of(name) == "agents"
                else np.repeat(_of_world(state, name, self.labels), len(turn.ids), axis=0)
                for name in turn.brief.columns
                if table_of(name) in ("agents", "world")
            }
            told = {"failure": state.status(turn.ids), "reward": state["_reward"][turn.ids]}
            when = _when(state, turn.ids, turn.numbers)
            self.add("observations", len(turn.ids), {**when, **told, **own})
        state.drew = drew  # a feed that only the record has read played no part

    def _seen(self, state: State, turn: Turn, name: str) -> None:
        feed = turn.feed(name)
        rows, table = feed.rows, feed.table
        shown = [
            full.removeprefix(f"{table}.")
            for full, declared in state.columns.items()
            if declared.visibility == "shown" and table_of(full) == table
            if self.everything
            and (full not in BUILT_IN or full in ("posts.text", "posts.author_id"))
        ]
        values = {full_name(table, n): feed[n] for n in [*shown, *feed.altered]}
        values = {
            heading(full): for_table(state, full, rows, seen, self.labels)
            if full in state
            else seen
            for full, seen in values.items()
        }
        where = {"feed": name, "slot": feed.slot, "table": table}
        when = _when(state, feed.readers, feed.spread(turn.numbers))
        source = names_of(state, table, rows)
        self.add("seen", len(rows), {**when, **where, "source": source, **values})

    def after_step(self, sim: Sim, step: Step) -> None:
        state = sim.state
        if notes := step.given.get("notes"):
            self._notes(state, step, notes)
        if not self.actions:
            return
        ids, kinds = step.ids, sim.briefs[state.stage].actions
        ending = {"failure": state.status(ids), "reward": state["_reward"][ids]}
        rows = {**_when(state, ids, step.turns), **ending}
        if len(step.actors) < len(ids):  # an invalid action is null, and never a default
            valid = np.isin(ids, step.actors)
            self.add("actions", len(ids) - len(step.actors), _only(rows, ~valid))
            rows = _only(rows, valid)
        for name, kind in kinds.items():
            values = step.actions[name]
            if isinstance(kind, PerSource):
                order = ids.argsort()
                turns = step.turns[order[np.searchsorted(ids, values.actors, sorter=order)]]
                aimed = {"target": self._aims[name](values.targets)}
                aimed[heading(name)] = _readable(kind.each, values.values)
                self.add("aimed", len(turns), {**_when(state, values.actors, turns), **aimed})
            else:
                is_target = isinstance(kind, Target)
                rows[heading(name)] = (
                    self._aims[name](values) if is_target else _readable(kind, values)
                )
        self.add("actions", len(step.actors), rows)

    def _notes(self, state: State, step: Step, notes: Mapping[str, Any]) -> None:
        size, written = len(step.ids), {}
        for name, values in notes.items():
            each = [values] * size if isinstance(values, str) or np.isscalar(values) else values
            written[heading(name)] = texts("" if value is None else value for value in each)
        noted = np.any([values != "" for values in written.values()], axis=0)
        rows = {**_when(state, step.ids, step.turns), **written}
        self.add("notes", int(noted.sum()), _only(rows, noted))

    def after_round(self, sim: Sim) -> None:
        state = sim.state
        now, earned = {"round": state.round}, state.earned
        gained = earned.copy()
        gained[: len(self.earned)] -= self.earned
        paid, self.earned = np.flatnonzero(gained), earned
        self.add("rewards", len(paid), {**now, "agent": paid, "reward": gained[paid]})
        if not self.everything:
            return
        ids = state.everyone
        names = [n for n in state.columns if table_of(n) == "agents" and n not in BUILT_IN]
        columns = {heading(n): for_table(state, n, ids, labels=self.labels) for n in names}
        self.add("states", len(ids), {**now, "agent": ids, **columns})
        if minds := {heading(name): values[ids] for name, values in sim.minds.items()}:
            self.add("minds", len(ids), {**now, "agent": ids, **minds})
        if "ties.key" in state:
            self._ties_with_columns(state)
        elif state.graph is not self.graph:
            self.graph = state.graph
            a, b, weights = state.graph.ties()
            ties = {
                "source": state["id"][b],
                "weight": np.ones(len(a)) if weights is None else weights,
            }
            self.add("ties", len(a), {**now, "agent": a, **ties})

    def _ties_with_columns(self, state: State) -> None:
        """Columns can change while the graph stays, so such ties are kept after every round."""
        listed = state.listed_ties()
        del listed["source"]
        ends = {"agent": np.array(state["ties.source"]), "source": listed.pop("target")}
        size = len(ends["agent"])
        columns = {"weight": np.ones(size)} | {heading(k): v for k, v in listed.items()}
        self.add("ties", size, {"round": state.round, **ends, **columns})


def _of_world(state: State, name: str, labels: bool) -> Array:
    """A value of the world, as a column of one row."""
    return for_table(state, name, np.zeros(1, np.int64), np.asarray(state[name])[None], labels)


def _when(state: State, ids: Array, turns: Array) -> dict[str, Any]:
    clock = {"round": state.round, "stage": state.stage_number, "turn": turns}
    return {**clock, "stage_name": state.stage, "agent": ids}


def _only(rows: Mapping[str, Any], mask: Array) -> dict[str, Any]:
    return {k: v[mask] if isinstance(v, np.ndarray) else v for k, v in rows.items()}


def _readable(kind: Kind, values: Array) -> Array:
    return texts(kind.labels)[values] if isinstance(kind, Choice) else values.copy()


def _namer(state: State, feed: Feed) -> Callable[[Array], Array]:
    """Names for the rows of a feed as they are now: a step can move the newest posts."""
    if feed.table != "posts":
        return lambda rows: names_of(state, feed.table, rows)
    known = np.unique(np.append(feed.rows, -1))
    names = names_of(state, "posts", known)
    return lambda rows: names[np.searchsorted(known, rows)]


def measures(history: Iterable[tuple[Sequence[str], Array]]) -> pa.Table:
    """The outcomes by round, from a snapshot's history."""
    stretches, first = [], 0
    for names, block in history:
        rounds = np.arange(first, first := first + len(block))
        stretches.append(pa.table({"round": rounds, **dict(zip(names, block.T, strict=True))}))
    return pa.concat_tables(stretches, promote_options="permissive")


def labels_by_column(sim: Sim) -> dict[str, list[str]]:
    """The labels of each `Choice`, without an action whose labels differ between stages."""
    found: dict[str, set[tuple[str, ...]]] = {}
    for brief in sim.briefs.values():
        for name, kind in brief.actions.items():
            table, each = ("aimed", kind.each) if isinstance(kind, PerSource) else ("actions", kind)
            if isinstance(each, Choice):
                found.setdefault(f"{table}.{heading(name)}", set()).add(each.labels)
    actions = {name: [*labels.pop()] for name, labels in found.items() if len(labels) == 1}
    return actions | {name: list(each.texts) for name, each in sim.state.env.all_labels.items()}


def final_tables(state: State, labels: bool) -> dict[str, pa.Table]:
    """The agents, posts, ties that have columns, and the scenario's own tables, as they stand."""
    agents = table_columns(state, "agents", labels)
    tables = {"agents": {name: column(values) for name, values in agents.items()}}
    for full in state.columns:
        table, name = table_of(full), full.partition(".")[2]
        if table in ("agents", "ties") or full in ("posts.author_id", "posts.author_key"):
            continue
        if table != "world" and not state.size(table):
            continue
        if not labels and name == "present" and full not in state.env.all_columns:
            continue  # earlier releases could remove no rows
        if table == "world":
            values = _of_world(state, full, labels)
        else:
            values = for_table(state, full, np.arange(state.size(table)), labels=labels)
        if name == "key" and table != "world":
            values = names_of(state, table, np.arange(len(values)))
        elif full in ("posts.author", "posts.to", "posts.parent"):
            values = names_of(state, "posts" if name == "parent" else "agents", values)
        tables.setdefault(table, {})[name] = column(values)
    if "ties.key" in state:
        tables["final_ties"] = {k: column(values) for k, values in state.listed_ties().items()}
    return {name: pa.table(columns) for name, columns in tables.items()}
