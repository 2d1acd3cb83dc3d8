"""A divergence under a Ratio."""

from __future__ import annotations

import numpy as np

from mce.program.arrays import Array, dot
from mce.program.divergences.base import CLIPPED_CURVATURE, Divergence, Member
from mce.program.outcomes import Block

# No mass exceeds 1, so clipping here moves no optimum, and keeps ψ finite beyond a pole.
_LARGEST_MASS = 2.0


class Capped(Divergence):
    """A divergence with lo ≤ p/q ≤ hi: the link is clipped, and ψ is linear beyond the caps."""

    caps: tuple[float, float]

    def __init__(self, plain: Member, lo: float, hi: float) -> None:
        self._plain, self.caps = plain, (lo, hi)
        self.needs_support = plain.needs_support or hi < np.inf
        if hi < np.inf:
            ends = np.log(np.maximum([lo, hi], 5e-324))
            self.unreachable = 1 + float(plain.terms(ends, np.zeros(2)).max())

    @property
    def plain(self) -> Member:
        return self._plain

    def _bounds(self, block: Block) -> tuple[Array, Array | float]:
        lo, hi = self.caps
        most = np.minimum(hi * block.prior, _LARGEST_MASS) if hi < np.inf else _LARGEST_MASS
        return lo * block.prior, most

    def link(self, scores: Array, block: Block) -> tuple[Array, Array]:
        ratio = self.plain.ratio(scores)
        p = np.clip(np.where(ratio < np.inf, ratio * block.prior, np.inf), *self._bounds(block))
        return p, dot(p, scores) - self.objective(p, block)

    def curvature(self, p: Array, block: Block) -> Array:
        lo, hi = self._bounds(block)
        free = ((lo < p) | (p == 0)) & (p < hi)
        return self.plain.curvature(p, block) * np.where(free, 1, CLIPPED_CURVATURE)
