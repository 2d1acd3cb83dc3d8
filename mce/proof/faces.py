"""Outcomes that the statements force to probability 0.

If y·H is 0 on some outcomes and negative on the others, the statements leave those others no
mass. "Is 0" is judged at the level of rounding, so that a target 1e-12 inside the boundary forces
nothing, while 0.1 + 0.2 + 0.7 leaves no remainder.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mce.program import Program
from mce.program.arrays import EPSILON, LAST_BITS, Array
from mce.program.outcomes import Block, keep
from mce.proof.hull import MAX_ROUNDS, Hull, Lines, balanced, nearest_to_origin, normal_at

# A distance or a weight below this, in balanced units, is the least squares' way of saying 0.
_ZERO = 1e-9
# A column this near the span of those in use lies in it.
_IN_SPAN = 1e-11
# A column with this share of the largest weight is in use.
_IN_USE = 1e-7
# An outcome this many roundings below a face is off it without a look at its own entries.
_CLEARLY_OFF = 1e6


def without_forced_zeros(
    program: Program, rows: Array | None = None, hull: Hull | None = None
) -> tuple[Program, Array]:
    """A feasible program on the outcomes that can have mass, and the rows that empty the rest."""
    forcing = np.zeros(program.rows, bool)
    if program.direction.caps is not None:
        hull = None
    while True:
        hull = hull or Hull(replace(program, direction=program.direction.plain))
        found = _face(hull, hull.tight_lines(rows))
        if found is not None:
            outcomes = program.outcomes.transform(_on_face, *found)
        elif (found := _face_of_caps(program, rows)) is not None:
            outcomes = program.outcomes.transform(_worth_mass, *found[:2])
        else:
            return program, np.flatnonzero(forcing)
        lines, y, _ = found
        if outcomes.size in (0, program.size):
            return program, np.flatnonzero(forcing)
        forcing[lines.row[y != 0]] = True
        forcing[0] = False
        program, hull = program.restricted(outcomes), None


def _face_of_caps(program: Program, rows: Array | None) -> tuple[Lines, Array, float] | None:
    """The same for statements that fill some outcomes to their cap and leave nothing for others."""
    caps = program.direction.caps
    if caps is None or caps[0] > 0 or caps[1] == np.inf:
        return None
    hull = Hull(program)
    if hull.is_slow or hull.separate(rows) is not None:
        return None
    return _face(hull, hull.lines(rows))


def _worth_mass(block: Block, lines: Lines, y: Array) -> Block | None:
    combination = lines.on_rows(y, block.features.rows)[:, 0]
    columns = block.features.columns(slice(None))
    return keep(block, combination @ columns >= -_ZERO * np.abs(combination) @ np.abs(columns))


def without_empty_cells(program: Program, rows: Array) -> Program:
    """The program without the outcomes of some indicator rows whose target is 0."""
    combination = np.zeros((program.rows, 1))
    combination[rows] = 1
    return program.restricted(program.outcomes.transform(_outside, combination))


def _outside(block: Block, combination: Array) -> Block | None:
    return keep(block, block.features.scores(combination)[:, 0] < 0.5)


def _on_face(block: Block, lines: Lines, y: Array, noise: float) -> Block | None:
    scores = block.features.scores(lines.on_rows(y, block.features.rows))[:, 0] - y @ lines.bound
    kept = scores >= -_CLEARLY_OFF * noise
    doubtful = np.flatnonzero(kept & (scores < -noise))
    values = lines.of(block.features.columns(doubtful))
    kept[doubtful] = y @ values >= -16 * np.abs(y) @ lines.noise(values)
    return keep(block, kept)


def _face(hull: Hull, lines: Lines) -> tuple[Lines, Array, float] | None:
    """A verified y that empties some outcomes, with the rounding error of y·H on the others."""
    if not len(lines.row):
        return None
    lines, rows = _moved_inside(lines, hull.pool), hull.program.rows
    for _ in range(MAX_ROUNDS):
        values = lines.of(hull.pool)
        scaled, scale, shrink = balanced(values, lines.sense)
        slacks = lines.slacks()
        columns = np.hstack([scaled, slacks])
        noise = np.hstack([lines.noise(values) * scale[:, None] * shrink, 0 * slacks])
        flat, null, y = grow_face(columns, noise)
        on_face = flat[: values.shape[1]]
        if on_face.all():
            # No outcome of the pool is emptied. One outside it could be, if the pool spans less.
            probe = null @ np.sin(np.arange(1, null.shape[1] + 1))
            if hull.complete or not null.size or not _widen(hull, lines, probe, scale):
                return None
            continue
        y = _polished(y, scale, values[:, on_face], lines)
        rivals = hull.best(lines.on_rows(y, rows))
        checked = lines.of(np.hstack([rivals, hull.pool]))
        rounding = np.abs(y) @ lines.noise(checked)
        wrong = y @ checked > 2 * rounding
        if not wrong.any():
            level = rounding[rivals.shape[1] :][on_face].max(initial=0)
            return (lines, y, float(level)) if y.any() else None
        if not hull.add(rivals[:, wrong[: rivals.shape[1]]]):
            break
    return None


def _moved_inside(lines: Lines, pool: Array) -> Lines:
    """Move targets that lie just outside the hull, within the tolerance, onto it."""
    values, scale, shrink = balanced(lines.of(pool), lines.sense)
    columns = np.hstack([values, lines.slacks()])
    weights, distance = nearest_to_origin(columns, len(shrink))
    miss = columns @ weights
    # A miss within the targets' rounding needs no move: the search allows for that much.
    size = (lines.target * scale)[np.abs(miss) > distance / 10].max(initial=0)
    if not min(EPSILON * (4 + size), 1e-13) < distance < _ZERO:
        return lines
    shift = miss / scale / (weights[: len(shrink)] @ shrink)
    # The move is only as exact as the clash is large, so all lines count as that much noisier.
    target = np.maximum(lines.target, 4 * np.abs(shift * scale).max() / scale / LAST_BITS)
    return replace(lines, bound=lines.bound + shift, target=target)


def grow_face(columns: Array, noise: Array) -> tuple[Array, Array, Array]:
    """Which columns can have weight, the y's that vanish on them, and one negative on the rest.

    Columns that cancel each other can have weight. They are projected out, and the search
    repeats until the rest lie strictly on one side.
    """
    used, null = np.zeros(columns.shape[1], bool), np.eye(len(columns))
    doubt = np.zeros(len(used))
    while True:
        seen = null.T @ columns
        length = np.linalg.norm(seen, axis=0)
        flat = used | (length <= doubt)
        rest = np.flatnonzero(~flat)
        if not len(rest):
            return flat, null, np.zeros(len(columns))
        directions = seen[:, rest] / length[rest]
        weights, distance = nearest_to_origin(directions, len(rest))
        if distance > _ZERO:
            return flat, null, null @ normal_at(directions, weights, len(rest))
        used[rest[weights > _IN_USE * weights.max()]] = True
        level = np.maximum(noise[:, used].max(axis=1), 4e-16)
        vectors, inverse = _null_space(columns[:, used] / level[:, None])
        null = np.linalg.qr(vectors / level[:, None])[0]
        # A column that is a large combination of those in use carries as much of their noise.
        size = np.linalg.norm(inverse @ (columns / level[:, None]), axis=0)
        doubt = _IN_SPAN + np.abs(null).sum(axis=1) @ (2 * noise + np.outer(level, size))


def _null_space(in_noise_units: Array) -> tuple[Array, Array]:
    """The combinations of lines that vanish on every column, to within a unit of noise; and the
    others, each divided by its singular value.
    """
    _, singular, vectors = np.linalg.svd(np.linalg.qr(in_noise_units.T, mode="r"))
    rank = np.count_nonzero(singular > np.sqrt(in_noise_units.shape[1]))
    return vectors[rank:].T, vectors[:rank] / singular[:rank, None]


def _polished(y: Array, scale: Array, face: Array, lines: Lines) -> Array:
    """y in the lines' own units, made to vanish on the face to each entry's last bits."""
    y = np.where((np.abs(y) < _ZERO * np.abs(y).max()) | (y * lines.sense < 0), 0, y) * scale
    rounding = np.abs(y) @ lines.noise(face)
    if not rounding.any():
        return y
    null = _null_space(y[:, None] * face[:, rounding > 0] / rounding[rounding > 0])[0]
    factor = null @ null.sum(axis=0)
    return np.where((np.abs(factor) < _ZERO) | (factor * np.abs(lines.sense) < 0), 0, y * factor)


def _widen(hull: Hull, lines: Lines, probe: Array, scale: Array) -> bool:
    """Add outcomes on which the probe does not vanish, and say whether there were any."""
    combination = lines.on_rows(probe * scale, hull.program.rows)
    rivals = np.hstack([hull.best(combination), hull.best(-combination)])
    values = lines.of(rivals) * scale[:, None]
    size = np.abs(values).max(axis=0) + 1e-4 * (lines.target * scale).max()
    return hull.add(rivals[:, np.abs(probe @ values) > 1e-10 * size])
