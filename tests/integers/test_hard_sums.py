"""Sums that rounding, slow tails, narrow ridges or poles make hard."""

import pickle

import mpmath
import numpy as np
import pytest
from scipy import special, stats

from mce import (
    Continuous,
    Discrete,
    InputError,
    Integer,
    Problem,
    SolverError,
    Space,
    UnboundedError,
)

K = Integer("k", 0)


@pytest.fixture(scope="module")
def geometric():
    return Problem(K, ["E(k) == 500"]).solve()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("P(0.1*k <= 0.3)", lambda k: k <= 3),
        ("P(0.1*k == 0.3)", lambda k: k == 3),
        ("P(k >= 0.07*100)", lambda k: k >= 7),
        ("P((0.1*k) % 1 == 0.3)", lambda k: k % 10 == 3),
        ("E(floor(0.7*k))", lambda k: 7 * k // 10),
        ("P(log10(k) >= 3)", lambda k: k >= 1000),
        ("P(3 > log10(k))", lambda k: k < 1000),
        ("P(log10(k) != 3)", lambda k: k != 1000),
        ("P(floor(log10(k + 1)) == 3)", lambda k: (k >= 999) & (k < 9999)),
        ("P(k**(1/3) >= 4)", lambda k: k >= 64),
        ("P(cos(pi*k/2) > 0)", lambda k: k % 4 == 0),
        ("P(sin(pi*k/3) == 0)", lambda k: k % 3 == 0),
    ],
)
def test_rounding_does_not_move_a_jump(geometric, written, meant):
    k = np.arange(25_000)
    assert geometric.evaluate(written) == pytest.approx(stats.geom(1 / 501).pmf(k + 1) @ meant(k))


def zipf_mandelbrot(power, shift):
    mean = -mpmath.zeta(power, 1 + shift, 1) / mpmath.zeta(power, 1 + shift)
    return Problem(Integer("k", 1), [f"E(log(k + {shift})) == {float(mean)}"])


@pytest.mark.parametrize(("power", "shift"), [(1.01, 0), (1.03, 2.7)])
def test_a_tail_with_mass_beyond_the_floats(power, shift):
    found = pickle.loads(pickle.dumps(zipf_mandelbrot(power, shift).solve()))
    assert found.multipliers[0] == pytest.approx(-power, rel=1e-9)
    assert found.pdf(1) == pytest.approx((1 + shift) ** -power / special.zeta(power, 1 + shift))


def test_a_prior_with_such_a_tail():
    found = Problem(Integer("k", 1), [], prior=stats.yulesimon(0.02)).solve()
    assert found.pdf(1) == pytest.approx(0.02 / 1.02)


def test_the_far_tail_of_a_power_law():
    marginal, far = zipf_mandelbrot(2.5, 0).solve().marginal("k"), np.array([1e18, 1e25, 1e100])
    tails = special.zeta(2.5, far) / special.zeta(2.5)
    np.testing.assert_allclose(marginal.sf(far), tails, rtol=1e-7)
    np.testing.assert_allclose(marginal.isf(tails), far, rtol=1e-7)


@pytest.mark.parametrize(
    ("event", "residues"), [("k // 2 % 2 == 0", [1, 4]), ("(-1)**(k*(k + 1)/2) > 0", [3, 4])]
)
def test_nested_residues_under_a_heavy_tail(event, residues):
    exact = special.zeta(1.5, np.divide(residues, 4)).sum() / 8 / special.zeta(1.5)
    assert zipf_mandelbrot(1.5, 0).solve().evaluate(f"P({event})") == pytest.approx(exact)


def test_a_variance_about_a_mean_that_floats_round():
    found = Problem(Integer("k"), ["E(k) == 1e15", "Var(k) == 100"]).solve()
    assert found.evaluate("Var(k)") == pytest.approx(100, rel=1e-9)


def test_a_narrow_ridge():
    found = Problem(Space(K, Continuous("x")), ["E(k) == 3", "E((x - k)**2) == 0.01"]).solve()
    np.testing.assert_allclose(found.multipliers, [np.log(0.75), -50], rtol=1e-8)


