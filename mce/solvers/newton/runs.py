"""Which kind of run a program gets, so that the loop takes the least time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mce.errors import InputError
from mce.limits import MAX_NEWTON_ROWS
from mce.program import Program
from mce.program.arrays import Array
from mce.program.features import PerMember
from mce.program.outcomes import Outcomes
from mce.solvers.newton import proportional, with_hessian, without_hessian
from mce.solvers.newton.limited_memory import LimitedMemory
from mce.solvers.newton.loop import Iterate
from mce.solvers.newton.preconditioners import SharedHessian

# Up to this many rows, no step is quicker than one from a Hessian.
_FEW_ROWS = 50
# From this many rows, the members of a batch share one Hessian, for up to so many passes.
_SHARED_HESSIAN_ROWS, _SHARED_PASSES = 12, 50
# The entries of the products of pairs of rows, from which a batch forms its own Hessians.
_BATCH_PRODUCTS = 4_000_000


def solve(program: Program, start: Array | None = None, wary: bool = False) -> Iterate:
    """Minimise the dual. Nothing here is trusted until the certificate has checked it.

    A `wary` run gives up at once if a thinned sample does not settle: the whole may well be
    infeasible, which a few passes can prove and the loop would take dozens to suggest. Callers
    silence NumPy's float warnings.
    """
    if program.batch > 1:
        return _solve_batch(program, start)
    if program.rows <= _FEW_ROWS:
        return with_hessian.run(program, start, wary)[0]
    if (margins := proportional.margins_of(program)) is not None:
        return proportional.fit(program, margins, start)
    if program.rows > MAX_NEWTON_ROWS:
        raise InputError(
            f"The statements have {program.rows - 1:,} components. The limit is "
            f"{MAX_NEWTON_ROWS:,}, unless all are margins with exact targets, in the forward "
            "direction."
        )
    fewer, rows = program.without_repeats() or (program, None)
    result = without_hessian.run(program, start, without_hessian.hessian_cost(fewer))
    if result is not None and (result.settled[0] or result.ran_away):
        return result
    if rows is None or (start is not None and np.delete(start, rows).any()):
        return with_hessian.run(program, start, wary)[0]
    result, _ = with_hessian.run(fewer, None if start is None else start[rows])
    theta = np.zeros((program.rows, 1))
    theta[rows] = result.theta
    dependent = np.delete(np.arange(program.rows), np.delete(rows, result.dependent))
    return Iterate(theta, result.settled, dependent)


def suits_batch(rows: int, size: int, exact: bool) -> bool:
    """Whether a batch can hold programs of this shape. `exact` ones have no inequalities."""
    return (exact and rows >= _SHARED_HESSIAN_ROWS) or rows**2 * size <= _BATCH_PRODUCTS


def _solve_batch(program: Program, start: Array | None) -> Iterate:
    """With many rows, L-BFGS from an average member's solution and Hessian; Newton for the rest."""
    if program.rows < _SHARED_HESSIAN_ROWS or program.has_inequalities:
        return with_hessian.run(program, start)[0]
    average = _average_member(program)
    centre, hessian = with_hessian.run(average, None, persistence=with_hessian.PILOT)
    theta = np.repeat(centre.theta, program.batch, axis=1)
    result = Iterate(theta, np.zeros(program.batch, bool), centre.dependent)
    # Features that differ between members need not repeat each other in all of them.
    shared = not isinstance(program.outcomes.blocks[0].features, PerMember)
    if centre.settled[0] and (shared or not len(centre.dependent)):
        stepper = LimitedMemory(SharedHessian(hessian, centre.dependent), _SHARED_PASSES)
        result = stepper.run(program, theta if start is None else start)
    left = np.flatnonzero(~result.settled)
    if len(left) > 1 and program.rows**2 * program.size <= _BATCH_PRODUCTS:
        rest, _ = with_hessian.run(program.members(left), None)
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
