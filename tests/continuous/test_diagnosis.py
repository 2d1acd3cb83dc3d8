"""Continuous problems with no solution, and input that makes no problem."""

import numpy as np
import pytest
from continuous.helpers import BELL, HALF, LINE, UNIT, decades, signed, solve

import mce

REVERSE = {"direction": "reverse"}


@pytest.mark.parametrize(
    ("intervals", "statements", "options", "words"),
    [
        (LINE, ["E(x) == 0", "E(x**2) == 1", "E(x**3) == 1"], {}, r"E\(x\*\*3\) == 1 can be met"),
        (LINE, ["E(x) == 0", "Var(x) == 1", "Kurt(x) == 4"], {}, r"has E\(x\*\*4\) = 3\."),
        (HALF, ["E(x) == 1", "E(x**2) == 2.0001"], {}, "vanishing mass"),
        (HALF, ["E((x - 1)**2) == 2", "E(x**2) == 3"], {}, "vanishing mass"),
        (UNIT, ["E(log(x)) == -0.5", "E(1/x) == 5"], {}, "singularity"),
        (HALF, ["E(x) == 2"], {"prior": "(1 + x**2)**-2"}, "vanishing mass"),
        (HALF, ["E(x) == 3"], {"prior": "exp(-x) / (1 + x)**4"}, "vanishing mass"),
        (LINE, ["E(x) == 0"], {"prior": "1 / (1 + x**2)"}, "vanishing mass"),
        ([HALF, HALF], ["E(x) == 1", "E(y) == 1", "E(x*y) == 2"], {}, "vanishing mass"),
        (LINE, ["E(x) == 1"], {"prior": BELL, **REVERSE}, 'direction="forward"'),
        (UNIT, ["E(x) == 0.3"], {"prior": "x", **REVERSE}, r"0\.4 piles into an atom at x = 0\."),
        (HALF, ["E(x) == 0.5"], {"prior": "x*exp(-x)", **REVERSE}, "atom at x = 0"),
        ([UNIT, UNIT], ["E(x + y) == 0.5"], REVERSE, r"0\.31 piles into an atom at x = 0, y = 0"),
        (HALF, ["E(exp(-x)) == 0.2"], {"prior": "x*exp(-x**2)", **REVERSE}, "escapes to infinity"),
        (UNIT, ["E(x, given=x > 0.5) == 0.7"], {"prior": "x < 0.5", **REVERSE}, "drains"),
    ],
)
def test_not_attained(intervals, statements, options, words):
    with pytest.raises(mce.NotAttainedError, match=words):
        solve(intervals, statements, **options)


@pytest.mark.parametrize(
    ("intervals", "statements", "options"),
    [
        (LINE, [], {}),
        (LINE, ["E(x) == 0", "E(x**2) >= 1"], {}),
        (HALF, ["Quantile(x, 0.99) == 3"], {}),
        (HALF, ["E(log(x)) == 1"], {}),
        (UNIT, [], {"prior": "1/x"}),
        ([UNIT, LINE], ["E(x) == 0.3"], {}),
        ([LINE, LINE], ["E((x - 1.5*y - 7)**2) == 4"], {}),
        ([HALF, HALF], ["E(x*y) == 1"], {}),
    ],
)
def test_unbounded(intervals, statements, options):
    with pytest.raises(mce.UnboundedError, match="no upper bound"):
        solve(intervals, statements, **options)


@pytest.mark.parametrize(
    ("intervals", "statements", "options", "conflict"),
    [
        (UNIT, ["E(x) == 1"], {}, [0]),
        (UNIT, ["P(x == 0.5) == 0.3"], {}, [0]),
        (UNIT, ["E(x) == 0.5", "E(x**2) == 0.5"], {}, [0, 1]),
        (UNIT, ["E(x) == 0.5", "E(x**2) == 0.2"], REVERSE, [0, 1]),
        (UNIT, ["E(x) == 0.3", "E(2*x) == 0.600000001"], {}, [0, 1]),
        (UNIT, ["P(x < 0.3) == 0.5", "E(x) == 0.5", "P(x < 0.6) == 0.4"], {}, [0, 2]),
        (UNIT, ["E(x, given=x > 0.5) == 0.5"], {}, [0]),
        (UNIT, ["P(x > 0.5) == 0", "E(x, given=x > 0.6) == 0.7"], {}, [0, 1]),
        (UNIT, ["E(x, given=x > 0.5) == 0.7"], {"prior": "x < 0.5"}, [0]),
        (UNIT, ["Var(x) >= 0.3"], {}, [0]),
        (LINE, ["E(x) <= 1", "E(x**2) <= 100", "E(x) >= 2"], {}, [0, 2]),
        (LINE, ["E(x) == 3", "P(x > 0) >= 0.1", "Var(x) == 0"], {}, [0, 2]),
        (HALF, ["E(x) == 1", "E(log(x)) == 0"], {}, [0, 1]),
        (HALF, ["E(x) == 1", "P(x > 10) == 0.1"], {}, [0, 1]),
        (
            [UNIT, UNIT],
            ["E(x) == 0.6", "E(x*y) >= 0", "E(y) == 0.5"],
            {"where": "x + y < 1"},
            [0, 2],
        ),
        ([LINE, LINE], ["E(x**2) == 1", "E(y**2) == 1", "E(x*y) == 1"], {}, [0, 1, 2]),
    ],
)
def test_infeasible(intervals, statements, options, conflict):
    with pytest.raises(mce.InfeasibleError) as caught:
        solve(intervals, statements, **options)
    assert caught.value.conflict == conflict


