"""Lower bounds on the optimum at every mean, from the multipliers of one solve."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import Chebyshev

from mce.errors import Error
from mce.free_mean.variances import Mean
from mce.language.expression.nodes import Expression
from mce.program.arrays import Array
from mce.results.solution import Solution

# Enough to interpolate a sum of Gaussian kernels to rounding, over one width on either side.
_DEGREE = 24
# Where the bound is this near to the best value, another optimum may be as good.
_NEAR_TIE = 1e-4


@dataclass
class Cut:
    """A solve with E((f − centre)²) − radius² in the place of Var(f).

    Every distribution whose mean is within `radius` of the centre is feasible there, so none has a
    lower objective than `value`. Further out, the bound falls by `price` per unit of squared
    distance. An infeasible solve has an infinite value and price.
    """

    mean: Mean
    centre: float
    radius: float
    value: float
    price: float
    solution: Solution | None = None

    def covers(self, level: float) -> tuple[float, float]:
        """The means around the centre at which nothing is better than the level."""
        if not self.value >= level:
            return self.centre, self.centre
        if self.price == 0:
            return -np.inf, np.inf
        beyond = (self.value - level) / self.price if self.price < np.inf else 0.0
        left = right = np.sqrt(self.radius**2 + beyond)
        if left < self._width and self._partition is not None:
            series, error = self._partition
            excess = series + error - np.exp(self.value - level)
            if excess(0.0) < 0:
                roots = excess.trim(1e-17).roots()
                real = np.append(roots.real[np.abs(roots.imag) < 1e-6], [-1, 1])
                left = max(left, -self._width * real[real < 0].max())
                right = max(right, self._width * real[real > 0].min())
        return self.centre - left, self.centre + right

    def near_ties(self, best: float) -> Array:
        """Means at which the bound has a local minimum close to the best value."""
        if not vars(self).get("_partition"):
            return np.empty(0)
        places = np.linspace(-1, 1, 101)
        sizes = self._partition[0](places)  # type: ignore[index]
        peaks = (sizes[1:-1] >= sizes[:-2]) & (sizes[1:-1] >= sizes[2:])
        peaks &= sizes[1:-1] >= np.exp(min(self.value - best - _NEAR_TIE, 700))
        return self.centre + self._width * places[1:-1][peaks]

    @property
    def _width(self) -> float:
        return float(self.price**-0.5)

    @cached_property
    def _partition(self) -> tuple[Chebyshev, float] | None:
        """Under an exponential link, the dual at these multipliers is known at every mean.

        It is `value` less the logarithm of the partition function, which is a sum of Gaussian
        kernels in the mean. This is that function relative to its value here, in units of the
        kernel's width, and the error of the series. Unlike the parabola, it covers a plateau.
        """
        solution = self.solution
        if solution is None or self.radius or not solution._divergence.rescales:
            return None
        places = np.polynomial.chebyshev.chebpts1(_DEGREE + 1)
        deviation = (self.mean.feature - self.centre) / self._width
        exponent = deviation * (2 * places) - places**2
        if self.mean.condition is not None:
            exponent = exponent * self.mean.condition
        try:
            sizes = solution._measure().expect(Expression("exp", (exponent,)))
        except Error:
            return None
        if not np.isfinite(sizes).all():
            return None
        series = Chebyshev.fit(places, sizes, _DEGREE, domain=(-1, 1))
        return series, float(4 * np.abs(series.coef[-3:]).sum())
