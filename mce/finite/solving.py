"""Compile, solve, and either return the solution or explain why there is none."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from mce import engines
from mce.compiling.finite import Compiled, compile_finite
from mce.compiling.merging import Groups
from mce.compiling.model import Model, Params
from mce.compiling.naming import drains
from mce.compiling.sparse import is_indicator
from mce.engines import Answer, NoSolution
from mce.errors import SolverError
from mce.finite.diagnosis import Diagnosis, condition_masses
from mce.finite.distribution import outcome_values
from mce.finite.presolve import evident_clash, without_empty
from mce.finite.rare_conditions import meet_rare_conditions
from mce.finite.solution import FiniteSolution
from mce.language.usage_errors import counted
from mce.program import Program
from mce.program.arrays import Array, dot, plain
from mce.program.outcomes import Block, Outcomes
from mce.program.program import log_mass
from mce.proof.audit import Audit
from mce.results.fit import Fit
from mce.solvers.newton.redundancy import NONE, DeferredRows

# Masses below these are within each engine's error of 0.
_NEWTON_NOISE, _CONIC_NOISE = 1e-14, 1e-7


def solve(
    model: Model, params: Params, method: str, solver: str, start: FiniteSolution | None = None
) -> FiniteSolution:
    compiled = compile_finite(model, params, groups=Groups.find(model, params))
    answer = certified(compiled, method, solver, start)
    ground, p = compiled.on_space(masses_of(compiled, answer.audit))
    solution = FiniteSolution(model, params, fit_of(compiled, answer), p[0], ground, answer)
    if compiled.merging and solution._unforced is not None:  # it was marked by group
        solution._unforced = solution._unforced[compiled.merging.groups.of_row]
    if compiled.conditioned:
        meet_rare_conditions(solution)
    return solution


def masses_of(compiled: Compiled, report: Audit) -> Array:
    """The certified masses, with a total of exactly 1 unless that would move them past a cap."""
    p = report.outcomes.masses(compiled.ground.size)
    return p if compiled.caps else np.divide(p, plain(report.attained[0]), out=p)


def certified(
    compiled: Compiled, method: str, solver: str, start: FiniteSolution | None = None
) -> Answer:
    """The optimum, or the error that says in the user's terms why there is none."""
    program, emptied = compiled.program, NONE
    if compiled.caps or any(is_indicator(piece.part) for piece in compiled.pieces):
        if (clash := evident_clash(compiled)) is not None:
            Diagnosis(compiled, solver).refuse(clash[0])
        program, emptied = without_empty(compiled)
    try:
        if program is not compiled.program and not program.on_support().size:
            Diagnosis(compiled, solver).refuse_if_infeasible()
        sets = [made for _, made in compiled.sets]
        theta = None if start is None else _warm_start(compiled, start._fit)
        space = compiled.model.space
        declared = 0 if space.is_partitioned else space.size  # counting would cost a pass
        answer = engines.solve(program, method, solver, sets, theta, declared)
    except NoSolution as failure:
        Diagnosis(compiled, solver).explain(failure if program is compiled.program else None)
    except SolverError:
        compiled.ground.refuse_undefined(compiled.pieces)
        if compiled.sets or compiled.conditioned:
            Diagnosis(compiled, solver).refuse_if_infeasible()
        raise
    if isinstance(answer.dependent, DeferredRows):
        # A solution must not keep its features in memory.
        if len(answer.forcing):
            answer.dependent = np.asarray(answer.dependent)
        else:
            answer.dependent.source = partial(_presolved, compiled.model, compiled.ground.params)
    if program.size < compiled.program.size:
        answer.forcing = np.union1d(answer.forcing, emptied)
    if compiled.conditioned:
        _refuse_vanishing_conditions(compiled, answer, solver)
    return answer


def _presolved(model: Model, params: Params) -> Program:
    return without_empty(compile_finite(model, params, groups=Groups.find(model, params)))[0]


