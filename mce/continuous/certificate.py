"""A candidate density as the verifier measures it, and the verdict of the pass rule."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from mce.continuous.polynomials import Basis
from mce.continuous.settings import SETTINGS
from mce.continuous.system import LEAST_LOG_PRIOR, System
from mce.continuous.tilting import Tilted, linear_form
from mce.language.expression.nodes import Event, Expression
from mce.program.divergences.base import SMALL_POWER
from mce.proof.pass_rule import LOOSEST, Limit, judge, limit_needed
from mce.quadrature.base_rule import Rule
from mce.quadrature.density import Density
from mce.quadrature.moments import Moments
from mce.quadrature.preparing import ONE, prepare

_ROUNDED = "rounding in the formula's largest terms allows no less"


@dataclass(frozen=True)
class Optimum:
    """A density with what the verifier measured of it. It is the optimum of `system` if `passed`.

    `theta` holds the score's multipliers on the system's features, and `weights` the λ0 and λj of
    the formula. `means` are those of the features minus their targets and `sizes` those of the
    absolute values; both are nan for rows without bounds. `mean_score` is the mean of the score.
    `quadrature` is the largest relative change from the solving rule to the verifier's.
    """

    system: System
    density: Density
    theta: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    sizes: np.ndarray
    mean_score: float
    passed: bool
    residual: float
    gap: float
    quadrature: float | None
    limit: Limit
    moments: Moments
    forcing: np.ndarray  # a mask of the rows that force zeros
    dependent: np.ndarray

    @property
    def rule(self) -> Rule | None:
        """The one on which it was found, if it has one."""
        return None


@dataclass(frozen=True)
class Fitted(Optimum):
    """An optimum that was found on one rule. Its `fit` is in the basis in which it was solved."""

    fit: Tilted
    basis: Basis

    @property
    def rule(self) -> Rule:
        return self.fit.table.rule


class _Verdict(NamedTuple):
    passed: bool
    residual: float
    gap: float
    limit: Limit


def verify(system: System, basis: Basis, fit: Tilted, limit: Limit | None = None) -> Fitted:
    """Integrate the density as it will be returned, on a rule of its own, and judge it.

    The residual is that of the stated features. The gap is the same in any basis, and is summed in
    the fit's, where its terms do not cancel.
    """
    rule, theta, noise = fit.table.rule, basis.to_stated(fit.theta), fit.noise
    density = rule.independent(fit.expression, max(4 * rule.tolerance, noise))
    moments, own, means, sizes = _measured(system, theta, fit, density)
    if system.divergence.has_pole and not moments.negative and _form_turns_negative(fit):
        moments = moments._replace(negative=True)
    whole, limit = basis.whole(fit.theta), limit or rule.limit
    mean_score = (
        fit.level.intercept(system.divergence) + float(whole.dot(own)) + fit.mean_log_factor
    )
    gap = abs(float(whole.dot(fit.system.misses(fit.table.origin, fit.theta, own))))
    judged = partial(_judged, system, density, moments, (theta, means, sizes), mean_score, gap)
    if not (verdict := judged(limit)).passed and 8 * noise > limit.value:
        verdict = judged(Limit(min(10 ** np.ceil(np.log10(8 * noise)), LOOSEST.value), _ROUNDED))
    changes = (abs(own - fit.means) / (fit.sizes + 1e-300))[fit.system.rows]
    (implied,) = (system.bounded > fit.system.bounded).nonzero()
    return Fitted(
        system,
        density,
        theta,
        _stated_weights(system, basis, fit),
        means,
        sizes,
        mean_score,
        *verdict[:3],
        quadrature=float(max([abs(moments.mass - 1), *changes.tolist()])),
        limit=verdict.limit,
        moments=moments,
        forcing=np.zeros(len(theta), bool),
        dependent=np.concatenate([fit.dependent, implied]),
        fit=fit,
        basis=basis,
    )


def _measured(
    system: System, theta: np.ndarray, fit: Tilted, density: Density
) -> tuple[Moments, np.ndarray, np.ndarray, np.ndarray]:
    """One pass for the means of the fit's features, and the means and sizes of the stated ones."""
    table, bounds = fit.table, system.targets
    if not system.is_exact:  # a residual is relative to the distance from the bound that binds
        binding = np.where(theta > 0, system.lower, np.where(theta < 0, system.upper, bounds))
        bounds = np.where(np.isfinite(binding), binding, bounds)
    features = list(compress(table.expressions, fit.system.bounded.tolist()))
    solved, first_stated = len(features), 0
    if fit.system.features is not system.features or np.count_nonzero(bounds != table.origin):
        first_stated = solved
        features += compress(system.centred(bounds), system.bounded)
    moments = density.moments(features, precise=table.origin is not fit.system.targets)
    if np.count_nonzero(rare := moments.sizes < SETTINGS.underflowing) and 0.5 < moments.mass < 2:
        moments = _rescaled(table.rule, density, features, rare)
    own, means, sizes = np.array([[0.0], [np.nan], [np.nan]]).repeat(len(theta), axis=1)
    own[fit.system.rows] = moments.means[:solved]
    means[system.rows], sizes[system.rows] = (
        moments.means[first_stated:],
        moments.sizes[first_stated:],
    )
    return moments, own, means + (bounds - system.targets), sizes


