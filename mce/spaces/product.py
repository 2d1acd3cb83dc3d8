"""Every combination of the values of some variables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mce import limits
from mce.errors import InputError
from mce.language.evaluation.walker import evaluate_variable, unknown_variable
from mce.language.expression.literals import column_numbers, is_exact_integers
from mce.language.expression.nodes import Event
from mce.language.expression.variables import Continuous, Discrete, Integer
from mce.spaces.base import BaseSpace
from mce.spaces.columns import code_dtype
from mce.spaces.sample import Sample


class Space(BaseSpace):
    """Every combination of the values of some variables.

    Unless all are `Discrete`, the outcomes are not listed: `is_continuous` is true, the shape is ()
    and the size 0.

    Parameters
    ----------
    *variables
        `Discrete`, `Integer` or `Continuous` variables, in any mix.
    where
        An event or its text. Only the outcomes at which it holds are kept.

    Raises
    ------
    InputError
        If two variables have one name, or there are too many outcomes to list.

    Examples
    --------
    >>> Space(Discrete("sex", ["f", "m"]), Continuous("height", 0))
    Space(sex, height)
    """

    is_grid = True

    def __init__(
        self, *variables: Discrete | Integer | Continuous, where: Event | str | None = None
    ) -> None:
        self.variables: tuple[Any, ...] = variables
        self._axes = _axes(variables)
        self._columns: dict[str, np.ndarray] = {}
        counts = [len(each.values) for each in variables if isinstance(each, Discrete)]
        self.is_continuous = len(counts) < len(variables)
        self.shape = () if self.is_continuous else tuple(counts)
        self.size = 0 if self.is_continuous else math.prod(self.shape)
        check_size(self.shape)
        self._restrict(where)

    def __repr__(self) -> str:
        where = "" if self.where is None else f", where={str(self.where)!r}"
        return f"Space({', '.join(self.names)}{where})"

    def __getitem__(self, name: str) -> Any:
        """The variable of this name."""
        return self.variables[self.axis(name)]

    def __iter__(self) -> Any:
        return iter(self.variables)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._axes)

    def axis(self, name: str) -> int:
        """The position of a variable."""
        if name not in self._axes:
            raise unknown_variable(name, self.names)
        return self._axes[name]

    def _discrete(self, name: str) -> Discrete:
        variable = self[name]
        if not isinstance(variable, Discrete):
            kind = "continuous" if isinstance(variable, Continuous) else "an Integer"
            raise InputError(f"{name} is {kind}, so it has no list of values.")
        return variable

    def _along_axis(self, name: str, values: np.ndarray) -> np.ndarray:
        shape = [1] * len(self.shape)
        shape[self._axes[name]] = -1
        return values.reshape(shape)

    def column(self, name: str) -> np.ndarray:
        if name not in self._columns:
            values = self._discrete(name).values
            numbers = _holds_numbers(values)
            column = self._along_axis(name, column_numbers(values)) if numbers else self.codes(name)
            column.setflags(write=False)
            self._columns[name] = column
        return self._columns[name]

    def labels(self, name: str) -> tuple[Any, ...] | None:
        variable = self[name]
        if not isinstance(variable, Discrete) or _holds_numbers(variable.values):
            return None
        return self.levels(name)[0]

    def matrix(self, keys: Sequence[str]) -> np.ndarray:
        columns = [np.broadcast_to(evaluate_variable(key, self), self.shape) for key in keys]
        return np.stack(columns, axis=-1).astype(float, copy=False)

    def levels(self, name: str) -> tuple[tuple[Any, ...], bool]:
        return tuple(self._discrete(name).values.tolist()), True

    def codes(self, name: str) -> np.ndarray:
        count = len(self._discrete(name).values)
        return self._along_axis(name, np.arange(count, dtype=code_dtype(count)))

    def describe(self, flat_index: int) -> str:
        cell = np.unravel_index(flat_index, self.shape)
        return ", ".join(f"{v.name}={v.values.item(i)!r}" for v, i in zip(self.variables, cell))


def _holds_numbers(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf" or is_exact_integers(values)


def check_size(shape: Sequence[int]) -> None:
    """Refuse a product space of this shape if it is past the limits."""
    if len(shape) > limits.MAX_VARIABLES or math.prod(shape) > limits.MAX_OUTCOMES:
        bits = sum(math.log2(max(count, 1)) for count in shape)
        raise InputError(
            f"The space has about 2**{bits:.0f} combinations of values in {len(shape)} "
            f"variable(s); the limits are {limits.MAX_OUTCOMES:,} outcomes and "
            f"{limits.MAX_VARIABLES} variables. Use fewer variables or values, or list the "
            "outcomes that matter as the rows of a Sample."
        )


def _axes(variables: Sequence[Any]) -> dict[str, int]:
    axes: dict[str, int] = {}
    for variable in variables:
        if not isinstance(variable, (Discrete, Integer, Continuous)):
            hint = " Unpack it: Space(*variables)." * isinstance(variable, list | tuple)
            raise InputError(
                "A space is made of Discrete, Integer or Continuous variables, or is a Sample "
                f"of data; this is of type {type(variable).__name__}.{hint}"
            )
        if variable.name in axes:
            raise InputError(f"Two variables are named {variable.name!r}. Give each its own name.")
        axes[variable.name] = len(axes)
    if not axes:
        raise InputError("A space needs a variable, such as Discrete('x', range(1, 7)).")
    return axes


def as_space(obj: Space | Sample | Discrete | Integer | Continuous) -> Space | Sample:
    """A space or sample as it is; one variable as a space."""
    return obj if isinstance(obj, (Space, Sample)) else Space(obj)
