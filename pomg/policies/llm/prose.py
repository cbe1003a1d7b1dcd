"""Values, feeds and deeds as English sentences, made from what a scenario declares."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pomg.kernel.rules.columns import full_name
from pomg.kernel.rules.kinds import Choice, Kind, PerSource, Target, Text
from pomg.policies.llm.quoting import Quoted, Said, cited, readable
from pomg.policies.llm.view import Listing, place

_PHRASE = re.compile(r"(the|your|what|whether|how|who|whom|where|when) ")
_PLURAL = re.compile(r"[a-z]*[^su\W]s\b(?<!politics)(?<!news)")
_APART = ("name", "author", "text")  # said before a slot's other facts, or not at all


def sentences(
    values: Mapping[str, Any], meanings: Mapping[str, str], table: str, who: str = ""
) -> str:
    """A sentence for each value that is not missing. `who` has them; if no one, the world."""
    return " ".join(
        _sentence(name.replace("_", " "), shown, meanings.get(full_name(table, name), ""), who)
        for name, value in values.items()
        if (shown := _shown(value)) and not (who and name == "name")
    )


def slot(entry: Mapping[str, Any], table: str, meanings: Mapping[str, str]) -> str:
    """One slot of a feed in a line: who it is, what they wrote, and their other facts."""
    who, text = getattr(entry, "who", ""), _shown(entry.get("text", "")) if table == "posts" else ""
    facts = {name: value for name, value in entry.items() if table != "posts" or name not in _APART}
    facts.pop("key", None)
    if where := place(facts):
        del facts["dx"], facts["dy"]
    if table == "agents":
        pieces = [
            where and f"{who} is {where}{' from you' * (where != 'here')}.",
            sentences(facts, meanings, table, who),
        ]
        return " ".join(filter(None, pieces)) or f"{who}."
    who = who if where in ("", who) else f"{who} ({where})".lstrip()
    if text:
        said = f"{who}: {text}" if who else text
        return f"{said} ({listed})" if (listed := _listed(facts)) else said
    told = sentences(facts, meanings, table, "it")
    return f"{who}: {told}" if who and not re.search(r"\byour?\b", told) else told


def alike(count: int, entry: Mapping[str, Any]) -> str:
    """Several others whose facts are the same."""
    facts = " and ".join(f"{name.replace('_', ' ')} is {value}" for name, value in entry.items())
    return f"{'one' if count == 1 else count} whose {facts}" if facts else f"{count} in all"


def seen(view: Mapping[str, Any], most: int) -> str:
    """The world and the `most` first or newest slots of each feed, in words that stand alone."""
    parts = [sentences(view["world"], view["meanings"], "world")]
    for feed in view["feeds"].values():
        shown = feed[-most:] if feed.newest_last else feed[:most]
        parts += [slot(entry, feed.table, view["meanings"]) for entry in shown if most]
        parts += [f"And {len(feed) - most} more."] if len(feed) > most > 0 else []
    return " ".join(filter(None, parts))


def deed(
    name: str,
    kind: Kind,
    feeds: Mapping[str, Listing],
    answers: Sequence[Any],
    said: Sequence[str],
    alone: bool,
) -> str:
    """An action in words that still make sense later. It is named unless `alone` of its kind."""
    about = kind.about if kind.about and not kind.about.endswith("?") else name.replace("_", " ")
    which = "" if alone and said[0].lower() not in ("yes", "no") else f" ({about})"
    if isinstance(kind, Text):
        return f"wrote {cited(answers[0].said)}{which}"
    if isinstance(kind, Choice):
        return f'chose "{said[0]}"{which}'
    if isinstance(kind, Target):
        at = answers[0].value
        if not feeds[kind.feed]:
            return ""  # there was nothing to pick
        return f"picked {'no one' if at < 0 else _referred(feeds[kind.feed], at)}{which}"
    if isinstance(kind, PerSource):
        said = [f"{each} for {_referred(feeds[kind.feed], at)}" for at, each in enumerate(said)]
    return f"chose {', '.join(said)} ({about})"


def _referred(feed: Listing, at: int) -> str:
    entry = feed[at] if at < len(feed) else {}
    who, text = getattr(entry, "who", ""), _shown(entry.get("text", ""))
    if feed.table == "posts":
        return f"{f'the post of {who}' if who else 'the post'} {text}".strip()
    return (f"the cell {who}" if feed.table == "cells" else who) or f"the one with {_listed(entry)}"


def _sentence(name: str, value: str, about: str, who: str) -> str:
    text = _clause(name, value, about, who)
    return text if text.endswith(('."', '!"', '?"')) else f"{text}."


def _clause(name: str, value: str, about: str, who: str) -> str:
    another = who not in ("", "you", "it")
    subject = {"": "It", "you": "You", "it": "It"}.get(who, who)
    whose = {"": "The", "you": "Your", "it": "Its"}.get(who, f"{who}'s")
    has = {"": "There are", "you": "You have"}.get(who, f"{subject} has")
    is_ = f"{subject} {'are' if who == 'you' else 'is'}"
    about = "" if about == name else about
    personal = bool(re.search(r"\b(your?|one)\b", about))
    if name.endswith("ed") and (value in ("True", "False") or value.endswith(name)):
        return f"{is_} {({'True': name, 'False': f'not {name}'}).get(value, value)}"
    if about.startswith("the ") and not (another and personal):
        thing = f"{'The' if personal else whose} {about.removeprefix('the ')}"
        return f"{thing}{',' * (',' in about)} is {value}"
    about = "" if about.startswith("how many") and _PLURAL.fullmatch(name) else about
    if _PHRASE.match(about) and not another:
        verb = ":" if about.startswith("whether ") else f"{',' * (',' in about)} is"
        return f"{about[0].upper()}{about[1:]}{verb} {value}"
    if re.fullmatch(r"[-\d.]+", value):
        if _PLURAL.match(about):
            noun, space, rest = about.partition(",")[0].partition(" ")
            if value == "1":
                has, noun = has.replace("are", "is"), _singular(noun)
            return f"{has} {value} {noun}{space}{rest}"
        if _PLURAL.fullmatch(name) and not about:
            return (
                f"{has.replace('are', 'is')} 1 {_singular(name)}"
                if value == "1"
                else f"{has} {value} {name}"
            )
    verb = "are" if _PLURAL.fullmatch(name.rpartition(" ")[2]) else "is"
    # For others it would repeat, line after line, what has been said of the agent itself.
    return f"{whose} {name} {verb} {value}{f' ({about})' if about and not another else ''}"


def _singular(noun: str) -> str:
    return re.sub("(?<=[^t])ies$", "y", noun).removesuffix("s")


def _listed(facts: Mapping[str, Any]) -> str:
    shown = {name.replace("_", " "): _shown(value, plain=True) for name, value in facts.items()}
    return ", ".join(f"{name}: {value}" for name, value in shown.items() if value)


def _shown(value: Any, plain: bool = False) -> str:
    """A value in words; empty if it is missing. Free text is quoted, unless it is a mere name."""
    if isinstance(value, Quoted | Said):
        text = readable(value.raw if isinstance(value, Quoted) else value)
        return text if not text or (plain and re.fullmatch(r"\w+( \w+)?", text)) else cited(text)
    if isinstance(value, Mapping):
        return ", ".join(f"{share} for {option}" for option, share in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    return "" if value != value else str(value)
