"""The exponential of a quadratic on the whole space, in closed form and in any dimension."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from mce.errors import SolverError
from mce.language.expression.nodes import Expression
from mce.quadrature import algebra
from mce.quadrature.multivariate.coupling import MOST_COUPLED, unanswerable
from mce.quadrature.multivariate.forms import Forms, Normal
from mce.quadrature.multivariate.joint import JointDensity
from mce.quadrature.multivariate.reduction import normal_expression, reduction, whole_space
from mce.quadrature.polynomial import Polynomial, polynomial, quadratic
from mce.quadrature.rule import Domain, Moments

# The mean absolute deviation of a quadratic form is about this share of its standard deviation.
_ABSOLUTE_SHARE = 0.5
# Without bounds on it, a smaller distance than this could be one that the draws have missed.
_PLAIN_DISTANCE = 1e-2


def is_whole_space(domain: Domain) -> bool:
    is_uncut = domain.is_plain and domain.where is None and not domain.floors
    return is_uncut and bool(np.isinf(domain.ends).all())


def exponent_of(expression: Expression) -> Expression | None:
    """The logarithm of a product of exponentials and positive constants, else None."""
    constants = [part for part in algebra.factors(expression) if not part.names]
    if sum(float(part) < 0 for part in constants) % 2:
        return None
    exponent = algebra.logarithm(expression)
    return None if exponent.op == "constant" and not np.isfinite(exponent.detail) else exponent


def is_gaussian(domain: Domain, expression: Expression) -> bool:
    if not is_whole_space(domain) or (exponent := exponent_of(expression)) is None:
        return False
    found = polynomial(exponent, domain.names, 2)
    return found is not None and bool(np.isfinite(list(found.values())).all())


class GaussianDensity(JointDensity):
    error, sampled_points = 0.0, 0

    @cached_property
    def normal(self) -> Normal | None:
        """None if the integral is infinite. It is read twice, the second time about its mean."""
        exponent, origin = algebra.logarithm(self.expression), np.zeros(len(self.domain.names))
        for _ in range(2):
            form = quadratic(exponent, self.domain.names, origin)
            if form is None or (normal := Normal.of(form)) is None:
                return None
            origin = origin + normal.mean
        assert normal is not None
        return normal._replace(mean=origin)

    @property
    def _proper(self) -> Normal:
        if self.normal is None:
            raise SolverError("The density has no finite integral.")
        return self.normal

    @property
    def log_mass(self) -> float:
        return np.inf if self.normal is None else self.normal.log_mass

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        if self.normal is None:
            return Moments(
                np.inf, (unknown := np.full(len(features), np.nan)), unknown, np.inf, False
            )
        forms = Forms.of(features, self.domain.names, self.normal.mean)
        if forms is None:
            means = np.array([self.expect(feature) for feature in features])
            squares = [self.expect((f - float(mean)) ** 2) for f, mean in zip(features, means)]
            deviations = np.sqrt(squares)
        else:
            centred = self.normal._replace(mean=0 * self.normal.mean)
            means, deviations = forms.means(centred), forms.deviations(centred)
        sizes = np.maximum(abs(means), _ABSOLUTE_SHARE * deviations)
        return Moments(self.mass, means, sizes, 0.0, False)

    def mean(self, feature: Expression) -> float:
        normal, names = self._proper, self.domain.names
        if (found := polynomial(feature, names, np.inf, normal.mean)) is not None:
            return _mean_of_polynomial(found, normal.covariance)
        if len(terms := algebra.terms(feature)) > 1:
            return sum(self.mean(term) if term.names else float(term) for term in terms)
        if feature.op == "exp" and is_gaussian(self.domain, tilted := feature * self.expression):
            return float(np.exp(GaussianDensity(self.domain, tilted).log_mass - self.log_mass))
        from mce.quadrature.multivariate.choice import coupled_density

        used = [name for name in names if name in feature.names]
        few = reduction(feature, names, normal)
        if few is None or len(few.domain.names) == len(used):
            if len(used) > MOST_COUPLED:
                raise unanswerable(used, feature)
            return self._of(used).expect(feature)
        return coupled_density(few.domain, few.density, exactly=False).expect(few.feature)

    def given(self, event: Expression, /) -> Any:
        try:
            return super().given(event)
        except SolverError:  # a rule follows no curved edge, but a reduction may
            return self._given_by_ratio(self.domain.prepare(event, self.params))

    def _of(self, names: Sequence[str]) -> Any:
        """The density of up to three of the variables, on a rule."""
        from mce.quadrature.multivariate.choice import coupled_density

        at, normal = [self.domain.names.index(name) for name in names], self._proper
        expression = normal_expression(names, normal.mean[at], normal.covariance[at][:, at])
        return coupled_density(whole_space(names), expression, exactly=False)

    def _marginal(self, name: str) -> Any:
        return self._of([name])

    def pair_pdf(self, names: Sequence[str], first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.exp(self._of(names).logpdf(first, second))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        normal = self._proper
        return rng.multivariate_normal(normal.mean, normal.covariance, count, method="cholesky").T

    def entropy(self) -> float:
        covariance = self._proper.covariance
        return float(np.linalg.slogdet(2 * np.pi * np.e * covariance)[1] / 2)

    def distance(self, other: Any) -> float:
        if is_gaussian(self.domain, other.expression):
            theirs = GaussianDensity(self.domain, other.expression)._proper
            return self._distance_between(other, *self._proper.distance_bounds(theirs))
        if len(self.domain.names) <= MOST_COUPLED:
            from mce.quadrature.multivariate.choice import coupled_density

            return coupled_density(self.domain, self.expression, exactly=False).distance(other)
        if (estimate := self._distance_between(other, 0.0, 1.0)) < _PLAIN_DISTANCE:
            raise SolverError("The distance between the two densities could not be bounded.")
        return estimate

    def undefined_at(self) -> None:
        return None

    def negative_at(self, negligible: float) -> None:
        return None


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
