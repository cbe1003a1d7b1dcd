"""The game that the random programs play, on ordinary objects. It uses nothing of pomg's."""

import hashlib
import math
from types import SimpleNamespace

N, ROUNDS, SEED = 5, 2, 3
TIES = [(0, 1), (1, 2), (2, 3), (0, 2)]  # and one agent has none
START = {
    "a": [0.5, -1.25, 3.0, 0.0, 10.5],
    "k": [1, 0, 4, -3, 1],
    "health": ["well", "ill", "well", "gone", "ill"],
    "v": [[0.5, 1.0, -2.0]] * 3 + [[0.0, 4.0, 4.0]] * 2,
    "u": [[1.5, 0.0, 2.0]] * 5,
    "w": [[1, 2, 0], [0, 0, 0], [3, 1, 1], [2, 2, 2], [-1, 0, 5]],
}
WORD = 2**64


class Refused(Exception):
    """Where the manual says that pomg stops a rule."""


def whole(value):
    if (isinstance(value, float) and not value.is_integer()) or not -(2**63) <= value < 2**63:
        raise Refused
    return int(value)


class Vector(list):
    """A copy of a column's numbers. Setting an entry sets the column's, unless that is newer."""

    def __init__(self, held, convert):
        super().__init__(held)
        self.held, self.convert = held, convert

    def __setitem__(self, at, value):
        self[at]
        if list(map(repr, self)) != list(map(repr, self.held)):
            raise Refused
        self.held[at] = self.convert(value)
        super().__setitem__(at, self.held[at])


class Columns:
    KINDS = {"a": float, "k": whole, "health": str, "pot": float, "m": float}
    VECTORS = {"v": float, "u": float, "w": whole, "q": float}

    def __init__(self, **values):
        vars(self)["values"] = {k: [*v] if k in self.VECTORS else v for k, v in values.items()}

    def __getattr__(self, name):
        found = self.values[name]
        return Vector(found, self.VECTORS[name]) if name in self.VECTORS else found

    def __setattr__(self, name, value):
        if name in self.VECTORS:
            self.values[name][:] = [*map(self.VECTORS[name], value)]
        else:
            self.values[name] = self.KINDS[name](value)


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % WORD
    z = (z ^ z >> 27) * 0x94D049BB133111EB % WORD
    return z ^ z >> 31


def hashed(*parts):
    digest = hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def keyed(base, nth, stream, round_, key):
    salt = mix((mix(stream) + hashed(round_, "act")) % WORD)
    return (base ^ salt) + nth * 0x9E3779B97F4A7C15 + key * 0xD1342543DE82EF95


class Rng:
    def __init__(self, me, scope, round_):
        self.me, self.scope, self.round, self.counts = me, scope, round_, {}

    def uniform(self, name, key=None):
        again = 0
        if key is None:
            again = self.counts[name] = self.counts.get(name, -1) + 1
        key = key.key if isinstance(key, Columns) else key or 0
        luck = mix((mix(self.me.key) + hashed(SEED)) % WORD)
        bits = keyed(luck, self.scope == "transition", hashed(self.scope, name), self.round, key)
        return (mix((bits + again * 0xDA942042E4DD58B5) % WORD) >> 11) * 2.0**-53

    def integers(self, name, high):
        return int(self.uniform(name) * high)


class Feed(tuple):
    def pick(self, rng):
        at = int(rng.uniform("pick") * len(self))
        return self[at] if self else None

    def where(self, keep):
        return Feed(other for other in self if keep(other))

    def top(self, k, score, ranked):
        scores = [-math.inf if math.isnan(s := float(score(other))) else s for other in self]
        best = sorted(range(len(self)), key=lambda at: -scores[at])[:k]
        return Feed(self[at] for at in (best if ranked else sorted(best)))


class World(Columns):
    def neighbors(self, me):
        return Feed(other for other in self.agents if frozenset((me, other)) in self.ties)

    def others(self, me):
        at = self.agents.index(me)
        return Feed(o for o in self.agents[at + 1 :] + self.agents[:at] if o.present)

    def alike(self, me, name):
        return self.others(me).where(lambda other: getattr(other, name) == getattr(me, name))

    def link(self, a, b):
        self.expect(a, b)
        if a is not b and a.present and b.present:
            self.ties.add(frozenset((a, b)))

    def unlink(self, a, b):
        self.expect(a, b)
        self.ties.discard(frozenset((a, b)))

    def remove(self, agent):
        self.expect(agent)
        agent.values["present"] = False
        self.ties.difference_update([tie for tie in self.ties if agent in tie])

    def hatch(self, parent, a):
        self.expect(parent)
        self.values["born"] += 1
        key = mix(keyed(self.actor.key, 1, hashed("hatch"), self.round, self.born) % WORD)
        self.agents.append(Columns(**parent.values | {"key": key, "present": True}))
        self.agents[-1].values["mind"] = Columns(m=0.0, q=[0.0] * 3)
        self.agents[-1].a = a

    @staticmethod
    def expect(*agents):
        if not all(isinstance(agent, Columns) for agent in agents):
            raise Refused


def key_of(name):
    z = len(name)
    for letter in name:
        z = mix((z + ord(letter) + 0x9E3779B97F4A7C15) % WORD)
    return z


def play(policy, transition, together):
    """All columns and ties at the end. `together` makes each round one turn of all."""
    agents = [
        Columns(**{name: values[row] for name, values in START.items()}, key=key_of(str(row)))
        for row in range(N)
    ]
    for agent in agents:
        agent.values.update(present=True, mind=Columns(m=0.0, q=[0.0] * 3))
    world = World(agents=agents, pot=0.0, ties={frozenset((agents[a], agents[b])) for a, b in TIES})
    for round_ in range(1, ROUNDS + 1):
        world.values["round"], everyone = round_, [agent for agent in agents if agent.present]
        for turn in [everyone] if together else [[agent] for agent in everyone]:
            decided = {
                me: policy(
                    me, world.neighbors(me), world.others(me), me.mind, Rng(me, "policy", round_)
                )
                for me in turn
                if me.present
            }
            for me in sorted(
                decided, key=lambda me: Rng(me, "transition", round_).uniform("turn order")
            ):
                if me.present:
                    action = SimpleNamespace(**decided[me])
                    action.to = action.to if action.to and action.to.present else None
                    world.values.update(actor=me, born=0)
                    transition(world, me, action, Rng(me, "transition", round_))
    found = {name: [agent.values[name] for agent in agents] for name in (*START, "present")}
    found |= {name: [agent.mind.values[name] for agent in agents] for name in "mq"}
    ties = sorted(tuple(sorted(map(agents.index, tie))) for tie in world.ties)
    return found | {"pot": world.pot, "ties": ties}
