"""Choose how each stage is played, and explain why a stage is not compiled."""

import time
import warnings

import numpy as np

from pomg.kernel.config.errors import SlowRun
from pomg.kernel.config.limits import check_limit
from pomg.kernel.loop.each.rule import per_agent
from pomg.kernel.loop.each.run import Run
from pomg.kernel.loop.each.stage import Stage
from pomg.kernel.loop.each.task import Task
from pomg.kernel.loop.each.waiting import Waiting
from pomg.kernel.loop.minds import Mind
from pomg.kernel.loop.observation import Brief
from pomg.kernel.loop.turns import Turns
from pomg.kernel.rules.families import AsExposure
from pomg.kernel.world.rng import Rng
from pomg.kernel.world.state import State

_PATIENCE = 3.0  # seconds of uncompiled play before a run warns
_FEW = 30  # agents in a call, below which rules on arrays are slow


class Executor:
    """The stage loops of one run, across any changes of its rules, and why some are slow."""

    def __init__(self) -> None:
        self._causes: dict[str, dict[str, None]] = {}
        self._runs: list[Run] = []
        self._lost, self._told = 0.0, False
        self._begun: float | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Executor, ()

    def loop_for(
        self, state: State, briefs: dict[str, Brief], minds: Mind, plan: Turns, watched: bool
    ) -> Stage | None:
        """The `Stage` loop that plays these turns, or None if they must be played on arrays."""
        run, singly = Run.of(state), len(plan.agents) < len(plan.cuts)
        key = state.stage_number, singly, plan.partners is None, watched
        stage = run.tasks.get(key)
        if stage is None:
            moves = [briefs[name] for name in run.env.all_moves[state.stage_number]]
            stage = run.tasks[key] = Stage(run, moves, minds, singly, watched)
            if run.env.overrides("exposed"):
                stage.causes.append("the scenario has a method exposed()")
            transition = type(run.env).transition
            jointly = per_agent(transition, run.env) and run.env.acts_jointly(transition)
            if jointly and not singly and stage.name not in run.env.stage_methods:
                stage.causes.append("joint_transition() settles its turns of several agents")
            if not singly and not stage.causes:
                _check_slots(state, [brief for brief in moves if brief.actions], plan)
            if run not in self._runs:
                self._runs.append(run)
            for cause in stage.causes:
                self.note(stage.name, cause)
        return None if stage.causes else stage

    def waiting(self, stage: Stage, briefs: dict[str, Brief], minds: Mind) -> Waiting:
        """A version of `stage` that journals all writes, for when an event awaits its condition."""
        if stage.waiting is None:
            moves = [briefs[move.name] for move in stage.moves]
            traced = Stage(stage.run, moves, minds, stage.singly, watched=False)
            traced.traced, stage.waiting = True, Waiting(traced)
            stage.run.tasks[stage, "traced"] = traced
        return stage.waiting

    def note(self, stage: str, cause: str) -> None:
        """Record one reason why a stage is not compiled."""
        self._causes.setdefault(stage, {})[cause] = None

    def look_again(self, state: State) -> None:
        """Recheck the compiled loops' guards, as a notebook may have edited a global since."""
        for task in _tasks(state.engine) if state.engine else ():
            task.look_again()

    @property
    def reasons(self) -> dict[str, str]:
        """For each stage that cannot be played in one compiled loop, all the reasons why."""
        for task in (task for run in self._runs for task in _tasks(run) if task.used):
            for cause in task.reasons if task.name else ():
                self.note(task.name, cause)
        return {stage: "; ".join(causes) for stage, causes in self._causes.items()}

    @property
    def plain(self) -> set[str]:
        """The stages whose own loop has run as plain Python, and never as machine code."""
        stages = [task for run in self._runs for task in _tasks(run) if isinstance(task, Stage)]
        used = {stage.name for stage in stages if stage.used}
        return used - {stage.name for stage in stages if stage.frame is not None}

    # Timing the slow paths

    def slowly(self) -> None:
        """Start timing: the rest of this stage's turns are played a few agents at a time."""
        self._begun = self._begun or time.process_time()

    def on_arrays(self, plan: Turns) -> None:
        """Start timing if these turns have too few agents each for arrays to be fast."""
        if len(plan.agents) < _FEW * len(plan) and len(plan) > 1:
            self.slowly()

    def account(self, state: State) -> None:
        """Stop timing after a stage. Warn, once, if the run has spent long on slow paths."""
        run = state.engine
        if self._begun is None and not (run and run.lost):
            return
        self._lost += run.lost if self._begun is None else time.process_time() - self._begun
        self._begun = None
        if run:
            run.lost = 0.0
        if self._lost > _PATIENCE and not self._told and not state.env.costly:
            self._told = True
            causes = " ".join(f"The stage {s!r}: {why}." for s, why in self.reasons.items())
            warnings.warn(
                f"This run has lost {self._lost:.0f} seconds by not being compiled. {causes}",
                SlowRun,
                stacklevel=2,
            )


def _check_slots(state: State, briefs: list[Brief], plan: Turns) -> None:
    """Refuse a turn whose per-agent feeds would together pass the limit on slots."""
    together, drew = int(np.diff(plan.cuts).max()), state.drew
    some = plan.agents[:: len(plan.agents) // 3 + 1].copy()
    for name in {name for brief in briefs for name in brief.feeds} if together > 1000 else ():
        exposure = state.env.feeds[name]
        if hasattr(exposure, "among") and AsExposure(exposure).most is None:
            least = exposure(state, some, Rng(state, some, f"feed/{name}")).count.min()
            check_limit("slots", together * int(least), "One turn's feed")
    state.drew = drew


def _tasks(run: Run) -> list[Task]:
    return [task for task in run.tasks.values() if isinstance(task, Task)]
