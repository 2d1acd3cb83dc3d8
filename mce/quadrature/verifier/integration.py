"""Adaptive integration: halve the cells whose nodes fall short, or could be missing something."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.algebra import powers_in
from mce.quadrature.mesh.cells import Mesh
from mce.quadrature.mesh.gauss import closed
from mce.quadrature.mesh.nodes import Nodes
from mce.quadrature.mesh.placement import FIRST_REACH, reframed, scanning_mesh, seeing_spikes
from mce.quadrature.mesh.region import Region
from mce.quadrature.mesh.tally import Tally, usable
from mce.quadrature.singularities import is_plain
from mce.quadrature.verifier.enclosure import Enclosure, hidden_mass
from mce.quadrature.verifier.interpolants import MeshInterpolants
from mce.quadrature.verifier.underflow import LOG_UNDERFLOW

# By dimension: about a million nodes, or four million.
MOST_CELLS = {1: 60_000, 2: 10_000}
# The most doubtful cells are halved first, this many at a time: a peak once found clears the rest.
_SEARCHED = {1: 4096, 2: 128}
# A small bump on a smooth background spoils only the highest coefficients, so they always count.
_LEAST_DECAY = 1e-3
# A cell that had to be halved to this many e-folds from a cut lies beside a strong pole.
_DEEP = 100.0
# With this share in cells that are as thin as floats allow, no refinement will help.
_AT_POLE = 1e-3
# Until the mass has been found, cells are refined only this far.
_ROUGH = 1e-4
# The errors of all cells together may be this many times the tolerance for one.
_MANY = 10.0
_MOST_ROUNDS, _MOST_MOVES, _MOST_RECUTS, _MOST_HINTS = 300, 24, 4, 2000
# A factor with a logarithm this large has been rounded by a millionth, and so has the product.
_LOG_SWAMPING = 1e10


class Integrand(NamedTuple):
    """A density, and features to integrate against it. See `Points` for `precise`."""

    density: Expression
    features: Sequence[Expression] = ()
    precise: bool = False


def tally(mesh: Mesh, integrand: Integrand) -> Tally:
    nodes, density = Nodes.of(mesh, closed(), integrand.precise), integrand.density
    size, sign = nodes.logs(density)
    values = [nodes.values(feature) for feature in integrand.features]
    terms = values if np.ndim(sign) == 0 and sign == 1 else [sign * value for value in values]
    log_mass = size + nodes.log_weight
    result = Tally.of(mesh, closed(), log_mass, [sign, *terms], _LEAST_DECAY)
    # Nodes beside a pole span a few e-folds, and it may take as many again as lie behind to fade.
    depths = np.where((mesh.lo == -np.inf) & (mesh.hi < -_DEEP), -mesh.hi, 1.0)
    result.errors *= depths[:, None]
    if (unsure := _unsure(nodes, density)).any():
        masses = np.exp(usable(log_mass).reshape(len(mesh), -1) - result.top[:, None])
        result.lost += (masses * unsure.reshape(masses.shape)).sum(axis=1)
    _bound_hidden(result, nodes, integrand, values)
    result.uncut |= nodes.has_lost_curve
    result.lost += nodes.has_lost_curve * result.sizes[:, 0]
    return result


def _unsure(nodes: Nodes, density: Expression) -> Any:
    """Nodes at which a function is about to underflow, or a factor's rounding swamps the rest."""
    unsure: Any = np.False_
    for base, _ in powers_in(density, 1.0):
        if base.op == "apply":
            unsure = unsure | (nodes.logs(base)[0] < LOG_UNDERFLOW)
        elif base.op == "exp" and base.names and base is not density:
            unsure = unsure | (nodes.values(base.args[0]) > _LOG_SWAMPING)
    return unsure


def _bound_hidden(
    result: Tally, nodes: Nodes, integrand: Integrand, values: Sequence[np.ndarray]
) -> None:
    where, cells = nodes.mesh.region.domain.where, len(nodes.mesh)
    density = integrand.density if where is None or is_plain(where) else where * integrand.density
    if all(map(is_plain, [density, *integrand.features])):
        return
    enclosure = Enclosure(MeshInterpolants(nodes))
    bounds = enclosure.logs(density)
    doubts = [enclosure.doubt(feature) for feature in integrand.features]
    if not enclosure.axes.any():
        return
    log_volume = nodes.log_volume.reshape(cells, -1).max(axis=1) + np.log(nodes.per_cell)
    hidden = hidden_mass(bounds) + log_volume
    result.hidden[:, 0] = hidden
    for index, (value, doubt) in enumerate(zip(values, doubts), 1):
        largest = np.log(np.fmax.reduce(abs(value).reshape(cells, -1), axis=1).clip(max=1e300))
        own = np.log(np.minimum(doubt, 1e300)) + bounds.hi + log_volume
        result.hidden[:, index] = np.fmax(hidden + largest, own)
    result.hidden[np.isnan(result.hidden) | nodes.is_continued[:, None]] = -np.inf
    result.axes, result.uncut = enclosure.axes, enclosure.uncut


