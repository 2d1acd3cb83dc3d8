"""A density that is meant to have stated marginals, with the measure of how well it does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.errors import SolverError
from mce.language.expression.nodes import Expression, Variable, join
from mce.language.expression.trees import substitute, walk
from mce.language.usage_errors import brief
from mce.quadrature.algebra import terms
from mce.quadrature.marginals.axis import Axis
from mce.quadrature.marginals.panels import Curve
from mce.quadrature.multivariate.joint import JointDensity
from mce.quadrature.rule import Density, Domain, Moments, prepare, rule_for

# No node of this order is one of the solving rule's, or of the factors' series.
_CHECKING_ORDER = 21
# A query may rest this much on the tails past the panels, where only the marginals are right.
_OUTSIDE = 1e-8
_TOLERANCE = 1e-11


class PinnedDensity(JointDensity):
    """Means come from the rule for any two variables, which knows nothing of the marginals."""

    def __init__(self, domain: Domain, expression: Expression, axes: tuple[Axis, Axis]) -> None:
        super().__init__(domain, expression)
        self._axes, self._stated = axes, dict(domain.marginals)
        plain = rule_for(replace(domain, marginals=()), prior=expression)
        self._plain: Density = plain.independent(expression, _TOLERANCE)
        self._upright = self._plain
        if (sheared := self._sheared(expression)) is not expression:
            self._upright = plain.independent(sheared, _TOLERANCE)

    def _sheared(self, expression: Expression) -> Expression:
        """With the free variable measured from a curve, which changes no integral."""
        pinned, free = self._axes
        if (origin := free.origin(Variable(pinned.name), pinned.name)) is None:
            return expression
        return prepare(substitute(expression, {free.name: Variable(free.name) + origin}))

    @property
    def log_mass(self) -> float:
        return self._upright.log_mass

    @property
    def error(self) -> float:
        return self._upright.error

    @property
    def sampled_points(self) -> int:
        return self._upright.sampled_points

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        return self._upright.moments([self._sheared(f) for f in features], precise)

    @cached_property
    def marginal_misses(self) -> tuple[float, float]:
        """The greatest ∫|marginal − stated|, and what the misses add to the duality gap."""
        axes, residual, gap = [a.on(a.panels, _CHECKING_ORDER) for a in self._axes], 0.0, 0.0
        curves = [n for n in walk(self.expression) if isinstance(n.detail, Curve)]
        for axis, other in (axes, axes[::-1]):
            if axis.marginal is not None:
                held = axis.log_weights > -np.inf
                logs = axis.log_sums(other, 0.0, self.expression, self.domain) + axis.log_weights
                misses = (np.exp(logs) - np.exp(axis.log_masses + axis.log_total))[held]
                residual = max(residual, abs(misses).sum() + abs(np.expm1(axis.log_total)))
                (curve,) = [node.detail for node in curves if axis.name in node.names]
                factors = (curve(axis.nodes.total()) + axis.log_density)[held]
                gap += abs(misses @ (factors - factors @ np.exp(axis.log_masses[held])))
        return float(residual), float(gap)

    @cached_property
    def _outside(self) -> Expression | None:
        spans = [(Variable(a.name), *a.span) for a in self._axes if a.marginal is not None]
        events = [x < lo for x, lo, _ in spans if lo > -np.inf]
        events += [x > hi for x, _, hi in spans if hi < np.inf]
        return prepare(join("or", events) if len(events) > 1 else events[0]) if events else None

    def mean(self, feature: Expression) -> float:
        if len(feature.names) == 1 and (name := min(feature.names)) in self._stated:
            return self._stated[name].expect(feature)
        parts = terms(feature)
        if len(parts) > 1 and all(len(part.names) < 2 for part in parts):
            return sum(self.mean(part) if part.names else float(part) for part in parts)
        if self._outside is None:
            return self._upright.expect(self._sheared(feature))
        found = self.moments([feature, self._outside * feature])
        if not found.sizes[1] <= _OUTSIDE * found.sizes[0]:
            raise SolverError(
                f"The mean of {brief(feature)} rests on tails that are too far out for the joint "
                "density to be known there."
            )
        return (
            float(found.means[0])
            if found.error < _OUTSIDE
            else self._upright.expect(self._sheared(feature))
        )

    def given(self, event: Expression, /) -> Any:
        return self._given_by_ratio(prepare(event, self.params))

    def _marginal(self, name: str) -> Density:
        return self._stated.get(name, self._plain)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._plain.draw(count, rng)

    def entropy(self) -> float:
        return self._upright.entropy()

    def undefined_at(self) -> str | None:
        return self._plain.undefined_at()

    def negative_at(self, negligible: float) -> str | None:
        return self._plain.negative_at(negligible)

    def divergence(self, other: Any) -> float:
        return self._plain.divergence(other)

    def distance(self, other: Any) -> float:
        """Within the panels, which hold all the mass that it could tell."""
        ends = dict(zip(self.domain.names, self.domain.ends))
        for axis in (axis for axis in self._axes if axis.marginal is not None):
            ends[axis.name] = tuple(np.clip(ends[axis.name], *axis.span).tolist())
        within = replace(self._plain.domain, ends=tuple(ends.values()))
        return rule_for(within).independent(self.expression, _TOLERANCE).distance(other)
