"""A polyhedron cut by planes into patches, in which each variable runs between affine limits.

An affine form is an array: its constant, then a coefficient for each variable.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np

from mce.errors import SolverError
from mce.language.calculus import singular_points
from mce.language.expression.nodes import Event, Expression
from mce.language.expression.structure import walk
from mce.language.expression.trees import gates
from mce.language.usage_errors import brief
from mce.quadrature.domain import Domain
from mce.quadrature.points import Points, Split
from mce.quadrature.polynomial import affine, polynomial, quadratic
from mce.quadrature.singularities import critical

# For each variable, its lower and upper limit in the earlier ones; None if infinite.
Patch = tuple[tuple[np.ndarray | None, np.ndarray | None], ...]

# A coefficient that cancels to this share of its terms is the rounding error of 0.
_CANCELLED = 1e-14
# Each patch needs some tens of thousands of nodes.
_MOST_PATCHES = 64
_MOST_PLANES = 60


def patches_of(domain: Domain, expressions: Sequence[Expression], gate: Expression) -> list[Patch]:
    """Patches on which the expressions are smooth, except those where the product `gate` is 0."""
    names, size = domain.names, len(domain.names)
    shaping = [gate, *expressions, *[floor >= 0 for floor in domain.floors]]
    shaping += [] if domain.where is None else [domain.where]
    planes = [
        _level(size, axis, end)
        for axis, ends in enumerate(domain.ends)
        for end in ends
        if np.isfinite(end)
    ]
    planes += _planes(shaping, names)
    found, events = [], gates(gate)
    for patch, point in _cells(domain, _limits(planes, size), (), np.r_[1.0, np.zeros(size)]):
        at = Points({name: Split(np.array([x])) for name, x in zip(names, point[1:])}, False)
        if np.all(domain.holds(at)) and all(np.all(at.value(event)) for event in events):
            found.append(patch)
        if len(found) > _MOST_PATCHES:
            raise _too_intricate()
    return found


def _too_intricate() -> SolverError:
    return SolverError(
        "The jumps and kinks cut the space of three coupled variables into too many pieces to "
        "integrate. Use fewer, or smooth features."
    )


def _level(size: int, axis: int, value: float) -> np.ndarray:
    plane = np.zeros(size + 1)
    plane[0], plane[axis + 1] = -value, 1.0
    return plane


def _planes(expressions: Sequence[Expression], names: Sequence[str]) -> Iterator[np.ndarray]:
    nodes = [node for whole in expressions for node in walk(whole) if node.names and node.args]
    for node in nodes:
        if any(point.step and point.kind != "pole" for point in singular_points(node)):
            raise _curved(node)
    jumps = {cut.key for cut, _ in critical(node for node in nodes if isinstance(node, Event))}
    for cut, singular in critical(expressions):
        if (plane := affine(cut, names)) is not None:
            yield plane
        elif len(cut.names) == 1 and (powers := polynomial(cut, names, 16)) is not None:
            series = np.bincount([len(monomial) for monomial in powers], list(powers.values()))
            roots, axis = np.roots(series[::-1]), names.index(min(cut.names))
            yield from (_level(len(names), axis, x) for x in roots[roots.imag == 0].real)
        elif singular and cut.key not in jumps:
            yield from _through_cusp(cut, names)
        else:
            raise _curved(cut)


def _curved(cut: Expression) -> SolverError:
    return SolverError(
        f"An integral over three coupled variables cannot follow the jump or kink that depends on "
        f"{brief(cut)}. Only flat ones are followed, such as x + y < 1 or abs(x - z)."
    )


def _through_cusp(cut: Expression, names: Sequence[str]) -> Iterator[np.ndarray]:
    """Planes that meet where a sum of squares vanishes. Nodes crowd into the corners they make."""
    form = quadratic(cut, names)
    if form is None:
        origin = Points(dict.fromkeys(names, Split(np.zeros(1))), False)
        if np.all(origin.number(cut) == 0):
            yield from (_level(len(names), names.index(name), 0.0) for name in cut.names)
        return
    planes = []
    for axis in range(len(names), 0, -1):
        if form[axis, axis] > 0:
            planes.append(form[axis] / form[axis, axis])
            form = _sum(form, -np.outer(planes[-1], form[axis]))
    if not form.any():
        yield from planes


def _sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    total = first + second
    return np.where(abs(total) <= _CANCELLED * abs(first), 0.0, total)


def on_limit(form: np.ndarray, axis: int, limit: np.ndarray) -> np.ndarray:
    """The form where a variable is at its limit."""
    result = _sum(form, form[axis + 1] * limit)
    result[axis + 1] = 0.0
    return result


def _limits(planes: list[np.ndarray], size: int) -> list[list[np.ndarray]]:
    """For each variable, the planes solved for it. Their crossings cut the earlier variables."""
    limits: list[list[np.ndarray]] = [[] for _ in range(size)]
    for axis in reversed(range(size)):
        found = limits[axis]
        for plane in planes:
            if plane[axis + 1]:
                limit = -plane / plane[axis + 1]
                limit[axis + 1] = 0.0
                if all(_sum(limit, -other).any() for other in found):
                    found.append(limit)
            if len(found) > _MOST_PLANES:
                raise _too_intricate()
        planes = [plane for plane in planes if not plane[axis + 1]]
        planes += [_sum(first, -second) for first, second in combinations(found, 2)]
    return limits


def _cells(
    domain: Domain, limits: list[list[np.ndarray]], patch: Patch, point: np.ndarray
) -> Iterator[tuple[Patch, np.ndarray]]:
    """Each patch that continues this one, and a point inside it."""
    axis = len(patch)
    if axis == len(limits):
        yield patch, point
        return
    ranked: list = sorted(((limit @ point, limit) for limit in limits[axis]), key=lambda p: p[0])
    least, most = domain.ends[axis]
    for (lo, lower), (hi, upper) in pairwise([(-np.inf, None), *ranked, (np.inf, None)]):
        if least <= lo < hi <= most:
            inside = point.copy()
            inside[axis + 1] = between(lo, hi)
            yield from _cells(domain, limits, (*patch, (lower, upper)), inside)


def extent(
    limits: tuple[np.ndarray | None, np.ndarray | None], point: np.ndarray
) -> tuple[float, float]:
    """A variable's limits at a point (1, x) of the earlier ones."""
    lower, upper = limits
    return -np.inf if lower is None else lower @ point, np.inf if upper is None else upper @ point


def between(lo: float, hi: float, share: float = 0.5) -> float:
    if np.isfinite(hi - lo):
        return lo + share * (hi - lo)
    if lo > -np.inf:
        return lo + 2 * share * (1 + abs(lo))
    return hi - 2 * share * (1 + abs(hi)) if hi < np.inf else share - 0.5
