"""A marginal of a density in the plane, with as many digits in its tails as in its bulk."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mce.quadrature.distribution import Distribution
from mce.quadrature.verifier.marginal import Marginal

# A mesh is accurate relative to its whole mass, so a tail with less than this gets one of its own.
_FAINT = 1e-5


class TailedMarginal(Distribution):
    """`tail` gives the distribution below (−1) or above (1) a value and the mass there, if any."""

    def __init__(
        self, bulk: Marginal, tail: Callable[[float, int], tuple[Marginal, float] | None]
    ) -> None:
        self.name, self.support, self.bulk, self.tail = bulk.name, bulk.support, bulk, tail

    def pdf(self, x: Any) -> Any:
        return self._mended(x, "pdf", (-1, 1))

    def cdf(self, x: Any) -> Any:
        return self._mended(x, "cdf", (-1,))

    def sf(self, x: Any) -> Any:
        return self._mended(x, "sf", (1,))

    def _mended(self, x: Any, method: str, sides: tuple[int, ...]) -> Any:
        x = np.asarray(x, dtype=float)
        values = np.array(getattr(self.bulk, method)(x))
        for side in sides:
            is_inside = (self.support[0] < x) & (x < self.support[1])
            faint = np.array(is_inside & (_beyond(self.bulk, x, side) < _FAINT))
            while faint.any():
                nearest = side * (side * x[faint]).min()
                found = self.tail(float(np.nextafter(nearest, -side * np.inf)), side)
                if found is None or not found[1]:
                    values[faint] = 0.0
                    break
                values[faint] = found[1] * getattr(found[0], method)(x[faint])
                faint[faint] = (_beyond(found[0], x[faint], side) < _FAINT) & (x[faint] != nearest)
        return values[()]

    def _inverse(self, level: Any, upper: bool) -> Any:
        levels, side = np.asarray(level, dtype=float), 1 if upper else -1
        values = np.array(_value(self.bulk, level, side))
        for end, shares in (side, levels), (-side, 1 - levels):
            part, mass = self.bulk, 1.0
            while (faint := (shares > 0) & (shares < _FAINT * mass)).any():
                found = self.tail(float(_value(part, 2 * _FAINT, end)), end)
                if found is None or not found[1] < mass / 2:  # the floats are too coarse there
                    break
                part, mass = found
                values[faint] = _value(part, np.minimum(shares[faint] / mass, 1.0), end)
        return values[()]


def _beyond(marginal: Marginal, x: np.ndarray, side: int) -> Any:
    return marginal.sf(x) if side > 0 else marginal.cdf(x)


def _value(marginal: Marginal, share: Any, side: int) -> Any:
    return marginal.isf(share) if side > 0 else marginal.ppf(share)
