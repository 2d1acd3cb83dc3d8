"""The solution at the best values of some parameters."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mce.backends import backend_for
from mce.compiling.model import Model, Params, params_text
from mce.errors import SolverError
from mce.finite.likelihood import has_likelihood
from mce.parameters.dependence import without_named_mean
from mce.parameters.descent import descend, noise
from mce.parameters.profile import Profile, Trial
from mce.parameters.screening import lower_points
from mce.parameters.starting import first_trial
from mce.program.arrays import Array
from mce.results.hessian import principal_axes
from mce.results.solution import Solution

# The step of the second-order test, and the curvature that counts as none, in the Hessian's units.
_PROBE, _FLAT = 1e-4, 1e-6
_MOST_SADDLES = 5
# The screened points that are solved, if their bounds are below the best value so far.
_MOST_SCREENED = 4
# Parameters whose scaled Hessian has so small an eigenvalue cannot be told apart in float64.
_SINGULAR = 1e-12


def minimum(profile: Profile, looks_around: bool = True) -> tuple[Trial, Array]:
    """A local minimum, which is no saddle, and as rows the directions in which it is flat.

    If it `looks_around`, an over-identified empirical likelihood is screened for lower valleys.
    """
    first, dependence = first_trial(profile), profile.dependence
    profile.restart(first)
    start = profile.hessian.copy()
    has_one_valley = dependence.is_convex or dependence.is_stepwise.any()
    if has_one_valley or not (looks_around and has_likelihood(profile.model)):
        return _local_minimum(profile, first)
    best, failure = first, None
    try:
        best, flat = _local_minimum(profile, first)
        if is_zero(best):
            return best, flat
    except SolverError as error:  # a ratio may run off to infinity, away from its best value
        failure = error
    axes = np.hstack(principal_axes(start, _SINGULAR))
    for bound, point in lower_points(profile, first, axes, best.value)[:_MOST_SCREENED]:
        if bound < best.value and (trial := profile.at(point)) and trial.value < best.value:
            profile.restart(trial)
            (best, flat), failure = _local_minimum(profile, trial), None
    if failure is not None:
        raise failure
    return best, flat


def _local_minimum(profile: Profile, trial: Trial) -> tuple[Trial, Array]:
    trial, none = descend(profile, trial), np.empty((0, len(trial.point)))
    if profile.dependence.is_stepwise.any():
        return trial, none
    for _ in range(_MOST_SADDLES):
        if is_zero(trial) and not principal_axes(profile.hessian, _SINGULAR)[1].size:
            break
        curvatures, directions = _curvatures(profile, trial)
        if not curvatures[0] < -_FLAT:
            return trial, directions.T[curvatures <= _FLAT]
        sides = (profile.at(trial.point + h * directions[:, 0], trial) for h in (0.1, -0.1, 0.01))
        lower = next((each for each in sides if each and each.value < trial.value), None)
        if lower is None:
            break
        trial = descend(profile, lower)
    return trial, none


def is_zero(trial: Trial) -> bool:
    """Whether the solution is its prior, which nothing can better."""
    return (
        abs(trial.value) <= noise(trial)
        and trial.solution._prior_measure() is not None
        and (trial.solution.divergence <= noise(trial))
    )


def _curvatures(profile: Profile, trial: Trial) -> tuple[Array, Array]:
    """The Hessian's eigenvalues relative to its estimate, by differences, and their vectors."""
    axes = np.hstack(principal_axes(profile.hessian, _SINGULAR))
    columns = []
    for shift in _PROBE * axes.T:
        above, below = (profile.at(trial.point + sign * shift, trial) for sign in (1, -1))
        if above is None or below is None:
            return np.full(len(axes), np.inf), axes
        columns.append((above.slope - below.slope) @ axes / (2 * _PROBE))
    values, vectors = np.linalg.eigh((np.array(columns) + np.transpose(columns)) / 2)
    return values, axes @ vectors


class _Found(NamedTuple):
    values: Params
    solution: Solution
    is_global: bool
    flat: int = 0  # the directions in which the parameters are not identified
    tie: str = ""


def _by_descent(model: Model, params: Params, names: Sequence[str]) -> _Found:
    profile = Profile(model, params, names)
    trial, flat = minimum(profile, looks_around=params.keys().isdisjoint(names))
    on_step = (profile.dependence.is_stepwise & (trial.slope == 0)).any()
    tie = "nearby values are as good" if len(flat) or on_step else ""
    is_global = (profile.dependence.is_convex or is_zero(trial)) and trial.solution.is_global
    return _Found(profile.values(trial.point), trial.solution, is_global, len(flat), tie)


def _by_free_mean(model: Model, params: Params, names: Sequence[str]) -> _Found | None:
    """The global search, if the one parameter does nothing but name the mean under a variance."""
    unnamed = without_named_mean(model, names[0]) if len(names) == 1 else None
    if unnamed is not None:
        relaxed, mean = unnamed
        with suppress(SolverError):
            found = backend_for(relaxed).solve(relaxed, params, relaxed.quickest_method, "CLARABEL")
            values = {**params, names[0]: float(found.evaluate(mean))}
            tie = "" if found.is_unique else "another value is as good"
            return _Found(values, found, found.is_global, tie=tie)
    return None


def solve_free(
    model: Model, params: Params, names: Sequence[str], method: str, solver: str
) -> Solution:
    found = _by_free_mean(model, params, names) or _by_descent(model, params, names)
    solution = backend_for(model).solve(model, found.values, method, solver, found.solution)
    remark = f"Minimised over {params_text({name: found.values[name] for name in names})}. "
    remark += (
        "No other values are better."
        if found.is_global
        else "This optimum is only known to be local: other starting values may find a better one."
    )
    remark += f" It is not unique: {found.tie}." * bool(found.tie)
    solution._revise(
        remarks=[*solution._fit.remarks, remark],
        is_global=found.is_global,
        is_unique=solution.is_unique and not found.tie,
        free=tuple(names[found.flat :]),  # as many as cost a degree of freedom
    )
    return solution
