"""A prior or a claim, in any of its forms, as an expression."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mce.continuous.algebra import prepare
from mce.continuous.framing import plain_frame
from mce.continuous.region import Domain, Frame
from mce.errors import InputError
from mce.language.expressions import Applied, Constant, Expression, Variable
from mce.language.text import parse_expression
from mce.spaces.priors import arguments_of, is_distribution


def as_density(
    source: Any, domain: Domain, params: Mapping[str, Any] | None, what: str
) -> tuple[Expression, list[Frame]]:
    """The expression, and frames in which to look for its mass."""
    frames = [plain_frame(domain)]
    if isinstance(source, str | Expression | int | float):
        expression = parse_expression(source, domain.names)
        if expression.width is not None:
            raise InputError(f"The {what} must be one number per point, not a vector.")
        return prepare(expression, params), frames
    if is_distribution(source):
        return prepare(_from_distribution(source, domain, what)), _frames_of(
            source, domain
        ) + frames
    if callable(source):
        variables = tuple(map(Variable, arguments_of(source, domain.names)))
        return Applied("apply", variables, _Function(source, what)), frames
    raise InputError(
        f"On a continuous space the {what} must be an expression, a function or a SciPy "
        f"distribution; this {type(source).__name__} is none of those."
    )


def _from_distribution(distribution: Any, domain: Domain, what: str) -> Expression:
    if not hasattr(distribution, "logpdf"):
        raise InputError(f"The {what} is a discrete distribution, but the space is continuous.")
    variables = tuple(map(Variable, domain.names))
    density = Expression("exp", (Applied("apply", variables, _LogPdf(distribution, what)),))
    if len(variables) > 1 or not hasattr(distribution, "support"):
        return density
    try:
        lo, hi = map(float, distribution.support())
    except (TypeError, ValueError):
        raise InputError(f"The {what} needs one value for each of its parameters.") from None
    x = variables[0]
    if getattr(getattr(distribution, "dist", None), "name", None) == "beta":
        # Its logpdf loses the distance to the upper end, where it may have a pole.
        shapes = dict(zip("ab", distribution.args), **distribution.kwds)
        a, b, width = float(shapes["a"]), float(shapes["b"]), hi - lo
        density = ((x - lo) / width) ** (a - 1) * ((hi - x) / width) ** (b - 1) / width
        density = (
            density / Expression("beta", (Constant(a), Constant(b)))
            if a + b < 100
            else (Expression("exp", (Applied("apply", variables, _LogPdf(distribution, what)),)))
        )
    for inside in [x >= lo] * (lo > domain.ends[0][0]) + [x <= hi] * (hi < domain.ends[0][1]):
        density = inside * density
    return density


def _frames_of(distribution: Any, domain: Domain) -> list[Frame]:
    with suppress(AttributeError, TypeError, ValueError):
        if len(domain.names) == 1:
            inverse = getattr(distribution, "ppf", None) or distribution.icdf
            low, median, high = inverse([0.16, 0.5, 0.84]).tolist()
            if domain.ends[0][0] < median < domain.ends[0][1] and 0 < high - low < 50 * min(
                median - low, high - median
            ):
                return [Frame((median,), ((high - low) / 2,))]
    return []


@dataclass(eq=False)
class _LogPdf:
    distribution: Any
    what: str

    def __call__(self, *columns: np.ndarray) -> np.ndarray:
        flat = [np.nan_to_num(column.ravel()) for column in columns]
        try:
            logs = self.distribution.logpdf(flat[0] if len(flat) == 1 else np.column_stack(flat))
            return np.reshape(logs, columns[0].shape)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The {self.what} is a distribution that cannot be evaluated at points with "
                f"{len(columns)} coordinate(s): {error}"
            ) from error


@dataclass(eq=False)
class _Function:
    function: Callable[..., Any]
    what: str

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
