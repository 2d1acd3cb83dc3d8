"""Solving a run of a sweep's members: as one batch where possible, and the rest one by one."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from mce import engines
from mce.backends import backend_for
from mce.compiling.finite import compile_finite
from mce.compiling.merging import Groups
from mce.compiling.model import Model, Params, members_of
from mce.compiling.operators import Ground
from mce.compiling.pieces import pieces_of
from mce.errors import Error, InputError
from mce.finite import FiniteSolution
from mce.finite.presolve import evident_clash
from mce.finite.solving import masses_of
from mce.language.lowering.parts import Caps, Row
from mce.program.arrays import Array
from mce.results.fit import Certificate, Fit, binding_rows, user_weights
from mce.solvers import newton
from mce.spaces.measure import is_swept

# A batch's masses stay in cache, and its per-member features and Hessians in bounded memory.
_BATCH_MASSES = 80_000
_BATCH_ENTRIES = 4_000_000
# With this many rows, the loop's own work outweighs the cache, and batches hold more masses.
_MANY_ROWS, _WIDE_BATCH_MASSES = 12, 400_000
# A shorter batch is no quicker than its members in turn.
_SHORTEST = 8
# The members of a block that is solved in turn.
_SINGLY = 16
# The members of a continuous sweep that are offered to one rule.
_ON_ONE_RULE = 256


@dataclass
class Run:
    """Consecutive members. With `priors`, the model's prior has a leading axis for them."""

    model: Model
    params: Params
    count: int
    priors: bool
    checked: Array  # which members the conic engine also solves
    groups: Groups | None = None  # of a sample's rows, the same for all members

    def part(self, members: slice) -> Run:
        model = replace(self.model, prior=self.model.prior[members]) if self.priors else self.model
        checked = self.checked[members]
        params = members_of(self.params, members)
        return replace(self, model=model, params=params, count=len(checked), checked=checked)

    def member(self, index: int) -> tuple[Model, Params]:
        model = replace(self.model, prior=self.model.prior[index]) if self.priors else self.model
        return model, members_of(self.params, index)

    @property
    def shares_program(self) -> bool:
        """Whether the members have the same outcomes and caps, and only linear statements."""
        model, where = self.model, self.model.space.where
        caps = [part for s in model.statements for part in s.parts if isinstance(part, Caps)]
        ends = [end for part in caps for end in (part.lo, part.hi) if not isinstance(end, float)]
        shaping: list[Any] = ends if where is None else [*ends, where]
        if model.space.is_continuous or not model.is_linear:
            return False
        return not any(is_swept(expression, self.params) for expression in shaping)

    @property
    def shares_rule(self) -> bool:
        """Whether the members of a continuous sweep may be solved together."""
        if not self.model.space.is_continuous:
            return False
        from mce.continuous.batch import can_batch

        return can_batch(self.model, self.params)

    def merged(self) -> Run:
        """The run with the groups of its sample's rows, if it has any."""
        if not self.shares_program:
            return self
        return replace(self, groups=Groups.find(self.model, self.params, self.count))

    def batch_length(self) -> int:
        """How many members make a batch; 1 if they are better solved in turn."""
        if not self.shares_program:
            return 1
        pieces = pieces_of(self.model.statements)
        rows = 1 + sum(piece.count for piece in pieces)
        declared = self.model.space.size
        size = declared if self.groups is None else len(self.groups.sizes)
        exact = all(piece.part.lower is piece.part.upper for piece in pieces)
        own = any(type(p.part) is Row and is_swept(p.part.feature, self.params) for p in pieces)
        entries = declared + rows * rows + (rows * size if own else size)
        masses = _BATCH_MASSES if rows < _MANY_ROWS else _WIDE_BATCH_MASSES
        length = min(masses // size, _BATCH_ENTRIES // entries)
        return length if length >= _SHORTEST and newton.suits_batch(rows, size, exact) else 1

    def block_length(self) -> int:
        length = self.batch_length()
        if length == 1:
            return _ON_ONE_RULE if self.shares_rule else _SINGLY
        return -(-self.count // -(-self.count // length))  # equal blocks, with no small last one


@dataclass
class Batch:
    """Members that were certified together, at these `positions`. Arrays have a row for each.

    A continuous sweep has `mce.continuous.batch.Members` in its place.
    """

    positions: Array
    weights: Array
    binding: Array
    divergence: Array
    residual: Array
    gap: Array
    dependent: Array

    def solution(self, model: Model, params: Params, row: int, p: Array) -> FiniteSolution:
        proof = Certificate(float(self.residual[row]), float(self.gap[row]), note="a sweep")
        figures = self.weights[row], self.binding[row], float(self.divergence[row]), proof
        fit = Fit(pieces_of(model.statements), *figures, self.dependent)
        return FiniteSolution(model, params, fit, p, Ground(model.space, params))


@dataclass
class Outcome:
    """What became of a run. `singles` has a solution or an error for those in no batch."""

    batches: list[Any] = field(default_factory=list)
    p: Array | None = None  # of all members, but it holds only for those in a batch
    singles: dict[int, Any] = field(default_factory=dict)


def solve_run(run: Run) -> Outcome:
    outcome, start = Outcome(), None
    if run.shares_rule:
        from mce.continuous.batch import solve_batch

        outcome = Outcome(solve_batch(run.model, run.params, np.flatnonzero(~run.checked)))
    elif run.count > 1 and run.batch_length() > 1:
        with suppress(InputError):  # solving singly names the member at fault
            outcome = _solve_batch(run)
    left = np.ones(run.count, bool)
    for batch in outcome.batches:
        left[batch.positions] = False
    for index in np.flatnonzero(left).tolist():
        model, params = run.member(index)
        method = model.quickest_method
        if run.checked[index] and method == "newton":
            method = "both"
        try:
            start = backend_for(model).solve(model, params, method, "CLARABEL", start)
            outcome.singles[index] = start
        except Error as error:
            outcome.singles[index] = error.with_traceback(None)
            if isinstance(error, InputError):
                break
    return outcome


def _solve_batch(run: Run) -> Outcome:
    compiled = compile_finite(run.model, run.params, run.count, run.groups)
    program = compiled.program
    fits = newton.suits_batch(program.rows, program.size, not program.has_inequalities)
    if not fits or evident_clash(compiled) is not None:
        return Outcome()
    result, report = engines.solve_batch(program)
    block, solved = report.outcomes.blocks[0], report.passed & ~run.checked
    with np.errstate(all="ignore"):
        if block.conditions is not None:
            solved &= (block.conditions.moments(cast(Array, block.p)) > 0).all(axis=0)
        _, p = compiled.on_space(masses_of(compiled, report))
        weights = user_weights(program, result.theta, program.log_total if compiled.has_q else None)
        binding = binding_rows(program, report, 1e-9)
    figures = weights.T, binding.T, np.maximum(report.divergence, 0), report.residual, report.gap
    if not solved.all():
        figures = tuple(each[solved] for each in figures)  # type: ignore[assignment]
    return Outcome([Batch(np.flatnonzero(solved), *figures, result.dependent)], p)
