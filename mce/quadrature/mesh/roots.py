"""Where an expression changes sign along lines of one variable.

Lines and parabolas have formulas. For the rest, interval arithmetic discards the segments that
cannot hold a zero, so none is missed however close together they lie.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.calculus import derivative, jumps_with
from mce.language.expression.nodes import Expression
from mce.language.expression.structure import walk
from mce.program.arrays import LAST_BITS
from mce.quadrature.intervals import enclose
from mce.quadrature.points import Points, Split
from mce.quadrature.singularities import LEVEL, coefficients

# Values at the positions (lines, k), for the lines with the given indices.
Lines = Callable[[np.ndarray, np.ndarray], np.ndarray]
Interval = tuple[float, float]

# With more segments than this on a line, zeros are taken to go on for ever, as those of a sine do.
_FEW = 96
# The most zeros that are sought within the focus: on a single line, and on each of many.
_MOST_ZEROS, _MOST_BRANCHES = 20_000, 256
# The most boxes that are followed towards the common zeros of two expressions.
_MOST_BOXES = 1024
# Zeros are sought between these powers of ten, on either side of 0.
_DECADES, _DECADES_IN_A_PLANE = 30, 12
# The square root of the rounding unit, and a margin.
_FLAT = 1e-7
# Enough rounds of eightfold division to reach the last bit.
_ROUNDS = 24
_EIGHTHS = np.linspace(0.0, 1.0, 9)
# Trial points, as shares of a bracket: around the secant's zero, and evenly in case that is poor.
_AROUND = np.array([-3e-2, -1e-3, -1e-6, -1e-10, 0.0, 1e-10, 1e-6, 1e-3, 3e-2])


class Zeros:
    """The zeros in `name` of one expression, as functions of the other variable if there is one.

    If there is no end to them, only those within the `focus` are found.
    """

    def __init__(
        self, expression: Expression, singular: bool, name: str, ends: Interval, focus: Interval
    ) -> None:
        self.expression, self.singular, self.name = expression, singular, name
        self.ends, self.focus, self.is_endless = ends, focus, False
        self.terms = coefficients(expression, name)
        self.degree = len(self.terms) - 1 if self.terms else np.inf

    def along(self, other: dict[str, Split], count: int) -> np.ndarray:
        """A row per zero and a column per line; nan where there is none."""
        if self.degree > 2:
            if len(self.expression.names) == 1:
                return np.broadcast_to(self._fixed, (len(self._fixed), count))
            ((name, split),) = other.items()
            # Cells above one another share their lines.
            lines, copies = np.unique(np.broadcast_to(split.total(), count), return_inverse=True)
            return self._search({name: lines}, len(lines))[:, copies]
        terms = self._terms(other, count)
        linear = -terms[0] / terms[1]
        if self.degree == 1:
            return linear[None]
        vertex, squared = self._vertex(other, terms)
        half = np.copysign(np.sqrt(squared), vertex)
        larger = vertex + half
        smaller = np.where(abs(half) > abs(vertex) / 2, terms[0] / terms[2] / larger, vertex - half)
        return np.where(terms[2] == 0, linear, np.sort([smaller, larger], axis=0))

    def turns(self, other: dict[str, Split], count: int) -> list[np.ndarray]:
        """Values whose signs change where zeros appear, leave or pass through infinity."""
        if self.degree > 2:
            points = [Points({**other, self.name: Split(end)}, False) for end in self._span]
            return [each.number(self.expression) + np.zeros(count) for each in points]
        terms = self._terms(other, count)
        return [terms[-1]] + ([self._vertex(other, terms)[1]] if self.degree == 2 else [])

    def _terms(self, other: dict[str, Split], count: int) -> list[np.ndarray]:
        points = Points(other)
        return [points.number(term) + np.zeros(count) for term in self.terms or ()]

    def _vertex(self, other: dict[str, Split], terms: list[np.ndarray]) -> tuple[Any, Any]:
        """A parabola's vertex, and the squared distance from it to the zeros."""
        vertex = -terms[1] / (2 * terms[2])
        height = Points({**other, self.name: Split(vertex)}).number(self.expression)
        return vertex, -height / terms[2]

    @cached_property
    def _fixed(self) -> np.ndarray:
        return self._search({}, 1)

    @cached_property
    def _slope(self) -> Expression | None:
        """The derivative, if a sign that it keeps shows the expression to be monotone."""
        is_opaque = any(node.op == "apply" for node in walk(self.expression))
        if is_opaque or jumps_with(self.expression, self.name):
            return None
        return derivative(self.expression, self.name)

    @property
    def _span(self) -> Interval:
        lo, hi = self.focus if self.is_endless else self.ends
        if len(self.expression.names) == 1:
            return max(lo, -(10.0**_DECADES)), min(hi, 10.0**_DECADES)
        # A zero on an end would come and go with rounding, and renumber the others.
        lo, hi = max(lo, -(10.0**_DECADES_IN_A_PLANE)), min(hi, 10.0**_DECADES_IN_A_PLANE)
        return lo + LAST_BITS * abs(lo), hi - LAST_BITS * abs(hi)

    def _search(self, other: dict[str, np.ndarray], count: int) -> np.ndarray:
        def values(positions: np.ndarray, lines: np.ndarray) -> np.ndarray:
            coordinates = {name: Split(column[lines, None]) for name, column in other.items()}
            coordinates[self.name] = Split(positions)
            found = Points(coordinates, precise=False).number(self.expression)
            return np.broadcast_to(found, positions.shape)

        brackets = self._isolate(values, other, count)
        if brackets is None:
            self.is_endless = True
            brackets = self._isolate(values, other, count)
        assert brackets is not None
        lines, lo, hi = brackets
        roots = polish(values, lines, lo, hi)
        order = np.lexsort((roots, lines))
        lines, roots = lines[order], roots[order]
        if not other:
            roots = _touching_merged(values, roots)
            lines = lines[: len(roots)]
        rank = np.arange(len(lines)) - np.searchsorted(lines, lines)
        table = np.full((rank.max(initial=-1) + 1, count), np.nan)
        table[rank, lines] = roots
        return table

    def _isolate(
        self, values: Lines, other: dict[str, np.ndarray], count: int
    ) -> tuple[np.ndarray, ...] | None:
        """The line and the ends of a bracket for each zero; None if there seem to be no end."""
        grid = first_grid(*self._span, _DECADES_IN_A_PLANE if other else _DECADES)
        if self._slope is None and any(node.op == "apply" for node in walk(self.expression)):
            grid = np.union1d(grid, scan(*self._span, self.focus, 8 if other else 2000))
        most = _FEW if not self.is_endless else _MOST_BRANCHES if other else _MOST_ZEROS
        lines, edges = np.arange(count), np.tile(grid, (count, 1))
        found = []
        for remaining in reversed(range(_ROUNDS)):
            left, right = edges[:, :-1], edges[:, 1:]
            box = {name: (column[lines, None],) * 2 for name, column in other.items()}
            box[self.name] = left, right
            lo, hi = enclose(self.expression, box)
            states = _state(values(edges, lines))
            changes = states[:, 1:] != states[:, :-1]
            settled = (right - left <= np.spacing(np.maximum(abs(left), abs(right)))) | (
                not remaining
            )
            if self._slope is not None:
                least, greatest = enclose(self._slope, box)
                settled |= ((least > 0) | (greatest < 0)) & np.isfinite(hi - lo)
            rows, columns = np.nonzero(changes & settled)
            found.append((lines[rows], left[rows, columns], right[rows, columns]))
            rows, columns = np.nonzero((changes | ((lo <= 0) & (hi > 0))) & ~settled)
            lines, left, right = lines[rows], left[rows, columns], right[rows, columns]
            if not len(lines):
                break
            if np.bincount(lines).max() > most:
                if not self.is_endless:
                    return None
                # Rounding keeps narrow segments in doubt, so sure zeros and wide segments go first.
                order = np.lexsort((left - right, ~changes[rows, columns], lines))
                rank = np.arange(len(lines)) - np.searchsorted(lines[order], lines[order])
                lines, left, right = (part[order[rank < most]] for part in (lines, left, right))
            edges = _between(left, right, _EIGHTHS)
        return tuple(map(np.concatenate, zip(*found)))


