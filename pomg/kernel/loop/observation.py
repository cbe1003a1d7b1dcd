"""What a policy is given: copies of what is visible and was exposed, and nothing else."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import BUILT_IN, Column, full_name, is_own_table, table_of
from pomg.kernel.rules.kinds import Agent, Choice, Kind, Number, shaped
from pomg.kernel.world import moving
from pomg.kernel.world.feed import Feed, Slots
from pomg.kernel.world.labelled import with_labels
from pomg.kernel.world.ledger import LAST_ROUND
from pomg.kernel.world.rng import Rng
from pomg.kernel.world.state import State


@dataclass(frozen=True)
class Brief:
    """What every agent may know of the game in one stage. It is the same in every run."""

    scenario: str
    about: str
    stage: str
    columns: Mapping[str, Column]  # the visible ones that were declared, in every table
    actions: Mapping[str, Kind]
    feeds: tuple[str, ...]
    announced: Mapping[str, Any]
    hints: Mapping[str, Any]
    persona: tuple[str, ...]
    roles: tuple[str, ...] = ()  # those of the setting `roles`

    @classmethod
    def of(cls, state: State, stage: str) -> "Brief":
        env = state.env
        feeds = env.stages[stage].feeds
        return cls(
            type(env).__name__,
            env.about,
            stage,
            {
                name: replace(column, derive=None)
                for name, column in state.columns.items()
                if column.visibility != "hidden" and name not in BUILT_IN
            },
            env.actions_in(stage),
            tuple(env.feeds if feeds is None else feeds),
            {name: getattr(env, name) for name in env.announced},
            dict(env.hints),
            env.persona,
            tuple(env.roles),
        )

    def matters(self, action: str, chosen: Mapping[str, int]) -> bool:
        """Whether an optional action is worth asking for, given the choices made so far.

        The hint `"uses": {"do": {"give": ["thing", "person"], ...}}` says which options use it. Its
        key names a `Choice`: an action, or one of the agent's own columns.
        """
        for choice, options in self.hints.get("uses", {}).items():
            kind = self.actions.get(choice)
            if kind is None and choice in self.columns:
                kind = self.columns[choice].kind
            conditional = any(action in used for used in options.values())
            if conditional and choice in chosen and isinstance(kind, Choice):
                return action in options.get(kind.labels[chosen[choice]], ())
        return True


class Turn:
    """The kernel's side of an observation: who acts, and their feeds, built when first read."""

    __slots__ = ("_feeds", "brief", "ids", "numbers", "state", "was_read", "whole")

    def __init__(
        self, state: State, brief: Brief, ids: Array, numbers: Array, whole: "Turn | None" = None
    ) -> None:
        self.state: State | None = state  # None once the turn is over
        self.brief, self.ids, self.numbers, self.whole = brief, ids, numbers, whole
        self._feeds: dict[str, Feed] = {}
        self.was_read = False  # whether anything has asked for a feed of this turn

    @staticmethod
    def of(obs: "Observation") -> "Turn":
        """The turn behind an observation. It is for watchers and tools, and never for policies."""
        return obs._turn

    def live(self) -> State:
        """The run's state. It is an error to ask once the turn is over."""
        state = self.state
        if state is None or (self.whole is not None and self.whole.state is None):
            raise PomgError(
                "This observation belongs to a turn that is over.",
                "Read what you need before step(); a policy keeps what it remembers in its mind.",
            )
        return state

    def feed(self, name: str) -> Feed:
        if name not in self._feeds:
            self._feeds[name], self.was_read = self._expose(self.live(), name), True
        return self._feeds[name]

    def _expose(self, state: State, name: str) -> Feed:
        if name == "inbox":
            return state.inbox(self.ids)
        if name not in self.brief.feeds:
            raise unknown("feed in this stage", name, [*self.brief.feeds, "inbox"])
        feed = state.env.feeds[name](state, self.ids, Rng(state, self.ids, "feed/" + name))
        if not isinstance(feed, Feed) or len(feed) != len(self.ids):
            raise PomgError(
                f"The exposure rule of {name!r} returned no feed for its {len(self.ids)} readers.",
                "Start from state.neighbors(ids), or build one with pomg.Feed.of(...).",
            )
        if (state.departed and feed.table == "agents") or is_own_table(feed.table, state.fixed):
            feed = feed.where("present")
        return moving.located(state, feed) if full_name(feed.table, "x") in state.fixed else feed

    def legal(self) -> dict[str, Array]:
        state, masks = self.live(), {}
        for name, mask in state.env.legal(state, self.ids).items():
            kind = self.brief.actions.get(name)
            if isinstance(kind, Choice):
                row = Number(shape=(len(kind.labels),))
                masks[name] = shaped(row, mask, len(self.ids), f"The mask {name!r}").astype(bool)
            elif kind is not None or name not in state.env.all_actions:
                choices = [k for k, v in state.env.all_actions.items() if isinstance(v, Choice)]
                raise unknown("Choice in legal()", name, choices)
        return masks


