"""The table of families against SciPy, and the naming of solutions."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import mce
from mce import Continuous, Discrete, Integer, Problem, Space
from mce.families.naming import Probes, name_of
from mce.families.table import EXPONENTIAL
from mce.language.text.resolving import parse_expression

LINE, HALF, UNIT = Continuous("x"), Continuous("x", 0), Continuous("x", 0, 1)
PLANE = Space(LINE, Continuous("y"))

# A member of each family, shifted and scaled, with a feature that shows its position or shape.
MEMBERS = [
    (stats.uniform(2, 3), ""),
    (stats.expon(-1, 2), ""),
    (stats.norm(1e4, 0.01), ""),
    (stats.gamma(2.5, 1, 3), ""),
    (stats.beta(2, 0.7, -1, 3), ""),
    (stats.pareto(2.5, scale=3), "log(x)"),
    (stats.lomax(2.5, scale=3), "log1p(x/3)"),
    (stats.betaprime(2, 3, scale=2), "log(2 + x)"),
    (stats.cauchy(1, 2), "log(5 - 2*x + x**2)"),
    (stats.t(4, 1, 3), "log(36 + (x - 1)**2)"),
    (stats.laplace(0.3, 2), "abs(x - 0.3)"),
    (stats.laplace_asymmetric(2, 0.3, 2), "abs(x - 0.3)"),
    (stats.lognorm(0.7, scale=3), ""),
    (stats.halfnorm(0, 2), ""),
    (stats.rayleigh(0, 2), ""),
    (stats.maxwell(0, 2), ""),
    (stats.chi(5, 0, 2), ""),
    (stats.invgamma(3, scale=2), ""),
    (stats.invgauss(0.6, scale=2), ""),
    (stats.geninvgauss(1.3, 2, scale=2), ""),
    (stats.weibull_min(1.7, scale=2), "x**1.7"),
    (stats.gengamma(2, 0.5, scale=2), "sqrt(x)"),
    (stats.gennorm(4, 1, 2), "(x - 1)**4"),
    (stats.gumbel_r(1, 2), "exp(-x/2)"),
    (stats.loggamma(3, 1, 2), "exp(x/2)"),
    (stats.logistic(1, 2), "log1p(exp(-(x - 1)/2))"),
    (stats.hypsecant(1, 2), "log(cosh((x - 1)/2))"),
    (stats.truncexpon(1.5, 1, 2), ""),
    (stats.truncnorm(-1, np.inf, 1, 2), ""),
    (stats.truncnorm(-1, 2, 1, 2), ""),
    (stats.halfcauchy(0, 2), "log(4 + x**2)"),
    (stats.levy(0, 2), ""),
    (stats.invweibull(1.7, scale=2), "x**-1.7"),
    (stats.gumbel_l(1, 2), "exp(x/2)"),
    (stats.gompertz(0.7, scale=2), "exp(x/2)"),
    (stats.loguniform(2, 30), ""),
    (stats.truncpareto(1.5, 8, scale=2), ""),
    (stats.nbinom(3.5, 0.3), "binomial(x + 2.5, x)"),
    (stats.bernoulli(0.3), ""),
    (stats.randint(0, 6, loc=1), ""),
    (stats.geom(0.3, loc=-1), ""),
    (stats.poisson(7.5), ""),
    (stats.binom(12, 0.3), ""),
    (stats.boltzmann(0.3, 12, loc=1), ""),
    (stats.nbinom(2.5, 0.3), "lgamma(x + 2.5)"),
    (stats.zipf(3.5), ""),
    (stats.logser(0.8), ""),
    (stats.dlaplace(0.4, loc=2), "abs(x - 2)"),
]


def test_every_named_family_has_a_member_here():
    tested = {member.dist.name for member, _ in MEMBERS} | {"vonmises", None}
    assert {family.name for family in EXPONENTIAL} == tested


@pytest.mark.parametrize(("member", "feature"), MEMBERS, ids=[m.dist.name for m, _ in MEMBERS])
def test_a_member_is_named_with_scipys_arguments(member, feature):
    discrete = hasattr(member, "pmf")
    method = "logpmf" if discrete else "logpdf"
    x = np.unique(member.ppf(np.linspace(0.001, 0.999, 23)))
    probes = Probes(x, getattr(member, method)(x), tuple(map(float, member.support())), discrete)
    with np.errstate(all="ignore"):
        named = name_of(probes, [parse_expression(feature, ["x"])] if feature else [])
    assert named.name == member.dist.name
    assert np.allclose(getattr(named.distribution, method)(x), probes.logs, atol=1e-7)


@pytest.mark.parametrize(
    ("space", "statements", "prior", "words"),
    [
        (HALF, ["E(x) == 6"], "x**2*exp(-x)", "the gamma distribution with shape 3 and scale 2"),
        (HALF, ["E(x) == 6"], stats.gamma(3), "the gamma distribution with shape 3 and scale 2"),
        (
            LINE,
            ["E((x - 1)**2) == 8", "E(x*(x + 1)) == 16"],
            None,
            "the normal distribution with mean 3 and standard deviation 2",
        ),
        (
            Space(LINE, where="x > 2"),
            ["E(x) == 5"],
            None,
            "the exponential distribution with location 2 and scale 3",
        ),
        (
            LINE,
            ["E(log(1 + x**2)) == log(4)"],
            None,
            "the Cauchy distribution with scale 1",
        ),
        (
            UNIT,
            ["E(log(x)) == -log(4)", "E(log(1 - x)) == -log(4)"],
            None,
            "the beta distribution with shapes 0.5 and 0.5",
        ),
        (
            Continuous("x", 0, "2*pi"),
            ["E(cos(x)) == cos(-1)*i1(2)/i0(2)", "E(sin(x)) == sin(-1)*i1(2)/i0(2)"],
            None,
            "the von Mises distribution with concentration 2 and location 5.28319",
        ),
        (
            Discrete("k", range(11)),
            ["E(k) == 3"],
            "binomial(10, k)",
            "the binomial distribution with 10 trials and success probability 0.3",
        ),
        (
            Integer("k", 1),
            ["E(k) == 4"],
            None,
            "the geometric distribution with success probability 0.25",
        ),
        (
            PLANE,
            ["E(x + y) == 1", "E(x**2 + y**2) == 3/2"],
            None,
            "the multivariate normal distribution with mean [0.5, 0.5] and covariance "
            "[[0.5, 0], [0, 0.5]]",
        ),
        (
            Space(UNIT, Continuous("y", 0, 1), where="x + y < 1"),
            ["E(log(x)) == -137/60", "E(log(y)) == -77/60", "E(log(1 - x - y)) == -47/60"],
            None,
            "the Dirichlet distribution with shapes [1, 2, 3]",
        ),
    ],
)
def test_a_solution_says_what_it_is(space, statements, prior, words):
    solution = Problem(space, statements, prior).solve(method="newton")
    assert str(solution.family) == words
    assert words in " ".join(str(solution).split())
    assert str(pickle.loads(pickle.dumps(solution)).family) == words


@pytest.mark.parametrize(
    ("space", "statements", "prior"),
    [
        (LINE, ["E(x**2) == 1", "E(x**4) == 2.999"], None),
        (HALF, ["E(x) == 1", "P(5 < x < 5.001) == 1e-5"], None),
        (HALF, ["E(x) == 1"], "1 + 100*exp(-1e6*(x - 0.4)**2)"),
        (Space(HALF, where="x < 25 or x > 26"), ["E(x) == 1"], None),
        (HALF, [], "exp(-x)*(1 + (x > 30))"),
        (HALF, [], "exp(-x - maximum(x - 20, 0))"),
        (Integer("k", 0), [], "(1 + (k == 40))/2**k"),
        (Discrete("x", [1, 2, 4]), ["E(x) == 2"], None),
        (PLANE, ["E(x**2) == 1", "E(abs(y)) == 1"], None),
    ],
)
def test_a_near_miss_has_no_name(space, statements, prior):
    assert Problem(space, statements, prior).solve(method="newton").family is None


def test_naming_needs_neither_sympy_nor_scipys_distributions():
    code = (
        "import sys, mce;"
        "coin = mce.Problem(mce.Discrete('k', range(4)), ['E(k) == 1'], [1, 3, 3, 1]);"
        "found = coin.solve(method='newton'); loaded = set(sys.modules);"
        "assert 'binomial' in str(found);"
        "assert not [name for name in set(sys.modules) - loaded if 'scipy' in name];"
        "found = mce.Problem(mce.Continuous('x', 0), ['E(x) == 2']).solve(method='newton');"
        "assert 'exponential' in str(found) and not {'sympy', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=mce.__path__[0] + "/..")


@pytest.mark.parametrize(
    ("space", "mean", "name", "mirror"),
    [
        (Continuous("x", hi=3), 1, "expon", 3),
        (UNIT, 0.7, "truncexpon", 1),
        (Discrete("x", range(1, 7)), 4.5, "boltzmann", 7),
        (Integer("x", hi=0), -3, "geom", 0),
    ],
)
def test_a_mirror_image_is_named(space, mean, name, mirror):
    solution = Problem(space, [f"E(x) == {mean}"]).solve(method="newton")
    family, levels = solution.family, np.array([0.03, 0.4, 0.9])
    assert (family.name, family.arguments["mirror"]) == (name, mirror)
    law = pickle.loads(pickle.dumps(family)).distribution
    x = law.ppf(levels)
    assert law.mean() == pytest.approx(mean)
    assert law.cdf(x) == pytest.approx([solution.evaluate(f"P(x <= {each})") for each in x])
    assert (law.cdf(x) > levels - 1e-12).all() and (law.cdf(x - 1) < levels).all()
