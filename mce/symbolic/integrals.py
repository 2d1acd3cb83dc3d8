"""Exact integrals and sums that hold for all values of the parameters.

Each is reduced to the table of families by changes of variable, or else found from an
antiderivative or a hypergeometric series. Every route proves absolute convergence, so sums may be
split and the order of integration chosen freely. None means that no route was found.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import sympy as sp

from mce.symbolic.algebra import SPECIAL, coefficients, normal
from mce.symbolic.antiderivatives import by_antiderivative
from mce.symbolic.facts import Facts, Range, fixed
from mce.symbolic.kernels import X, tabulated
from mce.symbolic.series import by_series
from mce.symbolic.signs import factored_form
from mce.symbolic.substitutions import Integral, changes, placements
from mce.symbolic.switches import SWITCHES

# The longest chain of changes of variable that is tried.
_MOST_CHANGES = 3

_Method = Callable[[Integral], sp.Expr | None]


def integral(e: sp.Expr, piece: Facts, keep: sp.Symbol | None = None) -> sp.Expr | None:
    """The integral, or sum, of a smooth expression over a piece, in every variable but `keep`."""
    values = fixed(piece.ranges)
    ranges = [
        r.between(r.lo.xreplace(values), r.hi.xreplace(values))
        for r in piece.ranges
        if not r.is_point
    ]
    outside = replace(piece, ranges=())
    if keep is not None:
        (kept,) = (r for r in ranges if r.symbol == keep)
        if kept.lo.free_symbols or kept.hi.free_symbols:
            return None
        outside, ranges = outside.given(kept), [r for r in ranges if r is not kept]
    if keep is None and len(ranges) > 1 and (radial := _radial(e, ranges, outside)) is not None:
        return radial
    if len(ranges) > 1 and not _converges_absolutely(e, ranges, outside):
        return None
    return _iterated(e, ranges, outside)


def _radial(e: sp.Expr, ranges: Sequence[Range], outside: Facts) -> sp.Expr | None:
    """Polar coordinates, for a function of the distance from 0 on lines and half-lines."""
    if not all(r.hi == sp.oo and r.lo in (0, -sp.oo) and not r.step for r in ranges):
        return None
    first, *others = variables = [r.symbol for r in ranges]
    radius = Range(sp.Dummy(positive=True), sp.S.Zero, sp.oo)
    square = sp.Add(*[x**2 for x in variables])
    profile = e.xreplace({first: radius.symbol, **dict.fromkeys(others, sp.S.Zero)})
    turned = e.xreplace({first**2: radius.symbol**2 - square + first**2})
    if turned.has(first) or sp.expand(turned, power_exp=False, log=False).has(*others):
        return None
    half = sp.Rational(len(ranges), 2)
    sphere = 2 * sp.pi**half / sp.gamma(half) / 2 ** sum(r.lo == 0 for r in ranges)
    return _iterated(sphere * profile * radius.symbol ** (len(ranges) - 1), [radius], outside)


def _iterated(e: sp.Expr | None, ranges: Sequence[Range], outside: Facts) -> sp.Expr | None:
    for index in reversed(range(len(ranges))):
        if e is None or e == 0:
            return e
        r, facts = ranges[index], outside.given(*ranges[:index])
        if e.has(*SWITCHES) and any(node.has(r.symbol) for node in e.atoms(*SWITCHES)):
            return None
        e = _single(Integral(e.xreplace({r.symbol: X}), r._replace(symbol=X)), facts)
        if e is not None and not facts.is_defined(e):
            return None
        e = e if e is None or not index else _one_exponential(e, [r.symbol for r in ranges])
    return e


def _one_exponential(e: sp.Expr, variables: Sequence[sp.Symbol]) -> sp.Expr:
    """A product with its exponentials joined, so that terms of their exponents cancel."""
    factors = sp.sift(sp.Mul.make_args(e), lambda factor: isinstance(factor, sp.exp))
    terms = coefficients(sp.Add(*[factor.exp for factor in factors[True]]), variables)
    exponent = sp.Add(*[factored_form(weight) * term for term, weight in terms.items()])
    return sp.Mul(*factors[False], sp.exp(exponent))


def _converges_absolutely(e: sp.Expr, ranges: Sequence[Range], outside: Facts) -> bool:
    """Fubini's condition. A part of changing sign is bounded through 1 + its square."""
    inner = outside.given(*ranges)
    variables = [r.symbol for r in ranges]
    weight, changing = sp.S.One, sp.S.One
    for factor in sp.Mul.make_args(e):
        found = inner.signs(factor)
        if factor.has(*variables) and (found is None or {-1, 1} <= found):
            changing *= factor
        else:
            weight *= factor
    if changing == 1:
        return True
    terms = coefficients(normal(changing, inner, variables), variables)
    bounds = dict.fromkeys(each for term in terms for each in _bounds(term, inner))
    return all(_iterated(weight * bound, ranges, outside) is not None for bound in bounds)


