import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest

from mce.errors import InputError, NotConvexError
from mce.language.evaluation.values import evaluate, evaluate_constant
from mce.language.evaluation.walker import MappingScope
from mce.language.expression.nodes import Variable
from mce.language.expression.variables import Columns
from mce.language.lowering.free_variance import FreeVariance
from mce.language.lowering.linear import lower
from mce.language.lowering.parts import Caps, Custom
from mce.language.lowering.rows import as_fraction
from mce.language.statements.constraints import Convex
from mce.language.statements.margins import Counts, Marginal
from mce.language.statements.queries import value_of
from mce.language.statements.statistics import E
from mce.language.text.resolving import as_constraint, as_statistic

VALUES = {"x": [1, 2, 4, 7], "y": [-1, 0, 3], "b": [0, 1], "w": ["u", "v"]}
GRID = dict(zip(VALUES, np.ix_(*VALUES.values())))
INF = math.inf


def levels(name):
    return np.array(VALUES[name]), True


def lowered(*statements, levels=levels):
    return lower([as_constraint(statement, VALUES) for statement in statements], levels)


def shown(row):
    return str(row.feature), np.asarray(row.lower).tolist(), np.asarray(row.upper).tolist()


class Table:
    """A distribution on the grid, or a batch of them."""

    total = 200.0

    def __init__(self, p, params=None):
        self.p, self.params = p, params or {}

    def expect(self, expression, extra=None):
        params = {**self.params, **(extra or {})}
        params = {k: np.reshape(v, np.shape(v) + (1,) * 4) for k, v in params.items()}
        values = evaluate(expression, MappingScope(GRID), params)
        if expression.width is None:
            return (self.p * values).sum(axis=(-4, -3, -2, -1))
        return (self.p[..., None] * values).sum(axis=(-5, -4, -3, -2))

    def quantile(self, expression, level):
        return VALUES["x"][np.searchsorted(self.table(("x",)).cumsum(), level)]

    def table(self, names):
        return np.einsum("xybw->" + "".join(names), self.p)

    def __call__(self, text):
        return value_of(as_statistic(text, VALUES), self, self.params)


def random_table(seed, **params):
    return Table(np.random.default_rng(seed).dirichlet(np.ones(48)).reshape(4, 3, 2, 2), params)


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        ("E(x) == 4", [("x", 4, 4)]),
        ("2*E(x) - P(y > 0) + 1 <= 4", [("2*x - (y > 0)", -INF, 3)]),
        ("E(x) >= E(y)", [("x - y", 0, INF)]),
        ("5 <= E(x) <= 2", [("x", 5, 2)]),
        ("E(x, given=y > 0) == 3", [("(x - 3)*(y > 0)", 0, 0)]),
        ("E(x, y > 0) <= E(b, y > 0)", [("(x - b)*(y > 0)", -INF, 0)]),
        ("2 <= E(x, y > 0) <= 3", [("(x - 2)*(y > 0)", 0, INF), ("(x - 3)*(y > 0)", -INF, 0)]),
        ("E([x, y], b == 1) <= [3, inf]", [("([x, y] - [3, 0])*(b == 1)", -INF, [0, INF])]),
        ("P(x <= [1, 2]).between([0.1, 0.2], 0.5)", [("x <= [1, 2]", [0.1, 0.2], 0.5)]),
        ("E(x) + [1, 2] >= 3", [("[1, 1]*x", [2, 1], INF)]),
        ("Quantile(x, 0.1) == 2", [("x <= 2", 0.1, 0.1)]),
        ("Quantile(x, 0.1) >= 2", [("x <= 2", -INF, 0.1)]),
        ("-2*Quantile(x, 0.1) >= -4", [("x <= 2", 0.1, INF)]),
        ("1 <= Quantile(x, 0.1) <= 2", [("x <= 1", -INF, 0.1), ("x <= 2", 0.1, INF)]),
        ("Quantile(x, [0.1, 0.5]) == [1, 2]", [("x <= [1, 2]", [0.1, 0.5], [0.1, 0.5])]),
    ],
)
def test_features_are_as_written(statement, rows):
    (found,) = lowered(statement, levels=None)
    assert [shown(row) for row in found.parts] == rows
    assert [row.lower is row.upper for row in found.parts] == [lo == hi for _, lo, hi in rows]


def test_a_conditional_row_keeps_its_condition_and_magnitude():
    (row,) = lowered("E(x, given=y > 0) == -3")[0].parts
    assert (str(row.condition), str(row.magnitude)) == ("y > 0", "(abs(x) + 3)*(y > 0)")


