"""Marginal and Counts statements as bounds on cells."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.labels import as_list
from mce.language.expression.nodes import Expression, Variable, literal
from mce.language.expression.printing import value_text
from mce.language.lowering.parts import Cells, Levels, Row
from mce.language.statements.amounts import as_amount, is_open
from mce.language.statements.constraints import Comparison
from mce.language.statements.margins import Counts, Margin, arrange


def lower_margin(
    statement: Comparison, margin: Margin, levels: Levels, total: float | None
) -> Cells | Row:
    """The cells' bounds as probabilities. `total` serves Counts that are not an equality."""
    found = [levels(name) for name in margin.names]
    axes = [values for values, _ in found]
    unordered = [name for name, (_, ordered) in zip(margin.names, found) if not ordered]
    equality = statement.lower is statement.upper
    if equality and isinstance(margin, Counts) and isinstance(statement.lower, float):
        _refuse_one_count(margin, statement.lower, math.prod(map(len, axes)))

    def table(target: Any, open_end: float | None = None) -> np.ndarray:
        def allows_empty(entry: Any) -> bool:
            is_floor = target is statement.lower
            return isinstance(entry, float) and (entry in (0, open_end) if is_floor else entry >= 0)

        array = arrange(target, margin, axes, unordered, allows_empty)
        if array.dtype.kind == "f" and not (is_open(target) and target == open_end):
            _check_entries(array, axes, None if equality else open_end)
        return array

    lower = table(statement.lower, None if equality else -math.inf)
    upper = lower if equality else table(statement.upper, math.inf)
    sd = None if statement.sd is None else table(statement.sd)
    if sd is not None and sd.dtype.kind == "f" and not sd.all():
        raise InputError("Every sd must be positive.")
    if "O" in (lower.dtype.kind, upper.dtype.kind, sd is not None and sd.dtype.kind):
        return _with_parameters(margin, axes, lower, upper, sd)
    if not isinstance(margin, Counts):
        return Cells(margin.names, lower, upper, sd)
    with np.errstate(over="ignore"):
        total = float(lower.sum()) if equality else total
        if total is None:
            raise InputError(
                "Bounds on Counts need a total. Add a Counts equality, whose sum is the total, "
                "or bound the Marginal instead."
            )
        if not 0 < total < math.inf:
            raise InputError(f"The counts add up to {total:g}; their total must be positive.")
        lower = lower / total
        upper = lower if equality else upper / total
        return Cells(margin.names, lower, upper, None if sd is None else sd / total, total)


def cells_as_row(cells: Cells, levels: Levels) -> Row:
    """A table as a vector of probabilities, cell by cell."""
    feature = _indicators(cells.names, [levels(name)[0] for name in cells.names])
    lower = cells.lower.ravel()
    upper = lower if cells.upper is cells.lower else cells.upper.ravel()
    return Row(feature, lower, upper, None if cells.sd is None else cells.sd.ravel())


def _indicators(names: tuple[str, ...], axes: list[Any]) -> Expression:
    events = [
        [Variable(name) == value for value in as_list(axis)] for name, axis in zip(names, axes)
    ]
    return literal([functools.reduce(operator.and_, cell) for cell in itertools.product(*events)])


def _refuse_one_count(margin: Counts, count: float, cells: int) -> None:
    if cells > 1:
        raise InputError(
            f"One number would be the count of each of the {cells:,} cells of {margin}, not their "
            "total. For a total, leave this statement out and call "
            f"solution.weights(total={value_text(count)}). For equal counts, give each cell its "
            "own, as dict.fromkeys(labels, count) does."
        )


def _check_entries(array: np.ndarray, axes: list[Any], open_end: float | None) -> None:
    if array.min() >= 0 and array.max() < math.inf:
        return
    bad = ~((array >= 0) & (array < math.inf) | (array == open_end))
    if bad.any():
        index = np.unravel_index(bad.argmax(), array.shape)
        cell = ", ".join(value_text(as_list(axis)[i]) for axis, i in zip(axes, index))
        fault = "missing (nan)" if np.isnan(array[index]) else f"given {value_text(array[index])}"
        raise InputError(
            f"The cell {cell} is {fault}, but every value must be a finite number that is not "
            "negative."
        )


def _with_parameters(
    margin: Margin, axes: list[Any], lower: np.ndarray, upper: np.ndarray, sd: np.ndarray | None
) -> Row:
    """A table with parameters in it is a vector of probabilities, cell by cell."""
    if isinstance(margin, Counts):
        raise InputError(
            "Counts take numbers only. If a name here is a parameter, state a Marginal instead; "
            "if it is a label, put it in quotes."
        )
    low = as_amount(list(lower.flat))
    high = low if upper is lower else as_amount(list(upper.flat))
    return Row(
        _indicators(margin.names, axes), low, high, None if sd is None else as_amount(list(sd.flat))
    )
