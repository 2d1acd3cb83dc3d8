"""Expressions in labels and integers, as expressions in plain numbers."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from mce.language.evaluation.values import evaluate
from mce.language.evaluation.walker import MappingScope
from mce.language.expression.literals import NUMBERS
from mce.language.expression.nodes import Constant, Event, Expression, Variable, add, join
from mce.quadrature.discrete.periods import is_whole
from mce.quadrature.discrete.thresholds import rounding_proof
from mce.quadrature.preparing import is_sampled, prepare
from mce.quadrature.tracing import traced

Levels = Mapping[str, Sequence[Any]]

_ZERO = Constant(0.0)


def has_labels(values: Sequence[Any]) -> bool:
    return not all(isinstance(value, NUMBERS) for value in values)


def codes_of(values: Sequence[Any]) -> np.ndarray:
    """The numbers that stand for a variable's values: their positions, if they are labels."""
    return np.arange(float(len(values))) if has_labels(values) else np.array(values, dtype=float)


def encoded(
    node: Expression, integers: Collection[str], levels: Levels, params: Mapping[str, Any] | None
) -> Expression:
    """The expression with codes for labels, and with a == b as a − b == 0.

    `prepare` takes a plain a == b for a curve, which has no mass, and leaves this form alone.
    """
    is_tabulated = bool(node.names) and node.names <= levels.keys() and _needs_table(node, levels)
    if not is_tabulated and any(isinstance(arg, Constant) and arg.is_label for arg in node.args):
        evaluate(node, MappingScope(dict.fromkeys(node.names, 0.0)), params)  # it says why not
    if not node.names or not (levels or node.names & set(integers)):
        return node
    if is_tabulated:
        return _tabulated(node, {name: levels[name] for name in sorted(node.names)}, params)
    if not node.args:
        return node
    if is_sampled(node) and (found := traced(node.detail, node.args)) is not None:
        return encoded(found, integers, levels, params)
    args = tuple([encoded(arg, integers, levels, params) for arg in node.args])
    if node.names.isdisjoint(integers) and node.names.isdisjoint(levels):
        return node
    listed = node.names & levels.keys()
    whole = [*integers, *[name for name in listed if not (codes_of(levels[name]) % 1).any()]]
    if node.op == "binomial" and node.names.issubset(whole):
        n, k = [prepare(arg, params) for arg in args]
        if is_whole(n) and is_whole(k):
            return _is_chosen(n, k) * node.with_args(args)
    if node.op == "isin":
        events = [Event("eq", (args[0], Constant(member))) for member in node.detail]
        return _any_of([_as_difference(rounding_proof(event, whole, params)) for event in events])
    return _as_difference(rounding_proof(node.with_args(args), whole, params))


def _is_chosen(n: Expression, k: Expression) -> Event:
    """Where binomial(n, k) is not 0. Nodes could miss so short a run, and SciPy blurs its end."""
    return (
        k.between(0.0, n) if n.op == "constant" and n.detail >= 0 else k.between(0.0, n) | (n < 0)
    )


def _as_difference(node: Expression) -> Any:
    if node.op in ("eq", "ne"):
        return _equals(*node.args) if node.op == "eq" else ~_equals(*node.args)
    return node


def _needs_table(node: Expression, levels: Levels) -> bool:
    """Whether only the language knows its values: it reads labels, or compares grid points."""
    if node.op == "variable":
        return has_labels(levels[node.detail])
    if any(arg.op == "variable" and has_labels(levels[arg.detail]) for arg in node.args):
        return True
    compares = isinstance(node, Event) and not isinstance(node.args[0], Event)
    return compares and any((codes_of(levels[name]) % 1).any() for name in node.names)


def _tabulated(node: Expression, levels: Levels, params: Mapping[str, Any] | None) -> Expression:
    shape = [len(values) for values in levels.values()]
    columns = {
        name: np.fromiter(values, object).reshape([-1] + [1] * (len(shape) - axis - 1))
        for axis, (name, values) in enumerate(levels.items())
    }
    table = np.broadcast_to(evaluate(node, MappingScope(columns, is_grid=True), params), shape)
    events = [
        [_equals(Variable(name), Constant(code)) for code in codes_of(values)]
        for name, values in levels.items()
    ]
    cells = [
        cell[0] if len(cell) == 1 else join("and", cell) for cell in itertools.product(*events)
    ]
    found = [(cell, value) for cell, value in zip(cells, table.ravel().tolist()) if value]
    if isinstance(node, Event):
        return _any_of([cell for cell, _ in found])
    return add(_ZERO, *[cell * value for cell, value in found])


def _equals(left: Expression, right: Expression) -> Event:
    return Event("eq", (Expression("add", (left, -right)), _ZERO))


def _any_of(events: list[Event]) -> Event:
    if len(events) > 1:
        return join("or", events)
    return events[0] if events else Event("eq", (_ZERO, Constant(1.0)))
