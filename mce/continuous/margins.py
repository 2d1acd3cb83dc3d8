"""The fit on a rule whose nodes must carry whole marginals.

Scaling meets the marginals exactly at any θ, so Newton's method is left with the statements' own
multipliers.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from mce.continuous.partitions import Partitioned
from mce.continuous.system import System, Table
from mce.continuous.tilting import Tilted
from mce.language.expression.nodes import Expression
from mce.program.arrays import Array
from mce.quadrature.marginals.pinned_rule import PinnedRule
from mce.solvers.newton.links import Level
from mce.solvers.newton.loop import Iterate, Persistence
from mce.solvers.newton.partition import minimise
from mce.solvers.newton.redundancy import NONE
from mce.solvers.newton.scaling import Scaling, scale

_PERSISTENCE = Persistence(iterations=30, backtracks=12)
# A feature of which the marginals leave less than this share free is fixed by them.
_FIXED = 1e-11
# Targets count as met if they are missed by this share of their features' spread.
_MET = 1e-9
# One that the marginals fix may be missed by this share, until the rule is good enough to tell.
_IMPLIED = 1e-4
# The chance that two draws from a typical row fall on one node. From the first figure the rule is
# too coarse, and from the second the masses no longer show how it should change.
_COARSE, _DEGENERATE = 0.4, 0.49
# Newton's loop ends after so many steps that are too coarse, or that cannot be scaled.
_MOST_FAILURES = 2
# The most by which one step changes the log odds of an event.
_ODDS_STEP = 4.0
# A pinned node adds a dense row, which costs the conic engine as much as this many plain nodes.
_ROW_COST = 450
# Masses below this share of the largest are noise to the conic engine.
_FAINT = 1e-6


class _TooCoarse(Exception):
    """Ends Newton's loop, at the last multipliers that could be scaled."""


@dataclass
class Scaled(Partitioned):
    """The tilted prior times a factor in each variable, whose logarithms at the nodes are given."""

    logs: tuple[Array, Array] = field(default=(np.empty(0), np.empty(0)))

    @cached_property
    def expression(self) -> Expression:
        rule = cast(PinnedRule, self.table.rule)
        kernel = Tilted(self.system, self.table, self.theta, self.level, self.log_masses).expression
        return rule.matched(kernel, *self.logs)

    def thinned(self, most: int) -> Scaled:
        """The fit on a few nodes, which cost as `most` plain ones, reweighted to keep it."""
        table = self.table
        rule: Any = copy(table.rule)
        rows = np.vstack(
            [np.ones(len(self.masses)), table.features, self.log_masses - table.log_prior]
        )
        terms = table.on_all_nodes(rows * self.masses, 0.0).reshape(-1, *rule.shape)
        count, factors = most // _ROW_COST, np.ones(rule.shape)
        grid = rule.grid.points().columns
        for at, axis in enumerate(rule.axes):
            totals = terms[0].sum(axis=1 - at) + 1e-300
            x = (terms[0] * grid[axis.name]).sum(axis=1 - at) / totals
            weights = _recombined(x, (terms * factors).sum(axis=2 - at), count)
            factors *= np.expand_dims(weights, 1 - at)
        masses = self.masses * factors.flat[table.places]
        kept = masses > _FAINT * masses.max()
        places, masses, features = table.places[kept], masses[kept], table.features[:, kept]
        # What the faint nodes add to the means stays with the others.
        features += (self.means - features @ masses / masses.sum())[:, None]
        rule.log_weights = rule.log_weights + np.log(factors.ravel())
        rule.margins = [
            (codes, np.log(np.bincount(codes[places], masses, len(stated))))
            for codes, stated in rule.margins
        ]
        log_prior = table.log_prior[kept] + np.log(factors.flat[places])
        table = Table(rule, places, log_prior, features, table.expressions, table.origin)
        return replace(self, table=table, log_masses=np.log(masses))


def _recombined(x: np.ndarray, sums: np.ndarray, count: int) -> np.ndarray:
    """Weights for a few nodes that keep some sums, and so many moments of x (Carathéodory).

    The first row of `sums` holds the nodes' masses.
    """
    from scipy.optimize import nnls

    weights, held = np.zeros(len(x)), sums[0] > _FAINT * sums[0].max()
    roots, x = np.sqrt(sums[0, held]), x[held]
    scaled = np.interp(x, [x.min(), x.max()], [-1, 1])
    columns = np.polynomial.chebyshev.chebvander(scaled, count) * roots[:, None]
    basis = np.linalg.qr(np.column_stack([columns, (sums[1:, held] / roots).T]))[0].T
    weights[held] = nnls(basis, basis @ roots, maxiter=50 * len(roots))[0] / roots
    return weights


def _jump(values: Array) -> float:
    """The range of an event's feature, with or without a condition; 0 for any other."""
    lo, hi = values.min(), values.max()
    between = values[(lo < values) & (values < hi)]
    return float(hi - lo) if (between == between[:1]).all() else 0.0


def _is_met(scaling: Scaling) -> bool:
    """Multipliers that run away make rounding errors so large that they would excuse any miss."""
    missed = 0.0 if scaling.columns is None else np.exp(scaling.columns) @ abs(scaling.miss)
    return bool(scaling.is_met and missed <= _MET)


