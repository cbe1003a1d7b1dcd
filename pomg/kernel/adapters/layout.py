"""Observations of a fixed shape, one dict per agent, as learning libraries want them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise, repeat
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium import spaces

from pomg.kernel.adapters.spaces import AnyText, action_space, as_number, box, value_space
from pomg.kernel.config.component import settings
from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.fast import Array
from pomg.kernel.loop import start
from pomg.kernel.loop.observation import Brief, Observation, Seen, seen_by
from pomg.kernel.rules.columns import full_name, table_of
from pomg.kernel.rules.families import AsExposure
from pomg.kernel.rules.kinds import Agent, Choice, Kind, Number, PerSource, Target, Text
from pomg.kernel.rules.masked import unmasked
from pomg.kernel.rules.spaces import Grid
from pomg.kernel.world.state import State

if TYPE_CHECKING:
    from pomg.kernel.adapters.env import Env

_MIN_WIDTH = 128  # the least width of a feed whose length nothing bounds
_COUNT = Number(0, integer=True)
_UNSTATED = {"posts", "ties"}  # the tables that `state` leaves out


class Overflow(PomgError):
    """A feed or a table has outgrown its space."""


@dataclass(frozen=True)
class Padded:
    """One feed: numbers are padded to `cap` slots, and text is as long as the feed."""

    cap: int  # 0 for an inbox with nothing but text
    numbers: Mapping[str, Kind]
    texts: tuple[str, ...]
    ties: tuple[str, ...] = ()  # those of `numbers` that are about the reader's ties


class Layout:
    """The spaces of a scenario. They are read off the start of seed 0, and hold for every seed."""

    def __init__(self, env: "Env") -> None:
        state = start.start(env, 0)
        self.roster: list[str] = state.present("id").tolist()
        self.stages, self.kinds = list(env.stages), env.all_actions
        tables = {table_of(name) for name in env.all_columns} - _UNSTATED - {"world"} | {"agents"}
        known = [*env.feeds, "inbox", *tables]
        for name in env.caps:
            if name not in known:
                raise unknown("feed or table in `caps`", name, known)
            if not isinstance(env.caps[name], int | np.integer) or env.caps[name] < 1:
                raise PomgError(f"The cap of {name!r} is {env.caps[name]!r}.", "Give 1 or more.")
        self.rows = {table: env.caps.get(table, state.size(table)) for table in sorted(tables)}

        self.feeds: dict[str, Padded] = {}
        for number, stage in enumerate(self.stages):
            state.set_clock(1, stage, number)
            obs = seen_by(state, Brief.of(state, stage), state.everyone)
            for name in (*obs.brief.feeds, "inbox"):
                self.feeds.setdefault(name, self._padded(state, name, obs.seen(name)))
        columns = obs.brief.columns
        mine = {k: c.kind for k, c in columns.items() if table_of(k) in ("agents", "world")}
        self.references = [name for name, kind in mine.items() if isinstance(kind, Agent)]
        for name in self.references:
            self.feeds.setdefault(name, replace(self._padded(state, name, obs.seen(name)), cap=1))
        self.for_roles = {name for name, column in columns.items() if column.roles is not None}
        self.own = {name: kind for name, kind in mine.items() if not isinstance(kind, Text)}
        self.own_texts = [name for name in mine if name not in self.own]
        self.rules = [k for k, value in obs.brief.announced.items() if isinstance(value, Real)]
        self.nullable = [
            n for n in state.attributes if n in self.own and state[n].dtype.kind == "f"
        ]

        self.actions = {k: action_space(kind, self.cap(kind)) for k, kind in self.kinds.items()}
        self.only = next(iter(self.actions)) if len(self.actions) == 1 else None
        self.action_space = self.actions[self.only] if self.only else spaces.Dict(self.actions)
        self.masked = {
            name: int(space.n)
            for name, space in self.actions.items()
            if isinstance(self.kinds[name], Choice | Target) and isinstance(space, spaces.Discrete)
        }
        self.observation_space = self._observation_space()
        self._stated = {
            name: column.kind
            for name, column in env.all_columns.items()
            if table_of(name) not in _UNSTATED and not isinstance(column.kind, Text)
        }
        self.state_space = self._state_space()

    def cap(self, kind: Kind) -> int:
        """The width of the feed that an action aims at."""
        aims = isinstance(kind, Target | PerSource) and kind.feed in self.feeds
        return self.feeds[kind.feed].cap if aims else 1  # type: ignore[attr-defined]

    def _padded(self, state: State, name: str, seen: Seen) -> Padded:
        # A key is a hash of 64 bits, which fits no space and tells a learner nothing.
        kinds = {name: _shown_as(state, seen, name) for name in seen.columns if name != "key"}
        numbers = {column: kind for column, kind in kinds.items() if not isinstance(kind, Text)}
        texts = {"agents": ["id"], "posts": ["text", "author_id"]}.get(seen.table, [])
        texts += [column for column in kinds if column not in numbers]
        aimed = any(getattr(kind, "feed", None) == name for kind in self.kinds.values())
        if name == "inbox" and not (numbers or aimed):
            return Padded(0, {}, tuple(texts))
        if seen.table == "posts":
            numbers["round"] = _COUNT
        cap = cast(Any, state.env).caps.get(name, AsExposure(state.env.feeds.get(name)).most)
        if cap is None and seen.table == "cells":
            cap = _cells_in_reach(state, state.env.feeds.get(name))
        if cap is None:
            cap = max(_MIN_WIDTH, 2 * int(seen.count.max(initial=0)))
            cap = min(cap, self.rows["agents"]) if seen.table == "agents" else cap
        ties = _tie_kinds(state) if seen.has_ties else {}
        return Padded(max(cap, 1), numbers | ties, tuple(texts), tuple(ties))

    def _observation_space(self) -> spaces.Dict:
        numbers = {
            "round": box(_COUNT),
            "stage": spaces.Discrete(len(self.stages)),
            "idle": box(_COUNT),
            "reward": box(Number()),
            "failed": spaces.Discrete(2),
            **{f"rules.{name}": box(Number()) for name in self.rules},
            **{_own(name): value_space(kind) for name, kind in self.own.items()},
            **{f"known.{name}": spaces.Discrete(2) for name in self.nullable},
            **{f"legal.{name}": spaces.MultiBinary(n) for name, n in self.masked.items()},
        }
        texts: dict[str, Any] = {key: AnyText() for key in ["status", *map(_own, self.own_texts)]}
        for name, feed in self.feeds.items():
            if feed.cap:
                numbers[f"mask.{name}"] = spaces.MultiBinary(feed.cap)
            numbers |= {f"{name}.{k}": box(kind, feed.cap) for k, kind in feed.numbers.items()}
            texts |= {f"{name}.{k}": spaces.Sequence(AnyText()) for k in feed.texts}
        parts = {
            "active": spaces.Discrete(2),
            "observation": spaces.Dict(numbers),
            "text": spaces.Dict(texts),
        }
        if self.only in self.masked:
            parts["action_mask"] = spaces.MultiBinary(self.masked[self.only])
        return spaces.Dict(parts)

    # Observations

    def encode(self, obs: Observation | None, *, active: bool) -> list[dict[str, Any]]:
        """A dict for each agent of `obs`, and then one for an agent who is shown nothing."""
        n = 0 if obs is None else len(obs)
        numbers, texts = self._blank(n + 1)
        if obs is not None:
            self._fill(obs, numbers, texts)
            if active:
                self._fill_masks(obs, numbers)
        space = self.observation_space["observation"]
        columns = [_by_row(values, space[key]) for key, values in numbers.items()]  # type: ignore[index]
        parts = {
            "active": [active] * n + [False],
            "observation": _records(list(numbers), columns),
            "text": _records(list(texts), list(texts.values())),
        }
        if self.only in self.masked:
            parts["action_mask"] = list(numbers[f"legal.{self.only}"].copy())
        return _records(list(parts), list(parts.values()))

    def info(self, encoded: Mapping[str, Any]) -> dict[str, Any]:
        """The info that goes with an observation: a mask in the form that `sample` takes."""
        if not self.masked:
            return {}
        masks = {name: encoded["observation"].get(f"legal.{name}") for name in self.actions}
        masks = {name: mask if mask is None else mask.copy() for name, mask in masks.items()}
        return {"action_mask": masks[self.only] if self.only else masks}

    def _blank(self, n: int) -> tuple[dict[str, Array], dict[str, list[Any]]]:
        numbers: dict[str, Array] = {f"rules.{name}": np.zeros(n) for name in self.rules}
        numbers |= {key: np.zeros(n, np.int64) for key in ("round", "stage", "idle", "failed")}
        numbers["reward"] = np.zeros(n)
        numbers |= {_own(name): kind.blank(n) for name, kind in self.own.items()}
        numbers |= {f"known.{name}": np.zeros(n, np.int64) for name in self.nullable}
        numbers |= {f"legal.{k}": np.ones((n, size), np.int8) for k, size in self.masked.items()}
        texts: dict[str, list[Any]] = {k: [""] * n for k in ["status", *map(_own, self.own_texts)]}
        for name, feed in self.feeds.items():
            if feed.cap:
                numbers[f"mask.{name}"] = np.zeros((n, feed.cap), np.int8)
            for column, kind in feed.numbers.items():
                blank = kind.blank(n * feed.cap)
                numbers[f"{name}.{column}"] = blank.reshape(n, feed.cap, *kind.shape)
            texts |= {f"{name}.{column}": [()] * n for column in feed.texts}
        return numbers, texts

    def _fill(self, obs: Observation, numbers: dict[str, Array], texts: dict[str, Any]) -> None:
        status = obs.status
        texts["status"][:-1] = status.tolist()
        numbers["round"][:-1], numbers["stage"][:-1] = obs.round, self.stages.index(obs.stage)
        numbers["idle"][:-1], numbers["reward"][:-1] = obs.idle, obs.reward
        numbers["failed"][:-1] = status != ""
        for name in self.rules:
            numbers[f"rules.{name}"][:-1] = obs.brief.announced[name]
        for name in self.own:
            if name not in self.for_roles:
                numbers[_own(name)][:-1] = obs[name]
            elif name in obs:  # it stays blank for the roles that lack it
                numbers[_own(name)][:-1][obs.has(name)] = obs[name][obs.has(name)]
        for name in self.nullable:
            missing = np.isnan(numbers[_own(name)])
            numbers[f"known.{name}"][:-1] = ~missing[:-1].reshape(len(obs), -1).any(axis=1)
            numbers[_own(name)][missing] = 0
        for name in self.own_texts:
            if name in obs:
                texts[_own(name)][:-1] = obs[name].tolist()
        for name in (*obs.brief.feeds, "inbox", *filter(obs.__contains__, self.references)):
            seen, feed = obs.seen(name), self.feeds[name]
            count = seen.count
            if not count.any():
                continue
            if feed.cap:
                _check_room(f"The feed {name!r}", "slots", name, int(count.max()), feed.cap)
                filled = np.arange(feed.cap) < count[:, None]
                numbers[f"mask.{name}"][:-1] = filled
                ties = _tie_values(seen.shared_ties, feed) if feed.ties else {}
                for column in feed.numbers:
                    values = ties[column] if column in ties else unmasked(seen[column])
                    if column in self.for_roles and seen.table == "agents":
                        values[~seen.has(column)] = feed.numbers[column].blank(1)[0]
                    numbers[f"{name}.{column}"][:-1][filled] = values
            cuts = seen.offsets.tolist()
            for column in feed.texts:
                flat = tuple(seen[column].tolist())
                texts[f"{name}.{column}"][:-1] = [flat[a:b] for a, b in pairwise(cuts)]

    def _fill_masks(self, obs: Observation, numbers: dict[str, Array]) -> None:
        for name in self.masked.keys() & obs.actions.keys():
            mask, kind = numbers[f"legal.{name}"][:-1], self.kinds[name]
            if isinstance(kind, Target):
                mask[:, int(kind.optional) :] = numbers[f"mask.{kind.feed}"][:-1]
            else:
                mask[...] = obs.legal(name)

    # The state, for centralized training

    def _state_space(self) -> spaces.Box:
        parts = [box(_COUNT), box(Number(0, len(self.stages)))]
        parts += [box(Number(0, 1), rows) for rows in self.rows.values()]
        parts += [box(kind, self._height(name)) for name, kind in self._stated.items()]
        low = np.concatenate([np.where(p.bounded_below, p.low, -np.inf).ravel() for p in parts])
        high = np.concatenate([np.where(p.bounded_above, p.high, np.inf).ravel() for p in parts])
        return spaces.Box(low, high, dtype=np.float64)

    def _height(self, column: str) -> int:
        return self.rows.get(table_of(column), 1)

    def state(self, state: State) -> Array:
        """Round, stage, which rows of each table are in use, and each declared numeric column."""
        parts = [np.array([state.round, state.stage_number])]
        for table, rows in self.rows.items():
            _check_room(f"The table {table!r}", "rows", table, state.size(table), rows)
            parts.append(np.zeros(rows))
            parts[-1][state.rows(table)] = 1
        for name, kind in self._stated.items():
            values, padded = state[name].reshape(-1, *kind.shape), kind.blank(self._height(name))
            held = np.flatnonzero(state.holders(name, np.arange(len(values))))
            padded[held] = values[held]
            parts.append(padded.ravel())
        return np.concatenate(parts, dtype=np.float64)


def _tie_kinds(state: State) -> dict[str, Kind]:
    """For each layer: whether the reader is tied to a slot's agent, and that tie's numbers."""
    labels = state.labels("ties.layer")
    layers = len(labels.texts) if labels else 1
    kinds: dict[str, Kind] = {"ties.present": Number(0, 1, integer=True, shape=(layers,))}
    for name in state.visible_tie_columns:
        kind = state.columns[f"ties.{name}"].kind
        if name != "layer" and not isinstance(kind, Text):
            kinds[f"ties.{name}"] = Number(shape=(layers, *kind.shape))
    return kinds


def _tie_values(ties: Seen, feed: Padded) -> dict[str, Array]:
    """The values for `_tie_kinds`. If the layers are hidden, a pair's ties fill the first ones."""
    slots = ties.spread(np.arange(len(ties)))
    layers = np.asarray(ties["layer"]) if "layer" in ties.columns else ties.slot
    values = {name: feed.numbers[name].blank(len(ties)) for name in feed.ties}
    for name, padded in values.items():
        padded[slots, layers] = 1 if name == "ties.present" else ties[name[5:]]
    return values


