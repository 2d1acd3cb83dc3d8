"""An expression divided by its integral, and the queries that follow from its means."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.walker import unknown_variable
from mce.language.expression.nodes import Constant, Event, Expression, Variable, call, join
from mce.language.expression.trees import gates
from mce.quadrature.discrete.encoding import has_labels
from mce.quadrature.domain import Domain
from mce.quadrature.moments import Moments
from mce.quadrature.outcomes import as_outcomes, coded
from mce.quadrature.points import Points, Split
from mce.quadrature.quantiles import quantile_of, weighted_quantiles

# An integral whose estimated error is larger than this is not reported.
WORST_ERROR = 1e-7
# Any logarithm of a mass below this stands for no mass at all.
NO_MASS = -1e299
# The draws that stand in for nodes, where a density has none.
_DRAWS = 4000
# A Discrete variable with up to this many values is plotted whole.
_FEW_VALUES = 50


class Density(ABC):
    """Nothing is integrated until something is asked.

    `expect`, `given` and `quantile` take a user's expressions, with `params` for their parameters.
    The other methods take prepared ones, and their callers silence NumPy's float warnings.
    """

    total = None  # only finite problems have Counts
    params: Mapping[str, Any] | None = None

    def __init__(self, domain: Domain, expression: Expression, tolerance: float = 0.0) -> None:
        self.domain, self.expression, self.tolerance = domain, expression, tolerance
        self._marginals: dict[str, Any] = {}

    @property
    @abstractmethod
    def log_mass(self) -> float:
        """The logarithm of the integral's absolute value; inf if it is shown to diverge."""

    @property
    @abstractmethod
    def mass(self) -> float:
        """The integral with its sign; inf, -inf or nan if it is shown to diverge."""

    @property
    @abstractmethod
    def error(self) -> float:
        """The estimated relative error of the integral."""

    @property
    @abstractmethod
    def sampled_points(self) -> int:
        """At how many points Python functions were scanned; 0 if there are none to scan."""

    @abstractmethod
    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        """The mass and the features' means in one pass. It reports its error, and never raises."""

    @abstractmethod
    def mean(self, feature: Expression) -> float:
        """Infinite or nan if it is shown to diverge; SolverError if it is in doubt."""

    @abstractmethod
    def like(self, expression: Expression) -> Density:
        """The density of another expression on the same domain."""

    @abstractmethod
    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws as plain numbers, a row per variable."""

    @abstractmethod
    def undefined_at(self) -> str | None:
        """A point, in words, around which the expression is nan."""

    @abstractmethod
    def negative_at(self, negligible: float) -> str | None:
        """The point of greatest negative mass, unless all such mass is a `negligible` share."""

    @abstractmethod
    def _marginal(self, name: str) -> Any: ...

    def at_nodes(self, feature: Expression) -> tuple[np.ndarray, np.ndarray]:
        """A feature's values at points that stand for the density, and their probabilities."""
        points = self._points(self.random_points(_DRAWS, np.random.default_rng(0)))
        return np.broadcast_to(points.number(feature), _DRAWS), np.full(_DRAWS, 1 / _DRAWS)

    def mean_log(self, expression: Expression) -> float:
        """The mean of the logarithm of the absolute value, which is not 0 where there is mass."""
        # The 1 keeps the integral's size from being that of rounding errors.
        return self.mean(call("log", abs(_ungated(expression))) + 1.0) - 1

    def has_mass_outside(self, expression: Expression) -> bool:
        """Whether there is mass where the expression is 0."""
        return any(self.mean(~event) > 0 for event in gates(expression))

    def excess(self, log_ratio: Expression) -> float:
        """The mean of max(1 − q/p, 0), from log(q/p). Its kinks allow it only a few digits."""
        values, masses = self.at_nodes(log_ratio)
        return float(masses @ -np.expm1(np.fmin(values, 0.0)))

    def is_accurate(self, error: float) -> bool:
        return error <= max(WORST_ERROR, 100 * self.tolerance)

    def expect(self, expression: Expression, extra: Mapping[str, Any] | None = None, /) -> Any:
        """The `mean` of each component."""
        return self.domain.means(self.mean, expression, {**(self.params or {}), **(extra or {})})

    def given(self, event: Expression, /) -> Density | None:
        """The conditional density, however rare the event; None if it has no mass at all."""
        with np.errstate(all="ignore"):
            return self.within(self._prepared(event))

    def within(self, event: Expression) -> Density | None:
        """`given`, for a prepared event."""
        density = self.like(event * self.expression)
        density.params = self.params
        return None if density.log_mass < NO_MASS and self.is_accurate(density.error) else density

    def quantile(self, expression: Expression, level: float, /) -> float:
        """The least value of the expression at which its cdf reaches the level."""
        with np.errstate(all="ignore"):
            feature = self._prepared(expression)
            if feature.op == "variable":
                return float(self.marginal(feature.detail).ppf(level))
            return self._quantile(feature, level)

    def _quantile(self, feature: Expression, level: float) -> float:
        return quantile_of(self, feature, level)

    def table(self, names: tuple[str, ...], /) -> np.ndarray:
        """The probabilities of listed variables' values, with an axis for each."""
        for name in [name for name in names if name not in self.domain.listed]:
            raise InputError(
                f"{name} has no list of values, so it has no table of probabilities. Use "
                f"solution.marginal({name!r}) for its distribution."
            )
        if len(names) == 1:
            return np.asarray(self.marginal(names[0]))
        events = [[Variable(n) - code == 0 for code in self.marginal(n).codes] for n in names]
        with np.errstate(all="ignore"):
            masses = [self.mean(join("and", cell)) for cell in itertools.product(*events)]
        return np.reshape(masses, list(map(len, events)))

    def marginal(self, name: str) -> Any:
        """One variable's `Distribution`."""
        if name not in self.domain.names:
            raise unknown_variable(name, self.domain.names)
        if name not in self._marginals:
            with np.errstate(all="ignore"):
                self._marginals[name] = self._marginal(name)
        return self._marginals[name]

    def logpdf(self, *coordinates: Any) -> Any:
        """The logarithm of the density; -inf outside the domain."""
        return log_density(self.domain, self.expression, coordinates) - self.log_mass

    def pdf(self, *coordinates: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(*coordinates))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, a row per variable."""
        with np.errstate(all="ignore"):
            return as_outcomes(self.domain, self.random_points(count, rng))

    def window(self) -> list[tuple[float, float]]:
        """Per variable, a range for plots: nearly all the mass, short of heavy tails."""
        return list(map(self._window, self.domain.names, self.domain.ends))

    def _window(self, name: str, ends: tuple[float, float]) -> tuple[float, float]:
        values = dict(self.domain.levels).get(name)
        if values is not None and (has_labels(values) or len(values) <= _FEW_VALUES):
            return ends
        with np.errstate(all="ignore"):
            nodes = self.at_nodes(Variable(name))
        least, low, high, most = weighted_quantiles(*nodes, [5e-4, 0.1, 0.9, 1 - 5e-4])
        reach = 2 * (high - low) + 2 * (name in self.domain.integers)
        left, right = max(least, low - reach), min(most, high + reach)
        margin = (right - left) / 3 or 1e-9 * abs(left) or 1e-9
        lo, hi = ends
        return lo if left - margin < lo else left, hi if right + margin > hi else right

    def entropy(self) -> float:
        with np.errstate(all="ignore"):
            return self.log_mass - self.mean_log(self.expression)

    def divergence(self, other: Density) -> float:
        """KL(self‖other). An improper `other` is taken as it stands."""
        constant = (other.log_mass if other.log_mass < np.inf else 0.0) - self.log_mass
        with np.errstate(all="ignore"):
            if self.has_mass_outside(other.expression):
                return np.inf
            return self.mean_log(self.expression / other.expression) + constant

    def distance(self, other: Density) -> float:
        """The total variation from another density on the same variables."""
        with np.errstate(all="ignore"):
            theirs = other.expression
            for floor in other.domain.floors:
                theirs = self.domain.prepare(floor >= 0) * theirs
            log_ratio = call("log", abs(theirs / self.expression))
            return float(np.clip(self.excess(log_ratio + (self.log_mass - other.log_mass)), 0, 1))

    def _prepared(self, node: Expression) -> Expression:
        self.domain.require_variables(node)
        return self.domain.prepare(node, self.params or {})

    def _points(self, columns: Sequence[np.ndarray] | np.ndarray) -> Points:
        return Points({name: Split(x) for name, x in zip(self.domain.names, columns)})


class Excess:
    """1 + max(1 − q/p, 0), from log(q/p). The 1 gives the integral a size when q is p."""

    smooth = True

    def __call__(self, log_ratio: np.ndarray) -> np.ndarray:
        return 1 - np.expm1(np.minimum(np.nan_to_num(log_ratio, nan=-np.inf), 0.0))


def _ungated(node: Expression) -> Expression:
    """A product without the events among its factors, beside which a logarithm has no bound."""
    if node.op in ("mul", "div"):
        return node.with_args(tuple(map(_ungated, node.args)))
    return Constant(1.0) if isinstance(node, Event) else node


def log_density(domain: Domain, expression: Expression, coordinates: Sequence[Any]) -> Any:
    """The logarithm of an expression at points that a user gives; -inf outside the domain."""
    with np.errstate(all="ignore"):
        columns, inside = coded(domain, coordinates)
        points = Points({name: Split(column) for name, column in zip(domain.names, columns)})
        logs = points.logs(expression)[0]
        logs = np.where(inside & domain.holds(points) & ~np.isnan(logs), logs, -np.inf)
    return np.where(np.isnan(columns).any(axis=0), np.nan, logs)[()]
