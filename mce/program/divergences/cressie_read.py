"""The power divergences between and beyond the two directions."""

from __future__ import annotations

import numpy as np

from mce.language.expression.functions import maximum
from mce.language.expression.nodes import Expression
from mce.program.arrays import Array, at_least, dot
from mce.program.divergences.base import (
    CLIPPED_CURVATURE,
    SMALL_POWER,
    Member,
    Power,
    box_cox,
    prior_sum,
    prior_total,
    total,
)
from mce.program.outcomes import Block

# A form this small is the rounding error of one that is 0, on the edge of the support.
_ROUNDED_FORM = 1e-14


class CressieRead(Member):
    """φ = q·(r^α − 1 − α·(r − 1)) / (α(α − 1)) with r = p/q, and ψ = q·(r^α − 1)/α."""

    largest = 1e100

    def __init__(self, power: Power) -> None:
        self.alpha, self.direction, self.symbol = power.alpha, power, f"the {power} divergence"
        self.pole = 1 / (1 - power.alpha) if self.has_pole else None

    def log_ratio(self, scores: Array) -> Array:
        order = self.alpha - 1
        if abs(order) < SMALL_POWER:
            return np.log1p(np.maximum(order * scores, -1)) / order
        return np.log(np.maximum(1 + order * scores, 0)) / order

    def ratio_expression(self, form: Expression) -> Expression:
        base, exponent = maximum(form, 0.0) if self.reaches_zero else form, 1 / (self.alpha - 1)
        return base if exponent == 1 else base**exponent

    def link(self, scores: Array, block: Block) -> tuple[Array, Array]:
        alpha = self.alpha
        if min(abs(alpha), abs(alpha - 1)) < SMALL_POWER:
            log_ratio = self.log_ratio(scores)
            p = np.exp(log_ratio + block.log_prior)
            if abs(alpha) < SMALL_POWER:
                # For α < 0, ψ is finite at the pole, and the masses show which side they are on.
                return p, prior_sum(box_cox(log_ratio, alpha), block) + 0 * total(p)
            return p, (total(p) + (alpha - 1) * dot(p, scores) - prior_total(block)) / alpha
        form = scores * (alpha - 1)
        form += 1
        form = at_least(form, 0)
        if self.reaches_zero:
            form *= form > _ROUNDED_FORM
        p = _raised(form, 1 / (alpha - 1), block)
        return p, (dot(p, form) - prior_total(block)) / alpha

    def curvature(self, p: Array, block: Block) -> Array:
        log_prior = at_least(block.log_prior, -1e300)
        log_p = np.log(p)
        curvature = np.exp(np.minimum(log_p + (1 - self.alpha) * (log_p - log_prior), 700))
        if p.all():
            return curvature
        return np.where(p > 0, curvature, CLIPPED_CURVATURE * self.reaches_zero * block.prior)

    def divergence(self, p: Array, block: Block) -> Array:
        alpha = self.alpha
        if min(abs(alpha), abs(alpha - 1)) >= 2 * SMALL_POWER:
            powers = _raised(p / block.prior, alpha, block)
            sums = total(powers) - alpha * total(p) + (alpha - 1) * prior_total(block)
            if np.isfinite(sums).all():
                return sums / (alpha * (alpha - 1))
        return total(self.terms(np.log(p), block.log_prior))

    def surplus(self, p: Array, block: Block) -> Array:
        return np.zeros(p.shape[1])


def _raised(base: Array, exponent: float, block: Block) -> Array:
    """q·base^exponent. NumPy has quick paths for a few exponents, and logarithms beat the rest."""
    if exponent in (0.5, 1, 2, -1):
        return base**exponent * block.prior
    result = np.log(base)
    result *= exponent
    result += block.log_prior
    return np.exp(result, out=result)
