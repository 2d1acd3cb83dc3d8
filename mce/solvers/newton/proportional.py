"""Steps by proportional fitting, for margins with too many cells for a Hessian."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mce.program import Program
from mce.program.arrays import Array, dot
from mce.program.features import Affine, Margins, Subset
from mce.program.outcomes import Outcomes
from mce.solvers.newton.dual import Point, evaluate, greatest_surprise
from mce.solvers.newton.loop import Iterate, Persistence, iterate
from mce.solvers.newton.steps import Newton
from mce.solvers.newton.sweeping import ROUNDING, Sweeps, TwoWaySweeps

# The relative error of a cell at which fitting stops, well inside the certificate's limit.
_ACCURACY = 2e-11
# The range of a log prior that fitting takes at once: all that an array can hold. The flatter
# priors before a wider one are fitted to this relative error.
_FITTED_RANGE, _ROUGH = 800.0, 0.03
# The sweeps in one step, after which the loop has its say.
_SWEEPS = 200
# Newton's steps take over once sweeps have filled one step, and cost as much as this many of them.
_NEWTON_STEPS = 5
# A cell with less mass than this is lifted by as much as is sure not to overshoot its target.
_UNDERFLOW = 1e-200
_PERSISTENCE = Persistence(largest=1e11)


def margins_of(program: Program, however_few: bool = False) -> Margins | None:
    """The program's margins, if they are all that it has and can be fitted proportionally."""
    outcomes = program.outcomes
    if not (outcomes.in_memory and len(outcomes) == 1 and program.direction.rescales):
        return None
    features = outcomes.blocks[0].features
    if not isinstance(features, Affine):
        return None
    raw = features.raw.whole if isinstance(features.raw, Subset) else features.raw
    if not isinstance(raw, Margins) or not (
        raw.partitions if however_few else raw.is_worth_fitting
    ):
        return None
    return raw if program.equalities.all() else None


def on_margins(program: Program, values: Array) -> Array:
    """A column of values as a flat array over the outcomes of `margins_of(program)`."""
    raw = program.outcomes.blocks[0].features.raw  # type: ignore[attr-defined]
    return (raw.padded(values) if isinstance(raw, Subset) else values)[:, 0]


def fit(
    program: Program, margins: Margins, start: Array | None, accuracy: float = _ACCURACY
) -> Iterate:
    """Proportional fitting. A prior of very many decades starts from a flatter one (ε-scaling)."""
    block = program.outcomes.blocks[0]
    if start is None and greatest_surprise(block) > _FITTED_RANGE:
        flatter = program.on(Outcomes([block.with_prior(block.log_prior / 4)]))
        start = 4 * fit(flatter, margins, None, _ROUGH).theta
        start[0] -= 4 * (flatter.log_total - program.log_total)
    stepper = _Fitting(margins, accuracy)
    point = stepper.at_prior(program) if start is None else evaluate(program, start.copy(), False)
    result = iterate(program, point, stepper, stepper.scale(), _PERSISTENCE)
    return result if stepper.ray is None else replace(result, theta=stepper.ray, ran_away=True)


class _Fitting(Newton):
    """A step is many sweeps. One along which the dual falls without end is kept as `ray`."""

    curved = False
    tolerance = 0.0

    def __init__(self, margins: Margins, accuracy: float) -> None:
        # Margins always overlap in their totals; the certificate names no particular cell.
        super().__init__(np.zeros((1, 1, 1)))
        self._margins, self._accuracy, self._aim = margins, accuracy, accuracy / 2
        self._sweeps, self._error, self._met = 0, np.inf, False
        self._prior: Array | None = None
        self.ray: Array | None = None

    def at_prior(self, program: Program) -> Point:
        """The point θ = 0, whose masses the first step then need not form again."""
        block = program.outcomes.blocks[0]
        self._prior = block.full(np.exp(block.log_prior))
        moments = block.features.moments(self._prior)
        return Point(np.zeros(moments.shape), moments[0].copy(), moments, None)

    def propose(self, program: Program, point: Point) -> tuple[Array, Array]:
        shortfall, targets = program.lower - point.moments, program.centre[1:, 0]
        step = np.zeros(point.theta.shape)
        error = float((np.abs(shortfall[1:, 0]) / (targets + 1e-300)).max())
        gap = abs(dot(point.theta, shortfall)[0]) / max(1, abs(point.value[0]))
        # Rounding, of large multipliers or of the targets, may keep the error from falling.
        stalled, self._error = self._error / 2 < error < ROUNDING, error
        if max(error, gap) <= self._accuracy or stalled:
            return step, np.zeros(1)
        if error <= self._accuracy:
            self._aim /= 10  # large multipliers put a high price on small errors
        block, prior, self._prior = program.outcomes.blocks[0], self._prior, None
        p = program.direction.masses(point.theta, block) if prior is None else prior
        step[1:, 0] = self._log_factors(on_margins(program, p), targets, shortfall[1:, 0])
        if not self._met:
            # The features are centred, so feasible masses give these scores the mean 0.
            highest = block.scores(step).max(where=block.log_prior > -np.inf, initial=-np.inf)
            if highest < -1e-8 * np.abs(step).max():
                self.ray, self.gave_up = step, True
        step[0] = 0 if self.gave_up else targets @ step[1:]
        # If one step from the prior meets every cell, the certificate's pass is the only one left.
        is_last = self._met and prior is not None
        return step, np.zeros(1) if is_last else np.abs(dot(step, shortfall))

    def _log_factors(self, p: Array, targets: Array, shortfall: Array) -> Array:
        margins, logs = self._margins, np.zeros(len(targets))
        if (shortfall > targets * (1 - 1e-9)).any():
            starved = margins.moments(p[:, None])[:, 0] < _UNDERFLOW * targets
            for rows in margins.spans:
                if starved[rows].any():
                    logs[rows] = -np.log(_UNDERFLOW) * starved[rows]
                    return logs
        if not margins.is_two_way:
            return self._converged(Sweeps(margins, p, targets))
        table, (rows, columns) = margins.two_way(p), margins.spans
        if table.shape[0] >= table.shape[1]:  # the longer margin is the one to eliminate
            return self._converged(TwoWaySweeps(table, targets[rows], targets[columns]))
        logs = self._converged(TwoWaySweeps(table.T, targets[columns], targets[rows]))
        return np.roll(logs, table.shape[0])

    def _converged(self, sweeps: Sweeps) -> Array:
        before_newton = _SWEEPS + _NEWTON_STEPS * sweeps.newton_cost - self._sweeps
        swept, count = sweeps.converge(self._aim, _SWEEPS, before_newton)
        self._sweeps, self._met = self._sweeps + count, np.abs(swept.residual).max() <= self._aim
        return sweeps.multipliers(swept)
