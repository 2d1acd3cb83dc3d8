"""Masses whose form is 0 to within rounding, when they could lie in several ways.

That happens at a pole, where the prior is negligible. Under a power outside [0, 1] it also happens
beside other masses whose forms are far larger. The dual says nothing about the split. It is a
smaller problem of its own: keep their moments, and be nearest to their own prior, or of greatest
entropy if that is 0.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from mce.program import Program
from mce.program.arrays import Array, log_total
from mce.program.divergences import FORWARD, Capped, Divergence, Proximal
from mce.program.features import Dense
from mce.program.outcomes import Block, Outcomes, keep

# Under such a power, a form within so many times its error of 0 can hide a mass that matters.
_BLURRED = 1e3


@dataclass
class Tie:
    """The smaller program, its outcomes as the whole one has them, and the mass they share."""

    program: Program
    tied: Block
    mass: float

    @classmethod
    def find(cls, program: Program, theta: Array, attained: Array, accuracy: float) -> Tie | None:
        """The tie in a solution whose forms have this relative accuracy, if it has one."""
        plain, origin = program.direction.plain, Proximal.origin(program.direction)
        is_steep, error = not 0 <= plain.alpha <= 1, accuracy * (1 + abs(theta[0, 0]))
        if not origin:
            return None
        limits = (_BLURRED * error, np.inf) if is_steep else (error, accuracy)
        tight = program.outcomes.transform(_tight, theta, origin, *limits)
        if tight.size < 2 or (is_steep and tight.size == program.size):
            return None
        block = tight.merged()
        assert block.p is not None
        mass, columns = float(block.p.sum()), block.features.columns(slice(None))
        size = np.abs(columns).max(axis=1, keepdims=True)
        pressed = (np.abs(theta) * size > 10 * error) | (program.lower == program.upper)
        size += np.abs(program.centre) + 1e-300
        independent = np.linalg.matrix_rank((columns / size)[pressed[:, 0]], 1e-10) == block.size
        if mass < accuracy * (0.1 if plain.has_pole else _BLURRED) or independent:
            return None
        for _ in range(2):  # the second time removes the rounding error of a long sum
            columns = np.vstack([columns[:1], columns[1:] - columns[1:] @ block.p / mass])
        lower = np.where(pressed, 0, np.minimum(program.lower - attained, 0) / mass)
        upper = np.where(pressed, 0, np.maximum(program.upper - attained, 0) / mass)
        lower[0] = upper[0] = 1
        direction: Divergence = FORWARD
        log_prior = np.full((1, 1), -math.log(block.size))
        if block.log_prior.max() > -np.inf:
            direction, total = plain, log_total(block.log_prior)
            log_prior = block.log_prior - total
            if (caps := program.direction.caps) is not None and is_steep:
                direction = Capped(plain, *np.array(caps) * np.exp(total) / mass)
        outcomes = Outcomes([Block(Dense(columns), log_prior, range(block.size))])
        # As centres, the sizes tell the certificate how much rounding these targets carry.
        return cls(Program(outcomes, direction, lower, upper, size), block, mass)

    @property
    def is_free(self) -> bool:
        """Whether the prior is 0 on all the tied outcomes, so that any split is as good."""
        return bool(self.tied.log_prior.max() == -np.inf)

    def settled(self, program: Program, shares: Outcomes) -> Program:
        """The whole program with the smaller one's solution in place."""
        masses = self.mass * shares.masses(self.tied.size)
        return replace(program, outcomes=program.outcomes.with_masses(self.tied, masses))


def _tight(block: Block, theta: Array, origin: float, error: float, prior: float) -> Block | None:
    """The outcomes with less than this prior whose scores are within the error of the origin."""
    scores = block.features.scores(theta) - origin if block.offset is None else block.offset
    return keep(
        block,
        ((np.where(origin > 0, -scores, np.abs(scores)) < error) & (block.prior < prior))[:, 0],
    )
