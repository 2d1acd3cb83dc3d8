"""The solution of a problem on a partitioned sample."""

from __future__ import annotations

from typing import Any, NoReturn

from mce.cluster.compiling import PartitionedGround
from mce.cluster.measure import Inquiry, PartitionedMeasure
from mce.compiling.model import Model, Params
from mce.finite.solution import FiniteSolution
from mce.language.statements.constraints import Comparison
from mce.results.fit import Fit
from mce.results.solution import Solution
from mce.spaces.base import not_in_memory


class PartitionedSolution(FiniteSolution):
    """A certified distribution whose masses are computed on the workers whenever they are needed.

    `p`, `prior` and `weights()` are lazy Dask columns, aligned with the data.
    """

    _DERIVED: Any = (*Solution._DERIVED, "_total", "_degrees_of_freedom")

    def __init__(
        self, model: Model, params: Params, fit: Fit, ground: PartitionedGround, inquiry: Inquiry
    ) -> None:
        Solution.__init__(self, model, params, fit)
        self._ground, self._inquiry = ground, inquiry

    @property
    def p(self) -> Any:
        return self._inquiry.column(False, 1.0, "p")

    @property
    def log_p(self) -> NoReturn:
        raise not_in_memory("An array of log masses", "Take the logarithm of the lazy .p.")

    @property
    def prior(self) -> Any:
        return self._inquiry.column(True, 1.0, "prior")

    def weights(self, total: float | None = None) -> Any:
        """The masses as a lazy column, at a total: by default that of the Counts, or else 1."""
        return self._inquiry.column(False, self._total_of_weights(total), "weight")

    def _measure(self) -> Any:
        return PartitionedMeasure(self._inquiry, of_prior=False)

    def _prior_measure(self) -> Any:
        return PartitionedMeasure(self._inquiry, of_prior=True)

    def _lines(self) -> Any:
        stated = [each for each in self._model.constraints if isinstance(each, Comparison)]
        self._inquiry.prepare([each.statistic for each in stated], of_prior=[False, True])
        return super()._lines()

    @property
    def entropy(self) -> float:
        return self._inquiry.summary.entropy

    @property
    def effective_size(self) -> float:
        return 1 / self._inquiry.summary.squares

    def _largest_mass(self) -> float:
        return self._inquiry.summary.largest

    def _ratio_range(self) -> tuple[float, float]:
        return self._inquiry.summary.ratio_range

    def largest_weights(self, count: int = 5, total: float | None = None) -> dict[str, float]:
        scale = self._total_of_weights(total)
        return {row: float(scale * mass) for mass, row in self._inquiry.heaviest(count)}

    def to_dict(self) -> dict[str, Any]:
        """The solution as plain data, without a mass for each row."""
        self.statements  # noqa: B018  (its pass brings the entropy too)
        return Solution.to_dict(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise not_in_memory(
            "An array of the masses", "Use the lazy .p, or gather it with .p.compute()."
        )

    def given(self, evidence: Any) -> NoReturn:
        raise not_in_memory("Conditioning a solution", "Evaluate statistics with given= instead.")

    def sample(self, n: int, rng: Any = None) -> NoReturn:
        raise not_in_memory(
            "Drawing rows", "Gather the masses with .p.compute(), and draw from those."
        )

    def plot(self, *others: Any, **options: Any) -> NoReturn:
        raise not_in_memory("A plot", "Draw its .table() or a .marginal_frame(...) instead.")
