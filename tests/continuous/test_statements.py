"""Each kind of statement, prior and region, against a closed form."""

from math import exp, log, pi

import numpy as np
import pytest
from continuous.helpers import BELL, HALF, LINE, UNIT, assert_density, problem, solve
from scipy import stats
from scipy.special import digamma

import mce
from mce.quadrature.points import Points, Split

REVERSE = {"direction": "reverse"}


@pytest.mark.parametrize(
    ("intervals", "statements", "options", "point", "density"),
    [
        ((2, 5), [], {}, [3], 1 / 3),
        (LINE, [], {"prior": BELL}, [1], stats.norm.pdf(1)),
        (LINE, ["1 <= E(x) <= 2", "E(x**2) <= 5"], {}, [0], stats.norm.pdf(0, 1, 2)),
        (LINE, ["E(x**[1, 2]) == [1, 2]"], {}, [0], stats.norm.pdf(1)),
        (LINE, ["(E(x) == 2).soft(1)"], {"prior": BELL}, [0], stats.norm.pdf(1)),
        (LINE, ["Var(x) >= 4"], {"prior": "exp(-(x - 1)**2/2)"}, [1], stats.norm.pdf(0, 0, 2)),
        (UNIT, ["Var(x) >= 0.01"], {}, [0.3], 1),
        (UNIT, ["P(x > 0.5) == 1e-30"], {}, [0.7], 2e-30),
        (UNIT, ["E(x) == 1e-9"], {}, [1e-9], 1e9 / exp(1)),
        (LINE, ["E(x) == 1e12", "Var(x) == 1"], {}, [1e12], stats.norm.pdf(0)),
        ((0, 100), ["Quantile(x, 0.1) == 10", "Quantile(x, 0.5) == 25"], {}, [20], 0.4 / 15),
        ((-3, 3), ["P(x**3 - x > 0) == 0.2"], {}, [2], 0.2 / 3),
        (LINE, ["E(abs(x)) == 1", "E(x**2) == 2"], {}, [1], stats.laplace.pdf(1)),
        (LINE, ["E(x) == 0"], {"prior": "(1 + x**2)**-2"}, [0], 2 / pi),
        (
            HALF,
            ["E(x) == 2", f"E(log(x)) == {1 - np.euler_gamma}"],
            {"prior": "1/x"},
            [1],
            1 / exp(1),
        ),
        (LINE, ["E(x) == 7"], {"prior": stats.gamma(0.5, 2)}, [4], stats.gamma.pdf(4, 0.5, 2, 10)),
        (
            LINE,
            ["P(x > 500) == 0.2"],
            {"prior": f"{BELL} + exp(-(x - 1e3)**2/2e-4)"},
            [1e3],
            20 * stats.norm.pdf(0),
        ),
        (UNIT, ["P(x > 0.8, given=x > 0.5) == 0.7"], REVERSE, [0.9], 1.75),
        (
            LINE,
            ["P(x > 9) == 0.1"],
            {"prior": BELL, **REVERSE},
            [10],
            stats.norm.pdf(10) / stats.norm.sf(9) / 10,
        ),
        (UNIT, ["P(x > 0.5) == 0.3"], {"prior": "x < 0.5", **REVERSE}, [0.7], 0.6),
        ([HALF, HALF], ["E(maximum(x, y)) == 2"], {}, [1, 0.5], exp(-1) / 2),
        ([HALF, HALF], ["E(x) == 1", "E(y) == 3"], {"where": "x < y"}, [1, 3], exp(-2) / 2),
        ([LINE, LINE], ["P(x > y) == 0.3"], {"where": "abs(x) + abs(y) < 1"}, [0.25, 0], 0.3),
        ([(0, pi), UNIT], [], {"where": "y < sin(x)"}, [1, 0.1], 0.5),
        ([LINE, LINE], ["E(sqrt(x**2 + y**2)) == 2"], {}, [0, 1], exp(-1) / (2 * pi)),
        (
            [LINE, LINE],
            ["E(log(1 - x**2 - y**2)) == -2"],
            {"where": "x**2 + y**2 < 1"},
            [0, 0],
            0.5 / pi,
        ),
    ],
)
def test_known_density(intervals, statements, options, point, density):
    solution = solve(intervals, statements, **options)
    assert solution.pdf(*point) == pytest.approx(density, rel=1e-9, abs=0)
    assert max(solution.certificate.residual, solution.certificate.quadrature) <= 1e-10


def test_the_bivariate_normal_and_pareto_to_ten_digits():
    normal = problem([LINE, LINE], ["E(x + y) == 1", "E(x**2 + y**2) == 3/2"]).solve()
    pareto = problem([HALF, HALF], ["E(log(1 + x + y)) == 3/2"]).solve()
    found = [normal.intercept, *normal.multipliers, pareto.intercept, *pareto.multipliers]
    assert found == pytest.approx([-0.5 - log(pi), 1, -1, log(2), -3], abs=1e-10)
    assert max(normal.certificate.agreement, pareto.certificate.agreement) < 1e-6


