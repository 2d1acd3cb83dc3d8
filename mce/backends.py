"""Which package solves a model: each offers `solve`, `measure_claim` and `to_cvxpy`."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from mce import finite
from mce.compiling.model import Model


def backend_for(model: Model) -> Any:
    # The quadrature is loaded on first use, which keeps start-up short for finite problems.
    return import_module("mce.continuous") if model.space.is_continuous else finite
