"""A `Choice` on arrays: positions that can be compared with, and set to, their labels."""

from typing import Any

import numpy as np

from pomg.kernel.fast import Array
from pomg.kernel.rules.kinds import Choice
from pomg.kernel.rules.labels import Labels, Option, options

_EQUALITY = (np.equal, np.not_equal)
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.true_divide, np.power, np.matmul)
_LOGIC = (np.logical_not, np.logical_and, np.logical_or, np.invert, np.bitwise_and, np.bitwise_or)


class Labelled(np.ndarray):
    """Whatever is computed from it is a plain array. Without `labels`, it is one itself."""

    labels: Labels | None = None

    def __getitem__(self, index: Any) -> Any:
        found = self.view(np.ndarray)[index]
        if self.labels is None:
            return found
        if isinstance(found, np.ndarray):
            return with_labels(found, self.labels)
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

    def __reduce__(self) -> Any:
        return with_labels, (self.view(np.ndarray), self.labels)

    def copy(self, order: Any = "C") -> Any:
        return with_labels(np.array(self, order=order), self.labels)

    def astype(self, dtype: Any, *rest: Any, **more: Any) -> Any:
        if self.labels is not None and np.dtype(dtype) == bool:
            self.labels.check_truth()
        return self.view(np.ndarray).astype(dtype, *rest, **more)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **more: Any) -> Any:
        for labels in (x.labels for x in inputs if isinstance(x, Labelled) and x.labels):
            if ufunc in _EQUALITY:
                inputs = tuple(positions(labels, x, comparing=True) for x in inputs)
                break
            if ufunc in _ARITHMETIC:
                labels.check_number()
            elif ufunc in _LOGIC:
                labels.check_truth()
        if "out" in more:
            more["out"] = tuple(map(_plain, more["out"]))
        if "where" in more:
            more["where"] = _plain(more["where"])
        return getattr(ufunc, method)(*map(_plain, inputs), **more)

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if function is np.isin and (labels := _labels_of(given[:1])):
            wanted = list(given[1]) if isinstance(given[1], set | frozenset) else given[1]
            return np.isin(_plain(given[0]), positions(labels, wanted, True), *given[2:], **named)
        if function is np.where and len(given) == 3:
            if labels := _labels_of(given[:1]):
                labels.check_truth()
            known = [x.labels for x in given[1:] if isinstance(x, Labelled) and x.labels]
            labels = max(known, key=lambda one: len(one.texts), default=None)
            found = np.where(_plain(given[0]), *(positions(labels, x) for x in given[1:]))
            texts = all(isinstance(x, str | Option) or _labels_of([x]) for x in given[1:])
            return with_labels(found, labels) if texts else found
        return super().__array_function__(function, types, given, named)


def with_labels(values: Array, labels: Labels | None) -> Array:
    if labels is None:
        return values
    found = values.view(Labelled)
    found.labels = labels
    return found


def labels_of(name: str, kind: object) -> Labels | None:
    return Labels.of(kind.labels, name) if isinstance(kind, Choice) else None


def positions(labels: Labels | None, values: Any, comparing: bool = False) -> Any:
    """Labels, and the options of another `Choice`, as positions among `labels`."""
    if labels is None:
        return _plain(values)
    if isinstance(values, str | Option):
        return labels.position(values)
    if (theirs := _labels_of([values])) is not None:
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
    if array.dtype.kind not in "UO":
        return array
    each = [
        labels.position(v) if isinstance(v, str | Option) else v for v in array.ravel().tolist()
    ]
    return np.array(each).reshape(array.shape)


def _labels_of(values: Any) -> Labels | None:
    return next((x.labels for x in values if isinstance(x, Labelled) and x.labels), None)


def _plain(values: Any) -> Any:
    return values.view(np.ndarray) if isinstance(values, Labelled) else values
