"""A sweep gives what solving each member gives."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mce
from mce import E, P
from mce.sweeps import running

x = mce.Discrete("x", range(1, 7))
mean = mce.Problem(x, ["E(x) == a"])
VALUES = np.linspace(2.2, 4.8, 9)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("statements", "prior"),
    [
        (["E(x) == a"], None),
        (["E(x) == a", "Var(x) <= 2"], "x"),
        (["E(x) == a", "E(2*x) == 2*a", "P(x == 6).between(0.02, 0.3)"], None),
        (["E(x**(a/3)) == 2.5**(a/3)"], None),
        (["E(x, given=x > 1) == a"], "exp(-x/a)"),
        (["(E(x) == 5).soft(a/10)"], None),
        (["E(x) == 3.8", "Ratio(1/a, a)"], None),
        (["E(x) == a/2 + 1.7", "Ratio(0.5, 1.6)"], None),
        (["P(x <= [2, 4]) == [a/20, 0.6]"], None),
        ([mce.Marginal(x).between([0.03] * 6, [0.6] * 6), "E(x) == a"], None),
    ],
)
def test_a_sweep_matches_single_solves(statements, prior, direction):
    problem = mce.Problem(x, statements, prior, direction)
    sweep = problem.sweep({"a": VALUES})
    for member, value in enumerate(VALUES):
        alone = problem.solve({"a": value}, method="newton")
        assert_allclose(sweep.p[member], alone.p, atol=1e-11)
        assert_allclose(sweep.multipliers[member], alone.multipliers, atol=1e-8)
        assert sweep.intercept[member] == pytest.approx(alone.intercept, abs=1e-8)
        assert sweep.divergence[member] == pytest.approx(alone.divergence, abs=1e-10)
        for statistic in ("Skew(x)", "P(x > a)", "Quantile(x, 0.43)"):
            assert sweep.evaluate(statistic)[member] == pytest.approx(alone.evaluate(statistic))
        assert [s.status for s in sweep[member].statements] == [s.status for s in alone.statements]
    assert max(sweep.residual.max(), sweep.gap.max()) <= 1e-10


def test_many_members_with_a_prior_each_in_blocks_and_on_an_executor():
    rng = np.random.default_rng(0)
    priors = rng.dirichlet(np.ones(6), 30_000)
    truth = priors * np.exp(rng.normal(size=(30_000, 1)) * 0.5 * np.arange(6))
    truth /= truth.sum(axis=1, keepdims=True)
    with ThreadPoolExecutor(2) as executor:
        sweep = mean.sweep({"a": truth @ np.arange(1, 7)}, priors, executor=executor)
    assert mce.total_deviation(sweep, truth).max() < 1e-9


def test_boundary_members_are_exact_and_failures_are_named():
    values = {"a": [0.5, 1, 3.5, 6, 7]}
    with pytest.raises(
        mce.InfeasibleError, match=r"2 of 5 members.*0 \(a=0.5\), 4 \(a=7\)"
    ) as raised:
        mean.sweep(values)
    assert raised.value.members == [0, 4] and raised.value.conflict == [0]
    sweep = mean.sweep(values, on_failure="mark")
    assert list(sweep.status) == ["infeasible", "optimal", "optimal", "optimal", "infeasible"]
    assert_array_equal(sweep.p[[1, 3]], np.eye(6)[[0, 5]])
    assert np.isnan(sweep.p[0]).all() and np.isnan(sweep.evaluate(E(x))[4])
    with pytest.raises(mce.InfeasibleError):
        sweep[-1]


def test_cross_checking_some_or_all_members():
    assert (mean.sweep({"a": VALUES}, cross_check=True).agreement < 1e-6).all()
    for chosen, members in (3, [0, 4, 8]), ([2], [2]), (False, []):
        checked = ~np.isnan(mean.sweep({"a": VALUES}, cross_check=chosen).agreement)
        assert list(np.flatnonzero(checked)) == members


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"a": 3},), "nothing to sweep"),
        (({"a": [3, 4], "b": [1, 2, 3]},), "equal lengths"),
        (({"a": [3, np.nan]},), "position 1"),
        (({"a": [3, 4]}, np.ones((3, 6))), "3 priors for 2"),
        (({"a": [3, 4]}, [[1] * 6, [-1] * 6]), "member 1"),
    ],
)
def test_bad_sweeps_are_refused(arguments, message):
    with pytest.raises(mce.InputError, match=message):
        mean.sweep(*arguments)


def test_a_progress_bar_shows_on_a_terminal_only(monkeypatch):
    monkeypatch.setattr(running, "_QUIET_SECONDS", 0)
    for terminal in (True, False):
        stream = io.StringIO()
        stream.isatty = lambda answer=terminal: answer
        monkeypatch.setattr(sys, "stderr", stream)
        assert len(mean.sweep({"a": np.linspace(2, 5, 100_000)})) == 100_000
        assert ("Sweeping" in stream.getvalue()) == terminal


def test_distances_between_solutions_sweeps_and_arrays():
    forward, uniform = mean.sweep({"a": VALUES}), np.full(6, 1 / 6)
    reverse = mean.with_direction("reverse").sweep({"a": VALUES})
    assert_allclose(mce.kl_divergence(forward, uniform), forward.divergence, atol=1e-14)
    assert_allclose(mce.kl_divergence(uniform, reverse), reverse.divergence, atol=1e-14)
    assert mce.total_deviation([1, 0], [0, 1]) == 2 and mce.total_variation([1, 0], [0, 1]) == 1
    assert mce.euclidean_distance(forward[0], reverse)[0] == np.linalg.norm(
        forward.p[0] - reverse.p[0]
    )
    with pytest.raises(mce.InputError, match="sum to 1"):
        mce.kl_divergence([1, 2], [0.5, 0.5])
    with pytest.raises(mce.InputError, match="other values of x"):
        other = mce.Discrete("x", range(6))
        mce.kl_divergence(forward, mce.Problem(other, [P(other == 1) == 0.5]).solve())


def test_the_two_ends_of_a_conditional_range_share_one_column():
    die = mce.Discrete("x", range(1, 7))
    problem = mce.Problem(die, ["E(x, given=x > 2).between(4.4, 4.6)", "E(x) == m"])
    means = np.linspace(2.5, 4.3, 9)
    alone = [problem.solve({"m": mean}, method="newton").multipliers for mean in means]
    assert problem.sweep({"m": means}).multipliers == pytest.approx(np.array(alone), abs=1e-8)
