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
from mce.quadrature.density import Density, Excess
from mce.quadrature.discrete.axes import axes_for, diagonal_of, range_count
from mce.quadrature.discrete.cells import Cells
from mce.quadrature.discrete.encoding import codes_of
from mce.quadrature.discrete.marginals import Listed, runs_along
from mce.quadrature.discrete.nodes import Block, Nodes
from mce.quadrature.discrete.periods import residue_name
from mce.quadrature.discrete.scanning import has_function, scanning
from mce.quadrature.discrete.slices import HORIZON, beyond_horizon
from mce.quadrature.discrete.summation import ROUGH_SUM, Tally, examine, summed
from mce.quadrature.discrete.tails import infinite_sums
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.tally import usable
from mce.quadrature.moments import Moments
from mce.quadrature.points import Points, Split
from mce.quadrature.quantiles import SLACK, weighted_quantiles
from mce.quadrature.sampling import accepted, ceilings_over
from mce.quadrature.verifier.density import MeshDensity

# Nodes along each variable of a cell, by the number of variables. A rule has fewer.
_ORDERS = {1: 18, 2: 18, 3: 12}
# Every cell out to this distance is examined; beyond it, the tails' leading orders must agree.
# Three variables cannot afford to go as far as fewer.
_HORIZONS = {1: HORIZON, 2: HORIZON, 3: 2.0**24}
# The error aimed for in a distance between densities.
_DISTANCE_ERROR = 1e-9
# A Python function that comes this near to the largest float, and then fails, has overflowed.
_LOG_OVERFLOW = 690.0


class Sums(NamedTuple):
    """The density's sum, then that with each feature, in units of exp(tally.log_unit)."""

    tally: Tally
    totals: np.ndarray
    errors: np.ndarray


