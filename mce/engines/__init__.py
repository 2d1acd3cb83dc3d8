"""From a program to a certified answer: each engine with its fallbacks, and their comparison."""

from mce.engines.answer import Answer, NoSolution
from mce.engines.by_conic import cross_check, solve_conic
from mce.engines.by_newton import is_bulky, solve_batch, solve_newton, solve_on_nodes
from mce.engines.facial_reduction import MAX_HULL_ROWS, least_residual, reduced
from mce.engines.methods import THOROUGH, check_method, solve

__all__ = [
    "MAX_HULL_ROWS",
    "THOROUGH",
    "Answer",
    "NoSolution",
    "check_method",
    "cross_check",
    "is_bulky",
    "least_residual",
    "reduced",
    "solve",
    "solve_batch",
    "solve_conic",
    "solve_newton",
    "solve_on_nodes",
]
