"""The product of two axes, laid along the jumps, kinks and ridges of a problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.errors import SolverError
from mce.language.expression.nodes import Constant, Expression, Variable
from mce.language.usage_errors import brief
from mce.quadrature.domain import Domain
from mce.quadrature.marginals.axis import Axis
from mce.quadrature.mesh.first_frame import guess_frame
from mce.quadrature.mesh.placement import marked, plain_frame, transposed
from mce.quadrature.mesh.region import Frame, Region
from mce.quadrature.points import Points, Split
from mce.quadrature.singularities import coefficients, critical, has_several_terms, nodes_of

# The first panels meet a marginal to this, and have not found its mass if they miss it by this.
_FIRST_ERROR, _MISSED = 1e-12, 1e-5
_MOST_PANELS = 200
# A marginal whose mass the first panels do not find is cut at these quantiles.
_LEVELS = np.r_[1e-5, 1e-3, 0.02:1:0.12, 0.999, 1 - 1e-5]
# A centre this many scales from an end, or from the origin, needs a cut or precise arithmetic.
_FAR = 4.0


@dataclass(frozen=True, eq=False)
class PinnedGrid:
    """The first of the `axes` is pinned. `patches` says which pairs of arms are in the region.

    A free axis starts from the region's curves, and from the frame's line if it has a centre.
    """

    region: Region
    frame: Frame
    axes: tuple[Axis, Axis]
    patches: np.ndarray
    is_precise: bool  # whether sums may cancel at the nodes

    @classmethod
    def first(
        cls, domain: Domain, features: Sequence[Expression], prior: Expression, targets: Any
    ) -> PinnedGrid:
        marginals = dict(domain.marginals)
        domain = domain if domain.names[0] in marginals else transposed(domain)
        stated = [marginal.expression for marginal in marginals.values()]
        domain = marked(domain, [density for density in stated if has_several_terms(density)])
        centres, scales = zip(*[_place(domain, at, features, targets) for at in (0, 1)])
        frame, expressions = Frame(centres, scales), [*features, prior, *stated]
        if len(marginals) == 1 and (ridge := _ridge(domain, expressions)) is not None:
            domain = replace(domain, marks=(*domain.marks, abs(ridge)))
            frame = frame._replace(centre=(centres[0], np.nan))
        grid = cls.over(Region(domain, expressions), frame)
        for axis in filter(_misses_mass, grid.axes):
            quantiles = marginals[axis.name].marginal(axis.name).ppf(_LEVELS).tolist()
            marks = [abs(Variable(axis.name) - quantile) for quantile in quantiles]
            domain = replace(domain, marks=(*domain.marks, *marks))
            grid = cls.over(Region(domain, expressions), frame)
        for axis in filter(_misses_mass, grid.axes):
            shape = brief(marginals[axis.name].expression)
            raise SolverError(f"The marginal {shape} has too fine a shape.")
        return grid

    @classmethod
    def over(cls, region: Region, frame: Frame) -> PinnedGrid:
        (cuts, found), marginals = region.patches(frame), dict(region.domain.marginals)
        arms = [
            [(*arm[:3], arm.length == np.inf, arm.singular) for arm in patch] for patch in found
        ]
        (outer, rows), (inner, columns) = (
            np.unique(side, axis=0, return_inverse=True)
            for side in np.array(arms, int).swapaxes(0, 1)
        )
        patches = np.zeros((len(outer), len(inner)), bool)
        patches[rows, columns] = True
        x, y = region.domain.names
        stated = {marginal.expression for marginal in marginals.values()}
        others = critical([e for e in region.expressions if e not in stated])
        poles = {name for cut, is_singular in others if is_singular for name in cut.names}

        def axis(name: str, arms: np.ndarray, cuts: Any, scale: float) -> Axis:
            panels = np.array([(arm, 0.0, 1.0) for arm in range(len(arms))])
            return _covering(
                Axis(name, marginals.get(name), arms, cuts, scale, panels, name in poles)
            )

        first = axis(x, outer, cuts, frame.scale[0])
        curves = _curves(region, frame, first, inner)
        is_fixed = (curves == curves[0])[:, inner[:, :2]].all()
        if y in marginals and not is_fixed:
            raise _crossed(region)
        second = axis(y, inner, curves[0] if is_fixed else None, frame.scale[1])
        is_far = any(abs(centre) > _FAR * scale for centre, scale in zip(*frame[:2]))
        is_precise = is_far or not is_fixed or outer[:, 4].any() or inner[:, 4].any()
        return cls(region, frame, (first, second), patches, bool(is_precise))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.axes[0]), len(self.axes[1])

    def on(self, axes: Sequence[Axis]) -> PinnedGrid:
        return replace(self, axes=(axes[0], axes[1]))

    def of_order(self, *orders: int) -> PinnedGrid:
        return self.on([replace(axis, order=order) for axis, order in zip(self.axes, orders)])

    def following(self, faint: float) -> PinnedGrid:
        """With the marginals' tails followed until so much is left."""
        axes = [replace(axis, faint=faint) for axis in self.axes]
        # A factor may have a pole at a cut, where the region narrows to a point.
        return self.on([_covering(a.refined(~a.is_inner)) if a.marginal else a for a in axes])

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first, second = self.axes
        if second.cuts is not None:
            return second.nodes
        return second.placed(_curves(self.region, self.frame, first, second.arms))

    def points(self, precise: bool = False) -> Points:
        """A row for each node of the first axis."""
        (first, second), (anchors, offsets, _) = self.axes, self._columns
        rows = Split(first.nodes[0][:, None], 0.0, first.nodes[1][:, None])
        columns = Split(anchors, 0.0, 0.0, offsets)
        return Points({first.name: rows, second.name: columns}, precise or self.is_precise)

    @cached_property
    def log_weights(self) -> np.ndarray:
        """They are -inf outside the region."""
        first, second = self.axes
        inside = self.patches[first.arm.repeat(first.order)][:, second.arm.repeat(second.order)]
        if self.region.masks:
            inside &= self.region.domain.holds(self.points())
        return np.where(inside, first.nodes[2][:, None] + self._columns[2], -np.inf)

    def log_masses(self, density: Expression) -> np.ndarray:
        logs = self.points().logs(density)[0] + self.log_weights
        return np.where(logs < np.inf, logs, -np.inf)

    @property
    def origin(self) -> Expression:
        """The curve along which a free variable on the whole line runs off, if there is one."""
        domain = self.region.domain
        if self.frame.slope:
            return self.frame.slope * Variable(domain.names[0])
        ridge = None if self.axes[1].marginal else _ridge(domain, self.region.expressions)
        return Constant(0.0) if ridge is None else _solved_for(domain.names[1], ridge)

    def along_regression(self, masses: np.ndarray) -> PinnedGrid | None:
        """With a free axis along the regression line, if that strays from the present cuts."""
        (first, second), domain = self.axes, self.region.domain
        if second.marginal or not np.isinf(domain.ends[1]).all():
            return None
        (anchors, offsets, _), x, masses = self._columns, first.values, masses / masses.sum()
        y, weights = anchors + offsets, masses.sum(axis=1)
        centre, middle = weights @ x, (masses * y).sum()
        slope = (x - centre) @ (masses * (y - middle)).sum(axis=1) / (weights @ (x - centre) ** 2)
        line = (middle + slope * (x - centre))[:, None]
        spread, now = (np.sqrt((masses * apart**2).sum()) for apart in (y - line, offsets))
        strays = abs(line - anchors).min(axis=1)
        if not (strays.max() > 2 * spread > 0 and spread < 2 * now):
            return None
        anchor = np.nan_to_num(self.frame.centre[0], nan=first.nodes[0][0])  # already a cut
        centres = float(anchor), float(middle + slope * (anchor - centre))
        frame = Frame(centres, (self.frame.scale[0], 3 * float(spread)), float(slope))
        marks = tuple(mark for mark in domain.marks if len(mark.names) == 1)
        return PinnedGrid.over(Region(replace(domain, marks=marks), self.region.expressions), frame)


