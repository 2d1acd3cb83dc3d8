"""Marginal statements on a space that cannot be listed."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from mce.errors import InputError
from mce.language.expression.nodes import Expression, Variable, as_expression
from mce.language.expression.variables import Continuous, Discrete
from mce.language.lowering.cells import cells_as_row, lower_margin
from mce.language.lowering.parts import Row, WholeMarginal
from mce.language.statements.constraints import Comparison
from mce.language.statements.margins import Counts, Margin, Marginal

Variables = Mapping[str, Variable]


def lower_unlisted_margin(
    constraint: Comparison, margin: Margin, variables: Variables
) -> Row | WholeMarginal:
    """A constant density of a continuous variable, or a table of discrete ones as a vector."""
    target, name = constraint.lower, margin.names[0]
    is_level = isinstance(target, float | Expression) and target is constraint.upper
    single = isinstance(margin, Marginal) and len(margin.names) == 1 and constraint.sd is None
    if is_level and single and isinstance(variables.get(name), Continuous):
        return WholeMarginal(name, as_expression(target))
    if isinstance(margin, Counts) and variables:
        raise InputError("Counts are for finite spaces and samples. State a Marginal.")
    levels = partial(_declared_levels, variables)
    part = lower_margin(constraint, margin, levels, None)
    return part if isinstance(part, Row) else cells_as_row(part, levels)


def whole_marginal(name: str, density: Any, variables: Variables) -> WholeMarginal:
    if not isinstance(variables.get(name), Continuous):
        raise InputError(
            f"A density is the marginal of a Continuous variable, and {name} is not one. "
            f"Give a probability for each value, as in P({name} == [0, 1]) == [0.2, 0.3]."
        )
    return WholeMarginal(name, density)


def _declared_levels(variables: Variables, name: str) -> tuple[Any, bool]:
    variable = variables.get(name)
    if not isinstance(variable, Discrete):
        raise InputError(
            f"Tables are for finite spaces and Discrete variables, and {name} has no list of "
            f"values. State probabilities such as P({name} <= 1) == 0.5, or quantiles, or for "
            f"a Continuous variable a whole density: Marginal({name}) == scipy.stats.norm()."
        )
    return tuple(variable.values.tolist()), True
