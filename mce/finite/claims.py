"""Measuring a claimed distribution on a finite space."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mce.compiling.finite import caps_of, compile_finite, sets_of
from mce.compiling.model import Model, Params
from mce.compiling.operators import Ground
from mce.errors import InputError
from mce.finite.solution import FiniteSolution
from mce.language.expression.nodes import Expression
from mce.program.arrays import Array
from mce.proof.optimality import is_optimal
from mce.results.verdict import ClaimFacts
from mce.spaces.measure import TINY_MASS, log_of
from mce.spaces.priors import excluded_values, log_weights, values_on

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
    log_p = _log_claim(ground, claim, p, mass, solution)
    return ClaimFacts(
        mass,
        None,
        ground.measure(p, model.total, lambda: log_p),
        float(model.direction.terms(log_p, solution._log_prior()).sum()),
        float(apart.sum() + stray / mass) / 2,
        _violations(model, ground, p.ravel(), q.ravel()),
        partial(_is_optimal, model, solution.params, log_p),
    )


def _is_optimal(model: Model, params: Params, log_p: Array, tol: float) -> bool:
    compiled = compile_finite(model, params)
    kept = compiled.ground.picked(log_p)
    return not compiled.sets and is_optimal(compiled.program, kept, tol)


def _log_claim(
    ground: Ground, claim: Any, p: Array, mass: float, solution: FiniteSolution
) -> Array:
    """The logarithms of the normalised claim `p`, also where it is too small for floats."""
    logs = log_of(p)
    if np.count_nonzero(p >= TINY_MASS) == ground.size:
        return logs
    with suppress(InputError):  # negative by a rounding, so no more is known than `p`
        own = log_weights(ground.space, claim, ground.params, what="claim")
        assert own is not None
        logs = np.where(p < TINY_MASS, ground.spread_out(own - np.log(mass), -np.inf), logs)
    if isinstance(claim, str | Expression) or hasattr(claim, "log_p"):
        return logs
    # A list of floats, or a function, can only say 0 for a mass that the solution knows to be tiny.
    return np.where((logs == -np.inf) & (solution.p < TINY_MASS), solution.log_p, logs)


def _violations(model: Model, ground: Ground, p: Array, q: Array) -> dict[int, float]:
    found = {}
    for position, (lo, hi) in caps_of(model, ground.params).items():
        beyond = np.maximum(lo * q - p, p - hi * q if hi < np.inf else 0)
        found[position] = float((beyond / np.maximum(np.maximum(p, q), 1e-300)).max())
    for position, made in sets_of(model, ground):
        from mce.solvers import conic

        found[position] = max(found.get(position, 0.0), conic.violation([made], p))
    return found
