"""A density on ranges of integers, perhaps beside other variables, summed cell by cell."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mce.errors import InputError, SolverError
from mce.language.expression.nodes import Applied, Expression, call
from mce.language.usage_errors import brief
from mce.quadrature.density import WORST_ERROR, Density, Excess
from mce.quadrature.discrete.cells import Cells, axes_for, range_count
from mce.quadrature.discrete.encoding import codes_of
from mce.quadrature.discrete.marginals import Listed, Runs
from mce.quadrature.discrete.nodes import Nodes
from mce.quadrature.discrete.periods import residue_name
from mce.quadrature.discrete.scanning import has_function, scanning
from mce.quadrature.discrete.summation import Tally, summed
from mce.quadrature.discrete.tails import HORIZON, divergent_signs, with_far_tail
from mce.quadrature.distribution import BEYOND_FLOATS
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.tally import usable
from mce.quadrature.moments import Moments
from mce.quadrature.points import Points, Split
from mce.quadrature.quantiles import SLACK, weighted_quantiles
from mce.quadrature.sampling import accepted, ceilings_over

# Nodes along each variable of a cell, by the number of variables. A rule has fewer.
_ORDERS = {1: 24, 2: 18, 3: 12}
# Every cell out to this distance is examined; beyond it, the tails' leading orders must agree.
# Three variables cannot afford to go as far as fewer.
_HORIZONS = {1: HORIZON, 2: HORIZON, 3: 2.0**24}
# The error aimed for in a distance between densities.
_DISTANCE_ERROR = 1e-9
# A last shell that is bounded this many e-folds below the largest term has died away.
_DIED_AWAY = 100.0
# For a cdf's far tails, the log mass may vary this much over a cell, down to the least float.
_STEEPEST, _LEAST_LOG = 6.0, -720.0
_MOST_TAIL_CELLS = 20_000


class Sums(NamedTuple):
    """The density's sum, then that with each feature, in units of exp(tally.log_unit)."""

    tally: Tally
    totals: np.ndarray
    errors: np.ndarray


