"""Conditional statements whose conditions are too rare for their masses to be floats.

To the engines such a statement reads 0 = 0. Its outcomes have no say in any other statement, so
it is solved afterwards, as a problem of its own on those outcomes.
"""

from __future__ import annotations

import numpy as np

from mce import engines
from mce.compiling.pieces import Piece, bounds_of
from mce.errors import SolverError
from mce.finite.recomputing import operator_of
from mce.finite.solution import FiniteSolution
from mce.language.expression.nodes import Event
from mce.language.lowering.parts import Row
from mce.language.usage_errors import brief
from mce.program import Program
from mce.program.arrays import Array
from mce.results.fit import Fit
from mce.spaces.measure import TINY_MASS, normalised_logs

# Statements on overlapping conditions disturb each other, so they are solved in turn, repeatedly.
_MAX_ROUNDS = 50
_TOLERANCE = 1e-10


def meet_rare_conditions(solution: FiniteSolution) -> None:
    """Set the multipliers of such statements, or raise SolverError if that cannot be done."""
    ground, fit = solution._ground, solution._fit
    if solution._p.min() >= TINY_MASS:
        return
    groups: dict[object, tuple[Event, list[Piece]]] = {}
    for piece in fit.pieces:
        part = piece.part
        if isinstance(part, Row) and part.condition is not None and part.sd is None:
            groups.setdefault(part.condition.key, (part.condition, []))[1].append(piece)
    masses, rare = ground.picked(solution._p), []
    for condition, pieces in groups.values():
        inside = np.flatnonzero(ground.flat(ground.values(condition)))
        if masses[inside].max() < TINY_MASS:
            rare.append((pieces, inside))
    for _ in range(_MAX_ROUNDS):
        unmet = [pieces for pieces, inside in rare if _adjust(solution, pieces, inside)]
        if not unmet:
            return
    raise _too_rare(unmet[0])


def _adjust(solution: FiniteSolution, pieces: list[Piece], inside: Array) -> bool:
    """Solve the statements on one condition, and say whether they were unmet."""
    ground, fit, divergence = solution._ground, solution._fit, solution._divergence
    logs = ground.picked(solution.log_p)[inside]
    inside, logs = inside[logs > -np.inf], logs[logs > -np.inf]
    if not len(inside):
        return False
    features, rows = operator_of(ground, pieces)
    values = features.columns(inside)
    lower, upper = (ends[rows - 1, 0] for ends in bounds_of(fit.pieces, ground.params)[:2])
    p = np.exp(normalised_logs(logs))
    means, slack = values @ p, _TOLERANCE * np.abs(values) @ p
    pressing = fit.weights[rows] != 0
    at_bound = np.minimum(np.abs(means - lower), np.abs(means - upper)) <= slack
    if (at_bound | (~pressing & (lower < means) & (means < upper))).all():
        return False
    if not divergence.rescales or solution._caps() is not None:
        raise _too_rare(pieces)
    logs = logs - fit.weights[rows] @ values
    try:
        answer = engines.solve_newton(Program.from_arrays(values, logs, lower, upper, divergence))
    except engines.NoSolution:
        raise _too_rare(pieces) from None
    if len(answer.forcing):
        unforced = np.ones(ground.size, bool) if solution._unforced is None else solution._unforced
        unforced[inside] = False
        for block in answer.program.outcomes.blocks:
            unforced[inside[block.index]] = True
        solution._unforced, fit.forcing = (
            unforced,
            np.union1d(fit.forcing, rows[answer.forcing - 1]),
        )
    found = Fit.of(answer, [], None)
    fit.weights[rows], fit.binding[rows] = found.weights[1:], found.binding[1:]
    fit.dependent = np.setdiff1d(fit.dependent, rows)
    vars(solution).pop("_logs", None)
    return True


def _too_rare(pieces: list[Piece]) -> SolverError:
    return SolverError(
        f"The condition of {brief(pieces[0].statement.constraint)} has a probability below "
        f"{TINY_MASS:g}, where this statement cannot be certified. State that probability too."
    )
