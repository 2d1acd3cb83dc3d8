"""What the rest of the package knows of integration: a rule to solve on, a density to ask.

A `Rule` turns a space that cannot be listed into a finite program. A `Density` integrates one
expression over the whole space by itself, so it both verifies an answer and serves every query.
A new kind of space subclasses the two and adds a line to `rule_for`.

Expressions must have passed through `prepare`, and callers silence NumPy's float warnings.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.base_rule import Rule
from mce.quadrature.box.rule import BoxRule
from mce.quadrature.density import Density
from mce.quadrature.discrete.choice import discrete_rule
from mce.quadrature.domain import Domain
from mce.quadrature.inputs import as_density
from mce.quadrature.mesh_rule import MeshRule
from mce.quadrature.preparing import ONE, is_sampled
from mce.quadrature.singularities import nodes_of
from mce.quadrature.verifier.density import MeshDensity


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
        from mce.quadrature.marginals.grid import PinnedGrid
        from mce.quadrature.marginals.pinned_rule import PinnedRule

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
    density.params = params
    if isinstance(density, MeshDensity) and any(map(is_sampled, nodes_of([expression]))):
        density.frame = getattr(near, "frame_found", None)
    return density
