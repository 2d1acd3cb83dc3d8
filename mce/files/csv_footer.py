"""Telling a last row of totals or notes from a row of data."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from mce.files.csv_cells import is_number

_TOTAL = re.compile(r"((grand |sub)?totals?|sum)\b:?", re.IGNORECASE)
# A total of decimals may have been taken before they were rounded for display.
_ROUNDING = 2e-3
# Other columns may hold means or codes, but among very many one adds up by chance.
_SUMMED_SHARE = 0.25


def footer_words(row: Sequence[str]) -> list[int]:
    """The positions of the cells that read like a note, or like the label of a total."""
    is_note = len(row) > 2 and not any(row[1:]) and not is_number(row[0])
    first = [0] if is_note or _TOTAL.match(row[0]) else []
    return first + [at for at, cell in enumerate(row) if at and _TOTAL.fullmatch(cell)]


def summed_columns(columns: dict[str, np.ndarray], is_unlabelled: bool) -> list[str]:
    """The columns whose last number is the sum of the others, if that is hardly by chance."""
    found = [name for name, values in columns.items() if _ends_in_total(values, is_unlabelled)]
    return found if len(found) >= _SUMMED_SHARE * len(columns) else []


def _ends_in_total(values: np.ndarray, is_unlabelled: bool) -> bool:
    """Data such as 1, 2, 3 or 1, -1, 1, 1 adds up too, so a total needs two further clues."""
    terms, last = values[:-1][np.isfinite(values[:-1]) & (values[:-1] != 0)], values[-1]
    tolerance = 0 if (terms == terms.round()).all() else _ROUNDING * abs(last)
    if len(terms) < 2 or not np.isfinite(last) or abs(terms.sum() - last) > tolerance:
        return False
    digits = len(f"{abs(last):e}".partition("e")[0].replace(".", "").rstrip("0"))
    is_of_one_sign = (terms * last > 0).all()  # so the last number is the largest
    return sum([is_of_one_sign, len(terms) > 2, digits > 2, is_unlabelled]) >= 2
