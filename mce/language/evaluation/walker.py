"""Scopes, and the plain evaluation of a tree in one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from mce.errors import InputError, suggestion
from mce.language.evaluation.labels import Coded, as_list
from mce.language.expression.kernels import is_boolean, stack
from mce.language.expression.literals import NUMBERS, as_label, exact_array
from mce.language.expression.nodes import Constant, Event, Expression
from mce.language.expression.operations import COMPARISONS, OPERATIONS
from mce.language.expression.trees import gates
from mce.language.usage_errors import brief

Params = Mapping[str, Any]
Operations = Mapping[str, Callable[..., Any]]

_COMPARISONS = frozenset((*COMPARISONS, "isin"))
_ON_FLOATS: Operations = {
    **{name: row.numpy for name, row in OPERATIONS.items()},
    "vector": stack,
    # A product, given one of the events among its factors.
    "gate": lambda product, event: np.where(event == 0, 0.0, product),
    # A scalar about to meet a vector.
    "widen": lambda value: value[..., None] if isinstance(value, np.ndarray) else value,
}
_MISTAKEN_NAMES = {
    "e": " For a power of Euler's number write exp(...).",
    "π": " For the constant write pi.",
    **{word: f' For the direction write direction="{word}".' for word in ("forward", "reverse")},
}


class Scope(Protocol):
    """Where an expression finds its variables."""

    @property
    def names(self) -> Collection[str]:
        """The variables on offer."""

    def column(self, name: str) -> np.ndarray:
        """A variable's values, or its codes if it has labels. Columns broadcast together."""

    def matrix(self, keys: tuple[str, ...]) -> Any:
        """Several columns, dense or sparse, with the component axis last."""

    def labels(self, name: str) -> Sequence[Any] | np.ndarray | None:
        """The labels that a variable's codes stand for, or None if it holds numbers."""


class MappingScope:
    """A scope over a dict of arrays. On a grid, each holds a variable's declared values."""

    def __init__(self, columns: Mapping[str, Any], is_grid: bool = False) -> None:
        self.names, self.is_grid = tuple(columns), is_grid
        self._columns: dict[str, Any] = {}
        self._labels: dict[str, list[Any]] = {}
        for name, column in columns.items():
            if isinstance(column, list | tuple) or np.isscalar(column):
                column = np.asarray(column)
            if isinstance(column, np.ndarray) and column.dtype.kind in "OUS":
                seen: dict[Any, int] = {}
                codes = [seen.setdefault(label, len(seen)) for label in column.ravel().tolist()]
                column, self._labels[name] = np.reshape(codes, column.shape), list(seen)
            self._columns[name] = column

    def column(self, name: str) -> np.ndarray:
        if name not in self._columns:
            raise unknown_variable(name, self.names)
        return self._columns[name]

    def matrix(self, keys: tuple[str, ...]) -> np.ndarray:
        return stack(*[evaluate_variable(key, self) for key in keys])

    def labels(self, name: str) -> list[Any] | None:
        return self._labels.get(name)


def evaluate_variable(name: str, scope: Scope) -> Any:
    """A variable's numbers, also where the scope holds them as codes."""
    column = _read(name, scope)
    if isinstance(column, Coded):
        raise InputError(
            f"{name} holds labels, not numbers, so it can only be compared with ==, != and isin, "
            f"as in P({name} == {brief(repr(column.levels[0]))})."
        )
    return column


def unknown_variable(name: str, names: Collection[str]) -> InputError:
    known = f" The variables are {brief(', '.join(map(str, names)))}." if len(names) else ""
    return InputError(
        f"There is no variable {brief(repr(name))}.{suggestion(name, names) or known}"
    )


def missing_parameter(name: str, params: Collection[str], names: Collection[str]) -> InputError:
    hint = _MISTAKEN_NAMES.get(name) or suggestion(name, [*params, *names])
    return InputError(
        f"{brief(repr(name))} is not a variable, and no parameter of that name has a value.{hint} "
        "If it is a parameter, give its value in params, or have it fitted with free."
    )


def _read(name: str, scope: Scope) -> Any:
    column, levels = scope.column(name), scope.labels(name)
    if levels is None:
        return column
    levels = as_list(levels)
    if all(isinstance(level, NUMBERS) for level in levels):
        return exact_array([as_label(level) for level in levels])[column]
    return Coded(name, column, levels)


