"""Where a density may be positive: a box, and the events that cut a region out of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mce.language.expression.nodes import Event, Expression, Variable, join
from mce.quadrature.domain import Domain
from mce.quadrature.points import Points, Split
from mce.quadrature.preparing import prepare

# A share of an interval at which no round number lies.
GENERIC = 0.4871392896287468


@dataclass(frozen=True)
class Support:
    """The domain, `within` some further events. Points have a row per variable."""

    domain: Domain
    within: tuple[Expression, ...] = ()

    @staticmethod
    def of(domain: Domain, density: Expression) -> Support:
        return Support(domain, () if (event := _nonzero(density)) is None else (event,))

    @property
    def names(self) -> tuple[str, ...]:
        return self.domain.names

    @cached_property
    def discrete(self) -> frozenset[str]:
        """The variables whose single values have mass."""
        return frozenset((*self.domain.integers, *self.domain.listed))

    @cached_property
    def ends(self) -> dict[str, tuple[float, float]]:
        return dict(zip(self.names, self.domain.ends))

    @cached_property
    def box(self) -> np.ndarray:
        """The lower and the upper corner, as points."""
        return np.array(self.domain.ends, float).T[:, :, None]

    @cached_property
    def edges(self) -> list[Expression]:
        """The events that bound it, other than the domain's floors."""
        return [event for event in (self.domain.where, *self.within) if event is not None]

    @cached_property
    def events(self) -> list[Expression]:
        return [*self.edges, *[prepare(floor >= 0.0) for floor in self.domain.floors]]

    def exits(self, name: str) -> list[float]:
        """The signs with which a variable can tend to infinity."""
        return [way for way, end in zip((-1.0, 1.0), self.ends[name]) if np.isinf(end)]

    def gaps(self) -> list[Expression]:
        """The distances from the intervals' finite ends, which are positive inside."""
        return [
            sign * (Variable(name) - end)
            for name, ends in self.ends.items()
            for sign, end in zip((1.0, -1.0), ends)
            if np.isfinite(end)
        ]

    def above(self, floor: Expression) -> Support:
        """The smooth pieces on which an expression is not negative."""
        domain = self.domain
        if not floor.names <= self.discrete:
            return replace(self, domain=replace(domain, floors=(*domain.floors, floor)))
        kept = prepare(floor >= 0.0)
        where = kept if domain.where is None else join("and", (domain.where, kept))
        return replace(self, domain=replace(domain, where=where))

    @cached_property
    def samples(self) -> np.ndarray:
        """Three points of the box that are not far out, and at no round number."""
        least, most = self.box
        lo = np.maximum(least, np.minimum(most, 0) - 3)
        hi = np.minimum(most, np.maximum(least, 0) + 3)
        shares = np.outer(np.arange(1, len(lo) + 1), [1, 1.7, 0.3]) * GENERIC % 1
        points = zip(self.names, lo + shares * (hi - lo))
        return np.array([self.snapped(name, row, -1) for name, row in points])

    def snapped(self, name: str, points: np.ndarray, way: int) -> np.ndarray:
        """For a discrete variable, the next value above, or the last that is not above."""
        if name in self.domain.listed:
            values = np.append(self.domain.listed[name], np.inf)
            return values[np.searchsorted(values, points, side="right") - (way < 0)]
        return np.floor(points) + (way > 0) if name in self.discrete else points

    def at(self, points: np.ndarray) -> Points:
        return Points({name: Split(row) for name, row in zip(self.names, points)}, precise=False)

    def values(self, expressions: Sequence[Expression], points: np.ndarray) -> np.ndarray:
        """A row per expression; or for a single point, a value."""
        table, at = np.empty((len(expressions), *points.shape[1:])), self.at(points)
        for row, expression in enumerate(expressions):
            table[row] = at.number(expression)
        return table

    def holds(self, points: np.ndarray) -> np.ndarray:
        is_in_box = ((self.box[0] <= points) & (points <= self.box[1])).all(axis=0)
        return is_in_box & (self.values(self.events, points) == 1).all(axis=0)


def _nonzero(node: Expression) -> Expression | None:
    """An event outside which an expression is 0, by its tree: values that underflow are not 0."""
    if isinstance(node, Event):
        return node
    if node.op == "maximum" and node.args[1].op == "constant" and node.args[1].detail == 0:
        return prepare(node.args[0] > 0.0)
    if node.op in ("mul", "add"):
        parts = [_nonzero(arg) for arg in node.args]
        events = [part for part in parts if part is not None]
        if not events or (node.op == "add" and len(events) < len(parts)):
            return None
        return events[0] if len(events) == 1 else join("and" if node.op == "mul" else "or", events)
    is_root = node.op == "pow" and node.args[1].op == "constant" and node.args[1].detail > 0
    return _nonzero(node.args[0]) if is_root or node.op in ("div", "neg", "abs", "sqrt") else None
