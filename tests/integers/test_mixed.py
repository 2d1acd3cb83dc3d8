"""Labels or integers beside continuous variables."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import mce
from mce import Continuous, Discrete, E, Integer, Marginal, Problem, Space

GROUP, LINE, HALF = Discrete("g", ["a", "b"]), Continuous("x"), Continuous("x", 0)
NORMALS = Problem(
    Space(GROUP, LINE),
    [
        Marginal(GROUP) == {"a": 0.3, "b": 0.7},
        "E(x, given=g == 'a') == 0",
        "Var(x, given=g == 'a') == 1",
        "E(x, given=g == 'b') == 500",
        "Var(x, given=g == 'b') == 4",
    ],
)


def close(found, expected, tolerance=1e-8):
    np.testing.assert_allclose(found, expected, rtol=tolerance)


def test_a_normal_for_each_label():
    found = pickle.loads(pickle.dumps(NORMALS.solve()))
    assert found.certificate.agreement < 1e-6
    close(found.pdf(["a", "b"], [0, 500]), np.array([0.3, 0.35]) * stats.norm.pdf(0))
    close(found.marginal("g"), [0.3, 0.7])
    close(found.marginal("x").ppf(0.65), 500)
    close(found.evaluate("Quantile(2*x, 0.65)"), 1000)
    close(found.evaluate("Quantile(x*(g == 'b'), 0.65)"), 500)
    close(found.evaluate("P(g == 'b', given=x > 100)"), 1)
    labels, values = found.sample(1000, rng=0).T
    assert ((labels == "b") == (values > 100)).all()


def test_claims_by_label():
    claim = "((g == 'a')*0.3*exp(-x**2/2) + (g == 'b')*h*exp(-(x - 500)**2/8))/sqrt(2*pi)"
    assert NORMALS.check(claim, {"h": 0.35}).holds
    assert not NORMALS.check(claim, {"h": 0.351}).holds


@pytest.mark.parametrize("count", [Discrete("n", range(1, 65)), Integer("n", 1)])
def test_abundance_and_energy(count):
    found = Problem(Space(count, Continuous("e", 1, 256)), ["E(n) == 4", "E(n*e) == 16"]).solve()
    n, (first, second) = (
        np.arange(1.0, 65 if isinstance(count, Discrete) else 500),
        found.multipliers,
    )
    masses = np.exp(first * n) * (np.exp(second * n) - np.exp(256 * second * n)) / n
    np.testing.assert_allclose(found.marginal("n").pdf(n), masses / masses.sum(), 1e-8, 1e-15)
    close(masses @ n / masses.sum(), 4)


def test_a_poisson_count_with_a_gamma_rate():
    statements = ["E(x) == 3", E(mce.log(HALF)) == special.digamma(0.5) + np.log(6)]
    problem = Problem(Space(Integer("k", 0), HALF), statements, "x**k*exp(-x)/factorial(k)")
    found = problem.solve(method="newton")
    close(found.marginal("k").pdf([0, 5]), stats.nbinom(0.5, 1 / 7).pmf([0, 5]))
    close(found.marginal("x").cdf([0.01, 2]), stats.gamma(0.5, scale=6).cdf([0.01, 2]))


def test_a_plane_for_each_label():
    space = Space(GROUP, HALF, Continuous("y", 0))
    found = Problem(space, ["P(g == 'a') == 0.4", "E(x + y, given=g == 'a') == 2", "E(x + y) == 2"])
    close(found.solve(method="newton").pdf("b", 1, 2), 0.6 * np.exp(-3))


def test_grid_values_and_regions():
    grid = Space(Discrete("r", np.linspace(0, 1, 11)), HALF)
    found = Problem(grid, ["P(r == 0.3) == 0.5", "E(x) == 1"]).solve(method="newton")
    close([found.pdf(0.3, 0), found.marginal("r").cdf(0.3)], [0.5, 0.65])
    region = Space(GROUP, LINE, where="(g == 'a' and 0 < x < 1) or (g == 'b' and 5 < x < 8)")
    close(Problem(region).solve().evaluate("Marginal(g)"), [0.25, 0.75])


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ("P(g == 'c') == 0.2", mce.InputError, "has no value 'c'"),
        ("E(g) == 1", mce.InputError, "holds labels"),
        ("P(x == 'a') == 0.1", mce.InputError, "numbers with labels"),
        ("E(x, given=g == 'a') == -1", mce.InfeasibleError, "given"),
    ],
)
def test_faults(statement, error, words):
    with pytest.raises(error, match=words):
        Problem(Space(GROUP, HALF), [statement, "P(g == 'a') == 0.5", "E(x) == 1"]).solve()


def test_plots():
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    curves = NORMALS.solve().plot().lines
    areas = [np.trapezoid(curve.get_ydata(), curve.get_xdata()) for curve in curves]
    close(areas, [0.3, 0.7], 0.01)
    counts = Problem(Integer("k", 0), ["E(k) == 1"]).solve()
    close([bar.get_height() for bar in counts.plot().patches[:2]], [0.5, 0.25])
    pyplot.close("all")


@pytest.mark.parametrize("shape", [0.4, 2.1])
def test_mass_that_crowds_against_a_pole_far_out(shape):
    """Given k, x is gamma with the scale 1/(5 k), far inside the cells that large k start with."""
    space, k = Space(Integer("k", 1), HALF), np.arange(1.0, 2000)
    found = Problem(space, [], f"x**({shape} - 1)*exp(-0.1*k - 5*k*x)").solve(method="newton")
    masses = np.exp(-0.1 * k) * k**-shape
    close(found.evaluate("E(k**2)"), masses @ k**2 / masses.sum(), 1e-10)
