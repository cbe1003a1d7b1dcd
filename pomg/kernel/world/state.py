"""Everything in the world that evolves, as arrays."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pomg.kernel.config.limits import check_limit
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import BUILT_IN, table_of
from pomg.kernel.rules.labels import by_text
from pomg.kernel.world import hashing, moving, places, posts
from pomg.kernel.world.feed import Feed
from pomg.kernel.world.initial import declarations, initialize
from pomg.kernel.world.keys import group_numbers, keys_of, name_key, rank_among_equals, texts
from pomg.kernel.world.references import clear_references
from pomg.kernel.world.rng import Rng, as_rows
from pomg.kernel.world.roles import clear_unheld, has_role
from pomg.kernel.world.tied import TiedState


class State(TiedState):
    """The world, as scenarios, schedulers and exposure rules see it. Policies never do.

    `state["money"]` is a column with a row per agent, and `ids` are row numbers. Other tables have
    a prefix: `state["posts.text"]`, `state["items.x"]`, and the one value `state["world.stock"]`.
    """

    people: Array = np.zeros(0, np.int64)  # in a transition, the rows for which a person decided

    def __getstate__(self) -> dict[str, Any]:
        # A derived column's function cannot be pickled by name, so it is declared anew on loading.
        columns = {name: replace(c, derive=None) for name, c in self.columns.items()}
        return {**vars(self), "columns": columns, "_room": {}, "engine": None}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        self.columns |= {**BUILT_IN, **dict(declarations(self))}

    def measure(self) -> Mapping[str, Any]:
        """The scenario's outcomes as they are now."""
        return by_text(self.env.measure(self))

    # Feeds

    def others(self, ids: Array, role: str | None = None) -> Feed:
        """For each of `ids`, all other agents, or those in a role: from the next one on."""
        listed = self.everyone
        if role is not None:
            listed = listed[has_role(self, listed, [role])]
        before, after = (np.searchsorted(listed, ids, side) for side in ("left", "right"))
        # The list is doubled, so that each reader's feed is one slice of it.
        return Feed.ranges(self, ids, after, before + len(listed), np.tile(listed, 2))

    def alike(self, ids: Array, column: str) -> Feed:
        """For each of `ids`, the other agents with its value of `column`. NaN matches nobody."""
        everyone = self.everyone
        group = group_numbers(self.read(column, everyone))
        here = np.searchsorted(everyone, ids)
        twice = np.tile(group, 2).argsort(kind="stable")
        first = twice.argsort()[here] + 1
        others = np.where(group[here] < 0, 0, np.bincount(group + 1)[group[here] + 1] - 1)
        return Feed.ranges(self, ids, first, first + others, np.tile(everyone, 2)[twice])

    def partners(self, ids: Array) -> Feed:
        """For each of `ids`, whom the scheduler has paired it with in this turn, if anyone."""
        partner = self["_partner"][ids]
        return Feed.of(self, ids, partner >= 0, partner[partner >= 0])

    def inbox(self, ids: Array) -> Feed:
        """For each of `ids`, the messages that came since it last acted, oldest first."""
        return posts.inbox(self, ids)

    # Claims and posts

    def claim(self, ids: ArrayLike, wanted: ArrayLike, rng: Rng, *, pair: bool = False) -> Array:
        """Settle rival claims by a keyed lottery; return who won, and record the others as failed.

        `wanted` numbers things of which there is one each, such as items or places; -1 claims
        nothing. With `pair` it holds agents, and a claim takes both partners.
        """
        rows, things = as_rows(ids), as_rows(wanted)
        asking = np.flatnonzero(things >= 0)
        rows, things, won = rows[asking], things[asking], np.zeros(len(things), bool)
        names, dense = np.unique([rows if pair else things, things], return_inverse=True)
        order = rng.uniform("claim", rows).argsort(kind="stable")
        won[asking] = hashing.lottery(order, *dense.reshape(2, -1), len(names))
        lost = ~won[asking]
        if pair:  # two who asked for each other both have what they wanted
            made = set(zip(rows[~lost].tolist(), things[~lost].tolist(), strict=True))
            lost &= np.array([back not in made for back in zip(things, rows, strict=True)], bool)
        self.fail(rows[lost], "someone else was first")
        return won

    def post(
        self,
        authors: ArrayLike,
        text: ArrayLike = "",
        *,
        to: ArrayLike = -1,
        parent: ArrayLike = -1,
        **columns: ArrayLike,
    ) -> None:
        """Add a post by each of `authors` (-1: from outside); with `to`, it is a message.

        A post's row can still move until its stage ends. To remember a post, keep its `key`.
        """
        rows = as_rows(authors)
        if len(rows):
            posts.append(self, rows, {"text": text, "to": to, "parent": parent, **columns})

    # Births and deaths

    def spawn(self, parents: ArrayLike, **columns: ArrayLike) -> Array:
        """Add an agent for each of `parents` (-1: an arrival), without ties; return their rows.

        They start as `initial` says, except for `columns`, and act from the next stage on. In a
        space, they start where their parents are, or else at a random place with room. Without a
        `role`, a child has its parent's, and an arrival draws one in proportion to `roles`.
        """
        self.refuse_in_batch("adds agents")
        rows = as_rows(parents)
        check_limit("agents", self.size() - self.departed + len(rows), "The run")
        names: dict[str, None] = {}
        taken = self._by_id()
        for row, number in zip(rows.tolist(), rank_among_equals(rows).tolist(), strict=True):
            parent = self["id"][row] if row >= 0 else ""
            for attempt in count(number):
                name = f"{name_key(parent, self.round, attempt) % 2**64:016x}"
                if name not in taken and name not in names:
                    break
            names[name] = None
        self.ties(changing=True).make_room(self.size() + len(rows))
        ours = self._kernel_columns(texts(names), keys_of(list(names)), self.round)
        nowhere = {"x": -1, "y": -1} if self.fixed else {}
        born = self.append("agents", ours["key"], {"id": ours["id"], "present": 1, **nowhere})
        ours |= {"_place": np.full((len(rows), 3), -1)} if self.fixed else {}
        self._extend({name: values for name, values in ours.items() if name not in self.columns})
        self._give_roles(born, rows, columns.get("role"))
        own = {name for name in self.columns if table_of(name) == "agents"}
        initialize(self, born, own - ({"role"} & columns.keys()))
        for name, values in columns.items():
            (self.arrays[name] if name in nowhere else self[name])[born] = values
        clear_unheld(self, born)
        if self.fixed:
            moving.place(self, born, rows)
        return born

    def _give_roles(self, born: Array, parents: Array, given: ArrayLike | None) -> None:
        """Set the roles of new agents before `initial` is asked, which may go by them."""
        if given is not None:
            self["role"][born] = given
        elif self.env.roles:
            children, arrivals = born[parents >= 0], born[parents < 0]
            self["role"][children] = self["role"][parents[parents >= 0]]
            if len(arrivals):
                drawn = Rng(self, arrivals, "initial").choice("role", [*self.env.roles.values()])
                self["role"][arrivals] = np.array(list(self.env.roles))[drawn]

    def leave(self, ids: ArrayLike) -> None:
        """Remove agents for good. They lose their ties and their places, and keep their rows."""
        self.refuse_in_batch("removes agents")
        rows, present = as_rows(ids), self.arrays["present"]
        rows = rows[rows >= 0]
        rows = rows[present[rows] & (rank_among_equals(rows) == 0)]
        present[rows] = False
        self.departed += len(rows)
        self.cut_ties(rows)
        clear_references(self)
        for row in rows.tolist() if self.fixed else ():
            places.lift(*moving.index(self)[:4], row)
