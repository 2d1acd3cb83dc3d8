"""The Program: what both engines and the certificate are given."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.program.arrays import LAST_BITS, Array, Index, dot, log_total, pick
from mce.program.divergences import Divergence
from mce.program.features import Affine, Dense, Features, PerMember
from mce.program.outcomes import Block, Outcomes, keep

# Up to this many entries, features are copied and centred; larger ones are used in place.
COPIED_ENTRIES = 1 << 17
# BLAS is slow on a few interleaved columns, so those are worth copying up to a larger size.
_NARROW_COPIED_ENTRIES = 1 << 21
# Structured features of more rows than this stay in one block.
_BLOCKED_ROWS = 500


@dataclass
class Program:
    """Minimise the divergence from the prior subject to lower ≤ G p ≤ upper.

    G is the blocks' operator: row 0 is the constant 1, with both bounds 1, and row j is feature j
    minus `centre[j]`. Bounds are relative to the centre too. These arrays are (rows, batch), or
    (rows, 1) when shared. A row with positive `variance` is a soft equality, penalised by
    ½(G p − lower)²/variance. The prior is normalised, and `log_total` is the log of its old sum.
    """

    outcomes: Outcomes
    direction: Divergence
    lower: Array
    upper: Array
    centre: Array
    variance: Array | None = None
    log_total: Array = field(default_factory=lambda: np.zeros(1))
    dual: Callable[[Array], Any] | None = None  # evaluates the dual in place of the outcomes

    def __post_init__(self) -> None:
        lower, upper = self.lower, self.upper
        self.rows, self.size = len(lower), self.outcomes.size
        self.batch = max(lower.shape[-1], upper.shape[-1], self.log_total.shape[-1])
        if self.variance is not None:
            self.batch = max(self.batch, self.variance.shape[-1])
        self.has_inequalities = lower is not upper and bool((lower != upper).any())

    @classmethod
    def from_arrays(
        cls,
        features: Array,
        log_prior: Array | None,
        lower: Array,
        upper: Array,
        direction: Divergence,
        sd: Array | None = None,
    ) -> Program:
        """One problem from a (features, outcomes) matrix and flat arrays. No prior is uniform."""
        return cls.build(
            Dense(features),
            None if log_prior is None else log_prior[:, None],
            lower[:, None],
            upper[:, None],
            direction,
            None if sd is None else sd[:, None],
        )

    @classmethod
    def build(
        cls,
        features: Features | Array,
        log_prior: Array | None,
        lower: Array,
        upper: Array,
        direction: Divergence,
        sd: Array | None = None,
        conditions: Features | None = None,
        in_blocks: bool = True,
    ) -> Program:
        """A batch of problems in the user's units.

        `features` is an operator or a (rows, size, batch) array, the prior is (size, batch) and
        unnormalised, and the rest are (rows, batch). Any batch axis may have length 1.
        """
        raw = features if isinstance(features, Features) else PerMember(features)
        if log_prior is None:
            log_size = math.log(raw.size)
            total, log_prior = np.array([log_size]), np.array([[-log_size]])
        else:
            total = log_total(log_prior)
            log_prior = log_prior - total
        centre = centres(lower, upper)
        batch = max(centre.shape[1], log_prior.shape[1])
        if isinstance(raw, Dense) and centre.shape[1] > 1:
            centre = np.median(centre[:, :: -(-batch // 15)], axis=1, keepdims=True)
        block = Block(_centred(raw, centre, batch), log_prior, range(raw.size), conditions)
        outcomes = Outcomes([block])
        if in_blocks and isinstance(block.features, Affine) and not _has_large_gram(raw):
            outcomes = Outcomes(block.split())
            if raw.is_dense and raw.rows <= 8 and raw.rows * raw.size <= _NARROW_COPIED_ENTRIES:
                outcomes = outcomes.transform(Block.densified)
        return cls.around(outcomes, direction, lower, upper, centre, sd, total)

    @classmethod
    def around(
        cls,
        outcomes: Outcomes,
        direction: Divergence,
        lower: Array,
        upper: Array,
        centre: Array,
        sd: Array | None,
        log_total: Array,
    ) -> Program:
        """A program on blocks that are already centred, from bounds in the user's units."""
        if centre is lower is upper:  # equalities, each centred on its target
            low = high = np.zeros((len(lower) + 1, lower.shape[1]))
            low[0] = 1
        else:
            low = _above(1, lower - centre)
            high = low if upper is lower else _above(1, upper - centre)
        variance = None if sd is None or not sd.any() else _above(0, sd**2)
        return cls(outcomes, direction, low, high, _above(0, centre), variance, log_total)

    def copy(self) -> Program:
        """A shallow copy, several times quicker than `dataclasses.replace` makes one."""
        other = object.__new__(Program)
        other.__dict__.update(self.__dict__)
        return other

    @cached_property
    def hard(self) -> Array:
        """Which rows are not soft."""
        return np.ones(self.rows, bool) if self.variance is None else self.variance[:, 0] == 0

    @cached_property
    def equalities(self) -> Array:
        """Which rows are hard equalities, in every member."""
        if not self.has_inequalities:
            return self.hard
        return self.hard & (self.lower == self.upper).all(axis=1)

    def binding_bound(self, theta: Array) -> Array:
        """The bound on which each multiplier presses; the centre where it is 0."""
        if not self.has_inequalities:
            return self.lower
        idle = np.where(self.lower == self.upper, self.lower, 0)
        return np.where(theta > 0, self.lower, np.where(theta < 0, self.upper, idle))

    def support(self, theta: Array) -> Array:
        """The least value of θ·G p that the bounds allow, less the soft rows' slack."""
        value = dot(theta, self.binding_bound(theta))
        return value if self.variance is None else value - dot(theta, self.variance * theta) / 2

    def loosened(self, give: Array) -> tuple[Array, Array]:
        """The bounds, with each inequality's moved out by `give` and by its own rounding."""
        moves = self.lower != self.upper
        lower, upper = (
            np.where(moves, bound + sign * (give + LAST_BITS / 2 * abs(self.centre + bound)), bound)
            for sign, bound in ((-1, self.lower), (1, self.upper))
        )
        return lower, upper

    def members(self, members: Index) -> Program:
        """Some members of a batch."""
        lower = pick(self.lower, members)
        return Program(
            self.outcomes.transform(Block.members, members),
            self.direction,
            lower,
            lower if self.upper is self.lower else pick(self.upper, members),
            pick(self.centre, members),
            None if self.variance is None else pick(self.variance, members),
            pick(self.log_total, members),
        )

    def on(self, outcomes: Outcomes) -> Program:
        """The program on other outcomes, with the prior normalised again.

        Caps keep their meaning, since they refer to the prior as it was.
        """
        if self.direction.caps is not None or not outcomes.size:
            return replace(self, outcomes=outcomes)
        parts = np.array(outcomes.map(log_mass))
        total = np.logaddexp.reduce(parts, axis=0)
        if total[0] == -np.inf:
            return replace(self, outcomes=outcomes)
        return replace(
            self, outcomes=outcomes.transform(_rescaled, total), log_total=self.log_total + total
        )

    def restricted(self, outcomes: Outcomes) -> Program:
        """The same problem on the outcomes that are not forced to zero."""
        program = self.on(outcomes)
        if self.variance is None:
            return program
        # Normalising the prior scales a power divergence, and the penalties must keep in step.
        shift = program.log_total - self.log_total
        scale = np.exp((1 - self.direction.plain.alpha) * shift)
        return replace(program, variance=self.variance * scale)

    def on_support(self) -> Program:
        """The program without the outcomes that the prior's zeros rule out."""
        if not self.direction.needs_support:
            return self
        return replace(self, outcomes=self.outcomes.transform(_supported))

    def without_repeats(self) -> tuple[Program, Array] | None:
        """The program without equalities that its operator knows to repeat, and the rows left."""
        block = self.outcomes.only
        if block is None or (fewer := block.features.without_repeats(self.equalities)) is None:
            return None
        features, rows = fewer
        variance = None if self.variance is None else self.variance[rows]
        outcomes = Outcomes([replace(block, features=features)])
        arrays = self.lower[rows], self.upper[rows], self.centre[rows]
        return Program(outcomes, self.direction, *arrays, variance, self.log_total), rows

    def relaxed(self, kept: Array) -> Program:
        """The program without the bounds of the rows where `kept` is false."""
        free = ~kept[:, None]
        free[0] = False
        return replace(
            self,
            lower=np.where(free, -np.inf, self.lower),
            upper=np.where(free, np.inf, self.upper),
        )


