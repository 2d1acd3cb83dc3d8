"""The one Newton loop. It asks for a step, judges it, and retires members as they finish."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mce import progress
from mce.program import Program
from mce.program.arrays import Array, dot, largest, pick, plain
from mce.program.outcomes import Block
from mce.solvers.newton.dual import Point, evaluate
from mce.solvers.newton.steps import Newton

# The steps without progress after which a member is given up.
_PATIENCE = 3
# The share of the predicted fall in Φ that a step must achieve (Armijo's condition).
_ARMIJO = 1e-4
# A failed step shrinks by a factor between the first two, or by the third if it overflowed.
_LEAST_SHRINK, _MOST_SHRINK, _AFTER_OVERFLOW = 0.5, 0.2, 0.05
# Nor does it then promise more than this many times the fall that is possible.
_OVERREACH = 4
# A batch retires its finished members once no more than this share is still moving.
_RETIRING = 0.75
# Up to this many rows, a solve is too quick for any pass that only might save time.
FEW_ROWS = 50


@dataclass(frozen=True)
class Persistence:
    """How long the loop keeps trying."""

    iterations: int = 60
    backtracks: int = 9
    # Once Φ has stopped falling, steps this long still count as progress, as toward a rare event.
    progress: float = np.inf
    # A decrement that is small enough, and the share by which multipliers may then still move.
    # On a boundary they never stop.
    enough: float = 0.0
    steady: float = 1e-7
    # Larger multipliers than this may answer only the last bit of a target on the boundary.
    largest: float = np.inf
    # The rounding error of Φ, relative to its terms.
    noise: float = 1e-13


@dataclass(slots=True)
class Iterate:
    """Where the loop ended. `settled` marks the members whose multipliers converged."""

    theta: Array
    settled: Array
    dependent: Array
    ran_away: bool = False  # whether Φ fell further than it can on a feasible program


def iterate(
    program: Program, point: Point, stepper: Newton, scale: Array, persistence: Persistence
) -> Iterate:
    """Step from `point` until the multipliers, measured in `scale`, stop moving."""
    members = len(point.value)
    theta, settled = np.empty(point.theta.shape), np.zeros(members, bool)
    active, idle = np.arange(members), np.zeros(members)
    for count in range(1, persistence.iterations + 1):
        step, decrement = stepper.propose(program, point)
        progress.report("Newton step {}, decrement {:.0e}", count, decrement.item(0))
        last = count == persistence.iterations or stepper.gave_up
        tolerance = np.inf if stepper.is_last else max(stepper.tolerance, persistence.enough)
        moving = plain(decrement) > float(tolerance)
        alive = _is_alive(program, plain(point.value))
        # In a batch, retiring members costs more than a few spare steps on them.
        if last or _count(moving & alive) <= _RETIRING * len(active):
            length = 0.0 if stepper.is_last else _longest(step * scale)
            reach = _longest(point.theta * scale) + 1
            steady = (alive > moving) & (length <= persistence.steady * reach)
            steady &= reach < persistence.largest
            if len(active) == members == _count(steady):
                settled.fill(True)
                return Iterate(point.theta + step, settled, stepper.dependent)
            moving, alive, steady = np.array([moving & alive, alive, steady]).reshape(3, -1)
            idle += ~(moving | (length > persistence.progress))
            done = steady | ~alive | (idle > _PATIENCE) | last
            theta[:, active] = np.where(steady, point.theta + step, point.theta)
            settled[active] = steady
            if done.all():
                break
            if done.any():
                rest = np.flatnonzero(~done)
                program, point = program.members(rest), point.members(rest)
                step, scale = pick(step, rest), pick(scale, rest)
                active, idle, decrement = active[rest], idle[rest], decrement[rest]
                stepper.keep(rest)
        point = _search(program, point, step, decrement, stepper.curved, persistence)
    ran_away = bool(-np.inf < point.value[0] <= -_ceiling(program))
    return Iterate(theta, settled, stepper.dependent, ran_away)


def _is_alive(program: Program, value: Any) -> Any:
    """Whether Φ is still above its floor on a feasible program, which is never above 0."""
    alive = value > 0
    return alive if alive is True else value > -_ceiling(program)


def _longest(columns: Array) -> Any:
    return largest(np.abs(columns, columns))


def _count(flags: Any) -> int:
    return flags if type(flags) is bool else int(np.count_nonzero(flags))


def runaway(program: Program) -> float:
    """A value that the objective cannot reach. A soft target's penalty can be very large."""
    return max(program.direction.plain.largest, 0 if program.variance is None else 1e30)


def _ceiling(program: Program) -> float:
    """A dual bound above this shows that the program is infeasible."""
    bounded = program.direction.rescales and program.variance is None and program.dual is None
    if not (bounded and program.outcomes.in_memory):
        return runaway(program)
    return min(max(program.outcomes.map(greatest_surprise)), runaway(program))


def greatest_surprise(block: Block) -> float:
    """No distribution is further from the prior than a point mass on its rarest outcome."""
    rarest = block.log_prior.min()
    if rarest == -np.inf:
        rarest = np.where(block.log_prior > -np.inf, block.log_prior, 0).min()
    return np.inf if block.offset is not None else float(-rarest)


def _search(
    program: Program,
    point: Point,
    step: Array,
    decrement: Array,
    curved: bool,
    persistence: Persistence,
    tried: int = 0,
) -> Point:
    """Take the step where it lowers Φ enough, and a shorter one elsewhere."""
    trial = evaluate(program, point.theta + step, curved)
    rise = plain(trial.value) - plain(point.value)
    good = (rise <= -_ARMIJO * plain(decrement)) & (rise > -np.inf)
    if _count(good) == len(decrement):
        return trial
    rise, good = np.atleast_1d(rise, good)
    # Near the optimum, the fall in Φ is below its rounding error and the step is taken on trust.
    size = np.abs(program.centre) + np.abs(point.moments)
    noise = persistence.noise * (1 + np.abs(point.value) + dot(np.abs(point.theta), size))
    bad = np.flatnonzero(~(good | (np.maximum(np.abs(rise), decrement / 1e3) <= noise)))
    if not len(bad):
        return trial
    if len(bad) < len(good):
        program, point = program.members(bad), point.members(bad)
        step, decrement, rise = pick(step, bad), decrement[bad], rise[bad]
    if tried == persistence.backtracks or not np.isfinite(decrement).any():
        retried = evaluate(program, point.theta, curved)
        retried.value[:] = -np.inf  # no step helps, so the loop gives this member up
    else:
        # The parabola through both values, unless the step overflowed.
        shrink = np.clip(decrement / (2 * (rise + decrement)), _MOST_SHRINK, _LEAST_SHRINK)
        shrink = np.where(np.isfinite(rise), shrink, _AFTER_OVERFLOW)
        # A nearly singular Hessian promises a fall that is far more than Φ has left.
        room = _OVERREACH * (point.value + _ceiling(program))
        shrink = np.where((room > 0) & (room < shrink * decrement), room / decrement, shrink)
        step, decrement = step * shrink, decrement * shrink
        # After two failures more may follow, and only the last point needs its Hessian.
        put_off = curved and tried > 0 and program.rows > FEW_ROWS and len(decrement) == 1
        retried = _search(
            program, point, step, decrement, curved and not put_off, persistence, tried + 1
        )
        if put_off:
            retried.hessian = evaluate(program, retried.theta.copy(), curved=True).hessian
    if len(good) == 1:
        return retried
    trial.assign(bad, retried)
    return trial
