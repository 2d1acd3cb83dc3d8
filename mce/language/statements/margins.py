"""Tables of probabilities or counts, and their targets matched by label."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from mce import limits
from mce.errors import InputError
from mce.language.evaluation.labels import LabelIndex, as_list, unknown_label
from mce.language.expression.literals import as_tuple, plain_array
from mce.language.expression.nodes import Expression, Variable
from mce.language.expression.printing import value_text
from mce.language.expression.variables import Columns, Discrete
from mce.language.statements.amounts import as_amount
from mce.language.statements.combinations import Statistic
from mce.language.statements.densities import density_statement
from mce.language.statements.tabulated import Tabulated, cells_by_label, given_twice
from mce.language.usage_errors import SpellingError, brief


class Margin(Statistic):
    """A table over the variables in `names`, with one axis for each."""

    __slots__ = ("declared", "names")
    offset = 0.0
    width = None

    def __init__(self, *variables: Any) -> None:
        kind = type(self).__name__
        names: list[str] = []
        listed = len(variables) == 1 and isinstance(variables[0], list | tuple)
        given = variables[0] if listed else variables
        for variable in given:
            if isinstance(variable, Columns):
                names.extend(variable.keys)
            elif isinstance(variable, Variable | str):
                names.append(variable if isinstance(variable, str) else variable.name)
            else:
                raise SpellingError(
                    f"{kind} takes variables or their names, as in {kind}(x, y), not "
                    f"{brief(variable)}. For an expression, state the P of each value."
                )
        if not names or len(set(names)) < len(names):
            raise InputError(f"{kind} needs one or more variables, each listed once.")
        self.names = tuple(names)
        self.declared = {each.name: each.values for each in given if isinstance(each, Discrete)}

    @property
    def terms(self) -> NoReturn:
        raise SpellingError(
            f"{self} is a table: compare it with numbers only. To combine or compare its cells, "
            "write them as probabilities, as in P(x == [1, 2]) == P(y == [1, 2])."
        )

    def read_target(self, value: Any) -> Any:
        """A copy of the target: an amount for all cells, an array, or a dict by tuple of labels."""
        if (cells := cells_by_label(value, self.names, str(self))) is not None:
            joint = len(self.names) > 1
            entries = ((key if joint else key[0], self._entry(cells[key])) for key in cells)
            return Tabulated(self.names, entries) if isinstance(value, Tabulated) else dict(entries)
        if not isinstance(value, list | tuple | range) and not getattr(value, "ndim", 0):
            return as_amount(value)
        try:
            array = np.array(plain_array(value))
        except ValueError:
            raise InputError(f"The rows given for {self} differ in length.") from None
        if array.dtype.kind in "iuf":
            return array.astype(float, copy=False)
        return as_table([self._entry(entry) for entry in array.flat]).reshape(array.shape)

    def _entry(self, value: Any) -> Any:
        entry = as_amount(value)
        if isinstance(entry, np.ndarray) or getattr(entry, "width", None):
            raise InputError(
                f"Each cell of {self} takes one number, not {brief(value_text(entry))}. "
                "Name a cell by all its labels, as in {('a', 'b'): 0.25}."
            )
        return entry

    def require_declared_order(self, levels: Sequence[Sequence[Any]]) -> None:
        """Refuse to read or give an array whose order of cells could be either of two."""
        for name, values in zip(self.names, levels):
            declared = self.declared.get(name)
            if declared is None or declared.tolist() == as_list(values):
                continue
            positions = LabelIndex(name, values).positions(declared.tolist())
            if not np.array_equal(positions, range(len(values))):
                raise InputError(
                    f"The variable {name} in {self} lists {brief(value_text(declared))}, but the "
                    f"space's lists {brief(value_text(as_list(values)))}, so the order of an "
                    "array is ambiguous. Use the space's own variable, or a dict by label."
                )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(str(Variable(name)) for name in self.names)})"


class Marginal(Margin):
    """The table of probabilities of some variables, or the density of a continuous one.

    Parameters
    ----------
    *variables
        Variables, columns or their names. The table has an axis for each.

    Raises
    ------
    InputError
        If one is an expression, or is listed twice.

    Examples
    --------
    >>> Marginal("coin") == {"heads": 0.6, "tails": 0.4}
    Marginal(coin) == {'heads': 0.6, 'tails': 0.4}
    """

    __slots__ = ()

    def _compare(self, relation: str, other: Any) -> Any:
        statement = density_statement(self, relation, other)
        return super()._compare(relation, other) if statement is None else statement


class Counts(Margin):
    """The table of probabilities times a total, which is the sum of the stated counts."""

    __slots__ = ()


def arrange(
    target: Any,
    margin: Margin,
    levels: Sequence[Sequence[Any]],
    unordered: Sequence[str],
    allows_empty: Callable[[Any], bool],
) -> np.ndarray:
    """A target as an array with an axis per variable. It holds objects if it has parameters.

    A level that no row of a sample has may be named, with an entry that `allows_empty`.
    """
    shape = tuple(map(len, levels))
    if math.prod(shape) > limits.MAX_MARGIN_CELLS:
        raise InputError(
            f"It has {math.prod(shape):,} cells, and the limit is {limits.MAX_MARGIN_CELLS:,}. "
            "State margins of fewer variables."
        )
    if isinstance(target, dict):
        axes = [as_list(axis) for axis in levels]
        return _matched(target, margin, axes, unordered, allows_empty).reshape(shape)
    if not isinstance(target, np.ndarray):
        return np.broadcast_to(as_table([target]), shape)
    if unordered:
        example = as_list(levels[margin.names.index(unordered[0])][:2])
        raise InputError(
            f"The column {unordered[0]} declares no order of its values, so a plain list is "
            f"ambiguous. Give a dict by label: {{{', '.join(f'{k!r}: ...' for k in example)}}}."
        )
    margin.require_declared_order(levels)
    if target.shape not in (shape, (math.prod(shape),)):
        raise InputError(
            f"The table has shape {shape}, one axis for each variable in the order listed, "
            f"but the values have shape {target.shape}."
        )
    return target.reshape(shape)


def _matched(
    cells: dict[Any, Any],
    margin: Margin,
    levels: list[list[Any]],
    unordered: Sequence[str],
    allows_empty: Callable[[Any], bool],
) -> np.ndarray:
    names, whole = margin.names, isinstance(cells, Tabulated)
    indexes = [LabelIndex(name, values) for name, values in zip(names, levels)]
    keys = list(cells)
    labels = list(zip(*keys)) if len(names) > 1 and keys else [tuple(keys)] * len(names)
    positions = np.array([index.positions(each) for index, each in zip(indexes, labels)])
    for index, found, given in zip(indexes, positions, labels):
        # Beside a level that is not named, an unknown one is most likely misspelt.
        all_named = len(np.unique(found[found >= 0])) == len(index.levels)
        for stray in np.flatnonzero(found < 0):
            if not (whole or (index.name in unordered and all_named)):
                raise unknown_label(given[stray], index.name, index.levels)
            if not allows_empty(cells[keys[stray]]):
                raise InputError(
                    f"{unknown_label(given[stray], index.name, index.levels)} No weights can give "
                    "it a share: merge it with another value, or leave it out of the target."
                )
    shape, known = tuple(map(len, levels)), np.flatnonzero((positions >= 0).all(axis=0))
    places = np.ravel_multi_index(tuple(positions[:, known]), shape)
    counts = np.bincount(places, minlength=math.prod(shape))
    if counts.max() > 1:
        raise given_twice(as_tuple(keys[known[places == counts.argmax()][-1]]), str(margin))
    if not whole and len(absent := np.flatnonzero(counts == 0)):
        cells_absent = zip(*np.unravel_index(absent[:5], shape))
        missing = [tuple(axis[at] for axis, at in zip(levels, cell)) for cell in cells_absent]
        listed = ", ".join(value_text(key if len(key) > 1 else key[0]) for key in missing)
        raise InputError(
            f"No value is given for {brief(listed)}"
            f"{f' and {len(absent) - 5:,} more' if len(absent) > 5 else ''}. Give every cell a "
            "value, 0 if it is empty, or state single cells with P."
        )
    entries = as_table(list(cells.values()))[known]
    table = np.full(len(counts), 0.0, entries.dtype)
    table[places] = entries
    return table


def as_table(entries: list[Any]) -> np.ndarray:
    symbolic = any(isinstance(entry, Expression) for entry in entries)
    return np.fromiter(entries, dtype=object if symbolic else float, count=len(entries))
