"""A space whose outcomes are the rows of some data."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from mce.errors import InputError, suggestion
from mce.language.expression.literals import column_numbers
from mce.language.expression.nodes import Event, Variable
from mce.language.expression.variables import Columns
from mce.language.statements.amounts import width_of
from mce.language.statements.constraints import Comparison
from mce.language.statements.margins import Counts
from mce.language.statements.per_row_arrays import refuse_arrays_of_rows
from mce.language.text.resolving import as_statistic
from mce.language.usage_errors import counted
from mce.spaces.base import BaseSpace, Params
from mce.spaces.columns import Column, as_one_view
from mce.spaces.containers import as_table
from mce.spaces.frames import is_from_dask
from mce.spaces.tables import DataTable, RowSubset


class Sample(BaseSpace):
    """A space with one outcome for each row of some data.

    Small data is copied. Large data is read where it lies, and a change made to it in place is
    refused when it is met. The rows of a Dask collection stay in their partitions.

    Parameters
    ----------
    data
        A pandas, Polars, Arrow or Dask frame, a dict of columns, a list of dicts, a 2-D array or a
        SciPy sparse matrix. The columns of an array are named x0, x1, ...
    where
        An event or its text. Only the rows at which it holds are outcomes.

    Raises
    ------
    InputError
        If the data is not a table, has no rows, or has two columns of one name. A missing value
        is refused only when a statement or a query uses its column.

    Examples
    --------
    >>> people = mce.Sample({"age": [20, 30, 70]}, where="age < 65")
    >>> mce.Problem(people, [mce.E(people["age"]) == 28]).solve().p.round(6)
    array([0.2, 0.8, 0. ])
    """

    def __new__(cls, data: Any = None, where: Event | str | None = None) -> Sample:
        partitioned = data.is_partitioned if isinstance(data, DataTable) else is_from_dask(data)
        if cls is Sample and partitioned:
            from mce.spaces.partitioned.sample import PartitionedSample  # imports Dask

            cls = PartitionedSample
        return super().__new__(cls)

    def __init__(self, data: Any, where: Event | str | None = None) -> None:
        self.table = as_table(data)
        self.size = self.table.size
        self.shape = (self.size,)
        if not self.size:
            raise InputError("A sample needs at least one row, and this data has none.")
        self._complete: set[str] = set()
        self._factorised: dict[str, tuple[np.ndarray, tuple[Any, ...]]] = {}
        self._kept: Sample | None = None
        self._restrict(where)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_factorised": {}, "_kept": None}

    def __repr__(self) -> str:
        where = "" if self.where is None else f", where={str(self.where)!r}"
        return f"Sample({counted(self.size, 'row')}, {counted(len(self.names), 'column')}{where})"

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, key: Any) -> Any:
        """A column by name or as `[:, 3]`; a vector of them as `[["a", "b"]]` or `[:, :9]`."""
        if isinstance(key, str):
            return Variable(self._known(key))
        if isinstance(key, tuple) and len(key) == 2 and _is_every_row(key[0]):
            key = key[1]
            if isinstance(key, slice):
                return self._vector(self._slice(key))
            if not np.ndim(key):
                return Variable(self._name_or_position(key))
            return self._vector([self._name_or_position(each) for each in key])
        if isinstance(key, Iterable):
            keys = list(key)
            if all(isinstance(each, str) for each in keys):
                return self._vector([self._known(each) for each in keys])
        raise InputError(
            "Index a sample by its columns: sample['a'], sample[['a', 'b']], sample[:, 3] or "
            "sample[:, :10]. To choose rows, write Sample(data, where=...)."
        )

    def _slice(self, positions: slice) -> Sequence[str]:
        try:
            return self.names[positions]
        except (TypeError, ValueError):
            raise InputError("Slice columns by position, as in sample[:, :10].") from None

    def _name_or_position(self, key: Any) -> str:
        if isinstance(key, str):
            return self._known(key)
        count = len(self.names)
        if type(key) is bool or not isinstance(key, int | np.integer) or not -count <= key < count:
            raise InputError(f"The sample's columns are at 0 to {count - 1}; there is no {key!r}.")
        return self.names[key]

    def _vector(self, names: Sequence[str]) -> Columns:
        if not names:
            raise InputError("This selection of the sample's columns is empty.")
        return Columns(tuple(names))

    def _known(self, name: str) -> str:
        if name not in self.table.positions:
            listed = ", ".join(self.names[:12]) + ", ..." * (len(self.names) > 12)
            known = suggestion(name, self.names) or f" It has {listed}."
            raise InputError(f"The sample has no column {name!r}.{known}")
        return str(name)

    @property
    def names(self) -> tuple[str, ...]:
        return self.table.names

    @property
    def is_sparse(self) -> bool:
        return self.table.is_sparse

    def evaluate(self, statistic: Any, weights: Any = None, params: Params = None) -> Any:
        """The value of a statistic on the rows that `where` keeps, ready to be a target.

        Parameters
        ----------
        statistic
            A statistic or its text.
        weights
            In any form that a prior takes; equal by default. `Counts` add them up.
        params
            The values of any parameters, by name.

        Returns
        -------
        A float, an array for a vector, or a dict by label for a table.

        Raises
        ------
        InputError
            If a column is unknown or has a missing value, or if the rows are on Dask.

        Examples
        --------
        >>> mce.Sample({"sex": ["f", "m", "f"]}).evaluate("Counts(sex)")
        {'f': 2, 'm': 1}
        """
        from mce.spaces.priors import weighted

        self.require_in_memory(
            "Sample.evaluate", "Use Problem(sample, prior=weights).under_prior(statistic)."
        )
        statistic = as_statistic(statistic, self.names)
        value = weighted(self, weights, params, what="weight").value(statistic)
        if weights is None and isinstance(statistic, Counts):
            value.update({cell: round(count) for cell, count in value.items()})
        return value

    def require_unchanged(self, names: Collection[str], averaged: Collection[str] = ()) -> None:
        self.table.require_unchanged(names, averaged)

    def _checked(self, name: str) -> Column:
        column = self.table.column(self._known(name))
        if name not in self._complete:
            row = column.first_missing()
            if row is not None:
                raise InputError(
                    f"Column {name!r} has a missing value in {self.describe(row)}. "
                    + self.table.missing_remedy
                )
            self._complete.add(name)
        return column

    def check_complete(self, names: Iterable[str]) -> None:
        """Raise an InputError that names the first missing value in these columns, if any."""
        for name in names:
            self._checked(name)

    def column(self, name: str) -> np.ndarray:
        column = self._checked(name)
        return column_numbers(column.values) if column.labels is None else column.values

    def labels(self, name: str) -> tuple[Any, ...] | None:
        return self.table.column(self._known(name)).labels

    def matrix(self, keys: Sequence[str]) -> Any:
        """The columns as floats, without a copy where the layout allows; sparse stays sparse.

        A missing value is NaN here: whoever meets one calls `check_complete` to name it.
        """
        if type(keys) is not tuple or keys != self.table.names:
            keys = [self._known(key) for key in keys]
        return self.table.matrix(keys)

    def view(self, keys: Sequence[str]) -> np.ndarray | None:
        """The same as `matrix`, if that takes no copy; otherwise None."""
        if self.is_sparse or isinstance(self.table, RowSubset):
            return None
        return as_one_view([self.table.column(self._known(key)).values for key in keys])

    def lies_apart(self, keys: Sequence[str]) -> bool:
        """Whether each column is a contiguous array of floats, usable as it is."""
        if self.is_sparse or (self.view(keys) is not None and len(keys) > 1):
            return False
        columns = (self.table.column(key).values for key in keys)
        return all(values.dtype == np.float64 and values.flags.c_contiguous for values in columns)

    def _factorise(self, name: str) -> tuple[np.ndarray, tuple[Any, ...]]:
        if name not in self._factorised:
            self._factorised[name] = self._checked(name).factorised()
        return self._factorised[name]

    def check_statements(self, constraints: Iterable[Any]) -> None:
        """Refuse an array of rows that would pass for a vector of statements."""
        for each in () if self.is_partitioned else constraints:
            if isinstance(each, Comparison) and each.statistic.width and _has_one_target(each):
                refuse_arrays_of_rows(each.statistic, self.table.row_counts, anywhere=True)

    def expect_tables(self, constraints: Iterable[Any]) -> None:
        """A notice of the statements to come, for a sample that finds all levels in one pass."""

    def levels(self, name: str) -> tuple[tuple[Any, ...], bool]:
        return self._factorise(name)[1], False

    def codes(self, name: str) -> np.ndarray:
        return self._factorise(name)[0]

    def describe(self, flat_index: int) -> str:
        return self.table.describe(int(flat_index))

    def kept(self, params: Params = None) -> Sample:
        """The sample of the rows that `where` keeps. It describes rows by their old numbers."""
        self.table.require_unchanged(None if self.where is None else self.where.names)
        mask = self.mask(params)
        if mask is None:
            return self
        rows = np.flatnonzero(mask)
        last = self._kept
        if last is None or not np.array_equal(last.table.rows, rows):
            last = self._kept = Sample(RowSubset(self.table, rows))
        return last


def _has_one_target(statement: Comparison) -> bool:
    return not (width_of(statement.lower) or width_of(statement.upper))


def _is_every_row(rows: Any) -> bool:
    return rows is Ellipsis or (isinstance(rows, slice) and rows == slice(None))
