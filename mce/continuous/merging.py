"""A small rule from a large one: neighbouring nodes are merged at their centre of mass.

Each takes the prior under which the fit's multipliers give it its mass. So the optimum stays where
it is, and the nodes can be few, whatever the rule.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mce.continuous.system import Table
from mce.continuous.tilting import Tilted

# Masses below this share of the largest are noise to the conic engine.
_FAINTEST = 1e-15
# A node is far out if a feature there is this many times its mean size.
_FAR = 1e3


def counting(fit: Tilted) -> np.ndarray:
    """How much each node counts, by its mass or by a large feature; 0 if it is too faint."""
    leverage = fit.leverage
    counts = fit.masses * (1 + leverage)
    counts[counts < _FAINTEST * counts.max()] = 0.0
    if fit.system.divergence.reaches_zero:  # the engine must find the edge for itself
        counts[(fit.log_masses == -np.inf) & (leverage < _FAR)] = counts.mean() / 10
    return counts


def with_fewer_rows(fit: Tilted, most: int) -> Tilted:
    """The same optimum with an even choice of the rows, if the prior can take the others' terms."""
    system, table, theta = fit.system, fit.table, fit.theta
    if len(theta) <= most or not system.divergence.rescales or table.rule.margins:
        return fit
    is_held = np.arange(len(theta))[::-1] % -(-len(theta) // most) != 0
    log_prior = table.log_prior + (theta * is_held) @ table.features
    table = table._replace(log_prior=log_prior)
    return replace(fit, system=system.without(is_held), table=table, theta=theta * ~is_held)


def merged(fit: Tilted, count: int) -> Tilted:
    """The fit on about this many nodes."""
    system, table, roots = fit.system, fit.table, np.sqrt(counting(fit))
    kept = np.flatnonzero(roots)
    steps = roots[kept] * (count / roots.sum()) if len(kept) > count else np.ones(len(kept))
    labels = steps.cumsum().astype(int)
    for codes, _ in table.rule.margins:
        labels += np.diff(codes[table.places[kept]], prepend=0).astype(bool).cumsum()
    if system.divergence.is_reciprocal:
        # The conic engine cannot weigh singly the nodes at a pole, or those in a thinned tail.
        log_ratios = (fit.log_masses - table.log_prior)[kept]
        labels[(log_ratios > np.log(1e2)) & (table.log_prior[kept] < np.log(1e-4))] = -1
        labels[log_ratios < np.log(1e-2)] = -2
    if system.divergence.has_pole:  # nor those far out in a power tail
        labels[fit.leverage[kept] > _FAR] = -2
    order = np.argsort(labels, kind="stable")
    nodes, (_, starts, runs) = kept[order], np.unique(labels[order], True, True)
    log_prior, log_masses = (
        np.logaddexp.reduceat(logs[nodes], starts) for logs in (table.log_prior, fit.log_masses)
    )
    # Where there is no mass at all, the prior places the centre.
    shares = np.where(
        log_masses[runs] > -np.inf,
        fit.log_masses[nodes] - log_masses[runs],
        table.log_prior[nodes] - log_prior[runs],
    )
    features = np.add.reduceat(table.features[:, nodes] * np.exp(shares), starts, axis=1)
    log_ratios = fit.level.log_ratios(system.divergence, fit.theta @ features)
    log_prior = np.where(log_ratios > -np.inf, log_masses - log_ratios, log_prior)
    parts = table.places[nodes[starts]], log_prior, features, table.expressions, table.origin
    return replace(fit, table=Table(table.rule, *parts), log_masses=log_masses)
