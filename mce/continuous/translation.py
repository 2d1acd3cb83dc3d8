"""From a model and the values of its parameters to a system."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mce.compiling.model import Model, Params
from mce.compiling.pieces import bounds_of, pieces_of
from mce.continuous.system import System
from mce.continuous.whole_marginals import marginals_of
from mce.errors import InputError, SolverError
from mce.language.expression.nodes import Constant, Expression, component
from mce.language.lowering.parts import Row
from mce.language.usage_errors import brief
from mce.program.program import centres
from mce.quadrature.base_rule import Rule
from mce.quadrature.density import NO_MASS, WORST_ERROR, Density
from mce.quadrature.domain import Domain
from mce.quadrature.preparing import ONE
from mce.quadrature.rule import density_for
from mce.quadrature.singularities import coefficients

# A linear feature cannot underflow, so the pole that it makes is followed this far in.
_NEAREST_LINEAR_POLE = -620.0
# The share of the region on which a feature may be infinite through rounding alone.
_SLIVER = 1e-7


def domain_of(model: Model, params: Params) -> Domain:
    return Domain.of(model.space, params)


def prior_of(model: Model, params: Params) -> Density:
    """The prior, uniform if none is given. Its `log_mass` is inf if it is improper."""
    source = 1.0 if model.prior is None else model.prior
    density = density_for(source, domain_of(model, params), params, "prior")
    for fault, at in (("undefined", density.undefined_at()), ("negative", density.negative_at(0))):
        if at is not None:
            raise InputError(
                f"The prior is {fault} at {at}. Give it a value of 0 or more there, or narrow the "
                "intervals."
            )
    if not density.log_mass > NO_MASS:
        raise InputError("The prior is zero everywhere on the space. Give it some weight.")
    if density.log_mass < np.inf and not density.error <= WORST_ERROR:
        raise SolverError("The prior could not be integrated accurately.")
    return density


def prior_measure(model: Model, params: Params) -> Density | None:
    """The normalised prior, if it is proper."""
    with np.errstate(all="ignore"):
        domain = domain_of(model, params)
        if model.prior is None and domain.where is None and np.isinf(domain.ends).any():
            return None
        prior = prior_of(model, params)
    return prior if prior.log_mass < np.inf else None


def system_of(model: Model, params: Params, known: Density | None = None) -> System:
    """A row for each component of each statement, with the prior, which may be `known` already."""
    pieces, marginals = pieces_of(model.statements), marginals_of(model, params)
    lower, upper, sd = bounds_of(pieces, params)
    targets = centres(lower, upper)[:, 0].copy()
    lower, upper, sd = lower[:, 0], upper[:, 0], np.zeros(len(lower)) if sd is None else sd[:, 0]
    features, conditions, positions = [], [], []
    domain, prior, proper = _ground(model, params, known)
    prepare = domain.prepare
    for piece in pieces:
        assert isinstance(piece.part, Row)
        given = piece.part.condition
        for index in range(piece.count):
            features.append(prepare(component(piece.part.feature, index), params))
            conditions.append(None if given is None else prepare(component(given, index), params))
            positions.append(piece.statement.position)
    is_line = model.direction.has_pole and len(domain.names) == 1
    if is_line and all(len(coefficients(f, domain.names[0]) or ()) == 2 for f in features):
        domain = replace(domain, nearest=_NEAREST_LINEAR_POLE)
    if marginals or not model.direction.rescales:
        domain = replace(domain, marginals=marginals, is_coupled=not model.direction.rescales)
    rows = features, lower, upper, targets, sd, np.array(positions, dtype=int)
    return System(domain, *rows, conditions, prior, proper, model.direction)


def _ground(
    model: Model, params: Params, known: Density | None
) -> tuple[Domain, Expression, Density | None]:
    """The domain, q as it stands in the formula, and the prior if it is proper."""
    divergence = model.direction
    if model.prior is None and divergence.rescales:
        return domain_of(model, params), ONE, None
    prior = known or (prior_measure if model.prior is None else prior_of)(model, params)
    if prior is not None and prior.log_mass < np.inf:
        factor = Expression("exp", (Constant(-prior.log_mass),))
        return prior.domain, prior.expression * factor, prior
    if not divergence.allows_zeros:
        name = divergence.direction
        fault = "there is no uniform one on an infinite region"
        raise InputError(
            f"{f'The {name} direction' if isinstance(name, str) else name} needs a prior with a "
            f"finite integral, and {fault if prior is None else 'this one has none'}. Give a "
            "proper prior, or bound the intervals."
        )
    if prior is None:
        return domain_of(model, params), ONE, None
    return prior.domain, prior.expression, None


def validate(model: Model, system: System, rule: Rule) -> None:
    """Refuse features that are undefined, and conditions that never hold."""
    has_conditions = any(condition is not None for condition in system.conditions)
    if not has_conditions and np.isfinite(rule.tabulate(system.features)).all():
        return
    possible = rule.logs(system.prior)[0] > -np.inf if system.divergence.needs_support else True
    for feature, condition, position in zip(system.features, system.conditions, system.positions):
        statement = brief(model.statements[position].constraint)
        logs, volumes = rule.logs(feature)[0], np.exp(rule.log_weights - rule.log_weights.max())
        # Beside a double zero, as of 1 + cos(x), rounding makes a sliver infinite.
        infinite = (logs == np.inf) & (volumes @ (logs == np.inf) > _SLIVER * volumes.sum())
        if (at := rule.example((np.isnan(logs) | infinite) & possible)) is not None:
            raise InputError(
                f"In {statement!r}: {brief(feature)} is undefined or infinite at {at}. Narrow the "
                "intervals, or leave that part out with where=."
            )
        if condition is not None and not rule.tabulate([condition]).any():
            raise InputError(
                f"In {statement!r}: the condition holds on no part of the space with any "
                f"{'length' if len(system.domain.names) == 1 else 'area'}. Give it a range."
            )
