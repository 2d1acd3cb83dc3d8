"""Features held as ordinary arrays."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from mce.program.arrays import Array, Index, dot, pick
from mce.program.features.base import Features

# A narrow Gram matrix is summed over runs too short for BLAS to start threads, which only slow it.
_RUN = 512
# For this few rows, a matrix-vector product for each is quicker still.
_FEW_ROWS = 10
# But up to this many outcomes, the calls cost more than they save.
_FEW_OUTCOMES = 2_500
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
        if weights.shape[1] > 1 or self.rows**2 * self.size <= _FEW_PRODUCTS:
            if self._products is None:
                first, second, _ = _pairs(self.rows)
                self._products = self.matrix.take(first, 0) * self.matrix.take(second, 0)
            return self._products.dot(weights).take(_pairs(self.rows)[2], 0)
        if self.size <= (_FEW_OUTCOMES if self.rows <= _FEW_ROWS else _RUN):
            return (self.matrix * weights.T).dot(self.matrix.T)[:, :, None]
        # The first Hessian under a uniform prior needs no weighted copy.
        common = weights.item(0)
        uniform = common == weights.item(-1) and weights.min() == weights.max()
        if 1 < self.rows <= _FEW_ROWS and self.matrix.flags.c_contiguous:
            gram, flat = np.empty((self.rows, self.rows)), weights[:, 0]
            weighted = np.empty(self.size)
            for j, row in enumerate(self.matrix):
                right = row if uniform else np.multiply(row, flat, out=weighted)
                gram[j, : j + 1] = gram[: j + 1, j] = self.matrix[: max(j + 1, 2)].dot(right)[
                    : j + 1
                ]
            return (gram * common if uniform else gram)[:, :, None]
        if uniform and self.is_wide and self.matrix.flags.forc:
            return (self.matrix @ self.matrix.T * common)[:, :, None]
        # BLAS halves the work when it sees a matrix times its own transpose.
        scaled = self.matrix * np.sqrt(weights.T)
        if self.is_wide:
            return (scaled @ scaled.T)[:, :, None]
        whole = self.size - self.size % _RUN
        runs = scaled[:, :whole].reshape(self.rows, whole // _RUN, _RUN).transpose(1, 0, 2)
        rest = scaled[:, whole:]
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
