"""The rows of a CSV file. Cells stay text until a statement uses their column."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from mce.errors import InputError, suggestion
from mce.files.csv_cells import folded, is_number, read_cells
from mce.files.csv_footer import footer_words, summed_columns
from mce.files.csv_settings import CsvSettings, setting
from mce.language.usage_errors import brief
from mce.spaces.columns import Column
from mce.spaces.frames import arrow
from mce.spaces.tables import DataTable, distinct_names

_LINES_INSPECTED, _LONGEST_FOOTER = 60, 8
# In a larger table, a row of totals is sought only in the columns that the problem reads anyway.
_CELLS_ADDED = 1_000_000
_DECIMAL_COMMA = re.compile(r"[-+−]?[0-9. ]*,(?![0-9]{3}$)[0-9]+")


class CsvTable(DataTable):
    """`header` and `cells` hold the text as saved; `numbers`, each row's place in a spreadsheet.

    `wanted` are the words of the problem that may name columns. They pick out the header.
    """

    def __init__(self, path: Path, settings: CsvSettings, wanted: Collection[str]) -> None:
        super().__init__()
        self.path, self.settings, self._wanted = path, settings, {*wanted, *settings.labels}
        self._folded = set(map(folded, self._wanted))
        self.missing_remedy = (
            "Fill it in or remove the row. If a cell such as NA is a label, list what counts as "
            f"missing: {setting(missing=[''])}."
        )
        text = self._decode()
        self.separator, self._first_row = self._find_header(text)
        self.settings = replace(settings, separator=self.separator)
        self._blank = f" \t\n{self.separator}"
        self.cells, self.numbers = self._parse(self._cut_to_table(text))
        self._take_header()
        self._drop_empty_rows()
        self.size = len(self.numbers)
        if not self.size:
            raise self._refusal("has no rows of data.")
        self._check_rows()
        for name in settings.labels:
            if name not in self.positions:
                raise self._refusal(f"has no column {name!r}.{suggestion(name, self.names)}")

    def describe(self, row: int) -> str:
        return f"row {self.numbers[row]} of {self.path.name}"

    def _read(self, name: str) -> Column:
        cells, is_alone = self._trimmed(self.positions[name]), len(self.names) == 1
        return read_cells(name, cells, self.settings, self.describe, is_alone)

    def _trimmed(self, position: int) -> Any:
        return arrow("compute").utf8_trim_whitespace(self.cells.column(position))

    def _row(self, row: int) -> list[str]:
        return [column[row].as_py() for column in self.cells.columns]

    def _refusal(self, fault: str) -> InputError:
        return InputError(f"{self.path.name} {fault}")

    def _decode(self) -> str:
        encoding = self.settings.encoding
        undecodable = self._refusal(
            f"is not {encoding} text. Save it as UTF-8, or name its encoding: on Windows "
            f'{setting(encoding="cp1252")} is usual, or "utf-16" for "Unicode text".'
        )
        try:
            text = self.path.read_text(encoding)
        except UnicodeError:
            raise undecodable from None
        except (LookupError, ValueError):
            raise InputError(f"{setting(encoding=encoding)} names no text encoding.") from None
        if "\0" in text:
            raise undecodable
        self._has_byte_order_mark = text.startswith("\ufeff")
        return text.removeprefix("\ufeff")

    def _find_header(self, text: str) -> tuple[str, int]:
        """The separator and the table's first row: those that give most of the wanted names."""
        lines = [line[: 1 << 17] for line in text.split("\n", _LINES_INSPECTED)[:_LINES_INSPECTED]]
        stated, row = self.settings.separator, self.settings.header_row
        if declared := re.match(r'"?sep=([\t -~])', lines[0], re.IGNORECASE):
            stated, lines[0] = stated or declared[1], ""
        found = []
        # Without names to go by, the commas of 1,5;2,5 are likelier decimal marks.
        is_comma_last = row == 0 or self.path.suffix.lower() == ".tsv"
        for separator in stated or ("\t;,|" if is_comma_last else ",;\t|"):
            split = (next(csv.reader([line], delimiter=separator), []) for line in lines)
            rows = [(n, [cell.strip() for cell in cells]) for n, cells in enumerate(split, 1)]
            rows = [(n, cells) for n, cells in rows if any(cells) and n >= (row or 0)]
            for at, (number, cells) in enumerate(rows if row is None else rows[:1]):
                rank = self._rank(cells, [below for _, below in rows[at:]])
                found.append((rank, -number, separator, cells, dict(rows).get(number - 1, [])))
        if not found:
            return stated or ",", row or 1
        _, number, separator, cells, above = max(found, key=lambda each: each[:2])
        follows_data = len(above) == len(cells) > 1 and all(above) and any(map(is_number, above))
        if row is None and (follows_data or all(is_number(cell) for cell in cells if cell)):
            raise self._refusal(
                f"has numbers in row {-number - follows_data}, where names or a title belong. With "
                f"{setting(header_row=0)} all rows are data, in columns x0, x1, ... If row "
                f"{-number} does name the columns, say so: {setting(header_row=-number)}."
            )
        return separator, row or -number

    def _rank(self, cells: list[str], table: list[list[str]]) -> tuple[Any, ...]:
        """How much a row looks like the header of these rows, the weightiest sign first."""
        named = len(self._folded.intersection(map(folded, cells)))
        fit = sum(len(row) == len(cells) for row in table) / len(table)
        is_full = bool(cells[-1]) or 2 * sum(map(bool, cells)) > len(cells)
        signs = named, fit > 0.5, is_full, len(cells) > 1
        if not named:  # then the first of the likely rows is taken
            return signs
        return (
            *signs,
            not any(map(is_number, cells)),
            len(self._wanted.intersection(cells)),
            fit == 1,
        )

    def _cut_to_table(self, text: str) -> str:
        """The lines from the header to the last row of data."""
        parts = text.split("\n", self._first_row - 1)
        body = parts[-1] + "\n" if len(parts) == self._first_row else ""
        body = body[: body.find("\n", len(body.rstrip(self._blank))) + 1]
        parts = body.rsplit("\n", (self.settings.footer_rows or 0) + 1)
        if len(parts) <= (self.settings.footer_rows or 0) + 1 or not parts[0].strip(self._blank):
            raise self._refusal(f"has no data from row {self._first_row} on.")
        return parts[0] + "\n"

    def _parse(self, body: str) -> tuple[Any, np.ndarray]:
        reader, separator = arrow("csv"), self.separator
        misfits = []

        def on_misfit(row: Any) -> str:
            misfits.append(row)
            return "error" if row.text.strip(self._blank) else "skip"

        try:
            width = len(next(csv.reader(io.StringIO(body[: 1 << 20]), delimiter=separator)))
            columns = {str(position): arrow().string() for position in range(width or 1)}
            cells = reader.read_csv(
                arrow().py_buffer(body.encode(errors="replace")),
                reader.ReadOptions(use_threads=False, column_names=list(columns)),
                reader.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_misfit,
                ),
                reader.ConvertOptions(column_types=columns),
            )
        except (arrow().ArrowException, csv.Error) as error:
            if misfits and misfits[-1].text.strip(self._blank):
                raise self._misfit(misfits[-1]) from None
            raise self._refusal(f"cannot be read as CSV: {brief(str(error))}") from None
        numbers = np.arange(len(cells) + len(misfits)) + self._first_row
        numbers = np.delete(numbers, [row.number - 1 for row in misfits])
        # The reader takes everything after an unclosed quote for one last cell.
        if body.count('"') % 2 and cells.columns[-1][-1].as_py().endswith("\n"):
            raise self._refusal(f"has a quote in row {numbers[-1]} that is never closed.")
        return cells, numbers

    def _misfit(self, row: Any) -> InputError:
        return self._refusal(
            f"has {row.expected_columns} cell(s) in row {self._first_row} but "
            f"{row.actual_columns} in row {self._first_row + row.number - 1}: "
            f"{brief(repr(row.text))}. Give every row the same cells, with quotes around a cell "
            f"that holds {self.separator!r}. Notes below the table are left out by "
            f"{self._footer_setting()}."
        )

    def _take_header(self) -> None:
        self.header = [f"x{position}" for position in range(self.cells.num_columns)]
        if self.settings.header_row != 0:
            self.header = self._row(0)
            self.cells, self.numbers = self.cells[1:], self.numbers[1:]
        names = [cell.strip() or f"column_{at}" for at, cell in enumerate(self.header, 1)]
        plain = list(map(folded, names))
        for word in sorted(self._wanted.difference(names)):
            places = [at for at, name in enumerate(plain) if name == folded(word)]
            if len(places) == 1 and names[places[0]] not in self._wanted:
                names[places[0]] = word
        try:
            self.names = distinct_names(names)
        except InputError as error:
            raise self._refusal(f"has a faulty header in row {self._first_row}. {error}") from None

    def _rows_where(self, cells: list[str]) -> np.ndarray:
        """Which rows consist of these cells."""
        equal = arrow("compute").equal
        matches = (equal(self._trimmed(i), cell).to_numpy() for i, cell in enumerate(cells))
        found = next(matches)
        return reduce(np.logical_and, matches, found) if found.any() else found

    def _drop_empty_rows(self) -> None:
        empty, skip = self._rows_where([""] * len(self.header)), self.settings.skip_empty_rows
        if empty.any() and len(self.header) == 1 and skip is None:
            raise self._refusal(
                f"has one column, so its empty row {self.numbers[empty.argmax()]} may be a missing "
                f"value. Fill it in, or drop it with {setting(skip_empty_rows=True)}."
            )
        if empty.any() and skip is not False:
            self.cells, self.numbers = self.cells.filter(~empty), self.numbers[~empty]

    def _check_rows(self) -> None:
        """Refuse rows that are not data, yet would pass as an outcome."""
        repeated = self._rows_where([cell.strip() for cell in self.header])
        if self.settings.header_row != 0 and len(self.header) > 1 and repeated.any():
            raise self._refusal(
                f"repeats its header in row {self.numbers[repeated.argmax()]}. Remove that row."
            )
        if self.settings.footer_rows is None and (sign := self._footer_sign()):
            raise self._refusal(
                f"ends in row {self.numbers[-1]} with {sign}, which looks like a total or a note. "
                f"Leave the footer out with {self._footer_setting()}, or keep it with 0."
            )

    def _footer_setting(self) -> str:
        """The setting that leaves out the whole footer, which may have totals above its notes."""
        for count in range(1, _LONGEST_FOOTER + 1) if self.settings.footer_rows is None else ():
            with suppress(InputError):
                table = CsvTable(self.path, replace(self.settings, footer_rows=count), self._wanted)
                if not table._footer_sign():
                    return setting(footer_rows=count)
        return setting(footer_rows=(self.settings.footer_rows or 0) + 1)

    def _footer_sign(self) -> str | None:
        """What shows that the last row is not data, if anything does."""
        last = [cell.strip() for cell in self._row(-1)]

        def is_new(at: int) -> bool:
            return arrow("compute").index(self._trimmed(at), last[at]).as_py() == self.size - 1

        for at in filter(is_new, footer_words(last) if self.size > 1 else ()):
            return brief(repr(last[at]))
        is_small, columns = self.size * len(last) <= _CELLS_ADDED, {}
        for name, cell in zip(self.names, last):
            if is_number(cell) and (is_small or name in self._wanted):
                with suppress(InputError):  # raised again if a statement uses the column
                    if (column := self.column(name)).labels is None:
                        columns[name] = column.with_nan().astype(float)
        summed = summed_columns(columns, is_unlabelled=not last[0] and is_new(0))
        return f"the sum of column {summed[0]!r}" if summed else None

    def notation(self) -> CsvSettings:
        """The separator, decimal mark and encoding in which to write the rows back."""
        cells = (cell.strip() for row in range(min(self.size, 100)) for cell in self._row(row))
        has_comma = self.separator != "," and any(map(_DECIMAL_COMMA.fullmatch, cells))
        encoding = "utf-8-sig" if self._has_byte_order_mark else self.settings.encoding
        decimal = self.settings.decimal or ("," if has_comma else ".")
        return replace(self.settings, decimal=decimal, encoding=encoding)
