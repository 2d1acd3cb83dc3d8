"""From the text of a CSV column to numbers or labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.files.csv_settings import CsvSettings, setting
from mce.language.expression.exact import LARGEST_WHOLE
from mce.language.usage_errors import brief
from mce.spaces.columns import Column, from_objects
from mce.spaces.frames import arrow, from_arrow_text

# Pairs of a decimal mark and a thousands mark, the likeliest first.
Marks = tuple[str, str]
_NOTATIONS = [(d, t) for t in ("", ",", ".", " ", "'") for d in ".," if d != t]


def _mark(thousands: str) -> str:
    return {" ": "[ \u00a0\u202f]", "'": "['’]"}.get(thousands, f"[{thousands}]")


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = r"[0-9]+"
    if thousands:
        whole = rf"([0-9]+|[1-9][0-9]{{0,2}}({_mark(thousands)}[0-9]{{3}})+)"
    digits = rf"({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"^[-+−]?({digits}([eE][-+]?[0-9]+)?|[iI]nf|[iI]nfinity)$"


_ANY_NUMBER = re.compile("|".join(_number_pattern(*marks) for marks in _NOTATIONS))


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any of the usual notations."""
    return _ANY_NUMBER.match(cell) is not None


def folded(text: str) -> str:
    """Text without what tells its spellings apart: letter case, and how accents are encoded."""
    return unicodedata.normalize("NFKC", text).casefold()


def read_cells(
    name: str, cells: Any, settings: CsvSettings, describe: Callable[[int], str], is_alone: bool
) -> Column:
    """Numbers if every cell is one, and labels if none is. Anything between is refused."""
    compute = arrow("compute")
    missing = compute.is_in(cells, arrow().array(list(settings.missing), "string"))
    cells = compute.if_else(missing, None, cells)
    if name in settings.labels:
        return from_arrow_text(name, cells)
    allowed = [
        (decimal, thousands)
        for decimal, thousands in _NOTATIONS
        if settings.decimal in (None, decimal) and settings.thousands in (None, thousands)
    ]
    fitting = (marks for marks in allowed if _all_match(cells, _number_pattern(*marks)))
    if (marks := next(fitting, None)) is not None:
        row = compute.index(_matches(cells, "[.,]"), True).as_py()
        # Between commas a point is a decimal point. Elsewhere 1.200 often means 1200.
        is_plain = (marks, settings.separator) == ((".", ""), ",")
        if is_plain and is_alone:  # no commas to go by, and no program writes 950 beside 1.200
            is_plain = not all(_any_match(cells, each) for each in (r"\...0$", "^[^.]+$"))
        if row >= 0 and not is_plain:
            _refuse_two_readings(name, cells.slice(row, 1), [marks, *fitting], describe(row))
        return _numbers(name, cells, *marks)
    if _all_match(cells, "^(?i:true|false)$"):
        return Column(compute.equal(compute.ascii_lower(cells), "true").cast("float64").to_numpy())
    if not _any_match(cells, _ANY_NUMBER.pattern):
        return _unmistakable_labels(name, from_arrow_text(name, cells), describe)
    found = [_matches(cells, _number_pattern(*marks)) for marks in allowed]
    row = compute.index(max(found, key=lambda each: compute.sum(each).as_py()), False).as_py()
    raise InputError(
        f"Column {name!r} has {brief(repr(cells[row].as_py()))} in {describe(row)}, which does "
        "not read as a number in the notation of the other cells, or in that set under [csv]. "
        "Correct it, remove its row, or add it to the list missing under [csv]. If the column "
        f"holds labels, set {setting(labels=[name])}."
    )


def _refuse_two_readings(name: str, cell: Any, notations: list[Marks], place: str) -> None:
    readings = {_numbers(name, cell, *marks).values.item(): marks for marks in notations[::-1]}
    if len(readings) > 1:
        choices = [
            f"{number} with {setting(decimal=decimal, thousands=thousands)}"
            for number, (decimal, thousands) in sorted(readings.items())
        ]
        raise InputError(
            f"Column {name!r} has {cell[0].as_py()!r} in {place}, where the mark may set off "
            f"decimals or thousands. It is {', and '.join(choices)}. Add the setting that you mean."
        )


def _unmistakable_labels(name: str, column: Column, describe: Callable[[int], str]) -> Column:
    """Refuse "male" beside "Male" or "male.": a statement about one would pass over the other."""
    spellings: dict[str, str] = {}
    for code, label in enumerate(column.labels or ()):
        twin = spellings.setdefault(folded(label).removesuffix("."), label)
        if twin != label:
            raise InputError(
                f"Column {name!r} has {brief(repr(label))} in "
                f"{describe(int((column.values == code).argmax()))} and {brief(repr(twin))} "
                f"elsewhere. Spell them alike, or keep them apart with {setting(labels=[name])}."
            )
    return column


def _matches(cells: Any, pattern: str) -> Any:
    return arrow("compute").match_substring_regex(cells, pattern)


def _any_match(cells: Any, pattern: str) -> bool:
    return bool(arrow("compute").any(_matches(cells, pattern)).as_py())


def _all_match(cells: Any, pattern: str) -> bool:
    every = arrow("compute").all
    return all(every(_matches(part, pattern), min_count=0).as_py() for part in (cells[:50], cells))


def _numbers(name: str, cells: Any, decimal: str, thousands: str) -> Column:
    compute = arrow("compute")
    if thousands:
        cells = compute.replace_substring_regex(cells, _mark(thousands), "")
    for typed, plain in ((decimal, "."), ("−", "-")):
        cells = compute.replace_substring(cells, typed, plain)
    values = cells.cast("float64").to_numpy()
    if (np.abs(values) >= LARGEST_WHOLE).any() and _all_match(cells, r"^[-+]?[0-9]{1,300}(\.0*)?$"):
        return from_objects(name, [cell and Decimal(cell) for cell in cells.to_pylist()])
    # Whole numbers print as such when they are the levels of a margin.
    is_whole = np.abs(values).max() < LARGEST_WHOLE and (values == values.round()).all()
    return Column(values.astype(np.int64) if is_whole else values)
