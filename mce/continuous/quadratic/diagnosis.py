"""Why a quadratic system has no optimum. Each argument is a semidefinite matrix.

Infeasible: a combination of the statements asks a quadratic that is nowhere positive, and not
just 0, for a mean of 0 or more. Unbounded: some density meets them, and there is a covariance that
can be added to it in any amount without breaking one. Nothing else can go wrong, because the
entropy of a normal distribution is continuous in its moments.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mce.compiling.model import Model
from mce.compiling.naming import conflict_text
from mce.continuous.diagnosis.wording import unbounded
from mce.continuous.quadratic.program import Ending, QuadraticProgram
from mce.continuous.system import System
from mce.errors import Error, InfeasibleError, SolverError
from mce.proof.conflict import minimal_conflict

# Newton ends this near to an argument, relative to its largest number; and it must be brought to
# this, a few roundings, to count.
_NEAR, _EXACT = 1e-5, 2e-14
_PROJECTIONS = 200
# Spread is first added only to the variables whose variance is at least this share of the largest.
_LEADING = 0.03
# Statements count as met if they are missed by this share of their features' deviations.
_MET = 1e-9


def refusal(model: Model, system: System, program: QuadraticProgram, ending: Ending) -> Error:
    positions = system.positions[system.bounded]

    def clashing(chosen: set[int]) -> list[int] | None:
        rows = np.isin(positions, list(chosen)) & (program.sd == 0)
        proof = _decide(program.only(rows))
        return None if isinstance(proof, bool) else positions[rows][proof].tolist()

    finding = _decide(program.only(hard := program.sd == 0))
    if not isinstance(finding, bool):
        needs = {statement.position: statement.needs for statement in model.statements}
        conflict = minimal_conflict(positions[hard][finding].tolist(), clashing, needs)
        cause = "No positive definite covariance matrix meets them. Loosen or remove one."
        return InfeasibleError(f"{conflict_text(model.constraints, conflict)}\n{cause}", conflict)
    if finding and any(_can_spread(program, ending, least) for least in (_LEADING, 0.0)):
        return unbounded(model, system)
    return SolverError(
        "Newton found no normal distribution that meets the statements to 1e-10. Its covariance "
        "matrix may be too nearly singular for float64."
    )


def _decide(program: QuadraticProgram) -> np.ndarray | bool:
    """The mask of rows behind a proof of infeasibility; else whether a density was found."""
    ending = replace(program, prior=np.diag(np.arange(program.forms.size) > 0) / -2).solve()
    if _is_met(program, ending, _MET):
        return True
    lengths = np.sqrt(program.forms.matrix.multiply(program.forms.matrix).sum(axis=1))
    for theta, least in ((t, s) for t in _weights(program, ending, lengths) for s in (_NEAR, 0.0)):
        sizes = abs(theta) * lengths
        rows = sizes > least * sizes.max(initial=0.0)
        if rows.any() and _is_farkas(program.only(rows), theta[rows]):
            return rows
    return _is_met(program, ending, _NEAR)


def _weights(
    program: QuadraticProgram, ending: Ending, lengths: np.ndarray
) -> Iterator[np.ndarray]:
    """Those that may prove infeasibility, the cheapest first."""
    if len(ending.dependent):  # equalities may add up to a constant that is not 0
        matrix, equal = program.forms.matrix, program.lower == program.upper
        used, theta = np.union1d(matrix.indices, 0), np.zeros(len(equal))
        system = matrix[equal][:, used].toarray().T / lengths[equal]
        theta[equal] = np.linalg.lstsq(system, -1.0 * (used == 0))[0] / lengths[equal]
        yield theta
    yield ending.theta
    # With no prior, the multipliers' own form stays negative definite as they run away.
    yield replace(program, prior=0 * program.prior).solve().theta


def _is_met(program: QuadraticProgram, ending: Ending, share: float) -> bool:
    """Whether the rows are missed by far less than the covariance's distance from singular."""
    if (normal := ending.normal) is None:
        return False
    means, spreads = program.forms.means(normal), program.forms.deviations(normal)
    misses, units = (
        means - means.clip(program.lower, program.upper),
        normal.covariance.diagonal() ** 0.5,
    )
    allowed = min(share, 0.1 / np.linalg.cond(normal.covariance / np.outer(units, units)))
    return bool(allowed > 1e3 * _EXACT and (abs(misses) <= allowed * spreads).all())


def _is_farkas(program: QuadraticProgram, theta: np.ndarray) -> bool:
    """Whether weights near θ, on the same sides, add up to a negative semidefinite form."""
    size, used = program.forms.size, np.union1d(program.forms.matrix.indices, 0)
    forms = program.forms.matrix[:, used].toarray()
    forms[:, 0] -= np.where(theta > 0, program.lower, program.upper)
    lengths = np.linalg.norm(forms, axis=1)
    forms, weights = forms / lengths[:, None], theta * lengths / abs(theta * lengths).max()
    inverse = np.linalg.pinv(forms)

    def combination(target: np.ndarray | None) -> np.ndarray:
        if target is not None:
            weights[:] += (-target.ravel()[used] - weights @ forms) @ inverse
        return -np.bincount(used, weights @ forms, size**2).reshape(size, size)

    is_definite = _is_near_semidefinite(combination(None), combination, _MET)
    return is_definite and bool(((weights * theta >= 0) | (program.lower == program.upper)).all())


def _can_spread(program: QuadraticProgram, ending: Ending, least: float) -> bool:
    """Whether covariance can be added, as Newton was doing, that no statement or prior resists."""
    if ending.normal is None:
        return False
    added = np.add(*ending.normal.padded())[1:, 1:]
    wide = added.diagonal() >= least * added.diagonal().max()
    added, inner = (
        added[np.ix_(wide, wide)],
        np.flatnonzero(np.outer(*[np.append(False, wide)] * 2)),
    )
    forms = np.vstack([program.forms.matrix[:, inner].toarray(), program.prior.ravel()[inner]])
    forms /= np.linalg.norm(forms, axis=1, keepdims=True) + 1e-300
    may_rise = np.append(program.upper == np.inf, True)
    may_fall = np.append(program.lower == -np.inf, False)
    moves = forms @ added.ravel() / abs(added).max()
    fixed = forms[~np.where(moves > 0, may_rise, may_fall) | (abs(moves) < _NEAR)]
    inverse = np.linalg.pinv(fixed)

    def unresisted(matrix: np.ndarray) -> np.ndarray:
        return matrix - (inverse @ (fixed @ matrix.ravel())).reshape(matrix.shape)

    return _is_near_semidefinite(unresisted(added / abs(added).max()), unresisted, 0.1)


def _is_near_semidefinite(
    matrix: np.ndarray, project: Callable[[np.ndarray], np.ndarray], least: float
) -> bool:
    """Alternating projections between a subspace and the matrices of the same rank."""
    for _ in range(_PROJECTIONS):
        values, vectors = np.linalg.eigh(matrix)
        if values[-1] < least or values[0] >= -_EXACT * values[-1]:
            return bool(values[-1] >= least)
        kept = np.where(values > -10 * values[0], values, 0.0)
        matrix = project((vectors * kept) @ vectors.T)
    return False
