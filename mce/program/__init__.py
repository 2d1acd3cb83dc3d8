"""A problem as arrays: a prior, features, bounds and a direction."""

from mce.program.program import Program

__all__ = ["Program"]
