"""A model in exact terms: rows of features and bounds, on pieces of the space."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy as sp

from mce.compiling.model import Model
from mce.errors import InputError
from mce.language.expression.nodes import Expression, as_expression, component
from mce.language.expression.variables import Continuous, Discrete
from mce.language.lowering import parts
from mce.language.lowering.free_variance import FreeVariance
from mce.language.text.resolving import parse_expression
from mce.language.usage_errors import brief
from mce.spaces import Space
from mce.spaces.labelled import by_position
from mce.symbolic import require_formula
from mce.symbolic.cells import listed, partition
from mce.symbolic.facts import Facts, Range
from mce.symbolic.functions import Equal
from mce.symbolic.link import Link
from mce.symbolic.switches import resolved
from mce.symbolic.tables import entry_reader
from mce.symbolic.translation import NotExactError, Translator, symbol

# Exact arithmetic on more outcomes than this would not end in seconds.
MAX_PROVED_OUTCOMES = 5_000


@dataclass(frozen=True)
class Row:
    """lower <= E(feature) <= upper, for the statement at `position`.

    With a `condition`, that event must have some probability too. If it is `centred`, the bounds
    are on the feature's variance, and the variable `shifted`, if any, can move its mean freely.
    `mean` is the feature's under a claim, once that is known.
    """

    position: int
    feature: sp.Expr
    lower: sp.Expr
    upper: sp.Expr
    sd: sp.Expr | None = None
    condition: sp.Expr | None = None
    centred: bool = False
    shifted: sp.Symbol | None = None
    mean: Any = None

    @property
    def is_equality(self) -> bool:
        return self.lower == self.upper


@dataclass(frozen=True)
class Weights:
    """A prior or a claim: a formula, or else a value for each outcome."""

    formula: sp.Expr
    table: dict[tuple[sp.Expr, ...], sp.Expr] = field(default_factory=dict)

    def on(self, facts: Facts) -> sp.Expr:
        """Its expression on the piece that the facts describe."""
        value = self.table[tuple(r.lo for r in facts.ranges)] if self.table else self.formula
        return resolved(value, facts).replace(
            lambda node: node.is_Pow and node.base == 0 and facts.is_positive(node.exp),
            lambda node: sp.S.Zero,
        )


@dataclass(frozen=True)
class ExactProblem:
    """The space is the product of the `axes`, each of which lists a variable's ranges.

    `parts` are the pieces of the problem's formulas that could be undefined. `marginals` maps a
    variable to the density that it is stated to have.
    """

    axes: tuple[tuple[Range, ...], ...]
    where: sp.Expr
    rows: tuple[Row, ...]
    marginals: dict[sp.Symbol, sp.Expr]
    prior: Weights
    has_prior: bool
    link: Link
    claim: Weights
    parts: dict[tuple[sp.Expr, sp.Expr], Expression]
    readings: dict[float, sp.Expr]

    # The letters for the density and the prior: p and q, unless the problem uses those itself.
    p: sp.Symbol = sp.Symbol("p")  # noqa: RUF009
    q: sp.Symbol = sp.Symbol("q")  # noqa: RUF009
    is_derived: bool = False  # whether the claim was derived, with its multipliers

    @classmethod
    def of(cls, model: Model, claim: Any = 1) -> ExactProblem:
        space, exact = model.space, Translator()
        assert isinstance(space, Space)
        axes = tuple(_axis(variable, exact) for variable in space.variables)
        if math.prod(map(len, axes)) > MAX_PROVED_OUTCOMES:
            raise InputError(
                f"Exact work lists at most {MAX_PROVED_OUTCOMES:,} outcomes, and this space has "
                "more. Declare a long range as an Integer, or use check."
            )
        rows: list[Row] = []
        marginals = {}
        for statement in model.statements:
            for part in statement.parts:
                if isinstance(part, parts.WholeMarginal):
                    density = _weights(part.density, space, axes, exact, "marginal")
                    marginals[symbol(part.name)] = density.formula
                else:
                    rows += _rows(statement, part, axes, exact)
        problem = cls(
            axes,
            sp.S.One if space.where is None else exact(space.where),
            tuple(rows),
            marginals,
            _weights(1 if model.prior is None else model.prior, space, axes, exact, "prior"),
            model.prior is not None,
            Link(model.direction, exact.value(float(model.direction.alpha)) - 1),
            _weights(claim, space, axes, exact, "claim"),
            exact.parts,
            exact.readings,
        )
        taken = {s.name for s in (*problem.parameters, *problem.variables)}
        p, q = (next((c for c in row if c not in taken), row[0]) for row in ("pfhρ", "qwuσ"))
        rows = [replace(r, shifted=problem._shifted_variable(r)) if r.centred else r for r in rows]
        return replace(problem, rows=tuple(rows), p=sp.Symbol(p), q=sp.Symbol(q))

    @property
    def variables(self) -> tuple[sp.Symbol, ...]:
        return tuple(axis[0].symbol for axis in self.axes)

    @property
    def is_discrete(self) -> bool:
        return all(axis[0].is_point or axis[0].step for axis in self.axes)

    @property
    def formulas(self) -> list[sp.Expr]:
        """Every expression in it."""
        found = [self.where, *self.marginals.values(), *itertools.chain(*self.parts)]
        for weights in (self.prior, self.claim):
            found += weights.table.values() if weights.table else [weights.formula]
        for row in self.rows:
            found += [row.feature, row.lower, row.upper, row.sd or sp.S.One]
        return found

    @property
    def parameters(self) -> set[sp.Symbol]:
        return set().union(*[e.free_symbols for e in self.formulas]) - set(self.variables)

    def _shifted_variable(self, row: Row) -> sp.Symbol | None:
        """A variable whose shifts give the row's feature any mean, and change nothing else."""
        others = [e for r in self.rows if r is not row for e in (r.feature, r.condition)]
        others += [self.where, self.prior.formula, *self.marginals]
        for r, *_ in self.axes:
            x = r.symbol
            if r == Range(x, -sp.oo, sp.oo) and not any(e.has(x) for e in filter(None, others)):
                line = row.feature.as_poly(x)
                if line is not None and line.degree() == 1 and line.LC().is_Rational:
                    return x
        return None

    def at(self, values: dict[sp.Symbol, sp.Expr]) -> ExactProblem:
        """The problem with these expressions for some of its parameters."""
        if not values:
            return self

        def put(e: Any) -> Any:
            if isinstance(e, Weights):
                return Weights(put(e.formula), {key: put(v) for key, v in e.table.items()})
            return resolved(e, Facts.at(values)) if isinstance(e, sp.Basic) else e

        return replace(
            self,
            where=put(self.where),
            rows=tuple(Row(*map(put, vars(row).values())) for row in self.rows),
            marginals={name: put(density) for name, density in self.marginals.items()},
            prior=put(self.prior),
            claim=put(self.claim),
            parts={(put(part), put(gate)): node for (part, gate), node in self.parts.items()},
        )

    def pieces(self, facts: Facts) -> list[Facts]:
        """Parts of the space on which the formulas are smooth, as far as cuts can be found.

        Between them they hold all of it but a set of no length. There are none if `where` stays
        undecided.
        """
        asked = [(e, False) for e in self.formulas if e.has(*self.variables)]
        asked += [(w.formula, True) for w in (self.prior, self.claim) if not w.table]
        found = partition(itertools.product(*self.axes), self.where, facts, also=asked)
        return [facts.given(*cell) for cell in found] if all(found.values()) else []


