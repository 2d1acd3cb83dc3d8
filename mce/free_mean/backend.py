"""Any back end, for models with free means."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from mce.compiling.model import Model, Params
from mce.errors import Error, InfeasibleError, SolverError
from mce.free_mean.solving import is_as_good, optimum, refuse, remarks
from mce.free_mean.variances import Variances
from mce.proof.pass_rule import limit_needed
from mce.results.solution import Solution
from mce.results.verdict import ClaimFacts


class WithFreeMeans:
    """Finds the means, and leaves the linear problem at those to the space's own back end."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend

    def prior_measure(self, model: Model, params: Params) -> Any:
        return self._backend.prior_measure(model, params)

    def solve(
        self, model: Model, params: Params, method: str, solver: str, start: Any = None
    ) -> Solution:
        variances = Variances(model)
        found, search = self._optimum(variances, params, solver)
        centres = variances.optimal_centres(found)
        linear = variances.linear_model(found._measure(), params, centres)
        solution = self._backend.solve(linear, params, method, solver)
        certificate = solution.certificate
        misses = variances.violation(solution), variances.soft_excess(solution, centres)
        residual = max(certificate.residual, *misses)
        limit = max(certificate.limit, found.certificate.limit)
        if not (residual <= limit.value and is_as_good(solution, found)):
            raise SolverError(
                f"The variance misses its bound by {residual:.1e} at the best mean that was found. "
                "State the mean."
            )
        limit = limit_needed(residual, certificate.gap, limit)
        solution._revise(certificate=replace(certificate, residual=residual, limit=limit))
        if search is not None:
            solution._revise(
                remarks=solution._fit.remarks + remarks(search),
                is_global=search.is_global,
                is_unique=search.tie is None,
            )
        return solution

    def _optimum(self, variances: Variances, params: Params, solver: str) -> Any:
        def solve(model: Model, values: Params, start: Any) -> Solution:
            return self._backend.solve(model, values, model.quickest_method, solver, start)

        prior = self._backend.prior_measure(variances.model, params)
        try:
            return optimum(solve, variances, params, prior)
        except InfeasibleError as error:
            refuse(solve, variances, params, error.conflict)

    def measure_claim(self, model: Model, claim: Any, params: Params, solution: Any) -> ClaimFacts:
        """A claim may be another optimum that is as good, and is then compared with that one."""
        variances = Variances(model)
        facts = self._backend.measure_claim(solution._model, claim, params, solution)
        if facts.measure is None:
            return facts
        with suppress(Error):
            centres = variances.centres(facts.measure, params)
            linear = variances.linear_model(facts.measure, params, centres)
            other = self._backend.solve(linear, params, linear.quickest_method, "CLARABEL")
            if variances.hold_in(other) and is_as_good(other, solution):
                nearer = self._backend.measure_claim(linear, claim, params, other)
                facts = nearer if nearer.distance < facts.distance else facts
        found = variances.violations(facts.measure, params)
        return replace(facts, violations={**facts.violations, **found})

    def to_cvxpy(self, model: Model, params: Params) -> Any:
        """The linear program at the optimal means."""
        variances = Variances(model)
        found = self._optimum(variances, params, "CLARABEL")[0]
        linear = variances.linear_model(found._measure(), params, variances.optimal_centres(found))
        return self._backend.to_cvxpy(linear, params)
