"""What the densities of this package share: every query that follows from means and draws."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mce.errors import InputError, SolverError
from mce.language.evaluation.values import unknown_variable
from mce.language.expression.nodes import Event, Expression
from mce.language.expression.vectors import components
from mce.language.usage_errors import brief
from mce.quadrature.algebra import factors, logarithm, product
from mce.quadrature.density import log_density
from mce.quadrature.multivariate.coupling import MOST_COUPLED, groups_of
from mce.quadrature.points import Points, Split
from mce.quadrature.rule import Domain

# Draws that bracket a quantile, or that estimate a distance between known bounds.
_DRAWS = 4000
_SLICES = 100


class JointDensity(ABC):
    """A `Density`, whose methods are described there."""

    total = None
    params: Mapping[str, Any] | None = None

    def __init__(self, domain: Domain, expression: Expression) -> None:
        self.domain, self.expression = domain, expression

    @property
    @abstractmethod
    def log_mass(self) -> float: ...

    @abstractmethod
    def mean(self, feature: Expression) -> float:
        """The mean of a prepared scalar that is not constant."""

    @abstractmethod
    def _marginal(self, name: str) -> Any: ...

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    @property
    def mass(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_mass))

    def expect(self, expression: Expression, extra: Mapping[str, Any] | None = None, /) -> Any:
        return self.domain.means(self.mean, expression, {**(self.params or {}), **(extra or {})})

    def spread(self, expression: Expression) -> np.ndarray:
        """The mean absolute value of each component, as roughly as a residual needs it."""
        with np.errstate(all="ignore"):
            parts = [self.domain.prepare(part, self.params) for part in components(expression)]
            return self.moments(parts).sizes.reshape(expression.width or ())  # type: ignore[attr-defined]

    def pair_pdf(self, names: Sequence[str], first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The density of two of three variables, by a midpoint rule that is good enough to plot."""
        (third,) = [name for name in self.domain.names if name not in names]
        quantiles = self.marginal(third).ppf(np.linspace(1e-5, 1 - 1e-5, _SLICES))
        edges = np.union1d(quantiles, np.linspace(quantiles[0], quantiles[-1], _SLICES))
        total = np.zeros(first.shape)
        for middle, width in zip((edges[1:] + edges[:-1]) / 2, np.diff(edges)):
            point = {names[0]: first, names[1]: second, third: middle}
            total += width * np.exp(self.logpdf(*[point[name] for name in self.domain.names]))
        return total

    def given(self, event: Expression, /) -> Any:
        from mce.quadrature.multivariate.choice import joint_density

        with np.errstate(all="ignore"):
            event = self.domain.prepare(event, self.params)
            links = [factor.names for factor in factors(event * self.expression)]
            touched = [g for g in groups_of(self.domain, links) if not event.names.isdisjoint(g)]
            if max(map(len, touched), default=0) > MOST_COUPLED:
                return self._given_by_ratio(event)
            density = joint_density(self.domain, event * self.expression)
            density.params = self.params
            return density if density.log_mass > -1e299 else None

    def _given_by_ratio(self, event: Expression) -> JointDensity | None:
        probability = self.expect(event)
        return _Conditional(self, event, probability) if probability > 0 else None

    def quantile(self, expression: Expression, level: float, /) -> float:
        if expression.op == "variable":
            return float(self.marginal(expression.detail).ppf(level))
        if not 0 < level < 1:
            raise SolverError(f"The least and greatest value of {brief(expression)} are not known.")
        from scipy.optimize import brentq

        def excess(value: float) -> float:
            if level > 0.5:
                return 1 - level - self.expect(expression > value)
            return self.expect(expression <= value) - level

        with np.errstate(all="ignore"):
            points = self._points(self.draw(_DRAWS, np.random.default_rng(0)))
            values = np.broadcast_to(
                points.number(self.domain.prepare(expression, self.params)), _DRAWS
            )
        lo, hi = np.nanquantile(values, np.clip([level - 0.04, level + 0.04], 0, 1)).tolist()
        width = hi - lo or abs(hi) or 1.0
        while excess(lo) >= 0:
            lo, width = lo - width, 2 * width
        while excess(hi) < 0:
            hi, width = hi + width, 2 * width
        return brentq(excess, lo, hi, xtol=1e-11 * (hi - lo))

    def table(self, names: tuple[str, ...], /) -> np.ndarray:
        raise InputError(
            "Only a Discrete variable has a table of probabilities. Use solution.marginal(name) "
            "for the distribution of another."
        )

    def marginal(self, name: str) -> Any:
        if name not in self.domain.names:
            raise unknown_variable(name, self.domain.names)
        known = vars(self).setdefault("_marginals", {})
        if name not in known:
            with np.errstate(all="ignore"):
                known[name] = self._marginal(name)
        return known[name].marginal(name)

    def window(self) -> list[tuple[float, float]]:
        for name in self.domain.names:
            self.marginal(name)
        known = [vars(self)["_marginals"][name] for name in self.domain.names]
        return [d.window()[d.domain.names.index(n)] for n, d in zip(self.domain.names, known)]

    def _points(self, columns: Sequence[np.ndarray] | np.ndarray) -> Points:
        return Points({name: Split(x) for name, x in zip(self.domain.names, columns)})

    def logpdf(self, *coordinates: Any) -> Any:
        return log_density(self.domain, self.expression, coordinates) - self.log_mass

    def entropy(self) -> float:
        return self.log_mass - self._mean_log(self.expression)

    def divergence(self, other: Any) -> float:
        events = [part for part in factors(other.expression) if isinstance(part, Event)]
        if any(self.expect(~event) > 0 for event in events):
            return np.inf
        normaliser = other.log_mass if other.log_mass < np.inf else 0.0
        return normaliser - self._mean_log(other.expression) - self.entropy()

    def _mean_log(self, expression: Expression) -> float:
        smooth = product([part for part in factors(expression) if not isinstance(part, Event)])
        return self.expect(logarithm(smooth))

    def _distance_between(self, other: Any, least: float, most: float) -> float:
        """The total variation, estimated from draws and kept within bounds that are certain."""
        if most <= max(1.01 * least, 1e-9):
            return min(most, 1.0)
        draws = self.draw(_DRAWS, np.random.default_rng(0))
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(other.logpdf(*draws) - self.logpdf(*draws), nan=0.0)
        return float(np.clip(-np.expm1(np.minimum(ratios, 0)).mean(), least, min(most, 1.0)))


class _Conditional(JointDensity):
    """A density given an event, whose means are ratios of the whole density's."""

    def __init__(self, whole: JointDensity, event: Expression, probability: float) -> None:
        super().__init__(whole.domain, event * whole.expression)
        self.params, self._whole, self._event = whole.params, whole, event
        self._probability = probability

    @property
    def log_mass(self) -> float:
        return self._whole.log_mass + float(np.log(self._probability))

    def mean(self, feature: Expression) -> float:
        return self._whole.mean(self._event * feature) / self._probability

    def _marginal(self, name: str) -> Any:
        raise InputError(f"No quantile can be found given {brief(self._event)}.")

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        raise InputError(f"No quantile can be found given {brief(self._event)}.")
