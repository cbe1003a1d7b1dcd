"""An observation as plain values for a template, one dictionary per agent."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from pomg.agents.names import by_id
from pomg.kernel.loop.observation import Observation
from pomg.kernel.rules.columns import Column, full_name, table_of
from pomg.kernel.rules.kinds import Choice, Kind, Number, PerSource, Shares, Target, Text
from pomg.llm.requests import FAILURES
from pomg.policies.llm.figures import Figure, tell_apart
from pomg.policies.llm.quoting import Quoted, Said, quote, readable
from pomg.policies.llm.wording import Wording

LONGEST_VECTOR = 12  # longer ones, such as embeddings, mean nothing to a reader


class Slot(dict):
    """The shown columns of one slot of a feed. `who` is the name of its agent, author or thing."""

    who = ""
    own = False  # whether it is a post of the reader's


class Listing(list):
    """One reader's feed: a `Slot` for each of its slots."""

    def __init__(
        self,
        slots: Iterable[dict],
        table: str,
        aimed: bool,
        countable: bool,
        newest_last: bool = False,
        named: bool = False,
    ) -> None:
        super().__init__(slots)
        self.table = table
        self.aimed = aimed  # whether an action names its slots
        self.countable = countable  # whether a tally says all that the list does
        self.newest_last = newest_last  # as in an inbox or a transcript
        self.named = named  # whether its agents are called by their names

    @property
    def is_log(self) -> bool:
        """Whether it is of posts that hold values and no text, such as one's own past plays."""
        return self.table == "posts" and all(slot["text"] in ("", '""') for slot in self)

    def author(self, slot: Mapping[str, Any]) -> str:
        """Whose a slot is. A log of one's own doings names no one."""
        return "" if getattr(slot, "own", False) and self.is_log else getattr(slot, "who", "")

    def tally(self) -> list[tuple[int, dict]]:
        """How many slots are alike, in an order that does not depend on the feed's."""
        counts = Counter(tuple(slot.items()) for slot in self)
        return [(counts[slot], dict(slot)) for slot in sorted(counts)]

    def name_of(self, slot: int, say: Wording) -> str:
        """The slot's name, numbered if another slot has it too; or else its number."""
        who = say.term(self[slot].who) if self.named and self.table != "posts" else ""
        if not who:
            numbered = {"agents": say.person, "posts": say.post}.get(self.table, say.item)
            return numbered.format(slot + 1)
        shared = who == say.nobody or sum(other.who == self[slot].who for other in self) > 1
        return f"{who} ({slot + 1})" if shared else who


def views(obs: Observation, names: bool = False) -> list[dict[str, Any]]:
    """For each agent, the variables of a template. All text in columns is quoted.

    With `names`, people without a name are told apart by their ids, and not by their slots.
    """
    brief, columns = obs.brief, obs.brief.columns

    def table(listed: Iterable[str]) -> list[dict]:
        read = {name.removeprefix("world."): (obs[name], columns[name]) for name in listed}
        return _rows(read, len(obs))

    own = [name for name in columns if table_of(name) == "agents"]
    each: dict[str, list] = {
        "id": [quote(name) for name in obs["id"]],
        "name": [
            Said(name)
            for name in _names(
                obs["id"], obs["name"] if "name" in columns else None, columns.get("name")
            )
        ],
        "you": table(name for name in own if name not in brief.persona),
        "persona": table(name for name in own if name in brief.persona),
        "world": table(name for name in columns if table_of(name) == "world"),
        "reward": [Figure(reward) for reward in obs.reward],
        # That its model broke down is no part of an agent's world.
        "status": ["" if status in FAILURES else status for status in obs.status],
        "idle": obs.idle.tolist(),
        "memories": [[] for _ in range(len(obs))],
        "recent": [[] for _ in range(len(obs))],
    }
    feeds = {name: _listings(obs, name, names) for name in (*brief.feeds, "inbox")}
    shared = {
        "about": brief.about,
        "stage": brief.stage,
        "round": obs.round,
        "time": brief.hints.get("time", "round"),
        "actions": tuple(obs.actions),
        "named": names,
        "titles": brief.hints.get("titles", {}),
        "codebook": {},
        "persona_format": "prose",
        "units": {name: getattr(c.kind, "unit", "") for name, c in columns.items()},
        "meanings": {name: c.about or c.kind.about for name, c in columns.items()}
        | {f"rules.{name}": about for name, about in brief.hints.get("rules", {}).items()},
    }
    made = [
        shared
        | {"rules": {name: _plain(value, None) for name, value in brief.announced.items()}}
        | {name: values[i] for name, values in each.items()}
        | {"feeds": {name: listings[i] for name, listings in feeds.items()}}
        for i in range(len(obs))
    ]
    for view in made:
        tell_apart(
            _figures([view[k] for k in ("rules", "world", "persona", "you", "reward", "feeds")])
        )
    return made


