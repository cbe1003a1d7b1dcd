"""A running game, and the one loop that advances it."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pomg.kernel.config.component import checked, parts
from pomg.kernel.config.errors import PomgError, explained
from pomg.kernel.config.limits import check_limit
from pomg.kernel.config.nested import inside, split
from pomg.kernel.config.spec import build
from pomg.kernel.fast import Array
from pomg.kernel.loop import batching, checks, minds, results, start, turns
from pomg.kernel.loop.actions import labelled, resolve
from pomg.kernel.loop.each.executor import Executor
from pomg.kernel.loop.each.stage import Stage
from pomg.kernel.loop.each.task import DECIDE
from pomg.kernel.loop.each.watching import watched_turn
from pomg.kernel.loop.minds import Mind
from pomg.kernel.loop.observation import Brief, Observation, Turn, seen_by
from pomg.kernel.loop.turns import Turns
from pomg.kernel.loop.watchers import Bookmark, Step, Watcher
from pomg.kernel.rules.events import Event
from pomg.kernel.rules.families import AsPolicy, AsRule, AsScheduler
from pomg.kernel.rules.scenario import Rules
from pomg.kernel.world import initial, posts
from pomg.kernel.world.ledger import check_in_all
from pomg.kernel.world.rng import Rng, as_rows
from pomg.kernel.world.store import asked_speed


class Sim(results.Results):
    """One run of a scenario: its state, its minds, and where it stands in the round.

    If the scenario's code writes a value outside a column's kind, or breaks one of its own claims,
    the run stops with an error. With `strict=False` it warns once of each fault, and goes on.
    """

    def __init__(
        self, env: Rules, seed: int = 0, watchers: Iterable[Watcher] = (), *, strict: bool = True
    ) -> None:
        self.origin: Any = env  # the scenario at the start
        self.state = start.start(env, int(seed), strict)
        self.minds: Mind = {}
        self.history: list[dict[str, float]] = []  # the outcomes after each round, from 0
        self.watchers = list(watchers)
        self.ended = False  # whether the scenario has said that it is done
        self.steered = False  # whether any action has come from outside
        self._torn = False  # whether an error left a turn half applied

        self.pending: list[Event] = list(env.events)
        self.fired: list[Event] = []
        self.interventions: list[tuple[Bookmark, Event]] = []

        self.plan: Turns | None = None  # the stage's turns; None between stages
        self.cursor = self.planned = 0  # batches played; turns numbered so far
        self.turn: Turn | None = None  # between `observe` and `step`
        self.batching = self.batched = False  # batching is wanted; the plan is batched
        self.sweeps = Executor()  # its `reasons` say why a stage is not compiled
        self._playing = False  # inside `play`, where no caller can supply actions
        self._loop: Stage | None = None  # the stage loop for this plan, once chosen
        self._on_arrays = False  # whether the rest of this plan goes through rules on arrays
        self.minded = 0  # how many agents have been given a mind
        self._room: Mind = {}  # spare capacity for the minds of newborns

        self.read_rules()
        self._grow_minds()
        self._close_round()

    # The loop

    def play(self, rounds: int | None = None, *, batch: bool = True) -> "Sim":
        """Play to the end, or `rounds` more.

        With `batch`, turns run in a compiled loop or in batches where they can. That changes the
        speed and nothing else.
        """
        until = None if rounds is None else self.completed + rounds
        if "done" not in self._hooks:
            check_limit(
                "rounds", min(self.env.rounds, np.inf if until is None else until), "The run"
            )
        speed = asked_speed()
        self._playing, self.state.speed = True, speed if batch else "plain"
        self.sweeps.look_again(self.state)
        try:
            while (obs := self.observe(until, batch=batch)) is not None:
                self.advance(obs)
        finally:
            self._playing, self.state.speed = False, speed
        return self

    def advance(self, obs: Observation) -> None:
        """Play the open turn as the policy decides."""
        actions, mind = self.decide(obs)
        self.step(actions, mind, outside=self.asks_outside and bool(obs.actions))

    def observe(self, until: int | None = None, *, batch: bool = False) -> Observation | None:
        """The first half of a turn: who acts next, and what they see.

        None once the run, or round `until`, is over. Asking again gives the same turn.
        """
        if self._torn:
            raise PomgError(
                "This run was stopped halfway through a turn, so it cannot go on as it would have.",
                "Start it again. To stop and go on safely, record it: see pomg.io.recording.",
            )
        try:
            if batch != self.batching:
                self.batching = batch
                self._replan()
            while self.turn is None:
                if self.plan is not None:
                    if self._on_arrays or not (self._playing and self._play_in_loop(self.plan)):
                        self._open_turn(self.plan)
                elif self.done or (until is not None and self.completed >= until):
                    return None
                else:
                    self._open_stage()
        except BaseException as error:
            self._mark_interrupted(error)
            raise
        return Observation(self.turn)

    def decide(self, obs: Observation) -> tuple[Mapping[str, Any], Mind | None]:
        """Ask the policy for actions and next minds. Nothing changes until `step`.

        In a stage without actions there is nothing to decide, and the policy is not asked.
        """
        ids, policy = Turn.of(obs).ids, self.state.env.policy
        if not obs.actions:
            return {}, None
        rng = Rng(self.state, ids, "policy")
        if self._initial_mind is None:
            return policy(obs, rng), None
        own = {name: minds.unshared(values[ids]) for name, values in self.minds.items()}
        decided = policy(obs, own, rng)
        if not isinstance(decided, tuple) or len(decided) != 2:
            raise PomgError("A policy with a mind returned no pair.", "Return actions, mind.")
        return decided

    def step(
        self,
        actions: Mapping[str, Any],
        mind: Mapping[str, Any] | None = None,
        *,
        outside: bool = True,
    ) -> None:
        """The second half of a turn: store the minds, apply the actions, pay, and tell watchers.

        `outside=False` says that the actions are the policy's own, so a record need not keep them.
        """
        turn = self.turn
        if turn is None:
            raise PomgError("step() was called with no turn open.", "Call observe() first.")
        actors, resolved, reasons = resolve(turn, actions, "legal" in self._hooks)
        if mind:
            minds.check(self.minds, len(turn.ids), mind)
        for watcher in self.watchers:
            watcher.before_step(self, turn)
        try:
            self._commit(
                turn,
                Step(turn.ids, turn.numbers, actions, actors, resolved, mind, outside),
                reasons,
            )
        except BaseException as error:
            self._mark_interrupted(error)
            raise

    def _commit(self, turn: Turn, step: Step, reasons: Array | None) -> None:
        state, env, actors = self.state, self.state.env, step.actors
        if "exposed" in self._hooks:
            env.exposed(state, turn.ids, {name: turn.feed(name) for name in turn.brief.feeds})

        self.turn = turn.state = None
        self.steered |= step.outside
        minds.write(self.minds, turn.ids, step.mind or {})
        arrays = state.arrays
        check_in_all(arrays["_ledger"].reshape(-1), arrays["_reward"], turn.ids, state.round)
        if len(state.arrays["_unread"]):
            posts.mark_read(state, turn.ids)
        if reasons is not None:
            state.invalid += len(turn.ids) - len(actors)
            for reason in sorted(set(reasons) - {""}):
                state.fail(turn.ids[reasons == reason], str(reason))
        if len(actors):
            state.batch = (turn.ids, turn.numbers) if self.batched else None
            if "person" in step.given.get("notes", ()):
                state.people = turn.ids[np.asarray(step.given["notes"]["person"]) == 1]
            actions = labelled(turn.brief.actions, step.actions)
            with state.watching():
                transition = env.transition_of(turn.brief.stage)
                transition(state, actors, actions, Rng(state, actors, "transition"))
            due = env.reward(state, actors, actions) if "reward" in self._hooks else None
            if due is not None:
                state.pay(actors, due)
            state.batch = None
            vars(state).pop("people", None)
            if len(state.arrays["posts.key"]):
                posts.sort(state)
        for watcher in self.watchers:
            watcher.after_step(self, step)
        self._close_turn()

    def _mark_interrupted(self, error: BaseException) -> None:
        self._torn, self.turn = True, None
        if isinstance(error, ValueError) and "read-only" in str(error):
            raise PomgError(
                (
                    "A column was written that the space keeps, "
                    f"or after its table had grown: {explained(error)}."
                ),
                "Change places with move(), and roles with state['role'][ids] = ... After spawn(), "
                "create() or post(), take a column anew.",
            ) from error

    def look(self, ids: ArrayLike, brief: Brief | None = None) -> Observation:
        """What any agents would see if they acted now: by default, in the current stage."""
        first = next(iter(self.briefs.values()))
        return seen_by(self.state, brief or self.briefs.get(self.state.stage, first), as_rows(ids))

    # From turn to turn. A stage closes as soon as its last turn is played, and the next opens only
    # when a turn is asked for. So a change made between rounds applies to all of the next one.

    def _open_stage(self) -> None:
        state = self.state
        new_round = state.round == self.completed
        round_ = state.round + new_round
        number, name = self._stage_after(-1 if new_round else state.stage_number, round_)
        if len(state.arrays["posts.key"]):
            posts.sort(state)
        state.set_clock(round_, name, number)
        if self.pending:
            self._fire_due(new_round)
        if not name:
            self._close_round()
            return
        for update in self._updates:
            update(state, Rng(state, state.everyone, "update"))
        self._schedule()

    def _stage_after(self, number: int, round_: int) -> tuple[int, str]:
        """The next stage that is played in this round; its name is "" if there is none."""
        for at, name, first, last in self._stages:
            if at > number and first <= round_ <= last:
                return at, name
        return 0, ""

    def _schedule(self) -> None:
        plan = self.plan = turns.schedule(self.state)
        count, self.cursor, self.batched = len(plan.cuts) - 1, 0, False
        self.planned = self.state.turn + count
        if not count:
            self._close_stage()
        else:
            self._batch(plan)

    def _is_watched(self) -> bool:
        return any(getattr(watcher, "watches_steps", True) for watcher in self.watchers)

    def _loop_for(self, plan: Turns, watched: bool = False) -> Stage | None:
        return self.sweeps.loop_for(self.state, self.briefs, self.minds, plan, watched)

    def _play_in_loop(self, plan: Turns) -> bool:
        """Play on in the stage's loop. Return False if its turns must be played on arrays."""
        watched = bool(self.watchers) and self._is_watched()
        if self.batched and not watched:  # it was batched for a watcher that has since stopped
            self._replan()
            return True
        stage = self._loop_for(plan, watched) if watched or self._loop is None else self._loop
        if self.batched or stage is None:
            return False
        last = len(plan.cuts) - 1
        waiting = [event for event in self.pending if event.conditional]
        if waiting:
            self._set_turn(plan)
            if self._fire_due() or (not watched and self._play_while_waiting(stage, plan, waiting)):
                return True
            last = self.cursor + 1
        if watched:
            self._set_turn(plan)
            watched_turn(self, stage, plan)
        else:
            self.cursor = stage.play_turns(plan, self.minds, (self.cursor, DECIDE, 0), last) - 1
        self._close_turn()
        return True

    def _play_while_waiting(self, stage: Stage, plan: Turns, events: list[Event]) -> bool:
        """Play any turns in which none of `events` can fall due. Return whether there were any."""
        waiting = self.sweeps.waiting(stage, self.briefs, self.minds)
        stopped = waiting.play(plan, self.minds, self.cursor, events)
        if waiting.cause:
            self.sweeps.note(stage.name, waiting.cause)
            self.sweeps.slowly()
        if stopped == self.cursor:
            return False
        self.cursor = stopped - 1
        self._close_turn()
        return True

    def _replan(self) -> None:
        """Plan the rest of the stage anew, after a change to the rules or to the batching."""
        if self.turn is not None:
            self.turn.state, self.turn = None, None
        if self.plan is not None:
            rest, self.cursor = turns.singly(self.plan, self.cursor), 0
            self._batch(rest)

    def _batch(self, plan: Turns) -> None:
        """Choose how the turns are played: in the stage's loop, or on arrays, perhaps batched."""
        state = self.state
        self._loop = self._loop_for(plan) if self._playing else None
        self._on_arrays = self._playing and self._loop is None
        by_turn = (
            self._on_arrays or not self._playing or (bool(self.watchers) and self._is_watched())
        )
        self.batched = by_turn and self.batching and len(plan) > 1 and not self.unbatched()
        self.plan = batching.levels(plan, state, self.briefs[state.stage]) if self.batched else plan
        if self._on_arrays:
            self.sweeps.on_arrays(self.plan)

    def unbatched(self) -> str:
        """Why the turns of this stage cannot run in batches; empty if they can."""
        if any(event.conditional for event in self.pending):
            return "an event is waiting for its condition"
        return batching.obstacle(self.state, self.briefs[self.state.stage])

    def _set_turn(self, plan: Turns) -> None:
        state, moves = self.state, self.state.env.all_moves[self.state.stage_number]
        state.turn = plan.numbers.item(plan.cuts.item(self.cursor))
        state.stage = moves[state.turn % len(moves)]

    def _open_turn(self, plan: Turns) -> None:
        state = self.state
        first, end = plan.cuts.item(self.cursor), plan.cuts.item(self.cursor + 1)
        ids, numbers = plan.agents[first:end], plan.numbers[first:end]
        self._set_turn(plan)
        if self.pending and self._fire_due():
            return  # the event may have changed the plan
        if plan.partners is not None:
            state["_partner"][ids] = plan.partners[first:end]
        if state.departed:
            numbers, ids = numbers[state["present"][ids]], ids[state["present"][ids]]
        if len(ids):
            self.turn, state.acting = Turn(state, self.briefs[state.stage], ids, numbers), ids
        else:
            self._close_turn()

    def _close_turn(self) -> None:
        plan, state = self.plan, self.state
        assert plan is not None
        self.cursor += 1
        if self.minded < len(state.arrays["key"]):
            self._grow_minds()
        if self.cursor == len(plan.cuts) - 1:
            self._close_plan(plan)

    def _close_plan(self, plan: Turns) -> None:
        state = self.state
        state.turn, state.stage = self.planned, state.env.all_moves[state.stage_number][0]
        if plan.partners is not None:
            state["_partner"] = -1
        if self._playing:
            self.sweeps.account(state)
        if state.stage in self._adaptive:
            self._schedule()
        else:
            self._close_stage()

    def _close_stage(self) -> None:
        state, self.plan = self.state, None
        state.end_stage()
        if state.env.stages[state.stage].roles == () and state.stage in state.env.stage_methods:
            with state.watching():
                state.env.stage_methods[state.stage](state, Rng(state, state.everyone, "world"))
        if "settle" in self._hooks:
            with state.watching():
                state.env.settle(state, Rng(state, state.everyone, "settle"))
        if len(state.arrays["posts.key"]):
            posts.sort(state)
        if self.minded < len(state.arrays["key"]):
            self._grow_minds()
        if not self._stage_after(state.stage_number, state.round)[1]:
            self._close_round()

    def _close_round(self) -> None:
        state = self.state
        state.set_clock(state.round, "", len(state.env.stages) if state.round else 0)
        initial.tidy(state)
        self._checks.after_round(state)
        outcomes = results.as_outcomes(state.measure())
        if self._measure_minds is not None:
            outcomes.update(results.as_outcomes(self._measure_minds(self.minds)))
        self.history.append(outcomes)
        self.ended = "done" in self._hooks and state.round > 0 and bool(state.env.done(state))
        for name in state.env.final_outcomes:
            value = getattr(state.env, name)(state) if self.done else np.nan
            outcomes.update(results.as_outcomes({name: value}))
        if self.ended:
            self._checks.after_early_end(state)
        for watcher in self.watchers:
            watcher.after_round(self)

    # Events, and changes from outside

    def intervene(self, event: Any) -> None:
        """Make an event happen now. A new scheduler takes over from the next stage."""
        event, now = build("event", event), self.bookmark
        direct, inner = split(event.set)
        if inner:
            event = event.replace(set=direct | inside(start.changed(self.env, direct), inner))
        start.check_event(self.state, event)
        # With components in place of their names, which may be relative paths.
        event = event.replace(set=checked(type(self.env), event.set, partly=True))
        self._fire(event, now)

    def fork(self, **changes: Any) -> "Sim":
        """An independent copy with these settings. It shares the past and the random draws."""
        twin = copy.copy(self)
        twin.state, twin.watchers, twin.turn = self.state.copy(), [], None
        twin.minds = {name: values.copy() for name, values in self.minds.items()}
        twin.history, twin.pending, twin.fired = [*self.history], [*self.pending], [*self.fired]
        twin.interventions, twin._room = [*self.interventions], {}
        twin.sweeps, twin._playing, twin._loop = Executor(), False, None
        if changes:
            twin.intervene(Event(set=changes))
        return twin

    def _fire_due(self, new_round: bool = False) -> bool:
        fired = len(self.fired)
        for event in [e for e in self.pending if new_round and not e.conditional]:
            if event.due(self.state):
                self._fire(event)
        while met := next((e for e in self.pending if e.conditional and e.due(self.state)), None):
            self._fire(met)
        return len(self.fired) > fired

    def _fire(self, event: Event, unplanned: Bookmark | None = None) -> None:
        state = self.state
        if not unplanned and event.every is None and event in self.pending:
            self.pending.remove(event)
        if event.set:
            self._change(event.set)
        state.events_now += (event.draw_group,)
        with state.watching():
            event.happen(state, Rng(state, state.everyone, f"event{event.draw_suffix(state)}"))
        self.fired.append(event)
        self._checks = checks.Checks(state)
        if unplanned:
            self.interventions.append((unplanned, event))
        self._grow_minds()
        self._replan()
        for watcher in self.watchers:
            watcher.after_event(self, event, not unplanned)

    def _change(self, changes: Mapping[str, Any]) -> None:
        before = self.env
        start.adopt(self.state, start.changed(before, changes))
        self.read_rules()
        if "events" in changes:
            spent = [event for event in before.events if event not in self.pending]
            self.pending = [event for event in self.env.events if event not in spent]
        if self.env.policy != before.policy:  # the new policy keeps the mind's matching entries
            old, self.minds, self.minded = self.minds, {}, 0
            self._grow_minds()
            known = (k for k, v in self.minds.items() if k in old and old[k].shape == v.shape)
            self.minds.update({name: old[name] for name in known})

    def read_rules(self) -> None:
        """Cache what every turn needs to know about the current rules."""
        env, self._loop = self.state.env, None
        policy = AsPolicy(env.policy)
        self.briefs = {name: Brief.of(self.state, name) for name in env.stages}
        self.asks_outside = any(AsPolicy(part).outside for part in parts(env.policy))
        self._checks = checks.Checks(self.state)
        stages = {at: (name, env.stages[name]) for at, (name, *_) in env.all_moves.items()}
        self._stages = [
            (at, name, s.first, np.inf if s.last is None else s.last)
            for at, (name, s) in stages.items()
        ]
        self._adaptive = {
            name for name, rule in env.schedulers.items() if AsScheduler(rule).adaptive
        }
        self._initial_mind, self._measure_minds = policy.initial, policy.measure
        self._hooks = set(filter(env.overrides, ("legal", "exposed", "reward", "settle", "done")))
        self._updates = [update for rule in env.all_rules if (update := AsRule(rule).update)]

    def _grow_minds(self) -> None:
        first, self.minded = self.minded, len(self.state.arrays["key"])
        if self._initial_mind is None or first == self.minded:
            return
        ids = np.arange(first, self.minded)
        obs = self.look(ids)
        given = self._initial_mind(obs, Rng(self.state, ids, "policy/initial"))
        Turn.of(obs).state = None
        minds.extend(self.minds, self._room, minds.as_mind(given, len(ids)), first)

    @property
    def bookmark(self) -> Bookmark:
        """Exactly where the run stands."""
        state, acted = self.state, int(self.state.activations.sum())
        clock = state.round, state.stage_number, state.turn
        return Bookmark(self.completed, acted, *clock, len(self.fired), self.batching)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "turn": None, "_loop": None}  # asking again gives the same turn

    def __repr__(self) -> str:
        return f"Sim({type(self.env).__name__}, round {self.completed}: {self.outcomes})"
