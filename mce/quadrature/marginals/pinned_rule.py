"""The rule for whole marginals: the product of two composite rules.

The nodes of a pinned variable must carry the masses that its marginal gives them. The factors
that achieve this extend to every point by one more step of scaling (Nyström's method).
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.asymptotics import converges, tail
from mce.errors import SolverError
from mce.language.expression.nodes import Applied, Expression, Variable
from mce.program.arrays import log_total
from mce.proof.pass_rule import STRICT
from mce.quadrature.algebra import product
from mce.quadrature.base_rule import Rule
from mce.quadrature.domain import Domain
from mce.quadrature.marginals.axis import ORDER, Axis
from mce.quadrature.marginals.estimate import PinnedEstimate
from mce.quadrature.marginals.grid import PinnedGrid
from mce.quadrature.marginals.pinned_density import PinnedDensity
from mce.solvers.newton.scaling import scale

# Scaling a table with this many nodes on a side takes a few tenths of a second.
_MOST_NODES = 1_300
# Interpolation needs twice the nodes that integration does.
_CURVE_ORDER = 2 * ORDER
# Each deeper rule leaves out this power of the last one's tail, while that is well within floats.
_DEEPER, _DEEPEST = 1.8, 1e-235
_MOST_ROUNDS = 24
_TOO_MANY = (
    "Meeting the marginals to 1e-10 would take too many nodes: one variable follows the other too "
    "closely, or too far into a heavy tail. State a rank correlation in place of a plain one, or a "
    "weaker dependence."
)


@dataclass(eq=False)
class PinnedRule(Rule):
    """A `Rule` whose nodes are those of a table, row by row.

    `known` holds the second axis and its log factors from the last solve, to start the next.
    """

    domain: Domain
    grid: PinnedGrid
    known: tuple[Axis, np.ndarray] | None = field(default=None, repr=False)
    needed: float = 0.0  # about how many nodes an axis will take in the end
    tolerance = 2e-12

    def __reduce__(self) -> tuple[Any, ...]:
        return PinnedRule, (self.domain, self.grid.on(self.axes))

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.grid.axes

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid.shape

    @cached_property
    def margins(self) -> list[tuple[np.ndarray, np.ndarray]]:
        codes = np.indices(self.shape).reshape(2, -1)
        return [(at, axis.log_masses) for at, axis in zip(codes, self.axes) if axis.marginal]

    @cached_property
    def log_weights(self) -> np.ndarray:
        """A rule is refused only when it is used, so that a diagnosis can come first."""
        if max(self.needed**2, self.shape[0] * self.shape[1]) > _MOST_NODES**2:
            raise SolverError(_TOO_MANY)
        return self.grid.log_weights.ravel()

    def points(self) -> np.ndarray:
        return self.tabulate([Variable(name) for name in self.domain.names])

    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        points, table = self.grid.points(precise), np.empty((len(expressions), *self.shape))
        for row, expression in zip(table, expressions):
            row[:] = points.number(expression)
        return table.reshape(len(expressions), np.prod(self.shape))

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        parts = self.grid.points().logs(expression)
        size, sign = (np.broadcast_to(part, self.shape).ravel() for part in parts)
        return size, sign

    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> PinnedEstimate:
        shape = self.shape
        return PinnedEstimate(self.grid, table.reshape(-1, *shape), log_masses.reshape(shape))

    def refine(self, estimate: PinnedEstimate, tolerance: float) -> PinnedRule | None:
        if (sheared := self.grid.along_regression(estimate.masses)) is not None:
            return replace(self, grid=sheared)
        better = self._on(estimate.refined(tolerance))
        if better is not None and self.axes[1].marginal is not None:
            better.needed = estimate.nodes_needed
        return better

    def _on(self, axes: Sequence[Axis]) -> PinnedRule | None:
        return None if tuple(axes) == self.axes else replace(self, grid=self.grid.on(axes))

    def widened(self) -> PinnedRule | None:
        return self._on([a if a.marginal else a.refined(strides=8.0) for a in self.axes])

    def adapted_to(self, density: Any) -> PinnedRule | None:
        """What the verifier saw is unknown here, so every panel is halved."""
        if not density.error <= STRICT.value:
            raise SolverError("The joint density has too narrow a shape to be verified to 1e-10.")
        return self._on([axis.refined(True) for axis in self.axes])

    def start(self) -> np.ndarray | None:
        """A guess at the second axis's log factors."""
        if self.known is None:
            return None
        (old, logs), new = self.known, self.axes[1]
        return old.curve(logs - old.log_density)(new.values) + new.log_density

    def matched(self, kernel: Expression, alpha: np.ndarray, beta: np.ndarray) -> Expression:
        """The stated marginals, times the kernel and what else has α and β as its logarithms."""
        stated, logs = [], []
        for at, (axis, theirs) in enumerate(zip(self.axes, [beta, alpha])):
            if axis.marginal is not None:
                fine = self.grid.of_order(*np.roll([_CURVE_ORDER, ORDER], at).tolist())
                terms, own = fine.log_masses(kernel), fine.axes[at]
                sums = log_total((terms if at else terms.T) + theirs[:, None])
                curve = own.curve(own.nodes[2] - sums - axis.marginal.log_mass)
                stated.append(axis.marginal.expression)
                logs.append(Expression("exp", (Applied("apply", (Variable(axis.name),), curve),)))
        if self.axes[1].marginal is None:
            self._require_integrable(kernel)
        return Expression("mul", (product(stated), product([kernel, *logs])))

    def _require_integrable(self, kernel: Expression) -> None:
        """The multipliers prove nothing unless the free variable has a density at every point."""
        pinned, free = self.axes
        centre = float(np.exp(pinned.log_masses) @ pinned.values)
        places = [centre + (edge - centre) * 1e9 for edge in pinned.span if np.isfinite(edge)]
        signs = np.unique(free.arms[free.arm[free.rim], 2]).astype(float).tolist()
        kernel = kernel if self.domain.where is None else self.domain.where * kernel
        for place, sign in itertools.product(places, signs):
            if converges(kernel, {**tail(free.name, sign), pinned.name: place}) is False:
                raise SolverError(
                    f"Far out in {pinned.name}, the statements no longer hold {free.name} to a "
                    f"finite mass, so the best value may not be attained. Bound {free.name}, or "
                    "state a higher moment of it."
                )

    def independent(self, expression: Expression, tolerance: float | None = None) -> PinnedDensity:
        return PinnedDensity(self.domain, expression, self.grid, _deepened)


def _deepened(domain: Domain, grid: PinnedGrid, kernel: Expression) -> PinnedDensity | None:
    """The kernel scaled to the marginals further into their tails; None if no rule will do."""
    if (faint := grid.axes[0].faint ** _DEEPER) < _DEEPEST:
        return None
    rule = PinnedRule(domain, grid.following(faint))
    for _ in range(_MOST_ROUNDS):
        if np.prod(rule.shape) > _MOST_NODES**2:
            break
        logs, (first, second) = rule.grid.log_masses(kernel), rule.axes
        columns = second.log_masses if second.marginal else None
        found = scale(logs, first.log_masses, columns, rule.start())
        if found.is_met and second.marginal:
            rule.known = second, found.beta
        estimate = rule.estimate(logs[:0], logs + np.add.outer(found.alpha, found.beta))
        if (better := rule._on(estimate.refined(rule.tolerance))) is None:
            density = rule.independent(rule.matched(kernel, found.alpha, found.beta))
            return density if found.is_met and density.marginal_misses[0] <= STRICT.value else None
        rule = better
    return None
