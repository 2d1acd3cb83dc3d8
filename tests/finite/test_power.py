"""The power divergences on finite spaces."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import plant

import mce
from mce import Power, Problem

x = mce.Discrete("x", range(1, 7))
ALPHAS = [-2, -1, 0.5, 1.5, 2, 3]


def by_definition(p, q, alpha):
    return (np.sum(q ** (1.0 - alpha) * p**alpha) - 1) / (alpha * (alpha - 1))


@pytest.mark.parametrize("seed", range(40))
def test_both_engines_find_a_planted_optimum(seed):
    alpha = np.random.default_rng(seed).uniform(-2, 3)
    planted = plant(seed, alpha=alpha)
    found = planted.problem().solve(method="both")
    assert np.abs(found.p - planted.p).sum() < 1e-9 and found.certificate.agreement < 1e-6
    assert (found.p[planted.p == 0] == 0).all()
    assert_allclose(found.multipliers, planted.multipliers, rtol=1e-6, atol=1e-12)
    assert_allclose(found.divergence, by_definition(planted.p, planted.prior, alpha), 1e-8, 1e-13)


@pytest.mark.parametrize(("limit", "name"), [(0, "reverse"), (1, "forward")])
@pytest.mark.parametrize("offset", [0, 1e-12, -1e-9, 1e-7])
def test_the_family_is_continuous_through_both_directions(limit, name, offset):
    named = Problem(x, "E(x) == 4.5", "x", name).solve()
    member = Problem(x, "E(x) == 4.5", "x", Power(limit + offset)).solve()
    assert_allclose([*member.p, member.divergence], [*named.p, named.divergence], rtol=1e-6)


@pytest.mark.parametrize("alpha", ALPHAS)
def test_the_formula_is_the_solution_and_a_true_claim(alpha):
    problem = Problem(x, "E(x) == 5.5", direction=Power(alpha))
    found = pickle.loads(pickle.dumps(problem.solve()))
    verdict = problem.check(str(found.formula))
    assert verdict.holds and abs(verdict.excess) < 1e-9
    assert not problem.check(problem.with_direction("forward").solve().p).holds
    assert found.direction == Power(alpha) and found.to_dict()["direction"] == {"power": alpha}


@pytest.mark.parametrize("alpha", ALPHAS)
def test_caps_soft_targets_and_forced_zeros_match_a_program_by_hand(alpha):
    q, p = np.array([3.0, 1, 2, 2, 1, 1]) / 10, cp.Variable(6, nonneg=True)
    statements = ["(E(x) == 4.5).soft(0.3)", "P(x == 1) == 0" if alpha > 0 else mce.Ratio(0.4, 2)]
    bounds = [p[0] == 0] if alpha > 0 else [p >= 0.4 * q, p <= 2 * q]
    cost = (q ** (1 - alpha) / (alpha * (alpha - 1))) @ cp.power(p, alpha)
    cost += cp.square((x.values @ p - 4.5) / 0.3) / 2
    cp.Problem(cp.Minimize(cost), [cp.sum(p) == 1, *bounds]).solve(solver="CLARABEL")
    problem = Problem(x, statements, q, Power(alpha))
    found = problem.solve()
    assert_allclose(found.p, p.value, atol=2e-4)
    assert_allclose(found.divergence, by_definition(found.p, q, alpha))
    textbook = problem.to_cvxpy()
    textbook.problem.solve(solver="CLARABEL")
    assert_allclose(textbook.p.value, found.p, atol=2e-4)


def test_mass_leaves_the_priors_support_only_below_one():
    found = Problem(x, "E(x) == 5", [1, 1, 1, 1, 0, 0], Power(0.5)).solve()
    assert found.p[5] > 0.5 and found.p[4] == 0 and found.certificate.agreement < 1e-6
    with pytest.raises(mce.InfeasibleError, match="prior's zeros"):
        Problem(x, "E(x) == 5", [1, 1, 1, 1, 0, 0], Power(1.5)).solve()


@pytest.mark.parametrize("alpha", [-1, 2])
def test_a_sweep_equals_its_single_solves(alpha):
    problem, means = Problem(x, "E(x) == m", direction=Power(alpha)), [1.5, 3.5, 4, 5.9]
    swept = problem.sweep({"m": means})
    for index, mean in enumerate(means):
        single = problem.solve({"m": mean})
        assert_allclose(swept.p[index], single.p, atol=1e-10)
        assert_allclose(swept.divergence[index], single.divergence, atol=1e-10)


@pytest.mark.parametrize("alpha", ["2", np.nan, 1e3, None, True])
def test_a_power_is_a_moderate_number(alpha):
    with pytest.raises(mce.InputError, match="Power takes a number"):
        Power(alpha)


def test_a_tiny_mass_at_the_edge_of_the_support_is_found():
    wide, moments = mce.Discrete("x", range(1, 21)), [1.022250857, 1.066893091]
    problem = Problem(wide, [mce.E(wide ** np.array([1, 2])) == moments], direction=Power(2.5))
    p = problem.solve(method="newton").p
    held = np.array([1.0, 2, 20])
    assert_allclose(p[[0, 1, 19]], np.linalg.solve([held**0, held, held**2], [1, *moments]))


@pytest.mark.parametrize("room", [0.5, 1e-2, 1e-4])
@pytest.mark.parametrize("alpha", [50, -50, 12, -12])
def test_a_large_power_near_the_boundary(alpha, room):
    found = Problem(x, [mce.E(x) == 6 - room], direction=Power(alpha)).solve()
    if room < 0.5:  # the form is 0 at 5 or at 6, and so is linear in the distance from there
        shape = (6.0 - np.arange(1, 6)) ** (1 / (alpha - 1)) if alpha < 0 else np.eye(5)[4]
        assert_allclose(found.p[:5], room * shape / (shape @ np.arange(5, 0, -1)), rtol=1e-8)
    assert found.evaluate("E(x)") == pytest.approx(6 - room, abs=1e-10)


@pytest.mark.parametrize("capped", [False, True])
@pytest.mark.parametrize("share", [0.9, 0.6, 1e-3])
@pytest.mark.parametrize("alpha", [50, -50, 12, -12])
def test_masses_too_light_for_a_large_power_still_follow_their_prior(alpha, share, capped):
    prior = np.array([1.0, 2, 3, 4, 5, 5])
    known = [mce.P(x == 6) == share, *[mce.Ratio(1e-3, 5)] * capped]
    found = Problem(x, known, prior, Power(alpha)).solve()
    assert_allclose(found.p[:5], (1 - share) * prior[:5] / 15, rtol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_the_conic_engine_alone_when_nearly_all_masses_are_zero(seed):
    rng = np.random.default_rng(seed)
    data, prior = rng.normal(size=(400, 2)), rng.lognormal(size=400)
    scores, sample = data.sum(axis=1), mce.Sample(data)
    truth = prior * np.maximum(scores - np.sort(scores)[-7], 0) ** 5
    truth /= truth.sum()
    problem = Problem(sample, [mce.E(sample[:, :]) == truth @ data], prior, Power(1.2))
    assert_allclose(problem.solve(method="conic").p, truth, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_a_forced_zero_at_the_edge_of_the_support_is_exact(seed):
    rng = np.random.default_rng(seed)
    data = rng.integers(-1, 2, (400, 60)).astype(float)
    data[:, 0] = np.minimum(data[:, 0], 0) - data[:, 1]
    held = data[:, 0] + data[:, 1] == 0
    weights, sample = rng.integers(1, 5, 400) * held, mce.Sample(data)
    known = [mce.E(sample[:, :]) == weights @ data / weights.sum()]
    found = Problem(sample, known, rng.random(400), Power(2)).solve(method="newton")
    assert not found.p[~held].any()


@pytest.mark.parametrize("rarity", [1e-6, 1e-11])
@pytest.mark.parametrize("alpha", [-3, -1, 0, 2, 3])
def test_like_rows_follow_their_prior_beside_a_huge_divergence(alpha, rarity):
    level, prior = np.arange(24) % 3, np.random.default_rng(0).lognormal(0, 2, 24)
    prior[level == 2] *= rarity
    share = 0.5 if alpha > 1 else 1 - 1e-5
    sample = mce.Sample({"level": level})
    p = Problem(sample, [mce.P(sample["level"] == 2) == share], prior, Power(alpha)).solve().p
    for rows in (level == 2, level < 2):
        assert_allclose(p[rows] / p[rows].sum(), prior[rows] / prior[rows].sum(), atol=1e-7)


@pytest.mark.parametrize("seed", range(20))
def test_an_outcome_just_inside_the_support_keeps_its_mass(seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(100, 3))
    scores = data @ rng.normal(size=3)
    truth = np.sqrt(np.maximum(scores - np.sort(scores)[30] + 1e-10, 0))
    truth, sample = truth / truth.sum(), mce.Sample(data)
    problem = Problem(sample, [mce.E(sample[:, :]) == truth @ data], direction=Power(3))
    assert_allclose(problem.solve(method="newton").p, truth, rtol=0, atol=1e-10)
