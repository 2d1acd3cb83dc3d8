"""The set of moments that distributions can reach, explored a few outcomes at a time.

Each bound of a hard row becomes a line of a matrix H whose columns are outcomes, so that the
statements read H p = 0, ≥ 0 or ≤ 0. Questions are answered on a small pool of columns. A pass of
scores then either confirms the answer on every outcome or brings the columns that contradict it.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

import numpy as np

from mce.errors import SolverError
from mce.program import Program
from mce.program.arrays import LAST_BITS, Array
from mce.program.outcomes import Block

# Up to this many rows, a question is as quick here as a solve, and says more.
QUICK_ROWS = 100
# The same under caps, where each pass brings only one new column.
_QUICK_CAPPED_ROWS = 30
# Rounds of column generation, after which a question is left open.
MAX_ROUNDS = 2000
# More inequalities than this are taken in only as they are broken.
_FEW_LINES = 48
# A clash below this share of the features' size is within the certificate's tolerance.
_CONSISTENT = 2e-11
# A mix this near the origin of the balanced lines meets them, to rounding.
_REACHED = 1e-14
# A line is broken below the first relative slack, and has room to spare above the second.
_BROKEN, _ROOMY = -1e-13, 1e-7
# A weight this small beside the largest is the least squares' noise.
_NEGLIGIBLE = 1e-12


def quick_rows(program: Program) -> int:
    """The most rows for which this program's hull answers as quickly as a solve."""
    return QUICK_ROWS if program.direction.caps is None else _QUICK_CAPPED_ROWS


@dataclass
class Lines:
    """Line k says that row[k] is equal to, at least or at most bound[k], for sense 0, 1 or −1."""

    row: Array
    bound: Array
    sense: Array
    target: Array  # the size of the bound in the user's units, which sets its last bit

    @staticmethod
    def between(lower: Array, upper: Array, chosen: Array, centre: Array) -> Lines:
        """The lines of the chosen rows, whose bounds are measured from `centre`."""
        equal = lower == upper
        kinds = [equal, ~equal & (lower > -np.inf), ~equal & (upper < np.inf)]
        row = np.concatenate([np.flatnonzero(chosen & kind) for kind in kinds])
        sense = np.repeat([0.0, 1.0, -1.0], [np.count_nonzero(chosen & kind) for kind in kinds])
        bound = np.where(sense < 0, upper[row], lower[row])
        return Lines(row, bound, sense, np.abs(centre[row] + bound))

    def of(self, columns: Array) -> Array:
        """H, with entries that differ from their bound only by rounding set to 0."""
        values = columns[self.row] - self.bound[:, None]
        return np.where(np.abs(values) <= LAST_BITS * self.target[:, None], 0, values)

    def some(self, chosen: Array) -> Lines:
        return Lines(self.row[chosen], self.bound[chosen], self.sense[chosen], self.target[chosen])

    def noise(self, values: Array) -> Array:
        """How far rounding may have moved each entry of H."""
        return LAST_BITS * (self.target[:, None] + np.abs(values))

    def slacks(self) -> Array:
        """The columns that turn the inequalities into equalities."""
        return -np.diag(self.sense)[:, self.sense != 0]

    def on_rows(self, weights: Array, rows: int) -> Array:
        """The combination of the program's rows that equals weights·H."""
        return np.bincount(self.row, weights, rows)[:, None]


@dataclass
class Proof:
    """Weights under which the statements need a sum ≥ 0, while every outcome gives less."""

    rows: Array  # the rows with a weight
    shortfall: float  # by how much, relative to the size of the targets
    weights: Array | None = None  # of all rows, such that the sum falls short by 1


