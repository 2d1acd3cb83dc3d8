"""Whether an integrand could come back beyond the point at which a Python function underflows."""

from __future__ import annotations

from functools import reduce
from operator import mul

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.algebra import powers_in
from mce.quadrature.mesh.cells import Mesh
from mce.quadrature.mesh.gauss import closed
from mce.quadrature.mesh.nodes import Nodes
from mce.quadrature.mesh.tally import usable
from mce.quadrature.points import Points, Split
from mce.quadrature.preparing import ONE

# A Python function's values below this are about to underflow, and say nothing of what follows.
LOG_UNDERFLOW = -690.0
# A function that is still above this at its last value has ended, and not underflowed.
_LOG_FADED = -400.0
# Distances from the mode grow by this ratio, and the last trend is followed this many steps on.
_RATIO, _STEPS_AHEAD = 1.15, 80
# The logarithm's power of the distance is taken to be this much higher, as the mode is not exact.
_MARGIN = 0.1
_DISTANCES = _RATIO ** np.arange(-250.0, 900.0)


def may_come_back(mesh: Mesh, integrand: Expression) -> bool:
    """Whether the other factors would outgrow a function whose tail went on as it ends.

    That is so for a lognormal's pdf times exp(x). It shows nothing, but forbids an answer.
    """
    found = list(powers_in(integrand, 1.0))
    functions = [base**power for base, power in found if base.op == "apply"]
    if not functions:
        return False
    others = [abs(base) ** power for base, power in found if base.op != "apply"]
    parts = [reduce(mul, part, ONE) for part in (functions, others)]
    nodes, domain = Nodes.of(mesh, closed()), mesh.region.domain
    mode = nodes.coordinates()[0, usable(nodes.logs(parts[0])[0]).argmax()]
    for side in [np.sign(end) for end in domain.ends[0] if abs(end) == np.inf]:
        points = Points({domain.names[0]: Split(mode + side * _DISTANCES)}, precise=False)
        if _is_outgrown(*[points.logs(part)[0] + 0 * _DISTANCES for part in parts]):
            return True
    return False


def _is_outgrown(own: np.ndarray, rest: np.ndarray) -> bool:
    """From the logarithms of the functions, and of the other factors, at the distances."""
    last = np.flatnonzero(own > LOG_UNDERFLOW).max(initial=0)
    if not (2 <= last < len(own) - _STEPS_AHEAD and own[last] < _LOG_FADED):
        return False
    before, step = np.diff(own[last - 2 : last + 1])
    trend = own[last] + step * np.cumsum(
        (step / before * _RATIO**_MARGIN) ** np.arange(1, _STEPS_AHEAD + 1)
    )
    ahead = trend + rest[last + 1 : last + 1 + _STEPS_AHEAD]
    return bool((ahead > np.fmax.reduce((own + rest)[: last + 1])).any())
