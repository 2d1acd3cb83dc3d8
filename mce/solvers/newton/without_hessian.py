"""A run of L-BFGS from the Hessian's diagonal, for features so many that a Hessian is costly."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from mce.program import Program
from mce.program.arrays import Array
from mce.program.features import Affine
from mce.program.features.mixed_precision import in_mixed_precision
from mce.program.outcomes import Outcomes
from mce.solvers.newton.limited_memory import LimitedMemory
from mce.solvers.newton.loop import Iterate
from mce.solvers.newton.preconditioners import Diagonal
from mce.solvers.newton.redundancy import DeferredRows

# L-BFGS is tried where a Newton step costs this many passes, and may spend that of a few steps.
_COSTLY_HESSIAN, _STEPS_SPENT, _MOST_PASSES = 3.0, 6, 2_000
# The entries whose pass takes as long as the rest of a step.
_STEP_ENTRIES = 200_000
# Dense features whose diagonal understates the curvature by more than this need their Hessian.
_CORRELATED = 1.5
# Between these numbers of entries, dense features get a copy in single precision: fewer stay in
# cache, and more would take too much memory. It blurs the dual's value by the third number.
_MIXED_FROM, _MIXED_TO, _MIXED_NOISE = 1 << 22, 1 << 27, 1e-7
# The features' size may not be more decades than this from 1, for the range of single precision.
_DECADES = 12
# An exact pass after this decrement leaves errors of 1e-4 times those of single precision.
_ANCHORED = 1e-8


def hessian_cost(program: Program) -> float:
    """The work of forming and factoring a Hessian, counted in passes."""
    if not program.outcomes.in_memory:
        return 1.0  # reading a partition costs more than any arithmetic on it
    features = program.outcomes.blocks[0].features
    entries = program.size * features.width
    # A Cholesky factor runs about 13 times as fast as a pass.
    return (features.gram_cost * entries + program.rows**3 / 40) / (entries + _STEP_ENTRIES)


def run(whole: Program, start: Array | None, cost: float) -> Iterate | None:
    """Where the loop ends, or None if Hessians of this `cost` promise to be quicker."""
    if cost < _COSTLY_HESSIAN:
        return None
    features = whole.outcomes.blocks[0].features
    theta = np.zeros((whole.rows, 1)) if start is None else start
    program = replace(whole, outcomes=whole.outcomes.without_gram())
    diagonal = Diagonal(whole if features.is_dense else program, theta)
    if features.is_dense and not diagonal.understatement(whole, theta) < _CORRELATED:
        return None
    stepper = LimitedMemory(diagonal, int(min(_STEPS_SPENT * cost + 10, _MOST_PASSES)))
    is_matrix = features.is_dense and isinstance(features, Affine)
    fits = is_matrix and _MIXED_FROM <= program.size * program.rows <= _MIXED_TO
    if fits and start is None and (abs(np.log10(diagonal.deviations)) < _DECADES).all():
        result = _in_mixed_precision(program, stepper)
    else:
        result = stepper.run(program, start)
    result.dependent = cast(Array, DeferredRows(whole, result.theta))
    return result


def _in_mixed_precision(program: Program, stepper: LimitedMemory) -> Iterate:
    """Nearly all the way in single precision, one exact pass, and the rest of the way."""
    blocks = program.outcomes.blocks
    mixed = in_mixed_precision([cast(Affine, block.features) for block in blocks])
    blocks = [replace(block, features=each) for block, each in zip(blocks, mixed)]
    program = replace(program, outcomes=Outcomes(blocks, for_gram=False))
    near = stepper.run(program, None, noise=_MIXED_NOISE, enough=_ANCHORED, steady=np.inf)
    for each in mixed:
        each.is_anchoring = True
    return stepper.run(program, near.theta, noise=_MIXED_NOISE) if near.settled[0] else near