def _touching_merged(function: Lines, roots: np.ndarray) -> np.ndarray:
    """Rounding makes 1 − cos(x) zero on a short stretch, whose middle is the double zero."""
    middles = (roots[1:] + roots[:-1]) / 2
    pairs = np.flatnonzero(np.diff(roots) < _FLAT * (1 + abs(middles)))
    if len(pairs):
        pairs = pairs[function(middles[pairs, None], np.zeros(len(pairs), int))[:, 0] == 0]
    merged = roots.copy()
    merged[pairs] = np.where(abs(middles) < 1e-7 * np.diff(roots), 0.0, middles)[pairs]
    return np.delete(merged, pairs + 1)


def level_sets(
    function: Expression, level: Expression, boxes: Sequence[Mapping[str, Interval]]
) -> tuple[list[float], bool]:
    """The values of `level` at which a function of it is 0, and whether they go on for ever.

    They are sought over the first box, or if need be only over the second.
    """
    whole, near = (np.array(enclose(level, box), float).tolist() for box in boxes)
    zeros = Zeros(function, False, LEVEL.name, (whole[0], whole[1]), (near[0], near[1]))
    return zeros.along({}, 1)[:, 0].tolist(), zeros.is_endless


def first_grid(lo: float, hi: float, decades: int) -> np.ndarray:
    """Edges that are spaced evenly in the logarithm on either side of 0."""
    steps = 10.0 ** np.arange(-decades, decades + 1, decades / 8) * 1.0986
    return np.unique(np.concatenate([-steps, [0.0], steps, [lo, hi]]).clip(lo, hi))


