"""Measuring a claimed distribution on a finite space."""

from __future__ import annotations

from typing import Any

import numpy as np

from mce.compiling.finite import caps_of, sets_of
from mce.compiling.model import Model, Params
from mce.compiling.operators import Ground
from mce.finite.solution import FiniteSolution
from mce.program.arrays import Array
from mce.results.verdict import ClaimFacts
from mce.spaces.priors import values_on

# Negative values that add up to less than this are rounding.
_NEGLIGIBLE = 1e-13


def measure_claim(model: Model, claim: Any, params: Params, solution: FiniteSolution) -> ClaimFacts:
    ground = Ground(model.space, params)
    values = values_on(model.space, claim, params, "claim")
    stray = _outside_where(claim, ground)
    mass = float(values.sum()) + stray
    if np.minimum(values, 0).sum() < -_NEGLIGIBLE:
        lowest = int(values.argmin())
        return ClaimFacts(mass, f"{ground.describe(lowest)}, where it is {values[lowest]:.6g}")
    if not mass > 0:
        return ClaimFacts(mass)
    p, q = ground.spread_out(np.maximum(values, 0) / mass), solution.prior
    # Where mass outside the prior could lie elsewhere, every split of it is optimal.
    apart = np.abs(p - solution.p)[q > 0 if solution.is_split else ...]
    with np.errstate(all="ignore"):
        first, second = (p, q) if model.direction.name == "forward" else (q, p)
        objective = np.where(first > 0, first * np.log(first / second), 0).sum()
    return ClaimFacts(
        mass,
        None,
        ground.measure(p, model.total),
        float(objective),
        float(apart.sum() + stray / mass) / 2,
        _violations(model, ground, p.ravel(), q.ravel()),
    )


def _outside_where(claim: Any, ground: Ground) -> float:
    """The mass that an array puts on excluded outcomes. A formula is read only on those kept."""
    if ground.mask is None or not isinstance(claim, np.ndarray | list | tuple):
        return 0.0
    return float(np.nansum(np.abs(np.asarray(claim, dtype=float).ravel()[~ground.mask])))


def _violations(model: Model, ground: Ground, p: Array, q: Array) -> dict[int, float]:
    found = {}
    for position, (lo, hi) in caps_of(model, ground.params).items():
        beyond = np.maximum(lo * q - p, p - hi * q if hi < np.inf else 0)
        found[position] = float((beyond / np.maximum(np.maximum(p, q), 1e-300)).max())
    for position, made in sets_of(model, ground):
        from mce.solvers import conic

        found[position] = max(found.get(position, 0.0), conic.violation([made], p))
    return found
