"""The distribution of one variable of a space with discrete variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.literals import as_floats
from mce.language.expression.printing import value_text
from mce.quadrature.discrete.encoding import codes_of, has_labels
from mce.quadrature.discrete.runs import partial_sums
from mce.quadrature.distribution import Distribution, Piecewise
from mce.quadrature.outcomes import positions_of


class Runs(Piecewise):
    """Single points, and runs of points a `stride` apart; or intervals, if that is 0."""

    def __init__(
        self,
        name: str,
        support: tuple[float, float],
        ends: np.ndarray,
        series: np.ndarray,
        stride: float,
    ) -> None:
        ends, places = np.unique(ends, axis=1, return_inverse=True)
        series = np.array([np.bincount(places.ravel(), row) for row in series])
        super().__init__(name, support, ends, series)
        self.is_discrete, self._stride, length = bool(stride), stride, ends[1] - ends[0]
        self._last = np.where(length > 0, 1.0, -1.0)
        # The distance in u between neighbouring points.
        self._steps = np.divide(2 * stride, length, out=np.ones(len(length)), where=length > 0)

    def _accumulated(self, series: np.ndarray) -> np.ndarray:
        return partial_sums(series, self._steps)

    def _position(self, piece: np.ndarray, x: np.ndarray, side: int) -> tuple[Any, Any]:
        first, last = self._ends[:, piece]
        if not self.is_discrete:
            return 2 * (x - first) / (last - first) - 1, 2 / (last - first)
        count, rest = np.divmod(x - first, self._stride)
        return (count + (side < 0)) * self._steps[piece] - 1, self._steps[piece] * (rest == 0)


class Mixture(Distribution):
    """The distributions of one variable at each value of others, with their probabilities."""

    def __init__(self, parts: Sequence[Distribution], weights: Sequence[float]) -> None:
        self._parts, self._weights = parts, weights
        self.name, self.is_discrete = parts[0].name, parts[0].is_discrete
        self.support = min(p.support[0] for p in parts), max(p.support[1] for p in parts)

    def _mean(self, method: str, x: Any) -> Any:
        return sum(w * getattr(part, method)(x) for w, part in zip(self._weights, self._parts))

    def pdf(self, x: Any) -> Any:
        return self._mean("pdf", x)

    def cdf(self, x: Any) -> Any:
        return np.minimum(self._mean("cdf", x), 1.0)

    def sf(self, x: Any) -> Any:
        return np.minimum(self._mean("sf", x), 1.0)

    def _edges(self, tails: np.ndarray, upper: bool) -> np.ndarray:
        """A quantile lies between those of the parts."""
        outer = [tails.min() / 2, tails.max(), (1 + tails.max()) / 2]
        return np.array([part.isf(outer) if upper else part.ppf(outer) for part in self._parts])


class Listed(Distribution):
    """A variable with a list of values. As an array, it is their probabilities in that order."""

    is_discrete = True

    def __init__(self, name: str, values: Sequence[Any], masses: np.ndarray) -> None:
        self.name, self.values, self.codes, self._masses = name, values, codes_of(values), masses
        self.support = float(self.codes.min()), float(self.codes.max())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._masses, dtype=dtype)

    def __len__(self) -> int:
        return len(self._masses)

    def __getitem__(self, position: Any) -> Any:
        return np.asarray(self)[position]

    def __repr__(self) -> str:
        if not has_labels(self.values):
            return super().__repr__()
        shares = (f"{value_text(v)}: {mass:.6g}" for v, mass in zip(self.values, self._masses))
        return f"<distribution of {self.name}: {', '.join(shares)}>"

    def pdf(self, x: Any) -> Any:
        return np.append(self._masses, 0.0)[positions_of(self.name, self.values, x)]

    def cdf(self, x: Any) -> Any:
        return self._tail(x, 1.0, "right")

    def sf(self, x: Any) -> Any:
        return self._tail(x, -1.0, "left")

    def _tail(self, x: Any, sign: float, side: Any) -> Any:
        self._require_order()
        # A number that misses a declared value by rounding stands for it.
        positions = positions_of(self.name, self.values, x := as_floats(x))
        x, order = np.where(positions >= 0, self.codes[positions], x), (sign * self.codes).argsort()
        sums = np.append(0.0, self._masses[order].cumsum()).clip(max=1.0)
        found = sums[np.searchsorted(sign * self.codes[order], sign * x, side)]
        return np.where(np.isnan(x), np.nan, found)[()]

    def _require_order(self) -> None:
        if has_labels(self.values):
            raise InputError(f"{self.name} holds labels, which have no order. Use pdf(label).")

    def _inverse(self, level: Any, upper: bool) -> Any:
        self._require_order()
        return super()._inverse(level, upper)

    def _edges(self, tails: np.ndarray, upper: bool) -> np.ndarray:
        return self.codes

    def _root(self, rising: Any, aims: np.ndarray, lo: np.ndarray, hi: np.ndarray) -> np.ndarray:
        return hi