def integrate(mesh: Mesh, integrand: Integrand, tolerance: float, may_move: bool = True) -> Tally:
    """Integrate over the whole region. The result's `error` says how well that went."""
    result = _start(mesh, integrand)
    moves, recuts, errors = 0, 0, list[tuple[float, int]]()
    for _ in range(_MOST_ROUNDS):
        mesh = result.mesh
        if result.beyond > tolerance and mesh.reach < mesh.limit:
            shell = mesh.shell(mesh.levels_to(8 * mesh.reach))
            result = result.joined(np.arange(len(mesh)), tally(shell, integrand))
            continue
        is_found = result.log_doubts.max() < -np.log(_ROUGH)
        flags = _flags(result, tolerance if is_found else _ROUGH)
        errors.append((result.error, int(flags.sum())))
        if _is_rounding(errors):  # such errors are independent, and add up as their squares do
            share = np.linalg.norm(result.shares) / result.shares.sum()
            return replace(result, errors=share * result.errors)
        if len(mesh) > MOST_CELLS[mesh.dimension]:
            break
        if result.beyond > _ROUGH or result.log_unit > _LOG_SWAMPING:  # it has left the floats
            break
        if mesh.dimension == 2 and result.portions[mesh.at_limit.any(axis=1)].sum() > _AT_POLE:
            break
        fresh = None
        if may_move and moves < _MOST_MOVES and result.shares.max() > _ROUGH:
            fresh = _moved(result, integrand, may_grow=not moves)
            moves += fresh is not None
        if fresh is None and is_found and recuts < _MOST_RECUTS:
            fresh = _recut(result, flags, tolerance)
            recuts += fresh is not None
        if fresh is not None:
            result, errors = _start(fresh, integrand), []
        elif flags.any():
            result = result.joined(~flags.any(axis=1), tally(mesh.halves(flags), integrand))
        elif mesh.region.is_sampled and (finer := _rescanned(result, integrand)) is not None:
            result = finer
        else:
            break
    return result


def _start(mesh: Mesh, integrand: Integrand) -> Tally:
    mesh = mesh.whole()
    return tally(scanning_mesh(mesh) if mesh.region.is_sampled else mesh, integrand)


def _flags(result: Tally, tolerance: float) -> np.ndarray:
    """Per cell and variable, whether it should be halved."""
    flags, doubts = result.shares > tolerance, result.log_doubts
    if not flags.any() and result.shares.sum() > _MANY * tolerance:
        flags = result.shares > result.shares.max() / _MANY
    cells = np.flatnonzero(doubts > np.log(tolerance / 10))
    cells = cells[np.lexsort((-result.top[cells], -doubts[cells]))]
    cells = cells[: _SEARCHED[result.mesh.dimension]]
    flags[cells] |= result.axes[cells]
    # Halving a cell that has lost a curve would only hide the loss.
    return flags & result.mesh.splittable & ~(result.uncut & (result.lost > 0))[:, None]


def _is_rounding(errors: list[tuple[float, int]]) -> bool:
    """Whether ever more cells are being halved, round after round, for a small error that stays."""
    if len(errors) < 4:
        return False
    (before, few), (now, many) = errors[-4], errors[-1]
    return before / 3 < now < _ROUGH and many > max(3 * few, 30)


def masses_of(result: Tally, integrand: Integrand) -> tuple[Nodes, np.ndarray]:
    """The nodes of the cells that hold the mass, and the relative mass of each."""
    nodes = Nodes.of(result.mesh.take(result.weights > 1e-16), closed(), integrand.precise)
    return nodes, np.exp(
        usable(nodes.logs(integrand.density)[0] + nodes.log_weight) - result.log_unit
    )


def _moved(result: Tally, integrand: Integrand, may_grow: bool) -> Mesh | None:
    return reframed(*masses_of(result, integrand), may_grow)


def _rescanned(result: Tally, integrand: Integrand) -> Tally | None:
    """The scan of a Python function, if the density's own scale calls for a finer one."""
    masses = masses_of(result, integrand) if result.size[0] > 1e-300 else (None, None)
    mesh = scanning_mesh(result.mesh, *masses)
    if len(mesh) > 1.02 * len(result.mesh):
        return tally(mesh, integrand)
    if mesh.dimension == 1:
        return None
    kept, parts = seeing_spikes(result.mesh, *masses)
    return result.joined(kept, tally(parts, integrand)) if len(parts) else None


def _recut(result: Tally, flags: np.ndarray, tolerance: float) -> Mesh | None:
    """A mesh with the cuts that show in cells with mass, if another search could find them."""
    mesh, region = result.mesh, result.mesh.region
    uncut = result.uncut & (flags.any(axis=1) | (result.lost > 0)) & (result.portions > tolerance)
    if not uncut.any() or not (region.is_endless or mesh.dimension == 2):
        return None
    points = Nodes.of(mesh.take(result.portions > tolerance / 1e3), closed()).coordinates()
    focus = tuple(
        (max(lo, row.min() - np.ptp(row) / 8), min(hi, row.max() + np.ptp(row) / 8))
        for row, (lo, hi) in zip(points[:, np.isfinite(points).all(axis=0)], region.domain.ends)
    )
    near = np.unique(Nodes.of(mesh.take(uncut), closed()).coordinates()[0])
    hints = [*region.hints, *near[:: 1 + len(near) // _MOST_HINTS]]
    region = Region(replace(region.domain, focus=focus), region.expressions, hints)
    fresh = Mesh.over(region, mesh.frame, FIRST_REACH)
    return None if np.array_equal(fresh.cuts, mesh.cuts, True) and not region.is_endless else fresh