@pytest.mark.parametrize(
    ("intervals", "statements", "options"),
    [
        ([LINE, LINE], ["E(x**2) == 1", "E(y**2) == 1", "E(x*y) == 0.999"], {}),
        (LINE, ["E(x) == 500"], {"prior": BELL}),
        (UNIT, ["E(x) == 0.02"], REVERSE),
    ],
)
def test_the_engines_agree_on_hard_rules(intervals, statements, options):
    assert problem(intervals, statements, **options).solve().certificate.agreement < 1e-6


@pytest.mark.parametrize(("skew", "kurtosis"), [(0.3, 4), (0.03, 6), (1, 2.05)])
def test_four_moments_are_met_by_a_second_mode(skew, kurtosis):
    statements = ["E(x) == 0", "Var(x) == 1", f"Skew(x) == {skew}", f"Kurt(x) == {kurtosis}"]
    solution = solve(LINE, statements)
    x = np.linspace(-500, 500, 200_001)
    moments = [np.trapezoid(x**k * solution.pdf(x), x) for k in range(5)]
    assert moments == pytest.approx([1, 0, 1, skew, kurtosis], abs=1e-7)


@pytest.mark.parametrize(
    ("intervals", "statements", "density"),
    [
        (UNIT, ["P(0.3 < x < 0.6) == 0", "P(x < 0.3) == 0.3"], [0, 1, 0, 1.75]),
        (UNIT, ["P(x < 0.3) == 0.3", "P(x < 0.6) == 0.3"], [0, 1, 0, 1.75]),
        ((0, 3), ["E(maximum(x - 0.4, 0)) == 0"], [0, 2.5, 0, 0]),
        (LINE, ["E(abs(x)) == 2", "E(x) == 2"], stats.expon(0, 2).pdf([-1, 0.1, 0.5, 0.8])),
    ],
)
def test_forced_zeros_are_exact(intervals, statements, density):
    solution = solve(intervals, statements)
    assert_density(solution, lambda x: density, [-1, 0.1, 0.5, 0.8])
    assert not solution.has_finite_multipliers


def test_reverse_with_a_hole_solves_the_rest():
    solution = solve((0, 2), ["P(x > 1) == 0", "E(x) == 0.2"], **REVERSE)
    assert_density(solution, solve(UNIT, ["E(x) == 0.2"], **REVERSE).pdf, [0, 0.5, 1.5])
    assert solution.divergence == np.inf


def test_a_pole_beside_a_logarithm_keeps_its_digits():
    solution = solve(UNIT, ["E(log(1 + x)) == 0.68"], **REVERSE)
    assert solution.pdf(1.0) > 1e15
    assert solution.evaluate("E(log(1 + x))") == pytest.approx(0.68, abs=1e-11)


def test_a_repeated_statement_is_marked():
    solution = solve(LINE, ["E(x) == 1", "E(x**2) == 2", "E((x - 1)**2) == 1"])
    assert_density(solution, stats.norm(1).pdf, [0, 3])
    assert [line.status for line in solution.statements] == ["binds", "binds", "redundant"]


def test_a_floor_on_the_variance_finds_its_own_mean():
    floored = problem(UNIT, ["Var(x) >= 0.15"], prior="1 + 3*x").solve()
    mean = floored.evaluate("E(x)")
    pinned = [
        solve(UNIT, [f"E(x) == {mean + step}", "Var(x) == 0.15"], prior="1 + 3*x").divergence
        for step in (-0.01, 0, 0.01)
    ]
    assert floored.divergence == pytest.approx(pinned[1]) and pinned[1] < min(pinned[::2])


def test_jumps_and_kinks_inside_a_function_are_found():
    x = mce.Continuous("x", 0, 1)
    step = mce.apply(lambda values: 1.0 * (values > 0.3141), x)
    assert solve(UNIT, [mce.E(step) == 0.5]).pdf(0.3) == pytest.approx(0.5 / 0.3141, rel=1e-10)
    kink = mce.apply(lambda values: abs(values - 0.3), x)
    assert solve(LINE, [mce.E(kink) == 2]).pdf(0.3) == pytest.approx(0.25, rel=1e-10)


def test_a_narrow_bell_in_a_feature_is_seen():
    solution = solve((0, 2000), ["E(exp(-(x - 700)**2)) == 0.3"])
    x = np.linspace(680, 720, 4001)
    assert np.trapezoid(np.exp(-((x - 700) ** 2)) * solution.pdf(x), x) == pytest.approx(0.3)


def test_a_sweep_matches_the_family():
    means = np.append(np.linspace(1, 2, 5), [1e3, 1e-3])
    sweep = problem(HALF, ["E(x) == mu"]).sweep({"mu": means})
    np.testing.assert_allclose(sweep.multipliers[:, 0], -1 / means, rtol=1e-10)


