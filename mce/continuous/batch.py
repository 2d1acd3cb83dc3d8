"""Many problems that differ only in their targets, solved together on one rule.

One member is solved in full, and its neighbours by a batched Newton run on its rule. With an
exponential link, the multipliers' extremes give an envelope that lies above all their densities.
The verifier integrates that envelope, so no member has mass where its nodes are not, and each
member is then measured on those nodes.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params, batch_size, members_of
from mce.compiling.pieces import bounds_of, pieces_of
from mce.continuous.certificate import Fitted
from mce.continuous.driver import Stall, Start, optimum
from mce.continuous.objective import reported_divergence
from mce.continuous.polynomials import majorant
from mce.continuous.settings import SETTINGS
from mce.continuous.solution import ContinuousSolution
from mce.continuous.system import System, Table, tabulate
from mce.continuous.tilting import Tilted, linear_form
from mce.continuous.translation import system_of
from mce.errors import Error, InputError, SolverError
from mce.language.expression.nodes import Expression
from mce.language.lowering.parts import Row
from mce.program import Program
from mce.program.arrays import log_total
from mce.proof.pass_rule import STRICT, judge
from mce.results.fit import Certificate, Fit
from mce.solvers import newton


@dataclass
class Members:
    """Members that were certified together. Arrays have a leading axis for them.

    `positions` are theirs in the sweep. `forms` hold each score on the features less the targets
    of `system`, and `weights` the λ0 and λj of the formula.
    """

    positions: np.ndarray
    system: System
    start: Start
    forms: np.ndarray
    weights: np.ndarray
    binding: np.ndarray
    objective: np.ndarray
    divergence: np.ndarray
    residual: np.ndarray
    gap: np.ndarray

    def solution(self, model: Model, params: Params, row: int) -> ContinuousSolution:
        """The solution of the member in this row, whose parameters are given."""
        system, rule, form = self.system, self.start.rule, self.forms[row]
        assert rule is not None
        score = linear_form(form, system.centred(system.targets))
        density = rule.independent(system.density(Expression("exp", (score,))))
        density.params = params
        proof = Certificate(float(self.residual[row]), float(self.gap[row]), note="a sweep")
        figures = self.weights[row], self.binding[row], float(self.divergence[row]), proof
        fit, objective = Fit(pieces_of(model.statements), *figures), float(self.objective[row])
        return ContinuousSolution(model, params, fit, density, Start(form[1:], rule), objective)


def can_batch(model: Model, params: Params) -> bool:
    """Whether only targets are swept, under an exponential link, on one or two variables."""
    parts = [part for statement in model.statements for part in statement.parts]
    rows = [part for part in parts if isinstance(part, Row) and part.condition is None]
    if not (
        0 < len(rows) == len(parts) and model.direction.rescales and len(model.space.names) < 3
    ):
        return False
    shaping = (
        replace(model, constraints=[]).parameters().union(*[r.feature.parameters for r in rows])
    )
    return not any(np.ndim(params[name]) for name in shaping & params.keys())


def solve_batch(model: Model, params: Params, pending: np.ndarray) -> list[Members]:
    """Those `pending` members that settle near a few which are solved in full."""
    try:
        lower, upper, sd = bounds_of(pieces_of(model.statements), params, batch_size(params) or 1)
    except InputError:  # solving singly names the member at fault
        return []
    bounds = lower, upper, np.zeros(lower.shape) if sd is None else sd
    found, setbacks = [], 0
    while len(pending) >= SETTINGS.least_batch and setbacks < 2:
        anchor, solved = int(pending[len(pending) // 2]), pending[:0]
        values = members_of(params, anchor)
        with np.errstate(all="ignore"), suppress(Error):  # a solve of its own will say why
            system = system_of(model, values)
            lower, upper, sd = (part[:, pending] for part in bounds)
            batch = replace(system, lower=lower, upper=upper, sd=sd)
            best = optimum(system, None, _stop)
            if isinstance(best, Fitted) and (members := _solve_near(best, batch, pending)):
                members.divergence = reported_divergence(model, values, system, members.objective)
                found.append(members)
                solved = members.positions
        setbacks += len(solved) < SETTINGS.least_batch
        pending = np.setdiff1d(pending, np.append(solved, anchor))
    return found


def _stop(stall: Stall) -> None:
    if stall.reason != "tails":
        raise SolverError("This member needs a diagnosis.")


def _solve_near(anchor: Fitted, batch: System, positions: np.ndarray) -> Members | None:
    """Those members that are near the anchor, and pass. `batch` has a column of bounds for each."""
    system, table, level = anchor.system, anchor.fit.table, anchor.fit.form[0]
    is_plain = anchor.fit.system is system and system.bounded.all() and not len(anchor.dependent)
    is_plain &= bool((table.origin == system.targets).all())
    if not (is_plain and hasattr(anchor.density, "as_rule")):
        return None
    forms = np.tile(np.append(level, anchor.theta)[:, None], len(positions))
    forms, near = _fit(system, table, batch, forms)
    near &= anchor.sizes @ abs(forms[1:] - anchor.theta[:, None]) <= SETTINGS.batch_radius
    if not near.any():
        return None
    batch, forms, positions = _chosen(batch, near), forms[:, near], positions[near]
    margin = SETTINGS.batch_margin * abs(forms[1:]).max(axis=1)
    least, most = forms[1:].min(axis=1) - margin, forms[1:].max(axis=1) + margin
    for expression in _envelopes(anchor, least, most):
        envelope: Any = table.rule.independent(expression)
        moments = envelope.moments(system.centred(system.targets))
        if moments.error * moments.mass <= STRICT.value and not envelope.sampled_points:
            break
    else:
        return None
    check = tabulate(system, envelope.as_rule())
    figures = _measured(batch, check, forms)
    if not (figures[0] <= SETTINGS.batch_aim).all() and (wider := table.rule.adapted_to(envelope)):
        forms = _fit(system, tabulate(system, wider), batch, forms)[0]
        figures = _measured(batch, check, forms)
    residual, gap, objective, binding = figures
    # What the verifier may have missed of the envelope bounds what it missed of each member.
    unseen = moments.error * moments.mass * np.exp(forms[0] - level)
    passed = np.max([residual, gap, unseen], axis=0) <= STRICT.value
    passed &= ((least <= forms[1:].T) & (most >= forms[1:].T)).all(axis=1)
    weights = np.vstack([forms[0] - system.targets @ forms[1:], forms[1:]])
    arrays = forms.T, weights.T, binding.T, objective, objective, residual, gap
    start = Start(anchor.theta, table.rule)
    return Members(positions[passed], system, start, *[array[passed] for array in arrays])


def _chosen(batch: System, mask: np.ndarray) -> System:
    return replace(
        batch, **{name: getattr(batch, name)[:, mask] for name in ("lower", "upper", "sd")}
    )


def _fit(
    system: System, table: Table, batch: System, forms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scores that meet each member's targets on a table, and which of them settled."""
    one, lower = Tilted.of(system, table, forms[1:, 0]).program(), batch.lower
    upper = lower if (lower == batch.upper).all() else batch.upper
    program = Program.around(
        one.outcomes, one.direction, lower, upper, table.origin[:, None], batch.sd, one.log_total
    )
    result = newton.solve(program, forms)
    forms = result.theta
    forms[0] = -log_total(table.features.T @ forms[1:] + table.log_prior[:, None])
    return forms, result.settled


