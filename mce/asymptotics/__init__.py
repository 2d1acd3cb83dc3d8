"""How an expression behaves far out or near a singular point, read from its tree.

Everything is said of a *path*: the variables as expressions of T, which tends to infinity. An
answer is either shown or None; no values are sampled.
"""

from mce.asymptotics.orders import (
    Order,
    converges,
    divergence_signs,
    leading_order,
    stays_nonpositive,
)
from mce.asymptotics.paths import ACROSS, Path, T, tail, towards

__all__ = [
    "ACROSS",
    "Order",
    "Path",
    "T",
    "converges",
    "divergence_signs",
    "leading_order",
    "stays_nonpositive",
    "tail",
    "towards",
]
