"""Proofs that a program is infeasible, and its reduction to the outcomes that can have mass.

The hull decides both to within rounding, at a cost that grows as the cube of the rows. So with many
rows a forward solve comes first: its multipliers run away along the proof of either.
"""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from mce import progress
from mce.engines.answer import NoSolution
from mce.errors import SolverError
from mce.program import Program
from mce.program.arrays import Array
from mce.program.divergences import FORWARD
from mce.program.features import Affine, Tables
from mce.program.outcomes import Block, Outcomes, keep
from mce.proof.audit import audit
from mce.proof.faces import without_forced_zeros
from mce.proof.hull import Hull, quick_rows
from mce.proof.rays import FAINT, MEAN_MASSES, face_along, refutation, unit_masses
from mce.proof.two_way import without_forced_entries
from mce.solvers import newton
from mce.solvers.newton.proportional import margins_of, on_margins
from mce.solvers.newton.redundancy import NONE

# Past this many rows, exploring the hull costs more than refining without exact zeros.
MAX_HULL_ROWS = 1_500
# Faint masses are raised to this many times FAINT, to see whether they fall back.
_LIFT = 1e3


@np.errstate(all="ignore")
def reduced(
    program: Program, optimum: Outcomes | None = None, thorough: bool = True
) -> tuple[Program, Array]:
    """The program without its forced zeros, and the rows that force them. Raises NoSolution.

    `optimum` has masses that meet the statements, but whose tiny ones may stand for zeros.
    Unless `thorough`, a solve that shows neither a clash nor a face is believed even if unsettled.
    """
    if optimum is not None:
        margins = margins_of(program)
        table = margins if margins is not None and margins.is_two_way else None
        if table is not None and _is_full_table(optimum.blocks[0]):
            return program, NONE
        if not any(optimum.map(_has_faint, program.centre, program.size)):
            return program, NONE
        if table is not None:
            (block,) = optimum.blocks
            support, p = block.full(block.log_prior > -np.inf), cast(Array, block.p)
            return without_forced_entries(
                program, table, on_margins(program, support), on_margins(program, p)
            )
    elif not all(program.outcomes.map(_is_finite)):
        raise SolverError("A feature is not finite.")
    progress.report("looking for a conflict or forced zeros")
    is_large = program.rows > quick_rows(program)
    if is_large and (found := _by_solving(program, optimum, thorough)) is not None:
        return found
    program = program.on_support()
    if program.rows > MAX_HULL_ROWS:
        return program, NONE
    hull = Hull(program)
    if (proof := hull.separate()) is not None:
        raise NoSolution(proof, hull)
    return without_forced_zeros(program, hull=hull)


@np.errstate(all="ignore")
def least_residual(program: Program) -> float:
    """How nearly one forward solve meets the hard rows."""
    probe = _probe(program, None)
    return float(audit(probe, newton.solve(probe).theta).residual[0])


def _by_solving(
    program: Program, optimum: Outcomes | None, thorough: bool
) -> tuple[Program, Array] | None:
    """Solve the hard rows under a prior with no faint masses. None if that decides nothing."""
    forcing = NONE
    while True:
        probe = _probe(program, optimum)
        result = newton.solve(probe)
        rows, caps, face = NONE, probe.direction.caps, None
        # Under caps the hull is so slow that a solve is worth believing even on a face.
        is_open = not result.settled[0] and (caps is not None or not len(forcing))
        if is_open and (proof := refutation(probe, result.theta)) is not None:
            if len(forcing):
                return None  # the proof holds only on the face
            raise NoSolution(proof)
        if probe.outcomes.in_memory and caps is None:
            if (face := face_along(probe, result.theta)) is None:
                return None
        elif probe.outcomes.in_memory and caps and caps[0] == 0 and not len(forcing):
            # Zeros that are forced without the caps are forced with them.
            uncapped = _forward(probe, None)
            face = face_along(uncapped, newton.solve(uncapped).theta)
        if face is not None:
            (held, rows), blocks = face, program.outcomes.blocks
        if not len(rows):
            # A run settles without the rows that repeat others, and those may still clash.
            is_met = result.settled[0] and audit(probe, result.theta).passed[0]
            return (program, forcing) if is_met or (is_open and not thorough) else None
        parts = np.split(held, np.cumsum([block.size for block in blocks])[:-1])
        program = program.restricted(Outcomes(list(filter(None, map(keep, blocks, parts)))))
        forcing, optimum = np.union1d(forcing, rows), None


def _probe(program: Program, optimum: Outcomes | None) -> Program:
    if program.variance is not None:
        program = replace(program.relaxed(program.hard), variance=None)
    return program if program.direction.caps is not None else _forward(program, optimum)


def _forward(program: Program, optimum: Outcomes | None) -> Program:
    whole = program.direction.needs_support, program.centre, program.size
    return replace(program, direction=FORWARD).on(
        (optimum or program.outcomes).transform(_lifted, *whole)
    )


def _lifted(block: Block, needs_support: bool, centre: Array, size: int) -> Block:
    logs = np.zeros((1, 1))
    if block.p is not None:
        logs = np.log(np.maximum(block.p, _LIFT * FAINT * unit_masses(block, centre, size)))
    if needs_support and block.log_prior.min() == -np.inf:
        logs = np.where(block.log_prior > -np.inf, logs, -np.inf)
    return replace(block.with_prior(logs), p=None)


def _is_full_table(block: Block) -> bool:
    """Whether two margins have every entry to share out, so that their product meets them."""
    return isinstance(cast(Affine, block.features).raw, Tables) and block.log_prior.min() > -np.inf


def _has_faint(block: Block, centre: Array, size: int) -> bool:
    assert block.p is not None
    possible = block.log_prior > -np.inf
    if not ((block.p < FAINT * MEAN_MASSES / size) & possible).any():
        return False
    return bool(((block.p < FAINT * unit_masses(block, centre, size)) & possible).any())


def _is_finite(block: Block) -> bool:
    return bool(np.isfinite(block.features.moments(np.full((block.size, 1), 1e-10))).all())
