"""Whole marginals: copulas, bridges, and what the marginals rule out."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import mce
from mce import Continuous, Corr, Marginal, Problem, Space

# The multiplier of the copula with rank correlation 0.6, by scaling a 64 by 64 Gauss rule.
COPULA = 10.36661381502992
UNIFORM, NORMAL, EXPONENTIAL = stats.uniform(), stats.norm(), stats.expon()


def pinned(densities, statements=(), lo=-np.inf, hi=np.inf, **options):
    pair = [Continuous(name, lo, hi) for name in "xy"]
    marginals = [Marginal(v) == density for v, density in zip(pair, densities) if density]
    return Problem(Space(*pair), [*marginals, *statements], **options)


def copula(*statements, **options):
    return pinned([UNIFORM, UNIFORM], statements, 0, 1, **options)


def test_the_marginals_hold_between_the_nodes():
    found = pickle.loads(pickle.dumps(copula("Corr(x, y) == 0.6").solve()))
    nodes, weights = np.polynomial.legendre.leggauss(40)
    across, anywhere = (nodes + 1) / 2, np.random.default_rng(0).random((50, 1))
    assert found.pdf(anywhere, across) @ weights / 2 == approx(1, rel=1e-10)
    assert found.pdf(across, anywhere) @ weights / 2 == approx(1, rel=1e-10)
    assert found.multipliers == approx([COPULA], rel=1e-10)
    assert found.certificate.agreement < 1e-6
    assert found.formula.startswith("a(x) * b(y) * exp(")
    assert stats.spearmanr(found.sample(20_000, 0)).statistic == approx(0.6, abs=0.02)


def test_the_conic_engine_alone():
    found = copula("Corr(x, y) == 0.6").solve(method="conic")
    assert found.multipliers == approx([COPULA], rel=1e-6)


def test_a_rank_correlation_does_not_depend_on_the_marginals():
    ranks = "E(2/pi*asin(sqrt(x)) * y**3) == 0.3"
    found = pinned([stats.beta(0.5, 0.5), "3*y**2"], [ranks], 0, 1).solve(method="newton")
    assert found.multipliers == approx([COPULA], rel=1e-8)


def test_normal_marginals_and_a_correlation():
    problem = pinned([stats.norm(1, 2), NORMAL], ["Corr(x, y) == 0.8"])
    found, truth = problem.solve(), stats.multivariate_normal([1, 0], [[4, 1.6], [1.6, 1]])
    assert found.pdf([3, -6], [0.5, -3]) == approx(truth.pdf([[3, 0.5], [-6, -3]]), rel=1e-8)
    assert found.entropy == approx(truth.entropy(), rel=1e-10)
    assert found.evaluate("P((x > 1) & (y > 0))") == approx(0.25 + np.arcsin(0.8) / (2 * np.pi))
    assert found.evaluate("E(exp(y**2))") == np.inf
    for edge in (37.2, 45):
        with pytest.raises(mce.SolverError, match="too far out"):
            found.evaluate(f"E(x, given=y > {edge})")


def test_a_claim_with_another_marginal_fails_that_statement():
    problem = copula()
    assert problem.check("1").holds
    assert problem.check("2*y").reason == "constraint"
    assert problem.check("1 + (2*x - 1)*(2*y - 1)").reason == "not_optimal"


def test_a_schroedinger_bridge():
    found = pinned([NORMAL, stats.norm(1, 2)], prior="exp(-(x - y)**2)").solve(method="newton")
    assert found.evaluate("Cov(x, y)") == approx((np.sqrt(16.25) - 0.5) / 2, rel=1e-9)


def test_one_heavy_marginal_and_a_regression():
    marginal = stats.lognorm(1)
    stated = ["E(x) == 1", "Var(x) == 4", "Corr(x, y) == 0.6"]
    found = pinned([None, marginal], stated).solve(method="newton")
    centre = 1 + 0.6 * 2 / marginal.std() * (50 - marginal.mean())
    assert found.pdf(28, 50) == approx(marginal.pdf(50) * stats.norm.pdf(28, centre, 1.6), rel=1e-7)
    below = marginal.expect(lambda y: NORMAL.cdf(-0.75 * (y - marginal.mean()) / marginal.std()))
    assert found.marginal("x").cdf(1) == approx(below, rel=1e-7)


def test_a_free_variable_follows_a_kink_along_a_line():
    found = pinned([NORMAL], ["E(abs(y - 2*x - 1)) == 0.5"]).solve(method="newton")
    assert found.pdf(1, 4) == approx(NORMAL.pdf(1) * stats.laplace.pdf(4, 3, 0.5), rel=1e-9)


def test_an_event_a_slack_bound_and_a_statement_that_the_marginals_imply():
    found = copula("P((x < 0.5) & (y < 0.5)) == 0.4", "E(x*y) <= 0.32", "E(x + y) == 1").solve()
    assert found.multipliers == approx([np.log(16), 0, 0])
    assert found.pdf([0.1, 0.1], [0.2, 0.7]) == approx([1.6, 0.4])


@pytest.mark.parametrize(
    ("problem", "conflict"),
    [
        (lambda: pinned([EXPONENTIAL] * 2, ["Corr(x, y) == -0.646"], 0), [0, 1, 2]),
        (lambda: copula("Corr(x, y) == 1"), [0, 1, 2]),
        (lambda: copula("E(y) == 0.5", "E(x) == 0.6"), [0, 3]),
        (lambda: copula("P((x < 0.5) & (y < 0.3)) >= 0.35"), [0, 1, 2]),
        (lambda: pinned([NORMAL], ["E(y**2) == 1", "E(x*y) == 1.2"]), [0, 1, 2]),
    ],
)
def test_what_the_marginals_rule_out(problem, conflict):
    with pytest.raises(mce.InfeasibleError) as caught:
        problem().solve()
    assert caught.value.conflict == conflict


def test_a_correlation_just_within_reach():
    found = pinned([EXPONENTIAL] * 2, ["Corr(x, y) == -0.63"], 0).solve(method="newton")
    assert found.evaluate("E(x*y)") == approx(0.37, rel=1e-9)


def test_a_free_variable_that_nothing_holds():
    with pytest.raises(mce.UnboundedError):
        pinned([NORMAL], ["E(x*y) == 1"]).solve()


def test_a_pole_beyond_the_rule_is_not_certified():
    """The conditional rate of y would reach 0 at about x = 100, where no node lies."""
    with pytest.raises(mce.SolverError, match="may not be attained"):
        pinned([EXPONENTIAL], ["E(y) == 1", "E(x*y) == 1.01"], 0).solve()


@pytest.mark.parametrize(
    ("problem", "error", "words"),
    [
        (lambda: pinned(["exp(-x**2)", NORMAL]), mce.InputError, "integrates to 1.77"),
        (lambda: pinned([stats.cauchy(), NORMAL], ["Corr(x, y) == 0.5"]), mce.InputError, "rank"),
        (lambda: copula(direction="reverse"), mce.InputError, "forward"),
        (lambda: copula("P(x < y) == 0.6"), mce.SolverError, "jump or kink"),
    ],
)
def test_refusals(problem, error, words):
    with pytest.raises(error, match=words):
        problem().solve()


def test_a_file_with_a_parameter_in_a_marginal(tmp_path):
    path = tmp_path / "copula.toml"
    stated = '["Marginal(x) == a*x**(a - 1)", "Marginal(y) == 1", "Corr(x, y) == 0.4"]'
    space = "x = { interval = [0, 1] }\ny = { interval = [0, 1] }"
    path.write_text(f"constraints = {stated}\n[space]\n{space}\n")
    assert "Marginal(y) == 1" in str(mce.load(path).solve({"a": 2}))
    swept = mce.load(path).sweep({"a": np.array([1.0, 3.0])})
    assert swept.evaluate("E(x)") == approx([0.5, 0.75])
    assert swept.evaluate(Corr("x", "y")) == approx([0.4, 0.4])


def test_a_rank_correlation_through_scipy_cdfs_is_certified():
    first, second = stats.gamma(2), stats.weibull_min(3)
    x, y = Continuous("x", 0), Continuous("y", 0)
    ranks = Corr(mce.apply(first.cdf, x), mce.apply(second.cdf, y)) == 0.6
    found = pinned([first, second], [ranks], 0).solve(method="newton")
    assert found.multipliers == approx([COPULA], rel=1e-9)
    assert not found.certificate.sampled


@pytest.mark.parametrize(
    "statement", ["E(x**2) == 1.00001", "P((x > 2) & (y > 0)) == 0.03", "E(x*tanh(y)) == 0.8"]
)
def test_what_one_marginal_rules_out_is_infeasible_and_not_unbounded(statement):
    with pytest.raises(mce.InfeasibleError) as caught:
        pinned([NORMAL, None], [statement]).solve()
    assert caught.value.conflict == [0, 1]


def test_a_correlation_just_past_its_bound():
    with pytest.raises(mce.InfeasibleError, match=r"between -0\.6449 and 1"):
        pinned([EXPONENTIAL] * 2, ["Corr(x, y) == -0.645"], 0).solve()


def test_power_tails_have_the_copula_of_their_logarithms():
    heavy = pinned([stats.pareto(3), stats.pareto(2)], ["E(log(x)*log(y)) == 0.25"], 0)
    light = pinned([EXPONENTIAL] * 2, ["E(x*y) == 1.5"], 0)
    first, second = (problem.solve(method="newton").multipliers for problem in (heavy, light))
    assert first == approx(6 * second, rel=1e-9)


def test_a_region_that_ties_the_free_variable_to_the_pinned_one():
    space = Space(Continuous("x", 0), Continuous("y", 0), where="y < x")
    found = Problem(space, [Marginal(space["x"]) == stats.gamma(2)]).solve()
    assert found.pdf([2, 1e-3], [1, 1e-4]) == approx(np.exp([-2, -1e-3]), rel=1e-10)
    assert found.evaluate("E(y**2)") == approx(2, rel=1e-10)


def test_a_jump_along_the_diagonal_beside_one_marginal():
    """Given x, odds of 3 put a share 3x/(1 + 2x) of y below it."""
    statement = f"P(y < x) == {1.5 - 0.75 * np.log(3)}"
    found = pinned([UNIFORM, None], [statement], 0, 1).solve()
    assert found.multipliers == approx([np.log(3)], rel=1e-10)


def test_a_curved_regression():
    found = pinned([NORMAL, None], ["E((y - x**2)**2) == 0.25"]).solve()
    assert found.pdf(2, 4.5) == approx(NORMAL.pdf(2) * stats.norm.pdf(4.5, 4, 0.5), rel=1e-10)


def test_a_curved_region_beside_one_marginal():
    space = Space(Continuous("x", 0, 1), Continuous("y"), where="x**2 + y**2 < 2")
    found = Problem(space, [Marginal(space["x"]) == UNIFORM]).solve()
    assert found.pdf(0.6, -1) == approx(1 / (2 * np.sqrt(2 - 0.36)), rel=1e-10)
    assert found.evaluate("E(y**2)") == approx(5 / 9, rel=1e-10)


def test_marginals_with_no_mass_on_part_of_their_ranges():
    ranks = "E(sqrt(x)**2 * y) == 0.3"  # undefined where x has no mass
    found = pinned([UNIFORM, UNIFORM], [ranks], -3, 4).solve(method="newton")
    assert found.multipliers == approx([COPULA], rel=1e-9)
    assert found.pdf(2, 0.5) == 0


def test_a_tail_whose_masses_leave_the_floats():
    """The density of a narrow lognormal is below 1e-300 well before 0."""
    found = pinned([stats.lognorm(0.25)] * 2, ["E(log(x)*log(y)) == 0.05"], 0).solve()
    assert found.multipliers == approx([16 * 0.8 / (1 - 0.8**2)], rel=1e-9)


def test_a_peak_in_the_far_tail_counts_in_a_query():
    found = pinned([NORMAL, NORMAL], ["Corr(x, y) == 0.5"]).solve(method="newton")
    centre, variance = 14 * 2e4 / (1 + 2e4), 1 / (1 + 2e4)  # of the peak times the normal density
    peak = np.sqrt(variance) * np.exp(-14 * centre / 2) * (0.75 + (centre**2 + variance) / 4)
    assert found.evaluate("E(y**2 * (1 + 1e60*exp(-1e4*(x - 14)**2)))") == approx(1 + 1e60 * peak)


def test_the_conic_engine_alone_on_infinite_ranges():
    found = pinned([EXPONENTIAL] * 2, ["E(x*y) == 1.5"], 0)
    assert found.solve(method="conic").multipliers == approx(found.solve().multipliers, rel=1e-6)


def test_too_close_a_dependence_is_declined_with_its_cause():
    with pytest.raises(mce.SolverError, match="too many nodes"):
        pinned([NORMAL, NORMAL], ["Corr(x, y) == 0.9999"]).solve()


def test_a_marginal_with_strong_poles():
    """A hundredth of its mass lies where x rounds to 1."""
    found = pinned([stats.beta(0.1, 0.1), UNIFORM], ["Corr(x, y) == 0.5"], 0, 1).solve()
    assert found.evaluate("Corr(x, y)") == approx(0.5, rel=1e-9)


@pytest.fixture(scope="module", params=["both pinned", "one pinned"])
def normal_pair(request):
    if request.param == "both pinned":
        return pinned([NORMAL, NORMAL], ["Corr(x, y) == 0.6"]).solve()
    return pinned([NORMAL, None], ["E(y) == 0", "E(y**2) == 1", "E(x*y) == 0.6"]).solve()


def test_the_density_far_into_the_tails(normal_pair):
    x, y = np.array([[0, 9, 10, 12, 12, 0, 20, 30], [1, 9, -3, 12, -12, 14, 15, -30]])
    logs = stats.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]]).logpdf(np.c_[x, y])
    assert normal_pair.logpdf(x, y) == approx(logs, abs=1e-6)
    assert np.log(normal_pair.pdf(12, 12)) == approx(logs[3], abs=1e-6)


def test_queries_far_into_the_tails(normal_pair):
    mills = NORMAL.pdf(12) / NORMAL.sf(12)
    assert normal_pair.evaluate("E(y, given=x > 12)") == approx(0.6 * mills, rel=1e-8)
    strip = normal_pair.evaluate("P((x > 12) & (x < 12.01) & (y > 0))")
    assert strip / (NORMAL.sf(12) - NORMAL.sf(12.01)) == approx(1)
    assert normal_pair.evaluate("P(x**2 + y**2 < 0)") == 0


def test_a_logarithm_past_every_rule_is_refused():
    found = pinned([NORMAL, NORMAL], ["Corr(x, y) == 0.2"]).solve()
    assert found.pdf(50, 50) == 0
    with pytest.raises(mce.SolverError, match="at x = 50, y = 50"):
        found.logpdf([0, 50], [1, 50])


def test_a_feature_that_is_undefined_or_outgrows_the_tails():
    stated, wild = ["Corr(x, y) == 0.3"], "E(y**2 * exp(1e-6 * x**4))"
    with pytest.raises(mce.InputError, match="undefined"):
        pinned([NORMAL, NORMAL], stated).solve().evaluate("E(x * log(y))")
    with pytest.raises(mce.SolverError):
        pinned([NORMAL, NORMAL], [*stated, f"{wild} <= 5"]).solve()


def test_both_ends_of_a_wedge():
    x, y = Continuous("x", 0), Continuous("y", 0)
    found = Problem(Space(x, y, where="y < x"), [Marginal(x) == stats.gamma(2)]).solve()
    places = np.array([1e-30, 1e-15, 1e-10, 3, 70])
    assert found.logpdf(places, 0.99 * places) == approx(-places, abs=1e-6)
    assert found.logpdf(70, 71) == -np.inf
    free = found.marginal("y")
    assert free.support == (0, np.inf) and list(free.ppf([0, 1])) == [0, np.inf]
    assert np.log([free.sf(60), free.pdf(60)]) == approx([-60, -60], abs=1e-7)
    assert free.isf(np.exp(-70)) == approx(70)


@pytest.mark.parametrize(("edge", "share"), [(3, 0.9), (5, 0.1), (6, 0.9), (8, 0.1)])
def test_a_joint_tail_has_the_odds_ratio_of_its_table(edge, share):
    tail, joint = NORMAL.sf(edge), f"P((x > {edge}) & (y > {edge}))"
    found = pinned([NORMAL, NORMAL], [f"{joint} == {share * tail}"]).solve(method="newton")
    odds = share * (1 - 2 * tail + share * tail) / (tail * (1 - share) ** 2)
    assert found.multipliers == approx([np.log(odds)], rel=1e-9)


def test_a_rare_event_keeps_its_frechet_bound():
    with pytest.raises(mce.InfeasibleError, match=r"between 0 and 1\.129e-19"):
        pinned([NORMAL, NORMAL], ["P((x > 9) & (y > 9)) == 2e-19"]).solve()


def test_a_narrow_range_is_given_with_enough_digits():
    with pytest.raises(mce.InfeasibleError, match="between 999999 and 1000001"):
        pinned([stats.norm(1e3)] * 2, ["E(x*y) == 1000002"]).solve()


def test_a_multiplier_that_runs_away_leads_to_the_diagnosis():
    with pytest.raises(mce.InfeasibleError, match="lies between"):
        pinned([EXPONENTIAL, stats.lognorm(0.4564558)], ["Corr(x, y) == -0.744861"], 0).solve()
