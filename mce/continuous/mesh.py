"""Cells that tile the patches of a region, and the quadrature nodes in them.

Along each variable a cell spans the distances from unit * exp(lo) to unit * exp(hi) from its anchor,
where the unit is the arm's length, or the frame's scale on an infinite arm. Nodes are spaced in the
logarithm of that distance, which turns poles and power tails into exponentials. The cell that
touches the anchor has lo = -inf and is spaced in the distance itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from mce.continuous.points import Points, Split
from mce.continuous.region import Arm, Frame, Region
from mce.continuous.rules import Rule
from mce.language.expressions import Expression

# How far infinite arms are followed, in logarithms of the scale: each level is one more cell.
LEVELS = (1.3, 2.6, 4.2, 6.5, 9.5, 14, 21, 32, 50, 80, 130, *[220 * 2**k for k in range(10)])
FULL_REACH = 130.0
# Logarithms of the distances between which expressions are evaluated. Beyond them, in one
# dimension, they are continued as straight lines in the logarithm of the distance.
_NEAREST, _FARTHEST = -280.0, 170.0
_STRIDE = 20.0
_GRADING = (-40.0, -12.0, -3.0)
_NARROWEST = 1e-14


@dataclass(frozen=True)
class Mesh:
    """Cell i lies in patches[patch[i]], between lo[i] and hi[i]."""

    region: Region
    frame: Frame
    cuts: np.ndarray
    patches: list[tuple[Arm, ...]]
    arms: np.ndarray  # per patch and variable: start, end, sign and length
    levels: tuple[float, ...]  # at which the shells of cells on infinite arms end
    patch: np.ndarray
    lo: np.ndarray
    hi: np.ndarray

    @classmethod
    def over(cls, region: Region, frame: Frame, reach: float) -> Mesh:
        """A first mesh, which follows infinite arms as far as `reach`."""
        cuts, patches = region.patches(frame)
        arms = np.array([[arm[:4] for arm in patch] for patch in patches])
        cells = [
            (index, cell)
            for index, patch in enumerate(patches)
            for cell in product(
                *[pairwise(_edges(*pair, reach)) for pair in zip(patch, frame.scale)]
            )
        ]
        levels = (0.0, *[level for level in LEVELS if level < reach], reach)
        return cls(region, frame, cuts, patches, arms, levels, *_arrays(cells))

    def __len__(self) -> int:
        return len(self.patch)

    @property
    def dimension(self) -> int:
        return len(self.frame.scale)

    @property
    def reach(self) -> float:
        return self.levels[-1]

    @property
    def remoteness(self) -> np.ndarray:
        """How far out along an infinite arm each cell ends."""
        return np.where(np.isinf(self.arms[self.patch, :, 3]), self.hi, -np.inf).max(axis=1)

    @property
    def limit(self) -> float:
        """The greatest reach there is."""
        return LEVELS[-1] if self.dimension == 1 else FULL_REACH

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.arms[..., 3]).all())

    @property
    def open(self) -> np.ndarray:
        """Per cell and variable, whether the mesh stops there though the space goes on."""
        return (self.hi == self.reach) & np.isinf(self.arms[self.patch, :, 3])

    @property
    def splittable(self) -> np.ndarray:
        deepest = -LEVELS[-1] if self.dimension == 1 else _NEAREST
        wide = self.hi - self.lo > _NARROWEST * (1 + abs(self.hi))
        return np.where(self.lo == -np.inf, self.hi > deepest, wide)

    def extent(self) -> tuple[float, float]:
        """The least and the greatest value of the outer variable."""
        ends = self.cuts[self.arms[:, 0, :2].astype(int)]
        return float(ends.min()), float(ends.max())

    def take(self, cells: np.ndarray) -> Mesh:
        return replace(self, patch=self.patch[cells], lo=self.lo[cells], hi=self.hi[cells])

    def joined(self, other: Mesh) -> Mesh:
        parts = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in _CELL_ARRAYS}
        return replace(other, **parts)

    def halves(self, flags: np.ndarray) -> Mesh:
        """The parts of the flagged cells, halved along each flagged variable."""
        chosen = flags.any(axis=1)
        mesh, flags = self.take(chosen), flags[chosen]
        deepest = -LEVELS[-1] if self.dimension == 1 else _NEAREST
        for axis in range(self.dimension):
            cells = np.flatnonzero(flags[:, axis])
            upper = mesh.take(cells)
            lo, hi = upper.lo[:, axis], upper.hi[:, axis]
            # Beside a cut the depth doubles, so a pole or a thin layer is soon reached.
            graded = np.maximum(hi - np.maximum(1.0, -hi), deepest)
            mesh.hi[cells, axis] = lo[:] = np.where(lo == -np.inf, graded, (lo + hi) / 2)
            mesh, flags = mesh.joined(upper), np.concatenate([flags, flags[cells]])
        return mesh

    def refined(self, flags: np.ndarray) -> Mesh:
        return self.take(~flags.any(axis=1)).joined(self.halves(flags))

    def shell(self, levels: Sequence[float]) -> Mesh:
        """The cells that would carry the infinite arms on through `levels`."""
        cells = []
        for index, patch in enumerate(self.patches):
            spans = []
            for arm, scale in zip(patch, self.frame.scale):
                # Far out along one variable, the other needs little detail close in.
                edges = _edges(arm, scale, self.reach, stride=2)
                spans.append([*pairwise(edges + list(levels) * (arm.length == np.inf))])
            cells += [(index, c) for c in product(*spans) if any(hi in levels for _, hi in c)]
        patch, lo, hi = _arrays(cells)
        shape = (-1, self.dimension)
        return replace(
            self,
            levels=(*self.levels, *levels),
            patch=patch,
            lo=lo.reshape(shape),
            hi=hi.reshape(shape),
        )

    def levels_to(self, reach: float) -> list[float]:
        """The levels ahead, up to `reach`; at least the next one."""
        ahead = [level for level in LEVELS if level > self.reach]
        return [level for level in ahead if level <= reach] or ahead[:1]

    def widened(self, reach: float = 0.0) -> Mesh:
        return self.joined(self.shell(self.levels_to(reach)))

    def whole(self) -> Mesh:
        """The mesh with a few coarse cells for the rest of the space."""
        if self.is_bounded or self.reach >= FULL_REACH:
            return self
        levels = [self.reach + step for step in (3.0, 24.0) if self.reach + step < FULL_REACH - 9]
        return self.joined(self.shell([*levels, FULL_REACH]))


_CELL_ARRAYS = ("patch", "lo", "hi")


def _edges(arm: Arm, scale: float, reach: float, stride: int = 1) -> list[float]:
    if arm.length == np.inf:
        edges = [0.0, *[level for level in LEVELS if level < reach][stride - 1 :: stride], reach]
    else:
        first = math.log(scale / arm.length)
        edges = [*[first + level for level in (0.0, *LEVELS) if first + level < -0.8], 0.0]
    return [-np.inf, *[edges[0] + depth for depth in _GRADING if arm.singular], *edges]


def _arrays(cells: Sequence[tuple[int, Any]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    patch, spans = [index for index, _ in cells], [cell for _, cell in cells]
    bounds = np.array(spans, dtype=float) if spans else np.empty((0, 1, 2))
    return np.array(patch, dtype=int), bounds[..., 0], bounds[..., 1]


class Nodes:
    """Points in a mesh's cells, shaped (cells, outer positions[, inner positions]).

    `positions` holds per variable a (cells, k) array in [0, 1]; `log_weight` is the logarithm of
    the volume element there, times the `weights` if given.
    """

    def __init__(
        self,
        mesh: Mesh,
        positions: Sequence[np.ndarray],
        weights: Sequence[Any] = (1.0, 1.0),
        precise: bool = False,
    ) -> None:
        self.mesh, self._excess = mesh, None
        names, frame = mesh.region.domain.names, mesh.frame
        arms = mesh.arms[mesh.patch]
        start, sign = arms[..., 0].astype(int), arms[..., 2]
        depth, self.log_weight = _spacing(mesh, 0, positions[0], weights[0])
        length = arms[:, 0, 3:]
        unit = np.where(length < np.inf, length, frame.scale[0])
        self.log_weight += np.log(unit)
        anchor, side = mesh.cuts[start[:, :1]], sign[:, :1]
        offset = side * unit * np.exp(depth)
        pins = self._pins()
        far = any(abs(centre) > 4 * scale for centre, scale in zip(frame.centre, frame.scale))
        precise = precise or far or bool(pins)
        if mesh.dimension == 1:
            depth += np.log(unit)
            if depth.min() < _NEAREST or depth.max() > _FARTHEST:
                held = np.clip(depth, _NEAREST, _FARTHEST)
                self._excess, stride = abs(depth - held) / _STRIDE, np.sign(depth - held) * _STRIDE
                offset = np.where(depth == held, offset, side * np.exp(held))
                self._inward = [
                    Points(
                        {names[0]: Split(anchor, 0.0, offset * np.exp(-k * stride))}, precise, pins
                    )
                    for k in (1, 2)
                ]
            self.offsets = [offset]
            self.points = Points({names[0]: Split(anchor, 0.0, offset)}, precise, pins)
            return
        outer = Split(np.broadcast_to(anchor, offset.shape).ravel(), 0.0, offset.ravel())
        curves = mesh.region.curves(outer, offset.size, frame)[0].reshape(-1, *offset.shape)
        cells, side = np.arange(len(mesh)), sign[:, 1:]
        base = curves[start[:, 1], cells]
        length = side * (curves[arms[:, 1, 1].astype(int), cells] - base) / 2
        unit = np.where(length == np.inf, frame.scale[1], np.where(length > 0, length, 0.0))
        depth, log_weight = _spacing(mesh, 1, positions[1], weights[1])
        self.log_weight = (self.log_weight + np.log(unit))[..., None] + log_weight[:, None]
        self.offsets = [offset[..., None], (side * unit)[..., None] * np.exp(depth)[:, None]]
        coordinates = {
            names[0]: Split(anchor[..., None], 0.0, self.offsets[0]),
            names[1]: Split(base[..., None], 0.0, 0.0, self.offsets[1]),
        }
        self.points = Points(coordinates, precise, pins)

    @classmethod
    def of(cls, mesh: Mesh, rule: Rule, precise: bool = False) -> Nodes:
        """The nodes of a quadrature rule in every cell."""
        version = (mesh.lo == -np.inf).astype(int).T
        return cls(mesh, list(rule.nodes[version]), list(rule.weights[version]), precise)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.log_weight.shape

    @property
    def per_cell(self) -> int:
        return self.log_weight[0].size

    def coordinates(self) -> np.ndarray:
        """The points as plain numbers, a row per variable."""
        return np.array([self._full(column).ravel() for column in self.points.columns.values()])

    def values(self, expression: Expression) -> np.ndarray:
        return self._continued(lambda points: points.number(expression))[0]

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of the absolute value, and the sign."""
        size, sign = self.points.logs(expression)
        if self._excess is None:
            return self._full(size), sign
        # A power is straight in its logarithm, and a logarithm is straight as it stands.
        size, bend = self._continued(lambda points: points.logs(expression)[0])
        value, other_bend = self._continued(lambda points: points.number(expression))
        plain = (self._excess > 0) & (other_bend < bend)
        return np.where(plain, np.log(abs(value)), size), np.where(plain, np.sign(value), sign)

    def undefined(self, values: np.ndarray, among: Any) -> np.ndarray:
        """Cells of ordinary size in which the values are nan throughout: no rounding does that."""
        mesh, faulty = self.mesh, self._full(np.isnan(values) & among) & (self.log_weight > -np.inf)
        ordinary = ((mesh.hi > -4) & (mesh.lo < 3)).all(axis=1)
        return ordinary & (faulty.reshape(len(mesh), -1).mean(axis=1) > 0.3)

    def example(self, faulty: Any) -> str | None:
        """A point in a cell that is largely faulty, in words."""
        faulty = self._full(faulty)
        cells = self.undefined(np.array(np.nan), faulty)
        if not cells.any():
            return None
        chosen = np.flatnonzero(faulty[cell := cells.argmax()])
        return self.describe(int(cell * faulty[0].size + chosen[len(chosen) // 2]))

    def describe(self, node: int) -> str:
        point = self.coordinates()[:, node]
        return ", ".join(f"{name} = {value:.4g}" for name, value in zip(self.points.columns, point))

    def _full(self, values: Any) -> np.ndarray:
        return values if np.shape(values) == self.shape else np.broadcast_to(values, self.shape)

    def _continued(self, read: Callable[[Points], Any]) -> tuple[np.ndarray, Any]:
        """Values, continued in a straight line where distances leave the floats; and their bend."""
        values = self._full(read(self.points))
        if self._excess is None:
            return values, 0.0
        first, second = map(read, self._inward)
        step = np.nan_to_num(values - first, posinf=0.0, neginf=0.0)
        bend = abs((first - second) / step - 1)
        # Steps that shrink, as those of x do towards 0, have run their course.
        return values + np.where(bend > 1.5, 0.0, step) * self._excess, bend

    def _pins(self) -> dict[Any, Any]:
        patches, shape = self.mesh.patches, (-1,) + (1,) * self.mesh.dimension
        pins = {}
        for key in {key for patch in patches for arm in patch for key in arm.pins}:
            masks = np.array([[key in arm.pins for arm in patch] + [False] for patch in patches])
            pins[key] = [masks[self.mesh.patch, axis].reshape(shape) for axis in (0, 1)]
        return pins


def _spacing(mesh: Mesh, axis: int, t: np.ndarray, weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of distance and of weight, in units, at positions t across each cell."""
    lo, hi = mesh.lo[:, axis, None], mesh.hi[:, axis, None]
    touching = lo == -np.inf
    depth = np.where(touching, hi + np.log(t), lo + (hi - lo) * t)
    return depth, np.where(touching, hi, depth + np.log(hi - lo)) + np.log(weights)
