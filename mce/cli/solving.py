"""`mce solve` and `mce sweep`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from mce.cli.invocation import PATH, Invocation, command, components, file_argument, free_option
from mce.cli.reporting import SUCCESS, Failure
from mce.errors import InputError
from mce.spaces import Space


@command("VALUE")
@file_argument
@click.option(
    "--method",
    type=click.Choice(["auto", "both", "newton", "conic"]),
    default="auto",
    help="The engines to run. With auto, both are compared unless the problem is large.",
)
@click.option("--solver", default="CLARABEL", help="CVXPY's conic solver.")
@free_option
@click.option(
    "--out",
    type=PATH,
    metavar="FILE.csv",
    help="Write outcomes or rows with weights. For a folder of data, name a new folder.",
)
@click.option("--scheduler", metavar="ADDRESS", help="The Dask cluster for a folder of data.")
@click.option("--plot", type=PATH, metavar="FILE.png", help="Draw the solution (png, svg, pdf).")
def solve(
    run: Invocation,
    file: Path,
    method: str,
    solver: str,
    free: Sequence[str],
    out: Path | None,
    scheduler: str | None,
    plot: Path | None,
) -> None:
    """Solve a problem and print its certified answer."""
    from mce.engines import THOROUGH

    if scheduler is not None:
        from mce.spaces.partitioned.partitions import connect

        click.get_current_context().with_resource(connect(scheduler))
    problem = run.load(file)
    if scheduler is not None and not problem.space.is_partitioned:
        raise InputError('--scheduler needs data = "..." to name a folder of Parquet files.')
    if out or plot:
        from mce.files import writing
    if out:
        writing.check_table(out, file, problem.space)
        if problem.space.is_continuous:
            raise InputError("A continuous problem has no outcomes for --out. Use --json.")
    if plot:
        writing.check_picture(plot, file, problem.space)
    method = THOROUGH if method == "auto" else method
    solution = problem.solve(run.params, method, solver, free=[*problem.free, *free])
    if out and isinstance(solution.space, Space):
        writing.write_outcomes(out, solution.space, solution.p)
    elif out:
        writing.write_rows(out, solution.space, solution.weights())
    if plot:
        writing.write_picture(plot, solution.plot())
    run.show(solution)


@command("VALUES")
@file_argument
@click.option(
    "--evaluate",
    "statistics",
    multiple=True,
    metavar="STATISTIC",
    help="Add a column, such as 'P(x > 3)'. Repeatable.",
)
@click.option("--cross-check", is_flag=True, help="Compare every member with the conic engine.")
@click.option("--out", type=PATH, metavar="FILE.csv", help="Write the table instead of printing.")
def sweep(
    run: Invocation, file: Path, statistics: Sequence[str], cross_check: bool, out: Path | None
) -> int:
    """Solve a problem at many values of its parameters.

    A member with no solution is marked in the status column, and makes the exit status 1.
    """
    from mce.files import writing

    if not any(map(np.ndim, run.params.values())):
        raise InputError("Give the values to sweep, as in --set mu=1:21:41 or --set mu=1,2,5.")
    problem = run.load(file, *statistics)
    if out:
        writing.check_table(out, file, problem.space)
    result = problem.sweep(run.params, on_failure="mark", cross_check=cross_check)
    columns = dict(result.to_columns())
    for statistic in statistics:
        columns |= components(statistic, result.evaluate(statistic))
    if out:
        writing.write_columns(out, columns)
    else:
        run.show_table(columns)
    return max((Failure(error).code for error in result.errors.values()), default=SUCCESS)
