"""A density over a few discrete values beside other variables: a mixture of its slices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.density import NO_MASS, Density
from mce.quadrature.discrete.encoding import codes_of
from mce.quadrature.discrete.marginals import Listed, Mixture
from mce.quadrature.discrete.slices import Slice
from mce.quadrature.moments import Moments


class SlicedDensity(Density):
    """`parts` has a density for each of the rule's slices, or None where the expression is 0."""

    def __init__(self, rule: Any, expression: Expression, tolerance: float) -> None:
        super().__init__(rule.domain, expression, tolerance)
        self._rule, self.slices = rule, rule.slices
        terms = [piece.of(expression) for piece in self.slices]
        self.parts = [
            None if _is_zero(term) else part.independent(term, tolerance)
            for part, term in zip(rule.parts, terms)
        ]

    def like(self, expression: Expression) -> SlicedDensity:
        return SlicedDensity(self._rule, expression, self.tolerance)

    @property
    def _present(self) -> list[tuple[Slice, Any]]:
        return [(piece, part) for piece, part in zip(self.slices, self.parts) if part is not None]

    @cached_property
    def log_mass(self) -> float:
        logs = [part.log_mass for _, part in self._present]
        return float(np.logaddexp.reduce([-np.inf, *logs]))

    @cached_property
    def _occupied(self) -> list[tuple[Slice, Any, float]]:
        """The slices with mass, each with its density and its probability."""
        found = [(piece, part) for piece, part in self._present if part.log_mass > NO_MASS]
        return [(s, part, float(np.exp(part.log_mass - self.log_mass))) for s, part in found]

    @property
    def mass(self) -> float:
        return float(sum(part.mass for _, part in self._present))

    @property
    def error(self) -> float:
        return float(sum(weight * part.error for _, part, weight in self._occupied))

    @property
    def sampled_points(self) -> int:
        return sum(part.sampled_points for _, part in self._present)

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        masses, errors, negative = [], [], False
        means, sizes = np.zeros((2, len(self._present), len(features)))
        for row, (piece, part) in enumerate(self._present):
            own = [piece.of(feature) for feature in features]
            varies = [bool(feature.names) for feature in own]
            found = part.moments([feature for feature in own if feature.names], precise)
            if found.mass:
                means[row] = [0.0 if feature.names else float(feature) for feature in own]
                sizes[row] = abs(means[row])
                means[row, varies], sizes[row, varies] = found.means, found.sizes
            masses.append(found.mass)
            errors.append(found.error)
            negative |= found.negative
        weights = np.array(masses) / np.sum(masses)
        size = weights @ sizes
        shares = (weights[:, None] * sizes / np.maximum(size, 1e-300)).max(axis=1, initial=0.0)
        # A slice whose sum has not settled may hold anything, however little was seen of it.
        error = np.where(np.less(errors, 1e-3), np.maximum(weights, shares) * errors, errors).sum()
        return Moments(float(np.sum(masses)), weights @ means, size, float(error), negative)

    def _weighted(self, mean: Callable[[Density, Expression], float], node: Expression) -> float:
        """The mean of the slices' own means. An infinite one counts however rare its slice is."""
        found = [(mean(part, piece.of(node)), weight) for piece, part, weight in self._occupied]
        return float(sum(weight * own if np.isfinite(own) else own for own, weight in found))

    def mean(self, feature: Expression) -> float:
        return self._weighted(lambda part, f: part.mean(f) if f.names else float(f), feature)

    def mean_log(self, expression: Expression) -> float:
        return self._weighted(lambda part, own: part.mean_log(own), expression)

    def excess(self, log_ratio: Expression) -> float:
        return self._weighted(lambda part, own: part.excess(own), log_ratio)

    def has_mass_outside(self, expression: Expression) -> bool:
        parts = [(piece.of(expression), part) for piece, part, _ in self._occupied]
        return any(_is_zero(own) or part.has_mass_outside(own) for own, part in parts)

    def _marginal(self, name: str) -> Any:
        levels = dict(self.domain.levels)
        if name not in self.slices[0].values:
            pairs = [(part.marginal(name), w) for _, part, w in self._occupied if w > 0]
            found = Mixture(*zip(*pairs))
            if name not in levels:
                return found
            return Listed(name, levels[name], np.sum([w * np.asarray(m) for m, w in pairs], axis=0))
        lo, hi = self.domain.ends[self.domain.names.index(name)]
        values = levels.get(name) or range(int(lo), int(hi) + 1)
        masses = dict.fromkeys(codes_of(values).tolist(), 0.0)
        for piece, _, weight in self._occupied:
            masses[piece.values[name]] += weight
        return Listed(name, values, np.array(list(masses.values())))

    def at_nodes(self, feature: Expression) -> tuple[np.ndarray, np.ndarray]:
        found = [(*part.at_nodes(s.of(feature)), w) for s, part, w in self._occupied]
        return np.hstack([v for v, _, _ in found]), np.hstack([w * m for _, m, w in found])

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        weights = np.array([weight for *_, weight in self._occupied])
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        draws = np.empty((len(self.domain.names), count))
        for at in np.unique(chosen).tolist():
            (piece, part, _), places = self._occupied[at], np.flatnonzero(chosen == at)
            draws[:, places] = piece.lifted(part.random_points(len(places), rng))
        return draws

    def undefined_at(self) -> str | None:
        found = ((piece, part.undefined_at()) for piece, part in self._present)
        return next((f"{piece}, {words}" for piece, words in found if words is not None), None)

    def negative_at(self, negligible: float) -> str | None:
        found = ((piece, part.negative_at(negligible)) for piece, part in self._present)
        return next((f"{piece}, {words}" for piece, words in found if words is not None), None)


def _is_zero(node: Expression) -> bool:
    return node.op == "constant" and not node.detail
