"""The variables of a sum: their ranges, and where the expressions break along them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mce.language.calculus import singular_points
from mce.language.expression.nodes import Expression
from mce.quadrature.discrete.periods import Periods
from mce.quadrature.domain import Domain
from mce.quadrature.polynomial import affine
from mce.quadrature.singularities import critical, nodes_of

# Each shell reaches this many times as far as the one before.
_GROWTH = 4.0
# The first shell along an integer variable.
FIRST_RUN = 32.0


@dataclass(frozen=True)
class Axis:
    """A variable from `lo` up to `end`, which is one past the last value of an integer.

    No cell spans one of the `cuts`, among which are the `poles` of a continuous variable.
    """

    name: str
    lo: float
    end: float
    is_continuous: bool
    values: np.ndarray | None
    anchor: float
    scale: float
    unit: float  # the width of the first shell
    cuts: tuple[float, ...] = ()
    poles: tuple[float, ...] = ()

    @classmethod
    def of(cls, domain: Domain, name: str, anchor: float = 0.0, scale: float = 1.0) -> Axis:
        (lo, hi), values = domain.ends[domain.names.index(name)], domain.listed.get(name)
        anchor = min(max(anchor, lo), hi)
        if name not in domain.integers and values is None:
            return cls(name, lo, hi, True, None, anchor, scale, scale)
        if values is not None and not np.array_equal(values, round(lo) + np.arange(len(values))):
            return cls(name, lo, hi, False, values, lo, 1.0, math.inf)
        # One variable can afford shells of every size, which a power of it needs.
        unit = max(FIRST_RUN, 2.0 ** math.ceil(math.log2(scale)) * (len(domain.names) > 1))
        return cls(name, lo, hi + 1, False, None, float(round(anchor)), scale, unit)

    def cut_for(self, breaks: Iterable[tuple[str, float, str]]) -> Axis:
        """With cuts at those of the breaks that lie on it. An integer there is set apart."""
        own = [(at, kind) for name, at, kind in breaks if name == self.name]
        own = [(at, kind) for at, kind in own if self.lo <= at <= self.end]
        if self.is_continuous:
            poles = tuple({at for at, kind in own if kind == "pole"})
            return replace(self, cuts=tuple({at for at, _ in own}), poles=poles)
        edges = {float(edge) for at, _ in own for edge in (math.ceil(at), math.floor(at) + 1)}
        return replace(self, cuts=tuple(edges))

    def span(self, level: int) -> tuple[float, float]:
        """The part that the shells up to this level cover."""
        reach = self.unit * _GROWTH**level
        return max(self.lo, self.anchor - reach), min(self.end, self.anchor + reach)

    def level_of(self, distance: float) -> int:
        return math.ceil(math.log(max(1.0, distance / self.unit), _GROWTH))

    def pieces(self, start: float, stop: float) -> list[tuple[float, float]]:
        if self.values is not None:
            return [(value, value + 1) for value in self.values.tolist()]
        inside = sorted({at for at in (self.anchor, *self.cuts) if start < at < stop})
        return list(itertools.pairwise([start, *inside, stop])) if start < stop else []


def axes_for(
    domain: Domain, expressions: Sequence[Expression], places: Sequence[tuple[float, float]] = ()
) -> tuple[list[Axis], Periods]:
    """The axes, each with a centre and a scale, and the periods that suit the expressions."""
    periods = Periods.suiting(domain.integers, expressions)
    breaks = _straight_breaks(map(periods.rewritten, expressions))
    placed = zip(domain.names, places or itertools.repeat((0.0, 1.0)))
    return [Axis.of(domain, name, *place).cut_for(breaks) for name, place in placed], periods


def range_count(axes: Iterable[Axis]) -> int:
    """How many variables a cell can extend along; 1 if there are none."""
    return sum(axis.values is None for axis in axes) or 1


def diagonal_of(
    axes: Sequence[Axis], periods: Periods, expressions: Sequence[Expression]
) -> tuple[int, ...]:
    """Two integers on half-lines, if their difference makes a jump or a kink."""
    halves = [
        at
        for at, a in enumerate(axes)
        if periods.of.get(a.name) == 1 and a.lo > -a.end == -math.inf
    ]
    for pair in itertools.combinations(halves, 2):
        names = [axes[at].name for at in pair]
        for argument, _ in critical(expressions):
            line = affine(argument, names)
            if line is not None and line[1] == -line[2] != 0:
                return pair
    return ()


def _straight_breaks(expressions: Iterable[Expression]) -> list[tuple[str, float, str]]:
    """The variable, place and kind of each jump, kink or pole that lies at one known value."""
    found = []
    for node in nodes_of(expressions):
        if node.op == "apply":
            found += [(min(node.names), at, "jump") for at in getattr(node.detail, "jumps", ())]
        if node.op in ("variable", "add", "mul", "neg", "exp"):
            continue
        for point in singular_points(node):
            name, *others = point.of.names
            if not others and (line := affine(point.of, [name])) is not None and line[1]:
                level = point.last if point.last < math.inf else point.at
                found.append((name, float((level - line[0]) / line[1]), point.kind))
    return [entry for entry in found if math.isfinite(entry[1])]
