"""Statistics as linear combinations of functionals, and their arithmetic and comparisons."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NoReturn

import numpy as np

from mce.errors import InputError
from mce.language import usage_errors
from mce.language.expression.literals import is_labelled
from mce.language.expression.nodes import (
    STATISTIC,
    Event,
    Expression,
    as_expression,
    common_width,
    component,
    gathered,
)
from mce.language.expression.printing import factor_text, signed_sum
from mce.language.expression.structure import in_component_order
from mce.language.expression.trees import replace_leaves
from mce.language.statements.amounts import (
    Amount,
    as_amount,
    equals,
    has_zero,
    is_finite,
    over,
    plus,
    times,
    width_of,
)
from mce.language.statements.constraints import Comparison, Constraint
from mce.language.statements.tabulated import only_row
from mce.language.usage_errors import brief


class Statistic:
    """offset + Σ coefficient * functional, over `terms`. Comparing it gives a statement."""

    __slots__ = ()
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    offset: Amount
    width: int | None
    is_single = True

    @property
    def terms(self) -> tuple[tuple[Amount, Functional], ...]:
        raise NotImplementedError

    @property
    def key(self) -> Hashable:
        """A hashable value that is equal for statistics of the same structure."""
        terms = [(as_expression(weight).key, term.key) for weight, term in self.terms]
        return (as_expression(self.offset).key, *terms)

    @property
    def is_nested(self) -> bool:
        """Whether another statistic stands inside one of its features or conditions."""
        return any(term.is_nested for _, term in self.terms)

    def with_features(self, change: Callable[[Expression], Expression]) -> Statistic:
        """The same statistic, with each operand and condition passed through `change`."""
        terms = tuple([(weight, term.with_features(change)) for weight, term in self.terms])
        return Combination(terms, self.offset, self.width)

    def component(self, index: int) -> Statistic:
        terms = [(_entry(weight, index), term.component(index)) for weight, term in self.terms]
        return Combination(tuple(terms), _entry(self.offset, index), None)

    def read_target(self, value: Any) -> Any:
        """A user's target, in the order of this statistic's components."""
        if type(value) is float:
            return value
        if type(value) is not np.ndarray and is_labelled(value := only_row(value)):
            value = in_component_order(value, self._labelled_part())
        target = as_amount(value)
        if (width := width_of(target)) is not None and width != self.width:
            has = "is a single value" if self.width is None else f"has {self.width} components"
            raise InputError(f"{brief(self)} {has}, but it is given {width} values.")
        return target

    def _labelled_part(self) -> Expression:
        parts = [part for _, term in self.terms for part in term.expressions]
        return next((part for part in parts if part.width), parts[0])

    def between(self, lo: Any, hi: Any) -> Comparison:
        """The statement lo <= self <= hi."""
        if isinstance(lo, Statistic) or isinstance(hi, Statistic):
            raise usage_errors.SpellingError(
                "The ends of a range must be numbers. Between statistics, write two statements: "
                "[E(a) <= E(b), E(b) <= E(c)]."
            )
        return Comparison(self, "between", self.read_target(lo), self.read_target(hi))

    def _compare(self, relation: str, other: Any) -> Comparison:
        if isinstance(other, Statistic):
            statement = (self - other)._compare(relation, 0.0)
            statement.sides = (self, other)
            return statement
        target = self.read_target(other)
        lower = -math.inf if relation == "<=" else target
        return Comparison(self, relation, lower, math.inf if relation == ">=" else target)

    def __eq__(self, other: Any) -> Comparison:  # type: ignore[override]
        return self._compare("==", other)

    def __le__(self, other: Any) -> Comparison:
        if _varies(other):
            return NotImplemented
        return self._compare("<=", other)

    def __ge__(self, other: Any) -> Comparison:
        if _varies(other):
            return NotImplemented
        return self._compare(">=", other)

    def _refuse_open_set(self, other: Any) -> NoReturn:
        raise usage_errors.SpellingError(
            f"{brief(self)} cannot be compared with <, > or !=: such a set has no edge for "
            "the nearest distribution to lie on. Use <=, >= or ==."
        )

    def __lt__(self, other: Any) -> Any:
        return NotImplemented if _varies(other) else self._refuse_open_set(other)

    __gt__ = __lt__

    def __ne__(self, other: Any) -> NoReturn:
        self._refuse_open_set(other)

    __hash__ = object.__hash__

    def _coefficient(self, value: Any) -> Amount:
        if isinstance(value, Statistic):
            self._refuse_nonlinear()
        if is_labelled(value):
            value = in_component_order(value, self._labelled_part())
        amount = as_amount(value)
        if not is_finite(amount):
            raise InputError(f"{brief(self)} is combined with a number that is not finite.")
        return amount

    def __add__(self, other: Any) -> Statistic:
        return NotImplemented if _varies(other) else linear_sum((self, other))

    def __radd__(self, other: Any) -> Statistic:
        return linear_sum((other, self))

    def __sub__(self, other: Any) -> Statistic:
        if _varies(other):
            return NotImplemented
        return self + -(other if isinstance(other, Statistic) else self._coefficient(other))

    def __rsub__(self, other: Any) -> Statistic:
        return -self + other

    def __mul__(self, other: Any) -> Statistic:
        if _varies(other):
            return NotImplemented
        factor = self._coefficient(other)
        terms = tuple([(times(factor, weight), term) for weight, term in self.terms])
        offset = self.offset if equals(self.offset, 0.0) else times(factor, self.offset)
        return Combination(terms, offset, common_width(self.width, width_of(factor)))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Statistic:
        if _varies(other):
            return NotImplemented
        divisor = self._coefficient(other)
        if has_zero(divisor):
            raise InputError(f"{brief(self)} is divided by zero.")
        return self * over(1.0, divisor)

    def __neg__(self) -> Statistic:
        return self * -1.0

    def __pos__(self) -> Statistic:
        return self

    def _refuse_nonlinear(self, other: Any = None) -> NoReturn:
        raise usage_errors.SpellingError(
            f"Statistics such as {brief(self)} can only be added, and scaled by numbers. "
            "For a ratio write E(a) == 2*E(b); for a condition, P(a, given=b); for a variance, "
            "Var(x); for a distance, E(x).between(a, b)."
        )

    __rtruediv__ = __pow__ = __rpow__ = __abs__ = _refuse_nonlinear

    def _refuse_logic(self, other: Any = None) -> NoReturn:
        raise usage_errors.SpellingError(
            "&, | and ~ work on events, not on statistics. Write P(a & b) or P(a, given=b), "
            "and put several statements in a list."
        )

    __and__ = __rand__ = __or__ = __ror__ = __invert__ = _refuse_logic

    def __bool__(self) -> NoReturn:
        raise usage_errors.no_truth_value(
            self,
            "For a range write E(x).between(a, b); put several statements in a list; "
            "get its value with solution.evaluate.",
        )


def _varies(value: Any) -> bool:
    """Whether this is a feature, beside which a statistic is a part of that feature."""
    return isinstance(value, Expression) and value.varies


def _entry(amount: Amount, index: int) -> Amount:
    return as_amount(component(as_expression(amount), index))


class Functional(Statistic):
    """One statistic, such as E(f, given=c): its `kind`, `operands`, and condition or level."""

    __slots__ = ("given", "kind", "level", "operands", "width")
    offset = 0.0

    def __init__(
        self,
        kind: str,
        operands: tuple[Expression, ...],
        given: Any = None,
        level: Amount | None = None,
    ) -> None:
        self.kind, self.operands, self.level = kind, operands, level
        self.given = None if given is None else require_event(given, "given=", scalar=True)
        self.width = None if level is None else width_of(level)
        for operand in operands:
            if operand.width is not None:
                self.width = common_width(self.width, operand.width)
                if not operand.names:
                    raise InputError(
                        f"{kind} takes an expression in variables, not an array. Put the array "
                        f'in a Sample and write {kind}(sample["name"]).'
                    )

    @property
    def terms(self) -> tuple[tuple[Amount, Functional], ...]:
        return ((1.0, self),)

    @property
    def key(self) -> Hashable:
        given = None if self.given is None else self.given.key
        return (self.kind, given, *[part.key for part in self.expressions])

    @property
    def is_nested(self) -> bool:
        first, last, given = self.operands[0], self.operands[-1], self.given
        inside = STATISTIC in first.parameters or STATISTIC in last.parameters
        return inside or (given is not None and STATISTIC in given.parameters)

    def with_features(self, change: Callable[[Expression], Expression]) -> Functional:
        given = None if self.given is None else change(self.given)
        return Functional(self.kind, tuple(map(change, self.operands)), given, self.level)

    def component(self, index: int) -> Functional:
        operands = tuple([component(operand, index) for operand in self.operands])
        level = None if self.level is None else _entry(self.level, index)
        return Functional(self.kind, operands, self.given, level)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """The operands, and a quantile's level."""
        return self.operands if self.level is None else (*self.operands, as_expression(self.level))

    def __repr__(self) -> str:
        given = "" if self.given is None else f", given={self.given}"
        return f"{self.kind}({', '.join(map(str, self.expressions))}{given})"


