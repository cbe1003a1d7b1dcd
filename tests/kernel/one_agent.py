"""Scenarios that are written for one agent, and between them use all that such rules can."""

import math

import numpy as np

import pomg
from pomg import Choice, Number, PerSource, Shares, Stage, Target, each, hidden, own, shown


class Gifts(pomg.Env):
    """Whoever has a coin may give it to someone they see, and the state taxes the gift."""

    tax: float = 0.1

    columns = {"coins": pomg.shown(pomg.Number())}
    actions = {"to": pomg.Target()}

    def initial(self, ids, rng):
        return {"coins": 1.0}

    @pomg.each
    def transition(self, world, me, action, rng):
        if action.to is not None and me.coins >= 1:
            me.coins -= 1
            action.to.coins += 1 - self.tax

    def measure(self, state):
        return {"mean": state["coins"].mean()}


@pomg.each
def to_the_poorest(me, feed, rng, whim: float = 0.1):
    if len(feed) == 0 or rng.uniform("whim") < whim:
        return {"to": feed.pick(rng)}  # None if the feed is empty
    poorest = feed[0]
    for other in feed:
        if other.coins < poorest.coins:
            poorest = other
    return {"to": poorest}


MOOD = Choice("calm", "cross", "glad")
STEPS = ((0, 1), (1, 0))
TABLE = np.array([0.25, 0.5, 0.75])


def squashed(x, steepness=2.0):
    return 1 / (1 + math.exp(-steepness * x))


@each
def wares(world, me, rng):
    return [item for item in world.items if not item.sold][:4]


@each
def richer(world, me, feed, rng, k: int = 3):
    return feed.where(lambda other: other.money >= me.money / 2).top(k, lambda o: o.worth)


@each(mind={"grudge": 0.0, "visits": 0, "taste": [0.0, 0.0]})
def trader(me, feed, stall, mind, world, rng, greed: float = 0.5):
    mind.visits += 1
    if world.stage == "offer":
        return {
            "price": round(rng.normal("price") * 3) + 4,
            "mood": "glad" if me.failed else "calm",
        }
    mind.grudge += sum(o.mood == "cross" for o in feed) + me.reward
    mind.taste = (mind.taste[1], rng.exponential("taste", mind.visits))
    share = squashed(mind.grudge / 10 - greed * world.fee)
    return {
        "buy": min(stall, key=lambda item: (item.price, rng.uniform("tie", item)), default=None),
        "vote": (share, 1 - share),
        "aim": (rng.integers("aim", 4), 1),
        "rate": [rng.choice("rate", (1, 2.0, other.worth + 1), other) for other in feed],
    }


