"""The points at which a score is highest, which is where a divergence with a pole has it.

Quadrature cannot tell whether a density's integral converges at its pole: where the prior is
1e-30, a divergence shows only far below 1e-300. So that is read from the orders of vanishing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from mce.asymptotics import T, converges, leading_order
from mce.continuous.diagnosis.combination import slope
from mce.continuous.system import System
from mce.language.expression.nodes import Constant, Expression, add
from mce.quadrature.approaches import PATH_ERROR, Approaches, End, holds_along
from mce.quadrature.singularities import critical
from mce.quadrature.support import Support

# A slope or a curvature counts if it is above this share of the score's own.
_CLEAR = 1e-6
_MOST_VARIABLES = 4


def score_of(system: System, theta: np.ndarray, origin: np.ndarray) -> Expression:
    terms = zip(theta.tolist(), system.centred(origin))
    return add(Constant(0.0), *[Constant(weight) * feature for weight, feature in terms if weight])


@dataclass
class Corner:
    """Each variable at an end of its interval, or at a root that the expressions single out.

    `values` are the limits of the features there.
    """

    system: System
    ends: tuple[End, ...]
    values: np.ndarray

    def under(self, theta: np.ndarray) -> Corner:
        return self

    def place(self, theta: np.ndarray) -> np.ndarray | None:
        """The point, if the density is integrable there; nan for a variable that plays no part."""
        system, score = self.system, score_of(self.system, theta, self.values)
        names, path, jacobian, point = system.domain.names, {}, 1.0 / T, []
        for name, end, (lo, hi) in zip(names, self.ends, system.domain.ends):
            alone = {other: at.point for other, at in zip(names, self.ends)}
            order = leading_order(score, {**alone, name: end.approached(T)}, PATH_ERROR)
            if order is None or order.sign not in (0, -1):
                return None
            # Each variable moves at the pace that gives it an equal share in the score.
            is_power = not order.exponential and order.power < 0
            pace = T ** (-1 / order.power) if is_power else T
            inside = float(np.clip(end.point + end.side * min(hi - lo, 2) / math.e, -1e3, 1e3))
            path[name] = end.approached(pace) if order.sign else inside
            jacobian = jacobian * end.distance(pace) if order.sign else jacobian
            point.append(end.point if order.sign else math.nan)
        density = system.prior * system.divergence.ratio_expression(-score)
        return np.array(point) if converges(density, path, PATH_ERROR, jacobian) else None


def corners(system: System, near: np.ndarray) -> Iterator[Corner]:
    """Those within the region at which every feature has a finite limit."""
    support = Support(system.domain)
    if len(support.names) > _MOST_VARIABLES:
        return
    roots = [factor for factor, _ in critical([1.0 / system.prior, *system.features])]
    approaches = Approaches(support, (), near[:, None])
    for ends in product(*[approaches.ends_of(name, roots) for name in support.names]):
        path = {name: end.approached(T) for name, end in zip(support.names, ends)}
        if holds_along(support.events, path):
            orders = [leading_order(feature, path, PATH_ERROR) for feature in system.features]
            limits = [math.nan if order is None else order.limit for order in orders]
            if np.isfinite(values := np.where(system.bounded, limits, 0.0)).all():
                yield Corner(system, ends, values)


class Peak:
    """A local maximum of the score that moves with the multipliers, as on a curved edge."""

    def __init__(self, system: System, point: np.ndarray) -> None:
        self.system, self.point = system, point
        self._support, self._edges = Support(system.domain), _edges(system)

    @property
    def values(self) -> np.ndarray:
        return np.where(self.system.bounded, self._at(*self.system.features), 0.0)

    def under(self, theta: np.ndarray) -> Peak:
        from scipy.optimize import minimize

        score = score_of(self.system, theta / abs(theta).max(), self.system.targets)

        def function(node: Expression, key: str) -> dict:
            return {
                key: lambda x: self._at(node, point=x)[0],
                "jac": lambda x: self._gradient(node, x),
            }

        self.point = minimize(
            **function(-score, "fun"),
            x0=self.point,
            constraints=[{"type": "ineq", **function(edge, "fun")} for edge in self._edges],
            method="SLSQP",
            options={"ftol": 1e-16},
        ).x
        return self

    def place(self, theta: np.ndarray) -> np.ndarray | None:
        """The point, if the density is integrable there.

        Where the score falls linearly in c directions and quadratically in d more, its power -γ
        is integrable if γ < c + d/2.
        """
        from scipy.linalg import null_space

        score, count = score_of(self.system, theta, self.system.targets), len(self.point)
        span = np.linalg.norm(self.point) + 1e-300
        active = [
            edge
            for edge in self._edges
            if self._at(edge)[0] <= 1e-9 * span * np.linalg.norm(self._gradient(edge))
        ]
        normals = np.reshape([self._gradient(edge) for edge in active], (len(active), count))
        gradient = self._gradient(score)
        weights = np.linalg.lstsq(normals.T, -gradient, _CLEAR)[0]
        bends = self._hessian(score) + sum(w * self._hessian(e) for w, e in zip(weights, active))
        if not np.isfinite(bends + gradient + self._at(self.system.prior)).all():
            return None
        tangents = null_space(normals, _CLEAR) if active else np.eye(count)
        size = np.linalg.norm(gradient) + span * np.linalg.norm(self._hessian(score))
        linear = weights * np.linalg.norm(normals, axis=1) > _CLEAR * size
        quadratic = span * np.linalg.eigvalsh(tangents.T @ bends @ tangents) < -_CLEAR * size
        room = min(linear.sum(), count - tangents.shape[1]) + quadratic.sum() / 2
        return self.point if room > 1 / (1 - self.system.divergence.alpha) else None

    def _at(self, *nodes: Expression, point: np.ndarray | None = None) -> np.ndarray:
        return self._support.values(nodes, self.point if point is None else point)

    def _gradient(self, node: Expression, point: np.ndarray | None = None) -> np.ndarray:
        slopes = [slope(node, name) for name in self._support.names]
        return self._at(*slopes, point=point)

    def _hessian(self, node: Expression) -> np.ndarray:
        names = self._support.names
        return np.array([self._gradient(slope(node, name)) for name in names])


def _edges(system: System) -> list[Expression]:
    """Expressions that are not negative in the region: from its ends, and the parts of `where`."""
    where = system.domain.where
    parts = () if where is None else where.args if where.op == "and" else (where,)
    signs = {"lt": -1.0, "le": -1.0, "gt": 1.0, "ge": 1.0}
    edges = [signs[p.op] * (p.args[0] - p.args[1]) for p in parts if p.op in signs]
    return edges + Support(system.domain).gaps()
