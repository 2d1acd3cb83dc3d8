"""From bounds on a statistic to bounds on the mean of a feature."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mce.errors import InputError, NotConvexError
from mce.language.expression.exact import Form, form_of
from mce.language.expression.nodes import Event, Expression, add, as_expression
from mce.language.expression.structure import walk
from mce.language.expression.trees import components
from mce.language.lowering.parts import Row
from mce.language.statements.amounts import Amount, equals, is_finite, is_open, over, plus, times
from mce.language.statements.combinations import Functional, Statistic
from mce.language.statements.constraints import Comparison
from mce.language.statements.margins import Margin
from mce.language.usage_errors import brief

Terms = Sequence[tuple[Amount, Functional]]


class Bounds(NamedTuple):
    """`lower is upper` in an equality, which is soft if it has `sd`."""

    lower: Amount
    upper: Amount
    sd: Amount | None = None

    def map(self, change: Callable[..., Amount], sd: bool = False) -> Bounds:
        """The bounds after an increasing change of the value; with `sd`, a change of scale."""
        lower = self.lower if is_open(self.lower) else change(self.lower)
        if self.lower is self.upper:
            return Bounds(lower, lower, change(self.sd) if sd and self.sd is not None else self.sd)
        return Bounds(lower, self.upper if is_open(self.upper) else change(self.upper))


class Linear(NamedTuple):
    """Bounds on E(feature, given=condition)."""

    feature: Expression
    condition: Event | None
    bounds: Bounds


def bounds_of(constraint: Comparison) -> Bounds:
    """A comparison's checked bounds, with the statistic's constant term moved into them."""
    lower, upper, statistic = constraint.lower, constraint.upper, constraint.statistic
    if lower is upper:
        is_sound = is_finite(lower)
    else:
        is_sound = _holds(lower, lambda b: b < math.inf) and _holds(upper, lambda b: b > -math.inf)
    if not is_sound:
        raise InputError("The target must be a finite number, not nan or inf.")
    if constraint.relation == "between" and _same(lower, upper):
        upper = lower
    if lower is upper and statistic.width and constraint.relation == "==":
        _refuse_list_meant_as_isin(constraint)
    bounds = Bounds(lower, upper, constraint.sd)
    if equals(statistic.offset, 0.0):
        return bounds
    return bounds.map(lambda bound: plus(bound, -statistic.offset))


def _holds(bound: Amount, test: Callable[[Any], Any]) -> bool:
    if isinstance(bound, float):
        return test(bound)
    return isinstance(bound, Expression) or bool(np.count_nonzero(test(bound)) == bound.size)


def _same(lower: Amount, upper: Amount) -> bool:
    if isinstance(lower, float) and isinstance(upper, float):
        return lower == upper and form_of(lower) == form_of(upper)
    first, second = as_expression(lower), as_expression(upper)
    return first.key == second.key and _forms(first) == _forms(second)


def _forms(bound: Expression) -> list[Form]:
    """The exact values of its numbers, which may differ where their floats do not."""
    constants = [node for node in walk(bound) if node.op == "constant"]
    return [form_of(part) for node in constants for part in components(node)]


def _refuse_list_meant_as_isin(constraint: Comparison) -> None:
    statistic = constraint.statistic
    if not isinstance(statistic, Functional) or not isinstance(constraint.lower, float):
        return
    event = statistic.operands[0]
    if event.op in ("eq", "ne") and event.args[0].width is None and not event.args[1].names:
        raise InputError(
            f"{brief(event)} is one event for each listed value, so it needs a list of targets. "
            "For any of the values, write x.isin(values), or in text: x in values."
        )


def widened(feature: Expression, width: int | None) -> Expression:
    """A scalar feature repeated, where only the targets make the statement a vector."""
    return feature if width is None or feature.width is not None else np.ones(width) * feature


def rows(linear: Linear) -> tuple[Row, ...]:
    """One row; or under a condition, one for each end of the range."""
    feature, condition, (lower, upper, sd) = linear
    if condition is None:
        return (Row(feature, lower, upper, sd),)
    if sd is not None:
        raise _not_linear("A conditional statistic")
    if lower is upper:
        return (_conditional(feature, condition, lower, None),)
    ends = [(lower, "lower"), (upper, "upper")]
    ends = [end for end in ends if not is_open(end[0])] or ends[:1]
    return tuple(_conditional(feature, condition, *end) for end in ends)


def _conditional(feature: Expression, condition: Event, target: Any, side: str | None) -> Row:
    target, bound = _split_open(target, 0.0)
    lower = -math.inf if side == "upper" else bound
    upper = math.inf if side == "lower" else bound
    size = (abs(feature) + abs(target)) * condition
    return Row((feature - target) * condition, lower, upper, None, condition, size)


def _split_open(target: Any, bound: Any) -> tuple[Any, Any]:
    """A target with 0 for its infinite entries, and a bound that is infinite in their place."""
    if isinstance(target, Expression) or not np.isinf(target).any():
        return target, bound
    if isinstance(target, float):
        return 0.0, target
    infinite = np.isinf(target)
    return np.where(infinite, 0.0, target), plus(bound, np.where(infinite, target, 0.0))


def quantile_rows(statistic: Statistic, bounds: Bounds, continuous: bool) -> tuple[Row, ...]:
    """A quantile is at most v exactly when P(f <= v) reaches its level."""
    terms = statistic.terms
    weight, term = terms[0]
    feature, level = term.operands[0], term.level
    if len(terms) > 1 or level is None or not isinstance(weight, float) or weight == 0:
        raise NotConvexError(
            f"A combination with {brief(next(t for _, t in terms if t.kind == 'Quantile'))} does "
            "not describe a convex set. State each quantile on its own."
        )
    if not continuous:
        raise InputError(
            "Quantile is a statement on continuous spaces only, because a finite CDF has steps. "
            f"State P({brief(feature)} <= value) instead."
        )
    if bounds.sd is not None:
        raise _not_linear("A quantile")
    if not _holds(level, lambda value: (value > 0) & (value < 1)):
        raise InputError("A stated quantile needs a level strictly between 0 and 1.")
    lower, upper, _ = bounds.map(lambda bound: over(bound, abs(weight)))
    if weight < 0:
        lower, upper = (-lower,) * 2 if lower is upper else (-upper, -lower)
    below_lower, below_upper = (widened(feature <= end, statistic.width) for end in (lower, upper))
    if lower is upper:
        return (Row(below_lower, level, level),)
    ends = [
        (lower, Row(below_lower, -math.inf, level)),
        (upper, Row(below_upper, level, math.inf)),
    ]
    return tuple(row for end, row in ends if not is_open(end)) or (ends[0][1],)


def standard_deviation_bounds(constraint: Comparison, bounds: Bounds) -> tuple[Terms, Bounds]:
    """Weights and bounds on variances that say the same as those on standard deviations."""
    terms = constraint.statistic.terms
    if bounds.sd is not None:
        raise _not_linear("Std")

    # v*|v| increases with v, so it keeps every inequality, whatever the signs.
    def signed_square(value: Any) -> Amount:
        return times(value, abs(value))

    against_zero = all(is_open(bound) or equals(bound, 0.0) for bound in bounds[:2])
    if len(terms) == 1 or (
        len(terms) == 2 and against_zero and terms[0][1].kind == terms[1][1].kind
    ):
        return [(signed_square(w), term) for w, term in terms], bounds.map(signed_square)
    raise NotConvexError(
        f"{brief(constraint)} is not linear in the distribution, even with its means pinned. "
        "State each Std on its own, or combine variances with Var."
    )


def _not_linear(what: str) -> InputError:
    return InputError(
        f"{what} is not linear in the distribution, so it cannot be soft. "
        "Give it a range with between, or soften an E, a P or a Var without given=."
    )


def share_condition(terms: Terms) -> bool:
    return len({None if term.given is None else term.given.key for _, term in terms}) == 1


def as_fraction(statistic: Statistic) -> tuple[Expression, Event | None]:
    """A feature and a condition c such that the statistic is E(feature)/P(c), or E(feature)."""
    if isinstance(statistic, Margin):
        raise InputError(f"{statistic} is a table. Ask about its cells, as in P(x == [1, 2]).")
    terms = statistic.terms
    if any(term.kind not in ("E", "P") for _, term in terms) or not share_condition(terms):
        raise NotConvexError(
            f"{brief(statistic)} is not linear in the distribution, nor a ratio of linear terms. "
            "Use E and P, or a linear combination of them with one and the same given=."
        )
    feature = add(*[times(weight, term.operands[0]) for weight, term in terms])
    feature, condition = plus(feature, statistic.offset), terms[0][1].given
    return (feature if condition is None else feature * condition), condition
