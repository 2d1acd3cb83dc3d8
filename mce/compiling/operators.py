"""The cheapest operator for some features on a finite space."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, cycle
from typing import Any, cast

import numpy as np

from mce import limits
from mce.compiling.pieces import Piece, number
from mce.compiling.sparse import is_gated, sparse_conditional, sparse_rows
from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.language.expression.structure import walk
from mce.language.expression.trees import components
from mce.language.lowering.parts import Cells, Row
from mce.language.usage_errors import brief
from mce.program.arrays import LAST_BITS, Array
from mce.program.features import Codes, Dense, Features, PerMember, Sparse, Tables, stack
from mce.program.features.tables import Table
from mce.program.program import COPIED_ENTRIES
from mce.spaces import Sample, Space
from mce.spaces.kept import Kept
from mce.spaces.measure import is_swept, joint_codes
from mce.spaces.priors import weighted

# A sample's column of this length is worth using where it lies, in an operator of its own.
_LONG_COLUMN = 200_000
# A feature of a product space is kept as a table if it has this many times fewer cells.
_NARROW = 16
# A vector with up to this many values is one table, whatever its components depend on.
_WHOLE_TABLE = 1024
# Fewer events than this are quicker as dense rows, however rare they are.
_MANY_EVENTS = 32


class Ground(Kept):
    """The kept outcomes, with the operators of features on them."""

    def masses_of(self, prior: Any) -> Array:
        """A prior in any form, normalised and in the space's shape. None is uniform."""
        p = weighted(self.space, prior, self.params).p
        return p if self.scope is self.space else self.spread_out(p)

    def feature(self, piece: Piece, swept: bool = False) -> Any:
        """A Row's values, with the component axis last even for a scalar."""
        row = piece.part
        assert isinstance(row, Row)
        try:
            values = self.values(row.feature, swept)
            if row.magnitude is not None and not _is_sparse(values):
                # A value that differs from a conditional target only by rounding is on it.
                size = self.values(row.magnitude, swept)
                values = np.where(np.abs(values) < LAST_BITS / 2 * size, 0, values)
        except InputError as error:
            raise type(error)(f"In {brief(piece.statement.constraint)!r}: {error}") from None
        return values if row.feature.width else values[..., None]

    def operator(self, pieces: list[Piece], batch: int = 1) -> Features:
        """One operator for all pieces, which are renumbered in the order of its rows."""
        rows = sum([piece.count for piece in pieces])
        small = rows * self.size <= COPIED_ENTRIES
        if batch > 1 or (small and all(type(piece.part) is Row for piece in pieces)):
            return self._matrix(pieces, rows, batch)
        margins = [piece for piece in pieces if isinstance(piece.part, Cells)]
        others = [piece for piece in pieces if isinstance(piece.part, Row)]
        if isinstance(self.scope, Space):
            narrow = [[] if small else self._narrow_parts(piece) for piece in others]
            own = [piece for piece, parts in zip(others, narrow) if parts]
            tables = [*margins, *chain.from_iterable(narrow)]
            groups = [(margins + own, self._tables(tables))] if tables else []
        else:
            groups = [] if small else self._in_place(others)
            own = [piece for group, _ in groups for piece in group]
            groups += [(margins, self._codes(margins))] if margins else []
        taken = set(map(id, own))
        rest = [piece for piece in others if id(piece) not in taken]
        if not small and (gated := self._gated(rest)) is not None:
            groups.append(gated)
            rest = [piece for piece in rest if not is_gated(piece.part)]
        if rest:
            groups.append((rest, self._matrix(rest, sum(piece.count for piece in rest), 1)))
        number([piece for group, _ in groups for piece in group])
        return stack([features for _, features in groups])

    def _matrix(self, pieces: Sequence[Piece], rows: int, batch: int) -> Features:
        if rows * self.size > limits.MAX_FEATURE_ENTRIES:
            raise InputError(
                f"{rows:,} statement components on {self.size:,} outcomes need more than the "
                f"limit of {limits.MAX_FEATURE_ENTRIES:,} stored values."
            )
        swept = batch > 1 and any(
            is_swept(piece.part.feature, self.params) for piece in pieces if type(piece.part) is Row
        )
        if len(pieces) == 1 and not swept and type(pieces[0].part) is Row:
            return Dense(self._rows(pieces[0]).astype(float, copy=False))
        matrix, start = np.empty((rows, self.size, batch) if swept else (rows, self.size)), 0
        for piece in pieces:
            if isinstance(piece.part, Cells):
                build = self._tables if isinstance(self.scope, Space) else self._codes
                block = build([piece]).columns(slice(None))
                block = block[:, :, None] if swept else block
            elif swept:
                block = self.flat(self.feature(piece, True), batch, piece.count).transpose(2, 0, 1)
            else:
                block = self._rows(piece)
            matrix[start : start + piece.count] = block
            start += piece.count
        return PerMember(matrix) if swept else Dense(matrix)

    def _rows(self, piece: Piece) -> Array:
        values = self.feature(piece)
        return self.flat(values.toarray() if _is_sparse(values) else values, piece.count).T

    def _gated(self, pieces: Sequence[Piece]) -> tuple[list[Piece], Features] | None:
        """The features that are 0 outside an event as a sparse matrix, if those events are rare."""
        gated = [piece for piece in pieces if is_gated(piece.part)]
        count = sum([piece.count for piece in gated])
        if count < _MANY_EVENTS:
            return None
        rows = (self._rows(part)[0] for piece in gated for part in _components(piece))
        features = sparse_rows(rows, count, self.size)
        return None if features is None else (gated, features)

    def _cells(self, feature: Expression) -> int:
        """How many combinations of a product space's values a feature can tell apart."""
        assert isinstance(self.scope, Space)
        return math.prod([self.scope.shape[self.scope.axis(name)] for name in feature.names])

    def _narrow_parts(self, piece: Piece) -> list[Piece]:
        """The piece or its components, if on average they depend on a small part of the space."""
        row = piece.part
        assert isinstance(row, Row)
        cells, most = self._cells(row.feature), self.scope.size / _NARROW
        if cells * piece.count <= _WHOLE_TABLE or all(n.op != "vector" for n in walk(row.feature)):
            return [piece] if 1 < cells <= most else []
        parts = _components(piece)
        total = sum(self._cells(cast(Row, part.part).feature) for part in parts)
        return parts if total <= most * piece.count else []

    def _tables(self, pieces: Sequence[Piece]) -> Features:
        space, tables = self.scope, []
        assert isinstance(space, Space)
        for piece in pieces:
            if isinstance(piece.part, Cells):
                tables.append(Table(tuple(map(space.axis, piece.part.names))))
                continue
            axes = tuple(sorted(map(space.axis, piece.part.feature.names))) or (0,)
            shape = [length if axis in axes else 1 for axis, length in enumerate(space.shape)]
            values = np.empty((*shape, piece.count))
            values[...] = self.feature(piece)
            if self.mask is not None and not np.isfinite(values).all():
                others = tuple(set(range(len(shape))) - set(axes))
                reached = self.mask.reshape(space.shape).any(axis=others, keepdims=True)
                values = np.where(np.expand_dims(reached, -1), values, 0)
            tables.append(Table(axes, values.reshape(-1, piece.count).T))
        features = Tables(space.shape, tables)
        return features if self._cut is None else features.take(self._cut)

    def _in_place(self, pieces: list[Piece]) -> list[tuple[list[Piece], Features]]:
        """Operators for those of a sample's features that need no copy, or no second one."""
        sample = self.scope
        groups: list[tuple[list[Piece], Features]] = []
        assert isinstance(sample, Sample)
        bare = [piece for piece in pieces if _column_names(piece)]
        if len(bare) > 1 and (together := _side_by_side(sample, bare)) is not None:
            groups.append((bare, together))
            pieces = [piece for piece in pieces if not _column_names(piece)]
        for piece in pieces:
            names = _column_names(piece)
            if names and self.size >= _LONG_COLUMN and sample.lies_apart(names):
                groups.append(([piece], stack([Dense(sample.column(n)[None]) for n in names])))
            elif sample.is_sparse and (own := sparse_conditional(piece.part, sample, self.params)):
                groups.append(([piece], own))
            elif is_gated(piece.part) and not sample.is_sparse:
                continue
            elif len(names) > 1 or piece.count >= 8:
                values = self.feature(piece)
                if _is_sparse(values):
                    groups.append(([piece], Sparse(values.T)))
                else:
                    matrix = self.flat(values, piece.count).astype(float, copy=False)
                    groups.append(([piece], Dense(matrix.T)))
        return groups

    def _codes(self, pieces: Sequence[Piece]) -> Features:
        codes = [joint_codes(self.scope, p.part.names)[0] for p in pieces if type(p.part) is Cells]
        cells = [piece.count for piece in pieces]
        return Codes(codes, cells)

    def refuse_undefined(self, pieces: Sequence[Piece]) -> None:
        """Name the first statement whose feature is not finite, if there is one."""
        for piece in pieces:
            if isinstance(piece.part, Cells):
                continue
            values = self.feature(piece)
            sparse = _is_sparse(values)
            values = values.sum(axis=1)[:, None] if sparse else self.flat(values, piece.count)
            bad = ~np.isfinite(values).all(axis=1)
            if bad.any():
                if isinstance(self.scope, Sample):
                    self.scope.check_complete(sorted(piece.part.feature.names))
                raise InputError(
                    f"In {brief(piece.statement.constraint)!r}: {brief(piece.part.feature)} is not "
                    f"finite at {self.describe(int(bad.argmax()))}. Leave that outcome out with "
                    "where=, or change the expression."
                )


def _components(piece: Piece) -> list[Piece]:
    """A piece for each component of a Row's feature, good for evaluating only."""
    row = piece.part
    assert isinstance(row, Row)
    if not row.feature.width:
        return [piece]
    sizes = cycle([None] if row.magnitude is None else components(row.magnitude))
    rows = [replace(row, feature=f, magnitude=s) for f, s in zip(components(row.feature), sizes)]
    return [Piece(piece.statement, each, 1) for each in rows]


def _side_by_side(sample: Sample, pieces: Sequence[Piece]) -> Features | None:
    """The columns of several statements as one operator, if that takes no dense copy."""
    names = [name for piece in pieces for name in _column_names(piece)]
    if sample.is_sparse:
        return Sparse(sample.matrix(names).T)
    view = sample.view(names)
    return None if view is None else Dense(view.T)


def _column_names(piece: Piece) -> tuple[str, ...]:
    """The columns that a Row's feature is, if it is nothing more."""
    feature = piece.part.feature if isinstance(piece.part, Row) else None
    if feature is None or feature.op not in ("variable", "columns"):
        return ()
    return feature.detail if feature.op == "columns" else (feature.detail,)


def _is_sparse(values: Any) -> bool:
    return hasattr(values, "toarray")
