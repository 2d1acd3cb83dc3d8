"""The optimal value as a function of some parameters, with its slope and curvature."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mce.backends import backend_for
from mce.compiling.model import Model, Params, params_text
from mce.errors import Error, InfeasibleError, InputError, NotAttainedError, SolverError
from mce.language.calculus import derivative
from mce.language.expression.nodes import Expression, literal
from mce.language.statements.queries import Measure
from mce.parameters.dependence import Dependence
from mce.program.arrays import Array
from mce.results.duals import optimal_value, prices
from mce.results.hessian import RowSlopes, binding_axes
from mce.results.solution import Solution

# The second difference that a difference quotient aims at: far above the error of a value, and
# small enough for a parabola to fit.
_SECOND_DIFFERENCE = 1e-8
_MOST_STEP_CHANGES = 12
# Gauss-Newton may be blind to a direction that has a slope. This keeps it within reach.
_RIDGE = 1e-13


class Trial(NamedTuple):
    """The optimum at one point of the parameters."""

    point: Array
    value: float
    slope: Array
    solution: Solution


class Profile:
    """Solves at trial points. `hessian` is a quasi-Newton estimate that `accept` keeps current."""

    def __init__(self, model: Model, params: Params, names: Sequence[str]) -> None:
        self.model, self.params, self.names = model, params, list(names)
        self.dependence = Dependence.of(model, self.names)
        self.hessian = np.eye(len(names))
        self.failure: Error | None = None  # why the last trial had no solution
        self.singular = 0  # the directions in which the rows repeat each other, to rounding
        self._backend, self._method = backend_for(model), model.quickest_method
        self._slopes: RowSlopes | None = None
        self._steps = np.full(len(names), np.nan)

    def values(self, point: Array) -> dict[str, Any]:
        return {**self.params, **dict(zip(self.names, point.tolist()))}

    def text(self, point: Array) -> str:
        return params_text(dict(zip(self.names, point)))

    def prior(self, point: Array) -> Measure | None:
        """The normalised prior, if it is defined and proper there."""
        with suppress(Error):
            return self._backend.prior_measure(self.model, self.values(point))
        return None

    def solved(self, point: Array, near: Solution | None = None) -> Solution | None:
        """The solution, or None where there is none or its divergence is infinite."""
        try:
            solution = self._backend.solve(
                self.model, self.values(point), self._method, "CLARABEL", near
            )
        except (InfeasibleError, NotAttainedError, SolverError, InputError) as error:
            self.failure = error
            return None
        self.failure = None
        return solution if np.isfinite(solution._objective) else None

    def at(self, point: Array, near: Trial | None = None) -> Trial | None:
        solution = self.solved(point, None if near is None else near.solution)
        if solution is None:
            return None
        value = optimal_value(solution)
        slope = self._slope_from_multipliers(solution)
        for index in np.flatnonzero(self.dependence.by_differences):
            slope[index] = self._differences(point, value, solution, int(index))[0]
        return Trial(point, value, slope, solution) if np.isfinite(slope).all() else None

    def _row_slopes(self, solution: Solution) -> RowSlopes:
        if self._slopes is None or self._slopes.statements is not solution._model.statements:
            smooth = self.dependence.is_smooth
            names = [name if each else None for name, each in zip(self.names, smooth)]
            self._slopes = RowSlopes(solution._model.statements, names)
        return self._slopes

    def _slope_from_multipliers(self, solution: Solution) -> Array:
        """The envelope theorem: at the optimum, only the Lagrangian's own dependence counts."""
        theta = prices(solution)
        slope = -theta @ self._row_slopes(solution).means(solution, theta)
        for index in np.flatnonzero(self.dependence.in_prior & self.dependence.is_smooth):
            score = _log_derivative(self.dependence.prior, self.names[index])
            proper = self._backend.prior_measure(self.model, solution.params)
            slope[index] += 0.0 if proper is None else proper.expect(score)
            slope[index] -= solution._measure().expect(score)
        return slope

    def _differences(
        self, point: Array, value: float, near: Solution, index: int
    ) -> tuple[float, float]:
        """The slope and curvature along one parameter, at a step that suits its scale."""
        step = self._steps[index]
        step = 1e-4 * (abs(point[index]) or 1.0) if np.isnan(step) else step
        found = np.nan, np.nan
        for _ in range(_MOST_STEP_CHANGES):
            shift = step * np.eye(len(point))[index]
            sides = [self.solved(point + sign * shift, near) for sign in (-1, 1)]
            if sides[0] is None or sides[1] is None:
                step /= 10
                continue
            below, above = optimal_value(sides[0]), optimal_value(sides[1])
            second = above + below - 2 * value
            found, self._steps[index] = ((above - below) / (2 * step), second / step**2), step
            change = max(abs(second), abs(above - below) ** 2) / max(abs(value), 1)
            factor = np.sqrt(_SECOND_DIFFERENCE / max(change, _SECOND_DIFFERENCE * 1e-4))
            if 0.1 < factor < 10:
                break
            step *= factor
        return found

    def restart(self, trial: Trial) -> None:
        """Estimate the Hessian afresh: by Gauss-Newton, and by differences where that is blind."""
        solution = trial.solution
        jacobian = self._row_slopes(solution).means(solution, prices(solution))
        hessian = np.zeros_like(self.hessian)
        if jacobian.any():
            with suppress(InputError):  # not every space has a Hessian for every statement
                axes, singular = binding_axes(solution, solution._gram([]))
                factor = axes.T @ jacobian
                hessian = factor.T @ factor
                self.singular = singular
        blind = ~(hessian.diagonal() > 0) | self.dependence.in_prior
        for index in np.flatnonzero(blind & ~self.dependence.is_stepwise):
            curvature = self._differences(trial.point, trial.value, solution, int(index))[1]
            hessian[index], hessian[:, index] = 0, 0
            hessian[index, index] = abs(curvature)
        # Where the value is flat, a step of the parameter's own size is as good a guess as any.
        sizes = np.maximum(np.abs(trial.point), 1)
        flat = blind & ~(hessian.diagonal() * sizes**2 > 1e-20)
        hessian[flat, flat] = (np.maximum(np.abs(trial.slope) * sizes, 1e-3) / sizes**2)[flat]
        self.hessian = hessian + np.diag(_RIDGE * hessian.diagonal())

    def accept(self, before: Trial, after: Trial) -> None:
        """Powell's damped BFGS update, which stays positive definite."""
        moved, change = after.point - before.point, after.slope - before.slope
        predicted = self.hessian @ moved
        expected, gained = moved @ predicted, moved @ change
        if not expected > 0 or moved[self.dependence.is_stepwise & (after.slope == 0)].any():
            return
        if gained < 0.2 * expected:
            share = 0.8 * expected / (expected - gained)
            change, gained = share * change + (1 - share) * predicted, 0.2 * expected
        self.hessian += (
            np.outer(change, change) / gained - np.outer(predicted, predicted) / expected
        )


def _log_derivative(prior: Expression, name: str) -> Expression:
    """Factor by factor, so that a prior that underflows gives no 0/0."""
    if name not in prior.parameters:
        return literal(0.0)
    if prior.op == "exp":
        return derivative(prior.args[0], name)
    if prior.op in ("mul", "div"):
        first, second = (_log_derivative(arg, name) for arg in prior.args)
        return first + second if prior.op == "mul" else first - second
    if prior.op == "pow":
        return derivative(prior.args[1] * Expression("log", (abs(prior.args[0]),)), name)
    return derivative(prior, name) / prior
