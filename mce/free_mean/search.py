"""Branch and bound over the one mean that a ceiling on a variance leaves free.

Var(f) ≤ c holds exactly when E((f − m)²) ≤ c for some m. Each m gives a convex problem, whose
multipliers rule out the means around it. The search ends when every mean is ruled out.
"""

from __future__ import annotations

from bisect import insort
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mce import progress
from mce.compiling.model import Params
from mce.errors import InfeasibleError, NotAttainedError, SolverError, UnboundedError
from mce.free_mean import invariance
from mce.free_mean.cuts import Cut
from mce.free_mean.floors import Solver, under_floors
from mce.free_mean.invariance import Shift
from mce.free_mean.variances import Mean, Variances
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Parameter
from mce.language.lowering.free_variance import FreeVariance
from mce.language.statements.statistics import E, P
from mce.program.arrays import LAST_BITS
from mce.proof.pass_rule import STRICT
from mce.results.duals import optimal_value, prices
from mce.results.solution import Solution

_SLACK = "squared radius of the free mean"
# The search settles for a local optimum after so many solves, or outcomes in all. A large or a
# continuous space gets the least number.
_MOST_SOLVES, _MOST_OUTCOMES, _LEAST_SOLVES = 3_000, 30_000_000, 300
_MOST_FAILURES = 8
_MOST_LOCAL_STEPS = 60
# Optima whose means are more standard deviations apart than this are distinct.
_DISTINCT = 0.25
_TIES_TRIED = 4


