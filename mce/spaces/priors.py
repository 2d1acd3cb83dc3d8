"""A prior or a claim, in any of its forms, as one number per outcome.

Results are flat in C order over the outcomes that `where` keeps. With `batch=True` they have a
last axis for the members of a sweep, of length 1 if the members do not differ.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.rounding import grid_errors
from mce.language.evaluation.values import (
    evaluate,
    evaluate_constant,
    evaluate_log,
    evaluate_widely,
)
from mce.language.expression.literals import as_floats, is_labelled
from mce.language.expression.nodes import Expression
from mce.language.statements.tabulated import Tabulated
from mce.language.text.resolving import parse_expression
from mce.spaces.base import Params
from mce.spaces.frames import is_from_frame_library
from mce.spaces.functions import arguments_of, is_distribution, with_params
from mce.spaces.kept import Kept
from mce.spaces.labelled import by_position, reordered
from mce.spaces.measure import FiniteMeasure, normalised_logs
from mce.spaces.product import Space
from mce.spaces.sample import Sample
from mce.spaces.scipy_priors import log_masses

# The digits of a typed grid value, counted from the first of the largest.
_SHORT_DIGITS = 9


def values_on(
    space: Space | Sample, obj: Any, params: Params, what: str, *, batch: bool = False
) -> np.ndarray:
    """The finite values, of either sign, of the prior or claim that messages call `what`."""
    support = _Support(space, params, what, batch)
    if isinstance(obj, str | Expression):
        values = support.evaluate(obj, evaluate_widely)
    elif is_distribution(obj):
        with np.errstate(over="ignore"):
            values = np.exp(support.log_masses(obj))
    else:
        values = support.read(obj)
    support.refuse(np.isnan(values), "is missing or undefined")
    support.refuse(np.isinf(values), "is infinite")
    return values


def excluded_values(space: Space | Sample, claim: Any, params: Params) -> np.ndarray:
    """What a table or an array puts on the outcomes that `where` leaves out; 0 where it is silent.

    A formula is read only on those kept, so it puts nothing there.
    """
    mask = space.mask(params)
    if mask is None or callable(claim) or is_distribution(claim):
        return np.empty(0)
    if isinstance(claim, str | Expression):
        claim = parse_expression(claim, space.names)
        if claim.width is None:
            return np.empty(0)
        claim = evaluate_constant(claim, params)
    values = as_floats(by_position(space, claim, "claim"))
    values = values.ravel()[~mask] if values.ndim else np.empty(0)
    return np.where(np.isnan(values), 0.0, values)


def snapshot(weights: Any) -> Any:
    """A copy of an array or a table, which the caller is then free to change."""
    if weights is None:
        return None
    if isinstance(weights, list):
        return [item if type(item) is float else snapshot(item) for item in weights]
    if isinstance(weights, tuple):
        return tuple(map(snapshot, weights))
    if hasattr(weights, "toarray"):
        return weights.toarray()
    if isinstance(weights, Mapping):
        cells = {label: snapshot(entry) for label, entry in weights.items()}
        return Tabulated(weights.names, cells.items()) if isinstance(weights, Tabulated) else cells
    if isinstance(weights, np.ndarray) or is_labelled(weights):
        return weights.copy()
    is_column = is_from_frame_library(weights) and not hasattr(weights, "columns")
    return np.array(weights) if is_column else weights


def log_weights(
    space: Space | Sample,
    prior: Any,
    params: Params = None,
    *,
    batch: bool = False,
    may_vanish: bool = False,
    what: str = "prior",
) -> np.ndarray | None:
    """The unnormalised log prior, -inf at its zeros; None if there is no prior.

    It `may_vanish` on every outcome if these are only a part of the whole.
    """
    if prior is None:
        return None
    support = _Support(space, params, what, batch)
    if isinstance(prior, str | Expression):
        logs = support.evaluate(prior, evaluate_log)
    elif is_distribution(prior):
        logs = support.log_masses(prior)
    elif hasattr(prior, "log_p"):  # a solution, whose smallest masses may be 0 as floats
        logs = support.listed(reordered(space, prior.space, prior.log_p, what))
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(support.read(prior))
    largest = logs.max(axis=0)
    if not np.isfinite(largest).all():
        support.refuse(
            np.isnan(logs) & ~_missing(support, prior),
            "is negative",
            "Weights must be zero or positive.",
        )
        support.refuse(np.isnan(logs), "is missing or undefined")
        support.refuse(logs == np.inf, "is infinite")
        member = f" in member {largest.argmin()}" if largest.size > 1 else ""
        if not may_vanish:
            raise zero_prior(space, member, what)
    return logs


def weighted(
    space: Space | Sample, weights: Any, params: Params, what: str = "prior"
) -> FiniteMeasure:
    """The distribution in proportion to weights in any form, with their sum as its total."""
    kept, found = Kept(space, params), log_weights(space, weights, params, what=what)
    logs = np.zeros(kept.size) if found is None else found
    masses = np.exp(logs - logs.max())
    with np.errstate(over="ignore"):
        total = float(masses.sum() * np.exp(logs.max()))
    p = kept.spread_out(masses / masses.sum())
    return kept.measure(p, total, lambda: kept.spread_out(normalised_logs(logs), -np.inf))


def zero_prior(space: Space | Sample, member: str = "", what: str = "prior") -> InputError:
    kept = "" if space.where is None else " that where= keeps"
    return InputError(f"The {what} is zero on every outcome{kept}{member}. Give one some weight.")


def _missing(support: _Support, prior: Any) -> np.ndarray:
    if isinstance(prior, str | Expression):
        return np.isnan(support.evaluate(prior, evaluate))
    if hasattr(prior, "log_p"):
        return np.array(True)
    return np.isnan(support.log_masses(prior) if is_distribution(prior) else support.read(prior))


class _Support(Kept):
    """The ways to put a number on each kept outcome."""

    def __init__(self, space: Space | Sample, params: Params, what: str, batch: bool) -> None:
        super().__init__(space, params)
        self.what, self.batch = what, batch

    def refuse(self, faulty: np.ndarray, fault: str, remedy: str = "") -> None:
        """Name the first outcome at which `faulty` holds, if there is one."""
        if not faulty.any():
            return
        position, *member = np.unravel_index(faulty.argmax(), faulty.shape)
        outcome = self.describe(int(position))
        within = f" in member {member[0]}" if member and faulty.shape[1] > 1 else ""
        remedy = remedy or "Give it a finite value there, or leave that outcome out with where=."
        raise InputError(f"The {self.what} {fault} at {outcome}{within}. {remedy}")

    def evaluate(self, obj: str | Expression, evaluator: Callable[..., Any]) -> np.ndarray:
        expression = parse_expression(obj, self.space.names)
        if expression.width is not None and not expression.names:
            listed = self.read(evaluate_constant(expression, self.params))
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.log(listed) if evaluator is evaluate_log else listed
        if expression.width is not None:
            raise InputError(
                f"The {self.what} must be one number per outcome, not a vector. Give an array or "
                "an expression, not a mix of the two."
            )
        self.space.require_unchanged(expression.names)
        values = np.asarray(self.values(expression, self.batch, evaluator), dtype=float)
        return self.flat(values, *(values.shape[-1:] or (1,)) if self.batch else ())

    def _coordinates(self, names: Sequence[str]) -> list[np.ndarray]:
        coordinates = []
        self.space.require_unchanged(names)
        for name in names:
            column, labels = self.scope.column(name), self.scope.labels(name)
            if labels is not None:
                column = np.array(labels, dtype=object)[column]
            elif column.dtype.kind == "f":
                column = column.astype(float, copy=False)
            coordinates.append(self.flat(column))
        return coordinates

    def _one_each(self, values: Any, count: int) -> np.ndarray:
        values = self._numbers(values)
        if values.shape not in ((), (count,)):
            raise InputError(
                f"The {self.what} gave values of shape {values.shape} for {count} outcomes of "
                f"{', '.join(self.space.names)}. It must give one number for each."
            )
        values = np.broadcast_to(values, count)
        return values[:, None] if self.batch else values

    def log_masses(self, distribution: Any) -> np.ndarray:
        """A distribution's log pmf at the outcomes, or else its log density."""
        coordinates = self._coordinates(self.space.names)
        try:
            with np.errstate(all="ignore"):
                logs = log_masses(distribution, coordinates)
                if isinstance(self.space, Space) and (logs == -np.inf).any():
                    # A grid's 0.30000000000000004 would miss an atom or an edge at 0.3.
                    meant = [self.flat(_as_meant(self.space, n)) for n in self.space.names]
                    logs = np.where(logs == -np.inf, log_masses(distribution, meant), logs)
        except (TypeError, ValueError, IndexError, RecursionError) as error:
            raise InputError(
                f"The {self.what} is a distribution that cannot be evaluated at "
                f"{', '.join(self.space.names)}: {error}"
            ) from error
        return self._one_each(np.squeeze(logs), len(coordinates[0]))

    def _call(self, function: Callable[..., Any]) -> np.ndarray:
        coordinates = self._coordinates(arguments_of(function, self.space.names))
        try:
            with np.errstate(all="ignore"):
                try:
                    values = function(*coordinates)
                except (TypeError, ValueError):  # written for one outcome at a time
                    values = [function(*point) for point in zip(*map(_plain, coordinates))]
        except (TypeError, ValueError, LookupError, ArithmeticError) as error:
            raise InputError(
                f"The {self.what} failed as a function of {', '.join(self.space.names)}: {error!r}"
            ) from error
        return self._one_each(values, len(coordinates[0]))

    def _numbers(self, values: Any) -> np.ndarray:
        with suppress(TypeError, ValueError, OverflowError):
            return as_floats(values)
        raise InputError(
            f"The {self.what} must be an array of numbers, a dict of them, an expression or a "
            f"SciPy distribution; this {type(values).__name__} is none of those."
        )

    def read(self, obj: Any) -> np.ndarray:
        """The values of a function, a labelled table or an array."""
        if callable(obj):
            return self._call(with_params(obj, self.params))
        return self.listed(self._numbers(by_position(self.space, obj, self.what)))

    def listed(self, array: np.ndarray) -> np.ndarray:
        """The kept entries of an array with one for each outcome."""
        space = self.space
        if not array.ndim:
            array = np.broadcast_to(array, space.shape)
        shapes = (space.shape, (space.size,))
        if array.shape in shapes:
            return self.picked(array, 1) if self.batch else self.picked(array)
        if self.batch and array.shape[1:] in shapes and len(array):
            return self.picked(array.reshape(len(array), -1).T, len(array))
        members = ", after one axis for the members of the sweep" * self.batch
        raise InputError(
            f"The {self.what} has shape {array.shape}, but it needs one value for each of the "
            f"{space.size:,} outcomes: shape {space.shape}{members}."
        )


def _as_meant(space: Space, name: str) -> np.ndarray:
    """A variable's values, each as the short decimal that it misses only by rounding."""
    values, labels = space.column(name), space.labels(name)
    if labels is not None:
        return np.array(labels, dtype=object)[values]
    if values.dtype.kind != "f" or not np.any(errors := grid_errors(values.astype(float))):
        return values
    short = np.round(values, _SHORT_DIGITS - int(np.log10(np.abs(values).max())))
    return np.where(np.abs(short - values) <= errors, short, values)


def _plain(coordinate: np.ndarray) -> list[Any]:
    """Whole numbers as ints, which math.factorial and list indices insist on."""
    return [int(v) if isinstance(v, float) and v.is_integer() else v for v in coordinate.tolist()]
