"""Targets and coefficients: a float, a 1-D array, or an expression in parameters alone."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.exact import Exact, fold, form_of, with_form, with_forms
from mce.language.expression.literals import to_vector
from mce.language.expression.nodes import STATISTIC, Expression, as_expression
from mce.language.expression.trees import components
from mce.language.usage_errors import SpellingError, brief
from mce.limits import MAX_VECTOR_WIDTH

Amount: TypeAlias = "float | np.ndarray | Expression"


def as_amount(value: Any) -> Amount:
    """A user's number, list, parameter or text, reduced to numbers where it has no parameters."""
    if type(value) is float or type(value) is Exact:
        return value
    if type(value) is np.float64 or (type(value) is int and abs(value) < 1e15):
        return float(value)
    if type(value) is np.ndarray and value.dtype == float and value.ndim == 1:
        return value.copy() if 0 < len(value) <= MAX_VECTOR_WIDTH else to_vector(value)
    expression = as_expression(value)
    if STATISTIC in expression.parameters:
        raise SpellingError(
            f"{brief(expression)} holds a statistic, so it cannot be a target or a coefficient. "
            "Statistics can only be added, and scaled by numbers, as in E(a) == 2*E(b) + 1."
        )
    if expression.varies:
        raise varies(expression)
    if expression.parameters:
        return expression
    number = evaluate_constant(expression)
    if expression.width is None:
        return with_form(number, form_of(expression))
    if isinstance(getattr(expression, "exact", None), np.ndarray):
        return number
    return with_forms(list(map(with_form, number.tolist(), map(form_of, components(expression)))))


def varies(expression: Expression) -> InputError:
    shown = brief(expression)
    return SpellingError(
        f"{shown} varies from outcome to outcome, so it cannot be a target or a coefficient. "
        f"Write E({shown}) for its mean, or use a Parameter; "
        "for deviations from a mean, use Var or Cov."
    )


def width_of(amount: Amount) -> int | None:
    if isinstance(amount, np.ndarray):
        return len(amount)
    return amount.width if isinstance(amount, Expression) else None


def equals(amount: Any, number: float) -> bool:
    """Whether an amount is this very scalar."""
    return isinstance(amount, float) and type(amount) is not Exact and amount == number


def is_open(bound: Amount) -> bool:
    """Whether a bound is infinite, and so no bound at all."""
    return isinstance(bound, float) and math.isinf(bound)


def times(factor: Any, value: Any) -> Any:
    """The product of amounts or expressions, without factors of 1."""
    if equals(factor, 1.0):
        return value
    if equals(value, 1.0):
        return factor
    if equals(factor, -1.0):
        return -value
    if isinstance(factor, float) and isinstance(value, float):
        return fold("mul", factor, value)
    with np.errstate(all="ignore"):
        return factor * value


def over(value: Any, divisor: Any) -> Any:
    """The quotient of amounts or expressions, without a divisor of 1."""
    if equals(divisor, 1.0):
        return value
    if isinstance(value, float) and isinstance(divisor, float) and divisor:
        return fold("div", value, divisor)
    with np.errstate(all="ignore"):
        return value / divisor


def plus(first: Any, second: Any) -> Any:
    if equals(second, 0.0):
        return first
    if isinstance(first, float) and isinstance(second, float):
        return fold("add", first, second)
    with np.errstate(all="ignore"):
        return first + second


def square_root(value: Any) -> Any:
    return fold("pow", value, fold("div", 1.0, 2.0)) if isinstance(value, float) else value**0.5


def has_zero(amount: Amount) -> bool:
    return not isinstance(amount, Expression) and not np.all(amount)


def is_finite(amount: Amount) -> bool:
    """Whether an amount is finite, as far as is known without its parameters."""
    if isinstance(amount, float):
        return math.isfinite(amount)
    if isinstance(amount, Expression):
        return True
    finite = np.isfinite(amount)
    return finite.item(finite.argmin())  # quicker than `all` on a short vector
