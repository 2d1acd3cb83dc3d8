"""The first two axes of a rule, laid along the jumps, kinks and ridges of a problem."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from mce.errors import SolverError
from mce.language.calculus import derivative
from mce.language.expression.nodes import Constant, Expression, Variable
from mce.language.expression.trees import substitute
from mce.language.usage_errors import brief
from mce.quadrature.marginals.axis import Axis
from mce.quadrature.marginals.panels import Panels
from mce.quadrature.marginals.stated import first_panels
from mce.quadrature.polynomial import affine
from mce.quadrature.rule import ONE, Domain, rule_for
from mce.quadrature.singularities import ZERO, critical, nodes_of, prepare

# Where knots meet, a factor may have a logarithm's pole. It is resolved down to this much mass.
_AT_CROSSING = 1e-12
_ARITHMETIC = ("variable", "add", "neg", "mul", "div")


def first_axes(
    domain: Domain, features: Sequence[Expression], prior: Expression, targets: Any
) -> tuple[tuple[Axis, Axis], bool]:
    """The axes, a pinned one first; and whether the second is free, on the whole line and uncut."""
    marginals, ends = dict(domain.marginals), dict(zip(domain.names, domain.ends))
    shaping = [*features, prior, *([] if domain.where is None else [domain.where])]
    cuts = [cut for cut, _ in critical(shaping)]
    x, y = sorted(domain.names, key=lambda name: name not in marginals)

    def place(name: str) -> tuple[float, float]:
        if name not in marginals:
            return _guessed_place(name, ends[name], features, targets)
        lo, hi = marginals[name].window()[0]
        return (lo + hi) / 2, (hi - lo) / 2

    def axis(name: str, breaks: Sequence[Expression], at: tuple[float, float]) -> Axis:
        own, marginal = [*shaping, *map(abs, breaks)], marginals.get(name)
        return Axis(name, marginal, first_panels(name, ends[name], own, marginal, at))

    is_line = y not in marginals and bool(np.isinf(ends[y]).all())
    may_shear = is_line and not any(cut.names == {y} for cut in cuts)
    slope, levels = _lines(x, y, cuts, shaping) if may_shear else (0.0, {})
    ridge = _ridge(x, y, shaping) if may_shear and not slope else ()
    centre, scale = (0.0, 1.0) if slope or ridge else place(y)
    first = axis(x, [], place(x))
    second = axis(y, [Variable(y) - level for level in levels.values()], (centre, scale))
    second.slope, second.knots = slope, ridge

    points, mixed = first.product(second)[0], [cut for cut in cuts if len(cut.names) > 1]
    curves = [None if y in marginals else _solved_for(y, cut) for cut in mixed]
    crossed = [
        (cut, curve)
        for cut, curve in zip(mixed, curves)
        if cut.key not in levels and np.nanmin(values := points.number(cut)) < 0 < np.nanmax(values)
    ]
    if not crossed:
        return (first, second), may_shear and not levels
    for cut in (cut for cut, curve in crossed if curve is None):
        raise SolverError(
            f"Beside a whole marginal, the jump or kink where {brief(cut)} is 0 cannot be "
            "integrated. Those at a fixed value of one variable can be, and those that are linear "
            "in a variable whose marginal is not stated."
        )
    fixed = np.unique(axis(y, [], (centre, scale)).panels.anchor).tolist()
    knots = [*map(Constant, fixed), *[curve for curve in curves if curve is not None]]
    crossings = [prepare(a - b) for a, b in combinations(knots, 2) if a.names or b.names]
    first = _graded(axis(x, crossings, place(x)))
    return (first, _between(y, knots, ends[y], scale)), False


def _solved_for(y: str, node: Expression) -> Expression | None:
    """The value of y at which the node is 0, if the node is affine in y."""
    if any(y in part.names and part.op not in _ARITHMETIC for part in nodes_of([node])):
        return None
    slope = derivative(node, y)
    return None if y in slope.names else prepare(-substitute(node, {y: ZERO}) / slope)


def _ridge(x: str, y: str, expressions: Sequence[Expression]) -> tuple[Expression, ...]:
    """The curve g, if y enters the expressions only through y − g(x), as in a regression."""
    sums = [node for node in nodes_of(expressions) if node.op == "add" and node.names == {x, y}]
    for node in sums:
        if (curve := _solved_for(y, node)) is None or derivative(node, y).names:
            continue
        if not any(_mentions(y, whole, node) for whole in expressions):
            return (curve,)
    return ()


def _mentions(name: str, node: Expression, outside: Expression) -> bool:
    if name not in node.names or node.key == outside.key:
        return False
    return not node.args or any(_mentions(name, arg, outside) for arg in node.args)


def _between(
    name: str, knots: Sequence[Expression], ends: tuple[float, float], scale: float
) -> Axis:
    """A free axis with panels between each knot and the next, and past them to an infinite end."""
    lo, hi = ends
    breaks = [*[lo] * (lo == -np.inf), *map(float, range(len(knots))), *[hi] * (hi == np.inf)]
    axis = Axis(name, None, Panels.over(breaks, scale).extended(0, 4.0).extended(-1, 4.0))
    for op, end in zip(("maximum", "minimum"), ends):
        knots = [Expression(op, (knot, Constant(end))) for knot in knots]
    axis.knots = tuple(knots)
    return axis


def _graded(axis: Axis) -> Axis:
    """With panels that shrink towards each anchor until they hold next to nothing."""
    while True:
        masses = np.exp(axis.log_masses).reshape(len(axis.panels), -1).sum(axis=1)
        panels = axis.panels.halved(~axis.is_inner & (masses > _AT_CROSSING))
        if len(panels) == len(axis.panels):
            return axis
        axis = axis.on(panels)


def _lines(
    x: str, y: str, cuts: Sequence[Expression], expressions: Sequence[Expression]
) -> tuple[float, dict[Any, float]]:
    """The slope of the first line that the problem mentions, and by key each such cut's level."""
    sums = [*cuts, *[node for node in nodes_of(expressions) if node.op == "add"]]
    forms = [(node.key, affine(node, (x, y))) for node in sums]
    lines = {key: -form / form[2] for key, form in forms if form is not None and form[1:].all()}
    slope = float(next((line[1] for line in lines.values()), 0.0))
    parallel = [cut.key for cut in cuts if cut.key in lines and lines[cut.key][1] == slope]
    return slope, {key: float(lines[key][0]) for key in parallel}


def _guessed_place(
    name: str, ends: tuple[float, float], features: Sequence[Expression], targets: Any
) -> tuple[float, float]:
    """A centre and a scale: those of the rule that the variable's own statements would get."""
    rows = [row for row, feature in enumerate(features) if feature.names == {name}]
    own = [features[row] for row in rows], ONE, None if targets is None else targets[rows]
    low, centre, high = np.quantile(
        rule_for(Domain((name,), (ends,)), *own).points(), [0.25, 0.5, 0.75]
    )
    return float(centre), float(high - low)
