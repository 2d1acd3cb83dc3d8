"""A density that is meant to have stated marginals, with the measure of how well it does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.errors import SolverError
from mce.language.expression.nodes import Constant, Expression, Variable
from mce.language.expression.trees import substitute, walk
from mce.language.usage_errors import brief
from mce.quadrature.algebra import terms
from mce.quadrature.marginals.axis import Curve
from mce.quadrature.marginals.grid import PinnedGrid
from mce.quadrature.mesh.placement import plain_frame
from mce.quadrature.mesh.region import Frame
from mce.quadrature.multivariate.joint import JointDensity
from mce.quadrature.rule import Density, Domain, Moments, prepare
from mce.quadrature.singularities import may_have_peak
from mce.quadrature.verifier.density import MeshDensity

# No node of this order is one of the solving rule's, or of the factors' series.
_CHECKING_ORDER = 21
# The tails past the panels need few digits: some panels of low order, out to 1e56 times as far.
_TAIL_ORDER, _TAIL_STRIDES = 8, np.exp([0.05, 0.25, 1.0, 4.0, 16.0, 36.0, 72.0])
# A query may rest this much on those tails, where only the marginals are right.
_OUTSIDE = 1e-8
_TOLERANCE = 1e-11


class PinnedDensity(JointDensity):
    """Means come from the rule for any two variables, which knows nothing of the marginals.

    The formula is the stated marginals times a dependence. Past the last panels, where no mass
    that could be measured lies, the dependence stays as it is at their edge.
    """

    def __init__(self, domain: Domain, formula: Expression, grid: PinnedGrid) -> None:
        self._grid, self._formula, self._stated = grid, formula, dict(domain.marginals)
        spans = {axis.name: axis.span for axis in grid.axes}
        edges = {name: _clipped(name, *span) for name, span in spans.items()}
        (x, y), origin = edges, grid.origin
        if origin.names and edges[x].op != "variable":
            edges[y] = edges[y] - (origin - substitute(origin, {x: edges[x]}))
        stated, dependence = formula.args
        super().__init__(domain, stated * prepare(substitute(dependence, edges)))
        ends = [tuple(np.clip(e, *spans[n]).tolist()) for n, e in zip(domain.names, domain.ends)]
        self._whole = self._on_a_mesh(domain.ends, self.expression)
        self._within = self._on_a_mesh(tuple(ends), formula)

    def _on_a_mesh(self, ends: Any, expression: Expression) -> MeshDensity:
        """A cut along the curve that the free variable follows changes no integral."""
        origin, y = self._grid.origin, Variable(self._grid.axes[1].name)
        marks = (abs(prepare(y - origin)),) if origin.names else ()
        domain = replace(self.domain, ends=ends, marginals=(), marks=marks)
        frame = plain_frame(domain)
        centres, scales = list(frame.centre), list(frame.scale)
        for axis, centre, scale in zip(self._grid.axes, *self._grid.frame[:2]):
            at = domain.names.index(axis.name)
            if axis.marginal is not None:  # the search starts where the marginal says
                centres[at], scales[at] = centre, scale
            elif marks:
                centres[at] = np.nan
        frame = Frame(tuple(centres), tuple(scales))
        return MeshDensity(domain, expression, _TOLERANCE, frame=frame)

    @property
    def log_mass(self) -> float:
        return self._within.log_mass

    @property
    def error(self) -> float:
        return self._within.error

    @property
    def sampled_points(self) -> int:
        return self._within.sampled_points

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        """What lies in the tails counts as error."""
        found = self._within.moments(features, precise)
        mass, *sizes = self._in_tails([Constant(1.0), *features])
        return found._replace(
            error=found.error + np.max(sizes / (found.sizes + 1e-300), initial=mass)
        )

    def _in_tails(self, features: Sequence[Expression]) -> np.ndarray:
        """Roughly, the integrals of their absolute values past the panels."""
        if self._within.domain.ends == self.domain.ends:
            return np.zeros(len(features))
        if any(map(may_have_peak, features)):  # it could lie between the nodes
            x, y = (Variable(name) for name in self.domain.names)
            (left, right), (bottom, top) = self._within.domain.ends
            outside = prepare((x < left) | (x > right) | (y < bottom) | (y > top))
            return self._whole.moments([outside * feature for feature in features]).sizes
        axes = list(self._grid.axes)
        for stride in _TAIL_STRIDES:
            axes = [axis.refined(axis.at_pole, stride) if axis.marginal else axis for axis in axes]
        grid = self._grid.on(axes).of_order(_TAIL_ORDER, _TAIL_ORDER)
        points, masses = grid.points(), np.exp(grid.log_masses(self.expression))
        rows, columns = (points.columns[axis.name] for axis in axes)
        (left, right), (bottom, top) = (axis.span for axis in self._grid.axes)
        kept = ((rows < left) | (rows > right) | (columns < bottom) | (columns > top)) & (
            masses > 0
        )
        return np.array([abs(points.number(f) * masses).sum(where=kept) for f in features])

    @cached_property
    def marginal_misses(self) -> tuple[float, float]:
        """The greatest ∫|marginal − stated|, and what the misses add to the duality gap."""
        grid, residual, gap = self._grid.of_order(_CHECKING_ORDER, _CHECKING_ORDER), 0.0, 0.0
        masses = np.exp(grid.log_masses(self._formula))
        curves = [node.detail for node in walk(self._formula) if isinstance(node.detail, Curve)]
        for at, (axis, curve) in enumerate(zip(grid.axes, curves)):
            stated = np.exp(axis.log_masses + axis.log_total)
            misses = masses.sum(axis=1 - at) - stated
            residual = max(residual, abs(misses).sum() + abs(np.expm1(axis.log_total)))
            factors = curve(axis.values) + axis.log_density
            gap += abs(misses @ (factors - factors @ stated))
        return float(residual), float(gap)

    def mean(self, feature: Expression) -> float:
        if len(feature.names) == 1 and (name := min(feature.names)) in self._stated:
            return self._stated[name].expect(feature)
        parts = terms(feature)
        if len(parts) > 1 and all(len(part.names) < 2 for part in parts):
            return sum(self.mean(part) if part.names else float(part) for part in parts)
        (tails,) = self._in_tails([feature])
        if tails and not tails <= _OUTSIDE * self._within.moments([feature]).sizes[0]:
            raise SolverError(
                f"The mean of {brief(feature)} rests on tails that are too far out for the joint "
                "density to be known there."
            )
        return self._within.expect(feature)

    def within(self, event: Expression) -> Density | None:
        return self._by_ratio(event)

    def _marginal(self, name: str) -> Any:
        return self._stated.get(name, self._within).marginal(name)

    def at_nodes(self, feature: Expression) -> tuple[np.ndarray, np.ndarray]:
        return self._within.at_nodes(feature)

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._within.random_points(count, rng)

    def entropy(self) -> float:
        return self._within.entropy()

    def divergence(self, other: Any) -> float:
        return self._whole.divergence(other)

    def distance(self, other: Any) -> float:
        return self._within.distance(other)


def _clipped(name: str, lo: float, hi: float) -> Expression:
    x = Variable(name)
    inside = Expression("maximum", (x, Constant(lo))) if lo > -np.inf else x
    return Expression("minimum", (inside, Constant(hi))) if hi < np.inf else inside
