"""The trapezoidal rule on one patch, after a change of variables that fits it to a density.

Each variable is freed from its limits by a logit, a logarithm, or an inverse softplus: that is
logarithmic up to a knee and linear after it, which suits a light tail. The free coordinates u are
centre + shape·w, where w is about bend·sinh(t/bend) and the nodes are evenly spaced in t.
Integrands decay at least exponentially in t, end-point poles and power tails included, so the error
falls exponentially with the number of nodes on an axis.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.algebra import factors, terms
from mce.quadrature.multivariate.patches import Patch, between, extent, on_limit
from mce.quadrature.points import Points, Split
from mce.quadrature.polynomial import affine

# The standard deviations from the centre at which spacing turns from even to geometric.
BEND = 2.0
# The e-folds of distance after which spacing grows faster still, since so little mass is left.
_REMOTE = 6.0
# An axis that must reach this far has a power tail. It needs fewer nodes if it bends sooner.
_HEAVY_REACH, _HEAVY_BEND = 60.0, 0.5
# Past this logarithm of a distance from a limit, it would soon leave the floats.
FARTHEST = 600.0
# Below minus this, softplus is the exponential to the last bit.
_FLAT = 40.0
# Nodes evaluated at once, so that every intermediate array stays in cache.
_SLAB = 30_000
_FIRST_STEP, _FIRST_REACH = 0.6, 4.2
# Each grid needs some tens of thousands of nodes.
_MOST_GRIDS = 24


class PatchPoints(Points):
    """Points given by their free coordinates. Affine forms keep their digits near every limit."""

    def __init__(
        self, names: Sequence[str], patch: Patch, knees: np.ndarray, free: Sequence[np.ndarray]
    ) -> None:
        self._names, self._patch = names, patch
        self._shares: list[tuple[Any, Any]] = []
        self._forms: dict[int, tuple[Expression, Any]] = {}
        self.log_jacobian: Any = 0.0
        coordinates, units = {}, np.eye(len(names) + 1)[1:]
        for name, unit, (lower, upper), knee, u in zip(names, units, patch, knees, free):
            if lower is None and upper is None:
                self._shares.append((u, None))
            elif knee:
                length = np.logaddexp(0.0, u)
                self._shares.append((knee * (-length if lower is None else length), None))
                rate = np.where(u >= -FARTHEST, u - length + np.log(knee), -np.inf)
                self.log_jacobian = self.log_jacobian + rate
            else:
                inside, u = abs(u) <= FARTHEST, np.clip(u, -FARTHEST, FARTHEST)
                growth = np.exp(u)
                if lower is None or upper is None:
                    self._shares.append((-growth if lower is None else growth, None))
                    rate = u
                else:
                    rest = 1 / (1 + growth)
                    self._shares.append((growth * rest, rest))
                    rate = u + 2 * np.log(rest) + np.log(self._at(upper - lower))
                self.log_jacobian = self.log_jacobian + np.where(inside, rate, -np.inf)
            coordinates[name] = Split(self._at(unit))
        super().__init__(coordinates, precise=False)

    def _at(self, form: np.ndarray) -> Any:
        """A form as a mean of its values at the limits, in which nothing of one sign cancels."""
        if not form[1:].any():
            return form[0]
        axis = int(np.flatnonzero(form)[-1]) - 1
        (lower, upper), (share, rest) = self._patch[axis], self._shares[axis]
        if lower is not None and upper is not None:
            at_lower, at_upper = (self._at(on_limit(form, axis, end)) for end in (lower, upper))
            return at_lower * rest + at_upper * share
        start = lower if lower is not None else upper if upper is not None else 0 * form
        return self._at(on_limit(form, axis, start)) + form[axis + 1] * share

    def value(self, node: Expression) -> Any:
        if node.op != "add":
            return super().value(node)
        if id(node) not in self._forms:
            form = affine(node, self._names)
            self._forms[id(node)] = node, super().value(node) if form is None else self._at(form)
        return self._forms[id(node)][1]


def log_distance(u: Any, knee: float) -> Any:
    """From the one finite limit, at a free coordinate."""
    return np.where(u < -_FLAT, u, np.log(np.logaddexp(0.0, u))) + np.log(knee) if knee else u


def freed(log_distances: Any, knee: float) -> Any:
    """The inverse of `log_distance`."""
    if not knee:
        return log_distances
    ratio = np.exp(logs := log_distances - np.log(knee))
    return np.where(logs < -_FLAT, logs, ratio + np.log(-np.expm1(-ratio)))


def stretched(t: Any, bend: Any) -> Any:
    return bend * np.sinh(_REMOTE * np.sinh(t / bend / _REMOTE))


def log_stretch(t: Any, bend: Any) -> Any:
    """The logarithm of dw/dt."""
    slow = t / bend / _REMOTE
    return np.log(np.cosh(_REMOTE * np.sinh(slow)) * np.cosh(slow))


def unstretched(w: Any, bend: Any) -> Any:
    return bend * _REMOTE * np.arcsinh(np.arcsinh(w / bend) / _REMOTE)


@dataclass(frozen=True, eq=False)
class Grid:
    """Nodes on each axis at multiples of `step` from `offset`·`step`, that cover `lo` to `hi`.

    `shape` is lower triangular, so each variable depends on its own axis and the earlier ones.
    Several grids may lie on one patch, if their `share`s of the weight sum to 1 at every point.
    """

    names: tuple[str, ...]
    patch: Patch
    centre: np.ndarray
    shape: np.ndarray
    lo: np.ndarray
    hi: np.ndarray
    step: np.ndarray
    bend: np.ndarray
    knees: np.ndarray  # 0 for a variable that has none
    offset: Any = 0.0
    share: Expression | None = None

    @classmethod
    def first(cls, names: tuple[str, ...], patch: Patch, share: Expression | None = None) -> Grid:
        scales = [1.0 if lower is None and upper is None else 1.5 for lower, upper in patch]
        zeros, reach, step, bend = np.outer(
            [0, _FIRST_REACH, _FIRST_STEP, BEND], np.ones(len(names))
        )
        shape = np.diag(scales)
        return cls(names, patch, zeros, shape, -reach, reach, step, bend, zeros, share=share)

    def framed(self, centre: np.ndarray, shape: np.ndarray, knees: np.ndarray) -> Grid:
        """A coarse grid for a density with this mean and Cholesky factor in free coordinates."""
        first = Grid.first(self.names, self.patch, self.share)
        return replace(first, centre=centre, shape=shape, knees=knees, offset=self.offset)

    def around(self, centres: Sequence[float], scales: Sequence[float]) -> Grid:
        """A coarse grid on a point of the space, as far as that lies in the patch."""
        point, free = np.r_[1.0, np.zeros(len(centres))], self.centre.copy()
        spreads = self.shape.diagonal().copy()
        for axis, (limits, centre, scale) in enumerate(zip(self.patch, centres, scales)):
            lo, hi = extent(limits, point)
            distances = np.array([d for d in (centre - lo, hi - centre) if d < np.inf])
            point[axis + 1] = centre if lo < centre < hi else between(lo, hi)
            if lo < centre < hi and len(distances):
                free[axis] = np.log(distances[0] / distances[1:].prod())
                spreads[axis] = min(scale * (1 / distances).sum(), spreads[axis])
            elif lo < centre < hi:
                free[axis], spreads[axis] = centre, scale
            elif hi - lo == np.inf:
                free[axis] = np.log(scale)
        return self.framed(free, np.diag(spreads), self.knees)

    @property
    def key(self) -> tuple:
        """The same for grids that integrate the same part of the same patch."""
        limits = [
            None if end is None else tuple(end.tolist()) for ends in self.patch for end in ends
        ]
        return *limits, None if self.share is None else self.share.key

    @property
    def axes(self) -> list[np.ndarray]:
        first = np.floor(self.lo / self.step - self.offset + 1e-9)
        last = np.ceil(self.hi / self.step - self.offset - 1e-9)
        starts = first + self.offset
        return [h * (at + np.arange(n)) for h, at, n in zip(self.step, starts, last - first + 1)]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def size(self) -> int:
        return math.prod(self.counts)

    def scaled(self, factor: Any) -> Grid:
        return replace(self, step=self.step * factor)

    def for_tails(self) -> Grid:
        """The grid over the same ground, bent sooner on each axis that has a power tail."""
        ends = stretched(np.array([self.lo, self.hi]), self.bend)
        heavy = (abs(ends).max(axis=0) > _HEAVY_REACH) & (self.bend == BEND)
        bend = np.where(heavy, _HEAVY_BEND, self.bend)
        lo, hi = np.where(heavy, unstretched(ends, bend), [self.lo, self.hi])
        step = np.where(heavy, np.minimum(self.step, bend / 2), self.step)
        return replace(self, lo=lo, hi=hi, step=step, bend=bend)

    def free(self, w: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [
            sum((slope * column for slope, column in zip(row, w) if slope), start)
            for start, row in zip(self.centre, self.shape)
        ]

    def at(self, t: Sequence[np.ndarray]) -> tuple[PatchPoints, np.ndarray]:
        """Points at any t, and the logarithm of the weight that a node there would have."""
        w = [stretched(column, bend) for column, bend in zip(t, self.bend)]
        points = PatchPoints(self.names, self.patch, self.knees, self.free(w))
        volume = np.log(self.step * self.shape.diagonal()).sum()
        stretch = sum((log_stretch(column, bend) for column, bend in zip(t, self.bend)), volume)
        if self.share is not None:
            stretch = stretch + np.fmax(points.logs(self.share)[0], -np.inf)
        return points, stretch + points.log_jacobian

    def table(self, read: Callable[[PatchPoints, np.ndarray], Sequence[Any]]) -> np.ndarray:
        """The rows that `read` takes from the points and their log weights, a slab at a time."""
        outer, *inner = np.ix_(*self.axes)
        table, thickness = None, max(_SLAB * len(outer) // self.size, 1)
        for run in (slice(at, at + thickness) for at in range(0, len(outer), thickness)):
            rows = read(*self.at([outer[run], *inner]))
            table = np.empty((len(rows), *self.counts)) if table is None else table
            for row, values in zip(table, rows):
                row[run] = values
        assert table is not None
        return table

    def describe(self, index: Sequence[Any]) -> str:
        points = self.at([axis[[at]] for axis, at in zip(self.axes, index)])[0]
        return ", ".join(f"{name} = {points.columns[name].item():.6g}" for name in self.names)


def first_grids(
    names: tuple[str, ...], patches: Sequence[Patch], density: Expression
) -> list[Grid]:
    """One on each patch, and for each component of a mixture, whose peaks may lie apart.

    A grid is weighted by its component's share of the mixture, and so sees no other.
    """
    shares: Sequence[Expression | None] = [None]
    for factor in factors(density):
        parts = terms(factor)
        if len(shares) < len(parts) <= _MOST_GRIDS / len(patches or [None]) and _is_mixture(parts):
            shares = [part / factor for part in parts]
    return [Grid.first(names, patch, share) for patch in patches for share in shares]


def _is_mixture(parts: Sequence[Expression]) -> bool:
    """Whether they are all exponentials with positive weights, or positive constants."""
    leaves = (leaf for part in parts for leaf in factors(part))
    return all(leaf.op == "exp" or (not leaf.names and float(leaf) > 0) for leaf in leaves)
