"""What a written answer says. When in doubt, it is a failure."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from pomg.kernel.rules.kinds import Number
from pomg.llm.requests import GARBAGE, REFUSAL, WORDY
from pomg.llm.text import bare, option_named
from pomg.policies.llm.questions import Answer, Question

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.A)
_AMOUNT = re.compile(rf"[$€£]?(?P<number>{_NUMBER.pattern})(?: (?P<unit>[a-z]+))?", re.A)
_NO_UNIT = re.compile(
    "(dozen|hundred|thousand|[mb]illion|tenth|third|quarter|fifth|cent|percent|time|les|plu|minu"
    "|perhap|sometime|halve|ten|grand|lakh|crore)s"
)
_LABEL = r"(?:(?:my|the|final) )*(?:answer|choice|decision|response|action|option|selection|pick)"
_VERB = "(?:choose|chose|pick|select|say|answer|vote|go with|opt for|decide on|decide to|prefer)"
# What may stand before an answer without changing it.
_FRAME = re.compile(
    rf"[\s#>*_]*(?:(?:sure|ok|okay)[!.,] )?(?:{_LABEL}[*_]*(?: is\b:?| ?[:=：])"
    rf"|i(?: will| would|'ll|'d)? {_VERB}\b(?: to\b|:)?|i(?: will|'ll)\b)"
    r"[\s*_]*",
    re.I,
)
_REASON = re.compile(r",? (?:because|since) |\n\s*\n")
_SENTENCE = re.compile(r"(?<=[.!])[\"'*”]* +|\n")
_RETRACTS = re.compile(
    r"\b(but|actually|however|instead|wait|unless|if|maybe|perhaps|or|kidding|second thought)\b|\?"
    r"|(^|[.!] )(no|not|still)\b",
    re.I,
)
_SPELLED = re.compile(
    r"\b(zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty|thirty"
    r"|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand)\b"
)
_KEY = re.compile(rf"{_LABEL}|value|number|amount|result", re.I)
_UNABLE = r"\bI(?: can ?not| can't| won't| will not|(?: am|'m) (?:unable|not able) to)"
_REFUSES = re.compile(
    rf"{_UNABLE} (help|assist|comply|provide|answer|fulfil|do that|participate|engage|continue)"
    r"|\bas an AI\b|\bI must decline|^I(?: am|'m) sorry",
    re.I,
)
# A person may well say "I can't help with that", so only an assistant's words count in speech.
_DECLINES = re.compile(
    rf"{_UNABLE} ((assist|comply) with (that|this)|\w+ (with )?(that|this|your) request)", re.I
)


def read(question: Question, text: str) -> Answer:
    """The answer that `text` gives to a question."""
    found: Any = text
    if question.parse:
        found = question.parse(text)
    elif not question.speech:
        found = _from_json(text)
    if question.parts:
        answer = _several(question, found)
    elif isinstance(found, Mapping):
        names = [name for name in (question.purpose, "answer") if name in found] or [
            name for name in found if question.parse or _KEY.fullmatch(name.replace("_", " "))
        ]
        answer = _one(question, found[names[0]] if len(names) == 1 else None)
    else:
        answer = _one(question, found)
    if answer.failure == GARBAGE and _REFUSES.search(bare(text)):
        answer.failure = REFUSAL
    answer.said = text if answer.failure else answer.said
    return answer


def declines(text: str) -> bool:
    """Whether a text is an assistant's refusal, and not something that a person would say."""
    return bool(_DECLINES.search(bare(text)))


def by_pattern(pattern: str) -> Callable[[str], Any]:
    """A parser that gives a pattern's named groups, or else its first; none if matches disagree."""
    compiled = re.compile(pattern)

    def groups(match: re.Match[str]) -> Any:
        first = match[min(compiled.groups, 1)]
        named = match.groupdict()
        return named if 1 in compiled.groupindex.values() else {"answer": first} | named

    def parse(text: str) -> Any:
        found = [groups(match) for match in compiled.finditer(text)]
        found = [each for each in found if each != {"answer": ""}]
        return found[0] if found and all(each == found[0] for each in found) else None

    return parse


def by_function(function: Callable[[str], Any]) -> Callable[[str], Any]:
    """A user's parser, for which a reply of the wrong form is a failure and no error."""

    def parse(text: str) -> Any:
        try:
            return function(text)
        except (ValueError, LookupError, AttributeError):
            return None

    return parse


def _from_json(text: str) -> Any:
    """The object that a reply is, perhaps in a fence; or else the text."""

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return dict(pairs) if len(dict(pairs)) == len(pairs) else {}

    inner = text.strip().strip("`").removeprefix("json").strip()
    try:
        return (
            json.loads(inner, object_pairs_hook=once_each, strict=False)
            if inner[:1] == "{"
            else text
        )
    except (ValueError, RecursionError):
        return text


