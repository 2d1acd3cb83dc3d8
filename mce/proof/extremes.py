"""The least and greatest value of a statistic over the distributions that meet some rows."""

from __future__ import annotations

import numpy as np

from mce.errors import SolverError
from mce.program.arrays import LAST_BITS, Array
from mce.program.outcomes import Block
from mce.proof.hull import MAX_ROUNDS, Hull, Lines, least_squares
from mce.proof.simplex import NEGLIGIBLE, Simplex, Vertex, relative_profit

# The weight of the gain beside the lines. Its square must be small, and well above rounding.
_PULL = 1e-4
# A bound is given only if the rounding of the data moves it by less than this share.
_ACCURACY = 1e-6
_PRICED_ENTRIES = 1 << 20  # of the features, held densely at one time


def reach(
    hull: Hull, numerator: int, denominator: int = 0, rows: Array | None = None
) -> tuple[float, float] | None:
    """The range of one row's mean over another's, or None if the other's must be 0.

    Both rows are taken with their centres added back. `hull.separate(rows)` must have found the
    rows feasible, which leaves a feasible mix in the pool.
    """
    program, lines = hull.program, hull.lines(rows)

    def uncentred(row: int) -> Array:
        return np.bincount([row, 0], [1, program.centre[row, 0]], program.rows)

    above, below = uncentred(numerator), uncentred(denominator)
    with np.errstate(all="ignore"):
        if denominator and _greatest(hull, lines, below, uncentred(0)) <= 0:
            return None
        lo, hi = (sign * _greatest(hull, lines, sign * above, below) for sign in (-1, 1))
    return min(lo, hi) + 0.0, max(lo, hi) + 0.0


def _system(lines: Lines, below: Array, columns: Array) -> Array:
    return np.vstack([lines.of(columns), below @ columns])


def _greatest(hull: Hull, lines: Lines, above: Array, below: Array) -> float:
    """max above·w subject to the lines and below·w = 1, by column generation."""
    simplex = Simplex(len(lines.row) + 1)
    slacks = np.pad(lines.slacks(), ((0, 1), (0, 0)))
    for _ in range(MAX_ROUNDS):
        matrix = np.hstack([slacks, _system(lines, below, hull.pool)])
        gains = np.r_[np.zeros(slacks.shape[1]), above @ hull.pool]
        # The multipliers are of the size of the gains, and must leave room on both sides.
        unit = np.sqrt(np.abs(gains).max()) or 1.0
        gains /= unit
        guess = _by_least_squares(matrix, gains, slacks.shape[1])
        is_right = guess.is_optimal(matrix, gains)
        vertex = guess if is_right else simplex.maximise(matrix, gains, guess)
        if vertex is None or not vertex.is_optimal(matrix, gains):
            break
        size = np.abs(gains) @ vertex.weights
        if not hull.add(_rivals(hull, lines, above / unit, below, vertex.duals, size)):
            doubt = LAST_BITS * np.abs(vertex.duals) @ (np.abs(matrix) @ vertex.weights)
            if doubt > _ACCURACY * (size or np.abs(gains[gains != 0]).min(initial=np.inf)):
                raise SolverError("The bound depends on the last digits of the targets.")
            value = gains @ vertex.weights / (matrix[-1] @ vertex.weights)
            return float(value * unit) if abs(value) > LAST_BITS * size else 0.0
    raise SolverError("The linear program for a bound did not reach a verified optimum.")


def _by_least_squares(matrix: Array, gains: Array, slacks: int) -> Vertex:
    """A quick guess at the optimum, which is right unless the data span many decades.

    The mix nearest to the lines and, with a small weight, to a gain out of reach, is optimal for
    right-hand sides that have moved by the square of that weight. Its residual gives the duals.
    """
    size = np.abs(matrix[:, slacks:]).max(axis=1)
    scale, unit = 1 / np.where(size > 0, size, 1), np.abs(gains).max() or 1.0
    scaled, gains = matrix * scale[:, None], gains / unit
    scaled[:, :slacks] = matrix[:, :slacks]
    right = np.eye(len(matrix))[-1]
    goal = 2 / scaled[-1, scaled[-1] > 0].min(initial=1)
    weights = least_squares(np.vstack([scaled, _PULL * gains]), np.append(right, _PULL * goal))[0]
    duals = (scaled @ weights - right) / (_PULL**2 * (goal - gains @ weights))
    # Iterative refinement on the columns that break even gives the last digits.
    used, profit = weights > 0, gains - duals @ scaled
    tight = used | (profit > -(_PULL**2) * 10)
    duals += np.linalg.lstsq(scaled[:, tight].T, profit[tight])[0]
    weights[used] += np.linalg.lstsq(scaled[:, used], right - scaled @ weights)[0]
    weights, duals = (
        np.where(np.abs(each) > NEGLIGIBLE * np.abs(each).max(), each, 0)
        for each in (np.maximum(weights, 0), duals)
    )
    weights[:slacks] /= scale @ np.abs(matrix[:, :slacks])
    return Vertex(weights * scale[-1], duals * scale * unit)


def _rivals(
    hull: Hull, lines: Lines, above: Array, below: Array, duals: Array, size: float
) -> Array:
    """Some columns, among all there are, that would raise the bound; none if there are none."""
    combination = above - duals[-1] * below - lines.on_rows(duals[:-1], len(above))[:, 0]
    best = hull.best(combination[:, None])
    system, gains = _system(lines, below, best), above @ best
    rising = relative_profit(system, gains, duals) > NEGLIGIBLE
    if rising.any() or hull.complete or hull.caps is not None:
        return best[:, rising]
    if (gains - duals @ system).min() <= NEGLIGIBLE * size:
        return best[:, :0]
    # The rounding of huge columns has crowded out whatever the small ones have to offer.
    return np.hstack(hull.program.outcomes.map(_rising, lines, above, below, duals))


def _rising(block: Block, lines: Lines, above: Array, below: Array, duals: Array) -> Array:
    found, step = [], max(_PRICED_ENTRIES // len(above), 1)
    for start in range(0, block.size, step):
        columns = block.features.columns(slice(start, start + step))
        profit = relative_profit(_system(lines, below, columns), above @ columns, duals)
        top = np.argsort(-profit)[: len(duals)]
        found.append(columns[:, top[profit[top] > NEGLIGIBLE]])
    return np.hstack(found)