def _rescaled(
    rule: Rule, density: Density, features: list[Expression], rare: np.ndarray
) -> Moments:
    """The moments, with those that could underflow scaled up. A residual is only their ratio."""
    moments = density.moments([ONE if small else f for f, small in zip(features, rare)])
    means, sizes, error = moments.means * ~rare, moments.sizes * ~rare, moments.error
    for at in np.flatnonzero(rare).tolist():
        factors = features[at].args if features[at].op == "mul" else (features[at],)
        events = [factor for factor in factors if isinstance(factor, Event)]
        event = events[0] if events else prepare(abs(features[at]) > 0)
        given = rule.independent(event * density.expression)
        if given.log_mass > -1e299:
            there = given.moments([features[at]])
            sizes[at], error = SETTINGS.underflowing, max(error, there.error)
            means[at] = sizes[at] * (there.means[0] / (there.sizes[0] or 1.0))
    return moments._replace(means=means, sizes=sizes, error=error)


def _stated_weights(system: System, basis: Basis, fit: Tilted) -> np.ndarray:
    """λ0 and the λj on the features as they were stated."""
    weights = fit.form
    weights[0] -= weights[1:].dot(fit.table.origin)
    if fit.system is not system:
        weights[1:] = basis.to_stated(weights[1:])
        weights[0] -= weights[1:] @ (system.targets - fit.system.targets)
    if system.domain.marginals:  # their factors take up the constant
        weights[0] = 0.0
    return weights + 0.0


def _form_turns_negative(fit: Tilted) -> bool:
    """Whether the form passes its pole where the density's own sign would not show it.

    That is where the prior is 0, or under a power. Mass would then be better placed there.
    """
    system, table = fit.system, fit.table
    has_gaps = table.log_prior.min() == LEAST_LOG_PRIOR
    if not (fit.theta.any() and (has_gaps or not system.divergence.is_reciprocal)):
        return False
    form = table.rule.independent(linear_form(fit.form, table.expressions), SETTINGS.rough)
    return form.negative_at(0.0) is not None


def certify(system: System, optimum: Optimum) -> Optimum:
    """The optimum of a relaxation, judged against the bounds of a system with the same features."""
    means, sizes = optimum.means.copy(), optimum.sizes.copy()
    for row in np.flatnonzero(system.bounded & np.isnan(means)).tolist():
        moments = optimum.density.moments([system.centred(system.targets)[row]])
        if moments.error <= optimum.limit.value:
            means[row], sizes[row] = moments.means[0], moments.sizes[0]
    bounds = replace(optimum.system, lower=system.lower, upper=system.upper, sd=system.sd)
    gap = optimum.gap * max(abs(_divergence(bounds, optimum.mean_score)), 1.0)
    measured = optimum.moments, (optimum.theta, means, sizes), optimum.mean_score, gap
    verdict = _judged(bounds, optimum.density, *measured, optimum.limit)
    return replace(optimum, system=bounds, means=means, sizes=sizes, **verdict._asdict())


def _divergence(system: System, mean_score: float) -> float:
    """The size against which the gap is measured. Near α = 0 it is not known yet; 0 is stricter."""
    alpha = system.divergence.alpha
    return mean_score / alpha if abs(alpha) >= SMALL_POWER else 0.0


def _judged(
    system: System,
    density: Density,
    moments: Moments,
    by_row: tuple[np.ndarray, np.ndarray, np.ndarray],
    mean_score: float,
    gap: float,
    limit: Limit,
) -> _Verdict:
    """The pass rule. `by_row` are the multipliers, the means and the sizes."""
    (theta, means, sizes), rows = by_row, system.rows
    marginal_miss, marginal_gap = getattr(density, "marginal_misses", (0.0, 0.0))
    violation = abs(system.misses(system.targets, theta, means))
    stated = np.array([violation, sizes, system.targets, theta])[:, rows]
    mass = [max(abs(moments.mass - 1), marginal_miss)], [1.0], [1.0], [0.0]
    columns = np.concatenate([mass, stated], axis=1)[..., None]
    gaps, divergence = np.array([gap + marginal_gap]), np.array([_divergence(system, mean_score)])
    found = judge(columns[0], columns[1], columns[2], columns[3], gaps, divergence, limit)
    residual, gap = found.residual.item(), found.gap.item()
    if not (found.passed[0] and moments.error <= limit.value) or moments.negative:
        return _Verdict(False, residual, gap, limit)
    return _Verdict(True, residual, gap, limit_needed(max(residual, moments.error), gap, limit))
