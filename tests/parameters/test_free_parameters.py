"""Free parameters, likelihood intervals, and bounds near the prior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import mce
from benchmarks import likelihood
from mce import Problem

DIE, LINE = mce.Discrete("x", range(1, 7)), mce.Continuous("x")
DATA = likelihood.draws(40, seed=3)


def empirical(statements, data=DATA):
    return Problem(mce.Sample({"x": data[:, 0], "y": data[:, 1]}), statements, direction="reverse")


@pytest.mark.parametrize("kind", likelihood.STATEMENTS)
def test_intervals_match_statsmodels(kind):
    assert_allclose(likelihood.ours(kind, DATA), likelihood.theirs(kind, DATA), rtol=1e-6)


@pytest.mark.parametrize(
    ("statements", "free"),
    [(["Var(x) == t"], []), (["E(x - m) == 0", "E((x - m)**2 - t) == 0"], ["m"])],
)
def test_an_interval_ignores_wording_and_follows_units(statements, free):
    moved = empirical(statements, 1e3 * DATA + 1e6).interval("t", free=free)
    assert_allclose(moved, 1e6 * np.array(likelihood.ours("variance", DATA)), rtol=1e-8)


def test_the_interval_of_a_median_ends_at_order_statistics():
    x, below = np.sort(DATA[:, 0]), np.arange(1, 40)
    statistic = 2 * (below * np.log(below / 20) + (40 - below) * np.log((40 - below) / 20))
    kept = below[statistic <= stats.chi2(1).ppf(0.95)]
    assert_allclose(empirical("P(x <= m) == 0.5").interval("m"), x[[kept[0] - 1, kept[-1]]])


def test_free_parameters_cost_degrees_of_freedom():
    alone = empirical("Var(x) == 7").solve().likelihood_ratio()
    named = empirical(["E(x) == m", "Var(x) == 7"]).solve(free="m").likelihood_ratio()
    assert alone.df == named.df == 1
    assert_allclose(alone.statistic, named.statistic, rtol=1e-9)


@pytest.mark.parametrize("direction", ["forward", "reverse", mce.Power(2)])
@pytest.mark.parametrize(
    ("statements", "prior"),
    [
        (["E(x) == 4.5", "P(x == 6) == 0.4"], "exp(t*x)"),
        (["E(x) == 4.5", "P(x == 6) == 0.4"], lambda x, t: np.exp(t * x)),
        (["E(x) == 4 + t", "P(x == 6) >= 0.4 - t/10"], None),
        (["E(abs(x - 2.5)**(1 + t)) == 1.2", "E(x) == 3 + t"], None),
        (["(E(x) == 4 + t).soft(0.2)", "E(x**2, given=x > 1) == 20 - t"], None),
    ],
)
def test_the_minimum_matches_a_scalar_search(statements, prior, direction):
    problem = Problem(DIE, statements, prior, direction)

    def value(t):
        found = problem.solve({"t": t}, "newton")
        soft = [((s.value - s.lower) / s.sd) ** 2 / 2 for s in found.statements if s.sd > 0]
        return found.divergence + sum(soft)

    best = problem.solve(free=["t"]).params["t"]
    assert_allclose(best, optimize.minimize_scalar(value, (best - 0.01, best + 0.01)).x, atol=1e-6)


def test_only_what_is_shown_is_called_global():
    assert Problem(DIE, ["E(x) == m", "P(x == 6) == m/10"]).solve(free="m").is_global
    local = Problem(DIE, ["E(x) == m", "E(x**2) == m**2 + 1"]).solve({"m": 100}, free="m")
    assert not local.is_global and "local" in str(local)
    assert_allclose(local.params["m"], 3.5)


def test_a_saddle_is_left():
    problem = Problem(DIE, ["E(x) == m", "Var(x) == 0.5"], [1, 9, 1, 1, 9, 1])
    assert_allclose(
        problem.solve(free="m").divergence,
        Problem(DIE, "Var(x) == 0.5", problem.prior).solve().divergence,
    )


def test_parameters_that_only_their_sum_fixes_are_not_unique():
    assert not Problem(DIE, ["E(x) == a + b", "P(x == 6) == 0.3"]).solve(free=["a", "b"]).is_unique


def test_a_normal_prior_is_fitted_to_the_statements():
    problem = Problem(LINE, ["E(x) == 4", "E(abs(x - 4)) == 1"], "exp(-(x - m)**2/(2*s**2))")
    found = problem.solve(free=["m", "s"]).params
    assert_allclose([found["m"], abs(found["s"])], [4, np.sqrt(np.pi / 2)], rtol=1e-7)


def test_bad_requests_name_their_cause():
    with pytest.raises(mce.InputError, match="no parameter 'mu'"):
        Problem(DIE, "E(x) == m").solve(free=["mu"])
    with pytest.raises(mce.InputError, match="reverse"):
        Problem(mce.Sample({"x": DATA[:, 0]}), "E(x) == m").interval("m")
    with pytest.raises(mce.InputError, match="level"):
        empirical("E(x) == m").interval("m", 95)
    with pytest.raises(mce.InfeasibleError):
        Problem(DIE, ["E(x) == 7", "E(x**2) == m"]).solve(free="m")
    with pytest.raises(mce.InfeasibleError, match="nearest"):
        Problem(DIE, "E(x) == 5.9").bounds("P(x == 1)", within=0.2)


def test_bounds_near_the_prior_have_closed_forms():
    # Pearson's ball is an ellipsoid until a mass reaches 0.
    radius = np.sqrt(2 * 0.1 * 35 / 12)
    chi_square = Problem(DIE, [], direction=mce.Power(2))
    assert_allclose(chi_square.bounds("E(x)", within=0.1), [3.5 - radius, 3.5 + radius])
    assert Problem(DIE, []).bounds("E(x)", within=2) == (1, 6)
    assert_allclose(Problem(LINE, [], stats.norm(1, 2)).bounds("E(x)", within=0.5), [-1, 3])
    assert_allclose(Problem(LINE, "E(x) == 1", stats.norm()).bounds("E(x)", within=1), [1, 1])
    lo, hi = Problem(DIE, []).bounds("P(x == [1, 2])", within=0.2)
    assert_allclose(lo, 0)
    assert_allclose(stats.entropy([hi[0], 1 - hi[0]], [1 / 6, 5 / 6]), 0.2)


def test_a_heavy_tail_leaves_the_mean_unbounded_above():
    lo, hi = Problem(mce.Continuous("x", 0), [], stats.lognorm(1)).bounds("E(x)", within=0.2)
    assert 0 < lo < np.exp(0.5) and hi == np.inf


def extreme(statistic, start, side):
    """The statistic's extreme over the weights that the test keeps, by conditional gradients."""
    p, rows = start / start.sum(), len(start)

    def weights(u, costs):
        return special.softmax(-np.log(costs + np.exp(u)))

    def excess(u, costs):
        return -2 * np.log(rows * weights(u, costs)).sum() - stats.chi2.ppf(0.95, 1)

    for _ in range(25):
        slopes = side * np.imag([statistic(p + 1e-20j * (row - p)) for row in np.eye(rows)])
        costs = (slopes.max() - slopes) / np.ptp(slopes)
        p = weights(optimize.brentq(excess, -30, 10, (costs,)), costs) * 0.7 + p * 0.3
    return statistic(p)


