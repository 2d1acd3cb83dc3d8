"""The nodes of cells, in blocks of cells that extend along the same variables."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.expression.nodes import Expression, Variable
from mce.language.expression.ranges import Range
from mce.quadrature.discrete.cells import Cells
from mce.quadrature.discrete.periods import residue_name
from mce.quadrature.discrete.runs import LONGEST, run
from mce.quadrature.domain import Domain
from mce.quadrature.intervals import enclose
from mce.quadrature.outcomes import in_words
from mce.quadrature.points import Points, Split, whole_power
from mce.quadrature.verifier.interpolants import Interpolants

# With up to 18 nodes, a kink passes the usual bound by less than this many times its roughness.
_KINK = 5.0


class Block(Interpolants):
    """The cells at `rows`. Their nodes have an axis for each variable in `along`.

    Unlike a mesh's, these cells are not cut at every jump beforehand, since most jumps of a sum lie
    where there is no mass. And the place of a jump may itself have mass.
    """

    def __init__(self, cells: Cells, rows: np.ndarray, order: int) -> None:
        self.rows, self.along = rows, np.flatnonzero(cells.extended[rows[0]]).tolist()
        self.cells = cells = cells.take(rows)
        self.shape = (len(rows), *[order] * len(self.along))
        self._varying = {cells.axes[at].name for at in (*self.along, *cells.diagonal)}
        self._runs = []
        self.log_volume = np.log(cells.size).sum(axis=1)
        self.log_weight = self.spread(self.log_volume)
        columns = list(map(self.spread, cells.first.T))
        for axis, at in enumerate(self.along):
            size, is_real = cells.size[:, at], cells.continuous[at]
            counts = size + np.inf if is_real else size.clip(max=LONGEST)
            counts, which = np.unique(counts, return_inverse=True)
            self._runs.append(([run(order, count) for count in counts.tolist()], which))
            shape = [order if other == axis else 1 for other in range(len(self.along))]
            offsets = self.of_runs(axis, "positions") * (size - (not is_real))[:, None]
            offsets = offsets if is_real else offsets.round() * cells.strides[at]
            weights = np.log(self.of_runs(axis, "weights"))
            columns[at] = columns[at] + offsets.reshape(-1, *shape)
            self.log_weight = self.log_weight + weights.reshape(-1, *shape)
        self.columns = {axis.name: x for axis, x in zip(cells.axes, cells.placed(columns))}
        for at in np.flatnonzero(cells.strides > 1).tolist():
            self.columns[residue_name(cells.axes[at].name)] = self.spread(cells.residue[:, at])
        self.points = Points({name: Split(x) for name, x in self.columns.items()}, precise=False)

    def of_runs(self, axis: int, part: str) -> np.ndarray:
        """A part of each cell's `Run` along an axis; or of the one that they all share."""
        runs, which = self._runs[axis]
        parts = np.array([getattr(each, part) for each in runs])
        return parts if len(runs) == 1 else parts[which]

    def values(self, node: Expression, precise: bool = False) -> np.ndarray:
        points = Points(self.points.coordinates) if precise else self.points
        return self.full(points.number(self.cells.periods.rewritten(node)))

    def logs(self, node: Expression) -> tuple[np.ndarray, Any]:
        size, sign = self.points.logs(self.cells.periods.rewritten(node))
        return self.full(size), sign

    def is_plain(self, node: Expression) -> bool:
        if node.op == "variable" or self.is_cut(node):
            return True
        is_scaled = node.op == "div" and self.is_cut(node.args[1])
        is_algebraic = node.op in ("add", "mul", "neg") or is_scaled or whole_power(node) > 0
        return is_algebraic and all(map(self.is_plain, node.args))

    def is_cut(self, argument: Expression) -> bool:
        return argument.names.isdisjoint(self._varying)

    def crosses(self, lo: Any, hi: Any) -> Any:
        return (lo <= 0) & (hi >= 0) & (lo < hi)

    def at_pole(self, node: Expression) -> Any:
        own = [at for at, axis in enumerate(self.cells.axes) if node.names == {axis.name}]
        return self.cells.at_pole[:, own].any(axis=1)

    def linear(self, node: Expression) -> Range:
        is_real = self.cells.continuous.any()  # otherwise each corner is a node
        return enclose(node, self._box) if is_real else self.seen(self.values(node))

    @cached_property
    def _box(self) -> dict[str, Range]:
        box = {name: self.seen(column) for name, column in self.columns.items()}
        for axis, lo, hi in zip(self.cells.axes, self.cells.first.T, self.cells.last.T):
            if axis.is_continuous:  # its ends are cuts, and not of the cell
                box[axis.name] = lo + 4 * np.spacing(abs(lo)), hi - 4 * np.spacing(abs(hi))
        return box

    def bounds_of_sum(self, total: Any, parts: list[Any]) -> Range:
        """Several variables cannot afford to resolve each logarithm, so any interpolant must do.

        The margin is wide enough for a kink between two nodes, in any of the parts.
        """
        if len(self.cells.axes) == 1:
            return super().bounds_of_sum(total, parts)
        margin = _KINK * sum(self.roughness(part, 0.0) for part in parts)
        lo, hi = self.bounds(total, np.inf)
        return lo - margin, hi + margin

    def _transformed(self, values: Any, axis: int, count: int | None = None) -> np.ndarray:
        matrices = self.of_runs(axis, "controls")[..., :count]
        return (self.lines(values, axis) @ matrices).transpose(2, 0, 1)


