"""Rewriting that is valid under the facts, and a test for zero built on it.

A logarithm or a power is split only over factors whose signs are proved, so no branch cut is
crossed. Each function assumes that its argument is defined, which callers show separately.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sympy as sp
from sympy.core.evalf import PrecisionExhausted
from sympy.simplify.fu import TR10

from mce.symbolic.facts import Facts, Point, approximate
from mce.symbolic.signs import (
    factored_form,
    has_small_numbers,
    one_square,
    reduced,
    top_of,
    with_gamma,
    within,
)
from mce.symbolic.switches import SWITCHES, resolved

SPECIAL = (sp.gamma, sp.polygamma, sp.besseli, sp.besselk, sp.zeta)
# Whole numbers are split into their prime factors up to this size, which takes no time.
_LARGEST_PRIME = 10_000
_HIGHEST_ORDER = 10
_HIGHEST_DEGREE = 1_000
_LARGEST_SIMPLIFIED = 250
# What rounding leaves of 0, at thirty digits.
_NEGLIGIBLE = 1e-20


def positive_factors(
    e: sp.Expr, facts: Facts, variables: Collection[sp.Symbol] = (), is_factored: bool = False
) -> list[tuple[sp.Expr, sp.Expr]] | None:
    """Positive bases and their exponents, whose product is |e|, if e is known not to vanish.

    A sum in the `variables` is scaled so that equal factors are written alike.
    """
    if e.is_Rational:
        primes = sp.factorrat(abs(e), limit=_LARGEST_PRIME)
        return [(sp.S(prime), sp.S(count)) for prime, count in primes.items()] if e else None
    if isinstance(e, sp.exp) or e is sp.E:
        return [(sp.E, e.as_base_exp()[1])]
    if e.is_Add and not is_factored:
        found = positive_factors(factored_form(e), facts, variables, True)
        if found is not None:
            return found
    elif e.is_Mul:
        parts = [positive_factors(factor, facts, variables, is_factored) for factor in e.args]
        if None not in parts:
            return [pair for part in parts for pair in part or ()]
    if e.is_Pow and (inner := positive_factors(e.base, facts, variables, is_factored)) is not None:
        return [(base, exponent * e.exp) for base, exponent in inner]
    if (size := facts.magnitude(e)) is None:
        facts.doubts.append(e)
        return None
    terms = coefficients(size, variables) if e.is_Add and e.has(*variables) else {}
    if terms and (scale := facts.magnitude(terms[max(terms, key=sp.default_sort_key)])) is not None:
        monic = sp.Add(*[sp.cancel(weight / scale) * term for term, weight in terms.items()])
        return [(monic, sp.S.One), *(positive_factors(scale, facts) or [(scale, sp.S.One)])]
    return [(size, sp.S.One)]


def normal(e: sp.Expr, facts: Facts, variables: Collection[sp.Symbol] = ()) -> sp.Expr:
    """The expression with logarithms and powers split over their factors."""

    def walk(node: sp.Expr) -> sp.Expr:
        if node.is_Atom or isinstance(node, sp.Integral | sp.Sum):
            return node
        node = node.func(*map(walk, node.args))
        if isinstance(node, sp.log):
            factors = positive_factors(node.args[0], facts, variables)
            return node if factors is None else sp.Add(*[k * sp.log(b) for b, k in factors])
        if isinstance(node, sp.exp):
            return exponential(node.args[0])
        if node.is_Pow and node.exp.is_Integer and node.base.is_Add and node.has(*variables):
            is_fraction = sp.together(node.base).as_numer_denom()[1].has(*variables)
            return factored_form(node.base) ** node.exp if is_fraction and node.exp < 0 else node
        if node.is_Pow and node.base == 0 and facts.is_positive(node.exp):
            return sp.S.Zero
        if node.is_Pow and not node.exp.is_Integer:
            factors = positive_factors(node.base, facts, variables)
            return node if factors is None else sp.Mul(*[b ** (k * node.exp) for b, k in factors])
        if isinstance(node, SPECIAL):
            return node.func(*[sp.expand(sp.cancel(arg)) for arg in node.args])
        return resolved(node, facts) if isinstance(node, SWITCHES) else node

    return walk(with_gamma(e))


def exponential(exponent: sp.Expr) -> sp.Expr:
    """exp, with each term c*log(b) as the power b**c."""
    if not exponent.has(sp.log):
        return sp.exp(exponent)
    powers: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for term in sp.Add.make_args(expanded(exponent)):
        logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)]
        if len(logs) == 1:
            powers[logs[0].args[0]] += term / logs[0]
        else:
            powers[sp.E] += term
    return sp.Mul(*[base**power for base, power in powers.items()])


def expanded(e: sp.Expr) -> sp.Expr:
    """Products and whole powers multiplied out. Denominators and arguments stay as they are."""
    if e.is_Add:
        return sp.Add(*map(expanded, e.args))
    if e.is_Pow and e.exp.is_Integer and e.exp > 1 and e.base.is_Add:
        factors = [e.base] * int(e.exp)
    elif e.is_Mul:
        factors = list(e.args)
    else:
        return e
    total = sp.S.One
    for factor in map(expanded, factors):
        terms = sp.Add.make_args(factor)
        total = sp.Add(*[a * b for a in sp.Add.make_args(total) for b in terms])
    return total


def coefficients(e: sp.Expr, variables: Iterable[sp.Symbol]) -> dict[sp.Expr, sp.Expr]:
    """The terms that hold the variables, each with its coefficient; 1 has the rest."""
    variables, found = tuple(variables), defaultdict(list)
    for term in sp.Add.make_args(expanded(e)):
        weight, part = term.as_independent(*variables, as_Add=False) if variables else (term, 1)
        found[sp.S(part) if term else sp.S.One].append(weight)
    return {part: total for part, weights in found.items() if (total := sp.Add(*weights)) != 0}


def _lowest_orders(e: sp.Expr) -> sp.Expr:
    """Bessel functions by their recurrence, in two neighbouring orders or in elementary terms."""

    def lowered(kind: Any, order: sp.Expr, z: sp.Expr) -> sp.Expr:
        if kind is sp.besselk and order.could_extract_minus_sign():
            order = -order
        if kind is sp.besselk and order.is_Rational and order.q == 2 and order < 2:
            return sp.sqrt(sp.pi / (2 * z)) * sp.exp(-z) * (1 + (order - sp.S.Half) / z)
        shift, sign = order.as_coeff_Add()[0], 1 if kind is sp.besselk else -1
        if not 2 <= shift <= _HIGHEST_ORDER and not -_HIGHEST_ORDER <= shift < 0:
            return kind(order, z)
        step = -1 if shift > 0 else 1
        near, far = (lowered(kind, order + k * step, z) for k in (1, 2))
        return far - step * sign * 2 * (order + step) / z * near

    kinds = (sp.besseli, sp.besselk)
    return e.replace(lambda n: isinstance(n, kinds), lambda n: lowered(n.func, *n.args))


def _halved(e: sp.Expr) -> sp.Expr:
    """Legendre's duplication formula, where one argument is about twice another."""
    calls = [n for n in e.atoms(sp.gamma, sp.polygamma) if len(n.args) == 1 or n.args[0] == 0]
    for node in sp.ordered(calls):
        z, half = node.args[-1], sp.S.Half
        if z.free_symbols and any((z - 2 * other.args[-1]).is_Integer for other in calls):
            if isinstance(node, sp.gamma):
                halves = 2 ** (z - 1) * sp.gamma(z / 2) * sp.gamma(z / 2 + half) / sp.sqrt(sp.pi)
            else:
                halves = (sp.digamma(z / 2) + sp.digamma(z / 2 + half)) / 2 + sp.log(2)
            e = e.xreplace({node: halves})
    return e