def _figures(value: Any) -> Iterator[Figure]:
    if isinstance(value, Figure):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _figures(item)


def unquoted(value: Any) -> Any:
    """Variables with their text readable, and without quotes."""
    if isinstance(value, Quoted):
        return Said(readable(value.raw))
    if type(value) in (dict, Slot):
        copy = type(value)({name: unquoted(item) for name, item in value.items()})
    elif isinstance(value, list):
        copy = value.__class__.__new__(type(value))
        copy += map(unquoted, value)
    else:
        return value
    if hasattr(value, "__dict__"):
        vars(copy).update(vars(value))
    return copy


def place(slot: Mapping[str, Any]) -> str:
    """Where something lies from the viewer, as on the picture of a grid; or else empty."""
    if not all(isinstance(slot.get(axis), int | float) for axis in ("dx", "dy")):
        return ""
    axes = (slot["dx"], "right", "left"), (slot["dy"], "down", "up")
    steps = [f"{Figure(abs(by))} {more if by > 0 else less}" for by, more, less in axes if by]
    return " and ".join(steps) or "here"


def _names(ids: np.ndarray, given: np.ndarray | None, column: Column | None) -> list[str]:
    """The column `name` if that is text; else a name made of the id."""
    if given is None or (column and not isinstance(column.kind, Text)):
        given = np.full(len(ids), "", object)
    return [
        readable(name if name and name == name else by_id(id_)).replace('"', "'")
        for name, id_ in zip(given, ids, strict=True)
    ]


def _listings(obs: Observation, name: str, named: bool) -> list[Listing]:
    seen = obs.seen(name)
    names = [*(["author_id", "text"] if seen.table == "posts" else []), *seen.columns]
    names = [n for n in names if (seen.table, n) != ("cells", "key")]
    read = {n: (seen[n], obs.brief.columns.get(full_name(seen.table, n))) for n in names}
    if seen.table == "posts":
        read = {"author": read.pop("author_id"), **read}
    cuts = seen.offsets
    slots = list(map(Slot, _rows(read, cuts[-1])))
    key = {"agents": "id", "posts": "author_id"}.get(seen.table)
    ids = seen[key] if key else np.full(len(slots), "", object)
    for slot, who in zip(slots, _names(ids, *read.get("name", (None, None))), strict=True):
        slot.who = who or (place(slot) if seen.table == "cells" else "")
    if seen.table == "posts":
        for slot, own in zip(slots, (ids == seen.spread(obs["id"])).tolist(), strict=True):
            slot.own = own
    named = named or "name" in read or seen.table == "cells"
    newest_last = name == "inbox" or name in obs.brief.hints.get("transcripts", ())
    aimed = any(isinstance(k, Target | PerSource) and k.feed == name for k in obs.actions.values())
    few_values = all(c and _has_few_values(c.kind) for _, c in read.values())
    countable = few_values and not (aimed or named)
    return [
        Listing(slots[cuts[i] : cuts[i + 1]], seen.table, aimed, countable, newest_last, named)
        for i in range(len(obs))
    ]


def _has_few_values(kind: Kind) -> bool:
    whole = isinstance(kind, Number) and kind.integer and not kind.shape
    return isinstance(kind, Choice) or (whole and kind.high - kind.low <= 10)  # type: ignore[attr-defined]


def _rows(read: Mapping[str, tuple[np.ndarray, Column | None]], n: int) -> list[dict]:
    plain = {
        name: [_plain(value, column.kind if column else None) for value in values.tolist()]
        for name, (values, column) in read.items()
        if np.prod(values.shape[1:]) <= LONGEST_VECTOR
    }
    return [{name: values[i] for name, values in plain.items()} for i in range(n)]


def _plain(value: Any, kind: Kind | None) -> Any:
    if isinstance(kind, Choice):
        return kind.labels[value]
    if isinstance(kind, Shares):
        return dict(zip(kind.labels, map(Figure, value), strict=True))
    if isinstance(value, list | tuple):
        return [_plain(item, kind) for item in value]
    if isinstance(value, float | np.floating):
        return Figure(float(value), getattr(kind, "decimals", None))
    return quote(value) if isinstance(value, str) else value
