"""What is drawn of some distributions: their values along one scale or two."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mce.compiling.model import Model
from mce.errors import InputError
from mce.program.arrays import Array
from mce.results.solution import Solution

Window = tuple[float, float]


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


def model_of(solution: Solution) -> Model:
    if not isinstance(solution, Solution):
        raise InputError(f"This plot takes a solution, not a {type(solution).__name__}.")
    if solution._model is None:
        raise InputError("An unpickled solution has lost its statements. Solve again to plot them.")
    return solution._model