def _cells_in_reach(state: State, rule: Any) -> int | None:
    """The most cells that a rule can show on a grid, to keep the action space small."""
    stands_for, space = AsExposure(rule).stands_for, state.env.space_in_use
    rule = stands_for(state) if stands_for else rule
    if not (AsExposure(rule).defines_reach and isinstance(space, Grid)):
        return None
    given = settings(rule)
    radius = space.radius if given.get("radius") is None else given["radius"]
    if isinstance(radius, str):  # a column, or a parameter
        column = state.columns.get(radius)
        radius = np.max(as_number(column.kind).high) if column else getattr(state.env, radius)
    if np.isinf(radius):
        return None
    steps = int(radius)
    counts = {"diamond": 2 * steps * (steps + 1) + 1, "cross": 4 * steps + 1}
    return min(
        counts.get(given.get("shape") or space.shape, (2 * steps + 1) ** 2), state.size("cells")
    )


def _shown_as(state: State, seen: Seen, column: str) -> Kind:
    """A column's kind in a feed. What an exposure rule alters, by noise say, has no bounds."""
    stored = state.columns.get(full_name(seen.table, column))
    if stored is not None and column not in seen._altered:
        return stored.kind if isinstance(stored.kind, Text) else as_number(stored.kind)
    values = seen[column]
    return Number(shape=values.shape[1:]) if values.dtype.kind in "biuf" else Text()


def _own(column: str) -> str:
    return column if "." in column else f"own.{column}"


def _by_row(values: Array, space: spaces.Space[Any]) -> list[Any]:
    if values.ndim > 1 or isinstance(space, spaces.Discrete):
        return list(values)
    return list(np.nditer(values, op_flags=["readwrite"]))  # a Box holds arrays, not scalars


def _records(keys: list[str], columns: list[Any]) -> list[dict[str, Any]]:
    return list(map(dict, map(zip, repeat(keys), zip(*columns, strict=True))))


def _check_room(what: str, unit: str, name: str, needed: int, cap: int) -> None:
    if needed > cap:
        raise Overflow(
            f"{what} has {needed} {unit}, but its space has room for {cap}.",
            f"Give the scenario caps={{{name!r}: {2 * needed}}}, or whatever bounds it.",
        )
