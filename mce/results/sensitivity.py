"""How a solution moves with its targets, by implicit differentiation of its binding statements."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mce.compiling.model import Model
from mce.errors import InputError, NotConvexError
from mce.language.expression.nodes import Expression, Parameter, add, literal
from mce.language.expression.trees import components
from mce.language.lowering.free_variance import FreeVariance
from mce.language.lowering.parts import Custom, Statement
from mce.language.statements.amounts import is_open, plus
from mce.language.statements.combinations import Statistic
from mce.language.statements.constraints import Comparison
from mce.language.statements.influence import influence
from mce.language.statements.margins import Counts, Margin
from mce.language.statements.statistics import E
from mce.program.arrays import Array
from mce.results.duals import prices
from mce.results.fit import in_statement_order
from mce.results.hessian import RowSlopes, binding_axes, form_of, row_features

if TYPE_CHECKING:
    from mce.results.solution import Solution

# The share of a tail over which a one-sided limit is measured. The error is about its cube.
_SLIVER = 1e-3


def sensitivity(solution: Solution, statistic: Statistic | None) -> Array:
    model, fit, measure = solution._model, solution._fit, solution._measure()
    if model is None:
        raise InputError(
            "A pickled solution no longer has its statements. Solve the problem again."
        )
    if any(isinstance(each.parts[0], Custom) for each in model.statements):
        raise InputError("A Convex statement has no multiplier, so the derivatives are not known.")
    # The derivative of each row less its target, by each target, if that moves nothing else.
    rows = np.eye(len(fit.weights))
    blocks = in_statement_order(fit.pieces, rows)
    owners = np.array([at for at, block in blocks for _ in block], int)
    direct = -np.vstack([rows[:0], *[block for _, block in blocks]]).T
    counts = [isinstance(getattr(model.constraints[at], "statistic", 0), Counts) for at in owners]
    direct[:, np.array(counts, bool)] /= model.total or 1
    unknown = np.abs(direct[fit.forcing]).any(axis=0)

    shifts = _Shifts(solution, owners)
    unknown |= np.isin(owners, list(shifts.unknown))
    slopes, theta = RowSlopes(shifts.statements, shifts.names, shifts.values), prices(solution)
    moved = [column for column, name in enumerate(shifts.names) if name is not None]
    means, scores = slopes.means(solution, theta), slopes.scores(solution, theta)
    plain = np.flatnonzero([name is None for name in shifts.names])
    means[:, plain] = direct[:, plain]
    for column in np.flatnonzero(np.isin(owners, list(shifts.quantiles))).tolist():
        stated = model.constraints[owners[column]]
        events = [row_features(solution)[row - 1] for row in np.flatnonzero(direct[:, column])]
        means[:, column], scores[column] = 0, _moving_jump(solution, stated, events)
        moved.append(column)

    asked = [] if statistic is None else components(influence(statistic, measure, solution.params))
    asked = [*shifts.deviations, *asked]
    gram = solution._gram([*asked, *[scores[column] for column in moved]])
    count = len(theta)
    with_scores = np.zeros((count + len(asked), len(shifts.names)))
    with_scores[:, moved] = gram[: count + len(asked), count + len(asked) :]
    axes = binding_axes(solution, gram)[0]
    change = -axes @ (axes.T @ (means + with_scores[:count]))
    responses = gram[count : count + len(asked), :count] @ change + with_scores[count:]

    free = len(shifts.deviations)
    if statistic is None:
        by_row = solution._divergence.form_weights(change)
        found = np.vstack(
            [by_row[:0], *[block for _, block in in_statement_order(fit.pieces, by_row)]]
        )
        found[np.abs(direct[fit.forcing]).any(axis=0)] = np.nan
    else:
        found = responses[free:]
    # A free mean follows its centre, and the centre its mean.
    targets = len(owners)
    follow = np.linalg.pinv(np.eye(free) - responses[:free, targets:], 1e-9)
    found = found[:, :targets] + found[:, targets:] @ follow @ responses[:free, :targets]
    found[:, unknown] = np.nan
    return (found if statistic is None or statistic.width else found[0]) + 0.0


def _moving_jump(solution: Solution, stated: Any, events: list[Expression]) -> Expression:
    """A change of the score that acts as a move of the value v in the events f <= v does.

    The move puts the density from just below v in the place of that just above. So each mean
    changes by the difference of two one-sided limits, which a narrow kernel on each side measures.
    """
    measure, weight, kernels = solution._measure(), stated.statistic.terms[0][0], []
    for event in events:
        beyond = event.args[0] - event.args[1]
        below = float(measure.expect(event))
        if not 0 < below < 1:
            continue
        shares = below + np.array([-1, 1]) * _SLIVER * min(below, 1 - below)
        width = min(abs(float(measure.quantile(beyond, share))) for share in shares)
        t = abs(beyond) / width
        kernels.append((2 * event - 1) * (t < 1) * (9 - 36 * t + 30 * t**2) / (width * weight))
    score = add(literal(0.0), *kernels)
    return score if solution._divergence.rescales else score * form_of(solution)


class _Shifts:
    """The statements with a parameter added to each target that also shapes a feature.

    `names` has one entry for each target, None if it is plain, and then one for each free mean.
    """

    def __init__(self, solution: Solution, owners: Array) -> None:
        model = solution._model
        pins = {need for statement in model.statements for need in statement.needs}
        shaping = [each for each in model.statements if each.position in pins or _shapes(each)]
        # A table has no room for a parameter, and a quantile's feature jumps.
        self.unknown = {each.position for each in shaping if _has_kind(each, None, "Quantile")}
        self.unknown -= {at for at in pins if _is_only_total(model, at)}
        self.quantiles = {each.position for each in shaping if _has_kind(each, "Quantile")} - pins
        self.unknown -= self.quantiles
        movable = {each.position for each in shaping if not _has_kind(each, None, "Quantile")}
        try:
            shifted = self._shifted(model, owners, movable)
        except NotConvexError:  # such a statement may be linear at a target of 0 alone
            self.unknown |= {each.position for each in shaping if _has_kind(each, "Corr", "Skew")}
            shifted = self._shifted(model, owners, movable - self.unknown)
        self.values = dict.fromkeys(filter(None, self.names), 0.0)
        self.deviations: list[Expression] = []
        constraints = list(shifted.constraints)
        for statement in shifted.statements:
            if isinstance(part := statement.parts[0], FreeVariance):
                constraints[statement.position] = part.about(self._centre(solution, part))
        self.statements = (shifted.stating(constraints) if self.deviations else shifted).statements

    def _shifted(self, model: Model, owners: Array, movable: set[int]) -> Model:
        self.names = [f"shift {i}" if at in movable else None for i, at in enumerate(owners)]
        constraints: list[Any] = list(model.constraints)
        for position in movable:
            stated = constraints[position]
            own = [Parameter(f"shift {index}") for index in np.flatnonzero(owners == position)]
            shift = literal(own if stated.statistic.width else own[0])
            lower, upper = (
                e if is_open(e) else plus(e, shift) for e in (stated.lower, stated.upper)
            )
            upper = lower if stated.lower is stated.upper else upper
            constraints[position] = stated.changed(lower=lower, upper=upper)
        return model.stating(constraints)

    def _centre(self, solution: Solution, part: FreeVariance) -> Expression:
        centres = []
        for feature in components(part.feature):
            mean = E(feature, part.condition)
            centres.append(Parameter(f"shift {len(self.names)}"))
            self.names.append(centres[-1].name)
            self.values[centres[-1].name] = solution.evaluate(mean)
            self.deviations.append(influence(mean, solution._measure(), solution.params))
        return literal(centres if part.feature.width else centres[0])


def _shapes(statement: Statement) -> bool:
    """Whether the statement's target is anything but the bound on a fixed feature."""
    stated = statement.constraint
    if not isinstance(stated, Comparison) or isinstance(stated.statistic, Margin):
        return False
    terms = stated.statistic.terms
    return any(t.kind not in ("E", "P", "Total") or t.given is not None for _, t in terms)


def _has_kind(statement: Statement, *kinds: str | None) -> bool:
    """None stands for a table or a whole marginal."""
    statistic = getattr(statement.constraint, "statistic", None)
    if statistic is None or isinstance(statistic, Margin):
        return None in kinds
    return any(term.kind in kinds for _, term in statistic.terms)


def _is_only_total(model: Model, position: int) -> bool:
    """Whether other statements take nothing from this table but its total, which is held."""
    users = [each for each in model.statements if position in each.needs]
    return all(_has_kind(each, None, "Total") for each in users)
