"""The nodes of a box, the sums over them, and the errors of those sums."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.domain import Domain
from mce.quadrature.points import Points, Split

# Where the panels of a tail end, as shares of its length: the mass lies at its start.
_TAIL = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
# The logarithm of a share of a sum that is trimmed off.
_TRIMMED = -50.0
# Unless trimming leaves less than this share of a side, the nodes are doubled too.
_NARROWER = 0.7
# By dimension: the nodes beyond which a mesh is the quicker.
_MOST_NODES = {1: 1200, 2: 30_000}


class Axis(NamedTuple):
    """Panels of `size` nodes between the edges. If the mass dies out at both ends it `is_open`,
    and gets the trapezoidal rule, which is then the best there is. Others get Fejér's second rule.
    """

    edges: Sequence[float]
    size: int
    is_open: bool = False

    @classmethod
    def over(cls, cuts: Sequence[float], tails: Sequence[float], panels: int, size: int) -> Axis:
        """About so many panels between the cuts, and some more for tails of these lengths."""
        edges = [cuts[0] - tails[0] * share for share in _TAIL[::-1] if tails[0]] + [cuts[0]]
        for lo, hi in pairwise(cuts):
            count = 1 + int(0.999 * panels * (hi - lo) / (cuts[-1] - cuts[0]))
            edges += [lo + (hi - lo) * k / count for k in range(1, count)] + [hi]
        return cls(edges + [cuts[-1] + tails[1] * share for share in _TAIL if tails[1]], size)

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes, and the logarithms of their weights."""
        nodes, log_weights, _ = _unit_rule(self.size, self.is_open)
        if len(self.edges) == 2:
            lo, hi = self.edges
            return lo + (hi - lo) * nodes, log_weights + math.log(hi - lo)
        edges = np.array(self.edges)[:, None]
        widths = edges[1:] - edges[:-1]
        return (edges[:-1] + widths * nodes).ravel(), (log_weights + np.log(widths)).ravel()


