"""Minimum cross-entropy modelling: state what you know, and get a certified distribution."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mce.errors import (
    Error,
    InfeasibleError,
    InputError,
    NotAttainedError,
    NotConvexError,
    SolverError,
    UnboundedError,
)
from mce.language.expression.functions import (
    abs,
    acos,
    acosh,
    apply,
    asin,
    asinh,
    atan,
    atanh,
    beta,
    binomial,
    cos,
    cosh,
    digamma,
    erf,
    erfc,
    exp,
    expm1,
    factorial,
    floor,
    gamma,
    i0,
    i1,
    iv,
    kv,
    lgamma,
    log,
    log1p,
    maximum,
    minimum,
    polygamma,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    zeta,
)
from mce.language.expression.nodes import Parameter
from mce.language.expression.variables import Continuous, Discrete, Integer
from mce.language.statements.constraints import Convex, Ratio
from mce.language.statements.margins import Counts, Marginal
from mce.language.statements.statistics import (
    Corr,
    Cov,
    E,
    Kurt,
    P,
    Quantile,
    Skew,
    Std,
    Total,
    Var,
)
from mce.program.divergences import Power
from mce.spaces import Sample, Space

if TYPE_CHECKING:
    from mce.distances import euclidean_distance, kl_divergence, total_deviation, total_variation
    from mce.files import load
    from mce.problem import Problem
    from mce.results.solution import Solution
    from mce.results.verdict import Verdict
    from mce.sweeps import Sweep

__version__ = "0.2.0"

__all__ = [
    "Continuous", "Convex", "Corr", "Counts", "Cov", "Discrete", "E", "Error", "InfeasibleError",
    "InputError", "Integer", "Kurt", "Marginal", "NotAttainedError", "NotConvexError", "P",
    "Parameter", "Power", "Problem", "Quantile", "Ratio", "Sample", "Skew", "Solution",
    "SolverError", "Space", "Std", "Sweep", "Total", "UnboundedError", "Var", "Verdict", "abs",
    "acos", "acosh", "apply", "asin", "asinh", "atan", "atanh", "beta", "binomial", "cos", "cosh",
    "digamma", "erf", "erfc", "euclidean_distance", "exp", "expm1", "factorial", "floor", "gamma",
    "i0", "i1", "iv", "kl_divergence", "kv", "lgamma", "load", "log", "log1p", "maximum", "minimum",
    "polygamma", "sin", "sinh", "sqrt", "tan", "tanh", "total_deviation", "total_variation", "zeta",
]  # fmt: skip

# The module of each name that is loaded on first use, so that a program imports only what it runs.
_DEFERRED = {
    "Problem": "problem",
    "Solution": "results.solution",
    "Sweep": "sweeps",
    "Verdict": "results.verdict",
    "euclidean_distance": "distances",
    "kl_divergence": "distances",
    "load": "files",
    "total_deviation": "distances",
    "total_variation": "distances",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("mce.plots")
    if name not in _DEFERRED:
        raise AttributeError(f"module 'mce' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"mce.{_DEFERRED[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "plots", "__version__"]
