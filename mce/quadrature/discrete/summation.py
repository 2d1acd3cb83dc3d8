"""Adaptive summation: judge each cell by its own nodes, and cut those that fall short."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.discrete.cells import Cells
from mce.quadrature.discrete.nodes import Block, Nodes
from mce.quadrature.verifier.enclosure import Enclosure, hidden_mass

# A sum is given up after this many nodes, which take a second or two.
MOST_NODES = 2_500_000
_MOST_ROUNDS = 250
# With a smaller error than this, the shape of a sum is known.
ROUGH_SUM = 1e-3
# The errors of all cells together may be this many times the tolerance.
_CELLS_AT_TOLERANCE = 8
# The most doubtful cells are cut first, this many at a time: a peak once found clears the rest.
_SEARCHED = 32
_NO_MASS = -1e300
# The most shells that are added at a time to follow a tail.
_MOST_NEW_SHELLS = 64

# The logarithm of each term's size, and a factor of ordinary size that multiplies it.
Terms = tuple[np.ndarray, Any]


@dataclass
class Tally:
    """What each cell holds of each sum, in units of exp(top), as (cells, sums[, variables]).

    `hidden` is the logarithm of the most that may lie unseen between a cell's nodes, and `noted`
    holds the variables along which to look for it. `undefined` is where a term with mass is nan.
    """

    cells: Cells
    top: np.ndarray
    sums: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    hidden: np.ndarray
    noted: np.ndarray
    undefined: np.ndarray

    @classmethod
    def of(cls, nodes: Nodes, terms: Sequence[Sequence[Terms]]) -> Tally:
        """From the terms of each sum in each block."""
        cells, shape = nodes.cells, (len(nodes.cells), len(terms[0]))
        found = cls(
            cells,
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(shape),
            np.zeros((*shape, len(cells.axes))),
            np.full(shape, -np.inf),
            np.zeros(cells.size.shape, bool),
            np.zeros(shape, bool),
        )
        for block, sums in zip(nodes.blocks, terms):
            found._enter(block, sums)
        return found

    def _enter(self, block: Block, sums: Sequence[Terms]) -> None:
        rows, before = block.rows, None
        for index, (logs, factor) in enumerate(sums):
            if logs is not before:
                usable, before = np.where(logs < np.inf, logs, -np.inf), logs
                top = np.maximum(block.flat(usable).max(axis=1), _NO_MASS)
                masses, faulty = np.exp(usable - block.spread(top)), ~(logs < np.inf)
            terms = block.full(masses * factor)
            if faulty.any() or not np.isfinite(terms).all():
                lost = faulty | (~np.isfinite(terms) & (usable > -np.inf))
                self.undefined[rows, index] = block.flat(lost).any(axis=1)
                terms = np.where(np.isfinite(terms), terms, 0.0)
            flat = block.flat(terms)
            self.top[rows, index], self.sums[rows, index] = top, flat.sum(axis=1)
            self.sizes[rows, index] = abs(flat).sum(axis=1)
            for axis, at in enumerate(block.along):
                sizes = abs(block.lines(terms, axis) @ block.of_runs(axis, "probes")).sum(axis=1)
                middle, highest = sizes[:, :2].sum(axis=1), sizes[:, 2:].sum(axis=1)
                if block.cells.continuous[at] and not block.cells.interpolates:
                    # Gauss's rule is exact to twice the degree probed, so the decay goes on.
                    highest = highest * np.fmin(1.0, highest / middle)
                # A coefficient of degree n stands for a function of mean size 1/sqrt(2n).
                self.errors[rows, index, at] = highest / math.sqrt(2 * block.shape[-1])

    def joined(self, kept: Any, other: Tally) -> Tally:
        names = ("top", "sums", "sizes", "errors", "hidden", "noted", "undefined")
        parts = [np.concatenate([getattr(self, n)[kept], getattr(other, n)]) for n in names]
        return Tally(self.cells.take(kept).joined(other.cells), *parts)

    @cached_property
    def log_unit(self) -> np.ndarray:
        """Per sum. Its `total` and `size` are in units of the exponential of this."""
        return np.where(self.sizes > 0, self.top, _NO_MASS).max(axis=0)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(np.minimum(self.top - self.log_unit, 0.0))

    @cached_property
    def total(self) -> np.ndarray:
        return (self.weights * self.sums).sum(axis=0)

    @cached_property
    def size(self) -> np.ndarray:
        """The sums of the absolute values."""
        return np.maximum((self.weights * self.sizes).sum(axis=0), 1e-300)

    @cached_property
    def shares(self) -> np.ndarray:
        """Per cell, the largest share that it has of any sum."""
        return (self.weights * self.sizes / self.size).max(axis=1)

    @cached_property
    def _rough(self) -> np.ndarray:
        """Per cell and variable, the largest estimated error relative to a sum's size."""
        return (self.errors * (self.weights / self.size)[..., None]).max(axis=1)

    @cached_property
    def _unseen(self) -> np.ndarray:
        """Per cell, the logarithm of the largest share of a sum that may be hidden in it."""
        return (self.hidden - self.log_unit - np.log(self.size)).max(axis=1)

    @property
    def unseen(self) -> np.ndarray:
        return np.exp(self._unseen)

    @property
    def error(self) -> float:
        """The relative error on the cells."""
        return float(self._rough.sum() + self.unseen.sum())

    def flags(self, tolerance: float) -> np.ndarray:
        """Per cell and variable, whether to cut it there."""
        rough, free = self._rough, self.cells.splittable
        # Many small errors add up, so beyond some number of cells each is allowed less.
        errors = np.sort(rough.max(axis=1) + self.unseen)
        allowed = errors[errors.cumsum() > _CELLS_AT_TOLERANCE * tolerance].min(initial=np.inf)
        tolerance = min(tolerance, allowed / 2)
        flags = (rough > tolerance) & (rough >= rough.max(axis=1, keepdims=True) / 100)
        noted = self.noted & free
        noted = np.where(noted.any(axis=1, keepdims=True), noted, free)
        flags = (flags | (self._unseen > math.log(tolerance))[:, None] & noted) & free
        # While most of the mass may yet be found, what counts beside it cannot be told.
        suspects = np.where(flags.any(axis=1), self._unseen, -np.inf)
        if (finite := suspects[suspects < np.inf]).max(initial=0.0) > 50:
            flags &= (suspects >= min(finite.max() / 2, np.sort(finite)[-_SEARCHED:][0]))[:, None]
        return flags

    @cached_property
    def rim(self) -> tuple[np.ndarray, np.ndarray]:
        """Per sum: the share of the last shell, and its ratio to that of the one before."""
        cells = self.cells
        shells = (cells.shell == [[cells.depth], [cells.depth - 1]]) & (not cells.is_whole)
        last, before = shells @ (self.weights * self.sizes) / self.size
        return last, np.where(last > 0, last / before, 0.0)

    @property
    def beyond(self) -> float:
        return float(self.tails.max())

    @property
    def tails(self) -> np.ndarray:
        """Per sum, the share that lies past the cells if the tails go on as they end."""
        share, ratio = self.rim
        return share * np.where(ratio < 1, np.maximum(ratio / (1 - ratio), ratio), 1e6)

    def depth_for(self, tolerance: float) -> int:
        """A level to which to follow the tails next; the present one if they have died away."""
        ratio, beyond, depth = self.rim[1], self.tails, self.cells.depth
        if not (short := beyond > tolerance).any():
            return depth
        needed = np.where(
            ratio < 1, 1.2 * np.log(tolerance / beyond) / np.log(ratio), 1 + depth / 3
        )[short]
        more = int(min(needed.max() + 1, 2 * depth + 8, _MOST_NEW_SHELLS))
        return min(depth + more, self.cells.deepest)


