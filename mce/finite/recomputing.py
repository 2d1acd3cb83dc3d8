"""What a solution works out from its multipliers on first use, so that a solve need not."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mce.compiling.operators import Ground
from mce.compiling.pieces import Piece, names_in, number
from mce.program.arrays import Array
from mce.program.features import Features
from mce.spaces.changes import changed
from mce.spaces.measure import TINY_MASS, log_of

# Means computed twice from the same data agree to this share of their features' size.
_SAME_MEAN = 1e-9


def operator_of(ground: Ground, pieces: list[Piece]) -> tuple[Features, Array]:
    """The pieces as an operator, and the row of the solved program that each of its rows is."""
    ground.space.require_unchanged(names_in(pieces))
    own = [replace(piece) for piece in pieces]
    number(own)
    features = ground.operator(own)
    rows = np.empty(features.rows, int)
    for new, old in zip(own, pieces):
        rows[new.start - 1 :][: new.count] = range(old.start, old.start + old.count)
    return features, rows


def scores_of(ground: Ground, pieces: list[Piece], theta: Array) -> Array:
    """θ0 + Σ θj fj on the kept outcomes."""
    if not pieces:
        return np.full(ground.size, theta[0])
    features, rows = operator_of(ground, pieces)
    return features.scores(theta[rows, None])[:, 0] + theta[0]


def require_means(ground: Ground, pieces: list[Piece], p: Array, means: Array, size: Array) -> None:
    """Refuse data on which the masses no longer give the means that were certified."""
    features, rows = operator_of(ground, pieces)
    with np.errstate(all="ignore"):
        miss = np.abs(features.moments(ground.picked(p)[:, None])[:, 0] - means[rows])
    if not (miss <= _SAME_MEAN * size[rows]).all():
        raise changed()


def with_tiny(masses: Array, logs: Array) -> Array | None:
    """The masses' logarithms, taken from `logs` where they are tiny; None if that adds nothing."""
    tiny = (masses < TINY_MASS) & (logs > -np.inf) & (logs < 0)
    return np.where(tiny, logs, log_of(masses)) if tiny.any() else None
