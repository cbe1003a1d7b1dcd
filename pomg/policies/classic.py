"""The rules of behavior that go with the classic scenarios."""

import math
from typing import Any

import numpy as np

from pomg.kernel.api import Array, Component, Feed, Mind, Observation, Rng, Seen, Share, each


class ImitateBest(Component):
    """Take the strategy of the best scorer among oneself and the feed; on a tie, keep one's own."""

    needs, acts = ("cooperates", "score"), ("cooperates",)

    @each
    def __call__(self, me: Any, feed: Any, rng: Any) -> dict[str, Any]:
        ours, theirs = me.score, -math.inf
        for other in feed:
            if other.cooperates == me.cooperates:
                ours = max(ours, other.score)
            else:
                theirs = max(theirs, other.score)
        return {"cooperates": 1 - me.cooperates if theirs > ours else me.cooperates}


class Threshold(Component):
    """Join once the share of the feed that has joined reaches one's threshold."""

    needs, acts = ("joined", "threshold"), ("join",)

    @each
    def __call__(self, me: Any, feed: Any, rng: Any) -> dict[str, Any]:
        return {"join": sum(other.joined for other in feed) / max(len(feed), 1) >= me.threshold}


class Wary(Component):
    """Stay home with the chance `caution` if anyone in the feed is infected. At 0, plain SIR."""

    caution: Share = 0.0

    needs, acts = ("health",), ("out",)

    @each
    def __call__(self, me: Any, feed: Any, rng: Any) -> dict[str, Any]:
        alarmed = self.caution > 0 and any(other.health == "infected" for other in feed)
        return {"out": not alarmed or rng.uniform("caution") >= self.caution}


class Speaker(Component):
    """Say a name that one knows, at random, to a random source of the feed."""

    needs, acts = ("names",), ("listener", "say")

    @each
    def __call__(self, me: Any, feed: Any, rng: Any) -> dict[str, Any]:
        say = int(me.names) if me.names < 2 else int(rng.uniform("name") < 0.5)
        return {"listener": feed.pick(rng), "say": say}


class Schelling(Component):
    """Move if too few in the feed are of one's own group."""

    needs, acts = ("group", "wants"), ("move",)

    @each
    def __call__(self, me: Any, feed: Any, world: Any, rng: Any) -> dict[str, Any]:
        alike = sum(other.group == me.group for other in feed)
        too_few = alike < getattr(world, "min_alike", 0)
        return {"move": too_few or (len(feed) > 0 and alike / len(feed) < me.wants)}


def judge(near: Feed | Seen, group: Array, wants: Array, min_alike: int) -> tuple[Array, Array]:
    """The share of `near` in each reader's group (1 if empty), and whether it is content."""
    count, second = near.count, near.sum("group")
    alike = np.where(group != 0, second, count - second)
    share = np.where(count > 0, alike / np.maximum(count, 1), 1.0)
    return share, (alike >= min_alike) & (share >= wants)


class Harvester(Component):
    """Keep to the quota unless the expected gain from breaking it outweighs one's scruples.

    Scruples are uniform from 0 to 1, and weigh in proportion to the share of the feed that kept it.
    """

    needs, acts = ("took",), ("harvest",)

    def initial(self, obs: Observation, rng: Rng) -> Mind:
        return {"scruples": rng.uniform("scruples")}

    @each
    def __call__(self, me: Any, feed: Any, mind: Any, world: Any, rng: Any) -> dict[str, Any]:
        gain = 1 - world.inspection * world.fine
        keepers = sum(other.took <= world.quota for other in feed) / len(feed) if feed else 1.0
        return {"harvest": 1.0 if gain > mind.scruples * keepers else world.quota}
