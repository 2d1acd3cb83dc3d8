"""Ways to propose a step: exact Newton and quasi-Newton."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from mce.program import Program
from mce.program.arrays import Array, dot, largest
from mce.solvers.newton.dual import Point
from mce.solvers.newton.quadratic import Solver, bounded_step, factored, solve_symmetric, times
from mce.solvers.newton.redundancy import NONE

# The decrement per row that quasi-Newton aims at, which leaves residuals of about 1e-11.
_GOAL = 1e-23
# Cells left out as repeats collect the errors of the others, so tables aim this much lower.
_TABLE_MARGIN = 1e-4
# A decrement this small that falls no faster than this rate has met rounding.
_ROUNDING, _STALLED_RATE = 1e-18, 0.3
# Above the first decrement a Hessian is soon out of date; below the second it lasts to the end.
_FAR, _NEAR = 0.3, 1e-5
# A rate at which an old Hessian is not worth keeping even in between.
_SLOW_RATE = 0.03
# Below this decrement, Newton's own step is all but the last.
_CORRECTED = 1e-13
# A decrement that is left for the certificate to find, where passes are cheap.
_NEGLIGIBLE = 1e-26
# How closely the outcomes must confirm a decrement, to show that the Hessian lost no digits.
_CONFIRMED = 1e-9
# Halley's correction may lengthen a step by nearly its own length, as toward a rare event.
_LEAST_SKEW, _LONGEST_CORRECTION = -0.45, 0.9


class Newton:
    """Steps from the exact Hessian at every point."""

    curved = True  # whether the next pass should bring the Hessian
    tolerance = 1e-14  # a step with a smaller decrement leaves no error worth another pass
    gave_up = False  # whether more steps of this kind would be wasted
    is_last = False  # whether the step is known to leave no error, whatever its decrement
    _corrected = _CORRECTED

    def __init__(self, hessian: Array, dependent: Array = NONE) -> None:
        self.hessian, self.dependent = hessian, dependent
        self._free = np.delete(np.arange(len(hessian)), dependent) if len(dependent) else None

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        """A step, and its decrement: twice the fall in Φ that the model predicts."""
        if point.hessian is not None:
            self.hessian = point.hessian
        hessian, free, self.is_last = self.hessian, self._free, False
        if free is not None:
            hessian = hessian[free[:, None], free]
        if program.has_inequalities:
            parts = point.moments, point.theta, program.lower, program.upper
            step = _on(free, partial(bounded_step, hessian), *parts)
            return step, np.abs(dot(step, times(self.hessian, step)))
        is_single = hessian.shape[2] == 1 and len(hessian)
        solve = factored(hessian) if is_single else partial(solve_symmetric, hessian)
        if free is not None:
            solve = partial(_on, free, solve)
        shortfall = program.lower - point.moments
        step = solve(shortfall)
        decrement = dot(step, shortfall)
        if point.weights is not None and decrement.item() > self._corrected:
            self.is_last = _correct(program, point, step, decrement.item(), solve)
        return step, decrement

    def keep(self, members: Array) -> None:
        """Forget the members of a batch that have retired, which are all but these."""

    def scale(self) -> Array:
        """The size of each row's feature, in which a change of its multiplier is measured."""
        return np.sqrt(np.abs(self.hessian.diagonal().T))


def _on(rows: Array | None, function: Callable[..., Array], *columns: Array) -> Array:
    """The function of some rows of the columns, with 0 in the others."""
    if rows is None:
        return function(*columns)
    result = np.zeros(columns[0].shape)
    result[rows] = function(*[column[rows] for column in columns])
    return result


def _correct(program: Program, point: Point, step: Array, decrement: float, solve: Solver) -> bool:
    """Make Newton's step Halley's, which converges cubically, and say whether it is the last."""
    assert point.weights is not None
    direction, features = program.direction, program.outcomes.blocks[0].features
    if (third := direction.third_derivative(*point.weights)) is None:
        return False
    squares = features.scores(step)
    squares *= squares
    bend, half = features.moments(third * squares), 0.5 / point.total
    correction, inner = solve(bend), scipy.linalg.blas.ddot
    skew = half * inner(step, bend) / decrement
    share = half / (1 + max(skew, _LEAST_SKEW))
    # An intercept that is found exactly adds nothing to the correction's length.
    length = inner(correction, bend) - direction.rescales * bend.item(0) * bend.item(0)
    if not share * share * length < _LONGEST_CORRECTION * decrement:
        return False
    correction *= share
    step -= correction
    # Steps that move no score by more than u leave about u⁴ of the decrement, at most.
    if decrement > _NEAR or not largest(squares) <= (_NEGLIGIBLE / decrement) ** 0.5:
        return False
    return abs(dot(point.weights[1], squares).item() / point.total / decrement - 1) < _CONFIRMED


class Stubborn(Newton):
    """Exact steps for as long as they help. Under a large curvature, a small decrement can hide a
    large residual.
    """

    _last = np.inf

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        step, decrement = super().propose(program, point)
        self.tolerance = Newton.tolerance if decrement[0] > self._last / 2 else 1e-34
        self._last = decrement[0]
        return step, decrement


class QuasiNewton(Newton):
    """BFGS updates of an earlier Hessian, which is recomputed when that saves passes."""

    curved = False
    _corrected = 1e-4

    def __init__(self, hessian: Array, dependent: Array, gram_cost: float) -> None:
        super().__init__(hessian, dependent)
        self._gram_cost = gram_cost
        self._last: tuple[Point, float] | None = None

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        if self._last is not None and point.hessian is None:
            self._update(program, self._last[0], point)
        step, decrement = super().propose(program, point)
        now = min(max(1e-60, float(decrement[0])), 1e60)
        if point.hessian is None and self._last is not None:
            rate = min(max(now / self._last[1], 1e-8), 0.9)
        else:
            rate = _fresh_rate(now)
        goal = _GOAL * program.rows * (1 if program.outcomes.exchangeable else _TABLE_MARGIN)
        stalled = now < _ROUNDING and rate > _STALLED_RATE
        self.tolerance = Newton.tolerance if stalled else min(goal / rate, Newton.tolerance)
        # A Hessian is worth its cost far from the optimum, or near enough to stay good to the end.
        ahead = now * rate
        saved = _passes(now, goal, rate) - 1 - _passes(ahead, goal)
        pays = saved > self._gram_cost and (ahead < _NEAR or rate > _SLOW_RATE)
        self.curved = now > _FAR or pays
        self._last = point, now
        return step, decrement

    def _update(self, program: Program, before: Point, after: Point) -> None:
        moved, change = after.theta - before.theta, after.moments - before.moments
        predicted = times(self.hessian, moved)
        gained, expected = dot(moved, change)[0], dot(moved, predicted)[0]
        if gained > 0 and expected > 0:
            pair = np.concatenate([change, predicted], axis=1)
            update = (pair / np.array([gained, -expected])).dot(pair.T)
            self.hessian = self.hessian + update[:, :, None]


def _fresh_rate(decrement: float) -> float:
    """The factor by which each step shrinks the decrement, with a Hessian from this far out."""
    return min(2 * decrement, decrement**0.5 / 10, 0.5)


def _passes(decrement: float, goal: float, rate: float | None = None) -> int:
    """The passes still to come after a point with this decrement."""
    steps = math.log(goal / max(decrement, goal)) / math.log(rate or _fresh_rate(decrement))
    return max(math.ceil(steps) - 1, 0)
