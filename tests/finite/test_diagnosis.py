"""Conflicts, forced zeros and bounds, against independent linear programs."""

import re

import numpy as np
import pytest
from planted import problem_of
from scipy.optimize import linprog

import mce
from mce import E, P

x = mce.Discrete("x", range(1, 7))


def least(cost, features, lower, upper, support):
    """The least cost of a distribution, or None if there is none."""
    matrix, limits = np.vstack([features.T, -features.T]), np.r_[upper, -lower]
    finite, size = np.isfinite(limits), len(features)
    bounds = np.c_[np.zeros(size), support]
    result = linprog(cost, matrix[finite], limits[finite], np.ones((1, size)), [1], bounds)
    return result.fun if result.status == 0 else None


def lattice_problem(seed, shifted):
    """Small whole numbers, so that targets often lie exactly on a face."""
    rng = np.random.default_rng(seed)
    size, count = rng.integers(3, 25), rng.integers(2, 7)
    features = rng.integers(*[(0, 2), (-3, 4)][seed % 2], (size, count)).astype(float)
    weights = rng.integers(1, 5, size) * (rng.random(size) < 0.3) + (np.arange(size) == 0)
    targets = weights @ features / weights.sum() + shifted * rng.integers(-2, 3, count) * 0.37
    kind = rng.integers(0, 5, count)
    lower = np.select([kind == 0, kind == 2], [-np.inf, targets - 0.25], targets)
    upper = np.where(kind == 1, np.inf, targets)
    prior = rng.random(size) * (rng.random(size) < 0.8) + (np.arange(size) == 0)
    direction = ("forward", "reverse")[rng.integers(2)]
    units, offset = 10.0 ** rng.integers(-6, 7, count), rng.choice([0, 100], count)
    scaled = [(array + offset) * units for array in (features, lower, upper)]
    support = (prior > 0) | (direction == "reverse")
    return problem_of(*scaled, prior, direction), (features, lower, upper, support), prior


def feasible(arrays, chosen=slice(None)):
    features, lower, upper, support = arrays
    cost = np.zeros(len(features))
    return least(cost, features[:, chosen], lower[chosen], upper[chosen], support) is not None


def test_200_conflicts_are_infeasible_and_minimal_and_nothing_feasible_is_refused():
    conflicts, seed = 0, 0
    while conflicts < 200:
        seed += 1
        problem, arrays, _ = lattice_problem(seed, shifted=True)
        if feasible(arrays):
            assert problem.solve(method="newton").p.sum() == pytest.approx(1)
            continue
        with pytest.raises(mce.InfeasibleError) as raised:
            problem.solve(method="newton")
        conflict, conflicts = raised.value.conflict, conflicts + 1
        assert not feasible(arrays, conflict)
        assert all(feasible(arrays, [j for j in conflict if j != i]) for i in conflict)


@pytest.mark.parametrize("seed", range(60))
def test_zeros_are_exact_where_forced_and_nowhere_else(seed):
    problem, arrays, prior = lattice_problem(seed, shifted=False)
    if not feasible(arrays):
        with pytest.raises(mce.InfeasibleError, match="prior's zeros"):
            problem.solve(method="newton")
        return
    p = problem.solve(method="newton").p
    for outcome in np.flatnonzero(p < 1e-6):
        forced = -least(-np.eye(len(p))[outcome], *arrays) < 1e-9
        assert p[outcome] == 0 if forced else p[outcome] > 0 or prior[outcome] == 0


@pytest.mark.parametrize(
    ("statements", "conflict", "words"),
    [
        (
            ["E(x) == 3.5", "P(x == 1) <= 0.9", "E(x**2) == 12"],
            [0, 2],
            "E(x**2) lies in [12.5, 18.5]",
        ),
        (["E(x) == 6.000000001"], [0], "as from rounding"),
        (["Var(x) == 9", "P(x == 1) <= 0.9", "E(x) == 4"], [0, 2], "No distribution"),
        (["Skew(x) == 3", "E(x) == 3.5", "Var(x) == 2"], [0, 1, 2], "Skew(x) lies in [-1.01646"),
        (["2*Std(x) + 1 == 9", "E(x) == 3.5"], [0, 1], "2*Std(x) + 1 lies in [2, 6]"),
        (
            ["Marginal(x) == [0.5, 0, 0, 0, 0, 0.5]", "E(x) == 3.5", "Var(x) == 1"],
            [0, 2],
            "must be 6.25",
        ),
        (["E(x) + 1 == 9"], [0], "lies in [2, 7]"),
        (["E(x).between(4, 3)"], [0], "this statement"),
        (["P(x == 1) == 1e-15", "P(x == 1) == 2e-15"], [0, 1], "together"),
        (["E(x, given=x > 4) == 3"], [0], "condition probability 0"),
        (["P(x > 4) == 0", "E(x) == 2", "E(x, given=x > 4) >= 5.5"], [0, 2], "says nothing"),
        (["E(x) == 5.5", "P(x == 1) <= 1", "Ratio(0.5, 2)"], [0, 2], "lies in [2.5, 4.5]"),
        (["E(x) == 3.5", "Ratio(1.2, 2)"], [1], "must include 1"),
        (["E(x) <= 6", "Var(x) >= 7"], [1], "at most 6.25"),
        (["Marginal(x) == [0.2, 0.2, 0.2, 0.2, 0.1, 0.09]"], [0], "add up to 0.99"),
        (["P(x <= [1, 2, 3]) == [0.1, 0.5, 0.4]"], [0], "P(x <= 2), P(x <= 3)"),
    ],
)
@pytest.mark.parametrize("method", ["auto", "conic"])
def test_a_conflict_is_explained(statements, conflict, words, method):
    with pytest.raises(mce.InfeasibleError, match=re.escape(words)) as raised:
        mce.Problem(x, statements).solve(method=method)
    assert raised.value.conflict == conflict
    assert all(statements[position] in str(raised.value) for position in conflict)


