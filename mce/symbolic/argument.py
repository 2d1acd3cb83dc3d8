"""The steps that show a claim to be the solution, case by case of the parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import sympy as sp

from mce.language.usage_errors import brief
from mce.symbolic.algebra import is_within, is_zero, simplified
from mce.symbolic.antiderivatives import GIVES_UP
from mce.symbolic.cells import cases
from mce.symbolic.exact_problem import ExactProblem, Row
from mce.symbolic.facts import Facts, fixed
from mce.symbolic.integrals import integral
from mce.symbolic.optimality import Optimality
from mce.symbolic.reports import Math, Sentence, Step
from mce.symbolic.requirements import OpenError, Requirement, not_shown
from mce.symbolic.signs import NOT_NEGATIVE, NOT_POSITIVE, POSITIVE, ZERO
from mce.symbolic.switches import resolved
from mce.symbolic.writing import beside, cell_text, chain, listing, mean_of, on_piece, say

# Told the title of each step as it begins, and the steps before it.
Begin = Callable[[str, Sequence[Step]], None]

_MOST_FAULTS = 3
# A proof is left open rather than split into more cases than this.
_MOST_CASES = 40


def arguments(problem: ExactProblem, facts: Facts, begin: Begin) -> Iterator[tuple[Argument, bool]]:
    """The argument on the facts and, where it does not hold, on finer cases.

    Each comes with whether it is final. The final ones cover the facts between them.
    """
    pending, count = [facts], 0
    while pending:
        case, count = pending.pop(0), count + 1
        values = fixed(case.cells[0]) if len(case.cells) == 1 else {}
        here = problem
        with suppress(ValueError):  # SymPy refuses to compare what is undefined at these values
            here = problem.at({s: value for s, value in values.items() if not case.roots(s)})
        argument = Argument(here, case, begin)
        if argument.lacks_integral and sum(not axis[0].is_point for axis in here.axes) > 1:
            other = Argument(replace(here, axes=here.axes[::-1]), case, begin)
            argument = argument if other.lacks_integral else other
        finer = None if argument.holds or count + len(pending) > _MOST_CASES else cases(case)
        yield argument, finer is None
        pending += finer or []


def steps_of(final: Sequence[Argument]) -> list[Step]:
    if len(final) == 1:
        return final[0].steps
    return [
        replace(step, case=say("Case {}:", cell_text(argument.facts.cells[0])))
        for argument in final
        for step in argument.steps
    ]


class Argument:
    """Runs the steps. `holds` only if every one of them was shown for all of `facts`.

    `unmet` has the requirements that were not shown, each after the title of its step.
    """

    def __init__(self, problem: ExactProblem, facts: Facts, begin: Begin) -> None:
        self.problem, self.facts, self._begin = problem, facts, begin
        self.steps: list[Step] = []
        self.unmet: list[tuple[str, Requirement]] = []
        self._pieces: list[Facts] = []
        self._rows = list(problem.rows)
        self.lacks_integral = False
        if self._step("Sign", self._sign):
            if self._step("Mass", self._mass) and (self._rows or problem.marginals):
                self._step("Statements", self._statements)
            linear = replace(problem, rows=tuple(self._rows))
            self._step("Form", Optimality(linear, facts, self._pieces, self._mean).shown)
        self.holds = all(step.status == "holds" for step in self.steps)

    def _step(self, title: str, run: Callable[[], Sequence[Sentence]]) -> bool:
        self._begin(title, self.steps)
        try:
            self.steps.append(Step(title, "holds", tuple(run())))
        except OpenError as error:
            self.steps.append(Step(title, "open", error.args))
            self.unmet += [(title, requirement) for requirement in error.unmet]
        except (*GIVES_UP, RecursionError, ZeroDivisionError):
            self.steps.append(Step(title, "open", (say("SymPy gave up on this step."),)))
        return self.steps[-1].status == "holds"

    def _sign(self) -> list[Sentence]:
        problem = self.problem
        self._pieces = pieces = problem.pieces(self.facts)
        if not pieces:
            raise OpenError(say("The region could not be split into plain pieces."))
        if unmet := list(self._undefined()):
            where = on_piece(unmet[0].piece.ranges)
            words = say("{} is not shown to be defined{}.", unmet[0].subject, where)
            raise OpenError(words, unmet=unmet)
        for name, weights in ((problem.p, problem.claim), (problem.q, problem.prior)):
            for piece in pieces:
                value = weights.on(piece)
                if not piece.is_defined(value) or not is_within(value, NOT_NEGATIVE, piece):
                    unmet = [Requirement(name, value, sp.S.Zero, NOT_NEGATIVE, piece)]
                    raise OpenError(not_shown(chain(name, ">=", "0"), piece), unmet=unmet)
        strict = all(piece.signs(problem.claim.on(piece)) == POSITIVE for piece in pieces)
        extent = "at every outcome" if problem.is_discrete else "almost everywhere"
        sign = chain(problem.p, ">" if strict else ">=", "0")
        return [say("Every term is defined, and {} {}.", sign, extent)]

    def _undefined(self) -> Iterator[Requirement]:
        problem, possible = self.problem, self._pieces
        if problem.link.divergence.needs_support:  # a feature is not used where no mass can be
            possible = [piece for piece in possible if problem.prior.on(piece) != 0]
        for (part, gate), node in problem.parts.items():
            varies = (part.free_symbols | gate.free_symbols) & set(problem.variables)
            for piece in possible if varies else [self.facts]:
                counts = resolved(gate, piece)
                if counts != 0 and not piece.is_defined(value := resolved(part, piece)):
                    yield Requirement(brief(node), value, piece=piece, gate=counts)

    def _mean(self, feature: sp.Expr) -> sp.Expr:
        terms = []
        for piece in self._pieces:
            p = self.problem.claim.on(piece)
            term = integral(p * resolved(feature, piece), piece) if p != 0 else p
            if term is None or not self.facts.is_defined(term):
                self.lacks_integral = True
                subject = self._total if feature == 1 else mean_of(feature)
                where = on_piece(piece.ranges)
                raise OpenError(say("No closed form was found for {}{}.", subject, where))
            terms.append(term)
        return sp.Add(*terms)

    @property
    def _total(self) -> Math:
        sign = Math("Σ", r"\sum") if self.problem.is_discrete else Math("∫", r"\int")
        return chain(sign, self.problem.p)

    def _mass(self) -> list[Sentence]:
        mass = self._mean(sp.S.One)
        if is_zero(mass - 1, self.facts):
            return [say("{}.", chain(self._total, "=", "1"))]
        mass = simplified(mass, self.facts)
        words = say("{}, and it must be 1.", chain(self._total, "=", beside(mass, sp.S.One)))
        raise OpenError(words, unmet=[Requirement("the mass", mass, sp.S.One, ZERO)])

    def _statements(self) -> list[Sentence]:
        shown: list[Math | Sentence] = []
        faults: list[OpenError] = []
        for index, row in enumerate(self._rows):
            try:
                if row.centred:  # a mean square about any point is at least the variance
                    centre = simplified(self._mean(row.feature), self.facts)
                    row = replace(row, feature=(row.feature - centre) ** 2)
                self._rows[index] = row = replace(row, mean=self._mean(row.feature))
                shown.append(self._met(row))
            except OpenError as error:
                faults.append(error)
                if len(faults) == _MOST_FAULTS:
                    break
        if faults:
            unmet = [requirement for fault in faults for requirement in fault.unmet]
            raise OpenError(*[fault.args[0] for fault in faults], unmet=unmet)
        shown += [self._marginal(*stated) for stated in self.problem.marginals.items()]
        return [say("Under {}, {}.", self.problem.p, listing(shown))]

    def _met(self, row: Row) -> Math:
        subject, facts = mean_of(row.feature), self.facts
        lower, upper = (resolved(bound, facts) for bound in (row.lower, row.upper))
        if row.condition is not None and not is_within(self._mean(row.condition), POSITIVE, facts):
            raise OpenError(not_shown(chain(mean_of(row.condition), ">", "0"), facts))
        if row.sd is None and lower == upper and is_zero(row.mean - lower, facts):
            return chain(subject, "=", lower)
        mean = simplified(row.mean, facts)
        bounds = [(lower, ">=", NOT_NEGATIVE), (upper, "<=", NOT_POSITIVE)]
        bounds = [(lower, "=", ZERO)] if lower == upper else bounds
        bounds = [bound for bound in bounds if row.sd is None and not bound[0].is_infinite]
        for target, _, allowed in bounds:
            if not is_within(mean - target, allowed, facts):
                found = chain(subject, "=", beside(mean, target))
                unmet = Requirement(subject, mean, target, allowed)
                raise OpenError(say("{}, and it must be {}.", found, unmet.need), unmet=[unmet])
        if any(mean == bound[0] for bound in bounds):
            return chain(subject, "=", mean)
        if len(bounds) == 2:
            return chain(lower, "<=", subject, "=", mean, "<=", upper)
        return chain(subject, "=", mean, *[part for b in bounds for part in (b[1], b[0])])

    def _marginal(self, x: sp.Symbol, density: sp.Expr) -> Sentence:
        (piece, *others), stated = self._pieces, say("the marginal of {} is {}", x, density)
        found = None if others else integral(self.problem.claim.on(piece), piece, keep=x)
        along = self.facts.given(*[r for r in piece.ranges if r.symbol == x])
        if found is None or not is_zero(found - resolved(density, along), along):
            raise OpenError(say("It is not shown that {}.", stated))
        return stated
