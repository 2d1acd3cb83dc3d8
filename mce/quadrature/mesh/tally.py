"""The integrals over each cell of a mesh, and how far each can be trusted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from mce.quadrature.mesh.cells import Mesh
from mce.quadrature.mesh.gauss import CellRule

# The logarithm that stands for no mass at all.
NOTHING = -1e300


@dataclass
class Tally:
    """What each cell holds, in units of exp(top). Arrays are (cells[, integrals][, variables]).

    `edges` is the absolute mass per e-fold of distance at a cell's near and far end. `lost` is the
    mass at nodes whose values cannot be trusted. `hidden` is the logarithm of what could lie unseen
    between the nodes; for `axes` and `uncut`, see `Enclosure`.
    """

    mesh: Mesh
    top: np.ndarray
    sums: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    edges: np.ndarray
    lost: np.ndarray
    hidden: np.ndarray
    axes: np.ndarray
    uncut: np.ndarray

    @classmethod
    def of(
        cls,
        mesh: Mesh,
        rule: CellRule,
        log_mass: np.ndarray,
        factors: Sequence[Any],
        least_decay: float = 0.0,
    ) -> Tally:
        """A cell's error is taken to be at least `least_decay` of its highest coefficients."""
        cells, dimension = len(mesh), mesh.dimension
        log_mass = usable(log_mass)
        top = np.maximum(log_mass.reshape(cells, -1).max(axis=1), NOTHING)
        mass = np.exp(log_mass - top.reshape((-1,) + (1,) * dimension))
        terms, lost = np.empty((cells, len(factors), *mass.shape[1:])), np.zeros(cells)
        for index, factor in enumerate(factors):
            np.multiply(mass, factor, out=terms[:, index])
        if not np.isfinite(terms.sum()):
            faulty = ~np.isfinite(terms)
            terms[faulty] = 0.0
            lost = (mass * faulty.any(axis=1)).reshape(cells, -1).sum(axis=1)
        sizes, errors, edges = abs(terms), [], []
        for axis in range(dimension):
            version = (mesh.lo[:, axis] == -np.inf).astype(int)
            probes = abs(_profile(terms, axis, dimension) @ rule.probes[version])
            middle, highest = probes[..., 0] + probes[..., 1], probes[..., 2] + probes[..., 3]
            # The rule is exact to twice the degree probed, so the decay seen so far goes on.
            decay = np.fmin(1.0, highest / middle)
            errors.append(highest * np.maximum(decay * np.sqrt(decay), least_decay))
            width = mesh.hi[:, axis, None, None] - mesh.lo[:, axis, None, None]
            profile, ends = _profile(sizes, axis, dimension), np.s_[:: mass.shape[1] - 1]
            edges.append(profile[..., ends] / (rule.weights[:, ends][version, None] * width))
        sums = terms.reshape(cells, len(factors), -1).sum(axis=2)
        unseen = np.full(sums.shape, -np.inf), np.zeros(mesh.lo.shape, bool), np.zeros(cells, bool)
        parts = np.stack(errors, axis=-1), np.stack(edges, axis=2), lost, *unseen
        return cls(mesh, top, sums, profile.sum(axis=2), *parts)

    def joined(self, kept: Any, other: Tally) -> Tally:
        names = [field.name for field in fields(self)[1:]]
        parts = [np.concatenate([getattr(self, n)[kept], getattr(other, n)]) for n in names]
        return Tally(self.mesh.take(kept).joined(other.mesh), *parts)

    @cached_property
    def log_unit(self) -> float:
        """The totals are in units of its exponential."""
        return float(self.top.max())

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(self.top - self.log_unit)

    @cached_property
    def total(self) -> np.ndarray:
        return self.weights @ self.sums

    @property
    @np.errstate(all="ignore")
    def log_value(self) -> float:
        """The logarithm of the first integral's absolute value."""
        return float(self.log_unit + np.log(abs(self.total[0])))

    @np.errstate(all="ignore")
    def value(self, log_divisor: float = 0.0) -> float:
        """The first integral. The two large logarithms cancel first."""
        size = np.exp(self.log_unit - log_divisor + np.log(abs(self.total[0])))
        return float(np.sign(self.total[0]) * size)

    @cached_property
    def size(self) -> np.ndarray:
        """The integrals of the absolute values."""
        return np.maximum(self.weights @ self.sizes, 1e-300)

    @cached_property
    def portions(self) -> np.ndarray:
        """Per cell, its largest share of an integral's size."""
        return (self.sizes / self.size).max(axis=1) * self.weights

    @cached_property
    def shares(self) -> np.ndarray:
        """Per cell and variable, the largest estimated error relative to an integral's size."""
        return (self.errors / self.size[:, None]).max(axis=1) * self.weights[:, None]

    @cached_property
    def log_doubts(self) -> np.ndarray:
        """Per cell, the logarithm of the largest share of an integral that could be hidden."""
        logs = (self.hidden - np.log(self.size)).max(axis=1) - self.log_unit
        is_open = (self.axes & self.mesh.splittable).any(axis=1) & ~self.mesh.at_limit.any(axis=1)
        return np.where(is_open, logs, -np.inf)

    @cached_property
    def rim(self) -> tuple[float, float]:
        """Where the mesh stops short of infinity: the share per e-fold, and its rate of decay."""
        cells, axes = np.nonzero(self.mesh.open)
        if not len(cells):
            return 0.0, np.inf
        near, far = np.einsum("c,cke->ek", self.weights[cells], self.edges[cells, :, axes])
        worst = (far / self.size).argmax()
        width = (self.mesh.hi - self.mesh.lo)[cells, axes].min()
        return float(far[worst] / self.size[worst]), float(np.log(near / far)[worst] / width)

    @property
    def beyond(self) -> float:
        """The share that lies past the mesh, if the tail goes on as it ends."""
        share, decay = self.rim
        return share / max(min(decay, 1.0), 1e-3 / self.mesh.reach) if share else 0.0

    @property
    def error(self) -> float:
        unseen = np.exp(self.log_doubts).sum() + self.weights @ self.lost / self.size[0]
        error = float(self.shares.sum() + self.beyond + unseen)
        return error if error >= 0 else np.inf

    def occupied(self, negligible: float) -> Mesh:
        """The mesh without the far shells in which no cell has more than a `negligible` share."""
        mesh = self.mesh
        farthest = mesh.remoteness[self.portions > negligible].max(initial=0.0)
        levels = mesh.levels[: max(2, int(np.searchsorted(mesh.levels, farthest)) + 1)]
        return mesh.within(levels)


def usable(logs: np.ndarray) -> np.ndarray:
    """A value that overflowed, or fell on a pole, is no mass: its neighbours speak for it."""
    return logs if logs.max() < np.inf else np.where(logs < np.inf, logs, -np.inf)


def _profile(terms: np.ndarray, axis: int, dimension: int) -> np.ndarray:
    if dimension == 1:
        return terms
    ones = np.ones(terms.shape[-1])
    return ones @ terms if axis else terms @ ones
