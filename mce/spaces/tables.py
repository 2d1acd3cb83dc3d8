"""The columns behind a sample, each read only when it is asked for."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.spaces.changes import Watch
from mce.spaces.columns import Column, side_by_side


class DataTable:
    """Named columns of equal length."""

    size: int
    names: tuple[str, ...]
    index: Any = None  # the pandas index, if the rows have one
    is_partitioned = False  # whether the rows stay on Dask workers
    is_sparse = False
    is_one_array = False  # whether `matrix` is a selection that takes no work
    missing_remedy = "Fill it in, or leave that row out of the data."

    def __init__(self) -> None:
        self._columns: dict[str, Column] = {}
        self._watches: list[Watch] = []

    def __getstate__(self) -> dict[str, Any]:
        if self._watches:
            self.require_unchanged(self.positions)
        # A pickled view would be a second copy of the data.
        return {**self.__dict__, "_columns": {}, "_watches": []}

    @cached_property
    def rows(self) -> np.ndarray:
        """The position of each row in the user's data."""
        return np.arange(self.size)

    @property
    def row_counts(self) -> tuple[int, ...]:
        """The lengths that an array with a value per row could have."""
        return (self.size,)

    @property
    def is_watched(self) -> bool:
        """Whether some data is read in place, where the user may still change it."""
        return bool(self._watches)

    @property
    def may_change_unseen(self) -> bool:
        """Whether some data that is read in place has no checksums yet."""
        return self.is_watched and any(watch.checksums is None for watch in self._watches)

    def require_unchanged(
        self, names: Collection[str] | None = None, averaged: Collection[str] = ()
    ) -> None:
        """Refuse data that was changed in place. Whoever is about to read columns names them."""
        for watch in self._watches:
            watch.check(names, averaged)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    @abstractmethod
    def _read(self, name: str) -> Column: ...

    def matrix(self, names: Sequence[str]) -> Any:
        """Numeric columns side by side, as floats."""
        for name in names:
            if (labels := self.column(name).labels) is not None:
                raise InputError(
                    f"Column {name!r} holds labels, such as {labels[0]!r}, and a vector of columns "
                    "takes only numbers. State its Marginal, or compare it with a label."
                )
        return side_by_side([self.column(name).with_nan() for name in names])

    def align(self, values: np.ndarray, name: str) -> Any:
        """One value per row, in the data's own kind of container."""
        if self.index is None:
            return values
        return sys.modules["pandas"].Series(values, index=self.index, name=name)

    def describe(self, row: int) -> str:
        """A row as the user would look for it."""
        label = row if self.index is None else self.index[row : row + 1].tolist()[0]
        return f"row {row}" if str(label) == str(row) else f"row {row} (index {label!r})"


class RowSubset(DataTable):
    """Some rows of another table."""

    def __init__(self, whole: DataTable, rows: np.ndarray) -> None:
        super().__init__()
        self.whole, self.rows = whole, rows
        self.names, self.size = whole.names, len(rows)
        self.missing_remedy, self.is_sparse = whole.missing_remedy, whole.is_sparse

    @property
    def row_counts(self) -> tuple[int, ...]:
        return self.size, self.whole.size

    @property
    def is_watched(self) -> bool:
        return self.whole.is_watched

    def require_unchanged(
        self, names: Collection[str] | None = None, averaged: Collection[str] = ()
    ) -> None:
        self.whole.require_unchanged(names, averaged)

    def describe(self, row: int) -> str:
        return self.whole.describe(int(self.rows[row]))

    def column(self, name: str) -> Column:
        return self._read(name) if self.is_sparse else super().column(name)

    def _read(self, name: str) -> Column:
        return self.whole.column(name).take(self.rows)

    def matrix(self, names: Sequence[str]) -> Any:
        if self.whole.is_one_array:
            return self.whole.matrix(names)[self.rows]
        return super().matrix(names)


def distinct_names(keys: Sequence[Any]) -> tuple[str, ...]:
    """Column names as text, no two alike."""
    names = tuple(map(str, keys))
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"Two columns are named {repeated!r}. Give each its own name.")
    return names
