"""The rule for ranges of integers, perhaps beside other variables: a few nodes in each cell."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.expression.nodes import Event, Expression
from mce.proof.pass_rule import STRICT, THREE_VARIABLES, Limit
from mce.quadrature.base_rule import Rule
from mce.quadrature.discrete.axes import axes_for, diagonal_of, range_count
from mce.quadrature.discrete.cell_density import CellDensity
from mce.quadrature.discrete.cells import Cells
from mce.quadrature.discrete.nodes import Block, Nodes
from mce.quadrature.discrete.sliced_rule import SlicedRule
from mce.quadrature.discrete.slices import Slice, beyond_horizon
from mce.quadrature.discrete.summation import Tally
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.first_frame import guess_frame
from mce.quadrature.mesh.region import Frame
from mce.quadrature.mesh_rule import MeshRule
from mce.quadrature.preparing import ONE
from mce.quadrature.singularities import degree, nodes_of
from mce.quadrature.verifier.enclosure import Enclosure

# Nodes along each variable of a cell, by the number of variables.
_ORDERS = {1: 16, 2: 16, 3: 10}
_TOLERANCES = {1: 1e-13, 2: 1e-12, 3: THREE_VARIABLES.value / 100}
# The first rule reaches this many times the scale that the statements suggest; the second for
# one variable with no prior, whose tail is then apt to be exponential.
_FIRST_REACH = 16.0, 64.0
# A range with more values than this is placed by the targets.
_HUGE_RANGE = 1e3
# From this scale on, a diagonal jump needs more nodes than a rule can have.
_LONG_DIAGONAL = 200.0
# A rule with more nodes is not refined.
_MOST_NODES = 600_000
# Curved jumps are followed before any mass is known, until the rule has this many nodes.
_MOST_BLIND_NODES = 30_000
# Cuts towards a pole at the start, so that a low mean of a logarithm is within reach.
_POLE_CUTS = 2
# The tolerance for a rule that is only a stepping stone.
_ROUGH = 1e-5
# With this error, a rule is still looking for the mass.
_FAR_OFF = 1e-2
# A tail that still counts this far out is left to a mesh.
_SLOW_TAIL = 1e60


@dataclass(eq=False)
class CellRule(Rule):
    """New cells are cut for the `watched` expressions. `order` overrides that of the cells."""

    domain: Domain
    cells: Cells
    watched: Sequence[Expression]
    order: int | None = None

    @classmethod
    def first(
        cls,
        domain: Domain,
        features: Sequence[Expression],
        prior: Expression,
        targets: np.ndarray | None,
        near: Any,
    ) -> CellRule:
        expressions = [*features, prior, *([] if domain.region is None else [domain.region])]
        axes, periods = axes_for(domain, expressions, _places(domain, features, targets, near))
        expressions, order = list(map(periods.rewritten, expressions)), _ORDERS[range_count(axes)]
        watched: list[Expression] = [e for e in nodes_of(expressions) if isinstance(e, Event)]
        watched += [f for f in expressions[: len(features)] if degree(f) == math.inf]
        reach = _FIRST_REACH[len(axes) == 1 and prior is ONE]
        # Cut after cut along a short diagonal is cheap, and wedges suit only a wide density.
        diagonal = diagonal_of(axes, periods, expressions)
        is_wide = all(
            axes[at].anchor == axes[at].lo and axes[at].scale > _LONG_DIAGONAL for at in diagonal
        )
        cells = Cells.over(
            axes, periods, order, lambda axis: reach * axis.scale, diagonal * is_wide
        )
        for _ in range(_POLE_CUTS):
            cells = cells.refined(cells.at_pole & cells.splittable)
        return cls(domain, _cut_at(cells, watched), watched)

    def __reduce__(self) -> tuple[Any, ...]:
        return CellRule, (self.domain, self.cells, self.watched, self.order)

    def on(self, cells: Cells) -> CellRule:
        return CellRule(self.domain, cells, self.watched)

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.cells, self.order)

    @cached_property
    def log_weights(self) -> np.ndarray:
        logs, region = self.nodes.log_weight, self.domain.region
        return logs if region is None else np.where(self.nodes.values(region) == 1, logs, -np.inf)

    @property
    def tolerance(self) -> float:
        return _TOLERANCES[range_count(self.cells.axes)]

    @property
    def limit(self) -> Limit:
        return THREE_VARIABLES if range_count(self.cells.axes) > 2 else STRICT

    def points(self) -> np.ndarray:
        return self.nodes.coordinates

    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        rows = [self.nodes.values(expression, precise) for expression in expressions]
        return np.reshape(rows, (len(rows), len(self.log_weights)))

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        return self.nodes.logs(expression)

    def example(self, faulty: np.ndarray) -> str | None:
        is_near = self.nodes.gather(lambda block: block.spread(block.cells.shell <= 1))
        faulty = faulty & (self.log_weights > -np.inf) & is_near
        return self.nodes.nearest(faulty, self.domain)[1] if faulty.any() else None

    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> Tally:
        nodes, masses = self.nodes, self.nodes.scatter(log_masses)
        terms = [[(m, f) for f in (1.0, *rows)] for m, rows in zip(masses, nodes.scatter(table))]
        found = Tally.of(nodes, terms)
        if range_count(self.cells.axes) > 1:
            for block, logs in zip(nodes.blocks, masses):
                found.hidden[block.rows, 0] = _ridge(block, logs - block.log_weight)
        return found

    def refine(self, estimate: Tally, tolerance: float) -> CellRule | TailedRule | None:
        cells = self.cells
        if cells.node_count > _MOST_NODES:
            return None
        depth = estimate.depth_for(tolerance)
        # Mass that is pressed against the rim is not worth resolving.
        flags = estimate.flags(max(tolerance, _ROUGH) if estimate.beyond > _ROUGH else tolerance)
        if flags.any():
            cells = cells.refined(flags, finely=estimate.error > _FAR_OFF)
        if depth > cells.depth and not (flags.any() and estimate.error > _FAR_OFF):
            if cells.is_one_integer and cells.depth > cells.axes[0].level_of(_SLOW_TAIL):
                return TailedRule.of(self.on(cells))
            cells = cells.joined(self._shells(depth))
        return None if cells is self.cells else self.on(cells)

    def _shells(self, depth: int) -> Cells:
        return _cut_at(self.cells.shells(depth), self.watched)

    def widened(self) -> CellRule | None:
        cells = self.cells
        if cells.depth >= cells.deepest or cells.node_count > _MOST_NODES:
            return None
        return self.on(cells.joined(self._shells(cells.depth + 1 + cells.depth // 4)))

    def adapted_to(self, density: CellDensity) -> CellRule | None:
        found = density.latest
        if found is None or (found.cells.strides % self.cells.strides).any():
            return None
        depth = max(int(found.cells.shell[found.shares > self.tolerance / 100].max(initial=0)), 1)
        depth = min(depth + 1, found.cells.depth)
        cells = replace(found.cells.take(found.cells.shell <= depth), depth=depth)
        is_same = np.array_equal(cells.first, self.cells.first)
        return None if is_same or cells.node_count > _MOST_NODES else self.on(cells)

    def coarsened(self, share: float) -> CellRule | None:
        order, variables = self.order or self.cells.order, max(self.cells.extended.sum(axis=1))
        if order <= 4 or not variables:
            return None
        lower = max(min(order - 1, int(order * share ** (1 / variables))), 4)
        return replace(self, order=lower)

    def independent(self, expression: Expression, tolerance: float | None = None) -> CellDensity:
        return CellDensity(self.domain, expression, tolerance or self.tolerance)

    def place(self) -> list[tuple[float, float]]:
        """Per variable, a centre and a spread."""
        return [(axis.anchor, axis.unit) for axis in self.cells.axes]


class TailedRule(SlicedRule):
    """For one integer with slow tails: cells, and past them meshes, which go beyond the floats."""

    @classmethod
    def of(cls, rule: CellRule) -> TailedRule:
        domain, cells, (axis,) = rule.domain, rule.cells, rule.cells.axes
        level, tails = beyond_horizon(domain, cells)
        lo, end = axis.span(level)
        near = cells.take(cells.shell <= level)
        near = replace(near, depth=level, axes=(replace(axis, lo=lo, end=end),))
        watched = [list(map(tail.of, rule.watched)) for tail in tails]
        meshes = [MeshRule.first(t.domain, own, ONE, None, t) for t, own in zip(tails, watched)]
        return cls(domain, [Slice(domain, {}), *tails], [rule.on(near), *meshes])

    def adapted_to(self, density: Any) -> None:
        return None

    def independent(self, expression: Expression, tolerance: float | None = None) -> Any:
        return CellDensity(self.domain, expression, tolerance or self.tolerance)


def _places(
    domain: Domain, features: Sequence[Expression], targets: np.ndarray | None, near: Any
) -> list[tuple[float, float]]:
    """Per variable, a centre and a scale: from the targets, and else from where `near` lies."""
    places = [(min(max(0.0, lo), hi), 1.0) for lo, hi in domain.ends]
    if hasattr(near, "place"):
        for axis, ((at, scale), (lo, hi)) in enumerate(zip(near.place(), domain.ends)):
            # A spread that dwarfs the median is a slow tail's, whose mass begins at the end.
            if scale <= _HUGE_RANGE * (min(at - lo, hi - at) + 1):
                places[axis] = at, scale if 0 < scale < math.inf else 1.0
    if targets is None:
        return places
    # To the guess, a huge range is as good as one with no end.
    ranges = tuple((lo, math.inf if hi - lo > _HUGE_RANGE else hi) for lo, hi in domain.ends)
    known = Frame(tuple(at for at, _ in places), tuple(scale for _, scale in places))
    frame = guess_frame(replace(domain, ends=ranges), features, targets, known)
    ends = [lo if lo > -math.inf else hi for lo, hi in domain.ends]
    return [
        (centre if math.isfinite(centre) else end, scale)
        for centre, scale, end in zip(frame.centre, frame.scale, ends)
    ]


def _ridge(block: Block, logs: np.ndarray) -> np.ndarray:
    """Per cell, the log mass of a peak that a parabola shows to pass between the nodes; or -inf."""
    top = np.full(len(block.rows), -np.inf)
    for axis in range(len(block.along)):
        weighted = block.lines(logs, axis) * block.of_runs(axis, "weights")[:, None]
        level, slope, bend, *rest = (weighted @ block.of_runs(axis, "series")).T
        u = np.clip(slope / (-3 * bend), -1.0, 1.0)
        heights = level + slope * u + bend * (1.5 * u * u - 0.5) - 4 * abs(np.array(rest)).sum(0)
        top = np.fmax(top, np.fmax.reduce(heights))
    return np.where(top > block.greatest(logs) + 1, top + block.log_volume, -np.inf)


def _cut_at(cells: Cells, watched: Sequence[Expression]) -> Cells:
    """The cells, cut until they show every jump and extreme, or until there are too many."""
    done, seen = cells.take([]), np.tile([np.inf, -np.inf], (len(watched), 1))
    while watched and len(cells) and done.node_count + cells.node_count < _MOST_BLIND_NODES:
        flags, blocks = np.zeros(cells.size.shape, bool), Nodes(cells).blocks
        for block, (part, extremes) in itertools.product(blocks, zip(watched, seen)):
            values = block.flat(1.0 * block.points.number(part))
            extremes[:] = np.fmin(extremes[0], values.min()), np.fmax(extremes[1], values.max())
        for block in [block for block in blocks if block.along]:
            enclosure, unseen = Enclosure(block), np.zeros(len(block.rows), bool)
            for part, (least, greatest) in zip(watched, seen):
                (lo, hi, doubt), margin = enclosure.value(part), (greatest - least) / 2
                is_new = isinstance(part, Event) or (lo < least - margin) | (hi > greatest + margin)
                unseen |= (doubt > 0) & is_new
            flags[block.rows[:, None], block.along] = enclosure.axes & unseen[:, None]
        flags &= cells.splittable
        done, cells = done.joined(cells.take(~flags.any(axis=1))), cells.halves(flags, finely=True)
    return done.joined(cells)
