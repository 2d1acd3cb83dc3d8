"""One fixed rule on a box, for densities whose logarithm is a polynomial between straight cuts.

Such a density is so smooth that a few hundred nodes integrate it to the last digits, and its
coefficients say where its tails end. That spares most problems the adaptive mesh.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mce.language.expression.kernels import is_boolean
from mce.language.expression.nodes import Expression
from mce.language.expression.operations import OPERATIONS
from mce.quadrature.domain import Domain
from mce.quadrature.points import whole_power
from mce.quadrature.polynomial import Polynomial, expand
from mce.quadrature.singularities import nodes_of

_ARITHMETIC = frozenset(("add", "mul", "neg", "variable", "and", "or", "not"))
_BREAKS = frozenset(("abs", "maximum", "minimum", "lt", "le", "gt", "ge"))
_OPERATIONS = {
    op: OPERATIONS[op].numpy for op in {*_ARITHMETIC, *_BREAKS, "div", "pow"} - {"variable"}
}
# Where the panels of a tail end, as shares of its length: the mass lies at its start.
_TAIL = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0])
# Nodes see a peak if the log density drops by less than this from it to its neighbours.
_SHARPEST = 4.0
# The logarithm of a share of the mass that no answer can notice.
NEGLIGIBLE = -40.0


class Axis(NamedTuple):
    """Nodes and weights, a row for each panel.

    Applied to a panel's masses, the two `probes` give the error of a rule on every other node.
    """

    nodes: np.ndarray
    weights: np.ndarray
    probes: np.ndarray

    @classmethod
    def on_line(cls, lo: float, hi: float, size: int) -> Axis:
        """The trapezoidal rule, which is the best there is if the mass dies out at both ends."""
        nodes, weights, probes = _trapezoidal(size)
        return cls(lo + (hi - lo) * nodes[None], (hi - lo) * weights[None], probes)

    @classmethod
    def on_panels(cls, edges: np.ndarray, size: int) -> Axis:
        nodes, weights, probes = _fejer(size)
        widths = np.diff(edges)[:, None]
        return cls(edges[:-1, None] + widths * nodes, widths * weights, probes)

    def thinned(self, share: float) -> Axis:
        """The same kind of rule with about this share of the nodes, but at least five a panel."""
        nodes, weights = self.nodes, self.weights
        size = max(5, int(share * nodes.shape[1]) - 1 | 1)
        if weights[0, 0] == weights[0, 1]:
            return Axis.on_line(nodes[0, 0], nodes[0, -1], size)
        widths = weights.sum(axis=1)
        middles = nodes[:, nodes.shape[1] // 2]
        return Axis.on_panels(np.append(middles - widths / 2, middles[-1] + widths[-1] / 2), size)

    @classmethod
    def over(cls, cuts: Sequence[float], tails: Sequence[float], panels: int, size: int) -> Axis:
        """About so many panels between the cuts, and some more for tails of these lengths."""
        span = cuts[-1] - cuts[0]
        edges = [cuts[0]]
        for lo, hi in pairwise(cuts):
            count = 1 + int(0.999 * panels * (hi - lo) / span)
            edges += [lo + (hi - lo) * k / count for k in range(1, count)] + [hi]
        below = cuts[0] - tails[0] * _TAIL[::-1] if tails[0] else []
        above = cuts[-1] + tails[1] * _TAIL if tails[1] else []
        return cls.on_panels(np.concatenate([below, edges, above]), size)


@cache
def _trapezoidal(size: int) -> tuple[np.ndarray, ...]:
    nodes, signs = np.linspace(0.0, 1.0, size), (-1.0) ** np.arange(size)
    return nodes, np.full(size, 1 / (size - 1)), np.column_stack([signs, signs * (4 * nodes - 2)])


@cache
def _fejer(size: int) -> tuple[np.ndarray, ...]:
    """Fejér's second rule, with an odd number of nodes. Every other node makes the next smaller."""

    def weights(count: int) -> np.ndarray:
        angles, odd = np.arange(1, count + 1) * np.pi / (count + 1), np.arange(1, count + 1, 2)
        return 2 * np.sin(angles) * (np.sin(np.outer(angles, odd)) / odd).sum(axis=1) / (count + 1)

    nodes = np.sin(np.arange(1, size + 1) * np.pi / (2 * size + 2)) ** 2
    change = np.ones(size)
    change[1::2] -= weights(size // 2) / weights(size)[1::2]
    return nodes, weights(size), np.column_stack([change, change * (2 * nodes - 1)])


class Box:
    """The nodes of one axis, or all pairs from two."""

    def __init__(self, names: Sequence[str], axes: Sequence[Axis]) -> None:
        self.axes, self.shape = axes, tuple(axis.nodes.size for axis in axes)
        self.columns = dict(zip(names, np.ix_(*[axis.nodes.ravel() for axis in axes])))
        logs = np.ix_(*[np.log(axis.weights).ravel() for axis in axes])
        self.log_weights = np.ravel(sum(logs[1:], logs[0]))

    def tabulate(self, expressions: Sequence[Expression]) -> np.ndarray:
        """A row for each expression, or KeyError if one has a function in it."""
        known: dict[int, Any] = {}

        def value(node: Expression) -> Any:
            if not node.args:
                return node.detail if node.op == "constant" else self.columns[node.detail]
            if (found := known.get(id(node))) is None:
                operation, (found, *others) = _OPERATIONS[node.op], map(value, node.args)
                if not others:
                    found = operation(found if node.op == "not" else 1.0 * found)
                for other in others:
                    is_count = node.op == "add" and is_boolean(found)
                    found = operation(1.0 * found if is_count else found, other)
                known[id(node)] = found
            return found

        table = np.empty((len(expressions), *self.shape))
        for row, expression in zip(table, expressions):
            row[...] = value(expression)
        return table.reshape(len(expressions), len(self.log_weights))

    def error(self, table: np.ndarray, log_masses: np.ndarray) -> tuple[float, np.ndarray]:
        """The relative error of the sums of the masses and of each row; and the sums of |rows|."""
        masses = np.exp(log_masses)
        terms = np.vstack([masses, table * masses]).reshape(len(table) + 1, *self.shape)
        sizes, error = np.append(masses.sum(), abs(table) @ masses), 0.0
        heights = (log_masses - self.log_weights).reshape(self.shape)
        for index, axis in enumerate(self.axes):
            profiles = terms if len(self.axes) == 1 else terms.sum(axis=2 - index)
            changes = abs(profiles.reshape(len(terms), *axis.nodes.shape) @ axis.probes)
            # Twice the nodes give at least twice the digits.
            error += (changes.sum(axis=(1, 2)) / np.maximum(sizes, 1e-300)).max() ** 2
            lines = (heights if index == 0 else heights.T).reshape(*axis.nodes.shape, -1)
            if _may_hide_a_peak(lines, heights.max() + NEGLIGIBLE):
                return np.inf, sizes
        return float(error), sizes

    def rim(
        self, table: np.ndarray, log_masses: np.ndarray, sizes: np.ndarray, domain: Domain
    ) -> float:
        """A generous measure of what lies past the box: ten times the outermost nodes' share."""
        share, logs = 0.0, log_masses.reshape(self.shape)
        for index, ends in enumerate(domain.ends):
            if sides := [side for side, end in zip((0, -1), ends) if abs(end) == np.inf]:
                masses = np.exp(logs.take(sides, index)).ravel()
                rows = table.reshape(len(table), *self.shape).take(sides, index + 1)
                sums = np.append(masses.sum(), abs(rows.reshape(len(table), len(masses))) @ masses)
                share += (sums / np.maximum(sizes, 1e-300)).max()
        return 10 * float(share)


def _may_hide_a_peak(lines: np.ndarray, floor: float) -> bool:
    """Whether log densities, shaped (panels, nodes, lines), rise sharply to a top above a floor."""
    rises = np.diff(lines, axis=1)
    before, after = rises[:, :-1], rises[:, 1:]
    tops = (before >= 0) & (after <= 0)
    heights = np.concatenate([lines[:, 1:-1][tops], lines[:, 0].ravel(), lines[:, -1].ravel()])
    drops = [before[tops] - after[tops], -rises[:, 0].ravel(), rises[:, -1].ravel()]
    drop = np.concatenate(drops)
    return bool(((drop > _SHARPEST) & (heights + drop > floor)).any())


def straight_cuts(expressions: Sequence[Expression], domain: Domain) -> list[float] | None:
    """Where polynomials on a box have kinks or jumps; None if they or the domain are otherwise."""
    if domain.where is not None or domain.floors or len(domain.names) > 2:
        return None
    (lo, hi), cuts = domain.ends[0], set()
    for node in nodes_of(expressions):
        op = node.op
        if op in _ARITHMETIC or whole_power(node) or (op == "div" and not node.args[1].names):
            continue
        if op not in _BREAKS or len(domain.names) > 1:
            return None
        first, second = ([_line(arg) for arg in node.args] + [(0.0, 0.0)])[:2]
        if first is None or second is None:
            return None
        if slope := first[1] - second[1]:
            cuts.add((second[0] - first[0]) / slope + 0.0)
    return sorted(cut for cut in cuts if lo < cut < hi)


def _line(node: Expression) -> tuple[float, float] | None:
    """The intercept and the slope, if this is a linear expression in one variable."""
    op, args = node.op, node.args
    if not args:
        return (node.detail, 0.0) if op == "constant" else (0.0, 1.0)
    lines = [line for arg in args if (line := _line(arg)) is not None]
    if len(lines) < len(args):
        return None
    if op == "add":
        return sum([line[0] for line in lines]), sum([line[1] for line in lines])
    (a, b), (c, d) = lines[0], lines[-1]
    if op == "neg" or (op == "pow" and (c, d) == (1, 0)):
        return (-a, -b) if op == "neg" else (a, b)
    if op == "div" and c and not d:
        return a / c, b / c
    return (a * c, a * d + b * c) if op == "mul" and not (b and d) else None


def polynomial(
    node: Expression, names: Sequence[str], origin: float = 0.0, side: float = 0.0
) -> Polynomial | None:
    """Its coefficients. With a `side`, those in the distance from an origin past the last cut."""

    def atom(part: Expression) -> Polynomial | None:
        if part.op == "variable":
            index = names.index(part.detail)
            return {(): origin, (index,): side or 1.0} if origin else {(index,): side or 1.0}
        if not side or part.op in ("add", "mul", "neg", "div", "pow"):
            return None
        lines = [_line(arg) for arg in part.args]
        sides = [
            {(): line[0] + line[1] * origin, (0,): line[1] * side}
            if line
            else expand(arg, atom) or {}
            for line, arg in zip(lines, part.args)
        ]
        # Past the last cut every line keeps its side of every other.
        far = [terms.get((), 0.0) + terms.get((0,), 0.0) * (1 + abs(origin)) for terms in sides]
        operation, first = _OPERATIONS[part.op], np.float64(far[0])
        value = reduce(operation, far[1:], first) if far[1:] else operation(first)
        if part.op == "abs":
            return {key: np.sign(far[0]) * term for key, term in sides[0].items()}
        return sides[far.index(value)] if part.op in ("maximum", "minimum") else {(): float(value)}

    return expand(node, atom)
