"""SciPy's families as expressions, so that their kinks, poles and tails can be read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.families.table import DENSITIES, formula
from mce.language.expression.nodes import Constant, Expression, add, call
from mce.language.expression.trees import substitute

# What a family becomes where its formula would divide by 0 or by infinity.
_LIMITS = {("genpareto", 0): "expon", ("genextreme", 0): "gumbel_r", ("t", np.inf): "norm"}
# In text, beta is a function.
_RENAMED = {"beta": "b"}
# At these shapes, a discrete family is one point and its formula reads 0·log 0.
_DEGENERATE = {("p", 0), ("p", 1), ("mu", 0)}


def standard_density(family: str, shapes: Mapping[str, float], z: Expression) -> Expression | None:
    """The density of a family at location 0 and scale 1, if it is in the table."""
    family = _LIMITS.get((family, *shapes.values()), family)  # type: ignore[arg-type]
    if family not in DENSITIES or not _DEGENERATE.isdisjoint(shapes.items()):
        return None
    values = {_RENAMED.get(name, name): value for name, value in shapes.items()}
    return substitute(formula(DENSITIES[family]), {**values, "x": z})


def joint_density(distribution: Any, variables: Sequence[Expression], what: str) -> Any:
    """A multivariate normal, Student or Dirichlet density; None for any other distribution."""
    from scipy.special import betaln, gammaln

    kind, count = type(distribution).__name__, len(variables)
    if kind == "multivariate_normal_frozen" or (
        kind == "multivariate_t_frozen" and distribution.df == np.inf
    ):
        squares, log_size = _distance(distribution.mean, distribution.cov, variables, what)
        return call("exp", -0.5 * squares) * call("exp", -log_size - count / 2 * np.log(2 * np.pi))
    if kind == "multivariate_t_frozen":
        squares, log_size = _distance(distribution.loc, distribution.shape, variables, what)
        df, power = float(distribution.df), float(distribution.df + count) / 2
        level = gammaln(count / 2) - betaln(df / 2, count / 2) - count / 2 * np.log(df * np.pi)
        return (1 + squares / df) ** -power * call("exp", level - log_size)
    if kind == "dirichlet_frozen":
        shapes = np.asarray(distribution.alpha, float)
        density = call("exp", gammaln(shapes.sum()) - gammaln(shapes).sum())
        rest = add(Constant(1.0), *[-variable for variable in variables])
        for part, shape in zip([*variables, rest], shapes.tolist()):
            density = (part > 0) * (density * part ** (shape - 1))
        return density
    return None


def _distance(
    centre: Any, matrix: Any, variables: Sequence[Expression], what: str
) -> tuple[Expression, float]:
    """The squared Mahalanobis distance as a sum of squares, and half the log determinant."""
    try:
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError(f"The {what} has a singular covariance, and so no density.") from None
    deviations = [variable - mean for variable, mean in zip(variables, centre.tolist())]
    rows = np.tril(np.linalg.inv(root)).tolist()
    squares = [add(*[w * d for w, d in zip(row, deviations) if w]) ** 2 for row in rows]
    return add(*squares), float(np.log(root.diagonal()).sum())
