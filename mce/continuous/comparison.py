"""The final rule as a program small enough for the conic engine."""

from __future__ import annotations

from dataclasses import replace
from functools import singledispatch

import numpy as np

from mce import engines
from mce.continuous.certificate import Optimum, verify
from mce.continuous.fitting import Tilted, program_of, stretch
from mce.continuous.margins import scaled
from mce.continuous.partitions import balanced, copies, is_partitioned
from mce.continuous.system import System, Table, tabulate
from mce.errors import InputError, SolverError
from mce.program import Program
from mce.proof.pass_rule import CONIC

# Nodes of the rule on which the engines are compared, and of one that is used on its own.
_COMPARED_NODES = 2_500
_EXPORTED_NODES = 8_000
_COMPARED_ENTRIES = 80_000
# In a sample of the nodes, the least chance that one has, as a share of the greatest.
_LEAST_CHANCE = 1e-9
# With more independent parts than this, the conic engine takes seconds.
_MOST_COPIES = 64
# Masses below this share of the largest are noise to the conic engine.
_FAINTEST = np.log(1e-15)


def _thinned(found: Optimum, system: System, most: int) -> Table:
    """The system on about `most` nodes or fewer of the final rule, without the faint ones."""
    rule, origin = found.rule, system.targets
    if system is found.fit.system and not system.divergence.has_pole:
        origin = found.fit.table.origin
    if system.domain.marginals:
        return found.fit.thinned(most)  # type: ignore[attr-defined]
    while True:
        table = tabulate(system, rule, origin.copy())
        log_masses = (rule.logs(found.fit.expression)[0] + rule.log_weights)[table.places]
        if copies(table) > 1:
            log_masses = Tilted.of(system, table, found.fit.theta).log_masses
            table = balanced(table, found.fit.theta)[0]
        # A faint node stays if a large feature makes it count.
        sizes = np.maximum(abs(table.features) @ np.exp(log_masses), 1e-300)
        log_masses += np.log1p((abs(table.features) / sizes[:, None]).max(axis=0, initial=0.0))
        kept = log_masses > log_masses.max() + _FAINTEST
        if system.divergence.reaches_zero:  # the engine must find the edge for itself
            kept |= (log_masses == -np.inf) & (1e3 * sizes > abs(table.features).T).all(axis=1)
        if kept.sum() <= most or (coarser := rule.coarsened(most / kept.sum())) is None:
            places, log_prior = table.places[kept], table.log_prior[kept]
            return table._replace(
                places=places, log_prior=log_prior, features=table.features[:, kept]
            )
        rule = coarser


def _program(system: System, table: Table) -> Program:
    """The program with its prior normalised, as the engines take it."""
    return program_of(system, table, -float(np.logaddexp.reduce(table.log_prior)))


