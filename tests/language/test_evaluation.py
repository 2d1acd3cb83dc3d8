import math

import numpy as np
import pytest
import scipy.sparse
from scipy import special

from mce.errors import InputError
from mce.language.evaluation.values import evaluate, evaluate_log
from mce.language.evaluation.walker import MappingScope
from mce.language.expression.functions import apply, log
from mce.language.expression.nodes import Parameter, Variable
from mce.language.expression.structure import walk
from mce.language.expression.trees import substitute
from mce.language.expression.variables import Columns
from mce.language.text.resolving import parse_expression

x, w = Variable("x"), Variable("w")
X = np.array([-2.0, 0.0, 0.5, 3.0])
SCOPE = MappingScope(
    {"x": X, "n": [1, 2, 3, 4], "w": ["red", "blue", "red", "green"], "v": ["red", "x", "y", "x"]}
)


def values(text, **params):
    return evaluate(parse_expression(text, SCOPE.names), SCOPE, params)


@pytest.mark.parametrize(
    "function",
    [
        *(np.log, np.log1p, np.log2, np.log10, np.exp, np.expm1, np.exp2, np.sqrt, np.square),
        *(np.abs, np.sign, np.reciprocal, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh),
        *(special.erf, special.gamma, special.gammaln),
        lambda v: np.power(v, 2.5) + np.maximum(v, 1) - np.minimum(1, v) + np.hypot(v, 2),
        lambda v: special.beta(v, 2),
    ],
)
def test_numpy_functions_mean_the_same_on_expressions(function):
    points = np.array([0.1, 0.9, 2.5])
    found = evaluate(function(x), MappingScope({"x": points}))
    np.testing.assert_allclose(found, function(points), rtol=1e-14)


@pytest.mark.parametrize("exponent", range(-18, 19))
def test_integer_powers(exponent):
    points = np.array([-1.7, 0.3, 2003.0])
    found = evaluate(x**exponent, MappingScope({"x": points}))
    np.testing.assert_allclose(found, points ** float(exponent), rtol=3e-15)
    assert points.tolist() == [-1.7, 0.3, 2003.0]


def test_narrow_types_are_widened_before_arithmetic():
    scope = MappingScope({"x": np.array([100], np.int8), "y": np.array([0.1], np.float32)})
    assert evaluate(x * x * x, scope) == 1e6
    assert evaluate(Variable("y") ** 2, scope).dtype == np.float64
    assert evaluate((Variable("y") == 0.1) & Variable("y").isin([0.1]), scope).all()
    assert values("(n > 1) + (n > 2) - (n > 3)").tolist() == [0, 1, 2, 1]


def test_bare_columns_are_not_copied_and_sparse_ones_stay_sparse():
    matrix = scipy.sparse.csr_array(np.eye(4)[:, :2])

    class Sparse(MappingScope):
        def matrix(self, keys):
            return matrix

    assert evaluate(x, SCOPE) is X
    assert evaluate(Columns("ab"), Sparse({})) is matrix
    np.testing.assert_array_equal(evaluate(Columns("ab") * x, Sparse({"x": X}))[0], [-2, 0])


def test_components_are_the_last_axis_also_in_a_batch():
    assert values("x <= [0, 1]").tolist() == [[1, 1], [1, 1], [0, 1], [0, 0]]
    batch = values("a*[x, n, 1] + x", a=np.array([[1.0], [2.0]]))
    assert batch.shape == (2, 4, 3)
    assert batch[1, 3].tolist() == [9, 11, 5]


def test_an_event_switches_off_what_is_undefined():
    expected = [0, 0, math.log(0.5), math.log(3)]
    for text in ("(x > 0)*log(x)", "log(x)*(x > 0)", "(x > 0)*x*log(x)/x", "-(-(x > 0))*log(x)"):
        np.testing.assert_allclose(values(text), expected)
    assert values("x > 0 and log(x) > 0").tolist() == [0, 0, 0, 1]
    assert values("x < 0 or not log(x) > 0").tolist() == [1, 1, 1, 0]
    assert values("(x > 0)*(log(x) > 0)").tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("text", ["log(x) > 0", "not sqrt(x) in [1]", "2*(log(x) != 0)"])
