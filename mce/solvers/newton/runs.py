"""Which kinds of step a program gets, and from where, so that the loop takes the least time."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from mce.errors import InputError
from mce.limits import MAX_NEWTON_ROWS
from mce.program import Program
from mce.program.arrays import Array
from mce.program.features import Affine, PerMember
from mce.program.features.mixed_precision import in_mixed_precision
from mce.program.outcomes import Outcomes
from mce.solvers.newton import proportional
from mce.solvers.newton.dual import evaluate
from mce.solvers.newton.limited_memory import LimitedMemory
from mce.solvers.newton.loop import FEW_ROWS, Iterate, Persistence, iterate
from mce.solvers.newton.preconditioners import Diagonal, SharedHessian
from mce.solvers.newton.redundancy import NONE, DeferredRows
from mce.solvers.newton.softening import Softened
from mce.solvers.newton.start import begin, can_thin, has_bare_pole, highest_score, thinned

_PLAIN = Persistence(largest=1e11)
_PILOT = Persistence(iterations=25, enough=1e-5, steady=0.02)
# A first run toward a pole ends at the first step that has to be cut back twice.
_IMPATIENT = replace(_PLAIN, backtracks=1)
_STAGE = Persistence(iterations=30, enough=1e-4, steady=0.02)
# With fewer outcomes, no weight can be so many times its prior that continuation pays.
_MANY_OUTCOMES = 5_000
# Each stage of that continuation brings the edge this many times nearer to the pole.
_STIFFENING = 10
# Past this many stages, the distance to the pole is lost in rounding.
_STAGES = 14

# L-BFGS is tried where a Newton step costs this many passes, and may spend that of a few steps.
_COSTLY_HESSIAN, _STEPS_SPENT, _MOST_PASSES = 3.0, 6, 2_000
# Dense features whose diagonal understates the curvature by more than this need their Hessian.
_CORRELATED = 1.5
# Between these numbers of entries, dense features get a copy in single precision: fewer stay in
# cache, and more would take too much memory. It blurs the dual's value by the third number.
_MIXED_FROM, _MIXED_TO, _MIXED_NOISE = 1 << 22, 1 << 27, 1e-7
# The features' size may not be more decades than this from 1, for the range of single precision.
_DECADES = 12
# An exact pass after this decrement leaves errors of 1e-4 times those of single precision.
_ANCHORED = 1e-8
# From this many rows, the members of a batch share one Hessian.
_SHARED_HESSIAN_ROWS = 12
_SHARED_PASSES = 50
# The entries of the products of pairs of rows, from which a batch forms its own Hessians.
_BATCH_PRODUCTS = 4_000_000


@np.errstate(all="ignore")
def solve(
    program: Program,
    start: Array | None = None,
    persistence: Persistence = _PLAIN,
    wary: bool = False,
) -> Iterate:
    """Minimise the dual. Nothing here is trusted until the certificate has checked it.

    A `wary` run gives up at once if a thinned sample does not settle: the whole may well be
    infeasible, which a few passes can prove and the loop would take dozens to suggest.
    """
    if program.batch > 1:
        return _solve_batch(program, start)
    if program.rows > FEW_ROWS:
        if (margins := proportional.margins_of(program)) is not None:
            return proportional.fit(program, margins, start)
        _refuse_too_many(program)
        fewer = program.without_repeats()
        cost = _hessian_cost(program if fewer is None else fewer[0])
        if cost >= _COSTLY_HESSIAN and persistence is _PLAIN:
            result = _without_hessian(program, start, cost)
            if result is not None and (result.settled[0] or result.ran_away):
                return result
        if fewer is not None and (start is None or not np.delete(start, fewer[1]).any()):
            start = None if start is None else start[fewer[1]]
            result = _with_hessian(fewer[0], start, persistence, False)
            return _widened(result, fewer[1], program.rows)
    large = program.size >= _MANY_OUTCOMES and program.outcomes.in_memory
    if large and start is None and persistence is _PLAIN and has_bare_pole(program):
        result = _with_hessian(program, None, _IMPATIENT, True)
        if result.settled[0]:
            return result
        start = _softened_start(program)
    return _with_hessian(program, start, persistence, wary)


def _softened_start(program: Program) -> Array | None:
    """Multipliers near the optimum and short of the pole, if continuation finds them."""
    plain, theta = program.direction.plain, None
    growth = _STIFFENING ** min(1 / (1 - plain.alpha), 2)
    ratio = growth
    for _ in range(_STAGES):
        softened = Softened(plain, ratio)
        result = _with_hessian(replace(program, direction=softened), theta, _STAGE, True)
        if not result.settled[0]:
            return None
        theta, ratio = result.theta, ratio * growth
        if highest_score(program, theta) <= softened.edge:
            return theta
    return None


def _refuse_too_many(program: Program) -> None:
    if program.rows > MAX_NEWTON_ROWS:
        raise InputError(
            f"The statements have {program.rows - 1:,} components. The limit is "
            f"{MAX_NEWTON_ROWS:,}, unless all are margins with exact targets, in the forward "
            "direction."
        )


def _origin(program: Program, start: Array | None) -> Array:
    return np.zeros((program.rows, program.batch)) if start is None else start.copy()


def _with_hessian(
    program: Program, start: Array | None, persistence: Persistence, wary: bool
) -> Iterate:
    """Newton or quasi-Newton steps. Many rows start from the solution on a thinned sample."""
    guess = None
    if start is None and can_thin(program):
        guess = _pilot(thinned(program))
        if guess is None and wary:
            return Iterate(np.zeros((program.rows, 1)), np.zeros(1, bool), NONE)
    point, stepper, sound = begin(program, None if start is None else start.copy(), guess)
    result = iterate(program, point, stepper, stepper.scale(), persistence)
    if not sound:
        result.settled[:] = False
    return result


def _pilot(program: Program) -> tuple[Array, Array] | None:
    result = solve(program, None, _PILOT)
    if not result.settled[0]:
        return None
    point = evaluate(program, result.theta, curved=True)
    return point.theta, cast(Array, point.hessian)


def _widened(result: Iterate, rows: Array, count: int) -> Iterate:
    """The result for a program of `count` rows, from that for some of them."""
    theta = np.zeros((count, 1))
    theta[rows] = result.theta
    dependent = np.delete(np.arange(count), np.delete(rows, result.dependent))
    return Iterate(theta, result.settled, dependent)


def _hessian_cost(program: Program) -> float:
    """The work of forming and factoring a Hessian, counted in passes."""
    if not program.outcomes.in_memory:
        return 1.0  # reading a partition costs more than any arithmetic on it
    features = program.outcomes.blocks[0].features
    # A Cholesky factor runs about 13 times as fast as a pass, which has a fixed cost besides.
    return features.gram_cost + program.rows**3 / (40 * program.size * features.width + 2e6)


def _without_hessian(program: Program, start: Array | None, cost: float) -> Iterate | None:
    """L-BFGS from the Hessian's diagonal, where a Newton step would cost so many passes."""
    features = program.outcomes.blocks[0].features
    entries = program.size * features.width
    whole, theta = program, _origin(program, start)
    program = replace(program, outcomes=program.outcomes.without_gram())
    diagonal = Diagonal(whole if features.is_dense else program, theta)
    if features.is_dense and not diagonal.understatement(whole, theta) < _CORRELATED:
        return None
    stepper = LimitedMemory(diagonal, int(min(_STEPS_SPENT * cost + 10, _MOST_PASSES)))
    persistence = replace(_PLAIN, iterations=stepper.passes)
    suits = features.is_dense and (abs(np.log10(diagonal.deviations)) < _DECADES).all()
    if _MIXED_FROM <= entries <= _MIXED_TO and suits and start is None:
        result = _in_mixed_precision(program, stepper, persistence)
    else:
        result = _run(program, None if start is None else theta, stepper, persistence)
    result.dependent = cast(Array, DeferredRows(whole, result.theta))
    return result


