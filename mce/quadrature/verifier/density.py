"""A density of one or two continuous variables, and every question that integrating it answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mce.errors import SolverError
from mce.language.expression.nodes import Applied, Expression, Variable
from mce.language.usage_errors import brief
from mce.quadrature.box.check import box_moments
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
from mce.quadrature.verifier.convergence import (
    Ends,
    infinity_in_the_plane,
    may_diverge_in_the_plane,
)
from mce.quadrature.verifier.integration import Integrand, integrate, masses_of
from mce.quadrature.verifier.marginal import Marginal
from mce.quadrature.verifier.tails import TailedMarginal
from mce.quadrature.verifier.underflow import may_come_back

_SIGNS_ONLY = 1e-3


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
        self._ends = Ends(expression)
        self.precise = False  # once a caller has asked for it, every integral is
        self._start: Mesh | None = None
        self._tally: Tally | None = None
        # A box that gave the first moments saves the mesh until another question needs it.
        self._on_a_box: Moments | None = None
        self._features: Sequence[Expression] = ()

    @property
    def tally(self) -> Tally:
        """The first integration. Its first integral is the mass."""
        if self._tally is None:
            self._tally = self._integrate(Integrand(self.expression, self._features))
        return self._tally

    @property
    def mesh(self) -> Mesh:
        return self._first_mesh([]) if self._infinity_on_a_line is not None else self.tally.mesh

    @property
    def frame_found(self) -> Frame:
        """Where the mass lies. A mesh with cuts through the peaks may never have had to move."""
        frame = self.mesh.frame
        if self.mesh.region.domain.marks and self.log_mass < np.inf:
            with np.errstate(all="ignore"):
                frame = frame_of(*masses_of(self.tally, Integrand(self.expression)))[0]
        return frame.transposed() if self.mesh.is_turned(self.domain) else frame

    @property
    def log_mass(self) -> float:
        if self._on_a_box is not None and 0 < self._on_a_box.mass < np.inf:
            return float(np.log(self._on_a_box.mass))
        if self._infinity is not None:
            return np.inf
        with np.errstate(all="ignore"):
            return float(self.tally.log_unit + np.log(abs(self.tally.total[0])))

    @property
    def mass(self) -> float:
        return _value(self.tally) if self._infinity is None else self._infinity

    @property
    def error(self) -> float:
        if self._on_a_box is not None:
            return self._on_a_box.error
        with np.errstate(all="ignore"):
            return self.tally.error if self._infinity is None else 0.0

    @property
    def sampled_points(self) -> int:
        read = [self.expression, *self._features, self.domain.where]
        if self._on_a_box is not None or not any(
            map(is_sampled, nodes_of(e for e in read if e is not None))
        ):
            return 0
        return len(self.mesh) * closed().nodes.shape[1] ** len(self.domain.names)

    @cached_property
    def _infinity_on_a_line(self) -> float | None:
        return self._diverges_on_a_line(ONE, self._first_mesh([]))

    @cached_property
    def _infinity(self) -> float | None:
        if self._infinity_on_a_line is not None:
            return self._infinity_on_a_line
        with np.errstate(all="ignore"):
            result = self.tally
            if result.error <= WORST_ERROR and not self._may_diverge(ONE, result.mesh):
                return None
            if any(map(is_sampled, nodes_of([self.expression]))):
                return faults.sampled_infinity(result)
            if len(self.domain.names) == 2:
                return infinity_in_the_plane(result, self.expression)
        return None

    def _diverges_on_a_line(self, feature: Expression, mesh: Mesh) -> float | None:
        with np.errstate(all="ignore"):
            return self._ends.infinity(mesh, feature) if mesh.dimension == 1 else None

    def _may_diverge(self, feature: Expression, mesh: Mesh) -> bool:
        if mesh.dimension == 2:
            return may_diverge_in_the_plane(mesh, self.expression, feature)
        return not mesh.is_bounded and may_come_back(mesh, feature * self.expression)

    def _first_mesh(self, features: Sequence[Expression]) -> Mesh:
        """A mesh that is cut for these features too: the density's own, if that will do."""
        known = self._start if self._tally is None else self._tally.mesh
        if known is not None and not features:
            return known
        with np.errstate(all="ignore"):
            if known is None:
                domain = marked(self.domain, [self.expression, *features])
                frame = self.frame or plain_frame(domain)
            else:
                domain, frame = marked(known.region.domain, features), known.frame
                cuts = critical([*features, *domain.marks])
                is_smooth = not any(map(is_sampled, nodes_of(features)))
                if is_smooth and all(known.region.has(*cut) for cut in cuts):
                    return known
            self._start = first_mesh(domain, [self.expression, *features], frame, self._may_turn)
        return self._start

    def _integrate(self, integrand: Integrand, tolerance: float = 0.0) -> Tally:
        mesh = self._first_mesh(integrand.features)
        integrand = integrand._replace(precise=integrand.precise or self.precise)
        with np.errstate(all="ignore"):
            return integrate(mesh, integrand, tolerance or self.tolerance)

    def moments(self, features: Sequence[Expression], precise: bool = False) -> Moments:
        self.precise |= precise
        if self._tally is None and self._on_a_box is None and not self.precise:
            with np.errstate(all="ignore"):
                found = box_moments(self.domain, self.expression, features, self.tolerance)
            if found is not None:
                (self._on_a_box, self._box), self._features = found, features
                return found[0]
        mesh = self._first_mesh(features)
        if (infinity := self._infinity_on_a_line) is not None:
            unknown = np.full(len(features), np.nan)
            return Moments(infinity, unknown, unknown, np.inf, not infinity > 0)
        with np.errstate(all="ignore"):
            result = integrate(
                mesh, Integrand(self.expression, features, self.precise), self.tolerance
            )
        if self._tally is None:
            self._tally, self._features = result, features
        with np.errstate(all="ignore"):
            means, sizes = result.total[1:] / result.total[0], result.size[1:] / result.total[0]
            error = result.error
            if self._may_diverge(ONE, result.mesh) or any(
                self._diverges_on_a_line(feature, result.mesh) is not None for feature in features
            ):
                error = np.inf
            if not _value(result) < np.inf:
                means, sizes = np.full((2, len(features)), np.nan)
            negative = bool((result.sums[:, 0] < (1 - 1e-12) * result.sizes[:, 0]).any())
        return Moments(_value(result), means, sizes, error, negative)

    def as_rule(self) -> Any:
        """A rule with the very nodes on which the density was first integrated."""
        from mce.quadrature.box.rule import BoxRule
        from mce.quadrature.mesh_rule import MeshRule

        if self._on_a_box is not None:
            return BoxRule(self._box, self._features, self._on_a_box.means)
        return MeshRule(self.domain, self.tally.mesh, closed().nodes.shape[1], scheme=closed)

    def mean(self, feature: Expression) -> float:
        """The product is integrated in logarithms, since either factor may leave the floats."""
        integrand, log_mass = feature * self.expression, self.log_mass
        mesh = self._first_mesh([feature])
        if not is_plain(feature):
            faults.require_defined(mesh, feature, self.expression, log_mass)
        if (infinity := self._diverges_on_a_line(feature, mesh)) is not None:
            return infinity
        # Of an integral that diverges, only the signs are wanted.
        diverges = self._may_diverge(feature, mesh)
        result = integrate(
            mesh,
            Integrand(integrand, (), self.precise or mesh.dimension == 1),
            _SIGNS_ONLY if diverges else self.tolerance,
            may_move=not diverges,
        )
        is_accurate = self.is_accurate(result.error) and self.is_accurate(self.error)
        if not diverges and result.mesh.patches is not mesh.patches:
            diverges = self._may_diverge(feature, result.mesh)
        if is_accurate and not diverges:
            return _value(result, log_mass)
        if result.mesh.dimension == 2 and (infinity := infinity_in_the_plane(result, integrand)):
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
        if (infinity := self._diverges_on_a_line(feature, self._first_mesh([feature]))) is not None:
            return infinity
        result = self._integrate(Integrand(self.expression, [feature], len(self.domain.names) == 1))
        if not self.is_accurate(result.error):
            raise SolverError("The mean of the log density could not be integrated accurately.")
        return float(result.total[1] / result.total[0] - 1)

    def excess(self, log_ratio: Expression) -> float:
        precise = len(self.domain.names) == 1
        integrand = Integrand(self.expression, [Applied("apply", (log_ratio,), Excess())], precise)

        def estimate(tolerance: float) -> float:
            result = self._integrate(integrand, tolerance)
            return float(result.total[1] / result.total[0] - 1)

        rough, share = estimate(1e-6), 1e-9 if precise else 1e-5
        return rough if rough * share > 1e-6 else estimate(max(rough * share, 1e-11))

    def undefined_at(self) -> str | None:
        with np.errstate(all="ignore"):
            return faults.undefined_at(self._first_mesh([]), self.expression)

    def negative_at(self, negligible: float) -> str | None:
        with np.errstate(all="ignore"):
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
        with np.errstate(all="ignore"):
            return Marginal(tail.mesh, tail.log_masses), np.exp(tail.log_mass - self.log_mass)


def _value(result: Tally, log_divisor: float = 0.0) -> float:
    with np.errstate(all="ignore"):
        total = result.total[0]
        return float(np.sign(total) * np.exp(result.log_unit - log_divisor + np.log(abs(total))))
