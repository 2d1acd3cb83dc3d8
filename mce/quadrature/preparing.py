"""A user's expression in the form that rules and densities read."""

from __future__ import annotations

import math
from collections.abc import Mapping
from operator import is_
from typing import Any

from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Constant, Event, Expression, add
from mce.language.expression.structure import walk
from mce.quadrature.tracing import traced

ZERO, ONE = Constant(0.0), Constant(1.0)
ORDERS = ("lt", "le", "gt", "ge")


def prepare(node: Expression, params: Mapping[str, Any] | None = None) -> Expression:
    """The expression with constants folded, and with every difference that can vanish as a sum."""
    op = node.op
    if op in ("constant", "variable"):
        return node
    if not node.names and not isinstance(node, Event):
        value = evaluate_constant(node, params)
        # A constant beyond the floats keeps its tree, on which its logarithm can be taken.
        if (
            1e-290 < abs(value) < 1e290
            or not node.args
            or not any(part.is_steep or part.op == "pow" for part in walk(node))
        ):
            return Constant(value)
    args = tuple([prepare(arg, params) for arg in node.args])
    if op in ORDERS and args[1] is not ZERO:
        left, right = _logarithms(args) or args
        args = (add(left, -right), ZERO)
    if op in ("eq", "ne", "isin") and _is_curve(args):
        return Event("ne" if op == "ne" else "eq", (ZERO, ONE))  # it has no length or area
    if op == "apply" and is_sampled(node) and not hasattr(node.detail, "is_traced"):
        found = traced(node.detail, args)
        return node.with_args(args) if found is None else prepare(found)
    if op == "log1p":
        return Expression("log", (add(ONE, args[0]),))
    if op in ("maximum", "minimum") and (logarithms := _logarithms(args)):
        return Expression("exp", (node.with_args(logarithms),))
    return node if all(map(is_, args, node.args)) else node.with_args(args)


def _logarithms(sides: tuple[Expression, ...]) -> tuple[Expression, ...] | None:
    """The logarithms of exponentials, which can still be compared where both would underflow."""
    if not any(side.names and side.op in ("exp", "mul", "div") for side in sides):
        return None
    logarithms = [found for side in sides if (found := positive_log(side)) is not None]
    return tuple(logarithms) if len(logarithms) == len(sides) else None


def positive_log(node: Expression) -> Expression | None:
    """The logarithm of a product of exponentials and positive numbers; else None."""
    if node.op == "constant":
        is_positive = type(node.detail) is float and node.detail > 0
        return Constant(math.log(node.detail)) if is_positive else None
    if node.op == "exp":
        return node.args[0]
    if node.op in ("mul", "div"):
        left, right = map(positive_log, node.args)
        if left is not None and right is not None:
            return add(left, right if node.op == "mul" else -right)
    return None


def _is_curve(sides: tuple[Expression, ...]) -> bool:
    """Whether these are variables or numbers, and not all the same."""
    simple = all(side.op in ("variable", "constant") for side in sides)
    return (
        simple and len({side.key for side in sides}) == len(sides) and any(s.names for s in sides)
    )


def is_sampled(node: Expression) -> bool:
    """Whether this calls a Python function of which nothing is known but its values."""
    function = node.detail
    if node.op != "apply" or hasattr(function, "smooth"):
        return False
    # A distribution's cdf only rises, so it can hide nothing between two nodes.
    owner = getattr(function, "__self__", None)
    if getattr(function, "__name__", "") in ("cdf", "sf", "ccdf") and hasattr(owner, "logpdf"):
        return False
    return not isinstance(getattr(function, "degree", None), int)
