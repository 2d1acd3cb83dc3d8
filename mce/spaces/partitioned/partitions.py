"""Passes over the partitions of a Dask collection."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mce.errors import Error, InputError, SolverError
from mce.extras import require

dask = require("dask", "dask", "A sample in partitions")
distributed = require("distributed", "dask", "A sample in partitions")
Delayed = require("dask.delayed", "dask", "A sample in partitions").Delayed

Job = Callable[[Any], Any]

_FAN_IN = 8
# The share of memory that kept values may fill. The rest is for reading and for temporaries.
_KEEP_SHARE = 0.25


class Runner:
    """Runs graphs where the collection itself would be computed, and counts the passes."""

    def __init__(self, collection: Any) -> None:
        self.collection, self.passes = collection, 0

    @property
    def _get(self) -> Any:
        return dask.base.get_scheduler(collections=[self.collection])

    @property
    def _client(self) -> Any:
        owner = getattr(self._get, "__self__", None)
        return owner if isinstance(owner, distributed.Client) else None

    def run(self, graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
        self.passes += 1
        try:
            return list(self._get(graph, keys))
        except distributed.KilledWorker as error:
            raise SolverError(
                "Several workers died on the same partition, most likely for want of memory. "
                "Use smaller partitions, or workers with more memory."
            ) from error

    def hold(self, graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
        """The values, or futures of them, which a scheduler rebuilds if their worker dies."""
        client = self._client
        return self.run(graph, keys) if client is None else client.get(graph, keys, sync=False)

    def has_room_for(self, size: int) -> bool:
        """Whether this many bytes may be kept in memory from one pass to the next."""
        client, memory = self._client, distributed.system.MEMORY_LIMIT
        if client is not None:
            # The scheduler describes only some of its workers.
            limits = [w["memory_limit"] for w in client.scheduler_info()["workers"].values()]
            memory = min(limits, default=0) * len(client.nthreads())
        return size <= memory * dask.config.get("mce.keep-share", _KEEP_SHARE)


def added(first: list[Any], second: list[Any]) -> list[Any]:
    """Two lists added entry by entry. An error in place of an entry stays there."""
    return [_first_error(pair) or pair[0] + pair[1] for pair in zip(first, second)]


@dataclass(frozen=True)
class Partitions:
    """One value per partition, as the task that makes it, so that a lost one can be made again.

    A task is a function followed by keys of `graph`, and `jobs` are applied to its value in turn.
    None stands for a partition with no rows, which no job sees.
    """

    graph: dict[Any, Any]
    tasks: list[tuple[Any, ...]]
    runner: Runner
    jobs: tuple[Job, ...] = ()

    def then(self, job: Job) -> Partitions:
        """The values that a job makes of these, in the same tasks. Nothing runs yet."""
        return replace(self, jobs=(*self.jobs, job))

    def map(self, job: Job) -> list[Any]:
        """One pass, which brings back each partition's small result."""
        results = self.runner.run(*self.then(job)._layer())
        if (error := _first_error(results)) is not None:
            raise error
        return [result for result in results if result is not None]

    def reduce(self, job: Job, combine: Callable[[Any, Any], Any] = added) -> Any:
        """One pass, whose results the workers combine, always in the same order."""
        return total(self.then(job)._combined(combine, _FAN_IN).map(_same), combine)

    def checked(self, job: Job, check: Job) -> Any:
        """The same pass as a lazy value, which raises what `check` raises of the sum."""
        graph, [key] = self.then(job)._combined(added, 1)._layer()
        return dask.delayed(partial(_require, check), pure=False)(Delayed(key, graph))

    def kept(self) -> Partitions:
        """The same values, held in memory where they are made."""
        graph, keys = self._layer()
        held = dict(zip(keys, self.runner.hold(graph, keys)))
        return Partitions(held, [(_same, key) for key in keys], self.runner)

    def _layer(self) -> tuple[dict[Any, Any], list[Any]]:
        """The graph with the tasks in it, and their keys."""
        name = f"mce-pass-{uuid.uuid4().hex}"
        tasks = [(partial(_run, first, self.jobs), *keys) for first, *keys in self.tasks]
        layer = {(name, number): task for number, task in enumerate(tasks)}
        return self.graph | layer, list(layer)

    def _combined(self, combine: Callable[[Any, Any], Any], most: int) -> Partitions:
        """At most so many values, each combined from some neighbours by a tree of tasks."""
        if len(self.tasks) <= most:
            return self
        (graph, keys), function = self._layer(), partial(_total, combine)
        tasks = [(function, *keys[at : at + _FAN_IN]) for at in range(0, len(keys), _FAN_IN)]
        return Partitions(graph, tasks, self.runner)._combined(combine, most)


def total(values: Iterable[Any], combine: Callable[[Any, Any], Any] = added) -> Any:
    """The values combined in order, or None if there are none."""
    present = (value for value in values if value is not None)
    return functools.reduce(combine, present, next(present, None))


def _total(combine: Callable[[Any, Any], Any], *values: Any) -> Any:
    return total(values, combine)


def _same(value: Any) -> Any:
    return value


def _first_error(values: Iterable[Any]) -> Error | None:
    return next((value for value in values if isinstance(value, Error)), None)


@np.errstate(all="ignore")
def _run(first: Callable[..., Any], jobs: tuple[Job, ...], *inputs: Any) -> Any:
    """Errors travel as values, so that the one reported is always the first in the data."""
    if (earlier := _first_error(inputs)) is not None:
        return earlier
    try:
        value = first(*inputs)
        for job in jobs:
            value = None if value is None else job(value)
    except Error as error:
        return error.with_traceback(None)
    return value


def _require(check: Job, value: Any) -> None:
    if isinstance(value, Error):
        raise value
    check(value)


def connect(address: str) -> Any:
    """A client of the scheduler at this address, which serves until it is closed."""
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("The scheduler's address is empty. It looks like tcp://HOST:8786.")
    try:
        return distributed.Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
