"""Statements of whole marginals, as densities and as the moments that they pin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params
from mce.errors import InputError
from mce.language.expression.nodes import Applied, Expression, Parameter
from mce.language.lowering.parts import Statement, WholeMarginal
from mce.language.usage_errors import brief
from mce.quadrature.density import Density
from mce.quadrature.domain import Domain
from mce.quadrature.preparing import prepare
from mce.quadrature.rule import density_for

# The levels at which a claimed marginal's cdf is compared with the stated one.
_LEVELS = np.linspace(0, 1, 202)[1:-1]
# The rounding error of a mean, and the estimated error that needs no second look.
_ROUNDING, _SURE = 2e-14, 1e-12
# A marginal whose integral is this near to 1 is divided by it; one further off is a slip.
_NORMALISED = 1e-6


def marginal_statements(model: Model) -> list[tuple[Statement, WholeMarginal]]:
    parts = ((statement, statement.parts[0]) for statement in model.statements)
    return [(statement, part) for statement, part in parts if isinstance(part, WholeMarginal)]


def marginals_of(model: Model, params: Params) -> tuple[tuple[str, Density], ...]:
    parts = [part for _, part in marginal_statements(model)]
    if parts and [type(v).__name__ for v in model.space.variables] != ["Continuous"] * 2:  # type: ignore[union-attr]
        raise InputError(
            "A whole marginal can be stated on a space of two Continuous variables, and on no "
            "other. Here, state some of its moments or quantiles."
        )
    if parts and not model.direction.rescales:
        raise InputError(
            'Whole marginals are met in the forward direction only: direction="forward".'
        )
    return tuple((part.name, _density(model.space, part, params)) for part in parts)


def _density(space: Any, part: WholeMarginal, params: Mapping[str, Any]) -> Density:
    variable, names = space[part.name], getattr(part.density, "parameters", None)
    used = sorted(names & params.keys()) if isinstance(names, frozenset) else []
    values = tuple((name, float(params[name])) for name in used)
    return _remembered(part, (variable.lo, variable.hi), values)


@lru_cache(maxsize=16)
def _remembered(part: WholeMarginal, ends: tuple[float, float], values: tuple) -> Density:
    """Its pinned moments, a solve and each member of a sweep all need the same density."""
    name, what = part.name, f"marginal of {part.name}"
    with np.errstate(all="ignore"):
        density = density_for(part.density, Domain((name,), (ends,)), dict(values), what)
        for fault, at in (
            ("undefined", density.undefined_at()),
            ("negative", density.negative_at(0)),
        ):
            if at is not None:
                raise InputError(f"The {what} is {fault} at {at}. It must be a density.")
        if not abs(density.mass - 1) <= _NORMALISED:
            raise InputError(
                f"The {what} integrates to {density.mass:.8g} from {ends[0]:g} to {ends[1]:g}, and "
                f"not to 1. Divide it by its integral, or give {name} its whole range."
            )
    return density


def marginal_mean(space: Any, part: WholeMarginal, feature: Expression) -> Any:
    """The mean of a feature under a stated marginal; an expression if either has parameters."""
    own = part.density.parameters if isinstance(part.density, Expression) else frozenset()
    mean = _Mean(space, part, feature, tuple(sorted((own | feature.parameters) - {part.name})))
    return (
        Applied("apply", tuple(map(Parameter, mean.names)), mean) if mean.names else float(mean())
    )


@dataclass(eq=False)
class _Mean:
    space: Any
    part: WholeMarginal
    feature: Expression
    names: tuple[str, ...]
    __name__ = "mean"

    def __call__(self, *values: Any) -> np.ndarray:
        return np.vectorize(self._at)(*values) if values else np.array(self._at())

    def _at(self, *values: float) -> float:
        params = dict(zip(self.names, map(float, values)))
        density = _density(self.space, self.part, params)
        with np.errstate(all="ignore"):
            found = density.moments([prepare(self.feature, params)])
        is_sure = found.error < _SURE
        mean = float(found.means[0]) if is_sure else density.expect(self.feature, params)
        if not np.isfinite(mean):
            raise InputError(
                f"Under the stated marginal of {self.part.name}, {brief(self.feature)} has no "
                "finite mean, and another statement needs it. A rank correlation needs no moments."
            )
        # An integral's last digits would spoil a mean such as 1 wherever it is printed.
        noise = _ROUNDING * found.sizes[0]
        return next(x for x in (0.0, float(f"{mean:.10g}"), mean) if not abs(x - mean) > noise)


def marginal_violations(model: Model, params: Params, claim: Density) -> dict[int, float]:
    """By position, the greatest difference between the claim's cdf and each stated one."""
    violations = {}
    for statement, part in marginal_statements(model):
        quantiles = _density(model.space, part, params).marginal(part.name).ppf(_LEVELS)
        levels = claim.marginal(part.name).cdf(quantiles)
        violations[statement.position] = float(abs(levels - _LEVELS).max())
    return violations
