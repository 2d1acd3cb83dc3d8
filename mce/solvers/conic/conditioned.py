"""The program in the scaling and basis in which an interior-point solver is dependable."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from mce.program import Program
from mce.program.arrays import LAST_BITS, Array
from mce.program.convex import ConvexSet, with_cut
from mce.program.outcomes import Block, Outcomes
from mce.solvers.conic.merging import Merged
from mce.solvers.conic.objectives import Objective
from mce.solvers.conic.running import gathered, matrix_of, run
from mce.solvers.conic.standard_form import StandardForm, reused
from mce.solvers.conic.user_constraints import Copy, violation

# Below this, the solver's own masses have fewer right digits than those that its duals imply.
_NOISY_MASS = 1e-6


class _Attempt(NamedTuple):
    orthonormal: bool = True  # the equalities
    scaled: bool = True  # the masses, to about 1
    step: float = 0.8
    prior_inside: bool = True  # power cones


_ATTEMPTS = [
    _Attempt(),
    _Attempt(step=0.5, prior_inside=False),
    _Attempt(orthonormal=False),
    _Attempt(scaled=False),
]


@dataclass
class Candidate:
    """Multipliers for the certificate to judge, with the masses in the program's block if the
    solver's own are meant, and without if those rebuilt from the multipliers are.
    """

    program: Program
    theta: Array
    dependent: Array
    basis: Array  # combinations of the equalities that are orthonormal, with mean square 1

    def hidden_residual(self, attained: Array, spread: Array) -> float:
        """The residual in that basis. Nearly dependent rows can each look met while it is large."""
        rows, program = len(self.basis), self.program
        miss = np.abs(
            self.basis.T @ np.where(program.equalities, (attained - program.lower)[:, 0], 0)[:rows]
        )
        rounding = np.abs(self.basis.T) @ (LAST_BITS * (np.abs(program.centre) + spread))[:rows, 0]
        return float(np.max(miss - rounding, initial=0))


def candidates(
    program: Program, solver: str, sets: Sequence[ConvexSet] = ()
) -> Iterator[list[Candidate]]:
    """What each attempt leaves to be judged. The caller stops when it is satisfied."""
    block = gathered(program)
    if not np.isfinite(matrix_of(block)).all():
        return
    with np.errstate(all="ignore"):
        merged = Merged.apart(block) if sets else Merged.of(block)
        equalities = _equalities(program, merged.matrix)
    for attempt in _ATTEMPTS if solver == "CLARABEL" else _ATTEMPTS[::2]:
        with np.errstate(all="ignore"):
            found = _solved(program, block, merged, equalities, sets, solver, attempt)
        yield found


def _solved(
    program: Program,
    block: Block,
    merged: Merged,
    equalities: tuple[Array, Array, Array],
    sets: Sequence[ConvexSet],
    solver: str,
    attempt: _Attempt,
) -> list[Candidate]:
    plain, whitened, dependent = equalities
    root, divergence = np.sqrt(len(merged.log_prior)), program.direction
    unit = root**2 if attempt.scaled else 1.0  # the variable is unit·p
    mixes = _mixes(program, merged.matrix, whitened if attempt.orthonormal else root * plain)
    data = {name: mix.T @ merged.matrix for name, mix in mixes.items()}
    data["total"] = unit / root * np.eye(len(data["equal"]))[0]
    if program.variance is not None:
        data["sd"] = np.sqrt(unit * program.variance[:, 0]) @ mixes["soft"]
    log_prior = merged.log_prior + np.log(unit)
    objective = Objective.of(divergence.plain.alpha, log_prior, attempt.prior_inside)
    data["prior"] = objective.coefficients(log_prior)
    for name, cap in zip(("lowest", "highest"), divergence.caps or ()):
        if 0 < cap < np.inf:
            data[name] = cap * np.exp(log_prior)
    if not all(np.isfinite(array).all() for array in data.values()):
        return []
    data = {name: array for name, array in data.items() if array.size}
    form = StandardForm(objective, data) if sets else reused(objective, data)
    if sets:
        copy = Copy(sets, block)
        tie = copy.embedding @ form.u - unit * copy.p == 0
        form.add([tie, *copy.constraints])
    if not run(form.problem, solver, attempt.step, is_retry=attempt != _ATTEMPTS[0]):
        return []

    duals = [mix @ np.ravel(form.rows[name].dual_value) for name, mix in mixes.items()]
    theta = -np.sum(duals, axis=0)[:, None]
    theta[0] += objective.intercept
    p = merged.spread_out(np.maximum(np.asarray(form.u.value), 0))
    p /= p.sum()
    scores = block.scores(theta)[:, 0] - (copy.embedding.T @ tie.dual_value if sets else 0)
    implied = np.exp(divergence.plain.log_ratio(scores) + block.full(block.log_prior)[:, 0])
    # An interior-point solver only approaches tiny masses and zeros. Its multipliers give them.
    p = np.where((p < _NOISY_MASS) & (implied < _NOISY_MASS), implied, p)
    p /= p.sum()
    if divergence.caps is not None:
        lo, hi = divergence.caps
        p = np.fmin(np.maximum(p, lo * block.prior[:, 0]), hi * block.prior[:, 0])
    own, basis = (
        replace(program, outcomes=Outcomes([replace(block, p=p[:, None])])),
        root * whitened,
    )
    if not sets:
        rebuilt = replace(program, outcomes=Outcomes([block]))
        return [Candidate(each, theta, dependent, basis) for each in (own, rebuilt)]
    cut = copy.cut(tie.dual_value, solver) if violation(sets, copy.embedding @ p) <= 1e-6 else None
    if cut is None:
        return []
    theta[0] -= cut.most
    return [Candidate(with_cut(own, cut), np.vstack([theta, [[-1]]]), dependent, basis)]


def _mixes(program: Program, matrix: Array, equalities: Array) -> dict[str, Array]:
    """For each kind of constraint, the combinations of the program's rows that it bounds."""
    total = np.eye(program.rows)[:, :1] / np.sqrt(matrix.shape[1])
    sides = [
        sign
        * _against(bounds[:, 0], program.hard & ~program.equalities & np.isfinite(bounds[:, 0]))
        for sign, bounds in zip((-1, 1), program.loosened(np.zeros(1)))
    ]
    mixes = {
        "equal": np.hstack([total, equalities]),
        "at_most": _scaled(np.hstack(sides), matrix),
        "soft": _scaled(_against(program.lower[:, 0], ~program.hard), matrix),
    }
    return {name: mix for name, mix in mixes.items() if mix.size}


