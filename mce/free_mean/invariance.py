"""With no prior, moving a distribution costs nothing. These arguments then cover every mean."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mce.compiling.model import Model, Params
from mce.free_mean.cuts import Cut
from mce.free_mean.variances import Mean, Variances
from mce.language.calculus import derivative, singular_points
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.structure import walk
from mce.language.expression.variables import Continuous, Ranged
from mce.language.lowering.parts import Row
from mce.spaces import Space

# Steps that differ by this share are a lattice's, as linspace rounds them.
_EVEN = 1e-11


class Shift(NamedTuple):
    """A feature a + slope·x, with x on a lattice of this spacing, or on the line if that is 0."""

    name: str
    slope: float
    spacing: float
    infinite_ends: int


def shift_of(model: Model, mean: Mean, params: Params) -> Shift | None:
    """The mean's feature in that form, if it has it and the prior is uniform."""
    space, feature = model.space, mean.feature
    if not isinstance(space, Space) or model.prior is not None or mean.condition is not None:
        return None
    if len(feature.names) != 1 or any(singular_points(node) for node in walk(feature)):
        return None
    (name,) = feature.names
    slope, variable = derivative(feature, name), space[name]
    if slope.names or (space.where is not None and name in space.where.names):
        return None
    size = abs(float(evaluate_constant(slope, params)))
    if isinstance(variable, Ranged):
        ends = math.isinf(variable.lo) + math.isinf(variable.hi)
        return Shift(name, size, float(not isinstance(variable, Continuous)), ends)
    steps = np.diff(np.sort(variable.values.astype(float)))
    even = len(steps) and np.ptp(steps) <= _EVEN * steps.mean()
    return Shift(name, size, float(steps.mean()), 0) if even else None


def moves_freely(variances: Variances, mean: Mean, name: str) -> bool:
    """Whether the variable enters the statements only through the variance of this feature."""
    for statement in variances.model.statements:
        part = variances.parts.get(statement.position)
        if part is not None and variances.means_of(part) == [mean]:
            others = [part.rest]
        elif part is not None:
            others = [part.rest, part.feature, part.condition]
        elif all(isinstance(each, Row) for each in statement.parts):
            others = [each.feature for each in statement.parts]  # type: ignore[union-attr]
        else:
            return False
        if any(other is not None and name in other.names for other in others):
            return False
    return True


def is_gaussian_bound(shift: Shift, cut: Cut, tolerance: float) -> bool:
    """Whether the entropy is the greatest that this variance allows on the whole line or lattice.

    The bound is the dual at the cut's multiplier. A lattice's partition function is greatest when
    it is centred on a point, because its Fourier coefficients are positive.
    """
    solution = cut.solution
    assert solution is not None
    if not (0 < cut.price < np.inf and solution._divergence.rescales):
        return False
    rate = cut.price * (shift.slope * (shift.spacing or 1)) ** 2
    log_total = math.log(math.pi / rate) / 2
    if shift.spacing:
        terms = np.arange(1.0, 8) ** 2
        if rate > 1:
            log_total = 0.0
        log_total += math.log1p(2 * np.exp(-terms * (rate if rate > 1 else np.pi**2 / rate)).sum())
    bound = cut.price * cut.mean.of(solution, 2.0, cut.centre) + log_total
    return bool(solution.entropy >= bound - tolerance)
