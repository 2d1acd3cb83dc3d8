"""The certified normal distribution, from either engine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mce.compiling.model import Model
from mce.continuous.certificate import Optimum, certify
from mce.continuous.comparison import by_conic_engine, compare_engines
from mce.continuous.quadratic.diagnosis import refusal
from mce.continuous.quadratic.program import Ending, QuadraticProgram
from mce.continuous.system import System
from mce.errors import SolverError
from mce.language.expression.nodes import Constant, Expression, add
from mce.proof.pass_rule import CONIC, STRICT, Limit
from mce.quadrature.multivariate.forms import Forms
from mce.quadrature.multivariate.gaussian import GaussianDensity, is_gaussian

# Operations per step that the conic engine gets through in about a second.
_CONIC_COST = 1.5e8
_CONIC_STEPS = (0.8, 0.95, 0.5)


@dataclass(frozen=True)
class NormalOptimum(Optimum):
    """It needed no rule, so it has no `fit`."""

    density: GaussianDensity


def quadratic_optimum(model: Model, system: System) -> NormalOptimum | None:
    """The optimum, or the error that says why there is none; None for any other kind of system."""
    if not (system.divergence.rescales and is_gaussian(system.domain, system.prior)):
        return None
    if (program := QuadraticProgram.of(system, np.zeros(len(system.domain.names)))) is None:
        return None
    first = QuadraticProgram.of(system, program.guessed_mean())
    assert first is not None
    program, start = first, None
    for _ in range(2):  # the second time in the frame of the answer, where the forms keep digits
        ending = program.solve(start)
        if ending.normal is None or ending.is_confined:
            break
        found = _verified(system, program, ending, STRICT)
        if found.passed:
            return found
        mean = program.origin + program.scale * ending.normal.mean
        scale = program.scale * np.sqrt(ending.normal.covariance.diagonal())
        program, start = QuadraticProgram.of(system, mean, scale) or program, ending.theta
    raise refusal(model, system, first, ending if program is first else first.solve())


def _verified(
    system: System, program: QuadraticProgram, ending: Ending, limit: Limit
) -> NormalOptimum:
    """The density as a formula, whose moments the verifier reads off that formula afresh."""
    assert ending.normal is not None
    rows, centred = np.flatnonzero(system.bounded), system.centred(system.targets)
    theta, (means, sizes) = np.zeros(len(centred)), np.full((2, len(centred)), np.nan)
    theta[rows], level = ending.theta, -ending.normal.log_mass - float(np.log(program.scale).sum())
    terms = [
        Constant(weight) * feature for weight, feature in zip(theta.tolist(), centred) if weight
    ]
    expression = system.prior * Expression("exp", (add(Constant(level), *terms),))
    density = GaussianDensity(system.domain, expression)
    moments = density.moments([centred[row] for row in rows])
    means[rows], sizes[rows] = moments.means, moments.sizes
    mean_score = level + float(theta[rows] @ moments.means)
    gap = abs(theta[rows] @ system.misses(system.targets, theta, means)[rows])
    candidate = NormalOptimum(
        system,
        density,
        theta,
        np.append(level - theta @ system.targets, theta) + 0.0,
        means,
        sizes,
        mean_score,
        passed=False,
        residual=np.nan,
        gap=float(gap) / max(abs(mean_score), 1.0),
        quadrature=None,
        limit=limit,
        moments=moments,
        forcing=np.zeros(len(theta), bool),
        dependent=rows[ending.dependent],
    )
    return certify(system, candidate)  # type: ignore[return-value]


def _standardised(found: NormalOptimum) -> QuadraticProgram:
    normal = found.density.normal
    assert normal is not None
    program = QuadraticProgram.of(found.system, normal.mean, np.sqrt(normal.covariance.diagonal()))
    assert program is not None
    return program


def _conic_endings(found: NormalOptimum, program: QuadraticProgram, solver: str) -> Any:
    from mce.solvers.conic import log_det, solver_named

    rows = found.system.bounded
    kept, units = ~np.isin(np.flatnonzero(rows), found.dependent), found.sizes[rows] + 1e-300
    forms = Forms(program.forms.matrix.multiply(1 / units[:, None]).tocsr(), program.forms.size)
    lower, upper, sd = ((each / units)[kept] for each in (program.lower, program.upper, program.sd))
    for step in _CONIC_STEPS:
        duals = log_det.multipliers(
            forms.matrix[kept], program.prior, lower, upper, sd, solver_named(solver), step
        )
        if duals is not None:
            theta = np.zeros(len(units))
            theta[kept] = duals / units[kept]
            if (normal := program.normal(theta)) is not None:
                yield Ending(theta, normal, np.flatnonzero(~kept))


@compare_engines.register
def _compare(found: NormalOptimum, solver: str, thorough: bool = False) -> tuple[float | None, str]:
    from mce.solvers.conic import log_det

    program, distances = _standardised(found), []
    if not thorough and log_det.cost(program.forms.matrix, program.prior) > _CONIC_COST:
        return None, 'the problem is large; method="both" adds the conic engine'
    normal = program.normal(found.theta[found.system.bounded])
    assert normal is not None
    for ending in _conic_endings(found, program, solver):
        distances.append(normal.distance_bounds(ending.normal)[1])
        if distances[-1] <= CONIC.value:
            return distances[-1], ""
    return None, f"{solver} did not finish"


@by_conic_engine.register
def _by_conic(found: NormalOptimum, solver: str) -> Optimum:
    program = _standardised(found)
    for ending in _conic_endings(found, program, solver):
        # A multiplier that is 0 at the optimum is noise here, and would press on its bound.
        theta = np.where(found.theta[found.system.bounded] == 0, 0.0, ending.theta)
        ending = ending._replace(theta=theta, normal=program.normal(theta))
        if ending.normal and (candidate := _verified(found.system, program, ending, CONIC)).passed:
            return candidate
    raise SolverError(f'{solver} found no certified answer. Use method="auto".')