class Nodes:
    """The blocks of some cells, and their nodes on one flat axis."""

    def __init__(self, cells: Cells, order: int | None = None) -> None:
        patterns = cells.extended @ 2 ** np.arange(len(cells.axes))
        groups = [np.flatnonzero(patterns == pattern) for pattern in np.unique(patterns)]
        self.cells = cells
        self.blocks = [Block(cells, rows, order or cells.order) for rows in groups]

    def gather(self, read: Callable[[Block], Any]) -> np.ndarray:
        return np.concatenate([block.full(read(block)).ravel() for block in self.blocks])

    def scatter(self, flat: np.ndarray) -> list[np.ndarray]:
        """For each block, its part of an array whose last axis is that of the nodes."""
        stops = np.cumsum([block.log_weight.size for block in self.blocks])
        parts = np.split(flat, stops[:-1], axis=-1)
        return [part.reshape(*flat.shape[:-1], *b.shape) for part, b in zip(parts, self.blocks)]

    def values(self, node: Expression, precise: bool = False) -> np.ndarray:
        return self.gather(lambda block: block.values(node, precise))

    def logs(self, node: Expression) -> tuple[np.ndarray, np.ndarray]:
        return self.gather(lambda b: b.logs(node)[0]), self.gather(lambda b: b.logs(node)[1])

    @cached_property
    def log_weight(self) -> np.ndarray:
        return self.gather(lambda block: block.log_weight)

    @cached_property
    def coordinates(self) -> np.ndarray:
        """The nodes as plain numbers, a row per variable."""
        return np.array([self.values(Variable(axis.name)) for axis in self.cells.axes])

    def extremes(self, log_masses: Callable[[Block], np.ndarray]) -> np.ndarray:
        """Per cell, the logarithms of its mass if it were all like its highest or lowest node."""
        found = np.empty((2, len(self.cells)))
        for block in self.blocks:
            logs = block.flat(log_masses(block) - block.log_weight) + block.log_volume[:, None]
            found[:, block.rows] = logs.max(axis=1), logs.min(axis=1)
        return found

    def nearest(self, chosen: np.ndarray, domain: Domain) -> tuple[int, str]:
        """Of the chosen nodes, the one nearest to the origin, and its place in words."""
        node = int(np.where(chosen, abs(self.coordinates).sum(axis=0), np.inf).argmin())
        return node, in_words(domain, dict(zip(domain.names, self.coordinates[:, node])))
