"""Checking closed forms on finite spaces."""

import json

import numpy as np
import pytest
from scipy import stats

import mce
from mce import E, P

x = mce.Discrete("x", range(1, 7))
die = mce.Problem(x, [E(x) == 4.5])
k = mce.Discrete("k", range(11))
BINOMIAL = "factorial(10) / factorial(k) / factorial(10 - k) * (mu/10)**k * (1 - mu/10)**(10 - k)"
coins = mce.Problem(k, ["E(k) == mu"], prior="1 / factorial(k) / factorial(10 - k)")


@pytest.mark.parametrize(
    "claim",
    [BINOMIAL, stats.binom(10, 0.3), stats.binom(10, 0.3).pmf(range(11)), stats.binom(10, 0.3).pmf],
)
def test_a_true_claim_holds_in_every_form(claim):
    verdict = coins.check(claim, {"mu": 3})
    assert verdict and verdict.reason is None and verdict.digits >= 12


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize("extra", [[], [P(x > 4, given=x > 1) <= 0.5], [mce.Ratio(0.4, 1.9)]])
def test_a_solutions_own_formula_holds(direction, extra):
    problem = mce.Problem(x, [E(x) == 4.2, *extra], direction=direction)
    assert problem.check(problem.solve().formula, tol=1e-12)


@pytest.mark.parametrize(
    ("claim", "reason", "words"),
    [
        ("1/6 + 1.5*(x - 3.5)/17.5", "negative", "negative at x=1"),
        (2 * die.solve().p, "mass", "multiply it by 0.5"),
        ("x/20", "mass", "its mass is 1.05, not 1"),
        ("0*x", "mass", "its mass is 0"),
        ("x/21", "constraint", "E(x) is 4.3333333, not 4.5"),
        ("1/6 + (x - 3.5)/17.5", "not_optimal", "0.0183 worse"),
        (die.with_direction("reverse").solve().p, "not_optimal", "solves the reverse problem"),
    ],
)
def test_a_wrong_claim_gets_its_reason(claim, reason, words):
    verdict = die.check(claim)
    assert not verdict and verdict.reason == reason
    assert words in str(verdict) and "0.371049*x" in str(verdict)
    assert json.loads(json.dumps(verdict.to_dict(), allow_nan=False))["reason"] == reason


def test_a_flat_objective_does_not_excuse_a_wrong_claim():
    near = die.solve().p + 1e-5 * np.array([1, -2, 1, 0, 0, 0])
    verdict = die.check(near)
    assert verdict.reason == "not_optimal" and verdict.excess < 1e-8
    assert die.check(near, tol=1e-4)


def test_caps_conditions_and_excluded_outcomes_count():
    assert mce.Problem(x, [mce.Ratio(0.5, 1.5)]).check("x/21").reason == "constraint"
    assert mce.Problem(x, [mce.Convex(lambda p: p[0] >= 0.1)]).check("x/21").reason == "constraint"
    assert mce.Problem(x, [E(x, given=x > 4) == 5.5]).check("(x < 5)/4").reason == "constraint"
    assert mce.Problem(mce.Space(x, where=x < 5), []).check([0.25] * 6).reason == "mass"


def test_what_a_table_puts_on_excluded_outcomes_counts():
    problem = mce.Problem(mce.Space(x, where=x > 3), [])
    assert problem.check({1: 0.5, 4: 1 / 3, 5: 1 / 3, 6: 1 / 3}).mass == pytest.approx(1.5)
    assert problem.check([-0.1, 0, 0, 0.3, 0.3, 0.5]).reason == "negative"
    assert die.check([1e308] * 6).reason == "mass"


def test_any_split_outside_the_prior_is_optimal():
    problem = mce.Problem(x, [P(x > 4) == 0.6], [1, 1, 1, 1, 0, 0], "reverse")
    assert problem.check([0.1, 0.1, 0.1, 0.1, 0.5, 0.1])


def test_a_family_names_the_values_where_it_fails():
    assert coins.check(BINOMIAL, {"mu": [1, 3, 8.5]})
    verdict = coins.check(
        "factorial(10) / factorial(k) / factorial(10 - k) / 1024", {"mu": [4, 5, 6]}
    )
    assert verdict.failures == [{"mu": 4}, {"mu": 6}] and verdict.reason == "constraint"
    assert "mu=4; mu=6" in str(verdict) and verdict[1].holds
    with pytest.raises(mce.InfeasibleError, match="At mu=11"):
        coins.check(BINOMIAL, {"mu": [3, 11]})
