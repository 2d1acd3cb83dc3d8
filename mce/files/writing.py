"""Results as pictures, and as CSV files that a spreadsheet shows and never runs."""

from __future__ import annotations

import csv
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.extras import require
from mce.files.csv_cells import folded, is_number
from mce.files.csv_settings import CsvSettings
from mce.files.csv_table import CsvTable
from mce.spaces import Sample, Space

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_ROWS_PER_BATCH = 10_000


def check_table(path: Path, problem_file: Path, space: Any) -> None:
    """Refuse a destination for --out, before any time is spent on solving."""
    if space.is_partitioned:
        return space.table.check_destination(path)
    _check_file(path, problem_file, space)
    if path.suffix.lower() not in (*TEXT_SUFFIXES, ""):
        raise InputError(f"--out writes CSV text, so name the file {path.with_suffix('.csv')}.")


def check_picture(path: Path, problem_file: Path, space: Space | Sample) -> None:
    """The same for --plot. Matplotlib is then ready to draw without a screen."""
    space.require_in_memory("--plot", "Leave it out.")
    _check_file(path, problem_file, space)
    if path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps"):
        raise InputError(f"--plot needs a name that ends in .png, .svg or .pdf, not {path}.")
    require("matplotlib", "plot", "--plot").use("Agg")


def _check_file(path: Path, problem_file: Path, space: Space | Sample) -> None:
    inputs = [problem_file, getattr(getattr(space, "table", None), "path", problem_file)]
    if os.path.exists(path) and any(path.samefile(each) for each in inputs):
        raise InputError(f"{path} is an input of this problem. Write to another file.")
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")


def write_picture(path: Path, axes: Any) -> None:
    try:
        np.ravel(axes)[0].figure.savefig(path, dpi=150, bbox_inches="tight")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write_outcomes(path: Path, space: Space, p: np.ndarray) -> None:
    """A row per outcome, in C order, with its probability."""
    outcomes = itertools.product(*(space.levels(name)[0] for name in space.names))
    _write(path, _extended(space.names, outcomes, "probability", p), CsvSettings())


def write_rows(path: Path, sample: Any, weights: Any) -> None:
    """The rows of a sample's data file, in that file's notation, each with its weight."""
    table = sample.table
    if sample.is_partitioned:
        return table.write(path, weights)
    if isinstance(table, CsvTable):
        header, cells, notation = table.header, table.cells, table.notation()
    else:
        header, cells, notation = table.names, table.native, CsvSettings()
    batches = cells.to_batches(_ROWS_PER_BATCH)
    rows = (row for batch in batches for row in zip(*(each.to_pylist() for each in batch.columns)))
    _write(path, _extended(header, rows, "weight", weights), notation)


def write_columns(path: Path, columns: Mapping[str, Any]) -> None:
    """A table given as columns of equal length."""
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()))
    _write(path, itertools.chain([list(columns)], rows), CsvSettings())


def unused_name(name: str, header: Iterable[str]) -> str:
    """A name for a new column: this one, or else with the first number that no column has."""
    taken = {folded(cell.strip()) for cell in header}
    names = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
    return next(each for each in names if each not in taken)


def _extended(header: Sequence[str], rows: Iterable[Any], name: str, values: Any) -> Iterator[Any]:
    """The header and the rows, with one more column."""
    yield *header, unused_name(name, header)
    for row, value in zip(rows, np.ravel(values), strict=True):
        yield *row, value


def _write(path: Path, rows: Iterable[Iterable[Any]], notation: CsvSettings) -> None:
    separator = "\t" if path.suffix.lower() == ".tsv" else notation.separator or ","
    try:
        with path.open("w", encoding=notation.encoding, newline="") as file:
            cells = ([_cell(value, notation.decimal or ".") for value in row] for row in rows)
            csv.writer(file, delimiter=separator).writerows(cells)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _cell(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return str(value).replace(".", decimal)
    text = "" if value is None else str(value)
    bare = text.strip()
    if len(bare) > 1 and bare.startswith(_FORMULA_STARTS):
        return text if is_number(bare) and not bare[-1].isalpha() else "'" + text
    return text