def _in_mixed_precision(
    program: Program, stepper: LimitedMemory, persistence: Persistence
) -> Iterate:
    """Nearly all the way in single precision, one exact pass, and the rest of the way."""
    blocks, persistence = program.outcomes.blocks, replace(persistence, noise=_MIXED_NOISE)
    mixed = in_mixed_precision([cast(Affine, block.features) for block in blocks])
    blocks = [replace(block, features=each) for block, each in zip(blocks, mixed)]
    program = replace(program, outcomes=Outcomes(blocks, for_gram=False))
    near = _run(program, None, stepper, replace(persistence, enough=_ANCHORED, steady=np.inf))
    for each in mixed:
        each.is_anchoring = True
    return _run(program, near.theta, stepper, persistence) if near.settled[0] else near


def _run(
    program: Program, theta: Array | None, stepper: LimitedMemory, persistence: Persistence
) -> Iterate:
    return iterate(program, evaluate(program, theta, False), stepper, stepper.scale(), persistence)


def suits_batch(rows: int, size: int, exact: bool) -> bool:
    """Whether a batch can hold programs of this shape. `exact` ones have no inequalities."""
    return (exact and rows >= _SHARED_HESSIAN_ROWS) or rows**2 * size <= _BATCH_PRODUCTS


def _solve_batch(program: Program, start: Array | None) -> Iterate:
    """With many rows, L-BFGS from an average member's solution and Hessian; Newton for the rest."""
    if program.rows < _SHARED_HESSIAN_ROWS or program.has_inequalities:
        return _with_hessian(program, start, _PLAIN, False)
    average = _average_member(program)
    centre = _with_hessian(average, None, _PILOT, False)
    result = Iterate(_origin(program, None), np.zeros(program.batch, bool), centre.dependent)
    hessian = cast(Array, evaluate(average, centre.theta, curved=True).hessian)
    # Features that differ between members need not repeat each other in all of them.
    shared = not isinstance(program.outcomes.blocks[0].features, PerMember)
    if centre.settled[0] and (shared or not len(centre.dependent)):
        stepper = LimitedMemory(SharedHessian(hessian, centre.dependent), _SHARED_PASSES)
        theta = np.repeat(centre.theta, program.batch, axis=1) if start is None else start.copy()
        result = _run(program, theta, stepper, _PLAIN)
    left = np.flatnonzero(~result.settled)
    if len(left) > 1 and program.rows**2 * program.size <= _BATCH_PRODUCTS:
        rest = _with_hessian(program.members(left), None, _PLAIN, False)
        result.theta[:, left], result.settled[left] = rest.theta, rest.settled
        result.dependent = rest.dependent if len(left) == program.batch else result.dependent
    return result


def _average_member(program: Program) -> Program:
    """One program with the mean of a batch's targets and of its priors."""
    first, (block,) = program.members(slice(0, 1)), program.outcomes.blocks
    log_prior = np.log(block.prior.mean(axis=1, keepdims=True))
    outcomes = Outcomes([first.outcomes.blocks[0].with_prior(log_prior)])
    targets = program.lower.mean(axis=1, keepdims=True)
    return replace(first, outcomes=outcomes, lower=targets, upper=targets)
