"""Finding where a density lies, so that the mesh can be centred and scaled on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.cells import LEVELS, Mesh
from mce.quadrature.mesh.nodes import Nodes
from mce.quadrature.mesh.region import Frame, Region
from mce.quadrature.mesh.scanning import PLANE_REACH, RESOLUTION, spikes_of
from mce.quadrature.quantiles import weighted_quantiles
from mce.quadrature.singularities import coefficients, critical, is_plain, level_form, shifts

FIRST_REACH = LEVELS[1]
# The scales on either side of the centre that a first mesh covers.
_FOCUS = 14.0
# By dimension: the most peaks that get a cut of their own, since in the plane cuts multiply.
_MOST_PEAKS = {1: 64, 2: 4}
# By dimension: the most cells in a scan of a Python function, and the e-folds that it covers.
_MOST_SCANNED, _SCANNED_REACH = {1: 30_000, 2: 4000}, {1: 21.5, 2: PLANE_REACH}
# The widest gap between a cell's nodes is a twelfth of the cell. So a cell of a scan spans this
# share of the spread, or of the distance.
_SCANNED_CELL = 12 * RESOLUTION
# More nodes than this, as a scan has, take too long to sort.
_MOST_SORTED = 20_000


def marked(domain: Domain, expressions: Sequence[Expression]) -> Domain:
    """The domain with a cut through each peak that is written out, so that distances are exact."""
    found = shifts(expression for expression in expressions if not is_plain(expression))
    if not 0 < len(found) <= _MOST_PEAKS[len(domain.names)]:
        return domain
    marks = {mark.key: mark for mark in [*domain.marks, *map(abs, found)]}
    return replace(domain, marks=tuple(marks.values()))


def first_mesh(
    domain: Domain, expressions: Sequence[Expression], frame: Frame, may_turn: bool = True
) -> Mesh:
    """In the plane, the inner variable is the one for which more of the cuts have formulas."""
    if len(domain.names) == 2 and may_turn:
        where = [] if domain.where is None else [domain.where]
        curves = [curve for curve, _ in critical([*expressions, *where]) if len(curve.names) == 2]
        levels = [(level_form(curve) or (curve, curve))[1] for curve in curves]
        outer, inner = (
            sum(len(coefficients(level, name) or ()) in (2, 3) for level in levels)
            for name in domain.names
        )
        if outer > inner:
            domain, frame = transposed(domain), frame.transposed()
    return Mesh.over(Region(domain, expressions), frame, FIRST_REACH)


def transposed(domain: Domain) -> Domain:
    focus = domain.focus and domain.focus[::-1]
    return replace(domain, names=domain.names[::-1], ends=domain.ends[::-1], focus=focus)


def focused(domain: Domain, frame: Frame) -> Domain:
    """The domain with its focus on the frame."""
    focus = []
    for (lo, hi), centre, scale in zip(domain.ends, frame.centre, frame.scale):
        centre = min(max(0.0, lo), hi) if np.isnan(centre) else centre
        reach = np.inf if hi - lo < 4 * _FOCUS * scale else _FOCUS * scale
        focus.append((max(lo, centre - reach), min(hi, centre + reach)))
    return replace(domain, focus=tuple(focus))


def plain_frame(domain: Domain) -> Frame:
    """The frame to use when nothing is known of the density."""
    centres = [0.0 if -lo == hi == np.inf else np.nan for lo, hi in domain.ends]
    scales = [hi - lo if hi - lo < np.inf else 1.0 for lo, hi in domain.ends]
    return Frame(tuple(centres), tuple(scales))


def reframed(nodes: Nodes, mass: np.ndarray, may_grow: bool = False) -> Mesh | None:
    """A mesh centred on these masses, if they lie in a spot or a ridge that the old one misses.

    Unless it `may_grow`, its scale is smaller, so that moves come to an end.
    """
    mesh, (frame, is_missed, extent) = nodes.mesh, frame_of(nodes, mass)
    width, across = frame.scale[0], frame.scale[-1]
    if frame.slope and abs(frame.slope - mesh.frame.slope) * width > 4 * across:
        frame = frame._replace(scale=(min(width, mesh.frame.scale[0]), across))
    elif not is_missed or not (may_grow or np.prod(frame.scale) < 0.5 * np.prod(mesh.frame.scale)):
        return None
    reach = next(level for level in LEVELS[1:] if level >= min(np.log(extent), mesh.limit))
    return Mesh.over(mesh.region, frame, reach)


def frame_of(nodes: Nodes, mass: np.ndarray) -> tuple[Frame, bool, float]:
    """The frame of some masses, whether their mesh misses it, and how many scales they span."""
    mesh, mass = nodes.mesh, mass.ravel()
    held = np.flatnonzero(mass > 1e-16 * mass.max())
    mass, points = mass[held] / mass[held].sum(), nodes.coordinates()[:, held]
    offsets = [abs(np.broadcast_to(part, nodes.shape).ravel()[held]) for part in nodes.offsets]
    places = [_place(row, mass) for row in points]
    slope = 0.0
    if mesh.dimension == 2 and places[0][1] and places[1][1]:
        x, y = points[0] - places[0][0], points[1] - places[1][0]
        weights = mass / (1 + (x / places[0][1]) ** 2 / 9 + (y / places[1][1]) ** 2 / 9) ** 2
        x_apart = x - weights @ x / weights.sum()
        fitted = float(weights @ (x_apart * y) / (weights @ x_apart**2))
        across = _place(points[1] - fitted * x, mass)
        if 0 < across[1] < 0.3 * places[1][1]:
            slope, places[1], points[1] = fitted, across, points[1] - fitted * x
    top = mass.argmax()
    spans = (mesh.hi - mesh.lo)[held[top] // nodes.per_cell]
    centres, scales, missed = [], [], False
    for axis, (centre, spread) in enumerate(places):
        if not spread:  # one node has most of the mass, so the spacing there is all that is known
            spread = offsets[axis][top] * min(spans[axis], 2.0) / 16
        away = _place(offsets[axis], mass)[0]
        if away < 1e-14 * abs(centre) or away < 1e-100:  # it clings to a cut, which suits it
            return mesh.frame, False, 1.0
        lo, hi = mesh.region.domain.ends[axis]
        singular = any(patch[axis].singular for patch in mesh.patches)
        narrow = spread < 0.1 * away
        missed |= narrow or (spread < mesh.frame.scale[axis] / 50 and not singular)
        needed = slope or narrow or min(centre - lo, hi - centre) > 4 * spread
        centres.append(centre if needed else np.nan)
        scales.append(max(spread if needed else spread + away, 1e-14 * abs(centre), 1e-100))
    extent = max(abs(row - c).max() / s for row, (c, _), s in zip(points, places, scales))
    return Frame(tuple(centres), tuple(scales), slope), missed, extent


def _place(values: np.ndarray, mass: np.ndarray) -> tuple[float, float]:
    """The median, and a spread that is the standard deviation for a normal."""
    if len(mass) > _MOST_SORTED:  # an even sample of the mass will do
        shares = (np.arange(_MOST_SORTED) + 0.5) / _MOST_SORTED
        values = values[np.searchsorted(mass.cumsum()[:-1], shares)]
        mass = np.full(_MOST_SORTED, 1 / _MOST_SORTED)
    low, median, high = weighted_quantiles(values, mass, [0.16, 0.5, 0.84])
    return median, (high - low) / 2


def scanning_mesh(mesh: Mesh, nodes: Nodes | None = None, mass: np.ndarray | None = None) -> Mesh:
    """The mesh halved until its nodes would see a narrow feature of a Python function.

    Narrow is measured against the spread of these masses, or else against the mesh's frame; and
    further out against the distance. In the plane the budget of cells sets the limit.
    """
    centre, spread = _scanned_place(mesh, nodes, mass)
    for share in _SCANNED_CELL * 2.0 ** np.arange(8 * (mesh.dimension - 1), -1, -1):
        finer = mesh
        while len(finer) < _MOST_SCANNED[mesh.dimension]:
            away = np.arcsinh((_outline(finer, 2) - centre) / spread)
            within = (abs(away).min(axis=0) < _SCANNED_REACH[mesh.dimension]).all(axis=1)
            flags = (np.ptp(away, axis=0) > share) & within[:, None] & finer.splittable
            if not flags.any():
                mesh = finer
                break
            finer = finer.refined(flags)
        else:
            return mesh if mesh.dimension == 2 else finer
    return mesh


def seeing_spikes(
    mesh: Mesh, nodes: Nodes | None, mass: np.ndarray | None
) -> tuple[np.ndarray, Mesh]:
    """Which cells of the plane hold no spike of a finer scan, and small parts of the others."""
    domain, (centre, spread) = mesh.region.domain, _scanned_place(mesh, nodes, mass)
    spread = 2 ** np.floor(np.log2(spread) + 0.25)  # rounded, so that a scan serves again
    centre = np.clip(spread * np.round(centre / spread), *np.transpose(domain.ends))
    axes = tuple(zip(domain.names, *zip(*domain.ends), centre.tolist(), spread.tolist()))
    found = [spikes_of(node, axes) for node in mesh.region.sampled if len(node.names) == 2]
    spikes = np.concatenate([np.empty((0, 2)), *found])[:, None]
    distances = abs((spikes - centre) / spread).max(axis=2, keepdims=True, initial=1.0)
    margins = _SCANNED_CELL * distances * spread

    def coarse(cells: Mesh) -> np.ndarray:
        outline = _outline(cells, 3)
        gaps = np.maximum(outline.min(axis=0) - spikes, spikes - outline.max(axis=0))
        is_wide = np.ptp(np.arcsinh((outline - centre) / spread), axis=0) > _SCANNED_CELL
        flags = (gaps <= 0).all(axis=2).any(axis=0)[:, None] & is_wide
        # A spike spills into the next cells, whose nodes must see it too.
        is_near = (gaps < 2 * margins).all(axis=2, keepdims=True)
        flags |= (is_near & (np.ptp(outline, axis=0) > margins)).any(axis=0)
        return flags & cells.splittable

    parts = mesh.halves(first := coarse(mesh))
    while 0 < len(parts) < _MOST_SCANNED[2] and (flags := coarse(parts)).any():
        parts = parts.refined(flags)
    return np.flatnonzero(~first.any(axis=1)), parts


def _scanned_place(
    mesh: Mesh, nodes: Nodes | None, mass: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the spread of these masses, or else of the mesh's frame."""
    ends = np.array(mesh.region.domain.ends)
    centre = np.where(np.isnan(mesh.frame.centre), np.clip(0.0, *ends.T), mesh.frame.centre)
    spread = np.array(mesh.frame.scale)
    if nodes is not None and mass is not None:
        places = [_place(row, mass.ravel() / mass.sum()) for row in nodes.coordinates()]
        centre, found = np.array(places).T
        spread = np.where(found > 0, found, spread)
    return centre, spread


def _outline(mesh: Mesh, count: int) -> np.ndarray:
    """A few points that span each cell, shaped (points, cells, variables)."""
    positions = np.tile(np.linspace(0.0, 1.0, count), (len(mesh), 1))
    points = Nodes(mesh, [positions] * mesh.dimension).coordinates()
    return points.reshape(mesh.dimension, len(mesh), -1).T
