"""Integrals whose cuts, peaks or tails no set of samples would show, against closed forms."""

from math import acos, cos, e, exp, inf, log, nan, pi, sqrt

import numpy as np
import pytest
from scipy import special, stats

import mce
from mce.language.text.resolving import as_event, parse_expression
from mce.quadrature.box.check import box_moments
from mce.quadrature.domain import Domain
from mce.quadrature.mesh_rule import MeshRule
from mce.quadrature.preparing import prepare
from mce.quadrature.rule import density_for, rule_for

LINE, HALF, UNIT = (-inf, inf), (0, inf), (0, 1)
BELL, ROUND_BELL, ROOT_PI = "exp(-x**2/2)", "exp(-x**2 - y**2)", sqrt(pi)


def density(ends, text, where=None, order=1):
    """`order` is -1 to declare y before x."""
    names = tuple("xy"[: len(ends)])
    event = where and prepare(as_event(where, names))
    return density_for(text, Domain(names[::order], tuple(ends)[::order], event))


def mean(found, text):
    return found.expect(parse_expression(text, found.domain.names))


def approx(value):
    return pytest.approx(value, rel=1e-9, abs=0, nan_ok=True)


@pytest.mark.parametrize(
    ("ends", "text", "integral"),
    [
        ((-inf, 0), "exp(-(x + 1e6)**2 * 1e6)", ROOT_PI / 1e3),
        (LINE, "(x - 1000)**4 < 1e-12", 2e-3),
        (UNIT, "1 + 1e9*exp(-1e9*x)", 2),
        (LINE, "exp(-x**2) + 1e-9/(1e-18 + (x - 7)**2)", ROOT_PI + pi),
        (LINE, "exp(-x**2) + 1e3/cosh(1e3*(x - 40))", ROOT_PI + pi),
        (LINE, "exp(-x**2) + exp(-x*x + 200*x - 1e4)", 2 * ROOT_PI),
        (LINE, "exp(-x**2) + 1e3*2**(-1e6*(x*x - 6*x + 9))", ROOT_PI * (1 + log(2) ** -0.5)),
        (HALF, "exp(-x) + exp(-1e4*(log(x) - 20)**2)/x", 1 + ROOT_PI / 100),
        (HALF, "exp(-x) + x**1e4*exp(-x)/gamma(10001)", 2),
        (UNIT, "1 + tanh(1e6*(x - 0.3)) - tanh(1e6*(x - 0.3001))", 1.0002),
        (UNIT, "1 + 1/(1 + exp(1e6*(x - 0.3001)))/(1 + exp(-1e6*(x - 0.3)))", 1.0001),
        ((0, 2 * pi), "exp(1e5*(cos(7*x + 1) - 1))", 2 * pi * special.i0e(1e5)),
        (UNIT, "(1 - x)**-0.999", 1000),
        (UNIT, "x**-0.99999", 1e5),
        ((1, inf), "x**-1.001", 1000),
        ((0, 0.5), "1/(x*log(x)**4)", 1 / (3 * log(2) ** 3)),
        ((1, inf), "1/x", inf),
        (UNIT, "1 + 1e-200/(1 - x)", inf),
        (HALF, "exp(-3*log(1 + x)**0.9)", inf),
        ((0, 7), "1/(1 - cos(x - 1))", inf),
    ],
)
def test_integrals_on_a_line(ends, text, integral):
    assert density([ends], text).mass == approx(integral)


@pytest.mark.parametrize(
    ("ends", "text", "feature", "value"),
    [
        ((0, 1200), "1", "x % 24 < 1", 1 / 24),
        (HALF, "exp(-x/100)", "x % 24 < 1", (1 - exp(-0.01)) / (1 - exp(-0.24))),
        ((0, 2 * pi), "1", "cos(200*x) > 0.99999", acos(0.99999) / pi),
        (LINE, "exp(-(x - 1e4)**2/200)", "x % 1 < 0.1", 0.1),
        (HALF, "exp(-x)", "floor(x)", 1 / (e - 1)),
        (UNIT, "1", "x < 1e-200", 1e-200),
        (LINE, "maximum(exp(-x**2), exp(-(x - 1e4)**2))", "x", 5000),
        (LINE, BELL, "1 + exp(-(x - 1)**2/2e-6)", 1 + 1e-3 * exp(-0.5 / 1.000001) / 1.000001**0.5),
        (LINE, BELL, "exp(30*x)", exp(450)),
        ((1, inf), "x**-3", "x**2/(1 + log(x))**3", 1),
        (HALF, "exp(-2*x)", "exp(x**1.001)", inf),
        (LINE, "1/(1 + x**2)", "x", nan),
        (LINE, "1/(1 + x**2)", "exp(x)/(1 + exp(x))", 0.5),
        (UNIT, "1", "1/(x - 0.3)", nan),
    ],
)
def test_means_on_a_line(ends, text, feature, value):
    assert mean(density([ends], text), feature) == approx(value)


