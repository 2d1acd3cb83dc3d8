"""Quadrature rules on the unit interval."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre


class CellRule(NamedTuple):
    """Nodes and weights in two versions: [0] for any cell, [1] for one that touches a cut at 0.

    `probes` turn a cell's masses into two middle and the two highest Legendre coefficients.
    """

    nodes: np.ndarray
    weights: np.ndarray
    probes: np.ndarray


@cache
def gauss(size: int = 16) -> CellRule:
    """The rule on which problems are solved."""
    return _rule([legendre.leggauss(size)] * 2)


@cache
def closed(size: int = 20) -> CellRule:
    """Lobatto's rule, or Radau's beside a cut. Their end nodes leave a jump nowhere to hide."""
    basis = legendre.Legendre.basis
    last = basis(size - 1)
    lobatto = np.concatenate([[-1.0], _zeros(last.deriv()), [1.0]])
    radau = np.append(_zeros(basis(size) - last)[:-1], 1.0)
    return _rule(
        [
            (lobatto, 2 / (size * (size - 1) * last(lobatto) ** 2)),
            (radau, (1 + radau) / (size * last(radau)) ** 2),
        ]
    )


def _zeros(polynomial: legendre.Legendre) -> np.ndarray:
    zeros = np.sort(polynomial.roots().real)
    return zeros - polynomial(zeros) / polynomial.deriv()(zeros)


def _rule(versions: list[tuple[np.ndarray, np.ndarray]]) -> CellRule:
    nodes, weights = np.array(versions).transpose(1, 0, 2)
    degrees = nodes.shape[1] - np.array([8, 7, 2, 1])
    probes = legendre.legvander(nodes, degrees[-1])[..., degrees] * (2 * degrees + 1)
    return CellRule((nodes + 1) / 2, weights / 2, probes)
