"""The values of an expression on a set of outcomes."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.language.evaluation.careful import CarefulWalker
from mce.language.evaluation.logarithms import signed_log
from mce.language.evaluation.sparsity import sparse_value
from mce.language.evaluation.walker import (
    MappingScope,
    Params,
    Scope,
    evaluate_variable,
)
from mce.language.expression.exact import Exact, ExactArray
from mce.language.expression.nodes import Event, Expression


def evaluate(
    expression: Expression,
    scope: Scope,
    params: Params | None = None,
    within: np.ndarray | None = None,
) -> Any:
    """The expression's values, broadcastable to the outcomes, with any component axis last.

    Events give booleans, and everything else floats; nan and inf are left for the caller. An event
    that compares a nan is an InputError, unless that happens only outside the mask `within`.
    """
    if expression.op in ("columns", "variable"):
        key = expression.detail
        data = scope.matrix(key) if expression.width else np.asarray(evaluate_variable(key, scope))
        return data if data.dtype.kind == "f" else data.astype(float)
    if (sparse := evaluate_sparse(expression, scope, params)) is not None:
        return sparse
    walker = CarefulWalker(scope, params)
    with np.errstate(all="ignore"):
        value = walker.value(expression)
        value = np.asarray(value)
        if walker.undefined is not None:
            walker.require_defined(value, expression, within)
            return value == 1 if isinstance(expression, Event) else value
    if isinstance(expression, Event) or value.dtype.kind == "f":
        return value
    return value.astype(float)


def evaluate_sparse(expression: Expression, scope: Scope, params: Params | None = None) -> Any:
    """A vector's values as a sparse matrix, or None unless the scope and the expression allow."""
    if not (expression.width and getattr(scope, "is_sparse", False)):
        return None
    with np.errstate(all="ignore"):
        return sparse_value(expression, scope, CarefulWalker(scope, params).number)


def evaluate_log(
    expression: Expression,
    scope: Scope,
    params: Params | None = None,
    within: np.ndarray | None = None,
) -> np.ndarray:
    """The logarithm, taken on the tree so that nothing underflows; nan where it is negative."""
    walker = CarefulWalker(scope, params)
    with np.errstate(all="ignore"):
        if expression.op == "variable":  # a long column of weights needs no array of signs
            return np.log(walker.number(expression))
        size, sign = signed_log(expression, walker.number)
        if walker.undefined is not None:
            walker.require_defined(size, expression, within)
        return np.where((sign < 0) & (size > -np.inf), np.nan, size)


def evaluate_widely(
    expression: Expression,
    scope: Scope,
    params: Params | None = None,
    within: np.ndarray | None = None,
) -> np.ndarray:
    """A scalar's value, even where a part of it, such as factorial(300), is beyond floats."""
    plain = evaluate(expression, scope, params, within=within)
    with np.errstate(all="ignore"):
        size, sign = signed_log(expression, CarefulWalker(scope, params).number)
        by_logs = sign * np.exp(size)
        # The plain value has more digits, unless something overflowed or underflowed on the way.
        sound = np.isnan(by_logs) | np.isclose(plain, by_logs, rtol=1e-9, atol=0)
    return np.where(sound, plain, by_logs)


def evaluate_constant(value: Any, params: Params | None = None) -> Any:
    """A number or an array as it is, or the value of an expression without variables."""
    if not isinstance(value, Expression):
        if type(value) is ExactArray:
            return np.asarray(value)
        return float(value) if type(value) is Exact else value
    result = evaluate(value, _NO_VARIABLES, params).astype(float, copy=False)
    return result if result.ndim else float(result)


_NO_VARIABLES = MappingScope({})
