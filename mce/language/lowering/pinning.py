"""Which means the hard equalities of a problem fix, and at what values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.values import evaluate
from mce.language.evaluation.walker import MappingScope
from mce.language.expression.exact import with_form
from mce.language.expression.nodes import Event, Expression, as_expression, component
from mce.language.lowering.parts import Cells, Levels, MarginalMean, Statement, WholeMarginal
from mce.language.lowering.polynomials import ONE, Expander, Monomial, Polynomial, accumulate, exact
from mce.language.statements.amounts import Amount, as_amount, has_zero, is_finite, over, times

# A variable with more values than this is not searched for means that its values imply.
_MOST_VALUES = 100


class Pin(NamedTuple):
    """A fixed mean, and the positions of the statements that fix it."""

    value: Amount
    needs: frozenset[int]


class Fact(NamedTuple):
    """E(feature, given=condition) == value, from the statements in `needs`."""

    feature: Expression
    condition: Event | None
    value: Amount
    needs: frozenset[int]


@dataclass
class _Equation:
    """E(polynomial) == 0."""

    polynomial: Polynomial
    needs: frozenset[int]


class Pins:
    """The scalar equalities and the tables that are known so far."""

    def __init__(self, levels: Levels | None, marginal_mean: MarginalMean | None = None) -> None:
        self._levels, self._marginal_mean = levels, marginal_mean
        self._marginals: dict[frozenset[str], tuple[WholeMarginal, int]] = {}
        self._integrated: dict[Hashable, Amount] = {}  # means under those, by feature
        # Statistics that are stated outright to equal a value, by their keys.
        self.stated: dict[Hashable, Pin] = {}
        self._facts: dict[Hashable, dict[Hashable, Fact]] = defaultdict(dict)
        self._facts_on: dict[frozenset[str], list[Fact]] = defaultdict(list)
        self._tables: dict[str, list[tuple[Cells, int]]] = defaultdict(list)
        self._systems: dict[Hashable, _System] = {}

    def add_fact(self, fact: Fact) -> None:
        group = _key(fact.condition)
        for index in range(fact.feature.width or 1):
            feature = component(fact.feature, index)
            if feature.key not in self._facts[group]:
                value = as_amount(component(as_expression(fact.value), index))
                scalar = Fact(feature, fact.condition, value, fact.needs)
                self._facts[group][feature.key] = scalar
                if group is None and not feature.parameters:
                    self._facts_on[feature.names].append(scalar)
                if group in self._systems:
                    self._systems[group].waiting.append(scalar)

    def add_table(self, statement: Statement) -> None:
        cells = statement.parts[0]
        if isinstance(cells, WholeMarginal) and self._marginal_mean is not None:
            self._marginals[frozenset([cells.name])] = cells, statement.position
        if isinstance(cells, Cells) and cells.lower is cells.upper and cells.sd is None:
            for name in cells.names:
                self._tables[name].append((cells, statement.position))

    def mean(self, feature: Expression, condition: Event | None) -> Pin | None:
        """The value at which a scalar's mean is fixed, if it is."""
        if not feature.names:
            return Pin(as_amount(feature), frozenset())
        group = _key(condition)
        if (fact := self._facts[group].get(feature.key)) is not None:
            return Pin(fact.value, fact.needs)
        if condition is None:
            return (
                self.from_tables(feature)
                or self._derived(feature, None)
                or self._from_values(feature)
            )
        if pin := self._derived(feature, condition):
            return pin
        mass = self.mean(condition, None)
        if mass and not has_zero(mass.value) and (part := self.mean(condition * feature, None)):
            return Pin(over(part.value, mass.value), part.needs | mass.needs)
        return None

    def from_tables(self, feature: Expression) -> Pin | None:
        """The mean of a feature whose variables all lie in one stated table or marginal."""
        if feature.names in self._marginals and self._marginal_mean is not None:
            marginal, position = self._marginals[feature.names]
            if feature.key not in self._integrated:
                self._integrated[feature.key] = self._marginal_mean(marginal, feature)
            return Pin(self._integrated[feature.key], frozenset([position]))
        if feature.parameters or self._levels is None:
            return None
        covering = [
            (cells, position)
            for cells, position in self._tables.get(min(feature.names), ())
            if feature.names.issubset(cells.names)
        ]
        for cells, position in sorted(covering, key=lambda entry: entry[0].lower.size):
            masses = cells.lower
            values = np.broadcast_to(self._on_grid(feature, cells.names), masses.shape)[masses > 0]
            if len(values) and np.isfinite(values).all():
                # About one of the values, so that a large common offset costs no digits.
                with np.errstate(all="ignore"):
                    mean = values[0] + np.average(values - values[0], weights=masses[masses > 0])
                return Pin(with_form(float(mean), None), frozenset([position]))
        return None

    def _on_grid(self, feature: Expression, names: tuple[str, ...]) -> np.ndarray:
        assert self._levels is not None
        columns, declared = {}, all(self._levels(name)[1] for name in names)
        for axis, name in enumerate(names):
            values = self._levels(name)[0]
            if not isinstance(values, np.ndarray):
                values = np.fromiter(values, dtype=object)
            columns[name] = values.reshape([-1] + [1] * (len(names) - axis - 1))
        # Events that are undefined somewhere are left for the space to judge.
        return evaluate(
            1.0 * feature, MappingScope(columns, declared), within=np.zeros((), dtype=bool)
        )

    def _derived(self, feature: Expression, condition: Event | None) -> Pin | None:
        group = _key(condition)
        if group not in self._systems:
            tables = self if condition is None and (self._tables or self._marginals) else None
            self._systems[group] = _System(self._facts[group].values(), tables)
        try:
            return self._systems[group].solve(feature)
        except (OverflowError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            return None  # a coefficient that is not finite pins nothing

    def _from_values(self, feature: Expression) -> Pin | None:
        """A mean implied by a variable's few values, as P(x == 1) gives Var(x) for a binary x."""
        if self._levels is None or len(feature.names) > 1 or feature.parameters:
            return None
        facts = self._facts_on.get(feature.names)
        if not facts or not (size := self._count_of_values(min(feature.names))):
            return None
        names = tuple(feature.names)
        features = [fact.feature for fact in facts] + [feature]
        rows = np.array([np.broadcast_to(self._on_grid(f, names), size) for f in features])
        if not np.isfinite(rows).all() or np.abs(rows).max() > 1e150:
            return None
        origins = rows[:, 0].tolist()
        rows -= rows[:, :1]
        scales = np.where(rows.any(axis=1), np.abs(rows).max(axis=1), 1.0)
        rows /= scales[:, None]
        weights = np.linalg.lstsq(rows[:-1].T, rows[-1], rcond=1e-9)[0]
        if np.abs(weights @ rows[:-1] - rows[-1]).max() > 1e-14:
            return None
        value: Any = origins[-1]
        needs: frozenset[int] = frozenset()
        for i in np.flatnonzero(np.abs(weights) > 1e-14):
            value += times(float(weights[i] * scales[-1] / scales[i]), facts[i].value - origins[i])
            needs |= facts[i].needs
        if isinstance(value, float):
            value = with_form(value, None)
        return Pin(value, needs) if is_finite(value) else None

    def _count_of_values(self, name: str) -> int:
        assert self._levels is not None
        try:
            count = len(self._levels(name)[0])
        except InputError:  # a column that cannot be tabulated
            return 0
        return count if count <= _MOST_VALUES else 0


class _System:
    """Gaussian elimination over monomials. Equations enter only as a question needs them."""

    def __init__(self, facts: Iterable[Fact], tables: Pins | None) -> None:
        # The simplest come last and enter first, which keeps `needs` small.
        self.waiting = sorted(facts, key=lambda fact: fact.feature.size)[::-1]
        self._tables = tables
        self._expander = Expander()
        self._pivots: dict[Monomial, _Equation] = {}

    def solve(self, feature: Expression) -> Pin | None:
        question = self._equation(self._expander.expand(feature), frozenset())
        while not self._reduce(question).keys() <= {ONE}:
            if not self.waiting:
                return None
            self._insert(self.waiting.pop())
        return Pin(as_amount(question.polynomial.get(ONE, 0.0)), question.needs)

    def _equation(self, polynomial: Polynomial, needs: frozenset[int]) -> _Equation:
        """The equation with the monomials that tables fix replaced by their values."""
        for monomial in [] if self._tables is None else list(polynomial.keys() - {ONE}):
            assert self._tables is not None
            if pin := self._tables.from_tables(self._expander.expression(monomial)):
                accumulate(polynomial, {ONE: exact(pin.value)}, polynomial.pop(monomial))
                needs |= pin.needs
        return _Equation(polynomial, needs)

    def _reduce(self, equation: _Equation) -> Polynomial:
        polynomial = equation.polynomial
        while known := [monomial for monomial in polynomial if monomial in self._pivots]:
            for monomial in known:
                if monomial in polynomial:
                    pivot = self._pivots[monomial]
                    accumulate(polynomial, pivot.polynomial, polynomial.pop(monomial))
                    equation.needs |= pivot.needs
        return polynomial

    def _insert(self, fact: Fact) -> None:
        polynomial = self._expander.expand(fact.feature)
        alone = len(polynomial.keys() - {ONE}) == 1
        accumulate(polynomial, {ONE: exact(fact.value)}, Fraction(-1))
        equation = self._equation(polynomial, fact.needs)
        before = set(polynomial)
        self._reduce(equation)
        # A coefficient with parameters may have cancelled unseen, unless nothing was subtracted.
        trusted = alone and before.issuperset(polynomial)
        for monomial, weight in polynomial.items():
            if monomial != ONE and (trusted or isinstance(weight, Fraction)):
                del polynomial[monomial]
                # A pivot holds what its monomial's mean equals.
                self._pivots[monomial] = _Equation(
                    accumulate({}, polynomial, -1 / weight), equation.needs
                )
                return


def _key(condition: Event | None) -> Hashable:
    return None if condition is None else condition.key