@pytest.mark.parametrize(
    ("statement", "row"),
    [
        ("Var(x) <= 2", ("(x - 4)**2", -INF, 2)),
        ("Std(x) == 3", ("(x - 4)**2", 9, 9)),
        ("Std(x) == -3", ("(x - 4)**2", -9, -9)),
        ("Std(x) >= 2*Std(y)", ("(x - 4)**2 - 4*(y - 1)**2", 0, INF)),
        ("Cov(x, y) == 0.5", ("(x - 4)*(y - 1)", 0.5, 0.5)),
        ("Corr(x, y) >= 0.5", ("(x - 4)*(y - 1)", 3, INF)),
        ("Skew(x) == 0.5", ("(x - 4)**3", 4, 4)),
        ("Kurt(x) == 3", ("(x - 4)**4", 48, 48)),
        ("Var([x, y]) <= [1, 2]", ("([x, y] - [4, 1])**2", -INF, [1, 2])),
    ],
)
def test_central_moments_use_the_pinned_means(statement, row):
    found = lowered(statement, "Var(x) == 4", "E(y**2) == 10", "E([x, y]) == [4, 1]")[0]
    assert shown(found.parts[0]) == row
    assert 3 in found.needs


@pytest.mark.parametrize(
    ("pins", "subject"),
    [
        (["2*E(x)"], "Var(x)"),
        (["E(0.3*x + 0.1)"], "Std(x/3 - 1)"),
        (["E(0.1*x + 0.3*y)"], "Var(x + 3*y)"),
        (["E(x + y)", "E(x - y)"], "Cov(x, y)"),
        (["E(x + y)", "Marginal(y)"], "Var(x)"),
        (["Counts(y, x)"], "Corr(x, log(2 + y))"),
        (["Marginal(x, w)"], "Kurt(x, given=w == 'u')"),
        (["E(x)", "Std(x)"], "Skew(x)"),
        (["E(x)", "E(x*(x - 1))"], "Kurt(2*x)"),
        (["E(x)", "E(y)", "Var(x)", "Var(y)", "Corr(x, y)"], "Skew(x + y)"),
        (["E(x, b == 1)", "Var(x, b == 1)"], "Skew(x, b == 1)"),
        (["P(b == 0)", "P(w != 'u')"], "Corr(b, w == 'u')"),
        (["P(b == 1)", "P(b == 0)"], "E(x, b == 1) - E(x, b == 0)"),
        (["P(x > 2)"], "Var(x <= 2)"),
        (["E(x)", "E(y)"], "2*Var(x) - Cov(x, y) + E(b) + 1"),
        (["a*E(x)"], "Var(x)"),
        (["E(x - a)", "E((x - a)**2)"], "Skew(x)"),
        (["E([x, y])", "Var([x, y])"], "Kurt([x, y])"),
    ],
)
def test_a_distribution_meets_the_rows_of_its_own_statistics(pins, subject):
    table = random_table(1, a=1.5)
    statements = [as_statistic(text, VALUES) == table(text) for text in [*pins, subject]]
    for order in itertools.islice(itertools.permutations(range(len(statements))), 0, None, 7):
        for flipped in (order, order[::-1]):
            found = lowered(*[statements[i] for i in flipped])[flipped.index(len(pins))]
            (row,) = found.parts
            target = evaluate_constant(row.lower, table.params)
            np.testing.assert_allclose(table.expect(row.feature), target, rtol=1e-11, atol=1e-12)
            assert found.needs
            assert np.all(np.abs(random_table(2, a=1.5).expect(row.feature) - target) > 1e-6)


def test_parameters_stay_symbolic_through_pinning():
    found = lowered("Skew(x) == s", "E(2*x) == 2*m", "E(x**2) == m**2 + v")[0]
    (row,) = found.parts
    params = {"s": 0.5, "m": 3.0, "v": 4.0}
    assert evaluate_constant(row.lower, params) == 4
    assert evaluate(row.feature, MappingScope({"x": [5]}), params) == 8
    assert found.needs == (1, 2)


def test_pinning_keeps_its_digits_far_from_zero():
    found = lowered("Kurt(x) == 3", "E(x - 1e9) == 0.5", "E((x - 1e9)**2) == 2.25")[0]
    assert shown(found.parts[0]) == ("(x - 1000000000.5)**4", 12, 12)


def test_needs_lists_only_the_statements_relied_on():
    found = lowered("E(b) == 0.5", "Var(x) == 1", "E(x + y) == 3", "E(y) == 1", "E(x*y) == 2")
    assert found[1].needs == (2, 3)


