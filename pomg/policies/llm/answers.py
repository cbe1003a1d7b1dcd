"""From questions to answers: scored where a model gives probabilities, and else written."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from pomg.kernel.config.component import NonNegative, PositiveCount
from pomg.kernel.rules.kinds import Number, Text
from pomg.llm import Model, Reply, Score, Session, Write
from pomg.llm.requests import (
    CUT_OFF,
    EMPTY,
    GARBAGE,
    NO_PROBABILITIES,
    PASSING,
    REFUSAL,
    TOO_LONG,
    WORDY,
    Call,
)
from pomg.llm.session import setting
from pomg.policies.llm import reading, released
from pomg.policies.llm.questions import Answer, Question

WORDS = 30  # asked for where a text has no limit of its own
LEAST_MASS = 1e-3  # with less on all options together, the model meant to say something else
PARSED_TOKENS = 256  # allowed for a reply whose form only its parser knows


class Respondent(Model):
    """A model that answers questions.

    Attributes:
        system: The system message. Empty leaves the model's own.
        order: Of the options. "balanced" averages the probabilities of "listed" and "reversed";
            "shuffled" is drawn for each agent and question.
        temperature: Of choices. 1 keeps the model's probabilities, and 0 takes the likeliest.
        text_temperature: Of free text.
        one_sentence: End free text with its first sentence, as small models run on.
        tries: How often to ask for a written answer before it counts as a failure.
    """

    system: str = ""
    order: Literal["balanced", "listed", "reversed", "shuffled"] = "balanced"
    temperature: NonNegative = 1.0
    text_temperature: NonNegative = 0.7
    one_sentence: bool = True
    tries: PositiveCount = 3

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        """An answer to each question, asked in as few batches as can be.

        Every question comes through here. A situation that is too long is cut until it fits, a
        reply that cannot be read is asked for again, and each call is labelled for the record and
        for the count of failures.
        """
        answers = [Answer(failure=TOO_LONG) for _ in questions]
        todo = dict(enumerate(questions))
        uncut = released.NEVER_CUT if self._as_released else ()
        while todo:
            for i, answer in zip(todo, self._attempt(list(todo.values())), strict=True):
                answers[i] = answer
            long = {
                id(q.situation): q.situation
                for i, q in todo.items()
                if answers[i].failure == TOO_LONG and q.situation and q.purpose not in uncut
            }
            shorter = {key for key, situation in long.items() if situation.cut()}
            again = {i: q for i, q in todo.items() if id(q.situation) in shorter}
            todo = {}
            for i, question in again.items():
                _supersede(answers[i])
                answers[i] = Answer(failure=TOO_LONG)
                if anew := question.again() if question.again else question:
                    todo[i] = anew
        return answers

    def request(self, question: Question) -> Score | Write:
        """The first request that a question makes."""
        scores = self._scores(question)
        return scores[0] if scores else self._write(question, 0)

    def _attempt(self, questions: list[Question]) -> list[Answer]:
        asked = [self._scores(question) for question in questions]
        calls = iter(self._calls(self.score, [r for requests in asked for r in requests]))
        answers = [
            _labelled(self._choose(question, made), question, made)
            for question, requests in zip(questions, asked, strict=True)
            for made in [[next(calls) for _ in requests]]
        ]
        # Scores are shared and kept for the run, so after a server's trouble each asks for itself.
        unscored = (NO_PROBABILITIES,) if self._as_released else (NO_PROBABILITIES, EMPTY, *PASSING)
        todo = [i for i, answer in enumerate(answers) if answer.failure in unscored]
        for attempt in range(self.tries):
            writes = [self._write(questions[i], attempt, answers[i]) for i in todo]
            for i, call in zip(todo, self._calls(self.generate, writes), strict=True):
                last = _supersede(answers[i])
                answers[i] = _labelled(self._read(questions[i], call), questions[i], [call])
                answers[i].rejected = [*last.rejected, (last.said, last.failure)] if attempt else []
            todo = [i for i in todo if answers[i].failure in (GARBAGE, CUT_OFF, EMPTY, WORDY)]
        return answers

    def _calls(self, ask: Callable[[Any], list[Reply]], requests: list[Any]) -> list[Call]:
        made: list[Call] = []
        with Session(calls=made):
            replies = ask(requests)
        if len(made) == len(requests):
            return made
        # A subclass may answer by itself.
        return [Call(self.model, *pair) for pair in zip(requests, replies, strict=True)]

    # Asking

    def _orders(self, question: Question) -> list[Sequence[str]]:
        """The options in each order that is asked."""
        options = question.options
        if question.scale or self.order == "listed" or not options:
            return [options]
        if self.order == "shuffled":  # by a hash, so that the order says nothing of the pick
            lots = [
                hashlib.sha256(f"{question.luck} {at}".encode()).digest()
                for at in range(len(options))
            ]
            return [[option for _, option in sorted(zip(lots, options, strict=True))]]
        return [options[::-1]] if self.order == "reversed" else [options, options[::-1]]

    def _order(self, question: Question) -> Sequence[str]:
        """The one order in which an answer is asked to be written."""
        orders = self._orders(question)
        return orders[int(question.luck * 2**48) % len(orders)]

    def _framed(
        self, question: Question, how: str, order: Sequence[str], lead: str
    ) -> dict[str, Any]:
        """The fields of a request that make its messages."""
        text = ("\n" if question.parts else " ").join([question.text, how])
        if question.situation is None:
            return {"prompt": text, "system": self.system, "lead": lead}
        framed = question.situation.frame(text, question.purpose, order)
        return {"system": self.system, "lead": lead} | framed

    def _scores(self, question: Question) -> list[Score]:
        if len(question.options) < 2:
            return []
        say = question.wording
        lead = say.number_lead if question.scale else say.choice_lead
        requests = [
            Score(options=question.options, **self._framed(question, question.how(o), o, lead))
            for o in self._orders(question)
        ]
        # A parser expects more than an option, unless a lead has brought the model right up to it.
        led = question.exact and requests[0].lead and not self.server
        return [] if question.parse and not led else requests

    def _write(self, question: Question, attempt: int, last: Answer | None = None) -> Write:
        failures = [last.failure, *(why for _, why in last.rejected)] if last else []
        fields = self._speech(question) if question.speech else self._value(question, failures)
        if question.parse:
            fields |= {
                "max_tokens": max(fields["max_tokens"], PARSED_TOKENS),
                "stop": (),
                "speech": "",
            }
        return Write(seed=int(question.luck * 2**48) + attempt, **fields)

    def _speech(self, question: Question) -> dict[str, Any]:
        say, words = question.wording, getattr(question.kind, "words", None) or WORDS
        sentence = self.one_sentence and not question.whole
        how = (say.sentence if sentence else say.text).format(words)
        fields = self._framed(question, how, (), "" if question.parse else say.text_lead)
        # Other scripts take several tokens a word.
        fields |= {
            "max_tokens": words * (2 if how.isascii() else 5) + 8,
            "temperature": self.text_temperature,
        }
        if self._as_released:
            return fields | {"stop": released.SENTENCE_ENDS if sentence else ('"',)}
        return fields | {"speech": "sentence" if sentence else "whole"}

    def _value(self, question: Question, failures: list[str]) -> dict[str, Any]:
        """The request for an option, a number, or several parts in one JSON object."""
        say, parts = question.wording, question.parts or {"answer": question}
        first, tokens = next(iter(parts)), sum(map(_tokens, parts.values()))
        order = self._order(parts[first])
        if question.parts:
            lines = (
                f'"{name}": {p.text} {p.how(self._order(p), brief=True)}'
                for name, p in parts.items()
            )
            how, lead = "\n".join(lines), f'{{"{first}": "'
        else:
            how = question.how(order)
            lead = say.choice_lead if question.options and not question.scale else say.number_lead
        fields = self._framed(question, how, order, "" if self.server or question.parse else lead)
        if self.server:
            # A model that explains itself needs more room than its answer does.
            tokens *= 1 if self._as_released else 8 ** min(failures.count(CUT_OFF), 2)
            if not (question.exact or question.parse):
                fields["schema"] = json.dumps(_schema(parts))
        elif question.parts:
            fields["stop"] = ("}",)
        else:
            mark = fields["lead"][-1:] if question.exact else '"'
            tokens, fields["stop"] = 16, (mark if mark in ("'", '"') else "\n",)
        return fields | {"max_tokens": tokens, "temperature": self.temperature}

    # Reading

    def _choose(self, question: Question, calls: list[Call]) -> Answer:
        if not calls:
            only = len(question.options) == 1
            return question.option(0) if only else Answer(failure=NO_PROBABILITIES)
        if failure := next((call.reply.failure for call in calls if call.reply.failure), ""):
            return Answer(failure=failure)
        masses = np.exp([call.reply.value for call in calls])
        if masses.sum(axis=1).min() < LEAST_MASS:
            return Answer(failure=GARBAGE)
        weights = (masses / masses.sum(axis=1, keepdims=True)).mean(axis=0)
        weights /= weights.max()
        weights = weights ** (1 / self.temperature) if self.temperature else 1.0 * (weights == 1)
        if self.top_p < 1:
            likelier = (weights * (weights > weights[:, None])).sum(axis=1)
            weights[likelier >= self.top_p * weights.sum()] = 0
        # Rounded, so that the last bits of exp() on another machine cannot change a replay.
        probabilities = (weights / weights.sum()).round(9)
        ladder = probabilities.cumsum()
        answer = question.option(int((ladder <= question.luck * ladder[-1]).sum()))
        answer.probabilities = probabilities
        return answer

    def _read(self, question: Question, call: Call) -> Answer:
        text = call.reply.value or ""
        if call.reply.failure:
            return Answer(None, call.reply.failure, text)
        if setting("dry_run"):
            return _stand_in(question, text)
        if question.parse:
            text = call.lead + text
        elif question.parts and call.lead:
            text = f"{call.lead}{text}}}"
        if question.exact and not self._numbers_agree(question):
            parts = {name: replace(part, slots=0) for name, part in question.parts.items()}
            question = replace(question, slots=0, parts=parts)
        cut = call.reply.cut and bool(getattr(call.request, "speech", ""))
        if cut and reading.declines(
            call.reply.text
        ):  # as in "I'm sorry. I can't assist with that."
            return Answer(None, REFUSAL, call.reply.text)
        answer = (released.read if self._as_released else reading.read)(question, text)
        answer.cut = cut
        return answer

    def _numbers_agree(self, question: Question) -> bool:
        """Whether a number means one slot, be it counted in the feed or in a template's options."""
        first = next(iter(question.parts.values()), question)
        assert question.situation is not None
        listed = first.slots and question.situation.reads("options", action=question.purpose)
        return not listed or tuple(self._order(first)) == first.options


