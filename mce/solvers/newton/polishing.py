"""A last Newton step taken on the masses themselves.

Next to a pole, or for features far from 0, rounding in the scores moves the masses by more than the
certificate allows, and no multipliers do better. The step's own scores are tiny, and lose nothing.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mce.program import Program
from mce.program.arrays import Array
from mce.program.divergences import Divergence
from mce.program.outcomes import Block
from mce.solvers.newton.dual import Point, evaluate
from mce.solvers.newton.steps import Newton

# The step is linear in the masses, and leaves an error of about Σ δp²/p.
_SECOND_ORDER = 1e-12


@np.errstate(all="ignore")
def polished(
    program: Program, theta: Array, attained: Array, dependent: Array
) -> tuple[Program, Array] | None:
    """Better masses and multipliers, unless that takes more than a tiny step.

    The program's blocks hold masses whose G p is `attained`.
    """
    point = evaluate(program, theta.copy(), curved=True)
    assert point.hessian is not None
    moments = attained if program.variance is None else attained + program.variance * theta
    stepper = Newton(point.hessian, dependent)
    step, _ = stepper.propose(program, Point(theta, point.value, moments, None))
    outcomes, errors = program.outcomes.transform_and_map(_moved, program.direction, theta, step)
    is_tiny = sum(errors) <= _SECOND_ORDER
    return (replace(program, outcomes=outcomes), theta + step) if is_tiny else None


def _moved(block: Block, direction: Divergence, theta: Array, step: Array) -> tuple[Block, float]:
    p = block.p
    assert p is not None
    share = np.where(p > 0, direction.curvature(p, block) / p * block.features.scores(step), 0)
    error = (p * share**2).sum()
    if (
        direction.plain.reaches_zero
    ):  # the step cannot see an outcome that it brings into the support
        error += direction.link(block.scores(theta + step), block)[0][p == 0].sum()
    return replace(block, p=p * np.maximum(1 + share, 0)), float(error)
