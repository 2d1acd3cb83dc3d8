"""Equalities that repeat what the others say. Newton holds their multipliers at 0."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import scipy

from mce.program import Program
from mce.program.arrays import LAST_BITS, Array
from mce.program.outcomes import Block
from mce.program.program import COPIED_ENTRIES
from mce.solvers.newton.dual import evaluate
from mce.solvers.newton.quadratic import cholesky, solve_symmetric

# The share of a row's variance below which the Hessian cannot tell it from a dependent one.
_RESOLUTION = 1e-11
# A row that keeps this share of its variance in a plain Cholesky factor is clearly independent.
_INDEPENDENT = 1e-7
# The share of a feature's square that a long sum's rounding can leave when its mean is taken off.
_CANCELLED = 1e-10
NONE: Array = np.empty(0, dtype=np.intp)


def dependent_rows(program: Program, hessian: Array) -> Array:
    """Equality rows that are combinations of others, as far as this Hessian can tell.

    The Hessian loses whatever rounding had left in it of a constant feature.
    """
    if program.size * program.rows > COPIED_ENTRIES and program.batch == 1:
        _clear_constants(program, hessian[:, :, 0])
    rows, matrix = None, hessian[:, :, 0]
    if program.has_inequalities or program.variance is not None:
        rows = np.flatnonzero(program.equalities)
        matrix = matrix[rows[:, None], rows]
    factor = cholesky(matrix)
    if factor is not None:
        for root, variance in zip(factor.diagonal().tolist(), matrix.diagonal().tolist()):
            if not root * root > _INDEPENDENT * variance:
                break
        else:
            return NONE
    # Falling weights make the pivoting keep the constant row, and then earlier statements.
    weights = np.linspace(1, 0.3, len(matrix)) / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    scaled = matrix * weights * weights[:, None]
    if not np.isfinite(scaled).all():
        return NONE
    _, order, rank, _ = scipy.linalg.lapack.dpstrf(scaled, tol=_RESOLUTION)
    dependent = np.sort(order[rank:] - 1)
    return dependent if rows is None else rows[dependent]


def _clear_constants(program: Program, matrix: Array) -> None:
    """Features that are used in place are centred after they are summed, which is not exact."""
    centre = np.abs(program.centre[:, 0])
    faint = np.abs(matrix.diagonal()) < _CANCELLED * matrix[0, 0] * centre**2
    for row in np.flatnonzero(faint & program.equalities):
        unit = np.zeros((program.rows, 1))
        unit[row] = 1
        if max(program.outcomes.map(_largest_score, unit)) <= LAST_BITS * centre[row]:
            matrix[row] = matrix[:, row] = 0


class DeferredRows:
    """The dependent rows of a program that was solved without a Hessian, found on first use.

    `source` gives the program. It may be replaced by one that does not keep it in memory.
    """

    def __init__(self, program: Program, theta: Array) -> None:
        self.source: Callable[[], Program] | None = lambda: program
        self._theta, self._rows = theta.copy(), NONE

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.source is not None:
            program = self.source()
            with np.errstate(all="ignore"):
                hessian = cast(Array, evaluate(program, self._theta, curved=True).hessian)
                self._rows, self.source = dependent_rows(program, hessian), None
        return self._rows

    def __len__(self) -> int:
        return len(np.asarray(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (np.asarray(self),)


def truly_dependent(program: Program, hessian: Array, dependent: Array) -> bool:
    """Whether the dependence holds on every outcome, and not just where the mass lies now."""
    matrix = hessian[:, :, 0]
    others = program.equalities.copy()
    others[dependent] = False
    rows = np.flatnonzero(others)
    size = np.sqrt(np.maximum(matrix.diagonal(), 0))
    # One generic combination of the dependences tests them all.
    mix = np.zeros((program.rows, 1))
    mix[dependent, 0] = (2 + np.sin(dependent)) / np.where(size > 0, size, 1)[dependent]
    mix[rows] = -solve_symmetric(hessian[rows[:, None], rows, :1], matrix[rows] @ mix)
    largest = max(program.outcomes.map(_largest_score, mix))
    return largest <= _RESOLUTION * float(size @ abs(mix[:, 0]) + 1)


def _largest_score(block: Block, mix: Array) -> float:
    scores = np.abs(block.features.scores(mix))
    if block.log_prior.min() == -np.inf:
        scores = np.where(block.log_prior == -np.inf, 0, scores)
    return float(scores.max())
