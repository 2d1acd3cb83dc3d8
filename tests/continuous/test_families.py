"""Classical families at random locations, shapes and scales from 1e-3 to 1e3."""

from math import inf, log, pi, sqrt

import numpy as np
import pytest
from continuous.helpers import HALF, LINE, UNIT, assert_density, decades, signed, solve
from scipy import special, stats
from scipy.special import digamma

LEVELS = [0.1, 0.5, 0.95]


@pytest.fixture(params=range(6))
def rng(request):
    return np.random.default_rng(request.param)


def test_normal(rng):
    m, s = signed(rng), decades(rng)
    known = stats.norm(m, s)
    for statements in (
        [f"E(x) == {m}", f"Std(x) == {s}"],
        [f"E((x - {m})**2) <= {s * s}"],
        [f"E(x) == {m}", f"Var(x) == {s * s}", "Skew(x) == 0", "Kurt(x) == 3"],
    ):
        assert_density(solve(LINE, statements), known.pdf, known.ppf(LEVELS))


def test_normal_from_four_raw_moments(rng):
    s = decades(rng)
    known = stats.norm(s * decades(rng, -1, 2), s)
    solution = solve(LINE, [f"E(x**{k}) == {known.moment(k)}" for k in range(1, 5)])
    assert_density(solution, known.pdf, known.ppf(LEVELS))
    assert solution.multipliers[2:].tolist() == [0, 0]


def test_normal_prior_tilted_to_where_it_underflows(rng):
    m, s = signed(rng), decades(rng)
    known = stats.norm(m + 300 * s, s)
    solution = solve(LINE, [f"E(x) == {m + 300 * s}"], prior=f"exp(-((x - {m})/{s})**2 / 2)")
    assert_density(solution, known.pdf, known.ppf(LEVELS))
    assert solution.divergence == pytest.approx(300**2 / 2, rel=1e-9)


def test_exponential_and_laplace(rng):
    m, s = signed(rng), decades(rng)
    points = m + s * np.array([0.1, 1, 20])
    assert_density(solve((m, inf), [f"E(x - {m}) == {s}"]), stats.expon(m, s).pdf, points)
    assert_density(solve(LINE, [f"E(abs(x - {m})) == {s}"]), stats.laplace(m, s).pdf, points)


def test_gamma_and_its_inverse(rng):
    a, s = decades(rng), decades(rng)
    solution = solve(HALF, [f"E(x) == {a * s}", f"E(log(x)) == {digamma(a) + log(s)}"])
    assert_density(solution, stats.gamma(a, scale=s).pdf, a * s)
    solution = solve(HALF, [f"E(1/x) == {a / s}", f"E(log(x)) == {log(s) - digamma(a)}"])
    assert_density(solution, stats.invgamma(a, scale=s).pdf, s / a)


def test_beta(rng):
    a, b = decades(rng), decades(rng)
    left, right = digamma([a, b]) - digamma(a + b)
    solution = solve(UNIT, [f"E(log(x)) == {left}", f"E(log(1 - x)) == {right}"])
    assert_density(solution, stats.beta(a, b).pdf, a / (a + b))


def test_lognormal(rng):
    s, shape = decades(rng), decades(rng, -3, 1)
    known = stats.lognorm(shape, scale=s)
    solution = solve(HALF, [f"E(log(x)) == {log(s)}", f"Std(log(x)) == {shape}"])
    assert_density(solution, known.pdf, known.ppf(LEVELS))


def test_student(rng):
    m, s, df = signed(rng), decades(rng), decades(rng)
    target = digamma((df + 1) / 2) - digamma(df / 2)
    solution = solve(LINE, [f"E(log(1 + ((x - {m})/{s})**2)) == {target}"])
    assert_density(solution, stats.t(df, m, s / sqrt(df)).pdf, [m, m + s / sqrt(1 + df)])


def test_inverse_form_with_a_pole_just_outside(rng):
    s, gap = decades(rng), decades(rng, -40, 0)
    total = np.log1p(1 / gap)
    solution = solve((0, s), [f"E(x) == {s * (1 - 1 / total + gap)}"], direction="reverse")
    assert_density(solution, lambda x: 1 / (total * (s - x + s * gap)), s * np.array([0, 0.9]))


def test_correlated_normal(rng):
    m, n, s, t, rho = signed(rng), signed(rng), decades(rng), decades(rng), 1 - decades(rng, -4, 0)
    statements = [f"E(x) == {m}", f"E(y) == {n}", f"Std(x) == {s}", f"Std(y) == {t}"]
    solution = solve([LINE, LINE], [*statements, f"Corr(x, y) == {rho}"])
    peak = 1 / (2 * pi * s * t * sqrt(1 - rho**2))
    assert solution.pdf([m, m + s], [n, n + rho * t]) == pytest.approx(
        [peak, peak * np.exp(-0.5)], rel=1e-7
    )


def test_bivariate_pareto(rng):
    s, t, k = decades(rng), decades(rng), decades(rng, -0.5, 3)
    solution = solve([HALF, HALF], [f"E(log(1 + x/{s} + y/{t})) == {1 / k + 1 / (k + 1)}"])
    assert solution.multipliers == pytest.approx([-k - 2], rel=1e-10)
    assert solution.intercept == pytest.approx(log(k * (k + 1) / s / t), abs=1e-9)


def test_dirichlet(rng):
    shapes = np.array([decades(rng, -0.5, 2.5) for _ in range(3)])
    targets = digamma(shapes) - digamma(shapes.sum())
    statements = [f"E(log({f})) == {b}" for f, b in zip(["x", "y", "1 - x - y"], targets)]
    solution = solve([UNIT, UNIT], statements, where="x + y < 1")
    assert solution.multipliers + 1 == pytest.approx(shapes, rel=1e-8)


def test_tilted_disc_anywhere_in_the_plane(rng):
    m, n, r, k = signed(rng), signed(rng), decades(rng), decades(rng, -1, 2)
    mean = r * special.ive(2, k) / special.ive(1, k)
    statements = [f"E(x - {m}) == {0.6 * mean}", f"E(y - {n}) == {0.8 * mean}"]
    solution = solve([LINE, LINE], statements, where=f"(x - {m})**2 + (y - {n})**2 <= {r * r}")
    assert solution.multipliers * r == pytest.approx([0.6 * k, 0.8 * k], rel=1e-7)


def test_oblique_kinks(rng):
    m, s = signed(rng), decades(rng)
    t = s * decades(rng, -1, 1)
    solution = solve([LINE, LINE], [f"E(abs(x - y - {m})) == {s}", f"E(abs(x + y)) == {t}"])
    assert solution.multipliers == pytest.approx([-1 / s, -1 / t], rel=1e-8)
