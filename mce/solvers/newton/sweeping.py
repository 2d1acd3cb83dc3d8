"""Sweeps of proportional fitting, as a map on the cells' log factors, and its fixed point."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mce import progress
from mce.limits import MAX_NEWTON_ROWS
from mce.program.arrays import Array
from mce.program.features import Margins
from mce.solvers.newton.anderson import Anderson
from mce.solvers.newton.quadratic import solve_symmetric

# Log factors past this are absorbed into the masses, before those that underflowed can matter.
_ABSORBED = 100.0
# No log factor is extrapolated further than this in one sweep.
_LONGEST = 30.0
# Sweeps without a new least error, after which an error this small is put down to rounding.
_STALLED, ROUNDING = 25, 5e-10
# A matrix product does this many more multiplications in a second than a matrix times a vector.
_PRODUCT_SPEEDUP = 5
# The fixed cost of a sweep, in entries.
_SWEEP_OVERHEAD = 1e5


class Swept(NamedTuple):
    """Where a sweep from the log factors x leads."""

    x: Array
    residual: Array  # what the sweep adds to x
    value: float  # the dual, up to a constant
    state: Any  # what else the sweep found


class Sweeps:
    """Sweeps over any number of margins, each of which rescales the masses."""

    # Plain sweeps go on while they shrink the error by this factor. An extrapolated one costs twice
    # as much, since it forms the masses afresh.
    quick = 0.45

    def __init__(self, margins: Margins, p: Array, targets: Array) -> None:
        self._margins, self._p, self.targets = margins, p, targets
        entries = len(p) * len(margins.spans)
        self.newton_cost = _newton_cost(len(targets), margins.gram_cost * entries, entries)

    def at(self, x: Array) -> Swept:
        p = np.exp(self._margins.scores(x[:, None])[:, 0]) if x.any() else np.ones(len(self._p))
        p *= self._p
        return self._sweep(x, p)

    def after(self, swept: Swept) -> Swept:
        """The next plain sweep, which takes over the masses of this one."""
        return self._sweep(swept.x + swept.residual, swept.state)

    def _sweep(self, x: Array, p: Array) -> Swept:
        factors = np.empty(len(x))

        def correction(rows: slice, masses: Array) -> Array:
            factors[rows] = _ratios(self.targets[rows], masses)
            return factors[rows]

        self._margins.rake(p, correction)
        residual = np.log(factors)
        return Swept(x, residual, -float(self.targets @ (x + residual)), p)

    def newton_step(self, swept: Swept, damping: float) -> Array:
        """A step from x by Newton's method, with Levenberg-Marquardt damping."""
        hessian = self._margins.gram(swept.state[:, None])[:, :, 0]
        masses = hessian.diagonal()
        ridge, shortfall = damping * np.maximum(masses, self.targets), self.targets - masses
        return swept.residual + _damped(hessian, ridge, shortfall)

    def multipliers(self, swept: Swept) -> Array:
        """The log factors of all cells."""
        return swept.x + swept.residual

    def converge(self, aim: float, most: int, before_newton: float) -> tuple[Swept, int]:
        """The last sweep and the count, once the cells are met or their factors have grown large.

        Slow sweeps get Anderson acceleration, and after so many of them a Newton step instead.
        """
        now, mixer = self.at(np.zeros(len(self.targets))), Anderson(self.targets)
        radius, slow, before, least, stale = 1.0, False, np.inf, np.inf, 0
        for count in range(most):
            error = _longest(now.residual)
            least, stale = (error, 0) if error < least else (least, stale + 1)
            stalled = stale > _STALLED and error < ROUNDING
            if not error > aim or stalled or _longest(now.x) > _ABSORBED:
                return now, count
            progress.report("proportional fitting, error {:.0e}", error)
            slow, before, correction = slow or error > self.quick * before, error, None
            if count >= before_newton and (slow or error < 1):
                # A step of this damping is about as long as the radius.
                damping = max(min(error, 1) / radius / 10, 1e-14)
                correction = self.newton_step(now, damping) - now.residual
            elif slow:
                correction = mixer.correction(now.residual)
            following, radius = self._guarded(now, correction, radius)
            if not math.isfinite(following.value + following.residual.dot(following.residual)):
                break
            if count < before_newton:
                mixer.record(following.x - now.x, following.residual - now.residual)
            now = following
        return now, most

    def _guarded(self, now: Swept, correction: Array | None, radius: float) -> tuple[Swept, float]:
        """The corrected sweep if it lowers the dual, or else the plain one; and a trust radius."""
        if correction is not None:
            length = _longest(correction)
            correction = correction * (radius / length) if length > radius else correction
            trial = self.at(now.x + now.residual + correction)
            if trial.value <= now.value + 1e-14 * (1 + abs(now.value)):
                return trial, min(2 * radius, _LONGEST)
            radius = max(min(length, radius) / 4, 1e-12) if length < np.inf else radius
        return self.after(now), radius


