"""Finding the statements that clash."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from mce.compiling.finite import Compiled, compile_finite, with_caps
from mce.compiling.model import Model
from mce.engines import MAX_HULL_ROWS, NoSolution, is_bulky, least_residual, reduced
from mce.errors import InputError, NotConvexError, SolverError
from mce.finite import explanation
from mce.finite.explanation import FEW_NAMED
from mce.finite.presolve import evident_clash, without_empty
from mce.language.lowering.parts import Cells
from mce.program import Program
from mce.program.arrays import Array
from mce.program.convex import with_cut
from mce.program.outcomes import Block, Outcomes
from mce.proof.conflict import minimal_conflict
from mce.proof.faces import without_forced_zeros
from mce.proof.hull import QUICK_ROWS, Hull, Proof, quick_rows
from mce.proof.rays import deviations

# A mismatch below this share of the targets looks like rounding.
_ROUNDING = 1e-5


class Diagnosis:
    """Decides which sets of a compiled problem's statements can hold together.

    With few rows, one hull answers for all sets. With many, each set is compiled and solved.
    """

    def __init__(self, compiled: Compiled, solver: str, hull: Hull | None = None) -> None:
        self.compiled, self.solver = compiled, solver
        self.statements = {s.position: s for s in compiled.model.statements}
        self._hulls = {} if hull is None else {hull.caps: hull}
        self._is_large = compiled.program.rows > quick_rows(compiled.program)
        self._last = self  # the last part in which a clash was found

    def explain(self, failure: NoSolution | None) -> NoReturn:
        """Raise the InfeasibleError behind an engine's failure, if that was on the same program."""
        if failure is None:
            self.refuse_if_infeasible()
            raise SolverError("A proof of infeasibility could not be confirmed.") from None
        self._reduced = failure.proof
        self._hulls = {} if failure.hull is None else {failure.hull.caps: failure.hull}
        self.refuse(self._blamed(failure.proof))

    def refuse_if_infeasible(self) -> None:
        clash = self.clash(set(self.statements))
        if clash is not None:
            self.refuse(clash)

    def refuse(self, clash: Collection[int]) -> NoReturn:
        """Raise the InfeasibleError for a minimal part of statements that are known to clash."""
        needs = {position: statement.needs for position, statement in self.statements.items()}
        with np.errstate(all="ignore"):
            conflict = minimal_conflict(clash, self.clash, needs)
            for pin in sorted({need for position in conflict for need in needs[position]}):
                self._refuse_if_pinned_otherwise([other for other in conflict if other != pin])
            part = self._part(conflict)
            raise explanation.error(part.compiled, conflict, part._causes(conflict)) from None

    def _refuse_if_pinned_otherwise(self, positions: list[int]) -> None:
        """A conflict needs no pin whose moment its other statements pin as well."""
        model = self.compiled.model
        if not self.compiled.program.outcomes.in_memory:
            return
        try:
            alone = Model.of(
                model.space, [model.constraints[at] for at in positions], None, "forward", None
            )
        except (InputError, NotConvexError):
            return
        statements = [
            replace(
                statement, position=at, needs=tuple(positions[need] for need in statement.needs)
            )
            for at, statement in zip(positions, alone.statements)
        ]
        if alone.is_linear:
            compiled = compile_finite(
                replace(model, statements=statements), self.compiled.ground.params
            )
            Diagnosis(compiled, self.solver).refuse_if_infeasible()

    def clash(self, positions: set[int]) -> Collection[int] | None:
        """Some of these statements that cannot hold together, by a verified proof."""
        if (evident := evident_clash(self.compiled, positions)) is not None:
            return evident[0]
        if self._is_one_table(positions):
            return None
        if (part := self._part(positions)) is not self:
            found = part.clash(positions)
            self._last = self._last if found is None else part
            return found
        with np.errstate(all="ignore"):
            if (proof := self._proof(positions)) is not None:
                return self._blamed(proof) & positions
            if self._vanishing(positions) is not None or self._sets_clash(positions):
                return positions
        return None

    def _is_one_table(self, positions: Collection[int]) -> bool:
        """Whether they are one exact margin whose total and cells the presolve has checked."""
        part = self.statements[min(positions)].parts[0] if len(positions) == 1 else None
        is_exact = isinstance(part, Cells) and part.lower is part.upper
        return is_exact and is_bulky(self.compiled.program.equalities)

    def _part(self, positions: Collection[int]) -> Diagnosis:
        """What answers for these statements. Compiled alone, tables keep their quick fitting."""
        if not self._is_large or len(positions) == len(self.statements):
            return self
        if self._last.statements.keys() == set(positions):
            return self._last
        return self._alone(positions, self.compiled.model.prior)

    def _alone(self, positions: Collection[int], prior: object) -> Diagnosis:
        statements = [self.statements[position] for position in sorted(positions)]
        model = replace(self.compiled.model, statements=statements, prior=prior)
        return Diagnosis(self.compiled.compiler(model, self.compiled.ground.params), self.solver)

    @cached_property
    def _reduced(self) -> Program | Proof:
        """The whole program without its forced zeros, or the proof that it is infeasible."""
        program, emptied = without_empty(self.compiled)
        if not program.on_support().size:
            return Proof(np.arange(program.rows), 1.0)
        try:
            return reduced(program)[0]
        except NoSolution as failure:
            return (
                failure.proof
                if not len(emptied)
                else Proof(np.union1d(failure.proof.rows, emptied), failure.proof.shortfall)
            )

    def _proof(self, positions: Collection[int]) -> Proof | None:
        if not self._is_large:
            return self._hull(positions).separate(self._rows(positions))
        return self._reduced if isinstance(self._reduced, Proof) else None

    def _blamed(self, proof: Proof) -> set[int]:
        """The statements on which a proof may rest: those of its rows, and the caps."""
        return self._owners(proof.rows).union(self.compiled.caps)

    def _rows(self, positions: Collection[int]) -> Array:
        rows = np.zeros(self.compiled.program.rows, bool)
        for piece in self.compiled.pieces:
            rows[piece.rows] = piece.statement.position in positions
        return rows

    def _owners(self, rows: Array) -> set[int]:
        chosen = np.zeros(self.compiled.program.rows, bool)
        chosen[rows] = True
        return {p.statement.position for p in self.compiled.pieces if chosen[p.rows].any()}

    def _program(self, positions: Collection[int]) -> Program:
        compiled = self.compiled
        caps = [caps for position, caps in compiled.caps.items() if position in positions]
        return replace(compiled.program, direction=with_caps(compiled.model.direction, caps))

    def _hull(self, positions: Collection[int]) -> Hull:
        program = self._program(positions)
        if program.direction.caps not in self._hulls:
            self._hulls[program.direction.caps] = Hull(
                program.on_support(), min(program.rows, QUICK_ROWS)
            )
        return self._hulls[program.direction.caps]

    def _vanishing(self, positions: Collection[int]) -> int | None:
        """One of these statements whose condition they all together leave no probability."""
        users = [
            [statement.position for statement in statements if statement.position in positions]
            for statements in self.compiled.conditioned
        ]
        if not any(users):
            return None
        remaining = self._reduced if self._is_large else None
        if not isinstance(remaining, Program):
            hull = self._hull(positions)
            remaining, _ = without_forced_zeros(hull.program, self._rows(positions), hull)
        counts = condition_masses(remaining.outcomes, _ones)
        return next((own[0] for own, count in zip(users, counts) if own and not count), None)

    def _sets_clash(self, positions: Collection[int]) -> bool:
        sets = [made for position, made in self.compiled.sets if position in positions]
        if not sets:
            return False
        from mce.solvers import conic

        program = self._hull(positions).program.relaxed(self._rows(positions))
        cut = conic.separating_cut(program, sets, conic.solver_named(self.solver))
        return cut is not None and Hull(with_cut(program, cut)).separate() is not None

    def _causes(self, conflict: list[int]) -> explanation.Causes:
        if (evident := evident_clash(self.compiled, conflict)) is not None:
            return explanation.Causes(sentence=evident[1])
        program, proof = self._program(conflict), self._proof(conflict)
        has_zeros = program.direction.caps is None and program.on_support().size < program.size
        blamed = has_zeros and self._alone(conflict, None).clash(set(conflict)) is None
        if proof is None:
            return explanation.Causes(vanishing=self._vanishing(conflict), prior_zeros=blamed)
        hull, rows = self._hull(conflict), self._rows(conflict)
        # A small margin in one proof means rounding only if a little room really ends the clash.
        rounding = proof.shortfall < _ROUNDING and program.rows <= MAX_HULL_ROWS
        rounding = rounding and self._is_rounding(hull, rows)
        proof = self._narrowed(hull, proof)
        return explanation.Causes(hull=hull, proof=proof, prior_zeros=blamed, rounding=rounding)

    def _is_rounding(self, hull: Hull, rows: Array) -> bool:
        """Whether a little room in every statement ends the clash."""
        wider = hull.widened(_ROUNDING)
        if self._is_large:
            return least_residual(wider.program) < _ROUNDING
        return wider.separate(rows) is None

    def _narrowed(self, hull: Hull, proof: Proof) -> Proof:
        """The proof on a minimal set of the components, if few of them are enough."""
        if proof.weights is not None and len(proof.rows) > FEW_NAMED:
            weights = proof.weights.copy()
            for piece in self.compiled.pieces:
                if isinstance(piece.part, Cells):  # a constant on all cells says nothing
                    weights[piece.rows] -= np.median(weights[piece.rows])
            sizes = np.abs(weights) * deviations(hull.program)
            order = np.argsort(-sizes)
            ranks, proof = np.argsort(order), replace(proof, rows=order[np.isin(order, proof.rows)])
            # The heaviest may clash alone. Among very many, look only if the weights fall off.
            most = sizes.max() / 2 if is_bulky(hull.program.hard) else np.inf
            counts = [count for count in (FEW_NAMED // 5, FEW_NAMED) if sizes[order[count]] < most]
            proof = next(filter(None, (hull.separate(ranks < count) for count in counts)), proof)
        if hull.is_slow or not len(self._owners(proof.rows)) < len(proof.rows) <= FEW_NAMED:
            return proof
        proofs = [proof]

        def oracle(rows: set[int]) -> list[int] | None:
            found = hull.separate(np.isin(np.arange(hull.program.rows), list(rows)))
            proofs.extend([found] if found else [])
            return found and [row for row in found.rows.tolist() if row]  # type: ignore[return-value]

        minimal_conflict([row for row in proof.rows.tolist() if row], oracle)
        return proofs[-1]


def condition_masses(outcomes: Outcomes, weights: Callable[[Block], Array]) -> Array:
    """The sum of some weights over each `given=` event."""
    return np.sum(outcomes.map(_condition_masses, weights), axis=0)[:, 0]


def _condition_masses(block: Block, weights: Callable[[Block], Array]) -> Array:
    assert block.conditions is not None
    return block.conditions.moments(weights(block))


def _ones(block: Block) -> Array:
    return np.ones((block.size, 1))
