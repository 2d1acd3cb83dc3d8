"""A density that is a product over groups of variables, each integrated by itself."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from mce.language.expression.nodes import Constant, Event, Expression
from mce.quadrature.algebra import factors, product, terms
from mce.quadrature.density import NO_MASS, Density
from mce.quadrature.discrete.choice import discrete_rule
from mce.quadrature.domain import Domain
from mce.quadrature.moments import Moments
from mce.quadrature.multivariate.coupling import (
    MOST_COUPLED,
    Group,
    groups_of,
    restricted,
    separated,
    split_product,
    split_sum,
    too_many,
    unanswerable,
)
from mce.quadrature.multivariate.gaussian import GaussianDensity, is_gaussian
from mce.quadrature.multivariate.joint import JointDensity
from mce.quadrature.multivariate.tensor_density import integrated
from mce.quadrature.points import whole_power
from mce.quadrature.preparing import ONE
from mce.quadrature.rule import rule_for


def joint_density(domain: Domain, expression: Expression) -> Density:
    """In closed form, or as a product of the smallest groups."""
    if is_gaussian(domain, expression):
        return GaussianDensity(domain, expression)
    return _grouped(domain, expression, [factor.names for factor in factors(expression)])


def _grouped(domain: Domain, expression: Expression, links: Iterable[Collection[str]]) -> Density:
    if len(groups := groups_of(domain, links)) > 1:
        return ProductDensity(domain, expression, groups)
    return coupled_density(domain, expression)


def coupled_density(domain: Domain, expression: Expression) -> Density:
    """The density integrated in one piece."""
    if len(domain.names) >= MOST_COUPLED and is_gaussian(domain, expression):
        return GaussianDensity(domain, expression)
    if len(domain.names) > MOST_COUPLED:
        remedy = "A density of more must be normal, or a product over smaller groups."
        raise too_many(domain.names, "The density couples", remedy)
    if domain.is_plain:
        return integrated(domain, expression)
    return discrete_rule(domain, (), expression, None, None, rule_for).independent(expression)


class ProductDensity(JointDensity):
    """`parts` are the groups' densities, whose expressions multiply to the whole, if known."""

    def __init__(
        self,
        domain: Domain,
        expression: Expression,
        groups: Sequence[Group],
        parts: Sequence[Density] = (),
    ) -> None:
        super().__init__(domain, expression)
        self.groups, self.parts, self._level = groups, parts, 0.0
        self._owner = {name: at for at, group in enumerate(groups) for name in group}
        if not parts:
            # The normaliser of many groups could take any one's mass beyond the floats.
            found = factors(expression)
            self._level = sum(float(f.args[0]) for f in found if f.op == "exp" and not f.names)
            rest = product([f for f in found if f.op != "exp" or f.names])
            own = zip(groups, split_product(rest, groups) or [])
            self.parts = [coupled_density(restricted(domain, group), f) for group, f in own]

    def _owners(self, names: Iterable[str]) -> list[int]:
        return sorted({self._owner[name] for name in names})

    def _holding(self, feature: Expression) -> Density:
        """The density of the groups that a feature reads, in one piece."""
        owners = self._owners(feature.names)
        if len(owners) == 1:
            return self.parts[owners[0]]
        domain = restricted(self.domain, [n for n in self.domain.names if self._owner[n] in owners])
        joint = product([self.parts[at].expression for at in owners])
        if len(domain.names) > MOST_COUPLED and not is_gaussian(domain, joint):
            raise unanswerable(domain.names, feature)
        return coupled_density(domain, joint)

    @property
    def log_mass(self) -> float:
        logs = [part.log_mass for part in self.parts]
        return -np.inf if min(logs) < NO_MASS else math.fsum([self._level, *logs])

    @property
    def mass(self) -> float:
        return float(super().mass * math.prod(math.copysign(1, part.mass) for part in self.parts))

    @property
    def error(self) -> float:
        return sum(part.error for part in self.parts)

    @property
    def sampled_points(self) -> int:
        return sum(part.sampled_points for part in self.parts)

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        splits = [split_sum(feature, self.groups) or [] for feature in features]
        if not all(splits):
            links = [*self.groups, *[term.names for feature in features for term in terms(feature)]]
            return _grouped(self.domain, self.expression, links).moments(features, precise)
        shared = [sum(bool(term.names) for term in split) > 1 for split in splits]
        means, sizes = np.zeros((2, len(self.parts), len(features)))
        sign, error, negative = 1.0, 0.0, False
        for at, part in enumerate(self.parts):
            rows = [row for row, split in enumerate(splits) if split[at].names or float(split[at])]
            found = part.moments([splits[row][at] for row in rows], precise)
            means[at, rows], sizes[at, rows] = found.means, found.sizes
            sign *= math.copysign(1, found.mass)
            error, negative = error + found.error, negative or found.negative
            # The mean of |Σ terms| is at least the mean absolute deviation of any one of them.
            rows = [row for row in rows if shared[row] and np.isfinite(means[at, row])]
            centred = [splits[row][at] - float(means[at, row]) for row in rows]
            sizes[at, rows] = part.moments(centred).sizes if rows else ()
        total, mass = means.sum(axis=0), sign * super().mass
        # By Khintchine's inequality it is also at least their Euclidean norm over √8.
        pooled = np.where(shared, np.hypot.reduce(sizes, axis=0) / 8**0.5, 0.0)
        least = np.max([sizes.max(axis=0), pooled, abs(total)], axis=0)
        return Moments(mass, total, least, error, negative)

    def mean(self, feature: Expression) -> float:
        if not feature.names:
            return float(feature)
        if len(self._owners(feature.names)) > 1:
            if len(parts := terms(feature)) > 1:
                return sum(map(self.mean, split_sum(feature, self.groups) or parts))
            if (own := split_product(feature, self.groups)) is not None:
                return self._mean_of_product(own)
            if (mean := self._mean_of_polynomial(feature)) is not None:
                return mean
        return self._holding(feature).expect(feature)

    def _mean_of_product(self, own: Sequence[Expression]) -> float:
        """An infinite mean beside a factor of both signs leaves the product with none: nan."""
        means = {factor: self.mean(factor) for factor in own if factor is not ONE}
        total = math.prod(means.values())
        if math.isinf(total) and any(
            self.expect(factor < 0) and self.expect(factor > 0)
            for factor in means
            if factor.names and any(math.isinf(means[f]) for f in means if f is not factor)
        ):
            return math.nan
        return total

    def _mean_of_polynomial(self, feature: Expression) -> float | None:
        """The mean of a polynomial in functions of single groups, each taken about its mean."""
        mean = cache(self.mean)

        def centre(part: Expression) -> float:
            return 0.0 if isinstance(part, Event) or not np.isfinite(mean(part)) else mean(part)

        if (products := separated(feature, self.groups, centre)) is None:
            return None
        total = sum(weight * math.prod(map(mean, own.values())) for weight, own in products)
        if math.isfinite(total):
            return total
        # An even power of a sum of independent terms has a finite mean only if each of theirs has.
        is_even = whole_power(feature) in range(2, 33, 2)
        return math.inf if is_even and split_sum(feature.args[0], self.groups) else None

    def _quantile(self, feature: Expression, level: float) -> float:
        """With integers the cdf has steps, which their joint density knows exactly."""
        if 0 < sum(len(self.groups[at]) for at in self._owners(feature.names)) < MOST_COUPLED:
            return self._holding(feature).quantile(feature, level)
        return super()._quantile(feature, level)

    def _marginal(self, name: str) -> Any:
        return self.parts[self._owner[name]].marginal(name)

    def window(self) -> list[tuple[float, float]]:
        ranges = {n: w for part in self.parts for n, w in zip(part.domain.names, part.window())}
        return [ranges[name] for name in self.domain.names]

    def pair_pdf(self, names: Sequence[str], first: np.ndarray, second: np.ndarray) -> np.ndarray:
        part, other = (self.parts[self._owner[name]] for name in names)
        if part is not other:
            return self.marginal(names[0]).pdf(first) * self.marginal(names[1]).pdf(second)
        if len(part.domain.names) > 2:
            return part.pair_pdf(names, first, second)  # type: ignore[attr-defined]
        point = dict(zip(names, (first, second)))
        return np.exp(part.logpdf(*[point[name] for name in part.domain.names]))

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        rows: dict[str, np.ndarray] = {}
        for group, part in zip(self.groups, self.parts):
            rows.update(zip(group, part.random_points(count, rng)))
        return np.array([rows[name] for name in self.domain.names])

    def entropy(self) -> float:
        return sum(part.entropy() for part in self.parts)

    def distance(self, other: Any) -> float:
        """It is no less than the greatest over the groups, and no more than their sum."""
        groups = groups_of(
            self.domain, [*self.groups, *[f.names for f in factors(other.expression)]]
        )
        if len(groups) == 1 and len(self.domain.names) > MOST_COUPLED:
            return other.distance(self)
        mine, theirs = (
            density
            if getattr(density, "groups", None) == groups
            else ProductDensity(self.domain, density.expression, groups)
            for density in (self, other)
        )
        distances = [first.distance(second) for first, second in zip(mine.parts, theirs.parts)]
        return self._distance_between(other, max(distances), sum(distances))

    def undefined_at(self) -> str | None:
        return next(filter(None, (part.undefined_at() for part in self.parts)), None)

    def negative_at(self, negligible: float) -> str | None:
        """Factors that are negative everywhere may cancel in pairs."""
        parts = (
            part.like(Constant(-1.0) * part.expression) if part.mass < 0 < self.mass else part
            for part in self.parts
        )
        return next(filter(None, (part.negative_at(negligible) for part in parts)), None)
