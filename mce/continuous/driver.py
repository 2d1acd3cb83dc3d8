"""The solve of a continuous system: tabulate, solve, estimate, refine, certify."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from mce import progress as status
from mce.continuous.certificate import Fitted, Optimum, verify
from mce.continuous.elimination import without_needless_rows
from mce.continuous.fitting import cut_at_edge, fit
from mce.continuous.polynomials import Basis, better_basis
from mce.continuous.settings import SETTINGS
from mce.continuous.system import LEAST_LOG_PRIOR, System, Table, tabulate
from mce.continuous.tilting import Tilted
from mce.errors import SolverError
from mce.quadrature.base_rule import Rule
from mce.quadrature.rule import rule_for

_log = logging.getLogger(__name__)

Reason = Literal["unreachable", "boundary", "tails", "pole"]
# Added to a prior, it spreads mass evenly where the prior is 0, and changes nothing else.
TRACE = 1e-200


class Start(NamedTuple):
    """The score's multipliers and the rule to begin on, with its table if that is at hand."""

    theta: np.ndarray
    rule: Rule | None = None
    table: Table | None = None


class Stall(NamedTuple):
    """A sign that a system may have no solution. It is `final` if the driver is giving up.

    If the targets are unreachable on the rule, `theta` is a Farkas certificate for its nodes.
    """

    system: System
    reason: Reason
    final: bool
    rule: Rule
    theta: np.ndarray


# What is asked at a stall. It may raise a verdict, or return the optimum, or None to go on.
Diagnosis = Callable[[Stall], Optimum | None]


@dataclass
class _Progress:
    """What the rounds so far have cost, and shown."""

    rounds: int = 0
    work: int = 0
    stalls: int = 0
    failures: int = 0  # rounds in a row with the targets out of reach
    rejections: int = 0
    singular_rounds: int = 0
    beyond: float = np.inf  # the share that lay beyond the last rule, if it was too short

    @property
    def is_spent(self) -> bool:
        return (
            self.rounds >= SETTINGS.most_rounds
            or self.work > SETTINGS.most_work
            or self.failures > SETTINGS.most_failures
            or self.rejections > SETTINGS.most_rejections
            or self.singular_rounds > SETTINGS.most_singular_rounds
        )


def first_rule(system: System, near: Rule | None = None) -> Rule:
    """The rule to begin on. The targets say where the mass lies, unless it is tied to the prior."""
    targets = system.targets if system.divergence.allows_zeros else None
    place = system.proper_prior if near is None else near
    return rule_for(system.domain, system.features, system.prior, targets, place)


def optimum(
    system: System, start: Start | None = None, on_stall: Diagnosis = lambda stall: None
) -> Optimum:
    """The certified optimum. Raises SolverError if none is found, or whatever `on_stall` does."""
    start = start or Start(np.zeros(len(system.features)))
    rule: Rule | None = start.rule or first_rule(system)
    basis, theta, found, progress = Basis.stated(system), start.theta, None, _Progress()
    while rule is not None and not progress.is_spent:
        status.report("refining the rule, round {}", progress.rounds)
        # After a rejection, features are evaluated precisely, since rounding may have caused it.
        origin = basis.system.targets.copy() if progress.rejections else None
        table = (not progress.rounds and start.table) or tabulate(basis.system, rule, origin)
        basis, found = _solve(system, basis, table, theta, pivoting=origin is not None)
        if system.divergence.reaches_zero and found.ending != "unreachable":
            found = cut_at_edge(found, theta if progress.rounds else None)
        if _fills_gap_in_prior(found):
            return optimum(replace(system, prior=system.prior + TRACE), None, on_stall)
        theta, (rule, reason) = found.theta, _refine(system, basis, found, progress)
        if rule is None and found.ending != "unreachable":
            candidate = _certify(system, basis, found)
            if candidate.passed:
                # On a boundary the true optimum has exact zeros, which only a diagnosis can find.
                is_due = reason == "boundary"
                return (is_due and on_stall(_stall(system, basis, found, reason))) or candidate
            rule, reason = _after_rejection(candidate, progress, reason)
        progress.stalls += reason is not None
        is_final = rule is None or progress.is_spent
        is_due = is_final or (reason is not None and progress.stalls in SETTINGS.diagnosed_stalls)
        if is_due and (settled := on_stall(_stall(system, basis, found, reason, is_final))):
            return settled
    assert found is not None
    raise SolverError(_failure(found))


