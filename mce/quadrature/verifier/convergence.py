"""Whether an integral diverges, from the leading order of its integrand at the ends of a mesh."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import gcd

import numpy as np

from mce.asymptotics import Order, Path, T, converges, leading_order, tail, towards
from mce.language.expression.nodes import Constant, Event, Expression, Variable
from mce.language.expression.trees import substitute
from mce.quadrature.mesh.cells import Mesh
from mce.quadrature.mesh.nodes import Nodes
from mce.quadrature.mesh.tally import Tally
from mce.quadrature.points import whole_power
from mce.quadrature.preparing import ONE
from mce.quadrature.singularities import breaks, degree, nodes_of
from mce.quadrature.verifier.underflow import may_come_back

# The relative error of a solved multiplier. An exponent this near a threshold counts as on it.
_ERROR = 1e-10
# That of a constant as it was written, which is all there is where the density is regular.
_ROUNDING = 1e-14
# An exponent this far from the threshold needs no closer look.
_CLEAR = 0.01
# Two slopes that are unlikely to be special, for curves in the plane.
_SLOPES = (0.3779, 2.6457)
_POWERS = [(p, q) for p, q in product(range(-2, 3), repeat=2) if gcd(p, q) == 1]
# Poles that go on for ever are alike, and so are the corners of a plane with many cuts.
_MOST_POLES, _MOST_PATCHES = 12, 8


class Convergence:
    """Of the integrals of features against a density, whose orders on a line are kept."""

    def __init__(self, density: Expression) -> None:
        self._density = density
        self._orders: dict[tuple[float, float], Order | None] = {}

    def on_a_line(self, mesh: Mesh, feature: Expression) -> float | None:
        """inf or -inf if the feature's integral is shown to diverge, nan if in both ways."""
        if mesh.dimension == 2:
            return None
        (name,), arms = mesh.region.domain.names, [arm for (arm,) in mesh.patches]
        ends = [(arm.sign * np.inf, arm.sign) for arm in arms if arm.length == np.inf]
        ends += [(mesh.cuts[arm.start], arm.sign) for arm in arms if arm.singular][:_MOST_POLES]
        paths: list[tuple[Path, Expression | None]] = []
        is_regular = True
        for point, side in ends:
            is_tail = abs(point) == np.inf
            path = tail(name, side) if is_tail else towards(name, point, side)
            if (point, side) not in self._orders:
                self._orders[point, side] = leading_order(self._density, path, _ERROR)
            order, growth = self._orders[point, side], _growth(feature, is_tail)
            is_clear = order is not None and order.exponential <= 0 and growth < np.inf
            if is_clear and order is not None and not order.exponential:
                is_clear = order.power + growth < (-1 if is_tail else 1) - _CLEAR
            if not is_clear:
                paths.append((path, None))
                is_regular &= order is not None and not (order.exponential or order.power)
        error = _ROUNDING if is_regular else _ERROR
        return _infinity(feature * self._density, paths, error) if paths else None

    def is_in_doubt(self, mesh: Mesh, feature: Expression) -> bool:
        """Whether the integral may diverge though no float could show it: along an axis or a
        diagonal of the plane, or on a line past the point where a Python function underflows.
        """
        if mesh.dimension == 1:
            return not mesh.is_bounded and may_come_back(mesh, feature * self._density)
        has_pole = any(kind == "pole" for node in nodes_of([feature]) for _, kind in breaks(node))
        may_grow = feature is ONE or _growth(feature, True) == np.inf
        powers = [(1, 0), (0, 1), (1, 1)] * may_grow + [(-1, 0), (0, -1), (-1, -1)] * has_pole
        integrand = _inside(mesh) * feature * self._density
        return any(
            converges(integrand, path, _ERROR, jacobian) is False
            for patch in (_outermost(mesh) if powers else ())
            for path, jacobian in _curves(mesh, patch, powers, _SLOPES[:1])
        )

    def in_the_plane(self, result: Tally, feature: Expression) -> float | None:
        """inf, -inf or nan, if curves out of the cells that could not be integrated show it."""
        if (mesh := result.mesh).dimension == 1:
            return None
        troubled = (mesh.open | mesh.at_limit).any(axis=1) & (result.portions > 1e-9)
        order = np.flatnonzero(troubled)[np.argsort(-result.portions[troubled])]
        patches = list(dict.fromkeys(mesh.patch[order].tolist()))[:_MOST_PATCHES] or _outermost(
            mesh
        )
        paths = [path for patch in patches for path in _curves(mesh, patch, _POWERS, _SLOPES)]
        found = _infinity(_inside(mesh) * (feature * self._density), paths)
        # The curves may have missed a part of the opposite sign.
        return None if found and (result.sums[troubled, 0] * found < 0).any() else found