def test_the_zeros_of_the_prior_are_named_as_a_cause():
    with pytest.raises(mce.InfeasibleError, match="wherever the prior is"):
        solve((0, 2), ["E(x) == 1.5"], prior="x < 1")


@pytest.mark.parametrize("seed", range(5))
def test_the_diagnosis_changes_at_the_right_second_moment(seed):
    rng = np.random.default_rng(seed)
    mean, margin = decades(rng), decades(rng, -4, -1)

    def attempt(ratio):
        return solve(HALF, [f"E(x) == {mean}", f"E(x**2) == {ratio * mean**2}"])

    for ratio in (1 + margin, 2 - margin):
        assert attempt(ratio).evaluate("E(x**2)") == pytest.approx(ratio * mean**2, rel=1e-10)
    with pytest.raises(mce.InfeasibleError):
        attempt(1 - margin)
    with pytest.raises(mce.NotAttainedError):
        attempt(2 + margin)


@pytest.mark.parametrize("seed", range(4))
def test_a_cusp_far_from_the_origin_is_not_called_infeasible(seed):
    rng = np.random.default_rng(seed)
    centre, scale = signed(rng), decades(rng, -3, -2)
    solution = solve(LINE, [f"E(log(1 + ((x - {centre})/{scale})**2)) == log(4)"])
    assert solution.pdf(centre) * np.pi * scale == pytest.approx(1, rel=1e-8)


@pytest.mark.parametrize(("mean", "prior"), [(0.001, None), (0.3, "x + 1e-7")])
def test_a_pole_too_close_for_floats_is_not_called_an_atom(mean, prior):
    with pytest.raises(mce.SolverError, match="all but an atom"):
        solve(UNIT, [f"E(x) == {mean}"], prior=prior, **REVERSE)


@pytest.mark.parametrize(
    ("intervals", "statements", "options", "words"),
    [
        ((-1, 1), ["E(log(x)) == -1"], {}, "log.x. is undefined or infinite at x = -"),
        ([UNIT, UNIT], ["E(log(x - y)) == -1"], {}, "undefined"),
        (UNIT, ["E(x, given=x > 2) == 0.4"], {}, "condition holds on no part"),
        (LINE, ["E(x**2) == 1"], REVERSE, "no uniform one"),
        (HALF, [], {"prior": "1/(1 + x)", **REVERSE}, "finite integral"),
        ((-1, 1), [], {"prior": "x"}, "prior is negative"),
        ((-1, 1), [], {"prior": "sqrt(x)"}, "prior is undefined"),
        (UNIT, [], {"prior": "x > 2"}, "zero everywhere"),
        (UNIT, [], {"prior": [1, 2]}, "must be an expression"),
        (UNIT, [], {"where": "x > 2"}, "No part of the space"),
    ],
)
def test_bad_input(intervals, statements, options, words):
    with pytest.raises(mce.InputError, match=words):
        solve(intervals, statements, **options)


@pytest.mark.parametrize(("m", "s"), [(48.7, 8.8), (-30, 4), (170.5, 2.1), (-62.2, 1.04)])
def test_a_prior_beyond_the_first_mesh_is_not_taken_for_a_pole(m, s):
    with pytest.raises(mce.NotAttainedError, match="vanishing mass"):
        solve(LINE, [f"E(x) == {m + 1}"], prior=f"exp(-((x - {m})/{s})**2/2)", **REVERSE)


@pytest.mark.parametrize("scale", [0.019, 0.12, 0.53, 0.58])
def test_a_small_atom_is_found_under_a_one_sided_bound(scale):
    prior = f"x**2 * exp(-x/{scale})"
    with pytest.raises(mce.NotAttainedError, match=r"about 0\.05 piles into an atom at x = 0"):
        solve(HALF, [f"E(x) <= {1.9 * scale}"], prior=prior, **REVERSE)
