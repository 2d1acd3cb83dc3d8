"""`mce interval`, `mce bounds` and `mce sensitivity`: how far an answer can move."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from mce.cli.invocation import Invocation, command, components, file_argument, free_option


@command("VALUE")
@file_argument
@click.argument("names", nargs=-1, required=True, metavar="PARAMETER...")
@click.option("--level", default=0.95, help="The confidence level.")
@free_option
def interval(
    run: Invocation, file: Path, names: Sequence[str], level: float, free: Sequence[str]
) -> None:
    """Give empirical-likelihood intervals. Each parameter is free in the others' intervals."""
    problem = run.load(file)
    lo, hi = zip(*[problem.interval(name, level, [*names, *free], run.params) for name in names])
    run.show_table({"parameter": names, "level": [level] * len(names), "lo": lo, "hi": hi})


@command("VALUE")
@file_argument
@click.argument("statistics", nargs=-1, required=True, metavar="STATISTIC...")
@click.option("--within", type=float, help="The greatest divergence from the prior to allow.")
def bounds(run: Invocation, file: Path, statistics: Sequence[str], within: float | None) -> None:
    """Give the ranges that the statements leave for statistics."""
    problem = run.load(file, *statistics)
    ends: dict[str, Any] = {}
    for statistic in statistics:
        ends |= components(statistic, np.array(problem.bounds(statistic, run.params, within)))
    lo, hi = zip(*ends.values())
    run.show_table({"statistic": list(ends), "lo": lo, "hi": hi})


@command("VALUE")
@file_argument
@click.argument("statistics", nargs=-1, metavar="[STATISTIC]...")
def sensitivity(run: Invocation, file: Path, statistics: Sequence[str]) -> None:
    """Differentiate statistics by each target.

    With no statistic, it differentiates the multipliers.
    """
    solution = run.load(file, *statistics).solve(run.params)
    targets = [line.statistic for line in solution.statements if not np.isnan(line.multiplier)]
    columns: dict[str, Any] = {"target": targets}
    for statistic in statistics or [""]:
        columns |= components(statistic or "multiplier", solution.sensitivity(statistic or None).T)
    run.show_table(columns)
