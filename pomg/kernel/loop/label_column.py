"""A `Choice` as a column of a DataFrame: a truth value or a number only where an `Option` is."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.rules.labels import Labels, Option, options

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_ORDERING = ("lt", "le", "gt", "ge")
_PICKING = ("min", "max", "argmin", "argmax", "idxmin", "idxmax", "first", "last", "rank")
_TRUTH = ("any", "all")


class LabelText(str):
    """An entry of a table: text among texts, as pandas and files need, and else its `Option`."""

    option: Option
    __hash__ = str.__hash__

    def __bool__(self) -> bool:
        return bool(self.option)

    def __index__(self) -> int:
        return self.option.position

    __int__ = __index__

    def __float__(self) -> float:
        return float(self.option)


class LabelColumn(pd.Categorical):
    """A categorical that also answers to positions, and refuses an unknown label.

    A plain categorical equals neither in any row, and is true in every row.
    """

    @classmethod
    def of(cls, values: Any, labels: Labels) -> Self:
        """A column from the text of each row's label, or None for a gap."""
        entries = [*map(LabelText, labels.texts)]
        for entry, option in zip(entries, options(labels), strict=True):
            entry.option = option
        codes = pd.Categorical(values, categories=list(labels.texts)).codes
        return cls.from_codes(codes, pd.Index(entries, dtype=object), ordered=True)

    def _positions(self, check: Callable[[Labels], None] | None = None) -> Any:
        """Each row's position among the labels, which pandas may since have dropped or moved."""
        known = []
        for code, entry in enumerate(self.categories):
            if check and isinstance(entry, LabelText):
                check(entry.option.labels)
            elif check:
                raise PomgError(
                    f"The category {entry!r} is no label of the Choice.",
                    f"Compare the column with it, as in == {entry!r}.",
                )
            known.append(int(entry) if isinstance(entry, LabelText) else code)
        return np.array([*known, np.nan] if self.isna().any() else known)[self.codes]

    def _numbers(self) -> Any:
        return self._positions(Labels.check_number)

    def _truths(self) -> Any:
        return pd.array(self._positions(Labels.check_truth), dtype="boolean")

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, pd.Series | pd.DataFrame | pd.Index):
            return NotImplemented
        if isinstance(other, Option):
            other = str(other)
        if _are_positions(other):
            truth = isinstance(other, bool | np.bool_)
            return self._positions(Labels.check_truth if truth else None) == np.asarray(other)
        if isinstance(other, str) and other not in self.categories:
            raise unknown("option", other, self.categories)
        if isinstance(other, pd.Categorical):  # of another Choice, perhaps: the labels decide
            return (np.asarray(self) == np.asarray(other)) & (self.codes >= 0)
        return super().__eq__(other)

    def __ne__(self, other: Any) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else ~equal

    def __invert__(self) -> Any:
        return ~self.astype(bool)

    def isin(self, values: Any) -> Any:
        """Whether each row has one of these labels or positions."""
        values = list(values)
        if _are_positions(values):
            return np.isin(self._positions(), values)
        return super().isin(values)

    def map(self, mapper: Any, na_action: Any = None) -> Any:
        """Plain values, which are no longer a `Choice`. A dict's keys are labels or positions."""
        keyed = isinstance(mapper, Mapping | pd.Series) and len(mapper)
        by_position = keyed and _are_positions([*mapper.keys()])
        entries = pd.Series(self._positions()) if by_position else pd.Series(self, dtype=object)
        return entries.map(mapper, na_action=na_action).to_numpy()

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        dtype = pd.api.types.pandas_dtype(dtype)
        if dtype.kind not in "biuf":
            return super().astype(dtype, copy)
        values = self._positions(Labels.check_truth if dtype.kind == "b" else None)
        if isinstance(dtype, np.dtype) and dtype.kind != "f" and self.isna().any():
            raise PomgError(
                f"A Choice with gaps was converted to {dtype}, which has none.",
                "Take the rows that have the column first, as with .dropna().",
            )
        return pd.Series(values).astype(dtype).values

    def _reduce(self, name: str, *, keepdims: bool = False, **named: Any) -> Any:
        if name in _PICKING:
            return super()._reduce(name, keepdims=keepdims, **named)
        values = self._truths() if name in _TRUTH else self._numbers()
        found = getattr(pd.Series(values), name)(**named)
        return np.array([found]) if keepdims else found

    def _groupby_op(self, *, how: str, **named: Any) -> Any:
        if how in _PICKING:
            return super()._groupby_op(how=how, **named)
        values = self._truths() if how in _TRUTH else pd.array(self._numbers())
        return np.asarray(values._groupby_op(how=how, **named).to_numpy(na_value=np.nan))

    @classmethod
    def _concat_same_type(cls, to_concat: Any, axis: int = 0) -> Self:
        return cls(super()._concat_same_type(to_concat, axis))


def _are_positions(values: Any) -> bool:
    return not isinstance(values, pd.Categorical) and np.asarray(values).dtype.kind in "biuf"


def _define(name: str, work: Callable[[Any, Any], Any]) -> None:
    """Give both classes the operator `name`."""
    plain = name.removeprefix("r")
    compares = plain in ("eq", "ne", *_ORDERING)

    def of_entry(self: LabelText, other: Any) -> Any:
        if isinstance(other, str) and (compares or not isinstance(other, LabelText)):
            return work(str(self), str(other))
        return work(self.option, other.option if isinstance(other, LabelText) else other)

    def of_column(self: LabelColumn, other: Any) -> Any:
        if isinstance(other, pd.Series | pd.DataFrame | pd.Index):
            return NotImplemented
        if compares and _are_positions(other):
            return work(self._positions(), other)
        if compares:
            return getattr(pd.Categorical, f"__{name}__")(self, other)
        return work(self._numbers() if plain in _ARITHMETIC else self.astype(bool), other)

    setattr(LabelText, f"__{name}__", of_entry)
    if name not in ("eq", "ne"):
        setattr(LabelColumn, f"__{name}__", of_column)


def _reflected(work: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda one, other: work(other, one)


for _name in ("eq", "ne", *_ORDERING):
    _define(_name, getattr(operator, _name))
for _name in (*_ARITHMETIC, "and", "or"):
    _define(_name, getattr(operator, f"__{_name}__"))
    _define(f"r{_name}", _reflected(getattr(operator, f"__{_name}__")))
