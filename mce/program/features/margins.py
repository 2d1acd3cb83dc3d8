"""Indicators of the cells of margins, kept as one small integer per outcome."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import accumulate, combinations, pairwise
from typing import Any

import numpy as np

from mce.program.arrays import Array, Index
from mce.program.features.base import Features

# From this many cells, margins are fitted proportionally rather than through a Hessian. Few margins
# need few sweeps, so for them that pays from so many cells for each pair of margins.
_FITTED_CELLS, _FITTED_CELLS_PER_PAIR = 600, 50
# A table with a smaller share of entries that are not 0 is quicker as a sparse matrix.
SPARSE_SHARE = 0.15

# Given the rows of a margin and its current cell masses, the factor for each cell.
Correction = Callable[[slice, Array], Array]


class Margins(Features):
    """Features that can be fitted proportionally, where each group partitions the outcomes."""

    partitions = True
    spans: list[slice]  # the rows of each margin

    @property
    def is_two_way(self) -> bool:
        """Whether there are just two margins, which are the rows and columns of one table."""
        return len(self.spans) == 2

    @property
    def is_worth_fitting(self) -> bool:
        pairs = max(math.comb(len(self.spans), 2), 1)
        return self.partitions and self.rows >= min(_FITTED_CELLS, _FITTED_CELLS_PER_PAIR * pairs)

    @property
    def nonnegative(self) -> Array:
        return np.full(self.rows, self.partitions)

    @abstractmethod
    def two_way(self, p: Array) -> Any:
        """That table of the masses, dense or sparse."""

    @abstractmethod
    def rake(self, p: Array, correction: Correction) -> None:
        """Rescale p in place by each margin's correction in turn."""


def spans(lengths: Sequence[int]) -> list[slice]:
    """The rows that consecutive groups of these lengths occupy."""
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


class Codes(Margins):
    """Margins of a sample: `codes[k][i]` is the cell of margin k that holds outcome i."""

    def __init__(self, codes: Sequence[Array], cells: Sequence[int]) -> None:
        self.codes, self.cells = codes, cells
        self.rows, self.size = sum(cells), len(codes[0])
        self.spans = spans(cells)
        self._margins = list(zip(codes, cells, self.spans))

    def scores(self, theta: Array) -> Array:
        total = np.zeros((self.size, theta.shape[1]))
        for codes, _, rows in self._margins:
            total += theta[rows].take(codes, axis=0)
        return total

    def moments(self, p: Array) -> Array:
        moments = np.empty((self.rows, p.shape[1]))
        for member, masses in enumerate(np.ascontiguousarray(p.T)):
            for codes, cells, rows in self._margins:
                moments[rows, member] = np.bincount(codes, masses, cells)
        return moments

    def gram(self, weights: Array) -> Array:
        gram = np.diag(self.moments(weights)[:, 0])
        wide = [(codes.astype(np.intp), cells, rows) for codes, cells, rows in self._margins]
        for (left, height, rows), (right, width, others) in combinations(wide, 2):
            table = np.bincount(left * width + right, weights[:, 0], height * width)
            gram[rows, others] = table.reshape(height, width)
            gram[others, rows] = gram[rows, others].T
        return gram[:, :, None]

    def squares(self, weights: Array) -> Array:
        return self.moments(weights)

    def spread(self, p: Array, targets: Array) -> Array:
        inside = self.moments(p)
        return inside * np.abs(1 - targets) + np.maximum(p.sum() - inside, 0) * np.abs(targets)

    def columns(self, outcomes: Index) -> Array:
        return np.vstack(
            [np.arange(cells)[:, None] == codes[outcomes] for codes, cells, _ in self._margins],
            dtype=float,
        )

    def take(self, outcomes: Index) -> Features:
        return Codes([codes[outcomes] for codes in self.codes], self.cells)

    def rake(self, p: Array, correction: Correction) -> None:
        for codes, cells, rows in self._margins:
            p *= correction(rows, np.bincount(codes, p, cells)).take(codes)

    def two_way(self, p: Array) -> Any:
        from scipy.sparse import coo_array

        table = coo_array((p, tuple(self.codes)), tuple(self.cells))
        return (
            table.tocsr() if self.size < SPARSE_SHARE * math.prod(self.cells) else table.toarray()
        )

    @property
    def width(self) -> int:
        return len(self.cells)

    @property
    def gram_cost(self) -> float:
        return 1 + len(self.cells) / 3
