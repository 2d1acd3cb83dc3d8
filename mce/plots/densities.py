"""Distributions on a space with continuous or integer variables, evaluated on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.expression.nodes import Expression
from mce.language.expression.variables import Continuous, Discrete
from mce.plots.views import MOST_CURVES, Scale, View, Window, widened
from mce.program.arrays import Array
from mce.quadrature.domain import Domain
from mce.quadrature.rule import density_for
from mce.results.solution import Solution
from mce.spaces import Sample
from mce.spaces.functions import with_params
from mce.spaces.priors import values_on

_MOST_BARS = 16
# Unequal counts keep grid points off a diagonal border, where rounding would pick the side.
_CURVE_POINTS, _MAP_POINTS = (1200, 1200), (150, 151)
_MISSED = "The window misses the space. Choose another with window=."


class Densities:
    """A solution, its prior if that is proper, and the other layers. A claim is not normalised."""

    def __init__(self, solution: Any, others: Sequence[Any]) -> None:
        self.solution, self.layers, self.space = solution, [solution, *others], solution.space
        self._prior, self._claims = solution._prior_measure(), dict[int, Any]()
        for other in others:
            if isinstance(other, Solution) and not (
                other.space.is_continuous and other.space.names == self.space.names
            ):
                raise InputError(f"{other.space!r} is not the solution's {self.space!r}.")

    def view(self, features: Sequence[Expression], windows: Sequence[Window | None]) -> View:
        names = [feature.detail for feature in features if feature.op == "variable"]
        is_marginal = len(names) < len(self.space.names)
        is_mixed = not all(isinstance(variable, Continuous) for variable in self.space)
        if len(set(names)) < len(features) or (is_mixed and is_marginal and len(names) > 1):
            raise InputError(f"Draw it along one of its variables: {', '.join(self.space.names)}.")
        variables = [self.space[name] for name in names]
        few = [isinstance(v, Discrete) and len(v.values) <= MOST_CURVES for v in variables]
        counts = _CURVE_POINTS if len(names) == 1 or any(few) else _MAP_POINTS
        scales, values = zip(*map(self._scale, variables, windows, counts))
        grid = dict(zip(names, np.meshgrid(*values, indexing="ij")))
        table = self._marginal if is_marginal else self._joint
        unit = "density" if any(isinstance(v, Continuous) for v in variables) else "probability"
        layers = [table(layer, grid) for layer in self.layers]
        return View(list(scales), unit, layers, self._prior and table(self._prior, grid))

    def _scale(self, variable: Any, window: Window | None, count: int) -> tuple[Scale, Array]:
        """A scale, and the variable's values at its positions."""
        name = variable.name
        if isinstance(variable, Discrete) and variable.values.dtype.kind not in "iuf":
            return Scale.of_categories(name, list(map(str, variable.values))), variable.values
        lo, hi = window or self._window(name)
        if isinstance(variable, Continuous):
            # The middles of cells miss the poles that a density may have at its ends.
            scale = Scale.between(name, "points", np.linspace(lo, hi, count + 1))
            return scale, scale.positions
        if isinstance(variable, Discrete):
            values = np.sort(variable.values[(lo <= variable.values) & (variable.values <= hi)])
        else:
            lo, hi = np.ceil(max(lo, variable.lo)), np.floor(min(hi, variable.hi))
            # An odd step meets both parities.
            values = np.arange(lo, hi + 1, max((hi - lo) // count // 2 * 2 + 1, 1))
        if not len(values):
            raise InputError(_MISSED)
        make = Scale.of_numerals if len(values) <= _MOST_BARS else Scale.of_points
        return make(name, values), values

    def _window(self, name: str) -> Window:
        axis = self.space.names.index(name)
        window = self.solution.window()[axis]
        for other in self.layers[1:]:
            if isinstance(other, Solution):
                window = widened(window, other.window()[axis])
        if self._prior is None or not self.solution.has_prior:
            return window
        return widened(window, self._prior.marginal(name).ppf([0.005, 0.995]))

    def _joint(self, layer: Any, grid: dict[str, Array]) -> Array:
        inside = self._inside(grid)
        values = np.full(inside.shape, np.nan)
        points = {name: grid[name][inside] for name in self.space.names}
        if self._is_claim(layer):
            values[inside] = values_on(Sample(points), layer, self.solution.params, "claim")
        else:
            values[inside] = layer.pdf(*points.values())
        return np.where(np.isinf(values), np.nan, values)

    def _inside(self, grid: dict[str, Array]) -> Array:
        inside = np.ones(next(iter(grid.values())).shape, bool)
        for variable in (each for each in self.space if isinstance(each, Continuous)):
            inside &= (variable.lo <= grid[variable.name]) & (grid[variable.name] <= variable.hi)
        if self.space.where is not None and inside.any():
            points = Sample({name: values[inside] for name, values in grid.items()})
            inside[inside] = values_on(points, self.space.where, self.solution.params, "region") > 0
        if not inside.any():
            raise InputError(_MISSED)
        return inside

    def _marginal(self, layer: Any, grid: dict[str, Array]) -> Array:
        """The density of one variable or two, the others being integrated out."""
        density: Any = layer._measure() if isinstance(layer, Solution) else layer
        mass = 1.0
        if self._is_claim(layer):
            density = self._integrated(layer)
            with np.errstate(all="ignore"):
                mass = density.mass
            if not 0 < mass < np.inf:
                raise InputError(f"The claim integrates to {mass:g}, so it has no marginals.")
        if len(grid) == 1:
            [(name, values)] = grid.items()
            return mass * density.marginal(name).pdf(values)
        values = mass * density.pair_pdf(list(grid), *grid.values())
        return np.where(np.isfinite(values) & (values > 0), values, np.nan)

    def _integrated(self, claim: Any) -> Any:
        if id(claim) not in self._claims:
            params = self.solution.params
            source = with_params(claim, params) if callable(claim) else claim
            domain = Domain.of(self.space, params)
            self._claims[id(claim)] = density_for(source, domain, params, "claim")
        return self._claims[id(claim)]

    def _is_claim(self, layer: Any) -> bool:
        return layer is not self._prior and not isinstance(layer, Solution)
