"""The least and greatest value of a statistic over the distributions that meet some rows."""

from __future__ import annotations

import numpy as np

from mce.errors import SolverError
from mce.program.arrays import Array
from mce.proof.hull import MAX_ROUNDS, Hull, Lines

_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def reach(
    hull: Hull, numerator: int, denominator: int = 0, rows: Array | None = None
) -> tuple[float, float] | None:
    """The range of one row's mean over another's, or None if the other's must be 0.

    Both rows are taken with their centres added back. `hull.separate(rows)` must have found the
    rows feasible, which leaves a feasible mix in the pool.
    """
    lines, units = hull.lines(rows), np.eye(hull.program.rows)
    below = units[denominator] + hull.program.centre[denominator, 0] * units[0]
    if denominator and _greatest(hull, lines, below, units[0]) <= 1e-14:
        return None
    above = units[numerator]
    if denominator:
        above = above + hull.program.centre[numerator, 0] * units[0]
    # Subtracting a typical value keeps a large offset from using up the solver's digits.
    typical = float(above @ hull.pool.sum(axis=1) / (below @ hull.pool.sum(axis=1)))
    above = above - typical * below
    shift = typical if denominator else typical + float(hull.program.centre[numerator, 0])
    least, most = -_greatest(hull, lines, -above, below), _greatest(hull, lines, above, below)
    tidy = 1e-14 * max(abs(least), abs(most))
    lo, hi = (0.0 if abs(end) <= tidy else end for end in (shift + least, shift + most))
    return min(lo, hi), hi


def _greatest(hull: Hull, lines: Lines, above: Array, below: Array) -> float:
    """max above·w subject to the lines and below·w = 1, by column generation."""
    from scipy.optimize import linprog

    for _ in range(MAX_ROUNDS):
        values, gains = lines.of(hull.pool), above @ hull.pool
        scale, unit = _scales(values, lines), np.abs(gains).max() or 1.0
        slacks = lines.slacks()
        padding = np.zeros(slacks.shape[1])
        system = np.vstack(
            [np.hstack([values * scale[:, None], slacks]), np.r_[below @ hull.pool, padding]]
        )
        result = linprog(
            -np.r_[gains / unit, padding],
            A_eq=system,
            b_eq=np.eye(len(system))[-1],
            method="highs-ds",
            options={**_OPTIONS, "presolve": False},
        )
        if result.status != 0:
            raise SolverError(f"The linear program for a bound failed: {result.message}")
        duals = result.eqlin.marginals
        y = duals[:-1] * scale
        combination = (above / unit + duals[-1] * below)[:, None] + lines.on_rows(y, len(above))
        rivals = hull.best(combination)
        profit = combination[:, 0] @ rivals - y @ lines.bound
        if not hull.add(rivals[:, profit > 1e-11]):
            if profit.max() > 1e-7 or result.x.min() < -1e-7:
                break
            return float(-result.fun * unit)
    raise SolverError("The linear program for a bound did not reach a verified optimum.")


def _scales(values: Array, lines: Lines) -> Array:
    """Line factors that lift a rare event's target above the solver's tolerance."""
    size = np.abs(values).max(axis=1, initial=0)
    side = np.minimum(values.max(axis=1, initial=0), -values.min(axis=1, initial=0))
    size = np.where(side > 0, np.clip(1e3 * side, 1e-8 * size, size), size)
    return 1 / np.where(size > 0, size, np.maximum(lines.target, 1))
