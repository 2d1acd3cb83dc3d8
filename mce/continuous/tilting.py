"""The prior tilted by some multipliers on the nodes of a table, and the program that finds them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mce import engines
from mce.continuous.system import System, Table
from mce.language.expression.nodes import Constant, Expression, add
from mce.program import Program
from mce.program.arrays import EPSILON, log_total
from mce.program.features import Dense
from mce.program.outcomes import Block, Outcomes
from mce.solvers.newton.links import Level, normalise
from mce.solvers.newton.on_nodes import shortfall
from mce.solvers.newton.redundancy import NONE

# This near to α = 1, the form λ0 + Σ λj fj is so near to 1 that its power would lose digits.
_NEARLY_EXPONENTIAL = 1e-2


@dataclass
class Tilted:
    """The prior tilted by the score θ·(features − origin), with mass 1 on a table's nodes.

    `ending` is that of the solve; see `Attempt`. If the targets were unreachable, `certificate`
    shows it, and θ meets targets part of the way there. A rule with `margins` has a subclass.
    """

    system: System
    table: Table
    theta: np.ndarray
    level: Level
    log_masses: np.ndarray
    ending: str = "settled"
    dependent: np.ndarray = field(default_factory=lambda: NONE)
    certificate: np.ndarray | None = None
    mean_log_factor: float = 0.0  # of whatever multiplies the density besides the tilt

    def __post_init__(self) -> None:
        self.masses = np.exp(self.log_masses)
        self.means = self.table.features.dot(self.masses)
        self.magnitudes = abs(self.table.features)
        self.sizes = self.magnitudes.dot(self.masses)

    @classmethod
    def of(cls, system: System, table: Table, theta: np.ndarray) -> Tilted:
        scores = theta.dot(table.features)
        if system.divergence.rescales:
            scores += table.log_prior
            level = Level(0.0, -float(log_total(scores)))
            return cls(system, table, theta, level, scores + level.log_ratio)
        level = normalise(system.divergence, scores, table.log_prior)
        log_masses = level.log_ratios(system.divergence, scores) + table.log_prior
        return cls(system, table, theta, level, log_masses)

    @property
    def misses(self) -> np.ndarray:
        return self.system.misses(self.table.origin, self.theta, self.means)

    @property
    def leverage(self) -> np.ndarray:
        """At each node, the most times its mean size that any feature is."""
        return (self.magnitudes / (self.sizes[:, None] + 1e-300)).max(axis=0, initial=0.0)

    @property
    def log_prior(self) -> np.ndarray:
        """That of `program`."""
        return self.table.log_prior

    def program(self, log_scale: float = 0.0) -> Program:
        """The finite program of the rows with bounds, under the prior times e^log_scale."""
        system, table, rows = self.system, self.table, self.system.rows
        bounds = system.lower[rows], system.upper[rows], table.origin[rows], system.sd[rows]
        return self._program(table.with_constant(rows), bounds, log_scale)

    def _program(self, features: Dense, bounds: Sequence[np.ndarray], log_scale: float) -> Program:
        """`bounds` are the lower and the upper ones, the origin and the soft rows' deviations."""
        lower, upper, origin, sd = [part[:, None] for part in bounds]
        block = Block(features, (self.log_prior + log_scale)[:, None], range(features.size))
        is_exact, total = self.system.is_exact, np.array([-log_scale])
        upper = lower if is_exact or (lower == upper).all() else upper
        soft = None if is_exact else sd / math.sqrt(self.stretch(log_scale))
        outcomes = Outcomes([block])
        return Program.around(outcomes, self.system.divergence, lower, upper, origin, soft, total)

    def stretch(self, log_scale: float) -> float:
        """The factor that takes these multipliers to those of `program`."""
        return np.exp((1 - self.system.divergence.alpha) * log_scale)

    def solved(self, plainly: bool = False) -> Tilted:
        """Newton's method on the program, from these multipliers."""
        system, rows = self.system, self.system.rows
        log_scale = 0.0 if system.divergence.rescales else self.log_scale
        program, factor = self.program(log_scale), self.stretch(log_scale)
        start, theta = np.zeros(program.rows - 1), np.zeros(len(self.theta))
        count = len(given := self.theta[rows])
        start[:count] = given * factor
        attempt = engines.solve_on_nodes(program, start, plainly)
        theta[rows] = attempt.theta[:count] / factor
        found = self.of(system, self.table, theta)
        found.ending = attempt.ending
        if len(attempt.dependent):  # they count from 1, and may go on past the system's own
            own = attempt.dependent[attempt.dependent <= count] - 1
            found.dependent = np.flatnonzero(system.bounded)[own]
        return found

    def thinned(self, most: int) -> Tilted | None:
        """The same optimum on about `most` of the nodes, where merging them would not do."""
        return None

    def shortfall(self, program: Program) -> float:
        """By how much the score falls short of a program's bounds on every node."""
        return shortfall(program, self.theta[self.system.rows])

    @cached_property
    def log_scale(self) -> float:
        """A typical log(p/q): where the form λ0 + Σ λj fj takes its mean."""
        order = self.system.divergence.alpha - 1
        held = self.log_masses > -np.inf
        if not held.any():
            return 0.0
        log_ratios = (self.log_masses - self.table.log_prior)[held]
        if abs(order) < _NEARLY_EXPONENTIAL:
            return float(self.masses[held] @ log_ratios)
        return float(log_total(self.log_masses[held] + order * log_ratios)) / order

    @property
    def log_steepness(self) -> float:
        """The logarithm of the typical form over the least: large next to a pole."""
        divergence = self.system.divergence
        if not divergence.has_pole:
            return 0.0
        return (1 - divergence.alpha) * (self.level.log_ratio - self.log_scale)

    @cached_property
    def cancellation(self) -> tuple[float, float]:
        """The relative error that rounding the score's terms leaves in the mass, and in any sum."""
        errors = self.curvature * abs(self.theta).dot(self.magnitudes)
        shares = [errors.sum(), *(self.magnitudes.dot(errors) / (self.sizes + 1e-300)).tolist()]
        return 2 * EPSILON * shares[0], 2 * EPSILON * max(shares)

    @property
    def curvature(self) -> np.ndarray:
        """The derivative of each mass with respect to its score."""
        if not (order := self.system.divergence.alpha - 1):
            return self.masses
        logs = self.log_masses - order * (self.log_masses - self.table.log_prior)
        return np.where(self.masses > 0, np.exp(logs), 0.0)

    @cached_property
    def noise(self) -> float:
        """The relative error of the density at the nodes that count. No rule can do better."""
        if self.system.divergence.has_pole:
            return self.cancellation[1]
        return self.cancellation[1] + 2 * EPSILON * float(
            abs(self.table.log_prior).dot(self.masses)
        )

    @property
    def form(self) -> np.ndarray:
        """The constant and the multipliers of the form, on the centred features."""
        divergence, (reference, log_ratio) = self.system.divergence, self.level
        weights = divergence.form_weights(np.append(-reference, self.theta))
        if divergence.rescales:
            weights[0] += log_ratio
        else:
            order = divergence.alpha - 1
            weights[0] = np.exp(order * log_ratio) - order * reference
        return weights

    @cached_property
    def expression(self) -> Expression:
        """The density between and beyond the nodes."""
        divergence = self.system.divergence
        order = divergence.alpha - 1
        if 0 < abs(order) < _NEARLY_EXPONENTIAL:
            weights = order * np.append(self.level.intercept(divergence), self.theta)
            excess = linear_form(weights, self.table.expressions)
            excess = (
                Expression("maximum", (excess, Constant(-1.0)))
                if divergence.reaches_zero
                else excess
            )
            ratio = Expression("exp", (Expression("log1p", (excess,)) / order,))
        else:
            ratio = divergence.ratio_expression(linear_form(self.form, self.table.expressions))
        return self.system.density(ratio)


def linear_form(weights: np.ndarray, features: Sequence[Expression]) -> Expression:
    """The first weight, plus each other one times its feature."""
    constant, *rest = weights.tolist()
    terms = [Expression("mul", (Constant(w), f)) for w, f in zip(rest, features) if w]
    return add(Constant(constant), *terms)
