"""A run of Newton or quasi-Newton steps. With many outcomes it starts on a thinned sample."""

from __future__ import annotations

from mce.program import Program
from mce.program.arrays import Array
from mce.solvers.newton.line_search import first_point
from mce.solvers.newton.loop import LARGEST, Iterate, Persistence, iterate
from mce.solvers.newton.quasi_newton import QuasiNewton
from mce.solvers.newton.redundancy import NONE, dependent_rows, truly_dependent
from mce.solvers.newton.steps import Newton

# A step that gains much less than it promised has overshot, to where the Hessian is degenerate.
# Where all of a row's masses are clipped, a step is a billion times too long.
PLAIN = Persistence(backtracks=25, armijo=0.3, largest=LARGEST)
PILOT = Persistence(iterations=25, armijo=0.3, enough=1e-4, steady=0.02)

# Below this many entries, a Hessian costs less than deciding whether to do without.
_CHEAP_HESSIAN = 10_000
# Below this many, a pilot run on a thinned sample costs more than the passes that it saves.
_WORTH_A_PILOT = 300_000
# The fewest outcomes whose Hessian is a useful guess.
_MIN_THINNED = 2_000
# Partitions send their sample as a dense matrix, which more rows would make too large.
_MAX_GATHERED_ROWS = 500


def run(
    program: Program, start: Array | None, wary: bool = False, persistence: Persistence = PLAIN
) -> tuple[Iterate, Array]:
    """Where the loop ends, and its last Hessian. A `wary` run gives up if its pilot does."""
    is_small = program.size * program.rows < _CHEAP_HESSIAN
    # Reading a partition costs more than any arithmetic on it, and exact steps take fewest passes.
    is_exact = is_small or program.batch > 1 or not program.outcomes.in_memory
    hessian = None
    if start is None and can_thin(program):
        sample = program.on(program.outcomes.thinned(_stride(program)))
        pilot, guess = run(sample, None, persistence=PILOT)
        if pilot.settled[0]:
            start, hessian = pilot.theta, None if is_exact else guess
        elif wary:
            return pilot, guess
    dependent, is_sound = (NONE, False) if hessian is None else _redundancy(program, hessian)
    point = first_point(program, start, curved=not is_sound)
    if point.hessian is not None:
        hessian = point.hessian
        dependent, is_sound = _redundancy(program, hessian)
    assert hessian is not None
    # A pilot is run for its last Hessian too.
    if is_exact or persistence is PILOT:
        stepper = Newton(hessian, dependent, is_cheap=is_small)
    else:
        stepper = QuasiNewton(program, hessian, dependent)
    result = iterate(program, point, stepper, stepper.scale(), persistence)
    if not is_sound:
        result.settled[:] = False
    return result, stepper.hessian


def _redundancy(program: Program, hessian: Array) -> tuple[Array, bool]:
    """The rows to hold still, and whether they are truly redundant."""
    dependent = dependent_rows(program, hessian)
    return dependent, not len(dependent) or truly_dependent(program, hessian, dependent)


def _stride(program: Program) -> int:
    wanted = max(_MIN_THINNED, 60 * program.rows, min(program.size // 32, 1 << 18))
    return program.size // wanted | 1  # an odd stride seldom falls in step with periodic data


def can_thin(program: Program) -> bool:
    cheap = program.size * program.rows < _WORTH_A_PILOT and program.outcomes.in_memory
    if cheap or program.batch > 1 or _stride(program) < 7:
        return False
    dense_sample = not program.outcomes.in_memory and program.rows > _MAX_GATHERED_ROWS
    if program.direction.caps is not None or dense_sample:
        return False
    return program.outcomes.exchangeable
