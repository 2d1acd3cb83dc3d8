"""A sample whose rows stay in the partitions of a Dask data frame or array."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Event
from mce.language.statements.margins import Margin
from mce.spaces.base import Params
from mce.spaces.columns import in_order
from mce.spaces.partitioned.partitions import Job, Partitions
from mce.spaces.partitioned.reading import Names, Partition, Reader, Survey, Values
from mce.spaces.partitioned.sources import Source, source_of
from mce.spaces.sample import Sample


class PartitionedSample(Sample):
    """What `Sample` makes of a Dask collection. Nothing is read until something needs it."""

    is_partitioned = True
    table: Source

    def __init__(self, data: Any, where: Event | str | None = None) -> None:
        self.table = source_of(data)
        self._params: dict[str, Any] = {}  # the values of the parameters in `where`
        self._size: int | None = None
        self._labels: dict[str, Values | None] = {}
        self._levels: dict[str, Values] = {}
        self._restrict(where)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def __repr__(self) -> str:
        where = "" if self.where is None else f", where={str(self.where)!r}"
        partitions = f"{self.table.npartitions:,} Dask partitions"
        return f"Sample({partitions}, {len(self.names):,} columns{where})"

    @property
    def passes(self) -> int:
        """How many passes over the rows have been made for this sample so far."""
        return self.table.runner.passes

    @property
    def size(self) -> int:  # type: ignore[override]
        if self._size is None:
            self._survey((), ())
        assert self._size is not None
        return self._size

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.size,)

    def kept(self, params: Params = None) -> PartitionedSample:
        """The sample with the parameters of its `where` fixed. Each reading applies `where`."""
        names = () if self.where is None else self.where.parameters.intersection(params or ())
        if not params or not names:
            return self
        other = copy.copy(self)
        other._params, other._levels = {name: params[name] for name in names}, {}
        return other

    def expect_tables(self, constraints: Iterable[Any]) -> None:
        statistics = (getattr(constraint, "statistic", None) for constraint in constraints)
        names = {name for each in statistics if isinstance(each, Margin) for name in each.names}
        if names and (self.where is None or not self.where.parameters):
            self._surveyed((), names.intersection(self.names))

    def labels(self, name: str) -> Values | None:
        self._surveyed([name], ())
        return self._labels.get(name)

    def levels(self, name: str) -> tuple[Values, bool]:
        self._surveyed((), [name])
        return self._levels[name], False

    def parts(self, names: Names, tabulated: Names = ()) -> Partitions:
        """Each partition's kept rows, ready for expressions in some columns and tables of some."""
        columns = self._surveyed(names, tabulated)
        return self.table.partitions(columns).then(self._reader(columns).read)

    def lazy_column(self, names: Names, job: Job, name: str, check: Any) -> Any:
        """A job's value for each kept row, and 0 for the others, once the lazy check has passed."""
        columns = self._surveyed(names, ())
        spread = partial(_spread_out, self._reader(columns), job)
        return self.table.lazy_column(columns, spread, name, check)

    def _surveyed(self, names: Names, tabulated: Names) -> set[str]:
        """All the columns to read, once their labels and the tables' levels have been found."""
        columns = set(map(self._known, sorted(self._with_where([*tabulated, *names]))))
        unseen = [name for name in tabulated if name not in self._levels]
        # Levels are those of the kept rows, so the labels in `where` have to come first.
        if unseen and (first := self._unlabelled(self._with_where(()))):
            self._survey(first, ())
        if (labelled := self._unlabelled(columns)) or unseen:
            self._survey(labelled, unseen)
        return columns

    def _with_where(self, names: Names) -> set[str]:
        return {*names, *(() if self.where is None else self.where.names)}

    def _reader(self, columns: set[str]) -> Reader:
        labels = {name: self._labels[name] for name in columns & self._labels.keys()}
        levels = {name: self._levels[name] for name in columns & self._levels.keys()}
        return Reader(self.names, self.where, self._params, labels, levels)

    def _unlabelled(self, names: set[str]) -> list[str]:
        unknown = sorted(names - self._labels.keys())
        return [name for name in unknown if self.table.may_hold_labels(name)]

    def _survey(self, labelled: Names, tabulated: Names) -> None:
        columns = self._with_where([*labelled, *tabulated])
        job = partial(Survey.of, self._reader(columns), labelled, tabulated)
        found = self.table.partitions(columns).reduce(job, Survey.merged)
        self._size = found.size
        if not found.size or (tabulated and not found.levels):
            raise self.none_kept()
        self._labels.update({name: in_order(each) or None for name, each in found.labels.items()})
        self._levels.update({name: in_order(each) for name, each in found.levels.items()})

    def none_kept(self) -> InputError:
        if self.where is None or self._size == 0:
            return InputError("A sample needs at least one row, and this data has none.")
        return super().none_kept()


@np.errstate(all="ignore")
def _spread_out(reader: Reader, job: Job, partition: Partition) -> np.ndarray:
    values = np.zeros(partition.table.size)
    if (part := reader.read(partition)) is not None:
        values[part.table.rows] = job(part)
    return values
