"""Where the loop begins, and with which kind of step."""

from __future__ import annotations

from mce.program import Program
from mce.program.arrays import Array
from mce.program.divergences import Capped
from mce.program.outcomes import Block
from mce.solvers.newton.dual import Point, evaluate
from mce.solvers.newton.redundancy import dependent_rows, truly_dependent
from mce.solvers.newton.steps import Newton, QuasiNewton

# Below this much work per pass, a pass costs less than the loop around it.
_CHEAP_PASS = 40_000
# Below this much, a pilot run on a thinned sample costs more than the passes that it saves.
_WORTH_A_PILOT = 300_000
# The fewest outcomes whose Hessian is a useful guess.
_MIN_THINNED = 2_000
# Partitions send their sample as a dense matrix, which more rows would make too large.
_MAX_GATHERED_ROWS = 500


def begin(
    program: Program, theta: Array | None, guess: tuple[Array, Array] | None
) -> tuple[Point, Newton, bool]:
    """The first point, a stepper, and whether the rows that it holds still are truly redundant.

    `guess` holds the multipliers and the Hessian of a thinned sample.
    """
    gram_cost = 1.0
    if program.batch == 1 and program.size * program.rows > _CHEAP_PASS:
        gram_cost = _gram_cost(program)
        if guess is not None and not program.outcomes.in_memory:
            theta = guess[0]  # exact steps take the fewest passes
        elif guess is not None:
            theta, hessian = guess
            dependent = dependent_rows(program, hessian)
            if not len(dependent) or truly_dependent(program, hessian, dependent):
                point = evaluate(program, theta, curved=False)
                if not (has_bare_pole(program) and point.moments[0, 0] > 2):
                    return point, QuasiNewton(hessian, dependent, gram_cost), True
                theta = _short_of_pole(program, theta)
    point = evaluate(program, theta, curved=True)
    assert point.hessian is not None
    dependent = dependent_rows(program, point.hessian)
    sound = not len(dependent) or truly_dependent(program, point.hessian, dependent)
    if gram_cost > 1:
        return point, QuasiNewton(point.hessian, dependent, gram_cost), sound
    return point, Newton(point.hessian, dependent), sound


def has_bare_pole(program: Program) -> bool:
    """Whether p/q is infinite at a finite score, with no cap or softening in the way."""
    return program.direction is program.direction.plain and program.direction.plain.has_pole


def _short_of_pole(program: Program, theta: Array) -> Array:
    """Multipliers from a sample, scaled back so that no outcome outside it is past the pole."""
    highest = highest_score(program, theta)
    pole = 1 / (1 - program.direction.plain.alpha)
    return theta * min(1, (1 - program.size**-0.5) * pole / highest)


def highest_score(program: Program, theta: Array) -> float:
    return max(program.outcomes.map(_highest_score, theta))


def _highest_score(block: Block, theta: Array) -> float:
    return float(block.scores(theta).max())


def _gram_cost(program: Program) -> float:
    if not program.outcomes.in_memory:
        return 1.0  # reading a partition costs more than any arithmetic on it
    return program.outcomes.blocks[0].features.gram_cost


def _stride(program: Program) -> int:
    wanted = max(_MIN_THINNED, 60 * program.rows, min(program.size // 32, 1 << 18))
    return program.size // wanted | 1  # an odd stride seldom falls in step with periodic data


def can_thin(program: Program) -> bool:
    cheap = program.size * program.rows < _WORTH_A_PILOT and program.outcomes.in_memory
    if cheap or program.batch > 1 or _stride(program) < 7:
        return False
    dense_sample = not program.outcomes.in_memory and program.rows > _MAX_GATHERED_ROWS
    if isinstance(program.direction, Capped) or dense_sample:
        return False
    return program.outcomes.exchangeable


def thinned(program: Program) -> Program:
    return program.on(program.outcomes.thinned(_stride(program)))
