"""Statistics of masses on a finite space."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from mce.errors import InputError, SolverError
from mce.language.evaluation.values import evaluate, evaluate_log
from mce.language.expression.nodes import Event, Expression, component
from mce.language.statements.margins import Margin
from mce.language.statements.per_row_arrays import refuse_arrays_of_rows
from mce.language.statements.queries import value_of
from mce.language.statements.tabulated import Tabulated
from mce.language.text.resolving import as_statistic
from mce.language.usage_errors import brief

# A smaller mass may have lost digits to underflow, so its logarithm is kept beside it.
TINY_MASS = 1e-290
# Tiny masses can matter to a mean given an event this rare, or of a feature as large as 1 over it.
RARE = 1e-200
_FAR_TAIL = 1e-5


def read_only(array: np.ndarray) -> np.ndarray:
    """A view through which the array cannot be changed."""
    view = array.view()
    view.setflags(write=False)
    return view


def log_of(masses: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(masses)


def normalised_logs(logs: np.ndarray, axes: tuple[int, ...] | None = None) -> np.ndarray:
    """Log weights as log masses that sum to 1 over some axes; all -inf stays so."""
    peak = logs.max(axis=axes, keepdims=True)
    logs = logs - np.where(peak > -np.inf, peak, 0)
    return logs - np.log(np.maximum(np.exp(logs).sum(axis=axes, keepdims=True), 1))


class WithMemberAxis:
    """A scope whose columns broadcast against parameters that hold a value per member."""

    def __init__(self, scope: Any) -> None:
        self.names, self.labels, self._scope = scope.names, scope.labels, scope
        self.is_grid = getattr(scope, "is_grid", False)

    def column(self, name: str) -> np.ndarray:
        return self._scope.column(name)[..., None]

    def matrix(self, keys: tuple[str, ...]) -> np.ndarray:
        matrix = self._scope.matrix(keys)
        return (matrix.toarray() if hasattr(matrix, "toarray") else matrix)[..., None, :]


def is_swept(expression: Expression, params: Mapping[str, Any]) -> bool:
    """Whether the expression holds a parameter that has a value per member."""
    return any(isinstance(params.get(name), np.ndarray) for name in expression.parameters)


class FiniteMeasure:
    """Masses `p` in the shape of `scope`, after a leading axis if they are a batch.

    `log_p`, if it is set, gives their logarithms, for the questions that tiny masses decide.
    """

    noise = 0.0  # a probability below this is the solver's error

    def __init__(
        self,
        scope: Any,
        p: np.ndarray,
        params: Mapping[str, Any],
        total: float | None = None,
        log_p: Callable[[], np.ndarray] | None = None,
    ) -> None:
        self.scope, self.p, self.params, self.total, self.log_p = scope, p, params, total, log_p
        self._batched = p.ndim > len(scope.shape)
        self._members = p if self._batched else p[None]

    def value(self, statistic: Any) -> Any:
        """A statistic or its text. A sample's table comes by label, as a dict."""
        statistic = as_statistic(statistic, self.scope.names)
        if hasattr(self.scope, "table"):
            refuse_arrays_of_rows(statistic, self.scope.table.row_counts)
            self.require_unchanged(_names_in(statistic))
        value = value_of(statistic, self, self.params)
        return labelled_value(statistic, value, self.scope, self._batched)

    def require_unchanged(self, names: Collection[str] | None = None) -> None:
        """Refuse a sample whose data is no longer what these masses belong to."""
        if hasattr(self.scope, "table"):
            self.scope.table.require_unchanged(names)

    @cached_property
    def _has_tiny_masses(self) -> bool:
        return self.log_p is not None and bool((self.p < TINY_MASS).any())

    def _member_logs(self) -> np.ndarray:
        assert self.log_p is not None
        return self.log_p().reshape(self._members.shape)

    def _on_members(self, evaluator: Any, expression: Expression, params: Any, held: Any) -> Any:
        """A scalar's values on the outcomes that are `held`, after an axis for the members."""
        if not is_swept(expression, params):
            return evaluator(expression, self.scope, params, within=held)[None]
        values = evaluator(expression, WithMemberAxis(self.scope), params, within=held[..., None])
        return np.moveaxis(np.broadcast_to(values, (*self.scope.shape, len(self._members))), -1, 0)

    def require_resolved(self, event: Event) -> None:
        """Refuse to condition on an event whose masses are all noise."""
        mass = self.expect(event) if self.noise else 0.0
        if np.any((mass > 0) & (mass < self.noise)):
            raise SolverError(
                f"{brief(event)} has a probability below {self.noise:g}, which the conic engine "
                "does not resolve, so nothing can be given it. With linear statements in place of "
                'Convex, and method="newton", any event can.'
            )

    def rescaled_to(self, event: Event) -> FiniteMeasure:
        """A measure with the same means given this event, in which the event is not too rare."""
        self.require_resolved(event)
        if not self._has_tiny_masses or event.width or not np.any(self.expect(event) < RARE):
            return self
        logs = self._member_logs()
        inside = self._on_members(evaluate, event, self.params, (logs > -np.inf).any(axis=0))
        logs = normalised_logs(np.where(inside, logs, -np.inf), tuple(range(1, logs.ndim)))
        p = np.exp(logs).reshape(self.p.shape)
        return FiniteMeasure(self.scope, p, self.params, log_p=lambda: logs)

    def _expect_by_logs(self, expression: Expression, params: Mapping[str, Any]) -> np.ndarray:
        """Each member's mean of a scalar that is huge where the masses are tiny."""
        logs = self._member_logs()
        held = (logs > -np.inf).any(axis=0)
        above, below = (
            self._on_members(evaluate_log, each, params, held) for each in (expression, -expression)
        )
        terms = np.where(np.isnan(above), -np.exp(logs + below), np.exp(logs + above))
        return np.where(logs == -np.inf, 0, terms).reshape(len(logs), -1).sum(axis=1)

    def _values(self, expression: Expression, params: Mapping[str, Any]) -> tuple[Any, Any]:
        """The values as (members or 1, cells, components), and each member's mass by cell."""
        swept, axes = is_swept(expression, params), len(self.scope.shape)
        scope = WithMemberAxis(self.scope) if swept else self.scope
        try:
            values = evaluate(expression, scope, params)
        except InputError:  # an event may be undefined where there is no mass
            held = np.asarray(self._members.any(axis=0))
            values = evaluate(expression, scope, params, within=held[..., None] if swept else held)
        if hasattr(values, "toarray"):
            return values, self._members
        values = values if expression.width else values[..., None]
        values = values if swept else values[..., None, :]
        values = values.reshape((1,) * (axes + 2 - values.ndim) + values.shape)
        summed = tuple(axis + 1 for axis in range(axes) if values.shape[axis] == 1)
        masses = self._members.sum(axis=summed) if summed else self._members
        values = values.reshape(-1, *values.shape[-2:]).transpose(1, 0, 2)
        return values, masses.reshape(len(masses), -1)

    def expect(self, expression: Expression, extra: Mapping[str, Any] | None = None) -> Any:
        params = {**self.params, **(extra or {})}
        values, masses = self._values(expression, params)
        with np.errstate(all="ignore"):
            if values.ndim == 2:
                means = masses @ values
            else:
                means = masses @ values[0] if len(values) == 1 else (masses[:, None] @ values)[:, 0]
            if not np.isfinite(means).all():
                if hasattr(self.scope, "check_complete"):
                    self.scope.check_complete(expression.names)
                if values.ndim == 3:
                    weights = masses[:, :, None]
                    means = np.where(weights == 0, 0, weights * values).sum(axis=1)
            if values.ndim == 3 and values.dtype.kind == "f" and self._has_tiny_masses:
                largest = np.maximum(values.max(axis=(0, 1)), -values.min(axis=(0, 1)))
                for index in np.flatnonzero(~(largest < np.float64(1 / RARE))).tolist():
                    means[:, index] = self._expect_by_logs(component(expression, index), params)
        means = means if expression.width else means[:, 0]
        return means if self._batched else means[0]

    def quantile(self, expression: Expression, level: float) -> Any:
        values, masses = self._values(expression, self.params)
        values = np.broadcast_to(values[:, :, 0].astype(float), masses.shape)
        if np.isnan(values[masses > 0]).any():
            raise InputError(f"{brief(expression)} is undefined on some outcomes that have mass.")
        if self._has_tiny_masses and level in (0, 1):  # the ends of the support, however faint
            held = (self._member_logs() > -np.inf).reshape(self.p.shape)
            if held.sum() > np.count_nonzero(self.p):
                return FiniteMeasure(self.scope, held * 1.0, self.params).quantile(
                    expression, level
                )
        order = values.argsort(axis=1)
        masses = np.take_along_axis(masses, order, axis=1)
        cdf = masses.cumsum(axis=1)
        # The masses are accurate to 1e-10, so a step that falls short by less counts as reached.
        reached = (cdf >= level * cdf[:, -1:] * (1 - 1e-10)) & (cdf > 0)
        if level > 1 - _FAR_TAIL:  # there the mass beyond a value has the digits that the CDF lacks
            beyond = masses[:, :0:-1].cumsum(axis=1)[:, ::-1]
            reached[:, :-1] = beyond <= (1 - level) * cdf[:, -1:] * (1 + _FAR_TAIL)
        first = reached.argmax(axis=1)
        members = np.arange(len(masses))
        found = np.where(np.isnan(cdf[:, -1]), np.nan, values[members, order[members, first]])
        return found if self._batched else found[0]

    def table(self, names: tuple[str, ...]) -> np.ndarray:
        if hasattr(self.scope, "axis"):
            axes = [self.scope.axis(name) + 1 for name in names]
            table = np.einsum(self._members, list(range(self._members.ndim)), [0, *axes]).copy()
        else:
            cell, shape = joint_codes(self.scope, names)
            rows = [_cell_sums(cell, masses, math.prod(shape)) for masses in self._members]
            table = np.reshape(rows, (-1, *shape))
        return table if self._batched else table[0]


