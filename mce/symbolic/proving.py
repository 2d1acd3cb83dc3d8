"""Proving or refuting a claim, with the engines as a second opinion."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import sympy as sp

from mce import claims, errors
from mce.compiling.model import Model, Params
from mce.errors import Error, InputError, SolverError
from mce.language.expression.nodes import Event
from mce.program.divergences import FORWARD, REVERSE
from mce.results.verdict import Verdict
from mce.symbolic.argument import Argument, arguments, steps_of
from mce.symbolic.assumptions import Assumed
from mce.symbolic.cells import in_parameters
from mce.symbolic.exact_problem import ExactProblem
from mce.symbolic.facts import Facts, Point, as_floats
from mce.symbolic.reports import Math, Proof, Sentence, Step
from mce.symbolic.switches import resolved
from mce.symbolic.writing import at_point, chain, math, say

NO_SOLUTION = (errors.InfeasibleError, errors.NotAttainedError, errors.UnboundedError)
# The engines agree with a claim to this, and refute one only by a miss a hundred times as large.
_TOLERANCE, _CLEAR_MISS = 1e-6, 1e-4
# The points that are given to the engines: for each case, and in all.
_SOLVED_POINTS, _MOST_SOLVES = 3, 12
# The engines count against a claim only where floats hold its numbers to this relative error.
_KEPT_DIGITS = 1e-9

_ENTROPY = Math("H(p) - H(p′) >= KL(p′‖p) >= 0", r"H(p) - H(p') \ge D(p' \| p) \ge 0")
_FORWARD = Math(
    "KL(p′‖q) - KL(p‖q) >= KL(p′‖p) >= 0", r"D(p' \| q) - D(p \| q) \ge D(p' \| p) \ge 0"
)
_REVERSE = Math(
    "KL(q‖p′) - KL(q‖p) >= E_q(1 - p′/p) >= 0",
    r"D(q \| p') - D(q \| p) \ge \operatorname{E}_q(1 - p'/p) \ge 0",
)


class Counterexample(NamedTuple):
    """Where the step of this title fails, and a clause that says how."""

    point: Point
    title: str | None
    reason: Sentence


def prove(
    model: Model, claim: Any, assume: Sequence[Event], params: Params, publish: Callable[..., Any]
) -> Proof:
    """The outcome. `publish` receives what is to be said if time runs out before the next call."""
    problem = ExactProblem.of(model, claim)
    return _Prover(model, claim, problem, Assumed(problem, assume, params), publish).run()


@dataclass
class _Prover:
    model: Model
    claim: Any
    problem: ExactProblem
    assumed: Assumed
    publish: Callable[[Proof], None]
    opinions: list[tuple[Point, Verdict | Error]] = field(default_factory=list)

    def run(self) -> Proof:
        assumed = self.assumed
        self._begin("Engines")
        self._consult(assumed.points(assumed.facts, 1)[:1])
        final: list[Argument] = []
        for argument, is_final in arguments(self.problem, assumed.facts, self._begin):
            if not argument.holds:
                points = assumed.points(argument.facts)
                found = _exact_counterexample(argument, points)
                if found is None and (is_final or self._numerical_counterexample()):
                    self._begin("Engines", argument.steps)
                    self._consult(points[:_SOLVED_POINTS], until_refuted=True)
                    found = self._numerical_counterexample()
                if found is not None:
                    return self._refuted(found, argument.steps)
            final += [argument] * is_final
        steps = steps_of(final)
        if not all(argument.holds for argument in final):
            return self._undecided(steps)
        is_slow = self.model.space.is_continuous and len(self.problem.variables) > 1
        count = 1 if len(final) > 1 or is_slow else _SOLVED_POINTS
        for argument in final:
            for point in assumed.points(argument.facts, count):
                self.publish(self._confirmed(steps))
                self._consult([point])
        if all(type(opinion) is InputError for _, opinion in self.opinions):
            raise self.opinions[0][1]  # type: ignore[misc]
        return self._confirmed(steps)

    def _begin(self, title: str, steps: Sequence[Step] = ()) -> None:
        if found := self._numerical_counterexample():
            self.publish(self._refuted(found, steps))
        else:
            self.publish(self._undecided([*steps, Step(title, "open", (say("Time ran out."),))]))

    def _consult(self, points: Sequence[Point], until_refuted: bool = False) -> None:
        for point in points:
            if until_refuted and self._numerical_counterexample():
                return
            if len(self.opinions) < _MOST_SOLVES and all(point != at for at, _ in self.opinions):
                opinion: Any
                try:
                    opinion = claims.check(self.model, self.claim, as_floats(point), _TOLERANCE)
                except Error as error:
                    opinion = error
                is_against = isinstance(opinion, NO_SOLUTION) or not opinion
                if is_against and (part := self._lost_in_floats(point)) is not None:
                    opinion = SolverError(f"floats lose the digits of {math(part).text} there.")
                self.opinions.append((point, opinion))

    def _lost_in_floats(self, point: Point) -> sp.Expr | None:
        """A part of the problem that rounding the point, or cancellation, would change."""
        rounded = {s: sp.Float(float(value)) for s, value in point.items()}
        for e in self.problem.formulas:
            for part in in_parameters(e, set(point)):
                exact, rough = (resolved(part, Facts.at(at)).evalf(20) for at in (point, rounded))
                if exact.is_finite and not (
                    rough.is_finite and abs(rough - exact) <= _KEPT_DIGITS * abs(exact)
                ):
                    return part
        return None

    def _numerical_counterexample(self) -> Counterexample | None:
        for point, opinion in self.opinions:
            if isinstance(opinion, NO_SOLUTION):
                return Counterexample(point, None, say("the problem has no solution"))
            if isinstance(opinion, Verdict) and not opinion:
                miss = max(abs(opinion.mass - 1), opinion.distance)
                if miss > _CLEAR_MISS:
                    return Counterexample(point, None, say("{}", opinion.summary))
        return None

    def _confirmed(self, steps: Sequence[Step]) -> Proof:
        """Proved only if the engines agree somewhere and disagree nowhere."""
        verdicts = [opinion for _, opinion in self.opinions if isinstance(opinion, Verdict)]
        if not verdicts or not all(verdicts) or self._numerical_counterexample():
            doubt = say("Every other step holds, but the engines do not confirm the result.")
            return self._undecided([*steps, Step("Engines", "open", (doubt,))])
        notes = [self._conclusion(), self.assumed.agreement(len(verdicts))]
        heading = say("Proved{}.", self.assumed.scope())
        return self._proof("proved", heading, steps, notes)

    def _conclusion(self) -> Sentence:
        problem = self.problem
        gains = {FORWARD: _FORWARD if problem.has_prior else _ENTROPY, REVERSE: _REVERSE}
        gain = gains.get(self.model.direction)
        if gain is None or any(row.sd or row.shifted for row in problem.rows):
            return say("The objective is convex, so these conditions make {} optimal.", problem.p)
        letters = {"p": problem.p.name, "q": problem.q.name}
        rival, gain = (
            Math(*[re.sub(r"(?<![a-z\\])[pq](?![a-z])", lambda m: letters[m[0]], s) for s in each])
            for each in (Math("p′", "p'"), gain)
        )
        words = "So {} is optimal: any {} that meets the statements has {}."
        return say(words, problem.p, rival, gain)

    def _refuted(self, found: Counterexample, steps: Sequence[Step]) -> Proof:
        where = at_point(found.point)
        heading = say("Refuted{}: {}.", where, found.reason)
        steps = [replace(s, status="fails") if s.title == found.title else s for s in steps]
        faults = [e for point, e in self.opinions if point == found.point and isinstance(e, Error)]
        notes = self._numbers() if found.title else [say("{}", str(e)) for e in faults]
        close = any(isinstance(v, Verdict) and v for p, v in self.opinions if p == found.point)
        fractions = (r for e in self.problem.formulas for r in e.atoms(sp.Rational))
        if close and any(fraction.q > 10**6 for fraction in fractions):
            heading = say("Refuted{}, perhaps only by rounding: {}.", where, found.reason)
            notes.append(say("A decimal is exact here. For rounded constants, use check."))
        elif found.point and not self.assumed.written:
            notes.append(say("Parameters may be any real numbers, unless assume= restricts them."))
        proof = self._proof("refuted", heading, steps, notes)
        return replace(proof, counterexample=as_floats(found.point))

    def _undecided(self, steps: Sequence[Step]) -> Proof:
        first = next(step for step in steps if step.status != "holds")
        heading = say("Undecided: the step '{}' is open.", first.title)
        return self._proof("undecided", heading, steps, self._numbers())

    def _numbers(self) -> list[Sentence]:
        notes = []
        for point, opinion in self.opinions[:_SOLVED_POINTS]:
            where = at_point(point)
            if isinstance(opinion, Error):
                notes.append(say("The engines give no verdict{}: {}", where, str(opinion)))
            else:
                outcome = opinion.summary if opinion else f"fails: {opinion.summary}"
                notes.append(say("Numerically{}, the claim {}.", where, outcome))
        return notes

    def _proof(
        self, status: str, heading: Sentence, steps: Sequence[Step], notes: list[Sentence]
    ) -> Proof:
        lead = [heading, say("Claim: {}", chain(self.problem.p, "=", self.problem.claim.formula))]
        if self.problem.has_prior:
            prior = chain(self.problem.q, "=", self.problem.prior.formula)
            lead.append(say("Prior, up to a factor: {}", prior))
        summary = str(heading).rstrip(".")
        notes = [*notes, *self.assumed.reading_notes()]
        return Proof(status, summary[0].lower() + summary[1:], lead, steps, notes)


def _exact_counterexample(argument: Argument, points: Sequence[Point]) -> Counterexample | None:
    for point in points:
        for title, requirement in argument.unmet:
            if (reason := requirement.failure(point)) is not None:
                return Counterexample(point, title, reason)
    return None
