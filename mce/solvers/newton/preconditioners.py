"""First guesses at the Hessian, which L-BFGS then corrects.

Each has the rows' `deviations` and which are `dependent`. `update` adapts it to a point, and gives
the size against which each row's error counts. `solve` multiplies by its inverse.
"""

from __future__ import annotations

import numpy as np

from mce.program import Program
from mce.program.arrays import Array, dot
from mce.program.outcomes import Block
from mce.solvers.newton.dual import Point
from mce.solvers.newton.redundancy import NONE

# The outcomes from which the size and correlation of dense features are estimated.
_SAMPLED = 1_500
# A feature counts as mostly 0 if its variance is this share of its mean square.
_RARE = 0.3
# Relative to the diagonal: enough to invert a Hessian that is singular to rounding.
_RIDGE = 1e-13


class Diagonal:
    """Each row's own curvature. That of a rare event follows its mass, as in iterative scaling."""

    dependent = NONE

    def __init__(self, program: Program, theta: Array) -> None:
        features, centre = program.outcomes.blocks[0].features, program.centre
        self._stride = program.size // _SAMPLED | 1 if features.is_dense else 1
        mass, first, second = program.outcomes.summed(_curvatures, program, theta, self._stride)
        first, second = first / mass, second / mass
        uncentred = second + centre * (2 * first + centre * first[0])
        variance = second - first**2 / first[0]
        self._rare = features.nonnegative[:, None] & (variance >= _RARE * uncentred)
        self._fixed = np.where(self._rare, uncentred, variance)
        self._fixed[0] = first[0]
        self._first, self._diagonal, self.deviations = first, self._fixed, np.sqrt(self._fixed)
        self._masses = _uncentred(first / first[0], centre)

    def update(self, program: Program, point: Point, shortfall: Array) -> Array:
        self._diagonal, size = self._fixed, self.deviations
        if self._rare.any():
            soft = 0 if program.variance is None else program.variance * point.theta
            masses = _uncentred(point.moments - soft, program.centre)
            change = np.clip(shortfall / masses, -0.99, 1e14)
            # With the logarithmic mean of mass and target, the step is the log of their ratio.
            mean = masses * np.where(np.abs(change) > 1e-8, change / np.log1p(change), 1)
            self._diagonal = np.where(self._rare, self._fixed * mean / self._masses, self._fixed)
            size = np.where(self._rare, 2 * masses, size)
        if program.variance is not None:
            self._diagonal = self._diagonal + program.variance
        return size

    def solve(self, right: Array) -> Array:
        return right / np.maximum(self._diagonal, 1e-300)

    def understatement(self, program: Program, theta: Array) -> float:
        """How many times the true curvature along a first step exceeds the diagonal's.

        It is near 1 for uncorrelated features. It is measured on other outcomes than the step was.
        """
        step = self._first / self._fixed
        step[0] = 0
        mass, total, first, second = program.outcomes.summed(
            _curvature_along, program, theta, self._stride, step
        )
        return float(((second - first**2 / total) / mass / dot(step**2, self._fixed))[0])


class SharedHessian:
    """One Hessian for all the members of a batch."""

    def __init__(self, hessian: Array, dependent: Array) -> None:
        matrix, self.dependent = hessian[:, :, 0], dependent
        self.deviations = np.sqrt(matrix.diagonal())[:, None]
        free = np.delete(np.arange(len(matrix)), dependent)
        size = self.deviations[free] * self.deviations[free].T
        self._inverse = np.zeros(matrix.shape)
        self._inverse[free[:, None], free] = (
            np.linalg.inv(matrix[free[:, None], free] / size + _RIDGE * np.eye(len(free))) / size
        )

    def update(self, program: Program, point: Point, shortfall: Array) -> Array:
        return self.deviations

    def solve(self, right: Array) -> Array:
        return self._inverse @ right


def _uncentred(moments: Array, centre: Array) -> Array:
    """A mass far below its target is lost in the rounding of the centred feature."""
    return np.maximum(moments + centre, 1e-14 * np.abs(centre) + 1e-300)


def _weighed(
    block: Block, program: Program, theta: Array, rows: slice
) -> tuple[Block, Array, Array]:
    """Some of a block's outcomes, their total mass, and their curvatures."""
    block = block.take(rows) if rows.step > 1 else block
    p = program.direction.masses(theta, block)
    return block, p.sum(axis=0), program.direction.curvature(p, block)


def _curvatures(block: Block, program: Program, theta: Array, stride: int) -> list[Array]:
    block, mass, weights = _weighed(block, program, theta, slice(0, None, stride))
    return [mass, block.features.moments(weights), block.features.squares(weights)]


def _curvature_along(
    block: Block, program: Program, theta: Array, stride: int, step: Array
) -> list[Array]:
    rows = slice(min(stride, block.size) // 2, None, stride)
    block, mass, weights = _weighed(block, program, theta, rows)
    scores = block.features.scores(step)
    return [mass, weights.sum(axis=0), dot(weights, scores), dot(weights, scores**2)]