def _labelled(answer: Answer, question: Question, calls: list[Call]) -> Answer:
    answer.question, answer.calls = question, calls
    answer.prompt = calls[0].request.prompt if calls else ""
    for call in calls:
        call.agent = question.situation.agent if question.situation else None
        call.purpose, call.failure = question.purpose, answer.failure
        call.read = "" if answer.failure else answer.said
        if isinstance(call.request, Score) and answer.probabilities is not None:
            shares = answer.probabilities.round(4).tolist()
            call.probabilities = dict(zip(question.options, shares, strict=True))
    return answer


def _supersede(answer: Answer) -> Answer:
    for call in answer.calls:
        call.used = False
    return answer


def _tokens(question: Question) -> int:
    """Enough for an answer inside a JSON object."""
    if not question.options and isinstance(question.kind, Text):
        return 16 + 3 * (question.kind.words or WORDS)
    return 24 + max((len(option.encode()) for option in question.options), default=8)


def _schema(parts: Any) -> dict[str, Any]:
    def value(question: Question) -> dict[str, Any]:
        if question.options:
            return {"type": "string", "enum": question.options}
        return {"type": "number" if isinstance(question.kind, Number) else "string"}

    properties = {name: value(part) for name, part in parts.items()}
    shape = {"type": "object", "properties": properties, "required": list(parts)}
    return shape | {"additionalProperties": False}


def _stand_in(question: Question, filler: str) -> Answer:
    """For a dry run, which should not count tries that a model would not need."""
    if question.parts:
        return Answer({name: _stand_in(part, filler) for name, part in question.parts.items()})
    if question.options:
        return question.option(int(question.luck * len(question.options)))
    if isinstance(question.kind, Number):
        return Answer(number := question.kind.blank(1)[0], "", str(number))
    return Answer(text := " ".join(filler.split()[: question.kind.words]), "", text)