def test_a_skewness_ends_in_the_better_of_two_valleys():
    rng = np.random.default_rng(7)
    x = [rng.normal(size=40), rng.lognormal(size=40), rng.standard_t(3, 40)][-1]

    def skewness(p):
        return p @ (x - p @ x) ** 3 / (p @ (x - p @ x) ** 2) ** 1.5

    problem = empirical(["E(x) == m", "Var(x) == v", "Skew(x) == t"], np.column_stack([x, x]))
    without_outlier = extreme(skewness, 1 - 0.9 * (x == x.min()), 1)
    assert_allclose(problem.interval("t", free=["m", "v"])[1], without_outlier, rtol=1e-5)


RNG = np.random.default_rng(1)
X = RNG.lognormal(size=60)
SKEWED = np.column_stack([X, 2 * X + RNG.normal(size=60) + 3])


def test_a_rough_trial_does_not_cut_an_interval_short():
    def correlation(p):
        x, y = (SKEWED - p @ SKEWED).T
        return p @ (x * y) / np.sqrt((p @ x**2) * (p @ y**2))

    found = empirical(likelihood.STATEMENTS["correlation"], SKEWED).interval("t", free=[*"abcd"])
    assert_allclose(found, [extreme(correlation, np.ones(60), s) for s in (-1, 1)], rtol=1e-5)


