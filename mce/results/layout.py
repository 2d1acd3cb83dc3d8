"""Tables of text, aligned for a terminal or escaped for a notebook."""

from __future__ import annotations

import html
import math
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mce.language.usage_errors import brief
from mce.results.spelling import encodable

_WIDTH = 100
# The rows of a table that are printed.
SHOWN_LINES = 24


@dataclass
class Page:
    """A heading, a formula, a table, and sentences below it."""

    heading: str
    lead: list[str] = field(default_factory=list)
    formula: Any = None
    formula_label: str = "p ="
    header: Sequence[str] = ()
    rows: list[Sequence[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def text(self) -> str:
        top = [self.heading, *self.lead]
        if self.formula is not None:
            top.append(f"{self.formula_label} {self.formula.rounded()}")
        table = aligned([self.header, *self.rows]) if self.rows else []
        parts = [_wrapped(top), table, _wrapped(self.notes)]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def html(self) -> str:
        parts = [f"<p><b>{inert(self.heading)}</b></p>"]
        parts += [f"<p>{inert(sentence)}</p>" for sentence in self.lead]
        if self.formula is not None:
            parts.append(f"<p>{inert(self.formula_label)} ${html.escape(self.formula.latex)}$</p>")
        if self.rows:
            body = "".join(_row(row, "td") for row in self.rows)
            parts.append(f"<table><thead>{_row(self.header, 'th')}</thead>{body}</table>")
        if self.notes:
            parts.append(f"<p>{'<br>'.join(map(inert, self.notes))}</p>")
        return "\n".join(parts)


class Displayed:
    """Prints as its page, in a terminal and in Jupyter."""

    def _page(self) -> Page:
        raise NotImplementedError

    def __repr__(self) -> str:
        return encodable(self._page().text(), sys.stdout)

    def _repr_html_(self) -> str:
        return self._page().html()


def number(value: float, digits: int = 6) -> str:
    return "" if math.isnan(value) else f"{value + 0.0:.{digits}g}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Columns two spaces apart; the first is cut to fit, and the rest are aligned right."""
    cells = [[brief(printable(row[0]), 48), *row[1:]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    ]


def json_ready(value: Any) -> Any:
    """Plain lists and dicts, with None for nan and text for whatever else JSON lacks."""
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):
        value = value.astype(str)  # `tolist` would turn the finest units into integers
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): json_ready(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _wrapped(sentences: Sequence[str]) -> list[str]:
    options: dict[str, Any] = {"subsequent_indent": "    ", "break_on_hyphens": False}
    return [line for s in sentences for line in textwrap.wrap(printable(s), _WIDTH, **options)]


def inert(text: str) -> str:
    """Escaped for HTML, and split at the signs that would start mathematics in Jupyter."""
    escaped = html.escape(text)
    return escaped.replace("\\", "<span>\\</span>").replace("$", "<span>$</span>")


def _row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{inert(cell)}</{tag}>" for cell in cells) + "</tr>"
