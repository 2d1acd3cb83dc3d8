"""What a step could not show, and the exact points at which that fails."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp

from mce.symbolic.facts import DRAWS, Facts, Point, fixed, point_in
from mce.symbolic.reports import Math, Sentence
from mce.symbolic.signs import NOT_NEGATIVE, ZERO, Signs, signs
from mce.symbolic.switches import resolved
from mce.symbolic.writing import at_point, beside, chain, math, on_piece, say


class OpenError(Exception):
    """A step could not be shown. Its arguments are the sentences that say why."""

    def __init__(self, *sentences: Sentence, unmet: Sequence[Requirement] = ()) -> None:
        super().__init__(*sentences)
        self.unmet = unmet


def not_shown(relation: Math, piece: Facts) -> Sentence:
    return say("{} is not shown{}.", relation, on_piece(piece.ranges))


class Requirement(NamedTuple):
    """Something that every solution meets, and that could not be shown: a lead to a counterexample.

    `value` must be defined, and `value - target` must have one of the `allowed` signs. That holds
    at almost every point of the `piece` at which the event `gate` does.
    """

    subject: Any
    value: sp.Expr
    target: sp.Expr = sp.S.Zero
    allowed: Signs | None = None
    piece: Facts = Facts()
    gate: sp.Expr = sp.S.One

    @property
    def need(self) -> Math:
        if self.allowed == ZERO:
            return math(self.target)
        return chain(">=" if self.allowed == NOT_NEGATIVE else "<=", self.target)

    def failure(self, point: Point) -> Sentence | None:
        """A clause that says how it fails at these values of the parameters, if it is seen to."""
        value, target, gate = (_at(e, point) for e in (self.value, self.target, self.gate))
        subject, ranges = self.subject, self.piece.ranges
        calls = value.atoms(sp.Function) - value.atoms(sp.exp, sp.log)
        if value.has(sp.zoo, sp.nan) and gate == 1 and not calls:
            return say("{} is undefined{}", subject, at_point(fixed(ranges)))
        # On a piece all is continuous, so what fails strictly at a point fails around it too.
        for draw in range(1 if all(r.is_point for r in ranges) else DRAWS):
            spot = {s: v for s, v in point_in(ranges, draw, point).items() if s not in point}
            here, where = _at(value, spot), at_point(spot)
            if _at(gate, spot) != 1 or here.has(sp.zoo, sp.nan):
                continue
            if self.allowed is None:
                if here.is_number and here.is_extended_real is False:
                    return say("{} is undefined{}", subject, where)
            elif (found := signs(here - target)) and found.isdisjoint(self.allowed):
                need = self._replace(target=target).need
                return say("{} is {}{}, not {}", subject, beside(here, target), where, need)
        return None


def _at(e: sp.Expr, point: Point) -> sp.Expr:
    try:
        return resolved(e, Facts.at(point))
    except (ValueError, TypeError, ZeroDivisionError):
        return sp.Dummy()
