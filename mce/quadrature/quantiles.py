"""The quantiles of an expression, by a search on its tail probabilities."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mce.errors import SolverError
from mce.language.expression.nodes import Expression
from mce.language.usage_errors import brief
from mce.quadrature.intervals import enclose
from mce.quadrature.preparing import prepare
from mce.quadrature.singularities import degree

if TYPE_CHECKING:
    from mce.quadrature.density import Density

# It puts a level that the cdf holds over a gap at the gap's start.
SLACK = 1e-13


def weighted_quantiles(values: np.ndarray, masses: np.ndarray, levels: list[float]) -> list[float]:
    """The masses sum to about 1. Levels past 0 and 1 give the extremes."""
    order = values.argsort()
    return values[order[np.searchsorted(masses[order].cumsum()[:-1], levels)]].tolist()


def quantile_of(density: Density, feature: Expression, level: float) -> float:
    from scipy.optimize import brentq

    def chance(event: Expression) -> float:
        return density.mean(prepare(event))

    def excess(value: float) -> float:
        if level > 0.5:  # the smaller tail has more digits
            return (1 - level) * (1 + SLACK) - chance(feature > value)
        return chance(feature <= value) - level * (1 - SLACK)

    if not feature.names:
        return float(feature)
    (values, masses), margin = density.at_nodes(feature), min(level, 1 - level) / 2
    if not margin:
        sign = 1.0 if level == 0 else -1.0
        return sign * _least(density, feature if level == 0 else -feature, (sign * values).min())
    lo, middle, hi = weighted_quantiles(values, masses, [level - margin, level, level + margin])
    may_be_atom = np.count_nonzero(values == middle) > 1 or not density.domain.is_plain
    if may_be_atom and excess(middle) >= 0 and chance(feature < middle) < level - SLACK:
        return middle
    # The nodes may not reach so far into a tail.
    step, tolerance = max(hi - lo, 1e-3 * (abs(lo) + abs(hi)), 1e-300), 1e-14 * (hi - lo)
    while excess(lo) >= 0:
        lo, hi, step, tolerance = lo - step, lo, 4 * step, 0.0
    while excess(hi) < 0:
        lo, hi, step, tolerance = hi, hi + step, 4 * step, 0.0
    root = brentq(excess, lo, hi, xtol=max(tolerance, 1e-60), rtol=1e-13, maxiter=500)
    # At an atom the cdf jumps, and the root is only next to it.
    atoms = np.append(values, np.round(root))
    atoms = atoms[abs(atoms - root) <= 2 * tolerance + 2e-13 * abs(root)]
    return float(atoms[0]) if len(atoms) else root


def _least(density: Density, feature: Expression, seen: float) -> float:
    """The feature's least value where there is mass, given the least at a node."""
    if density.within(prepare(feature < seen - 1e-12 * abs(seen))) is None:
        return float(seen)
    bound = float(enclose(feature, dict(zip(density.domain.names, density.domain.ends)))[0])
    # The bound counts if the mass comes all but up to it.
    near = bound + 1e-9 * (seen - bound) if bound > -np.inf else -1e6 * (1 + abs(seen))
    is_decisive = bound > -np.inf or degree(feature) < np.inf
    if is_decisive and density.within(prepare(feature < near)) is not None:
        return bound
    raise SolverError(
        f"The extreme of {brief(feature)} could not be found. Ask for a nearby level."
    )
