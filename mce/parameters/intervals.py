"""The values within a given divergence: of a parameter, or of a statistic."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np

from mce.backends import backend_for, finite_backend_for
from mce.compiling.model import Model, Params
from mce.errors import InfeasibleError, InputError, SolverError
from mce.finite.likelihood import has_likelihood, no_likelihood
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Event, Parameter, add
from mce.language.expression.trees import components
from mce.language.lowering.rows import as_fraction, bounds_of
from mce.language.statements.amounts import over, plus, times
from mce.language.statements.combinations import Statistic
from mce.language.statements.constraints import Comparison
from mce.language.statements.margins import Margin
from mce.language.statements.statistics import E
from mce.language.usage_errors import brief
from mce.parameters.dependence import without_named_mean
from mce.parameters.descent import noise
from mce.parameters.level_sets import crossing, farthest_crossing
from mce.parameters.minimising import minimum
from mce.parameters.profile import Profile
from mce.parameters.reweighting import mean_interval
from mce.results.solution import Solution

_TARGET = "value of the bounded statistic"
# A parameter with a smaller share of a flat direction takes no part in it.
_SHARE = 1e-3


def interval(model: Model, params: Params, names: Sequence[str], level: Any) -> tuple[float, float]:
    """The profile empirical-likelihood interval of the first of the names."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    if not has_likelihood(model):
        raise no_likelihood()
    rise = NormalDist().inv_cdf((1 - float(level)) / 2) ** 2 / 2
    ends = mean_interval(model, params, names[0], rise) if len(names) == 1 else None
    return ends or _profiled(model, params, names, rise)


def _profiled(
    model: Model, params: Params, names: Sequence[str], rise: float
) -> tuple[float, float]:
    profile = Profile(model, params, names)
    centre, flat = minimum(profile)
    for name in names[1:] if profile.singular else ():
        # On two values the mean fixes the variance, so neither can move alone.
        if (unnamed := without_named_mean(model, name)) is not None:
            return _profiled(unnamed[0], params, [each for each in names if each != name], rise)
    shares = np.abs(flat) * np.sqrt(profile.hessian.diagonal())
    is_lost = len(names) > 1 and profile.singular > len(centre.solution._fit.dependent)
    if is_lost or (shares[:, 0] > _SHARE * shares.max(axis=1)).any():
        raise SolverError(
            f"The statements do not identify {names[0]}, at least within the precision of "
            "float64. If a variable is far from 0 for its spread, subtract its mean."
        )
    height = centre.value + rise / centre.solution._ground.size
    lo, hi = (farthest_crossing(profile, centre, height, side) for side in (-1, 1))
    return lo, hi


def bounds_within(
    model: Model, params: Params, statistic: Statistic, within: Any
) -> tuple[Any, Any]:
    """A statistic's range over the distributions that meet the statements near the prior.

    The least divergence at each value of the statistic falls to one minimum and rises again, so
    each end is where it reaches `within`, or else the end of the statistic's whole range.
    """
    if not (isinstance(within, Real) and 0 <= float(within) < np.inf):
        raise InputError(f"within is a divergence, so it must be 0 or more and finite: {within!r}.")
    model = model.stating([each for each in model.constraints if each.sd is None])
    backend, linear = backend_for(model), model.linear_form(statistic)
    as_fraction(linear)
    if backend.prior_measure(model, params) is None:
        raise InputError(
            "within is a divergence from the prior, and this problem has no proper one."
        )
    nearest = backend.solve(model, params, "newton", "CLARABEL")
    if nearest.divergence > float(within) + nearest.certificate.limit.value:
        raise InfeasibleError(
            f"No distribution meets the statements within {within:.6g} of the prior: the nearest "
            f"is at {nearest.divergence:.6g}.",
            [each.position for each in model.statements],
        )
    ends = [
        _range(model, params, each, nearest, float(within) - nearest.divergence)
        for each in _components(linear)
    ]
    return tuple(np.array(ends).T) if linear.width else ends[0]


def _components(statistic: Statistic) -> list[Statistic]:
    feature = add(*[times(weight, term.operands[0]) for weight, term in statistic.terms])
    return [
        E(each, statistic.terms[0][1].given) for each in components(plus(feature, statistic.offset))
    ]


def _range(
    model: Model, params: Params, statistic: Any, nearest: Solution, room: float
) -> tuple[float, float]:
    profile = Profile(
        model.stating([*model.constraints, statistic == Parameter(_TARGET)]), params, [_TARGET]
    )
    value = float(nearest.evaluate(statistic))
    if not np.isfinite(value):
        raise InputError(f"{brief(statistic)} has no finite value at the solution to move from.")
    centre = profile.at(np.array([value]))
    if centre is None:
        raise profile.failure or InputError("The divergence is infinite under these statements.")
    if not model.space.is_continuous:
        limits = finite_backend_for(model).bounds(model, params, statistic)
    elif len(centre.solution._fit.dependent) > len(nearest._fit.dependent):
        limits = value, value
    else:
        limits = _stated_limits(model, params, statistic)
    if limits[0] == limits[1] or room <= noise(centre) / 100:
        return value, value
    ends = []
    for side, limit in zip((-1, 1), limits):
        extreme = profile.solved(np.array([limit])) if np.isfinite(limit) else None
        if extreme is not None and extreme._objective <= centre.value + room:
            ends.append(float(limit))
        else:
            profile.restart(centre)
            ends.append(float(crossing(profile, centre, centre.value + room, side)[0]))
    return ends[0], ends[1]


def _stated_limits(model: Model, params: Params, statistic: Any) -> tuple[float, float]:
    """What an event's range, and the statements about this very statistic, allow."""
    lo, hi = (0.0, 1.0) if isinstance(statistic.operands[0], Event) else (-np.inf, np.inf)
    for stated in model.constraints:
        if isinstance(stated, Comparison) and not isinstance(stated.statistic, Margin):
            (weight, term), *more = stated.statistic.terms
            if not more and term.kind in ("E", "P") and _subject(term) == _subject(statistic):
                ends = [evaluate_constant(over(e, weight), params) for e in bounds_of(stated)[:2]]
                lo, hi = max(lo, min(ends)), min(hi, max(ends))
    return lo, hi


def _subject(mean: Any) -> Any:
    return mean.operands[0].key, None if mean.given is None else mean.given.key
