"""Variables that declare their own values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.exact import LARGEST_WHOLE
from mce.language.expression.literals import to_array
from mce.language.expression.nodes import NOTHING, Leaf, Variable, constant_value
from mce.language.usage_errors import brief


class Discrete(Variable):
    """A variable with finitely many values.

    Parameters
    ----------
    name
        What statements call it.
    values
        Distinct numbers or labels. Tables follow their order.

    Raises
    ------
    InputError
        If there is no value, or one is repeated, missing or infinite.

    Examples
    --------
    >>> P(Discrete("coin", ["heads", "tails"]) == "heads")
    P(coin == 'heads')
    """

    __slots__ = ("values",)

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        super().__init__(name)
        owner = f"The variable {name!r}"
        if isinstance(values, str | bytes) or not np.iterable(values):
            raise InputError(
                f"{owner} needs a list of values, such as range(1, 7) or ['a', 'b'], "
                f"not {brief(repr(values))}."
            )
        if isinstance(values, set | frozenset):
            raise InputError(f"{owner} needs its values in order. Pass sorted(values), not a set.")
        self.values = to_array(values, owner)
        if not len(self.values):
            raise InputError(f"{owner} needs at least one value.")
        if not isinstance(values, range):
            _check_values(self.values, owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.values)


class Ranged(Variable):
    """A variable between the floats `lo` and `hi`. `ends` has both with their exact forms."""

    __slots__ = ("ends", "hi", "lo")

    def __init__(self, name: str, lo: Any = -math.inf, hi: Any = math.inf) -> None:
        super().__init__(name)
        self.ends = (self._read_end(lo), self._read_end(hi))
        self.lo, self.hi = map(float, self.ends)

    def _read_end(self, end: Any) -> float:
        try:
            return constant_value(end)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"The ends of {self.name!r} must be numbers, as in {type(self).__name__}"
                f"({self.name!r}, 0, math.inf), or text such as '2*pi'; got {brief(repr(end))}."
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, *self.ends)


class Continuous(Ranged):
    """A real variable on an interval.

    Parameters
    ----------
    name
        What statements call it.
    lo, hi
        Its ends: numbers, which may be infinite, or text such as "2*pi".

    Raises
    ------
    InputError
        If an end is not a number, or the interval is empty.

    Examples
    --------
    >>> Continuous("angle", 0, "2*pi").hi
    6.28318...
    """

    __slots__ = ()

    def __init__(self, name: str, lo: float | str = -math.inf, hi: float | str = math.inf) -> None:
        super().__init__(name, lo, hi)
        if not self.lo < self.hi:
            raise InputError(
                f"The interval of {name!r} is empty: its lower end, {self.lo:g}, "
                f"must be below its upper end, {self.hi:g}."
            )


class Integer(Ranged):
    """A variable that takes every whole number in a range, which may be huge or infinite.

    Parameters
    ----------
    name
        What statements call it.
    lo, hi
        Its least and greatest value.

    Raises
    ------
    InputError
        If an end is neither infinite nor a whole number of at most 2**53, or the range is empty.

    Examples
    --------
    >>> print(f"{Problem(Integer('k', 0), 'E(k) == 3').solve().pdf(0):.2f}")
    0.25
    """

    __slots__ = ()

    def __init__(self, name: str, lo: float | str = -math.inf, hi: float | str = math.inf) -> None:
        super().__init__(name, lo, hi)
        for end in self.ends:
            whole = end.is_integer() and abs(end) <= LARGEST_WHOLE and type(end) is float
            if not whole and not math.isinf(end):
                raise InputError(
                    f"The ends of {name!r} must be whole numbers of at most 2**53, or infinite; "
                    f"got {end!r}."
                )
        if self.lo > self.hi or self.lo == math.inf or self.hi == -math.inf:
            raise InputError(
                f"There is no whole number from {self.lo:g} to {self.hi:g} for {name!r}."
            )


def _check_values(values: np.ndarray, owner: str) -> None:
    if values.dtype.kind == "O":
        numbers = [value for value in values if isinstance(value, float)]
        repeated = [value for value, count in Counter(values).items() if count > 1]
    else:
        ordered = values.copy()
        ordered.sort()  # which puts any nan or infinity at an end
        numbers = [ordered.item(0), ordered.item(-1)] if values.dtype.kind == "f" else []
        repeated = ordered[(ordered[1:] == ordered[:-1]).nonzero()[0][:1]].tolist()
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{owner} has a value that is nan or infinite. Remove it.")
    if repeated:
        raise InputError(f"{owner} lists the value {repeated[0]!r} twice. List each value once.")


class Undecided(Variable):
    """A name read from text before the space is known: it counts as variable and as parameter."""

    __slots__ = ()

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.parameters = self.names


class Columns(Leaf):
    """A vector of a sample's columns."""

    __slots__ = ()

    def __init__(self, keys: Iterable[str]) -> None:
        keys = tuple(keys)
        if not keys:
            raise InputError("A vector needs at least one column.")
        self._define("columns", keys, frozenset(keys), NOTHING, len(keys))

    @property
    def keys(self) -> tuple[str, ...]:
        return self.detail
