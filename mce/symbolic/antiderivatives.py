"""Integrals by the fundamental theorem of calculus.

SymPy only proposes an antiderivative. It is accepted if it is real and smooth throughout the range
for all values of the parameters, and its derivative is the integrand.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import sympy as sp
from sympy.core.function import PoleError
from sympy.integrals.manualintegrate import manualintegrate
from sympy.integrals.rationaltools import ratint
from sympy.polys.polyerrors import BasePolynomialError

from mce.symbolic.algebra import is_zero, normal
from mce.symbolic.facts import Facts, Range
from mce.symbolic.signs import signs_at
from mce.symbolic.switches import SWITCHES

GIVES_UP = (NotImplementedError, ValueError, TypeError, PoleError, BasePolynomialError)


def by_antiderivative(e: sp.Expr, r: Range, facts: Facts) -> sp.Expr | None:
    x, inner = r.symbol, facts.given(r)
    for proposed in _proposals(e, x, inner):
        if proposed.has(sp.Integral, sp.RootSum, *SWITCHES):
            continue
        real = proposed.replace(sp.log, lambda u: sp.log(inner.magnitude(u) or u))
        if not (inner.is_defined(real) and is_zero(real.diff(x) - e, inner)):
            continue
        # Without oscillation, a function keeps its sign near an end, so convergence is absolute.
        steady = not e.has(sp.sin, sp.cos, sp.tan) or len(inner.signs(e) or "ab") == 1
        low = _limit(real, r, r.lo, 1, facts, steady)
        high = _limit(real, r, r.hi, -1, facts, steady)
        return None if low is None or high is None else high - low
    return None


def _proposals(e: sp.Expr, x: sp.Symbol, facts: Facts) -> Iterator[sp.Expr]:
    signed, back = _signed(e, x, facts)
    calls = [node for node in e.atoms(sp.Function) if node.has(x)]
    if any(arg.has(*calls) for node in calls for arg in node.args):
        return  # the changes of variable have failed, and SymPy would take long to fail too
    for method in [ratint] * bool(signed.is_rational_function(x)) + [manualintegrate]:
        with suppress(*GIVES_UP):
            found = method(signed, x)
            found = found.replace(sp.Piecewise, lambda *branches: branches[0][0])
            yield found.xreplace(back)


def _signed(e: sp.Expr, x: sp.Symbol, facts: Facts) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """The expression in symbols that carry their signs, and the way back."""
    there, back = {}, {}
    for s in e.free_symbols - {x}:
        if (size := facts.magnitude(s)) is not None:
            positive = sp.Dummy(positive=True)
            there[s], back[positive] = positive if size == s else -positive, size
    return e.xreplace(there), back


def _limit(
    f: sp.Expr, r: Range, end: sp.Expr, side: int, facts: Facts, steady: bool
) -> sp.Expr | None:
    """The limit at an end, found by continuity in a variable that is 0 there."""
    x, t = r.symbol, sp.Dummy(positive=True)
    if not end.is_infinite and signs_at(f, x, end, facts.signs):
        return f.xreplace({x: end}) if steady or signs_at(f.diff(x), x, end, facts.signs) else None
    if not steady:
        return None
    near = f.xreplace({x: sp.sign(end) / t if end.is_infinite else end + side * t})
    signed, back = _signed(near, t, facts)
    # SymPy's limits treat parameters generically, which is safe only where none is in an exponent.
    if any(n.exp.free_symbols - {t} for n in signed.atoms(sp.Pow, sp.exp) if n.has(t)):
        return None
    if not _leading_terms_hold(signed, t, facts, back):
        return None
    with suppress(*GIVES_UP):
        found = sp.limit(signed, t, 0, "+").xreplace(back)
        if facts.signs(found) is not None:
            return normal(found, facts)
    return None


def _leading_terms_hold(e: sp.Expr, t: sp.Symbol, facts: Facts, back: dict) -> bool:
    """Whether no sum changes its order at t = 0 for some values of the parameters."""
    for node in e.atoms(sp.Add):
        if node.has(t) and node.free_symbols != {t}:
            try:
                leading = node.as_leading_term(t).as_independent(t, as_Add=False)[0]
            except GIVES_UP:
                return False
            if node != e and not facts.has(leading.xreplace(back), frozenset({-1, 1})):
                return False
    return True
