"""A folder of Parquet files, which Dask's workers read and write a run of rows at a time."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mce.errors import InputError
from mce.extras import require
from mce.files.parquet import SUFFIXES, naming_faults, opened, with_range_index
from mce.files.writing import TEXT_SUFFIXES, unused_name
from mce.spaces.containers import FrameTable
from mce.spaces.frames import arrow
from mce.spaces.partitioned.partitions import Job, Partitions, dask
from mce.spaces.partitioned.reading import Partition
from mce.spaces.partitioned.sources import Opaque, Source
from mce.spaces.tables import distinct_names

# A larger file is read in several runs of row groups, so that a worker holds one at ease.
_RUN_BYTES = 1 << 28
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class RowGroups:
    """Consecutive row groups of one file, with the values of the key=value folders above it."""

    path: Path
    name: str  # from the top of the data
    groups: tuple[int, ...]
    first: int
    keys: dict[str, Any]

    def read(self, schema: Any, names: Collection[str], with_index: bool = False) -> Any:
        """These columns, each in its type in `schema` if that loses nothing."""
        with opened(self.path) as file:
            # A table without columns would forget how many rows it has.
            own = file.schema_arrow.names
            stored = [name for name in own if name in names] or own[:1]
            rows = file.read_row_groups(self.groups, stored, use_pandas_metadata=with_index)
            rows = rows.replace_schema_metadata(file.schema_arrow.metadata)
        rows = with_range_index(rows, self.first, _UNNAMED_INDEX in schema.names)
        columns = dict(zip(rows.schema.names, rows.columns))
        for field in (field for field in schema if field.name in names):
            if field.name not in columns:
                value = arrow().scalar(self.keys.get(field.name), field.type)
                columns[field.name] = arrow().repeat(value, len(rows))
            with suppress(arrow().ArrowException):
                columns[field.name] = columns[field.name].cast(field.type)
        ordered = {name: columns[name] for name in schema.names if name in columns}
        return arrow().table(ordered, metadata=rows.schema.metadata)

    def partition(self, rows: Any) -> Partition:
        table = FrameTable(rows, is_shared=False)
        return Partition(table, lambda row: f"row {self.first + row} of {self.name}")


class ParquetFolder(Source):
    """The rows of all Parquet files in and below a folder."""

    def __init__(self, path: Path) -> None:
        super().__init__(dask.delayed(None))
        self.path = path.resolve()
        with naming_faults(f"{path} cannot be read"):
            files = sorted(_parquet_files(self.path), key=_natural_order)
        if not files:
            raise InputError(f"The folder {path} holds no .parquet file.")
        self._runs: list[RowGroups] = []
        self._types: dict[str, dict[Any, None]] = {}  # each column's types in the files
        for file, keys in zip(files, _folder_keys(files, self.path)):
            self._add(file, keys)
        self.names, self.npartitions = distinct_names(list(self._types)), len(self._runs)
        common = {name: _common_type(types) for name, types in self._types.items()}
        self._mixed = {name for name, kind in common.items() if kind is None}
        self._schema = arrow().schema(common | dict.fromkeys(self._mixed, "string"))

    def _add(self, path: Path, keys: dict[str, Any]) -> None:
        """Note a file's types, and cut it into runs."""
        with opened(path) as file:
            schema = with_range_index(file.schema_arrow.empty_table(), 0).schema
            groups = list(map(file.metadata.row_group, range(file.metadata.num_row_groups)))
        types = dict(zip(distinct_names(schema.names), schema.types))
        types |= {
            key: arrow().scalar(value).type for key, value in keys.items() if key not in types
        }
        for name, kind in types.items():
            self._types.setdefault(name, {})[kind] = None
        run = RowGroups(path, path.relative_to(self.path).as_posix(), (), 0, keys)
        size = rows = 0
        for number, group in enumerate(groups):
            if run.groups and size + group.total_byte_size > _RUN_BYTES:
                self._runs.append(run)
                run, size = replace(run, groups=(), first=rows), 0
            run = replace(run, groups=(*run.groups, number))
            size, rows = size + group.total_byte_size, rows + group.num_rows
        self._runs.append(run)

    def partitions(self, names: Collection[str]) -> Partitions:
        for name in self._mixed.intersection(names):
            raise InputError(
                f"Column {name!r} is {' in some files and '.join(map(str, self._types[name]))} "
                "in others. Write it with one type."
            )
        read = partial(_partition, self._schema, frozenset(names))
        return Partitions({}, [(partial(read, run),) for run in self._runs], self.runner)

    def may_hold_labels(self, name: str) -> bool:
        kind, types = self._schema.field(name).type, arrow("types")
        return not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))

    def lazy_column(self, names: Collection[str], job: Job, name: str, check: Any) -> Any:
        frames = require("dask.dataframe", "dask", "A folder of Parquet files")
        series = Opaque(partial(_series, self._schema, frozenset(names), job, name))
        column = frames.from_map(series, self._runs, meta=(name, float), enforce_metadata=False)
        return column.map_partitions(lambda values, _: values, check, meta=(name, float))

    def check_destination(self, path: Path) -> None:
        """Refuse a place where the weighted rows would mix with other files."""
        if path.resolve().is_relative_to(self.path):
            raise InputError(f"{path} lies in the data of this problem. Write to another folder.")
        taken = path.exists() and (not path.is_dir() or any(path.iterdir()))
        if taken or not path.parent.is_dir() or path.suffix.lower() in TEXT_SUFFIXES:
            raise InputError(
                f"Cannot write {path}: for a folder of data, --out writes Parquet files. Name a "
                "new or empty folder, inside one that exists."
            )

    def write(self, path: Path, weights: Any) -> None:
        """The rows, each with its weight, as another folder that the workers write."""
        digits, name = len(str(self.npartitions - 1)), unused_name("weight", self.names)
        paths = [path.resolve() / f"part.{at:0{digits}}.parquet" for at in range(self.npartitions)]
        runs = [dask.delayed(run, traverse=False) for run in self._runs]

        def write(schema: Any) -> set[str]:
            job = dask.delayed(partial(_write, schema, name), pure=False)
            return set().union(*dask.compute(*map(job, runs, weights.to_delayed(), paths)))

        # Only the values show that 2**53 + 1 in one file does not fit the floats of another.
        if misfits := write(self._schema):
            fields = [(f.name, "string") if f.name in misfits else f for f in self._schema]
            write(arrow().schema(fields))


