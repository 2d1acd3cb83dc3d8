"""Steps from the exact Hessian: Newton's, with Halley's correction."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from mce.program import Program
from mce.program.arrays import Array, dot, largest
from mce.solvers.newton.dual import Point
from mce.solvers.newton.quadratic import Solver, bounded_step, factored, times
from mce.solvers.newton.redundancy import NONE

# Below this decrement, Newton's own step is all but the last.
_CORRECTED = 1e-13
# Above this one, Halley's correction saves less than it costs, unless Hessians are costly.
_FAR = 0.1
# Halley's correction may lengthen a step by nearly its own length, as toward a rare event.
_LEAST_SKEW, _LONGEST_CORRECTION = -0.45, 0.9
# A decrement that is not worth another pass, however cheap.
_NEGLIGIBLE = 1e-26
# How closely the outcomes must confirm a decrement, to show that the Hessian lost no digits.
_CONFIRMED = 1e-9


class Newton:
    """Steps from the exact Hessian at every point. The `dependent` rows are held still."""

    curved = True  # whether the next pass should bring the Hessian
    tolerance = 1e-14  # a step with a smaller decrement leaves no error worth another pass
    is_last = False  # whether the step is known to leave no error, whatever its decrement
    gave_up = False  # whether more steps of this kind would be wasted
    _factored: Array | None = None  # the Hessian that `_solve` inverts

    def __init__(self, hessian: Array, dependent: Array = NONE, is_cheap: bool = False) -> None:
        """`is_cheap` says that a Hessian costs little more than a pass."""
        self.hessian, self.dependent = hessian, dependent
        self._farthest = _FAR if is_cheap else np.inf
        self._free = np.delete(np.arange(len(hessian)), dependent) if len(dependent) else None

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        """A step, and its decrement: twice the fall in Φ that the model predicts."""
        if point.hessian is not None:
            self.hessian = point.hessian
        free, self.is_last = self._free, False
        hessian = self.hessian if free is None else self.hessian[free[:, None], free]
        if program.has_inequalities:
            parts = point.moments, point.theta, program.lower, program.upper
            step = _on(free, partial(bounded_step, hessian), *parts)
            decrement = np.abs(dot(step, times(self.hessian, step)))
            self._plan(point, decrement.item(0), can_correct=False)
            return step, decrement
        if self._factored is not self.hessian:
            self._solve = (
                factored(hessian) if free is None else partial(_on, free, factored(hessian))
            )
            self._factored = self.hessian
        solve, shortfall = self._solve, program.lower - point.moments
        step = solve(shortfall)
        decrement = dot(step, shortfall)
        if self._plan(point, decrement.item(0), can_correct=point.weights is not None):
            self.is_last = _correct(program, point, step, decrement, solve)
        return step, decrement

    def _plan(self, point: Point, decrement: float, can_correct: bool) -> bool:
        """Prepare for what follows a step of this decrement, and say whether to correct it."""
        return can_correct and _CORRECTED < decrement < self._farthest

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


def _correct(program: Program, point: Point, step: Array, decrement: Array, solve: Solver) -> bool:
    """Turn Newton's step and decrement into Halley's, and say whether that step is the last.

    Convergence is then cubic, for two products with the features and no new Hessian.
    """
    assert point.weights is not None
    direction, features = program.direction, program.outcomes.blocks[0].features
    if (third := direction.third_derivative(*point.weights)) is None:
        return False
    squares, fall, half = features.scores(step), decrement.item(), 0.5 / point.total
    squares *= squares
    bend = features.moments(third * squares)  # twice the second-order change of the moments
    correction, blas = solve(bend), scipy.linalg.blas
    skew, variance = half * blas.ddot(step, bend) / fall, bend.item(0)
    share = half / (1 + max(skew, _LEAST_SKEW))
    # An intercept that is found exactly adds nothing to the correction's length.
    length = blas.ddot(correction, bend) - direction.rescales * variance * variance
    if not share * share * length < _LONGEST_CORRECTION * fall:
        return False
    correction *= share
    step -= correction
    if skew > 0.1:  # the step is so much shorter that it promises less
        decrement /= 1 + skew
    # A step that moves no log mass by more than u leaves about u⁴ of its decrement, at most.
    most = (_NEGLIGIBLE / fall) ** 0.5
    is_sound = direction.rescales and abs(variance / point.total / fall - 1) < _CONFIRMED
    return is_sound and fall <= most and largest(squares) <= most
