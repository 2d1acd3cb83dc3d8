"""The distribution of the variable whose marginal is not stated, beside one that is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mce.language.expression.literals import as_floats
from mce.quadrature.distribution import Distribution


class FreeMarginal(Distribution):
    """That of a `PinnedDensity` within its panels. For probabilities below `rare`, what the panels
    leave out could count, so they come from a deeper one.
    """

    def __init__(
        self, density: Any, within: Distribution, support: Any, rare: float, scale: float
    ) -> None:
        self._density, self._within, self._rare, self._scale = density, within, rare, scale
        self.name, self.support = within.name, support

    def pdf(self, x: Any) -> Any:
        return self._answer("pdf", x, lambda heights: heights * self._scale)

    def cdf(self, x: Any) -> Any:
        return self._answer("cdf", x, np.asarray)

    def sf(self, x: Any) -> Any:
        return self._answer("sf", x, np.asarray)

    def _inverse(self, level: Any, upper: bool) -> Any:
        tails = np.minimum(levels := as_floats(level), 1 - levels)
        values = self._answer("isf" if upper else "ppf", levels, lambda _: tails + (tails == 0))
        return np.where(tails > 0, values, np.take(self.support, (levels == 1) != upper))[()]

    def _answer(self, method: str, at: Any, probabilities: Callable[[np.ndarray], Any]) -> Any:
        at = as_floats(at)
        values = np.array(getattr(self._within, method)(at))
        is_rare = probabilities(values) < self._rare
        if method in ("pdf", "cdf", "sf"):
            is_rare &= (self.support[0] < at) & (at < self.support[1])
        if is_rare.any() and (deeper := self._density.deeper) is not None:
            values[is_rare] = getattr(deeper.marginal(self.name), method)(at[is_rare])
        return values[()]
