"""The dual Newton method."""

from mce.solvers.newton.loop import Iterate, solve

__all__ = ["Iterate", "solve"]
