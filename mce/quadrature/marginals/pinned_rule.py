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
from mce.language.expression.nodes import Applied, Constant, Expression, Variable
from mce.language.expression.trees import substitute
from mce.proof.pass_rule import STRICT
from mce.quadrature.algebra import product
from mce.quadrature.marginals.axis import Axis
from mce.quadrature.marginals.estimate import PinnedEstimate
from mce.quadrature.marginals.layout import first_axes
from mce.quadrature.marginals.pinned_density import PinnedDensity
from mce.quadrature.rule import Domain
from mce.quadrature.singularities import prepare

# Scaling a table with this many nodes on a side takes a few tenths of a second.
_MOST_NODES = 1_300
_TOO_MANY = (
    "Meeting the marginals to 1e-10 would take too many nodes: one variable follows the other too "
    "closely, or too far into a heavy tail. State a rank correlation in place of a plain one, or a "
    "weaker dependence."
)


@dataclass(eq=False)
class PinnedRule:
    """A `Rule` that is `Partitioned`. The first of its `axes` is pinned.

    `known` holds the second axis and its log factors from the last solve, to start the next.
    """

    domain: Domain
    axes: tuple[Axis, Axis]
    may_shear: bool = False  # whether the second variable is free, on the whole line and uncut
    known: tuple[Axis, np.ndarray] | None = field(default=None, repr=False)
    tolerance = 2e-12
    copies = 1

    @classmethod
    def first(
        cls, domain: Domain, features: Sequence[Expression], prior: Expression, targets: Any
    ) -> PinnedRule:
        axes, may_shear = first_axes(domain, features, prior, targets)
        return cls(domain, axes, may_shear)

    def __reduce__(self) -> tuple[Any, ...]:
        return PinnedRule, (self.domain, self.axes, self.may_shear)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.axes[0]), len(self.axes[1])

    @property
    def is_bounded(self) -> bool:
        return not any(any(axis.panels.is_open) for axis in self.axes)

    @cached_property
    def margins(self) -> list[tuple[np.ndarray, np.ndarray]]:
        codes = np.indices(self.shape).reshape(2, -1)
        return [(at, axis.log_masses) for at, axis in zip(codes, self.axes) if axis.marginal]

    @cached_property
    def log_weights(self) -> np.ndarray:
        first, second = self.axes
        points, in_rows = first.product(second)
        inside = self.domain.holds(points)
        return np.where(inside, first.log_weights[:, None] + in_rows, -np.inf).ravel()

    def points(self) -> np.ndarray:
        return self.tabulate([Variable(name) for name in self.domain.names])

    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        points = self.axes[0].product(self.axes[1])[0]
        table = np.empty((len(expressions), *self.shape))
        for row, expression in zip(table, expressions):
            row[:] = points.number(expression)
        return table.reshape(len(expressions), np.prod(self.shape))

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        parts = self.axes[0].product(self.axes[1])[0].logs(expression)
        size, sign = (np.broadcast_to(part, self.shape).ravel() for part in parts)
        return size, sign

    def example(self, faulty: np.ndarray) -> str | None:
        if not len(nodes := np.flatnonzero(faulty & (self.log_weights > -np.inf))):
            return None
        point = self.points()[:, nodes[len(nodes) // 2]]
        return ", ".join(f"{name} = {x:.6g}" for name, x in zip(self.domain.names, point))

    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> PinnedEstimate:
        return PinnedEstimate.of(
            self.axes, table.reshape(-1, *self.shape), log_masses.reshape(self.shape)
        )

    def refine(self, estimate: PinnedEstimate, tolerance: float) -> PinnedRule | None:
        if self.may_shear and (sheared := estimate.sheared()) is not None:
            return replace(self, axes=(self.axes[0], sheared))
        axes = estimate.refined(tolerance)
        if (
            estimate.nodes_needed(tolerance) > _MOST_NODES
            or len(axes[0]) * len(axes[1]) > _MOST_NODES**2
        ):
            raise SolverError(_TOO_MANY)
        return self._on(axes)

    def _on(self, axes: Sequence[Axis]) -> PinnedRule | None:
        first, second = axes
        if (len(first), len(second)) == self.shape or len(first) * len(second) > _MOST_NODES**2:
            return None
        return replace(self, axes=(first, second))

    def widened(self) -> PinnedRule | None:
        first, second = self.axes
        if second.marginal:
            return None
        return self._on([first, second.on(second.panels.extended(0, 8.0).extended(-1, 8.0))])

    def adapted_to(self, density: Any) -> PinnedRule | None:
        """What the verifier saw is unknown here, so every panel is halved."""
        if not density.error <= STRICT.value:
            raise SolverError("The joint density has too narrow a shape to be verified to 1e-10.")
        finer = self._on([a.on(a.panels.halved(np.ones(len(a.panels), bool))) for a in self.axes])
        if finer is None:
            raise SolverError(_TOO_MANY)
        return finer

    def cut(self, expressions: Sequence[Expression]) -> PinnedRule:
        return self

    def coarsened(self, share: float) -> PinnedRule | None:
        first, second = (axis.coarsened(share**0.5) for axis in self.axes)
        return (
            None
            if len(first) * len(second) >= np.prod(self.shape)
            else PinnedRule(self.domain, (first, second))
        )

    def start(self) -> np.ndarray | None:
        """A guess at the second axis's log factors."""
        return None if self.known is None else self.axes[1].carried(*self.known)

    def matched(self, kernel: Expression, alpha: np.ndarray, beta: np.ndarray) -> Expression:
        """The kernel times the factors whose logarithms at the nodes are α and β.

        Past the last panels, where no mass that could be measured lies, the ratio of the density
        to its stated marginals keeps the value that it has at their edge.
        """
        stated, logs, edges = [], [], {}
        for (axis, other), theirs in zip([self.axes, self.axes[::-1]], [beta, alpha]):
            if axis.marginal is not None:
                curve = axis.log_factor(other, theirs, kernel, self.domain)
                stated.append(axis.marginal.expression)
                logs += [
                    Applied("apply", (Variable(axis.name),), curve),
                    Constant(-axis.marginal.log_mass),
                ]
                edges[axis.name] = axis.clipped()
        if (free := self.axes[1]).marginal is None:
            self._require_integrable(kernel)
            x, y = Variable(self.axes[0].name), Variable(free.name)
            here, there = (free.origin(at, x.name) for at in (x, edges[x.name]))
            if here is not None and there is not None and edges[x.name].op != "variable":
                edges[y.name] = y - (here - there)
        factor = [Expression("exp", (log,)) for log in logs]
        return product([*stated, prepare(substitute(kernel, edges)), *factor])

    def _require_integrable(self, kernel: Expression) -> None:
        """The multipliers prove nothing unless the free variable has a density at every point."""
        (pinned, free), span = self.axes, self.axes[0].span
        centre = float(np.exp(pinned.log_masses) @ pinned.nodes.total())
        places = [centre + (edge - centre) * 1e9 for edge in span if np.isfinite(edge)]
        signs = [sign for sign, is_open in zip((-1.0, 1.0), free.panels.is_open) if is_open]
        kernel = kernel if self.domain.where is None else self.domain.where * kernel
        for place, sign in itertools.product(places, signs):
            if converges(kernel, {**tail(free.name, sign), pinned.name: place}) is False:
                raise SolverError(
                    f"Far out in {pinned.name}, the statements no longer hold {free.name} to a "
                    f"finite mass, so the best value may not be attained. Bound {free.name}, or "
                    "state a higher moment of it."
                )

    def independent(self, expression: Expression, tolerance: float | None = None) -> PinnedDensity:
        return PinnedDensity(self.domain, expression, self.axes)
