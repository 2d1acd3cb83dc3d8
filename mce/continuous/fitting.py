"""Solving the finite program on one rule, or getting as near to its targets as the rule allows."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from mce.continuous.margins import fit_with_marginals, scaled
from mce.continuous.partitions import Grouped
from mce.continuous.settings import SETTINGS
from mce.continuous.system import System, Table, tabulate
from mce.continuous.tilting import Tilted
from mce.language.expression.nodes import Event
from mce.program.arrays import EPSILON, log_total
from mce.quadrature.preparing import ONE

_log = logging.getLogger(__name__)
_RAY_LENGTHS = np.array(SETTINGS.ray_lengths)[:, None]


def tilted(system: System, table: Table, theta: np.ndarray) -> Tilted:
    """The masses that these multipliers give, on any kind of rule."""
    if system.domain.marginals:
        return scaled(system, table, theta)
    return (Grouped if table.rule.margins else Tilted).of(system, table, theta)


def fit(system: System, table: Table, theta: np.ndarray) -> Tilted:
    """Meet the targets from θ, or else targets part of the way there."""
    if not system.is_exact:
        theta = theta * np.where(theta > 0, system.lower > -np.inf, system.upper < np.inf)
    if system.domain.marginals:
        return fit_with_marginals(system, table, theta)
    start = _rescaled(tilted(system, table, _first_multipliers(system, table, theta)))
    found = start.solved()
    if found.ending == "unreachable":
        return _conceded(start, found)
    if 0 < abs(found.theta).dot(found.sizes) < SETTINGS.needless:
        # Multipliers that only fit rounding would rule the far nodes of a wider rule.
        prior = found.of(system, start.table, np.zeros(len(theta)))
        if (abs(prior.misses) <= SETTINGS.needless * prior.sizes).all():
            return replace(prior, dependent=found.dependent)
    if found.log_steepness > SETTINGS.steep:
        return _from_pole(found)
    if not system.is_exact and EPSILON * abs(found.theta @ found.means) > SETTINGS.cancelling:
        # A soft target, or a range's other end, can be too far away to centre on.
        _log.debug("centring on the means")
        table = tabulate(system, table.rule, table.origin + found.means)
        return found.of(system, table, found.theta).solved()
    return _with_rare_rows_met(found) if system.divergence.rescales else found


def _first_multipliers(system: System, table: Table, theta: np.ndarray) -> np.ndarray:
    """θ, or if that is 0, a start that puts the mass nearer to the targets."""
    if np.count_nonzero(theta) or not system.divergence.rescales:
        return theta
    levelled = None if system.prior is ONE else _levelling(system, table)
    return _with_exponential_tails(system, table) if levelled is None else levelled


def _levelling(system: System, table: Table) -> np.ndarray | None:
    """Multipliers that cancel the prior's slope around the targets, if it underflows there.

    Such a prior has all its mass on one node at the rim, and so no curvature to guide Newton.
    """
    some = slice(None, None, len(table.places) // 2000 | 1)  # enough to find a slope
    features, log_prior = table.features[:, some], table.log_prior[some]
    least, count = log_prior.max() - SETTINGS.remote, SETTINGS.levelled_nodes * (len(features) + 1)
    if not (log_prior.min() < least and count < len(log_prior)):
        return None
    scales = np.median(abs(features), axis=1, keepdims=True) + 1e-300
    nearest = abs(features / scales).sum(axis=0).argpartition(count)[:count]
    if not log_prior[nearest].max() < least:
        return None
    design = np.vstack([np.ones(count), features[:, nearest] / scales]).T
    heights = log_prior[nearest] - table.rule.log_weights[table.places[some][nearest]]
    theta = -np.linalg.lstsq(design, heights, rcond=1e-10)[0][1:] / scales[:, 0]
    bounds = np.where(theta > 0, system.lower, system.upper) - table.origin
    theta, bounds = (np.where(np.isfinite(bounds), each, 0.0) for each in (theta, bounds))
    dual = (
        (theta @ features + log_prior).max() - theta @ bounds + np.sum((theta * system.sd) ** 2) / 2
    )
    return theta if dual < least else None


def _with_exponential_tails(system: System, table: Table) -> np.ndarray:
    """The best point of a ray of multipliers that gives one-sided features exponential tails.

    A flat prior has its mass at the rim, from where Newton would need a step for each doubling of
    the highest feature's multiplier.
    """
    features, ray = table.features, np.zeros(len(table.features))
    ranges = features.min(axis=1), features.max(axis=1)
    rows = np.array([*ranges, system.lower, system.upper, system.targets, system.sd]).T.tolist()
    for row, (least, most, lower, upper, target, sd) in enumerate(rows):
        if sd or isinstance(system.features[row], Event):
            continue
        if upper == target and 0 < -SETTINGS.one_sided * least < most:
            ray[row] = 1 / least
        elif lower == target and 0 < SETTINGS.one_sided * most < -least:
            ray[row] = 1 / most
    some = slice(None, None, len(table.places) // 300 | 1)  # enough to choose among so few
    logs = _RAY_LENGTHS * ray.dot(features)[some] + table.log_prior[some]
    duals = log_total(logs.T).tolist()
    best = duals.index(min(duals))
    return _RAY_LENGTHS[best] * ray if duals[best] < duals[0] - 1 else np.zeros(len(ray))


def _with_rare_rows_met(found: Tilted) -> Tilted:
    """Coordinate descent on the statement that is missed most, for its size.

    Where large multipliers cancel, the rounding of Newton's last step can spoil a rare region's
    mass. A step in its own multiplier mends that, and is too small for the others to feel.
    """
    for _ in range(len(found.theta)):
        shares = abs(found.misses) / (found.sizes + 1e-300)
        if not SETTINGS.needless < shares[row := shares.argmax()] < SETTINGS.rough:
            break
        theta = found.theta.copy()
        theta[row] -= found.misses[row] / (found.table.features[row] ** 2 @ found.masses)
        better = found.of(found.system, found.table, theta)
        if not (abs(better.misses) <= 0.9 * shares[row] * better.sizes).all():
            break
        found = replace(better, ending=found.ending, dependent=found.dependent)
    return found


def _rescaled(start: Tilted) -> Tilted:
    """With a larger prior on the nodes of any statement that has too little mass for floats.

    They keep too little to count in other statements, and their own does not depend on its scale.
    """
    system, table, level = start.system, start.table, 0.0
    rare = start.sizes < SETTINGS.underflowing
    if not (system.divergence.rescales and np.count_nonzero(rare[system.rows])):
        return start
    lift = np.zeros(len(table.places))
    supports = [row != 0 for row in table.features[rare] if row.any()]
    for nodes in sorted(supports, key=lambda nodes: -start.log_masses[nodes].max()):
        if (top := (start.log_masses + lift)[nodes].max()) < level + 2 * SETTINGS.rescaled:
            _log.debug("rescaling of a rare condition")
            level += SETTINGS.rescaled
            lift[nodes] += level - top
    return start.of(system, table._replace(log_prior=table.log_prior + lift), start.theta)


def _conceded(start: Tilted, failed: Tilted) -> Tilted:
    """Continuation in the targets: stop where the nodes' reach ends, to show which ones to add."""
    _log.debug("continuation in the targets")
    system, table, none = start.system, start.table, np.zeros(len(start.theta))
    prior = start.of(system, table, _first_multipliers(system, table, none))
    miss = system.misses(table.origin, none, prior.means) * (system.sd == 0)
    program, found, share = prior.program(), failed, 0.0
    for _ in range(SETTINGS.most_concessions):
        # The Farkas certificate rules out every smaller share.
        least = found.shortfall(program) / -(found.theta @ miss)
        share = max(share, least if 0 < least < np.inf else SETTINGS.least_concession)
        if share > 0.99:
            break
        share = min(4 * share, share + (1 - share) / 3)
        eased = replace(
            system, lower=system.lower + share * miss, upper=system.upper + share * miss
        )
        found = replace(start, system=eased).solved()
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
        found = found.of(system, table, found.theta).solved(plainly=True)
        if top == before:
            break
    return found


def cut_at_edge(found: Tilted, cut_for: np.ndarray | None) -> Tilted:
    """Cut the rule where the density reaches 0, and solve again, until that edge stays put.

    The present cuts are those of the multipliers `cut_for`. A new cut can undo refinement, so the
    smallest moves are left to that.
    """
    system = found.system
    for _ in range(SETTINGS.most_recuts):
        moved = np.inf if cut_for is None else abs(found.theta - cut_for) @ found.sizes
        has_edge = found.log_masses.min() == -np.inf  # and not just masses that underflow
        if not has_edge or moved <= SETTINGS.still_edge * abs(found.theta) @ found.sizes:
            break
        rule = found.table.rule.cut([*system.features, found.expression])
        again = fit(system, tabulate(system, rule), found.theta)
        if again.ending == "unreachable":
            break
        found, cut_for = again, found.theta
    return found
