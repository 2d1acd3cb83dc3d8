"""Polynomials on a grid in the plane, as an operator that works one axis at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from mce.program.features import Dense
from mce.quadrature.box.grid import powers


class Monomials(Dense):
    """The rows of `matrix` have these coefficients on the powers of the two axes' `offsets`.

    A score, or all means of products of two monomials, then take two small matrix products.
    """

    def __init__(
        self, matrix: np.ndarray, coefficients: np.ndarray, offsets: Sequence[np.ndarray]
    ) -> None:
        super().__init__(matrix)
        self._shape = coefficients.shape[1:]
        self._coefficients = coefficients.reshape(len(coefficients), -1)
        self._powers = [powers(nodes, 2 * size - 1) for nodes, size in zip(offsets, self._shape)]

    def scores(self, theta: np.ndarray) -> np.ndarray:
        if theta.shape[1] > 1:
            return super().scores(theta)
        (first, second), (rows, columns) = self._powers, self._shape
        terms = theta.T.dot(self._coefficients).reshape(self._shape)
        return first[:rows].T.dot(terms).dot(second[:columns]).reshape(-1, 1)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        if weights.shape[1] > 1:
            return super().gram(weights)
        first, second = self._powers
        means = first.dot(weights.reshape(first.shape[1], -1)).dot(second.T)
        products = means.take(_product_places(self._shape))
        return self._coefficients.dot(products).dot(self._coefficients.T)[:, :, None]


@cache
def _product_places(shape: tuple[int, int]) -> np.ndarray:
    """For each pair of monomials, the flat place of their product among twice the powers."""
    first, second = np.indices(shape).reshape(2, -1)
    places = first * (2 * shape[1] - 1) + second
    return np.add.outer(places, places)
