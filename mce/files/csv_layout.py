"""How a CSV file is laid out, and what to tell a user whose settings do not fit it.

Nothing here changes how a file is read: a guess only ever words a refusal.
"""

from __future__ import annotations

import csv
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mce.errors import InputError
from mce.files.entries import Entry, check_entries, check_texts

SEPARATORS = (",", ";", "\t", "|")
_KEYS = {
    "separator": Entry((str,), '";"'),
    "decimal": Entry((str,), '","'),
    "thousands": Entry((str,), '"."'),
    "encoding": Entry((str,), '"cp1252"'),
    "header_row": Entry((int,), "2"),
    "footer_rows": Entry((int,), "1"),
    "skip_empty_rows": Entry((bool,), "true"),
    "missing": Entry((list,), '["", "NA"]'),
    "labels": Entry((list,), '["postcode"]'),
}


@dataclass(frozen=True)
class CsvSettings:
    """The [csv] table. None means that the user has not said, so a doubtful file is refused."""

    separator: str = ","
    decimal: str | None = None
    thousands: str = ""
    encoding: str = "utf-8"
    header_row: int | None = None
    footer_rows: int | None = None
    skip_empty_rows: bool | None = None
    missing: Sequence[str] = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
    labels: Sequence[str] = ()

    @classmethod
    def from_entries(cls, entries: dict[str, Any], suffix: str) -> CsvSettings:
        check_entries(entries, _KEYS, "under [csv]")
        for key in ("missing", "labels"):
            check_texts(entries.get(key, []), key)
        for key in ("header_row", "footer_rows"):
            if not 0 <= entries.get(key, 0) < 2**31:
                raise InputError(f"{key} under [csv] counts rows, so it cannot be {entries[key]}.")
        settings = cls(**{"separator": "\t" if suffix == ".tsv" else ",", **entries})
        separator = settings.separator
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
            raise InputError('separator under [csv] is one character, such as ";" or "\\t".')
        if settings.decimal not in (None, ".", ","):
            raise InputError('decimal under [csv] is "." or ",".')
        if settings.thousands not in {"", ".", ",", " ", "'"} - {settings.decimal or "."}:
            raise InputError(
                'thousands under [csv] is ",", ".", " " or "\'", and differs from decimal.'
            )
        return settings


def setting(**values: Any) -> str:
    """Settings as the user would type them."""
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    return f"{' and '.join(lines)} under [csv]"


def better_layout(lines: Sequence[str], separator: str, header_row: int) -> str:
    """A sentence naming the separator and header row that fit these lines better, or nothing."""
    fits = {each: _fit(lines, each) for each in (separator, *SEPARATORS)}
    best = max(fits, key=lambda each: fits[each][0])
    changes: dict[str, Any] = {}
    if best != separator:
        changes["separator"] = best
    if fits[best][0] and header_row and fits[best][1] != header_row:
        changes["header_row"] = fits[best][1]
    return f"It seems to need {setting(**changes)}." if changes else ""


def _fit(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """How many lines split into the same number of cells, and the first full one of them."""
    try:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
    except csv.Error:
        return 0, 0
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    if not widths:
        return 0, 0
    width = max(widths, key=lambda each: (widths[each], each))
    filled = [sum(bool(cell.strip()) for cell in row) * (len(row) == width) for row in rows]
    first = next((n for n, count in enumerate(filled, 1) if count > max(filled) / 2), 0)
    return widths[width], first
