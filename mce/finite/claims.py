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
from mce.spaces.priors import excluded_values, values_on

# Negative values that add up to less than this are rounding.
_NEGLIGIBLE = 1e-13


def measure_claim(model: Model, claim: Any, params: Params, solution: FiniteSolution) -> ClaimFacts:
    ground = Ground(model.space, params)
    values = values_on(model.space, claim, params, "claim")
    outside = excluded_values(model.space, claim, params)
    with np.errstate(over="ignore", invalid="ignore"):
        stray = float(outside.sum())
        mass = float(values.sum()) + stray
    if outside.min(initial=0) < -_NEGLIGIBLE:
        return ClaimFacts(mass, "an outcome that where= leaves out")
    if np.clip(values, -1, 0).sum() < -_NEGLIGIBLE:
        lowest = int(values.argmin())
        return ClaimFacts(mass, f"{ground.describe(lowest)}, where it is {values[lowest]:.6g}")
    if not 0 < mass < np.inf:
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


def _violations(model: Model, ground: Ground, p: Array, q: Array) -> dict[int, float]:
    found = {}
    for position, (lo, hi) in caps_of(model, ground.params).items():
        beyond = np.maximum(lo * q - p, p - hi * q if hi < np.inf else 0)
        found[position] = float((beyond / np.maximum(np.maximum(p, q), 1e-300)).max())
    for position, made in sets_of(model, ground):
        from mce.solvers import conic

        found[position] = max(found.get(position, 0.0), conic.violation([made], p))
    return found
