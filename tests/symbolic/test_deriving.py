"""Exact solutions, and the equations that remain."""

import pytest
import sympy as sp
from laws import DIE, HALF, LAWS, LINE, PLANE, QUADRANT, UNIT, Law
from scipy import integrate

import mce
from mce.language.text.resolving import as_assumptions, parse_expression
from mce.symbolic import deriving
from mce.symbolic.functions import exported
from mce.symbolic.translation import Translator


def derive(law):
    model = law.problem._model
    return deriving.derive(model, as_assumptions(law.assume, model.space.names), {}, id)


def value(e, **values):
    for integral in e.atoms(sp.Integral):  # SymPy's own quadrature takes seconds
        ((x, lo, hi),) = integral.limits
        integrand = sp.lambdify(x, integral.function.subs(values), "math")
        e = e.xreplace({integral: sp.Float(integrate.quad(integrand, lo, hi)[0])})
    return float(e.subs({s: values.get(s.name, sp.Rational(3, 7)) for s in e.free_symbols}).evalf())


@pytest.mark.parametrize(
    "name",
    [
        *("normal", "gamma", "weibull", "von_mises", "log_uniform", "steps", "range", "slack"),
        *("soft", "harmonic", "pearson_cut", "binomial", "all_sixes", "geometric", "parity"),
        "two_sided",
    ],
)
def test_the_derived_density_is_the_known_one(name):
    law = LAWS[name]
    found = derive(law)
    known = exported(Translator()(parse_expression(law.claim, law.problem.space.names)))
    at = {"x": 6 if law.space is DIE else sp.Rational(1, 4), "k": 2}
    assert found.is_proved and not found.equations and not found.conditions
    assert not found.density.atoms(sp.Float)
    assert value(found.density, **at) == pytest.approx(value(known, **at), rel=1e-12)


def test_the_papers_multipliers_are_exact():
    normal = derive(Law(PLANE, "E(x + y) == 1; E(x**2 + y**2) == 3/2", None))
    assert [normal.intercept, *normal.multipliers] == [-sp.S.Half - sp.log(sp.pi), 1, -1]
    pareto = derive(Law(QUADRANT, "E(log(1 + x + y)) == 3/2", None))
    assert [pareto.intercept, *pareto.multipliers] == [sp.log(2), -3]


@pytest.mark.parametrize(
    "law",
    [
        Law(UNIT, "E(x) == 0.7", None),
        Law(DIE, "E(x) == 4.5", None),
        Law(DIE, "E(x) == 4.5", None, direction="reverse"),
        Law(HALF, "E(x) == 3; E(log(x)) == 1", None),
        Law(UNIT, "E(gamma(1 + x)) == 0.9", None),
    ],
    ids=lambda law: f"{law.statements} {law.direction}",
)
def test_the_engines_multipliers_solve_the_equations_that_remain(law):
    found, solution = derive(law), law.problem.solve()
    at = {unknown.name: v for unknown, v in zip(found.multipliers, solution.multipliers)}
    assert len(found.equations) == len(at) and not found.is_proved
    for equation in found.equations:
        assert value(equation.lhs, **at) == pytest.approx(value(equation.rhs), abs=1e-8)
    assert value(found.intercept, **at) == pytest.approx(solution.intercept, abs=1e-8)


def test_without_assumptions_it_says_where_the_formula_holds():
    found = derive(LAWS["exponential"]._replace(assume=()))
    assert found.conditions == [sp.Symbol("m") > 0] and "no solution at m = " in str(found)


def test_a_form_that_changes_within_the_assumptions_is_refused():
    with pytest.raises(mce.InputError, match="one form at m = 2 and another"):
        derive(LAWS["either"])


def test_a_value_at_which_the_formula_reads_zero_over_zero_is_left_out():
    found, m = derive(Law(LINE, "E(x) == m", None, (), "exp(-abs(x))")), sp.Symbol("m")
    assert found.is_proved and found.conditions == [(m < 0) | (m > 0)]
    assert value(found.multipliers[0], m=0.75) == pytest.approx(1 / 3)


def test_a_derivation_prints_each_multiplier_once():
    problem = mce.Problem(HALF, ["E(x) == 3"], prior="exp(-2*x)")
    text = str(deriving.derive(problem._model, (), {}, id))
    assert "Form." in text and text.count("λ0 = ") == text.count("λ1 = ") == 1