def _several(question: Question, found: Any) -> Answer:
    """An answer to each part that matters, given the choices before it."""
    if not isinstance(found, Mapping):
        return Answer(failure=GARBAGE)
    answers: dict[str, Answer] = {}
    for name, part in question.parts.items():
        if question.matters(name, {earlier: a.value for earlier, a in answers.items()}):
            answers[name] = _one(part, found.get(name))
            if answers[name].failure:
                return Answer(failure=answers[name].failure)
    return Answer(answers, "", "; ".join(f"{name}: {a.said}" for name, a in answers.items()))


def _one(question: Question, found: Any) -> Answer:
    if isinstance(found, bool) or not isinstance(found, str | int | float | np.number):
        return Answer(failure=GARBAGE)
    text = str(found).encode("utf-8", "replace").decode().strip()
    if question.speech:
        if not text or declines(text):
            return Answer(failure=REFUSAL if text else GARBAGE)
        wordy = question.kind.invalid(np.array([text], object)) is not None
        return Answer(failure=WORDY) if wordy else Answer(text, "", text)
    if answer := _stated(question, text):
        return answer
    answers = [] if _REFUSES.search(bare(text)) else list(_framed(question, text))
    if answers and all(a and a.value == answers[0].value for a in answers):  # type: ignore[union-attr]
        return answers[0]  # type: ignore[return-value]
    return Answer(failure=GARBAGE)


def _framed(question: Question, text: str) -> Iterator[Answer | None]:
    """The answer of each statement such as "I choose keep"; None for one that raises doubt.

    A statement starts the text or a line. What follows may explain it, but names no other answer.
    """
    text = text.replace("’", "'")
    lead = question.wording.number_lead if question.scale else question.wording.choice_lead
    lead = lead.rstrip(' "')
    for line in re.finditer(r"^(?=[ \t]*\S)", text[:20_000], re.M):
        rest = text[line.start() :]
        frame = _FRAME.match(rest)
        start = len(lead) if lead and rest.startswith(lead) else frame.end() if frame else 0
        if line.start() and not (start and re.search(_LABEL, rest[:start], re.I)):
            continue  # after other words, only a label such as "Answer:" marks the answer
        rest = rest[start:]
        if start and "\n" in text[line.start() :][:start] and re.match(r"\d+[.)] +\S", rest):
            yield None  # a numbered list
        ends = [m for p in (_REASON, *[_SENTENCE] * bool(start)) if (m := p.search(rest))]
        end = min((match.start() for match in ends), default=len(rest))
        if answer := _stated(question, rest[:end]):
            yield None if _doubtful(question, answer, rest[end:]) else answer
        elif line.start():
            yield None


def _doubtful(question: Question, answer: Answer, rest: str) -> bool:
    rest = bare(rest).casefold()
    if not question.options or question.scale:
        others = any(float(match[0]) != answer.value for match in _NUMBER.finditer(rest))
        others |= bool(_SPELLED.search(rest))
    else:
        rest = re.sub(_as_word(answer.said), " ", rest) if _is_longest(question, answer) else rest
        rivals = (option for option in question.options if option != answer.said)
        others = any(re.search(_as_word(option, inflected=True), rest) for option in rivals)
    return others or bool(_RETRACTS.search(rest))


def _is_longest(question: Question, answer: Answer) -> bool:
    said = answer.said.casefold()
    return not any(said in o.casefold() for o in question.options if o != answer.said)


def _as_word(option: str, inflected: bool = False) -> str:
    """A pattern for an option. Scripts without spaces have no word boundaries."""
    word = re.escape(bare(option).casefold())
    if inflected and len(word) > 3:
        word = rf"{word.removesuffix('e')}(?:e|e?s|.?ed|.?ing)?"
    return rf"(?<![a-z0-9]){word}(?![a-z0-9])"


def _stated(question: Question, text: str) -> Answer | None:
    """The answer, if `text` is that and nothing else."""
    if (at := option_named(text, question.options)) is not None:
        return question.option(at)
    amount = _AMOUNT.fullmatch(bare(text))
    if not amount or (amount["unit"] and not _is_unit(amount["unit"])):
        return None
    number = float(amount["number"])
    if getattr(question.kind, "integer", False) and re.fullmatch(
        r"[1-9]\d*\.000", amount["number"]
    ):
        return None  # thousands, in much of the world
    if question.slots:  # a slot of a feed, by its number
        named = amount[0] == amount["number"] and number in range(1, question.slots + 1)
        return question.option(int(number) - 1) if named else None
    for at, option in enumerate(question.options if question.scale else ()):
        if _NUMBER.fullmatch(option) and float(option) == number:
            return question.option(at)
    # Steps are a way of asking. A number between two of them is still what the model said.
    if isinstance(question.kind, Number) and question.kind.invalid(np.array([number])) is None:
        return Answer(number, "", amount["number"])
    return None


def _is_unit(word: str) -> bool:
    """As in "8 tons", and not in "8 thousand" or "8 less"."""
    return word.endswith("s") and len(word) > 3 and not _NO_UNIT.fullmatch(word)
