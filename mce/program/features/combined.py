"""Operators made of other operators."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from mce.program.arrays import Array, Index, plain
from mce.program.features.base import Features
from mce.program.features.dense import Dense
from mce.program.features.margins import spans

_CROSS_ENTRIES = 1 << 22


class Stack(Features):
    """The rows of several operators, one above the other."""

    def __init__(self, parts: Sequence[Features]) -> None:
        self.parts = list(zip(parts, spans([part.rows for part in parts])))
        self.rows, self.size = self.parts[-1][1].stop, parts[0].size
        self.exchangeable = all(part.exchangeable for part in parts)
        self.is_dense = all(part.is_dense for part in parts)

    def scores(self, theta: Array) -> Array:
        (first, rows), *others = self.parts
        total = first.scores(theta[rows])
        for part, rows in others:
            total += part.scores(theta[rows])
        return total

    def moments(self, p: Array) -> Array:
        return np.concatenate([part.moments(p) for part, _ in self.parts])

    def gram(self, weights: Array) -> Array:
        if self.is_dense:
            return Dense(self.columns(slice(None))).gram(weights)
        gram = np.empty((self.rows, self.rows, 1))
        for part, rows in self.parts:
            gram[rows, rows] = part.gram(weights)
        by_height = sorted(self.parts, key=lambda pair: pair[0].rows)
        for (short, rows), (tall, others) in combinations(by_height, 2):
            gram[others, rows, 0] = _cross(tall, short, weights)
            gram[rows, others, 0] = gram[others, rows, 0].T
        return gram

    def squares(self, weights: Array) -> Array:
        return np.concatenate([part.squares(weights) for part, _ in self.parts])

    @property
    def nonnegative(self) -> Array:
        return np.concatenate([part.nonnegative for part, _ in self.parts])

    def spread(self, p: Array, targets: Array) -> Array:
        return np.concatenate([part.spread(p, targets[rows]) for part, rows in self.parts])

    def columns(self, outcomes: Index) -> Array:
        return np.concatenate([part.columns(outcomes) for part, _ in self.parts])

    def take(self, outcomes: Index) -> Features:
        return Stack([part.take(outcomes) for part, _ in self.parts])

    def quickest_order(self) -> Array | None:
        widest = max((part for part, _ in self.parts), key=lambda part: part.width)
        return widest.quickest_order()

    @property
    def width(self) -> int:
        return sum(part.width for part, _ in self.parts)

    @property
    def gram_cost(self) -> float:
        return max(part.gram_cost for part, _ in self.parts) + len(self.parts) / 20


def _cross(tall: Features, short: Features, weights: Array) -> Array:
    """tall · diag(w) · shortᵀ, a few rows of `short` at a time."""
    step = max(1, _CROSS_ENTRIES // max(short.size, 1))
    units = np.eye(short.rows)
    return np.hstack(
        [
            tall.moments(weights * short.scores(units[:, start : start + step]))
            for start in range(0, short.rows, step)
        ]
    )


def stack(parts: Sequence[Features]) -> Features:
    return parts[0] if len(parts) == 1 else Stack(parts)


class Affine(Features):
    """A row of ones above the rows of F − centre, without touching F."""

    def __init__(self, raw: Features, centre: Array) -> None:
        self.raw, self.centre = raw, centre
        self.rows, self.size = raw.rows + 1, raw.size
        self.exchangeable, self.is_dense = raw.exchangeable, raw.is_dense

    def scores(self, theta: Array) -> Array:
        scores = self.raw.scores(theta[1:])
        scores += plain(theta[0] - self.centre[:, 0].dot(theta[1:]))
        return scores

    def moments(self, p: Array) -> Array:
        moments = np.empty((self.rows, p.shape[1]))
        mass = np.add.reduce(p, axis=0, out=moments[0])
        np.subtract(self.raw.moments(p), self.centre * mass, out=moments[1:])
        return moments

    def gram(self, weights: Array) -> Array:
        first = self.moments(weights)
        gram = np.empty((self.rows, self.rows, 1))
        gram[0] = gram[:, 0] = first
        pair = np.hstack([self.centre, first[1:] + self.centre * first[0] / 2])
        np.subtract(self.raw.gram(weights)[:, :, 0], pair @ pair[:, ::-1].T, out=gram[1:, 1:, 0])
        return gram

    def squares(self, weights: Array) -> Array:
        squares, centre = self.moments(weights), self.centre
        squares[1:] = self.raw.squares(weights) - centre * (2 * squares[1:] + centre * squares[0])
        return squares

    @property
    def nonnegative(self) -> Array:
        """Before centring."""
        return np.r_[False, self.raw.nonnegative]

    def spread(self, p: Array, targets: Array) -> Array:
        mass = p.sum(axis=0, keepdims=True)
        return np.concatenate([mass, self.raw.spread(p, targets[1:] + self.centre)])

    def columns(self, outcomes: Index) -> Array:
        raw = self.raw.columns(outcomes)
        columns = np.empty((self.rows, raw.shape[1]))
        columns[0] = 1
        np.subtract(raw, self.centre, out=columns[1:])
        return columns

    def take(self, outcomes: Index) -> Features:
        return Affine(self.raw.take(outcomes), self.centre)

    def quickest_order(self) -> Array | None:
        return self.raw.quickest_order()

    def without_repeats(self, exact: Array) -> tuple[Features, Array] | None:
        fewer = self.raw.without_repeats(exact[1:])
        return fewer and (Affine(fewer[0], self.centre[fewer[1]]), np.r_[0, fewer[1] + 1])

    @property
    def width(self) -> int:
        return self.raw.width

    @property
    def gram_cost(self) -> float:
        return self.raw.gram_cost
