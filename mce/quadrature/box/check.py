"""The moments of exp(polynomial), on a box that is found from the coefficients alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mce.language.expression.nodes import Expression, add
from mce.quadrature.algebra import powers_in
from mce.quadrature.box.grid import Axis, Box
from mce.quadrature.box.pieces import (
    Pieces,
    as_array,
    coefficients_of,
    expansion_past,
    is_a_box,
    pieces_of,
)
from mce.quadrature.domain import Domain
from mce.quadrature.moments import Moments
from mce.quadrature.polynomial import Expansion

# By dimension: the nodes on a whole line, and else the panels and the nodes in each.
_ON_A_LINE, _PANELS, _IN_A_PANEL = {1: 257, 2: 81}, {1: 8, 2: 1}, {1: 31, 2: 79}
# Past this degree, terms cancel too much for their coefficients to be of use.
_HIGHEST_DEGREE = 12
# A box this many of its widths from its origin would lose digits in its sums.
_FARTHEST = 4.0
# The logarithm of a share of the mass that no answer can notice.
_NEGLIGIBLE = -40.0
# How often a box may be trimmed or given more nodes.
_MOST_REFINEMENTS = 4
# The radii that are tried, in units of the one at which the leading term is 1.
_RADII = 1.07 ** np.arange(-40, 100)
_ANGLES = np.linspace(0.0, 2 * np.pi, 97)[:-1]


def box_moments(
    domain: Domain, density: Expression, features: Sequence[Expression], tolerance: float
) -> tuple[Moments, Box] | None:
    """The moments and the box; None unless the density is of this kind, and a box will do."""
    parts = list(powers_in(density, 1.0))
    if any(base.op != "exp" or power != 1 for base, power in parts):
        return None
    expressions = [*features, add(*[base.args[0] for base, _ in parts])]
    if not is_a_box(domain):
        return None
    origin = [0.0] * len(domain.names)
    if (monomials := coefficients_of(expressions, domain.names, origin)) is not None:
        pieces = Pieces([], origin)
    else:
        if (found := pieces_of(expressions, domain)) is None:
            return None
        pieces, monomials = found, coefficients_of(expressions, domain.names, found.origin)
    box = _first_box(domain, pieces, expressions[-1], monomials)
    for _ in range(_MOST_REFINEMENTS + 1):
        if box is None or any(
            abs(a.edges[0]) > _FARTHEST * (a.edges[-1] - a.edges[0]) for a in box.axes
        ):
            return None
        table = box.tabulate(expressions, monomials)
        top = table[-1].max()
        heights, table[-1] = table[-1] - top, 1.0
        sums = box.sums(table, np.exp(heights + box.log_weights))
        mass, error = sums.sizes[-1], sums.error + sums.beyond
        if not all(1e-200 * mass < size < np.inf for size in sums.sizes.tolist()):
            return None
        error += box.unresolved(table, heights, sums)
        if error <= tolerance:
            means, sizes = sums.totals[:-1] / mass, sums.sizes[:-1] / mass
            return Moments(mass * np.exp(top), means, sizes, error, False), box
        box = box.refined(table, heights, sums)
    return None


def _first_box(
    domain: Domain, pieces: Pieces, exponent: Expression, monomials: np.ndarray | None
) -> Box | None:
    """A box outside which the density is shown to be negligible."""
    names, (cuts, origin) = domain.names, pieces
    size, panels = _IN_A_PANEL[len(names)], _PANELS[len(names)]
    ends = [(lo - at, hi - at) for (lo, hi), at in zip(domain.ends, origin)]
    if all(hi - lo < np.inf for lo, hi in ends):
        return Box(
            domain, origin, [Axis.over([lo, *cuts, hi], (0, 0), panels, size) for lo, hi in ends]
        )
    if not cuts and all(-lo == hi for lo, hi in ends):
        if monomials is None:
            monomials = as_array([Expansion.about(names, origin)(exponent)])
        if (radii := _radii(monomials, len(names), True)) is None:
            return None
        return Box(domain, origin, [Axis((-r, r), _ON_A_LINE[len(names)], True) for r in radii])
    if len(names) > 1:
        return None
    edges, tails = [at for at in (ends[0][0], *cuts, ends[0][1]) if abs(at) < np.inf], [0.0, 0.0]
    for end, side in (0, -1.0), (-1, 1.0):
        if abs(ends[0][end]) == np.inf:
            expansion = expansion_past(names[0], origin[0] + edges[end], side)
            if (radii := _radii(as_array([expansion(exponent)]), 1, False)) is None:
                return None
            tails[end] = radii[0]
    return Box(domain, origin, [Axis.over(edges, tails, panels, size)])


def _radii(monomials: np.ndarray | None, dimension: int, both_sides: bool) -> list[float] | None:
    """Per variable, a distance past which the last polynomial falls for ever, from far below its
    value at 0.

    Along the curves x = r^a·cos t, y = r^b·sin t it is bounded by one sum of powers of r. If no
    partial sum from the highest power down is positive at some r, then none is further out.
    """
    if monomials is None or max(monomials.shape[1:]) > _HIGHEST_DEGREE + 1:
        return None
    terms, degrees, units = monomials[-1], [], []
    for pure in (terms[:, 0].tolist(), terms[0].tolist())[:dimension]:
        degree = max((power for power, value in enumerate(pure) if value), default=0)
        if not (degree and pure[degree] < 0):
            return None
        degrees.append(degree)
        units.append((-pure[degree]) ** (-1 / degree))
    exponents, values, rises, partial_sums = _curves(terms.shape, tuple(degrees), both_sides)
    along = values @ (terms.ravel() * np.multiply.reduce(np.power(units, exponents), axis=1))
    bounds = along.max(axis=1)
    if dimension == 2:
        bounds += rises * abs(along).max(axis=1)
    bounds[0] = 2 * max(degrees) + 6 - _NEGLIGIBLE
    holds = bounds.dot(partial_sums).reshape(-1, len(_RADII)).max(axis=0) <= 0
    if not holds[first := holds.argmax()]:
        return None
    return [u * _RADII.item(first) ** (max(degrees) / n) for u, n in zip(units, degrees)]


@lru_cache(maxsize=32)
def _curves(
    shape: tuple[int, ...], degrees: tuple[int, ...], both_sides: bool
) -> tuple[np.ndarray, ...]:
    """Tables for `_radii`: each monomial's exponents; its values at r = 1, by power of r and by
    angle; how far each power's factor can rise between the angles, by Bernstein's inequality; and
    what takes those factors to the partial sums at each radius.
    """
    i, j = exponents = np.indices(shape).reshape(2, -1)
    is_plane = len(degrees) == 2
    angles = (_ANGLES if is_plane else np.array([0.0, np.pi][: 1 + both_sides]))[:, None]
    weights = (i * degrees[-1] + j * degrees[0]) * max(degrees) / (degrees[0] * degrees[-1])
    powers = np.unique(weights)
    values = (weights == powers[:, None, None]) * np.cos(angles) ** i * np.sin(angles) ** j
    partial_sums = (powers >= powers[:, None, None]) * _RADII[:, None] ** powers
    partial_sums = partial_sums.reshape(-1, len(powers)).T
    return exponents[: len(degrees)].T * 1.0, values, (powers * _ANGLES[1]) ** 2 / 7, partial_sums
