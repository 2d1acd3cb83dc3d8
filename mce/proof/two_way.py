"""The forced zeros of a table with two margins, which its pattern shows at any size."""

from __future__ import annotations

import numpy as np

from mce.program import Program
from mce.program.arrays import LAST_BITS, Array
from mce.program.features import Margins
from mce.program.outcomes import Block, keep
from mce.proof.rays import FAINT


def without_forced_entries(
    program: Program, margins: Margins, support: Array, p: Array
) -> tuple[Program, Array]:
    """The program without its forced zeros, and the rows that force them, from a near optimum p.

    Mass can always be added to an entry of the support, and taken from one that is not faint.
    Those moves link the rows and columns into strongly connected parts. If each part's rows and
    columns have the same total, no mass can pass between parts (Dulmage and Mendelsohn).
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    targets, (rows, columns) = program.centre[1:, 0], margins.spans
    table, shares = margins.two_way(p), 1 / np.maximum(targets, 1e-300)
    held = sparse.coo_array(
        (table * shares[rows, None] > FAINT) + (table * shares[columns] > FAINT)
    )
    held = sparse.coo_array((held.data, (held.col + columns.start, held.row)), (len(targets),) * 2)
    if connected_components(held, directed=False)[0] == 1 + np.count_nonzero(targets == 0):
        return program, np.empty(0, np.intp)
    pattern = sparse.coo_array(margins.two_way(support) > 0)
    moves = held + sparse.coo_array(
        (pattern.data, (pattern.row, pattern.col + columns.start)), held.shape
    )
    part = connected_components(moves, connection="strong")[1]
    sign = np.ones(len(targets))
    sign[columns] = -1
    balanced = np.abs(np.bincount(part, sign * targets)) <= 4 * LAST_BITS * np.bincount(
        part, targets
    )
    # Parts that need mass from each other are one part.
    part = np.where(balanced[part], part, -1)
    giver, taker = part[rows][pattern.row], part[columns][pattern.col]
    crossing = giver != taker
    links = sparse.coo_array(
        (np.ones(crossing.sum()), (giver[crossing] + 1, taker[crossing] + 1)), (len(part) + 1,) * 2
    )
    part = connected_components(links, connection="strong")[1][part + 1]
    crossing = part[rows][pattern.row] != part[columns][pattern.col]
    if not crossing.any():
        return program, np.empty(0, np.intp)
    forcing = np.union1d(rows.start + pattern.row[crossing], columns.start + pattern.col[crossing])
    labels = np.concatenate([[(sign * part) @ targets], sign * part])[:, None]
    return program.restricted(program.outcomes.transform(_within_parts, labels)), forcing + 1


def _within_parts(block: Block, labels: Array) -> Block | None:
    return keep(block, np.abs(block.features.scores(labels)[:, 0]) < 0.5)
