"""Hard problems take few passes, which are counted and not timed."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse, special

import mce
from mce import E, Problem, Sample
from mce.program import Program
from mce.program.divergences import FORWARD, REVERSE, Capped, divergence_named
from mce.program.features import Dense
from mce.proof.audit import audit
from mce.solvers import newton
from mce.solvers.newton import line_search

seeds = pytest.mark.parametrize("seed", range(3))


@pytest.fixture
def passes(monkeypatch):
    """How many passes there were with a Hessian, under True, and without."""
    counts, evaluate = Counter(), line_search.evaluate

    def counted(program, theta, curved):
        counts[curved] += 1
        return evaluate(program, theta, curved)

    monkeypatch.setattr(line_search, "evaluate", counted)
    return counts


def solved(data, truth, direction):
    sample = Sample(data)
    problem = Problem(sample, [E(sample[:, :]) == truth @ data], direction=direction)
    return problem.solve(method="newton").p


@seeds
def test_a_small_problem_converges_cubically_to_rounding(passes, seed):
    data = np.random.default_rng(seed).exponential(size=(200, 3))
    truth = special.softmax(data @ [-0.15, 0.1, -0.1])
    assert solved(data, truth, "forward") == pytest.approx(truth, rel=1e-12)
    assert passes.total() <= 4


@seeds
def test_a_strong_tilt_does_not_overshoot(passes, seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(2000, 40))
    truth = special.softmax(data @ rng.normal(scale=0.7, size=40))
    assert np.abs(solved(data, truth, "forward") - truth).sum() < 1e-9
    assert passes[True] <= 20


@seeds
@pytest.mark.parametrize("alpha", [0, -2])
def test_steps_stop_short_of_a_pole(passes, seed, alpha):
    data = np.random.default_rng(seed).normal(size=(1000, 5))
    scores = data.sum(axis=1)
    truth = (1 + 1e-5 - scores / scores.max()) ** (1 / (alpha - 1))
    truth /= truth.sum()
    assert np.abs(solved(data, truth, mce.Power(alpha)) - truth).sum() < 1e-9
    assert passes.total() <= 25


def program_of(data, targets, direction):
    return Program.from_arrays(data.T, None, targets, targets, direction)


@pytest.mark.parametrize("direction", [FORWARD, REVERSE, Capped(FORWARD, 0.5, 2)])
@np.errstate(all="ignore")
def test_an_infeasible_run_ends_early(passes, direction):
    data = np.random.default_rng(0).uniform(size=(500, 8))
    result = newton.solve(program_of(data, np.r_[1.1, np.full(7, 0.5)], direction))
    assert result.ran_away and not result.settled[0] and passes.total() <= 20


@pytest.mark.parametrize("alpha", [0.5, 0, -0.01, -2])
@np.errstate(all="ignore")
def test_a_start_past_the_pole_is_pulled_back_and_never_certified(alpha):
    data = np.random.default_rng(0).normal(size=(2000, 2))
    program = program_of(data, np.array([0.1, 0.0]), divergence_named(mce.Power(alpha)))
    start = np.array([[0.0], [5.0], [5.0]])
    assert not audit(program, start).passed[0]
    result = newton.solve(program, start)
    assert result.settled[0] and audit(program, result.theta).passed[0]


def test_weights_keep_a_gram_matrix_finite():
    features = Dense(np.array([[1.0, 1.0], [2.0, 1e200]]))
    with np.errstate(over="ignore"):
        gram = features.gram(np.array([[1.0], [1e-300]]))
    assert gram[:, :, 0] == pytest.approx(np.array([[1, 2], [2, 1e100]]))


@seeds
@pytest.mark.parametrize("bounded", [0, 10])
def test_many_soft_targets_far_out_of_reach(passes, seed, bounded):
    data = np.random.default_rng(seed).lognormal(size=(3000, 25))
    sample, sd, target = Sample(data), 0.01, -5.0
    bounds = [E(sample[:, j]) >= 1.5 for j in range(bounded)]
    soft = (E(sample[:, bounded:]) == target).soft(sd)
    solution = Problem(sample, [*bounds, soft]).solve(method="newton")
    theta = np.hstack([solution.multiplier(j) for j in range(bounded + 1)])
    hard, pulls, means = theta[:bounded], theta[bounded:], solution.p @ data
    primal = (((means[bounded:] - target) / sd) ** 2).sum() / 2 - special.entr(solution.p).sum()
    dual = 1.5 * hard.sum() + (pulls * (target - sd**2 * pulls / 2)).sum()
    assert primal == pytest.approx(dual - special.logsumexp(data @ theta), rel=1e-10)
    assert (hard >= 0).all() and (means[:bounded] > 1.5 - 1e-9).all()
    assert passes.total() < 1500


@pytest.mark.parametrize("seed", range(5))
def test_raking_to_shares_of_many_decades(passes, seed):
    rng = np.random.default_rng(seed)
    columns = dict(zip("abcdef", rng.integers(30, size=(6, 500))))
    truth = special.softmax(sum(rng.normal(scale=6, size=30)[c] for c in columns.values()))
    margins = [
        mce.Marginal(k) == dict(enumerate(np.bincount(c, truth))) for k, c in columns.items()
    ]
    assert np.abs(Problem(Sample(columns), margins).solve(method="newton").p - truth).sum() < 1e-9
    assert passes.total() < 600


def test_sparse_features_with_nearly_a_point_mass(passes):
    rng = np.random.default_rng(1)
    data = rng.random((1000, 80)) * (rng.random((1000, 80)) < 0.04)
    truth = special.softmax(data @ rng.normal(scale=12, size=80))
    assert np.abs(solved(sparse.csr_array(data), truth, "forward") - truth).sum() < 1e-9
    assert passes.total() < 400
