"""Why a problem with whole marginals has no solution."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.compiling.model import Model
from mce.compiling.naming import conflict_text
from mce.continuous.diagnosis.dual_domain import dual_domain, growth_tables
from mce.continuous.diagnosis.farkas import Farkas
from mce.continuous.diagnosis.wording import unbounded
from mce.continuous.driver import Stall, optimum
from mce.continuous.system import System
from mce.continuous.whole_marginals import marginal_statements
from mce.errors import InfeasibleError, SolverError
from mce.language.expression.nodes import Constant, Expression, Variable, add
from mce.language.usage_errors import brief
from mce.proof.conflict import minimal_conflict
from mce.quadrature.domain import Domain
from mce.quadrature.marginals.frechet import range_of
from mce.quadrature.marginals.pinned_rule import PinnedRule


class MarginalDiagnosis:
    """Takes the place of `Diagnosis`, whose arguments know nothing of the marginals."""

    def __init__(self, model: Model, system: System, rule: PinnedRule) -> None:
        self._model, self._system, self._rule = model, system, rule
        self._stated = {part.name: s.position for s, part in marginal_statements(model)}
        self._is_screened = False

    def screen(self) -> None:
        """Nothing is tried before the solve, which is quicker than the arguments."""

    def __call__(self, stall: Stall) -> None:
        system = self._system
        is_spreading = stall.reason == "tails" and self._spreads
        if stall.reason == "tails" and not (stall.final or is_spreading):
            return
        hard = system.bounded & (system.sd == 0)
        if not self._is_screened:
            self._is_screened = True
            for row in np.flatnonzero(hard).tolist():
                self._require_in_range(row)
            self._require_moments()
        if is_spreading and self._is_feasible(stall):
            raise unbounded(self._model, system)
        self._require_combination(np.where(hard, stall.theta, 0.0))

    def _infeasible(self, rows: np.ndarray, feature: Expression, cause: str) -> InfeasibleError:
        positions = {
            *self._system.positions[rows].tolist(),
            *[at for name, at in self._stated.items() if name in feature.names],
        }
        conflict = sorted(positions.union(*[self._model.statements[at].needs for at in positions]))
        return InfeasibleError(
            f"{conflict_text(self._model.constraints, conflict)}\n{cause}", conflict
        )

    def _require_in_range(self, row: int) -> None:
        system, feature = self._system, self._system.features[row]
        found = range_of(system.centred(system.targets)[row], system.domain)
        lower, upper = system.lower[row], system.upper[row]
        if found is None:
            return
        least, most = (
            0.0 if abs(end + system.targets[row]) <= found.error else end + system.targets[row]
            for end in found[:2]
        )
        above, below = (bound - system.targets[row] for bound in (lower, upper))
        is_high = above > found.most + found.error or above > found.strict[1]
        if is_high or below < found.least - found.error or below < found.strict[0]:
            name, unit = self._as_stated(row)
            size = max(abs(least), abs(most)) / (most - least) if 0 < most - least < np.inf else 1
            digits = 4 + int(np.log10(max(size, 1)))
            span = f"lies between {least / unit:.{digits}g} and {most / unit:.{digits}g}"
            cause = (
                f"With the stated marginals, {name} {span if least < most else f'is {least:.8g}'}, "
                "however the variables depend on each other."
            )
            raise self._infeasible(np.array([row]), feature, cause)

    def _as_stated(self, row: int) -> tuple[str, float]:
        """What to call a row, and its mean per unit of that: a correlation keeps its own scale."""
        system = self._system
        constraint: Any = self._model.constraints[system.positions[row]]
        (weight, term), *others = constraint.statistic.terms
        stated = constraint.lower if system.lower[row] == system.targets[row] else constraint.upper
        offset = constraint.statistic.offset
        is_plain = (
            not others
            and all(isinstance(n, float) for n in (weight, offset))
            and (weight, offset) == (1, 0)
        )
        if term.kind == "Corr" and is_plain and isinstance(stated, float) and stated:
            return brief(term), system.targets[row] / stated
        return f"E({brief(system.features[row])})", 1.0

    def _require_combination(self, theta: np.ndarray) -> None:
        """Multipliers that run away weigh the statements into one that may be out of range."""
        system, rows = self._system, np.flatnonzero(theta).tolist()
        if len(rows) < 2:
            return
        bounds = np.where(theta > 0, system.lower, system.upper)
        feature = add(*[Constant(theta[r]) * (system.features[r] - float(bounds[r])) for r in rows])
        found = range_of(feature, system.domain)
        if found is not None and found.most + found.error < 0:
            cause = "No way in which the variables depend on each other meets them all."
            raise self._infeasible(np.array(rows), feature, cause)

    def _require_moments(self) -> None:
        """Statements that clash with the marginals' means or variances clash with them."""
        system, extra = self._system, []
        for name, marginal in system.domain.marginals:
            x = Variable(name)
            if np.isfinite(mean := marginal.expect(x)):
                extra.append((x, mean, self._stated[name]))
                if np.isfinite(variance := marginal.expect((x - mean) ** 2)):
                    extra.append(((x - mean) ** 2, variance, self._stated[name]))
        features, targets, owners = zip(*extra) if extra else ((), (), ())
        relaxed = replace(
            system,
            domain=replace(system.domain, marginals=()),
            features=[*system.features, *features],
            conditions=[*system.conditions, *[None] * len(extra)],
            sd=np.append(system.sd, np.zeros(len(extra))),
            positions=np.append(system.positions, owners).astype(int),
            lower=np.append(system.lower, targets),
            upper=np.append(system.upper, targets),
            targets=np.append(system.targets, targets),
        )
        farkas = Farkas(relaxed, self._rule.points()[:, self._rule.log_weights > -np.inf])

        def clashing(chosen: set[int]) -> list[int] | None:
            found = farkas.decide(np.isin(relaxed.positions, list(chosen)) & relaxed.bounded)
            return relaxed.positions[found.rows].tolist() if found.kind == "infeasible" else None

        if (positions := clashing(set(relaxed.positions.tolist()))) is not None:
            needs = {statement.position: statement.needs for statement in self._model.statements}
            conflict = minimal_conflict(positions, clashing, needs)
            text = conflict_text(self._model.constraints, conflict)
            raise InfeasibleError(f"{text}\nLoosen or remove one of them.", conflict)

    def _is_feasible(self, stall: Stall) -> bool:
        """Whether there is an optimum once the free variable is held to the rule's reach."""
        system, name = self._system, self._rule.axes[1].name
        values = stall.rule.tabulate([Variable(name)])
        domain = self._narrowed(name, values.min(), values.max())
        with suppress(SolverError):
            return optimum(replace(system, domain=domain, proper_prior=None)).passed
        return False

    def _narrowed(self, name: str, lo: float, hi: float) -> Domain:
        domain = self._system.domain
        ends = dict(zip(domain.names, domain.ends)) | {name: (float(lo), float(hi))}
        return replace(domain, ends=tuple(ends.values()))

    @cached_property
    def _spreads(self) -> bool:
        """Whether nothing holds the free variable, while the pinned one stays in its bulk."""
        system, (pinned, free) = self._system, self._rule.axes
        if free.marginal is not None or pinned.marginal is None:
            return False
        lo, *places, hi = pinned.marginal.marginal(pinned.name).ppf([0.05, 0.21, 0.47, 0.83, 0.95])
        held = replace(system, domain=replace(self._narrowed(pinned.name, lo, hi), marginals=()))
        middle = np.median(self._rule.tabulate([Variable(free.name)]))
        bases = {pinned.name: places, free.name: np.full(3, middle)}
        tables = growth_tables(held, np.array([bases[name] for name in system.domain.names]))
        return dual_domain(held, tables).is_empty
