"""Cutting a sweep into blocks, solving them, and reporting the members that fail."""

from __future__ import annotations

import copy
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params, batch_size, members_of, params_text
from mce.errors import Error, InputError
from mce.program.arrays import Array
from mce.spaces.member_priors import member_priors
from mce.sweeps.blocks import Outcome, Run, solve_run
from mce.sweeps.result import Sweep

_QUIET_SECONDS = 1.0
_NAMED = 10


def sweep(model: Model, params: Params, on_failure: str, cross_check: Any, executor: Any) -> Sweep:
    if on_failure not in ("raise", "mark"):
        raise InputError(f'on_failure is "raise" or "mark", not {on_failure!r}.')
    count, priors = batch_size(params), member_priors(model.space, model.prior, params)
    if priors is not None:
        if count not in (None, len(priors)):
            raise InputError(
                f"There are {len(priors)} priors for {count} values of the parameters."
            )
        model, count = replace(model, prior=priors), len(priors)
    if count is None:
        raise InputError(
            "There is nothing to sweep. Give a parameter several values, as in "
            "sweep({'mu': [2, 3, 4]}), or give the prior a leading axis."
        )
    whole = Run(model, params, count, priors is not None, _checked(cross_check, count))
    merged = whole.merged()
    length = merged.block_length()
    starts = range(0, count, length)
    runs = (merged.part(slice(start, start + length)) for start in starts)
    result = Sweep(whole)
    for start, outcome in zip(starts, _with_progress(_solved(runs, executor), len(starts))):
        result._record(start, outcome)
        if any(isinstance(single, InputError) for single in outcome.singles.values()):
            break
    faults: dict[int, Error]
    faults = {at: error for at, error in result.errors.items() if isinstance(error, InputError)}
    if faults or (result.errors and on_failure == "raise"):
        raise _naming_members(faults or result.errors, params, count)
    return result


def _checked(cross_check: Any, count: int) -> Array:
    checked = np.full(count, cross_check is True)
    if isinstance(cross_check, bool):
        return checked
    try:
        if isinstance(cross_check, int | np.integer):
            cross_check = np.linspace(0, count - 1, min(cross_check, count)).round().astype(int)
        checked[list(cross_check)] = True
    except (TypeError, ValueError, IndexError):
        raise InputError(
            f"cross_check is True, a number of members, or a list of positions below {count}."
        ) from None
    return checked


def _solved(runs: Iterable[Run], executor: Any) -> Iterator[Outcome]:
    if executor is None:
        return map(solve_run, runs)
    # `submit` is what a concurrent.futures executor and a Dask client have in common.
    futures = [executor.submit(solve_run, run) for run in runs]
    return (futures.pop(0).result() for _ in range(len(futures)))


def _with_progress(outcomes: Iterator[Outcome], count: int) -> Iterator[Outcome]:
    """Pass the outcomes on, with a bar on a terminal once the wait is long enough to notice."""
    began = time.monotonic()
    for done, outcome in enumerate(outcomes, 1):
        yield outcome
        if done < count and time.monotonic() - began > _QUIET_SECONDS and sys.stderr.isatty():
            import click

            with click.progressbar(length=count, label="Sweeping", file=sys.stderr) as bar:
                bar.update(done)
                for later in outcomes:
                    bar.update(1)
                    yield later


def _naming_members(errors: dict[int, Error], params: Params, count: int) -> Error:
    """The first error, led by the names of all the members that failed."""
    swept = {name: values for name, values in params.items() if isinstance(values, np.ndarray)}
    names = [
        f"{member} ({params_text(members_of(swept, member))})" if swept else str(member)
        for member in list(errors)[:_NAMED]
    ]
    first = next(iter(errors.values()))
    error = copy.copy(first)
    if isinstance(first, InputError):
        error.args = (f"In member {names[0]}: {first}",)
    else:
        error.args = (
            f"{len(errors):,} of {count:,} members have no solution: {', '.join(names)}"
            f'{", ..." * (len(errors) > _NAMED)}. Pass on_failure="mark" to get the others.\n'
            f"Member {names[0]}: {first}",
        )
    error.members = list(errors)
    return error
