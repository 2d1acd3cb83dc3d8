"""The usual tool for each use gives the same answer."""

from itertools import combinations

import numpy as np
import pytest
from statsmodels.emplike.descriptive import DescStatMV, DescStatUV

import mce
from benchmarks import peers, planting
from mce import E, Marginal

pytestmark = pytest.mark.parametrize("seed", range(3))


def solved(data, targets, direction="forward", at_most=0):
    sample, equal = mce.Sample(data), len(targets) - at_most
    statements = [E(sample[:, :equal]) == targets[:equal]]
    statements += [E(sample[:, equal:]) <= targets[equal:]] if at_most else []
    return mce.Problem(sample, statements, direction=direction).solve()


@pytest.mark.parametrize("at_most", [0, 2])
def test_entropy_pooling(seed, at_most):
    data, targets = planting.gaussian(400, 4, seed), np.array([0.2, -0.1, -0.3, 0.5])
    theirs = peers.pooling(data, targets, at_most=at_most)
    assert np.abs(solved(data, targets, at_most=at_most).p - theirs).sum() < 1e-3


def test_ebal(seed):
    data = planting.survey(500, seed)[:, :8]
    targets = planting.tilted(data @ planting.slopes(data, 0.5)) @ data
    theirs = peers.balancing(data, targets, standardise=True)
    assert np.abs(solved(data, targets).p - theirs).sum() < 1e-8


def test_ipfn(seed):
    shape = (2, 3, 4)
    table = np.random.default_rng(seed).dirichlet(np.full(24, 3)).reshape(shape)
    margins = {(i, j): table.sum(axis=3 - i - j) for i, j in combinations(range(3), 2)}
    x = [mce.Discrete(name, range(length)) for name, length in zip("abc", shape)]
    statements = [Marginal(x[i], x[j]) == margin for (i, j), margin in margins.items()]
    ours = mce.Problem(mce.Space(*x), statements).solve()
    assert np.abs(ours.p - peers.fitting(shape, margins)).sum() < 1e-7


def test_statsmodels_on_one_mean(seed):
    data = np.random.default_rng(seed).exponential(size=150)
    ours = solved(data, [1.15], "reverse")
    statistic, pvalue = DescStatUV(data).test_mean(1.15, return_weights=True)[:2]
    assert ours.likelihood_ratio() == pytest.approx((statistic, 1, pvalue), rel=1e-6)
    assert ours.p == pytest.approx(peers.likelihood(data, 1.15), rel=1e-6)


def test_statsmodels_on_several_means(seed):
    data, targets = planting.gaussian(200, 3, seed), np.array([0.1, 0, -0.1])
    ours = solved(data, targets, "reverse")
    statistic, pvalue = DescStatMV(data).mv_test_mean(targets, return_weights=True)[:2]
    assert ours.likelihood_ratio() == pytest.approx((statistic, 3, pvalue), rel=1e-6)
    assert ours.p == pytest.approx(peers.likelihood(data, targets), rel=1e-6)
