"""Completing a claim: its unknown constants, and the prior that a solution's formula calls q."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params
from mce.errors import InputError, suggestion
from mce.language.expression.functions import apply, exp
from mce.language.expression.nodes import Constant, Expression, Parameter, Variable
from mce.language.expression.structure import walk
from mce.language.expression.trees import substitute
from mce.language.text.resolving import parse_expression
from mce.program.arrays import Array
from mce.results.formula import Formula
from mce.results.solution import Solution
from mce.spaces import Sample
from mce.spaces.functions import arguments_of, required_arguments, with_params
from mce.spaces.priors import log_weights, values_on

_DRAWS = 200
_STARTS, _SHAPE_STARTS = 60, 8
# A fit with this root mean square error in the log density has found the solution.
_EXACT = 1e-9
# The residual at constants for which the claim is undefined, or its logarithm is.
_FAR = 1e3


def constant_names(model: Model, claim: Any, free: Any) -> list[str]:
    """The checked names of a claim's unknown constants."""
    listed = list(free) if isinstance(free, list | tuple | set | frozenset) else [free]
    names = list(dict.fromkeys(n.name if isinstance(n, Parameter) else n for n in listed))
    if not names:
        return []
    own: Any = required_arguments(claim) if callable(claim) else ()
    if isinstance(claim, str | Expression):
        own = parse_expression(claim, model.space.names).parameters
    for name in names:
        if not isinstance(name, str) or name not in own or name in model.space.names:
            raise InputError(f"The claim has no constant {name!r}.{suggestion(name, own)}")
        if name in model.parameters():
            raise InputError(
                f"{name!r} is a parameter of the problem, so check cannot fit it. Give the claim's "
                "constant another name."
            )
    return names


def fit_constants(
    claim: Any, params: Params, names: Sequence[str], solution: Solution
) -> dict[str, float]:
    """The constants that bring the claim nearest to the solution, from any start in `params`.

    If none make it the solution, but some make it a multiple of that, the result is those.
    """
    from scipy.optimize import least_squares

    space, logs, weights = _points(solution)

    def residuals(measure: Callable[[Any, Params], Array]) -> Callable[[Array], Array]:
        def at(values: Array) -> Array:
            given = {**params, **dict(zip(names, values.tolist()))}
            with suppress(InputError):
                found = measure(with_params(claim, given) if callable(claim) else claim, given)
                return weights * np.clip(np.nan_to_num(found, nan=_FAR), -(_FAR**4), _FAR**4)
            return weights * _FAR**4

        return at

    # Logarithms see a claim however far off its scale is; ratios allow zeros and negative values.
    by_logs = residuals(lambda c, given: log_weights(space, c, given, what="claim") - logs)
    by_ratios = residuals(
        lambda c, given: np.arcsinh(values_on(space, c, given, "claim") * np.exp(-logs) - 1)
    )

    def by_shape(values: Array) -> Array:
        """The first unknown is the logarithm of a factor on the claim."""
        return by_logs(values[1:]) + weights * values[0]

    def fit(objective: Callable[[Array], Array], start: Array) -> Array:
        options = {"xtol": 1e-15, "ftol": 1e-12, "gtol": None, "max_nfev": 60}
        return least_squares(objective, start, x_scale="jac", **options).x

    best, least = np.ones(len(names)), np.inf
    with np.errstate(all="ignore"):
        for start in _starts(names, params, solution, space):
            found = fit(by_logs if np.abs(by_logs(start)).max() < _FAR**3 else by_ratios, start)
            if (error := float(np.linalg.norm(by_ratios(found)))) < least:
                best, least = found, error
            if least < _EXACT:
                return dict(zip(names, best.tolist()))
        for start in (best, *islice(_starts(names, params, solution, space), _SHAPE_STARTS)):
            found = fit(by_shape, np.append(0.0, start))
            if np.linalg.norm(by_shape(found)) < _EXACT and abs(found[0]) < _FAR / 2:
                return dict(zip(names, found[1:].tolist()))
    return dict(zip(names, best.tolist()))


