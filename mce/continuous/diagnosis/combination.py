"""A weighted sum of features: its values at points, and its upper bounds on boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mce.continuous.diagnosis.boxes import Boxes
from mce.language.calculus import derivative
from mce.language.expression.nodes import Constant, Expression, add
from mce.language.expression.ranges import product, valley
from mce.program.arrays import EPSILON
from mce.quadrature.support import Support

# A sum is 0 if it is below this share of its terms: a few roundings of each.
ROUNDING = 1e-14
# Terms this large would soon overflow.
SATURATED = 1e250


@lru_cache(maxsize=2048)
def slope(node: Expression, *names: str) -> Expression:
    """The derivative by these variables. Each is built once, so its ranges are found once too."""
    return derivative(slope(node, *names[:-1]), names[-1]) if names else node


@dataclass(frozen=True, eq=False)
class Combination:
    """h = Σ weight·(feature − bound) on a support. Its *size* is that sum in absolute values."""

    support: Support
    features: Sequence[Expression]
    weights: np.ndarray
    bounds: np.ndarray

    @cached_property
    def expression(self) -> Expression:
        terms = zip(self.weights.tolist(), self.features, self.bounds.tolist())
        return add(*[Constant(weight) * add(f, Constant(-at)) for weight, f, at in terms])

    @cached_property
    def constant(self) -> float:
        """The part of the size that the bounds make."""
        return float(abs(self.weights) @ abs(self.bounds))

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The second derivatives, in the order of a matrix's upper triangle."""
        names = self.support.names
        return [(first, second) for at, first in enumerate(names) for second in names[at:]]

    def excess(self, points: np.ndarray) -> np.ndarray:
        """h as a share of its size; nan where that is too large."""
        values = self.support.values(self.features, points)
        size = abs(self.weights) @ abs(values) + self.constant
        share = self.weights @ (values - self.bounds[:, None]) / np.where(size, size, 1.0)
        return np.where(size < SATURATED, share, np.nan)

    def ranges(self, boxes: Boxes, *names: str) -> tuple[np.ndarray, np.ndarray]:
        """The range of h, or of its derivative by these variables, and the least size of that."""
        ranges = boxes.ranges([slope(f, *names) for f in self.features])
        bounds, weights = self.bounds[:, None] * (not names), self.weights[:, None]
        terms = (np.where(weights > 0, ranges, ranges[::-1]) - bounds) * weights
        least = abs(self.weights) @ (valley(np.abs)(tuple(ranges))[0] + abs(bounds))
        return terms.sum(axis=1), least

    def taylor_bound(self, boxes: Boxes, centres: Boxes) -> np.ndarray:
        """A bound on h in smooth boxes, from its slopes at their centres and its curvature."""
        names = self.support.names
        offsets = boxes.lo - centres.lo, boxes.hi - centres.lo
        (_, value), size = self.ranges(centres)
        gradient = [self.ranges(centres, name) for name in names]
        slopes = np.array([ends[1] for ends, _ in gradient])
        # In a wide box, the terms at the centre can be far larger than h is at the near end.
        value = value + 2 * EPSILON * size
        for ((lo, hi), rate), step in zip(gradient, np.maximum(-offsets[0], offsets[1])):
            doubt = hi - lo + 2 * EPSILON * rate
            value = value + np.where(doubt == 0, 0.0, doubt * step)
        curvatures = np.stack([self.ranges(boxes, *pair)[0] for pair in self.pairs], axis=1)
        best = _highest(value, slopes, curvatures, offsets)
        for switch, side in zip(boxes.switches.sided.values(), boxes.sides):
            if not side.any():
                continue
            # On the assumed side, h is below h + μ·side·switch for every μ ≥ 0.
            normal = centres.ranges([slope(switch, name) for name in names])[1]
            ratio = np.nan_to_num(-(slopes * normal).sum(axis=0) / (normal**2).sum(axis=0))
            weight = side * np.maximum(side * ratio, 0)
            bends = boxes.ranges([slope(switch, *pair) for pair in self.pairs])
            lagrangian = (
                value + weight * centres.ranges([switch])[1, 0],
                slopes + weight * normal,
                curvatures + np.array(product(tuple(bends), (weight, weight))),
            )
            best = np.fmin(best, _highest(*lagrangian, offsets))
        return best


def _highest(
    value: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray, offsets: tuple
) -> np.ndarray:
    """The most that value + slopes·d + ½·d·H·d can be, for d and the entries of H in ranges."""
    total, (rows, columns) = value.copy(), np.triu_indices(len(slopes))
    for i, j, lo, hi in zip(rows, columns, *curvatures):
        below, above = offsets[0][i], offsets[1][i]
        if i != j:
            areas = product((below, above), (offsets[0][j], offsets[1][j]))
            total += product((lo, hi), areas)[1]
            continue
        peak = np.clip(np.where(hi < 0, -slopes[i] / hi, 0.0), below, above)
        steps = np.array([below, above, peak])
        rates = slopes[i] + product((hi, hi), (steps / 2, steps / 2))[1]
        total += product((rates, rates), (steps, steps))[1].max(axis=0)
    return np.where(np.isfinite(value + slopes.sum(axis=0)), total, np.inf)
