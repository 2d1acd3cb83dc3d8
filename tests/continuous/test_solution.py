"""What can be asked of a continuous solution."""

import pickle
from math import inf, log, pi, sqrt

import numpy as np
import pytest
from continuous.helpers import HALF, LINE, UNIT, problem, solve
from scipy import stats

import mce

FAR = stats.norm(1000, 1e-3)


@pytest.fixture(scope="module")
def far():
    return solve(LINE, ["E(x) == 1000", "Var(x) == 1e-6"])


@pytest.fixture(scope="module")
def pareto():
    return solve([HALF, HALF], ["E(log(1 + x + y)) == 3/2"])


def test_cdf_and_ppf_keep_their_digits_in_the_tails(far):
    x = 1000 + 1e-3 * np.array([-20, -3, 0, 1, 6])
    np.testing.assert_allclose(far.cdf(x), FAR.cdf(x), rtol=1e-10)
    np.testing.assert_allclose(far.marginal("x").sf(2000 - x), FAR.cdf(x), rtol=1e-8)
    levels = [0, 1e-30, 0.1, 0.5, 1 - 1e-9, 1]
    np.testing.assert_allclose(far.ppf(levels), FAR.ppf(levels), rtol=1e-14)
    assert far.logpdf(0) == pytest.approx(FAR.logpdf(0))


def test_a_quantile_is_the_least_value_that_reaches_its_level():
    solution = solve(UNIT, ["P(0.2 < x < 0.7) == 0", "P(x <= 0.2) == 0.5"])
    assert solution.ppf([0.25, 0.5, 0.75]) == pytest.approx([0.1, 0.2, 0.85])
    assert solution.evaluate("Quantile(x**2, 0.75)") == pytest.approx(0.85**2)


def test_scipy_gets_the_right_moments(far):
    variable = far.to_scipy()
    found = [variable.mean(), variable.variance(), variable.kurtosis(), variable.entropy()]
    assert found == pytest.approx([1000, 1e-6, 3, FAR.entropy()], rel=1e-9)
    assert variable.icdf(0.3) == pytest.approx(FAR.ppf(0.3), abs=1e-11)


def test_draws_follow_the_density(far, pareto):
    assert stats.kstest(far.sample(20_000, 1), FAR.cdf).pvalue > 1e-3
    x, y = pareto.sample(20_000, np.random.default_rng(1)).T
    assert stats.kstest(y, stats.lomax(1).cdf).pvalue > 1e-3
    assert stats.kstest(x / (x + y), stats.uniform.cdf).pvalue > 1e-3
    assert pareto.sample(0).shape == (0, 2)


@pytest.mark.parametrize(
    ("statistic", "value"),
    [
        ("E(sqrt(x))", pi / 2),
        ("P(x > 1e9)", 1 / (1 + 1e9)),
        ("P(x > y)", 0.5),
        ("E(x, given=x < 1)", 2 * log(2) - 1),
        ("Quantile(y, 0.75)", 3),
        ("Quantile(x + y, 0.5)", 1 + sqrt(2)),
        ("E(x)", inf),
        ("E(-y)", -inf),
        ("E(1/x)", inf),
        ("E(exp(x))", inf),
        ("E(x - y)", np.nan),
        ("Var(x)", np.nan),
    ],
)
def test_statistics_of_the_pareto(pareto, statistic, value):
    np.testing.assert_allclose(pareto.evaluate(statistic), value, rtol=1e-10)


def test_moments_on_either_side_of_divergence():
    solution = solve((1, inf), ["E(log(x)) == 1"])
    assert solution.evaluate("E(x**0.99)") == pytest.approx(100, rel=1e-8)
    assert solution.evaluate("E(x)") == inf
    assert np.isnan(solve(LINE, ["E(log(1 + x**2)) == log(4)"]).evaluate("E(x)"))


def test_marginals(pareto):
    x = np.array([0, 1, 100, 1e6])
    for name in "xy":
        np.testing.assert_allclose(pareto.marginal(name).pdf(x), (1 + x) ** -2.0, rtol=1e-8)
        np.testing.assert_allclose(pareto.marginal(name).cdf(x), x / (1 + x), atol=1e-11)
    statements = ["E(x) == 1000", "E(y) == -5", "Std(x) == 0.01", "Std(y) == 2"]
    ridge = solve([LINE, LINE], [*statements, "Corr(x, y) == 0.99"])
    assert ridge.marginal("y").cdf(-3) == pytest.approx(stats.norm.cdf(1), rel=1e-10)


