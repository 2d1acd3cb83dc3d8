"""Interval arithmetic on many boxes at once.

A comparison, an absolute value, a maximum or a minimum is smooth on each side of its *switch*.
A box may stand for just its part on one side, where derivatives then bound an expression closely.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mce.language.calculus import singular_points
from mce.language.expression.nodes import Constant, Event, Expression
from mce.language.expression.operations import COMPARISONS, OPERATIONS, Singular
from mce.language.expression.ranges import Range
from mce.language.expression.structure import walk
from mce.program.arrays import EPSILON
from mce.quadrature.support import GENERIC, Support

# Boxes are not cut further out than this, nor nearer to 0 than its reciprocal.
HORIZON = 1e60
_TWO_SIDED = frozenset((*COMPARISONS, "abs", "maximum", "minimum"))
_EXACT = frozenset(("neg", "abs", "maximum", "minimum"))


class Switches(NamedTuple):
    """`sided` are those that a box may take a side of, by key; `others` are the remaining ones."""

    sided: dict[Hashable, Expression]
    others: list[Singular]

    @staticmethod
    def of(
        formulas: Iterable[Expression], support: Support, events: Iterable[Expression] = ()
    ) -> Switches:
        """Of the `events` that bound the region, only the sided switches are of any use."""
        found = Switches({}, [])
        for expressions, others in (formulas, found.others), (events, []):
            for node in {id(n): n for whole in expressions for n in walk(whole)}.values():
                for point in _breaks(node):
                    if node.op in _TWO_SIDED and _is_thin(point.of, support):
                        found.sided.setdefault(_key(node), point.of)
                    else:
                        others.append(point)
        return found


def _is_thin(switch: Expression, support: Support) -> bool:
    """Only a smooth function of real variables is sure to be 0 on a set of no size."""
    is_smooth = not any(_breaks(node) or node.op == "apply" for node in walk(switch))
    return is_smooth and switch.names.isdisjoint(support.discrete)


def _breaks(node: Expression) -> list[Singular]:
    return [point for point in singular_points(node) if point.kind != "pole"]


def _key(node: Expression) -> Hashable:
    return node.args[0].key, (Constant(0.0) if node.op == "abs" else node.args[1]).key


def _widened(found: Range) -> Range:
    """Rounded outward, since a later difference may magnify the error. Whole numbers are exact."""
    lo, hi = (
        np.where((end == np.rint(end)) & (abs(end) < 2**53), end, end * (1 + way * np.sign(end)))
        for end, way in zip(found, (-EPSILON, EPSILON))
    )
    return lo, hi


class Boxes:
    """`lo` and `hi` have a row per variable. `sides` has a row per sided switch: the sign that
    is assumed for it in each box, or 0."""

    def __init__(
        self, support: Support, switches: Switches, lo: Any, hi: Any, sides: np.ndarray
    ) -> None:
        self.support, self.switches = support, switches
        self.lo, self.hi, self.sides = lo, hi, sides
        self._assumed = {key: row for key, row in zip(switches.sided, sides) if row.any()}
        self._known: dict[int, tuple[Expression, Range]] = {}

    @staticmethod
    def whole(support: Support, switches: Switches) -> Boxes:
        lo, hi = support.box
        return Boxes(support, switches, lo, hi, np.zeros((len(switches.sided), 1)))

    @staticmethod
    def at(support: Support, points: np.ndarray) -> Boxes:
        return Boxes(support, Switches({}, []), points, points, np.zeros((0, points.shape[1])))

    def __len__(self) -> int:
        return self.lo.shape[1]

    def some(self, chosen: np.ndarray) -> Boxes:
        parts = (part[:, chosen] for part in (self.lo, self.hi, self.sides))
        return Boxes(self.support, self.switches, *parts)

    def joined(self, other: Boxes) -> Boxes:
        pairs = zip((self.lo, self.hi, self.sides), (other.lo, other.hi, other.sides))
        return Boxes(self.support, self.switches, *map(np.hstack, pairs))

    def centres(self) -> Boxes:
        """A point of each box, with the box's own sides."""
        points = np.array([self._cuts(axis, GENERIC) for axis in range(len(self.lo))])
        for row, name in zip(points, self.support.names):
            row[:] = self.support.snapped(name, row, -1)
        return Boxes(self.support, self.switches, points, points, self.sides)

    def range(self, node: Expression) -> Range:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._enclose(node)
        return self._known[id(node)][1]

    def ranges(self, nodes: Iterable[Expression]) -> np.ndarray:
        """The lower and the upper bounds, with a row per expression. Where none is known, ±inf."""
        found = [self.range(node) for node in nodes]
        table = np.empty((2, len(found), len(self)))
        for row, (lo, hi) in enumerate(found):
            table[0, row], table[1, row] = lo, hi
        return np.where(np.isnan(table), np.array([-np.inf, np.inf])[:, None, None], table)

    def _enclose(self, node: Expression) -> Range:
        if node.op == "constant":
            return np.float64(node.detail), np.float64(node.detail)
        if node.op == "variable":
            axis = self.support.names.index(node.detail)
            return self.lo[axis], self.hi[axis]
        if node.op == "apply":
            spelt = getattr(node.detail, "expression", lambda *_: None)(*node.args)
            return (-np.inf, np.inf) if spelt is None else self.range(spelt)
        row, ranges = OPERATIONS[node.op], [self.range(arg) for arg in node.args]
        if node.op == "add":
            return reduce(lambda total, term: _widened(row.range(total, term)), ranges)
        found = row.range(*ranges, *[node.detail] * (node.op == "isin"))
        found = found if isinstance(node, Event) or node.op in _EXACT else _widened(found)
        if node.op not in _TWO_SIDED or (side := self._assumed.get(_key(node))) is None:
            return found
        if node.op in COMPARISONS:
            branch: Range = (1.0 * row.numpy(side, 0.0),) * 2
        else:
            first, second = ranges[0], (-ranges[0][1], -ranges[0][0])
            second = second if node.op == "abs" else ranges[1]
            takes_first = side < 0 if node.op == "minimum" else side > 0
            branch = tuple(np.where(takes_first, a, b) for a, b in zip(first, second))
        return np.where(side, branch[0], found[0]), np.where(side, branch[1], found[1])

    def is_empty(self, events: list[Expression]) -> np.ndarray:
        """Whether an event fails throughout the box, or it has no part on its assumed sides."""
        lo, hi = self.ranges(self.switches.sided.values())
        is_barred = ((self.sides > 0) & (hi <= 0)) | ((self.sides < 0) & (lo >= 0))
        is_barred &= (lo != 0) | (hi != 0)  # a switch that is 0 in floats may be on either side
        return is_barred.any(axis=0) | (self.ranges(events)[1] == 0).any(axis=0)

    def crossings(self) -> tuple[np.ndarray, np.ndarray]:
        """Which sided switches, and which others, may lie in each box with no side assumed."""
        lo, hi = self.ranges(self.switches.sided.values())
        sided = (self.sides == 0) & (lo <= 0) & (hi >= 0)
        others = np.zeros((len(self.switches.others), len(self)), bool)
        for row, point in zip(others, self.switches.others):
            lo, hi = self.ranges([point.of])[:, 0] - point.at
            nearest = np.ceil(lo / point.step) * point.step if point.step else 0.0
            row[:] = (lo < hi) & (lo <= nearest) & (nearest <= hi)
        return sided, others

    def on_both_sides(self, switch: np.ndarray) -> Boxes:
        """Each box twice, once on either side of its switch."""
        both = self.joined(self)
        sides = both.sides.copy()
        sides[np.tile(switch, 2), np.arange(len(both))] = np.repeat([1.0, -1.0], len(self))
        return Boxes(self.support, self.switches, both.lo, both.hi, sides)

    def can_be_cut(self) -> np.ndarray:
        """By variable and box."""
        lo, hi = np.clip(self.lo, -HORIZON, HORIZON), np.clip(self.hi, -HORIZON, HORIZON)
        is_beyond = (np.maximum(lo, -hi) >= HORIZON).any(axis=0)
        return (
            hi - lo > np.maximum(16 * np.spacing(np.maximum(-lo, hi)), 2 / HORIZON)
        ) & ~is_beyond

    def cut(self, axes: np.ndarray, pieces: int) -> Boxes:
        """Each box in pieces along each of its chosen axes."""
        boxes = self
        for axis, name in enumerate(self.support.names):
            chosen = axes[axis]
            whole, parts = boxes.some(~chosen), boxes.some(chosen)
            inner = parts._cuts(axis, np.arange(1, pieces)[:, None] / pieces)
            inner[0] = np.where((parts.lo[axis] < 0) & (parts.hi[axis] > 0), 0.0, inner[0])
            for end, other, side in (parts.hi, parts.lo, 1), (parts.lo, parts.hi, -1):
                is_last = (side * end[axis] > HORIZON) & (side * other[axis] > HORIZON**0.5)
                inner[0] = np.where(is_last, side * HORIZON, inner[0])
            inner.sort(axis=0)
            lo = np.vstack([parts.lo[axis], self.support.snapped(name, inner, 1)]).ravel()
            hi = np.vstack([self.support.snapped(name, inner, -1), parts.hi[axis]]).ravel()
            kept = lo <= hi if name in self.support.discrete else lo < hi
            source = np.tile(np.arange(len(parts)), pieces)[kept]
            parts = parts.some(source)
            parts.lo[axis], parts.hi[axis] = lo[kept], hi[kept]
            boxes = whole.joined(parts)
            axes = np.hstack([axes[:, ~chosen], axes[:, chosen][:, source]])
        return boxes

    def _cuts(self, axis: int, shares: Any) -> np.ndarray:
        """Points across each box: evenly spaced if it is narrow, and else by their logarithms."""
        lo, hi = (np.clip(end[axis], -HORIZON, HORIZON) for end in (self.lo, self.hi))
        near, far = np.where(lo * hi > 0, np.minimum(abs(lo), abs(hi)), 0), np.maximum(-lo, hi)
        # A box that reaches 0 is first cut in plain units, and then ever closer to 0.
        unit = np.where(near > 0, near, np.where(far > 2, 1.0, np.minimum(far, far**2) / 16))
        unit = np.maximum(unit, 1 / HORIZON)
        start, stop = np.arcsinh(lo / unit), np.arcsinh(hi / unit)
        spread = unit * np.sinh(start + shares * (stop - start))
        points = np.where(far < 2 * near, lo + shares * (hi - lo), spread)
        return np.clip(points, self.lo[axis], self.hi[axis])
