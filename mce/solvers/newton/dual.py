"""The dual function Φ(θ) = Σ ψ(θ·G) − support(θ), which Newton minimises."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mce.program import Program
from mce.program.arrays import Array
from mce.program.divergences import Divergence
from mce.program.features import Dense
from mce.program.outcomes import Block


@dataclass(slots=True)
class Point:
    """Φ at θ. `moments` and `hessian` are the derivatives of its smooth part."""

    theta: Array
    value: Array
    moments: Array
    hessian: Array | None
    # For one problem on one block: the masses and curvatures behind the Hessian, times `total`.
    weights: tuple[Array, Array] | None = None
    total: float = 1.0

    def members(self, members: Array) -> Point:
        hessian = None if self.hessian is None else self.hessian.take(members, axis=2)
        theta, moments = self.theta.take(members, axis=1), self.moments.take(members, axis=1)
        return Point(theta, self.value[members], moments, hessian)

    def assign(self, members: Array, other: Point) -> None:
        self.theta[:, members] = other.theta
        self.value[members] = other.value
        self.moments[:, members] = other.moments
        if self.hessian is not None:
            self.hessian[:, :, members] = other.hessian


def evaluate(program: Program, theta: Array | None, curved: bool) -> Point:
    """One pass over the outcomes, with the Hessian if `curved`. θ is taken over, not copied.

    No θ means 0, where the masses are the prior's and need no scores, unless caps move them.
    """
    direction, only, at = program.direction, program.outcomes.only, theta
    if theta is None:
        theta = np.zeros((program.rows, program.batch))
        at = None if direction is direction.plain else theta
    if program.dual is not None:
        return program.dual(theta)
    if only is None:
        sums, weights = program.outcomes.summed(_sums, direction, at, curved), None
    else:
        sums, weights = _sums_and_weights(only, direction, at, curved)
    if at is None and sums[0].shape[-1] < program.batch:
        sums = [np.repeat(term, program.batch, axis=-1) for term in sums]
    is_single, hessian, total = theta.shape[1] == 1, sums[0] if curved else None, 1.0
    if direction.rescales:
        # The best intercept is known in closed form, and with it Φ is a log-sum-exp.
        moments = sums[0][0] if curved else sums[0]
        total = moments.item(0) if is_single else moments[0].copy()
        sums[0] /= total
        if is_single and total > 0:
            theta[0, 0] = theta.item(0) - math.log(total)
        else:
            theta[0] -= np.log(total)
        value = 1.0 - program.support(theta)
    else:
        moments, value = sums[-2], sums[-1] - program.support(theta)
    if program.variance is not None:
        moments = moments + program.variance * theta
        if hessian is not None:
            diagonal = np.arange(program.rows)
            hessian[diagonal, diagonal] += program.variance
    return Point(theta, value, moments, hessian, weights if is_single else None, total)


def _sums(block: Block, direction: Divergence, theta: Array | None, curved: bool) -> list[Array]:
    return _sums_and_weights(block, direction, theta, curved)[0]


def _sums_and_weights(
    block: Block, direction: Divergence, theta: Array | None, curved: bool
) -> tuple[list[Array], tuple[Array, Array] | None]:
    """The block's share of the Hessian if `curved`, of the moments, and of Σ ψ.

    Where the masses rescale, the first of these holds the others in its first row.
    """
    features = block.features
    if theta is None:
        p = np.exp(block.log_prior)
        is_enough = p.size == 1 and curved and direction.rescales and type(features) is Dense
        p = p if is_enough or len(p) == features.size else p.repeat(features.size, axis=0)
    if direction.rescales:
        p = p if theta is None else direction.masses(theta, block)
        return ([features.gram(p)], (p, p)) if curved else ([features.moments(p)], None)
    if theta is None:
        value = np.zeros(p.shape[1])
    else:
        p, value = direction.link(block.scores(theta), block)
    if not curved:
        return [features.moments(p), value], None
    curvature = p if theta is None else direction.curvature(p, block)
    return [features.gram(curvature), features.moments(p), value], (p, curvature)


def runaway(program: Program) -> float:
    """A value that the objective cannot reach. A soft target's penalty can be very large."""
    return max(program.direction.plain.largest, 0 if program.variance is None else 1e30)


def ceiling(program: Program) -> float:
    """A dual bound above this shows that the program is infeasible."""
    most = runaway(program)
    if program.variance is not None or program.dual is not None:
        return most
    if program.direction.rescales and program.outcomes.in_memory:
        return min(max(program.outcomes.map(greatest_surprise)), most)
    return min(program.direction.unreachable, most)


def greatest_surprise(block: Block) -> float:
    """No distribution is further from the prior than a point mass on its rarest outcome."""
    rarest = block.log_prior.min()
    if rarest == -np.inf:
        rarest = np.where(block.log_prior > -np.inf, block.log_prior, 0).min()
    return np.inf if block.offset is not None else float(-rarest)
