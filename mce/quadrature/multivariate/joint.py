"""What the densities of many variables share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Event, Expression
from mce.language.expression.trees import components
from mce.language.usage_errors import brief
from mce.quadrature.algebra import factors, logarithm, product
from mce.quadrature.density import Density
from mce.quadrature.moments import Moments
from mce.quadrature.multivariate.coupling import MOST_COUPLED, groups_of

# Draws that estimate a distance between known bounds.
_DRAWS = 4000
# The mean absolute deviation of a feature is taken to be this share of its standard deviation.
ABSOLUTE_SHARE = 0.5


class JointDensity(Density):
    """The defaults are those of a positive density whose means are exact."""

    @property
    def mass(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_mass))

    @property
    def error(self) -> float:
        return 0.0

    @property
    def sampled_points(self) -> int:
        return 0

    def undefined_at(self) -> str | None:
        return None

    def negative_at(self, negligible: float) -> str | None:
        return None

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        means = np.array([self.expect(feature) for feature in features])
        squares = [self.expect((f - float(mean)) ** 2) for f, mean in zip(features, means)]
        sizes = np.maximum(abs(means), ABSOLUTE_SHARE * np.sqrt(squares))
        return Moments(self.mass, means, sizes, self.error, False)

    def spread(self, expression: Expression) -> np.ndarray:
        """The mean absolute value of each component, as roughly as a residual needs it."""
        with np.errstate(all="ignore"):
            parts = [self._prepared(part) for part in components(expression)]
            return self.moments(parts).sizes.reshape(expression.width or ())

    def like(self, expression: Expression) -> Density:
        from mce.quadrature.multivariate.product_density import joint_density

        return joint_density(self.domain, expression)

    def within(self, event: Expression) -> Density | None:
        links = [factor.names for factor in factors(event * self.expression)]
        touched = [g for g in groups_of(self.domain, links) if not event.names.isdisjoint(g)]
        is_large = max(map(len, touched), default=0) > MOST_COUPLED
        return self._by_ratio(event) if is_large else super().within(event)

    def _by_ratio(self, event: Expression) -> Density | None:
        probability = self.expect(event)
        return _Conditional(self, event, probability) if probability > 0 else None

    def mean_log(self, expression: Expression) -> float:
        """As a sum, whose terms couple no more than the factors do."""
        smooth = product([part for part in factors(expression) if not isinstance(part, Event)])
        return self.expect(logarithm(smooth))

    def divergence(self, other: Density) -> float:
        with np.errstate(all="ignore"):
            if self.has_mass_outside(other.expression):
                return np.inf
            normaliser = other.log_mass if other.log_mass < np.inf else 0.0
            return normaliser - self.mean_log(other.expression) - self.entropy()

    def _distance_between(self, other: Density, least: float, most: float) -> float:
        """The total variation, estimated from draws and kept within bounds that are certain."""
        if most <= max(1.01 * least, 1e-9):
            return min(most, 1.0)
        draws = self.draw(_DRAWS, np.random.default_rng(0))
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(other.logpdf(*draws) - self.logpdf(*draws), nan=0.0)
        return float(np.clip(-np.expm1(np.minimum(ratios, 0)).mean(), least, min(most, 1.0)))


class _Conditional(JointDensity):
    """A density given an event, whose means are ratios of the whole density's."""

    def __init__(self, whole: Density, event: Expression, probability: float) -> None:
        super().__init__(whole.domain, event * whole.expression)
        self.params, self._whole, self._event = whole.params, whole, event
        self._probability = probability

    @property
    def log_mass(self) -> float:
        return self._whole.log_mass + float(np.log(self._probability))

    def mean(self, feature: Expression) -> float:
        return self._whole.mean(self._event * feature) / self._probability

    def _marginal(self, name: str) -> Any:
        raise InputError(f"No quantile can be found given {brief(self._event)}.")

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        raise InputError(f"No quantile can be found given {brief(self._event)}.")
