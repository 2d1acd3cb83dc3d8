"""Reading the numbers, labels and arrays that users hand over."""

from __future__ import annotations

import datetime
import decimal
import enum
import itertools
import math
import numbers
import sys
from collections.abc import Iterable, Sequence, Sized
from fractions import Fraction
from typing import Any

import numpy as np

from mce import limits
from mce.errors import InputError
from mce.language.expression.exact import LARGEST_WHOLE
from mce.language.usage_errors import SpellingError, brief

NUMBERS = (float, int, np.bool_, numbers.Real, decimal.Decimal)
LABELS = (
    *(str, bytes, enum.Enum),
    *(datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64),
)


def is_labelled(value: Any) -> bool:
    """Whether this is a dict or a pandas object, whose entries are matched by label."""
    return hasattr(value, "items") and not hasattr(value, "toarray")  # SciPy's DOK is a dict too


def is_missing(value: Any) -> bool:
    """Whether a scalar is None, nan, NaT, pandas.NA or masked."""
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except (TypeError, ArithmeticError):  # pandas.NA has no truth value
        return True


def plain_array(values: Any) -> Any:
    """Arrays of any class, also inside lists, as plain ones. A masked value becomes nan or None."""
    if isinstance(values, list | tuple):
        if all(kind in (float, int, str) for kind in set(map(type, values))):
            return values
        return [plain_array(item) for item in values]
    if hasattr(values, "toarray"):
        return values.toarray()
    if not isinstance(values, np.ndarray):
        return values
    array = np.asarray(values)
    if not np.ma.is_masked(values):
        return array
    if array.dtype.kind in "biuf":
        return np.where(np.ma.getmaskarray(values), np.nan, array)
    return np.where(np.ma.getmaskarray(values), np.array(None), array.astype(object))


def as_floats(values: Any) -> np.ndarray:
    """Real numbers as floats, with nan for each missing one. Anything else is a TypeError."""
    array = np.asarray(plain_array(values))
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{array.dtype} is not a type of real numbers")
    try:
        return array.astype(float, copy=False)
    except TypeError:
        items = [np.nan if is_missing(item) else item for item in array.flat]
        return np.array(items, dtype=float).reshape(array.shape)


def is_exact_integers(array: np.ndarray) -> bool:
    """Whether an array of numbers holds integers that would merge as floats."""
    if array.dtype.kind == "O":
        return all(isinstance(item, int | float) for item in array.flat)
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return False
    if array.size <= 16:  # quicker than two reductions
        return max(map(abs, array.ravel().tolist()), default=0) > LARGEST_WHOLE
    return max(int(array.max(initial=0)), -int(array.min(initial=0))) > LARGEST_WHOLE


def column_numbers(array: np.ndarray) -> np.ndarray:
    """Numbers as float64, unless their own type decides how they compare."""
    return array if array.dtype.kind == "f" or is_exact_integers(array) else array.astype(float)


def exact_array(numbers: Sequence[int | float]) -> np.ndarray:
    """Python numbers in the first type that keeps all of them apart."""
    if not any(type(number) is int and abs(number) > LARGEST_WHOLE for number in numbers):
        return np.array(numbers, dtype=float)
    if max(abs(number) for number in numbers if type(number) is int) > sys.float_info.max:
        raise _too_large()
    if all(type(number) is int for number in numbers):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(numbers) and max(numbers) <= np.iinfo(dtype).max:
                return np.array(numbers, dtype=dtype)
    return np.array(numbers, dtype=object)


def _too_large() -> InputError:
    return InputError("A number is too large: the limit is about 1.8e308.")


def as_label(value: Any) -> Any:
    """One library's scalar as the Python object that equals it, and equals nothing else."""
    if type(value) in (str, int, float):
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        # Python's times end at microseconds; at a finer unit, `item` hands back an integer.
        if value.dtype.name in ("timedelta64[Y]", "timedelta64[M]"):  # of no fixed length
            return value
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        plain = coarse.item()
        return value if coarse != value or isinstance(plain, int) else plain
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, decimal.Decimal | Fraction):
        if isinstance(value, decimal.Decimal) and value.is_nan():
            return math.nan
        return int(value) if -1e308 < value < 1e308 and value == int(value) else float(value)
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        # Within one zone Python compares clock times, which repeat when the clocks go back.
        clock = datetime.datetime.combine(value.date(), value.timetz())
        if clock.replace(fold=0).utcoffset() != clock.replace(fold=1).utcoffset():
            return value.astimezone(datetime.timezone(value.utcoffset() or datetime.timedelta()))
    return value


