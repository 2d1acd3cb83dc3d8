"""A first point of the free parameters at which the statements can hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mce.compiling.model import Model
from mce.errors import Error, InfeasibleError, InputError, SolverError
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Expression, Parameter, Variable
from mce.language.lowering.parts import Row
from mce.language.statements.constraints import Comparison
from mce.language.statements.margins import Margin
from mce.language.statements.queries import Measure, value_of
from mce.parameters.descent import descend
from mce.parameters.jumps import distances, least_squares
from mce.parameters.profile import Profile, Trial
from mce.program.arrays import Array

# The sd of the softened equalities in each round of the penalty method, in units of their spread.
_SOFTNESS = (1.0, 0.1, 1e-2, 1e-3)
# Relative steps of the differences in each round of a fit. Long ones see across a flat stretch.
_DIFFERENCES = (0.1, 1e-7)
_MOST_EVALUATIONS, _MOST_GUESSES = 100, 4


def first_trial(profile: Profile) -> Trial:
    """At the given values; or those that the prior fits best; or those a penalty method finds."""
    for point in _starts(profile):
        if (trial := profile.at(point)) is not None:
            return trial
        # A conflict among statements that no free parameter enters stands at all their values.
        if isinstance(failure := profile.failure, InfeasibleError):
            clashing = [profile.model.constraints[at] for at in failure.conflict]
            if replace(profile.model, constraints=clashing).parameters().isdisjoint(profile.names):
                raise failure
    if isinstance(profile.failure, InputError):
        raise profile.failure
    raise SolverError(
        "No values of the free parameters were found at which the statements hold with a finite "
        f"divergence. Give other starting values in params. At {profile.text(point)}: "
        f"{profile.failure or 'the divergence is infinite.'}"
    )


def _starts(profile: Profile) -> Iterator[Array]:
    given = np.array([profile.params.get(name, np.nan) for name in profile.names])
    if np.isfinite(given).any():
        yield next(_fitted_to_prior(profile, given)) if np.isnan(given).any() else given
    fits = _fitted_to_prior(profile, np.full(len(given), np.nan))
    yield (point := next(fits))
    yield from fits
    for softness in _SOFTNESS:
        with suppress(Error):
            soft = Profile(_softened(profile, point, softness), profile.params, profile.names)
            if (trial := soft.at(point)) is not None:
                soft.restart(trial)
                yield (point := descend(soft, trial, enough=1e-6).point)


def _comparisons(model: Model) -> list[Comparison]:
    stated = (each for each in model.constraints if isinstance(each, Comparison))
    return [each for each in stated if not isinstance(each.statistic, Margin)]


def _fitted_to_prior(profile: Profile, given: Array) -> Iterator[Array]:
    """Values at which the prior comes nearest to the statements, where `given` is nan."""
    point, unknown = np.where(np.isnan(given), 1.0, given), np.isnan(given)
    if (prior := profile.prior(point)) is None:
        yield point
        return
    if (moving := unknown & profile.dependence.is_stepwise).any():
        # Each jump starts in the midst of the outcomes, as a quantile does at the mean.
        distance, gradient = distances(profile, point)
        point[moving] -= least_squares(gradient[:, moving], distance)
    for stated in _comparisons(profile.model):  # a parameter that is a whole target is read off
        for target in (stated.lower, stated.upper):
            if isinstance(target, Parameter) and target.name in profile.names:
                index = profile.names.index(target.name)
                if unknown[index] and _is_fixed(stated, profile):
                    value = np.mean(value_of(stated.statistic, prior, profile.values(point)))
                    point[index], unknown[index] = value if np.isfinite(value) else 1.0, False
    unknown &= ~profile.dependence.is_stepwise
    yield from _least_misses(profile, prior, point, unknown) if unknown.any() else [point]


def _is_fixed(stated: Comparison, profile: Profile) -> bool:
    """Whether the statistic's value under the prior is the same at all free parameters."""
    parts: list[Any] = [
        part for _, term in stated.statistic.terms for part in (*term.expressions, term.given)
    ]
    parts += [weight for weight, _ in stated.statistic.terms]
    used = set().union(*[getattr(part, "parameters", ()) for part in parts])
    return used.isdisjoint(profile.names) and not profile.dependence.in_prior.any()


