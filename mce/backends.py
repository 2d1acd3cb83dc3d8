"""What the public operations need from each kind of space, and which package supplies it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from mce import finite
from mce.compiling.model import Model, Params
from mce.language.statements.queries import Measure
from mce.results.solution import Solution

if TYPE_CHECKING:
    from mce.free_mean import WithFreeMeans
    from mce.results.verdict import ClaimFacts
    from mce.solvers.conic import Textbook


class Backend(Protocol):
    """A package that solves models on one kind of space."""

    def solve(
        self, model: Model, params: Params, method: str, solver: str, start: Any = None
    ) -> Solution:
        """The certified solution. `start` is a solution of the same model at other parameters."""

    def prior_measure(self, model: Model, params: Params) -> Measure | None:
        """The normalised prior, if it is proper."""


class LocalBackend(Backend, Protocol):
    """A back end whose outcomes or nodes are in this process."""

    def measure_claim(self, model: Model, claim: Any, params: Params, solution: Any) -> ClaimFacts:
        """A claimed distribution's mass, means, objective and distance from the solution."""

    def to_cvxpy(self, model: Model, params: Params) -> Textbook:
        """The program as a textbook writes it."""


class FiniteBackend(Backend, Protocol):
    """A back end whose outcomes can be counted."""

    def bounds(self, model: Model, params: Params, statistic: Any) -> tuple[Any, Any]:
        """A statistic's least and greatest value under the statements."""


B = TypeVar("B", bound=Backend)


def marginal_mean(space: Any, part: Any, feature: Any) -> Any:
    """The mean of a feature under a whole marginal that is stated on the space."""
    from mce.continuous import whole_marginals

    return whole_marginals.marginal_mean(space, part, feature)


def backend_for(model: Model) -> Backend:
    if not model.space.is_partitioned:
        return local_backend_for(model)
    return _for_statements(model, finite_backend_for(model))


def local_backend_for(model: Model) -> LocalBackend:
    if not model.space.is_continuous:
        return _for_statements(model, finite)
    from mce import continuous  # on first use, which keeps start-up short

    return _for_statements(model, continuous)


def _for_statements(model: Model, backend: B) -> B | WithFreeMeans:
    if not model.has_free_mean:
        return backend
    from mce.free_mean import WithFreeMeans

    return WithFreeMeans(backend)


def finite_backend_for(model: Model) -> FiniteBackend:
    if not model.space.is_partitioned:
        return finite
    from mce import cluster  # imports Dask

    return cluster
