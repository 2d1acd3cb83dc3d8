"""Steps by BFGS, for single problems whose Hessian costs a few passes."""

from __future__ import annotations

import math

import numpy as np

from mce.program import Program
from mce.program.arrays import Array, dot
from mce.solvers.newton.dual import Point
from mce.solvers.newton.quadratic import times
from mce.solvers.newton.steps import Newton

# The decrement per row to aim at, which leaves residuals of about 1e-11.
_GOAL = 1e-23
# Cells left out as repeats collect the errors of the others, so tables aim this much lower.
_TABLE_MARGIN = 1e-4
# A decrement this small that falls no faster than this rate has met rounding.
_ROUNDING, _STALLED_RATE = 1e-18, 0.3
# Above the first decrement a Hessian is soon out of date; below the second it lasts to the end.
_FAR, _NEAR = 0.3, 1e-5
# A rate at which an old Hessian is not worth keeping even in between.
_SLOW_RATE = 0.03
# A Hessian counts as cheap below this many passes.
_CHEAP_GRAM = 1.5
# The entries whose pass takes as long as the loop around it.
_LOOP_ENTRIES = 40_000


class QuasiNewton(Newton):
    """BFGS updates of an earlier Hessian, which is recomputed when that saves passes.

    A *rate* is the factor by which a step shrinks the decrement.
    """

    curved = False

    def __init__(self, program: Program, hessian: Array, dependent: Array) -> None:
        features, entries = program.outcomes.blocks[0].features, program.size * program.rows
        self._gram_cost = features.gram_cost * entries / (entries + _LOOP_ENTRIES)
        super().__init__(hessian, dependent, self._gram_cost < _CHEAP_GRAM)
        self._goal = _GOAL * program.rows * (1 if features.exchangeable else _TABLE_MARGIN)
        self._last: Point | None = None
        self._decrement, self._rate = np.inf, 1.0  # of the step from the last point

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        can_learn = self._rate > _NEAR and self._decrement > _ROUNDING
        if can_learn and point.hessian is None and self._last is not None:
            self._update(point.theta - self._last.theta, point.moments - self._last.moments)
        return super().propose(program, point)

    def _update(self, moved: Array, change: Array) -> None:
        predicted = times(self.hessian, moved)
        gained, expected = dot(moved, change).item(), dot(moved, predicted).item()
        if gained > 0 and expected > 0:
            pair = np.concatenate([change, predicted], axis=1)
            update = (pair / np.array([gained, -expected])).dot(pair.T)
            self.hessian = self.hessian + update[:, :, None]

    def _plan(self, point: Point, decrement: float, can_correct: bool) -> bool:
        now = min(max(1e-60, decrement), 1e60)
        last, achieved = self._last, now / self._decrement
        if last is not None and point.hessian is None:
            rate = min(max(achieved, 1e-8), 0.9)
        elif last is not None and last.hessian is not None and self._decrement < _FAR:
            rate = min(_fresh_rate(now), 4 * achieved**2)  # as convergence is quadratic
        else:
            rate = _fresh_rate(now)
        self._last, self._decrement, self._rate = point, now, rate
        stalled = now < _ROUNDING and rate > _STALLED_RATE
        self.tolerance = Newton.tolerance if stalled else min(self._goal / rate, Newton.tolerance)
        corrects = super()._plan(point, now, can_correct and now * rate > Newton.tolerance)
        ahead = now * rate ** (1.5 if corrects else 1)
        # A Hessian is worth its cost far from the optimum, or near enough to stay good to the end.
        may_pay = (ahead < _NEAR or rate > _SLOW_RATE) and ahead * rate > self._goal
        self.curved = now > _FAR or (may_pay and self._passes_saved(ahead) > self._gram_cost)
        return corrects

    def _passes_saved(self, decrement: float) -> int:
        """By a new Hessian at a point with this decrement."""
        way = math.log(self._goal / decrement)
        old, new = way / math.log(self._rate), way / math.log(_fresh_rate(decrement))
        return math.ceil(old) - math.ceil(new)


def _fresh_rate(decrement: float) -> float:
    """The usual rate with a Hessian from this far out."""
    return min(2 * decrement, decrement**0.5 / 10, 0.5)
