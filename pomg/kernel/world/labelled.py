"""A `Choice` on arrays: positions that can be compared with, and set to, their labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pomg.kernel.fast import Array
from pomg.kernel.rules.kinds import Choice
from pomg.kernel.rules.labels import Labels, Option, options
from pomg.kernel.rules.masked import Masked, complete

_EQUALITY = (np.equal, np.not_equal)
_EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)
_ORDERING = (np.less, np.less_equal, np.greater, np.greater_equal, *_EXTREMES)
_LOGIC = (np.logical_not, np.logical_and, np.logical_or, np.logical_xor)
_BITS = (np.invert, np.bitwise_and, np.bitwise_or)
# These take the argument at this position as truth values.
_TRUTH_AT = {
    **dict.fromkeys((np.all, np.any, np.argwhere, np.compress, np.count_nonzero, np.extract), 0),
    **{np.flatnonzero: 0, np.nonzero: 0, np.where: 0, np.place: 1, np.putmask: 1},
}
# These compare, sort, group, move or describe entries. All others take them as numbers.
_WITHOUT_ARITHMETIC = {
    getattr(np, name)
    for name in """
    less less_equal greater greater_equal array_equal array_equiv isin isfinite isinf isnan
    maximum minimum fmax fmin max min amax amin nanmax nanmin argmax argmin
    sort argsort lexsort partition argpartition searchsorted digitize
    bincount histogram histogram2d histogramdd intersect1d setdiff1d setxor1d union1d
    unique unique_all unique_counts unique_inverse unique_values
    select choose take take_along_axis put put_along_axis copyto ix_ meshgrid ravel_multi_index
    append insert delete pad concatenate stack hstack vstack dstack column_stack block
    split array_split hsplit vsplit unstack copy astype ravel reshape resize squeeze expand_dims
    atleast_1d atleast_2d atleast_3d broadcast_to broadcast_arrays repeat tile apply_along_axis
    roll flip fliplr flipud rot90 transpose swapaxes moveaxis diag diagonal
    empty_like zeros_like ones_like full_like shape ndim size can_cast result_type iscomplexobj
    may_share_memory shares_memory array2string array_repr array_str save savez savetxt
    """.split()  # noqa: SIM905
} | {np.lib.stride_tricks.sliding_window_view}
# These only move or pick entries, so their results have the same labels.
_METHODS = ("compress", "flatten", "ravel", "repeat", "reshape", "squeeze", "take", "transpose")
_REARRANGING = (np.broadcast_to, np.copy, np.delete, np.flip, np.roll, np.sort, np.tile, np.unique)
# These take values that may be labels, at this position among their arguments.
VALUES_AT = {np.copyto: 1, np.putmask: 2, np.place: 2, np.put_along_axis: 2}
_WITH_VALUES = {np.append: 1, np.full_like: 1, np.insert: 2, **VALUES_AT}


class Labelled(np.ndarray):
    """An array of positions that knows its `labels`. Arithmetic on it gives plain arrays."""

    labels: Labels | None = None

    def __getitem__(self, index: Any) -> Any:
        found = self.view(np.ndarray)[index]
        if isinstance(found, np.ndarray):
            return with_labels(found, self.labels)
        if self.labels is None:
            return found
        return options(self.labels)[found] if 0 <= found < len(self.labels.texts) else found

    def __setitem__(self, index: Any, values: Any) -> None:
        self.view(np.ndarray)[index] = positions(self.labels, values)

    def __bool__(self) -> bool:
        if self.labels is not None:
            self.labels.check_truth()
        return bool(self.view(np.ndarray))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __str__(self) -> str:
        return str(self.view(np.ndarray))

    def __reduce__(self) -> Any:
        return with_labels, (self.view(np.ndarray), self.labels)

    def copy(self, order: Any = "C") -> Any:
        return with_labels(np.array(self, order=order), self.labels)

    def fill(self, value: Any) -> None:
        self[...] = value

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        self.view(np.ndarray).put(indices, positions(self.labels, values), mode)

    def nonzero(self) -> Any:
        if self.labels is not None:
            self.labels.check_truth()
        return self.view(np.ndarray).nonzero()

    def dot(self, other: Any, out: Any = None) -> Any:
        return _plain(np.dot(self, other, out))

    def round(self, decimals: Any = 0, out: Any = None) -> Any:
        if self.labels is not None:
            self.labels.check_number()
        return self.view(np.ndarray).round(decimals, out)

    @property
    def T(self) -> Any:
        return self.transpose()

    def astype(self, dtype: Any, *rest: Any, **more: Any) -> Any:
        if self.labels is not None and np.dtype(dtype) == bool:
            self.labels.check_truth()
        if self.labels is not None and np.dtype(dtype).kind in "UT":
            return np.array(self.labels.texts, dtype)[self.view(np.ndarray)]
        return self.view(np.ndarray).astype(dtype, *rest, **more)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **more: Any) -> Any:
        if Masked in map(type, inputs):
            return NotImplemented
        values = inputs[::2] if method in ("at", "reduceat") else inputs  # the second is an index
        labels = None
        for labels in _all_labels(values):
            if ufunc in _EQUALITY:
                inputs = tuple(positions(labels, x, comparing=True) for x in inputs)
                break
            if ufunc in _ORDERING:
                inputs = tuple(positions(labels, x) if _is_text(x) else x for x in inputs)
            elif ufunc in _LOGIC or ufunc in _BITS:
                labels.check_truth()
            elif ufunc not in _WITHOUT_ARITHMETIC:
                labels.check_number()
        if "out" in more:
            more["out"] = tuple(map(_plain, more["out"]))
        if "where" in more:
            more["where"] = _plain(more["where"])
        found = getattr(ufunc, method)(*map(_plain, inputs), **more)
        picked = ufunc in _EXTREMES and method == "__call__" and found.dtype.kind == "i"
        return (
            with_labels(found, labels) if picked and {*_all_labels(values)} == {labels} else found
        )

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if Masked in types:
            return NotImplemented
        if function in _TRUTH_AT:
            for labels in _all_labels(given[_TRUTH_AT[function] :][:1]):
                labels.check_truth()
        else:
            numbers = (*given, *named.values())
            if function in _WITHOUT_ARITHMETIC:
                numbers = (named.get("weights"), given[1:2] if function is np.bincount else None)
            for labels in _all_labels(numbers):
                labels.check_number()
        if function in _FUNCTIONS:
            found = _FUNCTIONS[function](function, given, named)
            if found is not NotImplemented:
                return found
        return super().__array_function__(function, types, given, named)


# NumPy's functions on labels. Each returns NotImplemented if NumPy's own version is right.


def _is_in(function: Any, given: Any, named: dict[str, Any]) -> Any:
    labels = _labels_of(given[:1])
    if labels is None:
        return NotImplemented
    wanted = list(given[1]) if isinstance(given[1], set | frozenset) else given[1]
    return np.isin(_plain(given[0]), positions(labels, wanted, True), *given[2:], **named)


def _where(function: Any, given: Any, named: dict[str, Any]) -> Any:
    if len(given) != 3:
        return NotImplemented
    condition, *choices = given
    known = [x.labels for x in choices if isinstance(x, Labelled) and x.labels]
    labels = max(known, key=lambda one: len(one.texts), default=None)
    found = np.where(_plain(condition), *(positions(labels, x) for x in choices))
    return with_labels(found, labels) if all(map(_is_labels, choices)) else found


def _select(function: Any, given: Any, named: dict[str, Any]) -> Any:
    default = given[2] if len(given) > 2 else named.get("default", 0)
    labels = _labels_of([*given[1], default])
    if labels is None:
        return NotImplemented
    choices = [positions(labels, x) for x in given[1]]
    found = np.select(given[0], choices, positions(labels, default))
    return with_labels(found, labels) if all(map(_is_labels, given[1])) else found


def _array_equal(function: Any, given: Any, named: dict[str, Any]) -> Any:
    labels = _labels_of(given[:2])
    return function(*(positions(labels, x, True) for x in given[:2]), *given[2:], **named)


def _joined(function: Any, given: Any, named: dict[str, Any]) -> Any:
    labels = _labels_of(given[0])
    if labels is None or any(_labels_of([x]) != labels for x in given[0]):
        return NotImplemented
    return with_labels(function([*map(_plain, given[0])], *given[1:], **named), labels)


def _keeping_labels(function: Any, given: Any, named: dict[str, Any]) -> Any:
    """For a function whose first argument and first result have the same labels."""
    labels = _labels_of(given[:1])
    if labels is None:
        return NotImplemented
    given = [_plain(given[0]), *given[1:]]
    at = _WITH_VALUES.get(function, len(given))
    given[at : at + 1] = [positions(labels, values) for values in given[at : at + 1]]
    found = function(*given, **named)
    if isinstance(found, tuple):
        return with_labels(found[0], labels), *found[1:]
    whole = isinstance(found, np.ndarray) and found.dtype.kind == "i"
    return with_labels(found, labels) if whole else found


def _is_text(value: Any) -> bool:
    """Whether this is a label as text, or an array of such."""
    return isinstance(value, str) or (type(value) is np.ndarray and value.dtype.kind == "U")


def _is_labels(values: Any) -> bool:
    return isinstance(values, str | Option) or _labels_of([values]) is not None


_FUNCTIONS: dict[Any, Any] = {
    np.array_equal: _array_equal,
    np.isin: _is_in,
    np.select: _select,
    np.where: _where,
    **dict.fromkeys((np.concatenate, np.hstack, np.stack, np.vstack), _joined),
    **dict.fromkeys((*_REARRANGING, *_WITH_VALUES), _keeping_labels),
}


def _method_keeping_labels(name: str) -> Any:
    def method(self: Labelled, *given: Any, **named: Any) -> Any:
        found = getattr(self.view(np.ndarray), name)(*given, **named)
        return with_labels(found, self.labels) if isinstance(found, np.ndarray) else found

    return method


for _name in _METHODS:
    setattr(Labelled, _name, _method_keeping_labels(_name))


class Generator(np.random.Generator):
    """NumPy's generator, with the same draws. What it picks from a `Choice` keeps its labels."""

    def choice(self, a: Any, *rest: Any, **named: Any) -> Any:
        return with_labels(super().choice(a, *rest, **named), _labels_of([a]))

    def permutation(self, x: Any, axis: int = 0) -> Any:
        return with_labels(super().permutation(x, axis), _labels_of([x]))

    def permuted(self, x: Any, **named: Any) -> Any:
        return with_labels(super().permuted(x, **named), _labels_of([x]))