class _Picked(np.ndarray):
    """Slots chosen from a filtered feed, numbered as in the unfiltered feed."""

    def __array_function__(self, function: Any, types: Any, args: Any, named: Any) -> Any:
        found = super().__array_function__(function, types, args, named)
        return found.view(_Picked) if function is np.where and len(args) == 3 else found

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        if scalar:
            return array[()]
        return array.view(_Picked if array.dtype == self.dtype else np.ndarray)


class Seen(Slots):
    """A feed as a policy has it: the shown columns of what was exposed.

    After `where` or `top`, what `pick` and `best` give still names a slot of the whole feed, so it
    is right for a `Target`.
    """

    __slots__ = ("_exposure", "_origin", "_referred", "_turn")
    _turn: Turn
    _exposure: Any  # the rule that built it, if any
    _referred: bool  # whether its agents are seen through a reference
    _origin: Array | None  # for a narrowed feed, each slot's number in the whole one

    @property
    def weights(self) -> Array:
        """For each slot, the weight of the reader's tie to its source; 1 where there is none."""
        state = self._turn.live()
        if self.table != "agents":
            return np.ones(len(self._rows()))
        state.check_visible("ties.weight")
        return state.weights(self.spread(self._ids), self._rows(), self._exposure)

    @property
    def has_ties(self) -> bool:
        """Whether `shared_ties` can be read: it holds agents, and a column of ties is shown."""
        return self.table == "agents" and bool(self._turn.live().visible_tie_columns)

    @property
    def shared_ties(self) -> "Seen":
        """A feed with a row for each slot, which holds the reader's ties to that slot's agent.

        So `feed.shared_ties.sum("trust")` has one value for each slot.
        """
        self._turn.live().check_visible()
        return _as_seen(self._turn, self._ties_to_slots())

    def best(self, scores: str | ArrayLike) -> Array:
        """Each reader's first slot with the highest score; -1 if it has none."""
        return self._as_shown(super().best(scores))

    def pick(self, rng: Rng, name: str = "pick") -> Array:
        """A slot for each reader, at random; -1 if it has none."""
        slots = super().pick(rng, name)
        return slots if self._origin is None else self._as_shown(slots)

    def at(self, values: str | ArrayLike, slots: ArrayLike, default: ArrayLike = 0) -> Array:
        """The value in one slot of each reader, and `default` where there is no such slot."""
        if self._origin is not None and isinstance(slots, _Picked):
            here = self._origin == self.spread(np.asarray(slots))
            slots = np.where(self.sum(here) > 0, super().best(here), -1)
        return super().at(values, slots, default)

    def _as_shown(self, slots: Array) -> Array:
        return slots if self._origin is None else super().at(self._origin, slots, -1).view(_Picked)

    @property
    def columns(self) -> list[str]:
        """The declared columns that can be read, and whatever the exposure rule added."""
        if self.table == "ties":
            return self._state.visible_tie_columns
        shown = [
            name.removeprefix(f"{self.table}.")
            for name, column in self._turn.brief.columns.items()
            if column.visibility == "shown" and table_of(name) == self.table
            if not (self._referred and isinstance(column.kind, Agent))
        ]
        added = [name for name in self._altered if full_name(self.table, name) not in self._state]
        return shown + added

    def has(self, name: str) -> Array:
        """For each slot, whether the role of its agent has this column."""
        column = self._column(name)
        if column not in self._state:  # the exposure rule added it
            return np.ones(len(self._rows()), bool)
        return self._state.holders(column, self._rows())

    def follow(self, name: str) -> "Seen":
        """Follow the reference `name`: a feed with a row for each slot, holding the agent named."""
        kind = self._state.columns[self._column(name)].kind
        return _referred(self._turn, self.spread(self._ids), name, kind, self[name])

    def _column(self, name: str) -> str:
        full = full_name(self.table, name)
        column = self._turn.live().columns.get(full)
        if column is None and name not in self._altered:
            raise unknown(f"column in a feed of {self.table}", name, self.columns)
        if self.table == "ties":
            self._state.check_visible(full)
            return full
        if column is not None and column.visibility != "shown":
            raise PomgError(
                f"A policy read {name!r} from its feed, but that column is {column.visibility}.",
                "Declare it with pomg.shown(...) if others may see it.",
            )
        if column is not None and self._referred and isinstance(column.kind, Agent):
            raise PomgError(
                f"A policy read {name!r} of an agent whom it knows only through a reference.",
                "It sees that agent's shown columns, and goes no further.",
            )
        return full

    def _select(self, cuts: Array, positions: Array) -> Self:
        seen = super()._select(cuts, positions)
        seen._turn, seen._referred, seen._exposure = self._turn, self._referred, self._exposure
        seen._origin = (self.slot if self._origin is None else self._origin)[positions]
        return seen


