"""The outcomes of a program, in blocks that each fit a cache or a worker."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from mce.program.arrays import Array, Index, pick
from mce.program.features import Dense, Features

T = TypeVar("T")

# Below 460,000 entries, BLAS does not start threads of its own for a matrix times a vector.
_BLOCK_ENTRIES, _BLOCK_OUTCOMES = 440_000, 1 << 15
_WIDE_BLOCK_ENTRIES = 1 << 22
_THREADED_ENTRIES = 1_000_000  # on fewer, waking a thread takes as long as the pass
_RESULTS_HELD = 8
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# Passes are bound by memory, which a few threads saturate.
_THREADS = min(_CORES or 1, 4)


@dataclass(slots=True)
class Block:
    """Some outcomes, with everything that a pass over them needs.

    Row 0 of `features` is the constant 1. Arrays are (size, batch), and the prior's may have
    length 1 on either axis.
    """

    features: Features
    log_prior: Array
    positions: range | Array  # of these outcomes among all those first compiled
    conditions: Features | None = None  # the indicator of each `given=` event
    offset: Array | None = None  # scores settled by earlier rounds of refinement
    p: Array | None = None
    _prior: Array | None = None

    @property
    def size(self) -> int:
        return self.features.size

    @property
    def prior(self) -> Array:
        if self._prior is None:
            self._prior = np.exp(self.log_prior)
        return self._prior

    @property
    def index(self) -> Index:
        """The positions, in the form that indexes an array fastest."""
        at = self.positions
        return slice(at.start, at.stop, at.step) if isinstance(at, range) else at

    def full(self, values: Array) -> Array:
        """Values that may be shared by all outcomes, with one row for each."""
        return np.broadcast_to(values, (self.size, values.shape[1]))

    def scores(self, theta: Array) -> Array:
        scores = self.features.scores(theta)
        if self.offset is not None:
            scores += self.offset
        return scores

    def with_prior(self, log_prior: Array) -> Block:
        return replace(self, log_prior=log_prior, _prior=None)

    def take(self, outcomes: Index) -> Block:
        at = self.positions
        return Block(
            self.features.take(outcomes),
            self.log_prior if len(self.log_prior) < self.size else self.log_prior[outcomes],
            at[outcomes] if isinstance(outcomes, slice) else _as_array(at)[outcomes],
            None if self.conditions is None else self.conditions.take(outcomes),
            None if self.offset is None else self.offset[outcomes],
            None if self.p is None else self.p[outcomes],
        )

    def densified(self) -> Block:
        """The block with its own copy of the features, centred and with each row contiguous."""
        return replace(self, features=Dense(self.features.columns(slice(None))))

    def split(self, for_gram: bool = True) -> list[Block]:
        """Equal blocks that stay in cache between their scores and their moments.

        A wide Gram matrix needs longer ones.
        """
        entries = _WIDE_BLOCK_ENTRIES if for_gram and self.features.is_wide else _BLOCK_ENTRIES
        longest = max(min(entries // self.features.width, _BLOCK_OUTCOMES), 256 if for_gram else 32)
        count = -(-self.size // longest)
        order = None if for_gram else self.features.quickest_order()
        if count == 1:
            return [self if order is None else self.take(order)]
        step = -(-self.size // (count + count % 2))
        runs = [slice(at, at + step) for at in range(0, self.size, step)]
        return [self.take(run if order is None else order[run]) for run in runs]

    def members(self, members: Index) -> Block:
        """The block for some members of a batch."""
        return Block(
            self.features.members(members),
            pick(self.log_prior, members),
            self.positions,
            None if self.conditions is None else self.conditions.members(members),
            _prior=None if self._prior is None else pick(self._prior, members),
        )


class Outcomes:
    """Blocks in this process. Solvers reach them through `map` and `transform` alone.

    A subclass may keep its blocks elsewhere, so the functions passed are module-level ones, and
    what `map` returns is small. No block is empty.
    """

    in_memory = True
    only: Block | None = None  # the block, if there is just one and it is here

    def __init__(self, blocks: Sequence[Block], for_gram: bool = True) -> None:
        self.blocks, self._for_gram = blocks, for_gram
        if len(blocks) == 1:
            self.only, self.size = blocks[0], blocks[0].features.size
        else:
            self.size = sum([block.size for block in blocks])

    def __len__(self) -> int:
        return len(self.blocks)

    @property
    def exchangeable(self) -> bool:
        """Whether every k-th outcome is a fair sample, which fails in a product's order."""
        return not self.in_memory or self.blocks[0].features.exchangeable

    @property
    def is_wide(self) -> bool:
        """Whether the blocks are long enough for a Gram matrix that BLAS runs in parallel."""
        several = self.in_memory and len(self.blocks) > 1
        return several and self._for_gram and self.blocks[0].features.is_wide

    def map(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """`function(block, *arguments)` for every block, in order."""
        blocks = self.blocks
        if len(blocks) < 2 or not self._is_worth_threads():
            return [function(block, *arguments) for block in blocks]
        results: list[Any] = [None] * len(blocks)
        queue = iter(range(len(blocks)))

        def work() -> None:
            with np.errstate(all="ignore"):
                for index in queue:
                    results[index] = function(blocks[index], *arguments)

        helpers = []
        with suppress(RuntimeError):  # once the main thread has ended, this one works alone
            for _ in range(_THREADS - 1):
                helpers.append(_pool(os.getpid()).submit(work))
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results

    def _is_worth_threads(self) -> bool:
        if _THREADS == 1 or self.is_wide:
            return False
        return self.size * (self.blocks[0].features.width + 3) >= _THREADED_ENTRIES

    def summed(self, function: Callable[..., list[Array]], *arguments: Any) -> list[Array]:
        """The sums over all blocks of the new arrays that `function` returns."""
        few = len(self.blocks) <= _RESULTS_HELD
        if few or not self._for_gram or self.blocks[0].features.rows < 100:
            return added(self.map(function, *arguments))
        # A Gram matrix for each of very many blocks would take more memory than the data.
        sums: list[list[Array]] = []
        for start in range(0, len(self.blocks), _RESULTS_HELD):
            some = Outcomes(self.blocks[start : start + _RESULTS_HELD])
            sums = [added(sums + some.map(function, *arguments))]
        return sums[0]

    def transform(self, function: Callable[..., Block | None], *arguments: Any) -> Outcomes:
        """New outcomes from `function(block, *arguments)`; None drops a block."""
        blocks = [block for block in self.map(function, *arguments) if block is not None]
        return Outcomes(blocks, self._for_gram)

    def without_gram(self) -> Outcomes:
        """The same outcomes in the blocks that suit passes with no Gram matrix."""
        if not self.exchangeable:
            return self
        return Outcomes([part for block in self.blocks for part in block.split(False)], False)

    def transform_and_map(
        self, function: Callable[..., tuple[Block, T]], *arguments: Any
    ) -> tuple[Outcomes, list[T]]:
        """Both in one pass, for a function that returns a new block and a small result."""
        if len(self.blocks) == 1:
            block, result = function(self.blocks[0], *arguments)
            return Outcomes([block]), [result]
        if self._is_in_runs():
            # The new masses go straight into one array, so that the answer needs no second copy.
            function, arguments = _gathering, (function, np.empty((self.size, 1)), *arguments)
        blocks, results = zip(*self.map(function, *arguments))
        return Outcomes(blocks), list(results)

    def _is_in_runs(self) -> bool:
        """Whether the blocks together are the first outcomes compiled."""
        last = self.blocks[-1].positions
        runs = all(type(b.positions) is range for b in self.blocks)
        return runs and last[-1] == self.size - 1

    def merged(self, stride: int = 1) -> Block:
        """Every `stride`-th outcome of each block, as one dense block in this process."""
        columns, log_priors, positions, masses, conditions = zip(*self.map(_thin, stride))
        return Block(
            Dense(np.concatenate(columns, axis=1)),
            np.concatenate(log_priors),
            np.concatenate(positions),
            None if conditions[0] is None else Dense(np.concatenate(conditions, axis=1)),
            p=None if masses[0] is None else np.concatenate(masses),
        )

    def thinned(self, stride: int) -> Outcomes:
        """Every `stride`-th outcome, in this process. Only dense features are copied densely."""
        if not self.in_memory or self.blocks[0].features.is_dense:
            return Outcomes(self.merged(stride).split())
        return Outcomes([block.take(np.arange(0, block.size, stride)) for block in self.blocks])

    def with_masses(self, some: Block, masses: Array) -> Outcomes:
        """The outcomes with other masses on some of them, which `merged` gave."""
        return self.transform(_with_masses, some.positions, masses)

    def masses(self, size: int) -> Array:
        """The blocks' p over all `size` outcomes first compiled, with 0 on those since dropped."""
        first = self.blocks[0].p
        assert first is not None
        if len(first) == size:
            return first
        whole = first.base
        shared = all(block.p is not None and block.p.base is whole for block in self.blocks)
        if whole is not None and shared and len(whole) == size == self.size:
            return whole
        p = np.zeros((size, first.shape[1]))
        for block in self.blocks:
            p[block.index] = block.p
        return p


def added(terms: Sequence[list[Array]]) -> list[Array]:
    """Lists of arrays, added entry by entry into the first."""
    sums, *others = terms
    for other in others:
        for total, term in zip(sums, other):
            total += term
    return sums


def _gathering(
    block: Block, function: Callable[..., tuple[Block, T]], masses: Array, *arguments: Any
) -> tuple[Block, T]:
    block, result = function(block, *arguments)
    if block.p is not None:
        masses[block.index] = block.p
        block.p = masses[block.index]
    return block, result


def _with_masses(block: Block, positions: Array, masses: Array) -> Block:
    assert block.p is not None
    _, here, there = np.intersect1d(block.positions, positions, return_indices=True)
    p = block.p.copy()
    p[here] = masses[there]
    return replace(block, p=p)


def _thin(block: Block, stride: int) -> tuple[Array | None, ...]:
    chosen = slice(0, None, stride)
    return (
        block.features.columns(chosen),
        block.full(block.log_prior)[chosen],
        _as_array(block.positions[chosen]),
        None if block.p is None else block.p[chosen],
        None if block.conditions is None or stride > 1 else block.conditions.columns(chosen),
    )


def _as_array(positions: range | Array) -> Array:
    if isinstance(positions, range):
        return np.arange(positions.start, positions.stop, positions.step)
    return positions


def keep(block: Block, chosen: Array) -> Block | None:
    """The block's outcomes where `chosen` is true, as `Outcomes.transform` expects them."""
    if chosen.all():
        return block
    return block.take(np.flatnonzero(chosen)) if chosen.any() else None


@cache
def _pool(process: int) -> Any:
    """One pool for each process, since threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_THREADS - 1, thread_name_prefix="mce")
