"""Caps, soft targets, rankings and bands, against formulas and against the conic engine."""

import numpy as np
import pytest

import mce
from mce import E, Marginal, P, Problem, Ratio, Sample

METHODS = pytest.mark.parametrize("method", ["newton", "conic"])


@METHODS
def test_a_cap_moves_the_rest_to_the_next_outcome(direction, method):
    x = mce.Discrete("x", [0, 1, 2])
    solution = Problem(x, [E(x) == 1.4, Ratio(0, 1.5)], direction=direction).solve(method=method)
    assert solution.p == pytest.approx([0.1, 0.4, 0.5], abs=1e-6)


@METHODS
def test_a_soft_target_pulls_in_proportion_to_its_miss(direction, method):
    x = mce.Discrete("x", [0, 1])
    problem = Problem(x, [(E(x) == 0.9).soft(0.3)], direction=direction)
    p = problem.solve(method=method).p[1]
    slope = np.log(p / (1 - p)) if direction == "forward" else 0.5 / (1 - p) - 0.5 / p
    assert slope == pytest.approx((0.9 - p) / 0.3**2, abs=1e-4)


def test_a_ranking_binds_only_if_the_prior_breaks_it(survey, direction):
    sample = Sample(survey)
    age, scaled = E(sample["age"]), 20 * E(sample["design"])
    assert Problem(sample, [age >= scaled], direction=direction).solve().multipliers == [0]
    solution = Problem(sample, [age <= scaled], direction=direction).solve()
    assert solution.evaluate(age) == pytest.approx(solution.evaluate(scaled))


def test_caps_that_cannot_be_kept_are_in_the_conflict(survey, direction):
    statements = ["E(design) >= 0", "Marginal(sex) == {'f': 0.9, 'm': 0.1}", Ratio(0.5, 1.5)]
    with pytest.raises(mce.InfeasibleError) as caught:
        Problem(Sample(survey), statements, direction=direction).solve()
    assert caught.value.conflict == [1, 2]


def random_problem(seed, direction):
    """A random choice of statements, all of which hold under some hidden weights."""
    rng = np.random.default_rng(seed)
    size = rng.integers(40, 150)
    columns = {"a": rng.choice(list("uvw"), size), "b": rng.integers(4, size=size)}
    columns |= {"x": rng.normal(size=size), "y": rng.lognormal(size=size)}
    sample, prior = Sample(columns), rng.uniform(1, 3, size)
    x, y = sample["x"], sample["y"]
    hidden = prior * np.exp(0.5 * np.tanh(columns["x"]) + 0.2 * columns["b"])
    ratios = hidden / hidden.sum() / (prior / prior.sum())

    def value(statistic):
        return sample.evaluate(statistic, hidden)

    cdf, mean_in_u = P(x <= [-1, 0, 1]), E(y, given=sample["a"] == "u")
    offered = [
        Marginal("a") == value(Marginal("a")),
        Marginal("b", "a") == value(Marginal("a", "b")),
        Marginal("b") <= {level: 1.05 * share for level, share in value(Marginal("b")).items()},
        (Marginal("b") == 0.25).soft(0.1),
        (E(y) == 1).soft(0.3),
        E(x) >= E(y) + value(E(x) - E(y)),
        cdf.between(value(cdf) - 0.01, value(cdf) + 0.01),
        mean_in_u == value(mean_in_u),
        Ratio(0.95 * ratios.min(), 1.05 * ratios.max()),
    ]
    chosen = rng.choice(len(offered), rng.integers(2, 7), replace=False)
    return Problem(sample, [offered[each] for each in chosen], prior, direction)


@pytest.mark.parametrize("seed", range(30))
def test_the_engines_agree_on_random_statements(seed, direction):
    problem = random_problem(seed, direction)
    newton, conic = problem.solve(method="newton"), problem.solve(method="conic")
    assert np.abs(newton.p - conic.p).sum() < 1e-4
    assert newton.p.sum() == pytest.approx(1, abs=1e-10)
    for line in newton.statements:
        if line.status != "soft" and not np.isnan(line.value):
            assert line.lower - 1e-9 <= line.value <= line.upper + 1e-9
