"""A system that falls into parts with no statement in common, solved part by part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mce.continuous.certificate import Optimum
from mce.continuous.comparison import by_conic_engine, compare_engines
from mce.continuous.system import System
from mce.errors import InfeasibleError, NotAttainedError, SolverError, UnboundedError
from mce.language.expression.nodes import Constant, Expression
from mce.proof.pass_rule import limit_needed
from mce.quadrature.algebra import factors, product
from mce.quadrature.moments import Moments
from mce.quadrature.multivariate.coupling import groups_of, restricted, split_product
from mce.quadrature.multivariate.product_density import ProductDensity
from mce.quadrature.preparing import ONE
from mce.quadrature.rule import density_for

# The whole has the first of these faults that any part has. A part in doubt may be infeasible.
_PRECEDENCE = (InfeasibleError, SolverError, UnboundedError, NotAttainedError)


@dataclass(frozen=True)
class Part:
    """A system on some of the variables. Its prior was divided by exp(`log_mass`)."""

    system: System
    rows: np.ndarray
    log_mass: float


@dataclass(frozen=True)
class ProductOptimum(Optimum):
    """It has no `fit` of its own: each of its parts has an optimum, with one."""

    parts: Sequence[Part] = ()
    optima: Sequence[Optimum] = ()


def parts_of(system: System) -> list[Part]:
    """In any but the forward direction, all statements fall in one part, and the rest has none."""
    links = [feature.names for feature in system.features]
    if not system.divergence.rescales:
        if system.proper_prior is None:
            return []
        links = [frozenset().union(*links)]
    groups = groups_of(system.domain, links + [factor.names for factor in factors(system.prior)])
    if len(groups) == 1:
        return []
    owner = {name: at for at, group in enumerate(groups) for name in group}
    owners = np.array([owner[min(f.names)] if f.names else 0 for f in system.features], int)
    priors = split_product(system.prior, groups) or []
    return [
        _part(system, g, np.flatnonzero(owners == at), priors[at]) for at, g in enumerate(groups)
    ]


def _part(system: System, group: Sequence[str], rows: np.ndarray, prior: Expression) -> Part:
    domain, proper, log_mass = restricted(system.domain, group), None, 0.0
    if system.prior is not ONE and (density := density_for(prior, domain)).log_mass < np.inf:
        proper, log_mass = density, density.log_mass
        prior = density.expression * Expression("exp", (Constant(-log_mass),))
    arrays = ("lower", "upper", "targets", "sd", "positions")
    own = replace(
        system,
        domain=domain,
        features=[system.features[row] for row in rows],
        conditions=[system.conditions[row] for row in rows],
        prior=prior,
        proper_prior=proper,
        **{name: getattr(system, name)[rows] for name in arrays},
    )
    return Part(own, rows, log_mass)


def product_optimum(
    system: System, parts: list[Part], solve: Callable[[System], Optimum]
) -> Optimum:
    optima, faults = [], []
    for part in sorted(parts, key=lambda part: -len(part.system.domain.names)):
        try:
            optima.append((part, solve(part.system)))
        except _PRECEDENCE[1:] as fault:
            faults.append(fault)
    if faults:
        raise next(fault for kind in _PRECEDENCE for fault in faults if isinstance(fault, kind))
    return _joined(system, *zip(*optima))


def _joined(system: System, parts: Sequence[Part], optima: Sequence[Optimum]) -> ProductOptimum:
    def gathered(values: Callable[[Optimum], np.ndarray], kind: type = float) -> np.ndarray:
        whole: np.ndarray = np.zeros(len(system.features), kind)
        for part, found in zip(parts, optima):
            whole[part.rows] = values(found)
        return whole

    densities = [found.density for found in optima]
    floors = tuple(floor for density in densities for floor in density.domain.floors)
    density = ProductDensity(
        replace(system.domain, floors=floors),
        product([density.expression for density in densities]),
        [part.system.domain.names for part in parts],
        densities,
    )
    shift = sum(part.log_mass for part in parts)
    if system.divergence.rescales:
        intercept = sum(found.weights[0] for found in optima) - shift
    else:
        intercept = max(zip(parts, optima), key=lambda pair: len(pair[0].rows))[1].weights[0]
    residual, gap = max(found.residual for found in optima), sum(found.gap for found in optima)
    means, sizes = gathered(lambda found: found.means), gathered(lambda found: found.sizes)
    error = sum(found.moments.error for found in optima)
    errors = [found.quadrature for found in optima if found.quadrature is not None]
    return ProductOptimum(
        system,
        density,
        gathered(lambda found: found.theta),
        np.append(intercept, gathered(lambda found: found.weights[1:])),
        means,
        sizes,
        sum(found.mean_score for found in optima) - shift,
        all(found.passed for found in optima),
        residual,
        gap,
        max(errors, default=0.0),
        limit_needed(residual, gap, max(found.limit for found in optima)),
        moments=Moments(
            float(np.prod([f.moments.mass for f in optima])), means, sizes, error, False
        ),
        forcing=gathered(lambda found: found.forcing, bool),
        dependent=np.concatenate([p.rows[found.dependent] for p, found in zip(parts, optima)]),
        parts=parts,
        optima=optima,
    )


@compare_engines.register
def _compare(
    found: ProductOptimum, solver: str, thorough: bool = False
) -> tuple[float | None, str]:
    """The distance between two products is at most the sum of those between their factors."""
    total = 0.0
    for part, own in zip(found.parts, found.optima):
        if len(part.rows):
            distance, note = compare_engines(own, solver, thorough)
            if distance is None:
                return None, note
            total += distance
    return total, ""


@by_conic_engine.register
def _by_conic(found: ProductOptimum, solver: str) -> Optimum:
    optima = [by_conic_engine(own, solver) for own in found.optima]
    return _joined(found.system, found.parts, optima)
