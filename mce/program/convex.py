"""Convex sets of distributions that are not linear, and linear cuts that hold on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mce.program.arrays import Array
from mce.program.features import Dense, Stack
from mce.program.outcomes import Outcomes
from mce.program.program import Program


@dataclass
class ConvexSet:
    """A user's CVXPY constraint as `function`, or else Var(values) ≥ 1.

    Both are on a flat vector of `size` masses, in which the program's outcomes lie at `places`.
    """

    name: str
    size: int
    places: Array
    function: Callable[[Any], Any] | None = None
    values: Array = field(default_factory=lambda: np.empty(0))


@dataclass
class Cut:
    """values·p ≤ most, with one value for each outcome of a program."""

    values: Array
    most: float


def with_cut(program: Program, cut: Cut) -> Program:
    """The program with the cut as its last row."""
    block = program.outcomes.merged()
    features = Stack([block.features, Dense((cut.values - cut.most)[None])])

    def extended(rows: Array, value: float) -> Array:
        return np.vstack([rows, [[value]]])

    return replace(
        program,
        outcomes=Outcomes([replace(block, features=features)]),
        lower=extended(program.lower, -np.inf),
        upper=extended(program.upper, 0),
        centre=extended(program.centre, cut.most),
        variance=None if program.variance is None else extended(program.variance, 0),
    )
