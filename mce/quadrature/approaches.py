"""The ways in which mass can leave for infinity, or crowd against a singular point.

In one variable they are all here. In more there is no end of them, and an argument that needs one
that is missing is simply not found.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, permutations, product
from typing import Any, NamedTuple

import numpy as np

from mce.asymptotics import ACROSS, Path, T, leading_order
from mce.language.calculus import derivative
from mce.language.expression.nodes import Expression
from mce.language.expression.trees import substitute
from mce.quadrature.preparing import ONE
from mce.quadrature.singularities import coefficients, critical, nodes_of
from mce.quadrature.support import Support

# Inside a tube this narrow, the terms that grow are the same as on its axis.
_THIN = T**-9.0
# A wide tube spans this share of a coordinate's size.
_WIDE = 1e-3
# How a second variable moves while the first moves as T: along rays, and along two parabolas.
_PACES = (T, 0.37 * T, 2.9 * T, T**2.0, T**0.5)
_MOST_PAIRS, _MOST_VALUES, _MOST_DIAGONALS = 10, 64, 16
# The relative error of constants, among which are the computed places of poles and ridges.
PATH_ERROR = 1e-13


class Tube(NamedTuple):
    """A curve with some width around it. `jacobian` is its measure per unit of T."""

    path: Path
    jacobian: Expression
    is_thin: bool


class End(NamedTuple):
    """What a variable tends to, and from which side."""

    point: float
    side: float

    def distance(self, pace: Expression) -> Expression:
        return pace if math.isinf(self.point) else 1.0 / pace

    def approached(self, pace: Expression) -> Expression:
        if math.isinf(self.point):
            return pace if self.side < 0 else -pace
        return self.point + self.side * self.distance(pace)


def holds_along(events: Sequence[Expression], path: Path) -> bool:
    orders = (leading_order(event, path, PATH_ERROR) for event in events)
    return all(order is not None and order.sign == 1 for order in orders)


class Approaches:
    """Tubes within a support's box. Variables that do not move stay near the points `bases`."""

    def __init__(self, support: Support, expressions: Sequence[Expression], bases: Any) -> None:
        self._support, self._expressions, self._bases = support, expressions, bases
        self._places = [dict(zip(support.names, base)) for base in bases.T.tolist()]
        self._real = [name for name in support.names if name not in support.discrete]
        self._poles = [f for f, is_pole in critical(expressions if self._real else ()) if is_pole]

    def __iter__(self) -> Iterator[Tube]:
        yield from self.along_axes()
        yield from self.along_curves()

    def ends_of(
        self, name: str, factors: Sequence[Expression] = (), place: Any = None
    ) -> list[End]:
        """A variable's ends, and the zeros between them of those factors that are polynomials."""
        lo, hi = self._support.ends[name]
        found = [End(lo, 1.0), End(hi, -1.0)]
        if name not in self._real:
            return [end for end in found if math.isinf(end.point)]
        point = np.array([*(place or self._places[0]).values()])
        for factor in factors:
            values = self._support.values(coefficients(factor, name) or [], point)[::-1]
            roots = np.roots(values) if np.isfinite(values).all() else np.zeros(0)
            inside = [float(root.real) for root in roots if not root.imag and lo < root.real < hi]
            found += [End(root, side) for root in inside for side in (1.0, -1.0)]
        return list(dict.fromkeys(found))

    def along_axes(self) -> Iterator[Tube]:
        support, places = self._support, list(self._places)
        # Each value of a listed variable is a space of its own, with its own ways out. So is the
        # first or last value of an integer, at which a product with it may vanish.
        listed = support.domain.listed
        values = islice(product(*[values.tolist() for values in listed.values()]), _MOST_VALUES)
        changes = [dict(zip(listed, chosen)) for chosen in values]
        for name in support.domain.integers:
            changes += [{name: float(end)} for end in support.ends[name] if math.isfinite(end)]
        places += [{**place, **change} for place in places[:1] for change in changes]
        for name in support.names:
            for place in {(*{**place, name: 0.0}.values(),): place for place in places}.values():
                for end in self.ends_of(name, self._poles, place):
                    if self._poles or math.isinf(end.point):
                        yield from self._tubes(name, {name: end.approached(T)}, {}, place)

    def along_curves(self) -> Iterator[Tube]:
        support = self._support
        if len(support.names) == 1 or not self._places:
            return
        names = sorted(support.names, key=self._real.__contains__)  # an integer leads
        for first, second in islice(combinations(names, 2), _MOST_PAIRS):
            for one, other, pace in product(self.ends_of(first), self.ends_of(second), _PACES):
                if self._poles or math.isinf(one.point) or math.isinf(other.point):
                    curve = {first: one.approached(T), second: other.approached(pace)}
                    tubes = self._tubes(first, curve, {second: other.distance(pace)})
                    # Only on a diagonal does a thin tube hold whole numbers.
                    yield from islice(tubes, pace is not T and second not in self._real, None)
        # Diagonals, on which the three or more variables of an expression leave together.
        for read in dict.fromkeys(e.names for e in self._expressions if len(e.names) > 2):
            group = [name for name in names if name in read]
            for chosen in islice(product(*map(support.exits, group)), _MOST_DIAGONALS):
                curve = {name: way * T for name, way in zip(group, chosen)}
                yield from self._tubes(group[0], curve, dict.fromkeys(group, T))
        # Hyperbolas, on which a product of two variables stays bounded.
        for first, second in islice(permutations(names, 2), _MOST_PAIRS):
            lo, hi = support.ends[second]
            for way in support.exits(first) if lo < 0 < hi and second in self._real else ():
                yield from self._tubes(first, {first: way * T, second: 1.0 / T}, {second: 1.0 / T})
        for leader, curve, is_straight in self._ridges():
            for tube in self._tubes(leader, curve, {}):
                if holds_along([gap >= 0.0 for gap in support.gaps()], tube.path):
                    # Terms in ACROSS do not cancel. But a straight ridge through a generic point
                    # has parallels on which the same terms do, so it stands for a band of them.
                    yield tube._replace(jacobian=ONE) if is_straight and tube.is_thin else tube

    def _tubes(
        self,
        leader: str,
        curve: dict[str, Expression],
        scales: dict[str, Expression],
        place: dict[str, float] | None = None,
    ) -> Iterator[Tube]:
        """A thin and a wide tube around a curve. The `leader` has no width: it stands for T."""
        place = place or self._places[0]
        others = [
            name for name in place if name != leader and (name in self._real or name in scales)
        ]
        for is_thin in (True, False) if others else (True,):
            path: dict[str, Any] = {**place, **curve}
            jacobian = abs(derivative(curve[leader], T.name))
            for name in [name for name in others if name in self._real or not is_thin]:
                lo, hi = self._support.ends[name]
                room = min(place[name] - lo, hi - place[name], abs(place[name]) or 1.0)
                width = _THIN if is_thin else _WIDE * scales.get(name, room)
                path[name], jacobian = path[name] + width * ACROSS, jacobian * width
            yield Tube(path, jacobian, is_thin)

    def _ridges(self) -> Iterator[tuple[str, dict[str, Expression], bool]]:
        """Curves to infinity on which a sum keeps its value, or along which no feature bends."""
        support, real, place, point = self._support, self._real, self._places[0], self._bases[:, 0]
        expressions = [*self._expressions, *support.events]
        nodes = nodes_of(expressions)
        sums = {node.key: node for node in nodes if node.op == "add" and len(node.names) > 1}
        for node in islice(sums.values(), _MOST_PAIRS):
            movers = [
                n for n in support.names if n in node.names and n not in support.domain.listed
            ]
            pairs = [pair for pair in permutations(movers, 2) if pair[1] in real]
            for (leader, follower), sign in product(pairs[:2], (1.0, -1.0)):
                if len(line := coefficients(node, follower) or []) == 2:
                    level = float(support.values([node], point)[0])
                    solved = substitute((level - line[0]) / line[1], {**place, leader: sign * T})
                    yield leader, {leader: sign * T, follower: solved}, False
        if len(real) < 2:
            return
        from scipy.linalg import null_space

        slopes = [derivative(f, name) for f in expressions for name in real]
        for rows in [slope for slope in slopes if slope.names], sums.values():
            entries = [derivative(row, name) for row in rows for name in real]
            matrix = support.values(entries, point).reshape(-1, len(real))
            if not len(matrix) or not np.isfinite(matrix).all():
                continue
            for direction, sign in product(null_space(matrix, PATH_ERROR).T, (1.0, -1.0)):
                steps = dict(zip(real, (sign * direction / abs(direction).max()).tolist()))
                curve = {
                    n: place[n] + step * T for n, step in steps.items() if abs(step) > PATH_ERROR
                }
                yield max(curve, key=lambda name: abs(steps[name])), curve, True
