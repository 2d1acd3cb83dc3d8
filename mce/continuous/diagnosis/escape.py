"""Optima on the edge of the dual's domain, where mass may escape.

The system is solved with the multipliers held to a face of the walls. If what that density lacks
of the targets can be made up by vanishing mass along those walls' normals, it is the limit of ever
better densities. It is then the optimum if it lacks nothing, and otherwise there is none.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import compress
from typing import NamedTuple

import numpy as np

from mce.continuous.certificate import Optimum
from mce.continuous.diagnosis.atoms import Measure, with_atoms
from mce.continuous.diagnosis.dual_domain import DualDomain, dual_domain
from mce.continuous.driver import Stall, Start, first_rule, optimum
from mce.continuous.system import System
from mce.errors import SolverError
from mce.language.expression.nodes import Constant, Expression, add
from mce.language.lowering.polynomials import Expander, Polynomial, accumulate
from mce.proof.pass_rule import LOOSEST
from mce.quadrature.preparing import ONE, prepare
from mce.quadrature.support import Support

# Solves in one variable, and in more, where each is slow and a wall may not be a true face.
_MOST_FACES = 10, 4
# How often the driver may stall on a face. One that does not hold the optimum often has none.
_MOST_STALLS = 2
# A wall touches the multipliers, or is near them, if its terms cancel this closely.
_TOUCHING, _NEAR = 1e-9, 1e-4


class Limit(NamedTuple):
    """The optimum on a face, its multipliers and means on the stated rows, and the rows that it
    misses, which only escaping mass can meet."""

    found: Optimum | Measure
    theta: np.ndarray
    means: np.ndarray
    missed: np.ndarray


class Faces:
    """A search of the faces against which the driver's multipliers press. Each is tried once."""

    def __init__(self, system: System, tables: Sequence[np.ndarray], whole: DualDomain) -> None:
        self._system, self._tables, self._whole = system, tables, whole
        # An equality is eliminated for choice, since its multiplier may have either sign.
        self._order = np.lexsort([-np.arange(len(system.features)), ~system.equalities])
        self._tried: dict[bytes, np.ndarray | None] = {}

    def limit(self, theta: np.ndarray, thorough: bool) -> Limit | None:
        """The limit of ever better densities, if it lies on a face near these multipliers.

        If `thorough`, the faces on which one multiplier is fixed are tried too, near or not.
        """
        return self._search(self._whole, theta, thorough)

    def _search(self, face: DualDomain, theta: np.ndarray | None, thorough: bool) -> Limit | None:
        equations = _equalities(face, self._order)
        if face.is_empty or len(self._tried) >= _MOST_FACES[len(self._system.domain.names) > 1]:
            return None
        if len(equations) > np.count_nonzero(~self._system.bounded):
            key = (equations.round(9) + 0.0).tobytes()
            if key not in self._tried:
                limit, self._tried[key] = self._solved(equations)
                if limit is not None:
                    return limit
            theta = self._tried[key]
        if theta is None:
            return None
        walls = np.where(np.append(face.pinned, False), 0.0, face.walls[~face.forced])
        walls = np.unique(walls[walls[:, :-1].any(axis=1)], axis=0)
        point = np.append(theta, 1.0)
        pressure = np.nan_to_num(walls @ point / (abs(walls) @ abs(point)))
        is_simple = np.count_nonzero(walls[:, :-1], axis=1) == 1
        for index in np.lexsort([-pressure, ~is_simple]):
            if pressure[index] > -_NEAR or (thorough and is_simple[index]):
                smaller = dual_domain(
                    self._system, self._tables, np.vstack([equations, walls[index]])
                )
                if (limit := self._search(smaller, theta, thorough)) is not None:
                    return limit
        return None

    def _solved(self, equations: np.ndarray) -> tuple[Limit | None, np.ndarray | None]:
        """The limit if it lies on this face; else where the multipliers stalled, if they did."""
        system, stalls = self._system, list[Stall]()
        pivots = self._order[(equations[:, self._order] != 0).argmax(axis=1)]
        # On the face, θ = fixed + mixing·(the other multipliers).
        fixed, mixing = np.zeros(len(system.features)), np.eye(len(system.features))
        fixed[pivots] = -equations[:, -1]
        mixing[pivots] -= equations[:, :-1]

        measure: Measure | None = None

        def count(stall: Stall) -> None:
            nonlocal measure
            stalls.append(stall)
            if (measure := with_atoms(stall)) or len(stalls) > _MOST_STALLS:
                raise SolverError("This face has no optimum that is a density.")

        with suppress(SolverError):
            face = _on_face(system, pivots, fixed, mixing)
            # The targets of the rows that were dropped say nothing of where the density lies.
            kept = list(compress(face.features, face.bounded))
            rule = first_rule(replace(face, features=kept, targets=face.targets[face.bounded]))
            found = optimum(face, Start(np.zeros(len(fixed)), rule), count)
            return _judged(system, self._whole, found, fixed + mixing @ found.theta), None
        with suppress(SolverError):
            if measure is not None:
                return _judged(system, self._whole, measure, mixing @ measure.theta), None
        return None, fixed + mixing @ stalls[-1].theta if stalls else None


