"""A solution's density as an expression: to hand to SymPy or LaTeX, to name, or to check."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mce.compiling.model import Model
from mce.errors import InputError
from mce.language.evaluation.labels import as_list
from mce.language.expression.functions import exp, maximum, minimum
from mce.language.expression.nodes import Constant, Expression, Parameter, Variable, add, component
from mce.language.expression.printing import latex
from mce.language.expression.structure import walk
from mce.language.expression.trees import replace_leaves, substitute
from mce.language.lowering.parts import Cells
from mce.language.text.resolving import parse_expression
from mce.program.arrays import Array, log_total
from mce.program.divergences import Member
from mce.spaces import Space
from mce.spaces.priors import log_weights

# A formula with more terms than this is of no use written out.
_MOST_TERMS = 20_000
_LATEX_DIGITS = 6


@dataclass(frozen=True)
class ClosedForm:
    """p = prior·link(intercept + Σ weight·feature), cut to `caps` and to `support`.

    Each of `blocks` is a feature with its weights, or for a table the levels of each variable.
    `prior` is None if it has no expression. `support` is where p is not forced to 0: a mask of
    the outcomes, or an event if they cannot be listed. `region` is the space's own `where`.
    """

    divergence: Member
    intercept: float
    blocks: Sequence[tuple[Expression | dict[str, list[Any]], Array]]
    prior: Expression | None
    caps: tuple[float, float] | None = None
    support: Any = None
    region: Expression | None = None

    @classmethod
    def of(
        cls, solution: Any, caps: tuple[float, float] | None = None, support: Any = None
    ) -> ClosedForm | None:
        """None if a Python function, or a statement with no multiplier, shaped the solution."""
        model, fit, params = solution._model, solution._fit, solution.params
        covered = {piece.statement.position for piece in fit.pieces}
        unwritten = caps is None and len(covered) < len(model.statements)
        if unwritten or not model.is_linear or model.space.is_partitioned:
            return None
        blocks: list[Any] = []
        for piece in fit.pieces:
            part, weights = piece.part, solution._shown_weights[piece.rows]
            if isinstance(part, Cells):
                levels = {name: as_list(solution._scope.levels(name)[0]) for name in part.names}
                blocks.append((levels, weights))
            elif (feature := _plain(part.feature, params)) is not None:
                blocks.append((feature, weights))
            else:
                return None
        if model.space.is_continuous and not solution.has_finite_multipliers:
            domain = solution._measure().domain
            if domain.levels or not domain.floors:  # there, labels have become codes
                return None
            support = functools.reduce(operator.and_, [floor >= 0 for floor in domain.floors])
        prior = _prior_of(solution, caps is not None)
        where = getattr(model.space, "where", None)
        region = _plain(where, params) if isinstance(where, Expression) else None
        intercept = float(solution._shown_weights[0])
        return cls(model.direction, intercept, blocks, prior, caps, support, region)

    def terms(self) -> Iterator[tuple[float, Expression]]:
        """Each multiplier that is not 0, with its scalar feature."""
        if sum(np.count_nonzero(weights) for _, weights in self.blocks) > _MOST_TERMS:
            raise InputError(f"The formula has over {_MOST_TERMS:,} terms. Use .multipliers.")
        for source, weights in self.blocks:
            for index in np.flatnonzero(weights).tolist():
                if isinstance(source, Expression):
                    yield float(weights[index]), component(source, index)
                else:
                    yield float(weights[index]), _cell(source, index)

    def ratio(self) -> Expression:
        """p/q, where p is not forced to 0."""
        form = add(Constant(self.intercept), *itertools.starmap(_weighted, self.terms()))
        if self.caps is None:
            return self.divergence.ratio_expression(form)
        form = form if self.divergence.rescales else maximum(form, 0.0)
        return minimum(maximum(self.divergence.ratio_expression(form), self.caps[0]), self.caps[1])

    def expression(self, space: Any) -> Expression:
        """The whole density, with the parameter q for a prior that has no expression."""
        name = next(q for q in ("q" + "_" * i for i in itertools.count()) if q not in space.names)
        prior, ratio = Parameter(name) if self.prior is None else self.prior, self.ratio()
        if ratio.op == "div":
            whole = prior / ratio.args[1]
        else:
            whole = ratio if prior.key == Constant(1.0).key else prior * ratio
        whole = whole if self.region is None else self.region * whole
        if self.support is None:
            return whole
        return (self.support if space.is_continuous else _event(space, self.support)) * whole

    def latex(self, space: Any) -> str:
        # Rounded first, so that a multiplier that reads 1 is left out.
        blocks = [(source, np.array([*map(_short, weights)])) for source, weights in self.blocks]
        expression = replace(self, blocks=blocks).expression(space)
        return for_print(latex(replace_leaves(expression, _rounded)))


def for_print(source: str) -> str:
    """LaTeX for a paper. The signs that keep HTML out of a notebook are known to MathJax alone."""
    return re.sub(r"\\([lg])t\b", lambda found: "<" if found[1] == "l" else ">", source)


def _weighted(weight: float, feature: Expression) -> Expression:
    return feature if weight == 1 else -feature if weight == -1 else weight * feature


def _short(value: float) -> float:
    return float(f"{value:.{_LATEX_DIGITS}g}")


def required(closed: ClosedForm | None) -> ClosedForm:
    if closed is None:
        raise InputError(
            "The solution has no formula to write out, since a Python function, a whole marginal "
            "or a constraint that is not linear shaped it, or its data stay on a cluster."
        )
    return closed


def _rounded(leaf: Expression) -> Expression:
    if not isinstance(leaf, Constant) or leaf.is_label or type(leaf.exact) is not float:
        return leaf
    return Constant(_short(leaf.value))


def _plain(expression: Expression, params: Any) -> Expression | None:
    """The expression at the parameters' values, unless it holds a Python function."""
    if any(node.op == "apply" for node in walk(expression)):
        return None
    values = {name: Constant(params[name]) for name in expression.parameters}
    return substitute(expression, values) if values else expression