class Hull:
    """The reachable moments of a program. With caps, a column is a corner of the masses' box."""

    def __init__(self, program: Program, asked: int | None = None) -> None:
        """The pool suits questions about all rows, or about so many."""
        self.program, self.caps, asked = program, program.direction.caps, asked or program.rows
        self._batch = max(2 * asked, 16)
        if self.caps is None:
            stride = program.size // max(300, 3 * asked)
            sample = program.outcomes.merged(stride | 1 if stride > 2 else 1)
            self.pool = sample.features.columns(slice(None))
        else:
            self.pool = np.empty((program.rows, 0))
        self.complete = self.caps is None and self.pool.shape[1] == program.size
        self._seen = {column.tobytes() for column in self.pool.T}
        if self.caps is not None:
            for unit in np.eye(min(program.rows, 50), program.rows):
                self.add(np.hstack([self.best(unit[:, None]), self.best(-unit[:, None])]))

    @property
    def is_slow(self) -> bool:
        """Whether a question takes long: under caps, each pass brings only one new column."""
        return self.caps is not None and self.program.size * self.program.rows > 200_000

    def widened(self, share: float) -> Hull:
        """The same outcomes, with every bound moved out by a share of its row's size."""
        wider, program = copy.copy(self), self.program
        give = share * (np.abs(program.centre) + np.abs(self.pool).mean(axis=1, keepdims=True))
        give[0] = 0
        wider.program = replace(program, lower=program.lower - give, upper=program.upper + give)
        wider._seen = set(self._seen)
        return wider

    def lines(self, rows: Array | None = None) -> Lines:
        """The lines of the hard rows, or of those among them where `rows` is true."""
        program = self.program
        lower, upper = program.lower[:, 0], program.upper[:, 0]
        chosen = program.hard.copy() if rows is None else program.hard & rows
        chosen[0] = self.caps is not None
        return Lines.between(lower, upper, chosen, program.centre[:, 0])

    def best(self, combination: Array) -> Array:
        """The columns, among all there are, that score highest under a combination of rows."""
        return self.pool if self.complete else best_columns(self.program, combination, self._batch)

    def add(self, columns: Array) -> bool:
        """Put columns in the pool, and say whether any was new."""
        new = {column.tobytes(): column for column in columns.T}
        fresh = [column for key, column in new.items() if key not in self._seen]
        self._seen.update(new)
        if fresh:
            self.pool = np.column_stack([self.pool, *fresh])
        return bool(fresh)

    def separate(self, rows: Array | None = None) -> Proof | None:
        """A verified proof that no distribution meets these rows, if there is one."""
        return self._explore(self.lines(rows))[0]

    def tight_lines(self, rows: Array | None = None) -> Lines:
        """The lines of feasible rows, less some that a distribution meets with room to spare."""
        lines = self.lines(rows)
        room = self._explore(lines)[1] if np.count_nonzero(lines.sense) > _FEW_LINES else None
        return lines if room is None else lines.some(room < _ROOMY)

    def _explore(self, every: Lines) -> tuple[Proof | None, Array | None]:
        """A proof, or else each line's relative slack under a feasible mix, if one was found.

        Of many inequalities few matter, so they are taken in as mixes break them.
        """
        working = (every.sense == 0) | (np.count_nonzero(every.sense) <= _FEW_LINES)
        working[:1] = True
        for _ in range(MAX_ROUNDS if len(every.row) else 0):
            lines = every.some(working)
            values, scale, shrink = balanced(lines.of(self.pool), lines.sense)
            columns = np.hstack([values, lines.slacks()])
            weights, distance = nearest_to_origin(columns, values.shape[1])
            if distance < _REACHED:
                used = np.flatnonzero(weights[: len(shrink)])
                terms = every.of(self.pool[:, used]) * (weights[used] * shrink[used])
                room = every.sense * terms.sum(axis=1) / (np.abs(terms).sum(axis=1) + 1e-300)
                broken = np.flatnonzero(~working & (room < _BROKEN))
                if not len(broken):
                    return None, room
                working[broken[:: len(broken) // _FEW_LINES + 1]] = True
                continue
            y = normal_at(columns, weights, values.shape[1])
            y = (
                np.where((y * lines.sense < 0) | (np.abs(y) < _NEGLIGIBLE * np.abs(y).max()), 0, y)
                * scale
            )
            combination = lines.on_rows(y, self.program.rows)
            rivals = self.best(combination)
            checked = np.hstack([lines.of(rivals), lines.of(self.pool)])
            doubt = np.abs(y) @ (lines.noise(checked) + _CONSISTENT * np.abs(checked))
            scores = y @ checked
            if (scores + doubt < 0).all():
                size = np.abs(y) @ (lines.target + np.abs(checked[:, scores.argmax()]))
                short, rows = float(-scores.max()), np.unique(lines.row[y != 0])
                return Proof(rows, short / size, combination[:, 0] / short), None
            if not self.add(rivals[:, (scores + doubt)[: rivals.shape[1]] >= 0]):
                break
        return None, None


def best_columns(program: Program, combination: Array, count: int) -> Array:
    """The columns, among all there are, that score highest under a combination of rows."""
    if (caps := program.direction.caps) is not None:
        return np.sum(program.outcomes.map(_corner, combination, caps), axis=0)
    scores, columns = zip(
        *program.outcomes.map(_highest, combination, count, program.direction.needs_support)
    )
    return np.hstack(columns)[:, np.argsort(-np.concatenate(scores))[:count]]


def balanced(values: Array, sense: Array) -> tuple[Array, Array, Array]:
    """H with its lines and columns scaled to about 1, and the factors of each.

    A line is measured by its shorter side, which is what a rare event's target is small against.
    """
    above, below = values.max(axis=1, initial=0), -values.min(axis=1, initial=0)
    always_met = np.where(sense > 0, below, above) + (sense == 0) == 0
    nearest = np.where(always_met, 0, np.abs(values).min(axis=1, initial=np.inf))
    side = np.where((above > 0) & (below > 0), np.minimum(above, below), nearest)
    side = np.where((side > 0) & (side < np.inf), side, above + below)
    scale = 1 / np.maximum(np.where(side > 0, side, 1), 1e-150 * (above + below))
    scaled = values * scale[:, None]
    shrink = 1 / np.maximum(np.abs(scaled).max(axis=0, initial=0), 1)
    return scaled * shrink, scale, shrink


def nearest_to_origin(columns: Array, points: int) -> tuple[Array, float]:
    """The mix of the first `points` columns, plus multiples of the rest, that is nearest to 0."""
    system = np.vstack([columns, np.arange(columns.shape[1]) < points])
    return least_squares(system, np.eye(len(system))[-1])


def least_squares(matrix: Array, right: Array) -> tuple[Array, float]:
    """The weights, none negative, that bring the columns nearest to `right`; and the distance."""
    from scipy.optimize import nnls

    try:
        weights, distance = nnls(matrix, right, maxiter=50 * sum(matrix.shape))
    except RuntimeError:
        raise SolverError(
            "The search for a conflict or forced zeros reached its iteration limit."
        ) from None
    return weights, float(distance)


def normal_at(columns: Array, weights: Array, points: int) -> Array:
    """The shortest y with y·column = −1 on the points in use, and 0 on the slacks in use.

    It is parallel to the least-squares residual, which has lost its digits when it is small.
    """
    used = np.flatnonzero(weights)
    return np.linalg.lstsq(columns[:, used].T, -1.0 * (used < points), rcond=1e-15)[0]


def _highest(block: Block, combination: Array, count: int, on_support: bool) -> tuple[Array, Array]:
    scores = block.features.scores(combination)[:, 0]
    if on_support and len(block.log_prior) > 1 and block.log_prior.min() == -np.inf:
        scores[block.log_prior[:, 0] == -np.inf] = -np.inf
    top = np.argpartition(scores, -count)[-count:] if count < len(scores) else np.arange(block.size)
    top = top[scores[top] > -np.inf]
    return scores[top], block.features.columns(top)


def _corner(block: Block, combination: Array, caps: tuple[float, float]) -> Array:
    most = np.minimum(caps[1] * block.prior, 1) if caps[1] < np.inf else 1.0
    raised = block.features.scores(combination) > 0
    return block.features.moments(np.where(raised, most, caps[0] * block.prior))
