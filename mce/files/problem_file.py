"""A problem from a TOML file."""

from __future__ import annotations

import keyword
import math
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mce.errors import InputError
from mce.files.entries import Entry, check_entries, check_texts, evenly_spaced, number
from mce.files.toml_text import read_toml
from mce.language.expression.variables import Continuous, Discrete, Integer
from mce.language.usage_errors import brief
from mce.limits import MAX_DISCRETE_VALUES
from mce.problem import Problem
from mce.program.divergences import Power
from mce.spaces import Sample, Space
from mce.spaces.product import check_size

_WEIGHTS = (str, list, dict, int, float)
_KEYS = {
    "title": Entry((str,), '"A loaded die"'),
    "source": Entry((str,), '"Jaynes (1963)"'),
    "direction": Entry((str, dict), '"reverse" or { power = 2 }'),
    "free": Entry((str, list), '["mu"]'),
    "constraints": Entry((list,), '["E(x) == 4.5"]'),
    "where": Entry((str,), '"x != y"'),
    "prior": Entry(_WEIGHTS, '"exp(-x)" or [1, 1, 2]'),
    "claim": Entry(_WEIGHTS, '"2**-x" or [0.25, 0.25, 0.5]'),
    "rounded": Entry((bool,), "true"),
    "assume": Entry((str, list), '"mu > 0" or ["a > 0", "b > a"]'),
    "data": Entry((str,), '"rows.csv"'),
    "csv": Entry((dict,), '{ separator = ";" }'),
    "space": Entry((dict,), "{ x = { integers = [1, 6] } }"),
    "parameters": Entry((dict,), "{ mu = 4.5 }"),
}
_KINDS = {
    "values": Entry((list,), "[1, 2, 5]"),
    "integers": Entry((list,), "[1, 20]"),
    "grid": Entry((list,), "[0, 1, 101]"),
    "interval": Entry((list,), "[0, inf]"),
}
_KIND_EXAMPLES = ", ".join(f"{{ {kind} = {entry.example} }}" for kind, entry in _KINDS.items())
# The names inside column(...) or a table, a label, or a name that is neither called nor a keyword.
_WORD = re.compile(
    r"""\b(?:column|Marginal|Counts)\(((?:'[^']*'|"[^"]*"|[^()'"])*+)\)|'[^']*'|"[^"]*"|"""
    r"\b([^\W\d]\w*+)(?!\s*(?:\(|=[^=]))"
)


def load(path: str | os.PathLike[str]) -> Problem:
    """The problem in a TOML file.

    Parameters
    ----------
    path
        The file. A data file that it names is found from its folder.

    Returns
    -------
    A `Problem`, with the file's title, claim, assumptions and default parameters.

    Raises
    ------
    InputError
        If the file or its data cannot be read, or an entry is malformed.

    Examples
    --------
    >>> mce.load("problems/brandeis_die.toml").check().holds
    True
    """
    try:
        return _problem(read_toml(Path(path)), Path(path).parent)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