def as_tuple(key: Any) -> tuple[Any, ...]:
    """A table's key as one label for each variable."""
    return key if isinstance(key, tuple) else (key,)


def to_scalar(value: Any) -> Any:
    """A float, or a label as a plain Python object."""
    if isinstance(value, np.generic | np.ndarray):
        if np.ma.is_masked(value) or (value.dtype.kind in "Mm" and np.isnat(value)):
            raise InputError("A value is missing: it is masked or NaT. Fill it in.")
        value = value[()] if isinstance(value, np.ndarray) else value
    value = as_label(value)
    if isinstance(value, NUMBERS) and not isinstance(value, np.timedelta64):
        try:
            return float(value)
        except OverflowError:
            raise _too_large() from None
    if isinstance(value, LABELS):
        return value
    if hasattr(value, "read_target"):
        raise SpellingError(
            f"{brief(value)} is a statistic of the whole distribution, so it cannot stand inside "
            "an expression. Use a number or a Parameter there, or Var and Cov for deviations."
        )
    raise SpellingError(f"Expected a number or a label here, not {brief(repr(value))}.")


def to_array(values: Iterable[Any], owner: str, limit: int | None = None) -> np.ndarray:
    """A read-only 1-D copy: numeric, text, or objects where numbers and labels are mixed."""
    limit = limits.MAX_DISCRETE_VALUES if limit is None else limit
    if not isinstance(values, Sized):
        values = list(itertools.islice(values, limit + 1))
    if len(values[: limit + 1] if isinstance(values, range) else values) > limit:
        raise InputError(f"{owner} may have at most {limit:,} values.")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        place = np.ma.getmaskarray(values).argmax()
        raise InputError(f"{owner} has a missing value: position {place} is masked. Fill it in.")
    if (
        isinstance(values, range)
        and max(map(abs, (values.start, values.stop, values.step))) < 2**62
    ):
        array = values.start + values.step * np.arange(len(values))
    elif hasattr(values, "__array__") and np.asarray(values).dtype.kind in "biufU":
        array = np.array(values)
    else:
        array = _from_items(list(values))
    if array.ndim != 1:
        raise InputError(f"{owner} needs a flat list of values, not an array of {array.shape}.")
    array.setflags(write=False)
    return array


def _from_items(items: list[Any]) -> np.ndarray:
    kinds = set(map(type, items))
    plain = int | float | np.integer | np.floating | np.bool_
    if np.timedelta64 not in kinds and all(issubclass(kind, plain) for kind in kinds):
        array = np.array(items)
        if array.dtype.kind in "biu" or not (np.abs(array) >= LARGEST_WHOLE).any():
            return array
    scalars = [to_scalar(item) for item in items]
    kinds = set(map(type, scalars))
    if kinds <= {int, float}:
        return exact_array([as_label(item) for item in items])
    for at, item in enumerate(items):
        if type(whole := as_label(item)) is int and abs(whole) > LARGEST_WHOLE:
            scalars[at] = whole
    return np.array(scalars, dtype=None if kinds == {str} else object)


def to_vector(values: Any) -> np.ndarray:
    """The floats or labels of a constant vector."""
    if is_labelled(values):
        raise SpellingError(
            "A pandas object cannot stand here. For a column of data, put it in a Sample "
            'and write sample["name"].'
        )
    if len(values[: limits.MAX_VECTOR_WIDTH + 1]) > limits.MAX_VECTOR_WIDTH:
        raise InputError(
            f"A vector may have at most {limits.MAX_VECTOR_WIDTH:,} values. If this array "
            "has a value for each row, add it to the Sample's data as a column."
        )
    array = to_array(values, "A vector")
    if not len(array):
        raise InputError("A vector needs at least one component.")
    return array if array.dtype.kind in "OU" else array.astype(float)
