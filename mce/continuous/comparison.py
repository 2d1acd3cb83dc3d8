"""The final rule as a program small enough for the conic engine."""

from __future__ import annotations

from dataclasses import replace
from functools import singledispatch

import numpy as np

from mce import engines
from mce.continuous.certificate import Fitted, Optimum, verify
from mce.continuous.fitting import tilted
from mce.continuous.merging import counting, merged, with_fewer_rows
from mce.continuous.partitions import Grouped
from mce.continuous.system import System, tabulate
from mce.continuous.tilting import Tilted
from mce.errors import InputError, SolverError
from mce.program import Program
from mce.proof.pass_rule import CONIC
from mce.solvers.newton.links import Level

# The engines are compared on about this many coefficients, and on at most this many nodes.
_COMPARED_ENTRIES, _COMPARED_NODES = 6_000, 400
# The same for a fit that thins its own nodes.
_THINNED_NODES = 2_500
# The conic engine's time grows as the cube of the rows. With the first number it takes about 30 ms,
# and past the second it takes seconds.
_COMPARED_ROWS, _MOST_ROWS = 64, 256
# The nodes of a rule that is used on its own.
_EXPORTED_NODES = 8_000


def _coarsened(found: Fitted, system: System, most: int) -> Tilted:
    """The answer on a rule of lower order with at most about `most` nodes that count."""
    rule, origin, fit = found.rule, system.targets, found.fit
    if (thinned := fit.thinned(most)) is not None:
        return thinned
    if system is fit.system and not system.divergence.has_pole:
        origin = fit.table.origin
    while True:
        table = tabulate(system, rule, origin.copy())
        if rule.margins:  # a group's factor in the expression has no scale of its own
            log_masses = fit.of(system, table, fit.theta).log_masses
        else:
            log_masses = (rule.logs(fit.expression)[0] + rule.log_weights)[table.places]
        kept = counting(replace(fit, system=system, table=table, log_masses=log_masses)) > 0
        if kept.sum() <= most or (coarser := rule.coarsened(most / kept.sum())) is None:
            return replace(fit, system=system, table=table.on(kept), log_masses=log_masses[kept])
        rule = coarser


def _program(fit: Tilted) -> Program:
    """The program with its prior normalised, as the engines take it."""
    return fit.program(-float(np.logaddexp.reduce(fit.log_prior)))


def _start(fit: Tilted, program: Program) -> np.ndarray | None:
    """The fit's multipliers in its program, unless that has rows of its own."""
    if fit.table.rule.margins:
        return None
    log_scale = -program.log_total[0]
    factor, (reference, log_ratio) = fit.stretch(log_scale), fit.level
    intercept = Level(reference * factor, log_ratio - log_scale).intercept(fit.system.divergence)
    return np.append(intercept, factor * fit.theta[fit.system.rows])[:, None]


@singledispatch
def compare_engines(
    found: Optimum, solver: str, thorough: bool = False
) -> tuple[float | None, str]:
    """The total variation between the engines' answers on one small program, or why none."""
    assert isinstance(found, Fitted)
    if (small := found.fit.thinned(_THINNED_NODES)) is None:
        fit = found.fit if thorough else with_fewer_rows(found.fit, _COMPARED_ROWS)
        rows = 1 + fit.system.bounded.sum() + sum(len(cells) for _, cells in found.rule.margins)
        if rows > _MOST_ROWS and not thorough:
            return None, 'the problem is large; method="both" adds the conic engine'
        small = merged(fit, max(min(_COMPARED_NODES, _COMPARED_ENTRIES // rows), rows + rows // 4))
    program = _program(small)
    try:
        answer = engines.solve_newton(program, _start(small, program))
    except (engines.NoSolution, SolverError):
        return None, "no rule that is small enough for the conic engine meets the statements"
    answer = engines.cross_check(answer, solver)
    compared, stated = (each.system.bounded.sum() for each in (small, found.fit))
    if answer.agreement is not None and compared < stated:
        share = f"on {compared} of the {stated} statements"
        return answer.agreement, f'{share}; method="both" compares all'
    return answer.agreement, answer.note


@singledispatch
def by_conic_engine(found: Optimum, solver: str) -> Optimum:
    """The conic engine's multipliers on the final rule, certified on an independent one."""
    assert isinstance(found, Fitted)
    system, fit = found.fit.system, found.fit
    program = _program(_coarsened(found, system, _EXPORTED_NODES))
    try:
        answer = engines.solve_conic(program, solver)
    except engines.NoSolution:
        raise SolverError(
            "No rule small enough for the conic engine meets the statements."
        ) from None
    theta = np.zeros(len(system.lower))
    theta[system.rows] = answer.theta[1 : 1 + system.bounded.sum(), 0]
    # A multiplier that is 0 at the optimum is noise here, and would ruin the tails.
    theta = np.where(fit.theta == 0, 0.0, theta / fit.stretch(-program.log_total[0]))
    candidate = verify(found.system, found.basis, tilted(system, fit.table, theta), CONIC)
    if not candidate.passed:
        raise SolverError(
            f"{solver} found no certified answer: its residual on the finer rule is "
            f'{candidate.residual:.1e}. Use method="auto".'
        )
    return replace(candidate, forcing=found.forcing, dependent=found.dependent)


def exported(found: Optimum) -> tuple[Program, np.ndarray, np.ndarray]:
    """The program in the user's units on a rule that fits the solution; its points and weights."""
    if not isinstance(found, Fitted) or isinstance(found.fit, Grouped):
        raise InputError(
            "This problem is solved in closed form, or a few variables at a time, so it has no one "
            "table of masses to hand to CVXPY. Export a problem on one group of its variables."
        )
    fit = _coarsened(found, found.system, _EXPORTED_NODES)
    points = fit.table.rule.points()[:, fit.table.places]
    weights = np.exp(fit.table.rule.log_weights[fit.table.places].clip(-700, 700))
    return _program(fit), points[0] if len(points) == 1 else points.T, weights
