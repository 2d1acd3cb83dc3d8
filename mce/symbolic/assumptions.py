"""What is assumed of the parameters: as cells, and as points that meet it."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

import sympy as sp

from mce.compiling.model import Params
from mce.errors import InputError, suggestion
from mce.language.expression.nodes import Event, Expression
from mce.language.expression.printing import latex
from mce.symbolic.cells import partition
from mce.symbolic.exact_problem import ExactProblem
from mce.symbolic.facts import DRAWS, Cell, Facts, Point, Range, point_in
from mce.symbolic.functions import Defined, Equal, Less
from mce.symbolic.reports import Math, Sentence
from mce.symbolic.signs import top_of
from mce.symbolic.switches import resolved
from mce.symbolic.translation import Translator
from mce.symbolic.writing import cell_text, chain, listing, say

_MOST_ORDERS = 24
_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=", "ne": "!="}


class Assumed:
    """The assumptions as `facts`, and exactly, as `events`. `default` is the user's own point."""

    def __init__(self, problem: ExactProblem, written: Sequence[Event], params: Params) -> None:
        known = {s.name for s in problem.parameters} | params.keys()
        linked = {name for e in written if len(e.parameters) > 1 for name in e.parameters}
        for name in sorted({n for event in written for n in event.parameters} - known - linked):
            raise InputError(f"The problem has no parameter {name!r}.{suggestion(name, known)}")
        self.written, self._readings = written, dict(problem.readings)
        self.events = [self._exact(event, True) for event in written]
        self.facts = _facts_of(self.events, problem.parameters)
        given = {r.symbol: params.get(r.symbol.name) for r in self.facts.cells[0]}
        self.default: Point | None = None
        if all(type(value) is float for value in given.values()):
            point = {s: Translator().value(value) for s, value in given.items()}
            self.default = point if self._admits(point) else None
        if not self.points(self.facts, 1):
            raise InputError(
                "No values of the parameters were found that meet the assumptions. If there are "
                "some, give them as the problem's params."
            )

    def _exact(self, event: Expression, truth: bool) -> sp.Expr:
        """1 where the event has this truth value. An undefined comparison has neither."""
        if event.op == "not":
            return self._exact(event.args[0], not truth)
        if event.op in ("and", "or"):
            parts = [self._exact(arg, truth) for arg in event.args]
            needs_all = (event.op == "and") == truth
            return sp.Mul(*parts) if needs_all else 1 - sp.Mul(*[1 - part for part in parts])
        exact = Translator()
        holds = exact(event)
        self._readings |= exact.readings
        defined = [1 - gate + gate * Defined(part) for part, gate in exact.parts]
        return sp.Mul(holds if truth else 1 - holds, *defined)

    def _admits(self, point: Point) -> bool:
        return all(resolved(event, Facts.at(point)) == 1 for event in self.events)

    def points(self, facts: Facts, count: int = DRAWS) -> list[Point]:
        """Up to `count` exact points of each cell that meet the assumptions, and the user's own."""
        by_cell = []
        for cell in facts.cells:
            drawn = dict.fromkeys(tuple(point_in(cell, draw).items()) for draw in range(DRAWS))
            by_cell.append(itertools.islice(filter(self._admits, map(dict, drawn)), count))
        found = [p for row in itertools.zip_longest(*by_cell) for p in row if p is not None]
        if facts is self.facts and self.default is not None and self.default not in found:
            found.insert(0, self.default)
        return found

    def scope(self) -> Sentence:
        """For which values something is asserted, led by a space; empty if there are none."""
        cell, *others = self.facts.cells
        symbols = [r.symbol for r in cell]
        every = say(" for all real {}", listing(sp.ordered(symbols))) if symbols else say("")
        if not (symbols and self.written):
            return every
        plain = not others and not any(map(self.facts.roots, symbols))
        if plain and all(resolved(e, Facts(ranges=cell)) == 1 for e in self.events):
            return say("{} with {}", every, cell_text(cell))
        return say("{} with {}", every, listing(map(_event_text, self.written)))

    def agreement(self, count: int) -> Sentence:
        """That the engines agree, at this many points."""
        if not self.facts.cells[0]:
            return say("The engines agree.")
        return say(f"The engines agree at {count} {'set' if count == 1 else 'sets'} of values.")

    def reading_notes(self) -> list[Sentence]:
        read = [say("{} as {}", repr(value), exact) for value, exact in self._readings.items()]
        return [say("Python floats were read exactly: {}.", listing(read))] if read else []


def _event_text(event: Expression) -> Sentence:
    if event.op in ("and", "or"):
        template = f" {event.op} ".join(["{}"] * len(event.args))
        return say(f"({template})" if event.op == "or" else template, *map(_event_text, event.args))
    if event.op in _RELATIONS:
        left, right = map(Translator(), event.args)
        if len((left - right).free_symbols) == len(event.parameters):  # nothing has cancelled
            return say("{}", chain(left, _RELATIONS[event.op], right))
    return say("{}", Math(str(event), latex(event)))


def _facts_of(events: Sequence[sp.Expr], parameters: Collection[sp.Symbol]) -> Facts:
    """Cells that hold every point at which the events hold, and if possible no other.

    A cell that is too large only makes a proof harder, since it must then hold on all of it.
    """
    events = [factor for event in events for factor in sp.Mul.make_args(event)]
    events.sort(key=lambda event: (len(event.free_symbols), sp.count_ops(event)))
    tied = {s for event in events if len(event.free_symbols) > 1 for s in event.free_symbols}
    others = tuple(sp.ordered(set(parameters).union(*[e.free_symbols for e in events]) - tied))
    tried = []
    for order in itertools.islice(itertools.permutations(sp.ordered(tied)), _MOST_ORDERS):
        cells: list[Cell] = [tuple(Range(s, -sp.oo, sp.oo) for s in others + order)]
        undecided = []
        for event in events:
            if (parts := _at_roots(event, cells)) is None:
                parts = partition(cells, event, Facts(), ends=True)
            cells = list(parts)
            undecided += [event] * (not all(parts.values()))
        tried.append((undecided, cells))
        if len(cells) <= 1 and not undecided:
            break
    undecided, cells = min(tried, key=lambda pair: tuple(map(len, pair)))
    if not cells:
        raise InputError("The assumptions contradict each other: no values meet them all.")
    positive = [event.args[1] - event.args[0] for event in undecided if isinstance(event, Less)]
    return Facts(tuple(cells), tuple(positive))


def _at_roots(event: sp.Expr, cells: Sequence[Cell]) -> dict[Cell, bool] | None:
    """As `partition`, if the event is a polynomial equation in one parameter: a cell per root."""
    if not isinstance(event, Equal) or len(event.free_symbols) != 1:
        return None
    (x,) = event.free_symbols
    poly = top_of(event.args[0] - event.args[1]).as_poly(x)
    if poly is None or not (poly.domain.is_ZZ or poly.domain.is_QQ) or poly.degree() <= 2:
        return None
    found, poly = {}, poly.sqf_part()
    for cell in cells:
        (r,) = (each for each in cell if each.symbol == x)
        if r.is_point or not (r.lo.is_Number and r.hi.is_Number):
            return None
        first = 0 if r.lo.is_infinite else poly.count_roots(sup=r.lo)
        last = poly.count_roots(sup=None if r.hi.is_infinite else r.hi)
        for root in (sp.CRootOf(poly, index) for index in range(first, last)):
            if root != r.hi:
                found[tuple(r.between(root, root) if each == r else each for each in cell)] = True
    return found