def test_a_slope_follows_units_and_offsets_or_is_refused():
    def slope(scale, offset):
        data = SKEWED * [scale, 1] + [offset, 0]
        problem = empirical(["E(y - a - b*x) == 0", "E((y - a - b*x)*x) == 0"], data)
        return scale * np.array(problem.interval("b", free="a"))

    assert_allclose([slope(1e-12, 0), slope(1e12, 0), slope(1, 1e5)], [slope(1, 0)] * 3, rtol=1e-8)
    with pytest.raises(mce.SolverError, match="subtract its mean"):
        slope(1, 1e7)


@pytest.mark.parametrize("share", [0.33, 0.5, 0.9])
def test_a_quantile_is_found_far_from_zero(share):
    below = np.arange(1, 60)
    statistic = 120 * special.rel_entr([below / 60, 1 - below / 60], [[share], [1 - share]]).sum(0)
    kept = below[statistic <= statistic.min() + stats.chi2(1).ppf(0.95)]
    found = empirical(f"P(x <= m) == {share}", SKEWED + 1000).interval("m")
    assert_allclose(found, 1000 + np.sort(X)[[kept[0] - 1, kept[-1]]], rtol=1e-12)


def test_a_parameter_both_inside_and_outside_an_event_keeps_its_slope():
    stepped = empirical("E((x - m)*abs(0.8 - (x <= m))) == 0", SKEWED).interval("m")
    smooth = empirical("E(maximum(0.8*(x - m), 0.2*(x - m))) == 0", SKEWED).interval("m")
    assert_allclose(stepped, smooth, rtol=1e-9)


def test_a_ratio_whose_denominator_may_vanish_has_an_infinite_end():
    data = SKEWED - [X.mean() - 0.05, 0]
    lo, hi = empirical("E(y - r*x) == 0", data).interval("r")
    assert hi == np.inf
    statistic = empirical("E(y - r*x) == 0", data).solve({"r": lo}).likelihood_ratio().statistic
    assert_allclose(statistic, stats.chi2(1).ppf(0.95))


def test_parameters_that_are_not_identified_cost_one_degree_of_freedom():
    problem = empirical(["E(x) == a + b", "E(y) == 6"], SKEWED)
    assert problem.solve(free=["a", "b"]).likelihood_ratio().df == 1
    with pytest.raises(mce.SolverError, match="do not identify a"):
        problem.interval("a", free="b")


def test_the_variance_of_a_coin_follows_its_mean():
    coin = 1.0 * (SKEWED > 0.6)
    share = np.array(empirical("E(x) == m", coin).interval("m"))
    found = empirical(["E(x) == m", "Var(x) == v"], coin).interval("v", free="m")
    assert_allclose(found, (share * (1 - share))[::-1], rtol=1e-8)


def test_a_named_mean_gets_the_global_search():
    found = Problem(DIE, ["E(x) == m", "Var(x) <= 0.2"], [1, 5, 1, 1, 4, 1]).solve(free="m")
    assert found.is_global and found.is_unique
    assert_allclose(found.p, Problem(DIE, "Var(x) <= 0.2", [1, 5, 1, 1, 4, 1]).solve().p, atol=1e-9)


