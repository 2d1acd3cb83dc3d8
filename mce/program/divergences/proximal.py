"""A divergence with a proximal term, for masses that the scores alone determine poorly."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mce.program.arrays import Array, dot
from mce.program.divergences.base import CLIPPED_CURVATURE, Divergence, Member, total
from mce.program.outcomes import Block

# Newton's method on a convex equation in log p, from above, needs far fewer than this.
_MOST_ITERATIONS = 60
# Scores measured from further away than this would lose too many digits.
_FARTHEST_ORIGIN = 100
# Keeps a step defined on outcomes that have no mass.
_EMPTY_CURVATURE = 1e-10


@dataclass(frozen=True)
class Proximal(Divergence):
    """A divergence plus (p − p̄)²/(2ρ) around the block's last masses p̄.

    Where the form is next to 0, at a pole or at the edge of the support, p is too steep a function
    of it. This link has curvature at most ρ there, and its fixed point p = p̄ is the optimum. Its
    scores are measured from `origin`, because a form next to 0 cannot be stored as a difference.
    """

    inner: Divergence
    step: float  # ρ

    @staticmethod
    def origin(divergence: Divergence) -> float:
        """The score at which the form is 0, or 0 if that is too far away to matter."""
        order = divergence.plain.alpha - 1
        return -1 / order if abs(order) * _FARTHEST_ORIGIN >= 1 else 0.0

    @property
    def plain(self) -> Member:
        return self.inner.plain

    @property
    def caps(self) -> tuple[float, float] | None:  # type: ignore[override]
        return self.inner.caps

    def link(self, scores: Array, block: Block) -> tuple[Array, Array]:
        assert block.p is not None
        p = self._masses(block.p + self.step * scores, block)
        if self.caps:
            p = np.fmin(np.maximum(p, self.caps[0] * block.prior), self.caps[1] * block.prior)
        value = dot(p, scores) + self.origin(self) * total(p) - self.objective(p, block)
        return p, value - total((p - block.p) ** 2) / (2 * self.step)

    def _masses(self, pull: Array, block: Block) -> Array:
        """The p with p + ρ·(p/q)^m / m = pull, where m = α − 1; or 0 if there is none."""
        order, step, q = self.plain.alpha - 1, self.step, block.prior
        if order == -1:
            root = np.hypot(pull, 2 * np.sqrt(step * q))
            return np.where(pull >= 0, (pull + root) / 2, 2 * step * q / (root - pull))
        size = np.log(np.maximum(np.abs(pull), 5e-324))
        factor = np.log(step / abs(order)) - order * np.maximum(block.log_prior, -1e30)
        if order > 0:
            return np.where(pull > 0, np.exp(_root(1, 0, order, factor, size)), 0)
        # This is p^−m·(p − pull) = e^factor, and its unknown is the smaller of p and p − pull.
        own, other = np.where(pull > 0, 1, -order), np.where(pull > 0, -order, 1)
        smaller = _root(1 + own / other, 0, own / other, size, factor / other)
        return np.maximum(pull, 0) + np.exp(smaller)

    def curvature(self, p: Array, block: Block) -> Array:
        q, order = block.prior, self.plain.alpha - 1
        curvature = np.where(p > 0, 1 / ((p / q) ** order / p + 1 / self.step), _EMPTY_CURVATURE)
        if self.caps:
            clipped = (p <= self.caps[0] * q) | (p >= self.caps[1] * q)
            curvature *= np.where(clipped, CLIPPED_CURVATURE, 1)
        return curvature


def _root(a: Array | float, b: Array | float, c: Array | float, d: Array, goal: Array) -> Array:
    """The u with log(e^(a·u + b) + e^(c·u + d)) = goal, for positive a and c."""
    u = np.minimum((goal - b) / a, (goal - d) / c)
    for _ in range(_MOST_ITERATIONS):
        first = a * u + b
        value = np.logaddexp(first, c * u + d)
        change = (value - goal) / (c + (a - c) * np.exp(first - value))
        u -= change
        if not (np.abs(change) > 1e-9 * (1 + np.abs(u))).any():
            break
    return u