def test_a_steep_pole_beside_an_integer():
    statements = ["E(k) == 3", "E(x) == 0.1", f"E(log(x)) == {special.digamma(0.1)}"]
    found = Problem(Space(K, Continuous("x", 0)), statements).solve()
    np.testing.assert_allclose(found.multipliers, [np.log(0.75), -1, -0.9], rtol=1e-8)


def test_queries_and_claims_that_couple_independent_integers():
    problem = Problem(Space(K, Integer("j", 0)), ["E(k) == 3", "E(j) == 3"])
    assert problem.solve().evaluate("Quantile(k + j, 0.5)") == stats.nbinom(2, 0.25).median()
    assert not problem.check("0.75**k/4 * (k == j)").holds


def test_labels_beside_variables_that_nothing_couples():
    space = Space(Discrete("g", ["a", "b"]), K, Continuous("x", 0))
    found = Problem(space, ["E(k) == 3", "E(x) == 2"]).solve()
    assert found.pdf("b", 1, 2) == pytest.approx(0.75 / 16 / np.e)


def test_a_prior_on_a_short_range():
    found = Problem(Integer("k", 0, 30), [], prior=stats.poisson(5)).solve()
    assert found.pdf(4) == pytest.approx(stats.poisson(5).pmf(4))


def test_the_reverse_direction_from_a_product():
    space, k = Space(K, Continuous("x", 0)), np.arange(200)
    masses = 0.5**k / (1 + k) / (2 * np.log(2))
    problem = Problem(space, [f"E(k) == {masses @ k}"], prior="exp(-x)*0.5**k", direction="reverse")
    prior = 0.5 ** (k + 1)
    assert problem.solve().divergence == pytest.approx(special.rel_entr(prior, masses).sum())


def test_a_binomial_coefficient_ends_where_it_should(geometric):
    found = Problem(K, ["E(k) == 4"], prior="binomial(n, k)").solve({"n": 20})
    np.testing.assert_allclose(found.pdf([3, 25]), stats.binom(20, 0.2).pmf([3, 25]))
    exact = geometric.pdf(3000) * (1 + 500 / 501) ** 4
    assert geometric.evaluate("E(binomial(4, k - 3000))") == pytest.approx(exact)


def test_a_prior_that_grows_along_a_diagonal():
    problem = Problem(Space(K, Integer("j", 0)), ["E(k) == 4", "E(j) == 4"], "binomial(k + j, k)")
    assert problem.solve().pdf(0, 0) == pytest.approx(1 / 9)


def test_many_values_each_with_its_own_place():
    statements = [f"E(x, given=g == {g}) == {10 * g}" for g in range(34)]
    statements += [f"E((x - {10 * g})**2, given=g == {g}) == 1" for g in range(34)]
    found = Problem(Space(Discrete("g", range(34)), Continuous("x")), statements).solve()
    assert found.pdf(30, 301) == pytest.approx(stats.norm.pdf(1) / 34)


def test_a_tail_beyond_the_floats_in_each_residue_class():
    odd, even = (mpmath.zeta(1.02, start) * 2**-1.02 for start in (0.5, 1))
    slopes = [-mpmath.diff(lambda s, a=a: mpmath.zeta(s, a) * 2**-s, 1.02) for a in (0.5, 1)]
    mean, share = (slopes[0] + 3 * slopes[1]) / (odd + 3 * even), 3 * even / (odd + 3 * even)
    statements = [f"E(log(k)) == {float(mean)}", f"P(k % 2 == 0) == {float(share)}"]
    found = pickle.loads(pickle.dumps(Problem(Integer("k", 1), statements).solve()))
    np.testing.assert_allclose(found.multipliers, [-1.02, np.log(3)], rtol=1e-8)


@pytest.mark.parametrize("prior", ["abs(sin(k))", "sin(k) > 0", "k % 1000"])
def test_a_prior_that_keeps_coming_back_is_shown_to_be_improper(prior):
    with pytest.raises(InputError, match="this one has none"):
        Problem(K, ["E(k) == 30"], prior, "reverse").solve()


