"""Which rows of a program each statement occupies, and their bounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mce.compiling.model import Params
from mce.errors import InputError
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Cells, Row, Statement
from mce.language.statements.amounts import width_of
from mce.language.statements.margins import Margin
from mce.language.usage_errors import brief
from mce.program.arrays import Array

# The rounding error of a long sum of weights.
_SUMMED = 1e-11


@dataclass(slots=True)
class Piece:
    """One Row or Cells of a statement. Its `rows` count from 1, after the program's constant."""

    statement: Statement
    part: Row | Cells
    count: int
    start: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.count)


def pieces_of(statements: Sequence[Statement]) -> list[Piece]:
    """The linear parts of the statements, in order and on consecutive rows."""
    pieces, start = [], 1
    for statement in statements:
        for part in statement.parts:
            if isinstance(part, (Row, Cells)):
                count = part.feature.width or 1 if isinstance(part, Row) else part.lower.size
                pieces.append(Piece(statement, part, count, start))
                start += count
    return pieces


def number(pieces: Sequence[Piece]) -> None:
    """Give the pieces consecutive rows in this order."""
    start = 1
    for piece in pieces:
        piece.start = start
        start += piece.count


def names_in(pieces: Sequence[Piece], prior: Expression | None = None) -> set[str]:
    """The columns that some pieces and a prior use."""
    parts = [piece.part for piece in pieces]
    used = [part.names if isinstance(part, Cells) else part.feature.names for part in parts]
    return set().union(*used, () if prior is None else prior.names)


def averaged_in(pieces: Sequence[Piece]) -> set[str]:
    """The columns that are features as they stand."""
    features = [piece.part.feature for piece in pieces if isinstance(piece.part, Row)]
    return set().union(*(each.names for each in features if each.op in ("variable", "columns")))


def bounds_of(
    pieces: Sequence[Piece], params: Params, batch: int = 1
) -> tuple[Array, Array, Array | None]:
    """Lower, upper and sd as (rows, batch). `upper is lower` if all rows are equalities."""
    count, is_ranged, is_soft = 0, False, False
    for piece in pieces:
        count += piece.count
        is_ranged |= piece.part.lower is not piece.part.upper
        is_soft |= piece.part.sd is not None
    lower = np.empty((count, batch))
    upper = np.empty((count, batch)) if is_ranged else lower
    sd = np.zeros((count, batch)) if is_soft else None
    for piece in pieces:
        part, rows = piece.part, slice(piece.start - 1, piece.start - 1 + piece.count)
        lower[rows] = _numbers(part.lower, piece, params, np.inf, part.lower is part.upper)
        if piece.count > 1 and part.lower is part.upper and _is_margin(piece):
            _round_to_certain(lower[rows])
        if upper is not lower:
            equal = part.lower is part.upper
            upper[rows] = (
                lower[rows] if equal else _numbers(part.upper, piece, params, -np.inf, False)
            )
        if sd is not None and part.sd is not None:
            sd[rows] = _numbers(part.sd, piece, params, np.inf, True)
            if not (sd[rows] > 0).all():
                raise InputError(f"The sd of {brief(piece.statement.constraint)} must be positive.")
    return lower, upper, sd


def _is_margin(piece: Piece) -> bool:
    return isinstance(getattr(piece.statement.constraint, "statistic", None), Margin)


def _round_to_certain(shares: Array) -> None:
    """A margin's only cell with any mass has all of it, though the sum that gave it was rounded."""
    if shares.max() > 1 - _SUMMED:
        shares[(np.abs(shares - 1) < _SUMMED) & (np.count_nonzero(shares, axis=0) == 1)] = 1


def _numbers(amount: Any, piece: Piece, params: Params, barred: float, finite: bool) -> Any:
    if type(amount) is float and amount != barred:
        return amount
    if isinstance(amount, np.ndarray):
        values = amount.reshape(-1, 1)
    else:
        values = np.asarray(evaluate_constant(amount, params))
        values = np.atleast_2d(values).T if width_of(amount) else values
    allowed = np.isfinite(values) if finite else (values == values) & (values != barred)
    if not allowed.item(allowed.argmin()):
        raise InputError(
            f"The target of {brief(piece.statement.constraint)} is not a finite number."
        )
    return values
