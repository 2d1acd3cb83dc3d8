"""Dicts, arrays, sparse matrices and data frames as the table behind a sample."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.exact import LARGEST_WHOLE
from mce.language.expression.literals import is_labelled
from mce.spaces import frames
from mce.spaces.changes import SMALL_BYTES, Watch, watches
from mce.spaces.columns import Column, from_array
from mce.spaces.tables import DataTable, distinct_names


class DictTable(DataTable):
    def __init__(self, data: Mapping[Any, Any]) -> None:
        super().__init__()
        self.names = distinct_names(list(data))
        self._data = {str(name): _one_dimensional(str(name), data[name]) for name in data}
        self.size = len(self._data[self.names[0]]) if self.names else 0
        for name, values in self._data.items():
            if len(values) != self.size:
                raise InputError(
                    f"Columns must be equally long, but {self.names[0]!r} has {self.size} values "
                    f"and {name!r} has {len(values)}."
                )
            if frames.is_pandas(values, "Series"):
                if self.index is not None and not self.index.equals(values.index):
                    raise InputError(
                        f"Column {name!r} has another index than the columns before it. "
                        "Align them in a DataFrame first."
                    )
                self.index = values.index
        is_small = 8 * self.size * len(self.names) <= SMALL_BYTES
        shared = []
        for name, given in zip(self.names, data.values()):
            values = self._data[name]
            if isinstance(given, list | tuple | range):
                continue
            is_series = frames.is_pandas(values, "Series")
            if (is_series or isinstance(values, np.ndarray)) and (
                is_small or not _is_plain(values)
            ):
                self._data[name] = values.copy()
                continue
            self._data[name] = values.copy(deep=False) if is_series else values
            shared += [(name, array) for array in frames.shared_arrays(values)]
        self._watches = watches(shared)

    def _read(self, name: str) -> Column:
        return read_column(name, self._data[name])


class ArrayTable(DataTable):
    is_one_array = True

    def __init__(self, array: Any) -> None:
        super().__init__()
        self.size, self.names, self._array = array.shape[0], _numbered(array.shape[1]), array
        if self.is_sparse:
            buffers = array.data, array.indices, array.indptr
            if sum(buffer.nbytes for buffer in buffers) <= SMALL_BYTES:
                self._array = array.copy()
            else:
                self._watches = [Watch(buffer) for buffer in buffers]
        elif array.nbytes <= SMALL_BYTES or not _is_plain(array):
            self._array = array.copy("K")
        else:
            self._watches = [Watch(array, self.names)]

    def _read(self, name: str) -> Column:
        return from_array(name, self._array[:, self.positions[name]])

    def _selection(self, names: Sequence[str]) -> slice | list[int]:
        picks = [self.positions[name] for name in names]
        step = picks[1] - picks[0] if len(picks) > 1 else 1
        if step and picks == list(range(picks[0], picks[-1] + step, step)):
            return slice(picks[0], picks[-1] + step if picks[-1] + step >= 0 else None, step)
        return picks

    def matrix(self, names: Sequence[str]) -> Any:
        if self._array.dtype.kind not in "biuf" or isinstance(self._array, np.ma.MaskedArray):
            return super().matrix(names)
        chosen = self._array if names == self.names else self._array[:, self._selection(names)]
        return chosen.astype(float, copy=False)


class SparseTable(ArrayTable):
    is_sparse = True

    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind == "c":
            raise InputError("A sparse sample must be a two-dimensional matrix of real numbers.")
        sparse = sys.modules["scipy.sparse"]
        matrix = (sparse.csc_array if matrix.format == "csc" else sparse.csr_array)(matrix)
        if not matrix.has_canonical_format:  # SciPy sorts such entries in place, when it needs to
            matrix = matrix.copy()
            matrix.sum_duplicates()
        super().__init__(matrix)

    @cached_property
    def _by_column(self) -> Any:
        return self._array.tocsc()

    def column(self, name: str) -> Column:
        # Keeping the dense columns would undo the matrix's sparsity.
        return self._read(name)

    def _read(self, name: str) -> Column:
        position = self.positions[name]
        return Column(self._by_column[:, position : position + 1].toarray().ravel())

    def matrix(self, names: Sequence[str]) -> Any:
        whole = tuple(names) == self.names
        matrix = self._array if whole else self._array[:, self._selection(names)]
        return matrix.astype(float, copy=False)


class FrameTable(DataTable):
    """A pandas, Polars or Arrow frame, which `is_shared` if the user holds it too."""

    def __init__(self, data: Any, is_shared: bool = True) -> None:
        super().__init__()
        frame = frames.wrap_frame(data)
        self.native = frame.to_native()
        self._keys = frame.columns
        self.names = distinct_names(self._keys)
        self.size = len(frame)
        is_copied = False
        if frame.implementation.is_pandas():
            is_copied = 8 * self.size * len(self.names) <= SMALL_BYTES
            # Even a shallow copy is safe from a later sort or drop "in place".
            self.native = self.native.copy(deep=is_copied)
            self.index = self.native.index
            for at, dtype in enumerate(self.native.dtypes if is_shared and not is_copied else ()):
                if not isinstance(dtype, np.dtype):  # its buffers cannot be watched
                    self.native.isetitem(at, self.native.iloc[:, at].array.copy())
        elif frame.implementation.is_polars():
            self.native = self.native.clone()
        if is_shared and not is_copied:
            arrays = (frames.shared_arrays(self.native[key]) for key in self._keys)
            self._watches = watches([(n, a) for n, each in zip(self.names, arrays) for a in each])

    def _read(self, name: str) -> Column:
        return frames.from_series(name, self.native[self._keys[self.positions[name]]])

    def align(self, values: np.ndarray, name: str) -> Any:
        if frames.wrap_frame(self.native).implementation.is_polars():
            return sys.modules["polars"].Series(name, values)
        return super().align(values, name)


def as_table(data: Any) -> DataTable:
    """The table that reads this kind of data."""
    if isinstance(data, DataTable):
        return data
    if is_labelled(data) and isinstance(data, Mapping):
        return DictTable(data)
    if isinstance(data, (list, tuple)):
        if data and all(isinstance(row, Mapping) for row in data):
            names = dict.fromkeys(name for row in data for name in row)
            return DictTable({name: [row.get(name) for row in data] for name in names})
        try:
            data = _as_array(data)
        except ValueError:
            raise InputError("The rows of a sample must be equally long.") from None
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            return DictTable({name: data[name] for name in data.dtype.names})
        if data.ndim not in (1, 2):
            raise InputError(
                f"A sample's array has a row per outcome, so two axes; this has shape {data.shape}."
            )
        array = np.asarray(data) if isinstance(data, np.matrix) else data
        return ArrayTable(array if array.ndim == 2 else array[:, None])
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        return SparseTable(data)
    if frames.is_from_frame_library(data):
        return FrameTable(data)
    hint = " Read the file first, with pandas.read_csv for example." * isinstance(data, str)
    raise InputError(
        "A sample is a data frame, a dict of columns, a 2-D array or a SciPy sparse matrix, "
        f"not a {type(data).__name__}.{hint}"
    )


def read_column(name: str, values: Any) -> Column:
    """A column from a one-dimensional array or from any library's series."""
    if isinstance(values, np.ndarray):
        return from_array(name, values)
    return frames.from_series(name, values)


