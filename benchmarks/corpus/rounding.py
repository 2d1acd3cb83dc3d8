"""The judge for problems whose targets, once rounded to floats, no longer fix the planted density.

Eight raw moments of a narrow density far from 0 are such a problem: targets within one last bit of
them have optima 0.007 apart in total variation. So the planted density is not the answer to the
problem as it is stated, and a solution is held to that problem's own conditions of optimality.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mpmath
import numpy as np

_DIGITS = 80
# The certificate's own limit, in standard deviations.
_RESIDUAL = 1e-10
# How far the log density may be from a combination of the features, in root mean square.
_OFF_THE_FAMILY = 1e-8


def is_optimal_as_stated(
    features: Sequence[Callable[..., Any]],
    targets: Sequence[float],
    points: Sequence[np.ndarray],
    planted: np.ndarray,
    found: np.ndarray,
    variation: float,
) -> bool:
    """Whether rounding moves the optimum by more than `variation`, and `found` is an optimum.

    That is so if it meets the targets, and log(found/planted) is a combination of the features.
    It is for equalities in the forward direction, on features that mpmath can evaluate.
    """
    held = (planted > 1e-40) & (found > 1e-300)
    with mpmath.workdps(_DIGITS):
        exact = np.frompyfunc(mpmath.mpf, 1, 1)
        try:
            values = np.array([f(*[exact(row[held]) for row in points]) for f in features])
        except TypeError:
            return False
        values = values - exact(np.array(targets))[:, None]

        def solved(masses: np.ndarray, against: np.ndarray | None = None) -> tuple[Any, ...]:
            masses = exact(masses[held])
            masses = masses / masses.sum()
            means = values @ masses
            centred = values - means[:, None]
            covariance = mpmath.matrix((centred * masses @ centred.T).tolist())
            right = means if against is None else centred * masses @ against
            return means, centred, np.array(list(mpmath.lu_solve(covariance, right.tolist())))

        # To first order, the square of this is twice the divergence that the rounding makes.
        means, _, step = solved(planted)
        if mpmath.sqrt(means @ step) / 2 <= variation:
            return False
        ratio, weights = np.log(found[held] / planted[held]), found[held]
        means, centred, step = solved(found, exact(ratio))
        rest = ratio - weights @ ratio - (step @ centred).astype(float)
        spreads = np.sqrt(centred.astype(float) ** 2 @ weights)
    is_met = (abs(means.astype(float)) <= _RESIDUAL * spreads).all()
    return bool(is_met and np.sqrt(weights @ rest**2) <= _OFF_THE_FAMILY)
