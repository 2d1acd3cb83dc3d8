"""How well a product of two axes integrates some masses, and the axes that would do better."""

from __future__ import annotations

import numpy as np

from mce.quadrature.marginals.axis import ORDER, Axis
from mce.quadrature.marginals.grid import PinnedGrid

# Up to this many nodes on an axis, even far tails are resolved, so that rare events keep digits.
_SPARE_NODES = 260
# The relative error in a panel or a line of nodes, with nodes to spare and without; and the mass
# that is left past the last panel with nodes to spare.
_FINE, _COARSE, _FAR_TAIL = 1e-9, 1e-3, 1e-22


class PinnedEstimate:
    """For each axis: its panels' shares of the error and relative errors, and its nodes' shares."""

    def __init__(self, grid: PinnedGrid, table: np.ndarray, log_masses: np.ndarray) -> None:
        self._axes, self.masses = grid.axes, np.exp(np.maximum(log_masses, -600.0))
        # The last row is for the entropy, and for the poles of the factors.
        stated = np.nan_to_num(np.add.outer(*[axis.log_density for axis in grid.axes]), neginf=0.0)
        rest = np.where(log_masses > -np.inf, log_masses - grid.log_weights - stated, 0.0)
        rows = [self.masses, *(self.masses * table), self.masses * (1 + stated**2 + rest**2)]
        sizes = [abs(row) for row in rows]
        self._shares, self._relative, self._profiles = [], [], []
        for at, (axis, other) in enumerate([grid.axes, grid.axes[::-1]]):
            profiles = np.array([size.sum(axis=1 - at) for size in sizes])
            totals = profiles.sum(axis=1, keepdims=True) + 1e-300
            errors = np.array([axis.errors(row.T if at else row) for row in rows])
            self._shares.append((errors.sum(axis=2) / totals).max(axis=0))
            self._profiles.append((profiles / totals).max(axis=0))
            masses = self.masses.T if at else self.masses
            self._relative.append(_relative(axis, other, errors[0], masses))

    @property
    def error(self) -> float:
        return float(sum(shares.sum() for shares in self._shares))

    @property
    def beyond(self) -> float:
        return float(sum(axis.tails(p)[0].sum() for axis, p in zip(self._axes, self._profiles)))

    def refined(self, tolerance: float) -> list[Axis]:
        spare, axes = max(map(len, self._axes)) < _SPARE_NODES and tolerance < _FINE, []
        allowed = max(_FINE if spare else _COARSE, tolerance)
        is_resolved = max(relative.max() for relative in self._relative) < 10 * _COARSE
        for at, axis in enumerate(self._axes):
            flags = (self._shares[at] > tolerance / 4) | (self._relative[at] > allowed)
            strides = axis.strides(self._profiles[at], tolerance / 4)
            if axis.marginal is None:  # every row must end within the panels, however rare
                strides = np.maximum(strides, axis.strides(self._conditionals(), allowed))
            elif spare:
                strides = np.maximum(strides, axis.strides(np.exp(axis.log_masses), _FAR_TAIL))
            # Panels are added only to a rule that resolves what it has, so that they start well.
            axes.append(axis.refined(flags, strides if is_resolved or not flags.any() else 1.0))
        return axes

    def _conditionals(self) -> np.ndarray:
        """The most that any row gives to each column."""
        held = self.masses[self._axes[0].log_masses > -np.inf]
        return (held / held.sum(axis=1, keepdims=True)).max(axis=0)


def _relative(axis: Axis, other: Axis, errors: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Each panel's error as a share of a pinned line across it, or of its own pinned mass."""
    worst = np.zeros(len(axis.panels))
    if other.marginal:
        lines = np.where(other.log_masses > -np.inf, masses.sum(axis=0), np.inf)
        worst = (errors / lines).max(axis=1)
    if axis.marginal:
        held = masses.sum(axis=1).reshape(-1, ORDER).sum(axis=1)
        worst = np.maximum(worst, errors.sum(axis=1) / (held + 1e-200) * axis.is_inner)
    return worst
