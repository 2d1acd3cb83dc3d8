"""A function of many normal variables as one of few: of linear forms, or of a squared distance."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mce.language.expression.nodes import Constant, Event, Expression, Variable, add
from mce.language.expression.structure import walk
from mce.language.expression.trees import substitute
from mce.quadrature.domain import Domain
from mce.quadrature.multivariate.coupling import MOST_COUPLED
from mce.quadrature.multivariate.forms import Normal
from mce.quadrature.polynomial import affine, linear_expression, polynomial, quadratic
from mce.quadrature.singularities import critical

# What is left below this share, once the other forms are taken away, is rounding.
_DEPENDENT = 1e-12
# An axis of symmetry shows in the first few parts of a feature, if there is one.
_MOST_TRIED = 4


class Reduction(NamedTuple):
    """The feature has the same mean under the density, which is not normalised."""

    domain: Domain
    density: Expression
    feature: Expression


def reduction(feature: Expression, names: Sequence[str], normal: Normal) -> Reduction | None:
    root = np.eye(len(names) + 1)
    root[1:, 1:] = np.linalg.cholesky(normal.covariance)

    def forms(degree: int) -> dict[Hashable, np.ndarray]:
        """The feature's largest parts of this degree, in independent standard normal variables."""
        parts = _parts(feature, names, degree).items()
        return {
            key: root.T @ np.asarray(quadratic(part, names, normal.mean)) @ root
            for key, part in parts
        }

    squares = forms(2)
    if (found := _radial(feature, squares, np.zeros(len(names)))) is not None:
        return found
    found = _linear(feature, forms(1))
    # The rule for three variables is the quicker, but it follows no curved jump.
    if found is None or (len(found.domain.names) > 2 and _has_curved_jump(feature, names)):
        around = (_radial(feature, squares, axis) for axis in _axes(squares))
        return next(filter(None, around), found)
    return found


def _has_curved_jump(feature: Expression, names: Sequence[str]) -> bool:
    cuts = critical(node for node in walk(feature) if isinstance(node, Event))
    return any(affine(cut, names) is None for cut, _ in cuts)


def _axes(forms: dict[Hashable, np.ndarray]) -> Iterator[np.ndarray]:
    """Directions around which the forms may be symmetric: a drift, or an odd principal axis."""
    for form in list(forms.values())[:_MOST_TRIED]:
        values, vectors = np.linalg.eigh(form[1:, 1:])
        vectors = vectors.T[abs(values) > _DEPENDENT * abs(values).max()]
        for axis in (form[0, 1:], *vectors[:1], *vectors[-1:]):
            if axis.any():
                yield axis / np.linalg.norm(axis)


def _radial(
    feature: Expression, forms: dict[Hashable, np.ndarray], axis: np.ndarray
) -> Reduction | None:
    """If every part is affine in one sum of k squares, that sum is χ² with k degrees of freedom.

    The parts may also depend on the distance z along an axis, which is a unit vector or 0.
    """
    across = np.eye(len(axis)) - np.outer(axis, axis)
    first = max((across @ f[1:, 1:] @ across for f in forms.values()), key=lambda f: abs(f.trace()))
    if not first.trace():
        return None
    projection, parts = first * first.trace() / (first**2).sum(), {}
    freedom, z, square = round(projection.trace()), Variable("z"), Variable("r2")
    if freedom < 2 or abs(projection @ projection - projection).max() > _DEPENDENT:
        return None
    for key, form in forms.items():
        noise = _DEPENDENT * abs(form[1:]).max()
        slope, drift, curvature = (
            float(value) if abs(value) > noise else 0.0
            for value in (
                (form[1:, 1:] * projection).sum() / freedom,
                form[0, 1:] @ axis,
                axis @ form[1:, 1:] @ axis,
            )
        )
        rebuilt = [drift * axis, slope * projection + curvature * np.outer(axis, axis)]
        if abs(form[1:] - np.column_stack(rebuilt)).max() > noise:
            return None
        along = [Constant(2 * drift) * z] if drift else []
        lowest = drift**2 / curvature if curvature else 0.0
        if curvature:  # as a square, which cannot round below 0
            along = [Constant(curvature) * (z + drift / curvature) ** 2]
        level = form[0, 0] - lowest
        level *= abs(level) > _DEPENDENT * (_DEPENDENT * abs(slope) + abs(lowest))
        parts[key] = add(*along, linear_expression(np.array([level, slope]), [square.name]))
    density = square ** (freedom / 2 - 1) * Expression("exp", (square / -2.0,))
    domain = Domain((square.name,), ((0.0, np.inf),))
    if axis.any():
        density *= Expression("exp", (z**2 / -2.0,))
        domain = Domain((z.name, square.name), ((-np.inf, np.inf), (0.0, np.inf)))
    return Reduction(domain, density, _replaced(feature, parts))


def _linear(feature: Expression, forms: dict[Hashable, np.ndarray]) -> Reduction | None:
    rows = {key: 2 * form[0, 1:] for key, form in forms.items()}
    basis = np.empty((0, len(next(iter(rows.values())))))
    for row in rows.values():
        rest = row - np.linalg.lstsq(basis.T, row)[0] @ basis
        if np.linalg.norm(rest) > _DEPENDENT * np.linalg.norm(row):
            basis = np.vstack([basis, row / np.linalg.norm(row)])
        if len(basis) > MOST_COUPLED:
            return None
    scores, parts = tuple(f"z{index + 1}" for index in range(len(basis))), {}
    for key, row in rows.items():
        slopes = np.linalg.lstsq(basis.T, row)[0]
        slopes[abs(slopes) <= _DEPENDENT * abs(slopes).max(initial=0.0)] = 0.0
        parts[key] = linear_expression(np.append(forms[key][0, 0], slopes), scores)
    density = normal_expression(scores, np.zeros(len(scores)), basis @ basis.T)
    return Reduction(whole_space(scores), density, _replaced(feature, parts)) if scores else None


def whole_space(names: Sequence[str]) -> Domain:
    return Domain(tuple(names), ((-np.inf, np.inf),) * len(names))


def normal_expression(names: Sequence[str], mean: np.ndarray, covariance: np.ndarray) -> Expression:
    """Proportional to the normal density, as the exponential of a sum of squares."""
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    centred = {name: Variable(name) - float(at) for name, at in zip(names, mean)}
    rows = [linear_expression(np.append(0.0, row), names) for row in np.tril(whitening)]
    squares = [substitute(row, centred) ** 2 for row in rows]
    return Expression("exp", (Constant(-0.5) * add(*squares),))


def _parts(node: Expression, names: Sequence[str], degree: int) -> dict[Hashable, Expression]:
    if not node.names:
        return {}
    if polynomial(node, names, degree) is not None:
        return {node.key: node}
    return {key: part for arg in node.args for key, part in _parts(arg, names, degree).items()}


def _replaced(node: Expression, parts: dict[Hashable, Expression]) -> Expression:
    if not node.names or node.key in parts:
        return parts.get(node.key, node)
    return node.with_args(tuple(_replaced(arg, parts) for arg in node.args))
