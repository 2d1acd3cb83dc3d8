"""Deriving the solution in a problem's parameters.

The engines' answer at one point says which bounds bind and which signs the multipliers have. With
that guess the equations are set up and solved, and a closed form is then proved like any claim.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from mce import engines
from mce.backends import local_backend_for
from mce.compiling.model import Model, Params, params_text
from mce.errors import Error, InputError, SolverError
from mce.language.expression.nodes import Event
from mce.results.solution import Solution
from mce.symbolic.argument import Argument, arguments, steps_of
from mce.symbolic.assumptions import Assumed
from mce.symbolic.exact_problem import ExactProblem, Weights
from mce.symbolic.facts import Cell, Facts, Point, approximate, as_floats, point_in
from mce.symbolic.functions import exported
from mce.symbolic.moment_equations import UNEVALUATED, Ansatz, Solved
from mce.symbolic.proving import NO_SOLUTION
from mce.symbolic.reports import Derivation
from mce.symbolic.switches import resolved
from mce.symbolic.writing import cell_text, chain, listing, multiplier, point_text, say
from mce.symbolic.writing import math as written

# The derived density must match the engines' to this relative error.
_AGREEMENT = 1e-6
_POINTS = 3


def derive(
    model: Model, assume: Sequence[Event], params: Params, publish: Callable[[Derivation], None]
) -> Derivation:
    """The derivation. `publish` receives what is to be said if time runs out first."""
    problem = ExactProblem.of(model)
    if problem.marginals or any(row.centred for row in problem.rows):
        raise InputError(
            "derive needs statements on means alone. Beside a variance, state the mean too, as in "
            "E(x) == m. Otherwise guess the form, and use prove."
        )
    deriver = _Deriver(model, problem, Assumed(problem, assume, params))
    facts, solved, report = deriver.assumed.facts, deriver.solved, deriver.report
    if model.space.is_continuous:
        bare = Ansatz.of(problem, facts, solved, integrates=False).with_equations()
        publish(report(bare, "Time ran out before the integrals were done."))
    ansatz = Ansatz.of(problem, facts, solved)
    # At a simple fraction the general formula may be singular, as that for x**λ is at -1.
    is_constant = all(np.allclose(each.multipliers, solved[0][1].multipliers) for _, each in solved)
    if is_constant and (simple := ansatz.rounded()):
        final = deriver.proof_of(simple)
        if all(each.holds for each in final):
            return report(simple, proved=final)
    ansatz = ansatz.with_equations()
    if ansatz.equations:
        publish(report(ansatz, "Time ran out while a closed form was sought."))
        ansatz = ansatz.solved()
    if ansatz.equations or ansatz.density.has(*UNEVALUATED):
        return report(ansatz)
    publish(report(ansatz, "Time ran out before the formula was proved."))
    final = deriver.proof_of(ansatz)
    for each in final if len(final) > 1 else ():
        if each.steps[0].status == "holds":  # elsewhere the formula is undefined, and says nothing
            deriver.solve_at(deriver.assumed.points(each.facts, 1))
    proved = [each for each in final if each.holds]
    return report(ansatz, proved=proved, is_partial=len(proved) < len(final))


class _Deriver:
    """Has the engines' answers at a few points, confirms an ansatz by them, and writes it out."""

    def __init__(self, model: Model, problem: ExactProblem, assumed: Assumed) -> None:
        self.model, self.problem, self.assumed = model, problem, assumed
        self.solved: Solved = []
        self._failed: list[tuple[Point, Error]] = []
        for point in sorted(assumed.points(assumed.facts), key=lambda p: p is assumed.default):
            if len(self.solved) < (2 if len(model.space.names) > 1 else _POINTS):
                self.solve_at([point])
        if not self.solved:
            point, error = self._failed[0]
            if point:
                hint = "Narrow the parameters with assume=."
                error.args = (f"At {params_text(as_floats(point))}: {error} {hint}",)
            raise error

    def solve_at(self, points: Sequence[Point]) -> None:
        """A solution with forced zeros is kept only if there are no others."""
        solve, solved = local_backend_for(self.model).solve, self.solved
        for point in points:
            if all(point != seen for seen, _ in (*solved, *self._failed)):
                try:
                    solution = solve(self.model, as_floats(point), engines.THOROUGH, "CLARABEL")
                    solved.append((point, solution))
                except Error as error:
                    self._failed.append((point, error))
        solved[:] = [pair for pair in solved if pair[1].has_finite_multipliers] or solved

    def proof_of(self, ansatz: Ansatz) -> list[Argument]:
        claimed = replace(self.problem, claim=Weights(ansatz.density), is_derived=True)
        found = arguments(claimed, self.assumed.facts, lambda *_: None)
        return [argument for argument, is_final in found if is_final]

    def report(
        self, ansatz: Ansatz, *notes: str, proved: Sequence[Argument] = (), is_partial: bool = False
    ) -> Derivation:
        """If it `is_partial`, the `proved` cases do not cover the assumptions."""
        self._confirm(ansatz)
        cells = [each.facts.cells[0] for each in proved] if is_partial else []
        scope = self.assumed.scope()
        if cells:
            scope = say(" for " + ", or ".join(["{}"] * len(cells)), *map(cell_text, cells))
        lead = [say("Derived and proved{}:", scope) if proved else say("Derived:")]
        lead.append(say("{}", chain(self.problem.p, "=", ansatz.density)))
        known = [(n, w) for n, w in enumerate(ansatz.weights) if w not in ansatz.equations]
        if known:
            lead.append(say("with {}.", listing(chain(multiplier(n), "=", w) for n, w in known)))
        if equations := list(ansatz.equations.values()):
            lead.append(say("What remains is to solve"))
            lead += [say("{}", chain(each.lhs, "=", each.rhs)) for each in equations]
        conditions = _conditions(cells) if cells else list(map(_is_positive, ansatz.conditions))
        if conditions and not cells:
            lead.append(say("where {}.", listing(conditions)))
        closing = [*map(say, notes), self.assumed.agreement(len(self.solved))]
        closing += self.assumed.reading_notes()
        empty = [point for point, error in self._failed if isinstance(error, NO_SOLUTION)]
        closing += [say("There is no solution at {}.", point_text(point)) for point in empty[:1]]

        def parts(write: Callable[[Any], Any]) -> dict[str, Any]:
            return {
                "density": write(ansatz.density),
                "intercept": write(ansatz.weights[0]),
                "multipliers": list(map(write, ansatz.weights[1:])),
                "equations": list(map(write, equations)),
                "conditions": list(map(write, conditions)),
            }

        texts = parts(lambda e: written(e).text)
        words: dict[str, Any] = {"lead": lead, "notes": closing, "steps": steps_of(proved)}
        return Derivation(**parts(exported), **words, is_proved=bool(proved), _texts=texts)

    def _confirm(self, ansatz: Ansatz) -> None:
        for point, solution in self.solved:
            if not self._agrees(ansatz, ansatz.values_at(point, solution), solution):
                if point is self.solved[0][0]:
                    raise SolverError("The derived formula does not match the engines' answer.")
                raise InputError(
                    f"The solution has one form at {point_text(self.solved[0][0])} and another at "
                    f"{point_text(point)}. Choose between them with assume=."
                )

    def _agrees(self, ansatz: Ansatz, values: Point, solution: Solution) -> bool:
        for equation in ansatz.equations.values():
            if not equation.has(*UNEVALUATED):  # which only restates the statement
                sides = [_number(side, values) for side in equation.args]
                if not abs(sides[0] - sides[1]) <= _AGREEMENT * (1 + abs(sides[1])):
                    return False
        if ansatz.density.has(*UNEVALUATED):
            return ansatz.binds_as(solution)
        pieces = self.problem.pieces(Facts(guess=values))
        for piece in pieces[:: 1 + len(pieces) // 50]:
            for draw in range(1 if all(r.is_point for r in piece.ranges) else 3):
                spot = point_in(piece.ranges, draw, values)
                derived, found = _number(ansatz.density, spot), self._density(solution, spot)
                size = 1 + abs(math.log(found)) if found > 0 else 1
                if not abs(derived - found) <= _AGREEMENT * size * found + 1e-12:
                    return False
        return True

    def _density(self, solution: Solution, spot: Point) -> float:
        values = [spot[x] for x in self.problem.variables]
        if self.model.space.is_continuous:
            return float(solution.pdf(*[getattr(v, "name", None) or float(v) for v in values]))
        index = [[r.lo for r in axis].index(v) for axis, v in zip(self.problem.axes, values)]
        return float(np.asarray(solution.p)[tuple(index)])


def _number(e: sp.Expr, values: Point) -> float:
    short = {s: v for s, v in values.items() if not v.is_Rational or v.q < 10**6}
    number = resolved(approximate(resolved(e.xreplace(short), Facts()), values), Facts()).evalf(30)
    return float(number) if number.is_real else math.nan


def _is_positive(e: sp.Expr) -> Any:
    if e.is_Pow and e.exp.is_even:
        return sp.Ne(e.base, 0)
    constant, rest = e.as_coeff_Add()
    return -rest < constant if rest.could_extract_minus_sign() else rest > -constant


def _conditions(cells: Sequence[Cell]) -> list[Any]:
    """The union of cells, as relations that must all hold."""
    each = [
        [sp.Eq(r.symbol, r.lo) for r in cell if r.is_point]
        + [r.symbol > r.lo for r in cell if not (r.is_point or r.lo.is_infinite)]
        + [r.symbol < r.hi for r in cell if not (r.is_point or r.hi.is_infinite)]
        for cell in cells
    ]
    return each[0] if len(each) == 1 else [sp.Or(*[sp.And(*relations) for relations in each])]
