"""One round of the Newton loop on a hard problem. Every kind of continuation is made of these.

A round changes to a basis that suits the present masses, and solves for an increment on top of the
scores already found, so large multipliers cost no accuracy.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mce.program import Program
from mce.program.arrays import Array
from mce.program.divergences import Divergence
from mce.program.outcomes import Block, Outcomes
from mce.solvers.newton.basis import Basis, rebased
from mce.solvers.newton.dual import Point, evaluate
from mce.solvers.newton.loop import Iterate
from mce.solvers.newton.redundancy import dependent_rows

# Rounding can break an inequality that the others imply, and no multiplier mends that. So each
# gives way by this share of its spread, well inside the certificate's limit.
_GIVE = 1e-13
# Structured features of more entries than this are never made dense.
_REBASED_ENTRIES = 1 << 23

# Runs the loop on a round's program from a point, given the rows to hold and the rows' sizes.
Solve = Callable[[Program, Point, Array, Array], Iterate]


@dataclass
class State:
    """Multipliers, with blocks that hold their masses, and their scores as the offset."""

    theta: Array
    outcomes: Outcomes
    settled: bool = False
    moved: float = np.inf  # the most that the last round changed a mass


class Rounds:
    """A program with what all its rounds share. `held` are the rows that the others determine."""

    def __init__(self, program: Program, held: Array | None = None) -> None:
        outcomes, self.basis = program.outcomes, None
        if program.size * program.rows <= _REBASED_ENTRIES or all(outcomes.map(_is_dense)):
            # Centred once and for all, the features lose no digits to a large offset.
            program = replace(program, outcomes=outcomes.transform(Block.densified))
            self.basis = Basis(program)
        else:
            self._even = outcomes.summed(_even_gram)[0] / program.size
        self.program = program
        self.held = self._dependent(program.equalities) if held is None else held

    def _dependent(self, fixed: Array) -> Array:
        if self.basis is not None:
            return self.basis.dependent(np.flatnonzero(fixed)[1:])
        return dependent_rows(self.program.relaxed(self.program.equalities), self._even)

    def run(
        self, state: State, link: Divergence, solve: Solve, unit: float = 1.0, firm: bool = False
    ) -> State:
        """The state after one round, whose scores are measured in this `unit`.

        If it is `firm`, the rows that bind are taken as equalities.
        """
        program, theta = self.program, state.theta
        fixed, held, lower, upper = program.equalities, self.held, program.lower, program.upper
        bound = program.binding_bound(theta).copy()
        if program.has_inequalities:
            lower, upper = program.loosened(_GIVE * state.outcomes.summed(_spread, bound)[0])
            if firm:
                fixed = fixed | (program.hard & (theta[:, 0] != 0))
                held = self._dependent(fixed)
        outcomes, change = state.outcomes.transform(_in_unit, link, unit), None
        if self.basis is not None:
            solved, loose = np.setdiff1d(np.flatnonzero(fixed)[1:], held), np.flatnonzero(~fixed)
            change = self.basis.change(outcomes, link, solved, loose, bound[:, 0])
            bound[solved] = 0
            scale = np.linalg.norm(self.basis.even @ change, axis=0)[:, None]
        else:
            scale = np.sqrt(self._even.diagonal().T)
        variance = program.variance
        if variance is not None:
            bound -= variance * theta
            fixed, variance = fixed | ~program.hard, variance * unit
        # A fixed row's unknown is its increment. The others keep their multiplier, for its sign.
        is_fixed = fixed[:, None]
        start = np.where(is_fixed, 0, theta / unit)
        work = Program(
            outcomes.transform(_prepared, change, start),
            link,
            np.where(is_fixed, bound, lower),
            np.where(is_fixed, bound, upper),
            np.zeros_like(program.centre),
            variance,
        )
        result = solve(work, evaluate(work, start.copy(), curved=True), held, scale)
        step = result.theta - start
        increment = unit * (step if change is None else change @ step)
        theta = np.where(is_fixed, theta + increment, unit * result.theta)
        outcomes, moves = state.outcomes.transform_and_map(advanced, link, step, change, unit)
        return State(theta, outcomes, bool(result.settled[0]), float(np.max(moves)))


def advanced(
    block: Block, link: Divergence, step: Array, change: Array | None = None, unit: float = 1.0
) -> tuple[Block, float]:
    """The block after a step of a round's unknowns, and the most that a mass moves."""
    work = _prepared(_in_unit(block, link, unit), change, np.zeros(1))
    scores = work.scores(step)
    p = link.link(scores.copy(), work)[0]
    moved = np.inf if block.p is None else float(np.abs(p - block.p).max())
    return replace(block, offset=unit * scores, p=p), moved


def _in_unit(block: Block, link: Divergence, unit: float) -> Block:
    """Under a power link, scaling the prior divides the scores and leaves the masses."""
    if unit == 1 or block.offset is None:
        return block
    log_prior = block.log_prior + np.log(unit) / (link.plain.alpha - 1)
    return replace(block.with_prior(log_prior), offset=block.offset / unit)


def _prepared(block: Block, change: Array | None, start: Array) -> Block:
    """The block as a round's loop sees it, with its present scores at θ = `start`."""
    if change is not None:
        block = rebased(block, change)
    return replace(block, offset=block.scores(-start)) if start.any() else block


def _is_dense(block: Block) -> bool:
    return block.features.is_dense


def _spread(block: Block, bound: Array) -> list[Array]:
    assert block.p is not None
    return [block.features.spread(block.p, bound)]


def _even_gram(block: Block) -> list[Array]:
    return [block.features.gram(np.ones((block.size, 1)))]
