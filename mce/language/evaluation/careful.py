"""Evaluation that answers about the numbers which the user meant, where floats would not.

A grid's values compare as equal to numbers a few roundings away, narrow floats compare in their
own precision, large integers stay apart, and a part that overflows is taken in logarithms.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from mce.language.evaluation import integers
from mce.language.evaluation.logarithms import signed_log
from mce.language.evaluation.rounding import Rounding
from mce.language.evaluation.walker import Params, Scope, Walker
from mce.language.expression.kernels import stack
from mce.language.expression.nodes import Constant, Expression
from mce.language.expression.trees import components

_MAY_RETURN_TO_RANGE = frozenset(("log", "log1p", "sqrt", "mul", "div", "pow"))
# Below this, a float has lost digits to underflow.
_SMALLEST_NORMAL = np.finfo(float).tiny


class CarefulWalker(Walker):
    """The walker for data and for grids."""

    def __init__(self, scope: Scope, params: Params | None) -> None:
        super().__init__(scope, params)
        self._types: dict[str, np.dtype] = {}
        self._out_of_range = False  # whether a steep part has overflowed or underflowed

    def value(self, node: Expression) -> Any:
        if node.op == "mod" and self._has_large_integers(node):
            return np.asarray(self._exactly(node), dtype=float)
        value = super().value(node)
        if node.op == "variable":
            self._types[node.detail] = np.asarray(value).dtype
        elif node.op == "add" and self._may_cancel_large_integers(node):
            value = np.asarray(self._exactly(node), dtype=float)
        elif node.op in ("floor", "mod") and self._is_on_grid(node):
            value = Rounding(self).stepped(node, value)
        if not node.is_steep:
            return value
        if self._out_of_range and node.op in _MAY_RETURN_TO_RANGE:
            return self._through_logarithms(node, value)
        self._out_of_range = self._out_of_range or not _in_range(value).all()
        return value

    def _may_cancel_large_integers(self, node: Expression) -> bool:
        """Whether a sum is like `end - start` or `id - 2**60`, whose terms floats would round."""
        if not any(kind.kind in "iuO" for kind in self._types.values()):
            return False
        terms = [arg.args[0] if arg.op == "neg" else arg for arg in node.args]
        return all(not term.args or not term.names for term in terms) and self._has_large_integers(
            node
        )

    def _is_on_grid(self, node: Expression) -> bool:
        return getattr(self.scope, "is_grid", False) and not node.is_steep

    def _through_logarithms(self, node: Expression, plain: Any) -> Any:
        """The value, mended where an argument such as factorial(200) was beyond the floats."""
        if node.width is not None:
            return stack(*map(self.number, components(node)))
        direct = Walker(self.scope, self.params).number
        argument = 1.0 + node.args[0] if node.op == "log1p" else node.args[0]
        is_log = node.op in ("log", "log1p")
        size, sign = signed_log(argument if is_log else node, self._operand)
        mended = np.where((sign > 0) | (size == -np.inf), size, np.nan) if is_log else None
        mended = sign * np.exp(size) if mended is None else mended
        steep = [direct(arg) for arg in node.args if arg.is_steep]
        sound = reduce(np.logical_and, map(_in_range, steep), np.True_)
        if node.op == "log1p":
            sound = sound | np.isfinite(plain)
        return np.where(sound | np.isnan(mended), plain, mended)

    def _operand(self, node: Expression) -> Any:
        return np.asarray(self.number(node), dtype=float)

    def _decide(self, node: Expression, sides: list[Any]) -> Any:
        if self._has_large_integers(node) and all(map(integers.is_rational, node.args)):
            exact = [self.fit(self._exactly(arg), arg, node) for arg in node.args]
            return integers.decide(node, exact)
        types = [self._precision(name) for name in node.names]
        if types and min(kind.itemsize for kind in types) < 8:
            return self._decide_narrow(node, sides, types)
        if getattr(self.scope, "is_grid", False):
            sides = Rounding(self).snapped(node, sides)
        return super()._decide(node, sides)

    def _decide_narrow(self, node: Expression, sides: list[Any], types: list[np.dtype]) -> Any:
        """A literal takes the precision of the columns that it meets, as in NumPy."""
        if node.width is not None and len(set(types)) > 1:
            return stack(*map(self.value, components(node)))
        if len(set(types)) == 1 and any(arg.args for arg in node.args) and not node.is_steep:
            narrow = _NarrowWalker(self.scope, self.params, types[0])
            sides = [self.fit(narrow.number(arg), arg, node) for arg in node.args]
        elif node.op == "isin" or not all(arg.names for arg in node.args):
            sides = [np.asarray(side).astype(np.result_type(*types)) for side in sides]
        return super()._decide(node, sides)

    def _type(self, name: str) -> np.dtype:
        if name not in self._types:
            listed = self.scope.labels(name) is not None
            self._types[name] = np.dtype(float) if listed else self.scope.column(name).dtype
        return self._types[name]

    def _precision(self, name: str) -> np.dtype:
        kind = self._type(name)
        return kind if kind.kind == "f" else np.dtype(float)

    def _side(self, node: Expression) -> Any:
        side = super()._side(node)
        if node.op == "variable" and isinstance(side, np.ndarray):
            self._types[node.detail] = side.dtype
        return side

    def _has_large_integers(self, node: Expression) -> bool:
        if node.op == "mod" and not integers.is_rational(node):
            return False
        if any(self._type(name).kind in "iuO" for name in node.names):
            return True
        return integers.has_rounded_literal(node)

    def _exactly(self, node: Expression) -> Any:
        """The value in integers and fractions, which do not round."""
        if isinstance(node, Constant):
            return integers.literal(node)
        if node.op == "variable":
            return self._leaf(node)
        if node.op in ("columns", "vector"):
            return stack(*[integers.unbounded(self._exactly(part)) for part in components(node)])
        if not integers.is_arithmetic(node):
            return self.number(node)
        values = [self.fit(self._exactly(arg), arg, node) for arg in node.args]
        return integers.compute(node.op, values)


class _NarrowWalker(Walker):
    """Arithmetic in the columns' own precision, so that x - 0.3 is 0 where x holds 0.3."""

    def __init__(self, scope: Scope, params: Params | None, kind: np.dtype) -> None:
        super().__init__(scope, params)
        self._kind = kind

    def number(self, node: Expression) -> Any:
        return np.asarray(self.value(node)).astype(self._kind, copy=False)


def _in_range(value: Any) -> Any:
    size = np.abs(value)
    return (size >= _SMALLEST_NORMAL) & (size < np.inf)
