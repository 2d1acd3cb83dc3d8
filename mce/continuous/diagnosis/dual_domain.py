"""The multipliers under which the dual is finite, as far as growth along tubes limits them.

On each tube, the score's fastest-growing term must not be positive: a linear *wall* on the
multipliers. If the walls force that term to be 0, the next one makes a wall in its turn. A wall's
normal is also a direction in which vanishing mass, sent along the tube, moves the means for free.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from mce.asymptotics import Path
from mce.asymptotics.coefficients import Coefficient, Unknown
from mce.asymptotics.expansion import Expansion, expanded
from mce.asymptotics.monomials import UNIT, Monomial, compare, growth_key, largest
from mce.asymptotics.orders import over_threshold
from mce.asymptotics.series import Series, total
from mce.continuous.system import System
from mce.language.expression.nodes import Expression
from mce.proof.faces import grow_face
from mce.quadrature.approaches import PATH_ERROR, Approaches, Tube, holds_along
from mce.quadrature.discrete.periods import Phases
from mce.quadrature.support import Support


class DualDomain(NamedTuple):
    """Each row (a, c) of `walls` says that a·θ + c ≤ 0, and those marked `forced` that it is 0.

    If it `is_empty`, no multipliers are left. `pinned` marks the multipliers that must be 0.
    """

    is_empty: bool
    walls: np.ndarray
    forced: np.ndarray
    pinned: np.ndarray


def support_of(system: System) -> Support:
    """Where the system's densities may be positive."""
    is_needed = system.divergence.needs_support
    return Support.of(system.domain, system.prior) if is_needed else Support(system.domain)


def growth_tables(system: System, bases: np.ndarray) -> list[np.ndarray]:
    """For each tube, a row (a, c) per order of growth, fastest first; nan where it is unknown."""
    support, phases, tables = support_of(system), Phases(system.domain.integers), {}
    tubes = Approaches(support, [*compress(system.features, system.bounded), system.prior], bases)
    prior, *features = map(phases.rewritten, [system.prior, *system.features])
    system = replace(system, prior=prior, features=features)
    events = list(map(phases.rewritten, support.events))
    for tube in tubes:
        for path in phases.along(tube.path):
            if holds_along(events, path):
                table = expanded(path, PATH_ERROR, partial(_table, system, tube))
                if table is not None and len(table):
                    tables[table.tobytes()] = table
    return list(tables.values())


def _table(system: System, tube: Tube, expansion: Expansion) -> np.ndarray | None:
    divergence, features = system.divergence, list[Series | None]()
    for feature, bounded in zip(system.features, system.bounded):
        try:
            features.append(expansion.series(feature) if bounded else Series())
        except Unknown:
            features.append(None)
    cost = None
    # Under a proper prior, a divergence with a pole charges nothing for vanishing mass.
    if not divergence.has_pole or system.proper_prior is None:
        sign, log = expansion.magnitude(system.prior * tube.jacobian)
        if sign != 1:
            return None
        cost = over_threshold(log)
    parts = [part for part in (*features, cost if divergence.rescales else None) if part]
    orders = {term for part in parts for term, _ in part.terms}
    orders |= {part.rest for part in parts if part.rest is not None}
    growing = sorted((m for m in orders if compare(m, UNIT) > 0), key=growth_key, reverse=True)
    rows = []
    for order in growing if divergence.rescales else (*growing, UNIT):
        slopes = [
            math.nan if f is None else f.number(order) * (order is not UNIT) for f in features
        ]
        if divergence.rescales:
            rows.append([*slopes, math.nan if cost is None else cost.number(order)])
        elif divergence.has_pole:
            # The density is at least q·order^(1/(α − 1)), which may already be too much.
            rows.append([*slopes, 0.0])
            if cost is not None and _diverges(cost, order, divergence.alpha):
                rows[-1] = [*[0 * slope for slope in slopes], 1.0]
        elif cost is not None and _diverges(cost, order, divergence.alpha):
            rows.append([*slopes, 0.0])
    return np.reshape(rows, (len(rows), len(features) + 1))


def recession(support: Support, features: Sequence[Expression], path: Path) -> np.ndarray | None:
    """The direction in which vanishing mass on a path moves the features' means, if it does."""

    def leading(expansion: Expansion) -> np.ndarray | None:
        parts = [expansion.series(feature) for feature in features]
        order = largest(part.size for part in parts)
        if order is None or compare(order, UNIT) <= 0:
            return None
        direction = np.array([part.number(order) for part in parts])
        return None if np.isnan(direction).any() else direction

    return expanded(path, PATH_ERROR, leading) if holds_along(support.events, path) else None


def _diverges(cost: Series, order: Monomial, alpha: float) -> bool:
    """Whether the dual's integral diverges if the score grows at this order."""
    power = Series.of((m, Coefficient.of(c, error=PATH_ERROR)) for m, c in order.logarithm())
    excess = total([cost, power.scaled(alpha / (alpha - 1))])
    return excess.is_bounded or excess.sign == 1


def dual_domain(
    system: System, tables: Sequence[np.ndarray], face: np.ndarray | None = None
) -> DualDomain:
    """The walls that the tables imply, or those that they imply on a face of some walls."""
    count = len(system.features)
    unit = np.eye(count + 1)
    signs = [unit[:-1][system.lower == -np.inf], -unit[:-1][system.upper == np.inf], -unit[-1:]]
    given = np.vstack(signs if face is None else [*signs, face, -face])
    pinned, levels = np.append(~system.bounded, False), [0] * len(tables)
    walls: dict[tuple[int, int], np.ndarray] = {}
    while True:
        for index, table in enumerate(tables):
            rows = np.where(pinned, 0.0, table)
            while levels[index] < len(rows) and not rows[levels[index]].any():
                levels[index] += 1
            if levels[index] < len(rows) and not np.isnan(rows[levels[index]]).any():
                walls.setdefault((index, levels[index]), rows[levels[index]])
        found = np.reshape([*walls.values()], (len(walls), count + 1))
        forced, zeros = _forced(np.where(pinned, 0.0, np.vstack([found, given])))
        forced, zeros = forced[: len(found)], zeros | pinned
        passed = [key[0] for key, flat in zip(walls, forced) if flat and levels[key[0]] == key[1]]
        if zeros[-1] or not (passed or (zeros != pinned).any()):
            return DualDomain(bool(zeros[-1]), found, forced, zeros[:-1])
        pinned = zeros
        for index in passed:
            levels[index] += 1


def _forced(walls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which walls of a cone hold with equality all over it, and which coordinates are 0."""
    sizes = abs(walls[walls[:, :-1].any(axis=1)]).max(axis=0, initial=0.0)
    columns = (walls / np.where(sizes > 0, sizes, 1.0)).T
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns / np.where(lengths > 0, lengths, 1.0)
    flat, null, _ = grow_face(columns, PATH_ERROR * abs(columns))
    return flat, abs(null).max(axis=1, initial=0.0) < 1e-11
