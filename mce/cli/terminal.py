"""Printing that is safe on any terminal, whatever the text came from."""

from __future__ import annotations

import json
import re
import sys
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

# An escape sequence in a title or a label could rewrite the screen.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_SPELLINGS = {
    "·": "*", "×": "*", "−": "-", "–": "-", "—": "-", "─": "-", "≤": "<=", "≥": ">=", "≠": "!=",
    "≈": "~", "±": "+/-", "‖": "||", "∞": "inf", "²": "^2", "³": "^3", "λ": "lambda", "Σ": "sum",
}  # fmt: skip


def show(text: object, *, err: bool = False) -> None:
    """Print a line, spelling out the characters that the stream's encoding lacks."""
    stream = sys.stderr if err else sys.stdout
    encoding = getattr(stream, "encoding", None) or "ascii"
    line = _CONTROLS.sub(lambda match: repr(match[0])[1:-1], str(text))
    print(_NOT_ASCII.sub(lambda match: _spelt(match[0], encoding), line), file=stream, flush=True)


def _spelt(character: str, encoding: str) -> str:
    if character.encode(encoding, "ignore"):
        return character
    plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore")
    return _SPELLINGS.get(character) or (plain or ascii(character)[1:-1].encode()).decode()


def show_json(data: Any) -> None:
    print(json.dumps(data, indent=2), flush=True)


def show_table(columns: Mapping[str, Any]) -> None:
    """Print columns of equal length under their names."""
    cells = [[name, *map(_cell, np.asarray(each).tolist())] for name, each in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    show("\n".join("  ".join(map(str.rjust, row, widths)) for row in zip(*cells)))


def _cell(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
