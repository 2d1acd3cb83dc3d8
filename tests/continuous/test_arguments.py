"""The arguments behind verdicts: that they are found, and that they prove nothing false."""

from contextlib import suppress
from math import inf

import numpy as np
import pytest
from continuous.helpers import BELL, HALF, LINE, UNIT, solve
from scipy import stats

import mce
from mce import E
from mce.continuous.diagnosis.combination import Combination
from mce.continuous.diagnosis.positivity import sign_of
from mce.language.text.resolving import parse_expression
from mce.quadrature.domain import Domain
from mce.quadrature.preparing import prepare
from mce.quadrature.support import Support

REVERSE = {"direction": "reverse"}
SPREAD = "maximum(x - 1, 0) - maximum(x - 2, 0)"


@pytest.mark.parametrize(
    ("intervals", "feature", "bound", "kind"),
    [
        ([HALF], "-x", -1, "positive"),
        ([HALF], "log(x) - x", -1, "negative"),
        ([HALF], "log(x) - x", -1 - 1e-12, "positive"),
        ([LINE], "exp(-(x - 1e6)**2*1e6) - 1/(1 + x**2)", 0.5, "positive"),
        ([HALF], "erf(x) + log(abs(cos(x)))", 0.999, "positive"),
        ([HALF], SPREAD, 0.999, "positive"),
        ([HALF], SPREAD, 1.001, "negative"),
        ([LINE], "-maximum(x - 2, 0)", 0, "flat"),
        ([LINE], "-exp(-(x - 1000)**2)", 0, "negative"),
        ([UNIT], "(x <= 0.5) + (x >= 0.5)", 1.5, "negative"),
        ([(1, inf)], "log(x) - 1e-9*log(x)**2", 1000, "unknown"),
        ([LINE, LINE], "2*x*y - x**2 - y**2", 0, "negative"),
        ([LINE, LINE], "2.000001*x*y - x**2 - y**2", 1, "positive"),
        ([(0, 20), HALF], "y**1.0001*exp(-(x - 7)**2) - 1.1*y", 1, "unknown"),
        ([HALF, HALF], "sqrt(x*y) - 0.51*(x + y)", 0.1, "negative"),
    ],
)
def test_the_sign_of_a_combination(intervals, feature, bound, kind):
    names = tuple("xy"[: len(intervals)])
    support = Support(Domain(names, tuple(intervals)))
    features = [prepare(parse_expression(feature, names))]
    with np.errstate(all="ignore"):
        sign = sign_of(Combination(support, features, np.ones(1), np.array([float(bound)])))
    assert sign.kind == kind
    if kind == "positive":
        assert (support.values(features, sign.points) > bound).all()


@pytest.mark.parametrize(
    ("intervals", "statements", "options", "error"),
    [
        (HALF, ["E(x) == 1", "E(x**2) == 1e6"], {}, mce.NotAttainedError),
        (HALF, ["E(x) == 1.1"], {"prior": stats.weibull_min(0.999)}, mce.NotAttainedError),
        (
            HALF,
            ["E(x) == 0.5", "E(x**2) == 50"],
            {"prior": "x*exp(-x)", **REVERSE},
            mce.NotAttainedError,
        ),
        (LINE, ["E(x) == 0"], {"direction": mce.Power(2)}, mce.NotAttainedError),
        (UNIT, ["E(x) == 0.1"], {"direction": mce.Power(-1)}, mce.NotAttainedError),
        (
            UNIT,
            ["E(x) == 0.1", "E(x, given=x > 0.8) == 0.9"],
            {"direction": mce.Power(2)},
            mce.NotAttainedError,
        ),
        (HALF, ["E(log(1 + x)**0.9) == 1"], {}, mce.UnboundedError),
        (LINE, ["E(x**2) == 1"], {"direction": mce.Power(0.3)}, mce.UnboundedError),
        ([LINE, LINE], ["E((y - x**2)**2) == 1"], {}, mce.UnboundedError),
        ([LINE, LINE], ["E(x**2 - 0.6*x*y + 0.09*y**2) == 1"], {}, mce.UnboundedError),
        ([HALF, HALF], [], {"where": "x*y < 1"}, mce.UnboundedError),
        (LINE, ["E(tanh(x)) == 1"], {"prior": BELL}, mce.InfeasibleError),
        (LINE, ["E(x) == 0", "E(x**3) == 0", "P(x > 0) == 0"], {}, mce.InfeasibleError),
        ([UNIT, UNIT], ["P(x + y > 1) == 0.7", "P(x + y <= 1) == 0.7"], {}, mce.InfeasibleError),
        ([UNIT, UNIT], ["E(x) == 0.5", "E(y) == 0.5"], {"where": "x + y < 1"}, mce.InfeasibleError),
    ],
)
def test_verdicts(intervals, statements, options, error):
    with pytest.raises(error):
        solve(intervals, statements, **options)


@pytest.mark.parametrize(
    ("intervals", "statements", "options", "multipliers"),
    [
        (LINE, ["E(abs(x)) == 10"], {"prior": stats.cauchy()}, [-8.461412156815682e-8]),
        (LINE, ["E(x) == 0", "E(x**2) == 1", "E(x**3) >= -1"], {}, [0, -0.5, 0]),
        (LINE, ["E(x) == 0"], {"prior": BELL, **REVERSE}, [0]),
        (HALF, ["E((x - 1)**2) == 1", "E(x**2) == 2"], {}, [0.5, -0.5]),
        (HALF, ["E(x) >= 2"], {"prior": "(1 + x)**-2"}, [0]),
        ([HALF, HALF], ["E(log(1 + x/3 + y/200)) == 1.5"], {}, [-3]),
    ],
)
def test_near_misses_are_solved(intervals, statements, options, multipliers):
    solution = solve(intervals, statements, **options)
    np.testing.assert_allclose(solution.multipliers, multipliers, rtol=1e-7, atol=1e-13)


