"""Operators for features that are mostly 0, or would be but for a conditional mean's target."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from mce.language.evaluation.values import evaluate, evaluate_constant, evaluate_sparse
from mce.language.expression.nodes import Event, add
from mce.language.lowering.parts import Cells, Row
from mce.program.arrays import Array, Index
from mce.program.features import Features, Sparse

# With a larger share of entries that are not 0, dense products are quicker.
_SPARSE_SHARE = 0.05


def is_gated(part: Row | Cells) -> bool:
    """Whether a feature is an event's indicator, or has a condition as a factor."""
    return isinstance(part, Row) and (is_indicator(part) or part.condition is not None)


def is_indicator(part: Row | Cells) -> bool:
    """Whether every component of the feature is 0 or 1."""
    if isinstance(part, Cells):
        return True
    if part.feature.op != "vector":
        return isinstance(part.feature, Event)
    return all(isinstance(event, Event) for event in part.feature.args)


def sparse_rows(rows: Iterable[Array], count: int, size: int) -> Features | None:
    """These `count` rows as a sparse operator, or None as soon as they prove too dense."""
    from scipy.sparse import csr_array

    places, values, ends = [], [], [0]
    for row in rows:
        places.append(np.flatnonzero(row if row.dtype == bool else row != 0))
        values.append(row[places[-1]])
        ends.append(ends[-1] + len(places[-1]))
        if ends[-1] > _SPARSE_SHARE * count * size:
            return None
    entries = np.concatenate(values, dtype=float), np.concatenate(places), ends
    return Sparse(csr_array(entries, (count, size)))


class Conditional(Features):
    """The rows f·c − b·c, from sparse rows f·c, the indicator c and the targets b as columns."""

    def __init__(self, gated: Features, condition: Array, targets: Array) -> None:
        self.gated, self.condition, self.targets = gated, condition, targets
        self.rows, self.size = gated.rows, gated.size

    def scores(self, theta: Array) -> Array:
        return self.gated.scores(theta) - self.condition * (self.targets.T @ theta)

    def moments(self, p: Array) -> Array:
        return self.gated.moments(p) - self.targets * (self.condition.T @ p)

    def gram(self, weights: Array) -> Array:
        halfway = self.gated.moments(weights) - self.targets * (self.condition.T @ weights) / 2
        cross = halfway @ self.targets.T
        return self.gated.gram(weights) - (cross + cross.T)[:, :, None]

    def squares(self, weights: Array) -> Array:
        halfway = self.gated.moments(weights) - self.targets * (self.condition.T @ weights) / 2
        return self.gated.squares(weights) - 2 * halfway * self.targets

    def spread(self, p: Array, targets: Array) -> Array:
        inside = self.gated.spread(p * self.condition, targets + self.targets)
        return inside + np.abs(targets) * ((1 - self.condition).T @ p)

    def columns(self, outcomes: Index) -> Array:
        return self.gated.columns(outcomes) - self.targets * self.condition[outcomes].T

    def take(self, outcomes: Index) -> Features:
        return Conditional(self.gated.take(outcomes), self.condition[outcomes], self.targets)

    @property
    def gram_cost(self) -> float:
        return self.gated.gram_cost


def sparse_conditional(row: Row | Cells, scope: Any, params: Any) -> Conditional | None:
    """The operator for a row with `given=`, if what it averages is sparse."""
    if isinstance(row, Cells) or row.condition is None or row.feature.args[0].op != "add":
        return None
    *terms, shift = row.feature.args[0].args
    if (
        shift.names
        or (gated := evaluate_sparse(add(*terms) * row.condition, scope, params)) is None
    ):
        return None
    condition = np.broadcast_to(evaluate(row.condition, scope, params), scope.size)
    targets = np.broadcast_to(-evaluate_constant(shift, params), gated.shape[1])
    return Conditional(Sparse(gated.T), condition[:, None].astype(float), targets[:, None])
