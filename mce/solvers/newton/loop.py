"""The one Newton loop. It asks for a step, judges it, and retires members as they finish."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mce import progress
from mce.program import Program
from mce.program.arrays import Array, count_true, largest, pick, plain
from mce.solvers.newton.dual import Point, ceiling
from mce.solvers.newton.line_search import LineSearch
from mce.solvers.newton.steps import Newton

# The steps without progress after which a member is given up.
_PATIENCE = 3
# Larger multipliers than this may answer only the last bit of a target on the boundary.
LARGEST = 1e11
# A batch retires its finished members once no more than this share is still moving.
_RETIRING = 0.75
# From this step on, a run toward a pole is tested for a proof that there is no solution.
_SUSPICIOUS = 5


@dataclass(frozen=True)
class Persistence:
    """How long the loop keeps trying."""

    iterations: int = 60
    backtracks: int = 9
    # The share of the decrement by which Φ must fall (Armijo's condition). Newton's model says ½.
    armijo: float = 1e-4
    # Once Φ has stopped falling, steps this long still count as progress, as toward a rare event.
    progress: float = np.inf
    # A decrement that is small enough, and the share by which multipliers may then still move.
    # On a boundary they never stop.
    enough: float = 0.0
    steady: float = 1e-7
    # Multipliers that are larger than this never count as settled.
    largest: float = np.inf
    # The rounding error of Φ, relative to its terms.
    noise: float = 1e-13


@dataclass(slots=True)
class Iterate:
    """Where the loop ended. `settled` marks the members whose multipliers converged."""

    theta: Array
    settled: Array
    dependent: Array
    ran_away: bool = False  # whether a single problem reached a point that no feasible one has


def iterate(
    program: Program, point: Point, stepper: Newton, scale: Array, persistence: Persistence
) -> Iterate:
    """Step from `point` until the multipliers, measured in `scale`, stop moving."""
    search = LineSearch(persistence.armijo, persistence.backtracks, persistence.noise)
    roster: _Roster | None = None  # needed only if the members do not all settle at once
    for count in range(1, persistence.iterations + 1):
        step, decrement = stepper.propose(program, point)
        progress.report("Newton step {}, decrement {:.0e}", count, decrement.item(0))
        last = count == persistence.iterations or stepper.gave_up
        tolerance = np.inf if stepper.is_last else max(stepper.tolerance, persistence.enough)
        moving, alive = plain(decrement) > float(tolerance), _is_alive(program, point, count)
        # In a batch, retiring members costs more than a few spare steps on them.
        if last or count_true(moving & alive) <= _RETIRING * len(decrement):
            length = 0.0 if stepper.is_last else _longest(step * scale)
            reach = _longest(point.theta * scale) + 1
            steady = (alive > moving) & (length <= persistence.steady * reach)
            steady &= reach < persistence.largest
            if roster is None and count_true(steady) == len(decrement):
                return Iterate(point.theta + step, np.array(steady, ndmin=1), stepper.dependent)
            roster = roster or _Roster(*step.shape)
            progressing = (moving & alive) | (length > persistence.progress)
            theta = np.where(steady, point.theta + step, point.theta)
            rest = roster.record(theta, steady, progressing, alive > last)
            if not len(rest):
                break
            if len(rest) < len(decrement):
                program, point = program.members(rest), point.members(rest)
                step, scale, decrement = pick(step, rest), pick(scale, rest), decrement[rest]
                stepper.keep(rest)
        point = search.advance(program, point, step, decrement, stepper.curved)
    assert roster is not None
    ran_away = bool(not count_true(alive) and point.value[0] > -np.inf)
    return Iterate(roster.theta, roster.settled, stepper.dependent, ran_away)


class _Roster:
    """Where each member of a batch has got to, and which are still in the loop."""

    def __init__(self, rows: int, members: int) -> None:
        self.theta, self.settled = np.empty((rows, members)), np.zeros(members, bool)
        self._active, self._idle = np.arange(members), np.zeros(members)

    def record(self, theta: Array, steady: Any, progressing: Any, may_go_on: Any) -> Array:
        """Note the state of the active members, and give the places of those that stay."""
        self.theta[:, self._active], self.settled[self._active] = theta, steady
        idle = self._idle + np.logical_not(progressing)
        rest = np.flatnonzero((idle <= _PATIENCE) & (may_go_on > steady))
        self._active, self._idle = self._active[rest], idle[rest]
        return rest


def _is_alive(program: Program, point: Point, count: int) -> Any:
    """Whether the point is still one that a feasible program could have."""
    value = plain(point.value)
    if (alive := value > 0) is not True:
        alive = value > -ceiling(program)
    if count >= _SUSPICIOUS and program.variance is None and (pole := program.direction.pole):
        # No score is past the pole, so neither is their mean θ·G p under any masses.
        alive = alive & (plain(program.support(point.theta)) <= 2 * pole)
    return alive


def _longest(columns: Array) -> Any:
    return largest(np.abs(columns, columns))