def _bounds(term: sp.Expr, facts: Facts) -> list[sp.Expr]:
    """Terms of one sign, whose sizes add up to at least this one's."""
    found = facts.signs(term)
    return [term] if found is not None and not {-1, 1} <= found else [sp.S.One, term**2]


def _single(task: Integral, facts: Facts) -> sp.Expr | None:
    """The integral over X, by ever longer chains of changes of variable, and then directly."""
    exponents = [node.exp for node in task.integrand.atoms(sp.exp)]
    if not task.range.step and any(f.has(X) for e in exponents for f in e.atoms(*SPECIAL)):
        return None  # no route reaches these, and trying them all takes seconds

    @cache
    def by_changes(task: Integral, depth: int) -> sp.Expr | None:
        if not depth:
            placed = placements(task, facts)
            return _first(_termwise(t, lambda t: tabulated(*t, facts), facts) for t in placed)
        if (found := by_changes(task, depth - 1)) is not None:
            return found
        deeper = partial(_termwise, method=partial(by_changes, depth=depth - 1), facts=facts)
        return _first(_sum_of([(t, 1) for t in ts], deeper) for ts in changes(task, facts))

    def by_any_means(task: Integral) -> sp.Expr | None:
        direct = by_series if task.range.step else by_antiderivative
        return direct(*task, facts) if (found := by_changes(task, _MOST_CHANGES)) is None else found

    methods = [partial(by_changes, depth=depth) for depth in range(_MOST_CHANGES + 1)]
    found = _first(_termwise(task, method, facts) for method in methods)
    return _termwise(task, by_any_means, facts, whole_first=False) if found is None else found


def _termwise(
    task: Integral, method: _Method, facts: Facts, whole_first: bool = True
) -> sp.Expr | None:
    """The integral of the expression as one product, or of each term of its expansion."""
    e, r = normal(task.integrand, facts.given(task.range), [X]), task.range
    if e == 0:
        return e
    constant, product = e.as_independent(X, as_Add=False)
    terms = [(Integral(term, r), weight) for term, weight in coefficients(product, [X]).items()]
    # Terms may diverge where their sum does not, so the whole is always tried too.
    whole = [(Integral(product, r), sp.S.One)]
    ways = [whole] if terms == whole else [whole, terms] if whole_first else [terms, whole]
    found = _first(_sum_of(way, method) for way in ways)
    return None if found is None else constant * found


def _sum_of(terms: Iterable[tuple[Integral, Any]], method: _Method) -> sp.Expr | None:
    total = sp.S.Zero
    for (e, r), weight in terms:
        if e.has(X):
            found = method(Integral(e, r))
        else:
            length = (r.hi - r.lo) / (r.step or 1) + min(r.step, 1)
            found = None if r.lo.is_infinite or r.hi.is_infinite else e * length
        if found is None:
            return None
        total += weight * found
    return total


def _first(results: Iterable[sp.Expr | None]) -> sp.Expr | None:
    return next((each for each in results if each is not None), None)
