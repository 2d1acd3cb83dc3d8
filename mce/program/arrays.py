"""Array types and conventions. The batch axis comes last, with length 1 for a single problem."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Index = slice | Array

EPSILON = float(np.finfo(float).eps)
# What a few roundings of a target or a feature amount to, relative to its size.
LAST_BITS = 8 * EPSILON
# Past this length BLAS wakes its threads, which then spin on the cores that our passes need.
_THREADED_DOT = 10_000
# Up to this length, a few shorter products are quicker than einsum.
_HALVED_DOT = 40_000


def pick(array: Array, members: Index) -> Array:
    """Some members of a batch. An array that all members share is kept whole."""
    if array.shape[-1] == 1:
        return array
    return array[..., members] if isinstance(members, slice) else array.take(members, axis=-1)


def plain(values: Array) -> Any:
    """A value for each member; a float if there is one, which is ten times quicker to work with."""
    return values.item() if values.size == 1 else values


def count_true(flags: Any) -> int:
    """How many members a comparison of `plain` values holds for."""
    return flags if type(flags) is bool else int(np.count_nonzero(flags))


def dot(left: Array, right: Array) -> Array:
    """The inner product of two stacks of columns, member by member."""
    length, members = left.shape
    if length != len(right):
        return (left * right).sum(axis=0)
    if members == 1 and length <= _THREADED_DOT:
        return left.ravel().dot(right)
    if members == 1 == right.shape[1] and length < _HALVED_DOT:
        half = length // 2
        return dot(left[:half], right[:half]) + dot(left[half:], right[half:])
    return np.einsum("n...,n...->...", left, right)


def largest(columns: Array) -> Any:
    """Each column's largest entry, or NaN if it has one; a float if there is one column."""
    return columns.item(columns.argmax()) if columns.shape[1] == 1 else columns.max(axis=0)


def at_least(values: Array, least: float) -> Array:
    """The values with a floor, and not a copy if none is below it. That is five times quicker."""
    return values if values.item(values.argmin()) >= least else np.maximum(values, least)


def log_total(log_weights: Array) -> Array:
    """The logarithm of each column's sum, from the logarithms of its terms."""
    peak = log_weights.max(axis=0)
    terms = log_weights - peak
    return peak + np.log(np.exp(terms, out=terms).sum(axis=0))
