"""The exponential of a quadratic on the whole space, in closed form and in any dimension."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from mce.errors import SolverError
from mce.language.expression.nodes import Expression
from mce.quadrature.algebra import factors, logarithm, terms
from mce.quadrature.density import Density
from mce.quadrature.domain import Domain
from mce.quadrature.moments import Moments
from mce.quadrature.multivariate.coupling import MOST_COUPLED, unanswerable
from mce.quadrature.multivariate.forms import Forms, Normal
from mce.quadrature.multivariate.joint import ABSOLUTE_SHARE, JointDensity
from mce.quadrature.multivariate.reduction import normal_expression, reduction, whole_space
from mce.quadrature.multivariate.tensor_density import integrated
from mce.quadrature.polynomial import Polynomial, polynomial, quadratic

# Without bounds on it, a smaller distance than this could be one that the draws have missed.
_PLAIN_DISTANCE = 1e-2


def is_gaussian(domain: Domain, expression: Expression) -> bool:
    """Whether it is a positive multiple of the exponential of a quadratic, on the whole space."""
    is_uncut = domain.is_plain and domain.where is None and not domain.floors
    if not (is_uncut and np.isinf(domain.ends).all()):
        return False
    if sum(float(part) < 0 for part in factors(expression) if not part.names) % 2:
        return False
    found = polynomial(logarithm(expression), domain.names, 2)
    return found is not None and bool(np.isfinite(list(found.values())).all())


class GaussianDensity(JointDensity):
    @cached_property
    def normal(self) -> Normal | None:
        """None if the integral is infinite. It is read twice, the second time about its mean."""
        exponent, origin = logarithm(self.expression), np.zeros(len(self.domain.names))
        for _ in range(2):
            form = quadratic(exponent, self.domain.names, origin)
            if form is None or (normal := Normal.of(form)) is None:
                return None
            origin = origin + normal.mean
        assert normal is not None
        return normal._replace(mean=origin)

    @property
    def proper(self) -> Normal:
        if self.normal is None:
            raise SolverError("The density has no finite integral.")
        return self.normal

    @property
    def log_mass(self) -> float:
        return np.inf if self.normal is None else self.normal.log_mass

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        if self.normal is None:
            unknown = np.full(len(features), np.nan)
            return Moments(np.inf, unknown, unknown, np.inf, False)
        if (forms := Forms.of(features, self.domain.names, self.normal.mean)) is None:
            return super().moments(features)
        centred = self.normal._replace(mean=0 * self.normal.mean)
        means, sizes = forms.means(centred), ABSOLUTE_SHARE * forms.deviations(centred)
        return Moments(self.mass, means, np.maximum(abs(means), sizes), 0.0, False)

    def mean(self, feature: Expression) -> float:
        normal, names = self.proper, self.domain.names
        if (found := polynomial(feature, names, np.inf, normal.mean)) is not None:
            return _mean_of_polynomial(found, normal.covariance)
        if len(parts := terms(feature)) > 1:
            return sum(map(self.mean, parts))
        if feature.op == "exp" and is_gaussian(self.domain, tilted := feature * self.expression):
            return float(np.exp(GaussianDensity(self.domain, tilted).log_mass - self.log_mass))
        used = [name for name in names if name in feature.names]
        few = reduction(feature, names, normal)
        if few is not None and len(few.domain.names) < len(used):
            return integrated(few.domain, few.density).expect(few.feature)
        if len(used) > MOST_COUPLED:
            raise unanswerable(used, feature)
        return self._of(used).expect(feature)

    def within(self, event: Expression) -> Density | None:
        try:
            return super().within(event)
        except SolverError:  # a rule follows no curved edge, but a reduction may
            return self._by_ratio(event)

    def _of(self, names: Sequence[str]) -> Density:
        """The density of up to three of the variables, on a rule."""
        at, normal = [self.domain.names.index(name) for name in names], self.proper
        expression = normal_expression(names, normal.mean[at], normal.covariance[at][:, at])
        return integrated(whole_space(names), expression)

    def _marginal(self, name: str) -> Any:
        return self._of([name]).marginal(name)

    def window(self) -> list[tuple[float, float]]:
        return [self._of([name]).window()[0] for name in self.domain.names]

    def pair_pdf(self, names: Sequence[str], first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.exp(self._of(names).logpdf(first, second))

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        mean, covariance, _ = self.proper
        return rng.multivariate_normal(mean, covariance, count, method="cholesky").T

    def entropy(self) -> float:
        return float(np.linalg.slogdet(2 * np.pi * np.e * self.proper.covariance)[1] / 2)

    def distance(self, other: Any) -> float:
        if is_gaussian(self.domain, other.expression):
            theirs = GaussianDensity(self.domain, other.expression).proper
            return self._distance_between(other, *self.proper.distance_bounds(theirs))
        if len(self.domain.names) <= MOST_COUPLED:
            return integrated(self.domain, self.expression).distance(other)
        if (estimate := self._distance_between(other, 0.0, 1.0)) < _PLAIN_DISTANCE:
            raise SolverError("The distance between the two densities could not be bounded.")
        return estimate


def _mean_of_polynomial(found: Polynomial, covariance: np.ndarray) -> float:
    """Isserlis's theorem, for a polynomial in the distances from the mean."""

    @cache
    def moment(monomial: tuple[int, ...]) -> float:
        if len(monomial) % 2 or not monomial:
            return float(not monomial)
        first, *rest = monomial
        return sum(
            rest.count(other) * covariance[first, other] * moment((*rest[:at], *rest[at + 1 :]))
            for other in set(rest)
            for at in [rest.index(other)]
        )

    return float(sum(weight * moment(monomial) for monomial, weight in found.items() if weight))
