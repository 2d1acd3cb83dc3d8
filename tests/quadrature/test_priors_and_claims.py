"""SciPy's distributions and Python functions as densities."""

import math
import pickle
from math import inf

import numpy as np
import pytest
from scipy import stats

import mce
from mce.families.table import FAMILIES
from mce.quadrature.domain import Domain
from mce.quadrature.rule import density_for

LINE, PLANE = Domain(("x",), ((-inf, inf),)), Domain(("x", "y"), ((-inf, inf),) * 2)
X, Y = mce.Continuous("x"), mce.Continuous("y")
NORMAL = stats.Normal()
DRAWS = np.append(np.random.default_rng(0).normal(size=60), 900)
HISTOGRAM = stats.rv_histogram(np.histogram(DRAWS, 300), density=False)
SHAPES = {"triang": [0.3], "genextreme": [-0.2], "erlang": [3], "loguniform": [0.5, 7]}


@pytest.mark.parametrize("name", [f.name for f in FAMILIES if f.density and not f.is_discrete])
def test_each_family_is_written_as_scipy_has_it(name):
    family = getattr(stats, name)
    known = family(*SHAPES.get(name, [1.7, 2.6][: family.numargs]), loc=-3, scale=2)
    domain = Domain(("x",), ((-3 - 2 * np.pi, -3 + 2 * np.pi),)) if name == "vonmises" else LINE
    found, points = density_for(known, domain), known.ppf([0.01, 0.4, 0.9])
    assert "apply" not in str(found.expression)
    assert found.mass == pytest.approx(1, rel=1e-10)
    np.testing.assert_allclose(found.logpdf(points), known.logpdf(points), atol=1e-10)


@pytest.mark.parametrize(
    ("source", "mean"),
    [
        (stats.Mixture([NORMAL, stats.Normal(mu=3e4, sigma=0.05)], weights=[0.9, 0.1]), 3e3),
        (stats.truncate(NORMAL, 1, 2), stats.truncnorm(1, 2).mean()),
        (stats.truncnorm(40, 41), stats.truncnorm(40, 41).mean()),
        (stats.exp(NORMAL), math.exp(0.5)),
        (stats.abs(NORMAL), math.sqrt(2 / math.pi)),
        (3 * stats.make_distribution(stats.gamma)(a=0.3) + 1e3, 1000.9),
        (stats.johnsonsu(1, 2, 1e4, 1e-2), stats.johnsonsu(1, 2, 1e4, 1e-2).mean()),
        (stats.trapezoid(0.2, 0.7), stats.trapezoid(0.2, 0.7).mean()),
        (stats.pearson3(-2, 100, 0.1), 100),
        (stats.genpareto(0), 1),
        (stats.norm(500, 0.01).pdf, 500),
        (HISTOGRAM, HISTOGRAM.mean()),
        (stats.gaussian_kde(DRAWS, 0.001), DRAWS.mean()),
        (lambda x: np.where(x > 2, np.exp(2 - x), 0), 3),
        (lambda x: (np.exp(-(x**2)) + 1e6 * np.exp(-1e12 * (x - 8) ** 2)) / 2 / np.pi**0.5, 4),
    ],
)
def test_the_mass_is_located_without_a_scan(source, mean):
    found = density_for(source, LINE)
    assert [found.mass, found.expect(X)] == pytest.approx([1, mean], rel=1e-9)
    assert not found.sampled_points


@pytest.mark.parametrize(
    ("function", "mean"),
    [
        (lambda x: stats.norm.pdf(x) + stats.norm.pdf(x, 3e4, 30), 1.5e4),
        (lambda x: 1.0 if 5 < x < 5.2 else 0.0, 5.1),
        (lambda x: np.interp(x, [0, 1, 3], [0, 1, 0]), 4 / 3),
        (lambda x: np.exp(-(x**2)) if isinstance(x, np.ndarray) else np.exp(-((x - 1) ** 2)), 0),
    ],
)
def test_a_function_that_cannot_be_traced_is_scanned(function, mean):
    found = density_for(function, LINE)
    assert found.expect(X + 1) == pytest.approx(mean + 1, rel=1e-9)
    assert found.sampled_points > 20_000


def test_a_tilt_towards_where_a_function_underflows_is_not_solved():
    problem = mce.Problem(mce.Continuous("x", 0), ["E(x) == 50"], lambda x: stats.norm.pdf(x))
    with pytest.raises(mce.SolverError):
        problem.solve(method="newton")


@pytest.mark.parametrize(
    ("source", "mean"),
    [
        (stats.multivariate_normal([1e3, -5], [[1e-4, 0.0199], [0.0199, 4]]), -5),
        (stats.multivariate_t([1, 2], df=3), 2),
        (stats.dirichlet([0.5, 2, 3]), 2 / 5.5),
    ],
)
def test_joint_distributions(source, mean):
    found = pickle.loads(pickle.dumps(density_for(source, PLANE)))
    assert [found.mass, found.expect(Y)] == pytest.approx([1, mean], rel=1e-9)


@pytest.mark.parametrize(
    ("source", "domain", "words"),
    [
        (stats.norm(), PLANE, "1 variable, but the space has 2"),
        (stats.multivariate_normal([0, 0]), LINE, "2 variables, but the space has 1"),
        (stats.gaussian_kde(DRAWS), PLANE, "1 variable"),
        (stats.multivariate_normal([0, 0], np.ones((2, 2)), True), PLANE, "singular"),
        (stats.Binomial(n=5, p=0.5), LINE, "discrete"),
        (stats.poisson, Domain(("k",), ((0, inf),), integers=("k",)), "needs its parameters"),
        (stats.gamma, LINE, "needs its parameters"),
        (stats.gamma(-1), LINE, "one valid value"),
        (stats.norm([0, 1]), LINE, "one valid value"),
    ],
)
def test_distributions_that_do_not_fit_are_named(source, domain, words):
    with pytest.raises(mce.InputError, match=words):
        density_for(source, domain)


@pytest.mark.parametrize(
    ("prior", "limit"), [(stats.t(1e13), stats.norm()), (stats.genpareto(1e-12), stats.expon())]
)
def test_a_huge_power_of_a_base_near_1_keeps_its_digits(prior, limit):
    points = np.array([0.1, 1.0, 2.5])
    solution = mce.Problem(X, [], prior=prior).solve()
    assert solution.pdf(points) == pytest.approx(limit.pdf(points), rel=1e-9)
