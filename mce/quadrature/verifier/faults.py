"""Where an expression is no density, or a feature has no value."""

from __future__ import annotations

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.language.usage_errors import brief
from mce.quadrature.mesh.cells import Mesh
from mce.quadrature.mesh.gauss import closed
from mce.quadrature.mesh.nodes import Nodes
from mce.quadrature.mesh.tally import Tally, usable

# A log density below which no float can hold the mass.
_NO_MASS = -800.0


def require_defined(mesh: Mesh, feature: Expression, density: Expression, log_mass: float) -> None:
    nodes = Nodes.of(mesh, closed())
    faulty = np.isnan(nodes.logs(feature)[0])
    if faulty.any() and nodes.example(faulty & (nodes.logs(density)[0] - log_mass > _NO_MASS)):
        raise InputError(
            f"{brief(feature)} is undefined on part of the region where there is mass."
        )


def vanishes(mesh: Mesh, expression: Expression, density: Expression, log_mass: float) -> bool:
    """Whether an expression is 0 on part of the region in which a density has mass."""
    nodes = Nodes.of(mesh, closed())
    is_zero = nodes.logs(expression)[0] == -np.inf
    return bool(
        is_zero.any() and nodes.example(is_zero & (nodes.logs(density)[0] - log_mass > -30))
    )


def negative_at(
    mesh: Mesh, expression: Expression, is_proper: bool, negligible: float
) -> str | None:
    nodes = Nodes.of(mesh, closed())
    size, sign = nodes.logs(expression)
    if not np.any(sign < 0):
        return None
    # Far away, an improper density would outweigh any dip close by.
    log_mass = usable(size + (nodes.log_weight if is_proper else np.minimum(nodes.log_weight, 0.0)))
    below = np.where(sign < 0, log_mass, -np.inf)
    if not np.exp(below - (log_mass.max() if is_proper else -700.0)).sum() > max(negligible, 1e-15):
        return None
    distance = abs(nodes.coordinates()).sum(axis=0).reshape(below.shape)
    at = below.argmax() if is_proper else np.where(below > -np.inf, distance, np.inf).argmin()
    return f"{nodes.describe(int(at))}, where it is {-np.exp(size.ravel()[at]):.6g}"


def sampled_infinity(result: Tally) -> float | None:
    """A Python function counts as improper if most of its mass lies at the very end of the mesh."""
    mesh = result.mesh
    last = (mesh.open | mesh.at_limit).any(axis=1)
    if result.portions[last].sum() < 1e-2:
        return None
    return float((result.sums[last & (result.portions > 1e-9), 0] * np.inf).sum())
