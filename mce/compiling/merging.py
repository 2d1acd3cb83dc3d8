"""Presolve for samples: rows that agree in every column that the statements read are one outcome.

Under any divergence p/q is a function of the features, so such rows share their outcome's mass in
proportion to their prior weights.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from mce.compiling.model import Model, Params
from mce.compiling.operators import Ground
from mce.compiling.pieces import pieces_of
from mce.errors import InputError
from mce.language.expression.structure import walk
from mce.language.lowering.parts import Cells, Row, Statement
from mce.program.arrays import Array
from mce.spaces import Sample
from mce.spaces.columns import BLOCK, code_dtype
from mce.spaces.priors import log_weights, values_on
from mce.spaces.tables import RowSubset

# With fewer rows, over all members of a batch, a solve is no slower than finding the groups.
_FEWEST_ROWS = 4_000
# The rows of a column that are looked at first, to see whether its values repeat.
_PROBED = 128
# Combinations of levels are counted in a table of at most this many entries for each row.
_COMBINATIONS_PER_ROW = 4
# Merging pays if it leaves at most this share of the rows.
_MOST_KEPT = 0.7
# The range of log weights that can be added up as floats.
_RANGE = 600.0
# Under a divergence with a pole, a weight below this share of the largest total may take more than
# its share of its group's mass.
_LEAST_WITH_POLE = 1e-12


@dataclass
class Groups:
    """The rows of a sample, in groups that no statement can tell apart."""

    representatives: Sample  # the first row of each group, in the rows' order
    of_row: Array
    sizes: Array

    @classmethod
    def find(cls, model: Model, params: Params, batch: int = 1) -> Groups | None:
        """The groups of the rows that `where` keeps, if they are much fewer than the rows."""
        space = model.space
        if not isinstance(space, Sample) or space.size * batch < _FEWEST_ROWS or space.is_sparse:
            return None
        if batch == 1 and all(map(_is_plain_column, model.statements)):
            return None  # finding the levels of a column costs more than all its passes
        scope = space.kept(params)
        try:
            names = _repeating_columns(model, scope)
            if not names:
                return None
            levels = [len(scope.levels(name)[0]) for name in names]
        except InputError:  # compiling says which statement is at fault
            return None
        count = math.prod(levels)
        if count > _COMBINATIONS_PER_ROW * scope.size:
            return None
        keys = np.zeros(scope.size, code_dtype(count))
        for name, length in zip(names, levels):
            keys *= length
            keys += scope.codes(name)
        runs = _runs(scope.size, count)
        sizes = sum(np.bincount(keys[rows], minlength=count) for rows in runs)
        present = np.flatnonzero(sizes)
        if len(present) > _MOST_KEPT * scope.size:
            return None
        first = np.full(count, scope.size)
        for rows in _runs(scope.size, count):
            np.minimum.at(first, keys[rows], np.arange(rows.start, rows.stop))
            if first[present].max() < scope.size:
                break
        present = present[np.argsort(first[present])]
        group = np.zeros(count, code_dtype(len(present)))
        group[present] = np.arange(len(present))
        representatives = Sample(RowSubset(scope.table, first[present]))
        return cls(representatives, _looked_up(group, keys), np.asarray(sizes)[present])

    def weighed(self, model: Model, params: Params, batch: int = 1) -> Merging | None:
        """The groups under the model's prior, unless its range is too wide for them."""
        if model.prior is None:
            return Merging(self, None, self.sizes[None].astype(float), np.zeros((1, 1)))
        weights, log_unit = _weights(model, params, batch)
        if weights is None or not weights.min() >= 0:
            return None
        totals = np.zeros((len(weights), len(self.sizes)))
        for rows in _runs(len(self.of_row), len(self.sizes)):
            group = self.of_row[rows].astype(np.intp)
            for total, member in zip(totals, weights[:, rows]):
                total += np.bincount(group, member, len(total))
        peak, least = totals.max(axis=1), totals.min(where=totals > 0, initial=np.inf)
        if not (peak.min() > 0 and least > math.exp(-_RANGE) and peak.max() < math.exp(_RANGE)):
            return None
        if model.direction.has_pole and (weights.min(axis=1) < _LEAST_WITH_POLE * peak).any():
            return None
        return Merging(self, weights, totals, log_unit)


