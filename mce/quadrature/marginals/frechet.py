"""The range of a mean over all joint densities with given marginals.

Terms in one variable have fixed means. The mean of a product g(x)·h(y) is greatest when g and h
rise together, and least when one falls as the other rises (Hoeffding and Fréchet). If y is free,
h is at one end of its range or the other, by the sign of g.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mce.language.expression.nodes import Constant, Expression, add
from mce.quadrature.domain import Domain
from mce.quadrature.intervals import enclose
from mce.quadrature.mesh.gauss import gauss
from mce.quadrature.mesh.nodes import Nodes
from mce.quadrature.mesh.placement import first_mesh
from mce.quadrature.multivariate.coupling import separated
from mce.quadrature.singularities import critical, nodes_of
from mce.quadrature.verifier.integration import Integrand, integrate

# Sorted nodes give a product's bounds with an error that falls as the square of their spacing.
# They are found twice, with each cell halved so many times.
_ORDER, _HALVINGS = 48, (4, 5)
_RESOLVED, _ROUNDING = 1e-13, 1e-10


class Range(NamedTuple):
    least: float
    most: float
    error: float
    # Bounds that only a distribution on a curve can reach (Cauchy and Schwarz).
    strict: tuple[float, float] = (-np.inf, np.inf)


def range_of(feature: Expression, domain: Domain) -> Range | None:
    """None unless the feature is a sum of terms in pinned variables and one product."""
    marginals = dict(domain.marginals)
    names = sorted(domain.names, key=lambda name: name not in marginals)
    if (products := separated(feature, [(name,) for name in names])) is None:
        return None
    means, mixed = [], {}
    for weight, factors in products:
        if len(factors) == 2:
            mixed[factors[0], factors[1]] = weight
        elif all(names[at] in marginals for at in factors):
            means.append(
                weight * np.prod([marginals[names[at]].expect(factors[at]) for at in factors])
            )
        else:
            return None
    fixed, rounding = sum(means), _ROUNDING * sum(map(abs, means))
    if not mixed:
        return Range(fixed, fixed, rounding)
    if (pair := _one_product(mixed)) is None:
        return None
    if len(marginals) == 2:
        found = _of_pinned([marginals[name] for name in names], pair)
    else:
        found = _of_free(marginals[names[0]], pair, domain)
    if found is None:
        return None
    strict = fixed + found.strict[0], fixed + found.strict[1]
    return Range(fixed + found.least, fixed + found.most, found.error + rounding, strict)


def _one_product(weights: dict[tuple[Expression, Expression], float]) -> list[Expression] | None:
    """The two factors of a weighted sum of products, if it has them."""
    sides = [list({id(factor): factor for factor in side}.values()) for side in zip(*weights)]
    left, values, right = np.linalg.svd(
        [[weights.get((g, h), 0.0) for h in sides[1]] for g in sides[0]]
    )
    if values[1:].sum() > _RESOLVED * values[0]:
        return None
    return [
        add(*[Constant(weight) * factor for weight, factor in zip(vector.tolist(), side)])
        for vector, side in zip((values[0] * left[:, 0], right[0]), sides)
    ]


def _of_free(marginal: Any, pair: Sequence[Expression], domain: Domain) -> Range | None:
    if any(node.op == "apply" for node in nodes_of(pair[1:])):  # its range is not known
        return None
    g, (lo, hi) = pair[0], enclose(pair[1], dict(zip(domain.names, domain.ends)))
    positive, negative = (marginal.expect(g * event) for event in (g > 0, g < 0))
    least, most = (
        (positive and positive * first) + (negative and negative * second)
        for first, second in ((lo, hi), (hi, lo))
    )
    return Range(least, most, _ROUNDING * sum(abs(e) for e in (least, most) if np.isfinite(e)))


def _of_pinned(marginals: Sequence[Any], pair: Sequence[Expression]) -> Range | None:
    samples = [_values_and_masses(marginal, factor) for marginal, factor in zip(marginals, pair)]
    if not all(samples):
        return None
    rough, fine = (_rearranged(*both) for both in zip(*samples))
    norms = [np.sqrt(masses @ values**2) for values, masses in (sample[-1] for sample in samples)]
    found = Range(fine[0], fine[1], 2 * abs(fine - rough).max() + _ROUNDING * norms[0] * norms[1])
    if any(not is_singular for _, is_singular in critical(pair)):
        return found  # factors that are level on some piece can reach any bound
    centre = spread = 1.0
    for values, masses in (sample[-1] for sample in samples):
        centre *= (mean := masses @ values)
        spread *= np.sqrt(masses @ (values - mean) ** 2) * (1 - 10 * _RESOLVED)
    return found._replace(strict=(centre - spread, centre + spread))


def _values_and_masses(marginal: Any, factor: Expression) -> list[np.ndarray]:
    """On a rough and a fine mesh; on none unless they hold all of the factor's mean square."""
    density, samples = marginal.expression, []
    mesh = first_mesh(marginal.mesh.region.domain, [density, factor], marginal.mesh.frame)
    found = integrate(mesh, Integrand(density, [factor * factor]), _RESOLVED)
    mesh = found.mesh.take(found.portions > _RESOLVED**2)
    for count in range(1, max(_HALVINGS) + 1) if found.error < 100 * _RESOLVED else ():
        mesh = mesh.refined(mesh.splittable)
        if count in _HALVINGS:
            nodes = Nodes.of(mesh, gauss(_ORDER), precise=True)
            values, masses = nodes.values(factor), np.exp(marginal.log_masses(nodes))
            samples.append(np.array([values, masses / masses.sum()])[:, masses > 0])
    return samples


def _rearranged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The least and the greatest mean of the product, over couplings of the nodes.

    Each half is summed from its own end, since levels near 1 would lose a rare event.
    """
    rising, other = (sample[:, sample[0].argsort()] for sample in (first, second))
    return np.array(
        [
            _lower_half(rising, paired) + _lower_half(rising[:, ::-1], paired[:, ::-1])
            for paired in (other[:, ::-1], other)
        ]
    )


def _lower_half(*samples: np.ndarray) -> float:
    """The integral of the product of two step functions of the level, from 0 to a half."""
    levels = [np.minimum(masses.cumsum(), 0.5) for _, masses in samples]
    steps = np.union1d(*levels)
    g, h = (values[np.searchsorted(level, steps)] for (values, _), level in zip(samples, levels))
    return np.diff(steps, prepend=0.0) @ (g * h)
