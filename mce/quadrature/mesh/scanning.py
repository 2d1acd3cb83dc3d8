"""Finding the jumps, kinks and spikes of a Python function, which can only be sampled."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import product

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.points import Points, Split

# The spacing of the scan: this share of the distance from the origin, or of the focus over 20.
RESOLUTION = 1e-3
# The scan covers distances between these two.
_NEAREST, _FARTHEST = 1e-4, 1e9
# A fourth difference stands out if it is this many times those a few steps away.
_CONTRAST = 30.0
_MOST_JUMPS = 2000
_SECTIONS = np.linspace(0.0, 1.0, 97)
# The e-folds that a scan of the plane covers, and the spacing of its lines. The bulk, to six
# spreads, is scanned as a line is. So finely, the rest would take eight times as long; and a bell
# of one thousandth still shows from halfway between its lines.
PLANE_REACH = 7.6
_PLANE_SCANS = (2.5, RESOLUTION), (PLANE_REACH, 7.6 * RESOLUTION)
# The lines each way in one tile of the scan, and those that neighbouring tiles share.
_TILE, _OVERLAP = 500, 16
_MOST_SPIKES = 96


def jumps_of(
    functions: Iterable[Expression],
    name: str,
    ends: tuple[float, float],
    focus: tuple[float, float],
) -> list[float]:
    """Where the Python functions of this variable alone are seen not to be smooth."""
    nodes = [node for node in functions if node.names == {name}]
    if not nodes:
        return []
    origin = min(max(0.0, ends[0]), ends[1])
    distances = np.exp(np.arange(np.log(_NEAREST), np.log(_FARTHEST), RESOLUTION))
    grids = [
        origin + distances,
        origin - distances[::-1],
        np.linspace(*focus, int(20 / RESOLUTION)),
    ]
    grids = [grid[(ends[0] < grid) & (grid < ends[1])] for grid in grids]
    found = [_rough_places(partial(_values, node, name), g) for node in nodes for g in grids]
    places = np.unique(np.concatenate(found))
    # The grids overlap, and a kink is found a little differently from each.
    return places[np.diff(places, prepend=-np.inf) > 1e-11 * abs(places)].tolist()


def _values(node: Expression, name: str, positions: np.ndarray) -> np.ndarray:
    values = Points({name: Split(positions)}, precise=False).number(node)
    return np.nan_to_num(values, posinf=1e300, neginf=-1e300)


def _rough_places(function: Callable[[np.ndarray], np.ndarray], grid: np.ndarray) -> np.ndarray:
    if len(grid) < 20:
        return np.empty(0)
    values = function(grid)
    roughness = np.pad(abs(np.diff(values, 4)), 8, mode="reflect")
    middle, size = roughness[8:-8], np.maximum(abs(values[:-4]), abs(values[4:]))
    stands_out = middle > _CONTRAST * np.maximum(roughness[3:-13], roughness[13:-3])
    stands_out &= (middle > roughness[7:-9]) & (middle >= roughness[9:-7])
    first = np.flatnonzero(stands_out & (middle > 1e-10 * size + 1e-290))[:_MOST_JUMPS]
    lo, hi, rows = grid[first], grid[first + 4], np.arange(len(first))
    for _ in range(12 if len(first) else 0):
        positions = lo[:, None] + (hi - lo)[:, None] * _SECTIONS
        values = function(positions)
        first = abs(np.diff(values, 4)).argmax(axis=1)
        lo, hi = positions[rows, first], positions[rows, first + 4]
    return np.where((lo <= 0) & (hi >= 0), 0.0, (lo + hi) / 2)


@lru_cache(maxsize=8)  # the solve and each query scan the same function
def spikes_of(
    function: Expression, axes: tuple[tuple[str, float, float, float, float], ...]
) -> np.ndarray:
    """Points of the plane, as rows, around which a Python function has a peak or a narrow feature.

    Each axis is a name, its ends, and the centre and spread of the mass.
    """
    found = [np.empty((3, 0))]
    for reach, spacing in _PLANE_SCANS:
        for x, y in product(*[_tiles(*axis[1:], reach, spacing) for axis in axes]):
            columns = map(Split, np.broadcast_arrays(x[:, None], y))
            points = Points({axis[0]: column for axis, column in zip(axes, columns)}, precise=False)
            values = points.number(function) + np.zeros((len(x), len(y)))
            values[~(abs(values) < 1e300)] = 0.0
            i, j = np.hstack([_spikes(values), _spikes(values.T)[::-1]])
            masses = abs(values[i, j]) * np.gradient(x)[i] * np.gradient(y)[j]
            found.append(np.array([x[i], y[j], masses]))
    spikes = np.hstack(found)
    return spikes[:2, np.argsort(-spikes[2])[:_MOST_SPIKES]].T


def _tiles(
    lo: float, hi: float, centre: float, spread: float, reach: float, spacing: float
) -> list[np.ndarray]:
    """Runs of positions that are evenly spaced near the centre, and in proportion further out."""
    start, stop = np.arcsinh((np.array([lo, hi]) - centre) / spread).clip(-reach, reach)
    count = max(_TILE, int((stop - start) / spacing))
    positions = centre + spread * np.sinh(np.linspace(start, stop, count + 2)[1:-1])
    return [positions[at : at + _TILE + _OVERLAP] for at in range(0, count - _OVERLAP, _TILE)]


def _spikes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns at which the fourth difference peaks and stands out all round."""
    roughness = abs(np.diff(values, 4))
    inner, along = roughness[5:-5, 5:-5], roughness[5:-5]
    is_peak = (inner > along[:, 4:-6]) & (inner >= along[:, 6:-4])
    is_peak &= inner > 1e-10 * abs(values[5:-5, 7:-7]) + 1e-290
    rows, columns = np.add(np.nonzero(is_peak), 5)
    height = roughness[rows, columns]
    is_peak = (height > roughness[rows - 1, columns]) & (height >= roughness[rows + 1, columns])
    rows, columns, height = rows[is_peak], columns[is_peak], height[is_peak]
    # A jump along a curve stands out only across it, and the mesh finds that by itself.
    is_alone = np.zeros(len(rows), bool)
    for reach in 5, 20, 60:
        ring = np.array([(i, j) for i in (-reach, 0, reach) for j in (-reach, 0, reach) if i or j])
        around = roughness[
            (rows + ring[:, :1]).clip(0, len(roughness) - 1),
            (columns + ring[:, 1:]).clip(0, roughness.shape[1] - 1),
        ]
        is_alone |= height > _CONTRAST * around.max(axis=0)
    return rows[is_alone], columns[is_alone] + 2
