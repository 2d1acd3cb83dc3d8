"""The Newton loop on the nodes of a quadrature rule, whose masses span hundreds of decades."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from mce.program import Program
from mce.program.arrays import LAST_BITS, Array
from mce.solvers.newton.dual import Point, evaluate
from mce.solvers.newton.links import Normalised, normalise
from mce.solvers.newton.loop import Persistence, iterate
from mce.solvers.newton.redundancy import NONE, dependent_rows
from mce.solvers.newton.steps import Newton

# A step towards a rare event gains one e-fold, so long steps count as progress.
PLAIN = Persistence(iterations=30, backtracks=3, progress=0.3)
# The relative miss within which masses count as meeting the targets.
_MET = 1e-9
# Multipliers have run away once rounding blurs the scores by this much.
BLURRED = 1e-3
# Steps are watched once the decrement falls by less than this factor. One is damped if it would
# take a node this share of the way to holding all mass, with a weight of this many decrements.
_SLOW, _TOO_CLOSE, _DAMPING = 0.5, 0.7, 3.0


class Attempt(NamedTuple):
    """Multipliers without their intercept, and what became of them.

    "settled": they converged. "unsettled": they meet the targets, or nearly, but have no limit in
    sight, as on a boundary. "unreachable": they ran away, along a Farkas certificate.
    """

    theta: Array
    ending: Literal["settled", "unsettled", "unreachable"]
    dependent: Array = NONE


def solve_plainly(program: Program, theta: Array, held: Array = NONE) -> Attempt | None:
    """Newton's own steps from θ. None unless they end at masses that meet the targets."""
    direction, block = program.direction.plain, program.outcomes.blocks[0]
    start = np.zeros((program.rows, 1))
    start[1:, 0] = theta
    if direction.rescales:
        start[0] = -(block.scores(start) + block.log_prior).max()
    else:
        program = replace(program, direction=Normalised(direction))
    point = evaluate(program, start, curved=True)
    assert point.hessian is not None
    stepper = (_Damped if direction.rescales else _LevelFree)(point.hessian, held)
    scale = spans(program, point, stepper)
    result = iterate(program, point, stepper, scale, PLAIN)
    while not result.settled[0] and _is_nearing_rare_event(program, point, stepper, result.theta):
        point = evaluate(program, result.theta, curved=True)
        result = iterate(program, point, stepper, scale, PLAIN)
    theta, settled = result.theta[1:, 0], result.settled[0]
    if settled and direction.rescales:
        settled = len(dependent_rows(program, stepper.hessian)) <= len(held)
    is_sure = settled and direction.rescales and not len(held)
    if not (is_sure or meets_targets(program, theta)):
        return None
    return Attempt(theta, "settled" if settled else "unsettled", held)


def shortfall(program: Program, theta: Array) -> float:
    """By how much θ·G falls short of its bounds on every node. Above 0 it proves infeasibility."""
    weights = np.append(0.0, theta)[:, None] * program.hard[:, None]
    return float(program.support(weights)[0] - program.outcomes.blocks[0].scores(weights).max())


def is_certificate(program: Program, theta: Array) -> bool:
    """Whether θ shows that no masses meet the targets unless some of them are 0."""
    return shortfall(program, theta) >= 0 and bool(theta[program.hard[1:]].any())


def _is_nearing_rare_event(program: Program, before: Point, stepper: Newton, theta: Array) -> bool:
    """Whether a row's spread fell at every step of a run, and a target is still ahead of it."""
    assert before.hessian is not None
    shares = stepper.hessian.diagonal() / before.hessian.diagonal()
    falling = 0 < shares.min() < np.exp(-PLAIN.iterations / 2)
    alone = np.where(shares[0] == shares.min(), theta[:, 0], 0.0)
    return bool(falling) and not is_certificate(program, alone[1:])


def spans(program: Program, point: Point, stepper: Newton) -> Array:
    """The size by which each multiplier's step is measured: 1 for an event, however rare."""
    assert point.weights is not None
    matrix, scale = program.outcomes.blocks[0].features.columns(slice(None)), stepper.scale()
    sizes = abs(matrix).dot(point.weights[1]) / point.total
    return scale * np.maximum(scale * min(1.0, sizes.item(0)) / (sizes + 1e-300), 1.0)


def meets_targets(program: Program, theta: Array) -> bool:
    direction, block = program.direction.plain, program.outcomes.blocks[0]
    matrix, log_prior = block.features.columns(slice(None))[1:], block.log_prior[:, 0]
    scores = theta @ matrix
    p = np.exp(normalise(direction, scores, log_prior).log_ratios(direction, scores) + log_prior)
    means, sizes = matrix @ p, abs(matrix) @ p
    if program.variance is not None:
        means += program.variance[1:, 0] * theta
    lower, upper = program.lower[1:, 0], program.upper[1:, 0]
    aim = np.where(theta > 0, lower, np.where(theta < 0, upper, means.clip(lower, upper)))
    blur = abs(matrix) @ (p * (abs(theta) @ abs(matrix) + abs(log_prior))) / (sizes + 1e-300)
    noise = np.minimum(LAST_BITS * blur, BLURRED)
    rounding = 4 * LAST_BITS * abs(program.centre[1:, 0])
    return bool((abs(means - aim) <= (_MET + noise) * (sizes + abs(aim)) + rounding).all())


class _LevelFree(Newton):
    """Steps that leave the intercept at 0, for a link that finds its own."""

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        step, decrement = super().propose(program, point)
        step[0] = 0
        return step, decrement


class _Damped(Newton):
    """Steps for an exponential link that keep clear of far nodes.

    Such a node has too little mass to show in the Hessian, and may still blow up at the next step,
    so that plain steps jam against it. It is then given the curvature of a logarithmic barrier.
    """

    _last, _is_watched = np.inf, False

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        step, decrement = super().propose(program, point)
        fall, self.tolerance = decrement.item(), Newton.tolerance
        self._is_watched, self._last = self._is_watched or fall > _SLOW * self._last, fall
        if not (self._is_watched and fall > self.tolerance):
            return step, decrement
        block, hessian = program.outcomes.blocks[0], self.hessian
        slack = 1 - block.scores(point.theta) - block.log_prior
        if not (block.features.scores(step) / slack).max() > _TOO_CLOSE:
            return step, decrement
        barrier = block.features.gram(_DAMPING * min(fall, 1.0) / block.size / slack**2)
        step, decrement = super().propose(program, replace(point, hessian=hessian + barrier))
        self.hessian, self.tolerance = hessian, 0.0  # a damped step is no sign of convergence
        return step, decrement
