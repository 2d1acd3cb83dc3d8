"""The last step of a proof: the claim has the optimal form.

The objective is convex, so a distribution p is optimal if it meets the statements and the
objective's gradient at p is λ0 + Σ λj fj, where each λj has the sign that its bound allows. The
gradient is log(p/q) forward. For the power α it is (p/q)^(α − 1)/(α − 1), so −q/p in reverse.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sympy as sp

from mce.symbolic.algebra import (
    coefficients,
    combination,
    is_within,
    is_zero,
    length,
    normal,
    simplified,
)
from mce.symbolic.exact_problem import ExactProblem, Row
from mce.symbolic.facts import Facts
from mce.symbolic.reports import Math, Sentence
from mce.symbolic.requirements import OpenError, not_shown
from mce.symbolic.signs import (
    NOT_NEGATIVE,
    NOT_POSITIVE,
    POSITIVE,
    ZERO,
    Signs,
    has_small_numbers,
    within,
)
from mce.symbolic.switches import resolved
from mce.symbolic.writing import (
    chain,
    linear_form,
    listing,
    math,
    mean_of,
    multiplier,
    say,
)


class Optimality:
    """The conditions of optimality. `mean` integrates a feature under the claim."""

    def __init__(
        self, problem: ExactProblem, facts: Facts, pieces: list[Facts], mean: Callable[..., Any]
    ) -> None:
        self.problem, self.facts, self._pieces, self._mean = problem, facts, pieces, mean
        self._rows, self._divergence = problem.rows, problem.link.divergence
        self._weights: dict[int, sp.Expr] = {}

    def shown(self) -> list[Sentence]:
        problem, pieces, sentences = self.problem, self._pieces, []
        has_zeros = any(problem.claim.on(p) == 0 != problem.prior.on(p) for p in pieces)
        if has_zeros and self._divergence.allows_zeros:
            pieces, forcing = forced_zeros(self._rows, pieces)
            if forcing:
                events = listing(chain(feature, "!=", bound) for feature, bound in forcing)
                sentences.append(say("The statements leave no mass where {}.", events))
        if shifted := [row.shifted for row in self._rows if row.shifted is not None]:
            words = "A shift of {} changes neither variance nor objective, so we fix the mean."
            sentences.append(say(words, listing(shifted)))
        tight, zeros = self._tight_rows(), []
        equations = []
        for piece in pieces:
            gradient = self._gradient(piece)
            if gradient is not None:
                equations.append((gradient, piece))
            elif self._divergence.has_pole or problem.prior.on(piece) != 0:
                zeros.append(piece)
        fault = None
        for order in _orders(tight):
            self._weights = self._solved(equations, order)
            try:
                form = self._form_sentence(sorted(order))
                return [*sentences, form, *self._where_zero(zeros), *self._signs(tight)]
            except OpenError as error:
                fault = fault or error
        assert fault is not None
        raise fault

    def _tight_rows(self) -> dict[int, Signs]:
        """The rows that may have a multiplier, with the signs that it may have forward."""
        tight = {}
        for index, row in enumerate(self._rows):
            allowed = ZERO
            for bound, sign in ((row.lower, 1), (row.upper, -1)):
                may_bind = row.is_equality or row.mean is None
                if not bound.is_infinite and (may_bind or is_zero(row.mean - bound, self.facts)):
                    allowed |= {sign}
            # A variance is concave, so with its mean free, only a floor on it is convex.
            allowed -= {-1} if row.centred and row.shifted is None else set()
            if allowed != ZERO:
                tight[index] = allowed
        return tight

    def _gradient(self, piece: Facts) -> sp.Expr | None:
        """What the form must equal on a piece, or None if the claim is 0 there."""
        problem, divergence = self.problem, self._divergence
        p, q = problem.claim.on(piece), problem.prior.on(piece)
        if is_zero(p, piece) and (q == 0 or divergence.reaches_zero):
            return None
        if q == 0 and divergence.has_pole:
            return sp.S.Zero
        for name, value in ((problem.p, p), (problem.q, q)):
            if not is_within(value, POSITIVE, piece):
                raise OpenError(not_shown(chain(name, ">", "0"), piece))
        return problem.link.form(p / q)

    def _solved(
        self, equations: Sequence[tuple[sp.Expr, Facts]], order: Sequence[int]
    ) -> dict[int, sp.Expr]:
        """The intercept, under the key -1, and the multipliers of the rows in `order`."""
        features = [sp.S.One, *[self._rows[index].feature for index in order]]
        system = []
        for target, piece in equations:
            terms = [target, *[resolved(feature, piece) for feature in features]]
            target, *terms = (self._without_marginals(each, piece) for each in terms)
            system.append((target, terms, piece))
        weights = combination(system, len(features))
        if weights is None:
            raise OpenError(say("No multipliers were found for {}.", self._identity(sorted(order))))
        for weight in weights:
            if not self.facts.is_defined(weight):
                raise OpenError(say("The multiplier {} is not shown to be finite.", weight))
        return dict(zip([-1, *order], weights))

    def _without_marginals(self, e: sp.Expr, piece: Facts) -> sp.Expr:
        """Any term in a variable whose whole marginal is stated has a fixed mean, if it has one."""
        if not self.problem.marginals:
            return e
        variables, kept = self.problem.variables, []
        for term, weight in coefficients(normal(e, piece, variables), variables).items():
            names = term.free_symbols & set(variables)
            if len(names) == 1 and names <= self.problem.marginals.keys():
                self._mean(term)
            else:
                kept.append(weight * term)
        return sp.Add(*kept)

    def _identity(self, indices: Sequence[int]) -> Math:
        form = linear_form([(index + 1, self._rows[index].feature) for index in indices])
        for x in self.problem.marginals:
            text, tex = math(x)
            form = chain(form, "+", Math(f"g_{text}({text})", f"g_{{{tex}}}({tex})"))
        problem = self.problem
        # Derived multipliers are those of a solution, for which even a uniform q has mass 1.
        has_q = problem.has_prior or (problem.is_derived and not self._divergence.rescales)
        return chain(problem.link.form(problem.p / problem.q if has_q else problem.p), "=", form)

    def _form_sentence(self, indices: Sequence[int]) -> Sentence:
        if self.problem.is_derived:  # a derivation opens with the multipliers
            return say("{}.", self._identity(indices))
        values = [
            chain(multiplier(index + 1), "=", _joined(simplified(self._weights[index], self.facts)))
            for index in (-1, *indices)
        ]
        return say("{}, with {}.", self._identity(indices), listing(values))

    def _signs(self, tight: dict[int, Signs]) -> Iterator[Sentence]:
        facts, turn = self.facts, self.problem.link.sign
        shown = []
        for index, allowed in tight.items():
            row, weight, name = self._rows[index], self._weights[index], multiplier(index + 1)
            if row.sd is not None:
                shown.append(self._soft(index))
            elif len(allowed) == 2:
                allowed = frozenset(turn * sign for sign in allowed)
                wanted = chain(name, ">=" if 1 in allowed else "<=", "0")
                if not is_within(weight, allowed, facts):
                    found = chain(name, "=", simplified(weight, facts))
                    raise OpenError(say("Its bound needs {}, but {}.", wanted, found))
                shown.append(wanted)
        if shown:
            yield say("As the bounds require, {}.", listing(shown))
        if slack := [mean_of(row.feature) for i, row in enumerate(self._rows) if i not in tight]:
            yield say("The bounds on {} need no multiplier.", listing(slack))

    def _soft(self, index: int) -> Math:
        row, name = self._rows[index], multiplier(index + 1)
        if not self._divergence.rescales or row.mean is None or not self.facts.is_positive(row.sd):
            raise OpenError(say("A soft statement is proved only forward, and with its mean."))
        pull = (row.lower - row.mean) / (row.sd or 1) ** 2
        wanted = chain(name, "=", simplified(pull, self.facts))
        if not is_zero(self._weights[index] - pull, self.facts):
            raise OpenError(say("The soft statement needs {}, which is not shown.", wanted))
        return wanted

    def _where_zero(self, pieces: Sequence[Facts]) -> Iterator[Sentence]:
        """Where p is 0, moving mass there must not pay."""
        rises = self._divergence.has_pole
        features = [(i + 1, self._rows[i].feature) for i in self._weights if i >= 0]
        wanted = chain(linear_form(features), ">=" if rises else "<=", "0")
        for piece in pieces:
            terms = [w * (self._rows[i].feature if i >= 0 else 1) for i, w in self._weights.items()]
            form = resolved(sp.Add(*terms), piece)
            allowed = NOT_NEGATIVE if rises else NOT_POSITIVE
            if self.problem.marginals or not is_within(form, allowed, piece):
                raise OpenError(not_shown(wanted, piece))
        if pieces:
            yield say("That holds where {}; elsewhere {}.", chain(self.problem.p, ">", "0"), wanted)


def forced_zeros(rows: Sequence[Row], pieces: Sequence[Facts]) -> tuple[list[Facts], list[Any]]:
    """The pieces that may have mass, and each feature and bound that rule some out.

    If a feature never passes its bound on one side, its mean is at the bound only if it is.
    """
    kept, forcing = list(pieces), []
    for row in [row for row in rows if row.sd is None and not row.centred] * 2:
        for bound, side in ((row.upper, NOT_NEGATIVE), (row.lower, NOT_POSITIVE)):
            if bound.is_infinite:
                continue
            found = [piece.signs(resolved(row.feature - bound, piece)) for piece in kept]
            if all(within(each, side) for each in found) and side - ZERO in found:
                kept = [piece for piece, each in zip(kept, found) if each != side - ZERO]
                forcing.append((row.feature, bound))
    return kept, forcing


def _orders(tight: dict[int, Signs]) -> Iterator[list[int]]:
    """Equalities first. If bounds repeat each other, each in turn gets the multiplier."""
    free = [index for index, allowed in tight.items() if len(allowed) == 3]
    bounded = [index for index in tight if index not in free]
    for start in range(len(bounded) or 1):
        yield [*free, *bounded[start:], *bounded[:start]]


def _joined(e: sp.Expr) -> sp.Expr:
    return min(e, sp.logcombine(e), key=length) if has_small_numbers(e) else e