class CellDensity(Density):
    # A prior needs no normalising, so one that cannot be summed, and grows, is taken as it stands.
    may_be_improper = False

    def __init__(self, domain: Domain, expression: Expression, tolerance: float) -> None:
        super().__init__(domain, expression, tolerance)
        region = domain.region
        self._term = expression if region is None else region * expression
        self.latest: Tally | None = None  # of the last sums, which a rule can adopt

    def like(self, expression: Expression) -> CellDensity:
        return CellDensity(self.domain, expression, self.tolerance)

    def _first_cells(self, features: Sequence[Expression]) -> Cells:
        expressions = [self._term, *features]
        axes, periods = axes_for(self.domain, expressions)
        scanned, ranges = any(map(has_function, expressions)), range_count(axes)
        if "_whole" in vars(self) and not scanned:
            known = self._whole.tally.cells
            same = [set(new.cuts) <= set(old.cuts) for new, old in zip(axes, known.axes)]
            if all(same) and periods.of == known.periods.of:
                return known
        cells = Cells.over(axes, periods, _ORDERS[ranges], lambda _: _HORIZONS[ranges])
        return scanning(cells) if scanned else cells

    def _sums(self, features: Sequence[Expression]) -> Sums:
        with np.errstate(all="ignore"):
            cells = self._first_cells(features)
            found = self.latest = summed(cells, self._term, features, self.tolerance)
            if len(cells.axes) == 1 and any(map(has_function, [self._term, *features])):
                cells = scanning(found.cells, *self.place(found.cells)[0])
                found = self.latest = summed(cells, self._term, features, self.tolerance)
            totals, errors = found.total.copy(), found.tails + found.error
            terms = [self._term, *[self._term * feature for feature in features]]
            for index, term in enumerate(terms):
                is_settled = not index and "_whole" in vars(self) and self.log_mass < np.inf
                if not is_settled and (signs := divergent_signs(found, index, term)):
                    totals[index], errors[index] = sum(sign * math.inf for sign in signs), math.inf
                elif len(cells.axes) == 1 and found.tails[index] > self.tolerance:
                    totals[index], error = with_far_tail(found, index, term)
                    errors[index] = error + found.error
            if self.may_be_improper and not features and _keeps_growing(found):
                totals[0] = errors[0] = math.inf
        return Sums(found, totals, errors)

    @cached_property
    def _whole(self) -> Sums:
        return self._sums(())

    @cached_property
    def log_mass(self) -> float:
        found, (total,), _ = self._whole
        with np.errstate(all="ignore"):
            return float(found.log_unit[0] + np.log(abs(total))) if np.isfinite(total) else np.inf

    @property
    def mass(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.sign(self._whole.totals[0]) * np.exp(self.log_mass))

    @property
    def error(self) -> float:
        return float(self._whole.errors[0])

    @property
    def sampled_points(self) -> int:
        found = self.latest or self._whole.tally
        return found.cells.node_count if has_function(self._term) else 0

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        found, totals, errors = self._sums(features)
        units = np.exp(found.log_unit - found.log_unit[0]) / totals[0]
        negative = bool((found.sums[:, 0] < found.sizes[:, 0]).any())
        mass = float(totals[0] * np.exp(found.log_unit[0]))
        means, sizes = (totals * units)[1:], (found.size * units)[1:]
        return Moments(mass, means, sizes, float(errors.max()), negative)

    def mean(self, feature: Expression) -> float:
        self._whole  # noqa: B018 (its cells are the ones to start from)
        sums = self._sums([feature])
        if (sums.tally.undefined[:, 1] & ~sums.tally.undefined[:, 0])[_near(sums.tally)].any():
            raise InputError(
                f"{brief(feature)} is undefined or infinite at some outcomes that have mass."
            )
        if np.isfinite(sums.totals[1]) and not self.is_accurate(sums.errors[1]):
            raise SolverError(
                f"The mean of {brief(feature)} could not be summed accurately: it may diverge "
                "slowly, or jump too often where there is mass."
            )
        return self._value(sums)

    def _value(self, sums: Sums) -> float:
        log_unit, totals = sums.tally.log_unit, sums.totals
        if not np.isfinite(totals[1]):
            return float(totals[1])
        return float(totals[1] / totals[0] * np.exp(log_unit[1] - log_unit[0]))

    def has_mass_outside(self, expression: Expression) -> bool:
        return self.mean(call("log", expression) == -np.inf) > 0

    def excess(self, log_ratio: Expression) -> float:
        feature, cells = Applied("apply", (log_ratio,), Excess()), self._cells_for(log_ratio)
        found = summed(cells, self._term, [feature], _DISTANCE_ERROR, enclosed=False)
        return self._value(Sums(found, found.total, found.total)) - 1

    def _cells_for(self, feature: Expression) -> Cells:
        """Cells that resolve the density, and follow the feature's cuts and residue classes."""
        own, cells = self._whole.tally.cells, self._first_cells([feature])
        return own if cells is own else summed(cells, self._term, (), self.tolerance).cells

    def masses(self, cells: Cells) -> tuple[Nodes, np.ndarray]:
        """The nodes of some cells, and the logarithm of the probability that each stands for."""
        nodes = Nodes(cells)
        logs = nodes.logs(self._term)[0] + nodes.log_weights
        return nodes, np.where(logs < np.inf, logs - self.log_mass, -np.inf)

    def at_nodes(self, feature: Expression, cells: Cells | None = None) -> tuple[Any, Any]:
        nodes, logs = self.masses(cells or self._whole.tally.cells)
        held = logs > -np.inf
        return nodes.values(feature)[held], np.exp(logs[held])

    def _quantile(self, feature: Expression, level: float) -> float:
        """On whole numbers, cells are cut around a trial value until their nodes confirm it."""
        if not (feature.names <= {*self.domain.integers, *self.domain.listed} and 0 < level < 1):
            return super()._quantile(feature, level)
        cells, tried = self._cells_for(feature), math.nan
        for _ in range(60):
            (value,) = weighted_quantiles(
                *self.at_nodes(feature, cells), [level * (1 - 10 * SLACK)]
            )
            if math.isclose(value, tried, rel_tol=SLACK):
                return value
            tried, event = value, self.domain.prepare(feature <= value)
            cells = summed(cells, self._term, [event], self.tolerance).cells
        raise SolverError(f"The quantile of {brief(feature)} could not be found accurately.")

    def _marginal(self, name: str) -> Any:
        at, cells = self.domain.names.index(name), self._whole.tally.cells
        if cells.continuous[at]:
            cells = replace(cells, interpolates=True)
            cells = summed(cells, self._term, (), self.tolerance, enclosed=False).cells
        nodes, logs = self.masses(cells if len(cells.axes) > 1 else self._gentle(self._far(cells)))
        ends, series, unit = [], [], np.eye(cells.order)[0]
        for block, masses in zip(nodes.blocks, nodes.scatter(np.exp(logs))):
            part, held = block.cells, block.flat(masses).any(axis=1)
            ends.append(np.array([part.first[held, at], part.last[held, at]]))
            if at in block.along:
                axis = block.along.index(at)
                heights = block.lines(masses, axis).sum(axis=1, keepdims=True) / 2
                heights *= 1.0 if part.continuous[at] else 1 - 1 / part.size[:, at, None, None]
                series.append((heights @ block.of_runs(axis, "series"))[held, 0].T)
            else:
                series.append(np.outer(unit, block.flat(masses)[held].sum(axis=1)))
        lo, hi = support = self.domain.ends[at]
        # A slow tail may have mass beyond the floats.
        if (rest := 1 - np.exp(logs).sum()) > WORST_ERROR / 100 and math.isinf(lo + hi):
            ends.append(np.full((2, 1), math.copysign(BEYOND_FLOATS, lo + hi)))
            series.append(np.outer(unit, rest))
        stride = 0.0 if cells.continuous[at] else cells.strides[at]
        found = Runs(name, support, np.hstack(ends), np.hstack(series), stride)
        values = dict(self.domain.levels).get(name)
        return found if values is None else Listed(name, values, found.pdf(codes_of(values)))

    def _far(self, cells: Cells) -> Cells:
        """The cells, carried on along a heavy tail for as long as its masses are floats."""
        while cells.depth < cells.deepest and len(cells) < _MOST_TAIL_CELLS:
            if not (self.masses(cells.take(cells.shell == cells.depth))[1] > _LEAST_LOG).any():
                break
            cells = cells.joined(cells.shells(2 * cells.depth))
        return cells

    def _gentle(self, cells: Cells) -> Cells:
        """Cells over which the mass varies little, so that far tails keep their digits."""
        for _ in range(40):
            nodes, logs = self.masses(cells)
            flags = np.zeros(cells.size.shape, bool)
            for block, part in zip(nodes.blocks, nodes.scatter(logs)):
                rows = block.flat(part - block.log_weight + block.spread(block.log_volume))
                highest, lowest = rows.max(axis=1), rows.min(axis=1)
                flags[block.rows, 0] = (highest > _LEAST_LOG) & (highest > lowest + _STEEPEST)
            if not (flags := flags & cells.splittable).any() or len(cells) > _MOST_TAIL_CELLS:
                break
            cells = cells.refined(flags)
        return cells

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        def survey(cells: Cells) -> np.ndarray:
            found = np.empty((2, len(cells)))
            for block in Nodes(cells).blocks:
                logs = block.flat(block.logs(self._term)[0]) + block.log_volume[:, None]
                heights = np.exp(np.where(logs < np.inf, logs - self.log_mass, -np.inf))
                found[:, block.rows] = heights.max(axis=1), heights.mean(axis=1)
            return found

        def propose(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            some = cells.take(chosen)
            offsets = rng.random(some.size.shape) * some.size
            points = some.first + np.where(some.continuous, offsets, offsets // 1 * some.strides)
            names = *self.domain.names, *map(residue_name, self.domain.names)
            at = Points(dict(zip(names, map(Split, [*points.T, *some.residue.T]))), precise=False)
            logs = at.logs(cells.periods.rewritten(self._term))[0]
            return points.T, np.exp(logs - self.log_mass + np.log(some.size).sum(axis=1))

        found = self._whole.tally
        cells, ceilings = ceilings_over(found.cells.take(found.shares > 1e-18), survey)
        return accepted(ceilings, propose, count, rng)

    def undefined_at(self) -> str | None:
        found = self._whole.tally
        if not (faulty := found.undefined[:, 0] & _near(found)).any():
            return None
        nodes = Nodes(found.cells.take(faulty))
        return nodes.nearest(~(nodes.logs(self._term)[0] < np.inf), self.domain)[1]

    def negative_at(self, negligible: float) -> str | None:
        found = self._whole.tally
        below = (found.sizes - found.sums)[:, 0] / 2
        share = (found.weights[:, 0] * below).sum() / found.size[0]
        if not below.any() or (self.log_mass < np.inf and share <= max(negligible, 1e-15)):
            return None
        nodes = Nodes(found.cells.take(below > 0))
        node, words = nodes.nearest(nodes.logs(self._term)[1] < 0, self.domain)
        return f"{words}, where it is {nodes.values(self._term)[node]:.6g}"

    def place(self, cells: Cells | None = None) -> list[tuple[float, float]]:
        """Per variable, the median and half the range of the middle two thirds."""
        nodes = Nodes(cells or self._whole.tally.cells)
        logs = usable(nodes.logs(self._term)[0] + nodes.log_weights)
        masses = np.exp(logs - np.logaddexp.reduce(logs))
        found = [weighted_quantiles(row, masses, [0.16, 0.5, 0.84]) for row in nodes.coordinates]
        return [(median, (high - low) / 2) for low, median, high in found]


def _near(found: Tally) -> np.ndarray:
    """The cells in which a value that is nan or inf is the expression's own, and no overflow."""
    cells = found.cells
    return ((cells.shell == 0) | (found.shares > 1e-6)) & ~cells.at_pole.any(axis=1)


def _keeps_growing(found: Tally) -> bool:
    """Whether the sum has not settled, its first shells hold ever more, and so may its last."""
    cells = found.cells
    if found.error <= WORST_ERROR or cells.is_whole or cells.depth < 5:
        return False
    logs = found.top[:, 0] + np.log(found.sizes[:, 0])
    shells = [np.logaddexp.reduce(logs[cells.shell == level]) for level in range(1, 6)]
    last = np.fmax(found.hidden[:, 0], logs)[cells.shell == cells.depth]
    return bool((np.diff(shells) > 0).all() and (last >= found.log_unit[0] - _DIED_AWAY).any())
