"""Features held as ordinary arrays."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from mce.program.arrays import Array, Index, dot, pick
from mce.program.features.base import Features

# Up to this many outcomes, the fewest calls give a Gram matrix quickest.
_SHORT = 512
# A narrow one is summed over runs of fewer products than make BLAS start threads, which slow it.
_UNTHREADED_PRODUCTS = 400_000
# For this few rows, a matrix-vector product for each is quicker still.
_FEW_ROWS = 10
# Up to this many outcomes they are made in one call, though that forms both triangles.
_FEW_OUTCOMES = 5_000
# Up to this many products of two features, keeping them all is quickest.
_FEW_PRODUCTS = 20_000


class Dense(Features):
    """A (rows, size) array in either memory order, shared by every member of a batch."""

    is_dense = True
    _products: Array | None = None  # of each pair of rows, once a Gram matrix has needed them

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.rows, self.size = matrix.shape
        # `dot` is quicker to call and lets other threads run, but would copy a strided matrix.
        self._times: Any = np.ndarray.dot if matrix.flags.forc else np.matmul

    def scores(self, theta: Array) -> Array:
        if self.rows == 1:
            return self.matrix.T * theta
        return self._times(self.matrix.T, theta)

    def moments(self, p: Array) -> Array:
        return dot(self.matrix.T, p)[None] if self.rows == 1 else self._times(self.matrix, p)

    def gram(self, weights: Array) -> Array:
        """Here one weight may stand for all outcomes."""
        matrix, rows = self.matrix, self.rows
        is_narrow = 1 < rows <= _FEW_ROWS and matrix.flags.c_contiguous
        if weights.size == 1:
            return self._unweighted_gram(is_narrow) * weights.item()
        if weights.shape[1] > 1 or rows * rows * self.size <= _FEW_PRODUCTS:
            first, second, place = _pairs(rows)
            if (products := self._products) is None:
                products = self._products = matrix.take(first, 0) * matrix.take(second, 0)
                # The weights of a rule's far nodes may be all that keeps their products finite.
                self._overflows = rows > 0 and products.item(products.argmax()) == np.inf
            if weights.shape[1] > 1 or not self._overflows:
                return products.dot(weights).take(place, 0)
        if self.size <= _SHORT:
            return (matrix * weights.T).dot(matrix.T)[:, :, None]
        # The first Hessian under a uniform prior needs no weighted copy.
        common, flat = weights.item(0), weights[:, 0]
        if common == weights.item(-1) and flat[flat.argmin()] == flat[flat.argmax()]:
            return self._unweighted_gram(is_narrow) * common
        if is_narrow and self.size <= _FEW_OUTCOMES:
            return np.matmul(matrix, (matrix * flat)[:, :, None])
        if is_narrow:
            weighted = np.empty(self.size)
            return _by_rows(matrix, (np.multiply(row, flat, weighted) for row in matrix))
        return Dense(matrix * np.sqrt(flat))._unweighted_gram(False)

    def _unweighted_gram(self, is_narrow: bool) -> Array:
        """BLAS halves the work when it sees a matrix times its own transpose."""
        matrix, rows = self.matrix, self.rows
        if self.size <= _SHORT:
            return matrix.dot(matrix.T)[:, :, None]
        if is_narrow and self.size <= _FEW_OUTCOMES:
            return np.matmul(matrix, matrix[:, :, None])
        if is_narrow:
            return _by_rows(matrix, matrix)
        run = _UNTHREADED_PRODUCTS // rows**2
        if self.is_wide or self.size <= run:
            return (matrix @ matrix.T)[:, :, None]
        whole = self.size - self.size % run
        runs, rest = matrix[:, :whole].reshape(rows, -1, run).transpose(1, 0, 2), matrix[:, whole:]
        return ((runs @ runs.transpose(0, 2, 1)).sum(axis=0) + rest @ rest.T)[:, :, None]

    def squares(self, weights: Array) -> Array:
        return np.square(self.matrix) @ weights

    def spread(self, p: Array, targets: Array) -> Array:
        if targets.shape[1] > 1:
            low, high = self.matrix.min(axis=1)[:, None], self.matrix.max(axis=1)[:, None]
            on_low, on_high = self.matrix == low, self.matrix > low
            if (on_high <= (self.matrix == high)).all():  # rows of two values, such as indicators
                return abs(low - targets) * (on_low @ p) + abs(high - targets) * (on_high @ p)
            return np.array([dot(np.abs(f[:, None] - b), p) for f, b in zip(self.matrix, targets)])
        distance = self.matrix - targets
        np.abs(distance, distance)
        return dot(distance.T, p)[None] if self.rows == 1 else distance.dot(p)

    def columns(self, outcomes: Index) -> Array:
        return self.matrix[:, outcomes]

    def take(self, outcomes: Index) -> Features:
        return Dense(self.columns(outcomes))


def _by_rows(matrix: Array, weighted: Iterable[Array]) -> Array:
    gram = np.empty((len(matrix), len(matrix)))
    for j, row in enumerate(weighted):
        # BLAS takes four rows as quickly as two, and for one alone it would start threads.
        gram[j, : j + 1] = gram[: j + 1, j] = matrix[: max(j + 1, 4)].dot(row)[: j + 1]
    return gram[:, :, None]


@cache
def _pairs(rows: int) -> tuple[Array, Array, Array]:
    """The two rows of each pair, and which pair belongs at each place of a Gram matrix."""
    first, second = np.triu_indices(rows)
    place = np.empty((rows, rows), np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place


class PerMember(Features):
    """A (rows, size, batch) array, for features that hold a swept parameter."""

    def __init__(self, matrices: Array) -> None:
        self.matrices = matrices
        self.rows, self.size = matrices.shape[:2]

    def scores(self, theta: Array) -> Array:
        return np.einsum("kn...,k...->n...", self.matrices, theta)

    def moments(self, p: Array) -> Array:
        return np.einsum("kn...,n...->k...", self.matrices, p)

    def gram(self, weights: Array) -> Array:
        return np.einsum("kn...,jn...->kj...", self.matrices * weights, self.matrices)

    def spread(self, p: Array, targets: Array) -> Array:
        distance = self.matrices - targets[:, None]
        return PerMember(np.abs(distance, out=distance)).moments(p)

    def columns(self, outcomes: Index) -> Array:
        return self.matrices[:, outcomes, 0]

    def take(self, outcomes: Index) -> Features:
        return PerMember(self.matrices[:, outcomes])

    def members(self, members: Index) -> Features:
        return PerMember(pick(self.matrices, members))
