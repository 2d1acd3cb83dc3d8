"""The table of statements: a line for each, or for each component of a vector or a table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mce.compiling.model import Params
from mce.compiling.naming import component_name
from mce.errors import Error
from mce.language.evaluation.values import evaluate_constant
from mce.language.lowering.parts import Cells, Row, Statement, WholeMarginal
from mce.language.statements.constraints import Comparison
from mce.language.statements.margins import Margin
from mce.language.statements.queries import Measure, value_of
from mce.program.arrays import Array


@dataclass
class Line:
    """One statement or component. Numbers that do not apply are nan.

    A solution's `status` is "binds", "slack", "soft", "redundant" or "forces zeros". A verdict's
    is "holds", "fails" or "soft". `sd` is that of a soft statement, and `ratios` are the least
    and greatest p/q that a solution reaches under a Ratio.
    """

    position: int
    label: str | None
    statistic: str
    lower: float = np.nan
    upper: float = np.nan
    value: float = np.nan
    prior: float = np.nan
    status: str = ""
    multiplier: float = np.nan
    sd: float = np.nan
    ratios: tuple[float, float] | None = None

    @property
    def target(self) -> str:
        if np.isnan(self.lower):
            return ""
        if self.lower == self.upper:
            return f"== {self.lower:.8g}" + ("" if np.isnan(self.sd) else f" ± {self.sd:.4g}")
        if self.lower == -np.inf or self.upper == np.inf:
            return f"<= {self.upper:.8g}" if self.lower == -np.inf else f">= {self.lower:.8g}"
        return f"in [{self.lower:.8g}, {self.upper:.8g}]"


def width(statement: Statement) -> int:
    """How many lines a statement has."""
    part, constraint = statement.parts[0], statement.constraint
    if isinstance(part, Cells | Row):
        return part.lower.size if isinstance(part, Cells) else part.feature.width or 1
    return constraint.statistic.width or 1 if isinstance(constraint, Comparison) else 1


def lines_of(
    statement: Statement, scope: Any, params: Params, measure: Measure, prior: Measure | None = None
) -> Iterator[Line]:
    """A statement's lines, with its targets and its values under the measures."""
    constraint = statement.constraint
    if not isinstance(constraint, Comparison) or isinstance(statement.parts[0], WholeMarginal):
        yield Line(statement.position, constraint.label, str(constraint))
        return
    columns = [
        *_targets(statement, constraint, params),
        *(_values(constraint, each, params) for each in (measure, prior)),
        _sd(statement, constraint, params),
    ]
    columns = [np.broadcast_to(np.ravel(column), width(statement)) for column in columns]
    for index, entries in enumerate(zip(*columns)):
        name = component_name(statement, index, scope)
        lower, upper, value, before, sd = map(float, entries)
        yield Line(statement.position, constraint.label, name, lower, upper, value, before, sd=sd)


def _targets(statement: Statement, constraint: Comparison, params: Params) -> list[Array]:
    part = statement.parts[0]
    if isinstance(part, Cells):
        return [part.lower * (part.total or 1), part.upper * (part.total or 1)]
    source = part if isinstance(constraint.statistic, Margin) and type(part) is Row else constraint
    return [evaluate_constant(end, params) for end in (source.lower, source.upper)]


def _sd(statement: Statement, constraint: Comparison, params: Params) -> Any:
    part = statement.parts[0]
    if constraint.sd is None:
        return np.nan
    if isinstance(constraint.statistic, Margin) and isinstance(part, Cells | Row):
        return evaluate_constant(part.sd, params) * (getattr(part, "total", None) or 1)
    return evaluate_constant(constraint.sd, params)


def _values(constraint: Comparison, measure: Measure | None, params: Params) -> Any:
    try:
        return np.nan if measure is None else value_of(constraint.statistic, measure, params)
    except Error:  # such as a moment that diverges
        return np.nan
