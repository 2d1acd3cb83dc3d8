"""Where an over-identified model may have a greater empirical likelihood than at a local optimum.

Any multipliers bound the divergence from below, so many points are ruled out at once with no solve.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.language.evaluation.values import evaluate
from mce.language.expression.nodes import Expression
from mce.parameters.profile import Profile, Trial
from mce.parameters.reweighting import misses_of
from mce.program.arrays import Array
from mce.spaces.measure import WithMemberAxis

# The points for each parameter, and the values of the equations at all of them. So the points thin
# out as the rows grow, and the likelihood becomes regular.
_POINTS, _MOST_VALUES = 1_500, 60_000
# The powers of ten between which their distances lie, in units that cost a divergence of a half.
_DECADES = (-1.5, 6.0)
# Each step raises the log likelihood ratio of an infeasible point by at least 0.3.
_MOST_STEPS = 80
# A bound with this Newton decrement has reached the divergence, to the square of that.
_SETTLED = 1e-2
# Equations may repeat each other.
_RIDGE = 1e-10


@np.errstate(all="ignore")
def lower_points(
    profile: Profile, origin: Trial, axes: Array, level: float
) -> list[tuple[float, Array]]:
    """Points around the origin that may lie below the level, each after its bound, best first."""
    space: Any = profile.model.space
    misses, rows = misses_of(origin.solution._model), origin.solution._ground.size
    count = min(_POINTS * len(axes), _MOST_VALUES // (rows * len(misses))) if misses else 0
    if space.is_partitioned or not count:
        return []
    rng = np.random.default_rng(0)
    moves = rng.normal(size=(count, len(axes)))
    moves *= (np.logspace(*_DECADES, count) / np.linalg.norm(moves, axis=1))[:, None]
    points = origin.point + moves @ axes.T
    params = {**profile.params, **dict(zip(profile.names, points.T))}
    sample = WithMemberAxis(space.kept(profile.values(origin.point)))
    values = evaluate(Expression("vector", tuple(misses)), sample, params)
    values = np.broadcast_to(values, (len(values), count, len(misses))).transpose(1, 2, 0)
    bounds = _bounds(np.ascontiguousarray(values, float), level)
    return [(bounds[at], points[at]) for at in np.argsort(bounds) if bounds[at] < level]


def _bounds(values: Array, level: float) -> Array:
    """For each point's equations g, the dual mean(log(1 + λ·g)), raised until past the level.

    It is self-concordant, so Newton's step over 1 plus its decrement needs no line search.
    """
    is_open = np.isfinite(np.square(values).sum(axis=(1, 2)))
    bounds, sums = np.where(is_open, 0.0, np.inf), np.ones_like(values[:, :1])
    for _ in range(_MOST_STEPS):
        if not is_open.any():
            break
        scores = values[is_open] / sums[is_open]
        gram = scores @ scores.transpose(0, 2, 1)
        gram += np.eye(values.shape[1]) * (_RIDGE * gram + (gram == 0))
        step = np.linalg.solve(gram, scores.sum(axis=2, keepdims=True)).transpose(0, 2, 1) @ scores
        decrement = np.linalg.norm(step, axis=2, keepdims=True)
        sums[is_open] *= 1 + step / (1 + decrement)
        bounds[is_open] = np.log(sums[is_open]).mean(axis=(1, 2))
        is_open[is_open] = (bounds[is_open] < level) & (decrement.ravel() > _SETTLED)
    return bounds
