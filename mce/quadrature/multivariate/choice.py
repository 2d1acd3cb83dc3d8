"""The rule for a domain of three or more variables, or of two integers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.quadrature.algebra import factors, terms
from mce.quadrature.base_rule import Rule
from mce.quadrature.discrete.choice import discrete_rule
from mce.quadrature.domain import Domain
from mce.quadrature.multivariate.coupling import MOST_COUPLED, Group, groups_of, too_many
from mce.quadrature.multivariate.product_rule import ProductRule
from mce.quadrature.multivariate.tensor_rule import TensorRule
from mce.quadrature.rule import rule_for


def joint_rule(
    domain: Domain,
    features: Sequence[Expression],
    prior: Expression,
    targets: np.ndarray | None,
    near: Any,
) -> Rule:
    links = [part.names for f in features for part in terms(f)] + [f.names for f in factors(prior)]
    groups = [domain.names] if domain.is_coupled else groups_of(domain, links)
    if len(largest := max(groups, key=len)) > MOST_COUPLED:
        raise _refusal(domain, largest)
    if len(groups) > 1:
        return ProductRule.first(domain, groups, features, prior, targets, near)
    if not domain.is_plain:
        return discrete_rule(domain, features, prior, targets, near, rule_for)
    return TensorRule.first(domain, features, prior, targets, near)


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
