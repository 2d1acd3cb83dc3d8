"""Exact draws from a density, by rejection under a ceiling over each cell."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

# From the cells of some proposals: a uniform point of each, as a row per variable, and its height,
# which is the probability that the cell would have if it were all like that point.
Proposal = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# The density is resolved in each cell, so between nodes it rises by less than this.
_HEADROOM = 1.2
_BATCH = 100_000
# Cells are halved until the ceilings have no more than this mass, or there are too many.
_WASTEFUL, _MOST_CELLS, _MOST_ROUNDS = 3.0, 20_000, 20


def accepted(
    ceilings: np.ndarray, propose: Proposal, count: int, rng: np.random.Generator
) -> np.ndarray:
    """This many draws, a row per variable."""
    batches, needed, total = list[np.ndarray](), count, ceilings.sum()
    while needed > 0 or not batches:
        size = min(int(1.2 * needed * total) + 16, _BATCH)
        cells = rng.choice(len(ceilings), size, p=ceilings / total)
        points, heights = propose(cells)
        batches.append(points[:, rng.random(size) * ceilings[cells] < heights])
        needed -= batches[-1].shape[1]
    return np.hstack(batches)[:, :count]


def ceilings_over(cells: Any, survey: Callable[[Any], Any]) -> tuple[Any, np.ndarray]:
    """The cells with the most wasteful ones halved, and a ceiling over each.

    `survey` gives the greatest and the least height at the nodes of each cell.
    """
    highest, lowest = survey(cells)
    for _ in range(_MOST_ROUNDS):
        if _HEADROOM * highest.sum() < _WASTEFUL or len(cells) > _MOST_CELLS:
            break
        waste = highest - lowest
        cells = cells.refined((waste > waste.max() / 8)[:, None] & cells.splittable)
        highest, lowest = survey(cells)
    return cells, _HEADROOM * highest
