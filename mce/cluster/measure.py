"""Statistics of masses on partitions, many of them in one pass."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np

from mce.cluster.compiling import PartitionedGround
from mce.cluster.weighing import Question, Summary, Weigher
from mce.errors import Error, InputError
from mce.language.expression.nodes import Expression
from mce.language.statements.combinations import Statistic
from mce.language.statements.queries import value_of
from mce.language.text.resolving import as_statistic
from mce.language.usage_errors import brief
from mce.program.arrays import Array
from mce.spaces.base import not_in_memory
from mce.spaces.measure import RARE, labelled_value
from mce.spaces.partitioned.reading import changed_data

# The masses are worked out anew in every pass. On the same data, their moments agree so well.
_SAME_MEAN = 1e-8

# The moments that a summary must have, and the sizes of their features.
Certified = tuple[Array, Array]


class Inquiry:
    """The questions put to a solution and its prior, with the answers that passes have brought."""

    def __init__(
        self, ground: PartitionedGround, weigher: Weigher, total: float | None, certified: Certified
    ) -> None:
        self.scope, self._size = ground.scope, ground.size
        self.weigher, self.total, self._certified = weigher, total, certified
        self._summary: Summary | None = None
        # Each answer keeps its question alive, since a key may hold the id of a user's function.
        self._answers: dict[Hashable, tuple[Question, Any]] = {}
        self._waiting: dict[Hashable, Question] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_answers": {}}

    @property
    def summary(self) -> Summary:
        if self._summary is None:
            self._ask({})
        assert self._summary is not None
        return self._summary

    def answer(self, asked: Expression | tuple[str, ...], of_prior: bool) -> Any:
        key = asked if isinstance(asked, tuple) else asked.key, isinstance(asked, tuple), of_prior
        if key not in self._answers:
            if self._waiting is not None:
                self._waiting[key] = asked, of_prior
                width = None if isinstance(asked, tuple) else asked.width
                return np.full(width or (), np.nan)
            self._ask({key: (asked, of_prior)})
        answer = self._answers[key][1]
        if isinstance(answer, Error):
            raise answer
        return np.copy(answer)[()]

    def prepare(self, statistics: Collection[Statistic], of_prior: Iterable[bool]) -> None:
        """Bring all that these statistics need: a pass for means, and one for central moments.

        A rehearsal, in which what is not yet known counts as nan, collects the questions.
        """
        measures = [PartitionedMeasure(self, each) for each in of_prior]
        while True:
            self._waiting = waiting = dict[Hashable, Question]()
            try:
                for measure in measures:
                    for statistic in statistics:
                        with suppress(Error):  # raised again when the value is asked for
                            value_of(statistic, measure, self.weigher.builder.params)
            finally:
                self._waiting = None
            if not waiting:
                return
            self._ask(waiting)

    def _ask(self, questions: Mapping[Hashable, Question]) -> None:
        asked = [each for each, _ in questions.values()]
        tabulated = {name for each in asked if isinstance(each, tuple) for name in each}
        names = {name for each in asked if not isinstance(each, tuple) for name in each.names}
        job = partial(self.weigher.answers, list(questions.values()))
        found = self.scope.parts(self.weigher.builder.names | names, tabulated).reduce(job)
        _require_moments(self._certified, found)
        self._summary, *answers = found
        self._answers.update(zip(questions, zip(questions.values(), answers)))

    def heaviest(self, count: int) -> list[tuple[float, str]]:
        """The largest masses, each with its row in words."""
        self._ask({})  # refuses data that has changed
        parts = self.scope.parts(self.weigher.builder.names)
        found = [row for rows in parts.map(partial(self.weigher.heaviest, count)) for row in rows]
        return sorted(found, key=lambda row: -row[0])[:count]

    def column(self, of_prior: bool, total: float, name: str) -> Any:
        """The masses at a total, as a lazy column that first makes sure of the data."""
        scope, names, check = self.scope, self.weigher.builder.names, None
        rows = self._size if scope.where is None else scope.size
        if scope.table.runner.has_room_for(8 * len(scope.names) * rows):
            require = partial(_require_moments, self._certified)
            check = scope.parts(names).checked(partial(self.weigher.answers, []), require)
        else:  # Dask may hold every partition while it waits for a lazy check
            self._ask({})
        return scope.lazy_column(names, partial(self.weigher.weights, of_prior, total), name, check)


def _require_moments(certified: Certified, found: list[Any] | None) -> None:
    moments, sizes = certified
    if found is None or not (np.abs(found[0].moments - moments) <= _SAME_MEAN * sizes).all():
        raise changed_data("the masses no longer give the means that were certified")


class PartitionedMeasure:
    """A solution or its prior, as something to take statistics of."""

    def __init__(self, inquiry: Inquiry, of_prior: bool) -> None:
        self._inquiry, self._of_prior, self.total = inquiry, of_prior, inquiry.total

    def value(self, statistic: Any) -> Any:
        """A statistic or its text. A table comes by label, as a dict."""
        scope, params = self._inquiry.scope, self._inquiry.weigher.builder.params
        statistic = as_statistic(statistic, scope.names)
        self._inquiry.prepare([statistic], [self._of_prior])
        return labelled_value(statistic, value_of(statistic, self, params), scope)

    def expect(self, expression: Expression, extra: Mapping[str, Any] | None = None) -> Any:
        return self._inquiry.answer(expression, self._of_prior)

    def rescaled_to(self, event: Expression) -> PartitionedMeasure:
        """The measure itself, unless masses too small for floats decide a mean given this event."""
        if np.any(self.expect(event) < RARE) and self._inquiry.summary.has_tiny_masses:
            raise not_in_memory(
                f"A mean given {brief(event)}, whose probability is below {RARE:g},"
            )
        return self

    def table(self, names: tuple[str, ...]) -> np.ndarray:
        return self._inquiry.answer(names, self._of_prior)

    def quantile(self, expression: Expression, level: float) -> NoReturn:
        raise InputError(
            "A Quantile needs the rows in order, and these stay in their Dask partitions. "
            "Evaluate the CDF on a grid instead, as in P(x <= [1, 2, 5])."
        )
