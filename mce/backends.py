"""Which package solves a model: each offers `solve`, `measure_claim` and `to_cvxpy`."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from mce import finite
from mce.compiling.model import Model


def backend_for(model: Model) -> Any:
    # Dask and the quadrature are loaded on first use, which keeps start-up short.
    if model.space.is_partitioned:
        return import_module("mce.cluster")
    return import_module("mce.continuous") if model.space.is_continuous else finite
