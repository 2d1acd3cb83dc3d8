"""How much of a step to take: backtracking on Φ, and never all the way to a pole."""

from __future__ import annotations

import numpy as np

from mce.program import Program
from mce.program.arrays import Array, count_true, dot, pick, plain
from mce.program.outcomes import Block
from mce.solvers.newton.dual import Point, ceiling, evaluate

# The share of the way to a pole that a step may go (the fraction-to-the-boundary rule).
_TO_POLE = 0.9
# A failed step shrinks by a factor between the first two, or by the third if it overflowed.
_LEAST_SHRINK, _MOST_SHRINK, _AFTER_OVERFLOW = 0.5, 0.2, 0.05
# Nor does it then promise more than this many times the fall that is possible.
_OVERREACH = 4
# From this many products, a Hessian is not formed for a trial that may well fail.
_COSTLY_HESSIAN = 100_000


class LineSearch:
    """The searches of one run. Once a step has been cut, the next is expected to be."""

    def __init__(self, armijo: float, backtracks: int, noise: float) -> None:
        self._armijo, self._backtracks, self._noise = armijo, backtracks, noise
        self._was_cut = False

    def advance(
        self, program: Program, point: Point, step: Array, decrement: Array, curved: bool
    ) -> Point:
        """The next point, with its Hessian if `curved`. Its value is −∞ where no step helps."""
        at_once = curved
        if self._was_cut and program.direction.pole is not None:
            share = _short_of_pole(program, point.theta, step)
            step, decrement, self._was_cut = step * share, decrement * share, share.min() < 1
        elif self._was_cut:
            at_once, self._was_cut = curved and not _is_costly(program), False
        found = self._search(program, point, step, decrement, at_once, 0)
        if curved and found.hessian is None and found.value[0] > -np.inf:
            return evaluate(program, found.theta, curved=True)
        return found

    def _search(
        self, program: Program, point: Point, step: Array, decrement: Array, curved: bool, cuts: int
    ) -> Point:
        """Take the step where it lowers Φ enough, and a shorter one elsewhere."""
        trial = evaluate(program, point.theta + step, curved)
        rise = plain(trial.value) - plain(point.value)
        good = (rise <= -self._armijo * plain(decrement)) & (rise > -np.inf)
        if good is True or count_true(good) == len(decrement):
            return trial
        rise, good = np.atleast_1d(rise, good)
        # Near the optimum, the fall in Φ is below its rounding error, and steps are taken on trust.
        size = np.abs(program.centre) + np.abs(point.moments)
        noise = self._noise * (1 + np.abs(point.value) + dot(np.abs(point.theta), size))
        bad = np.flatnonzero(~(good | (np.maximum(np.abs(rise), decrement / 1e3) <= noise)))
        if not len(bad):
            return trial
        self._was_cut, is_single = True, len(good) == 1
        if len(bad) < len(good):
            program, point = program.members(bad), point.members(bad)
            step, decrement, rise = pick(step, bad), decrement[bad], rise[bad]
        if cuts == self._backtracks or not np.isfinite(decrement).any():
            retried = evaluate(program, point.theta, curved)
            retried.value[:] = -np.inf
        else:
            shrink = _shrinkage(program, point, decrement, rise)
            if not cuts and program.direction.pole is not None:
                share = _short_of_pole(program, point.theta, step)
                shrink = np.where(share < _TO_POLE, share, shrink)
            # A part of a batch must bring the Hessians that the rest already have.
            curved = curved and not (is_single and not cuts and _is_costly(program))
            step, decrement = step * shrink, decrement * shrink
            retried = self._search(program, point, step, decrement, curved, cuts + 1)
        if is_single:
            return retried
        trial.assign(bad, retried)
        return trial


def first_point(program: Program, start: Array | None, curved: bool) -> Point:
    """The point at `start`, or on the way there from the prior if it is past a pole."""
    point = evaluate(program, None if start is None else start.copy(), curved)
    if start is None or program.direction.pole is None or np.isfinite(point.value).all():
        return point
    return evaluate(program, start * _short_of_pole(program, 0 * start, start), curved)


def _is_costly(program: Program) -> bool:
    return program.batch == 1 and program.size * program.rows**2 > _COSTLY_HESSIAN


def _shrinkage(program: Program, point: Point, decrement: Array, rise: Array) -> Array:
    """The minimum of the parabola through both values, unless the step overflowed."""
    shrink = np.clip(decrement / (2 * (rise + decrement)), _MOST_SHRINK, _LEAST_SHRINK)
    shrink = np.where(np.isfinite(rise), shrink, _AFTER_OVERFLOW)
    # A nearly singular Hessian promises a fall that is far more than Φ has left.
    room = _OVERREACH * (point.value + ceiling(program))
    return np.where((room > 0) & (room < shrink * decrement), room / decrement, shrink)


def _short_of_pole(program: Program, theta: Array, step: Array) -> Array:
    """The share of the step, at most 1, that leaves every outcome some of its way to the pole."""
    closing = np.max(program.outcomes.map(_closing, program.direction.pole, theta, step), axis=0)
    return _TO_POLE / np.fmax(closing, _TO_POLE)


def _closing(block: Block, pole: float, theta: Array, step: Array) -> Array:
    """The greatest share of an outcome's distance to the pole that the step covers."""
    distance, after = pole - block.scores(theta), pole - block.scores(theta + step)
    return 1 - np.where(distance > 0, after / distance, 1).min(axis=0)
