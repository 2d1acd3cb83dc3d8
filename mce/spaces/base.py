"""What product spaces and samples share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.language.evaluation.values import evaluate
from mce.language.expression.nodes import Event
from mce.language.text.resolving import as_event

Params = Mapping[str, Any] | None

_PUBLIC = {"evaluate", "is_continuous", "names", "passes", "shape", "size", "variables", "where"}


def not_in_memory(what: str, remedy: str = "") -> InputError:
    return InputError(
        f"{what} needs all rows in one process, and these stay in their Dask partitions. "
        + (remedy or "Load the data, or a part of it, with .compute().")
    )


class BaseSpace:
    """A set of outcomes with named columns, on which expressions are evaluated."""

    where: Event | None = None
    is_continuous = False
    is_partitioned = False  # whether the outcomes are rows that stay on Dask workers
    size: int
    shape: tuple[int, ...]

    def __dir__(self) -> list[str]:
        """The rest serves the solvers, and is left out of completion."""
        return [name for name in super().__dir__() if name in _PUBLIC or name.startswith("_")]

    def _restrict(self, where: Event | str | None) -> None:
        if where is not None:
            self.where = as_event(where, self.names)

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The variables or columns, in order."""

    @abstractmethod
    def column(self, name: str) -> np.ndarray:
        """Floats that broadcast to `shape`; for a column of labels, codes into `labels(name)`."""

    @abstractmethod
    def labels(self, name: str) -> tuple[Any, ...] | None:
        """The labels of a column, or None if it holds numbers."""

    @abstractmethod
    def matrix(self, keys: Sequence[str]) -> Any:
        """Numeric columns, stacked along a last axis."""

    @abstractmethod
    def levels(self, name: str) -> tuple[tuple[Any, ...], bool]:
        """A column's distinct values, and whether the user declared their order."""

    @abstractmethod
    def codes(self, name: str) -> np.ndarray:
        """Each outcome's position in `levels(name)`, shaped like `column(name)`."""

    @abstractmethod
    def describe(self, flat_index: int) -> str:
        """One outcome in words."""

    def require_in_memory(self, what: str, remedy: str = "") -> None:
        """Refuse something that cannot be done one partition at a time."""
        if self.is_partitioned:
            raise not_in_memory(what, remedy)

    def require_unchanged(self, names: Collection[str], averaged: Collection[str] = ()) -> None:
        """Refuse data in which these columns, about to be read, have been changed in place."""

    def mask(self, params: Params = None) -> np.ndarray | None:
        """Which outcomes `where` keeps, flat in C order; None if there is no `where`."""
        if self.where is None:
            return None
        for name in self.where.parameters.intersection(params or ()):
            if params and np.ndim(params[name]):
                raise InputError(
                    f"where= uses the parameter {name!r}, so it takes one value at a time. "
                    "Solve for each value in turn."
                )
        kept = evaluate(self.where, self, params)
        mask = np.broadcast_to(kept, self.shape).ravel()
        if not mask.any():
            raise self.none_kept()
        return mask

    def none_kept(self) -> InputError:
        return InputError(f"No outcome meets where={str(self.where)!r}. Loosen the condition.")