def _against(bounds: Array, rows: Array) -> Array:
    """The combinations "row minus its bound", one per chosen row."""
    mix = np.eye(len(rows))[:, rows]
    mix[0] -= bounds[rows]
    return mix


def _scaled(mix: Array, matrix: Array) -> Array:
    size = np.linalg.norm(mix.T @ matrix, axis=1)
    return mix / np.where(size > 0, size, 1)


def _equalities(program: Program, matrix: Array) -> tuple[Array, Array, Array]:
    """The independent equalities scaled, the same orthonormalised, and the rows left out."""
    chosen = program.equalities.copy()
    chosen[0] = False
    rows, mix = np.flatnonzero(chosen), _against(program.lower[:, 0], chosen)
    if not len(rows):
        return mix, mix, rows
    values = mix.T @ matrix
    # In units of their rounding error, rows are dependent where the pivot falls to about 1.
    size = np.abs(program.centre[rows, 0]) + np.sqrt((values**2).mean(axis=1))
    noise = LAST_BITS * np.sqrt(matrix.shape[1]) * size + 1e-300
    centred = (values - values.mean(axis=1, keepdims=True)) / noise[:, None]
    factor, order = scipy.linalg.qr(centred.T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(factor.diagonal()) > 4 * np.sqrt(len(rows)))
    mix = _scaled(mix[:, order[:rank]], matrix)
    whitened = mix
    if rank:
        factor = np.linalg.qr(matrix.T @ mix, mode="r")
        whitened = scipy.linalg.solve_triangular(factor, mix.T, trans="T", check_finite=False).T
    return mix, whitened, np.sort(rows[order[rank:]])
