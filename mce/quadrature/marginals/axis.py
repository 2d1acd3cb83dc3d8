"""One variable's panels of Gauss nodes, and the masses that its stated marginal gives them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from mce.program.arrays import log_total
from mce.quadrature.density import Density
from mce.quadrature.mesh.gauss import gauss
from mce.quadrature.points import Points, Split

ORDER = 16
# The least distance from a cut at which nodes are put. Its reciprocal is the greatest.
_NEAREST = np.exp(-280.0)
# A panel that spans more than this ratio of distances is even in their logarithm.
_GEOMETRIC = 3.0
# A marginal's tail is followed at least until this much is left, so that rare events keep digits.
FAINT = 1e-22
# No node gets less than this share of that, so that products of masses stay within the floats.
_LEAST = 1e-22
# A tail is probed at these multiples of the rim's distance.
_PROBES = np.exp(np.linspace(0.0, 3.0, 100))


@dataclass(frozen=True, eq=False)
class Axis:
    """Panels along the arms of a `Region`, in order outwards from each arm's cut.

    `arms` has a row (start, end, sign, is infinite, is singular) for each. `panels` has a row
    (arm, near, far), with distances in units of the arm's length, or of `scale` if that is
    infinite. `cuts` are where the arms start and end; None if that depends on the other variable.
    """

    name: str
    marginal: Density | None
    arms: np.ndarray
    cuts: np.ndarray | None
    scale: float
    panels: np.ndarray
    has_pole: bool = False  # whether a feature or the prior has one in this variable
    order: int = ORDER
    faint: float = FAINT  # how much of a marginal's tail may be left out

    def __len__(self) -> int:
        return len(self.panels) * self.order

    @property
    def arm(self) -> np.ndarray:
        """That of each panel."""
        return self.panels[:, 0].astype(int)

    @property
    def is_inner(self) -> np.ndarray:
        """Which panels do not touch a cut, where there may be a pole."""
        return self.panels[:, 1] > 0

    @property
    def at_pole(self) -> np.ndarray:
        """Which panels touch a cut at which a feature or the prior may have a pole."""
        return self.has_pole & ~self.is_inner & (self.arms[self.arm, 4] > 0)

    @cached_property
    def rim(self) -> np.ndarray:
        """The last panel of each infinite arm."""
        return np.flatnonzero(np.diff(self.arm, append=-1) * self.arms[self.arm, 3])

    @cached_property
    def _spacing(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes' distances and log weights, in units and with a row for each panel."""
        (t, _), (weights, _), _ = gauss(self.order)
        near, far = self.panels.T[1:, :, None]
        is_geometric = (near > 0) & (far > _GEOMETRIC * near)
        span = np.where(is_geometric, np.log(far / near), far - near)
        distances = np.where(is_geometric, near * np.exp(span * t), near + span * t)
        return distances, np.log(np.where(is_geometric, distances * span, span) * weights)

    def _units(self, cuts: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each panel's cut, and its unit with the sign. The unit is 0 where the arm is missing."""
        start, end, sign, is_infinite, _ = self.arms[self.arm].T
        anchors = cuts[..., start]
        lengths = np.where(is_infinite, self.scale, sign * (cuts[..., end] - anchors) / 2)
        return np.nan_to_num(anchors), sign * np.fmax(lengths + 0 * anchors, 0.0)

    def placed(self, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nodes' cuts, their offsets from those and their log weights, for rows of cuts."""
        anchors, units = (part.repeat(self.order, axis=-1) for part in self._units(cuts))
        distances, log_weights = self._spacing
        return anchors, units * distances.ravel(), np.log(abs(units)) + log_weights.ravel()

    @cached_property
    def nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `placed` gives them, between the axis's own cuts."""
        assert self.cuts is not None
        return self.placed(self.cuts)

    @property
    def values(self) -> np.ndarray:
        return self.nodes[0] + self.nodes[1]

    @cached_property
    def log_density(self) -> np.ndarray:
        """That of the stated marginal at the nodes, and 0 if there is none."""
        if self.marginal is None:
            return np.zeros(len(self))
        points = Points({self.name: Split(self.nodes[0], 0.0, self.nodes[1])})
        logs = points.logs(self.marginal.expression)[0] - self.marginal.log_mass
        least = np.log(_LEAST * self.faint) - self.nodes[2]
        return np.maximum(np.where(logs < np.inf, logs, -np.inf), least)

    @property
    def panel_masses(self) -> np.ndarray:
        return np.exp(self.nodes[2] + self.log_density).reshape(-1, self.order).sum(axis=1)

    @property
    def is_empty(self) -> np.ndarray:
        """Which panels lie on an arm to which the marginal gives no mass."""
        has_mass = self.panel_masses > 2 * ORDER * _LEAST * self.faint
        return np.bincount(self.arm, has_mass)[self.arm] == 0

    @cached_property
    def log_total(self) -> float:
        """Of the marginal's integral on these nodes."""
        return float(log_total(self.nodes[2] + self.log_density))

    @cached_property
    def log_masses(self) -> np.ndarray:
        """Those that the marginal gives the nodes. The masses sum to 1."""
        return self.nodes[2] + self.log_density - self.log_total

    @cached_property
    def span(self) -> tuple[float, float]:
        """The range past which the marginal has mass that the panels leave out, or do not follow.

        Next to a pole at an end, the factor falls as steeply as it does in a tail.
        """
        if self.marginal is None:
            return -np.inf, np.inf
        (near, far), signs = self._edges().T, self.arms[self.arm, 2]
        is_faint = self.at_pole & (self.panel_masses < self.faint)
        is_rim = np.isin(np.arange(len(near)), self.rim)
        lows = is_rim & (signs < 0) | is_faint & (signs > 0) & (near <= far.min())
        highs = is_rim & (signs > 0) | is_faint & (signs < 0) & (near >= far.max())
        return float(far[lows].max(initial=-np.inf)), float(far[highs].min(initial=np.inf))

    def _edges(self) -> np.ndarray:
        """Each panel's near and far end."""
        anchors, units = self._units(self.cuts)
        return anchors[:, None] + units[:, None] * self.panels[:, 1:]

    def errors(self, masses: np.ndarray) -> np.ndarray:
        """Each panel's error in the sum of each column of masses, from its Legendre series."""
        series = abs(gauss(ORDER).probes[0].T @ masses.reshape(len(self.panels), ORDER, -1))
        middle, last = series[:, 0] + series[:, 1], series[:, 2] + series[:, 3]
        decay = np.minimum(last / (middle + 1e-300), 1.0)
        # The rule is exact for three times as many more degrees as the decay was seen over. At a
        # cut the series may decay like a power, and so more slowly from here on.
        return last * decay**2 * np.where(self.is_inner[:, None], decay, 1.0) / 8

    def tails(self, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What lies past the rim if the masses go on as powers of the distance, and the powers."""
        last = self.rim[:, None], np.array([-4, -1])
        masses, log_distances = masses.reshape(-1, ORDER)[last], np.log(self._spacing[0][last])
        heights = np.log(masses + 1e-300) - self._spacing[1][last] + log_distances
        powers = np.maximum(-np.diff(heights) / np.diff(log_distances), 0.05)[:, 0]
        return np.exp(heights[:, 1]) / powers * (masses[:, 1] > 0), powers

    def strides(self, masses: np.ndarray, tolerance: float) -> np.ndarray:
        """The factors by which the rim must move out to leave less than the tolerance past it."""
        (beyond, powers), (_, near, far) = self.tails(masses), self.panels[self.rim].T
        most = np.where(near > 0, (far / near) ** 2, 2.0).clip(2.0, 1e4)
        needed = np.exp(np.minimum(np.log(2 * beyond / tolerance) / powers, 10))
        if self.marginal is not None and (beyond > tolerance).any():
            most = np.minimum(most, self._strides_to_faint(self.marginal))
        return np.where(beyond > tolerance, needed.clip(max=most).clip(min=1.15), 1.0)

    def _strides_to_faint(self, marginal: Density) -> np.ndarray:
        """A light tail falls far faster than a power, so it is first followed only this far."""
        anchors, units = (part[self.rim, None] for part in self._units(self.cuts))
        offsets = units * self.panels[self.rim, 2:] * _PROBES
        is_faint = marginal.logpdf(anchors + offsets) + np.log(abs(offsets)) < np.log(self.faint)
        return np.where(is_faint[:, 0], np.inf, np.where(is_faint, _PROBES, np.inf).min(axis=1))

    def refined(self, flags: Any = False, strides: Any = 1.0, dropped: Any = False) -> Axis:
        """With the flagged panels halved, and new ones out to `strides` times as far as the rim."""
        arm, near, far = self.panels.T
        middle = np.where(far > _GEOMETRIC * near, np.sqrt(near * far), (near + far) / 2)
        # Towards a cut, which may be a pole, the steps grow geometrically.
        graded = np.maximum(far * np.minimum(0.5, (4 * far) ** 0.7), _NEAREST)
        middle = np.where(near > 0, middle, graded)
        kept = ~(dropped | np.zeros(len(arm), bool))
        flags = flags & kept & (near < middle) & (middle < far)
        further = np.minimum(far[self.rim] * strides, 1 / _NEAREST)
        panels = np.hstack(
            [
                np.array([arm, near, np.where(flags, middle, far)])[:, kept],
                np.array([arm, middle, far])[:, flags],
                np.array([arm[self.rim], far[self.rim], further])[:, further > far[self.rim]],
            ]
        )
        if kept.all() and panels.shape[1] == len(arm):
            return self
        return replace(self, panels=panels.T[np.lexsort(panels[1::-1])])

    def negligible(self, shares: np.ndarray, tolerance: float) -> np.ndarray:
        """The last panels of each infinite arm, as far as they hold less than the tolerance."""
        found, shares = np.zeros(len(self.panels), bool), shares.reshape(-1, ORDER).sum(axis=1)
        for panel in self.rim:
            own = np.flatnonzero(self.is_inner & (self.arm == self.arm[panel]))[::-1]
            found[own] = shares[own].cumsum() < tolerance
        return found

    def curve(self, values: np.ndarray) -> Curve:
        """The function with these values at the nodes."""
        (t, _), (weights, _), _ = gauss(self.order)
        values = np.where(np.isfinite(values), values, 0.0).reshape(-1, self.order)
        analysis = legendre.legvander(2 * t - 1, self.order - 1) * (2 * np.arange(self.order) + 1)
        series = (values * weights) @ analysis
        noise = 4e-16 * self.order * (1 + abs(values).max(axis=1, keepdims=True))
        series[abs(series) < noise] = 0.0
        terms = max(np.flatnonzero(series.any(axis=0)), default=0) + 1
        (anchors, units), starts = self._units(self.cuts), self._edges().min(axis=1)
        order = np.lexsort([units * self.panels[:, 2], self._edges().mean(axis=1)])
        places = np.array([starts, anchors, units, *self.panels.T[1:]])
        return Curve(places[:, order], series[order, :terms].T.copy())


@dataclass(eq=False)
class Curve:
    """A Legendre series on each panel. Beyond the panels it keeps its last value.

    `places` has a column for each: its lower end, its cut and unit, and its near and far distance.
    """

    places: np.ndarray
    series: np.ndarray
    smooth = True

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for axis, count in enumerate(x.shape):  # a product of nodes repeats each value many times
            if count > 1 and (x == x.take([0], axis)).all():
                return np.broadcast_to(self(x.take([0], axis)), x.shape)
        at = np.searchsorted(self.places[0, 1:], x, side="right")
        _, anchor, unit, near, far = self.places[:, at]
        distance = np.clip((x - anchor) / unit, near, far)
        t = (distance - near) / (far - near)
        if (is_geometric := (near > 0) & (far > _GEOMETRIC * near)).any():
            with np.errstate(all="ignore"):
                t = np.where(is_geometric, np.log(distance / near) / np.log(far / near), t)
        return legendre.legval(2 * t - 1, self.series[:, at], tensor=False)
