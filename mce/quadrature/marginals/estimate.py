"""How well a product of two axes integrates some masses, and the axes that would do better."""

from __future__ import annotations

import numpy as np

from mce.quadrature.marginals.axis import FAINT, ORDER, Axis
from mce.quadrature.marginals.grid import PinnedGrid

# The relative error in a panel or a line of nodes, however rare: with few nodes, and with more.
_FINE, _COARSE, _FEW_NODES = 1e-9, 1e-3, 260
# A panel or a line need not be resolved if it has less than this share of a faint tail's mass.
_RARE = 1e-8
# The ridge must be followed as far as its nodes have this share, with so many nodes to its width.
_COUNTS, _PER_WIDTH = 1e-13, 2.5


class PinnedEstimate:
    """For each axis: its panels' shares of the error and relative errors, and its nodes' shares."""

    def __init__(self, grid: PinnedGrid, table: np.ndarray, log_masses: np.ndarray) -> None:
        self._axes, self.masses = grid.axes, np.exp(np.maximum(log_masses, -600.0))
        self._log_masses = log_masses
        # The last row is for the entropy, and for the poles of the factors.
        stated = np.add.outer(*[axis.log_density for axis in grid.axes])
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
        is_fine = max(map(len, self._axes)) < _FEW_NODES or self._axes[0].faint < FAINT
        allowed, axes = max(_FINE if is_fine else _COARSE, tolerance), []
        for at, axis in enumerate(self._axes):
            flags = (self._shares[at] > tolerance / 4) | (self._relative[at] > allowed)
            strides = axis.strides(self._profiles[at], tolerance / 4)
            if axis.marginal is None:  # every row must end within the panels, however rare
                strides = np.maximum(strides, axis.strides(self._conditionals(), allowed))
            # With many nodes, none can be spared for rare events.
            is_tight = axis.marginal is not None and not is_fine and flags.any()
            dropped = is_tight and axis.negligible(self._profiles[at], tolerance / 40)
            axes.append(axis.refined(flags, strides, dropped))
        return axes

    def _conditionals(self) -> np.ndarray:
        """The most that any row gives to each column."""
        rows = self.masses.sum(axis=1, keepdims=True) + _RARE * self._axes[0].faint
        return (self.masses / rows).max(axis=0)

    @property
    def nodes_needed(self) -> float:
        """At least how many an axis takes, from the curvature of the dependence along its ridge."""
        logs, rows = self._log_masses, np.flatnonzero(self._profiles[0] > _COUNTS)
        rows = rows[rows % ORDER > 0]  # each is compared with its neighbour in the same panel
        columns = self.masses.argmax(axis=1)[rows]
        columns += columns % ORDER == 0
        here, before = (logs[at, columns] - logs[at, columns - 1] for at in (rows, rows - 1))
        widths = np.sqrt(np.nan_to_num(abs(here - before), posinf=0.0))
        return _PER_WIDTH * float(widths.sum())


def _relative(axis: Axis, other: Axis, errors: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Each panel's error as a share of a pinned line across it, or of its own pinned mass."""
    worst, rare = np.zeros(len(axis.panels)), _RARE * axis.faint
    if other.marginal:
        worst = (errors / (masses.sum(axis=0) + rare)).max(axis=1)
    if axis.marginal:
        held = masses.sum(axis=1).reshape(-1, ORDER).sum(axis=1)
        worst = np.maximum(worst, errors.sum(axis=1) / (held + rare) * axis.is_inner)
    return worst
