"""A density of three coupled variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from mce.asymptotics import T, converges, towards
from mce.errors import InputError, SolverError
from mce.language.expression.nodes import Expression
from mce.language.usage_errors import brief
from mce.proof.pass_rule import THREE_VARIABLES
from mce.quadrature.density import Density
from mce.quadrature.domain import Domain
from mce.quadrature.moments import Moments
from mce.quadrature.multivariate.coupling import restricted
from mce.quadrature.multivariate.cubature import Integral, Sums, integrate, is_negative_somewhere
from mce.quadrature.multivariate.grid import Grid, first_grids
from mce.quadrature.multivariate.joint import JointDensity
from mce.quadrature.multivariate.outer_marginal import outer_marginal
from mce.quadrature.multivariate.patches import Patch, between, extent, patches_of
from mce.quadrature.preparing import is_sampled
from mce.quadrature.rule import density_for, rule_for
from mce.quadrature.sampling import accepted
from mce.quadrature.singularities import nodes_of

# A tenth of what the pass rule allows leaves room for the other errors.
TOLERANCE = THREE_VARIABLES.value / 10
# A query whose estimated error is larger than this is not reported.
_WORST_ERROR = 5e-7
# In steps. It keeps the nodes off those of a solving rule that has come to the same frame.
_OFFSET = 0.21
# Slopes in no simple ratio, so that no integrand is special along their ray.
_RAY = (0.8731, 1.2143, 0.6379)
# Shares of each variable's range. They are short in binary, so that a point stays on its face.
_INSIDE = (27 / 64, 37 / 64, 23 / 64)
# A range this narrow for the size of a point is the rounding error of none.
_THIN = 1e-12
# The grids resolve the density, so inside a cell it tops the highest corner by less than this.
_HEADROOM = 1.5
_SLICES = 100


def integrated(domain: Domain, expression: Expression) -> Density:
    """The density of up to three continuous variables, on the rule for that many."""
    if len(domain.names) == 3:
        return TensorDensity(domain, expression)
    return rule_for(domain, prior=expression).independent(expression)


class TensorDensity(JointDensity):
    """Integrated on a grid for each patch, which it places by itself."""

    def __init__(self, domain: Domain, expression: Expression) -> None:
        super().__init__(domain, expression)
        self._known: Integral | None = None

    def _first_grids(self, expression: Expression, features: Sequence[Expression]) -> list[Grid]:
        known = {grid.key: grid for grid in self._known.grids} if self._known else {}
        patches = patches_of(self.domain, features, expression)
        grids = first_grids(self.domain.names, patches, self.expression)
        return [replace(known.get(grid.key, grid), offset=_OFFSET) for grid in grids]

    @property
    def integral(self) -> Integral:
        if self._known is None:
            self.moments([])
        assert self._known is not None
        return self._known

    @cached_property
    def _is_improper(self) -> bool:
        return diverges(self.domain, self.expression)

    @property
    def log_mass(self) -> float:
        if self._known is None and self._is_improper:
            return np.inf
        with np.errstate(divide="ignore"):
            return float(self.integral.log_unit + np.log(abs(self.integral.totals[0])))

    @property
    def mass(self) -> float:
        size = super().mass
        return size if size == np.inf else float(np.copysign(size, self.integral.totals[0]))

    @property
    def error(self) -> float:
        return 0.0 if self.log_mass == np.inf else self.integral.error

    @property
    def sampled_points(self) -> int:
        if not any(map(is_sampled, nodes_of([self.expression]))):
            return 0
        return sum(grid.size for grid in self.integral.grids)

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        with np.errstate(all="ignore"):
            grids = self._first_grids(self.expression, features)
            found = self._known = integrate(grids, self.expression, features, TOLERANCE)
            negative = is_negative_somewhere(found.grids, self.expression)
            means, sizes = (
                np.resize(sums, len(features) + 1)[1:] / found.totals[0]
                for sums in (found.totals, found.sizes)
            )
        return Moments(self.mass, means, sizes, found.error, negative)

    def mean(self, feature: Expression) -> float:
        log_mass, weighted = self.log_mass, feature * self.expression
        found = integrate(self._first_grids(weighted, []), weighted, [], TOLERANCE)
        if found.undefined_at is not None:
            raise InputError(f"{brief(feature)} is undefined at {found.undefined_at}.")
        if max(found.error, self.error) <= _WORST_ERROR:
            return float(found.totals[0] * np.exp(found.log_unit - log_mass))
        if diverges(self.domain, weighted):
            below = is_negative_somewhere(found.grids, weighted)
            above = is_negative_somewhere(found.grids, -weighted)
            if below != above:
                return np.inf if above else -np.inf
        raise SolverError(
            f"The mean of {brief(feature)} could not be integrated accurately over the three "
            "coupled variables. It may diverge, or vary too quickly."
        )

    def _marginal(self, name: str) -> Any:
        order = [name, *[other for other in self.domain.names if other != name]]
        turned = TensorDensity(restricted(self.domain, order), self.expression)
        if not max(turned.error, abs(turned.log_mass - self.log_mass)) <= _WORST_ERROR:
            raise SolverError(f"The marginal of {name} could not be integrated accurately.")
        shape = outer_marginal(turned.integral.grids, self.expression, turned.log_mass)
        return density_for(shape, Domain((name,), turned.domain.ends[:1])).marginal(name)

    def pair_pdf(self, names: Sequence[str], first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The density of two of the variables, by a midpoint rule that is good enough to plot."""
        (third,) = [name for name in self.domain.names if name not in names]
        quantiles = self.marginal(third).ppf(np.linspace(1e-5, 1 - 1e-5, _SLICES))
        edges = np.union1d(quantiles, np.linspace(quantiles[0], quantiles[-1], _SLICES))
        total = np.zeros(first.shape)
        for middle, width in zip((edges[1:] + edges[:-1]) / 2, np.diff(edges)):
            point = {names[0]: first, names[1]: second, third: middle}
            total += width * np.exp(self.logpdf(*[point[name] for name in self.domain.names]))
        return total

    def _masses(self, grids: list[Grid]) -> list[np.ndarray]:
        """The probabilities of each grid's nodes."""
        parts = Sums.of(grids, self.expression, []).log_masses
        return [np.where(logs < np.inf, np.exp(logs - self.log_mass), 0.0) for logs in parts]

    def at_nodes(
        self, feature: Expression, grids: list[Grid] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        grids = grids or self.integral.grids
        values = [grid.table(lambda points, _: [points.number(feature)]) for grid in grids]
        masses = np.concatenate(self._masses(grids), axis=None)
        return np.concatenate(values, axis=None)[masses > 0], masses[masses > 0]

    def excess(self, log_ratio: Expression) -> float:
        """Whatever mass of the other density these nodes miss counts too."""
        grids = self.integral.grids
        if len(cut := self._first_grids(self.expression, [log_ratio])) > len(grids):
            grids = integrate(cut, self.expression, [], TOLERANCE).grids
        values, masses = self.at_nodes(log_ratio, grids)
        gains = np.nan_to_num(masses * np.expm1(values), posinf=0.0)
        return float(abs(gains).sum() + abs(gains.sum())) / 2

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """By rejection under a ceiling over each cell between eight nodes."""
        ceilings = self._masses(grids := self.integral.grids)
        for axis in range(3):
            ceilings = [np.maximum(np.delete(c, 0, axis), np.delete(c, -1, axis)) for c in ceilings]
        starts = np.cumsum([0, *[ceiling.size for ceiling in ceilings]])

        def propose(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = np.empty((4, len(cells)))
            for grid, ceiling, start in zip(grids, ceilings, starts):
                own = (start <= cells) & (cells < start + ceiling.size)
                corners = np.unravel_index(cells[own] - start, ceiling.shape)
                steps = grid.step[:, None] * rng.random((3, own.sum()))
                points, log_weights = grid.at([t[at] for t, at in zip(grid.axes, corners)] + steps)
                heights = np.exp(points.logs(self.expression)[0] + log_weights - self.log_mass)
                found[:, own] = *points.columns.values(), heights
            return found[:3], found[3]

        return accepted(_HEADROOM * np.concatenate(ceilings, axis=None), propose, count, rng)

    @cached_property
    def _survey(self) -> Sums:
        """The nodes on which the expression's values are looked over."""
        improper = self.log_mass == np.inf
        grids = self._first_grids(self.expression, []) if improper else self.integral.grids
        return Sums.of([replace(grid, offset=0.25) for grid in grids], self.expression, [])

    def undefined_at(self) -> str | None:
        with np.errstate(all="ignore"):
            return self._survey.undefined_at()

    def negative_at(self, negligible: float) -> str | None:
        with np.errstate(all="ignore"):
            return self._survey.negative_at(negligible)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_survey"}


def diverges(domain: Domain, expression: Expression) -> bool:
    """Whether the integral is shown to be infinite, along a face or far out."""
    patches = patches_of(domain, [], expression)
    paths = [*_rays(domain), *[path for patch in patches for path in _to_faces(domain, patch)]]
    expression = expression if domain.region is None else domain.region * expression
    return any(converges(expression, path, jacobian=width) is False for path, width in paths)


def _rays(domain: Domain) -> Iterator[tuple[dict[str, Any], Expression]]:
    """Ways to infinity, with the size of the open set of them that each stands for."""
    inside, rays = {}, []
    for name, slope, (lo, hi) in zip(domain.names, _RAY, domain.ends):
        start = lo if lo > -np.inf else hi if hi < np.inf else 0.0
        stride = (hi - lo) / 4 if hi - lo < np.inf else -1.0 if hi < np.inf else 1.0
        inside[name] = start + stride * slope
        outwards = [start + sign * slope * T for sign, end in ((-1, lo), (1, hi)) if np.isinf(end)]
        rays.append([inside[name], *outwards])
    for ray in product(*rays):
        if moving := sum(isinstance(x, Expression) for x in ray):
            yield dict(zip(domain.names, ray)), T ** (moving - 1.0)


def _to_faces(domain: Domain, patch: Patch) -> Iterator[tuple[dict[str, Any], Expression]]:
    """Ways to each face of a patch, from a point inside it."""
    for axis, (lower, upper) in enumerate(patch):
        for end, side in ((lower, 1.0), (upper, -1.0)):
            if end is None:
                continue
            point = np.r_[1.0, np.zeros(len(patch))]
            for at, (limits, share) in enumerate(zip(patch, _INSIDE)):
                lo, hi = extent(limits, point)
                point[at + 1] = end @ point if at == axis else between(lo, hi, share)
            path = dict(zip(domain.names, point[1:].tolist()))
            later = [extent(limits, point) for limits in patch[axis + 1 :]]
            # Where the patch narrows to an edge, no open set of points leads to it.
            if all(hi - lo > _THIN * abs(point).sum() for lo, hi in later):
                yield {**path, **towards(domain.names[axis], point[axis + 1], side)}, T**-2.0
