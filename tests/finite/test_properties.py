"""Seeded random problems with planted optima."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import plant, problem_of, random_features

import mce


def test_300_planted_problems_in_both_engines():
    agreed = 0
    for seed in range(300):
        planted = plant(seed)
        solution = planted.problem().solve(method="both")
        assert_allclose(solution.p, planted.p, atol=1e-9, rtol=0)
        certificate = solution.certificate
        assert max(certificate.residual, certificate.gap) <= 1e-10
        agreed += certificate.agreement is not None and certificate.agreement <= 1e-6
    assert agreed >= 297


@pytest.mark.parametrize("seed", range(20))
def test_multipliers_are_in_the_users_units(seed):
    planted = plant(seed, size=200)
    found = planted.problem().solve(method="newton").multipliers
    units = planted.features.std(axis=0)
    assert_allclose(found * units, planted.multipliers * units, atol=1e-7, rtol=1e-7)


@pytest.mark.parametrize("seed", range(20))
def test_units_and_order_change_nothing(seed):
    planted, rng = plant(seed), np.random.default_rng(seed)
    rows, columns = (rng.permutation(length) for length in planted.features.shape)
    units = 10.0 ** rng.uniform(-6, 6, len(columns))
    changed = replace(
        planted,
        features=(planted.features * units)[rows][:, columns],
        prior=1e9 * planted.prior[rows],
        lower=(planted.lower * units)[columns],
        upper=(planted.upper * units)[columns],
    )
    assert_allclose(changed.problem().solve(method="newton").p, planted.p[rows], atol=1e-11)


@pytest.mark.parametrize("seed", range(40))
def test_strong_tilts_and_uneven_priors(seed):
    planted = plant(seed, tilt=5, prior_spread=5)
    assert_allclose(planted.problem().solve(method="newton").p, planted.p, atol=1e-9)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize("seed", range(8))
def test_priors_down_to_1e_300(seed, direction):
    rng = np.random.default_rng(seed)
    features = random_features(rng, 60, 3)
    targets = rng.dirichlet(np.ones(60)) @ features
    prior = 10 ** -rng.uniform(0, 300, 60)
    solution = problem_of(features, targets, targets, prior, direction).solve(method="newton")
    assert_allclose(solution.p @ features, targets, rtol=1e-9)
    assert solution.certificate.gap <= 1e-10


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("seed", range(4))
def test_many_rows_in_blocks(seed, order):
    planted = plant(seed, size=70_000, count=8)
    planted.features = np.asarray(planted.features, order=order)
    solution = planted.problem().solve()
    assert mce.total_variation(solution, planted.p) < 1e-10
    assert solution.certificate.agreement is None
    assert "large" in str(solution)


def test_a_rare_dummy_and_a_full_set_of_dummies_in_many_rows():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 3, 100_000)
    features = np.column_stack([group[:, None] == np.arange(3), np.arange(100_000) == 4321]) * 1.0
    p = np.exp(features @ [0.3, 0, -0.2, 4])
    targets = p @ features / p.sum()
    solution = problem_of(features, targets, targets).solve()
    assert_allclose(solution.p, p / p.sum(), rtol=1e-9)
    assert not solution.has_unique_multipliers


def test_forced_zeros_in_many_rows():
    rng = np.random.default_rng(1)
    features = np.column_stack([rng.normal(size=50_000), rng.random(50_000) < 0.3])
    p = np.exp(0.4 * features[:, 0]) * (features[:, 1] == 0)
    targets = p @ features / p.sum()
    assert_allclose(problem_of(features, targets, targets).solve().p, p / p.sum(), rtol=1e-9)


@pytest.mark.parametrize("shape", [(2,) * 11, (12, 11, 13, 10), (3, 2, 17, 2, 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_pairwise_margins_recover_a_pairwise_model(shape, direction):
    rng, axes = np.random.default_rng(0), range(len(shape))
    pairs = [(a, b) for a in axes for b in axes if a < b]
    scores = sum(0.2 * rng.normal(size=[shape[a] if a in ab else 1 for a in axes]) for ab in pairs)
    p = np.exp(scores) if direction == "forward" else 1 / (scores.max() + 1 - scores)
    p /= p.sum()
    variables = [mce.Discrete(f"v{axis}", range(length)) for axis, length in enumerate(shape)]
    statements = [
        mce.Marginal(variables[b], variables[a]) == np.einsum(p, list(axes), [b, a])
        for a, b in pairs
    ]
    problem = mce.Problem(mce.Space(*variables), statements, direction=direction)
    assert_allclose(problem.solve(method="newton").p, p, rtol=1e-8)
