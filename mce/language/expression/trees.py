"""Walking and rewriting expressions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from mce.language.expression.nodes import (
    Event,
    Expression,
    Variable,
    as_expression,
    component,
    literal,
)


def replace_leaves(
    expression: Expression, change: Callable[[Expression], Expression]
) -> Expression:
    """The expression with each leaf passed through `change`. Untouched parts are shared."""
    if not expression.args:
        return change(expression)
    args = tuple([replace_leaves(arg, change) for arg in expression.args])
    if all(new is old for new, old in zip(args, expression.args)):
        return expression
    return expression.with_args(args)


def substitute(expression: Expression, values: Mapping[str, Any]) -> Expression:
    """The expression with the named variables and parameters replaced by numbers or expressions."""

    def change(leaf: Expression) -> Expression:
        if leaf.op == "columns" and not leaf.names.isdisjoint(values):
            return literal([change(Variable(key)) for key in leaf.detail])
        if leaf.op in ("variable", "parameter") and leaf.detail in values:
            return as_expression(values[leaf.detail])
        return leaf

    return replace_leaves(expression, change)


def components(expression: Expression) -> list[Expression]:
    """All components of a vector, or the scalar alone."""
    return [component(expression, index) for index in range(expression.width or 1)]


def gates(product: Expression) -> list[Event]:
    """The events that are factors of a product: it is 0 wherever one of them fails."""
    if isinstance(product, Event):
        return [product]
    if product.op == "mul":
        return gates(product.args[0]) + gates(product.args[1])
    return gates(product.args[0]) if product.op in ("div", "neg") else []
