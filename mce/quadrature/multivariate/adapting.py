"""How well a grid integrates some masses, and the grid that would do better."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mce.quadrature.multivariate.grid import BEND, Grid, freed, log_distance, log_stretch, stretched

# The frequency, per node, at which a grid's spectrum is read. The error is the amplitude at 2π,
# which under exponential decay is less than the square of this one.
_PROBE = 0.9 * np.pi
# A frame is kept while the mass lies within this many of its standard deviations of the centre,
# and has a spread within this factor of theirs.
_OFF_CENTRE, _OFF_SCALE = 0.8, 1.7
# Mass further out than this counts for less in a frame, so that heavy tails do not set its scale.
_BULK = 4.0
# A frame is read from at most this many nodes on each axis.
_FRAMING_NODES = 40
# Per entry of its covariance, a frame needs this many nodes within exp(−depth) of the top.
_SHAPING_NODES, _SHAPING_DEPTH = 4, 4.0
# No node of a grid that suits the density has this share of the mass.
_LUMPED = 0.15
# A tail is light if it has fallen by this many e-folds at the rim, as no moderate power does.
_LIGHT_TAIL = 200.0
# In t/bend. It reaches 1e43 standard deviations.
_MOST_REACH = 21.0


@dataclass
class Reading:
    """A grid under some masses. Figures are shares of the whole integral, over all patches.

    `profiles` are the sums over the other axes, and `amplitudes` are at the probe's frequency.
    """

    grid: Grid
    log_masses: np.ndarray
    profiles: list[np.ndarray]
    amplitudes: np.ndarray

    @classmethod
    def of(cls, grid: Grid, log_masses: np.ndarray, rows: list[np.ndarray]) -> Reading:
        """`rows` are the terms of each integral, divided by its size."""
        axes = range(log_masses.ndim)
        amplitudes, weight = np.zeros(log_masses.ndim), np.zeros(log_masses.shape)
        for row in rows:
            weight += abs(row)
            for axis, count in enumerate(log_masses.shape):
                phase = _PROBE * np.arange(count)
                wave = np.tensordot([np.cos(phase), np.sin(phase)], row, (1, axis))
                amplitudes[axis] = max(amplitudes[axis], np.hypot(*wave).sum())
        profiles = [weight.sum(tuple(a for a in axes if a != axis)) / len(rows) for axis in axes]
        return cls(grid, log_masses, profiles, amplitudes)

    @property
    def share(self) -> float:
        return float(self.profiles[0].sum())

    @property
    def errors(self) -> np.ndarray:
        return self.amplitudes * np.minimum(self.amplitudes / max(self.share, 1e-300), 1.0)

    @property
    def beyond(self) -> float:
        return sum(_tail(side)[0] for profile in self.profiles for side in (profile, profile[::-1]))

    def moved(self, tolerance: float) -> Grid | None:
        """A coarse grid in the frame of the masses, if this one's is far from it."""
        grid, thinning = self.grid, [-(-count // _FRAMING_NODES) for count in self.grid.counts]
        log_masses = self.log_masses[tuple(slice(None, None, by) for by in thinning)]
        log_masses = np.where(log_masses < np.inf, log_masses, -np.inf)
        if log_masses.max() == -np.inf or (max(thinning) > 1 and self.share < tolerance):
            return None
        t = np.ix_(*[axis[::by] for axis, by in zip(grid.axes, thinning)])
        w = [stretched(column, bend) for column, bend in zip(t, grid.bend)]
        if np.exp(log_masses - log_masses.max()).sum() * _LUMPED < 1:
            # The core is not resolved. Heavy tails would widen the frame, so volume must not count.
            log_masses = log_masses - sum(map(log_stretch, t, grid.bend))
        weights = _tempered(log_masses)
        weights /= 1 + sum(column**2 for column in w) / _BULK**2
        weights /= weights.sum()
        mean, spread = _mean_and_covariance(w, weights)
        # Mass on a single node may lie anywhere in that node's cell.
        cells = [(weights * (1 + (column / bend) ** 2)).sum() for column, bend in zip(w, grid.bend)]
        if abs(mean).max() > _BULK:  # the mass may lie much further on, so the strides must grow
            spread += np.outer(mean, mean) / 4
        factor = np.linalg.cholesky(spread + np.diag(cells * (grid.step * thinning / 3) ** 2))
        scales = np.linalg.svd(factor, compute_uv=False)
        if abs(mean).max() < _OFF_CENTRE and abs(np.log(scales)).max() < np.log(_OFF_SCALE):
            knees = grid.knees if grid.knees.any() else _knees(grid, w, weights, log_masses)
            return _rebent(grid, w, weights, knees) if (knees != grid.knees).any() else None
        if grid.knees.any():  # they suit one scale alone
            return _rebent(grid, w, weights, 0 * grid.knees)
        centre, shape = grid.centre + grid.shape @ mean, grid.shape @ factor
        return grid.framed(centre, shape, grid.knees)

    def improved(self, tolerance: float) -> Grid | None:
        """A grid that is wider or finer, and trimmed; None if this one meets the tolerance."""
        grid, rim = self.grid, tolerance / (4 * len(self.profiles))
        ends = [
            [-_reach(-axis[::-1], profile[::-1], rim), _reach(axis, profile, rim)]
            for axis, profile in zip(grid.axes, self.profiles)
        ]
        lo, hi = np.transpose(ends).clip(-_MOST_REACH * grid.bend, _MOST_REACH * grid.bend)
        short = self.beyond > tolerance and ((lo < grid.lo) | (hi > grid.hi)).any()
        share = max(self.share, tolerance)
        # Mass at the rim shows in the spectrum as if it were roughness.
        rough = (self.errors > tolerance) & (self.amplitudes > 10 * self.beyond * short)
        if not (short or rough.any()):
            return None
        wanted = (
            np.log(np.minimum(self.amplitudes / share, 0.5)) / np.log(tolerance / share / 4) * 2
        )
        factor = np.where(rough, np.clip(wanted, 0.45, 0.92), 1.0)
        return replace(grid, lo=lo, hi=hi, step=grid.step * factor).for_tails()


def _mean_and_covariance(
    columns: list[np.ndarray], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    mean = np.array([(weights * column).sum() for column in columns])
    apart = [column - centre for column, centre in zip(columns, mean)]
    return mean, np.array([[(weights * a * b).sum() for b in apart] for a in apart])


def _knees(
    grid: Grid, w: list[np.ndarray], weights: np.ndarray, log_masses: np.ndarray
) -> np.ndarray:
    """The standard deviation of each distance along a half-line, if its tail is light."""
    knees = np.zeros(len(w))
    for axis, ((lower, upper), u) in enumerate(zip(grid.patch, grid.free(w))):
        is_light = log_masses.take(-1, axis).max() < log_masses.max() - _LIGHT_TAIL
        if (lower is None) != (upper is None) and is_light:
            distances = np.where(weights > 0, np.exp(u), 0.0)
            knees[axis] = _mean_and_covariance([distances], weights)[1].item() ** 0.5
    return np.where(knees < np.inf, knees, 0.0)


def _rebent(grid: Grid, w: list[np.ndarray], weights: np.ndarray, knees: np.ndarray) -> Grid:
    """A coarse grid in the frame of the masses, with other knees."""
    free = [
        freed(log_distance(u, old), new) for u, old, new in zip(grid.free(w), grid.knees, knees)
    ]
    mean, spread = _mean_and_covariance([np.where(weights > 0, u, 0.0) for u in free], weights)
    shape = np.linalg.cholesky(spread + np.diag(1e-10 * spread.diagonal() + 1e-20))
    return grid.framed(mean, shape, knees)


def _tempered(log_masses: np.ndarray) -> np.ndarray:
    """The masses, flattened if need be until enough nodes carry them to show a shape."""
    below = log_masses - log_masses.max()
    finite = below[below > -np.inf]
    rank = min(_SHAPING_NODES * below.ndim**2, len(finite) - 1)
    depth = -np.partition(finite, -rank - 1)[-rank - 1]
    return np.exp(below * min(_SHAPING_DEPTH / max(depth, 1e-300), 1.0))


def _tail(profile: np.ndarray) -> tuple[float, float]:
    """What lies past the end if the decay goes on, and the rate of that decay per node."""
    last, before = float(profile[-1]), float(profile[-2])
    ratio = min(last / before, 0.95) if before else 0.95
    return last * ratio / (1 - ratio), -np.log(max(ratio, 1e-300))


def _reach(axis: np.ndarray, profile: np.ndarray, rim: float) -> float:
    """The t past which less than `rim` is left."""
    (beyond, rate), step = _tail(profile), axis[1] - axis[0]
    if beyond > rim:
        return axis[-1] + min(step * (np.log(beyond / rim) / rate + 1), max(axis[-1] / 2, BEND))
    needed = np.flatnonzero(profile[::-1].cumsum()[::-1] > rim)
    return max(axis[min(needed[-1] + 1, len(axis) - 1)] if len(needed) else 0.0, 1.0)
