"""The distribution of one variable of a space with discrete variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.literals import as_floats
from mce.language.expression.printing import value_text
from mce.quadrature.density import WORST_ERROR
from mce.quadrature.discrete.cells import Cells
from mce.quadrature.discrete.encoding import codes_of, has_labels
from mce.quadrature.discrete.nodes import Nodes
from mce.quadrature.discrete.runs import partial_sums
from mce.quadrature.distribution import BEYOND_FLOATS, Distribution, Piecewise
from mce.quadrature.domain import Domain
from mce.quadrature.outcomes import positions_of

# For a cdf's far tails, the log mass may vary this much over a cell, down to the least float.
_STEEPEST, _LEAST_LOG = 6.0, -720.0
_MOST_TAIL_CELLS = 20_000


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


def runs_along(at: int, cells: Cells, domain: Domain, log_masses: Callable[..., Any]) -> Runs:
    """The distribution of one variable, from cells that resolve the density."""
    ends, series, unit, total = [], [], np.eye(cells.order)[0], 0.0
    for block in Nodes(cells if len(cells.axes) > 1 else _with_tails(cells, log_masses)).blocks:
        part, masses = block.cells, np.exp(log_masses(block))
        held, total = block.flat(masses).any(axis=1), total + masses.sum()
        ends.append(np.array([part.first[held, at], part.last[held, at]]))
        if at in block.along:
            axis = block.along.index(at)
            heights = block.lines(masses, axis).sum(axis=1, keepdims=True) / 2
            heights *= 1.0 if part.continuous[at] else 1 - 1 / part.size[:, at, None, None]
            series.append((heights @ block.of_runs(axis, "series"))[held, 0].T)
        else:
            series.append(np.outer(unit, block.flat(masses)[held].sum(axis=1)))
    lo, hi = support = domain.ends[at]
    if 1 - total > WORST_ERROR / 100 and np.isinf(lo + hi):  # a slow tail, beyond the floats
        ends.append(np.full((2, 1), np.copysign(BEYOND_FLOATS, lo + hi)))
        series.append(np.outer(unit, 1 - total))
    stride = 0.0 if cells.continuous[at] else cells.strides[at]
    return Runs(domain.names[at], support, np.hstack(ends), np.hstack(series), stride)


def _with_tails(cells: Cells, log_masses: Callable[..., Any]) -> Cells:
    """The cells carried on for as long as masses are floats, and cut so that tails keep digits."""
    while len(cells) < _MOST_TAIL_CELLS:
        highest, lowest = Nodes(cells).extremes(log_masses)
        counts = highest > _LEAST_LOG
        if cells.depth < cells.deepest and counts[cells.shell == cells.depth].any():
            cells = cells.joined(cells.shells(2 * cells.depth))
        elif (flags := (counts & (highest > lowest + _STEEPEST))[:, None] & cells.splittable).any():
            cells = cells.refined(flags)
        else:
            break
    return cells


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
