"""Where the statements suggest that the solution lies, before anything has been solved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.language.expression.nodes import Event, Expression
from mce.language.expression.structure import walk
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.region import Frame
from mce.quadrature.points import Points, Split
from mce.quadrature.singularities import coefficients, degree

_DISTANCES = 10.0 ** np.arange(-30, 30, 0.25)
_MOST_LANDMARKS = 6
# A range this long may stand for one with no end, so it does not say where the mass lies.
_ENDLESS = 1e12


def guess_frame(
    domain: Domain, features: Sequence[Expression], targets: np.ndarray, known: Frame
) -> Frame:
    """Centre on stated means, at the distance where two equal masses would meet the targets."""
    means = {f.detail: float(b) for f, b in zip(features, targets) if f.op == "variable"}
    origin = {}
    for name, centre, (lo, hi) in zip(domain.names, known.centre, domain.ends):
        default = centre if np.isfinite(centre) else lo if lo > -np.inf else hi
        origin[name] = means[name] if lo < means.get(name, np.nan) < hi else default
    moved = _landmark(domain, features, targets, origin, [n for n in origin if n not in means])
    if moved is origin and all(hi - lo < _ENDLESS for lo, hi in domain.ends):
        return known
    origin = moved
    if known.slope and len(stated := [name in means for name in domain.names]) - sum(stated) == 1:
        x, y = domain.names  # the other centre follows along the prior's ridge
        if stated[0]:
            origin[y] += known.slope * (origin[x] - known.centre[0])
        else:
            origin[x] += (origin[y] - known.centre[1]) / known.slope
    centres, scales = [], []
    for name, (lo, hi), fallback in zip(domain.names, domain.ends, known.scale):
        at = origin[name]
        coordinates = {other: Split(value) for other, value in origin.items()}
        signs = [sign for sign, end in ((1.0, hi), (-1.0, lo)) if end != at]
        coordinates[name] = Split(at, 0.0, np.outer(signs, _DISTANCES))
        points = Points(coordinates, precise=at != 0)
        found = [
            _first_crossing(
                points.number(feature - float(target)), name in means, _noise(feature, target)
            )
            for feature, target in zip(features, targets)
            if name in feature.names and not isinstance(feature, Event)
        ]
        found = sorted(distance for distance in found if distance)
        room = min(at - lo, hi - at)
        if name in means and 0 < room < np.inf:
            fallback = room
        scale = found[len(found) // 2] if found else fallback
        centres.append(at if room > 3 * scale else np.nan)
        scales.append(scale if room > 3 * scale or not room else max(scale, room))
    return Frame(tuple(centres), tuple(scales), known.slope * bool(np.isfinite(centres).all()))


def _noise(feature: Expression, target: float) -> float:
    """The rounding error of a feature near its target. Polynomials are evaluated without any."""
    return 0.0 if degree(feature) < np.inf else 1e-15 * (abs(target) or 1.0)


def _first_crossing(misses: np.ndarray, centred: bool, noise: Any) -> float:
    """The least distance at which the mean over both sides, or else one side, changes sign."""
    noise = noise + 1e-14 * abs(misses).max(axis=0)
    for miss in [misses.mean(axis=0), *([] if centred else misses)]:
        clear = np.flatnonzero(abs(miss) > noise)
        changes = np.flatnonzero(np.diff(miss[clear] > 0))
        if len(changes):
            return float(_DISTANCES[clear[changes[0] + 1]])
    return 0.0


def _landmark(
    domain: Domain,
    features: Sequence[Expression],
    targets: np.ndarray,
    origin: dict[str, float],
    free: Sequence[str],
) -> dict[str, float]:
    """The origin, or a zero of shifts such as x − 5000 at which the targets are far nearer."""
    smooth = [(f, b) for f, b in zip(features, targets.tolist()) if not isinstance(f, Event)]
    sums = {part.key: part for f, _ in smooth for part in walk(f) if part.op == "add"}

    def value(expression: Expression, point: dict[str, float]) -> Any:
        points = Points({name: Split(at) for name, at in point.items()}, precise=False)
        return np.float64(points.number(expression))

    def miss(point: dict[str, float]) -> float:
        misses = [np.log1p(abs(value(f, point) - b) / (abs(b) or 1.0)) for f, b in smooth]
        return float(np.nan_to_num(sum(misses), nan=np.inf, posinf=np.inf))

    points = [origin]
    for name in free:
        lo, hi = domain.ends[domain.names.index(name)]
        polynomials = [coefficients(part, name) for part in sums.values()]
        lines = [terms for terms in polynomials if terms and len(terms) == 2]
        for point in list(points):
            zeros = dict.fromkeys(float(-value(a, point) / value(b, point)) for a, b in lines)
            points += [{**point, name: z} for z in zeros if lo < z < hi][:_MOST_LANDMARKS]
    if len(points) == 1:
        return origin
    best = min(points, key=miss)
    return best if miss(best) < miss(origin) - 1 else origin
