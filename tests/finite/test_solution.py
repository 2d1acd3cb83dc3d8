"""What a solution says and answers."""

import datetime
import decimal
import io
import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mce
from mce import E, P

x, coin = mce.Discrete("x", range(1, 7)), mce.Discrete("coin", ["head", "tail"])
statements = [E(x) == 4.5, (P(coin == "head", given=x > 3) >= 0.7).named("heads"), P(x == 1) <= 0.5]
solution = mce.Problem(mce.Space(x, coin), statements).solve()


def test_the_printed_solution_fits_a_screen_and_says_everything():
    text = str(solution)
    assert len(text.splitlines()) < 24 and max(map(len, text.splitlines())) <= 100
    for words in [
        "Forward",
        "p = exp(",
        "heads",
        ">= 0.7",
        "binds",
        "slack",
        "divergence",
        "entropy",
    ]:
        assert words in text
    assert "residual" in text and "gap" in text and "engines agree" in text


def test_many_statements_still_fit_a_screen():
    t = mce.Discrete("t", range(300))
    many = mce.Problem(t, [P(t == k) == 0.002 for k in range(200)]).solve(method="newton")
    assert len(str(many).splitlines()) < 40 and len(many.table()) == 200


def test_queries():
    assert solution.evaluate("E(x)") == pytest.approx(4.5)
    assert_allclose(solution.marginal(coin, x), solution.p.T)
    assert solution.pdf(6, "head") == solution.p[5, 0] and solution.pdf(7, "head") == 0
    assert solution.given(x > 3).evaluate(P(coin == "head")) == pytest.approx(0.7)
    assert solution.multiplier("heads") == solution.multipliers[1] > 0 == solution.multiplier(2)
    assert solution.entropy == pytest.approx(np.log(12) - solution.divergence)
    draws = solution.sample(20_000, rng=0)
    assert draws[:, 0].mean() == pytest.approx(4.5, abs=0.05) and set(draws[:, 1]) == {
        "head",
        "tail",
    }
    with pytest.raises(mce.InputError, match="'heads'"):
        solution.multiplier("haeds")


def test_a_solution_pickles_even_when_its_statements_do_not():
    statement = (E(mce.apply(lambda v: v**2, x)) == 20).named("square")
    original = mce.Problem(x, [statement], prior=lambda x: x).solve()
    copy = pickle.loads(pickle.dumps(original))
    assert str(copy) == str(original) and copy.multiplier("square") == original.multiplier(0)
    assert copy.evaluate(E(x**2)) == pytest.approx(20)
    assert str(pickle.loads(pickle.dumps(copy))) == str(original)


def test_json_is_strict_even_with_an_infinite_divergence():
    vertex = mce.Problem(x, [E(x) >= 6], direction="reverse").solve()
    data = json.loads(json.dumps(vertex.to_dict(), allow_nan=False))
    assert data["divergence"] == "inf" and data["p"] == [0, 0, 0, 0, 0, 1]


def test_users_text_is_inert_in_html():
    hostile = "<script>$\\href{a}{b}$</script>"
    word = mce.Discrete("word", [hostile, "plain"])
    problem = mce.Problem(word, [(P(word == hostile) == 0.3).named(hostile)], title=hostile)
    for shown in (problem, problem.solve(), problem.check([0.5, 0.5])):
        page = shown._repr_html_()
        assert "<script>" not in page and "\\href" not in page and "<table>" in page


def test_a_formula_shows_no_rounding_noise_but_keeps_small_terms_that_matter():
    u = mce.Discrete("u", np.linspace(-1, 1, 12))
    symmetric = mce.Problem(u, ["E(u) == 0", "E(u**3) == 0", "E(u**2) == 0.2"]).solve()
    assert "e-1" not in str(symmetric.formula) and "u**3" not in symmetric.formula
    assert "e-16*" in mce.Problem(u, ["E(1e15*u) == 1e14"]).solve().formula.rounded()


def test_labels_of_any_type_are_ready_for_json():
    labels = [datetime.date(2020, 1, 2), decimal.Decimal("1.5"), b"x", datetime.timedelta(1)]
    text = json.dumps(mce.Problem(mce.Discrete("d", labels), []).solve().to_dict(), allow_nan=False)
    assert "2020-01-02" in text


def test_a_solution_prints_on_a_stream_that_lacks_its_signs(monkeypatch):
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(mce.Problem(mce.Discrete("x", [1, 2]), [], prior="x", title="λ ≤ 1").solve(), flush=True)
    assert stream.buffer.getvalue().startswith(b"lambda <= 1")


def test_solving_in_threads_leaves_the_warning_filters_alone():
    problem = mce.Problem(mce.Discrete("x", range(6)), ["E(x) == m"])
    problem.solve({"m": 2})
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda m: problem.solve({"m": m}), np.linspace(1, 4, 40)))
    assert warnings.filters == before
    assert max(each.certificate.agreement for each in found) < 1e-6


@pytest.mark.parametrize(
    ("statements", "direction", "unique"),
    [
        (["E(x) == 5.5", "E(x * (x <= 2)) == 0"], mce.Power(2), False),
        (["E(x) == 5.5", "E(x + (x == 1)) == 5.5"], mce.Power(2), False),
        (["E(x) == 5.5", "P(x == 1) <= 0.5"], mce.Power(2), True),
        (["E(x) == 4.3", "P(x == 1) == 0.5 / 6", "Ratio(0.5, 3)"], "forward", False),
        (["E(x) == 4.3", "Ratio(0.5, 3)"], "forward", True),
    ],
)
def test_clipped_masses_do_not_tell_multipliers_apart(statements, direction, unique):
    problem = mce.Problem(mce.Discrete("x", range(1, 7)), statements, None, direction)
    assert problem.solve(method="newton").has_unique_multipliers == unique
