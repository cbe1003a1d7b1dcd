"""The steps that every loop is made of: one agent's decision, transition and reward."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from pomg.kernel.config.errors import PomgError
from pomg.kernel.loop.each import views
from pomg.kernel.loop.each.actions import Actions, FeedAction
from pomg.kernel.loop.each.feeds import Draws
from pomg.kernel.loop.each.fields import POLICY, READ, WRITE
from pomg.kernel.loop.each.marks import final
from pomg.kernel.loop.each.rule import Rule, is_order_independent
from pomg.kernel.loop.each.run import Run
from pomg.kernel.loop.each.tables import Row, scratch
from pomg.kernel.rules.kinds import Agent
from pomg.kernel.world import hashing
from pomg.kernel.world.keys import name_key


def wanted(policy: Rule, feeds: Collection[str]) -> list[str]:
    """The policy's arguments between `me` and `rng`: "mind", "world", "choices" or a feed."""
    known, names = {"mind", "world", "inbox", "choices", *feeds}, policy.arguments
    found = [name if name in known else "feed" for name in names[1:-1]]
    if len(names) < 2 or len(set(found)) < len(found) or ("feed" in found and "feed" not in feeds):
        raise PomgError(
            f"A policy for one agent cannot take ({', '.join(names)}).",
            f"Between `me` and `rng`, it takes any of: {', '.join(sorted(known))}.",
        )
    return found


class Policy:
    """A policy's rule with its arguments. Invalid actions count as failures only if `judged`."""

    def __init__(
        self,
        run: Run,
        rule: Rule,
        scope: str,
        actions: Actions,
        sources: Mapping[str, Any],
        legal: views.Legal | views.GivenMasks | None,
        mind: Callable[[], views.Minds | None],
        judged: bool,
    ) -> None:
        self.run, self.call, self.rng = run, rule.call, Draws(run, scope)
        self.actions, self.judged = actions, judged
        found: dict[str, Any] = {}
        for name in wanted(rule, run.env.feeds):
            if name in sources:
                found[name] = sources[name]
            elif name in run.env.feeds:
                found[name] = views.Missing()
            elif name == "world":
                found[name] = views.Known(run)
            elif name == "choices":
                found[name] = views.Choices(actions.all, legal)
            else:
                found[name] = mind()
                if found[name] is None:
                    remedy = 'Start one with @pomg.each(mind={"name": 0.0}).'
                    raise PomgError("This policy has no mind.", remedy)
        self.names, self.views = tuple(found), tuple(found.values())

    def decide(self, at: int, me: Row) -> int:
        """Call the policy and store its actions. Return the code of their failure, or 0."""
        run = self.run
        seen: tuple[Any, ...] = ()
        for view in self.views:
            seen += (view.of(at, me),)
        if run.in_sight is not None:
            self._note_feeds(seen)
        run.mode = POLICY
        run.forget_draws()
        given = self.call(me, *seen, self.rng)
        return self.actions.take(at, me, given, (self.names, seen), self.judged)

    def _note_feeds(self, seen: tuple[Any, ...]) -> None:
        self.run.in_sight.begin()
        for view, argument in zip(self.views, seen, strict=True):
            if isinstance(view, views.Source):
                self.run.in_sight.add(argument)


class MixedPolicy:
    """Several policies. `member(me, mind)` says which of them an agent follows."""

    def __init__(self, member: Callable[..., int], mind: views.Minds, policies: list[Any]) -> None:
        self.member, self.mind, self.policies = member, mind, tuple(policies)

    def decide(self, at: int, me: Row) -> int:
        self.mind.run.mode = POLICY
        chosen = self.member(me, self.mind.of(at, me))
        for number, policy in enumerate(self.policies):
            if number == chosen:
                return policy.decide(at, me)
        raise IndexError(chosen)


class Transition:
    """Applies an agent's actions. In a turn of several agents, their order is random."""

    def __init__(self, run: Run, stage: str, rule: Rule, scope: str, actions: Actions) -> None:
        self.stage = stage
        self.run, self.call, self.rng, self.actions = run, rule.call, Draws(run, scope), actions
        further = rule.arguments[2:]
        self.takes_rng = len(further) > 1 or further == ("rng",)
        self.takes_action = len(further) > self.takes_rng
        columns = run.columns.items()
        stored = (n for n, c in columns if c.derive is None and not isinstance(c.kind, Agent))
        plain = (n for n, field in actions.fields.items() if not isinstance(field, FeedAction))
        self.in_any_order = is_order_independent(
            rule, frozenset(stored), frozenset(plain), self.takes_action
        )
        self.stream = name_key(scope, "turn order")
        self.draws, self.order = scratch("draws", np.float64), scratch("order")
        self.bins = scratch("bins", np.int32)

    def reserve(self, size: int) -> None:
        if not self.in_any_order:
            self.draws.reserve(size)
            self.order.reserve(size)
            self.bins.reserve(2 * size + 1)

    @final
    def draw_order(self, agents: Any, first: int, count: int) -> None:
        if count > 1 and not self.in_any_order:
            for step in range(count):
                self.run.actor = agents[first + step]
                self.draws.values[step] = self.run.draw(self.stream, 0, 0)
            hashing.order_by(self.draws.array, count, self.bins.array, self.order.array)

    def nth(self, step: int, count: int) -> int:
        """The index, within its turn, of the agent who acts at this step."""
        return step if count == 1 or self.in_any_order else self.order.values[step]

    def act(self, at: int, row: int) -> None:
        run = self.run
        if run.present.values[row]:
            run.actor, run.mode, run.stage = row, WRITE, self.stage
            run.forget_draws()
            if self.actions.aims:
                self.actions.drop_the_departed(at)
            world, me = run.world, run.agents.row(row)
            if self.takes_action and self.takes_rng:
                self.call(world, me, self.actions.table.row(at), self.rng)
            elif self.takes_action:
                self.call(world, me, self.actions.table.row(at))
            elif self.takes_rng:
                self.call(world, me, self.rng)
            else:
                self.call(world, me)


class Reward:
    def __init__(self, run: Run, rule: Rule, actions: Actions) -> None:
        self.run, self.call, self.actions = run, rule.call, actions

    def of(self, at: int, row: int) -> float:
        run = self.run
        run.actor, run.mode = row, READ
        amount = self.call(run.world, run.agents.row(row), self.actions.table.row(at))
        return 0.0 if amount is None else float(amount)
