"""Problems on spaces that cannot be listed: continuous variables, integers and mixed spaces."""

from mce.continuous.claims import measure_claim
from mce.continuous.solution import ContinuousSolution
from mce.continuous.solving import solve, to_cvxpy
from mce.continuous.translation import prior_measure

__all__ = ["ContinuousSolution", "measure_claim", "prior_measure", "solve", "to_cvxpy"]