def _points(solution: Any) -> tuple[Any, Array, Array]:
    """Where to compare: a space, the solution's logarithms on it, and weights of unit norm."""
    space = solution.space
    if space.is_continuous:
        columns = np.reshape(solution.sample(_DRAWS, rng=0), (_DRAWS, -1)).T
        logs = solution.logpdf(*columns)
        kept = np.isfinite(logs)
        table = {name: column[kept].tolist() for name, column in zip(space.names, columns)}
        return Sample(table), logs[kept], np.full(kept.sum(), kept.sum() ** -0.5)
    mask = space.mask(solution.params)
    p = np.ravel(solution.p)[... if mask is None else mask]
    return space, np.log(np.maximum(p, 1e-12 * p.max())), np.sqrt(p)


def _starts(names: Sequence[str], params: Params, solution: Any, space: Any) -> Iterator[Array]:
    """The given values or 1, and then draws from the numbers that the solution is made of."""
    yield np.array([params.get(name, 1.0) for name in names], dtype=float)
    numbers = [1.0, 2.0, solution.intercept, np.exp(solution.intercept), *solution.multipliers[:8]]
    for name in space.names[:4]:
        if space.labels(name) is None:
            values = space.column(name)
            numbers += [np.median(values), np.std(values), np.var(values)]
    for statement in solution._model.statements[:8]:
        feature: Expression = getattr(statement.parts[0], "feature", Constant(1.0))
        numbers += [
            n.detail for n in walk(feature) if n.op == "constant" and type(n.detail) is float
        ]
    pool = np.array([n for n in numbers if np.isfinite(n) and 1e-100 < abs(n) < 1e100])
    pool = np.concatenate([pool, np.abs(pool), np.abs(pool), -pool, 1 / np.abs(pool)])
    yield from np.random.default_rng(0).choice(pool, (_STARTS, len(names)))


def with_prior(claim: Any, solution: Any) -> Any:
    """A solution's formula, or text that calls the prior q, as a claim that stands alone."""
    model, params, space = solution._model, solution.params, solution.space
    closed = claim.closed_form if isinstance(claim, Formula) else None
    if closed is not None:
        ratio, prior, support = closed.ratio(), closed.prior, closed.support
    elif isinstance(claim, str) and "q" in claim and "q" not in params and model.prior is not None:
        whole = parse_expression(claim, space.names)
        if not _is_multiple_of_q(whole):
            return claim
        ratio, prior, support = substitute(whole, {"q": 1.0}), None, None
    else:
        return claim
    if space.is_continuous:
        whole = ratio * (_continuous_prior(solution) if prior is None else prior)
        return whole if support is None else support * whole
    if prior is not None and support is None:
        return prior * ratio
    mask = space.mask(params)
    values = np.zeros(space.size)
    values[... if mask is None else mask] = values_on(
        space, ratio * (1.0 if prior is None else prior), params, "claim"
    )
    values *= np.ravel(solution.prior) if prior is None else 1.0
    return values if support is None else values * np.ravel(support)


def _is_multiple_of_q(e: Expression) -> bool:
    if e.op in ("mul", "div"):
        holders = [arg for arg in e.args if "q" in arg.parameters]
        allowed = e.op == "mul" or "q" not in e.args[1].parameters
        return allowed and len(holders) == 1 and _is_multiple_of_q(holders[0])
    return e.op == "parameter" and e.detail == "q"


def _continuous_prior(solution: Any) -> Expression:
    measure, source, names = solution._prior_measure(), solution._model.prior, solution.space.names
    scale = exp(0.0 if measure is None else -measure.log_mass)
    if isinstance(source, str | Expression | int | float):
        return scale * parse_expression(source, names)
    if measure is not None:
        return scale * measure.expression
    return apply(source, *map(Variable, arguments_of(source, names)))