def _names_in(statistic: Any) -> set[str]:
    if isinstance(statistic, Margin):
        return set(statistic.names)
    return {name for _, term in statistic.terms for part in term.expressions for name in part.names}


def _cell_sums(cell: np.ndarray, masses: np.ndarray, count: int) -> np.ndarray:
    """In short runs, since one running sum of a million equal masses loses five digits."""
    run = max(1024, 16 * count)
    starts = range(0, len(cell), run)
    sums = [np.bincount(cell[at : at + run], masses[at : at + run], count) for at in starts]
    return np.stack(sums, axis=1).sum(axis=1) if sums else np.zeros(count)


def labelled_value(statistic: Any, value: Any, scope: Any, batched: bool = False) -> Any:
    """A table of columns that declare no order as a dict by label, and any other value as it is."""
    if not isinstance(statistic, Margin):
        return value
    levels, ordered = zip(*map(scope.levels, statistic.names))
    if all(ordered):
        statistic.require_declared_order(levels)
        return value
    cells = value.reshape(len(value), -1).T if batched else value.ravel().tolist()
    keys = product(*levels) if len(levels) > 1 else levels[0]
    return Tabulated(statistic.names, zip(keys, cells))


def joint_codes(sample: Any, names: tuple[str, ...]) -> tuple[np.ndarray, list[int]]:
    """Each row's cell in the table of some columns, in C order, and that table's shape."""
    shape = [len(sample.levels(name)[0]) for name in names]
    if len(names) == 1:
        return sample.codes(names[0]), shape
    cell = np.ravel_multi_index([sample.codes(name) for name in names], shape)
    return cell.astype(np.min_scalar_type(-math.prod(shape))), shape
