"""Statements about a variance whose mean nothing pins.

Var(f) is the least value of E((f − m)²). So a floor on it is a linear statement for every m, which
is convex, and a ceiling is one for some m, which is not.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mce.language.expression.nodes import Event, Expression, add
from mce.language.expression.trees import components
from mce.language.lowering.parts import Unpinned
from mce.language.lowering.rows import Terms, bounds_of, standard_deviation_bounds
from mce.language.statements.amounts import Amount, is_open, plus, times
from mce.language.statements.constraints import Comparison
from mce.language.statements.statistics import E


@dataclass(eq=False, slots=True)
class FreeVariance(Unpinned):
    """Bounds on weight·Var(feature) + E(rest), both given the condition. With `sd`, a target."""

    feature: Expression
    condition: Event | None
    weight: Any  # a number, or an array of one sign
    rest: Expression | None
    lower: Amount
    upper: Amount
    sd: Amount | None

    @classmethod
    def of(cls, constraint: Comparison) -> FreeVariance | None:
        """The constraint in this form, if it has it."""
        terms: Terms = constraint.statistic.terms
        if constraint.statistic.is_nested:
            return None
        if any(t.kind not in ("E", "P", "Var", "Std") for _, t in terms):
            return None
        spreads = [term for _, term in terms if term.kind in ("Var", "Std")]
        conditions = {None if term.given is None else term.given.key for _, term in terms}
        if len(spreads) != 1 or len(conditions) != 1:
            return None
        term, bounds = spreads[0], bounds_of(constraint)
        if constraint.sd is not None and (term.kind == "Std" or term.given is not None):
            return None
        if term.kind == "Std":
            terms, bounds = standard_deviation_bounds(constraint, bounds)
        weight = next(weight for weight, each in terms if each is term)
        if isinstance(weight, Expression) or not (np.all(weight > 0) or np.all(weight < 0)):
            return None
        rest = [times(w, each.operands[0]) for w, each in terms if each is not term]
        others = add(*rest) if rest else None
        return cls(term.operands[0], term.given, weight, others, *bounds[:2], constraint.sd)

    @property
    def means(self) -> list[tuple[Hashable, Expression]]:
        """Each component's feature, after a key for its mean that holds the condition too."""
        given = None if self.condition is None else self.condition.key
        return [((part.key, given), part) for part in components(self.feature)]

    def bound(self, ceiling: bool) -> Any:
        """The bound that holds the variance down, or up; None if it is open."""
        bound = self.upper if ceiling == np.all(self.weight > 0) else self.lower
        return None if is_open(bound) else bound

    def about(
        self, centre: Any, *, floor: bool = True, ceiling: bool = True, slack: Any = 0.0
    ) -> Comparison:
        """The linear statement with (f − centre)² − slack for the variance, on the given sides.

        A soft statement has both sides or neither. Its multiplier's sign shows which one acts.
        """
        feature = times(self.weight, plus((self.feature - centre) ** 2, -slack))
        statistic = E(feature if self.rest is None else feature + self.rest, self.condition)
        if self.sd is not None and (floor or ceiling):
            return Comparison(statistic, "==", self.lower, self.lower).changed(sd=self.sd)
        low, high = (floor, ceiling) if np.all(self.weight > 0) else (ceiling, floor)
        lower = self.lower if low else -math.inf
        return Comparison(statistic, "between", lower, self.upper if high else math.inf)


def searched_means(parts: list[FreeVariance]) -> dict[Hashable, Expression]:
    """The means that a ceiling leaves to be searched for. One can be; more are not convex."""
    capped = [part for part in parts if part.bound(ceiling=True) is not None]
    return {key: feature for part in capped for key, feature in part.means}
