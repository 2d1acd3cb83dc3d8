"""Clashes of caps and of tables that show without solving anything."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from mce.compiling.finite import Compiled
from mce.compiling.naming import component_name
from mce.compiling.sparse import is_indicator
from mce.engines import is_bulky
from mce.language.expression.printing import value_text
from mce.language.lowering.parts import Cells
from mce.program import Program
from mce.program.arrays import Array
from mce.program.outcomes import Block
from mce.proof.faces import without_empty_cells
from mce.spaces import Space

# Twice the certificate's tolerance, so that no solvable tables are refused.
_CLASH = 4e-10


def evident_clash(
    compiled: Compiled, positions: Collection[int] | None = None
) -> tuple[list[int], str] | None:
    """One or two of these statements that cannot hold, and why. By default, of them all."""
    tables = {}
    for statement in compiled.model.statements:
        position, part = statement.position, statement.parts[0]
        if positions is not None and position not in positions:
            continue
        lo, hi = compiled.caps.get(position, (0, 1))
        if not lo <= 1 <= hi:
            return [position], "p and q both sum to 1, so the range of p/q must include 1."
        if isinstance(part, Cells) and part.lower is part.upper:
            tables[position] = part
    # These take a moment: little beside exploring a large hull, but much beside a small solve.
    bulky = is_bulky(compiled.program.equalities)
    clash = _among_tables(tables, compiled.ground.scope, overlaps=bulky)
    return clash or (_starved_cell(compiled, tables) if bulky else None)


def without_empty(compiled: Compiled) -> tuple[Program, Array]:
    """The program without the outcomes of cells whose target is 0, and the rows of those cells."""
    program = compiled.program
    cells = np.zeros(program.rows, bool)
    if program.direction.caps is None or program.direction.caps[0] == 0:
        for piece in compiled.pieces:
            cells[piece.rows] = is_indicator(piece.part)
    rows = np.flatnonzero(cells & program.hard & (program.upper + program.centre == 0)[:, 0])
    return without_empty_cells(program, rows) if len(rows) else program, rows


def _starved_cell(compiled: Compiled, tables: Collection[int]) -> tuple[list[int], str] | None:
    """A table with a cell that needs mass and has no outcome to hold it."""
    program, ground = compiled.program, compiled.ground
    is_whole_product = isinstance(ground.space, Space) and ground.mask is None
    if is_whole_product and all(b.log_prior.min() > -np.inf for b in program.outcomes.blocks):
        return None
    (sums,) = program.outcomes.summed(_counts, program.direction.needs_support)
    empty = (sums + program.centre * sums[0] < 0.5) & (program.lower + program.centre > 0)
    for piece in compiled.pieces:
        starved = np.flatnonzero(empty[piece.rows, 0] & program.hard[piece.rows])
        if piece.statement.position in tables and len(starved):
            name = component_name(piece.statement, int(starved[0]), compiled.ground.scope)
            return [piece.statement.position], (
                f"{name} is positive, but that cell has no outcome, or only the prior's zeros. "
                "Merge it with a neighbour, or give it a target of 0."
            )
    return None


def _counts(block: Block, supported: bool) -> list[Array]:
    usable = block.full((block.log_prior > -np.inf) | (not supported))
    return [block.features.moments(usable[:, :1].astype(float))]


def _among_tables(
    tables: Mapping[int, Cells], scope: Any, overlaps: bool
) -> tuple[list[int], str] | None:
    totals = {position: table.total for position, table in tables.items() if table.total}
    first = next(iter(totals), 0)
    for position, total in totals.items():
        if abs(total - totals[first]) > 1e-11 * total:
            return [first, position], (
                f"Their totals are {totals[first]:.12g} and {total:.12g}, but all Counts describe "
                "one population. Correct them, or state each as a Marginal of its own shares."
            )
    hard = {position: table for position, table in tables.items() if table.sd is None}
    for position, table in hard.items():
        if abs((total := table.lower.sum()) - 1) > _CLASH:
            return [position], (
                f"Its probabilities add up to {total:.12g}, not 1. If they are rounded or are "
                "counts, divide them by their sum, or state them as Counts."
            )
    for (position, one), (other, two) in combinations(hard.items() if overlaps else (), 2):
        shared = [name for name in one.names if name in two.names]
        if not shared:
            continue
        left, right = _margin(one, shared), _margin(two, shared)
        apart = np.abs(left - right) > _CLASH * (left + right)
        if apart.any():
            cell = np.unravel_index(apart.argmax(), apart.shape)
            where = " and ".join(
                f"{name} == {value_text(scope.levels(name)[0][i])}" for name, i in zip(shared, cell)
            )
            sentence = f"They put P({where}) at {left[cell]:.12g} and at {right[cell]:.12g}."
            return [position, other], sentence
    return None


def _margin(table: Cells, names: list[str]) -> np.ndarray:
    kept = [table.names.index(name) for name in names]
    return np.einsum(table.lower, list(range(len(table.names))), kept)
