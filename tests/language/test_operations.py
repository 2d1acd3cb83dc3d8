"""Each row of the table of operations agrees with its own NumPy function."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.special

from mce.language import calculus
from mce.language.evaluation.values import evaluate, evaluate_log
from mce.language.evaluation.walker import MappingScope
from mce.language.expression.exact import form_of
from mce.language.expression.nodes import Event, Expression, Variable
from mce.language.expression.operations import COMPARISONS, FUNCTIONS, OPERATIONS
from mce.language.expression.printing import latex
from mce.language.expression.variables import Continuous
from mce.language.lowering.linear import lower
from mce.language.text.resolving import as_constraint, parse_expression

NUMERIC = [name for name in OPERATIONS if name not in ("and", "or", "not", "isin", "apply")]


def node_of(name):
    kind = Event if name in COMPARISONS else Expression
    return kind(name, tuple(map(Variable, "ab"[: OPERATIONS[name].arity])))


def draws(name, count=400):
    """Arguments of both signs and several sizes; the first is often whole."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, count)) * rng.choice([0.4, 3], size=(2, count))
    return {"a": np.floor(np.abs(a)) if name == "polygamma" else a, "b": b}


def at(expression, point):
    return evaluate(expression, MappingScope(point)) * np.ones_like(point["a"])


@pytest.mark.parametrize("name", NUMERIC)
def test_range_holds_the_values(name):
    row, rng = OPERATIONS[name], np.random.default_rng(1)
    lo = draws(name, 2000)
    widths = {key: rng.choice([0, 0.01, 1, 8], 2000) for key in lo}
    lo["b"] = np.where(widths["b"] == 0, np.round(lo["b"]), lo["b"])
    widths["a"] *= name != "polygamma"
    with np.errstate(all="ignore"):
        low, high = row.range(*[(lo[k], lo[k] + widths[k]) for k in "ab"[: row.arity]])
    for share in rng.random((20, 2)):
        values = at(node_of(name), {k: lo[k] + s * widths[k] for k, s in zip(lo, share)})
        known = np.isfinite(values)
        slack = 1e-9 * (1 + np.abs(np.where(known, values, 0)))
        assert ((low <= values + slack) & (values - slack <= high))[known].all()
    assert (np.isfinite(low) & known).any()


@pytest.mark.parametrize("name", NUMERIC)
def test_derivative_definition_and_logarithm(name):
    node, point = node_of(name), draws(name)
    values = at(node, point)
    for key in sorted(node.names - ({"a"} if name == "polygamma" else set())):
        above, below = (at(node, {**point, key: point[key] + step}) for step in (1e-6, -1e-6))
        known = np.isfinite(above) & np.isfinite(below) & (np.abs(values) < 30)
        slope = at(calculus.derivative(node, key), point)[known]
        assert np.isclose(slope, (above[known] - below[known]) / 2e-6, 1e-4, 1e-6).mean() > 0.99
    known = np.isfinite(values)
    if (defined := calculus.definition(node)) is not None:
        assert np.allclose(at(defined, point)[known], values[known], 1e-8, 1e-12)
    if OPERATIONS[name].logarithm:
        logs = evaluate_log(abs(node), MappingScope(point))
        assert np.allclose(np.exp(logs[known]), np.abs(values[known]), 1e-9, 0)


@pytest.mark.parametrize(
    ("name", "limit"), [(name, limit) for name in NUMERIC for limit in OPERATIONS[name].growth]
)
def test_growth_is_within_its_error(name, limit):
    node = node_of(name)
    steps = np.array([3.3, 4.7]) if name == "erf" else np.array([10.3, 25.7])
    last = np.sign(limit) * steps if math.isinf(limit) else limit + (0.5 - (limit > 0)) / steps
    point = {"a": last} if len(node.args) == 1 else {"a": np.full(2, 0.7), "b": last}
    terms, error = calculus.growth(node, limit)
    assert (np.abs(at(node - terms, point)) <= 2 * np.abs(at(error, point))).all()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_parse_print_and_take_ufuncs(name):
    node = node_of(FUNCTIONS[name].name)
    assert parse_expression(str(node), "ab").key == node.key
    assert "a" in latex(node) and "#" not in latex(node)
    ufunc = getattr(np, name, None) or getattr(scipy.special, name, None)
    if isinstance(ufunc, np.ufunc):
        assert ufunc(*node.args).key == node.key


def test_logarithms_beyond_the_floats():
    for text, expected in {
        "i0(a)": 1995.2806727526574,
        "cosh(a)": 2000 - math.log(2),
        "binomial(a, a/2)": math.log(math.comb(2000, 1000)),
        "iv(a, 1)": -2000 * math.log(2) - math.lgamma(2001) + 0.25 / 2001 - 3.9e-12,
    }.items():
        found = evaluate_log(parse_expression(text, "a"), MappingScope({"a": 2000.0}))
        assert found == pytest.approx(expected, rel=1e-12)


def test_singular_points_are_those_of_the_arguments():
    (jump,) = calculus.singular_points(parse_expression("(x + 1) % 24", "x"))
    assert (jump.kind, str(jump.of), jump.step) == ("jump", "(x + 1)/24", 1)
    assert not calculus.singular_points(parse_expression("x**2", "x"))
    assert calculus.jumps_with(parse_expression("x*(x > m)", "x"), "m")


def test_derivative_by_a_parameter():
    feature = parse_expression("(x > 0)*(x - m)**2 + zeta(m)", "x")
    slope = evaluate(calculus.derivative(feature, "m"), MappingScope({"x": [-1, 5]}), {"m": 2})
    assert slope == pytest.approx(np.array([0, -6]) - 0.9375482543158438, rel=1e-8)


@pytest.mark.parametrize(
    ("target", "form"),
    [
        ("3/2", Fraction(3, 2)),
        ("0.1", Fraction(1, 10)),
        ("1 + 1e-30", 1 + Fraction(1, 10**30)),
        ("9007199254740993", Fraction(2**53 + 1)),
        ("-log(4)", ("neg", ("log", Fraction(4)))),
        ("2*pi", ("mul", Fraction(2), "pi")),
    ],
)
def test_text_keeps_exact_numbers(target, form):
    statement = pickle.loads(pickle.dumps(as_constraint(f"E(x*({target})) == {target}", "x")))
    assert form_of(statement.lower) == form
    assert form_of(statement.statistic.operands[0].args[1]) == form
    assert form_of(Continuous("x", "-inf", target).ends[1]) == form


def test_lowering_keeps_exact_numbers_and_python_floats_stay_floats():
    statements = ["E(3*x + 0.1) == 1", "Std(x) == 1/3", Variable("x") * 0.1 > 0]
    row = lower([as_constraint(text, "x") for text in statements[:2]], None)[1].parts[0]
    assert form_of(row.lower) == Fraction(1, 9)
    assert form_of(row.feature.args[0].args[1]) == Fraction(-3, 10)
    assert type(form_of(statements[2].args[0].args[1])) is float


def test_numbers_that_only_round_alike_stay_apart():
    (row,) = lower([as_constraint("1 <= E(x) <= 1 + 1e-40", "x")], None)[0].parts
    assert row.lower is not row.upper
    members = parse_expression("x in [1/3, sqrt(2)]", "x").detail
    assert list(map(form_of, members)) == [Fraction(1, 3), ("sqrt", 2)]
