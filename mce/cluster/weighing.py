"""What a worker computes from the masses of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mce.cluster.block_builder import BlockBuilder, Step, after
from mce.errors import Error
from mce.language.expression.nodes import Expression
from mce.program.arrays import Array
from mce.program.outcomes import Block
from mce.spaces.measure import TINY_MASS, FiniteMeasure
from mce.spaces.partitioned.reading import Part

# An expression to average or the columns of a table, and whether under the prior.
Question = tuple[Expression | tuple[str, ...], bool]


@dataclass(frozen=True)
class Summary:
    """Sums and extremes of the masses p, and of p/q where the prior q is positive."""

    moments: Array  # of the centred features, after the total mass
    entropy: float
    squares: float
    largest: float
    ratio_range: tuple[float, float]
    has_tiny_masses: bool

    def __add__(self, other: Summary) -> Summary:
        least, greatest = zip(self.ratio_range, other.ratio_range)
        return Summary(
            self.moments + other.moments,
            self.entropy + other.entropy,
            self.squares + other.squares,
            max(self.largest, other.largest),
            (min(least), max(greatest)),
            self.has_tiny_masses or other.has_tiny_masses,
        )


@dataclass(frozen=True)
class Weigher:
    """Gives each row its mass: what the steps leave in its block, over `mass`."""

    builder: BlockBuilder
    steps: Sequence[Step] = ()
    mass: float = 1.0

    def _masses(self, blocks: list[Block]) -> tuple[Array, Array, Array]:
        """p, q, and which rows have any mass, however tiny. With no steps, p is the prior too."""
        q = np.concatenate([block.full(block.prior)[:, 0] for block in blocks])
        p, held = np.zeros(len(q)) if self.steps else q, np.zeros(len(q), bool)
        for block in after(self.steps, blocks):
            held[block.index] = block.log_prior[:, 0] > -np.inf
            if block.p is not None:
                p[block.index] = block.p[:, 0] / self.mass
        return p, q, held

    def weights(self, of_prior: bool, total: float, part: Part) -> Array:
        return total * self._masses(self.builder.blocks(part))[of_prior]

    def heaviest(self, count: int, part: Part) -> list[tuple[float, str]]:
        p = self.weights(False, 1.0, part)
        return [(p[row], part.describe(row)) for row in np.argsort(-p, kind="stable")[:count]]

    def answers(self, questions: Sequence[Question], part: Part) -> list[Any]:
        """The part's summary, then its share of each answer or the error that this meets here."""
        blocks = self.builder.blocks(part)
        p, q, supported = self._masses(blocks)
        held, ratios = p[p > 0], p[q > 0] / q[q > 0]
        summary = Summary(
            np.sum([block.features.moments(p[block.index, None])[:, 0] for block in blocks], 0),
            float(-held @ np.log(held)),
            float(held @ held),
            p.max(),
            (ratios.min(initial=np.inf), ratios.max(initial=-np.inf)),
            bool((np.minimum(p, q)[supported] < TINY_MASS).any()),
        )
        measures = [FiniteMeasure(part, masses, self.builder.params) for masses in (p, q)]
        return [summary, *(_answer(measures[of_prior], asked) for asked, of_prior in questions)]


def _answer(measure: FiniteMeasure, asked: Expression | tuple[str, ...]) -> Any:
    try:
        return measure.table(asked) if isinstance(asked, tuple) else measure.expect(asked)
    except Error as error:
        return error.with_traceback(None)
