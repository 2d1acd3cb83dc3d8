"""Polynomial moments are solved and verified on a box, in any units and however written."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import mce
from mce.language.text.resolving import parse_expression
from mce.program.features import Dense
from mce.quadrature.box.check import box_moments
from mce.quadrature.domain import Domain
from mce.quadrature.mesh_rule import MeshRule
from mce.quadrature.preparing import ONE, prepare
from mce.quadrature.rule import rule_for
from mce.quadrature.verifier import density as verifier

LINE = (-np.inf, np.inf)
PLANE = Domain(("x", "y"), (LINE, LINE))
POWERS = [(i, n - i) for n in (1, 2, 3, 4) for i in range(n + 1)]


@pytest.fixture
def no_mesh(monkeypatch):
    monkeypatch.delattr(MeshRule, "first")
    monkeypatch.delattr(verifier, "integrate")


def expressions(*texts):
    return [prepare(parse_expression(text, "xy")) for text in texts]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("lo, is_central", [(-np.inf, False), (-np.inf, True), (0.0, False)])
def test_moments_on_a_line(no_mesh, seed, lo, is_central):
    rng = np.random.default_rng(seed)
    unit, centre = 10 ** rng.uniform(-3, 3), is_central * rng.uniform(-1e3, 1e3)
    slopes = rng.normal(size=6) * [0.3, 0.3, 0.1, 0.05, 0.01, 0] - [0, 0.2, 0, 0, 0, 0.01]
    nodes, weights = np.polynomial.legendre.leggauss(300)
    z = np.interp(nodes, [-1, 1], [max(lo, -7), 7])
    powers = z ** np.arange(1, 7)[:, None]
    masses = weights * np.exp(slopes @ powers)
    x = mce.Continuous("x", lo)
    offset = x - centre * unit if is_central else x
    means = powers @ masses / masses.sum() * unit ** np.arange(1, 7)
    statements = [mce.E(offset**k) == mean for k, mean in enumerate(means, 1)]
    solution = mce.Problem(x, statements).solve(method="newton")
    assert solution.multipliers * unit ** np.arange(1, 7) == approx(slopes, abs=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_moments_in_the_plane_in_unequal_units(no_mesh, seed):
    rng = np.random.default_rng(seed)
    slopes = np.array([2, -1, -3, 2, -2, 0, 0, 0, 0, -0.8, 0, -0.5, 0, -0.6]) / 10
    slopes += rng.normal(size=14) * 0.01
    u, v = np.reshape(np.meshgrid(*[np.linspace(-8, 8, 121)] * 2), (2, -1))
    table = np.array([u**i * v**j for i, j in POWERS])
    masses, units = np.exp(slopes @ table), np.prod((10 ** rng.uniform(-3, 3, 2)) ** POWERS, axis=1)
    x, y = mce.Continuous("x"), mce.Continuous("y")
    features = [x**i * y**j if i and j else x**i if i else y**j for i, j in POWERS]
    means = table @ masses / masses.sum() * units
    statements = [mce.E(feature) == mean for feature, mean in zip(features, means)]
    solution = mce.Problem(mce.Space(x, y), statements).solve(method="newton")
    assert solution.multipliers * units == approx(slopes, abs=1e-9)


@pytest.mark.parametrize("width", np.geomspace(0.03, 1, 12))
def test_a_diagonal_ridge_is_integrated_or_left_to_the_mesh(width):
    density, x = expressions(f"exp(-(x + y)**2/2 - (x - y)**2/{2 * width**2})", "x")
    with np.errstate(all="ignore"):
        boxed = box_moments(PLANE, density, [x], 1e-12)
    assert boxed is not None or width < 0.3
    assert boxed is None or boxed[0].mass == approx(np.pi * width, rel=1e-11)


def test_variables_may_have_different_degrees():
    density, square = expressions("exp(-x**4 - (y - x)**2/2)", "x**2")
    with np.errstate(all="ignore"):
        moments, _ = box_moments(PLANE, density, [square], 1e-12)
    assert moments.means[0] == approx(stats.gennorm(4).var(), rel=1e-12)


@pytest.mark.parametrize("text", ["-x**2 - y**2 + 1e-9*x**2*y**2", "-x**4 - y**4 + 2.01*x**2*y**2"])
def test_a_density_that_comes_back_gets_no_box(text):
    with np.errstate(all="ignore"):
        assert box_moments(PLANE, *expressions(f"exp({text})"), [], 1e-12) is None


def test_the_operator_on_a_grid_agrees_with_its_table():
    features = expressions("x", "x**2", "y", "y**2", "x**3*y - 2*y**2 + 1")
    operator = rule_for(PLANE, features, ONE, np.array([1.0, 2, 0, 9, 0])).operator(features)
    plain, rng = Dense(operator.matrix), np.random.default_rng(0)
    theta, weights = rng.normal(size=(5, 1)), rng.random((plain.size, 1))
    assert type(operator) is not Dense
    assert operator.scores(theta) == approx(plain.scores(theta), abs=1e-9)
    assert operator.gram(weights) == approx(plain.gram(weights), rel=1e-9, abs=1e-3)


@pytest.mark.parametrize("lo", [-np.inf, -1.0])
def test_a_faint_far_mode_is_summed_to_the_error_that_is_claimed(lo):
    rng, x, boxed = np.random.default_rng(0), mce.Continuous("x", lo), 0
    nodes, weights = np.polynomial.legendre.leggauss(20)
    for far, depth, sharpness in rng.uniform([5, 8, 0], [60, 22, 50], (60, 3)).tolist():
        slope = (depth + 4 * np.log(far)) / far

        def exponent(u, far=far, slope=slope, sharpness=sharpness):
            return -((u * (1 - u / far)) ** 2) * (1 + sharpness * (u / far) ** 2) / 2 - slope * u

        with np.errstate(all="ignore"):
            density, feature = prepare(mce.exp(exponent(x))), prepare(x**4)
            found = box_moments(Domain(("x",), ((lo, np.inf),)), density, [feature], 4e-13)
        if found is not None:
            u = (np.arange(max(lo, -20), far + 20, 0.25)[:, None] + (nodes + 1) / 8).ravel()
            masses = np.exp(exponent(u)) * np.resize(weights, len(u))
            assert found[0].means[0] == approx(masses @ u**4 / masses.sum(), rel=1e-11)
            boxed += 1
    assert boxed > 20
