"""Outcomes whose blocks exist only on the workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mce import limits
from mce.cluster.block_builder import Blocks, Step, after
from mce.errors import SolverError
from mce.program.arrays import Array
from mce.program.outcomes import Block, Outcomes
from mce.spaces.partitioned.partitions import Partitions, total
from mce.spaces.partitioned.reading import changed_data

T = TypeVar("T")


class PartitionedOutcomes(Outcomes):
    """The partitions' first blocks, and the steps that have changed them since.

    A pass repeats the steps on each block. So a transform costs no pass of its own, and the
    workers hold no state that could be lost with them.
    """

    in_memory = False

    def __init__(
        self, first: Partitions, rows: int, size: int | None, steps: Sequence[Step] = ()
    ) -> None:
        self._first, self._rows, self._size, self.steps = first, rows, size, steps
        self._derived: dict[Callable[..., Any], PartitionedOutcomes] = {}

    def __len__(self) -> int:
        return len(self._first.tasks)

    @property
    def size(self) -> int:  # type: ignore[override]
        if self._size is None:
            self.summed(_nothing)
        assert self._size is not None
        return self._size

    def _counted(self, size: int) -> None:
        if self._size not in (None, size):
            raise changed_data(f"{self._size:,} rows became {size:,}")
        self._size = size

    def map(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        results = self._first.then(partial(_results, self.steps, function, arguments))
        found = [each for some in results.map(list) for each in some]
        self._counted(sum(size for size, _ in found))
        return [result for _, result in found]

    def summed(self, function: Callable[..., list[Array]], *arguments: Any) -> list[Array]:
        results = self._first.then(partial(_results, self.steps, function, arguments))
        size, *sums = results.reduce(_summed) or [0]
        self._counted(size)
        return sums

    def _after(self, step: Step, size: int | None) -> PartitionedOutcomes:
        # The step runs later, by when the solver may have changed its arrays in place.
        arguments = tuple(a.copy() if isinstance(a, np.ndarray) else a for a in step[1])
        steps = (*self.steps, (step[0], arguments))
        return PartitionedOutcomes(self._first, self._rows, size, steps)

    def transform(self, function: Callable[..., Block | None], *arguments: Any) -> Outcomes:
        if arguments:
            return self._after((function, arguments), None)
        # Asked for again, these are the same outcomes, whose size may be known by now.
        return self._derived.setdefault(function, self._after((function, ()), None))

    def transform_and_map(
        self, function: Callable[..., tuple[Block, T]], *arguments: Any
    ) -> tuple[Outcomes, list[T]]:
        results = self.map(partial(_entry, 1, function), *arguments)
        return self._after((partial(_entry, 0, function), arguments), self._size), results

    def merged(self, stride: int = 1) -> Block:
        least = -(-self.size * self._rows // limits.MAX_GATHERED_ENTRIES)
        if stride == 1 and least > 1:
            raise SolverError(
                f"The answer needs {self.size:,} rows in one process, which is too many to gather "
                "from the workers. Leave rows whose prior is 0 out with where=."
            )
        return super().merged(stride if stride >= least else least | 1)

    def with_masses(self, some: Block, masses: Array) -> Outcomes:
        """Outcomes are recognised by their values, since Dask may regroup the partitions."""
        known, first = np.unique(_fingerprints(some, slice(None)), return_index=True)
        arguments = known, masses[first], float(some.log_prior.max())
        return self._after((_with_masses, arguments), self._size)


def _results(
    steps: Sequence[Step], function: Callable[..., T], arguments: tuple[Any, ...], first: Blocks
) -> Iterator[tuple[int, T]]:
    """Each block's size and result, one at a time, since a result may be a large Gram matrix."""
    return ((block.size, function(block, *arguments)) for block in after(steps, first.blocks))


def _summed(results: Iterator[tuple[int, list[Array]]]) -> list[Any] | None:
    return total([size, *terms] for size, terms in results)


def _nothing(block: Block) -> list[Array]:
    return []


def _entry(index: int, function: Callable[..., Any], block: Block, *arguments: Any) -> Any:
    return function(block, *arguments)[index]


def _fingerprints(block: Block, chosen: Any) -> Array:
    values = np.vstack([block.features.columns(chosen), block.full(block.log_prior)[chosen].T])
    return np.ascontiguousarray(values.T).view(f"V{8 * len(values)}")[:, 0]


def _with_masses(block: Block, known: Array, masses: Array, log_prior: float) -> Block:
    assert block.p is not None
    candidates = np.flatnonzero(block.full(block.log_prior)[:, 0] <= log_prior)
    own = _fingerprints(block, candidates)
    place = np.minimum(known.searchsorted(own), len(known) - 1)
    found, p = known[place] == own, block.p.copy()
    p[candidates[found]] = masses[place[found]]
    return replace(block, p=p)
