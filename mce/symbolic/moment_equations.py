"""The optimal form with unknown multipliers, and the equations that fix them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import sympy as sp

from mce.errors import SolverError
from mce.program.divergences import REVERSE
from mce.results.solution import Solution
from mce.symbolic.algebra import combination, exponential, length, normal, simplified
from mce.symbolic.elimination import closed_forms, fraction_near
from mce.symbolic.exact_problem import ExactProblem, Row, Weights
from mce.symbolic.facts import Facts, Point, fixed
from mce.symbolic.functions import Equal, Indicator, Unknown, derivative
from mce.symbolic.integrals import integral
from mce.symbolic.optimality import forced_zeros
from mce.symbolic.signs import POSITIVE, factored_form
from mce.symbolic.switches import resolved

# A numerical multiplier below this is taken to be 0, which the result is then checked against.
_NEGLIGIBLE = 1e-9
UNEVALUATED = (sp.Integral, sp.Sum)
Solved = list[tuple[Point, Solution]]


@dataclass(frozen=True)
class Ansatz:
    """p = prior·link(Σ weight·feature). The first weight is the intercept, and its feature is 1.

    `unknowns` has each one's value as a combination of a numerical solution's weights, and
    `targets` the mean that its feature must have. `facts` guess their values at one solution. The
    closed forms of the integrals need each of `conditions` to be positive.
    """

    problem: ExactProblem
    prior: sp.Expr
    weights: tuple[sp.Expr, ...]
    features: tuple[sp.Expr, ...]
    unknowns: dict[sp.Symbol, dict[int, sp.Expr]]
    targets: dict[sp.Symbol, sp.Expr]
    facts: Facts
    integrates: bool
    equations: dict[sp.Symbol, sp.Eq] = field(default_factory=dict)
    conditions: tuple[sp.Expr, ...] = ()

    @classmethod
    def of(
        cls, problem: ExactProblem, facts: Facts, solved: Solved, integrates: bool = True
    ) -> Ansatz:
        """The form that the first of the numerical solutions has, with no equations yet."""
        point, solution = solved[0]
        pieces = _pieces(problem, replace(facts, guess=point, doubts=[], guessed=[]))
        prior, rescales = problem.prior.formula, problem.link.divergence.rescales
        if (problem.has_prior or not rescales) and solution._prior_measure() is not None:
            prior /= simplified(_total(prior, pieces, integrates), replace(pieces[0], ranges=()))
        if not solution.has_finite_multipliers:
            pieces, forcing = forced_zeros(problem.rows, pieces)
            prior *= sp.Mul(*[Equal(*pair, evaluate=False) for pair in forcing])
        sizes = np.abs([each.multipliers for _, each in solved]).max(axis=0)
        kept: dict[int, sp.Expr] = {0: sp.S.One}
        sources, targets = {0: {0: sp.S.One}}, {}
        rows = zip(problem.rows, _places(problem.rows, solution))
        for row, place in sorted(rows, key=lambda pair: not pair[0].is_equality):
            pull = solution.multipliers[place - 1] * problem.link.sign
            target = row.lower if pull > 0 else row.upper
            if row.is_equality:  # among redundant ones, it may stand in for one that is left out
                idle = sizes[place - 1] < _NEGLIGIBLE and solution.has_unique_multipliers
            else:
                idle = abs(pull) < _NEGLIGIBLE or target.is_infinite
            if idle:
                continue
            if row.sd is None and (shares := _combination(row.feature, [*kept.values()], pieces)):
                for other, share in zip(kept, shares):  # its multiplier moves onto the rows kept
                    sources[other][place] = share
                continue
            kept[place], sources[place] = row.feature, {place: sp.S.One}
            unknown = _unknown(place, problem)
            targets[unknown] = target if row.sd is None else target - unknown * row.sd**2
        places = range(len(sizes) + 1)
        weights = tuple(_unknown(i, problem) if i in kept else sp.S.Zero for i in places)
        features = tuple(kept.get(i, sp.S.Zero) for i in places)
        unknowns = {weights[i]: source for i, source in sources.items() if i or not rescales}
        form = cls(problem, prior, weights, features, unknowns, targets, facts, integrates)
        guess = form.values_at(point, solution)
        return replace(form, facts=replace(facts, guess=guess, doubts=[], guessed=[]))

    def values_at(self, point: Point, solution: Solution) -> Point:
        """The parameters and the unknowns at a numerical solution."""
        numbers = [sp.Rational(each) for each in (solution.intercept, *solution.multipliers)]
        return point | {
            unknown: sum(share.xreplace(point) * numbers[i] for i, share in source.items())
            for unknown, source in self.unknowns.items()
        }

    def binds_as(self, solution: Solution) -> bool:
        """Whether a solution needs no multiplier that is 0 here."""
        unused = [m for m, mine in zip(solution.multipliers, self.weights[1:]) if mine == 0]
        return not solution.has_unique_multipliers or all(abs(m) < _NEGLIGIBLE for m in unused)

    def _known_of(self, e: sp.Expr) -> Facts:
        """What has no unknowns is simplified for all parameters, not only near the guess."""
        return self.facts if e.has(*self.unknowns) else replace(self.facts, guess={})

    @cached_property
    def density(self) -> sp.Expr:
        (intercept, *multipliers), features = self.weights, self.features[1:]
        terms = [weight * feature for weight, feature in zip(multipliers, features)]
        if not self.problem.link.divergence.rescales:
            form = sp.Add(intercept, *terms)
            form = form if form.has(*self.unknowns) else min(factored_form(form), form, key=length)
            return self.prior * self.problem.link.ratio(form)
        if intercept.has(*UNEVALUATED):
            return self.prior * sp.exp(sp.Add(*terms)) * sp.exp(intercept)
        known, factors = self._known_of(intercept), [exponential(intercept)]
        if not intercept.has(*self.unknowns):
            factor = exponential(normal(intercept, known))
            factors = [min(factor, simplified(factor, known), key=length)]
        for weight, feature in zip(multipliers, features):
            split = normal(weight, known) * feature
            factors.append(exponential(split) if split.has(sp.log) else sp.exp(weight * feature))
        product = sp.powsimp(sp.Mul(self.prior, *factors), combine="exp")
        return _by_event(sp.Mul(*map(_shortened, sp.Mul.make_args(product))), known)

    def rounded(self) -> Ansatz | None:
        """The same with simple fractions for its unknowns, if they are near such."""
        fractions = {u: fraction_near(float(self.facts.guess[u])) for u in self.unknowns}
        if None in fractions.values():
            return None
        weights = tuple(weight.xreplace(fractions) for weight in self.weights)
        facts = replace(self.facts, doubts=[], guessed=[])
        found = replace(self, weights=weights, unknowns={}, targets={}, facts=facts)
        return found._by_partition() if self.problem.link.divergence.rescales else found

    def with_equations(self) -> Ansatz:
        found = self._by_partition() if self.problem.link.divergence.rescales else self._by_means()
        needed = dict.fromkeys(e for e in self.facts.guessed if e.has(*self.unknowns))
        needs = (e.xreplace({self.weights[0]: found.weights[0]}) for e in needed)
        unguessed = replace(self.facts, guess={})
        return replace(found, conditions=tuple(e for e in needs if unguessed.signs(e) != POSITIVE))

    def _by_partition(self) -> Ansatz:
        """Under an exponential link, the means are derivatives of the log-partition function."""
        facts, pieces = self.facts, _pieces(self.problem, self.facts)
        features = dict(zip(self.weights, self.features))
        terms = [weight * feature for weight, feature in zip(self.weights, self.features)]
        mass = self.prior * sp.exp(sp.Add(*terms[1:]))
        total = _total(mass, pieces, self.integrates)
        if total.has(*UNEVALUATED):
            log_total = sp.log(total)
            sums = [_total(features[u] * mass, pieces, self.integrates) for u in self.targets]
            means = [each / total for each in sums]
        else:
            total = simplified(total, facts) if total.has(sp.gamma) else total
            split = normal(sp.log(total), facts)
            log_total = min(split, sp.log(total), key=length) if total.is_Add else split
            means = [derivative(log_total, unknown) for unknown in self.targets]
            means = [simplified(mean, facts) for mean in means] if log_total is split else means
        pairs = zip(self.targets.items(), means)
        equations = {u: sp.Eq(mean, target, evaluate=False) for (u, target), mean in pairs}
        weights = (simplified(-log_total, facts), *self.weights[1:])
        return replace(self, weights=weights, equations=equations)

    def _by_means(self) -> Ansatz:
        """In reverse, the mass of q makes λ0 + Σ λj bj equal 1. Other powers leave λ0 unknown."""
        if any(row.sd is not None for row in self.problem.rows):
            raise SolverError("Soft statements are derived only in the forward direction.")
        intercept, features = self.weights[0], dict(zip(self.weights, self.features))
        pieces = _pieces(replace(self.problem, claim=Weights(self.density)), self.facts)
        sides = {u: (features[u] - b, 0) for u, b in self.targets.items()}
        value = 1 - sp.Add(*[u * b for u, b in self.targets.items()])
        if self.problem.link.divergence is not REVERSE:
            value, sides[intercept] = intercept, (1, 1)
        equations = {}
        for unknown, (feature, mean) in sides.items():
            found = simplified(_total(feature * self.density, pieces, self.integrates), self.facts)
            equations[unknown] = sp.Eq(found.xreplace({intercept: value}), mean, evaluate=False)
        return replace(self, weights=(value, *self.weights[1:]), equations=equations)

    def solved(self) -> Ansatz:
        """The same with closed forms for the unknowns that have them."""
        found = closed_forms({u: eq.lhs - eq.rhs for u, eq in self.equations.items()}, self.facts)

        def put(e: sp.Expr) -> sp.Expr:
            done = e.xreplace(found)
            return simplified(done, self._known_of(done)) if e.has(*found) else e

        left = {u: eq for u, eq in self.equations.items() if u not in found}
        return replace(
            self,
            weights=tuple(map(put, self.weights)),
            equations={u: sp.Eq(put(eq.lhs), eq.rhs, evaluate=False) for u, eq in left.items()},
            conditions=tuple(put(e) for e in self.conditions if e.has(*left)),
        )


def _shortened(factor: sp.Expr) -> sp.Expr:
    if not isinstance(factor, sp.exp) or factor.exp.has(Indicator, sp.log):
        return factor
    return sp.exp(min(factor.exp, sp.factor(factor.exp), key=length))


def _by_event(density: sp.Expr, facts: Facts) -> sp.Expr:
    """With one event in its exponents, a density reads better as a formula on each side."""
    events = {e for power in density.atoms(sp.Pow, sp.exp) for e in power.exp.atoms(Indicator)}
    if len(events) != 1:
        return density
    (event,) = events
    sides = ((event, sp.S.One), (event.complement(), sp.S.Zero))
    return sp.Add(*[side * simplified(density.xreplace({event: v}), facts) for side, v in sides])


def _places(rows: Sequence[Row], solution: Solution) -> list[int]:
    """The number of each row's multiplier. The two ends of a conditional range share one."""
    places, start = [], 1
    for position in dict.fromkeys(row.position for row in rows):
        width = np.size(solution.multiplier(position))
        count = sum(row.position == position for row in rows)
        places += [start + index % width for index in range(count)]
        start += width
    return places