class Combination(Statistic):
    """A linear combination of functionals.

    Its parts are terms, or other combinations whose terms are gathered on first use.
    """

    __slots__ = ("_flat", "_parts", "offset", "width")
    is_single = False

    def __init__(self, parts: tuple[Any, ...], offset: Amount, width: int | None) -> None:
        self._parts, self._flat, self.offset, self.width = parts, False, offset, width

    @property
    def terms(self) -> tuple[tuple[Amount, Functional], ...]:
        if not self._flat:
            self._parts, self._flat = gathered(self._parts, Combination), True
        return self._parts

    def __reduce__(self) -> tuple[Any, ...]:
        return Combination, (self.terms, self.offset, self.width)

    def __repr__(self) -> str:
        parts = [_term_text(weight, term) for weight, term in self.terms]
        if not equals(self.offset, 0.0):
            parts.append(factor_text(as_expression(self.offset)))
        return signed_sum(parts)


def _term_text(weight: Amount, term: Functional) -> str:
    if equals(weight, 1.0) or equals(weight, -1.0):
        return f"{'-' if equals(weight, -1.0) else ''}{term}"
    return f"{factor_text(as_expression(weight))}*{term}"


def linear_sum(parts: Iterable[Any]) -> Statistic:
    """The sum of statistics and amounts, of which at least one is a statistic."""
    parts = tuple(parts)
    first = next(part for part in parts if isinstance(part, Statistic))
    terms: list[Any] = []
    offset: Amount = 0.0
    width = None
    for part in parts:
        if isinstance(part, Statistic):
            terms += (part,) if isinstance(part, Combination) else part.terms
            offset, width = plus(offset, part.offset), common_width(width, part.width)
        else:
            amount = first._coefficient(part)
            width = common_width(width, width_of(amount))
            offset = plus(offset, amount)
    return Combination(tuple(terms), offset, width)


