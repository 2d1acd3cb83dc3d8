"""Rounds of the Newton loop for finite problems that one plain run does not settle.

Unless the link is exponential, this is the proximal point method.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mce.program import Program
from mce.program.arrays import Array, dot
from mce.program.divergences import Capped, Divergence, Proximal
from mce.program.outcomes import Block
from mce.solvers.newton.dual import Point, evaluate, runaway
from mce.solvers.newton.loop import Iterate, Persistence, iterate
from mce.solvers.newton.rounds import Rounds, State
from mce.solvers.newton.steps import Newton

_ROUNDS, _PROXIMAL_ROUNDS = 8, 30
# The proximal step grows by this factor, up to the second figure. From the third its masses are
# worth a certificate, and from the fourth every other round is firm.
_LENGTHENING, _LONGEST_STEP, _USEFUL_STEP, _FIRM_STEP = 30, 1e12, 1e3, 1e5
# Scores that grow by this factor need other units. A fall in the dual of its square shows that.
_OUTGROWN = 1e3
# The logarithm of the least share of a step that a line search tries.
_SHORTEST = -60.0


def refine(rounds: Rounds, start: Array | None = None) -> Iterator[State]:
    """Ever better states for a feasible program with no forced zeros."""
    program = rounds.program
    theta = np.zeros((program.rows, 1)) if start is None else start.copy()
    origin = Proximal.origin(program.direction)
    state = State(theta, program.outcomes.transform(_begun, theta, origin, program.size))
    if origin:
        yield from _proximal(rounds, state)
        return
    for count in range(_ROUNDS):
        state = _after(rounds, state, program.direction, 1.0, firm=count % 2 == 1)
        yield state


def _proximal(rounds: Rounds, state: State) -> Iterator[State]:
    """A large power raises the scores by hundreds of decades, so their unit follows their mean."""
    program, plain = rounds.program, rounds.program.direction.plain
    step, last, order, count = 10 / program.size, np.inf, plain.alpha - 1, 0
    unit = _mean_form(state, order)
    while count < _PROXIMAL_ROUNDS and unit < 1e300:
        direction, firm = program.direction, step >= _FIRM_STEP and count % 2 == 1
        if direction.caps is not None:
            direction = Capped(plain, *np.array(direction.caps) * unit ** (-1 / order))
        state = _after(rounds, state, Proximal(direction, step), unit, firm)
        if _OUTGROWN * unit < (unit := _mean_form(state, order)):
            continue
        if step >= _USEFUL_STEP:
            # Moves that neither shrink nor grow with the step are rounding.
            state.settled &= state.moved <= 1e-14 or last / 2 < state.moved <= min(3 * last, 1e-9)
            yield state
        step, last, count = min(_LENGTHENING * step, _LONGEST_STEP), state.moved, count + 1


def _after(rounds: Rounds, state: State, link: Divergence, unit: float, firm: bool) -> State:
    """The state after a round; or the old one, if multipliers ran away or changed their sign."""
    program = rounds.program
    found = rounds.run(state, link, _solve, unit, firm)
    flipped = (found.theta * state.theta < 0)[:, 0] & program.hard & ~program.equalities
    is_tame = abs(found.theta[0, 0]) < unit * runaway(program) and np.isfinite(found.moved)
    return found if is_tame and not (firm and flipped.any()) else State(state.theta, state.outcomes)


def _solve(work: Program, point: Point, held: Array, scale: Array) -> Iterate:
    assert point.hessian is not None
    iterations = int(np.clip(3e8 / (work.size * work.rows), 60, 1000))
    persistence = Persistence(iterations, backtracks=60, progress=0.01)
    if not isinstance(work.direction, Proximal):
        return iterate(work, point, Newton(point.hessian, held), scale, persistence)
    # With a proximal term, the decrement already measures the relative change of every mass.
    return iterate(work, point, _ProximalSteps(point.hessian, held), 0 * scale, persistence)


class _ProximalSteps(Newton):
    """Exact steps for as long as they help: under a large curvature, a small decrement can hide a
    large residual.

    Where masses reach 0, a full step may jump over the narrow range in which a tiny mass is right,
    and the dual's value is too coarse to show it. So it is cut to the minimum, found from slopes.
    """

    _last = np.inf
    _first: float | None = None

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        from scipy.optimize import brentq

        step, decrement = super().propose(program, point)
        self.tolerance = Newton.tolerance if decrement[0] > self._last / 2 else 1e-34
        self._last = decrement[0]
        self._first = point.value[0] if self._first is None else self._first
        self.gave_up = program.variance is None and point.value[0] < self._first - _OUTGROWN**2

        def slope(log_share: float) -> float:
            theta = point.theta + np.exp(log_share) * step
            moments = evaluate(program, theta, curved=False).moments
            return float(dot(step, moments - program.binding_bound(theta))[0])

        kinked = program.direction.plain.reaches_zero
        if kinked and slope(0.0) > decrement[0] / 2 > 0 > slope(_SHORTEST):
            share = np.exp(brentq(slope, _SHORTEST, 0.0, xtol=1e-9, disp=False))
            return share * step, share * decrement
        return step, decrement


def _mean_form(state: State, order: float) -> float:
    """The mean of (p/q)^(α − 1) as the scores give it, and at least 1."""
    return max(float(state.outcomes.summed(_total_form, order)[0][0]), 1.0)


def _total_form(block: Block, order: float) -> list[Array]:
    assert block.p is not None and block.offset is not None
    return [dot(block.p, np.maximum(order * block.offset, 0))]


def _begun(block: Block, theta: Array, origin: float, size: int) -> Block:
    scores = block.features.scores(theta)
    if origin:
        return replace(block, offset=scores - origin, p=block.full((block.prior + 1 / size) / 2))
    p = np.exp(np.minimum(scores + block.log_prior, 0)) if theta.any() else np.ones((1, 1)) / size
    return replace(block, offset=scores, p=block.full(p))
