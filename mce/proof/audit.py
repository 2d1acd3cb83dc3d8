"""Residuals and the duality gap, recomputed from the masses that will be returned."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mce.program import Program
from mce.program.arrays import Array, dot, plain
from mce.program.divergences import Divergence
from mce.program.outcomes import Block, Outcomes, added
from mce.proof.pass_rule import STRICT, Limit, judge

# A residual's divisor is first summed over one in so many outcomes. A smaller one is stricter.
_SHARE = 16
_WHOLE = 1024


@dataclass(slots=True)
class Audit:
    """What a pass over the masses found, for each member of a batch."""

    outcomes: Outcomes  # with the masses in their blocks
    attained: Array  # G p
    spread: Array  # Σ p·|f − b|, or less
    violation: Array
    residual: Array
    gap: Array
    divergence: Array
    passed: Array

    @property
    def error(self) -> float:
        """The larger of residual and gap, for choosing between candidates."""
        return float(np.nan_to_num(np.maximum(self.residual, self.gap).max(), nan=np.inf))


def audit(program: Program, theta: Array, limit: Limit = STRICT) -> Audit:
    """Judge the masses in the program's blocks, or those that θ gives if they hold none.

    θ supplies the lower bound on the divergence, so the proof stands wherever θ came from.
    Callers silence NumPy's float warnings.
    """
    bound = program.binding_bound(theta)
    share = _SHARE if program.size > _WHOLE else 1
    outcomes = program.outcomes.without_gram() if program.outcomes.is_wide else program.outcomes
    outcomes, parts = outcomes.transform_and_map(_examine, program.direction, theta, bound, share)
    attained, spread, divergence, balance = added(parts)
    spread[0] = attained[0]
    # A soft row is at its optimum when it falls short of its target by variance·θ.
    reached = attained if program.variance is None else attained + program.variance * theta
    slack = reached - bound
    if program.has_inequalities:
        violation = np.maximum(np.maximum(program.lower - reached, reached - program.upper), 0)
    else:
        violation = np.abs(slack)
    # The gap has two parts, which are kept from cancelling: each mass against its own score,
    # and each multiplier against its statement's slack.
    mismatch = plain(balance) - plain(dot(theta, attained))
    gap = np.array(abs(mismatch) + abs(plain(dot(theta, slack))), ndmin=1)
    objective = divergence
    if program.variance is not None:
        objective = divergence + dot(theta, program.variance * theta) / 2
        gap += np.where(program.variance > 0, violation**2 / program.variance, 0).sum(axis=0) / 2
    while share > 1:
        ratios = violation / (spread + 1e-320)
        if not (worst := ratios.item(ratios.argmax())) > limit.value:
            break
        share = max(int(share * limit.value / worst / 1.5), 1)
        spread[1:] = outcomes.summed(_spread, bound, share)[0][1:]
    targets = program.centre + bound
    residual, scaled, passed = judge(violation, spread, targets, theta, gap, objective, limit)
    return Audit(outcomes, attained, spread, violation, residual, scaled, divergence, passed)


def _examine(
    block: Block, direction: Divergence, theta: Array, bound: Array, share: int
) -> tuple[Block, list[Array]]:
    features, p = block.features, block.p
    if p is not None:
        dual = direction.conjugate(features.scores(theta), block)
    elif direction.rescales:
        p, dual = direction.masses(theta, block), None  # Σ ψ and the surplus are Σ p and −Σ p
    else:
        p, dual = direction.link(features.scores(theta), block)
    attained, divergence = features.moments(p), direction.divergence(p, block)
    judged = Block(features, block.log_prior, block.positions, block.conditions, block.offset, p)
    balance = divergence.copy() if dual is None else divergence + direction.surplus(p, block) + dual
    return judged, [attained, *_spread(judged, bound, share), divergence, balance]


def _spread(block: Block, bound: Array, share: int) -> list[Array]:
    features, p = block.features, block.p
    assert p is not None
    if share > 1 and features.exchangeable:
        some = slice(0, -(-block.size // share))
        return [features.take(some).spread(p[some], bound)]
    return [features.spread(p, bound)]
