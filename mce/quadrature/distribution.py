"""The distribution of one variable, as `marginal` returns it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from mce.errors import InputError
from mce.language.expression.literals import as_floats

# An atom here stands for all the mass that lies further out.
BEYOND_FLOATS = 1e307
# A cdf this near to a level, relatively, has reached it: of a real variable, and of a discrete one.
# So a level that the cdf holds over a gap is put at the gap's start.
_REACHED = 1e-14, 1e-12
# Each round of a search among whole numbers tries about this many in all.
_TRIALS = 512
_CHUNK = 20_000


class Distribution(ABC):
    """Each method takes a number or an array."""

    name: str
    support: tuple[float, float]
    is_discrete = False

    @abstractmethod
    def pdf(self, x: Any) -> Any:
        """The density, or for a discrete variable the mass."""

    @abstractmethod
    def cdf(self, x: Any) -> Any: ...

    @abstractmethod
    def sf(self, x: Any) -> Any:
        """1 − cdf, accurate far into the upper tail."""

    def __repr__(self) -> str:
        digits = 10 if self.is_discrete else 6
        quartiles = ", ".join(f"{value:.{digits}g}" for value in self.ppf([0.25, 0.5, 0.75]))
        return f"<distribution of {self.name} with quartiles {quartiles}>"

    def ppf(self, level: Any) -> Any:
        """The least value at which the cdf reaches the level."""
        return self._inverse(level, upper=False)

    def isf(self, level: Any) -> Any:
        """The least value at which sf has fallen to the level."""
        return self._inverse(level, upper=True)

    def _inverse(self, level: Any, upper: bool) -> Any:
        levels = as_floats(level)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise InputError("A level must lie between 0 and 1.")
        from_top, tails = (levels > 0.5) != upper, np.minimum(levels, 1 - levels)
        values = np.where(from_top, self.support[1], self.support[0])
        for top in (False, True):
            if (chosen := (from_top == top) & (tails > 0)).any():
                values[chosen] = self._search(tails[chosen], top)
        return np.where(abs(values) < BEYOND_FLOATS, values, np.copysign(np.inf, values))[()]

    def _edges(self, tails: np.ndarray, upper: bool) -> np.ndarray:
        """Values between which to search for these lower or upper tails."""
        return np.array(self.support)

    def _search(self, tails: np.ndarray, upper: bool) -> np.ndarray:
        def rising(x: np.ndarray) -> np.ndarray:
            return -self.sf(x) if upper else self.cdf(x)

        aims = (-tails if upper else tails) - _REACHED[self.is_discrete] * tails
        edges = np.unique(self._edges(tails, upper).clip(-BEYOND_FLOATS, BEYOND_FLOATS))
        right = np.searchsorted(np.maximum.accumulate(rising(edges)), aims).clip(0, len(edges) - 1)
        return self._root(rising, aims, edges[np.maximum(right - 1, 0)], edges[right])

    def _root(self, rising: Any, aims: np.ndarray, lo: np.ndarray, hi: np.ndarray) -> np.ndarray:
        """Where a function reaches the aims, which it has done by `hi`."""
        if not self.is_discrete:
            from scipy.optimize.elementwise import find_root

            with np.errstate(all="ignore"):
                found = find_root(lambda x, aim: rising(x) - aim, (lo, hi), args=(aims,))
            return np.where(found.success, found.x, hi)
        rows, count = np.arange(len(aims)), max(_TRIALS // len(aims), 1)
        while (hi - lo > 1 + 2 * np.spacing(np.maximum(hi, -lo)) // 1).any():
            trials = np.floor(np.linspace(lo, hi, count + 2, axis=1))
            missed = (rising(trials[:, 1:-1]) < aims[:, None]).sum(axis=1)
            lo, hi = trials[rows, missed], trials[rows, missed + 1]
        return hi


class Piecewise(Distribution):
    """A sum of pieces, which may overlap. Each runs from u = −1 to u = 1 between its two `ends`.

    `series` has a column for each: the Legendre series of its mass per unit of u.
    """

    _last: Any = 1.0  # where each piece ends; at -1, if it is a single point

    def __init__(
        self, name: str, support: tuple[float, float], ends: np.ndarray, series: np.ndarray
    ) -> None:
        self.name, self.support, self._ends, self._series = name, support, ends, series

    @abstractmethod
    def _position(self, piece: np.ndarray, x: np.ndarray, side: int) -> tuple[Any, Any]:
        """u and du/dx, for the mass below x (side 1), at x (0) or above x (−1)."""

    def _accumulated(self, series: np.ndarray) -> np.ndarray:
        """The series of the mass from −1 to u."""
        return legendre.legint(series, lbnd=-1)

    @cached_property
    def _by_side(self) -> dict[int, np.ndarray]:
        mirrored = self._series * (-1.0) ** np.arange(len(self._series))[:, None]
        return {
            0: self._series,
            1: self._accumulated(self._series),
            -1: self._accumulated(mirrored),
        }

    def pdf(self, x: Any) -> Any:
        return self._sum(x, 0)

    def cdf(self, x: Any) -> Any:
        return np.minimum(self._sum(x, 1), 1.0)

    def sf(self, x: Any) -> Any:
        return np.minimum(self._sum(x, -1), 1.0)

    def _edges(self, tails: np.ndarray, upper: bool) -> np.ndarray:
        return self._ends

    def _sum(self, x: Any, side: int) -> Any:
        """The series of the pieces that hold x, plus the whole pieces on that side of it."""
        values = as_floats(x)
        order = values.argsort(axis=None)
        ordered, right, total = values.ravel()[order], self._ends[1], np.zeros(values.size)
        first, last = np.searchsorted(ordered, self._ends)
        if side:
            masses = legendre.legval(self._last, self._by_side[1], tensor=False)
            whole = np.bincount(last if side > 0 else first, masses, len(ordered) + 1)
            total += whole.cumsum()[:-1] if side > 0 else whole[::-1].cumsum()[-2::-1]
        else:
            is_closed = self.is_discrete | (right == self.support[1])
            last = np.where(is_closed, np.searchsorted(ordered, right, "right"), last)
        pieces = np.repeat(np.arange(len(first)), last - first)
        at = np.arange(len(pieces)) - np.repeat((last - first).cumsum() - last, last - first)
        for begin in range(0, len(pieces), _CHUNK):
            piece, point = pieces[begin : begin + _CHUNK], at[begin : begin + _CHUNK]
            with np.errstate(all="ignore"):
                u, rate = self._position(piece, ordered[point], side)
            part = legendre.legval(u * (side or 1), self._by_side[side][:, piece], tensor=False)
            np.add.at(total, point, part if side else part * rate)
        result = np.empty(len(ordered))
        result[order] = np.where(np.isnan(ordered), np.nan, np.maximum(total, 0.0))
        return result.reshape(values.shape)[()]
