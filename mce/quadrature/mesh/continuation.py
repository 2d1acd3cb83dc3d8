"""Expressions of one variable at distances from a cut that are too great or too small for floats.

The variable is known there by its logarithm, and sums, products, powers, exponentials and
logarithms are worked out from that. Whatever else has run out of floats is a power or a logarithm
of the distance, and goes on as a straight line.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mce.language.expression.kernels import log_directly
from mce.language.expression.nodes import Event, Expression
from mce.language.expression.operations import OPERATIONS
from mce.quadrature.points import Points

# The step, in e-folds, over which a slope is measured.
_STRIDE = 20.0
# Floats hold numbers up to this logarithm with all their digits.
_IN_FLOATS = 660.0
# A sum this much smaller than its terms vanishes at the cut, and logarithms would lose it.
_VANISHING = 1e-9
# Values whose steps differ by this share lie on no line, and could only be sent the wrong way.
_BENT = 0.5


class Number(NamedTuple):
    """A value, which may have left the floats, with the logarithm of its size and its sign."""

    value: Any
    size: Any
    sign: Any

    @classmethod
    def of(cls, value: Any) -> Number:
        return cls(value, *log_directly(value))

    @classmethod
    def from_logs(cls, size: Any, sign: Any) -> Number:
        return cls(sign * np.exp(size), size, sign)


class Continuation:
    """Points that lie `excess` e-folds past the last ones at which floats serve.

    `scaled` gives those last points, with their distances from the cut multiplied by a factor.
    """

    def __init__(self, scaled: Callable[[Any], Points], excess: np.ndarray) -> None:
        self.excess = excess
        self._last = [scaled(np.exp(-k * _STRIDE * np.sign(excess))) for k in range(3)]
        self._known: dict[int, tuple[Expression, Number]] = {}

    def read(self, node: Expression) -> Number:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._read(node)
        return self._known[id(node)][1]

    def _read(self, node: Expression) -> Number:
        op, last = node.op, self._last[0]
        if not node.names:
            return Number(last.number(node), *last.logs(node))
        if op == "variable":
            return self._straight(node)
        if isinstance(node, Event):
            return Number.of(last.number(node))
        args = [self.read(arg) for arg in node.args]
        first, second = args[0], args[-1]
        if op == "add":
            return self._sum(node, args)
        if op in ("neg", "abs"):
            sign = -first.sign if op == "neg" else 1.0
            return Number(sign * abs(first.value), first.size, sign)
        if op == "exp":
            return Number.from_logs(first.value, 1.0)
        if op == "log":
            return Number.of(np.where(first.sign > 0, first.size, np.nan))
        plain = Number.of(OPERATIONS[op].numpy(*[node.detail] * (op == "apply"), *self._args(args)))
        holds = reduce(np.logical_and, [abs(part.size) < _IN_FLOATS for part in [plain, *args]])
        if op in ("mul", "div"):
            size = first.size + (second.size if op == "mul" else -second.size)
            is_gated = [isinstance(arg, Event) and last.number(arg) == 0 for arg in node.args]
            size = np.where(is_gated[0] | is_gated[1], -np.inf, size)
            other = Number.from_logs(size, first.sign * second.sign)
        elif op in ("pow", "sqrt"):
            exponent = 0.5 if op == "sqrt" else second.value
            other = Number.from_logs(exponent * first.size, np.power(first.sign, exponent))
        else:
            other = self._straight(node)
        return _choose(holds, plain, other)

    @staticmethod
    def _args(args: list[Number]) -> list[Any]:
        return [np.clip(arg.value, -1e300, 1e300) for arg in args]

    def _sum(self, node: Expression, terms: list[Number]) -> Number:
        top = reduce(np.maximum, [term.size for term in terms])
        scaled = sum(
            term.sign * np.where(term.size == top, 1.0, np.exp(term.size - top)) for term in terms
        )
        total = Number.from_logs(top + np.log(abs(scaled)), np.where(scaled < 0, -1.0, 1.0))
        total = _choose(abs(top) < _IN_FLOATS, Number.of(sum(t.value for t in terms)), total)
        largest = reduce(np.maximum, [abs(self._last[0].number(arg)) for arg in node.args])
        vanishes = abs(self._last[0].number(node)) < _VANISHING * largest
        return _choose(vanishes, self._straight(node), total) if np.any(vanishes) else total

    def _straight(self, node: Expression) -> Number:
        """A power is straight in its logarithm, and a logarithm is straight as it stands."""
        size, bend = self._line([points.logs(node)[0] for points in self._last])
        value, other_bend = self._line([points.number(node) for points in self._last])
        power = Number.from_logs(size, self._last[0].logs(node)[1])
        return _choose(other_bend < np.fmin(bend, _BENT), Number.of(value), power)

    def _line(self, values: list[Any]) -> tuple[Any, Any]:
        """The line through the last two of three values, and how far the third is off it."""
        last, first, second = values
        slope = np.nan_to_num((last - first) / _STRIDE, posinf=0.0, neginf=0.0)
        bend = abs((first - second) / (last - first) - 1)
        halves = np.round(2 * slope) / 2  # a long way multiplies the slope's rounding
        slope = np.where(abs(slope - halves) < 1e-12, halves, slope)
        # Steps that shrink, as those of x do towards 0, have run their course.
        return last + np.where(bend > 1.5, 0.0, slope) * abs(self.excess), bend


def _choose(condition: Any, first: Number, second: Number) -> Number:
    return Number(*[np.where(condition, one, other) for one, other in zip(first, second)])