@lru_cache(maxsize=8)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple([f"x{position}" for position in range(count)])


def _is_plain(values: Any) -> bool:
    """Whether an array or a series keeps all its values in one NumPy buffer."""
    return isinstance(values.dtype, np.dtype) and not isinstance(values, np.ma.MaskedArray)


def _as_array(values: Any) -> np.ndarray:
    if not isinstance(values, list | tuple):
        return np.asanyarray(values)
    if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, values))):
        values = [item.tolist() if np.ma.isMaskedArray(item) else item for item in values]
    array = np.asarray(values)
    # NumPy would turn a NaN among labels into the label "nan", and round large integers.
    kind = array.dtype.kind
    if kind in "US" or (kind == "f" and (np.abs(array) >= LARGEST_WHOLE).any()):
        return np.array(values, dtype=object)
    return array


def _one_dimensional(name: str, values: Any) -> Any:
    if frames.is_from_dask(values):
        raise InputError(
            f"Column {name!r} is a Dask collection. Put the columns in one Dask data frame, "
            "or load them with .compute()."
        )
    try:
        if not frames.is_from_frame_library(values):
            values = _as_array(values)
        if len(getattr(values, "shape", (0,))) == 1:
            return values
    except ValueError:
        pass
    raise InputError(f"Column {name!r} must be a flat sequence, with one value for each row.")