def _unknown(number: int, problem: ExactProblem) -> sp.Symbol:
    name, taken = f"lambda{number}", {s.name for s in (*problem.parameters, *problem.variables)}
    while name in taken:
        name += "_"
    return Unknown(name, real=True)


def _pieces(problem: ExactProblem, facts: Facts) -> list[Facts]:
    if not (pieces := problem.pieces(facts)):
        raise SolverError("The region could not be split into plain pieces, so nothing is derived.")
    return pieces


def _combination(e: sp.Expr, others: Sequence[sp.Expr], pieces: Sequence[Facts]) -> list | None:
    system = [(resolved(e, at), [resolved(f, at) for f in others], at) for at in pieces]
    return combination(system, len(others))


def _total(e: sp.Expr, pieces: Sequence[Facts], integrates: bool) -> sp.Expr:
    """The integral over the pieces, left unevaluated on those where it has no closed form."""
    # A prior's normaliser may be an integral in the same variables, so it stays outside.
    factors = sp.sift(sp.Mul.make_args(e), lambda factor: factor.has(*UNEVALUATED))
    terms = []
    for piece in pieces:
        here = resolved(sp.Mul(*factors[False]), piece)
        found = here if here == 0 else integral(here, piece) if integrates else None
        for r in reversed(piece.ranges) if found is None else ():
            x, (lo, hi) = r.symbol, (end.xreplace(fixed(piece.ranges)) for end in (r.lo, r.hi))
            if r.step > 1:
                value = hi - r.step * x if r.lo.is_infinite else lo + r.step * x
                here = sp.Sum(here.xreplace({x: value}), (x, 0, sp.oo))
            elif not r.is_point:
                here = (sp.Sum if r.step else sp.Integral)(here, (x, lo, hi))
        terms.append(here if found is None else found)
    return sp.Mul(*factors[True]) * sp.Add(*terms)
