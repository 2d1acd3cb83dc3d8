"""The value of a divergence between densities."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params
from mce.continuous.certificate import Optimum
from mce.continuous.system import System
from mce.continuous.translation import prior_measure
from mce.language.expression.nodes import Constant, Expression
from mce.program.divergences import Member
from mce.program.divergences.base import SMALL_POWER
from mce.quadrature.density import Density


def objective_of(system: System, found: Optimum) -> float:
    """The divergence of an optimum from q as it stands in the formula."""
    divergence, prior = system.divergence, system.proper_prior
    if not divergence.allows_zeros and found.forcing.any():
        return np.inf
    if prior is None or abs(divergence.alpha) >= SMALL_POWER:
        return found.mean_score / divergence.alpha
    return divergence_between(divergence, found.density, prior)


def reported_divergence(model: Model, params: Params, system: System, objective: Any) -> Any:
    """The divergence that is reported: with q = 1 on a finite region, from the uniform density."""
    if system.proper_prior is not None:
        return np.maximum(objective, 0.0)
    if model.prior is not None:
        return objective
    if system.domain.where is None and system.domain.is_plain:
        log_volume = sum([math.log(hi - lo) for lo, hi in system.domain.ends])
    else:
        uniform = prior_measure(model, params)
        log_volume = np.inf if uniform is None else uniform.log_mass
    return objective if log_volume == np.inf else np.maximum(objective + log_volume, 0.0)


def divergence_between(divergence: Member, density: Density, prior: Density) -> float:
    """The divergence by integration. An improper prior is taken as it stands."""
    if divergence.rescales:
        return density.divergence(prior)
    alpha = divergence.alpha
    if divergence.is_reciprocal:
        return prior.divergence(density)
    constant = (prior.log_mass if prior.log_mass < np.inf else 0.0) - density.log_mass
    ratio = density.expression / prior.expression * Expression("exp", (Constant(constant),))
    # The mean is taken under the density for which the power is nearer to 0.
    under, power = (
        (prior, alpha) if alpha < 0.5 and prior.log_mass < np.inf else (density, alpha - 1)
    )
    excess = Expression("expm1", (power * Expression("log", (ratio,)),))
    return float(under.expect(excess)) / (alpha * (alpha - 1))
