"""A density of one or two continuous variables, and every question that integrating it answers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mce.errors import SolverError
from mce.language.expression.nodes import Applied, Expression, Variable
from mce.language.usage_errors import brief
from mce.quadrature.box.check import box_moments
from mce.quadrature.box.grid import Box
from mce.quadrature.density import NO_MASS, WORST_ERROR, Density, Excess
from mce.quadrature.domain import Domain
from mce.quadrature.mesh.cells import Mesh
from mce.quadrature.mesh.gauss import closed
from mce.quadrature.mesh.nodes import Nodes
from mce.quadrature.mesh.placement import (
    first_mesh,
    frame_of,
    marked,
    plain_frame,
    transposed,
)
from mce.quadrature.mesh.region import Frame
from mce.quadrature.mesh.tally import Tally, usable
from mce.quadrature.moments import Moments
from mce.quadrature.preparing import ONE, is_sampled, prepare
from mce.quadrature.sampling import accepted, ceilings_over
from mce.quadrature.singularities import critical, is_plain, nodes_of
from mce.quadrature.verifier import faults
from mce.quadrature.verifier.convergence import Convergence
from mce.quadrature.verifier.integration import Integrand, integrate, masses_of
from mce.quadrature.verifier.marginal import Marginal
from mce.quadrature.verifier.tails import TailedMarginal

_SIGNS_ONLY = 1e-3
_quietly = np.errstate(all="ignore")


class MeshDensity(Density):
    """It finds a mesh of its own when first asked.

    The search starts from `frame`, if that is set. This changes its speed, and where a Python
    function is scanned most finely, but an expression's mass is found from anywhere. Unless it
    `may_turn`, the mesh's outer variable is the domain's first.
    """

    def __init__(
        self,
        domain: Domain,
        expression: Expression,
        tolerance: float,
        params: Mapping[str, Any] | None = None,
        frame: Frame | None = None,
        may_turn: bool = True,
    ) -> None:
        super().__init__(domain, expression, tolerance)
        self.params, self.frame, self._may_turn = params, frame, may_turn
        self._convergence = Convergence(expression)
        self.precise = False  # once a caller has asked for it, every integral is
        self._start: Mesh | None = None
        self._tally: Tally | None = None
        # A box that gave the first moments saves the mesh until another question needs it.
        self._boxed: tuple[Moments, Box] | None = None
        self._features: Sequence[Expression] = ()

    @property
    def tally(self) -> Tally:
        """The first integration. Its first integral is the mass."""
        if self._tally is None:
            self._tally = self._integrate(self._features)
        return self._tally

    @property
    def mesh(self) -> Mesh:
        return self._first_mesh([]) if self._infinity_on_a_line is not None else self.tally.mesh

    @property
    @_quietly
    def frame_found(self) -> Frame:
        """Where the mass lies. A mesh with cuts through the peaks may never have had to move."""
        frame = self.mesh.frame
        if self.mesh.region.domain.marks and self.log_mass < np.inf:
            frame = frame_of(*masses_of(self.tally, Integrand(self.expression)))[0]
        return frame.transposed() if self.mesh.is_turned(self.domain) else frame

    @property
    def log_mass(self) -> float:
        if self._boxed and 0 < self._boxed[0].mass < np.inf:
            return math.log(self._boxed[0].mass)
        return self.tally.log_value if self._infinity is None else np.inf

    @property
    def mass(self) -> float:
        return self.tally.value() if self._infinity is None else self._infinity

    @property
    @_quietly
    def error(self) -> float:
        if self._boxed:
            return self._boxed[0].error
        return self.tally.error if self._infinity is None else 0.0

    @property
    def sampled_points(self) -> int:
        where = self.domain.where
        read = [self.expression, *self._features, ONE if where is None else where]
        if self._boxed or not any(map(is_sampled, nodes_of(read))):
            return 0
        return len(self.mesh) * closed().nodes.shape[1] ** len(self.domain.names)

    @cached_property
    @_quietly
    def _infinity_on_a_line(self) -> float | None:
        return self._convergence.on_a_line(self._first_mesh([]), ONE)

    @cached_property
    @_quietly
    def _infinity(self) -> float | None:
        if self._infinity_on_a_line is not None:
            return self._infinity_on_a_line
        result = self.tally
        if result.error <= WORST_ERROR and not self._convergence.is_in_doubt(result.mesh, ONE):
            return None
        if any(map(is_sampled, nodes_of([self.expression]))):
            return faults.sampled_infinity(result)
        return self._convergence.in_the_plane(result, ONE)

    @_quietly
    def _first_mesh(self, features: Sequence[Expression]) -> Mesh:
        """A mesh that is cut for these features too: the density's own, if that will do."""
        known = self._start if self._tally is None else self._tally.mesh
        if known is None:
            domain = marked(self.domain, [self.expression, *features])
            frame = self.frame or plain_frame(domain)
        elif not features:
            return known
        else:
            domain, frame = marked(known.region.domain, features), known.frame
            is_smooth = not any(map(is_sampled, nodes_of(features)))
            if is_smooth and all(
                known.region.has(*c) for c in critical([*features, *domain.marks])
            ):
                return known
        self._start = first_mesh(domain, [self.expression, *features], frame, self._may_turn)
        return self._start

    @_quietly
    def _integrate(
        self, features: Sequence[Expression], precise: bool = False, tolerance: float = 0.0
    ) -> Tally:
        integrand = Integrand(self.expression, features, precise or self.precise)
        return integrate(self._first_mesh(features), integrand, tolerance or self.tolerance)

    @_quietly
    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        self.precise |= precise
        if self._tally is None and not (self._boxed or self.precise):
            self._boxed = box_moments(self.domain, self.expression, features, self.tolerance)
            if self._boxed:
                self._features = features
                return self._boxed[0]
        unknown, convergence = np.full(len(features), np.nan), self._convergence
        self._first_mesh(features)  # so that one mesh serves for the ends and for the integrals
        if (infinity := self._infinity_on_a_line) is not None:
            return Moments(infinity, unknown, unknown, np.inf, not infinity > 0)
        result = self._integrate(features)
        # A feature that could not be integrated says nothing against the density.
        if self._tally is None or result.error <= WORST_ERROR < self._tally.error:
            self._tally, self._features = result, features
        diverges = convergence.is_in_doubt(result.mesh, ONE) or any(
            convergence.on_a_line(result.mesh, feature) is not None for feature in features
        )
        mass, sums = result.value(), np.array([result.total, result.size])
        means, sizes = sums[:, 1:] / sums[0, 0] if mass < np.inf else (unknown, unknown)
        negative = bool((result.sums[:, 0] < (1 - 1e-12) * result.sizes[:, 0]).any())
        return Moments(mass, means, sizes, np.inf if diverges else result.error, negative)

    def as_rule(self) -> Any:
        """A rule with the very nodes on which the density was first integrated."""
        from mce.quadrature.box.rule import BoxRule
        from mce.quadrature.mesh_rule import MeshRule

        if self._boxed:
            return BoxRule(self._boxed[1], self._features, self._boxed[0].means)
        return MeshRule(self.domain, self.tally.mesh, closed().nodes.shape[1], scheme=closed)

    def mean(self, feature: Expression) -> float:
        """The product is integrated in logarithms, since either factor may leave the floats."""
        log_mass, mesh, convergence = self.log_mass, self._first_mesh([feature]), self._convergence
        if not is_plain(feature):
            faults.require_defined(mesh, feature, self.expression, log_mass)
        if (infinity := convergence.on_a_line(mesh, feature)) is not None:
            return infinity
        # Of an integral that diverges, only the signs are wanted.
        diverges = convergence.is_in_doubt(mesh, feature)
        integrand = Integrand(feature * self.expression, (), self.precise or mesh.dimension == 1)
        result = integrate(
            mesh, integrand, _SIGNS_ONLY if diverges else self.tolerance, not diverges
        )
        if not diverges and result.mesh.patches is not mesh.patches:
            diverges = convergence.is_in_doubt(result.mesh, feature)
        if self.is_accurate(result.error) and self.is_accurate(self.error) and not diverges:
            return result.value(log_mass)
        if infinity := convergence.in_the_plane(result, feature):
            return infinity
        raise SolverError(
            f"The mean of {brief(feature)} could not be integrated accurately: it may "
            "converge too slowly, or oscillate without end."
        )

    def like(self, expression: Expression) -> MeshDensity:
        mesh = self.mesh
        frame = mesh.frame.transposed() if mesh.is_turned(self.domain) else mesh.frame
        density = MeshDensity(self.domain, expression, self.tolerance, frame=frame)
        density.precise = self.precise
        return density

    def has_mass_outside(self, expression: Expression) -> bool:
        mesh = self._first_mesh([expression])
        return faults.vanishes(mesh, expression, self.expression, self.log_mass)

    def mean_log(self, expression: Expression) -> float:
        # The 1 keeps the integral's size from being that of rounding errors.
        feature = Expression("log", (abs(expression),)) + 1.0
        infinity = self._convergence.on_a_line(self._first_mesh([feature]), feature)
        if infinity is not None:
            return infinity
        result = self._integrate([feature], len(self.domain.names) == 1)
        if not self.is_accurate(result.error):
            raise SolverError("The mean of the log density could not be integrated accurately.")
        return float(result.total[1] / result.total[0] - 1)

    def excess(self, log_ratio: Expression) -> float:
        precise, feature = len(self.domain.names) == 1, Applied("apply", (log_ratio,), Excess())

        def estimate(tolerance: float) -> float:
            result = self._integrate([feature], precise, tolerance)
            return float(result.total[1] / result.total[0] - 1)

        rough, share = estimate(1e-6), 1e-9 if precise else 1e-5
        return rough if rough * share > 1e-6 else estimate(max(rough * share, 1e-11))

    @_quietly
    def undefined_at(self) -> str | None:
        nodes = Nodes.of(self._first_mesh([]), closed())
        return nodes.example(np.isnan(nodes.logs(self.expression)[0]))

    @_quietly
    def negative_at(self, negligible: float) -> str | None:
        is_proper = self.log_mass < np.inf
        return faults.negative_at(self.mesh.whole(), self.expression, is_proper, negligible)

    def log_masses(self, nodes: Nodes) -> np.ndarray:
        return usable(nodes.logs(self.expression)[0] - self.log_mass + nodes.log_weight)

    def at_nodes(self, feature: Expression) -> tuple[np.ndarray, np.ndarray]:
        nodes = Nodes.of(self.mesh, closed(), precise=True)
        mass = np.exp(self.log_masses(nodes))
        return nodes.values(feature)[mass > 0], mass[mass > 0]

    def random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        def survey(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
            nodes = Nodes(mesh, list(closed().nodes[(mesh.lo == -np.inf).astype(int).T]))
            heights = np.exp(self.log_masses(nodes)).reshape(len(mesh), -1)
            return heights.max(axis=1), heights.min(axis=1)

        def propose(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nodes = Nodes(mesh.take(cells), list(1 - rng.random((mesh.dimension, len(cells), 1))))
            return nodes.coordinates(), np.exp(self.log_masses(nodes)).ravel()

        mesh, ceilings = ceilings_over(self.mesh, survey)
        draws = accepted(ceilings, propose, count, rng)
        return draws[::-1] if mesh.is_turned(self.domain) else draws

    def _marginal(self, name: str) -> Marginal | TailedMarginal:
        outer = self if name == self.mesh.region.domain.names[0] else self._turned()
        found = Marginal(outer.mesh, outer.log_masses)
        return found if len(self.domain.names) == 1 else TailedMarginal(found, outer._tail)

    def _turned(self) -> MeshDensity:
        """The same density on a mesh whose outer variable is the other one."""
        domain, frame = transposed(self.mesh.region.domain), self.mesh.frame.transposed()
        density = MeshDensity(domain, self.expression, self.tolerance, self.params, frame, False)
        if not self.is_accurate(abs(density.log_mass - self.log_mass)):
            raise SolverError(f"The marginal of {domain.names[0]} could not be integrated.")
        return density

    @_quietly
    def _tail(self, value: float, side: int) -> tuple[Marginal, float] | None:
        """The outer variable's distribution below or above a value, and the mass there."""
        domain, frame = self.mesh.region.domain, self.mesh.frame
        x = Variable(domain.names[0])
        expression = prepare(x > value if side > 0 else x < value) * self.expression
        tail = MeshDensity(domain, expression, self.tolerance, self.params, frame, False)
        if not self.is_accurate(tail.error):
            raise SolverError(f"The tail of {x} past {value:.6g} could not be integrated.")
        if tail.log_mass < NO_MASS:
            return None
        return Marginal(tail.mesh, tail.log_masses), np.exp(tail.log_mass - self.log_mass)
