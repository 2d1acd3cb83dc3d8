"""A quick slice of the planted corpus, and that its judge notices wrong answers."""

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermeval

import mce
from benchmarks.corpus.drawing import powers
from benchmarks.corpus.rounding import is_optimal_as_stated
from benchmarks.corpus.running import draw, family_names, run


@pytest.mark.parametrize("name", family_names())
def test_the_first_problem_of_each_family_is_not_wrong(name):
    result = run(draw(name, 0), "newton")
    assert result.grade != "wrong", result.reason


def test_the_answer_to_another_problem_is_wrong():
    case, other = draw("trigonometric", 0), draw("trigonometric", 1)
    assert run(case).grade == "right"
    assert run(case._replace(problem=other.problem)).grade == "wrong"


def test_a_false_verdict_is_wrong():
    unbounded = mce.Problem(mce.Continuous("x"), [])
    assert run(draw("trigonometric", 0)._replace(problem=unbounded)).grade == "wrong"


@pytest.mark.parametrize(
    ("centre", "change", "is_optimal"),
    [
        (-6.4, "ninth power", False),
        (-6.4, "mean", False),
        (-6.4, "none", True),
        (0.1, "none", False),
    ],
)
def test_only_a_true_optimum_may_differ_from_the_planted_density(centre, change, is_optimal):
    """Near 0 the targets do fix the density, so the planted one remains the judge."""
    z = np.linspace(-9, 9, 91)
    x, logs = centre + 0.04 * z, -(z**2) / 2
    planted = np.exp(logs) / np.exp(logs).sum()
    logs += {"ninth power": 1e-9 * hermeval(z, np.eye(10)[9]), "mean": 1e-6 * z, "none": 0}[change]
    features, found = powers(8), np.exp(logs) / np.exp(logs).sum()
    targets = [planted @ feature(x) for feature in features]
    assert is_optimal_as_stated(features, targets, [x], planted, found, 1e-4) == is_optimal


def test_targets_that_no_longer_fix_the_density():
    assert run(draw("polynomial_line", 77319), "newton").grade != "wrong"
