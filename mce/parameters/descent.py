"""Minimising a profile over some of its parameters."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from mce import progress
from mce.errors import SolverError
from mce.parameters.jumps import best_step
from mce.parameters.profile import Profile, Trial
from mce.program.arrays import Array
from mce.results.hessian import scaled_inverse

_MOST_STEPS = 300
_MOST_BACKTRACKS = 30
# A decrement this small leaves the parameters good to 1e-9 of their own scale.
CONVERGED = 1e-18


def noise(trial: Trial) -> float:
    """The error of an optimal value, which is far below the certificate's limit."""
    return trial.solution.certificate.limit.value / 100 * max(abs(trial.value), 1)


def newton_step(profile: Profile, slope: Array, free: Array) -> Array:
    """The step in the `free` parameters to the minimum of the quadratic model."""
    step = np.zeros(len(slope))
    if free.any():
        step[free] = -scaled_inverse(profile.hessian[free][:, free]) @ slope[free]
    return step


def descend(
    profile: Profile,
    trial: Trial,
    free: Array | None = None,
    enough: float = CONVERGED,
    goal: float = -np.inf,
) -> Trial:
    """A local minimum over the `free` parameters, to a decrement of `enough`.

    Among the steps of a step function, any value below `goal` will do.
    """
    free = np.ones(len(trial.point), bool) if free is None else free
    stepwise = free & profile.dependence.is_stepwise
    if not stepwise.any():
        return _by_slopes(profile, trial, free, enough)

    def polish(start: Trial, moving: Array = free & ~stepwise) -> Trial:
        with suppress(SolverError):  # a jump may stand in the way
            return _by_slopes(profile, start, moving, enough)
        return start

    return polish(best_step(profile, polish(trial), stepwise, polish, goal), free)


def _by_slopes(profile: Profile, trial: Trial, free: Array, enough: float) -> Trial:
    last = np.inf
    for count in range(_MOST_STEPS):
        step = newton_step(profile, trial.slope, free)
        decrement = float(-step @ trial.slope)
        # Below the error of a value, only the slopes can show progress.
        if decrement <= enough or last / 2 < decrement <= noise(trial):
            return trial
        progress.report("minimising over {}, step {}", ", ".join(profile.names), count + 1)
        better = _line_search(profile, trial, step, decrement)
        if better is None:
            if decrement <= 1e3 * noise(trial):
                return trial
            break
        profile.accept(trial, better)
        trial, last = better, decrement
    raise SolverError(
        f"The free parameters did not settle; they were last at {profile.text(trial.point)}. The "
        "divergence may have its infimum at a limit of them, or at a kink."
    )


def _line_search(profile: Profile, trial: Trial, step: Array, decrement: float) -> Trial | None:
    """Backtracking, which also steps back from values at which there is no solution."""
    share = 1.0
    for _ in range(_MOST_BACKTRACKS):
        other = profile.at(trial.point + share * step, trial)
        rise = np.inf if other is None else other.value - trial.value
        if rise <= -1e-4 * share * decrement or max(rise, share * decrement) <= noise(trial):
            return other
        expected = share * decrement
        share *= 0.25 if other is None else np.clip(expected / (2 * (rise + expected)), 0.1, 0.5)
    return None
