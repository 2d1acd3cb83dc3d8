"""Power divergences on continuous variables and integers, against closed forms."""

import numpy as np
import pytest
from continuous.helpers import HALF, LINE, UNIT, assert_density, problem, solve
from scipy import stats

import mce
from mce import Power


@pytest.mark.parametrize("alpha", [1.25, 2, 3])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_variance_gives_a_bounded_support_with_exact_zeros(alpha, scale):
    shape = alpha / (alpha - 1)
    known = stats.beta(shape, shape, -scale, 2 * scale)
    solution = solve(LINE, [f"E(x**2) == {known.var()}"], direction=Power(alpha))
    assert_density(solution, known.pdf, scale * np.array([-1.000001, -0.999, 0, 0.5, 3]), rtol=1e-7)


@pytest.mark.parametrize("df", [3, 5, 30])
def test_a_variance_gives_students_tails(df):
    alpha = 1 - 2 / (df + 1)
    solution = solve(LINE, [f"E(x**2) == {df / (df - 2)}"], direction=Power(alpha))
    assert_density(solution, stats.t(df).pdf, np.array([0, 1, 100]))


def test_the_engines_agree_on_a_moving_edge():
    solution = problem(UNIT, ["E(x) == 0.2"], direction=Power(2)).solve()
    assert_density(solution, stats.triang(0, 0, 0.6).pdf, np.array([0, 0.3, 0.61]))
    assert solution.divergence == pytest.approx((20 / 9 - 1) / 2)
    assert solution.certificate.agreement < 1e-6


@pytest.mark.parametrize(
    ("alpha", "name"), [(1 + 1e-9, "forward"), (1 - 1e-9, "forward"), (1e-9, "reverse")]
)
def test_the_family_is_continuous_through_both_directions(alpha, name):
    named, member = (
        solve(UNIT, ["E(x) == 0.4", "(E(x**2) == 0.2).soft(0.05)"], prior="1 + x", direction=each)
        for each in (name, Power(alpha))
    )
    assert_density(member, named.pdf, np.array([0, 0.5, 1]), rtol=1e-7)
    assert member.divergence == pytest.approx(named.divergence, rel=1e-7)


@pytest.mark.parametrize("alpha", [-1, 0.5, 2])
def test_the_solution_holds_as_a_claim_with_no_excess(alpha):
    stated = problem(UNIT, ["E(x) == 0.55"], prior="1 + x**2", direction=Power(alpha))
    verdict = stated.check(stated.solve(method="newton").formula)
    assert verdict.holds and abs(verdict.excess) < 1e-10


def test_integers_end_where_the_form_does():
    solution = mce.Problem(mce.Integer("k", 0), ["E(k) == 3"], direction=Power(2)).solve()
    assert solution.pdf(np.arange(13)) == pytest.approx(np.maximum(10 - np.arange(13), 0) / 55)


def test_a_negative_power_needs_a_proper_prior():
    with pytest.raises(mce.InputError, match=r"Power\(-1\) needs a prior with a finite integral"):
        solve(HALF, ["E(x) == 1"], direction=Power(-1))


@pytest.mark.parametrize("prior", [stats.lognorm(1), stats.weibull_min(0.3)])
def test_a_heavy_prior_that_meets_its_statement_is_left_as_it_is(prior):
    solution = solve(HALF, [f"E(x) == {prior.mean()}"], prior=prior, direction=mce.Power(2))
    assert solution.multipliers[0] == 0
