"""Multipliers that are 0 but for rounding, which a formula should not show."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from mce.errors import Error
from mce.language.expression.nodes import component
from mce.language.lowering.parts import Row
from mce.program.arrays import Array

if TYPE_CHECKING:
    from mce.results.solution import Solution

# A term that changes the form by less than this share is below what the certificate can tell.
_NOISE = 1e-13
# Larger multipliers are not examined, which saves two means for each; nor are more than so many.
_SUSPECT, _MOST_EXAMINED = 1e-9, 50


def without_noise(solution: Solution) -> Array:
    """The intercept and multipliers, with 0 for each whose term is rounding error."""
    weights, divergence = solution._fit.weights.copy(), solution._divergence
    # A pole may lie within rounding of a region's edge, and the intercept then says how near.
    if abs(weights[0]) < _NOISE / 10 and not (divergence.has_pole and solution.space.is_continuous):
        weights[0] = 0.0
    suspects = [
        (piece.start + index, component(piece.part.feature, index))
        for piece in solution._fit.pieces
        if isinstance(piece.part, Row)
        for index in np.flatnonzero(
            (weights[piece.rows] != 0) & (abs(weights[piece.rows]) < _SUSPECT)
        ).tolist()[:_MOST_EXAMINED]
    ]
    unit = 1.0 if divergence.rescales else min(abs(weights[0]) or 1.0, 1.0)
    for row, feature in suspects[:_MOST_EXAMINED]:
        with suppress(Error), np.errstate(all="ignore"):
            # The feature's size where it matters, which for a rare event is 1 and not its rarity.
            measure = solution._measure()
            size = np.float64(measure.expect(feature**2)) / measure.expect(abs(feature))
            weights[row] *= not abs(weights[row]) * size < _NOISE * unit
    return weights + 0.0
