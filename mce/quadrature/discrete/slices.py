"""A few discrete values, taken one at a time, each with its own rule for the other variables."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mce.language.expression.nodes import Constant, Event, Expression, Variable, add, join
from mce.language.expression.trees import substitute
from mce.quadrature.discrete.cells import Cells
from mce.quadrature.discrete.periods import Periods, residue_name
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.region import Frame
from mce.quadrature.outcomes import in_words
from mce.quadrature.preparing import prepare

# Far past 2**53, from where neighbouring whole numbers are one float.
HORIZON = 2.0**62


class Slice:
    """The part of a domain on which some variables have these `values`."""

    def __init__(self, whole: Domain, values: dict[str, float]) -> None:
        self.whole, self.values = whole, values
        self._known: dict[int, tuple[Expression, Expression]] = {}
        where = None if whole.where is None else self.of(whole.where)
        floors = [self.of(floor) for floor in whole.floors]
        self.is_empty = (where is not None and not where.names and not float(where)) or any(
            not floor.names and float(floor) < 0 for floor in floors
        )
        kept = [name not in values for name in whole.names]
        self.domain = replace(
            whole,
            names=tuple(itertools.compress(whole.names, kept)),
            ends=tuple(itertools.compress(whole.ends, kept)),
            where=where if where is not None and where.names else None,
            floors=tuple([floor for floor in floors if floor.names]),
            is_coupled=True,  # a slice's mass must be the sum of its rule's nodes
            integers=tuple([name for name in whole.integers if name not in values]),
            levels=tuple([entry for entry in whole.levels if entry[0] not in values]),
        )

    def __reduce__(self) -> tuple:
        return Slice, (self.whole, self.values)

    def __str__(self) -> str:
        return in_words(self.whole, self.values)

    def lifted(self, points: np.ndarray) -> np.ndarray:
        """Points of the slice's own domain as points of the whole."""
        columns = {**self.values, **dict(zip(self.domain.names, points))}
        return np.array(np.broadcast_arrays(*[columns[name] for name in self.whole.names]))

    def of(self, node: Expression) -> Expression:
        """A prepared expression on this slice. What a false event switches off is gone."""
        return self._folded(node)

    def _folded(self, node: Expression) -> Expression:
        if node.names.isdisjoint(self.values):
            return node
        if id(node) not in self._known:
            self._known[id(node)] = node, self._substituted(node)
        return self._known[id(node)][1]

    def _substituted(self, node: Expression) -> Expression:
        if node.op == "variable":
            return Constant(self.values[node.detail])
        args = tuple(map(self._folded, node.args))
        if not any(arg.names for arg in args):
            return prepare(node.with_args(args))
        known = {at: float(arg) for at, arg in enumerate(args) if not arg.names}
        if node.op in ("and", "or"):
            if deciding := [args[at] for at, value in known.items() if value == (node.op == "or")]:
                return deciding[0]
            open_ = [arg for arg in args if arg.names]
            return open_[0] if len(open_) == 1 else join(node.op, open_)
        if node.op == "mul":
            for at, value in known.items():
                is_exact = args[at].op == "constant" or isinstance(args[at], Event)
                if value in (0, 1) and is_exact:
                    return args[1 - at] if value else Constant(0.0)
        if node.op == "pow" and known.get(1) == 0:
            return Constant(1.0)
        return add(*args) if node.op == "add" else node.with_args(args)


class Tail(Slice):
    """One residue class of a lone integer, so far out that its sum is an integral.

    Its variable counts the members of the class.
    """

    def __init__(self, whole: Domain, periods: Periods, residue: int) -> None:
        self._periods, ((self._name, self._period),) = periods, periods.of.items()
        super().__init__(whole, {residue_name(self._name): float(residue)})
        ((lo, hi),) = whole.ends
        self.domain = replace(
            self.domain, ends=((lo / self._period, hi / self._period),), integers=()
        )

    @property
    def frame_found(self) -> Frame:
        """Where a mesh should look first."""
        return Frame((np.nan,), (HORIZON,))

    def __reduce__(self) -> tuple:
        return Tail, (self.whole, self._periods, *self.values.values())

    def of(self, node: Expression) -> Expression:
        node, member = super().of(self._periods.rewritten(node)), Variable(self._name)
        return node if self._period == 1 else substitute(node, {self._name: self._period * member})


def beyond_horizon(domain: Domain, cells: Cells) -> tuple[int, list[Tail]]:
    """For a lone integer: the level of the shell at the horizon, and the tails past it."""
    (axis,), (period,) = cells.axes, cells.periods.of.values()
    lo, end = axis.span(level := axis.level_of(HORIZON))
    sides = [(-np.inf, lo)] * (axis.lo < lo) + [(end, np.inf)] * (end < axis.end)
    wholes = [replace(domain, ends=(side,)) for side in sides]
    tails = [Tail(whole, cells.periods, residue) for whole in wholes for residue in range(period)]
    return level, [tail for tail in tails if not tail.is_empty]


def slices_of(domain: Domain, names: Sequence[str]) -> list[Slice]:
    ends = dict(zip(domain.names, domain.ends))
    values = [
        domain.listed[name]
        if name in domain.listed
        else np.arange(ends[name][0], ends[name][1] + 1)
        for name in names
    ]
    combinations = itertools.product(*[each.tolist() for each in values])
    found = [Slice(domain, dict(zip(names, combination))) for combination in combinations]
    return [piece for piece in found if not piece.is_empty]