class MeanSearch:
    """The search. `best` is the best optimum so far, and `tie` another that is as good."""

    def __init__(
        self, solve: Solver, variances: Variances, mean: Mean, floors: list[Mean], params: Params
    ) -> None:
        """`params` has a first value for each free mean. `floors` are the other means."""
        self._solve, self._variances, self._floors = solve, variances, floors
        self.mean, self._params = mean, {**params, _SLACK: 0.0}
        self._ceilings = {
            position: part
            for position, part in variances.parts.items()
            if variances.means_of(part) == [mean] and part.bound(ceiling=True) is not None
        }
        self._is_soft = any(part.sd is not None for part in self._ceilings.values())
        self._model = variances.stating(self._linear)
        self._cuts: list[Cut] = []
        self._covered: list[tuple[float, float]] = []  # by each cut, in order
        self._covered_level = np.inf
        self._range, self._failures = [-np.inf, np.inf], 0
        self._warm: Solution | None = None
        self.conflict: set[int] = set()  # the statements on which the infeasible solves rest
        self.best: Cut | None = None
        self.tie: Cut | None = None
        self.is_global = False

    def _linear(self, part: FreeVariance, ceilings: bool = True) -> Any:
        centre = self._variances.centre(part)
        if self._variances.means_of(part) == [self.mean]:
            return part.about(centre, floor=False, ceiling=ceilings, slack=Parameter(_SLACK))
        return part.about(
            centre, floor=all(m in self._floors for m in self._variances.means_of(part))
        )

    @property
    def tolerance(self) -> float:
        """How much lower than the best value the optimum may be: half of what the gap may be."""
        if self.best is None or self.best.solution is None:
            return STRICT.value / 2
        return self.best.solution.certificate.limit.value / 2 * max(abs(self.best.value), 1)

    @property
    def _level(self) -> float:
        return np.inf if self.best is None else self.best.value - self.tolerance

    def run(self) -> None:
        model = self._variances.model
        shift = invariance.shift_of(model, self.mean, self._params)
        if shift is not None and shift.infinite_ends == 1:
            self._refuse_half_line(shift)
        self._range = self._variances.extremes(self.mean, self._params) or self._range
        self._visit(self._params[self.mean.name])
        affordable = 0 if model.space.is_continuous else _MOST_OUTCOMES // model.space.size
        while len(self._cuts) < min(max(affordable, _LEAST_SOLVES), _MOST_SOLVES):
            invariant = shift is not None and self._is_invariant(shift)
            if invariant or (gap := self._widest_gap()) is None:
                self.is_global = True
                break
            if self._failures > _MOST_FAILURES:
                break
            progress.report("searching for the mean, solve {}", len(self._cuts))
            if np.isinf(gap).any():
                self._explore_tail(*gap)
            else:
                self._explore(*gap)
        if self.best is not None:
            self._find_tie(shift)

    def _refuse_half_line(self, shift: Shift) -> None:
        alone = len(self._ceilings) == len(self._variances.model.statements)
        if alone and self._variances.model.direction.rescales and self._deviation:
            raise NotAttainedError(
                f"The entropy keeps rising as the distribution moves away from the end of "
                f"{shift.name}'s range, towards that of a normal law, which it never reaches. "
                f"State E({self.mean.feature}) too, or give a prior."
            )

    @property
    def _deviation(self) -> float | None:
        """The standard deviation that the ceilings allow, or aim at, if one of them says."""
        bounds = [
            evaluate_constant(part.bound(ceiling=True), self._params) / part.weight
            for part in self._ceilings.values()
            if part.rest is None
        ]
        return float(np.sqrt(max(np.min(bounds), 0))) if bounds else None

    def _widest_gap(self) -> tuple[float, float] | None:
        """The widest interval of means that no cut rules out."""
        if self._level != self._covered_level:
            self._covered_level, self._covered = self._level, []
        for cut in self._cuts[len(self._covered) :]:
            insort(self._covered, cut.covers(self._level))
        starts, ends = np.array(self._covered).T
        lo, hi = self._range
        lefts = np.maximum(np.append(lo, np.maximum.accumulate(ends)), lo)
        rights = np.minimum(np.append(starts, hi), hi)
        with np.errstate(invalid="ignore"):
            widths = rights - lefts
            rounding = LAST_BITS * np.minimum(np.abs(lefts), np.abs(rights))
            widths = np.where(widths > rounding, widths, 0)
        at = int(widths.argmax())
        if widths[0] == widths[-1] == np.inf and len(self._cuts) % 2:  # the tails take turns
            at = -1
        return (float(lefts[at]), float(rights[at])) if widths[at] else None

    def _cut(self, centre: float, radius: float = 0.0) -> Cut:
        cut = Cut(self.mean, centre, radius, np.inf, np.inf)
        self._cuts.append(cut)
        earlier = self._params if self._warm is None else self._warm.params
        params = {**earlier, self.mean.name: centre, _SLACK: radius**2}
        try:
            solution = under_floors(self._solve, self._model, params, self._floors, self._warm)
        except InfeasibleError as error:
            self.conflict.update(error.conflict)
            return cut
        except (SolverError, NotAttainedError):
            cut.value, self._failures = -np.inf, self._failures + 1
            return cut
        cut.solution = self._warm = solution
        cut.value, cut.price, theta = optimal_value(solution), 0.0, prices(solution)
        for piece in solution._fit.pieces:
            if (part := self._ceilings.get(piece.statement.position)) is not None:
                forcing = piece.start in solution._fit.forcing
                cut.price += np.inf if forcing else abs(float(theta[piece.start] * part.weight))
        if cut.value == np.inf:
            raise SolverError(
                "The statements empty outcomes to which the prior gives mass, so the divergence is "
                f"infinite and cannot choose a mean. State E({self.mean.feature})."
            )
        return cut

    def _visit(self, centre: float) -> Cut:
        cut = self._cut(centre)
        if cut.solution is not None and cut.value < self._level:
            self.best = self._descend(cut)
        return cut

    def _explore(self, lo: float, hi: float) -> None:
        """Solve in the middle. If that is infeasible, try to rule out the whole interval."""
        if self._visit((lo + hi) / 2).value == np.inf and not self._is_soft:
            relaxed = self._cut((lo + hi) / 2, (hi - lo) / 2 * (1 + LAST_BITS))
            if relaxed.solution is not None and relaxed.value < self._level:
                self._visit_mean_of(relaxed)

    def _visit_mean_of(self, cut: Cut) -> None:
        assert cut.solution is not None
        if self._deviation == 0 and self.mean.condition is None:
            # Only a point mass will do, and its place must be exact.
            self._visit(float(cut.solution._measure().quantile(self.mean.feature, 0.5)))
        elif np.isfinite(centre := self.mean.of(cut.solution)):
            self._visit(centre)

    def _explore_tail(self, lo: float, hi: float) -> None:
        """Rule out all the means beyond an edge, or else step twice as far out."""
        side, edge = (1, lo) if hi == np.inf else (-1, hi)
        middle = self._cuts[0].centre if self.best is None else self.best.centre
        deviation = self._deviation
        distance = max(abs(edge - middle), deviation or 1e-3 * abs(middle) or 1.0)
        outward, condition = side * self.mean.feature, self.mean.condition
        implied = [E(outward, condition) >= side * edge]
        if deviation and not self._is_soft:
            # Cantelli's inequality: most of the mass lies within a few deviations of the mean.
            share = 1 / (1 + (2 * deviation / distance) ** 2)
            implied.insert(0, P(outward >= side * edge - distance / 2, condition) >= share)
        if any(self._least_under(each) >= self._level for each in implied):
            self._range[side > 0] = edge
        else:
            self._visit(edge + side * distance)
            self._failures += distance > 1e12 * (deviation or 1)

    def _least_under(self, implied: Any) -> float:
        """A lower bound on the optimum, with a statement in the place of the ceilings."""
        model = self._variances.stating(lambda part: self._linear(part, ceilings=False), implied)
        try:
            return optimal_value(self._solve(model, self._params, None))
        except InfeasibleError as error:
            self.conflict.update({*error.conflict, *self._ceilings} - {len(model.statements) - 1})
            return np.inf
        except (SolverError, NotAttainedError, UnboundedError):
            return -np.inf

    def _descend(self, cut: Cut) -> Cut:
        """The local optimum, where the mean equals the centre, by a safeguarded secant method.

        Moving the centre to the mean never makes the value worse, which is the safeguard.
        """
        gain = 1.0
        for _ in range(_MOST_LOCAL_STEPS):
            assert cut.solution is not None
            drift, noise = self.mean.drift(cut.solution)
            if not abs(drift) > noise:
                break
            trial = self._cut(cut.centre + gain * drift)
            if trial.solution is None or trial.value > cut.value + self.tolerance / 10:
                if gain == 1:
                    break
                gain = max(gain / 4, 1.0)
                continue
            shrink = 1 - self.mean.drift(trial.solution)[0] / drift
            cut, gain = trial, max(gain / max(shrink, 1e-3 if shrink > 0 else 0.5), 1.0)
        return cut

    def _moves_freely(self, shift: Shift) -> bool:
        line = shift.infinite_ends == 2 and not shift.spacing
        return line and invariance.moves_freely(self._variances, self.mean, shift.name)

    def _is_invariant(self, shift: Shift) -> bool:
        if self.best is None:
            return False
        if self._moves_freely(shift):
            return True
        alone = len(self._variances.model.space.names) == 1 and self._is_plain()
        return alone and invariance.is_gaussian_bound(shift, self.best, self.tolerance)

    def _is_plain(self) -> bool:
        """Whether the objective is the entropy alone, and the ceilings are fixed numbers."""
        constraints = self._variances.model.constraints
        hard = all(constraint.sd is None for constraint in constraints)
        return hard and all(part.rest is None for part in self._ceilings.values())

    def _find_tie(self, shift: Shift | None) -> None:
        best = self.best
        assert best is not None and best.solution is not None
        deviation = np.sqrt(self.mean.of(best.solution, 2.0, best.centre))
        if shift is not None and self._moves_freely(shift):
            self.tie = replace(best, centre=best.centre + deviation)
            return
        if best.price == 0:  # the ceiling is idle, so this is the convex problem's one optimum
            return
        near = best.value + 1e4 * self.tolerance
        places = [cut.centre for cut in self._cuts if cut.solution and cut.value <= near]
        places += [place for cut in self._cuts for place in cut.near_ties(best.value).tolist()]
        if shift is not None:
            unit = shift.slope * shift.spacing
            step = unit * np.ceil(deviation / unit) if unit else deviation
            places += [best.centre + step, best.centre - step, -best.centre]
        far = [place for place in places if abs(place - best.centre) > _DISTINCT * deviation]
        for place in far[:: -(-len(far) // _TIES_TRIED) or 1]:
            with suppress(SolverError):
                other = self._cut(place)
                if other.solution is not None:
                    other = self._descend(other)
                    apart = abs(other.centre - best.centre) > _DISTINCT * deviation
                    if apart and other.value <= best.value + self.tolerance:
                        self.tie = other
                        return
