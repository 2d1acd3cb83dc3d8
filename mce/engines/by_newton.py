"""Newton with its fallbacks: facial reduction, then iterative refinement."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mce.engines.answer import Answer, NoSolution, shortfall
from mce.engines.facial_reduction import MAX_HULL_ROWS, reduced
from mce.errors import SolverError
from mce.limits import MAX_NEWTON_ROWS
from mce.program import Program
from mce.program.arrays import Array
from mce.program.outcomes import Block
from mce.proof.audit import Audit, audit
from mce.proof.hull import QUICK_ROWS, quick_rows
from mce.proof.rays import refutation
from mce.solvers import newton
from mce.solvers.newton import continuation, on_nodes
from mce.solvers.newton.homotopy import FEW_ROWS, near_optimum
from mce.solvers.newton.nonunique_mass import Tie
from mce.solvers.newton.on_nodes import Attempt
from mce.solvers.newton.polishing import polished
from mce.solvers.newton.proportional import fit, margins_of
from mce.solvers.newton.redundancy import DeferredRows
from mce.solvers.newton.refinement import refine
from mce.solvers.newton.rounds import Rounds
from mce.solvers.newton.with_hessian import can_thin

# Rounds of refinement without progress, after which it stops.
_STALE_ROUNDS = 5
# A form this small may be what a solve leaves of one that is 0.
_EDGE = 1e-10


def is_bulky(equalities: Array) -> bool:
    """Whether these rows are so many that Newton decides their feasibility before the hull does."""
    return bool(np.count_nonzero(equalities) > 500)


@np.errstate(all="ignore")
def solve_newton(program: Program, start: Array | None = None) -> Answer:
    """One plain run of the loop, and if that does not settle, everything else that may."""
    answer = solve_plainly(program, start, wary=True)
    if answer is None and start is not None:
        answer = solve_plainly(program, None, wary=True)
    if answer is not None and not _may_hide_zeros(answer):
        return answer
    if QUICK_ROWS < program.rows <= MAX_HULL_ROWS:
        with suppress(SolverError):  # the hull may take minutes, so it comes last
            return _solve_reduced(program, start, answer, thorough=False)
    return _solve_reduced(program, start, answer, thorough=True)


def _solve_reduced(
    program: Program, start: Array | None, answer: Answer | None, thorough: bool
) -> Answer:
    """Drop the forced zeros, which the plain run's answer may hide, and solve on the rest."""
    program, forcing = reduced(program, answer.program.outcomes if answer else None, thorough)
    if answer is not None and not len(forcing):
        return answer
    # The first run may have given up on its thinned sample alone.
    answer = solve_plainly(program, start, False) if len(forcing) or can_thin(program) else None
    if answer is None and (fitted := _fitted(program)) is not None:
        start, report = fitted, audit(program, fitted)
        answer = Answer(program.copy(), fitted, report, "newton") if report.passed[0] else None
    elif answer is None and (near := near_optimum(program)) is not None:
        start, answer = near, solve_plainly(program, near, False)
    answer = answer or _solve_by_refinement(program.on_support(), start)
    answer.forcing = forcing
    return answer


def _fitted(program: Program) -> Array | None:
    """Multipliers by proportional fitting, which meets the rarest cell as soon as the commonest."""
    if program.rows <= FEW_ROWS or (margins := margins_of(program, however_few=True)) is None:
        return None
    result = fit(program, margins, None)
    return result.theta if result.settled[0] else None


def _may_hide_zeros(answer: Answer) -> bool:
    """Whether tiny masses may stand for forced zeros.

    Only a Hessian shows that multipliers have no limit, once the statements are all but met. If
    masses reach 0 at finite scores, a forced zero may end just inside the edge of the support.
    """
    plain, outcomes = answer.program.direction.plain, answer.program.outcomes
    if not plain.reaches_zero:
        return _is_without_hessian(answer)
    return outcomes.in_memory and any(outcomes.map(_is_at_edge, _EDGE ** (1 / (plain.alpha - 1))))


