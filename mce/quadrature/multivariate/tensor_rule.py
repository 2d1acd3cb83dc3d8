"""The rule for three coupled variables: a grid on each patch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.proof.pass_rule import THREE_VARIABLES
from mce.quadrature.base_rule import Rule
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.first_frame import guess_frame
from mce.quadrature.mesh.placement import plain_frame
from mce.quadrature.multivariate.cubature import Sums, is_affordable
from mce.quadrature.multivariate.grid import Grid, first_grids
from mce.quadrature.multivariate.patches import patches_of
from mce.quadrature.multivariate.product_density import coupled_density
from mce.quadrature.multivariate.tensor_density import TOLERANCE, TensorDensity
from mce.quadrature.preparing import ONE
from mce.quadrature.singularities import degree

# Newton takes about a second on this many nodes.
_MOST_NODES = 2_000_000
# In t/bend: a rule that is widened for want of any better idea stops at 1e9 standard deviations.
_WIDEST = 11.5
_FEWEST = 7
# A first grid's share of the spread at which one variable would use up a target: for polynomials,
# and for other features, whose heavy tails can make a wide grid lose the core.
_NARROWER = 0.5, 0.1


@dataclass(frozen=True, eq=False)
class TensorRule(Rule):
    """See `Rule` for what the methods promise."""

    domain: Domain
    grids: list[Grid]
    tolerance = TOLERANCE
    limit = THREE_VARIABLES

    @classmethod
    def first(
        cls,
        domain: Domain,
        features: Sequence[Expression],
        prior: Expression,
        targets: np.ndarray | None,
        near: Any,
    ) -> TensorRule:
        known, frame = {grid.key: grid for grid in _grids_of(near)}, plain_frame(domain)
        frame = frame if targets is None else guess_frame(domain, features, targets, frame)
        scales = np.array(frame.scale) * _NARROWER[max(map(degree, features), default=0) == np.inf]
        grids = first_grids(domain.names, patches_of(domain, [prior, *features], ONE), prior)
        grids = [
            grid.framed(old.centre, old.shape, old.knees)
            if (old := known.get(grid.key))
            else grid.around(frame.centre, scales)
            for grid in grids
        ]
        if not grids:
            raise InputError("where= holds on no part of the space that has any volume.")
        return cls(domain, grids)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorRule, (self.domain, self.grids)

    @property
    def is_bounded(self) -> bool:
        return all(end is not None for grid in self.grids for ends in grid.patch for end in ends)

    def _table(self, read: Callable[..., Sequence[Any]]) -> np.ndarray:
        tables = [grid.table(read).reshape(-1, grid.size) for grid in self.grids]
        return np.hstack(tables) if len(tables) > 1 else tables[0]

    @cached_property
    def log_weights(self) -> np.ndarray:
        return self._table(lambda _, log_weights: [log_weights])[0]

    def points(self) -> np.ndarray:
        return self._table(lambda points, _: list(points.columns.values()))

    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        return self._table(lambda points, _: list(map(points.number, expressions)))

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        size, sign = self._table(lambda points, _: points.logs(expression))
        return size, sign

    def _by_grid(self, values: np.ndarray) -> list[np.ndarray]:
        parts = np.split(values, np.cumsum([grid.size for grid in self.grids])[:-1], axis=-1)
        return [part.reshape(*part.shape[:-1], *g.counts) for part, g in zip(parts, self.grids)]

    def example(self, faulty: np.ndarray) -> str | None:
        """The outermost nodes may lie a rounding error past an edge, so they are not counted."""
        for grid, mask in zip(self.grids, self._by_grid(faulty)):
            index = np.argwhere(mask[1:-1, 1:-1, 1:-1]) + 1
            if len(index) > 1:
                return grid.describe(index[len(index) // 2])
        return None

    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> Sums:
        factors = np.vstack([np.ones(len(log_masses)), table])
        return Sums(self.grids, self._by_grid(log_masses), self._by_grid(factors))

    def _on(self, grids: list[Grid] | None) -> TensorRule | None:
        return (
            TensorRule(self.domain, grids) if grids and is_affordable(grids, _MOST_NODES) else None
        )

    def refine(self, estimate: Sums, tolerance: float) -> TensorRule | None:
        return self._on(estimate.refined(tolerance, _MOST_NODES))

    def widened(self) -> TensorRule | None:
        if self.is_bounded or all((g.hi / g.bend).max() >= _WIDEST for g in self.grids):
            return None
        return self._on([replace(g, lo=1.3 * g.lo, hi=1.3 * g.hi) for g in self.grids])

    def adapted_to(self, density: Any) -> TensorRule | None:
        known = {grid.key: grid for grid in _grids_of(density)}
        grids = [known.get(grid.key, grid) for grid in self.grids]
        is_larger = sum(grid.size for grid in grids) > 1.1 * len(self.log_weights)
        return self._on(grids) if is_larger else None

    def cut(self, expressions: Sequence[Expression]) -> TensorRule:
        return TensorRule.first(self.domain, expressions, ONE, None, self)

    def coarsened(self, share: float) -> TensorRule | None:
        factor = min(share, 0.8) ** (-1 / len(self.domain.names))
        grids = [
            replace(
                g, step=np.minimum(g.step * factor, np.maximum((g.hi - g.lo) / _FEWEST, g.step))
            )
            for g in self.grids
        ]
        return self._on(grids) if sum(g.size for g in grids) < len(self.log_weights) else None

    def independent(self, expression: Expression, tolerance: float | None = None) -> Any:
        return coupled_density(self.domain, expression)


def _grids_of(source: Any) -> list[Grid]:
    if isinstance(source, TensorDensity):
        return source.integral.grids
    return source.grids if isinstance(source, TensorRule) else []
