"""Bounds on the polynomials through values at the nodes of cells."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from mce.language.expression.nodes import Expression
from mce.language.expression.ranges import Range
from mce.quadrature.mesh.gauss import closed
from mce.quadrature.mesh.nodes import Nodes
from mce.quadrature.points import Points
from mce.quadrature.singularities import degree, is_plain

# The interpolant's error is less than this many times its four highest Legendre coefficients.
_SAFETY = 3.0
# Between the first node and the anchor, it is this many times more.
_EXTRAPOLATION = 10.0
# An interpolant bounds nothing unless its error is less than this share of its range.
_SMOOTH = 5e-3
# A value at the anchor that is this small a share of the others is a zero that has been rounded.
_ROUNDED = 1e-12
# A logarithm is resolved if its interpolant is good to this.
RESOLVED = 0.06
_DIGITS_IN_THE_PLANE = 40.0


class Interpolants(ABC):
    """Cells with a grid of nodes each, and all that an `Enclosure` asks about them.

    Methods take values in the `shape` of the nodes, and give arrays with one entry per cell.
    """

    shape: tuple[int, ...]
    points: Points
    # A value this many e-folds below those at the nodes is lost to rounding.
    digits = np.inf

    @abstractmethod
    def values(self, node: Expression) -> np.ndarray: ...

    @abstractmethod
    def logs(self, node: Expression) -> tuple[np.ndarray, Any]:
        """The logarithm of the absolute value, and the sign."""

    @abstractmethod
    def is_plain(self, node: Expression) -> bool:
        """Whether the node is a polynomial on each cell."""

    @abstractmethod
    def is_cut(self, argument: Expression) -> bool:
        """Whether the zeros of an expression are sure to lie between the cells."""

    @abstractmethod
    def crosses(self, lo: Any, hi: Any) -> Any:
        """Whether a break at 0 matters to an argument with this range."""

    @abstractmethod
    def at_pole(self, node: Expression) -> Any:
        """Which cells touch a cut at which the node is known to be singular."""

    @abstractmethod
    def linear(self, node: Expression) -> Range:
        """The range of a linear expression."""

    @abstractmethod
    def _transformed(self, values: Any, axis: int, count: int | None = None) -> np.ndarray:
        """The first columns of `controls` for each line, shaped (columns, cells, lines)."""

    def _extremes(self, points: np.ndarray, slack: np.ndarray, axis: int) -> Range:
        """Bounds along each line, from its control points."""
        return points.min(axis=0) - slack, points.max(axis=0) + slack

    def spread(self, per_cell: np.ndarray) -> np.ndarray:
        return per_cell.reshape((-1,) + (1,) * (len(self.shape) - 1))

    def full(self, values: Any) -> np.ndarray:
        return values if np.shape(values) == self.shape else np.broadcast_to(values, self.shape)

    def flat(self, values: Any) -> np.ndarray:
        """A row per cell."""
        return self.full(values).reshape(self.shape[0], -1)

    def lines(self, values: Any, axis: int) -> np.ndarray:
        """Shaped (cells, lines, nodes along the axis)."""
        return self.full(values).swapaxes(1 + axis, -1).reshape(self.shape[0], -1, self.shape[-1])

    def greatest(self, values: Any) -> np.ndarray:
        return np.fmax.reduce(self.flat(values), axis=1)

    def seen(self, values: Any) -> Range:
        """The least and the greatest value."""
        rows = self.flat(values)
        return np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)

    def bounds(
        self, values: Any, resolved: Any = None, sign: Any = 1.0, in_either_scale: bool = False
    ) -> Range:
        """Bounds on a smooth function; nan where it is not `resolved`, or its `sign` changes.

        Far out a polynomial is smooth only in its logarithm, which `in_either_scale` also tries.
        """
        least, greatest = self.seen(values)
        ends, error = [], 0.0
        for axis in range(len(self.shape) - 1):
            points = self._transformed(values, axis)
            slack = _SAFETY * abs(points[:4]).sum(axis=0)
            lows, highs = self._extremes(points[4:], slack, axis)
            ends.append((lows.min(axis=1), highs.max(axis=1)))
            error = error + slack.max(axis=1)
        lo, hi = _combined(least, greatest, ends)
        if resolved is not None:
            is_known = error <= resolved
            if np.ndim(sign):
                is_known &= np.equal(*self.seen(sign))
            return np.where(is_known, lo, np.nan), np.where(is_known, hi, np.nan)
        size = np.maximum(least, -greatest)
        is_known = error <= _SMOOTH * (greatest - least) + 1e-9 * abs(size)
        lo, hi = np.where(is_known, lo, -np.inf), np.where(is_known, hi, np.inf)
        if in_either_scale and ((size > 0) & ~(error < 0.01 * size)).any():
            low, high = np.exp(self.bounds(np.log(abs(values)), RESOLVED))
            lo = np.fmax(lo, np.where(least > 0, low, np.where(greatest < 0, -high, np.nan)))
            hi = np.fmin(hi, np.where(least > 0, high, np.where(greatest < 0, -low, np.nan)))
        return lo, hi

    def bounds_of_sum(self, total: Any, parts: list[Any]) -> Range:
        """Bounds on the logarithm of a product; nan where it is not resolved."""
        return self.bounds(total, 1 + 1e-9 * abs(self.greatest(total)))

    def roughness(self, values: Any, share: float = 1e-2) -> np.ndarray:
        """The highest coefficients, where they exceed a `share` of the range."""
        points = [self._transformed(values, axis, 4) for axis in range(len(self.shape) - 1)]
        tails = sum(abs(part).sum(axis=0).max(axis=1) for part in points)
        least, greatest = self.seen(values)
        rounding = _ROUNDED * np.maximum(-least, greatest)
        return np.where(tails > share * (greatest - least + 100 * rounding), tails, 0.0)

    def varying(self, values: Any, cells: np.ndarray) -> np.ndarray:
        """For the chosen cells, the variables along which the values vary most."""
        if len(self.shape) == 2:
            return np.ones((1, 1), bool)
        values, axes = self.full(values)[cells], range(1, len(self.shape))
        ranges = [np.ptp(values, axis=axis).reshape(len(values), -1) for axis in axes]
        changes = np.column_stack([along.max(axis=1) for along in ranges])
        return ~(changes < changes.max(axis=1, keepdims=True) / 4)


class MeshInterpolants(Interpolants):
    """A mesh is cut at every straight break, and a cut itself has no mass."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self.shape, self.points = nodes, nodes.shape, nodes.points
        self._touching = nodes.mesh.lo == -np.inf
        self._matrices = _closed_controls(nodes.shape[1])
        self.digits = _DIGITS_IN_THE_PLANE if nodes.mesh.dimension == 2 else np.inf

    def values(self, node: Expression) -> np.ndarray:
        return self._nodes.values(node)

    def logs(self, node: Expression) -> tuple[np.ndarray, Any]:
        return self._nodes.logs(node)

    def is_plain(self, node: Expression) -> bool:
        return is_plain(node)

    def is_cut(self, argument: Expression) -> bool:
        return degree(argument) <= 1

    def crosses(self, lo: Any, hi: Any) -> Any:
        return (lo < 0) & (hi > 0)

    def at_pole(self, node: Expression) -> np.ndarray:
        return self._at_pole

    @cached_property
    def _at_pole(self) -> np.ndarray:
        mesh = self._nodes.mesh
        at_pole = (self._touching & mesh.singular).any(axis=1)
        if mesh.region.has_singular_curve:  # where curves meet, a whole side is on both
            heights = np.ptp(self._nodes.offsets[1], axis=2)
            at_pole |= self._touching[:, 0] & (heights[:, 0] < heights[:, -1] / 4)
        return at_pole

    def linear(self, node: Expression) -> Range:
        values = self.values(node)
        if not self._touching.any():
            return self.seen(values)
        ends = []
        for axis, touching in enumerate(self._touching.T):
            lines = self.lines(values, axis)
            at_anchor = lines @ self._matrices[1, :, -1]
            at_anchor[abs(at_anchor) <= _ROUNDED * abs(lines[..., -1])] = 0.0
            at_anchor = np.where(touching[:, None], at_anchor, lines[..., 0])
            ends.append((at_anchor.min(axis=1), at_anchor.max(axis=1)))
        return _combined(*self.seen(values), ends)

    def _extremes(self, points: np.ndarray, slack: np.ndarray, axis: int) -> Range:
        lows, highs = super()._extremes(points[:-1], slack, axis)
        # Cuts are zeros, so a value at the anchor that may be 0 is taken to be.
        touching, start = self._touching[:, axis, None], points[-1]
        margin = slack * np.where(touching, _EXTRAPOLATION, 1.0)
        counts = ~touching | (abs(start) > margin + _ROUNDED * (highs - lows))
        least, most = counts * (start - margin), counts * (start + margin)
        return np.minimum(lows, least), np.maximum(highs, most)

    def _transformed(self, values: Any, axis: int, count: int | None = None) -> np.ndarray:
        lines, touching = self.lines(values, axis), self._touching[:, axis]
        flat, (apart, beside) = lines.reshape(-1, lines.shape[2]), self._matrices[..., :count]
        points = (apart.T @ flat.T).reshape(-1, *lines.shape[:2])
        if touching.any():
            points[:, touching] = (lines[touching] @ beside).transpose(2, 0, 1)
        return points


