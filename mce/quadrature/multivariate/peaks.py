"""Mass that a grid has missed: between its nodes, or far beyond them.

A narrow peak leaves no trace in an integrand's values a short way off, but it does in the
arguments of the integrand's operations. So those are climbed, from a survey of the whole patch,
and the grid is tested where each climb ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from mce.language.expression.nodes import Event, Expression
from mce.language.expression.structure import walk
from mce.quadrature.algebra import factors
from mce.quadrature.multivariate.grid import Grid, PatchPoints
from mce.quadrature.points import whole_power
from mce.quadrature.polynomial import affine
from mce.quadrature.preparing import is_sampled
from mce.quadrature.singularities import critical, nodes_of

# At points with these log weights: the logarithm of each one's share, and its signed factors.
Integrand = Callable[[PatchPoints, np.ndarray], tuple[np.ndarray, list]]
Height = Callable[[Sequence[np.ndarray]], np.ndarray]

# In t/bend.
_OUTWARDS = np.array([0.25, 0.75, 1.25, 1.75, 2.25, 2.75, 3.4, 4.2, 5.3, 6.6, 8.2, 10, 12, 15, 18])
_SURVEY = np.r_[-_OUTWARDS[::-1], _OUTWARDS]
# A Python function has no arguments to climb, so it is scanned on a million points instead.
_CLOSE = np.r_[np.arange(0.06, 5.4, 0.12), _OUTWARDS[_OUTWARDS > 5.4]]
_SCAN = np.r_[-_CLOSE[::-1], _CLOSE]
_STARTS, _CLIMBS = 6, 40
# A climb ends when its logarithmic height varies by less than this around it.
_FLAT = 0.1
# Along a level ridge, this slope leads a climb to the centre, where the mass is.
_PULL = 1e-3
_SMOOTH = ("add", "neg", "mul", "abs", "maximum", "minimum", "sin", "cos", "apply")


def missed(
    grid: Grid, integrand: Integrand, expressions: Sequence[Expression], tolerance: float
) -> tuple[float, Grid]:
    """The largest share that the grid is found to miss, and a grid that would see it."""

    def log_share(t: Sequence[np.ndarray]) -> np.ndarray:
        size, rows = integrand(*grid.at(t))
        return size + np.log(sum(map(abs, rows)))

    def is_seen(t: np.ndarray, heights: np.ndarray) -> np.ndarray:
        return _covers(grid, t) & (heights > np.log(tolerance))

    marks = _SCAN if any(map(is_sampled, nodes_of(expressions))) else _SURVEY
    tops = [_summits(log_share, grid, is_seen, marks)]
    tops += [_summits(height, grid) for height in _arguments(grid, expressions)]
    t = np.vstack(tops)
    if not len(t):
        return 0.0, grid
    shares = np.where(_covers(grid, t), 0.0, np.exp(_finite(log_share(list(t.T)))))
    if shares.max() > tolerance:
        far = t[shares > tolerance]
        lo, hi = (
            np.minimum(grid.lo, far.min(0) - grid.bend),
            np.maximum(grid.hi, far.max(0) + grid.bend),
        )
        return float(shares.max()), replace(grid, lo=lo, hi=hi)
    errors = np.array([_line_error(grid, integrand, t, axis) for axis in range(t.shape[1])])
    return float(max(errors.max(), shares.max())), grid.scaled(np.where(errors > tolerance, 0.5, 1))


def survey(grid: Grid) -> list[np.ndarray]:
    """Coarse axes that reach 1e26 standard deviations."""
    return [_SURVEY * bend for bend in grid.bend]


def _covers(grid: Grid, t: np.ndarray) -> np.ndarray:
    return np.asarray(((grid.lo <= t) & (t <= grid.hi)).all(axis=1))


def _finite(heights: np.ndarray) -> np.ndarray:
    return np.where(heights < np.inf, heights, -np.inf)


def _arguments(grid: Grid, expressions: Sequence[Expression]) -> Iterator[Height]:
    """Heights that peak where an operation may make a narrow feature."""
    outermost = {id(node.args[0]) for node in _outer_exponentials(expressions[0])}
    edges = {cut.key for cut, _ in critical(expressions) if affine(cut, grid.names) is not None}
    found: dict[object, tuple[Expression, bool]] = {}
    for node in (node for whole in expressions for node in walk(whole)):
        if node.op in _SMOOTH or whole_power(node) or isinstance(node, Event):
            continue
        for argument in node.args[node.op == "div" :]:
            if node.op == "exp":
                if id(argument) not in outermost and affine(argument, grid.names) is None:
                    found[argument.key, True] = argument, True
            elif any(f.names and f.key not in edges for f in factors(argument)):
                found[argument.key, False] = argument, False
    for argument, is_exponent in found.values():

        def height(
            t: Sequence[np.ndarray], node: Expression = argument, plain: bool = is_exponent
        ) -> np.ndarray:
            points = grid.at(t)[0]
            return points.number(node) if plain else -points.logs(node)[0].clip(-700)

        yield height


def _outer_exponentials(node: Expression) -> list[Expression]:
    if node.op == "mul":
        return [part for arg in node.args for part in _outer_exponentials(arg)]
    return [node] if node.op == "exp" else []


def _summits(
    height: Height,
    grid: Grid,
    is_seen: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    marks: np.ndarray = _SURVEY,
) -> np.ndarray:
    """Where pattern searches end that start from the survey's highest local maxima."""

    def pulled(t: Sequence[np.ndarray]) -> np.ndarray:
        return _finite(height(t) - _PULL * sum(column**2 for column in t))

    size = len(grid.names)
    heights = pulled(np.ix_(*np.outer(grid.bend, marks)))
    highest = heights > -np.inf
    for axis in range(size):
        here, kept = heights.swapaxes(0, axis), highest.swapaxes(0, axis)
        kept[1:] &= here[1:] >= here[:-1]
        kept[:-1] &= here[:-1] >= here[1:]
    index, heights = np.argwhere(highest), heights[highest]
    if is_seen is not None:
        unseen = ~is_seen(marks[index] * grid.bend, heights)
        index, heights = index[unseen], heights[unseen]
    index = index[np.argsort(-heights)[:_STARTS]]
    t, step = marks[index] * grid.bend, np.gradient(marks)[index] * grid.bend / 2
    pattern = np.array(list(product([0, -1, 1, -2, 2], repeat=size)))
    for _ in range(_CLIMBS if len(t) else 0):
        trials = (t[:, None] + step[:, None] * pattern).clip(*np.outer(_SURVEY[[0, -1]], grid.bend))
        heights = pulled(list(np.moveaxis(trials, 2, 0)))
        best = heights.argmax(axis=1)
        t = trials[np.arange(len(t)), best]
        step = np.where(abs(pattern[best]).max(axis=1, keepdims=True) < 2, step / 2, step)
        if not (np.ptp(heights, axis=1) > _FLAT).any():
            break
    return t


def _line_error(grid: Grid, integrand: Integrand, t: np.ndarray, axis: int) -> float:
    """How much the sums along an axis change when their nodes are moved onto the points t."""
    step, columns = grid.step[axis], list(t.T[:, :, None])
    first = t[:, axis] - step * np.ceil((t[:, axis] - grid.lo[axis]) / step + 2)
    halves = np.arange(2 * grid.counts[axis] + 12)
    columns[axis] = first[:, None] + step / 2 * halves
    size, rows = integrand(*grid.at(columns))
    masses = np.exp(_finite(size)) * (-1.0) ** halves
    return max(abs(np.nan_to_num(masses * row).sum(axis=1)).max() for row in rows) / 2
