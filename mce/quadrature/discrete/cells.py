"""Boxes that tile a space with discrete variables, in shells around an anchor.

Along an integer variable a cell is a run of one residue class, or a single point. Along a listed
variable it is always a point, and along a continuous one an interval.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.calculus import singular_points
from mce.language.expression.nodes import Expression
from mce.quadrature.discrete.periods import Periods
from mce.quadrature.discrete.runs import longest_listed
from mce.quadrature.domain import Domain
from mce.quadrature.polynomial import affine
from mce.quadrature.singularities import critical, nodes_of

# Each shell reaches this many times as far as the one before.
GROWTH = 4.0
# How far the shells can go while their volumes are floats.
_FARTHEST = 1e300
# The first shell along an integer variable.
FIRST_RUN = 32.0
# A cell this many times wider than its distance from the anchor is cut nearer to that.
_LOPSIDED = 8.0
# Beside a pole, a cut takes off all but the square root of this share.
_POLE_DEPTH = 2.0**-16
# A cell is not split once it is this few roundings wide.
_NARROWEST = 256 * np.finfo(float).eps
# With so few nodes, or residue classes, the time goes on the calls and not on the arithmetic.
_FEW_NODES, _FEW_CLASSES = 500, 8
_PER_CELL = ("first", "size", "residue", "shell", "wedge")


@dataclass(frozen=True)
class Axis:
    """A variable from `lo` up to `end`, which is one past the last value of an integer.

    No cell spans one of the `cuts`, among which are the `poles` of a continuous variable.
    """

    name: str
    lo: float
    end: float
    is_continuous: bool
    values: np.ndarray | None
    anchor: float
    scale: float
    unit: float  # the width of the first shell
    cuts: tuple[float, ...] = ()
    poles: tuple[float, ...] = ()

    @classmethod
    def of(cls, domain: Domain, name: str, anchor: float = 0.0, scale: float = 1.0) -> Axis:
        (lo, hi), values = domain.ends[domain.names.index(name)], domain.listed.get(name)
        anchor = min(max(anchor, lo), hi)
        if name not in domain.integers and values is None:
            return cls(name, lo, hi, True, None, anchor, scale, scale)
        if values is not None and not np.array_equal(values, round(lo) + np.arange(len(values))):
            return cls(name, lo, hi, False, values, lo, 1.0, math.inf)
        # One variable can afford shells of every size, which a power of it needs.
        unit = max(FIRST_RUN, 2.0 ** math.ceil(math.log2(scale)) * (len(domain.names) > 1))
        return cls(name, lo, hi + 1, False, None, float(round(anchor)), scale, unit)

    def cut_for(self, breaks: Iterable[tuple[str, float, str]]) -> Axis:
        """With cuts at those of the breaks that lie on it. An integer there is set apart."""
        own = [(at, kind) for name, at, kind in breaks if name == self.name]
        own = [(at, kind) for at, kind in own if self.lo <= at <= self.end]
        if self.is_continuous:
            poles = tuple({at for at, kind in own if kind == "pole"})
            return replace(self, cuts=tuple({at for at, _ in own}), poles=poles)
        edges = {float(edge) for at, _ in own for edge in (math.ceil(at), math.floor(at) + 1)}
        return replace(self, cuts=tuple(edges))

    def span(self, level: int) -> tuple[float, float]:
        """The part that the shells up to this level cover."""
        reach = self.unit * GROWTH**level
        return max(self.lo, self.anchor - reach), min(self.end, self.anchor + reach)

    def level_of(self, distance: float) -> int:
        return math.ceil(math.log(max(1.0, distance / self.unit), GROWTH))

    def pieces(self, start: float, stop: float) -> list[tuple[float, float]]:
        if self.values is not None:
            return [(value, value + 1) for value in self.values.tolist()]
        inside = sorted({at for at in (self.anchor, *self.cuts) if start < at < stop})
        return list(itertools.pairwise([start, *inside, stop])) if start < stop else []


def axes_for(
    domain: Domain, expressions: Sequence[Expression], places: Sequence[tuple[float, float]] = ()
) -> tuple[list[Axis], Periods]:
    """The axes, each with a centre and a scale, and the periods that suit the expressions."""
    periods = Periods.suiting(domain.integers, expressions)
    breaks = _straight_breaks(map(periods.rewritten, expressions))
    placed = zip(domain.names, places or itertools.repeat((0.0, 1.0)))
    return [Axis.of(domain, name, *place).cut_for(breaks) for name, place in placed], periods


def range_count(axes: Iterable[Axis]) -> int:
    """How many variables a cell can extend along; 1 if there are none."""
    return sum(axis.values is None for axis in axes) or 1


def diagonal_of(
    axes: Sequence[Axis], periods: Periods, expressions: Sequence[Expression]
) -> tuple[int, ...]:
    """Two integers on half-lines, if their difference makes a jump or a kink."""
    halves = [
        at
        for at, a in enumerate(axes)
        if periods.of.get(a.name) == 1 and a.lo > -a.end == -math.inf
    ]
    for pair in itertools.combinations(halves, 2):
        names = [axes[at].name for at in pair]
        for argument, _ in critical(expressions):
            line = affine(argument, names)
            if line is not None and line[1] == -line[2] != 0:
                return pair
    return ()


def _straight_breaks(expressions: Iterable[Expression]) -> list[tuple[str, float, str]]:
    """The variable, place and kind of each jump, kink or pole that lies at one known value."""
    found = []
    for node in nodes_of(expressions):
        if node.op == "apply":
            found += [(min(node.names), at, "jump") for at in getattr(node.detail, "jumps", ())]
        if node.op in ("variable", "add", "mul", "neg", "exp"):
            continue
        for point in singular_points(node):
            name, *others = point.of.names
            if not others and (line := affine(point.of, [name])) is not None and line[1]:
                level = point.last if point.last < math.inf else point.at
                found.append((name, float((level - line[0]) / line[1]), point.kind))
    return [entry for entry in found if math.isfinite(entry[1])]


@dataclass(frozen=True)
class Cells:
    """Per cell and variable: the `first` value, the `size` in points or length, and the `residue`.

    `shell` is each cell's level, and `depth` the last level there is. A run is long enough for
    `order` nodes.

    A `diagonal` is a pair of variables whose quadrant is tiled twice, as the wedges on either side
    of the diagonal from its corner. In a `wedge`, one of them is counted from that diagonal, so a
    jump that is parallel to it runs along the cells.
    """

    axes: tuple[Axis, ...]
    periods: Periods
    order: int
    depth: int
    first: np.ndarray
    size: np.ndarray
    residue: np.ndarray
    shell: np.ndarray
    wedge: np.ndarray
    diagonal: tuple[int, ...] = ()
    interpolates: bool = False  # whether values between the nodes must be accurate, or only sums

    @classmethod
    def over(
        cls,
        axes: Sequence[Axis],
        periods: Periods,
        order: int,
        reach: Callable[[Axis], float],
        diagonal: tuple[int, ...] = (),
    ) -> Cells:
        """The shells that go this far from each anchor, and well past every cut."""
        depth = max(
            axis.level_of(max([reach(axis), *[2 * abs(at - axis.anchor) for at in axis.cuts]]))
            for axis in axes
        )
        # Along a lone variable, twice the nodes cost little and resolve a shell at once.
        if len(axes) == 1 and math.prod(periods.of.values()) <= _FEW_CLASSES:
            order *= 2
        none, no_ints = np.empty((0, len(axes))), np.empty(0, int)
        empty = cls(tuple(axes), periods, order, -1, none, none, none, no_ints, no_ints, diagonal)
        return empty.shells(max(depth, 1))

    def __len__(self) -> int:
        return len(self.shell)

    @cached_property
    def strides(self) -> np.ndarray:
        return np.array([float(self.periods.of.get(axis.name, 1)) for axis in self.axes])

    @cached_property
    def continuous(self) -> np.ndarray:
        return np.array([axis.is_continuous for axis in self.axes])

    @cached_property
    def extended(self) -> np.ndarray:
        """Per cell and variable, whether the cell is more than a point."""
        return self.continuous | (self.size > 1)

    @cached_property
    def last(self) -> np.ndarray:
        return self.first + np.where(self.continuous, self.size, (self.size - 1) * self.strides)

    @cached_property
    def at_pole(self) -> np.ndarray:
        """Per cell and variable, whether it ends at a pole."""
        ends = zip(self.axes, self.first.T, self.last.T)
        return np.array([np.isin(lo, a.poles) | np.isin(hi, a.poles) for a, lo, hi in ends]).T

    @property
    def node_count(self) -> int:
        return int((self.order ** self.extended.sum(axis=1)).sum())

    @property
    def splittable(self) -> np.ndarray:
        wide = self.size > np.maximum(_NARROWEST * abs(self.first), 1 / _FARTHEST)
        return self.extended & (wide | ~self.continuous & (abs(self.first) < 2.0**53))

    @cached_property
    def deepest(self) -> int:
        """The level at which the shells cover the space, or leave the floats."""
        ranged = [axis for axis in self.axes if axis.values is None]
        extents = [max(axis.end - axis.anchor, axis.anchor - axis.lo) for axis in ranged]
        farthest = _FARTHEST ** (1 / max(extents.count(math.inf), 1))
        levels = (axis.level_of(min(extent, farthest)) for axis, extent in zip(ranged, extents))
        return max(levels, default=0)

    @property
    def is_one_integer(self) -> bool:
        return len(self.axes) == len(self.periods.of) == 1

    @property
    def is_whole(self) -> bool:
        return all(axis.span(self.depth) == (axis.lo, axis.end) for axis in self.axes)

    def take(self, cells: Any) -> Cells:
        return replace(self, **{name: getattr(self, name)[cells] for name in _PER_CELL})

    def joined(self, other: Cells) -> Cells:
        parts = ((name, [getattr(self, name), getattr(other, name)]) for name in _PER_CELL)
        rows: dict[str, Any] = {name: np.concatenate(pair) for name, pair in parts}
        return replace(other, **rows)

    def shells(self, depth: int) -> Cells:
        """The cells that would carry these on to a later level."""
        depth = min(depth, self.deepest)
        boxes: list[Any] = []
        levels: list[int] = []
        for level in range(self.depth + 1, depth + 1):
            for spans in self._slabs(level):
                pieces = [axis.pieces(*span) for axis, span in zip(self.axes, spans)]
                boxes += itertools.product(*pieces)
            levels += [level] * (len(boxes) - len(levels))
        first, stop = np.array(boxes).reshape(-1, len(self.axes), 2).transpose(2, 0, 1)
        size = np.where([axis.values is None for axis in self.axes], stop - first, 1.0)
        shell = np.array(levels, int)
        rows: dict[str, Any] = dict(zip(_PER_CELL, (first, size, 0 * first, shell, 0 * shell)))
        cells = replace(self, depth=depth, **rows)._by_residue()._short_runs_listed()
        return cells.joined(replace(cells, wedge=cells.wedge + 1)) if self.diagonal else cells

    def placed(self, columns: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The variables' values, from their coordinates in each of the cells."""
        values = list(columns)
        for wedge, (at, other) in enumerate(itertools.permutations(self.diagonal, 2)):
            is_in = (self.wedge == wedge).reshape(-1, *[1] * (columns[at].ndim - 1))
            values[at] = columns[at] + is_in * (columns[other] - self.axes[other].lo + wedge)
        return values

    def _slabs(self, level: int) -> list[list[tuple[float, float]]]:
        outer = [axis.span(level) for axis in self.axes]
        if not level:
            return [outer]
        inner = [axis.span(level - 1) for axis in self.axes]
        return [
            [*inner[:at], side, *outer[at + 1 :]]
            for at, (near, far) in enumerate(zip(inner, outer))
            for side in ((far[0], near[0]), (near[1], far[1]))
            if side[0] < side[1]
        ]

    def _by_residue(self) -> Cells:
        cells = self
        for at in np.flatnonzero(self.strides > 1):
            period = int(self.strides[at])
            cells = cells.take(np.repeat(np.arange(len(cells)), period))
            offset = np.tile(np.arange(period), len(cells) // period)
            cells.residue[:, at] = (cells.first[:, at] % period + offset) % period
            cells.first[:, at] += offset
            cells.size[:, at] = np.ceil((cells.size[:, at] - offset) / period)
            cells = cells.take(cells.size[:, at] > 0)
        return cells

    def _short_runs_listed(self) -> Cells:
        cells = self
        for at in np.flatnonzero(~self.continuous):
            short = (cells.size[:, at] > 1) & (cells.size[:, at] <= longest_listed(self.order))
            if short.any():
                counts = np.where(short, cells.size[:, at], 1).astype(int)
                owners = np.repeat(np.arange(len(cells)), counts)
                cells, steps = (
                    cells.take(owners),
                    np.arange(len(owners)) - (counts.cumsum() - counts)[owners],
                )
                cells.first[:, at] += steps * self.strides[at]
                cells.size[short[owners], at] = 1.0
        return cells

    def halves(self, flags: np.ndarray, finely: bool = False) -> Cells:
        """The parts of the flagged cells, cut in two along each flagged variable.

        A search in one variable cuts them `finely`, since a few more nodes cost a round nothing.
        """
        chosen = flags.any(axis=1)
        cells, flags = self.take(chosen), flags[chosen]
        for at in np.flatnonzero(flags.any(axis=0)).tolist():
            rows = np.flatnonzero(flags[:, at])
            upper = cells.take(rows)
            lower_size = self._lower_size(at, upper.first[:, at], upper.size[:, at])
            cells.size[rows, at] = lower_size
            upper.first[:, at] += lower_size * self.strides[at]
            upper.size[:, at] -= lower_size
            cells, flags = cells.joined(upper), np.concatenate([flags, flags[rows]])
        cells = cells._short_runs_listed()
        finely = finely and len(self.axes) == 1 and cells.node_count < _FEW_NODES
        return cells.refined(cells.splittable, True) if finely and cells.splittable.any() else cells

    def _lower_size(self, at: int, first: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Half; but a geometric mean, if the cell spans decades from the anchor or a pole."""
        axis, stride = self.axes[at], self.strides[at]
        pivots = np.array([*axis.poles, axis.anchor])[:, None]
        # Where the first shell has had to be cut again and again, it was far too wide.
        least = _POLE_DEPTH * size + (not axis.is_continuous) * FIRST_RUN
        unit = np.where(_LOPSIDED**2 * size < axis.unit, least, axis.unit)
        floors = np.vstack([least] * len(axis.poles) + [unit])
        below, above = (
            (abs(end - pivots) + floors).min(axis=0) / stride
            for end in (first, first + size * stride)
        )
        near = np.minimum(below, above)
        step = 2.0 ** np.round((np.log2(near) + np.log2(size)) / 2)
        step = np.where(size > _LOPSIDED * near, step, size / 2)
        step = step if axis.is_continuous else np.ceil(step)
        return np.where(below <= above, step, size - step)

    def refined(self, flags: np.ndarray, finely: bool = False) -> Cells:
        return self.take(~flags.any(axis=1)).joined(self.halves(flags, finely))
