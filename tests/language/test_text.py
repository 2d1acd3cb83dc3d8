import math
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mce.errors import InputError, NotConvexError
from mce.language.evaluation.values import evaluate
from mce.language.evaluation.walker import MappingScope
from mce.language.expression.functions import exp, gamma, log, maximum
from mce.language.expression.nodes import Parameter, Variable
from mce.language.expression.printing import latex
from mce.language.expression.variables import Columns
from mce.language.lowering.linear import lower
from mce.language.statements.constraints import Ratio
from mce.language.statements.margins import Counts, Marginal
from mce.language.statements.statistics import Corr, E, P, Quantile, Var
from mce.language.text.resolving import as_constraint, as_event, as_statistic, parse_expression

NAMES = ("x", "y", "w", "unit price", "class", "µ")
x, y, w, mu = Variable("x"), Variable("y"), Variable("w"), Parameter("mu")
SCOPE = MappingScope({"x": [0.5, 2.0, 3.0], "y": [1.5, -1.0, 3.0], "w": ["a", "b", "a"]})
SEEDED = settings(max_examples=300, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(
    ("text", "built"),
    [
        ("3/2*x**2 - 2*y + 1 - mu", 3 / 2 * x**2 - 2 * y + 1 - mu),
        ("1 + 2 + x - (y - 1)", 1 + 2 + x - (y - 1)),
        ("2/pi*exp(-x**2)/gamma(mu)", 2 / math.pi * exp(-(x**2)) / gamma(mu)),
        ("(1 + x)**-3 + (-2)**x", (1 + x) ** -3 + (-2) ** x),
        ("maximum(abs(x), log(y))", maximum(abs(x), log(y))),
        ("1 < x <= y", (x > 1) & (x <= y)),
        ("x > 1 and (y > 1 or not x == 2)", (x > 1) & ((y > 1) | ~(x == 2))),
        ("(x > 1) & ~(y > 1) | (x < inf)", (x > 1) & ~(y > 1) | (x < math.inf)),
        ("w in ('a', \"it's\") and x not in {1, 2}", w.isin(["a", "it's"]) & ~x.isin([1, 2])),
        ("x.between(1,\n 2)", x.between(1, 2)),
        ("column('unit price')*column('class')", Variable("unit price") * Variable("class")),
        ("µ + parameter('lambda')", Variable("µ") + Parameter("lambda")),
        ("columns('x', 'y')**2 - [1, 2]", Columns("xy") ** 2 - [1, 2]),
        ("[x, 1]*(x <= [1, 2])", [x, 1] * (x <= [1, 2])),
    ],
)
def test_text_and_python_build_the_same_expression(text, built):
    assert parse_expression(text, NAMES).key == built.key
    assert parse_expression(str(built), NAMES).key == built.key


@pytest.mark.parametrize(
    ("text", "built"),
    [
        ("4.5 == E(x)", E(x) == 4.5),
        ("1 <= E(x) <= mu", E(x).between(1, mu)),
        ("2 >= E(x) - 1 >= 1", (E(x) - 1).between(1, 2)),
        ("mu*E(x) - P(y > 0)/4 + 1 >= E(y)", mu * E(x) - P(y > 0) / 4 + 1 >= E(y)),
        ("P(w == 'a', given=x > 1) == 3/4", P(w == "a", given=x > 1) == 0.75),
        ("(Var(x) == sqrt(4)).soft(0.5)", (Var(x) == 2).soft(0.5)),
        ("Corr(x, y) <= 0", Corr(x, y) <= 0),
        ("Quantile(x, [0.1, 0.5]) == [1, mu]", Quantile(x, [0.1, 0.5]) == [1, mu]),
        ("E([x, y]) == {'y': 2, 'x': 1}", E([x, y]) == [1, 2]),
        ("Counts(w, x) == {'a': {1: 5}}", Counts(w, "x") == {("a", 1): 5}),
        ("Marginal(x, y) <= [[1, 0], [0, 1]]", Marginal(x, y) <= np.eye(2)),
        ("Ratio(hi=2)", Ratio(0, 2)),
    ],
)
def test_text_and_python_build_the_same_statement(text, built):
    parsed = as_constraint(text, NAMES)
    assert str(parsed) == text
    assert parsed.written() == built.written()
    assert as_constraint(str(built), NAMES).written() == built.written()
    assert parsed.sd == built.sd


def test_a_name_is_a_variable_then_a_constant_then_a_parameter():
    assert parse_expression("pi", ["pi"]).names == {"pi"}
    assert parse_expression("pi", []).value == math.pi
    assert parse_expression("gamma*gamma(x)", ["x"]).parameters == {"gamma"}
    assert as_statistic("E(E*P)", ["E", "P"]).operands[0].names == {"E", "P"}


def test_strings_inside_python_wait_for_the_space():
    written = (E("a*x**2 + pi", given="y > 0") == "2*b").named("first")
    settled = as_constraint(written, NAMES)
    feature = settled.statistic.operands[0]
    assert (feature.names, feature.parameters) == ({"x"}, {"a"})
    assert (settled.lower.names, settled.lower.parameters) == (set(), {"b"})
    assert settled.lower is settled.upper
    assert settled.label == "first"
    assert as_constraint(written, ["a", "y"]).statistic.operands[0].parameters == {"x"}
    with pytest.raises(InputError, match="cannot be a target"):
        as_constraint(written, ["b"])


def test_an_unknown_variable_is_named_with_a_suggestion():
    with pytest.raises(InputError, match=r"'ages'\. Did you mean 'age'"):
        as_constraint(E(Variable("ages")) == 1, ["age"])
    with pytest.raises(InputError, match="Did you mean 'age'"):
        as_constraint("Marginal(ages) == [1]", ["age"])
    with pytest.raises(InputError, match="needs an event"):
        as_event("age", ["age"])
    with pytest.raises(InputError, match=r"Write P\(age > 1\)"):
        as_statistic("age > 1", ["age"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("E(x) = 4.5", "Compare with =="),
        ("E(x) ≤ 4.5", "plain characters"),
        ("E(2x) == 1", r"products with \*"),
        ("E(unit price) == 1", "column"),
        ("E(x^2) == 1", r"x\*\*2"),
        ("E[x] == 1", "round brackets"),
        ("E(x) == 1/lambda", "reserved word"),
        ("var(x) == 1", "Did you mean 'Var'"),
        ("E(ln(x)) == 1", "Did you mean 'log'"),
        ("E(np.log(x)) == 1", r"log\(\.\.\.\) on its own"),
        ("E(x, gvien=y > 1) == 1", r"Write E\(f, given\)"),
        ("Cov(x) == 1", r"Write Cov\(f, g, given\)"),
        ("1 < E(x) < 2", "Use <=, >= or =="),
        ("1 <= E(x) >= 2", "cannot be joined"),
        ("E(x) == 1 and E(y) == 1", "List them separately"),
        ("P(x > 3 & y == 1) == 1", "parentheses"),
        ("P(x == 1 or 2) == 1", "needs an event"),
        ("P('unit price' > 3) == 1", r"column\('unit price'\)"),
        ("P(2 > 1) == 1", "no variable"),
        ("E(x) == 1.soft(2)", "Cannot read"),
        ("E(x) == (1).soft(2)", "statement in parentheses"),
        ("Marginal(w) == {'a': 0.5, 'a': 0.5}", "twice"),
        ("E(x) == 1/0", "not a finite number"),
        ("E(x) == (-1)**0.5", "not a finite number"),
        ("E(x << 2) == 1", "<< is not part"),
        ("Convex(f)", "cannot be given as text"),
        ("open('notes.txt')", "no function 'open'"),
        ("x.__class__", "not part of the language"),
    ],
)
def test_slips_in_text(text, cause):
    with pytest.raises(InputError, match=cause):
        as_constraint(text, NAMES)


OVERSIZED = {
    "tower": "9**9**9",
    "digits": "9" * 5000,
    "brackets": "(" * 1000 + "x" + ")" * 1000,
    "lists": "[" * 150 + "1" + "]" * 150,
    "signs": "-" * 100_000 + "x",
    "powers": "x" + "**x" * 20_000,
    "products": "x" + "*x" * 20_000,
    "calls": "log(" * 150 + "x" + ")" * 150,
    "chains": "(0 < " * 50 + "x" + " < 1)" * 50,
    "repeats": "'a'*10**9",
    "list repeats": "[[1]*10**9]",
    "length": "x" + " + x" * 100_000,
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_text_is_refused_quickly(name):
    start = time.process_time()
    with pytest.raises(InputError) as caught:
        parse_expression(OVERSIZED[name], NAMES)
    assert time.process_time() - start < 3
    assert len(str(caught.value)) < 600


def test_sums_of_thousands_of_terms_as_text():
    built = sum((-1) ** k * (x**-1 - k) * y if k % 3 else -(x**2) for k in range(6000)) > 1
    text = str(built)
    assert str(parse_expression(text, NAMES)) == text
    statement = as_constraint(" - ".join(["E(x)"] * 6000) + " == 1", NAMES)
    assert [weight for weight, _ in statement.statistic.terms] == [1] + [-1] * 5999
    assert len(as_event(" or ".join(["x == 1"] * 4000), NAMES).args) == 4000


def combined(atoms, forms):
    return st.recursive(
        st.sampled_from(atoms),
        lambda inner: st.builds(str.format, st.sampled_from(forms), inner, inner, inner),
        max_leaves=12,
    )


ATOMS = ["x", "y", "w", "a", "0", "1", "0.5", "-2", "1e308", "inf", "'a'", "'x'", "True", "None"]
ATOMS += ["[1, 2]", "[]", "E(x)", "Std(y)", "Marginal(w)", "(x > 1)", "(E(x) == 1)", "1j", "b'a'"]
SIGNS = ["+", "-", "*", "/", "**", "&", "|", "==", "<=", ">=", "<", "!=", "in", "and", "or"]
CALLS = ["E", "P", "Var", "Std", "Corr", "Kurt", "Quantile", "Counts", "Ratio", "log", "columns"]
FORMS = [f"({{}} {sign} {{}})" for sign in SIGNS]
FORMS += [call + arguments for call in CALLS for arguments in ("({})", "({}, {})")]
FORMS += ["(-{})", "(~{})", "(not {})", "[{}, {}]", "{{{}: {}}}", "({} <= {} <= {})", "column({})"]
FORMS += ["({}).between({}, {})", "({}).soft({})", "({}).named({})", "({}).isin({})"]
FRAGMENT = combined(ATOMS, FORMS)


def levels(name):
    return np.array(["a", "b"] if name == "w" else [0, 1]), True


def read_every_way(text):
    """Run text through the language. Anything but a refusal in words escapes."""
    readers = [
        lambda: lower([as_constraint(t, NAMES) for t in (text, "E(x) == 0.5")], levels),
        lambda: lower([as_constraint(text, NAMES)], None),
        lambda: as_statistic(text, NAMES),
        lambda: evaluate(parse_expression(text, NAMES), SCOPE, {"a": 2}),
        lambda: latex(parse_expression(text, NAMES)),
    ]
    outcomes = []
    for reader in readers:
        try:
            outcomes.append(str(reader()))
        except (InputError, NotConvexError) as error:
            outcomes.append(str(error))
    return outcomes


@SEEDED
@given(
    st.text(max_size=30)
    | st.text("xE()[]{}'\"\\.,:*+-=<1e \n#", max_size=20)
    | FRAGMENT
    | st.builds("{} {} {}".format, FRAGMENT, st.sampled_from(["==", ">="]), FRAGMENT)
)
def test_any_text_gives_an_object_or_a_refusal(text):
    assert all(read_every_way(text))


ARITHMETIC = [f"({{}} {sign} {{}})" for sign in "+-*/"] + ["(-{})", "({})**2", "2**({})"]
ARITHMETIC += ["(x > {})", "(not y < {} or x == {})", "abs({})"]


@SEEDED
@given(combined(["x", "y", "(x - 1)", "(-2*y)"], ARITHMETIC))
def test_printing_keeps_the_meaning(text):
    expression = parse_expression(text, NAMES)
    again = parse_expression(str(expression), NAMES)
    everywhere_excused = np.zeros(3, dtype=bool)
    found, expected = (evaluate(e, SCOPE, within=everywhere_excused) for e in (again, expression))
    finite = np.isfinite(expected)  # the sign of a zero, and so of 1/0, is not kept
    np.testing.assert_allclose(found[finite], expected[finite], rtol=1e-12, atol=1e-12)


def test_latex():
    assert latex(exp(-((Variable("x1") - mu) ** 2) / 2e-7) * (x <= 1)) == (
        r"\exp\left(\frac{-\left(x_{1} - \mu\right)^{2}}{2 \times 10^{-7}}\right)"
        r" \, \mathbf{1}\left[x \leq 1\right]"
    )


def test_latex_escapes_names_and_labels():
    written = latex(Variable(r"a_b$\input{c}") == "<b>50%")
    assert written == (
        r"{\text{a}\_\text{b}\$\backslash{}\text{input}\{\text{c}\}}"
        r" = \lt{}\text{b}\gt{}\text{50}\%"
    )


def test_greek_letters_are_commands_in_latex():
    written = latex(parse_expression("λ*σ_2 + Δt + µ + (n % 2)*x", ()))
    assert written.isascii()
    assert written.startswith(r"\lambda \, \sigma_{2} + {\Delta{}\text{t}} + \mu + \left(n \bmod 2")
