"""Proportional fitting of a kernel that is given by its logarithms, which may span thousands.

A quadrature rule gives its outer nodes masses like 1e-20. Their factors shape the density between
the nodes, so the rarest row and column are met as closely as the commonest.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from mce.program.arrays import EPSILON, Array
from mce.solvers.newton.quadratic import cholesky
from mce.solvers.newton.sweeping import TwoWaySweeps, schur_complement

# The times that factors are absorbed into the kernel, and the most steps before each.
_ROUNDS, _STEPS = 3, 16
_ACCURACY = 1e-13
# No entry is left below exp of this times its row and column: subnormals make BLAS very slow.
_FAINTEST = -150.0
# A kernel whose logarithm varies by less than this needs no flatter one to start from.
_FLAT = 8.0
# Keeps the projection finite where the kernel falls apart into blocks.
_RIDGE = 1e-9


@dataclass
class Scaling:
    """exp(kernel + α_i + β_j), with α chosen to meet the rows' sums. All inputs are logarithms."""

    kernel: Array
    rows: Array
    columns: Array | None
    beta: Array

    def __post_init__(self) -> None:
        logs = self.kernel + self.beta
        top = logs.max(axis=1, keepdims=True)
        floor = _FAINTEST if self.columns is None else _FAINTEST + self.columns
        shares = np.exp(np.maximum(logs - top, floor))
        totals = shares.sum(axis=1, keepdims=True)
        self.given_row, self.alpha = shares / totals, self.rows - (top + np.log(totals))[:, 0]
        self._masses = np.exp(self.rows)[:, None] * self.given_row
        self._sums = self._masses.sum(axis=0)
        self.miss = 0 * self.beta if self.columns is None else self.columns - np.log(self._sums)

    @cached_property
    def is_met(self) -> bool:
        size = np.abs(self.beta) + np.abs(self.alpha) @ self._masses / self._sums + 16
        return bool((np.abs(self.miss) <= 64 * EPSILON * size).all())

    @property
    def log_partition(self) -> float:
        """The greatest mean of the kernel plus entropy, up to a constant."""
        value = -np.exp(self.rows) @ (self.alpha - self.rows)
        return float(value if self.columns is None else value - np.exp(self.columns) @ self.beta)

    def fitted(self) -> Scaling:
        """The scaling that meets the columns' sums too, or the nearest found."""
        assert self.columns is not None
        found, targets = self, np.exp(self.columns)
        for _ in range(_ROUNDS):
            if found.is_met or not np.isfinite(found.miss).all():
                break
            sweeps = TwoWaySweeps(found._masses, np.exp(self.rows), targets)
            beta = found.beta + sweeps.converge(_ACCURACY, _STEPS, before_newton=0)[0].x
            # A constant in β changes no mass. It is taken out, since a large one would cost digits.
            found = replace(self, beta=beta - targets @ (beta - self.columns))
        return found

    def projection(self, features: Array) -> tuple[Array, Array]:
        """What functions of the row and of the column leave of each feature; and dβ/dθ."""
        rest = features - np.einsum("kij,ij->ki", features, self.given_row)[:, :, None]
        slopes = np.zeros((len(features), len(self.beta)))
        if self.columns is None:
            return rest, slopes
        hessian = schur_complement(self._masses * np.exp(-self.rows / 2)[:, None])
        factor = cholesky(hessian + np.diag(_RIDGE * self._sums)), False
        for _ in range(2):  # the second undoes the ridge's bias
            right = np.einsum("kij,ij->jk", rest, self._masses)
            fitted = scipy.linalg.cho_solve(factor, right, check_finite=False).T
            rest -= fitted[:, None, :] - (fitted @ self.given_row.T)[:, :, None]
            slopes -= fitted
        return rest, slopes


def scale(kernel: Array, rows: Array, columns: Array | None, start: Array | None) -> Scaling:
    """The scaling that meets both sums, or the nearest found. `start` is a guess at β."""
    if columns is None:
        return Scaling(kernel, rows, None, np.zeros(kernel.shape[1]))
    if start is not None and (found := Scaling(kernel, rows, columns, start).fitted()).is_met:
        return found
    # Halving the kernel halves the factors, but for the part that the sums themselves ask for.
    finite = np.where(kernel > -np.inf, kernel, 0.0)
    varying = finite - finite.mean(axis=0) - finite.mean(axis=1, keepdims=True)
    halvings = int(np.clip(np.ceil(np.log2(np.ptp(varying) / _FLAT + 1e-300)), 0, 40))
    beta = -finite.mean(axis=0) / 2**halvings
    for level in range(halvings, -1, -1):
        found = Scaling(kernel / 2**level, rows, columns, columns + beta).fitted()
        if not np.abs(found.miss).max() < 1:  # a steeper kernel would fare worse still
            return Scaling(kernel, rows, columns, columns + 2**level * (found.beta - columns))
        beta = 2 * (found.beta - columns)
    return found
