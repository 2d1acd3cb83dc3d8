"""A variance with a free mean, against scans of pinned problems and closed forms."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mce
from benchmarks.free_means import best_by_scan, multimodal
from mce import Problem

DIE, LINE = mce.Discrete("x", range(1, 7)), mce.Continuous("x")


@pytest.mark.parametrize("seed", range(8))
def test_the_optimum_matches_a_scan(seed):
    case = multimodal(seed)
    found = case.problem().solve()
    assert found.is_global
    assert_allclose(found.divergence, best_by_scan(case), atol=1e-9)
    assert_allclose(found.evaluate("Var(x)"), case.variance, rtol=1e-9)


@pytest.mark.parametrize(
    "text", ["Var(x) == 1", "Std(x) <= 1", "Var(2*x + 9) <= 4", "2 >= 2*Var(x)"]
)
def test_the_wording_does_not_matter(text):
    pinned = Problem(DIE, ["E(x) == 3.5", "Var(x) == 1"]).solve()
    assert_allclose(Problem(DIE, text).solve().p, pinned.p, atol=1e-10)


def test_a_tie_is_reported_and_either_optimum_is_a_true_claim():
    problem = Problem(DIE, "Var(x) <= 0.2", [1, 5, 1, 1, 5, 1])
    found = problem.solve()
    assert found.is_global and not found.is_unique and "not unique" in str(found)
    assert problem.check(found.p).holds and problem.check(found.p[::-1]).holds
    assert not Problem(DIE, "Var(x) <= 0.2", [1, 5, 1, 1, 4, 1]).check(found.p[::-1]).holds
    assert not pickle.loads(pickle.dumps(found)).is_unique


def test_a_plateau_is_covered_without_a_scan():
    found = Problem(mce.Discrete("x", range(100_000)), "Var(x) == 100").solve()
    assert found.is_global and not found.is_unique
    assert_allclose(found.entropy, np.log(200 * np.pi * np.e) / 2)


def test_a_bound_on_the_mean_takes_the_multiplier():
    found = Problem(DIE, ["Var(x) == 1", "E(x) >= 5"]).solve()
    assert_allclose(found.p, Problem(DIE, ["Var(x) == 1", "E(x) == 5"]).solve().p, atol=1e-10)
    assert found.multipliers[1] > 0


def test_floors_on_several_variances_are_convex():
    space = mce.Space(DIE, mce.Discrete("y", range(5)))
    found = Problem(space, ["Var(x) >= 4", "Var(y) >= 3"], "exp(x*y/5)").solve()
    pins = ["E(x) == a", "E(y) == b", "Var(x) >= 4", "Var(y) >= 3"]
    other = Problem(space, pins, "exp(x*y/5)").solve({"a": 4, "b": 2}, free=["a", "b"])
    assert_allclose(found.p, other.p, atol=1e-8)


@pytest.mark.parametrize(
    ("statements", "conflict"),
    [
        (["Var(x) >= 7", "P(x == 2) <= 0.5"], [0]),
        (["P(x == 2) <= 0.5", "Var(x) == 3", "E(x) >= 5.8"], [1, 2]),
        (["Var(x) <= 1", "P(x == 1) == 0.4", "E(x) <= 5", "P(x == 6) == 0.4"], [0, 1, 3]),
    ],
)
def test_conflicts_are_minimal(statements, conflict):
    with pytest.raises(mce.InfeasibleError) as raised:
        Problem(DIE, statements).solve()
    assert raised.value.conflict == conflict


def test_every_normal_law_is_the_optimum_on_the_line():
    problem = Problem(LINE, "Var(x) == 2")
    assert_allclose(problem.solve().entropy, np.log(4 * np.pi * np.e) / 2)
    assert problem.check(stats.norm(3, np.sqrt(2))).holds
    assert problem.check(stats.laplace(3, 1)).reason == "not_optimal"
    assert problem.check(stats.norm(3, 2)).reason == "constraint"


def test_no_law_is_the_optimum_on_a_half_line():
    with pytest.raises(mce.NotAttainedError):
        Problem(mce.Continuous("x", 0), "Var(x) == 1").solve()


def test_the_heavier_of_two_far_modes_wins():
    found = Problem(LINE, "Var(x) == 0.25", "exp(-x**2/2) + 1.1*exp(-(x - 20)**2/2)").solve()
    assert found.is_global and found.is_unique
    assert_allclose(found.evaluate("E(x)"), 20)
    assert_allclose(found.divergence, np.log(2.1 / 1.1) + (0.25 - 1 - np.log(0.25)) / 2)


def test_a_variance_above_that_of_a_gamma_prior_is_not_attained():
    with pytest.raises(mce.NotAttainedError, match=r"Var\(x\) == 5 can be met"):
        Problem(mce.Continuous("x", 0), "Var(x) == 5", stats.gamma(3)).solve()


@pytest.mark.parametrize("more", [[], ["E(x) >= 2"], ["E(x**2) == 6"]])
def test_normal_laws_tie_under_statements_that_several_meet(more):
    found = Problem(LINE, ["Var(x) == 2", *more]).solve()
    assert found.is_global and not found.is_unique
    assert_allclose(found.entropy, np.log(4 * np.pi * np.e) / 2)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize(("target", "sd"), [(0.2, 0.05), (1, 1), (5, 0.3), (9, 1)])
def test_a_soft_variance_matches_a_scan(target, sd, direction):
    soft, prior = f"(Var(x) == {target}).soft({sd})", [1, 5, 1, 1, 4, 1]
    pinned = Problem(DIE, ["E(x) == m", soft], prior, direction)

    def objective(solution):
        return solution.divergence + ((solution.evaluate("Var(x)") - target) / sd) ** 2 / 2

    found = Problem(DIE, soft, prior, direction).solve()
    means = [*np.linspace(1.2, 5.8, 24), *(found.evaluate("E(x)") + np.array([-1e-3, 0, 1e-3]))]
    scan = [objective(pinned.solve({"m": mean}, "newton")) for mean in means]
    assert found.is_global
    assert_allclose(objective(found), min(scan), rtol=1e-9)


def test_a_soft_variance_on_the_line():
    found = Problem(LINE, "(Var(x) == 2).soft(1)").solve()  # 1/(2 v) = v - 2
    assert found.is_global and not found.is_unique
    assert_allclose(found.evaluate("Var(x)"), 1 + np.sqrt(1.5))


@pytest.mark.parametrize("sd", [0.3, 1.0, 3.0])
def test_a_soft_variance_beyond_the_greatest_one_splits_the_mass_evenly(sd):
    """There the last digits of the centre move the mean of its solution far."""
    x = mce.Discrete("x", [988.4, 997.2, 998.9, 999.2, 1004.4])
    statement, q = (mce.Var(x) == 255).soft(sd), np.array([0.26, 0.33, 0.23, 0.07, 0.11])
    found = Problem(x, [statement], prior=q, direction="reverse").solve()
    # The objective's gradient is the same at every outcome.
    squares = (x.values - found.p @ x.values) ** 2
    gradient = (found.p @ squares - 255) / sd**2 * squares - q / found.p
    assert_allclose(gradient, gradient[0], rtol=1e-5)
