"""True claims are proved, and false ones never are. Most tests skip the child process."""

import random

import numpy as np
import pytest
import sympy as sp
from laws import COIN, DIE, HALF, LAWS, LINE, UNIT, Law

import mce
from benchmarks import proofs as benchmark
from mce import Continuous, E, Problem
from mce.language.text.resolving import as_assumptions
from mce.symbolic import proving
from mce.symbolic.argument import arguments
from mce.symbolic.assumptions import Assumed
from mce.symbolic.exact_problem import ExactProblem
from mce.symbolic.signs import signs


def prove(law):
    model = law.problem._model
    return proving.prove(model, law.claim, as_assumptions(law.assume, model.space.names), {}, id)


def holds_exactly(law):
    """Whether the argument holds by itself, with no help or veto from the engines."""
    model = law.problem._model
    problem = ExactProblem.of(model, law.claim)
    assumed = Assumed(problem, as_assumptions(law.assume, model.space.names), {})
    found = arguments(problem, assumed.facts, lambda *_: None)
    return all(argument.holds for argument, is_final in found if is_final)


@pytest.mark.parametrize("name", LAWS)
def test_a_known_law_has_an_exact_argument(name):
    assert holds_exactly(LAWS[name])


def exponential(claim, assume="m > 0", prior=None):
    return Law(HALF, "E(x) == m", claim, assume, prior)


WHOLE = mce.Integer("x", 0)
GUARDED = "(1 + (m > 0)*log(m)**2)"
DIE_RATIO = "r > 0 and 3*r**5 + r**4 - r**3 - 3*r**2 - 5*r == 7"

# Each is right at ordinary values of its parameters, or to more digits than a float has.
SUBTLY_FALSE = [
    exponential("exp(-x/m)/m", ()),
    exponential("exp(-x/m)/m", "m >= 0"),
    exponential("exp(-x/m)/m*(m**2 - 2)/(m**2 - 2)"),
    exponential("exp(-x/m)/m*(1 + (m == 1234))"),
    exponential("exp(-x/m)/m*(1 + (abs(m - 77) < 1e-9))"),
    exponential("exp(-x/m)/m*(x < 1e6)"),
    exponential("exp(-x/m)/m + 0*log(1000 - x)"),
    exponential("exp(-x/m)/m*exp(log(1000 - m))/(1000 - m)"),
    exponential("exp(-x/m)/m*sqrt((m - 1000)**2)/(1000 - m)", "m > 0 and m != 1000"),
    exponential("exp(-x/m)/atan(tan(m/1000))/1000"),
    exponential("exp(-x/m)/(m % 1000)"),
    exponential("exp(-x/minimum(m, 1e9))/minimum(m, 1e9)"),
    exponential("exp(-x/m)/m", prior="1 + (x > 1e6)"),
    exponential("exp(-x/m)/m", prior="x > 1e-30"),
    Law(HALF, "E(x) == 1", "exp(-x)*floor(erf(30))"),
    Law(HALF, "E(x) == floor(erf(m))", "exp(-x)", "m == 30"),
    Law(DIE, "E(x) == 7/2 + erf(30) % 1", "1/6"),
    Law(DIE, "E(maximum(x, 3)) == 5/2", "1/6"),
    Law(DIE, "E(x) <= 7/2 + 1e-40 - acosh(1 + 1e-60)", "1/6"),
    Law(DIE, "E(x) == 9/2 + 1e-30", "r**(x - 1)*(r - 1)/(r**6 - 1)", DIE_RATIO),
    Law(DIE, "E(x) == 9/2", "r**(x - 1)*(r - 1)/(r**6 - 1)", f"({DIE_RATIO}) or r == 1.449253995"),
    Law(LINE, "Var(x) == 1/2", "exp(-(x - 1e-20)**2)/sqrt(pi)", (), "exp(-x**2/2)"),
    Law(LINE, "Var(x) == 1/2; P(x > 1e6) >= 1e-30", "exp(-x**2)/sqrt(pi)"),
    Law(HALF, "E(x) == 1 + 1e-40", "exp(-x)"),
    Law(HALF, "(1 + 1e-40)*E(x) == 1", "exp(-x)"),
    Law(HALF, "1 <= E(x) <= 1 + 1e-40", "exp(-x)"),
    Law(HALF, "E(x) <= m", "exp(-x/m)/m", "m > 0", "exp(-x/1e6)"),
    Law(HALF, "E(x, given=x < 0) == m; E(x) == 1", "exp(-x)"),
    Law(Continuous("x", 1, "2 + 1e-40"), "", "1"),
    Law(LINE, "E(x) == 0; E(log(1 + x**2)) == log(4)", "1/(pi*(1 + x**2))"),
    Law(LINE, "E(x**2) >= 1", "exp(-x**2/2)/sqrt(2*pi)"),
    Law(DIE, "P(x in [1, 2 + 1e-30]) == 1/3", "1/6"),
    Law(DIE, "E(x) == 7/2", "1/6", (), "[1, 1, 1, 1, 1, 1 + 1e-30]"),
    Law(DIE, "E(x) == 7/2", "(x == 3)/2 + (x == 4)/2"),
    Law(COIN, "Marginal(x) == [0.3333333333333333, 0.6666666666666667]", "(1 + x)/3"),
    Law(UNIT, "E(x) >= 1/log(2) - 1", "1/(log(2)*(1 + x))", (), None, "reverse"),
    LAWS["closed_coin"]._replace(assume="0 <= m <= 1 + 1e-30"),
    LAWS["truncated"]._replace(assume=()),
    LAWS["pareto"]._replace(assume="a > -1e-30 and a != 0"),
    LAWS["zeta"]._replace(assume="s > 2 - 1e-9"),
    LAWS["correlated"]._replace(assume="-1 <= r < 1"),
    LAWS["pearson"]._replace(assume="1/3 <= m <= 2/3 + 1e-20"),
    LAWS["normal_by_std"]._replace(claim="exp(-(x - m)**2/(2*s**2))/(s*sqrt(2*pi))"),
]