def _parquet_files(top: Path) -> Iterator[Path]:
    """Every file with a Parquet suffix, or with none and Parquet's first bytes, unless hidden."""

    def fail(error: OSError) -> None:
        raise error

    seen = set()
    for folder, below, names in os.walk(top, onerror=fail, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            raise InputError(f"A link leads to the folder {real} twice. Remove the link.")
        seen.add(real)
        below[:] = [name for name in below if not name.startswith(".")]
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            parts = path.relative_to(top).parts
            is_aside = any(part.startswith("_") and "=" not in part for part in parts)
            if path.suffix.lower() in SUFFIXES and is_aside:
                raise InputError(
                    f"{'/'.join(parts)} may or may not be data: a leading _ marks logs and "
                    "unfinished output. Rename it, or move it out of the folder."
                )
            if path.suffix.lower() in SUFFIXES or (not is_aside and _starts_as_parquet(path)):
                yield path


def _starts_as_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _natural_order(path: Path) -> list[Any]:
    """part.2 before part.10, as Dask orders them."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def _folder_keys(files: list[Path], top: Path) -> list[dict[str, Any]]:
    """Each file's values in key=value folders: integers if all of a key's are, or else text."""
    found: list[dict[str, Any]] = []
    for file in files:
        pairs = [part.split("=", 1) for part in file.relative_to(top).parts[:-1] if "=" in part]
        found.append({unquote(k): None if v == _NULL_KEY else unquote(v) for k, v in pairs})
    for key in {key for keys in found for key in keys}:
        holders = [keys for keys in found if keys.get(key) is not None]
        texts = {keys[key] for keys in holders}
        is_whole = all(re.fullmatch(r"-?[0-9]{1,18}", text) for text in texts)
        if is_whole and len(set(map(int, texts))) == len(texts):
            for keys in holders:
                keys[key] = int(keys[key])
    return found


def _common_type(types: Collection[Any]) -> Any:
    """An Arrow type that holds the values of all these, or None."""
    if len(types) > 1:
        types = [kind.value_type if arrow("types").is_dictionary(kind) else kind for kind in types]
    try:
        schemas = [arrow().schema([("column", kind)]) for kind in types]
        return arrow().unify_schemas(schemas, promote_options="permissive")[0].type
    except arrow().ArrowException:
        return None


def _partition(schema: Any, names: Collection[str], run: RowGroups) -> Partition:
    return run.partition(run.read(schema, names))


def _series(schema: Any, names: Collection[str], job: Job, name: str, run: RowGroups) -> Any:
    rows = run.read(schema, names, with_index=True)
    indexed = (rows.schema.pandas_metadata or {}).get("index_columns", ())
    frame = rows.select([each for each in indexed if isinstance(each, str)]).to_pandas()
    index = frame.index if len(frame) == len(rows) else None
    pandas = require("pandas", "frames", "A lazy column")
    return pandas.Series(job(run.partition(rows)), index, name=name)


def _write(schema: Any, name: str, run: RowGroups, weights: Any, path: Path) -> list[str]:
    """Write one file, and name the columns whose values do not fit the common type."""
    rows = run.read(schema, schema.names).append_column(name, arrow().array(weights.to_numpy()))
    with naming_faults(f"Cannot write {path.parent}"):
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            arrow("parquet").write_table(rows, file)
    return [field.name for field in schema if rows[field.name].type != field.type]
