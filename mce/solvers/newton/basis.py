"""A better basis for the features, by QR, and redundancy judged at the level of rounding."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from mce.program import Program
from mce.program.arrays import LAST_BITS, Array
from mce.program.divergences import Divergence
from mce.program.features import Dense
from mce.program.outcomes import Block, Outcomes

# The weight of an outcome with no mass yet: it may get some, so the basis must not ignore it.
_FLOOR = 1e-14
# A row with less than this share of its even variance, or with so small a target, is rare.
_RARE = 1e-6


class Basis:
    """Triangular factors of a program's features, block by block, with no Gram matrix formed."""

    def __init__(self, program: Program) -> None:
        self._centre = program.centre[:, 0]
        sample = program.outcomes.merged(program.size // 500 | 1).features
        sizes = np.abs(sample.columns(slice(None)))
        telling = [
            np.unique(row[row > 2 * abs(centre)]) for row, centre in zip(sizes, self._centre)
        ]
        self._typical = np.array(
            [30 * row[len(row) // 2] if len(row) else np.inf for row in telling]
        )
        self._typical[0] = 1
        factor = _triangle(program.outcomes.map(_even_factor, self._typical))
        self.even = factor / abs(factor[0, 0])  # under nearly equal weights that sum to 1

    def dependent(self, rows: Array) -> Array:
        """Which of these rows the others determine, to within the rounding of the features."""
        if not len(rows):
            return rows
        size, centre = np.linalg.norm(self.even[:, rows], axis=0), np.abs(self._centre[rows])
        noise = LAST_BITS * (centre + size) + 1e-300
        _, singular, vectors = np.linalg.svd(self.even[1:, rows] / noise)
        null = vectors[np.count_nonzero(singular > 2 * np.sqrt(len(rows))) :]
        if not len(null):
            return rows[:0]
        # A row with a large target can be recovered from small ones, and not the reverse.
        ease = (centre + 1e-3 * size + 1e-300) / noise * np.linspace(1, 2, len(rows))
        order = scipy.linalg.qr(null * ease, mode="r", pivoting=True)[1]
        return np.sort(rows[order[: len(null)]])

    def change(
        self, outcomes: Outcomes, link: Divergence, fixed: Array, loose: Array, bound: Array
    ) -> Array:
        """M such that Mᵀ G has its `fixed` rows orthonormal under the present curvature, with
        target 0, and its `loose` rows orthogonal to them, with their bounds unchanged.
        """
        change = np.eye(len(bound))
        if not len(fixed):
            return change
        change[0, fixed] = -bound[fixed]
        weighted = _triangle(outcomes.map(_curved_factor, link))
        weighted /= abs(weighted[0, 0]) or 1
        # The rarest rows come first, so that nothing larger is mixed into them.
        size, target = np.linalg.norm(self.even, axis=0), np.abs(self._centre + bound)
        rarity = np.linalg.norm(weighted, axis=0) ** 2 / size**2
        rarity = np.where(target > 0, np.minimum(rarity, target / size), rarity)
        weighted = np.vstack([weighted, np.sqrt(_FLOOR) * self.even])
        # The others follow in pivoted order, which keeps the change of basis accurate.
        columns = weighted @ change[:, fixed]
        pivots = scipy.linalg.qr(columns / size[fixed], mode="r", pivoting=True, check_finite=False)
        fixed = fixed[pivots[1]]
        fixed = fixed[np.argsort(np.minimum(rarity[fixed], _RARE), kind="stable")]
        factor = _triangle([weighted @ change[:, np.r_[fixed, loose]]])
        count = len(fixed)
        if not factor.diagonal()[:count].all():
            return change
        change[:, fixed] = scipy.linalg.solve_triangular(
            factor[:count, :count], change[:, fixed].T, trans="T", check_finite=False
        ).T
        change[:, loose] -= change[:, fixed] @ factor[:count, count:]
        return change


def rebased(block: Block, change: Array) -> Block:
    return replace(block, features=Dense(change.T @ block.features.columns(slice(None))))


def _triangle(factors: list[Array]) -> Array:
    """The square R of the stacked matrices."""
    width = factors[0].shape[1]
    return np.asarray(np.linalg.qr(np.vstack([*factors, np.zeros((width, width))]), mode="r"))


def _even_factor(block: Block, typical: Array) -> Array:
    columns = block.features.columns(slice(None))
    # Far outliers are scaled down, or they alone would decide what is independent.
    return _triangle([(columns / np.abs(columns / typical[:, None]).max(axis=0)).T])


def _curved_factor(block: Block, link: Divergence) -> Array:
    assert block.p is not None
    weights = np.nan_to_num(link.curvature(block.p, block), posinf=0)
    return _triangle([block.features.columns(slice(None)).T * np.sqrt(weights)])
