"""Where a density may be positive: a box, and the events that cut a region out of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mce.continuous.system import System
from mce.language.expression.nodes import Event, Expression, Variable, join
from mce.quadrature.discrete.periods import Periods, residue_name
from mce.quadrature.points import Points, Split
from mce.quadrature.rule import Domain, prepare

# A share of an interval at which no round number lies.
GENERIC = 0.4871392896287468


@dataclass(frozen=True)
class Support:
    """The domain, within the event `prior` if there is one. Points have a row per variable."""

    domain: Domain
    prior: Expression | None = None
    links: tuple[Expression, ...] = ()  # events that tie residues to their integers

    @staticmethod
    def of(system: System) -> Support:
        is_needed = system.divergence.needs_support
        return Support(system.domain, nonzero(system.prior) if is_needed else None)

    @property
    def names(self) -> tuple[str, ...]:
        return self.domain.names

    @cached_property
    def discrete(self) -> frozenset[str]:
        """The variables whose single values have mass."""
        return frozenset((*self.domain.integers, *self.domain.listed))

    def events(self, with_floors: bool = True) -> list[Expression]:
        floors = [prepare(floor >= 0.0) for floor in self.domain.floors if with_floors]
        events = self.domain.where, self.prior, *floors
        return [event for event in events if event is not None]

    def by_residues(self, features: Sequence[Expression]) -> tuple[Support, Sequence[Expression]]:
        """With a variable for each integer's residue, which periodic parts such as k % 2 read."""
        domain = self.domain
        events = [node for node in (domain.where, self.prior, *domain.floors) if node is not None]
        periods = Periods.suiting(domain.integers, [*features, *events])
        moduli = {name: period for name, period in periods.of.items() if period > 1}
        if not moduli:
            return self, features
        where, prior = (
            None if e is None else periods.rewritten(e) for e in (domain.where, self.prior)
        )
        links = [
            Variable(name) % m - Variable(residue_name(name)) == 0 for name, m in moduli.items()
        ]
        domain = replace(
            domain,
            names=(*domain.names, *map(residue_name, moduli)),
            ends=(*domain.ends, *[(0, m - 1) for m in moduli.values()]),
            levels=(
                *domain.levels,
                *[(residue_name(k), tuple(range(m))) for k, m in moduli.items()],
            ),
            where=where,
            floors=tuple(map(periods.rewritten, domain.floors)),
        )
        return Support(domain, prior, tuple(links)), list(map(periods.rewritten, features))

    def gaps(self) -> list[Expression]:
        """The distances from the intervals' finite ends, which are positive inside."""
        return [
            sign * (Variable(name) - end)
            for name, ends in zip(self.names, self.domain.ends)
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
        least, most = np.array(self.domain.ends, float).T[:, :, None]
        lo, hi = (
            np.maximum(least, np.minimum(most, 0) - 3),
            np.minimum(most, np.maximum(least, 0) + 3),
        )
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
        table, at = np.empty((len(expressions), points.shape[1])), self.at(points)
        for row, expression in zip(table, expressions):
            row[:] = at.number(expression)
        return table

    def holds(self, points: np.ndarray) -> np.ndarray:
        lo, hi = np.array(self.domain.ends, float).T[:, :, None]
        is_in_box = ((lo <= points) & (points <= hi)).all(axis=0)
        return is_in_box & (self.values([*self.events(), *self.links], points) == 1).all(axis=0)


def nonzero(node: Expression) -> Expression | None:
    """An event outside which an expression is 0, by its tree: values that underflow are not 0."""
    if isinstance(node, Event):
        return node
    if node.op == "maximum" and node.args[1].op == "constant" and node.args[1].detail == 0:
        return prepare(node.args[0] > 0.0)
    if node.op in ("mul", "add"):
        parts = [nonzero(arg) for arg in node.args]
        events = [part for part in parts if part is not None]
        if not events or (node.op == "add" and len(events) < len(parts)):
            return None
        return events[0] if len(events) == 1 else join("and" if node.op == "mul" else "or", events)
    is_root = node.op == "pow" and node.args[1].op == "constant" and node.args[1].detail > 0
    return nonzero(node.args[0]) if is_root or node.op in ("div", "neg", "abs", "sqrt") else None
