"""Taking an agent's place."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pomg.kernel.api import Number, Observation, PomgError, Rng, Sim, State
from pomg.kernel.loop.actions import merge, resolve
from pomg.kernel.loop.observation import Turn
from pomg.kernel.loop.start import start
from pomg.kernel.rules.columns import table_of
from pomg.kernel.rules.reading import mentioned
from pomg.policies.human import NO_ANSWER

_TRIALS = 8


class Seat:
    """A person plays one agent of a run, with the same view and actions; the policy plays the rest.

    The agent's mind rests meanwhile. A record keeps what the person did, so the run replays.
    """

    def __init__(self, sim: Sim, agent: object) -> None:
        self.sim, self.row = sim, int(sim.state.rows_of([agent])[0])

    def wait(self, until: int | None = None) -> Observation | None:
        """Let the world run up to the agent's next turn, and give what it sees then.

        None if the run, or round `until`, ends first.
        """
        while (obs := self.sim.observe(until)) is not None:
            if (mine := Turn.of(obs).ids == self.row).any():
                return obs.take(mine)
            self.sim.advance(obs)
        return None

    def objection(self, actions: Mapping[str, Any]) -> str:
        """Why these actions would fail in the agent's next turn; empty if they may work.

        They are tried on copies, alone and with other luck. So a lottery that the agent may lose,
        or any other failure by chance, is no objection, and is not given away. Nor is a failure
        that has a price, or one that may hang on a secret: those are part of the game.
        """
        if (own := self.wait()) is None:
            return "the run has ended"
        actors, resolved, reasons = resolve(Turn.of(own), actions)
        if reasons is not None and reasons[0]:
            return str(reasons[0])
        for trial in range(_TRIALS):
            state = self.sim.state.copy()
            state.failures = {}
            state.env.transition(state, actors, resolved, Rng(state, actors, f"trial/{trial}"))
            if (reason := str(state.status(actors)[0])) not in state.failures:
                return ""
            if _stakes(state, self.row) != _stakes(self.sim.state, self.row):
                return ""
        return "" if self._has_secrets else reason

    @cached_property
    def _has_secrets(self) -> bool:
        """Whether the rules of a turn mention a hidden column that the start deals by luck."""
        env = self.sim.origin
        named = mentioned(type(env), ("transition",))
        hidden = [
            name
            for name, column in env.all_columns.items()
            if column.visibility == "hidden" and {name, name.rpartition(".")[2]} & named
        ]
        starts = (start(env, seed) for seed in range(_TRIALS) if hidden)
        return len({repr([state[name].tolist() for name in hidden]) for state in starts}) > 1

    def act(self, actions: Mapping[str, Any]) -> None:
        """Take the agent's next turn. An invalid action is refused, and the turn stays open."""
        if (own := self.wait()) is None:
            raise PomgError("The run ended before this agent's turn.", "Fork it with more rounds.")
        reasons = resolve(Turn.of(own), actions)[2]
        if reasons is not None and reasons[0] and "failure" not in actions:
            raise PomgError(f"That cannot be done: {reasons[0]}.", "Try another action.")
        sim, obs = self.sim, self.sim.observe()
        assert obs is not None
        ids, merged, minds = Turn.of(obs).ids, {"notes": {}}, {}  # type: ignore[var-annotated]
        mine = ids == self.row
        merge(merged, {**actions, "notes": {"person": np.ones(1)}}, obs, mine, "the person")
        if not mine.all():
            theirs, changed = sim.decide(obs.take(~mine))
            merge(merged, theirs, obs, ~mine, "the others")
            for name, values in (changed or {}).items():
                minds[name] = sim.minds[name][ids]
                minds[name][~mine] = values
        sim.step(merged, minds)

    def miss(self) -> None:
        """Let the agent's next turn go by. It is recorded as a failure, not as an action."""
        self.act({"failure": NO_ANSWER})


def _stakes(state: State, row: int) -> str:
    """An agent's earnings, and the numbers that it has."""
    numbers = [
        state[name][row].tolist()
        for name, column in state.env.all_columns.items()
        if table_of(name) == "agents" and column.visibility != "hidden"
        if isinstance(column.kind, Number) and not column.derive
    ]
    return repr([state.earned[row], numbers])
