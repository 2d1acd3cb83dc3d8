"""The ends of a likelihood interval, as extremes over the sample's weights.

The weights that the test keeps form a convex set, and a mean's extremes over it have a closed form.
Any other parameter is a mean to first order, which gives the conditional gradient method.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.compiling.model import Model, Params
from mce.language.calculus import derivative
from mce.language.evaluation.values import evaluate
from mce.language.expression.nodes import Expression
from mce.language.expression.trees import components
from mce.language.lowering.parts import Row
from mce.parameters.dependence import is_affine
from mce.parameters.profile import Profile, Trial
from mce.program.arrays import LAST_BITS, Array
from mce.results.hessian import principal_axes, scaled_inverse
from mce.spaces.measure import WithMemberAxis

_MOST_NEWTON_STEPS = 50
# Newton's next error is the square of this.
_LAST_STEP = 1e-7
# The rows that each give two starts, and the values of equations and slopes worth evaluating.
_MOST_LEADING_ROWS, _MOST_VALUES = 12, 10_000_000
# How far each step moves the weights: to the start, then uphill. At last the parameters settle.
_TO_START, _UPHILL = (0.4, 0.5, 0.7, 1.0, 0.0), (0.5,) * 6 + (0.3,) * 8 + (0.15,) * 6 + (0.0,) * 3


@np.errstate(all="ignore")
def extreme_weights(values: Array, radius: float) -> Array:
    """For each row of values, the p with the greatest mean, if KL(uniform‖p) is at most `radius`.

    It is proportional to 1/(1 + rate·gap), for each value's gap below the greatest. Newton's method
    finds the logarithm of the rate from that of the divergence. The result is nan if that fails.
    """
    gaps, rows = values.max(axis=1, keepdims=True) - values, values.shape[1]
    scaled = gaps * (np.sqrt(2 * radius) / gaps.std(axis=1, keepdims=True))
    enough = _LAST_STEP + LAST_BITS / np.sqrt(radius)  # nearly equal weights have few digits
    for _ in range(_MOST_NEWTON_STEPS):
        weights = 1 / (1 + scaled)
        mean = weights.sum(axis=1, keepdims=True) / rows
        ratios = weights / mean
        divergence = (ratios - 1 - np.log(ratios)).sum(axis=1, keepdims=True) / rows
        slope = np.square(ratios - 1).sum(axis=1, keepdims=True) * (mean / rows)
        step = np.log(radius / divergence) * divergence / slope
        scaled *= np.exp(step)
        if not (np.abs(step) > enough).any():
            break
    weights = np.where(np.abs(step) <= enough, 1 / (1 + scaled), np.nan)
    return weights / weights.sum(axis=1, keepdims=True)


def misses_of(model: Model) -> list[Expression]:
    """The scalars whose means the equalities set to 0."""
    rows = [part for each in model.statements for part in each.parts if isinstance(part, Row)]
    return [miss for row in rows for miss in components(row.feature - row.lower)]


def mean_interval(model: Model, params: Params, name: str, rise: float) -> Any:
    """The ends at which rows × divergence is `rise`, if the one statement makes `name` a mean."""
    space: Any = model.space
    if space.is_partitioned or len(model.statements) > 1 or len(misses := misses_of(model)) != 1:
        return None
    slope = derivative(misses[0], name)
    if slope.names or slope.parameters or (space.where is not None and space.where.parameters):
        return None
    if not is_affine(misses[0], [name]):
        return None
    with np.errstate(all="ignore"):
        values = np.ravel(evaluate(misses[0], space.kept(), {**params, name: 0.0})) / -float(slope)
        middle, size = values.mean(), np.ptp(values)
        if size == 0:
            return float(values[0]), float(values[0])
        values = (values - middle) / size
        weights = extreme_weights(np.array([-values, values]), rise / len(values))
        ends = middle + size * (weights @ values)
    return tuple(ends.tolist()) if np.isfinite(ends).all() else None


@np.errstate(all="ignore")
def far_points(profile: Profile, centre: Trial, radius: float, side: int) -> Array:
    """Points within `radius` of the minimum, at local extremes of the first parameter, best first.

    Each start gives one outlying row the most weight that it can have, or the least. With more
    equations than parameters the points are only estimates.
    """
    space: Any = profile.model.space
    misses = misses_of(centre.solution._model)
    slopes = [derivative(miss, name) for miss in misses for name in profile.names]
    terms, rows = Expression("vector", (*misses, *slopes)), centre.solution._ground.size
    count = min(_MOST_LEADING_ROWS, _MOST_VALUES // (2 * rows * len(terms.args)))
    if space.is_partitioned or not count:
        return np.empty((0, len(centre.point)))
    sample = space.kept(profile.params)

    def influences(points: Array, p: Array) -> Array:
        """By start, parameter and row. Their means are Gauss-Newton's step to the new weights."""
        params = {**profile.params, **dict(zip(profile.names, points.T))}
        values = np.nan_to_num(evaluate(terms, WithMemberAxis(sample), params))
        values = np.broadcast_to(values, (*p.T.shape, values.shape[-1])).transpose(1, 2, 0)
        found, rates = values[:, : len(misses)], values[:, len(misses) :] @ p[..., None]
        jacobian = whitening @ rates.reshape(len(p), len(misses), -1) * units
        return -units[:, None] * np.linalg.pinv(np.nan_to_num(jacobian)) @ whitening @ found

    measure: Any = centre.solution._measure()
    best = measure.p.reshape(1, -1)
    at_centre = evaluate(Expression("vector", tuple(misses)), sample, profile.values(centre.point))
    whitening = principal_axes(at_centre.T @ at_centre)[0].T
    units = scaled_inverse(profile.hessian).diagonal() ** 0.5
    leading = np.argsort(-np.square(at_centre @ whitening.T).sum(axis=1))[:count]
    marks = 1.0 * (leading[:, None] == np.arange(rows))
    start = extreme_weights(np.vstack([marks, -marks]), radius)
    p, points = np.tile(best, (len(start), 1)), np.tile(centre.point, (len(start), 1))
    for number, share in enumerate(_TO_START + _UPHILL):
        influence = influences(points, p)
        is_uphill = number >= len(_TO_START)
        goal = best * (extreme_weights(side * influence[:, 0], radius) if is_uphill else start)
        p += share * np.nan_to_num(goal / goal.sum(axis=1, keepdims=True) - p)
        points = np.nan_to_num(points + (influence @ p[..., None])[..., 0])
    return points[np.argsort(-side * points[:, 0])]
