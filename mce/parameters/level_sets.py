"""How far the first parameter can move before the profile, least over the rest, reaches a level."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from mce.errors import InfeasibleError, NotAttainedError, SolverError
from mce.parameters.descent import CONVERGED, descend, newton_step, noise
from mce.parameters.jumps import breakpoints, following
from mce.parameters.profile import Profile, Trial
from mce.parameters.reweighting import far_points
from mce.program.arrays import LAST_BITS, Array
from mce.results.hessian import scaled_inverse

_MOST_STEPS = 200
# Trials that end with neither a solution nor a proof that there is none. Each may take seconds.
_MOST_UNDECIDED = 8
# Newton's last step is not evaluated. From this share of the level, it errs by the square.
_LAST_MISS = 3e-6
# For so many steps, the other parameters are minimised only as well as the present miss deserves.
_QUICK_STEPS = 6
# A value this many first steps away that is still within the level stands for infinity.
_FAR = 1e9
# Other valleys are looked for on this few rows, or where an end is this share of the region away
# from where the quadratic model has it.
_FEW_ROWS, _NEARLY_QUADRATIC = 30, 0.5
# They are looked for within this share of the rise, and followed from this share of the way out.
_INSIDE, _PROMISING = 0.98, 0.9
# Points nearer than this share of the region lie in one valley.
_APART = 0.2
_MOST_VALLEYS, _PEAK_HALVINGS = 4, 30


def farthest_crossing(profile: Profile, centre: Trial, level: float, side: int) -> float:
    """As `crossing`, on a sample. The other parameters may have several minima: all are tried."""
    hessian, rise, middle = profile.hessian.copy(), level - centre.value, centre.point[0]

    def size(move: Array) -> float:
        return float(np.sqrt(move @ hessian @ move / (2 * rise)))

    end, seen, failure = middle, [], None
    try:
        end, last = crossing(profile, centre, level, side)
        seen.append(last.point)
    except SolverError as error:
        failure = error
    profile.hessian = hessian.copy()
    covariance, dependence = scaled_inverse(hessian), profile.dependence
    expected = centre.point + side * covariance[0] * np.sqrt(2 * rise / covariance[0, 0])
    is_regular = seen and size(seen[0] - expected) < _NEARLY_QUADRATIC
    has_one_valley = len(hessian) == 1 or dependence.is_convex or dependence.is_stepwise.any()
    if not (has_one_valley or (is_regular and centre.solution._ground.size > _FEW_ROWS)):
        for point in far_points(profile, centre, _INSIDE * rise, side):
            if side * (point[0] - middle) < _PROMISING * abs(end - middle):
                break
            is_new = side * (point[0] - end) > 0 or all(size(point - at) > _APART for at in seen)
            if len(seen) >= _MOST_VALLEYS or not is_new or not (start := profile.at(point, centre)):
                continue
            seen.append(point)
            with suppress(SolverError):
                profile.restart(start)
                start = descend(profile, start, np.arange(len(point)) > 0, rise / 100)
                if start.value <= level:
                    other, last = crossing(profile, centre, level, side, start)
                    end, failure = side * max(side * end, side * other), None
        profile.hessian = hessian
    if failure is not None:
        raise failure
    return float(end)


def crossing(
    profile: Profile, centre: Trial, level: float, side: int, start: Trial | None = None
) -> tuple[float, Trial]:
    """Where the profile first equals the level on one `side` of its minimum, and the last trial.

    This is Newton's method on the root of the profile's rise, which is nearly linear, inside a
    bracket. The end is infinite if the profile levels off below the level, or if the parameter is
    the last statement's target and escaping mass meets that.
    """
    others, stepwise = np.arange(len(centre.point)) > 0, profile.dependence.is_stepwise
    rise, middle, start = level - centre.value, float(centre.point[0]), start or centre
    trial, inside, outside, undecided = start, float(start.point[0]), side * np.inf, 0
    before = start  # the last trial that was inside
    step = first = side * _first_step(profile, centre, rise)
    step = step if start is centre else step / 10
    was_rising = start is centre and not stepwise.any()
    for count in range(_MOST_STEPS):
        here = float(trial.point[0])
        if not (here + step - inside) * (outside - here - step) > 0:
            step = (inside + outside) / 2 - here if np.isfinite(outside) else 2 * (here - middle)
        elif count and np.isinf(outside) and abs(step) > 10 * abs(here - middle) > 0:
            step = 10 * (here - middle)
        if abs(step) <= LAST_BITS * abs(here) + 1e-13 * abs(here - middle):
            if np.isfinite(outside):
                return inside, trial
            break
        other = _predicted(profile, trial, step, others)
        if other is None:
            failure, last = profile.failure, len(profile.model.statements) - 1
            if isinstance(failure, NotAttainedError) and failure.escaping == [last]:
                return side * np.inf, trial
            if failure is None or isinstance(failure, InfeasibleError):
                outside = outside if others.any() else here + step
            elif (undecided := undecided + 1) > _MOST_UNDECIDED:
                break
            step /= 2
            continue
        profile.accept(trial, other)
        miss = max(abs(other.value - level), _LAST_MISS * rise)
        is_quick = count < _QUICK_STEPS and others.any() and not stepwise.any()
        enough = miss * min(miss / rise, 0.03) if is_quick else max(1e-12 * rise, CONVERGED)
        trial = descend(profile, other, others, enough, level - rise / 100)
        settle = newton_step(profile, trial.slope, others & ~stepwise)
        value = trial.value + settle @ trial.slope / 2
        slope = trial.slope[0] + profile.hessian[0] @ settle
        if was_rising and side * slope < 0 and trial.value <= level:
            # The step passed over a peak, as it may with a ratio. That may be above the level.
            was_rising = False
            if (peak := _peak(profile, before, trial, others, level)) is not None:
                trial, outside = peak
                inside, step = float(trial.point[0]), np.nan
                continue
        here = float(trial.point[0])
        if trial.value <= level:
            before = trial
            inside = here
            if abs(here - middle) > _FAR * abs(first) and np.isinf(outside):
                return side * np.inf, trial
        elif not is_quick:  # only a true minimum over the others shows that a value is outside
            outside = here
        if not (side * slope > 0 and value > centre.value):
            step = np.nan if value <= level or np.isfinite(outside) else (inside - here) / 2
            continue
        height = np.sqrt(value - centre.value)
        step = (np.sqrt(rise) - height) * 2 * height / slope
        if abs(value - level) <= max(_LAST_MISS * rise, noise(trial) / 100):
            return here + step, trial
    further = "" if profile.failure is None else f" Further out: {profile.failure}"
    raise SolverError(
        f"No {'upper' if side > 0 else 'lower'} end was found: it lies beyond {inside:.8g}, and "
        f"may be infinite.{further}"
    )


def _peak(
    profile: Profile, rising: Trial, falling: Trial, others: Array, level: float
) -> tuple[Trial, float] | None:
    """A trial inside and a value outside, if bisection towards a peak between two finds one."""
    span, far = falling.point[0] - rising.point[0], falling.point
    for _ in range(_PEAK_HALVINGS):
        point = (rising.point + far) / 2
        if (other := profile.at(point, rising)) is None:
            return rising, float(point[0])
        other = descend(profile, other, others)
        if other.value > level:
            return rising, float(point[0])
        rising, far = (other, far) if other.slope[0] * span > 0 else (rising, other.point)
    return None


def _first_step(profile: Profile, centre: Trial, rise: float) -> float:
    if profile.dependence.is_stepwise[0]:
        edges = np.abs(breakpoints(profile, centre.point, np.eye(len(centre.point))[0]))
        if edges.any():
            return float(np.quantile(edges[edges > 0], min(np.sqrt(rise), 0.5)))
    return float(np.sqrt(2 * rise * scaled_inverse(profile.hessian)[0, 0]))


def _predicted(profile: Profile, trial: Trial, step: float, others: Array) -> Trial | None:
    """The trial after a step in the first parameter, which the others follow as best they can."""
    stepwise = profile.dependence.is_stepwise
    move = newton_step(profile, trial.slope + profile.hessian[0] * step, others & ~stepwise)
    move[0] = step
    if stepwise[0] and (others & stepwise).any():
        move[others & stepwise] = step * following(profile, trial.point, others & stepwise)
    return profile.at(trial.point + move, trial)