class CellDensity(Density):
    def __init__(self, domain: Domain, expression: Expression, tolerance: float) -> None:
        super().__init__(domain, expression, tolerance)
        region = domain.region
        self._term = expression if region is None else region * expression
        self.latest: Tally | None = None  # of the last sums, which a rule can adopt

    def like(self, expression: Expression) -> CellDensity:
        return CellDensity(self.domain, expression, self.tolerance)

    def _first_cells(self, features: Sequence[Expression], in_wedges: bool = False) -> Cells:
        expressions = [self._term, *features]
        axes, periods = axes_for(self.domain, expressions)
        scanned, ranges = has_function(expressions), range_count(axes)
        diagonal = diagonal_of(axes, periods, expressions) if in_wedges and not scanned else ()
        if "_whole" in vars(self) and not scanned:
            known = self._whole.tally.cells
            same = [set(new.cuts) <= set(old.cuts) for new, old in zip(axes, known.axes)]
            diagonal = diagonal or known.diagonal * (periods.of == known.periods.of)
            if all(same) and (periods.of, diagonal) == (known.periods.of, known.diagonal):
                return known
        cells = Cells.over(axes, periods, _ORDERS[ranges], lambda _: _HORIZONS[ranges], diagonal)
        return scanning(cells) if scanned else cells

    def _sums(self, features: Sequence[Expression]) -> Sums:
        terms = [self._term, *[self._term * feature for feature in features]]
        is_proper = "_whole" in vars(self) and self.log_mass < np.inf
        with np.errstate(all="ignore"):
            found = self.latest = examine(self._first_cells(features), self._term, features)
            infinite = infinite_sums(self.domain, found, terms, start=int(is_proper))
            if infinite:
                rough = [infinite.get(index, total) for index, total in enumerate(found.total)]
                return Sums(found, np.array(rough), np.full(len(terms), np.inf))
            found = summed(found, self._term, features, self.tolerance)
            if not self.is_accurate(found.error) and not found.cells.diagonal:
                cells = self._first_cells(features, in_wedges=True)
                if cells.diagonal:
                    found = summed(cells, self._term, features, self.tolerance)
            if len(found.cells.axes) == 1 and has_function(terms) and found.error < ROUGH_SUM:
                cells = scanning(found.cells, *self.place(found.cells)[0])
                found = summed(cells, self._term, features, self.tolerance)
            self.latest, totals, errors = found, found.total.copy(), found.tails + found.error
            is_followed = found.cells.is_one_integer and found.error < ROUGH_SUM
            for index in np.flatnonzero(is_followed & (found.tails > self.tolerance)):
                totals[index], errors[index] = self._with_far_tail(found, index, terms[index])
        return Sums(found, totals, errors)

    def _with_far_tail(self, found: Tally, index: Any, term: Expression) -> tuple[float, float]:
        """A slow sum in its unit, and its error. A mesh follows the tail beyond the floats."""
        level, tails = beyond_horizon(self.domain, found.cells)
        weights = found.weights[:, index] * (found.cells.shell <= level)
        total, size, error = weights @ found.sums[:, index], weights @ found.sizes[:, index], 0.0
        for tail in tails:
            far = MeshDensity(tail.domain, tail.of(term), self.tolerance, frame=tail.frame_found)
            if (share := np.exp(far.log_mass - found.log_unit[index])) > 0:
                total += math.copysign(share, far.mass)
                size, error = size + share, error + share * far.error
        return total, error / size + found.error

    @cached_property
    def _whole(self) -> Sums:
        found, totals, errors = sums = self._sums(())
        if not has_function([self._term]):
            return sums
        if found.undefined.any() and found.log_unit[0] > _LOG_OVERFLOW:
            return sums._replace(errors=errors + np.inf)
        # Of a Python function no more can be known than that its last shell has much of the mass.
        lasts = not self.is_accurate(errors[0]) and found.rim[0][0] > 1e-2
        return sums._replace(totals=totals * np.inf) if lasts else sums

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
        return found.cells.node_count if has_function([self._term]) else 0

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
        logs, _ = self.at_nodes(call("log", expression), self._cells_for(expression))
        return -np.inf in logs or super().has_mass_outside(expression)

    def excess(self, log_ratio: Expression) -> float:
        feature, cells = Applied("apply", (log_ratio,), Excess()), self._cells_for(log_ratio)
        found = summed(cells, self._term, [feature], _DISTANCE_ERROR, enclosed=False)
        return self._value(Sums(found, found.total, found.total)) - 1

    def _cells_for(self, feature: Expression) -> Cells:
        """Cells that resolve the density, and follow the feature's cuts and residue classes."""
        own, cells = self._whole.tally.cells, self._first_cells([feature])
        return own if cells is own else summed(cells, self._term, (), self.tolerance).cells

    def _log_masses(self, nodes: Nodes | Block) -> np.ndarray:
        """The logarithm of the probability that each node stands for."""
        return usable(nodes.logs(self._term)[0] + nodes.log_weight) - self.log_mass

    def at_nodes(self, feature: Expression, cells: Cells | None = None) -> tuple[Any, Any]:
        nodes = Nodes(cells or self._whole.tally.cells)
        masses = np.exp(self._log_masses(nodes))
        return nodes.values(feature)[masses > 0], masses[masses > 0]

    def _quantile(self, feature: Expression, level: float) -> float:
        """On whole numbers, cells are cut around a trial value until their nodes confirm it."""
        if not (feature.names <= {*self.domain.integers, *self.domain.listed} and 0 < level < 1):
            return super()._quantile(feature, level)
        cells, tried = self._cells_for(feature), math.nan
        for _ in range(60):
            values, masses = self.at_nodes(feature, cells)
            (value,) = weighted_quantiles(values, masses, [level * (1 - 10 * SLACK)])
            if math.isclose(value, tried, rel_tol=SLACK):
                return value
            tried, event = value, self.domain.prepare(feature <= value)
            found = summed(cells, self._term, [event], self.tolerance)
            if not self.is_accurate(found.error):
                break
            cells = found.cells
        raise SolverError(f"The quantile of {brief(feature)} could not be found accurately.")

    def _marginal(self, name: str) -> Any:
        at, cells = self.domain.names.index(name), self._whole.tally.cells
        wedge = cells.diagonal.index(at) if at in cells.diagonal else -1
        if self._whole.tally.shares[cells.wedge == wedge].any():
            raise SolverError(
                f"The marginal of {name} lies across too long a diagonal to be summed."
            )
        if cells.continuous[at]:
            cells = replace(cells, interpolates=True)
            cells = summed(cells, self._term, (), self.tolerance, enclosed=False).cells
        found = runs_along(at, cells, self.domain, self._log_masses)
        values = dict(self.domain.levels).get(name)
        return found if values is None else Listed(name, values, found.pdf(codes_of(values)))

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        def survey(cells: Cells) -> np.ndarray:
            return np.exp(Nodes(cells).extremes(self._log_masses))

        def propose(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            some = cells.take(chosen)
            offsets = rng.random(some.size.shape) * some.size
            points = some.first + np.where(some.continuous, offsets, offsets // 1 * some.strides)
            points = np.transpose(some.placed(list(points.T)))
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
        logs = usable(nodes.logs(self._term)[0] + nodes.log_weight)
        masses = np.exp(logs - np.logaddexp.reduce(logs))
        found = [weighted_quantiles(row, masses, [0.16, 0.5, 0.84]) for row in nodes.coordinates]
        return [(median, (high - low) / 2) for low, median, high in found]


def _near(found: Tally) -> np.ndarray:
    """The cells in which a value that is nan or inf is the expression's own, and no overflow."""
    cells = found.cells
    return ((cells.shell == 0) | (found.shares > 1e-6)) & ~cells.at_pole.any(axis=1)
