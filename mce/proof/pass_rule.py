"""The one rule that passes or fails an answer, on every kind of space."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mce.program.arrays import LAST_BITS, Array, dot, largest


class Limit(NamedTuple):
    """The largest residual and gap that pass, and why that is not the usual figure."""

    value: float
    reason: str = ""


STRICT = Limit(1e-10)
CONIC = Limit(1e-6, "the conic engine solved alone")
THREE_VARIABLES = Limit(1e-8, "three variables are coupled")
# Nothing passes above this, whatever the reason.
LOOSEST = Limit(1e-6, "the last bits of the targets allow no less")

# Multipliers so large that rounding blurs the scores by this much prove nothing.
_BLURRED = 1e-2


class Judgement(NamedTuple):
    """The measured residual and gap, and whether they pass, for each member of a batch."""

    residual: Array
    gap: Array
    passed: Array


def judge(
    violation: Array,
    spread: Array,
    targets: Array,
    theta: Array,
    gap: Array,
    divergence: Array,
    limit: Limit = STRICT,
) -> Judgement:
    """Pass an answer if its residual and its duality gap are both within the limit.

    The first four arrays are (rows, batch), with the total mass as a row: each statement's
    violation, its mean distance Σ p·|f − b| from its target b, that target, and its multiplier in
    the score. `gap` and `divergence` are (batch,). The latter is the finite part of what is
    minimised, soft penalties included, and divides the gap where it exceeds 1. The limit
    rises by what the targets' last bits account for, but never past LOOSEST.
    """
    residual = largest(violation / (spread + 1e-320))
    if len(gap) == 1:  # the usual ending, in floats, which are quicker
        scaled, size = gap.item(), abs(divergence.item())
        scaled /= 1 if size <= 1 or size == np.inf else size
        if residual <= limit.value and scaled <= limit.value:
            return Judgement(np.array([residual]), np.array([scaled]), np.array([True]))
    size = np.maximum(np.abs(divergence), 1)
    size[size == np.inf] = 1
    residual, gap = np.atleast_1d(residual), gap / size
    passed = np.maximum(residual, gap) <= limit.value
    if passed.all():
        return Judgement(residual, gap, passed)
    rounding = LAST_BITS * np.abs(targets)
    # A feature that equals its target wherever there is mass has no spread to measure against.
    divisor = np.where(np.maximum(spread, violation) <= rounding, np.abs(targets), spread) + 1e-320
    residual = (violation / divisor).max(axis=0)
    blur = LAST_BITS * dot(np.abs(theta), spread)
    allowed = np.where(blur <= _BLURRED, dot(np.abs(theta), rounding) + blur, 0) / size
    met = (violation <= limit.value * divisor + rounding).all(axis=0)
    passed = met & (gap <= limit.value + allowed) & (np.maximum(residual, gap) <= LOOSEST.value)
    return Judgement(residual, gap, passed)


def limit_needed(residual: float, gap: float, limit: Limit = STRICT) -> Limit:
    """The limit under which an answer passed: the usual one wherever its figures allow."""
    worst = max(residual, gap)
    return STRICT if worst <= STRICT.value else limit if worst <= limit.value else LOOSEST