def test_the_textbook_program_has_the_same_optimum():
    stated = problem(HALF, ["E(x) == 2"])
    textbook = stated.to_cvxpy()
    assert textbook.problem.solve() == pytest.approx(1 + log(2), abs=1e-5)
    known = textbook.weights * stats.expon(0, 2).pdf(textbook.points)
    assert np.abs(textbook.p.value - known).sum() < 1e-3


@pytest.mark.parametrize(("m", "s"), [(-1000, 1e-3), (21_000, 0.012)])
@pytest.mark.parametrize("interval", [LINE, (-1e5, 1e5)])
@pytest.mark.parametrize(
    ("statement", "peak"),
    [
        ("E({z}**4) == 1/4", stats.gennorm.pdf(0, 4)),
        ("E({z}**6) <= 1/6", stats.gennorm.pdf(0, 6)),
        (f"E({{z}} + exp(-{{z}})) == {1 + np.euler_gamma}", exp(-1)),
        ("E(log(1 + {z}**2)) == log(4) - 1", 2 / pi),
    ],
)
def test_a_shift_inside_a_feature_places_the_solution(m, s, interval, statement, peak):
    solution = solve(interval, [statement.format(z=f"((x - {m})/{s})")])
    assert solution.pdf(m) * s == pytest.approx(peak, rel=1e-8)


def test_shifts_place_both_variables():
    solution = solve([LINE, LINE], ["E(((x - 20000)/0.003)**4 + (x + y)**2) == 3/4"])
    peak = stats.gennorm.pdf(0, 4) / 0.003 / pi**0.5
    assert solution.pdf(20000, -20000) == pytest.approx(peak, rel=1e-8)


def test_a_power_keeps_its_digits_far_from_the_anchor():
    points = Points({"x": Split(0.0, 0.0, np.array([1000 + 2**-10]))})
    assert points.number((mce.Continuous("x") - 1000) ** 4 - 2**-41) == 2**-41


@pytest.mark.parametrize(
    ("interval", "statement", "prior", "at_zero"),
    [(LINE, "E(x**2) == 2", "1/(1 + x**2)", 1.5 / pi), (HALF, "E(x) == 1", "(1 + x)**-2", 2)],
)
def test_the_engines_agree_on_a_heavy_tail_thinned_in_reverse(interval, statement, prior, at_zero):
    solution = problem(interval, [statement], prior=prior, **REVERSE).solve()
    assert solution.pdf(0) == pytest.approx(at_zero)
    assert solution.certificate.agreement < 1e-7


@pytest.mark.parametrize("mean", [0.003, 0.002])
def test_a_reverse_pole_is_followed_to_the_end_of_the_floats(mean):
    stated = problem(UNIT, [f"E(x) == {mean}"], **REVERSE)
    gap = exp(-1 / mean)
    assert_density(stated.solve(), lambda x: mean / (gap + x), np.array([0, gap, 0.5]))
    assert stated.check(f"{mean} / ({gap} + x)").holds


def test_a_huge_bound_is_not_taken_for_none():
    assert solve(HALF, ["E(x) <= 1e40"]).multipliers * 1e40 == pytest.approx([-1])
    assert solve(LINE, ["E(x**2) == 1e100"]).multipliers * 1e100 == pytest.approx([-0.5])


@pytest.mark.parametrize("shape", [0.3, 1, 4])
def test_a_pole_where_an_exponential_reaches_a_constant(shape):
    mean = digamma(shape + 1) - digamma(1)
    solution = solve(HALF, [f"E(x) == {mean}", f"E(log(1 - exp(-x))) == {-1 / shape}"])
    assert_density(solution, stats.exponweib(shape, 1).pdf, np.array([1e-6, 1, 10]))
    assert solution.evaluate("E(log(exp(x) - 1))") == pytest.approx(mean - 1 / shape, abs=1e-9)


def test_a_histogram_may_have_very_rare_bins():
    edges = np.linspace(0, 1, 41)
    masses = -np.diff(stats.beta(2, 5).sf(edges))
    bins = zip(edges.tolist(), edges[1:].tolist(), masses.tolist())
    solution = solve(UNIT, [f"P((x > {lo}) & (x <= {hi})) == {mass}" for lo, hi, mass in bins])
    np.testing.assert_allclose(solution.pdf(edges[1:] - 0.01), 40 * masses, rtol=1e-9)


def test_a_narrow_kernel_in_the_logarithm():
    kernel = "exp(-(log(x/2)/0.001)**2)"
    solution = solve(HALF, ["E(x) == 3", f"E({kernel}) == 0.3"])
    x = np.linspace(1.98, 2.02, 2001)
    mean = np.trapezoid(np.exp(-((np.log(x / 2) / 0.001) ** 2)) * solution.pdf(x), x)
    assert mean == pytest.approx(0.3)


def test_many_quantiles_are_compared_on_some_of_the_statements():
    levels = np.arange(1, 100) / 100
    x = mce.Continuous("x", 0, 1)
    statements = [mce.P(x <= level**2) == level for level in levels]
    certificate = mce.Problem(x, statements).solve().certificate
    assert certificate.agreement < 1e-6 and "of the 99 statements" in certificate.note
