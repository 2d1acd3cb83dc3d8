"""Barrier continuation, for programs on quadrature nodes on which a plain run does not settle.

A far node can have too little mass to show in the Hessian and still blow up at the next step, so
that plain steps jam against it. A logarithmic barrier keeps every node in view. Its weight then
falls in stages, each solved in a basis that is orthogonal under the present curvature.
"""

from __future__ import annotations

import logging
from typing import NamedTuple, cast

import numpy as np

from mce.program import Program
from mce.program.arrays import EPSILON, Array
from mce.program.divergences import Divergence
from mce.solvers.newton.basis import Basis
from mce.solvers.newton.dual import Point
from mce.solvers.newton.links import Barrier, normalise
from mce.solvers.newton.loop import Iterate, Persistence, iterate
from mce.solvers.newton.on_nodes import (
    BLURRED,
    PLAIN,
    Attempt,
    is_certificate,
    meets_targets,
    solve_plainly,
    spans,
)
from mce.solvers.newton.redundancy import NONE, dependent_rows
from mce.solvers.newton.rounds import Rounds, State, advanced
from mce.solvers.newton.steps import Newton

_log = logging.getLogger(__name__)


class _Settings(NamedTuple):
    # A stage needs only to come near the central path.
    stage: Persistence = Persistence(iterations=20, backtracks=20, steady=1e300)
    most_stages: int = 60
    # The barrier's total weight at first, and the factor by which it falls from stage to stage.
    first_weight: float = 0.1
    fall: float = 100.0
    # The barrier is taken away once it accounts for less than this share of every feature's
    # mean size and mean square.
    last_share: float = 1e-5
    # How much of the way to the barrier one step may go.
    step_share: float = 0.95
    # The share of itself to which a primal estimate may fall in one step.
    primal_share: float = 0.01


SETTINGS = _Settings()


def solve_by_continuation(program: Program, theta: Array) -> Attempt:
    """Follow the barrier's central path from near θ, and finish with plain steps."""
    direction, block = program.direction.plain, program.outcomes.blocks[0]
    held, start = repeated_rows(program), np.append(0.0, theta)[:, None]
    start[held] = 0
    plain = solve_plainly(program, start[1:, 0], held) if len(held) else None
    if plain is not None and plain.ending == "settled":
        return plain
    _log.debug("barrier continuation")
    barrier = Barrier(direction, block.log_prior, SETTINGS.first_weight / block.size)
    scores = block.scores(start)
    level = normalise(direction, scores[:, 0], block.log_prior[:, 0])
    margin = 0.1 + 1e-9 * abs(level.intercept(direction))
    start[0] = min(level.intercept(direction), (barrier.highest - scores).min() - margin)
    sizes, fall, centred = abs(block.features.columns(slice(None))), 1.0, False
    powers, rounds = np.vstack([sizes, sizes**2]), Rounds(program, held)
    state = _state(program, barrier, start)
    for _ in range(SETTINGS.most_stages):
        barrier.weight /= fall
        state = rounds.run(state, barrier, _centre)
        found, p = state.theta, cast(Array, state.outcomes.blocks[0].p)
        blur = EPSILON * float(abs(found[1:, 0]) @ (sizes @ p)[1:, 0])
        if not centred:
            # On a boundary some multipliers run away while the others stay.
            running = np.where(abs(found) > SETTINGS.fall * abs(start), found, 0.0)
            for ray in (found[1:, 0], running[1:, 0]):
                if is_certificate(program, ray) or not blur < BLURRED:
                    return Attempt(ray, "unreachable", held)
        if not blur < BLURRED:
            break
        start, centred = found, centred or state.settled
        fall = SETTINGS.fall if state.settled else 1.0
        if state.settled and (powers @ barrier.added <= SETTINGS.last_share * powers @ p).all():
            break
        if barrier.slack.min() < 1e-11:  # a node at its ceiling: an atom, or a pole close by
            break
    end = start[1:, 0]
    if not centred:
        return Attempt(end, "unreachable", held)
    if not direction.rescales:
        return solve_plainly(program, end, held) or Attempt(end, "unsettled", held)
    state = rounds.run(_state(program, direction, start), direction, _finish)
    if meets_targets(program, state.theta[1:, 0]):
        return Attempt(state.theta[1:, 0], "settled" if state.settled else "unsettled", held)
    return Attempt(end, "unreachable" if len(held) else "unsettled", held)


def repeated_rows(program: Program) -> Array:
    """The equalities that the others determine on every node, to within rounding."""
    block = program.outcomes.blocks[0]
    suspects = dependent_rows(program, block.features.gram(np.ones((block.size, 1))))
    if not len(suspects):
        return NONE
    repeated = Basis(program).dependent(np.flatnonzero(program.equalities)[1:])
    return suspects if len(suspects) == len(repeated) else repeated  # these are later statements


def _state(program: Program, link: Divergence, theta: Array) -> State:
    return State(theta, program.outcomes.transform_and_map(advanced, link, theta)[0])


def _centre(work: Program, point: Point, held: Array, _: Array) -> Iterate:
    """Return to the central path."""
    stepper = _Interior(cast(Array, point.hessian), held)
    stepper.tolerance = max(cast(Barrier, work.direction).weight, 1e-26)
    return iterate(work, point, stepper, stepper.scale(), SETTINGS.stage)


def _finish(work: Program, point: Point, held: Array, _: Array) -> Iterate:
    """Plain steps from the end of the path."""
    stepper = Newton(cast(Array, point.hessian), held)
    return iterate(work, point, stepper, spans(work, point, stepper), PLAIN)


def triangle_of(rows: Array, weights: Array) -> Array:
    """R such that RᵀR is the rows' weighted Gram matrix, found without squaring their condition."""
    return np.asarray(np.linalg.qr(rows.T * np.sqrt(weights).reshape(-1, 1), mode="r"))


class _Interior(Newton):
    """Steps that stop short of the barrier."""

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        step, decrement = super().propose(program, point)
        barrier, block = program.direction, program.outcomes.blocks[0]
        assert isinstance(barrier, Barrier)
        closing = block.features.scores(step) / barrier.slack
        share = SETTINGS.step_share / max(float(closing.max()), SETTINGS.step_share)
        primal = barrier.added if barrier.primal is None else barrier.primal
        barrier.primal = np.maximum(
            barrier.added + primal * closing, primal * SETTINGS.primal_share
        )
        return share * step, share * decrement
