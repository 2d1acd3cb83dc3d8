"""Handing a program to a CVXPY solver."""

from __future__ import annotations

from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC

from mce.errors import InputError, suggestion
from mce.limits import MAX_CONIC_ENTRIES
from mce.program import Program
from mce.program.arrays import Array
from mce.program.outcomes import Block


@cache
def solver_named(name: str) -> str:
    """CVXPY's name for an installed solver with exponential cones."""
    known = SOLVER_MAP_CONIC.get(name.upper())
    if known is not None and _usable(known):
        return name.upper()
    usable = [other for other, solver in SOLVER_MAP_CONIC.items() if _usable(solver)]
    raise InputError(
        f"{name!r} is not an installed CVXPY solver with exponential cones."
        f"{suggestion(name, usable)} Those installed are {', '.join(usable)}."
    )


def _usable(solver: Any) -> bool:
    return cp.ExpCone in solver.SUPPORTED_CONSTRAINTS and solver.is_installed()


def run(problem: cp.Problem, solver: str, step: float = 0.8, is_retry: bool = False) -> bool:
    """Solve as tightly as the solver allows, and say whether it left values to be judged."""
    options: dict[str, Any] = {}
    if solver == "CLARABEL":
        options = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-12)
        options |= {"max_step_fraction": step, "static_regularization_constant": 1e-12}
        options["accept_unknown"] = True
        if is_retry:  # short steps switch to a dual scaling, which stalls when most masses are 0
            options["min_switch_step_length"] = 1e-3
    elif solver == "SCS":
        options = {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 50_000}
    # Not `solve`, which warns of inaccuracy: the certificate measures that, and a filter for the
    # warning would reach every thread.
    try:
        data, chain, inverse = problem.get_problem_data(solver, solver_opts=options)
        raw = chain.solve_via_data(problem, data, warm_start=False, solver_opts=options)
    except cp.SolverError:
        return False
    solution = chain.invert(raw, inverse)
    if solution.status in cp.settings.ERROR:
        return False
    with np.errstate(all="ignore"):
        problem.unpack(solution)
    return all(variable.value is not None for variable in problem.variables())


def value_of(problem: cp.Problem) -> float:
    return np.asarray(problem.value, dtype=float).item()


def gathered(program: Program) -> Block:
    """All outcomes as one dense block."""
    if not program.outcomes.in_memory:
        raise InputError("The conic engine needs the rows in memory; these are on a cluster.")
    if program.size * program.rows > MAX_CONIC_ENTRIES:
        raise InputError(
            f"The conic engine takes at most {MAX_CONIC_ENTRIES:,} coefficients, and this problem "
            f'has {program.size * program.rows:,}. Use method="newton".'
        )
    return program.outcomes.merged()


def matrix_of(block: Block) -> Array:
    return block.features.columns(slice(None))
