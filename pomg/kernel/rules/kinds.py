"""The kinds of value that columns hold and actions take."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from pomg.kernel import fast
from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.fast import Array
from pomg.kernel.rules.labels import Option
from pomg.kernel.rules.masked import complete, unmasked


class Kind:
    """A type of value. `about` says in plain words what it means, for prompts and pages."""

    about: str = ""
    optional: bool = False  # whether a policy may leave the action out
    shape: tuple[int, ...] = ()

    @property
    def dtype(self) -> Any:
        return np.int64

    def blank(self, n: int) -> Array:
        """`n` values that stand for "nothing yet"."""
        return np.zeros((n, *self.shape), self.dtype)

    def convert(self, values: Array) -> Array:
        """Convert values as a user wrote them into numbers that `invalid` can check."""
        return values if values.dtype.kind in "biuf" else values.astype(np.float64)

    def invalid(self, values: Array) -> Array | None:
        """A mask of the values that are not of this kind, or None if all are."""
        return None

    def fits(self, values: Any, n: int) -> bool:
        """A fast check that these are `n` valid values of the right dtype.

        False only means that the slow check is needed.
        """
        return False


@dataclass(frozen=True, eq=False)
class Number(Kind):
    """A number from `low` to `high`, or an array of them. Real numbers are float64.

    With `gaps`, NaN is allowed, and stands for a missing value. Prompts show a value with its
    `unit`, such as "$" or "tons", and with so many `decimals`. Neither changes what is stored. With
    `ordered=False`, whole numbers are only names, as of 40 opinions, and pictures give each its own
    color.
    """

    low: Any = -np.inf
    high: Any = np.inf
    integer: bool = False
    shape: tuple[int, ...] = ()
    about: str = ""
    gaps: bool = field(default=False, repr=False)
    decimals: int | None = field(default=None, repr=False, kw_only=True)
    unit: str = field(default="", repr=False, kw_only=True)
    ordered: bool = field(default=True, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.decimals is not None and self.decimals not in range(16):
            raise PomgError(f"Number got decimals={self.decimals!r}.", "Give one of 0 to 15.")

    @cached_property
    def dtype(self) -> Any:
        return np.dtype(np.int64 if self.integer else np.float64)

    def blank(self, n: int) -> Array:
        return np.full((n, *self.shape), self._nearest_zero, self.dtype)

    @cached_property
    def _nearest_zero(self) -> Any:
        return np.clip(0, self.low, self.high)

    @property
    def _largest(self) -> float:
        return 2.0**62 if self.integer else sys.float_info.max

    @cached_property
    def _safe_range(self) -> tuple[float, float]:
        largest = self._largest
        return max(float(np.max(self.low)), -largest), min(float(np.min(self.high)), largest)

    def fits(self, values: Any, n: int) -> bool:
        low, high = self._safe_range
        stored = type(values) is np.ndarray and values.dtype is self.dtype and not self.shape
        return stored and values.shape == (n,) and fast.within(values, low, high)

    def invalid(self, values: Array) -> Array | None:
        values = unmasked(values)
        fractional = self.integer and values.dtype.kind == "f"
        if not fractional and fast.within(values.ravel(), *self._safe_range):
            return None
        good = (values >= self.low) & (values <= self.high) & (values <= self._largest)
        good &= values >= -self._largest
        if fractional:
            good &= values == np.floor(values)
        if self.gaps and not self.integer:
            good |= np.isnan(values)
        return None if good.all() else ~good.reshape(len(values), -1).all(axis=1)

    def __str__(self) -> str:
        noun = "a whole number" if self.integer else "a number"
        noun = f"{int(np.prod(self.shape))} values, each {noun}" if self.shape else noun
        low, high = np.min(self.low), np.max(self.high)
        if np.isinf(high):
            return noun if np.isinf(low) else f"{noun}, {low:g} or more"
        return f"{noun}, {high:g} or less" if np.isinf(low) else f"{noun} from {low:g} to {high:g}"


class _Options(Kind):
    def __init__(self, *labels: str, about: str = "") -> None:
        if not labels or len(set(labels)) < len(labels) or not all(type(x) is str for x in labels):
            raise PomgError(
                f"{type(self).__name__} got the options {labels!r}.",
                'Name each option once, as in Choice("keep quiet", "pass it on").',
            )
        self.labels, self.about = labels, about

    def index(self, label: str) -> int:
        if label not in self.labels:
            raise unknown("option", label, self.labels)
        return self.labels.index(label)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.labels!r}"


class Choice(_Options):
    """One of some named options, held as its position. A label may stand for its position."""

    def convert(self, values: Array) -> Array:
        if values.dtype.kind in "biuf":
            return values
        known = {label: at for at, label in enumerate(self.labels)}
        given = [int(v) if isinstance(v, Option) else v for v in values.ravel().tolist()]
        listed = [known.get(v, -1) if isinstance(v, str) else v for v in given]
        return np.array(listed, np.float64).reshape(values.shape)

    @cached_property
    def _positions(self) -> Number:
        return Number(0, len(self.labels) - 1, integer=True)

    def fits(self, values: Any, n: int) -> bool:
        return self._positions.fits(values, n)

    def invalid(self, values: Array) -> Array | None:
        return self._positions.invalid(values)

    def __str__(self) -> str:
        return "one of " + ", ".join(f"{at} ({label})" for at, label in enumerate(self.labels))


class Shares(_Options):
    """A distribution over named options, such as a vote: one share each, summing to 1."""

    def __init__(self, *labels: str, about: str = "") -> None:
        super().__init__(*labels, about=about)
        self.shape = (len(labels),)

    @property
    def dtype(self) -> Any:
        return np.float64

    def blank(self, n: int) -> Array:
        return np.full((n, *self.shape), 1 / len(self.labels))

    def invalid(self, values: Array) -> Array | None:
        values = unmasked(values)
        good = (values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) < 1e-6)
        return None if good.all() else ~good

    def __str__(self) -> str:
        return "shares that sum to 1, for " + ", ".join(self.labels)


@dataclass(frozen=True)
class Text(Kind):
    """Free text, of at most `words` words if that is given. Empty text says nothing."""

    words: int | None = None
    about: str = ""
    optional: bool = True

    @property
    def dtype(self) -> Any:
        return object

    def blank(self, n: int) -> Array:
        return np.full(n, "", object)

    def convert(self, values: Array) -> Array:
        return values.astype(object)

    def invalid(self, values: Array) -> Array | None:
        most = self.words
        good = [isinstance(v, str) and (most is None or len(v.split()) <= most) for v in values]
        return None if all(good) else ~np.array(good)

    def __str__(self) -> str:
        return "text" if self.words is None else f"text of at most {self.words} words"


@dataclass(frozen=True)
class Target(Kind):
    """An action aimed at one slot of the actor's feed, or at nobody (-1) if it is optional.

    `transition` gets the row that the slot pointed to, so no one can aim at what they did not see.
    """

    feed: str = "feed"
    about: str = ""
    optional: bool = True

    def blank(self, n: int) -> Array:
        return np.full(n, -1, np.int64)

    def invalid(self, values: Array) -> Array | None:
        return Number(-1 if self.optional else 0, integer=True).invalid(values)

    def __str__(self) -> str:
        return f"a slot of {self.feed!r}" + (", or -1 for none" if self.optional else "")


@dataclass(frozen=True)
class Agent(Kind):
    """A column that refers to an agent, such as one's employer.

    In a rule for one agent its value is that agent, or None. On arrays it is that agent's row, or
    -1. It is None at first, and again once that agent has left.
    """

    about: str = ""

    def blank(self, n: int) -> Array:
        return np.full(n, -1, np.int64)

    def convert(self, values: Array) -> Array:
        if values.dtype.kind in "US":
            raise ValueError("a reference is a row, and state.rows_of(ids) finds the rows of ids")
        if values.dtype == object:
            values = np.where(np.equal(values, None), -1, values)  # type: ignore[call-overload]
        return super().convert(values)

    def fits(self, values: Any, n: int) -> bool:
        return _ROWS.fits(values, n)

    def invalid(self, values: Array) -> Array | None:
        return _ROWS.invalid(values)

    def __str__(self) -> str:
        return "the row of an agent, or -1 for nobody"


_ROWS = Number(-1, integer=True)


@dataclass(frozen=True)
class PerSource(Kind):
    """One value for every slot of the actor's feed, flat like `obs.feed[column]`.

    `transition` gets an `Aimed`: who gave which value to whom.
    """

    each: Number | Choice
    feed: str = "feed"
    about: str = ""

    @property
    def dtype(self) -> Any:
        return self.each.dtype

    def blank(self, n: int) -> Array:
        return self.each.blank(n)

    def convert(self, values: Array) -> Array:
        return self.each.convert(values)

    def invalid(self, values: Array) -> Array | None:
        return self.each.invalid(values)

    def __str__(self) -> str:
        return f"for each slot of {self.feed!r}, {self.each}"


def as_kind(kind: object) -> Kind:
    """A kind, or the one that a Gymnasium space stands for."""
    match kind:
        case Kind():
            return kind
        case spaces.Discrete():
            return Number(int(kind.start), int(kind.start + kind.n - 1), integer=True)
        case spaces.MultiBinary():
            return Number(0, 1, integer=True, shape=kind.shape)
        case spaces.MultiDiscrete():
            return Number(kind.start, kind.start + kind.nvec - 1, True, kind.shape)
        case spaces.Box():
            whole = not np.issubdtype(kind.dtype, np.floating)
            return Number(_bound(kind.low), _bound(kind.high), whole, kind.shape)
        case spaces.Text():
            return Text()
    remedy = "Use pomg.Number, Choice, Shares, Text or Agent, or Gymnasium's Discrete or Box."
    if kind in (list, set, dict):
        remedy = (
            'For a list of agents, give each member a pomg.Agent() column such as "employer", and '
            'read world.whose("employer", me). For several numbers, use pomg.Number(shape=(3,)).'
        )
    raise PomgError(f"{kind!r} is not a kind of value.", remedy)


def _bound(bound: Array) -> Any:
    # By way of text, so that a float32 bound of 0.1 is 0.1 and not 0.10000000149.
    exact = bound.astype(str).astype(np.float64)
    return float(exact.flat[0]) if (exact == exact.flat[0]).all() else exact


def shaped(kind: Kind, values: ArrayLike, n: int, what: str) -> Array:
    """Convert `values` to `n` rows of `kind`, without checking them. One value is broadcast."""
    values = complete(values)
    try:
        array = kind.convert(np.asarray(values, object if kind.dtype is object else None))
    except (TypeError, ValueError) as error:
        raise PomgError(f"{what} cannot be read: {error}.", f"Give {kind}.") from None
    shape = (n, *kind.shape)
    if array.shape == shape:
        return array
    if array.shape in ((), kind.shape):
        return np.broadcast_to(array, shape).copy()
    per = "slot of the feed" if isinstance(kind, PerSource) else "agent"
    raise PomgError(
        f"{what} has shape {array.shape}; expected {shape}.", f"Give one value for each {per}."
    )