def _as_seen(turn: Turn, feed: Feed, referred: bool = False, exposure: Any = None) -> Seen:
    seen = feed.recast(Seen)
    seen._turn, seen._origin, seen._referred, seen._exposure = turn, None, referred, exposure
    return seen


def _referred(turn: Turn, readers: Array, name: str, kind: Kind, rows: Array) -> Seen:
    """The agents that a reference points to, as a feed with one slot or none for each reader."""
    if not isinstance(kind, Agent):
        raise PomgError(f"The column {name!r} refers to no agent.", "Name a pomg.Agent() column.")
    rows = np.asarray(rows)
    return _as_seen(turn, Feed.of(turn.live(), readers, rows >= 0, rows[rows >= 0]), referred=True)


class _Announced(np.ndarray):
    """A parameter, repeated for each agent, that also converts to a single int or float."""

    def _value(self) -> Any:
        values = np.unique(np.asarray(self))
        if len(values) != 1:
            raise TypeError("the agents have different values, and one number is needed")
        return values.item()

    def __index__(self) -> int:
        return operator.index(self._value())

    def __int__(self) -> int:
        return int(self._value())

    def __float__(self) -> float:
        return float(self._value())


class Observation:
    """What a batch of agents see, one row each. `obs["money"]` is a copy of their own column.

    Treat each row by itself: who shares a batch is an accident of scheduling.
    """

    __slots__ = ("_seen", "_turn")

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._seen: dict[str, Seen] = {}

    def __len__(self) -> int:
        return len(self._turn.ids)

    def __contains__(self, name: str) -> bool:
        column = self._turn.live().columns.get(name)
        if column is None or column.visibility == "hidden":
            return False
        return table_of(name) in ("agents", "world") and (
            column.roles is None or bool(self.has(name).any())
        )

    def has(self, name: str) -> Array:
        """For each agent, whether its role has this column."""
        return self._turn.live().holders(name, self._turn.ids)

    def _stage_lacks(self, column: Column) -> bool:
        """Whether these agents act in a stage none of whose roles has the column."""
        state = self._turn.live()
        stage = state.env.stages.get(self.stage)
        if column.roles is None or stage is None or stage.roles is None:
            return False
        lacks = set(column.roles).isdisjoint(stage.roles)
        return lacks and self._turn.ids is state.acting

    def __getitem__(self, name: str) -> Array:
        state, ids = self._turn.live(), self._turn.ids
        column = state.columns.get(name)
        if column is not None and column.visibility == "hidden":
            raise PomgError(
                f"A policy read {name!r}, but that column is hidden.",
                "Declare it with pomg.own(...), or name an attribute in the setting `persona`.",
            )
        if column is not None and "." not in name:
            # In a stage of several roles, who shares a batch must not decide whether this fails.
            if self._stage_lacks(column):
                raise PomgError(
                    f"A policy read {name!r}, which only the roles {column.roles} have.",
                    "Give each stage its own policy with pomg.by_stage, or test obs.stage.",
                )
            return state.read(name, ids)
        if name in self:
            repeated = np.repeat(np.asarray(state[name])[None], len(ids), axis=0)
            return with_labels(repeated, state.labels(name))
        if name in self.brief.announced:
            value = np.asarray(self.brief.announced[name])
            return np.repeat(value[None], len(ids), axis=0).view(_Announced)
        known = [*filter(self.__contains__, state.columns), *self.brief.announced]
        raise unknown("column of an observation", name, known)

    @property
    def feed(self) -> Seen:
        """The main feed, which the scenario's `exposure` builds."""
        return self.seen("feed")

    @property
    def inbox(self) -> Seen:
        """The messages that came since each agent last acted."""
        return self.seen("inbox")

    def seen(self, name: str) -> Seen:
        """A feed by its name. The name of a reference gives a feed of the agent that it names."""
        if name not in self._seen:
            turn, column = self._turn, self.brief.columns.get(name)
            if name in turn.brief.feeds or column is None or not isinstance(column.kind, Agent):
                self._seen[name] = _as_seen(
                    turn, turn.feed(name), exposure=turn.live().env.feeds.get(name)
                )
            else:
                self._seen[name] = _referred(turn, turn.ids, name, column.kind, self[name])
        return self._seen[name]

    @property
    def brief(self) -> Brief:
        return self._turn.brief

    @property
    def actions(self) -> Mapping[str, Kind]:
        """What is asked of the agents now."""
        return self._turn.brief.actions

    @property
    def stage(self) -> str:
        return self._turn.brief.stage

    @property
    def round(self) -> int:
        return self._turn.live().round

    @property
    def status(self) -> Array:
        """Why each agent's last action failed; empty where it did not."""
        return self._turn.live().status(self._turn.ids)

    @property
    def reward(self) -> Array:
        """The reward since each agent last acted."""
        return self._turn.live()["_reward"][self._turn.ids]

    @property
    def idle(self) -> Array:
        """The rounds since each agent last acted, or came to be."""
        last = self._turn.live()["_ledger"][self._turn.ids, LAST_ROUND]
        return self.round - last.astype(np.int64)

    def legal(self, action: str) -> Array:
        """For a `Choice`, which options each agent may take."""
        kind = self.actions.get(action)
        if not isinstance(kind, Choice):
            choices = [name for name, kind in self.actions.items() if isinstance(kind, Choice)]
            raise unknown("Choice in this stage", action, choices)
        return self._turn.legal().get(action, np.ones((len(self), len(kind.labels)), bool))

    def chosen(self, row: int) -> dict[str, int]:
        """One agent's position in each column that the hint "uses" names, for `Brief.matters`."""
        names = self.brief.hints.get("uses", {}).keys() - self.actions.keys()
        return {name: int(self[name][row]) for name in sorted(names) if name in self}

    def take(self, which: ArrayLike) -> "Observation":
        """The observation of a mask, or of positions, of this batch."""
        turn, at = self._turn, np.asarray(which)
        return Observation(
            Turn(turn.live(), turn.brief, turn.ids[at], turn.numbers[at], turn.whole or turn)
        )

    def __repr__(self) -> str:
        return f"Observation({len(self)} agents, stage {self.stage!r})"


def seen_by(state: State, brief: Brief, ids: Array) -> Observation:
    """What these agents would see if it were their turn."""
    return Observation(Turn(state, brief, ids, np.full(len(ids), state.turn)))
