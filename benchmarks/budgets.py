"""Operations with no peer, each timed against a yardstick from the same run."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import linprog

import mce
from benchmarks import peers
from benchmarks.planting import gaussian, slopes, tilted
from benchmarks.timing import Solver, best_time, duration
from benchmarks.workloads import VALUES
from mce import E
from problems.abbas2017 import run_tables

HEADER = (
    "| operation | time | yardstick | its time | time in yardsticks | limit |\n"
    "|---|--:|---|--:|--:|--:|"
)


class Budget(NamedTuple):
    operation: Solver
    name: str
    yardstick: Solver
    limit: float | None = None
    repeats: int = 1  # how many runs of `yardstick` make one


def row(name: str, budget: Budget) -> tuple[str, bool]:
    ours, theirs = best_time(budget.operation)[0], best_time(budget.yardstick)[0] * budget.repeats
    met = budget.limit is None or ours <= budget.limit * theirs
    limit = f"{budget.limit:g}" + " MISSED" * (not met) if budget.limit else ""
    cells = [name, duration(ours), budget.name, duration(theirs), f"{ours / theirs:.2g}", limit]
    return f"| {' | '.join(cells)} |", met


def _means(data: np.ndarray, targets: np.ndarray) -> mce.Problem:
    sample = mce.Sample(data)
    return mce.Problem(sample, [E(sample[:, j]) == value for j, value in enumerate(targets)])


def power(alpha: float) -> Budget:
    """Targets that give a form between 0.1 and 1.9, against the forward solve of the same."""
    rng = np.random.default_rng(0)
    data = rng.uniform(-1, 1, (10**6, 20))
    slope = rng.normal(size=20)
    masses = (1 + data @ (0.9 * slope / np.abs(slope).sum())) ** (1 / (alpha - 1))
    targets = masses @ data / masses.sum()

    def solve(direction: object) -> mce.Solution:
        sample = mce.Sample(data)
        return mce.Problem(sample, [E(sample[:, :]) == targets], None, direction).solve()

    return Budget(lambda: solve(mce.Power(alpha)), "the forward solve", lambda: solve("forward"), 2)


def _planted(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    data = gaussian(rows, features)
    return data, tilted(data @ slopes(data, 0.5))


def papers() -> Budget:
    by_hand = lambda: peers.by_hand(VALUES[None], np.array([7.0]))  # noqa: E731
    return Budget(run_tables, "1,000 hand-written CVXPY solves", by_hand, 1, 1000)


def diagnosis(culprits: int) -> Budget:
    """Means that are each within reach, while some of them together are not."""
    data, truth = _planted(100_000, 20)
    feasible = truth @ data
    targets = feasible.copy()
    targets[-culprits:] = 1.02 * data[:, -culprits:].sum(axis=1).max() / culprits

    def diagnose() -> None:
        with suppress(mce.InfeasibleError):
            _means(data, targets).solve()
            raise AssertionError("the problem should be infeasible")

    return Budget(diagnose, "a feasible solve", lambda: _means(data, feasible).solve(), 20)


def checking() -> Budget:
    data, truth = _planted(100_000, 20)
    problem = _means(data, truth @ data)
    return Budget(lambda: problem.check(truth), "the solve alone", problem.solve)


def bounding() -> Budget:
    data, truth = _planted(100_000, 6)
    targets = truth @ data[:, :5]
    system = {"A_eq": np.vstack([np.ones(len(data)), data[:, :5].T]), "b_eq": np.r_[1, targets]}

    def whole() -> list[float]:
        return [linprog(sign * data[:, 5], **system).fun for sign in (1, -1)]

    return Budget(lambda: _means(data, targets).bounds("E(x5)"), "two HiGHS programs", whole)


def quantiles(count: int = 199) -> Budget:
    """Quantiles of a heavier tail than the normal prior's."""
    x, levels = mce.Continuous("x"), np.arange(1, count + 1) / (count + 1)
    problem = mce.Problem(x, [mce.Quantile(x, levels) == stats.t(6).ppf(levels)], stats.norm())
    return Budget(problem.solve, "Newton alone", partial(problem.solve, method="newton"))


def start_up(*options: str) -> Budget:
    def run(*words: str) -> Solver:
        return lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True)

    die = str(Path(__file__).parent.parent / "problems" / "brandeis_die.toml")
    return Budget(
        run("-m", "mce", "solve", die, *options), "importing CVXPY", run("-c", "import cvxpy")
    )


ALL: dict[str, Callable[[], Budget]] = {
    **{f"Power({a}), 1e6 rows, 20 features": partial(power, a) for a in (-2, -1, 0.5, 1.5, 2, 3)},
    "Abbas et al., Tables 1 to 8": papers,
    "diagnosing 1e5 rows, 3 of 20 statements clash": lambda: diagnosis(3),
    "diagnosing 1e5 rows, all 20 statements pull one way": lambda: diagnosis(20),
    "`check`, 1e5 rows, 20 statements": checking,
    "`bounds`, 1e5 rows, 5 statements": bounding,
    "199 quantiles under a normal prior": quantiles,
    "`mce solve`, the die": start_up,
    "`mce solve --method newton`, the die": lambda: start_up("--method", "newton"),
}
