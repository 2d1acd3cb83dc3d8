"""What all commands share: --set, --direction and --json, and the reporting of errors."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import click
import numpy as np

import mce
from mce import limits
from mce.cli.reporting import SUCCESS, Failure, show
from mce.errors import InputError
from mce.files.entries import evenly_spaced, number
from mce.results.layout import json_ready

PATH = click.Path(path_type=Path, readable=False)
file_argument = click.argument("file", type=PATH)
free_option = click.option(
    "--free", multiple=True, metavar="NAME", help="Minimise over this parameter too. Repeatable."
)
_SET_HELP = {
    "VALUE": "Give a parameter a value. Repeatable.",
    "VALUES": "One value, a list like 1,2,5, or FIRST:LAST:COUNT. Lists pair by position.",
}


@dataclass
class Invocation:
    """The shared options of one run."""

    direction: str | mce.Power | None
    as_json: bool
    params: dict[str, Any] = field(default_factory=dict)

    def load(self, file: Path, *texts: str | None) -> mce.Problem:
        """The file's problem as the options change it. `texts` may use parameters of their own."""
        problem = mce.load(file)
        problem._refuse_unused(self.params, *texts)
        problem.params.update(self.params)
        return problem.with_direction(self.direction) if self.direction else problem

    def show(self, result: Any) -> None:
        show(json_text(result.to_dict()) if self.as_json else result)

    def show_table(self, columns: Mapping[str, Any]) -> None:
        """Columns of equal length under their names, or in JSON an object for each row."""
        if self.as_json:
            return show(json_text([dict(zip(columns, row)) for row in zip(*columns.values())]))
        cells = [[name, *map(_cell, np.asarray(each).tolist())] for name, each in columns.items()]
        widths = [max(map(len, column)) for column in cells]
        show("\n".join("  ".join(map(str.rjust, row, widths)) for row in zip(*cells)))


def command(values: Literal["VALUE", "VALUES"] | None) -> Callable[[Any], click.Command]:
    """Make a command of a function that takes an Invocation, and may return an exit status.

    `values` says what --set takes for each parameter. With None there is no --set.
    """

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @click.command()
        @functools.wraps(function)
        def run(direction: Any, as_json: bool, assignments: Iterable[str] = (), **own: Any) -> None:
            invocation = Invocation(direction, as_json)
            try:
                invocation.params = _params(assignments, several=values == "VALUES")
                code = function(invocation, **own)
            except Exception as error:
                failure = Failure(error)
                if as_json:
                    invocation.show(failure)
                show(failure, err=True)
                code = failure.code
            raise click.exceptions.Exit(code or SUCCESS)

        if values:
            names, metavar = ("--set", "assignments"), f"NAME={values}"
            click.option(*names, multiple=True, metavar=metavar, help=_SET_HELP[values])(run)
        click.option(
            "--direction",
            callback=_direction,
            metavar="forward|reverse|power=ALPHA",
            help="Minimise KL(p||q), KL(q||p) or a power divergence, whatever the file says.",
        )(run)
        return click.option("--json", "as_json", is_flag=True, help="Print JSON.")(run)

    return decorate


def json_text(data: Any) -> str:
    return json.dumps(json_ready(data), indent=2)


def components(name: str, values: Any) -> dict[str, Any]:
    """A column for each component of a statistic, from values with a leading axis for the rows."""
    if isinstance(values, Mapping):
        return {f"{name}[{label!r}]": column for label, column in values.items()}
    cells = np.ndindex(values.shape[1:])
    return {f"{name}{list(cell) or ''}": values[:, *cell] for cell in cells}


def _cell(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _direction(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text in ("forward", "reverse"):
        return text
    try:
        return mce.Power(number(text.removeprefix("power="), "A power"))
    except InputError:
        raise click.BadParameter(
            f"{text!r} is not forward, reverse, or a power from -50 to 50, as in power=2."
        ) from None


def _params(assignments: Iterable[str], several: bool) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for assignment in assignments:
        name, _, text = (part.strip() for part in assignment.partition("="))
        if not name or not text:
            raise InputError(f"--set takes NAME=VALUE, as in --set mu=4.5, not {assignment!r}.")
        if name in params:
            raise InputError(f"--set gives {name} twice. For several values write {name}=1,2,5.")
        params[name] = _values(name, text)
        if np.ndim(params[name]) and not several:
            raise InputError(
                f"--set gives {name} several values. Give one, with a point for decimals, "
                "or use mce sweep."
            )
    return params


def _values(name: str, text: str) -> Any:
    """A number for `4.5`; an array for the list `1,2,5` or the grid `1:21:41`."""
    parts = [number(part, f"--set {name}") for part in text.split(":" if ":" in text else ",")]
    if ":" not in text:
        return parts[0] if len(parts) == 1 else np.array(parts)
    if len(parts) != 3 or not parts[2].is_integer() or not math.isfinite(parts[1] - parts[0]):
        raise InputError(f"A range is FIRST:LAST:COUNT, as in {name}=1:21:41, not {text!r}.")
    first, last, count = parts
    if not 2 <= count <= limits.MAX_COMMAND_SWEEP:
        raise InputError(
            f"In FIRST:LAST:COUNT the last number counts the values, from 2 to "
            f"{limits.MAX_COMMAND_SWEEP:,}; {text!r} asks for {count:g}."
        )
    return evenly_spaced(first, last, int(count))
