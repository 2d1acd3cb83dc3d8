"""The interface of a divergence.

A divergence is Σ φ(p, q). Its dual is Σ ψ(s), where s = θ·F is an outcome's score and ψ is the
conjugate of φ. The mass of an outcome is ψ′(s), and its curvature is ψ″(s). A score of 0 gives
p = q in every divergence.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.limits import MAX_POWER
from mce.program.arrays import Array, dot
from mce.program.outcomes import Block

TINY = float(np.finfo(float).tiny)
# Dividing by an α, or an α − 1, that is smaller than this loses too many digits.
SMALL_POWER = 0.05
# The share of its curvature that a clipped outcome keeps, so a step exists when all are clipped.
CLIPPED_CURVATURE = 1e-9


@dataclass(frozen=True, repr=False)
class Power:
    """The Cressie-Read divergence (Σ q·(p/q)^α − 1) / (α(α − 1)), as a problem's `direction`.

    The solution is p = q·(λ0 + Σ λj fj)^(1/(α − 1)), and above α = 1 it is 0 where the bracket is
    negative.

    Parameters
    ----------
    alpha
        1 is "forward" and 0 is "reverse". 1/2 is Hellinger's distance, 2 Pearson's χ² (linear
        calibration) and -1 Neyman's χ².

    Raises
    ------
    InputError
        If `alpha` is not a number between -50 and 50.

    Examples
    --------
    >>> x = mce.Discrete("x", range(1, 7))
    >>> mce.Problem(x, ["E(x) == 5.5"], direction=mce.Power(2)).solve().p[:3]
    array([0., 0., 0.])
    """

    alpha: float

    def __post_init__(self) -> None:
        alpha: Any = self.alpha
        if isinstance(alpha, bool) or not (
            isinstance(alpha, Real) and abs(float(alpha)) <= MAX_POWER
        ):
            raise InputError(
                f"Power takes a number between -{MAX_POWER} and {MAX_POWER}, as in Power(2); "
                f"got {alpha!r}."
            )
        object.__setattr__(self, "alpha", float(alpha) + 0.0)

    def __repr__(self) -> str:
        return f"Power({repr(self.alpha).removesuffix('.0')})"


class Divergence:
    """The link from scores to masses, with the dual's value and curvature."""

    # Whether adding a constant to the scores multiplies every mass by one factor.
    rescales = False
    # Whether an outcome with no prior mass can have none in the solution.
    needs_support: bool
    caps: tuple[float, float] | None = None
    # The score at which p/q is infinite, if there is one and nothing caps or softens it.
    pole: float | None = None
    # A value that Σ φ cannot reach on any distribution, if caps give one.
    unreachable = math.inf

    @property
    @abstractmethod
    def plain(self) -> Member:
        """The divergence without caps or a proximal term."""

    @abstractmethod
    def link(self, scores: Array, block: Block) -> tuple[Array, Array]:
        """The masses and Σ ψ, which is not finite past a pole. The scores are overwritten."""

    @abstractmethod
    def curvature(self, p: Array, block: Block) -> Array:
        """ψ″ at these masses."""

    def masses(self, theta: Array, block: Block) -> Array:
        """The masses at these multipliers, for those who do not need Σ ψ."""
        return self.link(block.scores(theta), block)[0]

    def third_derivative(self, p: Array, curvature: Array) -> Array | None:
        """ψ‴ at these masses, if the link is smooth."""
        return None

    def divergence(self, p: Array, block: Block) -> Array:
        """The block's share of the divergence."""
        return self.plain.divergence(p, block)

    def surplus(self, p: Array, block: Block) -> Array:
        """What Σ φ adds to that share. Its total is constant on distributions."""
        return self.plain.surplus(p, block)

    def objective(self, p: Array, block: Block) -> Array:
        """Σ φ."""
        return self.divergence(p, block) + self.surplus(p, block)

    def conjugate(self, scores: Array, block: Block) -> Array:
        """Σ ψ for the certificate: never below the true value. The scores are overwritten."""
        return self.link(scores, block)[1]


