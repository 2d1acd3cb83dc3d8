"""Nodes and weights that turn a space which cannot be listed into a finite program."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from mce.language.expression.nodes import Expression
from mce.program.features import Dense
from mce.proof.pass_rule import STRICT, Limit
from mce.quadrature.density import Density
from mce.quadrature.domain import Domain


class Estimate(Protocol):
    """How well a rule integrates some features under some masses. Figures are relative."""

    @property
    def error(self) -> float:
        """The error on the part of the space that the rule covers."""

    @property
    def beyond(self) -> float:
        """The share that lies past the rule, if the tails go on as they end."""


class Rule(ABC):
    """Immutable nodes and weights for a domain. Arrays have one flat axis of nodes, the last."""

    if TYPE_CHECKING:  # a subclass may hold these as fields

        @property
        def domain(self) -> Domain: ...

        @property
        def log_weights(self) -> np.ndarray:
            """The logarithm of each node's weight; -inf for a node that is to be left out."""

        @property
        def tolerance(self) -> float:
            """The relative error that a final rule of this kind should aim for."""

    @property
    def limit(self) -> Limit:
        """The limit of the pass rule that such a rule can meet."""
        return STRICT

    @property
    def margins(self) -> Sequence[tuple[np.ndarray, np.ndarray]]:
        """If sets of nodes must carry given masses: each node's cell, and each cell's log mass."""
        return ()

    @property
    def is_bounded(self) -> bool:
        """Whether the domain has no way out to infinity."""
        return all(hi - lo < np.inf for lo, hi in self.domain.ends)

    @abstractmethod
    def points(self) -> np.ndarray:
        """The nodes as plain numbers, a row per variable."""

    @abstractmethod
    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        """A row of values per expression. If `precise`, sums keep their digits as they cancel."""

    def operator(self, expressions: Sequence[Expression]) -> Dense | None:
        """Their table as Newton's method takes it, if the rule has a quick way to that."""
        return None

    @abstractmethod
    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of the absolute value, which never underflows, and the sign."""

    def example(self, faulty: np.ndarray) -> str | None:
        """A node of the mask in words, if the mask covers more than rounding could explain."""
        if not len(nodes := np.flatnonzero(faulty & (self.log_weights > -np.inf))):
            return None
        point = self.points()[:, nodes[len(nodes) // 2]]
        return ", ".join(f"{name} = {at:.6g}" for name, at in zip(self.domain.names, point))

    @abstractmethod
    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> Estimate:
        """Judge the sums of the masses, and of each row of the table under them.

        The masses include the weights, and are -inf at nodes that were left out.
        """

    @abstractmethod
    def refine(self, estimate: Any, tolerance: float) -> Rule | None:
        """A rule that is better placed, finer or wider, whichever the estimate calls for.

        None if the estimate meets the tolerance, or if this kind of rule can do no better.
        """

    def widened(self) -> Rule | None:
        """The rule carried further towards infinity, or None if it cannot be."""
        return None

    def adapted_to(self, density: Any) -> Rule | None:
        """A rule that sees what a density from `independent` saw; None if this one does."""
        return None

    def cut(self, expressions: Sequence[Expression]) -> Rule:
        """A rule in the same place, with the cuts of these expressions if it has a use for them."""
        return self

    def coarsened(self, share: float) -> Rule | None:
        """A rule of lower order with about this share of the nodes; None if there is none."""
        return None

    @abstractmethod
    def independent(self, expression: Expression, tolerance: float | None = None) -> Density:
        """The density proportional to the expression. It takes only the domain from this rule."""
