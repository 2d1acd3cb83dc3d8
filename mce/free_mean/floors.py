"""Floors on variances, which are convex.

Var(f) ≥ c implies E((f − m)²) ≥ c for every m. So the optimum under the second statement is the
optimum under the first whenever its mean is m, which leaves a root to be found.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mce.compiling.model import Model, Params
from mce.errors import SolverError
from mce.free_mean.variances import Mean
from mce.results.solution import Solution

# Solves a model with no free mean at some parameters, from an earlier solution or None.
Solver = Callable[[Model, Params, Any], Solution]

# Rounds over the floors, each of which finds one mean with the others held.
_MOST_ROUNDS = 200
# The mean lies within one drift of a centre; doubling only covers rounding and other floors.
_MOST_DOUBLINGS = 10


def under_floors(
    solve: Solver, model: Model, params: Params, floors: list[Mean], start: Any = None
) -> Solution:
    """The optimum whose means equal the floors' centres. `params` has first values for those."""
    from scipy.optimize import brentq

    solution = solve(model, params, start)

    def drift_at(centre: float, mean: Mean) -> float:
        nonlocal solution
        if centre != solution.params[mean.name]:
            solution = solve(model, {**solution.params, mean.name: centre}, solution)
        drift, noise = mean.drift(solution)
        return drift if abs(drift) > noise else 0.0

    for _ in range(_MOST_ROUNDS):
        moved = False
        for mean in floors:
            centre = solution.params[mean.name]
            if step := drift_at(centre, mean):
                doubled = (centre + step * 2**count for count in range(_MOST_DOUBLINGS))
                far = next((end for end in doubled if drift_at(end, mean) * step <= 0), None)
                if far is None:
                    raise SolverError(f"No mean of {mean.feature} suits the floor on its variance.")
                if drift_at(far, mean):
                    root = brentq(drift_at, centre, far, (mean,), abs(step) * 1e-15, disp=False)
                    drift_at(root, mean)
                moved = True
        if not moved or len(floors) == 1:
            return solution
    raise SolverError("The means under the floors on the variances did not settle. State them.")
