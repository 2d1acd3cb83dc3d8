"""A certified answer in the user's units."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from mce.compiling.pieces import Piece
from mce.engines import Answer
from mce.program import Program
from mce.program.arrays import Array, dot, plain
from mce.proof.audit import Audit
from mce.proof.pass_rule import STRICT, Limit, limit_needed
from mce.solvers.newton.redundancy import NONE


@dataclass(frozen=True)
class Certificate:
    """Evidence of optimality, recomputed from the returned distribution.

    `residual` is the largest relative violation of a statement, and `gap` bounds the distance of
    the divergence from its optimum. `agreement` is the total variation between the two engines'
    answers, or None; `note` says why, or what the comparison left out. `quadrature` is the error of
    a continuous problem's integration, measured on a separate rule. `limit` has the `.value` that
    both figures are within, and the `.reason` if that is above 1e-10. `sampled` is the number of
    points if the answer rests on a Python function that could only be sampled, and else None.
    """

    residual: float
    gap: float
    agreement: float | None = None
    engine: str = "newton"
    note: str = ""
    quadrature: float | None = None
    limit: Limit = STRICT
    sampled: int | None = None


@dataclass
class Fit:
    """Multipliers and findings for each row of a program; row 0 holds the intercept."""

    pieces: list[Piece]
    weights: Array
    binding: Array
    divergence: float
    certificate: Certificate
    dependent: Array = field(default_factory=lambda: NONE)
    forcing: Array = field(default_factory=lambda: NONE)
    split: bool = False
    remarks: list[str] = field(default_factory=list)
    is_global: bool = True
    is_unique: bool = True
    free: tuple[str, ...] = ()  # the parameters over which it was minimised too

    @classmethod
    def of(cls, answer: Answer, pieces: list[Piece], log_prior_total: float | None) -> Fit:
        """`log_prior_total` is the log of what normalises the prior; None if q is 1."""
        program, report = answer.program, answer.audit
        residual, gap = report.residual.item(0), report.gap.item(0)
        limit = limit_needed(residual, gap, answer.limit)
        certificate = Certificate(
            residual, gap, answer.agreement, answer.engine, answer.note, limit=limit
        )
        return cls(
            pieces,
            user_weights(program, answer.theta, log_prior_total)[:, 0],
            binding_rows(program, report, 1e-9 if answer.engine == "newton" else 1e-6)[:, 0],
            max(report.divergence.item(0), 0.0),
            certificate,
            answer.dependent,
            answer.forcing,
            answer.split,
        )


def user_weights(program: Program, theta: Array, log_prior_total: float | Array | None) -> Array:
    """λ0 and the λj of the solution's formula, from the multipliers of centred features."""
    weights, shift = theta.copy(), plain(program.log_total)
    weights[0] = plain(theta[0]) - plain(dot(theta, program.centre))
    # The program's prior was normalised over the outcomes that remain, the user's over all.
    shift = shift if log_prior_total is None else shift - log_prior_total
    return program.direction.plain.form_weights(weights, shift)


def binding_rows(program: Program, report: Audit, tolerance: float) -> Array:
    """Which rows are at one of their bounds."""
    if not program.has_inequalities:
        return np.isfinite(report.attained)  # all, and quicker than np.ones
    slack = np.minimum(report.attained - program.lower, program.upper - report.attained)
    return (slack <= tolerance * report.spread) | (program.lower == program.upper)


def in_statement_order(pieces: list[Piece], weights: Array) -> list[tuple[int, Array]]:
    """Each linear statement's position and multipliers. The two ends of a range share one."""
    found: dict[int, Array] = {}
    for piece in pieces:
        position = piece.statement.position
        found[position] = found.get(position, 0.0) + weights[piece.rows]
    return list(found.items())
