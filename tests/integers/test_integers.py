"""Problems on ranges of integers, against closed forms and plain sums."""

import math
import pickle

import numpy as np
import pytest
from scipy import special, stats

import mce
from mce import Discrete, E, Integer, Problem, Space, Var

K, J, FROM_ONE, ALL = Integer("k", 0), Integer("j", 0), Integer("k", 1), Integer("k")


def solve(space, statements, *more, method="newton"):
    return Problem(space, statements, *more).solve(method=method)


def close(found, expected, tolerance=1e-8):
    np.testing.assert_allclose(found, expected, rtol=tolerance)


@pytest.mark.parametrize("mean", [0.3, 50, 1e12])
def test_the_geometric_law_and_its_queries(mean):
    found, log_ratio = solve(K, [E(K) == mean], method="auto"), -math.log1p(1 / mean)
    assert found.certificate.agreement < 1e-6
    values = np.floor(np.array([0, 1, mean, 40 * mean]))
    close(found.pdf(values), np.exp(values * log_ratio) / (1 + mean))
    close(found.cdf(values + 0.5), -np.expm1((values + 1) * log_ratio))
    close(found.marginal("k").sf(values), np.exp((values + 1) * log_ratio))
    close(found.ppf([0.1, 0.999]), np.ceil(np.log([0.9, 0.001]) / log_ratio - 1))
    close(found.evaluate("Var(k)"), mean * (1 + mean))
    close(found.evaluate("P(k % 2 == 0)"), 1 / (1 + math.exp(log_ratio)))
    close(found.evaluate("E(k, given=k >= 5000)"), 5000 + mean)
    close(found.evaluate("Quantile(k**2, 0.9)"), found.ppf(0.9) ** 2)
    close(pickle.loads(pickle.dumps(found)).evaluate("P(k == 0)"), 1 / (1 + mean))
    assert found.pdf(0.5) == found.pdf(-1) == 0
    draws = found.sample(50_000, rng=0)
    assert draws.dtype.kind == "i"
    close(draws.mean(), mean, 0.04)


@pytest.mark.parametrize("power", [3, 2.001, 2, 1.1])
def test_power_laws(power):
    step = 1e-3 * (power - 1)
    logs = np.log(special.zeta(power + step * np.array([-2, -1, 1, 2])))
    problem = Problem(FROM_ONE, [E(mce.log(FROM_ONE)) == logs @ [-1, 8, -8, 1] / (12 * step)])
    found = problem.solve(method="newton")
    close(found.multipliers, -power)
    close(found.evaluate("P(k % 2 == 0)"), 2.0**-power)
    mean = special.zeta(power - 1) / special.zeta(power) if power > 2 else np.inf
    close(found.evaluate("E(k)"), mean, 1e-6)
    assert problem.check(stats.zipf(power)).holds
    assert not problem.check(stats.zipf(power + 1e-3)).holds


@pytest.mark.parametrize(("mean", "variance"), [(1e6, 100), (0.5 - 1e9, 0.3), (1e12, 1e4)])
def test_a_mode_far_from_zero(mean, variance):
    found = solve(ALL, [E(ALL) == mean, Var(ALL) == variance])
    offsets = np.arange(-2000, 2000) - mean % 1
    close(found.pdf(mean + offsets) @ offsets**2, variance)


@pytest.mark.parametrize("direction", ["forward", "reverse", mce.Power(2)])
@pytest.mark.parametrize(
    "statements",
    [
        ["E(k) == 600", "P(k % 3 == 1) == 0.4"],
        ["E(log(k)) <= 6", "P(k in [1, 700]) == 0.01"],
        ["E(cos(k/50)) == 0.1", "E(k // 100, given=k > 999) == 14"],
    ],
)
def test_a_range_gives_what_its_list_gives(statements, direction):
    values = np.arange(1, 2001)
    listed = solve(Discrete("k", values), statements, "k**-0.3", direction)
    found = solve(Integer("k", 1, 2000), statements, "k**-0.3", direction)
    np.testing.assert_allclose(found.pdf(values), listed.p, rtol=1e-7, atol=1e-13)
    close([found.divergence, found.entropy], [listed.divergence, listed.entropy])


def test_nothing_hides_between_the_nodes():
    bell = np.exp(-(np.arange(-9.0, 10) ** 2)).sum()
    peaks = solve(K, [], "exp(-k) + exp(-(k - 1e7)**2)")
    close(peaks.evaluate("P(k > 1000)"), bell / (bell - 1 / math.expm1(-1)))
    bump = (1 / np.cosh(np.arange(-40.0, 41))).sum()
    peaks = solve(K, [], "exp(-k) + 1/cosh(k - 123456789)")
    close(peaks.evaluate("P(k > 1000)"), bump / (bump - 1 / math.expm1(-1)))
    found = solve(K, ["E(k) == 1e6"])
    close(found.evaluate("E(exp(-(k - 777777)**2))"), bell * found.pdf(777777))
    close(found.evaluate("P(k*k == 777777**2)"), found.pdf(777777))
    close(found.evaluate("E(tanh(k - 1234567) - tanh(k - 1234577))"), 20 * found.pdf(1234572))


