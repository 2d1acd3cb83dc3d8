"""A problem with a planted answer, and how a result is judged against it.

Features are plain functions of the coordinates. Called on arrays they give the judge its values,
and called on variables they give mce its expressions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import mce
from benchmarks.corpus.grids import Grid, Rule
from benchmarks.corpus.rounding import is_optimal_as_stated

Feature = Callable[..., Any]

_ORDERS = 24, 32
_GRID_ERROR = 1e-13
# A result may be off by a hundred times the certificate's limit before it counts as wrong.
_RESIDUAL = 1e-8
# Moments that agree to 1e-10 fix an ill-conditioned density to about their square root.
_VARIATION = 1e-4


class Case(NamedTuple):
    """`expected` is the status of the right ending. `fault` says what is wrong with that ending,
    given the solution or the error, or returns None."""

    problem: mce.Problem
    expected: str
    fault: Callable[[Any], str | None]


FAMILIES: dict[str, Callable[[np.random.Generator], Case]] = {}


def family(draw: Callable[[np.random.Generator], Case]) -> Callable[[np.random.Generator], Case]:
    FAMILIES[draw.__name__] = draw
    return draw


class Redraw(Exception):
    """The draw is unfit for planting: the judge could not integrate it, for one."""


class Mean(NamedTuple):
    """A statement about E(feature). An inequality is `slack` deviations away from binding."""

    feature: Feature
    relation: str = "=="
    slack: float = 0.0
    given: Feature | None = None

    def moments(self, rule: Rule, masses: np.ndarray) -> tuple[float, float]:
        """The mean and the mean absolute deviation."""
        if self.given is not None:
            masses = masses * self.given(*rule.points)
        held = masses > 0
        values = 1.0 * self.feature(*[points[held] for points in rule.points])
        shares = masses[held] / masses.sum()
        mean = float(shares @ values)
        return mean, float(shares @ abs(values - mean))

    def stated(self, variables: Sequence[Any], mean: float, spread: float) -> Any:
        given = None if self.given is None else self.given(*variables)
        statistic = mce.E(self.feature(*variables), given=given)
        if self.relation == "<=":
            return statistic <= mean + self.slack * spread
        if self.relation == ">=":
            return statistic >= mean - self.slack * spread
        return statistic == mean


def score(features: Sequence[Feature], multipliers: Sequence[float] | np.ndarray) -> Feature:
    return lambda *points: sum(m * f(*points) for m, f in zip(multipliers, features))


def masses_of(rule: Rule, log_density: Feature) -> np.ndarray:
    with np.errstate(all="ignore"):
        logs = log_density(*rule.points) + np.log(rule.weights)
    masses = np.exp(logs - logs.max())
    return masses / masses.sum()


def planted(
    variables: Sequence[Any],
    grid: Grid,
    log_density: Feature,
    means: Sequence[Mean | Feature],
    where: Feature | None = None,
    **options: Any,
) -> Case:
    """The problem that states these means of a density, which must be of the optimal form.

    `log_density` includes the prior and need not be normalised. `options` go to `Problem`.
    """
    rows = [mean if isinstance(mean, Mean) else Mean(mean) for mean in means]
    coarse, rule = map(grid, _ORDERS)
    rough, truth = masses_of(coarse, log_density), masses_of(rule, log_density)
    moments = [row.moments(rule, truth) for row in rows]
    for row, (mean, spread) in zip(rows, moments):
        if not abs(row.moments(coarse, rough)[0] - mean) <= _GRID_ERROR * (spread + abs(mean)):
            raise Redraw
    space = mce.Space(*variables, where=where and where(*variables))
    statements = [row.stated(variables, *pair) for row, pair in zip(rows, moments)]

    def fault(solution: Any) -> str | None:
        reported = max(solution.certificate.residual, solution.certificate.gap)
        if not reported <= 1e-6:
            return f"certified at {reported:.1e}"
        masses, allowed = solution.pdf(*rule.points) * rule.weights, max(_RESIDUAL, 10 * reported)
        misses = {"the mass": (abs(masses.sum() - 1), allowed)}
        distance, near = abs(masses - truth).sum() / 2, max(_VARIATION, reported**0.5)
        is_plain = "direction" not in options and all(row == Mean(row.feature) for row in rows)
        stated = [row.feature for row in rows], [mean for mean, _ in moments], rule.points
        if not (
            distance > near and is_plain and is_optimal_as_stated(*stated, truth, masses, near)
        ):
            misses["the density"] = distance, near
        for index, (row, (mean, spread)) in enumerate(zip(rows, moments)):
            if not row.slack:
                miss = abs(row.moments(rule, masses)[0] - mean) / (spread + 1e-4 * abs(mean) or 1)
                misses[f"statement {index}"] = miss, allowed
        misses["a query"] = _query_miss(solution, variables[0], rule, masses), 1e-7
        faults = [
            f"{name} by {miss:.1e}" for name, (miss, most) in misses.items() if not miss <= most
        ]
        return f"misses {', '.join(faults)}" if faults else None

    return Case(mce.Problem(space, statements, **options), "optimal", fault)


def _query_miss(solution: Any, variable: Any, rule: Rule, masses: np.ndarray) -> float:
    """How far a mean that was not stated is from the judge's integral of the same density."""
    centre, spread = Mean(lambda x, *_: x).moments(rule, masses)

    def probe(x: Any) -> Any:
        return 1 / (1 + ((x - centre) / (2 * spread)) ** 2)

    return abs(solution.evaluate(mce.E(probe(variable))) - masses @ probe(rule.points[0]))


def unsolvable(
    problem: mce.Problem, expected: str, conflicts: Sequence[Sequence[int]] | None = None
) -> Case:
    """A problem with no solution. `conflicts` lists the minimal ones, if they are known."""

    def fault(error: Any) -> str | None:
        if conflicts is None or error.conflict in [sorted(conflict) for conflict in conflicts]:
            return None
        return None if "may not be minimal" in str(error) else f"blames {error.conflict}"

    return Case(problem, expected, fault)
