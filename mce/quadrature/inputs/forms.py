"""A prior or a claim, in any of its forms, as an expression."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Applied, Expression, Variable
from mce.language.text.resolving import parse_expression
from mce.quadrature.discrete.encoding import has_labels
from mce.quadrature.domain import Domain
from mce.quadrature.inputs.distributions import density_of
from mce.quadrature.tracing import traced
from mce.spaces.functions import arguments_of, is_distribution, with_params


def as_density(
    source: Any, domain: Domain, params: Mapping[str, Any] | None, what: str
) -> Expression:
    """`what` is the word for it in messages."""
    if isinstance(source, str | Expression | int | float):
        expression = parse_expression(source, domain.names)
        if expression.width is not None:
            raise InputError(f"The {what} must be one number per point, not a vector.")
        return domain.prepare(expression, params)
    owner = getattr(source, "__self__", None)
    if getattr(source, "__name__", "") in ("pdf", "pmf") and _is_complete(owner):
        source = owner
    if is_distribution(source):
        return density_of(source, domain, what)
    if not callable(source):
        raise InputError(
            f"On a continuous space the {what} must be an expression, a function or a SciPy "
            f"distribution; this {type(source).__name__} is none of those."
        )
    names = arguments_of(source, domain.names)
    if not domain.is_plain:
        source = _OfOutcomes(with_params(source, params or {}), names, domain)
    variables = tuple(map(Variable, names))
    if (found := traced(source, variables)) is not None:
        return domain.prepare(found)
    return Applied("apply", variables, _Function(source, what))


def _is_complete(owner: Any) -> bool:
    """Whether this is a SciPy distribution that needs no further parameters."""
    is_stock = type(owner).__module__.startswith("scipy.")
    return is_stock and is_distribution(owner) and not getattr(owner, "shapes", None)


@dataclass(eq=False)
class _Function:
    function: Callable[..., Any]
    what: str
    is_traced = True  # that has been tried

    def __call__(self, *columns: np.ndarray) -> np.ndarray:
        flat = [column.flatten() for column in columns]
        try:
            try:
                values = self.function(*flat)
            except (TypeError, ValueError):  # written for one point at a time
                values = [self._at(point) for point in zip(*[column.tolist() for column in flat])]
            return np.broadcast_to(np.asarray(values, float), flat[0].shape).reshape(
                columns[0].shape
            )
        except (TypeError, ValueError, LookupError) as error:
            raise InputError(
                f"The {self.what} failed as a function of the coordinates: {error!r}"
            ) from error

    def _at(self, point: Sequence[float]) -> Any:
        try:
            return self.function(*point)
        except (ArithmeticError, ValueError):  # the math module's way to say inf or nan
            return np.nan


@dataclass(eq=False)
class _OfOutcomes:
    """The user's function, given labels for their codes, and single whole numbers as integers."""

    function: Callable[..., Any]
    names: Sequence[str]
    domain: Domain

    def __call__(self, *columns: Any) -> Any:
        return self.function(*map(self._read, columns, self.names))

    def _read(self, column: Any, name: str) -> Any:
        values = dict(self.domain.levels).get(name, ())
        if has_labels(values):
            return np.fromiter(values, object)[np.asarray(column).astype(int)]
        is_whole = name in self.domain.integers or set(map(type, values)) == {int}
        return int(column) if is_whole and isinstance(column, float) else column
