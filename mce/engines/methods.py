"""Which engines each method runs."""

from __future__ import annotations

from collections.abc import Sequence

from mce.engines.answer import Answer
from mce.engines.by_conic import cross_check, solve_conic
from mce.engines.by_newton import solve_newton
from mce.errors import InputError, SolverError, suggestion
from mce.program import Program
from mce.program.arrays import Array
from mce.program.convex import ConvexSet

METHODS = ("auto", "both", "newton", "conic")
# The "auto" of `check`, `prove` and the command, whose users will wait for a second opinion.
THOROUGH = "thorough"
# The declared outcomes and coefficients up to which these methods add the conic engine. There it
# costs about 50 ms, and about two seconds.
_CROSS_CHECKED = {"auto": (1_000, 10_000), THOROUGH: (10_000, 100_000)}
# The same for the conic engine as a fallback, where the alternative is no answer.
_LAST_RESORT = (20_000, 500_000)


def check_method(method: str) -> None:
    if method not in METHODS and method != THOROUGH:
        raise InputError(
            f"Unknown method {method!r}.{suggestion(method, METHODS)} "
            f"The methods are {', '.join(METHODS)}."
        )


def solve(
    program: Program,
    method: str,
    solver: str,
    sets: Sequence[ConvexSet] = (),
    start: Array | None = None,
    declared: int = 0,
) -> Answer:
    """The answer by the chosen method, cross-checked if both engines run.

    Newton begins at the multipliers `start`. `declared` counts the outcomes before any presolve.
    """
    if sets and method in ("newton", "both"):
        raise InputError(
            f'Only the conic engine can state {sets[0].name}. Use method="auto" or "conic".'
        )
    if sets or method == "conic":
        answer = solve_conic(program, solver, sets)
        answer.note = f"only it can state {sets[0].name}" if sets else 'method="conic"'
        return answer
    if method == "newton":
        answer = solve_newton(program, start)
        answer.note = 'method="newton"'
        return answer
    try:
        answer = solve_newton(program, start)
    except SolverError as failure:
        if method != "both" and not _is_within(_LAST_RESORT, program.size, program):
            raise
        try:
            answer = solve_conic(program, solver)
        except SolverError as other:
            raise SolverError(f"{failure} {other}") from None
        answer.note = "Newton did not finish"
        return answer
    if method == "both" or _is_within(_CROSS_CHECKED[method], declared or program.size, program):
        return cross_check(answer, solver)
    answer.note = 'the problem is large; method="both" adds the conic engine'
    return answer


def _is_within(limits: tuple[int, int], outcomes: int, program: Program) -> bool:
    small = outcomes <= limits[0] and outcomes * (program.rows - 1) <= limits[1]
    return small and program.outcomes.in_memory
