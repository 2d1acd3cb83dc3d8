"""The conic engine's best attempt, alone or as a check on Newton."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mce import progress
from mce.engines.answer import Answer, shortfall
from mce.engines.by_newton import split_evenly
from mce.engines.facial_reduction import reduced
from mce.errors import SolverError
from mce.program import Program
from mce.program.arrays import LAST_BITS, Array
from mce.program.convex import ConvexSet
from mce.program.divergences import Member
from mce.program.outcomes import Block, Outcomes
from mce.proof.audit import audit
from mce.proof.pass_rule import CONIC


@np.errstate(all="ignore")
def solve_conic(program: Program, solver: str, sets: Sequence[ConvexSet] = ()) -> Answer:
    """The conic engine alone. Infeasibility and forced zeros are settled before it starts."""
    program, forcing = reduced(program)
    answer = _best_conic(program, solver, sets)
    if answer is None:
        raise SolverError(f"{solver} returned no answer.")
    if not answer.audit.passed[0]:
        raise SolverError(f"{solver} found no certified answer: {shortfall(answer.audit)}.")
    answer.forcing = forcing
    return answer if sets else split_evenly(answer)


def _best_conic(
    program: Program, solver: str, sets: Sequence[ConvexSet] = (), thorough: bool = False
) -> Answer | None:
    """The attempt with the best certificate. On a large program, a good one ends the search."""
    from mce.solvers import conic

    progress.report("the conic engine, on {:,} outcomes", program.size)
    enough = 0 if thorough else 1e-10 if program.size < 2000 else 1e-7
    best: Answer | None = None
    for attempt in conic.candidates(program, conic.solver_named(solver), sets):
        for found in attempt:
            report = audit(found.program, found.theta, CONIC)
            hidden = found.hidden_residual(report.attained, report.spread)
            report.residual = np.maximum(report.residual, hidden)
            report.passed &= hidden <= CONIC.value
            if best is None or report.error < best.audit.error:
                best = Answer(found.program, found.theta, report, "conic", found.dependent)
        if best is not None and best.audit.error <= enough:
            break
    return best


@np.errstate(all="ignore")
def cross_check(answer: Answer, solver: str) -> Answer:
    """Newton's answer with its distance from the conic engine's, which starts afresh."""
    program = answer.program.on_support()
    mine = program.outcomes.merged()
    fresh, p = replace(program, outcomes=Outcomes([replace(mine, p=None)])), mine.p
    for thorough in (False, True):
        other = _best_conic(fresh, solver, (), thorough)
        if other is None:
            return replace(answer, note=f"{solver} returned no answer")
        theirs = other.program.outcomes.blocks[0].p
        assert p is not None and theirs is not None
        compared = mine.prior > 0 if answer.split else np.ones(p.shape, bool)
        distance = float(np.abs(p - theirs)[compared].sum() / 2)
        if distance <= CONIC.value or not other.audit.passed[0]:
            break
    assert other is not None and theirs is not None
    if not distance <= CONIC.value:
        if not other.audit.passed[0]:
            return replace(answer, note=f"{solver} did not finish: {shortfall(other.audit)}")
        if _apart(mine, theirs, program.direction.plain) > _allowed(answer, other):
            raise SolverError(
                f"The engines certified answers that are {distance:.1e} apart in total "
                "variation, which their duality gaps do not allow."
            )
    return replace(answer, agreement=distance)


def _apart(mine: Block, theirs: Array, divergence: Member) -> float:
    """A lower bound on how much worse than the optimum `mine.p` the other masses are."""
    assert mine.p is not None
    # Between the two masses, φ″ is least at the end where ψ″ is greatest.
    ends = [divergence.curvature(np.maximum(p, 1e-300), mine) for p in (mine.p, theirs)]
    return float(np.nansum((mine.p - theirs) ** 2 / np.maximum(*ends)) / 2)


def _allowed(first: Answer, second: Answer) -> float:
    """How far both gaps, and what both residuals buy at the multipliers' price, can separate."""
    price = np.abs(first.theta) + np.abs(second.theta)
    rounding = LAST_BITS * (np.abs(first.program.centre) + np.abs(first.audit.attained))
    bought = float((price * (first.audit.violation + second.audit.violation + rounding)).sum())
    gaps = float(first.audit.gap[0] + second.audit.gap[0]) * max(first.audit.divergence[0], 1)
    return 4 * (gaps + bought) + 1e-12
