"""Starts for optima that are nearly a point mass, found along a path of easier programs.

There the dual is nearly a maximum of linear functions, and each Newton step finds only one of its
corners. Along the path the multipliers are nearly linear, so each stage takes a few steps.
"""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from mce.limits import MAX_NEWTON_ROWS
from mce.program import Program
from mce.program.arrays import Array
from mce.program.outcomes import Block
from mce.solvers.newton.dual import Point, evaluate
from mce.solvers.newton.loop import Persistence, iterate
from mce.solvers.newton.redundancy import dependent_rows
from mce.solvers.newton.steps import Newton

# The factor by which soft targets' variances fall from one stage to the next.
_NARROWING = 4.0
# The deviation of the scores from which soft targets are worth those stages.
_STEEP = 100.0
# The prior's shares in hard targets. Rounding in the dual hides any that is smaller.
_SHARES = 0.1 ** np.arange(1, 16)
# Up to this many rows, refinement is as quick without those stages.
FEW_ROWS = 50
# The path has arrived once a stage changes no log mass by this much.
_ARRIVED = 0.1
# A stage needs only to come near its optimum: to this decrement, times the mass at stake.
_ENOUGH = 0.01
# The least decrement that rounding lets a stage reach.
_RESOLVED = 1e-15
_STAGE = Persistence(backtracks=60, armijo=0.3, steady=np.inf)


@np.errstate(all="ignore")
def near_optimum(program: Program) -> Array | None:
    """Multipliers near a feasible program's optimum, or None if no path suits it."""
    if program.variance is not None and program.direction.pole is None:
        return _narrowing(_Path(program))
    if not (FEW_ROWS < program.rows <= MAX_NEWTON_ROWS and program.direction.rescales):
        return None
    return _approaching(_Path(program))


def _narrowing(path: _Path) -> Array | None:
    """Soft targets far out of reach. The multipliers grow as the variances' reciprocal."""
    program, variance = path.program, cast(Array, path.program.variance)
    steepness = np.linalg.norm(np.where(variance > 0, path.miss / variance, 0) * path.scale)
    if not _STEEP < steepness < np.inf:
        return None
    for stage in range(int(np.log(steepness) / np.log(_NARROWING)), -1, -1):
        if not path.advance(replace(program, variance=variance * _NARROWING**stage), _NARROWING):
            break
    return path.theta


def _approaching(path: _Path) -> Array:
    """Targets mixed with the prior's moments. The multipliers grow as the log of that share."""
    program = path.program
    for share in _SHARES:
        shift = share * path.miss
        mixed = replace(program, lower=program.lower + shift, upper=program.upper + shift)
        if not path.advance(mixed, 1.0, share) or path.moved < _ARRIVED:
            break
    return path.theta


class _Path:
    """The multipliers of the last two stages, from the prior on."""

    def __init__(self, program: Program) -> None:
        prior = evaluate(replace(program, variance=None), None, curved=True)
        hessian = cast(Array, prior.hessian)
        self.program, self.scale = program, Newton(hessian).scale()
        self.miss = prior.moments - np.clip(prior.moments, program.lower, program.upper)
        self.theta = self._last = prior.theta
        self._held = dependent_rows(program, hessian)

    @property
    def moved(self) -> float:
        """The most that the last stage changed a score."""
        return max(self.program.outcomes.map(_largest_score, self.theta - self._last))

    def advance(self, stage: Program, growth: float, mass: float = 1.0) -> bool:
        """Solve a stage, which should move `growth` times as far as the last. False if it fails."""
        point = self._predicted(stage, growth)
        stepper = _Checked(cast(Array, point.hessian), self._held)
        stepper.tolerance = max(_ENOUGH * mass, _RESOLVED)
        result = iterate(stage, point, stepper, self.scale, _STAGE)
        if result.settled[0]:
            self.theta, self._last = result.theta, self.theta
        return bool(result.settled[0])

    def _predicted(self, stage: Program, growth: float) -> Point:
        """The extrapolated point, unless the last stage's is better."""
        theta = self.theta + growth * (self.theta - self._last)
        theta[(stage.hard & ~stage.equalities)[:, None] & (theta * self.theta <= 0)] = 0
        point = evaluate(stage, theta, curved=True)
        if (
            point.value[0]
            <= evaluate(stage, self.theta.copy(), curved=False).value[0] + _STAGE.noise
        ):
            return point
        return evaluate(stage, self.theta.copy(), curved=True)


class _Checked(Newton):
    """Steps that leave out the last one. No line search judges it, and it may overflow a mass."""

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        step, decrement = super().propose(program, point)
        return step * (decrement > self.tolerance), decrement


def _largest_score(block: Block, step: Array) -> float:
    return float(np.abs(block.features.scores(step)).max())