def centres(lower: Array, upper: Array) -> Array:
    """Each row's target, or its bound of smaller size: subtracting it first loses no digits."""
    if upper is lower:
        return lower
    nearer = np.where(np.abs(lower) <= np.abs(upper), lower, upper)
    return np.where(np.isfinite(nearer), nearer, 0)


def _above(first: float, rest: Array) -> Array:
    stacked = np.empty((len(rest) + 1, *rest.shape[1:]))
    stacked[0], stacked[1:] = first, rest
    return stacked


def _has_large_gram(raw: Features) -> bool:
    """Whether a block's Gram matrix would be far larger than the block itself."""
    return not raw.is_dense and raw.rows > _BLOCKED_ROWS


def _centred(raw: Features, centre: Array, batch: int) -> Features:
    if isinstance(raw, PerMember):
        return PerMember(_above(1, raw.matrices - centre[:, None]))
    if batch > 1 or (raw.rows * raw.size <= COPIED_ENTRIES and isinstance(raw, Dense)):
        return Dense(Affine(raw, centre).columns(slice(None)))
    return Affine(raw, centre)


def log_mass(block: Block) -> Array:
    """The logarithm of the block's prior mass."""
    if block.log_prior.max() == -np.inf:
        return np.array([-np.inf])
    return log_total(block.log_prior) + math.log(block.size / len(block.log_prior))


def _rescaled(block: Block, total: Array) -> Block:
    return block.with_prior(block.log_prior - total)


def _supported(block: Block) -> Block | None:
    return keep(block, block.log_prior[:, 0] > -np.inf)
