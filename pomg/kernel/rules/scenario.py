"""The rules of a scenario. Whatever evolves is in a `Sim`."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Annotated, Any

from numpy.typing import ArrayLike
from pydantic import BeforeValidator

from pomg.kernel.config.component import Component, Count, PositiveCount, parts
from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.config.spec import (
    Exposure,
    Family,
    NetworkSource,
    Policy,
    Population,
    Prior,
    Scheduler,
    build,
)
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import BUILT_IN, Column, table_of
from pomg.kernel.rules.families import AsExposure, AsPart
from pomg.kernel.rules.kinds import Choice, Kind, PerSource, Target, as_kind
from pomg.kernel.rules.labels import Labels
from pomg.kernel.rules.spaces import AnySpace, Space

if TYPE_CHECKING:
    from pomg.kernel.world.feed import Feed
    from pomg.kernel.world.rng import Rng
    from pomg.kernel.world.state import State

OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,))


@dataclass(frozen=True)
class Stage:
    """A part of the round, with its own actions. What is left out means "all of them"."""

    actions: Sequence[str] | None = None
    _: KW_ONLY
    roles: Sequence[str] | None = None  # labels of the column `role`
    feeds: Sequence[str] | None = None
    first: int = 1  # the rounds in which the stage is played
    last: int | None = None
    scheduler: Any = None  # where the rules fix the timing, as in a sealed vote
    same_turn: bool = False  # a further move: it follows the stage before within each turn


def _built(feeds: Mapping[str, Any]) -> dict[str, Any]:
    return {name: build("exposure", rule) for name, rule in feeds.items()}


class Rules(Component):
    """All of an `Env` but PettingZoo's methods: its settings, declarations and rules."""

    network: NetworkSource = "barabasi-albert"
    n: PositiveCount = 100  # the size of a generated network that gives none itself
    population: Population | None = None
    prior: Prior | None = None
    scheduler: Scheduler = "synchronous"
    exposure: Exposure = "neighbors"
    policy: Policy = "random"
    events: Annotated[tuple[Annotated[Any, Family("event")], ...], OneOrMany] = ()
    rounds: Count = 50
    persona: Annotated[tuple[str, ...], OneOrMany] = ()  # attributes that their owner knows
    relabeled: bool = False  # deal the ids anew, to test that they do not matter
    space: AnySpace = None

    added = ("space",)

    if TYPE_CHECKING:  # a scenario may write each as an attribute or as a property

        @property
        def columns(self) -> Mapping[str, Column]: ...
        @property
        def actions(self) -> Mapping[str, Any]: ...
        @property
        def stages(self) -> Mapping[str, Stage]: ...
        @property
        def reads(self) -> int | None: ...
        @property
        def writes(self) -> int | None: ...
        @property
        def announced(self) -> Sequence[str]: ...
        @property
        def hints(self) -> Mapping[str, Any]: ...
        @property
        def shows(self) -> str: ...
        @property
        def conserved(self) -> Sequence[str]: ...
        @property
        def reveals(self) -> Sequence[str]: ...
        @property
        def undefined(self) -> Sequence[str]: ...
    else:
        shows, conserved, reveals, undefined = "agents", (), (), ()
        columns, actions, stages, hints = {}, {}, {"act": Stage()}, {}
        reads, writes, announced = None, None, ()

    def __init__(self, *values: Any, **named: Any) -> None:
        if isinstance(feeds := type(self).feeds, Mapping):
            vars(self)["feeds"] = _built(feeds)
        super().__init__(*values, **named)

    def __init_subclass__(cls) -> None:
        if isinstance(feeds := vars(cls).get("feeds"), property | cached_property):
            given: Any = feeds.fget if isinstance(feeds, property) else feeds.func
            cls.feeds = built = cached_property(wraps(given)(lambda env: _built(given(env))))  # type: ignore[method-assign, assignment]
            built.__set_name__(cls, "feeds")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "all_columns"}

    def initial(self, ids: Array, rng: "Rng") -> Mapping[str, ArrayLike]:
        """The columns of new agents. Those left out start at zero, or empty."""
        return {}

    def inform(self, state: "State", ids: Array) -> None:
        """Make these agents know, or carry, what spreads. A prior or news chooses them."""
        raise PomgError(
            f"{type(self).__name__} does not say what it means to be informed.",
            "Give it a method inform(self, state, ids), or leave out the prior.",
        )

    def setup(self, state: "State", rng: "Rng") -> None:
        """Finish the start, once the population and the prior are in place."""

    def legal(self, state: "State", ids: Array) -> Mapping[str, Array]:
        """Masks for actions: a row per agent for a `Choice`. Agents see them."""
        return {}

    def exposed(self, state: "State", ids: Array, feeds: Mapping[str, "Feed"]) -> None:
        """Told what a turn was shown, just before its transition: to measure who read what."""

    def transition(
        self, state: "State", ids: Array, actions: Mapping[str, Any], rng: "Rng"
    ) -> None:
        """Apply the actions of one turn. Those whose action was invalid are not among `ids`."""
        raise PomgError(
            f"{type(self).__name__} does not say what actions do.",
            "Give it a method transition(self, state, ids, actions, rng).",
        )

    def joint_transition(
        self, state: "State", ids: Array, actions: Mapping[str, Any], rng: "Rng"
    ) -> None:
        """What it means that several agents act at once, on arrays, such as sharing a shortage.

        Without it, a `transition` for one agent is applied to them one by one, in an order by lot.
        """
        raise NotImplementedError

    def acts_jointly(self, transition: Any) -> bool:
        """Whether a `joint_transition` goes with this transition, and not with an earlier one."""
        for base in type(self).__mro__:
            if "joint_transition" in vars(base):
                return base is not Rules and getattr(base, "transition", None) is transition
        return False

    def reward(self, state: "State", ids: Array, actions: Mapping[str, Any]) -> ArrayLike | None:
        """The actors' rewards, after the transition. `state.pay` rewards anyone else."""
        return None

    def settle(self, state: "State", rng: "Rng") -> None:
        """The environment's own move at the end of each stage: payoffs, regrowth, births."""

    def measure(self, state: "State") -> Mapping[str, Any]:
        """The outcomes, as one number each. Taken at the start and after every round."""
        return {}

    def done(self, state: "State") -> bool:
        """Whether the run ends early. Asked after every round."""
        return False

    def invariants(self, state: "State") -> Mapping[str, Any]:
        """Claims that must hold after every turn, by name."""
        return {}

    @cached_property
    def feeds(self) -> Mapping[str, Any]:
        """The exposure rule of each named feed."""
        return {"feed": self.exposure}

    @property
    def about(self) -> str:
        """What agents are told of the game: by default, the docstring's first paragraph."""
        base = next(base for base in type(self).__mro__ if base.__doc__)
        text, own = base.__doc__ or "", not base.__module__.startswith("pomg.kernel.")
        return " ".join(inspect.cleandoc(text).split("\n\n")[0].split()) if own else ""

    @property
    def focus(self) -> str | None:
        """The column that pictures and "similar" go by: by default, the first shown one."""
        shown = (name for name, c in self.all_columns.items() if c.visibility == "shown")
        return next((name for name in shown if table_of(name) == "agents"), None)

    @cached_property
    def all_columns(self) -> dict[str, Column]:
        """The declared columns, then the derived ones, then those of the space."""
        members = {k: v for base in reversed(type(self).__mro__) for k, v in vars(base).items()}
        declared = {**self.columns, **{k: v for k, v in members.items() if isinstance(v, Column)}}
        of_space = self.space_in_use.columns if self.space_in_use is not None else {}
        for name in declared.keys() & {*of_space, *(("dx", "dy") if of_space else ())}:
            raise PomgError(f"The space keeps the column {name!r}.", "Choose another name.")
        return declared | of_space

    @cached_property
    def all_labels(self) -> dict[str, Labels]:
        """The labels of each column that is a `Choice`."""
        kinds = {name: column.kind for name, column in self.all_columns.items()}
        return {n: Labels.of(k.labels, n) for n, k in kinds.items() if isinstance(k, Choice)}

    @cached_property
    def all_actions(self) -> dict[str, Kind]:
        return {name: as_kind(kind) for name, kind in self.actions.items()}

    @cached_property
    def all_rules(self) -> list[Any]:
        """The schedulers and exposure rules in use, with all that they wrap, once each."""
        found = list(parts([self.scheduler, self.schedulers, self.feeds]))
        return [rule for at, rule in enumerate(found) if rule not in found[:at]]

    @cached_property
    def schedulers(self) -> dict[str, Any]:
        """The scheduler of each stage."""
        return {
            name: build("scheduler", stage.scheduler or self.scheduler)
            for name, stage in self.stages.items()
        }

    @cached_property
    def all_moves(self) -> dict[int, list[str]]:
        """By its number, each stage that has turns of its own: its name, and its further moves."""
        found: dict[int, list[str]] = {}
        for number, (name, stage) in enumerate(self.stages.items()):
            found.setdefault(max(found) if stage.same_turn else number, []).append(name)
        return found

    @cached_property
    def space_in_use(self) -> Any:
        """The `space`. A scenario may make one to fit its other settings here."""
        return self.space if isinstance(self.space, Space) else None

    @cached_property
    def reach_rule(self) -> Any:
        """In a space, the rule that says what is within reach: by default, the agents nearby."""
        if self.space_in_use is None:
            return None
        own = parts([build("exposure", type(self).exposure), self.exposure])
        return next((r for r in own if AsExposure(r).defines_reach), build("exposure", "nearby"))

    @property
    def costly(self) -> bool:
        """Whether a part declares that it asks a model or a person: it is never run on trial."""
        return any(AsPart(part).costly for part in parts([self.policy, self.feeds]))

    def overrides(self, method: str) -> bool:
        """Whether this scenario has its own version of one of the methods above."""
        return getattr(type(self), method) is not getattr(Rules, method)

    def validate(self) -> None:
        """Check the declarations. A scenario that extends this calls it first."""
        for name, column in self.all_columns.items():
            if not isinstance(column, Column):
                raise PomgError(
                    f"The column {name!r} does not say who may see it.",
                    "Wrap it in pomg.shown(...), pomg.own(...) or pomg.hidden(...).",
                )
            if name in BUILT_IN or name.startswith("_"):
                raise PomgError(f"The kernel keeps the column {name!r}.", "Choose another name.")
        if taken := self.all_actions.keys() & {"failure", "notes"}:
            raise PomgError(f"The kernel keeps the action {min(taken)!r}.", "Choose another name.")
        for at, (name, stage) in enumerate(self.stages.items()):
            self._validate_stage(stage)
            if stage.same_turn and (
                not at or stage != Stage(stage.actions, feeds=stage.feeds, same_turn=True)
            ):
                raise PomgError(
                    f"The stage {name!r} is a further move, but comes first or has its own timing.",
                    "It shares the roles, rounds and scheduler of the stage before it.",
                )

    def _validate_stage(self, stage: Stage) -> None:
        role = self.all_columns.get("role")
        for what, used, known in [
            ("action", stage.actions, self.all_actions),
            ("feed", stage.feeds, self.feeds),
            ("role", stage.roles, role.kind.labels if role and type(role.kind) is Choice else ()),
        ]:
            for name in used or ():
                if name not in known:
                    raise unknown(f"{what} of a stage", name, known)
        feeds = [*(self.feeds if stage.feeds is None else stage.feeds), "inbox"]
        for name in self.all_actions if stage.actions is None else stage.actions:
            kind = self.all_actions[name]
            if isinstance(kind, Target | PerSource) and kind.feed not in feeds:
                raise unknown(f"feed of the action {name!r}", kind.feed, feeds)
