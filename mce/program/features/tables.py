"""Features of a product space that each depend on a few of its axes.

Neighbouring short axes are merged into chunks, so that NumPy's inner loops stay long. Every
feature is then a sparse combination of the cells of a few chunks' joint margin, and no array
with a row per feature and a column per outcome is ever formed.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Any, NamedTuple

import numpy as np

from mce.program.arrays import Array, Index
from mce.program.features.base import Features, Subset
from mce.program.features.margins import SPARSE_SHARE, Correction, Margins, spans
from mce.program.features.sparse import Sparse

_CHUNK_CELLS = 16
Chunks = frozenset[int]


class Table(NamedTuple):
    """Features of some axes: `values` is (rows, cells), or None for each cell's indicator.

    Cells run in C order over `axes` as listed.
    """

    axes: tuple[int, ...]
    values: Array | None = None


class _Placed(NamedTuple):
    """A table among the others. `cell` is the one that holds each cell of its chunks."""

    axes: tuple[int, ...]
    is_margin: bool
    chunks: Chunks
    rows: slice
    cell: Array


class _Pair(NamedTuple):
    """Two groups of rows, with their values as (rows, shared cells, own cells).

    In this `order` and `shape`, the margin of their union is (shared, left's own, right's own).
    """

    union: Chunks
    order: tuple[int, ...]
    shape: list[int]
    rows: Array
    left: Array
    others: Array
    right: Array


class Tables(Margins):
    """The features of several tables, in the order given."""

    exchangeable = False

    def __init__(self, shape: Sequence[int], tables: Sequence[Table]) -> None:
        from scipy.sparse import coo_array

        self.shape, self.size = tuple(shape), math.prod(shape)
        self.partitions = all(table.values is None for table in tables)
        self._axes = _merge_short_axes(shape)
        self._lengths = [math.prod(shape[axis] for axis in axes) for axes in self._axes]
        self._everything = frozenset(range(len(self._axes)))
        chunk_of = {axis: chunk for chunk, axes in enumerate(self._axes) for axis in axes}
        owners = [frozenset(map(chunk_of.__getitem__, table.axes)) for table in tables]
        # A table joins a small one that covers it, since a Gram matrix takes every pair of sets.
        small = [c for c in dict.fromkeys(owners) if math.prod(self._form(c)) <= _CHUNK_CELLS**2]
        covers = {own: max((c for c in small if own <= c), key=len) for own in small}
        owners = [covers.get(own, own) for own in owners]
        levels = {chunks: self._levels(chunks) for chunks in dict.fromkeys(owners)}
        self._cells = dict(zip(levels, spans([math.prod(self._form(c)) for c in levels])))
        self._tables: list[_Placed] = []
        self.rows, entries = 0, []
        for (axes, values), chunks in zip(tables, owners):
            lengths = [shape[axis] for axis in axes]
            cell = np.ravel_multi_index([levels[chunks][axis] for axis in axes], lengths)
            if values is None:
                row, column, value = cell, np.arange(len(cell)), np.ones(len(cell))
            else:
                values = values.take(cell, axis=1)
                row, column = values.nonzero()
                value = values[row, column]
            entries.append((row + self.rows, column + self._cells[chunks].start, value))
            rows = slice(
                self.rows, self.rows + (math.prod(lengths) if values is None else len(values))
            )
            self._tables.append(_Placed(axes, values is None, chunks, rows, cell))
            self.rows = rows.stop
        self.spans = [table.rows for table in self._tables]
        row, column, value = map(np.concatenate, zip(*entries))
        width = max(span.stop for span in self._cells.values())
        # The features, with the cells of all the joint margins in place of the outcomes.
        self._on_cells = Sparse(coo_array((value, (row, column)), shape=(self.rows, width)))

    def _form(self, chunks: Chunks) -> list[int]:
        """The shape of a joint margin of chunks, with length 1 on the others."""
        return [length if chunk in chunks else 1 for chunk, length in enumerate(self._lengths)]

    def _levels(self, chunks: Chunks) -> dict[int, Array]:
        """For each axis of these chunks, its level in each of their cells."""
        axes = [axis for chunk in sorted(chunks) for axis in self._axes[chunk]]
        return dict(zip(axes, np.indices([self.shape[a] for a in axes]).reshape(len(axes), -1)))

    def _whole(self, values: Array) -> dict[Chunks, Array]:
        return {self._everything: values.reshape(*self._lengths, -1)}

    def _margin(self, known: dict[Chunks, Array], chunks: Chunks) -> Array:
        """Sum out one chunk at a time, reusing the partial sums in `known`. Its first is whole."""
        if chunks not in known:
            chunk = max(next(iter(known)) - chunks)
            parent = self._margin(known, chunks | {chunk})
            before, ones = parent.shape[:chunk], np.ones(self._lengths[chunk])
            folded = parent.reshape(math.prod(before), len(ones), -1)
            summed = folded[:, :, 0] @ ones if folded.shape[2] == 1 else ones @ folded
            known[chunks] = summed.reshape(*before, 1, *parent.shape[chunk + 1 :])
        return known[chunks]

    def _margins(self, p: Array) -> Array:
        known = self._whole(p)
        return np.vstack([self._margin(known, c).reshape(-1, p.shape[1]) for c in self._cells])

    def scores(self, theta: Array) -> Array:
        cells = self._on_cells.scores(theta)
        terms = {c: cells[span].reshape(*self._form(c), -1) for c, span in self._cells.items()}
        # Small tables are added to each other before any is spread over the whole space.
        while len(terms) > 1:
            chunks = min(terms, key=len)
            term, parent = terms.pop(chunks), chunks | {max(self._everything - chunks)}
            if parent in terms:
                other = terms[parent]
                fits = other.size == math.prod(self._form(parent)) * theta.shape[1]
                term = np.add(other, term, out=other if fits else None)
            terms[parent] = term
        (total,) = terms.values()
        if total.size < self.size * theta.shape[1]:
            total = np.broadcast_to(total, (*self._lengths, theta.shape[1])).copy()
        return total.reshape(self.size, -1)

    def moments(self, p: Array) -> Array:
        return self._on_cells.moments(self._margins(p))

    @cached_property
    def _pairs(self) -> list[_Pair]:
        """What `gram` needs for any two sets of chunks."""
        groups = []
        for chunks, span in self._cells.items():
            values = self._on_cells.columns(span)
            if len(rows := np.flatnonzero(values.any(axis=1))):
                groups.append((chunks, rows, values[rows].reshape(len(rows), *self._form(chunks))))
        pairs = []
        for (first, rows, left), (second, others, right) in combinations_with_replacement(
            groups, 2
        ):
            parts = [sorted(part) for part in (first & second, first - second, second - first)]
            rest = sorted(self._everything - first - second)
            order = [chunk + 1 for part in (*parts, rest) for chunk in part]
            shape = [math.prod([self._lengths[chunk] for chunk in part]) for part in parts]
            left, right = (
                each.transpose(0, *order).reshape(len(each), shape[0], -1) for each in (left, right)
            )
            pairs.append(_Pair(first | second, (0, *order), shape, rows, left, others, right))
        return pairs

    def gram(self, weights: Array) -> Array:
        known, gram = self._whole(weights), np.zeros((self.rows, self.rows))
        for union, order, shape, rows, left, others, right in self._pairs:
            joint = self._margin(known, union)[None, ..., 0].transpose(order).reshape(shape)
            if rows is others:
                pushed = left * joint[:, 0]
            else:
                pushed = (left.transpose(1, 0, 2) @ joint).transpose(1, 0, 2)
            block = pushed.reshape(len(rows), -1) @ right.reshape(len(others), -1).T
            gram[rows[:, None], others] = block
            gram[others[:, None], rows] = block.T
        return gram[:, :, None]

    def squares(self, weights: Array) -> Array:
        return self._on_cells.squares(self._margins(weights))

    def spread(self, p: Array, targets: Array) -> Array:
        margins = self._margins(p)
        # Each row meets one margin, whereas the sparse formula counts the mass of all of them.
        others = margins.sum() * (1 - 1 / len(self._cells)) * np.abs(targets)
        return np.maximum(self._on_cells.spread(margins, targets) - others, 0)

    def columns(self, outcomes: Index) -> Array:
        flat = np.arange(*outcomes.indices(self.size)) if isinstance(outcomes, slice) else outcomes
        place = np.unravel_index(flat, self._lengths)
        parts = (
            span.start + np.ravel_multi_index(place, self._form(chunks), mode="clip")
            for chunks, span in self._cells.items()
        )
        return reduce(add, (self._on_cells.matrix[:, cells] for cells in parts)).toarray()

    def take(self, outcomes: Index) -> Features:
        return Subset(self, np.arange(self.size)[outcomes])

    def without_repeats(self, exact: Array) -> tuple[Features, Array] | None:
        # A cell stands for the interaction of the axes on which it is not at the first level.
        # It adds nothing if an earlier margin covers those axes.
        needed, covered = np.ones(self.rows, bool), [frozenset[int]()]
        for axes, is_margin, _, rows, _ in self._tables:
            if is_margin and exact[rows].all():
                cells = needed[rows].reshape([self.shape[axis] for axis in axes])
                for shared in set(map(frozenset(axes).intersection, covered)):
                    cells[tuple(slice(None) if axis in shared else 0 for axis in axes)] = False
                covered.append(frozenset(axes))
        kept = np.flatnonzero(needed)
        if not 0 < len(kept) < self.rows:
            return None
        fewer = copy.copy(self)
        vars(fewer).pop("_pairs", None)
        fewer.rows, fewer.partitions, fewer._tables = len(kept), False, []
        fewer._on_cells = Sparse(self._on_cells.matrix[kept])
        return fewer, kept

    @cached_property
    def _rounds(self) -> list[tuple[Chunks, list[_Placed]]]:
        """The margins in runs that miss a chunk, so that each run works on a smaller table."""
        rounds, left = [], self._tables
        options = [self._everything - {chunk} for chunk in self._everything]
        while left:
            union = max(options, key=lambda union: sum(table.chunks <= union for table in left))
            if not any(table.chunks <= union for table in left):
                union = self._everything
            rounds.append((union, [table for table in left if table.chunks <= union]))
            left = [table for table in left if not table.chunks <= union]
        return rounds

    def rake(self, p: Array, correction: Correction) -> None:
        whole = p.reshape(*self._lengths, 1)
        for union, tables in self._rounds:
            joint, factor = self._margin(self._whole(p), union), np.ones(1)
            for _, _, chunks, rows, cell in tables:
                masses = self._margin({union: joint * factor}, chunks)
                ratios = correction(rows, np.bincount(cell, masses.ravel()))
                factor = factor * ratios[cell].reshape(masses.shape)
            whole *= factor

    @property
    def is_two_way(self) -> bool:
        axes = [set(table.axes) for table in self._tables]
        return self.partitions and len(axes) == 2 and not axes[0] & axes[1]

    def two_way(self, p: Array) -> Any:
        from scipy.sparse import csr_array

        (first, second), rows = (table.axes for table in self._tables), self.spans[0]
        order = [*first, *second, *sorted(set(range(len(self.shape))) - {*first, *second})]
        table = p.reshape(self.shape).transpose(order).reshape(rows.stop, self.rows - rows.stop, -1)
        table = table[:, :, 0] if table.shape[2] == 1 else table.sum(axis=2)
        some = table[:: len(table) // 64 | 1]
        return csr_array(table) if np.count_nonzero(some) < SPARSE_SHARE * some.size else table

    @property
    def width(self) -> int:
        return 2 + len(self._cells) // 4

    @property
    def gram_cost(self) -> float:
        return 1.5 + 3 * self.rows**2 / (self.size + 1e4)


def _merge_short_axes(shape: Sequence[int]) -> list[list[int]]:
    chunks: list[list[int]] = [[]]
    for axis, length in enumerate(shape):
        if chunks[-1] and length * math.prod(shape[a] for a in chunks[-1]) > _CHUNK_CELLS:
            chunks.append([])
        chunks[-1].append(axis)
    return chunks
