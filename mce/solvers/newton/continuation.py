"""Barrier continuation, for programs on quadrature nodes on which a plain run does not settle.

A far node can have too little mass to show in the Hessian and still blow up at the next step, so
that plain steps jam against it. A logarithmic barrier keeps every node in view. Its weight then
falls in stages, each solved in a basis that is orthogonal under the present curvature.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mce.program import Program
from mce.program.arrays import EPSILON, Array
from mce.program.divergences import Divergence
from mce.program.features import Dense
from mce.program.outcomes import Block, Outcomes
from mce.solvers.newton.basis import Basis
from mce.solvers.newton.dual import Point, evaluate
from mce.solvers.newton.links import Barrier, normalise
from mce.solvers.newton.loop import Persistence, iterate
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
    # A stage ends once the decrement is this many times the barrier's weight on one node.
    centred: float = 1.0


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
    start[0] = min(level.intercept(direction), (barrier.ceiling - scores).min() - margin)
    sizes, fall, centred = abs(block.features.columns(slice(None))), 1.0, False
    powers = np.vstack([sizes, sizes**2])
    for _ in range(SETTINGS.most_stages):
        found, settled, p = _stage(program, barrier, start, held, fall)
        spreads = sizes @ p
        blur = EPSILON * float(abs(found[1:, 0]) @ spreads[1:, 0])
        if not centred:
            # On a boundary some multipliers run away while the others stay.
            running = np.where(abs(found) > SETTINGS.fall * abs(start), found, 0.0)
            for ray in (found[1:, 0], running[1:, 0]):
                if is_certificate(program, ray) or not blur < BLURRED:
                    return Attempt(ray, "unreachable", held)
        if not blur < BLURRED:
            break
        start, centred, fall = found, centred or settled, SETTINGS.fall if settled else 1.0
        if settled and (powers @ barrier.added <= SETTINGS.last_share * powers @ p).all():
            break
        if barrier.slack.min() < 1e-11:  # a node at its ceiling: an atom, or a pole close by
            break
    if not centred:
        return Attempt(start[1:, 0], "unreachable", held)
    return _finish(program, start, barrier, held)


def repeated_rows(program: Program) -> Array:
    """The equalities that the others determine on every node, to within rounding."""
    block = program.outcomes.blocks[0]
    suspects = dependent_rows(program, block.features.gram(np.ones((block.size, 1))))
    if not len(suspects):
        return NONE
    repeated = Basis(program).dependent(np.flatnonzero(program.equalities)[1:])
    return suspects if len(suspects) == len(repeated) else repeated  # these are later statements


def _stage(
    program: Program, barrier: Barrier, theta: Array, held: Array, fall: float
) -> tuple[Array, bool, Array]:
    """Lower the barrier's weight by a factor, and return to the central path."""
    work, start, change = _rebased(program, barrier, theta, held)
    barrier.weight /= fall
    point = evaluate(work, start.copy(), curved=True)
    assert point.hessian is not None
    stepper = _Interior(point.hessian, held)
    stepper.tolerance = max(SETTINGS.centred * barrier.weight, 1e-26)
    result = iterate(work, point, stepper, stepper.scale(), SETTINGS.stage)
    block = work.outcomes.blocks[0]
    p = barrier.link(block.scores(result.theta), block)[0]
    return _advanced(program, theta, change, start, result.theta), bool(result.settled[0]), p


def _finish(program: Program, theta: Array, barrier: Barrier, held: Array) -> Attempt:
    """Plain steps from the end of the path."""
    if not program.direction.plain.rescales:
        return solve_plainly(program, theta[1:, 0], held) or Attempt(
            theta[1:, 0], "unsettled", held
        )
    work, start, change = _rebased(program, program.direction, theta, held)
    point = evaluate(work, start.copy(), curved=True)
    assert point.hessian is not None
    stepper = Newton(point.hessian, held)
    result = iterate(work, point, stepper, spans(work, point, stepper), PLAIN)
    found = _advanced(program, theta, change, start, result.theta)[1:, 0]
    if meets_targets(program, found):
        return Attempt(found, "settled" if result.settled[0] else "unsettled", held)
    return Attempt(theta[1:, 0], "unreachable" if len(held) else "unsettled", held)


def _rebased(
    program: Program, link: Divergence, theta: Array, held: Array
) -> tuple[Program, Array, Array]:
    """The program in an orthogonal basis, its starting point, and the change of basis.

    An equality's unknown is the increment of its multiplier, so large ones cost no accuracy. The
    other rows keep their multipliers, whose signs and sizes matter.
    """
    block, fixed = program.outcomes.blocks[0], program.equalities.copy()
    matrix, scores = block.features.columns(slice(None)), block.scores(theta)
    weights = link.curvature(link.link(scores.copy(), block)[0], block)
    fixed[held] = False
    order, count = np.argsort(~fixed, kind="stable"), np.count_nonzero(fixed)
    change = np.eye(program.rows)
    if block.size >= program.rows:
        triangle = triangle_of(matrix[order], weights)[:count]
        mixing = change.copy()
        mixing[:count] = triangle / triangle.diagonal()[:, None]
        if np.isfinite(mixing).all():
            change[np.ix_(order, order)] = np.linalg.inv(mixing)
    start = np.where(fixed[:, None], 0.0, theta)
    features = Dense(change.T @ matrix)
    rebased = Block(
        features, block.log_prior, block.positions, None, scores - features.scores(start)
    )
    moved = change.T @ np.where(fixed[:, None], program.lower, 0.0)
    lower, upper = (
        np.where(fixed[:, None], 0.0, b) + moved for b in (program.lower, program.upper)
    )
    work = replace(program, outcomes=Outcomes([rebased]), direction=link, lower=lower, upper=upper)
    return work, start, change


def triangle_of(rows: Array, weights: Array) -> Array:
    """R such that RᵀR is the rows' weighted Gram matrix, found without squaring their condition."""
    return np.asarray(np.linalg.qr(rows.T * np.sqrt(weights).reshape(-1, 1), mode="r"))


def _advanced(program: Program, theta: Array, change: Array, start: Array, end: Array) -> Array:
    return np.where(program.equalities[:, None], theta + change @ (end - start), end)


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
