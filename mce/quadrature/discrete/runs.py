"""Quadrature for a run of equally spaced points: a few of them, weighted, stand for all.

The nodes are those of Lobatto's rule for the discrete Chebyshev (Gram) polynomials, rounded to the
run, and the weights sum every polynomial through them exactly. So each node is a real outcome.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from mce.quadrature.verifier.interpolants import controls

# A longer run has the rule of this one: the two differ by less than a rounding.
LONGEST = 2.0**53
# Of the Legendre coefficients, two in the middle and the two highest.
_PROBED = [-8, -7, -2, -1]


class Run(NamedTuple):
    """`positions` lie in [0, 1], from the first point to the last, and `weights` sum to 1.

    From the masses at the nodes, `series` gives all the Legendre coefficients, and `probes` a few.
    For `controls`, see the function of that name.
    """

    positions: np.ndarray
    weights: np.ndarray
    series: np.ndarray
    probes: np.ndarray
    controls: np.ndarray


def longest_listed(order: int) -> int:
    """Up to this many points, rounding the nodes could make a weight negative."""
    return max(2 * order, order**2 // 9)


@lru_cache(maxsize=4096)
def run(order: int, count: float) -> Run:
    """The rule for a run too long to list; or Gauss's, for the infinitely many of an interval."""
    nodes, weights = legendre.leggauss(order) if count == math.inf else _lobatto(order, count)
    weights, transform = (
        weights / weights.sum(),
        np.linalg.inv(legendre.legvander(nodes, order - 1)),
    )
    series = (transform / weights).T
    probes = series.take(_PROBED, axis=1, mode="wrap")
    return Run((nodes + 1) / 2, weights, series, probes, controls(nodes, transform))


def _lobatto(order: int, count: float) -> tuple[np.ndarray, np.ndarray]:
    degrees = np.arange(1.0, order)
    squares = degrees**2 * (count**2 - degrees**2) / ((4 * degrees**2 - 1) * (count - 1) ** 2)
    # The last entry of the Jacobi matrix is set so that both ends are eigenvalues.
    ratio = 1.0
    for square in squares[:-1]:
        ratio = 1 - square / ratio
    jacobi = np.diag(np.sqrt(np.append(squares[:-1], ratio)), -1)
    half, steps = (count - 1) / 2, np.sqrt(squares)
    nodes = np.round((np.linalg.eigvalsh(jacobi) + 1) * half) / half - 1
    nodes[[0, -1]] = -1.0, 1.0
    gram = [np.ones(order), nodes / steps[0]]
    for degree in range(1, order - 1):
        gram.append((nodes * gram[-1] - steps[degree - 1] * gram[-2]) / steps[degree])
    return nodes, np.linalg.solve(gram, np.eye(order)[0])


def partial_sums(series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """From Legendre series P, a column each: those of step·(P(−1) + P(−1 + step) + ... + P(u)).

    This is the Euler–Maclaurin formula, which ends for a polynomial. A step of 0 gives integrals.
    """
    from scipy.special import bernoulli

    order, numbers = len(series), bernoulli(len(series) + 1)
    sums, slope = legendre.legint(series), legendre.legder(series)
    sums[:order] += steps / 2 * series
    for power in range(2, order + 1, 2):
        sums[: len(slope)] += numbers[power] / math.factorial(power) * steps**power * slope
        slope = legendre.legder(slope, 2)
    sums[0] += steps * legendre.legval(-1.0, series) - legendre.legval(-1.0, sums)
    return sums