@pytest.mark.parametrize("law", SUBTLY_FALSE, ids=lambda law: f"{law.statements}: {law.claim}")
def test_a_subtly_false_claim_has_no_exact_argument(law):
    assert not holds_exactly(law)


@pytest.mark.parametrize(
    "law",
    [
        Law(LINE, "Var(x) == v", "exp(-(x - m)**2/(2*v))/sqrt(2*pi*v)", "v > 0"),
        Law(DIE, "E(x) == 9/2", "r**(x - 1)*(r - 1)/(r**6 - 1)", DIE_RATIO),
        Law(HALF, f"E(x) == {GUARDED}", f"exp(-x/{GUARDED})/{GUARDED}"),
        Law(LINE, "E(log(x)) == digamma(2)", "(x > 0)*x*exp(-x)", (), "(x > 0)*exp(-x)"),
        Law(HALF, "", "15*x**3/(exp(x/t) - 1)/(pi*t)**4", "t > 0", "x**3/(exp(x/t) - 1)"),
        Law(WHOLE, "E(x) == m", "m**x/exp(m)/factorial(x)", "m >= 0", "1/factorial(x)"),
    ],
    ids=["free mean", "root", "guarded term", "prior's zeros", "Planck", "rate 0"],
)
def test_a_true_claim_with_an_awkward_part_is_proved(law):
    assert prove(law).status == "proved"


def test_no_counterexample_is_taken_from_outside_its_piece():
    weights = "((x % 2 == 0)*((x - 1)**2 - 1/2) + (x % 2 == 1))/2**x"
    assert prove(Law(WHOLE, "", f"{weights}*27/68", (), weights)).status != "refuted"


def test_cancellation_in_floats_is_no_counterexample():
    law = Law(UNIT, "E(x) == 1/(1 - exp(-k)) - 1/k", "k*exp(k*x)/(exp(k) - 1)", "0 < k < 1e-12")
    model, reports = law.problem._model, []
    assume = as_assumptions(law.assume, ["x"])
    reports.append(proving.prove(model, law.claim, assume, {}, reports.append))
    assert "refuted" not in {report.status for report in reports}


@pytest.mark.parametrize("name", ["bernoulli", "laplace", "poisson", "judy_benjamin", "pareto"])
def test_a_files_claim_is_proved_and_its_mutations_are_not(name):
    (path,) = (path for path in benchmark.FILES if path.stem == name)
    problem = mce.load(path)
    claims = [claim for _, claim in benchmark.mutations(problem.claim, random.Random(name))]
    statuses = [
        proving.prove(problem._model, claim, problem.assume, problem.params, id).status
        for claim in (problem.claim, *claims)
    ]
    assert benchmark.is_exact(path) and statuses[0] == "proved" and "proved" not in statuses[1:]


@pytest.mark.parametrize(
    ("law", "counterexample", "words"),
    [
        (exponential("m*exp(-m*x)"), {"m": 2}, "E(x) is 1/2, not 2"),
        (exponential("exp(-x/m)/m*(m - 17)/(m - 17)"), {"m": 17}, "undefined"),
        (Law(HALF, "E(x) == 1 + 1e-13", "exp(-x)"), {}, "rounding"),
        (Law(HALF, "E(x) >= 1/2", "2*exp(-2*x)", (), "exp(-x)"), {}, "not the optimum"),
        (Law(LINE, "E(x) == 0", "exp(-x**2/2)/sqrt(2*pi)"), {}, "no solution"),
    ],
)
def test_a_refutation_says_where_and_why(law, counterexample, words):
    proof = prove(law)
    assert proof.status == "refuted" and not proof
    assert proof.counterexample == counterexample and words in proof.summary


