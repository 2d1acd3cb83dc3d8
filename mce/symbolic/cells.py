"""Cutting ranges until each expression has one sign on each part.

Any cut inside a range gives a valid partition, so the search for roots needs no trust: the signs
on the parts are proved afterwards.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import sympy as sp

from mce.symbolic.facts import Cell, Facts, Range, fixed
from mce.symbolic.signs import NOT_NEGATIVE, factored_form, within
from mce.symbolic.switches import SWITCHES, resolved, turning_points

# A range of whole numbers with at most this many values is listed.
LONGEST_LISTED = 200
# A root is not sought in an expression with more operations than this.
_LARGEST_SOLVED = 40
# A partition is left as it is after this many cuts.
_MOST_CUTS = 200


def partition(
    cells: Iterable[Cell],
    event: sp.Expr,
    facts: Facts,
    ends: bool = False,
    also: Sequence[tuple[sp.Expr, bool]] = (),
) -> dict[Cell, bool]:
    """The parts of the cells on which the event may hold, each with whether it surely does.

    They are `also` refined for other expressions, each with whether its sign matters.
    """
    pending, found, cuts = list(cells)[::-1], {}, 0
    while pending:
        cell = pending.pop()
        if (holds := resolved(event, facts.given(*cell))) == 0:
            continue
        can_cut = cuts < _MOST_CUTS and not all(r.is_point for r in cell)
        asked = [(event, False)] * (holds != 1) + list(also) if can_cut else []
        tries = (refine(cell, e, facts, ends, signed) for e, signed in asked)
        if parts := next(filter(None, tries), None):
            pending += parts[::-1]
            cuts += 1
        else:
            found[cell] = holds == 1
    return found


def cases(facts: Facts) -> list[Facts] | None:
    """The facts in finer cases: a cell each, or one cell cut where a sign was in doubt."""
    cells: Sequence[Cell] | None = facts.cells
    if len(facts.cells) == 1:
        (cell,) = facts.cells
        parameters = {r.symbol for r in cell}
        parts = [p for e in dict.fromkeys(facts.doubts) for p in in_parameters(e, parameters)]
        cells = next(filter(None, (refine(cell, e, Facts(), True, True) for e in parts)), None)
    return None if cells is None else [Facts((cell,), facts.positive) for cell in cells]


def in_parameters(e: sp.Expr, parameters: set[sp.Symbol]) -> list[sp.Expr]:
    """The expression if it holds only parameters, and else the largest parts of it that do."""
    if e.free_symbols <= parameters:
        return [e] if e.free_symbols else []
    return [part for arg in e.args for part in in_parameters(arg, parameters)]


def critical(e: sp.Expr, facts: Facts) -> Iterator[sp.Expr]:
    """The parts, innermost first, whose changes of sign may switch it or leave it undefined."""
    for node in sp.postorder_traversal(e):
        if isinstance(node, SWITCHES):
            yield from turning_points(node, facts)
        elif node.is_Pow and not (node.exp.is_Integer and node.exp > 0):
            yield node.exp if node.base == 0 else node.base
        elif isinstance(node, sp.log | sp.gamma | sp.loggamma | sp.polygamma | sp.beta):
            yield from node.args
        elif isinstance(node, sp.zeta):
            yield node.args[0] - 1


def refine(cell: Cell, e: sp.Expr, facts: Facts, ends: bool, signed: bool) -> list[Cell] | None:
    """A finer partition that helps to settle the expression, and if `signed`, its sign.

    With `ends`, the cuts themselves are cells too. None means that no cut was found.
    """
    inner = facts.given(*cell)
    e = resolved(e, inner)
    for node in e.atoms(sp.Mod):
        if (parts := _by_remainder(cell, node)) is not None:
            return parts
    for part in [*critical(e, inner), *(sp.Mul.make_args(e) if signed else ())]:
        found = inner.signs(part)
        if found is None or len(found) > 1:
            if (parts := _cut(cell, part, facts, ends)) is not None:
                return parts
            facts.doubts.append(part)
    return None


def _by_remainder(cell: Cell, node: sp.Mod) -> list[Cell] | None:
    top, modulus = node.args
    for index, r in enumerate(cell):
        if r.step == 1 and top.has(r.symbol) and modulus.is_Integer and 1 < modulus <= 12:
            if r.lo.is_infinite and r.hi.is_infinite:
                return _with(cell, index, [r.between(r.lo, -sp.S.One), r.between(sp.S.Zero, r.hi)])
            if r.lo.is_infinite or r.hi.is_infinite:
                shifted = [r.between(r.lo + i, r.hi - i) for i in range(modulus)]
                return _with(cell, index, [each._replace(step=int(modulus)) for each in shifted])
    return None


def _with(cell: Cell, index: int, ranges: Sequence[Range]) -> list[Cell]:
    return [(*cell[:index], each, *cell[index + 1 :]) for each in ranges]


def _cut(cell: Cell, e: sp.Expr, facts: Facts, ends: bool) -> list[Cell] | None:
    e = e.xreplace(fixed(cell))
    index = max((i for i, r in enumerate(cell) if r.symbol in e.free_symbols), default=None)
    if index is None:
        return None
    r, outer = cell[index], cell[:index]
    around = facts.given(*outer)
    for root in _roots(e, r):
        gaps = [gap for gap in (root - r.lo, r.hi - root) if not gap.has(sp.oo, -sp.oo)]
        found = [around.signs(gap) for gap in [root, *gaps]]
        if r.step:
            parts = _whole_parts(r, root, outer, around) if found[0] else []
        else:
            parts = [r.between(r.lo, root), r.between(root, r.hi)] + [r.between(root, root)] * ends
            parts *= bool(found[0]) and all(each == {1} for each in found[1:])
        if parts:
            return _with(cell, index, parts)
        # Whether the root is real, and inside, depends on earlier symbols.
        for part, signed in [(root, False), *[(gap, True) for gap in gaps]]:
            if (cells := refine(outer, part, facts, ends, signed)) is not None:
                return [(*each, *cell[index:]) for each in cells]
    return None


def _whole_parts(r: Range, root: sp.Expr, outer: Cell, around: Facts) -> list[Range]:
    """Two ranges that meet beside a root, which is a number or else whole for all outer values."""
    whole = {each.symbol: sp.Dummy(integer=True) for each in outer if each.step}
    below = sp.floor(root) if root.is_number else root
    for last in (below, below - 1) if r.step == 1 and below.xreplace(whole).is_integer else ():
        gaps = [gap for gap in (last - r.lo, r.hi - last - 1) if not gap.has(sp.oo, -sp.oo)]
        is_cut = last == below or below == root
        if is_cut and all(within(around.signs(gap), NOT_NEGATIVE) for gap in gaps):
            return [*listed(r.between(r.lo, last)), *listed(r.between(last + 1, r.hi))]
    return []


def listed(r: Range) -> list[Range]:
    """A short range of whole numbers as its values; any other range as it is."""
    if not (r.step and (r.hi - r.lo).is_Integer and r.hi - r.lo < LONGEST_LISTED):
        return [r]
    return [r.between(sp.S(value), sp.S(value)) for value in range(r.lo, r.hi + 1, r.step)]


def _is_solvable(e: sp.Expr, x: sp.Symbol) -> bool:
    """Whether SymPy is sure to be quick: a quadratic, or a chain of functions to undo."""
    if e.is_polynomial(x) and sp.degree(e, x) in (1, 2):
        return True
    elementary = (sp.exp, sp.log, sp.sin, sp.cos, sp.atan, sp.tanh, sp.sinh, sp.cosh)
    calls = [node for node in e.atoms(sp.Function) if node.has(x)]
    powers = [node.exp for node in e.atoms(sp.Pow) if node.base.has(x) and node.exp.is_Rational]
    plain = all(isinstance(node, elementary) for node in calls)
    return e.count(x) == 1 and plain and all(abs(power.p) <= 8 for power in powers)


def _roots(e: sp.Expr, r: Range) -> Iterator[sp.Expr]:
    x = r.symbol
    if sp.count_ops(e) > _LARGEST_SOLVED or e.has(*SWITCHES):
        return
    for factor in sp.Mul.make_args(factored_form(e)):
        base = factor.as_base_exp()[0]
        if not _is_solvable(base, x):
            continue
        with suppress(NotImplementedError, ValueError, TypeError):
            if base.has(sp.sin, sp.cos) and base.free_symbols == {x} and (r.hi - r.lo).is_finite:
                found = sp.solveset(base, x, sp.Interval.open(r.lo, r.hi))
                yield from found if isinstance(found, sp.FiniteSet) else ()
            else:
                roots = sp.solve(base, x, check=False, simplify=False)
                yield from (root for root in roots if not root.has(sp.I, sp.LambertW, x))
