"""A density that is meant to have stated marginals, with the measure of how well it does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.errors import SolverError
from mce.language.expression.literals import as_floats
from mce.language.expression.nodes import Constant, Expression, Variable
from mce.language.expression.structure import walk
from mce.language.expression.trees import substitute
from mce.language.usage_errors import brief
from mce.quadrature.algebra import factors, product, terms
from mce.quadrature.density import Density, log_density
from mce.quadrature.domain import Domain
from mce.quadrature.marginals.axis import Axis, Curve
from mce.quadrature.marginals.free_marginal import FreeMarginal
from mce.quadrature.marginals.grid import PinnedGrid
from mce.quadrature.mesh.placement import plain_frame
from mce.quadrature.mesh.region import Frame
from mce.quadrature.moments import Moments
from mce.quadrature.multivariate.joint import JointDensity
from mce.quadrature.preparing import prepare
from mce.quadrature.singularities import critical, may_have_peak
from mce.quadrature.verifier.density import MeshDensity

# No node of this order is one of the solving rule's, or of the factors' series.
_CHECKING_ORDER = 21
# The tails past the panels need few digits: some panels of low order, out to 1e56 times as far.
_TAIL_ORDER, _TAIL_STRIDES = 8, np.exp([0.05, 0.25, 1.0, 4.0, 16.0, 36.0, 72.0])
# A query may rest this much on those tails, where only the marginals are right.
_OUTSIDE = 1e-8
# A mean that is smaller than this may come back as 0.
_NEGLIGIBLE = 1e-290
# The error that the density's logarithm may have at a point.
_POINTWISE = 1e-6
_TOLERANCE = 1e-11


class PinnedDensity(JointDensity):
    """Means come from the rule for any two variables, which knows nothing of the marginals.

    The formula is the stated marginals times a dependence. Past the last panels, where no mass
    that could be measured lies, the dependence stays as it is at their edge. A question about
    those tails goes to a density whose panels reach further, which `deepen` finds from the kernel.
    """

    def __init__(
        self,
        domain: Domain,
        formula: Expression,
        grid: PinnedGrid,
        deepen: Callable[[Domain, PinnedGrid, Expression], PinnedDensity | None],
    ) -> None:
        self._grid, self._formula, self._stated = grid, formula, dict(domain.marginals)
        self._deepen = deepen
        spans = {axis.name: axis.span for axis in grid.axes}
        edges = {name: _clipped(name, *span) for name, span in spans.items()}
        (x, y), origin = edges, grid.origin
        if origin.names and edges[x].op != "variable":
            edges[y] = edges[y] - (origin - substitute(origin, {x: edges[x]}))
        stated, dependence = formula.args
        super().__init__(domain, stated * prepare(substitute(dependence, edges)))
        ends = [tuple(np.clip(e, *spans[n]).tolist()) for n, e in zip(domain.names, domain.ends)]
        self._whole = self._on_a_mesh(domain.ends, self.expression)
        self._within = self._on_a_mesh(tuple(ends), formula)

    def _on_a_mesh(self, ends: Any, expression: Expression) -> MeshDensity:
        """A cut along the curve that the free variable follows changes no integral."""
        origin, y = self._grid.origin, Variable(self._grid.axes[1].name)
        marks = (abs(prepare(y - origin)),) if origin.names else ()
        domain = replace(self.domain, ends=ends, marginals=(), marks=marks)
        frame = plain_frame(domain)
        centres, scales = list(frame.centre), list(frame.scale)
        for axis, centre, scale in zip(self._grid.axes, *self._grid.frame[:2]):
            at = domain.names.index(axis.name)
            if axis.marginal is not None:  # the search starts where the marginal says
                centres[at], scales[at] = centre, scale
            elif marks:
                centres[at] = np.nan
        frame = Frame(tuple(centres), tuple(scales))
        return MeshDensity(domain, expression, _TOLERANCE, frame=frame)

    @cached_property
    def deeper(self) -> PinnedDensity | None:
        kernel = product([part for part in factors(self._formula.args[1]) if not _curves(part)])
        with np.errstate(all="ignore"):
            return self._deepen(self.domain, self._grid, kernel)

    @property
    def log_mass(self) -> float:
        return self._within.log_mass

    @property
    def error(self) -> float:
        return self._within.error

    @property
    def sampled_points(self) -> int:
        return self._within.sampled_points

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        """What lies in the tails counts as error."""
        found = self._within.moments(features, precise)
        mass, *sizes = self._in_tails([Constant(1.0), *features])
        return found._replace(
            error=found.error + np.max(sizes / (found.sizes + 1e-300), initial=mass)
        )

    def _in_tails(self, features: Sequence[Expression]) -> np.ndarray:
        """Roughly, the integrals of their absolute values past the panels."""
        if self._within.domain.ends == self.domain.ends:
            return np.zeros(len(features))
        axes = list(self._grid.axes)
        for stride in _TAIL_STRIDES:
            axes = [axis.refined(axis.at_pole, stride) if axis.marginal else axis for axis in axes]
        grid = self._grid.on(axes).of_order(_TAIL_ORDER, _TAIL_ORDER)
        points, logs = grid.points(), grid.log_masses(self.expression)
        rows, columns = (points.columns[axis.name] for axis in axes)
        (left, right), (bottom, top) = (axis.span for axis in self._grid.axes)
        is_far, masses = (rows < left) | (rows > right), np.exp(logs)
        kept = is_far | (columns < bottom) | (columns > top)
        # A feature may outgrow a mass that underflows, but there its own overflow shows nothing.
        products = (points.logs(feature)[0] + logs for feature in features)
        sizes = np.array(
            [np.exp(p).sum(where=kept & ((p < np.inf) | (masses > 0))) for p in products]
        )
        # The columns are the solver's, so they count only if they find the mass that is stated.
        stated = np.exp(grid.axes[0].log_masses[is_far.ravel()])
        is_lost = masses.sum(where=is_far) < stated.sum(where=stated > _OUTSIDE * axes[0].faint) / 4
        if is_lost or any(map(may_have_peak, features)):  # a peak could lie between the nodes
            return np.maximum(sizes, self._in_tails_by_mesh(features))
        return sizes

    def _in_tails_by_mesh(self, features: Sequence[Expression]) -> np.ndarray:
        x, y = (Variable(name) for name in self.domain.names)
        (left, right), (bottom, top) = self._within.domain.ends
        outside = prepare((x < left) | (x > right) | (y < bottom) | (y > top))
        return self._whole.moments([outside * feature for feature in features]).sizes

    @cached_property
    def _misses(self) -> list[tuple[Axis, np.ndarray, np.ndarray]]:
        """Each pinned axis with other nodes, their stated masses, and how those are missed."""
        grid, found = self._grid.of_order(_CHECKING_ORDER, _CHECKING_ORDER), []
        masses = np.exp(grid.log_masses(self._formula))
        for at, axis in enumerate(grid.axes[: len(self._stated)]):
            stated = np.exp(axis.log_masses + axis.log_total)
            found.append((axis, stated, masses.sum(axis=1 - at) - stated))
        return found

    @property
    def marginal_misses(self) -> tuple[float, float]:
        """The greatest ∫|marginal − stated|, and what the misses add to the duality gap."""
        residual = gap = 0.0
        for (axis, stated, misses), curve in zip(self._misses, _curves(self._formula)):
            residual = max(residual, abs(misses).sum() + abs(np.expm1(axis.log_total)))
            logs = curve(axis.values) + axis.log_density
            gap += abs(misses @ (logs - logs @ stated))
        return float(residual), float(gap)

    @cached_property
    def left_out(self) -> float:
        """Roughly, the probability of the tails past the panels."""
        with np.errstate(all="ignore"):
            return float(self._in_tails([Constant(1.0)])[0])

    def logpdf(self, *coordinates: Any) -> Any:
        logs, is_known = self._at_points(coordinates)
        if not is_known.all():
            point = [np.broadcast_to(x, logs.shape)[~is_known][0] for x in coordinates]
            where = ", ".join(f"{name} = {x:.6g}" for name, x in zip(self.domain.names, point))
            raise _too_far(f"The logarithm of the density at {where}")
        return logs[()]

    def pdf(self, *coordinates: Any) -> Any:
        """Where its logarithm cannot be found it is negligible, and that of the deepest rule."""
        with np.errstate(over="ignore"):
            return np.exp(self._at_points(coordinates)[0])[()]

    def _at_points(self, coordinates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms, and which are known: those that are sure, or the same when deeper."""
        logs = np.array(super().logpdf(*coordinates))
        columns = [np.broadcast_to(as_floats(x), logs.shape) for x in coordinates]
        with np.errstate(all="ignore"):
            if not (is_known := np.array(self._is_sure(columns))).all():
                # The factors have no zeros, so those of the formula hold anywhere.
                plain = log_density(self.domain, self._formula, columns)
                logs = np.where(np.isfinite(plain), logs, plain)
                is_known |= ~np.isfinite(plain)
            if not is_known.all() and self.deeper is not None:
                doubted = ~is_known
                deeper, is_sure = self.deeper._at_points([x[doubted] for x in columns])
                is_known[doubted] = is_sure | (abs(deeper - logs[doubted]) < _POINTWISE)
                logs[doubted] = deeper
        return logs, is_known

    def _is_sure(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """The tails that are left out spoil a factor by about their share of the mass near it."""
        errors: Any = 0.0
        for axis, stated, misses in self._misses:
            x, order = columns[self.domain.names.index(axis.name)], axis.values.argsort()
            errors = errors + np.interp(x, axis.values[order], abs(misses / stated)[order])
            reach = np.minimum(x - axis.span[0], axis.span[1] - x).clip(0, axis.scale)
            near = np.exp(self._stated[axis.name].logpdf(x)) * reach
            share = self.left_out / near if len(self._stated) == 2 else 0.0
            errors = errors + np.where(near > _OUTSIDE * axis.faint, share, np.inf)
        return errors < _POINTWISE

    def mean(self, feature: Expression) -> float:
        if len(feature.names) == 1 and (name := min(feature.names)) in self._stated:
            return self._stated[name].expect(feature)
        parts = terms(feature)
        if len(parts) > 1 and all(len(part.names) < 2 for part in parts):
            return sum(self.mean(part) if part.names else float(part) for part in parts)
        (tails,) = self._in_tails([feature])
        size = self._within.moments([feature]).sizes[0] if self.left_out else np.inf
        if _OUTSIDE * size < self.left_out and critical([feature]):  # an event between the nodes
            (tails,) = self._in_tails_by_mesh([feature])
        if np.isnan(tails):
            self._whole.expect(feature)  # it says so if the feature is undefined
        if tails <= _OUTSIDE * size + _NEGLIGIBLE or not size < np.inf:
            return self._within.expect(feature)
        if self.deeper is None:
            raise _too_far(f"The mean of {brief(feature)}")
        return self.deeper.mean(feature)

    def within(self, event: Expression) -> Density | None:
        given = self._by_ratio(event)
        is_lost = given is None or given.log_mass < np.log(_NEGLIGIBLE / _OUTSIDE**2)
        if is_lost and self._whole.within(event) is not None:
            raise _too_far(f"A mean given {brief(event)}")
        return given

    def _marginal(self, name: str) -> Any:
        if name in self._stated:
            return self._stated[name].marginal(name)
        within, scale = self._within.marginal(name), self._grid.axes[1].scale
        is_cut_short = within.support != self.domain.ends[self.domain.names.index(name)]
        support = (self._whole.marginal(name) if is_cut_short else within).support
        return FreeMarginal(self, within, support, self.left_out / _OUTSIDE, scale)

    def at_nodes(self, feature: Expression) -> tuple[np.ndarray, np.ndarray]:
        return self._within.at_nodes(feature)

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._within.random_points(count, rng)

    def entropy(self) -> float:
        return self._within.entropy()

    def divergence(self, other: Any) -> float:
        return self._whole.divergence(other)

    def distance(self, other: Any) -> float:
        return self._within.distance(other)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "deeper"}


def _curves(formula: Expression) -> list[Curve]:
    return [node.detail for node in walk(formula) if isinstance(node.detail, Curve)]


def _too_far(what: str) -> SolverError:
    return SolverError(
        f"{what} rests on tails that are too far out for the joint density to be known there."
    )


def _clipped(name: str, lo: float, hi: float) -> Expression:
    x = Variable(name)
    inside = Expression("maximum", (x, Constant(lo))) if lo > -np.inf else x
    return Expression("minimum", (inside, Constant(hi))) if hi < np.inf else inside
