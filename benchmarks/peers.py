"""Each peer as its users call it, with features standardised where it needs that."""

from __future__ import annotations

import contextlib
import io
import warnings

import cvxpy as cp
import numpy as np
from ebal import ebal_bin
from entropy_pooling import ep
from ipfn.ipfn import ipfn
from statsmodels.emplike.descriptive import DescStatMV, DescStatUV


def by_hand(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The textbook CVXPY program on (features, outcomes), with any quadrature weights."""
    p = cp.Variable(features.shape[1])
    entropy = cp.sum(cp.entr(p)) if weights is None else cp.sum(cp.entr(p)) + np.log(weights) @ p
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cp.Problem(cp.Maximize(entropy), [cp.sum(p) == 1, features @ p == targets]).solve(
            "CLARABEL"
        )
    return p.value


def design(
    data: np.ndarray, targets: np.ndarray, standardise: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A row of ones above the features, and the matching targets."""
    matrix = np.empty((data.shape[1] + 1, len(data)))
    matrix[0], matrix[1:] = 1, data.T
    if standardise:
        mean, deviation = matrix[1:].mean(axis=1), matrix[1:].std(axis=1)
        matrix[1:] -= mean[:, None]
        matrix[1:] /= deviation[:, None]
        targets = (targets - mean) / deviation
    return matrix, np.r_[1, targets]


def pooling(
    data: np.ndarray, targets: np.ndarray, standardise: bool = False, at_most: int = 0
) -> np.ndarray:
    """entropy-pooling with L-BFGS-B. The last `at_most` targets are upper bounds."""
    return pooling_prepared(*design(data, targets, standardise), at_most)


def pooling_prepared(matrix: np.ndarray, sums: np.ndarray, at_most: int = 0) -> np.ndarray:
    """The same, from a matrix that is already in the layout that it wants."""
    size = matrix.shape[1]
    equal, prior = len(sums) - at_most, np.full((size, 1), 1 / size)
    bounded = (matrix[equal:], sums[equal:, None]) if at_most else (None, None)
    with np.errstate(all="ignore"):
        return ep(prior, matrix[:equal], sums[:equal, None], *bounded, method="L-BFGS-B")[:, 0]


def balancing(data: np.ndarray, targets: np.ndarray, standardise: bool = False) -> np.ndarray:
    """ebal's Newton kernel, without its data preparation, asked for our accuracy."""
    matrix, sums = design(data, targets, standardise)
    solver = ebal_bin(coefs=np.zeros(len(sums)), constraint_tolerance=1e-10, print_level=-1)
    with np.errstate(all="ignore"):
        return solver._eb(sums, matrix.T, np.full(len(data), 1 / len(data)))


def likelihood(data: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """statsmodels' empirical likelihood weights for a mean, or for several."""
    if data.ndim == 1:
        return DescStatUV(data).test_mean(targets, return_weights=True)[2].ravel()
    return DescStatMV(data).mv_test_mean(targets, return_weights=True)[2].ravel()


def fitting(shape: tuple[int, ...], margins: dict[tuple[int, int], np.ndarray]) -> np.ndarray:
    """ipfn from a uniform table, at a convergence rate of 1e-8."""
    axes, tables = [list(pair) for pair in margins], list(margins.values())
    start = np.full(shape, 1 / np.prod(shape))
    with contextlib.redirect_stdout(io.StringIO()):
        return ipfn(start, tables, axes, convergence_rate=1e-8, rate_tolerance=0).iteration()