class Member(Divergence):
    """A member of the Cressie-Read family, in which p/q = (1 + (α − 1)·s)^(1/(α − 1)).

    The solution's formula is written in its *form* λ0 + Σ λj fj. That is the bracket above, or
    the score itself in the limit α = 1.
    """

    alpha: float
    direction: str | Power  # as a user spells it
    symbol: str  # as a printed solution names it
    # No finite divergence that float64 can certify is this large.
    largest = 1e9

    @property
    def plain(self) -> Member:
        return self

    @property
    def needs_support(self) -> bool:  # type: ignore[override]
        return not self.has_pole

    @property
    def has_pole(self) -> bool:
        """Whether p/q is infinite at a finite score, so that mass can go where q has none."""
        return self.alpha < 1

    @property
    def reaches_zero(self) -> bool:
        """Whether p/q is 0 at finite scores."""
        return self.alpha > 1

    @property
    def allows_zeros(self) -> bool:
        """Whether the divergence is finite where p is 0 and q is not. Only then may q be 1."""
        return self.alpha > 0

    @property
    def is_reciprocal(self) -> bool:
        """Whether p/q is 1 over the form. It then has the form's sign, and φ is a logarithm."""
        return self.alpha == 0

    @abstractmethod
    def divergence(self, p: Array, block: Block) -> Array:
        """The block's share of the divergence."""

    @abstractmethod
    def surplus(self, p: Array, block: Block) -> Array:
        """What Σ φ adds to that share."""

    @abstractmethod
    def log_ratio(self, scores: Array) -> Array:
        """log(p/q) at these scores: inf at a pole and beyond it, and -inf where p is 0."""

    @abstractmethod
    def ratio_expression(self, form: Expression) -> Expression:
        """p/q as an expression of the form."""

    def conjugate(self, scores: Array, block: Block) -> Array:
        """No mass exceeds 1, so before a pole ψ may be continued from there by its tangent."""
        p, value = self.link(scores.copy() if self.has_pole else scores, block)
        if not self.has_pole or (np.isfinite(value).all() and p.max() <= 1):
            return value
        log_prior = block.log_prior
        log_p = np.where(
            log_prior > -np.inf, np.fmin(self.log_ratio(scores) + log_prior, 0), -np.inf
        )
        log_p = np.where(scores < box_cox(-log_prior, self.alpha - 1), log_p, 0)
        return dot(np.exp(log_p), scores) - total(self.terms(log_p, log_prior))

    def third_derivative(self, p: Array, curvature: Array) -> Array | None:
        return None if self.reaches_zero else (2 - self.alpha) * curvature**2 / (p + TINY)

    def ratio(self, scores: Array) -> Array:
        return np.exp(self.log_ratio(scores))

    def form_weights(self, theta: Array, shift: float | Array = 0.0) -> Array:
        """λ0 and the λj, from a score's intercept and multipliers under the prior q·e^−shift."""
        weights = (self.alpha - 1) * theta
        weights[0] += 1
        return weights * np.exp((1 - self.alpha) * shift) + 0.0

    def score_weights(self, weights: Array, shift: float | Array = 0.0) -> Array:
        """The inverse of `form_weights`."""
        theta = weights * np.exp((self.alpha - 1) * shift)
        theta[0] -= 1
        return theta / (self.alpha - 1)

    def terms(self, log_p: Array, log_q: Array) -> Array:
        """What each outcome adds to the divergence between two distributions, from logarithms.

        Each is q·((p/q)^α − 1 − α·(p/q − 1)) / (α(α − 1)), which is never negative.
        """
        # Swapping p and q turns α into 1 − α, so one form serves, and it has no 0/0.
        swap = self.alpha < 0.5
        alpha = 1 - self.alpha if swap else self.alpha
        first, second = (log_q, log_p) if swap else (log_p, log_q)
        with np.errstate(all="ignore"):
            change, mass = first - second, np.exp(first)
            scaled = mass * box_cox(change, alpha - 1)
            if alpha != 1:  # where a mass underflows and its power does not
                direct = (np.exp(first + (alpha - 1) * change) - mass) / (alpha - 1)
                scaled = np.where((alpha - 1) * change > 1, direct, scaled)
            else:
                scaled = np.where(second == -np.inf, np.inf, scaled)
            return (np.where(first > -np.inf, scaled, 0) - mass + np.exp(second)) / alpha

    def with_zeros(self, divergence: float, log_kept: float, shift: float) -> float:
        """The divergence from a whole prior, part of which was dropped with the forced zeros.

        `divergence` is from the rest, which has mass e^log_kept and was divided by e^shift.
        """
        if not self.allows_zeros:
            return math.inf
        # Σ q·(p/q)^α scales by a power of the divisor.
        alpha = self.alpha
        own = divergence - math.expm1(log_kept - shift) / alpha
        return math.exp((1 - alpha) * shift) * own + float(box_cox(-shift, alpha - 1)) / alpha


def box_cox(log_value: Any, power: float) -> Any:
    """(value^power − 1)/power from the value's logarithm, which is its limit at power 0."""
    return np.expm1(power * log_value) / power if power else log_value


def total(values: Array) -> Array:
    return np.add.reduce(values, axis=0)


def prior_sum(values: Array, block: Block) -> Array:
    """Σ q·values."""
    q = block.prior
    return q[0] * total(values) if len(q) == 1 else dot(q, values)


def prior_total(block: Block) -> Array:
    return total(block.prior) * (block.size / len(block.prior))
