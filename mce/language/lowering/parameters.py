"""The parameters that statements need."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from mce.errors import InputError
from mce.language.evaluation.walker import missing_parameter
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Statement
from mce.language.usage_errors import brief


def parameters_of(statement: Statement) -> set[str]:
    """Its own parameters, and those of the moments that other statements pin for it."""
    names: set[str] = set()
    for part in statement.parts:
        for field in part.__dataclass_fields__:
            if isinstance(value := getattr(part, field), Expression):
                names |= value.parameters
    return names


def require_parameters(
    statements: Sequence[Statement], params: Collection[str], variables: Collection[str]
) -> None:
    """Refuse a parameter that has no value, in the name of the statement that has it."""
    if lacking := [each for each in statements if parameters_of(each).difference(params)]:
        statement = min(lacking, key=lambda each: len(each.needs))
        missing = parameters_of(statement).difference(params)
        error = missing_parameter(min(missing), params, variables)
        raise InputError(f"In {brief(statement.constraint)!r}: {error}")
