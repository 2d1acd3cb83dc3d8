"""Priors and claims that are Python functions or SciPy distributions: what they take."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mce.errors import InputError
from mce.spaces.base import Params


def is_distribution(obj: object) -> bool:
    """Whether this behaves like a SciPy distribution, frozen or of the newer classes."""
    return hasattr(obj, "logpmf") or hasattr(obj, "logpdf")


def arguments_of(function: Callable[..., Any], names: Sequence[str]) -> Sequence[str]:
    """The variables that a function takes: those it names, or else all of them in order."""
    wanted = required_arguments(function)
    return wanted if wanted and set(wanted) <= set(names) else names


def required_arguments(function: Any) -> list[str]:
    """The names of the arguments that have no default, if it is a function that tells."""
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        return [p.name for p in parameters if p.default is p.empty]
    return []


def with_params(function: Any, params: Params) -> Any:
    """A function with the parameters that it names after its coordinates filled in."""
    named = [name for name in required_arguments(function)[1:] if name in (params or ())]
    if not (params and named):
        return function
    if any(np.ndim(params[name]) for name in named):
        raise InputError("A function takes one value of each parameter at a time.")
    return partial(function, **{name: params[name] for name in named})
