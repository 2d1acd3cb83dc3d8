"""A slip raises an error with the right spelling. It never becomes another problem."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import mce
from mce.errors import InputError
from mce.language.evaluation.values import evaluate
from mce.language.evaluation.walker import MappingScope
from mce.language.expression.functions import log
from mce.language.expression.nodes import Parameter, Variable
from mce.language.expression.variables import Columns, Continuous, Discrete
from mce.language.lowering.linear import lower
from mce.language.statements.constraints import Convex, Ratio
from mce.language.statements.margins import Marginal
from mce.language.statements.statistics import E, P, Var
from mce.language.text.resolving import as_constraint, as_event

x, y = Discrete("x", range(1, 7)), Variable("y")

SLIPS = [
    (lambda: 3 <= E(x) <= 4, r"E\(x\)\.between\(a, b\)"),
    (lambda: 1 < x < 4, r"\(x > 1\) & \(x < 4\)"),
    (lambda: x > 1 and y > 1, "&, \\| and ~"),
    (lambda: x > 1 or y > 1, "&, \\| and ~"),
    (lambda: not x > 1, "&, \\| and ~"),
    (lambda: 1 if x else 0, "neither true nor false"),
    (lambda: max(x, y), r"maximum\(x, y\)"),
    (lambda: x in [1, 2], r"x\.isin\(values\)"),
    (lambda: E(x) == 1 and E(y) == 2, "in a list"),
    (lambda: (E(x) == 1) & (E(y) == 2), "in a list"),
    (lambda: bool(E(x)), "solution.evaluate"),
    (lambda: bool(Ratio(0, 2)), "in a list"),
    (lambda: x > 3 & y == 1, r"parentheses: \(x > 3\) & \(y == 1\)"),
    (lambda: x == 1 | y, "parentheses"),
    (lambda: x & 1, "parentheses"),
    (lambda: (x > 3) & y, "parentheses"),
    (lambda: (x > 3) | 1, "parentheses"),
    (lambda: np.int64(3) & y, "parentheses"),
    (lambda: ~x > 3, r"~\(x > 3\)"),
    (lambda: P(x > 1) | (y > 1), "given="),
    (lambda: x ^ 2, r"x\*\*2"),
    (lambda: E(x) < 3, "Use <=, >= or =="),
    (lambda: E(x) > 3, "Use <=, >= or =="),
    (lambda: E(x) != 3, "Use <=, >= or =="),
    (lambda: P(3 > 2), "plain True"),
    (lambda: E(x, given=False), "plain False"),
    (lambda: E(np.True_), "plain True"),
    (lambda: (x > 1) & np.False_, "plain False"),
    (lambda: x * True, "plain True"),
    (lambda: as_constraint(True, {"x"}), "plain True"),
    (lambda: as_constraint(np.False_, {"x"}), "plain False"),
    (lambda: as_event(True, {"x"}), "plain True"),
    (lambda: as_constraint(x == 3, {"x"}), r"P\(x == 3\) == 0.5"),
    (lambda: as_constraint(E(x), {"x"}), "needs a target"),
    (lambda: P(x), "x == 1"),
    (lambda: P(np.array([True, False])), "not an array"),
    (lambda: E(x, given=E(y) == 1), "whole distribution"),
    (lambda: E(x) == y, r"Write E\(y\)"),
    (lambda: E(x) == x - E(x), "holds a statistic"),
    (lambda: E(x) == log(E(x)), "holds a statistic"),
    (lambda: E(x) * E(y), "only be added"),
    (lambda: E(x) / E(y), r"E\(a\) == 2\*E\(b\)"),
    (lambda: E(x) ** 2, r"Var\(x\)"),
    (lambda: E(x).between(E(y), 1), "two statements"),
    (lambda: 2 * Marginal(x), "is a table"),
    (lambda: Marginal(x + 1), "takes variables"),
    (lambda: math.log(x), "mce.log"),
    (lambda: np.rint(x), r"mce.apply\(numpy.rint"),
    (lambda: x + "a", "no place in arithmetic"),
    (lambda: x.isin("ab"), r"isin\(\['ab'\]\)"),
    (lambda: E(pd.Series([1.0, 2.0])), "Sample"),
]


@pytest.mark.parametrize(("slip", "spelling"), SLIPS)
def test_a_slip_is_answered_with_the_right_spelling(slip, spelling):
    with pytest.raises(TypeError, match=spelling) as caught:
        slip()
    assert isinstance(caught.value, InputError)


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: Discrete("x", range(10**30)), "at most"),
        (lambda: Discrete("x", iter([1, 2, 1])), "value 1 twice"),
        (lambda: Discrete("x", ["a", 1, "a"]), "value 'a' twice"),
        (lambda: Discrete("x", []), "at least one"),
        (lambda: Discrete("x", "abc"), "list of values"),
        (lambda: Discrete("x", 6), "list of values"),
        (lambda: Discrete("x", {"a", "b"}), "in order"),
        (lambda: Discrete("x", [1, math.nan]), "nan"),
        (lambda: Discrete("x", np.eye(2)), "flat list"),
        (lambda: Discrete(range(3), "x"), "must be a string"),
        (lambda: Continuous("x", 1, 0), "is empty"),
        (lambda: Continuous("x", math.nan), "is empty"),
        (lambda: Continuous("x", [0, 1]), "must be numbers"),
        (lambda: Ratio(-1, 2), "not negative"),
        (lambda: Convex(3), "takes a function"),
        (lambda: E(np.arange(5.0)), "Sample"),
        (lambda: E(x) == [1, 2], "single value"),
        (lambda: E(Columns("ab")) == [1, 2, 3], "2 components"),
        (lambda: E(x) / 0, "divided by zero"),
        (lambda: (E(x) <= 1).soft(1), "only an equality"),
        (lambda: (E(x) == 1).soft(0), "positive"),
        (lambda: E(x, given=y == [1, 2]), "isin"),
        (lambda: lower([P(x == [1, 2]) == 0.5], None), "isin"),
    ],
)
def test_bad_declarations_name_their_cause(declare, cause):
    with pytest.raises(InputError, match=cause):
        declare()


def test_values_keep_their_order_and_kind():
    assert Discrete("x", range(6, 0, -2)).values.tolist() == [6, 4, 2]
    assert Discrete("x", ["b", "a"]).values.tolist() == ["b", "a"]
    assert Discrete("x", [1, "2+"]).values.tolist() == [1, "2+"]
    assert Discrete("x", np.array(["2020-01-02"], "datetime64[ns]")).values[0].day == 2


def test_a_union_prints_the_word_or():
    assert str(P((x == 1) | (y == 2))) == "P(x == 1 or y == 2)"


def test_each_comparison_of_variables_is_its_own_event():
    events = [x == 3, x != 3, x > 3, x >= 3, x < 3, x <= 3]
    scope = MappingScope({"x": x.values})
    assert [evaluate(event, scope).sum() for event in events] == [1, 5, 3, 4, 2, 3]


def test_everything_hashes_by_identity():
    things = [x, Variable("x"), x + 1, x > 1, Parameter("a"), E(x), E(x) + 1, Marginal(x)]
    things.append(E(x) == 1)
    places = {thing: place for place, thing in enumerate(things)}
    assert [places[thing] for thing in things] == list(range(len(things)))


def test_numpy_and_pandas_on_the_left_defer():
    pair = Columns(["a", "b"])
    assert str(np.float64(2) * E(x)) == str(2 * E(x)) == "2*E(x)"
    assert (np.float64(2) * x).key == (2 * x).key
    assert (np.float64(2) < x).key == (x > 2).key
    assert (np.array([1, 2]) - pair).width == 2
    assert (np.array([1, 2]) == E(pair)).lower.tolist() == [1, 2]
    assert (pd.Series({"b": 2, "a": 1}) == E(pair)).lower.tolist() == [1, 2]
    assert str(pd.Series({"b": 2, "a": 1}) * pair) == "[1, 2]*columns('a', 'b')"
    assert np.log(x).key == log(x).key


def test_the_side_of_the_number_does_not_change_the_row():
    spellings = [E(x) >= 4, 4 <= E(x), np.float64(4) <= E(x), "4 <= E(x)"]  # noqa: SIM300
    for statement in lower([as_constraint(each, {"x"}) for each in spellings], None):
        (row,) = statement.parts
        assert (str(row.feature), row.lower, row.upper) == ("x", 4, math.inf)


def test_between_statistics_the_feature_is_left_minus_right():
    statements = lower([E(x) == 2 * E(y), 2 * E(y) == E(x)], None)
    assert [str(each.parts[0].feature) for each in statements] == ["x - 2*y", "2*y - x"]


def test_long_sums_stay_flat():
    count = 5000
    total = sum(k * x for k in range(1, count + 1))
    assert len(total.args) == count
    assert evaluate(total, MappingScope({"x": [2]})) == count * (count + 1)
    assert str(pickle.loads(pickle.dumps(total))).count("+") == count - 1
    statistic = pickle.loads(pickle.dumps(sum(P(x == k) for k in range(count))))
    assert len(lower([statistic == 1], None)[0].parts[0].feature.args) == count
    assert str(statistic).count("+") == count - 1


def test_runaway_expressions_are_refused():
    deep = wide = x
    with pytest.raises(InputError, match="nested"):
        for _ in range(1000):
            deep = log(deep)
    with pytest.raises(InputError, match="operations"):
        for _ in range(100):
            wide = wide + wide


def test_the_deepest_expression_prints_evaluates_and_pickles():
    deep = x
    for _ in range(59):
        deep = 1 + 0.5 * deep
    again = as_constraint(str(pickle.loads(pickle.dumps(E(deep) == 1))), {"x"})
    assert evaluate(again.statistic.operands[0], MappingScope({"x": [2]})) == 2


@pytest.mark.parametrize("clone", [lambda v: pickle.loads(pickle.dumps(v)), copy.deepcopy])
def test_statements_survive_pickling_with_their_equalities(clone):
    z = Continuous("z", 0, 1)
    written = [(E(x) == 4.5).named("mean"), Var(x) == Parameter("v"), P(x.isin([1]), z > 0) == 0.5]
    again = clone(written)
    assert list(map(str, again)) == list(map(str, written))
    assert again[0].label == "mean"
    rows = [statement.parts[0] for statement in clone(lower(again, None))]
    assert [row.lower is row.upper for row in rows] == [True] * 3
    assert clone(x).values.tolist() == x.values.tolist()
    assert clone(z).hi == 1


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("E(x | x > 1) == 2", "given="),
        ("P(x > 1 | x > 0.5) == 0.2", "given="),
        ("E(x) == 2, E(x**2) == 5", "its own place"),
        ("E(x·x) == 2 − 1", "plain characters"),
        ("E(besselk(1, x)) == 1", "'kv'"),
        ("E(e**x) == 20", r"exp\("),
    ],
)
def test_a_slip_from_written_mathematics_gets_the_spelling(statement, advice):
    with pytest.raises(mce.InputError, match=advice):
        mce.Problem(mce.Discrete("x", range(1, 7)), [statement]).solve()


def test_a_direction_in_the_place_of_the_prior_and_a_claim_with_its_left_side():
    die = mce.Discrete("x", range(1, 7))
    with pytest.raises(mce.InputError, match='direction="reverse"'):
        mce.Problem(die, "E(x) == 2", "reverse").solve()
    with pytest.raises(mce.InputError, match="right side alone"):
        mce.Problem(die, "E(x) == 2").check("p(x) = exp(-x)")