def test_undecided_names_the_open_step_and_what_the_numbers_show():
    proof = prove(exponential("exp(-x/m)/m", prior="1 + (x > 1e6)"))
    assert proof.status == "undecided" and proof.counterexample is None
    assert "'Form'" in proof.summary and "Numerically at m = 2, the claim holds" in str(proof)


def test_the_engines_can_veto_a_proof(monkeypatch):
    check = proving.claims.check
    monkeypatch.setattr(proving.claims, "check", lambda m, _, *rest: check(m, "exp(-x)", *rest))
    assert prove(LAWS["exponential"]).status == "undecided"


def test_a_proof_by_cases_lists_them():
    assert {str(step.case) for step in prove(LAWS["either"]).steps} == {
        "Case 0 < m < 1:",
        "Case m = 1:",
        "Case m > 1:",
    }


@pytest.mark.parametrize(
    ("assume", "words"),
    [
        (["m > 1", "m < 0"], "contradict"),
        ("m**2 < -1", "contradict"),
        ("exp(m) + m**2 < m", "meet the assumptions"),
        ("mm > 0", "Did you mean 'm'"),
        ("x > 0", "about parameters"),
    ],
)
def test_bad_assumptions_prove_nothing(assume, words):
    with pytest.raises(mce.InputError, match=words):
        prove(exponential("exp(-x)", assume))


def test_python_floats_are_read_as_simple_numbers_and_the_proof_says_so():
    x = Continuous("x", 0, 2 * np.pi)
    model = Problem(x, [E(x > np.pi) == 1 / 3])._model
    proof = proving.prove(model, "(2 - (x > pi))/(3*pi)", [], {}, id)
    assert proof and "0.3333333333333333 as 1/3" in str(proof) and "as 2*pi" in str(proof)


def test_names_and_labels_stay_inert():
    g = mce.Discrete("g", [r"$\input{a}<b>", "v"])
    model = Problem(g, [mce.P(g == g.values[0]) == mce.Parameter("%<i>$")])._model
    proof = proving.prove(model, "1/2", [], {}, id)
    assert r"\input" not in proof.latex() and "%<i>$" not in proof.latex()
    assert "<b>}" not in proof._repr_html_() and "<i>$" not in proof._repr_html_()


def test_no_sign_that_occurs_is_ever_left_out():
    rng, symbols = random.Random(0), [*sp.symbols("s t", positive=True), sp.Symbol("u", real=True)]
    unary = [sp.exp, sp.log, sp.sqrt, sp.cos, sp.tanh, sp.Abs, lambda e: e**2, lambda e: 1 / e]

    def expression(depth):
        if not depth:
            return rng.choice([*symbols, sp.S(1), sp.S(2)])
        if rng.random() < 0.35:
            return rng.choice(unary)(expression(depth - 1))
        left, right = expression(depth - 1), expression(rng.randrange(depth))
        return rng.choice([left + right, left - right, left * right])

    decided = 0
    for e in (expression(3) for _ in range(150)):
        if (found := signs(e)) is not None and len(found) < 3:
            decided += 1
            for _ in range(6):
                point = {s: sp.Float(rng.lognormvariate(0, 1), 40) for s in symbols}
                point[symbols[2]] *= rng.choice([-1, 1])
                value = e.xreplace(point).evalf(40)
                assert value.is_real and (abs(value) < 1e-30 or sp.sign(value) in found), e
    assert decided > 40


@pytest.mark.parametrize(
    ("assume", "statuses"),
    [
        ("m/m == 1", {"proved"}),
        ("not (0*log(abs(m)) != 0)", {"proved"}),
        ("exp(log(m)) == m", {"proved"}),
        ("sqrt(m - 1)**2 > -5", {"proved"}),
        ("0*gamma(m) == 0", {"proved", "undecided"}),
        ("3 % m > -abs(m) - 1", {"proved", "undecided"}),
        ("m == 0 or m/m == 1", {"refuted"}),
        ("(m != 0)*(m/m) <= 1", {"refuted"}),
        ("sqrt(m**2*(m - 1)) >= 0", {"refuted"}),
        ("log(1 + (k > 0)*sqrt(m - 1)) >= 0 and m*k < 1", {"refuted"}),
    ],
)
def test_an_assumption_does_not_hold_where_it_is_undefined(assume, statuses):
    assert prove(Law(HALF, "E(x) == m**2", "exp(-x/m**2)/m**2", assume)).status in statuses