def scan(lo: float, hi: float, focus: Interval, per_decade: int) -> np.ndarray:
    """Sorted positions at every scale around 0 and the ends, and evenly across the focus."""
    steps = 10.0 ** np.linspace(-12, 12, 24 * per_decade + 1)
    steps = np.concatenate([-steps, [0.0], steps])
    parts = [centre + steps for centre in {0.0, lo, hi} if abs(centre) < 1e12]
    parts.append(np.linspace(*focus, min(32 * per_decade, 20_000) + 1))
    return np.unique(np.concatenate(parts).clip(lo, hi))


def crossings(function: Lines, grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where lines with these values on the grid change: to positive, not positive or undefined."""
    states = _state(values)
    lines, left = np.nonzero(states[:, 1:] != states[:, :-1])
    return polish(function, lines, grid[left], grid[left + 1])


def polish(function: Lines, lines: np.ndarray, lo: np.ndarray, hi: np.ndarray) -> np.ndarray:
    """Narrow brackets down to the float at which the state changes."""
    if not len(lines):
        return lo
    rows, ends = np.arange(len(lines)), function(np.column_stack([lo, hi]), lines)
    start, first, last = _state(ends[:, :1]), ends[:, 0], ends[:, 1]
    for _ in range(_ROUNDS):
        if (np.nextafter(lo, hi) == hi).all():
            break
        secant = np.nan_to_num(first / (first - last), nan=0.5)[:, None] + _AROUND
        shares = np.hstack([secant.clip(0, 1), np.tile(_EIGHTHS, (len(rows), 1))])
        positions = _between(lo, hi, np.sort(shares))
        values = function(positions, lines)
        changed = _state(values) != start
        changed[:, 0], changed[:, -1] = False, True
        right = changed.argmax(axis=1)
        lo, hi = positions[rows, right - 1], positions[rows, right]
        first, last = values[rows, right - 1], values[rows, right]
        hi = np.where((lo == 0) & (hi < 1e-40), 0.0, hi)  # floats go on for long next to 0
        lo = np.where((hi == 0) & (lo > -1e-40), 0.0, lo)
    takes_hi = abs(last) < np.nan_to_num(abs(first), nan=np.inf)
    return np.where((lo <= 0) & (hi >= 0), 0.0, np.where(takes_hi, hi, lo))


def near_common_zeros(
    expressions: Sequence[Expression], names: Sequence[str], spans: Sequence[Interval]
) -> np.ndarray:
    """Values of the first of two variables, close on either side of where all expressions are 0."""
    far = 10.0**_DECADES_IN_A_PLANE
    x, y = (first_grid(max(lo, -far), min(hi, far), _DECADES_IN_A_PLANE)[None] for lo, hi in spans)
    found = [np.empty(0)]
    for _ in range(_ROUNDS // 2):
        box = {
            names[0]: (x[:, :-1, None], x[:, 1:, None]),
            names[1]: (y[:, None, :-1], y[:, None, 1:]),
        }
        possible = np.ones((len(x), x.shape[1] - 1, y.shape[1] - 1), bool)
        for expression in expressions:
            lo, hi = enclose(expression, box)
            possible &= (lo <= 0) & (hi >= 0)
        boxes, across, up = np.nonzero(possible)
        left, right = x[boxes, across], x[boxes, across + 1]
        if len(boxes) > _MOST_BOXES:  # curves that touch or run side by side: the nearest go on
            kept = np.argsort(abs(left) + abs(y[boxes, up]))[:_MOST_BOXES]
            found = [*found[:1], left, right] if len(found) == 1 else found
            boxes, up, left, right = boxes[kept], up[kept], left[kept], right[kept]
        if not len(boxes):
            break
        x, y = _between(left, right, _EIGHTHS), _between(y[boxes, up], y[boxes, up + 1], _EIGHTHS)
    return np.unique(np.concatenate([*found, left, right]))


def _state(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 2, values > 0)


def _between(lo: np.ndarray, hi: np.ndarray, shares: np.ndarray) -> np.ndarray:
    positions = np.minimum(lo[:, None] + (hi - lo)[:, None] * shares, hi[:, None])
    positions[:, -1] = hi
    return positions
