"""The rule for one or two continuous variables: Gauss nodes in each cell of a mesh."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.expression.nodes import Expression
from mce.quadrature.base_rule import Rule
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.cells import Mesh
from mce.quadrature.mesh.first_frame import guess_frame
from mce.quadrature.mesh.gauss import CellRule, closed, gauss
from mce.quadrature.mesh.nodes import Nodes
from mce.quadrature.mesh.placement import first_mesh, focused, marked, plain_frame, reframed
from mce.quadrature.mesh.region import Frame, Region
from mce.quadrature.mesh.tally import Tally
from mce.quadrature.singularities import has_several_terms, may_have_peak
from mce.quadrature.verifier.density import MeshDensity
from mce.quadrature.verifier.enclosure import Enclosure
from mce.quadrature.verifier.integration import Integrand, integrate
from mce.quadrature.verifier.interpolants import MeshInterpolants

# By dimension: the relative error at which a rule aims.
TOLERANCES = {1: 1e-13, 2: 1e-12}
# The tolerance for a mesh that is only a stepping stone.
_ROUGH = 1e-5
# With fewer nodes than this for each feature, the targets tend to be out of reach.
_NODES_PER_FEATURE = 4
# By dimension: the cells beyond one to a patch. On more, Newton's method would take seconds.
_MOST_CELLS = {1: 4000, 2: 2500}
# By dimension: the cells that are searched for peaks at a time, and in all.
_SEARCHED = {1: (4096, 3000), 2: (128, 500)}
# A feature has no peak in a cell unless it could be above this, and so many times its value at the
# solving nodes.
_LOWEST_PEAK, _UNSEEN = 1e-9, 100.0


@dataclass
class MeshEstimate:
    tally: Tally
    log_masses: np.ndarray

    @property
    def error(self) -> float:
        return float(self.tally.shares.sum())

    @property
    def beyond(self) -> float:
        return self.tally.beyond


@dataclass(frozen=True, eq=False)
class MeshRule(Rule):
    """`order` nodes per variable in each cell.

    Unless it `may_move`, the mesh holds peaks that centring it afresh would lose. `peaked` are the
    features that may have narrow peaks.
    """

    domain: Domain
    source: Callable[[], Mesh] | Mesh
    order: int = 16
    may_move: bool = True
    peaked: Sequence[Expression] = ()
    scheme: Callable[[int], CellRule] = gauss

    @classmethod
    def first(
        cls,
        domain: Domain,
        features: Sequence[Expression],
        prior: Expression,
        targets: np.ndarray | None,
        near: Any,
    ) -> MeshRule:
        is_mixture = near is not None and has_several_terms(prior)
        peaked = [feature for feature in features if may_have_peak(feature)]

        def build() -> Mesh:
            frame = plain_frame(domain) if near is None else near.frame_found
            if targets is not None:
                frame = guess_frame(domain, features, targets, frame)
            cut = marked(focused(domain, frame), [prior] * is_mixture + peaked)
            mesh = first_mesh(cut, [*features, prior], frame)
            if is_mixture:
                found = integrate(mesh, Integrand(prior), _ROUGH**2, may_move=False)
                mesh = found.occupied(_ROUGH**3) if found.error < _ROUGH else mesh
            while len(mesh) * cls.order**mesh.dimension < _NODES_PER_FEATURE * len(features):
                mesh = mesh.refined(np.ones(mesh.lo.shape, bool))
            return _seeing_peaks(mesh, peaked) if peaked else mesh

        return cls(domain, build, may_move=not is_mixture, peaked=peaked)

    def __reduce__(self) -> tuple[Any, ...]:
        return MeshRule, (self.domain, self.mesh, self.order, self.may_move, self.peaked)

    @property
    def frame_found(self) -> Frame:
        return self.mesh.frame.transposed() if self.mesh.is_turned(self.domain) else self.mesh.frame

    @cached_property
    def mesh(self) -> Mesh:
        return self.source if isinstance(self.source, Mesh) else self.source()

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes.of(self.mesh, self.scheme(self.order))

    @cached_property
    def _precise_nodes(self) -> Nodes:
        return Nodes.of(self.mesh, self.scheme(self.order), precise=True)

    @property
    def log_weights(self) -> np.ndarray:
        return self.nodes.log_weight.ravel()

    @property
    def tolerance(self) -> float:
        return TOLERANCES[len(self.domain.names)]

    @property
    def is_bounded(self) -> bool:
        return self.mesh.is_bounded

    def points(self) -> np.ndarray:
        return self.nodes.coordinates()[:: -1 if self.mesh.is_turned(self.domain) else 1]

    def tabulate(self, expressions: Sequence[Expression], precise: bool = False) -> np.ndarray:
        nodes = self._precise_nodes if precise else self.nodes
        table = np.empty((len(expressions), *nodes.shape))
        for row, expression in zip(table, expressions):
            row[:] = nodes.values(expression)
        return table.reshape(len(expressions), nodes.log_weight.size)

    def logs(self, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
        size, sign = self.nodes.logs(expression)
        return size.ravel(), np.broadcast_to(sign, size.shape).ravel()

    def example(self, faulty: np.ndarray) -> str | None:
        return self.nodes.example(faulty.reshape(self.nodes.shape))

    def estimate(self, table: np.ndarray, log_masses: np.ndarray) -> MeshEstimate:
        shape = self.nodes.shape
        factors = [1.0, *table.reshape(len(table), *shape)]
        tally = Tally.of(self.mesh, self.scheme(self.order), log_masses.reshape(shape), factors)
        return MeshEstimate(tally, log_masses)

    def refine(self, estimate: MeshEstimate, tolerance: float) -> MeshRule | None:
        mesh, tally = self.mesh, estimate.tally
        most = _MOST_CELLS[mesh.dimension] * (1 + mesh.region.is_sampled)
        if len(mesh) > most + len(mesh.patches):
            return None
        short = tally.beyond > tolerance and mesh.reach < mesh.limit
        aim, worst = max(tolerance, _ROUGH) if short else tolerance, tally.shares.max()
        flags = (tally.shares > aim) & mesh.splittable
        if short:  # mass pressed against the rim is not worth resolving
            flags &= ~mesh.open.any(axis=1, keepdims=True) | (tally.shares > 1e-2) & ~mesh.open
        if flags.any():
            is_misplaced = self.may_move and worst > (1e-3 if short else 1e-7)
            masses = np.exp(estimate.log_masses - tally.log_unit)
            moved = reframed(self.nodes, masses) if is_misplaced else None
            moved = _seeing_peaks(moved, self.peaked) if moved and self.peaked else moved
            return replace(self, source=moved or mesh.refined(flags))
        if not short:
            return None
        share, decay = tally.rim
        needed = mesh.reach + np.log(share / tolerance) / decay
        if decay > 0.3:  # the tail is in hand, so the rest may be made final in the same round
            mesh = mesh.refined((tally.shares > tolerance) & mesh.splittable)
        return replace(
            self, source=mesh.widened(min(1.5 * needed, 4 * mesh.reach) if decay > 0.3 else 0.0)
        )

    def widened(self) -> MeshRule | None:
        mesh = self.mesh
        return (
            None
            if mesh.is_bounded or mesh.reach >= mesh.limit
            else replace(self, source=mesh.widened())
        )

    def adapted_to(self, density: MeshDensity) -> MeshRule | None:
        mesh = density.tally.occupied(density.tolerance / 100)
        is_same = np.array_equal(mesh.lo, self.mesh.lo) and np.array_equal(mesh.hi, self.mesh.hi)
        return None if is_same else replace(self, source=mesh, may_move=False)

    def cut(self, expressions: Sequence[Expression]) -> MeshRule:
        return replace(self, source=self.mesh.recut(Region(self.mesh.region.domain, expressions)))

    def coarsened(self, share: float) -> MeshRule | None:
        order = min(self.order - 1, int(self.order * share ** (1 / self.mesh.dimension)))
        return replace(self, source=self.mesh, order=max(order, 4)) if self.order > 4 else None

    def independent(self, expression: Expression, tolerance: float | None = None) -> MeshDensity:
        return MeshDensity(self.domain, expression, tolerance or self.tolerance)


def _seeing_peaks(mesh: Mesh, features: Sequence[Expression]) -> Mesh:
    """The mesh halved until a node is near the top of each peak that the features have."""
    done, pending, (most_pending, most_done) = mesh.take(slice(0)), mesh, _SEARCHED[mesh.dimension]
    while len(pending) < most_pending and len(done) < most_done:
        both = [Nodes.of(pending, rule) for rule in (closed(), gauss())]
        enclosure, flags = Enclosure(MeshInterpolants(both[0])), np.zeros(pending.lo.shape, bool)
        for feature in features:
            seen, solved = (
                abs(n.values(feature)).reshape(len(pending), -1).max(axis=1) for n in both
            )
            is_hidden = enclosure.doubt(feature) > np.maximum(seen, _LOWEST_PEAK)
            flags |= is_hidden[:, None] & enclosure.axes
            flags |= (seen > np.maximum(_UNSEEN * solved, _LOWEST_PEAK))[:, None]
        if not (flags := flags & pending.splittable & ~enclosure.uncut[:, None]).any():
            break
        done, pending = done.joined(pending.take(~flags.any(axis=1))), pending.halves(flags)
    return done.joined(pending)