def numerator(e: sp.Expr, facts: Facts, variables: Collection[sp.Symbol] = ()) -> sp.Expr:
    """An expanded sum that vanishes where the expression does."""
    e = normal(e, facts, variables)
    # Recurrences bring in new poles, which must not get into the coefficients of the variables.
    calls = [n for n in e.atoms(sp.Function) if variables and not n.has(*variables)]
    kept = {node: sp.Dummy(real=True) for node in sp.ordered(calls) if node.has(*SPECIAL)}
    e = normal(_halved(_lowest_orders(e.xreplace(kept))), facts, variables)
    e = sp.expand_func(e.rewrite([sp.sinh, sp.cosh, sp.tanh], sp.exp))
    e = e.xreplace({symbol: node for node, symbol in kept.items()})
    e = e.replace(sp.erfc, lambda u: 1 - sp.erf(u)).replace(sp.tan, lambda u: sp.sin(u) / sp.cos(u))
    if e.has(sp.sin, sp.cos):
        e = sp.expand_trig(TR10(e))
    symbols: dict[tuple[sp.Expr, sp.Expr], sp.Dummy] = defaultdict(lambda: sp.Dummy(positive=True))

    def split_power(node: sp.Expr) -> sp.Expr:
        base, exponent = node.as_base_exp()
        if base is not sp.E and facts.signs(base) != {1}:
            return node
        terms = [term.as_coeff_Mul() for term in sp.Add.make_args(expanded(sp.cancel(exponent)))]
        return sp.Mul(*[(base if t == 1 else symbols[base, t]) ** c for c, t in terms])

    def hide(node: sp.Expr) -> sp.Expr:
        if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Rational):
            return node.func(*map(hide, node.args))
        return split_power(node) if node.is_Pow or isinstance(node, sp.exp) else node

    top = sp.expand(one_square(sp.expand(sp.together(hide(e)).as_numer_denom()[0])))
    return top.xreplace({symbol: base**term for (base, term), symbol in symbols.items()})