def _axis(variable: Any, exact: Translator) -> tuple[Range, ...]:
    x = symbol(variable.name)
    if isinstance(variable, Discrete):
        values = map(exact.value, variable.values[: MAX_PROVED_OUTCOMES + 1].tolist())
        return tuple(Range(x, value, value) for value in values)
    lo, hi = map(exact.value, variable.ends)
    return tuple(listed(Range(x, lo, hi, 0 if isinstance(variable, Continuous) else 1)))


def _rows(
    statement: parts.Statement, part: Any, axes: Sequence[Sequence[Range]], exact: Translator
) -> Iterator[Row]:
    position = statement.position

    def entry(amount: Any, index: int) -> Any:
        return None if amount is None else exact(component(as_expression(amount), index))

    if isinstance(part, parts.Row):
        fields = (part.feature, part.lower, part.upper, part.sd, part.condition)
        for index in range(part.feature.width or 1):
            yield Row(position, *[entry(each, index) for each in fields])
    elif isinstance(part, parts.Cells):
        read = entry_reader(statement.constraint, part.total, exact)
        by_name = {axis[0].symbol.name: axis for axis in axes}
        cells = itertools.product(*[by_name[name] for name in part.names])
        for index, cell in enumerate(cells):
            event = sp.Mul(*[Equal(r.symbol, r.lo) for r in cell])
            tables = (
                (part.lower, part.upper) if part.sd is None else (part.lower, part.upper, part.sd)
            )
            yield Row(position, event, *[read(float(table.flat[index])) for table in tables])
    elif isinstance(part, FreeVariance) and part.condition is part.rest is part.sd is None:
        for index in range(part.feature.width or 1):
            weight = entry(part.weight, index)
            bounds = [entry(bound, index) / weight for bound in (part.lower, part.upper)]
            lower, upper = bounds if weight.is_positive else bounds[::-1]
            yield Row(position, entry(part.feature, index), lower, upper, centred=True)
    else:
        raise NotExactError(
            f"{brief(statement.constraint)} is not a bound on a mean, so it has no multiplier to "
            "reason with. Use check."
        )


def _weights(
    source: Any, space: Space, axes: Sequence[Sequence[Range]], exact: Translator, what: str
) -> Weights:
    require_formula(source, what)
    if isinstance(source, str | Expression | int | float):
        expression = parse_expression(source, space.names)
        if expression.width is None:
            return Weights(exact(expression))
        values = [exact(component(expression, i)) for i in range(expression.width)]
    elif space.is_continuous:
        raise InputError(f"On this space the {what} must be an expression.")
    else:
        try:
            array = np.asarray(by_position(space, source, what), dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The {what} must be an expression or a table of numbers: {error}"
            ) from None
        values = [exact.value(value) for value in array.ravel().tolist()]
    if space.is_continuous or len(values) != space.size:
        raise InputError(f"The {what} must be one number per outcome, but it has {len(values)}.")
    outcomes = itertools.product(*[[r.lo for r in axis] for axis in axes])
    table = dict(zip(outcomes, values))
    variables = [axis[0].symbol for axis in axes]
    terms = [v * sp.Mul(*map(Equal, variables, outcome)) for outcome, v in table.items()]
    return Weights(sp.Add(*terms), table)
