"""The two directions of the Kullback-Leibler divergence. Each has one instance."""

from __future__ import annotations

import numpy as np

from mce.language.expression.nodes import Expression
from mce.program.arrays import Array, at_least, dot, plain
from mce.program.divergences.base import TINY, Member, prior_sum, prior_total, total
from mce.program.outcomes import Block

# From this many outcomes, a uniform prior is quicker to add to the intercept than to each score.
_MANY_OUTCOMES = 1_000


def _prior_log_sum(values: Array, block: Block) -> Array:
    """Σ q·log(values). Under a uniform prior, products of ten need a tenth of the logarithms."""
    if len(block.prior) == 1 and values.size > 1000 and len(values) >= 10:
        whole = len(values) - len(values) % 10
        products = values[:whole].reshape(10, whole // 10, -1).prod(axis=0)
        if products.min() > 1e-200 and products.max() < 1e200:
            values = np.concatenate([products, values[whole:]])
    return prior_sum(np.log(values), block)


def _exponentials(scores: Array, block: Block) -> Array:
    scores += plain(block.log_prior)
    return np.exp(scores, scores)


class Forward(Member):
    """KL(p‖q): φ = p·log(p/q) − p, and p = q·exp(s)."""

    alpha, direction, symbol = 1.0, "forward", "KL(p||q)"
    rescales = True

    def link(self, scores: Array, block: Block) -> tuple[Array, Array]:
        p = _exponentials(scores, block)
        return p, total(p)

    def masses(self, theta: Array, block: Block) -> Array:
        if block.log_prior.size > 1 or block.features.size < _MANY_OUTCOMES:
            return _exponentials(block.scores(theta), block)
        shifted = theta.copy()
        if theta.shape[1] == 1:
            shifted[0, 0] = theta.item(0) + block.log_prior.item()
        else:
            shifted[0] += block.log_prior.item()
        scores = block.scores(shifted)
        return np.exp(scores, scores)

    def curvature(self, p: Array, block: Block) -> Array:
        return p

    def third_derivative(self, p: Array, curvature: Array) -> Array:
        return p

    def divergence(self, p: Array, block: Block) -> Array:
        # The floors make an empty outcome contribute 0.
        terms = np.log(at_least(p, 5e-324))
        terms -= plain(at_least(block.log_prior, -1e300))
        return dot(p, terms)

    def surplus(self, p: Array, block: Block) -> Array:
        return -total(p)

    def log_ratio(self, scores: Array) -> Array:
        return scores

    def ratio_expression(self, form: Expression) -> Expression:
        return Expression("exp", (form,))

    def form_weights(self, theta: Array, shift: float | Array = 0.0) -> Array:
        weights = theta + 0.0
        weights[0] -= shift
        return weights

    def score_weights(self, weights: Array, shift: float | Array = 0.0) -> Array:
        return self.form_weights(weights, -shift)

    def with_zeros(self, divergence: float, log_kept: float, shift: float) -> float:
        return divergence - shift

    def __reduce__(self) -> str:
        return "FORWARD"


class Reverse(Member):
    """KL(q‖p): φ = q·log(q/p) − q + p, and p = q/(1 − s)."""

    alpha, direction, symbol = 0.0, "reverse", "KL(q||p)"
    pole = 1.0

    def link(self, scores: Array, block: Block) -> tuple[Array, Array]:
        denominator = np.subtract(1, scores, scores)
        value = -_prior_log_sum(denominator, block)
        if not denominator.item(denominator.argmin()) > 0:
            value[denominator.min(axis=0) <= 0] = np.inf
        return np.divide(block.prior, denominator, denominator), value

    def curvature(self, p: Array, block: Block) -> Array:
        curvature = p * p
        curvature *= plain(1 / at_least(block.prior, TINY))
        return curvature

    def divergence(self, p: Array, block: Block) -> Array:
        if len(block.prior) == 1 and block.prior.all():
            return -_prior_log_sum(at_least(p * plain(1 / block.prior), 5e-324), block)
        terms = np.log(at_least(p, 5e-324))
        np.subtract(at_least(block.log_prior, -1e300), terms, out=terms)
        return prior_sum(terms, block)

    def surplus(self, p: Array, block: Block) -> Array:
        return total(p) - prior_total(block)

    def log_ratio(self, scores: Array) -> Array:
        return -np.log(np.maximum(1 - scores, 0))

    def ratio(self, scores: Array) -> Array:
        return np.where(scores < 1, 1 / (1 - scores), np.inf)

    def ratio_expression(self, form: Expression) -> Expression:
        return 1 / form

    def __reduce__(self) -> str:
        return "REVERSE"


FORWARD = Forward()
REVERSE = Reverse()
