"""One partition as an in-memory sample, on labels and levels that all partitions share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mce import limits
from mce.errors import InputError
from mce.language.evaluation.values import evaluate
from mce.language.expression.nodes import Event
from mce.spaces.columns import MISSING, Column, code_dtype
from mce.spaces.sample import Sample
from mce.spaces.tables import DataTable, RowSubset

Values = tuple[Any, ...]
Names = Collection[str]


class Partition(NamedTuple):
    """The rows of one partition, and how to name one of them by its place in all the data."""

    table: DataTable
    describe: Callable[[int], str]


@dataclass(frozen=True)
class Reader:
    """What a worker needs to see its rows as a part of the whole sample.

    `names` include the columns that are not read, for suggestions. `labels` are those of all
    rows, or None for numbers. `levels` are those of the kept rows.
    """

    names: tuple[str, ...]
    where: Event | None
    params: Mapping[str, Any]
    labels: Mapping[str, Values | None]
    levels: Mapping[str, Values]

    def read(self, partition: Partition) -> Part | None:
        """The rows that `where` keeps, if there are any."""
        table: DataTable = _Relabelled(partition, self)
        if table.size and self.where is not None:
            kept = evaluate(self.where, Sample(table), self.params)
            table = RowSubset(table, np.flatnonzero(np.broadcast_to(kept, table.size)))
        return Part(table, self.levels) if table.size else None


class Part(Sample):
    """Some rows of a larger sample, whose tables have that sample's levels."""

    def __init__(self, table: DataTable, levels: Mapping[str, Values]) -> None:
        super().__init__(table)
        self._agreed = levels

    def _factorise(self, name: str) -> tuple[np.ndarray, Values]:
        if name in self._agreed and name not in self._factorised:
            codes, own = super()._factorise(name)
            levels = self._agreed[name]
            self._factorised[name] = _recoded(name, codes, own, levels), levels
        return super()._factorise(name)


class _Relabelled(DataTable):
    """A partition's table, with the labels of the whole sample."""

    def __init__(self, partition: Partition, reader: Reader) -> None:
        super().__init__()
        (self._own, self._describe), self._labels = partition, reader.labels
        self.names, self.size = reader.names, self._own.size

    def describe(self, row: int) -> str:
        return self._describe(row)

    def _read(self, name: str) -> Column:
        column, labels = self._own.column(name), self._labels.get(name)
        if labels is None:
            return column
        if column.labels is not None:
            return Column(_recoded(name, column.values, column.labels, labels), labels)
        if not column.missing().all():
            raise InputError(
                f"Column {name!r} holds labels in some partitions and only numbers in others. "
                "Give it one type, with astype(str) for example."
            )
        return Column(np.full(self.size, MISSING, np.int8), labels)

    def matrix(self, names: Sequence[str]) -> Any:
        labelled = any(self._labels.get(name) for name in names)
        return super().matrix(names) if labelled else self._own.matrix(names)


def _recoded(name: str, codes: np.ndarray, own: Values, agreed: Values) -> np.ndarray:
    if own == agreed:
        return codes
    position = {value: code for code, value in enumerate(agreed)}
    if not position.keys() >= set(own):
        raise changed_data(f"column {name!r} has new values")
    return np.array([*map(position.get, own), MISSING], code_dtype(len(agreed)))[codes]


def changed_data(evidence: str) -> InputError:
    return InputError(
        f"The data changed between two passes over it: {evidence}. If its files were rewritten, "
        "solve again. If it differs at each reading, write it to Parquet first, or persist it."
    )


class Survey(NamedTuple):
    """The number of rows, and the labels and the levels found in some columns."""

    size: int
    labels: dict[str, set[Any]]
    levels: dict[str, set[Any]]

    @classmethod
    def of(cls, reader: Reader, labelled: Names, tabulated: Names, partition: Partition) -> Survey:
        table, part = partition.table, reader.read(partition) if tabulated else None
        labels = {name: set(table.column(name).labels or ()) for name in labelled if table.size}
        levels = {} if part is None else {name: set(part.levels(name)[0]) for name in tabulated}
        return cls(table.size, _union(labels, {}), _union(levels, {}))

    def merged(self, other: Survey) -> Survey:
        labels, levels = _union(self.labels, other.labels), _union(self.levels, other.levels)
        return Survey(self.size + other.size, labels, levels)


def _union(first: dict[str, set[Any]], second: dict[str, set[Any]]) -> dict[str, set[Any]]:
    union = first | {name: values.union(first.get(name, ())) for name, values in second.items()}
    for name, values in union.items():
        if len(values) > limits.MAX_CLUSTER_LEVELS:
            raise InputError(
                f"Column {name!r} has more than {limits.MAX_CLUSTER_LEVELS:,} distinct "
                "values, the limit for labels and tables on Dask. Group them first."
            )
    return union
