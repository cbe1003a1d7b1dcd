"""Rules of opinion dynamics. An empty feed leaves an opinion as it is."""

import numpy as np

from pomg.kernel.api import Array, Component, Mind, NonNegative, Observation, Rng, Share


class OpinionRule(Component):
    needs = acts = ("opinion",)


class Voter(OpinionRule):
    """Copy one source of the feed."""

    def __call__(self, obs: Observation, rng: Rng) -> dict[str, Array]:
        feed = obs.feed
        return {"opinion": feed.at("opinion", feed.pick(rng), default=obs["opinion"])}


class BoundedConfidence(OpinionRule):
    """The mean of one's own opinion and those at most `epsilon` from it (Hegselmann and Krause)."""

    epsilon: NonNegative = 0.2

    def __call__(self, obs: Observation, rng: Rng) -> dict[str, Array]:
        own = obs["opinion"]
        total, count = obs.feed.sum_within("opinion", own, self.epsilon)
        return {"opinion": (own + total) / (1 + count)}


class DeGroot(OpinionRule):
    """The mean of one's own opinion and all in the feed."""

    def __call__(self, obs: Observation, rng: Rng) -> dict[str, Array]:
        return {"opinion": _pooled(obs)}


class FriedkinJohnsen(OpinionRule):
    """DeGroot's mean with the weight `susceptibility`, and one's first opinion with the rest."""

    susceptibility: Share = 0.8

    def initial(self, obs: Observation, rng: Rng) -> Mind:
        return {"prejudice": obs["opinion"]}

    def __call__(self, obs: Observation, mind: Mind, rng: Rng) -> tuple[dict[str, Array], Mind]:
        revised = mind["prejudice"] + self.susceptibility * (_pooled(obs) - mind["prejudice"])
        return {"opinion": np.where(obs.feed.count > 0, revised, obs["opinion"])}, {}


class Deffuant(OpinionRule):
    """Move a share `mu` of the way to one source of the feed, if it is within `epsilon`.

    Both of a pair move, as in the paper, with the scheduler `pairs` and the exposure `partner`.
    """

    epsilon: NonNegative = 0.2
    mu: Share = 0.5

    def __call__(self, obs: Observation, rng: Rng) -> dict[str, Array]:
        own, feed = obs["opinion"], obs.feed
        gap = feed.at("opinion", feed.pick(rng), default=own) - own
        return {"opinion": own + self.mu * gap * (np.abs(gap) <= self.epsilon)}


def _pooled(obs: Observation) -> Array:
    return (obs["opinion"] + obs.feed.sum("opinion")) / (1 + obs.feed.count)
