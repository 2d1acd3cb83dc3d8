"""Measuring a claimed density, on a rule of its own."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params
from mce.continuous.objective import divergence_between
from mce.continuous.polynomials import Basis, conditioned
from mce.continuous.solution import ContinuousSolution
from mce.continuous.system import System, tabulate
from mce.continuous.tilting import Tilted
from mce.continuous.translation import domain_of, prior_of, system_of
from mce.continuous.whole_marginals import marginal_violations
from mce.errors import InputError, SolverError
from mce.program.arrays import LAST_BITS
from mce.proof.optimality import Slackness, fitted_multipliers
from mce.proof.pass_rule import STRICT
from mce.quadrature.base_rule import Rule
from mce.quadrature.density import NO_MASS, WORST_ERROR, Density
from mce.quadrature.rule import density_for
from mce.results.verdict import ClaimFacts

# Negative values that add up to less than this share are rounding.
_NEGLIGIBLE = 1e-13


def measure_claim(
    model: Model, claim: Any, params: Params, solution: ContinuousSolution | None
) -> ClaimFacts:
    with np.errstate(all="ignore"):
        domain = domain_of(model, params)
        if solution is not None:
            domain = replace(domain, nearest=solution._measure().domain.nearest)
        near = None if solution is None else solution._measure()
        density = density_for(claim, domain, params, "claim", near)
        if (at := density.undefined_at()) is not None:
            raise InputError(
                f"The claim is undefined at {at}. If it is meant to be 0 there, multiply it by the "
                "event on which it holds, as in (x > 0) * ..."
            )
        mass = float(density.mass)
        if (at := density.negative_at(_NEGLIGIBLE)) is not None:
            return ClaimFacts(mass, at)
        if not NO_MASS < density.log_mass < np.inf:
            return ClaimFacts(mass)
        if not density.error <= WORST_ERROR:
            raise SolverError(
                "The claim could not be integrated accurately. Write it as an expression, so that "
                "its jumps and poles can be found."
            )
        distance = np.nan if solution is None else solution._measure().distance(density)
        facts = ClaimFacts(mass, None, density, _objective(model, params, density), distance)
        facts.violations = marginal_violations(model, params, density)
        if solution is not None and len(domain.names) <= 2 and not facts.violations:
            facts.is_optimal = partial(_is_optimal, model, solution, density)
        return facts


def _is_optimal(model: Model, solution: ContinuousSolution, claim: Density, tol: float) -> bool:
    """Raises SolverError if the claim's own rounding errors leave that open."""
    if (rule := solution._start.rule) is None or hasattr(rule, "groups"):  # no joint nodes
        return False
    with np.errstate(all="ignore"):
        system = system_of(model, solution.params)
        moments = claim.moments(system.centred(system.targets))
        allowed = max(STRICT.value, moments.error) * moments.sizes + LAST_BITS * abs(system.targets)
        bounds = system.lower - system.targets, system.upper - system.targets
        signs = Slackness.of(moments.means, *bounds, system.sd**2, allowed)
        if signs is None or (nearest := _nearest_tilt(system, rule, claim, signs, tol)) is None:
            return False
        if not (nearest.log_mass < np.inf and nearest.distance(claim) <= tol):
            return False
    if not moments.error <= STRICT.value:
        raise SolverError(
            "The claim has the form of a solution, but its terms cancel, so that its means are "
            f"known only to {moments.error:.0e}. These statements need more to fix the optimum to "
            f"{tol:g}. Use a larger tol, or write the claim with smaller terms."
        )
    return True


def _nearest_tilt(
    system: System, rule: Rule, claim: Density, signs: Slackness, tol: float
) -> Density | None:
    """A density in the form of a solution that is within `tol` of the claim on a rule's nodes."""
    table = tabulate(system, rule)
    log_p = rule.logs(claim.expression)[0] + rule.log_weights - claim.log_mass
    active = system.without(~(signs.positive | signs.negative) & (signs.known == 0))
    basis = conditioned(active, table, np.exp(log_p[table.places]), False) or Basis.stated(active)
    every = np.zeros(len(system.lower))  # with bounds, rows that the basis omits are tabulated too
    table = tabulate(replace(basis.system, lower=every, upper=every), rule)
    rows = np.vstack([np.ones(len(table.places)), table.features])
    signs = Slackness(*[np.append(first, rest) for first, rest in zip((True, True, 0.0), signs)])
    log_p = log_p[table.places]
    theta = fitted_multipliers(system.divergence, rows, log_p, table.log_prior, signs, tol)
    if theta is None:
        return None
    return rule.independent(Tilted.of(basis.system, table, theta[1:]).expression)


def _objective(model: Model, params: Params, density: Density) -> float:
    try:
        if model.prior is None and model.direction.rescales:
            return -density.entropy()
        return divergence_between(model.direction, density, prior_of(model, params))
    except SolverError:  # the verdict does not rest on it
        return np.nan
