"""Points that remember their distance from a cut, and expressions evaluated at them.

In float64, 1 - x is 0 for every x within 1e-16 of 1, where a density may still have mass. So a
coordinate is an anchor plus offsets, and sums and products carry the parts separately.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mce.language.evaluation.logarithms import signed_log
from mce.language.evaluation.walker import MappingScope, Walker
from mce.language.expression.nodes import Expression

_HALF_MANTISSA = 2.0**27 + 1
_LARGEST_EXPANDED_POWER = 32
# f(a + d) − f(a) without cancellation, given f(a), a and d.
_INCREMENTS: dict[str, Callable[..., Any]] = {
    "log": lambda value, a, d: np.log1p(d / a),
    "sqrt": lambda value, a, d: value * np.expm1(np.log1p(d / a) / 2),
    "pow": lambda value, a, d, exponent: value * np.expm1(exponent * np.log1p(d / a)),
    "exp": lambda value, a, d: value * np.expm1(d),
    "sin": lambda value, a, d: 2 * np.cos(a + d / 2) * np.sin(d / 2),
    "cos": lambda value, a, d: -2 * np.sin(a + d / 2) * np.sin(d / 2),
}
_SCALE_FREE = ("log", "sqrt", "pow")
_CLOSE = 1e-2
_CANCELLED = 0.25
_LOG_OF_SUBNORMAL = 700.0


class Split(NamedTuple):
    """A number: its value at the anchors, the rounding error there, and what each offset adds."""

    anchor: Any
    error: Any = 0.0
    outer: Any = 0.0
    inner: Any = 0.0

    def total(self) -> Any:
        return self.anchor + self.error + self.outer + self.inner

    def merged(self) -> Split:
        """As one number wherever the parts cancel, since a product would magnify their rounding."""
        total = self.total()
        cancels = abs(total) < _CANCELLED * abs(self.anchor)
        if not np.any(cancels):
            return self
        rest = [np.where(cancels, 0.0, part) if np.any(part) else part for part in self[1:]]
        return Split(np.where(cancels, total, self.anchor), *rest)

    def plus(self, other: Split) -> Split:
        anchor = self.anchor + other.anchor
        absorbed = anchor - self.anchor
        lost = (self.anchor - (anchor - absorbed)) + (other.anchor - absorbed)
        error = self.error + other.error + lost
        return Split(anchor, error, self.outer + other.outer, self.inner + other.inner)

    def times(self, other: Split) -> Split:
        anchor = self.anchor * other.anchor
        (a, b), (c, d) = _halves(self.anchor), _halves(other.anchor)
        lost = ((a * c - anchor) + a * d + b * c) + b * d
        error = lost + self.anchor * other.error + self.error * other.anchor
        left, right = self.anchor + self.error, other.anchor + other.error + other.outer
        outer = left * other.outer + self.outer * right
        inner = (left + self.outer) * other.inner + self.inner * (right + other.inner)
        return Split(anchor, error, outer, inner)


def _halves(value: Any) -> tuple[Any, Any]:
    """Two numbers of 26 bits each, whose products are exact."""
    scaled = _HALF_MANTISSA * value
    upper = scaled - (scaled - value)
    return upper, value - upper


def _crest_error(op: str, value: Any, angle: Any) -> Any:
    """What rounding took from a sine or cosine near ±1. Without it, 1 − cos(x) can be negative."""
    if op not in ("sin", "cos"):
        return 0.0
    other, height = np.sin(angle) if op == "cos" else np.cos(angle), abs(value)
    return np.where(abs(other) < _CLOSE, np.sign(value) * (1 - height - other**2 / (1 + height)), 0)


def whole_power(node: Expression, highest: int = _LARGEST_EXPANDED_POWER) -> int:
    """The exponent of a small positive whole power, else 0."""
    exponent = node.args[1].detail if node.op == "pow" and node.args[1].op == "constant" else 0
    return int(exponent) if 0 < exponent <= highest and exponent % 1 == 0 else 0


def _may_overflow_inside(node: Expression) -> bool:
    """Whether the value can be a float though an argument is not, as in log(1 + exp(x))."""
    kind = node.op in ("log", "sqrt", "mul", "div") and node.width is None
    return kind and all(arg.names for arg in node.args)


class Points(Walker):
    """Evaluates expressions at some points, each subexpression once.

    `pins` maps a sum's key to two masks: where it is zero at the outer anchor, and where at the
    inner one. Unless `precise`, the arithmetic is ordinary. Callers silence float warnings.
    """

    def __init__(
        self,
        coordinates: Mapping[str, Split],
        precise: bool = True,
        pins: Mapping[Hashable, tuple[Any, Any]] | None = None,
    ) -> None:
        self.coordinates, self.precise, self.pins = coordinates, precise, pins or {}
        self.columns = {name: np.asarray(split.total()) for name, split in coordinates.items()}
        super().__init__(MappingScope(self.columns), None)
        self._known: dict[int, tuple[Expression, Any]] = {}
        self._products: dict[tuple[int, bool], tuple[Expression, Split]] = {}
        self._logs: dict[int, tuple[Expression, Any]] = {}

    def value(self, node: Expression) -> Any:
        if id(node) not in self._known:
            if self.precise and node.op == "add":
                value = self._split(node).total()
                if not np.isfinite(value).all():
                    value = np.where(np.isfinite(value), value, super().value(node))
            else:
                value = super().value(node)
                if _may_overflow_inside(node):
                    sound = abs(value) < (_LOG_OF_SUBNORMAL if node.op == "log" else np.inf)
                    value = value if np.all(sound) else np.where(sound, value, self._by_logs(node))
            self._known[id(node)] = node, value
        return self._known[id(node)][1]

    def logs(self, node: Expression) -> tuple[Any, Any]:
        """The logarithm of the absolute value, and the sign."""
        if id(node) not in self._logs:
            self._logs[id(node)] = node, signed_log(node, self.number)
        return self._logs[id(node)][1]

    def _by_logs(self, node: Expression) -> Any:
        size, sign = self.logs(node.args[0] if node.op == "log" else node)
        return np.where(sign > 0, size, np.nan) if node.op == "log" else sign * np.exp(size)

    def _split(self, node: Expression, pinned: bool = False) -> Split:
        """Inside a `pinned` sum the anchor must stay the value at the anchors."""
        if node.op != "mul":
            return self._split_anew(node, pinned)
        if (id(node), pinned) not in self._products:  # a basis shares its partial products
            self._products[id(node), pinned] = node, self._split_anew(node, pinned)
        return self._products[id(node), pinned][1]

    def _split_anew(self, node: Expression, pinned: bool) -> Split:
        op, args = node.op, node.args
        if op == "variable" and node.detail in self.coordinates:
            return self.coordinates[node.detail]
        if op == "add":
            pinned = pinned or bool(self.pins and node.key in self.pins)
            terms = [self._split(arg, pinned) for arg in args]
            return self._pinned(node, reduce(Split.plus, terms))
        if op == "neg":
            return Split(*[-part for part in self._split(args[0], pinned)])
        if op == "mul" and args[0].names and args[1].names:
            return self._factor(args[0], pinned).times(self._factor(args[1], pinned))
        if op == "mul":
            return self._split(args[0], pinned).times(self._split(args[1], pinned))
        if op == "div" and not args[1].names:
            return self._split(args[0], pinned).times(Split(np.divide(1.0, self.number(args[1]))))
        if exponent := whole_power(node):
            return reduce(Split.times, [self._factor(args[0], pinned)] * exponent)
        if op == "abs":
            return self._split(args[0], pinned).times(Split(np.sign(self.number(args[0]))))
        if op in _INCREMENTS and args[0].names and not any(arg.names for arg in args[1:]):
            return self._function(node)
        return Split(self.number(node))

    def _factor(self, node: Expression, pinned: bool) -> Split:
        split = self._split(node, pinned)
        return split if pinned else split.merged()

    def _function(self, node: Expression) -> Split:
        """A smooth function, as its value at the anchors plus an increment where that is small."""
        split, rest = self._split(node.args[0]), [self.number(arg) for arg in node.args[1:]]
        step = split.error + split.outer + split.inner
        close = abs(step) < _CLOSE * (abs(split.anchor) if node.op in _SCALE_FREE else 1.0)
        if not np.any(close & (step != 0)):
            return Split(self.number(node))
        anchor = self.operations[node.op](split.anchor, *rest)
        increment = np.where(close, _INCREMENTS[node.op](anchor, split.anchor, step, *rest), 0.0)
        error = np.where(close, _crest_error(node.op, anchor, split.anchor), 0.0)
        anchor = np.where(close, anchor, self.number(node))
        is_inner = not node.names.isdisjoint(list(self.coordinates)[1:])
        return Split(anchor, error, *((0.0, increment) if is_inner else (increment, 0.0)))

    def _pinned(self, node: Expression, split: Split) -> Split:
        if not self.pins or node.key not in self.pins:
            return split
        outer, inner = self.pins[node.key]
        # In 1e-20 + 50*(1 - x) the rest is exactly 0 at the anchor, so the constant is no rounding.
        if constant := sum(arg.detail for arg in node.args if arg.op == "constant"):
            is_exact = split.anchor + split.error == constant
            outer, inner = outer & ~is_exact, inner & ~(is_exact & (split.outer == 0))
        anchor, error = [np.where(outer | inner, 0.0, part) for part in split[:2]]
        return Split(anchor, error, np.where(inner, 0.0, split.outer), split.inner)
