"""Boxes that tile a space with discrete variables, in shells around an anchor.

Along an integer variable a cell is a run of one residue class, or a single point. Along a listed
variable it is always a point, and along a continuous one an interval.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.quadrature.discrete.axes import FIRST_RUN, Axis
from mce.quadrature.discrete.periods import Periods
from mce.quadrature.discrete.runs import longest_listed

# How far the shells can go while their volumes are floats.
_FARTHEST = 1e300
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

    def _repeated(self, counts: np.ndarray) -> tuple[Cells, np.ndarray]:
        """Each cell this many times, and the number of each copy."""
        owners = np.repeat(np.arange(len(self)), counts)
        return self.take(owners), np.arange(len(owners)) - (counts.cumsum() - counts)[owners]

    def _by_residue(self) -> Cells:
        cells = self
        for at in np.flatnonzero(self.strides > 1):
            period = self.strides[at]
            cells, offset = cells._repeated(cells.size[:, at].clip(max=period).astype(int))
            cells.residue[:, at] = (cells.first[:, at] % period + offset) % period
            cells.first[:, at] += offset
            cells.size[:, at] = np.ceil((cells.size[:, at] - offset) / period)
        return cells

    def _short_runs_listed(self) -> Cells:
        cells, longest = self, longest_listed(self.order)
        for at in np.flatnonzero(~self.continuous):
            counts = np.where(cells.size[:, at] <= longest, cells.size[:, at], 1).astype(int)
            if counts.sum() > len(cells):
                cells, steps = cells._repeated(counts)
                cells.first[:, at] += steps * self.strides[at]
                cells.size[cells.size[:, at] <= longest, at] = 1.0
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
