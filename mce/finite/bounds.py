"""The lowest and highest value of a statistic over all distributions that meet the statements."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from mce.compiling.finite import Compiler, compile_finite, compile_measuring
from mce.compiling.model import Model, Params
from mce.errors import InputError, SolverError
from mce.finite.diagnosis import Diagnosis
from mce.language.lowering.parts import Caps
from mce.language.lowering.rows import as_fraction
from mce.language.text.resolving import as_statistic
from mce.language.usage_errors import brief
from mce.proof.extremes import reach
from mce.proof.faces import without_forced_zeros
from mce.proof.hull import Hull


def bounds(
    model: Model, params: Params, statistic: Any, compiler: Compiler = compile_finite
) -> tuple[Any, Any]:
    """Soft statements bound nothing, and the prior matters only to a Ratio."""
    statistic = as_statistic(statistic, model.space.names)
    if not any(isinstance(statement.parts[0], Caps) for statement in model.statements):
        model = replace(model, prior=None)
    feature, condition = as_fraction(statistic)
    features = [feature] if condition is None else [feature, condition]
    compiled = compile_measuring(compiler, model, params, features, statistic)
    compiled.ground.refuse_undefined(compiled.pieces)
    own = compiled.pieces[-len(features) :]
    hull = Hull(compiled.program.on_support())
    Diagnosis(compiled, "CLARABEL", hull).refuse_if_infeasible()
    hull.separate()  # leaves a feasible mix in the pool
    below = 0 if condition is None else own[1].start
    rows = range(own[0].start, own[0].start + own[0].count)
    try:
        ends = [reach(hull, row, below) for row in rows]
    except SolverError:  # on the boundary, outcomes that can have no mass still add their rounding
        hull = Hull(without_forced_zeros(hull.program, hull=hull)[0])
        hull.separate()
        ends = [reach(hull, row, below) for row in rows]
    if ends[0] is None:
        raise InputError(
            f"{brief(statistic)} is undefined: the statements leave its condition no probability."
        )
    lo, hi = np.array(ends).T
    return (lo, hi) if statistic.width else (float(lo[0]), float(hi[0]))
