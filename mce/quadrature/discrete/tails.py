"""Whether a sum diverges, from the leading order of its terms along the ways to infinity."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from operator import is_

import numpy as np

from mce.asymptotics import T, divergence_signs
from mce.language.expression.nodes import Expression
from mce.quadrature.approaches import Approaches, Tube
from mce.quadrature.discrete.periods import Phases
from mce.quadrature.discrete.summation import Tally
from mce.quadrature.domain import Domain
from mce.quadrature.intervals import enclose
from mce.quadrature.preparing import ONE
from mce.quadrature.support import GENERIC, Support

# The relative error of a density's constants, within which an exponent counts as on a threshold.
_EXPONENT_ERROR = 1e-10
# With no more than this share beyond the cells, a sum is only followed along the axes.
_FADED = 1e-13
# A ridge is looked for this far out, where its slope shows but its offset does not.
_FAR = 1e15


def infinite_sums(
    domain: Domain, found: Tally, terms: Sequence[Expression], start: int
) -> dict[int, float]:
    """Of a tally's sums from `start` on, those that are shown to be inf, -inf or, if both, nan."""
    cells, support, phases = found.cells, Support(domain), Phases(domain.integers)
    # The variables that stay behind are held where the first shell with any mass has most.
    best = np.lexsort([-found.top[:, 0], cells.shell, found.sizes[:, 0] == 0])[0]
    cell = cells.take([best])
    base = np.ravel(cell.placed(list((cell.first + cell.continuous * GENERIC * cell.size).T)))
    approaches, last = Approaches(support, terms, base[:, None]), cells.shell == cells.depth
    tubes, frozen = list(approaches.along_axes()), list(map(phases.rewritten, terms[start:]))
    if len(base) > 1 and max(*found.tails[start:], found.unseen[last].sum()) > _FADED:
        tubes += approaches.along_curves()
        tubes += (
            _ridges(support, terms[start], base) if all(map(is_, frozen, terms[start:])) else ()
        )
    shown = [
        divergence_signs(frozen, path, tube.jacobian, _EXPONENT_ERROR)
        for tube in tubes
        for path in phases.along(tube.path)
    ]
    infinite = {}
    for index, signs in enumerate(zip(*shown), start):
        infinity = sum(sign * math.inf for sign in signs if sign)
        # The phases that were left out may have the other sign.
        is_mixed = (np.sign(infinity) * found.sums < found.sizes)[last, index].any()
        if infinity and not phases.are_scanned:
            lo, hi = enclose(terms[index], support.ends)
            is_mixed = not (lo >= 0 or hi <= 0)
        if infinity and (phases.are_all or math.isnan(infinity) or not is_mixed):
            infinite[index] = infinity
    return infinite


def _ridges(support: Support, term: Expression, base: np.ndarray) -> Iterator[Tube]:
    """Rays on which a term is highest, as x**k*exp(-x)/factorial(k) is on x = k.

    Each has an offset that is nothing special, so it stands for a band of its parallels.
    """
    names = support.names
    for one, other in permutations(range(len(base)), 2):
        for way, side in product(support.exits(names[one]), support.exits(names[other])):
            points, slope = np.tile(base[:, None], 65), side
            for width in 20.0 / 32.0 ** np.arange(12):
                slopes = slope * np.exp(np.linspace(-width, width, 65))
                points[one], points[other] = way * _FAR, np.round(slopes * _FAR)
                logs = np.broadcast_to(support.at(points).logs(term)[0], 65)
                slope = float(slopes[np.nan_to_num(logs, nan=-np.inf).argmax()])
            ray = {names[one]: way * T, names[other]: slope * T + GENERIC}
            yield Tube({**dict(zip(names, base.tolist())), **ray}, ONE, False)
