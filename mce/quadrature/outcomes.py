"""Between outcomes as the user writes them and the plain numbers that rules work with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.labels import LabelIndex
from mce.language.expression.exact import LARGEST_WHOLE
from mce.language.expression.literals import as_floats
from mce.quadrature.discrete.encoding import codes_of, has_labels
from mce.quadrature.domain import Domain


def positions_of(name: str, values: Sequence[Any], wanted: Any) -> np.ndarray:
    """Where each wanted value stands. An unknown number is at -1; an unknown label is an error."""
    index, array = LabelIndex(name, values), np.asarray(wanted, dtype=object)
    find = index.require if has_labels(values) else index.find
    found = {value: find(value) for value in dict.fromkeys(array.flat)}
    return np.fromiter(map(found.get, array.flat), np.intp, array.size).reshape(array.shape)


def coded(domain: Domain, coordinates: Sequence[Any]) -> tuple[Sequence[np.ndarray], Any]:
    """The coordinates as arrays of numbers, and where each is a value of its variable."""
    if len(coordinates) != len(domain.names):
        raise InputError(
            f"The density takes a coordinate for each of {', '.join(domain.names)}, "
            f"but got {len(coordinates)}."
        )
    levels, columns = dict(domain.levels), []
    inside: Any = True
    try:
        for name, given, (lo, hi) in zip(domain.names, coordinates, domain.ends):
            if name in levels:
                positions = positions_of(name, levels[name], given)
                column, holds = codes_of(levels[name])[positions], positions >= 0
            else:
                column = as_floats(given)
                holds = (lo <= column) & (column <= hi) & np.isfinite(column)
            columns.append(column)
            inside = inside & holds
        return np.broadcast_arrays(*columns), inside
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Coordinates must be numbers{' or labels' * bool(levels)}, or arrays that broadcast, "
            f"in the order {', '.join(domain.names)}: {error}"
        ) from None


def as_outcomes(domain: Domain, numbers: np.ndarray) -> np.ndarray:
    """Rows of plain numbers as integers if all are, or as objects if there are labels."""
    levels, rows = dict(domain.levels), []
    for name, row in zip(domain.names, numbers):
        values = levels.get(name, ())
        is_whole = name in domain.integers or (values and all(type(v) is int for v in values))
        if has_labels(values):
            row = np.fromiter(values, object)[row.astype(int)]
        elif is_whole and abs(row).max(initial=0.0) <= LARGEST_WHOLE:
            row = row.astype(np.int64)
        rows.append(row)
    return np.array(rows, dtype=object if any(row.dtype == object for row in rows) else None)


def in_words(domain: Domain, point: dict[str, float]) -> str:
    """Some variables' values, as in "g = 'a', k = 3"."""
    levels, words = dict(domain.levels), []
    for name, number in point.items():
        if has_labels(levels.get(name, ())):
            words.append(f"{name} = {levels[name][int(number)]!r}")
        else:
            words.append(f"{name} = {number:.{15 if number % 1 == 0 else 4}g}")
    return ", ".join(words)