@singledispatch
def compare_engines(
    found: Optimum, solver: str, thorough: bool = False
) -> tuple[float | None, str]:
    """The total variation between the engines' answers on one small program, or why none."""
    if not thorough and copies(found.fit.table) > _MOST_COPIES:
        return None, 'the problem is large; method="both" adds the conic engine'
    system, theta = found.fit.system, found.fit.theta
    most = min(_COMPARED_NODES, _COMPARED_ENTRIES // (1 + len(theta)))
    table, is_levelled = _thinned(found, system, most), False
    if len(table.places) > 2 * _COMPARED_NODES and not (thorough or is_partitioned(table)):
        table = _resampled(table, Tilted.of(system, table, theta).log_masses)
    if not system.divergence.allows_zeros:
        table = _extremes_merged(system, table, theta)
    elif system.divergence.rescales and np.ptp(table.log_prior) > 300 and system.equalities.any():
        table, is_levelled = _levelled(table, system.equalities), True
    program, start = _program(system, table), None
    if not (is_levelled or is_partitioned(table)):
        normalised = table._replace(log_prior=table.log_prior - program.log_total[0])
        near = Tilted.of(system, normalised, theta * stretch(system, -program.log_total[0]))
        start = np.append(near.level.intercept(system.divergence), near.theta[system.bounded])
    try:
        answer = engines.solve_newton(program, None if start is None else start[:, None])
    except (engines.NoSolution, SolverError):
        return None, "no rule that is small enough for the conic engine meets the statements"
    answer = engines.cross_check(answer, solver)
    return answer.agreement, answer.note


def _resampled(table: Table, log_masses: np.ndarray) -> Table:
    """A systematic sample of the nodes, reweighted, for a rule that cannot be coarsened."""
    roots = np.exp((log_masses - log_masses.max()) / 2) + _LEAST_CHANCE
    chances = np.minimum(roots * _COMPARED_NODES / roots.sum(), 1.0)
    kept = np.diff(np.floor(chances.cumsum()), prepend=0.0) > 0
    log_prior, features = (table.log_prior - np.log(chances))[kept], table.features[:, kept]
    return table._replace(places=table.places[kept], log_prior=log_prior, features=features)


def _levelled(table: Table, equalities: np.ndarray) -> Table:
    """Without the part of a steep log prior that the equalities fix, which moves no optimum."""
    rows = table.features[equalities]
    rows = np.vstack([np.ones(rows.shape[1]), rows / abs(rows).max(axis=1, keepdims=True)])
    trend = np.linalg.lstsq(rows.T, table.log_prior, rcond=None)[0] @ rows
    return table._replace(log_prior=table.log_prior - trend)


def _extremes_merged(system: System, table: Table, theta: np.ndarray) -> Table:
    """With the nodes at a pole as one, and those in a thinned tail as another.

    The conic engine cannot weigh them singly, and merging them by mass moves no optimum.
    """
    if system.divergence.alpha:
        return table
    for in_tail in (False, True):
        denominator = np.maximum(1 - theta @ table.features, 1e-15)
        at_pole = (table.log_prior < np.log(1e-4)) & (denominator < 1e-2)
        if not (lumped := denominator > 1e2 if in_tail else at_pole).any():
            continue
        log_mass = table.log_prior[lumped] - np.log(denominator[lumped])
        weights = np.exp(log_mass - log_mass.max())
        features = table.features[:, lumped] @ weights / weights.sum()
        total = np.logaddexp.reduce(table.log_prior[lumped])
        log_prior = np.append(table.log_prior[~lumped], total)
        features = np.column_stack([table.features[:, ~lumped], features])
        table = table._replace(
            places=np.arange(len(log_prior)), log_prior=log_prior, features=features
        )
    return table


@singledispatch
def by_conic_engine(found: Optimum, solver: str) -> Optimum:
    """The conic engine's multipliers on the final rule, certified on an independent one."""
    system = found.fit.system
    program = _program(system, _thinned(found, system, _EXPORTED_NODES))
    try:
        answer = engines.solve_conic(program, solver)
    except engines.NoSolution:
        raise SolverError(
            "No rule small enough for the conic engine meets the statements."
        ) from None
    theta = np.zeros(len(system.lower))
    factor = stretch(system, -program.log_total[0]) / copies(found.fit.table)
    theta[system.bounded] = answer.theta[1 : 1 + system.bounded.sum(), 0] / factor
    # A multiplier that is 0 at the optimum is noise here, and would ruin the tails.
    tilted = scaled if system.domain.marginals else Tilted.of
    fit = tilted(system, found.fit.table, np.where(found.fit.theta == 0, 0.0, theta))
    candidate = verify(found.system, found.basis, fit, CONIC)
    if not candidate.passed:
        raise SolverError(
            f"{solver} found no certified answer: its residual on the finer rule is "
            f'{candidate.residual:.1e}. Use method="auto".'
        )
    return replace(candidate, forcing=found.forcing, dependent=found.dependent)


def exported(found: Optimum) -> tuple[Program, np.ndarray, np.ndarray]:
    """The program in the user's units on a rule that fits the solution; its points and weights."""
    if found.rule is None or copies(found.fit.table) > 1:
        raise InputError(
            "This problem is solved in closed form, or a few variables at a time, so it has no one "
            "table of masses to hand to CVXPY. Export a problem on one group of its variables."
        )
    table = _thinned(found, found.system, _EXPORTED_NODES)
    points = table.rule.points()[:, table.places]
    weights = np.exp(table.rule.log_weights[table.places].clip(-700, 700))
    return _program(found.system, table), points[0] if len(points) == 1 else points.T, weights
