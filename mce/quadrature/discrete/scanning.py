"""Fine cells for a Python function, which can only be sampled."""

from __future__ import annotations

import math

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.discrete.cells import Cells
from mce.quadrature.preparing import is_sampled
from mce.quadrature.singularities import nodes_of

# A Python function is scanned at steps of about this share of their distance, out to this far.
_SCANNED_SHARE, _SCANNED_REACH = 6e-4, 1e9
# The bulk of a density, in spreads from its median.
_BULK = 6.0


def has_function(expressions: list[Expression]) -> bool:
    return any(map(is_sampled, nodes_of(expressions)))


def scanning(cells: Cells, centre: float = math.nan, spread: float = 0.0) -> Cells:
    """Cells whose nodes see a thousandth of their distance, and in the bulk one of the spread."""
    share = _SCANNED_SHARE * cells.order if len(cells.axes) == 1 else 1.0
    while True:
        distance = np.maximum(np.minimum(abs(cells.first), abs(cells.last)), 1.0)
        scale = np.where((distance < _SCANNED_REACH).all(axis=1, keepdims=True), distance, np.inf)
        in_bulk = (cells.last > centre - _BULK * spread) & (cells.first < centre + _BULK * spread)
        scale = np.where(in_bulk, np.minimum(scale, spread), scale)
        if not (flags := cells.splittable & (cells.last - cells.first > share * scale)).any():
            return cells
        cells = cells.refined(flags)
