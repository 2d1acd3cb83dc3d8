"""How far rounding may have moved the values on a declared grid, and what is computed from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.language.evaluation.walker import Walker, evaluate_variable
from mce.language.expression.kernels import stack
from mce.language.expression.nodes import Event, Expression
from mce.language.expression.operations import OPERATIONS
from mce.language.expression.trees import components

_EPSILON = float(np.finfo(float).eps)
# The relative error of a value that a few operations made, as linspace and geomspace do.
_FEW_ROUNDINGS = 4 * _EPSILON
# Steps that agree this well make an evenly spaced grid.
_EVEN = 1e-6
# Values nearer than this many errors were meant to differ, so nothing is taken for rounding.
_CROWDED = 16
# The digits that a grid point has as a decimal, counted from those of the step.
_DIGITS_OF_A_STEP = 4


class Rounding:
    """A running error analysis, for one comparison, floor or remainder."""

    def __init__(self, walker: Walker) -> None:
        self.walker = walker
        self.errors: dict[str, Any] = {}

    def snapped(self, node: Expression, sides: list[Any]) -> list[Any]:
        """The sides, with the first made equal to what it misses only by rounding."""
        if not self._applies_to(node):
            return sides
        error = sum(self.walker.fit(self._error(arg)[1], arg, node) for arg in node.args)
        if node.op != "isin":
            return [_snapped(sides[0], sides[1], error), sides[1]] if np.any(error) else sides
        if not node.detail:
            return sides
        members = np.sort(np.array(node.detail, dtype=float))
        nearest = members[np.searchsorted(members[:-1] / 2 + members[1:] / 2, sides[0])]
        return [_snapped(sides[0], nearest, error + _typed_error(nearest))]

    def stepped(self, node: Expression, plain: Any) -> Any:
        """A floor or a remainder, taken at the jump wherever it misses one only by rounding."""
        if not self._applies_to(node):
            return plain
        if node.op == "mod":
            return self._error(node)[0]
        value, error = self._error(node.args[0])
        return np.floor(_snapped(value, np.round(value), error))

    def _applies_to(self, node: Expression) -> bool:
        for name in node.names:
            is_listed = self.walker.scope.labels(name) is not None
            values = 0.0 if is_listed else evaluate_variable(name, self.walker.scope)
            self.errors[name] = grid_errors(np.asarray(values, dtype=float))
        return bool(node.names) and all(error is not None for error in self.errors.values())

    def _error(self, node: Expression) -> tuple[Any, Any]:
        """The node's value, and a bound on its error. Whole numbers have none."""
        if node.op in ("columns", "vector"):
            values, errors = zip(*map(self._error, components(node)))
            return stack(*values), stack(*errors)
        if not node.args or isinstance(node, Event) or node.op in ("apply", "floor"):
            value = self.walker.number(node)
            return value, self.errors[node.detail] if node.op == "variable" else _typed_error(value)
        found = [[self.walker.fit(x, arg, node) for x in self._error(arg)] for arg in node.args]
        values, errors = zip(*found)
        if node.op == "add":
            value, carried = sum(values), sum(errors)
        else:
            operation = OPERATIONS[node.op].numpy
            value, carried = operation(*values), 0.0
            for at, error in enumerate(errors):
                if np.any(error):
                    moved = (
                        np.abs(
                            operation(*values[:at], values[at] + step, *values[at + 1 :]) - value
                        )
                        for step in (error, -error)
                    )
                    # The smaller change, since the other may cross a jump.
                    carried = carried + np.nan_to_num(np.fmin(*moved), posinf=0.0)
        if node.op == "mod":
            divisor = values[1]
            carried = errors[0] + np.abs(values[0] / divisor) * errors[1]
            value = _snapped(_snapped(value, divisor, carried) % divisor, 0.0, carried)
        return value, carried + _typed_error(value)


def _typed_error(value: Any) -> Any:
    return np.where(np.floor(value) < value, _FEW_ROUNDINGS / 2 * np.abs(value), 0.0)


def _snapped(value: Any, target: Any, error: Any) -> Any:
    miss = np.abs(np.subtract(value, target, dtype=float))
    # Different whole numbers never merge, nor does one with a half.
    return np.where((miss <= error) & (miss < 1 / _CROWDED), target, value)


def grid_errors(values: np.ndarray) -> Any:
    """How far each value may be from the one meant; None if some are too close to tell."""
    if (values == np.floor(values)).all():
        return 0.0
    ordered = np.sort(values, axis=None)
    steps, errors = np.diff(ordered), _FEW_ROUNDINGS * np.abs(values)
    if (steps < _CROWDED * _FEW_ROUNDINGS * np.abs(ordered[1:])).any():
        return None
    if len(steps) < 2 or np.ptp(steps) > _EVEN * steps[0]:
        return errors
    # An even grid is a start plus multiples of a step, so even its 0 has the error of its ends.
    # With arange the step's own error builds up, which shows in the distance from a short decimal.
    size = max(-ordered[0], ordered[-1])
    digits = np.clip(_DIGITS_OF_A_STEP - np.floor(np.log10(steps[0])), -300, 300)
    drift = np.abs(values - np.round(values, int(digits)))
    drift = np.where(drift <= values.size * _EPSILON * size, drift, 0.0)
    return np.where(values == values.flat[0], errors, _FEW_ROUNDINGS * size + drift)
