"""Anderson acceleration of an iteration x ← x + r(x)."""

from __future__ import annotations

import numpy as np

from mce.program.arrays import Array
from mce.solvers.newton.quadratic import cholesky_solve

# Fewer past steps take several times the iterations on sparse tables, and more gain little.
_MEMORY = 40
# Relative to the diagonal: late residuals are nearly parallel.
_RIDGE = 1e-10


class Anderson:
    """Remembers how the residual r answered recent steps, and extrapolates to where it is least."""

    def __init__(self, weights: Array) -> None:
        """Residuals are compared in the norm Σ weights·r²."""
        self._weights, self._count = weights, 0
        self._changes, self._moves = np.empty((2, _MEMORY, len(weights)))
        self._products = np.empty((_MEMORY, _MEMORY))

    def record(self, step: Array, change: Array) -> None:
        """Note that a step of x changed the residual by so much."""
        slot, self._count = self._count % _MEMORY, self._count + 1
        self._changes[slot] = change
        np.add(step, change, out=self._moves[slot])
        products = self._changes[: self._count].dot(self._weights * change)
        products[slot] *= 1 + _RIDGE
        self._products[slot, : len(products)] = self._products[: len(products), slot] = products

    def correction(self, residual: Array) -> Array | None:
        """What to add to the plain step, if the past steps say anything."""
        known = min(self._count, _MEMORY)
        if not known:
            return None
        right = self._changes[:known].dot(self._weights * residual)
        mix = cholesky_solve(self._products[:known, :known], right[:, None])
        if mix is None:
            self._count = 0
            return None
        return (-mix[:, 0]).dot(self._moves[:known])