@cache
def _unit_rule(size: int, is_open: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes, log weights and probes. Applied to masses, the first probe gives their sum, and the
    others its change on a rule with every other node. Fejér's rule needs an odd size for that.
    """

    def fejer(count: int) -> np.ndarray:
        angles, odd = np.arange(1, count + 1) * np.pi / (count + 1), np.arange(1, count + 1, 2)
        return 2 * np.sin(angles) * (np.sin(np.outer(angles, odd)) / odd).sum(axis=1) / (count + 1)

    change = np.ones(size)
    if is_open:
        nodes, weights = np.linspace(0.0, 1.0, size), np.full(size, 1 / (size - 1))
        change[1::2] = -1
    else:
        nodes, weights = np.sin(np.arange(1, size + 1) * np.pi / (2 * size + 2)) ** 2, fejer(size)
        change[1::2] -= fejer(size // 2) / weights[1::2]
    return (
        nodes,
        np.log(weights),
        np.array([np.ones(size), change, change * (4 * nodes - 2)])[..., None],
    )


@lru_cache(maxsize=64)
def _masks(shape: tuple[int, ...], is_short: tuple[bool, ...]) -> np.ndarray:
    """As columns: all nodes, and the outermost ones on each side that stops short of the domain."""
    sides = [
        places.ravel() == end for places, n in zip(np.indices(shape), shape) for end in (0, n - 1)
    ]
    return np.array([np.ones(len(sides[0])), np.dot(is_short, sides)])[..., None]


class Sums(NamedTuple):
    """Each row's sum, and that of its absolute values, to which the errors are relative."""

    totals: np.ndarray
    sizes: np.ndarray
    error: float
    beyond: float


@dataclass
class Box:
    """The nodes of one axis, or all pairs from two. Axes are measured from the `origin`."""

    domain: Domain
    origin: Sequence[float]
    axes: Sequence[Axis]
    offsets: Sequence[np.ndarray] = field(init=False)
    log_weights: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.offsets, logs = zip(*[axis.nodes() for axis in self.axes])
        self.log_weights = logs[0] if len(logs) == 1 else np.add.outer(*logs).ravel()
        self.shape = tuple(map(len, self.offsets))

    def points(self) -> Points:
        """The nodes, in arrays that broadcast to the box's shape."""
        parts = zip(self.domain.names, self.origin, np.ix_(*self.offsets))
        coordinates = {name: Split(at, 0.0, offsets) for name, at, offsets in parts}
        return Points(coordinates, precise=any(self.origin))

    def tabulate(
        self, expressions: Sequence[Expression], monomials: np.ndarray | None
    ) -> np.ndarray:
        """A row for each expression, from `coefficients_of` them if they have any."""
        if monomials is None:
            table, points = np.empty((len(expressions), *self.shape)), self.points()
            for row, expression in zip(table, expressions):
                row[...] = points.number(expression)
        elif len(self.axes) == 1:
            return monomials[..., 0].dot(powers(self.offsets[0], monomials.shape[1]))
        else:
            first, second = map(powers, self.offsets, monomials.shape[1:])
            table = first.T @ (monomials @ second)
        return table.reshape(len(expressions), len(self.log_weights))

    def sums(self, table: np.ndarray, masses: np.ndarray) -> Sums:
        """What lies beyond the box is generously taken as ten times the outermost nodes' share."""
        terms = probed = table * masses
        for axis in self.axes[::-1]:  # both axes' probes together also show a diagonal ridge
            probed = probed.reshape(-1, axis.size) @ _unit_rule(*axis[1:])[2]
        probed = probed.reshape(3 ** len(self.axes), len(table), -1)
        is_short = [
            side
            for (edges, _, _), (lo, hi), at in zip(self.axes, self.domain.ends, self.origin)
            for side in (edges[0] > lo - at, edges[-1] < hi - at)
        ]
        masks = _masks(self.shape, tuple(is_short))
        sizes, outermost = (np.abs(terms, out=terms) @ masks)[..., 0]
        sizes += 1e-300
        change = max((np.add.reduce(abs(probed[1:]), (0, 2)) / sizes).tolist())
        beyond = 10 * max((outermost / sizes).tolist())
        # Twice the nodes give at least twice the digits.
        return Sums(np.add.reduce(probed[0], 1), sizes, change * change, beyond)

    def _bends(self, heights: np.ndarray) -> np.ndarray:
        """The second differences at each node. Between nodes, a polynomial rises by less."""
        lines = heights.reshape(-1, self.axes[-1].size)
        bends = _second_differences(lines)
        return (bends if len(self.axes) == 1 else bends + _second_differences(lines.T).T).ravel()

    def unresolved(self, table: np.ndarray, heights: np.ndarray, sums: Sums) -> float:
        """The largest share of a sum that is in doubt because the log density bends sharply.

        The error in `sums` is a square, which is too small where only a faint mode is rough. Even
        nodes sum a bell with second differences b to exp(−2π²/b) of itself, and may miss its top.
        Fejér's rule is exact to only half the frequency, so it has a quarter of that exponent.
        """
        bends = self._bends(heights)
        decay = 2 * np.pi**2 if all(axis.is_open for axis in self.axes) else np.pi**2 / 2
        doubts = np.exp(heights + self.log_weights + bends - decay / bends)
        return (abs(table).dot(doubts) / sums.sizes).max().item()

    def refined(self, table: np.ndarray, heights: np.ndarray, sums: Sums) -> Box | None:
        """The box trimmed to where its sums lie, or else with more nodes; None if too many."""
        shares = np.log((abs(table) / sums.sizes[:, None]).max(axis=0)) + self.log_weights
        counts = ~(heights + self._bends(heights) + shares < _TRIMMED).reshape(self.shape)
        axes, narrowest = [], 1.0
        for index, (axis, nodes) in enumerate(zip(self.axes, self.offsets)):
            held = np.flatnonzero(counts.swapaxes(0, index).reshape(len(nodes), -1).any(axis=1))
            places = np.concatenate([axis.edges[:1], nodes, axis.edges[-1:]])
            lo, hi = places[held[0]].item(), places[held[-1] + 2].item()
            narrowest = min(narrowest, (hi - lo) / (places[-1] - places[0]))
            edges = [lo, *[edge for edge in axis.edges if lo < edge < hi], hi]
            axes.append(axis._replace(edges=edges))
        if not narrowest < _NARROWER:
            axes = [axis._replace(size=2 * axis.size + 1) for axis in axes]
        box = replace(self, axes=axes)
        return box if len(box.log_weights) <= _MOST_NODES[len(axes)] else None


def powers(nodes: np.ndarray, count: int) -> np.ndarray:
    """A row for each power, from the 0th."""
    table = np.empty((count, len(nodes)))
    table[0] = 1.0
    for lower, higher in pairwise(table):
        np.multiply(lower, nodes, higher)
    return table


def _second_differences(lines: np.ndarray) -> np.ndarray:
    """Their sizes along each line. The ends get their neighbours'."""
    slopes, bends = lines[:, 1:] - lines[:, :-1], np.empty_like(lines)
    np.subtract(slopes[:, 1:], slopes[:, :-1], out=bends[:, 1:-1])
    bends[:, 0], bends[:, -1] = bends[:, 1], bends[:, -2]
    return np.abs(bends, out=bends)
