"""Dask data frames and arrays as the table behind a sample."""

from __future__ import annotations

import sys
import uuid
from abc import abstractmethod
from functools import partial
from typing import Any, NoReturn

import numpy as np

from mce.errors import InputError
from mce.spaces.base import not_in_memory
from mce.spaces.containers import as_table
from mce.spaces.partitioned.partitions import Job, Partitions, Runner
from mce.spaces.partitioned.reading import Names, Partition
from mce.spaces.tables import DataTable, distinct_names


class Source(DataTable):
    """A Dask collection whose partitions each hold whole rows."""

    is_partitioned = True

    def __init__(self, data: Any) -> None:
        super().__init__()
        self.data, self.runner = data, Runner(data)
        self.npartitions = getattr(data, "npartitions", 0)

    def _read(self, name: str) -> NoReturn:
        raise not_in_memory(f"This use of column {name!r}")

    @abstractmethod
    def partitions(self, names: Names) -> Partitions:
        """The partitions, with at least these columns."""

    def _of_delayed(self, delayed: Any) -> Partitions:
        tasks = [(partial(_partition, number), each.key) for number, each in enumerate(delayed)]
        return Partitions(dict(delayed[0].dask), tasks, self.runner)

    @abstractmethod
    def may_hold_labels(self, name: str) -> bool:
        """Whether the column's type is not one of plain numbers."""

    @abstractmethod
    def lazy_column(self, names: Names, job: Job, name: str, check: Any) -> Any:
        """A column aligned with the data, which a job computes row by row from these columns.

        None of it is given out before the lazy value `check` has been computed.
        """


class FrameSource(Source):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame)
        self.names = distinct_names(list(frame.columns))
        self._keys = dict(zip(self.names, frame.columns))

    def _projected(self, names: Names) -> Any:
        return self.data[[key for name, key in self._keys.items() if name in names]]

    def partitions(self, names: Names) -> Partitions:
        return self._of_delayed(self._projected(names).to_delayed())

    def may_hold_labels(self, name: str) -> bool:
        return self.data.dtypes[self._keys[name]].kind not in "biuf"

    def lazy_column(self, names: Names, job: Job, name: str, check: Any) -> Any:
        function = Opaque(partial(_series, job, name))
        return self._projected(names).map_partitions(function, check, meta=(name, float))


class ArraySource(Source):
    def __init__(self, array: Any) -> None:
        if array.ndim not in (1, 2) or np.isnan(array.shape[1:]).any():
            raise InputError(
                "A sample's array has a row per outcome, so two axes, and a known number of "
                f"columns; this has shape {array.shape}."
            )
        array = array[:, None] if array.ndim == 1 else array
        super().__init__(array if array.numblocks[1] == 1 else array.rechunk({1: -1}))
        self.names = tuple(f"x{position}" for position in range(array.shape[1]))

    def partitions(self, names: Names) -> Partitions:
        # Dask's optimiser drops the futures of a persisted array from its graph.
        return self._of_delayed(self.data.to_delayed(optimize_graph=False).ravel())

    def may_hold_labels(self, name: str) -> bool:
        return self.data.dtype.kind not in "biuf"

    def lazy_column(self, names: Names, job: Job, name: str, check: Any) -> Any:
        function = Opaque(partial(_values, job))
        return self.data.map_blocks(function, check, drop_axis=1, meta=np.empty(0))


def source_of(data: Any) -> Source:
    """The table that reads this kind of Dask collection."""
    if isinstance(data, Source):
        return data
    if hasattr(data, "numblocks"):
        return ArraySource(data)
    if hasattr(data, "ndim") and hasattr(data, "map_partitions") and data.ndim in (1, 2):
        return FrameSource(data if data.ndim == 2 else data.to_frame())
    raise InputError(
        f"A sample on Dask is a data frame or an array, not a {type(data).__name__}. "
        "Convert it, with to_dataframe() or dask.dataframe.from_delayed for example."
    )


class Opaque:
    """A function with a name of its own, so that Dask never hashes or compares its contents."""

    def __init__(self, function: Any) -> None:
        self._function, self._token = function, uuid.uuid4().hex

    def __call__(self, partition: Any, checked: None = None) -> Any:
        return self._function(partition)

    def __dask_tokenize__(self) -> str:
        return self._token


def _partition(number: int | None, data: Any) -> Partition:
    table, place = as_table(data), "its partition" if number is None else f"partition {number}"
    return Partition(table, lambda row: f"{table.describe(row)} of {place}")


def _values(job: Job, data: Any) -> np.ndarray:
    return job(_partition(None, data))  # Dask may regroup the partitions of a lazy column


def _series(job: Job, name: str, frame: Any) -> Any:
    return sys.modules["pandas"].Series(_values(job, frame), index=frame.index, name=name)
