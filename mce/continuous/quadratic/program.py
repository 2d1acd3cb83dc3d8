"""A quadratic system as matrices, and Newton's method on its closed-form dual."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from mce.continuous.system import System
from mce.quadrature.algebra import logarithm
from mce.quadrature.multivariate.forms import Forms, Normal
from mce.quadrature.polynomial import quadratic
from mce.solvers.newton.loop import Persistence
from mce.solvers.newton.partition import minimise

# Far from the optimum a step doubles a variance, so the limit on steps is one on their range.
_PERSISTENCE = Persistence(iterations=150, backtracks=60)
# The bounds on the mean square, in guessed variances, under which a finite start is left behind.
_SPREADS = (1e8, 1e20)


class Ending(NamedTuple):
    """`is_confined` if only an added bound on the spread keeps the density finite."""

    theta: np.ndarray
    normal: Normal | None
    dependent: np.ndarray
    is_confined: bool = False


@dataclass(frozen=True)
class QuadraticProgram:
    """The system's rows that have bounds, less their targets, in z = (x − origin)/scale."""

    forms: Forms
    prior: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    sd: np.ndarray
    origin: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(
        cls, system: System, origin: np.ndarray, scale: np.ndarray | None = None
    ) -> QuadraticProgram | None:
        """None unless the features are quadratic. With no scale, it is guessed from them."""
        names, rows = system.domain.names, np.flatnonzero(system.bounded)
        centred = system.centred(system.targets)
        forms = Forms.of([centred[row] for row in rows], names, origin)
        prior = quadratic(logarithm(system.prior), names, origin)
        if forms is None or prior is None or not np.isfinite(forms.matrix.data).all():
            return None
        scale = _guessed_scale(forms, prior) if scale is None else scale
        units = np.outer(*[np.append(1.0, scale)] * 2)
        forms = Forms(forms.matrix.multiply(units.ravel()).tocsr(), forms.size)
        lower, upper = ((bound - system.targets)[rows] for bound in (system.lower, system.upper))
        return cls(forms, prior * units, lower, upper, system.sd[rows], origin, scale)

    def only(self, rows: np.ndarray) -> QuadraticProgram:
        forms = Forms(self.forms.matrix[rows], self.forms.size)
        return replace(
            self, forms=forms, lower=self.lower[rows], upper=self.upper[rows], sd=self.sd[rows]
        )

    def normal(self, theta: np.ndarray) -> Normal | None:
        return Normal.of(self.prior + self.forms.combined(theta))

    def guessed_mean(self) -> np.ndarray:
        """The point nearest to the prior's mean that meets the linear rows."""
        size, matrix, normal = self.forms.size, self.forms.matrix, Normal.of(self.prior)
        start = np.zeros(size - 1) if normal is None else normal.mean
        is_square = np.outer(*[np.arange(size) > 0] * 2).ravel()
        linear = matrix[(abs(matrix) @ is_square == 0) & (self.lower == self.upper)]
        linear = linear[:, :size].toarray()
        slopes = 2 * linear[:, 1:]
        step = np.linalg.lstsq(slopes, -linear[:, 0] - slopes @ start)[0]
        return self.origin + self.scale * (start + step)

    def solve(self, start: np.ndarray | None = None) -> Ending:
        start = np.zeros(len(self.sd)) if start is None else start
        if self.normal(start) is not None:
            return self._descend(start)
        # A bound on the mean square gives a finite start, and falls slack if it is not needed.
        size = self.forms.size
        square = np.diag(np.arange(size) > 0).astype(float)
        rows = scipy.sparse.vstack([self.forms.matrix, square.reshape(1, -1)], "csr")
        first = -0.5 - 2 * max(np.linalg.eigvalsh(self.prior[1:, 1:])[-1], 0.0)
        endings = []
        for spread in _SPREADS:
            bounds = np.append(self.lower, -np.inf), np.append(self.upper, spread * size)
            wider = replace(
                self,
                forms=Forms(rows, size),
                lower=bounds[0],
                upper=bounds[1],
                sd=np.append(self.sd, 0.0),
            )
            found = wider._descend(np.append(0 * start, first))
            ending = Ending(found.theta[:-1], found.normal, found.dependent, found.theta[-1] != 0)
            if not ending.is_confined:
                return ending
            endings.append(ending)
        return endings[0]

    def _descend(self, start: np.ndarray) -> Ending:
        def log_partition(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray] | None:
            if (normal := self.normal(theta)) is None:
                return None
            return normal.log_mass, self.forms.means(normal), self.forms.covariances(normal)

        result = minimise(log_partition, self.lower, self.upper, self.sd, start, _PERSISTENCE)
        return Ending(result.theta, self.normal(result.theta), result.dependent)


def _guessed_scale(forms: Forms, prior: np.ndarray) -> np.ndarray:
    """For each variable, the least spread at which it alone would use up a row's target."""
    squares = abs(forms.matrix[:, :: forms.size + 1].toarray())
    squares = np.vstack([squares, np.append(0.5, abs(prior.diagonal()[1:]))])
    variances = np.where(squares[:, :1] > 0, squares[:, :1] / squares[:, 1:], np.inf).min(axis=0)
    scale = np.append(0.0, np.sqrt(variances))
    # One whose square no row holds must still be wide enough for its products with the others.
    entries = forms.matrix.tocoo()
    own, other = np.divmod(entries.col, forms.size)
    needed = squares[entries.row, 0] / abs(2 * entries.data * scale[other])
    least = np.ones(forms.size)
    np.maximum.at(least, own, np.where(needed < np.inf, needed, 0.0))
    return np.where(scale < np.inf, scale, least)[1:]