def _growth(node: Expression, is_tail: bool) -> float:
    """A power of T that the node exceeds by logarithms at most; inf if that is not plain to see."""
    if not node.names or isinstance(node, Event) or node.op in ("sin", "cos", "tanh", "erf"):
        return 0.0
    if node.op == "variable":
        return float(is_tail)
    powers = [_growth(arg, is_tail) for arg in node.args]
    if node.op in ("add", "neg", "abs", "maximum", "minimum"):
        return max(powers)
    if node.op == "mul" or (node.op == "div" and not node.args[1].names):
        return sum(powers)
    if node.op == "log" and degree(node.args[0]) < np.inf:
        return 0.0
    return exponent * powers[0] if (exponent := whole_power(node)) else np.inf


def _outermost(mesh: Mesh) -> list[int]:
    """The patches with the most ways to infinity, and then to a pole."""
    ways = (2 * np.isinf(mesh.arms[..., 3]) + mesh.arms[..., 4]).sum(axis=1)
    return np.argsort(-ways, kind="stable")[:_MOST_PATCHES].tolist()


def _infinity(
    integrand: Expression, paths: Sequence[tuple[Path, Expression | None]], error: float = _ERROR
) -> float | None:
    signs = set()
    for path, jacobian in paths:
        if converges(integrand, path, error, jacobian) is False:
            order = leading_order(integrand, path, error)
            if order is None or order.sign is None:
                return None
            signs.add(order.sign)
    return float(sum(sign * np.inf for sign in signs)) if signs else None


def _curves(
    mesh: Mesh, patch: int, powers: Sequence[tuple[int, int]], slopes: Sequence[float]
) -> Iterator[tuple[Path, Expression]]:
    """With distances T^p and c·T^q from the patch's anchors, each c gives one curve of a family."""
    (x, y), (outer, inner) = mesh.region.domain.names, mesh.patches[patch]
    ends = np.full((1, 2), -1.0)
    cell = Mesh(**{**vars(mesh), "patch": np.array([patch]), "lo": ends - 1, "hi": ends})
    nodes = Nodes(cell, [np.full((1, 1), 0.4812)] * 2)
    point, offset = nodes.coordinates()[:, 0], float(nodes.offsets[1].item())
    for p, q in powers:
        if (p > 0 and outer.length < np.inf) or (q > 0 and inner.length < np.inf and p <= 0):
            continue
        along = float(mesh.cuts[outer.start]) + outer.sign * T ** float(p) if p else float(point[0])
        base = mesh.region.formula(inner.start) if p else None
        base = Constant(float(point[1] - offset)) if base is None else substitute(base, {x: along})
        for slope in slopes if p and q else (abs(offset),):
            across = base + inner.sign * slope * (T ** float(q) if q else 1.0)
            yield {x: along, y: across}, T ** float(p + q - 1)


def _inside(mesh: Mesh) -> Expression:
    domain = mesh.region.domain
    inside = ONE if domain.region is None else ONE * domain.region
    for name, (lo, hi) in zip(domain.names, domain.ends):
        inside = inside * (Variable(name) > lo) if lo > -np.inf else inside
        inside = inside * (Variable(name) < hi) if hi < np.inf else inside
    return inside