def _prior_of(solution: Any, is_capped: bool) -> Expression | None:
    """q as it stands in the formula: normalised if it is proper, and 1 for maximum entropy."""
    model: Model = solution._model
    if model.prior is None and model.direction.rescales and not is_capped:
        return Constant(1.0)
    source = 1.0 if model.prior is None else model.prior
    if not isinstance(source, str | Expression | int | float):
        return None
    prior = _plain(parse_expression(source, model.space.names), solution.params)
    if prior is None or prior.width is not None:
        return None
    log_mass = log_prior_mass(solution)
    if not prior.names:
        return Constant(float(prior) * math.exp(-log_mass))
    if abs(log_mass) < 1e-14:
        return prior
    return (math.exp(-log_mass) if abs(log_mass) < 600 else exp(-log_mass)) * prior


def log_prior_mass(solution: Any) -> float:
    """The logarithm of what the prior is divided by, which is 1 for an improper prior."""
    model = solution._model
    if model.space.is_continuous:
        measure = solution._prior_measure()
        return 0.0 if measure is None else float(measure.log_mass)
    logs = log_weights(model.space, 1.0 if model.prior is None else model.prior, solution.params)
    assert logs is not None
    return float(log_total(logs))


def _cell(levels: dict[str, list[Any]], index: int) -> Expression:
    places = np.unravel_index(index, [len(values) for values in levels.values()])
    events = [Variable(name) == values[i] for (name, values), i in zip(levels.items(), places)]
    return functools.reduce(operator.and_, events)


def _event(space: Any, kept: np.ndarray) -> Expression:
    """The indicator of the marked outcomes."""
    fewer = kept if 2 * kept.sum() <= kept.size else ~kept
    if not isinstance(space, Space) or fewer.sum() > _MOST_TERMS:
        raise InputError(
            "Statements force zeros on outcomes that no short formula lists. Use .formula, which "
            "holds where .p is not 0."
        )
    levels = {name: as_list(space.levels(name)[0]) for name in space.names}
    listed = add(*[_cell(levels, index) for index in np.flatnonzero(fewer).tolist()])
    return listed if fewer is kept else 1 - listed
