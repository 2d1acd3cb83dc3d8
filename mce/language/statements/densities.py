"""The statement that a variable has a given marginal density."""

from __future__ import annotations

from typing import Any

from mce.language.expression.nodes import Expression, Variable, as_expression
from mce.language.statements.constraints import Constraint
from mce.language.usage_errors import SpellingError


class MarginalDensity(Constraint):
    """`Marginal(name) == density`: a SciPy distribution, or an expression in the variable."""

    def __init__(self, name: str, density: Any) -> None:
        self.name, self.density = name, density

    def written(self) -> str:
        return f"Marginal({Variable(self.name)}) == {distribution_text(self.density)}"


def distribution_text(density: Any) -> str:
    """A SciPy distribution with its arguments, or an expression."""
    if type(density).__repr__ is not object.__repr__:
        return str(density)
    if not hasattr(density, "dist"):
        return getattr(density, "name", type(density).__name__)
    options = [f"{key}={value}" for key, value in density.kwds.items()]
    return f"{density.dist.name}({', '.join([*map(str, density.args), *options])})"


def density_statement(table: Any, relation: str, target: Any) -> MarginalDensity | None:
    """The statement, if a Marginal's target is a density and not a table or a number."""
    if not hasattr(target, "logpdf") and not hasattr(target, "logpmf"):
        if not isinstance(target, str | Expression):
            return None
        target = as_expression(target)
        if target.names.isdisjoint(table.names):
            return None
    if relation != "==" or len(table.names) > 1:
        raise SpellingError(
            f"{table} {relation} a density cannot be stated. A density is the whole marginal of "
            "one variable, as in Marginal(x) == scipy.stats.norm(0, 1)."
        )
    return MarginalDensity(table.names[0], target)
