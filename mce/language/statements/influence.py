"""Influence functions: the feature whose mean moves as a statistic does, to first order."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.values import evaluate_constant
from mce.language.evaluation.walker import Params
from mce.language.expression.nodes import Expression, add
from mce.language.statements.combinations import Functional, Statistic
from mce.language.statements.margins import Margin
from mce.language.statements.queries import Measure, value_of
from mce.language.statements.statistics import E, Quantile
from mce.language.usage_errors import brief

# The relative step of a difference in a quantile's level, and the mismatch of sides at a kink.
_STEP, _KINK = 1e-4, 1e-2


def influence(statistic: Statistic, measure: Measure, params: Params) -> Expression:
    """The influence function at this distribution, up to a constant."""
    if isinstance(statistic, Margin):
        raise InputError(f"{statistic} is a table. Ask about its cells, as in P(x == [1, 2]).")
    if statistic.is_nested:
        raise InputError(
            f"The derivative of {brief(statistic)} is not available, because a statistic stands "
            "inside its feature. Put a number there."
        )
    return add(
        *[
            _of_functional(term, measure, params) * evaluate_constant(weight, params)
            for weight, term in statistic.terms
        ]
    )


def _of_functional(term: Functional, measure: Measure, params: Params) -> Expression:
    def mean(feature: Expression) -> Any:
        return value_of(E(feature, term.given), measure, params)

    value, is_quantile = value_of(term, measure, params), term.kind == "Quantile"
    operands = [term.operands[0] > value] if is_quantile else term.operands
    first, last = (each - mean(each) for each in (operands[0], operands[-1]))
    if is_quantile:
        feature = first * _sparsity(term, value, measure, params)
    elif term.kind in ("E", "P", "Total"):
        feature = first * (measure.total if term.kind == "Total" else 1.0)
    elif term.kind in ("Var", "Cov"):
        feature = first * last - value
    elif term.kind == "Std":
        feature = (first**2 - value**2) / (2 * value)
    else:
        u, v = (each / mean(each**2) ** 0.5 for each in (first, last))
        if term.kind == "Corr":
            feature = u * v - (u**2 + v**2) * (value / 2)
        else:
            order = 3.0 if term.kind == "Skew" else 4.0
            feature = u**order - value - u * (order * mean(u ** (order - 1)))
            feature -= (u**2 - 1) * (order / 2 * value)
    return feature if term.given is None else feature * term.given / measure.expect(term.given)


def _sparsity(term: Functional, value: Any, measure: Measure, params: Params) -> Any:
    """The derivative of a quantile by its level, which is 1 over the density there."""
    level = evaluate_constant(term.level, params)
    step = _STEP * np.minimum(level, 1 - level)
    below, above = (
        abs(value_of(Quantile(term.operands[0], level + h), measure, params) - value)
        for h in (-step, step)
    )
    if not np.all((abs(above - below) <= _KINK * above) & (step > 0)):
        raise InputError(f"{brief(term)} has no derivative, because the density jumps there.")
    return (above + below) / (2 * step)
