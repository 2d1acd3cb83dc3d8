"""Judging a claimed solution against the certified one."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from mce.backends import local_backend_for
from mce.compiling.model import Model, Params, batch_size, members_of, params_text
from mce.constants import constant_names, fit_constants, with_prior
from mce.engines import THOROUGH
from mce.errors import Error, InputError, SolverError
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Cells, Row, Statement
from mce.language.statements.densities import distribution_text
from mce.language.statements.queries import Measure
from mce.language.usage_errors import brief
from mce.program.arrays import LAST_BITS, Array
from mce.program.divergences import FORWARD, REVERSE
from mce.results.lines import Line, lines_of
from mce.results.solution import Solution
from mce.results.verdict import ClaimFacts, FamilyVerdict, Verdict
from mce.spaces.functions import is_distribution, with_params


def check(
    model: Model, claim: Any, params: Params, tol: float, free: Any = ()
) -> Verdict | FamilyVerdict:
    if not (isinstance(tol, Real) and 0 < float(tol) < 1):
        raise InputError(f"tol must lie between 0 and 1, not {tol!r}.")
    count, names = batch_size(params), constant_names(model, claim, free)
    if count is None:
        return _check_one(model, claim, params, tol, THOROUGH, names)
    members: list[Params] = [members_of(params, member) for member in range(count)]
    verdicts = []
    for values in members:
        try:
            verdicts.append(_check_one(model, claim, values, tol, "newton", names))
        except Error as error:
            error.args = (f"At {params_text(values)}: {error}",)
            raise
    return FamilyVerdict(members, verdicts)


def _check_one(
    model: Model, claim: Any, params: Params, tol: float, method: str, free: list[str]
) -> Verdict:
    backend = local_backend_for(model)
    method = method if model.is_linear else "auto"
    solution = backend.solve(model, params, method, "CLARABEL")
    described, claim = _described(claim), with_prior(claim, solution)
    fitted = fit_constants(claim, params, free, solution) if free else {}
    params = {**params, **fitted}
    claim = with_params(claim, params) if callable(claim) else claim
    facts: ClaimFacts = backend.measure_claim(model, claim, params, solution)
    lines, excess = [], np.nan
    if facts.measure is not None:
        for statement in model.statements:
            lines += _judged(statement, solution._scope, params, facts, tol)
        penalties = [_penalty(model, params, each) for each in (facts.measure, solution._measure())]
        with np.errstate(invalid="ignore"):
            excess = np.float64(facts.objective) - solution._objective + penalties[0] - penalties[1]
    statuses = {line.status for line in lines}
    meets_all = facts.measure is not None and statuses <= {"holds", "soft"}
    is_near = facts.distance <= tol
    failures = {
        "negative": facts.negative is not None,
        "mass": not abs(facts.mass - 1) <= tol,
        "constraint": "fails" in statuses,
        "not_optimal": not (is_near or (meets_all and facts.is_optimal(tol))),
    }
    reason = next((name for name, failed in failures.items() if failed), None)
    if reason is None and not meets_all:
        line = next(line for line in lines if line.status == "unknown")
        raise SolverError(
            f"The claim is within {tol:g} of the optimum, but {line.statistic} could not be "
            "integrated accurately under it, so it can be neither accepted nor rejected."
        )
    verdict = Verdict(
        reason, facts.mass, facts.distance, float(excess), lines, solution, described, tol
    )
    verdict.negative, verdict.fitted = facts.negative, fitted
    if facts.distance > tol and failures["not_optimal"] and not failures["constraint"]:
        verdict.solves_other_direction = _solves_other_direction(model, claim, params, tol)
    return verdict


def _described(claim: Any) -> str:
    if isinstance(claim, str | Expression):
        return brief(" ".join(str(claim).split()), 300)
    if isinstance(claim, list | tuple | np.ndarray):
        with suppress(ValueError):  # a ragged list is refused when it is measured
            return brief(np.array2string(np.ravel(claim), precision=6, threshold=8, separator=", "))
    if is_distribution(claim) and not isinstance(claim, Solution):
        return brief(distribution_text(claim))
    name = getattr(claim, "__name__", None)
    return f"the given {type(claim).__name__}" if name is None else f"{name}(...)"


def _solves_other_direction(model: Model, claim: Any, params: Params, tol: float) -> bool:
    if model.direction not in (FORWARD, REVERSE):
        return False
    other = replace(model, direction=REVERSE if model.direction is FORWARD else FORWARD)
    backend = local_backend_for(other)
    try:
        solution = backend.solve(other, params, "newton" if other.is_linear else "auto", "CLARABEL")
        return bool(backend.measure_claim(other, claim, params, solution).distance <= tol)
    except Error:  # the other direction may well have no solution
        return False


def _judged(
    statement: Statement, scope: Any, params: Params, facts: ClaimFacts, tol: float
) -> list[Line]:
    assert facts.measure is not None
    lines = list(lines_of(statement, scope, params, facts.measure))
    residual = np.full(len(lines), facts.violations.get(statement.position, 0.0))
    for part in statement.parts:
        if isinstance(part, Row | Cells) and part.sd is None:
            try:
                residual = np.maximum(residual, np.ravel(_residual(part, params, facts.measure)))
            except SolverError:  # that is no fault of the claim
                residual = np.where(residual > tol, residual, np.nan)
    for line, size in zip(lines, residual):
        line.status = "holds" if size <= tol else "fails" if size > tol else "unknown"
        if statement.constraint.sd is not None:
            line.status = "soft"
    return lines


def _mean(part: Row | Cells, measure: Measure) -> Any:
    if isinstance(part, Cells):
        return measure.table(part.names)
    return measure.expect(part.feature)


def _residual(part: Row | Cells, params: Params, measure: Measure) -> Array:
    """The violation relative to Σp|f − b|, as in a solution's certificate."""
    if isinstance(part, Row) and part.condition is not None and hasattr(measure, "rescaled_to"):
        measure = measure.rescaled_to(part.condition)  # its probability may be too small for floats
    lower, upper = (evaluate_constant(end, params) for end in (part.lower, part.upper))
    value = _mean(part, measure)
    unmet = isinstance(part, Row) and part.condition is not None
    if not np.isfinite(value).all() or (unmet and not measure.expect(part.condition) > 0):  # type: ignore[union-attr,arg-type]
        return np.full(np.shape(value), np.inf)
    target = np.clip(value, lower, upper)
    violation = np.maximum(np.abs(value - target) - LAST_BITS * np.abs(target), 0)
    if not violation.any():
        return violation
    if isinstance(part, Cells):
        spread = value * np.abs(1 - target) + (1 - value) * np.abs(target)
    elif hasattr(measure, "spread"):  # it could not follow the kink of an absolute value
        spread = measure.spread(part.feature - target)
    else:
        spread = measure.expect(abs(part.feature - target))
    return np.where(spread < np.inf, violation / np.maximum(spread, 1e-300), np.inf)


def _penalty(model: Model, params: Params, measure: Measure) -> float:
    """What the soft statements add to the divergence."""
    total = 0.0
    for part in (part for statement in model.statements for part in statement.parts):
        if isinstance(part, Row | Cells) and part.sd is not None:
            try:
                miss = _mean(part, measure) - evaluate_constant(part.lower, params)
            except SolverError:  # the verdict does not rest on it
                return np.nan
            total += float(np.sum((miss / evaluate_constant(part.sd, params)) ** 2)) / 2
    return total
