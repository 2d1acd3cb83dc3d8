"""What is drawn of some distributions: their values along one scale or two."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mce.program.arrays import Array

Window = tuple[float, float]
# A variable with up to this many values gets a curve for each, along the other variable.
MOST_CURVES = 6


@dataclass
class Scale:
    """Positions along one axis: named categories, points on a line, or the middles of bins."""

    title: str
    kind: Literal["categories", "points", "bins"]
    positions: Array
    edges: Array
    names: tuple[str, ...] = ()

    @classmethod
    def of_categories(cls, title: str, names: list[str]) -> Scale:
        edges = np.arange(len(names) + 1) - 0.5
        return cls(title, "categories", np.arange(len(names)), edges, tuple(names))

    @classmethod
    def of_numerals(cls, title: str, levels: Array) -> Scale:
        """Categories, named by the shortest texts that tell them apart; whole numbers in full."""
        if (levels == levels.round()).all() and np.abs(levels).max() < 1e9:
            return cls.of_categories(title, [f"{level + 0.0:.0f}" for level in levels])
        texts = ([f"{level:.{digits}g}" for level in levels] for digits in range(4, 18))
        return cls.of_categories(title, next(each for each in texts if len(set(each)) == len(each)))

    @classmethod
    def of_points(cls, title: str, levels: Array) -> Scale:
        """Edges lie halfway between the values, so that bins made of them show no false ripples."""
        middles = (levels[1:] + levels[:-1]) / 2
        edges = np.r_[2 * levels[0] - middles[0], middles, 2 * levels[-1] - middles[-1]]
        return cls(title, "points", levels, edges)

    @classmethod
    def between(cls, title: str, kind: Literal["points", "bins"], edges: Array) -> Scale:
        return cls(title, kind, (edges[1:] + edges[:-1]) / 2, edges)


@dataclass
class View:
    """Arrays with an axis per scale, and nan outside the space. `layers[0]` is the solution."""

    scales: list[Scale]
    unit: str
    layers: list[Array]
    prior: Array | None


def widened(window: Window, other: Any) -> Window:
    """The window, grown towards another by at most its own width on each side."""
    lo, hi = window
    return max(min(lo, other[0]), 2 * lo - hi), min(max(hi, other[-1]), 2 * hi - lo)
