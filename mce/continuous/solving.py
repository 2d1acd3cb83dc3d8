"""Solve a continuous model, compare the engines on its rule, and report in the user's units."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params
from mce.compiling.pieces import pieces_of
from mce.continuous.certificate import Optimum
from mce.continuous.comparison import by_conic_engine, compare_engines, exported
from mce.continuous.diagnosis import Diagnosis
from mce.continuous.driver import Stall, Start, first_rule, optimum
from mce.continuous.marginal_diagnosis import MarginalDiagnosis
from mce.continuous.objective import objective_of, reported_divergence
from mce.continuous.solution import ContinuousSolution
from mce.continuous.system import System, Table, tabulate
from mce.continuous.translation import system_of, validate
from mce.errors import SolverError
from mce.language.expression.nodes import Event
from mce.quadrature.base_rule import Rule
from mce.results.fit import Certificate, Fit


def solve(
    model: Model, params: Params, method: str, solver: str, start: ContinuousSolution | None = None
) -> ContinuousSolution:
    """`start` is a solution of the same model for other parameters."""
    with np.errstate(all="ignore"):
        prior = None if start is None else start._prior_for(model, params)
        system = system_of(model, params, prior)
        found = _optimum(model, system, None if start is None else start._start)
        agreement, note = None, f'method="{method}"'
        if method == "conic":
            found = by_conic_engine(found, solver)
        elif method != "newton":
            agreement, note = compare_engines(found, solver, method == "both")
        engine = "conic" if method == "conic" else "newton"
        return report(model, params, system, found, engine, agreement, note)


def _optimum(model: Model, system: System, start: Start | None = None) -> Optimum:
    if len(system.domain.names) > 2 and not system.domain.levels:
        from mce.continuous.independent import parts_of, product_optimum
        from mce.continuous.quadratic import quadratic_optimum

        if (normal := quadratic_optimum(model, system)) is not None:
            return normal
        if parts := parts_of(system):
            return product_optimum(system, parts, partial(_optimum, model))
    rule = first_rule(system, None if start is None else start.rule)
    table = _checked_table(model, system, rule)
    kind: Any = MarginalDiagnosis if system.domain.marginals else Diagnosis
    diagnosis = kind(model, system, rule)
    diagnosis.screen()
    found, first = None, Start(np.zeros(len(system.features)), rule, table)
    if not system.domain.marginals and _rules_out_an_event(system):
        found = _ask(diagnosis, Stall(system, "boundary", False, rule, first.theta))
    if start is not None and found is None:
        with suppress(SolverError):  # a verdict never rests on a borrowed start
            found = optimum(system, Start(start.theta, rule, table), _stop)
        first = Start(first.theta)
    found = found or optimum(system, first, partial(_ask, diagnosis))
    return found if system.domain.marginals else diagnosis.confirm(found)


def _rules_out_an_event(system: System) -> bool:
    """Whether a probability must be 0 or 1. Far in a tail, the solve would not notice that."""
    rows = zip(system.features, system.lower, system.upper, system.sd)
    return system.divergence.rescales and any(
        isinstance(feature, Event) and (upper == 0 or lower == 1) and not sd
        for feature, lower, upper, sd in rows
    )


def _checked_table(model: Model, system: System, rule: Rule) -> Table | None:
    """The first table. Unless it shows every feature to be finite, the statements are validated."""
    table = None
    with suppress(SolverError):  # validation may have a better reason
        table = tabulate(system, rule)
    is_whole = table is not None and len(table.places) == len(rule.log_weights)
    if not (is_whole and isinstance(system.rows, slice)) or set(system.conditions) - {None}:
        validate(model, system, rule)
    return table


def _ask(diagnosis: Diagnosis, stall: Stall) -> Optimum | None:
    """A diagnosis may fail on a problem that it derives, while the solve itself can go on."""
    try:
        return diagnosis(stall)
    except SolverError:
        if stall.final:
            raise
    return None


def _stop(stall: Stall) -> None:
    raise SolverError("The start does not suit this problem.")


def report(
    model: Model,
    params: Params,
    system: System,
    found: Optimum,
    engine: str = "newton",
    agreement: float | None = None,
    note: str = "",
) -> ContinuousSolution:
    """The solution that a user sees, from the certified optimum of the model's system."""
    density = found.density
    density.params = params
    figures = found.residual, found.gap, agreement, engine, note, found.quadrature, found.limit
    certificate = Certificate(*figures, density.sampled_points or None)
    binding = system.binding(found.theta, found.means + system.targets, found.sizes)
    objective = objective_of(system, found)
    fit = Fit(
        pieces_of(model.statements),
        found.weights,
        np.concatenate([[True], binding]),
        float(reported_divergence(model, params, system, objective)),
        certificate,
        dependent=found.dependent + 1,
        forcing=found.forcing.nonzero()[0] + 1,
    )
    if len(fit.forcing):
        fit.remarks.append(
            "The statements force the density to 0 on part of the region, which no finite "
            "multipliers can do. Those shown hold on the rest."
        )
    if system.divergence.has_pole and found.system.prior is not system.prior:
        fit.remarks.append(
            "Some mass lies where the prior is 0, which the formula cannot express. It is spread "
            "evenly there; other ways to spread it are as good."
        )
    if system.domain.marginals:
        fit.remarks.append(
            "The factor in each variable is the one that gives it its stated marginal."
        )
    start = Start(found.theta, found.rule)
    solution = ContinuousSolution(model, params, fit, density, start, objective)
    if system.proper_prior is not None:
        solution._prior = system.proper_prior
    return solution


def to_cvxpy(model: Model, params: Params) -> Any:
    from mce.solvers import conic

    with np.errstate(all="ignore"):
        rule = exported(_optimum(model, system_of(model, params)))
    return conic.textbook(*rule, entropy=model.prior is None and model.direction.rescales)