def test_comparing_nan_is_an_error(text):
    with pytest.raises(InputError, match="compares a nan"):
        values(text)


def test_nan_outside_the_mask_is_harmless():
    assert evaluate(log(x) > 0, SCOPE, within=X > 0).tolist() == [0, 0, 0, 1]


def test_nan_and_inf_are_left_to_the_caller():
    np.testing.assert_array_equal(values("log(x)")[:2], [np.nan, -np.inf])
    assert values("1/a", a=0) == np.inf


def test_labels():
    assert values("w == 'red'").tolist() == [1, 0, 1, 0]
    assert values("'red' != w").tolist() == [0, 1, 0, 1]
    assert values("w not in ['red', 'blue']").tolist() == [0, 0, 0, 1]
    assert values("w == v").tolist() == [1, 0, 0, 0]
    assert values("w == ['green', 'blue']").tolist() == [[0, 0], [0, 1], [0, 0], [1, 0]]
    assert evaluate(apply(np.strings.str_len, w), SCOPE).tolist() == [3, 4, 3, 5]


def test_numeric_categories_count_as_numbers():
    scope = MappingScope({"x": np.array([30, 10, 30], dtype=object)})
    assert evaluate(x + (x > 20), scope).tolist() == [31, 10, 31]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("w == 'gren'", "Did you mean 'green'"),
        ("w in ['red', 'bleu']", "Did you mean 'blue'"),
        ("w == 1", "has no value 1"),
        ("w + 1", "holds labels"),
        ("w", "holds labels"),
        ("w > 'red'", "no order"),
        ("w == red", "in quotes"),
        ("w == x", "numbers with labels"),
        ("x == 'red'", "numbers with labels"),
        ("x in ['1']", "numbers with labels"),
        ("x + sigm", "Did you mean 'sigma'"),
        ("X + 1", "Did you mean 'x'"),
    ],
)
def test_mistakes_with_labels_and_names(text, cause):
    with pytest.raises(InputError, match=cause):
        values(text, sigma=1)


@pytest.mark.parametrize(
    ("function", "cause"),
    [(math.floor, "vectorize"), (np.sum, "per outcome"), (lambda v: v.sort(), "unchanged")],
)
def test_applied_functions_are_checked(function, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(apply(function, x), SCOPE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("exp(-1000*n)/2", lambda n: -1000 * n - math.log(2)),
        ("sqrt(exp(-2000*n))*n**900", lambda n: -1000 * n + 900 * np.log(n)),
        ("exp(-900*n) + 3*exp(-900*n)", lambda n: -900 * n + math.log(4)),
        ("3*exp(900*n) - exp(900*n)", lambda n: 900 * n + math.log(2)),
        ("exp(-800)*exp(700) + 0*n", lambda n: -100 + 0 * n),
        ("1/factorial(200*n)", lambda n: -special.gammaln(200 * n + 1)),
        ("(-n)**2*(n > 1)", lambda n: np.where(n > 1, 2 * np.log(n), -np.inf)),
        ("(n + 1e9) - 1e9", np.log),
        ("n - 2", lambda n: [np.nan, -np.inf, 0, math.log(2)]),
        ("(n - 2)**0", lambda n: 0 * n),
        ("(n > 2)*sqrt(n - 3)", lambda n: [-np.inf, -np.inf, -np.inf, 0]),
        ("(-n)**0.5*(-n)**0.5", lambda n: np.nan * n),
    ],
)
def test_logarithms_are_taken_on_the_tree(text, expected):
    found = evaluate_log(parse_expression(text, SCOPE.names), SCOPE)
    np.testing.assert_allclose(found, expected(np.arange(1.0, 5)), rtol=1e-13)


def test_walking_and_substituting():
    expression = log(x) + Parameter("a") * Columns("xy")
    assert [node.op for node in walk(log(x) * x)] == ["variable", "log", "mul"]
    assert str(substitute(expression, {"x": Variable("t") ** 2, "a": 3})) == (
        "log(t**2) + 3*[t**2, y]"
    )
