"""From a model and the values of its parameters to a system."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mce.continuous.algebra import ONE, prepare
from mce.continuous.density import WORST_ERROR, Density
from mce.continuous.framing import guess_frame, plain_frame
from mce.continuous.inputs import as_density
from mce.continuous.mesh import Nodes
from mce.continuous.region import Domain, Region
from mce.continuous.rules import gauss
from mce.continuous.system import System
from mce.errors import InputError, SolverError
from mce.language.evaluation import evaluate_constant
from mce.language.expressions import Constant, Expression
from mce.language.parts import Row, VarianceFloor
from mce.language.slips import brief
from mce.language.vectors import component
from mce.program.program import centres

if TYPE_CHECKING:
    from mce.compiling.model import Model

Params = Mapping[str, Any] | None


class Scalar(NamedTuple):
    """One component of a statement's row."""

    feature: Expression
    lower: float
    upper: float
    sd: float
    position: int
    condition: Expression | None


def domain_of(model: Model, params: Params) -> Domain:
    space: Any = model.space
    where = None if space.where is None else prepare(space.where, params)
    return Domain(space.names, tuple((v.lo, v.hi) for v in space.variables), where)


def prior_of(model: Model, params: Params) -> Density:
    """The prior, uniform if none is given. Its `log_mass` is inf if it is improper."""
    domain = domain_of(model, params)
    expression, frames = as_density(
        1.0 if model.prior is None else model.prior, domain, params, "prior"
    )
    density, result = Density.of(
        domain, expression, frames, 1e-13 if len(domain.names) == 1 else 1e-12
    )
    nodes = Nodes.of(density.mesh, gauss())
    size, sign = nodes.logs(expression)
    for fault, faulty in (
        ("negative", (sign < 0) & (size > -np.inf)),
        ("undefined", np.isnan(size)),
    ):
        if (at := nodes.example(faulty)) is not None:
            raise InputError(
                f"The prior is {fault} at {at}. Give it a value of 0 or more there, or narrow the "
                "intervals."
            )
    if not density.log_mass > -1e299:
        raise InputError("The prior is zero everywhere on the space. Give it some weight.")
    if density.log_mass < np.inf and not result.error <= WORST_ERROR:
        raise SolverError("The prior could not be integrated accurately.")
    return replace(density, params=params)


def scalars_of(
    model: Model, params: Params, means: Mapping[int, float] | None = None
) -> Iterator[Scalar]:
    """Every row. A floor on a variance is taken about its entry in `means`, by the row's index."""
    index = 0
    for statement in model.statements:
        for part in statement.parts:
            if isinstance(part, VarianceFloor):
                mean = (means or {}).get(index, 0.0)
                part = Row((part.feature - mean) ** 2, part.floor, np.inf)
            assert isinstance(part, Row)
            width = part.feature.width or 1
            amounts = part.lower, part.upper, 0.0 if part.sd is None else part.sd
            values = [evaluate_constant(amount, params) for amount in amounts]
            for k in range(width):
                lower, upper, sd = [float(a[k] if np.ndim(a) else a) for a in values]
                if not (lower < np.inf and upper > -np.inf and 0 <= sd < np.inf):
                    raise InputError(
                        f"In {brief(statement.constraint)!r}: the target must be a finite number."
                    )
                given = (
                    None
                    if part.condition is None
                    else prepare(component(part.condition, k), params)
                )
                feature = prepare(component(part.feature, k), params)
                yield Scalar(feature, lower, upper, sd, statement.position, given)
                index += 1


def system_of(model: Model, params: Params, means: Mapping[int, float] | None = None) -> System:
    domain, reverse = domain_of(model, params), model.direction.name == "reverse"
    prior: Expression = ONE
    frame = plain_frame(domain)
    if reverse or model.prior is not None:
        density = prior_of(model, params)
        prior = density.expression
        if density.log_mass < np.inf:
            prior = prior * Expression("exp", (Constant(-density.log_mass),))
            frame = density.mesh.frame
        elif reverse:
            raise InputError(
                "The reverse direction needs a prior with a finite integral, and "
                + (
                    "there is no uniform one on an unbounded region."
                    if model.prior is None
                    else "this one's is infinite."
                )
                + " Give a proper prior, or bound the intervals."
            )
    rows = list(scalars_of(model, params, means))
    features = [row.feature for row in rows]
    lower, upper, sd, positions = np.array([row[1:5] for row in rows]).reshape(-1, 4).T
    if not reverse:
        frame = guess_frame(domain, features, centres(lower, upper), frame)
    region = Region(domain, [*features, prior])
    conditions = [row.condition for row in rows]
    return System(
        region, frame, features, lower, upper, sd, positions.astype(int), conditions, prior, reverse
    )


def validate(model: Model, system: System, nodes: Nodes) -> None:
    """Refuse features that are undefined, and conditions that never hold."""
    possible = True if system.reverse else nodes.logs(system.prior)[0] > -np.inf
    for feature, condition, position in zip(system.features, system.conditions, system.positions):
        statement = brief(model.statements[position].constraint)
        size = nodes.logs(feature)[0]
        if (at := nodes.example(~(size < np.inf) & possible)) is not None:
            raise InputError(
                f"In {statement!r}: {brief(feature)} is undefined or infinite at {at}. Narrow the "
                "intervals, or leave that part out with where=."
            )
        if condition is not None and not nodes.values(condition).any():
            raise InputError(
                f"In {statement!r}: the condition holds on no part of the space with any "
                f"{'length' if len(system.domain.names) == 1 else 'area'}. Give it a range."
            )
