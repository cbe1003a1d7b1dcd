"""Rules of opinion dynamics. An empty feed leaves an opinion as it is."""

from pomg.kernel.api import Array, Component, NonNegative, Observation, Rng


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
