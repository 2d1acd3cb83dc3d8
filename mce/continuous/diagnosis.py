"""Why a continuous problem has no solution, in the terms in which it was stated."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from mce.compiling.model import Model
from mce.continuous.algebra import ONE
from mce.continuous.density import Density
from mce.continuous.search import Atom, Escapes, Found, Infeasible, Search, Start, Unbounded
from mce.continuous.system import System
from mce.continuous.translation import validate
from mce.continuous.verification import TOLERANCE
from mce.errors import Error, InfeasibleError, NotAttainedError, SolverError, UnboundedError
from mce.language.slips import brief
from mce.proof.conflict import minimal_conflict


def optimum(model: Model, system: System, start: Start | None = None) -> tuple[Found, Density]:
    """The solution of a system, or the error that says why there is none."""
    if start is not None:
        with suppress(Error):  # a verdict never rests on a borrowed start
            return _optimum(model, system, start)
    return _optimum(model, system, None)


def _optimum(model: Model, system: System, start: Start | None) -> tuple[Found, Density]:
    try:
        try:
            found = Search(system, start, partial(validate, model, system)).run()
        except SolverError:
            if system.reverse:  # the forward direction is better at finding proofs
                _feasibility(system).feasible()
            raise
    except Infeasible as failure:
        raise _infeasible(model, system, failure.rows) from None
    except Unbounded:
        raise _unbounded(model, system) from None
    except Escapes as failure:
        raise _escapes(model, system, failure.rows) from None
    except Atom as failure:
        at = ", ".join(
            f"{n} = {round(v, 6) + 0:g}" for n, v in zip(system.domain.names, failure.point)
        )
        raise NotAttainedError(
            f"No density attains the best value: to meet the statements, a mass of about "
            f"{failure.mass:.2g} piles into an atom at {at}. Move the targets towards the prior's "
            'values, give the prior more weight there, or use direction="forward".'
        ) from None
    density = Density(
        found.system.density(found.tilt), found.check.mesh, 0.0, found.check.tolerance
    )
    _require_dropped_bounds(model, system, found, density)
    return found, density


def _require_dropped_bounds(model: Model, system: System, found: Found, density: Density) -> None:
    """A bound that the search left to escaping mass must hold anyway, or nothing attains it."""
    dropped = (found.system.lower != system.lower) | (found.system.upper != system.upper)
    broken, values = [], []
    for row in np.flatnonzero(dropped):
        origin = found.tilt.origin[row] if found.system.bounded[row] else system.targets[row]
        mean, size = found.check.means[row], found.check.sizes[row]
        if not found.system.bounded[row]:
            feature = system.centred(system.targets)[row]
            mean, size = density.expect(feature), density.expect(abs(feature))
        lower, upper = system.lower[row] - origin, system.upper[row] - origin
        slack = max(TOLERANCE, 8 * found.check.tolerance) * size + 1e-15 * abs(origin)
        slack = slack if np.isfinite(slack) else 0.0
        if row in found.redundant:
            if not abs(mean) <= slack + 4e-12 * abs(origin):
                raise SolverError(
                    f"{_named(model, [system.positions[row]])} is too nearly implied by the other "
                    "statements for float64 to tell them apart. Centre the moments, or drop it."
                )
        elif not lower - slack <= mean <= upper + slack:
            broken.append(row)
            values.append(f"E({brief(system.features[row])}) = {mean + origin:.10g}")
    if broken:
        raise _escapes(
            model, system, broken, f"The limit of ever better densities has {_and(values)}. "
        )


def _and(items: Iterable[str]) -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


def _named(model: Model, positions: Iterable[int]) -> str:
    return _and(brief(model.statements[position].constraint) for position in positions)


def _escapes(
    model: Model, system: System, rows: Iterable[int], limit: str = ""
) -> NotAttainedError:
    remedy = "Bound the support, or add a bound on something that grows faster, such as a higher even moment."
    if system.reverse:
        remedy = 'Bound the support, or use direction="forward".'
    return NotAttainedError(
        f"No density attains the best value: {_named(model, system.positions[list(rows)])} can be "
        f"met by vanishing mass that escapes far away, at no cost. {limit}{remedy}"
    )


def _unbounded(model: Model, system: System) -> UnboundedError:
    quantity = "entropy" if model.prior is None else "entropy relative to this improper prior"
    return UnboundedError(
        f"The {quantity} has no upper bound: the statements let mass spread without limit over "
        f"{_and(system.domain.names)}. Bound the intervals, give a proper prior, or limit the "
        f"spread in every direction, as in E({' + '.join(f'{n}**2' for n in system.domain.names)}) <= c."
    )


def _feasibility(system: System) -> Search:
    """A search over the same feasible set, in the forward direction."""
    system = system.without(system.sd > 0)
    return Search(replace(system, prior=ONE, reverse=False) if system.reverse else system)


def _clashing(system: System, positions: set[int]) -> set[int] | None:
    """The statements behind a proof that these are infeasible, if there is one."""
    try:
        _feasibility(system.without(~np.isin(system.positions, list(positions)))).feasible()
    except Infeasible as failure:
        return set(system.positions[failure.rows].tolist())
    except (SolverError, Unbounded):
        pass
    return None


def _infeasible(model: Model, system: System, rows: np.ndarray) -> InfeasibleError:
    needs = {statement.position: statement.needs for statement in model.statements}
    conflict = set(
        minimal_conflict(system.positions[rows].tolist(), partial(_clashing, system), needs)
    )
    within = ""
    if model.prior is not None and not system.reverse:
        if not _clashing(replace(system, prior=ONE), conflict):
            within = " while it is 0 wherever the prior is"
    remedy = "Loosen or remove " + ("it" if len(conflict) == 1 else "one of them")
    if any(
        system.conditions[row] is not None
        for row in np.flatnonzero(np.isin(system.positions, list(conflict)))
    ):
        within += " with each given= condition keeping some probability"
    return InfeasibleError(
        f"No density meets {_named(model, sorted(conflict))}{within}. At best, mass on single "
        f"points could. {remedy}, or widen the {'support of the prior' if 'prior' in within else 'intervals'}.",
        sorted(conflict),
    )
