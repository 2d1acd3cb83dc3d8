"""The moments of exp(polynomial), on a box that is found from the coefficients alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import comb

import numpy as np

from mce.language.expression.nodes import Expression, add
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.box import NEGLIGIBLE, Axis, Box, polynomial, straight_cuts
from mce.quadrature.moments import Moments
from mce.quadrature.polynomial import Polynomial
from mce.quadrature.verifier.enclosure import factors

# By dimension: the nodes on a whole line, and else the panels and the nodes in each.
_ON_A_LINE, _PANELS, _IN_A_PANEL = {1: 257, 2: 81}, {1: 8, 2: 1}, {1: 31, 2: 79}
# Past this degree, terms cancel too much for their coefficients to be of use.
_HIGHEST_DEGREE = 12
# A box this many of its widths from the origin would lose digits in its nodes.
_FARTHEST = 20.0
# The radii that are tried, in units of the one at which the leading term is 1.
_RADII = 1.07 ** np.arange(100)
_ANGLES = np.linspace(0.0, 2 * np.pi, 97)[:-1]


def box_moments(
    domain: Domain, density: Expression, features: Sequence[Expression], tolerance: float
) -> tuple[Moments, list[Axis]] | None:
    """The moments and the box; None unless the density is of this kind, and the box will do."""
    parts = list(factors(density, 1.0))
    if any(base.op != "exp" or power != 1 for base, power in parts):
        return None
    exponent = add(*[base.args[0] for base, _ in parts])
    if (cuts := straight_cuts([exponent, *features], domain)) is None:
        return None
    axes = _axes(domain, exponent, cuts)
    if axes is None or any(abs(a.nodes).max() > _FARTHEST * np.ptp(a.nodes) for a in axes):
        return None
    box = Box(domain.names, axes)
    table = box.tabulate([exponent, *features])
    log_masses = table[0] + box.log_weights
    top = log_masses.max()
    error, sizes = box.error(table[1:], log_masses - top)
    error += box.rim(table[1:], log_masses - top, sizes, domain)
    if not (error <= tolerance and sizes.min() > 1e-200):
        return None
    mass, masses = sizes[0], np.exp(log_masses - top)
    means = table[1:] @ masses / mass
    return Moments(mass * np.exp(top), means, sizes[1:] / mass, error, False), axes


def _axes(domain: Domain, exponent: Expression, cuts: list[float]) -> list[Axis] | None:
    names, dimension = domain.names, len(domain.names)
    size, panels = _IN_A_PANEL[dimension], _PANELS[dimension]
    if all(hi - lo < np.inf for lo, hi in domain.ends):
        return [Axis.over([lo, *cuts, hi], (0, 0), panels, size) for lo, hi in domain.ends]
    if not cuts and all(-lo == hi == np.inf for lo, hi in domain.ends):
        radius = _radius(polynomial(exponent, names), dimension, False)
        return (
            None
            if radius is None
            else [Axis.on_line(-radius, radius, _ON_A_LINE[dimension])] * dimension
        )
    if dimension > 1:
        return None
    cuts = [cut for cut in (domain.ends[0][0], *cuts, domain.ends[0][1]) if abs(cut) < np.inf]
    tails = [
        _radius(polynomial(exponent, names, cuts[end], side), 1, True)
        if abs(limit) == np.inf
        else 0.0
        for limit, end, side in zip(domain.ends[0], (0, -1), (-1.0, 1.0))
    ]
    return None if None in tails else [Axis.over(cuts, tails, panels, size)]  # type: ignore[arg-type]


def _radius(terms: Polynomial | None, dimension: int, is_one_sided: bool) -> float | None:
    """A distance past which the polynomial falls for ever, from far below its value at 0.

    Along each ray it is bounded by a polynomial in the distance. If no derivative of that is
    positive at some distance, then none is further out.
    """
    terms = {key: value for key, value in (terms or {}).items() if key and value}
    degree = max(map(len, terms), default=0)
    if not 0 < degree <= _HIGHEST_DEGREE:
        return None
    weights = np.zeros((degree + 1, degree + 1))
    for key, value in terms.items():
        weights[len(key), sum(key)] = value
    bounds = np.einsum("kj,kjs->ks", weights, _directions(degree, dimension, is_one_sided))
    if dimension == 2:  # Bernstein's inequality limits how far each can rise between the angles
        rise = (np.arange(degree + 1) * _ANGLES[1]) ** 2 / 7 * abs(bounds).max(axis=1)
        bounds = np.maximum(bounds, np.roll(bounds, 1, axis=1)) + rise[:, None]
    if not bounds[-1].max() < 0:
        return None
    unit = float(-bounds[-1].max()) ** (-1 / degree)
    taylor = _shifts(degree) @ (bounds * unit ** np.arange(degree + 1)[:, None])
    highest = taylor.max(axis=1).reshape(len(_RADII), degree + 1)
    holds = (highest[:, 0] < NEGLIGIBLE - 2 * degree - 6) & (highest[:, 1:] <= 0).all(axis=1)
    return unit * float(_RADII[holds.argmax()]) if holds.any() else None


@cache
def _directions(degree: int, dimension: int, is_one_sided: bool) -> np.ndarray:
    """On each unit ray, the monomial of degree k in which the second variable has the power j."""
    angles = _ANGLES if dimension == 2 else np.array([0.0] if is_one_sided else [0.0, np.pi])
    k, j = np.indices((degree + 1, degree + 1))[..., None]
    return np.cos(angles) ** np.maximum(k - j, 0) * np.sin(angles) ** j


@cache
def _shifts(degree: int) -> np.ndarray:
    """Takes a polynomial's coefficients to those of its Taylor series at each of the radii."""
    order = range(degree + 1)
    rows = [[comb(k, j) * radius ** (k - j) for k in order] for radius in _RADII for j in order]
    return np.array(rows)