def with_inner_values(statistic: Statistic, value_of: Callable[[Statistic], Any]) -> Statistic:
    """The statistic, with each statistic inside its features replaced by a value."""

    def replaced(leaf: Expression) -> Expression:
        return as_expression(value_of(leaf.detail)) if leaf.op == "statistic" else leaf

    return statistic.with_features(lambda feature: replace_leaves(feature, replaced))


def require_event(value: Any, role: str, scalar: bool = False) -> Event:
    """The value as an event, or an error that shows how to write one."""
    if isinstance(value, Statistic | Constraint):
        raise usage_errors.SpellingError(
            f"{role} needs an event such as x > 3, but {brief(value)} is about the whole "
            "distribution."
        )
    if getattr(value, "ndim", 0):
        raise usage_errors.SpellingError(
            f"{role} needs an event, not an array. Compare a variable or a sample's column, "
            'as in sample["age"] > 30 or the text "age > 30".'
        )
    event = as_expression(value)
    if not isinstance(event, Event):
        shown = brief(event)
        raise usage_errors.SpellingError(
            f"{role} needs an event, but {shown} is not one. Compare it with something, "
            f"as in {shown} == 1."
        )
    if scalar and event.width is not None:
        raise InputError(
            f"{role} needs one event, but {brief(event)} is a vector of {event.width}. "
            "For any of several values, use isin."
        )
    return event
