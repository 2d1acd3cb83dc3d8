"""Statements and their components in the user's words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.errors import NotAttainedError
from mce.language.expression.printing import value_text
from mce.language.lowering.parts import Statement
from mce.language.statements.constraints import Comparison, Constraint
from mce.language.statements.margins import Margin
from mce.language.usage_errors import brief


def titled(constraint: Constraint, length: int = 120) -> str:
    """A statement as written, after its name if it has one."""
    text = brief(constraint, length)
    return text if constraint.label is None else f"{constraint.label}: {text}"


def conflict_text(constraints: Sequence[Constraint], conflict: Sequence[int]) -> str:
    """The opening of an InfeasibleError: the statements that clash, by position."""
    subject = "this statement" if len(conflict) == 1 else "these statements together"
    listed = [f"  [{position}] {titled(constraints[position])}" for position in conflict]
    return "\n".join([f"No distribution meets {subject}:", *listed])


def drains(constraint: Constraint) -> NotAttainedError:
    """The ending of a problem whose optimum would empty a statement's condition."""
    return NotAttainedError(
        f"Mass drains from the condition of {brief(constraint)}: the divergence keeps falling as "
        "its probability tends to 0, where the statement would say nothing. State that "
        "probability, or give the condition more prior weight."
    )


def component_name(statement: Statement, index: int, scope: Any) -> str:
    """The statistic of one component of a vector, or of one cell of a table."""
    constraint = statement.constraint
    assert isinstance(constraint, Comparison)
    statistic = constraint.statistic
    if not isinstance(statistic, Margin):
        return str(statistic.component(index) if statistic.width else statistic)
    levels = [scope.levels(name)[0] for name in statistic.names]
    cell = np.unravel_index(index, [len(values) for values in levels])
    return f"{statistic}[{', '.join(value_text(values[i]) for values, i in zip(levels, cell))}]"
