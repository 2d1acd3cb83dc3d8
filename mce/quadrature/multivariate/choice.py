"""The rule and the density for a domain of three or more variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.quadrature.algebra import factors, terms
from mce.quadrature.discrete.choice import discrete_rule
from mce.quadrature.multivariate.coupling import MOST_COUPLED, Group, groups_of, too_many
from mce.quadrature.multivariate.gaussian import GaussianDensity, is_gaussian
from mce.quadrature.multivariate.product_density import ProductDensity
from mce.quadrature.multivariate.product_rule import ProductRule
from mce.quadrature.multivariate.tensor_density import TensorDensity
from mce.quadrature.multivariate.tensor_rule import TensorRule
from mce.quadrature.rule import Domain, Rule, rule_for


def coupled_groups(
    domain: Domain, features: Sequence[Expression], prior: Expression
) -> list[Group]:
    """The groups over which the optimum is a product."""
    if domain.is_coupled:
        return [domain.names]
    links = [term.names for feature in features for term in terms(feature)]
    return groups_of(domain, links + [factor.names for factor in factors(prior)])


def joint_rule(
    domain: Domain,
    features: Sequence[Expression],
    prior: Expression,
    targets: np.ndarray | None,
    near: Any,
) -> Rule:
    groups = coupled_groups(domain, features, prior)
    if len(largest := max(groups, key=len)) > MOST_COUPLED:
        raise _refusal(domain, largest)
    if len(groups) > 1:
        return ProductRule.first(domain, groups, features, prior, targets, near)
    if not domain.is_plain:
        return discrete_rule(domain, features, prior, targets, near, rule_for)
    return TensorRule.first(domain, features, prior, near)


def _refusal(domain: Domain, group: Group) -> InputError:
    if domain.is_coupled:
        cause = "In any direction but the forward one, the statements couple"
        return too_many(group, cause, 'Use direction="forward", or a Sample of draws.')
    return too_many(
        group,
        "The statements, the prior and where= couple",
        "More can be, if all range over the whole line, their features are quadratic and any prior "
        "is normal. Otherwise make them Discrete on a grid, or use a Sample of draws.",
    )


def joint_density(domain: Domain, expression: Expression) -> Any:
    if is_gaussian(domain, expression):
        return GaussianDensity(domain, expression)
    groups = groups_of(domain, [factor.names for factor in factors(expression)])
    if len(groups) > 1:
        return ProductDensity(domain, expression, groups, coupled_density)
    return coupled_density(domain, expression)


def coupled_density(domain: Domain, expression: Expression, exactly: bool = True) -> Any:
    """The density integrated in one piece; or, if wanted `exactly`, in any closed form."""
    if not domain.is_plain and len(domain.names) <= MOST_COUPLED:
        return discrete_rule(domain, (), expression, None, None, rule_for).independent(expression)
    if len(domain.names) < MOST_COUPLED:
        return rule_for(domain, prior=expression).independent(expression)
    if exactly and is_gaussian(domain, expression):
        return GaussianDensity(domain, expression)
    if len(domain.names) > MOST_COUPLED:
        remedy = "A density of more must be normal, or a product over smaller groups."
        raise too_many(domain.names, "The density couples", remedy)
    return TensorDensity(domain, expression)
