"""Handing a solution to SymPy, to LaTeX and back to `check`; fitting a claim's constants."""

import pickle
import re

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import mce
from mce import Continuous, Discrete, E, Problem, Space

LINE, HALF, UNIT = Continuous("x"), Continuous("x", 0), Continuous("x", 0, 1)
DIE = Discrete("x", range(1, 7))
TABLE = Space(Discrete("g", ["u", "v"]), Discrete("x", [0, 1, 2]))

WITH_FORMULAS = {
    "prior": Problem(HALF, ["E(x) == m"], "x**2*exp(-x/s)", params={"m": 6, "s": 3}),
    "improper": Problem(HALF, ["E(x) == 6"], "x"),
    "reverse": Problem(Continuous("x", 0, 3), ["E(x) == 1"], direction="reverse"),
    "event": Problem(UNIT, ["P(x < 0.3) == 0.5", "E(i0(x)) == 1.07"]),
    "gap": Problem(UNIT, ["P(0.5 < x < 0.8) == 0", "E(x) == 0.3"]),
    "power": Problem(DIE, ["E(x) == 5.5"], "x", mce.Power(2)),
    "capped": Problem(DIE, ["E(x) == 4.5", "Ratio(0.45, 2)"]),
    "zeros": Problem(DIE, ["P(x < 3) == 0", "E(x) == 5"], "1/x"),
}
OTHERS = {
    "table": Problem(TABLE, ["Marginal(g) == [0.3, 0.7]", "E(x*(g == 'u')) == 0.4"]),
    "array": Problem(DIE, ["E(x) == 4"], [1, 2, 3, 1, 2, 3], "reverse"),
    "scipy": Problem(HALF, ["E(x) == 6"], stats.gamma(3)),
    "function": Problem(UNIT, ["E(x) == 0.6"], lambda x: 2 + np.interp(x, [0, 1], [0, 1])),
    "where": Problem(Space(DIE, where="x != 3"), ["E(x) == 4"], [1, 2, 3, 1, 2, 3]),
    "sample": Problem(mce.Sample({"x": [1, 2, 4], "w": [3, 1, 2]}), ["E(x) == 3"], "w"),
}


@pytest.mark.parametrize("name", WITH_FORMULAS)
def test_to_sympy_is_the_whole_density(name):
    solution = pickle.loads(pickle.dumps(WITH_FORMULAS[name].solve()))
    continuous = solution.space.is_continuous
    points = [0.2, 0.7] if continuous else range(1, 7)
    values = [float(solution.to_sympy().subs(sp.Symbol("x"), x)) for x in points]
    assert np.allclose(values, solution.pdf(points) if continuous else solution.p, atol=1e-12)
    assert "x" in solution.latex() and not re.search(r"\bq\b", solution.latex())


@pytest.mark.parametrize("name", [*WITH_FORMULAS, *OTHERS])
def test_a_formula_is_accepted_as_a_claim(name):
    problem = (WITH_FORMULAS | OTHERS)[name]
    formula = pickle.loads(pickle.dumps(problem.solve().formula))
    assert problem.check(formula).holds
    assert name in ("table", "zeros", "gap") or problem.check(str(formula)).holds


def test_the_formula_of_another_problem_fails():
    formula = Problem(HALF, ["E(x) == 5"], "x**2*exp(-x)").solve().formula
    assert Problem(HALF, ["E(x) == 6"], "x**2*exp(-x)").check(formula).reason == "constraint"


def test_a_prior_with_no_expression_stands_as_q():
    assert OTHERS["scipy"].solve().to_sympy().free_symbols == set(sp.symbols("q x"))


def test_a_python_feature_has_no_formula_to_hand_over():
    feature = mce.apply(lambda x: np.interp(x, [1, 6], [0, 1]), DIE)
    with pytest.raises(mce.InputError, match="Python function"):
        Problem(DIE, [E(feature) == 0.6]).solve().to_sympy()


@pytest.mark.parametrize(
    ("problem", "claim", "constants"),
    [
        (Problem(HALF, ["E(x**2) == 2"]), "a*exp(-b*x**2)", {"a": np.pi**-0.5, "b": 0.25}),
        (
            Problem(LINE, ["E(x) == -3000", "Var(x) == 1e-2"]),
            "exp(-(x - m)**2/(2*v))/sqrt(2*pi*v)",
            {"m": -3000, "v": 0.01},
        ),
        (
            Problem(HALF, ["E(x) == 6e5"], "x**2"),
            "x**(a - 1)*exp(-x/b)/(gamma(a)*b**a)",
            {"a": 3, "b": 2e5},
        ),
        (Problem(LINE, ["E(abs(x - 7)) == 2"]), "exp(-abs(x - c)/b)/(2*b)", {"c": 7, "b": 2}),
        (
            Problem(DIE, ["E(x) == 120/49"], direction="reverse"),
            "a/(b + x)",
            {"a": 20 / 49, "b": 0},
        ),
        (
            Problem(UNIT, ["E(x) == 1/6"], direction=mce.Power(2)),
            "maximum(a - b*x, 0)",
            {"a": 4, "b": 8},
        ),
        (Problem(HALF, ["E(x) == 4"]), lambda x, r: r * np.exp(-r * x), {"r": 0.25}),
    ],
)
def test_constants_are_found(problem, claim, constants):
    verdict = problem.check(claim, free=list(constants))
    assert verdict.holds and verdict.fitted == pytest.approx(constants, rel=1e-6, abs=1e-7)


def test_a_wrong_form_fails_with_its_best_constants():
    verdict = Problem(HALF, ["E(x**2) == 2"]).check("a*exp(-b*x)", free=["a", "b"])
    assert not verdict and "best fit a=" in str(verdict)


def test_constants_are_found_at_each_value_of_a_parameter():
    verdicts = Problem(HALF, ["E(x) == m"]).check("r*exp(-r*x)", {"m": [2, 5]}, free="r")
    assert [each.fitted["r"] for each in verdicts] == pytest.approx([0.5, 0.2])


@pytest.mark.parametrize(("free", "words"), [("rat", "Did you mean 'rate'"), ("m", "parameter")])
def test_a_free_name_must_be_the_claims_own(free, words):
    with pytest.raises(mce.InputError, match=words):
        Problem(HALF, ["E(x) == m"]).check("exp(-rate*x)/m", {"m": 2}, free=free)


def test_the_written_density_vanishes_outside_the_region():
    space = mce.Space(mce.Continuous("x"), where="x > 2")
    solution = mce.Problem(space, ["E(x) == 3"]).solve(method="newton")
    density = solution.to_sympy()
    assert [float(density.subs("x", x)) for x in (1, 3)] == pytest.approx([0, np.exp(-1)])
    assert "x > 2" in solution.latex() and "2 - x" in solution.latex()


def test_a_guess_with_no_normalising_constant_is_fitted_by_its_shape():
    problem = Problem(HALF, ["E(x) == 2", "E(1/x) == 1"])
    verdict = problem.check("exp(-a*x - b/x)", free=["a", "b"])
    assert verdict.summary.startswith("only its normalising constant is wrong")
    assert list(verdict.fitted.values()) == pytest.approx(-verdict.solution.multipliers)
    assert not problem.check("exp(-a*x - b/x**2)", free=["a", "b"]).only_constant_wrong