@pytest.mark.parametrize(
    ("ends", "text", "feature"),
    [
        ((1, inf), "x**-3", "x**2/(1 + log(x))**1.1"),
        (HALF, "exp(-x)", "exp(x)/(1 + x)**2"),
    ],
)
def test_a_convergent_mean_that_floats_cannot_reach_is_not_called_infinite(ends, text, feature):
    with pytest.raises(mce.SolverError, match="could not be integrated"):
        mean(density([ends], text), feature)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("ends", "where", "text", "integral"),
    [
        ([UNIT, UNIT], "sin(20*y) > 0", "1", 1 - 3 * pi / 20),
        ([UNIT, UNIT], "sin(10*pi*(x + y)) > 0", "1", 0.5),
        ([UNIT, UNIT], "(x + y) % 0.25 < 0.01", "1", 0.04),
        ([HALF, (0, 2)], "x <= 1.2 + sin(4*y)", "1", 2.4 + (1 - cos(8)) / 4),
        ([UNIT, UNIT], "(x - 0.37)**4 + (y - 0.61)**4 < 1e-12", "1", 3.708149354602744e-6),
        ([LINE, LINE], "1 < x**2 + y**2 < 4", "1", 3 * pi),
        ([(1, inf), HALF], "x**2 * y < 1", "1", 1),
        ([LINE, LINE], "x**2 + y**2 < 1", "(1 - x**2 - y**2)**-0.5", 2 * pi),
        ([UNIT, UNIT], None, "abs(x - y)**-0.5", 8 / 3),
        ([UNIT, UNIT], None, "1 + 1e6*exp(-1e6*((x - 0.3)**2 + (y - 0.6)**2))", 1 + pi),
        ([LINE, LINE], None, f"{ROUND_BELL} + exp(-x*x + 200*x - y*y + 100*y - 12500)", 2 * pi),
        ([LINE, LINE], None, "exp(-x**2 + 1.998*x*y - y**2)", pi / sqrt(1 - 0.999**2)),
        ([HALF, HALF], None, "exp(-x*y)", inf),
        ([HALF, HALF], None, "exp(-2*x + x**1.001 - y)", inf),
    ],
)
def test_integrals_in_the_plane(ends, where, text, integral, order):
    found = density(ends, text, where, order)
    assert found.mass == approx(integral) and found.error < 1e-9


def test_an_underflow_is_not_a_zero():
    x, normal = mce.Continuous("x"), density([LINE], BELL)
    hazard = exp(stats.norm.logpdf(40) - stats.norm.logsf(40))
    assert normal.given(x > 40).expect(x) == approx(hazard)
    assert normal.given((x > 1) & (x < 0)) is None
    assert normal.quantile(abs(x), 1e-30) == approx(1e-30 * sqrt(pi / 2))
    assert [normal.quantile(x**2, level) for level in (0, 1)] == [0, inf]


def test_marginals_in_the_plane_keep_their_digits_in_the_tails():
    marginal, known = density([LINE, LINE], ROUND_BELL).marginal("y"), stats.norm(0, 0.5**0.5)
    points = np.array([-20.0, 0.0, 7.0])
    for method in ("pdf", "cdf", "sf"):
        np.testing.assert_allclose(
            getattr(marginal, method)(points), getattr(known, method)(points)
        )
    np.testing.assert_allclose(marginal.isf([1e-20, 0.3]), known.isf([1e-20, 0.3]), rtol=1e-9)


@pytest.mark.parametrize("feature", ["1/(1 + 1e8*(x - 2)**2)", "exp(-1e4*abs(x - 2))"])
def test_the_first_rule_sees_a_narrow_peak_in_a_feature(feature):
    solution = mce.Problem(mce.Continuous("x"), ["E(x**2) == 1", f"E({feature}) == 0.1"])
    assert solution.solve(method="newton").evaluate(f"E({feature})") == approx(0.1)


@pytest.mark.parametrize("seed", range(8))
def test_the_box_agrees_with_the_mesh_or_stands_down(seed):
    rng = np.random.default_rng(seed)
    far, height = 10 ** rng.uniform(0.3, 2), rng.uniform(-9, 0)
    text = f"exp(-x**2*(x - {far})**2/{far**2} + {height / far}*x)"  # it has a second mode
    domain = Domain(("x",), (LINE,))
    expression, *features = [prepare(parse_expression(t, "x")) for t in (text, "x", "x**4")]
    with np.errstate(all="ignore"):
        boxed = box_moments(domain, expression, features, 1e-12)
        meshed = rule_for(domain).independent(expression).moments(features, precise=True)
    assert boxed is not None or far > 10
    if boxed is not None:
        assert [boxed[0].mass, *boxed[0].means] == approx([meshed.mass, *meshed.means])


def test_an_easy_problem_needs_no_mesh(monkeypatch):
    monkeypatch.delattr(MeshRule, "first")
    x, known = mce.Continuous("x"), stats.gennorm(4)
    statements = [mce.E(x**k) == known.moment(k) for k in (1, 2, 3, 4)]
    assert mce.Problem(x, statements).solve(method="newton").pdf(0.7) == approx(known.pdf(0.7))


@pytest.mark.parametrize("names", ["xy", "yx"])
def test_answers_do_not_depend_on_which_variable_is_declared_first(names):
    variables = {"x": mce.Continuous("x", 0), "y": mce.Continuous("y", 0, pi / 2)}
    space = mce.Space(*[variables[name] for name in names], where="x <= 1.2 + sin(4*y)")
    solution = mce.Problem(space, ["P(y < pi/4) == 0.5"]).solve()
    low, high = 0.5 / (0.3 * pi + 0.5), 0.5 / (0.3 * pi - 0.5)
    assert solution.marginal("x").pdf(0.1) == approx((low + high) * pi / 4)
    assert solution.marginal("y").pdf(0.1) == approx(low * (1.2 + np.sin(0.4)))
    draws = dict(zip(names, solution.sample(500, 0).T))
    assert (draws["x"] <= 1.2 + np.sin(4 * draws["y"])).all()