@pytest.mark.parametrize(
    ("statements", "missing"),
    [
        (["Var(x) <= 1", "Var(y) <= 1"], r"add E\(y\) =="),
        (["(Var(x) == 1).soft(1)", "Var(y) <= 1"], r"add E\(y\) =="),
        (["Var(x) == 1", "Var(x, b == 1) == 1"], r"add E\(x, given=b == 1\) =="),
        (["Cov(x, y) == 1", "E(x) == 4"], r"add E\(y\) =="),
        (["Skew(x) == 1", "E(x) == 4", "Var(x) <= 1"], r"add Var\(x\) =="),
        (["E(x, b == 1) == E(x)"], r"add P\(b == 1\) =="),
        (["Std(x) + Std(y) == 1"], "on its own"),
        (["Quantile(x, 0.5) == E(x)"], "on its own"),
    ],
)
def test_sets_that_are_not_convex_say_what_to_pin(statements, missing):
    with pytest.raises(NotConvexError, match=missing) as caught:
        lowered(*statements)
    assert type(pickle.loads(pickle.dumps(caught.value))) is NotConvexError


@pytest.mark.parametrize(
    ("statements", "has_ceiling"),
    [
        (["Var(x) >= 4"], False),
        (["Std(x) >= 2"], False),
        (["1 - Var(x)/2 <= -1"], False),
        (["Var(x) <= 1"], True),
        (["1 <= Var(x) <= 2"], True),
        (["-Var(x) >= -1"], True),
        (["Var(x) == 1", "E(x) >= 4", "E(x + y) == 1"], True),
        (["Var(x) == 1", "(E(x) == 4).soft(1)"], True),
        (["Var(x) == 1", "E(x, b == 1) == 4", "P(x == 1) == 0.5"], True),
        (["Var(x) == 1", "E(a*x - a*x + y) == 4"], True),
        (["Var(x, b == 1) == 1", "E(x) == 4"], True),
    ],
)
def test_a_variance_whose_mean_nothing_pins_is_free(statements, has_ceiling):
    (part,) = lowered(*statements)[0].parts
    assert isinstance(part, FreeVariance) and str(part.feature) == "x"
    assert (part.bound(ceiling=True) is not None) == has_ceiling


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        (["E(x) == inf"], "finite"),
        (["E(x) >= inf"], "finite"),
        (["E([x, y]) <= [1, inf - inf]"], "finite"),
        (["Quantile(x, 0.5) == 2"], "continuous spaces only"),
        (["(E(x, b == 1) == 2).soft(1)"], "cannot be soft"),
        (["E(x) == 2", "(Std(x) == 2).soft(1)"], "cannot be soft"),
        (["E(x) == 2", "Var(x) == 0", "Skew(x) == 1"], "undefined"),
        (["Marginal(w) == {'u': 0.5, 'V': 0.5}"], "no value 'V'. Did you mean 'v'"),
        (["Marginal(w) == {'u': 1}"], "No value is given for 'v'"),
        (["Marginal(w, b) == {'u': 0.5, 'v': 0.5}"], "2 label"),
        (["Marginal(w) == [1.5, -0.5]"], "cell 'v' is given -0.5"),
        (["Marginal(x, y) == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]"], r"shape \(4, 3\)"),
        (["Marginal(w, b) == [[1, 0], [0]]"], "differ in length"),
        (["Counts(w) == [0, 0]"], "must be positive"),
        (["Counts(w) <= [5, 5]"], "need a total"),
        (["Counts(w) == [a, 5]"], "numbers only"),
    ],
)
def test_bad_statements_are_named(statements, cause):
    with pytest.raises(InputError, match=cause) as caught:
        lowered(*statements)
    assert statements[-1] in str(caught.value)


@pytest.mark.parametrize("statement", ["Ratio(0, 2)", "Marginal(x) == [1]", Convex(print)])
def test_some_statements_need_a_finite_space(statement):
    with pytest.raises(InputError, match="finite spaces"):
        lowered(statement, levels=None)


def test_caps_custom_and_soft_parts():
    caps, custom, soft = (
        s.parts[0] for s in lowered("Ratio(0.5)", Convex(print), "(E(x) == 7).soft(2)")
    )
    assert isinstance(caps, Caps) and (caps.lo, caps.hi) == (0.5, INF)
    assert isinstance(custom, Custom) and custom.function is print
    assert soft.sd == 2


FRAME = pd.DataFrame([[4, 3], [2, 1]], index=["v", "u"], columns=[1, 0])


