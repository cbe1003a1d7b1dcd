"""A column that only some roles have, on arrays.

An agent who lacks the column has a gap, and so has all that is computed from it. A statistic skips
the gaps, a mask selects none, and every other use is refused. This is no subclass of `ndarray`, so
that NumPy cannot reach the values behind the gaps by a way that is not listed here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from pomg.kernel.config.errors import PomgError
from pomg.kernel.fast import Array

_MOVING = (np.copy, np.ravel, np.repeat, np.take)
_OF_FIRST = (np.astype, np.isin, np.round)
_STATISTICS = (
    *(np.all, np.any, np.average, np.bincount, np.corrcoef, np.count_nonzero, np.cov, np.histogram),
    *(np.linalg.norm, np.max, np.mean, np.median, np.min, np.percentile, np.ptp, np.quantile),
    *(np.nanmax, np.nanmean, np.nanmedian, np.nanmin, np.nanpercentile, np.nanquantile, np.nanstd),
    *(np.nansum, np.nanvar, np.sort, np.std, np.sum, np.unique, np.var),
)
_OF_ONE = (np.histogram, np.nanpercentile, np.nanquantile, np.percentile, np.quantile)
_COUNTS = (np.all, np.any, np.count_nonzero, np.sum)  # of a mask, these need no denominator
_DECIDED_BY = {np.bitwise_and: 0, np.logical_and: 0, np.bitwise_or: 1, np.logical_or: 1}


@dataclass(eq=False, repr=False)
class Masked(NDArrayOperatorsMixin):
    """The values `stored`, with gaps where `lacking`, which has the same shape, is true."""

    stored: Any
    lacking: Array
    column: str
    coded: bool = False  # positions or rows, which leave -1 in a gap where numbers leave NaN
    mixed: bool = False  # computed with values that agents in the gaps have, which a sum would lose
    # The gaps of the operands of a mask, including those that `&` or `|` has filled. Which ones it
    # fills depends on the values, so the mask has no mean even if it has filled them all.
    joined: Any = None

    def refuse(self) -> NoReturn:
        raise PomgError(
            f"{self.column!r} was used for an agent whose role lacks the column.",
            f'Take the rows of one role first, as in state.present({self.column!r}, "ROLE") or '
            f"state[{self.column!r}][rows], or give the stage or the feed only that role. For a "
            "value in place of the gaps, use np.where on the role.",
        )

    __bool__ = __float__ = __hash__ = __index__ = refuse

    def like(self, stored: Any, lacking: Any, joined: Any = None, **changes: Any) -> Any:
        """Other values of this column: a plain array if they have no gap."""
        if not np.any(lacking) and not (np.ndim(joined) and joined.any()):
            return stored
        lacking = np.broadcast_to(lacking, np.shape(stored))
        stored = np.asanyarray(stored)
        return replace(self, stored=stored, lacking=lacking, joined=joined, **changes)

    def known(self) -> Array:
        """The rows without a gap, for a statistic."""
        if self.mixed and self.dtype == bool:
            raise PomgError(
                f"A share was taken of a condition on {self.column!r} and on values of agents "
                "whose role lacks the column, so it is unclear who counts.",
                "Take the rows of one role first, as in condition[state['role'] == 'ROLE'].mean(), "
                "or divide its sum by the number that you mean.",
            )
        return self.refuse() if self.mixed else self.stored[self.held]

    @property
    def held(self) -> Any:
        return ~self.lacking.any(axis=tuple(range(1, self.ndim)))

    def __getitem__(self, index: Any) -> Any:
        joined = None if self.joined is None else self.joined[index]
        return self.like(self.stored[index], self.lacking[index], joined)

    def __setitem__(self, index: Any, values: Any) -> None:
        values, lacking = complete(values), self.lacking[index]
        if lacking.any():  # a gap takes only NaN, or the blank that lies behind it
            given, blank = np.asarray(values), np.asarray(self.stored)[index]
            if (lacking & (given != blank) & (given == given)).any():
                self.refuse()
            values = np.where(lacking, self.stored[index], values)
        self.stored[index] = values

    def reshape(self, *shape: Any) -> Any:
        return self.like(self.stored.reshape(*shape), self.lacking.reshape(*shape))

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "ndim", "shape", "size"):
            return getattr(self.stored, name)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if getattr(np, name, None) not in _STATISTICS and not self.lacking.any():
            return getattr(self.stored, name)
        return partial(getattr(np, name), self) if hasattr(np, name) else self.refuse()

    # Plain values, with NaN, -1, empty text or False in the gaps

    def _filled(self, values: Array) -> Array:
        gap: Any = -1 if self.coded else {"b": False, "O": "", "U": ""}.get(self.dtype.kind, np.nan)
        return np.where(self.lacking, gap, values)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        with np.errstate(invalid="ignore"):
            if getattr(self.stored, "labels", None):  # as an index, -1 would be the last entry
                return np.asarray(np.where(self.lacking, np.nan, np.asarray(self.stored)), dtype)
            return np.asarray(self._filled(np.asarray(self.stored)), dtype)

    def tolist(self) -> Any:
        return self._filled(self.stored.astype(object)).tolist()

    def __int__(self) -> int:
        return -1 if self.coded else self.refuse()

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self.stored)

    def __repr__(self) -> str:
        return repr(np.ma.array(self.stored.astype(object), mask=self.lacking).tolist())

    # NumPy's functions

    def __array_ufunc__(self, ufunc: Any, method: str, *given: Any, **named: Any) -> Any:
        if method != "__call__" or ufunc.nout > 1 or ufunc.signature or not self.ndim:
            return self._without_gaps(getattr(ufunc, method), given, named)
        if ufunc in (np.isnan, np.isfinite) and not named:  # these find the gaps
            return np.where(self.lacking, ufunc is np.isnan, ufunc(self.stored))
        [out] = named.pop("out", [None])
        found = self._combined(ufunc, [-1 if x is None else x for x in given], named)
        if isinstance(out, Masked) and out.dtype == bool and isinstance(found, Masked):
            vars(out).update(vars(found))
        elif isinstance(out, Masked):
            out[out.held] = found[out.held]
        elif out is not None:
            out[...] = np.asarray(found) if out.dtype == bool else complete(found)
        return found if out is None else out

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if function in _STATISTICS:
            return self._statistic(function, given, named)
        if function in (np.clip, np.isclose) or (function is np.where and len(given) == 3):
            return self._combined(function, given, named)
        if not self.lacking.any():
            return self._without_gaps(function, given, named)
        rest = [*map(complete, given[1:])] if given and given[0] is self else self.refuse()
        if function in (np.flatnonzero, np.nonzero, np.where):
            return function(np.asarray(self.astype(bool)))
        if function not in (*_MOVING, *_OF_FIRST, np.ndim, np.shape, np.size):
            self.refuse()
        found = function(self.stored, *rest, **named)
        if function in _MOVING:
            return self.like(found, function(self.lacking, *rest, **named))
        return self.like(found, self.lacking, coded=False) if function in _OF_FIRST else found

    def _without_gaps(self, function: Any, given: Any, named: dict[str, Any]) -> Any:
        """Apply any function to masks whose gaps are all filled, and refuse all others."""

        def plain(x: Any) -> Any:
            return type(x)(map(plain, x)) if type(x) in (list, tuple) else complete(x)

        return function(*plain(given), **{name: plain(x) for name, x in named.items()})

    def _combined(self, function: Any, given: Any, named: dict[str, Any]) -> Any:
        """Apply a function entry by entry."""
        values = [*map(unmasked, given)]
        with np.errstate(divide="ignore", invalid="ignore"):  # what lies in a gap is not used
            found = function(*values, **{name: complete(x) for name, x in named.items()})
        gaps = np.stack([np.broadcast_to(getattr(x, "lacking", False), found.shape) for x in given])
        lacking, joined = gaps.any(axis=0), None
        if found.dtype == bool and function is not np.where:
            earlier = [x.joined for x in given if getattr(x, "joined", None) is not None]
            joined = reduce(np.logical_or, earlier, lacking.copy())
        if function is np.where:
            lacking = gaps[0] | np.where(values[0], gaps[1], gaps[2])
        elif function in _DECIDED_BY and found.dtype == bool:  # as in (role == "a") & (x > 0)
            for value, gap in zip(values, gaps, strict=True):
                lacking &= gap | (np.asarray(value, bool) != _DECIDED_BY[function])
        every = lacking if joined is None else joined
        mixed = any(
            getattr(x, "mixed", False) or (np.ndim(x) and (gap != every).any())
            for x, gap in zip(given, gaps, strict=True)
        )
        return self.like(found, lacking, joined, coded=False, mixed=mixed)

    def _statistic(self, function: Any, given: Any, named: dict[str, Any]) -> Any:
        axis = named.get("axis")
        if self.ndim > 1 and len(given) > 1:
            self.refuse()
        if self.ndim > 1 and axis not in (None, 0):  # of each agent's own entries
            lacking = self.lacking.any(axis, keepdims=named.get("keepdims", False))
            return self.like(function(self.stored, **named), lacking, coded=False)
        if axis is None and function in (_COUNTS if self.dtype == bool else (np.all, np.any)):
            return function(self.stored[~self.lacking], **named)
        masks = [x for x in (*given, *named.values()) if isinstance(x, Masked)]
        held = np.all([x.known() if x.mixed else x.held for x in masks], axis=0)  # or is refused

        def known(values: Any) -> Any:
            return unmasked(values)[held] if np.shape(values)[:1] == held.shape else values

        data = 1 if function in _OF_ONE else len(given)
        named = {name: known(x) if name == "weights" else x for name, x in named.items()}
        return function(*map(known, given[:data]), *given[data:], **named)


def unmasked(values: Any) -> Any:
    """The values as they are stored, for code that attends to the roles by itself."""
    return values.stored if isinstance(values, Masked) else values


def complete(values: Any) -> Any:
    """The values, unless they have a gap."""
    gaps = isinstance(values, Masked) and values.lacking.any()
    return values.refuse() if gaps else unmasked(values)