def problem_files(paths: Iterable[Path]) -> list[Path]:
    """The paths, with each folder replaced by the problem files in and below it."""
    files = []
    for path in paths:
        found = [
            file
            for file in sorted(path.rglob("*.[tT][oO][mM][lL]"))
            if file.name != "pyproject.toml"
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        if path.is_dir() and not found:
            raise InputError(f"The folder {path} holds no .toml file.")
        files += found or [path]
    return files


def is_rounded(path: Path) -> bool:
    """Whether a file says that its constants are rounded, so that no proof can hold."""
    with suppress(InputError):  # reported when the file is loaded
        return read_toml(path).get("rounded") is True
    return False


def _problem(entries: dict[str, Any], folder: Path) -> Problem:
    check_entries(entries, _KEYS, "at the top of the file")
    _refuse_stray_keys(entries)
    if "constraints" not in entries:
        raise InputError('The file needs constraints = ["E(x) == 4.5", ...], above any [table].')
    check_texts(entries["constraints"], "constraints")
    if isinstance(entries.get("free"), list):
        check_texts(entries["free"], "free")
    space = _space(entries, folder)
    params = {
        name: number(value, f"The parameter {name}")
        for name, value in entries.get("parameters", {}).items()
    }
    if clash := params.keys() & set(space.names):
        raise InputError(f"{clash.pop()} is both a variable and a parameter. Rename one of them.")
    return Problem(
        space,
        entries["constraints"],
        prior=entries.get("prior"),
        direction=_direction(entries.get("direction", "forward")),
        free=entries.get("free", ()),
        title=entries.get("title"),
        source=entries.get("source"),
        claim=entries.get("claim"),
        assume=entries.get("assume", ()),
        params=params,
    )


def _direction(entry: str | dict[str, Any]) -> str | Power:
    if isinstance(entry, str):
        return entry
    check_entries(entry, {"power": Entry((int, float, str), '2 or "2/3"')}, "in direction")
    return Power(number(entry.get("power"), "The power in direction = { power = 2 }"))


def _refuse_stray_keys(entries: dict[str, Any]) -> None:
    """In TOML, a line typed below a [table] header belongs to that table."""
    for table, own_types in (("space", dict), ("parameters", int | float), ("csv", ())):
        for key, value in entries.get(table, {}).items():
            if key in _KEYS and not isinstance(value, own_types):
                raise InputError(f"{key} stands under [{table}]. Move it above the first [table].")


def _space(entries: dict[str, Any], folder: Path) -> Space | Sample:
    if ("space" in entries) == ("data" in entries):
        raise InputError(
            "The file needs either a [space] table, with lines like x = { integers = [1, 6] }, "
            'or data = "rows.csv", and not both.'
        )
    if "data" in entries:
        from mce.files.data import read_data  # on first use, which keeps start-up short

        table = read_data(folder / entries["data"], entries.get("csv", {}), _words(entries))
        return Sample(table, where=entries.get("where"))
    if "csv" in entries:
        raise InputError('[csv] says how to read data = "rows.csv", and this file has no data.')
    declared = [_variable(name, spec) for name, spec in entries["space"].items()]
    check_size([count for count, _ in declared])
    return Space(*[make() for _, make in declared], where=entries.get("where"))


def _words(entries: dict[str, Any]) -> set[str]:
    """The words of a problem that may name columns. Parsing has to wait for the header."""
    texts = [*entries["constraints"], *(entries.get(key) for key in ("where", "prior", "claim"))]
    words: set[str] = set()
    for quoted, bare in _WORD.findall(" ".join(text for text in texts if isinstance(text, str))):
        words.update([bare], *re.findall(r"""'(.*?)'|"(.*?)"|(\w+)""", quoted))
    free = entries.get("free", [])
    parameters = {*entries.get("parameters", {}), *([free] if isinstance(free, str) else free)}
    return words - parameters - {"", "pi", "inf", "column", *keyword.kwlist}


def _variable(name: str, spec: Any) -> tuple[int, Callable[[], Any]]:
    """The number of values that a variable lists, and a function that then allocates them."""
    if isinstance(spec, dict):
        check_entries(spec, _KINDS, f"in the variable {name}")
    if not isinstance(spec, dict) or len(spec) != 1:
        raise InputError(f"Declare the variable {name} as one of {_KIND_EXAMPLES}.")
    [(kind, items)] = spec.items()
    if kind == "values":
        if any(isinstance(item, list | dict) for item in items):
            raise InputError(f"The values of {name} must be a flat list of numbers or labels.")
        return len(items), lambda: Discrete(name, items)
    form = "[first, last, number of points]" if kind == "grid" else "[first, last]"
    rule = f"{kind} = {brief(items)} in the variable {name} must be {form}."
    if len(items) != form.count(",") + 1:
        raise InputError(rule)
    lo, hi = (number(end, f"An end of {name}") for end in items[:2])
    if kind == "interval":
        return 1, lambda: Continuous(name, *items)  # text stays text, so that "2*pi" stays exact
    if kind == "integers" and hi - lo >= MAX_DISCRETE_VALUES:
        return 1, lambda: Integer(name, *items)
    if not (math.isfinite(hi - lo) and lo <= hi):
        raise InputError(f"{rule} The ends must be finite, with the lower one first.")
    if kind == "grid":
        if type(items[2]) is not int or items[2] < 2:
            raise InputError(f"{rule} It needs at least 2 points, as a whole number.")
        return items[2], lambda: Discrete(name, evenly_spaced(lo, hi, items[2]))
    if any(type(end) is not int for end in items):
        raise InputError(f"{rule} It needs whole numbers.")
    return items[1] - items[0] + 1, lambda: Discrete(name, range(items[0], items[1] + 1))
