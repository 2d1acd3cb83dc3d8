"""The derivatives of the dual at a solution: by its multipliers, and by parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mce.compiling.model import Params
from mce.compiling.pieces import Piece, pieces_of
from mce.errors import InputError
from mce.language.calculus import derivative
from mce.language.expression.nodes import Expression, add, component, literal
from mce.language.expression.trees import components, substitute
from mce.language.lowering.cells import cells_as_row
from mce.language.lowering.parts import Cells, Row, Statement
from mce.program.arrays import Array
from mce.results.duals import variances

if TYPE_CHECKING:
    from mce.results.solution import Solution

# Of the scaled Hessian: below this, an eigenvalue belongs to statements that repeat each other.
_SINGULAR = 1e-14


class RowSlopes:
    """The derivatives of each row's feature less its target, by some parameters.

    Rows are numbered in statement order. A name of None has no slopes. `values` are for
    parameters that the solution does not have.
    """

    def __init__(
        self,
        statements: Sequence[Statement],
        names: Sequence[str | None],
        values: Params | None = None,
    ) -> None:
        self._values = values or {}
        self.statements, self.count = statements, len(names)
        # A piece's position, a component, a parameter, and the multiplier's sign or 0 for any.
        self.places: list[tuple[int, int, int, int]] = []
        self.slopes: list[Expression] = []
        for position, piece in enumerate(pieces_of(statements)):
            if isinstance(part := piece.part, Row):
                ends = [(1, part.lower), (-1, part.upper)]
                for sign, end in [(0, part.lower)] if part.lower is part.upper else ends:
                    miss = part.feature - end if isinstance(end, Expression) else part.feature
                    self._add(position, piece, sign, miss, names)
        self._vector = Expression("vector", tuple(self.slopes))

    def _add(
        self, position: int, piece: Piece, sign: int, miss: Expression, names: Sequence[str | None]
    ) -> None:
        for column, name in enumerate(names):
            if name is None or name not in miss.parameters:
                continue
            for index in range(piece.count):
                if name in (own := component(miss, index)).parameters:
                    self.places.append((position, index, column, sign))
                    self.slopes.append(substitute(derivative(own, name), self._values))

    def _rows(self, solution: Solution, theta: Array) -> list[tuple[int, int, int]]:
        """The row, column and number of each slope that belongs to a bound that is pressed."""
        starts = [piece.start for piece in solution._fit.pieces]
        return [
            (row, column, number)
            for number, (position, index, column, sign) in enumerate(self.places)
            if theta[row := starts[position] + index] * sign > 0 or not sign
        ]

    def means(self, solution: Solution, theta: Array) -> Array:
        """Their means, as (rows, parameters)."""
        found = np.zeros((len(theta), self.count))
        if self.slopes:
            means = np.broadcast_to(solution._measure().expect(self._vector), len(self.slopes))
            for row, column, number in self._rows(solution, theta):
                found[row, column] = means[number]
        return found

    def scores(self, solution: Solution, theta: Array) -> list[Expression]:
        """For each parameter, the derivative of the score at fixed multipliers."""
        terms: list[list[Expression]] = [[literal(0.0)] for _ in range(self.count)]
        for row, column, number in self._rows(solution, theta):
            if theta[row]:
                terms[column].append(float(theta[row]) * self.slopes[number])
        return [add(*each) for each in terms]


def _binding(solution: Solution) -> Array:
    fit = solution._fit
    binding = fit.binding & (fit.weights != 0)
    for piece in fit.pieces:
        binding[piece.rows] |= piece.part.lower is piece.part.upper
    binding[0] = True
    return binding


def binding_axes(solution: Solution, gram: Array) -> tuple[Array, int]:
    """A factor A of the inverse AAᵀ of the dual's Hessian, which is 0 on rows that do not bind.

    With it comes the number of directions in which the Hessian is singular.
    """
    count, active = len(solution._fit.weights), _binding(solution)
    hessian = (gram[:count, :count] + np.diag(variances(solution)))[active][:, active]
    curved, flat = principal_axes(hessian)
    axes = np.zeros((count, curved.shape[1]))
    axes[active] = curved
    return axes, flat.shape[1]


def principal_axes(matrix: Array, least: float = _SINGULAR) -> tuple[Array, Array]:
    """Columns of unit curvature that are conjugate under a Gram matrix, and those with none."""
    scale = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1) ** -0.5
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    vectors, curved = vectors * scale[:, None], values > least * values[-1]
    return vectors[:, curved] / np.sqrt(values[curved]), vectors[:, ~curved]


def scaled_inverse(matrix: Array) -> Array:
    """The pseudo-inverse of a Gram matrix, whatever the units of its rows."""
    axes = principal_axes(matrix)[0]
    return axes @ axes.T


def row_features(solution: Solution) -> list[Expression]:
    model = solution._model
    if not all(isinstance(part, Row | Cells) for each in model.statements for part in each.parts):
        raise InputError(
            "On this kind of space, derivatives are available only for statements about means and "
            "probabilities. Solve again with a target moved a little, and compare."
        )
    parts = (piece.part for piece in solution._fit.pieces)
    rows = (cells_as_row(p, model.space.levels) if isinstance(p, Cells) else p for p in parts)
    return [each for row in rows for each in components(row.feature)]


def form_of(solution: Solution) -> Expression:
    """λ0 + Σ λj fj."""
    intercept, *weights = solution._fit.weights.tolist()
    return add(
        literal(intercept), *[w * row for w, row in zip(weights, row_features(solution)) if w]
    )


def gram_by_means(solution: Solution, extra: Sequence[Expression]) -> Array:
    """The Gram matrix of 1, the rows and more features under the link's curvature, from means.

    Each feature is taken about its own mean, which changes nothing but the intercept.
    """
    measure, rows = solution._measure(), row_features(solution)
    curvature: Expression = literal(1.0)
    if not solution._divergence.rescales:
        form = form_of(solution)
        curvature = (form > 0) / form
    # A row that does not bind needs no entries, and its variance may well be infinite.
    used = np.flatnonzero(np.append(_binding(solution)[1:], np.ones(len(extra), bool)))
    features = [[*rows, *extra][index] for index in used]
    means = (
        np.broadcast_to(measure.expect(Expression("vector", tuple(features))), len(features))
        if features
        else np.empty(0)
    )
    centred = [literal(1.0), *[each - mean for each, mean in zip(features, means.tolist())]]
    pairs = np.triu_indices(len(centred))
    products = tuple(centred[i] * centred[j] * curvature for i, j in zip(*pairs))
    gram, places = np.zeros((1 + len(rows) + len(extra),) * 2), np.append(0, used + 1)
    first, second = places[pairs[0]], places[pairs[1]]
    gram[first, second] = gram[second, first] = measure.expect(Expression("vector", products))
    if not np.isfinite(gram).all():
        raise InputError("The derivative is infinite, because a feature has no finite variance.")
    return gram