class _Transport:
    """The log partition function of the rows with bounds, given the marginals."""

    def __init__(self, system: System, table: Table) -> None:
        self._system, self._table = system, table
        self._rule = rule = cast(PinnedRule, table.rule)
        self._prior = table.on_all_nodes(table.log_prior, -np.inf).reshape(rule.shape)
        self._features = table.on_all_nodes(table.features[system.rows], 0.0).reshape(
            -1, *rule.shape
        )
        self._jumps = np.array([_jump(row) for row in table.features[system.rows]])
        self.has_events = bool(self._jumps.any())
        self._sums: Any = [axis.log_masses if axis.marginal else None for axis in rule.axes]
        # The last θ that could be scaled, with its β and dβ/dθ.
        self.last: tuple[Array, Array, Array] | None = None
        self.resolved = np.zeros(len(self._features))  # the last θ whose masses still have a shape
        self._failures = 0

    def _scaling(self, theta: Array) -> Scaling:
        if self.last is None:
            start = self._rule.start()
        else:
            before, beta, slopes = self.last
            start = beta + (theta - before) @ slopes
        rows, columns = self._sums
        return scale(self._prior + np.tensordot(theta, self._features, 1), rows, columns, start)

    def __call__(self, theta: Array) -> tuple[float, Array, Array] | None:
        if self._failures >= _MOST_FAILURES:
            raise _TooCoarse
        if not _is_met(scaling := self._scaling(theta)):
            self._failures += 1
            return None
        masses = np.exp(scaling.rows)[:, None] * scaling.given_row
        collision = np.vdot(masses, scaling.given_row)
        self._failures += bool(collision > _COARSE)
        if collision < _DEGENERATE:
            self.resolved = theta.copy()
        rest, slopes = scaling.projection(self._features)
        self.last, masses = (theta.copy(), scaling.beta, slopes), masses.ravel()
        features, rest = (part.reshape(len(theta), len(masses)) for part in (self._features, rest))
        covariances = (rest * masses) @ rest.T
        is_free = covariances.diagonal() > _FIXED**2 * (features**2 @ masses)
        means = features @ masses
        factors = is_free * self._damping(theta, means, covariances.diagonal())
        return scaling.log_partition, means, covariances * np.outer(factors, factors)

    def _damping(self, own: Array, own_means: Array, variances: Array) -> Any:
        """A full step towards a rare event overshoots to where the marginals cap it, and the dual
        is flat. These factors of the Hessian shorten it, and tend to 1 as the targets are met.
        """
        if not self.has_events:
            return 1.0
        system, (theta, means) = self._system, np.zeros((2, len(self._system.features)))
        theta[system.rows], means[system.rows] = own, own_means
        misses = abs(system.misses(self._table.origin, theta, means))[system.rows]
        return np.sqrt(1 + misses * self._jumps / (_ODDS_STEP * variances + 1e-300))

    def fit(self, own: Array, ending: str = "settled") -> Scaled:
        """At these multipliers of the rows with bounds."""
        system, table, scaling = self._system, self._table, self._scaling(own)
        theta = np.zeros(len(system.features))
        theta[system.rows] = own
        if _is_met(scaling) and scaling.columns is not None:
            self._rule.known = self._rule.axes[1], scaling.beta
        factors = np.add.outer(scaling.alpha, scaling.beta).ravel()[table.places]
        log_masses = table.log_prior + theta @ table.features + factors
        return Scaled(
            system,
            table,
            theta,
            Level(0.0, 0.0),
            log_masses,
            ending if _is_met(scaling) else "unreachable",
            mean_log_factor=float(np.exp(log_masses) @ factors),
            logs=(scaling.alpha, scaling.beta),
        )


def scaled(system: System, table: Table, theta: Array) -> Scaled:
    """The density with these multipliers that has the marginals."""
    return _Transport(system, table).fit(theta[system.rows])


def fit_with_marginals(system: System, table: Table, theta: Array) -> Scaled:
    """Meet the targets from θ. If the nodes cannot, a fit part of the way shows what they lack."""
    transport, rows = _Transport(system, table), np.flatnonzero(system.bounded)
    lower, upper = ((bound - table.origin)[rows] for bound in (system.lower, system.upper))
    own = theta[rows]
    # A rare event adds so little to the decrement that the loop ends before its target is met.
    for _ in range(_PERSISTENCE.iterations if transport.has_events else 1):
        try:
            result = minimise(transport, lower, upper, system.sd[rows], own, _PERSISTENCE)
        except _TooCoarse:
            last = own if transport.last is None else transport.last[0]
            result = Iterate(last, np.zeros(1, bool), NONE)
        found = transport.fit(result.theta, "settled" if result.settled[0] else "unsettled")
        miss, dependent = abs(found.misses), rows[result.dependent]
        miss[dependent] *= _MET / _IMPLIED
        is_still = not result.settled[0] or abs(result.theta - own).max(initial=0) < _MET
        if is_still or (miss <= table.rule.tolerance * found.sizes).all():
            break
        own = result.theta
    if (miss <= _MET * found.sizes).all():
        return replace(found, dependent=dependent)
    return replace(transport.fit(transport.resolved, "unreachable"), certificate=found.theta)
