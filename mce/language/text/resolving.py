"""From text or Python objects to objects whose names are settled against a space."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language import usage_errors
from mce.language.evaluation.walker import unknown_variable
from mce.language.expression.nodes import STATISTIC, Event, Expression, Variable, as_expression
from mce.language.expression.trees import replace_leaves
from mce.language.expression.variables import Undecided
from mce.language.statements.amounts import as_amount
from mce.language.statements.combinations import Combination, Functional, Statistic, require_event
from mce.language.statements.constraints import Comparison, Constraint, Ratio
from mce.language.statements.densities import MarginalDensity
from mce.language.statements.margins import Margin, as_table
from mce.language.statements.tabulated import Tabulated
from mce.language.text.parsing import Names, meaning, parse
from mce.language.usage_errors import brief


def as_constraint(value: Any, names: Names) -> Constraint:
    """A statement, from text or an object, on a space with these variables."""
    found = parse(value, names) if isinstance(value, str) else value
    if not isinstance(found, Constraint):
        raise _not_a_statement(found)
    try:
        constraint = _constraint(found, names)
    except InputError as error:
        shown = value if isinstance(value, str) else found
        raise type(error)(f"In {brief(shown)!r}: {error}") from None
    if isinstance(value, str):
        constraint.source = value.strip()
    return constraint


def as_statistic(value: Any, names: Names) -> Statistic:
    """A statistic, from text or an object."""
    found = parse(value, names) if isinstance(value, str) else value
    if isinstance(found, Statistic):
        return _statistic(found, names)
    shown = brief(found)
    if isinstance(found, Expression):
        remedy = f"Write {'P' if isinstance(found, Event) else 'E'}({shown})."
    else:
        remedy = "Give one such as E(x) or P(x > 3), without a target."
    raise usage_errors.SpellingError(f"{shown} is not a statistic. {remedy}")


def as_event(value: Any, names: Names) -> Event:
    """A single event, from text or an object."""
    found = parse(value, names) if isinstance(value, str) else value
    return _expression(require_event(found, "A condition", scalar=True), names)


def as_assumptions(assume: Any, names: Names) -> list[Event]:
    """Events on the parameters, from one event or text, or a list of them."""
    events = []
    for each in assume if isinstance(assume, (list, tuple)) else [] if assume is None else [assume]:
        events.append(event := as_event(each, names))
        if event.names:
            raise InputError(
                f"The assumption {brief(event)} is about the variable {min(event.names)!r}, but "
                "assumptions are about parameters. Restrict the space with where=."
            )
    return events


def parse_expression(value: Any, names: Names) -> Expression:
    """An expression, from text, a number or an object. A column's bare name is that column."""
    if isinstance(value, str) and value in (names or ()):
        return Variable(value)
    found = parse(value, names) if isinstance(value, str) else value
    return _expression(as_expression(found), names)


def _not_a_statement(found: Any) -> InputError:
    if isinstance(found, bool | np.bool_):
        return usage_errors.plain_boolean(found, "a statement")
    shown = brief(found)
    if isinstance(found, list | tuple) and any(isinstance(each, Constraint) for each in found):
        return usage_errors.SpellingError(
            f"{shown} is not a statement, but several. Give each its own place in the list."
        )
    if isinstance(found, Event) and STATISTIC in found.parameters:
        return usage_errors.SpellingError(
            f"{shown} is not a statement. Statistics can only be added, and scaled by numbers; a "
            "variable or a function belongs inside one, as in E(log(x)) == 1 or E(x*y) <= E(z)."
        )
    if isinstance(found, Event):
        return usage_errors.SpellingError(
            f"{shown} is an event, not a statement. State a statistic, such as E(x) == 4.5 or "
            f"P({shown}) == 0.5, or restrict the space with where=."
        )
    if isinstance(found, Statistic):
        return usage_errors.SpellingError(f"{shown} needs a target: compare it with ==, <= or >=.")
    return usage_errors.SpellingError(f"{shown} is not a statement. Write one such as E(x) == 4.5.")


def _expression(expression: Any, names: Names) -> Any:
    parameters = expression.parameters
    if parameters and (STATISTIC in parameters or not parameters.isdisjoint(expression.names)):
        expression = replace_leaves(expression, partial(_settled, names))
    for name in expression.names:
        if name not in names:
            raise unknown_variable(
                min((n for n in expression.names if n not in names), key=str), names
            )
    return expression


def _settled(names: Names, leaf: Expression) -> Expression:
    if leaf.op == "statistic":
        return as_expression(_statistic(leaf.detail, names))
    return as_expression(meaning(leaf.name, names)) if isinstance(leaf, Undecided) else leaf


def _amount(amount: Any, names: Names) -> Any:
    """A target or a table of targets. It is the same object unless a name had to be settled."""
    if isinstance(amount, Expression):
        return as_amount(_expression(amount, names))
    if isinstance(amount, dict):
        cells = {key: _amount(entry, names) for key, entry in amount.items()}
        return Tabulated(amount.names, cells.items()) if isinstance(amount, Tabulated) else cells
    if isinstance(amount, np.ndarray) and amount.dtype.kind == "O":
        return as_table([_amount(entry, names) for entry in amount.flat]).reshape(amount.shape)
    return amount


def _functional(term: Functional, names: Names) -> Functional:
    operands = tuple([_expression(operand, names) for operand in term.operands])
    given = None if term.given is None else _expression(term.given, names)
    level = term.level if term.level is None else _amount(term.level, names)
    same = operands[0] is term.operands[0] and operands[-1] is term.operands[-1]
    if same and given is term.given and level is term.level:
        return term
    return Functional(term.kind, operands, given, level)


def _statistic(statistic: Statistic, names: Names) -> Statistic:
    if isinstance(statistic, Functional):
        return _functional(statistic, names)
    if isinstance(statistic, Margin):
        for name in statistic.names:
            if name not in names:
                raise unknown_variable(name, names)
        return statistic
    terms = [(_amount(weight, names), _functional(term, names)) for weight, term in statistic.terms]
    return Combination(tuple(terms), _amount(statistic.offset, names), statistic.width)


def _marginal_density(constraint: MarginalDensity, names: Names) -> Constraint:
    name = _expression(Variable(constraint.name), names).name
    if not isinstance(constraint.density, Expression):
        return constraint
    density = _expression(constraint.density, names)
    if density.names - {name} or density.width:
        raise InputError(f"The density of {name} must be a single expression in {name} alone.")
    return constraint.changed(density=density)


def _constraint(constraint: Constraint, names: Names) -> Constraint:
    if isinstance(constraint, Ratio):
        return constraint.changed(
            lo=_amount(constraint.lo, names), hi=_amount(constraint.hi, names)
        )
    if isinstance(constraint, MarginalDensity):
        return _marginal_density(constraint, names)
    if not isinstance(constraint, Comparison):
        return constraint
    statistic, lower = _statistic(constraint.statistic, names), _amount(constraint.lower, names)
    upper = lower if constraint.upper is constraint.lower else _amount(constraint.upper, names)
    same = statistic is constraint.statistic and constraint.sd is None
    if same and lower is constraint.lower and upper is constraint.upper:
        return constraint
    sd = _amount(constraint.sd, names)
    return constraint.changed(statistic=statistic, lower=lower, upper=upper, sd=sd)
