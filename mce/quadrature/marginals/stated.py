"""A stated marginal as a density, and the panels on which it is first integrated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mce.errors import InputError, SolverError
from mce.language.expression.nodes import Expression
from mce.language.usage_errors import brief
from mce.quadrature.marginals.panels import Panels
from mce.quadrature.points import Points, Split
from mce.quadrature.polynomial import affine
from mce.quadrature.rule import Density, Domain, density_for
from mce.quadrature.singularities import critical

# A marginal whose integral is this near to 1 is divided by it; one further off is a slip.
_NORMALISED = 1e-6
# The first panels leave out this much mass, and meet the rest to a hundredth of it.
_FIRST_TAIL = 1e-6
_MOST_PANELS = 200


def stated_density(
    source: Any, name: str, ends: tuple[float, float], params: Mapping[str, Any] | None
) -> Density:
    what = f"marginal of {name}"
    with np.errstate(all="ignore"):
        density = density_for(source, Domain((name,), (ends,)), params, what)
        for fault, at in (
            ("undefined", density.undefined_at()),
            ("negative", density.negative_at(0)),
        ):
            if at is not None:
                raise InputError(f"The {what} is {fault} at {at}. It must be a density.")
        if not abs(density.mass - 1) <= _NORMALISED:
            raise InputError(
                f"The {what} integrates to {density.mass:.8g} from {ends[0]:g} to {ends[1]:g}, and "
                f"not to 1. Divide it by its integral, or give {name} its whole range."
            )
    return density


def log_pdf(marginal: Density, nodes: Split) -> np.ndarray:
    logs = Points({marginal.domain.names[0]: nodes}).logs(marginal.expression)[0]
    logs = np.broadcast_to(logs - marginal.log_mass, np.shape(nodes.outer))
    return np.where(logs < np.inf, logs, -np.inf)


def zeros_on(name: str, expressions: Sequence[Expression], panels: Panels) -> list[float]:
    """Where the expressions are not smooth as this variable alone changes."""
    from scipy.optimize.elementwise import find_root

    zeros = []
    for cut in (cut for cut, _ in critical(expressions) if cut.names == {name}):
        if (form := affine(cut, (name,))) is not None:
            zeros += [-form[0] / form[1]] if form[1] else []
            continue

        def value(x: np.ndarray, cut: Expression = cut) -> np.ndarray:
            return Points({name: Split(x)}, precise=False).number(cut)

        x = np.sort(panels.nodes(64)[0].total())
        x = x[np.nan_to_num(value(x)) != 0]
        if len(before := np.flatnonzero(np.diff(np.sign(value(x))))):
            zeros += find_root(value, (x[before], x[before + 1])).x.tolist()
    return zeros


def first_panels(
    name: str,
    ends: tuple[float, float],
    expressions: Sequence[Expression],
    marginal: Density | None,
    place: tuple[float, float],
) -> Panels:
    """Panels that break where the expressions do. `place` is a centre and a scale."""
    (lo, hi), (centre, scale) = ends, place
    far = min(centre - lo, hi - centre) > 4 * scale
    breaks = {lo, hi, *([centre] if far else [])}
    expressions = [*expressions, *([] if marginal is None else [marginal.expression])]
    panels = _covering(sorted(breaks), scale, marginal)
    if zeros := {x for x in zeros_on(name, expressions, panels) if lo < x < hi} - breaks:
        breaks |= zeros
        panels = _covering(sorted(breaks), scale, marginal)
    if marginal is not None and _missing(panels, marginal) > 10 * _FIRST_TAIL:
        quantiles = marginal.marginal(name).ppf(np.r_[1e-5, 1e-3, 0.02:1:0.12, 0.999, 1 - 1e-5])
        panels = _covering(sorted(breaks | set(quantiles.tolist())), scale, marginal)
        if _missing(panels, marginal) > 10 * _FIRST_TAIL:
            raise SolverError(f"The marginal {brief(marginal.expression)} has too fine a shape.")
    return panels


def _masses(panels: Panels, marginal: Density) -> np.ndarray:
    nodes, log_weights = panels.nodes()
    return np.exp(log_pdf(marginal, nodes) + log_weights)


def _missing(panels: Panels, marginal: Density) -> float:
    return abs(1 - _masses(panels, marginal).sum())


def _covering(breaks: list[float], scale: float, marginal: Density | None) -> Panels:
    panels = Panels.over(breaks, scale)
    if marginal is None:
        return panels.extended(0, 4.0).extended(-1, 4.0)
    while len(panels) < _MOST_PANELS:
        better = panels.improved(_masses(panels, marginal), _FIRST_TAIL / 100, _FIRST_TAIL)
        if len(better) == len(panels):
            break
        panels = better
    return panels
