"""Pictures of solutions, problems and sweeps. They need the `plot` extra.

Each function draws on `ax`, or else on a new figure, and returns the axes: one, or an array of
them if the picture has several panels.
"""

from mce.plots.balancing import balance
from mce.plots.envelope import cdf
from mce.plots.solutions import solution
from mce.plots.sweeping import sweep
from mce.plots.triangle import simplex

__all__ = ["balance", "cdf", "simplex", "solution", "sweep"]
