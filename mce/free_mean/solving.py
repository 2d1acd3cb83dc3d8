"""From statements about free variances to the linear problem that has the same optimum."""

from __future__ import annotations

from typing import NoReturn

from mce.compiling.model import Params
from mce.compiling.naming import conflict_text
from mce.errors import Error, InfeasibleError, NotAttainedError, SolverError, UnboundedError
from mce.free_mean.floors import Solver, under_floors
from mce.free_mean.search import MeanSearch
from mce.free_mean.variances import Mean, Variances
from mce.language.evaluation.values import evaluate_constant
from mce.language.lowering.free_variance import searched_means
from mce.language.statements.queries import Measure
from mce.language.statements.statistics import E
from mce.proof.conflict import NOT_MINIMAL, minimal_conflict
from mce.results.duals import optimal_value
from mce.results.solution import Solution

_ONLY_LOCAL = "This optimum is only known to be local: not every other value could be ruled out."


def optimum(
    solve: Solver, variances: Variances, params: Params, prior: Measure | None
) -> tuple[Solution, MeanSearch | None]:
    """A solution under linear statements that meets the stated ones, and any search for it.

    The floors alone are convex. If their optimum breaks a ceiling, that mean is searched for.
    """
    values, parts = {**params, **variances.centres(prior, params)}, list(variances.parts.values())
    floored = [part for part in parts if part.bound(ceiling=False) is not None]
    floors = list(dict.fromkeys(mean for part in floored for mean in variances.means_of(part)))
    searched = [variances.means[key] for key in searched_means(parts)]
    failure: Error | None = None
    try:
        solution = _under_floors(solve, variances, values, floors)
        if variances.hold_in(solution) and variances.hold_in(solution, "ceiling"):
            return solution, None
        values |= variances.centres(solution._measure(), params)
    except (UnboundedError, NotAttainedError, SolverError) as error:
        failure = error
    if not searched:
        raise failure or SolverError("No mean could be found that suits the floor. State it.")
    (mean,) = searched
    search = MeanSearch(solve, variances, mean, [m for m in floors if m is not mean], values)
    search.run()
    if search.best is None or search.best.solution is None:
        if search.is_global:
            raise InfeasibleError("", sorted(search.conflict))
        raise SolverError(f"No mean of {mean.feature} was found that suits the statements.")
    if not variances.hold_in(search.best.solution):
        raise failure or SolverError(
            "A floor and a ceiling on the variance both bind, and no optimum was found that meets "
            f"both. State E({mean.feature}) == m, and solve with free=['m']."
        )
    return search.best.solution, search


def remarks(search: MeanSearch) -> list[str]:
    name = str(E(search.mean.feature, search.mean.condition))
    assert search.best is not None
    verdict = "No other value is better." if search.is_global else _ONLY_LOCAL
    found = [f"{name} is free, and is {search.best.centre:.8g} here. {verdict}"]
    if search.tie is not None:
        found.append(f"The optimum is not unique: {name} == {search.tie.centre:.8g} is as good.")
    return found


def _under_floors(
    solve: Solver, variances: Variances, values: Params, floors: list[Mean]
) -> Solution:
    """First without the floors, which may hold already, as under an infinite variance."""
    idle = variances.stating(lambda part: part.about(0.0, floor=False, ceiling=False))
    try:
        solution = solve(idle, values, None)
    except (UnboundedError, NotAttainedError):
        if not floors:
            raise
    else:
        if variances.violation(solution, "floor") == 0:
            return solution
        values = {**values, **variances.centres(solution._measure(), values)}
    model = variances.stating(lambda part: part.about(variances.centre(part), ceiling=False))
    try:
        return under_floors(solve, model, values, floors)
    except NotAttainedError as error:
        if error.escaping:  # that happens about every centre, whereas an atom may depend on it
            raise
        raise SolverError(f"No optimum was found. At one value of the mean: {error}") from None


def is_as_good(other: Solution, solution: Solution) -> bool:
    best = optimal_value(solution)
    return optimal_value(other) <= best + solution.certificate.limit.value * max(abs(best), 1)


def refuse(solve: Solver, variances: Variances, params: Params, clash: list[int]) -> NoReturn:
    """Raise the InfeasibleError for a minimal part of statements that are known to clash."""
    model, is_minimal = variances.model, True

    def oracle(positions: set[int]) -> list[int] | None:
        nonlocal is_minimal
        order = sorted(positions)
        try:
            part = Variances(model.stating([model.constraints[at] for at in order]))
            optimum(solve, part, params, None) if part.parts else solve(part.model, params, None)
        except InfeasibleError as error:
            return [order[at] for at in error.conflict]
        except (UnboundedError, NotAttainedError):
            pass
        except Error:
            is_minimal = False
        return None

    needs = {statement.position: statement.needs for statement in model.statements}
    conflict = minimal_conflict(clash, oracle, needs)
    lines = [
        conflict_text(model.constraints, conflict),
        *_variance_limit(variances, params, conflict),
    ]
    lines += [NOT_MINIMAL] * (not is_minimal)
    raise InfeasibleError("\n".join(lines), conflict) from None


def _variance_limit(variances: Variances, params: Params, conflict: list[int]) -> list[str]:
    part = variances.parts.get(conflict[0])
    if len(conflict) > 1 or part is None or part.feature.width or part.rest is not None:
        return []
    if (ends := variances.extremes(variances.means_of(part)[0], params)) is None:
        return []
    lo, hi = ends
    floor = part.bound(ceiling=False)
    if floor is None or evaluate_constant(floor, params) / part.weight <= (hi - lo) ** 2 / 4:
        return []
    return [f"On these outcomes, Var({part.feature}) is at most {(hi - lo) ** 2 / 4:.10g}."]