def test_the_priors_zeros_are_blamed_only_when_they_are_the_cause():
    for mean, blamed in (5.5, True), (6.5, False):
        with pytest.raises(mce.InfeasibleError) as raised:
            mce.Problem(x, [E(x) == mean], prior=[0, 1, 2, 3, 2, 0]).solve()
        assert ("prior's zeros" in str(raised.value)) == blamed


@pytest.mark.parametrize("method", ["newton", "conic"])
def test_a_condition_that_drains_is_not_met_vacuously(method):
    problem = mce.Problem(x, [E(x, given=x > 4) == 5.5], [1, 1, 1, 1, 0, 0], "reverse")
    with pytest.raises(mce.NotAttainedError, match="drains"):
        problem.solve(method=method)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_a_conflict_among_many_rows(direction):
    features = np.random.default_rng(0).random((60_000, 8))
    features[:, 5] = features[:, 1] + features[:, 3] ** 2
    targets = np.array([0.5, 0.5, 0.5, 0.8, 0.5, 1.1, 0.5, 0.5])
    with pytest.raises(mce.InfeasibleError) as raised:
        problem_of(features, targets, targets, direction=direction).solve()
    assert raised.value.conflict == [1, 3, 5]


@pytest.mark.parametrize("size", [30, 3000])
def test_bounds_match_a_linear_program(size):
    rng = np.random.default_rng(size)
    features = rng.normal(size=(size, 4))
    lower, upper = np.array([0.1, -0.2, -np.inf]), np.array([0.1, 0.3, 0.0])
    sample = mce.Sample(features)
    problem = mce.Problem(sample, [E(sample[:, :3]).between(lower, upper)])
    arrays = features[:, :3], lower, upper, np.ones(size)
    expected = least(features[:, 3], *arrays), -least(-features[:, 3], *arrays)
    assert problem.bounds("E(x3)") == pytest.approx(expected, abs=1e-9)


def test_bounds_of_conditional_and_vector_statistics():
    problem = mce.Problem(x, [E(x) == 4.5], prior=[0, 1, 1, 1, 1, 1])
    assert problem.bounds(E(x, given=x > 2)) == pytest.approx((4.5, 6))
    lo, hi = problem.bounds(P(x <= [1, 5]))
    assert (*lo, *hi) == pytest.approx((0, 0.3, 0.3, 1))
    assert mce.Problem(x, [mce.Ratio(0.5, 2)]).bounds(2 * E(x) + 1) == pytest.approx((6, 10))


def test_bounds_are_refused_where_they_do_not_apply():
    with pytest.raises(mce.InfeasibleError):
        mce.Problem(x, [E(x) == 7]).bounds(E(x**2))
    with pytest.raises(mce.InputError, match="no probability"):
        mce.Problem(x, [P(x > 4) == 0]).bounds(E(x, given=x > 4))
    with pytest.raises(mce.InputError, match="linear"):
        mce.Problem(x, [mce.Convex(lambda p: p[0] <= p[1])]).bounds(E(x))
    with pytest.raises(mce.InputError, match="finite spaces"):
        mce.Problem(mce.Continuous("t", 0, 1), ["E(t) == 0.4"]).bounds("E(t**2)")


def test_large_tables_that_clash_are_diagnosed():
    a, b, c, d = variables = [mce.Discrete(name, range(20)) for name in "abcd"]
    equal = 0.9 * np.eye(20) / 20 + 0.1 / 400
    tables = {(a, b): equal, (c, d): equal, (b, c): equal, (a, c): np.roll(equal, 1, 0)}
    statements = [mce.Marginal(*pair) == table for pair, table in tables.items()]
    with pytest.raises(mce.InfeasibleError) as raised:
        mce.Problem(mce.Space(*variables), statements).solve()
    assert raised.value.conflict == [0, 2, 3]
    with pytest.raises(mce.InfeasibleError, match=re.escape("[2, 7]")) as raised:
        mce.Problem(mce.Space(*variables, where=(c != 2) | (d != 7)), statements[:2]).solve()
    assert raised.value.conflict == [1]


def test_a_band_of_many_inequalities_and_a_mean_outside_it():
    t, levels = mce.Discrete("t", np.linspace(0, 1, 600)), np.linspace(0.01, 0.99, 200)
    band = P(t <= levels).between(levels**2 - 0.01, levels**2 + 0.01)
    cdf = mce.Problem(t, [band]).solve(method="newton").evaluate(P(t <= levels))
    assert np.abs(cdf - levels**2).max() == pytest.approx(0.01)
    with pytest.raises(mce.InfeasibleError) as raised:
        mce.Problem(t, [band, E(t) == 0.3]).solve()
    assert raised.value.conflict == [0, 1] and "rounding" not in str(raised.value)
