"""Logarithms taken on the tree, for values beyond the range of floats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mce.language.expression.kernels import log_directly
from mce.language.expression.nodes import Expression
from mce.language.expression.operations import OPERATIONS, STEEP
from mce.language.expression.trees import gates

Evaluator = Callable[[Expression], Any]

# A value smaller than this may have lost digits to underflow on the way.
_SMALLEST_TRUSTED = 1e-280
# A power multiplies the rounding of its base, which beyond this would show in a certificate.
_LARGE_POWER = 1e3


def signed_log(node: Expression, number: Evaluator) -> tuple[Any, Any]:
    """log|value| and the sign of the value. `number` evaluates a node in the ordinary way."""
    op, args = node.op, node.args
    if node.width is not None:
        return log_directly(number(node))
    if op in STEEP:
        return OPERATIONS[op].logarithm(*map(number, args))  # type: ignore[misc]
    if op in ("neg", "abs"):
        size, sign = signed_log(args[0], number)
        return size, -sign if op == "neg" else 1.0
    if op in ("mul", "div"):
        (left, left_sign), (right, right_sign) = [signed_log(arg, number) for arg in args]
        size = left + right if op == "mul" else left - right
        for event in gates(node):
            size = np.where(number(event) == 0, -np.inf, size)
        return size, left_sign * right_sign
    if op in ("pow", "sqrt"):
        size, sign = signed_log(args[0], number)
        exponent = 0.5 if op == "sqrt" else number(args[1])
        if args[0].op == "add" and np.max(np.abs(exponent), initial=0) > _LARGE_POWER:
            size = _near_one(args[0], size, number)
        return _power(size, sign, exponent)
    return _sum(node, number) if op == "add" else log_directly(number(node))


def _near_one(node: Expression, size: Any, number: Evaluator) -> Any:
    """The logarithm `size` of a sum, with the digits of u where it is 1 + u for a small u."""
    constant = sum(number(term) for term in node.args if term.op == "constant")
    rest = sum((number(term) for term in node.args if term.op != "constant"), constant - 1)
    is_small = (constant == 1) & (np.abs(rest) < 0.5)
    return np.where(is_small, np.log1p(np.where(is_small, rest, 0.0)), size)


def _power(size: Any, sign: Any, exponent: Any) -> tuple[Any, Any]:
    sign = np.power(np.where(size == -np.inf, 1.0, sign), exponent)
    size = np.where(exponent == 0, 0.0, exponent * size)
    return np.where(np.isnan(sign), np.nan, size), sign


def _sum(node: Expression, number: Evaluator) -> tuple[Any, Any]:
    total = number(node)
    size, sign = log_directly(total)
    trusted = np.isfinite(total) & (np.abs(total) > _SMALLEST_TRUSTED)
    if trusted.all() and not node.is_steep:
        return size, sign
    positive: Any = -np.inf
    negative: Any = -np.inf
    for term in node.args:
        term_size, term_sign = signed_log(term, number)
        positive = np.logaddexp(positive, np.where(term_sign < 0, -np.inf, term_size))
        negative = np.logaddexp(negative, np.where(term_sign < 0, term_size, -np.inf))
    larger, smaller = np.maximum(positive, negative), np.minimum(positive, negative)
    cancels = smaller > -np.inf
    by_logs = larger + np.where(cancels, np.log(-np.expm1(smaller - larger)), 0.0)
    # Where terms of ordinary size cancel, the plain sum is the more accurate.
    plain = cancels & np.isfinite(total) & (larger > np.log(_SMALLEST_TRUSTED))
    signs = np.where(negative > positive, -1.0, 1.0)
    return np.where(plain, size, by_logs), np.where(plain, sign, signs)