def _least_misses(
    profile: Profile, prior: Measure, point: Array, unknown: Array
) -> Iterator[Array]:
    """Least squares on what the prior misses the statements by, from a few guesses, best first."""

    @np.errstate(all="ignore")
    def misses(values: Any, sizes: Any = 1.0) -> Array:
        point[unknown] = values
        params, found = profile.values(point), [np.zeros(1)]
        with suppress(Error):
            if (measure := profile.prior(point)) is not None:
                for stated in _comparisons(profile.model):
                    value = value_of(stated.statistic, measure, params)
                    ends = (evaluate_constant(end, params) for end in (stated.lower, stated.upper))
                    found.append(np.ravel(value - np.clip(value, *ends)))
                return np.concatenate(found) / sizes
        return np.nan * np.atleast_1d(sizes)

    means = _locations(profile, prior)
    guesses = [np.full(unknown.sum(), x) for x in (1.0, 0.0, 0.5, *means)]
    guesses.sort(key=lambda guess: np.nan_to_num(np.abs(misses(guess)).sum(), nan=np.inf))
    rates = [np.full(unknown.sum(), 1 / x) for x in means[:1] if x]
    for guess in (*guesses[:_MOST_GUESSES], *rates):
        point[unknown] = _fitted(misses, guess)
        if guess is guesses[0] or np.isfinite(misses(point[unknown])).all():
            yield point.copy()


@np.errstate(all="ignore")
def _fitted(misses: Callable[..., Array], best: Array) -> Array:
    from scipy import optimize

    for step in _DIFFERENCES:
        # A statement's unit is its miss, and what a change of the parameters by a tenth adds.
        first, shifts = misses(best), np.diag(np.where(best, best, 1) / 10)
        sizes = np.abs(first) + sum(np.nan_to_num(abs(misses(best + h) - first)) for h in shifts)
        options = {"gtol": None, "xtol": 1e-12, "max_nfev": _MOST_EVALUATIONS, "diff_step": step}
        with suppress(ValueError):  # the misses, or their differences, are not finite
            units = (np.where(sizes > 0, sizes, 1),)
            best = optimize.least_squares(misses, best, x_scale="jac", args=units, **options).x
    return best


def _locations(profile: Profile, prior: Measure) -> list[float]:
    """The prior means of the variables that share a statement with a parameter."""
    rows = [p for each in profile.model.statements for p in each.parts if isinstance(p, Row)]
    rows = [row for row in rows if row.feature.parameters or isinstance(row.lower, Expression)]
    names = {name for row in rows for name in row.feature.names}
    found = []
    for name in sorted(names)[:8]:
        with suppress(Error):
            found.append(float(prior.expect(Variable(name))))
    return [each for each in found if np.isfinite(each)]


def _softened(profile: Profile, point: Array, softness: float) -> Model:
    """The model with its hard equalities as penalties, so that every point is feasible."""
    model, prior = profile.model, profile.prior(point)

    def soft(part: Any) -> Any:
        if not (isinstance(part, Row) and part.lower is part.upper and part.sd is None):
            return part
        if prior is None:
            spread = np.abs(evaluate_constant(part.lower, profile.values(point)))
        else:
            spread = prior.expect(abs(part.feature - prior.expect(part.feature)))
        sd = softness * np.where(np.isfinite(spread) & (spread > 0), spread, 1.0)
        return replace(part, sd=sd if sd.ndim else float(sd))

    statements = [replace(each, parts=tuple(map(soft, each.parts))) for each in model.statements]
    return replace(model, statements=statements)
