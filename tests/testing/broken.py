"""A sound scenario, and one slip at a time."""

import random

import numpy as np

import pomg


def generous(obs, rng):
    return {"to": obs.feed.pick(rng), "amount": obs["money"] * rng.uniform("share")}


class Gifts(pomg.Env):
    """People give some of their money to someone they see."""

    policy = generous
    reads, writes = 0, 1
    conserved = ("money",)

    columns = {
        "money": pomg.own(pomg.Number()),
        "gave": pomg.shown(pomg.Number()),
        "watched": pomg.hidden(pomg.Number(0, 1, integer=True)),
    }
    actions = {"to": pomg.Target(), "amount": pomg.Number(0)}

    def initial(self, ids, rng):
        return {"money": 10.0, "watched": rng.uniform("watched", ids) < 0.5}

    def amounts(self, state, ids, actions):
        return actions["amount"]

    def transition(self, state, ids, actions, rng):
        amounts = self.amounts(state, ids, actions) * (actions["to"] >= 0)
        state["gave"][ids] = amounts
        state["money"][ids] -= amounts
        self.receive(state, actions["to"], amounts)

    def receive(self, state, targets, amounts):
        state.add("money", targets, amounts)


class GlobalNumpy(Gifts):
    def amounts(self, state, ids, actions):
        return np.random.random(len(ids))  # noqa: NPY002


class GlobalPython(Gifts):
    def amounts(self, state, ids, actions):
        return random.random()


class Unseeded(Gifts):
    def amounts(self, state, ids, actions):
        return np.random.default_rng().random(len(ids))


class CounterOnSelf(Gifts):
    calls = 0

    def settle(self, state, rng):
        self.calls += 1


class CounterFromTheStart(Gifts):
    def setup(self, state, rng):
        self.calls = 0


class CounterInAList(Gifts):
    calls = [0]

    def setup(self, state, rng):
        self.calls[0] = 0

    def amounts(self, state, ids, actions):
        self.calls[0] += 1
        return actions["amount"] / self.calls[0]


TURNS = 0


class CounterInTheModule(Gifts):
    def settle(self, state, rng):
        global TURNS
        TURNS += 1


class Cached(Gifts):
    """Sound: a cache holds nothing that evolves."""

    scales = {}

    def amounts(self, state, ids, actions):
        return actions["amount"] * self.scales.setdefault(state.round, 1 / state.round)


class LeakyColumn(Gifts):
    @pomg.own(pomg.Number())
    def unease(self, state, ids):
        return state["watched"][ids] * 0.5


class Revealing(LeakyColumn):
    reveals = ("watched",)


class LeakyWealth(Gifts):
    @pomg.shown(pomg.Number())
    def rich(self, state, ids):
        return state["money"][ids] > 5


class LeakyMask(Gifts):
    policy = "random"
    actions = {**Gifts.actions, "secretly": pomg.Choice("no", "yes")}

    def legal(self, state, ids):
        return {"secretly": np.stack([ids >= 0, state["watched"][ids] == 0], axis=1)}


class ReadsTheMean(Gifts):
    def amounts(self, state, ids, actions):
        return actions["amount"] / (1 + np.abs(state["gave"]).mean())


class WritesToTargets(Gifts):
    writes = 0


class SharesAPot(Gifts):
    columns = {**Gifts.columns, "world.gifts": pomg.hidden(pomg.Number())}

    def amounts(self, state, ids, actions):
        state["world.gifts"] += len(ids)
        return actions["amount"] / state["world.gifts"]


class LosesGifts(Gifts):
    def receive(self, state, targets, amounts):
        state["money"][targets[targets >= 0]] += amounts[targets >= 0]


class Overdrawn(Gifts):
    def amounts(self, state, ids, actions):
        return 11.0

    def invariants(self, state):
        return {"nobody is in debt": state["money"] >= 0}


class LateSlip(Gifts):
    def settle(self, state, rng):
        state["money"][0] += state.round == 17


class OutOfRange(Gifts):
    columns = {**Gifts.columns, "gave": pomg.shown(pomg.Number(0, 1))}


class Crashes(Gifts):
    def amounts(self, state, ids, actions):
        return actions["amount"][1]


@pomg.declares(hops=1)
def two_hops(state, ids, rng):
    return state.neighbors(ids, 2)


@pomg.declares(hops=1)
def above_average(state, ids, rng):
    feed = state.neighbors(ids)
    return feed.where(feed["gave"] >= state["gave"].mean())


def watched_first(state, ids, rng):
    return state.neighbors(ids).top(1, "watched")


@pomg.declares(ranks_by=("watched",))
def watched_first_openly(state, ids, rng):
    return watched_first(state, ids, rng)


def shows_the_watched(state, ids, rng):
    feed = state.neighbors(ids)
    return feed.showing(badge=feed["watched"])


@pomg.declares(most=1)
def more_than_most(state, ids, rng):
    return state.neighbors(ids)


def each_other(state, ids, rng):
    return pomg.Feed.of(state, ids, 1, np.roll(ids, 1))


def batch_mean(obs, rng):
    return {"to": obs.feed.pick(rng), "amount": np.abs(obs["money"]).mean() / 2}


def peeks(obs, rng):
    return {"to": obs.feed.pick(rng), "amount": obs._turn.state["watched"][obs._turn.ids]}


def ignores_ids(state, ids, rng):
    return pomg.Turns.one_by_one(np.arange(state.size()))


def tips(state, ids, rng):
    state["gave"][ids] += 1
    return pomg.Turns.together(ids)
