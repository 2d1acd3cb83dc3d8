"""The simplex method for max c·w with A w = (0, ..., 0, 1) and w ≥ 0, on data of many decades.

A general solver's tolerances are absolute, so beside a gain of 1e16 it cannot tell 960 from 9,502.
Here the basis is kept in decimal arithmetic with as many digits as the data span, and each quantity
is judged against the size of the terms that it is made of.
"""

from __future__ import annotations

import decimal
from typing import Any, NamedTuple

import numpy as np

from mce.program.arrays import Array

# A sum counts as 0 below this share of its terms' sizes.
NEGLIGIBLE = 1e-12
# Statements that clash by less than this share count as met, as in a solution's certificate.
_FEASIBLE = 1e-10
_REPEATS = decimal.Decimal("1e-11")
_PIVOTS_PER_LINE = 200
_PATIENCE = 20  # steps of no length, per line, before cycling is suspected
_MAX_DIGITS = 1000


class Vertex(NamedTuple):
    """Weights on the columns, and the multipliers of the lines."""

    weights: Array
    duals: Array

    def is_feasible(self, matrix: Array) -> bool:
        miss = matrix @ self.weights - _last_unit(len(matrix))
        return bool((np.abs(miss) <= _FEASIBLE * (np.abs(matrix) @ self.weights)).all())

    def is_optimal(self, matrix: Array, gains: Array) -> bool:
        """Whether it is the optimum for data that differ from these only in their last digits."""
        profit = relative_profit(matrix, gains, self.duals)
        used = np.abs(profit[self.weights > 0])
        return bool(np.max([*used, profit.max()]) <= NEGLIGIBLE) and self.is_feasible(matrix)


def relative_profit(matrix: Array, gains: Array, duals: Array) -> Array:
    """Each column's reduced cost, as a share of the terms that make it up."""
    size = np.abs(gains) + np.abs(duals) @ np.abs(matrix)
    return (gains - duals @ matrix) / np.where(size > 0, size, 1)


class Simplex:
    """Keeps its basis from one call to the next, so that columns may be appended between them."""

    def __init__(self, lines: int) -> None:
        # Unit columns come before the matrix's own. They never return once they have left.
        self._lines, self._basis = lines, np.arange(lines)
        self._inverse, self._digits = _exact(np.eye(lines)), 0

    def maximise(self, matrix: Array, gains: Array, guess: Vertex) -> Vertex | None:
        """The optimum, or None if it is not reached. The columns of a `guess` are tried first."""
        lines = self._lines
        self._digits = max(self._digits, min(_digits_spanned(matrix, gains), _MAX_DIGITS))
        # Twice the digits that true cancellation can take, so that noise can be told from it.
        with decimal.localcontext(decimal.Context(prec=2 * self._digits)):
            if lines - 1 in self._basis:  # the first phase empties the last unit column
                costs = np.r_[-_last_unit(lines), np.zeros(len(gains))]
                self._climb(matrix, costs, guess.weights > 0)
                self._climb(matrix, costs)
            if lines - 1 in self._basis:
                return None
            return self._climb(matrix, np.r_[np.zeros(lines), gains])

    def _climb(self, matrix: Array, costs: Array, allowed: Any = True) -> Vertex | None:
        lines, basis, inverse, stalled = self._lines, self._basis, self._inverse, 0
        gains = costs[lines:]
        duals = self._total(_exact(costs[basis])[:, None] * inverse)
        for _ in range(_PIVOTS_PER_LINE * lines):
            real = basis >= lines
            profit = relative_profit(matrix, gains, duals.astype(float)) * allowed
            rising = np.flatnonzero(profit > NEGLIGIBLE / 2)
            if not len(rising):
                weights = np.maximum(inverse[real, -1].astype(float), 0)
                return Vertex(
                    np.bincount(basis[real] - lines, weights, len(gains)), duals.astype(float)
                )
            # Bland's rule, which cannot cycle, takes over while the steps have no length.
            entering = rising[0] if stalled > _PATIENCE * lines else profit.argmax()
            column = _exact(matrix[:, entering])
            terms = (inverse * column).T
            step = self._total(terms)
            # A unit column other than the last keeps the weight 0, so any step drives it out,
            # unless its line repeats the others up to the rounding of the targets.
            fixed = ~real & (basis != lines - 1)
            step[fixed] *= np.abs(step[fixed]) > _REPEATS * np.abs(terms[:, fixed]).sum(axis=0)
            blocking = np.flatnonzero(np.where(fixed, step != 0, step > 0))
            if not len(blocking):
                return None
            length, _, leaving = min((inverse[at, -1] / step[at], basis[at], at) for at in blocking)
            row, moved = inverse[leaving] / step[leaving], np.flatnonzero(step)
            gain = self._total(np.r_[_exact(gains[[entering]]), -duals * column])
            duals = self._less(duals, -gain * row)
            inverse[moved] = self._less(inverse[moved], np.outer(step[moved], row))
            inverse[leaving], basis[leaving] = row, entering + lines
            stalled = 0 if length else stalled + 1
        return None

    def _total(self, terms: Array) -> Any:
        return self._without_noise(terms.sum(axis=0), np.abs(terms).sum(axis=0))

    def _less(self, first: Array, second: Array) -> Array:
        return self._without_noise(first - second, np.abs(first))

    def _without_noise(self, values: Any, size: Any) -> Any:
        return values * (abs(values) > size * decimal.Decimal(10) ** -self._digits)


def _exact(values: Array) -> Array:
    return np.asarray(np.frompyfunc(decimal.Decimal.from_float, 1, 1)(values))


def _digits_spanned(matrix: Array, gains: Array) -> int:
    """The digits of two floats, and the decades between the entries of the few widest lines."""
    sizes = np.abs(np.vstack([matrix, gains]))
    sizes = sizes[sizes.any(axis=1)]
    least = np.where(sizes > 0, sizes, np.inf).min(axis=1)
    return 40 + int(np.sort(np.log10(sizes.max(axis=1)) - np.log10(least))[-4:].sum())


def _last_unit(length: int) -> Array:
    return np.eye(1, length, length - 1)[0]