def _warm_start(compiled: Compiled, fit: Fit) -> Array | None:
    """The program's multipliers that give the formula of an earlier solution."""
    program, pieces = compiled.program, compiled.pieces
    if len(fit.forcing) or [piece.count for piece in fit.pieces] != [p.count for p in pieces]:
        return None
    weights = np.full((program.rows, 1), fit.weights[0])
    for piece, earlier in zip(pieces, fit.pieces):
        weights[piece.rows, 0] = fit.weights[earlier.rows]
    shift = 0.0 if compiled.has_q else program.log_total
    theta = program.direction.plain.score_weights(weights, shift)
    if program.has_inequalities:  # a multiplier cannot press on a bound that is not there
        theta[np.isinf(program.binding_bound(theta))] = 0
    theta[0] += dot(theta, program.centre)
    return theta


def _refuse_vanishing_conditions(compiled: Compiled, answer: Answer, solver: str) -> None:
    """A conditional statement says nothing if its condition has no mass, so it is not met."""
    outcomes = answer.program.outcomes
    noise = _NEWTON_NOISE if answer.engine == "newton" else _CONIC_NOISE
    faint = condition_masses(outcomes, _masses) <= noise
    if not faint.any():
        return
    Diagnosis(compiled, solver).refuse_if_infeasible()
    drained = np.flatnonzero(faint & (condition_masses(outcomes, _has_prior) == 0))
    if len(drained):
        raise drains(compiled.conditioned[drained[0]][0].constraint)


def _masses(block: Block) -> Array:
    assert block.p is not None
    return block.p


def _has_prior(block: Block) -> Array:
    return block.full(block.log_prior > -np.inf).astype(float)


def fit_of(compiled: Compiled, answer: Answer) -> Fit:
    """The answer against the prior on the whole space, forced zeros included."""
    whole, model = compiled.program, compiled.model
    total = whole.log_total.item(0)
    fit = Fit.of(answer, compiled.pieces, total if compiled.has_q else None)
    if len(answer.forcing):
        lost = _possible(compiled, whole) - _possible(compiled, answer.program)
        fit.remarks.append(
            f"The statements force {counted(lost, 'outcome')} to "
            "probability 0, which no finite multipliers can do. Those shown hold on the rest."
        )
        kept = answer.program
        if _supported(kept.outcomes) < _supported(whole.outcomes):
            shift = float(kept.log_total[0]) - total
            log_kept = shift + float(np.logaddexp.reduce(kept.outcomes.map(log_mass))[0])
            fit.divergence = model.direction.with_zeros(fit.divergence, log_kept, shift)
    if model.direction.has_pole and model.prior is not None:
        outside = sum(answer.program.outcomes.map(_mass_outside_prior))
        if outside > (0 if answer.engine == "newton" else _CONIC_NOISE):
            fit.remarks.append(
                f"Mass {outside:.6g} lies where the prior is 0, which the formula cannot express."
                + " Other splits of it are as good; this one has the greatest entropy."
                * answer.split
            )
    return fit


def _possible(compiled: Compiled, program: Program) -> int:
    """How many of the space's outcomes the program leaves able to have mass."""
    outcomes = program.on_support().outcomes
    if compiled.merging is None:
        return outcomes.size
    sizes = compiled.merging.supported_sizes()
    return int(sum(sizes[block.index].sum() for block in outcomes.blocks))


def _supported(outcomes: Outcomes) -> float:
    return sum(outcomes.map(_count_supported))


def _count_supported(block: Block) -> float:
    return float(_has_prior(block).sum())


def _mass_outside_prior(block: Block) -> float:
    return float(_masses(block)[block.full(block.log_prior) == -np.inf].sum())


def to_cvxpy(model: Model, params: Params) -> Any:
    from mce.solvers import conic

    compiled = compile_finite(model, params)
    compiled.ground.refuse_undefined(compiled.pieces)
    return conic.textbook(
        compiled.program.on_support(),
        outcome_values(model.space, np.arange(model.space.size)),
        np.ones(model.space.size),
        entropy=model.prior is None,
        places=compiled.ground.places,
        sets=[made for _, made in compiled.sets],
    )