def _is_at_edge(block: Block, ratio: float) -> bool:
    assert block.p is not None
    return bool(block.p[block.p < ratio * block.prior].any())


def _is_without_hessian(answer: Answer) -> bool:
    return isinstance(answer.dependent, DeferredRows) or margins_of(answer.program) is not None


def solve_on_nodes(program: Program, theta: Array, plainly: bool = False) -> Attempt:
    """Newton on a rule's nodes, from the multipliers θ without their intercept.

    Nothing is certified here, since only an independent rule can do that. Nor is anything proved:
    targets that these nodes cannot meet may be met between them.
    """
    plain = on_nodes.solve_plainly(program, theta)
    if plainly or (plain is not None and plain.ending == "settled"):
        return plain or Attempt(theta, "unsettled")
    found = continuation.solve_by_continuation(program, theta)
    return found if plain is None or found.ending == "settled" else plain


def solve_plainly(program: Program, start: Array | None, wary: bool) -> Answer | None:
    """The answer, if the loop settles on one without any help."""
    for _ in range(2):  # a quasi-Newton run may stop a step short
        result = newton.solve(program, start, wary=wary)
        if not result.settled[0]:
            if program.rows > quick_rows(program) and (proof := refutation(program, result.theta)):
                raise NoSolution(proof)
            break
        start, report = result.theta, audit(program, result.theta)
        answer = Answer(program.copy(), start, report, "newton", result.dependent)
        if report.passed[0]:
            return answer
        if program.direction.caps is None and not _is_without_hessian(answer):
            better = polished(answer.program, start, report.attained, result.dependent)
            if better is not None and (report := audit(*better)).passed[0]:
                return split_evenly(Answer(*better, report, "newton", result.dependent))
    return None


@np.errstate(all="ignore")
def solve_batch(program: Program) -> tuple[newton.Iterate, Audit]:
    """One plain run for all members. Those that fail the audit are to be solved singly."""
    result = newton.solve(program)
    report = audit(program, result.theta)
    report.passed &= result.settled
    return result, report


def _solve_by_refinement(program: Program, start: Array | None) -> Answer:
    if program.rows > MAX_NEWTON_ROWS:
        raise SolverError(
            "Proportional fitting did not settle, and there are too many cells for more."
        )
    best: Answer | None = None
    rounds = Rounds(program)
    for begin in [None] if start is None else [start, None]:
        stale = 0
        for state in refine(rounds, begin):
            refined = replace(program, outcomes=state.outcomes)
            answer = Answer(
                refined, state.theta, audit(refined, state.theta), "newton", rounds.held
            )
            done = state.settled and answer.audit.passed[0]
            stale = 0 if best is None or answer.audit.error < 0.9 * best.audit.error else stale + 1
            if done or best is None or answer.audit.error <= max(best.audit.error, 1e-13):
                best = answer
            if done or stale > _STALE_ROUNDS:
                break
        if best is not None and best.audit.passed[0]:
            return split_evenly(best)
    if best is None:
        raise SolverError("The multipliers under this power are too large for floating point.")
    raise SolverError(f"Newton found no certified answer: {shortfall(best.audit)}.")


def split_evenly(answer: Answer) -> Answer:
    """Share out the masses between which the multipliers cannot decide."""
    tie = Tie.find(answer.program, answer.theta, answer.audit.attained, answer.limit.value / 10)
    if tie is None:
        return answer
    try:
        shares = solve_newton(tie.program)
    except NoSolution:
        raise SolverError("The tied masses could not be shared out.") from None
    program = tie.settled(answer.program, shares.program.outcomes)
    report = audit(program, answer.theta, answer.limit)
    if not report.passed[0]:
        raise SolverError(f"Sharing out the tied masses failed: {shortfall(report)}.")
    split = tie.is_free or shares.split
    return replace(answer, program=program, audit=report, split=split)
