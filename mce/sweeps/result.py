"""The solutions of a sweep, as arrays with a leading axis."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.compiling.naming import component_name
from mce.compiling.operators import Ground
from mce.compiling.pieces import pieces_of
from mce.errors import Error, InputError
from mce.program.arrays import Array
from mce.results.fit import in_statement_order
from mce.results.layout import Displayed, Page, number
from mce.results.solution import Solution
from mce.spaces.measure import TINY_MASS, log_of, read_only
from mce.sweeps.blocks import Outcome, Run

_SHOWN = 5


class Sweep(Displayed):
    """A certified solution for each member. Indexing gives one.

    `status` is "optimal", or says why a member has none; its numbers are then nan, and its error
    is in `errors`. `residual`, `gap` and `agreement` are the members' certificates.
    `has_finite_multipliers` is False for those members, and for any whose statements force zeros.
    """

    def __init__(self, run: Run) -> None:
        self._run, model, count = run, run.model, run.count
        self.space, self.params = model.space, run.params
        self.direction = model.direction.direction
        self._total, self._pieces = model.total, pieces_of(model.statements)
        rows = np.zeros(1 + sum(piece.count for piece in self._pieces))
        self._components = [
            (model.statements[position], index)
            for position, values in in_statement_order(self._pieces, rows)
            for index in range(len(values))
        ]
        self._p = None if self.space.is_continuous else np.empty((count, *self.space.shape))
        self.multipliers = np.empty((count, len(self._components)))
        self.intercept, self.divergence, self.residual, self.gap, self.agreement = np.full(
            (5, count), np.nan
        )
        self.has_finite_multipliers = np.ones(count, bool)
        self.errors: dict[int, Error] = {}
        self._singles: dict[int, Solution] = {}
        self._batches: list[tuple[Array, Any]] = []  # with the positions of their members

    def _record(self, start: int, outcome: Outcome) -> None:
        """Take in the members from `start` on."""
        if outcome.p is not None and len(outcome.p) == len(self) and outcome.p.flags.c_contiguous:
            self._p = outcome.p
        elif outcome.p is not None and self._p is not None:
            self._p[start : start + len(outcome.p)] = outcome.p
        for batch in outcome.batches:
            at = start + batch.positions
            if ordered := in_statement_order(self._pieces, batch.weights.T):
                self.multipliers[at] = np.concatenate([values for _, values in ordered]).T
            self.intercept[at], self.residual[at] = batch.weights[:, 0], batch.residual
            self.divergence[at], self.gap[at] = batch.divergence, batch.gap
            self._batches.append((at, batch))
        for index, single in outcome.singles.items():
            self._record_single(start + index, single)

    def _record_single(self, member: int, single: Any) -> None:
        columns = [self.multipliers, self.intercept, self.divergence, self.residual, self.gap]
        values: list[Any] = [np.nan] * len(columns)
        if isinstance(single, Error):
            self.errors[member] = single
        else:
            self._singles[member], proof = single, single.certificate
            values = [single.multipliers, single.intercept, single.divergence]
            values += [proof.residual, proof.gap]
            self.agreement[member] = np.nan if proof.agreement is None else proof.agreement
        for column, value in zip(columns, values):
            column[member] = value
        self.has_finite_multipliers[member] = getattr(single, "has_finite_multipliers", False)
        if self._p is not None:
            self._p[member] = getattr(single, "p", np.nan)
            if member in self._singles:
                single._p = self._p[member]  # one copy of the masses is enough

    def __getstate__(self) -> dict[str, Any]:
        """A model that holds a lambda is left out, once every solution has been made from it."""
        model = self._run.model
        try:
            pickle.dumps((model.constraints, model.prior if callable(model.prior) else None))
        except (pickle.PicklingError, AttributeError, TypeError):
            singles = {at: self[at] for at in range(len(self)) if at not in self.errors}
            bare = replace(model, constraints=[], statements=[], prior=None)
            state = {"_names": self._names, "_singles": singles, "_batches": []}
            state |= {"_pieces": [], "_components": []}
            return {**vars(self), **state, "_run": replace(self._run, model=bare)}
        return vars(self)

    def __len__(self) -> int:
        return self._run.count

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, member: Any) -> Any:
        """A member's solution; or a list of them, for a slice, a list of positions or a mask."""
        if not isinstance(member, int | np.integer):
            return [self[each] for each in np.arange(len(self))[member].tolist()]
        if not -len(self) <= member < len(self):
            raise IndexError(f"There is no member {member} in a sweep of {len(self)}.")
        member = int(member) % len(self)
        if member in self.errors:
            raise self.errors[member]
        if member in self._singles:
            return self._singles[member]
        at, batch = next((at, batch) for at, batch in self._batches if member in at)
        found = *self._run.member(member), int(np.argmax(at == member))
        if self._p is not None:
            return batch.solution(*found, self.p[member])
        return self._singles.setdefault(member, batch.solution(*found))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.p, dtype=dtype, copy=copy)

    @property
    def p(self) -> Array:
        """The masses, (members, *shape)."""
        if self._p is None:
            raise InputError("A continuous sweep has no masses. Use sweep[i].pdf, or evaluate.")
        return read_only(self._p)

    @cached_property
    def log_p(self) -> Array:
        """The logarithms of the masses: finite also where a mass is too small for a float."""
        logs = log_of(self.p)
        for member in np.flatnonzero(self.p.reshape(len(self), -1).min(axis=1) < TINY_MASS):
            logs[member] = self[member].log_p
        return read_only(logs)

    @cached_property
    def status(self) -> Array:
        status = np.full(len(self), "optimal", dtype="U12")
        for member, error in self.errors.items():
            status[member] = error.status
        return status

    def _each(self, measure: Any) -> Array:
        """A value for each member in turn, with nan for those that have no solution."""
        values = {at: measure(self[at]) for at in range(len(self)) if at not in self.errors}
        blank = np.full(np.shape(next(iter(values.values()), 0.0)), np.nan)
        return np.array([values.get(member, blank) for member in range(len(self))])

    @cached_property
    def entropy(self) -> Array:
        if self._p is None:
            return self._each(lambda solution: solution.entropy)
        p = self._p.reshape(len(self), -1)
        return 0.0 - (p * np.log(np.maximum(p, 5e-324))).sum(axis=1)

    def evaluate(self, statistic: Any) -> Any:
        """The value of a statistic under each member."""
        where = self.space.where
        if self._p is None or (where is not None and where.parameters):
            return self._each(lambda solution: solution.evaluate(statistic))
        measure = Ground(self.space, self.params).measure(self._p, self._total, lambda: self.log_p)
        measure.require_unchanged()
        return measure.value(statistic)

    def plot(self, statistic: Any = None, **options: Any) -> Any:
        """Draw a statistic, or the divergence, over the sweep; see `mce.plots.sweep`."""
        from mce import plots

        return plots.sweep(self, statistic, **options)

    @cached_property
    def _names(self) -> list[str]:
        """The statistic behind each column of the multipliers."""
        scope = self.space
        if self._p is not None and not (scope.where is not None and scope.where.parameters):
            scope = Ground(scope, {}).scope
        return [component_name(statement, index, scope) for statement, index in self._components]

    def to_columns(self) -> dict[str, Array]:
        """A table with a row per member, ready for a data frame."""
        columns = {k: v for k, v in self.params.items() if isinstance(v, np.ndarray)}
        # With no prior on an infinite region, the divergence is only minus the entropy.
        improper = self._p is None and np.array_equal(self.divergence, -self.entropy, True)
        own = ["status", "entropy"] if improper else ["status", "divergence", "entropy"]
        own += ["agreement"] * (not np.isnan(self.agreement).all())
        named = [(name, getattr(self, name)) for name in own]
        if self._boundary_count():
            named.append(("finite multipliers", self.has_finite_multipliers))
        named += [(f"multiplier of {n}", v) for n, v in zip(self._names, self.multipliers.T)]
        for name, values in named:
            while name in columns:
                name += "'"
            columns[name] = values
        return columns

    def _boundary_count(self) -> int:
        return int(np.count_nonzero(~self.has_finite_multipliers)) - len(self.errors)

    def _page(self) -> Page:
        heading = (
            f"{str(self.direction).capitalize()} sweep of {len(self):,} members on {self.space!r}"
        )
        columns = dict(list(self.to_columns().items())[:7])
        members = list(range(min(len(self), 2 * _SHOWN + 1)))
        if len(self) > len(members):
            members = [*range(_SHOWN), -1, *range(len(self) - _SHOWN, len(self))]
        rows: list[Any] = [
            [str(at), *(_cell(values[at]) for values in columns.values())]
            if at >= 0
            else ["..."] + [""] * len(columns)
            for at in members
        ]
        notes = [f"Members with no solution: {len(self.errors):,}; see .errors."] * bool(
            self.errors
        )
        if count := self._boundary_count():
            notes.append(
                f"Members whose statements force zeros: {count:,}. No finite multipliers can do "
                "that, so theirs hold on the outcomes that remain."
            )
        if len(self.errors) < len(self):
            worst = np.nanmax(self.residual), np.nanmax(self.gap)
            notes.append("certified: residual at most {:.1e}, gap at most {:.1e}".format(*worst))
        return Page(heading, header=["member", *columns], rows=rows, notes=notes)


def _cell(value: Any) -> str:
    if isinstance(value, np.bool_):
        return "yes" if value else "no"
    return str(value) if isinstance(value, str) else number(value)
