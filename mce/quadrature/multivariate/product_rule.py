"""The rules of independent groups of variables, side by side as one.

In the forward direction, features that are sums over G groups have an optimum that is a product.
Its groups' masses, each divided by G, are then the optimum of one finite program, in which every
group holds 1/G of the mass and a feature's value is G times its term in that group.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.expression.nodes import Expression
from mce.proof.pass_rule import Limit
from mce.quadrature.base_rule import Estimate, Rule
from mce.quadrature.domain import Domain
from mce.quadrature.multivariate.coupling import Group, restricted, split_product, split_sum
from mce.quadrature.multivariate.product_density import ProductDensity
from mce.quadrature.preparing import ZERO
from mce.quadrature.rule import rule_for


class _Estimates:
    def __init__(self, parts: list[Estimate]) -> None:
        self.parts, self.error = parts, max(part.error for part in parts)
        self.beyond = max(part.beyond for part in parts)


@dataclass(frozen=True, eq=False)
class ProductRule(Rule):
    """See `Rule` for what the methods promise."""

    domain: Domain
    groups: list[Group]
    parts: list[Rule]

    @classmethod
    def first(
        cls,
        domain: Domain,
        groups: list[Group],
        features: Sequence[Expression],
        prior: Expression,
        targets: np.ndarray | None,
        near: Any,
    ) -> ProductRule:
        splits = [split_sum(feature, groups) or [] for feature in features]
        known = dict(zip(getattr(near, "groups", ()), getattr(near, "parts", ())))
        parts = []
        for at, (group, factor) in enumerate(zip(groups, split_product(prior, groups) or [])):
            rows = [row for row, split in enumerate(splits) if split[at].names]
            # Each group is first looked for where it would meet an even share of each target.
            shares = [sum(bool(term.names) for term in splits[row]) for row in rows]
            own = None if targets is None else targets[rows] / shares
            terms = [splits[row][at] for row in rows]
            parts.append(rule_for(restricted(domain, group), terms, factor, own, known.get(group)))
        return cls(domain, groups, parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return ProductRule, (self.domain, self.groups, self.parts)

    @property
    def copies(self) -> int:
        return len(self.parts)

    @cached_property
    def margins(self) -> list[tuple[np.ndarray, np.ndarray]]:
        codes = np.repeat(np.arange(self.copies), [len(part.log_weights) for part in self.parts])
        return [(codes, np.full(self.copies, -np.log(self.copies)))]

    @cached_property
    def log_weights(self) -> np.ndarray:
        return np.concatenate([part.log_weights for part in self.parts])

    @cached_property
    def tolerance(self) -> float:
        return min(part.tolerance for part in self.parts)

    @property
    def limit(self) -> Limit:
        return max(part.limit for part in self.parts)

    @property
    def is_bounded(self) -> bool:
        return all(part.is_bounded for part in self.parts)

    def _by_group(self, values: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([len(part.log_weights) for part in self.parts])
        return np.split(values, ends[:-1], axis=-1)

    def points(self) -> np.ndarray:
        """A node gets the other groups' coordinates from nodes of theirs, drawn at random."""
        points = np.empty((len(self.domain.names), len(self.log_weights)))
        rng = np.random.default_rng(0)
        for group, part, block in zip(self.groups, self.parts, self._by_group(points)):
            rows, own = [self.domain.names.index(name) for name in group], part.points()
            points[rows] = rng.choice(own[:, part.log_weights > -np.inf], points.shape[1], axis=1)
            block[rows] = own
        return points

    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        splits = [self._terms(expression) for expression in expressions]
        table = np.zeros((len(expressions), len(self.log_weights)))
        for at, (part, block) in enumerate(zip(self.parts, self._by_group(table))):
            rows = [row for row, split in enumerate(splits) if split[at] is not ZERO]
            block[rows] = self.copies * part.tabulate([splits[row][at] for row in rows], precise)
        return table

    def _terms(self, expression: Expression) -> list[Expression]:
        split = split_sum(expression, self.groups)
        assert split is not None
        return split

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        """Of each group's own factor in a product, or of its own term in a sum."""
        split = split_product(expression, self.groups) or self._terms(expression)
        size, sign = np.hstack([part.logs(own) for part, own in zip(self.parts, split)])
        return size, sign

    def example(self, faulty: np.ndarray) -> str | None:
        examples = (part.example(own) for part, own in zip(self.parts, self._by_group(faulty)))
        return next(filter(None, examples), None)

    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> _Estimates:
        estimates = []
        for part, own, logs in zip(self.parts, self._by_group(table), self._by_group(log_masses)):
            masses = np.exp(logs) * self.copies
            own = own[own.any(axis=1)]
            estimates.append(part.estimate(own - (own @ masses)[:, None], logs))
        return _Estimates(estimates)

    def _changed(self, change: Callable[..., Rule | None], *each: Sequence[Any]) -> Any:
        """The rule with every part that `change` replaces; None if it replaces none."""
        parts = list(map(change, self.parts, *each))
        if not any(parts):
            return None
        return replace(self, parts=[new or old for new, old in zip(parts, self.parts)])

    def refine(self, estimate: _Estimates, tolerance: float) -> ProductRule | None:
        def refined(part: Rule, own: Estimate) -> Rule | None:
            stricter = min(tolerance / self.tolerance, 1.0)
            return part.refine(own, max(tolerance, stricter * part.tolerance))

        return self._changed(refined, estimate.parts)

    def widened(self) -> ProductRule | None:
        return self._changed(lambda part: part.widened())

    def adapted_to(self, density: ProductDensity) -> ProductRule | None:
        return self._changed(lambda part, own: part.adapted_to(own), density.parts)

    def cut(self, expressions: Sequence[Expression]) -> ProductRule:
        splits = [
            split_sum(e, self.groups) or split_product(e, self.groups) or [] for e in expressions
        ]
        return self._changed(lambda p, at: p.cut([s[at] for s in splits]), range(self.copies))

    def coarsened(self, share: float) -> ProductRule | None:
        return self._changed(lambda part: part.coarsened(share))

    def independent(self, expression: Expression, tolerance: float | None = None) -> ProductDensity:
        return ProductDensity(self.domain, expression, self.groups)