def test_a_zero_that_is_forced_far_out_bounds_the_entropy():
    assert solve(HALF, ["P(x > 1e6) == 0"]).entropy == pytest.approx(np.log(1e6))


def test_high_moments_within_rounding_of_a_boundary_are_not_called_infeasible():
    moments = [stats.norm(-5.2, 0.07).moment(k) for k in range(1, 9)]
    with suppress(mce.SolverError):
        solution = solve(LINE, [f"E(x**{k}) == {m}" for k, m in enumerate(moments, 1)])
        assert solution.evaluate("Std(x)") == pytest.approx(0.07, rel=1e-6)


def test_atoms_at_both_ends_are_found():
    with pytest.raises(mce.NotAttainedError, match=r"about 0\.85 piles into atoms at x = -?1 and"):
        solve((-1, 1), ["E(x) == 0.1", "E(x**2) == 0.9"], prior="1 - x**2", **REVERSE)


def test_a_conflict_names_three_strikes_of_thirty():
    x, strikes = mce.Continuous("x", 0), np.arange(1.0, 31)
    prices = 10 * np.exp(-strikes / 10)
    prices[11] += 0.02
    with pytest.raises(mce.InfeasibleError) as caught:
        mce.Problem(x, [E(x) == 10, E(mce.maximum(x - strikes, 0)) == prices]).solve()
    named = ", ".join(f"E(maximum(x - {strike}, 0))" for strike in (11, 12, 13))
    assert caught.value.conflict == [1] and f"clash are {named}." in str(caught.value)


def test_a_conflict_that_cannot_be_narrowed_says_so():
    waves = ["E(cos(x)) == 0.72", "E(sin(x)) == 0.72", "E(abs(x)) == 1000"]
    with pytest.raises(mce.InfeasibleError, match="may not be minimal"):
        solve(LINE, waves)


def test_single_points_are_named_as_a_cause():
    with pytest.raises(mce.InfeasibleError, match="every single point probability 0"):
        solve(UNIT, ["P(x == 0) == 0.3"])


def test_point_masses_are_mentioned_only_if_they_would_do():
    for second, is_mentioned in (0.5, True), (0.6, False):
        with pytest.raises(mce.InfeasibleError) as caught:
            solve(UNIT, ["E(x) == 0.5", f"E(x**2) == {second}"])
        assert ("Point masses might" in str(caught.value)) == is_mentioned


def test_residue_classes_have_their_own_tails():
    k = mce.Integer("k", 0)
    with pytest.raises(mce.UnboundedError):
        mce.Problem(k, ["E(k*(k % 2)) == 1"]).solve()
    with pytest.raises(mce.InfeasibleError) as caught:
        mce.Problem(k, ["P(k % 2 == 0) == 0.3", "E(k) == 5", "P(k % 4 == 0) == 0.4"]).solve()
    assert caught.value.conflict == [0, 2] and "minimal" not in str(caught.value)


def test_mass_can_spread_along_the_first_value_of_an_integer():
    space = mce.Space(mce.Integer("i", 0), mce.Continuous("x", 0))
    for statements in ["E(i*x) == 3"], ["E(i) == 3", "E(i*x) == 2"]:
        with pytest.raises(mce.UnboundedError):
            mce.Problem(space, statements).solve()


@pytest.mark.parametrize("density", [stats.norm.pdf, stats.uniform.pdf])
def test_a_function_that_is_zero_on_a_condition_gets_no_answer(density):
    with pytest.raises(mce.SolverError):
        solve(LINE, ["E(x, given=x > 40) == 41"], prior=lambda x: density(x))


@pytest.mark.parametrize(
    ("feature", "kind"),
    [
        ("x*y**0.666", "negative"),
        ("x*y**0.667", "unknown"),
        ("x*y**(2/3)*(1 + log(1 + y)/1000)", "unknown"),
    ],
)
def test_a_term_that_leads_only_beyond_the_floats_is_noticed(feature, kind):
    """By Young's inequality, x*y**(2/3) is at most x**3/3 + 2*y/3."""
    features = [prepare(parse_expression(text, ("x", "y"))) for text in (feature, "x**3", "y")]
    weights, bounds = np.array([1, -0.45, -0.8]), np.array([1.4, 1, 1])
    with np.errstate(all="ignore"):
        sign = sign_of(
            Combination(Support(Domain(("x", "y"), (HALF, HALF))), features, weights, bounds)
        )
    assert sign.kind == kind


def test_advice_fits_the_problem():
    for statements, helps in (["E(x) == 2", "E(x**2) == 3"], False), (["E(x) == -1"], True):
        with pytest.raises(mce.InfeasibleError) as caught:
            solve(HALF, statements)
        assert ("widen" in str(caught.value)) == helps
    with pytest.raises(mce.NotAttainedError, match=r"escapes to infinity\. "):
        solve(HALF, ["E(x) == 1", "E(x**2) == 3"])
