"""Steps by L-BFGS, for programs whose Hessians would cost more than all their passes."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from mce.program import Program
from mce.program.arrays import Array, dot, pick
from mce.solvers.newton.dual import Point
from mce.solvers.newton.line_search import first_point
from mce.solvers.newton.loop import LARGEST, Iterate, Persistence, iterate
from mce.solvers.newton.preconditioners import Diagonal, SharedHessian
from mce.solvers.newton.steps import Newton

# The past steps that correct the preconditioner.
_MEMORY = 16
# The preconditioner is scaled down once a step finds this many times the curvature that it has.
_UNDERSTATED = 1.5
# The error to aim at, relative to a row's deviation: a tenth of the certificate's limit.
_ACCURACY = 1e-11
# The steps over which the rate of convergence is measured.
_WINDOW = 5


class _Pair(NamedTuple):
    """A step, the change of the gradient, and 1 over their product where that is positive."""

    moved: Array
    change: Array
    weight: Array


def _pair(moved: Array, change: Array) -> _Pair:
    gain = dot(moved, change)
    return _Pair(moved, change, np.where(gain > 0, 1 / gain, 0))


class LimitedMemory(Newton):
    """L-BFGS. Inequalities keep each step within one orthant of the multipliers (OWL-QN).

    It gives up when its rate shows that it needs more than `passes`.
    """

    curved = False
    tolerance = 0.0

    def __init__(self, preconditioner: Diagonal | SharedHessian, passes: int) -> None:
        self._preconditioner, self.passes, self._spent = preconditioner, passes, 0
        self.dependent = preconditioner.dependent
        self._pairs: deque[_Pair] = deque(maxlen=_MEMORY)
        self._errors: deque[Array] = deque(maxlen=_WINDOW + 1)
        self._last: Point | None = None

    def run(self, program: Program, start: Array | None, **settings: Any) -> Iterate:
        """The loop with these steps. The settings are those of a `Persistence`."""
        point = first_point(program, start, curved=False)
        persistence = Persistence(self.passes, largest=LARGEST, **settings)
        return iterate(program, point, self, self.scale(), persistence)

    def scale(self) -> Array:
        return self._preconditioner.deviations

    def keep(self, members: Array) -> None:
        pairs = [_Pair(*[pick(part, members) for part in pair]) for pair in self._pairs]
        self._pairs = deque(pairs, _MEMORY)
        self._errors = deque([error[members] for error in self._errors], _WINDOW + 1)
        self._last = self._last and self._last.members(members)

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        last, self._last, shortfall = self._last, point, _shortfall(program, point)
        if last is not None:
            self._pairs.append(_pair(point.theta - last.theta, point.moments - last.moments))
        size = self._preconditioner.update(program, point, shortfall)
        if program.has_inequalities:
            equal = program.lower == program.upper
            side = np.sign(np.where(point.theta == 0, shortfall, point.theta))
            free = equal | (side != 0)
            step = self._two_loops(
                shortfall, [_pair(s * free, y * free) for s, y, _ in self._pairs]
            )
            step = np.where(equal | (side * (point.theta + step) > 0), step, -point.theta)
        else:
            step = self._two_loops(shortfall, list(self._pairs))
        converged = self._has_converged((np.abs(shortfall) / (size + 1e-300)).max(axis=0))
        return step, np.where(converged, 0, np.abs(dot(step, shortfall)))

    def _two_loops(self, shortfall: Array, pairs: list[_Pair]) -> Array:
        step, shares = shortfall, []
        for moved, change, weight in reversed(pairs):
            shares.append(weight * dot(moved, step))
            step = step - shares[-1] * change
        step = self._preconditioner.solve(step)
        if len(pairs) > _WINDOW:  # the first steps are long, and say little about one point
            _, change, weight = pairs[-1]
            ratio = weight * dot(change, self._preconditioner.solve(change))
            step /= np.where(ratio > _UNDERSTATED, ratio, 1)
        for (moved, change, weight), share in zip(pairs, reversed(shares)):
            step += (share - weight * dot(change, step)) * moved
        return step

    def _has_converged(self, error: Array) -> Array:
        """Which members will be accurate after this step, if it gains as much as the last ones."""
        errors, rate = self._errors, np.ones(1)
        errors.append(np.maximum(error, 1e-300))
        self._spent += 1
        if len(errors) > 2:
            rate = np.minimum(np.maximum(errors[-1] / errors[-2], errors[-2] / errors[-3]), 1)
        converged = error * rate <= _ACCURACY
        if self._spent > max(_WINDOW, self.passes / 6):
            left = self.passes - self._spent
            # Convergence quickens as the steps learn the Hessian, so the rate gets some credit.
            hoped = np.minimum(errors[-1] / errors[0], 0.7) ** (2 * left / _WINDOW)
            self.gave_up = not (~converged & (error * hoped <= _ACCURACY)).any()
        return converged


def _shortfall(program: Program, point: Point) -> Array:
    """Minus the gradient of the dual, or its shortest subgradient where a multiplier is 0."""
    if not program.has_inequalities:
        return program.lower - point.moments
    nearest = np.clip(point.moments, program.lower, program.upper)
    return np.where(point.theta == 0, nearest, program.binding_bound(point.theta)) - point.moments
