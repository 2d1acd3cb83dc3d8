"""The value of any statistic under a distribution."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.values import evaluate_constant
from mce.language.evaluation.walker import Params
from mce.language.expression.nodes import Expression, Parameter, as_expression, component
from mce.language.statements.amounts import Amount, width_of
from mce.language.statements.combinations import Functional, Statistic, with_inner_values
from mce.language.statements.margins import Counts, Margin
from mce.language.usage_errors import brief

# Parameters that carry a computed mean, one value per member of a sweep.
_CENTRES = ("mean of the first operand", "mean of the second operand")
# The rounding of a mean this large can show in a variance of ordinary size.
_FAR_CENTRE = 2.0**32


class Measure(Protocol):
    """A distribution, or a batch of them. Results have any batch axis first, components last."""

    @property
    def total(self) -> float | None:
        """The total of the problem's Counts, if it has any."""

    def expect(self, expression: Expression, extra: Mapping[str, Any] | None = None, /) -> Any:
        """The mean. `extra` holds further parameters, each with a value per member of a batch."""

    def quantile(self, expression: Expression, level: float, /) -> Any:
        """The least value of a scalar expression whose CDF reaches the level."""

    def table(self, names: tuple[str, ...], /) -> np.ndarray:
        """The probabilities of the variables' values, with an axis for each."""


def value_of(statistic: Statistic, measure: Measure, params: Params | None = None) -> Any:
    """A float; or an array, for a vector, a table or a batch.

    In a batch, each parameter is a float or an array with one value per member. A statistic that
    is undefined, such as a mean given an event of probability 0, is nan.
    """
    if isinstance(statistic, Margin):
        return _table(statistic, measure)
    if statistic.is_nested:
        return _nested(statistic, measure, params)

    def fit(value: Any, width: int | None) -> Any:
        return value if width or not statistic.width else np.asarray(value)[..., None]

    def number(amount: Amount) -> Any:
        return fit(evaluate_constant(amount, params), width_of(amount))

    with np.errstate(all="ignore"):
        total = number(statistic.offset)
        for weight, term in statistic.terms:
            total = total + number(weight) * fit(_functional(term, measure, params), term.width)
    return total if np.ndim(total) else float(total)


def _nested(statistic: Statistic, measure: Measure, params: Params | None) -> Any:
    """The value of a statistic with others inside it, which take their values first."""
    batch = _Batch(measure)
    defined = True

    def inner_value(inner: Statistic) -> Any:
        nonlocal defined
        if inner.width is not None:
            return [inner_value(inner.component(index)) for index in range(inner.width)]
        value = value_of(inner, measure, params)
        if np.ndim(value):
            batch.extra[name := f"value of {inner}"] = value
            return Parameter(name)
        defined = defined and bool(np.isfinite(value))
        return value

    plain = with_inner_values(statistic, inner_value)
    if not defined:
        return np.nan if statistic.width is None else np.full(statistic.width, np.nan)
    return value_of(plain, batch if batch.extra else measure, params)


class _Batch:
    """A batch of distributions with further parameters, each with a value per member."""

    def __init__(self, measure: Measure) -> None:
        self.measure, self.total, self.table = measure, measure.total, measure.table
        self.extra: dict[str, Any] = {}

    def expect(self, expression: Expression, extra: Mapping[str, Any] | None = None, /) -> Any:
        return self.measure.expect(expression, {**self.extra, **(extra or {})})

    def quantile(self, expression: Expression, level: float, /) -> Any:
        if not expression.parameters.isdisjoint(self.extra):
            raise InputError(
                "A Quantile with a statistic inside it cannot be asked of a whole sweep. "
                "Ask each of its solutions."
            )
        return self.measure.quantile(expression, level)


def _table(margin: Margin, measure: Measure) -> np.ndarray:
    if not isinstance(margin, Counts):
        return measure.table(margin.names)
    return measure.table(margin.names) * _total(margin, measure, "the Marginal")


def _total(statistic: Statistic, measure: Measure, mean: str) -> float:
    if measure.total is None:
        raise InputError(
            f"{brief(statistic)} has no total, because the problem states no Counts. "
            f"Ask for {mean} and multiply it by your total."
        )
    return measure.total


def _functional(term: Functional, measure: Measure, params: Params | None) -> Any:
    if term.kind in ("E", "P") and term.given is None:
        return measure.expect(term.operands[0])
    if term.kind == "Total":
        return _total(term, measure, "E") * measure.expect(term.operands[0])
    if term.kind == "Quantile":
        return _quantile(term, measure, params)
    if term.given is not None and hasattr(measure, "given"):
        # Conditioning in logarithms: an event too rare for floats still has its statistics.
        if (conditional := measure.given(term.given)) is None:
            return np.nan if term.width is None else np.full(term.width, np.nan)
        return _functional(Functional(term.kind, term.operands), conditional, params)
    if term.given is not None and hasattr(measure, "rescaled_to"):
        measure = measure.rescaled_to(term.given)
    mass = np.asarray(1.0 if term.given is None else measure.expect(term.given))

    def mean(feature: Expression, extra: Mapping[str, Any] | None = None) -> Any:
        feature = feature if term.given is None else term.given * feature
        total = measure.expect(feature, extra) if extra else measure.expect(feature)
        return total / (mass if feature.width is None else mass[..., None])

    if term.kind in ("E", "P"):
        return mean(term.operands[0])
    if term.width is None:
        return _central(term.kind, term.operands, mean)
    scalars = [[component(operand, i) for operand in term.operands] for i in range(term.width)]
    return np.stack([_central(term.kind, operands, mean) for operands in scalars], axis=-1)


def _central(kind: str, operands: Any, mean: Any) -> Any:
    """A moment about the computed means, which keeps its digits however far they are from 0."""
    extra, deviations = {}, []
    for name, operand in zip(_CENTRES, operands):
        centre = mean(operand)
        if np.ndim(centre):
            extra[name] = centre
        elif not np.isfinite(centre):
            return np.nan
        deviation = operand - (Parameter(name) if np.ndim(centre) else float(centre))
        if not np.ndim(centre) and abs(centre) >= _FAR_CENTRE:
            # That centre is rounded. The second stays out of the first sum, which is exact.
            deviation = 1.0 * deviation - float(mean(deviation))
        deviations.append(deviation)
    first, last = deviations[0], deviations[-1]
    if kind == "Cov":
        return mean(first * last, extra)
    variance = mean(first**2, extra)
    if kind in ("Var", "Std"):
        return variance if kind == "Var" else np.sqrt(variance)
    if kind == "Corr":
        return mean(first * last, extra) / np.sqrt(variance) / np.sqrt(mean(last**2, extra))
    order = 3 if kind == "Skew" else 4
    return mean(first**order, extra) / variance ** (order / 2)


def _quantile(term: Functional, measure: Measure, params: Params | None) -> Any:
    values = []
    for index in range(term.width or 1):
        level = evaluate_constant(component(as_expression(term.level), index), params)
        if np.ndim(level) or not 0 <= level <= 1:
            raise InputError(f"The level of {brief(term)} must be one number between 0 and 1.")
        values.append(measure.quantile(component(term.operands[0], index), level))
    return values[0] if term.width is None else np.stack(values, axis=-1)