class Walker:
    """One evaluation of a tree, in floating point as it is written."""

    operations = _ON_FLOATS

    def __init__(self, scope: Scope, params: Params | None) -> None:
        self.scope = scope
        self.params = params or {}
        self._columns: dict[str, Any] = {}
        self._numbers: dict[str, Any] = {}  # the same, as floats
        self.undefined: Expression | None = None  # a comparison that met a nan

    def value(self, node: Expression) -> Any:
        """The node's value in its own type: booleans, integers or floats."""
        op, args = node.op, node.args
        if not args:
            return self._leaf(node)
        operation = self.operations[op]
        if op in _COMPARISONS:
            return self._compare(node)
        if op in ("add", "and", "or"):
            read = self.number if op == "add" else self.value
            total = self.fit(read(args[0]), args[0], node)
            for arg in args[1:]:
                total = operation(total, self.fit(read(arg), arg, node))
            return total
        if op == "not":
            return operation(self.value(args[0]))
        if op == "vector":
            return operation(*map(self.number, args))
        if op == "apply":
            return operation(node.detail, *[self.fit(self._decoded(a), a, node) for a in args])
        if op in ("mul", "div") and node.depth > 1 and (events := gates(node)):
            return self._gated(node, events)
        if node.width is None:
            return operation(*map(self.number, args))
        return operation(*[self.fit(self.number(arg), arg, node) for arg in args])

    def number(self, node: Expression) -> Any:
        """The node's value, ready for arithmetic."""
        if node.op != "variable":
            return _as_float(self.value(node))
        if node.detail not in self._numbers:
            self._numbers[node.detail] = _as_float(self.value(node))
        return self._numbers[node.detail]

    def require_defined(self, value: Any, root: Expression, within: np.ndarray | None) -> None:
        unknown = np.isnan(value)
        if within is not None:
            unknown = unknown & (within if root.width is None else within[..., None])
        if unknown.any():
            raise InputError(
                f"{brief(self.undefined)} is undefined on some outcomes, where it compares a nan. "
                "Leave them out with where=, or guard the event, as in (x > 0) & (log(x) > 1)."
            )

    def _leaf(self, node: Expression) -> Any:
        if node.op == "variable":
            if node.detail not in self._columns:
                self._columns[node.detail] = evaluate_variable(node.detail, self.scope)
            return self._columns[node.detail]
        if node.op == "columns":
            matrix = self.scope.matrix(node.detail)
            return matrix.toarray() if hasattr(matrix, "toarray") else matrix
        if isinstance(node, Constant):
            if node.is_label:
                raise InputError(f"{brief(node)} is a label, but a number is needed here.")
            return node.detail
        if node.op == "statistic":
            raise InputError(
                f"{brief(node)} is a statistic of the whole distribution, so it can stand only "
                "inside a statement or a query. Use a number or a Parameter here."
            )
        if node.detail not in self.params:
            raise missing_parameter(node.detail, self.params, getattr(self.scope, "names", ()))
        value = self.params[node.detail]
        return float(value) if isinstance(value, (int, float)) else np.asarray(value, dtype=float)

    def fit(self, value: Any, arg: Expression, parent: Expression) -> Any:
        """An argument's value, with a component axis if only its parent has one."""
        if parent.width is None or arg.width is not None:
            return value
        return self.operations["widen"](value)

    def _decoded(self, node: Expression) -> Any:
        if node.op != "variable":
            return self.number(node)
        column = _read(node.detail, self.scope)
        return column.decoded() if isinstance(column, Coded) else _as_float(column)

    def _gated(self, node: Expression, events: list[Event]) -> Any:
        values = [self.fit(self.number(arg), arg, node) for arg in node.args]
        product = self.operations[node.op](*values)
        if isinstance(product, np.ndarray) and np.isfinite(product).all():
            return product
        for event in events:
            product = self.operations["gate"](product, self.fit(self.value(event), event, node))
        return product

    def _compare(self, node: Expression) -> Any:
        if node.parameters - node.names and any(self._holds_labels(arg) for arg in node.args):
            raise _numbers_against_labels(node)  # most likely a label without its quotes
        sides = [self._side(arg) for arg in node.args]
        if any(isinstance(side, Coded) for side in sides):
            return _compare_labels(node, sides)
        members = node.detail or ()
        if any(isinstance(arg, Constant) and arg.is_label for arg in node.args) or not all(
            isinstance(member, NUMBERS) for member in members
        ):
            raise _numbers_against_labels(node)
        sides = [self.fit(side, arg, node) for side, arg in zip(sides, node.args)]
        outcome = self._decide(node, sides)
        if not is_boolean(outcome):
            self.undefined = node
        return outcome

    def _decide(self, node: Expression, sides: list[Any]) -> Any:
        """A comparison of numbers, from the values of its sides."""
        return self.operations[node.op](*sides, *[node.detail] * (node.op == "isin"))

    def _holds_labels(self, node: Expression) -> bool:
        return node.op == "variable" and isinstance(_read(node.detail, self.scope), Coded)

    def _side(self, node: Expression) -> Any:
        if node.op == "variable":
            return _read(node.detail, self.scope)
        return node.detail if node.op == "constant" else self.value(node)


def _as_float(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.char not in "dg":
        return value.astype(float)
    return value


def _compare_labels(node: Expression, sides: list[Any]) -> np.ndarray:
    if node.op == "isin":
        return sides[0].isin(node.detail)
    first = 0 if isinstance(sides[0], Coded) else 1
    column, other = sides[first], sides[1 - first]
    if node.op not in ("eq", "ne"):
        raise InputError(
            f"{brief(node)} cannot be decided: {column.name} holds labels, which have no order. "
            "List the labels you mean with isin."
        )
    if not isinstance(other, Coded) and node.args[1 - first].op != "constant":
        raise _numbers_against_labels(node)
    if isinstance(constant := node.args[1 - first], Constant) and constant.width is None:
        other = constant.literal
    return column.equals(other) if node.op == "eq" else ~column.equals(other)


def _numbers_against_labels(node: Expression) -> InputError:
    return InputError(
        f"{brief(node)} compares numbers with labels, which are never equal. "
        "Write labels in quotes and numbers without."
    )