def _place(
    domain: Domain, at: int, features: Sequence[Expression], targets: Any
) -> tuple[float, float]:
    """A centre and a scale: the marginal's, or those that the variable's statements suggest."""
    name, (lo, hi) = domain.names[at], domain.ends[at]
    if (marginal := dict(domain.marginals).get(name)) is not None:
        ((left, right),) = marginal.window()
        centre, scale = (left + right) / 2, (right - left) / 2
        return centre if min(centre - lo, hi - centre) > _FAR * scale else np.nan, scale
    line = Domain((name,), ((lo, hi),))
    frame, rows = plain_frame(line), [row for row, f in enumerate(features) if f.names == {name}]
    if targets is not None:
        frame = guess_frame(line, [features[row] for row in rows], targets[rows], frame)
    return frame.centre[0], 2 * frame.scale[0]


def _ridge(domain: Domain, expressions: Sequence[Expression]) -> Expression | None:
    """The first sum like y − g(x), as in a regression, if y ranges over the whole line."""
    if np.isinf(domain.ends[1]).all():
        for node in nodes_of(expressions):
            if node.op == "add" and len(node.names) == 2:
                terms = coefficients(node, domain.names[1]) or []
                if len(terms) == 2 and not terms[1].names:
                    return node
    return None


def _solved_for(name: str, ridge: Expression) -> Expression:
    constant, slope = coefficients(ridge, name) or []
    return -constant / slope


def _curves(region: Region, frame: Frame, first: Axis, arms: np.ndarray) -> np.ndarray:
    """The second variable's cuts, in a row for each node of the first."""
    rows = Split(first.nodes[0], 0.0, first.nodes[1])
    return region.curves(rows, len(first), frame, int(arms[:, :2].max()) + 1).T


def _covering(axis: Axis) -> Axis:
    """With as many more panels as its marginal needs."""
    if axis.marginal is None:
        return axis.refined(strides=4.0)
    while len(axis.panels) < _MOST_PANELS:
        masses = np.exp(axis.log_masses + axis.log_total)
        entropies = masses * (1 + (axis.log_density - masses @ axis.log_density) ** 2)
        flags = axis.errors(entropies)[:, 0] > _FIRST_ERROR
        flags |= axis.at_pole & (axis.panel_masses > axis.faint)
        if (better := axis.refined(flags, axis.strides(masses, axis.faint))) is axis:
            break
        axis = better
    return axis if axis.is_empty.all() else axis.refined(dropped=axis.is_empty)


def _misses_mass(axis: Axis) -> bool:
    return axis.marginal is not None and not abs(axis.log_total) < _MISSED


def _crossed(region: Region) -> SolverError:
    where = [] if region.domain.where is None else [region.domain.where]
    cuts = [cut for cut, _ in critical([*region.expressions, *where]) if len(cut.names) == 2]
    return SolverError(
        f"Beside two whole marginals, the jump or kink where {brief(cuts[0])} is 0 cannot be "
        "integrated. Those at a fixed value of one variable can be."
    )
