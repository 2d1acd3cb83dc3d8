"""The entries of a TOML file, read in bounded time and memory."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path
from typing import Any

from mce import limits
from mce.errors import InputError, suggestion
from mce.language.usage_errors import brief

# tomllib's memory grows with the square of the parts of a key such as a.b.c, so count them first.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{limits.MAX_PROBLEM_FILE_DEPTH}}}")


def read_toml(path: Path) -> dict[str, Any]:
    """The file's top-level table."""
    text = _text(path)
    try:
        entries = None if _LONG_KEY.search(text) else tomllib.loads(text)
    except RecursionError:
        entries = None
    except ValueError as error:
        raise InputError(
            f"This is not valid TOML: {error}{_quoted_line(text, error)}. An entry is like "
            'title = "A die", with text in straight quotes; write paths with /, not backslashes.'
        ) from None
    if entries is None or _is_too_deep(entries):
        raise InputError(
            f"Tables and lists are nested more than {limits.MAX_PROBLEM_FILE_DEPTH} deep."
        )
    return entries


def _quoted_line(text: str, error: Exception) -> str:
    """The line at fault, with its invisible characters spelt out."""
    place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
    return " in " + brief(repr(text.split("\n")[int(place[1]) - 1])) if place else ""


def _is_too_deep(entries: dict[str, Any]) -> bool:
    level: list[Any] = [entries]
    for _ in range(limits.MAX_PROBLEM_FILE_DEPTH):
        children = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in children for item in items if isinstance(item, dict | list)]
    return bool(level)


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.MAX_PROBLEM_FILE_BYTES + 1)
    except FileNotFoundError:
        near = suggestion(path.name, (other.name for other in path.parent.glob("*.toml")))
        raise InputError(f"There is no such file.{near}") from None
    except UnicodeDecodeError:
        raise InputError("This is not UTF-8 text. Save the file as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"The file cannot be read: {error}") from None
    if len(text) > limits.MAX_PROBLEM_FILE_BYTES:
        raise InputError(
            f"A problem file holds at most {limits.MAX_PROBLEM_FILE_BYTES:,} bytes. "
            'Put long tables in a CSV file, and name it with data = "rows.csv".'
        )
    return text
