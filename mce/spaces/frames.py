"""Columns of pandas, Polars and Arrow objects, read through Narwhals."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.extras import require
from mce.spaces.columns import MISSING, Column, from_array, from_codes

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow", "narwhals")


def is_from_frame_library(obj: object) -> bool:
    """Whether an object belongs to a data frame library, judged without importing one."""
    return any(cls.__module__.partition(".")[0] in _FRAME_LIBRARIES for cls in type(obj).__mro__)


def is_from_dask(obj: object) -> bool:
    """Whether an object is a Dask collection, judged without importing Dask."""
    return hasattr(type(obj), "__dask_graph__")


def is_pandas(obj: object, kind: str) -> bool:
    """Whether an object is a pandas "Series" or "DataFrame"."""
    return isinstance(obj, getattr(sys.modules.get("pandas"), kind, ()))


def narwhals() -> ModuleType:
    return require("narwhals", "frames", "Reading a data frame")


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
        raise InputError(f"Column {name!r} must hold one number or label in each row, not {dtype}.")
    if dtype.is_numeric() or dtype == nw.Boolean:
        return from_array(name, series.to_numpy())
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return from_array(name, np.fromiter(series.to_list(), object, len(series)))
    return _from_text(series)


def _from_pandas(name: str, series: Any) -> Column:
    """Narwhals hides a categorical's codes, and costs more per column than a small solve."""
    dtype = series.dtype
    if dtype.name == "category":
        return from_codes(series.array.codes, dtype.categories.tolist())
    if isinstance(dtype, np.dtype) and dtype.kind not in "Mm":
        return from_array(name, series.to_numpy())
    if dtype.kind in "biuf":
        return from_array(name, series.to_numpy(float, na_value=np.nan))
    try:
        codes, distinct = series.factorize()
    except (TypeError, NotImplementedError):
        raise InputError(
            f"Column {name!r} must hold one number or label in each row, not {dtype}."
        ) from None
    return from_codes(codes, distinct.tolist())


def _from_text(series: Any) -> Column:
    """Code the labels inside their own library: a Python string per row costs far more."""
    nw = narwhals()
    if series.implementation.is_pyarrow():
        return from_arrow_text(series.to_native())
    series = series.cast(nw.String)
    distinct = series.drop_nulls().unique().to_list()
    codes = series.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
    return from_codes(codes.fill_null(MISSING).to_numpy(), distinct)


def from_arrow_text(chunks: Any) -> Column:
    """A column of labels from a chunked Arrow array."""
    coded = chunks.dictionary_encode().combine_chunks()
    codes = coded.indices.cast("int64").fill_null(MISSING).to_numpy()
    return from_codes(codes, coded.dictionary.to_pylist())
