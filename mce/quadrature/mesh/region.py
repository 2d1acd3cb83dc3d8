"""A space cut into patches on which every expression of the problem is smooth.

Along each variable a patch is an arm: it starts at a cut, its anchor, and runs halfway to the next
cut or else to infinity. The second (inner) variable's cuts are curves over the first (outer) one.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np

from mce.errors import InputError, SolverError
from mce.language.calculus import derivative
from mce.language.expression.nodes import Expression, Variable
from mce.program.arrays import LAST_BITS
from mce.quadrature.domain import Domain
from mce.quadrature.intervals import enclose
from mce.quadrature.mesh.roots import Zeros, crossings, level_sets, near_common_zeros, scan
from mce.quadrature.mesh.scanning import jumps_of
from mce.quadrature.points import Points, Split
from mce.quadrature.preparing import is_sampled
from mce.quadrature.singularities import critical, degree, level_form, may_cancel, nodes_of

# Until the mass has been found, endless cuts are made this far from the origin.
_NEARBY = 8.0
# Each piece of the plane takes four cells of 400 nodes, so more would not fit in memory.
_MOST_PIECES, _MOST_CURVES, _MOST_CORNERS = 20_000, 200, 3000
# A line with more cuts than this has no cells left to refine.
_MOST_CUTS = 45_000
_TOO_MANY = "The cuts divide the plane into too many patches to integrate."
# With more corners than this outside the focus, they are taken to go on for ever.
_FEW_CORNERS = 16


class Frame(NamedTuple):
    """Where a density lies: per variable, a centre (nan if the cuts will do) and a scale.

    The inner centre moves with the outer variable at `slope`, and its scale is across that line.
    """

    centre: tuple[float, ...]
    scale: tuple[float, ...]
    slope: float = 0.0

    def transposed(self) -> Frame:
        """The same place, with the other variable as the outer one."""
        (x, y), (width, across), slope = self
        height = float(np.hypot(slope * width, across))
        return Frame((y, x), (height, width * across / height), slope * (width / height) ** 2)


class Arm(NamedTuple):
    """Half the way from cut `start` to cut `end`; `pins` are the sums that vanish at the start."""

    start: int
    end: int
    sign: float
    length: float
    singular: bool
    pins: frozenset[Hashable]


class Region:
    """The cuts that some expressions make in a domain.

    `hints` are values of the outer variable near which inner cuts are known to meet or turn.
    """

    def __init__(
        self, domain: Domain, expressions: Iterable[Expression], hints: Sequence[float] = ()
    ) -> None:
        self.domain, self.expressions, self.hints = domain, list(expressions), hints
        names, ends = domain.names, domain.ends
        self._focus = domain.focus or tuple(map(_default_focus, ends))
        where = [] if domain.where is None else [domain.where]
        self.may_cancel = len(names) == 1 and may_cancel(self.expressions)
        found = critical([*self.expressions, *where, *domain.floors, *domain.marks])
        self._known = {expression.key: singular for expression, singular in found}
        sampled = [node for node in nodes_of([*self.expressions, *where]) if is_sampled(node)]
        self.sampled, self.is_sampled = sampled, bool(sampled)
        for name, *intervals in zip(names, ends, self._focus) if sampled else ():
            found += [(Variable(name) - at, False) for at in jumps_of(sampled, name, *intervals)]
        self.is_endless = False
        found = self._explicit(found) if len(names) == 2 else found
        outer: list[Zeros] = []
        self._inner: list[Zeros] = []
        for expression, singular in found:
            axis = int(len(names) == 2 and names[1] in expression.names)
            zeros = Zeros(expression, singular, names[axis], ends[axis], self._focus[axis])
            (outer, self._inner)[axis].append(zeros)
        cuts = [(float(cut), zeros) for zeros in outer for cut in zeros.along({}, 1)[:, 0]]
        self._cuts = [cut for cut, _ in cuts]
        self._owners: list[Zeros | None] = [zeros for _, zeros in cuts]
        self._inner = [zeros for zeros in self._inner if not _misses(zeros, domain)]
        self.has_singular_curve = any(zeros.singular for zeros in self._inner)
        self._corners = self._meetings(None) if self._inner else []
        # A patch with cuts left in it may be partly inside `where`, so each node must be asked.
        self.is_endless |= any(zeros.is_endless for zeros in outer + self._inner)
        self.masks = bool(where) and (self.is_endless or any(map(is_sampled, nodes_of(where))))

    def _explicit(self, found: list[tuple[Expression, bool]]) -> list[tuple[Expression, bool]]:
        """With each wave across the plane, such as sin(x + y), as curves like x + y − π."""
        names, kept = self.domain.names, []
        boxes = [dict(zip(names, intervals)) for intervals in (self.domain.ends, self._focus)]
        curves: dict[Hashable, tuple[Expression, bool]] = {}
        for expression, singular in found:
            form = level_form(expression) if len(expression.names) == 2 else None
            if form is None or degree(form[0]) < np.inf:
                kept.append((expression, singular))
                continue
            levels, is_endless = level_sets(*form, boxes)
            self.is_endless |= is_endless
            for level in levels:
                key = form[1].key, f"{level:.14g}"
                curves[key] = form[1] - level, singular or curves.get(key, (0, False))[1]
        if len(curves) > _MOST_CURVES:
            raise SolverError(_TOO_MANY)
        return kept + list(curves.values())

    def has(self, expression: Expression, singular: bool) -> bool:
        """Whether the zeros of this expression are cuts, and if need be singular ones."""
        return self._known.get(expression.key, -1) >= singular

    def curves(self, outer: Split, count: int, frame: Frame | None, least: int = 0) -> np.ndarray:
        """The inner cuts over some outer values, in at `least` that many rows.

        First come the two ends and the centre, then each source's first zero, then each second.
        """
        tables = [zeros.along({self.domain.names[0]: outer}, count) for zeros in self._inner]
        size = 3 + len(tables) * max(map(len, tables), default=0)
        rows = np.full((max(size, least), count), np.nan)
        rows[0], rows[1] = self.domain.ends[1]
        if frame is not None:
            rows[2] = frame.centre[1]
            if frame.slope:
                rows[2] += frame.slope * (outer.anchor - frame.centre[0] + outer.outer)
        for first, table in enumerate(tables, 3):
            rows[first :: len(tables)][: len(table)] = table
        return rows

    def formula(self, row: int) -> Expression | None:
        """An inner cut as an expression of the outer variable, if it is a zero of degree 1."""
        terms = self._inner[(row - 3) % len(self._inner)].terms if row > 2 else None
        return -terms[0] / terms[1] if terms and len(terms) == 2 else None

    def patches(self, frame: Frame) -> tuple[np.ndarray, list[tuple[Arm, ...]]]:
        """The outer cuts, and the arms of each patch inside `where`."""
        names = self.domain.names
        corners = self._corners
        if len(names) == 2 and (frame.slope or (self._inner and np.isfinite(frame.centre[1]))):
            corners = corners + self._meetings(frame)
        cuts = np.array([*self.domain.ends[0], frame.centre[0], *self._cuts, *corners])
        if len(cuts) > _MOST_CUTS:
            raise SolverError(f"There are too many cuts along {names[0]} to integrate between.")
        owners = [None, None, None, *self._owners, *[None] * len(corners)]
        pieces: list[Any] = [
            ((x,), [(arm,) for arm in arms]) for x, arms in _pieces(cuts, owners, frame, 0)
        ]
        if len(names) == 2:
            curves = self.curves(Split(np.array([x for (x,), _ in pieces])), len(pieces), frame)
            if curves.size > _MOST_PIECES:
                raise SolverError(_TOO_MANY)
            sources = [None, None, None, *self._inner * len(curves)]
            pieces = [
                ((x, y), [(first, second) for (first,) in arms for second in inner])
                for ((x,), arms), column in zip(pieces, curves.T)
                for y, inner in _pieces(column, sources, frame, 1)
            ]
        inside = self._holds(np.array([point for point, _ in pieces]))
        patches = [patch for (_, found), kept in zip(pieces, inside) if kept for patch in found]
        if not patches:
            raise InputError(f"No part of the space meets where={str(self.domain.where)!r}.")
        return cuts, patches

    def _holds(self, points: np.ndarray) -> list[bool]:
        domain = replace(self.domain, where=None) if self.masks else self.domain
        if domain.where is None and not domain.floors:
            return [True] * len(points)
        inside = domain.holds(Points(dict(zip(domain.names, map(Split, points.T)))))
        return np.broadcast_to(inside, len(points)).tolist()

    @cached_property
    def _grid(self) -> np.ndarray:
        """Outer values with at most one corner between each two."""
        names, (ends, inner_ends) = self.domain.names, self.domain.ends
        curved = [zeros.expression for zeros in self._inner if degree(zeros.expression) > 1]
        curved = [curve for curve in curved if len(curve.names) == 2]
        others = [zeros.expression for zeros in self._inner]
        others += [Variable(names[1]) - end for end in inner_ends if abs(end) < np.inf]
        found = [np.array([*self.hints, *self._cuts])]
        for curve in curved:
            others = [other for other in others if other is not curve]
            for other in [derivative(curve, names[1]), *others]:
                if other.names and _varying_part(other) != _varying_part(curve):
                    found.append(near_common_zeros([curve, other], names, self.domain.ends))
        near = np.unique(np.concatenate(found))
        near = np.append(near[np.isfinite(near)], (near[1:] + near[:-1]) / 2)
        near = near[np.isfinite(near)].clip(*ends)
        return np.union1d(scan(*ends, self._focus[0], 4 if curved else 1), near)

    def _meetings(self, frame: Frame | None) -> list[float]:
        """Outer values at which inner cuts meet, begin or end; with a frame, meet its centre."""
        name, grid, sources = self.domain.names[0], self._grid, len(self._inner)
        if frame is not None and np.isfinite(frame.centre[0]):
            around = frame.centre[0] + frame.scale[0] * np.sinh(np.arange(-8.0, 8.0, 0.25))
            grid = np.union1d(grid, np.append(around, self._corners).clip(*self.domain.ends[0]))
        curves = self.curves(Split(grid), len(grid), frame)
        present = np.flatnonzero(np.isfinite(curves).any(axis=1))
        moving = ~(curves == curves[:, :1]).all(axis=1)
        pairs = [
            (i, j)
            for i, j in combinations(present, 2)
            if (moving[i] or moving[j])
            and (2 in (i, j) if frame is not None else i < 3 or (j - i) % sources)
        ]
        first, second = np.array(pairs, dtype=int).reshape(-1, 2).T
        sides = np.array([_side(curves[i], curves[j]) for i, j in pairs])[:, None]
        size = len(curves)

        def gaps(x: np.ndarray, curves: np.ndarray) -> np.ndarray:
            rows = [_gap(curves[first], curves[second], sides)]
            if frame is None:
                rows.append(curves[present[present > 2]] * 0)
                rows += [t for zeros in self._inner for t in zeros.turns({name: Split(x)}, len(x))]
            return np.vstack(rows)

        def values(positions: np.ndarray, lines: np.ndarray) -> np.ndarray:
            x, index = np.unique(positions, return_inverse=True)
            found = gaps(x, self.curves(Split(x), len(x), frame, size))
            return found[lines[:, None], index.reshape(positions.shape)]

        first_gaps = gaps(grid, curves)
        has_corner: Any = np.diff(first_gaps > 0).any(axis=0)
        within = (self._focus[0][0] <= grid) & (grid <= self._focus[0][1])
        if has_corner[~within[1:]].sum() > _FEW_CORNERS:
            self.is_endless, grid, first_gaps = True, grid[within], first_gaps[:, within]
        if has_corner[within[1:]].sum() > _MOST_CORNERS:
            raise SolverError(_TOO_MANY)
        return np.unique(crossings(values, grid, first_gaps)).tolist()


def _misses(zeros: Zeros, domain: Domain) -> bool:
    """Whether an expression keeps clear of 0 throughout, as 1 + x + y does on the quadrant."""
    lo, hi = enclose(zeros.expression, dict(zip(domain.names, domain.ends)))
    return bool(lo > 0 or hi < 0) and not any(n.op == "apply" for n in nodes_of([zeros.expression]))


def _varying_part(curve: Expression) -> list[Hashable]:
    """Curves that have this in common are level sets of one function, and never meet."""
    return [term.key for term in (curve.args if curve.op == "add" else [curve]) if term.names]


def _default_focus(ends: tuple[float, float]) -> tuple[float, float]:
    lo, hi = ends
    if hi - lo < np.inf:
        return ends
    middle = min(max(0.0, lo), hi)
    return max(lo, middle - _NEARBY), min(hi, middle + _NEARBY)


def _side(first: np.ndarray, second: np.ndarray) -> float:
    """1 if the first curve is never seen above the second, -1 if never below, and else 0."""
    return next((side for side in (1.0, -1.0) if not (_gap(first, second, side) > 0).any()), 0.0)


def _gap(first: np.ndarray, second: np.ndarray, side: Any) -> np.ndarray:
    """Changes sign where curves cross. Those that keep to a side may touch, or be one curve."""
    touching = side * (first - second) - LAST_BITS * (abs(first) + abs(second))
    return np.where(side == 0, first - second, touching)


def _pieces(
    cuts: np.ndarray, owners: Sequence[Zeros | None], frame: Frame, axis: int
) -> Iterator[tuple[float, list[Arm]]]:
    """A point inside each interval between cuts, and its arms. The first two cuts are the ends."""
    at, scale = cuts.tolist(), frame.scale[axis]
    slack = [LAST_BITS * abs(cut) if abs(cut) < np.inf else 0.0 for cut in at]
    groups: list[list[int]] = []
    inside = [i for i, cut in enumerate(at) if at[0] - slack[0] <= cut <= at[1] + slack[1]]
    for i in sorted(inside, key=at.__getitem__):
        last = groups[-1][-1] if groups else i
        if groups and (at[i] == at[last] or at[i] - at[last] <= slack[i]):
            groups[-1].append(i)
        else:
            groups.append([i])

    def leader(group: list[int]) -> int:
        return min(group, key=lambda i: (i == 2, i))

    def arm(group: list[int], end: int, sign: float) -> Arm:
        start, zeros = leader(group), [owner for i in group if (owner := owners[i])]
        pins = [z.expression.key for z in zeros if z.terms and z.expression.op == "add"]
        length = abs(at[end] - at[start]) / 2
        return Arm(start, end, sign, length, any(z.singular for z in zeros), frozenset(pins))

    for left, right in pairwise(groups):
        lo, hi = at[leader(left)], at[leader(right)]
        arms = [arm(left, leader(right), 1.0)] if lo > -np.inf else []
        arms += [arm(right, leader(left), -1.0)] if hi < np.inf else []
        if len(arms) == 2:
            yield lo + 0.4812118 * (hi - lo), arms  # off-centre, where curves are unlikely to touch
        else:
            start = at[arms[0].start]
            yield start + arms[0].sign * 0.8813736 * max(scale, 1e-6 * abs(start)), arms