class Fair(pomg.Env):
    """Sellers put up items, and then everyone buys, votes and rates."""

    fee: float = 0.25

    n, rounds, policy, announced = 24, 4, trader, ("fee",)
    columns = {
        "role": shown(Choice("buyer", "seller")),
        "money": own(Number()),
        "mood": shown(MOOD),
        "heading": own(Number(shape=(2,))),
        "rated": hidden(Number(0, integer=True)),
        "items.price": shown(Number(0, 9, integer=True)),
        "items.sold": hidden(Number(0, 1, integer=True)),
        "world.votes": shown(Number()),
    }
    actions = {
        "price": Number(1, 7, integer=True),
        "mood": MOOD,
        "buy": Target("stall"),
        "vote": Shares("for", "against"),
        "aim": Number(0, 2, integer=True, shape=(2,)),
        "rate": PerSource(Choice("bad", "fair", "good")),
    }
    stages = {
        "offer": Stage(["price", "mood"], roles=["seller"], feeds=[]),
        "buy": Stage(["buy", "vote", "aim", "rate"]),
    }

    @property
    def feeds(self):
        return {"feed": self.exposure, "stall": wares}

    def initial(self, ids, rng):
        return {"role": rng.uniform("role", ids) < 0.4, "money": 10 * rng.uniform("money", ids)}

    @shown(Number())
    @each
    def worth(self, world, me):
        return math.hypot(me.heading[0], me.rated) ** 1.5 + TABLE[me.mood]

    @each
    def legal(self, world, me):
        return {"mood": (True, True, me.money > 3)}

    @each
    def transition(self, world, me, action, rng):
        if world.stage == "offer":
            world.create("items", price=action.price)
            ire = action.mood == "calm" and rng.uniform("ire") < 0.3
            me.mood, me.rated = "cross" if ire else action.mood, me.rated + 1
            return
        world.votes += action.vote[0]
        dx, dy = STEPS[action.aim[0] % 2]
        me.heading = (me.heading[0] + dx, dy / 3)
        for other, rating in action.rate:
            other.rated += int(rating)
        if action.buy and action.buy.sold:
            world.fail(me, "sold out")
        elif action.buy:
            action.buy.sold = True
            me.money -= self.cost(action.buy)
            world.pay(max(world.agents, key=lambda agent: agent.money), self.fee)

    def cost(self, item):
        return item.price * (1 + self.fee)

    @each
    def reward(self, world, me, action):
        return me.money / 7 if world.stage == "buy" else 0

    def measure(self, state):
        return {"worth": state["worth"].mean(), "votes": state["world.votes"]}


@each(mind={"meals": 0})
def forager(me, cells, feed, mind, world, rng):
    if world.stage == "walk":
        best = max(cells, key=lambda c: (c.grass, -abs(c.dx) - abs(c.dy), rng.uniform("tie", c)))
        mind.meals += best.grass > 0
        return {"go": best if mind.meals % 3 else cells.pick(rng)}
    return {"meet": feed.where(lambda other: other.dx >= 0).pick(rng)}


class Meadow(pomg.Env):
    """Animals walk, look again and meet; they breed, prey, and make and move ties."""

    n, rounds, policy, exposure = 30, 6, forager, "nearby:radius=sight"
    space = pomg.Grid(9, 7, torus=True, capacity=1)
    columns = {
        "energy": shown(Number()),
        "sight": own(Number(1, 3, integer=True)),
        "kin": hidden(Number(0, 3, integer=True)),
        "name": hidden(pomg.Text()),
        "cells.grass": shown(Number(0)),
    }
    actions = {"go": Target("cells"), "meet": Target()}
    stages = {
        "walk": Stage(["go"], feeds=["cells"]),
        "meet": Stage(["meet"], feeds=["feed"], same_turn=True),
    }

    @property
    def feeds(self):
        return {"feed": self.exposure, "cells": "cells:radius=sight,shape=cross"}

    def initial(self, ids, rng):
        sight, kin = 1 + rng.integers("sight", 3, ids), rng.integers("kin", 4, ids)
        return {"energy": 3.0, "sight": sight, "kin": kin, "name": [f"no. {row}" for row in ids]}

    @each
    def transition(self, world, me, action, rng):
        if world.stage == "walk":
            world.move(me, action.go if rng.uniform("stray") < 0.9 else world.free_cell(rng))
            me.energy += me.cell.grass - 1
            me.cell.grass = 0
            if me.energy > 5:
                me.energy /= 2
                child = world.hatch(me, sight=1 + rng.integers("sight", 3))
                if child is not None:
                    world.link(me, child)
        elif action.meet is not None:
            other, friend = action.meet, world.neighbors(me).pick(rng)
            if other.energy < me.energy * 0.8:
                world.remove(other)
            elif friend is None or not world.rewire(me, friend, other):
                world.link(me, other)
                me.kin = other.kin
            me.energy += len(world.alike(me, "kin")) / 100 + len(world.others(me)) / 1000

    def settle(self, state, rng):
        state["cells.grass"] += 0.9

    def measure(self, state):
        return {"alive": len(state.everyone), "ties": state.graph.edges}
