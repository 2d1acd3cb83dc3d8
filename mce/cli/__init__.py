"""The `mce` command."""

import click

import mce
from mce.cli.judging import check, derive, prove
from mce.cli.ranges import bounds, interval, sensitivity
from mce.cli.solving import solve, sweep


@click.group(
    commands=[solve, sweep, check, derive, prove, bounds, interval, sensitivity],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(mce.__version__, prog_name="mce")
def main() -> None:
    """Find the distribution nearest to a prior that meets your statements.

    \b
    A problem is a TOML file such as:
        constraints = ["E(x) == 4.5"]
        [space]
        x = { integers = [1, 6] }

    Exit status: 0 solved, or the claim holds; 1 no solution, or the claim fails; 2 bad input;
    3 no certified answer.
    """
