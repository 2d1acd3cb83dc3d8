"""Problems on the edge of a wrong answer or a wrong verdict, against closed forms."""

from math import inf, log, pi

import numpy as np
import pytest
from continuous.helpers import HALF, LINE, UNIT, problem, solve
from scipy import stats

import mce


def untraceable(function):
    return lambda *columns: function(*map(np.asarray, columns))


@pytest.mark.parametrize(
    ("ends", "wave"),
    [((0, 2 * pi), "1 - cos(x)"), ((-pi, pi), "1 + cos(x)"), (UNIT, "1 - cos(2*pi*x)")],
)
def test_the_logarithm_of_a_wave_that_touches_zero_at_an_end(ends, wave):
    assert solve(ends, []).evaluate(f"E(log({wave}))") == pytest.approx(-log(2), rel=1e-10)


def test_a_logarithmic_pole_is_followed_until_it_is_negligible():
    assert solve(UNIT, []).evaluate("E(1/(x*(1 - log(x))**2))") == pytest.approx(1, rel=1e-7)


def test_a_written_exponent_just_short_of_the_threshold_is_not_on_it():
    with pytest.raises(mce.SolverError):
        solve(UNIT, []).evaluate("E(x**-0.99999999999)")


def test_a_pole_at_a_corner_diverges():
    assert solve([UNIT, UNIT], []).evaluate("E(1/(x + y)**2)") == inf


def test_a_narrow_far_peak_in_a_function_of_two_variables():
    def prior(x, y):
        return np.exp(-(x**2 + y**2) / 2) + 25 * np.exp(-((x + 200) ** 2 + (y - 3) ** 2) / 0.08)

    found = problem([LINE, LINE], [], prior=untraceable(prior)).under_prior("E(x)")
    assert found == pytest.approx(-100, rel=1e-9)


def test_a_tail_that_is_outgrown_past_its_underflow_gives_no_answer():
    prior = untraceable(stats.lognorm(0.1).pdf)
    with pytest.raises(mce.SolverError):
        problem(HALF, [], prior=prior).under_prior("E(exp(x))")
    with pytest.raises(mce.SolverError):
        solve(HALF, ["E(x) == 1.01"], prior=prior)


def test_a_tail_that_keeps_ahead_of_its_tilt_gives_one():
    found = solve(LINE, ["E(x) == 2", "E(x**2) == 9"], prior=untraceable(stats.norm.pdf))
    assert found.pdf(1.0) == pytest.approx(stats.norm.pdf(1, 2, 5**0.5), rel=1e-9)


def test_a_mean_a_few_bits_from_the_end_is_feasible():
    found = solve(UNIT, [f"E(x) == {1 - 2.0**-46!r}"])
    assert found.multipliers[0] == pytest.approx(2.0**46, rel=1e-6)


def test_a_target_that_is_all_but_met_at_the_origin():
    found = solve(LINE, ["E((x - 1.4142135623730954)**2) <= 2"])
    assert found.multipliers[0] == pytest.approx(-1 / 4, rel=1e-9)


def test_a_rare_region_between_multipliers_that_cancel():
    prices = ["E(maximum(x - 10, 0)) == 90.00000000003767", "P(x > 10) == 0.9999999999242289"]
    found = solve(HALF, ["E(x) == 100", *prices])
    assert found.cdf(10) == pytest.approx(1 - 0.9999999999242289, rel=1e-8, abs=0)


def test_a_larger_radius_in_reverse_is_not_attained():
    prior = "exp(-(x**2 + y**2)/2)"
    with pytest.raises(mce.NotAttainedError):
        solve([LINE, LINE], ["E(x**2 + y**2) == 5"], prior=prior, direction="reverse")


def test_a_box_of_a_thousandth_in_a_function_of_two_variables():
    def prior(x, y):
        x, y = np.asarray(x), np.asarray(y)
        return 1 + 4e6 * (abs(x - 0.3123) < 2.5e-4) * (abs(y - 0.6789) < 2.5e-4)

    mean = problem([UNIT, UNIT], [], prior=prior).under_prior("E(x)")
    assert mean == pytest.approx((0.5 + 0.3123) / 2)


def test_a_function_of_a_huge_scale_is_not_taken_for_negative():
    solution = solve(HALF, ["E(x) == 2e70"], prior=lambda x: np.exp(-np.asarray(x) / 1e70))
    assert solution.pdf(0) == pytest.approx(0.5e-70, rel=1e-9, abs=0)


def test_queries_are_answered_under_a_condition_too_rare_for_floats():
    solution = solve(LINE, ["E(x, given=x > 40) == 41"], prior=stats.norm())
    assert solution.evaluate("E(x**2)") == pytest.approx(1)


@pytest.mark.parametrize("far", [1e6, 1e12, 1e30])
@pytest.mark.parametrize("statement", ["P(abs(x) > {}) == 0", "P(abs(x) < {}) >= 1"])
def test_an_event_is_ruled_out_where_the_density_underflows(statement, far):
    found = solve(LINE, ["E(x) == 0", "E(x**2) == 1", statement.format(far)])
    assert found.pdf(1) == pytest.approx(stats.norm.pdf(1), rel=1e-10)


@pytest.mark.parametrize("end", [1e20, 1e30])
def test_a_huge_range_is_as_good_as_the_line(end):
    found = solve((-end, end), ["E(x) == 1", "E(x**2) == 1.5"])
    assert found.multipliers == pytest.approx([2, -1], rel=1e-9)
