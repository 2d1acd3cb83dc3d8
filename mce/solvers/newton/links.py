"""Links for programs on quadrature nodes, whose weights and features span hundreds of decades.

They work in logarithms, on one block and one problem. Each keeps the curvature of its last pass.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mce.program.arrays import Array, log_total
from mce.program.divergences import Divergence, Member
from mce.program.divergences.base import SMALL_POWER, box_cox
from mce.program.outcomes import Block

_LARGEST_EXPONENT = 700.0
# A primal estimate stays within this factor of the mass that the barrier adds.
_PRIMAL_RANGE = 1e4


class Level(NamedTuple):
    """The constant that gives mass 1, as log(p/q) where the score is `reference`.

    Next to a pole an intercept would lose the distance to it, and this form does not.
    """

    reference: float
    log_ratio: float

    def log_ratios(self, divergence: Member, scores: Array) -> Array:
        """log(p/q) at these scores."""
        stretch = np.exp((1 - divergence.alpha) * self.log_ratio)
        return self.log_ratio + divergence.log_ratio((scores - self.reference) * stretch)

    def intercept(self, divergence: Member) -> float:
        return float(box_cox(self.log_ratio, divergence.alpha - 1)) - self.reference


def normalise(divergence: Member, scores: Array, log_prior: Array, guess: float = 0.0) -> Level:
    """The level at which these scores give a total mass of 1. `guess` is a log ratio."""
    if divergence.rescales:
        return Level(0.0, -float(log_total(scores + log_prior)))
    top = int(scores.argmax())
    bound = _LARGEST_EXPONENT / abs(divergence.alpha - 1)
    bracket = -float(log_total(log_prior)), min(-float(log_prior[top]), bound)
    level = _solve_level(divergence, scores, log_prior, Level(scores[top], guess), *bracket)
    if divergence.reaches_zero:  # the top may be far out, and scores measured from it lose digits
        log_ratios = level.log_ratios(divergence, scores)
        heaviest = int((log_ratios + log_prior).argmax())
        if (level.log_ratio - (near := log_ratios[heaviest])) * (divergence.alpha - 1) > 2:
            level = Level(scores[heaviest], near)
            return _solve_level(divergence, scores, log_prior, level, near - 1, near + 1)
    return level


def _solve_level(
    divergence: Member, scores: Array, log_prior: Array, level: Level, lo: float, hi: float
) -> Level:
    """Newton's method on the log of the mass, safeguarded by bisection."""
    level = Level(float(level.reference), float(min(max(level.log_ratio, lo), hi)))
    for _ in range(200):
        log_ratios = level.log_ratios(divergence, scores)
        log_masses = log_ratios + log_prior
        excess = float(log_total(log_masses))
        lo, hi = (lo, level.log_ratio) if excess > 0 else (level.log_ratio, hi)
        if not abs(excess) > 2e-15 or hi - lo <= 4e-16 * abs(hi):
            break
        rates = np.exp(log_masses - excess + (1 - divergence.alpha) * (log_ratios - level[1]))
        trial = level.log_ratio - excess / rates.sum(where=log_masses > -np.inf)
        if trial == level.log_ratio:
            break
        level = Level(level.reference, float(trial) if lo < trial <= hi else (lo + hi) / 2)
    return level


class _InLogarithms(Divergence):
    needs_support = False

    def __init__(self, divergence: Member) -> None:
        self._plain, self._curvature = divergence, np.empty(0)

    @property
    def plain(self) -> Member:
        return self._plain

    def curvature(self, p: Array, block: Block) -> Array:
        return self._curvature

    def _from_log_ratios(self, log_ratios: Array, log_prior: Array) -> tuple[Array, Array]:
        """The masses, and Σ ψ up to a constant."""
        alpha, p = self._plain.alpha, np.exp(log_ratios + log_prior)
        if self._plain.rescales:
            self._curvature = p
            return p, p.sum(axis=0)
        self._curvature = np.where(p > 0, np.exp(log_prior + (2 - alpha) * log_ratios), 0.0)
        if abs(alpha) < SMALL_POWER:
            return p, (np.exp(log_prior) * box_cox(log_ratios, alpha)).sum(axis=0)
        return p, np.exp(log_prior + alpha * log_ratios).sum(axis=0) / alpha


class Normalised(_InLogarithms):
    """A divergence with its intercept eliminated exactly, so that no step can cross a pole."""

    _guess = 0.0

    def link(self, scores: Array, block: Block) -> tuple[Array, Array]:
        level = normalise(self._plain, scores[:, 0], block.log_prior[:, 0], self._guess)
        self._guess = level.log_ratio if math.isfinite(level.log_ratio) else 0.0
        p, value = self._from_log_ratios(level.log_ratios(self._plain, scores), block.log_prior)
        return p, value - level.intercept(self._plain)


class Barrier(_InLogarithms):
    """A divergence with a logarithmic barrier on the score at which a node would hold all mass.

    It adds `weight`/(highest − score) to each mass. So a node that is nearly empty, but would blow
    up at the next step, shows in the Hessian. The curvature is that of a primal-dual method, whose
    own estimate of the added masses is `primal`.
    """

    def __init__(self, divergence: Member, log_prior: Array, weight: float) -> None:
        super().__init__(divergence)
        self.weight = weight
        self.highest = np.clip(box_cox(-log_prior, divergence.alpha - 1), -1e150, 1e150)
        self.slack = self.added = np.empty(0)
        self.primal: Array | None = None

    def link(self, scores: Array, block: Block) -> tuple[Array, Array]:
        p, value = self._from_log_ratios(self._plain.log_ratio(scores), block.log_prior)
        self.slack = self.highest - scores
        self.added = self.weight / self.slack
        primal = self.added
        if self.primal is not None:
            primal = np.clip(self.primal, primal / _PRIMAL_RANGE, primal * _PRIMAL_RANGE)
        self._curvature = self._curvature + primal / self.slack
        value = value - self.weight * np.log(self.slack).sum(axis=0)
        return p + self.added, np.where(np.isnan(value), np.inf, value)
