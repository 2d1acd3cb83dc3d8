"""The distribution of one variable, held as a Legendre series in each cell of a mesh."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from mce.quadrature.distribution import Piecewise
from mce.quadrature.mesh.cells import Mesh
from mce.quadrature.mesh.gauss import gauss
from mce.quadrature.mesh.nodes import Nodes

_TERMS = 40
# A cell over which the log density varies by more is halved, so that tails keep their digits.
_STEEPEST = 8.0


class Marginal(Piecewise):
    """The distribution of a mesh's outer variable. A cell holds x = anchor + unit·distance."""

    def __init__(self, mesh: Mesh, log_masses: Callable[[Nodes], np.ndarray]) -> None:
        rule, support = gauss(_TERMS), mesh.extent()
        for _ in range(16):
            nodes = Nodes.of(mesh, rule, precise=True)
            mass = np.exp(log_masses(nodes))
            mass = mass.reshape(len(mesh), _TERMS, -1).sum(axis=2) / rule.weights[0]
            steep = mass.max(axis=1) > np.exp(_STEEPEST) * mass.min(axis=1) + 1e-290
            flags = (steep & (mesh.lo[:, 0] > -np.inf))[:, None] & mesh.splittable
            if mesh.dimension == 2 or not flags.any() or len(mesh) > 2000:
                break
            mesh = mesh.refined(flags)
        mesh, mass = nodes.mesh.take(mass.any(axis=1)), mass[mass.any(axis=1)]
        start, _, sign, length, _ = mesh.arms[mesh.patch, 0].T
        mass = np.where(sign[:, None] > 0, mass, mass[:, ::-1]) * rule.weights[0]
        basis = legendre.legvander(2 * rule.nodes[0] - 1, _TERMS - 1) * (np.arange(_TERMS) + 0.5)
        self._anchor, self._lo, self._hi = (
            mesh.cuts[start.astype(int)],
            mesh.lo[:, 0],
            mesh.hi[:, 0],
        )
        self._unit = sign * np.where(length < np.inf, length, mesh.frame.scale[0])
        ends = np.sort(self._anchor + self._unit * np.exp([self._lo, self._hi]), axis=0)
        super().__init__(mesh.region.domain.names[0], support, ends, (mass @ basis).T / mass.sum())

    def _position(
        self, piece: np.ndarray, x: np.ndarray, side: int
    ) -> tuple[np.ndarray, np.ndarray]:
        lo, hi, unit = self._lo[piece], self._hi[piece], self._unit[piece]
        distance, touching = abs((x - self._anchor[piece]) / unit), lo == -np.inf
        t = np.where(touching, distance / np.exp(hi), (np.log(distance) - lo) / (hi - lo))
        rate = 2 / abs(unit) / np.where(touching, np.exp(hi), distance * (hi - lo))
        return np.sign(unit) * (2 * np.nan_to_num(t).clip(0, 1) - 1), np.nan_to_num(rate)
