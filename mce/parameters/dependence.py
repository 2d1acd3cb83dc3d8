"""How a model depends on each parameter, which decides how its slope is found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mce.compiling.model import Model
from mce.errors import NotConvexError
from mce.language.calculus import derivative, singular_points
from mce.language.expression.nodes import Expression, Parameter
from mce.language.expression.operations import Singular
from mce.language.expression.structure import walk
from mce.language.expression.trees import components
from mce.language.lowering.free_variance import FreeVariance
from mce.language.lowering.parts import Row
from mce.language.statements.combinations import Statistic
from mce.language.statements.constraints import Comparison, Constraint
from mce.language.statements.margins import Margin
from mce.language.text.resolving import parse_expression
from mce.program.arrays import Array

_ARITHMETIC = ("parameter", "add", "neg", "mul", "div", "vector")


class Dependence(NamedTuple):
    """A flag for each parameter."""

    is_smooth: Array  # the multipliers give the slope, between any steps
    is_stepwise: Array  # the value jumps, as with an event on a finite space
    in_prior: Array
    prior: Any  # as an expression, if it was text
    is_convex: bool  # all of them enter the targets alone, linearly
    jumps: list[Singular]  # those whose places depend on the parameters

    @property
    def by_differences(self) -> Array:
        return ~self.is_smooth & ~self.is_stepwise

    @classmethod
    def of(cls, model: Model, names: Sequence[str]) -> Dependence:
        features, targets, others = _expressions(model)
        prior = model.prior
        in_prior = set() if prior is None else replace(model, constraints=[]).parameters()
        if isinstance(prior, str):
            prior = parse_expression(prior, model.space.names)
        if isinstance(prior, Expression) and model.direction.rescales:
            features.append(prior)
        else:
            others |= in_prior
        where = model.space.where
        cuts = set() if where is None else where.parameters
        places = _jumps([*features, *targets, *([] if where is None else [where])], names)
        jumps = np.array([any(n in each.of.parameters for each in places) for n in names])
        listed = not model.space.is_continuous
        convex = others.isdisjoint(names) and cuts.isdisjoint(names) and not jumps.any()
        convex &= all(each.parameters.isdisjoint(names) for each in features)
        convex = convex and all(is_affine(target, names) for target in targets)
        convex = convex and not any(isinstance(s.parts[0], FreeVariance) for s in model.statements)
        smooth = (listed | ~jumps) & np.array([name not in others for name in names])
        priors = np.array([name in in_prior for name in names])
        return cls(smooth, jumps & listed, priors, prior, convex, places if listed else [])


def is_affine(e: Expression, names: Sequence[str]) -> bool:
    """Whether it is linear in the parameters. A slope alone would not show a step."""
    holders = (node for node in walk(e) if not node.parameters.isdisjoint(names))
    return all(node.op in _ARITHMETIC for node in holders) and all(
        derivative(e, name).parameters.isdisjoint(names) for name in e.parameters & set(names)
    )


def _jumps(expressions: list[Expression], names: Sequence[str]) -> list[Singular]:
    found = {
        (part.key, point.at, point.step): point._replace(of=part)
        for expression in expressions
        for node in walk(expression)
        if not node.parameters.isdisjoint(names)
        for point in singular_points(node)
        if point.kind == "jump"
        for part in components(point.of)
        if not part.parameters.isdisjoint(names)
    }
    return list(found.values())


def _expressions(model: Model) -> tuple[list[Expression], list[Expression], set[str]]:
    """The rows' features and targets, and the parameters that enter anywhere else."""
    features: list[Any] = []
    targets: list[Any] = []
    others: set[str] = set()
    for statement in model.statements:
        for part in statement.parts:
            if isinstance(part, Row | FreeVariance):
                features += [part.feature, part.condition, getattr(part, "rest", None)]
                targets += [part.lower, part.upper]
                others.update(getattr(part.sd, "parameters", ()))
            else:
                others |= _words(model, statement.constraint)
    found = [
        [each for each in group if isinstance(each, Expression)] for group in (features, targets)
    ]
    return found[0], found[1], others


def without_named_mean(model: Model, name: str) -> tuple[Model, Statistic] | None:
    """The model with a free mean in place of `mean == name`, and that mean, if it is the same."""
    using = [each for each in model.constraints if name in _words(model, each)]
    stated = using[0] if len(using) == 1 else None
    if not (isinstance(stated, Comparison) and isinstance(stated.lower, Parameter)):
        return None
    if stated.lower is not stated.upper or stated.lower.name != name or stated.sd is not None:
        return None
    if name in replace(model, constraints=[]).parameters(stated.statistic):
        return None
    if isinstance(stated.statistic, Margin) or stated.statistic.width:
        return None
    idle = stated.changed(relation="between", lower=-math.inf, upper=math.inf)
    try:
        relaxed = model.stating([idle if each is stated else each for each in model.constraints])
    except NotConvexError:
        return None
    return (relaxed, stated.statistic) if relaxed.has_free_mean else None


def _words(model: Model, constraint: Constraint) -> set[str]:
    return replace(model, constraints=[constraint], prior=None).parameters()
