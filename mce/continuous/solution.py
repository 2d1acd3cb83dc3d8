"""The solution of a problem on a continuous space."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params
from mce.continuous.driver import Start
from mce.continuous.translation import prior_measure
from mce.errors import InputError
from mce.language.expression.nodes import Variable
from mce.quadrature.density import Density
from mce.results.fit import Fit
from mce.results.layout import number
from mce.results.solution import Solution, draw_count


class ContinuousSolution(Solution):
    """A certified density. Functions of coordinates take numbers, or arrays that broadcast."""

    _DERIVED = (*Solution._DERIVED, "_prior")

    def __init__(
        self,
        model: Model,
        params: Params,
        fit: Fit,
        density: Density,
        start: Start,
        objective: float,
    ) -> None:
        """`objective` is the divergence from q as it stands in the formula."""
        super().__init__(model, params, fit)
        self._density, self._start, self._minimised = density, start, objective

    def _measure(self) -> Density:
        return self._density

    def _prior_measure(self) -> Density | None:
        return self._prior

    @cached_property
    def _prior(self) -> Density | None:
        return prior_measure(self._model, self.params)

    def _prior_for(self, model: Model, params: Params) -> Density | None:
        """The prior as it was integrated here, if it is that of a model at other parameters too."""
        own, prior = self._model, vars(self).get("_prior")
        is_alike = own is not None and own.prior is model.prior and own.space is model.space
        if prior is None or not is_alike:
            return None
        names = replace(model, constraints=[]).parameters()
        if any(self.params.get(name) != params.get(name) for name in names):
            return None
        prior = copy(prior)
        prior.params = params
        return prior

    @cached_property
    def entropy(self) -> float:
        """The differential entropy, in nats."""
        plain = self._divergence.rescales and not self.has_prior
        return -self._minimised if plain else self._density.entropy()

    @property
    def _objective(self) -> float:
        """What was minimised: the divergence, or minus the entropy if there is no prior."""
        return self._minimised

    @property
    def p(self) -> Any:
        raise _NoMassesError("A continuous solution has no array of masses. Use .pdf(...).")

    def logpdf(self, *coordinates: Any) -> Any:
        """The logarithm of the density, also where that underflows; -inf outside the region."""
        return self._density.logpdf(*coordinates)

    def pdf(self, *coordinates: Any) -> Any:
        """The density; 0 outside the region."""
        return self._density.pdf(*coordinates)

    def marginal(self, variable: Variable | str) -> Any:
        """One variable's distribution, with `pdf`, `cdf`, `sf`, `ppf` and `isf`."""
        return self._density.marginal(variable.name if isinstance(variable, Variable) else variable)

    def cdf(self, x: Any) -> Any:
        """P(X ≤ x), in one dimension."""
        return self._only("cdf").cdf(x)

    def ppf(self, level: Any) -> Any:
        """The least value at which the cdf reaches the level, in one dimension."""
        return self._only("ppf").ppf(level)

    def _only(self, method: str) -> Any:
        first, *others = self.space.names
        if others:
            raise InputError(
                f"{method} is for one variable. Take a marginal first, as in "
                f"solution.marginal({first!r}).cdf(...)."
            )
        return self.marginal(first)

    def sample(self, n: int, rng: Any = None) -> np.ndarray:
        """Independent draws: values of the one variable, or rows with a value for each."""
        draws = self._density.draw(draw_count(n), np.random.default_rng(rng))
        return draws[0] if len(draws) == 1 else draws.T

    def to_scipy(self) -> Any:
        """A SciPy random variable, with `pdf`, `cdf`, `icdf`, `mean` and so on."""
        from scipy.stats import make_distribution

        if self._density.domain.integers:
            from mce.continuous.scipy_integers import frozen

            return frozen(self, self._only("to_scipy"))
        return make_distribution(_ForScipy(self, self._only("to_scipy")))()

    def window(self) -> list[tuple[float, float]]:
        """Per variable, a range for plots: nearly all the mass, short of heavy tails."""
        return self._density.window()

    def _summary_text(self) -> str:
        if self._prior is None and not self.has_prior:  # there is nothing to diverge from
            return f"entropy {number(self.entropy)}"
        return super()._summary_text()

    def _prior_text(self) -> str:
        if pinned := self._density.domain.marginals:
            factors = [f"{letter}({Variable(name)})" for letter, (name, _) in zip("ab", pinned)]
            return " * ".join(["q"] * self.has_prior + factors)
        if self.has_prior or self._divergence.rescales:
            return super()._prior_text()
        return "1" if self._prior is None else f"{np.exp(-self._prior.log_mass):.13g}"

    def _objective_text(self) -> str:
        text = super()._objective_text()
        return text.replace("q uniform", "q = 1") if self._prior is None else text


class _NoMassesError(InputError, AttributeError):
    """So that hasattr(solution, "p") is false."""


class _ForScipy:
    """What `make_distribution` reads. Its own integration misses far peaks, so all is supplied."""

    __make_distribution_version__ = "1.16.0"
    parameters = ()

    def __init__(self, solution: ContinuousSolution, marginal: Any) -> None:
        self._solution, self._x = solution, Variable(marginal.name)
        self.support = {"endpoints": marginal.support, "inclusive": (True, True)}
        self.pdf, self.logpdf = solution.pdf, solution.logpdf
        self.cdf, self.ccdf = marginal.cdf, marginal.sf
        self.icdf, self.iccdf = marginal.ppf, marginal.isf

    def entropy(self) -> np.float64:
        return np.float64(self._solution.entropy)

    def moment(self, order: int, kind: str = "raw") -> np.float64:
        expect, x = self._solution._measure().expect, self._x
        if kind != "raw":
            if not np.isfinite(mean := expect(x)):
                return np.float64(np.nan)
            x = x - mean
        moment = np.float64(expect(x ** float(order)))
        with np.errstate(all="ignore"):
            return (
                moment / np.float64(expect(x**2)) ** (order / 2)
                if kind == "standardized"
                else moment
            )
