"""Var, Std, Cov, Corr, Skew and Kurt as means, once their lower moments are pinned."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.errors import InputError, NotConvexError
from mce.language.expression.nodes import Event, Expression, add
from mce.language.expression.trees import components
from mce.language.lowering.pinning import Pins
from mce.language.lowering.rows import (
    Bounds,
    Linear,
    Terms,
    share_condition,
    standard_deviation_bounds,
)
from mce.language.statements.amounts import (
    Amount,
    as_amount,
    has_zero,
    is_open,
    over,
    plus,
    square_root,
    times,
)
from mce.language.statements.combinations import Functional, Statistic, with_inner_values
from mce.language.statements.constraints import Comparison
from mce.language.statements.statistics import E, P, Var
from mce.language.usage_errors import brief


class UnpinnedError(NotConvexError):
    """A statement is linear only once the statistic `missing` is fixed."""

    def __init__(self, missing: Functional) -> None:
        super().__init__(missing)
        self.missing = missing


class Lookup:
    """Finds the pinned values for one statement, and notes the statements they come from."""

    def __init__(self, pins: Pins) -> None:
        self._pins = pins
        self.needs: set[int] = set()

    def value(self, statistic: Statistic) -> Any:
        """The value at which a statistic is pinned."""
        if statistic.width is not None:
            return as_amount([self.value(statistic.component(i)) for i in range(statistic.width)])
        total = statistic.offset
        for weight, term in self.flattened(statistic).terms:
            total = plus(total, times(weight, self._term_value(term)))
        return total

    def flattened(self, statistic: Statistic) -> Statistic:
        """The statistic with those inside its features replaced by their pinned values."""
        return with_inner_values(statistic, self.value) if statistic.is_nested else statistic

    def _term_value(self, term: Functional) -> Any:
        if (pin := self._pins.stated.get(term.key)) is not None:
            self.needs |= pin.needs
            return pin.value
        if term.kind in ("Var", "Std"):
            variance = self._variance(term.operands[0], term)
            return variance if term.kind == "Var" else square_root(variance)
        if term.kind in ("E", "P"):
            return self.mean(term.operands[0], term.given)
        if term.kind not in ("Quantile", "Total"):
            feature, scale = self.product_of_deviations(term)
            if (mean := self._find(feature, term.given)) is not None:
                return over(mean, scale)
        raise UnpinnedError(term)

    def signed_like(self, term: Functional) -> Expression:
        """A feature whose mean has the sign of the term. It needs the means alone."""
        try:
            return self.product_of_deviations(term)[0]
        except UnpinnedError:
            if term.kind not in ("Corr", "Skew"):
                raise
        deviations = [part - self.mean(part, term.given) for part in term.operands]
        return deviations[0] ** 3 if term.kind == "Skew" else deviations[0] * deviations[1]

    def product_of_deviations(self, term: Functional) -> tuple[Expression, Amount]:
        """A feature and a scale: the term is the feature's mean over the scale.

        For Std, that quotient is its square.
        """
        first, last = term.operands[0], term.operands[-1]
        if term.kind in ("E", "P"):
            return first, 1.0
        deviation = first - self.mean(first, term.given)
        if term.kind in ("Var", "Std"):
            return deviation**2, 1.0
        if term.kind == "Cov":
            return deviation * (last - self.mean(last, term.given)), 1.0
        if term.kind == "Corr":
            feature = deviation * (last - self.mean(last, term.given))
            spreads = [square_root(self._variance(part, term)) for part in (first, last)]
            return feature, times(*spreads)
        variance = self._variance(first, term)
        if term.kind == "Skew":
            return deviation**3, times(variance, square_root(variance))
        return deviation**4, times(variance, variance)

    def mean(self, feature: Expression, condition: Event | None) -> Any:
        if feature.width is not None:
            return as_amount([self.mean(part, condition) for part in components(feature)])
        value = self._find(feature, condition)
        if value is None:
            raise UnpinnedError((P if isinstance(feature, Event) else E)(feature, condition))
        return value

    def _variance(self, feature: Expression, term: Functional) -> Any:
        if feature.width is not None:
            return as_amount([self._variance(part, term) for part in components(feature)])
        mean = self.mean(feature, term.given)
        variance = self._find((feature - mean) ** 2, term.given)
        if variance is None:
            square = self._find(feature**2, term.given)
            if square is None:
                raise UnpinnedError(Var(feature, term.given))
            variance = plus(square, -times(mean, mean))
        if has_zero(variance):
            raise InputError(f"{brief(term)} is undefined: the variance of {brief(feature)} is 0.")
        # A negative variance is impossible by itself, which the solver will prove.
        return abs(variance)

    def _find(self, feature: Expression, condition: Event | None) -> Any:
        pin = self._pins.mean(feature, condition)
        if pin is None:
            return None
        self.needs |= pin.needs
        return pin.value


def with_pins(constraint: Comparison, bounds: Bounds, lookup: Lookup) -> Linear:
    """A comparison of moments as bounds on one mean."""
    terms: Terms = constraint.statistic.terms
    if any(term.kind == "Std" for _, term in terms):
        terms, bounds = standard_deviation_bounds(constraint, bounds)
    if len(terms) > 1:
        return Linear(*combined(terms, lookup), bounds)
    weight, term = terms[0]
    if bounds.sd is None and all(is_open(end) or _is_zero(end) for end in bounds[:2]):
        return Linear(times(weight, lookup.signed_like(term)), term.given, bounds)
    feature, scale = lookup.product_of_deviations(term)
    scaled = bounds.map(lambda bound: times(scale, bound), sd=True)
    return Linear(times(weight, feature), term.given, scaled)


def _is_zero(amount: Any) -> bool:
    return not isinstance(amount, Expression) and not np.any(amount)


def combined(terms: Terms, lookup: Lookup) -> tuple[Expression, Event | None]:
    """The feature, and the condition, whose mean is the sum of the terms."""
    shared = share_condition(terms)
    features = []
    for weight, term in terms:
        feature, scale = lookup.product_of_deviations(term)
        feature = times(weight, feature)
        if not shared and term.given is not None:
            # Under different conditions, each mean is linear once its condition's mass is known.
            mass = lookup.mean(term.given, None)
            if has_zero(mass):
                raise InputError(f"The condition {brief(term.given)} is stated to be impossible.")
            feature, scale = feature * term.given, times(scale, mass)
        features.append(over(feature, scale))
    return add(*features), terms[0][1].given if shared else None
