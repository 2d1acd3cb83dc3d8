"""Backward elimination of multipliers that only fit the rounding errors in their targets.

Where the optimum is on the edge of the dual's domain, as the normal is for four moments, any value
but 0 would ruin the tails. So the features that grow fastest go first.
"""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from mce.continuous.fitting import fit
from mce.continuous.polynomials import Basis
from mce.continuous.settings import SETTINGS
from mce.continuous.tilting import Tilted
from mce.program.arrays import EPSILON
from mce.quadrature.singularities import degree
from mce.solvers.newton.continuation import triangle_of
from mce.solvers.newton.quadratic import cholesky

_log = logging.getLogger(__name__)


def without_needless_rows(found: Tilted, basis: Basis) -> Tilted | None:
    """The fit with as many multipliers at 0 as leave their statements met; None if none can be."""
    system, table, theta = found.system, found.table, found.theta
    candidates = theta * (system.sd == 0)
    candidates[found.dependent] = 0.0
    (rows,) = candidates.nonzero()
    if basis.absorbed is not None or not 0 < len(rows) < len(table.places):
        return None
    allowed = (SETTINGS.needless * found.sizes + basis.noise)[rows]
    if _all_are_needed(found, rows, allowed):
        return None
    if not (needless := _needless(found, rows, allowed, basis.mixing is not None)).any():
        return None
    _log.debug("backward elimination")
    idle = (theta == 0) & (system.sd == 0)
    idle[rows[needless]] = True
    lean = fit(system.without(idle), table, theta)
    miss = abs(system.misses(table.origin, lean.theta, lean.means))[rows]
    if lean.ending == "unreachable" or not (miss <= 2 * allowed).all():
        return None
    lean = replace(lean, system=system, dependent=found.dependent)
    return without_needless_rows(lean, basis) or lean  # terms of the second order may hide more


def _all_are_needed(found: Tilted, rows: np.ndarray, allowed: np.ndarray) -> bool:
    """No mean moves by less than the covariance's least eigenvalue times a lost multiplier."""
    operator = found.table.with_constant(slice(None) if len(rows) == len(found.theta) else rows)
    gram, squares = (
        operator.gram(found.curvature[:, None])[:, :, 0],
        found.sizes[rows] ** 2 + 1e-300,
    )
    diagonal = np.einsum("ii->i", gram)[1:]  # a view
    rounding = 1e3 * EPSILON * diagonal.dot(1 / squares)
    diagonal -= squares * max(rounding, (allowed / abs(found.theta[rows] * squares)).max())
    return cholesky(gram) is not None


def _needless(found: Tilted, rows: np.ndarray, allowed: np.ndarray, by_degree: bool) -> np.ndarray:
    """Which of the rows could together lose their multipliers, judged to the first order."""
    sizes, weights, dropped = found.sizes[rows] + 1e-300, found.curvature, np.zeros(len(rows), bool)
    features = found.table.features[rows] / sizes[:, None]
    features -= (features @ weights / weights.sum())[:, None]
    theta, allowed = found.theta[rows] * sizes, allowed / sizes
    if not np.isfinite(triangle := triangle_of(features, weights)).all():
        return dropped
    # Dropping a row changes θ·means by this much, or by more if others go too.
    losses = np.zeros(len(rows))
    if triangle.diagonal().all():
        losses = theta**2 / (np.linalg.inv(triangle) ** 2).sum(axis=1)
    # In Newton's basis all polynomials have one size, and only their degrees tell them apart.
    degrees = [degree(found.system.features[row]) if by_degree else 0 for row in rows.tolist()]
    for at in np.lexsort([abs(features).max(axis=1), np.nan_to_num(degrees, posinf=0)])[::-1]:
        trial = dropped | (np.arange(len(rows)) == at)
        if losses[at] > 4 * abs(theta[trial]) @ allowed[trial]:
            continue
        lost, kept = triangle[:, trial] @ theta[trial], np.linalg.qr(triangle[:, ~trial])[0]
        if (abs(triangle.T @ (lost - kept @ (kept.T @ lost))) <= allowed)[trial].all():
            dropped = trial
    return dropped