@dataclass
class Merging:
    """Groups with their prior weights. The arrays have a leading axis for a batch."""

    groups: Groups
    weights: Array | None  # of the rows, or None if all are 1
    totals: Array  # of the groups
    log_unit: Array  # the logarithm of what the weights were divided by

    def ground(self, params: Params) -> Ground:
        return Ground(self.groups.representatives, params)

    def log_prior(self) -> Array:
        """The groups' log weights, as (groups, batch)."""
        with np.errstate(divide="ignore"):
            return np.ascontiguousarray((np.log(self.totals) + self.log_unit).T)

    def on_rows(self, p: Array) -> Array:
        """The masses of the rows, as (batch, rows), from those of the groups."""
        ratios = np.ascontiguousarray(p / np.maximum(self.totals, 1e-300))
        masses = _looked_up(ratios, self.groups.of_row)
        return masses if self.weights is None else np.multiply(masses, self.weights, out=masses)

    def supported_sizes(self) -> Array:
        """How many rows of each group have prior weight."""
        if self.weights is None:
            return self.groups.sizes
        return np.bincount(self.groups.of_row, self.weights[0] > 0)


def _weights(model: Model, params: Params, batch: int) -> tuple[Array | None, Array]:
    """The prior as (batch, rows) if floats can hold it, and the logarithm of its unit."""
    if isinstance(model.prior, np.ndarray) and model.prior.dtype.kind == "f":
        weights = values_on(model.space, model.prior, params, "prior", batch=batch > 1)
        return weights.reshape(len(weights), -1).T, np.zeros((1, 1))
    logs = cast(Array, log_weights(model.space, model.prior, params, batch=batch > 1))
    logs = logs.reshape(len(logs), -1).T
    peak = logs.max(axis=1, keepdims=True)
    logs = logs - peak
    fits = logs.min(where=logs > -np.inf, initial=0) > -_RANGE
    return np.exp(logs, order="C") if fits else None, peak


def _is_plain_column(statement: Statement) -> bool:
    part = statement.parts[0]
    return type(part) is Row and part.feature.op in ("variable", "columns")


def _repeating_columns(model: Model, scope: Sample) -> list[str]:
    """The columns that the statements read, or none if the rows cannot be grouped by them."""
    if not model.is_linear:
        return []
    names: dict[str, None] = {}
    for piece in pieces_of(model.statements):
        part = piece.part
        if isinstance(part, Cells):
            names.update(dict.fromkeys(part.names))
            continue
        for name in sorted(part.feature.names - names.keys()):
            some = scope.table.column(name).values[:: scope.size // _PROBED + 1].tolist()
            if len(set(some)) > 0.9 * len(some) or 2 ** len(names) > scope.size:
                return []
            names[name] = None
        # A user's function may depend on the whole column.
        if any(node.op == "apply" for node in walk(part.feature)):
            return []
    return list(names)


def _runs(size: int, cells: int) -> Iterator[slice]:
    """Runs of rows that keep temporary arrays small, and a sum over a run accurate."""
    length = max(BLOCK, cells)
    return (slice(start, min(start + length, size)) for start in range(0, size, length))


def _looked_up(table: Array, keys: Array) -> Array:
    """`table[..., keys]`, without widening all the keys at once."""
    if len(keys) <= BLOCK:
        return table.take(keys, axis=-1)
    found = np.empty((*table.shape[:-1], len(keys)), table.dtype)
    for rows in _runs(len(keys), 0):
        table.take(keys[rows], axis=-1, out=found[..., rows], mode="clip")
    return found
