"""Proofs read from multipliers that run away: a Farkas certificate, or the normal of a face.

They take only passes over the outcomes, so they serve any number of rows.
"""

from __future__ import annotations

import numpy as np

from mce.program import Program
from mce.program.arrays import LAST_BITS, Array, dot
from mce.program.outcomes import Block
from mce.proof.hull import Proof, best_columns

# A mass below this share of its `unit_masses` may be all that a solve leaves of a forced zero.
FAINT = 1e-8
# The largest such unit, in mean masses: among many outcomes, all have little mass.
MEAN_MASSES = 1e3
# Multipliers refute a program only by this share of its features' size, far above rounding.
_MARGIN = 1e-9
# An outcome is off a face if the multipliers lower its score by this much.
_OFF = 0.1
# The times that multipliers are projected, and the most iterations in each.
_PROJECTIONS, _ITERATIONS = 8, 200
# What a projection may leave of the scores on a face, relative to the multipliers' terms.
_LEVEL = 1e-13


def refutation(program: Program, theta: Array) -> Proof | None:
    """The multipliers as a proof of infeasibility, if they are one."""
    if not np.isfinite(theta).all():
        return None
    y = theta * program.hard[:, None]
    bound, columns = program.binding_bound(y), best_columns(program, y, 8)
    size = np.abs(y.T) @ (np.abs(columns) + np.abs(bound) + np.abs(program.centre))
    short = dot(y, bound) - y.T @ columns
    if not (share := float((short / size).min())) > _MARGIN:
        return None
    return Proof(np.flatnonzero(y), share, y[:, 0] / short.min())


def unit_masses(block: Block, centre: Array, size: int) -> Array:
    """For each outcome, about the least mass that fills one of its cells."""
    weights = np.where(block.features.nonnegative[:, None] & (centre > 0), 1 / centre, 0)
    weights[0] = dot(weights, centre) + size / MEAN_MASSES
    return 1 / block.features.scores(weights)


def face_along(program: Program, theta: Array) -> tuple[Array, Array] | None:
    """Which outcomes can have mass, and the rows that empty the others; None if that is unclear.

    θ is where a forward solve ended. It is projected, so that its scores vanish on the outcomes
    whose masses are not faint. Any other outcome that they then fail to lower joins those.
    """
    outcomes, y, free = program.outcomes, theta.copy(), program.equalities | (theta[:, 0] != 0)
    possible = _flat([block.full(block.log_prior > -np.inf) for block in outcomes.blocks])
    held = _flat(outcomes.map(_holds_mass, theta, program.centre, program.size))
    if (held == possible).all():
        return possible, np.empty(0, np.intp)
    sizes = deviations(program)
    for _ in range(_PROJECTIONS):
        y = _projected(program, y * free[:, None], free / sizes, held)
        scores, terms = _flat(outcomes.map(Block.scores, y)), np.abs(y[:, 0]) * sizes
        joining = possible & ~held & (scores > -_OFF)
        flipped = ((y * theta)[:, 0] < 0) & ~program.equalities
        held, free = held | joining, free & ~flipped
        if (held == possible).all():
            break
        level = np.abs(scores[held]).max(initial=0)
        if joining.any() or flipped.any() or not level <= _LEVEL * terms.sum():
            continue
        # Masses that meet the statements give the scores a mean of at least the support.
        rounding = LAST_BITS * dot(np.abs(y), np.abs(program.centre + program.binding_bound(y)))
        if program.support(y)[0] < -level - rounding[0]:
            break
        return held, np.flatnonzero(terms[1:] > _MARGIN * terms.max()) + 1
    else:
        return None
    return possible, np.empty(0, np.intp)


def _flat(columns: list[Array]) -> Array:
    return np.concatenate(columns)[:, 0]


def _holds_mass(block: Block, theta: Array, centre: Array, size: int) -> Array:
    return np.exp(block.scores(theta) + block.log_prior) > FAINT * unit_masses(block, centre, size)


def deviations(program: Program) -> Array:
    """Each row's root mean square."""
    (squares,) = program.outcomes.summed(_squares)
    return np.sqrt(np.abs(squares[:, 0]) / program.size) + 1e-150


def _squares(block: Block) -> list[Array]:
    return [block.features.squares(np.ones((block.size, 1)))]


def _projected(program: Program, y: Array, unit: Array, held: Array) -> Array:
    """The nearest multipliers, in these units, whose scores are 0 on the held outcomes."""
    from scipy.sparse.linalg import LinearOperator, lsqr

    outcomes = program.outcomes
    ends = np.cumsum([block.size for block in outcomes.blocks])[:-1]

    def scores(weights: Array) -> Array:
        return _flat(outcomes.map(Block.scores, weights[:, None])) * held

    def moments(values: Array) -> Array:
        parts = zip(outcomes.blocks, np.split((values * held)[:, None], ends))
        return unit * sum(block.features.moments(part)[:, 0] for block, part in parts)

    matrix = LinearOperator((len(held), len(y)), lambda x: scores(unit * x), moments, dtype=float)
    step = lsqr(matrix, scores(y[:, 0]), atol=0, btol=1e-9, conlim=0, iter_lim=_ITERATIONS)[0]
    return y - (unit * step)[:, None]
