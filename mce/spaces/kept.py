"""The outcomes of a finite space that its `where` keeps, and values on them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mce.language.evaluation.values import evaluate
from mce.language.expression.nodes import Expression
from mce.spaces.measure import FiniteMeasure, WithMemberAxis
from mce.spaces.product import Space
from mce.spaces.sample import Sample


class Kept:
    """The kept outcomes at some parameters, in C order.

    Expressions are evaluated on `scope`. A product space is its own scope, so that its columns
    stay small. A sample's has only the kept rows, since the others may have missing values.
    """

    def __init__(self, space: Space | Sample, params: Any) -> None:
        self.space, self.params = space, params
        self.mask = space.mask(params)
        self.places = None if self.mask is None else np.flatnonzero(self.mask)
        self.size = space.size if self.places is None else len(self.places)
        self.scope = space.kept(params) if isinstance(space, Sample) else space
        self._cut = self.places if self.scope is space else None

    def describe(self, outcome: int) -> str:
        return self.space.describe(outcome if self.places is None else self.places[outcome])

    def values(
        self, expression: Expression, swept: bool = False, evaluator: Callable[..., Any] = evaluate
    ) -> Any:
        """The expression on the scope, before broadcasting; if `swept`, with a member axis."""
        within = None
        if self._cut is not None and self.mask is not None:
            within = self.mask.reshape(self.space.shape + (1,) * swept)
        scope = WithMemberAxis(self.scope) if swept else self.scope
        return evaluator(expression, scope, self.params, within=within)

    def flat(self, values: Any, *tail: int) -> np.ndarray:
        """Values on the scope, as a row per kept outcome and trailing axes of lengths `tail`."""
        shape = self.scope.shape + tail
        if values.shape != shape:
            values = np.broadcast_to(values, shape)
        values = values.reshape(self.scope.size, *tail)
        return values if self._cut is None else values[self._cut]

    def picked(self, values: np.ndarray, *tail: int) -> np.ndarray:
        """The same for values on the whole space."""
        values = values.reshape(self.space.size, *tail)
        return values if self.places is None else values[self.places]

    def spread_out(self, values: np.ndarray, elsewhere: float = 0.0) -> np.ndarray:
        """Values on the kept outcomes, last axis, in the space's shape."""
        if self.places is not None:
            whole = np.full((*values.shape[:-1], self.space.size), elsewhere)
            whole[..., self.places] = values
            values = whole
        return values.reshape(*values.shape[:-1], *self.space.shape)

    def measure(
        self,
        p: np.ndarray,
        total: float | None = None,
        log_p: Callable[[], np.ndarray] | None = None,
    ) -> FiniteMeasure:
        """Masses in the space's shape, after any batch axis, as something to take statistics of.

        It asks `log_p` for their logarithms when tiny masses decide a question.
        """
        logs = log_p and (lambda: self._on_scope(log_p()))
        return FiniteMeasure(self.scope, self._on_scope(p), self.params or {}, total, logs)

    def _on_scope(self, values: np.ndarray) -> np.ndarray:
        return values if self.scope is self.space else values[..., self.places]
