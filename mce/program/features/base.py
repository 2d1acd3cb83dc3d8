"""The interface of a feature operator."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from mce.program.arrays import Array, Index

WIDE_ROWS = 48


class Features:
    """A matrix F with one row per feature and one column per outcome."""

    rows: int
    size: int
    # Whether every k-th outcome makes a fair sample of them all.
    exchangeable = True
    # Whether a dense copy takes no more memory than the operator's own data.
    is_dense = False

    @abstractmethod
    def scores(self, theta: Array) -> Array:
        """θ·F, as a new array (size, batch)."""

    @abstractmethod
    def moments(self, p: Array) -> Array:
        """F p, as (rows, batch)."""

    @abstractmethod
    def gram(self, weights: Array) -> Array:
        """F diag(w) Fᵀ, as (rows, rows, batch)."""

    @abstractmethod
    def spread(self, p: Array, targets: Array) -> Array:
        """Σ p·|f − b|, as (rows, batch)."""

    @abstractmethod
    def columns(self, outcomes: Index) -> Array:
        """Some columns of F as a dense matrix."""

    @abstractmethod
    def take(self, outcomes: Index) -> Features:
        """The operator on some of the outcomes; a slice copies nothing large."""

    def squares(self, weights: Array) -> Array:
        """The diagonal of `gram`, as (rows, 1)."""
        return self.gram(weights).diagonal().T

    @property
    def nonnegative(self) -> Array:
        """Which features are known to be 0 or more, as counts and indicators are."""
        return np.zeros(self.rows, bool)

    def quickest_order(self) -> Array | None:
        """An order of the outcomes in which products are so much quicker that it pays to copy."""
        return None

    def members(self, members: Index) -> Features:
        """The operator for some members of a batch."""
        return self

    def without_repeats(self, exact: Array) -> tuple[Features, Array] | None:
        """A cheaper operator and its rows, if the structure shows that some `exact` rows follow
        from other such rows and the total mass.
        """
        return None

    @property
    def width(self) -> int:
        """How many numbers a pass reads for each outcome."""
        return max(self.rows, 1)

    @property
    def is_wide(self) -> bool:
        """Whether a pass is nearly all matrix products, which BLAS itself runs in parallel."""
        return self.is_dense and self.rows > WIDE_ROWS

    @property
    def gram_cost(self) -> float:
        """The work of `gram`, counted in passes of `scores` and `moments`."""
        return float(self.rows**0.8) / 4


class Subset(Features):
    """Some outcomes of an operator whose structure needs the whole space."""

    exchangeable = False

    def __init__(self, whole: Features, kept: Array) -> None:
        self.whole, self.kept = whole, kept
        self.rows, self.size = whole.rows, len(kept)

    def padded(self, values: Array) -> Array:
        """The values on the whole space, with 0 on the outcomes left out."""
        padded = np.zeros((self.whole.size, values.shape[1]))
        padded[self.kept] = values
        return padded

    def scores(self, theta: Array) -> Array:
        return self.whole.scores(theta)[self.kept]

    def moments(self, p: Array) -> Array:
        return self.whole.moments(self.padded(p))

    def gram(self, weights: Array) -> Array:
        return self.whole.gram(self.padded(weights))

    def squares(self, weights: Array) -> Array:
        return self.whole.squares(self.padded(weights))

    @property
    def nonnegative(self) -> Array:
        return self.whole.nonnegative

    def spread(self, p: Array, targets: Array) -> Array:
        return self.whole.spread(self.padded(p), targets)

    def columns(self, outcomes: Index) -> Array:
        return self.whole.columns(self.kept[outcomes])

    def take(self, outcomes: Index) -> Features:
        return Subset(self.whole, self.kept[outcomes])

    def without_repeats(self, exact: Array) -> tuple[Features, Array] | None:
        fewer = self.whole.without_repeats(exact)
        return fewer and (Subset(fewer[0], self.kept), fewer[1])

    @property
    def width(self) -> int:
        return self.whole.width

    @property
    def gram_cost(self) -> float:
        return self.whole.gram_cost