def with_labels(values: Array, labels: Labels | None) -> Array:
    if labels is None:
        return values
    if not isinstance(values, np.ndarray):  # one entry
        return options(labels)[values]
    found = values.view(Labelled)
    found.labels = labels
    return found


def labels_of(name: str, kind: object) -> Labels | None:
    return Labels.of(kind.labels, name) if isinstance(kind, Choice) else None


def positions(labels: Labels | None, values: Any, comparing: bool = False) -> Any:
    """Labels, and the options of another `Choice`, as positions among `labels`."""
    values = complete(values)
    if labels is None:
        return values if isinstance(values, Option) else _plain(values)
    if isinstance(values, str | Option):
        return labels.position(values)
    theirs = _labels_of([values])
    if theirs is not None:
        values = _plain(values)
        if theirs.texts == labels.texts[: len(theirs.texts)]:
            return values
        if set(theirs.texts).isdisjoint(labels.texts):
            return values
        found = np.array([labels.texts.index(t) if t in labels.texts else -1 for t in theirs.texts])
        for missing in () if comparing else values[found[values] < 0][:1]:
            labels.position(theirs.texts[missing])
        return found[values]
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if array.dtype.kind in "UO":
        given = array.ravel().tolist()
        each = [labels.position(v) if isinstance(v, str | Option) else v for v in given]
        array = np.array(each).reshape(array.shape)
    # A computed mask may be matched with any two labels, but `== True` asks which one is true.
    if comparing and array.dtype == bool and (type(values) is bool or not labels.countable):
        labels.check_truth()
    check_mask(labels, array)
    return array


def check_mask(labels: Labels | None, values: Any) -> None:
    """A mask stands for the first two labels. Refuse it if they read as yes and then no."""
    backward = labels and len(labels.texts) == 2 and not labels.countable
    if labels and backward and np.asarray(values).dtype == bool:
        labels.check_truth()


def _all_labels(values: Any) -> Iterator[Labels]:
    """The labels of each `Choice` among some arguments, or in a list of arrays among them."""
    for value in values:
        if isinstance(value, Labelled | Option):
            if value.labels:
                yield value.labels
        elif isinstance(value, list | tuple):
            yield from _all_labels(value)


def _labels_of(values: Any) -> Labels | None:
    return next((x.labels for x in values if isinstance(x, Labelled) and x.labels), None)


def _plain(values: Any) -> Any:
    if isinstance(values, Option):
        return values.position
    return values.view(np.ndarray) if isinstance(values, Labelled) else values
