"""A model on a partitioned sample as a Program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mce import limits
from mce.cluster.block_builder import BlockBuilder
from mce.cluster.outcomes import PartitionedOutcomes
from mce.compiling.finite import Compiled, Compiler, caps_of, conditions_of, refuse_unmet, with_caps
from mce.compiling.model import Model, Params
from mce.compiling.operators import Ground
from mce.compiling.pieces import Piece, bounds_of, number, pieces_of
from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Cells, Custom
from mce.language.text.resolving import parse_expression
from mce.language.usage_errors import brief
from mce.program import Program
from mce.program.arrays import Array
from mce.program.program import centres, log_mass
from mce.spaces.partitioned.reading import Part
from mce.spaces.partitioned.sample import PartitionedSample
from mce.spaces.priors import zero_prior


class PartitionedGround(Ground):
    """The kept rows, known here by their number and by the builder for their blocks."""

    scope: PartitionedSample

    def __init__(self, scope: PartitionedSample, builder: BlockBuilder, size: int) -> None:
        self.space, self.scope, self.params = scope, scope, builder.params
        self.builder, self.size = builder, size

    def refuse_undefined(self, pieces: Sequence[Piece]) -> None:
        """The workers have refused such features while building their blocks."""


@dataclass
class PartitionedCompiled(Compiled):
    ground: PartitionedGround

    @property
    def compiler(self) -> Compiler:
        return compile_partitioned


def compile_partitioned(model: Model, params: Params) -> PartitionedCompiled:
    for statement in model.statements:
        if isinstance(statement.parts[0], Custom):
            remedy = "Only the conic engine can state it. Use linear statements here."
            model.space.require_in_memory(brief(statement.constraint), remedy)
    pieces = pieces_of(model.statements)
    number(sorted(pieces, key=_tables_first))
    lower, upper, sd = bounds_of(pieces, params)
    if len(lower) > limits.MAX_CLUSTER_ROWS:
        raise InputError(
            f"The statements have {len(lower):,} components, and the limit on Dask is "
            f"{limits.MAX_CLUSTER_ROWS:,}. State fewer, or load the data with .compute()."
        )
    centre, caps = centres(lower, upper), caps_of(model, params)
    indicators, conditioned = conditions_of(pieces)
    ground = ground_of(model, params, pieces, indicators, centre)
    scope, builder = ground.scope, ground.builder
    blocks = scope.parts(builder.names).then(builder.build)
    if scope.table.runner.has_room_for(ground.size * builder.bytes_per_row):
        blocks = blocks.kept()
    outcomes = PartitionedOutcomes(blocks, len(lower) + 1, ground.size)
    direction, total = with_caps(model.direction, [*caps.values()]), np.array([builder.log_total])
    program = Program.around(outcomes, direction, lower, upper, centre, sd, total)
    return PartitionedCompiled(model, ground, program, pieces, conditioned, caps)


def ground_of(
    model: Model, params: Params, pieces: list[Piece], indicators: list[Piece], centre: Array
) -> PartitionedGround:
    """One pass that checks the rows, counts them and sums the prior."""
    assert isinstance(model.space, PartitionedSample)
    scope, prior = model.space.kept(params), _prior(model)
    builder = BlockBuilder(params, sorted(pieces, key=_tables_first), indicators, centre, prior)
    parts = scope.parts(builder.names, builder.tabulated)
    if not (found := [each for some in parts.map(partial(_census, builder)) for each in some]):
        raise scope.none_kept()
    sizes, log_masses, met = zip(*found)
    size, log_total = sum(sizes), np.logaddexp.reduce(log_masses)
    if log_total == -np.inf:
        raise zero_prior(scope)
    refuse_unmet(indicators, np.sum(met, axis=0))
    log_total = float(np.log(size) if prior is None else log_total)
    return PartitionedGround(scope, replace(builder, log_total=log_total), size)


def _tables_first(piece: Piece) -> bool:
    return not isinstance(piece.part, Cells)


def _prior(model: Model) -> Expression | None:
    if model.prior is None:
        return None
    if not isinstance(model.prior, str | Expression):
        raise InputError(
            "On Dask, the prior is a column or an expression in columns, such as 'w' or "
            f"'exp(-x)', not a {type(model.prior).__name__}. Add the weights to the data as a "
            "column, and give its name."
        )
    return parse_expression(model.prior, model.space.names)


def _census(builder: BlockBuilder, part: Part) -> list[tuple[int, float, Array]]:
    """For each block, its size, the log of its prior mass, and how many meet each condition."""
    found = []
    for block in builder.blocks(part):
        given, ones = block.conditions, np.ones((block.size, 1))
        met = np.zeros(0) if given is None else given.moments(ones)[:, 0]
        found.append((block.size, float(log_mass(block)[0]), met))
    return found
