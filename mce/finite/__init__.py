"""Problems on product spaces and samples."""

from mce.finite.bounds import bounds
from mce.finite.claims import measure_claim
from mce.finite.distribution import prior_measure
from mce.finite.solution import FiniteSolution
from mce.finite.solving import solve, to_cvxpy

__all__ = ["FiniteSolution", "bounds", "measure_claim", "prior_measure", "solve", "to_cvxpy"]
