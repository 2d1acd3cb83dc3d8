"""What the rest of the package knows of integration: a rule to solve on, a density to ask.

A `Rule` turns a space that cannot be listed into a finite program. A `Density` integrates one
expression over the whole space by itself, so it both verifies an answer and serves every query.
A new kind of space implements the two protocols and adds a line to `rule_for`.

Expressions must have passed through `prepare`, and callers silence NumPy's float warnings.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.box.rule import BoxRule
from mce.quadrature.density import Density
from mce.quadrature.discrete.choice import discrete_rule
from mce.quadrature.domain import Domain
from mce.quadrature.inputs import as_density
from mce.quadrature.mesh_rule import MeshRule
from mce.quadrature.moments import Moments
from mce.quadrature.singularities import ONE, is_sampled, nodes_of, prepare
from mce.quadrature.verifier.density import MeshDensity

__all__ = [
    "ONE",
    "Density",
    "Domain",
    "Estimate",
    "Moments",
    "Rule",
    "density_for",
    "prepare",
    "rule_for",
]


class Estimate(Protocol):
    """How well a rule integrates some features under some masses. Figures are relative."""

    @property
    def error(self) -> float:
        """The error on the part of the space that the rule covers."""

    @property
    def beyond(self) -> float:
        """The share that lies past the rule, if the tails go on as they end."""


class Rule(Protocol):
    """Immutable nodes and weights for a domain. Arrays have one flat axis of nodes, the last."""

    @property
    def domain(self) -> Domain: ...

    @property
    def log_weights(self) -> np.ndarray:
        """The logarithm of each node's weight; -inf for a node that is to be left out."""

    @property
    def tolerance(self) -> float:
        """The relative error that a final rule of this kind should aim for."""

    @property
    def is_bounded(self) -> bool:
        """Whether the domain has no way out to infinity."""

    def points(self) -> np.ndarray:
        """The nodes as plain numbers, a row per variable."""

    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        """A row of values per expression. If `precise`, sums keep their digits as they cancel."""

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of the absolute value, which never underflows, and the sign."""

    def example(self, faulty: np.ndarray) -> str | None:
        """A node of the mask in words, if the mask covers more than rounding could explain."""

    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> Estimate:
        """Judge the sums of the masses, and of each row of the table under them.

        The masses include the weights, and are -inf at nodes that were left out.
        """

    def refine(self, estimate: Any, tolerance: float) -> Rule | None:
        """A rule that is better placed, finer or wider, whichever the estimate calls for.

        None if the estimate meets the tolerance, or if this kind of rule can do no better.
        """

    def widened(self) -> Rule | None:
        """The rule carried further towards infinity, or None if it cannot be."""

    def adapted_to(self, density: Any) -> Rule | None:
        """A rule that sees what a density from `independent` saw; None if this one does."""

    def cut(self, expressions: Sequence[Expression]) -> Rule:
        """A rule in the same place, with the cuts of these expressions in place of its own."""

    def coarsened(self, share: float) -> Rule | None:
        """A rule of lower order with about this share of the nodes; None if there is none."""

    def independent(self, expression: Expression, tolerance: float | None = None) -> Density:
        """The density proportional to the expression. It takes only the domain from this rule."""


class Partitioned(Protocol):
    """What a rule has besides, if sets of its nodes must carry given masses."""

    @property
    def margins(self) -> Sequence[tuple[np.ndarray, np.ndarray]]:
        """For each partition of the nodes: every node's cell, and every cell's log mass."""

    @property
    def copies(self) -> int:
        """How many independent groups of variables stand side by side; see `ProductRule`."""


def rule_for(
    domain: Domain,
    features: Sequence[Expression] = (),
    prior: Expression = ONE,
    targets: np.ndarray | None = None,
    near: Rule | Density | None = None,
) -> Rule:
    """The first rule for densities made of a prior and features.

    It is placed where the features' `targets` suggest, and else where `near` is: the prior's
    density, or the final rule of a similar problem.
    """
    if domain.levels or (domain.integers and len(domain.names) == 1):
        return discrete_rule(domain, features, prior, targets, near, rule_for)
    if domain.marginals:
        from mce.quadrature.marginals.pinned_rule import PinnedGrid, PinnedRule

        return PinnedRule(domain, PinnedGrid.first(domain, features, prior, targets))
    if len(domain.names) > 2 or domain.integers:
        from mce.quadrature.multivariate.choice import joint_rule

        return joint_rule(domain, features, prior, targets, near)
    if prior is ONE and targets is not None and (near is None or isinstance(near, BoxRule)):
        if (box := BoxRule.first(domain, features, targets)) is not None:
            return box
        near = None
    return MeshRule.first(domain, features, prior, targets, near)


def density_for(
    source: Any,
    domain: Domain,
    params: Mapping[str, Any] | None = None,
    what: str = "prior",
    near: Density | None = None,
) -> Density:
    """A prior or a claim, given as an expression, text, function or SciPy distribution.

    A Python function is scanned around the mass of the density that it is expected to be `near`.
    """
    expression = as_density(source, domain, params, what)
    if domain.is_plain and len(domain.names) > 2:
        from mce.quadrature.multivariate.product_density import joint_density

        density: Any = joint_density(domain, expression)
    else:
        density = rule_for(domain, prior=expression).independent(expression)
    density.params, density.may_be_improper = params, what == "prior"
    if isinstance(density, MeshDensity) and any(map(is_sampled, nodes_of([expression]))):
        density.frame = getattr(near, "frame_found", None)
    return density
