"""Schedulers that pair agents. The exposure rule `partner` shows each the other."""

import numpy as np

from pomg.kernel import fast
from pomg.kernel.api import Array, Component, Exposure, Feed, NonNegative, Rng, State, Turns, build
from pomg.kernel.keys import rank_among_equals
from pomg.schedulers.clocks import first_arrivals


class Meetings(Component):
    """A scheduler that finds partners with an exposure rule."""

    among: Exposure = "neighbors"
    pairing = True

    def candidates(self, state: State, seekers: Array, ids: Array, rng: Rng) -> Feed:
        """For each of `seekers`, those within reach who take part in this stage."""
        feed: Feed = self.among(state, seekers, rng)
        return feed if len(ids) == state.size() else feed.where(np.isin(feed.rows, ids))


class Pairs(Meetings):
    """Pair after pair: a random agent meets one within reach. N/2 meetings, so N activations.

    `rate` multiplies the meetings. Partners are found on the state at the start of the stage;
    with `adaptive`, on the state just before each meeting, which is slower.
    """

    rate: NonNegative = 1.0
    adaptive: bool = False

    def __call__(self, state: State, ids: Array, rng: Rng) -> Turns:
        meetings = int(self.rate * len(ids) / 2)
        if self.adaptive:
            return self._next(state, ids, rng) if state.turn < meetings else Turns.of([])
        able = self.candidates(state, ids, ids, rng.branch("able")).count > 0
        seekers = first_arrivals(ids, able * 1.0, meetings, rng)
        found, nth = np.empty_like(seekers), rank_among_equals(seekers)
        for n in np.unique(nth):
            found[nth == n] = self._find(state, seekers[nth == n], ids, rng.branch(str(n)))
        return Turns.pairs(seekers[found >= 0], found[found >= 0])

    def _next(self, state: State, ids: Array, rng: Rng) -> Turns:
        for seeker in rng.shuffled("seeker")[:, None]:
            if (found := self._find(state, seeker, ids, rng)) >= 0:
                return Turns.pairs(seeker, found)
        return Turns.of([])

    def _find(self, state: State, seekers: Array, ids: Array, rng: Rng) -> Array:
        feed = self.candidates(state, seekers, ids, rng)
        return feed.row_at(feed.pick(rng, "partner"))


class Matching(Meetings):
    """Random pairs that share no agent, all at once. N activations, less those left unmatched.

    Ties are taken in random order while both ends are free, so no two who are left could pair.
    """

    def __call__(self, state: State, ids: Array, rng: Rng) -> Turns:
        if self.among == build("exposure", "everyone"):  # the same law, without N * N candidates
            order = rng.shuffled("order")
            return Turns.pairs(order[:-1:2], order[1::2], together=True)
        feed = self.candidates(state, ids, ids, rng)
        a, b = feed.readers, feed.rows
        won = fast.lottery(feed.draw(rng, "order").argsort(), a, b, state.size())
        return Turns.pairs(a[won], b[won], together=True)
