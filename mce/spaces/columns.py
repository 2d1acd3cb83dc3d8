"""One column of data, as numbers or as coded labels, and its distinct values."""

from __future__ import annotations

import itertools
import numbers
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from mce.errors import InputError

# Rows per pass: temporaries stay in cache, and small beside the data.
BLOCK = 1 << 16
MISSING = -1


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, NaN where missing; or, if there are `labels`, codes into them, -1 where missing."""

    values: np.ndarray
    labels: tuple[Any, ...] | None = None

    def first_missing(self) -> int | None:
        """The position of the first missing value, if there is one."""
        if self.labels is not None:
            return int(self.values.argmin()) if self.values.min() == MISSING else None
        if self.values.dtype.kind == "f" and np.isnan(self.values.min()):
            return int(np.isnan(self.values).argmax())
        return None

    def take(self, rows: np.ndarray) -> Column:
        return Column(self.values[rows], self.labels)

    def factorised(self) -> tuple[np.ndarray, tuple[Any, ...]]:
        """Codes, and the values that occur. The column must be complete."""
        codes, found = factorise(self.values)
        if self.labels is None:
            return codes, tuple(found.tolist())
        if len(found) == len(self.labels):
            return self.values, self.labels
        return codes, tuple(self.labels[code] for code in found)


def code_dtype(count: int) -> np.dtype[Any]:
    """The smallest signed type that holds `count` itself, all smaller codes and -1."""
    return np.min_scalar_type(-count - 1)


def factorise(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes into the sorted distinct values, without sorting or copying the whole array."""
    if values.dtype.kind in "iu":
        lo, hi = int(values.min()), int(values.max())
        if hi - lo < BLOCK and hi <= np.iinfo(np.intp).max:
            return _factorise_narrow_integers(values, lo, hi - lo + 1)
    levels = np.unique(values[:: max(1, len(values) // 4096)])
    while True:
        codes = np.empty(len(values), code_dtype(len(levels)))
        unseen = []
        for rows in _blocks(len(values)):
            block = values[rows]
            position = np.minimum(levels.searchsorted(block), len(levels) - 1)
            codes[rows] = position
            unseen.append(np.unique(block[levels[position] != block]))
        if not any(len(found) for found in unseen):
            return codes, levels
        levels = np.unique(np.concatenate([levels, *unseen]))


def _factorise_narrow_integers(
    values: np.ndarray, lo: int, span: int
) -> tuple[np.ndarray, np.ndarray]:
    are_offsets = lo == 0 and values.dtype == code_dtype(span)
    offsets = values if are_offsets else np.empty(len(values), code_dtype(span))
    present = np.zeros(span, bool)
    for rows in _blocks(len(values)):
        block = np.subtract(values[rows], lo, dtype=np.intp, casting="unsafe")
        present[block] = True
        if not are_offsets:
            offsets[rows] = block
    levels = np.flatnonzero(present) + lo
    if len(levels) == span:
        return offsets, levels
    return _recode(offsets, (present.cumsum() - 1).astype(code_dtype(len(levels)))), levels


def _recode(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    result = np.empty(len(codes), table.dtype)
    for rows in _blocks(len(codes)):
        result[rows] = table.take(codes[rows])
    return result


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, size, BLOCK))


def from_array(name: str, values: np.ndarray) -> Column:
    """A column from a one-dimensional array of any type."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.array(values.tolist(), dtype=object)
    kind = values.dtype.kind
    if kind in "biuf":
        return Column(values)
    if kind == "c":
        raise InputError(f"Column {name!r} holds complex numbers; use its real or imaginary part.")
    if kind == "U":
        codes, levels = factorise(values)
        return Column(codes, tuple(levels.tolist()))
    if kind in "Mm":
        # Nanoseconds would turn into plain integers; microseconds become Python's own times.
        values = values.astype(f"{kind}8[us]")
    return _from_objects(name, values.astype(object, copy=False))


def _from_objects(name: str, values: np.ndarray) -> Column:
    code_of: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(code_of.__getitem__, values), np.int32, len(values))
    except TypeError as error:
        raise InputError(
            f"Column {name!r} must hold one number or label in each row ({error})."
        ) from None
    return from_codes(codes, list(code_of))


def from_codes(codes: np.ndarray, distinct: Sequence[Any]) -> Column:
    """A column from codes into distinct Python values in any order; -1 codes a missing value."""
    distinct = [v.item() if isinstance(v, np.str_ | np.number | np.bool_) else v for v in distinct]
    present = [code for code, value in enumerate(distinct) if not _is_missing(value)]
    # Each table below has one spare last entry, which the code -1 picks.
    if all(isinstance(distinct[code], numbers.Real | Decimal) for code in present):
        table = np.full(len(distinct) + 1, np.nan)
        table[present] = [float(distinct[code]) for code in present]
        small = all(type(value) is int and abs(value) < 2**31 - 1 for value in distinct)
        if small and len(codes) and codes.min() != MISSING:
            if distinct == list(range(len(distinct))):
                return Column(codes)
            table = np.array(distinct, code_dtype(max(map(abs, distinct))))
        return Column(_recode(codes, table))
    try:
        present.sort(key=distinct.__getitem__)
    except TypeError:
        present.sort(key=lambda code: str(distinct[code]))
    table = np.full(len(distinct) + 1, MISSING, code_dtype(len(present)))
    table[present] = np.arange(len(present))
    if codes.dtype != table.dtype or present != list(range(len(distinct))):
        codes = _recode(codes, table)
    return Column(codes, tuple(distinct[code] for code in present))


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Columns as an (n, k) float matrix: a view if they lie evenly spaced in one array."""
    view = as_one_view(columns)
    if view is not None:
        return view
    matrix = np.empty((len(columns[0]), len(columns)), order="F")
    for position, column in enumerate(columns):
        matrix[:, position] = column
    return matrix


def as_one_view(columns: Sequence[np.ndarray]) -> np.ndarray | None:
    """The float columns as a matrix without a copy, if their layout allows."""
    first = columns[0]
    steps = set(np.diff([column.__array_interface__["data"][0] for column in columns]).tolist())
    if len(steps) <= 1 and all(
        column.dtype == np.float64
        and column.strides == first.strides
        and _owner(column) is _owner(first)
        for column in columns
    ):
        strides = (first.strides[0], steps.pop() if steps else first.itemsize)
        shape = (len(first), len(columns))
        return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)
    return None


def _owner(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
