"""A continuous problem with its parameters filled in, and its values on the nodes of a rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mce.errors import SolverError
from mce.language.expression.nodes import Constant, Expression, add
from mce.program.arrays import Index
from mce.program.divergences import Member
from mce.program.features import Dense
from mce.quadrature.base_rule import Rule
from mce.quadrature.density import Density
from mce.quadrature.domain import Domain
from mce.quadrature.preparing import ONE

# Where the divergence has a pole, mass may go where the prior has none, so every node gets this.
LEAST_LOG_PRIOR = -650.0
# A node at which a feature is larger than this is left out: its square would overflow.
_LARGEST_FEATURE = 1e140
# An inequality binds if its slack is no more than this share of its feature's spread.
_BINDING = 1e-9


@dataclass(frozen=True)
class System:
    """lower ≤ E(features) ≤ upper, soft where sd > 0. Row j comes from statement `positions[j]`.

    `prior` is q as it stands in the formula, and `proper_prior` its density if it has one.
    """

    domain: Domain
    features: Sequence[Expression]
    lower: np.ndarray
    upper: np.ndarray
    targets: np.ndarray  # one bound of each row as stated, on which its feature is centred
    sd: np.ndarray
    positions: np.ndarray
    conditions: Sequence[Expression | None]
    prior: Expression
    proper_prior: Density | None
    divergence: Member

    @cached_property
    def bounded(self) -> np.ndarray:
        """Which rows have a bound."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @cached_property
    def equalities(self) -> np.ndarray:
        return (self.lower == self.upper) & (self.sd == 0)

    @cached_property
    def is_exact(self) -> bool:
        """Whether every row is a hard equality, which spares a small solve much of its time."""
        return np.count_nonzero(self.equalities) == self.equalities.size

    @cached_property
    def rows(self) -> Index:
        """Those with a bound."""
        return slice(None) if self.is_exact or self.bounded.all() else np.flatnonzero(self.bounded)

    def misses(self, origin: np.ndarray, theta: np.ndarray, means: np.ndarray) -> np.ndarray:
        """How far each mean lies from where optimality puts it. Means are measured from `origin`.

        A multiplier that is not 0 must press on its bound, and a soft row falls short by sd²·θ.
        """
        if self.is_exact:
            return means - (self.lower - origin)
        lower, upper = self.lower - origin, self.upper - origin
        reached = means + theta * self.sd**2
        aim = np.where(theta > 0, lower, np.where(theta < 0, upper, reached.clip(lower, upper)))
        return np.where(self.bounded, reached - aim, 0.0)

    def binding(self, theta: np.ndarray, means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Which rows are at a bound, given the features' means and mean distances from it."""
        if self.is_exact:
            return self.equalities
        slack = np.minimum(means - self.lower, self.upper - means)
        return (self.lower == self.upper) | (theta != 0) | (slack <= _BINDING * sizes)

    def without(self, rows: np.ndarray) -> System:
        """The system with no bounds on the rows of a mask."""
        lower, upper = np.where(rows, -np.inf, self.lower), np.where(rows, np.inf, self.upper)
        return replace(self, lower=lower, upper=upper, sd=np.where(rows, 0.0, self.sd))

    def density(self, ratio: Expression) -> Expression:
        """The prior times p/q."""
        return ratio if self.prior is ONE else self.prior * ratio

    def centred(self, origin: np.ndarray) -> list[Expression]:
        """Each feature minus its origin, as a sum, which rules evaluate without cancellation."""
        if origin is self.targets:
            return self._centred
        return [add(f, Constant(-at)) for f, at in zip(self.features, origin.tolist())]

    @cached_property
    def _centred(self) -> list[Expression]:
        return self.centred(self.targets.copy())


class Table(NamedTuple):
    """The nodes of a rule that can have mass, which are its `places`.

    `log_prior` includes the weights. `features` are the values of `expressions`, which are the
    system's features minus `origin`; rows without bounds are left at 0. `operator` is the rule's
    own for the constant 1 and the features, if it has one.
    """

    rule: Rule
    places: np.ndarray
    log_prior: np.ndarray
    features: np.ndarray
    expressions: Sequence[Expression]
    origin: np.ndarray
    operator: Dense | None = None

    def on(self, kept: Index) -> Table:
        """The table on some of its nodes."""
        nodes = self.places[kept], self.log_prior[kept], self.features[:, kept]
        return Table(self.rule, *nodes, self.expressions, self.origin)

    def on_all_nodes(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Values on the places, with a filler at the nodes that were left out."""
        size = len(self.rule.log_weights)
        if len(self.places) == size:
            return values
        full = np.full((*values.shape[:-1], size), fill)
        full[..., self.places] = values
        return full

    def with_constant(self, rows: Index) -> Dense:
        """The constant 1, and some of the features."""
        if self.operator is not None and isinstance(rows, slice):
            return self.operator
        return Dense(np.concatenate([np.ones((1, len(self.places))), self.features[rows]]))


def tabulate(system: System, rule: Rule, origin: np.ndarray | None = None) -> Table:
    """The system on the nodes. Features are centred on their targets, or precisely on `origin`."""
    precise, origin = origin is not None, system.targets if origin is None else origin
    log_prior = rule.log_weights
    if system.prior is not ONE:
        log_prior = log_prior + rule.logs(system.prior)[0]
    if system.divergence.has_pole:
        floored = np.maximum(log_prior, LEAST_LOG_PRIOR)
        log_prior = np.where(rule.log_weights > -np.inf, floored, np.nan)
    expressions, rows, operator = system.centred(origin), system.rows, None
    if isinstance(rows, slice):
        operator = rule.operator([ONE, *expressions])
        features = operator.matrix[1:] if operator else rule.tabulate(expressions, precise)
    else:
        features = np.zeros((len(origin), len(log_prior)))
        features[rows] = rule.tabulate([expressions[row] for row in rows], precise)
    table = Table(
        rule, np.arange(len(log_prior)), log_prior, features, expressions, origin, operator
    )
    if np.vdot(features, features) < _LARGEST_FEATURE**2 and abs(log_prior.sum()) < np.inf:
        return table
    usable = np.isfinite(log_prior) & (abs(features) < _LARGEST_FEATURE).all(axis=0)
    if not usable.any():
        raise SolverError("The prior and the features are finite nowhere that could be found.")
    return table.on(usable)