def _equalities(domain: DualDomain, order: np.ndarray) -> np.ndarray:
    """The equations (a, c)·(θ, 1) = 0 that hold on a face, in reduced row echelon form."""
    zeros = np.eye(len(domain.pinned) + 1)[:-1][domain.pinned]
    rows = np.vstack(
        [zeros, np.where(np.append(domain.pinned, False), 0, domain.walls[domain.forced])]
    )
    done: list[np.ndarray] = []
    for column in order.tolist():
        if rows[:, column].any():
            pivot = rows[abs(rows[:, column]).argmax()]
            pivot = pivot / pivot[column]
            rows, *done = (_eliminated(other, pivot, column) for other in (rows, *done))
            done.append(pivot)
    return np.reshape(done, (len(done), rows.shape[1]))


def _eliminated(rows: np.ndarray, pivot: np.ndarray, column: int) -> np.ndarray:
    rest = rows - rows[..., column, None] * pivot
    return np.where(abs(rest) > _TOUCHING * abs(rows), rest, 0.0)


def _on_face(system: System, pivots: np.ndarray, fixed: np.ndarray, mixing: np.ndarray) -> System:
    face = system.without(np.isin(np.arange(len(fixed)), pivots))
    if fixed.any():
        exponents, rest = _exponents(system.prior)
        exponent = _collected([*fixed, *np.ones(len(exponents))], [*system.features, *exponents])
        face = replace(face, prior=rest * Expression("exp", (exponent,)))
    if not mixing[pivots].any():
        return face
    shift = system.targets[pivots] @ mixing[pivots]
    features = [
        _collected(weights, system.features) if weights[pivots].any() else feature
        for weights, feature in zip(mixing.T, system.features)
    ]
    bounds = {"lower": face.lower + shift, "upper": face.upper + shift}
    return replace(face, features=features, targets=system.targets + shift, **bounds)


def _exponents(node: Expression) -> tuple[list[Expression], Expression]:
    """The arguments of a product's exponential factors, and the product of its other factors."""
    if node.op == "exp":
        return [node.args[0]], ONE
    if node.op not in ("mul", "div"):
        return [], node
    (first, left), (second, right) = map(_exponents, node.args)
    return first + [-e if node.op == "div" else e for e in second], node.with_args((left, right))


def _collected(weights: Iterable[float], terms: Sequence[Expression]) -> Expression:
    """A weighted sum with its like terms collected. Far out, those that cancel would drown it."""
    expander, total = Expander(), Polynomial()
    for weight, term in zip(weights, terms):
        if weight:
            accumulate(total, expander.expand(term), Fraction(weight))
    parts = [float(c) * (expander.expression(m) if m else ONE) for m, c in total.items()]
    return prepare(add(Constant(0.0), *parts))


def _mean(system: System, found: Optimum | Measure, row: int) -> tuple[float, float]:
    """The mean of a feature less its target, and the mean of its absolute value."""
    if not system.bounded[row]:
        return 0.0, 1.0
    if (
        isinstance(found, Optimum)
        and found.system.features[row] is system.features[row]
        and found.system.bounded[row]
    ):
        return found.means[row], found.sizes[row]
    centred = system.centred(system.targets)[row]
    moments = found.density.moments([centred])
    mean, size = float(moments.means[0]), float(moments.sizes[0])
    if not moments.error <= LOOSEST.value:
        mean = found.density.mean(centred)
        size = abs(mean) if np.isfinite(mean) else 1.0
    if isinstance(found, Measure):
        values = Support(system.domain).values([centred], np.array(found.points).T)[0]
        return found.mass * mean + found.atoms @ values, size + found.atoms @ abs(values)
    return mean, size


def _judged(
    system: System, whole: DualDomain, found: Optimum | Measure, theta: np.ndarray
) -> Limit | None:
    """The conditions of optimality, with vanishing mass allowed along the walls that θ touches."""
    from scipy.optimize import lsq_linear

    means, sizes = np.array([_mean(system, found, row) for row in range(len(theta))]).T
    give = system.sd**2 * theta
    lower = np.where(theta < 0, system.upper, system.lower) - system.targets - give
    upper = np.where(theta > 0, system.lower, system.upper) - system.targets - give
    if (lower == np.inf).any() or (upper == -np.inf).any():
        return None  # a multiplier presses on a side that has no bound
    error = max(np.max(np.abs(found.residual)), found.density.error, 1e-13)
    room = 30 * error * sizes + 1e-14 * abs(system.targets) + 1e-300
    missed = ~((lower - room <= means) & (means <= upper + room))
    reached = means + system.targets
    limit = Limit(found, theta, np.where(abs(reached) < room, 0.0, reached), missed)
    if not missed.any():
        return limit
    if not np.isfinite(means[missed & ~whole.pinned]).all():
        return None
    point = np.append(theta, 1.0)
    touching = whole.forced | (
        abs(whole.walls @ point) <= _TOUCHING * abs(whole.walls) @ abs(point)
    )
    # Whatever its mean, a row whose multiplier must be 0 cannot make another θ better.
    rows = np.flatnonzero(~whole.pinned & np.isfinite(means))
    if not missed[rows].any():
        return limit
    normals = whole.walls[touching][:, rows].T / room[rows, None]
    normals = normals[:, normals.any(axis=0)]
    columns = np.hstack([normals / abs(normals).max(axis=0), -np.eye(len(rows))])
    least, most = ((end[rows] - means[rows]) / room[rows] for end in (lower, upper))
    free = np.full(normals.shape[1], np.inf)
    bounds = np.append(0 * np.isinf(free), least - 0.5), np.append(free, most + 0.5)
    fit = lsq_linear(columns, np.zeros(len(rows)), bounds, method="bvls")
    return limit if abs(fit.fun).max() <= 0.5 else None
