"""The dual Newton method."""

from mce.solvers.newton.loop import Iterate, piloted, solve

__all__ = ["Iterate", "piloted", "solve"]
