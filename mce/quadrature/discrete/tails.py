"""What lies past the last shell of a sum."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mce.asymptotics import T, converges, leading_order
from mce.asymptotics.paths import ACROSS, towards
from mce.language.expression.nodes import Expression
from mce.language.expression.trees import substitute
from mce.quadrature.discrete.cells import Cells
from mce.quadrature.discrete.periods import residue_name
from mce.quadrature.discrete.summation import Tally
from mce.quadrature.domain import Domain
from mce.quadrature.mesh_rule import MeshRule
from mce.quadrature.singularities import prepare

# The relative error of a density's constants, within which an exponent counts as on a threshold.
_EXPONENT_ERROR = 1e-10
# Far past 2**53, from where neighbouring whole numbers are one float.
HORIZON = 2.0**62
# Residue classes are followed to infinity one by one, up to this many.
_MOST_CLASSES = 24


def divergent_signs(found: Tally, index: int, term: Expression) -> set[float]:
    """The signs of the parts of a sum that are shown to be infinite; nan for one of either sign."""
    cells, term = found.cells, found.cells.periods.rewritten(term)
    signs = set()
    for path, jacobian in _paths(cells, found.shares, wide=found.tails[index] > 1e-13):
        if converges(term, path, _EXPONENT_ERROR, jacobian) is False:
            order = leading_order(term, path, _EXPONENT_ERROR)
            signs.add(math.nan if order is None or not order.sign else float(order.sign))
    return signs


def _paths(cells: Cells, shares: np.ndarray, wide: bool) -> Iterator[tuple[Any, Any]]:
    """Lines from the mode to infinity and to poles; if `wide`, sectors too. With their measures."""
    best = shares.argmax()
    mode = np.where(cells.continuous, (cells.first + cells.last)[best] / 2, cells.first[best])
    lines: list[tuple[dict[str, Any], Any]] = []
    ways = [[1.0] * (axis.end == math.inf) + [-1.0] * (axis.lo == -math.inf) for axis in cells.axes]
    for axis, signs in zip(cells.axes, ways):
        lines += [({axis.name: sign * T}, None) for sign in signs]
        sides = ((pole, side) for pole in axis.poles for side in (1, -1))
        inward = [(at, side) for at, side in sides if at != (axis.end if side > 0 else axis.lo)]
        lines += [(dict(towards(axis.name, at, side)), None) for at, side in inward]
    for (first, signs), (second, others) in itertools.combinations(zip(cells.axes, ways), 2):
        for sign, other in itertools.product(signs, others) if wide else ():
            for slope in (1 / 4, 1, 4):
                across = other * slope * T * (1 + ACROSS / 2)
                lines.append(({first.name: sign * T, second.name: across}, T))
    names = [axis.name for axis in cells.axes]
    classes = itertools.product(*[range(int(stride)) for stride in cells.strides])
    for residues in itertools.islice(classes, _MOST_CLASSES):
        fixed = mode + (np.array(residues) - cells.residue[best]) % cells.strides
        if all(
            value <= axis.end - (not axis.is_continuous) or axis.values is not None
            for value, axis in zip(fixed, cells.axes)
        ):
            known = dict(zip(names, fixed.tolist()))
            known |= {residue_name(name): float(r) for name, r in zip(names, residues)}
            yield from (({**known, **moving}, jacobian) for moving, jacobian in lines)


def with_far_tail(found: Tally, index: int, term: Expression) -> tuple[float, float]:
    """A slow sum over one variable, in its unit, and its error as a share of its size.

    Where floats no longer tell neighbouring integers apart, the sum is an integral, which a mesh
    can follow beyond the floats.
    """
    cells, term = found.cells, found.cells.periods.rewritten(term)
    (axis,), (period,) = cells.axes, cells.strides
    level = axis.level_of(HORIZON)
    (lo, hi), near = axis.span(level), cells.shell <= level
    total = size = error = 0.0
    ends = [(-math.inf, lo)] * (axis.lo < lo) + [(hi, math.inf)] * (hi < axis.end)
    for side, residue in itertools.product(ends, range(int(period))):
        part = prepare(substitute(term, {residue_name(axis.name): residue}))
        far = MeshRule.first(Domain((axis.name,), (side,)), (), part, None, None).independent(part)
        if (share := np.exp(far.log_mass - found.log_unit[index]) / period) > 0:
            total += math.copysign(share, far.mass)
            size, error = size + share, error + share * far.error
    weights = found.weights[near, index]
    size += weights @ found.sizes[near, index]
    return total + weights @ found.sums[near, index], error / size