@pytest.mark.parametrize(
    "prior",
    [
        stats.binom(10, 0.3),
        stats.betabinom(100, 2, 3),
        stats.betanbinom(4, 9, 2),
        stats.boltzmann(0.1, 30),
        stats.dlaplace(0.1, loc=5),
        stats.geom(0.01),
        stats.logser(0.9),
        stats.nbinom(3, 0.01),
        stats.planck(0.2),
        stats.poisson(1e4),
        stats.randint(3, 10**6),
        stats.yulesimon(5.5),
        stats.hypergeom(500, 200, 100),
        stats.Binomial(n=1000, p=0.3),
        stats.rv_discrete(values=([1, 700, 10**6], [0.2, 0.3, 0.5])),
    ],
)
def test_scipy_distributions_are_read_whole(prior):
    verdict = Problem(ALL, [E(ALL) == prior.mean()], prior).check(prior)
    assert verdict.holds
    close(verdict.mass, 1)


def test_a_function_is_given_whole_numbers():
    found = solve(K, ["E(k) == 4"], lambda k: 1 / math.factorial(k) if k < 170 else 0)
    close(found.pdf(2), stats.poisson(4).pmf(2))
    assert "points of a Python function" in str(found)


def test_to_scipy_and_sweeps():
    found, law = solve(K, ["E(k) == 50"]).to_scipy(), stats.geom(1 / 51, loc=-1)
    close(found.stats("mvsk"), law.stats("mvsk"))
    close([found.pmf(3), found.sf(900), found.ppf(0.5)], [law.pmf(3), law.sf(900), 35])
    means = np.array([0.1, 10, 1e4])
    close(Problem(K, ["E(k) == m"]).sweep({"m": means}).evaluate("Var(k)"), means * (1 + means))


def test_forced_zeros():
    close(solve(K, ["E(k) == 0.5", "Var(k) == 0.25"]).pdf([0, 1, 2]), [0.5, 0.5, 0])
    close(solve(K, ["E(k) == 10", "P(k % 2 == 0) == 1"]).pdf([0, 1]), [1 / 6, 0])


@pytest.mark.parametrize(
    ("error", "statements", "prior"),
    [
        (mce.InfeasibleError, ["E(k) == 0.5", "Var(k) == 0.1"], None),
        (mce.InfeasibleError, ["E(k) == 0.2", "P(k % 2 == 1) == 0.5"], None),
        (mce.NotAttainedError, ["E(k) == 4", "Var(k) == 30"], None),
        (mce.NotAttainedError, ["E(k) == 5"], "(k + 1)**-3"),
        (mce.UnboundedError, ["P(k == 0) == 0.5"], None),
        (mce.InputError, ["E(log(k)) == 1"], None),
        (mce.InputError, ["E(k) == 1"], "k - 3"),
    ],
)
def test_problems_with_no_solution(error, statements, prior):
    with pytest.raises(error):
        solve(K, statements, prior)


@pytest.mark.parametrize("ends", [(0.5, 3), (3, 2), (0, 2**60), (math.inf, math.inf), ("a", 1)])
def test_bad_ends(ends):
    with pytest.raises(mce.InputError):
        Integer("k", *ends)


def test_two_integers():
    found = solve(Space(K, J, where="j <= k"), ["E(k) == 30", "E(j) == 10"], method="auto")
    assert found.certificate.agreement < 1e-6
    close(found.pdf([13, 2], 3), [stats.geom.pmf(11, 1 / 21) * stats.geom.pmf(4, 1 / 11), 0])
    close(found.marginal("j").cdf(70), stats.geom.cdf(71, 1 / 11))
    close(found.evaluate("P(k == j)"), 1 / 21)
    close(found.sample(50_000, rng=0).mean(axis=0), [30, 10], 0.03)
    heavy = solve(Space(K, J), ["E(log(1 + k + j)) == 0.7"])
    close(heavy.pdf(0, 0), 1 / special.zeta(-heavy.multipliers[0] - 1))
    assert heavy.evaluate("E(k)") == np.inf


def test_many_independent_integers():
    counts = [Integer(f"n{level}", 0) for level in range(1, 7)]
    found = solve(Space(*counts), [E(sum(level * n for level, n in enumerate(counts, 1))) == 30])
    close(found.evaluate("E(n6)"), 1 / math.expm1(-6 * found.multipliers[0]))
    assert found.pdf(0, 0, 0, 0, 0, 0.5) == 0


def test_a_ratio_of_gamma_functions_keeps_its_tail():
    found = solve(FROM_ONE, [], "gamma(k)/gamma(k + 2.5)")
    close(found.pdf([1, 1e15]), stats.yulesimon(1.5).pmf([1, 1e15]))
    close(found.evaluate("E(k)"), 3, 1e-7)


def test_sums_that_reach_beyond_the_floats():
    found = solve(FROM_ONE, [], "k**-2.00001")
    close(found.evaluate("E(k)"), special.zeta(1.00001) / special.zeta(2.00001))
    odd = (1 - 2**-1.00001) * special.zeta(1.00001) / special.zeta(2.00001)
    close(found.evaluate("E(k*(k % 2))"), odd)


def test_a_traced_function_keeps_single_values():
    found = solve(K, [E(K) == 1], lambda k: np.where(k == 0, 3.0, 1.0))
    assert "certified" in str(found)
    close(found.pdf(0) / found.pdf(1), 3 * found.pdf(1) / found.pdf(2))
    close(found.evaluate(E(mce.apply(lambda k: 1.0 * (k == 1), K))), found.pdf(1))
