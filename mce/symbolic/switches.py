"""Events, absolute values and their kin, which a sign switches from one formula to another."""

from __future__ import annotations

import sympy as sp

from mce.symbolic.facts import Facts, fixed
from mce.symbolic.functions import Defined, Indicator, Label
from mce.symbolic.signs import NEGATIVE, NOT_NEGATIVE, NOT_POSITIVE, NOT_ZERO

SWITCHES = (Indicator, sp.Abs, sp.sign, sp.Max, sp.Min, sp.floor, sp.Mod)


def resolved(e: sp.Expr, facts: Facts) -> sp.Expr:
    """The expression at the fixed variables, with each switch that the facts decide removed."""
    values = fixed(facts.ranges)
    if not e.has(*SWITCHES):
        return e.xreplace(values)

    def walk(node: sp.Expr) -> sp.Expr:
        if not node.has(*SWITCHES):
            return node.xreplace(values)
        if node.is_Mul:  # an event that fails hides an undefined factor
            gates = [walk(arg) for arg in node.args if arg.has(Indicator)]
            rest = [] if 0 in gates else [walk(arg) for arg in node.args if not arg.has(Indicator)]
            return sp.S.Zero if 0 in gates else sp.Mul(*gates, *rest)
        node = node.func(*map(walk, node.args))
        return node.replace(lambda n: isinstance(n, SWITCHES), lambda n: _noted(n, facts))

    return walk(e)


def turning_points(node: sp.Expr, facts: Facts) -> list[sp.Expr]:
    """The expressions whose signs decide a switch."""
    first, last = node.args[0], node.args[-1]
    if isinstance(node, sp.floor | sp.Mod):
        ratio = first if isinstance(node, sp.floor) else first / last
        whole = sp.floor(ratio.xreplace(next(facts.points())))
        return [ratio - whole, ratio - whole - 1] if whole.is_Integer else []
    if isinstance(node, sp.Abs | sp.sign):
        return [first]
    return [] if node.has(Label) or isinstance(node, Defined) else [first - last]


def _noted(node: sp.Expr, facts: Facts) -> sp.Expr:
    """As `_decided`. A switch that is left to the parameters alone is a place to split cases."""
    found = _decided(node, facts)
    if found == node and node.free_symbols.isdisjoint(r.symbol for r in facts.ranges):
        facts.doubts.extend(turning_points(node, facts))
    return found


def _decided(node: sp.Expr, facts: Facts) -> sp.Expr:
    first, last = node.args[0], node.args[-1]
    if isinstance(node, Defined):
        call = first.as_coeff_Mul()[1]
        needs_sign = isinstance(call, sp.log) or (call.is_Pow and call.exp.is_integer is False)
        is_complex = first.is_number and first.is_extended_real is False
        if is_complex or (needs_sign and facts.signs(call.args[0]) == NEGATIVE):
            return sp.S.Zero
        return node if facts.signs(first) is None else sp.S.One
    if isinstance(node, sp.Mod) and last.is_Integer:
        for r in facts.ranges:
            line = first.as_poly(r.symbol) if r.step and r.step % last == 0 else None
            if line is not None and line.domain.is_ZZ:
                return node.xreplace({r.symbol: r.hi if r.lo.is_infinite else r.lo})
    turns = turning_points(node, facts)
    found = [facts.signs(turn) for turn in turns]
    if not found or found[0] is None:
        return node
    if isinstance(node, sp.floor | sp.Mod):
        if not (found[0] <= NOT_NEGATIVE and found[1] == {-1}):
            return node
        return first - turns[0] if isinstance(node, sp.floor) else turns[0] * last
    if isinstance(node, Indicator):
        inside = found[0] & node.holds_for
        return sp.S.One if inside == found[0] else node if inside else sp.S.Zero
    if isinstance(node, sp.sign):
        return sp.S(min(found[0])) if len(found[0]) == 1 else node
    if found[0] >= NOT_ZERO:
        return node
    if isinstance(node, sp.Abs):
        return first if found[0] <= NOT_NEGATIVE else -first
    keeps_first = found[0] <= (NOT_NEGATIVE if isinstance(node, sp.Max) else NOT_POSITIVE)
    rest = node.func(*(node.args[:-1] if keeps_first else node.args[1:]))
    return _decided(rest, facts) if isinstance(rest, sp.Max | sp.Min) else rest
