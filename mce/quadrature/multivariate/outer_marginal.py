"""The density of a grid's first variable, as an expression that the one-variable rule can take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mce.language.expression.nodes import Applied, Expression, Variable, add
from mce.quadrature.algebra import product
from mce.quadrature.multivariate.cubature import Sums
from mce.quadrature.multivariate.grid import (
    FARTHEST,
    Grid,
    PatchPoints,
    freed,
    log_stretch,
    stretched,
    unstretched,
)

# Interpolation needs closer nodes than integration does.
_CLOSER, _DEGREE = 3, 9
# The marginal is followed this far past the nodes that its integral needs, in t/bend.
_FURTHER = 0.3


def outer_marginal(grids: Sequence[Grid], expression: Expression, log_mass: float) -> Expression:
    """The sum over the patches of a spline through the logarithms of their inner integrals."""
    from scipy.interpolate import make_interp_spline
    from scipy.special import logsumexp

    x, parts = Variable(grids[0].names[0]), []
    for grid in grids:
        first = np.arange(len(grid.names)) == 0
        wider = _FURTHER * grid.bend
        fine = replace(grid, lo=grid.lo - wider, hi=grid.hi + wider)
        fine = fine.scaled(np.where(first, 1 / _CLOSER, 1.0))
        t, log_masses = fine.axes[0], Sums.of([fine], expression, []).log_masses[0]
        log_masses = np.where(log_masses < np.inf, log_masses, -np.inf).reshape(len(t), -1)
        logs = logsumexp(log_masses, axis=1) - _log_widths(fine) - log_mass
        if (held := np.isfinite(logs)).sum() <= _DEGREE:
            continue
        lo, hi = (None if end is None else float(end[0]) for end in grid.patch[0])
        spline = make_interp_spline(t[held], logs[held], _DEGREE)
        curve = _LogDensity(
            spline, grid.centre[0], grid.shape[0, 0], grid.bend[0], grid.knees[0], (lo, hi)
        )
        distances = ([] if lo is None else [x - lo]) + ([] if hi is None else [hi - x])
        values = Expression("exp", (Applied("apply", tuple(distances or [x]), curve),))
        parts.append(product([*[distance >= 0 for distance in distances], values]))
    return add(*parts)


def _log_widths(grid: Grid) -> np.ndarray:
    """The first variable's own weight at each of its nodes."""
    t, scale, bend = grid.axes[0], grid.shape[0, 0], grid.bend[0]
    free = grid.centre[0] + scale * stretched(t, bend)
    line = tuple(None if end is None else end[:2] for end in grid.patch[0])
    points = PatchPoints(grid.names[:1], (line,), grid.knees, [free])  # type: ignore[arg-type]
    return points.log_jacobian + np.log(grid.step[0] * scale) + log_stretch(t, bend)


@dataclass(eq=False)
class _LogDensity:
    """A function of the distances from the finite ends, or of the variable if there are none."""

    spline: Any
    centre: float
    scale: float
    bend: float
    knee: float
    ends: tuple[float | None, float | None]
    smooth = True

    def __call__(self, *distances: np.ndarray) -> np.ndarray:
        (lo, hi), free = self.ends, distances[0]
        if lo is not None or hi is not None:
            logs = [np.log(np.maximum(distance, np.exp(-FARTHEST))) for distance in distances]
            free = freed(logs[0] - sum(logs[1:]), self.knee)
        t = unstretched((free - self.centre) / self.scale, self.bend)
        kept = t.clip(*self.spline.t[[0, -1]])
        # Past its nodes it keeps its value towards a finite end, and dies away towards the others.
        is_open = np.where(t < kept, lo is None and hi is None, lo is None or hi is None)
        slope = np.maximum(abs(self.spline(kept, 1)), 2 / self.bend)
        return self.spline(kept) - np.where(is_open, slope * abs(t - kept), 0.0)
