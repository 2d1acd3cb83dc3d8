"""Columns of pandas, Polars and Arrow objects, read through Narwhals."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.extras import require
from mce.spaces.columns import MISSING, Column, from_array, from_codes, from_objects, with_gaps

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow", "narwhals")


def is_from_frame_library(obj: object) -> bool:
    """Whether an object belongs to a data frame library, judged without importing one."""
    return any(cls.__module__.partition(".")[0] in _FRAME_LIBRARIES for cls in type(obj).__mro__)


def is_from_dask(obj: object) -> bool:
    """Whether an object is a Dask collection, judged without importing Dask."""
    return "dask" in sys.modules and hasattr(type(obj), "__dask_graph__")


def is_pandas(obj: object, kind: str) -> bool:
    """Whether an object is a pandas "Series" or "DataFrame"."""
    return isinstance(obj, getattr(sys.modules.get("pandas"), kind, ()))


def narwhals() -> ModuleType:
    return require("narwhals", "frames", "Reading a data frame")


def arrow(part: str = "") -> Any:
    """PyArrow, or one of its modules."""
    return require(f"pyarrow.{part}".rstrip("."), "frames", "Reading a data file")


def wrap_frame(data: Any) -> Any:
    """A Narwhals frame over the user's frame or series."""
    nw = narwhals()
    try:
        frame = nw.from_native(data, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Give each column its own name. {error}") from None
    except TypeError:
        raise InputError(f"A {type(data).__name__} is not a table of rows and columns.") from None
    if isinstance(frame, nw.LazyFrame):
        raise InputError(
            f"This {type(data).__name__} is lazy. Load it first, with .collect() or .compute()."
        )
    return frame.to_frame() if isinstance(frame, nw.Series) else frame


def from_series(name: str, native: Any) -> Column:
    """A column from a series, sharing its memory if it holds plain numbers."""
    if is_pandas(native, "Series"):
        return _from_pandas(name, native)
    nw = narwhals()
    if type(native).__module__.startswith("pyarrow") and not hasattr(native, "chunks"):
        native = sys.modules["pyarrow"].chunked_array([native])
    series = nw.from_native(native, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return from_array(name, np.asarray(native))
    dtype = series.dtype
    if dtype.is_nested():
        raise _not_flat(name, dtype)
    if series.null_count() == len(series):
        return Column(np.full(len(series), np.nan))
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _from_text(name, series)
    if dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128):
        if not series.null_count():
            return Column(series.to_numpy())
        return with_gaps(Column(series.fill_null(0).to_numpy()), series.is_null().to_numpy())
    is_naive_time = dtype in (nw.Datetime, nw.Duration) and not getattr(dtype, "time_zone", None)
    if dtype.is_float() or dtype == nw.Boolean or is_naive_time:
        return from_array(name, series.to_numpy())
    column = from_objects(name, series.to_list())
    if dtype == nw.Datetime and len(column.labels or ()) < series.drop_nulls().n_unique():
        raise InputError(
            f"Column {name!r} holds times with a zone that differ by less than a microsecond. "
            "Round them, or convert them to UTC and drop the zone."
        )
    return column


def _from_pandas(name: str, series: Any) -> Column:
    """Narwhals hides a categorical's codes, and costs more per column than a small solve."""
    dtype = series.dtype
    if dtype.name == "category":
        column = from_codes(name, series.array.codes, dtype.categories.tolist())
        is_single = dtype.categories.dtype == np.float32
        return Column(column.values.astype(np.float32)) if is_single else column
    if isinstance(dtype, np.dtype):
        return from_array(name, series.to_numpy())
    if dtype.kind in "biuf":
        plain = getattr(dtype, "numpy_dtype", None) or getattr(dtype, "subtype", float)
        gaps = series.isna().to_numpy(bool)
        filled = series.fillna(np.dtype(plain).type(0).item()) if gaps.any() else series
        return with_gaps(Column(filled.to_numpy(plain)), gaps)
    if hasattr(dtype, "pyarrow_dtype"):
        return from_series(name, series.array.__arrow_array__())
    try:
        codes, distinct = series.factorize()
    except (TypeError, NotImplementedError):
        raise _not_flat(name, dtype) from None
    return from_codes(name, codes, distinct.tolist())


def _not_flat(name: str, dtype: Any) -> InputError:
    return InputError(f"Column {name!r} must hold one number or label in each row, not {dtype}.")


def _from_text(name: str, series: Any) -> Column:
    """Code the labels inside their own library: a Python string per row costs far more."""
    nw = narwhals()
    if series.implementation.is_pyarrow():
        return from_arrow_text(name, series.to_native())
    series = series.cast(nw.String)
    distinct = series.drop_nulls().unique().to_list()
    codes = series.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
    return from_codes(name, codes.fill_null(MISSING).to_numpy(), distinct)


def from_arrow_text(name: str, chunks: Any) -> Column:
    """A column from a chunked Arrow array of text, or of codes into a dictionary for each chunk."""
    codes, values = [], list[Any]()
    previous, start = None, 0
    for chunk in chunks.dictionary_encode().chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            previous, start = chunk.dictionary, len(values)
            values += previous.to_pylist()
        own = chunk.indices.cast("int64").fill_null(MISSING).to_numpy()
        codes.append(np.where(own == MISSING, MISSING, own + start) if start else own)
    return from_codes(name, np.concatenate(codes), values)


def shared_arrays(series: Any) -> list[np.ndarray]:
    """A series' numbers as NumPy views, since it may share them with an array of the user's."""
    if isinstance(series, np.ndarray):
        return [series]
    if is_pandas(series, "Series"):
        return [series.to_numpy()] if isinstance(series.dtype, np.dtype) else []
    if type(series).__module__.startswith("polars"):
        dtype = series.dtype
        is_plain = dtype.is_float() or (dtype.is_integer() and not str(dtype).endswith("128"))
        chunks = series.get_chunks() if is_plain and not series.null_count() else []
    elif type(series).__module__.startswith("pyarrow"):
        types = sys.modules["pyarrow"].types
        is_plain = types.is_floating(series.type) or types.is_integer(series.type)
        chunks = getattr(series, "chunks", [series]) if is_plain and not series.null_count else []
    else:
        chunks = []
    return [chunk.to_numpy() for chunk in chunks]