def _solve(
    system: System, basis: Basis, table: Table, theta: np.ndarray, pivoting: bool
) -> tuple[Basis, Tilted]:
    """The fit on a table, in a new basis if the terms of the present one cancel."""
    found = fit(basis.system, table, theta)
    if (better := better_basis(system, basis, found, pivoting)) is None:
        return basis, found
    theta = better.from_stated(basis.exactly(found.theta))
    return better, fit(better.system, tabulate(better.system, table.rule), theta)


def _fills_gap_in_prior(found: Tilted) -> bool:
    """Whether mass lies where the prior is 0, which no formula q·(p/q) can express."""
    system, table = found.system, found.table
    if not (system.divergence.has_pole and table.rule.is_bounded and found.ending != "unreachable"):
        return False
    floored = (table.log_prior == LEAST_LOG_PRIOR) & (found.masses > 1e-17)
    if not floored.any():
        return False
    return bool((table.rule.logs(system.prior)[0][table.places][floored] == -np.inf).any())


def _refine(
    system: System, basis: Basis, found: Tilted, progress: _Progress
) -> tuple[Rule | None, Reason | None]:
    """A better rule for this fit, or None if it needs none or has none; and any sign of trouble."""
    table, rule = found.table, found.table.rule
    log_masses = table.on_all_nodes(found.log_masses, -np.inf)
    features = table.on_all_nodes(table.features[found.system.rows], 0.0)
    if basis.mixing is not None:  # a far mode may count for more in the stated features
        stated = rule.tabulate(system.centred(system.targets))[system.bounded]
        features = np.vstack([features, np.where(log_masses > -np.inf, stated, 0.0)])
    progress.rounds += 1
    progress.work += len(table.places) * (1 if found.ending == "settled" else 10)
    if found.ending == "unreachable":
        progress.failures += 1
        better = rule.refine(rule.estimate(features[:0], log_masses), SETTINGS.rough)
        better = better or rule.refine(rule.estimate(features, log_masses), SETTINGS.rough)
        return better or rule.widened(), "unreachable"
    progress.failures, estimate = 0, rule.estimate(features, log_masses)
    tolerance = max(rule.tolerance, found.noise)
    progress.singular_rounds += found.log_steepness > SETTINGS.singular
    reason: Reason | None = None
    if found.log_steepness > SETTINGS.nearly_singular:
        reason = "pole"
    elif found.ending == "unsettled":
        reason = "boundary"
    elif estimate.beyond > max(SETTINGS.rough, progress.beyond / 2):
        reason = "tails"
    progress.beyond = estimate.beyond if estimate.beyond > tolerance else np.inf
    return rule.refine(estimate, tolerance), reason


def _certify(system: System, basis: Basis, found: Tilted) -> Fitted:
    lean = without_needless_rows(found, basis)
    if lean is not None and (candidate := verify(system, basis, lean)).passed:
        return candidate
    return verify(system, basis, found)


def _after_rejection(
    candidate: Fitted, progress: _Progress, reason: Reason | None
) -> tuple[Rule | None, Reason | None]:
    """The verifier saw what the rule did not: mass between its nodes, or a tail that comes back."""
    _log.debug("refinement after the verifier's rejection")
    progress.rejections += 1
    moments, rule = candidate.moments, candidate.rule
    blows_up = moments.negative or not (moments.error < 1 and moments.mass < np.inf)
    if blows_up and (wider := rule.widened()) is not None:
        return wider, reason or "tails"
    # On the same rule, a second try chooses among ill-conditioned moments by pivoting.
    return rule.adapted_to(candidate.density) or (
        rule if progress.rejections == 1 else None
    ), reason


def _stall(
    system: System, basis: Basis, found: Tilted, reason: Reason | None, final: bool = False
) -> Stall:
    theta = basis.to_stated(found.theta if found.certificate is None else found.certificate)
    return Stall(system, reason or "tails", final, found.table.rule, theta)


def _failure(found: Tilted) -> str:
    if found.log_steepness > SETTINGS.nearly_singular:
        return (
            "The solution has a pole nearer to the region than float64 can express, so it is all "
            'but an atom. Move the targets towards the prior\'s values, or use direction="forward".'
        )
    return (
        "The quadrature did not settle on a density that meets the statements to 1e-10. The "
        "solution may be too steep or too heavy-tailed for float64, or may not exist. Try "
        "narrower intervals, or fewer statements."
    )
