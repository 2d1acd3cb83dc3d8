"""The values of `--set NAME=VALUE`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from mce import limits
from mce.errors import InputError
from mce.files.entries import evenly_spaced, number


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """A number for `mu=4.5`; an array for the list `mu=1,2,5` or the grid `mu=1:21:41`."""
    params: dict[str, Any] = {}
    for assignment in assignments:
        name, _, text = (part.strip() for part in assignment.partition("="))
        if not name or not text:
            raise InputError(f"--set takes NAME=VALUE, as in --set mu=4.5, not {assignment!r}.")
        if name in params:
            raise InputError(f"--set gives {name} twice. For several values write {name}=1,2,5.")
        params[name] = _values(name, text)
    return params


def _values(name: str, text: str) -> Any:
    what = f"--set {name}"
    if ":" not in text:
        values = [number(part, what) for part in text.split(",")]
        return values[0] if len(values) == 1 else np.array(values)
    parts = [number(part, what) for part in text.split(":")]
    if len(parts) != 3 or not parts[2].is_integer() or not math.isfinite(parts[1] - parts[0]):
        raise InputError(f"A range is FIRST:LAST:COUNT, as in {name}=1:21:41, not {text!r}.")
    first, last, count = parts
    if not 2 <= count <= limits.MAX_COMMAND_SWEEP:
        raise InputError(
            f"In FIRST:LAST:COUNT the last number counts the values, from 2 to "
            f"{limits.MAX_COMMAND_SWEEP:,}; {text!r} asks for {count:g}."
        )
    return evenly_spaced(first, last, int(count))
