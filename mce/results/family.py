"""Probing a solution, so that its family can be named."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.errors import Error
from mce.families import multivariate
from mce.families.naming import TOLERANCE, Named, Probes, name_of, values_of
from mce.language.calculus import singular_points
from mce.language.expression.nodes import Constant, Event, Expression
from mce.language.expression.structure import walk
from mce.language.expression.trees import substitute
from mce.language.expression.variables import Continuous, Discrete
from mce.quadrature.intervals import enclose
from mce.results.closed_form import ClosedForm
from mce.spaces import Space

_TAIL = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.07, 0.13, 0.21, 0.3, 0.37, 0.44])
_LEVELS = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])
# Whole numbers next to the median are all probed, which shows any pattern by parity.
_NEIGHBOURS = np.arange(-12.0, 13.0)
# No family of one variable has many statistics, or is worth seeking on a long list.
_MOST_FEATURES, _MOST_VALUES = 100, 100_000
_END = 1e-9


def family_of(solution: Any, closed: ClosedForm | None) -> Named | None:
    """The solution's family, if it has a closed form that the table of families knows."""
    space = solution.space
    if closed is None or not isinstance(space, Space):
        return None
    if sum(len(weights) for _, weights in closed.blocks) > _MOST_FEATURES:
        return None
    terms = [] if len(space.names) > 1 and not space.is_continuous else list(closed.terms())
    features = [feature for weight, feature in terms if abs(weight) > TOLERANCE]
    parts = [feature for _, feature in terms] + [closed.prior] * (closed.prior is not None)
    with np.errstate(all="ignore"):
        try:
            if len(space.names) > 1:
                return _of_several(solution, features)
            if not space.is_continuous:
                return _of_listed(solution, space.variables[0])
            probes = _probes(solution, space.variables[0])
        except Error:  # a distribution that is too hard to probe has no name
            return None
        visible = all(_is_visible(feature, {space.names[0]: probes.x}) for feature in features)
        if not visible or _hides_a_switch(solution, closed, probes):
            return None
        return name_of(probes, parts)  # type: ignore[arg-type]


def _hides_a_switch(solution: Any, closed: ClosedForm, probes: Probes) -> bool:
    """Whether the prior or the region changes its formula where the probes would not show it."""
    name, (lo, hi) = solution.space.names[0], probes.support
    # The ends were found numerically, and a switch at one of them does no harm.
    lo, hi = (
        end + side * (0.0 if probes.is_discrete or np.isinf(end) else _END * abs(end) + 1e-300)
        for end, side in ((lo, 1), (hi, -1))
    )
    box, columns = {name: (np.float64(lo), np.float64(hi))}, {name: probes.x}
    if (where := solution.space.where) is not None:
        values = {each: Constant(solution.params[each]) for each in where.parameters}
        if enclose(substitute(where, values), box)[0] < 1:
            return True
    nodes = [] if closed.prior is None else list(walk(closed.prior))
    for point in (point for node in nodes for point in singular_points(node)):
        least, greatest = enclose(point.of, box)
        if point.kind == "kink" and least < point.at < greatest:
            values = values_of(point.of, columns)
            if not values.min() < point.at < values.max():
                return True
    return any(n.op == "mod" or np.ptp(enclose(n, box)) > 0 for n in filter(_jumps, nodes))


def _jumps(node: Expression) -> bool:
    return isinstance(node, Event) or node.op in ("floor", "mod")


def _is_visible(feature: Expression, columns: dict[str, np.ndarray]) -> bool:
    """Whether the probes can vouch for a feature: it has no jumps, and it varies among them."""
    return not any(map(_jumps, walk(feature))) and np.ptp(values_of(feature, columns)) > 0


def _probes(solution: Any, variable: Any) -> Probes:
    x = np.asarray(solution.ppf(_LEVELS), dtype=float)
    lo, hi = map(float, solution.marginal(variable.name).support)
    if isinstance(variable, Continuous):
        # Next to an end that is not 0, a float has lost the digits of its distance from it.
        gap = np.minimum(x - lo, hi - x)
        x = (
            x[gap > 1e-6 * np.where(x - lo < hi - x, abs(lo), abs(hi))]
            if np.isfinite(gap).all()
            else x
        )
    else:
        x = np.union1d(x, x[len(x) // 2] + _NEIGHBOURS)
        x = x[(lo <= x) & (x <= hi)]
    return Probes(x, np.asarray(solution.logpdf(x)), (lo, hi), not isinstance(variable, Continuous))


def _of_listed(solution: Any, variable: Discrete) -> Named | None:
    if variable.values.dtype.kind not in "iuf" or not 1 < len(variable.values) <= _MOST_VALUES:
        return None
    x = variable.values.astype(float)
    if x[0] != round(x[0]) or (np.diff(x) != 1).any():
        return None
    logs, ends = np.ravel(solution.log_p), (float(x[0]), float(x[-1]))
    stride = len(x) // len(_LEVELS)  # a few values rule out most solutions quickly
    if stride > 1 and name_of(Probes(x[::stride], logs[::stride], ends, True), []) is None:
        return None
    return name_of(Probes(x, logs, ends, True), [])


def _of_several(solution: Any, features: Sequence[Expression]) -> Named | None:
    variables = solution.space.variables
    if not all(isinstance(variable, Continuous) for variable in variables):
        return None
    supports = [(variable.lo, variable.hi) for variable in variables]
    for named, points in multivariate.candidates(solution.logpdf, supports):
        if all(_is_visible(f, dict(zip(solution.space.names, points))) for f in features):
            return named
    return None
