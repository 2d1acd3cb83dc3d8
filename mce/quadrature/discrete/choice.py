"""Which rule suits a domain with discrete variables."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.quadrature.discrete.axes import Axis
from mce.quadrature.discrete.cell_rule import CellRule
from mce.quadrature.discrete.sliced_rule import SlicedRule
from mce.quadrature.discrete.slices import slices_of
from mce.quadrature.domain import Domain

# Up to this many values get a rule each, which costs some milliseconds a value.
MOST_SLICES = 32
# The same where only such rules will do: for the curved regions of two continuous variables, and
# for statements that may put each value's mass in another place.
MOST_NEEDED_SLICES = 200
# Cells span at most this many variables, at each of at most this many listed values.
MOST_RANGES, MOST_LISTED = 3, 5000


def discrete_rule(
    domain: Domain,
    features: Sequence[Expression],
    prior: Expression,
    targets: np.ndarray | None,
    near: Any,
    rule_for: Callable[..., Any],
) -> Any:
    """The first rule. `rule_for` supplies those for what remains of a slice."""
    if names := _sliced(domain, len(features)):
        _check_ranges([n for n in domain.names if n not in names and n not in domain.listed])
        hints = features, prior, targets, near
        return SlicedRule.first(domain, slices_of(domain, names), hints, rule_for)
    _check_size(domain)
    return CellRule.first(domain, features, prior, targets, near)


def _sliced(domain: Domain, features: int) -> list[str]:
    """The variables with so few values between them that each combination can have a rule."""
    counts = {name: float(len(values)) for name, values in domain.levels}
    continuous = len(domain.names) - len(counts) - len(domain.integers)
    if continuous:
        ranges = dict(zip(domain.names, domain.ends))
        counts |= {name: ranges[name][1] - ranges[name][0] + 1 for name in domain.integers}
    names: list[str] = []
    most = (
        MOST_NEEDED_SLICES
        if continuous > 1
        else min(max(MOST_SLICES, features), MOST_NEEDED_SLICES)
    )
    for name in sorted(counts, key=counts.__getitem__):
        if math.prod(counts[other] for other in (*names, name)) <= most:
            names.append(name)
    return names if len(names) < len(domain.names) else []


def _check_ranges(names: Sequence[str]) -> None:
    if len(names) > MOST_RANGES:
        raise InputError(
            f"{', '.join(names)} all have long ranges, and beside a Discrete variable the limit is "
            f"{MOST_RANGES} such variables. Give some a few values with Discrete, or use a Sample."
        )


def _check_size(domain: Domain) -> None:
    axes = [Axis.of(domain, name) for name in domain.names]
    _check_ranges([axis.name for axis in axes if axis.values is None])
    if (count := math.prod(len(a.values) for a in axes if a.values is not None)) > MOST_LISTED:
        raise InputError(
            f"The Discrete variables have {count:,} combinations of values, and beside Integer or "
            f"Continuous ones the limit is {MOST_LISTED:,}. Use Integer for whole numbers."
        )
