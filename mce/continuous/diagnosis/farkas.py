"""Proofs that statements leave no room for a density, on all of the space or on part of it.

Weights y give h = Σ y·(f − bound), with each bound on the side that y presses, so E(h) ≥ 0 if the
statements hold. If h is nowhere positive, all mass must lie where it is 0: on some whole pieces,
or on a set too thin to carry a density. The weights come from a pool of points, as on a finite
space, and each point at which h turns out to be positive joins the pool.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from mce.continuous.diagnosis.boxes import Boxes, Switches
from mce.continuous.diagnosis.combination import ROUNDING, SATURATED, Combination
from mce.continuous.diagnosis.dual_domain import recession, support_of
from mce.continuous.diagnosis.positivity import Sign, sign_of
from mce.continuous.system import System
from mce.language.expression.nodes import Constant, Expression, add
from mce.program.arrays import EPSILON, LAST_BITS
from mce.proof.faces import grow_face
from mce.proof.hull import Lines, nearest_to_origin, normal_at
from mce.quadrature.intervals import enclose
from mce.quadrature.support import Support

_POOL = 400
_MOST_CUTS = 60
# Where h is this close to 0, a step of the second share of a coordinate must take it further off.
_BAND, _THIN = 1e-13, 3e-3
# Targets that are out of reach by less than this share lie on the boundary.
_MARGINAL = 1e-9
# A value has lost its digits if it is in doubt by this share.
_LOST = 1e-3
# The pieces that are kept are those on which h is above this share of its constant terms.
_SLACK = 1e-11
# A margin below this share of the features is no better than one that does not grow with them.
_ROOMY = 1e-7
_STRETCH, _MOST_STRETCHES = 1e4, 3
# A weight below this share of the largest is the rounding error of a weight of 0.
_NEGLIGIBLE = 1e-11


class Feasibility(NamedTuple):
    """With "interior", some density that is positive on all of the `support` meets the rows.

    `rows` marks those behind the proof, or behind the zeros that narrowed the support.
    `vanishing` is a row whose condition the others leave no mass.
    """

    kind: Literal["infeasible", "interior", "unknown"]
    support: Support
    rows: np.ndarray
    vanishing: int | None = None
    combination: Combination | None = None  # the last one of a proof of infeasibility
    is_marginal: bool = False  # whether that all but reaches 0, so that point masses might do


class Farkas:
    """Decides which of a system's rows can hold together. Its pool grows with each question."""

    def __init__(self, system: System, points: np.ndarray) -> None:
        self.system, self.support = system, support_of(system)
        self.points, self._values = points[:, :0], np.empty((len(system.features), 0))
        self.add(points[:, :: 1 + points.shape[1] // _POOL | 1])
        self._first = self.points.shape[1]

    def add(self, points: np.ndarray) -> bool:
        """Put points in the pool, and say whether any was new."""
        known = {point.tobytes() for point in self.points.T}
        points = points[:, [point.tobytes() not in known for point in points.T]]
        values = self.support.values(self.system.features, points)
        lo, hi = Boxes.at(self.support, points).ranges(self.system.features)
        sizes = abs(values) + abs(self.system.targets)[:, None] + 1e-300
        # A value that has lost its digits could make the targets seem within reach.
        is_lost = (hi - lo > _LOST * sizes) & (hi - lo < np.inf)
        usable = ((abs(values) < SATURATED) & ~is_lost).all(axis=0)
        self.points = np.hstack([self.points, points[:, usable]])
        self._values = np.hstack([self._values, values[:, usable]])
        return bool(usable.any())

    def decide(self, rows: np.ndarray, support: Support | None = None) -> Feasibility:
        """Facial reduction: cut away forced zeros until nothing is left, or nothing is forced."""
        system, support = self.system, support or self.support
        lines = Lines.between(system.lower, system.upper, rows & (system.sd == 0), 0 * system.sd)
        used, near = np.zeros(len(rows), bool), np.zeros(len(lines.row))
        features, rays = [system.features[row] for row in lines.row], list[np.ndarray]()
        for _ in range(_MOST_CUTS):
            values = self._values[:, support.holds(self.points)]
            y, is_probe = self._weights(lines, values, rays, near)
            h = self._combination(support, lines, y)
            # Most proofs hold with a margin, which spares them any closer look.
            raised = Sign("unknown") if is_probe else sign_of(_raised(h, _MARGINAL))
            sign = raised if _is_shared(h, raised) else sign_of(h)
            if is_probe and sign.kind in ("flat", "negative") and len(h.weights):
                sign = sign_of(self._combination(support, lines, -y))
            if sign.kind == "positive" and sign.points is not None:
                is_near = not is_probe and h.excess(sign.points).max() < _NEGLIGIBLE
                is_new, near = self.add(sign.points) or (is_near and not near.any()), y * is_near
                if is_new:
                    continue
            # A logarithm may turn h positive only beyond the floats.
            found = [recession(support, features, path) for path in sign.paths]
            if new := [
                r for r in found if r is not None and not any((r == old).all() for old in rays)
            ]:
                rays += new
                continue
            if sign.kind in ("positive", "unknown"):
                break
            if is_probe:
                return self._with_conditions(Feasibility("interior", support, used), rows)
            if not y.any() or not (raised.kind == "negative" or _is_clear(h, sign)):
                break
            used[lines.row[y != 0]] = True
            if sign.points is None:
                return Feasibility("infeasible", support, used, None, h, raised.kind == "positive")
            if not self.add(sign.points) and not self._empties(h, support):
                break
            support = support.above(add(h.expression, Constant(_SLACK * h.constant)))
            near = np.zeros(len(lines.row))
        return self._with_conditions(Feasibility("unknown", support, used & system.bounded), rows)

    def _empties(self, h: Combination, support: Support) -> bool:
        """Whether h is negative at a point of the pool."""
        values = support.values([h.expression], self.points[:, support.holds(self.points)])
        return bool((values < -_SLACK * h.constant).any())

    def _with_conditions(self, found: Feasibility, rows: np.ndarray) -> Feasibility:
        """A conditional statement is not met by a density that gives its condition no mass."""
        support, inside = found.support, self.points[:, found.support.holds(self.points)]
        for row in np.flatnonzero(rows).tolist():
            condition = self.system.conditions[row]
            if condition is None or support.values([condition], inside).any():
                continue
            if is_null(condition, support):
                return Feasibility(
                    "infeasible", support, found.rows | (np.arange(len(rows)) == row), row
                )
        return found

    def _combination(self, support: Support, lines: Lines, y: np.ndarray) -> Combination:
        features = [self.system.features[row] for row in lines.row[y != 0]]
        return Combination(support, features, y[y != 0], lines.bound[y != 0])

    def _weights(
        self, lines: Lines, values: np.ndarray, rays: list[np.ndarray], near: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """Weights with h ≤ 0 on the pool, and whether they are only a probe, with h = 0 on it.

        If a probe is 0 on the whole support too, the targets lie inside the features' range.
        `rays` are directions in which the range has no end. `near` are weights that failed by
        little more than rounding, or 0.
        """
        if not len(lines.row) or not values.shape[1]:
            return np.where(lines.sense, lines.sense, 1.0), not len(lines.row)
        sizes, count = abs(lines.of(self._values[:, : self._first])), values.shape[1]
        scale = 1 / np.array([np.quantile(row[row > 0], 0.3) if row.any() else 1 for row in sizes])
        columns = lines.of(values) * scale[:, None]
        for sign in (1.0, -1.0):  # one line alone is exact, even where h touches 0 with no terms
            is_short = (sign * columns <= 0).all(axis=1) & columns.any(axis=1)
            if (alone := np.flatnonzero(is_short & (sign * lines.sense >= 0))).size and not rays:
                return sign * (np.arange(len(scale)) == alone[0]), False
        shrink = 1 / np.maximum(abs(columns).max(axis=0), 1)
        cone = np.column_stack(
            [columns * shrink, lines.slacks(), *[r * scale / abs(r * scale).max() for r in rays]]
        )
        size = np.zeros(cone.shape)
        size[:, :count] = (abs(values[lines.row]) + lines.target[:, None]) * scale[:, None] * shrink
        # Targets on a curved boundary are separated from the hull once they are moved off it.
        moved = cone - np.sign(near)[:, None] * ROUNDING / 2 * size
        # A margin that grows with the features leaves room far out, so it is the first choice.
        y = _separating(moved, np.ones(count), lines, near / scale, _ROOMY)
        if y is not None or (y := _separating(moved, shrink, lines, near / scale)) is not None:
            return y * scale, False
        flat, null, y = grow_face(cone, LAST_BITS * size)
        if not flat[:count].all():
            return _cleaned(y, lines) * scale, False
        probe = null @ np.sin(np.arange(1.0, null.shape[1] + 1))
        return np.where(abs(probe) > _NEGLIGIBLE, probe, 0.0) * scale, True


def _separating(
    cone: np.ndarray, masses: np.ndarray, lines: Lines, normal: np.ndarray, least: float = 1e-15
) -> np.ndarray | None:
    """Weights that are negative on the first columns, which are points with these masses.

    Near a boundary the hull is too thin along its `normal` for least squares, so it is stretched.
    """
    points, basis = cone[:, : len(masses)], np.eye(len(cone))
    # A last line counts each point's mass, so that far points cannot pass for near ones.
    last, origin = np.pad(masses, (0, cone.shape[1] - len(masses))), -np.eye(len(cone) + 1)[-1]
    for _ in range(_MOST_STRETCHES):
        basis = basis + _STRETCH * np.outer(normal, normal @ basis) / (normal @ normal or 1.0)
        columns = np.column_stack([origin, np.vstack([basis @ cone, last])])
        columns /= abs(columns).max(axis=0)
        mix, distance = nearest_to_origin(columns, 1)
        if distance < least:
            break
        normal = normal_at(columns, mix, 1)[:-1]
        for y in (_cleaned(normal @ basis, lines), _cleaned(normal @ basis, lines, 0.0)):
            if y.any() and (y @ points <= 2 * EPSILON * abs(y) @ abs(points)).all():
                return y
    return None


def _is_clear(h: Combination, sign: Sign) -> bool:
    """Whether h is 0 only on whole pieces or in thin places, and not just lost in rounding.

    High moments of a narrow density far from 0 lie within rounding of those of point masses. Then
    h is within rounding of 0 over the density's whole width, and proves nothing.
    """
    support = h.support
    if support.discrete or not any(feature.names for feature in h.features):
        return True
    if sign.kind == "flat":
        return any(Switches.of(h.features, support))
    kind, points, _ = sign_of(_raised(h, _BAND))
    if kind != "positive" or points is None:
        return True
    if _leaves_a_sliver(h):
        return False
    steps = _THIN * np.maximum(abs(points), np.minimum(abs(support.samples[:, :1]), 1))
    # A feature that saturates, as tanh does, has slopes that are tiny but do not cancel.
    read = {name for feature in h.features for name in feature.names}
    slopes = [h.ranges(Boxes.at(support, points), name) for name in read]
    is_thin = np.any([abs(ends).min(axis=0) >= size / 2 for ends, size in slopes], axis=0)
    for axis in np.eye(len(points))[:, :, None]:
        is_level = [h.excess(points + way * axis * steps) > -_BAND for way in (1, -1)]
        is_thin |= (
            ~(is_level[0] | is_level[1])
            | ~support.holds(points + axis * steps)
            | ~support.holds(points - axis * steps)
        )
    return bool(is_thin.all())


def _leaves_a_sliver(h: Combination) -> bool:
    """Whether a lone feature passes its bound by more than the last bits, if only just."""
    if len(h.features) > 1:
        return False
    ends = np.array(enclose(h.features[0], h.support.ends), float)
    excess = (h.weights[0] * (ends - h.bounds[0])).max()
    return bool(4 * EPSILON * h.constant < excess < _BAND * h.constant)


def _raised(h: Combination, share: float) -> Combination:
    """h plus a share of its constant terms."""
    return replace(h, bounds=h.bounds - share * abs(h.bounds) * np.sign(h.weights))


def _is_shared(h: Combination, raised: Sign) -> bool:
    """Whether what was shown of h raised a little holds of h too."""
    if raised.kind == "positive" and raised.points is not None:
        return bool(h.excess(raised.points).max() > 2 * _MARGINAL)
    return raised.kind == "negative"


def _cleaned(y: np.ndarray, lines: Lines, least: float = _NEGLIGIBLE) -> np.ndarray:
    return np.where((y * lines.sense < 0) | (abs(y) < least * abs(y).max()), 0.0, y)


def is_null(event: Expression, support: Support) -> bool:
    """Whether an event is shown to hold on no part of the support that has any size."""
    sign = sign_of(Combination(support, [event], np.ones(1), np.zeros(1)))
    return sign.kind in ("flat", "negative")
