"""Agents' ids, which are text, and their keys, which are 64-bit hashes of the ids."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from pomg.kernel.fast import Array
from pomg.kernel.rules.masked import Masked
from pomg.kernel.world import hashing


def texts(values: Iterable[object]) -> Array:
    """An array of Python strings. NumPy's own string arrays cut off what is too long."""
    return np.fromiter(map(str, values), dtype=object)


def keys_of(ids: Sequence[str] | Array) -> Array:
    """A 64-bit key for each id, the same in every process."""
    letters = np.frombuffer("".join(ids).encode("utf-32-le", "surrogatepass"), np.uint32)
    return hashing.hash_texts(letters, np.fromiter(map(len, ids), np.int64, len(ids)))


def id_order(ids: Sequence[str] | Array) -> Array:
    """The positions that sort ids: whole numbers first, by size, then the rest as text."""
    listed = list(ids)
    by_text = np.array(sorted(range(len(listed)), key=listed.__getitem__), np.int64)
    digits = np.array([len(i) if i.isascii() and i.isdigit() else 2**31 for i in listed], np.int64)
    return by_text[np.argsort(digits[by_text], kind="stable")]


@lru_cache(maxsize=16384)
def name_key(*parts: object) -> int:
    """A signed 64-bit hash of a few names and whole numbers."""
    text = "\0".join(map(str, parts)).encode("utf-8", "surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), "little", signed=True)


def keyed(keys: Array, *parts: object) -> Array:
    """New keys that depend on `keys` and on `parts`."""
    return hashing.combine(keys, np.full(len(keys), name_key(*parts), np.int64).view(np.uint64))


def rank_among_equals(values: Array) -> Array:
    """For each value, how many equal ones come before it."""
    order = np.argsort(values, kind="stable")
    rank = np.empty(len(values), np.int64)
    rank[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return rank


def group_numbers(values: Array) -> Array:
    """A number for each distinct value, and -1 for NaN, empty text and gaps."""
    if isinstance(values, Masked):
        return np.where(values.held, group_numbers(values.stored), -1)
    values = np.asarray(values)
    groups = np.unique(values, return_inverse=True, axis=0 if values.ndim > 1 else None)[1]
    if values.dtype == object:
        return np.where(values == "", -1, groups)
    return np.where(np.isnan(values).any(axis=tuple(range(1, values.ndim))), -1, groups)
