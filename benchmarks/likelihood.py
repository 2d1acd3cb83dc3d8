"""Empirical-likelihood intervals against statsmodels. Our error is the distance from its ends."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from statsmodels.emplike.descriptive import DescStat

import mce
from benchmarks.timing import Workload

STATEMENTS = {
    "mean": ["E(x) == t"],
    "variance": ["E(x) == a", "Var(x) == t"],
    "correlation": ["E(x) == a", "E(y) == b", "Std(x) == c", "Std(y) == d", "Corr(x, y) == t"],
}
NUISANCE = {"mean": "", "variance": "a", "correlation": "abcd"}


def draws(rows: int, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    x = rng.gamma(8, size=rows)
    return np.column_stack([x, 0.2 * x + rng.normal(size=rows)])


def ours(kind: str, data: np.ndarray) -> tuple[float, float]:
    sample = mce.Sample({"x": data[:, 0], "y": data[:, 1]})
    problem = mce.Problem(sample, STATEMENTS[kind], direction="reverse")
    return problem.interval("t", free=list(NUISANCE[kind]))


def theirs(kind: str, data: np.ndarray) -> tuple[float, float]:
    """Its default brackets miss the variance's ends on skewed data, so it is given wider ones."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if kind == "correlation":
            return DescStat(data).ci_corr()
        x = data[:, 0]
        if kind == "mean":
            return DescStat(x).ci_mean()
        factor = 1 + 8 / np.sqrt(len(x))
        return DescStat(x).ci_var(x.var() / factor, x.var() * factor)


def interval(kind: str, rows: int) -> Workload:
    data = draws(rows)
    peer = np.array(theirs(kind, data))
    return Workload(
        partial(ours, kind, data),
        {"statsmodels": partial(theirs, kind, data)},
        peer,
        goal=2 if kind == "mean" else 5,
        error=lambda ends: float(np.abs(np.array(ends) / peer - 1).max()),
    )


ALL: dict[str, Callable[[], Workload]] = {
    f"interval of a {kind}, {rows:,} rows": partial(interval, kind, rows)
    for kind in STATEMENTS
    for rows in (50, 5000)
}
