"""The first rule for polynomial features: one box, placed by the stated moments."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mce.language.expression.nodes import Expression
from mce.program.features import Dense
from mce.quadrature.base_rule import Rule
from mce.quadrature.box.grid import Axis, Box, Sums
from mce.quadrature.box.monomials import Monomials
from mce.quadrature.box.pieces import coefficients_of, pieces_of
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.region import Frame
from mce.quadrature.mesh_rule import TOLERANCES, MeshRule
from mce.quadrature.polynomial import Expansion, Polynomial
from mce.quadrature.preparing import ONE
from mce.quadrature.verifier.density import MeshDensity

# By dimension: the nodes on a whole line, and else the panels and the nodes in each.
_ON_A_LINE, _PANELS, _IN_A_PANEL = {1: 240, 2: 64}, {1: 4, 2: 1}, {1: 23, 2: 63}
# With many cuts, each panel needs fewer nodes.
_MANY_CUTS, _BETWEEN_MANY = 8, 15
# Standard deviations on each side of a stated mean; and spans of the cuts in each tail.
_DEVIATIONS, _SPANS = 9.0, 3.0
# Below this kurtosis, that reach is cut to this share.
_LIGHT_KURTOSIS, _LIGHT_REACH = 2.75, 0.75
# A mean this many standard deviations from the origin needs the mesh, which keeps offsets apart.
_FARTHEST = 16.0
# How often a box may be trimmed or given more nodes.
_MOST_REFINEMENTS = 4
# The estimate errs high by this factor or more, and the verifier has the last word.
_PESSIMISM = 100


class BoxEstimate(NamedTuple):
    error: float
    beyond: float
    sums: Sums
    table: np.ndarray
    log_masses: np.ndarray


@dataclass(frozen=True, eq=False)
class BoxRule(Rule):
    """It gives way to the mesh when it falls short."""

    box: Box
    features: Sequence[Expression]
    targets: np.ndarray
    refinements: int = 0

    @classmethod
    def first(
        cls, domain: Domain, features: Sequence[Expression], targets: np.ndarray
    ) -> BoxRule | None:
        if not features or (pieces := pieces_of(features, domain)) is None:
            return None
        axes = []
        for name, (lo, hi), at in zip(domain.names, domain.ends, pieces.origin):
            moments = partial(_stated_moments, name, at, features, targets)
            if (axis := _axis(lo - at, hi - at, pieces.cuts, moments, len(domain.names))) is None:
                return None
            axes.append(axis)
        return cls(Box(domain, pieces.origin, axes), features, targets)

    @cached_property
    def _mesh_rule(self) -> MeshRule:
        return MeshRule.first(self.domain, self.features, ONE, self.targets, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return BoxRule, (self.box, self.features, self.targets)

    @property
    def domain(self) -> Domain:
        return self.box.domain

    @property
    def frame_found(self) -> Frame:
        return self._mesh_rule.frame_found

    @property
    def log_weights(self) -> np.ndarray:
        return self.box.log_weights

    @property
    def tolerance(self) -> float:
        return TOLERANCES[len(self.box.axes)]

    def points(self) -> np.ndarray:
        columns = np.broadcast_arrays(*self.box.points().columns.values())
        return np.reshape(columns, (len(columns), -1))

    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        return self.operator(expressions).matrix

    def operator(self, expressions: Sequence[Expression]) -> Dense:
        monomials = coefficients_of(expressions, self.domain.names, self.box.origin)
        matrix = self.box.tabulate(expressions, monomials)
        if monomials is None or len(self.box.axes) == 1:
            return Dense(matrix)
        return Monomials(matrix, monomials, self.box.offsets)

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        parts = self.box.points().logs(expression)
        size, sign = (np.broadcast_to(part, self.box.shape).ravel() for part in parts)
        return size, sign

    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> BoxEstimate:
        table = table if len(table) else np.ones((1, len(log_masses)))
        sums = self.box.sums(table, np.exp(log_masses))
        return BoxEstimate(sums.error, sums.beyond, sums, table, log_masses)

    def refine(self, estimate: BoxEstimate, tolerance: float) -> BoxRule | MeshRule | None:
        error, beyond, sums, table, log_masses = estimate
        if error + beyond <= _PESSIMISM * self.tolerance:
            return None
        if not beyond <= tolerance or self.refinements == _MOST_REFINEMENTS:
            return self._mesh_rule
        box = self.box.refined(table, log_masses - self.log_weights, sums)
        return replace(self, box=box, refinements=self.refinements + 1) if box else self._mesh_rule

    def widened(self) -> MeshRule:
        return self._mesh_rule

    def adapted_to(self, density: Any) -> MeshRule:
        return self._mesh_rule

    def cut(self, expressions: Sequence[Expression]) -> MeshRule:
        return self._mesh_rule.cut(expressions)

    def coarsened(self, share: float) -> BoxRule | None:
        share **= 1 / len(self.box.axes)
        axes = [a._replace(size=max(5, int(share * a.size) - 1 | 1)) for a in self.box.axes]
        is_smaller = axes[0].size < self.box.axes[0].size
        return replace(self, box=replace(self.box, axes=axes)) if is_smaller else None

    def independent(self, expression: Expression, tolerance: float | None = None) -> MeshDensity:
        return MeshDensity(self.domain, expression, tolerance or self.tolerance)


def _axis(
    lo: float,
    hi: float,
    cuts: list[float],
    moments: Callable[[int], list[float]],
    dimension: int,
) -> Axis | None:
    """Over the whole interval, around many cuts, or else around the mean and deviation."""
    edges = [edge for edge in (lo, *cuts, hi) if abs(edge) < np.inf]
    if hi - lo == np.inf and len(cuts) < _MANY_CUTS:
        mean, square, *higher = moments(2 * dimension)
        deviation = math.sqrt(max(variance := square - mean * mean, 0.0))
        if not abs(mean) < _FARTHEST * deviation < np.inf or (edges and dimension > 1):
            return None
        reach = _DEVIATIONS * deviation
        if higher:  # in the plane nodes are dear, and light tails need them closer together
            fourth = higher[1] - mean * (4 * higher[0] - mean * (6 * square - 3 * mean * mean))
            reach *= _LIGHT_REACH if fourth < _LIGHT_KURTOSIS * variance * variance else 1.0
        left, right = mean - reach, mean + reach
        if not edges:
            return Axis((left, right), _ON_A_LINE[dimension], True)
        edges = sorted({*edges, *[edge for edge in (left, right) if lo < edge < hi]})
    if not abs(edges[0]) <= _FARTHEST * (span := edges[-1] - edges[0]) or not span:
        return None
    tails = [_SPANS * span * (abs(end) == np.inf) for end in (lo, hi)]
    size = _IN_A_PANEL[dimension] if len(cuts) < _MANY_CUTS else _BETWEEN_MANY
    return Axis.over(edges, tails, _PANELS[dimension], size)


def _stated_moments(
    name: str, origin: float, features: Sequence[Expression], targets: np.ndarray, degree: int
) -> list[float]:
    """The means of a variable's powers about the origin, from the first; nan unless stated."""
    expansion = Expansion.about([name], [origin], degree=degree)
    found: dict[int, tuple[Polynomial, float]] = {}
    for feature, target in zip(features, targets.tolist()):
        terms = len(found) < degree and feature.names == {name} and expansion(feature)
        if terms and (power := max([len(key) for key in terms if terms[key]], default=0)):
            found[power] = terms, target
    moments = [1.0]
    for power in range(1, degree + 1):
        terms, target = found.get(power, ({(0,) * power: 1.0}, np.nan))
        lower = sum([terms.get((0,) * k, 0.0) * moment for k, moment in enumerate(moments)])
        moments.append((target - lower) / terms[(0,) * power])
    return moments[1:]
