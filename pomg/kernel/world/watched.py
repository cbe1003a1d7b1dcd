"""A view of a column that detects two writes which NumPy silently gets wrong.

`likes[targets] += 1` counts a repeated target once, and 0.9 becomes 0 in a column of whole numbers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pomg.kernel.fast import Array
from pomg.kernel.rules.labels import Labels
from pomg.kernel.rules.masked import complete
from pomg.kernel.world.labelled import VALUES_AT, Labelled

Complain = Callable[[str, str, str], None]  # the column, what is wrong with it, and the remedy
_SUMS = (np.add, np.subtract, np.multiply, np.true_divide)


class Watched(Labelled):
    """A view of a column. What is copied from it, or computed, is not watched."""

    name = ""
    complain: Complain | None = None

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **more: Any) -> Any:
        # `ufunc.at` and unsafe casts truncate a fraction, where `+=` would refuse it.
        if method == "at" and isinstance(inputs[0], Watched) and len(inputs) == 3:
            inputs[0].check(ufunc(np.asarray(inputs[0])[inputs[1]], inputs[2]))
        elif more.get("casting") == "unsafe" and any(out is self for out in more.get("out", ())):
            self.check(getattr(ufunc, method)(*map(np.asarray, inputs)))
        return super().__array_ufunc__(ufunc, method, *inputs, **more)

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if function in VALUES_AT and len(given) > VALUES_AT[function] and given[0] is self:
            self.check(given[VALUES_AT[function]])
        return super().__array_function__(function, types, given, named)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if self.complain is None or not isinstance(found, np.ndarray):
            return found
        if isinstance(index, np.ndarray | list | tuple) and _repeats(index, self.shape):
            gathered = found.view(_Gathered)
            gathered.column, gathered.index, gathered.labels = self.name, index, self.labels
            return gathered
        if not isinstance(index, np.ndarray) and np.may_share_memory(
            np.asarray(found), np.asarray(self)
        ):
            return watch(self.name, found, self.complain, self.labels)
        return found

    def __setitem__(self, index: Any, values: Any) -> None:
        self.check(values)
        own = isinstance(values, _Gathered) and values.summed and values.column == self.name
        if own and self.complain and _same(values.index, index) and (values != self[index]).any():
            self.complain(
                self.name,
                "lost writes: several agents changed the same row at once, and one counted",
                f"Write state.add({self.name!r}, targets, amounts) in place of +=.",
            )
        super().__setitem__(index, values)

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        self.check(values)
        super().put(indices, values, mode)

    def check(self, values: Any) -> None:
        if self.complain:
            check_whole(self.name, self.dtype, values, self.complain)


class _Gathered(Labelled):
    """The result of indexing a column with repeated rows, tagged to detect a lossy `+=`."""

    column, summed = "", False
    index: Any = None

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **more: Any) -> Any:
        found = super().__array_ufunc__(ufunc, method, *inputs, **more)
        if method == "__call__" and ufunc in _SUMS and np.shape(found) == self.shape:
            found = found.view(_Gathered)
            found.column, found.index, found.summed = self.column, self.index, True
        return found


def watch(name: str, column: Array, complain: Complain, labels: Labels | None) -> Array:
    watched = column.view(Watched)
    watched.name, watched.complain, watched.labels = name, complain, labels
    return watched


def check_whole(name: str, dtype: Any, values: Any, complain: Complain) -> None:
    if dtype.kind != "i":
        return
    given = np.asarray(complete(values))
    if given.dtype.kind == "f":
        cut = given[given != np.floor(given)]
        if len(cut):
            remedy = "Round the values, or declare the column as pomg.Number()."
            complain(name, f"holds whole numbers, and was given {cut[0]:g}", remedy)


def _repeats(index: Any, shape: tuple[int, ...]) -> bool:
    """Whether arrays of positions name one entry twice."""
    axes = index if isinstance(index, tuple) else (index,)
    listed = [np.asarray(axis) for axis in axes if isinstance(axis, np.ndarray | list)]
    if not listed or any(axis.dtype.kind not in "iu" or axis.size < 2 for axis in listed):
        return False
    codes = listed[0]
    for axis in listed[1:]:
        codes = codes.astype(np.int64) * (2 * max(shape) + 1) + axis
    codes = codes.ravel()
    if (codes[1:] > codes[:-1]).all():  # as the rows of a turn do
        return False
    codes = np.sort(codes)
    return bool((codes[1:] == codes[:-1]).any())


def _same(one: Any, other: Any) -> bool:
    ones, others = (x if isinstance(x, tuple) else (x,) for x in (one, other))
    return len(ones) == len(others) and all(map(np.array_equal, ones, others))
