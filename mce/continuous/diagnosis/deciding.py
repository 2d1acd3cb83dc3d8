"""Which argument to try when the driver stalls."""

from __future__ import annotations

import logging
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from mce.compiling.model import Model
from mce.compiling.naming import drains
from mce.continuous.certificate import Optimum, certify
from mce.continuous.diagnosis import wording
from mce.continuous.diagnosis.atoms import Measure, with_atoms
from mce.continuous.diagnosis.conflicts import infeasible
from mce.continuous.diagnosis.dual_domain import DualDomain, dual_domain, growth_tables, support_of
from mce.continuous.diagnosis.escape import Faces, Limit
from mce.continuous.diagnosis.farkas import Farkas, Feasibility, is_null
from mce.continuous.driver import TRACE, Stall, Start, first_rule, optimum
from mce.continuous.system import System
from mce.errors import SolverError
from mce.quadrature.base_rule import Rule
from mce.quadrature.support import Support

_log = logging.getLogger(__name__)

# How many points the variables that stay behind are held at, while another leaves.
_BASES = 3


class Diagnosis:
    """The arguments about one system. `rule` is the first one for it."""

    def __init__(self, model: Model, system: System, rule: Rule) -> None:
        self._model, self._system, self._rule = model, system, rule
        self._stalls = 0

    def screen(self) -> None:
        """Before the solve, refuse conditions that can keep no probability."""
        system = self._system
        if all(condition is None for condition in system.conditions):
            return
        if not (support := Support.of(system.domain, system.prior)).within:
            return
        empty = np.array([c is not None and is_null(c, support) for c in system.conditions])
        if not (empty & system.bounded).any() or self._feasibility.kind != "interior":
            return
        # Mass can go where the prior has none, but stays only if the other statements ask for it.
        rest = system.without(empty)
        density = optimum(rest, None, Diagnosis(self._model, rest, self._rule)).density
        for row in np.flatnonzero(empty).tolist():
            if not density.moments([system.conditions[row]]).means[0] > 1e3 * TRACE:  # type: ignore[list-item]
                raise drains(self._model.constraints[system.positions[row]])

    def __call__(self, stall: Stall) -> Optimum | None:
        """Raise a verdict, or return an optimum that the driver cannot reach, or None to go on."""
        with suppress(RuntimeError, np.linalg.LinAlgError):  # a least-squares routine gave up
            return self._argue(stall)
        return None

    def _argue(self, stall: Stall) -> Optimum | None:
        """Most stalls pass by themselves, so at the first only the likely arguments are tried."""
        system, self._stalls = self._system, self._stalls + 1
        persists = stall.final or self._stalls > 1
        if persists or stall.reason == "boundary":
            self._rule = stall.rule
            if self._feasibility.rows.any():
                return self._without_forced_zeros()
        if stall.reason in ("boundary", "unreachable") and not persists:
            return None
        if self._dual.is_empty or self._spreads:
            return self._refuse_spreading()
        is_forced = self._dual.forced.any() or (self._dual.pinned & system.bounded).any()
        # In one variable a face costs less than a round of the driver, so all are tried early.
        thorough = stall.final or self._stalls > min(len(system.domain.names), 2)
        if (persists or is_forced) and (limit := self._faces.limit(stall.theta, thorough)):
            if isinstance(limit.found, Measure):
                raise wording.piles_up(system, limit.found)
            if limit.missed.any():
                raise wording.escapes(self._model, system, limit)
            return self._attained(limit, limit.found)
        # The driver may have added a trace of prior where the stated one has none.
        if measure := with_atoms(stall._replace(system=system)):
            raise wording.piles_up(system, measure)
        return None

    def confirm(self, found: Optimum) -> Optimum:
        """The optimum, unless it has left a condition no mass, where its statement says nothing."""
        system, density = self._system, found.density
        for condition, position in zip(system.conditions, system.positions):
            if condition is None or not (system.divergence.reaches_zero or density.sampled_points):
                continue
            if density.moments([condition]).means[0]:
                continue
            if not density.sampled_points:
                raise drains(self._model.constraints[position])
            if system.domain.listed or density.given(condition) is None:
                raise wording.unseen_condition(self._model, position)
        return found

    def _refuse_spreading(self) -> Optimum | None:
        """No multipliers are left, so there is no optimum if any density meets the statements."""
        if self._feasibility.rows.any():
            return self._without_forced_zeros()
        if self._feasibility.kind != "interior":
            return None
        if self._spreads:
            raise wording.spreads(self._system)
        raise wording.unbounded(self._model, self._system)

    @cached_property
    def _farkas(self) -> Farkas:
        return Farkas(self._system, self._rule.points()[:, self._rule.log_weights > -np.inf])

    @cached_property
    def _feasibility(self) -> Feasibility:
        """Raises InfeasibleError if that is the finding."""
        found = self._farkas.decide(self._system.bounded)
        if found.kind == "infeasible":
            raise infeasible(self._model, self._farkas, found)
        return found

    def _without_forced_zeros(self) -> Optimum:
        _log.debug("facial reduction of forced zeros")
        found = self._feasibility
        system = replace(self._system, domain=found.support.domain)
        rule = first_rule(system)
        reduced = optimum(
            system, Start(np.zeros(len(found.rows)), rule), Diagnosis(self._model, system, rule)
        )
        return replace(reduced, forcing=reduced.forcing | found.rows)

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        points = self._rule.points()[:, self._rule.log_weights > -np.inf]
        points = points[:, support_of(self._system).holds(points)]
        # A fixed irregular choice: any points would do, so long as nothing special lies there.
        chosen = np.arange(1, _BASES + 1) * 0.6180339887 % 1 * points.shape[1]
        return growth_tables(self._system, points[:, chosen.astype(int)[: points.shape[1]]])

    @cached_property
    def _dual(self) -> DualDomain:
        return dual_domain(self._system, self._tables)

    @cached_property
    def _faces(self) -> Faces:
        return Faces(self._system, self._tables, self._dual)

    @property
    def _spreads(self) -> bool:
        """Whether the density would have to be a multiple of an improper prior."""
        system = self._system
        is_improper = system.proper_prior is None and bool(self._tables)
        return system.divergence.reaches_zero and is_improper and bool(self._dual.pinned.all())

    def _attained(self, limit: Limit, found: Optimum) -> Optimum | None:
        """The optimum on a face as that of the system, which it has been seen to meet."""
        _log.debug("optimum on the edge of the dual's domain")
        system = self._system
        if found.system.prior is not system.prior:
            with suppress(SolverError):
                return optimum(system, Start(limit.theta, found.rule), _give_up)
            return None
        if found.system.features is not system.features:
            # The formula's weights are the same multiple of θ on either set of features.
            ratio = found.weights[1:] @ found.theta / (found.theta @ found.theta or 1)
            weights, unknown = (
                np.append(found.weights[0], ratio * limit.theta),
                np.nan * limit.theta,
            )
            found = replace(found, system=system, theta=limit.theta, weights=weights)
            found = replace(found, means=unknown, sizes=unknown)
        # A bound that an infinite mean meets has no residual to certify.
        judged = certify(system.without(np.isinf(limit.means)), found)
        return judged if judged.passed else None


def _give_up(stall: Stall) -> None:
    raise SolverError("The start does not suit this problem.")
