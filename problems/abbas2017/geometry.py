"""Section 6: two or three outcomes with a known mean, where the feasible set can be drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import mce
from mce import E, P

OUTCOMES = (1, 11, 21)


def mean_problem(outcomes: Sequence[float] = OUTCOMES) -> mce.Problem:
    """Maximum entropy on these outcomes, with the mean as the parameter `mu`."""
    x = mce.Discrete("x", outcomes)
    return mce.Problem(x, [E(x) == mce.Parameter("mu")])


def feasible_ranges(outcomes: Sequence[float], mean: float) -> tuple[np.ndarray, np.ndarray]:
    """Figures 1 and 2: the least and the greatest probability that each outcome can have."""
    problem = mean_problem(outcomes)
    return problem.bounds(P(problem.space["x"] == list(outcomes)), {"mu": mean})


def line(outcomes: Sequence[float], mean: float, t: Any) -> np.ndarray:
    """Equation 22: the masses with this mean whose third is t, a row for each t.

    The paper leaves out the division by x2 − x1.
    """
    (x1, x2, x3), t = outcomes, np.asarray(t, dtype=float)
    scaled = [t * (x3 - x2) - mean + x2, t * (x1 - x3) + mean - x1, t * (x2 - x1)]
    return np.stack(scaled, axis=-1) / (x2 - x1)


class Walk(NamedTuple):
    """Truths along the line, and by method ("ME", "MLP") its solution and its error for each."""

    t: np.ndarray
    solutions: dict[str, np.ndarray]
    kl: dict[str, np.ndarray]
    l1: dict[str, np.ndarray]


def walk(mean: float, outcomes: Sequence[float] = OUTCOMES, step: float = 0.005) -> Walk:
    """Section 6.2: take each feasible point of the line in turn as the truth."""
    lo, hi = (ends[2] for ends in feasible_ranges(outcomes, mean))
    t = lo + step * np.arange(int((hi - lo) / step + 1e-6) + 1)
    truths = line(outcomes, mean, t)
    truths[truths < 1e-12] = 0  # at the ends of the segment, rounding hides a zero
    sweeps = _both_methods(outcomes, [mean])
    solutions = {method: sweep.p[0] for method, sweep in sweeps.items()}
    return Walk(
        t,
        solutions,
        {method: mce.kl_divergence(p, truths) for method, p in solutions.items()},
        {method: mce.total_deviation(p, truths) for method, p in solutions.items()},
    )


def distance_between_methods(means: Any, outcomes: Sequence[float] = OUTCOMES) -> np.ndarray:
    """Figure 3: the Euclidean distance between the ME and MLP solutions at each mean."""
    return mce.euclidean_distance(*_both_methods(outcomes, means).values())


def _both_methods(outcomes: Sequence[float], means: Any) -> dict[str, mce.Sweep]:
    problem = mean_problem(outcomes)
    return {
        "ME": problem.sweep({"mu": means}),
        "MLP": problem.with_direction("reverse").sweep({"mu": means}),
    }