def controls(nodes: np.ndarray, series: np.ndarray) -> np.ndarray:
    """A matrix that takes values at nodes in [−1, 1] to what bounds them, as `series` does to
    Legendre coefficients.

    Its columns give the four highest coefficients; the Bézier points of the cubics between
    neighbouring nodes, which lie beyond any turning point; and the values at 1 and at −1.
    """
    size = len(nodes)
    slopes = (legendre.legvander(nodes, size - 2) @ legendre.legder(np.eye(size)) @ series).T
    values, thirds = np.eye(size), np.diff(nodes) / 3
    after = values[:, :-1] + slopes[:, :-1] * thirds
    before = values[:, 1:] - slopes[:, 1:] * thirds
    ends = series.sum(axis=0), (-1.0) ** np.arange(size) @ series
    return np.column_stack([series[-4:].T, after, before, *ends])


@cache
def _closed_controls(size: int) -> np.ndarray:
    both = 2 * closed(size).nodes - 1
    return np.array([controls(u, np.linalg.inv(legendre.legvander(u, size - 1))) for u in both])


def _combined(least: np.ndarray, greatest: np.ndarray, ends: list[Range]) -> Range:
    """Bounds on a cell from those along the lines of each variable, whose excesses add up."""
    lo, hi = np.minimum(ends[0][0], least), np.maximum(ends[0][1], greatest)
    for low, high in ends[1:]:
        low, high = np.minimum(low, least), np.maximum(high, greatest)
        below, above = least - np.maximum(lo, low), np.minimum(hi, high) - greatest
        lo, hi = np.minimum(lo, low), np.maximum(hi, high)
        # A bound that is 0 lies on a cut, and one that is nearly so may be rounding.
        lo = np.where((lo == 0) | (abs(lo - below) <= 1e-9 * abs(least)), 0.0, lo - below)
        hi = np.where((hi == 0) | (abs(hi + above) <= 1e-9 * abs(greatest)), 0.0, hi + above)
    return lo, hi
