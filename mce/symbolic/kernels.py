"""Integrals and sums that the table of families knows.

Where exp(base + η·T) has the integral Z(η), the same times a product of statistics has a derivative
of Z as its integral. That holds inside the natural domain, which the strict conditions describe.
"""

from __future__ import annotations

from functools import cache

import sympy as sp
from sympy.simplify.fu import TR10

from mce.families.table import EXPONENTIAL, NATURAL, Family, formula
from mce.symbolic.algebra import coefficients, exponential, normal, positive_factors
from mce.symbolic.facts import Facts, Range
from mce.symbolic.functions import derivative
from mce.symbolic.signs import with_gamma
from mce.symbolic.translation import Translator, symbol

# The variable of every family.
X = sp.Dummy("x", real=True)
_NATURAL = [sp.Dummy(name, real=True) for name in NATURAL]
_SHAPE = sp.Dummy("s", real=True)
_Terms = dict[sp.Expr, sp.Expr]
_Factor = tuple[sp.Expr, sp.Expr, _Terms | None]  # a base, its exponent and their logarithm


@cache
def _exact(text: str) -> sp.Expr:
    names = dict(zip(map(symbol, ("x", "s", *NATURAL)), (X, _SHAPE, *_NATURAL)))
    return with_gamma(Translator()(formula(text)).xreplace(names))


def _lives_on(family: Family, r: Range) -> bool:
    """Shapes other than a length are reached by a change of variable, or as a series."""
    lo, hi = map(_exact, family.support)
    has_end = not r.hi.is_infinite if family.shape == "length" else not family.shape and r.hi == hi
    return has_end and r.lo == lo and r.step == family.is_discrete


def tabulated(term: sp.Expr, r: Range, facts: Facts) -> sp.Expr | None:
    """The integral or sum of a product over a range of X, if it is a family's."""
    families = [family for family in EXPONENTIAL if _lives_on(family, r)]
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(term)] if families else []
    factors = [(base, n, _logarithm(base, n, facts.given(r))) for base, n in powers]
    found = (_matched(family, factors, r.hi, facts) for family in families)
    return next((each for each in found if each is not None), None)


def _logarithm(base: sp.Expr, exponent: sp.Expr, facts: Facts) -> _Terms | None:
    """The terms of the logarithm of a positive power."""
    if base is not sp.E and facts.signs(base) != {1}:
        return None
    factors = positive_factors(base, facts, [X]) or []
    total = exponent * sp.Add(*[power * sp.log(each) for each, power in factors])
    return coefficients(TR10(normal(total, facts, [X])), [X]) if factors else None


def _matched(family: Family, factors: list[_Factor], end: sp.Expr, facts: Facts) -> sp.Expr | None:
    """Each factor must go into the exponent, or else be a whole power of a statistic."""
    weights = coefficients(-_exact(family.base).xreplace({_SHAPE: end}), [X])
    orders = dict.fromkeys(map(_exact, family.statistics), 0)
    known = {sp.S.One, *orders, *weights}
    for base, exponent, terms in factors:
        if terms is not None and terms.keys() <= known:
            weights |= {term: weights.get(term, 0) + weight for term, weight in terms.items()}
        elif base in orders and exponent.is_Integer and exponent > 0:
            orders[base] += exponent
        else:
            return None
    constant = weights.pop(sp.S.One, sp.S.Zero)
    natural = {eta: sp.S(weights.pop(t, 0)) for eta, t in zip(_NATURAL, orders)}
    if any(sp.cancel(weight) != 0 for weight in weights.values()):
        return None
    if not all(facts.is_positive(_exact(text).xreplace(natural)) for text in family.positive):
        return None
    total = exponential(_exact(family.log_partition))
    for eta, order in zip(_NATURAL, orders.values()):
        total = derivative(total, eta, order) if order else total
    total = total.xreplace({**natural, _SHAPE: end}).replace(sp.exp, exponential)
    return exponential(constant) * total
