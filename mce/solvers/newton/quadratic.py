"""The Newton step: the minimiser of Φ's quadratic model, with the signs that inequalities need."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import scipy  # loads scipy.linalg on first use, which keeps `import mce` quick

from mce.program.arrays import Array

# Relative to the diagonal: enough to factor a singular Hessian, too little to slow Newton.
_RIDGE = 1e-14
# Up to this size, elimination across a batch beats one LAPACK call per member.
_VECTORISED_ROWS = 10
# From here LAPACK starts threads, and SciPy's would compete with NumPy's, which are running.
_THREADED_ROWS = 64
_MAX_PIVOTS = 400


Solver = Callable[[Array], Array]


def solve_symmetric(hessian: Array, right: Array) -> Array:
    """H⁻¹ right for each member, with a ridge wherever H is singular."""
    return factored(hessian)(right)


def factored(hessian: Array) -> Solver:
    """`solve_symmetric` for this H. A single member's is factored once for all its uses."""
    (rows, _, batch), ridge = hessian.shape, _RIDGE
    if not rows or (batch > 1 and rows <= _VECTORISED_ROWS):
        return partial(_eliminate, hessian)
    if batch > 1:
        return lambda right: np.hstack(
            [factored(hessian[..., [k]])(right[:, [k]]) for k in range(batch)]
        )
    if rows < _THREADED_ROWS:  # the usual case, in the fewest calls
        lapack = scipy.linalg.lapack
        factor, failed = lapack.dpotrf(hessian.T[0] * _ridged(rows))
        if not failed:
            return lambda right: lapack.dpotrs(factor, right)[0]
    matrix = hessian[:, :, 0].copy()
    diagonal = matrix.ravel()[:: rows + 1]
    while ridge < 1:
        diagonal *= 1 + ridge
        if (factor := cholesky(matrix)) is not None:
            return partial(_substitute, factor)
        np.maximum(diagonal, 1e-300, out=diagonal)
        ridge *= 100
    return lambda right: right / diagonal[:, None]


def _substitute(factor: Array, right: Array) -> Array:
    if len(factor) < _THREADED_ROWS:
        return scipy.linalg.lapack.dpotrs(factor, right)[0]
    substitute = scipy.linalg.blas.dtrsv
    return substitute(factor, substitute(factor, right[:, 0], trans=1))[:, None]


@cache
def _ridged(rows: int) -> Array:
    return 1 + _RIDGE * np.eye(rows, order="F")


def cholesky_solve(matrix: Array, right: Array) -> Array | None:
    """The solution for one column, or None if the matrix is not positive definite."""
    factor = cholesky(matrix)
    return None if factor is None else _substitute(factor, right)


def cholesky(matrix: Array) -> Array | None:
    """The upper factor, or None if the matrix is not positive definite."""
    if len(matrix) < _THREADED_ROWS:
        factor, failed = scipy.linalg.lapack.dpotrf(matrix)
        return None if failed else factor
    try:
        return np.linalg.cholesky(matrix).T
    except np.linalg.LinAlgError:
        return None


def _eliminate(hessian: Array, right: Array) -> Array:
    matrix, solution = hessian.copy(), right.copy()
    for k in range(len(matrix)):
        pivot = np.maximum(matrix[k, k], _RIDGE * hessian[k, k] + 1e-300)
        column = matrix[k + 1 :, k]
        matrix[k, k + 1 :] /= pivot
        solution[k] /= pivot
        matrix[k + 1 :, k + 1 :] -= column[:, None] * matrix[k, k + 1 :]
        solution[k + 1 :] -= column * solution[k]
    for k in range(len(matrix) - 1, 0, -1):
        solution[:k] -= matrix[:k, k] * solution[k]
    return solution


def times(hessian: Array, vector: Array) -> Array:
    if hessian.shape[2] == 1:
        return hessian[:, :, 0].dot(vector)
    return np.einsum("jkb,kb->jb", hessian, vector)


def bounded_step(hessian: Array, moments: Array, theta: Array, lower: Array, upper: Array) -> Array:
    """The step after which θ > 0 only where the model meets `lower`, and θ < 0 only at `upper`.

    This is an active-set method. It takes in every violated bound at once, and lets one go when
    its multiplier reaches 0. The model never rises, so the step is good even if cut short.
    """
    equal, noise = lower == upper, 1e-15 * np.abs(moments)
    side, step = np.where(equal, 1.0, np.sign(theta)), np.zeros(theta.shape)
    for _ in range(min(50 + 2 * len(theta), _MAX_PIVOTS)):
        aim = _step_on(side, hessian, moments, theta, np.where(side > 0, lower, upper))
        here, there = side * (theta + step), side * (theta + aim)
        crossing = ~equal & (there < 0)
        if crossing.any():
            shares = np.where(crossing, here / (here - there), 1)
            share = shares.min(axis=0)
            side = np.where(crossing & (shares <= share), 0, side)
            step = np.where(side == 0, -theta, step + share * (aim - step))
        else:
            step, share = aim, np.ones(1)
        reached = moments + times(hessian, step)
        violated = (reached < lower - noise).astype(float) - (reached > upper + noise)
        entering = (side == 0) & (violated != 0) & (share == 1)
        if not (entering.any() or crossing.any()):
            break
        side = np.where(entering, violated, side)
    return step


def _step_on(side: Array, hessian: Array, moments: Array, theta: Array, bound: Array) -> Array:
    """Meet the bounds of the rows with a side, and send the other multipliers to 0."""
    free = side != 0
    step = np.where(free, 0, -theta)
    right = np.where(free, bound - moments - times(hessian, step), 0)
    if theta.shape[1] == 1:
        rows = np.flatnonzero(free)
        step[rows] = solve_symmetric(hessian[rows[:, None], rows], right[rows])
        return step
    masked = np.where(free & free[:, None], hessian, np.eye(len(theta))[:, :, None])
    return step + solve_symmetric(masked, right)