class TwoWaySweeps(Sweeps):
    """Sinkhorn's iteration on a dense or sparse table. It scales two vectors, and forms no masses.

    The rows' sums are met exactly at every point, so x has the columns' factors only.
    """

    quick = 0.2

    def __init__(self, table: Any, rows: Array, columns: Array) -> None:
        self._table, self._transposed = table, table.T
        # Totals that differ by rounding would keep the factors moving for ever.
        self._sums, self.targets = rows / rows.sum(), columns / columns.sum()
        self._divide: Any = np.divide if rows.all() and columns.all() else _ratios
        product = table.size**2 / len(rows) / _PRODUCT_SPEEDUP
        self.newton_cost = _newton_cost(len(columns), product, table.size)

    def at(self, x: Array) -> Swept:
        factors = np.exp(x)
        others = self._divide(self._sums, self._table @ factors)
        masses = factors * (self._transposed @ others)
        value = -float(self._sums.dot(np.log(others)) + self.targets.dot(x))
        return Swept(x, np.log(self._divide(self.targets, masses)), value, (others, masses))

    def after(self, swept: Swept) -> Swept:
        return self.at(swept.x + swept.residual)

    def newton_step(self, swept: Swept, damping: float) -> Array:
        others, masses = swept.state
        scaled = self._table * (others / np.sqrt(self._sums + (self._sums == 0)))[:, None]
        scaled *= np.exp(swept.x)
        # The step is for the logarithms of the sums, since rare columns can be far off.
        shortfall = masses * (swept.residual - masses @ swept.residual)
        return _damped(schur_complement(scaled), damping * masses, shortfall)

    def multipliers(self, swept: Swept) -> Array:
        return np.concatenate([np.log(swept.state[0]), swept.x])


def schur_complement(scaled: Any) -> Array:
    """The Hessian in the columns' factors, from the masses over the roots of their rows' sums."""
    coupling = scaled.T @ scaled
    hessian = -(coupling if isinstance(coupling, np.ndarray) else coupling.toarray())
    # Its rows sum to 0, which gives the diagonal without cancellation.
    np.fill_diagonal(hessian, 0)
    np.fill_diagonal(hessian, -hessian.sum(axis=1))
    return hessian


def _newton_cost(cells: int, forming: float, entries: int) -> float:
    """What a Newton step costs, counted in sweeps over so many entries."""
    if cells > MAX_NEWTON_ROWS:
        return np.inf
    return 3 + (forming + cells**3 / 2 / _PRODUCT_SPEEDUP) / (entries + _SWEEP_OVERHEAD)


def _damped(hessian: Array, ridge: Array, shortfall: Array) -> Array:
    hessian.flat[:: len(ridge) + 1] += ridge + (ridge == 0)
    return solve_symmetric(hessian[:, :, None], shortfall[:, None])[:, 0]


def _longest(values: Array) -> float:
    sizes = np.abs(values)
    return float(sizes[sizes.argmax()])  # a third of the time of `max`


def _ratios(targets: Array, masses: Array) -> Array:
    """A cell whose target is 0 has lost its outcomes already, and keeps the factor 1."""
    ratios = targets / masses
    ratios[targets == 0] = 1
    return ratios
