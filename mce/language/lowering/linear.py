"""Statements in linear form. This is symbolic: parameters stay, so a sweep lowers only once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mce.errors import InputError, NotConvexError
from mce.language.expression.nodes import Variable, add, as_expression, component
from mce.language.expression.variables import Continuous
from mce.language.lowering.cells import lower_margin
from mce.language.lowering.free_moments import not_convex
from mce.language.lowering.free_variance import FreeVariance, searched_means
from mce.language.lowering.moments import Lookup, UnpinnedError, combined, with_pins
from mce.language.lowering.parts import (
    Caps,
    Cells,
    Custom,
    Levels,
    MarginalMean,
    Part,
    Row,
    Statement,
    WholeMarginal,
)
from mce.language.lowering.pinning import Fact, Pin, Pins
from mce.language.lowering.rows import (
    Bounds,
    Linear,
    Terms,
    bounds_of,
    quantile_rows,
    rows,
    share_condition,
    widened,
)
from mce.language.lowering.unlisted import lower_unlisted_margin, whole_marginal
from mce.language.statements.amounts import as_amount, has_zero, over, plus, times
from mce.language.statements.combinations import Combination, Functional, Statistic
from mce.language.statements.constraints import Comparison, Constraint, Convex, Ratio
from mce.language.statements.densities import MarginalDensity
from mce.language.statements.margins import Counts, Margin
from mce.language.statements.statistics import E
from mce.language.usage_errors import brief

# Statements that may pin others come before those that may need them.
_RANKS = {"E": 0, "P": 0, "Quantile": 0, "Var": 1, "Std": 1, "Cov": 1}


def lower(
    constraints: Sequence[Constraint],
    levels: Levels | None,
    variables: Sequence[Variable] = (),
    marginal_mean: MarginalMean | None = None,
) -> list[Statement]:
    """Each constraint as rows, cells, caps or a whole marginal.

    A space that cannot be listed has no `levels`, and gives its `variables` in their place.
    `marginal_mean` computes the moments that a whole marginal pins.
    """
    lowering = _Lowering(levels, variables, marginal_mean)
    lowering.run(constraints)
    return [lowering.statements[position] for position in range(len(constraints))]


def with_pinned_moments(
    statistic: Statistic,
    constraints: Sequence[Constraint],
    levels: Levels | None,
    variables: Sequence[Variable] = (),
    marginal_mean: MarginalMean | None = None,
) -> Statistic:
    """An E that equals the statistic wherever the constraints hold, if they pin what it needs."""
    if isinstance(statistic, Margin) or (
        not _rank(statistic) and share_condition(statistic.terms) and not statistic.is_nested
    ):
        return statistic
    if any(term.kind in ("Std", "Quantile") for _, term in statistic.terms):
        raise NotConvexError(
            f"{brief(statistic)} is not linear in the distribution. Ask about Var in place of "
            "Std, and about P(x <= values) in place of Quantile."
        )
    lowering = _Lowering(levels, variables, marginal_mean)
    lookup = lowering.lookup(lowering.finish(lowering.begin(constraints)))
    try:
        feature, condition = combined(
            lookup.flattened(lowering.without_totals(statistic)).terms, lookup
        )
    except UnpinnedError as error:
        missing = brief(error.missing)
        raise NotConvexError(
            f"{brief(statistic)} is not linear while {missing} is free. Pin it with a hard "
            f"equality: add {missing} == ... to the statements."
        ) from None
    return E(plus(feature, statistic.offset), condition)


class _Lowering:
    def __init__(
        self, levels: Levels | None, variables: Sequence[Variable], mean: MarginalMean | None
    ) -> None:
        self.levels, self.marginal_mean = levels, mean
        self.variables = {variable.name: variable for variable in variables} if variables else {}
        self.statements: dict[int, Statement] = {}
        self.equalities: list[tuple[Linear, Statement]] = []  # those that `pins` has yet to see
        self.stated: list[tuple[Functional, Pin]] = []  # likewise, but not means
        self.pins: Pins | None = None
        self.first_counts: Statement | None = None
        self.missing: dict[int, Functional] = {}

    def run(self, constraints: Sequence[Constraint]) -> None:
        if not (waiting := self.begin(constraints)):
            return
        self.finish(waiting)
        free: list[FreeVariance] = []
        for at, constraint in sorted(waiting, key=lambda entry: entry[0]):
            if at in self.statements:
                continue
            part = FreeVariance.of(constraint)
            if part is None or len(searched_means(free := [*free, part])) > 1:
                raise not_convex(constraint, self.missing[at], constraints, self.first_free)
            self.statements[at] = Statement(at, constraint, (part,))

    def first_free(self, constraints: Sequence[Constraint]) -> Functional | None:
        """A moment that these other constraints need and do not pin, if there is one."""
        other = _Lowering(self.levels, list(self.variables.values()), self.marginal_mean)
        other.finish(other.begin(constraints))
        return next(
            (m for at, m in sorted(other.missing.items()) if at not in other.statements), None
        )

    def begin(self, constraints: Sequence[Constraint]) -> list[tuple[int, Any]]:
        """Lower the statements that stand alone, and return the rest with their positions."""
        return [entry for entry in enumerate(constraints) if not self.attempt(*entry)]

    def finish(self, waiting: list[tuple[int, Any]]) -> Pins:
        """Lower the statements that rely on others, in as many rounds as it takes."""
        self.pins = Pins(self.levels, self.marginal_mean)
        for statement in self.statements.values():
            self.pins.add_table(statement)
        waiting.sort(key=lambda entry: _rank(entry[1].statistic))
        while waiting:
            remaining = [entry for entry in waiting if not self.attempt(*entry)]
            if len(remaining) == len(waiting):
                break
            waiting = remaining
        return self.pins

    def attempt(self, position: int, constraint: Constraint) -> bool:
        """Lower one constraint, unless it has to wait for others."""
        statement = Statement(position, constraint, ())
        try:
            if isinstance(constraint, MarginalDensity):
                part = whole_marginal(constraint.name, constraint.density, self.variables)
                statement.parts = (self._whole_marginal(part),)
            elif not isinstance(constraint, Comparison):
                statement.parts = (self._whole_distribution(constraint),)
            elif isinstance(constraint.statistic, Margin):
                self._margin(statement, constraint, constraint.statistic)
            else:
                self._comparison(statement, constraint)
        except UnpinnedError as error:
            self.missing[position] = error.missing
        except InputError as error:
            raise type(error)(f"In {brief(constraint)!r}: {error}") from None
        if statement.parts:
            self.statements[position] = statement
        return bool(statement.parts)

    def _whole_distribution(self, constraint: Constraint) -> Part:
        if self.levels is None:
            raise InputError("Ratio and Convex are for finite spaces and samples only.")
        if isinstance(constraint, Convex):
            return Custom(constraint.function)
        assert isinstance(constraint, Ratio)
        return Caps(constraint.lo, constraint.hi)

    def _whole_marginal(self, part: WholeMarginal) -> WholeMarginal:
        for other in self.statements.values():
            if isinstance(other.parts[0], WholeMarginal) and other.parts[0].name == part.name:
                raise InputError(f"The marginal of {part.name} is stated twice.")
        return part

    def total(self) -> float | None:
        cells = None if self.first_counts is None else self.first_counts.parts[0]
        return cells.total if isinstance(cells, Cells) else None

    def without_totals(self, statistic: Statistic) -> Statistic:
        """The statistic with each Total as a multiple of E."""
        if all(term.kind != "Total" for _, term in statistic.terms):
            return statistic
        if (total := self.total()) is None:
            raise InputError(
                "Total needs the size of the population. Add a Counts equality, whose sum is that "
                "size, or state E(f) == total/size."
            )
        terms = [
            (times(total, weight), E(term.operands[0])) if term.kind == "Total" else (weight, term)
            for weight, term in statistic.terms
        ]
        return Combination(tuple(terms), statistic.offset, statistic.width)

    def _margin(self, statement: Statement, constraint: Comparison, margin: Margin) -> None:
        part: Row | Cells | WholeMarginal
        if self.levels is None:
            part = lower_unlisted_margin(constraint, margin, self.variables)
        elif isinstance(margin, Counts) and constraint.lower is not constraint.upper:
            if self.pins is None:
                return
            statement.needs = () if self.first_counts is None else (self.first_counts.position,)
            part = lower_margin(constraint, margin, self.levels, self.total())
        else:
            part = lower_margin(constraint, margin, self.levels, None)
        statement.parts = (self._whole_marginal(part) if isinstance(part, WholeMarginal) else part,)
        if isinstance(part, Row):
            bounds = Bounds(part.lower, part.upper, part.sd)
            self._note(Linear(part.feature, None, bounds), statement)
        elif isinstance(part, Cells) and part.total is not None and self.first_counts is None:
            self.first_counts = statement

    def _comparison(self, statement: Statement, constraint: Comparison) -> None:
        stated = constraint.statistic
        if type(stated) is Functional and stated.kind in ("E", "P") and not stated.is_nested:
            # The usual statement, which needs nothing from the others.
            linear = Linear(stated.operands[0], stated.given, bounds_of(constraint))
            statement.parts = rows(linear)
            return self._note(linear, statement)
        if any(term.kind == "Total" for _, term in constraint.statistic.terms):
            if self.pins is None:
                return
            constraint = constraint.changed(statistic=self.without_totals(constraint.statistic))
            assert self.first_counts is not None
            statement.needs = (self.first_counts.position,)
        if constraint.statistic.is_nested:
            if self.pins is None:
                return
            lookup = self.lookup(self.pins)
            constraint = constraint.changed(statistic=lookup.flattened(constraint.statistic))
            statement.needs = tuple(sorted({*statement.needs, *lookup.needs}))
        terms, bounds = constraint.statistic.terms, bounds_of(constraint)
        weight, term = terms[0]
        if len(terms) == 1 and term.kind in ("E", "P"):
            linear = Linear(times(weight, term.operands[0]), term.given, bounds)
        elif any(term.kind == "Quantile" for _, term in terms):
            statement.parts = quantile_rows(
                constraint.statistic, bounds, self._is_continuous(terms)
            )
            self._note_stated(terms, bounds, statement)
            return
        elif _rank(constraint.statistic) == 0 and share_condition(terms):
            linear = Linear(add(*[times(w, t.operands[0]) for w, t in terms]), term.given, bounds)
        elif self.pins is None:
            return
        else:
            lookup = self.lookup(self.pins)
            linear = with_pins(constraint, bounds, lookup)
            statement.needs = tuple(sorted({*statement.needs, *lookup.needs}))
        if width := constraint.statistic.width:
            linear = linear._replace(feature=widened(linear.feature, width))
        statement.parts = rows(linear)
        self._note(linear, statement)
        if term.kind not in ("E", "P"):
            self._note_stated(terms, bounds, statement)

    def _is_continuous(self, terms: Terms) -> bool:
        """Whether the features depend on a continuous variable, so that their CDF has no steps."""
        if self.levels is not None or not self.variables:
            return self.levels is None
        names = terms[0][1].operands[0].names
        return any(isinstance(self.variables[name], Continuous) for name in names)

    def _note_stated(self, terms: Terms, bounds: Bounds, statement: Statement) -> None:
        (weight, term), hard = terms[0], bounds.lower is bounds.upper and bounds.sd is None
        if hard and len(terms) == 1 and not has_zero(weight):
            needs = frozenset((statement.position, *statement.needs))
            self.stated.append((term, Pin(over(bounds.lower, weight), needs)))

    def _note(self, linear: Linear, statement: Statement) -> None:
        if linear.bounds.lower is linear.bounds.upper and linear.bounds.sd is None:
            self.equalities.append((linear, statement))

    def lookup(self, pins: Pins) -> Lookup:
        for (feature, condition, bounds), statement in self.equalities:
            needs = frozenset((statement.position, *statement.needs))
            pins.add_fact(Fact(feature, condition, bounds.lower, needs))
        for term, (value, needs) in self.stated:
            for index in range(term.width or 1):
                entry = as_amount(component(as_expression(value), index))
                pins.stated.setdefault(term.component(index).key, Pin(entry, needs))
        self.equalities.clear()
        self.stated.clear()
        return Lookup(pins)


def _rank(statistic: Statistic) -> int:
    if isinstance(statistic, Margin):
        return 0
    return max(_RANKS.get(term.kind, 2) for _, term in statistic.terms)