def _has_digits(e: sp.Expr, point: Point, is_guess: bool) -> bool:
    try:
        if is_guess:
            value = approximate(e, point)
            return bool(value.is_Float and abs(value) > _NEGLIGIBLE)
        value = e.xreplace(point).evalf(5, strict=True, maxn=30)
    except (PrecisionExhausted, ValueError):
        return False
    return bool(value.is_Float and value != 0)


def _is_fraction(e: sp.Expr) -> bool:
    """Whether it is a ratio of polynomials in one symbol, with fractions for coefficients."""
    return len(e.free_symbols) == 1 and all(
        node.is_Symbol or node.is_Rational or node.is_Add or node.is_Mul or _is_low_power(node)
        for node in sp.preorder_traversal(e)
    )


def _is_low_power(e: sp.Expr) -> bool:
    return e.is_Pow and e.exp.is_Integer and abs(e.exp) <= _HIGHEST_DEGREE


def is_zero(e: sp.Expr, facts: Facts) -> bool:
    """Whether an identity shows it to be 0. Values at points only ever answer no."""
    if e.is_Rational:
        return e == 0
    roots = facts.roots(e)
    if not roots and any(_has_digits(e, point, bool(facts.guess)) for point in facts.points(2)):
        return False
    if _is_fraction(e):
        top = top_of(e)
        return top == 0 or (bool(roots) and reduced(top.xreplace(roots)) == 0)
    top = numerator(e, facts)
    if top != 0:
        top = numerator(top, facts)  # expanding may have joined roots
    logs = [term.as_coeff_Mul() for term in sp.Add.make_args(top)]
    if all(isinstance(rest, sp.log) and has_small_numbers(power) for power, rest in logs):
        return is_zero(sp.Mul(*[rest.args[0] ** power for power, rest in logs]) - 1, facts)
    if roots:
        return reduced(top.xreplace(roots)) == 0
    if top == 0 or not all(has_small_numbers(p.exp) for p in top.atoms(sp.Pow, sp.exp)):
        return top == 0
    return sp.simplify(sp.gammasimp(top)) == 0


def simplified(e: sp.Expr, facts: Facts) -> sp.Expr:
    """A short form for reading."""
    if e.is_Atom or e.has(sp.Integral, sp.Sum) or sp.count_ops(e) > _LARGEST_SIMPLIFIED:
        return e
    split = normal(e, facts)
    forms = [e, split, sp.expand(split), factored_form(split), factored_form(sp.expand_func(split))]
    return min([*forms, *[sp.powsimp(form, combine="exp") for form in forms]], key=length)


def length(e: sp.Expr) -> int:
    """How hard an expression is to read: its operations, and more for the awkward ones."""
    nested = sum(node.base.is_Pow or node.base.is_Mul for node in e.atoms(sp.Pow))
    return sp.count_ops(e) + 2 * (nested + len(e.atoms(sp.gamma)))


def combination(
    equations: Iterable[tuple[sp.Expr, Sequence[sp.Expr], Facts]], count: int
) -> list[sp.Expr] | None:
    """Weights w with target = Σ w*term, identically in the variables, in each equation.

    An equation is a target, `count` terms, and the facts on its piece. Earlier terms are preferred.
    """
    unknowns = [sp.Dummy(real=True) for _ in range(count)]
    solved: dict[sp.Dummy, sp.Expr] = {}
    for target, terms, facts in equations:
        variables = [r.symbol for r in facts.ranges if not r.is_point]
        outer = Facts(facts.cells, facts.positive, (), facts.doubts)
        miss = target - sp.Add(*[w * term for w, term in zip(unknowns, terms)])
        miss = numerator(miss, facts, variables) if variables else normal(miss, facts)
        for condition in coefficients(miss, variables).values():
            row = coefficients(condition.xreplace(solved), unknowns)
            pivot = next((w for w in unknowns if not is_zero(row.get(w, sp.S.Zero), outer)), None)
            if pivot is None:
                if not is_zero(row.get(sp.S.One, sp.S.Zero), outer):
                    return None
                continue
            lead, later = row.pop(pivot), {sp.S.One, *unknowns[unknowns.index(pivot) :]}
            value = sp.Add(*[-w * _tidy(c / lead) for w, c in row.items() if w in later])
            solved = {w: v.xreplace({pivot: value}) for w, v in solved.items()} | {pivot: value}
    unused = dict.fromkeys(unknowns, sp.S.Zero)
    return [_tidy(solved.get(w, sp.S.Zero).xreplace(unused)) for w in unknowns]


def _tidy(e: sp.Expr) -> sp.Expr:
    return e if e.is_Rational else min(factored_form(e), expanded(e), key=sp.count_ops)


def is_within(e: sp.Expr, allowed: frozenset[int], facts: Facts) -> bool:
    """As `Facts.has`, with a second try on the simplified expression."""
    if within(facts.signs(e), allowed) or (0 in allowed and is_zero(e, facts)):
        return True
    return facts.has(simplified(e, facts), allowed)