@pytest.mark.parametrize(
    ("other", "prior"),
    [(Integer("x", 0), "exp(-abs(k - 2*x))"), (Continuous("x"), "exp(-(x - sqrt(k))**2)")],
)
def test_a_prior_with_a_ridge_is_shown_to_be_improper(other, prior):
    with pytest.raises(InputError, match="this one has none"):
        Problem(Space(K, other), ["E(k) == 30"], prior, "reverse").solve()


def test_growth_is_no_argument_that_a_prior_is_improper():
    with pytest.raises(SolverError, match="prior could not be integrated"):
        Problem(K, ["E(k) == 30"], "k*(2 + sin(k))*exp(-k/1e20)", "reverse").solve()


def test_a_diagonal_jump_on_a_large_range():
    space = Space(K, Integer("j", 0), where="j <= k")
    found = Problem(space, ["E(k) == 3e6", "E(j) == 1e6"]).solve(method="newton")
    gap, least = stats.geom(1 / (1 + 2e6), loc=-1), stats.geom(1 / (1 + 1e6), loc=-1)
    assert found.pdf(5e6, 1e6) == pytest.approx(gap.pmf(4e6) * least.pmf(1e6), rel=1e-8)
    assert found.evaluate("P(k - j > 777)") == pytest.approx(gap.sf(777), rel=1e-9)
    assert found.marginal("j").cdf(1e6) == pytest.approx(least.cdf(1e6), rel=1e-9)
    np.testing.assert_allclose(found.sample(20_000, rng=0).mean(axis=0), [3e6, 1e6], rtol=0.04)


def test_a_diagonal_query_on_a_large_range():
    space = Space(Integer("k", 5), Integer("j", -3))
    found = Problem(space, ["E(k) == 10005", "E(j) == 19997"]).solve(method="newton")
    p, q = 1e4 / (1 + 1e4), 2e4 / (1 + 2e4)
    assert found.evaluate("P(j > k)") == pytest.approx(q**9 * (1 - p) / (1 - p * q), rel=1e-9)


@pytest.mark.parametrize("kind", [Integer, Continuous])
@pytest.mark.parametrize(
    "bump",
    [
        "(1 + tanh(u))*(1 - tanh(u - 2))",
        "(u > 0.1)*(u < 2.1)",
        "1/(1 + exp(u))/(1 + exp(-u))",
        "(1 + u**4)**-3",
    ],
)
def test_a_bump_whose_factors_no_node_sees_together(kind, bump):
    bump = bump.replace("u", "((k*k - 369925**2)/1.5e6)")
    found = Problem(kind("k", 0, 400_000), [], f"exp(-k) + {bump}").solve(method="newton")
    near = Problem(kind("k", 369_000, 371_000), [], bump).solve(method="newton")
    assert found.evaluate("P(k > 1000)") > 0.4
    assert found.evaluate("Var(k, given=k > 1000)") == pytest.approx(
        near.evaluate("Var(k)"), rel=1e-6
    )


@pytest.mark.parametrize(
    ("query", "mean"),
    [
        ("E(k*(1 - 2000*(k % 1000 == 777)))", np.nan),
        ("E(k*(k % 1000 == 777))", np.inf),
        ("E(k*(k % 1000000))", np.inf),
        ("E(k*(0.9999 + sin(k)))", np.nan),
        ("E(k*sin(pi*k)**2)", 0.0),
        ("E(k*(k % 2)*cos(pi*k/2)**2)", 0.0),
    ],
)
def test_each_phase_has_its_say_in_a_mean_that_may_diverge(query, mean):
    np.testing.assert_equal(zipf_mandelbrot(2, 0).solve(method="newton").evaluate(query), mean)


def test_mass_can_spread_along_one_residue_of_a_long_period():
    with pytest.raises(UnboundedError):
        Problem(K, ["E(k*(k % 1000 != 777)) == 5"]).solve()


@pytest.mark.parametrize("statement", ["E(k) == {}", "E(k) >= {}"])
@pytest.mark.parametrize("mean", [1e7, 1e8])
def test_a_poisson_law_far_from_its_prior(statement, mean):
    found = Problem(K, [statement.format(mean)], "1/factorial(k)").solve(method="newton")
    assert found.multipliers[0] == pytest.approx(np.log(mean), rel=1e-9)
