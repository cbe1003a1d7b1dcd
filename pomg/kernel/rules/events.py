"""Events: changes that reach a run from outside, at a set round or on a condition."""

import operator
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from pomg.kernel.config.component import Component, PositiveCount
from pomg.kernel.config.errors import PomgError, unknown

if TYPE_CHECKING:
    from pomg.kernel.world.rng import Rng
    from pomg.kernel.world.state import State

_TEST = re.compile(r"\s*(.+?)\s*(<=|>=|==|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}


class Event(Component):
    """Change settings of the scenario: on a round, or when a condition first holds.

    `when` is a test of an outcome, such as `"reach > 0.5"`, or a function of the state. It is
    asked before every turn from `round` on, so turns are not batched while it waits. With `every`,
    the event comes again at the start of every so many rounds, whenever the condition holds. A
    subclass acts on the state in `happen`.

    A second event of one kind at the same moment gets new draws, unless `independent` is false.
    """

    round: PositiveCount = 1
    when: str | Callable[..., Any] | None = None
    every: PositiveCount | None = None
    set: dict[str, Any] = {}
    independent: bool = True

    added = ("independent",)
    former: ClassVar[dict[str, Any]] = {"independent": False}

    def validate(self) -> None:
        if isinstance(self.when, str) and not _TEST.fullmatch(self.when):
            raise PomgError(
                f"Cannot read the condition {self.when!r}.",
                'Compare an outcome with a number, as in "reach > 0.5".',
            )

    @property
    def conditional(self) -> bool:
        """Whether this can fall due in the middle of a round."""
        return self.when is not None and self.every is None

    @property
    def draw_group(self) -> str:
        """The name of this event's group. Simultaneous events of a group get different draws."""
        return type(self).__name__

    def draw_suffix(self, state: "State") -> str:
        """What the names of its draws end in, while it happens: nothing for its group's first."""
        count = state.events_now.count(self.draw_group)
        return f"#{count}" if count > 1 and self.independent else ""

    def due(self, state: "State") -> bool:
        if state.round < self.round or (state.round - self.round) % (self.every or 1):
            return False
        if self.when is None:
            return True
        if not isinstance(self.when, str):
            return bool(self.when(state))
        (name, comparison, number), outcomes = _TEST.findall(self.when)[0], state.measure()
        if name not in outcomes:
            raise unknown("outcome", name, outcomes)
        return bool(_COMPARE[comparison](outcomes[name], float(number)))

    def happen(self, state: "State", rng: "Rng") -> None:
        """Act on the state, after the settings have changed."""