def test_bounds_reach_a_stated_limit_and_leave_a_point_prior():
    found = Problem(LINE, "E(x) <= 0.1", stats.norm()).bounds("E(x)", within=0.125)
    assert_allclose(found, [-0.5, 0.1])
    found = Problem(DIE, [], [1, 0, 0, 0, 0, 0], "reverse").bounds("E(x)", within=0.3)
    assert_allclose(found, [1, 6 - 5 * np.exp(-0.3)])


@pytest.mark.parametrize("seed", [144, 145])
def test_a_kurtosis_on_a_few_rows_covers_every_valley(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([6, 8, 8, 10, 14, 25])
    x = [rng.normal(size=rows), rng.lognormal(size=rows), rng.standard_t(3, rows)]
    x = [*x, rng.uniform(size=rows)][rng.integers(4)]

    def kurtosis(p):
        return p @ (x - p @ x) ** 4 / (p @ (x - p @ x) ** 2) ** 2

    statements = ["E(x) == m", "Var(x) == v", "E((x - m)**4) == t*v**2"]
    hi = empirical(statements, np.column_stack([x, x])).interval("t", free=["m", "v"])[1]
    valleys = [extreme(kurtosis, 1 - 0.9 * row, 1) for row in np.eye(rows)]
    assert_allclose(hi, max(valleys), rtol=1e-3)


@pytest.mark.parametrize("level", [1e-3, 0.95, 1 - 1e-9])
@pytest.mark.parametrize("statement", ["E(x) == m", "E(3*m - 2*x) == 1", "P(x > 1) == m"])
def test_the_test_just_rejects_at_the_ends_for_a_mean(statement, level):
    problem = empirical(statement, SKEWED[:9])
    for end in problem.interval("m", level):
        found = problem.solve({"m": end}, "newton").likelihood_ratio().statistic
        assert_allclose(found, stats.chi2(1).ppf(level), rtol=1e-6)


def test_a_target_with_steps_is_not_taken_for_a_linear_one():
    shifted = empirical("E(x) == m + 2*(m > 1)").interval("m", params={"m": 6})
    assert_allclose(shifted, np.array(empirical("E(x) == m").interval("m")) - 2)
    statements = ["E(x) == m + (m > 9)", "P(x == 6) == 0.3"]
    assert not Problem(DIE, statements).solve({"m": 4}, free="m").is_global


@pytest.mark.parametrize("unit", [1e-170, 1.0, 1e170])
@pytest.mark.parametrize("level", [1e-8, 0.95])
def test_the_interval_of_a_mean_of_two_values_in_any_unit(unit, level):
    problem = Problem(mce.Sample({"x": [-unit, unit]}), ["E(x) == m"], direction="reverse")
    end = unit * np.sqrt(-np.expm1(-(special.erfinv(level) ** 2)))
    assert_allclose(problem.interval("m", level=level), (-end, end), rtol=1e-6)


def test_the_interval_of_a_mean_is_one_point_if_all_rows_agree():
    assert empirical(["P(x > 1e9) == m"]).interval("m") == (0, 0)


def test_an_over_identified_interval_lies_around_the_best_of_several_minima():
    x = np.array([0.27, 12.94, 0.57, 1.92, 0.81, 0.77, 4.12, 0.1, 1.44])
    statements = ["E(x) == m", "E(x**2) == 2*m**2"]
    problem = Problem(mce.Sample({"x": x}), statements, direction="reverse")
    best = problem.solve(free="m")
    local = problem.solve({"m": x.mean()}, free="m")
    scan = [problem.solve({"m": m}).divergence for m in np.linspace(1.2, 6, 25)]
    assert best.divergence <= min(scan) and best.divergence < local.divergence - 0.01
    rises = [problem.solve({"m": m}).divergence - best.divergence for m in problem.interval("m")]
    assert_allclose(2 * len(x) * np.array(rises), stats.chi2.ppf(0.95, 1), rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-4, 1e9, -5.0])
def test_a_rate_is_found_in_any_unit(unit):
    data = unit * (3 + np.abs(DATA))
    found = empirical(["E(x) == 1/rate"], data).solve(free="rate")
    assert_allclose(found.params["rate"], 1 / data[:, 0].mean(), rtol=1e-6)
