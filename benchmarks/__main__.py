"""Print every table of docs/performance.md. The exit status is 1 if a goal is missed."""

from __future__ import annotations

import click

from benchmarks import timing, workloads


@click.command()
@click.option("-k", "word", default="", help="Run only the rows whose name contains this.")
def main(word: str) -> None:
    met = True
    for table in (workloads.MAIN, workloads.WIDER):
        chosen = {name: build for name, build in table.items() if word in name}
        if chosen:
            click.echo("\n" + timing.HEADER)
        for name, build in chosen.items():
            row, reached = timing.race(name, build())
            click.echo(row)
            met &= reached
    raise SystemExit(0 if met else 1)


main()
