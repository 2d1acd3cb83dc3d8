"""A well-conditioned basis for polynomial features.

High or far-off moments have huge multipliers whose terms cancel, so that float64 can neither solve
for the density nor evaluate it. Here each polynomial is replaced by itself minus multiples of
lower equalities, written in Newton's basis at Leja points of the density. That is nearly
orthogonal under the density, and no terms cancel at any of its modes. The elimination is done in
decimals of many digits, so the new statements say exactly what the old ones did.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Context, Decimal, localcontext
from typing import NamedTuple

import numpy as np

from mce.continuous.settings import SETTINGS
from mce.continuous.system import System, Table
from mce.continuous.tilting import Tilted
from mce.language.expression.nodes import Constant, Expression, Variable, add
from mce.program.arrays import EPSILON, LAST_BITS
from mce.quadrature.polynomial import Expansion

_log = logging.getLogger(__name__)
_DIGITS = Context(prec=120, traps=[])
# Past this degree the product form is too deep an expression.
_HIGHEST_DEGREE = 60
# Masses on fewer nodes than this are not resolved yet, and would make moments look dependent.
_FEWEST_NODES = 8
# The standard deviations from the mean at which a majorant is tightest.
_MAJORANT_REACH = 3.0
# A coefficient that cancels to this share of its terms is 0.
_CANCELLED = Decimal("1e-90")


@dataclass(frozen=True)
class Basis:
    """`system` has the stated rows times `mixing`, which is None if it has them as they are.

    `noise` is how uncertain rounding leaves each target. `absorbed` are multipliers of the stated
    rows whose terms have moved into the system's prior, so that its own are only corrections.
    """

    system: System
    noise: np.ndarray
    mixing: np.ndarray | None = None
    inverse: np.ndarray | None = None
    absorbed: np.ndarray | None = None

    @classmethod
    def stated(cls, system: System) -> Basis:
        return cls(system, 4 * LAST_BITS * abs(system.targets))

    def omits(self, stated: System) -> bool:
        return self.mixing is not None and bool((self.system.bounded != stated.bounded).any())

    def to_stated(self, theta: np.ndarray) -> np.ndarray:
        """The multipliers of the stated rows that give the same density."""
        is_stated = self.mixing is None and self.absorbed is None
        return theta if is_stated else self.exactly(theta).astype(float)

    def exactly(self, theta: np.ndarray) -> np.ndarray:
        """The same in decimals."""
        with localcontext(_DIGITS):
            stated = _decimals(theta) if self.mixing is None else _decimals(theta) @ self.mixing
            return stated if self.absorbed is None else stated + self.absorbed

    def from_stated(self, exact: np.ndarray) -> np.ndarray:
        """The inverse of `exactly`."""
        with localcontext(_DIGITS):
            own = exact if self.absorbed is None else exact - self.absorbed
            return (own if self.inverse is None else own @ self.inverse).astype(float)

    def whole(self, theta: np.ndarray) -> np.ndarray:
        """The multipliers with those that the prior has absorbed."""
        if self.absorbed is None:
            return theta
        return replace(self, absorbed=None).from_stated(self.exactly(theta))


def better_basis(system: System, basis: Basis, found: Tilted, pivoting: bool) -> Basis | None:
    """One in which the terms of a fit would cancel less, if they do in the present one."""
    if found.table.rule.margins:  # its masses are not those of the formula alone
        return None
    in_mass, in_any_sum = found.cancellation
    is_met = found.ending != "unreachable"
    # Masses that miss the targets are no guide to a better basis than the last.
    if (in_mass > SETTINGS.cancelling or basis.omits(system)) and (is_met or basis.mixing is None):
        return conditioned(system, found.table, found.masses, pivoting)
    if is_met and system.divergence.rescales and in_any_sum > SETTINGS.cancelling:
        return _absorbing(system, basis, found)
    return None


def conditioned(system: System, table: Table, masses: np.ndarray, pivoting: bool) -> Basis | None:
    """The system in a basis that suits these masses; None if there is no better one yet.

    Equalities that the others imply, to within the rounding of the targets, are left out.
    """
    if np.count_nonzero(masses > 1e-6) < _FEWEST_NODES:
        return None
    features = list(system.features)
    rewritten, implied = np.zeros((2, len(features)), bool)
    mixing, inverse = (_decimals(np.eye(len(features))) for _ in range(2))
    basis = Basis(system, EPSILON * abs(system.targets), mixing, inverse)
    for x, points, rows, polynomials in _groups(system, table):
        newton = _NewtonBasis.at_leja_points(x, points, np.sqrt(masses), len(polynomials[-1]) - 1)
        with localcontext(_DIGITS):
            matrix = newton.coordinates(polynomials)
            implied[_eliminate(matrix, rows, basis, pivoting)] = True
        for row, coordinates in zip(rows, matrix):
            features[row], rewritten[row] = newton.expression(coordinates), True
    if not rewritten.any():
        return None
    _log.debug("Newton's basis for polynomials" + ", with complete pivoting" * pivoting)
    noise = np.where(
        rewritten, 4 * abs(mixing.astype(float)) @ basis.noise, Basis.stated(system).noise
    )
    moved = np.where(rewritten, system.targets, 0.0)
    bounds = {name: getattr(system, name) - moved for name in ("lower", "upper", "targets")}
    rebased = replace(system, features=features, **bounds)
    return replace(basis, system=rebased.without(implied), noise=noise)


def _absorbing(system: System, basis: Basis, found: Tilted) -> Basis | None:
    """The basis with the polynomial part of an exponential tilt moved into its prior.

    A far mode of tiny mass can decide a high moment. The score there is a small difference of huge
    terms in any basis that is orthogonal, but not in one whose points favour every mode alike.
    """
    table, theta = found.table, found.theta
    shares = found.masses * np.maximum(found.leverage, 1.0)
    absorbed, terms = _decimals(np.zeros(len(theta))), []
    with localcontext(_DIGITS):
        # An inequality keeps its multiplier, whose sign matters.
        exact = basis.exactly(np.where(system.equalities, theta, 0.0))
        for x, points, rows, polynomials in _groups(system, table):
            absorbed[rows] = exact[rows]
            newton = _NewtonBasis.at_leja_points(x, points, shares, len(polynomials[-1]) - 1)
            matrix = newton.coordinates(polynomials)
            terms.append(newton.expression(absorbed[rows] @ matrix))
    if not absorbed.any():
        return None
    _log.debug("iterative refinement of the score")
    prior = system.density(Expression("exp", (add(*terms),)))
    return replace(basis, system=replace(basis.system, prior=prior), absorbed=absorbed)


def majorant(
    system: System, weights: np.ndarray, table: Table, masses: np.ndarray
) -> Expression | None:
    """a + b·(x − m)ⁿ above Σ weight·|feature − target|, for polynomials of even top degree n."""
    groups = list(_groups(system, table))
    if len(groups) != 1:
        return None
    x, points, rows, polynomials = groups[0]
    if len(rows) < len(weights) or (highest := len(polynomials[-1]) - 1) % 2:
        return None
    centre = float(points @ masses)
    reach = _MAJORANT_REACH * float(np.sqrt((points - centre) ** 2 @ masses))
    taylor = _NewtonBasis([Decimal(centre)] * highest, [Decimal(1 / reach)] * highest, [])
    with localcontext(_DIGITS):
        sizes = weights[rows] @ abs(taylor.coordinates(polynomials).astype(float))
    shares = np.arange(highest + 1) / highest  # by Young's inequality, |z|^k ≤ 1 − k/n + zⁿ·k/n
    z = (x - centre) * (1 / reach)
    return float(sizes @ (1 - shares)) + float(sizes @ shares) * z ** float(highest)


def _groups(
    system: System, table: Table
) -> Iterator[tuple[Variable, np.ndarray, list[int], list[list[Decimal]]]]:
    """Each variable with its nodes, and the rows of its polynomials, lowest degree first. Each row
    comes with the coefficients of its feature minus its target.
    """
    for name, points in zip(system.domain.names, table.rule.points()[:, table.places]):
        expansion = Expansion({name: {(0,): Decimal(1)}}, degree=_HIGHEST_DEGREE, number=Decimal)
        found = {}
        for row in np.flatnonzero(system.bounded).tolist():
            with localcontext(_DIGITS):
                if (terms := expansion(system.features[row])) and (degree := max(map(len, terms))):
                    found[row] = [terms.get((0,) * k, Decimal(0)) for k in range(degree + 1)]
                    found[row][0] -= Decimal(system.targets[row])
        if len(found) > 1:
            rows = sorted(found, key=lambda row: (len(found[row]), abs(system.targets[row])))
            yield Variable(name), points, rows, [found[row] for row in rows]


class _NewtonBasis(NamedTuple):
    """1 and the products of (x − point)·scale, each of which holds the one before."""

    points: list[Decimal]
    scales: list[Decimal]
    products: list[Expression]

    @classmethod
    def at_leja_points(
        cls, x: Variable, nodes: np.ndarray, weights: np.ndarray, count: int
    ) -> _NewtonBasis:
        """Each point is the node at which the product so far, times the weight, is largest.

        The scales are powers of 2 that keep the norm of each weighted product near 1.
        """
        weighted, basis = np.maximum(weights, 1e-150), cls([], [], [])
        for _ in range(count):
            point = float(nodes[abs(weighted).argmax()])
            weighted = weighted * (nodes - point)
            scale = 2.0 ** float(np.clip(-np.round(np.log2(np.linalg.norm(weighted))), -500, 500))
            weighted *= scale
            factor = add(x, Constant(-point)) * scale
            basis.products.append(basis.products[-1] * factor if basis.products else factor)
            basis.points.append(Decimal(point))
            basis.scales.append(Decimal(scale))
        return basis

    def coordinates(self, polynomials: list[list[Decimal]]) -> np.ndarray:
        """A row for each polynomial, by repeated synthetic division."""
        return np.array([self._divided(list(coefficients)) for coefficients in polynomials])

    def _divided(self, rest: list[Decimal]) -> list[Decimal]:
        found, unit = [], Decimal(1)
        for point, scale in zip(self.points, self.scales):
            for k in range(len(rest) - 2, -1, -1):
                rest[k] += point * rest[k + 1]
            found.append(rest.pop(0) / unit if rest else Decimal(0))
            unit *= scale
        return [*found, rest[0] / unit if rest else Decimal(0)]

    def expression(self, coordinates: np.ndarray) -> Expression:
        constant, *weights = coordinates.astype(float).tolist()
        terms = [f if w == 1 else w * f for w, f in zip(weights, self.products) if w]
        return add(Constant(constant), *terms)


def _decimals(values: np.ndarray) -> np.ndarray:
    return np.vectorize(Decimal, otypes=[object])(values)


def _eliminate(matrix: np.ndarray, rows: list[int], basis: Basis, pivoting: bool) -> list[int]:
    """Gauss-Jordan elimination in place, which returns the equalities that the others imply.

    Pivots are the highest terms of the lowest equalities, which keeps the score's degree low. With
    `pivoting` they are the terms that rounding leaves most certain, which implies the rest better.
    """
    mixing, inverse = basis.mixing, basis.inverse
    assert mixing is not None and inverse is not None
    left = [at for at, row in enumerate(rows) if basis.system.equalities[row]]
    while left:
        noise = abs(mixing[np.take(rows, left)].astype(float)) @ basis.noise
        certainty = abs(matrix[left, 1:].astype(float)) / (noise[:, None] + 1e-300)
        usable = certainty > 1 / SETTINGS.undetermined
        if pivoting:
            index, column = np.unravel_index(certainty.argmax(), certainty.shape)
        else:
            index = certainty.any(axis=1).argmax()
            column = np.flatnonzero(certainty[index]).max(initial=0)
        if not usable[index, column]:
            break
        at, column = left.pop(index), column + 1
        row, pivot = rows[at], matrix[at, column]
        matrix[at] /= pivot
        mixing[row] /= pivot
        inverse[:, row] *= pivot
        for other, other_row in enumerate(rows):
            if other != at and (factor := matrix[other, column]):
                size = abs(matrix[other])
                matrix[other] -= factor * matrix[at]
                matrix[other][abs(matrix[other]) <= _CANCELLED * size] = Decimal(0)
                mixing[other_row] -= factor * mixing[row]
                inverse[:, row] += factor * inverse[:, other_row]
    return [rows[at] for at in left]
