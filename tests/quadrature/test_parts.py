"""The parts of the quadrature, each against exact values."""

from fractions import Fraction
from math import pi

import numpy as np
import pytest

from mce.language.text.resolving import parse_expression
from mce.quadrature.mesh.gauss import closed, gauss
from mce.quadrature.mesh.roots import Zeros
from mce.quadrature.points import Points, Split
from mce.quadrature.preparing import prepare
from mce.quadrature.verifier.interpolants import controls


@pytest.mark.parametrize("rule", [gauss(), closed()])
def test_rules_integrate_polynomials_exactly(rule):
    for degree in (0, 5, 31):
        sums = (rule.weights * rule.nodes**degree).sum(axis=1)
        np.testing.assert_allclose(sums, 1 / (degree + 1), rtol=1e-13)


@pytest.mark.parametrize("seed", range(5))
def test_polynomials_keep_the_offset_from_their_anchor(seed):
    rng = np.random.default_rng(seed)
    anchor, offset = rng.uniform(1, 1e3), 10 ** rng.uniform(-18, -8)
    near = anchor**3 - 2 * anchor
    points = Points({"x": Split(anchor, 0.0, offset)})
    x = Fraction(anchor) + Fraction(offset)
    found = points.number(prepare(parse_expression(f"x**3 - 2*x - {near}", ["x"])))
    assert found == pytest.approx(float(x**3 - 2 * x - Fraction(near)), rel=1e-12, abs=0)


@pytest.mark.parametrize("seed", range(5))
def test_control_points_bound_a_polynomial(seed):
    series = np.polynomial.Legendre(np.random.default_rng(seed).normal(size=7), domain=[0, 1])
    values = series(closed().nodes[0])
    nodes = 2 * closed().nodes[0] - 1
    transform = np.linalg.inv(np.polynomial.legendre.legvander(nodes, len(nodes) - 1))
    points = np.append(values, values @ controls(nodes, transform)[:, 4:])
    dense = series(np.linspace(0, 1, 5001))
    assert points.min() - 1e-4 <= dense.min() and dense.max() <= points.max() + 1e-4


@pytest.mark.parametrize("seed", range(5))
def test_no_zero_is_missed_however_close_the_next(seed):
    rng = np.random.default_rng(seed)
    speed, phase, width = rng.uniform(1, 50), rng.uniform(0.1, 3), 10 ** rng.uniform(-6, -1)
    text = f"cos({speed}*x + {phase}) - {np.cos(width)}"
    ends = (0.0, 20 * pi / speed)
    with np.errstate(all="ignore"):
        zeros = Zeros(prepare(parse_expression(text, ["x"])), False, "x", ends, ends).along({}, 1)
    crests = 2 * pi * np.arange(1, 11)[:, None] - phase
    np.testing.assert_allclose(
        zeros[:, 0], ((crests + np.array([-width, width])) / speed).ravel(), rtol=1e-9
    )
