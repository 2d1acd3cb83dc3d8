"""Many quadratic features at once, and their moments under a normal distribution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from mce.language.expression.nodes import Expression
from mce.quadrature.polynomial import Expansion

# A pivot below this share of its diagonal entry is the rounding error of 0.
_SINGULAR = 1e-14


class Normal(NamedTuple):
    """The distribution proportional to exp(vᵀFv), v = (1, x), and the logarithm of its integral."""

    mean: np.ndarray
    covariance: np.ndarray
    log_mass: float

    @classmethod
    def of(cls, form: np.ndarray) -> Normal | None:
        """None if the integral is infinite."""
        precision, slope = -2 * form[1:, 1:], 2 * form[0, 1:]
        factor, failed = scipy.linalg.lapack.dpotrf(precision, lower=True)
        if failed or not (factor.diagonal() ** 2 > _SINGULAR * precision.diagonal()).all():
            return None
        inverse = scipy.linalg.lapack.dtrtri(factor, lower=True)[0]
        shift = inverse @ slope
        volume = len(slope) * np.log(2 * np.pi) / 2 - np.log(factor.diagonal()).sum()
        log_mass = form[0, 0] + shift @ shift / 2 + volume
        return cls(inverse.T @ shift, inverse.T @ inverse, float(log_mass))

    def padded(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of v, and the outer product of its mean. Their sum is E(v vᵀ)."""
        mean, covariance = np.append(1.0, self.mean), np.zeros((len(self.mean) + 1,) * 2)
        covariance[1:, 1:] = self.covariance
        return covariance, np.outer(mean, mean)

    def distance_bounds(self, other: Normal) -> tuple[float, float]:
        """Bounds on the total variation, from the Hellinger distance."""
        ratios, basis = scipy.linalg.eigh(other.covariance, self.covariance)
        roots, shift = np.sqrt(ratios), basis.T @ (other.mean - self.mean)
        apart = np.log1p((roots - 1) ** 2 / (2 * roots)) / 2 + shift**2 / (4 + 4 * ratios)
        squared = -float(np.expm1(-apart.sum()))
        return squared, (squared * (2 - squared)) ** 0.5


@dataclass
class Forms:
    """Features vᵀFv with v = (1, x − origin). Row j of the sparse `matrix` is F_j, flattened."""

    matrix: Any
    size: int

    @classmethod
    def of(
        cls, features: Sequence[Expression], names: Sequence[str], origin: np.ndarray
    ) -> Forms | None:
        """None unless every feature is quadratic."""
        size, expand = len(names) + 1, Expansion.about(names, origin.tolist(), degree=2)
        rows, places, values = [], [], []
        for row, feature in enumerate(features):
            if (found := expand(feature)) is None:
                return None
            for monomial, value in found.items():
                i, j = (-1, -1, *monomial)[-2:]
                rows += [row, row]
                places += [(i + 1) * size + j + 1, (j + 1) * size + i + 1]
                values += [value / 2, value / 2]
        index = np.array([rows, places], dtype=int)
        matrix = scipy.sparse.csr_array((values, index), (len(features), size**2), float)
        matrix.eliminate_zeros()
        return cls(matrix, size)

    def combined(self, weights: np.ndarray) -> np.ndarray:
        terms = self.matrix.data * weights.repeat(np.diff(self.matrix.indptr))
        return np.bincount(self.matrix.indices, terms, self.size**2).reshape(self.size, self.size)

    def means(self, normal: Normal) -> np.ndarray:
        return self.matrix @ np.add(*normal.padded()).ravel()

    @cached_property
    def _blocks(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each form, the entries of v that it uses and its block on them."""
        blocks, matrix = [], self.matrix
        for start, stop in zip(matrix.indptr, matrix.indptr[1:]):
            pairs = np.divmod(matrix.indices[start:stop], self.size)
            used, places = np.unique(pairs, return_inverse=True)
            block = np.zeros((len(used), len(used)))
            block[tuple(places.reshape(2, -1))] = matrix.data[start:stop]
            blocks.append((used, block))
        return blocks

    def covariances(self, normal: Normal) -> np.ndarray:
        """Isserlis's theorem: Cov(vᵀAv, vᵀBv) = tr(A Σ B (2Σ + 4 m mᵀ))."""
        left, outer = normal.padded()
        right = 2 * left + 4 * outer
        columns = [
            self.matrix @ (left[:, at] @ block @ right[at]).ravel() for at, block in self._blocks
        ]
        return np.reshape(columns, (len(columns), len(columns)))

    def deviations(self, normal: Normal) -> np.ndarray:
        return np.sqrt(np.maximum(self.covariances(normal).diagonal(), 0.0))
