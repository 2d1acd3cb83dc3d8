"""Adaptive integration over coupled variables, which finds the mass by itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.multivariate.adapting import Reading
from mce.quadrature.multivariate.grid import Grid, PatchPoints
from mce.quadrature.multivariate.peaks import missed, survey

# A pass over this many nodes takes a few tenths of a second.
MOST_NODES = 3_000_000
# Grids with less than this share of the limit may grow up to it, when they would like to pass it.
_ROOM = 0.7
_ROUNDS, _MOVING_ROUNDS = 80, 60
# The second grid's nodes, in steps from the first's. No sum of these is near a whole number.
_SHIFTS = np.array([0.5, 0.37, 0.29])
# A value that is undefined counts as such next to a node with this share, and else as rounding.
_NOTICED = 1e-7


@dataclass
class Sums:
    """One pass over some grids. Masses and totals are in units of exp(`log_unit`).

    `tables` hold the factors of the masses: first the expression's sign, then each feature.
    """

    grids: list[Grid]
    log_masses: list[np.ndarray]
    tables: list[np.ndarray]

    @classmethod
    def of(cls, grids: list[Grid], expression: Expression, features: Sequence[Expression]) -> Sums:
        def read(points: PatchPoints, log_weights: np.ndarray) -> list[np.ndarray]:
            size, sign = points.logs(expression)
            log_masses = np.where(log_weights > -np.inf, size + log_weights, -np.inf)
            return [log_masses, sign, *map(points.number, features)]

        tables = [grid.table(read) for grid in grids]
        return cls(grids, [table[0] for table in tables], [table[1:] for table in tables])

    @cached_property
    def log_unit(self) -> float:
        tops = [part.max(where=part < np.inf, initial=-1e300) for part in self.log_masses]
        return float(max(tops, default=-1e300))

    @cached_property
    def terms(self) -> list[np.ndarray]:
        found = []
        for log_masses, table in zip(self.log_masses, self.tables):
            terms = table * np.exp(log_masses - self.log_unit)
            terms[~np.isfinite(terms)] = 0.0
            found.append(terms)
        return found

    @cached_property
    def totals(self) -> np.ndarray:
        return sum((terms.reshape(len(terms), -1).sum(axis=1) for terms in self.terms), np.zeros(1))

    @cached_property
    def sizes(self) -> np.ndarray:
        parts = (abs(terms).reshape(len(terms), -1).sum(axis=1) for terms in self.terms)
        return sum(parts, np.full(1, 1e-300))

    @cached_property
    def readings(self) -> list[Reading]:
        return [
            Reading.of(grid, log_masses, [row / size for row, size in zip(terms, self.sizes)])
            for grid, log_masses, terms in zip(self.grids, self.log_masses, self.terms)
        ]

    @property
    def error(self) -> float:
        return float(sum(reading.errors.max() for reading in self.readings))

    @property
    def beyond(self) -> float:
        return float(sum(reading.beyond for reading in self.readings))

    def refined(self, tolerance: float, most: int, may_move: bool = True) -> list[Grid] | None:
        """Better grids, placed first and then made finer; None if these meet the tolerance."""
        each = tolerance / max(len(self.grids), 1)
        better = [reading.moved(each) if may_move else None for reading in self.readings]
        if not any(better):
            better = [reading.improved(each) for reading in self.readings]
        if not any(better):
            return None
        grids = [new or old for new, old in zip(better, self.grids)]
        if (excess := _size(grids) / most) > 1 and _size(self.grids) < _ROOM * most:
            return [grid.scaled((excess / _ROOM**0.5) ** (1 / len(grid.names))) for grid in grids]
        return grids

    def undefined_at(self) -> str | None:
        for grid, log_masses in zip(self.grids, self.log_masses):
            undefined = np.isnan(log_masses)
            if undefined.any():
                held = log_masses > self.log_unit + np.log(_NOTICED)
                beside = [np.roll(held, by, axis) for by in (-1, 1) for axis in range(held.ndim)]
                if len(index := np.argwhere(undefined & np.any(beside, 0) | undefined.all())):
                    return grid.describe(index[len(index) // 2])
        return None

    def negative_at(self, negligible: float) -> str | None:
        for grid, terms in zip(self.grids, self.terms):
            if -np.minimum(terms[0], 0).sum() > max(negligible, 1e-15) * self.sizes[0]:
                return grid.describe(np.unravel_index(terms[0].argmin(), grid.counts))
        return None


@dataclass
class Integral:
    """What is kept of an integration. `error` is relative to `sizes`."""

    grids: list[Grid]
    log_unit: float
    totals: np.ndarray
    sizes: np.ndarray
    error: float
    undefined_at: str | None


def integrate(
    grids: list[Grid], expression: Expression, features: Sequence[Expression], tolerance: float
) -> Integral:
    """The integral of the expression, and of its product with each feature."""
    for count in range(_ROUNDS):
        sums, error = Sums.of(grids, expression, features), np.inf
        if (undefined_at := sums.undefined_at()) is not None:
            break
        better = sums.refined(tolerance, MOST_NODES, count < _MOVING_ROUNDS)
        if better is None or not is_affordable(better):
            error, tested = _tested(sums, expression, features, tolerance)
            if error <= tolerance or better is not None or not is_affordable(tested):
                break
            better = tested
        grids = better
    return Integral(sums.grids, sums.log_unit, sums.totals, sums.sizes, error, undefined_at)


def is_affordable(grids: Sequence[Grid], most: int = MOST_NODES) -> bool:
    return _size(grids) <= most


def _size(grids: Sequence[Grid]) -> int:
    return sum(grid.size for grid in grids)


def _tested(
    sums: Sums, expression: Expression, features: Sequence[Expression], tolerance: float
) -> tuple[float, list[Grid]]:
    """The error by a search for missed mass and by a second grid, and the grids to try next."""

    def integrand(points: PatchPoints, log_weights: np.ndarray) -> tuple[np.ndarray, list]:
        size, sign = points.logs(expression)
        rows = [sign, *[points.number(feature) for feature in features]]
        return size + log_weights - sums.log_unit, [r / s for r, s in zip(rows, sums.sizes)]

    found = [missed(grid, integrand, [expression, *features], tolerance) for grid in sums.grids]
    if (share := max((share for share, _ in found), default=0.0)) > tolerance:
        return np.inf, [grid for _, grid in found]
    shifted = [replace(g, offset=g.offset + _SHIFTS[: len(g.names)]) for g in sums.grids]
    other = Sums.of(shifted, expression, features)
    change = abs(other.totals * np.exp(other.log_unit - sums.log_unit) - sums.totals) / sums.sizes
    return float(max(change.max(), sums.beyond, share)), [g.scaled(0.75) for g in sums.grids]


def is_negative_somewhere(grids: Sequence[Grid], expression: Expression) -> bool:
    """On the grids' own nodes, or on a survey of the whole of their patches."""
    for grid in grids:
        for axes in (grid.axes, survey(grid)):
            points, log_weights = grid.at(np.ix_(*axes))
            size, sign = points.logs(expression)
            if np.any((sign < 0) & (size + log_weights > -np.inf)):
                return True
    return False
