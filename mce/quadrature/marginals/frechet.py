"""The range of a mean over all joint densities with given marginals.

Terms in one variable have fixed means. The mean of a product g(x)·h(y) is greatest when g and h
rise together, and least when one falls as the other rises (Hoeffding and Fréchet). If y is free,
h is at one end of its range or the other, by the sign of g.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mce.language.expression.nodes import Constant, Expression, add
from mce.quadrature import algebra
from mce.quadrature.intervals import enclose
from mce.quadrature.marginals.axis import Axis
from mce.quadrature.points import Points
from mce.quadrature.polynomial import Polynomial, expand
from mce.quadrature.singularities import critical, nodes_of

# Sorted nodes give a product's bounds with an error that falls as the square of their spacing.
# They are found twice, with each panel halved so many times.
_ORDER, _HALVINGS = 48, (4, 5)
_RESOLVED = 1e-13
_MOST_PANELS = 300


class Range(NamedTuple):
    least: float
    most: float
    error: float
    # Bounds that only a distribution on a curve can reach (Cauchy and Schwarz).
    strict: tuple[float, float] = (-np.inf, np.inf)


def range_of(
    feature: Expression, axes: Sequence[Axis], ends: Mapping[str, tuple[float, float]]
) -> Range | None:
    """None unless the feature is a sum of terms in pinned variables and one product."""
    pinned = {axis.name: axis for axis in axes if axis.marginal is not None}
    if (parts := _separated(feature, axes)) is None:
        return None
    alone, pair = parts
    if not all(term.names <= pinned.keys() for term in alone):
        return None
    means = [pinned[min(t.names)].marginal.expect(t) if t.names else float(t) for t in alone]  # type: ignore[union-attr]
    fixed, rounding = sum(means), 1e3 * _RESOLVED * sum(map(abs, means))
    if not pair:
        return Range(fixed, fixed, rounding)
    if (marginal := axes[0].marginal) is not None and axes[1].marginal is None:
        if any(node.op == "apply" for node in nodes_of(pair[1:])):  # its range is not known
            return None
        g, (lo, hi) = pair[0], enclose(pair[1], ends)
        positive, negative = (marginal.expect(g * event) for event in (g > 0, g < 0))
        least, most = (
            (positive and positive * first) + (negative and negative * second)
            for first, second in ((lo, hi), (hi, lo))
        )
        size = sum(abs(end) for end in (least, most) if np.isfinite(end))
        return Range(fixed + least, fixed + most, rounding + 1e3 * _RESOLVED * size)
    resolved = [_resolving(axis, factor) for axis, factor in zip(axes, pair)]
    if None in resolved:
        return None
    rough, fine = (_rearranged(resolved, pair, count) for count in _HALVINGS)  # type: ignore[arg-type]
    error = 2 * abs(fine - rough).max() + 1e3 * _RESOLVED * abs(fine).max() + rounding
    return Range(fixed + fine[0], fixed + fine[1], error, _strict(resolved, pair, fixed))  # type: ignore[arg-type]


def _strict(axes: Sequence[Axis], pair: Sequence[Expression], fixed: float) -> tuple[float, float]:
    """Moved inwards by their rounding. Factors that are level on some piece can reach them."""
    if any(not is_singular for _, is_singular in critical(pair)):
        return -np.inf, np.inf
    centre = spread = 1.0
    for axis, factor in zip(axes, pair):
        masses, values = np.exp(axis.log_masses), _values(axis, factor)
        centre *= (mean := masses @ values)
        spread *= np.sqrt(masses @ (values - mean) ** 2) * (1 - 10 * _RESOLVED)
    return fixed + centre - spread, fixed + centre + spread


def _separated(feature: Expression, axes: Sequence[Axis]) -> tuple[list, list] | None:
    """The terms in one variable, and the two factors of the rest if there is any."""
    atoms: dict[object, tuple[int, Expression]] = {}

    def atom(node: Expression) -> Polynomial | None:
        if len(node.names) == 1:
            return {(atoms.setdefault(node.key, (len(atoms), node))[0],): 1.0}
        opened = algebra.as_arithmetic(node)
        return None if opened is None else expand(opened, atom)

    if (polynomial := expand(feature, atom)) is None:
        return None
    nodes, alone, mixed = [node for _, node in atoms.values()], [], {}
    for monomial, weight in polynomial.items():
        sides = tuple(tuple(i for i in monomial if axis.name in nodes[i].names) for axis in axes)
        if all(sides):
            mixed[sides] = weight
        else:
            alone.append(Constant(weight) * algebra.product([nodes[i] for i in monomial]))
    if not any(mixed.values()):
        return alone, []
    rows, columns = ([*dict.fromkeys(side)] for side in zip(*mixed))
    left, values, right = np.linalg.svd([[mixed.get((r, c), 0.0) for c in columns] for r in rows])
    if values[1:].sum() > _RESOLVED * values[0]:
        return None
    return alone, [
        add(*[Constant(w) * algebra.product([nodes[i] for i in m]) for w, m in zip(weights, side)])
        for weights, side in (
            ((values[0] * left[:, 0]).tolist(), rows),
            (right[0].tolist(), columns),
        )
    ]


def _values(axis: Axis, factor: Expression) -> np.ndarray:
    return np.where(axis.log_masses > -np.inf, Points({axis.name: axis.nodes}).number(factor), 0.0)


def _resolving(axis: Axis, factor: Expression) -> Axis | None:
    """The axis with panels that hold all of the factor's mean square, if that is finite."""
    while len(panels := axis.panels) < _MOST_PANELS:
        squares = np.exp(axis.log_masses) * _values(axis, factor) ** 2
        shares = np.exp(axis.log_masses) + squares / (squares.sum() + 1e-300)
        if len(better := panels.improved(shares, _RESOLVED, _RESOLVED)) == len(panels):
            is_whole = max(panels.tail(shares, side)[0] for side in (0, -1)) <= _RESOLVED
            return axis if is_whole and abs(axis.log_total) < 1e3 * _RESOLVED else None
        axis = axis.on(better)
    return None


def _rearranged(axes: Sequence[Axis], pair: Sequence[Expression], halvings: int) -> np.ndarray:
    """The least and the greatest mean of the product, over couplings of the nodes."""
    panels = [axis.panels for axis in axes]
    for _ in range(halvings):
        panels = [own.halved(np.ones(len(own), bool)) for own in panels]
    fine = [axis.on(own, _ORDER) for axis, own in zip(axes, panels)]
    values = [_values(axis, factor) for axis, factor in zip(fine, pair)]
    bounds = []
    for sign in (-1.0, 1.0):
        ranks = values[0].argsort(), (sign * values[1]).argsort()
        levels = [np.exp(axis.log_masses[rank]).cumsum() for axis, rank in zip(fine, ranks)]
        steps = np.union1d(*levels)
        g, h = (
            own[rank][np.searchsorted(level, steps).clip(max=len(rank) - 1)]
            for own, rank, level in zip(values, ranks, levels)
        )
        bounds.append(np.diff(steps, prepend=0.0) @ (g * h))
    return np.array(bounds)
