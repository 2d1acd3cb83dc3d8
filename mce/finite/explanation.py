"""Saying why some statements clash, and what to do about it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mce.compiling.finite import Compiled, compile_measuring
from mce.compiling.model import Model
from mce.compiling.naming import component_name, conflict_text, titled
from mce.compiling.pieces import Piece
from mce.errors import InfeasibleError, SolverError
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Event, Expression
from mce.language.expression.vectors import component
from mce.language.lowering.linear import Cells, Row
from mce.language.statements.constraints import Comparison
from mce.language.statements.margins import Margin
from mce.language.statements.statistics import Functional
from mce.proof.conflict import components_text, vanishing_text
from mce.proof.extremes import reach
from mce.proof.hull import QUICK_ROWS, Hull, Proof

# Up to this many components are narrowed down and named in order; more are named by weight.
FEW_NAMED = 50


@dataclass
class Causes:
    """What the search found about a minimal conflict."""

    sentence: str | None = None
    hull: Hull | None = None
    proof: Proof | None = None
    vanishing: int | None = None  # the statement whose condition gets no probability
    prior_zeros: bool = False
    rounding: bool = False


def error(compiled: Compiled, conflict: list[int], causes: Causes) -> InfeasibleError:
    constraints = compiled.model.constraints
    lines = [conflict_text(constraints, conflict), *filter(None, [causes.sentence])]
    if causes.vanishing is not None:
        lines.append(vanishing_text(constraints[causes.vanishing]))
    with suppress(SolverError):  # the range is a courtesy; the proof stands without it
        if causes.hull is not None and causes.proof is not None:
            lines += _from_proof(compiled, conflict, causes.hull, causes.proof)
    if causes.prior_zeros:
        lines.append(
            "The prior's zeros are the cause: this divergence keeps them. Give those "
            'outcomes some weight, or use direction="reverse", which can put mass there.'
        )
    elif causes.proof is not None and causes.rounding:
        lines.append(
            f"The mismatch is only {causes.proof.shortfall:.1g} of the targets' size, as from "
            "rounding. Give more digits, drop a statement that repeats the others, or leave "
            "room with .between(lo, hi) or .soft(sd)."
        )
    return InfeasibleError("\n".join(lines), conflict)


def _from_proof(compiled: Compiled, conflict: list[int], hull: Hull, proof: Proof) -> list[str]:
    scope, pieces = compiled.ground.scope, compiled.pieces
    owners = {
        piece.start + index: (piece, index)
        for piece in pieces
        if piece.statement.position in conflict
        for index in range(piece.count)
    }
    used = proof.rows.tolist()
    if len(used) <= FEW_NAMED:
        used = [row for row in owners if row in used]
    involved = [owners[row] for row in used if row in owners]
    if not involved:
        return []
    lines = []
    if any(piece.count > 1 for piece, _ in involved):
        names = [component_name(piece.statement, index, scope) for piece, index in involved]
        lines.append(components_text(names))
    # The range is that of a statement on which no other relies for a pinned moment.
    pins = {need for piece, _ in involved for need in piece.statement.needs}
    *others, (last, index) = sorted(
        involved, key=lambda pair: (pair[0].statement.position not in pins, pair[0].count == 1)
    )
    pinning = [piece for piece in pieces if piece.statement.position in last.statement.needs]
    others += [(piece, i) for piece in pinning for i in range(piece.count)]
    rows = np.zeros(hull.program.rows, bool)
    rows[[piece.start + i for piece, i in others]] = True
    row, known = last.start + index, None
    # A linear program cannot resolve the range of a very rare event.
    unresolved = 0 < abs(hull.program.centre[row, 0]) < 1e-8 * np.abs(hull.pool[row]).max()
    if len(involved) > (4 if hull.is_slow else QUICK_ROWS):
        if proof.weights is None or last.count > 1 or row not in proof.rows:
            return lines
        # The exact range would take too long, but the proof itself limits the statistic.
        weight, program = proof.weights[row], hull.program
        limit = (program.centre + program.binding_bound(proof.weights[:, None]))[
            row, 0
        ] - 1 / weight
        known = (-np.inf, limit) if weight > 0 else (limit, np.inf)
    elif unresolved or hull.separate(rows) is not None:
        return lines
    name, ends = _range(compiled, hull, last, index, rows, known)
    if ends is None:
        return lines
    given = list(dict.fromkeys(piece.statement.position for piece, _ in others))
    given += [at for at in conflict if at in compiled.caps]
    if len(given) > 3 or any(piece.count > 1 for piece, _ in others):
        titles = "the others"
    else:
        titles = " and ".join(titled(compiled.model.constraints[at], 60) for at in given)
    start = f"Given {titles}, " if given else "On these outcomes, "
    lo, hi = (f"{end:.10g}" for end in ends)
    if known is not None:
        return [
            *lines,
            f"{start}{name} is at {f'most {hi}' if known[0] == -np.inf else f'least {lo}'}.",
        ]
    return [
        *lines,
        start + (f"{name} must be {lo}." if lo == hi else f"{name} lies in [{lo}, {hi}]."),
    ]


def _range(
    compiled: Compiled,
    hull: Hull,
    piece: Piece,
    index: int,
    rows: np.ndarray,
    known: tuple[float, float] | None,
) -> tuple[str, tuple[float, float] | None]:
    """The name and the reachable range of one component, given some rows, unless it is `known`."""
    constraint, part = piece.statement.constraint, piece.part
    assert isinstance(constraint, Comparison)
    name = component_name(piece.statement, index, compiled.ground.scope)
    statistic, params = constraint.statistic, compiled.ground.params
    if isinstance(statistic, Margin):
        ends = known or reach(hull, piece.start + index, rows=rows)
        total = part.total or 1.0 if isinstance(part, Cells) else 1.0
        return name, ends and (ends[0] * total, ends[1] * total)
    assert isinstance(part, Row)
    term = statistic.terms[0][1]
    standardised = len(statistic.terms) == 1 and term.kind in ("Std", "Corr", "Skew", "Kurt")
    if part.condition is not None:
        if standardised or known:
            return name, None
        # The row is the statistic less its target, on the condition.
        at_most = np.all(evaluate_constant(part.lower, params) == -np.inf)
        shift = constraint.upper if at_most else constraint.lower
        ends = _conditional_range(
            compiled, hull, rows, component(part.feature, index), part.condition
        )
    else:
        shift, ends = statistic.offset, known or reach(hull, piece.start + index, rows=rows)
    if ends is None:
        return name, None
    values = np.array(ends)
    if standardised and term.kind == "Std":
        values = np.sign(values) * np.sqrt(np.abs(values))
    elif standardised:
        values /= _entry(_row_units(compiled, piece, term), index)
    lo, hi = values + _entry(evaluate_constant(shift, params), index)
    return name, (lo, hi)


def _row_units(compiled: Compiled, piece: Piece, term: Functional) -> Any:
    """The mean of a standardised moment's feature when that moment is 1."""
    model = compiled.model
    pins = [model.constraints[position] for position in piece.statement.needs]
    probe = (
        Model.of(model.space, [*pins, term == 1.0], None, "forward", None).statements[-1].parts[0]
    )
    assert isinstance(probe, Row)
    return evaluate_constant(probe.lower, compiled.ground.params)


def _conditional_range(
    compiled: Compiled, hull: Hull, rows: np.ndarray, feature: Expression, condition: Event
) -> tuple[float, float] | None:
    """The range of E(feature)/P(condition), for which the program needs two more rows."""
    model, params = compiled.model, compiled.ground.params
    wider = compile_measuring(compiled.compiler, model, params, [feature, condition], feature)
    kept = np.zeros(wider.program.rows, bool)
    for old, new in zip(compiled.pieces, wider.pieces):
        kept[new.rows] = rows[old.rows]
    other = Hull(replace(wider.program, direction=hull.program.direction).on_support())
    if other.separate(kept) is not None:
        return None
    return reach(other, wider.pieces[-2].start, wider.pieces[-1].start, kept)


def _entry(values: Any, index: int) -> float:
    flat = np.ravel(values)
    return float(flat[index if len(flat) > 1 else 0])
