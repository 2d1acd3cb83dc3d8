"""Print every table and figure of the paper."""

from __future__ import annotations

import click

from .comparison import LEGEND, compare
from .geometry import OUTCOMES, distance_between_methods, feasible_ranges, walk
from .simulations import FAMILY_RUNS, SIMPLEX_RUNS, run_tables

_RUNS = click.IntRange(2, 1_000_000)


@click.command(context_settings={"show_default": True})
@click.option("--family-runs", type=_RUNS, default=FAMILY_RUNS, help="For Tables 1 to 4 and 8.")
@click.option("--simplex-runs", type=_RUNS, default=SIMPLEX_RUNS, help="For Tables 5 to 7.")
@click.option("--seed", type=click.IntRange(0), default=0)
def main(family_runs: int, simplex_runs: int, seed: int) -> None:
    """Recompute Abbas, Cadenbach and Salimi (2017), beside the published values."""
    tables = compare(run_tables(family_runs, simplex_runs, seed))
    figures = _feasible_set(1, (1, 2), 1.5), _feasible_set(2, (1, 2, 3), 2), _walks()
    click.echo("\n\n".join([LEGEND, str(tables), *figures]))


def _feasible_set(figure: int, outcomes: tuple[int, ...], mean: float) -> str:
    ranges = zip(outcomes, *feasible_ranges(outcomes, mean))
    listed = ", ".join(f"p({value}) in [{lo:.6g}, {hi:.6g}]" for value, lo, hi in ranges)
    return f"Figure {figure}: the feasible set on {outcomes} with mean {mean}\n  {listed}"


def _walks() -> str:
    row = "  {:>4}  {:>12}  {:>6}  {:>8}  {:>8}  {:>10}  {:>11}  {:>8}".format
    lines = [
        f"Section 6.2 and Figure 3: the line of equation 22 on {OUTCOMES}, with t = p(21)",
        row("mean", "feasible t", "points", "t, ME", "t, MLP", "mean L1 ME", "mean L1 MLP", "L2"),
    ]
    means = range(OUTCOMES[0], OUTCOMES[-1] + 1)
    for mean, distance in zip(means, distance_between_methods(means)):
        t, solutions, _, l1 = walk(mean)
        values = [p[2] for p in solutions.values()] + [each.mean() for each in l1.values()]
        numbers = [f"{value:.6f}" for value in [*values, distance]]
        lines.append(row(mean, f"{t[0]:.2f} to {t[-1]:.2f}", len(t), *numbers))
    return "\n".join([*lines, "  L2, the distance between the two solutions, is Figure 3."])


if __name__ == "__main__":
    main()
