"""Hard cases whose answers are known in closed form."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq

import mce
from mce import E, P, Var

x = mce.Discrete("x", range(1, 7))
FACES = np.arange(1.0, 7)
DIRECTIONS = ["forward", "reverse"]


def tilted_die(mean):
    def masses(slope):
        return np.exp(slope * FACES) / np.exp(slope * FACES).sum()

    return masses(brentq(lambda slope: masses(slope) @ FACES - mean, -9, 9, xtol=1e-15))


@pytest.mark.parametrize("method", ["newton", "conic"])
@pytest.mark.parametrize("statement", [E(x) == 4.5, "4.5 == E(x)", E(x) >= 4.5, "4.5 <= E(x)"])
def test_the_sign_of_a_multiplier_does_not_depend_on_the_spelling(statement, method):
    solution = mce.Problem(x, [statement]).solve(method=method)
    assert solution.multipliers == pytest.approx([0.371048938081], abs=1e-7)
    assert_allclose(solution.p, np.exp(solution.intercept + solution.multiplier(0) * FACES), 1e-6)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("statements", "p"),
    [
        ([E(x) == 6], [0, 0, 0, 0, 0, 1]),
        ([E(x) == 2, mce.Ratio(0, 2)], [1 / 3, 1 / 3, 1 / 3, 0, 0, 0]),
        ([P(x <= 2) == 1 - 2**-53], [0.5, 0.5, 0, 0, 0, 0]),
        ([E(x) >= 6], [0, 0, 0, 0, 0, 1]),
        ([E(x) == 3.5, E(x**2) == 12.5], [0, 0, 0.5, 0.5, 0, 0]),
        ([E(x) == 3.5, E(x**2) == 12.5 - 1e-12], [0, 0, 0.5, 0.5, 0, 0]),
        ([E(x) == 3.5, Var(x) <= 0.25], [0, 0, 0.5, 0.5, 0, 0]),
        (
            [P(x == 1) == 0.1, P(x == 2) == 0.2, P(x.isin([3, 4])) == 0.7],
            [0.1, 0.2, 0.35, 0.35, 0, 0],
        ),
        ([P(x <= 2) <= 0.5, P(x == 1) >= 0.5], [0.5, 0, 0.125, 0.125, 0.125, 0.125]),
    ],
)
def test_forced_zeros_are_exact(statements, p, direction):
    solution = mce.Problem(x, statements, direction=direction).solve()
    assert_allclose(solution.p, p, atol=1e-10)
    assert_array_equal(solution.p == 0, np.equal(p, 0))
    assert not solution.has_finite_multipliers
    assert (solution.divergence == np.inf) == (direction == "reverse")


@pytest.mark.parametrize("inside", [1e-6, 1e-9, 1e-12])
def test_a_target_just_inside_a_vertex_forces_nothing(inside):
    p = mce.Problem(x, [E(x) == 6 - inside]).solve().p
    assert_allclose(p[:-1] / p[1:], inside, rtol=1e-2)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("rare", [1e-15, 1e-40])
def test_rare_events_are_met_to_relative_accuracy(rare, direction):
    plain = mce.Problem(x, [P(x == 6) == rare, E(x) == 3.5], direction=direction)
    assert plain.solve(method="newton").p[5] == pytest.approx(rare, rel=1e-9, abs=0)
    given = mce.Problem(x, [P(x == 6, given=x > 2) == rare, E(x) == 3], direction=direction)
    p = given.solve(method="newton").p
    assert p[5] / p[2:].sum() == pytest.approx(rare, rel=1e-9, abs=0)


def test_a_prior_over_300_decades():
    prior = 10.0 ** (-60 * np.arange(6))
    assert_allclose(mce.Problem(x, [E(x) == 4.5], prior).solve().p, tilted_die(4.5), atol=1e-11)
    reverse = mce.Problem(x, [E(x) == 4.5], prior, "reverse").solve()
    assert_allclose(reverse.p, [0.3, 3.75e-61, 5e-121, 7.5e-181, 1.5e-240, 0.7], rtol=1e-8)


@pytest.mark.parametrize("method", ["newton", "conic"])
def test_reverse_puts_mass_where_the_prior_is_zero(method):
    solution = mce.Problem(x, [E(x) == 5.5], [0, 1, 2, 3, 2, 0], "reverse").solve(method=method)
    assert_allclose(solution.p, [0, 1 / 64, 1 / 24, 3 / 32, 1 / 8, 139 / 192], atol=1e-7)
    assert "where the prior is 0" in str(solution)


@pytest.mark.parametrize("method", ["newton", "conic", "both"])
def test_mass_outside_the_prior_is_split_with_greatest_entropy(method):
    y = mce.Discrete("y", [0, 1, 2])
    prior = np.array([[1, 1, 1], [0, 0, 0]])
    space = mce.Space(mce.Discrete("x", [0, 1]), y)
    solution = mce.Problem(space, ["E(x) == 0.6", E(y) <= 1.9], prior, "reverse").solve(
        method=method
    )
    assert_allclose(solution.p, [[0.4 / 3] * 3, [0.2] * 3], atol=1e-7)
    assert solution.is_split


def test_mass_on_a_negligible_prior_follows_that_prior():
    space = mce.Space(mce.Discrete("x", [0, 1]), mce.Discrete("y", [0, 1]))
    solution = mce.Problem(space, ["E(x) == 0.6"], [1, 1, 1e-200, 3e-200], "reverse").solve()
    assert_allclose(solution.p.ravel(), [0.2, 0.2, 0.15, 0.45], atol=1e-10)


def test_redundant_statements_are_named_and_a_clash_is_not_forgiven():
    solution = mce.Problem(x, [E(x) == 4.5, E(2 * x + 1) == 10 + 1e-11]).solve()
    assert_allclose(solution.p, tilted_die(4.5), atol=1e-10)
    assert [line.status for line in solution.statements] == ["binds", "redundant"]
    assert not solution.has_unique_multipliers
    with pytest.raises(mce.InfeasibleError, match="rounding"):
        mce.Problem(x, [E(x) == 4.5, E(2 * x + 1) == 10 + 1e-8]).solve()


@pytest.mark.parametrize("method", ["newton", "conic"])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_sixteen_power_moments(direction, method):
    grid = np.arange(33) / 32
    shape = np.polynomial.chebyshev.chebval(2 * grid - 1, 0.2 * np.sin(np.arange(17.0) ** 2))
    p = np.exp(shape) if direction == "forward" else 1 / (shape - shape.min() + 0.5)
    exact = [Fraction(mass) / sum(map(Fraction, p)) for mass in p]
    t = mce.Discrete("t", grid)
    moments = [sum(m * Fraction(at) ** k for m, at in zip(exact, grid)) for k in range(1, 17)]
    statements = [E(t**k) == float(moment) for k, moment in enumerate(moments, 1)]
    solution = mce.Problem(t, statements, direction=direction).solve(method=method)
    assert_allclose(solution.p, p / p.sum(), atol=5e-6)


def test_a_large_offset_costs_no_more_than_the_targets_last_bit():
    far = mce.Discrete("x", 1e9 + FACES)
    assert_allclose(mce.Problem(far, [E(far) == 1e9 + 4.5]).solve().p, tilted_die(4.5), atol=1e-12)


@pytest.mark.parametrize("method", ["newton", "conic"])
def test_a_soft_target_balances_its_penalty(method):
    solution = mce.Problem(x, [(E(x) == 7).soft(0.5)]).solve(method=method)
    mean = solution.evaluate(E(x))
    assert_allclose(solution.p, tilted_die(mean), atol=1e-7)
    assert solution.multiplier(0) == pytest.approx((7 - mean) / 0.25, abs=1e-6)


@pytest.mark.parametrize("sd", [1e-3, 1e-5])
def test_a_tight_soft_target_far_out_of_reach(sd):
    forward, reverse = (mce.Problem(x, [(E(x) == 16).soft(sd)], direction=d) for d in DIRECTIONS)
    assert_allclose(forward.solve().p, np.eye(6)[5], atol=1e-14)
    assert_allclose(reverse.solve().p[:5], sd**2 / 10 / 6 / (6 - FACES[:5]), rtol=1e-5)


def test_no_statements_give_the_prior():
    assert_allclose(mce.Problem(x, [], prior=x).solve().p, FACES / 21, atol=1e-15)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("E(1/(x - 2)) == 0", "not finite at x=2"),
        ("E(x, given=x > 9) == 1", "no outcome meets the condition"),
        ("E(x) == mu", "no parameter of that name"),
    ],
)
@pytest.mark.parametrize("method", ["newton", "conic"])
def test_bad_statements_are_named(statement, message, method):
    with pytest.raises(mce.InputError, match=message):
        mce.Problem(x, [statement]).solve(method=method)


def test_misspelt_options_and_parameters_get_suggestions():
    problem = mce.Problem(x, ["E(x) == mu"], params={"mu": 3})
    with pytest.raises(mce.InputError, match="'newton'"):
        problem.solve(method="newtn")
    with pytest.raises(mce.InputError, match="'CLARABEL'"):
        problem.solve(solver="claribel")
    with pytest.raises(mce.InputError, match="'mu'"):
        problem.solve({"muu": 4})
    with pytest.raises(mce.InputError, match="'reverse'"):
        problem.with_direction("revers")


def test_many_equal_rows_share_the_mass_outside_the_prior():
    outside = np.arange(30_000) % 4 == 0
    problem = mce.Problem(mce.Sample({"a": outside}), ["E(a) == 0.2"], ~outside, "reverse")
    assert_allclose(problem.solve().p, np.where(outside, 0.2 / 7_500, 0.8 / 22_500), rtol=1e-9)


def test_many_rows_with_a_large_offset():
    values = np.random.default_rng(0).integers(-8, 9, (80_000, 3)).astype(float)
    near, far = (mce.Sample(values + offset) for offset in (0, 2**30))
    expected = mce.Problem(near, [E(near[:, :]) == np.full(3, 0.25)]).solve().p
    assert_allclose(
        mce.Problem(far, [E(far[:, :]) == np.full(3, 2**30 + 0.25)]).solve().p, expected, 1e-5
    )