def test_entropy_and_divergence():
    shifted = solve(LINE, ["E(x) == 3"], prior=stats.norm())
    assert [shifted.entropy, shifted.divergence] == pytest.approx([stats.norm.entropy(), 4.5])
    steps = solve((0, 4), ["P(x < 1) == 0.5"], direction="reverse")
    assert steps.entropy == pytest.approx(log(12) / 2)
    assert steps.divergence == pytest.approx(log(0.5) / 4 + 3 * log(1.5) / 4)
    assert solve((0, 4), ["P(x < 1) == 0.5"]).divergence == pytest.approx(log(4) - log(12) / 2)


def test_statistics_under_the_prior():
    assert problem(HALF, [], prior="exp(-x/3)").under_prior("E(x)") == pytest.approx(3)


def test_the_density_is_zero_outside_and_windows_hold_the_mass(far, pareto):
    np.testing.assert_allclose(pareto.pdf([-1, 0, inf, np.nan], 0), [0, 2, 0, np.nan])
    ((lo, hi),) = far.window()
    assert 0.99 < FAR.cdf(hi) - FAR.cdf(lo) < 0.9999
    assert solve(UNIT, ["E(x) == 0.4"]).window() == [(0, 1)]


def test_a_solution_survives_pickling(pareto):
    copy = pickle.loads(pickle.dumps(pareto))
    assert str(copy) == str(pareto)
    assert copy.evaluate("P(x > 1)") == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda s: s.cdf(1), "marginal"),
        (lambda s: s.p, "pdf"),
        (lambda s: s.pdf(1), "each of x, y"),
        (lambda s: s.pdf("a", 1), "must be numbers"),
        (lambda s: s.sample(-1), "whole number"),
        (lambda s: s.marginal("z"), "no variable 'z'"),
        (lambda s: s.marginal("x").ppf(2), "between 0 and 1"),
        (lambda s: s.evaluate("Marginal(x)"), "no table"),
        (lambda s: s.evaluate("E(log(x - 1))"), "undefined"),
    ],
)
def test_slips_are_named(pareto, ask, words):
    with pytest.raises(mce.InputError, match=words):
        ask(pareto)


@pytest.mark.parametrize("sd", [0.3, 1, 2, 7])
def test_a_feature_that_just_cancels_the_tail_has_no_finite_mean(sd):
    normal = solve(LINE, ["E(x) == 1000", f"Std(x) == {sd}"])
    assert normal.evaluate(f"E(exp(((x - 1000)/{sd})**2/2))") == inf
    assert normal.evaluate(f"E(exp(0.495 * ((x - 1000)/{sd})**2))") == pytest.approx(10)
    assert solve(HALF, [f"E(x) == {sd}"]).evaluate(f"E(-exp(x/{sd}))") == -inf


def test_a_feature_may_be_undefined_where_the_density_underflows(far):
    assert far.evaluate("E(log(x))") == pytest.approx(log(1000) - 5e-13, abs=1e-12)


def test_too_many_draws_are_refused_at_once(far):
    with pytest.raises(mce.InputError, match="in batches"):
        far.sample(10**12)


def test_a_divergence_is_printed_only_if_there_is_something_to_diverge_from(far):
    assert "divergence" not in str(far)
    assert f"entropy {FAR.entropy():.6g}" in str(far)
    assert "divergence 0.693147" in str(solve(UNIT, ["P(x < 0.5) == 1"]))


def test_an_overflow_inside_a_feature_loses_no_mass():
    wide = solve(HALF, ["E(log(1 + exp(x))) == 1000"])
    assert wide.multipliers == pytest.approx([-1e-3], rel=1e-5)
    assert wide.evaluate("E(exp(x)/(1 + exp(x)) + 1/(1 + exp(x)))") == pytest.approx(1, rel=1e-12)
    assert solve(LINE, ["E(log(1 + x**2)) == log(4)"]).evaluate("E(log(1 + exp(x)))") == inf
    with pytest.raises(mce.NotAttainedError):
        solve(LINE, ["E(log(1 + exp(x))) == 3"], prior="(1 + x**2)**-2")


def test_a_feature_that_overflows_where_there_is_no_mass_keeps_its_mean():
    logistic = solve(LINE, ["E(x) == 0", "E(log(1 + exp(-x))) == 1"])
    assert logistic.evaluate("E(log(1 + exp(x)))") == pytest.approx(1)
    assert solve(HALF, ["E(x) == 1"]).evaluate("E(log(1 + exp(x)))") == pytest.approx(2 * log(2))