def _measured(batch: System, table: Table, forms: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each member's residual, gap, objective and binding rows, by its sums on a table."""
    theta, origin, ones = forms[1:], table.origin[:, None], np.ones(forms.shape[1])
    p = np.exp(table.features.T @ theta + table.log_prior[:, None] + forms[0])
    mass = p.sum(axis=0)
    means = table.features @ p / mass
    miss = batch.misses(origin, theta, means)
    aims = means - miss
    sizes = [
        np.einsum("nb,nb->b", abs(f[:, None] - aim), p) for f, aim in zip(table.features, aims)
    ]
    objective = forms[0] + (theta * means).sum(axis=0)
    violation, spread = np.vstack([abs(mass - 1), abs(miss)]), np.vstack([ones, *sizes])
    targets, multipliers = np.vstack([ones, aims + origin]), np.vstack([0 * ones, theta])
    gap = abs((theta * miss).sum(axis=0))
    verdict = judge(violation, spread, targets, multipliers, gap, objective)
    binding = np.vstack([ones > 0, batch.binding(theta, means + origin, spread[1:])])
    return verdict.residual, verdict.gap, objective, binding


def _envelopes(anchor: Fitted, least: np.ndarray, most: np.ndarray) -> Iterator[Expression]:
    """Densities that are above every one whose multipliers lie between these, quickest first."""
    system, fit, halves = anchor.system, anchor.fit, (most - least) / 2
    features, middle = system.centred(system.targets), np.append(fit.form[0], least + halves)
    excess = majorant(system, halves, fit.table, fit.masses)
    with_kinks = np.append(0.0, halves), [abs(feature) for feature in features]
    for term in filter(lambda term: term is not None, (excess, linear_form(*with_kinks))):
        yield system.density(Expression("exp", (linear_form(middle, features) + term,)))