def examine(
    cells: Cells, density: Expression, features: Sequence[Expression], enclosed: bool = True
) -> Tally:
    """The sums of a density, alone and times each feature; if `enclosed`, with what may hide."""
    nodes = Nodes(cells)
    density, *features = map(cells.periods.rewritten, (density, *features))
    found = Tally.of(nodes, [_terms(block, density, features) for block in nodes.blocks])
    for block in nodes.blocks:
        if block.along and enclosed:
            enclosure = Enclosure(block)
            for index, size in enumerate(_hidden(enclosure, density, features)):
                found.hidden[block.rows, index] = size + block.log_volume
            found.noted[block.rows[:, None], block.along] = enclosure.axes
    return found


def _terms(block: Block, density: Expression, features: Sequence[Expression]) -> list[Terms]:
    size, sign = block.points.logs(density)
    size = size + block.log_weight
    terms = [(size, sign)]
    for feature in features:
        if not feature.is_steep and np.isfinite(values := block.points.number(feature)).all():
            terms.append((size, sign * values))
        else:
            logs, side = block.points.logs(feature)
            terms.append((np.where(size == -np.inf, size, size + logs), sign * side))
    return terms


def _hidden(enclosure: Enclosure, density: Expression, features: Sequence[Expression]) -> list[Any]:
    logs = enclosure.logs(density)
    sizes = [hidden_mass(logs)]
    for feature in features:
        lo, hi, doubt = (np.inf,) * 3 if feature.is_steep else enclosure.value(feature)
        if np.all(np.isfinite(hi - lo)):
            largest = np.maximum(-lo, hi)
            found = np.logaddexp(
                sizes[0] + np.log(largest), logs.hi + np.log(np.fmin(doubt, hi - lo))
            )
            sizes.append(np.where(largest > 0, np.fmin(found, np.inf), -np.inf))
        else:
            sizes.append(hidden_mass(enclosure.logs(Expression("mul", (density, feature)))))
    return sizes


def summed(
    start: Cells | Tally,
    density: Expression,
    features: Sequence[Expression],
    tolerance: float,
    enclosed: bool = True,
) -> Tally:
    """Sum over the cells, and further out while the tails count. The result knows its error."""
    found = start if isinstance(start, Tally) else examine(start, density, features, enclosed)
    spent = found.cells.node_count
    for _ in range(_MOST_ROUNDS):
        cells, flags = found.cells, found.flags(tolerance)
        if (found.rim[1] >= 1).any() and found.rim[0].max() > 1e-3 and found.error < ROUGH_SUM:
            break  # it grows at the horizon, and nothing finer would change that
        if flags.any():
            kept, fresh = ~flags.any(axis=1), cells.halves(flags, found.unseen.max() > tolerance)
        elif (depth := found.depth_for(tolerance)) > cells.depth:
            kept, fresh = np.ones(len(cells), bool), cells.shells(depth)
        else:
            break
        if (spent := spent + fresh.node_count) > MOST_NODES:
            break
        found = found.joined(kept, examine(fresh, density, features, enclosed))
    return found
