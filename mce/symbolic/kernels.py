"""Integrals and sums that the table of families knows.

Where exp(base + η·T) has the integral Z(η), the same times a product of statistics has a derivative
of Z as its integral. That holds inside the natural domain, which the strict conditions describe.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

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


class Kernel(NamedTuple):
    """A family in SymPy's terms."""

    range: Range
    statistics: tuple[sp.Expr, ...]
    base: dict[sp.Expr, sp.Expr]
    partition: sp.Expr
    positive: tuple[sp.Expr, ...]


def _exact(text: str) -> sp.Expr:
    names = dict(zip(map(symbol, ("x", "s", *NATURAL)), (X, _SHAPE, *_NATURAL)))
    return with_gamma(Translator()(formula(text)).xreplace(names))


@cache
def _kernel(index: int) -> Kernel:
    family = EXPONENTIAL[index]
    return Kernel(
        _support(family.support, family.is_discrete),
        tuple(map(_exact, family.statistics)),
        coefficients(_exact(family.base), [X]),
        exponential(_exact(family.log_partition)),
        tuple(map(_exact, family.positive)),
    )


@cache
def _support(ends: tuple[str, ...], is_discrete: bool) -> Range:
    return Range(X, _exact(ends[0]), _exact(ends[1]), int(is_discrete))


def _serves(family: Family) -> bool:
    """Other shapes are reached by a change of variable, or as a hypergeometric series."""
    return family.shape in (None, "length")


def supports(is_discrete: bool) -> list[Range]:
    """The families' supports, but for those whose length is free."""
    chosen = [f for f in EXPONENTIAL if f.shape is None and f.is_discrete == is_discrete]
    return list(dict.fromkeys(_support(f.support, is_discrete) for f in chosen))


def _kernels_on(r: Range) -> Iterator[Kernel]:
    for index, family in enumerate(EXPONENTIAL):
        support = _support(family.support, family.is_discrete)
        has_length = support.hi == _SHAPE and not r.hi.is_infinite
        if _serves(family) and r == (support.between(support.lo, r.hi) if has_length else support):
            kernel = _kernel(index)
            base = {term.xreplace({_SHAPE: r.hi}): weight for term, weight in kernel.base.items()}
            yield kernel._replace(range=r, base=base)


def tabulated(term: sp.Expr, r: Range, facts: Facts) -> sp.Expr | None:
    """The integral or sum of a product over a range of X, if it is a family's."""
    inner, kernels = facts.given(r), list(_kernels_on(r))
    if not kernels:
        return None
    factors = [factor.as_base_exp() for factor in sp.Mul.make_args(term)]
    logs = [_logarithm(base, exponent, inner) for base, exponent in factors]
    for kernel in kernels:
        if (found := _matched(kernel, factors, logs, facts)) is not None:
            return found
    return None


def _logarithm(base: sp.Expr, exponent: sp.Expr, facts: Facts) -> dict[sp.Expr, sp.Expr] | None:
    """The terms of the logarithm of a positive power."""
    if base is not sp.E and facts.signs(base) != {1}:
        return None
    factors = positive_factors(base, facts, [X]) or []
    total = exponent * sp.Add(*[power * sp.log(each) for each, power in factors])
    return coefficients(TR10(normal(total, facts, [X])), [X]) if factors else None


def _matched(
    kernel: Kernel,
    factors: list[tuple[sp.Expr, sp.Expr]],
    logs: list[dict[sp.Expr, sp.Expr] | None],
    facts: Facts,
) -> sp.Expr | None:
    known = {sp.S.One, *kernel.statistics, *kernel.base}
    weights = {term: -weight for term, weight in kernel.base.items()}
    orders = dict.fromkeys(kernel.statistics, 0)
    for (base, exponent), terms in zip(factors, logs):
        if terms is not None and terms.keys() <= known:
            weights |= {term: weights.get(term, 0) + weight for term, weight in terms.items()}
        elif base in orders and exponent.is_Integer and exponent > 0:
            orders[base] += exponent
        else:
            return None
    constant = weights.pop(sp.S.One, sp.S.Zero)
    natural = {eta: sp.S(weights.pop(t, 0)) for eta, t in zip(_NATURAL, kernel.statistics)}
    if any(sp.cancel(weight) != 0 for weight in weights.values()):
        return None
    if not all(facts.is_positive(e.xreplace(natural)) for e in kernel.positive):
        return None
    total = kernel.partition
    for eta, order in zip(_NATURAL, orders.values()):
        total = derivative(total, eta, order) if order else total
    total = total.xreplace({**natural, _SHAPE: kernel.range.hi}).replace(sp.exp, exponential)
    return exponential(constant) * total
