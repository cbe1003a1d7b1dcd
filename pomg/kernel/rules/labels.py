"""The value of a `Choice`: a label that knows its position, and what it may be used as."""

import operator
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pomg.kernel.config.errors import PomgError, unknown

_NO_AND_YES = {("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("off", "on"), ("0", "1")}
_NO_AND_YES.add(("innocent", "guilty"))
_NEGATIONS = ("not ", "no ", "never ", "don't ", "non ", "non", "un", "in", "dis")
_TRUTHS = (bool, np.bool_)
_YES = re.compile(r"(yes|true|on)$")
_NO = re.compile(r"(no|not|non|none|never|false|off|don't)\b")


class Labels(NamedTuple):
    """The labels of one column or action."""

    texts: tuple[str, ...]
    yes_or_no: bool  # whether they are known to read as no and then yes
    countable: bool  # whether they are at most two, and not known to read as yes and then no

    @staticmethod
    @cache
    def of(texts: tuple[str, ...], name: str) -> "Labels":
        if len(texts) != 2:
            return Labels(texts, False, len(texts) < 2)
        yes = _place_of_yes(*map(_words, (*texts, name.rpartition(".")[2])))
        return Labels(texts, yes == 1, yes != 0)

    def check_truth(self) -> None:
        """Refuse the use of an option as a truth value, unless the labels read as no and yes."""
        if not self.yes_or_no:
            raise PomgError(
                f"A Choice of {self.texts} was used as a truth value, which would make "
                f"{self.texts[0]!r} false.",
                f"Name the label that you mean, as in == {self.texts[0]!r}. Only labels such as "
                "('no', 'yes'), in that order, stand for false and true.",
            )

    def check_number(self) -> None:
        """Refuse arithmetic on an option, unless it can count as 0 or 1."""
        if not self.countable:
            raise PomgError(
                f"A Choice of {self.texts} was used as a number, which would make "
                f"{self.texts[0]!r} 0 and {self.texts[-1]!r} {len(self.texts) - 1}.",
                f"Compare it with a label, as in == {self.texts[len(self.texts) > 2]!r}. If you do "
                "mean its position, write int(value), or values.astype(int) on arrays.",
            )

    def position(self, value: "str | Option") -> int:
        """The position of a label. An option of a Choice with no label in common keeps its own."""
        if isinstance(value, Option) and set(value.labels.texts).isdisjoint(self.texts):
            return value.position
        if str(value) not in self.texts:
            raise unknown("option", str(value), self.texts)
        return self.texts.index(str(value))


def _words(text: str) -> str:
    return re.sub(r"[\s_-]+", " ", text.lower()).strip()


def _place_of_yes(first: str, second: str, name: str) -> int | None:
    """Which of two labels is known to mean yes. The column's name counts for most."""
    name = re.sub(r"^(is|has) ", "", name)

    def named(yes: str, no: str) -> bool:
        return _stem(yes) == _stem(name) or _negates(no, name) or _negates(name, no)

    if named(first, second) != named(second, first):
        return int(named(second, first))
    if (first, second) in _NO_AND_YES or _negates(first, second):
        return 1
    if (second, first) in _NO_AND_YES or _negates(second, first):
        return 0
    # These two are enough to suspect the opposite, but their mirror images prove nothing:
    # healthy = Choice("no symptoms", "ill").
    return 0 if _YES.match(first) or _NO.match(second) else None


def _stem(word: str) -> str:
    return re.sub(r"(?<=...)(ing|ion|ment|ed|es|e|s)$", "", word)


def _negates(negation: str, word: str) -> bool:
    return any(_stem(negation) == prefix + _stem(word) for prefix in _NEGATIONS)


class Option:
    """One option of a `Choice`. It is its label in `==`, hashes and text, and else a position."""

    labels: Labels
    position: int
    text: str
    text_hash: int

    def __index__(self) -> int:
        return self.position

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Option):
            if other.labels is self.labels:
                return other is self
            if set(other.labels.texts).isdisjoint(self.labels.texts):
                return self.position == other.position
            return self.text == other.text
        if isinstance(other, str):
            return other == self.text or self.labels.position(other) == self.position
        if type(other) in _TRUTHS:
            self.labels.check_truth()
        return self.position == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.text_hash

    def __bool__(self) -> bool:
        self.labels.check_truth()
        return self.position != 0

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return repr(self.text)

    def __format__(self, specification: str) -> str:
        return format(self.text, specification)

    def item(self) -> int:
        """Its position, as for an entry of any other array."""
        return self.position

    def __reduce__(self) -> tuple[Any, ...]:
        return _option, (self.labels, self.position)


class _Countable(Option, int):
    """One of two options, which is also the number 0 or 1."""


class _Uncountable(Option):
    """Any other option. It is no `int`, since a float, `math` and NumPy take those unasked."""

    def __float__(self, *other: Any) -> Any:
        if any(isinstance(value, str) for value in other):  # as in "is " + label
            return NotImplemented
        return self.labels.check_number()


_Countable.__name__ = _Uncountable.__name__ = "Label"  # for Python's own error messages


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def order(self: Option, other: Any) -> Any:
        if isinstance(other, str):
            other = self.labels.position(other)
        return compare(self.position, other)

    return order


def _logic(name: str) -> Callable[..., Any]:
    def combine(self: Option, *other: Any) -> Any:
        for operand in (self, *other):
            if isinstance(operand, Option):
                operand.labels.check_truth()
        return getattr(int, name)(self, *other)

    return combine


_BINARY = "add sub mul truediv floordiv mod divmod pow lshift rshift xor".split()  # noqa: SIM905
for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), "neg", "pos", "abs", "round", "trunc"):
    setattr(_Uncountable, f"__{_name}__", _Uncountable.__float__)
for _name in ("lt", "le", "gt", "ge"):
    setattr(Option, f"__{_name}__", _ordering(getattr(operator, _name)))
for _name in ("and", "rand", "or", "ror", "invert"):
    setattr(Option, f"__{_name}__", _logic(f"__{_name}__"))


@cache
def options(labels: Labels) -> tuple[Option, ...]:
    """The `Option` objects of these labels. Each exists once, so `is` compares them."""
    found = []
    for position, text in enumerate(labels.texts):
        option = _Countable(position) if labels.countable else _Uncountable()
        option.labels, option.position = labels, position
        option.text, option.text_hash = text, hash(text)
        found.append(option)
    return tuple(found)


def as_real(value: Any) -> float:
    """A number, or the position of any option, for code that ranks by whichever column is named."""
    return float(int(value) if isinstance(value, Option) else value)


def by_text(measured: Any) -> Any:
    """Measures, with text for each name that is an `Option`."""
    keys = (
        [key for key in measured if isinstance(key, Option)] if isinstance(measured, dict) else []
    )
    if not keys:
        return measured
    # A Counter lists only what it has met, and a count of 0 must not become a missing value.
    counted = [text for key in keys for text in key.labels.texts if isinstance(measured, Counter)]
    return dict.fromkeys(counted, 0) | {str(name): value for name, value in measured.items()}


def _option(labels: Labels, position: int) -> Option:
    return options(labels)[position]
