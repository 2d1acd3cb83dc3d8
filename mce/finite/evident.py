"""Clashes of caps and of tables that show without solving anything."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from mce.compiling.finite import Compiled
from mce.engines import MAX_HULL_ROWS
from mce.language.linear import Cells
from mce.language.printing import value_text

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
    # Comparing overlaps is quick beside exploring a large hull, and slow beside a small solve.
    return _among_tables(tables, compiled.ground.scope, compiled.program.rows > MAX_HULL_ROWS)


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
