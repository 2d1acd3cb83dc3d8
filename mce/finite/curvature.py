"""The dual's Hessian at a finite solution, for its rows and further features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mce.compiling.finite import measured
from mce.compiling.model import Model
from mce.compiling.operators import Ground
from mce.compiling.pieces import Piece, pieces_of
from mce.finite.recomputing import operator_of
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Statement
from mce.language.statements.statistics import E
from mce.program import Program
from mce.program.arrays import Array
from mce.program.divergences import Divergence
from mce.program.outcomes import Block
from mce.spaces.priors import log_weights

# Mass at a pole has no finite curvature. Standing in for that, this errs by 1e-8 either way.
_AT_POLE = 1e8


def gram(
    model: Model,
    ground: Ground,
    divergence: Divergence,
    p: Array,
    pieces: list[Piece],
    extra: Sequence[Expression],
) -> Array:
    """The Gram matrix of 1, the pieces' rows in their own order, and the extra features."""
    more = pieces_of([measured(feature, Statement(-1, E(feature) == 0, ())) for feature in extra])
    for index, piece in enumerate(more):
        piece.start = 1 + sum(each.count for each in pieces) + index
    (features, rows), masses = operator_of(ground, [*pieces, *more]), ground.picked(p)[:, None]

    means, log_prior = (
        features.moments(masses),
        log_weights(model.space, model.prior, ground.params),
    )
    log_prior = None if log_prior is None else log_prior[:, None]
    program = Program.build(features, log_prior, means, means, divergence)
    with np.errstate(all="ignore"):
        (matrix,) = program.outcomes.summed(_gram, divergence, masses)
    order = np.argsort(np.append(0, rows))
    return matrix[order[:, None], order, 0]


def _gram(block: Block, divergence: Divergence, masses: Array) -> list[Array]:
    p = masses[block.index]
    curvature = np.where(p > 0, divergence.curvature(p, block), 0)
    if divergence.plain.has_pole:
        curvature = np.minimum(curvature, _AT_POLE)
    if divergence.caps is not None:
        at_cap = np.isclose(p / block.prior, np.array(divergence.caps), 1e-12, 0).any(axis=1)
        curvature[at_cap] = 0
    return [block.features.gram(curvature)]
