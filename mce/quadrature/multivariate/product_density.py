"""A density that is a product over groups of variables, each integrated by itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.expression.nodes import Constant, Event, Expression
from mce.quadrature import algebra
from mce.quadrature.multivariate.coupling import (
    MOST_COUPLED,
    Group,
    groups_of,
    restricted,
    split_product,
    split_sum,
    unanswerable,
)
from mce.quadrature.multivariate.gaussian import is_gaussian
from mce.quadrature.multivariate.joint import JointDensity
from mce.quadrature.points import whole_power
from mce.quadrature.polynomial import Polynomial, expand
from mce.quadrature.rule import ONE, Density, Domain, Moments

# The density of a group that is to be integrated in one piece.
Factory = Callable[[Domain, Expression], Density]


class ProductDensity(JointDensity):
    def __init__(
        self, domain: Domain, expression: Expression, groups: Sequence[Group], factory: Factory
    ) -> None:
        super().__init__(domain, expression)
        self.groups, self._factory = groups, factory
        self._owner = {name: at for at, group in enumerate(groups) for name in group}

    @cached_property
    def parts(self) -> list[Density]:
        factors = split_product(self.expression, self.groups) or []
        return [self._factory(restricted(self.domain, g), f) for g, f in zip(self.groups, factors)]

    @property
    def log_mass(self) -> float:
        logs = [part.log_mass for part in self.parts]
        return -np.inf if min(logs) < -1e299 else float(sum(logs))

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
        splits = [split_sum(feature, self.groups) for feature in features]
        if any(split is None for split in splits):
            return self._merged(features).moments(features, precise)
        means, sizes = np.zeros((2, len(self.parts), len(features)))
        error, negative = 0.0, False
        for at, part in enumerate(self.parts):
            own = {row: s[at] for row, s in enumerate(splits) if s and not _is_zero(s[at])}
            found = part.moments(list(own.values()), precise)
            means[at, list(own)], sizes[at, list(own)] = found.means, found.sizes
            error, negative = error + found.error, negative or found.negative
        # The mean of |Σ terms| is at least this. Its errors add up against the terms' own sizes.
        total = means.sum(axis=0)
        shared = np.count_nonzero(sizes, axis=0) > 1
        size = np.where(shared, self._spreads(splits, means, shared), sizes.sum(axis=0))
        return Moments(self.mass, total, np.maximum(size, abs(total)), error, negative)

    def _spreads(self, splits: list[Any], means: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of the features in a mask, the greatest mean absolute deviation of any one term."""
        spreads = np.zeros(len(splits))
        for at, part in enumerate(self.parts):
            own = [row for row in np.flatnonzero(rows) if splits[row][at].names]
            if own and np.isfinite(means[at, own]).all():
                centred = [splits[row][at] - float(means[at, row]) for row in own]
                spreads[own] = np.maximum(spreads[own], part.moments(centred).sizes)
        return spreads

    def _merged(self, features: Sequence[Expression]) -> Any:
        """The same density, with the groups that the features couple as one."""
        links = [term.names for feature in features for term in algebra.terms(feature)]
        groups = groups_of(self.domain, [*self.groups, *links])
        if len(groups) == 1:
            return self._factory(self.domain, self.expression)
        return ProductDensity(self.domain, self.expression, groups, self._factory)

    def _owners(self, node: Expression) -> set[int]:
        return {self._owner[name] for name in node.names}

    def mean(self, feature: Expression) -> float:
        owners = self._owners(feature)
        if len(owners) < 2:
            return self.parts[owners.pop()].expect(feature) if owners else float(feature)
        if len(terms := algebra.terms(feature)) > 1:
            return sum(map(self.mean, split_sum(feature, self.groups) or terms))
        if (factors := split_product(feature, self.groups)) is not None:
            return self._mean_of_product(factors)
        if (mean := self._mean_of_polynomial(feature)) is not None:
            return mean
        names = [name for name in self.domain.names if self._owner[name] in owners]
        joint = algebra.product([self.parts[at].expression for at in sorted(owners)])
        if len(names) > MOST_COUPLED and not is_gaussian(restricted(self.domain, names), joint):
            raise unanswerable(names, feature)
        return self._factory(restricted(self.domain, names), joint).expect(feature)

    def _mean_of_product(self, factors: Sequence[Expression]) -> float:
        """An infinite mean beside a factor of both signs leaves the product with none: nan."""
        means = {factor: self.mean(factor) for factor in factors if factor is not ONE}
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
        atoms: list[Expression] = []
        known: dict[Hashable, Polynomial] = {}

        def atom(node: Expression) -> Polynomial | None:
            if len(self._owners(node)) > 1:
                opened = algebra.as_arithmetic(node)
                return None if opened is None else expand(opened, atom)
            if node.key not in known:
                centre = 0.0 if isinstance(node, Event) else self.mean(node)
                centre = centre if np.isfinite(centre) else 0.0
                known[node.key] = {(len(atoms),): 1.0, (): centre}
                atoms.append(node - centre)
            return known[node.key]

        if (polynomial := expand(feature, atom)) is None:
            return None
        total, means = 0.0, {}
        for monomial, weight in polynomial.items():
            by_group: dict[int, tuple[int, ...]] = {}
            for index in monomial if weight else ():
                (owner,) = self._owners(atoms[index])
                by_group[owner] = (*by_group.get(owner, ()), index)
            for own in by_group.values():
                if own not in means:
                    means[own] = self.mean(algebra.product([atoms[index] for index in own]))
                weight *= means[own]
            total += weight
        if math.isfinite(total):
            return total
        # An even power of a sum of independent terms has a finite mean only if each of theirs has.
        if whole_power(feature) in range(2, 33, 2) and split_sum(feature.args[0], self.groups):
            return math.inf
        return None

    def quantile(self, expression: Expression, level: float, /) -> float:
        """With integers the cdf has steps, which their joint density knows exactly."""
        owners = sorted(self._owners(expression)) if expression.names <= self._owner.keys() else []
        names = [name for name in self.domain.names if self._owner[name] in owners]
        if len(names) > 2 or set(names).isdisjoint(self.domain.integers):
            return super().quantile(expression, level)
        joint = algebra.product([self.parts[at].expression for at in owners])
        density = self._factory(restricted(self.domain, names), joint)
        return density.quantile(self.domain.prepare(expression, self.params), level)

    def _marginal(self, name: str) -> Any:
        return self.parts[self._owner[name]]

    def pair_pdf(self, names: Sequence[str], first: np.ndarray, second: np.ndarray) -> np.ndarray:
        part, other = (self.parts[self._owner[name]] for name in names)
        if part is not other:
            return self.marginal(names[0]).pdf(first) * self.marginal(names[1]).pdf(second)
        if len(part.domain.names) > 2:
            return part.pair_pdf(names, first, second)  # type: ignore[attr-defined]
        point = dict(zip(names, (first, second)))
        return np.exp(part.logpdf(*[point[name] for name in part.domain.names]))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        rows: dict[str, np.ndarray] = {}
        for group, part in zip(self.groups, self.parts):
            rows.update(zip(group, part.draw(count, rng)))
        return np.array([rows[name] for name in self.domain.names])

    def entropy(self) -> float:
        return sum(part.entropy() for part in self.parts)

    def distance(self, other: Any) -> float:
        """It is no less than the greatest over the groups, and no more than their sum."""
        links = [factor.names for factor in algebra.factors(other.expression)]
        groups = groups_of(self.domain, [*self.groups, *links])
        if len(groups) == 1:
            return (
                other.distance(self)
                if len(groups[0]) > MOST_COUPLED
                else self._factory(self.domain, self.expression).distance(other)
            )
        mine = (
            self
            if groups == self.groups
            else ProductDensity(self.domain, self.expression, groups, self._factory)
        )
        same = isinstance(other, ProductDensity) and other.groups == groups
        theirs = (
            other if same else ProductDensity(self.domain, other.expression, groups, self._factory)
        )
        distances = [first.distance(second) for first, second in zip(mine.parts, theirs.parts)]
        return self._distance_between(other, max(distances), sum(distances))

    def undefined_at(self) -> str | None:
        return next(filter(None, (part.undefined_at() for part in self.parts)), None)

    def negative_at(self, negligible: float) -> str | None:
        """Factors that are negative everywhere may cancel in pairs."""
        faults = []
        for part in self.parts:
            if part.mass < 0 and self.mass > 0:
                part = self._factory(part.domain, Constant(-1.0) * part.expression)
            faults.append(part.negative_at(negligible))
        return next(filter(None, faults), None)


def _is_zero(node: Expression) -> bool:
    return node.op == "constant" and node.detail == 0
