"""A Python function as an expression, by calling it on stand-ins that record what it does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.polynomial import Polynomial
from numpy.polynomial._polybase import ABCPolyBase

from mce.language.evaluation.values import evaluate
from mce.language.evaluation.walker import MappingScope
from mce.language.expression.nodes import Applied, Constant, Event, Expression, Variable, add
from mce.language.expression.trees import substitute

# A recurrence unrolls into a tree that is slower to walk than the function is to scan.
_LARGEST = 3000
# The trace is confirmed at this many points, of all sizes and both signs.
_PROBES = 96


def traced(function: Callable[..., Any], arguments: Sequence[Expression]) -> Expression | None:
    """The function of these arguments as an expression with the same values, or None."""
    if isinstance(function, ABCPolyBase) and len(arguments) == 1:
        return Applied("apply", tuple(arguments), _Series(function))
    names = [f"argument {index}" for index in range(len(arguments))]
    rng = np.random.default_rng(0)
    probes = rng.choice([-1.0, 1.0, 1.0], (len(names), _PROBES))
    probes *= 10 ** (3 * rng.uniform(-1, 1, probes.shape) ** 3)
    try:
        with np.errstate(all="ignore"):
            result = _unwrapped(function(*[_Recorder(Variable(name)) for name in names]))
            if result.width is not None or result.size > _LARGEST or result.parameters:
                return None
            found = evaluate(result, MappingScope(dict(zip(names, probes))), within=np.array(False))
            wanted = np.broadcast_to(np.asarray(function(*probes.copy()), float), _PROBES)
    except Exception:
        return None
    known = np.isfinite(wanted)
    if known.any() and np.isclose(found, wanted, rtol=1e-10, atol=1e-280)[known].all():
        return substitute(result, dict(zip(names, arguments)))
    return None


@dataclass(eq=False)
class _Series:
    """One of NumPy's polynomials. It is evaluated in its own basis, which keeps its digits."""

    series: Any

    @property
    def degree(self) -> int:
        return self.series.degree()

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.series(values)

    def expression(self, argument: Expression) -> Expression:
        constant, *others = self.series.convert(kind=Polynomial).coef.tolist()
        return add(Constant(constant), *[c * argument**k for k, c in enumerate(others, 1) if c])


class _Recorder(NDArrayOperatorsMixin):
    """Behaves as an array for as long as the language can say what is done to it."""

    def __init__(self, expression: Expression) -> None:
        self.expression = expression

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arguments = [_unwrapped(value) for value in inputs]
        # NumPy adds two masks as it takes their union, and the language counts them.
        adds_masks = ufunc is np.add and all(isinstance(value, Event) for value in arguments)
        if method != "__call__" or options or adds_masks:
            return NotImplemented
        return _Recorder(ufunc(*arguments))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if options or function not in _FUNCTIONS:
            return NotImplemented
        return _Recorder(_FUNCTIONS[function](*map(_unwrapped, inputs)))

    def astype(self, kind: Any) -> _Recorder:
        if kind is not float:
            raise TypeError
        return _Recorder(1.0 * self.expression)

    def __array__(self, *options: Any, **more: Any) -> np.ndarray:
        raise TypeError

    def __bool__(self) -> bool:
        raise TypeError


def _unwrapped(value: Any) -> Expression:
    return value.expression if isinstance(value, _Recorder) else Constant(float(value))


def _where(condition: Expression, chosen: Expression, other: Expression) -> Expression:
    sides = (condition, chosen), (~condition, other)
    return add(*[event * value for event, value in sides if value.names or float(value)])


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: lambda value, lo, hi: np.minimum(np.maximum(value, lo), hi),
    np.ones_like: lambda value: Constant(1.0),
    np.zeros_like: lambda value: Constant(0.0),
}
