"""Solving the finite program on one rule, or getting as near to its targets as the rule allows."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from mce import engines
from mce.continuous.partitions import balanced, copies, levelling, own_rows
from mce.continuous.settings import SETTINGS
from mce.continuous.system import System, Table, tabulate
from mce.language.expression.nodes import Constant, Expression, add
from mce.program import Program
from mce.program.arrays import EPSILON, log_total
from mce.program.features import Dense
from mce.program.outcomes import Block, Outcomes
from mce.solvers.newton.continuation import repeated_rows
from mce.solvers.newton.links import Level, normalise
from mce.solvers.newton.on_nodes import shortfall
from mce.solvers.newton.redundancy import NONE

_log = logging.getLogger(__name__)
# This near to α = 1, the form λ0 + Σ λj fj is so near to 1 that its power would lose digits.
_NEARLY_EXPONENTIAL = 1e-2


@dataclass(frozen=True)
class Tilted:
    """The prior tilted by the score θ·(features − origin), with mass 1 on a table's nodes.

    `ending` is that of the solve; see `Attempt`. If the targets were unreachable, `certificate`
    shows it, and θ meets targets part of the way there.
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

    @classmethod
    def of(cls, system: System, table: Table, theta: np.ndarray) -> Tilted:
        scores = theta @ table.features
        if copies(table) > 1:
            even, log_mass = balanced(table, theta)
            log_masses = even.log_prior + scores / copies(table)
            return cls(system, table, theta, Level(0.0, -log_mass), log_masses)
        level = normalise(system.divergence, scores, table.log_prior)
        log_masses = level.log_ratios(system.divergence, scores) + table.log_prior
        return cls(system, table, theta, level, log_masses)

    @cached_property
    def masses(self) -> np.ndarray:
        return np.exp(self.log_masses)

    @cached_property
    def means(self) -> np.ndarray:
        return self.table.features @ self.masses

    @cached_property
    def sizes(self) -> np.ndarray:
        return abs(self.table.features) @ self.masses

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
    def cancellation(self) -> np.ndarray:
        """The relative error that rounding the score's terms leaves in the mass, and each mean."""
        sizes = abs(self.table.features)
        errors = 2 * EPSILON * self.curvature * (abs(self.theta) @ sizes)
        return np.append(errors.sum(), sizes @ errors / (self.sizes + 1e-300))

    @cached_property
    def curvature(self) -> np.ndarray:
        """The derivative of each mass with respect to its score."""
        if not (order := self.system.divergence.alpha - 1):
            return self.masses
        logs = self.log_masses - order * (self.log_masses - self.table.log_prior)
        return np.where(self.masses > 0, np.exp(logs), 0.0)

    @property
    def noise(self) -> float:
        """The relative error of the density at the nodes that count. No rule can do better."""
        if self.system.divergence.has_pole:
            return float(self.cancellation.max())
        return float(
            self.cancellation.max() + 2 * EPSILON * abs(self.table.log_prior) @ self.masses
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


def misses(system: System, origin: np.ndarray, theta: np.ndarray, means: np.ndarray) -> np.ndarray:
    """How far each mean lies from where optimality puts it. Means are measured from `origin`.

    A multiplier that is not 0 must press on its bound, and a soft row falls short by sd²·θ.
    """
    lower, upper = system.lower - origin, system.upper - origin
    reached = means + theta * system.sd**2
    aim = np.where(theta > 0, lower, np.where(theta < 0, upper, reached.clip(lower, upper)))
    return np.where(system.bounded, reached - aim, 0.0)


def program_of(system: System, table: Table, log_scale: float = 0.0) -> Program:
    """The finite program of the rows with bounds, under the prior times e^log_scale.

    Its multipliers are the system's times `stretch(system, log_scale)` over `copies(table)`.
    """
    rows = slice(None) if system.bounded.all() else system.bounded
    own, masses = own_rows(table)
    matrix = np.vstack([np.ones(len(table.places)), table.features[rows], own])
    is_whole = len(table.places) == len(table.rule.log_weights) and hasattr(table.rule, "operator")
    features = (
        table.rule.operator(matrix, [Constant(1.0), *compress(table.expressions, system.bounded)])
        if is_whole
        else Dense(matrix)
    )
    block = Block(features, (table.log_prior + log_scale)[:, None], range(matrix.shape[1]))
    lower, upper, origin = (
        np.append(each[rows], masses)[:, None]
        for each in (system.lower, system.upper, table.origin)
    )
    upper = lower if (system.lower == system.upper)[rows].all() else upper
    sd = np.append(system.sd[rows], 0 * masses)[:, None]
    sd, total = sd * np.sqrt(copies(table) / stretch(system, log_scale)), np.array([-log_scale])
    return Program.around(Outcomes([block]), system.divergence, lower, upper, origin, sd, total)


def stretch(system: System, log_scale: float) -> float:
    """The factor by which scores grow when the prior is multiplied by e^log_scale."""
    return float(np.exp((1 - system.divergence.alpha) * log_scale))


def fit(system: System, table: Table, theta: np.ndarray, reached: np.ndarray | None) -> Tilted:
    """Meet the targets from θ, or else targets part of the way there from the means `reached`."""
    theta = theta * np.where(theta > 0, system.lower > -np.inf, system.upper < np.inf)
    if system.domain.marginals:
        from mce.continuous.margins import fit_with_marginals

        return fit_with_marginals(system, table, theta)
    start = _rescaled(Tilted.of(system, table, theta))
    table = start.table
    miss = abs(misses(system, table.origin, theta, start.means))
    if (miss <= SETTINGS.already_met * start.sizes).all():
        repeated = repeated_rows(program_of(system, table))
        found = replace(start, dependent=_stated_rows(system, repeated))
    else:
        found = _solved(start if theta.any() else cold_start(start))
    if found.ending == "unreachable":
        return _conceded(start, found, reached)
    if found.log_steepness > SETTINGS.steep:
        return _from_pole(found)
    is_far = EPSILON * abs(found.theta @ found.means) > SETTINGS.cancelling
    if is_far and not system.equalities.all():
        # A soft target, or a range's other end, can be too far away to centre on.
        _log.debug("centring on the means")
        table = tabulate(system, table.rule, table.origin + found.means)
        return _solved(Tilted.of(system, table, found.theta))
    return _with_rare_rows_met(found) if system.divergence.rescales else found


def _with_rare_rows_met(found: Tilted) -> Tilted:
    """Coordinate descent on the statement that is missed most, for its size.

    Where large multipliers cancel, the rounding of Newton's last step can spoil a rare region's
    mass. A step in its own multiplier mends that, and is too small for the others to feel.
    """
    system, table = found.system, found.table

    def shares(fitted: Tilted) -> np.ndarray:
        miss = misses(system, table.origin, fitted.theta, fitted.means)
        return miss / np.maximum(fitted.sizes, 1e-300)

    for _ in found.theta:
        before = shares(found)
        row = int(abs(before).argmax())
        if not SETTINGS.needless < abs(before[row]) < SETTINGS.rough:
            break
        theta = found.theta.copy()
        theta[row] -= before[row] * found.sizes[row] / (table.features[row] ** 2 @ found.masses)
        better = Tilted.of(system, table, theta)
        if not abs(shares(better)).max() < abs(before[row]) / 10:
            break
        found = replace(better, ending=found.ending, dependent=found.dependent)
    return found


def _rescaled(start: Tilted) -> Tilted:
    """With a larger prior on the nodes of any statement that has too little mass for floats.

    They keep too little to count in other statements, and their own does not depend on its scale.
    """
    table, level = start.table, 0.0
    rare = np.flatnonzero((start.sizes < SETTINGS.underflowing) & start.system.bounded)
    if not (len(rare) and start.system.divergence.rescales):
        return start
    lift, supports = np.zeros(len(table.places)), [table.features[row] != 0 for row in rare]
    supports = [nodes for nodes in supports if nodes.any()]
    for nodes in sorted(supports, key=lambda nodes: -start.log_masses[nodes].max()):
        if (top := (start.log_masses + lift)[nodes].max()) < level + 2 * SETTINGS.rescaled:
            _log.debug("rescaling of a rare condition")
            level += SETTINGS.rescaled
            lift[nodes] += level - top
    return Tilted.of(start.system, table._replace(log_prior=table.log_prior + lift), start.theta)


def cold_start(prior: Tilted) -> Tilted:
    """The best start on a ray along which each one-sided feature has an exponential tail.

    A flat prior has its mass at the rim, from where Newton would need a step for each doubling of
    the highest feature's multiplier.
    """
    system, features = prior.system, prior.table.features
    if not system.divergence.rescales:
        return prior
    least, most = features.min(axis=1), features.max(axis=1)
    falling = (most > -SETTINGS.one_sided * least) & (system.upper == system.targets) & (least < 0)
    rising = (-least > SETTINGS.one_sided * most) & (system.lower == system.targets) & (most > 0)
    ray = np.where(falling, 1 / least, np.where(rising, 1 / most, 0.0)) * (system.sd == 0)
    lengths = np.array(SETTINGS.ray_lengths)
    some = slice(None, None, len(prior.table.places) // 500 | 1)  # enough to choose among so few
    duals = log_total((np.outer(lengths, ray @ features[:, some]) + prior.table.log_prior[some]).T)
    best = int(duals.argmin())
    if not duals[best] < duals[0] - 1:
        return prior
    return Tilted.of(system, prior.table, ray * lengths[best])


def _solved(start: Tilted, plainly: bool = False) -> Tilted:
    system, table = start.system, start.table
    log_scale = 0.0 if system.divergence.rescales else start.log_scale
    factor, rows = stretch(system, log_scale) / copies(table), np.flatnonzero(system.bounded)
    even = table if copies(table) == 1 else balanced(table, start.theta)[0]
    first = np.append(start.theta[rows] * factor, np.zeros(copies(table) - 1))
    attempt = engines.solve_on_nodes(program_of(system, even, log_scale), first, plainly)
    theta = np.zeros(len(start.theta))
    theta[rows] = attempt.theta[: len(rows)] / factor
    found = Tilted.of(system, table, theta)
    return replace(found, ending=attempt.ending, dependent=_stated_rows(system, attempt.dependent))


def _stated_rows(system: System, rows: np.ndarray) -> np.ndarray:
    """The system's rows among some of the program's."""
    bounded = np.flatnonzero(system.bounded)
    return bounded[rows[rows <= len(bounded)] - 1]


def _conceded(start: Tilted, failed: Tilted, reached: np.ndarray | None) -> Tilted:
    """Continuation in the targets: stop where the nodes' reach ends, to show which ones to add."""
    _log.debug("continuation in the targets")
    system, table = start.system, start.table
    none = np.zeros(len(start.theta))
    prior = cold_start(Tilted.of(system, table, none))
    program, hard = program_of(system, table), system.sd == 0
    for means in [prior.means] if reached is None else [reached - table.origin, prior.means]:
        miss = misses(system, table.origin, none, means) * hard
        found, share = failed, 0.0
        for _ in range(SETTINGS.most_concessions):
            # The Farkas certificate rules out every smaller share.
            weights = np.append(found.theta[system.bounded], levelling(table, found.theta))
            least = shortfall(program, weights) / -(found.theta @ miss)
            share = max(share, least if 0 < least < np.inf else SETTINGS.least_concession)
            if share > 0.99:
                break
            share = min(4 * share, share + (1 - share) / 3)
            eased = replace(
                system, lower=system.lower + share * miss, upper=system.upper + share * miss
            )
            found = _solved(replace(start, system=eased))
            if found.ending != "unreachable":
                return replace(found, system=system, ending="unreachable", certificate=failed.theta)
    return replace(prior, ending="unreachable", certificate=failed.theta)


def _from_pole(found: Tilted) -> Tilted:
    """Solve again with the features centred on the node nearest to a pole, which keeps digits."""
    _log.debug("centring on a pole")
    system, rule, top = found.system, found.table.rule, -1
    values = rule.tabulate(system.features)
    for _ in range(SETTINGS.most_recentrings):
        table = found.table
        top, before = table.places[(found.theta @ table.features).argmax()], top
        if top != before:
            table = tabulate(system, rule, np.where(system.bounded, values[:, top], 0.0))
        elif found.ending == "settled":
            break
        found = _solved(Tilted.of(system, table, found.theta), plainly=True)
        if top == before:
            break
    return found
