"""How a worker turns a partition into the blocks of a program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mce.compiling.model import Params
from mce.compiling.operators import Ground
from mce.compiling.pieces import Piece, names_in
from mce.finite.recomputing import operator_of
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Cells
from mce.program.arrays import Array
from mce.program.features import Affine, Dense, Features, stack
from mce.program.outcomes import Block
from mce.spaces.partitioned.reading import Part
from mce.spaces.priors import log_weights

# A block's temporaries stay small beside a worker's memory, and its results beside the block.
_BLOCK_ENTRIES = 1 << 19
_MIN_BLOCK = 1 << 14

# A change to every block: a function as `Outcomes.transform` takes it, and its arguments.
Step = tuple[Callable[..., Block | None], tuple[Any, ...]]


@dataclass(frozen=True)
class Blocks:
    """The blocks of one partition, with the bytes that Dask should count for them."""

    blocks: Sequence[Block]
    nbytes: int

    def __sizeof__(self) -> int:
        return self.nbytes


@dataclass(frozen=True)
class BlockBuilder:
    """Everything that decides a row's features and prior. No row depends on its neighbours.

    `pieces` are numbered with the tables first. `log_total` normalises the prior.
    """

    params: Params
    pieces: list[Piece]
    indicators: list[Piece]  # of the `given=` events
    centre: Array
    prior: Expression | None
    log_total: float = 0.0

    @property
    def names(self) -> set[str]:
        return set(names_in(self.pieces, self.prior))

    @property
    def tabulated(self) -> set[str]:
        return {
            name for each in self.pieces if type(each.part) is Cells for name in each.part.names
        }

    @property
    def bytes_per_row(self) -> int:
        pieces = [*self.pieces, *self.indicators]
        stored = sum(2 if type(piece.part) is Cells else 8 * piece.count for piece in pieces)
        return stored + 16 * (self.prior is not None)

    def build(self, part: Part) -> Blocks:
        return Blocks(self.blocks(part), part.size * self.bytes_per_row)

    def blocks(self, part: Part) -> list[Block]:
        """Blocks whose positions count the part's rows."""
        ground = Ground(part, self.params)
        tables = [piece for piece in self.pieces if type(piece.part) is Cells]
        others, cells = self.pieces[len(tables) :], sum(piece.count for piece in tables)
        codes = [operator_of(ground, tables)[0]] if tables else []
        values, conditions = _in_order(ground, others), _in_order(ground, self.indicators)
        logs = log_weights(part, self.prior, self.params, may_vanish=True)
        # Stored values are centred at once, which loses no digits. Codes cannot be.
        later = np.where(np.arange(len(self.centre))[:, None] < cells, self.centre, 0)
        blocks, step = [], max(_BLOCK_ENTRIES // (len(self.centre) + 1), _MIN_BLOCK)
        for start in range(0, part.size, step):
            rows = slice(start, start + step)
            centred = values(rows)
            centred -= self.centre[cells:]
            if not np.isfinite(centred.sum()):
                ground.refuse_undefined(others)
            parts: list[Features] = [each.take(rows) for each in codes]
            parts += [Dense(centred)] if others or not tables else []
            log_prior = (np.zeros((1, 1)) if logs is None else logs[rows, None]) - self.log_total
            given = Dense(conditions(rows)) if self.indicators else None
            features = Affine(stack(parts), later)
            blocks.append(Block(features, log_prior, range(part.size)[rows], given))
        return blocks


def _in_order(ground: Ground, pieces: list[Piece]) -> Callable[[slice], Array]:
    """The pieces' values on a run of rows, as a new matrix in the order given.

    The operator that suits a partition, and with it the order of its rows, depends on its size.
    """
    features, order = operator_of(ground, pieces)
    return lambda rows: features.columns(rows).take(order.argsort(), axis=0)


def after(steps: Sequence[Step], blocks: Iterable[Block]) -> Iterable[Block]:
    """The blocks that the steps leave, one at a time."""
    for first in blocks:
        block: Block | None = first
        for function, arguments in steps:
            block = None if block is None else function(block, *arguments)
        if block is not None:
            yield block
