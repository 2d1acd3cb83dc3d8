"""Saying why some statements clash, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator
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
from mce.language.expression.nodes import Event, Expression, component
from mce.language.lowering.parts import Cells, Row
from mce.language.statements.combinations import Functional
from mce.language.statements.constraints import Comparison
from mce.language.statements.margins import Margin
from mce.program import Program
from mce.program.arrays import Array
from mce.proof.conflict import components_text, vanishing_text
from mce.proof.extremes import reach
from mce.proof.hull import Hull, Proof, quick_rows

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


def _from_proof(compiled: Compiled, conflict: list[int], hull: Hull, proof: Proof) -> Iterator[str]:
    """The components that take part, and what the others allow one of them to be."""
    owners = {
        piece.start + index: piece
        for piece in compiled.pieces
        if piece.statement.position in conflict
        for index in range(piece.count)
    }
    used = [row for row in proof.rows.tolist() if row in owners]
    if len(used) <= FEW_NAMED:
        used = [row for row in owners if row in used]
    if not used:
        return

    def name(row: int) -> str:
        return component_name(owners[row].statement, row - owners[row].start, compiled.ground.scope)

    if any(owners[row].count > 1 for row in used):
        yield components_text([name(row) for row in used])
    # The range is that of a statement on which no other relies for a pinned moment.
    pins = {need for row in used for need in owners[row].statement.needs}
    *others, row = sorted(
        used, key=lambda row: (owners[row].statement.position not in pins, owners[row].count == 1)
    )
    piece = owners[row]
    others += [
        at for at, owner in owners.items() if owner.statement.position in piece.statement.needs
    ]
    if (ends := _range(compiled, hull, proof, piece, row, others)) is None:
        return
    given = list(dict.fromkeys(owners[at].statement.position for at in others))
    given += [at for at in conflict if at in compiled.caps]
    if len(given) > 3 or any(owners[at].count > 1 for at in others):
        start = "Given the others"
    else:
        titles = " and ".join(titled(compiled.model.constraints[at], 60) for at in given)
        start = f"Given {titles}" if given else "On these outcomes"
    yield f"{start}, {name(row)} {_range_text(*ends)}."


def _range_text(lo: float, hi: float) -> str:
    least, most = f"{lo:.10g}", f"{hi:.10g}"
    if np.isinf([lo, hi]).any():
        return f"is at most {most}" if lo == -np.inf else f"is at least {least}"
    return f"must be {least}" if least == most else f"lies in [{least}, {most}]"


def _range(
    compiled: Compiled, hull: Hull, proof: Proof, piece: Piece, row: int, others: list[int]
) -> Array | None:
    """The range of a row's statistic given some other rows, unless it is too hard to find."""
    program, part, index = hull.program, piece.part, row - piece.start
    rows, constraint = np.isin(np.arange(program.rows), others), piece.statement.constraint
    assert isinstance(constraint, Comparison)
    statistic, params = constraint.statistic, compiled.ground.params
    condition = part.condition if isinstance(part, Row) else None
    # A linear program cannot resolve the range of a very rare event.
    is_rare = 0 < abs(program.centre[row, 0]) < 1e-8 * np.abs(hull.pool[row]).max()
    if len(set(others)) >= (4 if hull.is_slow else quick_rows(program)):
        ends = _limit(program, proof, row) if piece.count == 1 and condition is None else None
    elif is_rare or hull.separate(rows) is not None:
        return None
    elif isinstance(part, Row) and condition is not None:
        ends = _conditional_range(compiled, hull, rows, component(part.feature, index), condition)
    else:
        ends = reach(hull, row, rows=rows)
    if ends is None:
        return None
    values = np.array(ends)
    if isinstance(statistic, Margin):
        return values * (part.total or 1.0) if isinstance(part, Cells) else values
    term, shift = statistic.terms[0][1], statistic.offset
    if len(statistic.terms) == 1 and term.kind in ("Std", "Corr", "Skew", "Kurt"):
        if condition is not None:
            return None
        if term.kind == "Std":
            values = np.sign(values) * np.sqrt(np.abs(values))
        else:
            values /= _entry(_row_units(compiled, piece, term), index)
    if condition is not None:  # the row is the statistic less its target, on the condition
        at_most = np.all(evaluate_constant(part.lower, params) == -np.inf)
        shift = constraint.upper if at_most else constraint.lower
    return values + _entry(evaluate_constant(shift, params), index)


def _limit(program: Program, proof: Proof, row: int) -> tuple[float, float] | None:
    """The one-sided limit that a proof puts on a row's mean. It needs no linear program."""
    if proof.weights is None:
        return None
    weight, targets = (
        proof.weights[row],
        program.centre + program.binding_bound(proof.weights[:, None]),
    )
    limit = targets[row, 0] - 1 / weight
    return (-np.inf, limit) if weight > 0 else (limit, np.inf)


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
