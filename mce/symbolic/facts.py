"""What is known about the symbols: a union of cylindrical cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import sympy as sp

from mce.symbolic.signs import ANY, NEGATIVE, POSITIVE, Signs, is_defined, signs, within

Point = dict[sp.Symbol, sp.Expr]


class Range(NamedTuple):
    """The values of a symbol, whose ends may depend on the symbols before it.

    It is one value if the ends are equal. Otherwise it is the open interval, or with a `step`, the
    whole numbers from end to end at that spacing.
    """

    symbol: sp.Symbol
    lo: sp.Expr
    hi: sp.Expr
    step: int = 0

    @property
    def is_point(self) -> bool:
        return self.lo == self.hi

    def between(self, lo: sp.Expr, hi: sp.Expr) -> Range:
        return self._replace(lo=lo, hi=hi)

    def inside(self, t: sp.Expr) -> sp.Expr:
        """The points strictly inside, as t runs over the positive numbers."""
        if self.lo == -sp.oo:
            return t - 1 / t if self.hi == sp.oo else self.hi - t
        return self.lo + t if self.hi == sp.oo else (self.lo + self.hi * t) / (1 + t)


Cell = tuple[Range, ...]


def fixed(cell: Cell) -> Point:
    """The symbols that have one value."""
    values: Point = {}
    for each in cell:
        if each.is_point:
            values[each.symbol] = each.lo.xreplace(values)
    return values


def point_in(cell: Cell, draw: int = 0, given: Point | None = None) -> Point:
    """An exact point of the cell. Draws differ, and the first ones are plain numbers."""
    point = dict(given or {})
    for position, each in enumerate(cell):
        t = sp.Rational(_SPOTS[(draw + 4 * position) % len(_SPOTS)])
        each = each.between(each.lo.xreplace(point), each.hi.xreplace(point))
        ends = [abs(end) for end in (each.lo, each.hi) if end.is_Rational]
        t *= max(1, ends[0] // 10) if len(ends) == 1 and draw else 1  # on the scale of a far end
        value = each.lo if each.is_point else each.inside(t)
        if each.step and not each.is_point:
            start = next((end for end in (each.lo, each.hi) if not end.is_infinite), 0)
            value = start + each.step * sp.floor((value - start) / each.step)
        point[each.symbol] = value
    return point


def as_floats(point: Point) -> dict[str, float]:
    return {s.name: float(point[s]) for s in sp.ordered(point)}


def approximate(e: sp.Expr, point: Point) -> sp.Expr:
    """The value in floats. Exact powers of long fractions would take SymPy very long."""
    return e.xreplace({s: v.evalf(30) if v.is_Rational else v for s, v in point.items()}).evalf(30)


_SPOTS = ("2", "2/5", "7/2", "5/4", "3", "3/4", "7", "1/8", "3/2", "30", "1/30")
DRAWS = len(_SPOTS)


@lru_cache(maxsize=10_000)
def _charts(cell: Cell) -> list[Point]:
    """Substitutions in positive symbols that between them cover the cell."""
    if not cell:
        return [{}]
    last = cell[-1]
    if last.is_point:
        values = [last.lo]
    elif last.lo == -sp.oo and last.hi == sp.oo:
        values = [last.symbol]
    else:
        values = [last.inside(_coordinate(len(cell)))]
        values += [end for end in (last.lo, last.hi) if last.step and not end.is_infinite]
    return [{**c, last.symbol: v.xreplace(c)} for c in _charts(cell[:-1]) for v in values]


@lru_cache
def _coordinate(position: int) -> sp.Dummy:
    return sp.Dummy(f"t{position}", positive=True)


@dataclass(frozen=True)
class Facts:
    """The parameters lie in one of `cells`, and the variables in `ranges`.

    `positive` holds assumptions that no cell expresses. `doubts` collects the expressions whose
    sign was needed and not found, as places at which to split the cases.

    While a solution is being derived, signs that depend on a symbol in `guess` are taken at those
    values and collected in `guessed`. No proof uses a guess.
    """

    cells: tuple[Cell, ...] = ((),)
    positive: tuple[sp.Expr, ...] = ()
    ranges: Cell = ()
    doubts: list[sp.Expr] = field(default_factory=list)
    guess: Point = field(default_factory=dict)
    guessed: list[sp.Expr] = field(default_factory=list)

    @classmethod
    def at(cls, point: Point) -> Facts:
        return cls(ranges=tuple(Range(s, value, value) for s, value in point.items()))

    def roots(self, e: sp.Expr) -> Point:
        """Its symbols that stand for a root of a polynomial."""
        values = fixed(self.cells[0]) if len(self.cells) == 1 else {}
        return {s: v for s, v in values.items() if v.has(sp.CRootOf) and e.has(s)}

    def given(self, *ranges: Range) -> Facts:
        return replace(self, ranges=self.ranges + ranges)

    @cached_property
    def _charts(self) -> list[Point]:
        return [chart for cell in self.cells for chart in _charts(cell + self.ranges)]

    def points(self, draws: int = 1) -> Iterator[Point]:
        for draw in range(draws):
            if self.guess:
                yield point_in(self.ranges, draw, self.guess)
            else:
                yield from (point_in(cell + self.ranges, draw) for cell in self.cells)

    def signs(self, e: sp.Expr) -> Signs | None:
        """The signs that it may take; None unless it is real and finite throughout."""
        if not e.free_symbols:
            return signs(e)
        if self.guess:
            return self._guessed_signs(e)
        found: Signs = frozenset()
        for chart in self._charts:
            if (more := self._signs_on(e, chart)) is None:
                return None
            found |= more
        return found

    def _signs_on(self, e: sp.Expr, chart: Point) -> Signs | None:
        found = signs(e.xreplace(chart))
        if found is None or len(found) > 1:
            for known in self.positive:
                e = _with_positive(e, known)
            if self.positive and (other := signs(e.xreplace(chart))) is not None:
                return other & (found or ANY)
        return found

    def _guessed_signs(self, e: sp.Expr) -> Signs | None:
        ranges = (r.between(self._guessed(r.lo), self._guessed(r.hi)) for r in self.ranges)
        return Facts(ranges=tuple(ranges)).signs(self._guessed(e))

    def _guessed(self, e: sp.Expr) -> sp.Expr:
        """The expression at the guess, with fractions for the numbers that are not rational."""
        if e.free_symbols.isdisjoint(self.guess) or e.is_rational_function():
            return e.xreplace(self.guess)
        if not e.free_symbols <= self.guess.keys() or e.is_Add or e.is_Mul:
            return e.func(*map(self._guessed, e.args))
        value = approximate(e, self.guess)
        return sp.Rational(value) if value.is_Number and value.is_finite else sp.nan

    def sign(self, e: sp.Expr) -> int | None:
        """The one sign that it has throughout, if that can be shown."""
        found = self.signs(e)
        if found is None or len(found) > 1:
            self.doubts.append(e)
            return None
        return min(found)

    def has(self, e: sp.Expr, allowed: Signs) -> bool:
        """Whether it can be shown to have none but these signs."""
        found = self.signs(e)
        if not within(found, allowed):
            self.doubts.append(e)
        elif self.guess and allowed == POSITIVE and e.free_symbols <= self.guess.keys():
            self.guessed.append(e)
        return within(found, allowed)

    def is_positive(self, e: sp.Expr) -> bool:
        return self.has(e, POSITIVE)

    def is_defined(self, e: sp.Expr) -> bool:
        quick = not self.guess and all(is_defined(e.xreplace(chart)) for chart in self._charts)
        return quick or self.has(e, ANY)

    def magnitude(self, e: sp.Expr) -> sp.Expr | None:
        """e or -e, whichever is positive."""
        found = self.signs(e)
        return e if found == POSITIVE else -e if found == NEGATIVE else None


def _with_positive(e: sp.Expr, known: sp.Expr) -> sp.Expr:
    """The expression with a positive symbol for each sum that is a multiple of `known`."""
    symbol = _symbol_for(known)

    def change(node: sp.Expr) -> sp.Expr:
        ratio = sp.cancel(node / known)
        return ratio * symbol if ratio.is_Rational else node

    return e.replace(lambda node: node.func == known.func, change)


@lru_cache
def _symbol_for(known: sp.Expr) -> sp.Dummy:
    return sp.Dummy(positive=True)
