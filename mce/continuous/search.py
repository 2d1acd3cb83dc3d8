"""The search for a solution: solve on a mesh, improve the mesh for that answer, and repeat."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import numpy as np

from mce.continuous import poles, refutation
from mce.continuous.algebra import ONE
from mce.continuous.escape import Widenings, relaxed
from mce.continuous.fitting import Fit, fit, walk
from mce.continuous.framing import FIRST_REACH, reframed
from mce.continuous.integration import HUNTING_ROUNDS, MOST_CELLS, Tally
from mce.continuous.mesh import FULL_REACH, Mesh, Nodes
from mce.continuous.region import Frame, Region
from mce.continuous.rules import gauss
from mce.continuous.system import System, Tilt
from mce.continuous.verification import Check, check, rounding_noise
from mce.errors import SolverError

_ROUNDS = 160
# In nodes per Newton solve: some seconds.
_MOST_WORK = 12_000_000
# The tolerance for a mesh that is only a stepping stone, and for the final one by dimension.
_ROUGH = 1e-5
_FINE = {1: 1e-13, 2: 1e-12}


class Infeasible(Exception):
    """No density meets the rows of a mask."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows


class Unbounded(Exception):
    """The divergence has no lower bound."""


class Escapes(Exception):
    """The rows with these indices are met by mass that escapes."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows


class Atom(Exception):
    """Mass piles up at a point."""

    def __init__(self, mass: float, point: np.ndarray) -> None:
        self.mass, self.point = mass, point


class Start(NamedTuple):
    """What one solution can pass on to the search for a similar one."""

    theta: np.ndarray
    frame: Frame
    reach: float


@dataclass
class Found:
    """A verified optimum of `system`, which may have lost bounds and patches along the way."""

    system: System
    mesh: Mesh
    tilt: Tilt
    check: Check
    redundant: list[int]
    forcing: np.ndarray


class Search:
    """One search. It ends with `Found`, with one of the exceptions above, or with SolverError."""

    def __init__(
        self,
        system: System,
        start: Start | None = None,
        validate: Callable[[Nodes], None] | None = None,
    ) -> None:
        self.stated = self.system = system
        count = len(system.lower)
        self.tilt = Tilt(-np.inf, np.zeros(count), system.targets)
        self.mesh = self.first_mesh = Mesh.over(system.region, system.frame, FIRST_REACH)
        self.forcing, self.redundant = np.zeros(count, bool), list[int]()
        self.widenings, self.failures, self.concession = Widenings(), 0, 0.0
        self.idle = self.work = 0
        self.met = False  # whether the last mesh met the targets
        self.tolerance = _FINE[self.mesh.dimension]
        self._simplify(validate)
        if start is not None:
            self._resume(start)

    def _resume(self, start: Start) -> None:
        """Take over another solution's multipliers and mesh, if it lies about here."""
        here, there = self.system.frame, start.frame
        if np.isfinite(self.system.domain.ends).all() or (
            (abs(np.log(np.divide(here.scale, there.scale))) < 2).all()
            and not (abs(np.subtract(here.centre, there.centre)) > here.scale).any()
        ):
            self.tilt = self.tilt._replace(theta=start.theta)
            if start.frame != here or start.reach != self.mesh.reach:
                self.mesh = Mesh.over(self.system.region, start.frame, min(start.reach, FULL_REACH))

    def _simplify(self, validate: Callable[[Nodes], None] | None = None) -> None:
        """Settle what needs no solving: plain contradictions, holes, repeats and idle bounds."""
        self._tabulate()
        doubtful = len(self.table.index) < self.nodes.log_weight.size
        if validate and (doubtful or any(c is not None for c in self.system.conditions)):
            validate(self.nodes)
        if not len(self.table.index):
            raise SolverError("The prior and the features are finite nowhere that could be found.")
        if self._refute(refutation.single_rows(self.system, self.table)):
            return
        for row, weights, clash in refutation.dependences(self.system, self.table):
            if clash <= 1e-12:
                self.redundant.append(row)
            elif self._refute([weights]):
                return
        system = self.system.without(np.isin(np.arange(len(self.forcing)), self.redundant))
        self.system = relaxed(system, self.mesh)
        if (self.system.bounded != self.stated.bounded).any():
            self.table = self.system.table(self.nodes, self.system.targets)
        self._bracket()

    def _bracket(self) -> None:
        """Go deeper or further out until each feature is seen on both sides of its target."""
        for _ in range(20):
            system, features = self.system, self.table.features
            low = (features.min(axis=1) >= system.upper - system.targets) & system.bounded
            high = (features.max(axis=1) <= system.lower - system.targets) & system.bounded
            extremes = np.append(features[low].argmin(axis=1), features[high].argmax(axis=1))
            if not len(extremes):
                return
            mesh, cells = self.mesh, self.table.index[extremes] // self.nodes.log_weight[0].size
            singular = np.array([[arm.singular for arm in patch] for patch in mesh.patches])
            deeper = (mesh.lo == -np.inf) & mesh.splittable & singular[mesh.patch]
            deeper &= np.isin(np.arange(len(mesh)), cells)[:, None]
            if deeper.any():
                self.mesh = mesh.refined(deeper)
            elif mesh.open[cells].any() and mesh.reach < mesh.limit:
                self._widen()
            else:
                return
            self._tabulate()

    def _tabulate(self) -> None:
        self.nodes = Nodes.of(self.mesh, gauss())
        self.table = self.system.table(self.nodes, self.system.targets)

    def _refute(self, candidates: Iterable[np.ndarray]) -> bool:
        """Act on the first proof that holds: give up, or start again without some patches."""
        proofs = (refutation.verify(self.system, self.first_mesh, y) for y in candidates)
        proof = next(filter(None, proofs), None)
        if proof is None:
            return False
        self.forcing |= proof.weights != 0
        if proof.floor is None or len(self.system.domain.floors) > len(self.forcing):
            raise Infeasible(self.forcing)
        domain = replace(self.system.domain, floors=(*self.system.domain.floors, proof.floor))
        region = Region(domain, [*self.stated.features, self.stated.prior])
        self.system = replace(self.stated, region=region)
        self.mesh = self.first_mesh = Mesh.over(region, self.system.frame, FIRST_REACH)
        self.tilt = Tilt(-np.inf, np.zeros(len(self.forcing)), self.system.targets)
        self.redundant = []
        self._simplify()
        for condition, bounded in zip(self.stated.conditions, self.stated.bounded):
            if bounded and condition is not None and not self.nodes.values(condition).any():
                raise Infeasible(self.forcing | [c is condition for c in self.stated.conditions])
        return True

    def feasible(self) -> None:
        """Return as soon as some rule meets the targets, since a density near it does too."""
        for _ in range(_ROUNDS):
            result = self._fit()
            if result.concession:
                self._approach(result)
            elif not self._has_holes(result):
                return
        self._give_up()

    def run(self) -> Found:
        system = self.system
        if (
            system.prior is not ONE
            and system.proper_prior is None
            and not self.stated.bounded.any()
        ):
            raise Unbounded
        for _ in range(_ROUNDS):
            result = self._fit()
            if result.concession:
                self._approach(result)
            elif found := self._improve(result):
                return found
        self._give_up()

    def _give_up(self) -> NoReturn:
        if self.system.proper_prior is None and self.widenings.unbounded(last=True):
            raise Unbounded
        raise SolverError(
            "The quadrature did not settle on a density that meets the statements to 1e-10. The "
            "solution may be too steep or too heavy-tailed for float64, or may not exist. Try "
            "narrower intervals, or fewer statements."
        )

    def _fit(self) -> Fit:
        if len(self.mesh) > MOST_CELLS[self.mesh.dimension] or self.work > _MOST_WORK:
            self._give_up()
        if self.nodes.mesh is not self.mesh or self.tilt.origin is not self.system.targets:
            self._tabulate()
        result = fit(self.system, self.table, self.tilt, self.concession)
        self.work += len(self.table.index) * (1 if result.settled and not result.concession else 8)
        if result.concession == 1 or (result.concession and self.met):
            self.work += 60 * (len(self.table.index) + 30_000)
            other = walk(self.system, self.table)
            result = result if other.concession else other
        self.concession, self.met = result.concession, not result.concession
        if self.system.reverse and not result.concession:
            steepest = (self.table.log_prior - result.log_mass).min()
            if steepest < np.log(poles.STEEP) or not result.settled:
                self.nodes = Nodes.of(self.mesh, gauss(), precise=True)
                self.table, result = poles.polish(self.system, self.nodes, self.table, result)
        self.tilt = result.tilt
        return result

    def _spread(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Values on the table's nodes, put back in the cells."""
        shape = values.shape[:-1] + self.nodes.shape
        if len(self.table.index) == self.nodes.log_weight.size:
            return values.reshape(shape)
        full = np.full((*values.shape[:-1], self.nodes.log_weight.size), fill)
        full[..., self.table.index] = values
        return full.reshape(shape)

    def _tally(self, result: Fit) -> Tally:
        features = self._spread(self.table.features[self.system.bounded], 0.0)
        return Tally.of(
            self.mesh, gauss(), self._spread(result.log_mass, -np.inf), [1.0, *features]
        )

    def _flags(self, tally: Tally, tolerance: float) -> np.ndarray:
        """Cells to halve. A hunt for hidden peaks that has long found nothing is called off."""
        self.idle = 0 if tally.shares.max() > _ROUGH else self.idle + 1
        return tally.flags(tolerance, hunt=self.idle <= HUNTING_ROUNDS[self.mesh.dimension] // 2)

    def _move(self, result: Fit) -> bool:
        moved = reframed(self.nodes, self._spread(np.exp(result.log_mass), 0.0))
        self.mesh = moved or self.mesh
        return moved is not None

    def _widen(self, reach: float = 0.0) -> None:
        if self.mesh.reach >= self.mesh.limit:
            self._give_up()
        self.mesh, self.idle = self.mesh.joined(self.mesh.shell(self.mesh.levels_to(reach))), 0

    def _diverging(self, result: Fit) -> bool:
        """Whether the multipliers have grown into a proof."""
        theta, features = result.tilt.theta, self.table.features
        weight = abs(theta) * (abs(features) @ np.exp(result.log_mass))
        slack = 1e-13 * abs(theta) @ abs(self.system.targets)
        if not theta.any() or (theta @ features).max() > slack + 1e-4 * weight.sum():
            return False
        main = np.where(weight >= 1e-3 * weight.max(), theta, 0.0)
        # On a boundary the proof is a limit, which is often in round numbers.
        return self._refute([main, theta, np.round(main / abs(main).max(), 3)])

    def _disproved(self, result: Fit) -> bool:
        if self._diverging(result):
            return True
        self.failures += 1
        return self.failures % 3 == 2 and self._refute(
            refutation.by_linear_program(self.system, self.mesh, self.table)
        )

    def _approach(self, result: Fit) -> None:
        """The targets are out of this mesh's reach: follow the density that is heading for them."""
        if self._disproved(result) or self._move(result):
            return
        tally = self._tally(result)
        flags = self._flags(tally, _ROUGH)
        if tally.rim[0] > 1e-3 and (result.concession > 0.1 or not flags.any()):
            self._widen()
        elif flags.any():
            self.mesh = self.mesh.refined(flags)
        elif result.concession == 1 and self.failures % 3 == 2:
            self._give_up()

    def _improve(self, result: Fit) -> Found | None:
        """The targets are met on this mesh: make it fit the density, then check on another."""
        mesh, system = self.mesh, self.system
        if self._has_holes(result):
            return None
        tally = self._tally(result)
        tolerance = max(self.tolerance, rounding_noise(system, self.nodes, self.table, result))
        short = tally.beyond > tolerance
        flags = self._flags(tally, _ROUGH if short else tolerance)
        if short:
            flags &= ~mesh.open.any(axis=1, keepdims=True) | (tally.shares > 1e-2) & ~mesh.open
        if system.reverse and (mass := poles.atom(self.nodes, self.table, result)):
            top = self.table.index[(result.log_mass - self.table.log_prior).argmax()]
            if not short:
                raise Atom(mass, self.nodes.coordinates()[:, top])
            flags[:] = False
        if flags.any():
            if system.reverse or tally.shares.max() < 1e-7 or not self._move(result):
                self.mesh = mesh.refined(flags)
        elif short:
            self._follow_tail(result, tally, tolerance)
        else:
            return self._conclude(result, tally, tolerance)
        return None

    def _has_holes(self, result: Fit) -> bool:
        """Look for patches that the statements empty, if the multipliers are running away."""
        huge = abs(result.tilt.theta) @ abs(self.system.targets) > 1e13
        if (huge or not result.settled) and self._diverging(result):
            return True
        return not result.settled and self._refute(
            refutation.by_linear_program(self.system, self.mesh, self.table)
        )

    def _follow_tail(self, result: Fit, tally: Tally, tolerance: float) -> None:
        mesh, mass = self.mesh, np.exp(result.log_mass)
        outermost = tally.weights * mesh.open.any(axis=1)
        shares = np.zeros(len(self.forcing))
        shares[self.system.bounded] = (outermost @ tally.sizes / tally.size)[1:]
        value = float(mass @ (self.table.log_prior - result.log_mass))
        slack = np.ptp(self.table.features, axis=1) * (result.tilt.theta == 0)
        slack *= self.system.lower != self.system.upper
        self.widenings.note(
            mesh.reach, value, outermost @ tally.sizes[:, 0] / tally.size[0], shares, slack
        )
        if self.system.proper_prior is None and self.widenings.unbounded(last=False):
            raise Unbounded
        if len(rows := self.widenings.escaping()):
            raise Escapes(rows)
        share, decay = tally.rim
        needed = np.log(share / tolerance) / decay if decay > 0.3 else 0.0
        self._widen(min(1.5 * (mesh.reach + needed), 4 * mesh.reach) if needed else 0.0)

    def _conclude(self, result: Fit, tally: Tally, tolerance: float) -> Found | None:
        solved = tally.total * np.exp(tally.log_unit)
        for tilt in self._candidates(result):
            verdict = check(self.system, self.mesh, tilt, solved, tolerance)
            if verdict.passed:
                return Found(self.system, self.mesh, tilt, verdict, self.redundant, self.forcing)
        if verdict.outside > tolerance:
            self._widen()
        elif self.tolerance > 1e-16 and (flags := tally.flags(self.tolerance / 30)).any():
            self.mesh, self.tolerance = self.mesh.refined(flags), self.tolerance / 30
        elif (flags := verdict.disputed(self.mesh)).any():
            self.mesh = self.mesh.refined(flags)
        else:
            self._give_up()
        return None

    def _candidates(self, result: Fit) -> Iterable[Tilt]:
        """First with rounding-sized multipliers at 0, where any other value may ruin the tails."""
        tilt = result.tilt
        if tilt.origin is self.system.targets and not self.mesh.is_bounded:
            effect = abs(tilt.theta) * (abs(self.table.features) @ np.exp(result.log_mass))
            if (tiny := effect < 1e-6)[tilt.theta != 0].any():
                yield fit(self.system.without(tiny), self.table, tilt).tilt._replace(
                    origin=tilt.origin
                )
        yield tilt