@pytest.mark.parametrize(
    "target",
    [
        [[1, 2], [3, 4]],
        np.arange(1, 5),
        {("v", 1): 4, ("u", 0): 1, ("v", 0): 3, ("u", 1.0): 2},
        {"v": {1: 4, 0: 3}, "u": {0: 1, 1: 2}},
        FRAME,
        FRAME.stack(),
        FRAME.rename_axis(index="w", columns="b").T,
        FRAME.rename_axis(index="w").T,
        FRAME.rename_axis(index="w", columns="b").T.stack(),
    ],
)
def test_tables_are_matched_by_label(target):
    (cells,) = lowered(Counts("w", "b") == target)[0].parts
    assert (cells.names, cells.total) == (("w", "b"), 10)
    assert cells.lower is cells.upper
    assert cells.lower.tolist() == [[0.1, 0.2], [0.3, 0.4]]


def test_a_sample_needs_labels():
    with pytest.raises(InputError, match=r"Give a dict by label: \{'u': \.\.\., 'v': \.\.\.\}"):
        lowered("Marginal(w) == [0.5, 0.5]", levels=lambda name: (VALUES[name], False))


def test_bounds_on_counts_borrow_the_total():
    bounded, soft = lowered("Counts(w) <= [30, inf]", "(Counts(b) == [60, 40]).soft(5)")
    assert bounded.needs == (1,)
    assert bounded.parts[0].upper.tolist() == [0.3, INF]
    assert bounded.parts[0].lower.tolist() == [-INF, -INF]
    assert soft.parts[0].sd.tolist() == [0.05, 0.05]


def test_a_marginal_keeps_its_numbers_and_may_hold_parameters():
    target = np.array([0.333, 0.666])
    statement = Marginal("w") == target
    target[:] = 0
    assert lowered(statement)[0].parts[0].lower.tolist() == [0.333, 0.666]
    (row,) = lowered("Marginal(w) == {'v': 1 - a, 'u': a}")[0].parts
    assert (str(row.feature), str(row.lower)) == ("[w == 'u', w == 'v']", "[a, 1 - a]")


def test_vector_targets_are_matched_by_label():
    squares = E(Columns(["age", "pay"]) ** 2)
    assert (squares == pd.Series({"pay": 2, "age": 1})).lower.tolist() == [1, 2]
    with pytest.raises(InputError, match="Did you mean 'age'"):
        squares.between({"ages": 1, "pay": 2}, 5)
    with pytest.raises(InputError, match=r"No value is given for \['pay'\]"):
        squares.between({"age": 1}, 5)
    with pytest.raises(InputError, match="single value"):
        E(Variable("age")).between({"age": 1}, 5)


def test_fractions():
    table, text = random_table(3), "2*E(x, b == 1) - P(y > 0, b == 1) + 1"
    numerator, condition = as_fraction(as_statistic(text, VALUES))
    assert table.expect(numerator) / table.expect(condition) == pytest.approx(table(text))
    assert as_fraction(E(Variable("x")))[1] is None
    for text in ("Var(x)", "E(x, b == 1) - E(x)"):
        with pytest.raises(NotConvexError, match="not linear"):
            as_fraction(as_statistic(text, VALUES))


def test_queries_follow_the_population_formulas():
    table = random_table(4)
    x, y, b = (np.broadcast_to(GRID[name], table.p.shape).ravel() for name in "xyb")
    p = table.p.ravel()
    cov = np.cov(x, y, aweights=p, ddof=0)
    z = (x - p @ x) / cov[0, 0] ** 0.5
    expected = {
        "Var(x + 1e6)": cov[0, 0],
        "Std([x, y])": np.sqrt(np.diag(cov)),
        "Cov(x, y)": cov[0, 1],
        "Corr(x, y)": cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]),
        "Skew(x)": p @ z**3,
        "Kurt(x) - 3": p @ z**4 - 3,
        "Var(x, given=b == 1)": np.cov(x, aweights=p * b, ddof=0),
        "E([x, y], given=b == 1) + E(b)": np.average([x, y], 1, p * b) + p @ b,
        "Counts(b)": [200 * (1 - p @ b), 200 * (p @ b)],
        "Quantile(x, [0.01, 0.99])": [1, 7],
        "Var(x, given=x > 7)": np.nan,
    }
    for text, value in expected.items():
        np.testing.assert_allclose(table(text), value, rtol=1e-12, err_msg=text)


@pytest.mark.parametrize(
    "text", ["a*Corr(x, y) + a", "a*Kurt([x, y], b == 1)", "E([x, y], b == 1)"]
)
def test_a_batch_gives_what_its_members_give(text):
    members = [random_table(seed, a=seed + 1.0) for seed in range(2)]
    batch = Table(np.stack([member.p for member in members]), {"a": np.array([1.0, 2.0])})
    np.testing.assert_allclose(batch(text), [member(text) for member in members], rtol=1e-12)
